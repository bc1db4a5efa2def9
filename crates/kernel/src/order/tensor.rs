//! The allocation of tensor memory, and the order among `tcgen05` instructions.

use std::collections::BTreeMap;

use super::clock::{AFTER_SYNC, BEFORE_SYNC, RAN};
use super::{Action, Misuse, Order, Progress, Relation, Stamp, slot};
use crate::*;

/// The unit of allocation, in columns.
const GRAIN: u32 = 32;

/// One block's tensor memory.
#[derive(Clone, Default)]
pub struct TensorMemory {
    /// By its first column, each allocation's columns and who made it.
    pub allocations: BTreeMap<u32, (u32, Action)>,
    /// The most columns that a later allocation may ask for, if there has been one.
    pub most: Option<u32>,
    /// The threads that wait for the other block of the pair, and whether that has come.
    pub waiting: BTreeMap<usize, bool>,
    /// For each accumulator, by its cells and its product's shape, the latest product.
    pub accumulators: BTreeMap<(Cells, u32), (Stamp, Action)>,
}

impl TensorMemory {
    fn is_allocated(&self, column: u32) -> bool {
        let before = self.allocations.range(..=column).next_back();
        before.is_some_and(|(first, (count, _))| column < first + count)
    }
}

impl Order {
    /// The other block of a thread's pair, if its cluster has one.
    fn peer(&self, thread: usize) -> Option<usize> {
        self.home(thread, Some((thread / self.threads % self.cluster) ^ 1))
    }

    /// The ranks of the blocks in which a thread makes an access. Fails if it has no pair.
    pub(super) fn ranks_of(&self, thread: usize, op: Op) -> Option<Vec<Option<usize>>> {
        match op {
            Op::Tensor(access) if access.spans_pair() => {
                Some(vec![None, Some(self.peer(thread)? % self.cluster)])
            }
            _ => Some(vec![None]),
        }
    }

    /// Whether a warp of the other block has come too. That may hold a thread up, and tells it nothing.
    fn has_met_peer(&mut self, thread: usize) -> Option<bool> {
        let (block, peer) = (thread / self.threads, self.peer(thread)?);
        let waiting = &mut self.tensor[block].waiting;
        if let Some(&has_come) = waiting.get(&thread) {
            waiting.retain(|&other, _| other != thread || !has_come);
            return Some(has_come);
        }
        let partner = self.tensor[peer].waiting.values_mut().find(|has_come| !**has_come);
        let has_come = partner.map(|has_come| *has_come = true).is_some();
        self.tensor[block].waiting.extend((!has_come).then_some((thread, false)));
        Some(has_come)
    }

    /// Allocates or frees some columns, or gives up the right to allocate.
    pub(super) fn manage_columns(
        &mut self,
        action: Action,
        step: AllocationStep,
        paired: bool,
        [count, address]: [u32; 2],
    ) -> Progress {
        let block = action.0 / self.threads;
        let memory = &self.tensor[block];
        let is_free = |&first: &u32| (first..first + count).all(|at| !memory.is_allocated(at));
        let is_valid = count.is_power_of_two() && (GRAIN..=TENSOR_COLUMNS).contains(&count);
        let firsts = (0..TENSOR_COLUMNS).step_by(count.max(1) as usize);
        let room = firsts.take_while(|_| is_valid).find(is_free);
        let fits = memory.most.is_none_or(|most| count <= most);
        // Both blocks' columns must be there when either goes on, so each is entered before the wait.
        let is_first_try = !memory.waiting.contains_key(&action.0);
        if step == AllocationStep::Allocate && is_first_try && is_valid && fits && room.is_none() {
            return Progress::Blocked;
        }
        let memory = &mut self.tensor[block];
        let is_proper = !is_first_try
            || match step {
                AllocationStep::Allocate => {
                    memory.most = Some(count);
                    memory.allocations.extend(room.map(|first| (first, (count, action))));
                    is_valid && fits
                }
                AllocationStep::Free => {
                    memory.allocations.remove(&address).is_some_and(|held| held.0 == count)
                }
                AllocationStep::Relinquish => {
                    memory.most = Some(0);
                    true
                }
            };
        let own = memory.allocations.iter().rfind(|held| held.1.1 == action).map(|held| *held.0);
        self.breaches.extend((!is_proper).then_some((Misuse::BadAllocation, action, None)));
        match paired.then(|| self.has_met_peer(action.0)) {
            Some(None) => Progress::Unmodelled,
            Some(Some(false)) => Progress::Blocked,
            None | Some(Some(true)) => {
                Progress::Done(room.filter(|_| is_first_try).or(own).unwrap_or(0).into())
            }
        }
    }

    /// Once a block's last thread has ended.
    pub(super) fn check_columns_freed(&mut self, block: usize) {
        let leaked = self.tensor[block].allocations.values().next();
        self.breaches.extend(leaked.map(|held| (Misuse::LeakedColumns, held.1, None)));
    }

    /// Checks the operands of an access to the tensor memory of a block. Returns whether it is within
    /// the allocations.
    pub(super) fn use_columns(
        &mut self,
        action: Action,
        access: TensorAccess,
        operands: [u64; 2],
        home: usize,
    ) -> bool {
        let (thread, queue) = (action.0, slot(Queue::Tensor));
        let Some(cells) = access.cells(operands, thread % self.threads) else { return true };
        if access.names_foreign_lanes(operands[0], thread % self.threads) {
            self.breaches.push((Misuse::ForeignLanes, action, None));
        }
        let (first, count) = cells.columns;
        if !(first..first + count).all(|column| self.tensor[home].is_allocated(column)) {
            self.breaches.push((Misuse::UnallocatedColumns, action, None));
            return false;
        }
        if let (TensorOperand::Accumulator, TensorOperation::Product(kind)) =
            (access.operand, access.operation)
        {
            // Only products of one shape and kind on one accumulator keep their order.
            const M_AND_N: u32 = 0x1f7e_0000;
            let key = (cells, operands[1] as u32 & M_AND_N | u32::from(kind.element));
            let mut others = self.tensor[home].accumulators.iter();
            let mixed = others.find(|(other, (stamp, _))| {
                **other != key
                    && other.0.overlaps(&key.0)
                    && self.heard(thread, RAN, stamp.component) < stamp.time
            });
            let breach = mixed.map(|(_, &(_, other))| (Misuse::MixedProducts, action, Some(other)));
            self.breaches.extend(breach);
            let now = self.now(thread, queue);
            self.tensor[home].accumulators.insert(key, (now, action));
            // The queue's one group is the time up to which its work has been followed by a product.
            let state = &mut self.states[thread];
            (state.groups[queue], state.closed[queue]) = (vec![now.time], now.time);
        }
        true
    }

    /// `tcgen05.fence::before_thread_sync`.
    pub(super) fn fence_before_sync(&mut self, thread: usize) {
        let (state, queue) = (&mut self.states[thread], slot(Queue::Tensor));
        state.closed[queue] += 1;
        state.clocks[BEFORE_SYNC].own = state.clocks[RAN].own;
        state.clocks[BEFORE_SYNC].own[queue] = state.closed[queue];
    }

    /// How an earlier `tcgen05` instruction stands to one that a thread executes.
    pub(super) fn relate_in_tensor_memory(
        &self,
        (stamp, earlier, issuer): (Stamp, TensorAccess, usize),
        thread: usize,
        later: TensorAccess,
    ) -> Relation {
        use TensorOperation::*;
        let knows = |layer| self.heard(thread, layer, stamp.component) >= stamp.time;
        let is_fenced = self.layers > AFTER_SYNC && knows(AFTER_SYNC);
        let keeps_order = match (earlier.operation, later.operation) {
            (Product(_), Product(_)) => !earlier.writes() || later.writes(),
            (Copy | Shift, Product(_)) | (Product(_), Shift) => true,
            (Product(_), Copy) => !earlier.writes(),
            (Copy, Copy) => {
                self.states[issuer].groups[slot(Queue::Tensor)].last() >= Some(&stamp.time)
            }
            _ => false,
        };
        // Both blocks of a pair have their columns before either goes on.
        let is_peers_allocation = issuer / self.threads != thread / self.threads
            && [earlier, later].iter().any(|access| access.operation == Allocate);
        if keeps_order && (issuer == thread || is_fenced) || is_peers_allocation {
            return Relation::Before;
        } else if !knows(RAN) {
            return Relation::Unordered;
        }
        let is_own_wait = earlier.queue().is_some_and(|queue| {
            queue != Queue::Tensor && self.component(thread, slot(queue)) == stamp.component
        });
        let is_synchronous = [earlier, later].iter().any(|access| access.queue().is_none());
        match is_fenced || is_own_wait || is_synchronous {
            true => Relation::Before,
            false => Relation::Unfenced,
        }
    }
}
