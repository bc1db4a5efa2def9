//! A depth-first search beside the levels, for violations that lie too deep for those to reach soon.
//!
//! It proves nothing, so it marks states by their hashes alone, and sees only the cycles that close
//! on its own path.

use std::hash::BuildHasher;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use model::Model;
use rustc_hash::FxBuildHasher;

use crate::code::{Native, Scratch, flag};
use crate::engine::scramble;
use crate::{Deadlock, Error, Trace};

const MARK_BITS: u32 = 26;
/// It ends when it has made this many successors, by when most marks may be set.
const MAX_STEPS: u64 = 1 << 25;
const MAX_DEPTH: usize = 100_000;
/// The most words of states that it keeps.
const MAX_WORDS: usize = 1 << 22;

pub struct Dive {
    code: Arc<Native>,
    scratch: Scratch,
    marks: FixedBitSet,
    /// The successors that are still to be tried, the next last.
    untried: Vec<u64>,
    path: IndexSet<Box<[u64]>, FxBuildHasher>,
    /// For each state of the path: where its successors start, and the last accepting state up to it.
    frames: Vec<(usize, Option<usize>)>,
    steps: u64,
    is_found: bool,
    cycle_start: Option<usize>,
}

impl Dive {
    pub fn new(code: Arc<Native>) -> Dive {
        let program = code.program();
        let (untried, marks) = (
            program.initial[..program.layout.words].to_vec(),
            FixedBitSet::with_capacity(1 << MARK_BITS),
        );
        let (path, frames) = Default::default();
        Dive {
            scratch: code.scratch(),
            code,
            marks,
            untried,
            path,
            frames,
            steps: 0,
            is_found: false,
            cycle_start: None,
        }
    }

    /// Goes on until it has made this many successors in all. Returns whether it has found a violation.
    pub fn run(&mut self, steps: u64) -> bool {
        let (program, untried) = (self.code.program(), &mut self.untried);
        let words = program.layout.words;
        while !self.is_found
            && self.steps < steps.min(MAX_STEPS)
            && let Some(start) = untried.len().checked_sub(words)
        {
            while self.frames.pop_if(|frame| frame.0 > start).is_some() {
                self.path.pop();
            }
            let (state, accepting) =
                (&untried[start..], self.frames.last().and_then(|frame| frame.1));
            let has_room =
                self.path.len() < MAX_DEPTH && start + self.path.len() * words < MAX_WORDS;
            if !has_room
                || self
                    .marks
                    .put((scramble(FxBuildHasher.hash_one(state)) >> (64 - MARK_BITS)) as usize)
            {
                untried.truncate(start);
                continue;
            }
            let is_accepting = program.has_observer && self.code.accepts(state);
            let (depth, path) = (self.path.insert_full(state.into()).0, &self.path);
            let accepting = is_accepting.then_some(depth).or(accepting);
            self.frames.push((start, accepting));
            untried.truncate(start);
            let expansion = self.code.successors(&path[depth], 0, &mut self.scratch, |next| {
                let closes = accepting.and_then(|accepting| {
                    path.get_index_of(next.words).filter(|&it| it <= accepting)
                });
                self.cycle_start = self.cycle_start.or(closes);
                untried.extend(next.words);
            });
            let is_broken = expansion.flags & flag::VIOLATION != 0;
            self.cycle_start.take_if(|_| is_broken);
            (self.is_found, self.steps) =
                (is_broken || self.cycle_start.is_some(), self.steps + expansion.transitions + 1);
        }
        self.is_found
    }

    /// The violation, if it has found one.
    pub fn trace(&self, model: &Model, deadlock: Deadlock) -> Option<Result<Trace, Error>> {
        let states = self.path.iter().chain(self.cycle_start.map(|start| &self.path[start]));
        let states = states.map(|words| self.code.program().layout.unpack(words));
        self.is_found.then(|| Trace::through(model, deadlock, states, self.cycle_start))
    }
}
