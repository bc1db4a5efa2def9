//! What to check, and under which assumptions.

use std::time::Duration;

/// Sizes along x, y and z. `None` is any size.
pub type Sizes = [Option<u32>; 3];

/// The kinds of fault to look for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checks {
    /// Races on shared memory.
    pub shared: bool,
    /// Races on global memory.
    pub global: bool,
    /// Races between blocks, too.
    pub between_blocks: bool,
    /// Barrier divergence.
    pub barriers: bool,
    /// Assertions, contracts and invariants.
    pub assertions: bool,
    /// Indices past arrays of known size.
    pub bounds: bool,
}

impl Default for Checks {
    fn default() -> Checks {
        Checks {
            shared: true,
            global: true,
            between_blocks: true,
            barriers: true,
            assertions: true,
            bounds: true,
        }
    }
}

impl Checks {
    /// The names of the checks that are off.
    pub fn skipped(&self) -> Vec<String> {
        let all = [
            (self.shared, "shared"),
            (self.global, "global"),
            (self.between_blocks || !self.global, "races between blocks"),
            (self.barriers, "barriers"),
            (self.assertions, "assertions"),
            (self.bounds, "bounds"),
        ];
        all.into_iter().filter(|check| !check.0).map(|check| check.1.to_owned()).collect()
    }
}

/// How to verify.
#[derive(Clone, Debug)]
pub struct Options {
    /// Only the kernels of this name.
    pub kernel: Option<String>,
    /// The block size. Else the source decides, else it is symbolic on the axes that are read.
    pub block: Option<Sizes>,
    /// The grid size, likewise.
    pub grid: Option<Sizes>,
    /// OpenCL's global offset.
    pub offset: [u32; 3],
    /// OpenCL's number of dimensions, if known.
    pub dimensions: Option<u32>,
    /// Conditions on the inputs, such as `n > 0 && distinct(ids)`.
    pub assumptions: Vec<String>,
    /// For named kernels, the bits of each parameter that is no pointer, in order.
    pub arguments: Vec<(String, Vec<Option<u64>>)>,
    /// For named kernels, the size in bytes of each pointer parameter's array, in order.
    pub array_sizes: Vec<(String, Vec<Option<u64>>)>,
    /// What to look for.
    pub checks: Checks,
    /// Whether notes, and faults that need degenerate input, are violations.
    pub strict: bool,
    /// The size of warps that are assumed to run in lockstep.
    pub lockstep: Option<u32>,
    /// Whether a function with no body and no pointer argument is assumed to have no effect.
    pub harmless_externals: bool,
    /// The time for each kernel.
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            kernel: None,
            block: None,
            grid: None,
            offset: [0; 3],
            dimensions: None,
            assumptions: Vec::new(),
            arguments: Vec::new(),
            array_sizes: Vec::new(),
            checks: Checks::default(),
            strict: false,
            lockstep: None,
            harmless_externals: false,
            timeout: Duration::from_secs(60),
        }
    }
}
