//! What a search notes of all the states that it expands.

use model::{Expr, Model};

use crate::analysis::Analysis;
use crate::code::Program;
use crate::layout::Layout;

/// What has been seen in the states that were expanded.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    /// The transitions that were enabled.
    pub fired: Vec<usize>,
    /// The greatest value of each of the model's measures.
    pub peaks: Vec<u32>,
}

/// An engine keeps a set of transitions, and after it a word for each measure.
pub(crate) fn merge(all: &mut [u64], new: &[u64], set_words: usize) {
    for (at, (all, &new)) in all.iter_mut().zip(new).enumerate() {
        *all = if at < set_words { *all | new } else { new.max(*all) };
    }
}

/// The place that a measure counts, if that never has over one token. Its peak then follows from
/// the transitions that fired, and needs no code.
pub(crate) fn safe_place(model: &Model, layout: &Layout, measure: usize) -> Option<usize> {
    let Expr::Cell(cell) = model.exprs[model.measures[measure]] else { return None };
    layout.holds_one_token(cell).then_some(cell)
}

impl Notes {
    pub(crate) fn new(
        model: &Model,
        analysis: &Analysis,
        program: &Program,
        words: &[u64],
    ) -> Notes {
        let has_fired = |position: usize| words[position / 64] >> (position % 64) & 1 != 0;
        let peak = |measure: usize| match analysis.net.as_ref().zip(safe_place(
            model,
            &program.layout,
            measure,
        )) {
            Some((net, cell)) => {
                let is_fed = net.arcs[cell]
                    .iter()
                    .any(|&(position, arc)| arc.change > 0 && has_fired(position));
                (model.initial[cell] as u32).max(is_fed.into())
            }
            None => words[program.set_words + measure] as u32,
        };
        Notes {
            fired: program.members(words),
            peaks: (0..model.measures.len()).map(peak).collect(),
        }
    }
}
