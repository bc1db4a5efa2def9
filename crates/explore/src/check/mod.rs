//! A whole check: which searches to run, and what they come to.
//!
//! Each search starts `brief`. If that does not settle it, `layouts` tries one packing of the states
//! after another, and `engines` runs each attempt.

mod brief;
mod engines;
mod layouts;

use std::time::Instant;

use itertools::Itertools;
use model::Model;
use report::Verdict;

use crate::dive::Dive;
use crate::launch::{Machine, check_gpu};
use crate::plan::Plan;
use crate::search::{Checkpoint, Checkpointer};
use crate::{Deadlock, Device, Error, Options, Outcome, Solo, Stepper, Team, Trace, Watcher};

/// Checks a model. Running out of memory or being interrupted is an unknown verdict, not an error.
pub fn check(
    model: &Model,
    options: &Options,
    team: &dyn Team,
    watcher: &dyn Watcher,
) -> Result<Outcome, Error> {
    let outcome = check_with(model, None, None, options, team, watcher)?;
    Ok(outcome.expect("a search without a bound is not cut short"))
}

/// Checks a model on the CPU, unless its search passes about this many states with no verdict.
pub fn check_within(
    model: &Model,
    states: u64,
    options: &Options,
    watcher: &dyn Watcher,
) -> Result<Option<Outcome>, Error> {
    let options = Options { device: Device::Cpu, ..options.clone() };
    check_with(model, None, Some(states), &options, &Solo, watcher)
}

/// Checks a model of [`model::Rules`], whose reader must confirm a violation from its path. The path
/// is only its last state unless `is_wanted` is true of that, since the rest takes a second search.
pub fn check_rules(
    (model, stepper): (&Model, &Stepper),
    is_wanted: &dyn Fn(&[i32]) -> bool,
    options: &Options,
    watcher: &dyn Watcher,
) -> Result<Outcome, Error> {
    let outcome =
        check_with(model, Some(Reader { stepper, is_wanted }), None, options, &Solo, watcher)?;
    Ok(outcome.expect("a search without a bound is not cut short"))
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
    bound: Option<u64>,
    options: &Options,
    team: &dyn Team,
    watcher: &dyn Watcher,
) -> Result<Option<Outcome>, Error> {
    let started = Instant::now();
    refuse_unsupported(model, options, team, watcher)?;
    let settings = options.checkpoints.as_ref().filter(|_| team.rank() == 0);
    let _lock = settings.map(|it| Checkpointer::lock(it, model, options)).transpose()?;
    let mut checker = Checker {
        machine: Machine::new(options, team, watcher),
        reader,
        bound,
        misfit: None,
        dive: None,
        device: options.device,
        outcome: Outcome::unknown(options.device, team.size()),
    };
    let checked = checker.check(model);
    let mut outcome = checker.outcome;
    match checked {
        Ok(Searched::Holds) => outcome.verdict = Verdict::Holds,
        Ok(Searched::Preempted) => return Ok(None),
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
    Ok(Some(outcome))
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

struct Checker<'a> {
    machine: Machine<'a>,
    reader: Option<Reader<'a>>,
    /// The states after which a search on the CPU is given up.
    bound: Option<u64>,
    /// `Auto` becomes `Cpu` once the GPU has failed.
    device: Device,
    outcome: Outcome,
    /// The marking of a net whose successors did not fit.
    misfit: Option<Vec<i32>>,
    dive: Option<Dive>,
}

/// What a search starts from and saves to.
#[derive(Default)]
struct Saving {
    checkpointer: Option<Checkpointer>,
    saved: Option<Checkpoint>,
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
            match self.search(alone, "system", Some(&plan))? {
                Searched::Holds => {}
                ended => return Ok(ended),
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
}
