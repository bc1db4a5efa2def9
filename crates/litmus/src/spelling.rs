//! How PTX spells the instructions that only order others.

use memory_model::{Action, Queue, Restriction, Window};

/// Those that take no operand.
#[rustfmt::skip]
pub(crate) const ORDERINGS: [(&str, Action); 14] = [
    ("fence.proxy.alias", Action::AliasFence),
    ("fence.proxy.async", Action::AsyncFence(None)),
    ("fence.proxy.async.global", Action::AsyncFence(Some(Window::Global))),
    ("fence.proxy.async.shared::cta", Action::AsyncFence(Some(Window::OwnShared))),
    ("fence.proxy.async.shared::cluster", Action::AsyncFence(Some(Window::ClusterShared))),
    ("fence.release.sync_restrict::shared::cta.cluster", Action::RestrictedFence(Restriction::Release)),
    ("fence.acquire.sync_restrict::shared::cluster.cluster", Action::RestrictedFence(Restriction::Acquire)),
    ("fence.proxy.async::generic.release.sync_restrict::shared::cta.cluster", Action::RestrictedFence(Restriction::ProxyRelease)),
    ("fence.proxy.async::generic.acquire.sync_restrict::shared::cluster.cluster", Action::RestrictedFence(Restriction::ProxyAcquire)),
    ("fence.mbarrier_init.release.cluster", Action::RestrictedFence(Restriction::BarrierInit)),
    ("wgmma.fence.sync.aligned", Action::MatrixFence),
    ("cp.async.commit_group", Action::Commit(Queue::Copy)),
    ("cp.async.bulk.commit_group", Action::Commit(Queue::Bulk)),
    ("wgmma.commit_group.sync.aligned", Action::Commit(Queue::Matrix)),
];

/// The waits, whose operand says how many groups may be pending, and whether each waits only for reads.
pub(crate) const WAITS: [(&str, Queue, bool); 4] = [
    ("cp.async.wait_group", Queue::Copy, false),
    ("cp.async.bulk.wait_group", Queue::Bulk, false),
    ("cp.async.bulk.wait_group.read", Queue::Bulk, true),
    ("wgmma.wait_group.sync.aligned", Queue::Matrix, false),
];

/// The instruction, for the action of an [`Op::Order`](crate::instruction::Op::Order).
pub(crate) fn spelling(action: Action) -> String {
    let found = match action {
        Action::ProxyFence(proxy) => Some(format!("fence.proxy.{}", proxy.name())),
        Action::Wait { queue, pending, reads_only } => WAITS
            .iter()
            .find(|it| (it.1, it.2) == (queue, reads_only))
            .map(|it| format!("{} {pending}", it.0)),
        _ => ORDERINGS.iter().find(|it| it.1 == action).map(|it| it.0.to_owned()),
    };
    found.expect("the tables have every ordering")
}
