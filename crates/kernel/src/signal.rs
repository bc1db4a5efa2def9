//! The instructions of asynchronous copies, `mbarrier`s, named barriers and clusters.

use memory_model::Proxy;

use crate::{Fences, Kernel, Op, RegionId, Space, Value};

/// What tells a thread that an asynchronous access is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Queue {
    /// The groups of `cp.async`.
    Copy,
    /// The bulk groups, as far as they read.
    BulkRead,
    /// The bulk groups, as far as they write.
    BulkWrite,
    /// The groups of `wgmma`, which are the whole warpgroup's.
    Product,
    /// The `tcgen05.ld`s of a warp.
    TensorLoad,
    /// Its `tcgen05.st`s.
    TensorStore,
    /// A thread's other `tcgen05` instructions, which a commit reports to an `mbarrier`.
    Tensor,
    /// The current phase of an `mbarrier`, for a bulk copy.
    Barrier,
    /// The same where the `mbarrier` may be in the other block of a pair.
    PairBarrier,
    /// The same for `st.async` and `red.async`.
    Store,
}

/// What happens to a run of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transfer {
    /// They are read.
    Read,
    /// They get what a read gave, and then zeros.
    Copy,
    /// They get data that is not followed.
    Fill,
    /// They are updated atomically.
    Reduce,
}

/// A matrix that a tensor core reads from shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    /// Its extent along M or N.
    pub rows: u16,
    /// Its extent along K, in units of 16 bytes.
    pub depth: u8,
    /// Whether neighbours in memory lie along M or N.
    pub transposed: bool,
    /// The bytes of an element.
    pub element: u8,
}

/// A step in the life of some columns of tensor memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AllocationStep {
    /// Waits for them, and yields their address.
    Allocate,
    /// Gives them back.
    Free,
    /// Promises to allocate no more.
    Relinquish,
}

/// A step at the barrier of a tile of several warps: a word with a bit for each warp that has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TileStep {
    /// Sets some bits, and yields those that the tile had set before.
    Arrive,
    /// Clears all but some bits.
    Keep,
    /// Waits until some bits are clear.
    AwaitClear,
    /// Waits until some bits are set.
    AwaitSet,
}

/// A step of a protocol between threads, or between a thread and its asynchronous work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Signal {
    /// `[number, threads]`: arrives at a named barrier. No threads means the whole block.
    Meet {
        /// Whether the thread then waits for the others.
        waits: bool,
    },
    /// Arrives at the cluster's barrier.
    ClusterArrive {
        /// Whether it publishes only what came before the last fence.
        relaxed: bool,
    },
    /// Waits for the cluster's barrier.
    ClusterWait,
    /// `[mbarrier, count]`.
    Init,
    /// `[mbarrier, count]`. Yields the parity of the phase.
    Arrive {
        /// Whether it publishes only what came before the last fence.
        relaxed: bool,
        /// Whether its scope is the cluster. Otherwise it publishes nothing to another block.
        cluster: bool,
        /// Whether later phases expect that many arrivals fewer.
        drops: bool,
    },
    /// `[mbarrier, count]`: arrives once the thread's `cp.async`s so far are over.
    ArriveAfterCopies,
    /// `[mbarrier, count]`: arrives once its work in [`Queue::Tensor`] so far is over.
    ArriveAfterProducts,
    /// `tcgen05.fence::before_thread_sync`.
    BeforeSync,
    /// `tcgen05.fence::after_thread_sync`.
    AfterSync,
    /// `[columns, address]`.
    Columns {
        /// What is done with them.
        step: AllocationStep,
        /// Whether a warp of the other block of the pair must do the same.
        paired: bool,
    },
    /// `[mbarrier, bytes]`: the phase must wait for that many more bytes.
    Expect,
    /// `[mbarrier, bytes]`: that many have come.
    Complete,
    /// `[mbarrier, parity]`: waits until the phase of that parity is over.
    Await {
        /// Whether it sees what the phase published only after its next fence.
        relaxed: bool,
        /// Whether its scope is the cluster. Otherwise it sees nothing that another block published.
        cluster: bool,
    },
    /// Closes a group.
    Commit(Queue),
    /// Waits until at most this many of the latest groups are under way.
    Drain(Queue, u8),
    /// Orders the accesses that the thread knows of before later ones through the asynchronous proxy.
    ProxyFence(Fences),
    /// The first half of such a fence for shared memory: `fence.proxy.async::generic.release`.
    ProxyRelease,
    /// The second half, which orders only what a first has released.
    ProxyAcquire,
    /// The `wgmma` of this number starts to write its accumulators.
    Product(u32),
    /// Something other than a `wgmma` uses those accumulators.
    Consume(u32),
    /// A `wgmma` starts to read the registers that have this number. Until the kernel is lifted
    /// whole, they are its operands.
    Lend(u32),
    /// One of those registers is written.
    Overwrite(u32),
    /// `[condition]`: what lifting has guessed about a value that warps hand each other. A run goes no
    /// further unless it is known to be true.
    Confirm,
    /// `[word, bits]`.
    Warps(TileStep),
    /// `setmaxnreg`: gives registers back to the block, or waits until the thread can have this many.
    Registers(u16),
    /// `griddepcontrol.wait`: the kernels that this one depends on have ended.
    AwaitKernels,
}

/// No card has clusters of more blocks.
pub const LARGEST_CLUSTER: u32 = 16;

/// The threads of a warpgroup.
pub const WARPGROUP: u32 = 128;

impl Queue {
    /// Whether its accesses go through the asynchronous proxy.
    pub fn is_proxied(self) -> bool {
        !matches!(self, Queue::Copy | Queue::Store)
    }

    /// Whether an `mbarrier` counts its bytes.
    pub fn is_counted(self) -> bool {
        matches!(self, Queue::Barrier | Queue::PairBarrier | Queue::Store)
    }
}

impl Op {
    /// Whether it is part of a `tcgen05` instruction.
    pub(crate) fn is_of_tensor_cores(self) -> bool {
        use Signal::*;
        match self {
            Op::Signal(Commit(queue) | Drain(queue, _)) => {
                matches!(queue, Queue::TensorLoad | Queue::TensorStore)
            }
            op => matches!(
                op,
                Op::Tensor(_)
                    | Op::Signal(ArriveAfterProducts | BeforeSync | AfterSync | Columns { .. })
            ),
        }
    }

    /// Whether it leads to the memory of another block.
    pub fn reaches_other_blocks(self) -> bool {
        self == Op::Remote || matches!(self, Op::Tensor(access) if access.paired)
    }

    /// The proxy that it accesses memory through.
    pub fn proxy(self) -> Proxy {
        if self.queue().is_some_and(Queue::is_proxied) { Proxy::Async } else { Proxy::Generic }
    }
}

impl Tile {
    /// The low 18 bits of the address of each 16 bytes that a descriptor selects.
    pub fn chunks(self, descriptor: u64) -> impl Iterator<Item = u64> {
        let field = move |low: u32| (descriptor >> low & 0x3fff) << 4;
        let (start, leading, stride) = (field(0), field(16), field(32));
        // This mode of `tcgen05` swizzles pairs of chunks, in groups of four lines instead of eight.
        let in_pairs = descriptor >> 61 == 1;
        let per_row: u64 = if in_pairs { 8 } else { [1, 8, 4, 2][(descriptor >> 62) as usize] };
        let (depth, width) = (u64::from(self.depth), 16 * per_row);
        let (lines, group) = (16 * depth / u64::from(self.element), if in_pairs { 4 } else { 8 });
        let place = move |index: u64| {
            let offset = if self.transposed {
                let (across, line) = (index / lines, index % lines);
                let (next, deeper) =
                    if per_row == 1 { (stride, leading) } else { (leading, stride) };
                across % per_row * 16
                    + across / per_row * next
                    + line % group * width
                    + line / group * deeper
            } else {
                let (row, part) = (index / depth, index % depth);
                row % 8 * width + row / 8 * stride + part % per_row * 16 + part / per_row * leading
            };
            let address = (start + offset) & 0x3ffff;
            // The base offset says at which line the swizzling pattern starts.
            let line = (address >> 7).wrapping_sub(descriptor >> 49);
            address ^ if in_pairs { (line & 3) << 5 } else { (line & (per_row - 1)) << 4 }
        };
        (0..depth * u64::from(self.rows)).map(place)
    }
}

impl Kernel {
    /// The first instruction of such a protocol.
    pub fn protocol(&self) -> Option<Value> {
        self.values().find(|&value| self[value].op.is_protocol())
    }

    /// Whether some arrival at a barrier, or some wait, orders memory only together with a fence.
    pub fn has_relaxed_signals(&self) -> bool {
        self.insts.iter().any(|inst| match inst.op {
            Op::Signal(Signal::Arrive { relaxed, .. } | Signal::ClusterArrive { relaxed })
            | Op::Signal(Signal::Await { relaxed, .. }) => relaxed,
            _ => false,
        })
    }

    /// Whether threads may be ordered by something other than barriers of whole blocks and warps.
    pub fn has_partial_barriers(&self) -> bool {
        self.insts.iter().any(|inst| inst.op.is_partial_barrier() || inst.op == Op::Remote)
    }

    /// Whether it may access the shared memory or the tensor memory of another block.
    pub fn reaches_other_blocks(&self) -> bool {
        self.insts.iter().any(|inst| inst.op.reaches_other_blocks())
    }

    /// The region that stands for tensor memory, if the kernel has any.
    pub fn tensor_memory(&self) -> Option<RegionId> {
        let position = self.regions.iter().position(|region| region.space == Space::Tensor)?;
        Some(RegionId(position as u32))
    }

    /// Whether it waits for the kernels that it depends on.
    pub fn awaits_kernels(&self) -> bool {
        self.insts.iter().any(|inst| inst.op == Op::Signal(Signal::AwaitKernels))
    }

    /// If it waits for the kernels that it depends on, the global arrays that it may use before that.
    pub fn used_before_dependencies(&self) -> Vec<RegionId> {
        let waits = |value: &Value| self[*value].op == Op::Signal(Signal::AwaitKernels);
        let (mut early, mut regions) = (vec![false; self.blocks.len()], Vec::new());
        early[0] = self.awaits_kernels();
        for block in self.block_ids() {
            if !early[block.index()] {
                continue;
            }
            let before = self[block].insts.iter().take_while(|value| !waits(value));
            regions.extend(
                before
                    .filter(|&&value| self.is_effect(value))
                    .flat_map(|&value| self.targets(value)),
            );
            if !self[block].insts.iter().any(waits) {
                self[block].exit.successors().iter().for_each(|next| early[next.index()] = true);
            }
        }
        regions.retain(|&region: &RegionId| self[region].space == Space::Global);
        regions.sort_unstable();
        regions.dedup();
        regions
    }

    /// The blocks of a cluster, along each axis.
    pub fn cluster_sizes(&self) -> [u32; 3] {
        self.cluster.unwrap_or([1; 3])
    }
}
