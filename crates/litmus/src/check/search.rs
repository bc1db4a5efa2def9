//! The depth-first search over executions.
//!
//! A read reads a write whose address and value are already known, or is put off until more are.
//! Since reads-from and dependencies form no cycle, every allowed execution is reached that way.
//! A state is dropped as soon as the model forbids it or it can no longer give what is sought.

use std::collections::BTreeMap;
use std::rc::Rc;

use memory_model::{Axiom, Completion};

use super::evidence::{Candidate, Stuck};
use super::program::Program;
use super::state::{Move, State};
use super::trace::End;
use super::{moves, symmetry};
use crate::Outcome;
use crate::condition::Proposition;

#[derive(Clone, Copy)]
pub(super) enum Aim<'a> {
    /// One execution whose final state satisfies this.
    Reach(&'a Proposition),
    /// One execution for each outcome, unless there are more than this many.
    List(usize),
    /// One execution that never ends.
    Hang,
}

/// Why a search may have missed something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Doubt {
    Stopped,
    TooManySteps,
    TooManyOutcomes,
    TooManyEvents,
    /// A thread ended with [`End::Bounded`] or [`End::Fault`] at an instruction.
    Cut {
        thread: usize,
        at: usize,
        end: End,
    },
}

#[derive(Default)]
pub(super) struct Findings {
    /// An execution for each outcome; for a hang, under the empty outcome.
    pub executions: BTreeMap<Outcome, Option<Box<Candidate>>>,
    pub stuck: Vec<Stuck>,
    pub doubt: Option<Doubt>,
    pub steps: u64,
}

impl Findings {
    pub fn take_first(&mut self) -> Option<(Outcome, Candidate)> {
        let (outcome, candidate) = self.executions.pop_first()?;
        Some((outcome, *candidate?))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Search<'a> {
    pub program: &'a Program<'a>,
    pub aim: Aim<'a>,
    /// How often a loop may go round with a side effect.
    pub bound: u32,
    pub stop: &'a dyn Fn() -> bool,
    pub max_steps: u64,
    /// Whether a list keeps the execution of each outcome.
    pub keep: bool,
    /// For finding an execution to refute: axioms to ignore, and values to conjure up.
    pub waived: &'a [Axiom],
    pub promises: &'a [i64],
}

/// A list is abandoned early once it has this many outcomes and looks this many times too long.
const HOPELESS: usize = 128;

impl Search<'_> {
    pub fn run(&self) -> Findings {
        let mut findings = Findings::default();
        let mut asked = self.program.test.final_items();
        if let Aim::Reach(target) = self.aim {
            asked.extend(target.items());
        }
        let originals = symmetry::originals(self.program.test, asked.into_iter());
        let start = Rc::new(State::start(self.program, self.bound));
        let mut pending: Vec<(Rc<State>, Option<Move>, f64)> = vec![(start, None, 1.0)];
        // Knuth's estimate of the share of the tree that is done.
        let mut explored = 0.0;
        while let Some((parent, step, share)) = pending.pop() {
            findings.steps += 1;
            let adds_nothing = matches!(step, Some(Move::Defer(_) | Move::Gamble(_, false)));
            let state = match step {
                Some(step) => Rc::new(parent.after(self.program, step)),
                None => parent,
            };
            let moves =
                self.visit(&state, &originals, adds_nothing, &mut findings).unwrap_or_default();
            explored += if moves.is_empty() { share } else { 0.0 };
            let share = share / moves.len() as f64;
            pending.extend(moves.into_iter().rev().map(|step| (state.clone(), Some(step), share)));
            let found = findings.executions.len();
            let halt = match self.aim {
                Aim::Reach(_) | Aim::Hang if found > 0 => break,
                Aim::List(most) if found > most => Doubt::TooManyOutcomes,
                Aim::List(most)
                    if found >= HOPELESS
                        && found as f64 / explored > most as f64 * HOPELESS as f64 =>
                {
                    Doubt::TooManyOutcomes
                }
                _ if findings.doubt == Some(Doubt::Stopped) => break,
                _ if pending.is_empty() => break,
                _ if (self.stop)() => Doubt::Stopped,
                _ if findings.steps >= self.max_steps => Doubt::TooManySteps,
                _ => continue,
            };
            findings.doubt = Some(halt);
            break;
        }
        findings
    }

    /// The moves to try from `state`; none if it is a dead end or a whole execution.
    fn visit(
        &self,
        state: &State,
        originals: &[usize],
        checked: bool,
        findings: &mut Findings,
    ) -> Option<Vec<Move>> {
        let cut = state.traces.iter().enumerate().find_map(|(thread, trace)| {
            let doubt = Doubt::Cut { thread, at: trace.at, end: trace.end };
            matches!(trace.end, End::Bounded | End::Fault(_)).then_some(doubt)
        });
        if !self.is_promising(state, findings) || cut.is_some() && findings.doubt.is_some() {
            return None;
        }
        if state.is_too_large() {
            findings.doubt = Some(Doubt::TooManyEvents);
            return None;
        }
        let (moves, deferred) = moves::next(self, state, originals, cut.is_some())?;
        if checked && !moves.is_empty() {
            return Some(moves);
        }
        let mut candidate = state.candidate(self.program)?;
        match self.program.model.complete(&mut candidate.execution, self.waived, self.stop) {
            Completion::Allowed if !moves.is_empty() => return Some(moves),
            Completion::Allowed if cut.is_some() => findings.doubt = cut,
            Completion::Allowed if !deferred => self.record(state, candidate, findings),
            Completion::Allowed | Completion::Forbidden(_) => {}
            Completion::Stopped => findings.doubt = Some(Doubt::Stopped),
        }
        None
    }

    fn is_promising(&self, state: &State, findings: &Findings) -> bool {
        let value = |item| state.final_value(self.program, item);
        let spins = || state.traces.iter().any(|trace| matches!(trace.end, End::Spinning { .. }));
        self.program.test.filter.evaluate(&value) != Some(false)
            && match self.aim {
                Aim::Reach(target) => !spins() && target.evaluate(&value) != Some(false),
                Aim::List(_) => {
                    !spins()
                        && self.outcome(state).is_none_or(|o| !findings.executions.contains_key(&o))
                }
                Aim::Hang => state.traces.iter().any(|trace| trace.end != End::Finished),
            }
    }

    fn outcome(&self, state: &State) -> Option<Outcome> {
        self.program
            .test
            .observed
            .iter()
            .map(|&item| state.final_value(self.program, item))
            .collect()
    }

    fn record(&self, state: &State, candidate: Candidate, findings: &mut Findings) {
        if !state.barriers(self.program).can_be_passed() {
            return;
        }
        let unfinished =
            state.traces.iter().enumerate().filter(|(_, trace)| trace.end != End::Finished);
        let stuck: Vec<Stuck> = unfinished
            .map(|(thread, trace)| Stuck {
                thread,
                instruction: trace.at,
                at_barrier: trace.end == End::Waiting,
            })
            .collect();
        if matches!(self.aim, Aim::Hang) {
            findings.stuck = stuck;
            findings.executions.insert(Outcome::new(), Some(candidate.into()));
        } else if stuck.is_empty() {
            let outcome = self.outcome(state).expect("a whole execution has a final state");
            findings.executions.insert(outcome, self.keep.then(|| candidate.into()));
        }
    }
}
