//! The convention that sizes are small enough for what is computed from them not to wrap.
//!
//! It applies to a word only if that is at most `fixed + rate * p`, where `p` is the largest product
//! of sizes, and if that bound fits the word for every `p` up to [`LEAST_LIMIT`]. So it leaves out
//! large sizes, and never a hash, a loaded index or a difference that falls below zero.

use rustc_hash::FxHashMap;

use super::term::{Node, Term, Terms};

/// A smaller limit on sizes would no longer be about wrapping, but about how a kernel is used.
pub const LEAST_LIMIT: i128 = 1 << 16;

/// A variable that is no larger is taken at its range.
const LARGEST_BLOCK: i128 = 1024;
/// So many of the latest inequalities about a variable are tried.
const MOST_GUARDS: usize = 4;

/// A bound on a term's absolute value.
#[derive(Clone, Copy, Default)]
pub struct Growth {
    fixed: i128,
    rate: i128,
}

impl Growth {
    fn constant(number: i128) -> Growth {
        Growth { fixed: number.saturating_abs(), rate: 0 }
    }

    fn plus(self, other: Growth) -> Growth {
        let [fixed, rate] =
            [(self.fixed, other.fixed), (self.rate, other.rate)].map(|(a, b)| a.saturating_add(b));
        Growth { fixed, rate }
    }

    fn times(self, other: Growth) -> Growth {
        let mixed = self.fixed.saturating_mul(other.rate);
        let rate = self.rate.saturating_mul(other.fixed.saturating_add(other.rate));
        Growth { fixed: self.fixed.saturating_mul(other.fixed), rate: rate.saturating_add(mixed) }
    }

    fn divided(self, by: i128) -> Growth {
        let [fixed, rate] = [self.fixed, self.rate].map(|number| match number {
            0 | i128::MAX => number,
            _ => (number - 1) / by.max(1) + 1,
        });
        Growth { fixed, rate }
    }

    fn max(self, other: Growth) -> Growth {
        Growth { fixed: self.fixed.max(other.fixed), rate: self.rate.max(other.rate) }
    }

    fn min(self, other: Growth) -> Growth {
        if self.at(1) <= other.at(1) { self } else { other }
    }

    fn at(self, product: i128) -> i128 {
        self.fixed.saturating_add(self.rate.saturating_mul(product))
    }
}

impl Terms {
    /// Takes a variable to be no larger than a size that is small enough, from here on.
    pub fn declare_small(&mut self, variable: Term, size: Term) {
        self.small.insert(variable, Small::Size(size));
    }

    /// Whether that has been done.
    pub fn is_small(&self, variable: Term) -> bool {
        self.small.contains_key(&variable)
    }

    /// Notes that a loop's counter counts steps of at least 1 from a start up to a bound.
    pub fn declare_count(&mut self, counter: Term, start: Term, step: Term, bound: Term) {
        if !self.small.is_empty() {
            let parts =
                [start, step, bound].map(|part| self.growth(part, &mut FxHashMap::default()));
            let count = parts[0].plus(parts[1]).plus(parts[2]).divided(self.range(step).low);
            self.small.extend((count.rate > 0).then_some((counter, Small::Count(count))));
        }
    }

    /// Whether the convention makes a word's absolute value less than half of `2^width`.
    pub(super) fn stays_small(&mut self, word: Term, width: u8) -> bool {
        width >= 24 && !self.small.is_empty() && {
            let growth = self.growth(word, &mut FxHashMap::default());
            growth.rate > 0 && growth.at(LEAST_LIMIT) < 1 << (width - 1)
        }
    }

    fn growth(&mut self, term: Term, known: &mut FxHashMap<Term, Growth>) -> Growth {
        if let Some(&growth) = known.get(&term) {
            return growth;
        }
        let range = self.range(term);
        let bounded = match range.magnitude() {
            most if most < 1 << 120 => Growth::constant(most),
            _ => Growth::constant(i128::MAX),
        };
        let growth = match self[term].clone() {
            Node::Apply(..) => match self.small.get(&term).copied() {
                // What is in view may keep a size from being small.
                Some(Small::Size(size)) => {
                    Growth { fixed: (self.range(size).nearest(0).abs() - 1).max(0), rate: 1 }
                }
                Some(Small::Count(count)) => count,
                None if range.low >= 0 && range.high > LARGEST_BLOCK => {
                    known.insert(term, bounded);
                    self.guarded_growth(term, known).unwrap_or(bounded)
                }
                None => bounded,
            },
            Node::Sum(parts, constant) => {
                parts.iter().fold(Growth::constant(constant), |sum, part| {
                    sum.plus(self.growth(part.0, known).times(Growth::constant(part.1)))
                })
            }
            Node::Product(factors) => factors
                .iter()
                .fold(Growth::constant(1), |product, &at| product.times(self.growth(at, known))),
            Node::Group(inner) => self.growth(inner, known),
            Node::Div(whole, by) => self.growth(whole, known).divided(self.range(by).low),
            Node::Mod(_, by) => self.growth(by, known),
            Node::Min(a, b) if range.low >= 0 => self.growth(a, known).min(self.growth(b, known)),
            Node::Min(a, b) | Node::Ite(_, a, b) => {
                self.growth(a, known).max(self.growth(b, known))
            }
            _ => bounded,
        };
        known.insert(term, bounded.min(growth));
        known[&term]
    }

    /// That of a variable of at least 0, by the inequalities in scope that bound it from above.
    fn guarded_growth(
        &mut self,
        variable: Term,
        known: &mut FxHashMap<Term, Growth>,
    ) -> Option<Growth> {
        let guards = self.bounded_sums(variable).into_iter().rev().take(MOST_GUARDS);
        let bounds = guards.filter_map(|(form, range)| {
            let parts = self.parts(form).0;
            let by = parts.iter().find(|part| part.0 == variable)?.1;
            let mut bound = Growth::constant(if by > 0 { range.high } else { range.low });
            for (part, weight) in parts {
                if weight.signum() != by.signum() || self.range(part).low < 0 {
                    bound = bound.plus(self.growth(part, known).times(Growth::constant(weight)));
                }
            }
            Some(bound.divided(by.abs()))
        });
        bounds.reduce(Growth::min)
    }
}

/// Why a variable is small.
#[derive(Clone, Copy)]
pub enum Small {
    Size(Term),
    Count(Growth),
}
