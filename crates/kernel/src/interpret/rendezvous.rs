//! Releases threads from barriers and warp operations, and says when they wait in vain.

use super::machine::{Machine, State, Thread};
use super::*;
use crate::order::Misuse;
use crate::*;

/// The result of a vote.
pub fn tally(vote: Vote, yes: usize, voters: usize) -> u64 {
    match vote {
        Vote::All => (yes == voters).into(),
        Vote::Any => (yes > 0).into(),
        Vote::Ballot | Vote::Count => yes as u64,
    }
}

impl Machine<'_> {
    /// The warp operation that a thread waits at, and its mask.
    fn warp_operation(&self, thread: &Thread) -> Option<(Value, u64)> {
        let State::Waiting(at) = thread.state else { return None };
        let inst = &self.kernel[at];
        inst.op.is_warp_wide().then(|| (at, thread.registers[inst.args[0].index()]))
    }

    /// Completes each warp operation whose named lanes have all arrived or ended.
    pub(super) fn release_warp(
        &mut self,
        warp: &mut [Thread],
        observer: &mut impl Observer,
    ) -> bool {
        let (kernel, mut released) = (self.kernel, false);
        for leader in 0..warp.len() {
            let Some((at, named)) = self.warp_operation(&warp[leader]) else {
                released |= self.release_active(warp, leader, observer);
                continue;
            };
            let (op, waiter) = (kernel[at].op, (warp[leader].id, at));
            let is_named = |&lane: &usize| named >> lane & 1 == 1;
            let (gone, lanes): (Vec<usize>, Vec<usize>) = (0..warp.len())
                .filter(is_named)
                .partition(|&lane| warp[lane].state == State::Ended);
            let here = |&lane: &usize| {
                self.warp_operation(&warp[lane])
                    .is_some_and(|theirs| (kernel[theirs.0].op, theirs.1) == (op, named))
            };
            if !is_named(&leader) {
                observer.fault(Fault::Misuse(Misuse::UnnamedLane, waiter, None));
                warp[leader].state = State::Stuck;
                continue;
            } else if !lanes.iter().all(here) {
                continue;
            }
            let operand = |lane: usize, position: usize| match warp[lane].state {
                State::Waiting(at) => {
                    kernel[at].args.get(position).map_or(0, |arg| warp[lane].registers[arg.index()])
                }
                _ => 0,
            };
            for &lane in &gone {
                let reads = |&&reader: &&usize| {
                    matches!(op, Op::Shuffle(_)) && operand(reader, 2) == lane as u64
                };
                let (misuse, who) = match lanes.iter().find(reads) {
                    _ if op == Op::Lanes(Collective::Matrix) => (Misuse::ExitedFromMatrix, leader),
                    _ if self.went_past(&warp[lane], &warp[leader], at) => {
                        (Misuse::AbsentLane, leader)
                    }
                    Some(&reader) => (Misuse::ExitedSource, reader),
                    None => (Misuse::ExitedLane, leader),
                };
                observer.fault(Fault::Misuse(
                    misuse,
                    (warp[who].id, at),
                    Some((warp[lane].id, None)),
                ));
            }
            let values: Vec<(usize, u64)> =
                lanes.iter().map(|&lane| (lane, operand(lane, 1))).collect();
            let result =
                |&lane: &usize| self.across_lanes(op, &values, operand(lane, 1), operand(lane, 2));
            let results: Vec<u64> = lanes.iter().map(result).collect();
            lanes
                .iter()
                .zip(results)
                .for_each(|(&lane, bits)| self.resume(&mut warp[lane], bits, observer));
            if op == Op::WarpSync {
                self.order.unite(lanes.iter().map(|&lane| warp[lane].tid));
            }
            released = true;
        }
        released
    }

    /// What a lane gets from a warp operation, given each lane's value, its own, and its source.
    fn across_lanes(&self, op: Op, values: &[(usize, u64)], own: u64, source: u64) -> u64 {
        let those = |test: &dyn Fn(u64) -> bool| -> u64 {
            values.iter().map(|&(lane, value)| u64::from(test(value)) << lane).sum()
        };
        match op {
            Op::Vote(Vote::Ballot) => those(&|value| value == 1),
            Op::Vote(vote) => {
                tally(vote, those(&|value| value == 1).count_ones() as usize, values.len())
            }
            Op::Lanes(Collective::Match) => those(&|value| value == own),
            Op::Lanes(Collective::Reduce(function)) => {
                let reduce = |a, b| self.kernel[function].evaluate(&[a, b]).unwrap_or(0);
                values.iter().map(|lane| lane.1).reduce(reduce).unwrap_or(0)
            }
            _ => values.iter().find(|lane| lane.0 as u64 == source).map_or(0, |lane| lane.1),
        }
    }

    /// Gives `activemask` the lanes that wait at it together.
    fn release_active(
        &self,
        warp: &mut [Thread],
        leader: usize,
        observer: &mut impl Observer,
    ) -> bool {
        let state = warp[leader].state;
        if !matches!(state, State::Waiting(at) if matches!(self.kernel[at].op, Op::Arbitrary(..))) {
            return false;
        }
        let iterations = warp[leader].iterations.clone();
        let here = |&lane: &usize| warp[lane].state == state && warp[lane].iterations == iterations;
        let lanes: Vec<usize> = (0..warp.len()).filter(here).collect();
        let active = lanes.iter().map(|lane| 1 << lane).sum();
        lanes.iter().for_each(|&lane| self.resume(&mut warp[lane], active, observer));
        true
    }

    /// Whether a thread that has ended did something that comes after the place where another waits.
    fn went_past(&self, ended: &Thread, waiting: &Thread, at: Value) -> bool {
        let Some((last, iterations)) = &ended.last_effect else { return false };
        let around =
            |block| self.flow.loops_of(block).filter(|&id| self.flow[id].contains(*last)).count();
        let depth = around(waiting.block);
        match iterations[..depth].cmp(&waiting.iterations[..depth]) {
            std::cmp::Ordering::Equal => {
                self.flow.afterwards(self.kernel, self.homes[at.index()])[last.index()]
                    && *last != waiting.block
            }
            order => order.is_gt(),
        }
    }

    pub(super) fn resume(&self, thread: &mut Thread, bits: u64, observer: &mut impl Observer) {
        if let State::Waiting(at) = thread.state {
            thread.state = State::Ready;
            self.define(thread, at, bits, observer);
        }
    }

    fn barrier(&self, thread: &Thread) -> Option<(Value, Fences, Option<Vote>)> {
        match thread.state {
            State::Waiting(at) if let Op::Barrier(fences, vote) = self.kernel[at].op => {
                Some((at, fences, vote))
            }
            _ => None,
        }
    }

    /// Releases the threads of a block, or with `grid` those of all blocks, if all are at a barrier.
    pub(super) fn release_block(
        &mut self,
        threads: &mut [Thread],
        grid: bool,
        observer: &mut impl Observer,
    ) -> bool {
        // Looking at every thread costs time, even if only one spins and the rest wait for it.
        if threads.iter().any(|thread| thread.state == State::Ready) {
            self.toll += threads.len() as u64 / 2;
        }
        let kernel = self.kernel;
        let Some((first, (at, fences, vote))) =
            threads.iter().find_map(|thread| Some((thread, self.barrier(thread)?)))
        else {
            return false;
        };
        let elsewhere =
            |thread: &Thread| self.barrier(thread).is_none_or(|barrier| grid && !barrier.1.grid);
        if grid && !fences.grid
            || threads.iter().any(|thread| thread.state != State::Ended && elsewhere(thread))
        {
            return false;
        }
        let together = |a: &Thread, b: &Thread| a.state == b.state && a.iterations == b.iterations;
        let live = |thread: &&Thread| thread.state != State::Ended;
        let excused = |ended: &Thread| {
            kernel.exits_arrive && !fences.grid && !self.went_past(ended, first, at)
        };
        let mut ended = threads.iter().filter(|thread| !live(thread));
        let missing = ended.clone().find(|thread| !excused(thread));
        let apart = threads.iter().filter(live).find(|thread| !together(first, thread));
        if let Some(other) = missing.or(apart) {
            let whole = |warp: &[Thread]| {
                let mut lanes = warp.iter().filter(live);
                lanes.next().is_none_or(|leader| lanes.all(|lane| together(leader, lane)))
            };
            let whole_warps = !kernel.opencl
                && missing.is_none()
                && (grid || threads.chunks(WARP as usize).all(whole));
            let other = (other.id, self.barrier(other).map(|barrier| barrier.0));
            observer.fault(Fault::Divergence { waiting: (first.id, at), other, whole_warps });
            if !whole_warps {
                return false;
            }
        } else if let Some(gone) = ended.next() {
            let (waiting, gone) = ((first.id, at), Some((gone.id, None)));
            observer.fault(Fault::Misuse(Misuse::ExitedThread, waiting, gone));
        }
        if fences.grid && !grid {
            return false;
        }
        let yes = |thread: &&Thread| {
            let predicate = self.barrier(thread).and_then(|barrier| kernel[barrier.0].args.first());
            predicate.is_some_and(|predicate| thread.registers[predicate.index()] == 1)
        };
        let bits = vote.map_or(0, |vote| {
            tally(vote, threads.iter().filter(yes).count(), threads.iter().filter(live).count())
        });
        threads.iter_mut().for_each(|thread| self.resume(thread, bits, observer));
        // Signals are followed in one order for both spaces, and threads that have returned take
        // part in it. Either may hide a race, but invents none.
        if fences.shared && fences.global
            || self.follows_signals && (fences.shared || fences.global)
        {
            self.order.unite(threads.iter().map(|thread| thread.tid));
        }
        threads
            .iter()
            .filter(|thread| thread.id.thread == [0; 3])
            .for_each(|first| observer.barrier(first.id.block, fences));
        true
    }

    /// Reports why threads wait for ever, when none can go on and none is stuck.
    pub(super) fn report_deadlock(&self, block: &[Thread], observer: &mut impl Observer) {
        for warp in block.chunks(WARP as usize) {
            for thread in warp {
                if let State::Blocked(at) = thread.state {
                    return observer.fault(Fault::Misuse(Misuse::Deadlock, (thread.id, at), None));
                }
                let Some((at, named)) = self.warp_operation(thread) else { continue };
                let absent = warp.iter().enumerate().find_map(|(lane, other)| match other.state {
                    State::Waiting(place) | State::Blocked(place)
                        if named >> lane & 1 == 1
                            && self.warp_operation(other) != Some((at, named)) =>
                    {
                        Some((other.id, Some(place)))
                    }
                    _ => None,
                });
                return observer.fault(Fault::Misuse(Misuse::AbsentLane, (thread.id, at), absent));
            }
        }
    }
}
