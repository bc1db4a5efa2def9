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
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    let mut program = crate::Arguments::command().disable_help_subcommand(true);
    program.build();
    let mut commands = vec![&program];
    while let Some(command) = commands.pop() {
        commands.extend(command.get_subcommands().filter(|below| !below.is_hide_set()));
        let (page, mut text) = (clap_mangen::Man::new(command.clone()), Vec::new());
        page.render(&mut text)?;
        report::output::write(&folder.join(page.get_filename()), text)?;
    }
    terminal::print(format!(
        "wrote warpcheck.1, and a page for each command, to {}",
        folder.display()
    ));
    Ok(Status::Success)
}
