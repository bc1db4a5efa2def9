//! The litmus test of a finding about a copy, a proxy or a cluster.

use kernel::interpret::{Collision, Fault};
use kernel::order::{Gap, Misuse};
use kernel::*;
use litmus::generate::{Hazard, Link, Path, ProxyFence, Side, hopper};

use super::replay::Incident;
use crate::findings::{Finding, FindingKind};

/// Gives a finding the test whose outcome is its fault, and names a scope that is too narrow.
pub fn explain(kernel: &Kernel, finding: &mut Finding, incident: &Incident) {
    let test = match *incident {
        Incident::Collision(collision) if !incident.kind().is_note() && !collision.stale => {
            if finding.kind == FindingKind::Race && is_out_of_scope(kernel, &collision) {
                finding.relabel(FindingKind::NarrowScope, "too narrow a scope of an `mbarrier`");
                finding.message +=
                    ": between blocks, the arrival and the wait both need `.cluster`";
            }
            hazard(kernel, &collision).map(|hazard| hazard.generate())
        }
        Incident::Fault(Fault::Misuse(Misuse::AbandonedCopy, (_, copy), _)) => {
            Some(if kernel[copy].op.writes() {
                hopper::exit_before_load()
            } else {
                hopper::exit_after(None)
            })
        }
        Incident::Fault(Fault::Misuse(Misuse::BlockEnded, ..)) => {
            Some(hopper::exit_before_reader())
        }
        _ => None,
    };
    finding.litmus = test.map(|test| test.text);
}

fn distance(kernel: &Kernel, collision: &Collision) -> Distance {
    kernel.distance([collision.first.thread.block, collision.second.thread.block])
}

fn is_out_of_scope(kernel: &Kernel, collision: &Collision) -> bool {
    collision.gap == Gap::Scope && distance(kernel, collision) == Distance::Cluster
}

fn side(op: Op) -> Side {
    let path = match op.queue() {
        None => Path::Plain,
        Some(Queue::Copy) => Path::Copy,
        Some(Queue::Product) => Path::Matrix,
        Some(Queue::Store) => Path::RemoteStore,
        Some(_) => Path::Bulk,
    };
    Side { path, writes: op.writes() }
}

/// The two accesses, with the synchronisation that the run had between them.
fn hazard(kernel: &Kernel, collision: &Collision) -> Option<Hazard> {
    let (&Collision { first, second, unfenced, gap, .. }, distance) =
        (collision, distance(kernel, collision));
    let (ops, is_shared) = (
        [first, second].map(|event| kernel[event.inst].op),
        kernel[first.region].space == Space::Shared,
    );
    let is_plain = ops.iter().all(|op| op.queue().is_none());
    let is_about_cluster = distance == Distance::Cluster && (is_shared || gap != Gap::Signal);
    // Litmus tests have no `tcgen05`.
    let is_data = |op: &Op| {
        !matches!(op, Op::Tensor(_))
            && op.access().is_none_or(|access| access.strength != Strength::Barrier)
    };
    if is_plain && !is_about_cluster || !ops.iter().all(is_data) {
        return None;
    }
    let is_linked = unfenced || gap == Gap::Wait;
    let links: &[Link] = match distance {
        _ if first.thread == second.thread => &[Link::Program, Link::RemoteCompletion],
        Distance::Block if is_linked => &[Link::Barrier, Link::RemoteCompletion],
        Distance::Block => &[Link::Nothing],
        Distance::Cluster if is_linked => &[Link::Cluster, Link::RemoteCompletion],
        Distance::Cluster if gap == Gap::Scope => &[Link::RemoteCta],
        Distance::Cluster if gap == Gap::Release => &[Link::ClusterRelaxed],
        Distance::Cluster => &[Link::RemoteNothing],
        Distance::Grid if is_linked => &[Link::Flag],
        Distance::Grid => &[Link::FarNothing],
    };
    let base = Hazard {
        sides: ops.map(side),
        space: if is_shared { litmus::Space::Shared } else { litmus::Space::Global },
        home: 0,
        link: Link::Program,
        waits: unfenced || gap != Gap::Wait,
        fence: ProxyFence::None,
    };
    // Which block holds the buffer matters only as far as the instructions can reach it.
    let mut placed =
        links.iter().flat_map(|&link| [0, 1].map(|home| Hazard { link, home, ..base }));
    placed.find(Hazard::exists)
}
