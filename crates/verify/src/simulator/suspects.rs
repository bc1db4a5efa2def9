//! The pairs of accesses that a simulation found unordered.

use kernel::order::Relation;
use kernel::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Plan;
use super::shadow::{Conflict, Record};
use crate::findings::FindingKind;
use logic::Term;

/// What sets one suspect apart from another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SuspectKey {
    pub insts: [Value; 2],
    pub region: RegionId,
    pub kind: FindingKind,
    /// Whether both addresses are known and both accesses surely happen.
    pub sure: bool,
    /// Whether they are stores to the same bytes, so that their values matter.
    pub twins: bool,
}

pub struct Suspect {
    pub key: SuspectKey,
    pub tids: [usize; 2],
    pub path: Vec<Term>,
}

#[derive(Default)]
pub struct Found {
    pub suspects: Vec<Suspect>,
    keys: FxHashSet<SuspectKey>,
    shuffled: FxHashMap<[Value; 2], bool>,
    /// The accesses whose address was unknown, or outside their array.
    pub strays: FxHashSet<Value>,
    pub pairings: FxHashMap<[Value; 2], Pairings>,
    /// Whether threads were taken to store the same value because Triton laid the tensor out so.
    pub trusts_triton: bool,
    /// The warp operations at which some thread did not wait, since it may not have come there.
    pub skipped: FxHashSet<Value>,
    /// Whether a block's threads have met at different barriers, or without one that had returned.
    pub has_diverged: bool,
}

/// Whether an access is to the shared memory that Triton's compiler manages. It gives several
/// threads copies of one element, and lets them all store it.
fn is_tritons(kernel: &Kernel, region: RegionId) -> bool {
    matches!(&kernel[region].origin, Origin::Symbol(name) if name == "global_smem")
        && kernel.required_block.is_some()
}

/// Which threads of a block make two accesses unordered.
#[derive(Clone, Default)]
pub struct Pairings {
    /// Whether one thread makes both.
    pub alone: bool,
    /// For each warp, a bit for each other that two different threads may be in.
    pub warps: [u32; WARP as usize],
}

impl Pairings {
    pub fn add(&mut self, [a, b]: [usize; 2]) {
        let [first, second] = [a, b].map(|rank| rank / WARP as usize);
        self.alone |= a == b;
        self.warps[first] |= u32::from(a != b) << second;
        self.warps[second] |= u32::from(a != b) << first;
    }
}

impl Found {
    pub fn mark(&self) -> usize {
        self.suspects.len()
    }

    /// Whether a race on shared memory has been found since a mark.
    pub fn has_races_since(&self, mark: usize, kernel: &Kernel) -> bool {
        let races = |suspect: &Suspect| {
            !suspect.key.kind.is_note() && kernel[suspect.key.region].space.is_per_block()
        };
        self.suspects[mark..].iter().any(races)
    }

    /// Whether two accesses are suspected of a race that is not sure.
    pub fn may_race(&self, insts: [Value; 2], region: RegionId) -> bool {
        let (kind, sure, twins) = (FindingKind::Race, false, false);
        self.keys.contains(&SuspectKey { insts, region, kind, sure, twins })
    }

    /// Forgets the suspects since a mark.
    pub fn restore(&mut self, mark: usize) {
        for suspect in self.suspects.drain(mark..) {
            self.keys.remove(&suspect.key);
        }
    }

    pub fn suspect(
        &mut self,
        plan: &Plan<'_>,
        region: RegionId,
        conflict: Conflict,
        later: &Record,
        path: &[Term],
    ) {
        let kernel = plan.kernel;
        let Conflict { earlier, relation, placed, coincide, in_warp } = conflict;
        let stores = |record: &&Record| match kernel[record.inst].op {
            Op::Span(access, transfer) => {
                transfer == Transfer::Copy && access.strength != Strength::Barrier
            }
            op => matches!(op, Op::Store(_)),
        };
        let twins = coincide && [&earlier, later].iter().all(stores);
        // A thread that issues copies has a later time than its neighbours at the same instruction.
        let is_in_step = || {
            kernel[later.inst].op.queue().is_none()
                && plan.is_in_step[plan.homes[later.inst.index()].index()]
        };
        let replicas = twins
            && earlier.inst == later.inst
            && (earlier.stamp.time == later.stamp.time || is_in_step())
            && is_tritons(kernel, region);
        self.trusts_triton |= replicas;
        let twins = twins && !replicas;
        let kind = match relation {
            Relation::Unfenced => FindingKind::unfenced(kernel[region].space),
            _ if kernel.discards_either([earlier.inst, later.inst]) => FindingKind::HarmlessRead,
            _ if in_warp
                && *self
                    .shuffled
                    .entry([earlier.inst, later.inst])
                    .or_insert_with_key(|&insts| kernel.orders_by_shuffle(insts)) =>
            {
                FindingKind::HarmlessRead
            }
            _ if replicas => FindingKind::SameValueWrites,
            _ if twins && earlier.stored.is_some() && earlier.stored == later.stored => {
                FindingKind::SameValueWrites
            }
            _ => FindingKind::Race,
        };
        let sure = placed && earlier.excursion == 0 && later.excursion == 0;
        let key = SuspectKey { insts: [earlier.inst, later.inst], region, kind, sure, twins };
        if self.keys.insert(key) {
            let tids = [earlier.tid as usize, later.tid as usize];
            self.suspects.push(Suspect { key, tids, path: path.to_vec() });
        }
    }
}
