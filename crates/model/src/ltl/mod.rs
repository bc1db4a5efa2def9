//! Linear temporal logic, translated to an [`Observer`] of the runs that break a formula.

mod automaton;
mod buchi;
mod formula;
mod tableau;
mod temporal;

use report::{Diagnostic, Source};

pub use automaton::Automaton;
pub use temporal::Temporal;

use crate::names::Resolver;
use crate::network::plain_label;
use crate::syntax::{Ast, AstId, Infix, Node, Prefix};
use crate::{BinaryOp, Edge, Expr, ExprId, Model, Observer, Result};

impl Model {
    /// Makes a formula the model's liveness property.
    pub fn add_ltl(&mut self, source: &Source) -> Result<()> {
        if self.observer.is_some() {
            return Err(Diagnostic::error("the model already has a property process")
                .help("check one liveness property at a time"));
        }
        let (ast, root) = self.parse_property(source)?;
        let formula = read(&mut Resolver::for_check(self, source, &ast), root)?;
        self.add_formula(&formula, format!("the formula `{}` is false", source.text().trim()))
            .map_err(|error| error.at(source, 0..source.text().len(), ""))?;
        self.additions.push(format!("ltl {}", source.text()));
        Ok(())
    }

    /// The same for a formula over conditions, with what to say of a run that breaks it.
    pub fn add_formula(&mut self, formula: &Temporal<ExprId>, complaint: String) -> Result<()> {
        // Checkpoints hold this automaton's locations by number, so its construction must not change.
        let automaton = self.translate(formula, false)?;
        self.add_automaton(automaton, complaint);
        Ok(())
    }

    /// A small automaton of the runs that break a formula, for a search that is not saved. Its
    /// guards are this model's expressions.
    pub fn automaton(&mut self, formula: &Temporal<ExprId>) -> Result<Automaton> {
        self.translate(formula, true)
    }

    fn translate(&mut self, formula: &Temporal<ExprId>, simplifies: bool) -> Result<Automaton> {
        let mut formulas = formula::Formulas::new(simplifies);
        let negation = formulas.read(&mut self.exprs, formula)?.negative;
        let automaton =
            tableau::expand(&formulas, negation).and_then(|general| buchi::Buchi::new(&general));
        let automaton = automaton.ok_or_else(|| {
            let message = format!(
                "the formula's automaton is over the limit of {} edges",
                tableau::MAX_EDGES
            );
            Diagnostic::error(message).help("check its conjuncts one at a time")
        })?;
        let mut edges = Vec::new();
        for (&(from, to), cubes) in &automaton.edges {
            let cubes: Vec<_> =
                cubes.iter().map(|cube| formulas.guard(&mut self.exprs, *cube)).collect();
            edges.push(Edge { from: from as i32, to: to as i32, guard: self.exprs.any(&cubes) });
        }
        // Both `X` and an action can tell a stutter from none.
        let mut stutter_invariant = !formula.has_next();
        self.exprs.walk(formula.atoms().into_iter().copied(), |it| {
            stutter_invariant &= it != Expr::Label
        });
        Ok(Automaton { edges, accepting: automaton.accepting, stutter_invariant })
    }

    /// Makes an automaton the model's liveness property.
    pub fn add_automaton(&mut self, automaton: Automaton, complaint: String) {
        let Automaton { edges, accepting, stutter_invariant } = automaton;
        let process = self.add_process("ltl", accepting.len(), 0);
        let here = self.location(process);
        let accepting = self.lookup(accepting.into_iter().map(i32::from).collect(), here);
        let complaint = complaint + " on this run";
        self.observe(Observer {
            process,
            edges,
            accepting,
            fairness: None,
            stutter_invariant,
            bounds_search: false,
            complaint,
        });
    }
}

fn read(resolver: &mut Resolver, id: AstId) -> Result<Temporal<ExprId>> {
    use Temporal::*;
    if !is_temporal(resolver.ast, id) {
        return resolver.condition(Some(id)).map(Atom);
    }
    let formula = match resolver.ast[id] {
        Node::Action => {
            let text = plain_label(resolver.text(id));
            let label = resolver.model.find_label(text);
            let label = label
                .ok_or_else(|| resolver.error(id, format!("no step has the label `{text}`")))?;
            let taken = resolver.model.exprs.add(Expr::Label);
            Some(Atom(resolver.model.exprs.with_constant(BinaryOp::Eq, taken, label)))
        }
        Node::Prefix(op, a) => {
            let a = Box::new(read(resolver, a)?);
            match op {
                Prefix::Not => Some(Not(a)),
                Prefix::Eventually => Some(Eventually(a)),
                Prefix::Always => Some(Always(a)),
                Prefix::Next => Some(Next(a)),
                Prefix::Negate | Prefix::Complement => None,
            }
        }
        Node::Infix(op, a, b) => {
            let both = Box::new([read(resolver, a)?, read(resolver, b)?]);
            match op {
                Infix::Plain(BinaryOp::And | BinaryOp::BitAnd) => Some(And(both)),
                Infix::Plain(BinaryOp::Or | BinaryOp::BitOr) => Some(Or(both)),
                Infix::Imply => {
                    let [a, b] = *both;
                    Some(Or(Box::new([Not(Box::new(a)), b])))
                }
                Infix::Iff => Some(Iff(both)),
                Infix::Xor => Some(Not(Box::new(Iff(both)))),
                Infix::Until => Some(Until(both)),
                Infix::Release => Some(Release(both)),
                Infix::WeakUntil => Some(WeakUntil(both)),
                Infix::Plain(_) | Infix::Power => None,
            }
        }
        Node::Number(_) | Node::Path | Node::Indexed(..) => None,
    };
    formula
        .ok_or_else(|| resolver.error(id, "arithmetic cannot take a temporal formula or an action"))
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
