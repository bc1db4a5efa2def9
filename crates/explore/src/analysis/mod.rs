//! What is true of every reachable state: each cell's range, and what each transition touches.
//!
//! A cell that only one process writes gets a range at each location of that process, which is
//! what bounds a loop counter that is tested in one place and raised in another.

mod dependence;
mod evaluate;
mod interval;

use std::collections::VecDeque;
use std::ops::Range;

use model::{Expr, ExprId, Model, Move, Role};

pub use dependence::Dependence;
use evaluate::Evaluator;
pub use interval::Interval;

use crate::net::Net;

/// A process keeps ranges for each location only while that takes at most this many.
const MAX_LOCATED_RANGES: usize = 1 << 14;

/// A transition that can fire or fault.
#[derive(Clone, Debug)]
pub struct Live {
    /// Its number in the model.
    pub number: usize,
    pub reads: Vec<Range<usize>>,
    pub writes: Vec<Range<usize>>,
    /// How many of its guard's conjuncts come before the first that may fault, if one may.
    pub faulting_conjunct: Option<usize>,
    pub effects_may_fault: bool,
}

/// What an expression reads, in any reachable state.
pub struct Footprint {
    pub reads: Vec<Range<usize>>,
    pub may_fault: bool,
}

#[derive(Clone, Debug)]
pub struct Analysis {
    /// For each cell, a range that holds every value that it is given.
    pub ranges: Vec<Interval>,
    /// Ordered by their first process, and then by the location that they leave.
    pub live: Vec<Live>,
    /// If the model is one. Its transitions are the live ones.
    pub net: Option<Net>,
}

impl Analysis {
    pub fn new(model: &Model) -> Analysis {
        if let Some(rules) = &model.rules {
            return Analysis::of_rules(model, rules);
        }
        match Net::of(model) {
            Some(net) => Analysis::of_net(model, net),
            None => Analysis::of_commands(model),
        }
    }

    fn of_net(model: &Model, net: Net) -> Analysis {
        let mut ranges = Fixpoint::new(model).evaluator.ranges;
        net.places().for_each(|cell| ranges[cell] = model.variable_of(cell).domain.into());
        let live = |(number, arcs): &(usize, Vec<crate::net::Arc>)| {
            let cells = |all: bool| {
                arcs.iter()
                    .filter(|arc| all || arc.change != 0)
                    .map(|arc| arc.cell..arc.cell + 1)
                    .collect()
            };
            Live {
                number: *number,
                reads: cells(true),
                writes: cells(false),
                faulting_conjunct: None,
                effects_may_fault: false,
            }
        };
        Analysis { ranges, live: net.transitions.iter().map(live).collect(), net: Some(net) }
    }

    /// Without regard to whether the model is a net.
    pub fn of_commands(model: &Model) -> Analysis {
        let mut fixpoint = Fixpoint::new(model);
        fixpoint.solve();
        let mut live: Vec<Live> =
            (0..model.transitions.len()).filter_map(|number| fixpoint.describe(number)).collect();
        live.sort_by_key(|live| {
            let first = &model.transitions[live.number].moves[0];
            (first.process, only_source(first))
        });
        fixpoint.evaluator.reset();
        Analysis { ranges: fixpoint.evaluator.ranges, live, net: None }
    }

    /// Rules come with their ranges.
    fn of_rules(model: &Model, rules: &model::Rules) -> Analysis {
        let live = |(number, rule): (usize, &model::Rule)| {
            let (mut reads, values) = (Vec::new(), rule.stores.iter().map(|store| store.1));
            model.exprs.walk(values.chain([rule.fault]).chain(rule.guard.clone()), |expr| {
                if let Expr::Cell(cell) = expr {
                    reads.push(cell..cell + 1);
                }
            });
            let writes = rule.stores.iter().map(|&(cell, _)| cell..cell + 1).collect();
            Live { number, reads, writes, faulting_conjunct: None, effects_may_fault: false }
        };
        Analysis {
            ranges: rules.highest.iter().map(|&it| Interval { low: 0, high: it.into() }).collect(),
            live: rules.rules.iter().enumerate().map(live).collect(),
            net: None,
        }
    }

    pub fn may_fault(&self) -> bool {
        self.live.iter().any(|live| live.effects_may_fault || live.faulting_conjunct.is_some())
    }

    pub fn footprints(
        &self,
        model: &Model,
        exprs: impl IntoIterator<Item = ExprId>,
    ) -> Vec<Footprint> {
        let mut evaluator = Evaluator::new(model);
        evaluator.ranges.clone_from(&self.ranges);
        let footprint = |expr| {
            evaluator.reset();
            evaluator.value(expr);
            Footprint { reads: distinct(evaluator.reads.clone()), may_fault: evaluator.may_fault }
        };
        exprs.into_iter().map(footprint).collect()
    }
}

/// The location that a move leaves, if it is always the same.
pub fn only_source(part: &Move) -> Option<i32> {
    let edges = part.edges.as_ref()?;
    let &(source, _) = edges.first()?;
    edges.iter().all(|&(from, _)| from == source).then_some(source)
}

/// Calls `visit` with the cells that an expression names, whole arrays where the index is computed.
pub fn named_cells(model: &Model, expr: ExprId, visit: &mut impl FnMut(Range<usize>)) {
    match model.exprs[expr] {
        Expr::Cell(cell) => visit(cell..cell + 1),
        Expr::Element(variable, _) => visit(model.variables[variable].cells.clone()),
        _ => {}
    }
    model.exprs[expr].operands().for_each(|operand| named_cells(model, operand, visit));
}

fn distinct(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_unstable_by_key(|range| (range.start, range.end));
    ranges.dedup();
    ranges
}

/// For one process: the cells that only it writes, and their ranges at each location reached.
struct Located {
    cells: Vec<usize>,
    ranges: Vec<Option<Vec<Interval>>>,
    leaving: Vec<Vec<usize>>,
}

struct Fixpoint<'a> {
    model: &'a Model,
    evaluator: Evaluator<'a>,
    /// `None` for a process whose edges are not listed.
    located: Vec<Option<Located>>,
    /// For each variable, the transitions that name it.
    users: Vec<Vec<usize>>,
    pending: VecDeque<usize>,
    is_pending: Vec<bool>,
}

impl<'a> Fixpoint<'a> {
    fn new(model: &'a Model) -> Fixpoint<'a> {
        let mut users = vec![Vec::new(); model.variables.len()];
        let mut is_listed = vec![true; model.processes.len()];
        // For each cell, the processes that take part in every transition that writes it.
        let mut owners: Vec<Option<Vec<usize>>> = vec![None; model.initial.len()];
        for (number, transition) in model.transitions.iter().enumerate() {
            let tests = transition.moves.iter().map(|part| part.test);
            let stores = transition.effects.iter().flat_map(|effect| [effect.target, effect.value]);
            for expr in tests.chain([transition.guard]).chain(stores) {
                named_cells(model, expr, &mut |cells| {
                    let users = &mut users[model.variable_number(cells.start)];
                    users.extend((users.last() != Some(&number)).then_some(number));
                });
            }
            let movers: Vec<usize> = transition.moves.iter().map(|part| part.process).collect();
            let is_data = |effect: &&model::Effect| {
                !model.variable_of(model.cells_of(effect.target).start).role.is_location()
            };
            for effect in transition.effects.iter().filter(is_data) {
                for cell in model.cells_of(effect.target) {
                    owners[cell]
                        .get_or_insert_with(|| movers.clone())
                        .retain(|owner| movers.contains(owner));
                }
            }
            transition
                .moves
                .iter()
                .for_each(|part| is_listed[part.process] &= part.edges.is_some());
        }
        let mut owned = vec![Vec::new(); model.processes.len()];
        for (cell, owners) in owners.iter().enumerate() {
            if let (Some([.., owner]), Role::Scalar | Role::Array) =
                (owners.as_deref(), model.variable_of(cell).role)
            {
                owned[*owner].push(cell);
            }
        }
        let mut evaluator = Evaluator::new(model);
        let mut located = Vec::new();
        for ((process, mut cells), is_listed) in model.processes.iter().zip(owned).zip(is_listed) {
            let count = process.location_count;
            if !is_listed || count > MAX_LOCATED_RANGES {
                located.push(None);
                continue;
            }
            cells.truncate(MAX_LOCATED_RANGES / count);
            let mut ranges = vec![None; count];
            ranges[model.initial[process.cell] as usize] =
                Some(cells.iter().map(|&cell| evaluator.ranges[cell]).collect());
            located.push(Some(Located { cells, ranges, leaving: vec![Vec::new(); count] }));
        }
        for (number, transition) in model.transitions.iter().enumerate() {
            for part in &transition.moves {
                if let (Some(located), Some(edges)) = (&mut located[part.process], &part.edges) {
                    edges.iter().for_each(|&(from, _)| located.leaving[from as usize].push(number));
                }
            }
        }
        if let Some(observer) = &model.observer {
            let process = &model.processes[observer.process];
            evaluator.ranges[process.cell] =
                Interval { low: 0, high: process.location_count as i64 - 1 };
            if let Some((counter, _)) = observer.fairness {
                evaluator.ranges[counter] = model.variable_of(counter).domain.into();
            }
        }
        let count = model.transitions.len();
        Fixpoint {
            model,
            evaluator,
            located,
            users,
            pending: (0..count).collect(),
            is_pending: vec![true; count],
        }
    }

    fn solve(&mut self) {
        while let Some(number) = self.pending.pop_front() {
            self.is_pending[number] = false;
            let transition = &self.model.transitions[number];
            let fires = self.enter(number)
                && self.evaluator.require(transition.guard)
                && transition.effects.iter().all(|&effect| self.evaluator.store(effect));
            let (mut arrived, mut woken) = (Vec::new(), Vec::new());
            if fires {
                transition
                    .moves
                    .iter()
                    .for_each(|part| self.arrive(part, &mut arrived, &mut woken));
            }
            let written = std::mem::take(&mut self.evaluator.writes);
            self.evaluator.reset();
            // What arrived is widened already, and covers most of what was written.
            let arrived = arrived.into_iter().map(|grown| (grown, true));
            for ((cells, value), widened) in
                arrived.chain(written.into_iter().map(|grown| (grown, false)))
            {
                let (variable, users) =
                    (self.model.variable_of(cells.start), self.model.variable_number(cells.start));
                let mut changed = false;
                for range in &mut self.evaluator.ranges[cells] {
                    changed |= !range.covers(value);
                    let exact = widened || variable.role.is_location();
                    *range =
                        if exact { range.join(value) } else { range.widen(value, variable.domain) };
                }
                if changed {
                    woken.extend(&self.users[users]);
                }
            }
            for number in woken {
                if !std::mem::replace(&mut self.is_pending[number], true) {
                    self.pending.push_back(number);
                }
            }
        }
    }

    /// Narrows the ranges to the states where the transition's processes can take part.
    fn enter(&mut self, number: usize) -> bool {
        self.evaluator.reset();
        for part in &self.model.transitions[number].moves {
            if let (Some(located), Some(edges)) = (&self.located[part.process], &part.edges) {
                let sources: Vec<_> = edges
                    .iter()
                    .filter_map(|&(from, _)| located.ranges[from as usize].as_ref())
                    .collect();
                if sources.is_empty() {
                    return false;
                }
                for (position, &cell) in located.cells.iter().enumerate() {
                    let ranges = sources.iter().map(|ranges| ranges[position]);
                    self.evaluator
                        .set(cell, ranges.reduce(Interval::join).expect("there is a source"));
                }
            }
            if !self.evaluator.require(part.test) {
                return false;
            }
        }
        true
    }

    /// Carries a process's own cells to the locations that it may reach.
    fn arrive(
        &mut self,
        part: &Move,
        grown: &mut Vec<(Range<usize>, Interval)>,
        woken: &mut Vec<usize>,
    ) {
        let (Some(Located { cells, ranges, leaving }), Some(edges)) =
            (&mut self.located[part.process], &part.edges)
        else {
            return;
        };
        let now: Vec<Interval> = cells.iter().map(|&cell| self.evaluator.ranges[cell]).collect();
        for &(_, to) in edges {
            let mut changed = ranges[to as usize].is_none();
            let there = ranges[to as usize].get_or_insert_with(|| now.clone());
            for ((range, &value), &cell) in there.iter_mut().zip(&now).zip(cells.iter()) {
                if !range.covers(value) {
                    *range = range.widen(value, self.model.variable_of(cell).domain);
                    grown.push((cell..cell + 1, *range));
                    changed = true;
                }
            }
            if changed {
                woken.extend(&leaving[to as usize]);
            }
        }
    }

    fn describe(&mut self, number: usize) -> Option<Live> {
        let transition = &self.model.transitions[number];
        if !self.enter(number) {
            return None;
        }
        let (mut fires, mut faulting_conjunct) = (true, None);
        for (position, conjunct) in
            self.model.exprs.conjuncts(transition.guard).into_iter().enumerate()
        {
            fires = fires && self.evaluator.require(conjunct);
            faulting_conjunct = faulting_conjunct.or(self.evaluator.may_fault.then_some(position));
        }
        self.evaluator.may_fault = false;
        if fires {
            self.evaluator.value(transition.choices);
            transition.effects.iter().all(|&effect| self.evaluator.store(effect));
        }
        (fires || faulting_conjunct.is_some()).then(|| Live {
            number,
            reads: distinct(self.evaluator.reads.clone()),
            writes: distinct(
                self.evaluator.writes.iter().map(|(cells, _)| cells.clone()).collect(),
            ),
            faulting_conjunct,
            effects_may_fault: self.evaluator.may_fault,
        })
    }
}
