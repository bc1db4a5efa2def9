//! Puts a launch's description into a kernel and its options, and weighs what is then found.

use std::sync::Arc;

use host::{Amount, Description, Pointer};
use kernel::*;
use report::Verdict;

use crate::findings::{Finding, FindingKind, KernelReport, tuple};
use crate::options::Options;

/// CUDA's limits on the sizes of a block and of a grid, and on a block's threads and shared bytes.
const LARGEST_BLOCK: [u32; 3] = [1024, 1024, 64];
const LARGEST_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const MOST_THREADS: u64 = 1024;
const MOST_SHARED_BYTES: u64 = 227 << 10;

/// A kernel and its options, for one launch.
pub struct Launched {
    pub kernel: Kernel,
    pub options: Options,
    /// The arrays whose size is known, and that some index is not held to.
    pub unchecked: Vec<String>,
    /// Why the overlap of two tensors cannot be modelled, if that is so.
    pub clash: Option<String>,
}

/// A launch with only its sizes, for where the user has said what contradicts the rest.
pub fn sizes_of(launch: &Description) -> Description {
    let Description { place, grid, block, cluster, is_dead, unread, .. } = launch.clone();
    let mut uncertain = Vec::new();
    for (stem, sizes) in [("gridDim", grid), ("blockDim", block)] {
        uncertain.extend(
            AXES.iter()
                .zip(sizes)
                .filter(|pair| pair.1.is_none())
                .map(|pair| format!("{stem}.{}", pair.0)),
        );
    }
    Description {
        place,
        grid,
        block,
        cluster,
        is_dead,
        unread,
        uncertain,
        ..Description::default()
    }
}

pub fn without_place(launch: &Description) -> Description {
    let without_conventions =
        launch.without_conventions.as_deref().map(without_place).map(Box::new);
    Description { place: None, without_conventions, ..launch.clone() }
}

/// What some launches have in common. It has no facts, so they must agree on their pointers.
pub fn common(launches: &[&Description], kernel: &Kernel) -> Description {
    let mut all = Description {
        bytes: launches[0].bytes.clone(),
        pointers: launches[0].pointers.clone(),
        ..sizes_of(launches[0])
    };
    (all.shared, all.boxes) = (launches[0].shared, launches[0].boxes.clone());
    for launch in launches {
        all.grid
            .iter_mut()
            .zip(launch.grid)
            .for_each(|(known, size)| *known = known.filter(|&known| Some(known) == size));
        let bytes = all.bytes.iter_mut().flatten().zip(launch.bytes.iter().flatten());
        bytes.for_each(|(known, byte)| *known = known.filter(|&known| Some(known) == *byte));
    }
    // Half of a number says nothing that a proof could use.
    for Field { parameter, offset, ty, .. } in kernel.fields() {
        let range = offset as usize..offset as usize + ty.bytes as usize;
        let bytes =
            all.bytes.get_mut(usize::from(parameter)).and_then(|bytes| bytes.get_mut(range));
        bytes.filter(|bytes| bytes.contains(&None)).into_iter().for_each(|bytes| bytes.fill(None));
    }
    all
}

/// Why CUDA would refuse a launch, if its constant sizes say so.
pub fn refusal(launch: &Description, kernel: &Kernel) -> Option<String> {
    for (stem, sizes, limits) in
        [("blockDim", launch.block, LARGEST_BLOCK), ("gridDim", launch.grid, LARGEST_GRID)]
    {
        for ((axis, size), most) in AXES.iter().zip(sizes).zip(limits) {
            if let Some(size) = size.filter(|size| !(1..=most).contains(size)) {
                return Some(format!("{stem}.{axis} is {size}, and must be from 1 to {most}"));
            }
        }
    }
    let threads: u64 = launch.block.iter().map(|size| u64::from(size.unwrap_or(1))).product();
    let most = kernel.most_threads.map_or(MOST_THREADS, u64::from).min(MOST_THREADS);
    let differs = |required: &[u32; 3]| {
        launch
            .block
            .iter()
            .zip(required)
            .any(|(given, size)| given.is_some_and(|given| given != *size))
    };
    let cluster = kernel.cluster.or(launch.cluster).unwrap_or([1; 3]);
    let fixed = kernel
        .regions
        .iter()
        .filter(|region| region.space == Space::Shared)
        .filter_map(|region| region.bytes)
        .sum::<u64>();
    let shared = if let Some(Amount::Constant(bytes)) = launch.shared {
        fixed.saturating_add(bytes as u64)
    } else {
        0
    };
    if threads > most {
        Some(format!("a block has {threads} threads, and may have {most}"))
    } else if let Some(required) = kernel.required_block.filter(differs) {
        Some(format!("the kernel requires blockDim = {}", tuple(required, 1)))
    } else if launch
        .grid
        .iter()
        .zip(cluster)
        .any(|(size, step)| size.is_some_and(|size| size.checked_rem(step) != Some(0)))
    {
        Some(format!("the grid is no multiple of the cluster, {}", tuple(cluster, 1)))
    } else {
        (shared > MOST_SHARED_BYTES).then(|| {
            format!("a block has {shared} bytes of shared memory, and may have {MOST_SHARED_BYTES}")
        })
    }
}

/// The accesses for which integers in memory decide where, or whether, they happen. What the host put
/// there is not known, so an array's size cannot be held against them.
fn steered_by_data(kernel: &Kernel, known: &[String]) -> Vec<Value> {
    let is_access = |value: Value| {
        kernel[value].op.access().is_some()
            && kernel.targets(value).iter().any(|&region| kernel[region].space != Space::Parameter)
    };
    // A test of floating-point data can go either way, whatever the host put there.
    let passes = |value: Value| !matches!(kernel[value].op, Op::Pure(_)) || kernel[value].width > 1;
    let is_unknown = |load: Value| {
        is_access(load)
            && kernel.targets(load).iter().any(|&region| !known.contains(&kernel[region].name))
    };
    let data = Influence::new(kernel, is_unknown, passes);
    kernel.values().filter(|&value| is_access(value) && data.steers(kernel, value)).collect()
}

/// Takes the tensors behind maps out of a launch's pointers, since a proof gives them cells and not
/// addresses. One that is seen twice through equal boxes stays. Returns what cannot be modelled.
fn separate_tensors(kernel: &Kernel, launch: &mut Description) -> Option<String> {
    let shape = |pointer: &Pointer| {
        let is_inside = kernel
            .parameters
            .get(usize::from(pointer.slot.0))
            .is_some_and(|parameter| parameter.bytes >= record::MAP_BYTES as u64);
        let found = launch
            .boxes
            .iter()
            .find(|shape| is_inside && (shape.parameter, shape.at) == pointer.slot);
        found.map(|shape| (shape.element, &shape.extents))
    };
    let written = kernel.written();
    let region = |pointer: &Pointer| {
        kernel
            .regions
            .iter()
            .position(|region| region.origin == Origin::Argument(pointer.slot.0, pointer.slot.1))
    };
    let (mut pointers, mut clash) = (launch.pointers.clone(), None);
    for (at, pointer) in
        launch.pointers.iter().enumerate().filter(|(_, pointer)| shape(pointer).is_some())
    {
        let same = || {
            launch.pointers.iter().enumerate().filter(|(_, other)| {
                (other.allocation, other.offset) == (pointer.allocation, pointer.offset)
            })
        };
        for (_, other) in same().filter(|(_, other)| shape(other) != shape(pointer)) {
            if let (Some(a), Some(b)) = (region(pointer), region(other))
                && (written[a] || written[b])
            {
                clash = Some(format!(
                    "`{}` and `{}` are one tensor in two shapes, which is not modelled",
                    kernel.regions[a].name, kernel.regions[b].name
                ));
            }
        }
        let first =
            same().find(|(_, other)| shape(other) == shape(pointer)).map_or(at, |(first, _)| first);
        pointers[at] = Pointer {
            allocation: usize::MAX - first,
            offset: Amount::Constant(0),
            remaining: None,
            ..pointer.clone()
        };
    }
    launch.pointers = pointers;
    clash
}

/// Applies a launch. The user's sizes and boxes win. Indices are checked against the
/// allocations of the pointers that are held.
pub fn apply(
    kernel: &Kernel,
    options: &Options,
    launch: &Description,
    is_held: &dyn Fn(&Pointer) -> bool,
) -> Launched {
    let (mut kernel, mut options, mut unchecked) = (kernel.clone(), options.clone(), Vec::new());
    let (first, mut launch) = (kernel.parameters.len(), launch.clone());
    let (clash, steered) =
        (separate_tensors(&kernel, &mut launch), steered_by_data(&kernel, &launch.known_arrays));
    let exempt: Vec<Place> = steered.iter().map(|&access| kernel[access].place).collect();
    for input in &launch.inputs {
        let (bytes, kind) =
            (input.bytes.into(), if input.signed { Kind::Signed } else { Kind::Unsigned });
        let ty = Arc::new(Type { bytes, kind });
        kernel.parameters.push(Parameter {
            name: input.name.clone(),
            ty,
            bytes,
            alignment: bytes,
            points_into: None,
        });
    }
    let distance = |amount: Amount| match amount {
        Amount::Constant(bytes) => Length::Constant(bytes),
        Amount::Input(index) => Length::Parameter((first + index) as u16),
    };
    let mut allocations = Vec::new();
    for (id, region) in (0..).map(RegionId).zip(&kernel.regions) {
        let sizes = match region.origin {
            Origin::Argument(parameter, at) if region.space == Space::Global => {
                let pointer =
                    launch.pointers.iter().find(|pointer| pointer.slot == (parameter, at));
                pointer.and_then(|pointer| {
                    Some((pointer.offset, pointer.remaining?, is_held(pointer)))
                })
            }
            Origin::Symbol(_) if region.space == Space::Shared && region.bytes.is_none() => {
                match launch.shared {
                    _ if options.shared_bytes.is_some() => None,
                    Some(Amount::Constant(bytes)) => {
                        options.shared_bytes = Some(bytes as u64);
                        None
                    }
                    shared => shared.map(|bytes| (Amount::Constant(0), bytes, true)),
                }
            }
            _ => None,
        };
        if let Some((before, after, is_held)) = sizes.filter(|_| options.checks.bounds) {
            if !is_held || steered.iter().any(|&access| kernel.targets(access).contains(&id)) {
                unchecked.push(region.name.clone());
            }
            let (origin, [before, after]) = (region.origin.clone(), [before, after].map(distance));
            allocations.extend(is_held.then(|| Allocation {
                origin,
                before,
                after,
                exempt: exempt.clone(),
            }));
        }
        for record::TensorBox { parameter, at, element, extents } in &launch.boxes {
            let name = match region.origin {
                Origin::Argument(index, offset) if (index, offset) == (*parameter, *at) => {
                    region.name.clone()
                }
                Origin::Parameter(index) if index == *parameter && *at == 0 => region.name.clone(),
                Origin::Parameter(index) if index == *parameter => format!("{}+{at}", region.name),
                _ => continue,
            };
            let bytes =
                extents.iter().fold(*element, |bytes, &extent| bytes.saturating_mul(extent));
            if options.boxes.iter().all(|known| known.0 != name) {
                options.boxes.push((name, BoxShape { bytes, extents: extents.clone() }));
            }
        }
    }
    kernel.allocations = allocations;
    let has_block =
        !launch.lacks_block && (launch.unread.is_none() || kernel.required_block.is_none());
    options.block = options.block.or(has_block.then_some(launch.block));
    options.grid = options.grid.or((!launch.lacks_grid).then_some(launch.grid));
    options.cluster = options.cluster.or(launch.cluster);
    options.assumptions.extend(launch.facts.iter().cloned());
    options.launch_facts = launch.facts.len();
    options.conventions = launch.conventions.clone();
    // Arrays that are allocated in view are never passed in place of one another.
    options.in_place &= !launch.arrays.is_empty()
        || launch.pointers.iter().all(|pointer| pointer.remaining.is_none());
    for pointer in &mut launch.pointers {
        if let Amount::Input(index) = &mut pointer.offset {
            *index += first;
        }
    }
    options.launch = Some(launch);
    Launched { kernel, options, unchecked, clash }
}

/// The values that a replayed fault depends on, and that the program may never have.
fn doubts<'l>(finding: &Finding, kernel: &Kernel, launch: &'l Description) -> Vec<&'l str> {
    let is_on_array = |value: Value| {
        kernel[value].op.access().is_some()
            && kernel
                .targets(value)
                .iter()
                .any(|&region| Some(&kernel[region].name) == finding.array.as_ref())
    };
    let accesses: Vec<Value> = kernel.values().filter(|&value| is_on_array(value)).collect();
    let addresses = accesses.iter().map(|&access| kernel[access].args[0]);
    let direct = kernel.slice(addresses.clone().chain(kernel.guards(&accesses)));
    // An index into an array of declared size depends on nothing else, unless it comes from memory.
    let is_declared = finding.kind == FindingKind::OutOfBounds
        && !accesses.is_empty()
        && accesses.iter().all(|&access| {
            kernel.targets(access).iter().all(|&region| {
                let Region { bytes, ref origin, .. } = kernel[region];
                bytes.is_some() && !matches!(origin, Origin::Argument(..))
            })
        })
        && kernel.values().all(|value| !direct[value.index()] || !kernel[value].op.effects().reads);
    let used = if is_declared || !launch.arrays.is_empty() && !accesses.is_empty() {
        direct
    } else if finding.kind.is_collision() {
        kernel.slice(addresses)
    } else {
        kernel.steering()
    };
    let used: Vec<Value> = kernel.values().filter(|value| used[value.index()]).collect();
    let blocks =
        || finding.locations.iter().filter_map(|site| site.thread.map(|thread| thread.block));
    let mut names: Vec<String> = AXES.iter().map(|axis| format!("blockDim.{axis}")).collect();
    for (axis, name) in (0..).zip(AXES) {
        let is_read =
            used.iter().any(|&value| kernel[value].op == Op::Special(Special::GridSize(axis)));
        names.extend(
            (is_read || blocks().any(|block| block[usize::from(axis)] > 0))
                .then(|| format!("gridDim.{name}")),
        );
    }
    // A tensor map's bytes say nothing to the kernel.
    for field in kernel.fields().into_iter().filter(|field| !field.name.contains(".opaque[")) {
        let reads = |&value: &Value| matches!(kernel[value].op, Op::Parameter(index, at) if index == field.parameter && at.abs_diff(field.offset) < 8);
        names.extend(used.iter().any(reads).then_some(field.name));
    }
    let loaded = used
        .iter()
        .filter(|&&value| kernel[value].op.access().is_some())
        .flat_map(|&value| kernel.targets(value));
    names.extend(loaded.map(|&region| kernel[region].name.clone()));
    let is_placement = |name: &str| match finding.kind {
        FindingKind::OutOfBounds | FindingKind::Misaligned => {
            !is_declared && name.starts_with("host.")
        }
        kind => kind.is_collision() && name.ends_with(".offset"),
    };
    launch
        .uncertain
        .iter()
        .filter(|name| names.contains(name) || is_placement(name))
        .map(|name| &**name)
        .collect()
}

/// Makes a violation `unknown` if the launch that shows it may not be one that the program makes.
pub fn weigh(report: &mut KernelReport, kernel: &Kernel, launch: &Description, strict: bool) {
    for finding in
        report.findings.iter_mut().filter(|finding| finding.is_real() && !finding.kind.is_note())
    {
        let doubts = doubts(finding, kernel, launch);
        finding.caveat = if launch.is_dead {
            Some("the program never makes this launch; the code around it could".to_owned())
        } else if launch.is_guess {
            Some("the launch may depend on the result of a kernel that did not run".to_owned())
        } else if !launch.arrays.is_empty() {
            let arrays = doubts.join("`, `");
            (!doubts.is_empty()).then(|| format!("the contents of `{arrays}` are not known"))
        } else {
            (!doubts.is_empty()).then(|| {
                format!(
                    "the host code in view does not say whether `{}` can be like that",
                    doubts.join("`, `")
                )
            })
        };
    }
    if report.verdict == Verdict::Violated
        && !report
            .findings
            .iter()
            .any(|finding| finding.is_real() && (strict || !finding.kind.is_note()))
    {
        report.verdict = Verdict::Unknown;
    }
}
