//! A kernel, or those that share kept objects, as far as the host's objects have shown them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::back::{self, Case, Code, Layout, Variant};
use crate::classfile::Member;
use crate::flow::{Cell, Flow, Refusal};
use crate::front::{self, Lambda, LambdaClue};
use crate::inspect::{Sizes, View};
use crate::ir::{Body, Effect, Op};
use crate::launch::HostCode;
use crate::opt::{self, Goal, Unit};
use crate::plan;
use crate::world::{ClassId, FieldId, Host, MethodId, World};

/// Where the host has found an object.
#[derive(Clone, Copy, Debug)]
pub enum Holder {
    /// In the field with this number in the plan.
    Field(u32),
    /// In an array of the shape with this number.
    Array(u32),
}

impl From<Holder> for Cell {
    fn from(holder: Holder) -> Cell {
        match holder {
            Holder::Field(field) => Cell::Field(FieldId(field)),
            Holder::Array(shape) => Cell::Supplied(shape as usize),
        }
    }
}

/// A kernel under analysis.
///
/// The host walks its objects by the [`plan`](Program::plan) and [`observe`](Program::observe)s each
/// class that is new to a field. When a walk finds nothing new, the kernel can be compiled for it.
pub struct Program {
    flow: Flow,
    /// The method that threads start in, for kernels that run in a grid and for those that take an index.
    entries: [Option<MethodId>; 2],
}

impl Program {
    /// One that `keeps` objects on the device has a layout for all the kernels that use them.
    pub fn new(host: Box<dyn Host>, keeps: bool) -> Result<Program, Refusal> {
        Ok(Program { flow: Flow::new(World::new(host)?, keeps), entries: [None; 2] })
    }

    /// Takes in kernels that take an index, as those of `forEach` do, or those that run in a grid.
    pub fn enter(&mut self, indexed: bool) -> Result<(), Refusal> {
        let (name, descriptor) = if indexed { ("each", "(I)V") } else { ("grid", "()V") };
        let entry = Member::new("warpcheck/device/Entries", name, descriptor);
        let entry = self.flow.world.method(&entry)?;
        self.entries[usize::from(indexed)] = Some(entry);
        self.flow.start_at(entry);
        Ok(())
    }

    /// The refusal of an object that the host has found, with a line that leads to it.
    pub fn refuse(&self, holder: Holder, reason: &str) -> Refusal {
        self.flow.refuse_object(reason, holder.into())
    }

    /// A refusal at the kernel's first line.
    pub fn refuse_kernel(&self, reason: &str) -> Refusal {
        self.flow.refuse_object(reason, Cell::Thrown)
    }

    /// Records an object of `class`, or the `Class` object for it, and returns the number of its shape.
    pub fn observe(
        &mut self,
        holder: Holder,
        class: &str,
        is_mirror: bool,
    ) -> Result<usize, Refusal> {
        let class = self.flow.world.class(class).map_err(|reason| self.refuse(holder, &reason))?;
        let mirror = self.flow.world.mirror;
        Ok(self.flow.observe(
            holder.into(),
            if is_mirror { mirror } else { class },
            is_mirror.then_some(class),
        ))
    }

    /// The name of the class that stands for a lambda of the host's.
    pub fn identify(&mut self, clue: &LambdaClue) -> Result<String, Refusal> {
        let class = front::resolve_lambda(&mut self.flow.world, clue)?;
        Ok(self.flow.world[class].name.to_string())
    }

    /// The lambdas in a class that implement an interface: the name of each one's class, and of the
    /// method that it runs.
    pub fn lambdas(
        &mut self,
        owner: &str,
        interface: &str,
    ) -> Result<Vec<(String, String)>, Refusal> {
        let world = &mut self.flow.world;
        let (owner, mut found) = (world.class(owner)?, Vec::new());
        for site in world[owner].file.dynamic_sites() {
            if let Some(lambda) =
                Lambda::of(&site).filter(|lambda| &*lambda.interfaces[0] == interface)
            {
                let class = front::lambda_class(world, owner, &site)?;
                found.push((
                    world[class].name.to_string(),
                    lambda.implementation.member.name.to_string(),
                ));
            }
        }
        Ok(found)
    }

    /// Finishes the analysis and says what the host must send, in the form that `Plan.java` reads.
    pub fn plan(&mut self) -> Vec<u8> {
        self.flow.solve();
        plan::plan(&self.flow, &Layout::new(&self.flow))
    }

    /// Writes the kernel for the latest plan.
    pub fn compile(&mut self, variant: Variant) -> Result<Code, Refusal> {
        let unit = self.optimize(
            variant.indexed,
            variant.kernel.map(ClassId),
            Goal { block: Some(variant.block), flatten: false },
        )?;
        Ok(back::emit(&self.flow, &unit, &Layout::new(&self.flow), variant))
    }

    /// Writes the plain CUDA that `verify` checks, for each launch of `kernel` in the `host`'s classes.
    pub fn race_views(
        &mut self,
        rootbeer: bool,
        kernel: &str,
        host: &[String],
    ) -> Result<Vec<View>, Refusal> {
        let unit =
            self.optimize(self.entries[1].is_some(), None, Goal { block: None, flatten: true })?;
        if rootbeer && !["getThreadId", "getBlockIdx"].iter().any(|name| self.asks_rootbeer(name)) {
            let reason = "it never asks which thread it is, so each has an object of its own, whose fields are not known";
            return Err(reason.to_owned().into());
        }
        let kernel = self.flow.world.class(kernel)?;
        let mut cases = Vec::new();
        let launches = HostCode::new(&mut self.flow.world, host).launches(kernel);
        for launch in launches {
            let terms = back::terms_of_arguments(&self.flow.world, &unit, &launch);
            let references = back::references(&self.flow.world, &unit);
            let held = references.iter().map(|&argument| terms[argument].clone()).collect();
            let mut code = HostCode::new(&mut self.flow.world, host);
            let length = |&argument: &usize| Some((argument, code.length_of(&terms[argument])?));
            let lengths: BTreeMap<_, _> = references.iter().filter_map(length).collect();
            for aliasing in
                HostCode::new(&mut self.flow.world, host).aliasings(held, launch.guards.clone())
            {
                let same = aliasing
                    .first
                    .iter()
                    .zip(&references)
                    .map(|(&first, &it)| (it, references[first]));
                let (same, count) = (same.collect(), launch.count.clone());
                cases.push(Case {
                    terms: terms.clone(),
                    count,
                    lengths: lengths.clone(),
                    same,
                    is_certain: aliasing.is_certain,
                });
            }
        }
        let mut views = Vec::new();
        for case in cases {
            let view = back::race_view(&self.flow, &unit, &case)?;
            views.extend((!views.contains(&view)).then_some(view));
        }
        Ok(views)
    }

    fn asks_rootbeer(&self, prefix: &str) -> bool {
        let prefix = format!("org.trifort.rootbeer.runtime.RootbeerGpu.{prefix}");
        let mut called =
            self.flow.methods.iter().filter(|(_, reached)| reached.is_called_by_the_program);
        called.any(|(&method, _)| self.flow.world.method_name(method).starts_with(&prefix))
    }

    /// What the code says of the sizes of the block and of the grid.
    pub fn launch_shape(&self, rootbeer: bool) -> [Option<Sizes>; 2] {
        let unless_asked = |axis: &str| {
            (!["ThreadIdx", "BlockIdx", "BlockDim", "GridDim"]
                .iter()
                .any(|name| self.asks_rootbeer(&format!("get{name}{axis}"))))
            .then_some(1)
        };
        if rootbeer {
            return [
                Some([None, unless_asked("y"), unless_asked("z")]),
                Some([None, unless_asked("y"), Some(1)]),
            ];
        }
        if self.entries[1].is_some() {
            // Indexes are promised no block in common, so each gets its own.
            return [Some([Some(1); 3]), Some([None, Some(1), Some(1)])];
        }
        let world = &self.flow.world;
        let is_kernel = |&class: &ClassId| {
            world[class]
                .file
                .interfaces
                .first()
                .is_some_and(|name| &**name == "warpcheck/GridKernel")
        };
        let kernels: Vec<_> = self.flow.instantiated().into_iter().filter(is_kernel).collect();
        let block = kernels
            .first()
            .filter(|_| kernels.len() == 1)
            .and_then(|&kernel| front::launched_block(world, kernel));
        [block.map(|block| block.map(Some)), None]
    }

    /// The methods that an entry can reach, when it is given a kernel of one class or of any.
    fn bodies(&mut self, entry: MethodId, kernel: Option<ClassId>) -> BTreeMap<MethodId, Body> {
        let mut first = self.flow.specialize(entry);
        for inst in first.blocks.iter_mut().flat_map(|block| &mut block.insts) {
            if let (Op::Dispatch(targets), Some(kernel)) = (&inst.op, kernel)
                && let Some(&(_, run)) =
                    targets.iter().find(|(classes, _)| classes.contains(&kernel))
            {
                inst.op = Op::Call(run);
            }
        }
        let (mut work, mut bodies) = (opt::callees(&first), BTreeMap::from([(entry, first)]));
        while let Some(method) = work.pop() {
            if let Entry::Vacant(unseen) = bodies.entry(method) {
                work.extend(opt::callees(unseen.insert(self.flow.specialize(method))));
            }
        }
        bodies
    }

    fn optimize(
        &mut self,
        indexed: bool,
        kernel: Option<ClassId>,
        goal: Goal,
    ) -> Result<Unit, Refusal> {
        let entry = self.entries[usize::from(indexed)].expect("the host has entered this kind");
        let bodies = self.bodies(entry, kernel);
        if let Some(refusal) = self.flow.refusal(entry, &bodies) {
            return Err(refusal);
        }
        let needs_grid = |op: &Op| {
            matches!(op, Op::Native(_, Effect::Position | Effect::Block) | Op::SharedArray(_))
        };
        if let Some(inst) =
            bodies.values().flat_map(Body::insts).find(|inst| indexed && needs_grid(&inst.op))
        {
            let reason =
                "positions, barriers and shared memory belong to Gpu.launch, not to Gpu.forEach";
            return Err(self.flow.refuse(reason, &self.flow.route_to(inst.site)));
        }
        Ok(opt::optimize(&mut self.flow, entry, bodies, goal))
    }

    /// The stack trace and, if it is something unsupported, the reason for a failure on the device.
    /// `sites` are innermost first. If they are not the `whole` chain, a possible rest is added.
    pub fn explain(&self, code: &Code, sites: &[u32], whole: bool) -> Refusal {
        let named =
            sites.iter().filter_map(|&number| code.sites.get((number as usize).checked_sub(1)?));
        let (sites, reasons): (Vec<_>, Vec<_>) = named.cloned().unzip();
        let reason = reasons.into_iter().flatten().next();
        let sites = sites
            .first()
            .filter(|_| !whole)
            .map_or(sites.clone(), |&site| self.flow.route_to(site));
        self.flow.refuse(reason.as_deref().unwrap_or_default(), &sites)
    }
}
