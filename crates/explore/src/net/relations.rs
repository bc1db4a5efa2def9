//! Groups and sums among the cells of a model that is no net.
//!
//! Each kind of step in a sample is taken for a transition of a net, and that net's invariants for
//! the model's. They are guesses, which every step checks.

use model::{Model, Role};

use super::{ANY_COUNT, Arc, Net, groups, sums};
use crate::analysis::{Analysis, Interval};
use crate::arrange::{arrange, indexed_variables};
use crate::code::Native;
use crate::layout::{Code, Layout};
use crate::sample::Sample;

/// So many states of the sample prune the search for groups.
const MARKINGS: usize = 1024;

pub struct Relations(Net, Vec<Vec<i32>>);

impl Relations {
    /// Nothing where other code reads the fields themselves, or needs them to be a net's.
    pub fn observe(
        model: &Model,
        analysis: &Analysis,
        code: &Native,
        sample: &Sample,
    ) -> Option<Relations> {
        let reads_fields =
            |rules: &model::Rules| !rules.symmetries.is_empty() || rules.view.is_some();
        if model.rules.as_ref().is_some_and(reads_fields) || !model.measures.is_empty() {
            return None;
        }
        let mut is_known = vec![false; model.initial.len()];
        for (variable, is_indexed) in model.variables.iter().zip(indexed_variables(model, analysis))
        {
            is_known[variable.cells.clone()].fill(!is_indexed && variable.role != Role::Temporary);
        }
        if let Some(observer) = &model.observer {
            let cells = observer.fairness.map(|(cell, _)| cell).into_iter();
            cells
                .chain([model.processes[observer.process].cell])
                .for_each(|it| is_known[it] = false);
        }
        let mut steps = sample.steps(code);
        // Nothing is known of what a transition that was never taken does.
        for (_, live) in analysis.live.iter().enumerate().filter(|it| !steps.taken.contains(it.0)) {
            live.writes.iter().for_each(|cells| is_known[cells.clone()].fill(false));
        }
        // A jump from the first initial state to another makes the invariants hold of that too.
        steps.changes.extend(model.initial_states().iter().map(|state| {
            let changes =
                state.iter().zip(&model.initial).map(|(&a, &b)| i64::from(a) - i64::from(b));
            changes.enumerate().filter(|it| it.1 != 0).collect()
        }));
        let arcs = |changes: &Vec<(usize, i64)>| {
            let known = changes.iter().filter(|it| is_known[it.0]);
            known.map(|&(cell, change)| Arc { cell, needs: ANY_COUNT, change }).collect()
        };
        let net =
            Net::new(steps.changes.iter().map(arcs).enumerate().collect(), model.initial.clone());
        Some(Relations(net, sample.states().step_by(sample.len().div_ceil(MARKINGS)).collect()))
    }

    /// A layout for cells with these ranges.
    pub fn layout(
        &self,
        model: &Model,
        analysis: &Analysis,
        ranges: &[Interval],
        sample: &Sample,
    ) -> Layout {
        let Relations(net, markings) = self;
        let most =
            Vec::from_iter(ranges.iter().map(|&it| if it == Interval::BOOLEAN { 1 } else { 2 }));
        let groups = groups::find(net, &most, markings, &[]).into_iter().map(|group| group.cells);
        // With a number for none, two cells would still take two bits.
        let groups = Vec::from_iter(groups.filter(|cells| cells.len() > 2));
        let (mut codes, mut fields) = (vec![Code::Plain; ranges.len()], ranges.to_vec());
        for cells in &groups {
            for (&cell, number) in cells.iter().zip(1..) {
                codes[cell] = Code::Member { number, is_checked: true };
                fields[cell] = Interval::point(0);
            }
            fields[cells[0]].high = cells.len() as i64;
        }
        let mut order = Vec::from_iter(net.places());
        order.sort_by_key(|&cell| (codes[cell] == Code::Plain, ranges[cell].bits()));
        for sum in sums::find(net, &order) {
            if codes[sum.cell] == Code::Plain {
                codes[sum.cell] = sum.code(ranges[sum.cell].bits());
            }
            if matches!(codes[sum.cell], Code::Sum { .. }) {
                fields[sum.cell] = Interval::point(0);
            }
        }
        let mut layout =
            Layout { codes, ..arrange(model, analysis, &fields, Some(sample), u64::BITS) };
        layout.share_fields(&groups);
        layout
    }
}
