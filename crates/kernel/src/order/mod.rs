//! What happens before what, among the threads of some blocks and their asynchronous work.
//!
//! Each thread, each of its queues and each barrier is a component of a vector clock. A thread
//! learns only what every schedule would let it learn, so one run judges all schedules. That needs
//! each arrival to count towards the same phase in all of them, and it is a [`Misuse`] if one may not.

mod barriers;
mod clock;
mod fences;
mod memory;
mod shape;
mod tensor;
mod tiles;
mod warpgroups;

use std::collections::BTreeMap;

use barriers::{Barrier, Key};
use clock::{
    AFTER_SYNC, BEFORE_SYNC, Clock, Gathering, Joiner, LAYERS, RAN, RELEASED, SEEN, SLOTS,
};
pub use fences::Bias;
use memory_model::Proxy;
pub use shape::Ranks;

use crate::interpret::{Layout, Spot};
use crate::*;

/// A moment of one component.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stamp {
    /// The thread, queue or barrier.
    pub component: u32,
    /// Its time, from 1.
    pub time: u32,
}

/// A thread, by its position among all that run together, and an instruction.
pub type Action = (usize, Value);

/// How an earlier access stands to a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    /// It is over when the later one starts.
    Before,
    /// Likewise, but no proxy fence, or in tensor memory no `tcgen05.fence`, leads to the later one.
    Unfenced,
    /// Nothing orders them.
    Unordered,
}

/// What is missing between two accesses that are [`Relation::Unordered`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    /// The earlier one is asynchronous, and its thread has not waited for it.
    Wait,
    /// A signal passes between them, but an `mbarrier` of block scope keeps it from ordering memory.
    Scope,
    /// A signal passes between them, but a relaxed one.
    Release,
    /// No signal passes between them.
    Signal,
}

/// A breach of a protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Misuse {
    /// A thread waits for ever.
    Deadlock,
    /// An arrival may count towards an earlier phase than the one it is meant for.
    EarlyArrival,
    /// The next phase may end before a thread has seen this one end, or expected its bytes.
    MissedPhase,
    /// The arrivals do not fit the barrier's count.
    Miscount,
    /// Accumulators are used while `wgmma` may still write them.
    UnfinishedProduct,
    /// A register is written while `wgmma` may still read it.
    OverwrittenOperand,
    /// The warps of a warpgroup do not all execute the same `wgmma` instructions.
    SplitWarpgroup,
    /// An `mbarrier` is used by a thread to which its initialisation has not been released.
    UnreleasedBarrier,
    /// A copy reports to an `mbarrier` outside the block that it writes to.
    ForeignBarrier,
    /// Another block's shared memory is accessed before that block has surely started.
    BlockNotStarted,
    /// The same, when that block may have ended.
    BlockEnded,
    /// A block ends while a bulk copy may still use its shared memory.
    AbandonedCopy,
    /// Columns are allocated or freed against the rules.
    BadAllocation,
    /// A block ends with columns of tensor memory still allocated.
    LeakedColumns,
    /// An access goes to columns that are not allocated.
    UnallocatedColumns,
    /// A warp loads or stores the lanes of another.
    ForeignLanes,
    /// A product's accumulator overlaps another that is in use, at another place or with another shape.
    MixedProducts,
    /// A lane that a mask names does not take part.
    AbsentLane,
    /// A lane takes part with a mask that does not name it.
    UnnamedLane,
    /// A shuffle reads a named lane that has returned.
    ExitedSource,
    /// A lane of a warp has returned before one of its matrix instructions.
    ExitedFromMatrix,
    /// A mask names a lane that has returned, which is allowed.
    ExitedLane,
    /// A thread has returned before a barrier, and counts as arrived.
    ExitedThread,
    /// A value that a shuffle read from outside its mask or its block is used.
    AbsentSource,
    /// A kernel ends while an asynchronous copy is under way.
    UnawaitedCopy,
}

/// A misuse, with who commits it and who else is concerned.
pub type Breach = (Misuse, Action, Option<Action>);

/// What comes of a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The thread goes on, with this result.
    Done(u64),
    /// It must give the same signal again later.
    Blocked,
    /// The signal has no known meaning here.
    Unmodelled,
}

/// What a thread lets others see, beside that it has come so far.
#[derive(Clone, Copy)]
enum Release {
    All,
    /// What came before its last fence that reaches so far.
    Fenced(Distance),
    /// What its asynchronous proxy can see of shared memory.
    Proxied,
    /// That, and all that it has learnt from others, since its products come after both.
    Learnt,
    Nothing,
}

#[derive(Clone, Default)]
struct ThreadState {
    clocks: [Clock; LAYERS],
    /// The clocks at the last fence that reaches its block, and its cluster. That is all that a
    /// relaxed arrival publishes.
    fenced: [Option<Box<[Clock; LAYERS]>>; 2],
    /// What relaxed waits have observed, and its next fence acquires.
    observed: Option<Box<[Clock; LAYERS]>>,
    /// The time of its next access in each slot, less 1.
    closed: [u32; SLOTS],
    /// The times at which each queue's latest groups were closed.
    groups: [Vec<u32>; SLOTS],
    /// The registers of each `wgmma` that is under way: their number, its time and itself.
    products: Vec<(u32, u32, Value)>,
    /// The phases of a named barrier, and of the cluster's, that it has arrived at and not waited for.
    arrived: [Option<u32>; 2],
    /// Whether it has passed the cluster's barrier.
    has_met_cluster: bool,
    registers: i64,
    ended: bool,
}

/// The order among the threads of some whole clusters.
#[derive(Clone)]
pub struct Order {
    /// The threads of a block, and the blocks of a cluster.
    threads: usize,
    cluster: usize,
    /// The layers and the slots that the kernel needs.
    layers: usize,
    slots: usize,
    /// No wait leaves more groups than this under way.
    most_groups: usize,
    /// The threads that are taken to see a phase end together: a warp, or with `wgmma` a warpgroup.
    unit: usize,
    has_block_barriers: bool,
    exits_arrive: bool,
    has_relaxed_signals: bool,
    /// Whether the kernel writes shared memory, and global memory, through the asynchronous proxy.
    has_proxied_writes: [bool; 2],
    /// Whether a block's shared memory may be in use after it has ended.
    has_visitors: bool,
    /// Whether the scope of an arrival or a wait has kept something from being seen.
    has_lost_releases: bool,
    states: Vec<ThreadState>,
    barriers: BTreeMap<Key, Barrier>,
    /// For a block and a component, the latest access from another block or by a bulk copy.
    visits: BTreeMap<(usize, u32), (u32, Action, Misuse)>,
    /// For each block, how many threads have ended, and what they knew.
    farewells: Vec<(usize, Gathering)>,
    /// For each block, the registers that its threads have given back.
    spare_registers: Vec<i64>,
    warpgroups: BTreeMap<usize, warpgroups::Backlog>,
    tensor: Vec<tensor::TensorMemory>,
    joiner: Joiner,
    signals: memory::Signals,
    /// What has gone wrong, for the caller to take.
    pub breaches: Vec<Breach>,
}

fn slot(queue: Queue) -> usize {
    queue as usize + 1
}

fn needs_proxy_fence(earlier: Op, later: Proxy, crosses_blocks: bool) -> bool {
    match crosses_blocks {
        true => earlier.proxy().needs_fence_across_blocks(later),
        false => earlier.proxy().needs_fence_before(later),
    }
}

fn is_shared(op: Op) -> bool {
    op.access().is_some_and(|access| access.space == Space::Shared)
}

fn is_bulk_copy_of_shared(op: Op) -> bool {
    matches!(op.queue(), Some(Queue::BulkRead | Queue::Barrier | Queue::PairBarrier))
        && is_shared(op)
}

impl Order {
    /// The start of `blocks` blocks, each cluster's in a row.
    pub fn new(kernel: &Kernel, threads: usize, blocks: usize) -> Order {
        let any = |test: &dyn Fn(Op) -> bool| kernel.insts.iter().any(|inst| test(inst.op));
        let has_relaxed_signals = kernel.has_relaxed_signals();
        let cluster = kernel.cluster_sizes().iter().product::<u32>() as usize;
        let is_proxied_write = |op: Op, shared: bool| {
            op.proxy() == Proxy::Async
                && op.writes()
                && op.access().is_some()
                && is_shared(op) == shared
        };
        let layered = has_relaxed_signals
            || cluster > 1 && any(&|op| matches!(op, Op::Signal(Signal::Arrive { .. })))
            || any(&|op| {
                op.queue().is_some_and(Queue::is_proxied)
                    || matches!(
                        op,
                        Op::Signal(
                            Signal::ArriveAfterCopies
                                | Signal::ArriveAfterProducts
                                | Signal::Complete
                        )
                    )
            });
        let left = |inst: &Inst| match inst.op {
            Op::Signal(Signal::Drain(_, left)) => usize::from(left),
            _ => 0,
        };
        let registers = kernel.registers.unwrap_or_default().into();
        let mut state = ThreadState { registers, ..ThreadState::default() };
        state.clocks[..=SEEN].iter_mut().for_each(|clock| clock.own[0] = 1);
        Order {
            threads,
            cluster,
            layers: match layered {
                true if any(&|op| op == Op::Signal(Signal::AfterSync)) => LAYERS,
                true if any(&|op| op == Op::Signal(Signal::ProxyRelease)) => RELEASED + 1,
                true => RELEASED,
                false => 1,
            },
            slots: match kernel.tensor_memory() {
                Some(_) => SLOTS,
                None if kernel.protocol().is_some() => slot(Queue::Product) + 1,
                None => 1,
            },
            most_groups: kernel.insts.iter().map(left).max().unwrap_or(0),
            unit: if any(&|op| matches!(op, Op::Tile(_))) { WARPGROUP } else { WARP } as usize,
            has_block_barriers: any(&|op| matches!(op, Op::Barrier(..))),
            exits_arrive: kernel.exits_arrive,
            has_relaxed_signals,
            has_proxied_writes: [true, false].map(|shared| any(&|op| is_proxied_write(op, shared))),
            has_visitors: cluster > 1 || any(&is_bulk_copy_of_shared),
            has_lost_releases: false,
            states: vec![state; threads * blocks],
            barriers: BTreeMap::new(),
            visits: BTreeMap::new(),
            farewells: vec![Default::default(); blocks],
            spare_registers: vec![0; blocks],
            warpgroups: BTreeMap::new(),
            tensor: vec![Default::default(); blocks],
            joiner: Joiner::default(),
            signals: Default::default(),
            breaches: Vec::new(),
        }
    }

    /// How many threads run together.
    pub fn thread_count(&self) -> usize {
        self.states.len()
    }

    /// The block that holds a shared address which a thread uses, given the rank in that address.
    pub fn home(&self, thread: usize, rank: Option<usize>) -> Option<usize> {
        let own = thread / self.threads;
        rank.map_or(Some(own), |rank| {
            (rank < self.cluster).then(|| own - own % self.cluster + rank)
        })
    }

    fn component(&self, thread: usize, slot: usize) -> u32 {
        // The lanes of a warp share their loads and stores of tensor memory, and a warpgroup its `wgmma`s.
        const SHARED_BY: [u32; SLOTS] = [1, 1, 1, 1, WARPGROUP, WARP, WARP, 1];
        let shared = SHARED_BY[slot] as usize;
        (slot * self.states.len() + thread - thread % self.threads % shared) as u32
    }

    fn now(&self, thread: usize, slot: usize) -> Stamp {
        let time = self.states[thread].closed[slot] + 1;
        Stamp { component: self.component(thread, slot), time }
    }

    /// The latest time of a component that a thread knows of.
    fn heard(&self, thread: usize, layer: usize, component: u32) -> u32 {
        let clock = &self.states[thread].clocks[layer.min(self.layers - 1)];
        let slot = component as usize / self.states.len();
        let is_own = slot < self.slots && self.component(thread, slot) == component;
        clock.get(component).max(if is_own { clock.own[slot] } else { 0 })
    }

    /// Notes an access to the memory of the block `home`, and returns when it is over. `barrier`
    /// is the block and address of the `mbarrier` that counts it.
    pub fn access(
        &mut self,
        action: Action,
        op: Op,
        home: usize,
        barrier: Option<(usize, u64)>,
    ) -> Stamp {
        let stamp = match barrier {
            Some((block, address)) => {
                let is_peers = op.queue() == Some(Queue::PairBarrier) && block == home ^ 1;
                if op.writes() && block != home && !is_peers {
                    self.breaches.push((Misuse::ForeignBarrier, action, None));
                }
                self.barrier(Key::Memory(block, address)).current_phase()
            }
            None => self.now(action.0, op.queue().map_or(0, slot)),
        };
        if action.0 / self.threads != home {
            self.visit(action, home, stamp);
        } else if is_bulk_copy_of_shared(op) {
            self.visits
                .insert((home, stamp.component), (stamp.time, action, Misuse::AbandonedCopy));
        }
        stamp
    }

    /// The runs of bytes that an instruction with no pointer accesses, in each block that it reaches.
    /// Fails on operands that have no known meaning.
    pub fn footprint(
        &mut self,
        layout: &Layout<'_>,
        action: Action,
        op: Op,
        operands: [u64; 2],
    ) -> Option<Vec<(Spot, u32)>> {
        let (runs, mut all) =
            (layout.footprint(op, operands, action.0 % self.threads)?, Vec::new());
        for rank in self.ranks_of(action.0, op)?.into_iter().filter(|_| !runs.is_empty()) {
            let home = self.home(action.0, rank)?;
            let is_allocated = match op {
                Op::Tensor(access) if access.space() == Space::Tensor => {
                    self.use_columns(action, access, operands, home)
                }
                _ => true,
            };
            all.extend(
                runs.iter()
                    .filter(|_| is_allocated)
                    .map(|&(spot, bytes)| (Spot { rank, ..spot }, bytes)),
            );
        }
        Some(all)
    }

    /// How an earlier access, with the thread that issued it, stands to one that a thread makes now.
    #[inline]
    pub fn relate(
        &self,
        earlier: (Stamp, Op, usize),
        thread: usize,
        op: Op,
        space: Space,
    ) -> Relation {
        if let (Op::Tensor(first), Op::Tensor(second), Space::Tensor) = (earlier.1, op, space) {
            return self.relate_in_tensor_memory((earlier.0, first, earlier.2), thread, second);
        }
        let (stamp, strength) = (earlier.0, |op: Op| op.access().map(|access| access.strength));
        let knows = |layer| self.heard(thread, layer, stamp.component) >= stamp.time;
        let warp = |thread: usize| (thread / self.threads, thread % self.threads / WARP as usize);
        let crosses_blocks =
            space != Space::Shared && earlier.2 / self.threads != thread / self.threads;
        // The order of execution is enough for `tcgen05`, and for the word of an `mbarrier`.
        let is_executed =
            strength(op) == Some(Strength::Barrier) || matches!(earlier.1, Op::Tensor(_));
        if !knows(if is_executed { RAN } else { SEEN }) {
            let together = [earlier.1, op].map(strength) == [Some(Strength::Collective); 2]
                && warp(stamp.component as usize) == warp(thread);
            if together { Relation::Before } else { Relation::Unordered }
        } else if needs_proxy_fence(earlier.1, op.proxy(), crosses_blocks) {
            if knows(clock::proxy_layer(space)) { Relation::Before } else { Relation::Unfenced }
        } else {
            Relation::Before
        }
    }

    /// Why an earlier access, by the thread `issuer`, is not ordered before what a thread does now.
    pub fn gap(&self, (stamp, op, issuer): (Stamp, Op, usize), thread: usize) -> Gap {
        let knows = |thread| self.heard(thread, RAN, stamp.component) >= stamp.time;
        match knows(thread) {
            true if self.has_lost_releases => Gap::Scope,
            true => Gap::Release,
            false if op.queue().is_some() && !knows(issuer) => Gap::Wait,
            false => Gap::Signal,
        }
    }

    /// Notes an access to the shared memory of another block, which must be running all the while.
    fn visit(&mut self, action: Action, block: usize, stamp: Stamp) {
        if !self.states[action.0].has_met_cluster {
            self.breaches.push((Misuse::BlockNotStarted, action, None));
        } else if self.farewells[block].0 == self.threads {
            self.breaches.push((Misuse::BlockEnded, action, None));
        }
        self.visits.insert((block, stamp.component), (stamp.time, action, Misuse::BlockEnded));
    }

    /// Starts a new moment of a thread, after it has published the last.
    fn tick(&mut self, thread: usize) {
        let state = &mut self.states[thread];
        state.closed[0] += 1;
        state.clocks[..=SEEN].iter_mut().for_each(|clock| clock.own[0] = state.closed[0] + 1);
    }

    /// Adds what a thread knows to a gathering, and starts its next moment.
    fn publish(&mut self, thread: usize, release: Release, gathering: &mut Gathering) {
        self.gather(thread, release, gathering);
        self.tick(thread);
    }

    fn gather(&self, thread: usize, release: Release, gathering: &mut Gathering) {
        let state = &self.states[thread];
        let components: [u32; SLOTS] = std::array::from_fn(|slot| self.component(thread, slot));
        for layer in 0..self.layers {
            let (proxied, mut learnt) = (clock::proxy_layer(Space::Shared), None);
            let clock = match release {
                // A thread needs a fence of its own after it has synchronised.
                _ if layer == AFTER_SYNC => None,
                _ if layer == RAN || layer == BEFORE_SYNC => Some(&state.clocks[layer]),
                Release::All => Some(&state.clocks[layer]),
                Release::Fenced(reach) => {
                    state.fenced[reach as usize].as_ref().map(|clocks| &clocks[layer])
                }
                Release::Proxied => Some(&state.clocks[layer]).filter(|_| layer == proxied),
                Release::Learnt => {
                    let clock: &mut Clock = learnt.insert(state.clocks[layer].clone());
                    clock.own[0] = clock.own[0].min(state.clocks[proxied].own[0]);
                    Some(&*clock)
                }
                Release::Nothing => None,
            };
            if let Some(clock) = clock {
                gathering.add(layer, clock, &components[..self.slots]);
            }
        }
    }

    fn acquire(&mut self, thread: usize, known: &clock::Knowledge) {
        for (layer, clock) in self.states[thread].clocks[..self.layers].iter_mut().enumerate() {
            self.joiner.join(layer, clock, &known[layer]);
        }
    }

    /// Some threads pass a barrier together.
    pub fn unite(&mut self, threads: impl Iterator<Item = usize> + Clone) {
        let mut gathering = Gathering::default();
        threads.clone().for_each(|thread| self.publish(thread, Release::All, &mut gathering));
        let known = gathering.finish();
        threads.for_each(|thread| self.acquire(thread, &known));
    }

    /// A thread returns.
    pub fn end(&mut self, thread: usize) {
        self.states[thread].ended = true;
        self.leave_warpgroup(thread);
        self.leave_block(thread);
        if self.cluster > 1 {
            self.leave_cluster(thread);
        }
        let block = thread / self.threads;
        let has_ended = |state: &ThreadState| state.ended;
        if !self.tensor[block].allocations.is_empty()
            && self.states[block * self.threads..][..self.threads].iter().all(has_ended)
        {
            self.check_columns_freed(block);
        }
        if !self.has_visitors {
            return;
        }
        let (count, mut known) = std::mem::take(&mut self.farewells[block]);
        self.publish(thread, Release::All, &mut known);
        if count + 1 == self.threads {
            let late = self.visits.iter().find(|&(&(home, component), &(time, ..))| {
                home == block && !known.knows(Stamp { component, time })
            });
            self.breaches.extend(late.map(|(_, &(_, action, misuse))| (misuse, action, None)));
        }
        self.farewells[block] = (count + 1, known);
    }

    /// A thread gives a signal. The operand that is an `mbarrier` comes as its block and address.
    pub fn signal(
        &mut self,
        action: Action,
        signal: Signal,
        first: (usize, u64),
        second: u64,
    ) -> Progress {
        if let Signal::Product(_)
        | Signal::Commit(Queue::Product)
        | Signal::Drain(Queue::Product, _) = signal
        {
            self.keep_in_step(action);
        }
        let (thread, state) = (action.0, &mut self.states[action.0]);
        match signal {
            Signal::Commit(queue) => {
                state.closed[slot(queue)] += 1;
                let groups = &mut state.groups[slot(queue)];
                groups.push(state.closed[slot(queue)]);
                if groups.len() > self.most_groups + 1 {
                    groups.remove(0);
                }
            }
            Signal::Drain(queue, left) => {
                let groups = &mut state.groups[slot(queue)];
                if let Some(over) =
                    groups.drain(..groups.len().saturating_sub(left.into())).next_back()
                {
                    state.clocks[..=SEEN]
                        .iter_mut()
                        .for_each(|clock| clock.own[slot(queue)] = over);
                    state.products.retain(|product| queue != Queue::Product || product.1 > over);
                }
            }
            Signal::ProxyFence(fences) if self.layers > 1 => {
                for space in
                    [Space::Shared, Space::Global].into_iter().filter(|&s| fences.orders(s))
                {
                    state.clocks[clock::proxy_layer(space)] = state.clocks[SEEN].clone();
                }
                self.tick(thread);
            }
            Signal::ProxyRelease if self.layers > RELEASED => {
                state.clocks[RELEASED] = state.clocks[SEEN].clone();
                self.tick(thread);
            }
            Signal::ProxyAcquire if self.layers > RELEASED => {
                let (released, layer) =
                    (state.clocks[RELEASED].clone(), clock::proxy_layer(Space::Shared));
                let clock = &mut state.clocks[layer];
                self.joiner.join(layer, clock, &released.shared);
                clock.own = std::array::from_fn(|slot| clock.own[slot].max(released.own[slot]));
            }
            Signal::Product(number) | Signal::Lend(number) => {
                state.products.retain(|product| product.0 != number);
                state.products.push((number, state.closed[slot(Queue::Product)] + 1, action.1));
            }
            Signal::Consume(number) | Signal::Overwrite(number) => {
                let misuse = match signal {
                    Signal::Consume(_) => Misuse::UnfinishedProduct,
                    _ => Misuse::OverwrittenOperand,
                };
                let unfinished = state.products.iter().find(|product| product.0 == number);
                self.breaches
                    .extend(unfinished.map(|product| (misuse, action, Some((thread, product.2)))));
            }
            Signal::Registers(count) => {
                let spare = &mut self.spare_registers[thread / self.threads];
                let more = i64::from(count) - state.registers;
                if more > *spare {
                    return Progress::Blocked;
                }
                (*spare, state.registers) = (*spare - more, count.into());
            }
            Signal::BeforeSync => self.fence_before_sync(thread),
            Signal::AfterSync => state.clocks[AFTER_SYNC] = state.clocks[BEFORE_SYNC].clone(),
            Signal::Columns { step, paired } => {
                return self.manage_columns(action, step, paired, [first.1 as u32, second as u32]);
            }
            Signal::Warps(step) => return self.tile_barrier(thread, step, first.1, second),
            Signal::Confirm if first.1 != 1 => return Progress::Unmodelled,
            Signal::Confirm
            | Signal::ProxyFence(_)
            | Signal::ProxyRelease
            | Signal::ProxyAcquire
            | Signal::AwaitKernels => {}
            Signal::Meet { waits } => return self.meet(action, first.1, second, waits),
            Signal::ClusterArrive { .. } | Signal::ClusterWait => {
                return self.cluster_barrier(action, signal);
            }
            _ => return self.memory_barrier(action, signal, Key::Memory(first.0, first.1), second),
        }
        Progress::Done(0)
    }
}
