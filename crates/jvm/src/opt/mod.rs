//! What NVRTC cannot do for itself: removing objects, checks and loads that Java's rules make needless.

mod dissolve;
mod escape;
mod frame;
mod inline;
mod schedule;
mod simplify;
mod sole_use;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::flow::Flow;
use crate::ir::{Body, Effect, Exit, Fault, Inst, Op, Order, Rmw};
use crate::types::Ty;
use crate::world::{FieldId, MethodId, World};

/// How the host finds the value of a kernel parameter. Numbers name earlier parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    Static(FieldId),
    Field(usize, FieldId),
    Length(usize),
}

/// What a function may do, through its callees too.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Summary {
    pub allocates: bool,
    /// It may look at what other threads do, so a loop round it may be waiting for them.
    pub watches: bool,
    /// It uses barriers or shared memory.
    pub cooperates: bool,
}

pub struct Function {
    pub body: Body,
    pub throws: bool,
    pub recursive: bool,
    pub summary: Summary,
}

/// A whole kernel, optimised.
pub struct Unit {
    pub entry: MethodId,
    pub functions: BTreeMap<MethodId, Function>,
    pub arguments: Vec<Argument>,
}

/// What is fixed when a kernel is compiled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Goal {
    /// The shape of a block, if it is known.
    pub block: Option<[u32; 3]>,
    /// Whether this is for the race view: all is inlined, and no uncaught exception is thrown.
    pub flatten: bool,
}

struct Optimizer<'f> {
    flow: &'f mut Flow,
    goal: Goal,
    unit: Unit,
    call_counts: FxHashMap<MethodId, usize>,
    /// The last tag that was given to dissolved objects.
    tag: i64,
}

/// `bodies` are those that the entry reaches.
pub fn optimize(
    flow: &mut Flow,
    entry: MethodId,
    mut bodies: BTreeMap<MethodId, Body>,
    goal: Goal,
) -> Unit {
    sole_use::answer_sole_uses(&flow.world, &mut bodies);
    let (order, recursive) = callees_first(entry, |method| &bodies[&method]);
    let mut call_counts = FxHashMap::default();
    for callee in order.iter().flat_map(|method| callees(&bodies[method])) {
        *call_counts.entry(callee).or_default() += 1;
    }
    let unit = Unit { entry, functions: BTreeMap::new(), arguments: Vec::new() };
    let mut optimizer = Optimizer { flow, goal, unit, call_counts, tag: 0 };
    for method in order {
        let body = bodies.remove(&method).expect("each method comes once");
        let function = optimizer.function(method, body, recursive.contains(&method));
        optimizer.unit.functions.insert(method, function);
    }
    let mut unit = optimizer.unit;
    let (used, _) = callees_first(entry, |method| &unit.functions[&method].body);
    let kept: FxHashSet<_> = used.iter().collect();
    unit.functions.retain(|method, _| kept.contains(method));
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for method in &used {
            let summary = unit.summarize(&unit.functions[method].body, |_| true);
            let known = &mut unit.functions.get_mut(method).expect("it was kept").summary;
            changed |= std::mem::replace(known, summary) != summary;
        }
    }
    unit
}

impl Optimizer<'_> {
    fn function(&mut self, method: MethodId, mut body: Body, recursive: bool) -> Function {
        let is_entry = method == self.unit.entry;
        self.simplify(&mut body, is_entry);
        // Inlining shows the classes of receivers, and dissolving an object those that it held.
        for _ in 0..12 {
            let inlined = self.inline(&mut body);
            if inlined {
                self.simplify(&mut body, is_entry);
            }
            if self.take_off_the_heap(&mut body) {
                self.simplify(&mut body, is_entry);
            } else if !inlined {
                break;
            }
        }
        if is_entry && self.goal.flatten {
            assume_nothing_is_thrown(&mut body);
            self.simplify(&mut body, is_entry);
            while self.take_off_the_heap(&mut body) {
                self.simplify(&mut body, is_entry);
            }
        } else if is_entry {
            schedule::gather_checks(&mut body);
        }
        let first_site = body.insts().next().map(|inst| inst.site);
        if let Some(site) = first_site.filter(|_| recursive) {
            let check = Inst::new(Op::Check(Fault::Stack), Vec::new(), None, site);
            body.blocks[0].insts.insert(0, check);
        }
        let throws = body.insts().any(|inst| inst.catch.is_none() && self.unit.throws(&inst.op));
        let summary = self.unit.summarize(&body, |_| true);
        Function { body, throws, recursive, summary }
    }

    /// Says whether any object or array was.
    fn take_off_the_heap(&mut self, body: &mut Body) -> bool {
        let dissolved = dissolve::dissolve_objects(&self.flow.world, body, self.tag + 1);
        self.tag += i64::from(dissolved);
        frame::move_arrays_to_frame(&self.flow.world, body) || dissolved
    }
}

impl Unit {
    /// Whether an instruction may throw. A callee that is not yet done is recursive, and may.
    pub fn throws(&self, op: &Op) -> bool {
        let throws = |callee| self.functions.get(&callee).is_none_or(|function| function.throws);
        match op {
            Op::Call(_) | Op::Dispatch(_) => op.callees().into_iter().any(throws),
            _ => op.may_throw(),
        }
    }

    /// What some blocks of a body may do. An exception counts as allocated where it is caught.
    pub fn summarize(&self, body: &Body, includes: impl Fn(usize) -> bool) -> Summary {
        let mut summary = Summary::default();
        let error_paths = body.error_paths();
        for (index, block) in body.blocks.iter().enumerate().filter(|(index, _)| includes(*index)) {
            for inst in &block.insts {
                let mut allocates = inst.op.allocates();
                match inst.op {
                    Op::Load(_, Order::Volatile | Order::Acquire)
                    | Op::Update(_, _, Order::Volatile)
                    | Op::Update(_, Rmw::Swap | Rmw::CompareAndSwap, _)
                    | Op::Native(
                        "monitor_enter" | "monitor_try" | "monitor_is_taken" | "fence",
                        _,
                    ) => summary.watches = true,
                    Op::Native(_, Effect::Block) | Op::SharedArray(_) => summary.cooperates = true,
                    Op::Caught => summary.allocates = true,
                    _ => {}
                }
                for callee in
                    inst.op.callees().iter().filter_map(|callee| self.functions.get(callee))
                {
                    allocates |= callee.summary.allocates;
                    summary.watches |= callee.summary.watches && !error_paths[index];
                    summary.cooperates |= callee.summary.cooperates;
                }
                summary.allocates |= allocates && !error_paths[index];
            }
        }
        summary
    }

    pub fn insts(&self) -> impl Iterator<Item = &Inst> {
        self.functions.values().flat_map(|function| function.body.insts())
    }
}

/// Removes the checks that nothing catches, and the branches to paths that can only throw.
fn assume_nothing_is_thrown(body: &mut Body) {
    let error_paths = body.error_paths();
    if body.insts().any(|inst| inst.catch.is_some()) {
        return;
    }
    for (index, block) in body.blocks.iter_mut().enumerate() {
        block.insts.retain(|inst| !matches!(inst.op, Op::Check(_)));
        match &block.exit {
            Exit::Branch(_, [yes, no]) if error_paths[yes.to] != error_paths[no.to] => {
                block.exit = Exit::Jump(if error_paths[yes.to] { no } else { yes }.clone());
            }
            _ if error_paths[index] && index > 0 => (block.insts, block.exit) = Default::default(),
            _ => {}
        }
    }
}

/// Whether this is one of `Math`'s functions that CUDA has under the same name.
pub fn is_library_math(world: &World, method: MethodId) -> bool {
    let names =
        "sin cos tan asin acos atan atan2 exp expm1 log log10 log1p pow cbrt hypot sinh cosh tanh";
    world.is_platform(method)
        && world[method].result() == Some(Ty::Double)
        && names.split(' ').any(|name| name == &*world[method].name)
}

pub fn callees(body: &Body) -> Vec<MethodId> {
    body.insts().flat_map(|inst| inst.op.callees()).collect()
}

/// The methods that the entry reaches, in postorder, and at least one on each cycle of calls.
fn callees_first<'b>(
    entry: MethodId,
    body_of: impl Fn(MethodId) -> &'b Body,
) -> (Vec<MethodId>, FxHashSet<MethodId>) {
    let (mut order, mut recursive) = (Vec::new(), FxHashSet::default());
    let mut is_open = FxHashMap::from_iter([(entry, true)]);
    let mut stack = vec![(entry, callees(body_of(entry)))];
    while let Some((method, rest)) = stack.last_mut() {
        let Some(callee) = rest.pop() else {
            is_open.insert(*method, false);
            order.push(*method);
            stack.pop();
            continue;
        };
        match is_open.get(&callee) {
            Some(true) => drop(recursive.insert(callee)),
            Some(false) => {}
            None => {
                is_open.insert(callee, true);
                stack.push((callee, callees(body_of(callee))));
            }
        }
    }
    (order, recursive)
}

/// Whether this is a `valueOf` that may answer from a cache. Such calls stay whole, so that one
/// whose box is only opened again can go.
fn is_boxing(world: &World, method: MethodId) -> bool {
    let (method, class) = (&world[method], &world[world[method].owner].name);
    let boxes =
        |ty: &Ty| ty.wrapper() == **class && method.descriptor[1..].starts_with(ty.descriptor());
    &*method.name == "valueOf" && Ty::PRIMITIVES.iter().filter(|ty| ty.is_integral()).any(boxes)
}
