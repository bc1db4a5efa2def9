//! Which instructions a simulation must execute, and how exactly.

use kernel::*;
use rustc_hash::{FxHashMap, FxHashSet};
use uniformity::{Uniformity, Variance};

use crate::assumption::Assumption;

/// What a value is needed for. Each use needs it if it is a number.
pub type Uses = u8;
/// It guards accesses, which are taken to happen if it is not known.
pub const GUARD: Uses = 1;
/// It says where an access goes, so terms are kept in case they simplify to a number.
pub const PLACE: Uses = 2;
/// It is stored, and equal values should be recognised.
pub const NAME: Uses = 4;
/// It decides who synchronises, so both its cases are followed.
pub const DECIDE: Uses = 8;
/// It may be a prefix sum, so its term is kept in every thread.
pub const MEASURE: Uses = 16;

/// What earlier runs have shown to be needed.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Hints {
    /// Stores that may collide with one of the same value.
    pub valued: FxHashSet<Value>,
    /// Loads that may race, whose value depends on the schedule.
    pub wild: FxHashSet<Value>,
    /// Accesses to global memory for which it matters just which threads are unordered.
    pub traced: FxHashSet<Value>,
    /// Values whose terms are wanted.
    pub measured: FxHashSet<Value>,
    /// The array whose accesses are all that matters, in a census.
    pub counted: Option<RegionId>,
}

pub struct Plan<'k> {
    pub kernel: &'k Kernel,
    pub uniformity: &'k Uniformity<'k>,
    pub hints: Hints,
    pub homes: Vec<BlockId>,
    pub written: Vec<bool>,
    /// Whether accesses to global memory are followed too.
    pub global: bool,
    /// The blocks, without the branches whose one side only traps.
    pub blocks: Vec<Block>,
    pub rejoins: Tree,
    pub uses: Vec<Uses>,
    /// What each block's branch is needed for. With no use, a thread goes straight to where it rejoins.
    pub branches: Vec<Uses>,
    /// Each block's phis, and its other instructions that are executed.
    pub phis: Vec<Vec<Value>>,
    pub code: Vec<Vec<Value>>,
    /// The register of each value that has a use, and how many there are.
    pub slots: Vec<u32>,
    pub registers: usize,
    /// The regions whose contents are followed.
    pub followed: Vec<Uses>,
    /// For each loop, whether threads synchronise in it.
    pub synchronises: Vec<bool>,
    /// For each block, whether threads that are there at once are in the same iterations.
    pub is_in_step: Vec<bool>,
    /// In a census, the values that depend on where an array lies.
    pub placed: Vec<bool>,
    /// In a census, adjacent accesses of one kind are counted as one run. These give each access the
    /// first of its run, and that one the run's bytes unless an operand has them.
    pub leaders: FxHashMap<Value, Value>,
    runs: FxHashMap<Value, Option<u32>>,
    deciders: Vec<smallvec::SmallVec<[BlockId; 2]>>,
    executed: Vec<bool>,
    needs_fences: bool,
    /// What is computed from the results of tensor cores, which no simulation knows.
    data: Influence,
}

enum Need {
    Value(Value, Uses),
    /// The branches that lead to a block. Those that all threads take alike get the second use too.
    Control(BlockId, Uses, Uses),
    Contents(RegionId, Uses),
}

impl<'k> Plan<'k> {
    pub fn new(uniformity: &'k Uniformity<'k>, hints: Hints) -> Plan<'k> {
        let kernel = uniformity.kernel;
        let mut shell = Kernel { blocks: kernel.blocks.clone(), ..Kernel::default() };
        for block in kernel.block_ids() {
            if let Exit::Branch(_, yes, no) = kernel[block].exit
                && let Some((trap, other)) =
                    [(yes, no), (no, yes)].into_iter().find(|way| kernel.only_traps(way.0))
            {
                shell.blocks[block.index()].exit = Exit::Jump(other);
                shell.blocks[trap.index()].predecessors.retain(|from| *from != block);
            }
        }
        let (rejoins, blocks) = (Tree::post_dominators(&shell), kernel.blocks.len());
        let is_product = |value: Value| {
            matches!(kernel[value].op, Op::Arbitrary(Source::Other, _))
                || kernel.function_kind(value) == Some(FunctionKind::Accumulator)
        };
        let stays_private = |value: Value| {
            kernel[value].op.access().is_none()
                || kernel
                    .targets(value)
                    .iter()
                    .all(|&region| kernel[region].space == Space::Private)
        };
        let mut plan = Plan {
            kernel,
            uniformity,
            hints,
            homes: kernel.homes(),
            written: kernel.written(),
            global: kernel.protocol().is_some(),
            deciders: control_dependence(&shell, &rejoins),
            blocks: shell.blocks,
            rejoins,
            uses: vec![0; kernel.insts.len()],
            branches: vec![0; blocks],
            phis: Vec::new(),
            code: Vec::new(),
            slots: vec![u32::MAX; kernel.insts.len()],
            registers: 0,
            followed: vec![0; kernel.regions.len()],
            synchronises: vec![false; uniformity.flow.loops.len()],
            is_in_step: kernel
                .block_ids()
                .map(|it| uniformity.flow.is_in_step(kernel, it))
                .collect(),
            placed: Vec::new(),
            leaders: FxHashMap::default(),
            runs: FxHashMap::default(),
            executed: vec![false; kernel.insts.len()],
            needs_fences: kernel.has_relaxed_signals(),
            data: Influence::new(kernel, is_product, stays_private),
        };
        if let Some(region) = plan.hints.counted {
            plan.find_runs(region);
            let values = (0..kernel.insts.len() as u32).map(Value);
            plan.placed = values.map(|value| plan.depends_on_placement(value)).collect();
        }
        let mut needs = Vec::new();
        kernel.values().for_each(|value| plan.seed(value, &mut needs));
        needs.extend(plan.hints.measured.iter().map(|&value| Need::Value(value, MEASURE)));
        plan.close(needs);
        for value in kernel.values().filter(|value| plan.uses[value.index()] != 0) {
            plan.slots[value.index()] = plan.registers as u32;
            plan.registers += 1;
        }
        for block in &kernel.blocks {
            let needed = block
                .insts
                .iter()
                .filter(|v| plan.uses[v.index()] != 0 || plan.executed[v.index()]);
            let (phis, code) = needed.partition(|&&value| kernel[value].op == Op::Phi);
            plan.phis.push(phis);
            plan.code.push(code);
        }
        plan
    }

    /// The plan that lists the accesses to one array.
    pub fn for_census(uniformity: &'k Uniformity<'k>, region: RegionId) -> Plan<'k> {
        let (kernel, written) = (uniformity.kernel, uniformity.kernel.written());
        // Other threads' writes are not followed, and a stored address is not a real one.
        let is_followed = |load: Value| match *kernel.targets(load) {
            [table] if is_table(kernel, &written, table) => true,
            ref all => {
                kernel[load].width < 64 && all.iter().all(|&it| kernel[it].space == Space::Private)
            }
        };
        let is_wild =
            |&value: &Value| matches!(kernel[value].op, Op::Load(_)) && !is_followed(value);
        let wild = kernel.values().filter(is_wild).collect();
        Plan::new(uniformity, Hints { wild, counted: Some(region), ..Hints::default() })
    }

    /// The table whose known contents a load reads, if that is followed. A simulation follows only what
    /// its whole block reads of a launch's tables.
    pub fn table_of(&self, inst: Value) -> Option<RegionId> {
        let (Op::Load(_), &[table]) = (self.kernel[inst].op, self.kernel.targets(inst)) else {
            return None;
        };
        let is_common = || {
            matches!(self.kernel[table].origin, Origin::Argument(..))
                && self.is_uniform(self.uniformity.of(inst))
        };
        (self.is_table(table) && (self.hints.counted.is_some() || is_common())).then_some(table)
    }

    pub fn is_table(&self, region: RegionId) -> bool {
        is_table(self.kernel, &self.written, region)
    }

    /// That each table which is followed holds what it is known to.
    pub fn table_assumptions(&self) -> Vec<Assumption> {
        let needed = self.kernel.values().filter(|value| self.uses[value.index()] != 0);
        let tables = needed.filter_map(|load| self.table_of(load));
        tables.filter_map(|table| Assumption::initial_value(self.kernel, table)).collect()
    }

    /// The number of ways out of a loop.
    pub fn exits(&self, natural: &Loop) -> usize {
        let edges = natural.blocks().flat_map(|block| self.blocks[block.index()].exit.successors());
        edges.filter(|&to| !natural.contains(to)).count()
    }

    /// Whether the accesses to a region are checked.
    pub fn watches(&self, region: RegionId) -> bool {
        let space = self.kernel[region].space;
        self.written[region.index()]
            && self.hints.counted.is_none()
            && (space.is_per_block() || self.global && space == Space::Global)
    }

    fn find_runs(&mut self, region: RegionId) {
        let kernel = self.kernel;
        for block in &kernel.blocks {
            // The first access of the latest run, its base, and the offset at which it ends.
            let mut latest: Option<(Value, Value, u64)> = None;
            for &inst in block.insts.iter().filter(|&&inst| kernel.targets(inst) == [region]) {
                let Inst { op, ref args, .. } = kernel[inst];
                let Some(access) = op.access() else { continue };
                let (base, offset) = match (kernel[args[0]].op, &kernel[args[0]].args[..]) {
                    (Op::Binary(Binary::Add), &[base, offset])
                        if let Some(offset) = kernel.constant(offset) =>
                    {
                        (base, offset)
                    }
                    _ => (args[0], 0),
                };
                let continues = |run: &(Value, Value, u64)| {
                    access.lane > 0
                        && kernel[run.0].op.access().is_some_and(|first| {
                            let before = u32::from(access.lane.wrapping_sub(first.lane))
                                * u32::from(access.bytes);
                            first.bytes == access.bytes && self.runs[&run.0] == Some(before)
                        })
                        && (run.1, run.2) == (base, offset)
                        && kernel[run.0].op.writes() == op.writes()
                };
                let (leader, is_span) = (
                    latest.filter(continues).map_or(inst, |run| run.0),
                    matches!(op, Op::Span(..)),
                );
                let bytes = self.runs.entry(leader).or_insert((!is_span).then_some(0));
                *bytes = bytes.map(|bytes| bytes + u32::from(access.bytes));
                self.leaders.insert(inst, leader);
                latest =
                    (!is_span).then_some((leader, base, offset.wrapping_add(access.bytes.into())));
            }
        }
    }

    /// If a census lists a run of accesses at this one, the bytes of that run.
    #[inline]
    pub fn run_at(&self, inst: Value) -> Option<Option<u32>> {
        self.hints.counted.and_then(|_| self.runs.get(&inst).copied())
    }

    /// Whether every execution of an instruction is simulated, if it has an effect.
    pub fn covers(&self, inst: Value) -> bool {
        let op = self.kernel[inst].op;
        self.executed[inst.index()] && !op.is_ghost_access() || op.is_pure()
    }

    /// Whether a load's value is taken from what the simulation has stored.
    pub fn follows_load(&self, inst: Value) -> bool {
        matches!(self.kernel[inst].op, Op::Load(_))
            && self.uses[inst.index()] != 0
            && self.kernel.targets(inst).iter().any(|region| self.followed[region.index()] != 0)
    }

    /// Whether a value depends on where an array lies, and is not just an address within it.
    fn depends_on_placement(&self, value: Value) -> bool {
        let (kernel, inst) = (self.kernel, &self.kernel[value]);
        let points =
            |arg: &Value| kernel[*arg].op.access().is_none() && !kernel.targets(*arg).is_empty();
        match (inst.op, &inst.args[..]) {
            (Op::Binary(Binary::Add), [a, b]) => points(a) && points(b),
            (Op::Binary(Binary::Sub), [_, b]) => points(b),
            (Op::Select, _) => false,
            (Op::Compare(_), &[a, b]) if points(&a) && points(&b) => {
                kernel.targets(a).len() > 1 || kernel.targets(a) != kernel.targets(b)
            }
            (_, args) => args.iter().any(points),
        }
    }

    /// If a block joins the two sides of one branch: its condition, and the predecessor where that is true.
    pub fn choice(&self, block: BlockId) -> Option<(Value, BlockId)> {
        let (kernel, flow) = (self.kernel, &self.uniformity.flow);
        let (&[a, b], fork) = (&kernel[block].predecessors[..], flow.dominators.parent(block)?)
        else {
            return None;
        };
        let Exit::Branch(condition, yes, no) = self.blocks[fork.index()].exit else { return None };
        let lies_on = |side: BlockId, from: BlockId| match side == block {
            true => from == fork,
            false => kernel[side].predecessors.len() == 1 && flow.dominators.dominates(side, from),
        };
        let taken =
            [(a, b), (b, a)].into_iter().find(|&(a, b)| lies_on(yes, a) && lies_on(no, b))?;
        (a < block
            && b < block
            && [fork, a, b].iter().all(|&part| flow.loop_of(part) == flow.loop_of(block)))
        .then_some((condition, taken.0))
    }

    pub fn is_uniform(&self, variance: Variance) -> bool {
        variance.possible & Variance::THREADS == 0
    }

    fn seed(&mut self, value: Value, needs: &mut Vec<Need>) {
        let (kernel, block) = (self.kernel, self.homes[value.index()]);
        let Inst { op, ref args, .. } = kernel[value];
        let (operands, control) = match op {
            _ if self.run_at(value).is_some() => {
                (if matches!(op, Op::Span(..)) { 2 } else { 1 }, (GUARD, 0))
            }
            _ if self.hints.counted.is_some() => return,
            Op::Signal(Signal::AwaitKernels) => return,
            Op::Barrier(..) => (0, (DECIDE, 0)),
            Op::Signal(Signal::Consume(_) | Signal::Overwrite(_)) | Op::Tile(_) | Op::Tensor(_) => {
                (2, (GUARD, DECIDE))
            }
            Op::Fence(_) if self.needs_fences => (0, (GUARD, DECIDE)),
            Op::Signal(Signal::Confirm) => {
                needs.push(Need::Value(args[0], DECIDE));
                (1, (DECIDE, 0))
            }
            Op::Signal(_) => (2, (DECIDE, 0)),
            Op::WarpSync => (1, (GUARD, DECIDE)),
            Op::Assert(Claim::Assertion) if self.global => (1, (GUARD, 0)),
            _ if op.access().is_none_or(|access| access.strength == Strength::Ghost) => return,
            _ => {
                let targets = kernel.targets(value).iter();
                let shared = targets.clone().any(|&region| kernel[region].space == Space::Shared);
                // Another block's memory must be alive, even if nothing writes it.
                if !(targets.clone().any(|&region| self.watches(region)) || shared && self.global) {
                    return;
                }
                if self.hints.valued.contains(&value) {
                    needs.extend(args.last().map(|&data| Need::Value(data, NAME)));
                }
                needs.extend(
                    args.get(2)
                        .filter(|_| op.queue().is_some_and(Queue::is_counted))
                        .map(|&barrier| Need::Value(barrier, PLACE)),
                );
                let operands = if matches!(op, Op::Span(..)) { 2 } else { 1 };
                // A pipeline relies on which of its copies are left out at the end.
                (
                    if shared { operands } else { 0 },
                    (GUARD, if op.queue().is_some() { DECIDE } else { 0 }),
                )
            }
        };
        self.executed[value.index()] = true;
        needs.extend(args.iter().take(operands).map(|&arg| Need::Value(arg, PLACE)));
        needs.push(Need::Control(block, control.0, control.1));
    }

    fn close(&mut self, mut needs: Vec<Need>) {
        let (kernel, flow) = (self.kernel, &self.uniformity.flow);
        let mut controls = vec![(0, 0); kernel.blocks.len()];
        let adds =
            |known: &mut Uses, more: Uses| more & !std::mem::replace(known, *known | more) != 0;
        while let Some(need) = needs.pop() {
            match need {
                Need::Value(value, uses) if adds(&mut self.uses[value.index()], uses) => {
                    self.follow(value, uses, &mut needs);
                }
                Need::Control(block, always, uniformly) => {
                    let known = &mut controls[block.index()];
                    if !(adds(&mut known.0, always) | adds(&mut known.1, uniformly)) {
                        continue;
                    }
                    for &branch in &self.deciders[block.index()] {
                        let Exit::Branch(condition, ..) = self.blocks[branch.index()].exit else {
                            continue;
                        };
                        let uniform = self.is_uniform(self.uniformity.branch(branch));
                        let uses = always | if uniform { uniformly } else { 0 };
                        self.branches[branch.index()] |= uses;
                        needs.extend([
                            Need::Value(condition, uses),
                            Need::Control(branch, always, uniformly),
                        ]);
                        for id in flow.loops_of(branch).filter(|_| uses & DECIDE != 0) {
                            let mut ways =
                                self.blocks[branch.index()].exit.successors().into_iter();
                            self.synchronises[id.index()] |= ways.any(|to| !flow[id].contains(to));
                        }
                    }
                }
                Need::Contents(region, uses) if adds(&mut self.followed[region.index()], uses) => {
                    let stores = kernel
                        .values()
                        .filter(|&v| kernel[v].op.writes() && kernel.targets(v).contains(&region));
                    for store in stores {
                        let args = &kernel[store].args;
                        self.executed[store.index()] = true;
                        needs.extend([
                            Need::Value(args[0], PLACE),
                            Need::Control(self.homes[store.index()], GUARD, 0),
                        ]);
                        needs.extend(
                            matches!(kernel[store].op, Op::Span(..))
                                .then(|| Need::Value(args[1], PLACE)),
                        );
                        // Data is not followed from store to store just to recognise it.
                        if matches!(kernel[store].op, Op::Store(_))
                            && (uses != NAME && !self.data.feeds(args[1])
                                || kernel[region].space == Space::Private)
                        {
                            needs.push(Need::Value(args[1], uses));
                        }
                    }
                }
                _ => {}
            }
        }
        // A loop with no way out still repeats what it holds.
        for value in kernel.values().filter(|&value| is_hard(kernel[value].op)) {
            flow.loops_of(self.homes[value.index()])
                .for_each(|id| self.synchronises[id.index()] = true);
        }
    }

    fn follow(&mut self, value: Value, uses: Uses, needs: &mut Vec<Need>) {
        let (kernel, block) = (self.kernel, self.homes[value.index()]);
        let Inst { op, ref args, .. } = kernel[value];
        let recognises = uses & (NAME | DECIDE | MEASURE) != 0;
        needs.push(Need::Control(block, GUARD, uses & DECIDE));
        match op {
            Op::Phi => {
                needs.extend(args.iter().map(|&arg| Need::Value(arg, uses)));
                needs.extend(
                    self.choice(block)
                        .filter(|_| uses & (DECIDE | MEASURE) != 0)
                        .map(|choice| Need::Value(choice.0, NAME | uses & MEASURE)),
                );
                for &from in &kernel[block].predecessors {
                    needs.push(Need::Control(from, GUARD, uses & DECIDE));
                    if let Exit::Branch(condition, ..) = self.blocks[from.index()].exit {
                        let decides =
                            self.is_uniform(self.uniformity.branch(from)) && uses & DECIDE != 0;
                        let own = GUARD | if decides { DECIDE } else { 0 };
                        self.branches[from.index()] |= own;
                        needs.push(Need::Value(condition, own));
                    }
                }
            }
            Op::Load(_) if self.table_of(value).is_some() => {
                needs.push(Need::Value(args[0], PLACE | if recognises { NAME } else { 0 }));
            }
            Op::Load(access) if !access.is_atomic() && !self.hints.wild.contains(&value) => {
                for &region in kernel.targets(value) {
                    match kernel[region].space {
                        Space::Shared if uses == GUARD => {}
                        Space::Private | Space::Shared => {
                            needs.extend([
                                Need::Contents(region, uses),
                                Need::Value(args[0], PLACE),
                            ]);
                        }
                        _ if recognises && !self.written[region.index()] => {
                            needs.push(Need::Value(args[0], NAME))
                        }
                        _ => {}
                    }
                }
            }
            Op::Span(..) if recognises => {
                needs.extend(args[..2].iter().map(|&arg| Need::Value(arg, NAME)))
            }
            Op::Shuffle(_) | Op::Vote(_) => {
                let each = args.iter().zip([PLACE, uses, PLACE]);
                needs.extend(each.map(|(&arg, uses)| Need::Value(arg, uses)));
                needs.push(Need::Control(block, GUARD, if uses == GUARD { 0 } else { DECIDE }));
            }
            Op::Barrier(..) => needs.extend(args.iter().map(|&arg| Need::Value(arg, GUARD))),
            Op::Pure(function) if kernel[function].kind == FunctionKind::BoxBytes => {}
            _ if op.is_pure() => needs.extend(args.iter().map(|&arg| Need::Value(arg, uses))),
            _ => {}
        }
    }

    /// Whether the kernel looks at more bits of a shared or private address than its alignment fixes.
    pub fn inspects_addresses(&self) -> bool {
        let kernel = self.kernel;
        let alignment = |value: &Value| {
            let placed = kernel.targets(*value).iter().map(|&region| &kernel[region]);
            let placed =
                placed.filter(|region| matches!(region.space, Space::Shared | Space::Private));
            placed
                .map(|region| region.alignment)
                .min()
                .filter(|_| kernel[*value].op.access().is_none())
        };
        kernel.values().filter(|value| self.uses[value.index()] != 0).any(|value| {
            let Inst { op, ref args, width, .. } = kernel[value];
            let Some(aligned) = args.iter().filter_map(alignment).min() else { return false };
            let bits = args.get(1).and_then(|&arg| kernel.constant(arg));
            match op {
                Op::Binary(Binary::Add | Binary::Sub | Binary::Min(_) | Binary::Max(_)) => false,
                Op::Binary(Binary::And | Binary::Or | Binary::Xor) => {
                    bits.is_none_or(|bits| bits.min(!bits & mask(width)) >= aligned)
                }
                Op::Binary(Binary::Rem(_)) => {
                    bits.is_none_or(|bits| bits == 0 || aligned % bits != 0)
                }
                Op::Compare(_) => {
                    bits != Some(0) && kernel.targets(args[0]) != kernel.targets(args[1])
                }
                Op::Binary(_) => true,
                _ => false,
            }
        })
    }
}

/// Whether a region holds known bytes throughout a launch.
fn is_table(kernel: &Kernel, written: &[bool], region: RegionId) -> bool {
    let Region { space, initial, bytes, .. } = &kernel[region];
    matches!(space, Space::Global | Space::Constant)
        && !written[region.index()]
        && initial.is_some()
        && bytes.is_some()
}

/// Whether an instruction cannot be left out, or taken to happen, without changing the order.
pub fn is_hard(op: Op) -> bool {
    let Effects { party, orders, .. } = op.effects();
    orders && party.is_some_and(|party| party != Party::Lanes)
}
