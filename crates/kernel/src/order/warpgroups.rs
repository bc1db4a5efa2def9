//! Checks that the four warps of a warpgroup execute the same `wgmma` instructions.

use std::collections::VecDeque;

use super::{Action, Misuse, Order};
use crate::*;

const WARPS: usize = (WARPGROUP / WARP) as usize;

/// The instructions that some warps have executed, and not all.
#[derive(Clone, Default)]
pub struct Backlog {
    pub actions: VecDeque<Action>,
    /// How many of them each warp has executed.
    pub progress: [usize; WARPS],
}

impl Order {
    /// A warpgroup's first thread and the warp within it, if a thread is its warp's first.
    fn leads(&self, thread: usize) -> Option<(usize, usize)> {
        let behind = thread % self.threads % WARPGROUP as usize;
        behind.is_multiple_of(WARP as usize).then(|| (thread - behind, behind / WARP as usize))
    }

    pub(super) fn keep_in_step(&mut self, action: Action) {
        let Some((first, warp)) = self.leads(action.0) else { return };
        let is_whole = first % self.threads + WARPGROUP as usize <= self.threads
            && (0..WARPS).all(|warp| !self.states[first + warp * WARP as usize].ended);
        let backlog = self.warpgroups.entry(first).or_default();
        match backlog.actions.get(backlog.progress[warp]) {
            Some(&other) if other.1 != action.1 => {
                self.breaches.push((Misuse::SplitWarpgroup, action, Some(other)));
            }
            Some(_) => {}
            None => {
                self.breaches.extend((!is_whole).then_some((Misuse::SplitWarpgroup, action, None)));
                backlog.actions.push_back(action);
            }
        }
        backlog.progress[warp] += 1;
        if !backlog.progress.contains(&0) {
            backlog.actions.pop_front();
            backlog.progress.iter_mut().for_each(|executed| *executed -= 1);
        }
    }

    pub(super) fn leave_warpgroup(&mut self, thread: usize) {
        let Some((first, warp)) = self.leads(thread) else { return };
        let missed = self
            .warpgroups
            .get(&first)
            .and_then(|backlog| backlog.actions.get(backlog.progress[warp]));
        self.breaches.extend(missed.map(|&action| (Misuse::SplitWarpgroup, action, None)));
    }
}
