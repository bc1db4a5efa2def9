//! Asks whether two threads can disagree about reaching a barrier.

use kernel::*;
use rustc_hash::{FxHashMap, FxHashSet};
use uniformity::Variance;

use super::{Checker, all_of, by_inst, summarise};
use crate::context::Alarm;
use crate::findings::FindingKind;
use crate::ledger::Rule;
use crate::obligation::Obligation;
use crate::summary::{Intervals, Rendezvous};
use logic::{Effort, Range, Role, TRUE, Term};

impl Checker<'_, '_, '_> {
    /// The ways in which the second thread can miss a rendezvous that the first comes to. Both are in
    /// the same iterations, so the first point at which they part is among these. Failing only
    /// excused tests does not count.
    pub(super) fn partings(
        &mut self,
        rendezvous: &Rendezvous,
        excused: &FxHashSet<Term>,
    ) -> Vec<Term> {
        let (terms, literals) = (&mut self.cx.prover.terms, &rendezvous.literals);
        let mut other = terms.substitution(self.cx.inputs.exchange());
        let mut ways = Vec::new();
        let mask = rendezvous.mask.map(|mask| mask.0);
        let masks = mask.as_slice();
        let here = self.summary.guard(&rendezvous.point, masks, terms);
        let mut part = |terms: &mut logic::Terms, own: Term, prefix: usize, step: Term| {
            let mut tests = terms.conjuncts(step);
            tests.retain(|test| !excused.contains(test));
            let (before, step) = (terms.and(&literals[..prefix]), terms.and(&tests));
            let point = crate::summary::Point { path: before, ..rendezvous.point.clone() };
            let about = [step, mask.unwrap_or(step)];
            let (before, missed) = (self.summary.guard(&point, &about, terms), terms.not(step));
            let theirs = terms.and(&[before, missed]);
            let theirs = terms.substitute(theirs, &mut other);
            ways.push(terms.and(&[own, theirs]));
        };
        let mut start = 0;
        for &(position, number) in &rendezvous.loops {
            let entered = terms.and(&literals[start..position]);
            part(terms, here, start, entered);
            start = position + 1;
            let repeats = self.summary.repeats[number];
            let own = terms.and(&[&literals[..start], &[repeats]].concat());
            let point = crate::summary::Point { path: own, ..rendezvous.point.clone() };
            let own = self.summary.guard(&point, masks, terms);
            part(terms, own, start, repeats);
        }
        let arrived = terms.and(&literals[start..]);
        part(terms, here, start, arrived);
        if let Some(mask) = mask {
            let theirs = terms.substitute(mask, &mut other);
            let same = terms.compare(Compare::Equal, mask, theirs, 32);
            let (differs, there) = (terms.not(same), terms.substitute(here, &mut other));
            ways.push(terms.and(&[here, there, differs]));
        }
        // A trap ends the launch, so a thread that traps keeps nobody waiting.
        let traps = terms.or(&self.summary.traps);
        let traps = terms.substitute(traps, &mut other);
        let spared = terms.not(traps);
        ways.into_iter().map(|way| terms.and(&[way, spared])).collect()
    }

    /// Proves barriers in the first of two ways that works, and keeps the summary for that way. Returns
    /// whether threads may return while others go on to a barrier.
    pub(super) fn check_barriers(&mut self) -> bool {
        let (before, hasty) = (self.cx.alarms.clone(), std::mem::take(&mut self.cx.hasty));
        let mut rules = self.barrier_rules();
        if rules.values().any(Option::is_none) && !self.cx.kernel.opencl {
            rules = self.count_barriers(before).unwrap_or(rules);
        }
        self.cx.hasty = hasty;
        self.settle(|_, obligation| match obligation {
            Obligation::Convergence(inst) => *rules.get(&inst).unwrap_or(&Some(Rule::Unreachable)),
            _ => None,
        });
        rules.values().any(|&rule| rule == Some(Rule::ExitsArrive))
    }

    /// The rule that proves each barrier that is reached, if one does.
    fn barrier_rules(&mut self) -> FxHashMap<Value, Option<Rule>> {
        let (summary, homes, mut rules) =
            (self.summary.clone(), self.cx.kernel.homes(), FxHashMap::default());
        let barriers = by_inst(&summary.rendezvous, |barrier| barrier.point.inst);
        for entry in self.ledger.obligations().singles() {
            // One that is closed already was simulated, with every thread there.
            if let Obligation::Convergence(inst) = entry.obligation()
                && self.ledger.is_open(entry)
                && let Some(instances) = barriers.get(&inst)
            {
                rules.insert(
                    inst,
                    all_of(
                        instances
                            .iter()
                            .map(|barrier| self.check_barrier(barrier, homes[inst.index()])),
                    ),
                );
            }
        }
        rules
    }

    fn check_barrier(&mut self, barrier: &Rendezvous, block: BlockId) -> Option<Rule> {
        let (kernel, inst) = (self.cx.kernel, barrier.point.inst);
        let (axes, grid) =
            (self.control_axes(block), kernel[inst].op.effects().party == Some(Party::Grid));
        if axes & Variance::THREADS == 0 && !(grid && axes != 0) {
            return Some(Rule::Uniform);
        }
        let (inputs, terms) = (&self.cx.inputs, &mut self.cx.prover.terms);
        let together = match self.summary.intervals {
            _ if grid => TRUE,
            Intervals::BySite => inputs.same_block(terms),
            Intervals::ByCount => inputs.same_warp(WARP, terms),
        };
        let together = [together, inputs.distinct_threads(terms)];
        let together = terms.and(&together);
        // A barrier invariant is promised by every thread, and counts are compared at every return.
        let has_promises = kernel
            .insts
            .iter()
            .any(|inst| matches!(inst.op, Op::Assert(Claim::Barrier | Claim::BarrierPair)));
        let may_leave = kernel.exits_arrive
            && !grid
            && !has_promises
            && self.summary.intervals == Intervals::BySite;
        let leaving = if may_leave {
            self.tests_that_return(block, &barrier.literals)
        } else {
            FxHashSet::default()
        };
        let ways = self.partings(barrier, &leaving);
        let rule = self.refute_all(FindingKind::BarrierDivergence, inst, &ways, together);
        if leaving.is_empty() || rule.is_none() {
            return rule;
        }
        let ways = self.partings(barrier, &FxHashSet::default());
        self.refute_all(FindingKind::ExitedThread, inst, &ways, together)
            .or(Some(Rule::ExitsArrive))
    }

    /// The coordinates on which it may depend whether a block is run.
    pub(super) fn control_axes(&self, block: BlockId) -> u8 {
        let control = self.cx.subject.uniformity.control(block);
        if self.summary.race_free { control.possible } else { control.despite_races }
    }

    /// Sees whether the divergence is only of whole warps that pass equally many barriers. If so,
    /// the alarms since `before` become notes, and epochs are counted from here on.
    fn count_barriers(&mut self, before: Vec<Alarm>) -> Option<FxHashMap<Value, Option<Rule>>> {
        let (by_site, count) = (self.summary.clone(), before.len());
        let diverging = std::mem::replace(&mut self.cx.alarms, before);
        let counted = summarise(self.cx, Intervals::ByCount);
        self.adopt(counted);
        let mut rules = self.barrier_rules();
        if rules.values().all(Option::is_some)
            && self.have_equal_totals()
            && self.summary.gaps.len() == by_site.gaps.len()
        {
            let notes = diverging.into_iter().skip(count);
            self.cx
                .alarms
                .extend(notes.map(|alarm| Alarm { kind: FindingKind::SplitBarrier, ..alarm }));
            rules.values_mut().for_each(|rule| *rule = Some(Rule::BarrierCount));
            return Some(rules);
        }
        self.cx.alarms = diverging;
        self.adopt(by_site);
        None
    }

    fn have_equal_totals(&mut self) -> bool {
        let (summary, mut rename) = (self.summary.clone(), self.cx.second_thread());
        let mut pairs = summary
            .totals
            .iter()
            .flat_map(|first| summary.totals.iter().map(move |second| (first, second)));
        summary.totals.len() == summary.exits.len()
            && pairs.all(|(&(path, count), second)| {
                let terms = &mut self.cx.prover.terms;
                let [their_path, their_count] =
                    [second.0, second.1].map(|term| terms.substitute(term, &mut rename));
                let parts = [
                    path,
                    their_path,
                    terms.less(their_count, count),
                    self.cx.inputs.same_block(terms),
                ];
                let formula = terms.and(&parts);
                self.cx.refutes(formula, Effort::Moderate) || self.cx.refutes(formula, Effort::Full)
            })
    }

    /// When `__syncwarp` may fail to order the two threads: they are in different warps, or do not
    /// pass the same ones. `None` if the kernel has none.
    pub(super) fn warp_sync_failure(&mut self) -> Option<Term> {
        self.summary.rendezvous.iter().find(|rendezvous| rendezvous.mask.is_some())?;
        let summary = self.summary.clone();
        let terms = &mut self.cx.prover.terms;
        let (same_warp, distinct) =
            (self.cx.inputs.same_warp(WARP, terms), self.cx.inputs.distinct_threads(terms));
        // They may part in other iterations than those in which they race.
        let range = Range::of_type(Sign::Unsigned, 64);
        let fresh: Vec<_> = self
            .summary
            .counters
            .iter()
            .map(|pair| (pair.0, terms.variable(Role::Counter, range)))
            .collect();
        let mut failures = vec![terms.not(same_warp)];
        for rendezvous in &summary.rendezvous {
            let Some((_, named)) = rendezvous.mask else { continue };
            for way in self.partings(rendezvous, &FxHashSet::default()) {
                let way = self.cx.prover.terms.and(&[way, named]);
                let possible = self.cx.prover.terms.and(&[way, same_warp, distinct]);
                if !self.cx.refutes(possible, Effort::Moderate) {
                    let way = self.cx.prover.terms.replace(way, &fresh);
                    failures.extend([
                        way,
                        self.cx.prover.terms.replace(way, &self.cx.inputs.exchange()),
                    ]);
                }
            }
        }

        Some(self.cx.prover.terms.or(&failures))
    }
}
