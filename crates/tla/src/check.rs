//! A whole check: the assumptions, a search by compiled code or by the evaluator, and then liveness.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use explore::{Deadlock, Device, Error, Options, Outcome, Stepper, Watcher};
use report::Verdict;

use crate::automaton::Automaton;
use crate::compile::{Compiled, MAX_WORK, Purpose, TOO_LONG, compile};
use crate::cycles;
use crate::examine::{Examiner, Finding};
use crate::expand::CompiledExpander;
use crate::expr::Tool;
use crate::guess::Guess;
use crate::search::{End, Limits, Search};
use crate::spec::{Check, Spec};
use crate::trace::{Behaviour, State, Witness};
use crate::value::decode_all;

/// A search of fewer states ends before it could be compiled.
const EVALUATED_STATES: usize = 1500;
/// How many steps the evaluator samples for the first guess. Each later guess gets more.
const SAMPLED_STEPS: usize = 6000;
/// Compiling that is no longer than this is simply done.
const FREE_TIME: Duration = Duration::from_millis(150);
/// Roughly what it takes to turn a term into machine code.
const TERM_TIME: Duration = Duration::from_micros(8);
/// The most times that a specification is compiled.
const MAX_GUESSES: usize = 12;
/// Compiled code that leaves a larger share of the states to the evaluator gains nothing.
const MAX_EVALUATED_SHARE: f64 = 0.6;

/// What searches a specification.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// The evaluator for a small search, else compiled code where there can be any.
    #[default]
    Auto,
    /// Compiled code where there can be any, however small the search.
    Compiled,
    /// The evaluator.
    Evaluated,
}

/// What a check of a specification came to.
#[derive(Clone, Debug)]
pub struct Report {
    /// The verdict and the counts.
    pub outcome: Outcome,
    /// The behaviour that shows a violation.
    pub witness: Option<Witness>,
    /// Whether compiled code searched.
    pub is_compiled: bool,
    /// Each invariant and property, with whether it holds if that is known.
    pub properties: Vec<(String, Option<bool>)>,
    /// The disjuncts of the next-state action that were never enabled, in a search that ended.
    pub never_enabled: Vec<String>,
}

/// Why a check ends early.
enum Stop {
    /// States that an engine found, which lead to something wrong or are a lasso.
    Found(Vec<State>, Option<usize>),
    Finding(Box<Finding>),
    Unknown(String),
    /// Compiled code cannot do this search.
    Uncompiled(String),
    Error(Error),
}

type Checked<T = ()> = Result<T, Stop>;

struct Checker<'a> {
    spec: &'a Spec,
    options: Options,
    method: Method,
    watcher: &'a dyn Watcher,
    examiner: Examiner<'a>,
    guess: Guess,
    report: Report,
}

impl Spec {
    /// Checks everything that the configuration names. The thread needs [`crate::STACK_BYTES`].
    pub fn check(
        &self,
        options: &Options,
        method: Method,
        watcher: &dyn Watcher,
    ) -> Result<Report, Error> {
        let started = Instant::now();
        let deadlock = if self.checks_deadlock { Deadlock::Any } else { Deadlock::Unchecked };
        let method = if method == Method::Auto && options.device == Device::Gpu {
            Method::Compiled
        } else {
            method
        };
        let mut checker = Checker {
            spec: self,
            options: Options { deadlock, ..options.clone() },
            method,
            watcher,
            examiner: Examiner::new(self),
            guess: Guess::new(self.program.variables.len()),
            report: self.unknown(),
        };
        let checked = checker.check();
        checker.conclude(checked)?;
        checker.report.outcome.seconds.total = started.elapsed().as_secs_f64();
        Ok(checker.report)
    }

    /// Takes a saved trace's steps. It is an error, with the step's number, if one cannot be taken.
    pub fn replay(&self, trace: &explore::Trace) -> Result<Option<Witness>, usize> {
        let mut examiner = Examiner::new(self);
        let mut behaviour = examiner.retrace(trace)?;
        let whole = behaviour.states.clone();
        // The last step may be the one at fault, or lead outside the constraints.
        for length in (whole.len().saturating_sub(1)..=whole.len())
            .filter(|&it| it == whole.len() || trace.cycle_start.is_none())
        {
            behaviour.states = whole[..length].to_vec();
            match examiner.judge(&mut behaviour) {
                Err(finding)
                    if finding.is_violation
                        && (length == whole.len() || behaviour.states == whole) =>
                {
                    return Ok(Some(examiner.witness(&behaviour, &finding.reason)));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// The report of a check that has searched nothing.
    pub fn unknown(&self) -> Report {
        let properties = self.properties.iter().map(|name| (name.clone(), None)).collect();
        let outcome = Outcome::unknown(Device::Cpu, 1);
        Report { outcome, witness: None, is_compiled: false, properties, never_enabled: Vec::new() }
    }
}

impl<'a> Checker<'a> {
    fn check(&mut self) -> Checked {
        let spec = self.spec;
        self.watcher.progress("evaluating", self.report.outcome.counts);
        let assumption = |expr: &crate::expr::Expr| {
            let reason =
                format!("the assumption at {} is false", spec.program.locate(expr.place, false));
            Check { name: String::new(), reason, expr: expr.clone() }
        };
        self.examiner.evaluator.printed = Some(Vec::new());
        let assumed = spec.test(
            &mut self.examiner.evaluator,
            &Vec::from_iter(spec.program.assumptions.iter().map(assumption)),
        );
        self.examiner
            .evaluator
            .printed
            .take()
            .into_iter()
            .flatten()
            .for_each(|line| self.watcher.note(&line));
        assumed.map_err(Stop::Finding)?;
        if spec.behaviour.is_none() {
            return Ok(());
        }
        if spec.is_random {
            self.watcher
                .note("the specification draws values at random, so only one draw is checked");
        }
        let is_live = !spec.liveness.violations.is_empty();
        if !is_live || !spec.symmetries.is_empty() || self.options.device == Device::Gpu {
            self.search(Purpose { is_symmetric: true, is_labelling: false })?;
        }
        if is_live {
            let first =
                (self.report.outcome.counts.states > 0).then(|| self.report.outcome.clone());
            if !spec.symmetries.is_empty() {
                self.watcher.note(
                    "liveness is checked without SYMMETRY, under which its answer could be wrong",
                );
            }
            if !spec.constraints.is_empty() || !spec.action_constraints.is_empty() {
                self.watcher.note(
                    "liveness is checked only on the behaviours that stay within the constraints",
                );
            }
            self.search(Purpose { is_symmetric: false, is_labelling: true })?;
            first.into_iter().for_each(|first| {
                self.report.outcome = Outcome { seconds: self.report.outcome.seconds, ..first }
            });
        }
        self.examiner.enter(Vec::new(), 0);
        spec.test(&mut self.examiner.evaluator, &spec.postconditions).map_err(Stop::Finding)
    }

    fn conclude(&mut self, checked: Checked) -> Result<(), Error> {
        let (examiner, report) = (&mut self.examiner, &mut self.report);
        let (finding, behaviour) = match checked {
            Ok(()) => {
                report.outcome.verdict = Verdict::Holds;
                report.properties.iter_mut().for_each(|property| property.1 = Some(true));
                return Ok(());
            }
            Err(Stop::Error(error)) => return Err(error),
            Err(Stop::Unknown(reason) | Stop::Uncompiled(reason)) => {
                (report.outcome.verdict, report.outcome.reason) = (Verdict::Unknown, Some(reason));
                return Ok(());
            }
            Err(Stop::Finding(finding)) => {
                (Some(finding), Behaviour { states: Vec::new(), cycle_start: None })
            }
            Err(Stop::Found(states, cycle_start)) => match examiner.follow(&states, cycle_start) {
                Some(mut behaviour) => (examiner.judge(&mut behaviour).err(), behaviour),
                None => (None, Behaviour { states, cycle_start }),
            },
        };
        let Some(finding) = finding else {
            let cause = if self.spec.view.is_some() || !self.spec.symmetries.is_empty() {
                "the VIEW or the SYMMETRY merges states that differ"
            } else {
                "internal error"
            };
            return self.conclude(Err(Stop::Unknown(format!(
                "{cause}: the evaluator does not confirm a violation"
            ))));
        };
        report.outcome.verdict =
            if finding.is_violation { Verdict::Violated } else { Verdict::Unknown };
        report.witness = (finding.is_violation && !behaviour.states.is_empty())
            .then(|| examiner.witness(&behaviour, &finding.reason));
        report
            .properties
            .iter_mut()
            .filter(|it| Some(&it.0) == finding.property.as_ref())
            .for_each(|it| it.1 = Some(false));
        report.outcome.reason = Some(finding.reason);
        Ok(())
    }

    fn limits(&self) -> Limits<'a> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // Each thread has its own registers.
        let threads =
            if self.spec.uses(&[Tool::Set]) { 1 } else { self.options.threads.unwrap_or(cores) };
        let bytes =
            (explore::available_bytes() / 3 * 2).min(self.options.memory.unwrap_or(u64::MAX));
        Limits { threads, bytes, states: usize::MAX, deadline: None, watcher: self.watcher }
    }

    fn search(&mut self, purpose: Purpose) -> Checked {
        (self.examiner.is_symmetric, self.examiner.is_labelling) =
            (purpose.is_symmetric, purpose.is_labelling);
        let initial = self.examiner.initial_batch().map_err(|_| Stop::Found(Vec::new(), None))?;
        let mut search = Search::new(initial, purpose.is_labelling);
        let (count, symmetries) =
            (search.len(), if purpose.is_symmetric { self.spec.symmetries.len() } else { 0 });
        if count == 0 {
            return Err(Stop::Unknown(
                "no initial state satisfies the initial predicate and the constraints".into(),
            ));
        }
        let states =
            if count > EVALUATED_STATES { 1 } else { EVALUATED_STATES / (1 + symmetries / 4) };
        let brief = Limits {
            threads: 1,
            states,
            deadline: Some(Instant::now() + FREE_TIME),
            ..self.limits()
        };
        if self.method == Method::Auto && self.evaluate(&mut search, purpose, brief)? {
            return Ok(());
        }
        if self.method != Method::Evaluated {
            match self.search_compiled(&mut search, count, purpose) {
                Err(Stop::Uncompiled(cause)) => self
                    .watcher
                    .note(&format!("not compiled, so searched by the evaluator: {cause}")),
                ended => return ended,
            }
        }
        self.evaluate(&mut search, purpose, self.limits()).map(drop)
    }

    /// Whether the search came to its end within the limits.
    fn evaluate(
        &mut self,
        search: &mut Search,
        Purpose { is_symmetric, is_labelling }: Purpose,
        limits: Limits,
    ) -> Checked<bool> {
        self.report.is_compiled = false;
        let (spec, clock) = (self.spec, Instant::now());
        let make = || Examiner { is_symmetric, is_labelling, ..Examiner::new(spec) };
        let (end, threads) = (search.run(&mut self.examiner, &make, limits), limits.threads);
        self.finish(search, end, (clock, threads), &decode_all)
    }

    /// Reports a search that numbered its states, and looks for its cycles.
    fn finish(
        &mut self,
        search: &Search,
        end: End,
        (clock, threads): (Instant, usize),
        decode: &dyn Fn(&[u8]) -> State,
    ) -> Checked<bool> {
        let outcome = &mut self.report.outcome;
        (outcome.counts, outcome.memory_bytes, outcome.device) =
            (search.counts, search.memory(), "cpu");
        outcome.hardware = format!("{threads} CPU thread{}", if threads == 1 { "" } else { "s" });
        outcome.seconds.search += clock.elapsed().as_secs_f64();
        let states = |numbers: Vec<usize>| {
            numbers.into_iter().map(|number| decode(search.state(number))).collect()
        };
        let interrupted = || Stop::Unknown(Error::Interrupted.to_string());
        match end {
            End::Paused => return Ok(false),
            End::Stopped(number) => return Err(Stop::Found(states(search.path(number)), None)),
            End::Interrupted => return Err(interrupted()),
            End::OutOfMemory => {
                return Err(Stop::Unknown(
                    "out of memory, and this search does not spill; try more --memory".into(),
                ));
            }
            End::Exhausted => self.note_fired(search.fired.ones()),
        }
        let (Some(graph), clock) = (&search.graph, Instant::now()) else { return Ok(true) };
        self.watcher.progress("looking for cycles", search.counts);
        for (name, formula) in &self.spec.liveness.violations {
            let automaton = Automaton::new(formula, graph)
                .ok_or_else(|| Stop::Unknown(format!("the automaton of `{name}` is too large")))?;
            if let Some(lasso) =
                cycles::find(graph, &automaton, self.watcher).map_err(|_| interrupted())?
            {
                return Err(Stop::Found(states(lasso.states), Some(lasso.cycle_start)));
            }
        }
        self.report.outcome.seconds.evidence += clock.elapsed().as_secs_f64();
        self.report.outcome.seconds.search += clock.elapsed().as_secs_f64();
        Ok(true)
    }

    fn note_fired(&mut self, fired: impl Iterator<Item = usize>) {
        let (fired, spec): (Vec<usize>, _) = (fired.collect(), self.spec);
        let dead = spec.rules.iter().enumerate().filter(|(number, _)| !fired.contains(number));
        self.report.never_enabled = dead
            .map(|(_, rule)| format!("{} at {}", rule.name, spec.program.locate(rule.place, false)))
            .collect();
    }

    /// Compiles for a guess at the shapes, and again with wider ones for as long as states do not fit.
    fn search_compiled(&mut self, begun: &mut Search, count: usize, purpose: Purpose) -> Checked {
        let spec = self.spec;
        if spec.view.is_some() && spec.viewed_variables().is_none() {
            return Err(Stop::Uncompiled("the VIEW is more than a list of variables".into()));
        }
        if spec.uses(&[Tool::Set]) {
            return Err(Stop::Uncompiled("TLCSet changes a register during the search".into()));
        }
        // The engines keep no edges and no order, and cannot call the evaluator.
        let mut is_numbered = purpose.is_labelling || spec.view.is_some();
        let (mut clock, mut work) =
            (Instant::now(), if self.method == Method::Auto { MAX_WORK / 16 } else { MAX_WORK });
        self.watcher.progress("compiling", self.report.outcome.counts);
        let step = begun.len().div_ceil(EVALUATED_STATES);
        (0..count)
            .chain((count..begun.len()).step_by(step))
            .for_each(|number| self.guess.absorb(&decode_all(begun.state(number))));
        let mut starts: Vec<State> =
            (0..count).step_by(count.div_ceil(20)).map(|it| decode_all(begun.state(it))).collect();
        for round in 1..=MAX_GUESSES {
            self.watcher.progress("compiling", self.report.outcome.counts);
            self.guess.sample(&mut self.examiner, &starts, SAMPLED_STEPS * round);
            self.guess.is_growing = true;
            let compiled = loop {
                let (lowering, initial) =
                    (Instant::now(), (0..count).map(|it| decode_all(begun.state(it))));
                let compiled = match compile(spec, &self.guess.shapes, initial, purpose, work) {
                    Err(cause) if work < MAX_WORK && cause.starts_with(TOO_LONG) => None,
                    compiled => Some(compiled.map_err(Stop::Uncompiled)?),
                };
                let ahead = compiled
                    .as_ref()
                    .map_or(2 * lowering.elapsed(), |it| TERM_TIME * it.model.exprs.count() as u32);
                if self.method == Method::Auto
                    && ahead > FREE_TIME
                    && self.give_turn(begun, purpose, ahead, &mut clock)?
                {
                    return Ok(());
                }
                match compiled {
                    Some(compiled) => break compiled,
                    None => work *= 4,
                }
            };
            let stepper = Stepper::new(&compiled.model, self.options.deadlock, false)
                .map_err(|it| Stop::Uncompiled(it.to_string()))?;
            let (faulty, share) = self.guess.probe(&compiled, &stepper);
            let others: Vec<State>;
            (starts, others) = faulty
                .into_iter()
                .partition(|state| outgrows(&mut self.examiner, &compiled, state));
            if starts.is_empty() && !others.is_empty() && others.iter().all(|it| self.is_sound(it))
            {
                if share > MAX_EVALUATED_SHARE {
                    return Err(Stop::Uncompiled(compiled.omission().into()));
                }
                is_numbered = true;
            }
            self.report.outcome.seconds.compile += clock.elapsed().as_secs_f64();
            while starts.is_empty() {
                self.report.is_compiled = true;
                let searched = if is_numbered {
                    self.search_numbered(&compiled, purpose)
                } else {
                    self.search_plain(&compiled, &stepper)
                };
                let Err(Stop::Found(path, None)) = &searched else { return searched };
                let last = path.last().expect("a path has a state").clone();
                if !self.is_sound(&last) {
                    return searched;
                }
                if outgrows(&mut self.examiner, &compiled, &last) {
                    starts.push(last);
                } else if std::mem::replace(&mut is_numbered, true) {
                    return Err(Stop::Uncompiled(compiled.omission().into()));
                }
            }
            clock = Instant::now();
        }
        Err(Stop::Uncompiled(format!(
            "the states still outgrow their layout after {MAX_GUESSES} guesses"
        )))
    }

    /// Whether the evaluator finds nothing wrong with a state or its steps.
    fn is_sound(&mut self, state: &State) -> bool {
        self.examiner
            .judge(&mut Behaviour { states: vec![state.clone()], cycle_start: None })
            .is_ok()
    }

    /// Lets the evaluator search for as long as compiling is about to take, which bounds the loss
    /// where it is the quicker of the two. Returns whether it came to the end.
    fn give_turn(
        &mut self,
        search: &mut Search,
        purpose: Purpose,
        time: Duration,
        clock: &mut Instant,
    ) -> Checked<bool> {
        let started = Instant::now();
        let has_ended = self.evaluate(
            search,
            purpose,
            Limits { deadline: Some(started + time), ..self.limits() },
        );
        *clock += started.elapsed();
        self.watcher.progress("compiling", search.counts);
        has_ended
    }

    fn search_plain(&mut self, compiled: &Compiled, stepper: &Stepper) -> Checked {
        let examiner = RefCell::new(&mut self.examiner);
        let is_real = |cells: &[i32]| {
            examiner
                .borrow_mut()
                .judge(&mut Behaviour {
                    states: vec![compiled.codec.decode(cells)],
                    cycle_start: None,
                })
                .is_err()
        };
        let mut outcome =
            explore::check_rules((&compiled.model, stepper), &is_real, &self.options, self.watcher)
                .map_err(Stop::Error)?;
        let before = self.report.outcome.seconds;
        (outcome.seconds.compile, outcome.seconds.search) =
            (outcome.seconds.compile + before.compile, outcome.seconds.search + before.search);
        self.report.outcome = outcome.clone();
        match outcome.verdict {
            Verdict::Holds => self.note_fired(
                outcome
                    .notes
                    .iter()
                    .flat_map(|it| &it.fired)
                    .filter_map(|&rule| compiled.origins[rule]),
            ),
            Verdict::Violated => {
                return Err(Stop::Found(
                    outcome.path.iter().map(|it| compiled.codec.decode(it)).collect(),
                    None,
                ));
            }
            Verdict::Unknown => return Err(Stop::Unknown(outcome.reason.unwrap_or_default())),
        }
        Ok(())
    }

    fn search_numbered(&mut self, compiled: &Compiled, purpose: Purpose) -> Checked {
        let clock = Instant::now();
        let stepper = &Stepper::new(&compiled.model, self.options.deadlock, true)
            .map_err(|it| Stop::Uncompiled(it.to_string()))?;
        self.report.outcome.seconds.compile += clock.elapsed().as_secs_f64();
        let make = CompiledExpander::maker(self.spec, compiled, stepper, purpose);
        let (mut expander, limits, clock) = (make(), self.limits(), Instant::now());
        let mut search = Search::new(expander.initial(), purpose.is_labelling);
        let end = search.run(&mut expander, &make, limits);
        self.finish(&search, end, (clock, limits.threads), &|bytes| expander.decode(bytes))
            .map(drop)
    }
}

/// Whether one of a state's successors does not fit.
fn outgrows(examiner: &mut Examiner, compiled: &Compiled, state: &State) -> bool {
    let mut fits = true;
    examiner.unchecked_steps(state.clone(), |evaluator, _| {
        fits &= compiled.codec.encode(&Vec::from_iter(evaluator.next().cloned())).is_some();
    });
    !fits
}
