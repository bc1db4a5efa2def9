//! Which transitions commute. Sets here are of positions in [`Analysis::live`].

use std::ops::Range;

use fixedbitset::FixedBitSet;
use model::Model;
use rustc_hash::FxHashMap;

use super::Analysis;

/// The elements of a longer array are not told apart.
const MAX_SEPARATE_ELEMENTS: usize = 128;

pub struct Dependence<'a> {
    model: &'a Model,
    count: usize,
    writers: FxHashMap<usize, FixedBitSet>,
    /// For each transition, those that write what it touches or touch what it writes.
    pub conflicts: Vec<FixedBitSet>,
}

impl<'a> Dependence<'a> {
    /// The relation is a matrix, so it is not worked out for more transitions than this.
    pub const MAX_TRANSITIONS: usize = 8192;

    pub fn new(model: &'a Model, analysis: &Analysis) -> Option<Dependence<'a>> {
        let count = analysis.live.len();
        if count > Self::MAX_TRANSITIONS || model.rules.as_ref().is_some_and(|it| !it.are_plain()) {
            return None;
        }
        let (mut readers, mut writers) = (FxHashMap::default(), FxHashMap::default());
        for (position, live) in analysis.live.iter().enumerate() {
            for (users, cells) in [(&mut readers, &live.reads), (&mut writers, &live.writes)] {
                for key in keys(model, cells) {
                    users
                        .entry(key)
                        .or_insert_with(|| FixedBitSet::with_capacity(count))
                        .insert(position);
                }
            }
        }
        let mut dependence = Dependence { model, count, writers, conflicts: Vec::new() };
        for live in &analysis.live {
            let mut row = dependence.writers_of(&[&live.reads[..], &live.writes].concat());
            keys(model, &live.writes)
                .filter_map(|key| readers.get(&key))
                .for_each(|users| row.union_with(users));
            dependence.conflicts.push(row);
        }
        Some(dependence)
    }

    pub fn writers_of(&self, cells: &[Range<usize>]) -> FixedBitSet {
        let mut all = FixedBitSet::with_capacity(self.count);
        keys(self.model, cells)
            .filter_map(|key| self.writers.get(&key))
            .for_each(|users| all.union_with(users));
        all
    }
}

fn keys(model: &Model, cells: &[Range<usize>]) -> impl Iterator<Item = usize> {
    cells.iter().flat_map(|cells| match &model.variable_of(cells.start).cells {
        all if all.len() > MAX_SEPARATE_ELEMENTS && model.rules.is_none() => {
            all.start..all.start + 1
        }
        _ => cells.clone(),
    })
}
