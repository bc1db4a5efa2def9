//! Asks whether arithmetic in 32 bits can wrap on its way to a global address.

use kernel::*;
use logic::{Effort, FALSE, Range, TRUE, Term, Terms};
use rustc_hash::FxHashSet;

use super::{Causes, Checker, Outcome, REFUTED};
use crate::assumption::Assumption;
use crate::context::Alarm;
use crate::convention::unwrapped;
use crate::findings::FindingKind;
use crate::summary::Execution;

/// Exact values beyond this are no indices, and would outgrow a term's coefficients.
const LARGEST: i128 = 1 << 100;

/// The most that a polynomial over sizes may be, if an instruction is not to wrap.
#[derive(Clone, Copy)]
pub struct Limit {
    sizes: Term,
    most: i128,
    inst: Value,
}

/// An index's exact value, with its operands read in one way.
fn exact(index: &Index, operands: &[Term], sign: Sign, terms: &mut Terms) -> Option<Term> {
    let mut values: Vec<Term> = Vec::new();
    for &step in &index.steps {
        let value = match step {
            Step::Operand(at) => terms.read(operands[at], 32, sign),
            Step::Constant(number) => terms.int(number.into()),
            Step::Add(a, b) => terms.add(values[a], values[b]),
            Step::Sub(a, b) => terms.sub(values[a], values[b]),
            Step::Mul(a, b) => {
                let range = terms.declared_range(values[a]).times(terms.declared_range(values[b]));
                (range.magnitude() < LARGEST).then(|| terms.mul(values[a], values[b]))?
            }
        };
        values.push(value);
    }
    values.pop()
}

impl Checker<'_, '_, '_> {
    pub(super) fn check_index(&mut self, inst: Value, executions: &[Execution]) -> Vec<Outcome> {
        let summary = self.summary.clone();
        let Some(index) = summary.indices.get(&inst) else { return vec![Outcome::Open] };
        let allowed = Range::new(index.allowed.start.into(), (index.allowed.end - 1).into());
        let (mut outcomes, mut accesses) = (Vec::new(), None);
        for (at, Execution { point, operands }) in executions.iter().enumerate() {
            let terms = &mut self.cx.prover.terms;
            let mark = terms.mark();
            terms.assume(point.path);
            let mut fits = |sign| {
                let value = exact(index, operands, sign, terms);
                (value, value.map_or(FALSE, |value| terms.inside(value, allowed)))
            };
            let (value, signed) = fits(Sign::Signed);
            let unsigned = if signed == TRUE { TRUE } else { fits(Sign::Unsigned).1 };
            let fits = terms.or(&[signed, unsigned]);
            let wraps = terms.not(fits);
            terms.restore(mark);
            let here = self.alarm(FindingKind::IndexOverflow, point, wraps);
            if here.formula == FALSE
                || self.is_last && self.cx.refutes(here.formula, Effort::Algebra)
            {
                outcomes.push(REFUTED);
                continue;
            } else if !self.is_last {
                return vec![Outcome::Open];
            }
            // An address is often computed before the test that guards its use.
            let uses = match accesses.get_or_insert_with(|| self.accesses_through(inst)) {
                Some(accesses) => {
                    let end = executions.get(at + 1).map_or(usize::MAX, |next| next.point.order);
                    let points = summary.events.iter().map(|event| &event.point);
                    let mut uses: Vec<_> = points
                        .filter(|used| (point.order..end).contains(&used.order))
                        .filter(|used| accesses.contains(&used.inst))
                        .collect();
                    uses.dedup_by_key(|used| (used.path, used.facts));
                    uses
                }
                None => vec![point],
            };
            outcomes.push(REFUTED);
            for used in uses {
                let alarm = self.alarm(FindingKind::IndexOverflow, used, wraps);
                let alarm = Alarm { insts: [inst; 2], ..alarm };
                outcomes.extend(self.check_use(
                    alarm,
                    wraps,
                    value.map(|value| (value, used.path)),
                    allowed,
                ));
            }
        }
        outcomes
    }

    /// There is no outcome if a limit on sizes has been noted.
    fn check_use(
        &mut self,
        alarm: Alarm,
        wraps: Term,
        value: Option<(Term, Term)>,
        allowed: Range,
    ) -> Option<Outcome> {
        let (inst, causes) = (alarm.insts[0], self.causes(alarm.formula));
        let what = format!("index overflow at {}", self.cx.lines([inst; 2])[0]);
        if self.is_binding(&causes) && value.is_some() {
            return Some(self.settle(alarm, &causes, what));
        } else if self.cx.refutes(alarm.formula, Effort::Algebra) {
            return Some(REFUTED);
        }
        // An unsigned `i - 1` wraps whatever the sizes are.
        let Causes { free, has_data } = self.causes(wraps);
        let sizes = [self.cx.inputs.block, self.cx.inputs.grid].concat();
        if !has_data && free.iter().all(|input| sizes.contains(input)) {
            self.lead(alarm);
        }
        let limit = value.and_then(|(value, path)| self.limit(value, path, &causes.free, allowed));
        self.limits.extend(limit.map(|(sizes, most)| Limit { sizes, most, inst }));
        limit.is_none().then_some(Outcome::NotChecked(what))
    }

    /// The accesses whose address is made from a value, if each has it from its latest execution.
    fn accesses_through(&self, value: Value) -> Option<FxHashSet<Value>> {
        let (kernel, flow) = (self.cx.kernel, &self.cx.subject.uniformity.flow);
        let (users, homes) = self.graph.get_or_init(|| (kernel.users(), kernel.homes()));
        let home = homes[value.index()];
        let (mut pending, mut seen, mut accesses) =
            (vec![value], FxHashSet::default(), FxHashSet::default());
        while let Some(part) = pending.pop() {
            for &user in &users[part.index()] {
                let block = homes[user.index()];
                let passes = match part == value {
                    true => kernel.passes_on(user, part, &self.summary.indices),
                    false => kernel.address_parts(user).contains(&part),
                };
                if kernel.is_global_access(user) && kernel[user].args[0] == part {
                    let stays = flow.loop_of(home).is_none_or(|id| flow[id].contains(block));
                    (stays && flow.dominators.dominates(home, block)).then_some(())?;
                    accesses.insert(user);
                } else if passes && seen.insert(user) {
                    let heads = flow.loops_of(home).any(|id| flow[id].header == block);
                    (kernel[user].op != Op::Phi || !heads).then_some(())?;
                    pending.push(user);
                }
            }
        }
        Some(accesses)
    }

    /// A polynomial over sizes, and the most that it may be if a value is to stay allowed.
    fn limit(
        &mut self,
        value: Term,
        path: Term,
        free: &[Term],
        allowed: Range,
    ) -> Option<(Term, i128)> {
        let terms = &mut self.cx.prover.terms;
        let [value, path] = [value, path].map(|term| unwrapped(terms, term));
        let mark = terms.mark();
        let extremes = terms.tentatively(|terms| {
            let natural: Vec<Term> = free.iter().map(|&input| terms.non_negative(input)).collect();
            let known = terms.and(&[&natural[..], &[path]].concat());
            (0..2).all(|_| terms.assume(known)).then_some(())?;
            let negated = terms.scale(value, -1);
            Some((terms.greatest(value)?, terms.greatest(negated)))
        });
        terms.restore(mark);
        let (top, least) = extremes?;
        let (Some(sizes), factor @ 1.., constant) = terms.form(top) else { return None };
        let most = (allowed.high - constant).div_euclid(factor);
        // A value that falls does so within the same sizes, or this limit would not be enough.
        let falls = terms.parts(least?).0.into_iter().any(|part| {
            part.1 > 0
                && (allowed.low == 0 || !terms.parts(top).0.iter().any(|known| known.0 == part.0))
        });
        (!falls && self.cx.spell(sizes).is_some()).then_some((sizes, most))
    }

    /// For each polynomial, its lowest limit and the instruction that sets it.
    pub(super) fn tightest_limits(&mut self) -> Vec<Assumption> {
        self.limits.sort_by_key(|limit| (limit.sizes, limit.most));
        self.limits.dedup_by_key(|limit| limit.sizes);
        let describe = |&Limit { sizes, most, inst }: &Limit| {
            let (sizes, [line, _]) =
                (self.cx.spell(sizes).unwrap_or_default(), self.cx.lines([inst; 2]));
            let steps = &self.summary.indices[&inst].steps;
            let multiplies = steps.iter().any(|step| matches!(step, Step::Mul(..)));
            let operation = if multiplies { "multiplication" } else { "addition" };
            format!("sizes beyond `{sizes} <= {most}` (widen the 32-bit {operation} at {line})")
        };
        self.limits.iter().map(describe).map(Assumption::NotChecked).collect()
    }
}
