//! The program as GPUexplore 2.0, when it is run through a link of that name.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use report::{Status, Verdict};

use super::arguments::{Arguments, Original, Por};
use crate::terminal;

/// Explores a network of LTSs. As in the original, the exit status is 0 whatever is found.
#[derive(Parser)]
#[command(name = "GPUexplore", args_override_self = true, disable_help_flag = true)]
struct Line {
    /// The network, without its .gpf
    model: PathBuf,
    /// Look for deadlocks
    #[arg(short, overrides_with = "property")]
    deadlock: bool,
    /// Check the safety monitor that is the last process
    #[arg(short)]
    property: bool,
    /// Use partial-order reduction
    #[arg(long)]
    por: bool,
    /// Apply the cycle proviso in the reduction
    #[arg(long)]
    cycle_proviso: bool,
    /// Print help
    #[arg(short, long, short_alias = '?', action = clap::ArgAction::Help)]
    help: Option<bool>,
    #[command(flatten)]
    original: Original,
}

pub fn is_our_name() -> bool {
    std::env::args_os()
        .next()
        .is_some_and(|name| Path::new(&name).file_stem() == Some("GPUexplore".as_ref()))
}

pub fn count_line(states: u64) -> String {
    format!("nr. of states in hash table: {states}")
}

pub fn run() -> Result<Status> {
    let (started, Line { model: path, deadlock, property, por, cycle_proviso, original, .. }) =
        (Instant::now(), Line::parse());
    let por = por.then_some(Por::Best);
    let arguments = Arguments {
        deadlock,
        no_deadlock: !deadlock,
        property,
        por,
        cycle_proviso,
        original,
        ..Arguments::default()
    };
    let job = super::Job::new(&arguments, &path, &explore::Solo);
    let Some(model) = job.read()? else { return Ok(Status::Unknown) };
    let outcome = job.search(&model, job.options_for(&model))?;
    terminal::print(format!("Run time: {:.6}", started.elapsed().as_secs_f64()));
    terminal::print(format!("Exploration time {:.6}", outcome.seconds.search));
    match (outcome.verdict, outcome.reason.as_deref().unwrap_or_default()) {
        (Verdict::Holds, _) => {}
        (Verdict::Violated, "deadlock") => terminal::print("deadlock detected!"),
        (Verdict::Violated, _) => terminal::print("safety property violation detected!"),
        (Verdict::Unknown, reason) => {
            terminal::print_error(&anyhow::anyhow!("ERROR: problem with hash table: {reason}"))
        }
    }
    terminal::print(count_line(outcome.counts.states));
    if arguments.original.dump.is_some() {
        terminal::print("Dumping state space to file...");
    }
    job.write_files(&model, &outcome)?;
    Ok(if outcome.verdict == Verdict::Unknown { Status::Unknown } else { Status::Success })
}
