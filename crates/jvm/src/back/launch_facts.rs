//! What is known of a launch, as guards at the start of the race view.

use std::collections::BTreeMap;

use super::arithmetic::{constant, expression};
use super::race_view::Viewer;
use crate::ir::{BinOp, Op};
use crate::launch::{Launch, Term};
use crate::opt::{Argument, Unit};
use crate::types::Ty;
use crate::world::World;

/// One way in which a kernel is launched.
pub struct Case {
    /// What each of the unit's arguments is.
    pub terms: Vec<Term>,
    pub count: Option<Term>,
    /// The length of each argument that is an array which is made in view.
    pub lengths: BTreeMap<usize, Term>,
    /// For each argument that is a reference, the first that holds the same object.
    pub same: BTreeMap<usize, usize>,
    pub is_certain: bool,
}

pub fn terms_of_arguments(world: &World, unit: &Unit, launch: &Launch) -> Vec<Term> {
    let mut terms: Vec<Term> = Vec::new();
    for &argument in &unit.arguments {
        terms.push(match argument {
            Argument::Static(field)
                if world[world[field].owner].name.ends_with("device/Entries") =>
            {
                Term::Kernel
            }
            Argument::Static(field) => launch.field(None, field),
            Argument::Field(holder, field) => launch.field(Some(terms[holder].clone()), field),
            Argument::Length(array) => Term::Apply(Op::Length, vec![terms[array].clone()]),
        });
    }
    terms
}

fn type_of(world: &World, argument: Argument) -> Ty {
    match argument {
        Argument::Static(field) | Argument::Field(_, field) => world[field].ty,
        Argument::Length(_) => Ty::Int,
    }
}

/// The arguments that are references.
pub fn references(world: &World, unit: &Unit) -> Vec<usize> {
    (0..unit.arguments.len()).filter(|&at| type_of(world, unit.arguments[at]) == Ty::Ref).collect()
}

impl Viewer<'_> {
    /// Statements that end the kernel for inputs which this launch cannot give it.
    pub(super) fn launch_guards(&mut self, indexed: bool) -> String {
        let (case, mut conditions) = (self.case, Vec::new());
        for (at, term) in case.terms.iter().enumerate() {
            let is_int = type_of(&self.flow.world, self.unit.arguments[at]) == Ty::Int;
            let is_repeated = case.terms[..at].contains(term);
            let is_derived = match term {
                Term::Apply(Op::Load(..), _) | Term::Leaf(..) | Term::Kernel => false,
                Term::Apply(..) => !matches!(self.unit.arguments[at], Argument::Length(_)),
            };
            if is_int && (is_repeated || is_derived) && self.is_named(at) {
                let (name, value) = (self.argument(at), self.spell(term, at, false));
                conditions.push(format!("{name} == {value}"));
            }
        }
        for (&array, length) in &case.lengths {
            if self.is_named(array) {
                let (name, value) = (self.length(array), self.spell(length, usize::MAX, false));
                conditions.push(format!("{name} == {value}"));
            }
        }
        let is_telling = |count: &&Term| {
            case.terms.contains(count)
                || !case.lengths.is_empty()
                || !matches!(count, Term::Leaf(..))
        };
        if let Some(count) = case.count.as_ref().filter(|_| indexed).filter(is_telling) {
            conditions.push(format!("count == {}", self.spell(count, usize::MAX, true)));
            if let Term::Apply(Op::Binary(BinOp::Mul), _) = count {
                self.facts.push(
                    "the sizes whose product is the count are positive, and it does not overflow"
                        .to_owned(),
                );
                conditions.extend(
                    sizes(count)
                        .iter()
                        .map(|it| format!("{} > 0", self.spell(it, usize::MAX, false))),
                );
            }
        }
        let lengths = self.lengths.iter();
        let conditions = lengths.map(|name| format!("{name} >= 0")).chain(conditions);
        conditions.map(|condition| format!("    if (!({condition})) return;\n")).collect()
    }

    /// A term in C, in which the arguments before `own` go by their names. A product may be `exact`, in 64 bits.
    pub(super) fn spell(&mut self, term: &Term, own: usize, exact: bool) -> String {
        let named = self.case.terms.iter().position(|known| known == term);
        match (term, named.filter(|&at| at != own)) {
            (Term::Apply(Op::Binary(BinOp::Mul), args), _) if exact => {
                let [a, b] = [0, 1].map(|at| self.spell(&args[at], own, false));
                format!("(i64){a} * {b}")
            }
            (_, Some(at)) => self.argument(at),
            (&Term::Apply(Op::Const(bits), _), _) => constant(Ty::Int, bits),
            (Term::Apply(Op::Length, array), _) => {
                match self.case.terms.iter().position(|known| *known == array[0]) {
                    Some(array) => self.length(array),
                    None => self.unknown(term, true),
                }
            }
            (Term::Apply(Op::Load(..), _) | Term::Leaf(..) | Term::Kernel, _) => {
                self.unknown(term, false)
            }
            (Term::Apply(op, args), _) => {
                let args: Vec<_> = args.iter().map(|arg| self.spell(arg, own, false)).collect();
                let text =
                    expression(op, &args, Ty::Int, Ty::Int).expect("only such terms are made");
                format!("(i32)({text})")
            }
        }
    }

    /// A parameter for a number that only the host has.
    fn unknown(&mut self, term: &Term, is_length: bool) -> String {
        let number = self.unknowns.iter().position(|known| known == term).unwrap_or_else(|| {
            self.unknowns.push(term.clone());
            self.unknowns.len() - 1
        });
        let wanted = if is_length { "host_length" } else { "host_value" };
        let name = self.parameter((Some(usize::MAX / 2 + number), None), wanted, "i32 ");
        self.lengths.extend(is_length.then(|| name.clone()));
        name
    }
}

/// The factors that come from outside. One that the program computes may have any sign.
fn sizes(term: &Term) -> Vec<&Term> {
    match term {
        Term::Apply(Op::Binary(BinOp::Mul), args) => args.iter().flat_map(sizes).collect(),
        Term::Leaf(..) | Term::Apply(Op::Load(..) | Op::Length, _) => vec![term],
        _ => Vec::new(),
    }
}
