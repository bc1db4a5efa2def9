//! Asks whether an assertion can fail, or an index can leave its array.

use kernel::*;

use crate::FindingKind;
use crate::logic::{Range, Term};
use crate::proof::{Doubt, Proof};
use crate::summary::Assertion;

impl Proof<'_, '_> {
    pub fn check_assertions(&mut self) {
        let asks_who_arrives =
            self.kernel.insts.iter().any(|inst| inst.op == Op::Ghost(Ghost::Enabled));
        for assertion in std::mem::take(&mut self.summary.assertions) {
            let Assertion { ref point, condition, .. } = assertion;
            if self.kernel[point.inst].op == Op::Assert(Claim::Candidate) {
                continue;
            }
            let terms = &mut self.prover.terms;
            let mut parts =
                vec![self.summary.guard(point, &[condition], terms), terms.not(condition)];
            let mentioned = terms.subterms(&parts);
            if self
                .inputs
                .other
                .iter()
                .any(|term| mentioned.contains(term) && terms.constant(*term).is_none())
            {
                parts.push(self.inputs.distinct_threads(terms));
                // The other thread's values mean something only if it comes here too. That may not
                // be assumed in a kernel whose claims can ask it.
                if !asks_who_arrives {
                    let guard = terms.replace(parts[0], &self.inputs.exchange());
                    parts.push(guard);
                }
            }
            for (region, write, flag, offset) in self.summary.tracked.clone() {
                if mentioned.contains(&offset)
                    || self.prover.terms.subterms(&[flag]).iter().any(|part| {
                        self.prover.terms.role(*part).is_some() && mentioned.contains(part)
                    })
                {
                    let made = self.earlier_access(&assertion, region, write, offset);
                    parts.push(self.prover.terms.implies(flag, made));
                }
            }
            let formula = self.prover.terms.and(&parts);
            self.question(Doubt::new(FindingKind::Assertion, point.inst, formula));
        }
    }

    /// That the thread has read, or written, a region at this offset since its last barrier.
    fn earlier_access(
        &mut self,
        assertion: &Assertion,
        region: RegionId,
        write: bool,
        offset: Term,
    ) -> Term {
        let (kernel, now, terms) = (self.kernel, &assertion.point, &mut self.prover.terms);
        let mut back_then = terms.substitution(self.summary.counters.iter().copied());
        let mut cases = Vec::new();
        for touch in
            self.summary.touches.iter().filter(|touch| {
                touch.region == region && kernel[touch.point.inst].op.writes() == write
            })
        {
            let then: Vec<Term> = touch
                .point
                .counters
                .iter()
                .map(|&counter| terms.substitute(counter, &mut back_then))
                .collect();
            let before = touch.point.precedes(&then, now, &now.counters, terms);
            let guard = self.summary.guard(&touch.point, &[touch.offset], terms);
            let [guard, at] =
                [guard, touch.offset].map(|term| terms.substitute(term, &mut back_then));
            let intervals = touch.phases[0]
                .substitute(&mut back_then, terms)
                .coincidences(assertion.phase(kernel[region].space), terms);
            let parts = [before, guard, terms.equal(at, offset), terms.or(&intervals)];
            cases.push(terms.and(&parts));
        }
        terms.or(&cases)
    }

    /// Whether an access is to a library's own table or scratch array, which it indexes by the bits of floats.
    pub fn is_internal(&self, inst: Value, region: RegionId) -> bool {
        let (kernel, region) = (self.kernel, &self.kernel[region]);
        let private = region.space == Space::Private;
        private && region.ty.bytes == 0
            || region.name.starts_with("__cudart")
            || kernel.places.in_library(kernel[inst].place) && (private || region.initial.is_some())
    }

    pub fn check_bounds(&mut self) {
        let kernel = self.kernel;
        for touch in self.summary.touches.clone() {
            let internal = self.is_internal(touch.point.inst, touch.region);
            let Some(size) = kernel[touch.region].bytes.filter(|_| !internal) else { continue };
            let terms = &mut self.prover.terms;
            let inside = terms
                .inside(touch.offset, Range::new(0, i128::from(size) - i128::from(touch.bytes)));
            for bound in terms.conjuncts(inside) {
                let terms = &mut self.prover.terms;
                let (guard, outside) =
                    (self.summary.guard(&touch.point, &[touch.offset], terms), terms.not(bound));
                let doubt = Doubt::new(
                    FindingKind::OutOfBounds,
                    touch.point.inst,
                    terms.and(&[guard, outside]),
                );
                self.question(Doubt {
                    region: Some(touch.region),
                    offsets: vec![(touch.offset, guard)],
                    ..doubt
                });
            }
        }
    }
}
