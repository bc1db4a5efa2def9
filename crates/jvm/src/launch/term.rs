//! Values of the host's code, as expressions over those that cannot be followed further.

use crate::classfile::access;
use crate::ir::{Body, Cfg, Exit, Inst, Op, Order, Place, Value};
use crate::types::Ty;
use crate::world::{FieldId, MethodId, World};

/// Deeper expressions stop at a leaf, since shared parts would make them grow exponentially.
const DEEPEST: usize = 8;

/// Equal terms have equal values when the kernel is launched.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// The kernel itself.
    Kernel,
    /// A value of a method, as it was so many laps ago if it is in a loop.
    Leaf(MethodId, Value, u32),
    /// An operation on integers, an array's length, or a field that keeps its value.
    Apply(Op, Vec<Term>),
}

impl Term {
    pub fn field(holder: Option<Term>, field: FieldId) -> Term {
        let place = if holder.is_some() { Place::Field(field) } else { Place::Static(field) };
        Term::Apply(Op::Load(place, Order::Plain), holder.into_iter().collect())
    }

    /// The term with some of its parts replaced, the innermost first.
    pub fn replace(&self, with: &impl Fn(&Term) -> Option<Term>) -> Term {
        let rebuilt = match self {
            Term::Apply(op, args) => {
                Term::Apply(op.clone(), args.iter().map(|arg| arg.replace(with)).collect())
            }
            other => other.clone(),
        };
        with(&rebuilt).unwrap_or(rebuilt)
    }

    /// The fields that it reads, each with its object unless it is static.
    pub fn loads(&self) -> Vec<(FieldId, Option<&Term>)> {
        let Term::Apply(op, args) = self else { return Vec::new() };
        let own = match *op {
            Op::Load(Place::Field(field) | Place::Static(field), _) => Some((field, args.first())),
            _ => None,
        };
        own.into_iter().chain(args.iter().flat_map(Term::loads)).collect()
    }

    /// The outcome of a comparison of constants, or of a value with itself.
    pub fn truth(&self) -> Option<bool> {
        let Term::Apply(Op::Compare(cond), args) = self else { return None };
        match &args[..] {
            [a, b] if a == b => Some(cond.holds(0)),
            [Term::Apply(Op::Const(a), _), Term::Apply(Op::Const(b), _)] => {
                Some(cond.holds(a.cmp(b) as i32))
            }
            _ => None,
        }
    }

    pub fn leaves(&self) -> Vec<(MethodId, Value, u32)> {
        match self {
            Term::Kernel => Vec::new(),
            &Term::Leaf(method, value, laps) => vec![(method, value, laps)],
            Term::Apply(_, args) => args.iter().flat_map(Term::leaves).collect(),
        }
    }
}

/// A test, and its outcome.
pub type Guard = (Term, bool);

/// A block, and a place among its instructions.
pub type At = (usize, usize);

/// A method of the host's.
pub struct Survey {
    pub method: MethodId,
    pub body: Body,
    /// Where each value is defined. A block's parameters come before its first instruction.
    pub homes: Vec<(usize, Option<usize>)>,
    in_loop: Vec<bool>,
}

impl Survey {
    pub fn new(method: MethodId, mut body: Body) -> Survey {
        body.sort_blocks();
        body.remove_trivial_params();
        let mut homes = vec![(0, None); body.types.len()];
        for (index, block) in body.blocks.iter().enumerate() {
            block.params.iter().for_each(|param| homes[param.index()] = (index, None));
            for (place, inst) in block.insts.iter().enumerate() {
                inst.result.inspect(|result| homes[result.index()] = (index, Some(place)));
            }
        }
        let loops = Cfg::new(&body).loops();
        let in_loop =
            (0..body.blocks.len()).map(|at| loops.iter().any(|it| it.blocks[at])).collect();
        Survey { method, body, homes, in_loop }
    }

    pub fn insts(&self) -> impl Iterator<Item = (At, &Inst)> {
        let blocks = self.body.blocks.iter().enumerate();
        blocks.flat_map(|(index, block)| {
            block.insts.iter().enumerate().map(move |(place, inst)| ((index, place), inst))
        })
    }

    /// The tests outside loops that every path to a block passes in one way.
    pub fn guards(&self, world: &World, block: usize) -> Vec<Guard> {
        let (cfg, predecessors) = (Cfg::new(&self.body), self.body.predecessors());
        let guard = |after: usize| {
            let [before] = predecessors[after][..] else { return None };
            let Exit::Branch(test, [yes, _]) = &self.body.blocks[before].exit else { return None };
            Some((self.term(world, *test, None, 0), yes.to == after))
        };
        let guards = (0..=block).filter(|&after| cfg.dominates(after, block)).filter_map(guard);
        guards.filter(|guard| self.is_outside_loops(&guard.0)).collect()
    }

    pub fn is_outside_loops(&self, term: &Term) -> bool {
        term.leaves().iter().all(|leaf| !self.in_loop[self.homes[leaf.1.index()].0])
    }

    /// A value, for a use of it that is followed at once by the launch if it is `at` some place.
    pub fn term(&self, world: &World, value: Value, at: Option<At>, laps: u32) -> Term {
        self.term_within(world, value, at, laps, DEEPEST)
    }

    fn term_within(
        &self,
        world: &World,
        value: Value,
        at: Option<At>,
        laps: u32,
        depth: usize,
    ) -> Term {
        let (block, place) = self.homes[value.index()];
        let leaf = Term::Leaf(self.method, value, if self.in_loop[block] { laps } else { 0 });
        let Some(place) = place.filter(|_| depth > 0) else { return leaf };
        let inst = &self.body.blocks[block].insts[place];
        let operand = |&arg: &Value| self.term_within(world, arg, at, laps, depth - 1);
        let is_int = |value: &Value| self.body.ty(*value) == Ty::Int;
        let is_followed = match inst.op {
            Op::Narrow(_) => return operand(&inst.args[0]),
            Op::Length => true,
            Op::Compare(_) if self.body.ty(inst.args[0]) == Ty::Ref => true,
            Op::Const(_) | Op::Binary(_) | Op::Negate | Op::Compare(_) => {
                inst.args.iter().chain([&value]).all(is_int)
            }
            Op::Native("least" | "greatest", _) => is_int(&value),
            Op::Load(Place::Field(field) | Place::Static(field), Order::Plain) => {
                let is_final = world[field].flags & access::FINAL != 0;
                is_final || at.is_some_and(|at| self.nothing_changes(world, (block, place), at))
            }
            Op::Load(Place::Element(Ty::Ref), Order::Plain) => {
                at.is_some_and(|at| self.nothing_changes(world, (block, place), at))
            }
            _ => false,
        };
        if is_followed {
            Term::Apply(inst.op.clone(), inst.args.iter().map(operand).collect())
        } else {
            leaf
        }
    }

    /// Whether one place leads straight to another, past nothing that could write an existing field or a row.
    fn nothing_changes(&self, world: &World, from: At, to: At) -> bool {
        let is_harmless = |inst: &Inst| match inst.op {
            Op::Call(method) => {
                let owner = &world[world[method].owner];
                owner.lambda.is_some() || &*owner.name == "warpcheck/Grid"
            }
            Op::Store(Place::Element(ty), _) => ty != Ty::Ref,
            Op::Virtual(_) | Op::Store(..) | Op::Update(..) => false,
            _ => true,
        };
        let between = self.body.blocks[to.0].insts.get(from.1..to.1).filter(|_| from.0 == to.0);
        between.is_some_and(|insts| insts.iter().all(is_harmless))
    }
}
