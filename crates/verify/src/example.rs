//! What the arrays of a launch from Python add to a proof: their types, and the contents of those
//! that hold indices.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use host::{Array, Description, Element};
use kernel::{Kernel, Kind, Op, Origin, Presumption, RegionId, Type, Value};
use report::Verdict;

use crate::condition;
use crate::error::Error;
use crate::findings::{Finding, KernelReport};
use crate::options::{Engines, Options};

/// A table that spans more bytes is not laid out.
const LARGEST_TABLE: i64 = 64 << 20;

/// The time for a proof under conditions, before one is tried for the tables' very contents.
const FIRST_TRY: Duration = Duration::from_secs(1);

/// An array of integers that decide which accesses a kernel makes.
struct Table {
    region: RegionId,
    name: String,
    array: Array,
    is_written: bool,
    /// Its integers by their offsets.
    integers: Option<BTreeMap<i64, i128>>,
}

/// Gives the arrays that PTX leaves untyped the types of the launch's.
fn typed(kernel: &Kernel, launch: &Description) -> Kernel {
    let mut kernel = kernel.clone();
    for ((parameter, at), array) in &launch.arrays {
        let kind = match array.element {
            Element::Signed => Kind::Signed,
            Element::Unsigned => Kind::Unsigned,
            Element::Other => Kind::Float,
        };
        let ty = Arc::new(Type { bytes: array.bytes.into(), kind });
        let origin = Origin::Argument(*parameter, *at);
        let is_pointer = kernel.parameters[usize::from(*parameter)].bytes == 8;
        let mut regions = kernel.regions.iter_mut().filter(|region| region.origin == origin);
        if let Some(region) = regions.find(|region| is_pointer && region.ty.bytes == 0) {
            region.ty = ty;
        }
    }
    kernel
}

fn tables(kernel: &Kernel, launch: &Description) -> Vec<Table> {
    let (steering, written) = (kernel.steering(), kernel.written());
    let reads =
        |&value: &kernel::Value| steering[value.index()] && kernel[value].op.effects().reads;
    let read: Vec<RegionId> =
        kernel.values().filter(reads).flat_map(|value| kernel.targets(value)).copied().collect();
    let table = |((parameter, at), array): &(host::Slot, Array)| {
        let origin = Origin::Argument(*parameter, *at);
        let index = kernel.regions.iter().position(|region| region.origin == origin)?;
        let (region, name) = (RegionId(index as u32), kernel.regions[index].name.clone());
        (array.element != Element::Other && array.extent().is_some() && read.contains(&region))
            .then_some(())?;
        // What is said of an array would be said of all that it overlaps.
        let allocation = |slot| {
            let pointer = launch.pointers.iter().find(|pointer| pointer.slot == slot);
            pointer.map(|pointer| pointer.allocation)
        };
        let is_alone = launch.pointers.iter().all(|other| {
            other.slot == (*parameter, *at)
                || Some(other.allocation) != allocation((*parameter, *at))
        });
        let is_plain =
            condition::is_name(&name) && kernel[region].ty.bytes == u64::from(array.bytes);
        let integers = array.integers().filter(|all| is_alone && is_plain && !all.is_empty());
        Some(Table { region, name, array: array.clone(), is_written: written[index], integers })
    };
    launch.arrays.iter().filter_map(table).collect()
}

/// The arrays of flags: those whose elements steer accesses only by tests against constants, as
/// `mask[row] == 0` does. Such a test may skip an access, and is taken not to be what bounds its index.
fn flags(kernel: &Kernel) -> Vec<String> {
    let (steering, users, written) = (kernel.steering(), kernel.users(), kernel.written());
    let is_only_tested = |load: Value| {
        let (mut pending, mut seen) = (vec![load], BTreeSet::new());
        while let Some(value) = pending.pop() {
            for &user in &users[value.index()] {
                let inst = &kernel[user];
                let is_fixed = |&arg: &Value| {
                    arg == value || matches!(kernel[arg].op, Op::Const(_) | Op::Parameter(..))
                };
                let is_test =
                    (inst.op.is_pure() || inst.op == Op::Phi) && inst.args.iter().all(is_fixed);
                if is_test && inst.width > 1 {
                    pending.extend(seen.insert(user).then_some(user));
                } else if !is_test
                    && (steering[user.index()]
                        || inst.op.access().is_some() && inst.args[0] == value)
                {
                    return false;
                }
            }
        }
        true
    };
    let is_flags = |region: RegionId| {
        let mut reads = kernel.values().filter(|&value| {
            kernel[value].op.effects().reads && kernel.targets(value).contains(&region)
        });
        matches!(kernel[region].origin, Origin::Argument(..))
            && !written[region.index()]
            && reads.all(is_only_tested)
    };
    let all = (0..kernel.regions.len() as u32).map(RegionId);
    all.filter(|&region| is_flags(region)).map(|region| kernel[region].name.clone()).collect()
}

impl Table {
    /// What its contents meet, in the syntax of `--assume`. Their range comes first.
    fn conditions(&self) -> Vec<String> {
        let Some(integers) = &self.integers else { return Vec::new() };
        let (name, mut values) = (&self.name, integers.values().copied().collect::<Vec<i128>>());
        let (count, is_sorted) = (values.len(), values.is_sorted());
        values.sort_unstable();
        values.dedup();
        if self.is_written {
            return (values == [0]).then(|| format!("zeroed({name})")).into_iter().collect();
        }
        let end = values[values.len() - 1] + 1;
        let span = self.array.extent().map_or(0, |(_, high)| high / i64::from(self.array.bytes));
        let mut conditions = vec![format!("range({name}, {}, {end})", values[0])];
        // One negative number among indices marks those to skip.
        if let [mark @ ..-1, least @ (0..), ..] = values[..] {
            let index = format!("{least} <= {name}[i] && {name}[i] < {end}");
            conditions.push(format!("forall(i, 0, {span}, {name}[i] == {mark} || {index})"));
        }
        let varies = values.len() > 1;
        conditions.extend((varies && values.len() == count).then(|| format!("distinct({name})")));
        conditions.extend((varies && is_sorted).then(|| format!("sorted({name})")));
        conditions
    }

    /// Its bytes from its pointer on, if the kernel only reads them.
    fn layout(&self) -> Option<Vec<u8>> {
        let (integers, size) = (self.integers.as_ref()?, usize::from(self.array.bytes));
        let (0, end @ ..LARGEST_TABLE) = self.array.extent().filter(|_| !self.is_written)? else {
            return None;
        };
        let mut bytes = vec![0; end as usize];
        for (&offset, value) in integers {
            bytes
                .get_mut(offset as usize..)?
                .get_mut(..size)?
                .copy_from_slice(&value.to_le_bytes()[..size]);
        }
        Some(bytes)
    }
}

/// A proof takes each pointer in a table to have an array of its own. Says so if one that the kernel
/// writes through occurs twice.
fn shared_pointee(kernel: &Kernel, tables: &[Table]) -> Option<String> {
    let (written, mut seen) = (kernel.written(), BTreeMap::new());
    for (region, is_written) in kernel.regions.iter().zip(written) {
        let holds_it = |table: &&Table| region.origin == Origin::Indirect(table.region);
        let Some(Table { name, integers: Some(pointers), .. }) = tables.iter().find(holds_it)
        else {
            continue;
        };
        for &pointer in pointers.values().filter(|&&pointer| pointer != 0) {
            if let Some((other, is_also_written)) = seen.insert(pointer, (name, is_written))
                && (is_written || is_also_written)
            {
                return Some(format!(
                    "a pointer in `{other}` occurs again in `{name}`, which is not modelled"
                ));
            }
        }
    }
    None
}

/// Verifies a kernel under the conditions that its tables meet, or else for their very contents.
pub fn verify(
    kernel: &Kernel,
    options: &Options,
    launch: &Description,
    attempt: impl Fn(&Kernel, &Options, &Description) -> Result<KernelReport, Error>,
) -> Result<KernelReport, Error> {
    let (mut kernel, mut launch) = (typed(kernel, launch), launch.clone());
    let tables = tables(&kernel, &launch);
    launch.known_arrays.extend(flags(&kernel));
    let (mut conditions, mut layouts) = (Vec::new(), Vec::new());
    for table in &tables {
        match (table.conditions(), table.layout()) {
            (met, Some(bytes)) => {
                // The range also tells the prover that an index does not wrap.
                launch.facts.push(met[0].clone());
                conditions.extend_from_slice(&met[1..]);
                layouts.push((table, bytes));
                launch.known_arrays.push(table.name.clone());
            }
            (met, None) if table.is_written && !met.is_empty() => {
                launch.facts.extend(met);
                launch.known_arrays.push(table.name.clone());
            }
            _ => launch.uncertain.push(table.name.clone()),
        }
    }
    // A fault with other contents is none of this launch, so none is looked for.
    let (general, mut seconds) = (kernel.clone(), 0.0);
    let mut under_conditions = |timeout| {
        let engines = Engines { replay: false, ..options.engines };
        let facts = [&launch.facts[..], &conditions].concat();
        let quick = Options { engines, timeout, ..options.clone() };
        let report = attempt(&general, &quick, &Description { facts, ..launch.clone() }).ok()?;
        seconds += if report.verdict == Verdict::Holds { 0.0 } else { report.seconds };
        Some(report).filter(|report| report.verdict == Verdict::Holds)
    };
    for (table, bytes) in &layouts {
        let region = &mut kernel.regions[table.region.index()];
        (region.bytes, region.initial) = (Some(bytes.len() as u64), Some(bytes[..].into()));
    }
    let (has_tables, share) = (!layouts.is_empty(), options.timeout / 4);
    let proved = has_tables.then(|| under_conditions(share.min(FIRST_TRY))).flatten();
    let mut report = proved.map_or_else(|| attempt(&kernel, options, &launch), Ok)?;
    if has_tables && report.verdict == Verdict::Unknown && share > FIRST_TRY {
        report = under_conditions(share).unwrap_or(report);
    }
    report.seconds += seconds;
    if let Some(cause) =
        shared_pointee(&kernel, &tables).filter(|_| report.verdict == Verdict::Holds)
    {
        report.verdict = Verdict::Unknown;
        report.findings.push(Finding::limit(&cause));
    }
    for (table, _) in layouts {
        let initial = Presumption::InitialValue(table.name.clone()).to_string();
        for text in report.assumptions.iter_mut().filter(|text| **text == initial) {
            *text = format!("`{}` holds what it does in this launch", table.name);
        }
    }
    let sliced = launch.arrays.iter().filter(|(_, array)| array.has_gaps());
    let name = |&((parameter, at), _): &(host::Slot, Array)| {
        let origin = Origin::Argument(parameter, at);
        Some(&*kernel.regions.iter().find(|region| region.origin == origin)?.name)
    };
    let sliced: Vec<&str> = sliced.filter_map(name).collect();
    report.not_checked.extend(
        (!sliced.is_empty())
            .then(|| format!("the gaps between the elements of `{}`", sliced.join("`, `"))),
    );
    Ok(report)
}
