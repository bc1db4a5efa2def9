//! Proves GPU kernels free of races and barrier divergence, or shows two threads that collide.
//!
//! [`verify_file`] takes CUDA, OpenCL or PTX, and [`verify_ptx`] takes PTX text.

mod assertions;
mod assumption;
mod barriers;
mod conditions;
mod findings;
mod inputs;
mod judge;
mod logic;
mod mend;
mod options;
mod proof;
mod races;
mod render;
mod replay;
mod summary;

use std::collections::HashMap;
use std::path::Path;

pub use findings::{FileReport, Finding, FindingKind, Fix, InPlace, KernelReport, Site, Witness};
pub use kernel::compile::Compiler;
use kernel::compile::{HostLaunch, Language};
use kernel::{Entry, Kernel, Op, Origin, Program};
pub use options::{Checks, Options, Sizes};
use rayon::prelude::*;
pub use render::sarif;
use report::{Diagnostic, Source, Verdict};

/// Terms nest as deeply as a kernel's longest chain of choices.
const STACK_BYTES: usize = 512 << 20;

/// Verifies the kernels of a CUDA, OpenCL or PTX file, in parallel.
pub fn verify_file(
    path: &Path,
    compiler: &Compiler,
    options: &Options,
) -> Result<FileReport, Diagnostic> {
    let language = compiler.language(path)?;
    let reads_host =
        language == Language::Cuda && (options.block.is_none() || options.grid.is_none());
    let (ptx, launches) =
        rayon::join(|| compiler.ptx(path), || reads_host.then(|| compiler.host_launches(path)));
    let report =
        verify_module(&path.display().to_string(), &ptx?, options, &launches.unwrap_or_default())?;
    Ok(FileReport { about_ptx: language == Language::Ptx, ..report })
}

/// Verifies the kernels of a PTX module, in parallel. Findings point at the lines that `.loc` names.
pub fn verify_ptx(ptx: &Source, options: &Options) -> Result<FileReport, Diagnostic> {
    verify_module(ptx.name(), ptx, options, &HashMap::new())
}

fn verify_module(
    file: &str,
    ptx: &Source,
    options: &Options,
    launches: &HashMap<String, Vec<HostLaunch>>,
) -> Result<FileReport, Diagnostic> {
    let program = Program::new(ptx)?;
    let entries = program.entries(file, options.kernel.as_deref())?;
    let solver = toolchain::Z3.find().map_err(|missing| Diagnostic::error(missing.to_string()))?;
    let check = |entry: &Entry| {
        let work = || {
            check_kernel(
                program.lift(entry),
                options,
                launches.get(&entry.name).map_or(&[], Vec::as_slice),
                &solver,
            )
        };
        std::thread::scope(|scope| {
            let worker =
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
            let joined = worker
                .map_err(|cause| Diagnostic::error(format!("cannot start a thread: {cause}")))?
                .join();
            joined.unwrap_or_else(|_| Ok((vec![KernelReport::failed(entry)], Vec::new())))
        })
    };
    let results: Vec<(Vec<KernelReport>, Vec<Unused>)> =
        entries.par_iter().map(check).collect::<Result<_, _>>()?;
    // An assumption may be about only some of a file's kernels, but not about none.
    let nowhere = |unused: &&Unused| {
        results.iter().all(|result| result.1.iter().any(|own| own.0 == unused.0))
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

/// Verifies one kernel, once for each launch that the host code makes.
fn check_kernel(
    mut kernel: Kernel,
    options: &Options,
    launches: &[HostLaunch],
    solver: &Path,
) -> Result<(Vec<KernelReport>, Vec<Unused>), Diagnostic> {
    let (mut options, mut unused) = (options.clone(), Vec::new());
    size_arrays(&mut kernel, &options);
    let excused =
        if options.harmless_externals { excuse_externals(&mut kernel) } else { Vec::new() };
    for text in std::mem::take(&mut options.assumptions) {
        let mut terms = logic::Terms::new();
        match assumption::parse(
            &text,
            &mut inputs::Inputs::new(&kernel, &options, &mut terms),
            &mut terms,
        ) {
            Err(error) if error.message().starts_with(assumption::UNKNOWN_NAME) => {
                unused.push((text, error))
            }
            parsed => options.assumptions.push(parsed.map(|_| text)?),
        }
    }
    let constant = |size: fn(&HostLaunch) -> Option<[u32; 3]>| {
        launches.iter().all(|launch| size(launch).is_some_and(|sizes| !sizes.contains(&0)))
    };
    let (blocks, grids) = (constant(|launch| launch.block), constant(|launch| launch.grid));
    let host =
        |sizes: Option<[u32; 3]>, all: bool| sizes.filter(|_| all).map(|sizes| sizes.map(Some));
    let mut sizes: Vec<_> = launches
        .iter()
        .map(|launch| {
            (
                options.block.or(host(launch.block, blocks)),
                options.grid.or(host(launch.grid, grids)),
            )
        })
        .collect();
    sizes.dedup();
    sizes.extend(launches.is_empty().then_some((options.block, options.grid)));
    let reports = sizes.into_iter().map(|(block, grid)| {
        judge::judge(&kernel, &Options { block, grid, ..options.clone() }, solver)
    });
    let mut reports: Vec<KernelReport> = reports.collect::<Result<_, _>>()?;
    reports.iter_mut().for_each(|report| report.assumptions.extend(excused.iter().cloned()));
    Ok((reports, unused))
}

/// Drops the calls of functions that have no body and get no pointer. Returns that as assumptions.
fn excuse_externals(kernel: &mut Kernel) -> Vec<String> {
    let mut excused = Vec::new();
    for call in kernel.values().collect::<Vec<_>>() {
        if let Op::Opaque(name) = kernel[call].op
            && kernel[name].ends_with(kernel::NO_BODY)
            && kernel[call]
                .args
                .iter()
                .all(|&arg| kernel[arg].width < 64 || kernel.targets(arg).is_empty())
        {
            excused.push(format!("{}, has no effect", &kernel[name]));
            let inst = &mut kernel.insts[call.index()];
            (inst.op, inst.args) = (Op::Print, Default::default());
        }
    }
    excused.sort();
    excused.dedup();
    excused
}

/// Gives pointer parameters the sizes that the user stated.
fn size_arrays(kernel: &mut Kernel, options: &Options) {
    let Some((_, sizes)) = options.array_sizes.iter().find(|(name, _)| kernel.answers_to(name))
    else {
        return;
    };
    let pointers = kernel
        .fields()
        .into_iter()
        .filter(|field| matches!(field.ty.kind, kernel::Kind::Pointer(_)));
    for (field, &size) in pointers.zip(sizes) {
        let origin = Origin::Argument(field.parameter, field.offset);
        kernel
            .regions
            .iter_mut()
            .filter(|region| region.origin == origin)
            .for_each(|region| region.bytes = size);
    }
}

impl KernelReport {
    fn failed(entry: &Entry) -> KernelReport {
        let finding = Finding::limit("Warpcheck failed, which is a bug worth reporting");
        KernelReport::undecided(&entry.name, &entry.symbol, vec![finding])
    }
}
