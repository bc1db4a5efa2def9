//! Whether one access is known to come before another, through signals.
//!
//! Each formula here is a necessary condition for *not* knowing. A poll that surely came before the
//! later access has read some write, which a word's protocol narrows down; the formula says that such
//! a write exists, and does not release the earlier access.

use kernel::*;

use super::moments::Moment;
use super::protocol::{Protocol, Role};
use super::words::{Doers, Effect, Occurrence, Word};
use super::{Reach, Reasoner};
use crate::handover::{Fence, Half, Handover, IDEAL};
use crate::summary::Event;
use logic::{FALSE, TRUE, Term};

/// The access that should come first.
pub struct Earlier<'a> {
    pub event: &'a Event,
    pub moment: &'a Moment,
}

/// A release or an acquire pattern that is in place if `when`.
pub struct Pattern {
    pub when: Term,
    pub half: Half,
    /// Where a release pattern starts.
    pub start: Moment,
}

/// A poll that may surely have come before a moment.
pub struct Observation<'a> {
    pub word: &'a Word,
    pub poll: Occurrence,
    /// The patterns that acquire what it read, by that moment.
    pub acquisitions: Vec<Pattern>,
    /// Whether that moment is the later access itself, and not a fence on the way to it.
    pub direct: bool,
    pub route: Route,
}

/// How a signal comes to a poll.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// The poll observes it.
    Straight,
    /// Other users of the word may acquire it and release it again.
    Circuitous,
    /// Another thread acquires it from another word, and releases it on this one.
    Transferred,
}

impl Reasoner<'_, '_, '_> {
    pub(super) fn orders(&mut self, release: &Half, acquire: &Half, distance: Distance) -> bool {
        let handover = Handover { release: release.clone(), acquire: acquire.clone(), distance };
        *self.facts.verdicts.borrow_mut().entry(handover).or_insert_with_key(Handover::is_ordered)
    }

    /// The fences of one thread that may surely precede a moment, or be it.
    fn fences_by(
        &mut self,
        now: &Moment,
        thread: crate::inputs::Coordinates,
    ) -> Vec<(Moment, Term, Ordering)> {
        let mut found = Vec::new();
        for fence in self.facts.clone().fences.iter().rev() {
            let ordering = self.cx.kernel.ordering(fence.inst);
            if fence.order == now.point.order && thread == now.thread {
                found.push((now.clone(), TRUE, ordering));
            }
            let past = self.past(now, fence, &[], thread, None);
            found.extend(past.into_iter().map(|past| (past.moment, past.sure, ordering)));
        }
        found
    }

    /// The patterns by which a poll's result is acquired before a moment.
    pub(super) fn acquisitions(&mut self, poll: &Occurrence, now: &Moment) -> Vec<Pattern> {
        let ordering = if self.generous { IDEAL } else { poll.of.ordering };
        let pattern = |when, fence| Pattern {
            when,
            half: Half::new(ordering, fence),
            start: poll.moment.clone(),
        };
        let mut patterns = Vec::from_iter(ordering.order.acquires().then(|| pattern(TRUE, None)));
        let by_accessor =
            (poll.moment.thread != now.thread && self.facts.only_sc_fences).then_some(now.thread);
        for thread in [poll.moment.thread]
            .into_iter()
            .chain(by_accessor)
            .filter(|_| !self.generous)
            .collect::<Vec<_>>()
        {
            for (moment, sure, ordering) in self.fences_by(now, thread) {
                let when = [sure, self.is_before(&poll.moment, &moment)];
                let (when, by_accessor) = (self.terms().and(&when), thread != poll.moment.thread);
                patterns.extend(
                    (when != FALSE).then(|| pattern(when, Some(Fence { ordering, by_accessor }))),
                );
            }
        }
        patterns
    }

    /// The patterns that end in a write, by its own thread or with the help of another.
    pub(super) fn releases(&mut self, write: &Occurrence, helper: Option<&Moment>) -> Vec<Pattern> {
        let ordering = if self.generous { IDEAL } else { write.of.ordering };
        let own =
            Pattern { when: TRUE, half: Half::new(ordering, None), start: write.moment.clone() };
        let mut patterns = Vec::from_iter(ordering.order.releases().then_some(own));
        let helper = helper.map(|helper| helper.thread).filter(|_| self.facts.only_sc_fences);
        for thread in [write.moment.thread]
            .into_iter()
            .chain(helper)
            .filter(|_| !self.generous)
            .collect::<Vec<_>>()
        {
            for (start, when, fence) in self.fences_by(&write.moment, thread) {
                let fence = Fence { ordering: fence, by_accessor: thread != write.moment.thread };
                patterns.push(Pattern { when, half: Half::new(ordering, Some(fence)), start });
            }
        }
        patterns
    }

    /// That one of some patterns is in place, and makes a pair with a release at a distance.
    pub(super) fn answers(
        &mut self,
        release: &Half,
        acquisitions: &[Pattern],
        distance: Distance,
    ) -> Term {
        let adequate =
            acquisitions.iter().filter(|acquire| self.orders(release, &acquire.half, distance));
        let ways: Vec<Term> = adequate.map(|acquire| acquire.when).collect();
        self.terms().or(&ways)
    }

    /// That a write which a poll has observed does not put an access before the poll's moment.
    pub(super) fn unreleased(
        &mut self,
        earlier: &Earlier<'_>,
        write: &Occurrence,
        observation: &Observation<'_>,
        reach: Reach,
    ) -> Term {
        let mut conditions = vec![write.happens];
        if observation.route != Route::Transferred {
            conditions.push(self.same_element(write, &observation.poll));
        }
        let observed = self.is_observed(earlier, write, observation);
        conditions.push(self.terms().not(observed));
        if observation.acquisitions.is_empty() {
            return self.terms().and(&conditions);
        }
        let near = match (observation.word.distance, observation.route) {
            (Distance::Block, _) => TRUE,
            (_, Route::Straight) => self.same_block(&write.moment, &observation.poll.moment),
            _ => FALSE,
        };
        for release in self.releases(write, Some(earlier.moment)) {
            let [close, far] = [Distance::Block, Distance::Grid]
                .map(|distance| self.answers(&release.half, &observation.acquisitions, distance));
            let close = self.terms().and(&[near, close]);
            let paired = [release.when, self.terms().or(&[close, far])];
            let paired = self.terms().and(&paired);
            if paired != FALSE {
                let before = self.is_before(earlier.moment, &release.start);
                let unknown =
                    [self.terms().not(before), self.unaware(&release.start, earlier, reach, false)];
                let unknown = self.terms().and(&unknown);
                conditions.push(self.terms().implies(paired, unknown));
            }
        }
        self.terms().and(&conditions)
    }

    /// That the earlier access is itself among the writes that the poll observes, which needs no fence.
    fn is_observed(
        &mut self,
        earlier: &Earlier<'_>,
        write: &Occurrence,
        observation: &Observation<'_>,
    ) -> Term {
        let (kernel, event) = (self.cx.kernel, earlier.event);
        let orderings = [kernel.ordering(event.point.inst), observation.poll.of.ordering];
        let signals = observation.direct
            && observation.route != Route::Transferred
            && event.region == observation.word.region
            && kernel[event.point.inst].op.writes()
            && (self.generous || observation.word.distance.is_spanned(orderings[0], orderings[1]));
        if !signals {
            return FALSE;
        }
        let chained = write.of.atomic && matches!(kernel[event.point.inst].op, Op::Atomic(..));
        let same_word = [
            self.meet([(event, earlier.moment), (&write.of.event, &write.moment)]),
            self.same_thread(earlier.moment, &write.moment),
            if chained { self.precedes(earlier.moment, &write.moment) } else { FALSE },
        ];
        let ways = [self.same_moment(earlier.moment, &write.moment), self.terms().and(&same_word)];
        self.terms().or(&ways)
    }

    /// That no signal which has been received by a moment shows an access to be over.
    pub(super) fn unaware(
        &mut self,
        now: &Moment,
        earlier: &Earlier<'_>,
        reach: Reach,
        direct: bool,
    ) -> Term {
        let mut conditions = Vec::new();
        for signal in self.protocols.clone().iter() {
            let Some(further) = reach.through(signal) else { continue };
            let (word, protocol) = (&*signal.word, signal.protocol.as_deref());
            let mut polls = match protocol {
                Some(protocol) if protocol.is_lock() => self.attempts(protocol, now),
                Some(protocol) => self.history(protocol, now, &word.polls()),
                None => self.past_occurrences(now, &word.polls(), Doers::Block),
            };
            self.assumptions.extend(signal.assumptions.iter().cloned());
            // A block may share out the polling of many flags, or one thread may go round them all.
            if let (None, Reach::Hops(hops)) = (protocol, reach)
                && (hops > 1 || !direct)
            {
                for write in
                    word.writes().iter().filter(|write| write.event.point.counters.is_empty())
                {
                    let theirs = Moment {
                        point: write.event.point.clone(),
                        thread: earlier.moment.thread,
                        counters: Vec::new(),
                    };
                    let wanted = self.at(&theirs, write.event.offset);
                    let aimed = self.past_occurrences(now, &word.polls(), Doers::Aimed(wanted));
                    let key = |Occurrence { moment, .. }: &Occurrence| {
                        (moment.point.order, moment.thread, moment.counters.clone())
                    };
                    let known: Vec<_> = polls.iter().map(key).collect();
                    polls.extend(aimed.into_iter().filter(|poll| !known.contains(&key(poll))));
                }
            }
            // Where each block signals to each, thread `b` waits for block `b`.
            if let (None, true) = (protocol, direct) {
                let inputs = &self.cx.inputs;
                let pairs = [0, 3].map(|axis| inputs.thread[axis]);
                let pairs = [(pairs[0], earlier.moment.thread[3]), (pairs[1], now.thread[3])];
                for poll in word.polls() {
                    let (offset, terms) = (poll.event.offset, self.terms());
                    let parts = terms.parts(offset).0;
                    if pairs.iter().all(|pair| {
                        parts.iter().any(|part| terms.factors(part.0).contains(&pair.0))
                    }) {
                        let wanted = Doers::Aimed(terms.replace(offset, &pairs));
                        let aimed = self.past_occurrences(now, std::slice::from_ref(&poll), wanted);
                        polls.extend(
                            aimed.into_iter().filter(|other| other.moment.thread != now.thread),
                        );
                    }
                }
            }
            for poll in polls {
                let acquisitions = self.acquisitions(&poll, now);
                let route = match protocol {
                    Some(protocol) if protocol.guess.relays => Route::Circuitous,
                    Some(protocol) if protocol.guess.announces.is_some() => Route::Transferred,
                    _ => Route::Straight,
                };
                let observation = Observation { word, poll, acquisitions, direct, route };
                let hidden = match protocol {
                    None => self.behind_flag(earlier, &observation, further),
                    Some(protocol) => self.behind(protocol, earlier, &observation, further),
                };
                let hidden = self.terms().and(&[observation.poll.known, hidden]);
                conditions.push(self.terms().implies(observation.poll.happens, hidden));
            }
        }
        self.terms().and(&conditions)
    }

    /// The keys of writes that a poll has observed, each under a condition, which may have followed an
    /// earlier access; and what else is known.
    fn observed_keys(
        &mut self,
        protocol: &Protocol,
        earlier: &Moment,
        poll: &Occurrence,
    ) -> (Vec<(Term, Vec<Term>)>, Term) {
        let guess = &protocol.guess;
        if protocol.is_lock() {
            // A share that was taken earlier, and does not fit in the count, has been returned.
            let holdings = self.holdings(protocol, earlier, poll);
            let share = self.latest(&holdings, |holding| holding.share);
            let theirs = self.latest(&holdings, |holding| holding.place);
            let (count, own) = (self.before(protocol, poll).count, self.place_of(protocol, poll));
            let returned = [self.terms().less(theirs, own), self.terms().less(count, share)];
            let known = self.recall(holdings.iter().map(|holding| &holding.take));
            return (vec![(self.terms().and(&returned), vec![theirs])], known);
        }
        let left = self.after(protocol, poll);
        let mut rounds = Vec::new();
        if guess.relays {
            for part in guess.parts.iter().filter(|part| part.role == Role::Arrive) {
                let (point, zero) = (&part.of.event.point, self.terms().int(0));
                let counter = |(level, own)| match earlier.point.counters.get(level) == Some(own) {
                    true => earlier.counters[level],
                    false => zero,
                };
                let counters = point.counters.iter().enumerate().map(counter).collect();
                let theirs = self.moment(point, earlier.thread, counters);
                let round = self.round_at(protocol, part, &theirs, poll);
                let over = [self.terms().non_negative(round), self.terms().less(round, left.round)];
                rounds.push((self.terms().and(&over), round));
            }
        } else {
            rounds.push(self.completed(protocol, left));
        }
        let seats = &guess.announces.as_deref().unwrap_or(protocol).guess.seats;
        let ((seat, exists), terms) = (self.seat(seats, earlier), self.terms());
        let key = |(over, round)| (terms.and(&[over, exists]), [&[round], &seat[..]].concat());
        (rounds.into_iter().map(key).collect(), TRUE)
    }

    /// For each key that a poll has observed, some write has it.
    fn behind(
        &mut self,
        protocol: &Protocol,
        earlier: &Earlier<'_>,
        observation: &Observation<'_>,
        reach: Reach,
    ) -> Term {
        let (poll, source) =
            (&observation.poll, protocol.guess.announces.as_deref().unwrap_or(protocol));
        let (keys, known) = self.observed_keys(protocol, earlier.moment, poll);
        let mut facts = vec![known];
        for (observed, key) in keys.into_iter().filter(|key| key.0 != FALSE) {
            let mut ways = Vec::new();
            for write in self
                .any_occurrences(&source.select(|role| matches!(role, Role::Arrive | Role::Return)))
            {
                let (own, known) = self.key(source, &write);
                let same = self.terms().all_equal(&own, &key);
                if same != FALSE {
                    let way = [
                        known,
                        same,
                        self.acts(source, &write),
                        self.unreleased(earlier, &write, observation, reach),
                    ];
                    ways.push(self.terms().and(&way));
                }
            }
            let ways = self.terms().or(&ways);
            facts.push(self.terms().implies(observed, ways));
        }
        if observation.direct && protocol.part(poll).role == Role::Arrive {
            let theirs = self.history(
                protocol,
                earlier.moment,
                &protocol.select(|role| role == Role::Arrive),
            );
            facts.push(self.recall(&theirs));
            facts.extend(theirs.iter().map(|arrival| self.one_is_last(protocol, arrival, poll)));
        }
        self.terms().and(&facts)
    }

    /// A poll reads what the word held at first, or what some write left there.
    fn behind_flag(
        &mut self,
        earlier: &Earlier<'_>,
        observation: &Observation<'_>,
        reach: Reach,
    ) -> Term {
        let (word, seen) = (observation.word, self.seen(&observation.poll));
        let Some(start) = self.start(word, &observation.poll) else { return TRUE };
        let mut sources = vec![self.equal(word, seen, start)];
        for write in self.any_occurrences(&word.writes()) {
            // A poll that also writes does not read its own write.
            let itself = self.same_moment(&write.moment, &observation.poll.moment);
            let mut source = vec![self.may_store(word, &write, seen), self.terms().not(itself)];
            if let (Effect::Swap { expected, .. }, Some(_)) =
                (write.of.effect, write.of.event.loaded)
            {
                let [found, expected] = [self.seen(&write), self.number(&write, expected)];
                source.push(self.equal(word, found, expected));
            }
            if self.terms().and(&source) != FALSE {
                source.push(self.unreleased(earlier, &write, observation, reach));
                sources.push(self.terms().and(&source));
            }
        }
        self.terms().or(&sources)
    }
}
