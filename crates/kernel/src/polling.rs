//! Where threads may synchronise through memory: the reads that watch for another thread's signal.

use std::collections::BTreeSet;

use memory_model::Order;

use crate::*;

/// An operation's order and scope, in the PTX memory model.
pub type Ordering = memory_model::Strength;

impl Distance {
    /// Where two threads run that are so far apart.
    pub fn places(self) -> [memory_model::Place; 2] {
        let (cluster, cta) =
            (u32::from(self == Distance::Grid), u32::from(self != Distance::Block));
        [Default::default(), memory_model::Place { gpu: 0, cluster, cta }]
    }

    /// Whether each of two operations is strong, and has the other's thread in its scope.
    pub fn is_spanned(self, first: Ordering, second: Ordering) -> bool {
        let [here, there] = self.places();
        first.mutual(here, second, there)
    }
}

impl Kernel {
    /// The order and the scope of an access or a fence. Anything else is weak.
    pub fn ordering(&self, value: Value) -> Ordering {
        match (self[value].op, self[value].op.access()) {
            (Op::Fence(fence), _) if fence.kind == FenceKind::Memory => fence.ordering,
            (_, Some(access)) if access.strength != Strength::Ghost => access.ordering,
            _ => Ordering::WEAK,
        }
    }

    /// How far apart the threads of two blocks are.
    pub fn distance(&self, blocks: [[u32; 3]; 2]) -> Distance {
        let sizes = self.cluster_sizes();
        match blocks.map(|block| [0, 1, 2].map(|axis| block[axis] / sizes[axis])) {
            _ if blocks[0] == blocks[1] => Distance::Block,
            [first, second] if first == second => Distance::Cluster,
            _ => Distance::Grid,
        }
    }

    /// Whether anything releases or acquires.
    pub fn has_fences(&self) -> bool {
        self.values().any(|value| self.ordering(value).order > Order::Relaxed)
    }
}

/// A kernel's polls: the atomic and volatile reads whose values decide what a thread does next.
#[derive(Clone, Debug)]
pub struct Polling {
    polls: Vec<bool>,
    /// For each region, whether it is polled.
    regions: Vec<bool>,
    unsteady: Vec<bool>,
    /// The writes to a word that their thread waits on or polls atomically.
    hits_polled_word: Vec<bool>,
    /// The volatile stores of a value that was computed from a read of the same array.
    updates: Vec<bool>,
}

impl Polling {
    /// Finds them.
    pub fn new(kernel: &Kernel, flow: &Flow) -> Polling {
        Polling::find(kernel, flow, false)
    }

    /// The same for a run, which must not call a signal a race: where there are fences, any volatile
    /// read that decides something may be a poll.
    pub fn liberal(kernel: &Kernel, flow: &Flow) -> Polling {
        Polling::find(kernel, flow, kernel.has_fences())
    }

    fn find(kernel: &Kernel, flow: &Flow, liberal: bool) -> Polling {
        let none = vec![false; kernel.insts.len()];
        let regions = vec![false; kernel.regions.len()];
        let mut this = Polling {
            polls: none.clone(),
            regions,
            unsteady: none.clone(),
            hits_polled_word: none.clone(),
            updates: none,
        };
        let strong = |&value: &Value| {
            matches!(kernel[value].op, Op::Load(_) | Op::Atomic(..))
                && kernel.ordering(value).is_strong()
        };
        let reads: Vec<Value> = kernel.values().filter(strong).collect();
        if reads.is_empty() {
            return this;
        }
        let (written, fenced, homes) = (kernel.written(), kernel.has_fences(), kernel.homes());
        let deciding = if fenced {
            kernel.steering()
        } else {
            kernel.slice(kernel.block_ids().flat_map(|b| kernel.branch_condition(b)))
        };
        let volatile =
            |read: Value| kernel[read].op.access().is_some_and(|access| !access.is_atomic());
        // A slice holds the writes that a load may read, too, whose own results need not matter.
        let users = kernel.users();
        let is_used = |read: Value| {
            users[read.index()]
                .iter()
                .any(|user| deciding[user.index()] || kernel[*user].op.access().is_some() && fenced)
        };
        let decides = |&read: &Value| {
            deciding[read.index()]
                && is_used(read)
                && (liberal || !volatile(read) || is_watched(kernel, flow, &homes, read))
        };
        let (polls, mut others): (Vec<Value>, Vec<Value>) = reads.into_iter().partition(decides);
        // A thread may read the word that it polls once more, to move it on.
        others.retain(|&read| {
            let alike = |&poll: &Value| kernel.is_same(kernel[read].args[0], kernel[poll].args[0]);
            volatile(read) && fenced && polls.iter().any(alike)
        });
        for read in polls.into_iter().chain(others) {
            for &region in kernel.targets(read) {
                let shared = matches!(kernel[region].space, Space::Shared | Space::Global);
                if shared && written[region.index()] {
                    (this.polls[read.index()], this.regions[region.index()]) = (true, true);
                }
            }
        }
        this.classify_writes(kernel, flow);
        this.unsteady = this.polls.clone();
        if !kernel.handed_over.is_empty() {
            this.find_unsteady(kernel);
        }
        this
    }

    fn classify_writes(&mut self, kernel: &Kernel, flow: &Flow) {
        let is_atomic = |value: Value| kernel[value].op.access().is_some_and(Access::is_atomic);
        let waits = |&read: &Value| {
            self.polls(read) && (is_atomic(read) || Polling::spins(kernel, flow, read).is_some())
        };
        let waiting: Vec<Value> = kernel.values().filter(waits).collect();
        for write in kernel.values().filter(|&value| kernel[value].op.writes()) {
            if !self.is_signal(kernel, write) {
                continue;
            }
            let args = &kernel[write].args;
            self.hits_polled_word[write.index()] =
                waiting.iter().any(|&poll| kernel.is_same(kernel[poll].args[0], args[0]));
            let reads_array = |source: &Value| {
                matches!(kernel[*source].op, Op::Load(_))
                    && kernel.targets(*source).iter().any(|r| kernel.targets(write).contains(r))
            };
            self.updates[write.index()] =
                !is_atomic(write) && sources(kernel, args[1]).iter().any(reads_array);
        }
    }

    /// Whether a store ends a read-modify-write of a polled array that is not atomic. Two such
    /// that write the same value have lost an update.
    pub fn is_update(&self, store: Value) -> bool {
        self.updates[store.index()]
    }

    /// Within a barrier interval with no signal in it, no write is handed to a block or from it.
    fn find_unsteady(&mut self, kernel: &Kernel) {
        // For each block, the barriers that may be the last one passed. `None` is the kernel's start.
        let mut starts = vec![BTreeSet::new(); kernel.blocks.len()];
        starts[0].insert(None);
        let (mut signalled, mut changed) = (BTreeSet::new(), true);
        while std::mem::take(&mut changed) {
            for block in kernel.block_ids() {
                let mut latest = starts[block.index()].clone();
                for &value in &kernel[block].insts {
                    if kernel[value].op == Op::Barrier(Fences::ALL, None)
                        || matches!(kernel[value].op, Op::Barrier(_, Some(_)))
                    {
                        latest = [Some(value)].into();
                    } else if self.is_signal(kernel, value) {
                        latest.iter().for_each(|&start| changed |= signalled.insert(start));
                    }
                    let handed =
                        kernel.targets(value).iter().any(|r| kernel.handed_over.contains(r));
                    self.unsteady[value.index()] |= matches!(kernel[value].op, Op::Load(_))
                        && handed
                        && !latest.is_disjoint(&signalled);
                }
                for next in kernel[block].exit.successors() {
                    latest.iter().for_each(|&start| changed |= starts[next.index()].insert(start));
                }
            }
        }
    }

    /// Whether there is any poll.
    pub fn any(&self) -> bool {
        self.regions.contains(&true)
    }

    /// Whether an instruction is a poll.
    pub fn polls(&self, value: Value) -> bool {
        self.polls[value.index()]
    }

    /// Whether some poll reads a region.
    pub fn is_polled(&self, region: RegionId) -> bool {
        self.regions[region.index()]
    }

    /// Whether a fence orders every space that is polled or handed over.
    pub fn is_ordered_by(&self, kernel: &Kernel, fence: Value) -> bool {
        let Op::Fence(Fence { spaces, .. }) = kernel[fence].op else { return false };
        let regions = (0..kernel.regions.len() as u32).map(RegionId);
        regions
            .filter(|region| self.is_polled(*region) || kernel.handed_over.contains(region))
            .all(|region| spaces.orders(kernel[region].space))
    }

    /// Whether an instruction is a strong access to a region that is polled.
    pub fn is_signal(&self, kernel: &Kernel, value: Value) -> bool {
        kernel[value].op.access().is_some()
            && kernel.targets(value).iter().any(|&region| self.is_polled(region))
            && kernel.ordering(value).is_strong()
    }

    /// Whether a load may see another thread's write within a barrier interval, with no race.
    pub fn is_unsteady(&self, value: Value) -> bool {
        self.unsteady[value.index()]
    }

    /// Whether two accesses may meet without a race. A volatile one may only as part of a signal.
    pub fn tolerates(&self, kernel: &Kernel, accesses: [Value; 2], distance: Distance) -> bool {
        let [first, second] = accesses.map(|value| kernel.ordering(value));
        let takes_part = |&value: &Value| {
            let op = kernel[value].op;
            self.is_signal(kernel, value)
                && (op.writes() || self.polls(value) || op.access().is_some_and(Access::is_atomic))
        };
        // A poll excuses the write that it meets. Two writes must be on a word that is waited on.
        let overwrites = accesses.iter().all(|&value| kernel[value].op.writes());
        let is_signalling = !overwrites
            || accesses.iter().any(|value| self.hits_polled_word[value.index()])
                && !accesses.iter().any(|&value| self.is_update(value));
        accesses.iter().all(|&value| kernel.is_atomic_across(value, distance))
            || distance.is_spanned(first, second)
                && accesses.iter().all(takes_part)
                && is_signalling
    }

    /// Whether a read is repeated until its value changes, or until another thread changes it.
    pub fn spins(kernel: &Kernel, flow: &Flow, read: Value) -> Option<LoopId> {
        let homes = kernel.homes();
        let id = flow.loop_of(homes[read.index()])?;
        let natural = &flow[id];
        let own = |region: &RegionId| kernel[*region].space == Space::Private;
        let varies = |value: &Value| {
            let op = kernel[*value].op;
            let kept = matches!(op, Op::Load(_)) && kernel.targets(*value).iter().all(own);
            natural.contains(homes[value.index()]) && !op.is_pure() && !kept
        };
        let leaves = |block: &BlockId| {
            kernel[*block].exit.successors().iter().any(|&to| !natural.contains(to))
        };
        let exits =
            natural.blocks().filter(leaves).flat_map(|block| kernel.branch_condition(block));
        let deciding: BTreeSet<Value> = exits.flat_map(|test| sources(kernel, test)).collect();
        // A branch within the loop may set the variable that a later one leaves by.
        let is_chosen = |value: &Value| {
            let home = homes[value.index()];
            kernel[*value].op == Op::Phi && natural.contains(home) && home != natural.header
        };
        let mut tests = natural.blocks().flat_map(|block| kernel.branch_condition(block));
        let steers = deciding.contains(&read)
            || deciding.iter().any(is_chosen)
                && tests.any(|test| sources(kernel, test).contains(&read));
        (steers && !sources(kernel, kernel[read].args[0]).iter().any(varies)).then_some(id)
    }
}

/// A value and those that it is computed from, in registers.
fn sources(kernel: &Kernel, value: Value) -> BTreeSet<Value> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![value]);
    while let Some(value) = pending.pop() {
        if found.insert(value) && (kernel[value].op.is_pure() || kernel[value].op == Op::Phi) {
            pending.extend(&kernel[value].args);
        }
    }
    found
}

/// Whether a volatile read is spun on, decides whether its thread goes on to a fence, or tests a
/// word that only atomic operations change. Old code makes data volatile too, which still races.
fn is_watched(kernel: &Kernel, flow: &Flow, homes: &[BlockId], read: Value) -> bool {
    let decides = |block: &BlockId| {
        kernel.branch_condition(*block).is_some_and(|test| sources(kernel, test).contains(&read))
    };
    let tests = || kernel.block_ids().filter(decides);
    let is_fence = |value: &Value| matches!(kernel[*value].op, Op::Fence(_));
    let fences: Vec<BlockId> =
        kernel.values().filter(is_fence).map(|fence| homes[fence.index()]).collect();
    let guards = |block: BlockId| {
        kernel[block].exit.successors().into_iter().any(|arm| {
            kernel[arm].predecessors.len() == 1
                && fences.iter().any(|&fence| flow.dominators.dominates(arm, fence))
        })
    };
    let changes = |value: &Value| {
        kernel[*value].op.writes()
            && kernel.targets(*value).iter().any(|r| kernel.targets(read).contains(r))
    };
    let atomic = |value: Value| matches!(kernel[value].op, Op::Atomic(..));
    Polling::spins(kernel, flow, read).is_some()
        || tests().any(guards)
        || tests().next().is_some() && kernel.values().filter(changes).all(atomic)
}
