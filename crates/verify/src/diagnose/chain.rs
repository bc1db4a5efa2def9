//! Finds, in a run, the signal that should have ordered two accesses that collide.

use kernel::interpret::{Collision, Event, ThreadId};
use kernel::*;

use crate::handover::{Details, Fence, Half, Handover, Style};

/// A run's log stops at this many entries.
const LONGEST: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Entry {
    Event(Event),
    Fence(ThreadId, Value),
    Barrier([u32; 3]),
}

/// What the threads of a run did, in order.
#[derive(Default)]
pub struct Log(Vec<Entry>);

/// A signal after one access, and a poll that saw it before the other.
#[derive(Clone)]
pub struct Chain {
    pub signal: Event,
    pub poll: Event,
    /// The fences on the way.
    pub fences: Vec<Value>,
    pub(super) handover: Handover,
    pub(super) details: Details,
}

impl Log {
    fn push(&mut self, entry: Entry) {
        self.0.extend((self.0.len() < LONGEST).then_some(entry));
    }

    pub fn event(&mut self, event: Event) {
        self.push(Entry::Event(event));
    }

    pub fn fence(&mut self, thread: ThreadId, inst: Value) {
        self.push(Entry::Fence(thread, inst));
    }

    pub fn barrier(&mut self, block: [u32; 3]) {
        self.push(Entry::Barrier(block));
    }

    fn event_at(&self, at: usize) -> Option<Event> {
        if let Entry::Event(event) = self.0[at] { Some(event) } else { None }
    }

    fn position(&self, wanted: Event) -> Option<usize> {
        let key = |event: Event| (event.thread, event.inst, event.offset, event.stamp);
        (0..self.0.len()).find(|&at| self.event_at(at).map(key) == Some(key(wanted)))
    }

    /// What stands between an access and a signal or a poll, if the two are linked at all.
    fn half(
        &self,
        kernel: &Kernel,
        access: usize,
        signal: usize,
        fences: &mut Vec<Value>,
    ) -> Option<Half> {
        let [accessor, signaller] = [self.event_at(access)?, self.event_at(signal)?];
        let (who, between) =
            ([accessor.thread, signaller.thread], access.min(signal)..access.max(signal));
        let is_barrier = |at: &usize| matches!(self.0[*at], Entry::Barrier(block) if who.iter().all(|thread| thread.block == block));
        let relayed = who[0] != who[1];
        let barriers: Vec<usize> = between.clone().filter(is_barrier).collect();
        (!relayed || !barriers.is_empty()).then_some(())?;
        let mut half =
            Half { ordering: kernel.ordering(signaller.inst), fences: Vec::new(), relayed };
        for at in between {
            let Entry::Fence(thread, inst) = self.0[at] else { continue };
            // A barrier must lie between the fence and the other thread's part.
            let far = if thread == who[0] { signal } else { access };
            let linked = !relayed
                || barriers.iter().any(|barrier| (at.min(far)..at.max(far)).contains(barrier));
            let fence = Fence { ordering: kernel.ordering(inst), by_accessor: thread == who[0] };
            if who.contains(&thread) && linked && fence.ordering.is_strong() {
                fences.push(inst);
                half.fences.extend((!half.fences.contains(&fence)).then_some(fence));
            }
        }
        Some(half)
    }

    /// The latest poll before the second access that observed a signal from after the first.
    pub fn chain(
        &self,
        kernel: &Kernel,
        polling: &Polling,
        collision: &Collision,
    ) -> Option<Chain> {
        let (first, second) = (self.position(collision.first)?, self.position(collision.second)?);
        let blocks = [collision.first, collision.second].map(|event| event.thread.block);
        let distance = kernel.distance(blocks);
        let operation = |event: Event| match kernel[event.inst].op {
            Op::Atomic(_, update) => Some(update.operation),
            _ => None,
        };
        let polls = (first..second).rev().filter_map(|at| Some((at, self.event_at(at)?)));
        for (at, poll) in polls
            .filter(|(_, poll)| polling.polls(poll.inst) && poll.thread.block == blocks[1])
            .take(256)
        {
            let mut fences = Vec::new();
            let Some(acquire) = self.half(kernel, second, at, &mut fences) else { continue };
            let word = |event: Event| (event.region, event.owner, event.offset);
            let earlier = (first + 1..at).rev().filter_map(|at| Some((at, self.event_at(at)?)));
            for (from, signal) in earlier.filter(|(_, access)| {
                word(*access) == word(poll) && kernel[access.inst].op.writes()
            }) {
                let strong =
                    kernel.ordering(signal.inst).is_strong() && signal.thread.block == blocks[0];
                if let Some(release) =
                    strong.then(|| self.half(kernel, first, from, &mut fences)).flatten()
                {
                    let style = match (operation(signal), operation(poll)) {
                        (_, Some(Rmw::CompareAndSwap | Rmw::Exchange)) => Style::Lock,
                        (Some(Rmw::Add | Rmw::Increment | Rmw::Decrement), _) => Style::Counter,
                        _ => Style::Flag,
                    };
                    let details = Details {
                        style,
                        atomic: [signal, poll].map(|event| operation(event).is_some()),
                        writes: [collision.first, collision.second]
                            .map(|event| kernel[event.inst].op.writes()),
                    };
                    return Some(Chain {
                        signal,
                        poll,
                        fences,
                        handover: Handover { release, acquire, distance },
                        details,
                    });
                } else if operation(signal).is_none() {
                    break;
                }
            }
        }
        None
    }
}
