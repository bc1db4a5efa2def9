//! The program as a whole, and the commands that belong to no family.

#![cfg(all(feature = "explore", feature = "kernels", feature = "litmus", feature = "java"))]

mod record;

use std::path::Path;
use std::process::Command;

fn warpcheck(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpcheck"));
    command.current_dir(folder);
    command
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
