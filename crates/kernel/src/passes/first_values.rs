//! Drops the first value of a loop's variable where nothing can see it.
//!
//! `float total; for (int i = 0; i < 8; i++) total = ...;` leaves `total` set, though its phi starts
//! undefined, and so as if it differed between threads.

use super::create;
use crate::*;

/// Returns whether any value was dropped.
pub fn run(kernel: &mut Kernel) -> bool {
    let (flow, homes, users) = (Flow::new(kernel), kernel.homes(), kernel.users());
    let mut dead = Vec::new();
    for natural in flow
        .loops
        .iter()
        .filter(|natural| flow.irreducible.is_none() && kernel.surely_enters(natural))
    {
        let exits = kernel[natural.header].exit.successors();
        let Some(&exit) = exits.iter().find(|&&to| !natural.contains(to)) else { continue };
        let is_after = |from: BlockId| {
            kernel[exit].predecessors.len() == 1 && flow.dominators.dominates(exit, from)
        };
        let entry = 1 - kernel.edge_index(natural.latch, natural.header);
        for phi in kernel
            .phis(natural.header)
            .filter(|&phi| kernel.constant(kernel[phi].args[entry]).is_none())
        {
            let is_used_after = |user: &Value| {
                let home = homes[user.index()];
                let mut ways = kernel[*user].args.iter().zip(&kernel[home].predecessors);
                match kernel[*user].op {
                    Op::Phi => ways.all(|(&arg, &from)| {
                        arg != phi || is_after(from) || (from, home) == (natural.header, exit)
                    }),
                    _ => is_after(home),
                }
            };
            let is_tested_after =
                |block: BlockId| kernel.branch_condition(block) != Some(phi) || is_after(block);
            if users[phi.index()].iter().all(is_used_after)
                && (kernel[phi].width > 1 || kernel.block_ids().all(is_tested_after))
            {
                dead.push((phi, entry));
            }
        }
    }
    // A pointer is traced through all of a phi's values, and null adds no array to those.
    for &(phi, entry) in &dead {
        let zero = create(kernel, Op::Const(0), &[], kernel[phi].width, Place::default());
        kernel.blocks[0].insts.push(zero);
        kernel.insts[phi.index()].args[entry] = zero;
    }
    !dead.is_empty()
}
