//! Runs all threads of a block, or of a cluster, with real thread numbers and unknown inputs.
//!
//! Shared addresses are then nearly always numbers, however they are swizzled, and barriers can
//! simply be counted. One schedule judges all, through [`Order`]. The invariant: any two accesses
//! within a cluster that can race are among the suspects, unless the simulation stopped.

mod boxes;
mod footprints;
mod induction;
mod lanes;
mod leap;
mod liveness;
mod lockstep;
mod measures;
mod memory;
mod plan;
mod rounds;
mod search;
mod shadow;
mod snapshot;
mod suspects;
mod thread;
mod words;

pub use boxes::infer_box_sizes;
pub use footprints::{Accessor, Recorder, Tally, is_far, take_census};
use kernel::interpret::{Launch, Layout};
use kernel::order::{Breach, Order};
use kernel::*;
pub use lockstep::Lockstep;
pub use plan::{Hints, Plan};
use rustc_hash::FxHashMap;
pub use suspects::{Found, Pairings, Suspect, SuspectKey};
use thread::Thread;
pub use words::threads;

use crate::inputs::Inputs;
use logic::{Limit, Prover, Term};

/// The registers of all threads take at most 160 MB, the names 100 MB, and the accesses 120 MB.
const MOST_REGISTERS: usize = 10_000_000;
const MOST_NAMES: usize = 600_000;
const MOST_RECORDS: usize = 1_500_000;
/// The proof that follows needs room for its own terms.
const MOST_TERMS: usize = 200_000;

/// Why a simulation ended early.
#[derive(Clone, Copy)]
pub enum Stop {
    Breach(Breach),
    Unmodelled(Value, &'static str),
    Limit(Limit),
}

/// All that the future of a simulation depends on.
#[derive(Clone)]
pub struct State {
    threads: Vec<Thread>,
    order: Order,
    shadow: shadow::Shadow,
    contents: memory::Contents,
    /// The decisions that led here.
    path: Vec<Term>,
    /// Whether one of them fixed where a loop ends, so that loops are run without generalising.
    knows_ends: bool,
    history: search::History,
    accounts: boxes::Accounts,
}

impl State {
    fn new(kernel: &Kernel, size: usize, tids: usize) -> State {
        let (threads, shadow, contents, path, history, accounts) = Default::default();
        State {
            threads,
            order: Order::new(kernel, size, tids / size),
            shadow,
            contents,
            path,
            knows_ends: false,
            history,
            accounts,
        }
    }
}

pub struct Simulator<'s, 'k> {
    plan: &'s Plan<'s>,
    inputs: &'s mut Inputs<'k>,
    prover: &'s mut Prover,
    layout: Layout<'s>,
    /// The threads of a block, and the coordinates of each that runs.
    size: usize,
    pub coordinates: Vec<[[u32; 3]; 2]>,
    state: State,
    words: words::Words,
    pub found: Found,
    /// In a run that only measures the boxes of tensor maps, what it has seen.
    boxes: Option<boxes::Measures>,
    /// In a run that measures some values, the words that each thread has had for each.
    measured: Option<FxHashMap<Value, Vec<Vec<words::Word>>>>,
    liveness: Option<liveness::Liveness>,
    /// For each loop, whether the inputs have been seen to decide when it ends, and its ways out.
    open: Vec<bool>,
    exits: Vec<usize>,
    /// The unknown ends of loops that were seen to be still far off.
    limits: Vec<Term>,
    may_be_remote: Vec<bool>,
    follows: FxHashMap<BlockId, Vec<bool>>,
    /// The scope and the number of terms at the start.
    mark: usize,
    terms: usize,
    excursions: u32,
    /// Whether a decision has rested on data that may differ between threads.
    has_decided_on_data: bool,
    steps: u64,
    most_steps: u64,
    /// When the limits were last looked at.
    checked: u64,
}

impl<'s, 'k> Simulator<'s, 'k> {
    pub fn new(
        plan: &'s Plan<'s>,
        inputs: &'s mut Inputs<'k>,
        prover: &'s mut Prover,
        block: [u32; 3],
        most_steps: u64,
    ) -> Self {
        let (kernel, flow) = (plan.kernel, &plan.uniformity.flow);
        let (size, coordinates) = (
            block.iter().product::<u32>() as usize,
            words::threads(kernel, Launch::new([1; 3], block)),
        );
        Simulator {
            plan,
            inputs,
            layout: Layout::new(kernel),
            size,
            state: State::new(kernel, size, size),
            measured: (!plan.hints.measured.is_empty()).then(|| {
                plan.hints
                    .measured
                    .iter()
                    .map(|&value| (value, vec![Vec::new(); coordinates.len()]))
                    .collect()
            }),
            coordinates,
            words: Default::default(),
            found: Default::default(),
            boxes: None,
            liveness: None,
            open: vec![false; flow.loops.len()],
            exits: flow.loops.iter().map(|natural| plan.exits(natural)).collect(),
            limits: Vec::new(),
            may_be_remote: may_be_remote(kernel),
            follows: FxHashMap::default(),
            mark: prover.terms.mark(),
            terms: prover.terms.count(),
            prover,
            excursions: 0,
            has_decided_on_data: false,
            steps: 0,
            most_steps,
            checked: 0,
        }
    }

    /// Explores the kernel, and leaves the scope as it found it.
    pub fn explore(&mut self) -> Result<(), Stop> {
        if !self.is_within_memory() {
            return Err(Stop::Limit(Limit::Memory));
        }
        let outcome = self.search();
        self.finish();
        outcome
    }

    fn finish(&mut self) {
        self.prover.budget.spend(self.steps - std::mem::replace(&mut self.checked, self.steps));
        self.prover.terms.restore(self.mark);
        if std::env::var_os("WARPCHECK_TRACE").is_some() {
            eprintln!(
                "simulation: {} steps, {} registers, {} suspects",
                self.steps,
                self.plan.registers,
                self.found.suspects.len()
            );
        }
    }

    /// The decisions that led to where it stopped.
    pub fn path(&mut self) -> Term {
        self.prover.terms.and(&self.state.path)
    }

    fn is_within_memory(&self) -> bool {
        self.coordinates.len() * self.plan.registers <= MOST_REGISTERS
    }

    fn start(&mut self) {
        self.enter_path(&[]);
        let (tids, registers) =
            (self.coordinates.len(), vec![words::Word::Known(0); self.plan.registers]);
        self.state = State::new(self.plan.kernel, self.size, tids);
        self.state.threads.extend((0..tids).map(|tid| Thread::new(tid, registers.clone())));
    }

    fn liveness(&mut self) -> &mut liveness::Liveness {
        self.liveness.get_or_insert_with(|| liveness::Liveness::new(self.plan))
    }

    #[inline]
    fn check_budget(&mut self) -> Result<(), Stop> {
        if self.steps < self.checked + 20_000 {
            return Ok(());
        }
        self.prover.budget.spend(self.steps - std::mem::replace(&mut self.checked, self.steps));
        let is_full = self.words.len() > MOST_NAMES
            || self.state.shadow.records > MOST_RECORDS
            || self.prover.terms.count() - self.terms > MOST_TERMS;
        let cause = (self.steps > self.most_steps)
            .then_some(Limit::Steps)
            .or(is_full.then_some(Limit::Memory));
        cause.or(self.prover.exhaustion()).map_or(Ok(()), |cause| Err(Stop::Limit(cause)))
    }
}

/// For each value, whether it may be computed from another block's address.
fn may_be_remote(kernel: &Kernel) -> Vec<bool> {
    let mut remote = vec![false; kernel.insts.len()];
    let mut pending: Vec<Value> =
        kernel.values().filter(|&value| kernel[value].op == Op::Remote).collect();
    let users = if pending.is_empty() { Vec::new() } else { kernel.users() };
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut remote[value.index()], true) {
            if matches!(kernel[value].op, Op::Store(_)) && remote[kernel[value].args[1].index()] {
                return vec![true; remote.len()];
            }
            pending.extend(
                users[value.index()].iter().filter(|_| kernel[value].op.access().is_none()),
            );
        }
    }
    remote
}
