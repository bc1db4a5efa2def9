//! A cycle of accesses, and the threads and locations that it implies.

use memory_model::Order;
use report::{Diagnostic, Source};

use super::edge::{self, Edge, Link, Placement};
use crate::Space;

/// The most edges in a cycle.
const MAX_EDGES: usize = 1024;

/// An access, and the edge from it to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Node {
    pub write: bool,
    pub space: Option<Space>,
    pub order: Option<Order>,
    pub next: Edge,
}

impl Node {
    pub fn ends_thread(&self) -> bool {
        matches!(self.next, Edge::External(_))
    }

    pub fn ends_location(&self) -> bool {
        matches!(self.next, Edge::Program { same_location: false, .. })
    }

    pub fn link(&self) -> Link {
        if let Edge::Program { link, .. } = self.next { link } else { Link::Nothing }
    }
}

/// A cycle of program order and communication, which no sequential execution can have.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cycle {
    /// From the first access of thread 0, so the last edge is external.
    pub(crate) nodes: Vec<Node>,
}

impl Cycle {
    /// Reads edges that spaces or commas separate.
    pub fn parse(source: &Source) -> Result<Cycle, Diagnostic> {
        let (mut edges, mut offset) = (Vec::new(), 0);
        for word in source.text().split_inclusive(|c: char| c.is_whitespace() || c == ',') {
            let name = word.trim_end_matches(|c: char| c.is_whitespace() || c == ',');
            let span = offset..offset + name.len();
            offset += word.len();
            match edge::parse(name) {
                Some(parsed) => edges.push((parsed, span)),
                None if name.is_empty() => {}
                None => {
                    let error =
                        source.error(span, format!("`{name}` is neither an edge nor a family"));
                    return Err(error.note("edges look like `PodWW`, `Rfe`, `DpAddrdR`, `Membar.gldWR` or `Po-d-Ws-Wg`"));
                }
            }
        }
        let whole = |message: &str| source.error(0..source.text().len(), message);
        if edges.len() > MAX_EDGES {
            return Err(Diagnostic::error(format!("a cycle may have at most {MAX_EDGES} edges")));
        }
        let mut nodes = Vec::new();
        for (index, ((next, [own, _]), span)) in edges.iter().enumerate() {
            let ((_, [_, given]), before) = &edges[(index + edges.len() - 1) % edges.len()];
            let clash = |what: &str| {
                source.error(span.clone(), what).at(source, before.clone(), "the edge before")
            };
            let write = agree(own.write, given.write).ok_or_else(|| {
                clash("these edges do not fit: one has a read where the other has a write")
            })?;
            let write = write
                .ok_or_else(|| clash("neither edge says whether this access reads or writes"))?;
            let space = agree(own.space, given.space)
                .ok_or_else(|| clash("these edges disagree on a state space"))?;
            let order = agree(own.order, given.order)
                .ok_or_else(|| clash("these edges disagree on an order"))?;
            if order == Some(if write { Order::Acquire } else { Order::Release }) {
                return Err(clash("only a read can acquire, and only a write can release"));
            }
            nodes.push(Node { write, space, order, next: *next });
        }
        if nodes.iter().filter(|node| node.ends_thread()).count() < 2 {
            return Err(whole("a cycle needs at least two edges between threads"));
        }
        if !nodes.iter().any(|node| matches!(node.next, Edge::Program { .. })) {
            return Err(whole("a cycle needs an edge of program order"));
        }
        if nodes.iter().filter(|node| node.ends_location()).count() == 1 {
            return Err(whole("a cycle cannot change location only once"));
        }
        let tail = nodes.iter().rev().take_while(|node| !node.ends_thread()).count();
        nodes.rotate_right(tail);
        Ok(Cycle { nodes })
    }

    /// The accesses of each thread.
    pub(crate) fn threads(&self) -> impl Iterator<Item = &[Node]> {
        self.nodes.split_inclusive(Node::ends_thread)
    }

    /// The same cycle with each thread in turn as thread 0.
    pub(crate) fn rotations(&self) -> impl Iterator<Item = Cycle> {
        let starts =
            (0..self.nodes.len()).filter(|&at| at == 0 || self.nodes[at - 1].ends_thread());
        starts.map(|start| Cycle { nodes: [&self.nodes[start..], &self.nodes[..start]].concat() })
    }

    pub(crate) fn location_count(&self) -> usize {
        self.nodes.iter().filter(|node| node.ends_location()).count().max(1)
    }

    /// The location of each access, numbered in order of first appearance.
    pub(crate) fn locations(&self) -> Vec<usize> {
        let (count, mut changes) = (self.location_count(), 0);
        let location = |node: &Node| {
            let here = changes % count;
            changes += usize::from(node.ends_location());
            here
        };
        self.nodes.iter().map(location).collect()
    }

    /// The value that each access reads or writes: a location's writes count up along the cycle.
    pub(crate) fn values(&self) -> Vec<i64> {
        let in_program =
            |node: &Node| matches!(node.next, Edge::Program { link, .. } if link != Link::Atomic);
        let cut = self
            .nodes
            .iter()
            .position(Node::ends_location)
            .or(self.nodes.iter().position(in_program));
        let (mut values, mut value) = (vec![0; self.nodes.len()], 0);
        for at in (0..self.nodes.len()).map(|step| (cut.unwrap_or(0) + 1 + step) % self.nodes.len())
        {
            value += i64::from(self.nodes[at].write);
            values[at] = value;
            value *= i64::from(!self.nodes[at].ends_location());
        }
        values
    }

    /// For each thread, the first thread that shares its group at `level`.
    pub(crate) fn groups(&self, level: Placement) -> Vec<usize> {
        let joined = |thread: &[Node]| matches!(thread[thread.len() - 1].next, Edge::External(Some(p)) if p <= level);
        let joins: Vec<bool> = self.threads().map(joined).collect();
        let first = |thread: usize| match joins[thread..].iter().all(|&joined| joined) {
            true => 0,
            false => joins[..thread].iter().rposition(|&joined| !joined).map_or(0, |at| at + 1),
        };
        (0..joins.len()).map(first).collect()
    }
}

/// The value that both allow; nothing if they differ.
fn agree<T: PartialEq>(a: Option<T>, b: Option<T>) -> Option<Option<T>> {
    (a.is_none() || b.is_none() || a == b).then_some(a.or(b))
}

/// diy's names: x, y, z, a, b and so on.
pub(crate) fn location_name(location: usize) -> String {
    const LETTERS: &[u8] = b"xyzabcdefghijklmnoq";
    LETTERS
        .get(location)
        .map_or_else(|| format!("x{location}"), |&letter| char::from(letter).into())
}
