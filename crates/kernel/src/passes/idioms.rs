//! Recognises what takes several instructions to say: a barrier of the whole grid, a
//! compare-and-swap loop, and using what `wgmma` computes.

use rustc_hash::{FxHashMap, FxHashSet};

use super::create;
use super::waits::{block_on_barriers, forget_failed_waits, put_off_peeks};
use crate::*;

/// Returns whether anything was rewritten.
pub fn run(kernel: &mut Kernel) -> bool {
    block_on_barriers(kernel) || put_off_peeks(kernel) | find_grid_barriers(kernel)
}

pub fn set_constant(kernel: &mut Kernel, value: Value, bits: u64) {
    let inst = &mut kernel.insts[value.index()];
    (inst.op, inst.args) = (Op::Const(bits), Arguments::new());
}

/// Cooperative groups keep a counter in a workspace that `%envreg1` and `%envreg2` point to. Between
/// two barriers, one thread of each block adds to it and spins until its top bit flips.
fn find_grid_barriers(kernel: &mut Kernel) -> bool {
    let mut workspace = vec![false; kernel.insts.len()];
    let (mut halves, mut effects) = (Vec::new(), Vec::new());
    for value in kernel.values() {
        let inst = &kernel[value];
        if kernel.function_kind(value) == Some(FunctionKind::GridWorkspace) {
            halves.push(value);
            workspace[value.index()] = true;
        } else if inst.op.is_pure() {
            workspace[value.index()] = inst.args.iter().any(|arg| workspace[arg.index()]);
        } else if !matches!(inst.op, Op::Phi | Op::Fence(_) | Op::Trap | Op::Undefined) {
            effects.push(value);
        }
    }
    let counts = |kernel: &Kernel, value: Value| workspace[kernel[value].args[0].index()];
    let mut changed = false;
    for four in effects.windows(4) {
        let &[before, add, spin, after] = four else { continue };
        // A barrier whose number came through a variable is still a named one here.
        let is_whole = |value: Value| {
            let first = kernel[value].args.iter().all(|&arg| kernel.constant(arg) == Some(0));
            matches!(kernel[value].op, Op::Barrier(_, None))
                || kernel[value].op == Op::Signal(Signal::Meet { waits: true }) && first
        };
        if let [Op::Atomic(..), Op::Load(_)] = [add, spin].map(|value| kernel[value].op)
            && is_whole(before)
            && is_whole(after)
            && counts(kernel, add)
            && counts(kernel, spin)
        {
            set_constant(kernel, add, 0);
            set_constant(kernel, spin, 1 << 31);
            let inst = &mut kernel.insts[after.index()];
            (inst.op, inst.args) = (Op::Barrier(Fences::GRID, None), Arguments::new());
            changed = true;
        }
    }
    if changed {
        halves.into_iter().for_each(|half| set_constant(kernel, half, 1));
        kernel.presume(Presumption::CooperativeLaunch);
    }
    changed
}

/// Settles what the other passes must not see half done.
pub fn finish(kernel: &mut Kernel) {
    forget_failed_waits(kernel);
    share_first_barrier(kernel);
    excuse_first_guesses(kernel);
}

/// A loop around `atomicCAS` starts from a plain load, and tries again if that was out of date.
fn excuse_first_guesses(kernel: &mut Kernel) {
    let swaps = kernel.values().filter_map(|value| match kernel[value].op {
        Op::Atomic(access, Update { operation: Rmw::CompareAndSwap, .. }) => Some((value, access)),
        _ => None,
    });
    let swaps: Vec<(Value, Access)> = swaps.collect();
    let users = if swaps.is_empty() { Vec::new() } else { kernel.users() };
    for (swap, access) in swaps {
        let (address, expected) = (kernel[swap].args[0], kernel[swap].args[1]);
        let Inst { op: Op::Phi, ref args, .. } = kernel[expected] else { continue };
        if let [first, again] = args[..]
            && again == swap
            && kernel[first].op
                == Op::Load(Access {
                    alignment: access.alignment,
                    ..Access::plain(access.space, access.bytes)
                })
            && kernel[first].args[0] == address
            && users[first.index()][..] == [expected]
        {
            let ordering = Ordering { order: memory_model::Order::Relaxed, ..access.ordering };
            kernel.insts[first.index()].op = Op::Load(Access { ordering, ..access });
            kernel.presume(Presumption::AtomicFirstGuess);
        }
    }
}

/// `__syncthreads` is named barrier 0, so both are written in one way: as the former where that fits all.
fn share_first_barrier(kernel: &mut Kernel) {
    let is_zero = |value: Value| kernel.constant(value) == Some(0);
    let first: Vec<Value> = kernel
        .values()
        .filter(|&value| {
            matches!(kernel[value].op, Op::Signal(Signal::Meet { .. }))
                && is_zero(kernel[value].args[0])
        })
        .collect();
    let Some(zero) = first.first().map(|&meeting| kernel[meeting].args[0]) else { return };
    let (plain, named) = (Op::Barrier(Fences::ALL, None), Op::Signal(Signal::Meet { waits: true }));
    if first.iter().all(|&value| kernel[value].op == named && is_zero(kernel[value].args[1])) {
        for inst in first.iter().map(|value| value.index()) {
            (kernel.insts[inst].op, kernel.insts[inst].args) = (plain, Arguments::new());
        }
    } else {
        for inst in kernel.insts.iter_mut().filter(|inst| inst.op == plain) {
            (inst.op, inst.args) = (named, [zero, zero][..].into());
        }
    }
}

/// Puts a [`Signal::Consume`] before each use of a `wgmma`'s results, and returns whether there is any.
pub fn mark_consumers(kernel: &mut Kernel) -> bool {
    let signals = || {
        kernel.values().filter_map(|value| match kernel[value].op {
            Op::Signal(signal) => Some((value, signal)),
            _ => None,
        })
    };
    if signals().any(|found| matches!(found.1, Signal::Consume(_))) {
        return false;
    }
    let products: Vec<(Value, u32)> = signals()
        .filter_map(|found| {
            if let Signal::Product(number) = found.1 { Some((found.0, number)) } else { None }
        })
        .collect();
    if products.is_empty() {
        return false;
    }
    let (users, mut consumed) = (kernel.users(), FxHashMap::<Value, Vec<u32>>::default());
    for (product, number) in products {
        let (mut pending, mut seen) = (users[product.index()].to_vec(), FxHashSet::default());
        let mut arrays = FxHashSet::default();
        while let Some(holder) = pending.pop() {
            for &user in users[holder.index()].iter().filter(|&&user| seen.insert(user)) {
                match kernel[user].op {
                    Op::Phi => pending.push(user),
                    // A debug build keeps arrays of accumulators in memory.
                    Op::Store(_)
                        if let &[array] = kernel.targets(user)
                            && kernel[array].space == Space::Private =>
                    {
                        let loads = |&load: &Value| {
                            matches!(kernel[load].op, Op::Load(_))
                                && kernel.targets(load) == [array]
                        };
                        if arrays.insert(array) {
                            pending.extend(kernel.values().filter(loads));
                        }
                    }
                    _ => consumed.entry(user).or_default().push(number),
                }
            }
        }
    }
    for block in kernel.block_ids() {
        let (mut insts, mut checked) = (Vec::new(), FxHashSet::default());
        for value in std::mem::take(&mut kernel.blocks[block.index()].insts) {
            if let Op::Signal(Signal::Product(number)) = kernel[value].op {
                checked.remove(&number);
            }
            for &number in consumed.get(&value).into_iter().flatten() {
                if checked.insert(number) {
                    let check = Op::Signal(Signal::Consume(number));
                    insts.push(create(kernel, check, &[], 0, kernel[value].place));
                }
            }
            insts.push(value);
        }
        kernel.blocks[block.index()].insts = insts;
    }
    true
}
