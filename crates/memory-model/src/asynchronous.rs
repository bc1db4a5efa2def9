//! Operations that are not part of their thread's program order: section 8.9.1.1 of the PTX manual.

use crate::{Action, Execution, Relation, Set};

/// The kinds of operation that a thread commits in groups, and waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Queue {
    /// `cp.async`
    Copy,
    /// Bulk copies and reductions with `.bulk_group`.
    Bulk,
    /// `wgmma.mma_async`
    Matrix,
}

impl Queue {
    /// Every queue.
    pub const ALL: [Queue; 3] = [Queue::Copy, Queue::Bulk, Queue::Matrix];
}

/// How an asynchronous operation makes its end known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    /// Its thread waits for its group.
    Group(Queue),
    /// It counts its bytes on an `mbarrier`.
    Bytes,
    /// It is `cp.async.mbarrier.arrive`, which arrives once its thread's earlier `cp.async` are over.
    CopyArrival,
}

/// One asynchronous instruction.
#[derive(Clone, Debug)]
pub struct Operation {
    /// How it completes.
    pub mechanism: Mechanism,
    /// Its reads and writes of data.
    pub accesses: Set,
    /// The read and the write of its update of an `mbarrier`.
    pub signal: Set,
}

impl Operation {
    pub(crate) fn events(&self) -> impl Iterator<Item = usize> {
        self.accesses.iter().chain(self.signal.iter())
    }
}

/// To each asynchronous event from the instructions that it is ordered after. `sequence` has the order
/// in which each thread issued its events, and `ordinary` those that are not asynchronous.
pub(crate) fn issue(execution: &Execution, sequence: &Relation, ordinary: &Set) -> Relation {
    let leads_to_products = execution
        .select(|event| matches!(event.action, Action::MatrixFence | Action::AsyncFence(_)));
    let mut issue = Relation::new(execution.size());
    for operation in &execution.operations {
        let is_product = operation.mechanism == Mechanism::Group(Queue::Matrix);
        let sources = if is_product { &leads_to_products } else { ordinary };
        issue = issue | &sequence.between(sources, &operation.events().collect());
    }
    issue
}

/// From each asynchronous event to what follows from its end: the later steps of its operation, the
/// waits for its group, and arrivals that stand for it.
pub(crate) fn completion(execution: &Execution, sequence: &Relation) -> Relation {
    let asynchronous: Set = execution.operations.iter().flat_map(Operation::events).collect();
    let (events, mut completion) =
        (&execution.events, execution.rmw.between(&asynchronous, &asynchronous));
    let arrivals = execution.operations.iter().filter(|it| it.mechanism == Mechanism::CopyArrival);
    let arrivals: Set = arrivals.flat_map(|it| it.signal.iter()).collect();
    for operation in &execution.operations {
        for access in operation.accesses.iter() {
            completion.insert_all(access, &operation.signal);
            let Mechanism::Group(kind) = operation.mechanism else { continue };
            let mut commits = 0;
            for later in sequence.successors(access) {
                let follows = match events[later].action {
                    Action::Commit(queue) => {
                        commits += u32::from(queue == kind);
                        false
                    }
                    Action::Wait { queue, pending, reads_only } => {
                        let is_source = matches!(events[access].action, Action::Read(_));
                        queue == kind && commits > pending && (is_source || !reads_only)
                    }
                    _ => kind == Queue::Copy && arrivals.contains(later),
                };
                if follows {
                    completion.insert(access, later);
                }
            }
        }
    }
    completion
}
