//! The result of a check, for people.

use super::graph::Graph;
use crate::Test;
use crate::check::{Candidate, Checked, Evidence, Stuck, Turn};

/// How much of a list that is not complete is printed.
const SAMPLE: usize = 16;

/// The outcomes, the evidence and the verdict.
pub fn text(test: &Test, checked: &Checked) -> String {
    let reading =
        test.cache_operator_reading().map(|reading| format!(", cache operators read as {reading}"));
    let mut lines =
        vec![format!("Test {} ({}{})", test.name, checked.model, reading.unwrap_or_default())];
    lines.extend(checked.warnings.iter().map(|warning| format!("Note: {warning}")));
    let outcomes = &checked.listing.outcomes;
    let shown = match &checked.listing.incomplete {
        None => {
            lines.push(format!("States {}", outcomes.len()));
            outcomes.len()
        }
        Some(reason) => {
            lines.push(format!("States at least {}: {reason}", outcomes.len()));
            SAMPLE
        }
    };
    for (index, outcome) in outcomes.iter().take(shown).enumerate() {
        lines.extend((!outcome.is_empty()).then(|| test.outcome_text(outcome)));
        lines.extend(
            checked.listing.executions.get(index).into_iter().flat_map(|one| execution(test, one)),
        );
    }
    lines.extend((outcomes.len() > shown).then(|| "...".to_owned()));
    lines.extend(evidence(test, &checked.evidence));
    let question = match checked.termination {
        true => "every thread ends".to_owned(),
        false => test.condition_text(),
    };
    lines.push(format!("{}: {}: {question}", test.file(), checked.verdict));
    lines.join("\n")
}

/// The evidence alone.
pub(crate) fn evidence(test: &Test, evidence: &Evidence) -> Vec<String> {
    let heading = |text: String, candidate| [vec![text], execution(test, candidate)].concat();
    match evidence {
        Evidence::Allowed(outcome, candidate) => {
            heading(format!("Allowed: {}", test.outcome_text(outcome)), candidate)
        }
        Evidence::Forbidden(outcome, candidate, refutation) => {
            let mut lines =
                heading(format!("Forbidden: {}", test.outcome_text(outcome)), candidate);
            let graph = Graph::of(test, candidate);
            for case in &refutation.cases {
                let assumed: Vec<String> =
                    case.assumed.iter().map(|step| graph.arrow(step)).collect();
                let axiom = case.violation.axiom;
                let when = if assumed.is_empty() {
                    "This".to_owned()
                } else {
                    format!("With {}, this", assumed.join(", "))
                };
                lines.push(format!("  {when} breaks {axiom}: {}", axiom.rule()));
                lines.push(format!("    cycle {}", graph.path(&case.violation.cycle)));
            }
            let more = refutation.total - refutation.cases.len();
            lines.extend(
                (more > 0).then(|| format!("  The {more} other choices of order fail too.")),
            );
            lines
        }
        Evidence::Unreachable => vec![
            "Forbidden: no execution that ends computes such values, under any model".to_owned(),
        ],
        Evidence::Unexplained => {
            vec!["Forbidden: proved, but the search for an example to show gave up".to_owned()]
        }
        Evidence::Hang(candidate, stuck) => {
            let mut lines = heading("Never ends:".to_owned(), candidate);
            lines.extend(stuck.iter().map(|stuck| format!("  {}", stuck_text(test, stuck))));
            lines
        }
        Evidence::Livelock(stem, cycle) => {
            let [stem, cycle] = [stem, cycle].map(|turns| {
                turns_text(test, turns).iter().map(|turn| format!("  {turn}")).collect()
            });
            [
                vec!["Never ends: from the start".to_owned()],
                stem,
                vec!["and then for ever".to_owned()],
                cycle,
            ]
            .concat()
        }
        Evidence::Terminates => Vec::new(),
        Evidence::Undecided(reason) => vec![format!("Undecided: {reason}")],
    }
}

/// The accesses among some steps; or all of them, if none touches memory.
pub(super) fn turns_text(test: &Test, turns: &[Turn]) -> Vec<String> {
    let instruction = |turn: &Turn| &test.threads[turn.thread].code[turn.instruction];
    let is_access = |turn: &&Turn| instruction(turn).op.access().is_some();
    let spell = |turn: &Turn| {
        let result = turn.result.map(|value| format!("  gives {}", test.value_text(value)));
        format!(
            "P{}  {}{}",
            test.threads[turn.thread].number,
            test.spelling(instruction(turn)),
            result.unwrap_or_default()
        )
    };
    let all = !turns.iter().any(|turn| is_access(&turn));
    turns.iter().filter(|turn| all || is_access(turn)).map(spell).collect()
}

pub(super) fn stuck_text(test: &Test, stuck: &Stuck) -> String {
    let thread = &test.threads[stuck.thread];
    let what = if stuck.at_barrier {
        "waits for ever at the barrier"
    } else {
        "goes round for ever in the loop"
    };
    format!("P{} {what} at {}", thread.number, test.position(&thread.code[stuck.instruction]))
}

fn execution(test: &Test, candidate: &Candidate) -> Vec<String> {
    let graph = Graph::of(test, candidate);
    let mut lines = Vec::new();
    for (index, thread) in test.threads.iter().enumerate() {
        for (position, node) in graph.thread(index).enumerate() {
            let heading = if position == 0 { format!("P{}", thread.number) } else { String::new() };
            lines.push(format!("  {heading:<4}{}: {}", node.name, node.text));
        }
    }
    let arrows: Vec<String> = graph.arrows.iter().map(|step| graph.arrow(step)).collect();
    lines.extend(arrows.chunks(6).map(|some| format!("  {}", some.join(", "))));
    lines
}
