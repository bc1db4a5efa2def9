//! Integer terms, kept as polynomials over the terms that are not.

use kernel::Binary;
use smallvec::{SmallVec, smallvec};

use super::range::Range;
use super::term::{FALSE, Node, Term, Terms};

/// Monomials with their coefficients.
pub type Parts = SmallVec<[(Term, i128); 6]>;

/// The greatest common divisor, which is not negative.
pub fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

/// The greatest common divisor of the coefficients.
pub fn content(parts: &[(Term, i128)]) -> i128 {
    parts.iter().fold(0, |all, part| gcd(all, part.1))
}

impl Terms {
    /// A constant.
    pub fn int(&mut self, value: i128) -> Term {
        self.intern(Node::Sum([].into(), value))
    }

    /// The value of a constant.
    pub fn constant(&self, term: Term) -> Option<i128> {
        match &self[term] {
            Node::Sum(parts, constant) if parts.is_empty() => Some(*constant),
            _ => None,
        }
    }

    /// A term's monomials and its constant.
    pub fn parts(&self, term: Term) -> (Parts, i128) {
        match &self[term] {
            Node::Sum(parts, constant) => (Parts::from_slice(parts), *constant),
            _ => (smallvec![(term, 1)], 0),
        }
    }

    /// A monomial's factors.
    pub fn factors(&self, monomial: Term) -> Vec<Term> {
        if let Node::Product(factors) = &self[monomial] { factors.to_vec() } else { vec![monomial] }
    }

    /// Multiplies coefficients, leaving room to add them up.
    pub(super) fn product(&mut self, a: i128, b: i128) -> i128 {
        let product = a.checked_mul(b).filter(|product| product.unsigned_abs() < 1 << 112);
        self.overflowed |= product.is_none();
        product.unwrap_or(1)
    }

    /// Sorts monomials and adds up equal ones.
    pub(super) fn collect(&self, parts: &mut Parts) {
        parts.sort_unstable_by_key(|part| part.0);
        parts.dedup_by(|next, kept| {
            kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
            next.0 == kept.0
        });
        parts.retain(|part| part.1 != 0);
    }

    /// A weighted sum of terms, plus a constant.
    pub fn combine(&mut self, terms: &[(Term, i128)], mut constant: i128) -> Term {
        let mut all = Parts::new();
        for &(term, weight) in terms {
            let (parts, own) = self.parts(term);
            all.extend(parts.into_iter().map(|(part, by)| (part, self.product(by, weight))));
            constant += self.product(own, weight);
        }
        self.collect(&mut all);
        match all[..] {
            [(only, 1)] if constant == 0 => only,
            _ => self.intern(Node::Sum(all[..].into(), constant)),
        }
    }

    /// Writes a term as `form * factor + constant`, where the form's coefficients share no divisor
    /// and the first is positive. A constant has no form.
    pub fn form(&mut self, term: Term) -> (Option<Term>, i128, i128) {
        let (mut parts, constant) = self.parts(term);
        let Some(first) = parts.first() else { return (None, 1, constant) };
        let factor = content(&parts) * first.1.signum();
        parts.iter_mut().for_each(|part| part.1 /= factor);
        (Some(self.combine(&parts, 0)), factor, constant)
    }

    /// `a + b`.
    pub fn add(&mut self, a: Term, b: Term) -> Term {
        self.combine(&[(a, 1), (b, 1)], 0)
    }

    /// `a - b`.
    pub fn sub(&mut self, a: Term, b: Term) -> Term {
        self.combine(&[(a, 1), (b, -1)], 0)
    }

    /// A term plus a constant.
    pub fn offset(&mut self, term: Term, by: i128) -> Term {
        self.combine(&[(term, 1)], by)
    }

    /// A term times a constant.
    pub fn scale(&mut self, term: Term, by: i128) -> Term {
        self.combine(&[(term, by)], 0)
    }

    pub(super) fn group(&mut self, term: Term) -> Term {
        if self.constant(term).is_some() { term } else { self.intern(Node::Group(term)) }
    }

    /// `a * b`, multiplied out unless that would be large.
    pub fn mul(&mut self, a: Term, b: Term) -> Term {
        let ((left, left_constant), (right, right_constant)) = (self.parts(a), self.parts(b));
        let heavy = |parts: &Parts| {
            parts.iter().any(|part| part.1.abs() > 1 << 40 || self.factors(part.0).len() > 6)
        };
        let small = |term| self.constant(term).is_some_and(|value| value.abs() <= 1 << 40);
        if left.len() * right.len() > 64 || heavy(&left) && !small(b) || heavy(&right) && !small(a)
        {
            let (a, b) = (self.group(a), self.group(b));
            return self.mul(a, b);
        }
        let mut all: Vec<(Term, i128)> = vec![(b, left_constant)];
        for &(x, x_by) in &left {
            all.push((x, self.product(x_by, right_constant)));
            for &(y, y_by) in &right {
                let mut factors = [self.factors(x), self.factors(y)].concat();
                factors.sort_unstable();
                all.push((self.intern(Node::Product(factors.into())), self.product(x_by, y_by)));
            }
        }
        self.combine(&all, 0)
    }

    /// Writes a term as `quotient * divisor + rest`, taking the monomials that the divisor divides.
    /// The divisor is a constant, or a monomial times one.
    pub fn split(&mut self, term: Term, divisor: Term) -> Option<(Term, Term)> {
        let (needed, by) = match self.parts(divisor) {
            (parts, constant) if parts.is_empty() => (Vec::new(), constant),
            (parts, 0) if parts.len() == 1 => (self.factors(parts[0].0), parts[0].1),
            _ => return None,
        };
        let (mut quotient, mut rest) = (Parts::new(), Parts::new());
        let (parts, constant) = self.parts(term);
        for (part, coefficient) in parts {
            let mut left = self.factors(part);
            let mut take = |factor| {
                left.iter()
                    .position(|candidate| candidate == factor)
                    .map(|at| left.remove(at))
                    .is_some()
            };
            if coefficient % by == 0 && needed.iter().all(&mut take) {
                let monomial = match left[..] {
                    [] => self.int(1),
                    [only] => only,
                    _ => self.intern(Node::Product(left.into())),
                };
                quotient.push((monomial, coefficient / by));
            } else {
                rest.push((part, coefficient));
            }
        }
        let carried = if needed.is_empty() { constant.div_euclid(by) } else { 0 };
        Some((self.combine(&quotient, carried), self.combine(&rest, constant - carried * by)))
    }

    /// The quotient by a positive divisor, if ranges fix it.
    fn known_quotient(&mut self, term: Term, divisor: Term) -> Option<i128> {
        let range = self.range(term);
        match self.constant(divisor) {
            Some(by) => Range::new(range.low.div_euclid(by), range.high.div_euclid(by)).single(),
            None => {
                let gap = self.combine(&[(divisor, 1), (term, -1)], -1);
                (range.low >= 0 && self.is_natural(gap)).then_some(0)
            }
        }
    }

    /// Writes a term as `high * unit + low` with `0 <= low < unit`, for a unit that divides `by`.
    fn digits(&mut self, term: Term, by: i128) -> Option<(Term, i128, Term)> {
        let mut units: Vec<i128> = self
            .parts(term)
            .0
            .iter()
            .map(|part| gcd(part.1, by))
            .filter(|&unit| unit > 1)
            .collect();
        units.sort_unstable();
        units.dedup();
        units.into_iter().rev().find_map(|unit| {
            let divisor = self.int(unit);
            let (high, low) = self.split(term, divisor)?;
            let carry = self.known_quotient(low, divisor)?;
            Some((self.offset(high, carry), unit, self.offset(low, -carry * unit)))
        })
    }

    /// Division that rounds down, for a positive divisor.
    pub fn div(&mut self, term: Term, divisor: Term) -> Term {
        if self.range(divisor).low <= 0 {
            return self.intern(Node::Div(term, divisor));
        } else if let Some(quotient) = self.known_quotient(term, divisor) {
            return self.int(quotient);
        }
        let (whole, rest) = self.split(term, divisor).unwrap_or((self.int(0), term));
        let part = match (self.known_quotient(rest, divisor), self.constant(divisor)) {
            (Some(quotient), _) => self.int(quotient),
            (_, Some(by)) if let Some((high, unit, _)) = self.digits(rest, by) => {
                self.div_by(high, by / unit)
            }
            (_, Some(by))
                if let Node::Div(inner, first) = self[rest]
                    && let Some(first @ 1..0x1_0000_0000) = self.constant(first) =>
            {
                self.div_by(inner, first * by)
            }
            (_, None)
                if let Node::Div(inner, first) = self[rest]
                    && self.range(first).high < 1 << 63
                    && self.range(first).low > 0 =>
            {
                let both = self.mul(first, divisor);
                self.div(inner, both)
            }
            _ => self.settle(Node::Div(rest, divisor)),
        };
        self.add(whole, part)
    }

    /// [`Terms::div`] by a constant.
    pub fn div_by(&mut self, term: Term, by: i128) -> Term {
        let divisor = self.int(by);
        self.div(term, divisor)
    }

    /// The remainder of [`Terms::div`].
    pub fn modulo(&mut self, term: Term, divisor: Term) -> Term {
        if self.range(divisor).low <= 0 {
            return self.intern(Node::Mod(term, divisor));
        } else if let Some(quotient) = self.known_quotient(term, divisor) {
            return self.combine(&[(term, 1), (divisor, -quotient)], 0);
        }
        let rest = match self.constant(divisor) {
            Some(by) => self.congruent(term, by),
            None => self.split(term, divisor).map_or(term, |(_, rest)| rest),
        };
        if rest != term {
            return self.modulo(rest, divisor);
        }
        if let Some(by) = self.constant(divisor)
            && let Some((high, unit, low)) = self.digits(rest, by)
        {
            let high = self.mod_by(high, by / unit);
            return self.combine(&[(high, unit), (low, 1)], 0);
        }
        self.settle(Node::Mod(rest, divisor))
    }

    /// [`Terms::modulo`] by a constant.
    pub fn mod_by(&mut self, term: Term, by: i128) -> Term {
        let divisor = self.int(by);
        self.modulo(term, divisor)
    }

    /// A simpler term with the same remainder: small coefficients, and no needless inner remainders.
    pub fn congruent(&mut self, term: Term, by: i128) -> Term {
        let least =
            |value: i128| value.rem_euclid(by) - if value.rem_euclid(by) > by / 2 { by } else { 0 };
        let (parts, constant) = self.parts(term);
        let mut simpler = Parts::new();
        for (part, coefficient) in parts {
            let inner = match self[part] {
                Node::Mod(inner, modulus)
                    if let Some(modulus @ 1..) = self.constant(modulus)
                        && modulus % (by / gcd(coefficient, by)) == 0
                        && self.parts(inner).0.iter().all(|part| {
                            part.1.abs().saturating_mul(coefficient.abs()) < 1 << 100
                        }) =>
                {
                    inner
                }
                _ => part,
            };
            simpler.push((inner, least(coefficient)));
        }
        self.combine(&simpler, least(constant))
    }

    /// The same, through remainders that are nested to any depth.
    pub fn residue(&mut self, mut term: Term, by: i128) -> Term {
        for _ in 0..=self.depth(term) {
            term = self.congruent(term, by);
        }
        term
    }

    /// The lesser of two numbers.
    pub fn min(&mut self, a: Term, b: Term) -> Term {
        let difference = self.sub(a, b);
        match self.range(difference) {
            Range { high: ..=0, .. } => a,
            Range { low: 0.., .. } => b,
            _ => self.intern(Node::Min(a.min(b), a.max(b))),
        }
    }

    /// The greater of two numbers.
    pub fn max(&mut self, a: Term, b: Term) -> Term {
        let (a, b) = (self.scale(a, -1), self.scale(b, -1));
        let least = self.min(a, b);
        self.scale(least, -1)
    }

    /// `And`, `Or` or `Xor` of numbers from 0 to 2^64 - 1.
    pub fn bits(&mut self, op: Binary, a: Term, b: Term) -> Term {
        let (a, b) = if self.constant(a).is_some() { (b, a) } else { (a, b) };
        let size = (self.range(a).high.max(self.range(b).high).clamp(0, u64::MAX.into()) as u128
            + 1)
        .next_power_of_two();
        let both = match self.constant(b) {
            _ if a == b => Some(a),
            Some(pattern) => self.masked(a, pattern as u64, size as i128),
            None => (self.is_above(a, b) || self.is_above(b, a)).then(|| self.int(0)),
        };
        let Some(both) = both else { return self.intern(Node::Bits(op, a.min(b), a.max(b))) };
        let weight = match op {
            Binary::And => return both,
            Binary::Or => -1,
            _ => -2,
        };
        let sum = self.combine(&[(a, 1), (b, 1), (both, weight)], 0);
        // The remainder changes nothing, but keeps the range that the sum hides.
        if self.range(sum).within(Range::new(0, size as i128 - 1)) {
            return sum;
        }
        let (sum, size) = (self.group(sum), self.int(size as i128));
        self.settle(Node::Mod(sum, size))
    }

    /// Whether every bit that `high` can have lies above every bit that `low` can have.
    fn is_above(&mut self, high: Term, low: Term) -> bool {
        let (parts, constant) = self.parts(high);
        let zeros = gcd(content(&parts), constant).trailing_zeros().min(100);
        self.range(low).within(Range::new(0, (1 << zeros) - 1))
    }

    /// A term and a constant mask, as remainders: one pair for each run of ones.
    fn masked(&mut self, term: Term, pattern: u64, size: i128) -> Option<Term> {
        if let Some(value) = self.constant(term) {
            return Some(self.int(value & i128::from(pattern)));
        }
        let mut left = i128::from(pattern) & (size - 1);
        if (left & !(left << 1)).count_ones() > 4 {
            return None;
        }
        let mut runs = Parts::new();
        while left != 0 {
            let start = left.trailing_zeros();
            let length = (left >> start).trailing_ones();
            let shifted = self.div_by(term, 1 << start);
            runs.push((self.mod_by(shifted, 1 << length), 1 << start));
            left &= !0 << (start + length);
        }
        Some(self.combine(&runs, 0))
    }

    /// Applies a test to each constant that a choice among constants can be.
    fn test_leaves(&mut self, term: Term, test: fn(&mut Terms, Term) -> Term) -> Option<Term> {
        self.is_table(term, 4).then(|| self.distribute(term, &mut |terms, leaf| test(terms, leaf)))
    }

    /// `term >= 0`.
    pub fn non_negative(&mut self, term: Term) -> Term {
        if let Some(cases) = self.test_leaves(term, Terms::non_negative) {
            return cases;
        }
        let formula = self.inequality(term);
        self.decide(formula)
    }

    /// `term >= 0`, with common factors taken out.
    pub(super) fn inequality(&mut self, term: Term) -> Term {
        let (form, factor, constant) = self.form(term);
        let form = form.unwrap_or(self.int(0));
        let tight = self.combine(&[(form, factor.signum())], constant.div_euclid(factor.abs()));
        self.intern(Node::NonNegative(tight))
    }

    /// `term == 0`.
    pub fn zero(&mut self, term: Term) -> Term {
        if let Some(cases) = self.test_leaves(term, Terms::zero) {
            return cases;
        }
        if let Some(remainder) = self.unsigned_remainder(term) {
            return self.zero(remainder);
        }
        let (form, factor, constant) = self.form(term);
        if constant % factor != 0 {
            return FALSE;
        }
        let form = form.unwrap_or(self.int(0));
        let tight = self.offset(form, constant / factor);
        let formula = self.intern(Node::Zero(tight));
        self.decide(formula)
    }

    /// That two numbers, or two formulas, are equal.
    pub fn equal(&mut self, a: Term, b: Term) -> Term {
        if self[a].is_formula() {
            let opposite = self.not(b);
            return self.ite(a, b, opposite);
        }
        let difference = self.sub(a, b);
        self.zero(difference)
    }

    /// That two lists are equal as far as the shorter goes.
    pub fn all_equal(&mut self, a: &[Term], b: &[Term]) -> Term {
        let pairs: Vec<Term> = a.iter().zip(b).map(|(&a, &b)| self.equal(a, b)).collect();
        self.and(&pairs)
    }

    /// `a < b`.
    pub fn less(&mut self, a: Term, b: Term) -> Term {
        let gap = self.combine(&[(b, 1), (a, -1)], -1);
        self.non_negative(gap)
    }

    /// `a <= b`.
    pub fn at_most(&mut self, a: Term, b: Term) -> Term {
        let gap = self.sub(b, a);
        self.non_negative(gap)
    }

    /// That a term lies in a range.
    pub fn inside(&mut self, term: Term, range: Range) -> Term {
        let gaps = [self.offset(term, -range.low), self.combine(&[(term, -1)], range.high)];
        let bounds = gaps.map(|gap| self.non_negative(gap));
        self.and(&bounds)
    }

    /// Whether a term is a choice among at most `most` constants, such as a power of two.
    pub fn is_table(&self, term: Term, most: usize) -> bool {
        let (mut pending, mut leaves) = (vec![term], 0);
        while let Some(term) = pending.pop() {
            match self.parts(term).0[..] {
                [] if leaves < most => leaves += 1,
                [(part, _)] if let Node::Ite(_, yes, no) = self[part] => pending.extend([no, yes]),
                _ => return false,
            }
        }
        leaves > 1
    }

    /// Applies a function to each constant of a table.
    pub fn distribute(
        &mut self,
        table: Term,
        apply: &mut dyn FnMut(&mut Terms, Term) -> Term,
    ) -> Term {
        let (parts, constant) = self.parts(table);
        let Some((&Node::Ite(condition, yes, no), by)) =
            parts.first().map(|part| (&self[part.0], part.1))
        else {
            return apply(self, table);
        };
        let [yes, no] = [yes, no].map(|side| {
            let side = self.combine(&[(side, by)], constant);
            self.distribute(side, apply)
        });
        self.ite(condition, yes, no)
    }
}
