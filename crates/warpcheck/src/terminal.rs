//! Printing, progress and Ctrl-C, done the same way for every command.
//!
//! A result that cannot be written is an error. A closed pipe is not: its reader has all that it
//! wants, and the exit status is still the verdict.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anstream::AutoStream;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle, WeakProgressBar};
use report::{Diagnostic, Status};

/// Prints a result and a newline to standard output. Colours are stripped where unwanted.
pub fn print(text: impl Display) {
    let mut written = Ok(());
    aside(|| written = write_out(&format!("{text}\n")));
    if let Some(cause) = written.err().filter(|cause| cause.kind() != io::ErrorKind::BrokenPipe)
        && !OUTPUT_FAILED.swap(true, Ordering::Relaxed)
    {
        print_diagnostic(&Diagnostic::error(format!("cannot write to standard output: {cause}")));
    }
}

static OUTPUT_FAILED: AtomicBool = AtomicBool::new(false);

fn write_out(text: &str) -> io::Result<()> {
    let stdout = io::stdout().lock();
    let mut bytes = AutoStream::new(Vec::new(), AutoStream::choice(&stdout));
    bytes.write_all(text.as_bytes())?;
    // `Stdout` itself reports success for a descriptor that is not open for writing.
    File::from(stdout.as_fd().try_clone_to_owned()?).write_all(&bytes.into_inner())
}

/// Prints one JSON object on one line of standard output.
pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print(serde_json::to_string(value)?);
    Ok(())
}

/// Prints a diagnostic to standard error.
pub fn print_diagnostic(diagnostic: &Diagnostic) {
    aside(|| _ = writeln!(anstream::stderr(), "{}", diagnostic.styled()));
}

/// Reads a command line, or ends the process after printing the help, the version or the fault.
pub fn parse<T: clap::Parser>(words: impl IntoIterator<Item = std::ffi::OsString>) -> T {
    T::try_parse_from(words).unwrap_or_else(|said| {
        if said.use_stderr() {
            said.exit();
        }
        print(said.render().ansi().to_string().trim_end());
        exit(Status::Success)
    })
}

/// Prints any error to standard error, in the style of a diagnostic.
pub fn print_error(error: &anyhow::Error) {
    match error.downcast_ref() {
        Some(diagnostic) => print_diagnostic(diagnostic),
        None => print_diagnostic(&Diagnostic::error(format!("{error:#}"))),
    }
}

/// Reports a file that could not be used. Under `--json` it gets an object like any other file.
pub fn reject(file: &Path, error: impl Into<anyhow::Error>, json: bool) -> Status {
    let error = error.into();
    print_error(&error);
    if json {
        let diagnostic = error.downcast_ref::<Diagnostic>();
        let message = diagnostic.map_or(format!("{error:#}"), |error| error.message().to_owned());
        print(rejection(file, &message));
    }
    Status::Error
}

/// The JSON object for a file that could not be used.
pub fn rejection(file: &Path, message: &str) -> serde_json::Value {
    serde_json::json!({"file": file.to_string_lossy(), "verdict": "error", "error": message})
}

/// The line that [`working`] shows, which printing must step round.
static WORKING: Mutex<Option<WeakProgressBar>> = Mutex::new(None);

fn aside(print: impl FnOnce()) {
    match WORKING.lock().ok().and_then(|line| line.as_ref()?.upgrade()) {
        Some(line) => line.suspend(print),
        None => print(),
    }
}

/// A [`progress`] line that gives way to all printing by itself.
pub fn working(message: impl Into<String>) -> ProgressBar {
    let line = progress().with_message(message.into());
    if let Ok(mut working) = WORKING.lock() {
        *working = Some(line.downgrade());
    }
    line
}

/// A line of progress on standard error, drawn only on a terminal and erased when dropped.
pub fn progress() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
    let bar = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
    let bar = bar.with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

/// A flag that Ctrl-C or SIGTERM raises, for work that can stop early. A later signal exits.
pub fn interrupt_flag() -> &'static AtomicBool {
    /// `timeout` and `mpirun` send one request as several signals.
    const ECHO: Duration = Duration::from_millis(500);
    static INTERRUPTED: AtomicBool = AtomicBool::new(false);
    let mut first = None;
    // This fails only when the handler is already in place.
    let _ = ctrlc::set_handler(move || {
        INTERRUPTED.store(true, Ordering::Relaxed);
        if first.get_or_insert_with(Instant::now).elapsed() > ECHO {
            exit(Status::Unknown);
        }
    });
    &INTERRUPTED
}

/// Ends the process without running exit handlers: a thread may still be starting a GPU that was
/// not needed after all, and CUDA's handlers would wait for it or crash under it.
pub fn exit(status: Status) -> ! {
    let status = if OUTPUT_FAILED.load(Ordering::Relaxed) { Status::Error } else { status };
    // SAFETY: the output is not buffered, and nothing else is owed at exit.
    unsafe { libc::_exit(status.code().into()) }
}
