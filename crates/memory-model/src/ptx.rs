//! The PTX model, from chapter 8 of the PTX ISA manual. Section numbers are the manual's.

use crate::execution::Basics;
use crate::orders::{Orders, Rules};
use crate::violation::{Graph, broken_atomic};
use crate::{
    Action, Axiom, Edge, Event, Order, Place, Proxy, Relation, Restriction, Scope, Set, Step,
    Violation, Window,
};

/// The part of the model that coherence and Fence-SC order do not change.
pub(crate) struct Ptx<'a> {
    basics: &'a Basics<'a>,
    /// Version 7.5 or later rather than 6.0.
    proxies: bool,
    same_address: Relation,
    morally_strong: Relation,
    observation: Relation,
    /// From the start of a release pattern to the end of an acquire pattern that observes it.
    synchronises: Relation,
    /// From the arrivals that release to those that wait for them.
    barriers: Relation,
    restricted_fences: Set,
}

impl<'a> Ptx<'a> {
    pub fn new(basics: &'a Basics<'a>, proxies: bool) -> Ptx<'a> {
        let execution = basics.execution;
        let same_address = execution.same(|event| Some(event.access()?.address));
        let in_scope = morally_strong(basics);
        // An `mbarrier` counts every arrival whatever its scope, which limits only what that orders.
        let counts =
            execution.select(|e| e.strength.is_strong() && execution.storage_of(e).is_mbarrier);
        let out_of_scope = same_address.between(&counts, &counts).distinct() - &in_scope;
        let morally_strong = &in_scope | &out_of_scope;
        let observation = observation(basics, &morally_strong);
        let mut synchronises = release_patterns(basics, &same_address)
            .then(&(&observation - &out_of_scope))
            .then(&acquire_patterns(basics, &same_address))
            & &in_scope;
        let mut barriers = execution.barriers.clone();
        let relaxed =
            execution.select(|e| e.action == Action::Barrier && e.strength.order == Order::Relaxed);
        if !relaxed.is_empty() {
            let weak = barriers.between(&relaxed, &basics.all);
            synchronises = synchronises | &fenced_arrivals(basics, &weak);
            barriers = barriers - &weak;
        }
        let restricted_fences =
            execution.select(|e| matches!(e.action, Action::RestrictedFence(_)));
        Ptx {
            basics,
            proxies,
            same_address,
            morally_strong,
            observation,
            synchronises,
            barriers,
            restricted_fences,
        }
    }

    /// The fences that cover the shared memory of `block`, or global memory, among those that have a `window`.
    fn covering(&self, block: Option<Place>, window: impl Fn(Action) -> Option<Window>) -> Set {
        let execution = self.basics.execution;
        execution.select(|event| {
            let place = event.thread.map(|thread| execution.places[thread]);
            window(event.action)
                .zip(place)
                .is_some_and(|(window, place)| window.covers(place, block))
        })
    }

    /// 8.9.5, for accesses to the shared memory of `block`, or to global memory. In 6.0, program order
    /// alone is not causality.
    fn base_causality(&self, fence_order: &Relation, block: Option<Place>) -> Relation {
        let Basics { execution, program_order, completion, all, .. } = self.basics;
        let mut synchronisation = fence_order | &self.synchronises | &self.barriers;
        if !self.proxies {
            let onward = program_order.clone().optional();
            return onward.then(&synchronisation).then(&onward).closure();
        } else if self.restricted_fences.is_empty() {
            return (synchronisation | program_order | completion).closure();
        }
        let covering = self.covering(block, |action| restriction(action)?.window());
        let effective = all.clone().without(&self.restricted_fences.clone().without(&covering));
        synchronisation = synchronisation.between(&effective, &effective);
        let base = (synchronisation | program_order | completion).closure();
        // Nothing that comes before an initialisation is released with it.
        let inits =
            execution.select(|e| !e.strength.is_strong() && execution.storage_of(e).is_mbarrier);
        let fences = execution.select(|e| restriction(e.action) == Some(Restriction::BarrierInit));
        let released = program_order
            .between(&inits, &fences)
            .then(&self.synchronises.between(&fences, &effective));
        released.then(&base.clone().optional()) | &base
    }

    /// Proxy-preserved base causality, given the base causality of global memory.
    fn preserved(&self, fence_order: &Relation, global: &Relation) -> Relation {
        let execution = self.basics.execution;
        if self.restricted_fences.is_empty() && execution.operations.is_empty() {
            return self.proxy_preserved(global, None);
        }
        let mut blocks: Vec<_> =
            execution.storage.iter().map(|it| it.block).chain([None]).collect();
        blocks.sort_unstable();
        blocks.dedup();
        blocks.into_iter().fold(Relation::new(execution.size()), |preserved, block| {
            let base = self.base_causality(fence_order, block);
            // Issue order can only end a path: an operation's end tells of nothing that came before it.
            let reach = base.clone().optional().then(&self.basics.issue) | &base;
            let own = execution
                .select(|e| e.access().is_some() && execution.storage_of(e).block == block);
            preserved | &self.proxy_preserved(&reach, block).between(&own, &own)
        })
    }

    /// 8.9.5. A proxy fence leads between the generic proxy and its own, within its block.
    fn proxy_preserved(&self, base: &Relation, block: Option<Place>) -> Relation {
        let execution = self.basics.execution;
        let through = |wanted: fn(Proxy) -> bool| {
            execution.select(|e| e.access().is_some_and(|a| wanted(a.proxy)))
        };
        let alias_fences = execution.select(|event| event.action == Action::AliasFence);
        if alias_fences.is_empty() && through(|proxy| proxy != Proxy::Generic).is_empty() {
            return base & &self.same_address;
        }
        let accesses = through(|_| true);
        let fences = execution.select(|event| matches!(event.action, Action::ProxyFence(_)));
        let mut one_cache = execution.same(|event| match event.action {
            Action::ProxyFence(proxy) => Some(proxy),
            _ => Some(event.access()?.proxy),
        }) & &execution.same_scope(Scope::Cta)
            & base;
        let freely = |accesses: Set| Relation::identity(execution.size(), &accesses);
        let leaving = freely(through(|proxy| !proxy.needs_fence_before(Proxy::Generic)));
        let published = (one_cache.between(&accesses, &fences) | &leaving).then(base);
        let mut fetch = one_cache.between(&fences, &accesses)
            | &freely(through(|proxy| !Proxy::Generic.needs_fence_before(proxy)));
        let asynchronous = through(|proxy| proxy == Proxy::Async);
        if !asynchronous.is_empty() {
            fetch = fetch | &self.entries(base, block, &asynchronous);
            // Shared memory has one asynchronous proxy, its block's, whoever issues the operation.
            if block.is_some() {
                one_cache = one_cache | &base.between(&asynchronous, &asynchronous);
            }
        }
        let across_aliases = published.between(&accesses, &alias_fences).then(base).then(&fetch);
        (published.then(&fetch) | &one_cache) & &self.same_address
            | &(across_aliases & &self.basics.same_location)
    }

    /// To asynchronous accesses from the fences that lead into their proxy, in any block on the way.
    fn entries(&self, base: &Relation, block: Option<Place>, targets: &Set) -> Relation {
        let mut both_ways = self.basics.execution.select(|e| e.action == Action::AsyncFence(None));
        both_ways.add(&self.covering(block, |action| match action {
            Action::AsyncFence(window) => window,
            _ => None,
        }));
        let [releases, acquires] =
            [Restriction::ProxyRelease, Restriction::ProxyAcquire].map(|wanted| {
                self.covering(block, |action| {
                    restriction(action).filter(|&it| it == wanted)?.window()
                })
            });
        base.between(&both_ways, targets)
            | &base.between(&releases, &acquires).then(&base.between(&acquires, targets))
    }
}

fn restriction(action: Action) -> Option<Restriction> {
    match action {
        Action::RestrictedFence(restriction) => Some(restriction),
        _ => None,
    }
}

/// From a releasing fence before a relaxed arrival to the waits in its scope.
fn fenced_arrivals(basics: &Basics, arrivals: &Relation) -> Relation {
    let execution = basics.execution;
    let fences = execution.select(|event| event.is_fence() && event.strength.order.releases());
    let reaches = |&(fence, wait): &(usize, usize)| {
        let places = execution.place(fence).zip(execution.place(wait));
        places.is_some_and(|(from, to)| {
            from.shared_scope(to) <= execution.events[fence].strength.scope
        })
    };
    let candidates = basics.program_order.between(&fences, &basics.all).then(arrivals);
    Relation::of(execution.size(), candidates.pairs().filter(reaches))
}

/// 8.7. Ordinary fences count as generic.
fn morally_strong(basics: &Basics) -> Relation {
    let execution = basics.execution;
    let mut in_scope = basics.same_thread.clone();
    for scope in Scope::ALL {
        let covers = execution.select(|e| e.strength.is_strong() && e.strength.scope >= scope);
        if !covers.is_empty() {
            in_scope = in_scope | &execution.same_scope(scope).between(&covers, &covers);
        }
    }
    let fences = execution.select(Event::is_fence);
    let mut generic = execution.select(|e| e.access().is_some_and(|a| a.proxy == Proxy::Generic));
    generic.add(&fences);
    let accesses = execution.same(|event| event.access().map(|a| (a.address, a.proxy)));
    ((accesses & &in_scope)
        | &in_scope.between(&fences, &generic)
        | &in_scope.between(&generic, &fences))
        .distinct()
}

/// 8.9.2.
fn observation(basics: &Basics, morally_strong: &Relation) -> Relation {
    let direct = &basics.execution.reads_from & morally_strong;
    let through_atomics = direct.then(&basics.execution.rmw).closure();
    through_atomics.then(&direct) | &direct
}

/// 8.8: from the first operation of a release pattern to its write.
fn release_patterns(basics: &Basics, same_address: &Relation) -> Relation {
    let select = |wanted: fn(&Event) -> bool| basics.execution.select(wanted);
    let strong = select(|event| event.is_write() && event.strength.is_strong());
    let releases = select(|event| event.is_write() && event.strength.order.releases());
    let fences = select(|event| event.is_fence() && event.strength.order.releases());
    (&basics.program_order & same_address).optional().between(&releases, &strong)
        | &basics.program_order.between(&fences, &strong)
}

/// 8.8: from the read of an acquire pattern to its last operation.
fn acquire_patterns(basics: &Basics, same_address: &Relation) -> Relation {
    let select = |wanted: fn(&Event) -> bool| basics.execution.select(wanted);
    let strong = select(|e| matches!(e.action, Action::Read(_)) && e.strength.is_strong());
    let acquires = select(|e| matches!(e.action, Action::Read(_)) && e.strength.order.acquires());
    let fences = select(|event| event.is_fence() && event.strength.order.acquires());
    (&basics.program_order & same_address).optional().between(&strong, &acquires)
        | &basics.program_order.between(&strong, &fences)
}

impl Rules for Ptx<'_> {
    /// 8.9.3 and 8.9.6.
    fn pairs_to_order(&self) -> Relation {
        let fences = (self.basics.execution)
            .select(|event| event.action == Action::Fence && event.strength.order == Order::Sc);
        &self.basics.rival_writes & &self.morally_strong
            | &self.morally_strong.between(&fences, &fences)
    }

    fn judge(&self, chosen: &Relation, waived: &[Axiom]) -> Result<Orders, Violation> {
        let basics = self.basics;
        let chosen_writes = chosen & &basics.rival_writes | &basics.initial_order;
        let fence_order = chosen - &basics.rival_writes;
        let base = self.base_causality(&fence_order, None);
        let preserved =
            if self.proxies { self.preserved(&fence_order, &base) } else { base.clone() };
        let after_observation = match self.proxies {
            true => self.observation.then(&preserved),
            false => self.observation.then(&(&basics.program_order & &self.same_address | &base)),
        };
        let causality = after_observation | &preserved;
        let causal_writes =
            causality.between(&basics.writes, &basics.writes) & &basics.same_location;
        let coherence = (&chosen_writes | &causal_writes).closure();
        let from_reads = basics.execution.from_reads(&coherence);
        let judged = Judged {
            model: self,
            chosen_writes,
            fence_order,
            base,
            preserved,
            causality,
            causal_writes,
            coherence,
            from_reads,
        };
        for (axiom, cycle_against) in AXIOMS {
            if let Some(cycle) =
                (!waived.contains(&axiom)).then(|| cycle_against(&judged)).flatten()
            {
                return Err(Violation { axiom, cycle });
            }
        }
        Ok(Orders { coherence: judged.coherence, causality: judged.base | &basics.program_order })
    }
}

/// An execution under one choice of orders.
struct Judged<'a> {
    model: &'a Ptx<'a>,
    chosen_writes: Relation,
    fence_order: Relation,
    base: Relation,
    preserved: Relation,
    causality: Relation,
    causal_writes: Relation,
    /// The least order that holds the chosen and the causal pairs. More would only forbid more.
    coherence: Relation,
    from_reads: Relation,
}

type Cycle = Option<Vec<Step>>;
type Check = fn(&Judged) -> Cycle;

const AXIOMS: [(Axiom, Check); 6] = [
    (Axiom::NoThinAir, no_thin_air),
    (Axiom::FenceSc, fence_sc),
    (Axiom::Coherence, coherence),
    (Axiom::Causality, causality),
    (Axiom::Atomicity, atomicity),
    (Axiom::ScPerLocation, sc_per_location),
];

/// 8.10.1: causally ordered writes are in that order in coherence, which is an order.
fn coherence(x: &Judged) -> Cycle {
    let last = &x.model.basics.execution.last_writes;
    let (from, to) = match x.coherence.reflexive_event() {
        Some(write) => (write, write),
        None => last.iter().find_map(|w| Some((w, x.coherence.successors(w).next()?)))?,
    };
    let order = [(Edge::Coherence, &x.chosen_writes), (Edge::Synchronises, &x.causal_writes)];
    let spell = |step: Step| match step.edge {
        Edge::Coherence => vec![step],
        _ => x.causal_path(step.from, step.to),
    };
    let back = (from != to).then_some(Step { from: to, edge: Edge::Final, to: from });
    Some(Graph(&order).path(from, to).into_iter().flat_map(spell).chain(back).collect())
}

/// 8.10.2: Fence-SC order does not contradict causality. Fences have no proxy to preserve.
fn fence_sc(x: &Judged) -> Cycle {
    let (from, to) = x.fence_order.contradicted_by(&(&x.base | &x.model.basics.program_order))?;
    Some([vec![Step { from, edge: Edge::FenceOrder, to }], x.base_path(to, from)].concat())
}

/// 8.10.3: no morally strong write falls inside an atomic operation.
fn atomicity(x: &Judged) -> Cycle {
    let (rmw, strong) = (&x.model.basics.execution.rmw, &x.model.morally_strong);
    broken_atomic(rmw, &(&x.from_reads & strong), &(&x.coherence & strong))
}

/// 8.10.4: reads-from and dependencies form no cycle.
fn no_thin_air(x: &Judged) -> Cycle {
    x.model.basics.thin_air()
}

/// 8.10.5: morally strong communication does not contradict program order on one address.
fn sc_per_location(x: &Judged) -> Cycle {
    let (basics, strong) = (x.model.basics, &x.model.morally_strong);
    Graph(&[
        (Edge::ProgramOrder, &(&basics.program_order & &basics.same_location & strong)),
        (Edge::ReadsFrom, &(&basics.execution.reads_from & strong)),
        (Edge::Coherence, &(&x.coherence & strong)),
        (Edge::FromRead, &(&x.from_reads & strong)),
    ])
    .cycle()
}

/// 8.10.6: communication does not contradict causality.
fn causality(x: &Judged) -> Cycle {
    let reads_from = &x.model.basics.execution.reads_from;
    [(Edge::ReadsFrom, reads_from), (Edge::FromRead, &x.from_reads)].into_iter().find_map(
        |(edge, communication)| {
            let (from, to) = communication.contradicted_by(&x.causality)?;
            Some([x.causal_path(to, from), vec![Step { from, edge, to }]].concat())
        },
    )
}

impl Judged<'_> {
    fn base_path(&self, from: usize, to: usize) -> Vec<Step> {
        Graph(&[
            (Edge::ProgramOrder, &self.model.basics.program_order),
            (Edge::Synchronises, &self.model.synchronises),
            (Edge::Barrier, &self.model.barriers),
            (Edge::Completion, &self.model.basics.completion),
            (Edge::Issue, &self.model.basics.issue),
            (Edge::FenceOrder, &self.fence_order),
        ])
        .path(from, to)
    }

    /// Spells out a pair of causality order.
    fn causal_path(&self, from: usize, to: usize) -> Vec<Step> {
        let leads_on = |&read: &usize| {
            self.preserved.contains(read, to) || self.model.basics.program_order.contains(read, to)
        };
        match self.model.observation.successors(from).find(leads_on) {
            Some(read) if !self.preserved.contains(from, to) => {
                let first = Step { from, edge: Edge::Observation, to: read };
                [vec![first], self.base_path(read, to)].concat()
            }
            _ => self.base_path(from, to),
        }
    }
}
