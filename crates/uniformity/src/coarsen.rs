//! Merges several threads into one, which does their invariant work once.
//!
//! The merged thread runs all its copies together for as long as they branch alike. When they
//! disagree, each copy runs alone up to the point where they must meet again.

use kernel::emit::Refusal;
use kernel::*;
use rustc_hash::FxHashMap;

use crate::Uniformity;

const MOST_INSTRUCTIONS: usize = 2_000_000;

/// How to merge threads.
#[derive(Clone, Copy, Debug)]
pub struct Coarsening {
    /// The axis of the block: 0 is x.
    pub axis: u8,
    /// How many threads become one.
    pub factor: u32,
    /// The distance between merged threads. By default it is the new block size, which keeps
    /// neighbouring threads neighbours.
    pub stride: Option<u32>,
}

/// Whether each thread already moves several elements of global memory with one instruction.
pub fn is_vectorised(kernel: &Kernel) -> bool {
    let global = |value: Value| {
        kernel.targets(value).iter().any(|&region| kernel[region].space == Space::Global)
    };
    kernel.values().any(|value| {
        kernel[value].op.access().is_some_and(|access| access.lanes > 1) && global(value)
    })
}

impl Coarsening {
    /// The block size to launch with, if the old one can be divided.
    pub fn block(&self, mut block: [u32; 3]) -> Option<[u32; 3]> {
        let size = &mut block[self.axis as usize];
        size.is_multiple_of(self.factor.checked_mul(self.stride.unwrap_or(1))?)
            .then(|| *size /= self.factor)?;
        Some(block)
    }

    /// The merged kernel, which does the same as the original if that has no race.
    pub fn apply(&self, kernel: &Kernel) -> Result<Kernel, Refusal> {
        if self.factor == 1 {
            return Ok(kernel.clone());
        }
        let uniformity = Uniformity::new(kernel);
        self.check(&uniformity)?;
        let mut merged = kernel.clone();
        if let Some(block) = kernel.required_block {
            let what = format!(
                "a required block size that {} threads do not divide",
                self.factor * self.stride.unwrap_or(1)
            );
            merged.required_block =
                Some(self.block(block).ok_or(Refusal { place: kernel.place, what })?);
        }
        merged.most_threads = kernel.most_threads.map(|most| most.div_ceil(self.factor));
        let end = |region: &Region| {
            if let Origin::Stack(offset) = region.origin {
                Some(offset + region.bytes?)
            } else {
                None
            }
        };
        let frame = kernel.regions.iter().filter_map(end).max().unwrap_or(0).next_multiple_of(16);
        for region in merged.regions.iter_mut().filter(|region| region.space == Space::Private) {
            region.bytes = region.bytes.map(|bytes| bytes + frame * u64::from(self.factor - 1));
        }
        let mut b = Builder::new(merged);
        let variables = kernel
            .insts
            .iter()
            .map(|inst| (0..self.factor).map(|_| b.variable(inst.width)).collect())
            .collect();
        let together = kernel.block_ids().map(|_| b.new_block()).collect();
        let mut merger =
            Merger { plan: *self, kernel, uniformity: &uniformity, b, variables, together, frame };
        merger.b.end(Exit::Jump(merger.together[0]), merger.together[0]);
        for block in kernel.block_ids() {
            merger.block_together(block)?;
        }
        Ok(merger.b.finish())
    }

    fn check(&self, uniformity: &Uniformity<'_>) -> Result<(), Refusal> {
        let (kernel, steering) = (uniformity.kernel, uniformity.kernel.steering());
        for value in kernel.values() {
            let (inst, block) = (&kernel[value], uniformity.homes[value.index()]);
            let reaches = |space| {
                kernel
                    .targets(value)
                    .iter()
                    .filter(|&&region| kernel[region].space == space)
                    .count()
            };
            let what = match (inst.op, inst.op.access()) {
                (Op::Opaque(name), _) => &kernel[name],
                (Op::Arbitrary(source, _), _)
                    if !matches!(source, Source::Clock | Source::Print) =>
                {
                    "an instruction that depends on the warp"
                }
                (op, _) if op.is_warp_wide() || op == Op::Special(Special::Lane) => {
                    "a warp operation, since merging changes which threads form a warp"
                }
                (Op::StartCopy | Op::Span(..) | Op::Tile(_) | Op::Tensor(_), _) => {
                    "an asynchronous copy"
                }
                (Op::Signal(_) | Op::Remote | Op::Barrier(Fences::GRID, _), _) => {
                    "synchronisation that is more than a block's barrier"
                }
                (Op::Barrier(_, Some(Vote::Count)), _) => "a barrier that counts threads",
                (Op::Barrier(..), _)
                    if uniformity.control(block).possible >> self.axis & 1 == 1 =>
                {
                    "a barrier that the merged threads may not reach together"
                }
                (_, Some(access))
                    if access.strength == Strength::Volatile && reaches(Space::Private) == 0 =>
                {
                    "a volatile access, which may rely on threads running at once"
                }
                (_, Some(access))
                    if access.is_atomic()
                        && steering[value.index()]
                        && self.may_spin(uniformity, value) =>
                {
                    "a loop that may wait for another thread"
                }
                (_, Some(_))
                    if reaches(Space::Generic) > 0
                        || ![0, kernel.targets(value).len()].contains(&reaches(Space::Private)) =>
                {
                    "a pointer that may or may not be to the thread's own stack"
                }
                _ => continue,
            };
            return Err(Refusal {
                place: Some(inst.place)
                    .filter(|&place| place != Place::default())
                    .unwrap_or(kernel.place),
                what: what.to_owned(),
            });
        }
        Ok(())
    }

    /// Whether an atomic's result decides when a loop around it ends.
    fn may_spin(&self, uniformity: &Uniformity<'_>, atomic: Value) -> bool {
        let (kernel, flow) = (uniformity.kernel, &uniformity.flow);
        let blocks = flow
            .loops_of(uniformity.homes[atomic.index()])
            .last()
            .into_iter()
            .flat_map(|id| flow[id].blocks());
        let tests = blocks.filter_map(|block| {
            if let Exit::Branch(condition, ..) = kernel[block].exit {
                Some(condition)
            } else {
                None
            }
        });
        kernel.slice(tests)[atomic.index()]
    }
}

struct Merger<'m> {
    plan: Coarsening,
    kernel: &'m Kernel,
    uniformity: &'m Uniformity<'m>,
    b: Builder,
    /// For each value, a variable for each copy.
    variables: Vec<Vec<u32>>,
    /// For each block, its version that runs all copies.
    together: Vec<BlockId>,
    /// The bytes of one copy's stack.
    frame: u64,
}

impl Merger<'_> {
    fn varies(&self, variance: crate::Variance) -> bool {
        variance.possible >> self.plan.axis & 1 == 1
    }

    /// An operand, as one copy sees it in a block. Invariant ones are all read from the first copy.
    fn operand(&mut self, value: Value, copy: usize, shared_in: Option<BlockId>) -> Value {
        let inst = &self.kernel[value];
        if inst.op.is_leaf() && !matches!(inst.op, Op::Special(_)) {
            return self.b.push(inst.op, &[], inst.width);
        }
        let shared =
            shared_in.is_some_and(|block| !self.varies(self.uniformity.seen_from(value, block)));
        self.b.get(self.variables[value.index()][if shared { 0 } else { copy }])
    }

    fn instruction(&mut self, value: Value, copy: usize, shared_in: Option<BlockId>) -> Value {
        let (kernel, Coarsening { axis, factor, stride }) = (self.kernel, self.plan);
        let inst = &kernel[value];
        let mut args: Vec<Value> =
            inst.args.iter().map(|&arg| self.operand(arg, copy, shared_in)).collect();
        let b = &mut self.b;
        b.place = inst.place;
        if self.frame > 0
            && inst.op.access().is_some()
            && kernel[kernel.targets(value)[0]].space == Space::Private
        {
            args[0] = b.with(Binary::Add, args[0], self.frame * copy as u64);
        }
        let result = b.push(inst.op, &args, inst.width);
        match (inst.op, stride) {
            (Op::Special(Special::BlockSize(own)), _) if own == axis => {
                b.with(Binary::Mul, result, factor.into())
            }
            (Op::Special(Special::Thread(own)), None) if own == axis => {
                let size = b.push(Op::Special(Special::BlockSize(axis)), &[], 32);
                let before = b.with(Binary::Mul, size, copy as u64);
                b.binary(Binary::Add, result, before)
            }
            (Op::Special(Special::Thread(own)), Some(stride)) if own == axis => {
                let group = b.with(Binary::Div(Sign::Unsigned), result, stride.into());
                let before = b.with(Binary::Mul, group, u64::from(stride) * u64::from(factor - 1));
                let first = b.binary(Binary::Add, result, before);
                b.with(Binary::Add, first, u64::from(stride) * copy as u64)
            }
            _ => result,
        }
    }

    fn define(&mut self, value: Value, copies: std::ops::Range<usize>, result: Value) {
        for copy in copies.filter(|_| self.kernel[value].width > 0) {
            self.b.set(self.variables[value.index()][copy], result);
        }
    }

    /// Assigns the phis at the end of an edge, for some copies, and jumps.
    fn follow(
        &mut self,
        from: BlockId,
        to: BlockId,
        copies: std::ops::Range<usize>,
        target: BlockId,
    ) {
        let (kernel, shared_in) = (self.kernel, (copies.len() > 1).then_some(to));
        let incoming = |phi: Value| kernel[phi].args[kernel.edge_index(from, to)];
        let pairs = kernel.phis(to).flat_map(|phi| copies.clone().map(move |copy| (phi, copy)));
        let moves: Vec<_> = pairs
            .map(|(phi, copy)| (phi, copy, self.operand(incoming(phi), copy, shared_in)))
            .collect();
        moves.into_iter().for_each(|(phi, copy, value)| self.define(phi, copy..copy + 1, value));
        self.b.end(Exit::Jump(target), target);
    }

    fn block_together(&mut self, block: BlockId) -> Result<(), Refusal> {
        let (kernel, copies) = (self.kernel, 0..self.plan.factor as usize);
        self.b.block = self.together[block.index()];
        let mut rest = &kernel[block].insts[kernel.phis(block).count()..];
        while let Some(&first) = rest.first() {
            // The lanes of a vector access stay next to each other.
            let is_last = |&value: &Value| {
                kernel[value].op.access().is_some_and(|access| access.lane + 1 == access.lanes)
            };
            let length = if kernel[first].op.access().is_some() {
                rest.iter().position(is_last).map_or(1, |last| last + 1)
            } else {
                1
            };
            let length = if rest[..length].iter().all(|&value| {
                kernel[value].op.is_pure() || kernel[value].op.access().is_some_and(|a| a.lanes > 1)
            }) {
                length
            } else {
                1
            };
            for copy in copies.clone() {
                rest[..length]
                    .iter()
                    .for_each(|&value| self.instruction_together(value, copy, block));
            }
            rest = &rest[length..];
        }
        self.b.place = kernel[block].place;
        match kernel[block].exit {
            Exit::Return => {}
            Exit::Jump(next) => self.follow(block, next, copies, self.together[next.index()]),
            Exit::Branch(condition, yes, no) => {
                let first = self.operand(condition, 0, Some(block));
                if self.varies(self.uniformity.branch(block)) {
                    let mut split = self.b.constant(0, 1);
                    for copy in 1..copies.end {
                        let own = self.operand(condition, copy, Some(block));
                        let differs = self.b.binary(Binary::Xor, first, own);
                        split = self.b.binary(Binary::Or, split, differs);
                    }
                    let (apart, alike) = (self.b.new_block(), self.b.new_block());
                    self.b.end(Exit::Branch(split, apart, alike), apart);
                    self.run_apart(block)?;
                    self.b.block = alike;
                }
                self.branch(
                    block,
                    first,
                    [yes, no].map(|to| (to, self.together[to.index()])),
                    copies,
                );
            }
        }
        Ok(())
    }

    fn branch(
        &mut self,
        from: BlockId,
        condition: Value,
        targets: [(BlockId, BlockId); 2],
        copies: std::ops::Range<usize>,
    ) {
        let sides = [self.b.new_block(), self.b.new_block()];
        self.b.end(Exit::Branch(condition, sides[0], sides[1]), sides[0]);
        for (side, (to, target)) in sides.into_iter().zip(targets) {
            self.b.block = side;
            self.follow(from, to, copies.clone(), target);
        }
    }

    fn instruction_together(&mut self, value: Value, copy: usize, block: BlockId) {
        let (kernel, factor) = (self.kernel, self.plan.factor as usize);
        let private =
            kernel[value].op.writes() && kernel[kernel.targets(value)[0]].space == Space::Private;
        match kernel[value].op {
            Op::Barrier(_, Some(vote)) if copy == 0 => {
                let votes: Vec<Value> = (0..factor)
                    .map(|copy| self.operand(kernel[value].args[0], copy, Some(block)))
                    .collect();
                let op = if vote == Vote::All { Binary::And } else { Binary::Or };
                let merged =
                    votes[1..].iter().fold(votes[0], |all, &vote| self.b.binary(op, all, vote));
                let outcome = self.b.push(kernel[value].op, &[merged], 1);
                self.define(value, 0..factor, outcome);
            }
            op if private || op == Op::Print || self.varies(self.uniformity.of(value)) => {
                let result = self.instruction(value, copy, Some(block));
                self.define(value, copy..copy + 1, result);
            }
            _ if copy == 0 => {
                let result = self.instruction(value, 0, Some(block));
                self.define(value, 0..factor, result);
            }
            _ => {}
        }
    }

    /// Runs each copy in turn from a branch to its post-dominator.
    fn run_apart(&mut self, branch: BlockId) -> Result<(), Refusal> {
        let (kernel, meeting) = (self.kernel, self.uniformity.post_dominators.parent(branch));
        for copy in 0..self.plan.factor as usize {
            let done = self.b.new_block();
            let mut clones: FxHashMap<BlockId, BlockId> =
                meeting.map(|meeting| (meeting, done)).into_iter().collect();
            // The branch itself comes first, with its instructions already run.
            let mut pending = vec![(branch, self.b.block, kernel[branch].insts.len())];
            while let Some((block, clone, skipped)) = pending.pop() {
                self.b.block = clone;
                for &value in &kernel[block].insts[skipped..] {
                    if matches!(kernel[value].op, Op::Barrier(..)) {
                        return Err(Refusal {
                            place: kernel[value].place,
                            what: "a barrier that the merged threads may not reach together".into(),
                        });
                    }
                    let result = self.instruction(value, copy, None);
                    self.define(value, copy..copy + 1, result);
                }
                let mut target = |b: &mut Builder, to: BlockId| {
                    let clone = *clones.entry(to).or_insert_with(|| {
                        pending.push((to, b.new_block(), kernel.phis(to).count()));
                        pending[pending.len() - 1].1
                    });
                    (to, clone)
                };
                match kernel[block].exit {
                    Exit::Return => self.b.end(Exit::Jump(done), done),
                    Exit::Jump(next) => {
                        let (_, clone) = target(&mut self.b, next);
                        self.follow(block, next, copy..copy + 1, clone);
                    }
                    Exit::Branch(condition, yes, no) => {
                        let (targets, condition) = (
                            [yes, no].map(|to| target(&mut self.b, to)),
                            self.operand(condition, copy, None),
                        );
                        self.branch(block, condition, targets, copy..copy + 1);
                    }
                }
            }
            self.b.block = done;
        }
        if let Some(meeting) = meeting {
            self.b.end(Exit::Jump(self.together[meeting.index()]), BlockId(0));
        }
        match self.b.kernel.insts.len() {
            ..MOST_INSTRUCTIONS => Ok(()),
            _ => Err(Refusal {
                place: kernel[branch].place,
                what: format!(
                    "divergent code that would grow past {MOST_INSTRUCTIONS} instructions"
                ),
            }),
        }
    }
}
