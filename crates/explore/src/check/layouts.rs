//! The layouts that a large search tries: the fastest, and a more compact one if that fails.

use super::{Checker, Saving, Searched};
use crate::layout::Layout;
use crate::plan::{Plan, narrow_key_bits};
use crate::{Device, Error, Options};

/// Whether a state is one word that fits the narrow slots of a large table.
fn is_narrow(layout: &Layout, options: &Options) -> bool {
    layout.words == 1 && layout.word_bits() <= narrow_key_bits(options)
}

impl Checker<'_> {
    /// A small search ends on quickly made code. A larger one starts again with a better layout.
    pub(super) fn search_once(
        &mut self,
        plan: &mut Plan,
        product: Option<&Plan>,
        saving: &Saving,
    ) -> Result<Searched, Error> {
        let (options, watcher, is_solo) =
            (self.machine.options, self.machine.watcher, self.machine.team.size() == 1);
        if self.device == Device::Gpu {
            self.machine.open_gpu();
        }
        let mut layouts = if let Some(saved) = &saving.saved {
            self.compiling(|| plan.set_reduction(saved.reduction(), options));
            vec![saved.layout().clone()]
        } else {
            let mut code = match self.reader {
                Some(reader) => reader.stepper.code.clone(),
                None => self.compiling(|| plan.choose_reduction(options, watcher))?,
            };
            match self.search_briefly(plan, product, &mut code, saving)? {
                Searched::Preempted => {}
                ended => return Ok(ended),
            }
            if self.device == Device::Auto {
                self.machine.open_gpu();
            }
            if plan.is_net() {
                self.compiling(|| plan.refine());
                // A count has outgrown its type, and the plan is now another.
                if !plan.is_net() {
                    return self.search_once(plan, product, saving);
                }
            }
            self.compiling(|| plan.layouts(&code, options))
        };
        let compact = layouts.pop().expect("there is a layout");
        // A search that is worth saving is not worth risking on a guess, and a rank may run out of
        // memory where it cannot tell the others to start again.
        let is_safe =
            |fast: &Layout| saving.checkpointer.is_none() && (is_solo || is_narrow(fast, options));
        let fast = layouts.pop().filter(is_safe).unwrap_or_else(|| compact.clone());
        match self.fit_in_memory(plan, &fast, &compact, saving) {
            Err(Error::Misfit) if self.misfit.is_none() && fast != compact => {
                self.race(plan, compact, saving, true)
            }
            ended => ended,
        }
    }

    /// Before a search of states of one word spills, it starts again with them as trees.
    fn fit_in_memory(
        &mut self,
        plan: &Plan,
        fast: &Layout,
        compact: &Layout,
        saving: &Saving,
    ) -> Result<Searched, Error> {
        let (is_cpu, is_live) = (self.device == Device::Cpu, plan.model.observer.is_some());
        // Spilling slows a card so much that even a long shot at a bitmap is worth a new start.
        let may_gain = !is_narrow(fast, self.machine.options) || !is_cpu && !is_live;
        let may_restart = saving.checkpointer.is_none() && self.machine.team.size() == 1;
        let restarts = fast.words == 1 && may_gain && may_restart;
        let ended = self.race(plan, fast.clone(), saving, !restarts);
        if !restarts || !matches!(ended, Err(Error::OutOfMemory)) {
            return ended;
        }
        let tree = match compact.words {
            1 => self.compiling(|| plan.split_layout(compact))?,
            _ => compact.clone(),
        };
        // A card spills faster with the short keys of a tree, and a CPU without its lookups.
        let returns = is_cpu && self.machine.can_spill(is_live);
        match self.race(plan, tree, saving, !returns) {
            Err(Error::OutOfMemory) if returns => self.race(plan, fast.clone(), saving, true),
            ended => ended,
        }
    }
}
