//! The compilations of one file for several architectures.

use std::collections::HashSet;

use kernel::compile::{Compiler, Unit};
use report::Diagnostic;
use verify::KernelReport;

use crate::Checked;

/// A unit for each variant that a file's own tests of the architecture select, if it names none.
pub fn of(unit: &Unit) -> Result<Vec<Unit>, Diagnostic> {
    let variant = |architecture| Unit {
        compiler: Compiler { architecture: Some(architecture), ..unit.compiler.clone() },
        file: unit.file.clone(),
    };
    let variants: Vec<Unit> =
        unit.compiler.variants(&unit.file)?.into_iter().map(variant).collect();
    Ok(if variants.is_empty() { vec![unit.clone()] } else { variants })
}

/// Leaves out a kernel where it has no code, if it has some for another architecture.
pub fn drop_stubs(file: &mut [Checked]) {
    let name = |kernel: &KernelReport| host::without_build(&kernel.name);
    let kernels =
        file.iter().flat_map(|variant| &variant.result).flat_map(|report| &report.kernels);
    let real: HashSet<String> = kernels.filter(|kernel| !kernel.is_stub).map(name).collect();
    for checked in file {
        checked.retain(|kernel| !kernel.is_stub || !real.contains(&name(kernel)));
    }
}

/// Leaves out the variants that cannot be built, unless none can, and results that only repeat an
/// earlier variant's.
pub fn drop_repeats(variants: &mut Vec<Checked>) {
    if variants.iter().any(|variant| variant.result.is_ok()) {
        variants.retain(|variant| variant.result.is_ok() || variant.compiled);
    } else {
        variants.truncate(1);
    }
    let mut earlier = HashSet::new();
    let essence = |kernel: &KernelReport| {
        let KernelReport {
            name, location, verdict, assumptions, holds_if, findings, launch, ..
        } = kernel;
        let findings: Vec<_> =
            findings.iter().map(|finding| (&finding.message, &finding.locations)).collect();
        format!("{:?}", (name, location, verdict, assumptions, holds_if, findings, launch))
    };
    for checked in variants {
        checked.retain(|kernel| !earlier.contains(&essence(kernel)));
        earlier.extend(checked.result.iter().flat_map(|report| &report.kernels).map(essence));
    }
}
