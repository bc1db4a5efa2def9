//! Words that number turns: ticket locks, and blocks that go one after another.

use std::rc::Rc;

use logic::{Node, Term};

use super::super::Reasoner;
use super::super::protocol::{Guess, Role};
use super::super::words::{Effect, Use, Word};

impl Reasoner<'_, '_, '_> {
    /// Each turn is a round with one seat, and the word is never ahead of its round.
    pub(super) fn turns(&mut self, word: &Rc<Word>) -> Vec<Guess> {
        let (polls, writes) = (word.polls(), word.writes());
        let earlier = |write: &Use| {
            let order = write.event.point.order;
            polls.iter().rev().filter(move |poll| !poll.writes() && poll.event.point.order < order)
        };
        if !writes.iter().any(|write| earlier(write).next().is_some()) {
            return Vec::new();
        }
        let awaited: Vec<_> =
            writes.iter().map(|write| earlier(write).find_map(|poll| self.awaited(poll))).collect();
        let stored: Vec<_> = writes.iter().map(|write| self.turn_before(write)).collect();
        let (mut guesses, zero) = (Vec::new(), self.terms().int(0));
        for numbers in [&awaited, &stored] {
            // The first turn may have no wait, and the last may store a constant.
            let usual = numbers.iter().flatten().next().copied();
            if usual.is_none() || !guesses.is_empty() && awaited == stored {
                continue;
            }
            let mut guess = Guess { relays: true, ..self.blank(word, Role::Arrive) };
            let (mut parts, mut has_tickets) = (guess.parts.clone(), false);
            for (part, number) in parts.iter_mut().filter(|part| part.of.writes()).zip(numbers) {
                let number = number.or(usual).unwrap_or(zero);
                let terms = self.terms();
                let is_ticket =
                    |&term: &Term| matches!(terms.role(term), Some(logic::Role::Ticket { .. }));
                has_tickets |= terms.subterms(&[number]).iter().any(is_ticket);
                part.round = self.steps_to(&guess, number, 1);
            }
            let reached = self.steps_to(&guess, guess.variables.value, 1);
            guess.invariant = self.terms().at_most(reached, guess.variables.round);
            // A ticket lock goes on from wherever the last launch left it.
            guesses.push(Guess { parts, knows_start: guess.knows_start && !has_tickets, ..guess });
        }
        guesses
    }

    /// The least value that ends a poll's loop.
    fn awaited(&mut self, poll: &Use) -> Option<Term> {
        let (loaded, counter) = (poll.event.loaded?, poll.event.point.counters.last()?);
        let repeats = self.cx.summary.finishes.get(counter).filter(|_| poll.spins)?.repeats;
        let (terms, modulus) = (self.terms(), 1 << (poll.event.bytes * 8));
        let loaded = terms.residue(loaded, modulus);
        terms.subterms(&[repeats]).into_iter().find_map(|test| {
            let (Node::Zero(gap) | Node::NonNegative(gap)) = terms[test] else { return None };
            let gap = terms.residue(gap, modulus);
            let [zero, one] = [0, 1].map(|value| {
                let value = terms.int(value);
                terms.replace(gap, &[(loaded, value)])
            });
            let slope = terms.sub(one, zero);
            let slope = terms.constant(slope).filter(|slope| slope.abs() == 1)?;
            let past = slope < 0 && matches!(terms[test], Node::NonNegative(_));
            Some(terms.combine(&[(zero, -slope)], past.into()))
        })
    }

    /// One less than what a write stores, where that is not a constant.
    fn turn_before(&mut self, write: &Use) -> Option<Term> {
        let (Effect::Store(stored), terms) = (write.effect, self.terms()) else { return None };
        let mut stored = terms.residue(stored, 1 << (write.event.bytes * 8));
        for (part, _) in terms.parts(stored).0 {
            if let Node::Ite(_, yes, no) = terms[part] {
                let varying = if terms.constant(yes).is_some() { no } else { yes };
                stored = terms.replace(stored, &[(part, varying)]);
            }
        }
        terms.constant(stored).is_none().then(|| terms.offset(stored, -1))
    }
}
