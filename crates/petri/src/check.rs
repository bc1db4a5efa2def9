//! A whole check: one search for the bounds and all reachability formulas, and one for each LTL formula.

use explore::{Deadlock, Options, Outcome, Seconds, Team, Trace, Watcher};
use model::{Assertion, Expr, Model};
use report::{Diagnostic, Verdict};

use crate::formula::Formula;
use crate::{Net, Result};

/// What a formula comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Whether it holds.
    Truth(bool),
    /// The most tokens that its places hold together.
    Bound(u32),
}

/// What a check of a net came to.
pub struct Report {
    /// The verdict is `violated` if a check or a formula is false. The counts are those of the
    /// search of all markings, or else of the largest.
    pub outcome: Outcome,
    /// Each formula, with its answer if that is known.
    pub properties: Vec<(String, Option<Answer>)>,
    /// Each place with the most tokens that it holds, if all markings were searched.
    pub bounds: Option<Vec<(String, u32)>>,
    /// The transitions that never fire, likewise.
    pub dead: Option<Vec<String>>,
}

struct Checker<'a> {
    net: &'a Net,
    options: &'a Options,
    team: &'a dyn Team,
    watcher: &'a dyn Watcher,
    searches: Vec<Outcome>,
}

impl Net {
    /// The model that checks one invariant or LTL formula.
    fn with_formula(&self, (name, formula): &(String, Formula)) -> Result<Model> {
        let (mut model, message) = (self.model.clone(), format!("the formula `{name}` is false"));
        model.assertions.clear();
        model.additions = vec![format!("formula {name}")];
        match formula {
            &Formula::Invariant(condition) => {
                model.assertions.push(Assertion { condition, message })
            }
            Formula::Linear(path) => model.add_formula(path, message)?,
            Formula::Possible(_) | Formula::Bound(_) => {}
        }
        Ok(model)
    }

    /// What a saved trace violates, if anything. The inner error says why the net cannot take its steps.
    pub fn replay(
        &self,
        trace: &Trace,
        deadlock: Deadlock,
    ) -> Result<std::result::Result<Option<String>, String>> {
        let formula =
            self.formulas.iter().find(|it| trace.checks.contains(&format!("formula {}", it.0)));
        let model = formula.map(|it| self.with_formula(it)).transpose()?;
        Ok(trace.replay(model.as_ref().unwrap_or(&self.model), deadlock))
    }

    /// Makes the model's own checks, and answers the formulas.
    pub fn check(
        &self,
        options: &Options,
        team: &dyn Team,
        watcher: &dyn Watcher,
    ) -> Result<Report> {
        if !self.formulas.is_empty()
            && (options.checkpoints.is_some() || self.model.observer.is_some())
        {
            return Err(Diagnostic::error("--properties does not go with --checkpoint or --ltl"));
        }
        let mut checker = Checker { net: self, options, team, watcher, searches: Vec::new() };
        let properties = self.formulas.iter().map(|it| (it.0.clone(), None)).collect();
        let mut report = Report {
            outcome: Outcome::unknown(options.device, team.size()),
            properties,
            bounds: None,
            dead: None,
        };
        let is_linear = |it: &(String, Formula)| matches!(it.1, Formula::Linear(_));
        let has_checks = options.deadlock != Deadlock::Unchecked
            || !self.model.assertions.is_empty()
            || self.formulas.is_empty();
        let searches_markings = has_checks || !self.formulas.iter().all(is_linear);
        if searches_markings {
            checker.search_markings(&mut report)?;
        }
        for (formula, (_, answer)) in self.formulas.iter().zip(&mut report.properties) {
            // Of the invariants that are false, only the first gets a search for its trace.
            let lacks_trace = *answer == Some(Answer::Truth(false))
                && checker.searches.iter().all(|it| it.trace.is_none());
            if !watcher.is_interrupted()
                && (is_linear(formula) || lacks_trace && matches!(formula.1, Formula::Invariant(_)))
            {
                *answer = match checker
                    .search(&self.with_formula(formula)?, Deadlock::Unchecked)?
                    .verdict
                {
                    Verdict::Unknown => None,
                    verdict => Some(Answer::Truth(verdict == Verdict::Holds)),
                };
            }
        }
        checker.conclude(&mut report, searches_markings, has_checks);
        Ok(report)
    }
}

impl Checker<'_> {
    fn search(&mut self, model: &Model, deadlock: Deadlock) -> Result<&Outcome> {
        let outcome = explore::check(
            model,
            &Options { deadlock, ..self.options.clone() },
            self.team,
            self.watcher,
        );
        Ok(self.searches.push_mut(outcome.map_err(|error| Diagnostic::error(error.to_string()))?))
    }

    fn search_markings(&mut self, report: &mut Report) -> Result<()> {
        let (net, mut model) = (self.net, self.net.model.clone());
        let mut slots = Vec::new();
        for (_, formula) in &net.formulas {
            slots.push(model.measures.len());
            match *formula {
                Formula::Possible(expr) | Formula::Bound(expr) => model.measures.push(expr),
                Formula::Invariant(condition) => model.measures.push(model.exprs.not(condition)),
                Formula::Linear(_) => {}
            }
        }
        let first_place = model.measures.len();
        // A reduced search would miss the bounds, so it is not asked for them.
        if model.observer.is_none() && (self.options.reductions.is_empty() || first_place > 0) {
            (0..net.places.len())
                .for_each(|cell| model.measures.push(model.exprs.add(Expr::Cell(cell))));
        }
        let outcome = self.search(&model, self.options.deadlock)?;
        let (Some(notes), is_whole) = (&outcome.notes, outcome.verdict == Verdict::Holds) else {
            return Ok(());
        };
        for (((_, formula), slot), (_, answer)) in
            net.formulas.iter().zip(slots).zip(&mut report.properties)
        {
            let is_found = || (is_whole || notes.peaks[slot] > 0).then(|| notes.peaks[slot] > 0);
            *answer = match formula {
                Formula::Possible(_) => is_found().map(Answer::Truth),
                Formula::Invariant(_) => is_found().map(|it| Answer::Truth(!it)),
                Formula::Bound(_) => is_whole.then(|| Answer::Bound(notes.peaks[slot])),
                Formula::Linear(_) => None,
            };
        }
        if is_whole {
            let names = model.variables.iter().map(|it| it.name.clone());
            report.bounds =
                Some(Vec::from_iter(names.zip(notes.peaks[first_place..].iter().copied())))
                    .filter(|it| !it.is_empty());
            let is_dead = |number: &usize| notes.fired.binary_search(number).is_err();
            report.dead = Some(
                (0..model.transitions.len())
                    .filter(is_dead)
                    .map(|it| model.labels[it].clone())
                    .collect(),
            );
        }
        Ok(())
    }

    fn conclude(self, report: &mut Report, searched_markings: bool, has_checks: bool) {
        let Report { outcome, properties, .. } = report;
        let main = if searched_markings {
            self.searches.first()
        } else {
            self.searches.iter().max_by_key(|it| it.counts.states)
        };
        main.into_iter().for_each(|main| outcome.clone_from(main));
        outcome.seconds = Seconds::default();
        self.searches.iter().for_each(|it| outcome.seconds += it.seconds);
        let with = |verdict| self.searches.iter().find(|it| it.verdict == verdict);
        let refuted = properties.iter().find(|it| it.1 == Some(Answer::Truth(false)));
        (outcome.verdict, outcome.reason, outcome.trace) = match (with(Verdict::Violated), refuted)
        {
            (Some(search), _) => (Verdict::Violated, search.reason.clone(), search.trace.clone()),
            (None, Some((name, _))) => (
                Verdict::Violated,
                Some(format!("the formula `{name}` is false: no marking satisfies it")),
                None,
            ),
            _ if properties.iter().all(|it| it.1.is_some())
                && (!has_checks || outcome.verdict == Verdict::Holds) =>
            {
                (Verdict::Holds, None, None)
            }
            _ => {
                let reason = with(Verdict::Unknown).and_then(|it| it.reason.clone());
                (
                    Verdict::Unknown,
                    Some(reason.unwrap_or_else(|| explore::Error::Interrupted.to_string())),
                    None,
                )
            }
        };
    }
}
