//! Shows a search as it goes.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use explore::{Counts, Watcher};
use indicatif::{HumanCount, ProgressBar};
use report::{Diagnostic, Severity};

use crate::terminal;

const REFRESH: Duration = Duration::from_millis(50);

pub struct Progress {
    bar: ProgressBar,
    interrupted: &'static AtomicBool,
    deadline: Option<Instant>,
    /// Only the first rank speaks.
    speaks: bool,
    /// GPUexplore's `-v`.
    verbosity: u32,
    shown: Cell<(Instant, &'static str)>,
    rounds: Cell<u64>,
}

impl Progress {
    pub fn new(speaks: bool, verbosity: u32) -> Progress {
        let bar =
            if speaks && verbosity == 0 { terminal::progress() } else { ProgressBar::hidden() };
        let (shown, rounds) = (Cell::new((Instant::now(), "")), Cell::new(0));
        let interrupted = terminal::interrupt_flag();
        Progress { bar, interrupted, deadline: None, speaks, verbosity, shown, rounds }
    }

    /// Interrupts the search after this time.
    pub fn limited_to(self, timeout: Option<Duration>) -> Progress {
        Progress { deadline: timeout.map(|timeout| Instant::now() + timeout), ..self }
    }

    pub fn is_out_of_time(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

impl Watcher for Progress {
    fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed) || self.is_out_of_time()
    }

    fn progress(&self, activity: &'static str, Counts { states, levels, .. }: Counts) {
        // A search that moves to another engine passes through its first levels again.
        if self.speaks && self.verbosity > 0 && levels > self.rounds.get() {
            let round = self.rounds.replace(levels);
            terminal::print(if self.verbosity == 1 {
                round.to_string()
            } else {
                super::gpuexplore::count_line(states)
            });
        }
        let (when, what) = self.shown.get();
        if !self.bar.is_hidden() && (what != activity || when.elapsed() > REFRESH) {
            self.shown.set((Instant::now(), activity));
            self.bar.set_message(format!(
                "{activity}: {} states, level {}",
                HumanCount(states),
                HumanCount(levels)
            ));
        }
    }

    fn note(&self, text: &str) {
        if self.speaks {
            self.bar.suspend(|| terminal::print_diagnostic(&Diagnostic::new(Severity::Note, text)));
        }
    }
}
