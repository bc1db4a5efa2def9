//! What a caller can ask of a search, and how it is kept informed.

use std::path::PathBuf;
use std::time::Duration;

use crate::{Counts, Reduction};

/// How to search. The model's assertions, faults and liveness property are always checked.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Which states with no successor are violations.
    pub deadlock: Deadlock,
    /// The reductions to choose the best from. With none, every state is visited.
    pub reductions: Vec<Reduction>,
    /// Whether a large search may first dive for a violation, and take a reduction that is worth
    /// much although none is named. Its trace then need not be a shortest one.
    pub takes_shortcuts: bool,
    /// Whether to give up, as unknown, once each of the model's measures has been above 0.
    pub seeks_zero_measures: bool,
    /// Apply the cycle proviso even where the property does not need it.
    pub cycle_proviso: bool,
    /// Which engine to use.
    pub device: Device,
    /// CPU threads. By default, one for each core.
    pub threads: Option<usize>,
    /// The most bytes of the engine's memory to use. By default, most of what is free.
    pub memory: Option<u64>,
    /// Where to put what does not fit in memory. With `None`, such a search ends as unknown.
    pub spill_folder: Option<PathBuf>,
    /// Where and when to save the search.
    pub checkpoints: Option<Checkpoints>,
}

/// Which states with no successor are violations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Deadlock {
    /// None.
    #[default]
    Unchecked,
    /// Those that are not [an end](model::Model::end).
    UnlessEnded,
    /// All.
    Any,
}

impl Deadlock {
    /// What checkpoints and saved traces call the check.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Deadlock::Unchecked => None,
            Deadlock::UnlessEnded => Some("deadlock short of an end"),
            Deadlock::Any => Some("deadlock"),
        }
    }

    /// The check that a stored list of checks has.
    pub fn among(checks: &[String]) -> Deadlock {
        let is_listed = |kind: &Deadlock| checks.iter().any(|check| kind.name() == Some(check));
        [Deadlock::UnlessEnded, Deadlock::Any].into_iter().find(is_listed).unwrap_or_default()
    }
}

/// Which engine searches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Device {
    /// The CPU, until the GPU is ready and the search is wide enough to gain by it.
    #[default]
    Auto,
    /// The GPU, or an error.
    Gpu,
    /// The CPU.
    Cpu,
}

/// Where and when a search is saved.
#[derive(Clone, Debug)]
pub struct Checkpoints {
    /// The folder, which is made if need be.
    pub folder: PathBuf,
    /// The time from one to the next. An interrupted search is saved too.
    pub interval: Duration,
    /// Whether to go on from the checkpoint that is there.
    pub resume: bool,
}

/// Follows a search. It is called often, and always on the thread that called [`crate::check`].
pub trait Watcher {
    /// Whether to stop as soon as possible.
    fn is_interrupted(&self) -> bool {
        false
    }

    /// What is being done, and how far the search has come.
    fn progress(&self, _activity: &'static str, _counts: Counts) {}

    /// One line that the user should see.
    fn note(&self, _text: &str) {}
}

/// Watches nothing.
impl Watcher for () {}
