//! Divergent branches, uncoalesced accesses and bank conflicts, with the lines that cause them.

use std::collections::{BTreeMap, HashSet};

use kernel::*;
use report::{Diagnostic, Severity};
use serde::Serialize;

use crate::{Axes, Stride, Uniformity, Variance};

const BANKS: i64 = 32;
const COORDINATES: [&str; 6] =
    ["threadIdx.x", "threadIdx.y", "threadIdx.z", "blockIdx.x", "blockIdx.y", "blockIdx.z"];

/// All that the analysis says about one kernel.
#[derive(Debug, Serialize)]
pub struct KernelReport {
    /// The kernel's name.
    pub name: String,
    /// What made the result conservative.
    pub limits: Vec<String>,
    /// What may slow the kernel down.
    pub findings: Vec<Finding>,
    /// Every value, branch and access.
    pub items: Vec<Item>,
}

/// What a [`Finding`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum FindingKind {
    DivergentBranch,
    UncoalescedAccess,
    BankConflict,
}

/// Something that may slow a kernel down.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// Its kind.
    pub kind: FindingKind,
    /// What happens.
    pub message: String,
    /// Where.
    pub location: Location,
    /// The lines through which the value came to vary, from the first.
    pub chain: Vec<Location>,
    /// What it varies with at the start of that chain.
    pub cause: String,
}

/// A value, a branch or an access.
#[derive(Debug, Serialize)]
pub struct Item {
    /// `value`, `branch` or `access`.
    pub kind: &'static str,
    /// Its instruction.
    pub text: String,
    /// Its place in the source.
    pub location: Location,
    /// The coordinates that it is computed from. For an access, its address.
    pub variant: Vec<&'static str>,
    /// The others that it may depend on. It is invariant along the rest.
    pub possibly_variant: Vec<&'static str>,
    /// Whether some of that invariance holds only if the kernel has no race.
    pub needs_race_freedom: bool,
    /// Its strides along x, y and z within a block.
    pub strides: [Stride; 3],
}

fn names(axes: Axes) -> Vec<&'static str> {
    (0..6).filter(|axis| axes >> axis & 1 == 1).map(|axis| COORDINATES[axis]).collect()
}

impl Uniformity<'_> {
    /// Lists findings and items. Warps lie along x, unless `block` says that rows are shorter.
    pub fn report(&self, block: Option<[u32; 3]>) -> KernelReport {
        let kernel = self.kernel;
        let strides = [0, 1, 2].map(|axis| self.strides(axis));
        let row = block.or(kernel.required_block).map_or(WARP, |block| block[0].min(WARP));
        let within_warp: Axes = if row < WARP { 0b11 } else { 0b1 };
        let (mut findings, mut items, mut limits) = (Vec::new(), Vec::new(), Vec::new());
        let mut item = |kind, text, place, value: Value, variance: Variance| {
            items.push(Item {
                kind,
                text,
                location: kernel.places.locate(place),
                variant: names(variance.variant),
                possibly_variant: names(variance.possible & !variance.variant),
                needs_race_freedom: variance.possible != variance.despite_races,
                strides: [0, 1, 2].map(|axis| strides[axis][value.index()]),
            });
        };
        let mut seen = HashSet::new();
        let mut find = |kind, message: String, place, value| {
            let location = kernel.places.locate(place);
            if seen.insert((kind, location.file.clone(), location.line, message.clone())) {
                let (chain, cause) = self.chain(value, within_warp);
                findings.push(Finding { kind, message, location, chain, cause });
            }
        };
        for block in kernel.block_ids() {
            for &value in &kernel[block].insts {
                let inst = &kernel[value];
                if let Some(access) = inst.op.access() {
                    let address = inst.args[0];
                    item(
                        "access",
                        kernel.show(value),
                        inst.place,
                        address,
                        self.seen_from(address, block),
                    );
                    let steps = [0, 1].map(|axis| strides[axis][address.index()]);
                    if let Some((kind, message)) = self.judge_access(value, access, steps, row) {
                        find(kind, message, inst.place, address);
                    }
                }
                if inst.width > 0 {
                    item("value", kernel.show(value), inst.place, value, self.of(value));
                }
                if let Op::Opaque(name) = inst.op {
                    limits.push(format!(
                        "{}: {} is not modelled, so its results and all memory may vary",
                        kernel.places.locate(inst.place),
                        &kernel[name]
                    ));
                }
            }
            if let Exit::Branch(condition, ..) = kernel[block].exit {
                let (variance, place) = (self.branch(block), kernel[block].place);
                item("branch", format!("branch {condition}"), place, condition, variance);
                if variance.possible & within_warp != 0 && !kernel.places.in_library(place) {
                    let verb =
                        if variance.variant & within_warp != 0 { "depends" } else { "may depend" };
                    find(
                        FindingKind::DivergentBranch,
                        format!("divergent branch: the condition {verb} on the thread"),
                        place,
                        condition,
                    );
                }
            }
        }
        let irreducible =
            self.flow.irreducible.map(|block| kernel.places.locate(kernel[block].place));
        limits.extend(
            irreducible
                .map(|at| format!("{at}: a loop has more than one entry, so every join may vary")),
        );
        limits.dedup();
        KernelReport { name: kernel.name.clone(), limits, findings, items }
    }

    fn judge_access(
        &self,
        inst: Value,
        access: Access,
        steps: [Stride; 2],
        row: u32,
    ) -> Option<(FindingKind, String)> {
        let region = &self.kernel[*self
            .kernel
            .targets(inst)
            .first()
            .filter(|_| access.lane == 0 && access.strength != Strength::Ghost)?];
        let (name, size) = (&region.name, i64::from(access.bytes) * i64::from(access.lanes));
        let uncoalesced = |how: String| {
            Some((FindingKind::UncoalescedAccess, format!("uncoalesced access to `{name}`: {how}")))
        };
        match (region.space, steps[0]) {
            (Space::Global, Stride::Constant(step)) if step.unsigned_abs() > size as u64 => {
                uncoalesced(format!(
                    "neighbouring threads are {} bytes apart, and use {size}",
                    step.unsigned_abs()
                ))
            }
            (Space::Global, Stride::Uniform) => {
                uncoalesced("neighbouring threads are a whole stride apart".into())
            }
            (Space::Global, Stride::Irregular)
                if self.of(self.kernel[inst].args[0]).variant & 1 == 0 =>
            {
                uncoalesced("the index may be scattered".into())
            }
            (Space::Shared, Stride::Constant(step)) => {
                let (down, lanes) =
                    if let Stride::Constant(down) = steps[1] { (down, WARP) } else { (0, row) };
                // Wide accesses are served for part of a warp at a time.
                let lanes = i64::from(lanes).min(BANKS * 4 / size.max(4));
                let word = |lane: i64| {
                    (lane % i64::from(row))
                        .wrapping_mul(step)
                        .wrapping_add((lane / i64::from(row)).wrapping_mul(down))
                        .div_euclid(4)
                };
                let words: HashSet<i64> = (0..lanes).map(word).collect();
                let ways = (0..BANKS)
                    .map(|bank| words.iter().filter(|word| word.rem_euclid(BANKS) == bank).count())
                    .max()?;
                (ways > 1).then(|| (FindingKind::BankConflict, format!("{ways}-way bank conflict on `{name}`: neighbouring threads are {} bytes apart", step.unsigned_abs())))
            }
            _ => None,
        }
    }

    /// The lines through which a value varies along some axes, and what starts it.
    fn chain(&self, mut value: Value, axes: Axes) -> (Vec<Location>, String) {
        const LONGEST: usize = 400;
        let kernel = self.kernel;
        let (mut lines, mut visited) = (Vec::<Location>::new(), HashSet::new());
        let condition = |block: BlockId| {
            if let Exit::Branch(condition, ..) = kernel[self.causes[block.index()]?].exit {
                Some(condition)
            } else {
                None
            }
        };
        while visited.insert(value) && visited.len() < LONGEST {
            let (inst, home) = (&kernel[value], self.homes[value.index()]);
            let location = kernel.places.locate(inst.place);
            if location.line > 0
                && lines
                    .iter()
                    .all(|known| (&known.file, known.line) != (&location.file, location.line))
            {
                lines.push(location);
            }
            let varying = inst
                .args
                .iter()
                .copied()
                .filter(|arg| self.of(*arg).possible & axes != 0 && !visited.contains(arg));
            let by_data = varying
                .max_by_key(|&arg| self.of(arg).variant & axes != 0)
                .filter(|_| !matches!(inst.op, Op::Atomic(..)));
            let by_join = condition(home).filter(|_| inst.op == Op::Phi);
            let headers = inst
                .args
                .iter()
                .chain([&value])
                .flat_map(|arg| self.flow.loops_of(self.homes[arg.index()]));
            let by_exit = || {
                headers
                    .filter_map(|id| condition(self.flow[id].header))
                    .next()
                    .filter(|_| inst.op.is_pure() && !inst.op.is_leaf())
            };
            let Some(next) = by_data.or(by_join).or_else(by_exit) else { break };
            value = next;
        }
        lines.reverse();
        let cause = match kernel[value].op {
            Op::Special(special) => format!("`{special}`"),
            Op::Load(_) => format!("the contents of `{}`", kernel[kernel.targets(value)[0]].name),
            Op::Atomic(..) => "the result of an atomic".to_owned(),
            Op::Undefined => "an uninitialised variable".to_owned(),
            Op::Shuffle(_) | Op::Vote(_) => "a warp operation".to_owned(),
            _ => "a value that is not modelled".to_owned(),
        };
        (lines, cause)
    }
}

impl KernelReport {
    /// The findings in the style of a compiler's, with colours, and a count.
    pub fn text(&self, sources: &mut Sources) -> String {
        let mut parts: Vec<String> = self
            .limits
            .iter()
            .map(|limit| Diagnostic::new(Severity::Note, limit).styled())
            .collect();
        for finding in &self.findings {
            let diagnostic = sources.mark(
                Diagnostic::new(Severity::Warning, &finding.message),
                &finding.location,
                "",
            );
            let steps: String = finding
                .chain
                .iter()
                .map(|step| {
                    if step.file == finding.location.file {
                        format!(" -> line {}", step.line)
                    } else {
                        format!(" -> {step}")
                    }
                })
                .collect();
            parts.push(
                diagnostic.note(format!("it varies through {}{steps}", finding.cause)).styled()
                    + "\n",
            );
        }
        let count = |kind| self.findings.iter().filter(|finding| finding.kind == kind).count();
        let counts = [
            FindingKind::DivergentBranch,
            FindingKind::UncoalescedAccess,
            FindingKind::BankConflict,
        ]
        .map(count);
        parts.push(format!(
            "{}: divergent branches {}, uncoalesced accesses {}, bank conflicts {}",
            self.name, counts[0], counts[1], counts[2]
        ));
        parts.join("\n")
    }

    /// The kernel's source, with how each line varies in the margin.
    pub fn listing(&self, sources: &mut Sources) -> String {
        let mut margins: BTreeMap<_, BTreeMap<u32, [char; 6]>> = BTreeMap::new();
        for item in self.items.iter().filter(|item| item.location.line > 0) {
            let margin = margins
                .entry(item.location.file.clone())
                .or_default()
                .entry(item.location.line)
                .or_insert(['.'; 6]);
            for ((mark, name), letter) in margin.iter_mut().zip(COORDINATES).zip("xyzXYZ".chars()) {
                if item.variant.contains(&name) {
                    *mark = letter;
                } else if item.possibly_variant.contains(&name) && *mark == '.' {
                    *mark = '?';
                }
            }
        }
        let mut lines = vec![format!(
            "{}: xyz vary with threadIdx, XYZ with blockIdx, ? may vary, . is invariant",
            self.name
        )];
        for (file, margins) in margins {
            lines.push(format!("{file}:"));
            let text: Vec<&str> =
                sources.get(&file).map_or(Vec::new(), |source| source.text().lines().collect());
            let near = |number: &u32| {
                margins.range(number.saturating_sub(3)..=number.saturating_add(3)).next().is_some()
            };
            for number in (1..=text.len() as u32)
                .filter(near)
                .chain(margins.keys().copied().filter(|&number| number as usize > text.len()))
            {
                let margin: String =
                    margins.get(&number).map_or([' '; 6], |margin| *margin).iter().collect();
                lines.push(format!(
                    "{} {} {number:>5} | {}",
                    &margin[..3],
                    &margin[3..],
                    text.get(number as usize - 1).unwrap_or(&"")
                ));
            }
        }
        lines.join("\n")
    }
}
