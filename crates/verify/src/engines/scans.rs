//! Places that a prefix sum shares out.
//!
//! A [simulation](crate::simulator) gives each thread's values as sums of unknown counts, however the
//! block computes them. A value that never falls from one thread to the next orders all of them, and
//! any other value that equals its steps says how far apart they are.

use std::rc::Rc;

use kernel::*;
use logic::{Effort, FALSE, Node, Range, Role, TRUE, Term};
use rustc_hash::FxHashMap;

use super::{Engine, Lemma, Race};
use crate::context::Context;
use crate::ledger::{Coverage, Ledger, Rule};
use crate::simulator::{Hints, Plan, Simulator};

const MOST_STEPS: u64 = 4_000_000;
const DEEPEST_KEPT: u32 = 8;
/// So many pairs of accesses are looked into.
const MOST_PAIRS: usize = 8;

#[derive(Default)]
pub struct Scans {
    known: FxHashMap<[Value; 2], Term>,
}

/// A value of the first thread as a number, and its term in each simulated thread that computes it.
struct Series {
    own: Term,
    each: Vec<Option<Term>>,
    /// The range of all those.
    hull: Range,
}

impl Engine for Scans {
    /// It only narrows others' questions.
    fn run(&mut self, _: &mut Context<'_, '_>, _: &mut Ledger, _: &mut [&mut dyn Engine]) {}

    fn lemma(&mut self, cx: &mut Context<'_, '_>, race: &Race<'_>) -> Option<Lemma> {
        let insts = race.events.map(|event| event.point.inst);
        // What a load returns from shared memory rests on there being no race on it.
        (cx.subject.options.checks.shared && race.blocks_agree).then_some(())?;
        if !self.known.contains_key(&insts) && self.known.len() < MOST_PAIRS {
            let places = candidates(cx, insts)?;
            cx.hints.has_scans = true;
            self.known.insert(insts, facts(cx, &places).unwrap_or(TRUE));
        }
        let facts = *self.known.get(&insts).filter(|&&facts| facts != TRUE)?;
        let formula = if refutes_in_outline(cx, race.formula, facts) { FALSE } else { facts };
        let coverage = Coverage::new("scans", cx.kernel, |inst| insts.contains(&inst), Vec::new());
        Some(Lemma { formula, rule: Rule::Scan, coverage: Rc::new(coverage) })
    }
}

/// Whether facts refute a race once it is forgotten how their large terms were computed. Those
/// follow a sum through every lane, and only distract the solver.
fn refutes_in_outline(cx: &mut Context<'_, '_>, race: Term, facts: Term) -> bool {
    let (terms, mut outline) = (&mut cx.prover.terms, Vec::new());
    for term in terms.subterms(&[facts]) {
        if matches!(terms[term], Node::Ite(..)) && terms.depth(term) > DEEPEST_KEPT {
            let range = terms.range(term);
            outline.push((term, terms.variable(Role::Unknown, range)));
        }
    }
    let both = terms.and(&[race, facts]);
    let both = terms.replace(both, &outline);
    !outline.is_empty() && cx.refutes(both, Effort::Moderate)
}

/// The values that both accesses come after and may depend on, each with its term, and whether an
/// address is computed straight from it. There are none unless threads add up what others hand them.
fn candidates(cx: &mut Context<'_, '_>, insts: [Value; 2]) -> Option<Vec<(Value, Term, bool)>> {
    let (kernel, flow, homes) = (cx.kernel, &cx.subject.uniformity.flow, cx.kernel.homes());
    let computed_from = |roots: Vec<Value>| {
        let (mut found, mut pending) = (vec![false; kernel.insts.len()], roots);
        while let Some(value) = pending.pop() {
            if !std::mem::replace(&mut found[value.index()], true)
                && kernel[value].op.access().is_none()
            {
                pending.extend(&kernel[value].args);
            }
        }
        found
    };
    let addresses = insts.map(|inst| kernel[inst].args[0]);
    let (direct, slice) = (computed_from(addresses.to_vec()), kernel.slice(addresses));
    let is_handed = |value: Value| {
        let is_shared = |region: &RegionId| kernel[*region].space == Space::Shared;
        kernel[value].op.is_warp_wide()
            || kernel[value].op.access().is_some() && kernel.targets(value).iter().any(is_shared)
    };
    kernel.values().any(|value| direct[value.index()] && is_handed(value)).then_some(())?;
    let tested = computed_from(kernel.guards(&insts));
    let term_of = |value: Value| {
        let (home, inst) = (homes[value.index()], &kernel[value]);
        let is_number = inst.width <= 32 && inst.width > 0 && !inst.op.is_leaf();
        let precedes = |access: &Value| {
            let later = homes[access.index()];
            flow.dominators.dominates(home, later)
                && (home != later || value < *access)
                && flow.loop_of(home).is_none_or(|id| flow[id].contains(later))
        };
        (is_number
            && (slice[value.index()] || tested[value.index()])
            && insts.iter().all(precedes))
        .then_some(())?;
        if flow.loop_of(home).is_none() {
            return cx.summary.values.get(value.index()).copied();
        }
        // A loop may read its end anew in each iteration.
        let mut events = cx.summary.events.iter().filter(|event| event.point.inst == value);
        let (event, None) = (events.next()?, events.next()) else { return None };
        let parts = cx.prover.terms.subterms(&[event.loaded?]);
        event.loaded.filter(|_| event.point.counters.iter().all(|counter| !parts.contains(counter)))
    };
    Some(
        kernel
            .values()
            .filter_map(|value| Some((value, term_of(value)?, direct[value.index()])))
            .collect(),
    )
}

/// What the order of two threads says of some values that both have computed.
fn facts(cx: &mut Context<'_, '_>, candidates: &[(Value, Term, bool)]) -> Option<Term> {
    let (kernel, block) = (cx.kernel, cx.block_size()?);
    let measured = candidates.iter().map(|candidate| candidate.0).collect();
    let plan = Plan::new(cx.subject.uniformity, Hints { measured, ..Hints::default() });
    (kernel.protocol().is_none() && !kernel.opencl && !plan.inspects_addresses()).then_some(())?;
    let mut simulator = Simulator::new(&plan, &mut cx.inputs, &mut cx.prover, block, MOST_STEPS);
    simulator.explore().ok()?;
    let mut raced = simulator.found.suspects.iter().flat_map(|suspect| suspect.key.insts);
    (!raced.any(|inst| plan.follows_load(inst))).then_some(())?;
    let each: Vec<_> =
        candidates.iter().map(|candidate| simulator.measurements(candidate.0)).collect();
    let mut all = Vec::new();
    for (&(value, term, is_direct), each) in candidates.iter().zip(each) {
        let terms = &mut cx.prover.terms;
        let (Some(each), width) = (each, kernel[value].width) else { continue };
        let ranges = each.iter().flatten().map(|&term| terms.range(term));
        let hull = ranges.reduce(|a, b| Range::new(a.low.min(b.low), a.high.max(b.high)));
        // Where nothing wraps around, each term is the number that its word reads as.
        let fits = |hull: &Range| width == 1 || hull.within(Range::of_type(Sign::Signed, width));
        let Some(hull) = hull.filter(fits) else { continue };
        let own = match width {
            1 => {
                let [zero, one] = [0, 1].map(|number| terms.int(number));
                terms.ite(term, one, zero)
            }
            _ => terms.read(term, width, Sign::Signed),
        };
        all.push((Series { own, each, hull }, is_direct && width > 1));
    }
    let series: Vec<&Series> = all.iter().map(|one| &one.0).collect();
    let threads = block.iter().product::<u32>() as usize;
    let mut found = Vec::new();
    for (sums, _) in all.iter().filter(|one| one.1) {
        let mut groups = [threads, WARP as usize].into_iter();
        found.extend(groups.find_map(|group| rises(cx, sums, &series, group)));
    }
    Some(cx.prover.terms.and(&found))
}

/// What follows if a value rises within each group of so many threads.
fn rises(
    cx: &mut Context<'_, '_>,
    sums: &Series,
    others: &[&Series],
    group: usize,
) -> Option<Term> {
    let terms = &mut cx.prover.terms;
    let present: Vec<(usize, Term)> =
        (0..).zip(&sums.each).filter_map(|(rank, &sum)| Some((rank, sum?))).collect();
    let neighbours = present.windows(2).filter(|pair| pair[0].0 / group == pair[1].0 / group);
    let links: Vec<_> =
        neighbours.map(|pair| (pair[0], pair[1], terms.sub(pair[1].1, pair[0].1))).collect();
    let is_data = links.iter().any(|link| terms.constant(link.2).is_none());
    (is_data && links.iter().all(|link| terms.range(link.2).low >= 0)).then_some(())?;

    let mut rename = cx.second_thread();
    let (inputs, terms) = (&cx.inputs, &mut cx.prover.terms);
    let ranks = [inputs.thread, inputs.other].map(|who| inputs.rank(&who, terms));
    let groups = ranks.map(|rank| terms.div_by(rank, group as i128));
    let together = [inputs.same_block(terms), terms.equal(groups[0], groups[1])];
    let sum = [sums.own, terms.substitute(sums.own, &mut rename)];
    let mut found = Vec::new();
    for (low, high) in [(0, 1), (1, 0)] {
        let mut bounds = vec![terms.at_most(sum[low], sum[high])];
        found.push(terms.inside(sum[low], sums.hull));
        for other in others {
            let value = [other.own, terms.substitute(other.own, &mut rename)];
            // A count lies between its thread's sum and the next, or the one before.
            let (after, before) =
                (terms.add(sum[low], value[low]), terms.sub(sum[high], value[high]));
            let is = |rank: usize, wanted: Term| other.each[rank] == Some(wanted);
            let forms = [
                (links.iter().all(|&((rank, _), _, step)| is(rank, step)), after, sum[high]),
                (links.iter().all(|&(_, (rank, _), step)| is(rank, step)), sum[low], before),
                (
                    links.iter().all(|&((rank, _), (_, next), _)| is(rank, next)),
                    value[low],
                    sum[high],
                ),
                (
                    links.iter().all(|&((_, last), (rank, _), _)| is(rank, last)),
                    sum[low],
                    value[high],
                ),
            ];
            for (_, less, more) in forms.into_iter().filter(|form| form.0) {
                bounds.push(terms.at_most(less, more));
                found.push(terms.inside(value[low], other.hull));
            }
        }
        let ordered = [together[0], together[1], terms.less(ranks[low], ranks[high])];
        let (ordered, bounds) = (terms.and(&ordered), terms.and(&bounds));
        found.push(terms.implies(ordered, bounds));
    }
    Some(terms.and(&found))
}
