//! The Büchi automaton that accepts the runs which break a liveness property.

use petgraph::graph::DiGraph;
use report::Diagnostic;

use crate::{BinaryOp, Domain, Expr, ExprId, Model, Result, Role};

/// An automaton that moves with every step of the system, and alone in a deadlock.
#[derive(Clone, Debug)]
pub struct Observer {
    /// The process that holds its location. It takes part in no transition.
    pub process: usize,
    /// Its edges.
    pub edges: Vec<Edge>,
    /// Whether a state is accepting. A reachable cycle through one is a violation.
    pub accepting: ExprId,
    /// Under weak fairness: a counter's cell, and its next value as computed in the source state.
    pub fairness: Option<(usize, ExprId)>,
    /// Whether it is known not to count steps, as partial-order reduction needs.
    pub stutter_invariant: bool,
    /// Whether the states that it cannot follow the system to are left unchecked.
    pub bounds_search: bool,
    /// What to say of a run that it accepts.
    pub complaint: String,
}

/// A step of an [`Observer`].
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    /// The location left.
    pub from: i32,
    /// The location entered.
    pub to: i32,
    /// The condition, read in the system's source state.
    pub guard: ExprId,
}

impl Observer {
    /// For each edge, whether it lies on a cycle of the automaton.
    pub fn edges_on_cycles(&self) -> Vec<bool> {
        let edges = self.edges.iter().map(|edge| (edge.from as u32, edge.to as u32));
        let component = components(&DiGraph::from_edges(edges));
        let on_cycle = |edge: &Edge| component[edge.from as usize] == component[edge.to as usize];
        self.edges.iter().map(on_cycle).collect()
    }
}

/// For each node, the number of its strongly connected component.
pub(crate) fn components(graph: &DiGraph<(), ()>) -> Vec<usize> {
    let mut component = vec![0; graph.node_count()];
    for (number, members) in petgraph::algo::kosaraju_scc(graph).into_iter().enumerate() {
        members.into_iter().for_each(|node| component[node.index()] = number);
    }
    component
}

impl Model {
    /// Adds the observer. It waits, and does not accept, while the state is [transient](Model::transient).
    pub fn observe(&mut self, mut observer: Observer) {
        if let Some(transient) = self.transient {
            let settled = self.exprs.not(transient);
            for edge in &mut observer.edges {
                let is_always =
                    edge.from == edge.to && self.exprs.as_constant(edge.guard) == Some(1);
                edge.guard =
                    if is_always { edge.guard } else { self.exprs.all(&[settled, edge.guard]) };
            }
            let locations = 0..self.processes[observer.process].location_count as i32;
            observer.edges.extend(locations.map(|at| Edge { from: at, to: at, guard: transient }));
            observer.accepting = self.exprs.all(&[settled, observer.accepting]);
        }
        self.observer = Some(observer);
    }

    /// Whether the observer can wait at its start, so that the product holds every state of the system.
    pub fn observer_sees_all(&self) -> bool {
        self.observer.as_ref().is_none_or(|observer| {
            let start = self.initial[self.processes[observer.process].cell];
            let waits = |edge: &Edge| {
                (edge.from, edge.to) == (start, start)
                    && self.exprs.as_constant(edge.guard) == Some(1)
            };
            observer.edges.iter().any(waits)
        })
    }

    /// Leaves only the runs in which each process that stays enabled moves in the end.
    ///
    /// After an accepting state a counter waits for each process in turn to move or be disabled,
    /// and only then does acceptance count again.
    pub fn assume_weak_fairness(&mut self) -> Result<()> {
        let Some(mut observer) = self.observer.take() else {
            return Err(Diagnostic::error("fairness bears only on liveness")
                .help("give a formula with --ltl, or a model with a property process"));
        };
        let mut own_transitions = vec![Vec::new(); self.processes.len()];
        for (number, transition) in self.transitions.iter().enumerate() {
            transition.moves.iter().for_each(|part| own_transitions[part.process].push(number));
        }
        own_transitions.retain(|its_moves| !its_moves.is_empty());
        let turns = own_transitions.len() + 1;
        let cell = self.initial.len();
        let turn = self.add_cell("fairness turn".into(), Domain::counting(turns), Role::Scalar);
        let waiting = self.exprs.with_constant(BinaryOp::Eq, turn, 0);
        observer.accepting = self.exprs.all(&[waiting, observer.accepting]);
        let mut served = vec![observer.accepting];
        for (index, its_moves) in own_transitions.iter().enumerate() {
            let its_turn = self.exprs.with_constant(BinaryOp::Eq, turn, index as i32 + 1);
            let moves_or_cannot = self.moves_or_cannot(its_moves);
            served.push(self.exprs.all(&[its_turn, moves_or_cannot]));
        }
        let served = self.exprs.any(&served);
        let next = self.exprs.binary(BinaryOp::Add, turn, served);
        observer.fairness =
            Some((cell, self.exprs.with_constant(BinaryOp::Rem, next, turns as i32)));
        observer.stutter_invariant = false;
        self.observer = Some(observer);
        self.additions.push("weak fairness".to_owned());
        Ok(())
    }

    fn moves_or_cannot(&mut self, transitions: &[usize]) -> ExprId {
        let mut is_own = vec![0; self.transitions.len() + 1];
        let mut enabling = Vec::new();
        for &number in transitions {
            is_own[number] = 1;
            enabling.push(self.enabling(&self.transitions[number].clone()));
        }
        let step = self.exprs.add(Expr::Step);
        let moves = self.lookup(is_own, step);
        enabling.extend(self.transient);
        let enabled = self.exprs.any(&enabling);
        let disabled = self.exprs.not(enabled);
        self.exprs.any(&[moves, disabled])
    }
}
