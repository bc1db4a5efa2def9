//! Runs the two searches in turns, until either has the answer.
//!
//! Neither is the quicker on every test. The turns are counted rather than timed, so the evidence
//! is the same in every run.

use std::cell::{Cell, OnceCell, RefCell};

use memory_model::Model;

use super::interleave::{Interleavings, Progress};
use super::program::Program;
use super::search::{Aim, Doubt, Findings, Search};
use super::slice::slice;
use crate::flow::Flow;

/// The search over interleavings waits for this much work, in steps times instructions, since it
/// takes as much to set up.
const HEAD_START: usize = 1_000;
/// Its moves for each unit of that work, which take about as long.
const MOVES_PER_UNIT: usize = 4;
/// The turns that it has alone, once the other search has ended in doubt.
const TURNS_ALONE: usize = 256;
const MOVES_ALONE: usize = 4_096;

/// `axiomatic` is to run the search over executions that it is given.
pub(super) fn run(search: &Search, axiomatic: &dyn Fn(Search) -> Findings) -> Findings {
    let whole = search.program;
    if whole.model == Model::Rmo || whole.is_modern || matches!(search.aim, Aim::Hang) {
        return axiomatic(*search);
    }
    let (test, flow, program) = (OnceCell::new(), OnceCell::new(), OnceCell::new());
    let set_up = || {
        let asked = match search.aim {
            Aim::List(_) => whole.test.observed.clone(),
            aim => aim.items(whole.test),
        };
        let test = test.get_or_init(|| slice(whole.test, whole.flow, asked));
        let flow = flow.get_or_init(|| Flow::of(test));
        let program = program.get_or_init(|| Program::new(test, flow, whole.model));
        RefCell::new(Interleavings::new(whole, program, search.aim, search.keep))
    };
    let (second, answer, suspects) =
        (OnceCell::new(), RefCell::new(None), RefCell::new(Vec::new()));
    // Whether the search over interleavings has more to do.
    let turn = |moves: usize| {
        let mut second = second.get_or_init(set_up).borrow_mut();
        match second.as_mut().map(|second| second.advance(moves)) {
            Some(Progress::Running) => return true,
            Some(Progress::Done(findings)) => *answer.borrow_mut() = Some(findings),
            Some(Progress::GaveUp(threads)) if matches!(search.aim, Aim::Reach(_)) => {
                *suspects.borrow_mut() = threads
            }
            Some(Progress::GaveUp(_)) | None => {}
        }
        *second = None;
        false
    };
    let (size, work) = (whole.test.instructions().count(), Cell::new(0));
    let stop = || {
        work.set(work.get() + size);
        if work.get() >= HEAD_START {
            turn(MOVES_PER_UNIT * size);
        }
        answer.borrow().is_some() || !suspects.borrow().is_empty() || (search.stop)()
    };
    let found = axiomatic(Search { stop: &stop, ..*search });
    // A race is where an outcome that no interleaving has is likeliest to be found.
    let first = suspects.take();
    if found.doubt == Some(Doubt::Stopped) && found.executions.is_empty() && !first.is_empty() {
        return axiomatic(Search { first: &first, ..*search });
    }
    let is_answered = matches!(search.aim, Aim::Reach(_)) && !found.executions.is_empty();
    if is_answered || matches!(found.doubt, None | Some(Doubt::TooManyOutcomes)) {
        return found;
    }
    let turns = if found.doubt == Some(Doubt::TooSlow) { usize::MAX } else { TURNS_ALONE };
    (0..turns).all(|_| !(search.stop)() && turn(MOVES_ALONE));
    answer.take().unwrap_or(found)
}
