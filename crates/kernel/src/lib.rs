//! GPU kernels in SSA form: compiling sources to PTX, lifting that, analysing control flow,
//! interpreting a launch, and printing PTX again.

mod boxes;
mod builder;
mod cfg;
pub mod compile;
mod definedness;
mod effects;
pub mod emit;
mod function;
mod harmless;
mod influence;
mod integer;
pub mod interpret;
mod ir;
mod libdevice;
mod lift;
mod op;
pub mod order;
pub mod pair;
mod passes;
mod place;
mod polling;
mod presumption;
mod print;
mod products;
mod query;
mod safety;
mod signal;
mod tensor;
mod tiles;
mod trips;
mod unroll;
mod unused;
mod validate;

pub use boxes::BoxShape;
pub use builder::Builder;
pub use cfg::{Flow, Loop, LoopId, Tree, control_dependence};
pub use effects::{Dependence, Effects, Party};
pub use function::{FloatOperation, Function, FunctionKind};
pub use influence::Influence;
pub use integer::mask;
pub use ir::*;
pub use lift::{Entry, Program};
pub use op::*;
pub use place::{Location, Place, Places, Sources};
pub use polling::{Ordering, Polling};
pub use presumption::Presumption;
pub use ptx::debug::{Kind, Type};
pub use query::{Distance, Field};
pub use safety::{Index, Member, Safety, Step};
pub use signal::{
    AllocationStep, LARGEST_CLUSTER, Queue, Signal, Tile, TileStep, Transfer, WARPGROUP,
};
pub use tensor::{
    Cells, ProductKind, TENSOR_COLUMNS, TensorAccess, TensorOperand, TensorOperation,
};
pub use unroll::unroll;

/// The names of the axes.
pub const AXES: [&str; 3] = ["x", "y", "z"];

/// The threads of a warp.
pub const WARP: u32 = 32;
