//! Intervals, and the facts in scope that narrow them.

use kernel::Binary;
use rustc_hash::FxHashMap;

use super::arithmetic::Parts;
use super::term::{FALSE, Node, Role, TRUE, Term, Terms};

/// Bounds at or beyond this mean that there is no bound.
pub const INFINITY: i128 = 1 << 125;

/// The operands that [`Node::Bits`] takes as they are.
pub const WORD: Range = Range { low: 0, high: u64::MAX as i128 };

/// The integers from `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    /// The least.
    pub low: i128,
    /// The greatest.
    pub high: i128,
}

impl Range {
    /// Every integer.
    pub const ALL: Range = Range { low: -INFINITY, high: INFINITY };

    /// A range, whose ends are cut off where they stand for no bound.
    pub fn new(low: i128, high: i128) -> Range {
        Range { low: low.clamp(-INFINITY, INFINITY - 1), high: high.clamp(1 - INFINITY, INFINITY) }
    }

    /// One number.
    pub fn exactly(value: i128) -> Range {
        Range::new(value, value)
    }

    /// The numbers of a machine type.
    pub fn of_type(sign: kernel::Sign, width: u8) -> Range {
        let (low, high) = sign.limits(width);
        Range { low, high }
    }

    /// Its number, if it has only one.
    pub fn single(self) -> Option<i128> {
        (self.low == self.high).then_some(self.low)
    }

    /// Whether it has so many numbers.
    pub fn holds_at_least(self, count: usize) -> bool {
        self.high - self.low >= count as i128 - 1
    }

    /// Whether it has none.
    pub fn is_empty(self) -> bool {
        self.low > self.high
    }

    /// Whether it is part of another.
    pub fn within(self, other: Range) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    /// The greatest absolute value.
    pub fn magnitude(self) -> i128 {
        self.low.abs().max(self.high.abs())
    }

    /// Its number that is nearest to some value.
    pub fn nearest(self, value: i128) -> i128 {
        value.max(self.low).min(self.high)
    }

    /// The intersection.
    pub fn meet(self, other: Range) -> Range {
        Range { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    /// The sums of a number from each.
    pub fn plus(self, other: Range) -> Range {
        let low =
            if self.low.min(other.low) == -INFINITY { -INFINITY } else { self.low + other.low };
        Range::new(
            low,
            if self.high.max(other.high) == INFINITY { INFINITY } else { self.high + other.high },
        )
    }

    /// A range with the products of a number from each.
    pub fn times(self, other: Range) -> Range {
        let corners =
            [self.low, self.high].map(|a| [other.low, other.high].map(|b| a.saturating_mul(b)));
        let corners = corners.as_flattened().iter().copied();
        Range::new(corners.clone().min().unwrap_or(0), corners.max().unwrap_or(0))
    }

    /// The same for one factor.
    pub fn scaled(self, factor: i128) -> Range {
        self.times(Range::exactly(factor))
    }

    /// The numbers whose product with `factor` lies in this range.
    pub fn unscaled(self, factor: i128) -> Range {
        let Range { low, high } = self.scaled(factor.signum());
        let low = if low == -INFINITY { low } else { -(-low).div_euclid(factor.abs()) };
        Range { low, high: if high == INFINITY { high } else { high.div_euclid(factor.abs()) } }
    }

    /// The range of a node, given those of its children.
    pub(super) fn of(node: &Node, mut child: impl FnMut(Term) -> Range) -> Range {
        match *node {
            Node::Sum(ref parts, constant) => {
                parts.iter().fold(Range::exactly(constant), |sum, &(part, by)| {
                    sum.plus(child(part).scaled(by))
                })
            }
            Node::Product(ref parts) => {
                parts.iter().fold(Range::exactly(1), |all, &part| all.times(child(part)))
            }
            Node::Group(inner) => child(inner),
            Node::Div(a, b) => {
                let (a, b) = (child(a), child(b));
                let (least, most) = (b.low.max(1), b.high.max(1));
                let part = |x: i128, by| if x.abs() == INFINITY { x } else { x.div_euclid(by) };
                Range::new(
                    part(a.low, least).min(part(a.low, most)),
                    part(a.high, least).max(part(a.high, most)),
                )
            }
            Node::Mod(a, b) => {
                let (a, b) = (child(a), child(b));
                let high = if b.high == INFINITY { INFINITY } else { (b.high - 1).max(0) };
                Range::new(0, if a.low >= 0 { high.min(a.high) } else { high })
            }
            Node::Min(a, b) => {
                let (a, b) = (child(a), child(b));
                Range::new(a.low.min(b.low), a.high.min(b.high))
            }
            Node::Bits(op, a, b) => {
                let [a, b] = [a, b].map(|operand| WORD.nearest(child(operand).high));
                Range::new(
                    0,
                    if op == Binary::And {
                        a.min(b)
                    } else {
                        (a.max(b) as u128 + 1).next_power_of_two() as i128 - 1
                    },
                )
            }
            Node::Ite(_, a, b) => {
                let (a, b) = (child(a), child(b));
                Range::new(a.low.min(b.low), a.high.max(b.high))
            }
            Node::Truth(truth) => Range::exactly(truth.into()),
            _ => Range::new(0, 1),
        }
    }
}

/// What is known at the current point of a proof. Terms built under it are only meaningful there.
#[derive(Default)]
pub struct Scope {
    /// Bounds on formulas, monomials, and sums in the form that [`Terms::form`] gives.
    bounds: FxHashMap<Term, Range>,
    /// Each change to `bounds`, with what it replaced.
    trail: Vec<(Term, Option<Range>)>,
    /// The formulas that those changes came from, each with the length of the trail before it.
    premises: Vec<(usize, Term)>,
    /// The bounded sums that each monomial is in.
    sums: FxHashMap<Term, Vec<Term>>,
    cache: FxHashMap<Term, Range>,
}

impl Terms {
    /// A point in the scope that [`Terms::restore`] can go back to.
    pub fn mark(&self) -> usize {
        self.scope.trail.len()
    }

    /// Forgets what was assumed after a mark.
    pub fn restore(&mut self, mark: usize) {
        while self.scope.premises.pop_if(|premise| premise.0 >= mark).is_some() {}
        while self.scope.trail.len() > mark
            && let Some((term, before)) = self.scope.trail.pop()
        {
            self.forget_ranges();
            if let Some(range) = before {
                self.scope.bounds.insert(term, range);
                continue;
            }
            self.scope.bounds.remove(&term);
            if let Node::Sum(parts, _) = self[term].clone() {
                for part in parts.iter() {
                    self.scope.sums.entry(part.0).or_default().pop();
                }
            }
        }
    }

    pub(super) fn forget_ranges(&mut self) {
        if self.scope.cache.capacity() > 256 {
            self.scope.cache = FxHashMap::default();
        }
        self.scope.cache.clear();
    }

    /// Returns false if the bound contradicts what is known.
    fn bound(&mut self, term: Term, range: Range) -> bool {
        let before = self.scope.bounds.get(&term).copied();
        let known = before.unwrap_or(self.fixed_range(term));
        let narrowed = known.meet(range);
        if narrowed != known && !narrowed.is_empty() {
            if let (None, Node::Sum(parts, _)) = (before, self[term].clone()) {
                parts.iter().for_each(|part| self.scope.sums.entry(part.0).or_default().push(term));
            }
            self.scope.bounds.insert(term, narrowed);
            self.scope.trail.push((term, before));
            self.forget_ranges();
        }
        !narrowed.is_empty()
    }

    /// Takes a formula as true until the scope is restored. Returns false if it cannot be.
    pub fn assume(&mut self, formula: Term) -> bool {
        let (mark, possible) = (self.mark(), self.narrow_by(formula));
        self.scope.premises.extend((self.scope.trail.len() > mark).then_some((mark, formula)));
        possible
    }

    /// The formulas that the scope rests on.
    pub(super) fn premises(&self) -> Vec<Term> {
        self.scope.premises.iter().map(|premise| premise.1).collect()
    }

    fn narrow_by(&mut self, formula: Term) -> bool {
        match self[formula].clone() {
            Node::Truth(truth) => truth,
            Node::And(parts) => parts.iter().all(|&part| self.narrow_by(part)),
            Node::NonNegative(sum) => self.assume_non_negative(sum, 2),
            Node::Zero(sum) => self.confine(sum, Range::exactly(0)),
            Node::Not(inner) => {
                let shaved = match self[inner].clone() {
                    Node::Zero(sum) if self.range(sum).low == 0 => {
                        self.confine(sum, Range::new(1, INFINITY))
                    }
                    Node::Zero(sum) if self.range(sum).high == 0 => {
                        self.confine(sum, Range::new(-INFINITY, -1))
                    }
                    Node::And(parts) => {
                        let open: Vec<Term> =
                            parts.iter().map(|&p| self.decide(p)).filter(|&p| p != TRUE).collect();
                        match open[..] {
                            [] => false,
                            [only] => {
                                let denied = self.not(only);
                                self.narrow_by(denied)
                            }
                            _ => true,
                        }
                    }
                    _ => true,
                };
                shaved && self.bound(inner, Range::exactly(0))
            }
            _ => true,
        }
    }

    /// What holds of a minimum holds of both its operands, which are followed to some depth.
    fn assume_non_negative(&mut self, sum: Term, depth: u32) -> bool {
        self.confine(sum, Range::new(0, INFINITY))
            && self.parts(sum).0.into_iter().all(|(part, by)| match self[part] {
                Node::Min(a, b) if by > 0 && depth > 0 => [a, b].into_iter().all(|operand| {
                    let weaker = self.combine(&[(sum, 1), (part, -by), (operand, by)], 0);
                    self.assume_non_negative(weaker, depth - 1)
                }),
                _ => true,
            })
    }

    /// Bounds a term, and through it each of its monomials.
    fn confine(&mut self, term: Term, range: Range) -> bool {
        let (form, factor, constant) = self.form(term);
        let Some(form) = form else { return Range::exactly(constant).within(range) };
        let range = range.plus(Range::exactly(-constant)).unscaled(factor);
        if range.meet(self.range(form)).is_empty() {
            return false;
        }
        let consistent = match self[form].clone() {
            Node::Sum(parts, _) if parts.len() <= 12 => {
                let ranges: Vec<Range> =
                    parts.iter().map(|&(part, by)| self.range(part).scaled(-by)).collect();
                parts.iter().enumerate().all(|(index, &(part, by))| {
                    let others = ranges.iter().enumerate().filter(|other| other.0 != index);
                    let left = others.fold(range, |left, other| left.plus(*other.1)).unscaled(by);
                    self.range(part).within(left) || self.confine(part, left)
                })
            }
            Node::Div(a, b) if let Some(by @ 1..) = self.constant(b) => {
                self.confine(a, range.scaled(by).plus(Range::new(0, by - 1)))
            }
            Node::Min(a, b) if range.low > -INFINITY => {
                [a, b].iter().all(|&x| self.confine(x, Range::new(range.low, INFINITY)))
            }
            Node::Product(parts)
                if range.high < INFINITY && parts.iter().all(|&p| self.range(p).low >= 1) =>
            {
                // Code multiplies sizes a few at a time, so each smaller product is bounded too.
                let (all, few) = (1u32 << parts.len().min(31), parts.len() <= 5);
                let subsets = (1..all - 1).take_while(|_| few).filter(|set| set.count_ones() > 1);
                for set in subsets {
                    let chosen = (0..parts.len()).filter(|index| set >> index & 1 == 1);
                    let product = self.intern(Node::Product(chosen.map(|at| parts[at]).collect()));
                    self.bound(product, Range::new(1, range.high));
                }
                parts.iter().all(|&part| self.confine(part, Range::new(1, range.high)))
            }
            _ => true,
        };
        consistent && self.bound(form, range)
    }

    /// The formula, or a truth value if the scope settles it.
    pub fn decide(&mut self, formula: Term) -> Term {
        let range = match self[formula].clone() {
            Node::NonNegative(sum) => {
                let range = self.range(sum);
                Range::new((range.low >= 0).into(), (range.high >= 0).into())
            }
            Node::Not(inner) => {
                let inner = self.decide(inner);
                return self.not(inner);
            }
            Node::Zero(sum) if self.range(sum).nearest(0) != 0 => return FALSE,
            Node::Zero(sum) if self.range(sum).magnitude() == 0 => return TRUE,
            Node::And(parts)
                if self.depth(formula) < 12 && !self.scope.bounds.contains_key(&formula) =>
            {
                let parts: Vec<Term> = parts.iter().map(|&part| self.decide(part)).collect();
                Range::new(
                    parts.iter().all(|&p| p == TRUE).into(),
                    (!parts.contains(&FALSE)).into(),
                )
            }
            _ => self.scope.bounds.get(&formula).copied().unwrap_or(self.fixed_range(formula)),
        };
        range.single().map_or(formula, |truth| if truth == 1 { TRUE } else { FALSE })
    }

    /// The values that a term can take in the current scope.
    pub fn range(&mut self, term: Term) -> Range {
        self.range_within(term, 6)
    }

    fn range_within(&mut self, term: Term, depth: u32) -> Range {
        let fixed = self.fixed_range(term);
        if self.scope.trail.is_empty() || fixed.single().is_some() {
            return fixed;
        } else if let Some(&range) = self.scope.cache.get(&term) {
            return range;
        }
        let known = self.scope.bounds.get(&term).copied().unwrap_or(fixed);
        let node = self[term].clone();
        let range = match node {
            Node::Apply(..) => return known,
            _ if depth == 0 => return known,
            Node::Sum(parts, constant) => self
                .range_of_sum(&parts.iter().copied().collect(), depth - 1, 3)
                .plus(Range::exactly(constant)),
            _ => Range::of(&node, |child| self.range_within(child, depth - 1)),
        };
        // An empty range means a contradiction that was not noticed; any answer is then right.
        let range = Some(range.meet(known)).filter(|range| !range.is_empty()).unwrap_or(known);
        self.scope.cache.insert(term, range);
        range
    }

    /// Bounds a sum by its monomials, and by taking out up to `rounds` bounded sums.
    fn range_of_sum(&mut self, parts: &Parts, depth: u32, rounds: u32) -> Range {
        let zero = Range::exactly(0);
        let mut best = parts
            .iter()
            .fold(zero, |sum, &(part, by)| sum.plus(self.range_within(part, depth).scaled(by)));
        if rounds == 0 || parts.len() > 24 {
            return best;
        }
        // `row * width + column` is bounded through its row, which its monomials do not show.
        let shared = parts
            .iter()
            .filter(|part| matches!(self[part.0], Node::Product(_)))
            .flat_map(|part| self.factors(part.0));
        let mut widths: Vec<Term> =
            shared.filter(|&factor| self.role(factor) == Some(Role::Input)).collect();
        widths.sort_unstable();
        widths.dedup();
        for width in widths.into_iter().rev().take(if rounds == 3 && depth > 2 { 3 } else { 0 }) {
            let sum = self.combine(parts, 0);
            if let Some((row, column)) = self.split(sum, width) {
                let rows = self.range_within(row, depth).times(self.range_within(width, depth));
                best = best.meet(rows.plus(self.range_within(column, depth)));
            }
        }
        let mut tried: smallvec::SmallVec<[(Term, i128); 8]> = Default::default();
        for &(part, by) in parts {
            for position in (0..self.scope.sums.get(&part).map_or(0, Vec::len)).rev().take(8) {
                let form = self.scope.sums[&part][position];
                let Node::Sum(own, _) = self[form].clone() else { continue };
                let coefficient =
                    own.iter().find(|other| other.0 == part).map_or(1, |other| other.1);
                let factor = by / coefficient;
                if by % coefficient != 0
                    || factor.abs() > 1 << 60
                    || tried.contains(&(form, factor))
                {
                    continue;
                }
                tried.push((form, factor));
                let mut rest = parts.clone();
                rest.extend(own.iter().map(|&(part, by)| (part, self.product(by, -factor))));
                self.collect(&mut rest);
                // Only shrinking sums are followed further, which keeps this cheap.
                if rest.len() <= parts.len() {
                    let rounds = if rest.len() < parts.len() { rounds - 1 } else { 0 };
                    let through = self.scope.bounds[&form]
                        .scaled(factor)
                        .plus(self.range_of_sum(&rest, depth, rounds));
                    best = best.meet(through);
                }
            }
            if tried.len() > 2 * rounds as usize + 2 {
                break;
            }
        }
        best
    }

    /// Tries something that a proof can do without, so that an overflow in it spoils nothing else.
    pub fn tentatively<T>(&mut self, attempt: impl FnOnce(&mut Terms) -> Option<T>) -> Option<T> {
        let before = std::mem::take(&mut self.overflowed);
        let outcome = attempt(self);
        if std::mem::replace(&mut self.overflowed, before) {
            self.forget_ranges();
            return None;
        }
        outcome
    }

    /// The sums with this monomial that the scope bounds, oldest first. A side on which the scope
    /// says nothing new is open.
    pub(super) fn bounded_sums(&self, monomial: Term) -> Vec<(Term, Range)> {
        let bounded = |&form: &Term| {
            let (known, fixed) = (self.scope.bounds[&form], self.fixed_range(form));
            let low = if known.low > fixed.low { known.low } else { -INFINITY };
            (form, Range { low, high: if known.high < fixed.high { known.high } else { INFINITY } })
        };
        self.scope.sums.get(&monomial).into_iter().flatten().map(bounded).collect()
    }

    /// Interns a node, or the constant that it must be.
    pub(super) fn settle(&mut self, node: Node) -> Term {
        let term = self.intern(node);
        self.range(term).single().map_or(term, |value| self.int(value))
    }
}
