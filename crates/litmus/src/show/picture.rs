//! The evidence as a picture: a column for each thread, and the forbidden cycle in red.

use std::fmt::Write;

use memory_model::{Edge, Step};

use super::graph::{Graph, Node};
use super::text::stuck_text;
use crate::Test;
use crate::check::Evidence;

const RED: &str = "#c62828";
/// The width of a character, the size of a box's other side, and the gaps around boxes.
const LETTER: f64 = 7.3;
const BOX_HEIGHT: f64 = 26.0;
const GAP: [f64; 2] = [110.0, 54.0];

/// An execution with a caption, ready to draw.
pub struct Picture {
    caption: String,
    graph: Graph,
    /// A heading and the events of each column. Initial writes that are read come first.
    columns: Vec<(String, Vec<usize>)>,
    /// Each with its colour.
    arrows: Vec<(Step, &'static str)>,
}

impl Picture {
    /// The picture of the evidence, if that has an execution.
    pub fn of(test: &Test, evidence: &Evidence) -> Option<Picture> {
        let (caption, candidate, cycle) = match evidence {
            Evidence::Allowed(outcome, candidate) => {
                (format!("allowed: {}", test.outcome_text(outcome)), candidate, &[][..])
            }
            Evidence::Forbidden(outcome, candidate, refutation) => {
                let violation = &refutation.cases.first()?.violation;
                let caption =
                    format!("forbidden by {}: {}", violation.axiom, test.outcome_text(outcome));
                (caption, candidate, &violation.cycle[..])
            }
            Evidence::Hang(candidate, stuck) => {
                (stuck_text(test, stuck.first()?), candidate, &[][..])
            }
            _ => return None,
        };
        let graph = Graph::of(test, candidate);
        let events =
            |thread: usize| graph.thread(thread).map(|node| node.event).collect::<Vec<_>>();
        let mut columns: Vec<_> = test
            .threads
            .iter()
            .enumerate()
            .map(|(i, t)| (format!("P{}", t.number), events(i)))
            .collect();
        let neighbours = columns.iter().flat_map(|(_, events)| events.windows(2));
        let program =
            neighbours.map(|pair| Step { from: pair[0], edge: Edge::ProgramOrder, to: pair[1] });
        let colour = |step: Step| match step.edge {
            Edge::ProgramOrder => "#757575",
            Edge::ReadsFrom => "#2e7d32",
            _ => "#1565c0",
        };
        let others =
            program.chain(graph.arrows.iter().copied()).filter(|step| !cycle.contains(step));
        let arrows: Vec<_> = others
            .map(|step| (step, colour(step)))
            .chain(cycle.iter().map(|&step| (step, RED)))
            .collect();
        let used = |node: &&Node| {
            arrows.iter().any(|(step, _)| step.from == node.event || step.to == node.event)
        };
        let initial: Vec<usize> = graph
            .nodes
            .iter()
            .filter(|node| node.thread.is_none())
            .filter(used)
            .map(|n| n.event)
            .collect();
        if !initial.is_empty() {
            columns.push(("initial".to_owned(), initial));
        }
        Some(Picture { caption: format!("{}, {caption}", test.name), graph, columns, arrows })
    }

    fn label(&self, event: usize) -> String {
        let node = &self.graph.nodes[event];
        if node.thread.is_some() {
            format!("{}: {}", node.name, node.text)
        } else {
            node.text.clone()
        }
    }

    /// For Graphviz.
    pub fn dot(&self) -> String {
        let quoted =
            |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
        let mut dot = format!(
            "digraph execution {{\n  label={};\n  node [shape=box];\n",
            quoted(&self.caption)
        );
        for (index, (heading, events)) in self.columns.iter().enumerate() {
            let nodes: String = events
                .iter()
                .map(|&e| format!("    e{e} [label={}];\n", quoted(&self.label(e))))
                .collect();
            let _ = writeln!(
                dot,
                "  subgraph cluster{index} {{\n    label={};\n{nodes}  }}",
                quoted(heading)
            );
        }
        for &(Step { from, edge, to }, colour) in &self.arrows {
            let (name, ranks) = (edge.name(), edge == Edge::ProgramOrder);
            let _ = writeln!(
                dot,
                "  e{from} -> e{to} [label={name}, color=\"{colour}\", fontcolor=\"{colour}\", constraint={ranks}];"
            );
        }
        dot + "}\n"
    }

    /// For a browser.
    pub fn svg(&self) -> String {
        let events = || self.columns.iter().flat_map(|(_, events)| events);
        let width = events().map(|&event| self.label(event).chars().count()).max().unwrap_or(0)
            as f64
            * LETTER
            + 16.0;
        let (pitch, top) = ([width + GAP[0], BOX_HEIGHT + GAP[1]], 95.0);
        let mut centres = vec![[0.0; 2]; self.graph.nodes.len()];
        let mut body = String::new();
        for (column, (heading, events)) in self.columns.iter().enumerate() {
            let x = (column as f64 + 0.5) * pitch[0];
            body += &svg_text([x, top - 38.0], heading, "black");
            for (row, &event) in events.iter().enumerate() {
                let y = top + row as f64 * pitch[1];
                centres[event] = [x, y];
                let (left, upper) = (x - width / 2.0, y - BOX_HEIGHT / 2.0);
                let _ = writeln!(
                    body,
                    r##"<rect x="{left:.0}" y="{upper:.0}" width="{width:.0}" height="{BOX_HEIGHT}" rx="4" fill="#f5f5f5" stroke="#616161"/>"##
                );
                body += &svg_text([x, y], &self.label(event), "black");
            }
        }
        for (index, &(step, colour)) in self.arrows.iter().enumerate() {
            let earlier = self.arrows[..index]
                .iter()
                .filter(|(other, _)| (other.from, other.to) == (step.from, step.to));
            let ends = [centres[step.from], centres[step.to]];
            body += &svg_arrow(ends, [width, pitch[1]], earlier.count(), step.edge, colour);
        }
        let rows = self.columns.iter().map(|(_, events)| events.len()).max().unwrap_or(0) as f64;
        let across = (self.columns.len() as f64 * pitch[0])
            .max(self.caption.chars().count() as f64 * LETTER + 20.0);
        let (down, caption) =
            (top + rows * pitch[1], svg_text([across / 2.0, 20.0], &self.caption, "black"));
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{across:.0}\" height=\"{down:.0}\" font-family=\"monospace\" \
             font-size=\"12\" text-anchor=\"middle\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{caption}{body}</svg>\n"
        )
    }
}

fn svg_text([x, y]: [f64; 2], text: &str, colour: &str) -> String {
    let text = text
        .replace(char::is_control, " ")
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    format!("<text x=\"{x:.0}\" y=\"{:.0}\" fill=\"{colour}\">{text}</text>\n", y + 4.0)
}

/// A curve between two boxes, bent further for each `earlier` arrow between them.
fn svg_arrow(
    [from, to]: [[f64; 2]; 2],
    [width, row]: [f64; 2],
    earlier: usize,
    edge: Edge,
    colour: &str,
) -> String {
    let (across, down, extra) = (to[0] - from[0], to[1] - from[1], earlier as f64 * 28.0);
    let (start, end, bend) = if across != 0.0 {
        let side = across.signum() * width / 2.0;
        // An arrow past other columns arches over their boxes.
        let arch = if across.abs() > 1.5 * (width + GAP[0]) { 62.0 } else { 14.0 };
        ([from[0] + side, from[1]], [to[0] - side, to[1]], [0.0, -across.signum() * (arch + extra)])
    } else if down == row && earlier == 0 {
        ([from[0], from[1] + BOX_HEIGHT / 2.0], [to[0], to[1] - BOX_HEIGHT / 2.0], [0.0; 2])
    } else {
        let side = -down.signum() * width / 2.0;
        ([from[0] + side, from[1]], [to[0] + side, to[1]], [side.signum() * (50.0 + extra), 0.0])
    };
    let control = [0, 1].map(|axis| (start[axis] + end[axis]) / 2.0 + bend[axis]);
    let label = [0, 1].map(|axis| 0.42 * start[axis] + 0.455 * control[axis] + 0.125 * end[axis]);
    let angle = (end[1] - control[1]).atan2(end[0] - control[0]).to_degrees();
    let [start, control, end] = [start, control, end].map(|[x, y]| format!("{x:.0} {y:.0}"));
    let stroke = if colour == RED { 2.0 } else { 1.0 };
    format!(
        "<path d=\"M{start} Q{control} {end}\" fill=\"none\" stroke=\"{colour}\" stroke-width=\"{stroke}\"/>\n\
         <path d=\"M0 0 L-9 4 L-9 -4 Z\" transform=\"translate({end}) rotate({angle:.0})\" fill=\"{colour}\"/>\n{}",
        svg_text([label[0] + 13.0, label[1] - 7.0], edge.name(), colour)
    )
}
