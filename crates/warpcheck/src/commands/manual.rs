//! `warpcheck completions` and `warpcheck man`, both made from the arguments' own descriptions.

use std::path::Path;

use anyhow::Context;
use clap::CommandFactory;
use report::Status;

use crate::terminal;

pub fn completions(shell: clap_complete::Shell) -> Status {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Arguments::command(), "warpcheck", &mut script);
    terminal::print(String::from_utf8_lossy(&script).trim_end());
    Status::Success
}

pub fn man(folder: &Path) -> anyhow::Result<Status> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(crate::Arguments::command(), folder))
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    terminal::print(format!(
        "wrote warpcheck.1, and a page for each command, to {}",
        folder.display()
    ));
    Ok(Status::Success)
}
