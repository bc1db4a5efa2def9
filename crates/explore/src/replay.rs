//! Replays a trace on the reference interpreter, which shares no code with the engines.

use indexmap::IndexSet;
use model::{Fault, Model};
use petgraph::graph::{DiGraph, NodeIndex};

use crate::{Deadlock, Step, Trace};

impl Trace {
    /// What the trace violates, if anything. It is an error if the model cannot take its steps.
    pub fn replay(&self, model: &Model, deadlock: Deadlock) -> Result<Option<String>, String> {
        let (mut state, mut cycle_state) = (model.initial.clone(), None);
        for (number, written) in self.steps.iter().enumerate() {
            if self.cycle_start == Some(number) {
                cycle_state = Some(state.clone());
            }
            let mut steps = model.system_successors(&state).unwrap_or_default();
            if steps.is_empty()
                && written.processes.is_empty()
                && model.system_successors(&state).is_ok()
            {
                steps.push(model::Step { transition: None, label: -1, state: state.clone() });
            }
            let step = steps.into_iter().find(|step| Step::of(model, &state, step) == *written);
            state = step
                .ok_or_else(|| {
                    format!("the model cannot take step {}, `{}`", number + 1, written.label)
                })?
                .state;
        }
        if self.cycle_start.is_some() && cycle_state.as_ref() != Some(&state) {
            return Err("the cycle does not return to its start".to_owned());
        }
        Ok(broken_in(model, &state, deadlock).or_else(|| self.broken_along(model)))
    }

    /// Runs the observer along the trace in every way that it can.
    fn broken_along(&self, model: &Model) -> Option<String> {
        let observer = model.observer.as_ref()?;
        let mut nodes = IndexSet::from([(0, model.initial.clone())]);
        let mut graph = DiGraph::<(), ()>::new();
        while let Some((position, state)) = nodes.get_index(graph.node_count()).cloned() {
            graph.add_node(());
            if let Err(fault) = model.successors(&state) {
                return Some(describe(model, &state, &fault));
            }
            for next in self.matching(model, position, &state) {
                nodes.insert(next);
            }
        }
        for (from, (position, state)) in nodes.iter().enumerate() {
            for to in self
                .matching(model, *position, state)
                .iter()
                .filter_map(|next| nodes.get_index_of(next))
            {
                graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), ());
            }
        }
        let accepts = |node: &NodeIndex| {
            model.evaluate(observer.accepting, &nodes[node.index()].1).is_ok_and(|value| value != 0)
        };
        let is_cycle =
            |nodes: &&Vec<NodeIndex>| nodes.len() > 1 || graph.contains_edge(nodes[0], nodes[0]);
        petgraph::algo::kosaraju_scc(&graph).iter().filter(is_cycle).flatten().any(accepts).then(
            || match model.additions.iter().find_map(|addition| addition.strip_prefix("ltl ")) {
                Some(formula) => format!("the formula `{}` is false on this run", formula.trim()),
                None => format!(
                    "the property process {} accepts this run",
                    model.processes[observer.process].name
                ),
            },
        )
    }

    /// The product's successors that take the trace's step at a position, each with its own position.
    fn matching(&self, model: &Model, position: usize, state: &[i32]) -> Vec<(usize, Vec<i32>)> {
        let Some(written) = self.steps.get(position) else { return Vec::new() };
        let next =
            self.cycle_start.filter(|_| position + 1 == self.steps.len()).unwrap_or(position + 1);
        let steps = model.successors(state).unwrap_or_default().into_iter();
        steps
            .filter(|step| Step::of(model, state, step) == *written)
            .map(|step| (next, step.state))
            .collect()
    }
}

fn broken_in(model: &Model, state: &[i32], deadlock: Deadlock) -> Option<String> {
    for assertion in &model.assertions {
        match model.evaluate(assertion.condition, state) {
            Ok(0) => return Some(assertion.message.clone()),
            Err(kind) => {
                return Some(format!(
                    "{}, in deciding whether {}",
                    model.describe_fault(&kind),
                    assertion.message
                ));
            }
            Ok(_) => {}
        }
    }
    match model.system_successors(state) {
        Err(fault) => Some(describe(model, state, &fault)),
        Ok(steps) => {
            let counts = match deadlock {
                Deadlock::Unchecked => false,
                Deadlock::UnlessEnded => !model.has_ended(state),
                Deadlock::Any => true,
            };
            (counts && steps.is_empty()).then(|| "deadlock".to_owned())
        }
    }
}

fn describe(model: &Model, state: &[i32], fault: &Fault) -> String {
    let what = model.describe_fault(&fault.kind);
    let Some(number) = fault.transition else { return format!("{what}, in the liveness property") };
    let part = |part: &model::Move| {
        let process = &model.processes[part.process];
        let (name, here) = (&process.name, process.location_name(state[process.cell]));
        match part.edges.as_deref() {
            Some(&[(_, to)]) => format!("{name}: {here} -> {}", process.location_name(to)),
            _ => format!("{name}: {here}"),
        }
    };
    let parts: Vec<String> = model.transitions[number].moves.iter().map(part).collect();
    format!("{what}, in the next step, `{}`", parts.join("` with `"))
}
