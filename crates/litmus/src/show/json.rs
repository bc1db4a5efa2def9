//! The result of a check, for programs.

use memory_model::Step;
use serde_json::{Map, Value, json};

use super::graph::Graph;
use super::text::{stuck_text, turns_text};
use crate::Test;
use crate::check::{Candidate, Checked, Evidence};

/// An outcome as an object from names to numbers. An address is given by its location's name.
pub(crate) fn outcome(test: &Test, outcome: &[i64]) -> Value {
    let value =
        |value: i64| test.symbol_at(value).map_or(json!(value), |_| json!(test.value_text(value)));
    Value::Object(
        test.observed
            .iter()
            .zip(outcome)
            .map(|(&item, &v)| (test.item_name(item), value(v)))
            .collect(),
    )
}

/// One test's result.
pub fn json(test: &Test, checked: &Checked) -> Value {
    let outcomes = &checked.listing.outcomes;
    let mut object = json!({
        "file": test.file(),
        "test": test.name,
        "verdict": checked.verdict,
        "model": checked.model.to_string(),
        "question": if checked.termination { "termination".to_owned() } else { test.condition_text() },
        "outcomes": outcomes.iter().map(|values| outcome(test, values)).collect::<Value>(),
        "outcomes_complete": checked.listing.incomplete.is_none(),
        "evidence": evidence(test, &checked.evidence),
        "notes": checked.warnings,
    });
    if let Some(reading) = test.cache_operator_reading() {
        object["cache_operators"] = json!(reading);
    }
    if let Evidence::Undecided(reason) = &checked.evidence {
        object["reason"] = json!(reason);
    }
    if !checked.listing.executions.is_empty() {
        object["executions"] =
            checked.listing.executions.iter().map(|candidate| execution(test, candidate)).collect();
    }
    object
}

/// The object of a file, given those of its tests. That of several lists them as `cases`; its own
/// `summed` keys are their sums, and its `joined` keys their lists put together.
pub fn file_json(
    file: &str,
    verdict: &str,
    mut cases: Vec<Value>,
    summed: &[&str],
    joined: &[&str],
) -> Value {
    if let [only] = &mut cases[..] {
        only["file"] = json!(file);
        return only.take();
    }
    let mut object =
        Map::from_iter([("file".to_owned(), json!(file)), ("verdict".to_owned(), json!(verdict))]);
    object.extend(cases.first().map(|case| ("model".to_owned(), case["model"].clone())));
    for &key in summed {
        let whole: Option<u64> = cases.iter().map(|case| case[key].as_u64()).sum();
        let fractional = || json!(cases.iter().filter_map(|case| case[key].as_f64()).sum::<f64>());
        object.insert(key.to_owned(), whole.map_or_else(fractional, Value::from));
    }
    for &key in joined {
        let all = cases.iter().filter_map(|case| case[key].as_array()).flatten();
        object.insert(key.to_owned(), all.cloned().collect());
    }
    object.insert("cases".to_owned(), cases.into());
    object.into()
}

fn evidence(test: &Test, evidence: &Evidence) -> Value {
    match evidence {
        Evidence::Allowed(values, candidate) => {
            json!({"kind": "allowed", "outcome": outcome(test, values), "execution": execution(test, candidate)})
        }
        Evidence::Forbidden(values, candidate, refutation) => {
            let graph = Graph::of(test, candidate);
            let cases = refutation.cases.iter().map(|case| {
                let (assumed, cycle) = (steps(&graph, &case.assumed), steps(&graph, &case.violation.cycle));
                json!({"assumed": assumed, "axiom": case.violation.axiom.to_string(), "cycle": cycle})
            });
            json!({
                "kind": "forbidden",
                "outcome": outcome(test, values),
                "execution": execution(test, candidate),
                "violations": cases.collect::<Value>(),
            })
        }
        Evidence::Hang(candidate, stuck) => {
            let stuck: Value = stuck.iter().map(|stuck| stuck_text(test, stuck)).collect();
            json!({"kind": "hang", "execution": execution(test, candidate), "stuck": stuck})
        }
        Evidence::Livelock(stem, cycle) => {
            json!({"kind": "livelock", "stem": turns_text(test, stem), "cycle": turns_text(test, cycle)})
        }
        Evidence::Unreachable => json!({"kind": "unreachable"}),
        Evidence::Unexplained => json!({"kind": "forbidden"}),
        Evidence::Terminates => json!({"kind": "terminates"}),
        Evidence::Undecided(_) => Value::Null,
    }
}

fn execution(test: &Test, candidate: &Candidate) -> Value {
    let graph = Graph::of(test, candidate);
    let events = graph.nodes.iter().map(|node| {
        json!({"name": node.name, "thread": node.thread.map(|t| test.threads[t].number), "event": node.text})
    });
    json!({"events": events.collect::<Value>(), "edges": steps(&graph, &graph.arrows)})
}

fn steps(graph: &Graph, steps: &[Step]) -> Value {
    let name = |event: usize| &graph.nodes[event].name;
    steps
        .iter()
        .map(|step| json!({"from": name(step.from), "edge": step.edge.name(), "to": name(step.to)}))
        .collect()
}
