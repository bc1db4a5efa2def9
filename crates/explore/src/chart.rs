//! A trace as a sequence chart: one HTML page that needs nothing else, and runs no script.

use html_escape::encode_text;

use crate::{Step, Trace};

const STYLE: &str = include_str!("chart.css");

impl Trace {
    /// The page, with a column for each process that moves and a row for each step.
    pub fn to_html(&self, title: &str) -> String {
        let moves = |name: &&String| self.steps.iter().any(|step| step.processes.contains(name));
        let columns: Vec<&String> = self.processes.iter().filter(moves).collect();
        let heads: String = columns
            .iter()
            .map(|name| format!("<th><span>{}</span></th>", encode_text(name)))
            .collect();
        let mut rows = String::new();
        for (number, step) in self.steps.iter().enumerate() {
            if self.cycle_start == Some(number) {
                let span = columns.len() + 2;
                rows += &format!(
                    "</tbody>\n<tbody class=cycle><tr><th colspan={span}>repeats for ever</th></tr>\n"
                );
            }
            rows += &row(number + 1, step, &columns);
        }
        let (title, reason, initial) =
            (encode_text(title), encode_text(&self.reason), self.initial_items().join(", "));
        format!(
            "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n<title>{title}</title>\n<style>\n{STYLE}</style>\n\
             <h1>{title}</h1>\n<p class=reason>violated: {reason}</p>\n\
             <details><summary>Initial state</summary>{}</details>\n\
             <table>\n<thead><tr><th></th>{heads}<th class=changes>changes</th></tr></thead>\n<tbody>\n{rows}</tbody>\n</table>\n</html>\n",
            encode_text(&initial)
        )
    }
}

/// A box on the lifeline of each process that takes part, and a line between them with the label.
fn row(number: usize, step: &Step, columns: &[&String]) -> String {
    let takes_part = |name: &&String| step.processes.contains(name);
    let (first, last) = (columns.iter().position(takes_part), columns.iter().rposition(takes_part));
    let mut cells = String::new();
    for (column, name) in columns.iter().enumerate() {
        let left = first.is_some_and(|first| first < column) && Some(column) <= last;
        let right = first.is_some_and(|first| first <= column) && Some(column) < last;
        let classes = [("line", true), ("left", left), ("right", right)];
        let classes: Vec<&str> =
            classes.into_iter().filter(|&(_, applies)| applies).map(|(class, _)| class).collect();
        cells += &format!("<td class=\"{}\">", classes.join(" "));
        if takes_part(name) {
            let own_prefix = format!("{name}: ");
            let moved = step.changes.iter().find(|change| change.name == **name);
            let text = match (step.label.strip_prefix(&own_prefix), moved) {
                (Some(edge), _) => encode_text(edge).into_owned(),
                (None, moved) => {
                    let label = (step.processes.first() == Some(name))
                        .then(|| format!("<b>{}</b>", encode_text(&step.label)));
                    let edge = moved.map(|change| {
                        encode_text(&format!("{} -> {}", change.from, change.to)).into_owned()
                    });
                    label.into_iter().chain(edge).collect::<Vec<_>>().join("<br>")
                }
            };
            cells += &format!("<span>{text}</span>");
        }
        cells += "</td>";
    }
    let data = step.changes.iter().filter(|change| !step.processes.contains(&change.name));
    let mut changes: Vec<String> = data.map(ToString::to_string).collect();
    changes.extend((!step.output.is_empty()).then(|| format!("prints {:?}", step.output)));
    changes.extend(step.processes.is_empty().then(|| step.label.clone()));
    format!(
        "<tr><td class=number>{number}</td>{cells}<td class=changes>{}</td></tr>\n",
        encode_text(&changes.join(", "))
    )
}
