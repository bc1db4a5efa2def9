//! The `warpcheck` program: arguments, progress and printing.

// A build that leaves out a family of commands may not use all of `terminal` and `values`.
#![cfg_attr(
    not(all(feature = "explore", feature = "kernels", feature = "litmus", feature = "java")),
    allow(dead_code)
)]

mod commands;
mod terminal;
mod values;

use clap::Parser;
use report::Status;

/// Tells you whether any schedule can make your parallel code go wrong.
#[derive(Parser)]
#[command(
    version,
    after_help = "Example:\n  warpcheck example && warpcheck explore examples/explore/peterson.dve\n\n\
        Exit status: 0 holds, 1 violated, 2 bad input or a missing tool, 3 unknown."
)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
}

fn run() -> anyhow::Result<Status> {
    #[cfg(feature = "explore")]
    if commands::explore::gpuexplore::is_our_name() {
        return commands::explore::gpuexplore::run();
    }
    let words: Vec<_> = std::env::args_os().collect();
    #[cfg(feature = "java")]
    if let Some(outcome) = jvm_native::inspect::host(&words) {
        return outcome.map(|()| Status::Success).map_err(anyhow::Error::from_boxed);
    }
    #[cfg(feature = "litmus")]
    let words = commands::litmus::without_litmus7_flags(words);
    terminal::parse::<Arguments>(words).command.run()
}

fn main() {
    let status = run().unwrap_or_else(|error| {
        terminal::print_error(&error);
        Status::Error
    });
    terminal::exit(status)
}
