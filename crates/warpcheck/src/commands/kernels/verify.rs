//! `warpcheck verify`.

use std::path::PathBuf;
use std::time::Duration;

use rayon::prelude::*;
use report::Status;
use verify::{Checks, Options};

use super::{Compiling, Extent, extent, gpuverify};
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// CUDA, OpenCL or PTX files, jars, or class folders
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The block size; a star is any size
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = extent)]
    block: Option<Extent>,
    /// The grid size; a star is any size
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = extent)]
    grid: Option<Extent>,
    /// The value of an integer parameter
    #[arg(long, value_name = "NAME=VALUE", value_parser = equation)]
    arg: Vec<String>,
    /// A condition on the inputs, such as 'n > 0 && distinct(ids)'
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    assume: Vec<String>,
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
    /// The time for each kernel; 0 is a day
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    timeout: Duration,
    /// Print one JSON object for each file
    #[arg(long)]
    json: bool,
    /// Print one SARIF log
    #[arg(long, conflicts_with = "json")]
    sarif: bool,
    #[command(flatten)]
    compiling: Compiling,
    #[command(flatten)]
    gpuverify: gpuverify::Flags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Check {
    Shared,
    Global,
    Barriers,
    Assertions,
    Bounds,
}

fn equation(text: &str) -> Result<String, String> {
    text.split_once('=')
        .map(|(name, value)| format!("{name} == {value}"))
        .ok_or("write it like n=1024".to_owned())
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let day = Duration::from_secs(86_400);
    seconds
        .map(|time| if time.is_zero() { day } else { time.min(day) })
        .ok_or("expected a number of seconds".to_owned())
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
            assumptions: [self.arg, self.assume].concat(),
            strict: self.strict,
            lockstep: self.warp_sync.map(u32::from),
            timeout: self.timeout,
            ..Options::default()
        };
        self.gpuverify.apply(&mut options, &mut compiler)?;
        if !self.check.is_empty() {
            let wanted =
                [Check::Shared, Check::Global, Check::Barriers, Check::Assertions, Check::Bounds];
            let [shared, global, barriers, assertions, bounds] =
                wanted.map(|check| self.check.contains(&check));
            options.checks =
                Checks { shared, global, barriers, assertions, bounds, ..options.checks };
        }

        let progress = terminal::progress();
        let (mut status, mut reports) = (Status::Success, Vec::new());
        // Results are printed in the order of the files, a batch at a time.
        for batch in self.files.chunks(8 * rayon::current_num_threads()) {
            progress.set_message(format!("verifying {}", batch[0].display()));
            let results: Vec<_> = batch
                .par_iter()
                .map(|file| {
                    #[cfg(feature = "java")]
                    if jvm::inspect::is_java(file) {
                        return super::java::verify_file(file, &compiler, &options);
                    }
                    verify::verify_file(file, &compiler, &options)
                })
                .collect();
            for (file, result) in batch.iter().zip(results) {
                status = status
                    .max(result.as_ref().map_or(Status::Error, |report| report.verdict.into()));
                progress.suspend(|| match &result {
                    Ok(_) if self.sarif => Ok(()),
                    Ok(report) if self.json => terminal::print_json(report),
                    Ok(report) => {
                        terminal::print(report.text());
                        Ok(())
                    }
                    Err(error) => {
                        terminal::print_diagnostic(error);
                        let object = serde_json::json!({"file": file, "error": error.message()});
                        if self.json { terminal::print_json(&object) } else { Ok(()) }
                    }
                })?;
                reports.extend(result.ok().filter(|_| self.sarif));
            }
        }
        progress.finish_and_clear();
        if self.sarif {
            terminal::print_json(&verify::sarif(&reports))?;
        }
        Ok(status)
    }
}
