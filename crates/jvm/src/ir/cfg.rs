//! Control flow: block order, dominators and loops.

use fixedbitset::FixedBitSet;

use super::{Body, Exit};

impl Body {
    /// Drops unreachable blocks and puts the rest in reverse postorder, which [`Cfg`] needs.
    pub fn sort_blocks(&mut self) {
        let successors = |block: usize| self.blocks[block].edges().map(|edge| edge.to).collect();
        let mut seen = FixedBitSet::with_capacity(self.blocks.len());
        let mut order = Vec::new();
        let mut stack: Vec<(usize, Vec<usize>)> = vec![(0, successors(0))];
        while let Some((block, rest)) = stack.last_mut() {
            match rest.pop() {
                Some(next) if !seen.put(next) => stack.push((next, successors(next))),
                Some(_) => {}
                None => {
                    order.push(*block);
                    stack.pop();
                }
            }
        }
        order.reverse();
        let mut position = vec![0; self.blocks.len()];
        order.iter().enumerate().for_each(|(new, &old)| position[old] = new);
        self.blocks = order.iter().map(|&old| std::mem::take(&mut self.blocks[old])).collect();
        for edge in self.blocks.iter_mut().flat_map(|block| block.edges_mut()) {
            edge.to = position[edge.to];
        }
    }

    /// For each block, the source of every edge into it.
    pub fn predecessors(&self) -> Vec<Vec<usize>> {
        let mut predecessors = vec![Vec::new(); self.blocks.len()];
        for (from, block) in self.blocks.iter().enumerate() {
            block.edges().for_each(|edge| predecessors[edge.to].push(from));
        }
        predecessors
    }

    /// The blocks from which every path ends in an exception.
    pub fn error_paths(&self) -> FixedBitSet {
        let mut cold = FixedBitSet::with_capacity(self.blocks.len());
        for (index, block) in self.blocks.iter().enumerate().rev() {
            let returns = matches!(block.exit, Exit::Return(_));
            cold.set(index, !returns && block.exit.edges().iter().all(|edge| cold[edge.to]));
        }
        cold
    }
}

/// A natural loop.
pub struct Loop {
    pub header: usize,
    pub blocks: FixedBitSet,
}

/// The dominators of a sorted body.
pub struct Cfg {
    pub predecessors: Vec<Vec<usize>>,
    dominator: Vec<usize>,
}

impl Cfg {
    pub fn new(body: &Body) -> Cfg {
        let predecessors = body.predecessors();
        let mut dominator = vec![usize::MAX; body.blocks.len()];
        dominator[0] = 0;
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for block in 1..dominator.len() {
                let known = predecessors[block].iter().filter(|&&p| dominator[p] != usize::MAX);
                let common = known.copied().reduce(|mut a, mut b| {
                    while a != b {
                        let later = if a > b { &mut a } else { &mut b };
                        *later = dominator[*later];
                    }
                    a
                });
                let common = common.expect("a sorted block follows one of its predecessors");
                changed |= std::mem::replace(&mut dominator[block], common) != common;
            }
        }
        Cfg { predecessors, dominator }
    }

    pub fn dominates(&self, above: usize, mut block: usize) -> bool {
        while block > above {
            block = self.dominator[block];
        }
        block == above
    }

    pub fn loops(&self) -> Vec<Loop> {
        let natural = |header: usize| {
            let mut work = self.predecessors[header].clone();
            work.retain(|&latch| self.dominates(header, latch));
            work.first()?;
            let mut blocks = FixedBitSet::with_capacity(self.dominator.len());
            blocks.insert(header);
            while let Some(block) = work.pop() {
                if !blocks.put(block) {
                    work.extend(&self.predecessors[block]);
                }
            }
            Some(Loop { header, blocks })
        };
        (0..self.dominator.len()).filter_map(natural).collect()
    }
}
