//! Formulas in negation normal form.

use rustc_hash::FxHashMap;

use crate::names::Resolver;
use crate::network::plain_label;
use crate::syntax::{Ast, AstId, Infix, Node, Prefix};
use crate::{BinaryOp, Expr, ExprId, Exprs, Result};

/// The most atoms, and the most untils, in a formula: each is a bit.
const MAX_BITS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Formula {
    Constant(bool),
    Literal(Cube),
    And(usize, usize),
    Or(usize, usize),
    Next(usize),
    Until(usize, usize),
    Release(usize, usize),
}

/// A conjunction of atoms that must be true and atoms that must be false.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cube {
    pub positive: u64,
    pub negative: u64,
}

impl Cube {
    /// Whether it is true whenever `other` is.
    pub fn covers(self, other: Cube) -> bool {
        self.positive & !other.positive == 0 && self.negative & !other.negative == 0
    }
}

/// A formula and its negation.
#[derive(Clone, Copy)]
pub struct Pair {
    pub positive: usize,
    pub negative: usize,
}

impl Pair {
    fn negated(self) -> Pair {
        Pair { positive: self.negative, negative: self.positive }
    }
}

#[derive(Default)]
pub struct Formulas {
    pub nodes: Vec<Formula>,
    /// For each until, its bit in a set of promises.
    pub promises: FxHashMap<usize, u64>,
    /// Whether the formula has `X` or an action, either of which can tell a stutter from none.
    pub counts_steps: bool,
    numbers: FxHashMap<Formula, usize>,
    atoms: Vec<ExprId>,
}

impl Formulas {
    pub fn read(&mut self, resolver: &mut Resolver, id: AstId) -> Result<Pair> {
        if !is_temporal(resolver.ast, id) {
            let atom = resolver.condition(Some(id))?;
            return self.atom(resolver, id, atom);
        }
        let pair = match resolver.ast[id] {
            Node::Action => {
                self.counts_steps = true;
                let text = plain_label(resolver.text(id));
                let label = resolver.model.find_label(text);
                let label = label
                    .ok_or_else(|| resolver.error(id, format!("no step has the label `{text}`")))?;
                let taken = resolver.model.exprs.add(Expr::Label);
                let atom = resolver.model.exprs.with_constant(BinaryOp::Eq, taken, label);
                Some(self.atom(resolver, id, atom)?)
            }
            Node::Prefix(op, a) => {
                let a = self.read(resolver, a)?;
                self.prefix(op, a)
            }
            Node::Infix(op, a, b) => {
                let (a, b) = (self.read(resolver, a)?, self.read(resolver, b)?);
                self.infix(op, a, b)
            }
            Node::Number(_) | Node::Path | Node::Indexed(..) => None,
        };
        if self.promises.len() > MAX_BITS {
            return Err(resolver
                .error(id, format!("a formula may have at most {MAX_BITS} temporal operators")));
        }
        pair.ok_or_else(|| {
            resolver.error(id, "arithmetic cannot take a temporal formula or an action")
        })
    }

    /// A cube as a condition on the state and the step.
    pub fn guard(&self, exprs: &mut Exprs, cube: Cube) -> ExprId {
        let mut literals = Vec::new();
        for (bit, &atom) in self.atoms.iter().enumerate() {
            if cube.positive >> bit & 1 == 1 {
                literals.push(atom);
            } else if cube.negative >> bit & 1 == 1 {
                literals.push(exprs.not(atom));
            }
        }
        exprs.all(&literals)
    }

    fn add(&mut self, formula: Formula) -> usize {
        *self.numbers.entry(formula).or_insert_with(|| {
            if let Formula::Until(..) = formula {
                self.promises.insert(self.nodes.len(), 1 << (self.promises.len() % MAX_BITS));
            }
            self.nodes.push(formula);
            self.nodes.len() - 1
        })
    }

    fn pair(&mut self, positive: Formula, negative: Formula) -> Pair {
        Pair { positive: self.add(positive), negative: self.add(negative) }
    }

    fn truth(&mut self) -> Pair {
        self.pair(Formula::Constant(true), Formula::Constant(false))
    }

    fn atom(&mut self, resolver: &mut Resolver, id: AstId, atom: ExprId) -> Result<Pair> {
        let exprs = &mut resolver.model.exprs;
        if let Some(value) = exprs.as_constant(atom) {
            return Ok(if value != 0 { self.truth() } else { self.truth().negated() });
        }
        let opposite = exprs.not(atom);
        let known = self
            .atoms
            .iter()
            .position(|&known| known == atom || known == opposite || exprs.not(known) == atom);
        let bit = known.unwrap_or(self.atoms.len());
        if bit == MAX_BITS {
            return Err(
                resolver.error(id, format!("a formula may have at most {MAX_BITS} conditions"))
            );
        }
        self.atoms.extend(known.is_none().then_some(atom));
        let is = Formula::Literal(Cube { positive: 1 << bit, negative: 0 });
        let pair = self.pair(is, Formula::Literal(Cube { positive: 0, negative: 1 << bit }));
        Ok(if self.atoms[bit] == atom { pair } else { pair.negated() })
    }

    fn and(&mut self, a: Pair, b: Pair) -> Pair {
        self.pair(Formula::And(a.positive, b.positive), Formula::Or(a.negative, b.negative))
    }

    fn or(&mut self, a: Pair, b: Pair) -> Pair {
        self.and(a.negated(), b.negated()).negated()
    }

    fn until(&mut self, a: Pair, b: Pair) -> Pair {
        self.pair(Formula::Until(a.positive, b.positive), Formula::Release(a.negative, b.negative))
    }

    fn prefix(&mut self, op: Prefix, a: Pair) -> Option<Pair> {
        let truth = self.truth();
        self.counts_steps |= op == Prefix::Next;
        Some(match op {
            Prefix::Not => a.negated(),
            Prefix::Eventually => self.until(truth, a),
            Prefix::Always => self.until(truth, a.negated()).negated(),
            Prefix::Next => self.pair(Formula::Next(a.positive), Formula::Next(a.negative)),
            Prefix::Negate | Prefix::Complement => return None,
        })
    }

    fn infix(&mut self, op: Infix, a: Pair, b: Pair) -> Option<Pair> {
        Some(match op {
            Infix::Plain(BinaryOp::And | BinaryOp::BitAnd) => self.and(a, b),
            Infix::Plain(BinaryOp::Or | BinaryOp::BitOr) => self.or(a, b),
            Infix::Imply => self.or(a.negated(), b),
            Infix::Iff => {
                let (both, neither) = (self.and(a, b), self.and(a.negated(), b.negated()));
                self.or(both, neither)
            }
            Infix::Xor => self.infix(Infix::Iff, a, b)?.negated(),
            Infix::Until => self.until(a, b),
            Infix::Release => self.until(a.negated(), b.negated()).negated(),
            Infix::WeakUntil => {
                let either = self.or(a, b);
                self.infix(Infix::Release, b, either)?
            }
            Infix::Plain(_) | Infix::Power => return None,
        })
    }
}

fn is_temporal(ast: &Ast, id: AstId) -> bool {
    match ast[id] {
        Node::Number(_) | Node::Path | Node::Indexed(..) => false,
        Node::Action
        | Node::Prefix(Prefix::Always | Prefix::Eventually | Prefix::Next, _)
        | Node::Infix(Infix::Until | Infix::WeakUntil | Infix::Release, ..) => true,
        Node::Prefix(_, a) => is_temporal(ast, a),
        Node::Infix(_, a, b) => is_temporal(ast, a) || is_temporal(ast, b),
    }
}
