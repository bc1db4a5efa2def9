//! Runs the code that one array's indices need, in all threads of a block at once.
//!
//! Each thread is followed as if it ran alone, so no schedule is assumed: what it reads from memory
//! that others can write is unknown. Where a branch is unknown, it goes both ways. The invariant:
//! every access to the array that a thread can make is reported, with its address or with none.

use std::collections::BTreeMap;

use kernel::interpret::{Layout, coordinates};
use kernel::*;
use logic::Limit;
use smallvec::SmallVec;

use super::footprints::Recorder;
use super::lanes::{EVERYBODY, Lanes, NOBODY, compute};
use super::{Plan, Stop};

/// A loop with several ways out is followed for this many iterations, though it may have ended.
const MOST_ITERATIONS: u32 = 130;
/// No box that a kernel builds a tensor map for is listed if it has more elements.
const MOST_ELEMENTS: u64 = 1 << 17;

/// The threads that have come to a block, and its phis in each.
struct Arrival {
    threads: Lanes,
    phis: SmallVec<[Lanes; 2]>,
}

pub struct Lockstep<'p> {
    plan: &'p Plan<'p>,
    layout: Layout<'p>,
    /// The threads of a block.
    count: usize,
    /// Each block's instructions, without those that are computed once for the whole launch.
    code: Vec<Vec<Value>>,
    /// For each value, whether it depends on which element of a box is meant.
    is_per_element: Vec<bool>,
    registers: Vec<Lanes>,
    /// What is known of private memory, by address, with the size of each cell.
    private: BTreeMap<u64, (u8, Lanes)>,
    waiting: Vec<Option<Arrival>>,
    /// The loops that are running, each with the threads that have left it.
    loops: Vec<(LoopId, Lanes)>,
    block: [u32; 3],
    pub recorder: Recorder,
    pub steps: u64,
    pub most_steps: u64,
}

/// If a value is any element's place along one axis of a box, the extent of that axis.
fn axis_of_box(kernel: &Kernel, value: Value) -> Option<u64> {
    let Inst { op, ref args, .. } = kernel[value];
    let is_any = |arg: Value| matches!(kernel[arg].op, Op::Arbitrary(Source::AnyElement, _));
    let operand = args.first().filter(|&&arg| is_any(arg)).and(args.get(1))?;
    match (op, kernel.constant(*operand)?) {
        (Op::Binary(Binary::Rem(Sign::Unsigned)), extent @ 1..) => Some(extent),
        (Op::Binary(Binary::And), bits) => bits.checked_add(1),
        _ => None,
    }
    .filter(|&extent| op != Op::Binary(Binary::And) || extent.is_power_of_two())
}

impl<'p> Lockstep<'p> {
    /// `fixed` gives the sizes and parameters that the launch fixes.
    pub fn new(
        plan: &'p Plan<'p>,
        sizes: [u32; 3],
        recorder: Recorder,
        mut fixed: impl FnMut(Op, u8) -> Option<u64>,
    ) -> Self {
        let (kernel, threads) = (plan.kernel, coordinates(sizes).collect::<Vec<_>>());
        let mut run = Lockstep {
            plan,
            layout: Layout::new(kernel),
            count: threads.len(),
            code: vec![Vec::new(); kernel.blocks.len()],
            is_per_element: vec![false; kernel.insts.len()],
            registers: vec![Lanes::Unknown; kernel.insts.len()],
            private: BTreeMap::new(),
            waiting: kernel.blocks.iter().map(|_| None).collect(),
            loops: Vec::new(),
            block: [0; 3],
            recorder,
            steps: 0,
            most_steps: 0,
        };
        // It goes on past a trap or an assumption.
        let stops = |inst: &Inst| matches!(inst.op, Op::Trap | Op::Assume(_) | Op::Assert(_));
        run.recorder.tally.has_guessed = kernel.insts.iter().any(stops);
        let mut is_fixed = vec![false; kernel.insts.len()];
        for (block, code) in plan.code.iter().enumerate() {
            for &value in code {
                let Inst { op, ref args, width, .. } = kernel[value];
                run.is_per_element[value.index()] = axis_of_box(kernel, value).is_some()
                    || op.is_pure() && args.iter().any(|arg| run.is_per_element[arg.index()]);
                is_fixed[value.index()] = op.is_pure()
                    && !matches!(op, Op::Special(Special::Block(_)))
                    && args.iter().all(|arg| is_fixed[arg.index()]);
                run.registers[value.index()] = match op {
                    _ if !is_fixed[value.index()] => {
                        run.code[block].push(value);
                        continue;
                    }
                    _ if op.is_leaf() => run
                        .leaf(op, width, &threads)
                        .unwrap_or_else(|| fixed(op, width).map_or(Lanes::Unknown, Lanes::Same)),
                    _ => run.compute(value),
                };
            }
        }
        run
    }

    /// Any address will do for an array, since what depends on its placement is not followed.
    fn leaf(&self, op: Op, width: u8, threads: &[[u32; 3]]) -> Option<Lanes> {
        let each = |bits: &dyn Fn(usize) -> u32| {
            Lanes::from_fn(threads.len(), |lane| Some(bits(lane).into()))
        };
        Some(match op {
            Op::Const(bits) => Lanes::Same(bits),
            Op::Special(Special::Thread(axis)) => each(&|lane| threads[lane][usize::from(axis)]),
            Op::Special(Special::Lane) => each(&|lane| lane as u32 % WARP),
            Op::Address(region) => Lanes::Same(self.layout.base(region)),
            Op::Parameter(index, offset) if width == 64 => {
                let is_its = |region: &Region| region.origin == Origin::Argument(index, offset);
                let region = RegionId(self.plan.kernel.regions.iter().position(is_its)? as u32);
                let is_needed =
                    self.plan.hints.counted == Some(region) || self.plan.is_table(region);
                is_needed.then(|| Lanes::Same(self.layout.base(region)))?
            }
            _ => return None,
        })
    }

    /// Runs the block with these coordinates.
    pub fn run(&mut self, block: [u32; 3]) -> Result<(), Stop> {
        self.block = block;
        self.private.clear();
        self.waiting[0] = Some(Arrival { threads: EVERYBODY, phis: SmallVec::new() });
        self.run_code(BlockId(0), BlockId(self.code.len() as u32 - 1))?;
        let is_over = self.waiting.iter().all(Option::is_none);
        is_over.then_some(()).ok_or(Stop::Unmodelled(Value(0), "a jump into a loop"))
    }

    /// Runs each basic block of a stretch for the threads that come to it.
    fn run_code(&mut self, mut block: BlockId, last: BlockId) -> Result<(), Stop> {
        let flow = &self.plan.uniformity.flow;
        let running = self.loops.last().map(|innermost| innermost.0);
        while block <= last {
            self.steps += 1;
            if let Some(inner) = flow.loop_of(block).filter(|&id| Some(id) != running) {
                self.run_loop(inner)?;
                block = flow[inner].latch;
            } else if let Some(arrival) = self.waiting[block.index()].take() {
                self.run_block(block, arrival)?;
            }
            block.0 += 1;
        }
        Ok(())
    }

    fn run_loop(&mut self, id: LoopId) -> Result<(), Stop> {
        let (plan, natural) = (self.plan, &self.plan.uniformity.flow[id]);
        let (header, mut doubtful_iterations) = (natural.header.index(), 0);
        let patience = std::cell::LazyCell::new(|| match plan.exits(natural) {
            0 | 1 => 1,
            _ => MOST_ITERATIONS,
        });
        self.loops.push((id, NOBODY));
        while self.waiting[header].is_some() {
            if self.steps > self.most_steps {
                return Err(Stop::Limit(Limit::Steps));
            }
            self.run_code(natural.header, natural.latch)?;
            let (Some(again), Some((_, left))) = (&mut self.waiting[header], self.loops.last())
            else {
                break;
            };
            // A thread that has both left and gone on may end the loop in any iteration.
            if doubtful_iterations > 0 || again.threads.meets(left, self.count) {
                doubtful_iterations += 1;
                if doubtful_iterations == *patience {
                    // One more iteration stands for all that remain.
                    again.phis.fill(Lanes::Unknown);
                    self.private.clear();
                } else if doubtful_iterations > *patience {
                    self.waiting[header] = None;
                }
            }
        }
        self.loops.pop();
        for home in natural.blocks().filter(|_| doubtful_iterations > 0) {
            for value in plan.phis[home.index()].iter().chain(&self.code[home.index()]) {
                self.registers[value.index()] = Lanes::Unknown;
            }
        }
        Ok(())
    }

    fn run_block(&mut self, block: BlockId, arrival: Arrival) -> Result<(), Stop> {
        let (plan, Arrival { threads, phis }) = (self.plan, arrival);
        for (&phi, lanes) in plan.phis[block.index()].iter().zip(phis) {
            self.assign(phi, &threads, lanes);
        }
        for position in 0..self.code[block.index()].len() {
            self.execute(self.code[block.index()][position], &threads);
        }
        match plan.blocks[block.index()].exit {
            Exit::Return => Ok(()),
            Exit::Jump(next) => self.take_edge(block, next, threads),
            Exit::Branch(..) if plan.branches[block.index()] == 0 => {
                let rejoin = plan.rejoins.parent(block);
                rejoin.map_or(Ok(()), |next| self.take_edge(block, next, threads))
            }
            Exit::Branch(condition, yes, no) => {
                self.recorder.tally.has_guessed |=
                    matches!(self.registers[condition.index()], Lanes::Unknown | Lanes::Partly(_));
                [(yes, true), (no, false)].into_iter().try_for_each(|(next, truth)| {
                    let condition = &self.registers[condition.index()];
                    self.take_edge(block, next, threads.narrowed(condition, truth, self.count))
                })
            }
        }
    }

    fn take_edge(&mut self, from: BlockId, to: BlockId, threads: Lanes) -> Result<(), Stop> {
        let (plan, flow, count) = (self.plan, &self.plan.uniformity.flow, self.count);
        if threads == NOBODY {
            return Ok(());
        } else if to <= from && self.loops.iter().all(|&(id, _)| flow[id].header != to) {
            return Err(Stop::Unmodelled(Value(0), "a jump into a loop"));
        }
        for (_, left) in self.loops.iter_mut().filter(|(id, _)| !flow[*id].contains(to)) {
            *left = left.union(&threads, count);
        }
        let phis = plan.phis[to.index()].iter().map(|&phi| {
            &self.registers[plan.kernel[phi].args[plan.kernel.edge_index(from, to)].index()]
        });
        self.steps +=
            2 * phis.len() as u64 + if threads == EVERYBODY { 2 } else { count as u64 / 4 };
        let Some(earlier) = &mut self.waiting[to.index()] else {
            self.waiting[to.index()] = Some(Arrival { threads, phis: phis.cloned().collect() });
            return Ok(());
        };
        for (known, new) in earlier.phis.iter_mut().zip(phis).filter(|(known, new)| known != new) {
            self.steps += count as u64;
            *known = Lanes::from_fn(count, |at| match (earlier.threads.has(at), threads.has(at)) {
                (true, true) => new.get(at).filter(|_| new.get(at) == known.get(at)),
                (true, false) => known.get(at),
                (false, _) => new.get(at),
            });
        }
        earlier.threads = earlier.threads.union(&threads, count);
        Ok(())
    }

    /// Gives some threads a value that its operands do not determine. Of the others, only those that
    /// have left a loop around it can still need the old one.
    fn assign(&mut self, value: Value, threads: &Lanes, mut lanes: Lanes) {
        if *threads != EVERYBODY && self.loops.iter().any(|(_, left)| *left != NOBODY) {
            self.steps += self.count as u64;
            lanes = threads.choose(&lanes, &self.registers[value.index()], self.count);
        }
        self.registers[value.index()] = lanes;
    }

    /// It is computed for all threads: where one is absent, its operands are as they were.
    fn compute(&mut self, value: Value) -> Lanes {
        let kernel = self.plan.kernel;
        if self.plan.placed[value.index()] {
            return Lanes::Unknown;
        }
        let args: SmallVec<[&Lanes; 4]> =
            kernel[value].args.iter().map(|arg| &self.registers[arg.index()]).collect();
        let (lanes, steps) = compute(kernel, &kernel[value], &args, self.count);
        self.steps += steps;
        lanes
    }

    fn execute(&mut self, value: Value, threads: &Lanes) {
        let op = self.plan.kernel[value].op;
        if let Some(bytes) = self.plan.run_at(value) {
            self.report(value, bytes, threads);
        } else if op.writes() {
            self.store(value, threads);
        }
        let lanes = match op {
            Op::Special(Special::Block(axis)) => Lanes::Same(self.block[usize::from(axis)].into()),
            _ if op.is_pure() => self.compute(value),
            Op::Load(access) if !self.plan.hints.wild.contains(&value) => self.load(value, access),
            Op::Shuffle(_) => self.shuffle(value, threads),
            _ => return,
        };
        if op.is_pure() {
            self.registers[value.index()] = lanes;
        } else {
            self.assign(value, threads, lanes);
        }
    }

    /// A load from a table or from private memory.
    fn load(&mut self, inst: Value, access: Access) -> Lanes {
        let (kernel, bytes) = (self.plan.kernel, access.bytes);
        let addresses = &self.registers[kernel[inst].args[0].index()];
        self.steps += self.count as u64;
        let table = self.plan.table_of(inst);
        Lanes::from_fn(self.count, |lane| match table {
            Some(table) => {
                let offset = addresses.get(lane)?.wrapping_sub(self.layout.base(table));
                kernel[table].initial_bits(offset, bytes)
            }
            None => {
                self.private.get(&addresses.get(lane)?).filter(|cell| cell.0 == bytes)?.1.get(lane)
            }
        })
    }

    /// A write to private memory, which is followed if all threads surely make it to one address.
    fn store(&mut self, inst: Value, threads: &Lanes) {
        let (kernel, count) = (self.plan.kernel, self.count);
        let Inst { op, ref args, .. } = kernel[inst];
        self.steps += (count + self.waiting.len()) as u64;
        let is_sure =
            !self.waiting.iter().flatten().any(|other| other.threads.meets(threads, count));
        let (Op::Store(Access { bytes, .. }), &Lanes::Same(address), true) =
            (op, &self.registers[args[0].index()], is_sure)
        else {
            return self.private.clear();
        };
        let old = self.private.remove(&address).filter(|cell| cell.0 == bytes);
        self.private.retain(|&at, cell| {
            at.wrapping_sub(address) >= bytes.into() && address.wrapping_sub(at) >= cell.0.into()
        });
        let (new, old) =
            (&self.registers[args[1].index()], old.map_or(Lanes::Unknown, |cell| cell.1));
        self.private.insert(address, (bytes, threads.choose(new, &old, count)));
    }

    /// A shuffle is followed where the whole warp is named and has come.
    fn shuffle(&mut self, inst: Value, threads: &Lanes) -> Lanes {
        let [named, values, sources] =
            [0, 1, 2].map(|at| &self.registers[self.plan.kernel[inst].args[at].index()]);
        let (warp, count) = (WARP as usize, self.count);
        let is_named = |lane| threads.has(lane) && named.get(lane) == Some(u32::MAX.into());
        let is_whole: Vec<bool> =
            (0..count / warp).map(|at| (at * warp..(at + 1) * warp).all(is_named)).collect();
        self.steps += 2 * count as u64;
        Lanes::from_fn(count, |lane| {
            let source = sources.get(lane).filter(|&source| source < WARP.into())?;
            is_whole.get(lane / warp)?.then(|| values.get(lane - lane % warp + source as usize))?
        })
    }

    /// Reports a run of accesses, which has so many bytes unless an operand says.
    fn report(&mut self, inst: Value, bytes: Option<u32>, threads: &Lanes) {
        let args = &self.plan.kernel[inst].args;
        let sizes = bytes.map_or_else(
            || self.registers[args[1].index()].clone(),
            |bytes| Lanes::Same(bytes.into()),
        );
        self.steps += 4 + self.count as u64 / 3;
        for lane in (0..self.count).filter(|&lane| threads.has(lane)) {
            let elements = self.is_per_element[args[0].index()].then(|| self.elements(inst, lane));
            let Some((count, addresses, inside)) = elements.flatten() else {
                let address = self.registers[args[0].index()].get(lane);
                self.recorder.record(inst, lane, address, sizes.get(lane));
                continue;
            };
            self.steps += count as u64 / 3;
            for element in (0..count).filter(|&element| inside.has(element)) {
                self.recorder.record(inst, lane, addresses.get(element), sizes.get(lane));
            }
        }
    }

    /// For a thread's copy of a box: the number of elements, the address of each, and which are copied.
    /// The elements take the place of a block's threads.
    fn elements(&mut self, copy: Value, lane: usize) -> Option<(usize, Lanes, Lanes)> {
        let (kernel, home) = (self.plan.kernel, self.plan.homes[copy.index()]);
        let guard = match kernel[home].predecessors[..] {
            [from] if self.plan.branches[from.index()] != 0 => match kernel[from].exit {
                Exit::Branch(condition, yes, _) if yes == home => Some(condition),
                _ => None,
            },
            _ => None,
        };
        // Operands come before their users, and the first axis is the one that is contiguous.
        let (mut needed, mut pending) = (Vec::new(), vec![kernel[copy].args[0]]);
        pending.extend(guard);
        while let Some(value) = pending.pop() {
            if self.is_per_element[value.index()] && !needed.contains(&value) {
                needed.push(value);
                pending.extend(&kernel[value].args);
            }
        }
        needed.sort_unstable();
        let extents = needed.iter().filter_map(|&value| axis_of_box(kernel, value));
        let count = extents.fold(1, u64::saturating_mul);
        let count = (count <= MOST_ELEMENTS).then_some(count as usize)?;
        let (mut values, mut stride) = (BTreeMap::<Value, Lanes>::new(), 1);
        let read = |values: &BTreeMap<Value, Lanes>, value: Value| {
            let own =
                || self.registers[value.index()].get(lane).map_or(Lanes::Unknown, Lanes::Same);
            values.get(&value).cloned().unwrap_or_else(own)
        };
        for value in needed.into_iter().filter(|value| !self.plan.placed[value.index()]) {
            let (lanes, steps) = if let Some(extent) = axis_of_box(kernel, value) {
                let mut places = Vec::with_capacity(count);
                (0..extent).for_each(|place| places.extend(std::iter::repeat_n(place, stride)));
                stride = places.len();
                (Lanes::known(places.repeat(count / stride).into()), count as u64 / 8)
            } else {
                let args: Vec<_> =
                    kernel[value].args.iter().map(|&arg| read(&values, arg)).collect();
                compute(kernel, &kernel[value], &args.iter().collect::<Vec<_>>(), count)
            };
            self.steps += steps;
            values.insert(value, lanes);
        }
        let inside = guard.map_or(EVERYBODY, |guard| read(&values, guard));
        Some((count, read(&values, kernel[copy].args[0]), inside))
    }
}
