//! Lambdas that only add two numbers, or take the lesser or the greater, which the card can do atomically.

use super::Lambda;
use crate::classfile::{Insn, Invoke, Member};
use crate::ir::BinOp;
use crate::types::{Signature, Ty, class_named_by};
use crate::world::World;

const NUMBERS: [Ty; 3] = [Ty::Int, Ty::Long, Ty::Double];

/// The interface of `Operator.java` that describes a lambda, if one does.
pub fn operator(world: &mut World, lambda: &Lambda<'_>) -> Option<String> {
    let (Signature { parameters, result }, handle) =
        (Signature::of(lambda.instantiated), lambda.implementation);
    let ty = number(result).filter(|_| parameters == [result; 2] && handle.kind == 6)?;
    let name = named(&handle.member, ty).or_else(|| written_out(world, &handle.member, ty))?;
    Some(format!("warpcheck/device/Operator${name}"))
}

/// The number that a descriptor stands for, boxed or not.
fn number(descriptor: &str) -> Option<Ty> {
    let is_it =
        |ty: &Ty| descriptor == ty.descriptor() || class_named_by(descriptor) == ty.wrapper();
    NUMBERS.into_iter().find(is_it)
}

fn is_binary(method: &Member, ty: Ty) -> bool {
    let Signature { parameters, result } = Signature::of(&method.descriptor);
    parameters.len() == 2 && parameters.into_iter().chain([result]).all(|it| number(it) == Some(ty))
}

fn named(method: &Member, ty: Ty) -> Option<&'static str> {
    let is_jdks =
        ["java/lang/Math", "java/lang/StrictMath", &ty.wrapper()].contains(&&*method.owner);
    let names = [("sum", "Add"), ("min", "Min"), ("max", "Max")];
    let found = names.into_iter().find(|&(name, _)| name == &*method.name);
    found.filter(|_| is_jdks && is_binary(method, ty)).map(|(_, operator)| operator)
}

/// For a body such as `a + b` or `Math.max(a, b)`.
fn written_out(world: &mut World, member: &Member, ty: Ty) -> Option<&'static str> {
    let method = world.method(member).ok().filter(|_| is_binary(member, ty))?;
    let file = &world[world[method].owner].file;
    let code = file.code(file.methods.get(world[method].index)?).ok()??;
    let converts = |insn: &&Insn| {
        let names = ["valueOf".to_owned(), format!("{}Value", ty.keyword())];
        matches!(insn, Insn::Invoke(_, it) if *it.owner == ty.wrapper() && names.contains(&it.name.to_string()))
    };
    let insns: Vec<_> = code.insns.iter().filter(|insn| !converts(insn)).collect();
    match insns[..] {
        [Insn::Load(_, a), Insn::Load(_, b), operation, Insn::Return(_)] if a != b => {
            match operation {
                Insn::Binary(BinOp::Add) => Some("Add"),
                Insn::Invoke(Invoke::Static, method) => named(method, ty),
                _ => None,
            }
        }
        _ => None,
    }
}
