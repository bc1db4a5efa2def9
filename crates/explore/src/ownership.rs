//! Which bits of a state decide the rank that owns it.
//!
//! A step that leaves those bits alone stays on its rank. So they are the fields that steps seldom
//! change, and only as many as it takes to spread the states evenly.

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use rand::prelude::*;

use crate::code::Native;
use crate::engine::scramble;
use crate::layout::Field;

const WALKS: usize = 512;
/// The steps after which the walks are compared with each other.
const COMPARED_AFTER: [usize; 4] = [24, 48, 96, 192];
/// Two states may agree on the fields once in this many times the other ranks, which leaves a
/// rank's share uncertain by about 9%.
const EVENNESS: f64 = 128.0;
/// Only so many fields, those that change least, are considered.
const MAX_FIELDS: usize = 128;

struct Candidate {
    field: Field,
    /// The sampled steps that change it.
    changers: FixedBitSet,
}

/// A mask for each word. The same program always gives the same masks.
pub fn masks(code: &Native, ranks: usize) -> Vec<u64> {
    let (layout, steps) = (&code.program().layout, sample(code));
    let candidate = |&field: &Field| {
        let changes = |&at: &usize| field.get(&steps[at][0]) != field.get(&steps[at][1]);
        Candidate { field, changers: (0..steps.len()).filter(changes).collect() }
    };
    let fields = layout.fields.iter().filter(|it| it.width > 0).unique_by(|it| (it.word, it.shift));
    let varies = |field: &&Field| !steps.iter().map(|step| field.get(&step[0])).all_equal();
    let candidates = fields.filter(varies).map(candidate);
    let mut candidates =
        candidates.k_smallest_by_key(MAX_FIELDS, |it| it.changers.count_ones(..)).collect_vec();

    let (mut masks, mut leaving) = (vec![0; layout.words], FixedBitSet::new());
    let mut hashes = vec![0; steps.len()];
    let refined = |hashes: &[u64], field: Field| {
        let hash =
            |(hash, step): (&u64, &[Vec<u64>; 2])| scramble(hash ^ field.get(&step[0]) as u64);
        hashes.iter().zip(&steps).map(hash).collect_vec()
    };
    loop {
        let spread = entropy(&hashes);
        if spread >= (EVENNESS * (ranks - 1) as f64).log2() {
            return masks;
        }
        let worth = |it: &Candidate| {
            let gain = entropy(&refined(&hashes, it.field)) - spread;
            gain / (it.changers.difference_count(&leaving) + WALKS / 32) as f64
        };
        let Some(best) = candidates.iter().map(worth).position_max_by(f64::total_cmp) else {
            return vec![u64::MAX; layout.words];
        };
        let Candidate { field, changers } = candidates.swap_remove(best);
        masks[field.word] |= field.mask() << field.shift;
        leaving.union_with(&changers);
        hashes = refined(&hashes, field);
    }
}

/// For each time of comparison, the step that each random walk takes then, as its two states.
fn sample(code: &Native) -> Vec<[Vec<u64>; 2]> {
    let (program, mut random) = (code.program(), SmallRng::seed_from_u64(0));
    let (initial, mut scratch) = (&program.initial[..program.layout.words], code.scratch());
    let (mut walks, mut steps) = (vec![initial.to_vec(); WALKS], Vec::new());
    for time in 0..=COMPARED_AFTER[COMPARED_AFTER.len() - 1] {
        for state in &mut walks {
            // A walk that ends starts again.
            let (mut chosen, mut seen) = (initial.to_vec(), 0);
            code.successors(state, 0, &mut scratch, |successor| {
                seen += 1;
                if random.random_range(0..seen) == 0 {
                    chosen.copy_from_slice(successor.words);
                }
            });
            if COMPARED_AFTER.contains(&time) {
                steps.push([state.clone(), if seen == 0 { state.clone() } else { chosen.clone() }]);
            }
            *state = chosen;
        }
    }
    steps
}

/// In bits, from how often two walks agree at the same time.
fn entropy(hashes: &[u64]) -> f64 {
    let agreeing = |at_once: &[u64]| -> usize {
        at_once.iter().sorted_unstable().dedup_with_count().map(|(n, _)| n * (n - 1) / 2).sum()
    };
    let pairs = hashes.len() * (WALKS - 1) / 2;
    (pairs as f64 / (1 + hashes.chunks(WALKS).map(agreeing).sum::<usize>()) as f64).log2()
}
