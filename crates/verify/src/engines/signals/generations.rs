//! Barriers of two words: the last to arrive at a counter resets it, and changes a generation that
//! the others wait on.
//!
//! By induction on the rounds: nobody arrives for a round before the previous one's change, so the
//! counter holds that round's arrivals alone, and one thread finds itself last.

use std::rc::Rc;

use super::causality::{Earlier, Observation};
use super::counters::Counter;
use super::moments::Moment;
use super::words::{Doers, Effect, Occurrence, Use, Word};
use super::{Reach, Reasoner};
use crate::handover::{Half, IDEAL};
use logic::{FALSE, TRUE, Term};

/// A generation, and its counter.
pub struct Generation {
    counter: Counter,
    /// The reads that note the generation before a thread arrives.
    notes: Vec<Rc<Use>>,
    /// The polls whose loops end only when the round has.
    waits: Vec<Rc<Use>>,
    /// What both words are taken to start at.
    assumptions: Vec<crate::assumption::Assumption>,
}

impl Reasoner<'_, '_, '_> {
    fn same_round(&mut self, counter: &Counter, a: &Moment, b: &Moment, ahead: i128) -> Term {
        let [a, b] = [a, b].map(|moment| self.rounds(counter, moment));
        let a = self.terms().offset(a, ahead);
        self.terms().equal(a, b)
    }

    /// That a poll may not have read the change that ends its thread's latest round, or a later one.
    fn is_stale(&mut self, barrier: &Generation, word: &Word, poll: &Occurrence) -> Term {
        let (counter, seen) = (&barrier.counter, self.seen(poll));
        let own = self.past_occurrences(&poll.moment, &counter.arrivals, Doers::Own);
        let arrived = self
            .some(&own, |this, arrival| this.same_round(counter, &arrival.moment, &poll.moment, 1));
        // Its thread has passed the previous round, so it reads no change before that round's.
        let notes = self.past_occurrences(&poll.moment, &barrier.notes, Doers::Own);
        let changed = self.some(&notes, |this, note| {
            let noted = this.seen(note);
            let same = this.equal(word, noted, seen);
            let both =
                [this.same_round(counter, &note.moment, &poll.moment, 1), this.terms().not(same)];
            this.terms().and(&both)
        });
        let mut old = Vec::from_iter((!barrier.notes.is_empty()).then_some(TRUE));
        if barrier.notes.is_empty() {
            let (rounds, one) = (self.rounds(counter, &poll.moment), self.terms().int(1));
            let start = self.start(word, poll).map_or(TRUE, |start| self.equal(word, start, seen));
            let first = [self.terms().equal(rounds, one), start];
            old.push(self.terms().and(&first));
            for change in self.any_occurrences(&word.writes()) {
                let previous = [
                    change.happens,
                    self.same_round(counter, &change.moment, &poll.moment, 1),
                    self.may_store(word, &change, seen),
                ];
                old.push(self.terms().and(&previous));
            }
        }
        let terms = self.terms();
        let same = [terms.or(&old), terms.not(changed)];
        let same = terms.and(&same);
        terms.implies(arrived, same)
    }

    /// That a poll is the last of its loop, and what is true then.
    fn ends_wait(&mut self, poll: &Occurrence) -> (Term, Term) {
        let innermost = poll.moment.point.counters.last().zip(poll.moment.counters.last());
        let finish =
            innermost.and_then(|(level, &at)| Some((*self.cx.summary.finishes.get(level)?, at)));
        let Some((finish, iteration)) = finish else { return (FALSE, TRUE) };
        let [last, ended] = [finish.last, finish.ended].map(|term| self.at(&poll.moment, term));
        (self.terms().equal(iteration, last), ended)
    }

    /// That a thread has seen the end of its latest round, or has not begun one.
    fn has_passed(
        &mut self,
        barrier: &Generation,
        word: &Word,
        now: &Moment,
        acquired: bool,
    ) -> Term {
        let counter = &barrier.counter;
        let changes = self.past_occurrences(now, &word.writes(), Doers::Own);
        let polls = self.past_occurrences(now, &barrier.waits, Doers::Own);
        let rounds = self.rounds(counter, now);
        let ways = [
            self.terms().zero(rounds),
            self.some(&changes, |this, change| this.same_round(counter, &change.moment, now, 0)),
            self.some(&polls, |this, poll| {
                let (over, acquisitions) = (this.ends_wait(poll).0, this.acquisitions(poll, now));
                let ordered = this.answers(&Half::new(IDEAL, None), &acquisitions, word.distance);
                let fresh = [
                    this.same_round(counter, &poll.moment, now, 0),
                    over,
                    if acquired { ordered } else { TRUE },
                ];
                this.terms().and(&fresh)
            }),
        ];
        self.terms().or(&ways)
    }

    /// That a thread was the last to arrive in its latest round, and passes a test of that arrival.
    fn came_last(&mut self, counter: &Counter, count: &Word, now: &Moment) -> Term {
        let own = self.past_occurrences(now, &counter.arrivals, Doers::Own);
        self.some(&own, |this, arrival| {
            let last = this.completes(counter, count, arrival).map_or(FALSE, |complete| complete.0);
            let both = [last, this.same_round(counter, &arrival.moment, now, 1)];
            this.terms().and(&both)
        })
    }

    /// Sees whether a word is the generation of a counter that is reset for each round.
    pub(super) fn find_generation(
        &mut self,
        word: &Word,
        count: &Word,
        counter: &Counter,
    ) -> Option<Generation> {
        let (changes, resets) =
            (word.writes(), count.select(|usage| matches!(usage.effect, Effect::Store(_))));
        let terms = &self.cx.prover.terms;
        let single = |word: &Word| {
            word.uses.iter().all(|usage| {
                terms.constant(usage.event.offset).is_some()
                    && usage.event.offset == word.uses[0].event.offset
            })
        };
        let space = |word: &Word| self.cx.kernel[word.region].space;
        (single(word) && single(count) && space(word) == space(count) && !changes.is_empty())
            .then_some(())?;
        (word.distance == count.distance).then_some(())?;
        let distance = word.distance;
        self.assumptions.clear();
        let wraps_itself = resets.is_empty();
        let wraps_in_time =
            self.always(&counter.arrivals, |this, arrival| match arrival.of.effect {
                Effect::Increment(limit) => {
                    let (limit, last) =
                        (this.number(arrival, limit), this.terms().offset(counter.total, -1));
                    if wraps_itself {
                        this.terms().equal(limit, last)
                    } else {
                        this.terms().at_most(last, limit)
                    }
                }
                _ => {
                    if wraps_itself {
                        FALSE
                    } else {
                        TRUE
                    }
                }
            });
        let by_the_last = wraps_in_time
            && self.always(&[&changes[..], &resets].concat(), |this, write| {
                this.came_last(counter, count, &write.moment)
            });
        let nothing_after = by_the_last
            && self.never([&changes, &[&changes[..], &resets].concat()], |this, change, write| {
                let after = [
                    this.same_thread(&change.moment, &write.moment),
                    this.same_round(counter, &change.moment, &write.moment, 0),
                    this.precedes(&change.moment, &write.moment),
                ];
                this.terms().and(&after)
            });
        let released = nothing_after
            && self.always(&changes, |this, change| {
                let mut ways = Vec::new();
                for release in this.releases(change, None) {
                    let arrivals =
                        this.past_occurrences(&release.start, &counter.arrivals, Doers::Own);
                    let relays = this.some(&arrivals, |this, arrival| {
                        let acquisitions = this.acquisitions(arrival, &release.start);
                        let both = [
                            this.same_round(counter, &arrival.moment, &change.moment, 1),
                            this.answers(&release.half, &acquisitions, distance),
                        ];
                        this.terms().and(&both)
                    });
                    let earlier = this.past_occurrences(&release.start, &resets, Doers::Own);
                    let reset = this.some(&earlier, |this, past| {
                        this.same_round(counter, &past.moment, &change.moment, 0)
                    });
                    ways.push(this.terms().and(&[
                        release.when,
                        relays,
                        if wraps_itself { TRUE } else { reset },
                    ]));
                }
                this.terms().or(&ways)
            });
        released.then_some(())?;
        let notes = word.select(|usage| usage.polls && !usage.spins);
        let mut barrier = Generation {
            counter: counter.clone(),
            notes,
            waits: word.select(|usage| usage.spins),
            assumptions: Vec::new(),
        };
        let mut waits_it_out = |wait: &Rc<Use>| {
            self.always(std::slice::from_ref(wait), |this, poll| {
                let ((last, ended), stale) =
                    (this.ends_wait(poll), this.is_stale(&barrier, word, poll));
                let early = this.terms().and(&[last, ended, stale]);
                this.terms().not(early)
            })
        };
        barrier.waits = barrier.waits.iter().filter(|wait| waits_it_out(wait)).cloned().collect();
        let in_step = self.always(&barrier.notes, |this, note| {
            this.has_passed(&barrier, word, &note.moment, false)
        }) && self.always(&counter.arrivals, |this, arrival| {
            this.has_passed(&barrier, word, &arrival.moment, true)
        });
        in_step.then(|| Generation { assumptions: self.assumptions.clone(), ..barrier })
    }

    /// A wait ends on a change, which the last to arrive made after it had acquired every arrival.
    pub(super) fn behind_generation(
        &mut self,
        barrier: &Generation,
        earlier: &Earlier<'_>,
        observation: &Observation<'_>,
        reach: Reach,
    ) -> Term {
        self.assumptions.extend(barrier.assumptions.iter().cloned());
        if !barrier.waits.iter().any(|wait| Rc::ptr_eq(wait, &observation.poll.of)) {
            return TRUE;
        }
        let rounds = self.rounds(&barrier.counter, &observation.poll.moment);
        let (over, round) = (self.ends_wait(&observation.poll).0, self.terms().offset(rounds, -1));
        let arrived = self.has_arrived(&barrier.counter, earlier, observation, round, reach);
        self.terms().implies(over, arrived)
    }
}
