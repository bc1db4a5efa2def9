//! One module for each command.

mod doctor;
mod example;
#[cfg(feature = "explore")]
pub mod explore;
#[cfg(feature = "java")]
mod java;
#[cfg(feature = "kernels")]
mod kernels;
#[cfg(feature = "litmus")]
pub mod litmus;
mod manual;
#[cfg(feature = "kernels")]
mod record;
mod setup;

use std::path::PathBuf;

use report::Status;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Search every state of a concurrent model for deadlocks and broken properties
    #[cfg(feature = "explore")]
    #[command(
        after_help = "Example:\n  warpcheck explore examples/explore/peterson.dve --deadlock --invariant 'P0.critical + P1.critical <= 1'"
    )]
    Explore(Box<explore::Arguments>),

    /// Say what the memory model allows, what this card does, and which fence fixes it
    #[cfg(feature = "litmus")]
    #[command(
        subcommand,
        after_help = "Example:\n  warpcheck litmus check examples/litmus/MP.litmus"
    )]
    Litmus(Box<litmus::Command>),
    #[cfg(feature = "kernels")]
    #[command(flatten)]
    Kernels(Box<kernels::Command>),
    /// Run a CUDA program, and write down its kernels' distinct launches for `verify`
    #[cfg(feature = "kernels")]
    #[command(after_help = "Examples:\n  warpcheck record -- ./tests\n  \
        warpcheck record --kernel 'fused_*' -- python -m pytest")]
    Record(record::Arguments),

    /// Compile the Java kernels in a jar to CUDA, or say what stops them
    #[cfg(feature = "java")]
    Java(java::Arguments),
    /// Install the pinned tools that this machine lacks into your cache folder
    #[command(after_help = "Example:\n  warpcheck setup")]
    Setup {
        /// Only these, such as nvcc and z3
        #[arg(value_name = "TOOL", value_parser = setup::tool)]
        tools: Vec<&'static toolchain::Tool>,
    },
    /// Say which tools and cards were found, and how to get what is missing
    #[command(after_help = "Example:\n  warpcheck doctor")]
    Doctor {
        /// Print one JSON object for each tool, the card and the cache
        #[arg(long)]
        json: bool,
    },
    /// Write out the examples that the manual uses
    #[command(after_help = "Example:\n  warpcheck example")]
    Example(example::Arguments),
    /// Print a script that completes commands and options in your shell
    #[command(after_help = "Example:\n  source <(warpcheck completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    #[command(after_help = "Example:\n  warpcheck man ~/.local/share/man/man1")]
    Man {
        /// Where to write them
        folder: PathBuf,
    },
}

impl Command {
    pub fn run(self) -> anyhow::Result<Status> {
        match self {
            #[cfg(feature = "explore")]
            Command::Explore(arguments) => explore::run(&arguments),

            #[cfg(feature = "litmus")]
            Command::Litmus(command) => command.run(),
            #[cfg(feature = "kernels")]
            Command::Kernels(command) => command.run(),
            #[cfg(feature = "kernels")]
            Command::Record(arguments) => arguments.run(),

            #[cfg(feature = "java")]
            Command::Java(arguments) => java::run(arguments),
            Command::Setup { tools } => Ok(setup::run(&tools)),
            Command::Doctor { json } => Ok(doctor::run(json)),
            Command::Example(arguments) => arguments.run(),
            Command::Completions { shell } => Ok(manual::completions(shell)),
            Command::Man { folder } => manual::man(&folder),
        }
    }
}
