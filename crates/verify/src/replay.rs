//! Turns a solution into a launch, and runs it in the interpreter.

use std::collections::BTreeMap;
use std::time::Instant;

use kernel::interpret::{
    Collision, Fault, Fill, Launch, Machine, Memory, Observer, Outcome, Races, Schedule, ThreadId,
    Touch, coordinates,
};
use kernel::order::Order;
use kernel::*;
use rustc_hash::FxHashMap;

use crate::logic::{Answer, Effort, Model, Node, Range, Role, Term};
use crate::proof::{Doubt, Proof};
use crate::sync::{Chain, Log};
use crate::{FindingKind, Witness};

/// Instructions for one block in the first search, and in a replay.
const STEPS: [u64; 2] = [60_000, 6_000_000];
/// A last replay takes this many for each second that is left, up to a limit: a fault that follows
/// a long loop needs them.
const LONG_STEPS: (u64, u64) = (6_000_000, 120_000_000);

/// A grid whose blocks wait for each other is run whole if it has at most this many blocks.
const MOST_BLOCKS: u128 = 8;
/// Of a larger grid whose blocks signal, the others run first: at most so many, in so many steps.
const MOST_BYSTANDERS: (u128, u64) = (8192, 40_000_000);

/// Something that happened in a run.
#[derive(Clone, Copy)]
pub enum Event {
    Collision(Collision),
    Fault(Fault),
}

/// An event, and the inputs that led to it.
#[derive(Clone)]
pub struct Evidence {
    pub event: Event,
    pub witness: Witness,
    /// For a race, a signal that passed between its accesses.
    pub chain: Option<Chain>,
}

impl Event {
    pub fn kind(&self) -> FindingKind {
        match self {
            Event::Collision(collision) if collision.same_value => FindingKind::SameValueWrites,
            Event::Collision(collision) if collision.unfenced => FindingKind::MissingProxyFence,
            Event::Collision(_) => FindingKind::Race,
            Event::Fault(Fault::Misuse(misuse, ..)) => crate::findings::misuse::words(*misuse).kind,
            Event::Fault(Fault::Assertion(..)) => FindingKind::Assertion,
            Event::Fault(Fault::Bounds(_)) => FindingKind::OutOfBounds,
            Event::Fault(Fault::Divergence { whole_warps: true, .. }) => FindingKind::SplitBarrier,
            Event::Fault(Fault::Divergence { .. }) => FindingKind::BarrierDivergence,
        }
    }

    /// The array that it is about.
    pub fn region(&self) -> Option<RegionId> {
        match *self {
            Event::Collision(Collision { first: touch, .. })
            | Event::Fault(Fault::Bounds(touch)) => Some(touch.region),
            Event::Fault(_) => None,
        }
    }

    pub fn insts(&self) -> [Value; 2] {
        match *self {
            Event::Collision(collision) => [collision.first.inst, collision.second.inst],
            Event::Fault(
                Fault::Assertion(_, inst)
                | Fault::Bounds(Touch { inst, .. })
                | Fault::Misuse(_, (_, inst), _)
                | Fault::Divergence { waiting: (_, inst), .. },
            ) => [inst; 2],
        }
    }
}

/// Finds races, and notices when memory breaks an assumption about it.
struct Watcher<'k> {
    races: Races<'k>,
    kernel: &'k Kernel,
    /// For each distinct array, where each value was read.
    distinct: FxHashMap<RegionId, FxHashMap<u64, i64>>,
    /// For each sorted array, the values read so far.
    sorted: FxHashMap<RegionId, BTreeMap<i64, i128>>,
    bounded: Vec<(RegionId, Range)>,
    excluded: bool,
    /// The first few elements read from arrays that steer the run.
    inputs: Vec<Touch>,
    /// All that happens, in a kernel that polls.
    log: Option<Log>,
}

impl Observer for Watcher<'_> {
    fn touch(&mut self, touch: Touch, order: &Order) {
        let (inst, element) = (&self.kernel[touch.inst], self.kernel[touch.region].element());
        if matches!(inst.op, Op::Load(_)) {
            let places = self.distinct.get_mut(&touch.region);
            self.excluded |= places.is_some_and(|places| {
                *places.entry(touch.bits).or_insert(touch.offset) != touch.offset
            });
            let value = crate::inputs::sign_of(element).read(touch.bits, inst.width);
            self.excluded |= self
                .bounded
                .iter()
                .any(|&(region, range)| region == touch.region && range.nearest(value) != value);
            if let Some(read) = self.sorted.get_mut(&touch.region) {
                let before = read
                    .range(..touch.offset)
                    .next_back()
                    .is_some_and(|(_, &earlier)| earlier > value);
                self.excluded |= before
                    || read.range(touch.offset..).next().is_some_and(|(_, &later)| later < value);
                read.insert(touch.offset, value);
            }
            self.inputs.extend((self.inputs.len() < 1 << 16).then_some(touch));
        }
        self.log.iter_mut().for_each(|log| log.touch(touch));
        self.races.touch(touch, order);
    }

    fn copy(&mut self, thread: ThreadId, waited: bool) {
        self.races.copy(thread, waited);
    }

    fn fence(&mut self, thread: ThreadId, inst: Value) {
        self.log.iter_mut().for_each(|log| log.fence(thread, inst));
    }

    fn barrier(&mut self, block: [u32; 3], fences: Fences) {
        self.log.iter_mut().for_each(|log| log.barrier(block));
        self.races.barrier(block, fences);
    }

    fn block(&mut self) {
        self.races.block();
    }

    fn fault(&mut self, fault: Fault) {
        self.races.fault(fault);
    }

    fn satisfied(&self) -> bool {
        self.excluded || self.races.satisfied()
    }
}

/// A constant that a floating-point parameter is tested to equal, as in a precondition.
fn compared_with(kernel: &Kernel, field: &Field) -> Option<u64> {
    kernel.insts.iter().find_map(|inst| match (inst.op, &inst.args[..]) {
        (Op::Pure(name), &[left, right])
            if kernel[name].starts_with("setp.eq")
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

fn steers_by_memory(kernel: &Kernel, steering: &[bool], value: Value) -> bool {
    steering[value.index()] && matches!(kernel[value].op, Op::Load(_) | Op::Atomic(..))
}

/// The instructions whose fault ends a doubt's replay.
fn wanted(doubt: &Doubt) -> [Value; 2] {
    let pair = matches!(doubt.kind, FindingKind::Race | FindingKind::MissingProxyFence);
    if pair { doubt.insts } else { [doubt.insts[0], Value(u32::MAX)] }
}

impl Proof<'_, '_> {
    /// A short run of two blocks, where the launch and all that steers it are already fixed.
    pub fn quick_search(&mut self) -> Vec<Evidence> {
        let (steering, terms) = (self.kernel.steering(), &mut self.prover.terms);
        let read = |argument: &&crate::inputs::Argument| {
            let names = |&leaf: &Value| matches!(self.kernel[leaf].op, Op::Parameter(index, _) if index == argument.field.parameter);
            self.kernel[BlockId(0)].insts.iter().filter(|leaf| steering[leaf.index()]).any(names)
        };
        let integers = self
            .inputs
            .arguments
            .iter()
            .filter(read)
            .filter(|argument| matches!(argument.field.ty.kind, Kind::Signed | Kind::Unsigned));
        let fixed = integers
            .map(|argument| argument.term)
            .chain(self.inputs.block)
            .map(|term| Some((term, terms.range(term).single()?)));
        let Some(mut model) = fixed.collect::<Option<Model>>() else { return Vec::new() };
        for (axis, &size) in self.inputs.grid.iter().enumerate() {
            let blocks = terms.range(size).nearest(if axis == 0 { 2 } else { 1 });
            model.extend([
                (size, blocks),
                (self.inputs.other[3 + axis], (axis == 0 && blocks > 1).into()),
            ]);
        }
        let loads_steer =
            self.kernel.values().any(|own| steers_by_memory(self.kernel, &steering, own));
        if loads_steer || terms.evaluate(self.inputs.assumed, &mut model) != Some(1) {
            return Vec::new();
        }
        self.run_model(&model, Fill::Indices, false, None, STEPS[0])
    }

    /// Looks for a small solution of a doubt, and runs it in a few ways until the fault shows.
    pub fn replay(&mut self, doubt: &Doubt) -> Vec<Evidence> {
        let mut seen: Vec<Evidence> = Vec::new();
        let Some(model) = self.small_solution(doubt) else { return seen };
        let (wanted, steering) = (wanted(doubt), self.kernel.steering());
        let contents_steer = self.kernel.values().any(|value| {
            steers_by_memory(self.kernel, &steering, value)
                || steering[value.index()] && matches!(self.kernel[value].op, Op::Pure(_))
        });
        for (fill, swapped) in [
            (Fill::Indices, false),
            (Fill::Random(1), true),
            (Fill::Zeros, false),
            (Fill::Random(2), false),
        ] {
            if self.prover.exhaustion().is_some() {
                break;
            }
            seen.extend(self.run_model(&model, fill, swapped, Some(wanted), STEPS[1]));
            let lines = self.lines(doubt.insts);
            // Other contents cannot shorten a run that they do not steer.
            let too_long = std::mem::take(&mut self.replay_unfinished)
                && !contents_steer
                && seen.iter().all(|evidence| self.lines(evidence.event.insts()) != lines);
            let shows = |evidence: &Evidence| {
                evidence.event.kind() == doubt.kind
                    && (self.lines(evidence.event.insts()) == lines || doubt.region.is_none())
            };
            if seen.iter().any(shows) || doubt.kind == FindingKind::Unsupported || too_long {
                break;
            }
        }
        seen
    }

    /// Runs a doubt's solution once, for as long as the time allows.
    pub fn replay_at_length(&mut self, doubt: &Doubt) -> Vec<Evidence> {
        let left = self.subject.deadline.saturating_duration_since(Instant::now());
        let steps = (left.as_secs() * LONG_STEPS.0).min(LONG_STEPS.1);
        match self.small_solution(doubt).filter(|_| steps > STEPS[1]) {
            Some(model) => {
                self.run_model(&model, Fill::Random(1), false, Some(wanted(doubt)), steps)
            }
            None => Vec::new(),
        }
    }

    fn small_solution(&mut self, doubt: &Doubt) -> Option<Model> {
        let small = [(64, 4), (2048, 64), (1 << 20, 4096)].into_iter().find_map(|(size, count)| {
            let formula = self.small(doubt.formula, size, count);
            if let Answer::Possible(model) = self.prover.solve(formula, Effort::Moderate) {
                Some(model)
            } else {
                None
            }
        });
        small.or(doubt.model.clone())
    }

    /// Whether a doubt stands for small inputs.
    pub fn has_small_solution(&mut self, doubt: &Doubt) -> bool {
        let formula = self.small(doubt.formula, 128, 64);
        matches!(self.prover.solve(formula, Effort::Moderate), Answer::Possible(_))
    }

    /// The formula, with inputs of at most `size`, and blocks and iterations of at most `count`.
    fn small(&mut self, formula: Term, size: i128, count: i128) -> Term {
        let (inputs, terms) = (&self.inputs, &mut self.prover.terms);
        let mut parts = vec![formula];
        for term in terms.subterms(&[formula]) {
            let counts = inputs.grid.contains(&term)
                || inputs.thread[3..].contains(&term)
                || inputs.other[3..].contains(&term);
            let limit = match terms.role(term) {
                Some(Role::Counter) => count,
                Some(Role::Input | Role::Coordinate) if counts => count,
                Some(Role::Input) => size,
                Some(role)
                    if let Some((region, _)) = role.contents()
                        && !matches!(self.kernel[region].element().kind, Kind::Float) =>
                {
                    size
                }
                _ => continue,
            };
            let range = terms.range(term);
            let least = if size == 64 { 0 } else { -limit };
            parts.push(terms.inside(term, Range::new(range.nearest(least), range.nearest(limit))));
        }
        if size == 64
            && terms.constant(inputs.block[0]).is_none()
            && terms.range(inputs.block[0]).nearest(32) == 32
        {
            let ragged = terms.mod_by(
                inputs.block[0],
                if terms.constant(inputs.block[1]).is_some() { 32 } else { 2 },
            );
            parts.push(terms.zero(ragged));
        }
        terms.and(&parts)
    }

    fn run_model(
        &mut self,
        model: &Model,
        fill: Fill,
        swapped: bool,
        wanted: Option<[Value; 2]>,
        steps: u64,
    ) -> Vec<Evidence> {
        let (kernel, inputs, options) = (self.kernel, &self.inputs, self.subject.options);
        let (terms, mut model) = (&self.prover.terms, model.clone());
        let (mut memory, polling) =
            (Memory::new(fill), &Polling::liberal(kernel, &self.subject.uniformity.flow));
        // Unless more is known, a word that is polled starts as hosts usually leave it.
        for region in (0..kernel.regions.len() as u32).map(RegionId) {
            if polling.is_polled(region) && kernel[region].space == Space::Global {
                let start = self.signals.starts.iter().find(|start| start.0 == region);
                let (bits, bytes) = start.map_or((0, 1), |start| (start.1 as u64, start.2));
                memory.fill_region(region, bits, bytes);
            }
        }
        if fill == Fill::Random(1) {
            data_regions(kernel).into_iter().for_each(|region| memory.fill_with_fractions(region));
        }
        let mut known: Vec<(Term, i128)> =
            model.iter().map(|(&term, &value)| (term, value)).collect();
        known.sort_by_key(|&(term, _)| (terms[term].children().len(), term));
        let mut displaced = Vec::new();
        for (term, value) in known {
            if let (Some((region, bytes)), Node::Apply(_, args)) = (terms.role(term).and_then(Role::contents), &terms[term])
                && let Some(offset) = args.last().and_then(|&offset| terms.evaluate(offset, &mut model))
                && kernel[region].initial.is_none()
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
        pair.rotate_left(swapped.into());
        let bounded = inputs
            .bounded
            .iter()
            .map(|&(region, low, high)| (region, Range::new(number(low), number(high) - 1)))
            .collect();
        let distinct =
            inputs.distinct.iter().map(|&region| (region, FxHashMap::default())).collect();
        let mut watcher = Watcher {
            races: Races::new(kernel, launch),
            kernel,
            distinct,
            sorted: inputs.sorted.iter().map(|&region| (region, BTreeMap::new())).collect(),
            bounded,
            excluded: false,
            inputs: Vec::new(),
            log: polling.any().then(Log::default),
        };
        (watcher.races.lockstep, watcher.races.within_blocks, watcher.races.wanted) =
            (options.lockstep, !options.checks.between_blocks, wanted);
        let mut machine = Machine::new(kernel, launch, parameters, memory);
        machine.steps = steps;
        machine.schedule = match (options.lockstep, fill) {
            (Some(size), _) => Schedule::Lockstep(size),
            // Which accesses a signal or a fence orders depends on the schedule.
            (_, Fill::Random(1)) if polling.any() => Schedule::ToAndFro,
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
                blocks.iter().all(|&own| kernel.distance([own, block]) == Distance::Grid)
            });
            if kernel.cluster.is_none()
                && others.any(|block| {
                    matches!(
                        machine.run_blocks(&[block], &mut ()),
                        Outcome::Excluded | Outcome::Trapped
                    )
                })
            {
                return Vec::new();
            }
            (machine.follows_signals, machine.steps) = (follows, steps);
        }
        let runs: Vec<Vec<[u32; 3]>> = match blocks {
            _ if waits && few => vec![coordinates(launch.grid).collect()],
            [first, second] if waits || kernel.cluster.is_some() || first == second => {
                vec![blocks.into()]
            }
            [first, second] => vec![vec![first], vec![second]],
        };
        let mut unfinished = false;
        for blocks in runs {
            match machine.run_blocks(&blocks, &mut watcher) {
                Outcome::Excluded => return Vec::new(),
                Outcome::Trapped => break,
                _ if watcher.satisfied() => break,
                outcome => unfinished |= outcome == Outcome::Unfinished,
            }
        }
        self.replay_unfinished = unfinished;
        let events = watcher
            .races
            .collisions
            .iter()
            .copied()
            .map(Event::Collision)
            .chain(watcher.races.faults.iter().copied().map(Event::Fault));
        let written = kernel.written();
        let evidence = |event: Event| {
            let threads = match event {
                Event::Collision(collision) => [collision.first.thread, collision.second.thread],
                Event::Fault(Fault::Assertion(thread, _) | Fault::Bounds(Touch { thread, .. })) => {
                    [thread; 2]
                }
                Event::Fault(Fault::Misuse(_, own, other)) => {
                    [own.0, other.map_or(own.0, |other| other.0)]
                }
                Event::Fault(Fault::Divergence { waiting, other, .. }) => [waiting.0, other.0],
            };
            let integer = |touch: &Touch| {
                matches!(kernel[touch.region].element().kind, Kind::Signed | Kind::Unsigned)
            };
            let steers = |touch: &&Touch| {
                threads.contains(&touch.thread)
                    && steering[touch.inst.index()]
                    && !written[touch.region.index()]
                    && integer(touch)
            };
            let mut elements: Vec<String> = watcher
                .inputs
                .iter()
                .filter(steers)
                .take(4)
                .map(|touch| {
                    let value = crate::inputs::sign_of(kernel[touch.region].element())
                        .read(touch.bits, kernel[touch.inst].width);
                    format!("{} = {value}", kernel[touch.region].describe(touch.offset))
                })
                .collect();
            elements.dedup();
            let chain = match (&event, &watcher.log) {
                (Event::Collision(collision), Some(log)) => log.chain(kernel, polling, collision),
                _ => None,
            };
            Evidence {
                event,
                chain,
                witness: Witness {
                    block: launch.block,
                    grid: launch.grid,
                    inputs: [arguments.clone(), elements].concat(),
                },
            }
        };
        events.filter(|event| !watcher.excluded && self.is_checked(event)).map(evidence).collect()
    }

    fn is_checked(&self, event: &Event) -> bool {
        let checks = self.subject.options.checks;
        match event {
            Event::Collision(collision)
                if self.kernel[collision.first.region].space == Space::Shared =>
            {
                checks.shared
            }
            Event::Collision(_) => checks.global,
            Event::Fault(Fault::Assertion(..)) => checks.assertions,
            Event::Fault(Fault::Bounds(touch)) => {
                checks.bounds && !self.is_internal(touch.inst, touch.region)
            }
            Event::Fault(Fault::Divergence { .. } | Fault::Misuse(..)) => checks.barriers,
        }
    }
}
