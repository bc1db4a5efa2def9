//! Turns a solution into a launch, and runs it in the interpreter.

use std::collections::BTreeMap;

use kernel::interpret::{
    Event, Fault, Fill, Garbage, Launch, Machine, Memory, Observer, Outcome, Races, Schedule,
    ThreadId, UnwrittenRead, coordinates,
};
use kernel::*;
use rustc_hash::FxHashMap;

use super::Replayer;
use super::blame::WellFormed;
use super::sanitizer::{Breach, Sanitizer};
use super::unwritten::Behaviour;
use super::watcher::Watcher;
use super::{Evidence, Incident, Made, steers_by_memory};
use crate::diagnose::chain::Log;
use crate::diagnose::tables::{Tables, Use};
use crate::findings::Witness;
use crate::options::Options;
use logic::{Model, Node, Range, Role, Term};

/// A grid whose blocks wait for each other is run whole if it has at most this many blocks.
const MOST_BLOCKS: u128 = 8;
/// Of a larger grid whose blocks signal, the others run first: at most so many, in so many steps.
const MOST_BYSTANDERS: (u128, u64) = (8192, 40_000_000);

/// A constant that a floating-point parameter is tested to equal, as in a precondition.
fn compared_with(kernel: &Kernel, field: &Field) -> Option<u64> {
    kernel.insts.iter().find_map(|inst| match (inst.op, &inst.args[..]) {
        (Op::Pure(function), &[left, right])
            if kernel[function].kind == FunctionKind::FloatEqual
                && kernel[left].op == Op::Parameter(field.parameter, field.offset) =>
        {
            kernel.constant(right)
        }
        _ => None,
    })
}

/// The arrays that steer nothing, and are not known to hold floats or doubles.
fn data_regions(kernel: &Kernel) -> Vec<RegionId> {
    let steering = kernel.steering();
    let mut regions: Vec<RegionId> = (0..kernel.regions.len() as u32).map(RegionId).collect();
    regions.retain(|&region| {
        let element = kernel[region].element();
        !matches!(element.kind, Kind::Float | Kind::Bool) || element.bytes == 2
    });
    for value in kernel.values().filter(|&value| steers_by_memory(kernel, &steering, value)) {
        regions.retain(|region| !kernel.targets(value).contains(region));
    }
    regions
}

/// How far into its allocation each pointer of a launch points.
fn displacements(
    kernel: &Kernel,
    options: &Options,
    parameters: &[Vec<u8>],
) -> Vec<(RegionId, i64)> {
    let pointers = options.launch.iter().flat_map(|launch| &launch.pointers);
    let placed = pointers.filter_map(|&host::Pointer { slot, offset, .. }| {
        let region = kernel
            .regions
            .iter()
            .position(|region| region.origin == Origin::Argument(slot.0, slot.1))?;
        let bytes = match offset {
            host::Amount::Constant(bytes) => bytes,
            host::Amount::Input(parameter) => {
                i64::from_le_bytes(*parameters.get(parameter)?.first_chunk()?)
            }
        };
        Some((RegionId(region as u32), bytes))
    });
    placed.collect()
}

/// How to run a solution.
#[derive(Clone, Copy)]
pub struct Setting<'w> {
    pub fill: Fill,
    /// Whether the second thread goes first.
    pub swapped: bool,
    /// The instructions whose fault ends the run.
    pub wanted: Option<[Value; 2]>,
    /// The instructions that one block may take.
    pub steps: u64,
    /// Whether every block runs, and not only the solution's two.
    pub is_whole: bool,
    /// Whether only the first thread runs.
    pub is_alone: bool,
    /// What replaces the solution's contents of memory.
    pub tables: Option<&'w WellFormed>,
    /// An instruction to watch for a breach of its condition.
    pub condition: Option<(Safety, Value)>,
    /// The byte that each of some reads finds in what is unwritten.
    pub garbage: Option<&'w FxHashMap<Value, u8>>,
}

impl Setting<'_> {
    pub fn new(fill: Fill, steps: u64) -> Self {
        Setting {
            fill,
            swapped: false,
            wanted: None,
            steps,
            is_whole: false,
            is_alone: false,
            tables: None,
            condition: None,
            garbage: None,
        }
    }
}

/// What a run showed.
#[derive(Default)]
pub struct Run {
    pub evidence: Vec<Evidence>,
    /// Whether every thread came to its end, with inputs that the assumptions allow.
    pub finished: bool,
    /// Whether it stopped at the step limit, or at something with no exact meaning.
    pub stuck: bool,
    pub made: Made,
    /// Its launch and its arguments, unless the assumptions exclude those.
    pub witness: Option<Witness>,
    /// With garbage: what it did, and the reads that found some.
    pub behaviour: Behaviour,
    pub unwritten: Vec<UnwrittenRead>,
}

impl Replayer<'_, '_, '_> {
    pub(super) fn run_model(&self, model: &Model, setting: Setting<'_>) -> Run {
        let Setting {
            fill,
            swapped,
            wanted,
            steps,
            is_whole,
            is_alone,
            tables,
            condition,
            garbage,
        } = setting;
        let (kernel, inputs, options) = (self.cx.kernel, &self.cx.inputs, self.cx.subject.options);
        // Well-formed tables stand in for the conditions that were guessed, but not for the user's.
        let applies = |region: &RegionId| tables.is_none() || self.cx.described.contains(region);
        let (terms, mut model) = (&self.cx.prover.terms, model.clone());
        let (mut memory, polling) =
            (Memory::new(fill), &Polling::liberal(kernel, &self.cx.subject.uniformity.flow));
        // Unless more is known, a word that is polled starts as hosts usually leave it.
        for region in (0..kernel.regions.len() as u32).map(RegionId) {
            if polling.is_polled(region) && kernel[region].space == Space::Global {
                let start = self.cx.hints.starts.iter().find(|start| start.0 == region);
                let (bits, bytes) = start.map_or((0, 1), |start| (start.1 as u64, start.2));
                memory.fill_region(region, bits, bytes);
            }
        }
        if fill == Fill::Random(1) {
            data_regions(kernel).into_iter().for_each(|region| memory.fill_with_fractions(region));
        }
        let mut whole = Vec::new();
        for template in &self.cx.templates {
            if let Some(region) = template.region_in(&model).filter(applies) {
                template.fill(&mut memory, &mut model, terms);
                whole.push(region);
            }
        }
        for (region, series) in tables.into_iter().flat_map(|tables| &tables.series) {
            memory.fill_with_series(*region, series.clone());
        }
        let mut known: Vec<(Term, i128)> =
            model.iter().map(|(&term, &value)| (term, value)).collect();
        known.sort_by_key(|&(term, _)| (terms[term].children().len(), term));
        let mut displaced = Vec::new();
        for (term, value) in known {
            if let (Some((region, bytes)), Node::Apply(_, args)) = (terms.role(term).and_then(Role::contents), &terms[term])
                && let Some(offset) = args.last().and_then(|&offset| terms.evaluate(offset, &mut model))
                && kernel[region].initial.is_none()
                && applies(&region)
                && !whole.contains(&region)
                && kernel[region].space != Space::Parameter
                // The solver knows nothing of floats, so their bits in its solution mean nothing.
                && (!matches!(kernel[region].element().kind, Kind::Float) || fill == Fill::Zeros)
            {
                memory.preset(region, offset as i64, &value.to_le_bytes()[..bytes.into()]);
                displaced
                    .extend(inputs.distinct.contains(&region).then_some((region, value, bytes)));
            }
        }
        // The element that the pattern gives the same value to moves out of the way.
        for (region, value, bytes) in displaced.into_iter().filter(|_| fill == Fill::Indices) {
            let spare = (value + (1 << 16)).to_le_bytes();
            memory.preset(
                region,
                (value as i64).wrapping_mul(bytes.into()),
                &spare[..bytes.into()],
            );
        }
        let mut parameters: Vec<Vec<u8>> = kernel
            .parameters
            .iter()
            .map(|parameter| vec![0; parameter.bytes.min(1 << 16) as usize])
            .collect();
        let mut arguments = Vec::new();
        let steering = kernel.steering();
        for argument in inputs
            .arguments
            .iter()
            .filter(|argument| terms.role(argument.term) == Some(Role::Input))
        {
            let Field { name, parameter, offset, ty } = &argument.field;
            let value = match (&ty.kind, ty.bytes) {
                (Kind::Float, _)
                    if fill != Fill::Random(1)
                        && let Some(bits) = compared_with(kernel, &argument.field) =>
                {
                    bits.into()
                }
                (Kind::Float, 4) if fill != Fill::Zeros => 1f32.to_bits().into(),
                (Kind::Float, 8) if fill != Fill::Zeros => 1f64.to_bits().into(),
                _ => *model.entry(argument.term).or_insert(1),
            };
            if let Some(bytes) = parameters[*parameter as usize]
                .get_mut(*offset as usize..*offset as usize + ty.bytes as usize)
            {
                bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
            }
            let matters = |leaf: &Value| {
                steering[leaf.index()]
                    && matches!(kernel[*leaf].op, Op::Parameter(index, at) if index == *parameter && at.abs_diff(*offset) < 8)
            };
            if kernel[BlockId(0)].insts.iter().any(matters) {
                let real = if ty.bytes == 4 {
                    f32::from_bits(value as u32).into()
                } else {
                    f64::from_bits(value as u64)
                };
                arguments.push(if matches!(ty.kind, Kind::Float) {
                    format!("{name} = {real:?}")
                } else {
                    format!("{name} = {value}")
                });
            }
        }
        memory.garbage = garbage.cloned().map(Garbage::new);
        memory.displaced = displacements(kernel, options, &parameters);
        let mut number = |term| terms.evaluate(term, &mut model).unwrap_or(0);
        let launch = Launch {
            block: inputs.block.map(|size| number(size) as u32),
            grid: inputs.grid.map(|size| number(size) as u32),
            offset: options.offset,
            dimensions: number(inputs.dimensions) as u32,
        };
        let mut pair = [inputs.thread, inputs.other].map(|who| ThreadId {
            thread: [0, 1, 2].map(|axis| number(who[axis]) as u32),
            block: [3, 4, 5].map(|axis| number(who[axis]) as u32),
        });
        // One thread breaks a condition by itself.
        if is_alone || condition.is_some() || garbage.is_some() {
            pair[1] = pair[0];
        }
        pair.rotate_left(swapped.into());
        let bounded = inputs
            .bounded
            .iter()
            .filter(|bound| applies(&bound.0))
            .map(|&(region, low, high)| (region, Range::new(number(low), number(high) - 1)))
            .collect();
        let distinct = inputs
            .distinct
            .iter()
            .copied()
            .filter(applies)
            .map(|region| (region, FxHashMap::default()))
            .collect();
        let running = tables.map_or(kernel, |tables| &tables.kernel);
        let mut watcher = Watcher {
            races: Races::new(running, launch),
            kernel,
            watched: tables.map(|tables| &tables.watched),
            made: Made::default(),
            sanitizer: condition
                .map(|(check, inst)| Sanitizer::new(kernel, check, inst, &self.cx.summary.indices)),
            behaviour: garbage.map(|_| Behaviour::default()),
            distinct,
            sorted: inputs
                .sorted
                .iter()
                .copied()
                .filter(applies)
                .map(|region| (region, BTreeMap::new()))
                .collect(),
            bounded,
            excluded: false,
            inputs: Vec::new(),
            log: polling.any().then(Log::default),
            budget: self.cx.subject.budget,
        };
        (watcher.races.lockstep, watcher.races.within_blocks, watcher.races.wanted) =
            (options.lockstep, !options.checks.between_blocks, wanted);
        let mut machine = Machine::new(running, launch, parameters, memory);
        (machine.steps, machine.alone) = (steps, is_alone.then_some(pair[0].thread));
        machine.schedule = match (options.lockstep, fill) {
            (Some(size), _) => Schedule::Lockstep(size),
            // Which accesses a signal or a fence orders depends on the schedule.
            _ if swapped && polling.any() => Schedule::ToAndFro,
            (_, Fill::Zeros) if polling.any() => Schedule::Backwards,
            (_, Fill::Random(seed)) if polling.any() => Schedule::Random(seed),
            _ => Schedule::First(pair.map(|who| who.thread).into()),
        };
        let (blocks, waits) =
            (pair.map(|who| who.block), kernel.has_grid_barrier() || polling.any());
        let count = launch.grid.iter().map(|&size| u128::from(size)).product::<u128>();
        let threads = count * launch.block.iter().map(|&size| u128::from(size)).product::<u128>();
        let few = count <= MOST_BLOCKS && (threads <= 2048 || !polling.any());
        if polling.any() && !few && matches!(fill, Fill::Random(_)) && count <= MOST_BYSTANDERS.0 {
            let follows = std::mem::take(&mut machine.follows_signals);
            machine.steps = steps.min(MOST_BYSTANDERS.1 / count as u64);
            let mut others = coordinates(launch.grid).filter(|&block| {
                blocks.iter().all(|&inner| kernel.distance([inner, block]) == Distance::Grid)
            });
            if kernel.cluster.is_none()
                && others.any(|block| {
                    matches!(
                        machine.run_blocks(&[block], &mut ()),
                        Outcome::Excluded | Outcome::Trapped
                    )
                })
            {
                return Run::default();
            }
            (machine.follows_signals, machine.steps) = (follows, steps);
        }
        let runs: Vec<Vec<[u32; 3]>> = match blocks {
            _ if waits && few => vec![coordinates(launch.grid).collect()],
            _ if is_whole && !waits && kernel.cluster.is_none() => {
                coordinates(launch.grid).map(|block| vec![block]).collect()
            }
            [first, second] if waits || kernel.cluster.is_some() || first == second => {
                vec![blocks.into()]
            }
            [first, second] => vec![vec![first], vec![second]],
        };
        machine.reserve(&blocks);
        let (mut stuck, mut ended, count) = (false, 0, runs.len());
        for blocks in runs {
            match machine.run_blocks(&blocks, &mut watcher) {
                Outcome::Excluded => return Run::default(),
                Outcome::Trapped => break,
                _ if watcher.satisfied() || is_whole && watcher.has_fault() => break,
                Outcome::Unfinished => stuck = true,
                Outcome::Finished => ended += 1,
            }
        }
        let incidents = watcher
            .races
            .collisions
            .iter()
            .copied()
            .map(Incident::Collision)
            .chain(watcher.races.faults.iter().copied().map(Incident::Fault))
            .chain(watcher.sanitizer.iter().filter_map(|found| found.breach).map(Incident::Breach));
        let written = kernel.written();
        let sources = std::cell::LazyCell::new(|| Tables::new(self.cx.subject.uniformity));
        let evidence = |incident: Incident| {
            let threads = match incident {
                Incident::Collision(collision) => [collision.first.thread, collision.second.thread],
                Incident::Fault(
                    Fault::Assertion(thread, _) | Fault::Bounds(Event { thread, .. }),
                )
                | Incident::Breach(Breach { thread, .. }) => [thread; 2],
                Incident::Fault(Fault::Misuse(_, own, other)) => {
                    [own.0, other.map_or(own.0, |other| other.0)]
                }
                Incident::Fault(Fault::Divergence { waiting, other, .. }) => [waiting.0, other.0],
            };
            let integer = |event: &Event| {
                matches!(kernel[event.region].element().kind, Kind::Signed | Kind::Unsigned)
            };
            let steers = |event: &&Event| {
                threads.contains(&event.thread)
                    && steering[event.inst.index()]
                    && !written[event.region.index()]
                    && integer(event)
            };
            // A table's element is often read by one thread for its whole block.
            let mut placing = incident.insts().map(|inst| sources.sources(inst)).concat();
            placing.retain(|source| source.1 != Use::Index);
            let places = |event: &&Event| {
                placing.iter().any(|source| source.0 == event.inst)
                    && threads.iter().any(|thread| thread.block == event.thread.block)
            };
            let read = if placing.is_empty() { &[][..] } else { &watcher.inputs };
            let (own, others): (Vec<&Event>, _) =
                read.iter().filter(places).partition(|load| threads.contains(&load.thread));
            let mut elements: Vec<String> = (if own.is_empty() { others } else { own })
                .into_iter()
                .chain(watcher.inputs.iter().filter(|event| steers(event) && !places(event)))
                .take(4)
                .map(|event| {
                    let value = crate::inputs::sign_of(kernel[event.region].element())
                        .read(event.bits, kernel[event.inst].width);
                    format!("{} = {value}", kernel[event.region].describe(event.offset))
                })
                .collect();
            elements.dedup();
            let chain = match (&incident, &watcher.log) {
                (Incident::Collision(collision), Some(log)) => {
                    log.chain(kernel, polling, collision)
                }
                _ => None,
            };
            Evidence {
                incident,
                chain,
                arguments: arguments.clone(),
                witness: Witness {
                    block: launch.block,
                    grid: launch.grid,
                    inputs: [arguments.clone(), elements].concat(),
                    tables: Vec::new(),
                },
            }
        };
        let incidents = incidents.filter(|incident| !watcher.excluded && self.is_checked(incident));
        let evidence = incidents.map(evidence).collect();
        let Launch { block, grid, .. } = launch;
        let witness = Witness { block, grid, inputs: arguments, tables: Vec::new() };
        Run {
            evidence,
            finished: ended == count,
            stuck,
            witness: (!watcher.excluded).then_some(witness),
            made: watcher.made,
            behaviour: watcher.behaviour.unwrap_or_default(),
            unwritten: machine.memory.garbage.unwrap_or_default().reads,
        }
    }

    fn is_checked(&self, incident: &Incident) -> bool {
        let checks = self.cx.subject.options.checks;
        match incident {
            Incident::Collision(collision)
                if self.cx.kernel[collision.first.region].space == Space::Shared =>
            {
                checks.shared
            }
            Incident::Collision(_) => checks.global,
            Incident::Breach(_) => true,
            Incident::Fault(Fault::Assertion(..)) => checks.assertions,
            Incident::Fault(Fault::Bounds(_)) => checks.bounds,
            Incident::Fault(Fault::Divergence { .. } | Fault::Misuse(..)) => checks.barriers,
        }
    }
}
