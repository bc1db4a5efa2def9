//! What a paused thread still needs, and how its loops' variables may be generalised.

use std::rc::Rc;

use kernel::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::{DECIDE, PLACE, Plan};
use logic::gcd;

/// No pipeline has a longer period.
const LONGEST_PERIOD: u64 = 1 << 12;

/// The values that a thread needs at some point.
pub struct Needed {
    /// Those that cannot be computed again.
    pub roots: Vec<Value>,
    /// The rest, in order.
    pub derived: Vec<Value>,
}

pub struct Liveness {
    /// What is live at the end of each block, leaves aside.
    at_end: Vec<Vec<Value>>,
    needed: FxHashMap<(BlockId, usize), Rc<Needed>>,
    /// For each value, a number by whose multiples it can change without moving any access; 0 if
    /// there is none.
    pub periods: Vec<u64>,
}

impl Liveness {
    pub fn new(plan: &Plan<'_>) -> Liveness {
        let kernel = plan.kernel;
        let mut uses = vec![Vec::new(); kernel.insts.len()];
        for block in kernel.block_ids() {
            for &phi in &plan.phis[block.index()] {
                let ways = kernel[phi].args.iter().zip(&kernel[block].predecessors);
                ways.for_each(|(arg, &from)| uses[arg.index()].push(from));
            }
            let foreign = operands(plan, block, 0).filter(|arg| plan.homes[arg.index()] != block);
            foreign.for_each(|arg| uses[arg.index()].extend(&kernel[block].predecessors));
        }
        let mut at_end: Vec<Vec<Value>> = vec![Vec::new(); kernel.blocks.len()];
        for (value, mut pending) in (0..).map(Value).zip(uses) {
            while let Some(block) = pending
                .pop()
                .filter(|_| plan.uses[value.index()] != 0 && !kernel[value].op.is_leaf())
            {
                if at_end[block.index()].last() != Some(&value) {
                    at_end[block.index()].push(value);
                    pending.extend(
                        kernel[block]
                            .predecessors
                            .iter()
                            .filter(|_| plan.homes[value.index()] != block),
                    );
                }
            }
        }
        let mut periods = periods(plan);
        for id in plan.uniformity.flow.loops.iter() {
            let cyclic =
                plan.phis[id.header.index()].iter().filter(|&&phi| goes_round(plan, id, phi));
            cyclic.for_each(|phi| periods[phi.index()] = 0);
        }
        Liveness { at_end, needed: FxHashMap::default(), periods }
    }

    pub fn needed(&mut self, plan: &Plan<'_>, block: BlockId, position: usize) -> Rc<Needed> {
        let (kernel, at_end) = (plan.kernel, &self.at_end[block.index()]);
        let find = || {
            let next = plan.code[block.index()].get(position).copied();
            let is_made = |value: &Value| {
                plan.homes[value.index()] != block || next.is_none_or(|next| *value < next)
            };
            // A thread that waits at a warp operation has yet to hand over its operands.
            let waits = position.checked_sub(1).map(|last| &kernel[plan.code[block.index()][last]]);
            let waits =
                waits.filter(|inst| inst.op.is_warp_wide() || matches!(inst.op, Op::Barrier(..)));
            let handed = waits.into_iter().flat_map(|inst| inst.args.iter().copied());
            let leaves = plan.code[0].iter().copied().filter(|&value| kernel[value].op.is_leaf());
            let mut pending: Vec<Value> = at_end
                .iter()
                .copied()
                .chain(operands(plan, block, position))
                .filter(is_made)
                .chain(handed)
                .chain(leaves)
                .collect();
            let mut seen = FxHashSet::default();
            while let Some(value) = pending.pop() {
                if plan.uses[value.index()] != 0 && seen.insert(value) && kernel[value].op.is_pure()
                {
                    pending.extend(&kernel[value].args);
                }
            }
            let mut all: Vec<Value> = seen.into_iter().collect();
            all.sort_unstable();
            let (derived, roots) = all.into_iter().partition(|&value| kernel[value].op.is_pure());
            Rc::new(Needed { roots, derived })
        };
        self.needed.entry((block, position)).or_insert_with(find).clone()
    }
}

/// The values that a block reads from a position on, its phis aside.
fn operands<'p>(
    plan: &'p Plan<'_>,
    block: BlockId,
    position: usize,
) -> impl Iterator<Item = Value> + 'p {
    let condition = match plan.blocks[block.index()].exit {
        Exit::Branch(condition, ..) if plan.branches[block.index()] != 0 => Some(condition),
        _ => None,
    };
    plan.code[block.index()][position..]
        .iter()
        .flat_map(|&value| plan.kernel[value].args.iter().copied())
        .chain(condition)
}

fn periods(plan: &Plan<'_>) -> Vec<u64> {
    let (kernel, mut periods) = (plan.kernel, vec![1u64; plan.kernel.insts.len()]);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for value in
            plan.phis.iter().zip(&plan.code).flat_map(|(phis, code)| phis.iter().chain(code)).rev()
        {
            let (Inst { op, args, width, .. }, own) = (&kernel[*value], periods[value.index()]);
            let constant = args.get(1).and_then(|&arg| kernel.constant(arg));
            let small = |period: u64| if own != 1 || period <= 16 { period } else { 1 };
            let needed = match (*op, constant) {
                (Op::Binary(Binary::Rem(_)), Some(by)) => small(by),
                (Op::Binary(Binary::And), Some(bits)) if bits < LONGEST_PERIOD => {
                    small((bits + 1).next_power_of_two())
                }
                (Op::Binary(Binary::Div(_)), Some(by)) if own != 1 => own.saturating_mul(by),
                (Op::Binary(Binary::Shr(_)), Some(by @ ..12)) if own != 1 => own << by,
                (Op::Extract(0), _) if own == 0 && *width <= 8 => 1 << width,
                (Op::Compare(_), _) => 1,
                (Op::Binary(Binary::Div(_) | Binary::Rem(_) | Binary::Shr(_)), _) => {
                    (own == 1).into()
                }
                (op, _) if op.is_pure() || matches!(op, Op::Phi | Op::Shuffle(_)) => own,
                _ => 0,
            };
            let decides = matches!(op, Op::Shuffle(_)) && plan.uses[value.index()] & DECIDE != 0;
            for (position, &arg) in args.iter().enumerate() {
                // Which lane a decision is taken from must stay known.
                let needed = if decides && position == 2 { 0 } else { needed };
                if needed == 0 && plan.uses[arg.index()] & PLACE == 0 {
                    continue;
                }
                let known = periods[arg.index()];
                let both = known
                    .saturating_mul(needed)
                    .checked_div(gcd(known.into(), needed.into()) as u64);
                periods[arg.index()] = both.filter(|&both| both <= LONGEST_PERIOD).unwrap_or(0);
                changed |= periods[arg.index()] != known;
            }
        }
    }
    periods
}

/// Whether a loop's variable does more than count, like the stage of a pipeline.
fn goes_round(plan: &Plan<'_>, natural: &Loop, phi: Value) -> bool {
    let kernel = plan.kernel;
    let mut dependent = FxHashSet::from_iter([phi]);
    for value in natural.blocks().flat_map(|block| &kernel[block].insts) {
        if kernel[*value].args.iter().any(|arg| dependent.contains(arg)) {
            dependent.insert(*value);
        }
    }
    let mut pending = vec![kernel[phi].args[kernel.edge_index(natural.latch, natural.header)]];
    dependent.remove(&phi);
    while let Some(value) = pending.pop() {
        let inst = &kernel[value];
        if dependent.remove(&value) {
            let counts = match inst.op {
                Op::Phi => inst.args.iter().all(|&arg| kernel.constant(arg).is_none()),
                Op::Select => inst.args[1..].iter().all(|&arg| kernel.constant(arg).is_none()),
                op => matches!(
                    op,
                    Op::Binary(Binary::Add | Binary::Sub)
                        | Op::Extract(0)
                        | Op::ZeroExtend
                        | Op::SignExtend
                ),
            };
            if !counts {
                return true;
            }
            pending.extend(inst.args.iter().skip((inst.op == Op::Select).into()));
        }
    }
    false
}
