//! Steps threads, and releases them from barriers and warp operations.

use smallvec::SmallVec;

use super::functions::{Function, decode};
use super::memory::mix;
use super::*;
use crate::*;

/// Blocks whose registers would take more words than this are not run.
const MOST_REGISTERS: usize = 24 << 20;

/// A launch in progress.
pub struct Machine<'k> {
    kernel: &'k Kernel,
    flow: Flow,
    functions: Vec<Option<Function>>,
    /// Values that must be exact, since they decide where a thread goes or what it touches.
    steering: Vec<bool>,
    /// For a load of a pointer from unwritten memory, the region that it points to.
    pointees: Vec<Option<RegionId>>,
    /// Annotations that speak of other threads or earlier accesses, which one run cannot judge.
    ghostly: Vec<bool>,
    launch: Launch,
    parameters: Vec<Vec<u8>>,
    blocks_run: u64,
    /// All memory.
    pub memory: Memory,
    /// The order of threads.
    pub schedule: Schedule,
    /// The most instructions that one block may execute.
    pub steps: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Ready,
    Waiting(Value),
    Ended,
    Stuck,
}

struct Thread {
    id: ThreadId,
    state: State,
    block: BlockId,
    position: usize,
    registers: Vec<u64>,
    iterations: Vec<u64>,
}

impl<'k> Machine<'k> {
    /// Prepares a launch with the bytes of each parameter. Pointers are filled in.
    pub fn new(
        kernel: &'k Kernel,
        launch: Launch,
        mut parameters: Vec<Vec<u8>>,
        mut memory: Memory,
    ) -> Self {
        parameters.resize(kernel.parameters.len(), Vec::new());
        for (bytes, declared) in parameters.iter_mut().zip(&kernel.parameters) {
            bytes.resize(declared.bytes.min(1 << 16) as usize, 0);
        }
        let regions = || (0..).map(RegionId).zip(&kernel.regions);
        for (id, region) in regions() {
            if let Origin::Argument(index, at) = region.origin
                && let Some(slot) = parameters[index as usize].get_mut(at as usize..at as usize + 8)
            {
                slot.copy_from_slice(&address_of(kernel, id).to_le_bytes());
            }
        }
        for (id, region) in regions() {
            if let Origin::Parameter(index) = region.origin {
                memory.preset(id, 0, &parameters[index as usize]);
            }
        }
        let functions = kernel.names.iter().map(|name| decode(name)).collect();
        let (flow, steering, pointees) = (Flow::new(kernel), kernel.steering(), kernel.pointees());
        let (mut ghostly, mut haunted) = (vec![false; kernel.insts.len()], false);
        for value in kernel.values() {
            match kernel[value].op {
                Op::Ghost(ghost) => haunted |= ghost != Ghost::Enabled,
                Op::Assert(_) | Op::Assume(_) => {
                    ghostly[value.index()] = std::mem::take(&mut haunted)
                }
                _ => {}
            }
        }
        let (schedule, steps) = (Schedule::InOrder, u64::MAX);
        Machine {
            kernel,
            flow,
            functions,
            steering,
            pointees,
            ghostly,
            launch,
            parameters,
            blocks_run: 0,
            memory,
            schedule,
            steps,
        }
    }

    /// Runs every block, and stops at the first that does not finish.
    pub fn run(&mut self, observer: &mut impl Observer) -> Outcome {
        let mut outcomes =
            coordinates(self.launch.grid).map(|block| self.run_block(block, observer));
        outcomes.find(|&outcome| outcome != Outcome::Finished).unwrap_or(Outcome::Finished)
    }

    /// Runs one block.
    pub fn run_block(&mut self, block: [u32; 3], observer: &mut impl Observer) -> Outcome {
        let count =
            self.launch.block.iter().fold(1usize, |n, &size| n.saturating_mul(size as usize));
        if count.saturating_mul(self.kernel.insts.len() + 32) > MOST_REGISTERS {
            return Outcome::Unfinished;
        }
        self.blocks_run += 1;
        observer.block();
        let start = |thread| Thread {
            id: ThreadId { block, thread },
            state: State::Ready,
            block: BlockId(0),
            position: 0,
            registers: Vec::new(),
            iterations: Vec::new(),
        };
        let mut threads: Vec<Thread> = coordinates(self.launch.block).map(start).collect();
        let mut order: Vec<usize> = (0..count).collect();
        if let Schedule::First(first) = &self.schedule {
            order.sort_by_key(|&rank| {
                first.iter().position(|&t| t == threads[rank].id.thread).unwrap_or(count)
            });
        }
        let mut left = self.steps;
        loop {
            // A slice of time, so that a thread which spins lets the others go on.
            let mut burst = (self.steps / 8).clamp(1, 1 << 16);
            match self.schedule {
                Schedule::Random(seed) => {
                    order.sort_by_cached_key(|&rank| mix(mix(seed ^ left) + rank as u64));
                    burst = 1 + mix(seed ^ left) % 16;
                }
                Schedule::Lockstep(size) => {
                    order = laggards(&threads, size as usize);
                    burst = 1;
                }
                _ => {}
            }
            let before = left;
            for &rank in &order {
                let thread = &mut threads[rank];
                for _ in 0..burst.min(left) {
                    if thread.state != State::Ready {
                        break;
                    }
                    left -= 1;
                    if let Some(outcome) = self.step(thread, observer) {
                        return outcome;
                    }
                }
            }
            if left == 0 || observer.satisfied() {
                return Outcome::Unfinished;
            }
            if !self.release_warps(&mut threads, observer)
                && left == before
                && !self.release_block(&mut threads, observer)
            {
                let ended = threads.iter().all(|thread| thread.state == State::Ended);
                return if ended { Outcome::Finished } else { Outcome::Unfinished };
            }
        }
    }

    fn step(&mut self, thread: &mut Thread, observer: &mut impl Observer) -> Option<Outcome> {
        let kernel = self.kernel;
        if thread.registers.is_empty() {
            thread.registers = vec![0; kernel.insts.len() + 1];
        }
        let Some(&value) = kernel[thread.block].insts.get(thread.position) else {
            self.leave_block(thread, observer);
            return None;
        };
        thread.position += 1;
        let inst = &kernel[value];
        let arg = |position: usize| thread.registers[inst.args[position].index()];
        let operands = || (0..inst.args.len()).map(arg).collect::<SmallVec<[u64; 4]>>();
        let free = !self.steering[value.index()];
        let bits = match inst.op {
            Op::Const(bits) => Some(bits),
            Op::Undefined | Op::Print => Some(0),
            Op::Address(region) => Some(address_of(kernel, region)),
            Op::Special(special) => Some(self.special(special, thread.id).into()),
            Op::Parameter(index, at) => {
                let bytes = self.parameters[index as usize]
                    .iter()
                    .skip(at as usize)
                    .take(usize::from(inst.width / 8));
                Some(bytes.rev().fold(0, |high, &byte| high << 8 | u64::from(byte)))
            }
            Op::Pure(name) => match &self.functions[name.index()] {
                Some(function) => Some(function(&operands())),
                // A texture may hold anything.
                None if free || kernel[name].starts_with("tex.") => Some(
                    operands().iter().fold(name.0.into(), |hash, &bits| mix(hash ^ bits)) & 0x3f,
                ),
                None => None,
            },
            Op::Ghost(_) => Some(1),
            Op::Arbitrary(name) if &kernel[name] == ANY_ELEMENT => {
                Some(self.launch.rank(thread.id.thread) as u64)
            }
            Op::StartCopy | Op::AwaitCopies => {
                observer.copy(thread.id, inst.op == Op::AwaitCopies);
                return None;
            }
            Op::Assert(_) if self.ghostly[value.index()] => Some(0),
            Op::Assume(_) if self.ghostly[value.index()] => None,
            Op::Arbitrary(_) => free.then(|| mix(self.launch.rank(thread.id.thread) as u64)),
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) => {
                self.access(thread.id, value, &operands(), observer)
            }
            Op::Barrier(..) | Op::WarpSync | Op::Shuffle | Op::Vote(_) => {
                thread.state = State::Waiting(value);
                return None;
            }
            Op::Fence(_) => {
                observer.fence(thread.id);
                return None;
            }
            Op::Assert(claim) => {
                if arg(0) == 0 && claim != Claim::Candidate {
                    observer.fault(Fault::Assertion(thread.id, value));
                }
                return None;
            }
            Op::Assume(_) => return (arg(0) == 0).then_some(Outcome::Excluded),
            Op::Trap => return Some(Outcome::Trapped),
            Op::Opaque(_) => None,
            _ => integer::evaluate(kernel, inst, arg).or(free.then_some(u64::MAX)),
        };
        match bits {
            Some(bits) => self.define(thread, value, bits, observer),
            None => thread.state = State::Stuck,
        }
        None
    }

    fn define(&self, thread: &mut Thread, value: Value, bits: u64, observer: &mut impl Observer) {
        let bits = bits & mask(self.kernel[value].width);
        thread.registers[value.index()] = bits;
        observer.value(thread.id, value, &thread.iterations, bits);
    }

    fn special(&self, special: Special, id: ThreadId) -> u32 {
        match special {
            Special::Thread(axis) => id.thread[axis as usize],
            Special::Block(axis) => id.block[axis as usize],
            Special::BlockSize(axis) => self.launch.block[axis as usize],
            Special::GridSize(axis) => self.launch.grid[axis as usize],
            Special::GlobalOffset(axis) => self.launch.offset[axis as usize],
            Special::Dimensions => self.launch.dimensions,
            Special::Lane => self.launch.rank(id.thread) as u32 % WARP,
        }
    }

    fn leave_block(&self, thread: &mut Thread, observer: &mut impl Observer) {
        let (kernel, from) = (self.kernel, thread.block);
        let to = match kernel[from].exit {
            Exit::Return => return (thread.state, thread.registers) = (State::Ended, Vec::new()),
            Exit::Jump(next) => next,
            Exit::Branch(condition, yes, no) => {
                if thread.registers[condition.index()] == 1 {
                    yes
                } else {
                    no
                }
            }
        };
        let depth = self.flow.loops_of(to).count();
        let header = self.flow.loop_of(to).is_some_and(|id| self.flow[id].header == to);
        thread.iterations.truncate(depth - usize::from(header && to > from));
        thread.iterations.resize(depth, 0);
        if header && to <= from {
            thread.iterations[depth - 1] += 1;
        }
        let edge = kernel.edge_index(from, to);
        let incoming: SmallVec<[u64; 16]> =
            kernel.phis(to).map(|phi| thread.registers[kernel[phi].args[edge].index()]).collect();
        (thread.block, thread.position) = (to, incoming.len());
        kernel
            .phis(to)
            .zip(incoming)
            .for_each(|(phi, bits)| self.define(thread, phi, bits, observer));
    }

    fn access(
        &mut self,
        thread: ThreadId,
        inst: Value,
        operands: &[u64],
        observer: &mut impl Observer,
    ) -> Option<u64> {
        let kernel = self.kernel;
        let (access, address) = (kernel[inst].op.access()?, operands[0]);
        let offset_in = |region| address.wrapping_sub(address_of(kernel, region)) as i64;
        let inside = |region: RegionId| {
            kernel[region].bytes.map(|size| {
                (0..=size as i64 - i64::from(access.bytes)).contains(&offset_in(region))
            })
        };
        let known = |region: &RegionId| kernel[*region].origin != Origin::Unknown;
        let region = match kernel.targets(inst) {
            &[only]
                if known(&only) && (address >= 1 << 21 || kernel[only].space == Space::Shared) =>
            {
                only
            }
            targets => {
                let all = (0..kernel.regions.len() as u32).map(RegionId).filter(known);
                let candidates =
                    all.filter(|region| targets.contains(region) || !targets.iter().all(known));
                let near = |&r: &RegionId| {
                    offset_in(r).unsigned_abs() < address_of(kernel, r).min(1 << 41) / 2
                };
                candidates
                    .filter(near)
                    .min_by_key(|&r| (inside(r) != Some(true), offset_in(r).unsigned_abs()))?
            }
        };
        let (offset, space) = (offset_in(region), kernel[region].space);
        let owner = match space {
            Space::Shared => self.blocks_run,
            Space::Private => self.blocks_run << 32 | self.launch.rank(thread.thread) as u64,
            _ => 0,
        };
        let function = match kernel[inst].op {
            Op::Atomic(_, name) => Some(self.functions[name.index()].as_ref()?),
            _ => None,
        };
        let change = |old| match function {
            Some(function) => function(&[old, operands[1], operands[operands.len() - 1]]),
            None => operands.get(1).copied().unwrap_or(old),
        };
        let old = self.memory.exchange(kernel, (region, owner, offset), access.bytes, change);
        let touch = Touch { thread, inst, region, offset, bits: change(old) };
        if access.strength != Strength::Ghost {
            if inside(region) == Some(false) {
                observer.fault(Fault::Bounds(touch));
            }
            if matches!(space, Space::Shared | Space::Global) {
                observer.touch(touch);
            }
        }
        let pointee = self.pointees[inst.index()];
        Some(
            pointee.map_or(old, |pointee| {
                address_of(kernel, pointee).wrapping_add((offset as u64) << 30)
            }),
        )
    }

    /// Completes each warp operation whose named lanes have all arrived or ended.
    fn release_warps(&self, threads: &mut [Thread], observer: &mut impl Observer) -> bool {
        let (kernel, mut released) = (self.kernel, false);
        for (number, warp) in threads.chunks_mut(WARP as usize).enumerate() {
            for leader in 0..warp.len() {
                let waiting = |thread: &Thread| match thread.state {
                    State::Waiting(at) if !matches!(kernel[at].op, Op::Barrier(..)) => {
                        Some((kernel[at].op, thread.registers[kernel[at].args[0].index()]))
                    }
                    _ => None,
                };
                let Some((op, named)) = waiting(&warp[leader]) else { continue };
                let present =
                    |&lane: &usize| named >> lane & 1 == 1 && warp[lane].state != State::Ended;
                let lanes: Vec<usize> = (0..warp.len()).filter(present).collect();
                if !lanes.contains(&leader)
                    || lanes.iter().any(|&lane| waiting(&warp[lane]) != Some((op, named)))
                {
                    continue;
                }
                let operand = |lane: usize, position: usize| match warp[lane].state {
                    State::Waiting(at) => kernel[at]
                        .args
                        .get(position)
                        .map_or(0, |arg| warp[lane].registers[arg.index()]),
                    _ => 0,
                };
                let ballot: u64 = lanes.iter().map(|&lane| (operand(lane, 1) & 1) << lane).sum();
                let result = |&lane: &usize| match op {
                    Op::Vote(Vote::Ballot) => ballot,
                    Op::Vote(vote) => tally(vote, ballot.count_ones() as usize, lanes.len()),
                    _ => lanes
                        .iter()
                        .find(|&&source| source as u64 == operand(lane, 2))
                        .map_or(0, |&source| operand(source, 1)),
                };
                let results: Vec<u64> = lanes.iter().map(result).collect();
                lanes
                    .iter()
                    .zip(results)
                    .for_each(|(&lane, bits)| self.resume(&mut warp[lane], bits, observer));
                if op == Op::WarpSync {
                    observer.warp_sync(
                        &lanes.iter().map(|lane| number * WARP as usize + lane).collect::<Vec<_>>(),
                    );
                }
                released = true;
            }
        }
        released
    }

    fn resume(&self, thread: &mut Thread, bits: u64, observer: &mut impl Observer) {
        if let State::Waiting(at) = thread.state {
            thread.state = State::Ready;
            self.define(thread, at, bits, observer);
        }
    }

    fn release_block(&self, threads: &mut [Thread], observer: &mut impl Observer) -> bool {
        let kernel = self.kernel;
        let barrier = |thread: &Thread| match thread.state {
            State::Waiting(at) if matches!(kernel[at].op, Op::Barrier(..)) => Some(at),
            _ => None,
        };
        let Some((first, at)) = threads.iter().find_map(|thread| Some((thread, barrier(thread)?)))
        else {
            return false;
        };
        if threads.iter().any(|thread| thread.state != State::Ended && barrier(thread).is_none()) {
            return false;
        }
        let together = |a: &Thread, b: &Thread| a.state == b.state && a.iterations == b.iterations;
        let ended = threads.iter().find(|thread| thread.state == State::Ended);
        if let Some(other) = ended.or(threads.iter().find(|thread| !together(first, thread))) {
            let whole = |warp: &[Thread]| warp.iter().all(|thread| together(&warp[0], thread));
            let whole_warps =
                !kernel.opencl && ended.is_none() && threads.chunks(WARP as usize).all(whole);
            observer.fault(Fault::Divergence {
                waiting: (first.id, at),
                other: (other.id, barrier(other)),
                whole_warps,
            });
            if !whole_warps {
                return false;
            }
        }
        let Op::Barrier(fences, vote) = kernel[at].op else { return false };
        let yes = |thread: &&Thread| {
            barrier(thread)
                .and_then(|at| kernel[at].args.first())
                .is_some_and(|p| thread.registers[p.index()] == 1)
        };
        let bits =
            vote.map_or(0, |vote| tally(vote, threads.iter().filter(yes).count(), threads.len()));
        threads.iter_mut().for_each(|thread| self.resume(thread, bits, observer));
        observer.barrier(fences);
        true
    }
}

fn tally(vote: Vote, yes: usize, voters: usize) -> u64 {
    match vote {
        Vote::All => (yes == voters).into(),
        Vote::Any => (yes > 0).into(),
        Vote::Ballot | Vote::Count => yes as u64,
    }
}

/// In each warp, the ready threads that are furthest behind.
fn laggards(threads: &[Thread], size: usize) -> Vec<usize> {
    let progress =
        |thread: &Thread| (thread.state == State::Ready).then_some((thread.block, thread.position));
    let warps = threads.chunks(size).enumerate();
    warps
        .flat_map(|(number, warp)| {
            let least = warp.iter().filter_map(progress).min();
            (0..warp.len())
                .filter(move |&lane| least.is_some() && progress(&warp[lane]) == least)
                .map(move |lane| number * size + lane)
        })
        .collect()
}
