//! Which arrivals at barriers meet, and whether a waiting thread may go on.

use std::rc::Rc;

use memory_model::{Place, Scope, Set};

use super::program::Program;
use super::trace::{End, Id, Kind, Trace};
use crate::instruction::{Barrier, ClusterStep, Op};

/// Arrivals meet when these are equal. A thread's nth arrival meets the others' nth.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Meeting {
    block: Place,
    instance: i64,
    id: Option<i64>,
    round: usize,
}

struct Arrival {
    id: Id,
    barrier: Barrier,
    /// Unknown until its id is.
    meeting: Option<Meeting>,
    /// Whether its thread waited here and went on.
    passed: bool,
}

pub(super) struct Barriers<'a> {
    program: &'a Program<'a>,
    traces: &'a [Rc<Trace>],
    arrivals: Vec<Arrival>,
    /// For arrivals with a quorum: whether each is in the group that synchronises.
    members: &'a [(Id, bool)],
}

impl<'a> Barriers<'a> {
    pub fn new(program: &'a Program, traces: &'a [Rc<Trace>], members: &'a [(Id, bool)]) -> Self {
        let mut arrivals: Vec<Arrival> = Vec::new();
        for (thread, (trace, code)) in traces.iter().zip(&program.test.threads).enumerate() {
            let (first, mut waits) = (arrivals.len(), 0);
            for (slot, event) in
                trace.slots.iter().enumerate().filter(|(_, e)| e.kind == Kind::Barrier)
            {
                let Op::Barrier(barrier) = code.code[event.at].op else { continue };
                let key = |it: Barrier| (it.instance, it.cluster == Some(ClusterStep::Wait));
                let earlier = arrivals[first..].iter().filter(|a| key(a.barrier) == key(barrier));
                let ids: Option<Vec<_>> =
                    earlier.map(|arrival| Some(arrival.meeting?.id)).collect();
                let meeting = event.value.zip(ids).map(|(value, ids)| {
                    let id = barrier.id.map(|_| value);
                    let round = ids.iter().filter(|&&earlier| earlier == id).count();
                    let block = code.place.within(if barrier.cluster.is_some() {
                        Scope::Cluster
                    } else {
                        Scope::Cta
                    });
                    Meeting { block, instance: barrier.instance, id, round }
                });
                waits += usize::from(barrier.waits);
                let passed = barrier.waits && waits <= trace.passed;
                arrivals.push(Arrival { id: Id { thread, slot }, barrier, meeting, passed });
            }
        }
        Barriers { program, traces, arrivals, members }
    }

    /// The waiting threads whose barrier is complete.
    pub fn released(&self) -> Vec<usize> {
        let waiting =
            self.arrivals.iter().filter(|arrival| arrival.barrier.waits && !arrival.passed);
        waiting
            .filter(|arrival| self.is_complete(arrival))
            .map(|arrival| arrival.id.thread)
            .collect()
    }

    /// From each arrival that is known to be waited for, to the arrivals that waited for it.
    pub fn edges(&self) -> Vec<(Id, Id)> {
        let passed = self.arrivals.iter().filter(|arrival| arrival.passed);
        let edges =
            passed.flat_map(|waiter| self.awaited(waiter).map(|other| (other.id, waiter.id)));
        edges.filter(|(from, to)| from != to).collect()
    }

    /// An arrival whose place in a quorum is open, and whether it can be in the group and out of it.
    ///
    /// Only the smallest groups are tried, since a larger one synchronises more.
    pub fn open_member(&self) -> Option<(Id, [bool; 2])> {
        self.arrivals.iter().filter(|arrival| self.membership(arrival).is_none()).find_map(|open| {
            let peers = || self.peers(open);
            let quorum =
                peers().filter(|peer| peer.passed).filter_map(|peer| peer.barrier.quorum).max()?;
            let inside = peers().filter(|peer| self.membership(peer) == Some(true)).count();
            let possible = peers().filter(|peer| self.membership(peer) != Some(false)).count();
            Some((open.id, [inside < quorum, possible > quorum]))
        })
    }

    /// Whether the threads can really pass their barriers in some order, with no deadlock.
    pub fn can_be_passed(&self) -> bool {
        let mut stuck = vec![Vec::new(); self.traces.len()];
        for arrival in self.arrivals.iter().rev().filter(|arrival| arrival.passed) {
            stuck[arrival.id.thread].push(arrival);
        }
        let mut moved = true;
        while std::mem::take(&mut moved) {
            for thread in 0..stuck.len() {
                let reached =
                    |id: Id| stuck[id.thread].last().is_none_or(|next| id.slot <= next.id.slot);
                let can_pass = |waiter: &&Arrival| {
                    let arrived: Set = self.peers(waiter).map(|peer| peer.id.thread).collect();
                    let waits_for_exits =
                        waiter.meeting.filter(|_| waiter.barrier.quorum.is_none());
                    self.awaited(waiter).all(|a| reached(a.id))
                        && self.is_complete(waiter)
                        && waits_for_exits.is_none_or(|meeting| {
                            self.missing(&arrived, meeting).all(|thread| stuck[thread].is_empty())
                        })
                };
                if stuck[thread].last().is_some_and(can_pass) {
                    moved = stuck[thread].pop().is_some();
                }
            }
        }
        stuck.iter().all(Vec::is_empty)
    }

    fn peers(&self, arrival: &Arrival) -> impl Iterator<Item = &Arrival> {
        let meeting = arrival.meeting;
        let arrivals =
            self.arrivals.iter().filter(|it| it.barrier.cluster != Some(ClusterStep::Wait));
        arrivals.filter(move |other| meeting.is_some() && other.meeting == meeting)
    }

    fn awaited<'b>(&'b self, waiter: &'b Arrival) -> impl Iterator<Item = &'b Arrival> {
        let all = waiter.barrier.quorum.is_none();
        self.peers(waiter).filter(move |peer| all || self.membership(peer) == Some(true))
    }

    fn membership(&self, arrival: &Arrival) -> Option<bool> {
        let chosen =
            self.members.iter().find(|member| member.0 == arrival.id).map(|member| member.1);
        chosen.or(arrival.barrier.quorum.is_none().then_some(true))
    }

    fn is_complete(&self, arrival: &Arrival) -> bool {
        let Some(meeting) = arrival.meeting else { return false };
        if let Some(quorum) = arrival.barrier.quorum {
            return self.peers(arrival).count() >= quorum;
        }
        let arrived: Set = self.peers(arrival).map(|peer| peer.id.thread).collect();
        self.missing(&arrived, meeting).all(|thread| self.has_exited(thread, meeting))
    }

    /// The threads that name a barrier and have not arrived.
    fn missing(&self, arrived: &Set, meeting: Meeting) -> impl Iterator<Item = usize> {
        (0..self.traces.len())
            .filter(move |&thread| !arrived.contains(thread) && self.is_expected(thread, meeting))
    }

    /// Whether a thread has exited, and no barrier waits for it on that account.
    fn has_exited(&self, thread: usize, meeting: Meeting) -> bool {
        (!self.program.test.barriers_await_exited || meeting.instance == Barrier::OF_CLUSTER)
            && self.traces[thread].end == End::Finished
    }

    /// Whether a thread names the barrier, or has an id that is still unknown and might.
    fn is_expected(&self, thread: usize, meeting: Meeting) -> bool {
        let (code, trace) = (&self.program.test.threads[thread], &self.traces[thread]);
        if meeting.instance == Barrier::OF_CLUSTER {
            return code.place.within(Scope::Cluster) == meeting.block;
        }
        let points = &self.program.flow.0[thread];
        let undecided = |at: usize| {
            let next = trace.at + usize::from(trace.end == End::Waiting);
            let unknown = |a: &Arrival| {
                a.id.thread == thread && a.meeting.is_none() && trace.slots[a.id.slot].at == at
            };
            points[next].ahead.contains(at) || self.arrivals.iter().any(unknown)
        };
        code.place == meeting.block
            && code.code.iter().enumerate().any(|(at, instruction)| match instruction.op {
                Op::Barrier(barrier) if barrier.instance == meeting.instance => {
                    match (barrier.id, meeting.id, points[at].fixed_id) {
                        (Some(_), Some(id), Some(fixed)) => id == fixed,
                        (Some(_), Some(_), None) => undecided(at),
                        (own, id, _) => own.is_none() && id.is_none(),
                    }
                }
                _ => false,
            })
    }
}
