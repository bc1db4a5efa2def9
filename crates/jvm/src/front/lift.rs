//! One method's bytecode, block by block.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::builder::{Builder, Note};
use super::{handles, link, substitutes};
use crate::classfile::{Code, Insn, Invoke, Member, Shuffle, access};
use crate::ir::{BinOp, Body, Cond, Edge, Exit, Fault, Op, Order, Place, Value, Variable};
use crate::types::{Signature, Ty, dotted};
use crate::world::{FieldId, MethodId, Obstacle, World};

/// Variables from here on hold the operand stack between blocks; those below are the locals.
const STACK: u32 = 1 << 16;

/// A method as IR. Whatever cannot run becomes an `Unsupported` instruction in its place.
pub fn lift(world: &mut World, method: MethodId) -> Body {
    let mut builder = Builder::new(world, method);
    let params = builder.body.blocks[0].params.clone();
    let code = match builder.substitute(method, &params) {
        Some(outcome) => outcome.map(|result| builder.end(Exit::Return(result))).map(|()| None),
        None => code_of(builder.world, method).map(Some),
    };
    match code {
        Ok(Some(code)) => return Lifter::new(builder, code).run(),
        Ok(None) => {}
        Err(why) => builder.unsupported(why),
    }
    builder.finish()
}

/// A method that is only to be looked at, unless a part of it cannot be linked.
pub fn lift_for_host(world: &mut World, method: MethodId) -> Option<Body> {
    let code = code_of(world, method).ok()?;
    let body = Lifter::new(Builder { on_host: true, ..Builder::new(world, method) }, code).run();
    let is_whole = !body.insts().any(|inst| matches!(inst.op, Op::Unsupported(_)));
    is_whole.then_some(body)
}

fn code_of(world: &World, method: MethodId) -> Result<Arc<Code>, Obstacle> {
    let (class, name) = (&world[world[method].owner], world.method_name(method));
    substitutes::admit(&class.name, &world[method].name)?;
    let definition = class.file.methods.get(world[method].index);
    let code = class
        .file
        .code(definition.ok_or_else(|| changed(&name, "conflicts with another default method"))?);
    let kind = if world[method].flags & access::ABSTRACT != 0 { "abstract" } else { "native" };
    code.map_err(|cause| format!("the code of {name} cannot be read: {cause}"))?
        .ok_or_else(|| format!("{name} is {kind}, so it has no bytecode"))
}

/// Why classes that were compiled apart cannot be linked, where the JVM throws an error.
pub fn changed(name: &str, how: &str) -> Obstacle {
    format!("{name} {how}, so the classes were not compiled together")
}

/// A block of the bytecode.
struct Leader {
    block: usize,
    stack: Vec<(Ty, Option<Note>)>,
}

pub struct Lifter<'w> {
    pub b: Builder<'w>,
    pub code: Arc<Code>,
    pub stack: Vec<Value>,
    /// What a synchronized method has locked.
    pub lock: Option<Value>,
    /// The block that picks among each list of handlers.
    pub dispatchers: FxHashMap<Vec<usize>, usize>,
    targets: BTreeSet<usize>,
    throwing: Vec<bool>,
    leaders: BTreeMap<usize, Leader>,
    waiting: BTreeSet<usize>,
}

impl<'w> Lifter<'w> {
    fn new(b: Builder<'w>, code: Arc<Code>) -> Lifter<'w> {
        let (targets, throwing) = (code.targets(), code.throwing());
        let (stack, dispatchers, leaders, waiting) = Default::default();
        Lifter { b, code, stack, lock: None, dispatchers, targets, throwing, leaders, waiting }
    }

    fn run(mut self) -> Body {
        self.b.at_line(self.code.lines[0], false);
        let params = self.b.body.blocks[0].params.clone();
        let mut slot = 0;
        for &param in &params {
            self.b.set(slot, param);
            slot += 1 + u32::from(self.b.body.ty(param).is_wide());
        }
        let (flags, owner) = (self.b.world[self.b.method].flags, self.b.world[self.b.method].owner);
        if flags & access::SYNCHRONIZED != 0 {
            let lock = if flags & access::STATIC != 0 { self.b.mirror(owner) } else { params[0] };
            self.b.monitor("monitor_enter", lock);
            self.lock = Some(lock);
        }
        self.jump(0);
        while let Some(start) = self.waiting.pop_first() {
            if let Err(why) = self.lift_block(start) {
                self.b.unsupported(why);
            }
        }
        self.b.finish()
    }

    fn lift_block(&mut self, start: usize) -> Result<(), Obstacle> {
        self.b.block = self.leaders[&start].block;
        self.stack.clear();
        for (depth, (ty, note)) in self.leaders[&start].stack.clone().into_iter().enumerate() {
            let value = self.b.get(Variable(STACK + depth as u32, ty));
            self.b.notes.extend(note.map(|note| (value, note)));
            self.stack.push(value);
        }
        let code = self.code.clone();
        for (index, insn) in code.insns.iter().enumerate().skip(start) {
            if index > start && self.targets.contains(&index) {
                self.jump(index);
                break;
            }
            self.b.at_line(code.lines[index], self.throwing[index]);
            self.b.catch = self.dispatcher(index);
            if self.transfer(insn, index) {
                break;
            }
            self.compute(insn)?;
        }
        Ok(())
    }

    /// An edge to an instruction, with the operand stack put where that will look for it.
    pub fn edge(&mut self, target: usize) -> Edge {
        let mut stack = Vec::new();
        for (depth, &value) in self.stack.iter().enumerate() {
            self.b.set(STACK + depth as u32, value);
            stack.push((self.b.body.ty(value), self.b.notes.get(&value).cloned()));
        }
        let leader = self.leaders.entry(target).or_insert_with(|| {
            self.waiting.insert(target);
            Leader { block: self.b.body.add_block(), stack: stack.clone() }
        });
        for ((_, known), (_, note)) in leader.stack.iter_mut().zip(stack) {
            known.take_if(|known| note.as_ref() != Some(known));
        }
        Edge::to(leader.block)
    }

    pub fn jump(&mut self, target: usize) {
        let edge = self.edge(target);
        self.b.end(Exit::Jump(edge));
    }

    fn pop(&mut self) -> Value {
        self.stack.pop().expect("the JVM has verified the operand stack")
    }

    fn pop_many(&mut self, count: usize) -> Vec<Value> {
        self.stack.split_off(self.stack.len() - count)
    }

    fn pop_slots(&mut self, slots: usize) -> Vec<Value> {
        let (mut count, mut taken) = (0, 0);
        while taken < slots {
            count += 1;
            taken +=
                1 + usize::from(self.b.body.ty(self.stack[self.stack.len() - count]).is_wide());
        }
        self.pop_many(count)
    }

    /// Replaces `count` operands with the result of `op`, which has the type of the first by default.
    fn apply(&mut self, op: Op, count: usize, ty: Option<Ty>) {
        let args = self.pop_many(count);
        let ty = ty.unwrap_or_else(|| self.b.body.ty(args[0]));
        let result = self.b.value(op, &args, ty);
        self.stack.push(result);
    }

    fn branch(&mut self, cond: Cond, yes: usize, no: usize) {
        self.apply(Op::Compare(cond), 2, Some(Ty::Int));
        let test = self.pop();
        let edges = [self.edge(yes), self.edge(no)];
        self.b.end(Exit::Branch(test, edges));
    }

    /// Lifts an instruction if it ends the block, and says whether it did.
    fn transfer(&mut self, insn: &Insn, index: usize) -> bool {
        match *insn {
            Insn::Order { unordered } => {
                let Insn::IfZero(cond, target) = self.code.insns[index + 1] else { return false };
                let floating = !self.b.body.ty(self.stack[self.stack.len() - 1]).is_integral();
                if floating && cond != Cond::Ne && cond.holds(unordered) {
                    self.branch(cond.negated(), index + 2, target);
                } else {
                    self.branch(cond, target, index + 2);
                }
            }
            Insn::IfZero(cond, target) => {
                let zero = self.b.bits(self.b.body.ty(self.stack[self.stack.len() - 1]), 0);
                self.stack.push(zero);
                self.branch(cond, target, index + 1);
            }
            Insn::If(cond, target) => self.branch(cond, target, index + 1),
            Insn::Goto(target) => self.jump(target),
            Insn::Switch(ref cases, default) => {
                let key = self.pop();
                let cases = cases.iter().filter(|&&(_, target)| target != default);
                let (keys, targets): (_, Vec<_>) = cases.copied().unzip();
                let edges = targets.into_iter().chain([default]).map(|to| self.edge(to)).collect();
                self.b.end(Exit::Switch(key, keys, edges));
            }
            Insn::Return(ty) => {
                let result = ty.map(|_| self.pop());
                self.lock.inspect(|&lock| self.b.monitor("monitor_exit", lock));
                self.b.end(Exit::Return(result));
            }
            Insn::Throw => {
                let thrown = self.pop();
                self.b.check(Fault::Null, &[thrown]);
                self.b.effect(Op::Throw, &[thrown]);
            }
            _ => return false,
        }
        true
    }

    fn compute(&mut self, insn: &Insn) -> Result<(), Obstacle> {
        match insn {
            Insn::Push(literal) => self.stack.push(self.b.literal(literal)?),
            &Insn::Load(ty, slot) => {
                let value = self.b.get(Variable(slot.into(), ty));
                if slot == 0 && &*self.b.world[self.b.method].name == "<init>" {
                    self.b.notes.insert(value, Note::UnderConstruction);
                }
                self.stack.push(value);
            }
            &Insn::Store(slot) => {
                let value = self.pop();
                self.b.set(slot.into(), value);
            }
            &Insn::Increment(slot, by) => {
                let add = [Insn::Load(Ty::Int, slot), Insn::int(by), Insn::Binary(BinOp::Add)];
                add.iter().try_for_each(|insn| self.compute(insn))?;
                self.compute(&Insn::Store(slot))?;
            }
            &Insn::ArrayLoad(ty) => {
                let args = self.pop_many(2);
                self.b.check_index(args[0], args[1]);
                self.stack.push(self.b.value(
                    Op::Load(Place::Element(ty), Order::Plain),
                    &args,
                    ty,
                ));
            }
            &Insn::ArrayStore(ty) => {
                let args = self.pop_many(3);
                self.b.check_index(args[0], args[1]);
                if ty == Ty::Ref {
                    self.b.check(Fault::Store, &[args[0], args[2]]);
                }
                self.b.effect(Op::Store(Place::Element(ty), Order::Plain), &args);
            }
            &Insn::Shuffle(Shuffle::Pop(slots)) => drop(self.pop_slots(slots)),
            &Insn::Shuffle(Shuffle::Dup { slots, under }) => {
                let (top, under) = (self.pop_slots(slots), self.pop_slots(under));
                self.stack.extend([&top[..], &under, &top].concat());
            }
            Insn::Shuffle(Shuffle::Swap) => {
                let depth = self.stack.len();
                self.stack.swap(depth - 1, depth - 2);
            }
            &Insn::Binary(op) => {
                let divisor = self.stack[self.stack.len() - 1];
                if matches!(op, BinOp::Div | BinOp::Rem) && self.b.body.ty(divisor).is_integral() {
                    self.b.check(Fault::Zero, &[divisor]);
                }
                self.apply(Op::Binary(op), 2, None);
            }
            Insn::Negate => self.apply(Op::Negate, 1, None),
            &Insn::Convert(to) => self.apply(Op::Convert(to), 1, Some(to)),
            &Insn::Order { unordered } => self.apply(Op::Order { unordered }, 2, Some(Ty::Int)),
            Insn::GetStatic(member) => self.load(member, false)?,
            Insn::GetField(member) => self.load(member, true)?,
            Insn::PutStatic(member) => self.store(member, false)?,
            Insn::PutField(member) => self.store(member, true)?,
            Insn::Invoke(how, member) => self.invoke(*how, member)?,
            Insn::InvokeDynamic(site) => {
                let owner = self.b.world[self.b.method].owner;
                let target = link::link(self.b.world, owner, site)?;
                self.invoke(Invoke::Static, &target)?;
            }
            Insn::New(name) => {
                if !self.b.on_host {
                    substitutes::admit(name, "<init>")?;
                }
                let class = self.b.world.class(name)?;
                if self.b.world[class].file.flags & access::ABSTRACT != 0 {
                    return Err(changed(&dotted(name), "is abstract"));
                }
                self.b.initialize(class);
                let object = self.b.value(Op::New(class), &[], Ty::Ref);
                self.b.notes.insert(object, Note::UnderConstruction);
                self.stack.push(object);
            }
            Insn::NewArray(name, depth) => {
                let (class, lengths) = (self.b.world.class(name)?, self.pop_many((*depth).into()));
                lengths.iter().for_each(|&length| self.b.check(Fault::Negative, &[length]));
                self.stack.push(self.b.new_array(class, &lengths));
            }
            Insn::Length => {
                let array = self.pop();
                self.stack.push(self.b.length(array));
            }
            Insn::Cast(name) => {
                let (class, value) = (self.b.world.class(name)?, self.pop());
                self.stack.push(self.b.cast(value, class));
            }
            Insn::InstanceOf(name) => {
                let class = self.b.world.class(name)?;
                self.apply(Op::InstanceOf(class, false), 1, Some(Ty::Int));
            }
            Insn::MonitorEnter => {
                let object = self.pop();
                self.b.check(Fault::Null, &[object]);
                self.b.monitor("monitor_enter", object);
            }
            Insn::MonitorExit => {
                let object = self.pop();
                self.b.monitor("monitor_exit", object);
            }
            Insn::Nop
            | Insn::IfZero(..)
            | Insn::If(..)
            | Insn::Goto(_)
            | Insn::Switch(..)
            | Insn::Return(_)
            | Insn::Throw => {}
        }
        Ok(())
    }

    fn field(&mut self, member: &Member, of_instance: bool) -> Result<FieldId, Obstacle> {
        let field = self.b.world.field(member)?;
        if self.b.world[field].is_static() == of_instance {
            let name = format!("{}.{}", dotted(&member.owner), member.name);
            return Err(changed(&name, if of_instance { "is static" } else { "is not static" }));
        }
        Ok(field)
    }

    fn load(&mut self, member: &Member, of_instance: bool) -> Result<(), Obstacle> {
        let field = self.field(member, of_instance)?;
        let object = of_instance.then(|| self.pop());
        let (place, order) = self.b.field(field, object);
        let value = self.b.value(Op::Load(place, order), object.as_slice(), self.b.world[field].ty);
        if let Some(accessor) = handles::accessor_in(self.b.world, field) {
            self.b.notes.insert(value, Note::Accessor(accessor));
        }
        self.stack.push(value);
        Ok(())
    }

    fn store(&mut self, member: &Member, of_instance: bool) -> Result<(), Obstacle> {
        let field = self.field(member, of_instance)?;
        let args = self.pop_many(1 + usize::from(of_instance));
        let (place, mut order) = self.b.field(field, of_instance.then_some(args[0]));
        if of_instance && self.b.notes.get(&args[0]) == Some(&Note::UnderConstruction) {
            // A constructor may have published its object, so a volatile store stays one.
            order = if order == Order::Plain { Order::Initial } else { order };
        }
        self.b.effect(Op::Store(place, order), &args);
        Ok(())
    }

    fn invoke(&mut self, how: Invoke, member: &Member) -> Result<(), Obstacle> {
        let declared = Signature::of(&member.descriptor).parameters.len();
        let args = self.pop_many(declared + usize::from(how != Invoke::Static));
        self.stack.extend(self.b.invoke(how, member, &args)?);
        Ok(())
    }
}
