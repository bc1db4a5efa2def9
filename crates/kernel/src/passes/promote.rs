//! Turns private memory that is only accessed at fixed offsets into variables.

use std::collections::BTreeSet;

use super::create;
use crate::*;

/// The region and offset of an address that is fixed.
pub fn resolve(kernel: &Kernel, address: Value) -> Option<(RegionId, u64)> {
    let inst = &kernel[address];
    match inst.op {
        Op::Address(region) => Some((region, 0)),
        Op::Binary(Binary::Add) => match kernel[inst.args[0]].op {
            Op::Address(region) => Some((region, kernel.constant(inst.args[1])?)),
            _ => None,
        },
        _ => None,
    }
}

/// For each region that can be promoted, the offsets at which its accesses start and end.
fn boundaries(kernel: &Kernel) -> Vec<Option<BTreeSet<u64>>> {
    let private = kernel.regions.iter().map(|region| region.space == Space::Private);
    let mut cuts: Vec<_> = private.map(|private| private.then(BTreeSet::new)).collect();
    // Addresses that are stored at a fixed place, and the places that are loaded.
    let (mut kept, mut loaded) = (Vec::new(), BTreeSet::new());
    for value in kernel.values() {
        let inst = &kernel[value];
        for (position, &arg) in inst.args.iter().enumerate() {
            let Some((region, offset)) = resolve(kernel, arg) else { continue };
            let size = kernel[region].bytes.unwrap_or(0);
            match (inst.op, &mut cuts[region.index()]) {
                (Op::Load(access) | Op::Store(access), Some(cuts))
                    if position == 0 && offset.saturating_add(access.bytes.into()) <= size =>
                {
                    cuts.extend([offset, offset + u64::from(access.bytes)]);
                    loaded.extend(matches!(inst.op, Op::Load(_)).then_some((
                        region,
                        offset,
                        access.bytes,
                    )));
                }
                (Op::Store(_), _)
                    if position == 1
                        && let Some(holder) = resolve(kernel, inst.args[0]) =>
                {
                    kept.push((region, holder));
                }
                _ if resolve(kernel, value).is_some() => {}
                (_, cuts) => *cuts = None,
            }
        }
    }
    // An address escapes by being stored only if it can be loaded again.
    loop {
        let before = kept.len();
        kept.retain(|&(region, (holder, at))| {
            let mut near =
                loaded.range((holder, at.saturating_sub(7), 0)..(holder, at.saturating_add(8), 0));
            let escapes =
                cuts[holder.index()].is_none() || near.any(|load| load.1 + u64::from(load.2) > at);
            if escapes {
                cuts[region.index()] = None;
            }
            !escapes
        });
        if kept.len() == before {
            return cuts;
        }
    }
}

/// Rewrites accesses as `Get` and `Set`, and returns the widths of the new variables, if any.
pub fn run(kernel: &mut Kernel) -> Option<Vec<u8>> {
    let cuts = boundaries(kernel);
    let mut variables = rustc_hash::FxHashMap::default();
    let mut widths = Vec::new();
    for block in kernel.block_ids() {
        let mut insts = Vec::new();
        for value in std::mem::take(&mut kernel.blocks[block.index()].insts) {
            let Inst { op, ref args, place, .. } = kernel[value];
            let target = op.access().and_then(|access| {
                let (region, start) = resolve(kernel, args[0])?;
                Some((region, start, access.bytes, cuts[region.index()].as_ref()?))
            });
            let Some((region, start, bytes, cuts)) = target else {
                insts.push(value);
                continue;
            };
            let stored = args.get(1).copied();
            let (mut at, mut parts) = (start, Arguments::new());
            while at < start + u64::from(bytes) {
                let gap = cuts.range(at + 1..).next().map_or(1, |next| next - at);
                let width = 8 << gap.ilog2();
                let variable = *variables.entry((region, at)).or_insert_with(|| {
                    widths.push(width);
                    widths.len() as u32 - 1
                });
                if let Some(mut part) = stored {
                    if width != bytes * 8 {
                        part = create(
                            kernel,
                            Op::Extract((at - start) as u8 * 8),
                            &[part],
                            width,
                            place,
                        );
                        insts.push(part);
                    }
                    insts.push(create(kernel, Op::Set(variable), &[part], 0, place));
                } else {
                    parts.push(create(kernel, Op::Get(variable), &[], width, place));
                }
                at += u64::from(width / 8);
            }
            if stored.is_none() {
                insts.extend(parts.iter().copied().chain([value]));
                let inst = &mut kernel.insts[value.index()];
                inst.op = if parts.len() == 1 { Op::Extract(0) } else { Op::Concat };
                inst.args = parts;
            }
        }
        kernel.blocks[block.index()].insts = insts;
    }
    (!widths.is_empty()).then_some(widths)
}
