//! What to check, and under which assumptions.

use std::collections::BTreeMap;
use std::time::Duration;

use kernel::compile::Interest;

use crate::findings::FindingKind;
use crate::magic::Divider;

const TIMEOUT: Duration = Duration::from_secs(60);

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
    /// Races with kernels that the host code lets run at the same time.
    pub kernels: bool,
    /// Barrier divergence.
    pub barriers: bool,
    /// Assertions, contracts and invariants.
    pub assertions: bool,
    /// Indices past arrays of known size.
    pub bounds: bool,
    /// Accesses that do not start at a multiple of their size.
    pub alignment: bool,
    /// Integer division by zero.
    pub division: bool,
    /// Indices that wrap in 32 bits.
    pub overflow: bool,
    /// Uses of shared or local memory that was never written.
    pub unwritten: bool,
}

impl Default for Checks {
    fn default() -> Checks {
        Checks {
            shared: true,
            global: true,
            between_blocks: true,
            kernels: true,
            barriers: true,
            assertions: true,
            bounds: true,
            alignment: true,
            division: true,
            overflow: true,
            unwritten: true,
        }
    }
}

impl Checks {
    /// Those for a second proof about bounds. The first has shown that threads meet, which may rest on
    /// there being no race. Only a pipeline needs that check again, since its simulation finds the bounds.
    pub(crate) fn after_races(self, kernel: &kernel::Kernel) -> Checks {
        let barriers = self.barriers && kernel.protocol().is_some();
        Checks { shared: false, global: false, barriers, assertions: false, ..self }
    }

    /// The same without alignment, division, overflow and unwritten memory.
    pub fn without_safety(self) -> Checks {
        Checks { alignment: false, division: false, overflow: false, unwritten: false, ..self }
    }

    /// The names of the checks that are off.
    pub fn skipped(&self) -> Vec<String> {
        let all = [
            (self.shared, "shared"),
            (self.global, "global"),
            (self.between_blocks || !self.global, "races between blocks"),
            (self.kernels, "kernels"),
            (self.barriers, "barriers"),
            (self.assertions, "assertions"),
            (self.bounds, "bounds"),
            (self.alignment, "alignment"),
            (self.division, "division"),
            (self.overflow, "overflow"),
            (self.unwritten, "unwritten"),
        ];
        all.into_iter().filter(|check| !check.0).map(|check| check.1.to_owned()).collect()
    }
}

/// Which engines run. Turning some off tests the others alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Engines {
    /// Reasoning about two arbitrary threads.
    pub two_threads: bool,
    /// Running all threads of a block on unknown inputs.
    pub simulation: bool,
    /// Listing every thread's accesses to a global array.
    pub census: bool,
    /// Following flags, locks and counters.
    pub signals: bool,
    /// Looking for a run that shows a fault, and for conditions that exclude it.
    pub replay: bool,
}

impl Engines {
    /// All of them.
    pub const ALL: Engines =
        Engines { two_threads: true, simulation: true, census: true, signals: true, replay: true };
}

/// Names for use in assumptions.
#[derive(Clone, Debug, Default)]
pub struct Names {
    /// Numbers. A parameter hides one of the same name, and so does an earlier number.
    pub constants: Vec<(String, i128)>,
    /// The arrays of the kernel before it was specialised, each with the one that it now is.
    pub(crate) arrays: BTreeMap<String, Option<String>>,
    /// The parameters that it divided with.
    pub(crate) dividers: Vec<Divider>,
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
    /// The blocks of a cluster, for kernels that do not fix it.
    pub cluster: Option<[u32; 3]>,
    /// The box of each tensor map, by its name. The bytes of the others are inferred.
    pub boxes: Vec<(String, kernel::BoxShape)>,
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
    /// For pointer parameters by name, the bytes that they point to, such as `n * 4`.
    pub sizes: Vec<(String, String)>,
    /// Pairs of pointer parameters that are equal. Either may have bytes added, as in `src+4`.
    pub aliases: Vec<(String, String)>,
    /// The launch that is in view, whose inputs the kernel has as more parameters.
    #[doc(hidden)]
    pub launch: Option<host::Description>,
    /// How many of the assumptions, at their end, are that launch's facts.
    #[doc(hidden)]
    pub launch_facts: usize,
    /// What is taken for granted of sizes from outside.
    #[doc(hidden)]
    pub conventions: Vec<String>,
    /// The size of dynamic shared memory, if it is known.
    pub shared_bytes: Option<u64>,
    /// What assumptions may name beside the kernel's parameters.
    pub names: Names,
    /// Whether to also try each kernel that holds with an output in place of an input.
    pub in_place: bool,
    /// What to look for.
    pub checks: Checks,
    /// Whether notes, and faults that need degenerate input, are violations.
    pub strict: bool,
    /// The kinds of finding that are only notes, of [`FindingKind::ALLOWABLE`].
    pub allowed: Vec<FindingKind>,
    /// The size of warps that are assumed to run in lockstep.
    pub lockstep: Option<u32>,
    /// Whether a function with no body and no pointer argument is assumed to have no effect.
    pub harmless_externals: bool,
    /// The time for each kernel, as a backstop.
    pub timeout: Duration,
    /// Whether to list every obligation with what discharged it.
    pub explain: bool,
    /// Whether to put each refutation to the solver again, in plain bit-vectors.
    pub audit: bool,
    /// The ways of reaching a verdict that may be used.
    pub engines: Engines,
}

impl Options {
    /// What host code can add to them. Sizes that are given replace its launches, but not their order.
    pub fn interest_in_host(&self) -> Interest {
        if self.block.is_some() && self.grid.is_some() {
            Interest::Variables
        } else {
            Interest::Launches
        }
    }

    /// The same for a trial, which only asks about races and barriers.
    pub(crate) fn without_safety(&self) -> Options {
        Options { checks: self.checks.without_safety(), ..self.clone() }
    }

    /// The steps that optional attempts take their shares of. A shorter timeout asks for fewer,
    /// whatever the machine's speed.
    pub(crate) fn steps(&self) -> u64 {
        self.timeout.min(TIMEOUT).as_millis() as u64 * (logic::SECOND / 1000)
    }
}

impl Default for Options {
    fn default() -> Options {
        Options {
            kernel: None,
            block: None,
            grid: None,
            cluster: None,
            boxes: Vec::new(),
            offset: [0; 3],
            dimensions: None,
            assumptions: Vec::new(),
            arguments: Vec::new(),
            array_sizes: Vec::new(),
            sizes: Vec::new(),
            aliases: Vec::new(),
            launch: None,
            launch_facts: 0,
            conventions: Vec::new(),
            shared_bytes: None,
            names: Names::default(),
            in_place: false,
            checks: Checks::default(),
            strict: false,
            allowed: Vec::new(),
            lockstep: None,
            harmless_externals: false,
            timeout: TIMEOUT,
            explain: false,
            audit: false,
            engines: Engines::ALL,
        }
    }
}
