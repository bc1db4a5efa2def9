//! Gives loads of private memory the values that were stored there.
//!
//! Debug builds keep `this` and each reference in the stack frame, often in the very frame that it
//! points to. No such frame can be promoted until those pointers are taken out of memory.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::base::{Base, bases_of};
use super::{Replacements, create};
use crate::*;

/// The size and the value of what is known to lie at each offset of each private region.
type Cells = FxHashMap<(RegionId, u64), (u8, Value)>;

/// A stored value, its first bit that a load takes, and how many.
type Piece = (Value, u8, u8);

/// What a store may change.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Change {
    Bytes(RegionId, u64, u8),
    Region(RegionId),
    Anything,
}

impl Change {
    fn apply(self, cells: &mut Rc<Cells>) {
        match self {
            Change::Bytes(region, offset, bytes) => {
                for at in offset.saturating_sub(7)..offset.saturating_add(bytes.into()) {
                    if cells.get(&(region, at)).is_some_and(|cell| at + u64::from(cell.0) > offset)
                    {
                        Rc::make_mut(cells).remove(&(region, at));
                    }
                }
            }
            Change::Region(region) => Rc::make_mut(cells).retain(|cell, _| cell.0 != region),
            Change::Anything => *cells = Rc::default(),
        }
    }
}

/// Returns whether any load was replaced.
pub fn run(kernel: &mut Kernel) -> bool {
    let flow = Flow::new(kernel);
    let private = |inst: &Inst| matches!(inst.op, Op::Address(region) if kernel[region].space == Space::Private);
    if flow.irreducible.is_some() || !kernel[BlockId(0)].insts.iter().any(|&v| private(&kernel[v]))
    {
        return false;
    }
    // Loops are first taken to change nothing, and then whatever the last sweep saw them change.
    let mut changes = vec![FxHashSet::default(); flow.loops.len()];
    loop {
        let before: usize = changes.iter().map(FxHashSet::len).sum();
        let mut pieced = FxHashMap::default();
        let replacements = sweep(kernel, &flow, &mut changes, &mut pieced);
        if before == changes.iter().map(FxHashSet::len).sum::<usize>() {
            assemble(kernel, &pieced);
            replacements.apply(kernel);
            return !replacements.0.is_empty() || !pieced.is_empty();
        }
    }
}

/// The parts of stored values that make up some bytes, if all are known. Structs are copied in other
/// sizes than those of their fields.
fn pieces(cells: &Cells, (region, start): (RegionId, u64), bytes: u8) -> Option<Vec<Piece>> {
    let (mut at, end, mut pieces) = (start, start + u64::from(bytes), Vec::new());
    while at < end {
        let (skipped, size, value) = (0..8.min(at + 1)).find_map(|back| {
            let &(size, value) = cells.get(&(region, at - back))?;
            (back < size.into()).then_some((back as u8, size, value))
        })?;
        let taken: u8 = 1 << (size - skipped).min((end - at) as u8).ilog2();
        pieces.push((value, 8 * skipped, 8 * taken));
        at += u64::from(taken);
    }
    Some(pieces)
}

/// Turns loads into the joins of their pieces.
fn assemble(kernel: &mut Kernel, pieced: &FxHashMap<Value, Vec<Piece>>) {
    for block in kernel.block_ids().filter(|_| !pieced.is_empty()) {
        let mut insts = Vec::new();
        for value in std::mem::take(&mut kernel.blocks[block.index()].insts) {
            if let Some(pieces) = pieced.get(&value) {
                let place = kernel[value].place;
                let part = |&(whole, low, width): &Piece| {
                    create(kernel, Op::Extract(low), &[whole], width, place)
                };
                let parts: Arguments = pieces.iter().map(part).collect();
                insts.extend(&parts);
                let inst = &mut kernel.insts[value.index()];
                (inst.op, inst.args) =
                    (if parts.len() == 1 { Op::Extract(0) } else { Op::Concat }, parts);
            }
            insts.push(value);
        }
        kernel.blocks[block.index()].insts = insts;
    }
}

fn fixed_cell(kernel: &Kernel, known: &Replacements, address: Value) -> Option<(RegionId, u64)> {
    let (mut inst, mut offset) = (&kernel[known.get(address)], 0u64);
    while inst.op == Op::Binary(Binary::Add) {
        offset = offset.wrapping_add(kernel.constant(known.get(inst.args[1]))?);
        inst = &kernel[known.get(inst.args[0])];
    }
    let Op::Address(region) = inst.op else { return None };
    (kernel[region].space == Space::Private && Some(offset) < kernel[region].bytes)
        .then_some((region, offset))
}

fn sweep(
    kernel: &Kernel,
    flow: &Flow,
    changes: &mut [FxHashSet<Change>],
    pieced: &mut FxHashMap<Value, Vec<Piece>>,
) -> Replacements {
    let mut known = Replacements(Vec::new());
    let mut entries: Vec<Option<Rc<Cells>>> = vec![None; kernel.blocks.len()];
    for block in kernel.block_ids() {
        let mut cells = entries[block.index()].take().unwrap_or_default();
        if let Some(id) = flow.loop_of(block).filter(|&id| flow[id].header == block) {
            changes[id.index()].iter().for_each(|change| change.apply(&mut cells));
        }
        for &value in &kernel[block].insts {
            let Inst { op, ref args, .. } = kernel[value];
            let cell = op.access().and_then(|_| fixed_cell(kernel, &known, args[0]));
            let change = match (op, cell) {
                (Op::Load(access), Some(cell)) => {
                    if let Some(held) = cells.get(&cell).filter(|held| held.0 == access.bytes) {
                        known.set(value, held.1);
                    } else if let Some(pieces) = pieces(&cells, cell, access.bytes) {
                        pieced.insert(value, pieces);
                    }
                    continue;
                }
                (Op::Store(access), Some((region, offset))) => {
                    Change::Bytes(region, offset, access.bytes)
                }
                (Op::Opaque(_), _) => Change::Anything,
                _ if !op.writes() => continue,
                _ if !matches!(
                    op.access().map(|a| a.space),
                    Some(Space::Generic | Space::Private)
                ) =>
                {
                    continue;
                }
                _ => {
                    let bases = bases_of(kernel, args[0], &|value| known.get(value));
                    let private = |base| match base {
                        Base::Region(region) if kernel[region].space == Space::Private => {
                            Some(region)
                        }
                        _ => None,
                    };
                    let bases = bases.filter(|bases| !bases.is_empty());
                    match bases
                        .map(|bases| bases.into_iter().filter_map(private).collect::<Vec<_>>())
                        .as_deref()
                    {
                        Some([]) => continue,
                        Some(&[region]) => Change::Region(region),
                        _ => Change::Anything,
                    }
                }
            };
            change.apply(&mut cells);
            flow.loops_of(block).for_each(|id| changes[id.index()].extend([change]));
            if let Change::Bytes(region, offset, bytes) = change {
                Rc::make_mut(&mut cells).insert((region, offset), (bytes, known.get(args[1])));
            }
        }
        for next in kernel[block].exit.successors().into_iter().filter(|&next| next > block) {
            match &mut entries[next.index()] {
                Some(met) if Rc::ptr_eq(met, &cells) => {}
                Some(met) => Rc::make_mut(met).retain(|cell, held| cells.get(cell) == Some(held)),
                entry => *entry = Some(cells.clone()),
            }
        }
    }
    known
}
