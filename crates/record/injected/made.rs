//! A launch that has been made, and its lines in the log, with allocations in place of addresses.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};

use crate::arguments::{self, ALIGNMENT, Argument, Extents};
use crate::log::{Log, Seen};
use crate::streams::Relation;
use crate::unlisted::Unlisted;

/// How many distinct overlaps of two kernels are listed.
const MOST_OVERLAPS: usize = 128;

pub struct Made {
    /// It differs from every other's.
    pub number: u64,
    pub kernel: u32,
    /// The kernel's number and the launch's sizes, as text.
    pub sizes: String,
    /// A pointer has its address for its offset, and indexes `allocations`.
    pub arguments: Vec<Argument>,
    pub allocations: Vec<Range<u64>>,
    pub boxes: String,
    /// One more than the greatest [`Unlisted`] that it has been logged with.
    pub logged: AtomicU8,
}

impl PartialEq for Made {
    fn eq(&self, other: &Made) -> bool {
        self.number == other.number
    }
}

/// The fields of some launches, in which one allocation has one name, and the extents of those.
fn describe(launches: &[&Made]) -> (String, Extents) {
    // Each allocation, and the lowest boundary in it from which a pointer is measured.
    let mut named: Vec<(&Range<u64>, u64)> = Vec::new();
    let mut all: Vec<Vec<Argument>> = launches.iter().map(|it| it.arguments.clone()).collect();
    for (launch, arguments) in launches.iter().zip(&mut all) {
        for pointer in arguments.iter_mut().flat_map(|argument| &mut argument.pointers) {
            let allocation = &launch.allocations[pointer.allocation];
            let known = named.iter().position(|(other, _)| other.start == allocation.start);
            pointer.allocation = known.unwrap_or_else(|| {
                named.push((allocation, u64::MAX));
                named.len() - 1
            });
            let base = &mut named[pointer.allocation].1;
            *base = (*base).min(pointer.offset / ALIGNMENT * ALIGNMENT);
        }
    }
    for pointer in all.iter_mut().flatten().flat_map(|argument| &mut argument.pointers) {
        pointer.offset -= named[pointer.allocation].1;
    }
    let fields = launches.iter().zip(&all).map(|(launch, arguments)| {
        [&*launch.sizes, &arguments::write(arguments), &launch.boxes].join("\t")
    });
    let extent = |(number, &(whole, base)): (usize, &(&Range<u64>, u64))| {
        let from_base = |address: u64| address.wrapping_sub(base) as i64;
        let is_usual = whole.start.is_multiple_of(ALIGNMENT) && !whole.is_empty();
        is_usual.then(|| (number, from_base(whole.start)..from_base(whole.end)))
    };
    (fields.collect::<Vec<_>>().join("\t"), named.iter().enumerate().filter_map(extent).collect())
}

/// What has been said of launches and their overlaps.
#[derive(Default)]
pub struct Written {
    lines: Seen,
    pairs: Seen,
    /// The overlaps that are listed, for each later and earlier kernel.
    overlaps: HashMap<[u32; 2], HashSet<String>>,
}

impl Written {
    pub fn launch(&mut self, log: &mut Log, made: &Made, unlisted: Unlisted) {
        let level = unlisted as u8 + 1;
        if made.logged.fetch_max(level, Ordering::Relaxed) < level {
            let (fields, extents) = describe(&[made]);
            let extents = arguments::write_extents(&extents);
            let line = [&*fields, &extents, &unlisted.to_string()].join("\t");
            if self.lines.is_new(line.as_bytes()) {
                log.write(&["launch", &line]);
            }
        }
    }

    /// Lists two launches that may run at the same time, or says what is then left unlisted.
    pub fn overlap(
        &mut self,
        log: &mut Log,
        later: &Made,
        earlier: &Made,
        relation: Relation,
    ) -> Unlisted {
        let is_shared =
            |ours: &Range<u64>| earlier.allocations.iter().any(|it| it.start == ours.start);
        let unlisted = match later.allocations.iter().any(is_shared) {
            true => Unlisted::Arrays,
            false => Unlisted::Variables,
        };
        // With no allocation in common, two streams of n kernels would make n squared lines.
        if relation == Relation::Doubtful
            || relation == Relation::OtherStream && unlisted == Unlisted::Variables
        {
            return unlisted;
        }
        let pair = [later.number, earlier.number, relation as u64].map(u64::to_le_bytes);
        if !self.pairs.is_new(pair.as_flattened()) {
            return Unlisted::Nothing;
        }
        let line =
            format!("{}\t{}", relation == Relation::Dependent, describe(&[later, earlier]).0);
        let listed = self.overlaps.entry([later.kernel, earlier.kernel]).or_default();
        if !listed.contains(&line) {
            if listed.len() == MOST_OVERLAPS {
                return unlisted;
            }
            log.write(&["overlap", &line]);
            listed.insert(line);
        }
        Unlisted::Nothing
    }
}
