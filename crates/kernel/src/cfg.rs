//! Dominators, loops and control dependence.

use smallvec::SmallVec;

use crate::ir::handle;
use crate::{BlockId, Exit, Kernel};

type Edges = Vec<SmallVec<[BlockId; 2]>>;

/// A dominator or post-dominator tree.
#[derive(Clone, Debug)]
pub struct Tree {
    parents: Vec<Option<BlockId>>,
    /// When a walk of the tree enters and leaves each block.
    spans: Vec<(u32, u32)>,
    /// The blocks that the root reaches, in reverse postorder of the graph.
    pub order: Vec<BlockId>,
    /// The same blocks, each right before those that it dominates.
    pub preorder: Vec<BlockId>,
}

fn reverse(edges: &Edges) -> Edges {
    let mut reversed = vec![SmallVec::new(); edges.len()];
    for (from, targets) in (0..).zip(edges) {
        targets.iter().for_each(|to| reversed[to.index()].push(BlockId(from)));
    }
    reversed
}

fn reverse_postorder(edges: &Edges, root: BlockId) -> Vec<BlockId> {
    let mut seen = vec![false; edges.len()];
    seen[root.index()] = true;
    let (mut order, mut stack) = (Vec::new(), vec![(root, edges[root.index()].len())]);
    while let Some((block, left)) = stack.last_mut() {
        if *left == 0 {
            order.push(*block);
            stack.pop();
            continue;
        }
        *left -= 1;
        let next = edges[block.index()][*left];
        if !std::mem::replace(&mut seen[next.index()], true) {
            stack.push((next, edges[next.index()].len()));
        }
    }
    order.reverse();
    order
}

impl Tree {
    /// Cooper, Harvey and Kennedy's iteration.
    fn new(edges: &Edges, root: BlockId) -> Tree {
        let (order, predecessors) = (reverse_postorder(edges, root), reverse(edges));
        let mut rank = vec![usize::MAX; edges.len()];
        order.iter().enumerate().for_each(|(position, block)| rank[block.index()] = position);
        let mut parents: Vec<Option<BlockId>> = vec![None; edges.len()];
        let (mut changed, mut depths) = (true, vec![0u32; edges.len()]);
        while std::mem::take(&mut changed) {
            for &block in &order[1..] {
                let mut known: SmallVec<[BlockId; 4]> = predecessors[block.index()]
                    .clone()
                    .into_iter()
                    .filter(|&from| from == root || parents[from.index()].is_some())
                    .collect();
                // Deepest first, so that a chain of early exits is climbed once.
                known.sort_by_key(|from| std::cmp::Reverse(depths[from.index()]));
                let parent = known.into_iter().reduce(|mut a, mut b| {
                    while a != b {
                        let later = if rank[a.index()] > rank[b.index()] { &mut a } else { &mut b };
                        *later = parents[later.index()].unwrap_or(root);
                    }
                    a
                });
                depths[block.index()] = parent.map_or(0, |parent| depths[parent.index()] + 1);
                changed |= std::mem::replace(&mut parents[block.index()], parent) != parent;
            }
        }
        let mut sizes = vec![1; edges.len()];
        for block in order.iter().rev() {
            if let Some(parent) = parents[block.index()] {
                sizes[parent.index()] += sizes[block.index()];
            }
        }
        let (mut spans, mut next) = (vec![(u32::MAX, 0); edges.len()], vec![0; edges.len()]);
        let mut preorder = order.clone();
        for &block in &order {
            let start = parents[block.index()].map_or(0, |parent| {
                next[parent.index()] += sizes[block.index()];
                next[parent.index()] - sizes[block.index()]
            });
            spans[block.index()] = (start, start + sizes[block.index()]);
            next[block.index()] = start + 1;
            preorder[start as usize] = block;
        }
        Tree { parents, spans, order, preorder }
    }

    /// The dominator tree.
    pub fn dominators(kernel: &Kernel) -> Tree {
        Tree::new(&kernel.blocks.iter().map(|block| block.exit.successors()).collect(), BlockId(0))
    }

    /// The post-dominator tree. Endless loops are taken to end at their last block.
    pub fn post_dominators(kernel: &Kernel) -> Tree {
        let end = BlockId(kernel.blocks.len() as u32);
        let mut edges: Edges = kernel.blocks.iter().map(|b| b.predecessors.clone()).collect();
        edges
            .push(kernel.block_ids().filter(|&block| kernel[block].exit == Exit::Return).collect());
        loop {
            let mut ends = vec![false; edges.len()];
            reverse_postorder(&edges, end).iter().for_each(|block| ends[block.index()] = true);
            match kernel.block_ids().rfind(|block| !ends[block.index()]) {
                Some(endless) => edges[end.index()].push(endless),
                None => break,
            }
        }
        let mut tree = Tree::new(&edges, end);
        tree.parents.iter_mut().for_each(|parent| *parent = parent.filter(|&block| block != end));
        tree
    }

    /// The immediate dominator.
    pub fn parent(&self, block: BlockId) -> Option<BlockId> {
        self.parents[block.index()]
    }

    /// Whether `a` dominates `b`. A block dominates itself.
    pub fn dominates(&self, a: BlockId, b: BlockId) -> bool {
        let (start, end) = self.spans[a.index()];
        (start..end).contains(&self.spans[b.index()].0)
    }
}

handle!(
    /// A natural loop.
    LoopId
);

/// A natural loop.
#[derive(Clone, Debug)]
pub struct Loop {
    /// Its only entry.
    pub header: BlockId,
    /// The source of its back edge, and its last block.
    pub latch: BlockId,
    /// The loop around it.
    pub parent: Option<LoopId>,
}

impl Loop {
    /// Whether the block is in this loop or one within it.
    pub fn contains(&self, block: BlockId) -> bool {
        (self.header..=self.latch).contains(&block)
    }

    /// Its blocks, in order.
    pub fn blocks(&self) -> impl Iterator<Item = BlockId> + use<> {
        (self.header.0..=self.latch.0).map(BlockId)
    }
}

/// The dominators and loops of a kernel.
#[derive(Clone, Debug)]
pub struct Flow {
    /// The dominator tree.
    pub dominators: Tree,
    /// The natural loops, inner ones first.
    pub loops: Vec<Loop>,
    innermost: Vec<Option<LoopId>>,
    /// A block that jumps back into the middle of a cycle, which is then no natural loop.
    pub irreducible: Option<BlockId>,
}

impl Flow {
    /// Analyses a kernel.
    pub fn new(kernel: &Kernel) -> Flow {
        let dominators = Tree::dominators(kernel);
        let mut rank = vec![usize::MAX; kernel.blocks.len()];
        dominators.order.iter().enumerate().for_each(|(at, block)| rank[block.index()] = at);
        let mut loops: Vec<Loop> = Vec::new();
        let mut innermost: Vec<Option<LoopId>> = vec![None; kernel.blocks.len()];
        let mut irreducible = None;
        for &header in dominators.order.iter().rev() {
            let mut pending = Vec::new();
            for &from in &kernel[header].predecessors {
                if dominators.dominates(header, from) {
                    pending.push(from);
                } else if (rank[header.index()]..usize::MAX).contains(&rank[from.index()]) {
                    irreducible = Some(from);
                }
            }
            let Some(&latch) = pending.last() else { continue };
            let id = LoopId(loops.len() as u32);
            loops.push(Loop { header, latch, parent: None });
            innermost[header.index()] = Some(id);
            while let Some(mut block) = pending.pop() {
                if let Some(mut inner) = innermost[block.index()] {
                    while let Some(parent) = loops[inner.index()].parent {
                        inner = parent;
                    }
                    if inner == id {
                        continue;
                    }
                    loops[inner.index()].parent = Some(id);
                    block = loops[inner.index()].header;
                } else {
                    innermost[block.index()] = Some(id);
                }
                let predecessors = kernel[block].predecessors.iter();
                pending.extend(predecessors.filter(|from| rank[from.index()] != usize::MAX));
            }
        }
        Flow { dominators, loops, innermost, irreducible }
    }

    /// The innermost loop around a block.
    pub fn loop_of(&self, block: BlockId) -> Option<LoopId> {
        self.innermost[block.index()]
    }

    /// For each block, whether it can follow a block in the same iteration of the loops around both.
    pub fn afterwards(&self, kernel: &Kernel, first: BlockId) -> Vec<bool> {
        let mut reached = kernel.follows(first);
        for natural in self.loops_of(first).map(|id| &self[id]) {
            let beyond = reached
                .iter_mut()
                .zip(kernel.follows(natural.header))
                .skip(natural.latch.index() + 1);
            beyond.for_each(|(known, more)| *known |= more);
        }
        reached
    }

    /// Whether every iteration of each loop around a block passes a barrier, so that threads which
    /// are in the block at once are in the same iterations.
    pub fn is_in_step(&self, kernel: &Kernel, block: BlockId) -> bool {
        let is_barrier = |&inst: &crate::Value| matches!(kernel[inst].op, crate::Op::Barrier(..));
        self.loops_of(block).all(|id| {
            let mut always =
                self[id].blocks().filter(|&it| self.dominators.dominates(it, self[id].latch));
            always.any(|it| kernel[it].insts.iter().any(is_barrier))
        })
    }

    /// The loops around a block, innermost first.
    pub fn loops_of(&self, block: BlockId) -> impl Iterator<Item = LoopId> {
        std::iter::successors(self.loop_of(block), |inner| self[*inner].parent)
    }
}

impl std::ops::Index<LoopId> for Flow {
    type Output = Loop;
    fn index(&self, id: LoopId) -> &Loop {
        &self.loops[id.index()]
    }
}

/// For each block, the blocks whose branches directly decide whether it runs.
pub fn control_dependence(kernel: &Kernel, post_dominators: &Tree) -> Vec<SmallVec<[BlockId; 2]>> {
    let mut deciders = vec![SmallVec::new(); kernel.blocks.len()];
    for branch in kernel.block_ids() {
        let Exit::Branch(_, yes, no) = kernel[branch].exit else { continue };
        for side in [yes, no] {
            std::iter::successors(Some(side), |&block| post_dominators.parent(block))
                .take_while(|&block| Some(block) != post_dominators.parent(branch))
                .for_each(|block| deciders[block.index()].push(branch));
        }
    }
    deciders
}
