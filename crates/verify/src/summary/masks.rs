//! Which lanes a mask names.
//!
//! A solver is slow to pick a bit at a varying place. So a bit of a ballot or a match is a function
//! of its own, and choices, complements and bitwise operations are applied to single bits.

use kernel::*;

use super::Executor;
use logic::{Node, Range, Role, TRUE, Term};

const WORD: i128 = 1 << 32;

/// The variant of the symbol for a word's bit.
const BIT: u32 = u32::MAX;

impl Executor<'_, '_> {
    /// Whether a mask has a lane's bit set.
    pub(super) fn names(&mut self, mask: Term, lane: Term) -> Term {
        let terms = &self.prover.terms;
        let is_outcome = |&term: &Term| terms.role(term) == Some(Role::Unknown);
        if terms.subterms(&[mask]).iter().any(is_outcome) {
            self.bit(mask, (1, 0), lane, 12)
        } else {
            self.shifted_out(mask, lane)
        }
    }

    /// A lane's bit of `sign * word + offset`.
    fn bit(&mut self, word: Term, (sign, offset): (i128, i128), lane: Term, depth: u32) -> Term {
        let terms = &mut self.prover.terms;
        let (word, deeper) = (terms.congruent(word, WORD), depth.saturating_sub(1));
        let flipped = (sign, offset.rem_euclid(WORD)) == (-1, WORD - 1);
        let plain = flipped || (sign, offset.rem_euclid(WORD)) == (1, 0);
        let unflipped = match terms[word].clone() {
            _ if depth == 0 => None,
            Node::Sum(parts, constant) if let [(inner, factor @ (1 | -1))] = parts[..] => {
                return self.bit(inner, (sign * factor, offset + sign * constant), lane, deeper);
            }
            Node::Ite(condition, yes, no) => {
                let [yes, no] = [yes, no].map(|side| self.bit(side, (sign, offset), lane, deeper));
                return self.terms().ite(condition, yes, no);
            }
            Node::Bits(op, a, b) if plain => {
                let [a, b] = [a, b].map(|side| self.bit(side, (1, 0), lane, deeper));
                Some(self.terms().binary(op, a, b, 1, None))
            }
            Node::Apply(..) if plain && terms.role(word) == Some(Role::Unknown) => {
                let (named, exact) = (self.opaque_bit(word, lane), self.shifted_out(word, lane));
                let meaning = self.terms().equal(named, exact);
                self.learn(meaning, Some(word));
                Some(named)
            }
            _ => None,
        };
        match unflipped {
            Some(bit) if flipped => self.terms().not(bit),
            Some(bit) => bit,
            None => {
                let mask = self.terms().combine(&[(word, sign)], offset);
                self.shifted_out(mask, lane)
            }
        }
    }

    fn shifted_out(&mut self, mask: Term, lane: Term) -> Term {
        let terms = self.terms();
        let mask = terms.read(mask, 32, Sign::Signed);
        if terms.constant(mask) == Some(-1) {
            return TRUE;
        }
        let shifted = terms.binary(Binary::Shr(Sign::Signed), mask, lane, 32, None);
        self.as_word(shifted, 1)
    }

    pub(super) fn opaque_bit(&mut self, word: Term, lane: Term) -> Term {
        let terms = &mut self.prover.terms;
        let symbol = self.inputs.symbol(Role::Unknown, BIT, Range::new(0, 1), terms);
        let bit = terms.apply(symbol, &[word, lane]);
        terms.inside(bit, Range::exactly(1))
    }

    /// Records that an outcome of all lanes names both threads' lanes, and one of none neither.
    pub(super) fn learn_of_extremes(&mut self, outcome: Term) {
        for lane in [self.special(Special::Lane), self.other_lane()] {
            let (named, terms) = (self.opaque_bit(outcome, lane), &mut self.prover.terms);
            let [none, all] = [0, WORD - 1].map(|bits| terms.inside(outcome, Range::exactly(bits)));
            let unnamed = terms.not(named);
            let facts = [terms.implies(all, named), terms.implies(none, unnamed)];
            let facts = terms.and(&facts);
            self.learn(facts, Some(outcome));
        }
    }

    /// Records that the lanes which a match names got the same outcome. `meeting` tells this
    /// execution by the warp from all others.
    pub(super) fn learn_of_match(&mut self, alike: Term, rendezvous: &[Term]) {
        let (own, other) = (self.special(Special::Lane), self.other_lane());
        let (named, terms) = (self.opaque_bit(alike, other), &mut self.prover.terms);
        let outcomes = terms.symbol(Role::Unknown, Range::new(0, WORD - 1));
        let [own, other] = [own, other].map(|lane| {
            let outcome = terms.apply(outcomes, &[rendezvous, &[lane]].concat());
            terms.equal(outcome, alike)
        });
        let facts = [own, terms.implies(named, other)];
        let facts = terms.and(&facts);
        self.learn(facts, Some(alike));
    }
}
