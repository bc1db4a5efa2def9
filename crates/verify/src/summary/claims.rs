//! Assertions, assumptions and invariants: where each is checked, and what is known after it.

use kernel::*;
use uniformity::Uniformity;

use super::ghosts::{Presence, Questions};
use super::{Assertion, Edge, Epoch, Event, Executor};
use logic::{TRUE, Term};

/// What the executor needs to know about a kernel's annotations beforehand.
pub struct Claims {
    pub homes: Vec<BlockId>,
    /// Values that only annotations can compute: ghosts, their loads, and what follows from those.
    pub ghostly: Vec<bool>,
    /// Ghost loads that a claim rests on, which no other thread may write meanwhile.
    pub relied_on: Vec<bool>,
    pub has_grid_barrier: bool,
    /// Regions whose contents a claim is about, or that tell a block what one thread has polled.
    pub discussed: Vec<bool>,
    /// For each block, the global claims that its edges turn away from.
    turnings: Vec<Vec<(BlockId, Value)>>,
    /// For each loop, the claims to check at its header that stand somewhere else.
    inherited: Vec<Vec<Value>>,
    /// For each loop, the claims at its header that are about memory.
    pub about_contents: Vec<Vec<Value>>,
}

/// A barrier invariant, as it holds for any thread in the interval after its barrier.
pub struct Promise {
    epochs: [Epoch; 4],
    path: Term,
    condition: Term,
    /// The elements that it is about.
    cells: Vec<(RegionId, Term)>,
}

fn is_ghost_load(op: Op) -> bool {
    matches!(op, Op::Load(access) if access.strength == Strength::Ghost)
}

impl Claims {
    pub fn new(uniformity: &Uniformity<'_>) -> Claims {
        let (kernel, flow) = (uniformity.kernel, &uniformity.flow);
        let none = || vec![false; kernel.insts.len()];
        let (mut ghostly, mut reads, mut relied_on) = (none(), none(), none());
        let (mut loads, mut claims, mut within) = (Vec::new(), Vec::new(), false);
        for value in kernel.values() {
            let Inst { op, ref args, .. } = kernel[value];
            let inherits = |flags: &[bool]| op != Op::Phi && args.iter().any(|a| flags[a.index()]);
            let computes = op.is_pure() || matches!(op, Op::Assert(_) | Op::Ghost(_));
            reads[value.index()] = is_ghost_load(op) || computes && inherits(&reads);
            ghostly[value.index()] =
                is_ghost_load(op) || matches!(op, Op::Ghost(_)) || computes && inherits(&ghostly);
            // `&&` within a claim is a branch.
            ghostly[value.index()] |= within && op == Op::Phi;
            within = (within || ghostly[value.index()])
                && !matches!(op, Op::Assert(_) | Op::Assume(_) | Op::Store(_));
            match op {
                Op::Assert(_) => {
                    loads.drain(..).for_each(|load: Value| relied_on[load.index()] = true);
                    claims.push(value);
                }
                // An asynchronous copy has ghost loads too.
                Op::Assume(_) | Op::Store(_) => loads.clear(),
                _ => loads.extend(is_ghost_load(op).then_some(value)),
            }
        }
        let mut discussed = vec![false; kernel.regions.len()];
        if !claims.is_empty() {
            let claimed = kernel.slice(claims.iter().copied());
            for value in kernel.values().filter(|value| {
                matches!(kernel[*value].op, Op::Load(_) | Op::Ghost(Ghost::Snapshot))
                    && (claimed[value.index()] || relied_on[value.index()])
            }) {
                let pointer =
                    if kernel[value].op.access().is_some() { value } else { kernel[value].args[0] };
                kernel.targets(pointer).iter().for_each(|region| discussed[region.index()] = true);
            }
        }
        let is_polled = |value: Value| {
            let merged = kernel[value].args.iter().filter(|_| kernel[value].op == Op::Phi);
            merged.chain([&value]).any(|&source| uniformity.polling.polls(source))
        };
        for store in kernel.values().filter(|_| !kernel.handed_over.is_empty()) {
            if let (Op::Store(_), &[region]) = (kernel[store].op, kernel.targets(store))
                && kernel[region].space == Space::Shared
                && (kernel[region].bytes.is_some_and(|bytes| bytes <= 16)
                    || is_polled(kernel[store].args[1]))
            {
                discussed[region.index()] = true;
            }
        }
        let mut this = Claims {
            homes: kernel.homes(),
            has_grid_barrier: kernel.has_grid_barrier(),
            ghostly,
            relied_on,
            discussed,
            turnings: vec![Vec::new(); kernel.blocks.len()],
            inherited: vec![Vec::new(); flow.loops.len()],
            about_contents: vec![Vec::new(); flow.loops.len()],
        };
        for claim in claims {
            let (home, op) = (this.homes[claim.index()], kernel[claim].op);
            if op == Op::Assert(Claim::Global) {
                this.find_turnings(uniformity, claim);
            }
            for (index, natural) in flow.loops.iter().enumerate() {
                let function = |place| kernel.places.caller(place);
                let applies = match op {
                    Op::Assert(Claim::FunctionWide(_)) => natural.blocks().any(|block| {
                        let mut next = kernel[block].exit.successors().into_iter();
                        function(kernel[block].place) == function(kernel[claim].place)
                            && next.any(|to| to == natural.header || !natural.contains(to))
                    }),
                    _ => home == natural.header,
                };
                let checked = applies && op == Op::Assert(Claim::FunctionWide(false));
                this.inherited[index].extend(checked.then_some(claim));
                this.about_contents[index]
                    .extend((applies && reads[claim.index()]).then_some(claim));
            }
        }
        this
    }

    /// Finds the edges by which a thread gives up coming to a claim while others may go on to it.
    fn find_turnings(&mut self, uniformity: &Uniformity<'_>, claim: Value) {
        let (kernel, flow, home) = (uniformity.kernel, &uniformity.flow, self.homes[claim.index()]);
        let mut leads = vec![false; kernel.blocks.len()];
        leads[home.index()] = true;
        for block in kernel.block_ids().rev().filter(|&block| block < home) {
            let mut next = kernel[block].exit.successors().into_iter();
            leads[block.index()] = next.any(|to| to > block && leads[to.index()]);
        }
        for block in kernel.block_ids().filter(|&b| uniformity.branch(b).despite_races != 0) {
            for to in kernel[block].exit.successors() {
                let passes_by =
                    block < home && leads[block.index()] && (to <= block || !leads[to.index()]);
                let leaves = flow
                    .loops_of(home)
                    .any(|id| flow[id].contains(block) && !flow[id].contains(to));
                // A thread that goes round an earlier loop again is still on its way.
                let delayed = to <= block && flow.loops_of(home).all(|id| flow[id].header != to);
                self.turnings[block.index()]
                    .extend((passes_by && !delayed || leaves).then_some((to, claim)));
            }
        }
    }
}

impl Executor<'_, '_> {
    fn require(&mut self, claim: Value, condition: Term) {
        let (point, epochs) = (self.point(claim), self.here.epochs.clone());
        let questions = std::mem::take(&mut self.questions);
        self.summary.assertions.push(Assertion { point, condition, questions, epochs });
    }

    pub(super) fn assert(&mut self, inst: Value, claim: Claim, condition: Term) {
        let insts = &self.kernel[self.block].insts;
        let before_barrier = || {
            let mut rest = insts
                .iter()
                .skip_while(|&&value| value != inst)
                .map(|&value| self.kernel[value].op);
            let next = rest.find(|op| op.writes() || matches!(op, Op::Barrier(..)));
            matches!(next, Some(Op::Barrier(..)))
        };
        let promised = matches!(claim, Claim::Barrier | Claim::BarrierPair) && before_barrier();
        self.promised.extend(promised.then_some(inst));
        let elsewhere =
            matches!(claim, Claim::FunctionWide(_)) || claim == Claim::BarrierPair && promised;
        if elsewhere {
            let (kernel, since) = (self.kernel, self.last_claim);
            let its_own = |event: &mut Event| {
                kernel[event.point.inst].op.is_ghost_access() && event.point.order > since
            };
            while self.summary.events.pop_if(its_own).is_some() {}
            self.questions = Questions::default();
        } else {
            self.require(inst, condition);
        }
        // The postconditions of a specification come before any other claim.
        self.specified.clear();
        self.last_claim = self.executed;
    }

    pub(super) fn assume(&mut self, inst: Value, condition: Term) {
        let path = self.path();
        let formula = self.terms().implies(path, condition);
        self.summary.required.extend(self.levels.is_empty().then_some((inst, formula)));
        if !self.levels.is_empty() || !self.prover.terms.ends_by(formula, self.inputs.horizon) {
            self.learn(condition, None);
            let point = self.point(inst);
            self.summary.supposed.extend(self.here.path.is_empty().then_some(point));
        } else if self.scoped.is_empty() {
            // It is among the inputs' assumptions, and simplifies those that follow.
            for _ in 0..2 {
                self.terms().assume(formula);
            }
        }
        // It may say which accesses a specified function has just made.
        for &(_, index) in &self.specified {
            if let Some(event) = self.summary.events.get_mut(index) {
                event.point.facts = self.facts;
            }
        }
        self.questions = Questions::default();
    }

    /// Checks the global claims that a thread turns away from by an edge, as it does so.
    pub(super) fn turn_away(&mut self, block: BlockId, to: BlockId, edge: &Edge) {
        for (_, claim) in
            self.claims.turnings[block.index()].clone().into_iter().filter(|t| t.0 == to)
        {
            let path = std::mem::replace(&mut self.here.path, edge.path.clone());
            if self.enter(&edge.path) {
                self.presence = Presence::Leaving;
                let stands = |this: &Self, value| this.is_current(value, block);
                let condition = self.afresh(self.kernel[claim].args[0], &[], &stands);
                self.require(claim, condition);
                self.presence = Presence::Here;
            }
            self.enter(&path);
            self.here.path = path;
        }
    }

    /// A claim about a loop's header, for these values of its phis and for memory as it is now.
    pub(super) fn at_header(&mut self, id: LoopId, claim: Value, phis: &[Term]) -> Term {
        let header = self.uniformity.flow[id].header;
        let given: Vec<(Value, Term)> =
            self.kernel.phis(header).zip(phis.iter().copied()).collect();
        let stands = |this: &Self, value: Value| {
            this.claims.homes[value.index()] != header && this.is_current(value, header)
        };
        let block = std::mem::replace(&mut self.block, header);
        // The header's own values are not computed yet, so they do not stand for the other thread.
        let path = std::mem::replace(&mut self.paths[header.index()], vec![logic::FALSE]);
        let condition = self.afresh(self.kernel[claim].args[0], &given, &stands);
        (self.block, self.paths[header.index()]) = (block, path);
        condition
    }

    /// The same for some claims, leaving no trace: nothing is checked, and nothing counts as read.
    pub(super) fn glance(&mut self, id: LoopId, claims: &[Value], phis: &[Term]) -> Vec<Term> {
        let (probing, gaps) = (std::mem::replace(&mut self.probing, true), self.summary.gaps.len());
        let conditions = claims.iter().map(|&claim| self.at_header(id, claim, phis)).collect();
        (self.probing, self.questions) = (probing, Questions::default());
        self.summary.gaps.truncate(gaps);
        conditions
    }

    /// At the start of an iteration: takes the proved invariants as known, and checks the function's.
    pub(super) fn begin_iteration(&mut self, id: LoopId) {
        let phis = self.here.phis.clone();
        let proved: Vec<Term> = (self.levels.last().filter(|level| level.id == id))
            .map_or(Vec::new(), |level| level.proved.clone())
            .into_iter()
            .map(|claim| self.at_header(id, claim, &phis))
            .collect();
        self.questions = Questions::default();
        proved.into_iter().for_each(|condition| self.learn(condition, None));
        for claim in self.claims.inherited[id.index()].clone() {
            let condition = self.at_header(id, claim, &phis);
            self.require(claim, condition);
        }
        self.last_claim = self.executed;
    }

    /// Just after a barrier: takes the invariants that were stated before it as known.
    pub(super) fn keep_promises(&mut self, fences: Fences) {
        for claim in std::mem::take(&mut self.promised) {
            let events = self.summary.events.len();
            let (probing, promises) =
                (std::mem::take(&mut self.probing), std::mem::take(&mut self.promises));
            let condition = self.afresh(self.kernel[claim].args[0], &[], &|_, _| true);
            (self.probing, self.promises) = (probing, promises);
            let read: Vec<_> = self.summary.events.drain(events..).collect();
            let pair = self.kernel[claim].op == Op::Assert(Claim::BarrierPair);
            let timeless = self.questions.tracked.is_empty() && self.questions.taken.is_empty();
            if pair {
                // The whole block is here and has not gone on, so its own memory is at rest.
                let exposed = |event: &&Event| {
                    self.kernel[event.region].space != Space::Shared || !fences.shared
                };
                self.summary
                    .events
                    .extend(read.iter().filter(exposed).filter(|_| !probing).cloned());
                self.require(claim, condition);
            }
            self.questions = Questions::default();
            if !self.race_free || !self.options.checks.assertions || !timeless {
                continue;
            }
            let distinct = self.inputs.distinct_threads(&mut self.prover.terms);
            let fact = self.terms().implies(if pair { distinct } else { TRUE }, condition);
            self.learn(fact, None);
            let mentioned = self.prover.terms.subterms(&[condition]);
            if !self
                .inputs
                .exchange()
                .iter()
                .any(|&(own, other)| own < other && mentioned.contains(&other))
            {
                let cells = read.iter().map(|event| (event.region, event.offset)).collect();
                let (epochs, path) = (self.here.epochs.clone(), self.path());
                self.promises.push(Promise { epochs, path, condition, cells });
            }
        }
    }

    /// Before a load: learns what the thread that promised something about the element promised.
    pub(super) fn recall_promises(&mut self, region: RegionId, offset: Term) {
        let current = self.promises.iter().filter(|promise| promise.epochs == self.here.epochs);
        let cells = current.flat_map(|promise| {
            let about = promise.cells.iter().filter(|cell| cell.0 == region);
            about.map(|cell| (promise.path, promise.condition, cell.1))
        });
        for (path, condition, cell) in cells.collect::<Vec<_>>() {
            let (thread, _) =
                super::solve_for_thread(self.inputs, &mut self.prover.terms, TRUE, cell, offset);
            let premises = [self.exists(&thread), path];
            let terms = self.terms();
            let (premise, theirs) = (terms.and(&premises), terms.replace(condition, &thread));
            let fact = terms.implies(premise, theirs);
            self.learn(fact, None);
        }
    }
}
