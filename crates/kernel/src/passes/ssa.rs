//! Turns `Get` and `Set` into phis, by Cytron's dominance frontiers.

use super::{Replacements, create};
use crate::*;

pub fn construct(kernel: &mut Kernel, widths: &[u8]) {
    let tree = Tree::dominators(kernel);
    let phis = place_phis(kernel, &tree, widths);
    let mut replacements = Replacements(Vec::new());
    // Definitions on the way down the tree. Those that no longer dominate are popped when met.
    let mut stacks: Vec<Vec<(BlockId, Value)>> = vec![Vec::new(); widths.len()];
    let mut undefined = Vec::new();
    let mut current = |kernel: &mut Kernel, stack: &mut Vec<(BlockId, Value)>, block, width| {
        while stack.pop_if(|(home, _)| !tree.dominates(*home, block)).is_some() {}
        if stack.is_empty() {
            let value = create(kernel, Op::Undefined, &[], width, Place::default());
            undefined.push(value);
            stack.push((BlockId(0), value));
        }
        stack[stack.len() - 1].1
    };
    for &block in &tree.preorder {
        let mut kept = Vec::new();
        for &(variable, phi) in &phis[block.index()] {
            stacks[variable].push((block, phi));
            kept.push(phi);
        }
        for value in std::mem::take(&mut kernel.blocks[block.index()].insts) {
            match kernel[value].op {
                Op::Get(variable) => {
                    let (stack, width) = (&mut stacks[variable as usize], kernel[value].width);
                    replacements.set(value, current(kernel, stack, block, width));
                }
                Op::Set(variable) => {
                    let stored = replacements.get(kernel[value].args[0]);
                    stacks[variable as usize].push((block, stored));
                }
                _ => kept.push(value),
            }
        }
        kernel.blocks[block.index()].insts = kept;
        for next in kernel[block].exit.successors() {
            let position = kernel.edge_index(block, next);
            for &(variable, phi) in &phis[next.index()] {
                let value = current(kernel, &mut stacks[variable], block, widths[variable]);
                kernel.insts[phi.index()].args[position] = value;
            }
        }
    }
    kernel.blocks[0].insts.extend(undefined);
    replacements.apply(kernel);
}

/// For each block, its new phis with their variables.
fn place_phis(kernel: &mut Kernel, tree: &Tree, widths: &[u8]) -> Vec<Vec<(usize, Value)>> {
    let mut frontiers: Vec<Vec<BlockId>> = vec![Vec::new(); kernel.blocks.len()];
    let mut writers: Vec<smallvec::SmallVec<[BlockId; 2]>> = vec![Default::default(); widths.len()];
    // The blocks that read a variable before they write it.
    let mut readers: Vec<Vec<BlockId>> = vec![Vec::new(); widths.len()];
    for block in kernel.block_ids() {
        for mut runner in kernel[block].predecessors.iter().copied() {
            while Some(runner) != tree.parent(block)
                && frontiers[runner.index()].last() != Some(&block)
            {
                frontiers[runner.index()].push(block);
                runner = tree.parent(runner).unwrap_or(runner);
            }
        }
        for &value in &kernel[block].insts {
            match kernel[value].op {
                Op::Set(variable) if writers[variable as usize].last() != Some(&block) => {
                    writers[variable as usize].push(block);
                }
                Op::Get(variable) if writers[variable as usize].last() != Some(&block) => {
                    readers[variable as usize].push(block);
                }
                _ => {}
            }
        }
    }
    // No block before this one can run after a block. A phi that no reader follows is left out.
    let mut earliest: Vec<BlockId> = kernel.block_ids().collect();
    let mut lowest = BlockId(u32::MAX);
    for block in kernel.block_ids().rev() {
        lowest = kernel[block].exit.successors().into_iter().fold(lowest.min(block), BlockId::min);
        earliest[block.index()] = lowest;
    }
    for block in kernel.block_ids() {
        earliest[block.index()] = earliest[earliest[block.index()].index()];
    }
    let mut phis: Vec<Vec<(usize, Value)>> = vec![Vec::new(); kernel.blocks.len()];
    for (variable, (mut pending, readers)) in writers.into_iter().zip(readers).enumerate() {
        let settled = |&reader: &BlockId| matches!(pending[..], [only] if only != reader && tree.dominates(only, reader));
        if readers.iter().all(settled) {
            continue;
        }
        while let Some(writer) = pending.pop() {
            for &join in &frontiers[writer.index()] {
                if Some(&earliest[join.index()]) <= readers.last()
                    && phis[join.index()].last().is_none_or(|&(last, _)| last != variable)
                {
                    let args = vec![Value(0); kernel[join].predecessors.len()];
                    let place = kernel[tree.parent(join).unwrap_or(join)].place;
                    let phi = create(kernel, Op::Phi, &args, widths[variable], place);
                    phis[join.index()].push((variable, phi));
                    pending.push(join);
                }
            }
        }
    }
    phis
}
