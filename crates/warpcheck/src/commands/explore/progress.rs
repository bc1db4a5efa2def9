//! Shows a search as it goes.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use explore::{Counts, Watcher};
use indicatif::{HumanCount, ProgressBar};
use report::{Diagnostic, Severity};

use crate::terminal;

const REFRESH: Duration = Duration::from_millis(50);
/// What goes on without asking whether to stop.
const UNSTOPPABLE: [&str; 3] = ["reading", "compiling", "evaluating"];
/// How long such work is waited for after a request to stop.
const GRACE: Duration = Duration::from_millis(300);

pub struct Progress {
    bar: ProgressBar,
    interrupted: &'static AtomicBool,
    deadline: Option<Instant>,
    /// Only the first rank speaks.
    speaks: bool,
    /// GPUexplore's `-v`.
    verbosity: u32,
    shown: Mutex<(Instant, &'static str)>,
    rounds: AtomicU64,
    /// Work that has been left behind says nothing more.
    is_abandoned: AtomicBool,
}

impl Progress {
    /// The work is interrupted after `timeout`.
    pub fn new(speaks: bool, verbosity: u32, timeout: Option<Duration>) -> Progress {
        let shows = speaks && verbosity == 0;
        Progress {
            bar: if shows { terminal::working("reading") } else { ProgressBar::hidden() },
            interrupted: terminal::interrupt_flag(),
            deadline: timeout.map(|timeout| Instant::now() + timeout),
            speaks,
            verbosity,
            shown: Mutex::new((Instant::now(), "reading")),
            rounds: 0.into(),
            is_abandoned: false.into(),
        }
    }

    /// Runs work on a thread of its own. If it is reading or compiling when it should stop, it is
    /// left behind, and there is no result.
    pub fn supervise<T: Send + 'static>(
        self: &Arc<Progress>,
        work: impl FnOnce(&Progress) -> T + Send + 'static,
    ) -> Option<T> {
        let ((sender, result), progress) = (mpsc::channel(), self.clone());
        let worker = thread::Builder::new()
            .stack_size(tla::STACK_BYTES)
            .spawn(move || _ = sender.send(work(&progress)))
            .expect("a thread can be started");
        let mut waited = Duration::ZERO;
        while waited < GRACE {
            match result.recv_timeout(REFRESH) {
                Ok(result) => return Some(result),
                Err(RecvTimeoutError::Disconnected) => {
                    std::panic::resume_unwind(worker.join().expect_err("it sent no result"))
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            if self.is_interrupted() && UNSTOPPABLE.contains(&self.shown().1) {
                waited += REFRESH;
            }
        }
        self.is_abandoned.store(true, Ordering::Relaxed);
        None
    }

    /// Erases the line of progress.
    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }

    fn shown(&self) -> std::sync::MutexGuard<'_, (Instant, &'static str)> {
        self.shown.lock().expect("nothing panics while it is held")
    }

    fn speaks(&self) -> bool {
        self.speaks && !self.is_abandoned.load(Ordering::Relaxed)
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
        let round = self.rounds.fetch_max(levels, Ordering::Relaxed);
        if self.speaks() && self.verbosity > 0 && levels > round {
            terminal::print(if self.verbosity == 1 {
                round.to_string()
            } else {
                super::gpuexplore::count_line(states)
            });
        }
        let mut shown = self.shown();
        if shown.1 != activity || !self.bar.is_hidden() && shown.0.elapsed() > REFRESH {
            *shown = (Instant::now(), activity);
            self.bar.set_message(format!(
                "{activity}: {} states, level {}",
                HumanCount(states),
                HumanCount(levels)
            ));
        }
    }

    fn note(&self, text: &str) {
        if self.speaks() {
            terminal::print_diagnostic(&Diagnostic::new(Severity::Note, text));
        }
    }
}
