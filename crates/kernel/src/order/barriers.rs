//! Barriers that count arrivals: named ones, `mbarrier`s, and the cluster's.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::clock::{BEFORE_SYNC, Gathering, Knowledge, RAN, SEEN};
use super::fences::Birth;
use super::{Action, Misuse, Order, Progress, Release, Stamp, slot};
use crate::*;

const NAMED_BARRIERS: u64 = 16;

/// A barrier, with its block or its cluster.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Named(usize, u64),
    Memory(usize, u64),
    Cluster(usize),
    /// The first thread of a tile of several warps, and how many warps it has.
    Tile(usize, u64),
}

/// A phase that is over.
pub struct Phase {
    pub known: Knowledge,
    /// What other blocks have published to an `mbarrier`. Only a wait of cluster scope sees it.
    pub remote: Option<Knowledge>,
    /// Its arrivals, if it needed nothing else. Whoever knows of them all knows that it is over.
    pub arrivals: Option<Vec<Stamp>>,
    last: Option<Action>,
}

/// Something that must come before the current phase ends.
#[derive(Clone, Copy)]
pub struct Duty {
    pub action: Action,
    pub stamp: Stamp,
    /// Whether it is enough that one thread of the unit does.
    pub shared: bool,
}

#[derive(Clone, Default)]
pub struct Barrier {
    pub component: u32,
    /// The phases that are over, and how many of them came before it was last initialised.
    pub done: u32,
    pub start: u32,
    /// The arrivals that a phase needs, those that this one still needs, and the bytes.
    pub expected: i64,
    pub pending: i64,
    pub bytes: i64,
    /// Whether this phase of a named barrier waits for the whole block.
    pub is_whole: bool,
    /// Whether this phase has expected or got any bytes.
    pub transacts: bool,
    /// Who initialised it and when, if relaxed arrivals could tell of that without releasing it.
    pub birth: Option<Birth>,
    pub gathering: Gathering,
    /// The same for [`Phase::remote`].
    pub remote: Option<Gathering>,
    pub arrivals: Vec<Stamp>,
    pub duties: Vec<Duty>,
    /// The latest phase that is over, and the one before.
    pub past: [Option<Rc<Phase>>; 2],
}

impl Barrier {
    pub fn current_phase(&self) -> Stamp {
        Stamp { component: self.component, time: self.done + 1 }
    }

    fn phase(&self, number: u32) -> Option<&Rc<Phase>> {
        self.past.get((self.done - number) as usize)?.as_ref()
    }
}

impl Order {
    pub(super) fn barrier(&mut self, key: Key) -> &mut Barrier {
        let component = (self.slots * self.states.len() + self.barriers.len()) as u32;
        self.barriers.entry(key).or_insert_with(|| Barrier { component, ..Barrier::default() })
    }

    /// How many phases are over in every schedule, when a thread comes to a barrier.
    fn surely_done(&self, thread: usize, key: Key) -> u32 {
        let barrier = &self.barriers[&key];
        let told = self.heard(thread, RAN, barrier.component).max(barrier.start);
        let knows = |stamp: &Stamp| self.heard(thread, RAN, stamp.component) >= stamp.time;
        let implied = |&number: &u32| {
            let arrivals = barrier.phase(number).and_then(|phase| phase.arrivals.as_ref());
            arrivals.is_some_and(|arrivals| arrivals.iter().all(knows))
        };
        (told + 1..=barrier.done).rev().take(2).find(implied).unwrap_or(told)
    }

    /// Checks that what a thread does now falls into the current phase in every schedule.
    fn check_phase(&mut self, action: Action, key: Key) {
        let barrier = &self.barriers[&key];
        if self.surely_done(action.0, key) < barrier.done {
            let last = barrier.past[0].as_ref().and_then(|phase| phase.last);
            self.breaches.push((Misuse::EarlyArrival, action, last));
        }
    }

    pub(super) fn publish_to(&mut self, thread: usize, release: Release, key: Key) {
        let mut gathering = std::mem::take(&mut self.barrier(key).gathering);
        self.publish(thread, release, &mut gathering);
        self.barrier(key).gathering = gathering;
    }

    /// `scope` is how far the arrival reaches.
    fn arrive(&mut self, action: Action, key: Key, count: i64, relaxed: bool, scope: Distance) {
        self.check_phase(action, key);
        let stamp = self.now(action.0, 0);
        let is_near = matches!(key, Key::Memory(block, _) if block == action.0 / self.threads);
        let reach = if is_near || self.cluster == 1 { Distance::Block } else { Distance::Cluster };
        let release = if relaxed { Release::Fenced(reach) } else { Release::All };
        if is_near || !matches!(key, Key::Memory(..)) {
            self.publish_to(action.0, release, key);
        } else {
            self.publish_remotely(action.0, Some(release).filter(|_| scope > Distance::Block), key);
        }
        let barrier = self.barrier(key);
        barrier.arrivals.push(stamp);
        barrier.pending -= count;
        self.settle(Some(action), key);
    }

    /// Any wait learns that a thread of another block has come. What it releases needs cluster scope
    /// on both sides, or the two are not morally strong.
    fn publish_remotely(&mut self, thread: usize, release: Option<Release>, key: Key) {
        if let Some(release) = release {
            let mut remote = self.barrier(key).remote.take().unwrap_or_default();
            self.gather(thread, release, &mut remote);
            self.barrier(key).remote = Some(remote);
        }
        self.has_lost_releases |= release.is_none();
        self.publish_to(
            thread,
            if self.layers > 1 { Release::Proxied } else { Release::Nothing },
            key,
        );
    }

    /// Ends the phase if nothing is outstanding.
    pub(super) fn settle(&mut self, last: Option<Action>, key: Key) {
        let (layers, threads, unit) = (self.layers, self.threads, self.unit);
        let barrier = self.barriers.get_mut(&key).expect("the barrier has been used");
        if barrier.pending < 0 {
            self.breaches.extend(last.map(|action| (Misuse::Miscount, action, None)));
        }
        if barrier.pending > 0 || barrier.bytes != 0 {
            return;
        }
        let mut gathering = std::mem::take(&mut barrier.gathering);
        let mut duties: BTreeMap<_, (bool, Action)> = BTreeMap::new();
        for Duty { action, stamp, shared } in barrier.duties.drain(..) {
            let who = action.0 - if shared { action.0 % threads % unit } else { 0 };
            duties.entry((who, shared)).or_insert((false, action)).0 |= gathering.knows(stamp);
        }
        let neglected = duties.values().find(|duty| !duty.0);
        self.breaches.extend(neglected.map(|duty| (Misuse::MissedPhase, duty.1, last)));
        (0..layers.min(SEEN + 1)).for_each(|layer| gathering.raise(layer, barrier.current_phase()));
        let arrivals = Some(std::mem::take(&mut barrier.arrivals))
            .filter(|_| !std::mem::take(&mut barrier.transacts));
        let remote = barrier.remote.take().map(Gathering::finish);
        let phase = Phase { known: gathering.finish(), remote, arrivals, last };
        barrier.past = [Some(Rc::new(phase)), barrier.past[0].take()];
        barrier.done += 1;
        barrier.pending = barrier.expected;
    }

    /// Lets a thread pass if a phase is over.
    pub(super) fn pass(&mut self, thread: usize, key: Key, number: u32) -> Progress {
        self.pass_as(thread, key, number, false, Distance::Cluster)
    }

    fn pass_as(
        &mut self,
        thread: usize,
        key: Key,
        number: u32,
        relaxed: bool,
        scope: Distance,
    ) -> Progress {
        let barrier = &self.barriers[&key];
        if barrier.done < number {
            return Progress::Blocked;
        }
        let phase = barrier.phase(number).or(barrier.past[1].as_ref());
        if let Some(phase) = phase.filter(|_| number > barrier.start).cloned() {
            let learn = if relaxed { Order::observe } else { Order::acquire };
            learn(self, thread, &phase.known);
            match &phase.remote {
                Some(remote) if scope > Distance::Block => learn(self, thread, remote),
                remote => self.has_lost_releases |= remote.is_some(),
            }
        }
        Progress::Done(0)
    }

    pub(super) fn meet(
        &mut self,
        action: Action,
        number: u64,
        count: u64,
        waits: bool,
    ) -> Progress {
        let (thread, threads, warp) = (action.0, self.threads, WARP as usize);
        let (key, whole) = (Key::Named(thread / threads, number), threads.next_multiple_of(warp));
        if number == 0 && self.has_block_barriers {
            return Progress::Unmodelled;
        }
        let phase = self.states[thread].arrived[0].take().unwrap_or_else(|| {
            let is_whole = count == 0;
            let count = if is_whole { whole as i64 } else { count as i64 };
            let first = thread - thread % threads;
            let has_left =
                |other: &usize| is_whole && self.exits_arrive && self.states[*other].ended;
            let opens = self.barriers.get(&key).is_none_or(|barrier| barrier.arrivals.is_empty());
            let block = (first..first + threads).take_while(|_| opens);
            let gone: i64 = block.filter(has_left).map(|other| self.weight(other)).sum();
            let (weight, barrier) = (self.weight(thread), self.barrier(key));
            if opens {
                (barrier.expected, barrier.pending, barrier.is_whole) =
                    (count, count - gone, is_whole);
            }
            let mut fits = barrier.expected == count && number < NAMED_BARRIERS;
            if barrier.pending == weight && !barrier.is_whole {
                let mut lanes = vec![0; whole / warp];
                let arrivers = barrier.arrivals.iter().map(|stamp| stamp.component as usize);
                arrivers.chain([thread]).for_each(|arriver| lanes[arriver % threads / warp] += 1);
                let sizes = (0..threads).step_by(warp).map(|first| warp.min(threads - first));
                fits &= lanes.iter().zip(sizes).all(|(&lanes, size)| lanes == 0 || lanes == size);
            }
            let phase = barrier.done + 1;
            self.breaches.extend((!fits).then_some((Misuse::Miscount, action, None)));
            self.arrive(action, key, weight, false, Distance::Block);
            phase
        });
        let progress = if waits { self.pass(thread, key, phase) } else { Progress::Done(0) };
        self.states[thread].arrived[0] = Some(phase).filter(|_| progress == Progress::Blocked);
        progress
    }

    /// A named barrier counts whole warps, so a block's last thread stands for the lanes it lacks.
    fn weight(&self, thread: usize) -> i64 {
        let lacking = self.threads.next_multiple_of(WARP as usize) - self.threads;
        1 + if thread % self.threads + 1 == self.threads { lacking as i64 } else { 0 }
    }

    /// A thread that returns counts as arrived where its whole block is awaited, but publishes nothing.
    pub(super) fn leave_block(&mut self, thread: usize) {
        let block = thread / self.threads;
        let named = self.barriers.range(Key::Named(block, 0)..Key::Named(block, NAMED_BARRIERS));
        for key in named.map(|entry| *entry.0).collect::<Vec<_>>() {
            let weight = self.weight(thread);
            if let Some(barrier) = self.barriers.get_mut(&key).filter(|_| self.exits_arrive)
                && barrier.is_whole
                && !barrier.arrivals.is_empty()
            {
                barrier.pending -= weight;
                self.settle(None, key);
            }
        }
    }

    fn cluster_key(&mut self, thread: usize) -> Key {
        let size = self.threads * self.cluster;
        let key = Key::Cluster(thread / size);
        if !self.barriers.contains_key(&key) {
            let barrier = self.barrier(key);
            (barrier.expected, barrier.pending) = (size as i64, size as i64);
        }
        key
    }

    pub(super) fn cluster_barrier(&mut self, action: Action, signal: Signal) -> Progress {
        let (thread, key) = (action.0, self.cluster_key(action.0));
        match (signal, self.states[thread].arrived[1]) {
            (Signal::ClusterArrive { relaxed }, None) => {
                self.states[thread].arrived[1] = Some(self.barriers[&key].done + 1);
                self.arrive(action, key, 1, relaxed, Distance::Cluster);
            }
            (Signal::ClusterWait, Some(phase)) => {
                if self.pass(thread, key, phase) == Progress::Blocked {
                    return Progress::Blocked;
                }
                let state = &mut self.states[thread];
                (state.arrived[1], state.has_met_cluster) = (None, true);
            }
            _ => self.breaches.push((Misuse::Miscount, action, None)),
        }
        Progress::Done(0)
    }

    /// The cluster's barrier does not wait for a thread that has ended.
    pub(super) fn leave_cluster(&mut self, thread: usize) {
        let (key, arrived) = (self.cluster_key(thread), self.states[thread].arrived[1]);
        let barrier = self.barrier(key);
        barrier.expected -= 1;
        if arrived.is_none_or(|phase| phase <= barrier.done) {
            (barrier.pending, barrier.transacts) = (barrier.pending - 1, true);
            self.settle(None, key);
        }
    }

    pub(super) fn memory_barrier(
        &mut self,
        action: Action,
        signal: Signal,
        key: Key,
        number: u64,
    ) -> Progress {
        let (thread, now, count) = (action.0, self.now(action.0, 0), number as i64);
        if signal != Signal::Init {
            self.check_birth(action, key);
        }
        let birth = self.has_relaxed_signals.then_some(Birth { action, stamp: now, fence: None });
        let scope = |cluster| if cluster { Distance::Cluster } else { Distance::Block };
        let barrier = self.barrier(key);
        let parity = u64::from(barrier.done - barrier.start) % 2;
        match signal {
            Signal::Init => {
                let (component, done) = (barrier.component, barrier.done);
                // Copies that are under way would pass for part of the new first phase.
                if barrier.transacts {
                    return Progress::Unmodelled;
                }
                let (expected, pending, start) = (count, count, done);
                *barrier = Barrier {
                    component,
                    done,
                    start,
                    expected,
                    pending,
                    birth,
                    ..Barrier::default()
                };
            }
            _ if barrier.expected == 0 && barrier.done == barrier.start => {
                return Progress::Blocked;
            }
            Signal::Arrive { relaxed, cluster, drops } => {
                barrier.expected -= if drops { count } else { 0 };
                self.arrive(action, key, count, relaxed, scope(cluster));
                return Progress::Done(parity);
            }
            Signal::Await { relaxed, cluster } => {
                let (start, done, sure) =
                    (barrier.start, barrier.done, self.surely_done(thread, key));
                let phase = sure + u32::from(u64::from(sure - start) % 2 == number);
                if done > phase {
                    let last = self.barriers[&key].past[0].as_ref().and_then(|phase| phase.last);
                    self.breaches.push((Misuse::MissedPhase, action, last));
                } else if done == phase {
                    let duties = &mut self.barrier(key).duties;
                    duties.retain(|duty| duty.action.0 != thread || !duty.shared);
                    duties.push(Duty { action, stamp: now, shared: true });
                }
                return self.pass_as(thread, key, phase, relaxed, scope(cluster));
            }
            Signal::ArriveAfterProducts => {
                self.check_phase(action, key);
                let (products, layers) = (self.now(thread, slot(Queue::Tensor)), self.layers);
                self.states[thread].closed[slot(Queue::Tensor)] += 1;
                self.publish_to(thread, Release::Learnt, key);
                let barrier = self.barrier(key);
                for layer in [RAN, SEEN, BEFORE_SYNC].into_iter().filter(|&layer| layer < layers) {
                    barrier.gathering.raise(layer, products);
                }
                (barrier.pending, barrier.transacts) = (barrier.pending - count, true);
                self.settle(Some(action), key);
            }
            Signal::ArriveAfterCopies => {
                self.check_phase(action, key);
                let (copies, layers) = (self.now(thread, slot(Queue::Copy)), self.layers);
                self.states[thread].closed[slot(Queue::Copy)] += 1;
                let barrier = self.barrier(key);
                (0..layers.min(SEEN + 1)).for_each(|layer| barrier.gathering.raise(layer, copies));
                if count == 0 {
                    barrier.duties.push(Duty { action, stamp: now, shared: false });
                } else {
                    self.publish_to(thread, Release::Nothing, key);
                }
                let barrier = self.barrier(key);
                (barrier.pending, barrier.transacts) = (barrier.pending - count, true);
                self.settle(Some(action), key);
            }
            _ => {
                let expects = signal == Signal::Expect;
                barrier.bytes += if expects { count } else { -count };
                barrier.transacts = true;
                barrier.duties.extend(expects.then_some(Duty {
                    action,
                    stamp: now,
                    shared: false,
                }));
                self.check_phase(action, key);
                if !expects {
                    self.publish_to(thread, Release::Nothing, key);
                }
                self.settle(Some(action), key);
            }
        }
        Progress::Done(0)
    }
}
