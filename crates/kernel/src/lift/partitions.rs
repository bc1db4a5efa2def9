//! Straightens the loop in which Triton's worker warps wait to be told what to do.
//!
//! Under `warp_specialize`, the first warps store a byte for each other warp, and the values that its
//! partition captures. The others read those behind a barrier, run that partition, and wait again. Each
//! of these reads is replaced by what was stored for it. That is only a guess, so a
//! [`Signal::Confirm`] leaves it to a simulation to prove that the read finds the same.

use std::cell::RefCell;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::unroll::{Read, peel};
use crate::*;

/// No expression that is followed has more operators.
const FUEL: u32 = 400;

/// What the workers are told at one of their barriers.
struct Command {
    home: BlockId,
    /// The byte for each warp that has one.
    states: BTreeMap<u32, u64>,
    /// What was stored beside them, by offset and size.
    captures: FxHashMap<(u64, u8), Value>,
}

/// A value's bits, if `given` has those of all that goes into it but constants.
fn fold(
    kernel: &Kernel,
    value: Value,
    given: &impl Fn(Value) -> Option<u64>,
    fuel: &mut u32,
) -> Option<u64> {
    let inst = &kernel[value];
    *fuel = fuel.checked_sub(1)?;
    given(value).or(kernel.constant(value)).or_else(|| {
        inst.op.is_pure().then_some(())?;
        let args = inst.args.iter().map(|&arg| fold(kernel, arg, given, fuel));
        let args: Vec<u64> = args.collect::<Option<_>>()?;
        kernel.evaluate(inst, |at| args[at])
    })
}

/// The offset and the size of a load or a store in shared memory, for a warp or else for every thread.
fn place(kernel: &Kernel, access: Value, warp: Option<u32>) -> Option<(u64, u8)> {
    let (Op::Load(how) | Op::Store(how)) = kernel[access].op else { return None };
    let given = |value: Value| match kernel[value].op {
        Op::Address(region) if kernel[region].space == Space::Shared => Some(0),
        // Triton shuffles the warp's number, to tell ptxas that the lanes agree on it.
        Op::Shuffle(_) => warp.map(u64::from),
        Op::Special(Special::Thread(0)) => warp.map(|warp| (warp * WARP).into()),
        _ => None,
    };
    (how.space == Space::Shared).then_some(())?;
    Some((fold(kernel, kernel[access].args[0], &given, &mut { FUEL })?, how.bytes))
}

fn is_barrier(kernel: &Kernel, inst: Value) -> bool {
    matches!(kernel[inst].op, Op::Signal(Signal::Meet { .. }))
}

/// The commands that a load reads one after another, if each is given exactly once.
fn commands(kernel: &Kernel, flow: &Flow, dispatch: Value) -> Option<Vec<Command>> {
    let warps = kernel.required_block?[0] / WARP;
    let entry = |warp| Some((warp, place(kernel, dispatch, Some(warp))?.0));
    let entries: Vec<(u32, u64)> = (0..warps).map(entry).collect::<Option<_>>()?;
    let mut all = Vec::<Command>::new();
    for home in kernel.block_ids() {
        for stretch in kernel[home].insts.split(|&inst| is_barrier(kernel, inst)) {
            let (states, captures) = Default::default();
            let mut command = Command { home, states, captures };
            for &store in stretch.iter().filter(|&&inst| matches!(kernel[inst].op, Op::Store(_))) {
                let Some((start, bytes)) = place(kernel, store, None) else { continue };
                let stored = kernel[store].args[1];
                command.captures.insert((start, bytes), stored);
                command.states.extend(entries.iter().filter_map(|&(warp, at)| {
                    let byte = at.checked_sub(start).filter(|&byte| byte < bytes.into())?;
                    Some((warp, kernel.constant(stored)? >> (8 * byte) & 0xff))
                }));
            }
            if command.states.contains_key(&warps.checked_sub(1)?) {
                let follows =
                    all.last().is_none_or(|last| flow.dominators.dominates(last.home, home));
                (follows && flow.loop_of(home).is_none()).then_some(())?;
                all.push(command);
            }
        }
    }
    (all.len() > 1).then_some(all)
}

/// The instructions that a worker comes to between reading its command and its next barrier.
fn prologues(kernel: &Kernel, natural: &Loop, dispatch: Value) -> FxHashSet<Value> {
    let header = natural.header;
    let (mut found, mut reached) = (FxHashSet::default(), vec![false; kernel.blocks.len()]);
    reached[header.index()] = true;
    for block in natural.blocks() {
        let insts = kernel[block].insts.iter().copied();
        let mut insts = insts.skip_while(|&inst| block == header && inst != dispatch);
        if reached[block.index()]
            && insts.all(|inst| !is_barrier(kernel, inst) && found.insert(inst))
        {
            kernel[block].exit.successors().into_iter().for_each(|to| reached[to.index()] = true);
        }
    }
    found
}

/// Whether any thread of the block can compute a value for itself.
fn is_common(kernel: &Kernel, value: Value, fuel: &mut u32) -> bool {
    let Inst { op, ref args, .. } = kernel[value];
    let is_changed = |region: &RegionId| {
        kernel.values().any(|it| kernel[it].op.writes() && kernel.targets(it).contains(region))
    };
    let is_own = match op {
        Op::Special(special) => !matches!(special, Special::Thread(_) | Special::Lane),
        Op::Load(access) => {
            (access.space, access.strength) == (Space::Global, Strength::Plain)
                && !kernel.targets(value).iter().any(is_changed)
        }
        op => op.is_pure(),
    };
    *fuel = fuel.saturating_sub(1);
    is_own && *fuel > 0 && args.iter().all(|&arg| is_common(kernel, arg, fuel))
}

fn again(b: &mut Builder, kernel: &Kernel, value: Value) -> Value {
    let Inst { op, ref args, width, .. } = kernel[value];
    let args: Vec<Value> = args.iter().map(|&arg| again(b, kernel, arg)).collect();
    b.push(op, &args, width)
}

impl Command {
    /// The byte for the thread's own warp.
    fn state(&self, b: &mut Builder, width: u8) -> Option<Value> {
        let thread = b.push(Op::Special(Special::Thread(0)), &[], 32);
        let mut later = *self.states.values().next_back()?;
        let mut state = b.constant(later, width);
        for (&warp, &own) in self.states.iter().rev() {
            if std::mem::replace(&mut later, own) != own {
                let (end, own) =
                    (b.constant(((warp + 1) * WARP).into(), 32), b.constant(own, width));
                let is_before = b.compare(Compare::Less(Sign::Unsigned), thread, end);
                state = b.select(is_before, own, state);
            }
        }
        Some(state)
    }

    /// What a test of the byte gives, if that is the same for all warps.
    fn decide(&self, kernel: &Kernel, dispatch: Value, test: Value) -> Option<u64> {
        let mut outcomes = self.states.values().map(|&state| {
            fold(kernel, test, &|value| (value == dispatch).then_some(state), &mut { FUEL })
        });
        let first = outcomes.next()??;
        outcomes.all(|outcome| outcome == Some(first)).then_some(first)
    }
}

/// The same kernel with one copy of the workers' loop for each command, if it has such a loop.
pub fn resolve(kernel: &Kernel) -> Option<Kernel> {
    let reads_a_byte = |&inst: &Value| match kernel[inst].op {
        Op::Load(access) => (access.space, access.bytes) == (Space::Shared, 1),
        _ => false,
    };
    (kernel.required_block.is_some() && kernel.has_partial_barriers()).then_some(())?;
    let flow = Some(Flow::new(kernel)).filter(|flow| flow.irreducible.is_none())?;
    let mut outermost = flow.loops.iter().filter(|natural| natural.parent.is_none());
    let (natural, dispatch, commands) = outermost.find_map(|natural| {
        let dispatch = kernel[natural.header].insts.iter().copied().find(reads_a_byte)?;
        Some((natural, dispatch, commands(kernel, &flow, dispatch)?))
    })?;
    let early = prologues(kernel, natural, dispatch);
    // The copies of an instruction are made in the order of the passes.
    let passes = RefCell::new(FxHashMap::<Value, usize>::default());
    let rewrite = |b: &mut Builder, value: Value, read: Read<'_>| {
        let Inst { op, ref args, width, .. } = kernel[value];
        (early.contains(&value) && !op.is_leaf()).then_some(())?;
        let pass = *passes.borrow_mut().entry(value).and_modify(|pass| *pass += 1).or_default();
        let command = commands.get(pass)?;
        let guess = match op {
            _ if value == dispatch => command.state(b, width)?,
            Op::Load(_) => {
                let stored = *command.captures.get(&place(kernel, value, None)?)?;
                let fits =
                    kernel[stored].width == width && is_common(kernel, stored, &mut { FUEL });
                fits.then(|| again(b, kernel, stored))?
            }
            Op::Compare(_) => return Some(b.constant(command.decide(kernel, dispatch, value)?, 1)),
            _ => return None,
        };
        let address = read(b, args[0]);
        let found = b.push(op, &[address], width);
        let agrees = b.compare(Compare::Equal, found, guess);
        b.push(Op::Signal(Signal::Confirm), &[agrees], 0);
        Some(guess)
    };
    Some(peel(kernel, &[(natural, commands.len())], &rewrite))
}
