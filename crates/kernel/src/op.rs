//! What an instruction can do.

use crate::{
    FunctionId, Name, Ordering, Queue, RegionId, Signal, Space, TensorAccess, Tile, Transfer,
};

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A constant.
    Const(u64),
    /// What an uninitialised variable holds.
    Undefined,
    /// The bytes of a parameter, from an offset on.
    Parameter(u16, u32),
    /// A coordinate or a size of the launch.
    Special(Special),
    /// The start of a region. All spaces share one range of addresses.
    Address(RegionId),
    /// The argument for the predecessor that the thread came from.
    Phi,
    /// `[condition, if 1, if 0]`.
    Select,
    /// Integer arithmetic, which wraps.
    Binary(Binary),
    /// An integer comparison.
    Compare(Compare),
    /// Widens with zeros.
    ZeroExtend,
    /// Widens with the sign.
    SignExtend,
    /// The bits from this one upwards.
    Extract(u8),
    /// Joins its operands, lowest bits first.
    Concat,
    /// A function of its operands alone, kept whole: floating point, mostly.
    Pure(FunctionId),
    /// A value with no effect that may differ each time, such as the clock, with a name to print.
    Arbitrary(Source, Name),
    /// `[address]`.
    Load(Access),
    /// `[address, value]`.
    Store(Access),
    /// `[address, operands..]`. Yields the old contents.
    Atomic(Access, Update),
    /// `[address, bytes, mbarrier, data]`: an access to a run of bytes. The `mbarrier` counts only
    /// where the queue [is counted](Queue::is_counted). A read yields a token for its data.
    Span(Access, Transfer),
    /// `[descriptor]`: a `wgmma` starts to read an operand.
    Tile(Tile),
    /// `[address or descriptor, shape]`: a `tcgen05` instruction accesses an operand. The shape is a
    /// product's instruction descriptor, or a number of columns.
    Tensor(TensorAccess),
    /// `[address, rank]`: the same shared byte in another block of the cluster.
    Remote,
    /// A step of a protocol.
    Signal(Signal),
    /// `[mask, value]`: something else that the named lanes do together.
    Lanes(Collective),
    /// A barrier for the whole block. With a vote it takes `[predicate]`.
    Barrier(Fences, Option<Vote>),
    /// `[mask]`: a barrier for the named lanes.
    WarpSync,
    /// `[mask, value, lane]`: the value that another lane holds.
    Shuffle(AbsentSource),
    /// `[mask, predicate]`.
    Vote(Vote),
    /// A memory fence.
    Fence(Fence),
    /// `[condition]`, which must hold.
    Assert(Claim),
    /// `[condition]`, which the user vouches for; `true` for a kernel's precondition.
    Assume(bool),
    /// Part of an annotation.
    Ghost(Ghost),
    /// The whole block starts an asynchronous copy, with the same operands. Its accesses follow.
    StartCopy,
    /// The whole block waits for all its asynchronous copies.
    AwaitCopies,
    /// A call of `printf`.
    Print,
    /// Aborts the launch.
    Trap,
    /// Something that is not modelled, with a description. It may do anything.
    Opaque(Name),
    /// Reads a variable. Only before SSA construction.
    Get(u32),
    /// `[value]`: writes a variable. Only before SSA construction.
    Set(u32),
}

/// A coordinate or a size of the launch, with its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    /// `threadIdx`.
    Thread(u8),
    /// `blockDim`.
    BlockSize(u8),
    /// `blockIdx`.
    Block(u8),
    /// `gridDim`.
    GridSize(u8),
    /// OpenCL's `get_global_offset`.
    GlobalOffset(u8),
    /// OpenCL's `get_work_dim`.
    Dimensions,
    /// The thread's position in its warp.
    Lane,
}

/// Integer operations. A shift takes a 32-bit amount and saturates; division by zero is unspecified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    MulHigh(Sign),
    Div(Sign),
    Rem(Sign),
    Min(Sign),
    Max(Sign),
    And,
    Or,
    Xor,
    Shl,
    Shr(Sign),
}

/// How bits are read as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub enum Sign {
    Unsigned,
    Signed,
}

/// Integer comparisons.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub enum Compare {
    Equal,
    Less(Sign),
}

/// How memory is accessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// The space that the instruction names.
    pub space: Space,
    /// The size of this lane.
    pub bytes: u8,
    /// Which lane of a vector access this is.
    pub lane: u8,
    /// How many lanes that access has.
    pub lanes: u8,
    /// The multiple that its first lane must start at.
    pub alignment: u8,
    /// How it is ordered.
    pub strength: Strength,
    /// Its order and scope, if it is atomic or volatile.
    pub ordering: Ordering,
    /// Whether it sees what the kernel has written. A load through the read-only cache need not.
    pub coherent: bool,
}

/// Where an arbitrary value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// The lanes that happen to run together.
    ActiveLanes,
    /// Whether `mbarrier.try_wait` succeeds.
    BarrierReady,
    /// Whether `clusterlaunchcontrol.try_cancel` succeeds.
    Cancellation,
    /// The first block of the cluster that it has cancelled, along this axis.
    Cancelled(u8),
    /// Stands for each element of a copy, so it takes every value.
    AnyElement,
    /// How far a box reaches past its first cell. Only 0 surely occurs.
    Overhang,
    /// A register that counts cycles.
    Clock,
    /// The global timer.
    Timer,
    /// Another special register.
    Register,
    /// What `printf` returns.
    Print,
    /// Anything else.
    Other,
}

/// What comes of a shuffle's reading a lane outside its mask or its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AbsentSource {
    /// It must not happen.
    Forbidden,
    /// The result is undefined, and each use of it asserts [`Claim::Defined`].
    Tracked,
}

/// What an atomic operation does to its word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Update {
    /// The operation.
    pub operation: Rmw,
    /// How the word is read, unless it is a float.
    pub sign: Option<Sign>,
    /// The new contents, given the old ones and the operands.
    pub function: FunctionId,
}

/// The read-modify-write operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Rmw {
    Add,
    And,
    Or,
    Xor,
    Exchange,
    CompareAndSwap,
    Increment,
    Decrement,
    Min,
    Max,
}

/// A warp operation that is no shuffle or vote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Collective {
    /// Gives each lane those whose value equals its own.
    Match,
    /// Folds the lanes' values with a function.
    Reduce(FunctionId),
    /// Needs every lane, of which none may have returned.
    Matrix,
    /// Picks a leader.
    Elect,
}

/// A memory fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fence {
    /// What it is for.
    pub kind: FenceKind,
    /// Its order and scope.
    pub ordering: Ordering,
    /// The memory that it orders.
    pub spaces: Fences,
    /// Its PTX, to print.
    pub opcode: Name,
}

/// The accesses that a fence orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FenceKind {
    /// All of the generic proxy.
    Memory,
    /// The initialisation of `mbarrier`s.
    BarrierInit,
    /// Those to shared memory, by `sync_restrict`.
    Restricted,
    /// Those of two proxies.
    Proxy,
}

/// How an access is ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Strength {
    /// Made only to evaluate an annotation: it races with nothing.
    Ghost,
    /// Part of a copy that the whole block starts, and that lasts until the next [`Op::AwaitCopies`].
    Asynchronous,
    /// Runs beside its thread, until its queue says that it is over.
    Deferred(Queue),
    /// Made by a whole warp, which orders it with the warp's other such accesses.
    Collective,
    /// Made to the word of an `mbarrier`.
    Barrier,
    /// An ordinary load whose value is never used, so that a race does it no harm.
    Discarded,
    /// An ordinary access.
    Plain,
    /// Never removed or merged, but it races like a plain one.
    Volatile,
    /// Atomic among the threads of one block.
    BlockAtomic,
    /// Atomic among all threads.
    Atomic,
}

/// The memory that a barrier orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Fences {
    pub shared: bool,
    pub global: bool,
    /// Whether all blocks meet, and not just one.
    pub grid: bool,
}

/// How predicates are combined across threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Vote {
    All,
    Any,
    Ballot,
    Count,
}

/// Why a condition must hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Claim {
    /// An assertion, or a called function's contract.
    Assertion,
    /// A loop invariant.
    Invariant,
    /// A guess at an invariant, which is dropped if false.
    Candidate,
    /// One that also binds the threads that turn away before it.
    Global,
    /// What each thread promises the others at the next barrier.
    Barrier,
    /// What holds of any two threads once all have come to the next barrier.
    BarrierPair,
    /// An invariant of each loop in its function; `true` if it is only a guess.
    FunctionWide(bool),
    /// A value does not come from a lane that was absent from a shuffle.
    Defined {
        /// Whether this use surely has an effect.
        observable: bool,
    },
    /// No asynchronous copy is under way when the kernel ends.
    CopiesAwaited,
}

/// The parts of annotations that speak of more than one thread's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ghost {
    /// An annotation's argument starts here. Only before the passes.
    Begin,
    /// `[value]`: what the other of two threads holds.
    Other,
    /// Whether the thread gets here.
    Enabled,
    /// `[pointer]`: whether the thread has read (`false`) or written (`true`) the array since the
    /// last barrier.
    Accessed(bool),
    /// `[pointer]`: the byte offset of any one such access.
    AccessOffset(bool),
    /// `[pointer]`: its byte offset within its array.
    PointerOffset,
    /// Whether the thread came as far as the loop around this.
    LoopEnabled,
    /// `[condition]`: the same, for a claim about another place than where it stands.
    Elsewhere,
    /// `[pointer, value]`: whether an atomic operation there has given the thread this value.
    Taken,
    /// Whether the next access happens, which stands for all that a specified function may make.
    Specified,
    /// `[pointer, anything]`: the whole array, when stored to another.
    Snapshot,
}

impl Fences {
    /// A CUDA barrier.
    pub const ALL: Fences = Fences { shared: true, global: true, grid: false };
    /// A barrier of the whole grid.
    pub const GRID: Fences = Fences { grid: true, ..Fences::ALL };

    /// Whether accesses to this space are ordered.
    pub fn orders(self, space: Space) -> bool {
        match space {
            Space::Shared => self.shared,
            Space::Global => self.global,
            _ => self.shared && self.global,
        }
    }
}

impl Access {
    /// A plain scalar access.
    pub fn plain(space: Space, bytes: u8) -> Access {
        let (strength, ordering) = (Strength::Plain, Ordering::WEAK);
        Access { space, bytes, lane: 0, lanes: 1, alignment: 1, strength, ordering, coherent: true }
    }

    /// Whether it is atomic at some scope.
    pub fn is_atomic(self) -> bool {
        matches!(self.strength, Strength::Atomic | Strength::BlockAtomic)
    }
}
