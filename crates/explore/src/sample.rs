//! A few thousand states from all depths, by which the layout is chosen.

use rand::prelude::*;
use rustc_hash::FxHashSet;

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

    /// A cell's value in each state.
    pub fn values(&self, cell: usize) -> impl Iterator<Item = i32> {
        let field = self.layout.fields[cell];
        self.words.chunks(self.layout.words).map(move |state| field.get(state))
    }
}
