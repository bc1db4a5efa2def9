//! Shows a polynomial to be positive where intervals cannot, as for `plane - row * pitch - column`.
//!
//! Each index in turn is replaced with the bound on it that makes the polynomial least, until the
//! sizes and strides that are left cancel against what is assumed of them.

use super::range::INFINITY;
use super::term::{Node, Role, Term, Terms};

/// The replacements that one question may try.
const BUDGET: u32 = 48;
/// A guard such as `4 * i < n` bounds a multiple of an index, by at most this factor.
const LONGEST_VECTOR: i128 = 16;

impl Terms {
    /// Whether a term is at least 0 in the current scope. It may fail to see that.
    pub fn is_natural(&mut self, term: Term) -> bool {
        let linear = self.parts(term).0.iter().all(|part| {
            !matches!(self[part.0], Node::Product(_)) && !self.has_open_divisor(part.0)
        });
        if linear {
            return self.range(term).low >= 0;
        }
        // The indices that only add to it are seldom needed, and each doubles the search.
        let (mut parts, constant) = self.parts(term);
        parts.retain(|&mut (part, by)| {
            let is_size = self.factors(part).into_iter().all(|atom| self.is_size(atom));
            by < 0 || is_size || self.range(part).low != 0
        });
        let mut goals = vec![self.combine(&parts, constant), term];
        goals.dedup();
        goals.into_iter().any(|goal| {
            let search = |terms: &mut Terms| {
                Some(terms.stays_natural(goal, &mut { BUDGET }, &mut Vec::new()))
            };
            self.tentatively(search) == Some(true)
        })
    }

    /// Whether an atom is an input, or a quotient of inputs such as `bytes / 4`.
    pub fn is_size(&self, atom: Term) -> bool {
        let is_input = |term: Term| self.role(term) == Some(Role::Input);
        match self[atom] {
            Node::Div(whole, by) => {
                is_input(whole) && (is_input(by) || self.constant(by).is_some())
            }
            _ => is_input(atom),
        }
    }

    fn has_open_divisor(&self, term: Term) -> bool {
        matches!(self[term], Node::Mod(_, by) | Node::Div(_, by) if self.constant(by).is_none())
    }

    fn atoms(&self, term: Term) -> Vec<Term> {
        let mut atoms: Vec<Term> =
            self.parts(term).0.iter().flat_map(|part| self.factors(part.0)).collect();
        atoms.sort_unstable();
        atoms.dedup();
        atoms
    }

    fn is_index(&self, atom: Term) -> bool {
        self.role(atom) != Some(Role::Input)
    }

    fn stays_natural(&mut self, term: Term, budget: &mut u32, gone: &mut Vec<Term>) -> bool {
        let range = self.range(term);
        if range.low >= 0 || range.high < 0 || *budget == 0 || self.parts(term).0.len() > 20 {
            return range.low >= 0;
        }
        self.replacements(term, gone).into_iter().take(2).any(|(atom, next)| {
            *budget = budget.saturating_sub(1);
            gone.push(atom);
            let natural = self.stays_natural(next, budget, gone);
            gone.pop();
            natural
        })
    }

    /// A polynomial over inputs alone that a term is at most in the current scope, if one is found.
    pub fn greatest(&mut self, term: Term) -> Option<Term> {
        // A large number comes from the range of a type, and says less than a size does.
        self.upper_bounds(term).into_iter().min_by_key(|&bound| {
            let (parts, constant) = self.parts(bound);
            let largest = parts.iter().map(|part| part.1.abs()).fold(constant.abs(), i128::max);
            let is_plain = !parts.is_empty() && largest < 1 << 20;
            (!is_plain, if is_plain { 0 } else { self.range(bound).high })
        })
    }

    fn upper_bounds(&mut self, term: Term) -> Vec<Term> {
        let (mut pending, mut found) = (vec![(self.scale(term, -1), Vec::new())], Vec::new());
        for _ in 0..BUDGET {
            let Some((negated, gone)) = pending.pop() else { break };
            if self.atoms(negated).into_iter().all(|atom| self.is_size(atom)) {
                found.push(self.scale(negated, -1));
                continue;
            }
            let mut steps = self.replacements(negated, &gone);
            steps.retain(|step| !self.is_size(step.0));
            let onward = steps.into_iter().take(3).rev();
            pending.extend(onward.map(|(atom, next)| (next, [&gone[..], &[atom]].concat())));
        }
        found
    }

    /// Atoms of a term, each with what the term is at least without it. The most promising is first.
    fn replacements(&mut self, term: Term, gone: &[Term]) -> Vec<(Term, Term)> {
        // Indices go first, the later ones before those that they were computed from.
        let mut atoms = self.atoms(term);
        atoms.sort_by_key(|&atom| (self.is_index(atom), atom));
        let mut steps = Vec::new();
        for &atom in atoms.iter().rev() {
            if !self.is_index(atom) && steps.iter().any(|step: &(Term, _, _)| self.is_index(step.0))
            {
                break;
            }
            let Some((weight, rest)) = self.split(term, atom) else { continue };
            let sign = self.range(weight);
            if sign.low < 0 && sign.high > 0 || self.atoms(weight).contains(&atom) {
                continue;
            }
            for (bound, times) in self.bounds_on(atom, weight, sign.low < 0, gone) {
                let least = self.mul(times, bound);
                steps.push((atom, self.add(least, rest), self.constant(bound).is_some()));
            }
            if sign.low < 0
                && let Some(least) = self.without_quotient(atom, weight)
            {
                steps.push((atom, self.add(least, rest), false));
            }
        }
        steps.sort_by_key(|&(_, next, numeric)| {
            (
                // Such a bound comes from the range of a type.
                self.parts(next).1 < self.parts(term).1.min(0) - (1 << 29),
                self.atoms(next).into_iter().filter(|&atom| self.is_index(atom)).count(),
                numeric,
                self.parts(next).0.len(),
            )
        });
        steps.into_iter().map(|(atom, next, _)| (atom, next)).collect()
    }

    /// What a quotient times a weight of at most 0 is at least: `x / n * n` and `x / n` are at most `x`.
    fn without_quotient(&mut self, quotient: Term, weight: Term) -> Option<Term> {
        let Node::Div(dividend, by) = self[quotient] else { return None };
        (self.range(by).low > 0 && self.constant(by).is_none()).then_some(())?;
        match self.split(weight, by) {
            Some((times, rest)) if self.constant(rest) == Some(0) => {
                Some(self.mul(times, dividend))
            }
            _ => (self.range(dividend).low >= 0).then(|| self.mul(weight, dividend)),
        }
    }

    /// Terms that a sum is at most, or else at least, by what is in scope or by its form.
    pub fn limits(&mut self, term: Term, upper: bool) -> Vec<Term> {
        let mut limits = Vec::new();
        let Some(&(first, own)) = self.parts(term).0.first() else { return limits };
        for (form, range) in self.bounded_sums(first).into_iter().rev().take(12) {
            let by =
                self.parts(form).0.iter().find(|part| part.0 == first).map_or(0, |part| part.1);
            let sign = by.signum() * own.signum();
            let limit = if upper == (sign > 0) { range.high } else { range.low };
            if by.abs() == own.abs() && limit.abs() < INFINITY {
                limits.push(self.combine(&[(term, 1), (form, -sign)], limit * sign));
            }
        }
        match self[term].clone() {
            Node::Mod(_, by) if upper && self.range(by).low > 0 => limits.push(self.offset(by, -1)),
            Node::Min(a, b) if upper => limits.extend([a, b]),
            // From `dividend < count * divisor`, the quotient is less than `count`.
            Node::Div(dividend, by) if upper && self.range(by).low > 0 => {
                for limit in self.limits(dividend, true) {
                    let Some((count, rest)) = self.split(limit, by) else { continue };
                    if let Some(rest) =
                        self.constant(rest).filter(|&rest| rest < self.range(by).low)
                    {
                        limits.push(self.offset(count, -i128::from(rest < 0)));
                    }
                }
            }
            _ => {}
        }
        limits
    }

    /// The bounds on an atom, or on a multiple of it, that are worth trying, each with what is left of
    /// the atom's weight. None brings back what has been replaced.
    fn bounds_on(
        &mut self,
        atom: Term,
        weight: Term,
        upper: bool,
        gone: &[Term],
    ) -> Vec<(Term, Term)> {
        let mut multiples = vec![1];
        for (form, _) in self.bounded_sums(atom) {
            let by = self
                .parts(form)
                .0
                .iter()
                .find(|part| part.0 == atom)
                .map_or(1, |part| part.1.abs());
            multiples.extend((by <= LONGEST_VECTOR && !multiples.contains(&by)).then_some(by));
        }
        let mut bounds = Vec::new();
        for by in multiples {
            let (multiple, divisor) = (self.scale(atom, by), self.int(by));
            if let Some(times) = self.exactly(weight, divisor) {
                bounds.extend(self.limits(multiple, upper).into_iter().map(|bound| (bound, times)));
            }
        }
        // A size is not bounded by the indices below it.
        let index = self.is_index(atom);
        bounds.retain(|&(bound, _)| {
            let fits = |term: &Term| {
                *term != atom && !gone.contains(term) && (index || !self.is_index(*term))
            };
            self.atoms(bound).iter().all(fits)
        });
        let range = self.range(atom);
        let limit = if upper { range.high } else { range.low };
        bounds.extend((limit.abs() < 1 << 64).then(|| (self.int(limit), weight)));
        bounds.sort_unstable();
        bounds.dedup();
        bounds
    }
}
