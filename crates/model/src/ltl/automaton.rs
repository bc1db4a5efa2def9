//! A formula's automaton over a model's conditions, and what knowledge of the model leaves of it.

use std::collections::BTreeMap;

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::Dfs;

use crate::observer::components;
use crate::{Edge, Expr, ExprId, Model};

/// A Büchi automaton that starts at location 0, and accepts the runs that break a formula.
#[derive(Clone, Debug)]
pub struct Automaton {
    pub(super) edges: Vec<Edge>,
    pub(super) accepting: Vec<bool>,
    pub(super) stutter_invariant: bool,
}

impl Automaton {
    /// The condition on each edge.
    pub fn guards(&self) -> impl Iterator<Item = ExprId> {
        self.edges.iter().map(|edge| edge.guard)
    }

    fn graph(&self) -> DiGraph<(), ()> {
        let mut graph = DiGraph::new();
        self.accepting.iter().for_each(|_| _ = graph.add_node(()));
        graph.extend_with_edges(self.edges.iter().map(|edge| (edge.from as u32, edge.to as u32)));
        graph
    }

    /// The edges within the components that have an accepting location.
    fn cycle_edges(&self) -> Vec<Edge> {
        let component = components(&self.graph());
        let mut accepts = vec![false; component.len()];
        component.iter().zip(&self.accepting).for_each(|(&it, is)| accepts[it] |= is);
        let of = |location: i32| component[location as usize];
        let is_within = |edge: &&Edge| of(edge.from) == of(edge.to) && accepts[of(edge.to)];
        self.edges.iter().filter(is_within).copied().collect()
    }

    /// Without the edges whose guards no reachable state satisfies, and those that then lie on no
    /// way from the start to an accepting cycle.
    pub fn without(mut self, impossible: &[ExprId]) -> Automaton {
        self.edges.retain(|edge| !impossible.contains(&edge.guard));
        let mut graph = self.graph();
        let is_reached = reached(&graph, [0]);
        graph.reverse();
        let is_useful = reached(&graph, self.cycle_edges().iter().map(|edge| edge.to));
        self.edges.retain(|edge| is_reached[edge.from as usize] && is_useful[edge.to as usize]);
        self
    }

    /// One that may enter the accepting cycles at any time, so it accepts at least the same runs
    /// that end in a cycle. Its product has each state once, where this one's may have many copies.
    ///
    /// On a cycle of the model, no state satisfies the `transient` guards, and every transition is
    /// `recurring`.
    pub fn relaxed(
        &self,
        model: &mut Model,
        transient: &[ExprId],
        recurring: &[bool],
    ) -> Automaton {
        let mut cycles = self.clone();
        cycles.edges.retain(|edge| !transient.contains(&edge.guard));
        // The stutter of a deadlock follows the last transition.
        let (table, step) = (recurring.iter().chain([&true]), model.exprs.add(Expr::Step));
        let recurs = model.lookup(table.map(|&it| it.into()).collect(), step);
        let (mut edges, mut entries) = (Vec::new(), BTreeMap::<i32, Vec<ExprId>>::new());
        for Edge { from, to, guard } in cycles.cycle_edges() {
            let guard = model.exprs.all(&[recurs, guard]);
            edges.push(Edge { from: from + 1, to: to + 1, guard });
            if self.accepting[to as usize] {
                entries.entry(to + 1).or_default().push(guard);
            }
        }
        if !entries.is_empty() {
            entries.insert(0, vec![model.exprs.constant(1)]);
        }
        edges.extend(entries.into_iter().map(|(to, any)| Edge {
            from: 0,
            to,
            guard: model.exprs.any(&any),
        }));
        Automaton {
            edges,
            accepting: [&[false], &self.accepting[..]].concat(),
            stutter_invariant: false,
        }
    }
}

fn reached(graph: &DiGraph<(), ()>, sources: impl IntoIterator<Item = i32>) -> Vec<bool> {
    let mut search = Dfs::empty(graph);
    search.stack.extend(sources.into_iter().map(|it| NodeIndex::new(it as usize)));
    while search.next(graph).is_some() {}
    (0..graph.node_count()).map(|it| search.discovered[it]).collect()
}
