//! Recognises waiting for an `mbarrier`, which PTX spells as tests that may fail.

use rustc_hash::{FxHashMap, FxHashSet};

use super::base::{Base, base_of};
use super::idioms::set_constant;
use super::{Replacements, create};
use crate::*;

/// A test of the time is computed in at most this many steps.
const MOST_OPERANDS: usize = 64;

fn is_wait(op: Op) -> bool {
    matches!(op, Op::Signal(Signal::Await { .. }))
}

/// The values that say whether a `try_wait` succeeds.
fn tests(kernel: &Kernel) -> Vec<Value> {
    let is_test = |op| matches!(op, Op::Arbitrary(Source::BarrierReady, _));
    kernel.values().filter(|&value| is_test(kernel[value].op)).collect()
}

/// Lets each `try_wait` fail whose success only skips a later wait for the same phase.
pub fn put_off_peeks(kernel: &mut Kernel) -> bool {
    let mut peeks = tests(kernel);
    peeks.retain(|&test| only_skips_waits(kernel, test).is_some());
    peeks.iter().for_each(|&peek| set_constant(kernel, peek, 0));
    !peeks.is_empty()
}

fn only_skips_waits(kernel: &Kernel, test: Value) -> Option<()> {
    // What each value is if the test fails, and if it succeeds.
    let mut cases = FxHashMap::from_iter([(test, [0, 1])]);
    for value in kernel.values() {
        let inst = &kernel[value];
        if inst.op != Op::Phi && inst.args.iter().any(|arg| cases.contains_key(arg)) {
            let both = |arg: &Value| {
                cases.get(arg).copied().or(kernel.constant(*arg).map(|bits| [bits; 2]))
            };
            let operands: Vec<[u64; 2]> = inst.args.iter().map(both).collect::<Option<_>>()?;
            let [no, yes] = [0, 1].map(|case| kernel.evaluate(inst, |at| operands[at][case]));
            cases.insert(value, [no?, yes?]);
        }
    }
    let mut phis = kernel.values().filter(|&value| kernel[value].op == Op::Phi);
    phis.all(|phi| !kernel[phi].args.iter().any(|arg| cases.contains_key(arg))).then_some(())?;
    // Each branch on it skips one block, which does nothing but wait: first on success, then on failure.
    let mut waits = Vec::new();
    for block in kernel.block_ids() {
        let Exit::Branch(condition, yes, no) = kernel[block].exit else { continue };
        let Some(&bits) = cases.get(&condition) else { continue };
        let [failed, passed] = bits.map(|bit| if bit == 1 { yes } else { no });
        let (waiting, after) = if waits.is_empty() { (passed, failed) } else { (failed, passed) };
        let is_barriers = |op: Op| {
            op.access().is_some_and(|access| access.strength == Strength::Barrier) && !op.writes()
        };
        let mut effects = kernel[waiting]
            .insts
            .iter()
            .filter(|&&inst| !kernel[inst].op.is_pure() && !is_barriers(kernel[inst].op));
        let (wait, is_alone) = (&kernel[*effects.next()?], effects.next().is_none());
        let rejoins = kernel[waiting].exit == Exit::Jump(after) && kernel.phis(after).count() == 0;
        (is_wait(wait.op) && is_alone && rejoins).then_some(())?;
        waits.push((block, wait));
    }
    let [(start, first), (end, later)] = waits[..] else { return None };
    // The parity must mean the same phase in both places, so the thread may learn nothing between.
    let between = (start.0 + 1..=end.0).flat_map(|block| &kernel[BlockId(block)].insts);
    let meets = |op| op == Op::WarpSync || matches!(op, Op::Barrier(..)) || op.is_partial_barrier();
    let flow = Flow::new(kernel);
    (between.filter(|&&value| meets(kernel[value].op)).count() == 1
        && flow.loop_of(start) == flow.loop_of(end)
        && first.op == later.op
        && first.args.iter().zip(&later.args).all(|(&a, &b)| kernel.is_same(a, b)))
    .then_some(())
}

/// Turns each loop that only retries `try_wait` into its last iteration.
pub fn block_on_barriers(kernel: &mut Kernel) -> bool {
    let tests = tests(kernel);
    if tests.is_empty() {
        return false;
    }
    let (flow, homes, mut changed) = (Flow::new(kernel), kernel.homes(), false);
    for test in tests {
        let Some(natural) = flow.loop_of(homes[test.index()]).map(|id| &flow[id]) else { continue };
        if only_retries(kernel, natural, test) {
            set_constant(kernel, test, 1);
            let is_watchdog = |&block: &BlockId| {
                is_timed_out(kernel, block)
                    && kernel[block]
                        .insts
                        .iter()
                        .any(|&value| matches!(kernel[value].op, Op::Assert(_)))
            };
            if natural.blocks().any(|block| is_watchdog(&block)) {
                kernel.presume(Presumption::NoTimeout);
            }
            // Nothing is known of how many tries it took.
            let mut replacements = Replacements(Vec::new());
            for phi in kernel.phis(natural.header).collect::<Vec<_>>() {
                let any = create(kernel, Op::Undefined, &[], kernel[phi].width, kernel.place);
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
                Op::Phi | Op::Arbitrary(..) => None,
                op if op.is_pure() => {
                    let operands: Option<Vec<u64>> = inst.args.iter().map(bits).collect();
                    operands.and_then(|all| kernel.evaluate(inst, |at| all[at]))
                }
                _ if is_idle_load(kernel, inst) => None,
                Op::Assert(_) if is_timed_out(kernel, block) => None,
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

/// Whether an instruction is a load that a loop can do without: one of the thread's own memory, or
/// of a table, at a fixed place within it. Loops that back off read how long to sleep so.
fn is_idle_load(kernel: &Kernel, inst: &Inst) -> bool {
    let Op::Load(access @ Access { strength: Strength::Plain, .. }) = inst.op else { return false };
    super::promote::resolve(kernel, inst.args[0]).is_some_and(|(region, offset)| {
        let Region { space, initial, bytes, .. } = &kernel[region];
        let inside = offset.checked_add(access.bytes.into()).is_some_and(|end| Some(end) <= *bytes);
        inside && (*space == Space::Private || initial.is_some() && !may_be_written(kernel, region))
    })
}

/// Whether a block is entered only on a test of how long a wait has taken.
fn is_timed_out(kernel: &Kernel, block: BlockId) -> bool {
    let [from] = kernel[block].predecessors[..] else { return false };
    let (mut pending, mut is_timed) = (Vec::from_iter(kernel.branch_condition(from)), false);
    for _ in 0..MOST_OPERANDS {
        let Some(value) = pending.pop() else { return is_timed };
        match kernel[value].op {
            Op::Arbitrary(Source::Clock | Source::Timer, _) => is_timed = true,
            op if op.is_pure() => pending.extend(&kernel[value].args),
            _ => return false,
        }
    }
    false
}

fn may_be_written(kernel: &Kernel, region: RegionId) -> bool {
    let writes = kernel.values().filter(|&value| kernel[value].op.writes());
    writes
        .map(|write| base_of(kernel, kernel[write].args[0], &|value| value))
        .any(|base| matches!(base, Some(Base::Region(target)) if target == region))
}

/// A lone `try_wait` may fail, so nothing can rest on the order that it gives when it succeeds.
pub fn forget_failed_waits(kernel: &mut Kernel) {
    for block in kernel.block_ids() {
        if let Exit::Branch(test, then, _) = kernel[block].exit
            && matches!(kernel[test].op, Op::Arbitrary(Source::BarrierReady, _))
        {
            let insts = &kernel.insts;
            let waits = |value: &Value| is_wait(insts[value.index()].op);
            // The lifter's own block ends with the wait and one access.
            let own = &mut kernel.blocks[then.index()].insts;
            if let Some(position) = own.iter().position(waits) {
                own.remove(position);
            }
        }
    }
}
