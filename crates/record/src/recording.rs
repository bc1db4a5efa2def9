//! What a recording holds.

use std::path::PathBuf;

use report::Span;

use crate::{Argument, Extents, TensorBox, Unlisted};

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
    /// Those of its launches that may start before another has ended.
    pub overlaps: Vec<Overlap>,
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
    /// The boxes of the tensor maps in the arguments.
    pub boxes: Vec<TensorBox>,
    /// The extents of the allocations that the arguments point into, where they are known.
    pub extents: Extents,
    /// What it may share with running kernels that its kernel's overlaps leave out.
    pub unlisted: Unlisted,
    /// Where it stands in the file.
    pub span: Span,
}

/// Two launches that no stream, event or wait of the host's orders. They number their allocations together.
#[derive(Clone, Debug, Default)]
pub struct Overlap {
    /// The one that was issued later.
    pub later: Launch,
    /// The other.
    pub earlier: Launch,
    /// The other's kernel, without launches of its own.
    pub kernel: Kernel,
    /// Whether the later one is a programmatic dependent of the other, and not on another stream.
    pub is_dependent: bool,
}

impl Kernel {
    /// The same kernel with no launches.
    pub fn bare(&self) -> Kernel {
        let (symbol, parameters, ptx) =
            (self.symbol.clone(), self.parameters.clone(), self.ptx.clone());
        Kernel { symbol, parameters, ptx, ..Kernel::default() }
    }

    /// The name in the source, with template arguments and without parameters.
    pub fn name(&self) -> String {
        let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
        let symbol = self.symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(&self.symbol));
        let name = symbol.and_then(|symbol| symbol.ok()?.demangle(&options).ok());
        name.unwrap_or_else(|| self.symbol.clone())
    }
}
