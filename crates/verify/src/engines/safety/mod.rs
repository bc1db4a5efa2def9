//! Checks the conditions of [`Safety`] for one arbitrary thread, from its summary.
//!
//! Most kernels can divide by a size of zero, or be given an odd stride. So where a condition
//! depends on values that nothing in view determines, the verdict names it as not checked.

mod alignment;
mod initialisation;
mod overflow;

use std::cell::OnceCell;
use std::rc::Rc;

use kernel::*;
use logic::{Effort, FALSE, Range, Role, Term};
use rustc_hash::FxHashMap;

use super::{Engine, Lemma, Race};
use crate::assumption::Assumption;
use crate::context::{Alarm, Context};
use crate::convention::is_free;
use crate::findings::FindingKind;
use crate::ledger::{Coverage, Ledger, Rule};
use crate::obligation::{Entry, Obligation};
use crate::summary::{Point, Summary};

const NAME: &str = "one thread";

/// A fault within so many blocks along each axis does not depend on the size of the grid.
const FEW_BLOCKS: i128 = 4;

pub struct OneThread;

/// What came of one execution of an instruction.
enum Outcome {
    Proved(Rule, Option<Assumption>),
    /// The verdict leaves this out, in these words.
    NotChecked(String),
    Open,
}

const REFUTED: Outcome = Outcome::Proved(Rule::Refuted, None);

struct Checker<'c, 's, 'k> {
    cx: &'c mut Context<'s, 'k>,
    summary: Rc<Summary>,
    /// Whether all other obligations are discharged. Until then, only what is plain is worth proving.
    is_last: bool,
    /// What has been left out so far.
    omitted: Vec<String>,
    limits: Vec<overflow::Limit>,
    /// Each value's users and its block.
    graph: OnceCell<(Vec<Arguments>, Vec<BlockId>)>,
    /// For loops by their counters, whether each iteration that a path allows really happens.
    exact_loops: FxHashMap<Term, bool>,
}

impl Engine for OneThread {
    fn run(&mut self, cx: &mut Context<'_, '_>, ledger: &mut Ledger, _: &mut [&mut dyn Engine]) {
        let (kernel, summary, obligations) = (cx.kernel, cx.summary.clone(), ledger.obligations());
        let condition = |entry: Entry| match entry.obligation() {
            Obligation::Safe(check, inst) if ledger.is_open(entry) => Some((entry, check, inst)),
            _ => None,
        };
        let open: Vec<_> = obligations.singles().filter_map(condition).collect();
        if !summary.is_complete || open.is_empty() {
            return;
        }
        let (accounted, is_last) = (summary.accounted(kernel), ledger.open_count() == open.len());
        let coverage =
            |assumptions| Coverage::new(NAME, kernel, |inst| accounted[inst.index()], assumptions);
        let (omitted, limits, graph, exact_loops) = Default::default();
        let mut checker = Checker { cx, summary, is_last, omitted, limits, graph, exact_loops };
        let mut coverages = vec![(Vec::new(), coverage(Vec::new()))];
        let mut unlimited = Vec::new();
        for (entry, check, inst) in open {
            let (mut rule, mut assumptions) = (Some(Rule::Unreachable), Vec::new());
            let known = checker.limits.len();
            for outcome in checker.check(check, inst) {
                let (used, assumption) = match outcome {
                    Outcome::Proved(used, assumption) => (Some(used), assumption),
                    Outcome::NotChecked(what) => {
                        checker.omitted.push(what.clone());
                        (Some(Rule::NotChecked), Some(Assumption::NotChecked(what)))
                    }
                    Outcome::Open => (None, None),
                };
                rule = rule.zip(used).map(|(a, b)| a.max(b));
                assumption.into_iter().for_each(|assumption| assumption.add_to(&mut assumptions));
            }
            if checker.limits.len() > known {
                unlimited.extend(rule.map(|_| (entry, assumptions)));
            } else if let Some(rule) = rule {
                let at = coverages.iter().position(|known| known.0 == assumptions);
                let at = at.unwrap_or_else(|| {
                    coverages.push((assumptions.clone(), coverage(assumptions)));
                    coverages.len() - 1
                });
                ledger.discharge(entry, &[(rule, &coverages[at].1)]);
            }
        }
        // Many indices share a few limits, which are known only once all have been seen.
        let mut assumptions = checker.tightest_limits();
        assumptions.extend(unlimited.iter().flat_map(|waived| waived.1.clone()));
        let limited = coverage(assumptions);
        for (entry, _) in unlimited {
            ledger.discharge(entry, &[(Rule::NotChecked, &limited)]);
        }
    }

    fn lemma(&mut self, _: &mut Context<'_, '_>, _: &Race<'_>) -> Option<Lemma> {
        None
    }
}

/// What a way of failing depends on.
struct Causes {
    /// The inputs that nothing in view determines.
    free: Vec<Term>,
    /// Whether it has the contents of memory, or a value that the summary or the reading of the
    /// host code does not follow.
    has_data: bool,
}

impl Checker<'_, '_, '_> {
    fn check(&mut self, check: Safety, inst: Value) -> Vec<Outcome> {
        let summary = self.summary.clone();
        let executions = summary.executions.get(&inst).map_or(&[][..], Vec::as_slice);
        match check {
            Safety::Alignment => executions.iter().map(|at| self.check_alignment(at)).collect(),
            Safety::Division => {
                executions.iter().map(|at| self.check_divisor(&at.point, at.operands[0])).collect()
            }
            Safety::Overflow => self.check_index(inst, executions),
            Safety::Member => self.check_member(inst),
            Safety::Initialisation => self.check_initialisation(inst),
        }
    }

    fn check_divisor(&mut self, point: &Point, divisor: Term) -> Outcome {
        let (kernel, terms) = (self.cx.kernel, &mut self.cx.prover.terms);
        let zero = terms.int(0);
        let is_zero = terms.compare(Compare::Equal, divisor, zero, kernel[point.inst].width);
        let alarm = self.alarm(FindingKind::DivisionByZero, point, is_zero);
        let causes = self.causes(is_zero);
        let what = self.describe("division by zero", &causes, point.inst);
        self.settle(alarm, &causes, what)
    }

    fn check_member(&mut self, access: Value) -> Vec<Outcome> {
        let (kernel, summary) = (self.cx.kernel, self.summary.clone());
        let Some(Member { name, bytes, period }) = kernel.member(access) else {
            return vec![Outcome::Open];
        };
        let events = summary.events.iter().filter(|event| event.point.inst == access);
        let outcomes = events.map(|event| {
            let terms = &mut self.cx.prover.terms;
            let (first, last) =
                (bytes.start.into(), i128::from(bytes.end) - i128::from(event.bytes));
            let place = terms.mod_by(event.offset, period.into());
            let inside = terms.inside(place, Range::new(first, last));
            let outside = terms.not(inside);
            let alarm = self.alarm(FindingKind::OutOfBounds, &event.point, outside);
            let causes = self.causes(alarm.formula);
            let what = format!("bounds of `{}.{name}`", kernel[event.region].name);
            self.settle(Alarm { region: Some(event.region), ..alarm }, &causes, what)
        });
        outcomes.collect()
    }

    /// That a thread comes to a point, and something is true there.
    fn alarm(&mut self, kind: FindingKind, point: &Point, fails: Term) -> Alarm {
        let terms = &mut self.cx.prover.terms;
        let guard = if fails == FALSE { FALSE } else { self.summary.guard(point, &[fails], terms) };
        Alarm::new(kind, point.inst, terms.and(&[guard, fails]))
    }

    fn causes(&mut self, formula: Term) -> Causes {
        let mut free = self.cx.prover.terms.subterms(&[formula]);
        let is_data = |&term: &Term| {
            use Role::*;
            let role = self.cx.prover.terms.role(term);
            let uncertain =
                self.cx.subject.options.launch.iter().flat_map(|launch| &launch.uncertain);
            !matches!(role, None | Some(Input | Coordinate | Counter | Base(_)))
                || self
                    .cx
                    .name_of(term)
                    .is_some_and(|name| uncertain.clone().any(|known| *known == name))
        };
        let has_data = free.iter().any(is_data);
        // A block's coordinate is as large as the grid lets it be.
        for (block, grid) in self.cx.inputs.thread[3..].iter().zip(self.cx.inputs.grid) {
            free.extend((free.contains(block) && !free.contains(&grid)).then_some(grid));
        }
        free.retain(|&term| is_free(self.cx, term));
        Causes { free, has_data }
    }

    /// Words for a fault that is not checked: the inputs that it needs, or else its line.
    fn describe(&self, fault: &str, causes: &Causes, inst: Value) -> String {
        let names: Vec<String> =
            causes.free.iter().filter_map(|&input| self.cx.name_of(input)).collect();
        match names.is_empty() || causes.has_data {
            true => format!("{fault} at {}", self.cx.lines([inst; 2])[0]),
            false => format!("{fault} for some `{}`", names.join("` and `")),
        }
    }

    /// Whether a fault with these causes stands in the way of `holds`, unless it is ruled out.
    fn is_binding(&self, causes: &Causes) -> bool {
        !causes.has_data && (causes.free.is_empty() || self.cx.subject.options.strict)
    }

    /// Rules a fault out, or else raises its alarm or leaves it out, as its causes say.
    fn settle(&mut self, alarm: Alarm, causes: &Causes, what: String) -> Outcome {
        if alarm.formula == FALSE {
            REFUTED
        } else if !self.is_last {
            Outcome::Open
        } else if self.is_binding(causes) {
            if self.cx.rules_out(alarm) { REFUTED } else { Outcome::Open }
        } else if !self.omitted.contains(&what) && self.cx.refutes(alarm.formula, Effort::Brief) {
            REFUTED
        } else {
            if !causes.has_data && causes.free.iter().all(|size| self.cx.inputs.grid.contains(size))
            {
                self.lead(alarm);
            }
            Outcome::NotChecked(what)
        }
    }

    /// Leaves a fault for a replay to look for, with free inputs as most programs choose them.
    fn lead(&mut self, alarm: Alarm) {
        let mut parts = vec![self.cx.inputs.assumed, alarm.formula];
        for input in self.causes(alarm.formula).free {
            let (inputs, terms) = (&self.cx.inputs, &mut self.cx.prover.terms);
            let usual = match inputs.block.iter().position(|&size| size == input) {
                _ if inputs.grid.contains(&input) => FEW_BLOCKS,
                Some(0) if terms.constant(inputs.block[1]).is_none() => 16,
                Some(axis) => [256, 16, 1][axis],
                None => 256,
            };
            let most = terms.range(input).nearest(usual);
            let least = if inputs.grid.contains(&input) { 1 } else { most };
            parts.push(terms.inside(input, Range::new(least, most)));
        }
        let formula = self.cx.prover.terms.and(&parts);
        if !self.cx.refutes(formula, Effort::Algebra) {
            self.cx.hints.leads.push(Alarm { formula, ..alarm });
        }
    }
}
