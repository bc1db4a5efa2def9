//! Lambdas: a class for each, with the fields that the JVM's own has.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::link::{DUP, LINKED, loads, made_class};
use crate::classfile::{
    Bootstrap, ClassFile, Definition, Handle, Insn, Invoke, Literal, Member, Shuffle, access,
};
use crate::types::{Name, Signature, Ty, class_named_by, descriptor_of, dotted};
use crate::world::{ClassId, Obstacle, World};

/// The arguments of `LambdaMetafactory`.
pub struct Lambda<'a> {
    pub interfaces: Vec<Name>,
    /// The descriptors that the interface's method is implemented under.
    pub erased: Vec<&'a str>,
    pub implementation: &'a Handle,
    pub instantiated: &'a str,
}

impl<'a> Lambda<'a> {
    pub fn of(site: &'a Bootstrap) -> Option<Lambda<'a>> {
        use Literal::{Bits, Class, MethodType};
        let [
            MethodType(erased),
            Literal::Handle(implementation),
            MethodType(instantiated),
            more @ ..,
        ] = &site.arguments[..]
        else {
            return None;
        };
        let mut interfaces = vec![class_named_by(Signature::of(&site.descriptor).result).into()];
        let mut erased = vec![&**erased];
        if matches!(more.first(), Some(Bits(_, flags)) if flags & 1 != 0) {
            interfaces.push("java/io/Serializable".into());
        }
        for argument in more {
            match argument {
                Class(marker) => interfaces.push(marker.clone()),
                MethodType(bridge) => erased.push(bridge),
                _ => {}
            }
        }
        Some(Lambda { interfaces, erased, implementation, instantiated })
    }
}

/// The class of the lambdas that a site makes.
pub fn lambda_class(
    world: &mut World,
    owner: ClassId,
    site: &Arc<Bootstrap>,
) -> Result<ClassId, Obstacle> {
    let lambda = Lambda::of(site).ok_or("it has a malformed lambda")?;
    let operator = super::operators::operator(world, &lambda);
    let class = made_class(world, owner, site, |name| {
        let captured = Signature::of(&site.descriptor).parameters;
        let field =
            |(index, ty): (usize, &&str)| Member::new(name, &format!("arg${}", index + 1), ty);
        let fields: Vec<_> = captured.iter().enumerate().map(field).collect();
        let mut file = ClassFile::made(lambda.interfaces.clone());
        file.interfaces.extend(operator.map(Name::from));
        let mut make = vec![Insn::New(name.into())];
        for (field, load) in fields.iter().zip(loads(&captured, 0)) {
            file.fields.push(Definition::new(access::FINAL, &field.name, &field.descriptor, None));
            make.extend([DUP, load, Insn::PutField(field.clone())]);
        }
        make.push(Insn::Return(Some(Ty::Ref)));
        file.methods.push(Definition::new(access::STATIC, LINKED, &site.descriptor, Some(make)));
        for erased in &lambda.erased {
            let code = forward(&lambda, &fields, erased);
            file.methods.push(Definition::new(access::PUBLIC, &site.name, erased, Some(code)));
        }
        Ok(file)
    })?;
    world[class].lambda = Some((owner, site.clone()));
    Ok(class)
}

/// The interface's method, which passes what was captured and its own arguments on.
fn forward(lambda: &Lambda<'_>, fields: &[Member], erased: &str) -> Vec<Insn> {
    let Handle { kind, member } = lambda.implementation;
    let (erased, instantiated) = (Signature::of(erased), Signature::of(lambda.instantiated));
    let (mut target, owner) = (Signature::of(&member.descriptor), descriptor_of(&member.owner));
    let mut code = Vec::new();
    let how = match kind {
        6 => Invoke::Static,
        7 | 8 => Invoke::Special,
        _ => Invoke::Virtual,
    };
    if *kind == 8 {
        code.extend([Insn::New(member.owner.clone()), DUP]);
        target.result = &owner;
    } else if how != Invoke::Static {
        target.parameters.insert(0, &owner);
    }
    for field in fields {
        code.extend([Insn::Load(Ty::Ref, 0), Insn::GetField(field.clone())]);
    }
    for (index, load) in loads(&erased.parameters, 1).into_iter().enumerate() {
        let given = instantiated.parameters[index];
        code.push(load);
        code.extend(conversion(erased.parameters[index], given));
        code.extend(conversion(given, target.parameters[fields.len() + index]));
    }
    code.push(Insn::Invoke(how, member.clone()));
    match (Ty::of_result(target.result), Ty::of_result(erased.result)) {
        (Some(unused), None) => {
            code.push(Insn::Shuffle(Shuffle::Pop(1 + usize::from(unused.is_wide()))));
        }
        (Some(_), Some(_)) => code.extend(conversion(target.result, erased.result)),
        (None, _) => {}
    }
    code.push(Insn::Return(Ty::of_result(erased.result).map(Ty::widened)));
    code
}

/// Casts, boxes, unboxes or widens a value, as `LambdaMetafactory` specifies.
fn conversion(from: &str, to: &str) -> Vec<Insn> {
    let boxed = |descriptor| {
        Ty::PRIMITIVES.into_iter().find(|ty| ty.wrapper() == class_named_by(descriptor))
    };
    match (Ty::of(from), Ty::of(to)) {
        _ if from == to => Vec::new(),
        (Ty::Ref, Ty::Ref) => vec![Insn::Cast(class_named_by(to).into())],
        (Ty::Ref, wanted) => {
            let source = boxed(from);
            let held = source.filter(|ty| matches!(ty, Ty::Boolean | Ty::Char)).unwrap_or(wanted);
            let is_number = source.is_none() && !matches!(held, Ty::Boolean | Ty::Char);
            let class = if is_number {
                "java/lang/Number".to_owned()
            } else {
                source.unwrap_or(held).wrapper()
            };
            let (name, descriptor) =
                (format!("{}Value", held.keyword()), format!("(){}", held.descriptor()));
            let unbox = Insn::call(Invoke::Virtual, &class, &name, &descriptor);
            vec![Insn::Cast(class.into()), unbox, Insn::Convert(wanted.widened())]
        }
        (given, Ty::Ref) => {
            let held = boxed(to).unwrap_or(given);
            let descriptor = format!("({})L{};", held.descriptor(), held.wrapper());
            let wrap = Insn::call(Invoke::Static, &held.wrapper(), "valueOf", &descriptor);
            vec![Insn::Convert(held.widened()), wrap]
        }
        (_, wanted) => vec![Insn::Convert(wanted.widened())],
    }
}

/// What the host can tell of a lambda object, whose class has no bytes to read.
pub struct LambdaClue {
    /// The class in whose code it was made.
    pub owner: String,
    /// The descriptor of the site that made it: what it captures, and its interface.
    pub descriptor: String,
    /// Every interface that it implements directly.
    pub interfaces: Vec<String>,
    /// The classes, methods (`owner.name(descriptor)`) and strings in its constant pool.
    pub mentions: Vec<String>,
}

impl LambdaClue {
    fn mentions(&self, text: &str) -> bool {
        self.mentions.iter().any(|mention| mention == text)
    }

    /// How much of the clue a site accounts for, if it can be the one.
    fn fit(&self, site: &Bootstrap) -> Option<usize> {
        let lambda = Lambda::of(site).filter(|_| *site.descriptor == self.descriptor)?;
        let spelled =
            |method: &Member| format!("{}.{}{}", method.owner, method.name, method.descriptor);
        let target = &lambda.implementation.member;
        let parameters = Signature::of(lambda.instantiated).parameters.into_iter();
        let casts = parameters
            .zip(Signature::of(lambda.erased[0]).parameters)
            .filter(|(cast, erased)| cast != erased);
        let mut named: BTreeSet<String> =
            casts.map(|(cast, _)| class_named_by(cast).to_owned()).collect();
        named.insert(spelled(target));
        let mut markers =
            lambda.interfaces.iter().filter(|name| &***name != "java/io/Serializable");
        if !named.iter().all(|name| self.mentions(name))
            || !markers.all(|name| self.interfaces.contains(&name.to_string()))
        {
            return None;
        }
        // The JVM's class converts much as ours does, so its pool names the same calls.
        let fields =
            vec![Member::new("", "", ""); Signature::of(&site.descriptor).parameters.len()];
        for insn in forward(&lambda, &fields, lambda.erased[0]) {
            if let Insn::Invoke(_, method) = insn {
                named.extend([spelled(&method), method.owner.to_string()]);
            }
        }
        named.extend(lambda.interfaces.iter().map(|name| name.to_string()));
        // A conversion is in the pool of many a lambda that is not a reference to it.
        let is_conversion = target.name.ends_with("Value") || &*target.name == "valueOf";
        Some(named.iter().filter(|name| self.mentions(name)).count() + usize::from(!is_conversion))
    }
}

/// The class that stands for a lambda of the host's, found among the sites of the class that made it.
pub fn resolve_lambda(world: &mut World, clue: &LambdaClue) -> Result<ClassId, Obstacle> {
    let owner = world.class(&clue.owner)?;
    let mut sites = world[owner].file.dynamic_sites();
    let best = sites.iter().filter_map(|site| clue.fit(site)).max();
    sites.retain(|site| best.is_some() && clue.fit(site) == best);
    let behaviours = sites.iter().filter_map(|site| Lambda::of(site));
    let behaviours: FxHashSet<_> = behaviours
        .map(|lambda| (lambda.implementation, Signature::of(lambda.instantiated).parameters))
        .collect();
    if behaviours.len() == 1 {
        return lambda_class(world, owner, &sites[0]);
    }
    Err(format!(
        "the code of a {} lambda that was made in {} cannot be identified; \
         write it as `x -> ...` rather than as a method reference, or as a class",
        dotted(class_named_by(Signature::of(&clue.descriptor).result)),
        dotted(&clue.owner)
    ))
}
