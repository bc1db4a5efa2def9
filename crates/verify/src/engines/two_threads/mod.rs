//! Reasons about two arbitrary threads, from the [summary](crate::summary) of one.
//!
//! Each obligation becomes formulas that are true if it can fail, and is discharged when all are refuted.

mod assertions;
mod barriers;
mod bounds;
mod epochs;
mod lanes;
mod premises;
mod races;

use std::rc::Rc;

use kernel::*;
use logic::Term;
use rustc_hash::FxHashMap;

use super::{Engine, Lemma, Race};
use crate::assumption::Assumption;
use crate::context::{Alarm, Context};
use crate::findings::FindingKind;
use crate::ledger::{Coverage, Ledger, Rule};
use crate::obligation::Obligation;
use crate::summary::{Executor, Intervals, Summary};

const NAME: &str = "two threads";

#[derive(Default)]
pub struct TwoThreads {
    /// What its first run settled on. Later runs build on the same epochs.
    basis: Option<Basis>,
}

struct Basis {
    summary: Rc<Summary>,
    /// Whether some thread may return while others go on to a barrier.
    has_early_exits: bool,
}

/// One run of the engine.
struct Checker<'c, 's, 'k> {
    cx: &'c mut Context<'s, 'k>,
    ledger: &'c mut Ledger,
    summary: Rc<Summary>,
    coverage: Rc<Coverage>,
}

impl Engine for TwoThreads {
    fn run(
        &mut self,
        cx: &mut Context<'_, '_>,
        ledger: &mut Ledger,
        peers: &mut [&mut dyn Engine],
    ) {
        let summary = self.basis.as_ref().map(|basis| basis.summary.clone());
        let summary = summary.unwrap_or_else(|| summarise(cx, Intervals::BySite));
        let mut checker = Checker::new(cx, ledger, summary);
        let basis = self.basis.get_or_insert_with(|| {
            let has_early_exits = checker.check_barriers();
            Basis { summary: checker.summary.clone(), has_early_exits }
        });
        checker.check_lanes();
        checker.check_gaps();
        checker.check_premises();
        checker.check_races(basis.has_early_exits, peers);
        checker.check_assertions();
        checker.check_bounds(peers);
    }

    fn lemma(&mut self, _: &mut Context<'_, '_>, _: &Race<'_>) -> Option<Lemma> {
        None
    }
}

fn summarise(cx: &mut Context<'_, '_>, intervals: Intervals) -> Rc<Summary> {
    let (uniformity, options) = (cx.subject.uniformity, cx.subject.options);
    Rc::new(Executor::new(uniformity, options, &mut cx.inputs, &mut cx.prover, intervals).run())
}

/// Some records of a summary, by their instruction.
fn by_inst<T>(records: &[T], inst: impl Fn(&T) -> Value) -> FxHashMap<Value, Vec<&T>> {
    let mut groups: FxHashMap<Value, Vec<&T>> = FxHashMap::default();
    records.iter().for_each(|record| groups.entry(inst(record)).or_default().push(record));
    groups
}

/// The rule for an obligation, if each of its instances has one. All are tried, for their alarms.
fn all_of(rules: impl IntoIterator<Item = Option<Rule>>) -> Option<Rule> {
    let (mut last, mut is_proved) = (Rule::Unreachable, true);
    for rule in rules {
        (last, is_proved) = (last.max(rule.unwrap_or(last)), is_proved && rule.is_some());
    }
    is_proved.then_some(last)
}

impl<'c, 's, 'k> Checker<'c, 's, 'k> {
    fn new(cx: &'c mut Context<'s, 'k>, ledger: &'c mut Ledger, summary: Rc<Summary>) -> Self {
        cx.summary = summary.clone();
        let coverage = Rc::new(coverage(cx.kernel, &summary, |_| true, None));
        Checker { cx, ledger, summary, coverage }
    }

    /// Goes on with another summary.
    fn adopt(&mut self, summary: Rc<Summary>) {
        self.coverage = Rc::new(coverage(self.cx.kernel, &summary, |_| true, None));
        (self.cx.summary, self.summary) = (summary.clone(), summary);
    }

    /// Discharges each wanted obligation for which a check gives a rule. Races have their own loop.
    fn settle(&mut self, mut check: impl FnMut(&mut Self, Obligation) -> Option<Rule>) {
        for entry in self.ledger.obligations().singles() {
            if self.ledger.is_wanted(entry)
                && let Some(rule) = check(self, entry.obligation())
            {
                self.ledger.discharge(entry, &[(rule, &self.coverage)]);
            }
        }
    }

    fn refute(&mut self, alarm: Alarm) -> Option<Rule> {
        self.cx.rules_out(alarm).then_some(Rule::Refuted)
    }

    /// Refutes each of some ways in which an instruction can go wrong.
    fn refute_all(
        &mut self,
        kind: FindingKind,
        inst: Value,
        ways: &[Term],
        given: Term,
    ) -> Option<Rule> {
        let rules = ways.iter().map(|&way| {
            let formula = self.cx.prover.terms.and(&[way, given]);
            self.refute(Alarm::new(kind, inst, formula))
        });
        all_of(rules).and(Some(Rule::Refuted))
    }

    /// What is not modelled must be unreachable.
    fn check_gaps(&mut self) {
        let summary = self.summary.clone();
        let gaps = by_inst(&summary.gaps, |gap| gap.0.inst);
        self.settle(|checker, obligation| {
            let Obligation::Modelled(inst) = obligation else { return None };
            let Some(gaps) = gaps.get(&inst) else { return Some(Rule::Executed) };
            all_of(gaps.iter().map(|(point, detail)| {
                let guard = summary.guard(point, &[], &mut checker.cx.prover.terms);
                checker
                    .refute(Alarm::new(FindingKind::Unsupported, inst, guard).with_detail(detail))
            }))
        });
    }
}

/// The instructions, of those that are wanted, that a summary accounts for.
fn coverage(
    kernel: &Kernel,
    summary: &Summary,
    is_wanted: impl Fn(Value) -> bool,
    more: Option<Assumption>,
) -> Coverage {
    let accounted = summary.accounted(kernel);
    let assumes = kernel.values().filter(|&inst| matches!(kernel[inst].op, Op::Assume(_)));
    let annotations = assumes.map(|inst| Assumption::annotation(kernel, inst));
    let mut assumptions = summary.assumptions.clone();
    annotations.chain(more).for_each(|assumption| assumption.add_to(&mut assumptions));
    Coverage::new(NAME, kernel, |inst| accounted[inst.index()] && is_wanted(inst), assumptions)
}
