//! Random runs of a net, which drive its counts to their extremes.
//!
//! Each run herds tokens towards one place and starves its consumers. Most start from a marking at
//! which an earlier run broke a record, so together they reach much deeper than any one does.

use std::collections::VecDeque;
use std::ops::Range;

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rand::prelude::*;
use rustc_hash::FxBuildHasher;

use super::Net;

/// Roughly how many arcs the runs from one marking look at, at the least.
const WORK: usize = 2_500_000;
/// A tiny net needs less: this much for each of its arcs and tokens.
const WORK_PER_ARC: usize = 2500;
/// Before a large search, the runs go on until they have done this many times the work that it took
/// to widen a count for the last time, within these limits.
const PATIENCE: usize = 6;
const THOROUGH_WORK: Range<usize> = 6_000_000..40_000_000;
const MAX_MARKINGS: usize = 4096;
const MAX_KEPT_CELLS: usize = 1 << 21;

pub struct Walks {
    /// The most tokens seen in each cell.
    pub most: Vec<i64>,
    /// For each cell, how many markings had been seen when it first had that many.
    pub peaked_at: Vec<usize>,
    /// Whether a count was still widening when the runs had to end.
    pub is_unsettled: bool,
    /// A fair sample of the markings seen.
    pub markings: Vec<Vec<i32>>,
    /// A place that a run which can be repeated adds to.
    pub growing: Option<usize>,
    /// Markings at which a count was higher than ever, or a transition fired for the first time.
    records: Vec<Vec<i32>>,
    /// For each cell, the one of those in which it has most.
    record_of: Vec<Option<usize>>,
    fired: FixedBitSet,
    seen: usize,
    random: SmallRng,
}

struct Run<'a> {
    net: &'a Net,
    marking: Vec<i64>,
    /// For each transition, how many of its arcs are not satisfied.
    unmet: Vec<u32>,
    enabled: IndexSet<usize, FxBuildHasher>,
    /// An earlier marking, and how many places have fewer tokens than in it, and how many more.
    earlier: Vec<i64>,
    differences: [usize; 2],
}

impl<'a> Run<'a> {
    fn new(net: &'a Net, start: &[i32]) -> Run<'a> {
        let marking = Vec::from_iter(start.iter().map(|&it| i64::from(it)));
        let count = |(_, arcs): &(usize, Vec<super::Arc>)| {
            arcs.iter().filter(|it| !it.needs.contains(marking[it.cell])).count() as u32
        };
        let unmet = Vec::from_iter(net.transitions.iter().map(count));
        let enabled = (0..unmet.len()).filter(|&it| unmet[it] == 0).collect();
        Run { net, earlier: marking.clone(), marking, unmet, enabled, differences: [0, 0] }
    }

    /// A count past the range of its type has made the net be given up by then.
    fn cells(&self) -> Vec<i32> {
        self.marking.iter().map(|&it| it.min(i32::MAX.into()) as i32).collect()
    }

    /// Returns how much work it was.
    fn add(&mut self, cell: usize, change: i64) -> usize {
        let (old, new, earlier) =
            (self.marking[cell], self.marking[cell] + change, self.earlier[cell]);
        self.marking[cell] = new;
        let [fewer, more] = &mut self.differences;
        *fewer = *fewer + usize::from(new < earlier) - usize::from(old < earlier);
        *more = *more + usize::from(new > earlier) - usize::from(old > earlier);
        for &(position, arc) in &self.net.arcs[cell] {
            match (arc.needs.contains(old), arc.needs.contains(new), &mut self.unmet[position]) {
                (true, false, unmet) => {
                    *unmet += 1;
                    _ = *unmet == 1 && self.enabled.swap_remove(&position);
                }
                (false, true, unmet) => {
                    *unmet -= 1;
                    _ = *unmet == 0 && self.enabled.insert(position);
                }
                _ => {}
            }
        }
        self.net.arcs[cell].len()
    }
}

impl Walks {
    pub fn new(net: &Net) -> Walks {
        let most = net.initial.iter().map(|&it| it.into()).collect();
        let mut walks = Walks {
            most,
            peaked_at: vec![0; net.initial.len()],
            is_unsettled: false,
            markings: Vec::new(),
            growing: None,
            records: Vec::new(),
            record_of: vec![None; net.initial.len()],
            fired: FixedBitSet::with_capacity(net.transitions.len()),
            seen: 0,
            random: SmallRng::seed_from_u64(0),
        };
        walks.explore(net, &net.initial, false);
        walks
    }

    /// Adds what runs from a marking show.
    pub fn explore(&mut self, net: &Net, start: &[i32], is_thorough: bool) {
        let (places, tokens) = (
            Vec::from_iter(net.places()),
            start.iter().map(|&it| it.max(0) as usize).sum::<usize>(),
        );
        let arcs: usize = net.arcs.iter().map(Vec::len).sum();
        let length = (100 + 2 * places.len() + 12 * tokens).min(20_000);
        let (mut work, mut enough) = (0, WORK.min(WORK_PER_ARC * (arcs + tokens)));
        let bits = |most: &[i64]| most.iter().map(|it| it.max(&1).ilog2()).sum::<u32>();
        let mut widths = None;
        while work < enough
            && let Some(&target) = places.choose(&mut self.random)
        {
            let record = match self.random.random_range(0..4) {
                0 => None,
                1 => self.record_of[target],
                // Later records lie deeper.
                _ => (0..2).filter_map(|_| (0..self.records.len()).choose(&mut self.random)).max(),
            };
            let run = Run::new(net, record.map_or(start, |it| &self.records[it]));
            let length =
                if record.is_some() { length >> self.random.random_range(0..5) } else { length };
            work += arcs + self.walk(run, target, length);
            if is_thorough && widths.replace(bits(&self.most)) != widths && self.growing.is_none() {
                enough = (PATIENCE * work).clamp(THOROUGH_WORK.start, THOROUGH_WORK.end);
                self.is_unsettled = PATIENCE * work > THOROUGH_WORK.end;
            }
        }
    }

    /// Returns how much work it was.
    fn walk(&mut self, mut run: Run, target: usize, length: usize) -> usize {
        let net = run.net;
        let is_monotone = net.arcs.iter().flatten().all(|it| !it.1.has_ceiling());
        let (favour, tries) = (self.favour(net, target), 1 << self.random.random_range(0..6));
        let (mut work, mut record) = (0, None);
        for step in 0..length {
            let count = run.enabled.len();
            let drawn = (0..tries)
                .filter(|_| count > 0)
                .map(|_| run.enabled[self.random.random_range(0..count)]);
            let Some(chosen) = drawn.max_by_key(|&it| favour[it]) else { break };
            let mut is_record = !self.fired.put(chosen);
            // A run keeps only its last record, or else counting up would keep every marking.
            let place = record.unwrap_or(self.records.len());
            for arc in net.transitions[chosen].1.iter().filter(|arc| arc.change != 0) {
                work += run.add(arc.cell, arc.change);
                if run.marking[arc.cell] > self.most[arc.cell] {
                    (self.most[arc.cell], is_record) = (run.marking[arc.cell], true);
                    self.peaked_at[arc.cell] = self.seen;
                    self.record_of[arc.cell] =
                        Some(place).filter(|_| self.has_room_for(place, &run));
                }
            }
            if is_record && self.has_room_for(place, &run) {
                self.records.resize(self.records.len().max(place + 1), Vec::new());
                (self.records[place], record) = (run.cells(), Some(place));
            } else if step % 16 == 0 {
                record = None;
            }
            if is_monotone
                && self.growing.is_none()
                && matches!(run.differences, [0, more] if more > 0)
            {
                self.growing = (0..run.marking.len()).find(|&it| run.marking[it] > run.earlier[it]);
            }
            if usize::is_power_of_two(step) {
                run.earlier.clone_from(&run.marking);
                run.differences = [0, 0];
            }
            work += tries;
            self.keep(&run);
        }
        work
    }

    fn has_room_for(&self, record: usize, run: &Run) -> bool {
        record * run.marking.len() < MAX_KEPT_CELLS
    }

    /// For each transition, how much a run prefers it.
    fn favour(&mut self, net: &Net, target: usize) -> Vec<u32> {
        let mut favour =
            Vec::from_iter(net.transitions.iter().map(|_| self.random.random_range(1..100)));
        if self.random.random() {
            // The transitions by which a search backwards from the target first meets a place.
            let (mut is_met, mut pending) =
                (FixedBitSet::with_capacity(net.arcs.len()), VecDeque::from([target]));
            is_met.insert(target);
            while let Some(cell) = pending.pop_front() {
                for (position, _) in net.changes(cell).filter(|it| it.1 > 0) {
                    let inputs = net.transitions[position].1.iter().filter(|arc| arc.needs.low > 0);
                    let before = pending.len();
                    pending.extend(inputs.map(|arc| arc.cell).filter(|&it| !is_met.put(it)));
                    favour[position] += 100 * u32::from(pending.len() > before);
                }
            }
        }
        net.changes(target)
            .for_each(|(position, change)| favour[position] = if change < 0 { 0 } else { 300 });
        favour
    }

    fn keep(&mut self, run: &Run) {
        let room = (MAX_KEPT_CELLS / run.marking.len()).clamp(64, MAX_MARKINGS);
        self.seen += 1;
        let slot = if self.markings.len() < room {
            self.markings.len()
        } else {
            self.random.random_range(0..self.seen)
        };
        if slot < room {
            self.markings.resize(self.markings.len().max(slot + 1), Vec::new());
            self.markings[slot] = run.cells();
        }
    }
}
