//! The checks: invariants, LTL formulas, never claims, and cycles by their labels.

use model::{Assertion, BinaryOp, Edge, Expr as Term, ExprId, Observer, Temporal};
use rustc_hash::FxHashMap;

use super::Lowering;
use crate::graph::Graph;
use crate::syntax::{Action, Expr};
use crate::{Program, Result};

/// What one search checks besides the assertions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    Formula(usize),
    Claim(usize),
    /// No run passes an accept label for ever.
    Acceptance,
    /// Every endless run passes a progress label for ever.
    Progress,
}

type Meanings = FxHashMap<ExprId, ExprId>;

impl Property {
    pub fn name(self, program: &Program) -> &str {
        match self {
            Property::Formula(number) => &program.syntax.formulas[number].0,
            Property::Claim(number) => &program.syntax.claims[number].name,
            Property::Acceptance => "accept",
            Property::Progress => "progress",
        }
    }

    /// How a violation's reason starts.
    pub fn complaint(self, program: &Program) -> String {
        match self {
            Property::Formula(_) => format!("the formula `{}` is false", self.name(program)),
            Property::Claim(_) => format!("the claim `{}` is matched", self.name(program)),
            Property::Acceptance => "an accept label is passed for ever".to_owned(),
            Property::Progress => "no progress label is passed any more".to_owned(),
        }
    }

    /// Whether it may tell one local step from two.
    pub fn counts_steps(self, program: &Program) -> bool {
        let may_wait = |atom: &Expr| {
            let mut found = false;
            atom.walk(&mut |part| {
                found |= matches!(part, crate::syntax::Part::Expr(Expr::Timeout))
            });
            found
        };
        match self {
            Property::Formula(number) => {
                let formula = &program.syntax.formulas[number].1;
                formula.has_next() || formula.atoms().into_iter().any(may_wait)
            }
            Property::Claim(_) => true,
            Property::Acceptance | Property::Progress => false,
        }
    }
}

impl Lowering<'_> {
    fn condition(&mut self, expr: &Expr, meanings: &mut Meanings) -> ExprId {
        let truth = self.truth(expr);
        self.model.exprs.replace(truth, meanings)
    }

    pub fn add_checks(
        &mut self,
        property: Option<Property>,
        meanings: &mut Meanings,
    ) -> Result<()> {
        let program = self.program;
        for (text, invariant) in &program.syntax.invariants {
            let condition = self.condition(invariant, meanings);
            self.model.add_assertion(Assertion {
                condition,
                message: format!("the invariant `{text}` is false"),
            });
            self.model.additions.push(format!("invariant {text}"));
        }
        let Some(property) = property else { return Ok(()) };
        let message = property.complaint(program);
        self.model.additions.push(format!("claim {}", property.name(program)));
        let accepts = self.anyone_at(|node| node.has_label("accept"));
        // As in SPIN, a system that has stopped may accept, but does not lack progress.
        let label = self.model.exprs.add(Term::Label);
        let moves = self.model.exprs.with_constant(BinaryOp::Ge, label, 0);
        let (locations, edges) = match property {
            Property::Formula(number) => {
                match program.syntax.formulas[number]
                    .1
                    .map(&mut |atom| self.condition(atom, meanings))
                {
                    Temporal::Always(inner) if let Temporal::Atom(condition) = *inner => {
                        self.model.add_assertion(Assertion { condition, message })
                    }
                    formula => self.model.add_formula(&formula, message)?,
                }
                return Ok(());
            }
            Property::Claim(number) => (
                program.claims[number].nodes.len(),
                self.claim_edges(&program.claims[number], &message, meanings)?,
            ),
            Property::Acceptance => (1, vec![Edge { from: 0, to: 0, guard: self.yes }]),
            Property::Progress => {
                let idles = self.value(&Expr::NoProgress);
                let guard = self.and(moves, idles);
                (
                    2,
                    vec![
                        Edge { from: 0, to: 0, guard: self.yes },
                        Edge { from: 0, to: 1, guard },
                        Edge { from: 1, to: 1, guard },
                    ],
                )
            }
        };
        let start =
            if let Property::Claim(number) = property { program.claims[number].start } else { 0 };
        let process = self.model.add_process(property.name(program), locations, start as i32);
        let accepting = match property {
            Property::Claim(number) => {
                let nodes = program.claims[number]
                    .nodes
                    .iter()
                    .enumerate()
                    .filter(|it| it.1.has_label("accept"));
                let places = Vec::from_iter(
                    nodes.map(|(node, _)| self.model.is_at(process, node as i32)).chain([accepts]),
                );
                self.model.exprs.any(&places)
            }
            Property::Progress => self.model.is_at(process, 1),
            _ => accepts,
        };
        let is_claim = matches!(property, Property::Claim(_));
        self.model.observe(Observer {
            process,
            edges,
            accepting,
            fairness: None,
            stutter_invariant: !is_claim,
            bounds_search: is_claim,
            complaint: message,
        });
        Ok(())
    }

    fn claim_edges(
        &mut self,
        graph: &Graph,
        complaint: &str,
        meanings: &mut Meanings,
    ) -> Result<Vec<Edge>> {
        let mut edges = Vec::new();
        for (from, node) in graph.nodes.iter().enumerate() {
            for (mut edge, mut guard) in node.edges.iter().zip(self.guards(node)) {
                for _ in 0..graph.nodes.len() {
                    let holds = match &edge.action {
                        Action::Condition(_) | Action::Else | Action::Print(..) => self.yes,
                        Action::Assert(condition) => {
                            let (holds, broken) =
                                (self.truth(condition), self.failure(complaint, edge.place));
                            self.model.exprs.binary(BinaryOp::Or, holds, broken)
                        }
                        _ => {
                            return Err(self.program.sources.error(
                                edge.place,
                                "a never claim may test the state, but not change it",
                            ));
                        }
                    };
                    guard = self.and(guard, holds);
                    let target = &graph.nodes[edge.target];
                    match &target.edges[..] {
                        _ if !edge.is_atomic => break,
                        [only] => edge = only,
                        _ => {
                            return Err(self.program.sources.error(
                                target.place,
                                "a never claim may not branch within an atomic sequence",
                            ));
                        }
                    }
                    let next = self.guards(target)[0];
                    guard = self.and(guard, next);
                }
                if edge.target == graph.end() {
                    let matched = self.failure(complaint, graph.nodes[edge.target].place);
                    guard = self.and(guard, matched);
                }
                edges.push(Edge {
                    from: from as i32,
                    to: edge.target as i32,
                    guard: self.model.exprs.replace(guard, meanings),
                });
            }
        }
        Ok(edges)
    }
}
