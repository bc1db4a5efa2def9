//! The parts of annotations that speak of another thread, of past accesses, or of another place.
//!
//! Terms are simplified under the path that computed them, so they mean nothing to a thread that
//! took another. For such a thread an expression is computed afresh, from the values that it has.

use kernel::*;
use rustc_hash::FxHashMap;

use super::{Executor, Level, PER_THREAD};
use logic::{FALSE, Node, Range, Role, TRUE, Term};

/// Whether the thread that evaluates a claim comes to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Here,
    /// It is turning away, and its memory and its accesses are known.
    Leaving,
    /// It is the other thread, and is somewhere else.
    Absent,
    /// It is the other thread, and may be anywhere.
    Unknown,
}

/// An access that a claim asks about: any one since the last barrier, if `made`.
#[derive(Clone, Copy)]
pub struct Tracked {
    pub region: RegionId,
    pub write: bool,
    pub made: Term,
    pub offset: Term,
}

/// Whether an atomic operation has given the thread a value.
#[derive(Clone, Copy)]
pub struct Taken {
    pub region: RegionId,
    pub offset: Term,
    pub value: Term,
    pub flag: Term,
}

/// What one claim asks about the past. No two claims share any of it.
#[derive(Clone, Default)]
pub struct Questions {
    pub tracked: Vec<Tracked>,
    pub taken: Vec<Taken>,
}

impl Executor<'_, '_> {
    fn any_truth(&mut self) -> Term {
        let number = self.fresh(Role::Unknown, Range::new(0, 1), PER_THREAD);
        self.as_word(number, 1)
    }

    /// Computes a value again, here and now. A value that `stands` is kept, unless it is a ghost's.
    pub(super) fn afresh(
        &mut self,
        root: Value,
        given: &[(Value, Term)],
        stands: &dyn Fn(&Self, Value) -> bool,
    ) -> Term {
        let kernel = self.kernel;
        let mut before: FxHashMap<Value, Term> = FxHashMap::default();
        for &(value, term) in given {
            before.insert(value, std::mem::replace(&mut self.values[value.index()], term));
        }
        let mut pending = vec![(root, false)];
        while let Some((value, ready)) = pending.pop() {
            let kept = !self.claims.ghostly[value.index()] && stands(self, value);
            if kept || before.contains_key(&value) {
                continue;
            }
            let op = kernel[value].op;
            let sees_memory = matches!(self.presence, Presence::Here | Presence::Leaving);
            let repeatable = match op {
                Op::Load(access) => access.strength == Strength::Ghost && sees_memory,
                _ => op.is_pure() || matches!(op, Op::Ghost(_)),
            };
            if repeatable && !ready {
                pending.push((value, true));
                pending.extend(kernel[value].args.iter().map(|&arg| (arg, false)));
                continue;
            }
            before.insert(value, self.value(value));
            if repeatable {
                self.execute(value);
            } else {
                let width = kernel[value].width;
                let range = Range::of_type(self.shape.signs[value.index()], width);
                let any = self.fresh(Role::Unknown, range, PER_THREAD);
                self.values[value.index()] = self.as_word(any, width);
            }
        }
        let result = self.value(root);
        before.into_iter().for_each(|(value, term)| self.values[value.index()] = term);
        result
    }

    /// That the other thread comes to this iteration too, given that the path says so: a path only
    /// has some of the conditions for reaching an iteration.
    fn keeps_pace(&mut self, level: &Level) -> Term {
        let terms = &mut self.prover.terms;
        let linear = |&(part, _): &(Term, i128)| {
            let factors = terms.factors(part);
            let mut late = factors.iter().filter(|&&factor| !terms.predates(factor, level.counter));
            late.next().is_none_or(|&factor| factor == level.counter) && late.next().is_none()
        };
        // An inequality that holds in the first iteration and the previous one holds between them.
        let convex = |test: &Term| match terms[*test] {
            Node::NonNegative(sum) => terms.parts(sum).0.iter().all(linear),
            _ => terms.predates(*test, level.counter),
        };
        if level.repeats.is_some_and(|repeats| terms.conjuncts(repeats).iter().all(convex)) {
            return TRUE;
        }
        let own = self.instance(self.uniformity.trip_count(level.id));
        let (exchange, perhaps) = (self.inputs.exchange(), self.any_truth());
        let terms = self.terms();
        let theirs: Vec<Term> = own.iter().map(|&term| terms.replace(term, &exchange)).collect();
        let ways = [terms.all_equal(&own, &theirs), terms.zero(level.counter), perhaps];
        terms.or(&ways)
    }

    fn of_other_thread(&mut self, asked: Value) -> Term {
        let (exchange, path) = (self.inputs.exchange(), self.here.path.clone());
        // Each condition on the way here, for the other thread.
        let mut steps: Vec<Term> =
            path.iter().map(|&step| self.prover.terms.replace(step, &exchange)).collect();
        for level in self.levels.clone() {
            if let Some(&step) = steps.get(level.position) {
                let both = [step, self.keeps_pace(&level)];
                steps[level.position] = self.terms().and(&both);
            }
        }
        let shared = steps.iter().zip(&path).take_while(|&(&a, &b)| a == b || a == TRUE).count();
        let (present, own) = (self.presence == Presence::Here, self.value(asked));
        let theirs = self.terms().replace(own, &exchange);
        if present && shared == path.len() {
            return theirs;
        }
        let shared = if matches!(self.presence, Presence::Here | Presence::Leaving) {
            &path[..shared]
        } else {
            &[]
        };
        let elsewhere = if present { Presence::Absent } else { Presence::Unknown };
        let presence = std::mem::replace(&mut self.presence, elsewhere);
        self.here.path = shared.to_vec();
        self.enter(shared);
        let block = self.block;
        let passed = |this: &Self, value: Value| {
            let home = this.claims.homes[value.index()];
            shared.starts_with(&this.paths[home.index()]) && this.is_current(value, block)
        };
        let away = self.afresh(asked, &[], &passed);
        self.enter(&path);
        (self.here.path, self.presence) = (path, presence);
        let terms = self.terms();
        let (arrives, away) = (terms.and(&steps), terms.replace(away, &exchange));
        if present { terms.ite(arrives, theirs, away) } else { away }
    }

    /// Whether a value has been computed on every way to the end of a block, in this iteration.
    pub(super) fn is_current(&self, value: Value, block: BlockId) -> bool {
        let (flow, home) = (&self.uniformity.flow, self.claims.homes[value.index()]);
        let kept = |id: LoopId| {
            flow[id].contains(block) || self.shape.escaping[id.index()].contains(&value)
        };
        flow.dominators.dominates(home, block) && flow.loops_of(home).all(kept)
    }

    /// The one array that a pointer leads into, and its offset there.
    fn locate(&mut self, pointer: Value) -> Option<(RegionId, Term)> {
        let &[region] = self.kernel.targets(pointer) else { return None };
        let (base, address) =
            (self.inputs.base(region, None, &mut self.prover.terms), self.value(pointer));
        Some((region, self.terms().sub(address, base)))
    }

    fn track(&mut self, region: RegionId, write: bool) -> Tracked {
        let wanted = |known: &Tracked| (known.region, known.write) == (region, write);
        let specified = self.specified.iter().map(|entry| entry.0).filter(|_| self.assuming());
        if let Some(known) = specified.chain(self.questions.tracked.iter().copied()).find(wanted) {
            return known;
        }
        let offset = self.fresh(Role::Unknown, Range::of_type(Sign::Signed, 64), PER_THREAD);
        let tracked = Tracked { region, write, made: self.any_truth(), offset };
        self.questions.tracked.push(tracked);
        tracked
    }

    /// Whether the annotation that is being evaluated is assumed.
    fn assuming(&self) -> bool {
        let rest = self.kernel[self.block].insts.iter().skip_while(|&&inst| inst != self.inst);
        let mut ops = rest.map(|&inst| self.kernel[inst].op);
        matches!(ops.find(|op| matches!(op, Op::Assert(_) | Op::Assume(_))), Some(Op::Assume(_)))
    }

    pub(super) fn ghost(&mut self, value: Value, ghost: Ghost) -> Term {
        let args = &self.kernel[value].args;
        let target = args.first().and_then(|&pointer| self.locate(pointer));
        let remembers = matches!(self.presence, Presence::Here | Presence::Leaving);
        match (ghost, target) {
            (Ghost::Enabled | Ghost::LoopEnabled, _) if self.presence == Presence::Here => TRUE,
            (Ghost::LoopEnabled, _) if self.presence == Presence::Leaving => {
                let flow = &self.uniformity.flow;
                let around = flow.loop_of(self.claims.homes[value.index()]);
                if around.is_some_and(|id| flow[id].contains(self.block)) { TRUE } else { FALSE }
            }
            (Ghost::Enabled, _) if self.presence != Presence::Unknown => FALSE,
            (Ghost::Elsewhere, _) => self.value(args[0]),
            (Ghost::Other, _) => self.of_other_thread(args[0]),
            (Ghost::PointerOffset, Some((_, offset))) => offset,
            (Ghost::Accessed(write), Some((region, _))) if remembers => {
                self.track(region, write).made
            }
            (Ghost::AccessOffset(write), Some((region, _))) if remembers => {
                self.track(region, write).offset
            }
            // An array that the kernel never uses has no region.
            (Ghost::Accessed(_), _) if self.kernel.targets(args[0]).is_empty() => FALSE,
            (Ghost::Taken, Some((region, offset))) if remembers => {
                let (value, flag) = (self.value(args[1]), self.any_truth());
                self.questions.taken.push(Taken { region, offset, value, flag });
                flag
            }
            (Ghost::Specified, _) => {
                let happens = self.unknown(value);
                *self.specifying.insert(happens)
            }
            _ => self.unknown(value),
        }
    }
}
