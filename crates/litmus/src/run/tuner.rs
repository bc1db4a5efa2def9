//! Searches for the configuration that shows a test's outcome most often.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::configuration::{Configuration, Knob};
use super::plan::Plan;
use crate::Space;

/// How good a configuration is. Until the outcome shows, the spread of the other outcomes tells
/// how closely the threads race.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) struct Score {
    pub hits_per_second: f64,
    pub spread: f64,
}

/// How many of the best configurations are built on.
const KEPT: usize = 8;

/// Where tuning starts: the default, then one setting for each way to provoke.
const FIRST_TRIES: [&[(Knob, u32)]; 10] = {
    use Knob::*;
    [
        &[],
        &[(Jitter, 2047), (BankConflicts, 1)],
        &[(Rounds, 64), (Preload(1), 2), (Preload(2), 2), (Preload(3), 2)],
        &[
            (WarpsInBlock, 4),
            (Shuffle(0), 37),
            (Shuffle(1), 37),
            (Shuffle(2), 37),
            (Shuffle(3), 37),
        ],
        &[(Layout(0), 4), (Jitter, 511)],
        &[(Layout(1), 4), (Jitter, 511)],
        &[(WarpsInBlock, 8), (Rounds, 64), (Stress(1), 2), (StressLines, 16384)],
        &[(StartBarrier, 0), (Jitter, 2047), (BankConflicts, 1), (WarpsInBlock, 4)],
        &[(Layout(0), 5), (Layout(1), 5), (Layout(2), 5), (Rounds, 4), (Jitter, 2047)],
        &[
            (Jitter, 511),
            (Stress(0), 2),
            (Stress(1), 2),
            (Stress(2), 2),
            (Stress(3), 2),
            (StressLines, 16),
        ],
    ]
};

pub(super) struct Tuner {
    knobs: Vec<Knob>,
    untried: Vec<Configuration>,
    /// The best first.
    tried: Vec<(Score, Configuration)>,
    random: SmallRng,
}

impl Tuner {
    pub fn new(plan: &Plan) -> Tuner {
        let matters = |knob: &Knob| match *knob {
            Knob::Layout(location) => location < plan.regions(Space::Global) as usize,
            Knob::Delay(warp) | Knob::Preload(warp) | Knob::Shuffle(warp) | Knob::Stress(warp) => {
                warp < plan.roles.len()
            }
            Knob::BankConflicts => plan.homes_in(Space::Shared).next().is_some(),
            Knob::Placement => plan.clusters() > 1,
            _ => true,
        };
        let knobs: Vec<Knob> = Knob::all().filter(matters).collect();
        let mut untried: Vec<Configuration> = Vec::new();
        for settings in FIRST_TRIES {
            let relevant = settings.iter().filter(|(knob, _)| knobs.contains(knob));
            let first = relevant
                .fold(Configuration::default(), |so_far, &(knob, value)| so_far.with(knob, value));
            untried.extend((!untried.contains(&first)).then_some(first));
        }
        untried.reverse();
        Tuner { knobs, untried, tried: Vec::new(), random: SmallRng::seed_from_u64(0) }
    }

    /// A configuration to try: the usual ones, then changes to the best so far. Most changes are
    /// small, but some are large, since a rare outcome may need what the common ones do not.
    pub fn propose(&mut self) -> Configuration {
        self.untried.pop().unwrap_or_else(|| {
            let rank = self.random.random::<f64>().powi(3) * self.tried.len() as f64;
            let mut changed = self.tried[rank as usize].1;
            let seeking = self.tried[0].0.hits_per_second == 0.0;
            let leaps = self.random.random_bool(if seeking { 0.5 } else { 0.1 });
            loop {
                let knob = self.knobs[self.random.random_range(..self.knobs.len())];
                changed = changed.turned(knob, &mut self.random);
                if self.random.random_bool(if leaps { 0.15 } else { 0.7 }) {
                    break changed;
                }
            }
        })
    }

    /// A new score replaces an old one, so a lucky trial does not stay on top.
    pub fn learn(&mut self, configuration: Configuration, score: Score) {
        self.tried.retain(|tried| tried.1 != configuration);
        self.tried.truncate(KEPT);
        self.tried
            .insert(self.tried.partition_point(|tried| tried.0 >= score), (score, configuration));
    }

    pub fn best(&self) -> Option<(Score, Configuration)> {
        self.tried.first().copied()
    }
}
