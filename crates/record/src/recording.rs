//! What a recording holds.

use std::ops::Range;
use std::path::PathBuf;

use report::Span;

/// The distinct launches of a program's kernels.
#[derive(Clone, Debug, Default)]
pub struct Recording {
    /// The kernels. Specialisations of one run-time compiled kernel share a symbol, and differ in
    /// their `ptx`.
    pub kernels: Vec<Kernel>,
}

/// One kernel and its launches.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    /// The name of its `.entry`.
    pub symbol: String,
    /// The architecture that it ran as, such as `sm_90`.
    pub architecture: Option<String>,
    /// The size of each parameter in bytes: the signature that the launches were made for.
    pub parameters: Vec<usize>,
    /// The PTX of a kernel that was compiled at run time, relative to the recording's folder.
    pub ptx: Option<PathBuf>,
    /// Its distinct launches.
    pub launches: Vec<Launch>,
    /// Where its symbol stands in the file.
    pub span: Span,
    /// Where its `parameters` stand in the file.
    pub parameters_span: Span,
}

/// One launch.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// Blocks along each axis.
    pub grid: [u32; 3],
    /// Threads of a block along each axis.
    pub block: [u32; 3],
    /// Blocks of a cluster along each axis, if the launch has clusters.
    pub cluster: Option<[u32; 3]>,
    /// Bytes of dynamic shared memory.
    pub shared: u32,
    /// Whether all blocks were resident at once.
    pub cooperative: bool,
    /// One for each parameter.
    pub arguments: Vec<Argument>,
    /// Where it stands in the file.
    pub span: Span,
}

/// The value of one parameter.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Argument {
    /// Its bytes, least significant first. `None` is any value, or part of a pointer.
    pub bytes: Vec<Option<u8>>,
    /// The addresses of device memory in it, in order.
    pub pointers: Vec<Pointer>,
}

/// Eight bytes of an argument that point into an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pointer {
    /// Its offset within the argument.
    pub at: usize,
    /// Its allocation, numbered within the launch. Different allocations do not overlap.
    pub allocation: usize,
    /// Its distance in bytes from a 256-byte boundary that the allocation's pointers all share.
    ///
    /// Equal offsets are one array used in place. Unequal ones may be overlapping views, or
    /// separate arrays that the program's own allocator cut from one allocation.
    pub offset: u64,
}

impl Kernel {
    /// The name in the source, with template arguments and without parameters.
    pub fn name(&self) -> String {
        let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
        let symbol = self.symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(&self.symbol));
        let name = symbol.and_then(|symbol| symbol.ok()?.demangle(&options).ok());
        name.unwrap_or_else(|| self.symbol.clone())
    }
}

impl Argument {
    /// The unsigned value of up to eight bytes, if all of them are known.
    pub fn value(&self, bytes: Range<usize>) -> Option<u64> {
        let bytes = self.bytes.get(bytes).filter(|bytes| bytes.len() <= 8)?;
        bytes.iter().rev().try_fold(0, |value, &byte| Some(value << 8 | u64::from(byte?)))
    }

    /// The pointer that starts at this offset within the argument.
    pub fn pointer(&self, at: usize) -> Option<Pointer> {
        self.pointers.iter().copied().find(|pointer| pointer.at == at)
    }
}
