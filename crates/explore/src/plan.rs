//! From a model to the program that searches it.

use std::sync::Arc;

use model::Model;

use crate::analysis::Analysis;
use crate::arrange::arrange;
use crate::code::{Effort, Native, Program, Recipe};
use crate::enumerate::Enumeration;
use crate::guess;
use crate::layout::Layout;
use crate::reduction::{Reducer, obstacle};
use crate::sample::Sample;
use crate::store::Geometry;
use crate::{Error, Options, Reduction, Watcher};

/// Reductions are judged by the levels that hold about this many states.
const TRIAL_STATES: usize = 20_000;
/// In a search that is larger than that, one must save at least this share of them to be used.
const LEAST_GAIN: f64 = 0.02;
/// A costlier reduction must leave this much less than a cheaper one to be preferred.
const MARGIN: f64 = 0.97;

pub struct Plan<'a> {
    pub model: &'a Model,
    pub analysis: Analysis,
    deadlock: bool,
    reducer: Option<Reducer>,
}

impl<'a> Plan<'a> {
    pub fn new(model: &'a Model, deadlock: bool) -> Plan<'a> {
        Plan { model, analysis: Analysis::new(model), deadlock, reducer: None }
    }

    pub fn reduction(&self) -> Option<Reduction> {
        self.reducer.as_ref().map(|reducer| reducer.kind)
    }

    pub fn set_reduction(&mut self, kind: Option<Reduction>, options: &Options) {
        self.reducer = kind
            .and_then(|kind| Reducer::new(self.model, &self.analysis, kind, options.cycle_proviso));
    }

    pub fn program(&self, layout: Layout) -> Arc<Program> {
        let Plan { model, analysis, deadlock, reducer } = self;
        Arc::new(Program::new(
            Recipe { model, analysis, deadlock: *deadlock, reducer: reducer.as_ref() },
            layout,
        ))
    }

    /// Code that is quick to make, with a layout chosen from the model's text alone.
    pub fn quick_code(&self) -> Result<Arc<Native>, Error> {
        let layout = arrange(self.model, &self.analysis, &self.analysis.ranges, None, u64::BITS);
        Ok(Arc::new(Native::new(self.program(layout), Effort::Quick)?))
    }

    /// The layouts for a large search, from states that `code` finds: the fastest, which may rest on
    /// a guess, and then, if that differs, one that always fits and takes the least memory.
    pub fn layouts(&self, code: &Native, options: &Options) -> Vec<Layout> {
        let Plan { model, analysis, .. } = self;
        let narrow_bits = narrow_key_bits(options);
        let mut fast = code.program().layout.clone();
        if fast.words == 1 && fast.word_bits() <= narrow_bits {
            return vec![fast];
        }
        let sample = Sample::take(code, &model.initial);
        for cautious in [true, false] {
            if fast.words > 1 {
                fast = arrange(
                    model,
                    analysis,
                    &guess::ranges(model, analysis, &sample, cautious),
                    None,
                    u64::BITS,
                );
            }
        }
        let compact = arrange(model, analysis, &analysis.ranges, Some(&sample), narrow_bits);
        if fast.words == 1 && fast != compact { vec![fast, compact] } else { vec![compact] }
    }

    /// Takes the reduction that leaves the fewest states on the first levels, if any is sound and
    /// worth its cost.
    pub fn choose_reduction(
        &mut self,
        options: &Options,
        watcher: &dyn Watcher,
    ) -> Result<(), Error> {
        if options.reductions.is_empty() {
            return Ok(());
        }
        if let Some(cause) = obstacle(self.model, &self.analysis) {
            watcher.note(&format!("partial-order reduction is off: {cause}"));
            return Ok(());
        }
        let full = self.quick_code()?;
        let (mut trial, mut levels) = (Enumeration::new(&full, &self.model.initial), 0);
        while trial.states.len() < TRIAL_STATES && trial.finish_level() {
            levels += 1;
        }
        let is_whole = trial.expanded == trial.states.len();
        let (mut best, mut to_beat) =
            (None, trial.states.len() as f64 * if is_whole { 1.0 } else { 1.0 - LEAST_GAIN });
        for &kind in &options.reductions {
            self.set_reduction(Some(kind), options);
            let code = self.quick_code()?;
            let mut trial = Enumeration::new(&code, &self.model.initial);
            let mut rounds = 0..if is_whole { usize::MAX } else { levels };
            while rounds.next().is_some() && trial.finish_level() {}
            if (trial.states.len() as f64) < to_beat {
                (best, to_beat) = (self.reducer.take(), trial.states.len() as f64 * MARGIN);
            }
        }
        self.reducer = best;
        if self.reducer.is_none() {
            watcher.note("partial-order reduction is off: it removes next to no states from the first levels");
        }
        Ok(())
    }
}

/// The widest key that narrow slots hold in the largest table that a search is likely to have.
pub fn narrow_key_bits(options: &Options) -> u32 {
    const LIKELY_BYTES: u64 = 6 << 30;
    Geometry::narrow_key_bits(
        options.memory.map_or(LIKELY_BYTES, |bytes| bytes.min(LIKELY_BYTES)) / 10 * 7,
    )
}
