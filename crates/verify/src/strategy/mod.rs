//! Decides what to try next for a kernel.
//!
//! Nothing here is trusted. A poor choice costs time or leaves a kernel `unknown`: `holds` takes a
//! [`Certificate`](crate::ledger::Certificate), and `violated` a run of the interpreter.

mod conditions;
mod conventions;
pub mod in_place;
mod refinement;
mod report;

use std::borrow::Cow;

use kernel::Kernel;
use logic::{Budget, Effort};
use uniformity::Uniformity;

use self::conditions::Restriction;
use self::conventions::Rounds;

use crate::context::{Alarm, Context, Subject};
use crate::diagnose::extents::needed_extents;
use crate::diagnose::replay::{Evidence, Replayer};
use crate::error::Error;
use crate::findings::{FindingKind, KernelReport};
use crate::options::Options;
use crate::proof::Proof;

/// The percentage of a kernel's steps that a census may take before the solver tries harder, and after.
const CENSUS_SHARES: [u64; 2] = [15, 60];

/// All that has been found out about a kernel.
struct Search<'s, 'k> {
    /// The proof for all inputs.
    proof: Proof<'s, 'k>,
    /// The proof for plausible inputs only, if some look degenerate.
    restricted: Option<Proof<'s, 'k>>,
    evidence: Vec<Evidence>,
}

/// Verifies one kernel, and adds the conventions that it needs to the options. Also returns the form
/// of it that the verdict is about.
pub fn judge<'k>(
    kernel: &'k Kernel,
    options: &mut Options,
    budget: &Budget,
) -> Result<(KernelReport, Cow<'k, Kernel>), Error> {
    let (mut kernel, mut rounds) = (Cow::Borrowed(kernel), Rounds::default());
    loop {
        let uniformity = Uniformity::new(&kernel);
        let subject = Subject { uniformity: &uniformity, options, budget };
        if let Some(refined) = refinement::before_proof(subject)? {
            kernel = Cow::Owned(refined);
            continue;
        } else if let Some(conventions) = rounds.before_proof(subject)? {
            options.conventions = conventions;
            continue;
        }
        let mut search = Search::start(subject)?;
        if let Some(refined) = refinement::after_proof(&search.proof) {
            drop(search);
            kernel = Cow::Owned(refined);
        } else if let Some(conventions) =
            search.is_open().then(|| rounds.next(&mut search.proof.cx)).flatten()
        {
            drop(search);
            options.conventions = conventions;
        } else {
            search.complete();
            let extents =
                if search.is_proved() { needed_extents(search.narrowest()) } else { Vec::new() };
            let mut report = search.report();
            report.not_checked.extend(extents);
            drop(search);
            return Ok((report, kernel));
        }
    }
}

/// Goes on with a proof at more effort, if all that stands in its way is that the solver gave up.
fn try_harder(proof: &mut Proof<'_, '_>, effort: Effort) -> bool {
    let gave_up =
        |alarm: &Alarm| alarm.kind.is_note() || alarm.model.is_none() && alarm.detail.is_empty();
    let is_undecided = proof.cx.faults().next().is_some() && proof.cx.alarms.iter().all(gave_up);
    proof.succeeded() || is_undecided && proof.resume(|cx| cx.effort = effort)
}

/// Goes on with a proof, with a share of the steps for the censuses that were put off, if they may
/// settle it.
fn try_long_census(proof: &mut Proof<'_, '_>, percent: u64) -> bool {
    let steps = proof.cx.subject.options.steps() / 100 * percent;
    let is_affordable = |alarm: &Alarm| {
        let needed = alarm.region.and_then(|region| proof.cx.hints.postponed.get(&region));
        needed.is_some_and(|&needed| needed < steps)
    };
    let may_help = proof.cx.faults().next().is_some() && proof.cx.faults().all(is_affordable);
    // What a census leaves may need more than the first, brief effort.
    let effort = proof.cx.effort.max(Effort::Moderate);
    may_help && proof.resume(|cx| (cx.census_steps, cx.effort) = (steps, effort))
}

impl<'s, 'k> Search<'s, 'k> {
    /// The cheap attempts: a short run, and a proof with little effort for each question.
    fn start(subject: Subject<'s, 'k>) -> Result<Self, Error> {
        let mut proof = Proof::new(subject, &[])?;
        let mut evidence = if subject.options.engines.replay {
            Replayer::new(&mut proof.cx).quick_search()
        } else {
            Vec::new()
        };
        // Where threads poll, the alarms of races are the first step of a proof.
        for seen in evidence.iter().filter(|seen| seen.is_violation()) {
            let fault = (seen.incident.kind(), proof.cx.lines(seen.incident.insts()));
            proof.cx.hints.shown.extend((!subject.uniformity.polling.any()).then_some(fault));
        }
        // Alarms beyond the first are only of use to a replay.
        proof.cx.hasty = !subject.options.engines.replay;
        proof.run();
        if subject.options.engines.replay && evidence.is_empty() && proof.cx.hints.has_scans {
            evidence = Replayer::new(&mut proof.cx).search_blindly();
        }
        if subject.options.engines.replay {
            Replayer::new(&mut proof.cx).replay_witnessed(&mut evidence);
        }
        if evidence.is_empty() {
            try_long_census(&mut proof, CENSUS_SHARES[0]);
        }
        try_harder(&mut proof, Effort::Moderate);
        Ok(Search { proof, restricted: None, evidence })
    }

    /// Whether neither a proof nor a fault has been found.
    fn is_open(&self) -> bool {
        !self.is_proved() && !self.has_fault()
    }

    fn is_proved(&self) -> bool {
        self.proof.succeeded() || self.restricted.as_ref().is_some_and(Proof::succeeded)
    }

    fn has_fault(&self) -> bool {
        self.evidence.iter().any(|seen| !seen.incident.kind().is_note())
    }

    /// The proof whose alarms are about the most plausible inputs.
    fn narrowest(&mut self) -> &mut Context<'s, 'k> {
        &mut self.restricted.as_mut().unwrap_or(&mut self.proof).cx
    }

    /// The costlier attempts, each only while the kernel is still open.
    fn complete(&mut self) {
        let Subject { options, .. } = self.proof.cx.subject;
        // Where the solver only gave up, more effort for it is usually quicker than a census.
        let has_solutions =
            self.proof.cx.alarms.iter().any(|alarm| alarm.model.is_some() && !alarm.kind.is_note());
        if self.is_open() && has_solutions {
            try_long_census(&mut self.proof, CENSUS_SHARES[1]);
        }
        if self.is_open() && options.engines.replay {
            self.restricted = Restriction::new(&mut self.proof).find();
        }
        if options.engines.replay {
            self.replay_alarms();
        }
        if self.is_open() {
            if try_harder(&mut self.proof, Effort::Full)
                || !has_solutions && try_long_census(&mut self.proof, CENSUS_SHARES[1])
            {
                self.restricted = None;
            } else if let Some(restricted) = &mut self.restricted {
                try_harder(restricted, Effort::Full);
            }
        }
        if options.engines.replay {
            self.replay_at_last();
            self.follow_leads();
        }
        // A barrier's count is written for one size of block, so a fault at another shows nothing.
        if self.proof.cx.kernel.has_partial_barriers() && self.proof.cx.block_size().is_none() {
            self.evidence.clear();
        }
    }

    /// A fault that needs degenerate inputs counts only under `--strict`.
    fn replay_alarms(&mut self) {
        if let Some(restricted) = self.restricted.as_mut().filter(|proof| !proof.succeeded()) {
            Replayer::new(&mut restricted.cx).replay_all(&mut self.evidence);
        }
        if self.proof.cx.subject.options.strict || self.restricted.is_none() {
            Replayer::new(&mut self.proof.cx).replay_all(&mut self.evidence);
        }
    }

    /// Looks for the faults that a proof has left out.
    fn follow_leads(&mut self) {
        if self.is_proved() && !self.has_fault() {
            let seen = Replayer::new(self.narrowest()).follow_leads();
            self.evidence.extend(seen);
        }
    }

    fn replay_at_last(&mut self) {
        if self.is_open() {
            let cx = self.narrowest();
            let race = cx.alarms.iter().find(|alarm| alarm.kind == FindingKind::Race).cloned();
            let seen = race.map(|race| Replayer::new(cx).replay_at_length(&race));
            self.evidence.extend(seen.into_iter().flatten());
        }
        if self.restricted.is_some() && !self.has_fault() {
            let is_proved = self.is_proved();
            self.evidence
                .extend(Replayer::new(&mut self.proof.cx).replay_with_bad_tables(is_proved));
        }
    }
}
