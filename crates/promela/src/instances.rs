//! Finds the processes that a model can run. A `run` that needs another instance is a fault of the
//! lowered model, so none is ever missed: the instance is added, and the model lowered again.

use std::collections::BTreeSet;

use rand::prelude::*;

use crate::lower::{Instance, Lowered, Property};
use crate::parse::MAX_PROCESSES;
use crate::{Program, Result};

/// With this many instances of a proctype under one number, the next takes any value where their arguments differ.
const MAX_VARIANTS: usize = 2;
/// Once that has happened this often, all instances of the proctype take any arguments.
const MAX_GENERALISED: usize = 8;
/// With this many instances of a proctype, further ones do.
const CROWD: usize = 48;
/// With this many numbers for a proctype, several more are added at a time.
const MANY_PIDS: usize = 12;
/// The code for many processes grows with their square, so one long run first looks for a fault.
/// This bounds that run: the most steps times the model's transitions and cells.
const SIMULATION_WORK: usize = 30_000_000;
/// Random runs find most instances before anything is compiled.
const WALKS: usize = 12;
const WALK_STEPS: usize = 400;
/// Bounds their time on a large model: the most steps times transitions.
const WALK_WORK: usize = 3_000_000;

pub struct Instances<'a> {
    program: &'a Program,
    all: Vec<Instance>,
    /// For each proctype, how often an instance has given up arguments that differed.
    generalised: Vec<usize>,
    random: SmallRng,
    /// Whether the long run is still to be made, if a crowd forms.
    pub may_simulate: bool,
    /// The states of that run, if it ends in a fault of the latest model.
    pub faulty_run: Option<Vec<Vec<i32>>>,
}

impl<'a> Instances<'a> {
    pub fn new(program: &'a Program) -> Instances<'a> {
        let (all, random) = (program.active(), SmallRng::seed_from_u64(0));
        let generalised = vec![0; program.syntax.proctypes.len()];
        Instances { program, all, generalised, random, may_simulate: false, faulty_run: None }
    }

    /// The model, with every instance that some random runs of it need.
    pub fn lower(
        &mut self,
        property: Option<Property>,
        is_interrupted: &dyn Fn() -> bool,
    ) -> Result<Lowered> {
        loop {
            let mut lowered = self.program.lower(&self.all, property)?;
            lowered.model.overflow_is_fault = self.program.options.overflow_is_fault;
            if lowered.launches.is_empty() || is_interrupted() {
                return Ok(lowered);
            } else if self.may_simulate && self.is_crowded() && self.simulate(&lowered) {
                continue;
            } else if self.faulty_run.is_some() || !self.walk(&lowered) {
                return Ok(lowered);
            }
        }
    }

    fn is_crowded(&self) -> bool {
        self.all.len() >= self.program.active().len() + CROWD
    }

    /// Always moves the youngest process that can, as SPIN does first, so that few are alive at
    /// once. Returns whether it has added an instance.
    fn simulate(&mut self, lowered: &Lowered) -> bool {
        let model = &lowered.model;
        let (mut run, pids) =
            (vec![model.initial.clone()], Vec::from_iter(self.all.iter().map(|it| it.pid)));
        let pid = |step: &model::Step| {
            step.transition.map(|it| pids[model.transitions[it].moves[0].process])
        };
        for _ in 0..SIMULATION_WORK / (model.transitions.len() + model.initial.len()) {
            let state = &run[run.len() - 1];
            match model
                .system_successors(state)
                .map(|steps| steps.into_iter().rev().max_by_key(pid))
            {
                Ok(Some(step)) => run.push(step.state),
                Ok(None) => break,
                Err(_) if self.extend(lowered, state) => return true,
                Err(_) => {
                    self.faulty_run = Some(run);
                    break;
                }
            }
        }
        self.may_simulate = false;
        false
    }

    /// Whether it has added an instance.
    fn walk(&mut self, lowered: &Lowered) -> bool {
        let model = &lowered.model;
        let steps =
            WALK_STEPS.max(4 * self.all.len()).min(WALK_WORK / WALKS / model.transitions.len());
        let mut has_grown = false;
        for walk in 0..WALKS {
            let mut state = model.initial.clone();
            for _ in 0..steps {
                let Ok(successors) = model.system_successors(&state) else {
                    has_grown |= self.extend(lowered, &state);
                    break;
                };
                // Some walks run all that they can before any process ends, and some the opposite.
                let launches = |step: &model::Step| {
                    step.transition.is_some_and(|it| lowered.launches.contains_key(&it))
                };
                let weight = |step: &model::Step| {
                    if launches(step) { [1.0, 100.0, 0.01][walk % 3] } else { 1.0 }
                };
                let Ok(step) = successors.choose_weighted(&mut self.random, weight) else { break };
                state.clone_from(&step.state);
            }
        }
        has_grown
    }

    /// Adds the instances that the steps from a state lack. Returns whether there were any.
    pub fn extend(&mut self, Lowered { model, launches }: &Lowered, source: &[i32]) -> bool {
        let mut missing = Vec::new();
        for (&number, launches) in
            launches.iter().filter(|it| model.is_enabled(*it.0, source) == Ok(true))
        {
            _ = model.execute(
                &model.transitions[number].effects,
                0,
                &mut source.to_vec(),
                |position, state| {
                    let value = |expr| model.evaluate(expr, state).unwrap_or(0);
                    for launch in launches
                        .iter()
                        .filter(|it| it.position == position && value(it.is_missing) != 0)
                    {
                        missing.push(self.program.instance(
                            launch.proctype,
                            value(launch.pid) as usize,
                            launch.arguments.iter().map(|&it| value(it)),
                        ));
                    }
                },
            );
        }
        let is_any = !missing.is_empty();
        missing.into_iter().for_each(|instance| self.add(instance));
        is_any
    }

    fn add(&mut self, mut new: Instance) {
        let (active, proctype, pid) = (self.program.active().len(), new.proctype, new.pid);
        let same_type =
            Vec::from_iter(self.all[active..].iter().filter(|it| it.proctype == proctype));
        let variants = Vec::from_iter(same_type.iter().filter(|it| it.pid == pid));
        let covers = |general: &Instance, it: &Instance| {
            let mut pairs = general.arguments.iter().zip(&it.arguments);
            (general.proctype, general.pid) == (it.proctype, it.pid)
                && pairs.all(|(a, b)| a.is_none() || a == b)
        };
        if variants.iter().any(|it| covers(it, &new)) {
            return;
        }
        let is_many = same_type.len() >= MANY_PIDS && same_type.iter().all(|it| it.pid < pid);
        let is_general = same_type.len() >= CROWD || self.generalised[proctype] >= MAX_GENERALISED;
        let mut has_differed = false;
        for (at, argument) in new.arguments.iter_mut().enumerate() {
            let differs = variants.len() >= MAX_VARIANTS
                && variants.iter().any(|it| it.arguments[at] != *argument);
            has_differed |= argument.take_if(|_| differs || is_general).is_some() && !is_general;
        }
        self.generalised[proctype] += usize::from(has_differed);
        if has_differed && self.generalised[proctype] == MAX_GENERALISED {
            let pids = BTreeSet::from_iter(same_type.iter().map(|it| it.pid));
            new.arguments.fill(None);
            self.all.extract_if(active.., |it| it.proctype == proctype).for_each(drop);
            return self.all.extend(pids.into_iter().map(|pid| Instance { pid, ..new.clone() }));
        }
        let more = if is_many && new.arguments.iter().all(Option::is_none) {
            same_type.len() / 2
        } else {
            0
        };
        self.all.extract_if(active.., |it| covers(&new, it)).for_each(drop);
        self.all.extend(
            (pid..(pid + 1 + more).min(MAX_PROCESSES)).map(|pid| Instance { pid, ..new.clone() }),
        );
    }
}
