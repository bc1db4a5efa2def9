//! A whole check: one search for the bounds and all reachability formulas, and one for each LTL formula.

use explore::{Deadlock, Device, Options, Outcome, Seconds, Team, Trace, Watcher};
use model::{Assertion, Automaton, Expr, ExprId, Model, Temporal};
use report::{Diagnostic, Verdict};

use crate::formula::Formula;
use crate::linear::OpenFormulas;
use crate::{Net, Result};

/// An LTL formula is first given this many states, in case the markings are many more.
const FIRST_PRODUCT_STATES: u64 = 1_000_000;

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
    /// Each with the number of its formula, or none for that of the markings.
    searches: Vec<(Option<usize>, Outcome)>,
}

/// The model that checks one invariant or LTL formula, the latter by this automaton or else its own.
fn with_formula(
    model: &Model,
    (name, formula): &(String, Formula),
    automaton: Option<Automaton>,
) -> Result<Model> {
    let (mut model, message) = (model.clone(), format!("the formula `{name}` is false"));
    model.assertions.clear();
    model.additions = vec![format!("formula {name}")];
    match (formula, automaton) {
        (&Formula::Invariant(condition), _) => {
            model.assertions.push(Assertion { condition, message })
        }
        (Formula::Linear(_), Some(automaton)) => model.add_automaton(automaton, message),
        (Formula::Linear(path), None) => {
            let automaton = model.automaton(path)?;
            model.add_automaton(automaton, message)
        }
        (Formula::Possible(_) | Formula::Bound(_), _) => {}
    }
    Ok(model)
}

fn truth(outcome: &Outcome) -> Option<Answer> {
    (outcome.verdict != Verdict::Unknown)
        .then_some(Answer::Truth(outcome.verdict == Verdict::Holds))
}

fn failed(error: explore::Error) -> Diagnostic {
    Diagnostic::error(error.to_string())
}

impl Net {
    /// What a saved trace violates, if anything. The inner error says why the net cannot take its steps.
    pub fn replay(
        &self,
        trace: &Trace,
        deadlock: Deadlock,
    ) -> Result<std::result::Result<Option<String>, String>> {
        let formula =
            self.formulas.iter().find(|it| trace.checks.contains(&format!("formula {}", it.0)));
        let model = formula.map(|it| with_formula(&self.model, it, None)).transpose()?;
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
        // Who asks for a reduction does not expect all markings to fit, and ranks refuse liveness.
        let may_prune = options.reductions.is_empty() && team.size() == 1;
        let mut open = OpenFormulas::new(
            &self.model,
            &if may_prune { checker.search_small_products(&mut report)? } else { Vec::new() },
        )?;
        if searches_markings {
            checker.search_markings(&mut report, &mut open)?;
        } else if !open.sought().is_empty() {
            checker.search_guards(&mut open)?;
        }
        for (number, (formula, (_, answer))) in
            self.formulas.iter().zip(&mut report.properties).enumerate()
        {
            // Of the invariants that are false, only the first gets a search for its trace.
            let lacks_trace = *answer == Some(Answer::Truth(false))
                && checker.searches.iter().all(|(of, it)| it.trace.is_none() || *of > Some(number));
            if watcher.is_interrupted() {
                break;
            } else if let Some(automata) = open.automata(number) {
                *answer = truth(checker.search_large_product(number, &open.model, automata)?);
            } else if is_linear(formula) && !may_prune
                || lacks_trace && matches!(formula.1, Formula::Invariant(_))
            {
                let model = with_formula(&self.model, formula, None)?;
                *answer =
                    truth(checker.search(Some(number), &model, &checker.formula_options())?);
            }
        }
        checker.conclude(&mut report, searches_markings, has_checks);
        Ok(report)
    }
}

impl<'a> Checker<'a> {
    fn search(
        &mut self,
        formula: Option<usize>,
        model: &Model,
        options: &Options,
    ) -> Result<&Outcome> {
        let outcome = explore::check(model, options, self.team, self.watcher).map_err(failed)?;
        Ok(&self.searches.push_mut((formula, outcome)).1)
    }

    fn formula_options(&self) -> Options {
        Options { deadlock: Deadlock::Unchecked, ..self.options.clone() }
    }

    /// Answers the LTL formulas whose search is small. Returns the others, with their numbers.
    fn search_small_products(
        &mut self,
        report: &mut Report,
    ) -> Result<Vec<(usize, &'a Temporal<ExprId>)>> {
        let (options, mut open) = (self.formula_options(), Vec::new());
        for (number, formula) in self.net.formulas.iter().enumerate() {
            let Formula::Linear(path) = &formula.1 else { continue };
            if options.device != Device::Gpu && !self.watcher.is_interrupted() {
                let model = with_formula(&self.net.model, formula, None)?;
                let checked =
                    explore::check_within(&model, FIRST_PRODUCT_STATES, &options, self.watcher);
                if let Some(outcome) = checked.map_err(failed)? {
                    report.properties[number].1 = truth(&outcome);
                    self.searches.push((Some(number), outcome));
                    continue;
                }
            }
            open.push((number, path));
        }
        Ok(open)
    }

    /// The relaxed automaton has the last word if it accepts no run, or one that the exact one accepts too.
    fn search_large_product(
        &mut self,
        number: usize,
        model: &Model,
        [relaxed, exact]: [Automaton; 2],
    ) -> Result<&Outcome> {
        let (formula, options) = (&self.net.formulas[number], self.formula_options());
        let exact = with_formula(model, formula, Some(exact))?;
        let relaxed = with_formula(model, formula, Some(relaxed))?;
        let mut outcome =
            explore::check(&relaxed, &options, self.team, self.watcher).map_err(failed)?;
        let breaks =
            |trace: &Trace| trace.replay(&exact, Deadlock::Unchecked).is_ok_and(|it| it.is_some());
        if outcome.verdict != Verdict::Holds && !outcome.trace.as_ref().is_some_and(breaks) {
            let spent = outcome.seconds;
            outcome = explore::check(&exact, &options, self.team, self.watcher).map_err(failed)?;
            outcome.seconds += spent;
        }
        Ok(&self.searches.push_mut((Some(number), outcome)).1)
    }

    /// Searches the markings for the open formulas' guards alone, and only while that may pay.
    fn search_guards(&mut self, open: &mut OpenFormulas) -> Result<()> {
        let mut model = open.model.clone();
        model.measures = open.sought();
        let options =
            Options { spill_folder: None, seeks_zero_measures: true, ..self.options.clone() };
        let outcome = self.search(None, &model, &options)?;
        if let (Verdict::Holds, Some(notes)) = (outcome.verdict, &outcome.notes) {
            open.learn(&notes.peaks);
        }
        Ok(())
    }

    fn search_markings(&mut self, report: &mut Report, open: &mut OpenFormulas) -> Result<()> {
        let (net, mut model) = (self.net, open.model.clone());
        model.measures = open.sought();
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
        let outcome = self.search(None, &model, self.options)?;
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
                Formula::Linear(_) => *answer,
            };
        }
        if is_whole {
            open.learn(&notes.peaks);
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

    fn conclude(mut self, report: &mut Report, searched_markings: bool, has_checks: bool) {
        let Report { outcome, properties, .. } = report;
        self.searches.sort_by_key(|it| it.0);
        let searches = || self.searches.iter().map(|it| &it.1);
        let main = if searched_markings {
            searches().next()
        } else {
            searches().max_by_key(|it| it.counts.states)
        };
        main.into_iter().for_each(|main| outcome.clone_from(main));
        outcome.seconds = Seconds::default();
        searches().for_each(|it| outcome.seconds += it.seconds);
        // A search of the markings that was made only for the guards' sake has no say.
        let asked = self.searches.iter().filter(|it| searched_markings || it.0.is_some());
        let with = |verdict| asked.clone().map(|it| &it.1).find(|it| it.verdict == verdict);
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
