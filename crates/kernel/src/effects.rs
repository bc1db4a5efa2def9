//! What each instruction reads, writes, orders and waits for.
//!
//! [`Op::effects`] is the one table of that. It has no catch-all arm, so a new instruction does not
//! compile until it has a row.

use crate::{Access, Op, Queue, Signal, Space, Strength, TileStep, Transfer};

/// All that an instruction does beside computing its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effects {
    /// What its value depends on.
    pub value: Dependence,
    /// How it accesses the memory at its first operand.
    pub access: Option<Access>,
    /// Whether it reads memory.
    pub reads: bool,
    /// Whether it writes memory.
    pub writes: bool,
    /// What ends it, if it runs beside its thread.
    pub queue: Option<Queue>,
    /// Whom it synchronises with.
    pub party: Option<Party>,
    /// Whether it can order accesses to memory.
    pub orders: bool,
    /// Whether its thread may have to wait there.
    pub waits: bool,
    /// How many of its first operands say where it goes, whom it meets, or what it claims.
    pub steering_operands: usize,
    /// Whether it may do anything at all.
    pub unmodelled: bool,
}

/// What an instruction's value depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependence {
    /// Only the thread and the launch. The instruction does nothing else.
    Launch,
    /// Only its operands. The instruction does nothing else.
    Operands,
    /// Memory, control flow or other threads; or it has no value.
    State,
}

/// Whom an instruction synchronises with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Party {
    /// The lanes that its first operand names.
    Lanes,
    /// All threads of the block.
    Block,
    /// All threads of the grid.
    Grid,
    /// Whoever comes to a barrier that counts arrivals.
    Arrivals,
    /// The thread's own asynchronous work.
    AsynchronousWork,
    /// The kernels that this one depends on.
    EarlierKernels,
}

const NONE: Effects = Effects {
    value: Dependence::State,
    access: None,
    reads: false,
    writes: false,
    queue: None,
    party: None,
    orders: false,
    waits: false,
    steering_operands: 0,
    unmodelled: false,
};

#[inline(always)]
fn memory(access: Access, reads: bool, writes: bool, steering_operands: usize) -> Effects {
    let queue = if let Strength::Deferred(queue) = access.strength { Some(queue) } else { None };
    Effects { access: Some(access), reads, writes, queue, steering_operands, ..NONE }
}

#[inline(always)]
fn meets(party: Party, orders: bool, waits: bool, steering_operands: usize) -> Effects {
    Effects { party: Some(party), orders, waits, steering_operands, ..NONE }
}

impl Signal {
    #[inline(always)]
    fn effects(self) -> Effects {
        use Signal::*;
        let (party, orders, waits) = match self {
            Meet { waits } => (Party::Arrivals, true, waits),
            ClusterWait | Await { .. } | Warps(TileStep::AwaitClear | TileStep::AwaitSet) => {
                (Party::Arrivals, true, true)
            }
            ClusterArrive { .. } | Init | Arrive { .. } | Expect | Complete => {
                (Party::Arrivals, true, false)
            }
            ArriveAfterCopies | ArriveAfterProducts => (Party::Arrivals, true, false),
            BeforeSync | AfterSync => (Party::AsynchronousWork, true, false),
            Columns { .. } => (Party::Arrivals, true, true),
            Warps(TileStep::Arrive | TileStep::Keep) => (Party::Arrivals, true, false),
            Drain(..) => (Party::AsynchronousWork, true, true),
            Commit(_) | ProxyFence(_) | ProxyRelease | ProxyAcquire | Product(_) | Lend(_) => {
                (Party::AsynchronousWork, true, false)
            }
            // It steers nothing, so a replay may still make up what products leave in shared memory.
            Confirm => return meets(Party::AsynchronousWork, false, false, 0),
            Consume(_) | Overwrite(_) => (Party::AsynchronousWork, false, false),
            Registers(_) => (Party::Arrivals, false, true),
            AwaitKernels => (Party::EarlierKernels, false, true),
        };
        meets(party, orders, waits, 3)
    }
}

impl Op {
    /// What it does.
    #[inline(always)]
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn effects(self) -> Effects {
        use Op::*;
        match self {
            Const(_) | Parameter(..) | Special(_) | Address(_) => {
                Effects { value: Dependence::Launch, ..NONE }
            }
            Select | Binary(_) | Compare(_) | ZeroExtend | SignExtend | Extract(_) | Concat
            | Pure(_) | Remote => Effects { value: Dependence::Operands, ..NONE },
            Load(access) => memory(access, true, false, 1),
            Store(access) => memory(access, false, true, 1),
            Atomic(access, _) => memory(access, true, true, 1),
            Span(access, Transfer::Read) => memory(access, true, false, 3),
            Span(access, Transfer::Copy | Transfer::Fill | Transfer::Reduce) => {
                memory(access, false, true, 3)
            }
            Tile(_) => {
                Effects { reads: true, queue: Some(Queue::Product), steering_operands: 1, ..NONE }
            }
            Tensor(access) => {
                let (writes, queue) = (access.writes(), access.queue());
                Effects { reads: !writes, writes, queue, steering_operands: 2, ..NONE }
            }
            Signal(signal) => signal.effects(),
            Barrier(fences, _) => {
                meets(if fences.grid { Party::Grid } else { Party::Block }, true, true, 0)
            }
            StartCopy => meets(Party::Block, false, false, 0),
            AwaitCopies => meets(Party::Block, true, true, 0),
            WarpSync => meets(Party::Lanes, true, true, 1),
            Shuffle(_) | Vote(_) | Lanes(_) => meets(Party::Lanes, false, true, 1),
            Fence(_) => Effects { orders: true, ..NONE },
            Assert(_) | Assume(_) => Effects { steering_operands: 1, ..NONE },
            Opaque(_) => Effects { unmodelled: true, ..NONE },
            Undefined | Phi | Arbitrary(..) | Ghost(_) | Print | Trap | Get(_) | Set(_) => NONE,
        }
    }

    /// Whether it has no operands and one value throughout a thread. These live in the entry block.
    #[inline]
    pub fn is_leaf(self) -> bool {
        self.effects().value == Dependence::Launch
    }

    /// Whether its value is a function of its operands, and it does nothing else.
    #[inline]
    pub fn is_pure(self) -> bool {
        self.effects().value != Dependence::State
    }

    /// How it accesses memory, if it does so through an address.
    #[inline]
    pub fn access(self) -> Option<Access> {
        self.effects().access
    }

    /// Whether it writes memory at its first operand.
    #[inline]
    pub fn writes(self) -> bool {
        self.effects().writes
    }

    /// The space that it accesses through a descriptor or a place in tensor memory, and no pointer.
    #[inline]
    pub fn described_space(self) -> Option<Space> {
        match self {
            Op::Tile(_) => Some(Space::Shared),
            Op::Tensor(access) => Some(access.space()),
            _ => None,
        }
    }

    /// Whether it is an access that only evaluates an annotation or moves data.
    #[inline]
    pub fn is_ghost_access(self) -> bool {
        self.access().is_some_and(|access| access.strength == Strength::Ghost)
    }

    /// What ends it, if it is an access that runs beside its thread.
    #[inline]
    pub fn queue(self) -> Option<Queue> {
        self.effects().queue
    }

    /// Whether the lanes that its first operand names must all execute it.
    #[inline]
    pub fn is_warp_wide(self) -> bool {
        self.effects().party == Some(Party::Lanes)
    }

    /// Whether it is a step at a barrier that need not be the whole block's.
    pub fn is_partial_barrier(self) -> bool {
        self.effects().party == Some(Party::Arrivals)
    }

    /// Whether it belongs to a protocol that is more than barriers of whole blocks and warps.
    pub fn is_protocol(self) -> bool {
        let Effects { queue, party, .. } = self.effects();
        queue.is_some()
            || matches!(party, Some(Party::Arrivals | Party::AsynchronousWork))
            || self == Op::Remote
    }
}
