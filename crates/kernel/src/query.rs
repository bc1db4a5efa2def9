//! Simple questions about a kernel.

use std::sync::Arc;

use ptx::debug::{Kind, Type};

use crate::*;

/// A number or a pointer within a parameter.
#[derive(Clone, Debug)]
pub struct Field {
    /// As the source would spell it, such as `shape.rows`.
    pub name: String,
    /// The parameter.
    pub parameter: u16,
    /// The offset within it.
    pub offset: u32,
    /// Its type.
    pub ty: Arc<Type>,
}

/// The least that two threads share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Distance {
    Block,
    Cluster,
    Grid,
}

impl Kernel {
    /// All blocks, in order.
    pub fn block_ids(&self) -> impl DoubleEndedIterator<Item = BlockId> + use<> {
        (0..self.blocks.len() as u32).map(BlockId)
    }

    /// Whether a user who writes `wanted` means this kernel.
    pub fn answers_to(&self, wanted: &str) -> bool {
        Entry { name: self.name.clone(), symbol: self.symbol.clone() }.answers_to(wanted)
    }

    /// Puts an instruction that accesses no memory at a position in a block.
    pub fn insert(&mut self, block: BlockId, position: usize, inst: Inst) {
        self.blocks[block.index()].insts.insert(position, Value(self.insts.len() as u32));
        self.insts.push(inst);
        self.targets.push(Default::default());
    }

    /// Notes something that this form takes for granted.
    pub fn presume(&mut self, presumption: Presumption) {
        if !self.presumptions.contains(&presumption) {
            self.presumptions.push(presumption);
        }
    }

    /// The kind of function that a value applies, if it applies one.
    pub fn function_kind(&self, value: Value) -> Option<FunctionKind> {
        if let Op::Pure(function) = self[value].op { Some(self[function].kind) } else { None }
    }

    /// What a block branches on.
    pub fn branch_condition(&self, block: BlockId) -> Option<Value> {
        if let Exit::Branch(condition, ..) = self[block].exit { Some(condition) } else { None }
    }

    /// Whether a thread that comes to a block traps, with no choice on the way.
    pub fn only_traps(&self, mut block: BlockId) -> bool {
        loop {
            let mut effects = self[block].insts.iter().map(|&value| self[value].op);
            match (
                effects.find(|op| !op.is_pure() && !matches!(op, Op::Phi | Op::Print)),
                self[block].exit,
            ) {
                (None, Exit::Jump(next)) if next > block => block = next,
                (first, _) => return first == Some(Op::Trap),
            }
        }
    }

    /// Whether every thread traps, as code does that was compiled for another architecture.
    pub fn always_traps(&self) -> bool {
        let ends = self.blocks.iter().filter(|block| block.exit == Exit::Return);
        let traps = ends.map(|block| block.insts.iter().any(|&value| self[value].op == Op::Trap));
        traps.reduce(|a, b| a && b) == Some(true)
    }

    /// For each block, whether it can follow a block without going round a loop. That block does.
    pub fn follows(&self, first: BlockId) -> Vec<bool> {
        let mut reached = vec![false; self.blocks.len()];
        reached[first.index()] = true;
        for block in self.block_ids().skip(first.index()) {
            for next in self[block].exit.successors().into_iter().filter(|&next| next > block) {
                reached[next.index()] |= reached[block.index()];
            }
        }
        reached
    }

    /// Whether a thread can come from one instruction to a wanted one with no barrier on the way that
    /// orders a space.
    pub fn reaches_before_barrier(
        &self,
        from: Value,
        space: Space,
        wanted: impl Fn(Value) -> bool,
    ) -> bool {
        let start = self.block_ids().find_map(|block| {
            Some((block, self[block].insts.iter().position(|&inst| inst == from)? + 1))
        });
        let (mut pending, mut seen) = (Vec::from_iter(start), vec![false; self.blocks.len()]);
        while let Some((block, first)) = pending.pop() {
            let ends = |value: &&Value| {
                wanted(**value)
                    || matches!(self[**value].op, Op::Barrier(fences, _) if fences.orders(space))
            };
            match self[block].insts[first..].iter().find(ends) {
                Some(&inst) if wanted(inst) => return true,
                Some(_) => {}
                None => {
                    let next = self[block].exit.successors().into_iter();
                    let new = next.filter(|to| !std::mem::replace(&mut seen[to.index()], true));
                    pending.extend(new.map(|to| (to, 0)));
                }
            }
        }
        false
    }

    /// Whether an instruction waits for other threads, or touches memory that they can see.
    pub fn is_effect(&self, value: Value) -> bool {
        let seen = |region: &RegionId| {
            matches!(self[*region].space, Space::Shared | Space::Global | Space::Generic)
        };
        match self[value].op.effects() {
            Effects { access: Some(access), .. } => {
                access.strength != Strength::Ghost && self.targets(value).iter().any(seen)
            }
            effects => {
                effects.reads || effects.writes || effects.party.is_some() || effects.unmodelled
            }
        }
    }

    /// Whether an access is atomic for two threads that are so far apart.
    pub fn is_atomic_across(&self, value: Value, distance: Distance) -> bool {
        match (self[value].op, self[value].op.access()) {
            (Op::Span(_, transfer), _) => transfer == Transfer::Reduce,
            (_, Some(Access { strength: Strength::BlockAtomic, ordering, .. })) => {
                distance
                    <= if ordering.scope == memory_model::Scope::Cluster {
                        Distance::Cluster
                    } else {
                        Distance::Block
                    }
            }
            (_, access) => access.is_some_and(Access::is_atomic),
        }
    }

    /// Whether all blocks meet at some barrier.
    pub fn has_grid_barrier(&self) -> bool {
        self.insts.iter().any(|inst| matches!(inst.op, Op::Barrier(fences, _) if fences.grid))
    }

    /// All instructions, in order.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.blocks.iter().flat_map(|block| block.insts.iter().copied())
    }

    /// The phis at the start of a block.
    pub fn phis(&self, block: BlockId) -> impl Iterator<Item = Value> {
        self[block].insts.iter().copied().take_while(|&value| self[value].op == Op::Phi)
    }

    /// Which argument of `to`'s phis belongs to the edge from `from`.
    pub fn edge_index(&self, from: BlockId, to: BlockId) -> usize {
        self[to].predecessors.iter().position(|&block| block == from).expect("the edge exists")
    }

    /// The block of each value.
    pub fn homes(&self) -> Vec<BlockId> {
        let mut homes = vec![BlockId(0); self.insts.len()];
        for block in self.block_ids() {
            self[block].insts.iter().for_each(|value| homes[value.index()] = block);
        }
        homes
    }

    /// The instructions that use each value.
    pub fn users(&self) -> Vec<Arguments> {
        let mut users = vec![Arguments::new(); self.insts.len()];
        for value in self.values() {
            self[value].args.iter().for_each(|arg| users[arg.index()].push(value));
        }
        users
    }

    /// The value of a constant.
    pub fn constant(&self, value: Value) -> Option<u64> {
        match self[value].op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// Whether two values are computed in the same way from the same operands.
    pub fn is_same(&self, a: Value, b: Value) -> bool {
        let (mut pending, mut budget) = (vec![(a, b)], 0..64);
        while let Some((a, b)) = pending.pop() {
            if a != b {
                let alike = (self[a].op, self[a].width) == (self[b].op, self[b].width);
                if !alike || !self[a].op.is_pure() || budget.next().is_none() {
                    return false;
                }
                pending.extend(self[a].args.iter().copied().zip(self[b].args.iter().copied()));
            }
        }
        true
    }

    /// The regions that a pointer or an access may reach.
    pub fn targets(&self, value: Value) -> &[RegionId] {
        &self.targets[value.index()]
    }

    /// For each region, whether the kernel may write it.
    pub fn written(&self) -> Vec<bool> {
        let mut written = vec![false; self.regions.len()];
        let mut anything = false;
        for value in self.values() {
            anything |= self[value].op.effects().unmodelled;
            if self[value].op.writes() {
                for &region in self.targets(value) {
                    written[region.index()] = true;
                    anything |= self[region].origin == Origin::Unknown;
                }
            }
        }
        let writable =
            |region: &Region| !matches!(region.space, Space::Constant | Space::Parameter);
        let regions = self.regions.iter().zip(written);
        regions
            .map(|(region, written)| {
                written || anything && writable(region) || region.origin == Origin::Unknown
            })
            .collect()
    }

    /// For each load of a pointer from unwritten memory, the region that stands for its targets.
    pub fn pointees(&self) -> Vec<Option<RegionId>> {
        let mut pointees = vec![None; self.insts.len()];
        for user in self.values() {
            for &arg in self[user]
                .args
                .iter()
                .filter(|&&arg| matches!(self[arg].op, Op::Load(a) if a.bytes == 8))
            {
                let held = |r: &&RegionId| matches!(self[**r].origin, Origin::Indirect(h) if self.targets(arg) == [h]);
                let carried = self[user].op.access().is_none() || self[user].args[0] == arg;
                let pointee = self.targets(user).iter().find(held).filter(|_| carried);
                pointees[arg.index()] = pointee.copied().or(pointees[arg.index()]);
            }
        }
        pointees
    }

    /// For each value, whether one of `roots` is computed from it, through memory too.
    pub fn slice(&self, roots: impl IntoIterator<Item = Value>) -> Vec<bool> {
        let mut stores = vec![Vec::new(); self.regions.len()];
        for value in self.values().filter(|&value| self[value].op.writes()) {
            self.targets(value).iter().for_each(|region| stores[region.index()].push(value));
        }
        let mut needed = vec![false; self.insts.len()];
        let mut pending: Vec<Value> = roots.into_iter().collect();
        while let Some(value) = pending.pop() {
            if !std::mem::replace(&mut needed[value.index()], true) {
                pending.extend(&self[value].args);
                if self[value].op.effects().reads {
                    for region in self.targets(value) {
                        pending.append(&mut stores[region.index()]);
                    }
                }
            }
        }
        needed
    }

    /// The conditions of the branches that decide whether some instructions run.
    pub fn guards(&self, insts: &[Value]) -> Vec<Value> {
        let (homes, deciders) =
            (self.homes(), control_dependence(self, &Tree::post_dominators(self)));
        let mut pending: Vec<BlockId> = insts.iter().map(|inst| homes[inst.index()]).collect();
        let mut found = std::collections::BTreeSet::new();
        while let Some(block) = pending.pop() {
            pending
                .extend(deciders[block.index()].iter().filter(|&&decider| found.insert(decider)));
        }
        found.into_iter().filter_map(|block| self.branch_condition(block)).collect()
    }

    /// For each value, whether it feeds an address, a branch, an annotation or a lane mask.
    pub fn steering(&self) -> Vec<bool> {
        let branches = self.block_ids().filter_map(|block| self.branch_condition(block));
        let operands = self.values().flat_map(|value| {
            self[value].args.iter().copied().take(self[value].op.effects().steering_operands)
        });
        self.slice(branches.chain(operands))
    }

    /// The allocation that an access to a region must stay within, if the launch gives one.
    pub fn allocation(&self, access: Value, region: RegionId) -> Option<&crate::Allocation> {
        let found =
            self.allocations.iter().find(|allocation| allocation.origin == self[region].origin);
        found.filter(|allocation| !allocation.exempt.contains(&self[access].place))
    }

    /// The numbers and pointers in all parameters, structs taken apart.
    pub fn fields(&self) -> Vec<Field> {
        let mut fields = Vec::new();
        for (parameter, declared) in (0..).zip(&self.parameters) {
            let (name, ty) = (declared.name.clone(), declared.ty.clone());
            flatten(Field { name, parameter, offset: 0, ty }, &mut fields);
        }
        fields
    }
}

fn flatten(field: Field, fields: &mut Vec<Field>) {
    /// Parameters are limited to 32 KiB, so only damaged debug information gets this far.
    const MOST: usize = 1 << 15;
    let part = |name, offset: u64, ty: &Arc<Type>| Field {
        name,
        parameter: field.parameter,
        offset: field.offset.wrapping_add(offset as u32),
        ty: ty.clone(),
    };
    match &field.ty.kind {
        _ if fields.len() >= MOST => {}
        Kind::Struct(members) => {
            for member in members {
                let dot = if member.name.is_empty() { "" } else { "." };
                let name = format!("{}{dot}{}", field.name, member.name);
                flatten(part(name, member.offset, &member.ty), fields);
            }
        }
        Kind::Array(element, extents) => {
            for index in 0..(field.ty.bytes / element.bytes.max(1)).min(MOST as u64) {
                let name = format!("{}{}", field.name, subscripts(index.into(), extents));
                flatten(part(name, index * element.bytes, element), fields);
            }
        }
        _ => fields.push(field),
    }
}

fn subscripts(mut index: i128, extents: &[u64]) -> String {
    let mut inner = String::new();
    for &extent in extents.iter().skip(1).rev() {
        let extent = i128::from(extent.max(1));
        inner = format!("[{}]{inner}", index.rem_euclid(extent));
        index = index.div_euclid(extent);
    }
    format!("[{index}]{inner}")
}

impl Region {
    /// The bytes that an access must stay within, if anything is known of that. Dynamic shared
    /// memory of unknown size has a start and no end.
    pub fn extent(&self) -> Option<u64> {
        let is_dynamic = self.space == Space::Shared && matches!(self.origin, Origin::Symbol(_));
        self.bytes.or(is_dynamic.then_some(i64::MAX as u64))
    }

    /// What it holds at the start in some bytes, if its initialiser and its size say.
    pub fn initial_bits(&self, offset: u64, bytes: u8) -> Option<u64> {
        let (initial, end) = (self.initial.as_ref()?, offset.checked_add(bytes.into())?);
        let byte = |at: u64| u64::from(*initial.get(at as usize).unwrap_or(&0));
        (end <= self.bytes?).then(|| (offset..end).rev().fold(0, |high, at| high << 8 | byte(at)))
    }

    /// The type of one element.
    pub fn element(&self) -> &Type {
        match &self.ty.kind {
            Kind::Array(element, _) => element,
            _ => &self.ty,
        }
    }

    /// The element at a byte offset as the source would spell it, such as `tile[3][1]`.
    pub fn describe(&self, offset: i64) -> String {
        let (name, size) = (&self.name, i128::from(self.element().bytes));
        let offset = i128::from(offset);
        match &self.ty.kind {
            _ if self.space == Space::Tensor => crate::tensor::describe_cell(offset as i64),
            _ if size == 0 => format!("{name}+{offset}"),
            Kind::Array(_, extents) => {
                format!("{name}{}", subscripts(offset.div_euclid(size), extents))
            }
            _ if self.bytes == Some(self.ty.bytes) && (0..size).contains(&offset) => name.clone(),
            _ => format!("{name}[{}]", offset.div_euclid(size)),
        }
    }
}
