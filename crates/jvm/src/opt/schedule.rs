//! Gathering the entry's checks in front of its loads and stores, so that those can overlap.
//!
//! A check that nothing catches ends the launch, and then no store reaches the host. So it may come
//! before stores that Java runs first, as long as checks keep their order among themselves.

use rustc_hash::FxHashSet;

use crate::ir::{Body, Op, Order};

pub fn gather_checks(entry: &mut Body) {
    for block in &mut entry.blocks {
        let (mut held_back, mut loaded) = (Vec::new(), FxHashSet::default());
        for inst in std::mem::take(&mut block.insts) {
            let needs_load = inst.args.iter().any(|arg| loaded.contains(arg));
            let is_check = matches!(inst.op, Op::Check(_)) && inst.catch.is_none();
            let is_access =
                matches!(inst.op, Op::Load(_, Order::Plain) | Op::Store(_, Order::Plain));
            if is_access || (inst.op.is_pure() && needs_load) {
                loaded.extend(inst.result);
                held_back.push(inst);
                continue;
            }
            if needs_load || !(is_check || inst.op.is_pure()) {
                block.insts.append(&mut held_back);
                loaded.clear();
            }
            block.insts.push(inst);
        }
        block.insts.append(&mut held_back);
    }
}
