//! What can be found before a large search: among the first states, and by a dive.

use std::cell::RefCell;
use std::sync::Arc;

use super::engines::Attempt;
use super::{Checker, Saving, Searched};
use crate::code::Native;
use crate::dive::{Dive, FIRST_STEPS};
use crate::plan::Plan;
use crate::{Counts, Deadlock, Device, Error};

/// A search with fewer states than the last of these ends on quickly made code.
const QUICK_STATES: [u64; 3] = [100, 2500, 60_000];
/// One whose levels are narrowing may have this many times more, since it is likely to end soon.
const NARROWING_GRACE: u64 = 2;
/// So many states of a net that is known to be unbounded are searched for violations.
const UNBOUNDED_STATES: u64 = 2_000_000;

/// Follows the widths of a search's levels.
#[derive(Default)]
struct Trend {
    /// As the last level began.
    counts: Counts,
    width: u64,
    widest: u64,
}

impl Trend {
    fn is_narrowing(&mut self, counts: Counts) -> bool {
        if counts.levels > self.counts.levels {
            (self.width, self.counts) = (counts.states - self.counts.states, counts);
            self.widest = self.widest.max(self.width);
        }
        self.width < self.widest
    }
}

impl Checker<'_> {
    /// A net's formula is mostly refuted by a whole run, and no lasso is promised to be short.
    pub(super) fn may_dive(&self, Plan { model, .. }: &Plan) -> bool {
        let options = self.machine.options;
        let seeks_only_cycles = model.observer.is_some()
            && model.assertions.is_empty()
            && options.deadlock == Deadlock::Unchecked;
        options.takes_shortcuts || model.is_petri_net && seeks_only_cycles
    }

    /// What can be found on quickly made code, which a reduction may then replace.
    pub(super) fn search_briefly(
        &mut self,
        plan: &mut Plan,
        product: Option<&Plan>,
        code: &mut Arc<Native>,
        saving: &Saving,
    ) -> Result<Searched, Error> {
        let (options, endlessness) = (self.machine.options, plan.endlessness());
        let is_cut = plan.model.is_petri_net && !plan.is_net();
        if self.machine.team.size() > 1
            || is_cut
            || self.device == Device::Gpu && endlessness.is_none()
        {
            return endlessness.map_or(Ok(Searched::Preempted), Err);
        }
        let quick = Attempt { plan, code: code.clone(), saving, may_spill: true, is_quick: true };
        // A cycle among the first few states makes a short lasso, and saves searching the rest.
        let sizes = &QUICK_STATES[if plan.model.observer.is_some() { 0 } else { 2 }..];
        for size in sizes.iter().copied().chain(endlessness.is_some().then_some(UNBOUNDED_STATES)) {
            let trend = RefCell::new(Trend::default());
            let is_enough = |counts: Counts| {
                let is_narrowing = trend.borrow_mut().is_narrowing(counts);
                counts.states > size * if is_narrowing { NARROWING_GRACE } else { 1 }
            };
            match self.run_on_cpu(&quick, is_enough)? {
                Searched::Preempted => {}
                ended => return Ok(ended),
            }
        }
        endlessness.map_or(Ok(()), Err)?;
        if self.may_dive(plan) {
            let dive = self.dive.insert(Dive::new(code.clone()));
            dive.run(FIRST_STEPS);
            if let Some(trace) = dive.trace(plan.model, options.deadlock) {
                return trace.map(Searched::Violated);
            }
            if let Some(product) = product {
                let mut dive = Dive::new(self.compiling(|| product.quick_code())?);
                dive.run(FIRST_STEPS);
                if let Some(trace) = dive.trace(product.model, options.deadlock) {
                    return trace.map(Searched::Violated);
                }
            }
            if options.takes_shortcuts && options.reductions.is_empty() {
                *code = self.compiling(|| plan.volunteer_reduction(code.clone(), options))?;
            }
        }
        Ok(Searched::Preempted)
    }
}
