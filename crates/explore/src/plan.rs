//! From a model to the program that searches it.

use std::sync::Arc;

use model::Model;

use crate::analysis::Analysis;
use crate::arrange::arrange;
use crate::code::{Effort, Native, Program, Recipe};
use crate::enumerate::Enumeration;
use crate::guess;
use crate::layout::Layout;
use crate::net::{Encoding, Net, Relations};
use crate::ownership;
use crate::reduction::{Reducer, obstacle};
use crate::sample::Sample;
use crate::store::Geometry;
use crate::{Deadlock, Error, Options, Reduction, Watcher};

/// Reductions are judged by the levels that hold about this many states.
const TRIAL_STATES: usize = 20_000;
/// A model with very long code has a trial of this many operations, and a tenth of those states at least.
const TRIAL_OPERATIONS: usize = 100_000_000;
/// In a search that is larger than that, one must save at least this share of them to be used.
const LEAST_GAIN: f64 = 0.02;
/// Where none was asked for, it must save this share.
const LEAST_UNASKED_GAIN: f64 = 0.6;
/// Stubborn sets cost a CPU up to 20 times as much for each state. Where Warpcheck has the choice,
/// they must be on course to save this share.
const LEAST_STUBBORN_GAIN: f64 = 0.15;
/// A costlier reduction must leave this much less than a cheaper one to be preferred.
const MARGIN: f64 = 0.97;

/// A wider state is not searched for relations between its cells.
const MAX_RELATED_WORDS: usize = 32;

pub struct Plan<'a> {
    pub model: &'a Model,
    pub analysis: Analysis,
    deadlock: Deadlock,
    reducer: Option<Reducer>,
    /// If the model is searched as a net.
    encoding: Option<Encoding>,
}

impl<'a> Plan<'a> {
    pub fn new(model: &'a Model, deadlock: Deadlock) -> Plan<'a> {
        let analysis = Analysis::new(model);
        match analysis.net.as_ref().map(|net| Encoding::new(model, net)) {
            Some(None) => Plan::without_guesses(model, deadlock),
            encoding => {
                Plan { model, analysis, deadlock, reducer: None, encoding: encoding.flatten() }
            }
        }
    }

    /// A plan whose [quick code](Plan::quick_code) never meets a misfit.
    pub fn without_guesses(model: &'a Model, deadlock: Deadlock) -> Plan<'a> {
        Plan {
            model,
            analysis: Analysis::of_commands(model),
            deadlock,
            reducer: None,
            encoding: None,
        }
    }

    pub fn is_net(&self) -> bool {
        self.encoding.is_some()
    }

    /// Why the search cannot end, if that is known.
    pub fn endlessness(&self) -> Option<Error> {
        match &self.encoding {
            Some(encoding) => encoding.endlessness(self.model),
            None => self
                .model
                .is_petri_net
                .then(|| Error::Limit(format!("a place gets over {} tokens", i32::MAX))),
        }
    }

    /// Makes room in a net's layout for the successors of a marking.
    pub fn widen(&mut self, marking: &[i32]) {
        self.reducer = None;
        self.encode_again(|encoding, model, net| encoding.widen(model, net, marking));
    }

    /// Guesses a net's layout with the care that a large search deserves.
    pub fn refine(&mut self) {
        self.encode_again(Encoding::refine);
    }

    fn encode_again(&mut self, fits: impl FnOnce(&mut Encoding, &Model, &Net) -> bool) {
        let both = self.encoding.as_mut().zip(self.analysis.net.as_ref());
        if both.is_some_and(|(encoding, net)| !fits(encoding, self.model, net)) {
            *self = Plan::without_guesses(self.model, self.deadlock);
        }
    }

    fn layout(&self, sample: Option<&Sample>, most_bits: u32) -> Layout {
        let Plan { model, analysis, encoding, .. } = self;
        match encoding.as_ref().zip(analysis.net.as_ref()) {
            Some((encoding, net)) => encoding.layout(net, &analysis.ranges, most_bits),
            None => arrange(model, analysis, &analysis.ranges, sample, most_bits),
        }
    }

    pub fn reduction(&self) -> Option<Reduction> {
        self.reducer.as_ref().map(|reducer| reducer.kind)
    }

    pub fn set_reduction(&mut self, kind: Option<Reduction>, options: &Options) {
        self.reducer = kind
            .and_then(|kind| Reducer::new(self.model, &self.analysis, kind, options.cycle_proviso));
    }

    fn build(&self, layout: Layout) -> Program {
        let Plan { model, analysis, deadlock, reducer, .. } = self;
        Program::new(
            Recipe { model, analysis, deadlock: *deadlock, reducer: reducer.as_ref() },
            layout,
        )
    }

    pub fn program(&self, layout: Layout) -> Arc<Program> {
        Arc::new(self.build(layout))
    }

    /// The program for several ranks, which divides the states among them.
    pub fn shared_program(&self, layout: Layout, ranks: usize) -> Result<Arc<Program>, Error> {
        let mut program = self.build(layout.clone());
        program.owner_masks =
            ownership::masks(&Native::new(self.program(layout), Effort::Quick)?, ranks);
        Ok(Arc::new(program))
    }

    /// Code that is quick to make, with a layout chosen from the model's text alone.
    pub fn quick_code(&self) -> Result<Arc<Native>, Error> {
        self.code(Effort::Quick)
    }

    pub fn code(&self, effort: Effort) -> Result<Arc<Native>, Error> {
        let layout = self.layout(None, u64::BITS);
        Ok(Arc::new(Native::new(self.program(layout), effort)?))
    }

    /// The layouts for a large search, from states that `code` finds: the fastest, which may rest on
    /// a guess, and then, if that differs, one that always fits and takes the least memory.
    pub fn layouts(&self, code: &Native, options: &Options) -> Vec<Layout> {
        let narrow_bits = narrow_key_bits(options);
        let fast = self.layout(None, u64::BITS);
        if fast.words == 1 && fast.word_bits() <= narrow_bits {
            return vec![fast];
        }
        if self.is_net() {
            let compact = (fast.words == 1).then(|| self.layout(None, narrow_bits));
            return [fast].into_iter().chain(compact).collect();
        }
        let sample = Sample::take(code, &self.model.initial);
        let compact = self.layout(Some(&sample), narrow_bits);
        let fast =
            if fast.words == 1 { Some(fast) } else { self.guess(code, &sample, compact.words) };
        fast.filter(|fast| *fast != compact).into_iter().chain([compact]).collect()
    }

    /// The least bold guess that gives one word, or else relations alone, if they halve the words.
    fn guess(&self, code: &Native, sample: &Sample, words: usize) -> Option<Layout> {
        let Plan { model, analysis, .. } = self;
        // Rules come with ranges that are tight already.
        let guesses = [true, false].map(|cautious| match model.rules {
            Some(_) => analysis.ranges.clone(),
            None => guess::ranges(model, analysis, sample, cautious),
        });
        let mut plain =
            guesses.iter().map(|ranges| arrange(model, analysis, ranges, None, u64::BITS));
        plain.find(|layout| layout.words == 1).or_else(|| {
            let is_worthwhile = words <= MAX_RELATED_WORDS;
            let relations =
                is_worthwhile.then(|| Relations::observe(model, analysis, code, sample))??;
            let layout = |ranges| relations.layout(model, analysis, ranges, sample);
            let narrowest = Some(layout(&guesses[0])).filter(|it| it.words == 1);
            narrowest.or_else(|| Some(layout(&analysis.ranges)).filter(|it| 2 * it.words <= words))
        })
    }

    /// A layout that cuts a state of one word in two. Each half is then numbered densely, which
    /// may leave so few keys that a bitmap holds them all.
    pub fn split_layout(&self, layout: &Layout) -> Result<Layout, Error> {
        let code = (!self.is_net()).then(|| self.quick_code()).transpose()?;
        let sample = code.map(|code| Sample::take(&code, &self.model.initial));
        Ok(self.layout(sample.as_ref(), layout.word_bits().saturating_sub(1)))
    }

    /// Takes the reduction that leaves the fewest states on the first levels, if any is sound and
    /// worth its cost. Returns the [quick code](Plan::quick_code) for what it took.
    pub fn choose_reduction(
        &mut self,
        options: &Options,
        watcher: &dyn Watcher,
    ) -> Result<Arc<Native>, Error> {
        self.reduce(self.quick_code()?, options, LEAST_GAIN, watcher)
    }

    /// The same where no reduction was asked for, given the code without one.
    pub fn volunteer_reduction(
        &mut self,
        full: Arc<Native>,
        options: &Options,
    ) -> Result<Arc<Native>, Error> {
        let options = Options {
            reductions: vec![Reduction::Cluster, Reduction::Stubborn],
            ..options.clone()
        };
        self.reduce(full, &options, LEAST_UNASKED_GAIN, &())
    }

    fn reduce(
        &mut self,
        full: Arc<Native>,
        options: &Options,
        least_gain: f64,
        watcher: &dyn Watcher,
    ) -> Result<Arc<Native>, Error> {
        if options.reductions.is_empty() {
            return Ok(full);
        }
        if let Some(cause) = obstacle(self.model, &self.analysis) {
            watcher.note(&format!("partial-order reduction is off: {cause}"));
            return Ok(full);
        }
        let size =
            (TRIAL_OPERATIONS / full.program().size()).clamp(TRIAL_STATES / 10, TRIAL_STATES);
        let mut trial = Enumeration::new(&full, &self.model.initial);
        // How many states each level and those before it hold.
        let mut totals = Vec::new();
        while trial.states.len() < size && trial.finish_level() {
            totals.push(trial.states.len());
        }
        let (is_whole, states) = (trial.expanded == trial.states.len(), trial.states.len() as f64);
        let (mut best, mut to_beat) =
            (None, states * if is_whole { 1.0 } else { 1.0 - least_gain });
        // With one state on each level, there is no order to leave out.
        let kinds =
            if trial.states.len() > totals.len() + 1 { &options.reductions[..] } else { &[] };
        for &kind in kinds {
            self.set_reduction(Some(kind), options);
            let code = self.quick_code()?;
            let (mut trial, mut reduced) =
                (Enumeration::new(&code, &self.model.initial), Vec::new());
            // A kind that has no rival need only show that it is worth having.
            let is_proved = |reduced: &[usize]| {
                let saved = totals
                    .iter()
                    .zip(reduced)
                    .next_back()
                    .map(|(all, kept)| all.saturating_sub(*kept));
                kinds.len() == 1 && saved.unwrap_or(0) as f64 > states * LEAST_GAIN
            };
            while (is_whole || reduced.len() < totals.len())
                && !is_proved(&reduced)
                && trial.finish_level()
            {
                reduced.push(trial.states.len());
            }
            let is_dear = kind == Reduction::Stubborn && kinds.len() > 1 && !is_whole;
            if (trial.states.len() as f64) < to_beat
                && !(is_dear && likely_gain(&totals, &reduced) < LEAST_STUBBORN_GAIN)
            {
                to_beat = trial.states.len() as f64 * MARGIN;
                best = Some((self.reducer.take(), code.clone()));
            }
        }
        let code;
        (self.reducer, code) = best.unwrap_or((None, full.clone()));
        if self.reducer.is_none() {
            watcher.note("partial-order reduction is off: it removes too few states from the first levels to pay for itself");
        }
        Ok(code)
    }
}

/// The share of states that a reduction will save in a search a hundred times the trial's size, if
/// its gain goes on growing as it did over the trial's last tenfold. Both lists have a total for each level.
fn likely_gain(full: &[usize], reduced: &[usize]) -> f64 {
    let gain = |level: usize| {
        1.0 - reduced.get(level).or(reduced.last()).map_or(0.0, |&kept| kept as f64)
            / full[level] as f64
    };
    let last = full.len() - 1;
    let (early, late) = (gain(full.partition_point(|&total| total < full[last] / 10)), gain(last));
    (late + 2.0 * (late - early).max(0.0)).min(1.0)
}

/// The widest key that narrow slots hold in the largest table that a search is likely to have.
pub fn narrow_key_bits(options: &Options) -> u32 {
    const LIKELY_BYTES: u64 = 6 << 30;
    Geometry::narrow_key_bits(
        options.memory.map_or(LIKELY_BYTES, |bytes| bytes.min(LIKELY_BYTES)) / 10 * 7,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gain_is_projected_only_while_it_grows() {
        let gain = |reduced: &[usize]| (100.0 * likely_gain(&[20, 2000, 20_000], reduced)).round();
        assert_eq!(gain(&[20, 1600, 18_000]), 10.0);
        assert_eq!(gain(&[20, 1900, 18_000]), 20.0);
        assert_eq!(gain(&[20, 200]), 100.0);
    }
}
