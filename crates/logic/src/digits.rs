//! Keeps the digits of an index recognisable: `i - i / n * n` is a remainder, and digits that are
//! put together again are the number that they came from.

use super::term::{Node, Term, Terms};

impl Terms {
    /// A word with the same value, in which quotients and remainders have been paired up.
    pub(super) fn pair_digits(&mut self, mut word: Term) -> Term {
        for _ in 0..4 {
            let (parts, _) = self.parts(word);
            if !(2..=24).contains(&parts.len()) {
                break;
            }
            let mut atoms: Vec<Term> = parts.iter().flat_map(|part| self.factors(part.0)).collect();
            atoms.retain(|&atom| match self[atom] {
                Node::Div(_, by) | Node::Mod(_, by) => self.range(by).low > 0,
                _ => false,
            });
            atoms.sort_unstable();
            atoms.dedup();
            if !atoms.iter().any(|&atom| matches!(self[atom], Node::Div(..))) {
                break;
            }
            let paired = atoms.iter().find_map(|&atom| {
                self.tentatively(|terms| match terms[atom] {
                    Node::Div(..) => terms.as_remainder(word, atom, &atoms),
                    _ => terms.as_whole(word, atom),
                })
            });
            let Some(paired) = paired else { break };
            word = paired;
        }
        word
    }

    /// For C's `x % n`, the remainder that rounds down, which is zero just when that is.
    pub(super) fn unsigned_remainder(&mut self, term: Term) -> Option<Term> {
        let Node::Ite(_, plus, minus) = self[term] else { return None };
        let Node::Mod(dividend, by) = self[plus] else { return None };
        (self.range(by).low > 0).then_some(())?;
        let negated = self.scale(dividend, -1);
        let mirrored = self.modulo(negated, by);
        (self.scale(mirrored, -1) == minus).then_some(plus)
    }

    /// The sum without two others, if it has all their monomials.
    fn without(&mut self, sum: Term, others: [Term; 2]) -> Option<Term> {
        let rest = self.combine(&[(sum, 1), (others[0], -1), (others[1], -1)], 0);
        let [sum_size, a, b, rest_size] =
            [sum, others[0], others[1], rest].map(|term| self.parts(term).0.len());
        (a > 0 && b > 0 && rest_size + a + b == sum_size).then_some(rest)
    }

    /// The quotient of two terms, if nothing is left over.
    pub(super) fn exactly(&mut self, term: Term, divisor: Term) -> Option<Term> {
        let (quotient, rest) = self.split(term, divisor)?;
        (self.constant(rest) == Some(0)).then_some(quotient)
    }

    /// Replaces `k * (x - n * (x / n))`. Here `x` may be a quotient by a factor of the divisor.
    fn as_remainder(&mut self, sum: Term, quotient: Term, atoms: &[Term]) -> Option<Term> {
        let Node::Div(dividend, divisor) = self[quotient] else { return None };
        let (weight, _) = self.split(sum, quotient)?;
        atoms.iter().find_map(|&atom| {
            let (whole, by) = match self[atom] {
                _ if atom == quotient => (dividend, divisor),
                Node::Div(own, first) if own == dividend => (atom, self.exactly(divisor, first)?),
                // Quotients by constants are reduced, which hides that one is taken of the other.
                Node::Div(..) => {
                    let own = self.parts(sum).0.into_iter().find(|part| part.0 == atom)?.1;
                    let by = self.constant(weight).filter(|weight| weight % own == 0)? / -own;
                    (by > 1 && self.div_by(atom, by) == quotient).then(|| (atom, self.int(by)))?
                }
                _ => return None,
            };
            let times = self.exactly(weight, by).map(|times| self.scale(times, -1))?;
            let pair = [self.mul(times, whole), self.mul(weight, quotient)];
            let rest = self.without(sum, pair)?;
            let remainder = self.modulo(whole, by);
            let remainder = self.mul(times, remainder);
            Some(self.add(rest, remainder))
        })
    }

    /// Replaces `k * (x % n + n * (x / n))`.
    fn as_whole(&mut self, sum: Term, remainder: Term) -> Option<Term> {
        let Node::Mod(whole, by) = self[remainder] else { return None };
        let (times, _) = self.split(sum, remainder)?;
        let quotient = self.div(whole, by);
        let high = self.mul(quotient, by);
        let pair = [self.mul(times, remainder), self.mul(times, high)];
        let rest = self.without(sum, pair)?;
        let whole = self.mul(times, whole);
        Some(self.add(rest, whole))
    }
}
