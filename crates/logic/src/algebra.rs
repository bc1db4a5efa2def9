//! Refutes a formula without a solver, by reading its equations as numbers in mixed radix.
//!
//! From `row * w + col = row' * w + col'` with both columns in `0..w` it derives that the rows are
//! equal and the columns too. It substitutes what it derives until something is plainly false.

use super::arithmetic::gcd;
use super::range::Range;
use super::term::{FALSE, Node, Role, TRUE, Term, Terms};

const ROUNDS: usize = 10;

impl Terms {
    /// Returns consequences of the formula, or `None` if it is false. It stays assumed.
    pub(super) fn consequences(&mut self, formula: Term) -> Option<Vec<Term>> {
        let mut facts = self.conjuncts(formula);
        let mut derived = self.division_bounds(&facts);
        derived.extend(self.tightened(&facts));
        facts.extend(&derived);
        for _ in 0..ROUNDS {
            // Twice, so that bounds found late narrow those found early.
            (0..2).all(|_| facts.iter().all(|&fact| self.assume(fact))).then_some(())?;
            let mut equations = Vec::new();
            for &fact in &facts {
                match self[fact].clone() {
                    Node::Zero(sum) => self.digit_equations(sum, &mut equations)?,
                    Node::NonNegative(sum) if self.range(sum).high == 0 => {
                        self.digit_equations(sum, &mut equations)?
                    }
                    _ => {}
                }
            }
            equations.sort_unstable();
            equations.dedup();
            let mut solved: Vec<(Term, Term)> = Vec::new();
            for &equation in &equations {
                let (parts, _) = self.parts(equation);
                // Only short equations are used, since long ones blur the ranges.
                let unit =
                    parts.iter().rfind(|part| part.1.abs() == 1).filter(|_| parts.len() <= 2);
                if let Some(&(atom, by)) = unit.filter(|unit| unit.0 == parts[parts.len() - 1].0) {
                    solved.push((atom, self.combine(&[(atom, 1), (equation, -by)], 0)));
                }
            }
            let fresh: Vec<Term> =
                equations.iter().map(|&equation| self.intern(Node::Zero(equation))).collect();
            let before = facts.clone();
            derived.extend(&fresh);
            facts.extend(fresh);
            let mut with = self.substitution(solved);
            let rewritten: Vec<Term> =
                facts.iter().map(|&fact| self.rewrite_fact(fact, &mut with)).collect();
            let all = self.and(&rewritten);
            facts = self.conjuncts(all);
            if all == FALSE {
                return None;
            } else if facts == before {
                break;
            }
        }
        Some(derived)
    }

    /// Inequalities with less slack, given the multiples among the facts: `2 * i < n` leaves room for
    /// `2 * i + 1` if `n` is even.
    fn tightened(&mut self, facts: &[Term]) -> Vec<Term> {
        let multiple = |&fact: &Term| match self[fact] {
            Node::Zero(rest) if let Node::Mod(whole, by) = self[rest] => {
                Some((whole, self.constant(by).filter(|by| (2..1 << 12).contains(by))?))
            }
            _ => None,
        };
        let (multiples, mut tighter): (Vec<_>, _) =
            (facts.iter().filter_map(multiple).collect(), Vec::new());
        for &fact in facts.iter().filter(|_| !multiples.is_empty()) {
            let Node::NonNegative(sum) = self[fact] else { continue };
            let (parts, constant) = self.parts(sum);
            let unit = parts.iter().fold(0, |unit, &(part, by)| {
                let known = multiples.iter().find(|multiple| multiple.0 == part);
                gcd(unit, by * known.map_or(1, |multiple| multiple.1))
            });
            if unit > 1 && constant % unit != 0 {
                let sum = self.offset(sum, -constant.rem_euclid(unit));
                tighter.push(self.inequality(sum));
            }
        }
        tighter
    }

    /// Bounds on quotients and remainders by a variable, which ranges alone cannot give.
    pub(super) fn division_bounds(&mut self, facts: &[Term]) -> Vec<Term> {
        let mut bounds = Vec::new();
        for term in self.subterms(facts) {
            let (Node::Div(dividend, divisor) | Node::Mod(dividend, divisor)) = self[term] else {
                continue;
            };
            if self.constant(divisor).is_some() || self.range(divisor).low <= 0 {
                continue;
            }
            if matches!(self[term], Node::Mod(..)) {
                bounds.push(self.less(term, divisor));
                continue;
            }
            // From `dividend < count * divisor`, the quotient is less than `count`.
            for &fact in facts {
                let Node::NonNegative(gap) = self[fact] else { continue };
                let limit = self.combine(&[(gap, 1), (dividend, 1)], 1);
                if let Some((count, rest)) = self.split(limit, divisor)
                    && self.constant(rest).is_some_and(|rest| rest <= 0)
                {
                    bounds.push(self.less(term, count));
                }
            }
        }
        bounds
    }

    /// Refutes a formula by cases on its outermost choices, while the budget of cases lasts.
    pub(super) fn refutes_by_cases(&mut self, formula: Term, budget: &mut u32) -> bool {
        let (mark, facts) = (self.mark(), self.conjuncts(formula));
        let refuted = self.consequences(formula).is_none() || {
            // Each fact is in scope now, so only its parts are simplified.
            let mut with = self.simplification();
            let mut simplify = |fact: Term| match self[fact].clone() {
                Node::NonNegative(sum) => {
                    let sum = self.substitute(sum, &mut with);
                    self.inequality(sum)
                }
                _ => self.rewrite_fact(fact, &mut with),
            };
            let simpler: Vec<Term> = facts.into_iter().map(&mut simplify).collect();
            let simpler = self.and(&simpler);
            match self.cases(simpler) {
                None => self.consequences(simpler).is_none(),
                Some(cases) => cases.into_iter().all(|case| {
                    *budget = budget.saturating_sub(1);
                    let narrower = self.and(&[simpler, case]);
                    *budget > 0 && self.refutes_by_cases(narrower, budget)
                }),
            }
        };
        self.restore(mark);
        refuted
    }

    /// Conditions of which one holds: the few values of a coordinate that is divided by an odd
    /// number, which solvers find hard; else the two sides of the outermost choice.
    fn cases(&mut self, formula: Term) -> Option<Vec<Term>> {
        const FEW: i128 = 8;
        let all = self.subterms(&[formula]);
        let dividends = all.iter().filter_map(|&term| match self[term] {
            Node::Div(dividend, by) | Node::Mod(dividend, by) => {
                self.constant(by).filter(|by| by.count_ones() > 1).and(Some(dividend))
            }
            _ => None,
        });
        for term in self.subterms(&dividends.collect::<Vec<_>>()) {
            let Range { low, high } = self.range(term);
            if self.role(term) == Some(Role::Coordinate) && (1..FEW).contains(&(high - low)) {
                return Some(
                    (low..=high).map(|value| self.inside(term, Range::exactly(value))).collect(),
                );
            }
        }
        let condition = all.into_iter().rev().find_map(|term| match self[term] {
            Node::Ite(condition, ..) => Some(condition),
            _ => None,
        })?;
        Some(vec![condition, self.not(condition)])
    }

    /// Substitutes, keeping an equation even when the scope already knows it.
    fn rewrite_fact(&mut self, fact: Term, with: &mut super::Substitution) -> Term {
        let Node::Zero(sum) = self[fact] else { return self.substitute(fact, with) };
        let sum = self.substitute(sum, with);
        match self.zero(sum) {
            TRUE if self.constant(sum).is_none() => self.intern(Node::Zero(sum)),
            other => other,
        }
    }

    /// Splits `sum = 0` into as many equations as it can. `None` if it has no solution.
    fn digit_equations(&mut self, sum: Term, equations: &mut Vec<Term>) -> Option<()> {
        let (form, factor, constant) = self.form(sum);
        let Some(form) = form else { return (constant == 0).then_some(()) };
        let sum = (constant % factor == 0).then(|| self.offset(form, constant / factor))?;
        (self.range(sum).nearest(0) == 0).then_some(())?;
        let (parts, constant) = self.parts(sum);
        let mut units: Vec<i128> =
            parts.iter().map(|part| part.1.abs()).filter(|&unit| unit > 1).collect();
        units.extend(
            units.clone().windows(2).map(|pair| gcd(pair[0], pair[1])).filter(|&unit| unit > 1),
        );
        units.sort_unstable();
        units.dedup();
        for unit in units {
            let divisor = self.int(unit);
            let (high, low) = self.split(sum, divisor)?;
            let carries = self.range(low).unscaled(unit);
            (!carries.is_empty()).then_some(())?;
            if let Some(carry) = carries.single() {
                let (high, low) = (self.offset(high, carry), self.offset(low, -carry * unit));
                return self
                    .digit_equations(high, equations)
                    .and(self.digit_equations(low, equations));
            }
        }
        let products = parts.iter().filter(|part| matches!(self[part.0], Node::Product(_)));
        let products: Vec<Vec<Term>> = products.map(|part| self.factors(part.0)).collect();
        let mut widths = products.concat();
        // A row may be as long as a product of sizes.
        for mut sizes in products {
            sizes.retain(|&factor| self.is_size(factor));
            widths.extend((sizes.len() > 1).then(|| self.intern(Node::Product(sizes.into()))));
        }
        widths.sort_unstable();
        widths.dedup();
        for width in widths {
            let (high, low) = self.split(sum, width)?;
            let gaps = [self.sub(width, low), self.add(width, low)];
            let gaps = gaps.map(|gap| self.offset(gap, -1));
            if gaps.iter().all(|&gap| self.is_natural(gap)) {
                return self
                    .digit_equations(high, equations)
                    .and(self.digit_equations(low, equations));
            }
        }
        equations.push(sum);
        // Numbers with equal quotients differ as their remainders do.
        if let ([(a, 1), (b, -1)], 0) = (&parts[..], constant)
            && let (&Node::Div(x, by), &Node::Div(y, same)) = (&self[*a], &self[*b])
            && by == same
            && self.constant(by).is_none()
            && self.range(by).low > 0
        {
            let [ours, theirs] = [x, y].map(|whole| self.modulo(whole, by));
            equations.push(self.combine(&[(x, 1), (y, -1), (ours, -1), (theirs, 1)], 0));
        }
        // Equal elements of an array without repeats are one element.
        if let ([(a, 1), (b, -1)], 0) = (&parts[..], constant)
            && let (Node::Apply(f, x), Node::Apply(g, y)) = (&self[*a], &self[*b])
            && let (&[x], &[y], true) = (&x[..], &y[..], f == g)
            && let Some(Role::DistinctContents(..) | Role::SortedContents(_, _, true)) =
                self.role(*a)
        {
            let gap = self.sub(x, y);
            return self.digit_equations(gap, equations);
        }
        // A remainder is its dividend less a multiple, which may split where the remainder did not.
        let mut opened = Vec::new();
        for &(part, by) in &parts {
            opened.push(match self[part].clone() {
                Node::Mod(dividend, divisor)
                    if self.range(divisor).within(Range::new(1, 1 << 64)) && by.abs() < 1 << 32 =>
                {
                    let quotient = self.div(dividend, divisor);
                    let multiple = self.mul(quotient, divisor);
                    (self.sub(dividend, multiple), by)
                }
                _ => (part, by),
            });
        }
        let opened = self.combine(&opened, constant);
        if opened != sum && self.parts(opened).0.len() <= 24 && equations.len() < 64 {
            self.digit_equations(opened, equations)
        } else {
            Some(())
        }
    }
}
