//! Finds the regions that each pointer may reach.
//!
//! Known pointers flow forwards. Each address is then traced backwards, and a source that is met
//! there for the first time becomes a region of its own, or the unknown region.

use std::sync::Arc;

use ptx::debug::{Kind, Type};
use smallvec::SmallVec;

use crate::*;

type Targets = SmallVec<[RegionId; 2]>;

struct Inference<'k> {
    kernel: &'k mut Kernel,
    fields: Vec<Field>,
    users: Vec<Arguments>,
    /// What each value points to.
    points: Vec<Targets>,
    /// What the pointers stored in each scratch region point to.
    held: rustc_hash::FxHashMap<RegionId, Targets>,
}

pub fn infer(kernel: &mut Kernel) {
    let points = vec![Targets::new(); kernel.insts.len()];
    let (fields, users) = (kernel.fields(), kernel.users());
    let mut inference = Inference { kernel, fields, users, points, held: Default::default() };
    inference.run();
    let Inference { points, .. } = inference;
    if kernel.tensor_memory().is_none()
        && kernel.insts.iter().any(|inst| inst.op.is_of_tensor_cores())
    {
        kernel.regions.push(crate::tensor::region());
    }
    let tensor_memory = Targets::from_iter(kernel.tensor_memory());
    let targets = |(inst, pointees): (&Inst, &Targets)| match inst.op.access() {
        Some(_) => points[inst.args[0].index()].clone(),
        None if inst.op.described_space() == Some(Space::Tensor) => tensor_memory.clone(),
        None => pointees.clone(),
    };
    kernel.targets = kernel.insts.iter().zip(&points).map(targets).collect();
    distrust_written_pointers(kernel);
}

/// A pointer that the kernel may have stored itself could point anywhere.
fn distrust_written_pointers(kernel: &mut Kernel) {
    loop {
        let written = kernel.written();
        let stale = |region: &&mut Region| matches!(region.origin, Origin::Indirect(holder) if written[holder.index()]);
        let Some(region) = kernel.regions.iter_mut().find(stale) else { return };
        (region.origin, region.space) = (Origin::Unknown, Space::Generic);
    }
}

/// The operands through which a pointer passes into an instruction's result.
fn carriers(inst: &Inst) -> &[Value] {
    match inst.op {
        Op::Select => &inst.args[1..],
        Op::Binary(Binary::Sub) | Op::Remote => &inst.args[..1],
        Op::Shuffle(_) => &inst.args[1..2],
        Op::Phi | Op::Concat | Op::ZeroExtend | Op::SignExtend | Op::Extract(_) => &inst.args,
        Op::Binary(Binary::Add | Binary::And | Binary::Or | Binary::Xor) => &inst.args,
        Op::Binary(Binary::Min(_) | Binary::Max(_)) => &inst.args,
        _ => &[],
    }
}

fn merge(into: &mut Targets, from: &[RegionId]) -> bool {
    let before = into.len();
    for region in from {
        if !into.contains(region) {
            into.push(*region);
        }
    }
    into.len() != before
}

impl Inference<'_> {
    fn run(&mut self) {
        let values: Vec<Value> = self.kernel.values().collect();
        for &value in &values {
            match self.kernel[value].op {
                Op::Address(region) => self.seed(value, region),
                Op::Parameter(index, offset) if self.kernel[value].width == 64 => {
                    let declared = self.kernel.parameters[index as usize].points_into.is_some();
                    let field = self.field(index, offset).map(|field| &field.ty.kind);
                    if declared || matches!(field, Some(Kind::Pointer(_))) {
                        self.adopt(value);
                    }
                }
                _ => {}
            }
        }
        let mut traced = vec![false; self.kernel.insts.len()];
        for &value in &values {
            if self.kernel[value].op.access().is_some() {
                let address = self.kernel[value].args[0];
                self.trace(address, &mut traced);
                if self.points[address.index()].is_empty() {
                    let unknown = self.unknown();
                    self.seed(address, unknown);
                }
            }
        }
    }

    fn field(&self, index: u16, offset: u32) -> Option<&Field> {
        self.fields.iter().find(|field| (field.parameter, field.offset) == (index, offset))
    }

    fn region(&mut self, origin: Origin, name: String, space: Space, ty: Arc<Type>) -> RegionId {
        let regions = &mut self.kernel.regions;
        let known = regions.iter().position(|region| region.origin == origin);
        RegionId(known.unwrap_or_else(|| {
            let region =
                Region { name, space, origin, bytes: None, alignment: 1, ty, initial: None };
            regions.push(region);
            regions.len() - 1
        }) as u32)
    }

    fn unknown(&mut self) -> RegionId {
        self.region(Origin::Unknown, "memory".into(), Space::Generic, Arc::default())
    }

    /// Makes a region for a value that is used as a pointer but is not computed from one.
    fn adopt(&mut self, value: Value) {
        let inst = self.kernel[value].clone();
        let region = match inst.op {
            Op::Parameter(index, offset) if inst.width == 64 => {
                let (parameter, field) =
                    (&self.kernel.parameters[index as usize], self.field(index, offset));
                let name = field.map_or(format!("{}+{offset}", parameter.name), |f| f.name.clone());
                // A tensor goes by the name of its `CUtensorMap`.
                let name = name.trim_end_matches(".opaque[0]").to_owned();
                let ty = match field.map(|field| &field.ty.kind) {
                    Some(Kind::Pointer(target)) => target.clone(),
                    _ => Arc::default(),
                };
                let space = parameter.points_into.unwrap_or(Space::Global);
                self.region(Origin::Argument(index, offset), name, space, ty)
            }
            Op::Load(_)
                if inst.width == 64
                    && let [holder] = self.points[inst.args[0].index()][..]
                    && !matches!(self.kernel[holder].space, Space::Private | Space::Shared) =>
            {
                let ty = match &self.kernel[holder].element().kind {
                    Kind::Pointer(target) => target.clone(),
                    _ => Arc::default(),
                };
                let name = format!("(*{})", self.kernel[holder].name);
                self.region(Origin::Indirect(holder), name, Space::Global, ty)
            }
            _ => self.unknown(),
        };
        self.seed(value, region);
    }

    fn seed(&mut self, value: Value, region: RegionId) {
        merge(&mut self.points[value.index()], &[region]);
        let mut pending = self.users[value.index()].to_vec();
        while let Some(user) = pending.pop() {
            let inst = &self.kernel[user];
            let mut flowing = Targets::new();
            match inst.op {
                Op::Store(_) => {
                    let mut grew = false;
                    for &holder in &self.points[inst.args[0].index()] {
                        if self.is_scratch(holder) {
                            let stored = &self.points[inst.args[1].index()];
                            grew |= merge(self.held.entry(holder).or_default(), stored);
                        }
                    }
                    if grew {
                        let loads = self.kernel.values();
                        pending.extend(loads.filter(|&v| matches!(self.kernel[v].op, Op::Load(_))));
                    }
                }
                Op::Load(_) if inst.width == 64 => {
                    for holder in &self.points[inst.args[0].index()] {
                        merge(&mut flowing, self.held.get(holder).map_or(&[], |held| held));
                    }
                }
                // The distance between two pointers is a number.
                Op::Binary(Binary::Sub) if self.is_pointer(inst.args[1]) => {}
                _ => carriers(inst).iter().for_each(|arg| {
                    merge(&mut flowing, &self.points[arg.index()]);
                }),
            }
            if merge(&mut self.points[user.index()], &flowing) {
                pending.extend(&self.users[user.index()]);
            }
        }
    }

    /// Whether the pointers in a region are followed. Triton, whose blocks are fixed, moves whole
    /// tiles of pointers between threads through shared memory.
    fn is_scratch(&self, region: RegionId) -> bool {
        match self.kernel[region].space {
            Space::Shared => self.kernel.required_block.is_some() && !self.kernel.opencl,
            space => space == Space::Private,
        }
    }

    fn is_pointer(&self, value: Value) -> bool {
        !self.points[value.index()].is_empty()
    }

    /// Whether a value that is not known to be a pointer could be the base in a sum.
    fn could_be_base(&self, value: Value, depth: u32) -> bool {
        let inst = &self.kernel[value];
        match inst.op {
            _ if inst.width < 64 => false,
            Op::Parameter(..) | Op::Load(_) | Op::Atomic(..) | Op::Concat => true,
            _ => depth == 0 || carriers(inst).iter().any(|&arg| self.could_be_base(arg, depth - 1)),
        }
    }

    fn trace(&mut self, address: Value, traced: &mut [bool]) {
        let mut pending = vec![address];
        while let Some(value) = pending.pop() {
            if std::mem::replace(&mut traced[value.index()], true) {
                continue;
            }
            let inst = &self.kernel[value];
            let mut sources: Arguments = carriers(inst).into();
            match inst.op {
                Op::Address(_) | Op::Const(0) | Op::Undefined => continue,
                Op::Phi | Op::Select => {}
                Op::Load(_) if self.is_pointer(value) => {
                    let holders = &self.points[inst.args[0].index()];
                    let stores = self.kernel.values().map(|store| &self.kernel[store]);
                    sources.extend(stores.filter_map(|store| {
                        let wide = matches!(store.op, Op::Store(access) if access.bytes == 8);
                        let into = |r| self.points[store.args[0].index()].contains(r);
                        (wide && holders.iter().any(into)).then(|| store.args[1])
                    }));
                    sources.retain(|arg| self.is_pointer(*arg) || self.could_be_base(*arg, 8));
                }
                Op::Parameter(..) if self.is_pointer(value) => continue,
                _ if sources.iter().any(|&arg| self.is_pointer(arg)) => {
                    sources.retain(|arg| self.is_pointer(*arg));
                }
                _ => {
                    sources.retain(|arg| self.could_be_base(*arg, 8));
                    // A sum of two candidates could be based on either.
                    if sources.len() > 1 {
                        let unknown = self.unknown();
                        self.seed(value, unknown);
                        continue;
                    }
                }
            }
            if sources.is_empty() {
                self.adopt(value);
            }
            pending.extend(sources);
        }
    }
}
