//! Why an execution is forbidden.

use std::fmt;

use crate::Relation;

/// A rule of a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axiom {
    /// PTX 8.10.1.
    Coherence,
    /// PTX 8.10.2.
    FenceSc,
    /// PTX 8.10.3, and RMO's rule for atomics.
    Atomicity,
    /// PTX 8.10.4, and RMO's.
    NoThinAir,
    /// PTX 8.10.5, and RMO's weaker form.
    ScPerLocation,
    /// PTX 8.10.6.
    Causality,
    /// RMO's order within a scope.
    ScopedRmo,
}

impl Axiom {
    /// The rule in one sentence.
    pub fn rule(self) -> &'static str {
        match self {
            Axiom::Coherence => "writes to one location are ordered as causality orders them",
            Axiom::FenceSc => "the order of sc fences cannot contradict causality",
            Axiom::Atomicity => "no write falls between the read and the write of an atomic",
            Axiom::NoThinAir => "a value cannot justify itself through dependencies",
            Axiom::ScPerLocation => "communication on one location cannot contradict program order",
            Axiom::Causality => "a read sees neither a causally later nor an overwritten write",
            Axiom::ScopedRmo => "communication, dependencies and fences form no cycle in a scope",
        }
    }
}

impl fmt::Display for Axiom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Axiom::Coherence => "Coherence",
            Axiom::FenceSc => "Fence-SC",
            Axiom::Atomicity => "Atomicity",
            Axiom::NoThinAir => "No Thin Air",
            Axiom::ScPerLocation => "SC per Location",
            Axiom::Causality => "Causality",
            Axiom::ScopedRmo => "Scoped RMO",
        })
    }
}

/// Why one event comes before another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    /// Program order.
    ProgramOrder,
    /// The second reads the first.
    ReadsFrom,
    /// Coherence order.
    Coherence,
    /// The first reads a write that the second overwrites.
    FromRead,
    /// Observation order.
    Observation,
    /// A release pattern and an acquire pattern.
    Synchronises,
    /// Fence-SC order.
    FenceOrder,
    /// A barrier.
    Barrier,
    /// The second is asynchronous, and was issued after the first.
    Issue,
    /// The first is asynchronous, and the second follows from its end.
    Completion,
    /// An address, data or control dependency.
    Dependency,
    /// A fence lies between them.
    Fenced,
    /// Back from the write of an atomic operation to its read.
    SameAtomic,
    /// The second is the location's last write.
    Final,
}

impl Edge {
    /// The usual short name.
    pub fn name(self) -> &'static str {
        match self {
            Edge::ProgramOrder => "po",
            Edge::ReadsFrom => "rf",
            Edge::Coherence => "co",
            Edge::FromRead => "fr",
            Edge::Observation => "obs",
            Edge::Synchronises => "sw",
            Edge::FenceOrder => "sc",
            Edge::Barrier => "bar",
            Edge::Issue => "issue",
            Edge::Completion => "done",
            Edge::Dependency => "dep",
            Edge::Fenced => "fence",
            Edge::SameAtomic => "atomic",
            Edge::Final => "final",
        }
    }
}

/// One edge between two events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// The earlier event.
    pub from: usize,
    /// Why it is earlier.
    pub edge: Edge,
    /// The later event.
    pub to: usize,
}

/// An axiom and a cycle that breaks it. Each step starts where the one before it ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// The axiom.
    pub axiom: Axiom,
    /// The cycle.
    pub cycle: Vec<Step>,
}

/// A union of relations that remembers which of them each pair came from.
pub(crate) struct Graph<'a>(pub &'a [(Edge, &'a Relation)]);

impl Graph<'_> {
    pub fn union(&self) -> Relation {
        self.0[1..].iter().fold(self.0[0].1.clone(), |union, (_, part)| union | part)
    }

    pub fn path(&self, from: usize, to: usize) -> Vec<Step> {
        self.steps(&self.union().path(from, to).unwrap_or_default())
    }

    pub fn cycle(&self) -> Option<Vec<Step>> {
        Some(self.steps(&self.union().cycle()?))
    }

    fn steps(&self, path: &[usize]) -> Vec<Step> {
        let step = |ends: &[usize]| {
            let (from, to) = (ends[0], ends[1]);
            let &(edge, _) = self.0.iter().find(|(_, part)| part.contains(from, to))?;
            Some(Step { from, edge, to })
        };
        path.windows(2).filter_map(step).collect()
    }
}

/// A write that falls, by `from_reads` and `coherence`, inside an atomic operation.
pub(crate) fn broken_atomic(
    rmw: &Relation,
    from_reads: &Relation,
    coherence: &Relation,
) -> Option<Vec<Step>> {
    rmw.pairs().find_map(|(read, write)| {
        let rival = from_reads.successors(read).find(|&rival| coherence.contains(rival, write))?;
        Some(vec![
            Step { from: read, edge: Edge::FromRead, to: rival },
            Step { from: rival, edge: Edge::Coherence, to: write },
            Step { from: write, edge: Edge::SameAtomic, to: read },
        ])
    })
}
