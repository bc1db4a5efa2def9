//! Facts that let a solver treat functions and products as plain unknowns.
//!
//! They are asserted of every term in a question, whichever path built it. So a lemma must be valid
//! for all values of its terms, and an axiom must leave room for any arguments.

use std::collections::BTreeMap;

use kernel::Binary;
use rustc_hash::FxHashSet;

use super::range::{Range, WORD};
use super::term::{Node, Role, Term, Terms};

const MOST_PAIRS: usize = 600;
const MOST_PRODUCT_LEMMAS: usize = 300;

impl Terms {
    /// What ties a quotient by a variable to its remainder.
    pub(super) fn division_lemmas(&mut self, all: &[Term]) -> Vec<Term> {
        let mut lemmas = Vec::new();
        for &term in all {
            if let Node::Div(a, b) | Node::Mod(a, b) = self[term]
                && self.constant(b).is_none()
            {
                let (quotient, rest) = (self.intern(Node::Div(a, b)), self.intern(Node::Mod(a, b)));
                let multiple = self.mul(quotient, b);
                let (total, zero) = (self.add(multiple, rest), self.int(0));
                let (exact, positive) =
                    ([self.equal(a, total), self.less(rest, b)], self.less(zero, b));
                let exact = self.and(&exact);
                lemmas.push(self.implies(positive, exact));
            }
        }
        lemmas
    }

    /// Equal arguments give equal results, and what else a symbol's role promises. Also returns
    /// whether that is said of every pair of applications.
    pub(super) fn axioms(&mut self, all: &[Term]) -> (Vec<Term>, bool) {
        let mut uses: BTreeMap<_, Vec<Term>> = BTreeMap::new();
        let mut lemmas = Vec::new();
        for &term in all {
            if let Node::Apply(symbol, _) = self[term] {
                uses.entry(symbol).or_default().push(term);
            }
        }
        for &term in uses.values().flatten() {
            // The places that a call reserves end before the counter would wrap.
            if let Some(Role::Ticket { cell: 1.., .. }) = self.role(term)
                && let Some(&amount) = self[term].children().last()
            {
                let (end, limit) = (self.add(term, amount), self.int(self.fixed_range(term).high));
                lemmas.push(self.at_most(end, limit));
            }
        }
        // Where there are too many pairs, those of tickets matter most.
        let mut uses: Vec<Vec<Term>> = uses.into_values().collect();
        uses.sort_by_key(|usage| !matches!(self.role(usage[0]), Some(Role::Ticket { .. })));
        let pairs = uses.iter().flat_map(|terms| {
            (0..terms.len())
                .flat_map(move |i| (0..i).map(move |j| (terms[i], terms[j], terms.len())))
        });
        let are_whole = pairs.clone().nth(MOST_PAIRS).is_none();
        for (a, b, count) in pairs.take(MOST_PAIRS) {
            let (x, y) = (self[a].children(), self[b].children());
            let (same, equal) = (self.all_equal(&x, &y), self.equal(a, b));
            lemmas.push(self.implies(same, equal));
            match self.role(a) {
                // Elements that no path reads need values too, and there may not be so many.
                Some(Role::DistinctContents(..)) if self.fixed_range(a).holds_at_least(count) => {
                    lemmas.push(self.implies(equal, same))
                }
                Some(Role::SortedContents(_, _, strictly)) if x.len() == 1 => {
                    for (first, second, low, high) in [(x[0], y[0], a, b), (y[0], x[0], b, a)] {
                        let (earlier, low) =
                            (self.less(first, second), self.offset(low, strictly.into()));
                        let smaller = self.at_most(low, high);
                        lemmas.push(self.implies(earlier, smaller));
                    }
                }
                Some(Role::Rank) => {
                    for (first, second, low, high) in [(x[1], y[1], a, b), (y[1], x[1], b, a)] {
                        let below = [self.equal(x[0], y[0]), self.at_most(first, second)];
                        let (below, fewer) = (self.and(&below), self.at_most(low, high));
                        lemmas.push(self.implies(below, fewer));
                    }
                }
                Some(Role::Ticket { step: 0, cell }) => {
                    // The last argument is how many places the call reserves.
                    let ends = [self.add(a, x[x.len() - 1]), self.add(b, y[y.len() - 1])];
                    let overlap = [
                        self.all_equal(&x[..cell.into()], &y),
                        self.less(a, ends[1]),
                        self.less(b, ends[0]),
                    ];
                    let overlap = self.and(&overlap);
                    lemmas.push(self.implies(overlap, same));
                }
                Some(Role::Ticket { step, cell }) => {
                    let (gap, step) = (self.sub(a, b), i128::from(step));
                    let near = [
                        self.all_equal(&x[..cell.into()], &y),
                        self.inside(gap, Range::new(1 - step, step - 1)),
                    ];
                    let near = self.and(&near);
                    lemmas.push(self.implies(near, same));
                }
                _ => {}
            }
        }
        (lemmas, are_whole)
    }

    /// Linear facts about products and bit operations.
    pub(super) fn product_lemmas(&mut self, all: &[Term]) -> Vec<Term> {
        let known: FxHashSet<Term> = all.iter().copied().collect();
        let (mut widths, mut sums, mut lemmas) = (Vec::new(), Vec::new(), Vec::new());
        let zero = self.int(0);
        for &term in all {
            match self[term].clone() {
                Node::Product(factors) => widths.extend(factors.iter().copied()),
                Node::NonNegative(sum) | Node::Zero(sum) | Node::Mod(sum, _) => sums.push(sum),
                Node::Bits(op, a, b) => {
                    let (total, gap) = (self.add(a, b), self.sub(a, b));
                    let opposite = self.scale(gap, -1);
                    let bounds = match op {
                        Binary::And => vec![(term, a), (term, b)],
                        Binary::Or => vec![(a, term), (b, term), (term, total)],
                        _ => vec![(gap, term), (opposite, term), (term, total)],
                    };
                    let bounds: Vec<Term> =
                        bounds.into_iter().map(|(low, high)| self.at_most(low, high)).collect();
                    let are_words = [self.inside(a, WORD), self.inside(b, WORD)];
                    let (are_words, bounds) = (self.and(&are_words), self.and(&bounds));
                    lemmas.push(self.implies(are_words, bounds));
                }
                _ => {}
            }
        }
        widths.sort_unstable();
        widths.dedup();
        for width in widths {
            // Each multiplier of this width, the differences of two, and each inequality.
            let mut rows: Vec<Term> = Vec::new();
            for &term in all
                .iter()
                .filter(|&&term| matches!(self[term], Node::Product(_)))
                .chain(&sums)
                .collect::<Vec<_>>()
            {
                let row = self.split(term, width).map(|(row, _)| row);
                rows.extend(row.and_then(|row| self.form(row).0));
            }
            rows.sort_unstable();
            rows.dedup();
            rows.truncate(8);
            let differences: Vec<_> =
                (0..rows.len()).flat_map(|i| (0..i).map(move |j| (i, j))).collect();
            let differences: Vec<Term> =
                differences.into_iter().map(|(i, j)| self.sub(rows[i], rows[j])).collect();
            let natural = self.at_most(zero, width);
            for row in rows.into_iter().chain(differences).chain(sums.iter().copied()) {
                let product = self.mul(row, width);
                let new =
                    self.parts(product).0.iter().filter(|part| !known.contains(&part.0)).count();
                if new > 1
                    || new == 1 && self.parts(product).0.len() < 3
                    || lemmas.len() > MOST_PRODUCT_LEMMAS
                {
                    continue;
                }
                for (sign, least) in [(1, 0), (1, 1), (-1, 0), (-1, 1)] {
                    let (premise, conclusion) = (
                        self.combine(&[(row, sign)], -least),
                        self.combine(&[(product, sign), (width, -least)], 0),
                    );
                    let (premise, conclusion) =
                        (self.non_negative(premise), self.non_negative(conclusion));
                    let premise = self.and(&[natural, premise]);
                    lemmas.push(self.implies(premise, conclusion));
                }
            }
        }
        lemmas
    }
}
