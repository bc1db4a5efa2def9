//! Times each command on a generated input, and on one ten times as large.
//!
//! `growth PROGRAM [--only WORD] [--chart FILE.svg]` prints a table of processor times, the compilers'
//! and the solver's included.

mod chart;
mod jobs;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use clap::Parser;

use jobs::{JOBS, Job};

#[derive(Parser)]
struct Arguments {
    /// A release build of warpcheck
    program: PathBuf,
    /// Only the rows that have this word
    #[arg(long, default_value = "")]
    only: String,
    /// Also draw the table
    #[arg(long)]
    chart: Option<PathBuf>,
    /// Keep the last inputs in this folder
    #[arg(long)]
    keep: Option<PathBuf>,
}

fn children_seconds() -> f64 {
    // SAFETY: zeros are a valid `rusage`, which the call then fills.
    let usage = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].iter().map(|t| t.tv_sec as f64 + t.tv_usec as f64 / 1e6).sum()
}

/// The least of three runs, or one slow run.
fn measure(program: &Path, job: &Job, size: usize, folder: &Path) -> Result<f64> {
    for (name, text) in (job.files)(size) {
        std::fs::write(folder.join(name), text)?;
    }
    let mut least = f64::INFINITY;
    for _ in 0..3 {
        let before = children_seconds();
        let mut command = Command::new(program);
        command.args(job.command.replace('#', &size.to_string()).split(' ')).current_dir(folder);
        let output = command.stdout(Stdio::null()).output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.code() == Some(job.status), "{}\n{said}", output.status);
        least = least.min(children_seconds() - before);
        if least > 2.0 {
            break;
        }
    }
    Ok(least)
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let (program, scratch) = (arguments.program.canonicalize()?, tempfile::tempdir()?);
    let folder = arguments.keep.as_deref().unwrap_or(scratch.path());
    println!("| input | n | n, ms | 10 n, ms | growth |\n|---|---|---|---|---|");
    let mut rows = Vec::new();
    for job in JOBS.iter().filter(|job| job.name.contains(&arguments.only)) {
        match [1, 10].map(|times| measure(&program, job, times * job.size, folder)) {
            [Ok(small), Ok(large)] => {
                let (name, size, growth) = (job.name, job.size, large / small);
                println!(
                    "| {name} | {size} | {:.0} | {:.0} | {growth:.1} |",
                    small * 1e3,
                    large * 1e3
                );
                rows.push((name, small, large));
            }
            [Err(cause), _] | [_, Err(cause)] => eprintln!("{}: {cause}", job.name),
        }
    }
    if let Some(path) = arguments.chart {
        std::fs::write(path, chart::svg(&rows))?;
    }
    Ok(())
}
