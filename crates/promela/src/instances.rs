//! Finds the processes that a model can run. A `run` that needs another instance is a fault of the
//! lowered model, so none is ever missed: the instance is added, and the model lowered again.

use rand::prelude::*;

use crate::lower::{Instance, Lowered, Property};
use crate::parse::MAX_PROCESSES;
use crate::{Program, Result};

/// With this many instances of a proctype under one number, the next takes any value where their arguments differ.
const MAX_VARIANTS: usize = 2;
/// With this many numbers for a proctype, several more are added at a time.
const MANY_PIDS: usize = 12;
/// Random runs find most instances before anything is compiled.
const WALKS: usize = 12;
const WALK_STEPS: usize = 400;
/// Bounds their time on a large model: the most steps times transitions.
const WALK_WORK: usize = 3_000_000;

pub struct Instances<'a> {
    program: &'a Program,
    all: Vec<Instance>,
    random: SmallRng,
}

impl<'a> Instances<'a> {
    pub fn new(program: &'a Program) -> Instances<'a> {
        Instances { program, all: program.active(), random: SmallRng::seed_from_u64(0) }
    }

    /// The model, with every instance that some random runs of it need.
    pub fn lower(
        &mut self,
        property: Option<Property>,
        is_interrupted: &dyn Fn() -> bool,
    ) -> Result<Lowered> {
        loop {
            let lowered = self.program.lower(&self.all, property)?;
            if lowered.launches.is_empty() || is_interrupted() || !self.walk(&lowered) {
                return Ok(lowered);
            }
        }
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
        for (at, argument) in new.arguments.iter_mut().enumerate() {
            let differs = variants.len() >= MAX_VARIANTS
                && variants.iter().any(|it| it.arguments[at] != *argument);
            argument.take_if(|_| differs || same_type.len() >= 4 * MANY_PIDS);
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
