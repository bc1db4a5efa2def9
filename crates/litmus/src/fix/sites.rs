//! The places where a test can be strengthened, the choices at each, and what they cost.

use memory_model::{Action, Mechanism, Model, Order, Proxy, Queue, Scope, Strength, Window};

use crate::Test;
use crate::instruction::{Form, Instruction, Op, Update};
use crate::mbarrier::Change;

/// The index of a choice for each site.
pub(super) type Picks = Vec<u8>;

/// What can stand at a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Choice {
    /// No inserted fence.
    Nothing,
    /// The order and scope of an access or a fence.
    Strength(Strength),
    /// A proxy fence, or a commit or a wait for a group.
    Order(Action),
}

impl Choice {
    fn implies(self, other: Choice) -> bool {
        match (self, other) {
            (Choice::Strength(a), Choice::Strength(b)) => a.implies(b),
            (Choice::Order(Action::AsyncFence(None)), Choice::Order(_)) => true,
            (Choice::Order(Action::Wait { reads_only: false, .. }), Choice::Order(_)) => true,
            _ => self == other || other == Choice::Nothing,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Site {
    pub thread: usize,
    pub instruction: usize,
    /// Whether this is a fence before the instruction, rather than the instruction itself.
    pub inserted: bool,
    /// With what each adds to the cost, the cheapest first. The first leaves the test as it is, and
    /// the last implies all.
    pub choices: Vec<(Choice, u32)>,
}

impl Site {
    pub fn implies(&self, stronger: u8, weaker: u8) -> bool {
        self.choices[stronger as usize].0.implies(self.choices[weaker as usize].0)
    }

    pub fn cost(&self, choice: u8) -> u32 {
        self.choices[choice as usize].1
    }

    pub fn total(sites: &[Site], picks: &[u8]) -> u32 {
        sites.iter().zip(picks).map(|(site, &pick)| site.cost(pick)).sum()
    }

    pub fn top(&self) -> u8 {
        self.choices.len() as u8 - 1
    }
}

const PROXY_FENCE_COST: u32 = 8;
const WAIT_COST: u32 = 10;

/// A site's choices for one inserted instruction: none, or any of these.
fn orderings(priced: impl IntoIterator<Item = (Action, u32)>) -> Vec<(Choice, u32)> {
    let priced = priced.into_iter().map(|(action, cost)| (Choice::Order(action), cost));
    [(Choice::Nothing, 0)].into_iter().chain(priced).collect()
}

/// A commit and a wait for each kind of group that some instructions add to.
fn waits(code: &[Instruction]) -> Vec<Vec<(Choice, u32)>> {
    let is_used =
        |queue: &Queue| code.iter().any(|it| it.op.mechanism() == Some(Mechanism::Group(*queue)));
    let sites = |queue: Queue| {
        let wait = |reads_only| {
            (
                Action::Wait { queue, pending: 0, reads_only },
                WAIT_COST / if reads_only { 2 } else { 1 },
            )
        };
        [
            orderings([(Action::Commit(queue), 1)]),
            orderings((queue == Queue::Bulk).then(|| wait(true)).into_iter().chain([wait(false)])),
        ]
    };
    Queue::ALL.into_iter().filter(is_used).flat_map(sites).collect()
}

/// Ranks what ptxas emits: a strong access skips caches, an acquire adds a cache invalidation, a
/// release adds a `MEMBAR`, and a fence is both. Beyond the block, each must reach L2 or further.
fn cost(strength: Strength, fence: bool) -> u32 {
    let reach = [1, 4, 5, 20][strength.scope as usize];
    let (acquire, release) = (strength.order.acquires(), strength.order.releases());
    let ordering = reach * (2 * u32::from(acquire) + 4 * u32::from(release));
    match strength.order {
        Order::Weak => 0,
        Order::Sc => ordering + 2 * reach,
        _ if fence => ordering + reach,
        _ => ordering + strength.scope as u32 + 1,
    }
}

pub(super) fn sites(test: &Test, model: Model) -> Vec<Site> {
    let accesses = || test.instructions().filter_map(|instruction| instruction.op.access());
    let used = |proxy: &&Proxy| accesses().any(|access| access.proxy == **proxy);
    let proxies: Vec<Action> =
        Proxy::ALL[1..4].iter().filter(used).map(|&it| Action::ProxyFence(it)).collect();
    let aliased = test.symbols.iter().any(|s| s.address != test.locations[s.location].symbol);
    // A path between proxies leaves one, crosses aliases, and enters another, in that order.
    let mut proxy_fences = proxies.clone();
    proxy_fences.extend(aliased.then_some(Action::AliasFence));
    proxy_fences.extend(proxies.iter().filter(|_| aliased || proxies.len() > 1));
    let mut proxy_fences: Vec<_> =
        proxy_fences.into_iter().map(|it| orderings([(it, PROXY_FENCE_COST)])).collect();
    if used(&&Proxy::Async) {
        let limited = [Window::Global, Window::OwnShared]
            .map(|it| (Action::AsyncFence(Some(it)), PROXY_FENCE_COST));
        proxy_fences.push(orderings(
            limited.into_iter().chain([(Action::AsyncFence(None), 2 * PROXY_FENCE_COST)]),
        ));
    }
    let fence_orders =
        if model == Model::Rmo { &[Order::Sc][..] } else { &[Order::AcqRel, Order::Sc] };
    let mut sites = Vec::new();
    for (thread, own) in test.threads.iter().enumerate() {
        let needed = |scope: &Scope| {
            let mut others = test.threads.iter().enumerate().filter(|(other, _)| *other != thread);
            others.any(|(_, other)| own.place.shared_scope(other.place) == *scope)
        };
        let scopes: Vec<Scope> = Scope::ALL.into_iter().filter(needed).collect();
        let mut follows_something = own.has_loop();
        for (instruction, Instruction { op, form, continues, .. }) in own.code.iter().enumerate() {
            if *continues {
                continue;
            }
            let mut add = |inserted, choices: Vec<_>| {
                sites.extend((choices.len() > 1).then_some(Site {
                    thread,
                    instruction,
                    inserted,
                    choices,
                }));
            };
            let orders_memory =
                op.access().is_some() || matches!(op, Op::Barrier(_)) || *form == Form::Exit;
            let is_fence = matches!(
                op,
                Op::Fence(_) | Op::Order(Action::AsyncFence(_) | Action::RestrictedFence(_))
            );
            if follows_something && (orders_memory || is_fence) {
                let earlier = if own.has_loop() { &own.code[..] } else { &own.code[..instruction] };
                waits(earlier).into_iter().for_each(|choices| add(true, choices));
            }
            if follows_something
                && (orders_memory || !proxy_fences.is_empty() && op.strength().is_some())
            {
                let fence = strengthenings(None, fence_orders, &scopes, true);
                add(true, fence.clone());
                proxy_fences.iter().for_each(|choices| add(true, choices.clone()));
                if !proxy_fences.is_empty() {
                    add(true, fence);
                }
            }
            // An `mbarrier` has no scope beyond the cluster.
            let is_mbarrier = op.access().is_some_and(|access| access.is_mbarrier);
            let scopes: Vec<_> =
                scopes.iter().copied().filter(|&it| !is_mbarrier || it <= Scope::Cluster).collect();
            let orders: &[Order] = match op {
                _ if *form != Form::Plain || op.mechanism().is_some() => &[],
                Op::Wait { .. } => &[Order::Relaxed, Order::Acquire],
                Op::Atomic { update: Update::Mbarrier(Change::Arrive | Change::Drop), .. } => {
                    &[Order::Relaxed, Order::Release]
                }
                _ if is_mbarrier => &[],
                Op::Fence(_) => fence_orders,
                _ if model == Model::Rmo
                    || op.access().is_none_or(|a| a.proxy != Proxy::Generic) =>
                {
                    &[]
                }
                Op::Load { .. } => &[Order::Relaxed, Order::Acquire],
                Op::Atomic { to: None, access, .. } if !access.strength.order.acquires() => {
                    &[Order::Relaxed, Order::Release]
                }
                Op::Atomic { .. } => &Order::ALL[1..5],
                _ => &[Order::Relaxed, Order::Release],
            };
            if !orders.is_empty()
                || op.strength().is_some_and(Strength::is_strong)
                    && !is_mbarrier
                    && *form == Form::Plain
            {
                add(
                    false,
                    strengthenings(op.strength(), orders, &scopes, matches!(op, Op::Fence(_))),
                );
            }
            follows_something |= orders_memory;
        }
    }
    sites
}

fn strengthenings(
    now: Option<Strength>,
    orders: &[Order],
    scopes: &[Scope],
    fence: bool,
) -> Vec<(Choice, u32)> {
    let base = now.unwrap_or(Strength::WEAK);
    let orders = orders.iter().copied().chain(base.is_strong().then_some(base.order));
    let all = orders.flat_map(|order| {
        scopes.iter().map(move |&scope| Strength { order, scope: scope.max(base.scope) })
    });
    let mut stronger: Vec<Strength> =
        all.filter(|&each| each != base && each.implies(base)).collect();
    stronger.sort_by_key(|&each| (cost(each, fence), each));
    stronger.dedup();
    let priced = stronger
        .into_iter()
        .map(|each| (Choice::Strength(each), cost(each, fence) - cost(base, fence)));
    [(now.map_or(Choice::Nothing, Choice::Strength), 0)].into_iter().chain(priced).collect()
}
