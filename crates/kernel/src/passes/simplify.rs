//! Folds constants, shares equal values and drops dead ones.

use rustc_hash::FxHashMap;

use super::base::{Base, bases_of};
use super::{Replacements, create, layout};
use crate::*;

pub fn run(kernel: &mut Kernel) {
    loop {
        sweep(kernel);
        if !fold_all(kernel) {
            return sweep(kernel);
        }
    }
}

fn has_effect(kernel: &Kernel, inst: &Inst) -> bool {
    match inst.op {
        Op::Load(access) => {
            let private = matches!(access.space, Space::Private | Space::Parameter);
            !private && access.strength != Strength::Ghost
        }
        Op::Assert(_) | Op::Assume(_) => kernel.constant(inst.args[0]) != Some(1),
        Op::Phi | Op::Undefined | Op::Arbitrary(..) | Op::Ghost(_) => false,
        op => !op.is_pure(),
    }
}

fn is_undefined(kernel: &Kernel, value: Value) -> bool {
    let inst = &kernel[value];
    let keeps_some = inst.op == Op::ZeroExtend
        || inst.op == Op::Binary(Binary::And) && kernel.constant(inst.args[1]).is_some();
    inst.op == Op::Undefined || keeps_some && is_undefined(kernel, inst.args[0])
}

/// What lies at an address in one of the variables, named like `function$7`, in which a debug build
/// keeps its constant temporaries.
fn temporary(kernel: &Kernel, address: Value, bytes: u8) -> Option<u64> {
    let (start, offset) = match (kernel[address].op, &kernel[address].args[..]) {
        (Op::Binary(Binary::Add), &[start, offset]) => (start, kernel.constant(offset)?),
        _ => (address, 0),
    };
    let Op::Address(region) = kernel[start].op else { return None };
    let Region { origin: Origin::Symbol(name), space, bytes: Some(size), initial, .. } =
        &kernel[region]
    else {
        return None;
    };
    name.rsplit_once('$')?.1.parse::<u32>().ok().filter(|_| *space == Space::Global)?;
    let end = offset.checked_add(bytes.into()).filter(|end| end <= size)?;
    let byte =
        |at: u64| initial.as_ref().and_then(|all| all.get(at as usize).copied()).unwrap_or(0);
    Some((offset..end).rev().fold(0, |high, at| high << 8 | u64::from(byte(at))))
}

fn sweep(kernel: &mut Kernel) {
    let mut pending: Vec<Value> =
        kernel.values().filter(|&value| has_effect(kernel, &kernel[value])).collect();
    for block in &kernel.blocks {
        if let Exit::Branch(condition, ..) = block.exit {
            pending.push(condition);
        }
    }
    let mut live = vec![false; kernel.insts.len()];
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut live[value.index()], true) {
            pending.extend(&kernel[value].args);
        }
    }
    kernel.blocks.iter_mut().for_each(|block| block.insts.retain(|value| live[value.index()]));
}

/// One pass over the blocks. Returns whether another could find more.
fn fold_all(kernel: &mut Kernel) -> bool {
    let flow = Flow::new(kernel);
    let mut folder = Folder { kernel, leaves: FxHashMap::default(), entry: Vec::new() };
    let mut replacements = Replacements(Vec::new());
    let mut known: FxHashMap<(Op, u8, Arguments), (BlockId, Value)> = FxHashMap::default();
    let (mut again, mut cut) = (false, false);
    for block in folder.kernel.block_ids() {
        let insts = std::mem::take(&mut folder.kernel.blocks[block.index()].insts);
        for &value in &insts {
            let inst = &mut folder.kernel.insts[value.index()];
            inst.args.iter_mut().for_each(|arg| *arg = replacements.get(*arg));
            if let Some(simpler) = folder.fold(value) {
                again |= folder.kernel[value].op == Op::Phi;
                replacements.set(value, simpler);
                continue;
            }
            let Inst { op, width, args, .. } = &folder.kernel[value];
            if op.is_pure() {
                let (home, first) =
                    known.entry((*op, *width, args.clone())).or_insert((block, value));
                // Reusing a value after its loop would make it look dependent on the trip count.
                let in_scope = flow.loop_of(*home).is_none_or(|id| flow[id].contains(block));
                if in_scope && flow.dominators.dominates(*home, block) {
                    replacements.set(value, *first);
                } else {
                    (*home, *first) = (block, value);
                }
            }
        }
        folder.kernel.blocks[block.index()].insts = insts;
        if let Exit::Branch(condition, yes, no) = folder.kernel[block].exit
            && let Some(bit) = folder.kernel.constant(replacements.get(condition))
        {
            let (taken, other) = if bit == 1 { (yes, no) } else { (no, yes) };
            folder.kernel.blocks[block.index()].exit = Exit::Jump(taken);
            layout::forget_edge(folder.kernel, block, other);
            cut = true;
        }
    }
    let entry = folder.entry;
    kernel.blocks[0].insts.retain(|value| kernel.insts[value.index()].op == Op::Undefined);
    kernel.blocks[0].insts.extend(entry);
    replacements.apply(kernel);
    if cut {
        layout::arrange(kernel);
    }
    again || cut
}

struct Folder<'k> {
    kernel: &'k mut Kernel,
    leaves: FxHashMap<(Op, u8), Value>,
    entry: Vec<Value>,
}

impl Folder<'_> {
    fn leaf(&mut self, op: Op, width: u8) -> Value {
        *self.leaves.entry((op, width)).or_insert_with(|| {
            self.entry.push(create(self.kernel, op, &[], width, Place::default()));
            self.entry[self.entry.len() - 1]
        })
    }

    fn constant(&mut self, bits: u64, width: u8) -> Value {
        self.leaf(Op::Const(bits & mask(width)), width)
    }

    /// Changes an instruction in place, and folds it again.
    fn rewrite(&mut self, value: Value, op: Op, args: &[Value]) -> Option<Value> {
        let inst = &mut self.kernel.insts[value.index()];
        (inst.op, inst.args) = (op, args.into());
        self.fold(value)
    }

    /// Another value that equals this one.
    fn fold(&mut self, value: Value) -> Option<Value> {
        let kernel = &*self.kernel;
        let Inst { op, width, ref args, .. } = kernel[value];
        if op.is_leaf() {
            return Some(self.leaf(op, width));
        }
        if args.iter().all(|&arg| kernel.constant(arg).is_some()) {
            let arg = |position: usize| kernel.constant(args[position]).unwrap_or(0);
            if let Some(bits) = kernel.evaluate(&kernel[value], arg) {
                return Some(self.constant(bits, width));
            }
        }
        match op {
            Op::Phi => {
                let mut others = args.iter().copied().filter(|&arg| arg != value);
                others.next().filter(|&first| others.all(|arg| arg == first))
            }
            Op::Select if args[1] == args[2] => Some(args[1]),
            Op::Select => Some(args[if kernel.constant(args[0])? == 1 { 1 } else { 2 }]),
            Op::Binary(binary) => self.binary(value, binary, args[0], args[1]),
            Op::Compare(Compare::Equal) => self.equality(value, args[0], args[1]),
            Op::Extract(low) => self.extract(value, args[0], low),
            Op::ZeroExtend | Op::SignExtend => {
                let inner = &kernel[args[0]];
                match inner.op {
                    Op::ZeroExtend => self.rewrite(value, Op::ZeroExtend, &[inner.args[0]]),
                    // Shared addresses, and those of parameters, fit in 32 bits.
                    Op::Extract(0) if op == Op::ZeroExtend && (inner.width, width) == (32, 64) => {
                        let Op::Address(region) = kernel[inner.args[0]].op else { return None };
                        matches!(kernel[region].space, Space::Shared | Space::Parameter)
                            .then_some(inner.args[0])
                    }
                    _ => None,
                }
            }
            Op::Concat => self.concat(value),
            Op::Load(access) if let Some(bits) = temporary(kernel, args[0], access.bytes) => {
                Some(self.constant(bits, width))
            }
            Op::Pure(function) => {
                let FunctionKind::IsInSpace { space: asked, cluster } = kernel[function].kind
                else {
                    return None;
                };
                let space_of = |base| match base {
                    // Another block's shared memory is not `shared::cta`, but it may be the block's own.
                    Base::Remote if asked == Space::Shared && !cluster => None,
                    Base::Remote => Some(Space::Shared),
                    Base::Argument => Some(Space::Global),
                    Base::Region(region) => Some(kernel[region].space),
                };
                let spaces = bases_of(kernel, args[0], &|value| value)?.into_iter().map(space_of);
                let space = spaces.reduce(|a, b| a.filter(|_| a == b))??;
                matches!(space, Space::Global | Space::Shared | Space::Private)
                    .then(|| self.constant((asked == space).into(), 1))
            }
            Op::Load(_) => {
                let (region, offset) = super::promote::resolve(kernel, args[0])?;
                let Origin::Parameter(index) = kernel[region].origin else { return None };
                let inside = offset.checked_add(u64::from(width / 8))? <= kernel[region].bytes?;
                inside.then(|| self.leaf(Op::Parameter(index, offset as u32), width))
            }
            _ => None,
        }
    }

    fn binary(&mut self, value: Value, op: Binary, a: Value, b: Value) -> Option<Value> {
        let kernel = &*self.kernel;
        let width = kernel[value].width;
        // Bit-fields are set one by one, and compilers take the bits that are not yet set as zero.
        for (rest, field) in [(a, b), (b, a)].into_iter().filter(|_| op == Binary::Or) {
            if kernel[rest].op == Op::Binary(Binary::And) && is_undefined(kernel, rest) {
                return Some(field);
            }
        }
        if op.commutes() && kernel.constant(a).is_some() && kernel.constant(b).is_none() {
            return self.rewrite(value, Op::Binary(op), &[b, a]);
        }
        let bits = kernel.constant(b)?;
        match (op, bits) {
            (Binary::Add | Binary::Sub | Binary::Or | Binary::Xor, 0)
            | (Binary::Shl | Binary::Shr(_), 0)
            | (Binary::Mul | Binary::Div(_), 1) => return Some(a),
            (Binary::And | Binary::Mul, 0) => return Some(b),
            (Binary::And, _) if bits == mask(width) => return Some(a),
            (Binary::Sub, _) => {
                let negated = self.constant(bits.wrapping_neg(), width);
                return self.rewrite(value, Op::Binary(Binary::Add), &[a, negated]);
            }
            (Binary::Or, _) => {
                // Compilers add to an aligned address with `or`.
                let (region, offset) = super::promote::resolve(kernel, a)?;
                if bits < kernel[region].alignment && offset & bits == 0 {
                    return self.rewrite(value, Op::Binary(Binary::Add), &[a, b]);
                }
            }
            (Binary::Add | Binary::Xor | Binary::And, _) if kernel[a].op == Op::Binary(op) => {
                let (inner, first) = (kernel[a].args[0], kernel.constant(kernel[a].args[1])?);
                let both = self.constant(op.apply(first, bits, width)?, width);
                return self.rewrite(value, Op::Binary(op), &[inner, both]);
            }
            _ => {}
        }
        None
    }

    /// Undoes the round trip of a truth value through an integer.
    fn equality(&mut self, value: Value, a: Value, b: Value) -> Option<Value> {
        let kernel = &*self.kernel;
        let (bits, inner) = (kernel.constant(b)?, &kernel[a]);
        let (condition, yes, no) = match inner.op {
            _ if inner.width == 1 => (a, 1, 0),
            // C++ tests `this` for null, which would keep every object in memory.
            _ if bits == 0
                && let Some((region, offset)) = super::promote::resolve(kernel, a) =>
            {
                return (Some(offset) <= kernel[region].bytes).then(|| self.constant(0, 1));
            }
            Op::Select => {
                (inner.args[0], kernel.constant(inner.args[1])?, kernel.constant(inner.args[2])?)
            }
            Op::ZeroExtend if bits <= mask(kernel[inner.args[0]].width) => {
                let narrow = inner.args[0];
                let bits = self.constant(bits, self.kernel[narrow].width);
                return self.rewrite(value, Op::Compare(Compare::Equal), &[narrow, bits]);
            }
            _ => return None,
        };
        if (yes == bits) == (no == bits) {
            return Some(self.constant((yes == bits).into(), 1));
        }
        let flip = self.constant((no == bits).into(), 1);
        self.rewrite(value, Op::Binary(Binary::Xor), &[condition, flip])
    }

    fn extract(&mut self, value: Value, whole: Value, low: u8) -> Option<Value> {
        let kernel = &*self.kernel;
        let (width, inner) = (kernel[value].width, &kernel[whole]);
        if width == inner.width {
            return Some(whole);
        }
        match inner.op {
            Op::Parameter(index, offset) if low.is_multiple_of(8) && width >= 8 => {
                Some(self.leaf(Op::Parameter(index, offset + u32::from(low / 8)), width))
            }
            Op::Extract(first) => self.rewrite(value, Op::Extract(first + low), &[inner.args[0]]),
            Op::ZeroExtend | Op::SignExtend | Op::Concat => {
                let mut start = 0;
                for &part in &inner.args {
                    let end = start + kernel[part].width;
                    if start <= low && low + width <= end {
                        return self.rewrite(value, Op::Extract(low - start), &[part]);
                    }
                    start = end;
                }
                let (op, narrow) = (inner.op, inner.args[0]);
                (low == 0 && op != Op::Concat).then(|| self.rewrite(value, op, &[narrow]))?
            }
            _ => None,
        }
    }

    /// Joins adjacent pieces of one value or parameter back into it.
    fn concat(&mut self, value: Value) -> Option<Value> {
        let kernel = &*self.kernel;
        let (args, width) = (&kernel[value].args, kernel[value].width);
        let first = &kernel[args[0]];
        let mut start = 0;
        for &part in args {
            let expected = match first.op {
                Op::Extract(low) => Op::Extract(low.checked_add(start)?),
                Op::Parameter(index, offset) => Op::Parameter(index, offset + u32::from(start / 8)),
                _ => return None,
            };
            if kernel[part].op != expected || kernel[part].args != first.args {
                return None;
            }
            start += kernel[part].width;
        }
        match first.op {
            Op::Extract(_) => self.rewrite(value, first.op, &[first.args[0]]),
            op => Some(self.leaf(op, width)),
        }
    }
}
