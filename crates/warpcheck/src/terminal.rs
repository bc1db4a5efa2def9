//! Printing, progress and Ctrl-C, done the same way for every command.
//!
//! Failed writes are dropped: a closed pipe must not change the exit status, which is the verdict.

use std::fmt::Display;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use report::Diagnostic;

/// Prints a result and a newline to standard output. Colours are stripped where unwanted.
pub fn print(text: impl Display) {
    let _ = anstream::stdout().write_all(format!("{text}\n").as_bytes());
}

/// Prints one JSON object on one line of standard output.
pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print(serde_json::to_string(value)?);
    Ok(())
}

/// Prints a diagnostic to standard error.
pub fn print_diagnostic(diagnostic: &Diagnostic) {
    let _ = writeln!(anstream::stderr(), "{}", diagnostic.styled());
}

/// Prints any error to standard error, in the style of a diagnostic.
pub fn print_error(error: &anyhow::Error) {
    match error.downcast_ref() {
        Some(diagnostic) => print_diagnostic(diagnostic),
        None => print_diagnostic(&Diagnostic::error(format!("{error:#}"))),
    }
}

/// A line of progress on standard error, drawn only on a terminal and erased when dropped.
pub fn progress() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
    let bar = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

/// A flag that Ctrl-C or SIGTERM raises, for work that can stop early. A second signal exits.
pub fn interrupt_flag() -> &'static AtomicBool {
    static INTERRUPTED: AtomicBool = AtomicBool::new(false);
    // This fails only when the handler is already in place.
    let _ = ctrlc::set_handler(|| {
        if INTERRUPTED.swap(true, Ordering::Relaxed) {
            std::process::exit(report::Status::Unknown.code().into());
        }
    });
    &INTERRUPTED
}
