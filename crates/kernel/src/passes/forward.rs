//! Gives loads of private memory the values that were stored there.
//!
//! Debug builds keep `this` and each reference in the stack frame, often in the very frame that it
//! points to. No such frame can be promoted until those pointers are taken out of memory.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Replacements;
use super::base::{Base, base_of};
use crate::*;

/// The size and the value of what is known to lie at each offset of each private region.
type Cells = FxHashMap<(RegionId, u64), (u8, Value)>;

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
        let replacements = sweep(kernel, &flow, &mut changes);
        if before == changes.iter().map(FxHashSet::len).sum::<usize>() {
            replacements.apply(kernel);
            return !replacements.0.is_empty();
        }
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

fn sweep(kernel: &Kernel, flow: &Flow, changes: &mut [FxHashSet<Change>]) -> Replacements {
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
                _ => match base_of(kernel, args[0], &|value| known.get(value)) {
                    Some(Base::Region(region)) if kernel[region].space == Space::Private => {
                        Change::Region(region)
                    }
                    Some(_) => continue,
                    None => Change::Anything,
                },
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
