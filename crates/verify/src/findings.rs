//! What `verify` reports.

pub(crate) mod kinds;
pub(crate) mod misuse;

use kernel::Location;
use kernel::interpret::ThreadId;
use logic::{Audit, Limit};
use report::Verdict;
use serde::{Deserialize, Serialize};

/// The result for one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileReport {
    /// The file.
    pub file: String,
    /// The worst of its kernels' verdicts.
    pub verdict: Verdict,
    /// The architecture that selected the code.
    pub architecture: String,
    /// Whether the verdict is about given PTX, which an optimiser may have changed, and not a source.
    pub about_ptx: bool,
    /// Each kernel, once for each launch that was checked.
    pub kernels: Vec<KernelReport>,
}

/// The result for one kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelReport {
    /// Its name in the source.
    pub name: String,
    /// Its name in PTX.
    pub symbol: String,
    /// Where it is declared.
    pub location: Location,
    /// The verdict.
    pub verdict: Verdict,
    /// What the verdict takes for granted.
    pub assumptions: Vec<String>,
    /// The checks that were off.
    pub not_checked: Vec<String>,
    /// A condition under which the kernel was proved, in the syntax of `--assume`.
    pub holds_if: Option<String>,
    /// Faults, suspects and notes.
    pub findings: Vec<Finding>,
    /// The time taken, without compiling.
    pub seconds: f64,
    /// The line of host code, of a configuration or of a recording that gave the launch.
    pub launch: Option<String>,
    /// For a kernel that holds, whether it still does when an output is one of its inputs.
    pub in_place: Vec<InPlace>,
    /// The obligations that are open, for `unknown`; or all, if they were asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub obligations: Vec<ObligationReport>,
    /// What the audit found, if there was one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audit: Option<Audit>,
    /// Whether the timeout stopped any work, so that another run may give another result.
    #[serde(default)]
    pub timed_out: bool,
    /// Whether the clock or a dying solver had a say in it, so that it must not be kept.
    #[serde(skip)]
    pub is_fleeting: bool,
    /// Whether the kernel is empty, or only traps, on this architecture.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_stub: bool,
}

/// Some things that had to be proved, of one kind and about the same lines.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ObligationReport {
    /// What they claim.
    pub claim: String,
    /// The array, for a race or an index.
    pub array: Option<String>,
    /// The source lines.
    pub locations: Vec<Location>,
    /// How many there are.
    pub count: u64,
    /// Each rule that was used, with its engine. There is none if they are open.
    pub discharged_by: Vec<String>,
}

/// The verdict when two pointer parameters are equal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InPlace {
    /// The one that is only read.
    pub input: String,
    /// The one that is written.
    pub output: String,
    /// The verdict.
    pub verdict: Verdict,
}

impl KernelReport {
    /// A report for a kernel that could not be checked at all.
    pub fn unchecked(name: &str, cause: &str) -> KernelReport {
        KernelReport::undecided(name, name, vec![Finding::limit(&format!("not checked: {cause}"))])
    }

    /// A report that is `unknown` for these reasons.
    pub fn undecided(name: &str, symbol: &str, findings: Vec<Finding>) -> KernelReport {
        KernelReport {
            name: name.to_owned(),
            symbol: symbol.to_owned(),
            location: Location::default(),
            verdict: Verdict::Unknown,
            assumptions: Vec::new(),
            not_checked: Vec::new(),
            holds_if: None,
            findings,
            seconds: 0.0,
            launch: None,
            in_place: Vec::new(),
            obligations: Vec::new(),
            audit: None,
            timed_out: false,
            is_fleeting: false,
            is_stub: false,
        }
    }
}

/// What a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    /// Two threads access one byte, one writes, and nothing orders them.
    Race,
    /// Both write the same value. A note.
    SameValueWrites,
    /// One is a read whose value is never used, or on which the write depends. A note.
    HarmlessRead,
    /// A race that only the convergence of a warp's lanes would order, which promises nothing.
    MissingSyncwarp,
    /// Not all threads of a block reach a barrier together.
    BarrierDivergence,
    /// Whole warps meet at different barriers, in equal number. A note.
    SplitBarrier,
    /// An assertion, a contract or an invariant is false.
    Assertion,
    /// An index is past an array of known size.
    OutOfBounds,
    /// A thread waits for ever at a named barrier, an `mbarrier` or a `setmaxnreg`.
    Deadlock,
    /// Arrivals may count towards the wrong phase of a barrier, or do not fit its count.
    BarrierMisuse,
    /// A lane that a mask names does not take part in a warp operation.
    AbsentLane,
    /// A mask names a lane that has returned, and nothing is read from it. A note.
    ExitedLane,
    /// A signal between two accesses does not release the first, or its poll does not acquire.
    MissingFence,
    /// An atomic operation or a fence has a scope that leaves out the other thread.
    NarrowScope,
    /// No proxy fence leads from an ordinary access to an asynchronous one.
    MissingProxyFence,
    /// A `tcgen05.fence` is missing between two accesses to tensor memory.
    MissingTensorFence,
    /// Tensor memory is allocated, freed or addressed against its rules.
    TensorMemoryMisuse,
    /// Asynchronous work is not waited for.
    MissingWait,
    /// Another block's shared memory is accessed when that block may not be running.
    BlockNotRunning,
    /// A thread returns before a barrier, and counts as arrived. A note.
    ExitedThread,
    /// A load through the read-only cache, or of a surface, follows the kernel's own write.
    StaleRead,
    /// An access does not start at a multiple of its size.
    Misaligned,
    /// An integer is divided by zero.
    DivisionByZero,
    /// Arithmetic in 32 bits wraps, and its result reaches a global address.
    IndexOverflow,
    /// Shared or local memory that was never written is read, and decides what the kernel does.
    UnwrittenRead,
    /// Two kernels that may run at the same time access one byte, and one writes.
    KernelRace,
    /// CUDA refuses a launch of these sizes.
    RefusedLaunch,
    /// Host code could not be read. A note.
    UnreadHost,
    /// Something is not modelled.
    Unsupported,
    /// The proof was cut short.
    Limit,
}

impl std::fmt::Display for FindingKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl FindingKind {
    /// The fence that is missing between two accesses to a space that are otherwise ordered.
    pub(crate) fn unfenced(space: kernel::Space) -> FindingKind {
        match space {
            kernel::Space::Tensor => FindingKind::MissingTensorFence,
            _ => FindingKind::MissingProxyFence,
        }
    }

    /// Whether it is a violation only under `--strict`.
    pub fn is_note(self) -> bool {
        matches!(
            self,
            FindingKind::SameValueWrites
                | FindingKind::HarmlessRead
                | FindingKind::SplitBarrier
                | FindingKind::ExitedLane
                | FindingKind::ExitedThread
                | FindingKind::UnreadHost
        )
    }

    /// Whether it is about two accesses to one byte.
    pub(crate) fn is_collision(self) -> bool {
        matches!(
            self,
            FindingKind::Race
                | FindingKind::SameValueWrites
                | FindingKind::MissingFence
                | FindingKind::NarrowScope
                | FindingKind::MissingProxyFence
                | FindingKind::HarmlessRead
                | FindingKind::MissingSyncwarp
                | FindingKind::MissingTensorFence
                | FindingKind::StaleRead
        )
    }
}

/// A fault, a suspect or a note.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    /// Its kind.
    pub kind: FindingKind,
    /// Whether it happened in the interpreter.
    pub confirmed: bool,
    /// One line that says what is wrong.
    pub message: String,
    /// The array, for a race or an index.
    pub array: Option<String>,
    /// The source lines.
    pub locations: Vec<Site>,
    /// The launch in which it happened.
    pub witness: Option<Witness>,
    /// A change that mends the kernel.
    pub fix: Option<Fix>,
    /// For a finding about a fence, a scope, a copy or a cluster, a litmus test whose outcome is the fault.
    pub litmus: Option<String>,
    /// Whether more time, or a smaller launch, may settle it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exhausted: bool,
    /// Why the launch that shows it may not be one that the program makes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
    /// For a suspect, whether some input or size is not fixed that it depends on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub depends_on_inputs: bool,
    /// For a suspect, whether the solver found inputs that may show it.
    #[serde(skip)]
    pub has_solution: bool,
    /// Whether a baseline, or `allow`, accepts it.
    pub accepted: bool,
}

/// A source line, and what happens there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    /// The position.
    #[serde(flatten)]
    pub location: Location,
    /// What happens.
    pub label: String,
    /// The thread that did it.
    #[serde(flatten)]
    pub thread: Option<ThreadId>,
    /// The calls that lead to it from the kernel, innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub callers: Vec<Location>,
}

impl Site {
    pub(crate) fn new(location: Location, label: String) -> Site {
        Site { location, label, thread: None, callers: Vec::new() }
    }
}

/// A launch that shows a fault.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Witness {
    /// `blockDim`.
    pub block: [u32; 3],
    /// `gridDim`.
    pub grid: [u32; 3],
    /// The arguments and elements that steer it, such as `n = 33`.
    pub inputs: Vec<String>,
    /// The index arrays and textures whose contents cause it. With well-formed ones it goes away.
    #[serde(default)]
    pub tables: Vec<String>,
}

/// A change that mends a kernel, which has been checked by proving the mended kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fix {
    /// The line.
    #[serde(flatten)]
    pub location: Location,
    /// Whether it goes after the line, not before.
    pub after: bool,
    /// What to do there, in words that the line completes, such as "a barrier before".
    pub change: String,
    /// The changes that are needed along with it.
    pub also: Vec<Fix>,
}

/// Coordinates or sizes, without the trailing ones that say nothing.
pub(crate) fn tuple(values: [u32; 3], neutral: u32) -> String {
    match values {
        [x, y, z] if z != neutral => format!("({x}, {y}, {z})"),
        [x, y, _] if y != neutral => format!("({x}, {y})"),
        [x, ..] => x.to_string(),
    }
}

impl Finding {
    pub(crate) fn new(
        kind: FindingKind,
        array: Option<String>,
        confirmed: bool,
        locations: Vec<Site>,
    ) -> Finding {
        let name = array.as_deref().unwrap_or_default();
        let message = match (kind, confirmed) {
            (FindingKind::Race, true) => format!("data race on `{name}`"),
            (FindingKind::Race, false) => format!("possible data race on `{name}`"),
            (FindingKind::SameValueWrites, true) => {
                format!("threads write the same value to `{name}`")
            }
            (FindingKind::SameValueWrites, false) => {
                format!("threads may write the same value to `{name}`")
            }
            (FindingKind::HarmlessRead, _) => {
                format!("a read of `{name}` races with a write that cannot harm it")
            }
            (FindingKind::MissingTensorFence, _) => {
                "an access to tensor memory lacks a `tcgen05.fence`".to_owned()
            }
            (FindingKind::BarrierDivergence, true) => "barrier divergence".to_owned(),
            (FindingKind::BarrierDivergence, false) => "possible barrier divergence".to_owned(),
            (FindingKind::SplitBarrier, _) => "whole warps meet at different barriers".to_owned(),
            (FindingKind::Assertion, true) => "assertion fails".to_owned(),
            (FindingKind::Assertion, false) => "assertion is not proved".to_owned(),
            (FindingKind::OutOfBounds, true) => format!("index is outside `{name}`"),
            (FindingKind::OutOfBounds, false) => format!("index may be outside `{name}`"),
            (FindingKind::MissingProxyFence, true) => {
                format!("an access to `{name}` lacks `fence.proxy.async`")
            }
            (FindingKind::MissingProxyFence, false) => {
                format!("an access to `{name}` may lack `fence.proxy.async`")
            }
            (FindingKind::AbsentLane, false) => "a named lane may be absent".to_owned(),
            (FindingKind::ExitedLane, false) => {
                "a mask may name a lane that has returned".to_owned()
            }
            (FindingKind::ExitedThread, false) => "a thread may return before a barrier".to_owned(),
            (FindingKind::StaleRead, true) => {
                format!("a cached read of `{name}` need not see the kernel's own write")
            }
            (FindingKind::StaleRead, false) => {
                format!("a cached read of `{name}` may follow the kernel's own write")
            }
            (FindingKind::Misaligned, true) => format!("misaligned access to `{name}`"),
            (FindingKind::Misaligned, false) => format!("an access to `{name}` may be misaligned"),
            (FindingKind::DivisionByZero, true) => "division by zero".to_owned(),
            (FindingKind::DivisionByZero, false) => "possible division by zero".to_owned(),
            (FindingKind::IndexOverflow, true) => {
                format!("an index into `{name}` wraps in 32 bits")
            }
            (FindingKind::IndexOverflow, false) => "an index may wrap in 32 bits".to_owned(),
            (FindingKind::UnwrittenRead, _) if array.is_none() => {
                "a variable is used before it is set".to_owned()
            }
            (FindingKind::UnwrittenRead, _) => format!("`{name}` is read before it is written"),
            // Their messages come from their details.
            _ => String::new(),
        };
        Finding {
            kind,
            confirmed,
            message,
            array,
            locations,
            witness: None,
            fix: None,
            litmus: None,
            caveat: None,
            depends_on_inputs: false,
            has_solution: false,
            accepted: false,
            exhausted: false,
        }
    }

    /// Whether it happened and is not accepted, and not only because of what an index array held.
    pub(crate) fn is_real(&self) -> bool {
        self.confirmed
            && !self.accepted
            && self.caveat.is_none()
            && self.witness.as_ref().is_none_or(|witness| witness.tables.is_empty())
    }

    pub(crate) fn exhausted(limit: Limit) -> Finding {
        Finding { exhausted: true, ..Finding::limit(&limit.to_string()) }
    }

    pub(crate) fn limit(cause: &str) -> Finding {
        Finding {
            message: cause.to_owned(),
            ..Finding::new(FindingKind::Limit, None, false, Vec::new())
        }
    }
}
