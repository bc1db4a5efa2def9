//! Numbers the states in breadth-first order on one thread, for the small jobs that need edges.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::code::{Native, Scratch, Successor};

pub struct Enumeration<'a> {
    code: &'a Native,
    scratch: Scratch,
    pub states: IndexSet<Box<[u64]>, FxBuildHasher>,
    /// How many of them have been expanded.
    pub expanded: usize,
}

impl<'a> Enumeration<'a> {
    pub fn new(code: &'a Native, initial: &[i32]) -> Enumeration<'a> {
        let states = IndexSet::from_iter([code.program().layout.pack(initial).into()]);
        Enumeration { code, scratch: code.scratch(), states, expanded: 0 }
    }

    /// Expands the next state, if there is one, giving each successor with its number.
    pub fn step(&mut self, mut visit: impl FnMut(Successor, usize)) -> Option<Box<[u64]>> {
        let (source, states) = (self.states.get_index(self.expanded)?.clone(), &mut self.states);
        self.code.successors(&source, 0, &mut self.scratch, |successor| {
            let known = states.get_index_of(successor.words);
            let number = known.unwrap_or_else(|| states.insert_full(successor.words.into()).0);
            visit(successor, number);
        });
        self.expanded += 1;
        Some(source)
    }

    /// Expands all that has been found so far. False if that was nothing.
    pub fn finish_level(&mut self) -> bool {
        let waiting = self.states.len() - self.expanded;
        (0..waiting).for_each(|_| _ = self.step(|_, _| {}));
        waiting > 0
    }
}
