//! Runs one attempt at a search, on the engine that suits it, and notes its outcome.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::{Checker, Saving, Searched};
use crate::code::{Effort, Native, Program};
use crate::dive::{Dive, FIRST_STEPS, MAX_STEPS};
use crate::launch::Started;
use crate::layout::Layout;
use crate::plan::Plan;
use crate::search::{Checkpoint, End, Search};
use crate::trace::Run;
use crate::{Counts, Device, Error, Notes};

/// A dive makes one successor for so many of each CPU thread's.
const STEPS_PER_DIVE_STEP: u64 = 12;
/// Beside a card it looks up after so many, to see whether the search has ended.
const DIVE_ROUND_STEPS: u64 = 50_000;
/// From this many states on, and again whenever they have grown by half, a dive of so many steps
/// starts at an accepting state. It finds the cycles that lie beyond a rare event.
const FIRST_SEEKING_STATES: u64 = 200_000;
const ACCEPTING_DIVE_STEPS: u64 = 100_000;
/// A GPU gains nothing on levels narrower than this.
const GPU_LEVEL_WIDTH: u64 = 300;

/// One way to run a search.
pub struct Attempt<'a> {
    pub plan: &'a Plan<'a>,
    pub code: Arc<Native>,
    pub saving: &'a Saving,
    /// Whether spilling beats starting again with a more compact layout.
    pub may_spill: bool,
    /// Whether to look for cycles even when it is preempted.
    pub is_quick: bool,
}

impl Checker<'_> {
    /// Under `auto`, searches on the CPU while the GPU starts. The GPU then begins again: it is so
    /// much faster that handing the states over would not pay.
    pub(super) fn race(
        &mut self,
        plan: &Plan,
        layout: Layout,
        saving: &Saving,
        may_spill: bool,
    ) -> Result<Searched, Error> {
        let program = match self.machine.team.size() {
            1 => self.compiling(|| plan.program(layout)),
            ranks => self.compiling(|| plan.shared_program(layout, ranks))?,
        };
        self.compare_ranks(&program, saving)?;
        let gpu = (self.device != Device::Cpu).then(|| self.machine.prepare_gpu(program.clone()));
        let effort = if self.device == Device::Gpu { Effort::Quick } else { Effort::Full };
        let code = Arc::new(self.compiling(|| Native::new(program, effort))?);
        let attempt = Attempt { plan, code, saving, may_spill, is_quick: self.bound.is_some() };
        let bound = self.bound.unwrap_or(u64::MAX);
        let Some(gpu) = gpu else {
            return self.run_on_cpu(&attempt, |counts| counts.states > bound);
        };
        if self.device == Device::Auto && self.machine.team.size() == 1 {
            let is_wide = |counts: Counts| counts.states > GPU_LEVEL_WIDTH * counts.levels;
            match self.run_on_cpu(&attempt, |counts| gpu.is_ready() && is_wide(counts)) {
                Ok(Searched::Preempted) | Err(Error::OutOfMemory) => {}
                ended => return ended,
            }
        }
        self.machine.watcher.progress("starting the GPU", self.outcome.counts);
        let ready = gpu.wait(self.machine.watcher);
        let compile_time = ready.as_ref().map_or(Duration::ZERO, |ready| ready.compile_time);
        self.outcome.seconds.compile += compile_time.as_secs_f64();
        self.machine.watcher.progress("allocating on the GPU", self.outcome.counts);
        let clock = Instant::now();
        match ready.and_then(|ready| self.machine.start_gpu(ready, attempt.code.program())) {
            Ok(started) => self.run_on_gpu(started, clock, &attempt),
            Err(cause) => {
                self.do_without_gpu(cause).and_then(|()| self.run_on_cpu(&attempt, |_| false))
            }
        }
    }

    fn compare_ranks(&self, program: &Program, saving: &Saving) -> Result<(), Error> {
        let team = self.machine.team;
        if team.size() == 1 {
            return Ok(());
        }
        let saved = saving.saved.as_ref().map(Checkpoint::counts).unwrap_or_default();
        let is_saving = saving.checkpointer.is_some().into();
        for (values, problem) in [
            (
                &[is_saving, saved.states, saved.transitions][..],
                "do not see the same checkpoint folder",
            ),
            (&[program.digest()], "differ in their model, options or version"),
        ] {
            if !team.gather(values).chunks(values.len()).all_equal() {
                return Err(Error::Usage(format!("the ranks {problem}")));
            }
        }
        Ok(())
    }

    pub(super) fn run_on_cpu(
        &mut self,
        attempt: &Attempt,
        enough: impl Fn(Counts) -> bool,
    ) -> Result<Searched, Error> {
        let clock = Instant::now();
        let (started, share) = (
            self.machine.start_cpu(&attempt.code)?,
            STEPS_PER_DIVE_STEP * self.machine.threads() as u64,
        );
        let dive = RefCell::new(self.dive.take());
        let is_found = |counts: Counts| {
            dive.borrow_mut()
                .as_mut()
                .is_some_and(|it| it.run(FIRST_STEPS + counts.transitions / share))
        };
        let searched =
            self.run(started, clock, attempt, |counts| enough(counts) || is_found(counts));
        self.dive = dive.into_inner();
        self.dived(attempt).unwrap_or(searched)
    }

    /// The host has cores to spare, so the dive goes on beside the card.
    fn run_on_gpu(
        &mut self,
        started: Started,
        clock: Instant,
        attempt: &Attempt,
    ) -> Result<Searched, Error> {
        let Some(mut dive) = self.dive.take() else {
            return self.run(started, clock, attempt, |_| false);
        };
        let (is_found, is_over) = (AtomicBool::new(false), AtomicBool::new(false));
        let searched = std::thread::scope(|scope| {
            scope.spawn(|| {
                let rounds =
                    (1..=2 * MAX_STEPS / DIVE_ROUND_STEPS).take_while(|_| !is_over.load(Relaxed));
                is_found
                    .store(rounds.map(|it| it * DIVE_ROUND_STEPS).any(|it| dive.run(it)), Relaxed);
            });
            let searched = self.run(started, clock, attempt, |_| is_found.load(Relaxed));
            is_over.store(true, Relaxed);
            searched
        });
        self.dive = Some(dive);
        self.dived(attempt).unwrap_or(searched)
    }

    /// The violation that the dive has found.
    fn dived(&self, attempt: &Attempt) -> Option<Result<Searched, Error>> {
        let trace = self.dive.as_ref()?.trace(attempt.plan.model, self.machine.options.deadlock)?;
        Some(trace.map(Searched::Violated))
    }

    fn run(
        &mut self,
        started: Started,
        clock: Instant,
        attempt: &Attempt,
        enough: impl Fn(Counts) -> bool,
    ) -> Result<Searched, Error> {
        let (
            Started { store, mut spill, device, hardware },
            Attempt { plan, code, saving, may_spill, is_quick },
        ) = (started, attempt);
        let (team, program) = (self.machine.team, code.program());
        spill.is_allowed &= may_spill;
        let mut search = Search::new(store, program, spill, team, self.machine.watcher);
        let checkpointer = saving
            .checkpointer
            .clone()
            .map(|checkpointer| checkpointer.with_reduction(plan.reduction()));
        if program.has_observer && self.may_dive(plan) {
            search.seeks_accepting_from = FIRST_SEEKING_STATES;
        }
        search.seeks_zero_measures = self.machine.options.seeks_zero_measures;
        let mut dived = None;
        let ended = search.start(checkpointer, saving.saved.as_ref()).and_then(|()| {
            loop {
                // An interrupted search stays where it is, so that it is what gets saved and reported.
                let end = search
                    .run(|counts| enough(counts) && !self.machine.watcher.is_interrupted())?;
                let End::Accepting(state) = &end else { break Ok(end) };
                let mut dive = Dive::from(code.clone(), state.clone());
                dive.run(ACCEPTING_DIVE_STEPS);
                dived = dive.violation();
                if dived.is_some() {
                    break Ok(end);
                }
                search.seeks_accepting_from =
                    search.counts.states.max(search.seeks_accepting_from) / 2 * 3;
            }
        });
        let bytes_sent = search.bytes_sent;
        let deadlock = self.machine.options.deadlock;
        let replay =
            |run: Run| run.trace(plan.model, &program.layout, deadlock).map(Searched::Violated);
        let reached = clock.elapsed();
        let searched = ended.and_then(|end| {
            let otherwise = match end {
                End::Violation(state) if let Some(reader) = self.reader => {
                    let is_wanted = (reader.is_wanted)(&program.layout.unpack(&state));
                    let path = if is_wanted { search.retrace(state)? } else { vec![state] };
                    return Ok(Searched::Reached(
                        path.iter().map(|it| program.layout.unpack(it)).collect(),
                    ));
                }
                End::Violation(state) => {
                    return replay(Run { states: search.retrace(state)?, cycle_start: None });
                }
                End::Accepting(state) => {
                    let run = dived.expect("the search goes on unless the dive finds a violation");
                    return replay(run.after(search.retrace(state)?));
                }
                End::Preempted if !is_quick => return Ok(Searched::Preempted),
                End::Preempted => Searched::Preempted,
                End::Exhausted => Searched::Holds,
            };
            let lasso = program
                .has_observer
                .then(|| search.find_cycle(|state| code.accepts(state)))
                .transpose()?;
            lasso.flatten().map_or(Ok(otherwise), replay)
        });
        let mut sums = vec![search.peak_bytes(), bytes_sent];
        if searched.is_ok() {
            sums = team.gather(&sums);
        }
        let outcome = &mut self.outcome;
        [outcome.memory_bytes, outcome.bytes_sent] =
            [0, 1].map(|column| sums.iter().skip(column).step_by(2).sum());
        (outcome.counts, outcome.device, outcome.hardware) = (search.counts, device, hardware);
        (outcome.reduction, outcome.spilled) = (plan.reduction(), search.has_spilled);
        let is_whole = plan.reduction().is_none() && saving.saved.is_none();
        outcome.notes = None;
        if program.notes_fired && is_whole && (searched.is_ok() || team.size() == 1) {
            outcome.notes = Some(Notes::new(
                plan.model,
                &plan.analysis,
                program,
                &search.notes(program.set_words)?,
            ));
        }
        self.misfit =
            search.misfit.take().filter(|_| plan.is_net()).map(|it| program.layout.unpack(&it));
        outcome.seconds.search += clock.elapsed().as_secs_f64();
        outcome.seconds.evidence += (clock.elapsed() - reached).as_secs_f64();
        searched
    }
}
