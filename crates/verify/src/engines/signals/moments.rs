//! Dynamic instances of instructions: some that may happen, and those that surely came before one.

use kernel::*;

use super::Reasoner;
use crate::inputs::Coordinates;
use crate::summary::{Point, solve_for_thread};
use logic::{FALSE, Role, TRUE, Term};

/// A point, for one thread in one iteration of each loop around it.
#[derive(Clone)]
pub struct Moment {
    pub point: Point,
    pub thread: Coordinates,
    pub counters: Vec<Term>,
}

/// A moment that is known to have come before another, if `sure`.
#[derive(Clone)]
pub struct Past {
    pub moment: Moment,
    pub sure: Term,
    /// Facts that hold if it is sure.
    pub known: Term,
    /// Whether it lies in an earlier iteration of a loop that is still running.
    pub lap_behind: bool,
}

/// Iterations for the outermost loops around a point.
#[derive(Clone)]
struct Binding {
    counters: Vec<Term>,
    /// That the thread has been through them, step by step.
    steps: Vec<Step>,
    lap_behind: bool,
}

#[derive(Clone, Copy)]
enum Step {
    /// Something that must be shown.
    Needs(Term),
    /// Something that is true if all before it is.
    Gives(Term),
}

/// An offset, over the executed thread's coordinates and counters, and the value that it should have.
pub type Aim = (Term, Term);

impl Reasoner<'_, '_, '_> {
    /// A term of the executed thread, as it is at a moment.
    pub(super) fn at(&mut self, moment: &Moment, term: Term) -> Term {
        self.rename(term, &moment.thread, &moment.point.counters, &moment.counters)
    }

    fn rename(
        &mut self,
        term: Term,
        thread: &Coordinates,
        loops: &[Term],
        counters: &[Term],
    ) -> Term {
        let own = self.cx.inputs.thread.into_iter().chain(loops.iter().copied());
        let pairs = own.zip(thread.iter().chain(counters).copied()).filter(|pair| pair.0 != pair.1);
        self.terms().replace(term, &pairs.collect::<Vec<_>>())
    }

    /// Any thread of the launch, and what is known of it.
    pub(super) fn any_thread(&mut self) -> (Coordinates, Term) {
        let (inputs, terms) = (&self.cx.inputs, &mut self.cx.prover.terms);
        let thread = inputs.thread.map(|axis| {
            let range = terms.range(axis);
            if terms.constant(axis).is_some() {
                axis
            } else {
                terms.variable(Role::Coordinate, range)
            }
        });
        let mentions_own = |fact: &Term| {
            let parts = terms.subterms(&[*fact]);
            let has = |who: &Coordinates| {
                who.iter().any(|&axis| terms.constant(axis).is_none() && parts.contains(&axis))
            };
            has(&inputs.thread) && !has(&inputs.other)
        };
        let facts: Vec<Term> =
            terms.conjuncts(inputs.assumed).into_iter().filter(mentions_own).collect();
        let facts = terms.and(&facts);
        (thread, self.rename(facts, &thread, &[], &[]))
    }

    /// Any instance of a point for a thread, and what is true if it happens.
    pub(super) fn any_moment(
        &mut self,
        point: &Point,
        roots: &[Term],
        thread: Coordinates,
    ) -> (Moment, Term) {
        let range = logic::Range::of_type(Sign::Unsigned, 64);
        let counters =
            point.counters.iter().map(|_| self.terms().variable(Role::Counter, range)).collect();
        let moment = self.moment(point, thread, counters);
        let guard = self.cx.summary.guard(point, roots, &mut self.cx.prover.terms);
        let guard = self.at(&moment, guard);
        (moment, guard)
    }

    /// A point for a thread that comes to it, with the coordinates that the path fixes as numbers.
    pub(super) fn moment(
        &mut self,
        point: &Point,
        thread: Coordinates,
        counters: Vec<Term>,
    ) -> Moment {
        let (own, terms) = (self.cx.inputs.thread, &mut self.cx.prover.terms);
        let mark = terms.mark();
        let possible = terms.assume(point.path);
        let fixed = own.map(|axis| terms.range(axis).single().filter(|_| possible));
        terms.restore(mark);
        let thread =
            std::array::from_fn(|axis| fixed[axis].map_or(thread[axis], |index| terms.int(index)));
        Moment { point: point.clone(), thread, counters }
    }

    pub(super) fn precedes(&mut self, first: &Moment, second: &Moment) -> Term {
        first.point.precedes(&first.counters, &second.point, &second.counters, self.terms())
    }

    pub(super) fn same_thread(&mut self, a: &Moment, b: &Moment) -> Term {
        self.terms().all_equal(&a.thread, &b.thread)
    }

    pub(super) fn same_block(&mut self, a: &Moment, b: &Moment) -> Term {
        self.terms().all_equal(&a.thread[3..], &b.thread[3..])
    }

    pub(super) fn same_moment(&mut self, a: &Moment, b: &Moment) -> Term {
        if a.point.order != b.point.order {
            return FALSE;
        }
        let both = [self.same_thread(a, b), self.terms().all_equal(&a.counters, &b.counters)];
        self.terms().and(&both)
    }

    /// That program order, or a barrier, puts one moment before another that happens.
    pub(super) fn is_before(&mut self, first: &Moment, second: &Moment) -> Term {
        let own = [self.same_thread(first, second), self.precedes(first, second)];
        let own = self.terms().and(&own);
        let across =
            if first.thread == second.thread { FALSE } else { self.barrier_between(first, second) };
        self.terms().or(&[own, across])
    }

    /// That the second moment's thread has passed a barrier which the first one's came to later.
    fn barrier_between(&mut self, first: &Moment, second: &Moment) -> Term {
        let mut ways = Vec::new();
        for (barrier, whole_block) in self.facts.barriers.clone().iter().rev() {
            if barrier.counters.is_empty() && barrier.order < first.point.order {
                continue;
            }
            let together = if *whole_block {
                self.same_block(first, second)
            } else {
                let (inputs, terms) = (&self.cx.inputs, &mut self.cx.prover.terms);
                let [a, b] = [first, second].map(|moment| {
                    let rank = inputs.rank(&moment.thread, terms);
                    terms.div_by(rank, WARP.into())
                });
                let both = [terms.equal(a, b), self.same_block(first, second)];
                self.terms().and(&both)
            };
            for passed in self.past(second, barrier, &[], second.thread, None) {
                let way = [together, passed.sure, self.precedes(first, &passed.moment)];
                ways.push(self.terms().and(&way));
                if *whole_block && way[1..] == [TRUE; 2] {
                    return together;
                }
            }
        }
        self.terms().or(&ways)
    }

    /// The threads of a block that may be the ones to come to a point: the thread itself, the one
    /// that the path names, and the one for which an offset is as aimed.
    pub(super) fn mates(
        &mut self,
        now: &Moment,
        point: &Point,
        aim: Option<Aim>,
    ) -> Vec<Coordinates> {
        let zero = self.terms().int(0);
        let own = self.cx.inputs.thread;
        let mut threads = vec![now.thread];
        for (offset, wanted) in [(zero, zero)].into_iter().chain(aim) {
            let firsts = vec![zero; point.counters.len()];
            let block =
                std::array::from_fn(|axis| if axis < 3 { own[axis] } else { now.thread[axis] });
            let offset = self.rename(offset, &block, &point.counters, &firsts);
            let (inputs, terms) = (&self.cx.inputs, &mut self.cx.prover.terms);
            let (mut named, _) = solve_for_thread(inputs, terms, point.path, offset, wanted);
            // In a loop that strides by the block, the rest of the distance is the counter's.
            for (_, x) in
                named.iter_mut().filter(|pair| pair.0 == own[0] && !point.counters.is_empty())
            {
                *x = terms.modulo(*x, inputs.block[0]);
            }
            // The first lane of each warp acts for it.
            let first_lane = terms.mod_by(own[0], WARP.into());
            if terms.constant(first_lane).is_none() && named.is_empty() {
                let leads = terms.zero(first_lane);
                let leader = terms.div_by(now.thread[0], WARP.into());
                let leads = terms.conjuncts(point.path).contains(&leads);
                named.extend(leads.then(|| (own[0], terms.scale(leader, WARP.into()))));
            }
            let pick =
                |axis: usize| named.iter().find(|pair| pair.0 == own[axis]).map(|pair| pair.1);
            let thread = std::array::from_fn(|axis| pick(axis).unwrap_or(now.thread[axis]));
            threads.extend((!threads.contains(&thread)).then_some(thread));
        }
        threads
    }

    /// Instances of a point, for a thread of the same block, that may surely precede a moment: in this
    /// iteration and the previous one of a running loop, and in the last two of one that has ended.
    /// The latest come first.
    pub(super) fn past(
        &mut self,
        now: &Moment,
        point: &Point,
        roots: &[Term],
        thread: Coordinates,
        aim: Option<Aim>,
    ) -> Vec<Past> {
        let shared = point
            .counters
            .iter()
            .zip(&now.point.counters)
            .take_while(|pair| pair.0 == pair.1)
            .count();
        let start = |counters: &[Term]| Binding {
            counters: counters.to_vec(),
            steps: Vec::new(),
            lap_behind: false,
        };
        let mut pending = Vec::new();
        for level in 0..shared {
            let previous = self.terms().offset(now.counters[level], -1);
            let binding = Binding { lap_behind: true, ..start(&now.counters[..level]) };
            // Only this thread is known to have gone on from that iteration.
            pending.extend(self.bind(binding, point, &now.thread, previous, TRUE));
        }
        pending.extend((point.order < now.point.order).then(|| start(&now.counters[..shared])));
        let mut found = Vec::new();
        while let Some(mut binding) = pending.pop() {
            let Some(counter) = point.counters.get(binding.counters.len()) else {
                found.extend(self.complete(now, point, roots, thread, binding));
                continue;
            };
            let Some(finish) = self.cx.summary.finishes.get(counter).copied() else { continue };
            let outer = &point.counters[..binding.counters.len()];
            let [last, ended, entered] = [finish.last, finish.ended, finish.entered]
                .map(|term| self.rename(term, &thread, outer, &binding.counters));
            binding.steps.push(Step::Gives(ended));
            let aimed = aim.and_then(|aim| self.aim(aim, point, &thread, &binding.counters));
            let [in_last, only_last] = self.place_in_loop(finish.id, point);
            let latest = [(self.terms().offset(last, -1), !only_last), (last, in_last)];
            for iteration in aimed
                .into_iter()
                .chain(latest.into_iter().filter(|found| found.1).map(|found| found.0))
            {
                let earlier = [entered, self.terms().less(iteration, last)];
                let (followed, mut binding) = (self.terms().and(&earlier), binding.clone());
                binding.steps.push(Step::Needs(self.terms().at_most(iteration, last)));
                pending.extend(self.bind(binding, point, &thread, iteration, followed));
            }
        }
        found
    }

    /// Whether a point may come in a loop's last iteration, and whether it always does.
    pub(super) fn place_in_loop(&self, id: LoopId, point: &Point) -> [bool; 2] {
        let (kernel, flow) = (self.cx.kernel, &self.cx.subject.uniformity.flow);
        let (natural, home) = (&flow[id], self.facts.homes[point.inst.index()]);
        let leaves = |block: &BlockId| {
            kernel[*block].exit.successors().iter().any(|&to| !natural.contains(to))
        };
        let exits = || natural.blocks().filter(leaves);
        [
            exits().any(|exit| exit >= home),
            exits().all(|exit| flow.dominators.dominates(home, exit)),
        ]
    }

    /// The iteration of the next loop in which an offset is as aimed.
    fn aim(
        &mut self,
        (offset, wanted): Aim,
        point: &Point,
        thread: &Coordinates,
        bound: &[Term],
    ) -> Option<Term> {
        let (counter, outer) = (point.counters[bound.len()], &point.counters[..bound.len()]);
        let terms = self.terms();
        let [zero, one] = [0, 1].map(|iteration| {
            let iteration = terms.int(iteration);
            terms.replace(offset, &[(counter, iteration)])
        });
        let step = Some(terms.sub(one, zero)).filter(|&step| terms.range(step).low > 0)?;
        let [start, step] = [zero, step].map(|term| self.rename(term, thread, outer, bound));
        let distance = self.terms().sub(wanted, start);
        Some(self.terms().div(distance, step))
    }

    /// Gives the next loop an iteration, which another comes after if `followed`.
    fn bind(
        &mut self,
        mut binding: Binding,
        point: &Point,
        thread: &Coordinates,
        iteration: Term,
        followed: Term,
    ) -> Option<Binding> {
        let repeats =
            self.cx.summary.finishes.get(&point.counters[binding.counters.len()])?.repeats;
        binding.counters.push(iteration);
        binding.steps.push(Step::Needs(
            Some(self.terms().non_negative(iteration)).filter(|&real| real != FALSE)?,
        ));
        let repeats = self.rename(
            repeats,
            thread,
            &point.counters[..binding.counters.len()],
            &binding.counters,
        );
        binding.steps.push(Step::Gives(self.terms().implies(followed, repeats)));
        Some(binding)
    }

    fn complete(
        &mut self,
        now: &Moment,
        point: &Point,
        roots: &[Term],
        thread: Coordinates,
        mut binding: Binding,
    ) -> Option<Past> {
        let moment = Moment { point: point.clone(), thread, counters: binding.counters };
        let (summary, terms) = (&self.cx.summary, &mut self.cx.prover.terms);
        let known = summary.known(point, &[&[point.path], roots].concat(), terms);
        let [path, known, taken] = [(&moment, point.path), (&moment, known), (now, now.point.path)]
            .map(|(moment, term)| self.at(moment, term));
        (path != FALSE).then_some(())?;
        let mut linked = Vec::new();
        if thread != now.thread {
            for (index, size) in thread.into_iter().zip(self.cx.inputs.block) {
                linked.extend([self.terms().non_negative(index), self.terms().less(index, size)]);
            }
            linked.push(self.barrier_between(&moment, now));
        }
        let terms = self.terms();
        let (taken, mut open) = (terms.conjuncts(taken), terms.conjuncts(path));
        open.retain(|part| !taken.contains(part));
        binding.steps.insert(0, Step::Needs(terms.and(&linked)));
        binding.steps.extend([Step::Gives(known), Step::Needs(terms.and(&open))]);
        let (mut sure, mut known) = (TRUE, TRUE);
        for step in binding.steps.into_iter().rev() {
            match step {
                Step::Needs(part) => sure = terms.and(&[part, sure]),
                Step::Gives(part) => {
                    (sure, known) = (terms.implies(part, sure), terms.and(&[part, known]))
                }
            }
        }
        (sure != FALSE).then_some(())?;
        Some(Past { moment, sure, known, lap_behind: binding.lap_behind })
    }
}
