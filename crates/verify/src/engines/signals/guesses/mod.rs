//! Guesses at how polled words are used. None is trusted: a wrong one fails the induction.

mod counters;
mod locks;
mod turns;

use std::rc::Rc;

use kernel::Sign;
use logic::{TRUE, Term};

use super::protocol::{Guess, Part, Protocol, Role, State, ranges};
use super::words::{Start, Use, Word};
use super::{Reasoner, Signal};

impl Reasoner<'_, '_, '_> {
    /// Each word with the first protocol that it keeps, or as a flag.
    pub(super) fn find_signals(&mut self, words: &[Rc<Word>]) -> Vec<Signal> {
        let (mut signals, mut resetting) = (Vec::new(), Vec::new());
        for word in words {
            let mut guesses = self.spin_locks(word);
            guesses.extend(self.turns(word));
            guesses.extend(self.counting_locks(word));
            let mut found = guesses.into_iter().find_map(|guess| self.try_guess(guess));
            if found.is_none() {
                let (alone, announced) = self.counters(word);
                found = alone.into_iter().find_map(|guess| self.try_guess(guess));
                resetting.extend(announced.filter(|_| found.is_none()));
            }
            signals.extend(found.into_iter().flatten());
        }
        for counter in resetting {
            let counter = Protocol::new(counter, self.terms());
            let is_free = |word: &&Rc<Word>| {
                let mut taken = signals.iter().map(|signal: &Signal| &signal.word);
                !Rc::ptr_eq(word, &counter.guess.word)
                    && taken.all(|taken| !Rc::ptr_eq(taken, word))
            };
            let guesses: Vec<Guess> = words
                .iter()
                .filter(is_free)
                .flat_map(|word| self.generations(word, &counter))
                .collect();
            let found = guesses.into_iter().find_map(|guess| {
                let generation = Protocol::new(guess, self.terms());
                self.accept(&[counter.clone(), generation])
            });
            signals.extend(found.into_iter().flatten());
        }
        // What a claim has stored may tell those who come later about its thread.
        let is_claim = |protocol: &Rc<Protocol>| protocol.is_lock() && !protocol.has(Role::Return);
        for word in words {
            let mut own = signals.iter().filter(|signal| Rc::ptr_eq(&signal.word, word));
            if own.all(|signal| signal.protocol.as_ref().is_some_and(is_claim)) {
                signals.push(Signal {
                    word: word.clone(),
                    protocol: None,
                    assumptions: Vec::new(),
                });
            }
        }
        signals
    }

    fn try_guess(&mut self, guess: Guess) -> Option<Vec<Signal>> {
        let protocol = Protocol::new(guess, self.terms());
        self.accept(&[protocol])
    }

    /// A guess with one seat and no invariant, in which every write has one role and round 0.
    fn blank(&mut self, word: &Rc<Word>, role: Role) -> Guess {
        let terms = self.terms();
        let [value, round, count] =
            ranges(word).map(|range| terms.variable(logic::Role::Unknown, range));
        let part = |of: &Rc<Use>| Part {
            of: of.clone(),
            role: if of.writes() { role } else { Role::Read },
            round: terms.int(0),
        };
        Guess {
            word: word.clone(),
            parts: word
                .uses
                .iter()
                .filter(|usage| usage.event.bytes == word.bytes)
                .map(part)
                .collect(),
            seats: Vec::new(),
            variables: State { value, round, count },
            start: terms.variable(logic::Role::Unknown, ranges(word)[0]),
            knows_start: !matches!(word.start, Start::Unknown),
            invariant: TRUE,
            counts: None,
            relays: false,
            announces: None,
        }
    }

    /// How many steps in a direction lead from a word's start to a value.
    fn steps_to(&mut self, guess: &Guess, value: Term, direction: i128) -> Term {
        let gap = self.terms().combine(&[(value, direction), (guess.start, -direction)], 0);
        self.terms().read(gap, guess.word.bytes * 8, Sign::Unsigned)
    }
}
