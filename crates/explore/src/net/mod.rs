//! Models that are Petri nets in all but name: each guard bounds single cells, and each store adds
//! a constant. Their states have a small form on which a step is one addition for each word.
//!
//! `walk` samples markings, `groups` finds places that share one token, `sums` finds places that
//! others determine, and `encoding` makes the layout. `relations` applies the middle two to any model.

mod encoding;
mod groups;
mod relations;
mod sums;
mod walk;

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use model::{BinaryOp, Expr, Model, Role, Transition};

pub use encoding::Encoding;
pub use relations::Relations;

use crate::analysis::Interval;

/// A model of another format with fewer changing cells gains nothing by being taken for a net.
const MIN_PLACES: usize = 6;

/// What a transition needs of a cell, and adds to it. The sum is never negative.
#[derive(Clone, Copy, Debug)]
pub struct Arc {
    pub cell: usize,
    pub needs: Interval,
    pub change: i64,
}

#[derive(Clone, Debug)]
pub struct Net {
    /// The transitions that may fire, each with its number in the model.
    pub transitions: Vec<(usize, Vec<Arc>)>,
    /// For each cell, the positions of those that touch it, each with its arc.
    pub arcs: Vec<Vec<(usize, Arc)>>,
    pub initial: Vec<i32>,
}

const ANY_COUNT: Interval = Interval { low: 0, high: i32::MAX as i64 };

impl Arc {
    pub fn has_ceiling(&self) -> bool {
        self.needs.high < ANY_COUNT.high
    }
}

/// `Some(None)` if its guard cannot be true.
fn arcs_of(model: &Model, transition: &Transition) -> Option<Option<Vec<Arc>>> {
    let (exprs, mut arcs) = (&model.exprs, BTreeMap::new());
    let untouched = |cell| Arc { cell, needs: ANY_COUNT, change: 0 };
    let place = |expr| match exprs[expr] {
        Expr::Cell(cell)
            if matches!(model.variable_of(cell).role, Role::Scalar | Role::Array)
                && model.initial[cell] >= 0 =>
        {
            Some(cell)
        }
        _ => None,
    };
    for conjunct in exprs.conjuncts(transition.guard) {
        let Expr::Binary(op, left, right) = exprs[conjunct] else { return None };
        let (cell, bound) = (place(left)?, exprs.as_constant(right)?);
        op.negated().filter(|_| op != BinaryOp::Ne || bound == 0)?;
        let arc = arcs.entry(cell).or_insert(untouched(cell));
        let Some(needs) = arc.needs.satisfying(op, Interval::point(bound)) else {
            return Some(None);
        };
        arc.needs = needs;
    }
    for effect in transition
        .effects
        .iter()
        .filter(|it| !model.variable_of(model.cells_of(it.target).start).role.is_location())
    {
        let Expr::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), old, by) = exprs[effect.value]
        else {
            return None;
        };
        let (cell, by) = (
            place(effect.target).filter(|_| old == effect.target)?,
            i64::from(exprs.as_constant(by)?),
        );
        arcs.entry(cell).or_insert(untouched(cell)).change +=
            if op == BinaryOp::Add { by } else { -by };
    }
    let is_plain = exprs.as_constant(transition.choices) == Some(1)
        && arcs.values().all(|arc| arc.needs.low + arc.change >= 0);
    is_plain.then(|| Some(arcs.into_values().collect()))
}

/// For each transition, whether it may lie on a cycle of states. In a net, one cannot if it changes
/// a place that the others which can never change back.
pub fn recurring_transitions(model: &Model) -> Vec<bool> {
    let Some(net) = Net::of(model) else { return vec![true; model.transitions.len()] };
    let (mut recurs, mut pending) =
        (vec![true; net.transitions.len()], Vec::from_iter(net.places()));
    while let Some(cell) = pending.pop() {
        let changes = Vec::from_iter(net.changes(cell).filter(|it| recurs[it.0]));
        if changes.iter().map(|it| it.1 > 0).all_equal() {
            for (position, _) in changes {
                recurs[position] = false;
                pending.extend(net.transitions[position].1.iter().map(|arc| arc.cell));
            }
        }
    }
    let mut all = vec![false; model.transitions.len()];
    net.transitions.iter().zip(recurs).for_each(|(&(number, _), recurs)| all[number] = recurs);
    all
}

impl Net {
    pub fn of(model: &Model) -> Option<Net> {
        let mut movers = model.transitions.iter().flat_map(|it| &it.moves);
        if model.rules.is_some()
            || model.overflow_is_fault
            || movers.any(|it| model.processes[it.process].location_count > 1 || it.edges.is_none())
        {
            return None;
        }
        let mut is_indexed = false;
        let edges = model.observer.iter().flat_map(|it| &it.edges).map(|edge| edge.guard);
        let checks = model
            .assertions
            .iter()
            .map(|it| it.condition)
            .chain(edges)
            .chain(model.measures.iter().copied());
        model.exprs.walk(checks, |expr| is_indexed |= matches!(expr, Expr::Element(..)));
        let mut transitions = Vec::new();
        for (number, transition) in model.transitions.iter().enumerate() {
            transitions.extend(arcs_of(model, transition)?.map(|arcs| (number, arcs)));
        }
        let net = Net::new(transitions, model.initial.clone()).without_dead_transitions();
        (!is_indexed && (model.is_petri_net || net.places().count() >= MIN_PLACES)).then_some(net)
    }

    fn new(transitions: Vec<(usize, Vec<Arc>)>, initial: Vec<i32>) -> Net {
        let mut arcs = vec![Vec::new(); initial.len()];
        for (position, (_, touched)) in transitions.iter().enumerate() {
            touched.iter().for_each(|&arc| arcs[arc.cell].push((position, arc)));
        }
        Net { transitions, arcs, initial }
    }

    /// Leaves out those that need more tokens than a place starts with, where nothing adds to it.
    fn without_dead_transitions(self) -> Net {
        let lacks = |arc: &Arc| arc.needs.low > self.initial[arc.cell].into();
        let mut lacking = Vec::from_iter(
            self.transitions.iter().map(|it| it.1.iter().filter(|arc| lacks(arc)).count()),
        );
        let mut pending = Vec::from_iter((0..lacking.len()).filter(|&it| lacking[it] == 0));
        let mut is_fed = FixedBitSet::with_capacity(self.initial.len());
        while let Some(position) = pending.pop() {
            for fed in self.transitions[position]
                .1
                .iter()
                .filter(|arc| arc.change > 0 && !is_fed.put(arc.cell))
            {
                for &(other, _) in self.arcs[fed.cell].iter().filter(|it| lacks(&it.1)) {
                    lacking[other] -= 1;
                    pending.extend((lacking[other] == 0).then_some(other));
                }
            }
        }
        let live = self.transitions.into_iter().zip(lacking).filter(|it| it.1 == 0);
        Net::new(live.map(|it| it.0).collect(), self.initial)
    }

    /// The cells that some transition changes.
    pub fn places(&self) -> impl Iterator<Item = usize> {
        (0..self.arcs.len()).filter(|&cell| self.changes(cell).next().is_some())
    }

    /// The transitions that change a cell, each with by how much.
    fn changes(&self, cell: usize) -> impl Iterator<Item = (usize, i64)> {
        self.arcs[cell].iter().map(|(position, arc)| (*position, arc.change)).filter(|it| it.1 != 0)
    }

    /// The transitions that, fired right after this one, might not have been able to come before it.
    pub fn followers(&self, first: usize) -> FixedBitSet {
        let mut all = FixedBitSet::with_capacity(self.transitions.len());
        for earlier in &self.transitions[first].1 {
            for (position, later) in &self.arcs[earlier.cell] {
                let least = earlier.needs.low.max(later.needs.low - earlier.change);
                let may_exceed = earlier.has_ceiling() && later.change > 0
                    || later.has_ceiling() && earlier.change < 0;
                if least < later.needs.low || least + later.change < earlier.needs.low || may_exceed
                {
                    all.insert(*position);
                }
            }
        }
        all
    }
}
