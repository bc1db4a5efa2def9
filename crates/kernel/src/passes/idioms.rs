//! Recognises what takes several instructions to say: waiting for an `mbarrier`, a barrier of the
//! whole grid, a compare-and-swap loop, and using what `wgmma` computes.

use rustc_hash::{FxHashMap, FxHashSet};

use super::base::{Base, base_of};
use super::{Replacements, create};
use crate::*;

/// Returns whether anything was rewritten.
pub fn run(kernel: &mut Kernel) -> bool {
    block_on_barriers(kernel) | find_grid_barriers(kernel)
}

fn set_constant(kernel: &mut Kernel, value: Value, bits: u64) {
    let inst = &mut kernel.insts[value.index()];
    (inst.op, inst.args) = (Op::Const(bits), Arguments::new());
}

/// Turns each loop that only retries `try_wait` into its last iteration.
fn block_on_barriers(kernel: &mut Kernel) -> bool {
    let is_test = |kernel: &Kernel, value: Value| matches!(kernel[value].op, Op::Arbitrary(name) if &kernel[name] == signal::READY);
    let tests: Vec<Value> = kernel.values().filter(|&value| is_test(kernel, value)).collect();
    if tests.is_empty() {
        return false;
    }
    let (flow, homes, mut changed) = (Flow::new(kernel), kernel.homes(), false);
    for test in tests {
        let Some(natural) = flow.loop_of(homes[test.index()]).map(|id| &flow[id]) else { continue };
        if only_retries(kernel, natural, test) {
            set_constant(kernel, test, 1);
            // Nothing is known of how many tries it took.
            let mut replacements = Replacements(Vec::new());
            for phi in kernel.phis(natural.header).collect::<Vec<_>>() {
                let any = create(kernel, Op::Undefined, &[], kernel[phi].width, Place::default());
                kernel.blocks[0].insts.push(any);
                replacements.set(phi, any);
            }
            replacements.apply(kernel);
            changed = true;
        }
    }
    changed
}

/// Whether an iteration in which the test fails does nothing, and is followed by another.
fn only_retries(kernel: &Kernel, natural: &Loop, test: Value) -> bool {
    let mut known = FxHashMap::from_iter([(test, 0)]);
    let mut edges = FxHashSet::default();
    for block in natural.blocks() {
        let ways = || kernel[block].predecessors.iter().map(|&from| edges.contains(&(from, block)));
        if block != natural.header && !ways().any(|taken| taken) {
            continue;
        }
        for &value in kernel[block].insts.iter().filter(|&&value| value != test) {
            let inst = &kernel[value];
            let bits = |arg: &Value| kernel.constant(*arg).or(known.get(arg).copied());
            let result = match inst.op {
                Op::Phi if block != natural.header => {
                    let mut taken = inst.args.iter().zip(ways()).filter(|way| way.1);
                    let first = taken.next().and_then(|way| bits(way.0));
                    first.filter(|_| taken.all(|way| bits(way.0) == first))
                }
                Op::Phi | Op::Arbitrary(_) => None,
                op if op.is_pure() => {
                    let operands: Option<Vec<u64>> = inst.args.iter().map(bits).collect();
                    operands.and_then(|all| integer::evaluate(kernel, inst, |at| all[at]))
                }
                _ if is_backing_off(kernel, inst) => None,
                _ => return false,
            };
            known.extend(result.map(|bits| (value, bits)));
        }
        let next = match kernel[block].exit {
            Exit::Branch(condition, yes, no) if let Some(&bit) = known.get(&condition) => {
                Exit::Jump(if bit == 1 { yes } else { no })
            }
            exit => exit,
        };
        for to in next.successors() {
            if !natural.contains(to) && !kernel.only_traps(to) {
                return false;
            }
            edges.insert((block, to));
        }
    }
    true
}

/// Whether an instruction is part of a library's choosing how long to sleep.
fn is_backing_off(kernel: &Kernel, inst: &Inst) -> bool {
    let own = || match base_of(kernel, inst.args[0], &|value| value) {
        Some(Base::Region(region)) => {
            kernel[region].space == Space::Private || kernel[region].initial.is_some()
        }
        _ => false,
    };
    kernel.places.in_library(inst.place)
        && (matches!(inst.op, Op::Assert(_)) || matches!(inst.op, Op::Load(_)) && own())
}

/// Cooperative groups keep a counter in a workspace that `%envreg1` and `%envreg2` point to. Between
/// two barriers, one thread of each block adds to it and spins until its top bit flips.
fn find_grid_barriers(kernel: &mut Kernel) -> bool {
    let mut workspace = vec![false; kernel.insts.len()];
    let (mut halves, mut effects) = (Vec::new(), Vec::new());
    for value in kernel.values() {
        let inst = &kernel[value];
        if matches!(inst.op, Op::Pure(name) if matches!(&kernel[name], "%envreg1" | "%envreg2")) {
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
        kernel.presume("the launch is cooperative");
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
        Op::Atomic(access, name) if kernel[name].starts_with("cas") => Some((value, access)),
        _ => None,
    });
    let swaps: Vec<(Value, Access)> = swaps.collect();
    let users = if swaps.is_empty() { Vec::new() } else { kernel.users() };
    for (swap, access) in swaps {
        let (address, expected) = (kernel[swap].args[0], kernel[swap].args[1]);
        let Inst { op: Op::Phi, ref args, .. } = kernel[expected] else { continue };
        if let [first, again] = args[..]
            && again == swap
            && kernel[first].op == Op::Load(Access::plain(access.space, access.bytes))
            && kernel[first].args[0] == address
            && users[first.index()][..] == [expected]
        {
            let ordering =
                if access.strength == Strength::Atomic { Name(0) } else { access.ordering };
            if !["acq", "release"].iter().any(|order| kernel[ordering].contains(order)) {
                kernel.insts[first.index()].op = Op::Load(Access { ordering, ..access });
                kernel.presume("the first read of a compare-and-swap loop is atomic");
            }
        }
    }
}

/// A lone `try_wait` may fail, so nothing can rest on the order that it gives when it succeeds.
fn forget_failed_waits(kernel: &mut Kernel) {
    for block in kernel.block_ids() {
        if let Exit::Branch(test, then, _) = kernel[block].exit
            && matches!(kernel[test].op, Op::Arbitrary(name) if &kernel[name] == signal::READY)
        {
            let insts = &kernel.insts;
            let waits = |value: &Value| insts[value.index()].op == Op::Signal(Signal::Await);
            // The lifter's own block ends with the wait and one access.
            let own = &mut kernel.blocks[then.index()].insts;
            if let Some(position) = own.iter().position(waits) {
                own.remove(position);
            }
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
    if signals().any(|own| matches!(own.1, Signal::Consume(_))) {
        return false;
    }
    let products: Vec<(Value, u32)> = signals()
        .filter_map(
            |own| if let Signal::Product(number) = own.1 { Some((own.0, number)) } else { None },
        )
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
