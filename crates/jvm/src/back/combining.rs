//! Atomic updates of the JDK's counters whose results are not used, as `runtime/combining.cu` makes them.

use std::fmt::Write;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;

use super::Emitter;
use super::arithmetic::c_type;
use crate::ir::{Inst, Op, Place, Rmw};
use crate::opt::Unit;
use crate::types::Ty;
use crate::world::{FieldId, World};

/// Each takes four of a thread's registers.
const MOST_DEFERRED: usize = 12;

/// The field and the operation, if this is such an update. `used` has the values that its body uses.
pub fn combinable(world: &World, inst: &Inst, used: &FixedBitSet) -> Option<(FieldId, Rmw)> {
    let Op::Update(Place::Field(field), update, _) = inst.op else { return None };
    let is_blind = inst.result.is_none_or(|result| !used[result.index()]);
    // The program's own objects may also be read by `clone`.
    let is_counter =
        world[world[field].owner].platform && matches!(world[field].ty, Ty::Int | Ty::Long);
    (is_blind && is_counter && update.combines()).then_some((field, update))
}

/// The fields that a kernel touches in any other way.
pub fn observed_fields(world: &World, unit: &Unit) -> FxHashSet<FieldId> {
    let mut observed = FxHashSet::default();
    for body in unit.functions.values().map(|function| &function.body) {
        let used = body.used();
        for inst in body.insts().filter(|inst| combinable(world, inst, &used).is_none()) {
            if let Op::Load(Place::Field(field), _)
            | Op::Store(Place::Field(field), _)
            | Op::Update(Place::Field(field), ..) = inst.op
            {
                observed.insert(field);
            }
        }
    }
    observed
}

impl Emitter<'_> {
    /// A slot in the thread's state for one instruction's deferred updates, if nothing could tell.
    pub(super) fn defer(&mut self, field: FieldId, update: Rmw) -> Option<usize> {
        (!self.observed.contains(&field) && self.deferred.len() < MOST_DEFERRED).then(|| {
            self.deferred.push((update, self.flow.world[field].ty));
            self.deferred.len() - 1
        })
    }

    /// What the threads of a `forEach` do first. Those of a grid may be at barriers of their own.
    pub(super) fn open_pools(&self, indexed: bool) -> String {
        if !indexed || self.deferred.is_empty() {
            return String::new();
        }
        let mut text = "    static __shared__ Pool pools[DEFERRED];\n".to_owned();
        for (slot, &(update, ty)) in self.deferred.iter().enumerate() {
            _ = writeln!(text, "    open_pool<{update:?}, {}>(pools[{slot}]);", c_type(ty));
        }
        text + "    barrier(t);\n"
    }

    /// What a thread does last.
    pub(super) fn flush_deferred(&self, indexed: bool) -> String {
        let mut text = String::new();
        for (slot, &(update, ty)) in self.deferred.iter().enumerate() {
            let (ty, pool) =
                (c_type(ty), if indexed { format!(", pools[{slot}]") } else { String::new() });
            _ = writeln!(text, "    flush<{update:?}, {ty}>(t->deferred[{slot}]{pool});");
        }
        text
    }
}
