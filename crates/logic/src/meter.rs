//! Stops a proof in the middle of a step, since one substitution can outgrow any limit.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::budget::Budget;

/// The memory for one proof's terms, and for those of all proofs that are open on a thread.
const MOST_BYTES: [usize; 2] = [250 << 20, 320 << 20];
/// What a term takes, with its share of the tables, and what each operand adds.
const TERM_BYTES: [usize; 2] = [220, 32];

thread_local!(static OPEN_BYTES: Cell<usize> = const { Cell::new(0) });

/// What unwinds the stack.
struct Spent;

/// The steps that making or finding a term counts for, and how many terms are charged at once.
const TERM_STEPS: u64 = 25;
const BATCH: u32 = 256;

/// Counts the memory and the work of one store of terms.
#[derive(Default)]
pub struct Meter {
    pub budget: Option<Budget>,
    /// Whether someone waits in [`catch`].
    pub is_armed: bool,
    bytes: usize,
    /// Stays set when another proof frees its share, since questions may have been skipped.
    full: bool,
    steps: u32,
}

impl Meter {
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
        if let Some(budget) = self.budget.as_ref().filter(|_| self.steps.is_multiple_of(BATCH)) {
            budget.spend(TERM_STEPS * u64::from(BATCH));
            if self.is_armed && (self.full || budget.exhaustion().is_some()) {
                resume_unwind(Box::new(Spent));
            }
        }
    }
}

impl Drop for Meter {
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
