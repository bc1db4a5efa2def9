//! A trial iteration, which shows how a loop changes each of its variables.

use kernel::*;
use uniformity::Variance;

use super::{Edge, Executor};
use logic::{Range, Role, TRUE, Term};

/// Past this many terms, a trial no longer tries the loops two levels within it.
const TRIAL_BUDGET: usize = 60_000;

/// What one iteration does to arbitrary values of the header's phis.
pub struct Trial {
    pub phis: Vec<Value>,
    pub counter: Term,
    /// The variables that stood for the phis, each newer than the counter.
    pub before: Vec<Term>,
    /// Their values at the latch, as numbers.
    pub after: Vec<Term>,
    /// When the latch is reached.
    pub repeats: Term,
    /// The conjuncts of that which depend on nothing that the iteration loads or invents.
    pub plain_repeats: Term,
    /// The facts that hold at the latch.
    pub known: Term,
    /// The user's invariants.
    pub claimed: Vec<Term>,
    /// Those that are about memory: each at the loop's entry, at the header, and at the latch.
    pub about_contents: Vec<(Value, [Term; 3])>,
}

impl Executor<'_, '_> {
    pub(super) fn try_iteration(&mut self, id: LoopId, entry: &Edge) -> Trial {
        let (kernel, at_entry) = (self.kernel, self.contents_claimed(id, entry));
        let phis: Vec<Value> = kernel.phis(self.uniformity.flow[id].header).collect();
        let [other, counter] = [(); 2]
            .map(|()| self.terms().variable(Role::Counter, Range::of_type(Sign::Unsigned, 64)));
        self.summary.counters.push((counter, other));
        let variables = |this: &mut Self| -> Vec<Term> {
            let range =
                |phi: &Value| Range::of_type(this.shape.signs[phi.index()], kernel[*phi].width);
            phis.iter().map(|phi| this.prover.terms.variable(Role::Unknown, range(phi))).collect()
        };
        let before = variables(self);
        let varies =
            |pair: &(&Term, &Value)| self.uniformity.of(*pair.1).possible & Variance::THREADS != 0;
        let personal: Vec<Term> =
            before.iter().zip(&phis).filter(varies).map(|pair| *pair.0).collect();
        self.personal.extend(personal);
        let words = before
            .iter()
            .zip(&phis)
            .map(|(&number, &phi)| self.as_word(number, kernel[phi].width))
            .collect();
        let newest = before.last().copied().unwrap_or(counter);
        // Each level of a nest doubles the work, so a large kernel's trials guess nothing of deep loops.
        if self.probing && self.levels.len() >= 2 && self.prover.terms.count() > TRIAL_BUDGET {
            let after = variables(self);
            let goes_on = self.terms().variable(Role::Unknown, Range::new(0, 1));
            let (repeats, (claimed, about_contents)) =
                (self.as_word(goes_on, 1), Default::default());
            return Trial {
                phis,
                counter,
                before,
                after,
                repeats,
                plain_repeats: TRUE,
                known: TRUE,
                claimed,
                about_contents,
            };
        }

        let mut scratch =
            super::Summary { facts: std::mem::take(&mut self.summary.facts), ..Default::default() };
        std::mem::swap(&mut self.summary, &mut scratch);
        let saved = (std::mem::replace(&mut self.probing, true), self.facts, self.writes.len());
        let held = std::mem::take(&mut self.tickets);
        let (ends, _) = self.run_iteration(id, entry, words, TRUE, (counter, None, Vec::new()));
        self.tickets = held;
        let latest = self.facts;
        (self.probing, self.facts) = (saved.0, saved.1);
        self.writes.truncate(saved.2);
        std::mem::swap(&mut self.summary, &mut scratch);
        self.summary.facts = std::mem::take(&mut scratch.facts);

        let terms = &mut self.prover.terms;
        let after = ends.latch.map_or(before.clone(), |latch| latch.phis);
        let after: Vec<Term> =
            after
                .into_iter()
                .map(|word| {
                    if terms[word].is_formula() {
                        terms.read(word, 1, Sign::Unsigned)
                    } else {
                        word
                    }
                })
                .collect();
        let (repeats, header) = (scratch.repeats[0], terms.and(&entry.path));
        let plain: Vec<Term> = terms
            .conjuncts(repeats)
            .into_iter()
            .filter(|&part| terms.ends_by(part, newest))
            .collect();
        let at_header = scratch.assertions.iter().filter(|claim| claim.point.path == header);
        let claimed = at_header
            .flat_map(|claim| terms.conjuncts(claim.condition))
            .filter(|&part| terms.ends_by(part, newest))
            .collect();
        let stages = at_entry.into_iter().zip(ends.contents).map(|(a, (b, c))| [a, b, c]);
        let about_contents: Vec<_> =
            self.claims.about_contents[id.index()].iter().copied().zip(stages).collect();
        let roots = about_contents.iter().flat_map(|claim| claim.1).chain([repeats, header]);
        let known = self.summary.relevant_facts(
            latest,
            &roots.chain(after.clone()).collect::<Vec<_>>(),
            terms,
        );
        Trial {
            phis,
            counter,
            before,
            after,
            repeats,
            plain_repeats: terms.and(&plain),
            known,
            claimed,
            about_contents,
        }
    }
}
