//! Finds, in a run, the signal that should have ordered two accesses that collide.

use kernel::interpret::{Collision, ThreadId, Touch};
use kernel::*;

use super::handover::{Details, Fence, Half, Handover, Style};

/// A run's log stops at this many entries.
const LONGEST: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Entry {
    Touch(Touch),
    Fence(ThreadId, Value),
    Barrier([u32; 3]),
}

/// What the threads of a run did, in order.
#[derive(Default)]
pub struct Log(Vec<Entry>);

/// A signal after one access, and a poll that saw it before the other.
#[derive(Clone)]
pub struct Chain {
    pub signal: Touch,
    pub poll: Touch,
    /// The fences on the way.
    pub fences: Vec<Value>,
    pub(super) handover: Handover,
    pub(super) details: Details,
}

impl Log {
    fn push(&mut self, entry: Entry) {
        self.0.extend((self.0.len() < LONGEST).then_some(entry));
    }

    pub fn touch(&mut self, touch: Touch) {
        self.push(Entry::Touch(touch));
    }

    pub fn fence(&mut self, thread: ThreadId, inst: Value) {
        self.push(Entry::Fence(thread, inst));
    }

    pub fn barrier(&mut self, block: [u32; 3]) {
        self.push(Entry::Barrier(block));
    }

    fn touch_at(&self, at: usize) -> Option<Touch> {
        if let Entry::Touch(touch) = self.0[at] { Some(touch) } else { None }
    }

    fn position(&self, wanted: Touch) -> Option<usize> {
        let key = |touch: Touch| (touch.thread, touch.inst, touch.offset, touch.stamp);
        (0..self.0.len()).find(|&at| self.touch_at(at).map(key) == Some(key(wanted)))
    }

    /// What stands between an access and a signal or a poll, if the two are linked at all.
    fn half(
        &self,
        kernel: &Kernel,
        access: usize,
        signal: usize,
        fences: &mut Vec<Value>,
    ) -> Option<Half> {
        let [accessor, signaller] = [self.touch_at(access)?, self.touch_at(signal)?];
        let (who, between) =
            ([accessor.thread, signaller.thread], access.min(signal)..access.max(signal));
        let is_barrier = |at: &usize| matches!(self.0[*at], Entry::Barrier(block) if who.iter().all(|own| own.block == block));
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
        let blocks = [collision.first, collision.second].map(|touch| touch.thread.block);
        let distance = kernel.distance(blocks);
        let operation = |touch: Touch| match kernel[touch.inst].op {
            Op::Atomic(_, name) => kernel[name].split('.').next(),
            _ => None,
        };
        let polls = (first..second).rev().filter_map(|at| Some((at, self.touch_at(at)?)));
        for (at, poll) in polls
            .filter(|(_, poll)| polling.polls(poll.inst) && poll.thread.block == blocks[1])
            .take(256)
        {
            let mut fences = Vec::new();
            let Some(acquire) = self.half(kernel, second, at, &mut fences) else { continue };
            let word = |touch: Touch| (touch.region, touch.owner, touch.offset);
            let earlier = (first + 1..at).rev().filter_map(|at| Some((at, self.touch_at(at)?)));
            for (from, signal) in
                earlier.filter(|(_, own)| word(*own) == word(poll) && kernel[own.inst].op.writes())
            {
                let strong =
                    kernel.ordering(signal.inst).is_strong() && signal.thread.block == blocks[0];
                if let Some(release) =
                    strong.then(|| self.half(kernel, first, from, &mut fences)).flatten()
                {
                    let style = match (operation(signal), operation(poll)) {
                        (_, Some("cas" | "exch")) => Style::Lock,
                        (Some("add" | "inc" | "dec"), _) => Style::Counter,
                        _ => Style::Flag,
                    };
                    let details = Details {
                        style,
                        atomic: [signal, poll].map(|touch| operation(touch).is_some()),
                        writes: [collision.first, collision.second]
                            .map(|touch| kernel[touch.inst].op.writes()),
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
