//! Executes one arbitrary thread symbolically, and lists what it may do.
//!
//! A loop is unrolled, or executed once for an arbitrary iteration that a counter names. So each
//! listed access stands for all its dynamic instances: it has a guard, an offset and an epoch, as
//! terms over the inputs and the counters. The guard is true whenever the access happens.

mod blocks;
mod claims;
mod contents;
mod epoch;
mod ghosts;
mod groups;
mod growth;
mod guesses;
mod instructions;
mod invariants;
mod laps;
mod loops;
mod masks;
mod memory;
mod safety;
mod stealing;
mod tickets;
mod transfers;
mod trial;
mod trips;
mod warp;

use std::collections::BTreeMap;

pub use contents::solve_for_thread;
pub use epoch::{Channel, Epoch, EpochStart};
pub use ghosts::{Taken, Tracked};
use kernel::*;
pub use safety::Execution;
use uniformity::{Uniformity, Variance};

use crate::assumption::Assumption;
use crate::inputs::Inputs;
use crate::options::Options;
use logic::{FALSE, Node, Prover, Range, Role, Symbol, TRUE, Term, Terms};

/// Where and when something happens.
#[derive(Clone)]
pub struct Point {
    pub inst: Value,
    /// The branches that lead here.
    pub path: Term,
    /// The latest of the facts that hold here.
    pub facts: Option<usize>,
    /// The counters of the loops around it, outermost first.
    pub counters: Vec<Term>,
    /// Its position in the execution.
    pub order: usize,
}

/// One lane of an access to memory.
#[derive(Clone)]
pub struct Event {
    pub point: Point,
    pub region: RegionId,
    /// For an indirect region, the offset of the pointer that picks the array.
    pub cell: Option<Term>,
    pub offset: Term,
    pub bytes: u8,
    /// Whether it surely happens where its path holds, and does not go to another array instead.
    pub exact: bool,
    /// What a store writes.
    pub stored: Option<Term>,
    /// The operands after the address.
    pub operands: smallvec::SmallVec<[Term; 2]>,
    /// What a load or an atomic operation returns.
    pub loaded: Option<Term>,
    /// The last barrier that ordered this memory, the last warp-level one, and the last of the grid.
    pub epochs: [Epoch; 3],
}

/// An assertion.
pub struct Assertion {
    pub point: Point,
    pub condition: Term,
    pub questions: ghosts::Questions,
    epochs: [Epoch; 4],
}

/// A barrier or a `__syncwarp`, which threads must reach together.
pub struct Rendezvous {
    pub point: Point,
    /// The path, in order. Its entries alternate with [`Rendezvous::loops`].
    pub literals: Vec<Term>,
    /// For each loop around it: the position of its "iteration is reached" literal, and its number.
    pub loops: Vec<(usize, usize)>,
    /// For a `__syncwarp`, its mask and whether that names the other thread.
    pub mask: Option<(Term, Term)>,
}

/// A warp operation, at which the lanes that its mask names must all be.
pub struct WarpOperation {
    pub rendezvous: Rendezvous,
    pub names_itself: Term,
    /// Whether it is a shuffle that reads the other thread's lane.
    pub reads_other: Term,
    /// That the lane which a shuffle reads is in its mask and in the block.
    pub has_source: Term,
}

/// How a summarised loop goes on and ends.
#[derive(Clone, Copy)]
pub struct Finish {
    pub id: LoopId,
    /// The path to it.
    pub entered: Term,
    /// The iteration in which it is left, and what is true once it has been.
    pub last: Term,
    pub ended: Term,
    /// What is true of an iteration that another follows.
    pub repeats: Term,
}

/// Something true, which is only worth telling the solver when its subject is in the question.
#[derive(Clone)]
struct Fact {
    formula: Term,
    about: Option<Symbol>,
    previous: Option<usize>,
}

/// All that a thread may do.
#[derive(Default)]
pub struct Summary {
    pub events: Vec<Event>,
    pub assertions: Vec<Assertion>,
    pub rendezvous: Vec<Rendezvous>,
    pub warp_operations: Vec<WarpOperation>,
    /// Each test that a thread may pass, with its block and the block that it leads away from.
    pub turns: Vec<(Term, BlockId, BlockId)>,
    pub fences: Vec<Point>,
    /// The term of each value that is computed outside loops.
    pub values: Vec<Term>,
    /// In a kernel that polls, each summarised loop by its counter.
    pub finishes: rustc_hash::FxHashMap<Term, Finish>,
    /// What is not modelled, and so must be unreachable.
    pub gaps: Vec<(Point, String)>,
    /// The paths that trap.
    pub traps: Vec<Term>,
    /// For each summarised loop, when an iteration is followed by another.
    pub repeats: Vec<Term>,
    /// Each counter, with the other thread's.
    pub counters: Vec<(Term, Term)>,
    /// When barriers are counted: the path and the count at each return.
    pub totals: Vec<(Term, Term)>,
    /// The conditions that annotations assume outside loops.
    pub required: Vec<(Value, Term)>,
    /// The assumptions about more than inputs that every thread makes.
    pub supposed: Vec<Point>,
    /// Whether its values may rest on race freedom.
    pub race_free: bool,
    pub intervals: Intervals,
    /// The barrier that starts each epoch, by its site.
    pub sites: rustc_hash::FxHashMap<usize, Point>,
    /// Each return, with the epochs that it ends.
    pub exits: Vec<(Point, [Epoch; 4])>,
    /// Whether the block makes asynchronous copies together.
    pub has_copies: bool,
    /// For the conditions of [`Safety`]: the executions of each instruction that has one, the
    /// arithmetic behind addresses, and each summarised loop by its counter.
    pub executions: rustc_hash::FxHashMap<Value, Vec<Execution>>,
    pub indices: BTreeMap<Value, Index>,
    pub rounds: rustc_hash::FxHashMap<Term, safety::Round>,
    pub assumptions: Vec<Assumption>,
    /// Whether execution came to the kernel's end, and the instructions that it executed.
    pub is_complete: bool,
    executed: Vec<bool>,
    facts: Vec<Fact>,
}

impl Point {
    /// That this point, in the iterations `own`, comes before another in the iterations `theirs`.
    pub fn precedes(
        &self,
        own: &[Term],
        other: &Point,
        theirs: &[Term],
        terms: &mut Terms,
    ) -> Term {
        let shared =
            self.counters.iter().zip(&other.counters).take_while(|pair| pair.0 == pair.1).count();
        (0..shared).rev().fold(
            if self.order < other.order { TRUE } else { FALSE },
            |within, level| {
                let same = [terms.equal(own[level], theirs[level]), within];
                let ways = [terms.less(own[level], theirs[level]), terms.and(&same)];
                terms.or(&ways)
            },
        )
    }
}

impl Assertion {
    pub fn epoch(&self, space: Space) -> &Epoch {
        &self.epochs[Channel::of(space) as usize]
    }
}

impl Summary {
    /// For each instruction, whether it is unreachable, or has the records that its effects call for.
    pub fn accounted(&self, kernel: &Kernel) -> Vec<bool> {
        let mut recorded = vec![false; kernel.insts.len()];
        let points = (self.events.iter().map(|event| &event.point))
            .chain(self.rendezvous.iter().map(|barrier| &barrier.point))
            .chain(self.warp_operations.iter().map(|operation| &operation.rendezvous.point))
            .chain(self.assertions.iter().map(|assertion| &assertion.point))
            .chain(self.gaps.iter().map(|gap| &gap.0));
        points.for_each(|point| recorded[point.inst.index()] = true);
        let needs_record = |op: Op| {
            let Effects { access, party, unmodelled, .. } = op.effects();
            // These claims are checked at loops and barriers, of which there may be none.
            let is_elsewhere =
                matches!(op, Op::Assert(Claim::FunctionWide(_) | Claim::BarrierPair));
            access.is_some() && !op.is_ghost_access()
                || matches!(party, Some(Party::Lanes | Party::Block | Party::Grid))
                || matches!(op, Op::Assert(_)) && !is_elsewhere
                || unmodelled
        };
        let is_accounted = |(index, inst): (usize, &Inst)| {
            self.is_complete && (recorded[index] || !self.executed[index] || !needs_record(inst.op))
        };
        kernel.insts.iter().enumerate().map(is_accounted).collect()
    }

    /// A point's path, with the facts that bear on it and on some more terms.
    pub fn guard(&self, point: &Point, more: &[Term], terms: &mut Terms) -> Term {
        let known = self.relevant_facts(point.facts, &[&[point.path], more].concat(), terms);
        terms.and(&[point.path, known])
    }

    /// What is known at a point about some terms, whichever way a thread takes.
    pub fn known(&self, point: &Point, about: &[Term], terms: &mut Terms) -> Term {
        self.relevant_facts(point.facts, about, terms)
    }

    fn relevant_facts(&self, latest: Option<usize>, roots: &[Term], terms: &mut Terms) -> Term {
        let symbols_in = |terms: &Terms, roots: &[Term]| -> Vec<Symbol> {
            let symbol =
                |term| if let Node::Apply(symbol, _) = terms[term] { Some(symbol) } else { None };
            terms.subterms(roots).into_iter().filter_map(symbol).collect()
        };
        let mut symbols = if latest.is_some() { symbols_in(terms, roots) } else { Vec::new() };
        let mut chosen = Vec::new();
        // A fact only mentions symbols that are older than itself, so one pass backwards is enough.
        for fact in std::iter::successors(latest, |&index| self.facts[index].previous)
            .map(|index| &self.facts[index])
        {
            if fact.about.is_none_or(|symbol| symbols.contains(&symbol)) {
                symbols.extend(symbols_in(terms, &[fact.formula]));
                chosen.push(fact.formula);
            }
        }
        terms.and(&chosen)
    }
}

/// What tells barrier intervals apart.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Intervals {
    /// The last barrier passed, which is right when all threads pass the same ones.
    #[default]
    BySite,
    /// The number of barriers passed, for warps that meet at different sites.
    ByCount,
}

/// What flows along an edge of the control-flow graph.
#[derive(Clone)]
struct Edge {
    /// The conditions that lead along it, in order.
    path: Vec<Term>,
    epochs: [Epoch; 4],
    /// The values of its target's phis.
    phis: Vec<Term>,
}

/// A summarised loop that is being executed.
#[derive(Clone)]
struct Level {
    id: LoopId,
    counter: Term,
    /// Where the path says that this iteration is reached.
    position: usize,
    number: usize,
    /// When the next iteration follows, if that is exactly known beforehand.
    repeats: Option<Term>,
    /// The user's invariants about memory that hold in every iteration.
    proved: Vec<Value>,
}

pub struct Executor<'e, 'k> {
    kernel: &'k Kernel,
    uniformity: &'e Uniformity<'k>,
    options: &'e Options,
    inputs: &'e mut Inputs<'k>,
    prover: &'e mut Prover,
    shape: blocks::Shape,
    claims: claims::Claims,
    indices: BTreeMap<Value, Index>,
    intervals: Intervals,
    /// Whether values may rest on race freedom, because races are checked and nothing else orders threads.
    race_free: bool,
    values: Vec<Term>,
    /// The state in the current block.
    here: Edge,
    /// The literals that the scope holds, each with the mark before it.
    scoped: Vec<(Term, usize)>,
    /// The path at each block, and at each loop's entry.
    paths: Vec<Vec<Term>>,
    entries: Vec<Vec<Term>>,
    levels: Vec<Level>,
    /// The loops around this point of which some iterations are executed one by one.
    unrolled: Vec<LoopId>,
    facts: Option<usize>,
    writes: Vec<contents::Write>,
    /// How many writes there have been, in trials too.
    written: usize,
    versions: rustc_hash::FxHashMap<contents::Version, Symbol>,
    /// The instruction that is being executed, and its block.
    inst: Value,
    block: BlockId,
    presence: ghosts::Presence,
    /// What the claim that is being evaluated asks about the past.
    questions: ghosts::Questions,
    /// When the last claim before it was made.
    last_claim: usize,
    /// Whether the next access, which a specification allows, happens.
    specifying: Option<Term>,
    /// Such accesses that postconditions may still describe, each with its event.
    specified: Vec<(Tracked, usize)>,
    /// The barrier invariants that wait for their barrier, and those that have passed it.
    promised: Vec<Value>,
    promises: Vec<claims::Promise>,
    summary: Summary,
    /// Whether this execution is only a trial whose records are dropped.
    probing: bool,
    /// The variables of trials that stand for values which differ between threads.
    personal: Vec<Term>,
    /// The block to stop after.
    last_block: BlockId,
    executed: usize,
    /// For an atomic operation that adds a computed amount, in a trial or not: whether it gives tickets.
    reserving: rustc_hash::FxHashMap<(Value, bool), bool>,
    tickets: Vec<tickets::Held>,
    passed: Vec<growth::Passed>,
    /// For the loop that is about to be summarised: what is known of how some of its variables came by
    /// their values, and those variables.
    inherited: Option<(Term, Vec<Term>)>,
    /// The sites of the barriers of the grid.
    grid_sites: Vec<usize>,
    /// When the latest asynchronous copy started, which is the order of all its accesses.
    latest_copy: usize,
    /// These outlast trials, whose summaries are dropped.
    assumptions: Vec<Assumption>,
    reached: Vec<bool>,
}

impl<'e, 'k> Executor<'e, 'k> {
    pub fn new(
        uniformity: &'e Uniformity<'k>,
        options: &'e Options,
        inputs: &'e mut Inputs<'k>,
        prover: &'e mut Prover,
        intervals: Intervals,
    ) -> Self {
        let kernel = uniformity.kernel;
        let partial = |inst: &Inst| {
            inst.op == Op::WarpSync && kernel.constant(inst.args[0]) != Some(u32::MAX.into())
        };
        let checked = options.checks.shared && options.checks.global && options.lockstep.is_none();
        let zero = prover.terms.int(0);
        Executor {
            kernel,
            uniformity,
            options,
            inputs,
            shape: blocks::Shape::new(uniformity),
            claims: claims::Claims::new(uniformity),
            indices: BTreeMap::new(),
            intervals,
            race_free: checked
                && !kernel.has_partial_barriers()
                && intervals == Intervals::BySite
                && !kernel.insts.iter().any(partial),
            values: kernel
                .insts
                .iter()
                .map(|inst| if inst.width == 1 { FALSE } else { zero })
                .collect(),
            here: Edge {
                path: Vec::new(),
                epochs: [(); 4].map(|()| Epoch::start(intervals, zero)),
                phis: Vec::new(),
            },
            prover,
            scoped: Vec::new(),
            paths: vec![Vec::new(); kernel.blocks.len()],
            entries: vec![Vec::new(); kernel.blocks.len()],
            levels: Vec::new(),
            unrolled: Vec::new(),
            facts: None,
            writes: Vec::new(),
            written: 0,
            versions: Default::default(),
            inst: Value(0),
            block: BlockId(0),
            presence: ghosts::Presence::Here,
            questions: Default::default(),
            last_claim: 0,
            specifying: None,
            specified: Vec::new(),
            promised: Vec::new(),
            promises: Vec::new(),
            summary: Summary::default(),
            probing: false,
            personal: Vec::new(),
            last_block: BlockId(u32::MAX),
            executed: 0,
            reserving: Default::default(),
            tickets: Vec::new(),
            passed: Vec::new(),
            inherited: None,
            grid_sites: Vec::new(),
            latest_copy: 0,
            assumptions: Vec::new(),
            reached: vec![false; kernel.insts.len()],
        }
    }

    /// Executes the kernel. The summary is partial if the prover is then exhausted.
    pub fn run(mut self) -> Summary {
        self.indices = self.indices();
        let start = self.here.clone();
        self.run_blocks(None, start);
        self.enter(&[]);
        Summary {
            race_free: self.race_free,
            intervals: self.intervals,
            has_copies: self.latest_copy > 0,
            assumptions: self.assumptions,
            is_complete: self.prover.exhaustion().is_none(),
            executed: self.reached,
            values: self.values,
            indices: self.indices,
            ..self.summary
        }
    }

    /// Executes only as far as the last assumption outside loops, and returns those assumptions.
    pub fn preconditions(mut self) -> Vec<(Value, Term)> {
        let assumes = |block: &BlockId| {
            self.kernel[*block].insts.iter().any(|&v| matches!(self.kernel[v].op, Op::Assume(_)))
        };
        let Some(last) = self
            .kernel
            .block_ids()
            .filter(assumes)
            .rfind(|&b| self.uniformity.flow.loop_of(b).is_none())
        else {
            return Vec::new();
        };
        (self.last_block, self.probing) = (last, true);
        self.run().required
    }

    fn terms(&mut self) -> &mut Terms {
        &mut self.prover.terms
    }

    fn value(&self, value: Value) -> Term {
        self.values[value.index()]
    }

    fn path(&mut self) -> Term {
        self.prover.terms.and(&self.here.path)
    }

    fn counters(&self) -> Vec<Term> {
        self.levels.iter().map(|level| level.counter).collect()
    }

    fn point(&mut self, inst: Value) -> Point {
        Point {
            inst,
            path: self.path(),
            facts: self.facts,
            counters: self.counters(),
            order: self.executed,
        }
    }

    fn gap(&mut self, inst: Value, what: impl Into<String>) {
        let point = self.point(inst);
        self.summary.gaps.push((point, what.into()));
    }

    /// Records that a formula holds wherever the current path does.
    fn learn(&mut self, formula: Term, about: Option<Term>) {
        let path = self.path();
        let formula = self.terms().implies(path, formula);
        self.learn_everywhere(formula, about);
    }

    /// Records that a formula holds on every path.
    fn learn_everywhere(&mut self, formula: Term, about: Option<Term>) {
        let about = about.and_then(|term| {
            if let Node::Apply(symbol, _) = self.prover.terms[term] { Some(symbol) } else { None }
        });
        self.add_fact(formula, about);
    }

    fn add_fact(&mut self, formula: Term, about: Option<Symbol>) {
        if formula != TRUE {
            self.summary.facts.push(Fact { formula, about, previous: self.facts });
            self.facts = Some(self.summary.facts.len() - 1);
        }
    }

    /// The coordinates that something may depend on, and the current counters.
    fn instance(&self, variance: Variance) -> Vec<Term> {
        let axes = if self.race_free { variance.possible } else { variance.despite_races };
        let coordinates =
            (0..6).filter(|axis| axes >> axis & 1 == 1).map(|axis| self.inputs.thread[axis]);
        coordinates
            .filter(|&term| self.prover.terms.constant(term).is_none())
            .chain(self.counters())
            .collect()
    }

    /// Whether replacing `threadIdx` turns some terms into another thread's. A trial's variables
    /// do not say which thread they belong to.
    fn can_be_renamed(&self, roots: &[Term]) -> bool {
        !self.probing
            || self.prover.terms.subterms(roots).iter().all(|term| !self.personal.contains(term))
    }

    /// A new function of whatever tells apart the instances that may differ.
    fn fresh(&mut self, role: Role, range: Range, variance: Variance) -> Term {
        let (symbol, args) = (self.terms().symbol(role, range), self.instance(variance));
        self.terms().apply(symbol, &args)
    }

    /// Any value that an instruction could yield.
    fn unknown(&mut self, value: Value) -> Term {
        let (width, variance) = (self.kernel[value].width, self.uniformity.of(value));
        let number = self.fresh(
            Role::Unknown,
            Range::of_type(self.shape.signs[value.index()], width),
            variance,
        );
        self.as_word(number, width)
    }

    /// A number as a word, which for one bit is a formula.
    fn as_word(&mut self, number: Term, width: u8) -> Term {
        self.terms().as_word(number, width)
    }
}

/// Differs between any two threads.
const PER_THREAD: Variance = Variance { variant: 0, possible: 0b111_111, despite_races: 0b111_111 };
