//! What a load returns from memory that the kernel writes.
//!
//! Two loads of one address in one barrier interval agree, unless a thread's own store lies between
//! them or there is a race. Up to a run's first race that is simply true, and that race is found.

use kernel::*;
use uniformity::Variance;

use super::{Channel, Epoch, Executor, PER_THREAD};
use crate::inputs::Inputs;
use logic::{Node, Range, Role, Term, Terms};

/// A load looks back over at most this many stores.
const LOOK_BACK: usize = 40;
/// Other threads' stores are followed if an interval has at most this many.
pub(super) const MOST_FOLLOWED: usize = 4;
/// They are followed only if each value has at most this many terms.
const LARGEST_FOLLOWED: usize = 300;
/// An array that a claim speaks of is followed through this many intervals that write it.
const MOST_INTERVALS: usize = 8;

/// A store whose place and value are known.
#[derive(Clone, Copy)]
pub struct Store {
    pub path: Term,
    pub offset: Term,
    pub bytes: u8,
    pub value: Term,
}

impl Store {
    /// The same as narrower stores.
    fn pieces(self, bytes: u8, terms: &mut Terms) -> Vec<Store> {
        let piece = |at: u8| match at {
            0 => Store { bytes, ..self },
            _ => Store {
                offset: terms.offset(self.offset, at.into()),
                value: terms.div_by(self.value, 1 << (8 * at)),
                bytes,
                ..self
            },
        };
        (0..self.bytes).step_by(bytes.into()).map(piece).collect()
    }
}

/// What a write did.
#[derive(Clone)]
pub enum Change {
    Store(Store),
    /// The region became a copy of another, as it was after this many writes.
    Snapshot(RegionId, usize),
    /// A counter of this size rose: by this much, or by any amount.
    Growth(u8, Option<i128>),
    Unknown,
}

/// A change to memory by this thread.
#[derive(Clone)]
pub struct Write {
    /// `None` is every region.
    region: Option<RegionId>,
    /// The interval. `None` is some earlier one.
    epochs: Option<[Epoch; 4]>,
    change: Change,
    counters: Vec<Term>,
    /// A number that no other write has, even in a trial.
    serial: usize,
}

/// Names a thread's view of a region: its last write that is not known, and the interval.
pub type Version = (RegionId, u8, usize, Epoch, Vec<Term>);

/// A load from a region that the kernel writes.
#[derive(Clone, Copy)]
pub struct Read {
    pub inst: Value,
    pub region: RegionId,
    pub offset: Term,
    pub bytes: u8,
}

/// A write to the region that is being read.
struct Earlier {
    epoch: Option<Epoch>,
    store: Option<Store>,
    index: usize,
}

/// The stores at the head of a history that lie in one interval, and the rest.
fn stores_in<'h>(history: &'h [Earlier], interval: &Epoch) -> (Vec<Store>, &'h [Earlier]) {
    let known = |write: &Earlier| write.store.filter(|_| write.epoch.as_ref() == Some(interval));
    let stores: Vec<Store> = history.iter().map_while(known).take(LOOK_BACK).collect();
    let rest = &history[stores.len()..];
    (stores, rest)
}

/// Whether none of some writes lies in an interval.
fn all_precede(history: &[Earlier], interval: &Epoch) -> bool {
    history.iter().flat_map(|write| &write.epoch).all(|epoch| !epoch.may_share_a_site(interval))
}

/// A thread of this block for which an offset under a path may come to `wanted`, as a
/// replacement of `threadIdx`; and whether no other can.
pub fn solve_for_thread(
    inputs: &Inputs<'_>,
    terms: &mut Terms,
    path: Term,
    offset: Term,
    wanted: Term,
) -> (Vec<(Term, Term)>, bool) {
    let axes = inputs.thread[..3].iter().filter(|&&axis| terms.constant(axis).is_none());
    let (axes, mut thread): (Vec<Term>, _) = (axes.copied().collect(), Vec::new());
    for test in terms.conjuncts(path) {
        if let Node::Zero(sum) = terms[test]
            && let (parts, constant) = terms.parts(sum)
            && let [(axis, by @ (1 | -1))] = parts[..]
            && axes.contains(&axis)
        {
            thread.push((axis, terms.int(-constant * by)));
        }
    }
    let x = inputs.thread[0];
    let step = terms.parts(offset).0.iter().find(|part| part.0 == x).map(|part| part.1);
    if let Some(step) = step.filter(|_| thread.iter().all(|pair| pair.0 != x)) {
        let rest = terms.combine(&[(offset, 1), (x, -step)], 0);
        let distance = terms.combine(&[(wanted, step.signum()), (rest, -step.signum())], 0);
        let linear = terms.subterms(&[rest]).iter().all(|term| !axes.contains(term));
        if let Some(ranked) = solve_for_rank(inputs, terms, offset, wanted, step)
            .filter(|_| !linear && thread.is_empty())
        {
            return (ranked, true);
        }
        thread.push((x, terms.div_by(distance, step.abs())));
        if !linear {
            return (thread, false);
        }
    }
    let only = axes.iter().all(|axis| thread.iter().any(|pair| pair.0 == *axis));
    (thread, only)
}

/// The same for an offset that grows by `step` with a thread's rank in its block.
fn solve_for_rank(
    inputs: &Inputs<'_>,
    terms: &mut Terms,
    offset: Term,
    wanted: Term,
    step: i128,
) -> Option<Vec<(Term, Term)>> {
    let rank = inputs.rank(&inputs.thread, terms);
    let rest = terms.combine(&[(offset, 1), (rank, -step)], 0);
    let axes = inputs.thread.into_iter().zip(inputs.block);
    let axes: Vec<(Term, Term)> = axes.filter(|axis| terms.constant(axis.0).is_none()).collect();
    let parts = terms.subterms(&[rest]);
    axes.iter().all(|axis| !parts.contains(&axis.0)).then_some(())?;
    let distance = terms.combine(&[(wanted, step.signum()), (rest, -step.signum())], 0);
    let (mut rank, mut thread) = (terms.div_by(distance, step.abs()), Vec::new());
    for (index, &(axis, size)) in axes.iter().enumerate() {
        thread.push((axis, if index + 1 == axes.len() { rank } else { terms.modulo(rank, size) }));
        rank = terms.div(rank, size);
    }
    Some(thread)
}

impl Executor<'_, '_> {
    pub(super) fn record(&mut self, region: Option<RegionId>, change: Change) {
        let (epochs, counters) = (Some(self.here.epochs.clone()), self.counters());
        self.written += 1;
        self.writes.push(Write { region, epochs, change, counters, serial: self.written });
    }

    /// Records that a region, or all, may have changed in the current interval.
    pub(super) fn clobber(&mut self, region: Option<RegionId>) {
        self.record(region, Change::Unknown);
    }

    /// Records that what a loop writes may have changed.
    pub(super) fn clobber_loop(&mut self, id: LoopId, in_this_interval: [bool; 2]) {
        let kernel = self.kernel;
        let mut regions: Vec<Option<RegionId>> = Vec::new();
        for &value in self.uniformity.flow[id].blocks().flat_map(|block| &kernel[block].insts) {
            let traced = |&region: &RegionId| {
                Some(region).filter(|&region| kernel[region].origin != Origin::Unknown)
            };
            match kernel[value].op {
                Op::WarpSync | Op::AwaitCopies => regions.push(None),
                op if op.effects().unmodelled => regions.push(None),
                op if op.writes() => regions.extend(kernel.targets(value).iter().map(traced)),
                _ => {}
            }
        }
        regions.sort_unstable();
        regions.dedup();
        for region in regions {
            let insts = self.uniformity.flow[id].blocks().flat_map(|block| &kernel[block].insts);
            let size = region.and_then(|region| {
                let changes = |inst: &&Value| {
                    kernel[**inst].op.writes() && kernel.targets(**inst).contains(&region)
                };
                let sizes = insts.filter(changes).map(|&inst| Some(self.growth(inst, region)?.1));
                sizes.reduce(|a, b| a.filter(|_| a == b))?
            });
            self.record(region, size.map_or(Change::Unknown, |bytes| Change::Growth(bytes, None)));
            let earlier = region.is_some_and(|region| {
                !in_this_interval[Channel::of(kernel[region].space) as usize]
            });
            if let Some(write) = self.writes.last_mut().filter(|_| earlier) {
                write.epochs = None;
            }
        }
    }

    /// What a load returns now.
    pub(super) fn contents(&mut self, read: Read) -> Term {
        self.contents_after(read, self.writes.len(), &self.here.epochs.clone())
    }

    /// The first `count` writes that may concern a load, latest first.
    fn history(&mut self, read: Read, count: usize, current: &[Epoch; 4]) -> Vec<Earlier> {
        let space = self.kernel[read.region].space;
        let channel = Channel::of(space) as usize;
        let (mut history, matters) = (Vec::new(), self.matters(read));
        for (index, write) in self.writes[..count].iter().enumerate().rev() {
            if write.region.is_some_and(|region| region != read.region) {
                continue;
            }
            let own = |epochs: &[Epoch; 4]| epochs[channel].clone();
            let epoch = write
                .epochs
                .as_ref()
                .map(|epochs| own(if space == Space::Private { current } else { epochs }));
            match write.change {
                Change::Store(store)
                    if store.bytes == read.bytes || matters && store.bytes > read.bytes =>
                {
                    let pieces = store.pieces(read.bytes, &mut self.prover.terms).into_iter();
                    history.extend(pieces.map(|piece| Earlier {
                        epoch: epoch.clone(),
                        store: Some(piece),
                        index,
                    }));
                }
                _ => history.push(Earlier { epoch, store: None, index }),
            }
        }
        history
    }

    /// How many writes there had been after the latest that may concern a load.
    pub(super) fn last_change(&mut self, read: Read) -> usize {
        let history = self.history(read, self.writes.len(), &self.here.epochs.clone());
        history.first().map_or(0, |write| write.index + 1)
    }

    /// What a counter was set to before the atomic additions that this thread has passed since,
    /// and what those add at most. Fails if there are none, unless one is `about` to be made.
    pub(super) fn before_growth(
        &mut self,
        read: Read,
        about: bool,
    ) -> Option<(Term, Option<i128>)> {
        let history = self.history(read, self.writes.len(), &self.here.epochs.clone());
        let growth = |write: &Earlier| match self.writes[write.index].change {
            Change::Growth(bytes, by) if bytes == read.bytes => Some(by),
            _ => None,
        };
        let steps: Vec<Option<i128>> = history.iter().map_while(growth).collect();
        let (rest, now) = (&history[steps.len()..], &self.here.epochs[Channel::Shared as usize]);
        let set = rest.first().is_some_and(|write| write.store.is_some());
        (set && (about || !steps.is_empty()) && all_precede(rest, now)).then_some(())?;
        let range = self.inputs.contents(read.region, read.bytes).1;
        let unknown = self.fresh(Role::Unknown, range, PER_THREAD);
        Some((self.carried(read, rest, unknown, 1), steps.into_iter().sum()))
    }

    /// What a load returns after the first `count` writes.
    fn contents_after(&mut self, read: Read, count: usize, current: &[Epoch; 4]) -> Term {
        let space = self.kernel[read.region].space;
        let channel = Channel::of(space) as usize;
        let now = &current[channel];
        let (history, matters) = (self.history(read, count, current), self.matters(read));
        if let Some(latest) = history.first().map(|latest| self.writes[latest.index].clone())
            && let (Change::Snapshot(region, count), Some(epochs)) = (latest.change, latest.epochs)
        {
            return self.contents_after(Read { region, ..read }, count, &epochs);
        }
        let (own, rest) = stores_in(&history, now);
        let settled = own.len() < LOOK_BACK && all_precede(rest, now);
        let mut value = match now.only().filter(|_| settled && space != Space::Private) {
            Some(origin) => self.at_barrier(read, origin.site, &origin.counters),
            None => self.version(read, rest.first().map(|write| write.index), now),
        };
        // Following data through every stage of a sort would help no proof.
        if settled && space != Space::Private && matters && self.is_kept(read.region) {
            let carried = self.carried(read, rest, value, 1);
            value = self.with_source(read, value, carried);
        }
        self.overlay(read, &own, value)
    }

    /// Whether only the block's own threads can change a region between two of its barriers.
    fn is_kept(&self, region: RegionId) -> bool {
        !self.kernel.handed_over.contains(&region)
            && (self.kernel[region].space == Space::Shared || !self.claims.has_grid_barrier)
    }

    fn matters(&self, read: Read) -> bool {
        self.shape.indexing[read.inst.index()] || self.claims.discussed[read.region.index()]
    }

    /// A value that all threads share stays one term, with its source known on the side.
    fn with_source(&mut self, read: Read, value: Term, source: Term) -> Term {
        if self.uniformity.of(read.inst).possible & Variance::THREADS != 0 {
            return source;
        }
        let same = self.terms().compare(Compare::Equal, value, source, read.bytes * 8);
        self.learn(same, Some(value));
        value
    }

    /// What an element holds for a whole block when an interval starts.
    pub(super) fn at_barrier(&mut self, read: Read, site: usize, counters: &[Term]) -> Term {
        let Read { region, offset, bytes, .. } = read;
        let terms = &mut self.prover.terms;
        let global = self.kernel[region].space == Space::Global;
        if site == 0 && global && self.options.checks.between_blocks {
            return self.inputs.initial(region, offset, bytes, terms);
        }
        let (role, range) = (Role::Contents(region, bytes), self.inputs.contents(region, bytes).1);
        let symbol = self.inputs.symbol(role, site as u32 + 1, range, terms);
        let whole_grid =
            global && self.options.checks.between_blocks && self.grid_sites.contains(&site);
        let block = if whole_grid { &[] } else { &self.inputs.thread[3..] };
        terms.apply(symbol, &[block, counters, &[offset]].concat())
    }

    /// Any value. Where a claim speaks of the array, two loads with no write between them agree.
    fn version(&mut self, read: Read, latest: Option<usize>, now: &Epoch) -> Term {
        let any = self.unknown(read.inst);
        if !self.claims.discussed[read.region.index()] {
            return any;
        }
        let channel = Channel::of(self.kernel[read.region].space) as usize;
        let latest = latest.map(|index| &self.writes[index]);
        let counters = latest
            .filter(|write| write.epochs.as_ref().is_some_and(|epochs| epochs[channel] == *now))
            .map_or(self.counters(), |write| write.counters.clone());
        let args = [&self.inputs.thread[..], &counters, &[read.offset]].concat();
        let serial = latest.map_or(0, |write| write.serial);
        let (terms, range) =
            (&mut self.prover.terms, self.inputs.contents(read.region, read.bytes).1);
        let symbol = *(self.versions)
            .entry((read.region, read.bytes, serial, now.clone(), counters))
            .or_insert_with(|| terms.symbol(Role::Unknown, range));
        let viewed = terms.apply(symbol, &args);
        self.with_source(read, any, viewed)
    }

    /// What an element holds once the intervals of some writes have ended, or else `unknown`.
    fn carried(&mut self, read: Read, history: &[Earlier], unknown: Term, depth: usize) -> Term {
        let space = self.kernel[read.region].space;
        // What other blocks write races with the load, if anybody looks.
        let deep = self.claims.discussed[read.region.index()]
            && depth <= MOST_INTERVALS
            && (space == Space::Shared || self.options.checks.between_blocks);
        let Some(latest) = history.first() else {
            return if deep { self.at_barrier(read, 0, &[]) } else { unknown };
        };
        let Some(interval) = &latest.epoch else { return unknown };
        let (stores, rest) = stores_in(history, interval);
        let size = i128::from(read.bytes);
        let aligned = |offset: Term| {
            let (parts, constant) = self.prover.terms.parts(offset);
            constant % size == 0 && parts.iter().all(|part| part.1 % size == 0)
        };
        // A value is copied for its writer, so a cipher's rounds would grow without end.
        let is_small = |value: Term| self.prover.terms.subterms(&[value]).len() <= LARGEST_FOLLOWED;
        // Another thread's stores can be followed only if all of that interval's are known.
        let whole = (1..=MOST_FOLLOWED).contains(&stores.len())
            && all_precede(rest, interval)
            && aligned(read.offset)
            && stores.iter().all(|store| aligned(store.offset) && is_small(store.value))
            && stores
                .iter()
                .all(|store| self.can_be_renamed(&[store.path, store.offset, store.value]))
            && (deep
                || self.writes[latest.index].counters.is_empty()
                || self.levels.is_empty()
                || self.shape.takes_tickets);
        if !whole {
            return self.overlay(read, &stores, unknown);
        }
        let writers: Vec<_> = stores
            .iter()
            .map(|store| {
                solve_for_thread(
                    self.inputs,
                    &mut self.prover.terms,
                    store.path,
                    store.offset,
                    read.offset,
                )
            })
            .collect();
        let otherwise = if deep && writers.iter().all(|writer| writer.1) {
            self.carried(read, rest, unknown, depth + 1)
        } else {
            self.overlay(read, &stores, unknown)
        };
        // At most one thread wrote the element, or there was a race.
        writers.into_iter().fold(otherwise, |otherwise, (writer, _)| {
            let exists = self.exists(&writer);
            let terms = &mut self.prover.terms;
            let mut theirs = terms.substitution(writer);
            stores.iter().rev().fold(otherwise, |rest, store| {
                let [path, at, stored] = [store.path, store.offset, store.value]
                    .map(|term| terms.substitute(term, &mut theirs));
                let hit = [exists, path, terms.equal(at, read.offset)];
                let hit = terms.and(&hit);
                terms.ite(hit, stored, rest)
            })
        })
    }

    /// That a replacement of `threadIdx` names a thread of the block.
    pub(super) fn exists(&mut self, thread: &[(Term, Term)]) -> Term {
        let (inputs, terms, mut bounds) = (&*self.inputs, &mut self.prover.terms, Vec::new());
        for (&own, size) in inputs.thread.iter().zip(inputs.block) {
            if let Some(&(_, index)) = thread.iter().find(|pair| pair.0 == own) {
                bounds.extend([terms.non_negative(index), terms.less(index, size)]);
            }
        }
        terms.and(&bounds)
    }

    /// What an element holds after this thread's stores, the latest of which comes first.
    fn overlay(&mut self, read: Read, stores: &[Store], mut value: Term) -> Term {
        for store in stores.iter().rev() {
            let terms = self.terms();
            let gap = terms.sub(store.offset, read.offset);
            let (parts, constant) = terms.parts(gap);
            let size = i128::from(store.bytes);
            let aligned = constant % size == 0 && parts.iter().all(|part| part.1 % size == 0);
            let meets = if aligned {
                terms.zero(gap)
            } else {
                terms.inside(gap, Range::new(1 - size, size - 1))
            };
            let hit = terms.and(&[store.path, meets]);
            let stored = if aligned {
                store.value
            } else {
                let range = self.inputs.contents(read.region, read.bytes).1;
                self.fresh(Role::Unknown, range, PER_THREAD)
            };
            let terms = &mut self.prover.terms;
            let known: Vec<Term> =
                self.here.path.iter().flat_map(|&literal| terms.conjuncts(literal)).collect();
            let mut open = terms.conjuncts(hit);
            open.retain(|part| !known.contains(part));
            let hit = terms.and(&open);
            value = terms.ite(hit, stored, value);
        }
        value
    }
}
