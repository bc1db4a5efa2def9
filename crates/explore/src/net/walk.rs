//! Random runs of a net. Each favours some transitions and starves one place's consumers, which
//! drives the counts to their extremes.

use indexmap::IndexSet;
use rand::prelude::*;
use rustc_hash::FxBuildHasher;

use super::Net;

/// Roughly how many arcs the runs from one marking look at, in all.
const WORK: usize = 2_500_000;
/// A tiny net needs less: this much for each of its arcs and tokens.
const WORK_PER_ARC: usize = 2500;
const MAX_MARKINGS: usize = 4096;
const MAX_KEPT_CELLS: usize = 1 << 21;

pub struct Walks {
    /// The most tokens seen in each cell.
    pub most: Vec<i64>,
    /// A fair sample of the markings seen.
    pub markings: Vec<Vec<i32>>,
    /// A place that a run which can be repeated adds to.
    pub growing: Option<usize>,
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
            markings: Vec::new(),
            growing: None,
            seen: 0,
            random: SmallRng::seed_from_u64(0),
        };
        walks.explore(net, &net.initial);
        walks
    }

    /// Adds what runs from a marking show.
    pub fn explore(&mut self, net: &Net, start: &[i32]) {
        let (places, tokens) = (
            Vec::from_iter(net.places()),
            start.iter().map(|&it| it.max(0) as usize).sum::<usize>(),
        );
        let arcs: usize = net.arcs.iter().map(Vec::len).sum();
        let is_monotone = net.arcs.iter().flatten().all(|it| !it.1.has_ceiling());
        let (mut work, length) = (0, (100 + 2 * places.len() + 12 * tokens).min(20_000));
        while work < WORK.min(WORK_PER_ARC * (arcs + tokens))
            && let Some(&starved) = places.choose(&mut self.random)
        {
            let (mut run, tries) = (Run::new(net, start), 1 << self.random.random_range(0..5));
            let mut favour =
                Vec::from_iter(net.transitions.iter().map(|_| self.random.random_range(1..100)));
            net.changes(starved)
                .for_each(|(position, change)| favour[position] = if change < 0 { 0 } else { 100 });
            work += arcs / 4 + 1;
            for step in 0..length {
                let count = run.enabled.len();
                let drawn = (0..tries)
                    .filter(|_| count > 0)
                    .map(|_| run.enabled[self.random.random_range(0..count)]);
                let Some(chosen) = drawn.max_by_key(|&it| favour[it]) else { break };
                for arc in net.transitions[chosen].1.iter().filter(|arc| arc.change != 0) {
                    work += run.add(arc.cell, arc.change);
                    self.most[arc.cell] = self.most[arc.cell].max(run.marking[arc.cell]);
                }
                if is_monotone
                    && self.growing.is_none()
                    && matches!(run.differences, [0, more] if more > 0)
                {
                    self.growing = (0..start.len()).find(|&it| run.marking[it] > run.earlier[it]);
                }
                if usize::is_power_of_two(step) {
                    run.earlier.clone_from(&run.marking);
                    run.differences = [0, 0];
                }
                work += tries;
                self.keep(&run.marking);
            }
        }
    }

    fn keep(&mut self, marking: &[i64]) {
        let room = (MAX_KEPT_CELLS / marking.len()).clamp(64, MAX_MARKINGS);
        self.seen += 1;
        let slot = if self.markings.len() < room {
            self.markings.len()
        } else {
            self.random.random_range(0..self.seen)
        };
        if slot < room {
            self.markings.resize(self.markings.len().max(slot + 1), Vec::new());
            self.markings[slot] = marking.iter().map(|&it| it as i32).collect();
        }
    }
}
