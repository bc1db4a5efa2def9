//! Calls, and what takes their place where a method has a substitute.

use super::builder::{Builder, Note};
use super::lift::changed;
use super::substitutes::{self, Substitute};
use crate::classfile::{Invoke, Member};
use crate::ir::{Fault, Op, Order, Place, Value};
use crate::types::{Signature, Ty, class_named_by, descriptor_of};
use crate::world::{MethodId, Obstacle};

type Outcome = Result<Option<Value>, Obstacle>;

impl Builder<'_> {
    pub fn invoke(&mut self, how: Invoke, member: &Member, args: &[Value]) -> Outcome {
        if let Some(outcome) = self.access_through_handle(member, args) {
            return outcome;
        }
        if !self.on_host {
            substitutes::admit_call(member, self.world.is_platform(self.method))?;
        }
        let method = match how {
            Invoke::Special => self.world.special(member, self.world[self.method].owner)?,
            _ => self.world.method(member)?,
        };
        if self.world[method].has_receiver() == (how == Invoke::Static) {
            let how = if how == Invoke::Static { "is not static" } else { "is static" };
            return Err(changed(&self.world.method_name(method), how));
        }
        match how {
            Invoke::Static => self.initialize(self.world[method].owner),
            Invoke::Special | Invoke::Virtual => self.check(Fault::Null, &args[..1]),
        }
        let result = self.world[method].result();
        if member.owner.starts_with('[') && &*member.name == "clone" {
            return Ok(self.emit(Op::Clone, args, result));
        }
        if let Some(Substitute::Wraps(class)) = substitutes::find(member)
            && self.world[self.world[self.method].owner].name.strip_prefix("warpcheck/device/")
                == Some(class)
        {
            let original = self.world.original(method);
            return Ok(self.emit(Op::Call(original), args, result));
        }
        let is_printing = &*member.owner == substitutes::PRINT_STREAM;
        if how == Invoke::Virtual && !self.world.is_final(method) && !is_printing {
            return Ok(self.emit(Op::Virtual(method), args, result));
        }
        // In place rather than behind a call, so that each use of `arraycopy` keeps its own types.
        self.substitute(method, args)
            .unwrap_or_else(|| Ok(self.emit(Op::Call(method), args, result)))
    }

    /// Emits the substitute for a method, if it has one.
    pub fn substitute(&mut self, method: MethodId, args: &[Value]) -> Option<Outcome> {
        let original = Some(&self.world[method]).filter(|method| !method.is_original)?;
        let member =
            Member::new(&self.world[original.owner].name, &original.name, &original.descriptor);
        let (result, has_receiver) = (original.result(), original.has_receiver());
        Some(Ok(match substitutes::find(&member)? {
            Substitute::Java(class) | Substitute::Wraps(class) => {
                return self.call_stand_in(class, method, args);
            }
            Substitute::Regex => {
                let (mut args, at) = (args.to_vec(), usize::from(has_receiver));
                let Some(Note::Text(pattern)) = self.notes.get(&args[at]) else { return None };
                let pattern = String::from_utf16(pattern).ok()?;
                let separates = &*member.name == "split" && substitutes::is_separator(&pattern);
                let class = if separates { "Separator" } else { "Patterns" };
                let field = self.world.pattern(class, &pattern)?;
                let (place, order) = self.field(field, None);
                args[at] = self.value(Op::Load(place, order), &[], Ty::Ref);
                return self.call_stand_in(class, method, &args);
            }
            Substitute::Native(function, effect) => {
                self.emit(Op::Native(function, *effect), args, result)
            }
            Substitute::Op(op) => self.emit(op.clone(), args, result),
            Substitute::Returns(bits) => result.map(|ty| self.bits(ty, *bits)),
            Substitute::Receiver => Some(args[0]),
            Substitute::Fact => {
                let field =
                    self.world.class_fact(&member.name, Signature::of(&member.descriptor).result);
                self.emit(Op::Load(Place::Field(field), Order::Plain), args, result)
            }
            Substitute::Static(name) => {
                let field =
                    Member::new(&member.owner, name, Signature::of(&member.descriptor).result);
                return Some(self.world.field(&field).map(|field| {
                    let (place, order) = self.field(field, None);
                    self.emit(Op::Load(place, order), &[], result)
                }));
            }
            &Substitute::Calls(name, count) => {
                let Signature { parameters, result } = Signature::of(&member.descriptor);
                let descriptor = format!("({}){result}", parameters.get(..count)?.concat());
                let other = Member::new(&member.owner, name, &descriptor);
                let args = &args[..count + usize::from(has_receiver)];
                let how = if has_receiver { Invoke::Virtual } else { Invoke::Static };
                return Some(self.invoke(how, &other, args));
            }
            Substitute::Constructs => {
                let receiver =
                    if has_receiver { descriptor_of(&member.owner) } else { String::new() };
                return Some(
                    self.construct(&format!("({receiver}{}", &member.descriptor[1..]), args),
                );
            }
            Substitute::Atomic(update) => {
                let element = Ty::of(&Signature::of(&member.descriptor).parameters[0][1..]);
                self.check_index(args[0], args[1]);
                self.emit(
                    Op::Update(Place::Element(element), *update, Order::Relaxed),
                    args,
                    result,
                )
            }
            &Substitute::Accumulates(update) => {
                let base = Member::new("java/util/concurrent/atomic/Striped64", "base", "J");
                return Some(self.world.field(&base).map(|base| {
                    self.value(
                        Op::Update(Place::Field(base), update, Order::Relaxed),
                        args,
                        Ty::Long,
                    );
                    None
                }));
            }
            Substitute::IsOperator => {
                let operator = self.world.class("warpcheck/device/Operator").ok()?;
                self.emit(Op::InstanceOf(operator, true), args, result)
            }
            Substitute::NewShared => {
                let made = class_named_by(Signature::of(&member.descriptor).result);
                let class = self.world.class(made).ok()?;
                self.emit(Op::NewShared(class), &[], result)
            }
            Substitute::Unsupported => {
                let Some(Note::Text(reason)) = self.notes.get(&args[0]) else { return None };
                return Some(Err(String::from_utf16_lossy(reason)));
            }
            Substitute::SharedArray => {
                let class = self.world.class(Signature::of(&member.descriptor).result).ok()?;
                self.check(Fault::Negative, args);
                self.emit(Op::SharedArray(class), args, result)
            }
        }))
    }

    fn construct(&mut self, descriptor: &str, args: &[Value]) -> Outcome {
        let Signature { parameters, result } = Signature::of(descriptor);
        let class = self.world.class(class_named_by(result))?;
        let object = self.value(Op::New(class), &[], Ty::Ref);
        let constructor =
            Member::new(class_named_by(result), "<init>", &format!("({})V", parameters.concat()));
        self.invoke(Invoke::Special, &constructor, &[&[object], args].concat())
            .map(|_| Some(object))
    }

    /// Calls the method of `warpcheck.device.{class}` that has the original's name and parameters,
    /// the receiver first and `Object` standing for any class. Other overloads keep their own code.
    fn call_stand_in(
        &mut self,
        class: &str,
        original: MethodId,
        args: &[Value],
    ) -> Option<Outcome> {
        let class = match self.world.class(&format!("warpcheck/device/{class}")) {
            Ok(class) => class,
            Err(why) => return Some(Err(why)),
        };
        let wanted = &self.world[original];
        let (name, declared) = (wanted.name.clone(), wanted.descriptor.clone());
        let skipped = usize::from(wanted.has_receiver());
        let declared = Signature::of(&declared).parameters;
        let index = self.world[class].file.methods.iter().position(|method| {
            let offered = Signature::of(&method.descriptor).parameters;
            let accepts = |(offered, declared): (&&str, &&str)| {
                offered == declared || (Ty::of(declared).descriptor() == *offered)
            };
            method.name == name
                && offered.len() == skipped + declared.len()
                && offered[skipped..].iter().zip(&declared).all(accepts)
        })?;
        let stand_in = self.world.method_at(class, index);
        Some(Ok(self.emit(Op::Call(stand_in), args, self.world[original].result())))
    }
}
