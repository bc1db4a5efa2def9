//! What a search must find, by the plainest means: the interpreter and a map of whole states.

use explore::{Counts, Deadlock};
use indexmap::IndexSet;
use model::Model;
use petgraph::graph::{DiGraph, NodeIndex};

pub enum Expected {
    Holds(Counts),
    /// At this many steps from the start.
    Violation(usize),
    Cycle,
}

/// `None` if the model has more states than `limit`.
pub fn search(model: &Model, deadlock: Deadlock, limit: usize) -> Option<Expected> {
    let mut states = IndexSet::from([model.initial.clone()]);
    let (mut depths, mut edges) = (vec![0], Vec::new());
    for from in 0.. {
        let Some(state) = states.get_index(from).cloned() else { break };
        let fails = model.assertions.iter().any(|assertion| {
            !model.evaluate(assertion.condition, &state).is_ok_and(|value| value != 0)
        });
        let must_move = deadlock == Deadlock::Any
            || deadlock == Deadlock::UnlessEnded && !model.has_ended(&state);
        let Some(steps) =
            model.successors(&state).ok().filter(|steps| !(fails || must_move && steps.is_empty()))
        else {
            return Some(Expected::Violation(depths[from]));
        };
        for step in steps {
            edges.push((from as u32, states.insert_full(step.state).0 as u32));
        }
        depths.resize(states.len(), depths[from] + 1);
        if states.len() > limit {
            return None;
        }
    }
    if let Some(observer) = &model.observer {
        let graph = DiGraph::<(), ()>::from_edges(&edges);
        let accepts =
            |node: &NodeIndex| model.evaluate(observer.accepting, &states[node.index()]) != Ok(0);
        for component in petgraph::algo::kosaraju_scc(&graph) {
            if (component.len() > 1 || graph.contains_edge(component[0], component[0]))
                && component.iter().any(accepts)
            {
                return Some(Expected::Cycle);
            }
        }
    }
    let levels = depths[depths.len() - 1] as u64 + 1;
    Some(Expected::Holds(Counts {
        states: states.len() as u64,
        transitions: edges.len() as u64,
        levels,
    }))
}
