//! The usual names of cycles.

use super::cycle::{Cycle, Node};
use super::edge::{Edge, Link};

/// The accesses of each thread. A thread's two accesses are to different locations, except in the
/// coherence tests, whose names start with `Co`.
const NAMED: [(&str, &str); 26] = [
    ("MP", "WW RR"),
    ("SB", "WR WR"),
    ("LB", "RW RW"),
    ("2+2W", "WW WW"),
    ("R", "WW WR"),
    ("S", "WW RW"),
    ("WRC", "W RW RR"),
    ("RWC", "W RR WR"),
    ("WWC", "W RW RW"),
    ("WRW+WR", "W RW WR"),
    ("WRR+2W", "W RR WW"),
    ("WRW+2W", "W RW WW"),
    ("ISA2", "WW RW RR"),
    ("W+RWC", "WW RR WR"),
    ("Z6.0", "WW RW WR"),
    ("Z6.1", "WW WW RW"),
    ("Z6.2", "WW RW RW"),
    ("Z6.3", "WW WW RR"),
    ("Z6.4", "WW WR WR"),
    ("Z6.5", "WW WW WR"),
    ("IRIW", "W RR W RR"),
    ("IRRWIW", "W RR W RW"),
    ("IRWIW", "W RW W RW"),
    ("CoRR", "W RR"),
    ("CoRW", "W RW"),
    ("CoWR", "W WR"),
];

/// The families that come in any length, as `40.SB`: first thread, middle threads, last thread.
const CHAINS: [(&str, [&str; 3]); 4] =
    [("SB", ["WR"; 3]), ("LB", ["RW"; 3]), ("2W", ["WW"; 3]), ("MP", ["WW", "RW", "RR"])];
const LONGEST_CHAIN: usize = 512;

/// The most threads for [`Cycle::critical`].
pub const MAX_CRITICAL_THREADS: usize = 6;

impl Cycle {
    /// The cycle of a family, such as `MP`, `Z6.0` or `40.SB`.
    pub fn named(name: &str) -> Option<Cycle> {
        if let Some((known, shape)) = NAMED.iter().find(|entry| entry.0.eq_ignore_ascii_case(name))
        {
            return Some(Cycle::shaped(
                &shape.split(' ').collect::<Vec<_>>(),
                known.starts_with("Co"),
            ));
        }
        let (length, name) = name.split_once('.')?;
        let length = length.parse().ok().filter(|length| (2..=LONGEST_CHAIN).contains(length))?;
        let &(_, [first, middle, last]) =
            CHAINS.iter().find(|entry| entry.0.eq_ignore_ascii_case(name))?;
        Some(Cycle::shaped(&[vec![first], vec![middle; length - 2], vec![last]].concat(), false))
    }

    /// The names of the families of fixed size.
    pub fn family_names() -> impl Iterator<Item = &'static str> {
        NAMED.iter().map(|entry| entry.0)
    }

    /// Every critical cycle of up to this many threads, each once: a thread has one write or two
    /// accesses to different locations, and a location has at most two writes and three accesses.
    pub fn critical(threads: usize) -> Vec<Cycle> {
        const SHAPES: [&str; 5] = ["W", "WW", "WR", "RW", "RR"];
        let mut cycles = Vec::new();
        for length in 2..=threads.min(MAX_CRITICAL_THREADS) as u32 {
            for code in 0..5usize.pow(length) {
                let shape: Vec<&str> =
                    (0..length).map(|digit| SHAPES[code / 5usize.pow(digit) % 5]).collect();
                let fits = |(this, next): (&&str, &&str)| match *this {
                    "W" => next.starts_with('R'),
                    _ => this.ends_with('W') || next.starts_with('W'),
                };
                let cycle = Cycle::shaped(&shape, false);
                if shape.iter().zip(shape.iter().cycle().skip(1)).all(fits)
                    && cycle.location_count() > 1
                    && cycle.rotations().all(|other| cycle <= other)
                {
                    cycles.push(cycle);
                }
            }
        }
        cycles
    }

    fn shaped(threads: &[&str], same_location: bool) -> Cycle {
        let within = Edge::Program { link: Link::Nothing, same_location };
        let nodes = threads.iter().flat_map(|thread| {
            thread.char_indices().map(move |(at, letter)| {
                let next = if at + 1 == thread.len() { Edge::External(None) } else { within };
                Node { write: letter == 'W', space: None, order: None, next }
            })
        });
        Cycle { nodes: nodes.collect() }
    }

    /// The family's name, and this cycle turned to that family's usual order of threads.
    pub(super) fn in_family(&self) -> (String, Cycle) {
        let outline = |cycle: &Cycle| -> Vec<_> {
            cycle
                .nodes
                .iter()
                .map(|node| (node.write, node.ends_thread(), node.ends_location()))
                .collect()
        };
        let chains = CHAINS.iter().map(|entry| format!("{}.{}", self.threads().count(), entry.0));
        let known = Cycle::family_names().map(str::to_owned).chain(chains).find_map(|name| {
            let family =
                Cycle::named(&name).filter(|family| family.nodes.len() == self.nodes.len())?;
            Some((name, self.rotations().find(|turned| outline(turned) == outline(&family))?))
        });
        known.unwrap_or_else(|| {
            let letters = |thread: &[Node]| {
                thread.iter().map(|node| if node.write { 'W' } else { 'R' }).collect()
            };
            (self.threads().map(letters).collect::<Vec<String>>().join("+"), self.clone())
        })
    }
}
