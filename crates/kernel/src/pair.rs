//! Two kernels that run at the same time, as one kernel that has one thread of each.
//!
//! The invariant: each global access that a thread of either kernel can make is one that the pair's
//! thread for that kernel can make. So the kernels do not race with each other if the pair has no race.

use std::sync::Arc;

use ptx::debug::{Kind, Type};

use crate::unroll::append;
use crate::*;

/// What the names of the earlier kernel's parameters start with.
pub const EARLIER: &str = "earlier.";

/// One thread of a later kernel and one of an earlier, as threads 0 and 1 along z of any blocks.
///
/// Its parameters are the later kernel's, the earlier one's, the grid and the block of each, a word
/// that is zero if they do not overlap in time, and last those that choose the two threads.
pub struct Pair {
    /// The kernel.
    pub kernel: Kernel,
    /// The position of the earlier kernel's first parameter.
    pub first_earlier: u16,
    /// The position of the first parameter that chooses a thread.
    pub first_choice: u16,
    /// The position of the first parameter that is neither kernel's.
    first_added: usize,
    /// The first place of the earlier kernel.
    earlier_places: Place,
    /// Whether either kernel branches on an atomic or volatile read, and so may wait for the other.
    may_signal: bool,
}

/// The name of a parameter that the pair adds for the later kernel (0) or the earlier one (1).
pub fn launch_parameter(side: usize, special: Special) -> String {
    let (stem, axis) = match special {
        Special::Thread(axis) => ("threadIdx", axis),
        Special::BlockSize(axis) => ("blockDim", axis),
        Special::Block(axis) => ("blockIdx", axis),
        Special::GridSize(axis) => ("gridDim", axis),
        Special::GlobalOffset(_) | Special::Dimensions | Special::Lane => unreachable!(),
    };
    format!("{}{stem}.{}", ["later.", EARLIER][side], AXES[usize::from(axis)])
}

fn axes(special: fn(u8) -> Special) -> [Special; 3] {
    [0, 1, 2].map(special)
}

/// Appends a parameter of 32 bits with no sign.
fn add_parameter(pair: &mut Kernel, name: String) -> u16 {
    let ty = Arc::new(Type { bytes: 4, kind: Kind::Unsigned });
    pair.parameters.push(Parameter { name, ty, bytes: 4, alignment: 4, points_into: None });
    pair.parameters.len() as u16 - 1
}

fn read_parameter(b: &mut Builder, name: &str) -> Value {
    let index = b.kernel.parameters.iter().rposition(|parameter| parameter.name == name);
    b.push(Op::Parameter(index.expect("the pair has it") as u16, 0), &[], 32)
}

fn return_unless(b: &mut Builder, condition: Value) {
    let (end, next) = (b.new_block(), b.new_block());
    b.end(Exit::Branch(condition, next, end), next);
}

/// For each instruction, whether one that passes a test may come before it.
fn preceded(kernel: &Kernel, test: impl Fn(Effects) -> bool) -> Vec<bool> {
    let (mut after, mut entered) =
        (vec![false; kernel.insts.len()], vec![false; kernel.blocks.len()]);
    let mut pending: Vec<BlockId> = kernel.block_ids().collect();
    while let Some(block) = pending.pop() {
        let mut is_past = entered[block.index()];
        for &value in &kernel[block].insts {
            after[value.index()] = is_past;
            is_past |= test(kernel[value].op.effects());
        }
        for next in kernel[block].exit.successors().into_iter().filter(|_| is_past) {
            if !std::mem::replace(&mut entered[next.index()], true) {
                pending.push(next);
            }
        }
    }
    after
}

/// Makes a kernel's places and variables the pair's, and returns it with their new numbers.
fn adopt(pair: &mut Kernel, kernel: &Kernel, prefix: &str, shares_variables: bool) -> Kernel {
    let (first, mut kernel) = (pair.parameters.len() as u16, kernel.clone());
    pair.parameters.extend(kernel.parameters.iter().map(|parameter| Parameter {
        name: format!("{prefix}{}", parameter.name),
        ..parameter.clone()
    }));
    let place = pair.places.append(&kernel.places);
    kernel.blocks.iter_mut().for_each(|block| block.place = place(block.place));
    let (written, earlier) = (kernel.written(), pair.regions.len());
    for inst in &mut kernel.insts {
        inst.place = place(inst.place);
    }
    let mut regions = Vec::new();
    for (region, is_written) in kernel.regions.iter().zip(written) {
        let is_common = shares_variables && matches!(region.space, Space::Global | Space::Constant);
        let origin = match &region.origin {
            Origin::Parameter(index) => Origin::Parameter(first + index),
            Origin::Stack(offset) => Origin::Stack(offset + ((earlier as u64) << 32)),
            Origin::Symbol(symbol) if is_common => Origin::Symbol(symbol.clone()),
            Origin::Symbol(symbol) => Origin::Symbol(format!("{prefix}{symbol}")),
            // The passes find these again.
            Origin::Argument(..) | Origin::Indirect(_) | Origin::Unknown => {
                regions.push(RegionId::default());
                continue;
            }
        };
        let known = pair.regions[..earlier].iter().position(|other| other.origin == origin);
        let at = known.unwrap_or_else(|| {
            pair.regions.push(Region { origin, ..region.clone() });
            pair.regions.len() - 1
        });
        if is_written && region.space == Space::Global {
            pair.regions[at].initial = None;
        }
        regions.push(RegionId(at as u32));
    }
    for inst in &mut kernel.insts {
        match &mut inst.op {
            Op::Parameter(index, _) => *index += first,
            Op::Address(region) => *region = regions[region.index()],
            _ => {}
        }
    }
    kernel
}

/// One thread of a kernel, for which all that other threads give it may be anything.
struct Thread<'k> {
    kernel: &'k Kernel,
    side: usize,
    /// Whether it ends where it waits for the kernel before.
    stops_at_wait: bool,
    /// Whether only some threads may wait so, and pass that on at a barrier.
    may_stop: bool,
    /// Whether its reads are over before the other kernel starts.
    has_read: bool,
    /// For each instruction, whether it may follow one that synchronises.
    after_order: Vec<bool>,
}

impl Thread<'_> {
    fn special(&self, b: &mut Builder, special: Special) -> Value {
        match special {
            // Conventions about sizes look for the block's coordinates in an index.
            Special::Block(_) => b.push(Op::Special(special), &[], 32),
            Special::Thread(_) | Special::BlockSize(_) | Special::GridSize(_) => {
                read_parameter(b, &launch_parameter(self.side, special))
            }
            Special::Lane => {
                let mut rank = b.constant(0, 32);
                for axis in [2, 1, 0] {
                    let size = self.special(b, Special::BlockSize(axis));
                    let index = self.special(b, Special::Thread(axis));
                    let rows = b.binary(Binary::Mul, rank, size);
                    rank = b.binary(Binary::Add, rows, index);
                }
                b.with(Binary::Rem(Sign::Unsigned), rank, WARP.into())
            }
            Special::GlobalOffset(_) | Special::Dimensions => b.arbitrary("launch", 32),
        }
    }

    /// Lets only the one thread go on that the parameters choose.
    fn choose(&self, b: &mut Builder) {
        for axis in 0..3 {
            let chosen = read_parameter(b, &launch_parameter(self.side, Special::Block(axis)));
            let [block, blocks, thread, threads] =
                [Special::Block, Special::GridSize, Special::Thread, Special::BlockSize]
                    .map(|special| self.special(b, special(axis)));
            let limit = b.constant(1025, 32);
            let is_chosen = b.compare(Compare::Equal, block, chosen);
            return_unless(b, is_chosen);
            for (index, size) in [(block, blocks), (thread, threads), (threads, limit)] {
                let is_inside = b.compare(Compare::Less(Sign::Unsigned), index, size);
                return_unless(b, is_inside);
            }
        }
    }

    fn access(&self, b: &mut Builder, value: Value, access: Access, args: &[Value]) -> Value {
        let (kernel, Inst { op, width, .. }) = (self.kernel, &self.kernel[value]);
        let is_in = |spaces: &[Space]| {
            kernel.targets(value).iter().all(|&region| spaces.contains(&kernel[region].space))
        };
        if is_in(&[Space::Shared]) || access.strength == Strength::Ghost {
            return anything(b, *width);
        }
        // In a kernel with no race, a plain read sees another thread's write only after they synchronise.
        let is_own = is_in(&[Space::Private, Space::Constant, Space::Parameter])
            || is_in(&[Space::Global, Space::Private])
                && access.strength == Strength::Plain
                && !self.after_order[value.index()];
        let is_atomic = kernel.is_atomic_across(value, Distance::Grid);
        let (strength, ordering) = match () {
            () if self.has_read && !op.writes() => (Strength::Ghost, Ordering::WEAK),
            () if is_atomic => (Strength::Atomic, access.ordering),
            () => (Strength::Plain, Ordering::WEAK),
        };
        let access = Access { strength, ordering, coherent: true, ..access };
        match *op {
            Op::Load(_) => {
                let loaded = b.push(Op::Load(access), args, *width);
                return if is_own { loaded } else { anything(b, *width) };
            }
            Op::Store(_) => _ = b.push(Op::Store(access), args, 0),
            Op::Atomic(_, update) if is_atomic => {
                let function = b.function(&kernel[update.function].opcode);
                b.push(Op::Atomic(access, Update { function, ..update }), args, *width);
            }
            Op::Span(..) => {
                let byte = read_parameter(b, BYTE);
                let bytes = b.resize(args[1], 32, Sign::Unsigned);
                let is_inside = b.compare(Compare::Less(Sign::Unsigned), byte, bytes);
                b.when(is_inside, |b| {
                    let offset = b.resize(byte, b.width(args[0]), Sign::Unsigned);
                    let address = b.binary(Binary::Add, args[0], offset);
                    let access = Access { bytes: 1, lane: 0, lanes: 1, alignment: 1, ..access };
                    let data = anything(b, 8);
                    match op.writes() {
                        true => b.push(Op::Store(access), &[address, data], 0),
                        false => b.push(Op::Load(access), &[address], 8),
                    }
                });
            }
            _ => {
                let data = anything(b, access.bytes * 8);
                b.push(Op::Store(access), &[args[0], data], 0);
            }
        }
        anything(b, *width)
    }

    /// What stands for an instruction, unless it stays as it is.
    #[deny(clippy::wildcard_enum_match_arm)]
    fn instruction(&self, b: &mut Builder, value: Value, args: &[Value]) -> Option<Value> {
        let (kernel, Inst { op, width, .. }) = (self.kernel, &self.kernel[value]);
        match *op {
            Op::Const(_)
            | Op::Parameter(..)
            | Op::Address(_)
            | Op::Phi
            | Op::Select
            | Op::Binary(_)
            | Op::Compare(_)
            | Op::ZeroExtend
            | Op::SignExtend
            | Op::Extract(_)
            | Op::Concat
            | Op::Trap
            | Op::Get(_)
            | Op::Set(_) => return None,
            Op::Special(special) => {
                let word = self.special(b, special);
                return Some(b.resize(word, *width, Sign::Unsigned));
            }
            Op::Pure(function) => return Some(b.pure(&kernel[function].opcode, args, *width)),
            Op::Remote => return Some(args[0]),
            Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) | Op::Span(access, _) => {
                return Some(self.access(b, value, access, args));
            }
            Op::Opaque(name) => b.opaque(&kernel[name], args),
            Op::Assert(Claim::Assertion) | Op::Assume(_) => return_unless(b, args[0]),
            Op::Signal(Signal::AwaitKernels) if self.stops_at_wait => {
                let never = b.constant(0, 1);
                return_unless(b, never);
            }
            // A thread that waits here may be waiting for one that has waited for the kernel before.
            Op::Barrier(..) | Op::WarpSync | Op::Signal(_)
                if self.may_stop && op.effects().waits =>
            {
                let is_early = anything(b, 1);
                return_unless(b, is_early);
            }
            Op::Undefined
            | Op::Arbitrary(..)
            | Op::Tile(_)
            | Op::Tensor(_)
            | Op::Signal(_)
            | Op::Lanes(_)
            | Op::Barrier(..)
            | Op::WarpSync
            | Op::Shuffle(_)
            | Op::Vote(_)
            | Op::Fence(_)
            | Op::Assert(_)
            | Op::Ghost(_)
            | Op::StartCopy
            | Op::AwaitCopies
            | Op::Print => {}
        }
        Some(anything(b, *width))
    }
}

/// The parameter that chooses one byte of a copy.
const BYTE: &str = "copy.byte";
/// The parameter that is zero if the kernels do not overlap in time.
const OVERLAP: &str = "kernels.overlap";

/// A value that another thread or the hardware gives.
fn anything(b: &mut Builder, width: u8) -> Value {
    if width == 0 { b.constant(0, 1) } else { b.arbitrary("another thread", width) }
}

impl Pair {
    /// With `is_dependent`, the later kernel is a programmatic dependent launch, and ends here at its
    /// wait. With `shares_variables`, both are from one module.
    pub fn new(
        later: &Kernel,
        earlier: &Kernel,
        is_dependent: bool,
        shares_variables: bool,
    ) -> Pair {
        let (name, symbol) = (later.name.clone(), later.symbol.clone());
        let mut pair = Kernel { name, symbol, ..Kernel::default() };
        let first = adopt(&mut pair, later, "", shares_variables);
        let first_earlier = pair.parameters.len() as u16;
        let earlier_places = pair.places.next();
        let kernels = [first, adopt(&mut pair, earlier, EARLIER, shares_variables)];
        let first_added = pair.parameters.len();
        let add = |pair: &mut Kernel, specials: [fn(u8) -> Special; 2]| {
            for side in 0..2 {
                for special in specials.into_iter().flat_map(axes) {
                    add_parameter(pair, launch_parameter(side, special));
                }
            }
        };
        add(&mut pair, [Special::GridSize, Special::BlockSize]);
        add_parameter(&mut pair, OVERLAP.to_owned());
        let first_choice = add_parameter(&mut pair, BYTE.to_owned());
        add(&mut pair, [Special::Block, Special::Thread]);

        let mut b = Builder::new(pair);
        let overlap = read_parameter(&mut b, OVERLAP);
        let overlap = b.is_set(overlap);
        return_unless(&mut b, overlap);
        let (starts, lane) =
            ([b.new_block(), b.new_block()], b.push(Op::Special(Special::Thread(2)), &[], 32));
        let is_later = b.equals(lane, 0);
        b.end(Exit::Branch(is_later, starts[0], starts[1]), starts[0]);
        for (side, kernel) in kernels.iter().enumerate() {
            let thread = Thread {
                kernel,
                side,
                stops_at_wait: is_dependent && side == 0,
                has_read: is_dependent && side == 1 && !kernel.triggers_dependents,
                after_order: preceded(kernel, |effects| {
                    effects.orders || effects.access.is_some_and(Access::is_atomic)
                }),
                may_stop: is_dependent && side == 0 && may_bypass_wait(kernel),
            };
            b.block = starts[side];
            thread.choose(&mut b);
            append(&mut b, kernel, &[], &|b, value, read| {
                let args: Vec<Value> = kernel[value].args.iter().map(|&arg| read(b, arg)).collect();
                thread.instruction(b, value, &args)
            });
        }
        let may_signal = [later, earlier].into_iter().any(polls);
        Pair {
            kernel: b.finish(),
            first_earlier,
            first_choice,
            first_added,
            earlier_places,
            may_signal,
        }
    }

    /// Whether a parameter is neither kernel's.
    pub fn adds_parameter(&self, name: &str) -> bool {
        self.kernel.parameters[self.first_added..].iter().any(|parameter| parameter.name == name)
    }

    /// The global accesses of the later kernel (0) or the earlier one (1), each with a region.
    pub fn accesses(&self, side: usize) -> impl Iterator<Item = (Value, RegionId)> {
        let kernel = &self.kernel;
        let is_its = move |&value: &Value| {
            let place = kernel[value].place;
            kernel.is_effect(value)
                && (place == Place::default() || side == usize::from(place >= self.earlier_places))
        };
        let regions =
            |value: Value| kernel.targets(value).iter().map(move |&region| (value, region));
        let all = kernel.values().filter(is_its).flat_map(regions);
        all.filter(|&(_, region)| matches!(kernel[region].space, Space::Global | Space::Generic))
    }

    /// Whether what a replay of the pair does at some lines is what the two kernels do there. That is
    /// not known where other threads' values lead to it.
    pub fn is_exact(&self, lines: &[&Location]) -> bool {
        let kernel = &self.kernel;
        let influence =
            Influence::new(kernel, |value| matches!(kernel[value].op, Op::Arbitrary(..)), |_| true);
        let homes = kernel.homes();
        let is_chosen = |value: Value| {
            kernel[value].op == Op::Phi
                && kernel[homes[value.index()]]
                    .predecessors
                    .iter()
                    .any(|&from| influence.decides(from))
        };
        let influence =
            Influence::new(kernel, |value| influence.feeds(value) || is_chosen(value), |_| true);
        let is_doubted = |value: Value| {
            kernel[value].op.access().is_some()
                && lines.contains(&&kernel.places.locate(kernel[value].place))
                && influence.steers(kernel, value)
        };
        !self.may_signal && !kernel.values().any(is_doubted)
    }
}

/// Whether some threads may wait for the kernel before, and others not.
fn may_bypass_wait(kernel: &Kernel) -> bool {
    let (homes, ends) = (kernel.homes(), Tree::post_dominators(kernel));
    let deciders = control_dependence(kernel, &ends);
    kernel.values().any(|value| {
        kernel[value].op == Op::Signal(Signal::AwaitKernels)
            && !deciders[homes[value.index()].index()].is_empty()
    })
}

/// Whether a kernel branches on an atomic or volatile read of global memory.
fn polls(kernel: &Kernel) -> bool {
    let tests = kernel.block_ids().filter_map(|block| kernel.branch_condition(block));
    let tested = kernel.slice(tests);
    kernel.values().filter(|value| tested[value.index()]).any(|value| {
        let is_strong =
            |access: Access| access.is_atomic() || access.strength == Strength::Volatile;
        kernel[value].op.access().is_some_and(is_strong)
            && kernel.targets(value).iter().any(|&region| kernel[region].space == Space::Global)
    })
}
