//! Escape analysis: an object that stays in its function dissolves into its fields.
//!
//! Objects that meet in a block's parameter, as in `z = z.times(z)`, dissolve together. Their fields
//! are then copied along the edge, which is right only if nothing changes them afterwards. Where they
//! also meet null or objects from elsewhere, a tag in place of the address tells which is there.

use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Aliases, Block, Body, Cond, Edge, Exit, Fault, Inst, Op, Place, Value, Variable};
use crate::types::Ty;
use crate::world::{ClassId, FieldId, SiteId, World};

/// Says whether any dissolved. `tag` is an address that no object has, nor any other tag in the body.
pub fn dissolve_objects(world: &World, body: &mut Body, tag: i64) -> bool {
    let Some(site) = body.insts().find(|inst| matches!(inst.op, Op::New(_))).map(|inst| inst.site)
    else {
        return false;
    };
    let (classes, mixed) = dissolvable(world, body);
    if classes.is_empty() {
        return false;
    }
    let mut used: FxHashMap<ClassId, Vec<FieldId>> = FxHashMap::default();
    for inst in body.insts() {
        if let Op::Load(Place::Field(field), _) = inst.op
            && let Some(&class) = classes.get(&inst.args[0])
            && !used.entry(class).or_default().contains(&field)
        {
            used.entry(class).or_default().push(field);
        }
    }
    let variables = FxHashMap::default();
    Dissolver { world, classes, mixed, used, variables, site, tag, block: 0 }.rewrite(body);
    body.promote_variables();
    true
}

/// Each value that an edge passes, with the parameter that takes it.
fn passes(body: &Body) -> Vec<(Value, Value)> {
    let edges = body.blocks.iter().flat_map(|block| block.edges());
    edges
        .flat_map(|edge| edge.args.iter().copied().zip(body.blocks[edge.to].params.iter().copied()))
        .collect()
}

/// The values in a set, and the parameters that they reach.
fn spread(mut values: FxHashSet<Value>, passes: &[(Value, Value)]) -> FxHashSet<Value> {
    let mut count = 0;
    while std::mem::replace(&mut count, values.len()) != values.len() {
        for (arg, param) in passes {
            values.extend(values.contains(arg).then_some(*param));
        }
    }
    values
}

/// The values that can dissolve, with their classes; and those of them that may be something else.
fn dissolvable(world: &World, body: &Body) -> (FxHashMap<Value, ClassId>, FxHashSet<Value>) {
    let (passes, definitions) = (passes(body), body.definitions());
    let made = body.insts().filter(|inst| matches!(inst.op, Op::New(_)));
    let members = spread(made.filter_map(|inst| inst.result).collect(), &passes);
    let (inner, outer): (Vec<_>, Vec<_>) =
        passes.iter().partition(|(arg, _)| members.contains(arg));
    let mixed = outer.iter().map(|&(_, param)| param).filter(|param| members.contains(param));
    let mut mixed = spread(mixed.collect(), &passes);
    let mut groups = Aliases::new(body);
    for (arg, param) in inner {
        groups.set(groups.get(param), arg);
    }
    let is_constant = |value: Value| {
        definitions[value.index()].is_some_and(|inst| matches!(inst.op, Op::Const(_)))
    };
    let only_looks_inside = |inst: &Inst| match inst.op {
        Op::Load(Place::Field(_), _) | Op::ClassIn(..) => inst.result.is_some(),
        Op::Check(Fault::Null) => true,
        Op::Compare(_) => is_constant(inst.args[1]),
        Op::Store(Place::Field(_), _) => definitions[inst.args[0].index()].is_some(),
        Op::Native("monitor_enter" | "monitor_exit", _) => !mixed.contains(&inst.args[0]),
        _ => false,
    };
    let (mut escaping, mut classes) = (Vec::new(), FxHashMap::default());
    for (index, block) in body.blocks.iter().enumerate() {
        escaping.extend(block.exit.operand());
        for inst in &block.insts {
            escaping.extend(&inst.args[usize::from(only_looks_inside(inst))..]);
            if let (&Op::New(class), Some(object)) = (&inst.op, inst.result) {
                let must_stay = *classes.entry(groups.get(object)).or_insert(class) != class
                    || world.is_subtype(class, world.throwable)
                    || changes_after_copy(body, object, index);
                escaping.extend(must_stay.then_some(object));
            }
        }
    }
    for value in escaping {
        classes.remove(&groups.get(value));
    }
    let class_of = |&value: &Value| Some((value, *classes.get(&groups.get(value))?));
    let classes: FxHashMap<_, _> = members.iter().filter_map(class_of).collect();
    mixed.retain(|value| classes.contains_key(value));
    (classes, mixed)
}

/// Whether a store to `object` can follow an edge that passes it on, before it is made anew in `home`.
fn changes_after_copy(body: &Body, object: Value, home: usize) -> bool {
    let edges = body.blocks.iter().flat_map(|block| block.edges());
    let mut work: Vec<_> =
        edges.filter(|edge| edge.args.contains(&object)).map(|edge| edge.to).collect();
    let mut seen = FixedBitSet::with_capacity(body.blocks.len());
    while let Some(block) = work.pop() {
        if block != home && !seen.put(block) {
            let stores = |inst: &Inst| matches!(inst.op, Op::Store(..)) && inst.args[0] == object;
            if body.blocks[block].insts.iter().any(stores) {
                return true;
            }
            work.extend(body.blocks[block].edges().map(|edge| edge.to));
        }
    }
    false
}

struct Dissolver<'w> {
    world: &'w World,
    classes: FxHashMap<Value, ClassId>,
    mixed: FxHashSet<Value>,
    /// The fields that are ever read, by class.
    used: FxHashMap<ClassId, Vec<FieldId>>,
    variables: FxHashMap<(Value, FieldId), Variable>,
    site: SiteId,
    tag: i64,
    /// The block that is being written.
    block: usize,
}

impl Dissolver<'_> {
    fn variable(&mut self, object: Value, field: FieldId) -> Variable {
        let fresh = Variable(self.variables.len() as u32, self.world[field].ty.widened());
        *self.variables.entry((object, field)).or_insert(fresh)
    }

    /// The fields that a value carries, which has none unless it dissolves.
    fn fields_of(&self, object: Value) -> Vec<FieldId> {
        self.classes
            .get(&object)
            .and_then(|class| self.used.get(class))
            .cloned()
            .unwrap_or_default()
    }

    fn add(&self, body: &mut Body, op: Op, args: &[Value], result: Option<Value>) {
        body.blocks[self.block].insts.push(Inst::new(op, args.to_vec(), result, self.site));
    }

    fn value(&self, body: &mut Body, op: Op, args: &[Value], ty: Ty) -> Value {
        let value = body.value(ty);
        self.add(body, op, args, Some(value));
        value
    }

    fn set(&mut self, body: &mut Body, object: Value, field: FieldId, value: Value) {
        let variable = self.variable(object, field);
        self.add(body, Op::Set(variable), &[value], None);
    }

    fn pass_fields(&mut self, body: &mut Body, edge: &mut Edge, params: &[Vec<Value>]) {
        for (position, &param) in params[edge.to].iter().enumerate() {
            for field in self.fields_of(param) {
                let (arg, variable) =
                    (edge.args[position], self.variable(edge.args[position], field));
                let op =
                    if self.classes.contains_key(&arg) { Op::Get(variable) } else { Op::Const(0) };
                edge.args.push(self.value(body, op, &[], variable.1));
            }
        }
    }

    fn rewrite(mut self, body: &mut Body) {
        let params: Vec<_> = body.blocks.iter().map(|block| block.params.clone()).collect();
        for index in 0..params.len() {
            let Block { insts, mut exit, .. } = std::mem::take(&mut body.blocks[index]);
            (self.block, body.blocks[index].params) = (index, params[index].clone());
            for &param in &params[index] {
                for field in self.fields_of(param) {
                    let value = body.value(self.world[field].ty.widened());
                    body.blocks[index].params.push(value);
                    self.set(body, param, field, value);
                }
            }
            for mut inst in insts {
                inst.catch.iter_mut().for_each(|edge| self.pass_fields(body, edge, &params));
                self.rewrite_inst(body, inst);
            }
            exit.edges_mut().iter_mut().for_each(|edge| self.pass_fields(body, edge, &params));
            body.blocks[self.block].exit = exit;
        }
    }

    fn rewrite_inst(&mut self, body: &mut Body, inst: Inst) {
        let subject =
            if let Op::New(_) = inst.op { inst.result } else { inst.args.first().copied() };
        let Some((object, &class)) =
            subject.and_then(|value| Some((value, self.classes.get(&value)?)))
        else {
            return body.blocks[self.block].insts.push(inst);
        };
        let is_mixed = self.mixed.contains(&object);
        let answer = match inst.op {
            Op::New(_) => {
                for field in self.fields_of(object) {
                    let zero = self.value(body, Op::Const(0), &[], self.world[field].ty.widened());
                    self.set(body, object, field, zero);
                }
                Op::Const(self.tag)
            }
            Op::Store(Place::Field(field), _) => {
                return self.set(body, object, field, inst.args[1]);
            }
            Op::Compare(_) | Op::Check(_) if is_mixed => {
                return body.blocks[self.block].insts.push(inst);
            }
            Op::Compare(cond) => Op::Const((cond == Cond::Ne).into()),
            Op::Load(Place::Field(field), _) => Op::Get(self.variable(object, field)),
            Op::ClassIn(ref classes, _) => Op::Const(classes.contains(&class).into()),
            _ => return,
        };
        match inst.result {
            Some(result) if is_mixed => self.choose_by_tag(body, answer, inst, result),
            result => self.add(body, answer, &[], result),
        }
    }

    /// Gives `answer` if the operand is the tag, and otherwise does what the instruction did.
    fn choose_by_tag(&mut self, body: &mut Body, answer: Op, inst: Inst, result: Value) {
        let (ty, tag) = (body.ty(result), self.value(body, Op::Const(self.tag), &[], Ty::Ref));
        let is_tag = self.value(body, Op::Compare(Cond::Eq), &[inst.args[0], tag], Ty::Int);
        let [dissolved, other, after] = [(); 3].map(|()| body.add_block());
        body.blocks[self.block].exit = Exit::Branch(is_tag, [Edge::to(dissolved), Edge::to(other)]);
        let leave = |value| Exit::Jump(Edge { to: after, args: vec![value] });
        self.block = dissolved;
        body.blocks[dissolved].exit = leave(self.value(body, answer, &[], ty));
        self.block = other;
        let object = self.value(body, Op::Guarded, &inst.args, Ty::Ref);
        body.blocks[other].exit = leave(self.value(body, inst.op, &[object], ty));
        self.block = after;
        body.blocks[after].params.push(result);
    }
}
