//! `VarHandle` and `Unsafe`, where they name a field or the elements of an array.
//!
//! Both are kept in static finals. The class's initializer says what each one stands for.

use super::builder::{Builder, Note};
use crate::classfile::{Insn, Literal, Member, access};
use crate::ir::{Cond, Effect, Fault, Op, Order, Place, Rmw, Value};
use crate::types::{Signature, Ty, class_named_by};
use crate::world::{ClassId, FieldId, Obstacle, World};

const VAR_HANDLE: &str = "java/lang/invoke/VarHandle";

/// What a `VarHandle` or a field offset stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Accessor {
    Field(FieldId),
    Elements(ClassId),
}

/// What a field holds, if it is a static final that its class sets to a handle or an offset.
pub fn accessor_in(world: &mut World, field: FieldId) -> Option<Accessor> {
    let (holder, settled) = (&world[field], access::STATIC | access::FINAL);
    if holder.flags & settled != settled
        || !matches!(class_named_by(&holder.descriptor), "long" | VAR_HANDLE)
    {
        return None;
    }
    let class = &world[holder.owner];
    let initializer = class.file.methods.iter().find(|method| &*method.name == "<clinit>")?;
    let code = class.file.code(initializer).ok()??;
    let sets = |insn: &Insn| matches!(insn, Insn::PutStatic(to) if to.name == holder.name && to.owner == class.name);
    let set = code.insns.iter().position(sets)?;
    if code.insns.iter().rposition(sets) != Some(set) {
        return None;
    }
    let [before @ .., Insn::Invoke(_, maker)] = &code.insns[..set] else { return None };
    let own = class.name.clone();
    use {Insn::Push, Literal::Class, Literal::String as Text};
    let (owner, name) = match (&*maker.name, before) {
        ("arrayElementVarHandle", [.., Push(Class(array))]) => {
            return world.class(array).ok().map(Accessor::Elements);
        }
        ("objectFieldOffset", [.., Push(Class(owner)), Push(Text(name))])
        | (
            "findVarHandle" | "findStaticVarHandle",
            [.., Push(Class(owner)), Push(Text(name)), _],
        ) => (owner, name),
        ("findVarHandle", [.., Push(Text(name)), _]) if maker.owner.ends_with("/MhUtil") => {
            (&own, name)
        }
        _ => return None,
    };
    let (owner, name) = (world.class(owner).ok()?, String::from_utf16_lossy(name));
    let mut fields = world.lineage(owner).flat_map(|class| &world[class].fields);
    fields.find(|&&field| *world[field].name == name).copied().map(Accessor::Field)
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Get(Order),
    Set,
    Update(Rmw),
    CompareAndSet,
}

/// The access that a method of either class makes. Only a read is ever less than sequentially consistent.
fn mode_of(name: &str) -> Option<Mode> {
    let acquires = name.ends_with("Acquire") || name.ends_with("Opaque");
    let modes = [
        ("compareAndSet", Mode::CompareAndSet),
        ("weakCompareAndSet", Mode::CompareAndSet),
        ("compareAndExchange", Mode::Update(Rmw::CompareAndSwap)),
        ("getAndSet", Mode::Update(Rmw::Swap)),
        ("getAndAdd", Mode::Update(Rmw::Add)),
        ("getAndBitwiseAnd", Mode::Update(Rmw::And)),
        ("getAndBitwiseOr", Mode::Update(Rmw::Or)),
        ("getAndBitwiseXor", Mode::Update(Rmw::Xor)),
        ("get", Mode::Get(if acquires { Order::Acquire } else { Order::Volatile })),
        ("set", Mode::Set),
        ("put", Mode::Set),
    ];
    modes.into_iter().find(|(prefix, _)| name.starts_with(prefix)).map(|(_, mode)| mode)
}

impl Builder<'_> {
    /// Lifts a call of `VarHandle` or `Unsafe` whose target is known.
    pub fn access_through_handle(
        &mut self,
        member: &Member,
        args: &[Value],
    ) -> Option<Result<Option<Value>, Obstacle>> {
        let (handle, operands) = match (&*member.owner, args) {
            (VAR_HANDLE, [handle, rest @ ..]) => (handle, rest.to_vec()),
            ("jdk/internal/misc/Unsafe", [_, object, offset, rest @ ..]) => {
                (offset, [&[*object], rest].concat())
            }
            _ => return None,
        };
        let &Note::Accessor(accessor) = self.notes.get(handle)? else { return None };
        let result = Signature::of(&member.descriptor).result;
        Some(self.access(accessor, mode_of(&member.name)?, operands, result))
    }

    fn access(
        &mut self,
        accessor: Accessor,
        mode: Mode,
        mut args: Vec<Value>,
        result: &str,
    ) -> Result<Option<Value>, Obstacle> {
        let (holder, held, place) = match accessor {
            Accessor::Field(field) => {
                let declared = self.world[field].descriptor.clone();
                let place =
                    if self.world[field].is_static() { Place::Static } else { Place::Field };
                (
                    self.world[field].owner,
                    self.world.class(class_named_by(&declared))?,
                    place(field),
                )
            }
            Accessor::Elements(array) => {
                let held = self.world[array].component.ok_or("it uses a handle to no array")?;
                let ty = self.world[held].ty;
                (array, held, Place::Element(if ty == Ty::Boolean { Ty::Byte } else { ty }))
            }
        };
        let (ty, located) = (self.world[held].ty, place.operands());
        let values = match mode {
            Mode::Get(_) => 0,
            Mode::CompareAndSet | Mode::Update(Rmw::CompareAndSwap) => 2,
            Mode::Set | Mode::Update(_) => 1,
        };
        let given: Vec<_> = args.iter().map(|&arg| self.body.ty(arg)).collect();
        let widens = |from: Ty| from == ty.widened() || (from < ty && ty != Ty::Ref);
        let gives = if mode == Mode::CompareAndSet { Ty::Int } else { ty.widened() };
        if given.len() != located + values
            || given[..located] != [Ty::Ref, Ty::Int][..located]
            || !given[located..].iter().all(|&from| widens(from))
            || Ty::of_result(result).is_some_and(|wanted| wanted.widened() != gives)
        {
            return Err("it calls a VarHandle with types other than those of its variable".into());
        }
        for value in &mut args[located..] {
            *value = match ty {
                Ty::Ref => self.cast(*value, held),
                _ => self.value(Op::Convert(ty), &[*value], ty),
            };
        }
        if located > 0 {
            args[0] = self.cast(args[0], holder);
        }
        match place {
            Place::Static(field) => drop(self.field(field, None)),
            Place::Field(field) => drop(self.field(field, Some(args[0]))),
            Place::Element(_) => self.check_index(args[0], args[1]),
        }
        if place == Place::Element(Ty::Ref) && values > 0 {
            self.check(Fault::Store, &[args[0], args[args.len() - 1]]);
        }
        let update = |update| Op::Update(place, update, Order::Volatile);
        let value = match mode {
            Mode::Get(order) => self.value(Op::Load(place, order), &args, ty),
            Mode::Set => return Ok(self.emit(Op::Store(place, Order::Volatile), &args, None)),
            Mode::Update(kind) => self.value(update(kind), &args, ty),
            Mode::CompareAndSet => {
                let pair = [self.value(update(Rmw::CompareAndSwap), &args, ty), args[located]];
                let same_bits = Op::Native("same_bits", Effect::Pure);
                let floating = matches!(ty, Ty::Float | Ty::Double);
                self.value(if floating { same_bits } else { Op::Compare(Cond::Eq) }, &pair, Ty::Int)
            }
        };
        Ok(match Ty::of_result(result) {
            Some(Ty::Ref) => {
                let wanted = self.world.class(class_named_by(result))?;
                Some(self.cast(value, wanted))
            }
            wanted => wanted.map(|_| value),
        })
    }
}
