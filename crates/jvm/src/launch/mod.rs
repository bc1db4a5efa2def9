//! What the program's own code says of a kernel's launches, for `verify`: the count, how the kernel's
//! numbers depend on each other, and which of its variables hold one array.

mod aliases;
mod term;

use std::collections::BTreeMap;
use std::rc::Rc;

pub use term::Term;
use term::{At, Guard, Survey};

use crate::classfile::{Insn, access};
use crate::front;
use crate::ir::{Inst, Op, Place, Value};
use crate::world::{ClassId, FieldId, MethodId, World};

/// One place that makes the kernel. The default stands for a place that is not in view.
#[derive(Default)]
pub struct Launch {
    /// The count, if all that is done with the kernel is one `forEach`.
    pub count: Option<Term>,
    /// What holds whenever it is made.
    pub guards: Vec<Guard>,
    /// What its final fields hold.
    fields: BTreeMap<FieldId, Term>,
}

impl Launch {
    /// What a field of the kernel, or of something that it leads to, holds.
    pub fn field(&self, holder: Option<Term>, field: FieldId) -> Term {
        let known = self.fields.get(&field).filter(|_| holder == Some(Term::Kernel));
        known.cloned().unwrap_or_else(|| Term::field(holder, field))
    }
}

/// The classes that may make a kernel or call the methods that do.
pub struct HostCode<'w> {
    world: &'w mut World,
    classes: Vec<ClassId>,
    /// `None` for a method that cannot be followed.
    surveys: BTreeMap<MethodId, Option<Rc<Survey>>>,
}

impl<'w> HostCode<'w> {
    pub fn new(world: &'w mut World, classes: &[String]) -> HostCode<'w> {
        let classes = classes.iter().filter_map(|name| world.class(name).ok()).collect();
        HostCode { world, classes, surveys: BTreeMap::new() }
    }

    fn survey(&mut self, method: MethodId) -> Option<Rc<Survey>> {
        let survey =
            || Some(Rc::new(Survey::new(method, front::lift_for_host(self.world, method)?)));
        self.surveys.entry(method).or_insert_with(survey).clone()
    }

    /// The methods that have some instruction.
    fn methods_with(&mut self, wanted: impl Fn(&Insn) -> bool) -> Vec<MethodId> {
        let mut found = Vec::new();
        for &class in &self.classes {
            let file = self.world[class].file.clone();
            for (index, method) in file.methods.iter().enumerate() {
                let code = file.code(method).ok().flatten();
                if &*method.name != "$deserializeLambda$"
                    && code.is_some_and(|code| code.insns.iter().any(&wanted))
                {
                    found.push(self.world.method_at(class, index));
                }
            }
        }
        found
    }

    /// The length of an array that is made in view: where it is used, or as the one value of a final field.
    pub fn length_of(&mut self, array: &Term) -> Option<Term> {
        match *array {
            Term::Leaf(method, value, laps) => {
                let survey = self.survey(method)?;
                let (block, place) = survey.homes[value.index()];
                let inst = &survey.body.blocks[block].insts[place?];
                matches!(inst.op, Op::NewArray(_))
                    .then(|| survey.term(self.world, inst.args[0], None, laps))
            }
            Term::Apply(Op::Load(Place::Field(field) | Place::Static(field), _), _) => {
                let (name, owner) = (self.world[field].name.clone(), self.world[field].owner);
                (self.world[field].flags & access::FINAL != 0 && self.classes.contains(&owner))
                    .then_some(())?;
                let stores = |insn: &Insn| matches!(insn, Insn::PutField(it) | Insn::PutStatic(it) if it.name == name);
                let mut stored = Vec::new();
                for method in self.methods_with(stores) {
                    let survey = self.survey(method)?;
                    for (_, inst) in survey.insts() {
                        if matches!(inst.op, Op::Store(Place::Field(it) | Place::Static(it), _) if it == field)
                        {
                            stored.push(survey.term(self.world, *inst.args.last()?, None, 0));
                        }
                    }
                }
                let [made @ Term::Leaf(..)] = &stored[..] else { return None };
                // A constructor's own values are those of one call among many.
                self.length_of(made).filter(|length| length.leaves().is_empty())
            }
            Term::Apply(..) | Term::Kernel => None,
        }
    }

    /// Never empty.
    pub fn launches(&mut self, kernel: ClassId) -> Vec<Launch> {
        let (name, lambda) = (self.world[kernel].name.clone(), self.world[kernel].lambda.clone());
        let makers = self.methods_with(|insn| match insn {
            Insn::InvokeDynamic(site) => lambda.as_ref().is_some_and(|(_, own)| own == site),
            Insn::New(class) => *class == name,
            _ => false,
        });
        let mut launches = Vec::new();
        for method in makers {
            let Some(survey) = self.survey(method) else {
                launches.push(Launch::default());
                continue;
            };
            for (at, inst) in survey.insts() {
                if let Op::Call(callee) = inst.op
                    && self.world[callee].owner == kernel
                    && (lambda.is_some() || &*self.world[callee].name == "<init>")
                {
                    let guards = survey.guards(self.world, at.0);
                    launches.push(Launch { guards, ..self.launch(&survey, inst, callee) });
                }
            }
        }
        launches.extend(launches.is_empty().then(Launch::default));
        launches
    }

    /// `making` calls a lambda's factory or a constructor.
    fn launch(&mut self, survey: &Survey, making: &Inst, maker: MethodId) -> Launch {
        let kernel = making.result.unwrap_or_else(|| making.args[0]);
        let only_use = self.only_launch(survey, making, kernel);
        let at = only_use.map(|(at, _)| at);
        let given: Vec<_> =
            making.args.iter().map(|&arg| survey.term(self.world, arg, at, 0)).collect();
        let count = only_use.and_then(|(_, count)| Some(survey.term(self.world, count?, at, 0)));
        let mut fields = BTreeMap::new();
        if let Some(inside) = self.survey(maker) {
            let first = &inside.body.blocks[0];
            let is_kernel = |value: Value| making.result.is_some() || value == first.params[0];
            let passed = |term: &Term| {
                let is_it = |param: &Value| *term == Term::Leaf(maker, *param, 0);
                first.params.iter().position(is_it).map(|position| given[position].clone())
            };
            let mut stores: BTreeMap<FieldId, Vec<Value>> = BTreeMap::new();
            for (_, inst) in inside.insts() {
                if let Op::Store(Place::Field(field), _) = inst.op
                    && self.world[field].flags & access::FINAL != 0
                    && is_kernel(inst.args[0])
                {
                    stores.entry(field).or_default().push(inst.args[1]);
                }
            }
            for (field, values) in stores.into_iter().filter(|(_, values)| values.len() == 1) {
                fields.insert(field, inside.term(self.world, values[0], None, 0).replace(&passed));
            }
        }
        Launch { count, fields, guards: Vec::new() }
    }

    /// Where a kernel is launched, and the count if it has one, unless anything else is done with it.
    fn only_launch(
        &self,
        survey: &Survey,
        making: &Inst,
        kernel: Value,
    ) -> Option<(At, Option<Value>)> {
        let mut edges = survey.body.blocks.iter().flat_map(|block| block.edges());
        let mut exits = survey.body.blocks.iter().map(|block| block.exit.operand());
        let leaves =
            edges.any(|edge| edge.args.contains(&kernel)) || exits.any(|it| it == Some(kernel));
        let uses = |(_, inst): &(At, &Inst)| {
            inst.args.contains(&kernel)
                && !std::ptr::eq(*inst, making)
                && !matches!(inst.op, Op::Check(_))
        };
        let [(at, &Inst { op: Op::Call(callee), ref args, .. })] =
            survey.insts().filter(uses).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        match &*self.world.method_name(callee) {
            _ if leaves => None,
            "warpcheck.Gpu.forEach" | "warpcheck.Launcher.forEach" => {
                Some((at, Some(args[args.len() - 2])))
            }
            "warpcheck.Gpu.launch" | "warpcheck.Launcher.launch" => Some((at, None)),
            _ => None,
        }
    }
}
