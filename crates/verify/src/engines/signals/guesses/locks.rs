//! Spin locks, semaphores, and locks for readers and writers.

use std::rc::Rc;

use kernel::Sign;
use logic::{TRUE, Term};

use super::super::Reasoner;
use super::super::protocol::{Guess, Role, State};
use super::super::words::{Effect, Use, Word};

impl Reasoner<'_, '_, '_> {
    /// An attempt wins if it finds the word free, and then nobody holds it.
    pub(super) fn spin_locks(&mut self, word: &Rc<Word>) -> Vec<Guess> {
        let (writes, zero) = (word.writes(), self.terms().int(0));
        let expected = |usage: &Rc<Use>| match usage.effect {
            Effect::Swap { expected, .. } if usage.polls => Some(expected),
            _ => None,
        };
        let unpolled = |usage: &Rc<Use>| match usage.effect {
            Effect::Store(value) if !usage.polls => Some(value),
            _ => None,
        };
        let free =
            writes.iter().find_map(expected).or(writes.iter().find_map(unpolled)).unwrap_or(zero);
        let taken = |usage: &Use| match usage.effect {
            _ if !usage.atomic || !usage.polls => None,
            Effect::Swap { expected, new } if expected == free => Some(new),
            Effect::Store(new) | Effect::SetBits(new) if new != free => Some(new),
            _ => None,
        };
        let busy: Vec<Term> = writes.iter().filter_map(|write| taken(write)).collect();
        if busy.is_empty() || self.terms().constant(free).is_none() {
            return Vec::new();
        }
        let mut guess =
            Guess { knows_start: false, relays: true, ..self.blank(word, Role::Return) };
        let State { value, count, .. } = guess.variables;
        let is_free = self.equal(word, value, free);
        for part in
            guess.parts.iter_mut().filter(|part| part.of.writes() && taken(&part.of).is_some())
        {
            part.role = Role::Take { share: 1, when: is_free };
        }
        let mut usual: Vec<Term> = busy.iter().map(|&busy| self.equal(word, value, busy)).collect();
        usual.push(is_free);
        let terms = self.terms();
        let one = terms.int(1);
        let most = terms.ite(is_free, zero, one);
        guess.invariant = terms.at_most(count, most);
        // A loop may test for the taken value, and take any other for free.
        let narrower = [guess.invariant, terms.or(&usual)];
        let narrower =
            Guess { invariant: terms.and(&narrower), knows_start: true, ..guess.clone() };
        let is_fixed = busy.iter().all(|&busy| terms.constant(busy).is_some());
        [guess].into_iter().chain(is_fixed.then_some(narrower)).collect()
    }

    /// Each holder moves the word by a constant, so it is its start and the shares of all who hold it.
    pub(super) fn counting_locks(&mut self, word: &Rc<Word>) -> Vec<Guess> {
        let (mut guesses, width) = (Vec::new(), word.bytes * 8);
        for (sign, direction) in
            [(Sign::Signed, 1), (Sign::Signed, -1), (Sign::Unsigned, 1), (Sign::Unsigned, -1)]
        {
            let (mut guess, mut largest) =
                (Guess { relays: true, ..self.blank(word, Role::Return) }, 0);
            for part in guess.parts.iter_mut().filter(|part| part.of.polls) {
                if let Some(share @ 1..) = self.share(&part.of, sign, direction) {
                    (part.role, largest) = (Role::Take { share, when: TRUE }, share.max(largest));
                }
            }
            let returns: Vec<_> = guess
                .parts
                .iter()
                .filter(|part| part.role == Role::Return)
                .map(|part| part.of.effect)
                .collect();
            let frees = |effect: &Effect| match *effect {
                Effect::Add(step) => step * direction < 0,
                effect => matches!(effect, Effect::Store(_)),
            };
            if largest == 0
                || returns.is_empty()
                || !returns.iter().all(frees)
                || !guess.knows_start
            {
                continue;
            }
            let (State { value, count, .. }, terms) = (guess.variables, self.terms());
            let [value, start] = [value, guess.start].map(|bits| terms.read(bits, width, sign));
            let held = terms.combine(&[(value, direction), (start, -direction)], 0);
            let mut invariant = vec![terms.equal(held, count)];
            // A store frees the word, which is right only for one who keeps all others out.
            if returns.iter().any(|effect| matches!(effect, Effect::Store(_))) {
                let largest = terms.int(largest);
                invariant.push(terms.at_most(count, largest));
            }
            guess.invariant = terms.and(&invariant);
            let bounded = Guess { counts: Some((sign, direction)), ..guess.clone() };
            guesses.extend([guess].into_iter().chain((sign == Sign::Signed).then_some(bounded)));
        }
        guesses
    }

    /// How far an access moves its word in a direction, if that is a constant.
    fn share(&mut self, of: &Use, sign: Sign, direction: i128) -> Option<i128> {
        let (width, terms) = (of.event.bytes * 8, self.terms());
        match of.effect {
            Effect::Add(step) => Some(step * direction),
            Effect::Swap { expected, new } => {
                let change = terms.sub(new, expected);
                let change = terms.congruent(change, 1 << width);
                // A writer may take all that is left, as in -1 where readers count up from 0.
                Some(sign.read((terms.constant(change)? * direction) as u64, width))
            }
            _ => None,
        }
    }
}
