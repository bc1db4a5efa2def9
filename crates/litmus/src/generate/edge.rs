//! The edges of a cycle, in diy's spelling and in that of litmus7's GPU logs.

use memory_model::{Order, Scope, Strength};

use crate::Space;

/// The smallest group that holds two threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Placement {
    /// Lanes of one warp.
    Warp,
    /// Warps of one block.
    Block,
    /// Blocks of one cluster.
    Cluster,
    /// Blocks of one card.
    Device,
}

impl Placement {
    /// Every placement, the closest first.
    pub const ALL: [Placement; 4] =
        [Placement::Warp, Placement::Block, Placement::Cluster, Placement::Device];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        ["warp", "block", "cluster", "device"][self as usize]
    }

    /// The letter says what the edge runs between: threads, warps, blocks of a cluster, or blocks.
    fn from_letter(letter: &str) -> Option<Placement> {
        Some(Placement::ALL[["t", "w", "u", "c"].iter().position(|&known| known == letter)?])
    }
}

/// What stands between two accesses of one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Link {
    Nothing,
    Address,
    Data,
    Control,
    Fence(Strength),
    /// They are the read and the write of one exchange.
    Atomic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Edge {
    Program {
        link: Link,
        same_location: bool,
    },
    /// Reads-from, coherence or from-reads, as its ends decide, within one thread.
    Internal,
    /// The same between threads, which may be placed.
    External(Option<Placement>),
}

/// What an edge says about one of its accesses.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct End {
    pub write: Option<bool>,
    pub space: Option<Space>,
    pub order: Option<Order>,
}

const fn end(write: bool) -> End {
    End { write: Some(write), space: None, order: None }
}

const COMMUNICATION: [(&str, [End; 2]); 4] = [
    ("Rf", [end(true), end(false)]),
    ("Fr", [end(false), end(true)]),
    ("Ws", [end(true), end(true)]),
    ("Co", [end(true), end(true)]),
];

pub(super) fn parse(word: &str) -> Option<(Edge, [End; 2])> {
    if word.contains('-') { logged(word) } else { diy(word) }
}

fn link(name: &str) -> Option<Link> {
    let fence = |order, scope| Some(Link::Fence(Strength { order, scope }));
    match name.to_ascii_lowercase().as_str() {
        "po" => Some(Link::Nothing),
        "addr" | "dpaddr" => Some(Link::Address),
        "data" | "dpdata" => Some(Link::Data),
        "ctrl" | "dpctrl" => Some(Link::Control),
        "mcta" | "membar.cta" => fence(Order::Sc, Scope::Cta),
        "mgl" | "membar.gl" | "fence" => fence(Order::Sc, Scope::Gpu),
        "msys" | "membar.sys" => fence(Order::Sc, Scope::Sys),
        other => {
            let (order, scope) = other.strip_prefix("fence.")?.split_once('.')?;
            let order = *Order::ALL[2..].iter().find(|each| each.name() == order)?;
            fence(order, Scope::ALL.into_iter().find(|each| each.name() == scope)?)
        }
    }
}

fn direction(letter: char) -> Option<End> {
    match letter {
        'W' | 'R' => Some(end(letter == 'W')),
        '*' => Some(End::default()),
        _ => None,
    }
}

/// A dependency starts at a read, so its name gives only the other end.
fn program(link: Link, locations: &str, ends: &[End]) -> Option<(Edge, [End; 2])> {
    let dependency = matches!(link, Link::Address | Link::Data | Link::Control);
    let ends = match *ends {
        [from, to] if !dependency => [from, to],
        [from, to] if from.write != Some(true) => [End { write: Some(false), ..from }, to],
        [to] if dependency => [end(false), to],
        _ => return None,
    };
    let valid =
        ["d", "s"].contains(&locations) && (link != Link::Data || ends[1].write == Some(true));
    valid.then_some((Edge::Program { link, same_location: locations == "s" }, ends))
}

/// `Po-d-Ws-Wg`, `Data-d-s-Wg` or `Rf-w-s`.
fn logged(word: &str) -> Option<(Edge, [End; 2])> {
    let spaced = |part: &str| {
        let (letter, space) = part.split_at_checked(part.len().checked_sub(1)?)?;
        let space =
            [("g", Space::Global), ("s", Space::Shared)].into_iter().find(|s| s.0 == space)?.1;
        let end = if letter.is_empty() { End::default() } else { direction(letter.parse().ok()?)? };
        Some(End { space: Some(space), ..end })
    };
    match word.split('-').collect::<Vec<_>>()[..] {
        [name, locations, from, to] => {
            program(link(name)?, locations, &[spaced(from)?, spaced(to)?])
        }
        [name, between, space] => {
            let (_, ends) = COMMUNICATION.into_iter().find(|entry| entry.0 == name)?;
            let space = spaced(space)?.space;
            let edge = match between {
                "i" => Edge::Internal,
                _ => Edge::External(Some(Placement::from_letter(between)?)),
            };
            Some((edge, ends.map(|end| End { space, ..end })))
        }
        _ => None,
    }
}

/// `PodWW`, `DpAddrdR`, `Membar.gldWR`, `Rfe` or `Rmw`, then perhaps the orders of both ends.
fn diy(word: &str) -> Option<(Edge, [End; 2])> {
    const ORDERS: [(&str, Order); 4] = [
        ("Na", Order::Weak),
        ("Rlx", Order::Relaxed),
        ("Acq", Order::Acquire),
        ("Rel", Order::Release),
    ];
    let suffix = |word: &str| ORDERS.into_iter().find(|entry| word.ends_with(entry.0));
    if let Some((last, second)) = suffix(word) {
        let word = word.strip_suffix(last)?;
        let (before, first) = suffix(word)?;
        let (edge, [from, to]) = plain_diy(word.strip_suffix(before)?)?;
        return Some((
            edge,
            [End { order: Some(first), ..from }, End { order: Some(second), ..to }],
        ));
    }
    plain_diy(word)
}

fn plain_diy(word: &str) -> Option<(Edge, [End; 2])> {
    if word == "Rmw" {
        return Some((
            Edge::Program { link: Link::Atomic, same_location: true },
            [end(false), end(true)],
        ));
    }
    for (name, ends) in COMMUNICATION {
        match word.strip_prefix(name) {
            Some("e") => return Some((Edge::External(None), ends)),
            Some("i") => return Some((Edge::Internal, ends)),
            _ => {}
        }
    }
    let stem = word.trim_end_matches(['W', 'R', '*']);
    let ends: Option<Vec<End>> = word[stem.len()..].chars().map(direction).collect();
    let (name, locations) = stem.split_at_checked(stem.len().checked_sub(1)?)?;
    program(link(name)?, locations, &ends?)
}
