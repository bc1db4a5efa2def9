//! What a recording says of a launch, and of the launches that may run beside it.

use host::{Amount, Description, Pointer};
use kernel::pair::Pair;
use kernel::{Kernel, Op, Origin, RegionId, Space, Value};
use record::{Argument, TensorBox, Unlisted};

use super::{Lift, Overlap, report_of};
use crate::findings::KernelReport;
use crate::instance::Instance;
use crate::options::Options;

/// Where the code of an overlap's earlier kernel is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    /// In the later kernel's file.
    Own,
    /// In the file at this position.
    File(usize),
    /// In none of the files.
    Unseen,
}

/// An overlap in a recording.
pub struct RecordedOverlap<'r> {
    /// Its two launches.
    pub overlap: &'r record::Overlap,
    /// Where its earlier kernel is.
    pub home: Home,
}

/// An overlap with the lines of the later kernel's like launch, and of the earlier launch.
struct Placed<'r> {
    recorded: &'r RecordedOverlap<'r>,
    places: [Option<String>; 2],
}

/// A launch of a kernel, but for its line.
fn describe(kernel: &Kernel, launch: &record::Launch) -> Description {
    let is_open = |field: &kernel::Field| {
        let bytes = field.offset as usize..field.offset as usize + field.ty.bytes as usize;
        launch.arguments.get(usize::from(field.parameter)).is_some_and(|argument| {
            let is_pointer =
                |at: usize| argument.pointers.iter().any(|it| (it.at..it.at + 8).contains(&at));
            bytes.into_iter().any(|at| argument.bytes.get(at) == Some(&None) && !is_pointer(at))
        })
    };
    // A number that kept changing may be anything in a proof, but was not anything in the run.
    let uncertain: Vec<String> =
        kernel.fields().into_iter().filter(is_open).map(|field| field.name).collect();
    let mut pointers = Vec::new();
    for (parameter, argument) in (0..).zip(&launch.arguments) {
        pointers.extend(argument.pointers.iter().map(|pointer| {
            let (extent, offset) = (launch.extents.get(&pointer.allocation), pointer.offset as i64);
            Pointer {
                slot: (parameter, pointer.at as u32),
                allocation: pointer.allocation,
                offset: Amount::Constant(
                    offset.wrapping_sub(extent.map_or(0, |bytes| bytes.start)),
                ),
                remaining: extent.map(|bytes| Amount::Constant(bytes.end.wrapping_sub(offset))),
                is_loose: !uncertain.is_empty(),
                valid: true,
            }
        }));
    }
    Description {
        grid: launch.grid.map(Some),
        block: launch.block.map(Some),
        cluster: launch.cluster.or(Some([1; 3])),
        shared: Some(Amount::Constant(launch.shared.into())),
        bytes: launch.arguments.iter().map(|argument| argument.bytes.clone()).collect(),
        pointers,
        boxes: launch.boxes.clone(),
        uncertain,
        ..Description::default()
    }
}

/// Whether a kernel compares, and never follows, a pointer to the start of an allocation. That may be
/// meant as the end of the allocation before, which the recording cannot tell from it.
fn may_take_an_end(kernel: &Kernel, launch: &Description) -> bool {
    let steering = kernel.steering();
    launch.pointers.iter().filter(|pointer| pointer.offset == Amount::Constant(0)).any(|pointer| {
        let (parameter, at) = pointer.slot;
        let is_its = |&region: &RegionId| kernel[region].origin == Origin::Argument(parameter, at);
        let is_it = |value: Value| match kernel[value].op {
            Op::Address(region) => is_its(&region),
            op => op == Op::Parameter(parameter, at),
        };
        let follows = |value: Value| {
            kernel[value].op.access().is_some() && kernel.targets(value).iter().any(is_its)
        };
        kernel.values().any(|value| steering[value.index()] && is_it(value))
            && !kernel.values().any(follows)
    })
}

impl Overlap for Placed<'_> {
    fn earlier(&self) -> (Option<usize>, String) {
        let file = if let Home::File(file) = self.recorded.home { Some(file) } else { None };
        (file, host::stable_name(&self.recorded.overlap.kernel.symbol))
    }

    fn places(&self) -> [Option<String>; 2] {
        self.places.clone()
    }

    fn is_dependent(&self) -> bool {
        self.recorded.overlap.is_dependent
    }

    fn is_certain(&self) -> bool {
        true
    }

    fn describe(&self, pair: &Pair, _: bool, _: &dyn Fn(&str) -> bool) -> Vec<Description> {
        let record::Overlap { later, earlier, .. } = self.recorded.overlap;
        let words = [later.grid, later.block, earlier.grid, earlier.block].into_iter().flatten();
        let word = |word: u32| Argument {
            bytes: word.to_le_bytes().map(Some).into(),
            pointers: Vec::new(),
        };
        let own = later.arguments.iter().chain(&earlier.arguments).cloned();
        let shifted = |shape: &TensorBox| TensorBox {
            parameter: shape.parameter + pair.first_earlier,
            ..shape.clone()
        };
        let both = record::Launch {
            block: [1, 1, 2],
            arguments: own.chain(words.chain([1]).map(word)).collect(),
            boxes: later.boxes.iter().cloned().chain(earlier.boxes.iter().map(shifted)).collect(),
            ..record::Launch::default()
        };
        let mut launch = describe(&pair.kernel, &both);
        let choices = &pair.kernel.parameters[usize::from(pair.first_choice)..];
        launch.bytes.extend(choices.iter().map(|choice| vec![None; choice.bytes as usize]));
        launch.coordinates = choices.iter().map(|choice| choice.name.clone()).collect();
        vec![Description { grid: [None; 3], cluster: None, ..launch }]
    }
}

/// Whether two launches have the same sizes, and the same numbers where both are known.
fn is_like(a: &record::Launch, b: &record::Launch) -> bool {
    let [ours, theirs] = [a, b].map(|it| it.arguments.iter().flat_map(|argument| &argument.bytes));
    (a.grid, a.block, a.shared) == (b.grid, b.block, b.shared)
        && ours.zip(theirs).all(|(a, b)| a == b || a.is_none() || b.is_none())
}

impl Instance {
    /// What a recorded launch means for it.
    pub fn recorded(&self, launch: &record::Launch, place: String) -> Description {
        let mut launch = Description { place: Some(place), ..describe(&self.kernel, launch) };
        if may_take_an_end(&self.kernel, &launch) {
            launch.pointers.iter_mut().for_each(|pointer| pointer.remaining = None);
        }
        launch
    }

    /// Adds to the reports of its recorded launches what comes of those that may overlap them.
    pub fn verify_recorded(
        &self,
        options: &Options,
        recorded: &record::Kernel,
        overlaps: &[RecordedOverlap<'_>],
        place: &dyn Fn(&record::Launch) -> String,
        lift: Lift<'_>,
        reports: &mut [KernelReport],
    ) {
        if !options.checks.kernels {
            return;
        }
        let placed = overlaps.iter().map(|overlap| {
            let record::Overlap { later, earlier, .. } = overlap.overlap;
            let own = recorded.launches.iter().find(|launch| is_like(launch, later));
            Placed { recorded: overlap, places: [own.map(place), Some(place(earlier))] }
        });
        // A kernel of the same name may be another, or may have changed since it was recorded.
        let lift_recorded = |file: Option<usize>, name: &str| {
            let is_it = |it: &&RecordedOverlap<'_>| {
                it.home == file.map_or(Home::Own, Home::File)
                    && host::stable_name(&it.overlap.kernel.symbol) == name
            };
            let sizes = &overlaps.iter().find(is_it)?.overlap.kernel.parameters;
            lift(file, name).filter(|earlier| earlier.signature() == *sizes)
        };
        self.compare(options, placed, &lift_recorded, reports);
        let reaches_further = self.kernel.regions.iter().any(|region| match region.origin {
            Origin::Symbol(_) => region.space == Space::Global && region.initial.is_none(),
            Origin::Indirect(_) | Origin::Unknown => true,
            Origin::Argument(..) | Origin::Stack(_) | Origin::Parameter(_) => false,
        });
        for launch in &recorded.launches {
            let text = match launch.unlisted {
                Unlisted::Arrays => "races with kernels whose order the recording does not have",
                Unlisted::Variables if reaches_further => {
                    "races with other streams' kernels on device variables and behind loaded pointers"
                }
                Unlisted::Variables | Unlisted::Nothing => continue,
            };
            report_of(reports, &Some(place(launch)))
                .into_iter()
                .for_each(|report| report.not_checked.push(text.to_owned()));
        }
    }
}
