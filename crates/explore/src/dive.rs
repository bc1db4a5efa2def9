//! Depth-first searches beside the levels, for violations that lie too deep for those to reach soon.
//!
//! One goes on in the model's own order. Beside it, many short ones each take the steps in a random
//! order of their own, since a single one stays in the first region that it enters.
//!
//! They prove nothing, so they mark states by their hashes alone, and see only the cycles that close
//! on their own paths.

use std::hash::BuildHasher;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use model::Model;
use rand::prelude::*;
use rustc_hash::FxBuildHasher;

use crate::code::{Native, Scratch, flag};
use crate::engine::{hash, scaled, scramble};
use crate::trace::Run;
use crate::{Deadlock, Error, Trace};

/// How many successors a dive makes before a large search starts.
pub const FIRST_STEPS: u64 = 600_000;
/// Each kind of search ends when it has made this many, by when most marks of the long one may be set.
pub const MAX_STEPS: u64 = 1 << 25;
const LONG_MARKS: usize = 1 << 26;
/// A short search makes this many times a term of Luby's sequence, and has so many marks for each.
const SHORT_STEPS: u64 = 2000;
const MARKS_PER_STEP: u64 = 16;
const MAX_DEPTH: usize = 100_000;
/// The most words of states that a search keeps.
const MAX_WORDS: usize = 1 << 22;

/// Which successor a short search tries first. While the transitions keep their ranks, a run soon
/// repeats itself and so closes a cycle; new ranks take it elsewhere.
struct Order {
    random: SmallRng,
    salt: u64,
    /// The ranks change once in so many states.
    period: u32,
    /// Whether successors in which the observer accepts come first.
    is_greedy: bool,
}

struct Descent {
    marks: FixedBitSet,
    /// The successors that are still to be tried, the next last.
    untried: Vec<u64>,
    path: IndexSet<Box<[u64]>, FxBuildHasher>,
    /// For each state of the path: where its successors start, and the last accepting state up to it.
    frames: Vec<(usize, Option<usize>)>,
    order: Option<Order>,
    steps: u64,
    is_found: bool,
    cycle_start: Option<usize>,
}

pub struct Dive {
    code: Arc<Native>,
    start: Vec<u64>,
    scratch: Scratch,
    long: Descent,
    /// The short search that is under way, its number, and the steps of them all.
    short: Option<Descent>,
    restarts: u64,
    short_steps: u64,
}

/// 1, 1, 2, 1, 1, 2, 4, ...: lengths that come within a logarithm of the best, whatever that is.
fn luby(term: u64) -> u64 {
    let half = 1 << term.ilog2();
    if term == 2 * half - 1 { half } else { luby(term - half + 1) }
}

impl Dive {
    pub fn new(code: Arc<Native>) -> Dive {
        let start = code.program().initial[..code.program().layout.words].to_vec();
        Dive::from(code, start)
    }

    /// One that starts at a packed state.
    pub fn from(code: Arc<Native>, start: Vec<u64>) -> Dive {
        let (scratch, long) = (code.scratch(), Descent::new(&start, LONG_MARKS, None));
        Dive { code, start, scratch, long, short: None, restarts: 1, short_steps: 0 }
    }

    /// Goes on until it has made about this many successors in all. Returns whether it has found a violation.
    pub fn run(&mut self, steps: u64) -> bool {
        let steps = (steps / 2).min(MAX_STEPS);
        // The short searches go first, since what they find has the shorter trace.
        while self.finder().is_none() && self.short_steps < steps {
            let length = SHORT_STEPS * luby(self.restarts);
            let short = self.short.get_or_insert_with(|| {
                let mut random = SmallRng::seed_from_u64(self.restarts);
                let (period, is_greedy) = (1 << (2 * random.random_range(0..6)), random.random());
                let order = Order { salt: random.random(), period, is_greedy, random };
                let marks = ((MARKS_PER_STEP * length) as usize).min(LONG_MARKS);
                Descent::new(&self.start, marks, Some(order))
            });
            let before = short.steps;
            short.run(&self.code, &mut self.scratch, length.min(before + steps - self.short_steps));
            self.short_steps += short.steps - before;
            if !short.is_found && (short.steps >= length || short.untried.is_empty()) {
                (self.short, self.restarts) = (None, self.restarts + 1);
            }
        }
        if self.finder().is_none() {
            self.long.run(&self.code, &mut self.scratch, steps);
        }
        self.finder().is_some()
    }

    fn finder(&self) -> Option<&Descent> {
        self.short.iter().chain([&self.long]).find(|it| it.is_found)
    }

    /// The run from its start to a violation, if it has found one.
    pub fn violation(&self) -> Option<Run> {
        let Descent { path, cycle_start, .. } = self.finder()?;
        let states = path.iter().chain(cycle_start.map(|start| &path[start]));
        Some(Run { states: states.map(|it| it.to_vec()).collect(), cycle_start: *cycle_start })
    }

    /// The same as a trace. The dive must have started at the initial state.
    pub fn trace(&self, model: &Model, deadlock: Deadlock) -> Option<Result<Trace, Error>> {
        self.violation().map(|run| run.trace(model, &self.code.program().layout, deadlock))
    }
}

impl Descent {
    fn new(start: &[u64], marks: usize, order: Option<Order>) -> Descent {
        let (path, frames) = Default::default();
        Descent {
            marks: FixedBitSet::with_capacity(marks),
            untried: start.to_vec(),
            path,
            frames,
            order,
            steps: 0,
            is_found: false,
            cycle_start: None,
        }
    }

    /// Goes on until it has made this many successors in all, or has found a violation.
    fn run(&mut self, code: &Native, scratch: &mut Scratch, steps: u64) {
        let (program, untried) = (code.program(), &mut self.untried);
        let (words, mut successors, mut ranks) = (program.layout.words, Vec::new(), Vec::new());
        let accepts = |state: &[u64]| program.has_observer && code.accepts(state);
        while !self.is_found
            && self.steps < steps
            && let Some(start) = untried.len().checked_sub(words)
        {
            while self.frames.pop_if(|frame| frame.0 > start).is_some() {
                self.path.pop();
            }
            let (state, accepting) =
                (&untried[start..], self.frames.last().and_then(|frame| frame.1));
            let has_room =
                self.path.len() < MAX_DEPTH && start + self.path.len() * words < MAX_WORDS;
            let mark = scaled(scramble(FxBuildHasher.hash_one(state)), self.marks.len());
            if !has_room || self.marks.put(mark) {
                untried.truncate(start);
                continue;
            }
            let is_accepting = accepts(state);
            let (depth, path) = (self.path.insert_full(state.into()).0, &self.path);
            let accepting = is_accepting.then_some(depth).or(accepting);
            self.frames.push((start, accepting));
            untried.truncate(start);
            if let Some(Order { random, salt, period, .. }) = &mut self.order
                && random.random_ratio(1, *period)
            {
                *salt = random.random();
            }
            let expansion = code.successors(&path[depth], 0, scratch, |next| {
                let closes = accepting.and_then(|accepting| {
                    path.get_index_of(next.words).filter(|&it| it <= accepting)
                });
                self.cycle_start = self.cycle_start.or(closes);
                let rank = self.order.as_ref().map(|order| {
                    let step = hash([order.salt, next.position as u64, next.choice.into()]);
                    (
                        order.is_greedy && accepts(next.words),
                        step,
                        hash([order.salt, next.edge.into()]),
                    )
                });
                ranks.push((rank, successors.len()));
                successors.extend_from_slice(next.words);
            });
            ranks.sort_unstable();
            ranks
                .drain(..)
                .for_each(|(_, at)| untried.extend_from_slice(&successors[at..][..words]));
            successors.clear();
            let is_broken = expansion.flags & flag::VIOLATION != 0;
            self.cycle_start.take_if(|_| is_broken);
            (self.is_found, self.steps) =
                (is_broken || self.cycle_start.is_some(), self.steps + expansion.transitions + 1);
        }
    }
}
