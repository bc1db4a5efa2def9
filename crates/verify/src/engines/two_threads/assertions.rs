//! Asks whether an assertion can fail.

use kernel::*;
use logic::{Effort, Node, Role, TRUE, Term};

use super::{Checker, all_of, by_inst, coverage};
use crate::assumption::Assumption;
use crate::context::Alarm;
use crate::findings::{FindingKind, misuse};
use crate::ledger::Rule;
use crate::obligation::Obligation;
use crate::summary::{Assertion, Event, Point, Taken, Tracked};

/// `cudaMalloc` aligns to this many bytes, and dynamic shared memory is aligned to that many.
const ALIGNMENTS: [i128; 2] = [256, 16];

impl Checker<'_, '_, '_> {
    pub(super) fn check_assertions(&mut self) {
        let (kernel, summary) = (self.cx.kernel, self.summary.clone());
        let assertions = by_inst(&summary.assertions, |assertion| assertion.point.inst);
        let aligned = std::cell::LazyCell::new(|| {
            coverage(kernel, &summary, |_| true, Some(Assumption::Aligned))
        });
        for entry in self.ledger.obligations().singles() {
            if let (Obligation::Assertion(inst), true) =
                (entry.obligation(), self.ledger.is_wanted(entry))
            {
                let mut needs_alignment = false;
                let instances = assertions.get(&inst).into_iter().flatten();
                if let Some(rule) = all_of(
                    instances
                        .map(|assertion| self.check_assertion(assertion, &mut needs_alignment)),
                ) {
                    self.ledger.discharge(
                        entry,
                        &[(rule, if needs_alignment { &aligned } else { &self.coverage })],
                    );
                }
            }
        }
    }

    fn check_assertion(
        &mut self,
        assertion: &Assertion,
        needs_alignment: &mut bool,
    ) -> Option<Rule> {
        let Assertion { ref point, condition, ref questions, .. } = *assertion;
        let (inputs, terms) = (&self.cx.inputs, &mut self.cx.prover.terms);
        let mut parts = vec![self.summary.guard(point, &[condition], terms), terms.not(condition)];
        let mentioned = terms.subterms(&[point.path, condition]);
        if inputs
            .other
            .iter()
            .any(|term| mentioned.contains(term) && terms.constant(*term).is_none())
        {
            parts.push(inputs.distinct_threads(terms));
            // In a loop, the other thread may not come to the iteration that the facts are about.
            if point.counters.is_empty() {
                let known = self.summary.known(point, &[point.path, condition], terms);
                parts.push(terms.replace(known, &inputs.exchange()));
            }
        }
        parts.push(self.values_taken(&questions.taken, point, &[]));
        for &tracked in &questions.tracked {
            let made = self.earlier_access(assertion, tracked);
            parts.push(self.cx.prover.terms.implies(tracked.made, made));
        }
        let (mut formula, aligned) = (self.cx.prover.terms.and(&parts), self.alignment(&mentioned));
        if aligned != TRUE && !self.cx.refutes(formula, Effort::Algebra) {
            (formula, *needs_alignment) = (self.cx.prover.terms.and(&[formula, aligned]), true);
        }
        let misuse = match self.cx.kernel[point.inst].op {
            Op::Assert(Claim::Defined { .. }) => Some(misuse::words(order::Misuse::AbsentSource)),
            Op::Assert(Claim::CopiesAwaited) => Some(misuse::words(order::Misuse::UnawaitedCopy)),
            _ => None,
        };
        let (kind, detail) =
            misuse.map_or((FindingKind::Assertion, ""), |words| (words.kind, words.message));
        self.refute(Alarm { message: detail, ..Alarm::new(kind, point.inst, formula) })
    }

    /// That the arrays from outside whose addresses are divided in some terms are aligned.
    fn alignment(&mut self, mentioned: &[Term]) -> Term {
        let (kernel, terms, mut facts) = (self.cx.kernel, &mut self.cx.prover.terms, Vec::new());
        for &term in mentioned {
            let Node::Mod(address, _) = terms[term] else { continue };
            for (base, _) in terms.parts(address).0 {
                let Some(Role::Base(region)) = terms.role(base) else { continue };
                let declared = &kernel[region];
                let wanted = match (&declared.origin, declared.space) {
                    (Origin::Argument(..) | Origin::Indirect(_), Space::Global) => ALIGNMENTS[0],
                    (Origin::Symbol(_), Space::Shared) if declared.bytes.is_none() => ALIGNMENTS[1],
                    _ => continue,
                };
                let start = terms.scale(base, declared.alignment.into());
                let rest = terms.mod_by(start, wanted);
                facts.push(terms.zero(rest));
            }
        }
        terms.and(&facts)
    }

    /// That the values which atomic operations gave on the way to a point, in its iterations, are taken.
    fn values_taken(&mut self, asked: &[Taken], point: &Point, counters: &[(Term, Term)]) -> Term {
        let (terms, mut facts) = (&mut self.cx.prover.terms, Vec::new());
        for (taken, event) in asked
            .iter()
            .flat_map(|taken| self.summary.events.iter().map(move |event| (taken, event)))
        {
            if let (Op::Atomic(..), Some(result)) =
                (self.cx.kernel[event.point.inst].op, event.loaded)
                && event.region == taken.region
                && event.point.order < point.order
                && point.counters.starts_with(&event.point.counters)
            {
                let [path, offset, result] = [event.point.path, event.offset, result]
                    .map(|term| terms.replace(term, counters));
                let gave = terms.compare(Compare::Equal, result, taken.value, event.bytes * 8);
                let premise = [path, terms.equal(offset, taken.offset), gave];
                let premise = terms.and(&premise);
                facts.push(terms.implies(premise, taken.flag));
            }
        }
        terms.and(&facts)
    }

    /// That the thread has read, or written, a region at this offset since its last barrier.
    fn earlier_access(&mut self, assertion: &Assertion, tracked: Tracked) -> Term {
        let (kernel, now, counters) =
            (self.cx.kernel, &assertion.point, self.summary.counters.clone());
        let alike = |event: &&Event| {
            event.region == tracked.region
                && kernel[event.point.inst].op.writes() == tracked.write
                && !kernel[event.point.inst].op.is_ghost_access()
        };
        let mut back_then = self.cx.prover.terms.substitution(counters.iter().copied());
        let mut cases = Vec::new();
        for event in self.summary.events.iter().filter(alike).cloned().collect::<Vec<_>>() {
            let taken = self.values_taken(&assertion.questions.taken, &event.point, &counters);
            let terms = &mut self.cx.prover.terms;
            let then: Vec<Term> = (event.point.counters.iter())
                .map(|&counter| terms.substitute(counter, &mut back_then))
                .collect();
            let before = event.point.precedes(&then, now, &now.counters, terms);
            let guard = self.summary.guard(&event.point, &[event.offset], terms);
            let [guard, at] =
                [guard, event.offset].map(|term| terms.substitute(term, &mut back_then));
            let intervals = event.epochs[0]
                .substitute(&mut back_then, terms)
                .coincidences(assertion.epoch(kernel[tracked.region].space), terms);
            let parts =
                [before, guard, taken, terms.equal(at, tracked.offset), terms.or(&intervals)];
            cases.push(terms.and(&parts));
        }
        self.cx.prover.terms.or(&cases)
    }
}
