//! Candidate invariants of a loop, of which induction keeps some.

use kernel::*;

use super::Executor;
use super::trial::Trial;
use logic::{FALSE, Node, Range, Term, gcd};

impl Executor<'_, '_> {
    /// Optimisers move a loop's test to its end, where it speaks of the next iteration.
    pub(super) fn tests_at_bottom(&self, id: LoopId) -> bool {
        let latch = &self.kernel[self.uniformity.flow[id].latch];
        matches!(latch.exit, Exit::Branch(..)) || latch.insts.is_empty()
    }

    /// Guesses that the tests of the previous iteration hold, and for `!=` from which side.
    pub(super) fn passed_before(&mut self, tests: Term, counter: Term) -> Vec<Term> {
        let terms = self.terms();
        let previous = terms.offset(counter, -1);
        let (tests, mut guesses) = (terms.replace(tests, &[(counter, previous)]), Vec::new());
        for test in terms.conjuncts(tests) {
            match terms[test] {
                _ if !terms.ends_by(test, counter) => {}
                Node::Not(equal) if let Node::Zero(gap) = terms[equal] => {
                    let zero = terms.int(0);
                    guesses.extend([terms.less(gap, zero), terms.less(zero, gap)]);
                }
                _ => guesses.push(test),
            }
        }
        guesses
    }

    /// Guesses that a loop which runs while `i != end` never passes that end, from either side.
    pub(super) fn stops_at_end(&mut self, tests: Term, counter: Term) -> Vec<Term> {
        let (terms, mut guesses) = (self.terms(), Vec::new());
        for test in terms.conjuncts(tests) {
            if let Node::Not(equal) = terms[test]
                && let Node::Zero(mut gap) = terms[equal]
                && terms.ends_by(test, counter)
            {
                // Words are equal if they are congruent, which hides that the gap is linear.
                for part in terms.subterms(&[gap]) {
                    if let Node::Mod(_, modulus) = terms[part]
                        && let Some(modulus @ 0x1000_0000..) = terms.constant(modulus)
                    {
                        gap = terms.residue(gap, modulus);
                    }
                }
                let zero = terms.int(0);
                guesses.extend([terms.at_most(gap, zero), terms.at_most(zero, gap)]);
            }
        }
        guesses
    }

    /// Guesses a last iteration for a loop whose test would pass again once a product wraps around.
    pub(super) fn ends_before_wrapping(&mut self, tests: Term, counter: Term) -> Option<Term> {
        let terms = self.terms();
        let parts = terms.subterms(&[tests]);
        let divides = |part: &&Term| matches!(terms[**part], Node::Div(..));
        parts.iter().filter(divides).find(|&&part| !terms.predates(part, counter))?;
        let last = (0..20).map(|power| 1 << power).find(|&last| {
            let last = terms.int(last);
            terms.replace(tests, &[(counter, last)]) == FALSE
        })?;
        Some(terms.inside(counter, Range::new(0, last)))
    }

    /// Candidate invariants for a variable with no closed form, which starts at `first`.
    pub(super) fn guesses(
        &mut self,
        trial: &Trial,
        index: usize,
        unknown: Term,
        first: Term,
        others: &[(Term, Term)],
    ) -> Vec<Term> {
        let terms = &mut self.prover.terms;
        let (zero, moved) = (terms.int(0), terms.sub(unknown, first));
        let mut guesses = vec![
            terms.at_most(zero, moved),
            terms.at_most(moved, zero),
            terms.at_most(zero, unknown),
        ];
        for &(other, its_start) in others {
            guesses.extend([
                terms.at_most(unknown, other),
                terms.less(unknown, other),
                terms.at_most(unknown, its_start),
                terms.at_most(its_start, unknown),
            ]);
        }
        // The amounts that an iteration can add, where it chooses among some.
        let (mut pending, mut steps) =
            (vec![terms.sub(trial.after[index], trial.before[index])], Vec::new());
        while let Some(step) = pending.pop().filter(|_| steps.len() < 16) {
            match terms
                .parts(step)
                .0
                .into_iter()
                .find(|part| matches!(terms[part.0], Node::Ite(..)))
            {
                Some((part, by)) => pending.extend(
                    terms[part].children()[1..]
                        .iter()
                        .map(|&side| terms.combine(&[(step, 1), (part, -by), (side, by)], 0)),
                ),
                None => steps.push(step),
            }
        }
        let stride =
            steps.iter().map(|&step| terms.parts(step)).fold(0, |all, (parts, constant)| {
                parts.iter().fold(gcd(all, constant), |all, part| gcd(all, part.1))
            });
        if (2..1 << 40).contains(&stride) {
            let rest = terms.mod_by(moved, stride);
            guesses.push(terms.zero(rest));
        }
        let longest = steps.iter().map(|&step| terms.range(step).high).max().unwrap_or(0);
        if (1..1 << 30).contains(&longest) {
            let furthest = terms.scale(trial.counter, longest);
            guesses.push(terms.at_most(moved, furthest));
        }
        // A test that the loop makes, held with the slack of one step.
        for test in terms.conjuncts(trial.plain_repeats) {
            if let Node::NonNegative(gap) = terms[test] {
                let gap = terms.replace(gap, &[(trial.before[index], unknown)]);
                let mentions = terms
                    .parts(gap)
                    .0
                    .iter()
                    .all(|part| part.0 == unknown || terms.predates(part.0, trial.counter));
                let slack = terms.offset(gap, longest.clamp(1, 1 << 30));
                guesses.extend(mentions.then(|| terms.non_negative(slack)));
            }
        }
        guesses
    }
}
