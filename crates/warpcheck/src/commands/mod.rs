//! One module for each command.

mod doctor;
mod setup;

use report::Status;

#[derive(clap::Subcommand)]
pub enum Command {
    // explore

    // kernels

    // litmus

    // java
    /// Install the pinned tools that this machine lacks into your cache folder
    #[command(after_help = "Example:\n  warpcheck setup")]
    Setup,
    /// Say which tools and cards were found, and how to get what is missing
    #[command(after_help = "Example:\n  warpcheck doctor")]
    Doctor,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Status> {
        match self {
            // explore

            // kernels

            // litmus

            // java
            Command::Setup => Ok(setup::run()),
            Command::Doctor => Ok(doctor::run()),
        }
    }
}
