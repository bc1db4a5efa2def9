//! `warpcheck setup`.

use report::Status;
use toolchain::{TOOLS, Tool};

use crate::terminal;

/// Reads the name of a tool, in any case.
pub fn tool(name: &str) -> Result<&'static Tool, String> {
    let known = || Vec::from_iter(TOOLS.iter().map(|tool| tool.name)).join(", ");
    let found = TOOLS.iter().find(|tool| tool.name.eq_ignore_ascii_case(name));
    found.copied().ok_or_else(|| format!("the tools are {}", known()))
}

/// Installs the chosen tools, or all.
pub fn run(chosen: &[&'static Tool]) -> Status {
    let mut status = Status::Success;
    for tool in if chosen.is_empty() { TOOLS } else { chosen } {
        let progress = terminal::progress().with_message(format!("installing {}", tool.name));
        let installed = tool.install();
        progress.finish_and_clear();
        match installed {
            Ok(path) => terminal::print(format!("{:<10} {}", tool.name, path.display())),
            // Only the user may run the system's package manager.
            Err(missing @ toolchain::Error::Missing { .. }) if chosen.is_empty() => {
                terminal::print(missing)
            }
            Err(error) => {
                terminal::print_error(&error.into());
                status = Status::Error;
            }
        }
    }
    status
}
