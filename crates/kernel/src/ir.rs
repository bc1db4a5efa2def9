//! The SSA form. Every value is a vector of 1 to 64 bits; floats and pointers are their bits.

use std::ops::Index;
use std::sync::Arc;

use ptx::debug::Type;
use smallvec::SmallVec;

use crate::op::{Op, Special};
use crate::place::{Place, Places};
use crate::{Function, Presumption};

macro_rules! handle {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            /// Its position in its table.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}
pub(crate) use handle;

handle!(
    /// An instruction, and the value that it yields.
    Value
);
handle!(
    /// A basic block. Block 0 is the entry.
    BlockId
);
handle!(
    /// An array or a variable in memory.
    RegionId
);
handle!(
    /// An entry of [`Kernel::names`].
    Name
);

handle!(
    /// An entry of [`Kernel::functions`].
    FunctionId
);

/// One kernel, with every call inlined.
///
/// Blocks are ordered so that only back edges go backwards, the blocks of a loop are adjacent, and
/// each loop has one back edge.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    /// Its name in the source, with template arguments.
    pub name: String,
    /// Its name in PTX.
    pub symbol: String,
    /// Whether it was written in OpenCL.
    pub opencl: bool,
    /// Where it is declared.
    pub place: Place,
    /// Its parameters.
    pub parameters: Vec<Parameter>,
    /// The block size that `.reqntid` demands.
    pub required_block: Option<[u32; 3]>,
    /// The bound that `.maxntid` puts on the threads of a block.
    pub most_threads: Option<u32>,
    /// The registers that each thread starts with, if its directives say.
    pub registers: Option<u32>,
    /// The blocks of a cluster along each axis, if it has clusters.
    pub cluster: Option<[u32; 3]>,
    /// What its lifted form takes for granted.
    pub presumptions: Vec<Presumption>,
    /// Whether a thread that has returned counts as arrived at its block's barriers.
    pub exits_arrive: bool,
    /// Whether it may let a dependent launch start before its own blocks have ended.
    pub triggers_dependents: bool,
    /// The regions that threads may hand to one another by signals, and not just by barriers.
    pub handed_over: Vec<RegionId>,
    /// The thread and block coordinates that the code reads.
    pub asked: Vec<Special>,
    /// The allocations that arrays from outside are known to lie in.
    pub allocations: Vec<Allocation>,
    /// The member arrays that the source line of each addition subscripts.
    pub subscripted: Vec<(Place, String)>,
    /// All instructions.
    pub insts: Vec<Inst>,
    /// All blocks.
    pub blocks: Vec<Block>,
    /// All memory.
    pub regions: Vec<Region>,
    /// For each value, the regions that it may point into; for an access, those it may touch.
    pub targets: Vec<SmallVec<[RegionId; 2]>>,
    /// The functions that instructions apply.
    pub functions: Vec<Function>,
    /// Words for messages and for printing, which have no meaning to an analysis.
    pub names: Vec<String>,
    /// The descriptions of the calls to functions that the user declared and gave no body.
    pub external_calls: Vec<Name>,
    /// Source positions.
    pub places: Places,
}

/// A kernel's parameter.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its name in the source, else `param0` and so on.
    pub name: String,
    /// Its type: the source's, else a guess from PTX.
    pub ty: Arc<Type>,
    /// Its size.
    pub bytes: u64,
    /// Its alignment.
    pub alignment: u64,
    /// The space that PTX says it points into.
    pub points_into: Option<Space>,
}

/// A state space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// Any of the others.
    Generic,
    /// Seen by all threads.
    Global,
    /// One copy for each block.
    Shared,
    /// Tensor memory, of which each block has a copy. No pointer leads there.
    Tensor,
    /// One copy for each thread.
    Private,
    /// Read-only.
    Constant,
    /// A kernel's parameter, read-only.
    Parameter,
    /// Only in an access: a cell of an image or a surface, whose region is global.
    Image,
}

impl Space {
    /// Whether each block has a copy of its own.
    pub fn is_per_block(self) -> bool {
        matches!(self, Space::Shared | Space::Tensor)
    }
}

/// An array or a variable in memory. Distinct regions are taken not to overlap.
#[derive(Clone, Debug)]
pub struct Region {
    /// Its name in the source.
    pub name: String,
    /// Its space.
    pub space: Space,
    /// How the kernel comes by its address.
    pub origin: Origin,
    /// Its size, where that is known.
    pub bytes: Option<u64>,
    /// The alignment of its start.
    pub alignment: u64,
    /// Its type, or that of one element behind a pointer.
    pub ty: Arc<Type>,
    /// The initialiser of a module variable; the rest is zero.
    pub initial: Option<Arc<[u8]>>,
}

/// A number of bytes that a launch gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// This many.
    Constant(i64),
    /// The value of this parameter, which has 64 bits and a sign.
    Parameter(u16),
}

/// The bytes around a region's address that its accesses must stay within.
#[derive(Clone, Debug)]
pub struct Allocation {
    /// The region's origin.
    pub origin: Origin,
    /// The bytes before its address.
    pub before: Length,
    /// The bytes from its address on.
    pub after: Length,
    /// The places of the accesses that are not held to it.
    pub exempt: Vec<crate::Place>,
}

/// How a kernel comes by a region's address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A variable, with its PTX symbol.
    Symbol(String),
    /// Part of the thread's stack, at this offset.
    Stack(u64),
    /// The bytes of this parameter.
    Parameter(u16),
    /// What the pointer in this parameter, at this offset, points to.
    Argument(u16, u32),
    /// What the pointers stored in this unwritten region point to: an array for each.
    Indirect(RegionId),
    /// Anywhere: the pointer could not be traced.
    Unknown,
}

/// A straight run of instructions, phis first.
#[derive(Clone, Debug, Default)]
pub struct Block {
    /// The instructions.
    pub insts: Vec<Value>,
    /// How it ends.
    pub exit: Exit,
    /// Where its exit is in the source.
    pub place: Place,
    /// Its predecessors, in the order of each phi's arguments.
    pub predecessors: SmallVec<[BlockId; 2]>,
}

/// How a block ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Exit {
    /// The thread ends.
    #[default]
    Return,
    /// Goes to a block.
    Jump(BlockId),
    /// Goes to the first block if the value is 1, else to the second, which differs.
    Branch(Value, BlockId, BlockId),
}

/// An instruction's operands.
pub type Arguments = SmallVec<[Value; 4]>;

/// One instruction.
#[derive(Clone, Debug)]
pub struct Inst {
    /// What it does.
    pub op: Op,
    /// Its operands.
    pub args: Arguments,
    /// The bits of its result; 0 when it has none.
    pub width: u8,
    /// Where it is in the source.
    pub place: Place,
}

impl Exit {
    /// The blocks that may come next.
    pub fn successors(self) -> SmallVec<[BlockId; 2]> {
        match self {
            Exit::Return => SmallVec::new(),
            Exit::Jump(next) => [next].into_iter().collect(),
            Exit::Branch(_, yes, no) => [yes, no].into(),
        }
    }

    /// The same exit, to other blocks.
    pub fn map(self, mut rename: impl FnMut(BlockId) -> BlockId) -> Exit {
        match self {
            Exit::Return => Exit::Return,
            Exit::Jump(next) => Exit::Jump(rename(next)),
            Exit::Branch(condition, yes, no) => Exit::Branch(condition, rename(yes), rename(no)),
        }
    }
}

impl Index<Value> for Kernel {
    type Output = Inst;
    fn index(&self, value: Value) -> &Inst {
        &self.insts[value.index()]
    }
}

impl Index<BlockId> for Kernel {
    type Output = Block;
    fn index(&self, block: BlockId) -> &Block {
        &self.blocks[block.index()]
    }
}

impl Index<RegionId> for Kernel {
    type Output = Region;
    fn index(&self, region: RegionId) -> &Region {
        &self.regions[region.index()]
    }
}

impl Index<Name> for Kernel {
    type Output = str;
    fn index(&self, name: Name) -> &str {
        &self.names[name.index()]
    }
}

impl Index<FunctionId> for Kernel {
    type Output = Function;
    fn index(&self, function: FunctionId) -> &Function {
        &self.functions[function.index()]
    }
}
