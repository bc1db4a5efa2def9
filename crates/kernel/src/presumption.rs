//! What a kernel's lifted form takes for granted.

use std::fmt;

/// Something that the lifter relied on, and that a verdict must therefore print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presumption {
    /// A barrier of the grid needs all blocks to be resident.
    CooperativeLaunch,
    /// The plain load that starts a compare-and-swap loop is only a first guess.
    AtomicFirstGuess,
    /// The manual leaves open which lane `elect.sync` picks.
    LowestLaneElected,
    /// Threads count themselves out of an `mbarrier` before one invalidates it.
    LastUserInvalidates,
    /// A loop that retries `mbarrier.try_wait` asserts something of the time that has passed.
    NoTimeout,
    /// A texture is an array from outside, like a pointer.
    TexturesApart,
    /// A tensor map is built from the fields that the kernel writes.
    PublishedTensorMaps,
    /// Cooperative groups' own use of their reserved memory is not checked.
    TileCollectives,
    /// A compiler must unroll these to give the operands registers.
    UnrolledProducts,
    /// The manual orders few pairs of `tcgen05` instructions, and NVIDIA's own kernels rely on this one.
    ProductsReadInOrder,
    /// Fixed addresses in tensor memory are right only then.
    FirstColumns,
    /// Nothing but its initialiser writes this variable.
    InitialValue(String),
    /// This call, of a function with no body, does nothing.
    HarmlessCall(String),
    /// Some pointers are equal or offset, as the user or a recording says in these words.
    Specialised(String),
    /// The box of this tensor map.
    BoxShape(String, crate::BoxShape),
}

impl fmt::Display for Presumption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Presumption::*;
        f.write_str(match self {
            CooperativeLaunch => "the launch is cooperative",
            AtomicFirstGuess => "the first read of a compare-and-swap loop is atomic",
            LowestLaneElected => "`elect.sync` picks the lowest lane",
            LastUserInvalidates => {
                "the thread that a counter picks to invalidate an `mbarrier` is its last user"
            }
            NoTimeout => "no wait for an `mbarrier` times out",
            TexturesApart => "textures do not overlap what the kernel writes",
            PublishedTensorMaps => {
                "each tensor map gets the fields that the kernel writes before publishing it"
            }
            TileCollectives => "it does not matter which warp of a tile comes to a collective last",
            UnrolledProducts => "short loops around a `wgmma` that reads registers are unrolled",
            ProductsReadInOrder => "a `tcgen05.mma` reads tensor memory before its thread's later products and copies write there",
            FirstColumns => "the kernel traps unless its tensor memory starts at column 0",
            HarmlessCall(call) => return write!(f, "{call}, has no effect"),
            Specialised(fact) => fact,
            InitialValue(name) => return write!(f, "`{name}` keeps its initial value"),
            BoxShape(map, shape) => return write!(f, "a box of `{map}` has {shape}"),
        })
    }
}
