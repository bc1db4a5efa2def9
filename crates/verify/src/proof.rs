//! One attempt to close a kernel's ledger, case by case if that helps.

use logic::{Effort, FALSE, Limit, Prover, Term};

use crate::assumption::Assumption;
use crate::cases;
use crate::context::{Alarm, Case, Context, Subject};
use crate::engines::{self, Engine};
use crate::error::Error;
use crate::ledger::{Certificate, Ledger};
use crate::obligation::Obligation;

pub struct Proof<'s, 'k> {
    /// The case that is being proved, its ledger, and its engines once they have started.
    pub cx: Context<'s, 'k>,
    pub ledger: Ledger,
    engines: Option<Vec<Box<dyn Engine>>>,
    /// The cases that are proved and those still to come. With the current one they cover all inputs.
    closed: Vec<Ledger>,
    pending: Vec<Vec<Case>>,
    /// Why some questions were never asked.
    pub cut_short: Option<Limit>,
    is_finished: bool,
}

impl<'s, 'k> Proof<'s, 'k> {
    /// Gathers the assumptions, with some guessed conditions, and checks that they can hold.
    pub fn new(subject: Subject<'s, 'k>, guesses: &[Assumption]) -> Result<Proof<'s, 'k>, Error> {
        let cx = Context::new(subject, guesses, &[])?;
        let (ledger, (engines, closed, pending, cut_short, is_finished)) =
            (ledger_for(&cx), Default::default());
        Ok(Proof { cx, ledger, engines, closed, pending, cut_short, is_finished })
    }

    /// Whether a proof without the conditions of [`kernel::Safety`] succeeds at this effort, giving
    /// up at the first fault.
    pub fn succeeds(subject: Subject<'s, 'k>, guesses: &[Assumption], effort: Effort) -> bool {
        let options = &subject.options.without_safety();
        Proof::new(Subject { options, ..subject }, guesses).is_ok_and(|mut proof| {
            (proof.cx.effort, proof.cx.hasty) = (effort, true);
            proof.run()
        })
    }

    /// Tries each obligation that is open, and returns whether all are then discharged. If not,
    /// the current case is the first that failed.
    pub fn run(&mut self) -> bool {
        while !self.is_finished {
            let parts = if self.engines.is_none() { self.split() } else { None };
            let is_split = parts.is_some();
            if let Some(parts) = parts {
                let narrowed = |part| [&self.cx.case[..], &[part]].concat();
                self.pending.extend(parts.into_iter().rev().map(narrowed));
            } else if !self.run_engines() {
                return false;
            }
            match self.next_case() {
                Ok(Some(next)) => {
                    let last = std::mem::replace(&mut self.ledger, ledger_for(&next));
                    self.closed.extend((!is_split).then_some(last));
                    (self.cx, self.engines) = (next, None);
                }
                Ok(None) if !is_split => self.is_finished = true,
                Ok(None) | Err(_) => return false,
            }
        }
        true
    }

    /// Goes on where a run has failed, with more effort or a longer census. If that fails too, the
    /// alarms stay those of the first run, which did not stop at one.
    pub fn resume(&mut self, change: impl FnOnce(&mut Context<'s, 'k>)) -> bool {
        if self.cut_short.is_some() {
            return false;
        }
        let (alarms, settings, case) =
            (self.cx.alarms.clone(), self.cx.settings(), self.cx.case.clone());
        self.cx.forget_faults();
        self.cx.hasty = true;
        change(&mut self.cx);
        self.ledger.unshelve_all();
        // What an epoch means depends on how barriers are proved, so all rests on that.
        let is_barrier = |obligation| matches!(obligation, Obligation::Convergence(_));
        if self
            .ledger
            .obligations()
            .singles()
            .any(|entry| self.ledger.is_open(entry) && is_barrier(entry.obligation()))
        {
            (self.ledger, self.engines) =
                (ledger_for(&self.cx), Some(engines::all(self.cx.subject.options)));
        }
        let succeeded = self.run();
        if !succeeded && self.cx.case == case {
            self.cx.alarms = alarms;
            self.cut_short = self.cut_short.filter(|&limit| limit != Limit::Steps);
        }
        self.cx.restore(settings);
        succeeded
    }

    /// The certificate, once a run has succeeded.
    pub fn certificate(&self) -> Option<Certificate> {
        self.is_finished.then(|| Ledger::certify(&self.ledgers()))?
    }

    /// The ledger of each case so far.
    pub fn ledgers(&self) -> Vec<&Ledger> {
        self.closed.iter().chain([&self.ledger]).collect()
    }

    /// How many cases come after the current one. All their obligations are open.
    pub fn untried_cases(&self) -> usize {
        self.pending.len()
    }

    pub fn succeeded(&self) -> bool {
        self.is_finished
    }

    /// The first of the proposed splits that leaves out no input.
    fn split(&mut self) -> Option<Vec<Case>> {
        let cx = &mut self.cx;
        cases::proposals(cx).into_iter().find(|parts| {
            let ways: Vec<Term> = parts.iter().map(|&part| cx.formula_of(part)).collect();
            let terms = &mut cx.prover.terms;
            let listed = terms.or(&ways);
            let other = [cx.inputs.assumed, terms.not(listed)];
            let other = terms.and(&other);
            cx.prover.refutes(other, Effort::Moderate)
        })
    }

    /// The next case that some input falls in.
    fn next_case(&mut self) -> Result<Option<Context<'s, 'k>>, Error> {
        while let Some(case) = self.pending.last() {
            let next = match Context::new(self.cx.subject, &self.cx.guesses, case) {
                Err(Error::Contradiction(_)) => None,
                next => Some(next?),
            };
            self.pending.pop();
            if let Some(mut next) = next {
                next.restore(self.cx.settings());
                // Notes are only shown, so their terms need not carry over.
                let bare = |note: &Alarm| Alarm {
                    formula: FALSE,
                    model: None,
                    offsets: Vec::new(),
                    ..note.clone()
                };
                next.alarms
                    .extend(self.cx.alarms.iter().filter(|alarm| alarm.kind.is_note()).map(bare));
                return Ok(Some(next));
            }
        }
        Ok(None)
    }

    fn run_engines(&mut self) -> bool {
        let engines = self.engines.get_or_insert_with(|| engines::all(self.cx.subject.options));
        let ledger = &mut self.ledger;
        Prover::within_limits(
            &mut self.cx,
            |cx| &mut cx.prover,
            |cx| engines::run(engines, cx, ledger),
        );
        // After an overflow the terms are wrong, and so is all that was proved from them.
        if self.cx.prover.terms.overflowed {
            self.ledger = ledger_for(&self.cx);
        }
        let is_closed = self.ledger.is_closed();
        self.cut_short = self.cx.limit().filter(|_| !is_closed);
        is_closed
    }
}

fn ledger_for(cx: &Context<'_, '_>) -> Ledger {
    Ledger::new(cx.kernel, cx.subject.options, cx.inputs.assumptions.clone())
}
