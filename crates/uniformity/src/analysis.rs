//! The analysis: a fixed point over the coordinates that each value may depend on.

use kernel::*;

/// A set of coordinates: bits 0 to 2 are `threadIdx`, and bits 3 to 5 are `blockIdx`.
pub type Axes = u8;

const THREADS: Axes = 0b000_111;
const BLOCKS: Axes = 0b111_000;

/// How a value differs between threads at one dynamic instance: the same instruction, in the same
/// iteration of each loop around it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Variance {
    /// Coordinates that it is computed from.
    pub variant: Axes,
    /// Those, and any that it may depend on. It is invariant along the rest if there is no race.
    pub possible: Axes,
    /// The same, but true of racy kernels too.
    pub despite_races: Axes,
}

impl Variance {
    /// The coordinates within a block.
    pub const THREADS: Axes = THREADS;

    fn maybe(axes: Axes) -> Variance {
        Variance { variant: 0, possible: axes, despite_races: axes }
    }

    fn surely(axes: Axes) -> Variance {
        Variance { variant: axes, ..Variance::maybe(axes) }
    }

    /// What is left when a value is only influenced by this one, as through a branch or memory.
    fn indirect(self) -> Variance {
        Variance { variant: 0, ..self }
    }

    fn absorb(&mut self, other: Variance) -> bool {
        let before = *self;
        self.variant |= other.variant;
        self.possible |= other.possible;
        self.despite_races |= other.despite_races;
        *self != before
    }
}

/// The variance of every value and branch of a kernel.
pub struct Uniformity<'k> {
    /// The kernel.
    pub kernel: &'k Kernel,
    /// Its dominators and loops.
    pub flow: Flow,
    /// Its polls.
    pub polling: Polling,
    /// Its post-dominators.
    pub post_dominators: Tree,
    pub(crate) homes: Vec<BlockId>,
    values: Vec<Variance>,
    /// How threads may differ in the edge by which they enter each block.
    joins: Vec<Variance>,
    /// How they may differ in whether they run each block.
    control: Vec<Variance>,
    /// How they may differ in the iteration at which they leave each loop.
    exits: Vec<Variance>,
    /// How their copies of each private region may differ.
    contents: Vec<Variance>,
    /// For each block, a branch that made it a join or the header of a loop with a divergent exit.
    pub(crate) causes: Vec<Option<BlockId>>,
    written: Vec<bool>,
}

impl<'k> Uniformity<'k> {
    /// Analyses a kernel.
    pub fn new(kernel: &'k Kernel) -> Uniformity<'k> {
        let none = |count| vec![Variance::default(); count];
        let (flow, blocks) = (Flow::new(kernel), kernel.blocks.len());
        let mut this = Uniformity {
            kernel,
            polling: Polling::new(kernel, &flow),
            post_dominators: Tree::post_dominators(kernel),
            homes: kernel.homes(),
            values: none(kernel.insts.len()),
            joins: none(blocks),
            control: none(blocks),
            exits: none(flow.loops.len()),
            contents: none(kernel.regions.len()),
            causes: vec![None; blocks],
            written: kernel.written(),
            flow,
        };
        // Without natural loops there are no iterations to tell instances apart by.
        let irreducible = this.flow.irreducible.is_some();
        if irreducible {
            this.joins.fill(Variance::maybe(THREADS | BLOCKS));
            this.control.fill(Variance::maybe(THREADS | BLOCKS));
        }
        let deciders = control_dependence(kernel, &this.post_dominators);
        let mut branches = none(blocks);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for block in kernel.block_ids() {
                for decider in &deciders[block.index()] {
                    let (outer, own) = (this.control[decider.index()], branches[decider.index()]);
                    changed |= this.control[block.index()].absorb(outer)
                        | this.control[block.index()].absorb(own);
                }
                for &value in &kernel[block].insts {
                    let variance = this.transfer(value, block, &mut changed);
                    changed |= this.values[value.index()].absorb(variance);
                }
                if branches[block.index()].absorb(this.branch(block)) && !irreducible {
                    this.diverge(block, branches[block.index()].indirect());
                    changed = true;
                }
            }
        }
        this
    }

    /// The variance of a value where it is computed.
    pub fn of(&self, value: Value) -> Variance {
        self.values[value.index()]
    }

    /// Its variance as a block sees it, which may be after loops that threads leave at different times.
    pub fn seen_from(&self, value: Value, block: BlockId) -> Variance {
        let mut variance = self.of(value);
        variance.absorb(self.leaving(value, block));
        variance
    }

    /// How threads may differ in when they left the loops between a value and a block.
    pub(crate) fn leaving(&self, value: Value, block: BlockId) -> Variance {
        let mut variance = Variance::default();
        for id in self
            .flow
            .loops_of(self.homes[value.index()])
            .take_while(|&id| !self.flow[id].contains(block))
        {
            variance.absorb(self.exits[id.index()]);
        }
        variance
    }

    /// How threads may differ in the edge by which they enter a block.
    pub(crate) fn join(&self, block: BlockId) -> Variance {
        self.joins[block.index()]
    }

    /// The variance of a block's branch.
    pub fn branch(&self, block: BlockId) -> Variance {
        match self.kernel[block].exit {
            Exit::Branch(condition, ..) => self.seen_from(condition, block),
            _ => Variance::default(),
        }
    }

    /// How threads may differ in whether they run a block.
    pub fn control(&self, block: BlockId) -> Variance {
        self.control[block.index()]
    }

    /// How threads that enter a loop may differ in the iteration at which they leave it.
    pub fn trip_count(&self, id: LoopId) -> Variance {
        self.exits[id.index()]
    }

    fn transfer(&mut self, value: Value, block: BlockId, changed: &mut bool) -> Variance {
        let (kernel, inst) = (self.kernel, &self.kernel[value]);
        let mut variance = Variance::default();
        for &arg in &inst.args {
            variance.absorb(self.seen_from(arg, block));
        }
        let anything = Variance::maybe(THREADS | BLOCKS);
        let extra = match inst.op {
            Op::Special(Special::Thread(axis)) => Variance::surely(1 << axis),
            Op::Special(Special::Block(axis)) => Variance::surely(8 << axis),
            Op::Special(Special::Lane) => Variance { variant: 1, ..Variance::maybe(THREADS) },
            Op::Remote => Variance::maybe(BLOCKS),
            Op::Phi => self.joins[block.index()],
            Op::Undefined
            | Op::Arbitrary(..)
            | Op::Atomic(..)
            | Op::Shuffle(_)
            | Op::Vote(_)
            | Op::Lanes(_)
            | Op::Signal(_)
            | Op::Span(..)
            | Op::Ghost(_) => anything,
            Op::Barrier(_, Some(_)) => return Variance::maybe(BLOCKS),
            Op::Load(access) => {
                variance = variance.indirect();
                for &region in kernel.targets(value) {
                    variance.absorb(match kernel[region].space {
                        Space::Private => self.contents[region.index()],
                        Space::Shared if !self.written[region.index()] => Variance::maybe(BLOCKS),
                        _ if !self.written[region.index()] => continue,
                        Space::Generic => anything,
                        _ if access.is_atomic() || self.polling.is_unsteady(value) => anything,
                        _ => Variance { possible: BLOCKS, ..anything },
                    });
                }
                Variance::default()
            }
            // The others vary as their operands do, or have no value.
            Op::Const(_)
            | Op::Parameter(..)
            | Op::Special(_)
            | Op::Address(_)
            | Op::Select
            | Op::Binary(_)
            | Op::Compare(_)
            | Op::ZeroExtend
            | Op::SignExtend
            | Op::Extract(_)
            | Op::Concat
            | Op::Pure(_)
            | Op::Store(_)
            | Op::Tile(_)
            | Op::Tensor(_)
            | Op::Barrier(_, None)
            | Op::WarpSync
            | Op::Fence(_)
            | Op::Assert(_)
            | Op::Assume(_)
            | Op::StartCopy
            | Op::AwaitCopies
            | Op::Print
            | Op::Trap
            | Op::Opaque(_)
            | Op::Get(_)
            | Op::Set(_) => Variance::default(),
        };
        if inst.op.writes() || inst.op.effects().unmodelled {
            let targets = kernel.targets(value);
            let anywhere =
                targets.is_empty() || targets.iter().any(|&r| kernel[r].origin == Origin::Unknown);
            let mut stored = if anywhere { anything } else { variance.indirect() };
            stored.absorb(self.control[block.index()].indirect());
            if anywhere {
                self.contents.iter_mut().for_each(|contents| *changed |= contents.absorb(stored));
            }
            targets
                .iter()
                .for_each(|region| *changed |= self.contents[region.index()].absorb(stored));
        }
        variance.absorb(extra);
        variance
    }

    /// Finds where threads that a branch separates meet again, by carrying a label down each side.
    fn diverge(&mut self, branch: BlockId, variance: Variance) {
        let kernel = self.kernel;
        let mut labels: std::collections::BTreeMap<BlockId, BlockId> = Default::default();
        let mut edges: Vec<_> =
            kernel[branch].exit.successors().into_iter().map(|to| (branch, to, to)).collect();
        let mut repeated: Vec<LoopId> = Vec::new();
        loop {
            for (mut from, mut to, label) in edges.drain(..) {
                // No other label can come to a block with one way in, so an early return is followed at once.
                while self.flow.loop_of(branch).is_none()
                    && kernel[to].predecessors.len() == 1
                    && let Exit::Jump(next) = kernel[to].exit
                    && next > to
                {
                    (from, to) = (to, next);
                }
                if to <= from {
                    repeated
                        .extend(self.flow.loop_of(to).filter(|&id| self.flow[id].contains(branch)));
                } else if *labels.entry(to).or_insert(label) != label {
                    labels.insert(to, to);
                    self.joins[to.index()].absorb(variance);
                    self.causes[to.index()].get_or_insert(branch);
                }
            }
            // Some threads go round again while others have left. Those may leave by any exit, at any time.
            if let Some(id) = repeated.pop() {
                if labels.is_empty() {
                    return;
                }
                let natural = self.flow[id].clone();
                self.exits[id.index()].absorb(variance);
                self.causes[natural.header.index()].get_or_insert(branch);
                for from in natural.blocks() {
                    let outside = kernel[from]
                        .exit
                        .successors()
                        .into_iter()
                        .filter(|&to| !natural.contains(to));
                    // Threads on the edge that the branch itself took arrive as they did before.
                    let fresh = outside.filter(|&to| {
                        kernel[to].predecessors.len() > 1 || !labels.contains_key(&to)
                    });
                    edges.extend(fresh.map(|to| {
                        (from, to, if to <= from { to } else { BlockId(u32::MAX - from.0) })
                    }));
                }
                continue;
            }
            let Some((block, label)) = labels.pop_first() else { return };
            let Some((&next, _)) = labels.first_key_value() else { return };
            // Up to the next other label, this one can go straight to where its paths meet again.
            let outside_loops = self.flow.loop_of(branch).is_none();
            match self
                .post_dominators
                .parent(block)
                .filter(|meeting| outside_loops && block < *meeting && *meeting <= next)
            {
                Some(meeting) => edges.push((block, meeting, label)),
                None => edges.extend(
                    kernel[block].exit.successors().into_iter().map(|to| (block, to, label)),
                ),
            }
        }
    }
}
