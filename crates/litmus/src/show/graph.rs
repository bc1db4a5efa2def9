//! An execution as labelled nodes and arrows, for the text, the JSON and the pictures to share.

use memory_model::{Action, Edge, Order, Relation, Step};

use crate::Test;
use crate::check::Candidate;
use crate::mbarrier::Mbarrier;

pub(super) struct Node {
    pub event: usize,
    /// `a`, `b`, and so on; `init x` for an initial write.
    pub name: String,
    pub thread: Option<usize>,
    /// `W x=1 release.gpu`
    pub text: String,
}

pub(super) struct Graph {
    /// By event.
    pub nodes: Vec<Node>,
    /// Communication and synchronisation, without the edges that follow from the rest.
    pub arrows: Vec<Step>,
}

impl Graph {
    pub fn of(test: &Test, candidate: &Candidate) -> Graph {
        let execution = &candidate.execution;
        let initial = test.locations.len();
        let nodes = execution.events.iter().zip(&candidate.labels).enumerate().map(
            |(index, (event, label))| {
                let location = label.symbol.map_or("", |symbol| &test.symbols[symbol].name);
                let is_mbarrier =
                    event.access().is_some_and(|it| test.locations[it.location].is_mbarrier);
                let value = match label.value {
                    None => "?".to_owned(),
                    Some(value) if is_mbarrier => {
                        Mbarrier::of(value).map_or("(invalid)".to_owned(), |it| it.to_string())
                    }
                    Some(value) => test.value_text(value),
                };
                let mut text = match (event.action, event.thread.zip(label.instruction)) {
                    (Action::Write(_), _) => format!("W {location}={value}"),
                    (Action::Read(_) | Action::ReductionRead(_), _) => {
                        format!("R {location}={value}")
                    }
                    (_, Some((thread, at))) => test.spelling(&test.threads[thread].code[at]),
                    _ => String::new(),
                };
                if let Some(access) = event.access() {
                    text.extend(
                        (event.strength.order != Order::Weak)
                            .then(|| format!(" {}", event.strength)),
                    );
                    text.extend(
                        (access.proxy != memory_model::Proxy::Generic)
                            .then(|| format!(" {}", access.proxy.name())),
                    );
                }
                let is_asynchronous = execution
                    .operations
                    .iter()
                    .any(|it| it.accesses.contains(index) || it.signal.contains(index));
                text.extend(is_asynchronous.then_some(", out of program order"));
                let name =
                    index.checked_sub(initial).map_or_else(|| format!("init {location}"), letters);
                Node { event: index, name, thread: event.thread, text }
            },
        );
        let direct = |order: &Relation| order - &order.then(order);
        let coherence = direct(&execution.coherence);
        let relations = [
            (Edge::ReadsFrom, execution.reads_from.clone()),
            (Edge::FromRead, execution.from_reads(&coherence) - &execution.rmw),
            (Edge::Coherence, coherence),
            (Edge::FenceOrder, direct(&execution.fence_order)),
            (Edge::Barrier, execution.barriers.clone()),
        ];
        let steps = relations.iter().flat_map(|(edge, pairs)| {
            pairs.pairs().map(|(from, to)| Step { from, edge: *edge, to })
        });
        let arrows =
            steps.filter(|step| step.edge == Edge::ReadsFrom || step.from >= initial).collect();
        Graph { nodes: nodes.collect(), arrows }
    }

    pub fn thread(&self, thread: usize) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(move |node| node.thread == Some(thread))
    }

    /// `a -rf-> b`
    pub fn arrow(&self, step: &Step) -> String {
        format!(
            "{} -{}-> {}",
            self.nodes[step.from].name,
            step.edge.name(),
            self.nodes[step.to].name
        )
    }

    /// `a -po-> b -rf-> c`
    pub fn path(&self, steps: &[Step]) -> String {
        let start =
            steps.first().map(|step| self.nodes[step.from].name.clone()).unwrap_or_default();
        steps.iter().fold(start, |text, step| {
            format!("{text} -{}-> {}", step.edge.name(), self.nodes[step.to].name)
        })
    }
}

/// a, b, ..., z, aa, ab, ...
fn letters(index: usize) -> String {
    let prefix = if index < 26 { String::new() } else { letters(index / 26 - 1) };
    format!("{prefix}{}", char::from(b'a' + (index % 26) as u8))
}
