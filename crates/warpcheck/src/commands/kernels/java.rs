//! `warpcheck verify App.jar`: each Java kernel's view in CUDA, verified and reported as Java.

use std::path::Path;

use jvm::Refusal;
use jvm::inspect::{Array, Inspected, View};
use jvm_native::inspect::{Request, inspect};
use kernel::Location;
use report::{Diagnostic, Source, Verdict};
use verify::{Checks, Compiler, FileReport, Finding, FindingKind, KernelReport, Options, Site};

const ASSUMED: [&str; 3] = [
    "no thread throws",
    "no array is null, and an array of arrays has distinct rows, fewer than 2^27",
    "objects are of the classes in the input",
];

pub fn verify_file(
    path: &Path,
    compiler: &Compiler,
    options: &Options,
) -> Result<FileReport, Diagnostic> {
    let kernel = options.kernel.clone();
    let request = Request {
        input: path.to_owned(),
        kernel,
        block: [1; 3],
        for_races: true,
        class_path: None,
    };
    let mut kernels = Vec::new();
    for kernel in inspect(&request).map_err(failed)? {
        match &kernel.outcome {
            Ok(views) => {
                let verify = |view| verify_view(&kernel, view, compiler, options);
                let reports: Vec<_> = views.iter().map(verify).collect::<Result<_, _>>()?;
                kernels.extend(reports.into_iter().flatten().reduce(worse));
            }
            Err(refusal) => kernels.push(undecided(&kernel.name, refusal)),
        }
    }
    let verdict = kernels.iter().map(|kernel| kernel.verdict).max().unwrap_or(Verdict::Unknown);
    let (file, architecture) = (path.display().to_string(), "Java".to_owned());
    Ok(FileReport { file, verdict, architecture, about_ptx: false, kernels })
}

fn failed(cause: impl ToString) -> Diagnostic {
    Diagnostic::error(cause.to_string())
}

/// One report for two launches of a kernel.
fn worse(mut first: KernelReport, second: KernelReport) -> KernelReport {
    if second.verdict > first.verdict {
        return second;
    }
    if first.verdict == Verdict::Holds {
        let further = second.assumptions.iter().filter(|it| !first.assumptions.contains(it));
        first.assumptions.extend(further.cloned().collect::<Vec<_>>());
    }
    first
}

fn verify_view(
    kernel: &Inspected,
    view: &View,
    compiler: &Compiler,
    options: &Options,
) -> Result<Vec<KernelReport>, Diagnostic> {
    let folder = tempfile::tempdir().map_err(failed)?;
    let file = folder.path().join("view.cu");
    std::fs::write(&file, &view.cuda).map_err(failed)?;
    let mut options = Options { kernel: None, ..options.clone() };
    let [block, grid] = kernel.launch;
    options.block = options.block.filter(|_| !kernel.indexed).or(block);
    options.grid = options.grid.filter(|_| !kernel.indexed).or(grid);
    // An index outside its array throws, and so races with nothing.
    let checks_bounds = std::mem::take(&mut options.checks.bounds);
    let ptx = compiler.ptx(&file)?;
    let mut reports = verify::verify_ptx(&ptx, &options)?.kernels;
    // An index such as `3 * i` wraps only past a count that no array is long enough for.
    if let Some(bound) = reports[0].holds_if.clone().filter(|condition| is_vast_count(condition)) {
        options.assumptions.push(bound);
        reports = verify::verify_ptx(&ptx, &options)?.kernels;
    }
    for report in &mut reports {
        if checks_bounds && report.verdict == Verdict::Holds {
            check_bounds(&ptx, &view.arrays, &options, report)?;
        }
        (report.name, report.symbol) = (kernel.name.clone(), kernel.name.clone());
        report.not_checked.retain(|check| check != "bounds" || !checks_bounds);
        if kernel.indexed {
            speak_of_indexes(report);
        }
        if let Some(doubt) = view.doubt.as_ref().filter(|_| report.verdict == Verdict::Violated) {
            report.verdict = Verdict::Unknown;
            for finding in &mut report.findings {
                finding.confirmed = false;
                finding.message += &format!(", if the program gets here when {doubt}");
            }
        }
        report.assumptions.extend(view.facts.iter().cloned());
        report.assumptions.extend(ASSUMED.map(str::to_owned));
        report
            .assumptions
            .extend(kernel.rootbeer.then(|| "all threads share one template object".to_owned()));
    }
    Ok(reports)
}

/// Holds each array's indexes to its length. One that leaves it only for some sizes, or for sizes that
/// the code in view does not relate, is listed as not checked.
fn check_bounds(
    ptx: &Source,
    arrays: &[Array],
    options: &Options,
    report: &mut KernelReport,
) -> Result<(), Diagnostic> {
    /// The sizes that stand for usual ones multiply to about two to this power.
    const USUAL_BITS: usize = 24;
    let checks = Checks {
        shared: false,
        global: false,
        assertions: false,
        bounds: true,
        ..options.checks.without_safety()
    };
    let (mut open, timeout) = (Vec::new(), options.timeout / 4);
    for Array { name, bytes, sources } in arrays {
        let sizes = vec![(name.clone(), bytes.clone())];
        let mut options =
            Options { checks, sizes, timeout, strict: true, in_place: false, ..options.clone() };
        let general = verify::verify_ptx(ptx, &options)?.kernels.remove(0);
        report.seconds += general.seconds;
        if general.verdict == Verdict::Holds {
            continue;
        }
        open.push(&**name);
        let Some(sources) = sources else { continue };
        let usual = |source| format!("{source} == {}", 1 << (USUAL_BITS / sources.len()));
        options.assumptions.extend(sources.iter().map(usual));
        // What the user assumes may exclude those sizes.
        let Ok(mut usual) = verify::verify_ptx(ptx, &options) else { continue };
        let mut findings = usual.kernels.remove(0).findings;
        findings.retain(|it| {
            it.kind == FindingKind::OutOfBounds
                && it.confirmed
                && it.caveat.is_none()
                && it.array.as_ref() == Some(name)
        });
        if !findings.is_empty() {
            open.pop();
            report.verdict = Verdict::Violated;
            report.findings.extend(findings);
        }
    }
    report
        .not_checked
        .extend((!open.is_empty()).then(|| format!("bounds of `{}`", open.join("`, `"))));
    Ok(())
}

fn is_vast_count(condition: &str) -> bool {
    let bound = condition.strip_prefix("count <= ").and_then(|bound| bound.parse::<u64>().ok());
    bound.is_some_and(|bound| bound >= 1 << 26)
}

/// Each index of a `forEach` was checked as a block of one thread.
fn speak_of_indexes(report: &mut KernelReport) {
    report
        .assumptions
        .retain(|text| !text.starts_with("blockDim is") && !text.starts_with("gridDim is"));
    for site in report.findings.iter_mut().flat_map(|finding| &mut finding.locations) {
        site.label = site.label.replace("thread 0 of block", "index");
    }
}

fn undecided(name: &str, refusal: &Refusal) -> KernelReport {
    let site = |frame: &jvm::Frame| Site {
        location: Location {
            file: frame.source_path().into(),
            line: frame.line,
            ..Location::default()
        },
        label: format!("in {}.{}", frame.class, frame.method),
        thread: None,
        callers: Vec::new(),
    };
    let locations: Vec<_> = refusal.chain.iter().filter(|frame| frame.line > 0).map(site).collect();
    let (kind, message) = (FindingKind::Unsupported, refusal.reason.clone());
    let location = locations.last().map(|site| site.location.clone()).unwrap_or_default();
    let (confirmed, array, witness, fix, accepted, litmus) = Default::default();
    let finding = Finding {
        exhausted: false,
        caveat: None,
        depends_on_inputs: false,
        has_solution: false,
        kind,
        confirmed,
        message,
        array,
        locations,
        witness,
        fix,
        accepted,
        litmus,
    };
    KernelReport { location, ..KernelReport::undecided(name, name, vec![finding]) }
}
