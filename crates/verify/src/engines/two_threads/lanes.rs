//! Asks whether a lane that a warp operation names can be absent from it.

use kernel::*;
use rustc_hash::{FxHashMap, FxHashSet};
use uniformity::Variance;

use super::{Checker, all_of, by_inst};
use crate::context::Alarm;
use crate::findings::FindingKind;
use crate::ledger::Rule;
use crate::obligation::Obligation;
use crate::summary::WarpOperation;
use logic::{Effort, FALSE, TRUE, Term};

/// For a path and a mask: what keeps the named lanes from going elsewhere, and when one has returned.
type Attendance = (Option<Rule>, Term);

impl Checker<'_, '_, '_> {
    pub(super) fn check_lanes(&mut self) {
        let (summary, homes) = (self.summary.clone(), self.cx.kernel.homes());
        let operations =
            by_inst(&summary.warp_operations, |operation| operation.rendezvous.point.inst);
        let mut known = FxHashMap::default();
        self.settle(|checker, obligation| {
            let instances = |inst| operations.get(&inst).into_iter().flatten();
            match obligation {
                Obligation::Lanes(inst) => all_of(
                    instances(inst)
                        .map(|operation| checker.check_operation(operation, &homes, &mut known)),
                ),
                Obligation::SourceLane(inst) => {
                    all_of(instances(inst).map(|shuffle| checker.check_source(shuffle)))
                }
                _ => None,
            }
        });
    }

    /// This raises no alarm, since reading an absent lane is no fault until the value is used.
    fn check_source(&mut self, shuffle: &WarpOperation) -> Option<Rule> {
        let terms = &mut self.cx.prover.terms;
        let guard = self.summary.guard(&shuffle.rendezvous.point, &[shuffle.has_source], terms);
        let parts = [self.cx.inputs.assumed, guard, terms.not(shuffle.has_source)];
        let absent = terms.and(&parts);
        self.cx.prover.refutes(absent, Effort::Moderate).then_some(Rule::Refuted)
    }

    fn check_operation(
        &mut self,
        operation: &WarpOperation,
        homes: &[BlockId],
        known: &mut FxHashMap<(Term, Term), Attendance>,
    ) -> Option<Rule> {
        let (point, (mask, named)) = (&operation.rendezvous.point, operation.rendezvous.mask?);
        let block = homes[point.inst.index()];
        if named == TRUE && self.control_axes(block) & Variance::THREADS == 0 {
            return Some(Rule::Uniform);
        } else if self.names_active_lanes(point.inst, homes) {
            return Some(Rule::ActiveLanes);
        }
        let (rule, gone) = *known
            .entry((point.path, mask))
            .or_insert_with(|| self.attendance(operation, block, [mask, named]));
        let is_read =
            self.refute_all(FindingKind::AbsentLane, point.inst, &[gone], operation.reads_other);
        all_of([rule, is_read])
    }

    fn attendance(
        &mut self,
        operation: &WarpOperation,
        block: BlockId,
        [mask, named]: [Term; 2],
    ) -> Attendance {
        let (rendezvous, inputs, terms) =
            (&operation.rendezvous, &self.cx.inputs, &mut self.cx.prover.terms);
        let (inst, neighbours) = (
            rendezvous.point.inst,
            [named, inputs.distinct_threads(terms), inputs.same_warp(WARP, terms)],
        );
        let (here, unnamed) = (
            self.summary.guard(&rendezvous.point, &[mask], terms),
            terms.not(operation.names_itself),
        );
        let neighbours = terms.and(&neighbours);
        let names_itself = self.refute_all(FindingKind::AbsentLane, inst, &[here], unnamed);
        let leaving = self.tests_that_return(block, &rendezvous.literals);
        let ways = self.partings(rendezvous, &leaving);
        let rule = all_of([
            names_itself,
            self.refute_all(FindingKind::AbsentLane, inst, &ways, neighbours),
        ]);
        if leaving.is_empty() {
            return (rule, FALSE);
        }
        let (ways, terms) =
            (self.partings(rendezvous, &FxHashSet::default()), &mut self.cx.prover.terms);
        let gone = [terms.or(&ways), neighbours];
        let gone = terms.and(&gone);
        match self.refute(Alarm::new(FindingKind::ExitedLane, inst, gone)) {
            Some(_) => (rule, FALSE),
            None => (rule.and(Some(Rule::ExitedLanes)), gone),
        }
    }

    /// Whether a mask names only lanes that were seen running together, and none has branched since.
    fn names_active_lanes(&self, inst: Value, homes: &[BlockId]) -> bool {
        let (kernel, uniformity) = (self.cx.kernel, self.cx.subject.uniformity);
        let mut mask = kernel[inst].args[0];
        // A vote or a match picks some of those lanes, and each that it picks gets the same mask.
        while kernel[mask].op == Op::Lanes(Collective::Match) {
            mask = kernel[mask].args[0];
        }
        let (first, here) = (homes[mask.index()], homes[inst.index()]);
        matches!(kernel[mask].op, Op::Arbitrary(Source::ActiveLanes, _))
            && uniformity.post_dominators.dominates(here, first)
            && uniformity
                .flow
                .loops_of(here)
                .take_while(|&id| !uniformity.flow[id].contains(first))
                .all(|id| uniformity.trip_count(id).despite_races & Variance::THREADS == 0)
            && uniformity.flow.loop_of(first).is_none_or(|id| uniformity.flow[id].contains(here))
    }

    /// The tests on the way to a block that a thread fails only to return: it neither waits for
    /// anyone, nor does what follows the block.
    pub(super) fn tests_that_return(
        &mut self,
        block: BlockId,
        literals: &[Term],
    ) -> FxHashSet<Term> {
        let (kernel, flow) = (self.cx.kernel, &self.cx.subject.uniformity.flow);
        let follows = flow.afterwards(kernel, block);
        let mut busy = vec![false; kernel.blocks.len()];
        for own in kernel.block_ids().rev() {
            let mut effects = kernel[own].insts.iter().filter(|&&value| kernel.is_effect(value));
            let goes_on = |to: &BlockId| match flow.loop_of(*to).filter(|_| *to <= own) {
                Some(id) => {
                    flow[id].contains(block)
                        || flow[id]
                            .blocks()
                            .any(|inner| kernel[inner].insts.iter().any(|&v| kernel.is_effect(v)))
                }
                None => busy[to.index()],
            };
            busy[own.index()] = effects
                .any(|&value| follows[own.index()] || kernel[value].op.access().is_none())
                || kernel[own].exit.successors().iter().any(goes_on);
        }
        let terms = &self.cx.prover.terms;
        let wanted = literals
            .iter()
            .chain(&self.summary.repeats)
            .flat_map(|&literal| terms.conjuncts(literal));
        let wanted: FxHashSet<Term> = wanted.collect();
        let mut tests: FxHashMap<Term, bool> = FxHashMap::default();
        for &(literal, from, otherwise) in &self.summary.turns {
            let returns = otherwise > from && !busy[otherwise.index()];
            for part in terms.conjuncts(literal).into_iter().filter(|part| wanted.contains(part)) {
                // A later test of the same thing, as for a store, is not on the way.
                if from <= block || flow.loops_of(block).any(|id| flow[id].contains(from)) {
                    *tests.entry(part).or_insert(true) &= returns;
                }
            }
        }
        tests.into_iter().filter(|test| test.1).map(|test| test.0).collect()
    }
}
