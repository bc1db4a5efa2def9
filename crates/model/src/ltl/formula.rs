//! Formulas in negation normal form.

use report::Diagnostic;
use rustc_hash::FxHashMap;

use super::Temporal;
use crate::{ExprId, Exprs, Result};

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
    /// Whether to leave out the temporal operators that change nothing.
    simplifies: bool,
    /// For each node, whether it is a pure eventuality: one that `F` leaves the same.
    is_eventual: Vec<bool>,
    numbers: FxHashMap<Formula, usize>,
    atoms: Vec<ExprId>,
}

impl Formulas {
    pub fn new(simplifies: bool) -> Formulas {
        Formulas { simplifies, ..Formulas::default() }
    }

    pub fn read(&mut self, exprs: &mut Exprs, formula: &Temporal<ExprId>) -> Result<Pair> {
        let operands: Vec<Pair> =
            formula.operands().iter().map(|it| self.read(exprs, it)).collect::<Result<_>>()?;
        let pair = match (formula, &operands[..]) {
            (&Temporal::Atom(atom), _) => self.atom(exprs, atom)?,
            (Temporal::Not(_), &[a]) => a.negated(),
            // Such a formula, as `G F p`, does not depend on any prefix.
            (Temporal::Next(_), &[a])
                if self.simplifies
                    && self.is_eventual[a.positive]
                    && self.is_eventual[a.negative] =>
            {
                a
            }
            (Temporal::Next(_), &[a]) => {
                self.pair(Formula::Next(a.positive), Formula::Next(a.negative))
            }
            (Temporal::Eventually(_), &[a]) => self.eventually(a),
            (Temporal::Always(_), &[a]) => self.eventually(a.negated()).negated(),
            (Temporal::And(_), &[a, b]) => self.and(a, b),
            (Temporal::Or(_), &[a, b]) => self.or(a, b),
            (Temporal::Iff(_), &[a, b]) => {
                let (both, neither) = (self.and(a, b), self.and(a.negated(), b.negated()));
                self.or(both, neither)
            }
            (Temporal::Until(_), &[a, b]) => self.until(a, b),
            (Temporal::Release(_), &[a, b]) => self.until(a.negated(), b.negated()).negated(),
            (Temporal::WeakUntil(_), &[a, b]) => {
                let either = self.or(a, b);
                self.until(b.negated(), either.negated()).negated()
            }
            _ => unreachable!("each operator has its operands"),
        };
        if self.promises.len() > MAX_BITS {
            return Err(Diagnostic::error(format!(
                "a formula may have at most {MAX_BITS} temporal operators"
            )));
        }
        Ok(pair)
    }

    fn eventually(&mut self, a: Pair) -> Pair {
        let truth = self.truth();
        self.until(truth, a)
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
            let is = |node: usize| self.is_eventual[node];
            self.is_eventual.push(match formula {
                Formula::Constant(_) => true,
                Formula::Literal(_) => false,
                Formula::Next(a) => is(a),
                Formula::Until(a, b) => self.nodes[a] == Formula::Constant(true) || is(b),
                Formula::And(a, b) | Formula::Or(a, b) | Formula::Release(a, b) => is(a) && is(b),
            });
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

    fn atom(&mut self, exprs: &mut Exprs, atom: ExprId) -> Result<Pair> {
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
            return Err(Diagnostic::error(format!(
                "a formula may have at most {MAX_BITS} conditions"
            )));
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

    /// Each temporal operator that can be left out may halve the automaton.
    fn until(&mut self, a: Pair, b: Pair) -> Pair {
        match [a.positive, b.positive, b.negative].map(|node| self.nodes[node]) {
            _ if self.simplifies && self.is_eventual[b.positive] => b,
            [
                Formula::Constant(true),
                Formula::Until(_, positive),
                Formula::Release(_, negative),
            ] if self.simplifies => self.until(a, Pair { positive, negative }),
            _ => self.pair(
                Formula::Until(a.positive, b.positive),
                Formula::Release(a.negative, b.negative),
            ),
        }
    }
}
