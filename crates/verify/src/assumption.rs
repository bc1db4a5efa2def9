//! All that a proof may take for granted. docs/soundness.md says why each is allowed.

use std::fmt;

use kernel::interpret::Layout;
use kernel::*;

/// How a convention ends, in words.
pub const BY_CONVENTION: &str = ", by convention";

/// Something that a verdict rests on, and prints.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Assumption {
    /// The launch's `blockDim`. `None` is any size.
    BlockSize([Option<i128>; 3]),
    /// Its `gridDim`.
    GridSize([Option<i128>; 3]),
    ClusterSize([u32; 3]),
    MostThreads(i128),
    /// The threads along an axis can be numbered by an `int`.
    AxisFits(&'static str),
    /// What the user or a recording says of the inputs, in words or in the syntax of `--assume`.
    Given(String),
    /// That sizes from outside are positive, are small enough, or have strides that clear their rows.
    Convention(String),
    /// The host code in view never launches this instance of a template.
    NeverLaunched,
    /// A kernel's own `assert` about what it is given.
    OwnAssertion(Location),
    /// A condition that Warpcheck guessed. A proof that rests on one is only a "holds if".
    Guessed(String),
    /// A `__requires`, or else an `__assume`.
    Annotation {
        is_precondition: bool,
        location: Location,
    },
    Lockstep(u32),
    /// These arrays from outside do not overlap; and whether module variables are among them.
    NoOverlap(Vec<String>, bool),
    /// Nor do those that the pointers in this array point to.
    DistinctPointees(String),
    /// Arrays from outside start where an allocator puts them.
    Aligned,
    /// Shared arrays lie as a simulation lays them out.
    SharedLayout,
    /// This counter does not wrap around.
    NoWrap(String),
    /// A polled word starts with a value, which may be its initialiser's.
    WordStart {
        word: String,
        value: i128,
        is_initialised: bool,
    },
    /// This array is used before `griddepcontrol.wait`.
    EarlierKernels(String),
    /// The threads that Triton gives copies of one element hold one value.
    TritonReplicas,
    /// See [`Kernel::argument_reductions`].
    MathLibrary,
    /// A kind of fault that was not ruled out, and that the verdict does not speak of.
    NotChecked(String),
    /// What the lifter relied on.
    Lifted(Presumption),
}

impl Assumption {
    /// That a table holds its initial value, unless the language says so or it is the compiler's own.
    pub fn initial_value(kernel: &Kernel, table: RegionId) -> Option<Assumption> {
        let name = &kernel[table].name;
        (!kernel.opencl && !name.starts_with("__"))
            .then(|| Assumption::Lifted(Presumption::InitialValue(name.clone())))
    }

    /// What any proof about a kernel rests on, whatever its rules.
    pub fn of_kernel(kernel: &Kernel) -> Vec<Assumption> {
        let name = |region: RegionId| kernel[region].name.clone();
        let mut all: Vec<_> = kernel.presumptions.iter().cloned().map(Assumption::Lifted).collect();
        let early = kernel.used_before_dependencies().into_iter();
        all.extend(early.map(name).map(Assumption::EarlierKernels));
        let (mut arrays, mut has_variables, mut holders) = (Vec::new(), false, Vec::new());
        for region in &kernel.regions {
            match region.origin {
                Origin::Argument(..) => arrays.push(region.name.clone()),
                Origin::Indirect(holder) => {
                    arrays.push(region.name.clone());
                    holders.push(Assumption::DistinctPointees(name(holder)));
                }
                Origin::Symbol(_) => has_variables |= region.space == Space::Global,
                Origin::Stack(_) | Origin::Parameter(_) | Origin::Unknown => {}
            }
        }
        if arrays.len() + usize::from(has_variables) > 1 {
            all.push(Assumption::NoOverlap(arrays, has_variables));
        }
        [all, holders].concat()
    }

    pub fn annotation(kernel: &Kernel, inst: Value) -> Assumption {
        let is_precondition = kernel[inst].op == Op::Assume(true);
        if is_precondition && kernel.constant(kernel[inst].args[0]) == Some(0) {
            return Assumption::OwnAssertion(kernel.places.locate(kernel[inst].place));
        }
        Assumption::Annotation {
            is_precondition,
            location: kernel.places.locate(kernel[inst].place),
        }
    }

    /// Adds it to a list that does not have it yet.
    pub fn add_to(self, list: &mut Vec<Assumption>) {
        if !list.contains(&self) {
            list.push(self);
        }
    }
}

impl fmt::Display for Assumption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Assumption::*;
        let sizes = |sizes: &[Option<i128>; 3]| {
            sizes.map(|size| size.map_or("any".to_owned(), |size| size.to_string())).join(", ")
        };
        match self {
            BlockSize(block) => write!(f, "blockDim is ({})", sizes(block)),
            GridSize(grid) => write!(f, "gridDim is ({})", sizes(grid)),
            ClusterSize([x, y, z]) => write!(f, "a cluster is ({x}, {y}, {z})"),
            MostThreads(most) => write!(f, "a block has at most {most} threads"),
            AxisFits(axis) => write!(f, "there are fewer than 2^31 threads along {axis}"),
            Given(text) | Guessed(text) | NotChecked(text) => f.write_str(text),
            Convention(text) => write!(f, "{text}{BY_CONVENTION}"),
            NeverLaunched => {
                f.write_str("the program never launches this instance, as its host code shows")
            }
            OwnAssertion(location) => write!(f, "the `assert` at {location}"),
            Annotation { is_precondition, location } => {
                write!(
                    f,
                    "the `{}` at {location}",
                    if *is_precondition { "__requires" } else { "__assume" }
                )
            }
            Lockstep(size) => write!(f, "warps of {size} threads run in lockstep"),
            NoOverlap(arrays, has_variables) => {
                let more = if *has_variables { " and global variables" } else { "" };
                write!(f, "`{}`{more} do not overlap", arrays.join("`, `"))
            }
            DistinctPointees(holder) => {
                write!(f, "the pointers in `{holder}` point to distinct arrays")
            }
            Aligned => f.write_str("pointers are aligned as an allocator aligns them"),
            SharedLayout => {
                write!(f, "shared arrays start at multiples of {} bytes", Layout::ALIGNMENT)
            }
            NoWrap(counter) => write!(f, "the counter `{counter}` does not wrap around"),
            WordStart { word, value, is_initialised } => {
                let why = if *is_initialised { ", as it is initialised," } else { "" };
                write!(f, "{word} is {value}{why} when the kernel starts")
            }
            EarlierKernels(array) => write!(
                f,
                "earlier kernels have finished with `{array}`, which is used before `griddepcontrol.wait`"
            ),
            TritonReplicas => f.write_str(
                "threads that Triton has store to one shared address at once hold one value",
            ),
            MathLibrary => f.write_str("the trigonometric functions stay within their own tables"),
            Lifted(presumption) => presumption.fmt(f),
        }
    }
}
