//! `invokedynamic`: each site gets a class with one static method that does what it would.

use std::sync::Arc;

use super::lambda::lambda_class;
use crate::classfile::{
    Bootstrap, ClassFile, Definition, Insn, Invoke, Literal, Member, Shuffle, access,
};
use crate::ir::{BinOp, Cond};
use crate::types::{Signature, Ty, class_named_by, descriptor_of, dotted};
use crate::world::{ClassId, MADE, Obstacle, World};

/// The name of the static method.
pub const LINKED: &str = "linked";
pub const DUP: Insn = Insn::Shuffle(Shuffle::Dup { slots: 1, under: 0 });
const BUILDER: &str = "java/lang/StringBuilder";

/// The static method that a site amounts to.
pub fn link(world: &mut World, owner: ClassId, site: &Arc<Bootstrap>) -> Result<Member, Obstacle> {
    let bootstrap = &site.method;
    let class = if &*bootstrap.owner == "java/lang/invoke/LambdaMetafactory" {
        lambda_class(world, owner, site)?
    } else {
        made_class(world, owner, site, |_| {
            let code = match (&*bootstrap.owner, &*site.name) {
                ("java/lang/invoke/StringConcatFactory", _) => concatenation(site),
                ("java/lang/runtime/ObjectMethods", _) => record_method(site),
                ("java/lang/runtime/SwitchBootstraps", _) => pattern_switch(site),
                _ => None,
            };
            let linker = format!("{}.{}", dotted(&bootstrap.owner), bootstrap.name);
            let code = code.ok_or(format!("it has an invokedynamic that {linker} links"))?;
            let mut file = ClassFile::made(Vec::new());
            file.methods.push(Definition::new(
                access::STATIC,
                LINKED,
                &site.descriptor,
                Some(code),
            ));
            Ok(file)
        })?
    };
    Ok(Member::new(&world[class].name, LINKED, &site.descriptor))
}

/// The class for a site, made once, by a function that is told its name.
pub fn made_class(
    world: &mut World,
    owner: ClassId,
    site: &Arc<Bootstrap>,
    make: impl FnOnce(&str) -> Result<ClassFile, Obstacle>,
) -> Result<ClassId, Obstacle> {
    if let Some(&known) = world.linked.get(&(owner, site.clone())) {
        return Ok(known);
    }
    let name = format!("{}{MADE}{}", world[owner].name, world.linked.len());
    let class = world.define(&name, make(&name)?, true)?;
    world.linked.insert((owner, site.clone()), class);
    Ok(class)
}

/// The instruction that loads each parameter, the first being in `slot`.
pub fn loads(parameters: &[&str], mut slot: u16) -> Vec<Insn> {
    let load = |descriptor: &&str| {
        let (ty, at) = (Ty::of(descriptor), slot);
        slot += 1 + u16::from(ty.is_wide());
        Insn::Load(ty.widened(), at)
    };
    parameters.iter().map(load).collect()
}

/// Code that appends things to a `StringBuilder` and returns its text.
struct Text(Vec<Insn>);

impl Text {
    fn new() -> Text {
        let construct = Insn::call(Invoke::Special, BUILDER, "<init>", "()V");
        Text(vec![Insn::New(BUILDER.into()), DUP, construct])
    }

    fn value(&mut self, load: impl IntoIterator<Item = Insn>, descriptor: &str) {
        let parameter = match (descriptor, Ty::of(descriptor)) {
            ("Ljava/lang/String;", _) => descriptor,
            (_, Ty::Byte | Ty::Short) => "I",
            (_, ty) => ty.descriptor(),
        };
        self.0.extend(load);
        let append = format!("({parameter})L{BUILDER};");
        self.0.push(Insn::call(Invoke::Virtual, BUILDER, "append", &append));
    }

    fn literal(&mut self, units: impl IntoIterator<Item = u16>) {
        let units: Arc<[u16]> = units.into_iter().collect();
        if !units.is_empty() {
            self.value([Insn::Push(Literal::String(units))], "Ljava/lang/String;");
        }
    }

    fn finish(mut self) -> Vec<Insn> {
        self.0.push(Insn::call(Invoke::Virtual, BUILDER, "toString", "()Ljava/lang/String;"));
        self.0.push(Insn::Return(Some(Ty::Ref)));
        self.0
    }
}

fn concatenation(site: &Bootstrap) -> Option<Vec<Insn>> {
    // In a recipe, these stand for the next operand and the next constant.
    const OPERAND: u16 = 1;
    const CONSTANT: u16 = 2;
    let parameters = Signature::of(&site.descriptor).parameters;
    let mut operands = loads(&parameters, 0).into_iter().zip(&parameters);
    let mut constants = site.arguments.iter().map(|constant| match constant {
        Literal::String(units) => Some(units.to_vec()),
        _ => None,
    });
    let recipe = constants.next().unwrap_or_else(|| Some(vec![OPERAND; parameters.len()]))?;
    let mut text = Text::new();
    let is_mark = |unit: &u16| matches!(*unit, OPERAND | CONSTANT);
    for piece in recipe.split_inclusive(is_mark) {
        text.literal(piece.iter().copied().filter(|unit| !is_mark(unit)));
        match piece.last() {
            Some(&OPERAND) => operands.next().map(|(load, ty)| text.value([load], ty))?,
            Some(&CONSTANT) => text.literal(constants.next()??),
            _ => {}
        }
    }
    Some(text.finish())
}

fn record_method(site: &Bootstrap) -> Option<Vec<Insn>> {
    let [Literal::Class(record), _, getters @ ..] = &site.arguments[..] else { return None };
    let field_of = |getter: &Literal| match getter {
        Literal::Handle(getter) => Some(getter.member.clone()),
        _ => None,
    };
    let fields: Vec<Member> = getters.iter().map(field_of).collect::<Option<_>>()?;
    let get = |slot, field: &Member| [Insn::Load(Ty::Ref, slot), Insn::GetField(field.clone())];
    let helper = |field: &Member, name, operands, result| {
        let ty = Ty::of(&field.descriptor);
        let class = if ty == Ty::Ref { "java/util/Objects".to_owned() } else { ty.wrapper() };
        let descriptor = format!("({}){result}", ty.descriptor().repeat(operands));
        Insn::call(Invoke::Static, &class, name, &descriptor)
    };
    let return_int = Insn::Return(Some(Ty::Int));
    match &*site.name {
        "toString" => {
            let mut text = Text::new();
            let name = Insn::call(
                Invoke::Virtual,
                "java/lang/Class",
                "getSimpleName",
                "()Ljava/lang/String;",
            );
            text.value([Insn::Push(Literal::Class(record.clone())), name], "Ljava/lang/String;");
            text.literal("[".encode_utf16());
            for (index, field) in fields.iter().enumerate() {
                let comma = if index == 0 { "" } else { ", " };
                text.literal(format!("{comma}{}=", field.name).encode_utf16());
                text.value(get(0, field), &field.descriptor);
            }
            text.literal("]".encode_utf16());
            Some(text.finish())
        }
        "hashCode" => {
            let mut code = vec![Insn::int(0)];
            for field in &fields {
                code.extend([Insn::int(31), Insn::Binary(BinOp::Mul)]);
                code.extend(get(0, field));
                code.extend([helper(field, "hashCode", 1, "I"), Insn::Binary(BinOp::Add)]);
            }
            code.push(return_int);
            Some(code)
        }
        "equals" => {
            let (other, unequal) = (Insn::Load(Ty::Ref, 1), 3);
            let mut code = vec![other.clone(), Insn::InstanceOf(record.clone())];
            code.extend([Insn::IfZero(Cond::Ne, unequal + 2), Insn::int(0), return_int.clone()]);
            code.extend([other, Insn::Cast(record.clone()), Insn::Store(1)]);
            for field in &fields {
                code.extend(get(0, field).into_iter().chain(get(1, field)));
                code.extend(match Ty::of(&field.descriptor) {
                    Ty::Ref => [helper(field, "equals", 2, "Z"), Insn::IfZero(Cond::Eq, unequal)],
                    _ => [helper(field, "compare", 2, "I"), Insn::IfZero(Cond::Ne, unequal)],
                });
            }
            code.extend([Insn::int(1), return_int]);
            Some(code)
        }
        _ => None,
    }
}

/// Gives the index of the first label, from the second operand on, that the first operand matches.
fn pattern_switch(site: &Bootstrap) -> Option<Vec<Insn>> {
    let selector = class_named_by(Signature::of(&site.descriptor).parameters[0]);
    let is_primitive = Ty::PRIMITIVES.iter().any(|ty| ty.keyword() == selector);
    let answer = |index: i32| [Insn::int(index), Insn::Return(Some(Ty::Int))];
    let helper = |operand: &str| {
        let descriptor = format!("(Ljava/lang/Object;{operand})Z");
        Insn::call(Invoke::Static, "warpcheck/device/Lang", "matches", &descriptor)
    };
    let constant = |class: &str, name: &[u16]| {
        let field = Member::new(class, &String::from_utf16_lossy(name), &descriptor_of(class));
        vec![Insn::GetStatic(field), helper("Ljava/lang/Enum;")]
    };
    let mut code = vec![Insn::Load(Ty::Ref, 0), Insn::IfZero(Cond::Ne, 4)];
    code.extend(answer(-1));
    for (index, label) in (0..).zip(&site.arguments) {
        let test = match label {
            _ if is_primitive => return None,
            Literal::Class(class) => vec![Insn::InstanceOf(class.clone())],
            Literal::String(name) if &*site.method.name == "enumSwitch" => constant(selector, name),
            Literal::String(_) => vec![Insn::Push(label.clone()), helper("Ljava/lang/String;")],
            Literal::Bits(Ty::Int, _) => vec![Insn::Push(label.clone()), helper("I")],
            Literal::Dynamic(description) => {
                let [_, Literal::Dynamic(class), Literal::String(name)] =
                    &description.arguments[..]
                else {
                    return None;
                };
                let [_, Literal::String(class)] = &class.arguments[..] else { return None };
                constant(&String::from_utf16_lossy(class).replace('.', "/"), name)
            }
            _ => return None,
        };
        let next = code.len() + test.len() + 7;
        code.extend([Insn::Load(Ty::Int, 1), Insn::int(index), Insn::If(Cond::Gt, next)]);
        code.push(Insn::Load(Ty::Ref, 0));
        code.extend(test);
        code.push(Insn::IfZero(Cond::Eq, next));
        code.extend(answer(index));
    }
    code.extend(answer(site.arguments.len() as i32));
    Some(code)
}
