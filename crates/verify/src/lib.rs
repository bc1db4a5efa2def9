//! Proves GPU kernels free of races and barrier divergence, or shows two threads that collide.
//!
//! [`verify_file`] takes CUDA, OpenCL or PTX, and [`verify_ptx`] takes PTX text.

mod accesses;
mod allowance;
mod assumption;
mod cases;
mod condition;
mod context;
mod convention;
mod declaration;
mod definitions;
mod diagnose;
mod engines;
mod error;
mod example;
mod findings;
mod forall;
mod handover;
mod inputs;
mod instance;
mod launch;
mod launches;
mod ledger;
mod magic;
mod obligation;
mod options;
mod overlaps;
mod preconditions;
mod proof;
mod render;
mod sample;
mod sarif;
mod simulator;
mod sizes;
mod specialise;
mod strategy;
mod summary;
mod triton;

use std::path::Path;

pub use declaration::split_name;
pub use diagnose::fences::save_litmus_tests;
pub use error::Error;
pub use findings::{
    FileReport, Finding, FindingKind, Fix, InPlace, KernelReport, ObligationReport, Site, Witness,
};
use host::{Launches, Module, Reading};
pub use instance::{Fit, Instance};
pub use kernel::BoxShape;
pub use kernel::compile::Compiler;
use kernel::compile::Language;
use kernel::{Entry, Program};
pub use logic::{Audit, end_idle_solvers};
pub use options::{Checks, Engines, Names, Options, Sizes};
pub use overlaps::{Home, RecordedOverlap};
use rayon::prelude::*;
use report::{Diagnostic, Source, Verdict};
pub use sarif::sarif;

/// Verifies the kernels of a CUDA, OpenCL or PTX file, in parallel.
pub fn verify_file(
    path: &Path,
    compiler: &Compiler,
    options: &Options,
) -> Result<FileReport, Diagnostic> {
    let language = compiler.language(path)?;
    let read = || match language == Language::Cuda
        && options.interest_in_host().is_in(&compiler.own_text(path))
    {
        true => match Module::compile(compiler, path) {
            Ok(module) => host::read(&[&module], host::View::Whole).remove(0),
            Err(error) => Reading::failed(&error),
        },
        false => Reading::default(),
    };
    let (ptx, host) = rayon::join(|| compiler.ptx(path), read);
    let report = verify_module(&path.display().to_string(), &ptx?, options, &host)?;
    Ok(FileReport { about_ptx: language == Language::Ptx, ..report })
}

/// Verifies the kernels of a PTX module, in parallel. Findings point at the lines that `.loc` names.
pub fn verify_ptx(ptx: &Source, options: &Options) -> Result<FileReport, Diagnostic> {
    verify_module(ptx.name(), ptx, options, &Reading::default())
}

fn verify_module(
    file: &str,
    ptx: &Source,
    options: &Options,
    host: &Reading,
) -> Result<FileReport, Diagnostic> {
    let program = Program::new(ptx)?;
    let entries = program.entries(file, options.kernel.as_deref())?;
    let check = |entry: &Entry| {
        let launches = &host.of(entry);
        Instance::with(&program, entry, launches, |instance| {
            let (mut reports, unused) = check_kernel(instance, options, launches)?;
            let lift = |_, name: &str| Instance::named(&program, name, host);
            instance.verify_overlaps(options, launches, &lift, &mut reports);
            Ok::<_, Diagnostic>((reports, unused))
        })
        .unwrap_or_else(|failure| Ok((vec![*failure], Vec::new())))
    };
    let results: Vec<(Vec<KernelReport>, Vec<Unused>)> =
        entries.par_iter().map(check).collect::<Result<_, _>>()?;
    // An assumption may be about only some of a file's kernels, but not about none.
    let nowhere = |unused: &&Unused| {
        results.iter().all(|result| result.1.iter().any(|other| other.0 == unused.0))
    };
    if let Some((_, error)) = results[0].1.iter().find(nowhere) {
        return Err(error.clone());
    }
    let kernels: Vec<KernelReport> = results.into_iter().flat_map(|result| result.0).collect();
    let verdict = kernels.iter().map(|kernel| kernel.verdict).max().unwrap_or(Verdict::Unknown);
    Ok(FileReport {
        file: file.to_owned(),
        verdict,
        architecture: program.architecture().to_owned(),
        about_ptx: true,
        kernels,
    })
}

/// An assumption that names something that a kernel lacks, and the error that says so.
type Unused = (String, Diagnostic);

/// Verifies one kernel under those assumptions and aliases that apply to it.
fn check_kernel(
    instance: &Instance,
    options: &Options,
    launches: &Launches,
) -> Result<(Vec<KernelReport>, Vec<Unused>), Diagnostic> {
    let (mut options, mut unused) = (options.clone(), Vec::new());
    for text in std::mem::take(&mut options.assumptions) {
        match instance.fit(&text, &options)? {
            Fit::Applies(_) => options.assumptions.push(text),
            Fit::Foreign(error) => unused.push((text, error)),
        }
    }
    for (name, other) in &options.aliases {
        let lacking = [name, other].into_iter().find(|name| !instance.has_pointer(name));
        let error = lacking.map(|name| Diagnostic::error(format!("unknown pointer `{name}`")));
        unused.extend(error.map(|error| (format!("{name}={other}"), error)));
    }
    Ok((instance.verify(&options, &instance.launches(launches, &options))?, unused))
}
