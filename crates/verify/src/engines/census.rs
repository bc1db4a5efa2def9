//! Lists what every thread of a launch accesses in one global array, to see who can meet there.
//!
//! This settles indices that defeat arithmetic, such as those of a persistent kernel, if the launch
//! is fixed and they do not depend on data. It knows nothing of barriers.

use std::rc::Rc;

use kernel::interpret::{Launch, coordinates};
use kernel::*;
use logic::{Answer, Effort, FALSE, Range, Term};
use rustc_hash::FxHashMap;

use super::{Engine, Lemma, Race};
use crate::context::{Alarm, Context};
use crate::ledger::{Coverage, Ledger, Rule};
use crate::obligation::Obligation;
use crate::simulator::{Footprint, Hints, Overlaps, Plan, Simulator, Tally, is_far, threads};

#[derive(Default)]
pub struct Census {
    counts: FxHashMap<RegionId, Count>,
}

/// The census of one array.
struct Count {
    tally: Tally,
    /// The steps that it was allowed.
    steps: u64,
    /// For each access that was counted, the first of its run.
    leaders: FxHashMap<Value, Value>,
    coverage: Rc<Coverage>,
}

/// How the overlap of two accesses is listed, if both were counted.
fn key(leaders: &FxHashMap<Value, Value>, [a, b]: [Value; 2]) -> Option<[Value; 2]> {
    let (a, b) = (*leaders.get(&a)?, *leaders.get(&b)?);
    Some([a.min(b), a.max(b)])
}

impl Count {
    /// Whether it shows that no two threads at a distance make two accesses to one byte.
    fn rules_out(&self, accesses: [Value; 2], distance: Distance) -> bool {
        let (Tally::Whole(overlaps), Some(key)) = (&self.tally, key(&self.leaders, accesses))
        else {
            return false;
        };
        overlaps.get(&key).is_none_or(|seen| distance == Distance::Grid && !is_far(seen))
    }
}

impl Engine for Census {
    fn run(&mut self, cx: &mut Context<'_, '_>, ledger: &mut Ledger, _: &mut [&mut dyn Engine]) {
        let obligations = ledger.obligations();
        for array in
            obligations.arrays.iter().filter(|array| cx.kernel[array.region].space == Space::Global)
        {
            for entry in array.pairs().flat_map(|pair| pair.1) {
                let Obligation::Race { accesses, region, distance } = entry.obligation() else {
                    continue;
                };
                // An alarm has had its lemma, or comes from an engine that knows more.
                if ledger.is_wanted(entry) && cx.faults().next().is_none() && !cx.should_stop() {
                    let count = self.count(cx, region, accesses, distance);
                    if count.rules_out(accesses, distance) {
                        ledger.discharge(entry, &[(Rule::Census, &count.coverage)]);
                    }
                }
            }
        }
        (0..cx.alarms.len()).for_each(|index| _ = self.aim(cx, index));
    }

    fn lemma(&mut self, cx: &mut Context<'_, '_>, race: &Race<'_>) -> Option<Lemma> {
        let (region, accesses) = (race.events[0].region, race.events.map(|event| event.point.inst));
        (cx.kernel[region].space == Space::Global).then_some(())?;
        let count = self.count(cx, region, accesses, race.distance);
        let coverage = count.coverage.clone();
        count.rules_out(accesses, race.distance).then_some(Lemma {
            formula: FALSE,
            rule: Rule::Census,
            coverage,
        })
    }
}

impl Census {
    /// An array's census. It is given up as soon as it cannot settle the pair that it is taken for.
    fn count(
        &mut self,
        cx: &mut Context<'_, '_>,
        region: RegionId,
        accesses: [Value; 2],
        distance: Distance,
    ) -> &Count {
        let steps = cx.census_steps;
        let is_outdated =
            |count: &Count| matches!(count.tally, Tally::TooLong(_)) && count.steps < steps;
        if self.counts.get(&region).is_none_or(is_outdated) {
            let (tally, leaders) = take(cx, region, accesses, distance)
                .unwrap_or((Tally::Partial(Overlaps::default()), FxHashMap::default()));
            if let Tally::TooLong(needed) = tally {
                cx.hints.postponed.insert(region, needed);
            }
            let covers = |inst| matches!(tally, Tally::Whole(_)) && leaders.contains_key(&inst);
            let coverage = Rc::new(Coverage::new("census", cx.kernel, covers, Vec::new()));
            self.counts.insert(region, Count { tally, steps, leaders, coverage });
        }
        &self.counts[&region]
    }

    /// Narrows an alarm to two threads that were seen to overlap, for its replay. The solver's own
    /// choice is a guess wherever it could not follow an index.
    fn aim(&self, cx: &mut Context<'_, '_>, index: usize) -> Option<()> {
        let Alarm { insts, region, formula, .. } = cx.alarms[index];
        let Count { tally: Tally::Whole(overlaps) | Tally::Partial(overlaps), leaders, .. } =
            self.counts.get(&region?)?
        else {
            return None;
        };
        let mut seen = overlaps.get(&key(leaders, insts)?).copied().filter(is_far)?;
        if seen[0].inst != leaders[&insts[0]] {
            seen.reverse();
        }
        let threads = are_threads(cx, seen)?;
        let formula = cx.prover.terms.and(&[formula, threads]);
        let Answer::Possible(model) = cx.solve(formula, Effort::Brief) else { return None };
        (cx.alarms[index].formula, cx.alarms[index].model) = (formula, Some(model));
        Some(())
    }
}

fn take(
    cx: &mut Context<'_, '_>,
    region: RegionId,
    accesses: [Value; 2],
    distance: Distance,
) -> Option<(Tally, FxHashMap<Value, Value>)> {
    let (kernel, block, clusters) = (cx.kernel, cx.block_size()?, clusters(cx)?);
    let reaches = |value: &Value| {
        kernel[*value].op.access().is_some() && kernel.targets(*value).contains(&region)
    };
    let is_plain = |value: Value| {
        kernel.targets(value) == [region]
            && kernel[value].op.access().is_some_and(|access| {
                !matches!(access.strength, Strength::Ghost | Strength::Asynchronous)
            })
    };
    let has_base = matches!(kernel[region].origin, Origin::Argument(..) | Origin::Symbol(_));
    (has_base && kernel.values().filter(reaches).all(is_plain)).then_some(())?;
    // Other threads' writes are not followed, and a stored address is not a real one.
    let is_wild = |value: &Value| {
        let is_private = |region: &RegionId| kernel[*region].space == Space::Private;
        matches!(kernel[*value].op, Op::Load(_))
            && (kernel[*value].width == 64 || !kernel.targets(*value).iter().all(is_private))
    };
    let wild = kernel.values().filter(is_wild).collect();
    let plan =
        Plan::new(cx.subject.uniformity, Hints { wild, counted: Some(region), ..Hints::default() });
    let pair = key(&plan.leaders, accesses)?;
    let is_futile = |all: &Overlaps| {
        all.get(&pair).is_some_and(|seen| distance < Distance::Grid || is_far(seen))
    };
    let mut simulator =
        Simulator::new(&plan, &mut cx.inputs, &mut cx.prover, block, cx.census_steps);
    Some((simulator.take_census(region, clusters, is_futile), plan.leaders.clone()))
}

/// That the two threads are those which left two footprints.
fn are_threads(cx: &mut Context<'_, '_>, footprints: [Footprint; 2]) -> Option<Term> {
    let (clusters, sizes) = (clusters(cx)?, cx.kernel.cluster_sizes());
    let (members, mut parts) =
        (threads(cx.kernel, Launch::new([1; 3], cx.block_size()?)), Vec::new());
    let terms = &mut cx.prover.terms;
    for (who, footprint) in [cx.inputs.thread, cx.inputs.other].iter().zip(footprints) {
        let cluster = coordinates(clusters).nth(footprint.cluster as usize)?;
        let [thread, member] = members[footprint.tid as usize];
        let block = [0, 1, 2].map(|axis| cluster[axis] * sizes[axis] + member[axis]);
        let places = who.iter().zip(thread.into_iter().chain(block));
        parts.extend(places.map(|(&term, at)| terms.inside(term, Range::exactly(at.into()))));
    }
    Some(terms.and(&parts))
}

/// The clusters along each axis, if the grid is fixed.
fn clusters(cx: &mut Context<'_, '_>) -> Option<[u32; 3]> {
    let [x, y, z] = cx.inputs.grid.map(|size| cx.prover.terms.range(size).single());
    let (grid, sizes) = ([x?, y?, z?], cx.kernel.cluster_sizes());
    Some([0, 1, 2].map(|axis| (grid[axis] as u32).div_ceil(sizes[axis])))
}
