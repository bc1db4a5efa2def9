//! The variants of a cycle across orderings, scopes, placements and state spaces.

use memory_model::{Order, Scope, Strength};

use super::cycle::Cycle;
use super::edge::{Edge, Link, Placement};
use super::source::Variant;
use crate::Space;

/// How the accesses that no ordering marks are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Accesses {
    /// `.relaxed`, with the test's scope.
    Relaxed,
    /// `.weak`
    Weak,
    /// `.cg`, as in 2015.
    Cg,
    /// `.volatile`
    Volatile,
}

impl Accesses {
    /// Every kind.
    pub const ALL: [Accesses; 4] =
        [Accesses::Relaxed, Accesses::Weak, Accesses::Cg, Accesses::Volatile];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        ["relaxed", "weak", "cg", "volatile"][self as usize]
    }
}

/// What may order two accesses of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    /// Nothing.
    Po,
    /// The first acquires if it reads, and the second releases if it writes.
    ReleaseAcquire,
    /// `fence.acq_rel`
    FenceAcqRel,
    /// `fence.sc`, which is `membar`.
    FenceSc,
    /// An address dependency.
    Address,
    /// A data dependency.
    Data,
    /// A control dependency.
    Control,
}

impl Ordering {
    /// Every ordering.
    pub const ALL: [Ordering; 7] = {
        use Ordering::*;
        [Po, ReleaseAcquire, FenceAcqRel, FenceSc, Address, Data, Control]
    };

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        ["po", "rel-acq", "fence.acq_rel", "fence.sc", "addr", "data", "ctrl"][self as usize]
    }
}

/// The choices for whatever a cycle leaves open. No list may be empty.
#[derive(Clone, Debug)]
pub struct Sweep {
    /// For each edge of plain program order.
    pub orderings: Vec<Ordering>,
    /// For the test's strong accesses and added fences.
    pub scopes: Vec<Scope>,
    /// For each edge between threads.
    pub placements: Vec<Placement>,
    /// For each location.
    pub spaces: Vec<Space>,
    /// For the test. If empty, `.cg` for a cycle in a log's spelling, and relaxed for any other.
    pub accesses: Vec<Accesses>,
}

impl Sweep {
    /// The one plainest test of a cycle.
    pub fn single() -> Sweep {
        Sweep {
            orderings: vec![Ordering::Po],
            scopes: vec![Scope::Gpu],
            placements: vec![Placement::Device],
            spaces: vec![Space::Global],
            accesses: Vec::new(),
        }
    }

    /// The usual family of a cycle.
    pub fn family() -> Sweep {
        Sweep {
            orderings: Ordering::ALL.to_vec(),
            scopes: vec![Scope::Cta, Scope::Gpu],
            placements: vec![Placement::Block, Placement::Device],
            spaces: vec![Space::Global, Space::Shared],
            accesses: Vec::new(),
        }
    }

    /// Every variant that makes sense, duplicates included; nothing if there are over `limit`.
    pub(super) fn variants(
        &self,
        cycle: &Cycle,
        usual: Accesses,
        limit: usize,
    ) -> Option<Vec<Variant>> {
        let mut cycles = vec![cycle.clone()];
        let locations = cycle.locations();
        for at in (0..cycle.nodes.len()).filter(|&at| cycle.nodes[at].next == Edge::External(None))
        {
            vary(&mut cycles, &self.placements, limit, |c, placement| {
                c.nodes[at].next = Edge::External(Some(placement));
                true
            })?;
        }
        cycles.retain(is_placed_consistently);
        for location in 0..cycle.location_count() {
            let nodes = || (0..locations.len()).filter(|&at| locations[at] == location);
            let given: Vec<Space> =
                nodes().filter_map(|at| cycle.nodes[at].space).take(1).collect();
            vary(
                &mut cycles,
                if given.is_empty() { &self.spaces } else { &given },
                limit,
                |c, space| {
                    nodes().for_each(|at| c.nodes[at].space = Some(space));
                    space == Space::Global
                        || nodes()
                            .all(|at| c.nodes[at].next != Edge::External(Some(Placement::Device)))
                },
            )?;
        }
        let mut variants: Vec<Variant> = cycles
            .into_iter()
            .map(|cycle| Variant { cycle, accesses: usual, scope: Scope::Gpu })
            .collect();
        vary(&mut variants, &self.scopes, limit, |variant, scope| {
            variant.scope = scope;
            true
        })?;
        let kinds = if self.accesses.is_empty() { &[usual][..] } else { &self.accesses };
        vary(&mut variants, kinds, limit, |variant, accesses| {
            variant.accesses = accesses;
            true
        })?;
        for at in 0..cycle.nodes.len() {
            if matches!(cycle.nodes[at].next, Edge::Program { link: Link::Nothing, .. }) {
                vary(&mut variants, &self.orderings, limit, |variant, ordering| {
                    order(variant, at, ordering)
                })?;
            }
        }
        Some(variants)
    }
}

/// Replaces each item by one for each choice that `apply` accepts.
fn vary<T: Clone, C: Copy>(
    items: &mut Vec<T>,
    choices: &[C],
    limit: usize,
    apply: impl Fn(&mut T, C) -> bool,
) -> Option<()> {
    let pairs =
        items.iter().flat_map(|item| choices.iter().map(move |&choice| (item.clone(), choice)));
    let varied = pairs.filter_map(|(mut item, choice)| apply(&mut item, choice).then_some(item));
    *items = varied.take(limit + 1).collect();
    (items.len() <= limit).then_some(())
}

/// A cycle that leaves a warp, a block or a cluster must also come back into it.
fn is_placed_consistently(cycle: &Cycle) -> bool {
    Placement::ALL.into_iter().all(|level| {
        let leaves =
            |next: Edge| matches!(next, Edge::External(Some(placement)) if placement > level);
        cycle.nodes.iter().filter(|node| leaves(node.next)).count() != 1
    })
}

/// Orders access `at` before the next, if `ordering` can.
fn order(variant: &mut Variant, at: usize, ordering: Ordering) -> bool {
    let scope = variant.scope;
    let [from, to] = &mut variant.cycle.nodes[at..at + 2] else { return false };
    let link = match ordering {
        Ordering::Po => Link::Nothing,
        Ordering::ReleaseAcquire => {
            from.order = from.order.or((!from.write).then_some(Order::Acquire));
            to.order = to.order.or(to.write.then_some(Order::Release));
            // Nothing orders a write before a read this way, so that pair stays as it is.
            Link::Nothing
        }
        Ordering::FenceAcqRel => Link::Fence(Strength { order: Order::AcqRel, scope }),
        Ordering::FenceSc => Link::Fence(Strength { order: Order::Sc, scope }),
        Ordering::Address if !from.write => Link::Address,
        Ordering::Data if !from.write && to.write => Link::Data,
        Ordering::Control if !from.write => Link::Control,
        Ordering::Address | Ordering::Data | Ordering::Control => return false,
    };
    from.next = Edge::Program { link, same_location: !from.ends_location() };
    true
}
