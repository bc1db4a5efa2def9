//! Appending instructions, and the checked operations that several bytecodes share.

use rustc_hash::FxHashMap;

use super::handles::Accessor;
use crate::classfile::{Literal, access};
use crate::ir::{
    BinOp, Body, Cond, Constant, Edge, Effect, Exit, Fault, Inst, Op, Order, Place, Value, Variable,
};
use crate::types::Ty;
use crate::world::{ClassId, FieldId, MethodId, Obstacle, Site, SiteId, World};

/// What is known of a value while it is on the operand stack.
#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    UnderConstruction,
    Accessor(Accessor),
    Text(std::sync::Arc<[u16]>),
}

pub struct Builder<'w> {
    pub world: &'w mut World,
    pub method: MethodId,
    pub body: Body,
    pub block: usize,
    pub site: SiteId,
    /// The block that picks a handler for the current instruction.
    pub catch: Option<usize>,
    pub notes: FxHashMap<Value, Note>,
    /// Whether the method runs on the host, where nothing is refused.
    pub on_host: bool,
}

impl<'w> Builder<'w> {
    pub fn new(world: &'w mut World, method: MethodId) -> Builder<'w> {
        let mut body = Body::default();
        let block = body.add_block();
        body.blocks[0].params =
            world[method].parameters().into_iter().map(|ty| body.value(ty)).collect();
        let site = world.site(Site { method, line: 0, throwing: false, caller: None });
        Builder {
            world,
            method,
            body,
            block,
            site,
            catch: None,
            notes: FxHashMap::default(),
            on_host: false,
        }
    }

    pub fn at_line(&mut self, line: u32, throwing: bool) {
        self.site = self.world.site(Site { method: self.method, line, throwing, caller: None });
    }

    pub fn emit(&mut self, op: Op, args: &[Value], ty: Option<Ty>) -> Option<Value> {
        let result = ty.map(|ty| self.body.value(ty.widened()));
        let catch = self.catch.filter(|_| op.may_throw()).map(Edge::to);
        let inst = Inst { op, args: args.to_vec(), result, site: self.site, catch };
        self.body.blocks[self.block].insts.push(inst);
        result
    }

    pub fn value(&mut self, op: Op, args: &[Value], ty: Ty) -> Value {
        self.emit(op, args, Some(ty)).expect("a typed instruction has a result")
    }

    pub fn effect(&mut self, op: Op, args: &[Value]) {
        self.emit(op, args, None);
    }

    pub fn end(&mut self, exit: Exit) {
        self.body.blocks[self.block].exit = exit;
    }

    /// Ends the block with a branch to two new ones, and goes on in the first. Returns the other.
    pub fn fork(&mut self, condition: Value) -> usize {
        let (yes, no) = (self.body.add_block(), self.body.add_block());
        self.end(Exit::Branch(condition, [Edge::to(yes), Edge::to(no)]));
        self.block = yes;
        no
    }

    pub fn bits(&mut self, ty: Ty, bits: i64) -> Value {
        self.value(Op::Const(bits), &[], ty)
    }

    pub fn get(&mut self, variable: Variable) -> Value {
        self.value(Op::Get(variable), &[], variable.1)
    }

    pub fn set(&mut self, number: u32, value: Value) {
        self.effect(Op::Set(Variable(number, self.body.ty(value))), &[value]);
    }

    pub fn check(&mut self, fault: Fault, args: &[Value]) {
        self.effect(Op::Check(fault), args);
    }

    pub fn literal(&mut self, literal: &Literal) -> Result<Value, Obstacle> {
        Ok(match literal {
            Literal::Bits(ty, bits) => self.bits(*ty, *bits),
            Literal::String(units) => {
                let text = self.value(Op::Constant(Constant::String(units.clone())), &[], Ty::Ref);
                self.notes.insert(text, Note::Text(units.clone()));
                text
            }
            Literal::Class(name) => {
                let class = self.world.class(name)?;
                self.mirror(class)
            }
            _ => return Err("it loads a method handle or a dynamic constant".into()),
        })
    }

    pub fn mirror(&mut self, class: ClassId) -> Value {
        self.value(Op::Constant(Constant::Mirror(class)), &[], Ty::Ref)
    }

    /// Has the host run a class's initializer. The JDK's are run only for their static fields.
    pub fn initialize(&mut self, class: ClassId) {
        if !self.world[class].platform && self.world[class].lambda.is_none() {
            self.effect(Op::Initialize(class), &[]);
        }
    }

    pub fn cast(&mut self, value: Value, class: ClassId) -> Value {
        if class == self.world.object {
            return value;
        }
        let passes = self.value(Op::InstanceOf(class, true), &[value], Ty::Int);
        let wanted = self.bits(Ty::Int, class.0.into());
        self.check(Fault::Cast, &[value, passes, wanted]);
        self.value(Op::Narrow(class), &[value], Ty::Ref)
    }

    /// Checks an access to a field of `object`, or to a static one, and says where it is.
    pub fn field(&mut self, field: FieldId, object: Option<Value>) -> (Place, Order) {
        let volatile = self.world[field].flags & access::VOLATILE != 0;
        let order = if volatile { Order::Volatile } else { Order::Plain };
        match object {
            Some(object) => {
                self.check(Fault::Null, &[object]);
                (Place::Field(field), order)
            }
            None => {
                self.effect(Op::Initialize(self.world[field].owner), &[]);
                (Place::Static(field), order)
            }
        }
    }

    pub fn length(&mut self, array: Value) -> Value {
        self.check(Fault::Null, &[array]);
        self.value(Op::Length, &[array], Ty::Int)
    }

    pub fn check_index(&mut self, array: Value, index: Value) {
        let length = self.length(array);
        self.check(Fault::Bounds, &[index, length]);
    }

    pub fn monitor(&mut self, function: &'static str, object: Value) {
        self.effect(Op::Native(function, Effect::Ordered), &[object]);
    }

    /// An array of arrays, as deep as there are lengths, which have been checked.
    pub fn new_array(&mut self, class: ClassId, lengths: &[Value]) -> Value {
        let array = self.value(Op::NewArray(class), &lengths[..1], Ty::Ref);
        let Some(component) = self.world[class].component.filter(|_| lengths.len() > 1) else {
            return array;
        };
        let (header, index) = (self.body.add_block(), self.body.value(Ty::Int));
        self.body.blocks[header].params.push(index);
        let (zero, one) = (self.bits(Ty::Int, 0), self.bits(Ty::Int, 1));
        self.end(Exit::Jump(Edge { to: header, args: vec![zero] }));
        self.block = header;
        let more = self.value(Op::Compare(Cond::Lt), &[index, lengths[0]], Ty::Int);
        let after = self.fork(more);
        let row = self.new_array(component, &lengths[1..]);
        self.effect(Op::Store(Place::Element(Ty::Ref), Order::Plain), &[array, index, row]);
        let next = self.value(Op::Binary(BinOp::Add), &[index, one], Ty::Int);
        self.end(Exit::Jump(Edge { to: header, args: vec![next] }));
        self.block = after;
        array
    }

    pub fn unsupported(&mut self, why: Obstacle) {
        self.effect(Op::Unsupported(why.into()), &[]);
    }

    pub fn finish(mut self) -> Body {
        self.body.promote_variables();
        self.body
    }
}
