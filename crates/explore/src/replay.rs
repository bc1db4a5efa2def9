//! Replays a trace on the reference interpreter, which shares no code with the engines.

use indexmap::IndexSet;
use model::{Fault, FaultKind, Model};
use petgraph::graph::{DiGraph, NodeIndex};

use crate::{Deadlock, Trace};

impl Trace {
    /// What the trace violates, if anything. It is an error if the model cannot take its steps.
    pub fn replay(&self, model: &Model, deadlock: Deadlock) -> Result<Option<String>, String> {
        let (mut state, mut cycle_state, mut taken) = (Vec::new(), None, 0);
        for (number, reached) in self.states(model).enumerate() {
            cycle_state =
                cycle_state.or_else(|| (self.cycle_start == Some(number)).then(|| reached.clone()));
            (state, taken) = (reached, number);
        }
        if let Some(written) = self.steps.get(taken) {
            return Err(format!("the model cannot take step {}, `{}`", taken + 1, written.label));
        }
        if self
            .cycle_start
            .is_some_and(|start| start >= taken || cycle_state.as_ref() != Some(&state))
        {
            return Err("the cycle does not return to its start".to_owned());
        }
        Ok(broken_in(model, &state, deadlock).or_else(|| self.broken_along(model)))
    }

    /// The system's state after as many of the steps as the model can take.
    pub fn last_state(&self, model: &Model) -> Vec<i32> {
        self.states(model).last().expect("there is an initial state")
    }

    fn states(&self, model: &Model) -> impl Iterator<Item = Vec<i32>> {
        let mut written = self.steps.iter();
        std::iter::successors(Some(model.initial.clone()), move |state| {
            let (written, mut steps) = (written.next()?, model.system_successors(state).ok()?);
            if steps.is_empty() {
                steps.push(model::Step { transition: None, label: -1, state: state.clone() });
            }
            Some(steps.into_iter().find(|step| written.is(model, state, step))?.state)
        })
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
        petgraph::algo::kosaraju_scc(&graph)
            .iter()
            .filter(is_cycle)
            .flatten()
            .any(accepts)
            .then(|| observer.complaint.clone())
    }

    /// The product's successors that take the trace's step at a position, each with its own position.
    fn matching(&self, model: &Model, position: usize, state: &[i32]) -> Vec<(usize, Vec<i32>)> {
        let Some(written) = self.steps.get(position) else { return Vec::new() };
        let next =
            self.cycle_start.filter(|_| position + 1 == self.steps.len()).unwrap_or(position + 1);
        let steps = model.successors(state).unwrap_or_default().into_iter();
        steps.filter(|step| written.is(model, state, step)).map(|step| (next, step.state)).collect()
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
    if let FaultKind::Failed(_) = fault.kind {
        let Some(number) = fault.transition else { return what };
        let label = model.label_of(number, 0, state).map_or("", |it| &model.labels[it as usize]);
        let printed: String =
            model.output_of(number, state).lines().map(|line| format!("\n  | {line}")).collect();
        return format!("{what}, in the next step, `{label}`{printed}");
    }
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
