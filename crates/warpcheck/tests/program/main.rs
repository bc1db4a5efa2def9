//! The program as a whole, and the commands that belong to no family.

#![cfg(all(feature = "explore", feature = "kernels", feature = "litmus", feature = "java"))]

mod conventions;
mod driver;
mod limits;
mod manual;
mod outputs;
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

/// The exit status, and all that was printed.
fn run(folder: &Path, arguments: &str) -> (i32, String) {
    let output = warpcheck(folder).args(arguments.split_whitespace()).output().unwrap();
    (output.status.code().unwrap(), text(&[output.stdout, output.stderr].concat()))
}

fn with_examples() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(run(folder.path(), "example").0, 0);
    folder
}
