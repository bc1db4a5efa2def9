//! `warpcheck setup`.

use report::Status;

use crate::terminal;

pub fn run() -> Status {
    let mut status = Status::Success;
    for tool in toolchain::TOOLS {
        let progress = terminal::progress().with_message(format!("installing {}", tool.name));
        let installed = tool.install();
        progress.finish_and_clear();
        match installed {
            Ok(path) => terminal::print(format!("{:<10} {}", tool.name, path.display())),
            // Only the user may run the system's package manager.
            Err(missing @ toolchain::Error::Missing { .. }) => terminal::print(missing),
            Err(error) => {
                terminal::print_error(&error.into());
                status = Status::Error;
            }
        }
    }
    status
}
