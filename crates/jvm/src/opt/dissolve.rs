//! Replacing objects that do not escape with variables for their fields.
//!
//! Where they meet null or objects from elsewhere, a tag in place of the address tells which is there.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::escape::{At, Dissolvable, dissolvable};
use crate::ir::{
    BinOp, Body, Cond, Edge, Effect, Exit, Inst, Op, Order, Place, Rmw, Value, Variable,
};
use crate::types::Ty;
use crate::world::{ClassId, FieldId, SiteId, World};

/// Says whether any dissolved. `tag` is an address that no object has, nor any other tag in the body.
pub fn dissolve_objects(world: &World, body: &mut Body, tag: i64) -> bool {
    let Some(site) = body.insts().find(|inst| matches!(inst.op, Op::New(_))).map(|inst| inst.site)
    else {
        return false;
    };
    let Dissolvable { classes, mixed, made_at } = dissolvable(world, body);
    if classes.is_empty() {
        return false;
    }
    let mut used: FxHashMap<ClassId, Vec<FieldId>> = FxHashMap::default();
    for inst in body.insts() {
        if let Op::Load(Place::Field(field), _)
        | Op::Store(Place::Field(field), _)
        | Op::Update(Place::Field(field), ..) = inst.op
            && let Some(&class) = classes.get(&inst.args[0])
            && !used.entry(class).or_default().contains(&field)
        {
            used.entry(class).or_default().push(field);
        }
    }
    let variables = FxHashMap::default();
    Dissolver { world, classes, mixed, used, variables, site, tag, block: 0 }
        .rewrite(body, &made_at);
    body.promote_variables();
    true
}

struct Dissolver<'w> {
    world: &'w World,
    classes: FxHashMap<Value, ClassId>,
    mixed: FxHashSet<Value>,
    /// The fields that are used, by class.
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

    fn rewrite(mut self, body: &mut Body, made_at: &[(At, Value)]) {
        let params: Vec<_> = body.blocks.iter().map(|block| block.params.clone()).collect();
        for index in 0..params.len() {
            let mut rest = std::mem::take(&mut body.blocks[index]);
            (self.block, body.blocks[index].params) = (index, params[index].clone());
            for &param in &params[index] {
                for field in self.fields_of(param) {
                    let value = body.value(self.world[field].ty.widened());
                    body.blocks[index].params.push(value);
                    self.set(body, param, field, value);
                }
            }
            let mut insts = std::mem::take(&mut rest.insts).into_iter().collect::<VecDeque<_>>();
            for place in 0..=insts.len() {
                for &(_, object) in made_at.iter().filter(|(at, _)| *at == (index, place)) {
                    let made = self.make(body, object);
                    rest.insts = insts.into();
                    rest.map_uses(|value| if value == object { made } else { value });
                    insts = std::mem::take(&mut rest.insts).into();
                }
                if let Some(mut inst) = insts.pop_front() {
                    inst.catch.iter_mut().for_each(|edge| self.pass_fields(body, edge, &params));
                    self.rewrite_inst(body, inst);
                }
            }
            rest.exit.edges_mut().iter_mut().for_each(|edge| self.pass_fields(body, edge, &params));
            body.blocks[self.block].exit = rest.exit;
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
            Op::Update(Place::Field(field), update, _) => {
                return self.update(body, field, update, &inst);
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
            Some(result) if is_mixed => {
                let ty = body.ty(result);
                self.choose_by_tag(
                    body,
                    object,
                    result,
                    |this, body| this.value(body, answer, &[], ty),
                    |this, body| {
                        let other = this.value(body, Op::Guarded, &[object], Ty::Ref);
                        this.value(body, inst.op, &[other], ty)
                    },
                );
            }
            result => self.add(body, answer, &[], result),
        }
    }

    /// An atomic update that no other thread can see.
    fn update(&mut self, body: &mut Body, field: FieldId, update: Rmw, inst: &Inst) {
        let (variable, operand) =
            (self.variable(inst.args[0], field), inst.args[inst.args.len() - 1]);
        let (ty, old) = (variable.1, inst.result.unwrap_or_else(|| body.value(variable.1)));
        self.add(body, Op::Get(variable), &[], Some(old));
        let new = match update {
            Rmw::Add => self.value(body, Op::Binary(BinOp::Add), &[old, operand], ty),
            Rmw::CompareAndSwap => {
                let is_expected =
                    self.value(body, Op::Compare(Cond::Eq), &[old, inst.args[1]], Ty::Int);
                self.value(
                    body,
                    Op::Native("choose", Effect::Pure),
                    &[is_expected, operand, old],
                    ty,
                )
            }
            _ => operand,
        };
        self.set(body, inst.args[0], field, new);
    }

    /// A real object in place of a dissolved one.
    fn make(&mut self, body: &mut Body, object: Value) -> Value {
        let make = |this: &mut Self, body: &mut Body| {
            let class = this.classes[&object];
            let made = this.value(body, Op::New(class), &[], Ty::Ref);
            for field in this.fields_of(object) {
                // What is read of the objects from elsewhere may be no field of this class.
                if this.world.is_subtype(class, this.world[field].owner) {
                    let variable = this.variable(object, field);
                    let value = this.value(body, Op::Get(variable), &[], variable.1);
                    this.add(
                        body,
                        Op::Store(Place::Field(field), Order::Initial),
                        &[made, value],
                        None,
                    );
                }
            }
            made
        };
        if !self.mixed.contains(&object) {
            return make(self, body);
        }
        let result = body.value(Ty::Ref);
        self.choose_by_tag(body, object, result, make, |this, body| {
            this.value(body, Op::Guarded, &[object], Ty::Ref)
        });
        result
    }

    /// Defines `result` in one way if `object` is the tag, and in the other if it is not.
    fn choose_by_tag(
        &mut self,
        body: &mut Body,
        object: Value,
        result: Value,
        if_tag: impl FnOnce(&mut Self, &mut Body) -> Value,
        otherwise: impl FnOnce(&mut Self, &mut Body) -> Value,
    ) {
        let tag = self.value(body, Op::Const(self.tag), &[], Ty::Ref);
        let is_tag = self.value(body, Op::Compare(Cond::Eq), &[object, tag], Ty::Int);
        let [dissolved, other, after] = [(); 3].map(|()| body.add_block());
        body.blocks[self.block].exit = Exit::Branch(is_tag, [Edge::to(dissolved), Edge::to(other)]);
        let leave = |value| Exit::Jump(Edge { to: after, args: vec![value] });
        self.block = dissolved;
        body.blocks[dissolved].exit = leave(if_tag(self, body));
        self.block = other;
        body.blocks[other].exit = leave(otherwise(self, body));
        self.block = after;
        body.blocks[after].params.push(result);
    }
}
