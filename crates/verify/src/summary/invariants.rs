//! What holds in an arbitrary iteration: closed forms, and guesses that survive induction.

use kernel::*;

use super::trial::Trial;
use super::{Edge, Executor};
use logic::{Effort, FALSE, Node, Range, Role, Substitution, TRUE, Term};

/// Variables that repeat after at most this many iterations have a closed form.
const LONGEST_PERIOD: usize = 4;

/// An arbitrary iteration of a loop.
pub struct Iteration {
    /// The values of the header's phis.
    pub phis: Vec<Term>,
    /// True of every iteration that is reached.
    pub reached: Term,
    /// Exactly when the next one follows, if that depends on closed forms alone.
    pub repeats: Option<Term>,
    /// The last iteration, if it has a closed form.
    pub last: Option<Term>,
    /// The applications that stand for indices with no closed form.
    pub unknowns: Vec<Term>,
    /// The user's invariants about memory that hold in every iteration.
    pub proved: Vec<Value>,
}

impl Executor<'_, '_> {
    /// What each iteration adds to a phi, if that is the same in all.
    pub(super) fn step_of(&mut self, trial: &Trial, index: usize) -> Option<Term> {
        let (terms, width) = (&mut self.prover.terms, self.kernel[trial.phis[index]].width);
        let change = terms.sub(trial.after[index], trial.before[index]);
        let step = terms.congruent(change, 1 << width);
        (width > 1 && terms.predates(step, trial.counter))
            .then(|| terms.read(step, width, Sign::Signed))
    }

    /// Tells the convention about sizes how long a loop can be whose variable rises to a bound.
    fn bound_by_sizes(&mut self, trial: &Trial, starts: &[Term]) {
        for (index, &start) in starts.iter().enumerate() {
            let step = self.step_of(trial, index);
            let Some(step) = step.filter(|&step| self.terms().range(step).low > 0) else {
                continue;
            };
            let terms = self.terms();
            for test in terms.conjuncts(trial.plain_repeats) {
                let Node::NonNegative(gap) = terms[test] else { continue };
                let bound = terms.add(gap, trial.before[index]);
                if terms.predates(bound, trial.counter) {
                    terms.declare_count(trial.counter, start, step, bound);
                }
            }
        }
    }

    /// If each iteration multiplies or divides a phi by a constant: the operation and the constant.
    pub(super) fn shift_of(&self, id: LoopId, phi: Value) -> Option<(Binary, u64)> {
        let (kernel, natural) = (self.kernel, &self.uniformity.flow[id]);
        let uncast = |mut value: Value| {
            while matches!(kernel[value].op, Op::Extract(0) | Op::ZeroExtend | Op::SignExtend) {
                value = kernel[value].args[0];
            }
            value
        };
        let next =
            &kernel[uncast(kernel[phi].args[kernel.edge_index(natural.latch, natural.header)])];
        match next.op {
            Op::Binary(Binary::Add) if next.args[..] == [phi, phi] => Some((Binary::Mul, 2)),
            Op::Binary(op @ (Binary::Shl | Binary::Shr(_) | Binary::Mul | Binary::Div(_))) => {
                let mut scaled = uncast(next.args[0]);
                // Halving that rounds up, `(n + 1) / 2`, ends as soon, but has no closed form here.
                let rounds = kernel[scaled].op == Op::Binary(Binary::Add)
                    && kernel.constant(kernel[scaled].args[1]).is_some();
                scaled = if rounds { kernel[scaled].args[0] } else { scaled };
                let exact = !rounds && next.args[0] == phi && next.width == kernel[phi].width;
                kernel
                    .constant(next.args[1])
                    .filter(|_| scaled == phi)
                    .map(|by| (op, if exact { by } else { 0 }))
            }
            _ => None,
        }
    }

    /// A phi's value as a function of the counter, for linear, geometric and alternating ones.
    fn closed_form(
        &mut self,
        id: LoopId,
        trial: &Trial,
        starts: &[Term],
        index: usize,
    ) -> Option<Term> {
        let (phi, counter) = (trial.phis[index], trial.counter);
        let width = self.kernel[phi].width;
        if let Some(step) = self.step_of(trial, index) {
            let travelled = self.terms().mul(step, counter);
            return Some(self.terms().add(starts[index], travelled));
        } else if !self.shape.steering[phi.index()] {
            return None;
        }
        let shift = match self.shift_of(id, phi) {
            Some((Binary::Mul, by)) if by.is_power_of_two() => {
                Some((Binary::Shl, by.ilog2().into()))
            }
            Some((op @ (Binary::Shl | Binary::Shr(_)), by @ 1..64)) => Some((op, by)),
            _ => None,
        };
        let terms = &mut self.prover.terms;
        if let Some((op, by)) = shift {
            let limit = terms.int(64);
            let capped = terms.min(counter, limit);
            let amount = terms.scale(capped, by.into());
            return Some(terms.binary(op, starts[index], amount, width, None));
        }
        // Buffers that swap or rotate, and indices that toggle, repeat after a few iterations.
        let (mut states, mut group) = (vec![starts.to_vec()], vec![index]);
        for _ in 1..LONGEST_PERIOD {
            let loose = terms
                .subterms(&group.iter().map(|&member| trial.after[member]).collect::<Vec<_>>());
            group = (0..starts.len())
                .filter(|&member| member == index || loose.contains(&trial.before[member]))
                .collect();
        }
        let period = loop {
            let last = states.len() - 1;
            (last <= LONGEST_PERIOD).then_some(())?;
            let mut with = terms.substitution(
                group.iter().map(|&member| (trial.before[member], states[last][member])),
            );
            let mut next = starts.to_vec();
            for &own in &group {
                next[own] = Some(terms.substitute(trial.after[own], &mut with))
                    .filter(|&term| terms.predates(term, counter))?;
                if self.kernel.targets(trial.phis[own]).is_empty() {
                    next[own] = terms.read(
                        next[own],
                        self.kernel[trial.phis[own]].width,
                        self.shape.signs[trial.phis[own].index()],
                    );
                }
            }
            if last > 0 && next == states[1] {
                break last;
            }
            states.push(next);
        };
        let (place, first) = (terms.mod_by(counter, period as i128), terms.zero(counter));
        let later = (1..period).fold(states[period][index], |rest, step| {
            let chosen = terms.inside(place, Range::exactly(step as i128));
            terms.ite(chosen, states[step][index], rest)
        });
        Some(if states[period][index] == starts[index] {
            later
        } else {
            terms.ite(first, starts[index], later)
        })
    }

    /// A condition under which no iteration changes a phi, as in threads that wait for another.
    fn keeps(&mut self, trial: &Trial, index: usize) -> Term {
        let (terms, before) = (&mut self.prover.terms, trial.before[index]);
        let steers =
            self.shape.steering[trial.phis[index].index()] && self.uniformity.polling.any();
        match terms[trial.after[index]] {
            Node::Ite(condition, yes, no) if steers && terms.predates(condition, trial.counter) => {
                match (yes == before, no == before) {
                    (true, _) => condition,
                    (_, true) => terms.not(condition),
                    _ => FALSE,
                }
            }
            _ => FALSE,
        }
    }

    /// Any value of a phi. A pointer keeps its base, if it has only one.
    fn open_form(&mut self, phi: Value, start: Term, counter: Term) -> (Term, Term) {
        let mut args = self.instance(self.uniformity.of(phi));
        args.push(counter);
        let pointer = matches!(self.kernel.targets(phi), [_]) && self.kernel[phi].width == 64;
        let terms = &mut self.prover.terms;
        let base = terms
            .parts(start)
            .0
            .into_iter()
            .find(|part| pointer && matches!(terms.role(part.0), Some(Role::Base(_))));
        // With a base that differs between threads, the offset from it might too.
        let base = base.filter(|part| terms[part.0].children().is_empty());
        let sign = if base.is_some() { Sign::Signed } else { self.shape.signs[phi.index()] };
        let symbol = terms.symbol(Role::Unknown, Range::of_type(sign, self.kernel[phi].width));
        (terms.apply(symbol, &args), terms.combine(base.as_slice(), 0))
    }

    pub(super) fn describe_iteration(
        &mut self,
        id: LoopId,
        entry: &Edge,
        trial: &Trial,
    ) -> Iteration {
        let (kernel, counter) = (self.kernel, trial.counter);
        let typed = |this: &Self, index: usize| {
            (kernel[trial.phis[index]].width, this.shape.signs[trial.phis[index].index()])
        };
        let start = |index: usize| {
            let (width, sign) = typed(self, index);
            let pointer = !kernel.targets(trial.phis[index]).is_empty();
            if pointer {
                entry.phis[index]
            } else {
                self.terms().read(entry.phis[index], width, sign)
            }
        };
        let starts: Vec<Term> = (0..trial.phis.len()).map(start).collect();
        self.bound_by_sizes(trial, &starts);
        let tested = self.prover.terms.subterms(&[trial.repeats]);
        let (mut forms, mut open, mut guesses) = (Vec::new(), Vec::new(), Vec::new());
        for (index, &phi) in trial.phis.iter().enumerate() {
            let (width, sign) = typed(self, index);
            let matters = self.shape.indexing[phi.index()] || tested.contains(&trial.before[index]);
            forms.push(match self.closed_form(id, trial, &starts, index) {
                Some(form) => {
                    let may_wrap = |terms: &mut logic::Terms| terms.read(form, width, sign) != form;
                    if matters && kernel.targets(phi).is_empty() && may_wrap(self.terms()) {
                        let fits = self.terms().inside(form, Range::of_type(sign, width));
                        guesses.extend(self.prover.terms.conjuncts(fits));
                    }
                    form
                }
                None => {
                    let (unknown, base) = self.open_form(phi, starts[index], counter);
                    open.push((index, unknown, base));
                    let any = self.terms().add(unknown, base);
                    let kept = self.keeps(trial, index);
                    self.terms().ite(kept, starts[index], any)
                }
            });
        }
        self.recall_stolen(trial, &starts, &forms, &open);
        // The trial read each variable in its range, so what replaces one must be read so too.
        let replacing = |this: &mut Self| {
            let number = |index: usize| {
                let (width, sign) = typed(this, index);
                (trial.before[index], this.terms().read(forms[index], width, sign))
            };
            let pairs: Vec<_> = (0..forms.len()).map(number).collect();
            this.prover.terms.substitution(pairs)
        };
        if self.tests_at_bottom(id) {
            let (fitting, mark) = (self.terms().and(&guesses), self.terms().mark());
            self.terms().assume(fitting);
            let mut with = replacing(self);
            let tests = self.terms().substitute(trial.plain_repeats, &mut with);
            guesses.extend(self.passed_before(tests, counter));
            self.terms().restore(mark);
        }
        let mut with = replacing(self);
        let tests = self.terms().substitute(trial.plain_repeats, &mut with);
        guesses.extend(self.ends_before_wrapping(tests, counter));
        guesses.extend(self.stops_at_end(tests, counter));
        let indices: Vec<_> = open
            .iter()
            .copied()
            .filter(|open| self.shape.indexing[trial.phis[open.0].index()])
            .collect();
        if !self.probing {
            for &(index, unknown, base) in indices.iter().take(6) {
                let first = self.terms().sub(starts[index], base);
                let others: Vec<(Term, Term)> = indices
                    .iter()
                    .filter(|other| other.0 != index)
                    .take(3)
                    .map(|other| (other.1, starts[other.0]))
                    .collect();
                guesses.extend(self.guesses(trial, index, unknown, first, &others));
            }
            let mut with = replacing(self);
            guesses.extend(
                trial.claimed.iter().map(|&claim| self.prover.terms.substitute(claim, &mut with)),
            );
        }
        let moves = |this: &mut Self, with: Option<&mut Substitution>| {
            let next =
                if with.is_some() { this.terms().offset(counter, 1) } else { this.terms().int(0) };
            let (mut pairs, mut with) = (vec![(counter, next)], with);
            for &(index, unknown, base) in open
                .iter()
                .filter(|open| this.shape.steering[trial.phis[open.0].index()])
                .collect::<Vec<_>>()
            {
                let terms = &mut this.prover.terms;
                let word = with
                    .as_mut()
                    .map_or(starts[index], |with| terms.substitute(trial.after[index], with));
                let offset = terms.sub(word, base);
                let sign = if terms.constant(base).is_none() {
                    Sign::Signed
                } else {
                    this.shape.signs[trial.phis[index].index()]
                };
                pairs.push((unknown, terms.read(offset, kernel[trial.phis[index]].width, sign)));
            }
            this.prover.terms.substitution(pairs)
        };
        let effort = if self.probing { Effort::Algebra } else { Effort::Brief };
        let context = [self.inputs.assumed, self.terms().and(&entry.path), trial.known];
        let mut at_start = moves(self, None);
        let outside = self.summary.relevant_facts(
            self.facts,
            &[&starts[..], &context[1..2]].concat(),
            &mut self.prover.terms,
        );
        guesses.sort_unstable();
        guesses.dedup();
        guesses.retain(|&guess| {
            let goal = self.prover.terms.substitute(guess, &mut at_start);
            guess != TRUE && self.follows(&[context[0], context[1], outside], goal, effort)
        });
        // Houdini: drop guesses until the rest carry each other into the next iteration.
        let (invariant, repeats) = loop {
            let (invariant, mark) = (self.terms().and(&guesses), self.terms().mark());
            self.terms().assume(invariant);
            let mut with = replacing(self);
            let [repeats, plain, known] = [trial.repeats, trial.plain_repeats, context[2]]
                .map(|term| self.terms().substitute(term, &mut with));
            let count = guesses.len();
            if self.terms().assume(repeats) {
                let mut onward = moves(self, Some(&mut with));
                guesses.retain(|&guess| {
                    let goal = self.prover.terms.substitute(guess, &mut onward);
                    self.follows(
                        &[context[0], context[1], outside, known, invariant, repeats],
                        goal,
                        effort,
                    )
                });
            }
            self.terms().restore(mark);
            if guesses.len() == count {
                break (invariant, plain);
            }
        };
        let mut with = replacing(self);
        let premises = [context[0], context[1], outside, invariant];
        let proved = self.prove_contents(trial, &premises, &mut with);
        let terms = &mut self.prover.terms;
        let closed = |part: &Term| terms.ends_by(*part, counter);
        let plain: Vec<Term> = terms.conjuncts(repeats).into_iter().filter(closed).collect();
        let exact =
            trial.repeats == trial.plain_repeats && plain.len() == terms.conjuncts(repeats).len();
        let repeats = terms.and(&plain);
        let reached = self.reached(invariant, repeats, counter);
        let phis = forms
            .iter()
            .zip(&trial.phis)
            .map(|(&form, &phi)| self.as_word(form, kernel[phi].width))
            .collect();
        let last = self.first_failure(repeats, counter).filter(|_| exact);
        Iteration {
            phis,
            reached,
            repeats: exact.then_some(repeats),
            last,
            unknowns: indices.iter().map(|open| open.1).collect(),
            proved,
        }
    }

    /// The invariants about memory that hold at first and carry each other into the next iteration.
    fn prove_contents(
        &mut self,
        trial: &Trial,
        premises: &[Term],
        with: &mut Substitution,
    ) -> Vec<Value> {
        let mut claims = trial.about_contents.clone();
        claims.retain(|&(_, [first, ..])| {
            let terms = &mut self.prover.terms;
            let known = self.summary.relevant_facts(self.facts, &[first], terms);
            self.follows(&[premises[0], premises[1], known], first, Effort::Moderate)
        });
        while !claims.is_empty() {
            let held = claims.iter().map(|claim| claim.1[1]).chain([trial.known, trial.repeats]);
            let mut known: Vec<Term> =
                held.map(|term| self.prover.terms.substitute(term, with)).collect();
            known.extend(premises);
            let count = claims.len();
            claims.retain(|&(_, [.., next])| {
                let goal = self.terms().substitute(next, with);
                self.follows(&known, goal, Effort::Moderate)
            });
            if claims.len() == count {
                break;
            }
        }
        claims.into_iter().map(|claim| claim.0).collect()
    }

    fn follows(&mut self, premises: &[Term], goal: Term, effort: Effort) -> bool {
        let denied = self.terms().not(goal);
        let counterexample = self.terms().and(&[premises, &[denied]].concat());
        self.prover.refutes(counterexample, effort)
    }

    /// The iteration at which a test of the form `bound - step * counter >= 0` first fails.
    fn first_failure(&mut self, repeats: Term, counter: Term) -> Option<Term> {
        let terms = self.terms();
        let Node::NonNegative(test) = terms[repeats] else { return None };
        let step = -terms.parts(test).0.iter().find(|part| part.0 == counter && part.1 < 0)?.1;
        let bound = Some(terms.combine(&[(test, 1), (counter, step)], step))
            .filter(|&bound| terms.predates(bound, counter))?;
        let (count, zero) = (terms.div_by(bound, step), terms.int(0));
        Some(terms.max(count, zero))
    }

    /// An iteration is the first, or both the first and the previous one were followed by another.
    fn reached(&mut self, invariant: Term, repeats: Term, counter: Term) -> Term {
        let terms = self.terms();
        let (mark, zero, previous) = (terms.mark(), terms.int(0), terms.offset(counter, -1));
        let possible = terms.assume(invariant) && terms.assume(repeats);
        let most = if possible { terms.range(counter).high + 1 } else { 0 };
        terms.restore(mark);
        let earlier =
            [zero, previous].map(|iteration| terms.replace(repeats, &[(counter, iteration)]));
        let cases = [terms.zero(counter), terms.and(&earlier)];
        let parts = [invariant, terms.inside(counter, Range::new(0, most)), terms.or(&cases)];
        terms.and(&parts)
    }
}
