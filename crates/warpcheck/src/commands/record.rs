//! `warpcheck record`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use anyhow::Context;
use record::{Recording, Session};
use report::{Diagnostic, Severity, Source, Status};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write the launches
    #[arg(short, long, value_name = "FILE", default_value = Recording::FILE)]
    output: PathBuf,
    /// Keep the launches that the file already has
    #[arg(long)]
    append: bool,
    /// Only the kernels whose name matches, such as 'my_*'
    #[arg(long, value_name = "GLOB")]
    kernel: Vec<glob::Pattern>,
    /// A number that takes more values than this at one launch size is recorded as any value
    #[arg(long, value_name = "N", default_value = "64")]
    values: usize,
    /// The program, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Arguments {
    /// Ends the process with the program's status, unless the program succeeded and recording failed.
    pub fn run(self) -> anyhow::Result<Status> {
        // What can be found wrong before a long run is found first.
        self.earlier()?;
        if self.append {
            report::output::check_update(&self.output)?;
        } else {
            self.command.iter().for_each(|word| report::output::protect(word.as_ref()));
            report::output::check([self.output.as_path()])?;
        }
        let session = Session::new(&toolchain::CUPTI.find()?)?;

        let mut command = Command::new(&self.command[0]);
        session.inject(command.args(&self.command[1..]), self.values);
        let ended = wait_for(&mut command)
            .with_context(|| format!("cannot run {}", self.command[0].display()))?;
        let saved = self.save(session).inspect_err(terminal::print_error);
        match ended.code().or(ended.signal().map(|signal| 128 + signal)) {
            Some(0) | None => Ok(saved.unwrap_or(Status::Error)),
            Some(code) => std::process::exit(code),
        }
    }

    fn earlier(&self) -> anyhow::Result<Recording> {
        if self.append && self.output.exists() {
            return Ok(Recording::parse(&Source::read(&self.output)?)?);
        }
        Ok(Recording::default())
    }

    fn save(&self, session: Session) -> anyhow::Result<Status> {
        let captured = session.finish(|name| {
            let template = name.split('<').next().unwrap_or(name);
            let matches = |glob: &glob::Pattern| glob.matches(name) || glob.matches(template);
            self.kernel.is_empty() || self.kernel.iter().any(matches)
        });
        for problem in &captured.problems {
            terminal::print_diagnostic(&Diagnostic::error(format!(
                "launches are missing: {problem}"
            )));
        }
        let status = if captured.problems.is_empty() { Status::Success } else { Status::Error };
        let file = self.output.display();
        let said = if captured.kernels.is_empty() {
            let cause = match (captured.processes, self.kernel.is_empty()) {
                (0, _) => "the program never started CUDA",
                (_, true) => "no kernel was launched",
                (_, false) => "no kernel that `--kernel` matches was launched",
            };
            Diagnostic::new(Severity::Warning, format!("{file} was not written: {cause}"))
        } else {
            // Runs that append side by side take turns.
            let home = std::fs::File::open(std::path::absolute(&self.output)?.with_file_name(""));
            let _turn = home.inspect(|home| drop(home.lock()));
            let mut recording = self.earlier()?;
            captured.save(&mut recording, &self.output, self.values)?;
            let launches: usize = recording.kernels.iter().map(|k| k.launches.len()).sum();
            let counts =
                format!("kernels: {}, distinct launches: {launches}", recording.kernels.len());
            Diagnostic::new(Severity::Note, format!("wrote {file} ({counts})"))
        };
        terminal::print_diagnostic(&said);
        Ok(status)
    }
}

/// Outlives the program whatever signal ends it, so that its launches are still written.
fn wait_for(command: &mut Command) -> std::io::Result<ExitStatus> {
    let mut signals = Signals::new([SIGINT, SIGQUIT, SIGTERM, SIGHUP, libc::SIGCHLD])?;
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // The terminal sends Ctrl-C and Ctrl-\ to the program too.
        for signal in signals.wait().filter(|signal| [SIGTERM, SIGHUP].contains(signal)) {
            // SAFETY: the child has not been reaped, so the number is still its own.
            unsafe { libc::kill(child.id() as libc::pid_t, signal) };
        }
    }
}
