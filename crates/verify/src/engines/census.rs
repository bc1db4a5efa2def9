//! Lists what every thread of a launch accesses in one global array, to see who can meet there, and
//! whether any leaves it.
//!
//! This settles indices that defeat arithmetic, such as those of a persistent kernel, if the launch
//! is fixed and they depend on no data but known tables. It knows nothing of barriers.

use std::rc::Rc;

use host::Amount;
use kernel::interpret::{Launch, coordinates};
use kernel::*;
use logic::{Answer, Effort, FALSE, Range, SECOND, TRUE, Term, Terms};
use rustc_hash::FxHashMap;

use super::{Engine, Lemma, Race};
use crate::assumption::Assumption;
use crate::context::{Alarm, Context};
use crate::findings::FindingKind;
use crate::ledger::{Coverage, Ledger, Rule};
use crate::obligation::{Entry, Obligation};
use crate::sample;
use crate::simulator::{Accessor, Lockstep, Plan, Recorder, Tally, is_far, take_census, threads};

#[derive(Default)]
pub struct Census {
    /// By array, and by whether it looked for overlaps.
    counts: FxHashMap<(RegionId, bool), Count>,
}

/// The census of one array.
struct Count {
    tally: Tally,
    /// The steps that it was allowed.
    steps: u64,
    /// For each access that was counted, the first of its run.
    leaders: Leaders,
    coverage: Rc<Coverage>,
    /// The same, where the allocation is taken to be aligned.
    aligned: Coverage,
}

type Leaders = FxHashMap<Value, Value>;

/// What a census is taken for.
#[derive(Clone, Copy)]
enum Question {
    /// Whether two threads at a distance make two accesses to one byte.
    Overlap([Value; 2], Distance),
    /// Whether an access leaves its array.
    Escape(Value),
}

impl Question {
    /// Whether a census has seen nothing so far that speaks for a yes.
    fn may_be_denied(self, tally: &Tally, leaders: &Leaders) -> bool {
        let placed = |access| leaders.get(&access).filter(|run| !tally.strays.contains(run));
        match self {
            Question::Overlap([a, b], distance) => {
                placed(a).zip(placed(b)).is_some_and(|(a, b)| {
                    let seen = tally.overlaps.get(&[*a.min(b), *a.max(b)]);
                    seen.is_none_or(|seen| distance == Distance::Grid && !is_far(seen))
                })
            }
            Question::Escape(access) => {
                placed(access).is_some_and(|run| !tally.escapes.contains_key(run))
            }
        }
    }
}

impl Engine for Census {
    fn run(&mut self, cx: &mut Context<'_, '_>, ledger: &mut Ledger, _: &mut [&mut dyn Engine]) {
        for entry in ledger.obligations().all() {
            // An alarm has had its lemma, or comes from an engine that knows more.
            if ledger.is_wanted(entry) && cx.faults().next().is_none() && !cx.should_stop() {
                self.assist(cx, ledger, entry, true);
            }
        }
        (0..cx.alarms.len()).for_each(|index| _ = self.aim(cx, index));
    }

    fn lemma(&mut self, cx: &mut Context<'_, '_>, race: &Race<'_>) -> Option<Lemma> {
        let accesses = race.events.map(|event| event.point.inst);
        self.deny(cx, race.events[0].region, Question::Overlap(accesses, race.distance))
    }

    fn assist(
        &mut self,
        cx: &mut Context<'_, '_>,
        ledger: &mut Ledger,
        entry: Entry,
        is_hard: bool,
    ) -> bool {
        let (region, question) = match entry.obligation() {
            Obligation::Race { accesses, region, distance } => {
                (region, Question::Overlap(accesses, distance))
            }
            Obligation::Bounds { access, region } => (region, Question::Escape(access)),
            Obligation::Safe(Safety::Alignment, access) => {
                let steps = self.aligns(cx, access).map(|count| {
                    [(Rule::Census, &*count.coverage), (Rule::Census, &count.aligned)]
                });
                return steps.is_some_and(|steps| ledger.discharge(entry, &steps));
            }
            _ => return false,
        };
        if !is_hard && !self.counts.contains_key(&(region, true)) {
            return false;
        } else if let Some(lemma) = self.deny(cx, region, question) {
            return ledger.discharge(entry, &[(lemma.rule, &lemma.coverage)]);
        }
        let Question::Escape(access) = question else { return false };
        let alarm = Alarm::new(FindingKind::OutOfBounds, access, TRUE);
        if cx.has_enough(alarm.kind, alarm.insts) {
            return false;
        }
        let alarm = self.witnessed(cx, &Alarm { region: Some(region), ..alarm });
        alarm.map(|alarm| cx.alarms.push(alarm)).is_some()
    }
}

impl Census {
    /// The census that has shown an access to be aligned, in an array that the launch places.
    fn aligns(&self, cx: &Context<'_, '_>, access: Value) -> Option<&Count> {
        let &[region] = cx.kernel.targets(access) else { return None };
        let counts = [true, false].map(|key| self.counts.get(&(region, key)));
        let count = counts.into_iter().flatten().find(|count| count.coverage.covers(access))?;
        let (leader, launch) = (count.leaders[&access], cx.subject.options.launch.as_ref()?);
        let pointer = launch.pointers.iter().find(|pointer| {
            cx.kernel[region].origin == Origin::Argument(pointer.slot.0, pointer.slot.1)
        });
        let Amount::Constant(shift) = pointer?.offset else { return None };
        let (bits, multiple) = (
            count.tally.low_bits[leader.index()] | shift as u8,
            cx.kernel[access].op.access()?.alignment,
        );
        let starts_vector = cx.kernel[leader].op.access()?.lane == 0;
        (starts_vector && multiple.is_power_of_two() && bits.is_multiple_of(multiple))
            .then_some(count)
    }

    /// Shows that the answer to a question is no. A census is given up as soon as it cannot show that
    /// for the question that it is taken for.
    fn deny(
        &mut self,
        cx: &mut Context<'_, '_>,
        region: RegionId,
        question: Question,
    ) -> Option<Lemma> {
        (cx.kernel[region].space == Space::Global).then_some(())?;
        let is_whole = self.counts.get(&(region, true)).is_some_and(|count| count.tally.is_whole);
        let compares = matches!(question, Question::Overlap(..));
        // The solver has already failed on a race, and its further attempts take longer than this.
        let least = if compares { (cx.subject.options.steps() / 10).min(SECOND / 2) } else { 0 };
        let (key, steps) = ((region, is_whole || compares), cx.census_steps.max(least));
        let is_outdated = |count: &Count| count.tally.needed_steps.is_some() && count.steps < steps;
        if self.counts.get(&key).is_none_or(is_outdated) {
            let (tally, leaders, assumptions) =
                take(cx, region, question, steps).unwrap_or_default();
            if let Some(needed) = tally.needed_steps {
                let most = cx.hints.postponed.entry(region).or_default();
                *most = needed.max(*most);
            }
            let covers = |inst| {
                tally.is_whole && leaders.get(&inst).is_some_and(|run| !tally.strays.contains(run))
            };
            let coverage = Rc::new(Coverage::new("census", cx.kernel, covers, assumptions));
            let aligned = Coverage::new("census", cx.kernel, covers, vec![Assumption::Aligned]);
            self.counts.insert(key, Count { tally, steps, leaders, coverage, aligned });
        }
        let Count { tally, leaders, coverage, .. } = &self.counts[&key];
        (tally.is_whole && question.may_be_denied(tally, leaders)).then(|| Lemma {
            formula: FALSE,
            rule: Rule::Census,
            coverage: coverage.clone(),
        })
    }

    /// The threads that were seen to overlap or to leave the array, as an alarm fears, and whether they
    /// surely do.
    fn culprits(&self, kernel: &Kernel, alarm: &Alarm) -> Option<([Accessor; 2], bool)> {
        let counts = [true, false].map(|key| self.counts.get(&(alarm.region?, key)));
        counts.into_iter().flatten().find_map(|Count { tally, leaders, .. }| {
            let [a, b] = [*leaders.get(&alarm.insts[0])?, *leaders.get(&alarm.insts[1])?];
            let seen = match alarm.kind {
                FindingKind::OutOfBounds => [*tally.escapes.get(&a)?; 2],
                _ => *tally.overlaps.get(&[a.min(b), a.max(b)])?,
            };
            let may_order = |inst: &Inst| inst.op.effects().orders;
            let is_unordered = !kernel.insts.iter().any(may_order);
            let is_far = alarm.kind == FindingKind::OutOfBounds || is_far(&seen);
            let is_sure = !tally.has_guessed
                && match alarm.kind {
                    FindingKind::OutOfBounds => true,
                    kind => kind == FindingKind::Race && is_unordered,
                };
            let seen = if seen[0].inst == a { seen } else { [seen[1], seen[0]] };
            (is_far || is_unordered).then_some((seen, is_sure))
        })
    }

    /// An alarm with the threads that are sure to be at fault, if there are any. The launch is fixed, so
    /// they are all that a replay needs.
    fn witnessed(&self, cx: &mut Context<'_, '_>, alarm: &Alarm) -> Option<Alarm> {
        let (seen, _) = self.culprits(cx.kernel, alarm).filter(|found| found.1)?;
        let (places, terms) = (places(cx, seen)?, &mut cx.prover.terms);
        let formula = [cx.inputs.assumed, are_at(&places, terms), alarm.formula];
        let mut model = sample::solution(terms, cx.inputs.assumed)?;
        model.extend(places);
        cx.inputs.quantified.is_empty().then(|| Alarm {
            formula: terms.and(&formula),
            model: Some(model),
            is_witnessed: true,
            ..alarm.clone()
        })
    }

    /// Narrows an alarm to the threads that were seen, for its replay. The solver's own choice is a
    /// guess wherever it could not follow an index.
    fn aim(&self, cx: &mut Context<'_, '_>, index: usize) -> Option<()> {
        let alarm = Some(&cx.alarms[index]).filter(|alarm| !alarm.is_witnessed)?.clone();
        cx.alarms[index] = self.witnessed(cx, &alarm).or_else(|| {
            let places = places(cx, self.culprits(cx.kernel, &alarm)?.0)?;
            let threads = are_at(&places, &mut cx.prover.terms);
            let formula = cx.prover.terms.and(&[alarm.formula, threads]);
            let Answer::Possible(model) = cx.solve(formula, Effort::Brief) else { return None };
            Some(Alarm { formula, model: Some(model), ..alarm })
        })?;
        Some(())
    }
}

/// The offsets that are within an array. There are none if its size is not a number.
fn extent(kernel: &Kernel, region: RegionId) -> std::ops::Range<i64> {
    let allocation = kernel.allocations.iter().find(|known| known.origin == kernel[region].origin);
    match (kernel[region].bytes, allocation.map(|known| (known.before, known.after))) {
        (Some(bytes), _) => 0..bytes as i64,
        (None, Some((Length::Constant(before), Length::Constant(after)))) => {
            before.saturating_neg()..after
        }
        (None, Some(_)) => 0..0,
        // Nothing asks whether an access leaves this one.
        (None, None) => i64::MIN..i64::MAX,
    }
}

fn take(
    cx: &mut Context<'_, '_>,
    region: RegionId,
    question: Question,
    steps: u64,
) -> Option<(Tally, Leaders, Vec<Assumption>)> {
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
    let has_base = match kernel[region].origin {
        Origin::Indirect(table) => matches!(kernel[table].origin, Origin::Argument(..)),
        ref origin => matches!(origin, Origin::Argument(..) | Origin::Symbol(_)),
    };
    (has_base && kernel.values().filter(reaches).all(is_plain)).then_some(())?;
    let plan = Plan::for_census(cx.subject.uniformity, region);
    question.may_be_denied(&Tally::default(), &plan.leaders).then_some(())?;
    let compares = matches!(question, Question::Overlap(..));
    let recorder = Recorder::new(kernel, region, extent(kernel, region), compares);
    let (inputs, prover) = (&mut cx.inputs, &mut cx.prover);
    let run = Lockstep::new(&plan, block, recorder, |op, width| {
        let term = match op {
            Op::Parameter(index, offset) => {
                inputs.parameter(index, offset, width, &mut prover.terms)
            }
            Op::Special(Special::BlockSize(axis)) => inputs.block[usize::from(axis)],
            Op::Special(Special::GridSize(axis)) => inputs.grid[usize::from(axis)],
            _ => return None,
        };
        Some(prover.terms.range(term).single()? as u64 & mask(width))
    });
    let is_futile = |tally: &Tally| !question.may_be_denied(tally, &plan.leaders);
    let spend = |steps| {
        prover.budget.spend(steps);
        prover.exhaustion().is_none()
    };
    let tally = take_census(kernel, run, (block, clusters), steps, is_futile, spend);
    Some((tally, plan.leaders.clone(), plan.table_assumptions()))
}

/// The coordinates of the two threads, if they are those which made two accesses.
fn places(cx: &mut Context<'_, '_>, accessors: [Accessor; 2]) -> Option<Vec<(Term, i128)>> {
    let (clusters, sizes) = (clusters(cx)?, cx.kernel.cluster_sizes());
    let (members, mut places) =
        (threads(cx.kernel, Launch::new([1; 3], cx.block_size()?)), Vec::new());
    for (who, accessor) in [cx.inputs.thread, cx.inputs.other].into_iter().zip(accessors) {
        let cluster = coordinates(clusters).nth(accessor.cluster as usize)?;
        let [thread, member] = members[accessor.tid as usize];
        let block = [0, 1, 2].map(|axis| cluster[axis] * sizes[axis] + member[axis]);
        places.extend(who.into_iter().zip(thread.into_iter().chain(block).map(i128::from)));
    }
    Some(places)
}

fn are_at(places: &[(Term, i128)], terms: &mut Terms) -> Term {
    let parts = places.iter().map(|&(term, at)| terms.inside(term, Range::exactly(at)));
    let parts: Vec<Term> = parts.collect();
    terms.and(&parts)
}

/// The clusters along each axis, if the grid is fixed.
fn clusters(cx: &mut Context<'_, '_>) -> Option<[u32; 3]> {
    let [x, y, z] = cx.inputs.grid.map(|size| cx.prover.terms.range(size).single());
    let (grid, sizes) = ([x?, y?, z?], cx.kernel.cluster_sizes());
    Some([0, 1, 2].map(|axis| (grid[axis] as u32).div_ceil(sizes[axis])))
}
