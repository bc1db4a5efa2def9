//! Proves that a read of shared or local memory follows a write to its bytes.
//!
//! For each write it guesses the thread and the iterations that wrote those bytes, and asks the
//! prover whether some guess is always right. A write that comes earlier in the code has then also
//! happened earlier: the two do not race, so a barrier lies between them, and all threads pass
//! barriers in one order.

use kernel::*;
use logic::{Effort, Node, Range, Role, TRUE, Term, Terms};

use super::{Checker, Outcome};
use crate::context::Alarm;
use crate::convention::is_free;
use crate::findings::FindingKind;
use crate::ledger::Rule;
use crate::summary::Event;

/// A read is compared with at most this many writes, those before it first.
const MOST_WRITES: usize = 24;

/// The variables that were guessed, each with its value.
type Guess = Vec<(Term, Term)>;

/// Guesses values of some variables with which a term is `wanted`, by reading that as a number
/// whose digits are the term's summands. A wrong guess only fails to prove anything.
fn invert(terms: &mut Terms, term: Term, wanted: Term, open: &[Term], guess: &mut Guess) {
    let is_open =
        |terms: &Terms, term| terms.subterms(&[term]).iter().any(|part| open.contains(part));
    let (mut rest, mut digits) = (term, Vec::new());
    for (summand, _) in terms.parts(term).0 {
        let atom = terms.factors(summand).into_iter().find(|&factor| is_open(terms, factor));
        if let Some((atom, (weight, others))) =
            atom.and_then(|atom| Some((atom, terms.split(rest, atom)?)))
            && terms.constant(weight) != Some(0)
        {
            // A digit that counts down starts from its greatest value.
            let top = Some(terms.range(atom).high).filter(|_| terms.range(weight).high < 0);
            let start = terms.scale(weight, top.unwrap_or(0));
            rest = terms.add(others, start);
            digits.push((atom, terms.scale(weight, if top.is_some() { -1 } else { 1 }), top));
        }
    }
    digits.sort_by_cached_key(|digit| {
        let range = terms.range(digit.1);
        std::cmp::Reverse((range.high, range.low))
    });
    let mut number = terms.sub(wanted, rest);
    for (atom, weight, top) in digits {
        let digit = terms.div(number, weight);
        number = terms.modulo(number, weight);
        let value = top.map_or(digit, |top| terms.combine(&[(digit, -1)], top));
        match terms[atom].clone() {
            Node::Div(inner, by) => {
                let start = terms.mul(value, by);
                invert(terms, inner, start, open, guess);
            }
            Node::Mod(inner, _) | Node::Group(inner) => invert(terms, inner, value, open, guess),
            // A quotient and a remainder each give a part of one variable.
            _ if let Some(known) = guess.iter_mut().find(|known| known.0 == atom) => {
                known.1 = terms.add(known.1, value)
            }
            _ => guess.extend(open.contains(&atom).then_some((atom, value))),
        }
    }
}

impl Checker<'_, '_, '_> {
    pub(super) fn check_initialisation(&mut self, inst: Value) -> Vec<Outcome> {
        let (kernel, summary) = (self.cx.kernel, self.summary.clone());
        if !self.is_last {
            return vec![Outcome::Open];
        } else if kernel.is_unset_variable(inst) {
            self.suspect(Alarm::new(FindingKind::UnwrittenRead, inst, TRUE));
            return vec![Outcome::NotChecked(
                "variables that are not set on every path".to_owned(),
            )];
        }
        let words = |region: RegionId| format!("unwritten reads of `{}`", kernel[region].name);
        if kernel[inst].op.access().is_none() {
            return kernel
                .scratch_read(inst)
                .into_iter()
                .map(words)
                .map(Outcome::NotChecked)
                .collect();
        }
        let regions = kernel.scratch_read(inst);
        let reads = summary.events.iter().filter(|read| read.point.inst == inst);
        let mut outcomes = Vec::new();
        for read in reads.filter(|read| regions.contains(&read.region)) {
            let what = words(read.region);
            // The first read that is not proved leaves the whole array to a replay.
            if self.omitted.contains(&what) || !self.is_written(read) {
                self.omitted.push(what.clone());
                outcomes.push(Outcome::NotChecked(what));
            } else {
                outcomes.push(Outcome::Proved(Rule::Written, None));
            }
        }
        outcomes
    }

    fn is_written(&mut self, read: &Event) -> bool {
        let (kernel, summary, region) = (self.cx.kernel, self.summary.clone(), read.region);
        let is_ordered = kernel[region].space == Space::Private
            || summary.race_free
                && !self.cx.subject.uniformity.polling.is_polled(region)
                && !kernel.handed_over.contains(&region);
        let initialises = |write: &&Event| {
            let op = kernel[write.point.inst].op;
            write.region == region
                && write.exact
                && matches!(op, Op::Store(_) | Op::Span(_, Transfer::Copy | Transfer::Fill))
                && !op.is_ghost_access()
        };
        let mut writes: Vec<&Event> = summary.events.iter().filter(initialises).collect();
        writes.retain(|write| {
            is_ordered
                && write.point.counters.iter().all(|&counter| self.is_exactly_reached(counter))
        });
        writes.sort_by_key(|write| (write.point.order > read.point.order, write.point.order));
        writes.truncate(MOST_WRITES);
        let size = writes.iter().map(|write| write.bytes).fold(read.bytes, u8::min);

        let terms = &mut self.cx.prover.terms;
        let mut guard = summary.guard(&read.point, &[read.offset], terms);
        // That has an obligation of its own.
        if let Some(bytes) =
            kernel[region].extent().filter(|_| self.cx.subject.options.checks.bounds)
        {
            let inside = terms
                .inside(read.offset, Range::new(0, i128::from(bytes) - i128::from(read.bytes)));
            guard = terms.and(&[guard, inside]);
        }
        let mut unproved = None;
        for start in (0..read.bytes).step_by(size.into()) {
            let mut parts = vec![guard];
            let terms = &mut self.cx.prover.terms;
            let (mark, wanted) = (terms.mark(), terms.offset(read.offset, start.into()));
            terms.assume(guard);
            for write in &writes {
                let wrote = self.wrote(write, read, wanted, size);
                parts.push(self.cx.prover.terms.not(wrote));
                if wrote == TRUE {
                    break;
                }
            }
            self.cx.prover.terms.restore(mark);
            let unwritten = self.cx.prover.terms.and(&parts);
            if !self.cx.refutes(unwritten, Effort::Brief) {
                unproved = Some(unwritten);
                break;
            }
        }
        let Some(formula) = unproved else { return true };
        let alarm = Alarm::new(FindingKind::UnwrittenRead, read.point.inst, formula);
        self.suspect(Alarm { region: Some(region), ..alarm });
        false
    }

    /// Something that implies that a write has filled some bytes before a read.
    fn wrote(&mut self, write: &Event, read: &Event, wanted: Term, bytes: u8) -> Term {
        let (inputs, terms) = (&self.cx.inputs, &mut self.cx.prover.terms);
        let counters = &write.point.counters;
        let shared =
            counters.iter().zip(&read.point.counters).take_while(|pair| pair.0 == pair.1).count();
        let is_private = self.cx.kernel[read.region].space == Space::Private;
        let axes = inputs.thread[..3].iter().copied();
        let axes: Vec<Term> =
            axes.filter(|&axis| !is_private && terms.constant(axis).is_none()).collect();
        // In the loops around both, it is the same iteration, the one before, or the first.
        let mut iterations: Vec<Guess> = vec![Vec::new()];
        if let Some(&inner) = counters[..shared].last() {
            iterations
                .extend([vec![(inner, terms.offset(inner, -1))], vec![(inner, terms.int(0))]]);
        }
        let mut ways = Vec::new();
        for fixed in iterations.into_iter().skip(usize::from(write.point.order > read.point.order))
        {
            // The writer's variables get names of their own, since the reader's are in `wanted`.
            let open: Vec<Term> = axes.iter().chain(&counters[shared..]).copied().collect();
            let fresh: Vec<Term> = open
                .iter()
                .map(|&term| terms.variable(Role::Unknown, terms.declared_range(term)))
                .collect();
            let renamed: Guess =
                fixed.iter().copied().chain(open.iter().copied().zip(fresh.clone())).collect();
            let [offset, path] =
                [write.offset, write.point.path].map(|term| terms.replace(term, &renamed));
            let mut found = Guess::new();
            invert(terms, offset, wanted, &fresh, &mut found);
            // A test such as `threadIdx.x == 0` or `lane == 31` gives what the offset leaves open.
            for test in terms.conjuncts(path) {
                if let Node::Zero(sum) = terms[test] {
                    let zero = terms.int(0);
                    invert(terms, sum, zero, &fresh, &mut found);
                }
            }
            let mut guess = fixed;
            for (&variable, name) in open.iter().zip(&fresh) {
                let value = found.iter().find(|known| known.0 == *name).map(|known| known.1);
                let otherwise = if axes.contains(&variable) { variable } else { terms.int(0) };
                guess.push((variable, value.unwrap_or(otherwise)));
            }
            if terms
                .subterms(&guess.iter().map(|pair| pair.1).collect::<Vec<_>>())
                .iter()
                .any(|term| fresh.contains(term))
            {
                continue;
            }
            // The write's terms were simplified for real threads and iterations, and mean nothing for others.
            let mut parts = Vec::new();
            for &(variable, value) in &guess {
                parts.push(terms.inside(value, terms.declared_range(variable)));
                let axis = inputs.thread[..3].iter().position(|&axis| axis == variable);
                parts.extend(axis.map(|axis| terms.less(value, inputs.block[axis])));
            }
            let mut with = terms.substitution(guess);
            let [offset, path] =
                [write.offset, write.point.path].map(|term| terms.substitute(term, &mut with));
            let then: Vec<Term> =
                counters.iter().map(|&counter| terms.substitute(counter, &mut with)).collect();
            let gap = terms.sub(wanted, offset);
            parts.extend([
                path,
                terms.inside(gap, Range::new(0, (write.bytes - bytes).into())),
                write.point.precedes(&then, &read.point, &read.point.counters, terms),
            ]);
            ways.push(terms.and(&parts));
        }
        terms.or(&ways)
    }

    /// Whether every iteration of a loop that its paths allow really happens: if one is allowed,
    /// the one before it is too, and goes on.
    fn is_exactly_reached(&mut self, counter: Term) -> bool {
        let Some(&round) = self.summary.rounds.get(&counter) else { return false };
        *self.exact_loops.entry(counter).or_insert_with(|| {
            let terms = &mut self.cx.prover.terms;
            let (goes_on, previous) =
                (terms.and(&[round.reached, round.repeats]), terms.offset(counter, -1));
            let went_on = terms.replace(goes_on, &[(counter, previous)]);
            let gap =
                [round.entered, round.reached, terms.non_negative(previous), terms.not(went_on)];
            let gap = terms.and(&gap);
            self.cx.refutes(gap, Effort::Brief)
        })
    }

    /// Leaves a read for a replay. Sizes that are free are made equal there, since a kernel may
    /// rely on how they relate.
    fn suspect(&mut self, alarm: Alarm) {
        let (block, arguments) = (self.cx.inputs.block, self.cx.inputs.arguments.clone());
        let is_shared =
            alarm.region.is_some_and(|region| self.cx.kernel[region].space == Space::Shared);
        if is_shared && block.into_iter().any(|size| is_free(self.cx, size)) {
            return;
        }
        let (mut parts, mut first) = (vec![self.cx.inputs.assumed, alarm.formula], None);
        for argument in arguments {
            if self.cx.name_of(argument.term).is_some() && is_free(self.cx, argument.term) {
                let terms = &mut self.cx.prover.terms;
                parts.push(match *first.get_or_insert(argument.term) {
                    first if first == argument.term => terms.inside(first, Range::new(2, 1 << 20)),
                    first => terms.equal(first, argument.term),
                });
            }
        }
        let formula = self.cx.prover.terms.and(&parts);
        self.cx.hints.leads.push(Alarm { formula, ..alarm });
    }
}
