//! How much work a proof may do.
//!
//! Work is counted in steps, which are the same on every machine and under any load, so a verdict
//! is too. The clock is only a backstop, and [`Budget::timed_out`] says if it struck.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::audit::{Audit, Auditor};
use crate::solver::Solver;

/// About as many steps as one core takes in a second.
pub const SECOND: u64 = 100_000_000;

/// Why no more can be proved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The backstop struck.
    Time,
    /// The steps for one attempt are spent.
    Steps,
    /// The terms, or the state of a simulation, take too much room.
    Memory,
    /// Arithmetic on coefficients overflowed.
    Coefficients,
    /// The solver's process failed again and again.
    Solver,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Limit::Time => "the time limit was reached",
            Limit::Steps => "not all was checked within the step limit",
            Limit::Memory => "the memory limit was reached",
            Limit::Coefficients => "an index has coefficients beyond 112 bits",
            Limit::Solver => "the solver keeps dying",
        })
    }
}

/// The steps, the clock and the solver that all proofs about one kernel share.
#[derive(Clone)]
pub struct Budget {
    shared: Rc<Shared>,
    /// The count of steps at which this share of it ends.
    ceiling: u64,
}

struct Shared {
    solver: RefCell<Solver>,
    auditor: Option<RefCell<Auditor>>,
    deadline: Cell<Instant>,
    timed_out: Cell<bool>,
    lost_solver: Cell<bool>,
    spent: Cell<u64>,
}

impl Budget {
    /// Any number of steps within some time, with this Z3. An audit checks each refutation again,
    /// in about as long.
    pub fn new(z3: PathBuf, timeout: Duration, audit: bool) -> Budget {
        let steps = timeout.as_millis().saturating_mul((SECOND / 1000).into()).try_into();
        let auditor = || Auditor::new(Solver::new(z3.clone(), None), steps.unwrap_or(u64::MAX));
        let auditor = audit.then(|| RefCell::new(auditor()));
        // An audit's own time moves the deadline, so no solver can be told when to end.
        let solver = RefCell::new(Solver::new(z3, (!audit).then_some(timeout)));
        let (deadline, (timed_out, lost_solver, spent)) =
            (Cell::new(Instant::now() + timeout), Default::default());
        Budget {
            shared: Rc::new(Shared { solver, auditor, deadline, timed_out, lost_solver, spent }),
            ceiling: u64::MAX,
        }
    }

    /// A share of it that ends after so many more steps.
    pub fn share(&self, steps: u64) -> Budget {
        Budget { ceiling: self.ceiling.min(self.spent().saturating_add(steps)), ..self.clone() }
    }

    /// The steps so far, in all shares.
    pub fn spent(&self) -> u64 {
        self.shared.spent.get()
    }

    /// Counts some work.
    pub fn spend(&self, steps: u64) {
        self.shared.spent.set(self.spent().saturating_add(steps));
    }

    /// Why no more work may be done, if that is so.
    pub fn exhaustion(&self) -> Option<Limit> {
        if self.spent() >= self.ceiling {
            Some(Limit::Steps)
        } else {
            self.is_late(Duration::ZERO).then_some(Limit::Time)
        }
    }

    /// Whether the deadline passed more than so long ago. The caller must then stop.
    pub fn is_late(&self, grace: Duration) -> bool {
        let late = Instant::now() >= self.shared.deadline.get() + grace;
        self.shared.timed_out.set(self.timed_out() || late);
        late
    }

    /// Whether the clock has stopped any work, so that another run may end otherwise.
    pub fn timed_out(&self) -> bool {
        self.shared.timed_out.get()
    }

    /// Whether a solver has died before the deadline.
    pub fn lost_solver(&self) -> bool {
        self.shared.lost_solver.get()
    }

    /// Notes that a solver gave no answer. Returns whether it died, and was not just late.
    pub(crate) fn lose_solver(&self) -> bool {
        let died = !self.is_late(Duration::ZERO);
        self.shared.lost_solver.set(self.lost_solver() || died);
        died
    }

    /// What the audit has found, if there is one.
    pub fn audit(&self) -> Option<Audit> {
        self.shared.auditor.as_ref().map(|auditor| auditor.borrow().counts)
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.shared.deadline.get().saturating_duration_since(Instant::now())
    }

    pub(crate) fn solver(&self) -> &RefCell<Solver> {
        &self.shared.solver
    }

    /// Lets the auditor work, if there is one, on neither the clock nor the steps of the proof.
    pub(crate) fn with_auditor<T>(&self, work: impl FnOnce(&mut Auditor) -> T) -> Option<T> {
        let auditor = self.shared.auditor.as_ref()?;
        let (started, spent) = (Instant::now(), self.spent());
        let outcome = work(&mut auditor.borrow_mut());
        self.shared.deadline.set(self.shared.deadline.get() + started.elapsed());
        self.shared.spent.set(spent);
        Some(outcome)
    }
}
