//! `warpcheck litmus`.

mod check;
mod fix;
mod generate;
mod legacy;
mod run;

use std::path::{Path, PathBuf};
use std::time::Duration;

use litmus::check::Options;
use litmus::{Model, Test};
use report::{Diagnostic, Source, Status};

pub use self::legacy::without_litmus7_flags;
use crate::{terminal, values};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the outcomes that the memory model allows, and decide each test's condition
    #[command(after_help = "Examples:\n  warpcheck litmus check examples/litmus/MP.litmus\n  \
        warpcheck litmus check --termination examples/litmus/spin-lock.litmus")]
    Check(check::Arguments),
    /// Run tests on the card, and set what it does against what the model allows
    #[command(after_help = "Examples:\n  warpcheck litmus run examples/litmus/MP.litmus\n  \
        warpcheck litmus run campaign --seconds 0.1")]
    Run(run::Arguments),
    /// Write tests from a cycle of edges, or whole families of them
    #[command(after_help = "Examples:\n  warpcheck litmus generate PodWW Rfe PodRR Fre\n  \
        warpcheck litmus generate --family MP,SB,IRIW -o campaign")]
    Generate(generate::Arguments),
    /// Find the cheapest fences, orderings and scopes that forbid a test's outcome
    #[command(
        after_help = "Example:\n  warpcheck litmus fix examples/litmus/MP.litmus -o fixed.litmus"
    )]
    Fix(fix::Arguments),
}

impl Command {
    pub fn run(self) -> anyhow::Result<Status> {
        match self {
            Command::Check(arguments) => arguments.run(),
            Command::Generate(arguments) => arguments.run(),
            Command::Run(arguments) => arguments.run(),
            Command::Fix(arguments) => arguments.run(),
        }
    }
}

/// How tests are read and judged.
#[derive(clap::Args)]
struct Judging {
    /// The memory model: ptx9, ptx7.5, ptx6.0 or rmo
    #[arg(long, default_value_t)]
    model: Model,
    /// How to read `.cg` and the other cache operators: as the manual does, or as ptxas does
    #[arg(long, value_name = "READING", default_value = "weak", value_parser = ["weak", "relaxed"])]
    cache_operators: String,
    /// Ask this instead of the test's own condition, as in '1:r0=1 /\ 1:r1=0'
    #[arg(long)]
    condition: Option<String>,
    /// The time that the model may take over each test; 0 is no limit
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = values::timeout)]
    timeout: Duration,
    /// How often a loop with side effects may go round [default: up to 16, while that is cheap]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=2048))]
    unroll: Option<u32>,
    /// Print one JSON object for each file
    #[arg(long)]
    json: bool,
}

impl Judging {
    fn options(&self) -> Options<'static> {
        let interrupt = Some(terminal::interrupt_flag());
        Options {
            model: self.model,
            timeout: self.timeout,
            unroll: self.unroll,
            interrupt,
            ..Options::default()
        }
    }

    fn read(&self, file: &Path) -> Result<Vec<Test>, Diagnostic> {
        let mut tests = litmus::read(file)?;
        for test in &mut tests {
            if self.cache_operators == "relaxed" {
                test.relax_cache_operators();
            }
            if let Some(condition) = &self.condition {
                test.set_condition(&Source::new("--condition", condition))?;
            }
        }
        Ok(tests)
    }

    /// Reports a file that could not be used, so that the rest of the batch can go on.
    fn reject(&self, file: &Path, fault: &Diagnostic) -> Status {
        terminal::reject(file, fault.clone(), self.json)
    }

    /// The files that `paths` name or hold, and whether all could be listed.
    fn files(&self, paths: &[PathBuf]) -> (Vec<PathBuf>, Status) {
        let (mut files, mut status) = (Vec::new(), Status::Success);
        for path in paths {
            match litmus::files_under(path) {
                Ok(found) => files.extend(found),
                Err(fault) => status = self.reject(path, &fault),
            }
        }
        // A later file must not be overwritten with an earlier one's result.
        files.iter().for_each(|file| report::output::protect(file));
        (files, status)
    }
}

fn write(path: &Path, text: &str) -> Result<(), Diagnostic> {
    let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    folder
        .map_err(|cause| Diagnostic::error(format!("cannot write {}: {cause}", path.display())))?;
    report::output::write(path, text)
}
