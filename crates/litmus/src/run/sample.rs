//! One test's time on the card: tuning, and counting outcomes throughout.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::card::Batch;
use super::configuration::Configuration;
use super::tuner::{Score, Tuner};
use super::{Card, Harness};
use crate::check::Listing;
use crate::{Outcome, Test};

/// How long a trial of a configuration takes, and how long a stretch under the best.
const TRIAL: Duration = Duration::from_millis(1);
const STRETCH: Duration = Duration::from_millis(20);
/// The share of the run that goes to trials, once the outcome has shown.
const TUNING_SHARE: f64 = 0.35;
/// A run of a given size is split at least this far, so that it mixes configurations.
const LEAST_TRIALS: u64 = 32;

/// The most outcomes in a histogram. Each must be judged and printed.
const MAX_OUTCOMES: usize = 1 << 16;

/// How much to run. It ends at whichever limit comes first.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// The time on the card.
    pub time: Option<Duration>,
    /// The instances.
    pub instances: Option<u64>,
    /// The one configuration to use, instead of tuning.
    pub seed: Option<Configuration>,
}

impl Budget {
    /// The time if neither limit is given.
    pub const DEFAULT_TIME: Duration = Duration::from_secs(1);
}

/// What the card did.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// How often each outcome was seen.
    pub histogram: BTreeMap<Outcome, u64>,
    /// Instances that were not counted because a thread gave up in a loop.
    pub gave_up: u64,
    /// Those that the test's filter left out.
    pub filtered: u64,
    /// Those whose outcome found no room in the table.
    pub lost: u64,
    /// The time, tuning included.
    pub elapsed: Duration,
    /// The best configuration.
    pub configuration: Configuration,
    /// How many were tried.
    pub trials: usize,
    /// Whether it ended before its budget did.
    pub interrupted: bool,
}

impl Sample {
    /// The instances that were counted.
    pub fn runs(&self) -> u64 {
        self.histogram.values().sum()
    }

    fn launched(&self) -> u64 {
        self.runs() + self.gave_up + self.filtered + self.lost
    }

    fn add(&mut self, test: &Test, batch: Batch) -> Score {
        let (items, seconds) = (test.final_items(), batch.elapsed.as_secs_f64());
        let mut score = Score { hits_per_second: 0.0, spread: 0.0 };
        self.lost += batch.lost;
        for (mut row, count) in batch.rows {
            let value = |item| Some(row[items.iter().position(|&each| each == item)?]);
            if row[items.len()..].iter().any(|&gave_up| gave_up != 0) {
                self.gave_up += count;
            } else if test.filter.evaluate(&value) != Some(true) {
                self.filtered += count;
            } else {
                row.truncate(test.observed.len());
                score.hits_per_second +=
                    if test.is_target(&row) { count as f64 / seconds } else { 0.0 };
                score.spread += (count as f64 / seconds).ln_1p();
                if self.histogram.len() < MAX_OUTCOMES || self.histogram.contains_key(&row) {
                    *self.histogram.entry(row).or_default() += count;
                } else {
                    self.lost += count;
                }
            }
        }
        score
    }
}

impl Card {
    /// Runs a harness. The `allowed` outcomes size its table, and `stop` is asked between batches.
    pub fn sample(
        &self,
        test: &Test,
        harness: &Harness,
        allowed: &Listing,
        budget: &Budget,
        stop: &dyn Fn() -> bool,
    ) -> gpu::Result<Sample> {
        // Threads that give up, and filters, leave rows that are no outcomes.
        let exact =
            allowed.incomplete.is_none() && harness.plan.columns.len() == test.observed.len();
        let rows = match exact && test.filter.items().next().is_none() {
            true => allowed.outcomes.len(),
            false => (allowed.outcomes.len() * 4).max(1 << harness.plan.columns.len().min(14)),
        };
        let loaded = self.load(harness, rows)?;
        let (mut sample, mut tuner) = (Sample::default(), Tuner::new(&harness.plan));
        let time = budget.time.unwrap_or(if budget.instances.is_some() {
            Duration::MAX
        } else {
            Budget::DEFAULT_TIME
        });
        let (instances, started, mut launches) =
            (budget.instances.unwrap_or(u64::MAX), Instant::now(), 0);
        while sample.elapsed < time && sample.launched() < instances {
            if stop() {
                sample.interrupted = true;
                break;
            }
            let progress = sample
                .elapsed
                .div_duration_f64(time)
                .max(sample.launched() as f64 / instances as f64);
            let tuned = tuner
                .best()
                .filter(|(score, _)| score.hits_per_second > 0.0 && progress > TUNING_SHARE);
            let left = instances - sample.launched();
            let (configuration, span, most) = match budget.seed.or(tuned.map(|best| best.1)) {
                Some(settled) => (settled, STRETCH, left),
                None => {
                    sample.trials += 1;
                    (tuner.propose(), TRIAL, left.min(instances.div_ceil(LEAST_TRIALS)))
                }
            };
            let batch =
                loaded.run(configuration, span.min(time - sample.elapsed), most, &mut launches)?;
            tuner.learn(configuration, sample.add(test, batch));
            sample.elapsed = started.elapsed();
        }
        sample.configuration = budget.seed.or(tuner.best().map(|best| best.1)).unwrap_or_default();
        Ok(sample)
    }
}
