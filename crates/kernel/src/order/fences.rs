//! What fences let a relaxed arrival at a barrier publish, and a relaxed wait see.

use memory_model::Scope;

use super::barriers::Key;
use super::clock::{BEFORE_SYNC, Knowledge, RAN, SEEN};
use super::{Action, Misuse, Order, Stamp};
use crate::*;

/// Which way to err about a fence that orders only one space, since clocks cover both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bias {
    /// It orders all, so that no race is invented.
    Ordered,
    /// It orders nothing, so that no race is missed.
    Unordered,
}

/// The initialisation of an `mbarrier`.
#[derive(Clone, Copy)]
pub struct Birth {
    pub action: Action,
    pub stamp: Stamp,
    /// The first `fence.mbarrier_init` that its thread made afterwards.
    pub fence: Option<Stamp>,
}

impl Birth {
    pub fn stamps(&self) -> impl Iterator<Item = Stamp> {
        self.fence.into_iter().chain([self.stamp])
    }
}

impl Order {
    /// A thread executes a fence.
    pub fn fence(&mut self, kernel: &Kernel, (thread, inst): Action, bias: Bias) {
        let Op::Fence(fence) = kernel[inst].op else { return };
        if !self.has_relaxed_signals {
            return;
        }
        let (ordering, now) = (kernel.ordering(inst), self.now(thread, 0));
        let restricted = bias == Bias::Ordered && fence.kind == FenceKind::Restricted;
        if (ordering.order.acquires() || restricted && fence.ordering.order.acquires())
            && let Some(observed) = self.states[thread].observed.take()
        {
            self.acquire(thread, &observed.map(|clock| clock.shared));
        }
        let restricted = restricted && fence.ordering.order.releases();
        if fence.kind == FenceKind::BarrierInit {
            let births = self.barriers.values_mut().filter_map(|barrier| barrier.birth.as_mut());
            births
                .filter(|birth| birth.action.0 == thread)
                .for_each(|birth| birth.fence = birth.fence.or(Some(now)));
        } else if ordering.order.releases() || restricted {
            let reaches = if restricted || ordering.scope >= Scope::Cluster { 2 } else { 1 };
            let state = &mut self.states[thread];
            state.fenced[..reaches].fill(Some(Box::new(state.clocks.clone())));
            self.tick(thread);
        }
    }

    /// A relaxed wait tells a thread what has been executed, and no more until its next fence.
    pub(super) fn observe(&mut self, thread: usize, known: &Knowledge) {
        let state = &mut self.states[thread];
        for layer in [RAN, BEFORE_SYNC] {
            self.joiner.join(layer, &mut state.clocks[layer], &known[layer]);
        }
        for (layer, clock) in state.observed.get_or_insert_default().iter_mut().enumerate() {
            self.joiner.join(layer, clock, &known[layer]);
        }
    }

    /// Checks that a thread which knows an `mbarrier` to be initialised can also see that.
    pub(super) fn check_birth(&mut self, action: Action, key: Key) {
        let Some(birth) = self.barriers.get(&key).and_then(|barrier| barrier.birth) else { return };
        let knows =
            |layer, stamp: Stamp| self.heard(action.0, layer, stamp.component) >= stamp.time;
        let released =
            knows(SEEN, birth.stamp) || birth.fence.is_some_and(|fence| knows(RAN, fence));
        if knows(RAN, birth.stamp) && !released {
            self.breaches.push((Misuse::UnreleasedBarrier, action, Some(birth.action)));
        }
    }
}
