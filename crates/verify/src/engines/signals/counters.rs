//! Counters of arrivals: last-block reductions, and barriers that count on from round to round.
//!
//! Each of N participants adds one at most once in a round, and only after it has seen the earlier
//! rounds complete. So whoever reads N times the number of rounds has observed every arrival.

use std::rc::Rc;

use kernel::Sign;

use super::causality::{Earlier, Observation};
use super::moments::Moment;
use super::words::{Doers, Effect, Occurrence, Use, Word};
use super::{Reach, Reasoner};
use logic::{FALSE, Node, Range, Role, TRUE, Term};

/// One coordinate of the participants: a term over a thread's own, with its least value and how many
/// it has.
#[derive(Clone, Copy)]
struct Dimension {
    term: Term,
    least: Term,
    count: Term,
}

/// Who arrives at a counter.
#[derive(Clone)]
pub struct Counter {
    pub arrivals: Vec<Rc<Use>>,
    dimensions: Vec<Dimension>,
    /// How many participants there are.
    pub total: Term,
    /// What each adds: 1 or -1.
    step: i128,
    pub rounds: Rounds,
}

/// How a counter gets from one round to the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounds {
    One,
    CountingOn,
    /// The last to arrive sets it back.
    Resetting,
}

impl Reasoner<'_, '_, '_> {
    /// A guess at how many times a participant has arrived before a moment. Nothing rests on its
    /// being right but the checks that use it.
    pub(super) fn rounds(&mut self, counter: &Counter, moment: &Moment) -> Term {
        let (now, mut sum) = (&moment.point, self.terms().int(0));
        for point in counter
            .arrivals
            .iter()
            .map(|arrival| &arrival.event.point)
            .filter(|_| counter.rounds != Rounds::One)
        {
            let finishes =
                point.counters.iter().filter_map(|level| self.cx.summary.finishes.get(level));
            let laps: Vec<_> = finishes
                .map(|finish| (finish.last, self.place_in_loop(finish.id, point)[0]))
                .collect();
            let (horizon, terms) = (self.cx.inputs.horizon, self.terms());
            let laps: Vec<Term> = laps
                .into_iter()
                .map(|(last, in_last)| terms.offset(last, in_last.into()))
                .collect();
            let for_all = |test: &Term| {
                let varies = |&part: &Term| terms.role(part) == Some(Role::Coordinate);
                terms.ends_by(*test, horizon) && !terms.subterms(&[*test]).iter().any(varies)
            };
            let taken = terms.conjuncts(now.path);
            let tests: Vec<Term> = terms
                .conjuncts(point.path)
                .into_iter()
                .filter(|test| !taken.contains(test))
                .filter(for_all)
                .collect();
            let (test, [zero, one]) = (terms.and(&tests), [0, 1].map(|number| terms.int(number)));
            let shared = point
                .counters
                .iter()
                .zip(&now.counters)
                .take_while(|pair| pair.0 == pair.1)
                .count();
            let once = terms.ite(test, one, zero);
            let mut each = laps.iter().skip(shared).fold(once, |each, &laps| terms.mul(each, laps));
            sum = if point.order < now.order { terms.add(sum, each) } else { sum };
            for (&own, &laps) in point.counters[..shared].iter().zip(&laps).rev() {
                let earlier = terms.mul(each, own);
                (sum, each) = (terms.add(sum, earlier), terms.mul(each, laps));
            }
        }
        self.at(moment, sum)
    }

    fn place(&mut self, dimensions: &[Dimension], moment: &Moment) -> Vec<Term> {
        dimensions.iter().map(|dimension| self.at(moment, dimension.term)).collect()
    }

    fn takes_part(&mut self, dimensions: &[Dimension], moment: &Moment) -> Term {
        let mut bounds = Vec::new();
        for (index, own) in self.place(dimensions, moment).into_iter().zip(dimensions) {
            let end = self.terms().add(own.least, own.count);
            bounds.extend([self.terms().at_most(own.least, index), self.terms().less(index, end)]);
        }
        self.terms().and(&bounds)
    }

    /// Whether these dimensions and the round tell all arrivals at one element apart.
    fn tells_apart(&mut self, counter: &Counter, dimensions: &[Dimension]) -> bool {
        self.never([&counter.arrivals, &counter.arrivals], |this, a, b| {
            let [first, second] = [a, b].map(|occurrence| {
                [
                    this.place(dimensions, &occurrence.moment),
                    vec![this.rounds(counter, &occurrence.moment)],
                ]
                .concat()
            });
            let same = this.same_moment(&a.moment, &b.moment);
            let twice = [
                this.same_element(a, b),
                this.terms().all_equal(&first, &second),
                this.terms().not(same),
            ];
            this.terms().and(&twice)
        })
    }

    /// Smaller dimensions that might do in place of a whole axis.
    fn parts_of(&mut self, counter: &Counter, whole: Dimension) -> Vec<Dimension> {
        let event = &counter.arrivals[0].event;
        let terms = self.terms();
        let mut found = Vec::new();
        for part in terms.subterms(&[event.offset, event.point.path]) {
            match terms[part] {
                Node::Div(axis, by) if axis == whole.term => {
                    found.push(Dimension { term: terms.modulo(axis, by), count: by, ..whole })
                }
                Node::Mod(axis, by) if axis == whole.term => {
                    let padded = terms.combine(&[(whole.count, 1), (by, 1)], -1);
                    found.push(Dimension {
                        term: terms.div(axis, by),
                        count: terms.div(padded, by),
                        ..whole
                    })
                }
                _ => {}
            }
        }
        // A bound in the path, as in `if (blockIdx.x < workers)`.
        for test in terms.conjuncts(event.point.path) {
            if let Node::NonNegative(gap) = terms[test] {
                let count = terms.combine(&[(gap, 1), (whole.term, 1)], 1);
                found.push(Dimension { count, ..whole });
            }
        }
        let varies = |&part: &Term| terms.role(part).is_some_and(|role| role != Role::Input);
        found.retain(|part| !terms.subterms(&[part.count]).iter().any(varies));
        let (one, fewer) = (terms.int(1), terms.offset(whole.count, -1));
        found.extend([
            Dimension { least: one, count: fewer, ..whole },
            Dimension { count: fewer, ..whole },
        ]);
        found
    }

    /// Finds the fewest participants that each arrive at most once in a round.
    fn find_participants(&mut self, counter: &mut Counter) -> Option<()> {
        let (inputs, terms) = (&self.cx.inputs, &mut self.cx.prover.terms);
        let (least, sizes) = (terms.int(0), [inputs.block, inputs.grid].concat());
        let axes =
            inputs.thread.into_iter().zip(sizes).filter(|axis| terms.constant(axis.0).is_none());
        let mut dimensions: Vec<Dimension> =
            axes.map(|(term, count)| Dimension { term, least, count }).collect();
        self.tells_apart(counter, &dimensions).then_some(())?;
        for _ in 0..dimensions.len() {
            let whole = dimensions.remove(0);
            if self.tells_apart(counter, &dimensions) {
                continue;
            }
            let parts = self.parts_of(counter, whole);
            let suffices = |&part: &Dimension| {
                self.always_arrives(counter, part)
                    && self.tells_apart(counter, &[&dimensions[..], &[part]].concat())
            };
            let part = parts.into_iter().find(suffices);
            dimensions.push(part.unwrap_or(whole));
        }
        counter.total = dimensions
            .iter()
            .fold(counter.total, |total, dimension| self.terms().mul(total, dimension.count));
        counter.dimensions = dimensions;
        Some(())
    }

    fn always_arrives(&mut self, counter: &Counter, dimension: Dimension) -> bool {
        self.always(&counter.arrivals, |this, arrival| {
            this.takes_part(&[dimension], &arrival.moment)
        })
    }

    /// How many arrivals a poll has observed, its own included, and how many rounds that may complete.
    fn progress(
        &mut self,
        counter: &Counter,
        word: &Word,
        poll: &Occurrence,
    ) -> Option<(Term, Term)> {
        let own = i128::from(counter.arrivals.iter().any(|arrival| Rc::ptr_eq(arrival, &poll.of)));
        let (seen, start) = (self.seen(poll), self.start(word, poll)?);
        let rounds = self.rounds(counter, &poll.moment);
        let terms = self.terms();
        let moved = terms.combine(&[(seen, counter.step), (start, -counter.step)], 0);
        let moved = terms.read(moved, word.bytes * 8, Sign::Unsigned);
        let rounds = terms.offset(rounds, if counter.rounds == Rounds::One { 1 } else { own });
        Some((terms.offset(moved, own), rounds))
    }

    /// What is true of a poll of a counter that counts on: the counter has not wrapped, and an arrival
    /// finds the earlier rounds complete and no later one begun.
    fn in_round(&mut self, counter: &Counter, word: &Word, poll: &Occurrence) -> Term {
        let Some((arrived, rounds)) =
            self.progress(counter, word, poll).filter(|_| counter.rounds == Rounds::CountingOn)
        else {
            return TRUE;
        };
        self.assume_no_wrap(word);
        let terms = self.terms();
        let goal = terms.mul(counter.total, rounds);
        let mut facts = vec![terms.inside(goal, Range::new(0, (1 << (word.bytes * 8 - 1)) - 1))];
        if poll.of.effect != Effect::Read {
            let before = terms.sub(goal, counter.total);
            facts.extend([terms.less(before, arrived), terms.at_most(arrived, goal)]);
        }
        terms.and(&facts)
    }

    /// Sees who arrives at a word, and how often. One that is reset between rounds needs more checks.
    pub(super) fn find_counter(&mut self, word: &Word) -> Option<Counter> {
        let arrivals =
            word.select(|usage| matches!(usage.effect, Effect::Add(1 | -1) | Effect::Increment(_)));
        let step = if arrivals.first()?.effect == Effect::Add(-1) { -1 } else { 1 };
        arrivals
            .iter()
            .all(|arrival| (arrival.effect == Effect::Add(-1)) == (step < 0))
            .then_some(())?;
        let wraps = arrivals.iter().any(|arrival| matches!(arrival.effect, Effect::Increment(_)));
        let mut resets = word.writes();
        resets.retain(|write| !arrivals.iter().any(|arrival| Rc::ptr_eq(arrival, write)));
        // Going back to the start only hides arrivals from those who poll later.
        let restarts = self.always(&word.writes(), |this, write| {
            let Some(start) = this.start(word, write) else { return FALSE };
            let restart = match write.of.effect {
                Effect::Add(1 | -1) => return TRUE,
                Effect::Increment(_) => this.terms().int(0),
                Effect::Store(value) => this.number(write, value),
                _ => return FALSE,
            };
            this.equal(word, restart, start)
        });
        restarts.then_some(())?;
        let mut counter = Counter {
            arrivals,
            dimensions: Vec::new(),
            total: self.terms().int(1),
            step,
            rounds: Rounds::One,
        };
        if self.find_participants(&mut counter).is_some() {
            return Some(counter);
        }
        counter.rounds =
            if wraps || !resets.is_empty() { Rounds::Resetting } else { Rounds::CountingOn };
        self.find_participants(&mut counter)?;
        let in_step = self.always(&counter.arrivals, |this, arrival| {
            let round = this.rounds(&counter, &arrival.moment);
            if counter.rounds == Rounds::Resetting {
                return this.terms().non_negative(round);
            }
            let (mut polls, mut facts) =
                (this.past_occurrences(&arrival.moment, &word.polls(), Doers::Block), Vec::new());
            for poll in &mut polls {
                let known = [poll.known, this.in_round(&counter, word, poll)];
                poll.known = this.terms().and(&known);
                facts.push(this.terms().implies(poll.happens, poll.known));
            }
            let goal = this.terms().mul(counter.total, round);
            let waited = this.some(&polls, |this, poll| {
                let Some((arrived, _)) = this.progress(&counter, word, poll) else { return FALSE };
                let both = [this.same_element(poll, arrival), this.terms().at_most(goal, arrived)];
                this.terms().and(&both)
            });
            let terms = this.terms();
            let (first, facts) = (terms.zero(round), terms.and(&facts));
            let ready = [terms.non_negative(round), terms.or(&[first, waited])];
            let ready = terms.and(&ready);
            terms.implies(facts, ready)
        });
        in_step.then_some(counter)
    }

    /// That a poll has observed every arrival of its latest round.
    pub(super) fn completes(
        &mut self,
        counter: &Counter,
        word: &Word,
        poll: &Occurrence,
    ) -> Option<(Term, Term)> {
        let (arrived, rounds) = self.progress(counter, word, poll)?;
        let goal = match counter.rounds {
            Rounds::Resetting if poll.of.effect == Effect::Read => return None,
            Rounds::Resetting => counter.total,
            _ => self.terms().mul(counter.total, rounds),
        };
        let round = self.terms().offset(rounds, -1);
        let complete = [self.terms().at_most(goal, arrived), self.terms().non_negative(round)];
        Some((self.terms().and(&complete), round))
    }

    /// If a round is complete, the earlier access's participant has arrived in it.
    pub(super) fn behind_counter(
        &mut self,
        counter: &Counter,
        earlier: &Earlier<'_>,
        observation: &Observation<'_>,
        reach: Reach,
    ) -> Term {
        let Some((complete, round)) = self.completes(counter, observation.word, &observation.poll)
        else {
            return TRUE;
        };
        let arrived = self.has_arrived(counter, earlier, observation, round, reach);
        let alone = if observation.direct {
            self.is_only_last(counter, earlier, observation, round)
        } else {
            TRUE
        };
        let all = [
            self.in_round(counter, observation.word, &observation.poll),
            self.terms().implies(complete, arrived),
            self.terms().implies(complete, alone),
        ];
        self.terms().and(&all)
    }

    /// That the earlier access's participant has arrived in a round, and has not released the access.
    pub(super) fn has_arrived(
        &mut self,
        counter: &Counter,
        earlier: &Earlier<'_>,
        observation: &Observation<'_>,
        round: Term,
        reach: Reach,
    ) -> Term {
        let (place, mut arrivals) = (self.place(&counter.dimensions, earlier.moment), Vec::new());
        for arrival in self.any_occurrences(&counter.arrivals) {
            let (theirs, when) = (
                self.place(&counter.dimensions, &arrival.moment),
                self.rounds(counter, &arrival.moment),
            );
            let same = [self.terms().all_equal(&place, &theirs), self.terms().equal(when, round)];
            if self.terms().and(&same) != FALSE {
                let way =
                    [same[0], same[1], self.unreleased(earlier, &arrival, observation, reach)];
                arrivals.push(self.terms().and(&way));
            }
        }
        let (counted, arrivals) =
            (self.takes_part(&counter.dimensions, earlier.moment), self.terms().or(&arrivals));
        self.terms().implies(counted, arrivals)
    }

    /// If a poll is the arrival that completes a round, no other one before the earlier access is.
    fn is_only_last(
        &mut self,
        counter: &Counter,
        earlier: &Earlier<'_>,
        observation: &Observation<'_>,
        round: Term,
    ) -> Term {
        let (poll, mut facts) = (&observation.poll, Vec::new());
        let arrivals = if poll.of.effect == Effect::Read { &[] } else { &counter.arrivals[..] };
        for theirs in self.past_occurrences(earlier.moment, arrivals, Doers::Block) {
            let Some((complete, when)) = self.completes(counter, observation.word, &theirs) else {
                continue;
            };
            let rival = [
                theirs.happens,
                complete,
                self.terms().equal(when, round),
                self.same_element(&theirs, poll),
            ];
            let (rival, same) =
                (self.terms().and(&rival), self.same_moment(&theirs.moment, &poll.moment));
            facts.push(self.terms().implies(rival, same));
        }
        self.terms().and(&facts)
    }
}
