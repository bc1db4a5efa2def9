//! Discharges what a [simulation](crate::simulator) of one block, or one cluster, has judged.

use std::rc::Rc;

use kernel::order::Misuse;
use kernel::*;
use logic::{Effort, FALSE, Range, TRUE, Term};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Engine, Lemma, Race};
use crate::assumption::Assumption;
use crate::context::{Alarm, Context};
use crate::findings::{FindingKind, misuse};
use crate::ledger::{Coverage, Ledger, Rule};
use crate::obligation::Obligation;
use crate::simulator::{Found, Hints, Pairings, Plan, Simulator, Stop, Suspect, SuspectKey};

/// The steps for a kernel that two threads may prove as well, and for one that they cannot.
const MOST_STEPS: [u64; 2] = [40_000_000, 4_000_000_000];

/// So many more simulations may be spent on single questions about global memory.
const MOST_TRACES: usize = 6;

#[derive(Default)]
pub struct Simulation {
    /// The simulation, once it has been tried, if it was of any use.
    outcome: Option<Option<Outcome>>,
    traces: usize,
    /// For pairs of accesses to global memory, which threads make them unordered.
    unordered: FxHashMap<[Value; 2], Term>,
}

struct Outcome {
    found: Found,
    /// Why it did not come to its end, and on which path.
    stop: Option<(Stop, Term)>,
    coverage: Rc<Coverage>,
    /// For each region, whether its accesses were compared.
    watched: Vec<bool>,
    coordinates: Vec<[[u32; 3]; 2]>,
    hints: Hints,
}

/// What is left to do about two accesses that were found unordered.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    /// It is only a note, by this rule.
    Noted(Rule),
    /// An address or a guard was not known, so another engine may do better.
    Unclear,
    Faulty,
}

impl Engine for Simulation {
    fn run(&mut self, cx: &mut Context<'_, '_>, ledger: &mut Ledger, _: &mut [&mut dyn Engine]) {
        let Some(outcome) = self.outcome.get_or_insert_with(|| simulate(cx)) else { return };
        let standings = outcome.raise_suspects(cx);
        if let Some((stop, path)) = outcome.stop {
            raise_stop(cx, stop, path);
        }
        let (kernel, coverage) = (cx.kernel, &*outcome.coverage);
        let suspected: FxHashSet<Value> = standings.keys().flatten().copied().collect();
        let converges = kernel.protocol().is_some()
            && outcome.stop.is_none()
            && !outcome.found.has_diverged
            && barriers_count_iterations(cx);
        for entry in ledger.obligations().all() {
            let standing = match entry.obligation() {
                _ if !ledger.is_wanted(entry) => continue,
                Obligation::Protocol(_) => None,
                // A lane that stayed away would have left the others waiting, unless it had returned.
                Obligation::Lanes(inst)
                    if kernel[inst].op == Op::WarpSync
                        && kernel.constant(kernel[inst].args[0]) == Some(u32::MAX.into())
                        && kernel.protocol().is_some()
                        && !cx.subject.options.strict
                        && outcome.stop.is_none() =>
                {
                    outcome.found.skipped.contains(&inst).then_some(Standing::Unclear)
                }
                Obligation::Convergence(inst)
                    if converges
                        && matches!(kernel[inst].op, Op::Barrier(fences, _) if !fences.grid) =>
                {
                    None
                }
                Obligation::Assertion(inst) if coverage.covers(inst) => {
                    outcome.found.strays.contains(&inst).then_some(Standing::Unclear)
                }
                Obligation::Bounds { access, region }
                    if kernel[region].space == Space::Shared
                        && kernel.allocation(access, region).is_none() =>
                {
                    let is_placed =
                        outcome.watched[region.index()] && !outcome.found.strays.contains(&access);
                    (!is_placed).then_some(Standing::Unclear)
                }
                Obligation::Race { accesses, region, distance }
                    if distance < Distance::Grid && outcome.watched[region.index()] =>
                {
                    suspected
                        .contains(&accesses[0])
                        .then(|| standings.get(&accesses).copied())
                        .flatten()
                }
                _ => continue,
            };
            match standing {
                // Questions about what follows a fault would only add noise.
                _ if outcome.stop.is_some() => ledger.shelve(entry),
                None => _ = ledger.discharge(entry, &[(Rule::Simulated, coverage)]),
                Some(Standing::Noted(rule)) if ledger.discharge(entry, &[(rule, coverage)]) => {}
                Some(Standing::Unclear) => {}
                Some(Standing::Noted(_) | Standing::Faulty) => ledger.shelve(entry),
            }
        }
    }

    /// Which warps of a block make two accesses to global memory unordered.
    fn lemma(&mut self, cx: &mut Context<'_, '_>, race: &Race<'_>) -> Option<Lemma> {
        let outcome = self.outcome.as_ref()?.as_ref().filter(|outcome| outcome.stop.is_none())?;
        let (kernel, region) = (cx.kernel, race.events[0].region);
        let is_judged = kernel[region].space == Space::Global && outcome.watched[region.index()];
        (is_judged
            && race.distance == Distance::Block
            && !cx.refutes(race.formula, Effort::Moderate))
        .then_some(())?;
        let [a, b] = race.events.map(|event| event.point.inst);
        let key = [a.min(b), a.max(b)];
        if !self.unordered.contains_key(&key) && self.traces < MOST_TRACES {
            self.traces += 1;
            let (lines, block) = (cx.lines(key), cx.block_size()?);
            let is_traced = |&inst: &Value| {
                kernel[inst].op.access().is_some() && lines.contains(&cx.lines([inst; 2])[0])
            };
            let traced = kernel.values().filter(is_traced).collect();
            let plan = Plan::new(cx.subject.uniformity, Hints { traced, ..outcome.hints.clone() });
            let mut simulator =
                Simulator::new(&plan, &mut cx.inputs, &mut cx.prover, block, MOST_STEPS[0]);
            if simulator.explore().is_ok() {
                for (insts, pairings) in simulator.found.pairings {
                    self.unordered.insert(insts, formula_of(cx, &pairings));
                }
            }
        }
        Some(Lemma {
            formula: *self.unordered.get(&key)?,
            rule: Rule::Simulated,
            coverage: outcome.coverage.clone(),
        })
    }
}

/// Whether threads that pass the same barriers in the same order are in the same iterations, since
/// each loop around a barrier has one of its own that no iteration skips.
fn barriers_count_iterations(cx: &Context<'_, '_>) -> bool {
    let (kernel, flow) = (cx.kernel, &cx.subject.uniformity.flow);
    let has_barrier = |block: &BlockId| {
        kernel[*block].insts.iter().any(|&inst| matches!(kernel[inst].op, Op::Barrier(..)))
    };
    let homes: Vec<BlockId> = kernel.block_ids().filter(has_barrier).collect();
    homes.iter().flat_map(|&home| flow.loops_of(home)).all(|id| {
        let counts = |&home: &BlockId| {
            flow.loop_of(home) == Some(id) && flow.dominators.dominates(home, flow[id].latch)
        };
        homes.iter().any(counts)
    })
}

/// Simulates a block if that can help, again and again until the plan follows all that it must.
fn simulate(cx: &mut Context<'_, '_>) -> Option<Outcome> {
    let (kernel, checks, protocol) = (cx.kernel, cx.subject.options.checks, cx.kernel.protocol());
    let mut regions = kernel.regions.iter().zip(kernel.written());
    let is_wanted = match protocol {
        Some(_) => checks.shared || checks.global || checks.barriers,
        None => {
            checks.shared
                && regions.any(|(region, written)| written && region.space == Space::Shared)
        }
    };
    (is_wanted && !kernel.opencl).then_some(())?;
    let (block, mut hints) = (cx.block_size(), Hints::default());
    loop {
        (block.is_some() || protocol.is_some()).then_some(())?;
        let plan = Plan::new(cx.subject.uniformity, hints.clone());
        let inspects_addresses = plan.inspects_addresses();
        (protocol.is_some() || !inspects_addresses).then_some(())?;
        let (found, stop, coordinates) = match block {
            Some(block) => {
                let most_steps = MOST_STEPS[usize::from(protocol.is_some())];
                let mut simulator =
                    Simulator::new(&plan, &mut cx.inputs, &mut cx.prover, block, most_steps);
                let stop = simulator.explore().err().map(|stop| (stop, simulator.path()));
                (simulator.found, stop, simulator.coordinates)
            }
            None => {
                let what = "asynchrony and counting barriers in a block of unknown size; give it with `--block`";
                (Found::default(), Some((Stop::Unmodelled(protocol?, what), TRUE)), Vec::new())
            }
        };
        (stop.is_none() || protocol.is_some()).then_some(())?;
        for SuspectKey { insts, twins, .. } in found.suspects.iter().map(|suspect| suspect.key) {
            hints.valued.extend(insts.iter().filter(|_| twins));
            hints.wild.extend(insts.iter().filter(|&&inst| plan.follows_load(inst)));
        }
        if stop.is_some() || hints == plan.hints {
            let assumed = [
                (inspects_addresses, Assumption::SharedLayout),
                (found.trusts_triton, Assumption::TritonReplicas),
            ];
            let assumed = assumed.into_iter().filter_map(|(is_used, what)| is_used.then_some(what));
            let assumptions = assumed.chain(plan.table_assumptions()).collect();
            let covers = |inst| stop.is_none() && plan.covers(inst);
            let coverage = Rc::new(Coverage::new("simulation", kernel, covers, assumptions));
            let watched =
                (0..kernel.regions.len() as u32).map(|id| plan.watches(RegionId(id))).collect();
            return Some(Outcome { found, stop, coverage, watched, coordinates, hints });
        }
    }
}

impl Outcome {
    /// Raises an alarm for each suspect that no other engine can clear. Returns all their standings.
    fn raise_suspects(&self, cx: &mut Context<'_, '_>) -> FxHashMap<[Value; 2], Standing> {
        let (kernel, mut standings) = (cx.kernel, FxHashMap::default());
        let has_remote = kernel.reaches_other_blocks();
        let mut suspects: Vec<&Suspect> = self.found.suspects.iter().collect();
        suspects.sort_by_key(|suspect| (suspect.key.kind.is_note(), !suspect.key.sure));
        for Suspect { key, tids, path } in suspects {
            let SuspectKey { insts: insts @ [a, b], region, kind, sure, .. } = *key;
            let is_deferred = insts.iter().any(|&inst| kernel[inst].op.queue().is_some());
            let is_ours = match kernel[region].space {
                Space::Shared => has_remote || is_deferred,
                space => space == Space::Tensor,
            };
            let standing = match kind.is_note() {
                true if kind == FindingKind::HarmlessRead && (sure || is_ours) => {
                    Standing::Noted(Rule::HarmlessRead)
                }
                true if sure || is_ours => Standing::Noted(Rule::SameValue),
                false if is_ours || sure && kernel.protocol().is_some() => Standing::Faulty,
                _ => Standing::Unclear,
            };
            let worst = standings.entry([a.min(b), a.max(b)]).or_insert(standing);
            *worst = standing.max(*worst);
            if standing != Standing::Unclear && cx.subject.options.checks.shared {
                let terms = &mut cx.prover.terms;
                let mut parts = [&path[..], &[cx.inputs.same_block(terms)]].concat();
                for (who, &tid) in [cx.inputs.thread, cx.inputs.other].iter().zip(tids) {
                    let places = who.iter().zip(self.coordinates[tid][0]);
                    parts.extend(
                        places.map(|(&term, at)| terms.inside(term, Range::exactly(at.into()))),
                    );
                }
                let alarm = Alarm::new(kind, a, terms.and(&parts));
                cx.raise(Alarm { insts, region: Some(region), ..alarm });
            }
        }
        standings
    }
}

fn raise_stop(cx: &mut Context<'_, '_>, stop: Stop, path: Term) {
    let (kind, inst, detail) = match stop {
        Stop::Breach((Misuse::Deadlock, (_, inst), _))
            if matches!(cx.kernel[inst].op, Op::Barrier(..)) =>
        {
            (FindingKind::BarrierDivergence, inst, String::new())
        }
        Stop::Breach((what, (_, inst), _)) => {
            (misuse::words(what).kind, inst, misuse::words(what).message.to_owned())
        }
        Stop::Unmodelled(inst, what) => (FindingKind::Unsupported, inst, what.to_owned()),
        Stop::Limit(limit) => {
            (FindingKind::Limit, cx.kernel.protocol().unwrap_or_default(), limit.to_string())
        }
    };
    cx.raise(Alarm::new(kind, inst, path).with_detail(detail));
}

/// That the two threads are among some pairs.
fn formula_of(cx: &mut Context<'_, '_>, pairings: &Pairings) -> Term {
    let terms = &mut cx.prover.terms;
    let [first, second] = [cx.inputs.thread, cx.inputs.other].map(|who| {
        let rank = cx.inputs.rank(&who, terms);
        terms.div_by(rank, WARP.into())
    });
    let mut cases = Vec::new();
    for (warp, mut others) in (0..).zip(pairings.warps.map(u64::from)) {
        while others != 0 {
            let start = others.trailing_zeros();
            let end = start + (others >> start).trailing_ones();
            let both = [
                terms.inside(first, Range::exactly(warp)),
                terms.inside(second, Range::new(start.into(), (end - 1).into())),
            ];
            cases.push(terms.and(&both));
            others &= !0 << end;
        }
    }
    let (distinct, warps) = (cx.inputs.distinct_threads(terms), terms.or(&cases));
    terms.ite(distinct, warps, if pairings.alone { TRUE } else { FALSE })
}
