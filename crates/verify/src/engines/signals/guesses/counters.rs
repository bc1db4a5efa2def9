//! Counters of arrivals: last-block reductions, and barriers of one word or two.

use std::rc::Rc;

use kernel::Sign;
use logic::{Node, Term};

use super::super::Reasoner;
use super::super::protocol::{Dimension, Guess, Protocol, Role, State};
use super::super::words::{Effect, Occurrence, Use, Word};
use crate::summary::{Event, Point};

impl Reasoner<'_, '_, '_> {
    /// A counter that stands alone, or else one that is reset and needs another word to announce it.
    pub(super) fn counters(&mut self, word: &Rc<Word>) -> (Option<Guess>, Option<Guess>) {
        let arrives =
            |usage: &Use| matches!(usage.effect, Effect::Add(1 | -1) | Effect::Increment(_));
        let (arrivals, mut guess) = (word.select(arrives), self.blank(word, Role::Forget));
        let Some(first) = arrivals.first().filter(|_| guess.knows_start) else {
            return (None, None);
        };
        for part in guess.parts.iter_mut().filter(|part| arrives(&part.of)) {
            part.role = Role::Arrive;
        }
        let direction = if first.effect == Effect::Add(-1) { -1 } else { 1 };
        let State { value, round, count } = guess.variables;
        let steps = self.steps_to(&guess, value, direction);
        if let Some(seats) = self.find_seats(&guess, &arrivals) {
            // With one round, the word may go back to its start: that only hides arrivals.
            let terms = self.terms();
            let (begun, behind) = (terms.zero(round), terms.at_most(steps, count));
            return (Some(Guess { seats, invariant: terms.implies(begun, behind), ..guess }), None);
        }
        for part in guess.parts.iter_mut().filter(|part| part.role != Role::Read) {
            part.round = self.rounds(&arrivals, &part.of.event.point);
            if part.role == Role::Forget {
                (part.role, part.round) = (Role::Reset, self.terms().offset(part.round, -1));
            }
        }
        let Some(seats) = self.find_seats(&guess, &arrivals) else { return (None, None) };
        let terms = self.terms();
        if word.writes().iter().any(|write| !matches!(write.effect, Effect::Add(_))) {
            return (None, Some(Guess { seats, invariant: terms.equal(steps, count), ..guess }));
        }
        let earlier = seats.iter().fold(round, |all, seats| terms.mul(all, seats.count));
        let arrived = terms.add(earlier, count);
        let (invariant, counts) = (terms.equal(steps, arrived), Some((Sign::Unsigned, direction)));
        (Some(Guess { seats, invariant, counts, ..guess }), None)
    }

    /// A word that the last to arrive at a counter changes: to anything new, to the next number, or
    /// to the other sense.
    pub(super) fn generations(&mut self, word: &Rc<Word>, counter: &Rc<Protocol>) -> Vec<Guess> {
        let arrivals = counter.select(|role| role == Role::Arrive);
        let mut guess =
            Guess { announces: Some(counter.clone()), ..self.blank(word, Role::Arrive) };
        let next = |uses: &[Rc<Use>], after: usize| {
            uses.iter().map(|usage| usage.event.point.order).find(|&order| order > after)
        };
        let (waits, mut noted) = (word.select(|usage| usage.spins || usage.writes()), None);
        for part in &mut guess.parts {
            let (event, arrived) = (&part.of.event, self.rounds(&arrivals, &part.of.event.point));
            let [arrival, wait] = [&arrivals, &waits].map(|uses| next(uses, event.point.order));
            if !part.of.writes() && !part.of.spins && arrival.is_some() && arrival < wait {
                (part.round, noted) = (arrived, event.loaded);
                continue;
            }
            part.round = self.terms().offset(arrived, -1);
            // A value other than the one noted before arriving is of a later round.
            if let (Some(noted), Some(seen), false) = (noted, event.loaded, part.of.writes()) {
                let same = self.equal(word, noted, seen);
                part.round = self.terms().ite(same, part.round, arrived);
            }
        }
        let State { value, round, .. } = guess.variables;
        let steps = self.steps_to(&guess, value, 1);
        let terms = self.terms();
        let turned = terms.add(guess.start, round);
        let sense = terms.mod_by(turned, 2);
        let numbered = Guess {
            invariant: terms.equal(steps, round),
            counts: Some((Sign::Unsigned, 1)),
            ..guess.clone()
        };
        let flipped = Guess { invariant: terms.equal(value, sense), ..guess.clone() };
        let any = noted.map(|_| Guess { knows_start: false, ..guess });
        any.into_iter().chain([numbered, flipped]).collect()
    }

    /// How many times the executed thread has arrived before a point.
    fn rounds(&mut self, arrivals: &[Rc<Use>], now: &Point) -> Term {
        let mut sum = self.terms().int(0);
        for point in arrivals.iter().map(|arrival| &arrival.event.point) {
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
                let varies = |&part: &Term| terms.role(part) == Some(logic::Role::Coordinate);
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
        sum
    }

    /// Whether some dimensions and the round tell all arrivals at one element apart.
    fn tells_apart(&mut self, guess: &Guess, arrivals: &[Rc<Use>], seats: &[Dimension]) -> bool {
        let key = |this: &mut Self, arrival: &Occurrence| {
            let part = guess.parts.iter().find(|part| Rc::ptr_eq(&part.of, &arrival.of));
            let mut key = this.seat(seats, &arrival.moment).0;
            key.extend(part.map(|part| this.at(&arrival.moment, part.round)));
            key
        };
        self.never([arrivals, arrivals], |this, a, b| {
            let (first, second) = (key(this, a), key(this, b));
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
    fn parts_of(&mut self, event: &Event, whole: Dimension) -> Vec<Dimension> {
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
        let varies = |&part: &Term| terms.role(part).is_some_and(|role| role != logic::Role::Input);
        found.retain(|part| !terms.subterms(&[part.count]).iter().any(varies));
        let (one, fewer) = (terms.int(1), terms.offset(whole.count, -1));
        found.extend([
            Dimension { least: one, count: fewer, ..whole },
            Dimension { count: fewer, ..whole },
        ]);
        found
    }

    /// The fewest seats of which each arrival of a round has its own.
    fn find_seats(&mut self, guess: &Guess, arrivals: &[Rc<Use>]) -> Option<Vec<Dimension>> {
        let (inputs, terms) = (&self.cx.inputs, &mut self.cx.prover.terms);
        let (least, sizes) = (terms.int(0), [inputs.block, inputs.grid].concat());
        let axes =
            inputs.thread.into_iter().zip(sizes).filter(|axis| terms.constant(axis.0).is_none());
        let mut seats: Vec<Dimension> =
            axes.map(|(term, count)| Dimension { term, least, count }).collect();
        self.tells_apart(guess, arrivals, &seats).then_some(())?;
        for _ in 0..seats.len() {
            let whole = seats.remove(0);
            if self.tells_apart(guess, arrivals, &seats) {
                continue;
            }
            let parts = self.parts_of(&arrivals[0].event, whole);
            let suffices = |&part: &Dimension| {
                self.always(arrivals, |this, arrival| this.seat(&[part], &arrival.moment).1)
                    && self.tells_apart(guess, arrivals, &[&seats[..], &[part]].concat())
            };
            let part = parts.into_iter().find(suffices);
            seats.push(part.unwrap_or(whole));
        }
        Some(seats)
    }
}
