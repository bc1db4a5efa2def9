//! Brings a recording into its one canonical order, with no repeats.

use std::collections::BTreeMap;

use crate::arguments::{POINTER, WORD};
use crate::varying::Varying;
use crate::{Kernel, Launch, Overlap, Recording};

impl Recording {
    /// Sorts kernels and launches, and drops repeats.
    ///
    /// Seeds, step counts and learning rates would make every launch distinct. So where launches
    /// with the same sizes give a number more than `values` values, it becomes any value.
    pub fn merge(&mut self, values: usize) {
        let mut kernels: BTreeMap<_, Kernel> = BTreeMap::new();
        for mut kernel in self.kernels.drain(..) {
            let mut launches = std::mem::take(&mut kernel.launches);
            let mut overlaps = std::mem::take(&mut kernel.overlaps);
            let Kernel { symbol, architecture, parameters, ptx, .. } = kernel.clone();
            let key = (kernel.name(), symbol, architecture, parameters, ptx);
            let merged = kernels.entry(key).or_insert(kernel);
            merged.launches.append(&mut launches);
            merged.overlaps.append(&mut overlaps);
        }
        self.kernels = kernels.into_values().collect();
        for kernel in &mut self.kernels {
            let launches = &mut kernel.launches;
            launches.sort_by_key(sizes);
            for alike in launches.chunk_by_mut(|a, b| sizes(a) == sizes(b)) {
                let mut varying = Varying::default();
                alike.iter().for_each(|launch| varying.count(&launch.arguments, values));
                alike.iter_mut().for_each(|launch| varying.blank(&mut launch.arguments));
            }
            launches.sort_by_cached_key(|launch| (sizes(launch), order(launch)));
            launches.dedup_by(|repeat, kept| {
                let is_repeat = sizes(repeat) == sizes(kept) && repeat.arguments == kept.arguments;
                if is_repeat {
                    absorb(kept, repeat);
                }
                is_repeat
            });
            kernel.overlaps.sort_by_cached_key(identity);
            kernel.overlaps.dedup_by_key(|overlap| identity(overlap));
        }
    }
}

/// Equal launches make equal accesses, which must fit the least room that any of them had.
fn absorb(kept: &mut Launch, repeat: &Launch) {
    kept.unlisted = kept.unlisted.max(repeat.unlisted);
    for (&allocation, bytes) in &repeat.extents {
        let least = kept.extents.entry(allocation).or_insert(bytes.clone());
        *least = least.start.max(bytes.start)..least.end.min(bytes.end);
    }
}

fn identity(overlap: &Overlap) -> impl Ord + use<> {
    let Kernel { symbol, ptx, parameters, .. } = overlap.kernel.bare();
    let launches = [&overlap.later, &overlap.earlier].map(|launch| (sizes(launch), order(launch)));
    (symbol, ptx, parameters, overlap.is_dependent, launches)
}

fn sizes(launch: &Launch) -> impl Ord + use<> {
    (
        launch.block,
        launch.grid,
        launch.cluster,
        launch.shared,
        launch.cooperative,
        launch.boxes.clone(),
    )
}

/// Numbers sort by their most significant byte.
fn order(launch: &Launch) -> impl Ord + use<> {
    let arguments = launch.arguments.iter().map(|argument| {
        let words =
            argument.bytes.chunks(if argument.bytes.len() > POINTER { WORD } else { POINTER });
        (words.flat_map(|word| word.iter().rev().copied()).collect(), argument.pointers.clone())
    });
    arguments.collect::<Vec<(Vec<_>, _)>>()
}
