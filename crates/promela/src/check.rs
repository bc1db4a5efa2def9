//! A whole check: one search for each property, or one for the assertions and end states.

use explore::{Deadlock, Options, Outcome, Team, Trace, Watcher};
use model::Model;
use report::{Diagnostic, Verdict};

use crate::instances::Instances;
use crate::lower::{Lowered, Property};
use crate::{Program, Result};

/// What a check of a Promela model came to.
pub struct Report {
    /// That of the first search that found a violation, else of the first unknown one, else of the largest.
    pub outcome: Outcome,
    /// The model of that search.
    pub model: Model,
    /// Each property, with whether it holds if that is known.
    pub properties: Vec<(String, Option<bool>)>,
}

impl Program {
    /// The property of each search.
    fn searches(&self) -> Vec<Option<Property>> {
        if self.properties.is_empty() {
            vec![None]
        } else {
            self.properties.iter().copied().map(Some).collect()
        }
    }

    fn lowered(
        &self,
        instances: &mut Instances,
        property: Option<Property>,
        watcher: &dyn Watcher,
    ) -> Result<Lowered> {
        let mut lowered = instances.lower(property, &|| watcher.is_interrupted())?;
        let model = &mut lowered.model;
        model.files = self
            .sources
            .0
            .iter()
            .map(|it| it.name().into())
            .filter(|it: &std::path::PathBuf| it.is_file())
            .collect();
        model.additions.extend(self.options.defines.iter().map(|it| format!("define {it}")));
        if let Some(observer) = &mut model.observer {
            // One search of all the states is enough for the assertions.
            observer.bounds_search |= property != self.properties.last().copied();
            if self.options.is_fair {
                model.assume_weak_fairness()?;
            }
        }
        Ok(lowered)
    }

    /// Checks the assertions, the end states if `options` say so, and each chosen property.
    pub fn check(
        &self,
        options: &Options,
        team: &dyn Team,
        watcher: &dyn Watcher,
    ) -> Result<Report> {
        let (mut instances, mut searches) = (Instances::new(self), Vec::new());
        let mut properties = Vec::from_iter(self.property_names().map(|it| (it.to_owned(), None)));
        instances.may_simulate = options.takes_shortcuts && properties.is_empty();
        if options.checkpoints.is_some() && properties.len() > 1 {
            return Err(Diagnostic::error("a checkpoint is of one search")
                .help("choose one property with --claim"));
        }
        for (number, property) in self.searches().into_iter().enumerate() {
            let (outcome, model) = loop {
                let lowered = self.lowered(&mut instances, property, watcher)?;
                let outcome = match instances.faulty_run.take() {
                    Some(run) => Outcome::of_run(&lowered.model, options, team.size(), run),
                    None => explore::check(&lowered.model, options, team, watcher),
                };
                let outcome = outcome.map_err(|error| Diagnostic::error(error.to_string()))?;
                if !outcome.trace.as_ref().is_some_and(|trace| {
                    instances.extend(&lowered, &trace.last_state(&lowered.model))
                }) {
                    break (outcome, lowered.model);
                }
            };
            let is_refuted = property
                .zip(outcome.reason.as_ref())
                .is_some_and(|(it, reason)| reason.starts_with(&it.complaint(self)));
            let is_answered = is_refuted || outcome.verdict == Verdict::Holds;
            properties
                .iter_mut()
                .skip(number)
                .take(1)
                .for_each(|it| it.1 = is_answered.then_some(!is_refuted));
            // What else is violated would end each later search too.
            let is_last =
                !is_refuted && outcome.verdict == Verdict::Violated || watcher.is_interrupted();
            searches.push((outcome, model));
            if is_last {
                break;
            }
        }
        let is_whole = searches.len() == self.searches().len();
        let mut seconds = explore::Seconds::default();
        searches.iter().for_each(|it| seconds += it.0.seconds);
        let rank = |(outcome, _): &(Outcome, Model)| match outcome.verdict {
            Verdict::Violated => u64::MAX,
            Verdict::Unknown => u64::MAX - 1,
            Verdict::Holds => outcome.counts.states,
        };
        let (mut outcome, model) =
            searches.into_iter().rev().max_by_key(rank).expect("there is a search");
        if !is_whole && outcome.verdict == Verdict::Holds {
            (outcome.verdict, outcome.reason) =
                (Verdict::Unknown, Some(explore::Error::Interrupted.to_string()));
        }
        Ok(Report { outcome: Outcome { seconds, ..outcome }, model, properties })
    }

    /// What a saved trace violates, if anything. The inner error says why the model cannot take its steps.
    pub fn replay(
        &self,
        trace: &Trace,
        deadlock: Deadlock,
    ) -> Result<std::result::Result<Option<String>, String>> {
        let is_saved = |it: &Option<Property>| {
            it.is_some_and(|it| trace.checks.contains(&format!("claim {}", it.name(self))))
        };
        let (property, mut instances) =
            (self.searches().into_iter().find(is_saved).flatten(), Instances::new(self));
        loop {
            let lowered = self.lowered(&mut instances, property, &())?;
            if !instances.extend(&lowered, &trace.last_state(&lowered.model)) {
                return Ok(trace.replay(&lowered.model, deadlock));
            }
        }
    }
}
