//! A few thousand states from all depths, by which the layout is chosen.

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rand::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::code::Native;
use crate::layout::Layout;

/// How many states of each level are followed.
const BEAM: usize = 96;
const MAX_STATES: usize = 12_000;
/// Bounds the time spent on a model with huge states or with very many successors.
const MAX_WORDS: usize = 1 << 19;

/// The same model always gives the same sample, so that the cache of kernels hits.
pub struct Sample {
    layout: Layout,
    words: Vec<u64>,
}

#[derive(Default)]
pub struct Steps {
    /// What a step adds to each cell that it changes, for each kind of step.
    pub changes: IndexSet<Vec<(usize, i64)>, FxBuildHasher>,
    /// The positions of their transitions.
    pub taken: FixedBitSet,
}

impl Sample {
    pub fn take(code: &Native, initial: &[i32]) -> Sample {
        let layout = code.program().layout.clone();
        let mut random = SmallRng::seed_from_u64(0);
        let mut level = vec![layout.pack(initial)];
        let mut seen: FxHashSet<Vec<u64>> = level.iter().cloned().collect();
        let (mut words, mut scratch, mut work) = (Vec::new(), code.scratch(), 0);
        while !level.is_empty() && words.len() < MAX_STATES * layout.words && work < MAX_WORDS {
            let mut successors = Vec::new();
            for state in level.drain(..) {
                code.successors(&state, 0, &mut scratch, |successor| {
                    if work + successors.len() < 2 * MAX_WORDS {
                        successors.extend(successor.words);
                    }
                });
                words.extend(state);
            }
            work += successors.len();
            let mut candidates: Vec<&[u64]> = successors.chunks(layout.words).collect();
            candidates.shuffle(&mut random);
            let fresh = candidates.into_iter().filter(|state| seen.insert(state.to_vec()));
            level.extend(fresh.take(BEAM).map(<[u64]>::to_vec));
        }
        Sample { layout, words }
    }

    pub fn of(layout: Layout, states: &[Vec<i32>]) -> Sample {
        Sample { words: states.iter().flat_map(|state| layout.pack(state)).collect(), layout }
    }

    pub fn len(&self) -> usize {
        self.words.len() / self.layout.words
    }

    pub fn states(&self) -> impl Iterator<Item = Vec<i32>> {
        self.words.chunks(self.layout.words).map(|state| self.layout.unpack(state))
    }

    /// The steps from all its states, by the code that found them.
    pub fn steps(&self, code: &Native) -> Steps {
        let Layout { fields, words, .. } = &self.layout;
        let mut cells = vec![Vec::new(); *words];
        for (cell, field) in fields.iter().enumerate().filter(|(_, field)| field.width > 0) {
            cells[field.word].push((cell, *field));
        }
        let (mut scratch, mut steps, mut change) = (code.scratch(), Steps::default(), Vec::new());
        for state in self.words.chunks(*words) {
            code.successors(state, 0, &mut scratch, |next| {
                steps.taken.grow_and_insert(next.position);
                change.clear();
                for word in (0..*words).filter(|&word| next.words[word] != state[word]) {
                    let changed = next.words[word] ^ state[word];
                    let differing =
                        cells[word].iter().filter(|it| changed >> it.1.shift & it.1.mask() != 0);
                    change.extend(differing.map(|&(cell, field)| {
                        (cell, i64::from(field.get(next.words)) - i64::from(field.get(state)))
                    }));
                }
                if !steps.changes.contains(&change) {
                    steps.changes.insert(change.clone());
                }
            });
        }
        steps
    }

    /// A cell's value in each state.
    pub fn values(&self, cell: usize) -> impl Iterator<Item = i32> {
        let field = self.layout.fields[cell];
        self.words.chunks(self.layout.words).map(move |state| field.get(state))
    }
}
