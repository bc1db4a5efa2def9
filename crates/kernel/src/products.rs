//! Where the registers that a `wgmma` reads are written again.
//!
//! In optimised PTX that is wherever an instruction writes them. A debug build's registers say
//! nothing of the real build's, which merges copies and gives each value a register of its own. So
//! there a register is overwritten just when a loop computes its value anew.

use rustc_hash::FxHashMap;

use crate::unroll::unroll_innermost;
use crate::*;

/// What the lifter calls a [`Signal::Lend`] in optimised PTX, and in a debug build.
pub const BY_REGISTER: u32 = 0;
pub const BY_VALUE: u32 = 1;

/// The passes of a loop that a compiler is taken to unroll: with barriers in it, and without.
const MOST_PASSES: [usize; 2] = [9, 65];
const MOST_INSTRUCTIONS: usize = 200_000;
const DEEPEST: usize = 4;

fn loans(kernel: &Kernel, kind: u32) -> Vec<Value> {
    kernel.values().filter(|&value| kernel[value].op == Op::Signal(Signal::Lend(kind))).collect()
}

/// Gives a loan its own number, and returns that with its operands. Products count up from 0.
fn number(kernel: &mut Kernel, loan: Value) -> (Op, Arguments) {
    let (inst, number) = (&mut kernel.insts[loan.index()], u32::MAX - loan.0);
    inst.op = Op::Signal(Signal::Lend(number));
    (Op::Signal(Signal::Overwrite(number)), std::mem::take(&mut inst.args))
}

/// Before SSA construction, marks each write to a register that is lent. A register's only write
/// has its value as an operand, since writing the same again does no harm.
pub fn mark_writes(kernel: &mut Kernel) {
    let mut marks: FxHashMap<Op, Vec<Op>> = FxHashMap::default();
    for loan in loans(kernel, BY_REGISTER) {
        let (mark, operands) = number(kernel, loan);
        for operand in operands {
            if let Op::Get(variable) = kernel[operand].op {
                marks.entry(Op::Set(variable)).or_default().push(mark);
            }
        }
    }
    let mut writes: FxHashMap<Op, usize> = FxHashMap::default();
    for inst in kernel.insts.iter().filter(|inst| marks.contains_key(&inst.op)) {
        *writes.entry(inst.op).or_default() += 1;
    }
    for block in kernel.block_ids().filter(|_| !marks.is_empty()) {
        for position in (0..kernel[block].insts.len()).rev() {
            let write = kernel[kernel[block].insts[position]].clone();
            for &op in marks.get(&write.op).into_iter().flatten() {
                let args = write.args.iter().copied().filter(|_| writes[&write.op] == 1).collect();
                kernel.insert(block, position, Inst { op, args, ..write });
            }
        }
    }
}

/// Marks where a debug build's lent values change, and drops the marks of writes that change nothing.
pub fn mark_overwrites(mut kernel: Kernel) -> Kernel {
    if !kernel.insts.iter().any(|inst| matches!(inst.op, Op::Signal(Signal::Lend(_)))) {
        return kernel;
    }
    kernel = unroll_as_optimised(kernel);
    let (flow, homes) = (Flow::new(&kernel), kernel.homes());
    let changes = changing_values(&kernel, &flow);
    for loan in loans(&kernel, BY_VALUE) {
        let (op, operands) = number(&mut kernel, loan);
        for operand in operands {
            if changes[operand.index()] {
                let home = homes[operand.index()];
                let position = kernel[home].insts.iter().position(|&inst| inst == operand);
                let position = position.unwrap_or(0).max(kernel.phis(home).count());
                let is_phi = kernel[operand].op == Op::Phi;
                let place = if is_phi { kernel[home].place } else { kernel[operand].place };
                kernel.insert(home, position, Inst { op, args: Arguments::new(), width: 0, place });
            }
        }
    }
    kernel.rewritten(&|b, value, _| match (kernel[value].op, &kernel[value].args[..]) {
        (op @ Op::Signal(Signal::Overwrite(_)), &[written]) => {
            Some(if changes[written.index()] { b.push(op, &[], 0) } else { b.constant(0, 1) })
        }
        _ => None,
    })
}

/// For each value, whether a loop may compute it again with another result.
fn changing_values(kernel: &Kernel, flow: &Flow) -> Vec<bool> {
    let mut changes = vec![false; kernel.insts.len()];
    let looping = || {
        let blocks = kernel.block_ids().filter(|&block| flow.loop_of(block).is_some());
        blocks.flat_map(|block| kernel[block].insts.iter().copied())
    };
    let mut rewritten = vec![false; kernel.regions.len()];
    for store in looping().filter(|&value| kernel[value].op.writes()) {
        kernel.targets(store).iter().for_each(|region| rewritten[region.index()] = true);
    }
    for value in looping() {
        let steady = match kernel[value].op {
            Op::Load(_) => kernel.targets(value).iter().all(|&region| {
                kernel[region].space == Space::Private && !rewritten[region.index()]
            }),
            op => op.is_pure(),
        };
        changes[value.index()] =
            !steady || kernel[value].args.iter().any(|arg| changes[arg.index()]);
    }
    changes
}

/// A debug build ignores `#pragma unroll`, by which each step's operands get their own registers.
fn unroll_as_optimised(mut kernel: Kernel) -> Kernel {
    let rolled = loans(&kernel, BY_VALUE).len();
    for _ in 0..DEEPEST {
        let (lent, loops) = (loans(&kernel, BY_VALUE), Flow::new(&kernel).loops.len());
        let operands = lent.iter().flat_map(|&loan| kernel[loan].args.iter().copied());
        let feeds = kernel.slice(operands.collect::<Vec<_>>());
        kernel = unroll_innermost(kernel, |kernel, natural| {
            let insts = || natural.blocks().flat_map(|block| &kernel[block].insts);
            let matters = |value: &Value| {
                let is_own = |&region: &RegionId| kernel[region].space == Space::Private;
                let keeps = kernel[*value].op.access().is_some()
                    && kernel.targets(*value).iter().all(is_own);
                lent.contains(value) || keeps && feeds[value.index()]
            };
            let waits = |&value: &Value| {
                use Signal::{Await, Meet};
                matches!(kernel[value].op, Op::Barrier(..) | Op::Signal(Await { .. } | Meet { .. }))
            };
            if !insts().any(matters) {
                return 0;
            }
            MOST_PASSES[usize::from(!insts().any(waits))].min(MOST_INSTRUCTIONS / insts().count())
        });
        if Flow::new(&kernel).loops.len() == loops {
            break;
        }
    }
    if loans(&kernel, BY_VALUE).len() > rolled {
        kernel.presume(Presumption::UnrolledProducts);
    }
    kernel
}
