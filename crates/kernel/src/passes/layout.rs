//! Keeps the blocks in the order that [`Kernel`] promises.

use super::Replacements;
use crate::*;

/// Fills in predecessors and gives each loop one back edge. There must be no phis yet.
pub fn connect(kernel: &mut Kernel) {
    link(kernel);
    let flow = Flow::new(kernel);
    for header in flow.loops.iter().map(|natural| natural.header) {
        let mut latches = kernel[header].predecessors.clone();
        latches.retain(|from| flow.dominators.dominates(header, *from));
        if latches.len() > 1 {
            let (latch, place) = (BlockId(kernel.blocks.len() as u32), kernel[latches[0]].place);
            kernel.blocks.push(Block { exit: Exit::Jump(header), place, ..Block::default() });
            for from in latches {
                let exit = &mut kernel.blocks[from.index()].exit;
                *exit = exit.map(|to| if to == header { latch } else { to });
            }
        }
    }
    link(kernel);
    arrange(kernel);
}

fn link(kernel: &mut Kernel) {
    kernel.blocks.iter_mut().for_each(|block| block.predecessors.clear());
    for from in kernel.block_ids() {
        for to in kernel[from].exit.successors() {
            kernel.blocks[to.index()].predecessors.push(from);
        }
    }
}

/// Takes an edge out of its target's predecessors and phis.
pub fn forget_edge(kernel: &mut Kernel, from: BlockId, to: BlockId) {
    let position = kernel.edge_index(from, to);
    kernel.blocks[to.index()].predecessors.remove(position);
    for phi in kernel.phis(to).collect::<Vec<_>>() {
        kernel.insts[phi.index()].args.remove(position);
    }
}

/// Drops unreachable blocks, joins straight runs, and renumbers what is left.
pub fn arrange(kernel: &mut Kernel) {
    let order = Tree::dominators(kernel).order;
    let mut reached = vec![false; kernel.blocks.len()];
    order.iter().for_each(|block| reached[block.index()] = true);
    for from in kernel.block_ids().filter(|block| !reached[block.index()]) {
        for to in std::mem::take(&mut kernel.blocks[from.index()].exit).successors() {
            forget_edge(kernel, from, to);
        }
    }
    let mut replacements = Replacements(Vec::new());
    for &block in &order[1..] {
        while let Exit::Jump(next) = kernel[block].exit
            && kernel[next].predecessors.len() == 1
        {
            kernel.phis(next).for_each(|phi| replacements.set(phi, kernel[phi].args[0]));
            let absorbed = std::mem::take(&mut kernel.blocks[next.index()]);
            for to in absorbed.exit.successors() {
                let position = kernel.edge_index(next, to);
                kernel.blocks[to.index()].predecessors[position] = block;
            }
            let block = &mut kernel.blocks[block.index()];
            block.insts.extend(absorbed.insts);
            (block.exit, block.place) = (absorbed.exit, absorbed.place);
        }
    }
    renumber(kernel);
    replacements.apply(kernel);
}

fn renumber(kernel: &mut Kernel) {
    let flow = Flow::new(kernel);
    let mut order = flow.dominators.order.clone();
    let mut rank = vec![0; kernel.blocks.len()];
    (0..).zip(&order).for_each(|(position, block)| rank[block.index()] = position);
    // Sorting by the headers around a block draws each loop together.
    order.sort_by_cached_key(|&block| {
        let headers = flow.loops_of(block).map(|id| rank[flow[id].header.index()]);
        let mut key: Vec<u32> = std::iter::once(rank[block.index()]).chain(headers).collect();
        key.reverse();
        key
    });
    (0..).zip(&order).for_each(|(position, block)| rank[block.index()] = position);
    let mut old = std::mem::take(&mut kernel.blocks);
    for block in order {
        let mut block = std::mem::take(&mut old[block.index()]);
        block.exit = block.exit.map(|to| BlockId(rank[to.index()]));
        block.predecessors.iter_mut().for_each(|from| *from = BlockId(rank[from.index()]));
        kernel.blocks.push(block);
    }
}

/// Renumbers the instructions in order, and drops the regions that none of them names.
pub fn compact(kernel: &mut Kernel) {
    let order: Vec<Value> = kernel.values().collect();
    let mut renamed = vec![Value(0); kernel.insts.len()];
    (0..).zip(&order).for_each(|(position, value)| renamed[value.index()] = Value(position));
    kernel.insts = order.iter().map(|&value| kernel[value].clone()).collect();
    let old = std::mem::take(&mut kernel.regions);
    let mut kept = vec![None; old.len()];
    for inst in &mut kernel.insts {
        inst.args.iter_mut().for_each(|arg| *arg = renamed[arg.index()]);
        if let Op::Address(region) = &mut inst.op {
            *region = *kept[region.index()].get_or_insert_with(|| {
                kernel.regions.push(old[region.index()].clone());
                RegionId(kernel.regions.len() as u32 - 1)
            });
        }
    }
    for block in &mut kernel.blocks {
        block.insts.iter_mut().for_each(|value| *value = renamed[value.index()]);
        if let Exit::Branch(condition, ..) = &mut block.exit {
            *condition = renamed[condition.index()];
        }
    }
}
