//! Candidate fixes as changes to one test, and as changes to one of its executions.

use std::cell::RefCell;

use memory_model::{Action, Completion, Event, Execution, Model, Strength};

use super::sites::{Choice, Picks, Site};
use crate::Test;
use crate::check::Candidate;
use crate::instruction::Op;

/// The test with every fence put in, so that each site is an instruction whatever is picked.
pub(super) struct Template<'a> {
    strongest: &'a Test,
    sites: &'a [Site],
    /// By site: its index in its thread's code.
    places: Vec<usize>,
}

/// An execution with the outcome, which some picks allow.
pub(super) struct Witness {
    execution: Execution,
    /// The events that are sites, each with its site.
    sites: Vec<(usize, usize)>,
    /// Picks that forbid it, as do all stronger ones.
    forbidders: RefCell<Vec<Picks>>,
}

impl<'a> Template<'a> {
    pub fn new(strongest: &'a Test, sites: &'a [Site]) -> Template<'a> {
        let mut inserted = vec![0; strongest.threads.len()];
        let place = |site: &Site| {
            let place = site.instruction + inserted[site.thread];
            inserted[site.thread] += usize::from(site.inserted);
            place
        };
        Template { strongest, sites, places: sites.iter().map(place).collect() }
    }

    pub fn test(&self, picks: &[u8]) -> Test {
        let mut test = self.strongest.clone();
        for ((site, &place), &pick) in self.sites.iter().zip(&self.places).zip(picks) {
            let op = &mut test.threads[site.thread].code[place].op;
            match (site.choices[pick as usize].0, op.access_mut()) {
                (Choice::Strength(strength), Some(access)) => access.strength = strength,
                (Choice::Strength(strength), None) => *op = Op::Fence(strength),
                (Choice::Nothing, _) => *op = Op::NOTHING,
                (Choice::Order(action), _) => *op = Op::Order(action),
            }
        }
        test
    }

    /// `candidate` is an execution of some [`Template::test`].
    pub fn witness(&self, candidate: Candidate) -> Witness {
        let events = candidate.execution.events.iter().zip(&candidate.labels).enumerate();
        let sites = events.filter_map(|(index, (event, label))| {
            let wanted = (event.thread?, label.instruction?);
            let is_it = |&site: &usize| (self.sites[site].thread, self.places[site]) == wanted;
            Some((index, (0..self.sites.len()).find(is_it)?))
        });
        let sites = sites.collect();
        Witness {
            execution: candidate.execution.without_orders(),
            sites,
            forbidders: RefCell::default(),
        }
    }

    /// Whether the model still allows the witness with these picks; nothing once `stop` says so.
    pub fn allows(
        &self,
        model: Model,
        witness: &Witness,
        picks: &[u8],
        stop: &dyn Fn() -> bool,
    ) -> Option<bool> {
        let low: Vec<usize> =
            (0..picks.len()).filter(|&at| picks[at] != self.sites[at].top()).collect();
        let is_implied =
            |old: &Picks| low.iter().all(|&at| self.sites[at].implies(picks[at], old[at]));
        if witness.forbidders.borrow().iter().rev().any(is_implied) {
            return (!stop()).then_some(false);
        }
        let mut execution = witness.execution.clone();
        for &(event, index) in &witness.sites {
            let (site, Event { action, strength, .. }) =
                (&self.sites[index], &mut execution.events[event]);
            match site.choices[picks[index] as usize].0 {
                Choice::Strength(picked) => *strength = picked,
                Choice::Nothing => (*action, *strength) = (Action::Fence, Strength::WEAK),
                Choice::Order(picked) => *action = picked,
            }
        }
        match model.complete(&mut execution, &[], stop) {
            Completion::Allowed => Some(true),
            Completion::Forbidden(_) => {
                witness.forbidders.borrow_mut().push(picks.to_vec());
                Some(false)
            }
            Completion::Stopped => None,
        }
    }
}
