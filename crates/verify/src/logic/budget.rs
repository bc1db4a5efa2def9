//! Stops a proof in the middle of a step, since one substitution can outgrow any limit.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Instant;

/// The memory for one proof's terms, and for those of all proofs that are open on a thread.
const MOST_BYTES: [usize; 2] = [250 << 20, 320 << 20];
/// What a term takes, with its share of the tables, and what each operand adds.
const TERM_BYTES: [usize; 2] = [220, 32];

thread_local!(static OPEN_BYTES: Cell<usize> = const { Cell::new(0) });

/// What unwinds the stack.
struct Spent;

#[derive(Default)]
pub struct Budget {
    /// Set only while someone waits in [`catch`].
    pub deadline: Option<Instant>,
    bytes: usize,
    /// Stays set when another proof frees its share, since questions may have been skipped.
    full: bool,
    steps: u32,
}

impl Budget {
    pub fn is_full(&self) -> bool {
        self.full
    }

    pub fn store(&mut self, operands: usize) {
        let more = TERM_BYTES[0] + operands * TERM_BYTES[1];
        self.bytes += more;
        OPEN_BYTES.set(OPEN_BYTES.get() + more);
        self.full |= self.bytes > MOST_BYTES[0] || OPEN_BYTES.get() > MOST_BYTES[1];
    }

    pub fn step(&mut self) {
        self.steps = self.steps.wrapping_add(1);
        if self.steps.is_multiple_of(256)
            && self.deadline.is_some_and(|deadline| self.is_full() || Instant::now() >= deadline)
        {
            resume_unwind(Box::new(Spent));
        }
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        OPEN_BYTES.set(OPEN_BYTES.get().saturating_sub(self.bytes));
    }
}

/// The result of some work, unless the budget ran out in it.
pub fn catch<T>(work: impl FnOnce() -> T) -> Option<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => Some(result),
        Err(cause) if cause.is::<Spent>() => None,
        Err(panic) => resume_unwind(panic),
    }
}
