//! Finds shapes that the states fit: by sampling with the evaluator, and then with compiled code.

use explore::Stepper;
use rand::prelude::*;
use rustc_hash::FxHashSet;

use crate::compile::{Compiled, Shape};
use crate::examine::Examiner;
use crate::trace::State;
use crate::value::{Value, encode_all};

/// How many states of each level the evaluator follows.
const EVALUATED_BEAM: usize = 6;
/// The same for compiled code, and the most states that it expands.
const COMPILED_BEAM: usize = 100;
const COMPILED_STATES: usize = 15_000;
/// Where the code is long or the steps are many, the most steps times terms.
const COMPILED_WORK: usize = 200_000_000;
/// The most faulty states that one probe returns.
const MAX_FAULTY: usize = 200;

pub struct Guess {
    pub shapes: Vec<Shape>,
    /// Whether a model has been compiled, so that what does not fit shows a guess to be too small.
    pub is_growing: bool,
    random: SmallRng,
}

impl Guess {
    pub fn new(variables: usize) -> Guess {
        Guess {
            shapes: vec![Shape::default(); variables],
            is_growing: false,
            random: SmallRng::seed_from_u64(0),
        }
    }

    pub fn absorb<'a>(&mut self, state: impl IntoIterator<Item = &'a Value>) {
        self.shapes
            .iter_mut()
            .zip(state)
            .for_each(|(shape, value)| shape.absorb(value, self.is_growing));
    }

    /// Expands all these states, and then a few of each level after them, until `budget` steps are seen.
    pub fn sample(&mut self, examiner: &mut Examiner, starts: &[State], budget: usize) {
        let (mut level, mut seen, mut steps, mut is_narrowed) =
            (starts.to_vec(), FxHashSet::default(), 0, false);
        while !level.is_empty() && steps < budget {
            let mut found = Vec::new();
            for state in level.drain(..) {
                steps += 1;
                examiner.unchecked_steps(state, |evaluator, is_inside| {
                    let changed = evaluator
                        .next()
                        .zip(evaluator.current())
                        .zip(&mut self.shapes)
                        .filter(|((new, old), _)| !new.is_same(old));
                    changed.for_each(|((new, _), shape)| shape.absorb(new, self.is_growing));
                    found.extend(is_inside.then(|| evaluator.next().cloned().collect::<State>()));
                    steps += 1;
                });
            }
            found.shuffle(&mut self.random);
            let mut fresh = found.into_iter().filter(|state| seen.insert(encode_all(state)));
            level.extend(fresh.by_ref().take(EVALUATED_BEAM));
            is_narrowed |= fresh.next().is_some();
            if level.is_empty() && std::mem::take(&mut is_narrowed) {
                seen.clear();
                level.extend(starts.choose_multiple(&mut self.random, EVALUATED_BEAM).cloned());
            }
        }
    }

    /// States from all depths at which the compiled code stops, and their share of those it tried.
    pub fn probe(&mut self, compiled: &Compiled, stepper: &Stepper) -> (Vec<State>, f64) {
        let (mut walker, mut faulty, mut expanded) = (stepper.walker(), Vec::new(), 0);
        let mut is_narrowed = true;
        let (mut steps, most_steps) = (0, COMPILED_WORK / compiled.model.exprs.count());
        while std::mem::take(&mut is_narrowed) && expanded < COMPILED_STATES && steps < most_steps {
            let mut seen = FxHashSet::<Box<[u64]>>::default();
            let (mut found, width) = (
                Vec::from_iter(stepper.initial().flatten().copied()),
                stepper.initial().next().map_or(1, <[u64]>::len),
            );
            while !found.is_empty() && expanded < COMPILED_STATES && steps < most_steps {
                let candidates = std::mem::take(&mut found);
                let mut candidates: Vec<&[u64]> = candidates.chunks(width).collect();
                candidates.shuffle(&mut self.random);
                let mut fresh = candidates.into_iter().filter(|&state| seen.insert(state.into()));
                for state in fresh.by_ref().take(COMPILED_BEAM) {
                    expanded += 1;
                    if !walker.successors(state, |next| found.extend_from_slice(next)) {
                        faulty.push(state.to_vec());
                    }
                }
                is_narrowed |= fresh.next().is_some();
                steps += found.len() / width;
            }
        }
        let chosen = faulty.choose_multiple(&mut self.random, MAX_FAULTY);
        let states = chosen.map(|state| compiled.codec.decode(&stepper.unpack(state))).collect();
        (states, faulty.len() as f64 / expanded.max(1) as f64)
    }
}
