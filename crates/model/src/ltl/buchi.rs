//! From promises on edges to accepting states, kept small: each state multiplies the search.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::graph::DiGraph;
use rustc_hash::FxHashMap;

use super::formula::Cube;
use super::tableau::{GeneralEdge, MAX_EDGES};
use crate::observer::components;

/// A Büchi automaton that starts in state 0.
#[derive(Default)]
pub struct Buchi {
    pub accepting: Vec<bool>,
    /// For each pair of states, the conditions under any of which one leads to the other.
    pub edges: BTreeMap<(usize, usize), BTreeSet<Cube>>,
}

impl Buchi {
    /// `None` when there are too many edges.
    pub fn new(general: &[Vec<GeneralEdge>]) -> Option<Buchi> {
        Some(degeneralise(general)?.merge_equivalent())
    }

    /// Merges states that accept alike and have the same edges to merged states.
    fn merge_equivalent(self) -> Buchi {
        let mut class: Vec<usize> =
            self.accepting.iter().map(|&accepting| accepting.into()).collect();
        let mut count = 0;
        loop {
            let mut signatures = vec![BTreeSet::new(); class.len()];
            for (&(from, to), cubes) in &self.edges {
                signatures[from].extend(cubes.iter().map(|&cube| (class[to], cube)));
            }
            let mut numbers = FxHashMap::default();
            for (class, signature) in class.iter_mut().zip(signatures) {
                let next = numbers.len();
                *class = *numbers.entry((*class, signature)).or_insert(next);
            }
            if std::mem::replace(&mut count, numbers.len()) == count {
                break;
            }
        }
        let mut merged = Buchi { accepting: vec![false; count], ..Buchi::default() };
        class
            .iter()
            .zip(self.accepting)
            .for_each(|(&class, accepting)| merged.accepting[class] = accepting);
        for ((from, to), cubes) in self.edges {
            merged.edges.entry((class[from], class[to])).or_default().extend(cubes);
        }
        merged
    }
}

/// Pairs each state with how many of its component's promises have been kept in turn.
fn degeneralise(general: &[Vec<GeneralEdge>]) -> Option<Buchi> {
    let all_edges = || {
        general
            .iter()
            .enumerate()
            .flat_map(|(from, outgoing)| outgoing.iter().map(move |edge| (from, edge)))
    };
    let mut graph =
        DiGraph::from_edges(all_edges().map(|(from, edge)| (from as u32, edge.to as u32)));
    if graph.node_count() == 0 {
        graph.add_node(());
    }
    let component = components(&graph);
    // For each component, the promises that some edge within it makes, and that every one makes.
    let mut promises: Vec<Option<(u64, u64)>> = vec![None; general.len()];
    for (from, edge) in all_edges().filter(|&(from, edge)| component[from] == component[edge.to]) {
        let (some, every) = promises[component[from]].get_or_insert((0, u64::MAX));
        (*some, *every) = (*some | edge.promises, *every & edge.promises);
    }
    let to_keep = |state: usize| {
        promises[component[state]].filter(|&(_, every)| every == 0).map(|(some, _)| some)
    };
    // Components are numbered so that edges never lead to a higher number.
    let mut useful = vec![false; general.len()];
    let mut order: Vec<usize> = (0..general.len()).collect();
    order.sort_by_key(|&state| component[state]);
    for state in order {
        let leads_on = general[state].iter().any(|edge| useful[component[edge.to]]);
        useful[component[state]] |= leads_on || to_keep(state).is_some();
    }

    let mut automaton = Buchi::default();
    let mut states = vec![(0, 0u64)];
    let mut numbers = FxHashMap::from_iter([(states[0], 0)]);
    while let Some(&(state, owed)) = states.get(automaton.accepting.len()) {
        let from = automaton.accepting.len();
        automaton.accepting.push(to_keep(state).is_some() && owed == 0);
        for edge in general[state].iter().filter(|edge| useful[component[edge.to]]) {
            let mut still_owed = 0;
            if component[edge.to] == component[state] {
                still_owed = if owed == 0 { to_keep(state).unwrap_or(0) } else { owed };
                while still_owed != 0 && edge.promises >> still_owed.trailing_zeros() & 1 == 0 {
                    still_owed &= still_owed - 1;
                }
            }
            let to = *numbers.entry((edge.to, still_owed)).or_insert_with(|| {
                states.push((edge.to, still_owed));
                states.len() - 1
            });
            automaton.edges.entry((from, to)).or_default().insert(edge.cube);
        }
        if automaton.edges.len() > MAX_EDGES {
            return None;
        }
    }
    Some(automaton)
}
