//! `warpcheck verify`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use kernel::compile::{Compiler, Database, Language, Unit};
use project::{Baseline, Captures, Checked, Config, Recordings, Run, Summary};
use report::{Diagnostic, Severity, Status, Verdict};
use verify::{Checks, FileReport, Options};

use super::{Compiling, Extent, extent, gpuverify};
use crate::{terminal, values};

#[derive(clap::Args)]
pub struct Arguments {
    /// CUDA, OpenCL or PTX files, jars, class folders, and C++ files that call the CUDA files
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The block size; a star is any size
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = extent)]
    block: Option<Extent>,
    /// The grid size; a star is any size
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = extent)]
    grid: Option<Extent>,
    /// The blocks of a cluster, for kernels that do not fix it
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = cluster)]
    cluster: Option<[u32; 3]>,
    /// A tensor map's box: its bytes, or its extents and an element's bytes, as in m=64x32:4
    #[arg(long = "box", value_name = "MAP=SHAPE", value_parser = box_shape)]
    boxes: Vec<(String, verify::BoxShape)>,
    /// The value of an integer parameter
    #[arg(long, value_name = "NAME=VALUE", value_parser = equation)]
    arg: Vec<(String, String)>,
    /// A condition on the inputs, such as 'n > 0 && distinct(ids)'
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    assume: Vec<String>,
    /// Two pointer parameters that are equal, as when a kernel works in place
    #[arg(long, value_name = "SRC=DST", value_parser = equation)]
    alias: Vec<(String, String)>,
    /// The bytes that a pointer parameter points to, such as 'out=n*4'
    #[arg(long, value_name = "ARRAY=BYTES", value_parser = equation)]
    size: Vec<(String, String)>,
    /// What to look for [default: all]
    #[arg(long, value_delimiter = ',')]
    check: Vec<Check>,
    /// Count notes, and faults that need degenerate input, as violations
    #[arg(long)]
    strict: bool,
    /// Assume that warps run in lockstep, as old code does
    #[arg(long, value_name = "SIZE", num_args = 0..=1, require_equals = true, default_missing_value = "32")]
    warp_sync: Option<std::num::NonZeroU32>,
    /// Leave out loop invariants, which proofs rarely need
    #[arg(long)]
    ignore_invariants: bool,
    /// The most time for each kernel; 0 is no limit
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = values::timeout)]
    timeout: Duration,
    /// List each proof obligation, with what discharged it
    #[arg(long)]
    explain: bool,
    /// Put each refutation to Z3 again, in plain bit-vectors
    #[arg(long)]
    audit: bool,
    /// Save the litmus test of each missing fence or narrow scope in this folder
    #[arg(long, value_name = "FOLDER")]
    litmus: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    whole: Whole,
    #[command(flatten)]
    compiling: Compiling,
    #[command(flatten)]
    gpuverify: gpuverify::Flags,
}

#[derive(clap::Args)]
struct Output {
    /// Leave out the kernels that hold
    #[arg(long)]
    quiet: bool,
    /// Print one JSON object for each file
    #[arg(long)]
    json: bool,
    /// Print one SARIF log
    #[arg(long, conflicts_with = "json")]
    sarif: bool,
    /// Also write what --json prints to this file
    #[arg(long, value_name = "FILE")]
    json_file: Option<PathBuf>,
    /// Also write what --sarif prints to this file
    #[arg(long, value_name = "FILE")]
    sarif_file: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Projects and CI")]
struct Whole {
    /// Check every CUDA file of this compile_commands.json, or those that are named
    #[arg(long, value_name = "FILE", conflicts_with_all = ["compile_commands", "instantiate"])]
    project: Option<PathBuf>,
    /// The launches and assumptions [default: the nearest warpcheck.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Check the launches that `warpcheck record` wrote to this file
    #[arg(long, value_name = "FILE")]
    launches: Vec<PathBuf>,
    /// Check the launches that `pytest --warpcheck-keep` left in this folder
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["files", "project", "launches"])]
    captures: Option<PathBuf>,
    /// Add each proved "holds if" condition to the configuration
    #[arg(long)]
    suggest: bool,
    /// What makes the exit status other than 0 [default: unknown, or new with --baseline]
    #[arg(long, value_name = "WHAT")]
    fail_on: Option<FailOn>,
    /// The accepted findings [default: warpcheck-baseline.toml, beside the configuration]
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Accept this run's findings as the baseline
    #[arg(long)]
    write_baseline: bool,
    /// Compile and prove the whole project afresh
    #[arg(long)]
    no_cache: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum FailOn {
    /// Any kernel that does not hold
    Unknown,
    /// Only a violation
    Violated,
    /// Only a finding that is not in the baseline
    New,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Check {
    Shared,
    Global,
    Kernels,
    Barriers,
    Assertions,
    Bounds,
    Alignment,
    Division,
    Overflow,
    Unwritten,
}

fn cluster(text: &str) -> Result<[u32; 3], String> {
    let [Some(x), Some(y), Some(z)] = extent(text)?.0 else {
        return Err("each size must be a number".into());
    };
    let fits = u128::from(x) * u128::from(y) * u128::from(z) <= kernel::LARGEST_CLUSTER.into();
    fits.then_some([x, y, z])
        .ok_or(format!("a cluster has at most {} blocks", kernel::LARGEST_CLUSTER))
}

fn box_shape(text: &str) -> Result<(String, verify::BoxShape), String> {
    let (map, shape) = equation(text)?;
    Ok((map, shape.parse()?))
}

fn equation(text: &str) -> Result<(String, String), String> {
    text.split_once('=')
        .map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
        .ok_or("write it with `=`".to_owned())
}

impl Arguments {
    pub fn run(self) -> anyhow::Result<Status> {
        let mut compiler = self.compiling.compiler()?;
        compiler
            .flags
            .extend(self.ignore_invariants.then(|| "-D__WARPCHECK_NO_INVARIANTS__".to_owned()));
        let mut options = Options {
            kernel: self.compiling.kernel.clone(),
            block: self.block.map(|extent| extent.0),
            grid: self.grid.map(|extent| extent.0),
            assumptions: self.assume,
            aliases: self.alias,
            sizes: self.size,
            cluster: self.cluster,
            boxes: self.boxes,
            strict: self.strict,
            lockstep: self.warp_sync.map(u32::from),
            timeout: self.timeout,
            explain: self.explain,
            audit: self.audit,
            ..Options::default()
        };
        self.gpuverify.apply(&mut options, &mut compiler)?;
        if !self.check.is_empty() {
            let has = |check| self.check.contains(&check);
            options.checks = Checks {
                shared: has(Check::Shared),
                global: has(Check::Global),
                between_blocks: options.checks.between_blocks,
                kernels: has(Check::Kernels),
                barriers: has(Check::Barriers),
                assertions: has(Check::Assertions),
                bounds: has(Check::Bounds),
                alignment: has(Check::Alignment),
                division: has(Check::Division),
                overflow: has(Check::Overflow),
                unwritten: has(Check::Unwritten),
            };
        }
        options.in_place = !compiler.gpuverify;

        let Whole { ref launches, no_cache, .. } = self.whole;
        let config = self.whole.config.as_deref().map_or_else(Config::find, Config::read)?;
        let captures =
            self.whole.captures.as_deref().map(Captures::read).transpose()?.unwrap_or_default();
        let is_captured = captures.is_given();
        let recordings = Recordings::read(if launches.is_empty() && !is_captured {
            &config.launches
        } else {
            launches
        })?;
        compiler.usual_architecture = recordings.architecture();
        // Files that are named with their own flags are not compiled as the project's.
        let database = self
            .whole
            .project
            .as_ref()
            .or(config.project.as_ref().filter(|_| self.files.is_empty() && !is_captured));
        let database = database.map(|path| Database::read(path)).transpose()?;
        let mut units = match &database {
            Some(database) => project_units(database, &self.files, &compiler)?,
            None if is_captured => captures.units(&compiler),
            None => self
                .files
                .iter()
                .map(|file| Unit { file: file.clone(), compiler: compiler.clone() })
                .collect(),
        };
        let is_host = |unit: &mut Unit| {
            unit.compiler.language(&unit.file).is_ok_and(|language| language == Language::Host)
        };
        let mut callers = database.as_ref().map(Database::others).unwrap_or_default();
        let others = if self.files.is_empty() { callers.len() } else { 0 };
        if units.len() > 1 {
            callers.extend(units.extract_if(.., is_host));
        }
        let modules = recordings.modules().into_iter().filter(|_| self.files.is_empty());
        let plain =
            Compiler { usual_architecture: recordings.architecture(), ..Compiler::default() };
        units.extend(modules.map(|file| Unit { file, compiler: plain.clone() }));
        let project = database.is_some() || is_captured;
        if units.is_empty() && !project {
            let error = Diagnostic::error("there is nothing to verify");
            return Err(error
                .help("name a file, or pass `--project compile_commands.json`")
                .into());
        }
        let foreign = |unit: &Unit| foreign(unit, &options, &self.arg);
        let run = Run {
            units,
            callers,
            project,
            partial: is_captured
                || !self.files.is_empty() && (database.is_some() || config.project.is_some()),
            cached: project && !no_cache,
            options: options.clone(),
            arguments: self.arg.clone(),
            config: &config,
            recordings: &recordings,
            captures: &captures,
            foreign: &foreign,
        };
        self.whole.report(&run, Summary::new(others), &self.output, self.litmus.as_deref())
    }
}

/// All of a project's units, or those of some files.
fn project_units(
    database: &Database,
    files: &[PathBuf],
    compiler: &Compiler,
) -> anyhow::Result<Vec<Unit>> {
    let (all, mut chosen) = (database.units(compiler), Vec::new());
    for file in files {
        let (wanted, before) = (file.canonicalize().ok(), chosen.len());
        chosen.extend(
            all.iter()
                .filter(|unit| wanted.is_some() && unit.file.canonicalize().ok() == wanted)
                .cloned(),
        );
        anyhow::ensure!(chosen.len() > before, "the project has no CUDA file {}", file.display());
    }
    Ok(if files.is_empty() { all } else { chosen })
}

#[cfg(feature = "java")]
fn foreign(
    unit: &Unit,
    options: &Options,
    arguments: &[(String, String)],
) -> Option<Result<FileReport, Diagnostic>> {
    jvm::inspect::is_java(&unit.file).then(|| {
        let mut options = Options { in_place: false, ..options.clone() };
        options
            .assumptions
            .extend(arguments.iter().map(|(name, value)| format!("{name} == {value}")));
        super::java::verify_file(&unit.file, &unit.compiler, &options)
    })
}

#[cfg(not(feature = "java"))]
fn foreign(
    _: &Unit,
    _: &Options,
    _: &[(String, String)],
) -> Option<Result<FileReport, Diagnostic>> {
    None
}

fn print_note(text: String) {
    terminal::print_diagnostic(&Diagnostic::new(Severity::Note, text));
}

impl Output {
    fn print(&self, checked: &Checked) {
        match &checked.result {
            Ok(report) if self.sarif || report.kernels.is_empty() => {}
            Ok(report) if self.json => terminal::print(serde_json::json!(report)),
            Ok(report) if self.quiet => {
                let mut rest = report.clone();
                rest.kernels.retain(|kernel| kernel.verdict != Verdict::Holds);
                (!rest.kernels.is_empty()).then(|| terminal::print(rest.text()));
            }
            Ok(report) => terminal::print(report.text()),
            Err(error) => _ = terminal::reject(&checked.file, error.clone(), self.json),
        }
    }
}

/// A file's line of what `--json` prints, if it has one.
fn json_line(checked: &Checked) -> Option<String> {
    let object = match &checked.result {
        Ok(report) if report.kernels.is_empty() => return None,
        Ok(report) => serde_json::json!(report),
        Err(error) => terminal::rejection(&checked.file, error.message()),
    };
    Some(format!("{object}\n"))
}

fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

impl Whole {
    fn report(
        &self,
        run: &Run<'_>,
        mut summary: Summary,
        output: &Output,
        litmus: Option<&Path>,
    ) -> anyhow::Result<Status> {
        let (&Output { json, sarif, .. }, mut lines) = (output, String::new());
        let implied = self.baseline.is_some() || self.write_baseline;
        let fail_on = self.fail_on.unwrap_or(if implied { FailOn::New } else { FailOn::Unknown });
        let named = self.baseline.clone().or(run.config.baseline.clone());
        let path = named.clone().unwrap_or(run.config.path.with_file_name(Baseline::FILE));
        let wanted = path.exists() || named.is_some() && !self.write_baseline;
        let used = wanted && (fail_on == FailOn::New || self.write_baseline);
        let mut baseline = if used { Baseline::read(&path)? } else { Baseline::empty(&path) };
        if baseline.broad_entries() > 0 && !self.write_baseline {
            print_note(format!(
                "{} has entries that cover a whole array, and so may hide new findings; `--write-baseline` narrows them",
                path.display()
            ));
        }

        let progress = terminal::progress();
        let (mut worst, mut reports, mut errors) = (Verdict::Holds, Vec::new(), Vec::new());
        let mut names = run.units.iter().map(|unit| format!("verifying {}", unit.file.display()));
        progress.set_message(names.next().unwrap_or_default());
        let conclusion = run.verify(|mut checked| {
            if let Ok(report) = &mut checked.result {
                let verdicts = report.kernels.iter().map(|kernel| kernel.verdict);
                worst = worst.max(match (fail_on, verdicts.max().unwrap_or(Verdict::Holds)) {
                    (FailOn::New, _) if self.write_baseline => Verdict::Holds,
                    (FailOn::New, _) => baseline.mark(report),
                    (FailOn::Violated, Verdict::Unknown) => Verdict::Holds,
                    (_, verdict) => verdict,
                });
            }
            progress.suspend(|| output.print(&checked));
            lines.extend(output.json_file.as_ref().and_then(|_| json_line(&checked)));
            progress.set_message(names.next().unwrap_or_default());
            summary.add(&checked);
            match checked.result {
                Ok(report) => reports.push(report),
                Err(error) => {
                    errors.push(format!("{}: {}", checked.file.display(), error.message()))
                }
            }
        });
        progress.finish_and_clear();
        verify::end_idle_solvers();
        let partial =
            run.partial || !run.project || !errors.is_empty() || run.options.kernel.is_some();
        conclusion.note.iter().chain(&conclusion.errors).for_each(terminal::print_diagnostic);
        errors.extend(conclusion.errors.iter().map(Diagnostic::to_string));
        if let Some(folder) = litmus {
            for path in verify::save_litmus_tests(&reports, folder)? {
                print_note(format!("wrote {}", path.display()));
            }
        }
        if self.suggest {
            let added = project::suggest(run.config, &reports)?;
            print_note(format!(
                "conditions added to {} for review: {added}",
                run.config.path.display()
            ));
        }
        if self.write_baseline {
            baseline.replace(&reports, partial);
            baseline.write(&path)?;
            print_note(format!("{} now accepts these findings", path.display()));
        }
        if sarif {
            terminal::print_json(&verify::sarif(&reports, &errors))?;
        }
        if let Some(path) = &output.json_file {
            write(path, &lines)?;
        }
        if let Some(path) = &output.sarif_file {
            write(path, &serde_json::to_string(&verify::sarif(&reports, &errors))?)?;
        }
        if run.captures.is_given() {
            (!json && !sarif).then(|| terminal::print(format_args!("\n{}", summary.launches())));
        } else if run.project && (json || sarif) {
            anstream::eprintln!("{summary}");
        } else if run.project {
            terminal::print(format_args!("\n{summary}"));
        } else if let Some(totals) = summary.totals().filter(|_| !json && !sarif) {
            terminal::print(format_args!("\n{totals}"));
        }
        Ok(if errors.is_empty() { worst.into() } else { Status::Error })
    }
}
