//! What a check came to.

use model::Model;
use report::Verdict;
use serde::Serialize;

use crate::{Counts, Device, Error, Notes, Options, Reduction, Trace};

/// What a check came to.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    /// The verdict.
    pub verdict: Verdict,
    /// What was violated, or why the verdict is unknown.
    pub reason: Option<String>,
    /// What was searched.
    #[serde(flatten)]
    pub counts: Counts,
    /// `gpu` or `cpu`: the engine that gave the verdict.
    pub device: &'static str,
    /// The card's name, or the number of threads.
    pub hardware: String,
    /// Where the time went.
    pub seconds: Seconds,
    /// The reduction that was used.
    pub reduction: Option<Reduction>,
    /// The most memory that the engine held at once, summed over the ranks.
    pub memory_bytes: u64,
    /// Whether the states outgrew the engine's memory.
    pub spilled: bool,
    /// How many ranks searched.
    pub ranks: usize,
    /// What they sent each other.
    pub bytes_sent: u64,
    /// The run that shows a violation.
    #[serde(skip)]
    pub trace: Option<Trace>,
    /// For [`check_rules`]: the cells of the states that lead to a violation.
    #[serde(skip)]
    pub path: Vec<Vec<i32>>,
    /// For rules and Petri nets, unless the search was reduced or resumed.
    #[serde(skip)]
    pub notes: Option<Notes>,
}

impl Outcome {
    /// That of a violation which a reader has found by itself, given the cells of the states up to it.
    pub fn of_run(
        model: &Model,
        options: &Options,
        ranks: usize,
        run: Vec<Vec<i32>>,
    ) -> Result<Outcome, Error> {
        let states = run.len() as u64;
        let trace = Trace::through(model, options.deadlock, run.into_iter(), None)?;
        Ok(Outcome {
            verdict: Verdict::Violated,
            reason: Some(trace.reason.clone()),
            counts: Counts { states, transitions: states - 1, levels: states },
            trace: Some(trace),
            ..Outcome::unknown(Device::Cpu, ranks)
        })
    }

    /// That of a check which has searched nothing.
    pub fn unknown(device: Device, ranks: usize) -> Outcome {
        Outcome {
            verdict: Verdict::Unknown,
            reason: None,
            counts: Counts::default(),
            device: if device == Device::Gpu { "gpu" } else { "cpu" },
            hardware: String::new(),
            seconds: Seconds::default(),
            reduction: None,
            memory_bytes: 0,
            spilled: false,
            ranks,
            bytes_sent: 0,
            trace: None,
            path: Vec::new(),
            notes: None,
        }
    }
}

/// Wall-clock time. Compiling for the GPU overlaps with opening it and with searching on the CPU.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Seconds {
    /// Everything.
    pub total: f64,
    /// Analysing the model and making code.
    pub compile: f64,
    /// Searching, with the allocation and growth of tables.
    pub search: f64,
    /// The part of the search that went into finding cycles and traces.
    pub evidence: f64,
}

impl std::ops::AddAssign for Seconds {
    fn add_assign(&mut self, other: Seconds) {
        self.total += other.total;
        self.compile += other.compile;
        self.search += other.search;
        self.evidence += other.evidence;
    }
}
