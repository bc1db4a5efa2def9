//! The executions that back a verdict.

use memory_model::{Execution, Refutation};

use crate::Outcome;

/// An execution, with what ties its events to the test.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The events and their relations.
    pub execution: Execution,
    pub(crate) labels: Vec<Label>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Label {
    /// The index in its thread's code.
    pub instruction: Option<usize>,
    pub symbol: Option<usize>,
    pub value: Option<i64>,
}

/// A thread that never ends.
#[derive(Clone, Copy, Debug)]
pub struct Stuck {
    pub(crate) thread: usize,
    pub(crate) instruction: usize,
    pub(crate) at_barrier: bool,
}

/// One step of an interleaving.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub(crate) thread: usize,
    pub(crate) instruction: usize,
    /// What it read or computed.
    pub(crate) result: Option<i64>,
}

/// What a check found out about the outcome that it looked for, or about termination.
#[derive(Clone, Debug)]
pub enum Evidence {
    /// The outcome is allowed.
    Allowed(Outcome, Candidate),
    /// It is forbidden. This is one of the executions that would give it, and why that is forbidden.
    Forbidden(Outcome, Candidate, Refutation),
    /// No execution that ends gives it, even with no axioms at all.
    Unreachable,
    /// It is forbidden, but the search for an example to show gave up.
    Unexplained,
    /// Some threads never end in this execution.
    Hang(Candidate, Vec<Stuck>),
    /// After the first steps, the threads can repeat the second ones for ever.
    Livelock(Vec<Turn>, Vec<Turn>),
    /// Every execution ends.
    Terminates,
    /// Nothing was decided. This says why, and what to try.
    Undecided(String),
}
