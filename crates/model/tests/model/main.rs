//! Each reader, judged by what the reference interpreter makes of its models.

mod dve;
mod ltl;
mod mangled;
mod network;
mod slco;

use std::collections::BTreeSet;

use model::Model;

/// Every reachable state, and the labels of all steps with one entry for each step.
fn reach(model: &Model) -> (Vec<Vec<i32>>, Vec<String>) {
    let (mut states, mut labels) = (vec![model.initial.clone()], Vec::new());
    let mut seen = BTreeSet::from([model.initial.clone()]);
    for position in 0.. {
        let Some(state) = states.get(position) else { break };
        for step in model.successors(state).unwrap() {
            labels.push(model.labels[step.label as usize].clone());
            states.extend(seen.insert(step.state.clone()).then_some(step.state));
        }
    }
    (states, labels)
}

/// The values that some cells take together.
fn values(model: &Model, names: &[&str]) -> Vec<Vec<i32>> {
    let cell = |name: &&str| {
        (0..model.initial.len()).find(|&cell| model.cell_name(cell) == *name).unwrap()
    };
    let cells: Vec<usize> = names.iter().map(cell).collect();
    let project = |state: &Vec<i32>| cells.iter().map(|&cell| state[cell]).collect();
    reach(model).0.iter().map(project).collect::<BTreeSet<_>>().into_iter().collect()
}

#[track_caller]
fn assert_refused<T>(result: model::Result<T>, place: &str, message: &str) {
    let text = result.err().expect("the input is refused").to_string();
    assert!(text.contains(place) && text.contains(message), "{text}");
}
