//! Candidate executions, and the relations that every model derives from them.

use crate::violation::Graph;
use crate::{Edge, Event, Operation, Place, Relation, Scope, Set, Step, asynchronous};

/// What a location is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Storage {
    /// The block whose shared memory it is in, unless it is global.
    pub block: Option<Place>,
    /// Whether it is an `mbarrier`.
    pub is_mbarrier: bool,
}

/// Events, and the choices that tell one execution of them from another.
#[derive(Clone, Debug)]
pub struct Execution {
    /// Where each thread runs.
    pub places: Vec<Place>,
    /// The events. Those of one thread stand in program order; each location has one initial write.
    pub events: Vec<Event>,
    /// By location. One that is missing here is global data.
    pub storage: Vec<Storage>,
    /// The asynchronous operations. Their events stand where they were issued.
    pub operations: Vec<Operation>,
    /// The events of each vector access, which program order does not relate.
    pub vectors: Vec<Set>,
    /// From a read to each later event whose address, value or existence depends on it.
    pub dependencies: Relation,
    /// From the read of an atomic operation to its write.
    pub rmw: Relation,
    /// From a write to the reads that read it. A read that has none is not constrained yet.
    pub reads_from: Relation,
    /// From an arrival at a barrier to the arrivals that wait for it.
    pub barriers: Relation,
    /// The writes that no other write may follow in coherence order.
    pub last_writes: Set,
    /// Coherence order, over the writes to each location. It is partial.
    pub coherence: Relation,
    /// Fence-SC order, over morally strong `fence.sc`.
    pub fence_order: Relation,
}

impl Execution {
    /// Events that nothing relates but program order.
    pub fn new(places: Vec<Place>, events: Vec<Event>) -> Execution {
        let empty = Relation::new(events.len());
        Execution {
            places,
            events,
            storage: Vec::new(),
            operations: Vec::new(),
            vectors: Vec::new(),
            dependencies: empty.clone(),
            rmw: empty.clone(),
            reads_from: empty.clone(),
            barriers: empty.clone(),
            last_writes: Set::default(),
            coherence: empty.clone(),
            fence_order: empty,
        }
    }

    /// The same, with no coherence or Fence-SC order chosen.
    pub fn without_orders(self) -> Execution {
        let empty = Relation::new(self.size());
        Execution { coherence: empty.clone(), fence_order: empty, ..self }
    }

    /// From a read to the writes that follow, in `coherence`, the one that it reads.
    pub fn from_reads(&self, coherence: &Relation) -> Relation {
        self.reads_from.inverse().then(coherence)
    }

    pub(crate) fn size(&self) -> usize {
        self.events.len()
    }

    pub(crate) fn select(&self, wanted: impl Fn(&Event) -> bool) -> Set {
        (0..self.size()).filter(|&event| wanted(&self.events[event])).collect()
    }

    pub(crate) fn same<K: Ord>(&self, key: impl Fn(&Event) -> Option<K>) -> Relation {
        Relation::same(self.size(), |event| key(&self.events[event]))
    }

    pub(crate) fn storage_of(&self, event: &Event) -> Storage {
        let storage = event.access().and_then(|access| self.storage.get(access.location));
        storage.copied().unwrap_or_default()
    }

    /// Where an event happens. A copy signals its `mbarrier` from the block that holds that.
    pub(crate) fn place(&self, index: usize) -> Option<Place> {
        let event = &self.events[index];
        let is_signal = self.operations.iter().any(|operation| operation.signal.contains(index));
        let home = is_signal.then(|| self.storage_of(event).block).flatten();
        home.or(Some(self.places[event.thread?]))
    }

    /// The pairs that happen in one instance of `scope`.
    pub(crate) fn same_scope(&self, scope: Scope) -> Relation {
        Relation::same(self.size(), |event| Some(self.place(event)?.within(scope)))
    }
}

/// The relations that need no choice of orders, and that mean the same in every model.
pub(crate) struct Basics<'a> {
    pub execution: &'a Execution,
    pub all: Set,
    pub reads: Set,
    pub writes: Set,
    /// The pairs of one thread, leaving out asynchronous events.
    pub same_thread: Relation,
    pub program_order: Relation,
    /// See [`asynchronous::issue`] and [`asynchronous::completion`].
    pub issue: Relation,
    pub completion: Relation,
    pub same_location: Relation,
    /// Different writes to one location.
    pub rival_writes: Relation,
    /// From each initial write to the other writes to its location.
    pub initial_order: Relation,
}

impl<'a> Basics<'a> {
    pub fn new(execution: &'a Execution) -> Basics<'a> {
        let writes = execution.select(Event::is_write);
        let all = execution.select(|_| true);
        let mut same_thread = execution.same(|event| event.thread);
        let mut program_order = same_thread.clone().ascending();
        let (mut issue, mut completion) =
            (Relation::new(execution.size()), Relation::new(execution.size()));
        if !execution.operations.is_empty() {
            let apart = execution.operations.iter().flat_map(Operation::events).collect();
            let ordinary = all.clone().without(&apart);
            issue = asynchronous::issue(execution, &program_order, &ordinary);
            completion = asynchronous::completion(execution, &program_order);
            same_thread = same_thread.between(&ordinary, &ordinary);
            program_order = program_order & &same_thread;
        }
        for vector in &execution.vectors {
            program_order = &program_order - &program_order.between(vector, vector);
        }
        let same_location = execution.same(|event| Some(event.access()?.location));
        let rival_writes = same_location.between(&writes, &writes).distinct();
        Basics {
            execution,
            all,
            reads: execution.select(Event::is_read),
            program_order,
            issue,
            completion,
            initial_order: rival_writes.between(&execution.select(|e| e.thread.is_none()), &writes),
            writes,
            same_thread,
            same_location,
            rival_writes,
        }
    }

    /// A cycle of reads-from and dependencies, which no model allows.
    pub fn thin_air(&self) -> Option<Vec<Step>> {
        let Execution { reads_from, dependencies, .. } = self.execution;
        if dependencies.is_empty() {
            return None;
        }
        Graph(&[(Edge::ReadsFrom, reads_from), (Edge::Dependency, dependencies)]).cycle()
    }
}
