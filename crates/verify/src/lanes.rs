//! Asks whether a lane that a warp operation names can be absent from it.

use kernel::*;
use rustc_hash::{FxHashMap, FxHashSet};
use uniformity::Variance;

use crate::FindingKind;
use crate::logic::{TRUE, Term};
use crate::proof::{Doubt, Proof};
use crate::summary::Gathering;

impl Proof<'_, '_> {
    pub fn check_lanes(&mut self) {
        let (kernel, gatherings) = (self.kernel, std::mem::take(&mut self.summary.gatherings));
        let homes = kernel.homes();
        let terms = &mut self.prover.terms;
        let neighbours = [self.inputs.distinct_threads(terms), self.inputs.same_warp(WARP, terms)];
        let neighbours = terms.and(&neighbours);
        // For each path and mask: when a named lane has returned, unless none can have.
        let mut returned: FxHashMap<(Term, Term), Option<Term>> = FxHashMap::default();
        for gathering in &gatherings {
            let Gathering { meeting, reads_other, .. } = gathering;
            let (inst, Some((mask, named))) = (meeting.point.inst, meeting.mask) else { continue };
            let control = self.subject.uniformity.control(homes[inst.index()]);
            let axes =
                if self.summary.race_free { control.possible } else { control.despite_races };
            let everyone = named == TRUE && axes & Variance::THREADS == 0;
            if everyone || self.names_active_lanes(inst, &homes) {
                continue;
            }
            let find = || self.check_gathering(gathering, homes[inst.index()], neighbours);
            if let Some(gone) = *returned.entry((meeting.point.path, mask)).or_insert_with(find) {
                let formula = self.prover.terms.and(&[gone, *reads_other]);
                self.question(Doubt::new(FindingKind::AbsentLane, inst, formula));
            }
        }
    }

    /// Questions the lanes that go elsewhere. Returns when a named one has returned, if one can have.
    fn check_gathering(
        &mut self,
        gathering: &Gathering,
        block: BlockId,
        neighbours: Term,
    ) -> Option<Term> {
        let (meeting, terms) = (&gathering.meeting, &mut self.prover.terms);
        let (inst, (mask, named)) = (meeting.point.inst, meeting.mask?);
        let unnamed =
            [self.summary.guard(&meeting.point, &[mask], terms), terms.not(gathering.names_itself)];
        let unnamed = terms.and(&unnamed);
        self.question(Doubt::new(FindingKind::AbsentLane, inst, unnamed));
        let leaving = self.tests_that_return(block, &meeting.literals);
        for way in self.partings(meeting, &leaving) {
            let formula = self.prover.terms.and(&[way, named, neighbours]);
            self.question(Doubt::new(FindingKind::AbsentLane, inst, formula));
        }
        (!leaving.is_empty()).then_some(())?;
        let ways = self.partings(meeting, &FxHashSet::default());
        let gone = [self.prover.terms.or(&ways), named, neighbours];
        let gone = self.prover.terms.and(&gone);
        self.question(Doubt::new(FindingKind::ExitedLane, inst, gone)).then_some(gone)
    }

    /// Whether a mask names only lanes that were seen running together, and none has branched since.
    fn names_active_lanes(&self, inst: Value, homes: &[BlockId]) -> bool {
        let (kernel, uniformity) = (self.kernel, self.subject.uniformity);
        let mut mask = kernel[inst].args[0];
        // A vote or a match picks some of those lanes, and each that it picks gets the same mask.
        while matches!(kernel[mask].op, Op::Lanes(name) if &kernel[name] == MATCH) {
            mask = kernel[mask].args[0];
        }
        let (first, here) = (homes[mask.index()], homes[inst.index()]);
        matches!(kernel[mask].op, Op::Arbitrary(name) if &kernel[name] == ACTIVE_LANES)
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
    fn tests_that_return(&mut self, block: BlockId, literals: &[Term]) -> FxHashSet<Term> {
        let (kernel, flow) = (self.kernel, &self.subject.uniformity.flow);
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
        let terms = &self.prover.terms;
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
