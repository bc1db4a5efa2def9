//! A whole check: which searches to run, on which engine, and what they come to.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use model::Model;
use report::Verdict;

use crate::code::{Effort, Native, Program};
use crate::dive::Dive;
use crate::launch::{Machine, Started, check_gpu};
use crate::layout::Layout;
use crate::plan::{Plan, narrow_key_bits};
use crate::search::{Checkpoint, Checkpointer, End, Search};
use crate::{
    Counts, Deadlock, Device, Error, Notes, Options, Outcome, Solo, Stepper, Team, Trace, Watcher,
};

/// A search with fewer states than the last of these ends on quickly made code.
const QUICK_STATES: [u64; 3] = [100, 2500, 60_000];
/// One whose levels are narrowing may have this many times more, since it is likely to end soon.
const NARROWING_GRACE: u64 = 2;
/// So many states of a net that is known to be unbounded are searched for violations.
const UNBOUNDED_STATES: u64 = 2_000_000;
/// A dive makes this many successors at first, and then one for so many of each CPU thread's.
const FIRST_DIVE_STEPS: u64 = 300_000;
const STEPS_PER_DIVE_STEP: u64 = 12;
/// A GPU gains nothing on levels narrower than this.
const GPU_LEVEL_WIDTH: u64 = 300;

/// Checks a model. Running out of memory or being interrupted is an unknown verdict, not an error.
pub fn check(
    model: &Model,
    options: &Options,
    team: &dyn Team,
    watcher: &dyn Watcher,
) -> Result<Outcome, Error> {
    check_with(model, None, options, team, watcher)
}

/// Checks a model of [`model::Rules`], whose reader must confirm a violation from its path. The path
/// is only its last state unless `is_wanted` is true of that, since the rest takes a second search.
pub fn check_rules(
    (model, stepper): (&Model, &Stepper),
    is_wanted: &dyn Fn(&[i32]) -> bool,
    options: &Options,
    watcher: &dyn Watcher,
) -> Result<Outcome, Error> {
    check_with(model, Some(Reader { stepper, is_wanted }), options, &Solo, watcher)
}

/// What the reader of a model of rules brings.
#[derive(Clone, Copy)]
struct Reader<'a> {
    stepper: &'a Stepper,
    is_wanted: &'a dyn Fn(&[i32]) -> bool,
}

fn check_with(
    model: &Model,
    reader: Option<Reader>,
    options: &Options,
    team: &dyn Team,
    watcher: &dyn Watcher,
) -> Result<Outcome, Error> {
    let started = Instant::now();
    refuse_unsupported(model, options, team, watcher)?;
    let settings = options.checkpoints.as_ref().filter(|_| team.rank() == 0);
    let _lock = settings.map(|it| Checkpointer::lock(it, model, options)).transpose()?;
    let mut checker = Checker {
        machine: Machine::new(options, team, watcher),
        reader,
        misfit: None,
        dive: None,
        device: options.device,
        outcome: Outcome::unknown(options.device, team.size()),
    };
    let checked = checker.check(model);
    let mut outcome = checker.outcome;
    match checked {
        Ok(Searched::Holds) => outcome.verdict = Verdict::Holds,
        Ok(Searched::Preempted) => unreachable!("the last attempt is never preempted"),
        Ok(Searched::Violated(trace)) => {
            outcome.verdict = Verdict::Violated;
            outcome.reason = Some(trace.reason.clone());
            outcome.trace = Some(trace);
        }
        Ok(Searched::Reached(path)) => (outcome.verdict, outcome.path) = (Verdict::Violated, path),
        Err(error @ (Error::Usage(_) | Error::NoGpu(_))) => return Err(error),
        Err(error) => outcome.reason = Some(explain(&error, model, options, team)),
    }
    outcome.seconds.total = started.elapsed().as_secs_f64();
    Ok(outcome)
}

/// The cubins that the GPU engine may run for a model. This needs NVRTC, but no card.
pub fn compile_for_gpu(
    model: &Model,
    options: &Options,
    arch: ::gpu::Arch,
) -> Result<Vec<Vec<u8>>, Error> {
    let mut plan = Plan::new(model, options.deadlock);
    let code = plan.choose_reduction(options, &())?;
    plan.refine();
    let layouts = plan.layouts(&code, options);
    let compile = |layout| crate::gpu::compile(&plan.program(layout), arch);
    layouts.into_iter().map(compile).flatten_ok().collect()
}

/// The CUDA source of the kernels that search a model, for its first layout.
pub fn cuda_source(model: &Model, options: &Options) -> Result<String, Error> {
    let plan = Plan::new(model, options.deadlock);
    let layout = plan.layouts(&*plan.quick_code()?, options).swap_remove(0);
    Ok(crate::gpu::source(&plan.program(layout)))
}

/// What is checked besides what the model's files say.
pub(crate) fn describe_checks(model: &Model, deadlock: Deadlock) -> Vec<String> {
    let flags = [deadlock.name(), model.overflow_is_fault.then_some("overflow error")];
    let flags = flags.into_iter().flatten().map(str::to_owned);
    model.additions.iter().cloned().chain(flags).collect()
}

fn refuse_unsupported(
    model: &Model,
    options: &Options,
    team: &dyn Team,
    watcher: &dyn Watcher,
) -> Result<(), Error> {
    let is_live = model.observer.is_some();
    if team.size() > 1 && is_live {
        let message = "liveness does not work across ranks; run this in one process";
        return Err(Error::Usage(message.into()));
    }
    if options.memory.is_some() && options.spill_folder.is_some() && (is_live || team.size() > 1) {
        let what = if is_live { "liveness" } else { "a search across ranks" };
        watcher.note(&format!(
            "{what} does not spill: if the states outgrow the memory, the verdict is unknown"
        ));
    }
    Ok(())
}

fn explain(error: &Error, model: &Model, options: &Options, team: &dyn Team) -> String {
    let Error::OutOfMemory = error else { return error.to_string() };
    let cause = if model.observer.is_some() {
        "liveness does not spill"
    } else if team.size() > 1 {
        "ranks do not spill"
    } else if options.spill_folder.is_none() {
        "spilling is off"
    } else {
        "what cannot be spilled does not fit"
    };
    let more = if model.rules.is_some() { "" } else { ", or --por" };
    format!("out of memory, and {cause}; try more --memory{more}")
}

/// Whether a state is one word that fits the narrow slots of a large table.
fn is_narrow(layout: &Layout, options: &Options) -> bool {
    layout.words == 1 && layout.word_bits() <= narrow_key_bits(options)
}

struct Checker<'a> {
    machine: Machine<'a>,
    reader: Option<Reader<'a>>,
    /// `Auto` becomes `Cpu` once the GPU has failed.
    device: Device,
    outcome: Outcome,
    /// The marking of a net whose successors did not fit.
    misfit: Option<Vec<i32>>,
    dive: Option<Dive>,
}

/// One way to run a search.
struct Attempt<'a> {
    plan: &'a Plan<'a>,
    code: Arc<Native>,
    saving: &'a Saving,
    /// Whether spilling beats starting again with a more compact layout.
    may_spill: bool,
    /// Whether to look for cycles even when it is preempted.
    is_quick: bool,
}

/// What a search starts from and saves to.
#[derive(Default)]
struct Saving {
    checkpointer: Option<Checkpointer>,
    saved: Option<Checkpoint>,
}

/// Follows the widths of a search's levels.
#[derive(Default)]
struct Trend {
    /// As the last level began.
    counts: Counts,
    width: u64,
    widest: u64,
}

impl Trend {
    fn is_narrowing(&mut self, counts: Counts) -> bool {
        if counts.levels > self.counts.levels {
            (self.width, self.counts) = (counts.states - self.counts.states, counts);
            self.widest = self.widest.max(self.width);
        }
        self.width < self.widest
    }
}

enum Searched {
    Holds,
    Violated(Trace),
    /// A violation of rules, with the states that lead to it.
    Reached(Vec<Vec<i32>>),
    Preempted,
}

impl Checker<'_> {
    fn check(&mut self, model: &Model) -> Result<Searched, Error> {
        if self.device != Device::Cpu {
            check_gpu().or_else(|cause| self.do_without_gpu(cause))?;
        }
        let deadlock = self.machine.options.deadlock;
        let plan = self.compiling(|| Plan::new(model, deadlock));
        let checks_states = deadlock != Deadlock::Unchecked
            || !model.assertions.is_empty()
            || plan.analysis.may_fault();
        // An observer that can get stuck hides the states beyond, so those need a search of their own.
        if model.observer.as_ref().is_some_and(|it| !it.bounds_search)
            && checks_states
            && !model.observer_sees_all()
        {
            let mut system = model.clone();
            system.observer = None;
            let alone = self.compiling(|| Plan::new(&system, deadlock));
            if let violated @ Searched::Violated(_) = self.search(alone, "system", Some(&plan))? {
                return Ok(violated);
            }
        }
        self.search(plan, if model.observer.is_some() { "product" } else { "system" }, None)
    }

    fn do_without_gpu(&mut self, cause: Error) -> Result<(), Error> {
        if self.device == Device::Gpu || matches!(cause, Error::Interrupted) {
            return Err(cause);
        }
        let cause = if let Error::NoGpu(cause) = cause { cause } else { cause.to_string() };
        self.machine
            .watcher
            .note(&format!("using the CPU: {}", cause.lines().next().unwrap_or_default()));
        self.device = Device::Cpu;
        Ok(())
    }

    fn compiling<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.machine.watcher.progress("compiling", self.outcome.counts);
        let started = Instant::now();
        let result = work();
        self.outcome.seconds.compile += started.elapsed().as_secs_f64();
        self.machine.watcher.progress("starting", self.outcome.counts);
        result
    }

    fn saving(&self, model: &Model, name: &str) -> Result<Saving, Error> {
        let Some(settings) = &self.machine.options.checkpoints else {
            return Ok(Saving::default());
        };
        let checkpointer = Checkpointer::new(settings, name, model, self.machine.options)?;
        let saved = if settings.resume { checkpointer.open()? } else { None };
        let path = checkpointer.path();
        if !settings.resume && path.exists() {
            self.machine.watcher.note(&format!(
                "{} will be replaced; --resume would go on from it",
                path.display()
            ));
        } else if settings.resume && saved.is_none() {
            self.machine
                .watcher
                .note(&format!("there is no {} yet, so the search starts afresh", path.display()));
        }
        Ok(Saving { checkpointer: Some(checkpointer), saved })
    }

    /// A net's layout is widened for as long as its markings do not fit. `product` is the search
    /// that comes after this one.
    fn search(
        &mut self,
        mut plan: Plan,
        name: &str,
        product: Option<&Plan>,
    ) -> Result<Searched, Error> {
        let mut saving = self.saving(plan.model, name)?;
        self.dive = None;
        loop {
            let searched = self.search_once(&mut plan, product, &saving);
            let Some(marking) = self.misfit.take() else { return searched };
            plan.endlessness().map_or(Ok(()), Err)?;
            self.compiling(|| plan.widen(&marking));
            saving.saved = None;
        }
    }

    /// What can be found on quickly made code, which a reduction may then replace.
    fn search_briefly(
        &mut self,
        plan: &mut Plan,
        product: Option<&Plan>,
        code: &mut Arc<Native>,
        saving: &Saving,
    ) -> Result<Searched, Error> {
        let (options, endlessness) = (self.machine.options, plan.endlessness());
        let is_cut = plan.model.is_petri_net && !plan.is_net();
        if self.machine.team.size() > 1
            || is_cut
            || self.device == Device::Gpu && endlessness.is_none()
        {
            return endlessness.map_or(Ok(Searched::Preempted), Err);
        }
        let quick = Attempt { plan, code: code.clone(), saving, may_spill: true, is_quick: true };
        // A cycle among the first few states makes a short lasso, and saves searching the rest.
        let sizes = &QUICK_STATES[if plan.model.observer.is_some() { 0 } else { 2 }..];
        for size in sizes.iter().copied().chain(endlessness.is_some().then_some(UNBOUNDED_STATES)) {
            let trend = RefCell::new(Trend::default());
            let is_enough = |counts: Counts| {
                let is_narrowing = trend.borrow_mut().is_narrowing(counts);
                counts.states > size * if is_narrowing { NARROWING_GRACE } else { 1 }
            };
            match self.run_on_cpu(&quick, is_enough)? {
                Searched::Preempted => {}
                ended => return Ok(ended),
            }
        }
        endlessness.map_or(Ok(()), Err)?;
        // A net's formula is mostly refuted by a whole run, and no lasso is promised to be short.
        let seeks_only_cycles = plan.model.observer.is_some()
            && plan.model.assertions.is_empty()
            && options.deadlock == Deadlock::Unchecked;
        if options.takes_shortcuts || plan.model.is_petri_net && seeks_only_cycles {
            let dive = self.dive.insert(Dive::new(code.clone()));
            dive.run(FIRST_DIVE_STEPS);
            if let Some(trace) = dive.trace(plan.model, options.deadlock) {
                return trace.map(Searched::Violated);
            }
            if let Some(product) = product {
                let mut dive = Dive::new(self.compiling(|| product.quick_code())?);
                dive.run(FIRST_DIVE_STEPS);
                if let Some(trace) = dive.trace(product.model, options.deadlock) {
                    return trace.map(Searched::Violated);
                }
            }
            if options.takes_shortcuts && options.reductions.is_empty() {
                *code = self.compiling(|| plan.volunteer_reduction(code.clone(), options))?;
            }
        }
        Ok(Searched::Preempted)
    }

    /// A small search ends on quickly made code. A larger one starts again with a better layout.
    fn search_once(
        &mut self,
        plan: &mut Plan,
        product: Option<&Plan>,
        saving: &Saving,
    ) -> Result<Searched, Error> {
        let (options, watcher, is_solo) =
            (self.machine.options, self.machine.watcher, self.machine.team.size() == 1);
        if self.device == Device::Gpu {
            self.machine.open_gpu();
        }
        let mut layouts = if let Some(saved) = &saving.saved {
            self.compiling(|| plan.set_reduction(saved.reduction(), options));
            vec![saved.layout().clone()]
        } else {
            let mut code = match self.reader {
                Some(reader) => reader.stepper.code.clone(),
                None => self.compiling(|| plan.choose_reduction(options, watcher))?,
            };
            match self.search_briefly(plan, product, &mut code, saving)? {
                Searched::Preempted => {}
                ended => return Ok(ended),
            }
            if self.device == Device::Auto {
                self.machine.open_gpu();
            }
            if plan.is_net() {
                self.compiling(|| plan.refine());
                // A count has outgrown its type, and the plan is now another.
                if !plan.is_net() {
                    return self.search_once(plan, product, saving);
                }
            }
            self.compiling(|| plan.layouts(&code, options))
        };
        let compact = layouts.pop().expect("there is a layout");
        // A search that is worth saving is not worth risking on a guess, and a rank may run out of
        // memory where it cannot tell the others to start again.
        let is_safe =
            |fast: &Layout| saving.checkpointer.is_none() && (is_solo || is_narrow(fast, options));
        let fast = layouts.pop().filter(is_safe).unwrap_or_else(|| compact.clone());
        match self.fit_in_memory(plan, &fast, &compact, saving) {
            Err(Error::Misfit) if self.misfit.is_none() && fast != compact => {
                self.race(plan, compact, saving, true)
            }
            ended => ended,
        }
    }

    /// Before a search of states of one word spills, it starts again with them as trees.
    fn fit_in_memory(
        &mut self,
        plan: &Plan,
        fast: &Layout,
        compact: &Layout,
        saving: &Saving,
    ) -> Result<Searched, Error> {
        let (is_cpu, is_live) = (self.device == Device::Cpu, plan.model.observer.is_some());
        // Spilling slows a card so much that even a long shot at a bitmap is worth a new start.
        let may_gain = !is_narrow(fast, self.machine.options) || !is_cpu && !is_live;
        let may_restart = saving.checkpointer.is_none() && self.machine.team.size() == 1;
        let restarts = fast.words == 1 && may_gain && may_restart;
        let ended = self.race(plan, fast.clone(), saving, !restarts);
        if !restarts || !matches!(ended, Err(Error::OutOfMemory)) {
            return ended;
        }
        let tree = match compact.words {
            1 => self.compiling(|| plan.split_layout(compact))?,
            _ => compact.clone(),
        };
        // A card spills faster with the short keys of a tree, and a CPU without its lookups.
        let returns = is_cpu && self.machine.can_spill(is_live);
        match self.race(plan, tree, saving, !returns) {
            Err(Error::OutOfMemory) if returns => self.race(plan, fast.clone(), saving, true),
            ended => ended,
        }
    }

    /// Under `auto`, searches on the CPU while the GPU starts. The GPU then begins again: it is so
    /// much faster that handing the states over would not pay.
    fn race(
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
        let attempt = Attempt { plan, code, saving, may_spill, is_quick: false };
        let Some(gpu) = gpu else { return self.run_on_cpu(&attempt, |_| false) };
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
            Ok(started) => self.run(started, clock, &attempt, |_| false),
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

    fn run_on_cpu(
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
                .is_some_and(|it| it.run(FIRST_DIVE_STEPS + counts.transitions / share))
        };
        let searched =
            self.run(started, clock, attempt, |counts| enough(counts) || is_found(counts));
        self.dive = dive.into_inner();
        let trace = self
            .dive
            .as_ref()
            .and_then(|it| it.trace(attempt.plan.model, self.machine.options.deadlock));
        trace.map_or(searched, |trace| trace.map(Searched::Violated))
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
        let ended = search.start(checkpointer, saving.saved.as_ref()).and_then(|()| {
            // An interrupted search stays where it is, so that it is what gets saved and reported.
            search.run(|counts| enough(counts) && !self.machine.watcher.is_interrupted())
        });
        let bytes_sent = search.bytes_sent;
        let replay = |states: Vec<Vec<u64>>, cycle_start| {
            let states = states.iter().map(|words| program.layout.unpack(words));
            Trace::through(plan.model, self.machine.options.deadlock, states, cycle_start)
                .map(Searched::Violated)
        };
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
                End::Violation(state) => return replay(search.retrace(state)?, None),
                End::Preempted if !is_quick => return Ok(Searched::Preempted),
                End::Preempted => Searched::Preempted,
                End::Exhausted => Searched::Holds,
            };
            let lasso = program
                .has_observer
                .then(|| search.find_cycle(|state| code.accepts(state)))
                .transpose()?;
            lasso
                .flatten()
                .map_or(Ok(otherwise), |lasso| replay(lasso.states, Some(lasso.cycle_start)))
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
