//! Checks that a proof is not vacuous, and that no assumption contradicts the model of memory.

use kernel::*;
use logic::{Effort, Range, Role, TRUE};

use super::Checker;
use crate::context::Alarm;
use crate::findings::FindingKind;
use crate::ledger::Rule;
use crate::obligation::Obligation;

/// A distance that two arrays in shared memory can have, and that no small offset makes.
const FAR_APART: i128 = 1 << 23;

impl Checker<'_, '_, '_> {
    pub(super) fn check_premises(&mut self) {
        self.settle(|checker, obligation| {
            (obligation == Obligation::Premises).then_some(())?;
            let mut flaws = checker.forced_overlaps();
            if !checker.cx.is_satisfiable {
                flaws
                    .push((Value(0), "assumptions that could not be shown satisfiable".to_owned()));
            }
            // Assumptions that no thread can meet would prove everything after them.
            if let Some(point) = checker.summary.supposed.last() {
                let guard = checker.summary.guard(point, &[], &mut checker.cx.prover.terms);
                if checker.cx.refutes(guard, Effort::Moderate) {
                    flaws.push((
                        point.inst,
                        "assumptions that contradict what comes before them".to_owned(),
                    ));
                }
            }
            let is_sound = flaws.is_empty() && !checker.cx.kernel.always_traps();
            for (inst, detail) in flaws {
                let alarm = Alarm::new(FindingKind::Unsupported, inst, checker.cx.inputs.assumed);
                checker.cx.alarms.push(alarm.with_detail(detail));
            }
            (is_sound && checker.summary.is_complete).then_some(Rule::Satisfiable)
        });
    }

    /// Arrays are taken not to overlap, so an assumption must not say that two do.
    fn forced_overlaps(&mut self) -> Vec<(Value, String)> {
        let (kernel, summary, terms) =
            (self.cx.kernel, self.summary.clone(), &mut self.cx.prover.terms);
        let supposed =
            summary.required.iter().fold(TRUE, |all, required| terms.and(&[all, required.1]));
        let supposed = terms.and(&[supposed, self.cx.inputs.assumed]);
        let region = |term| {
            if let Some(Role::Base(region)) = terms.role(term) { Some(region) } else { None }
        };
        let mut regions: Vec<RegionId> =
            terms.subterms(&[supposed]).into_iter().filter_map(region).collect();
        // A pointer to a function is no array.
        regions.retain(|&region| summary.events.iter().any(|event| event.region == region));
        let (written, mut found) = (kernel.written(), Vec::new());
        for (a, b) in regions.iter().flat_map(|&a| regions.iter().map(move |&b| (a, b))) {
            if a >= b || !written[a.index()] && !written[b.index()] {
                continue;
            }
            let terms = &mut self.cx.prover.terms;
            let [first, second] = [a, b].map(|region| self.cx.inputs.base(region, None, terms));
            let gap = terms.sub(first, second);
            let near = terms.inside(gap, Range::new(-FAR_APART, FAR_APART));
            let apart = [supposed, terms.not(near)];
            let apart = terms.and(&apart);
            if self.cx.refutes(apart, Effort::Moderate) {
                let inst = summary.required.first().map_or(Value(0), |required| required.0);
                found.push((
                    inst,
                    format!(
                        "an assumption that `{}` and `{}` overlap",
                        kernel[a].name, kernel[b].name
                    ),
                ));
            }
        }
        found
    }
}
