//! The fixed relations behind partial-order reduction. The choice in each state is generated code.
//!
//! The reduced set is a function of the state alone, so counts do not depend on the order of the
//! search. Sets here are of positions in [`Analysis::live`].

use std::fmt;

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use model::{BinaryOp, Expr, ExprId, Model, Move, Transition};
use petgraph::graphmap::DiGraphMap;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::analysis::{Analysis, Dependence};

/// A process with more locations is treated as if it had one.
const MAX_LOCATIONS: usize = 1024;

/// A kind of partial-order reduction, from the cheapest to the finest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reduction {
    /// The transitions of one process that nothing else can interfere with.
    Ample,
    /// The transitions of a group of processes that nothing else can interfere with.
    Cluster,
    /// A set of single transitions, closed under conflict and under what may enable them.
    Stubborn,
}

impl fmt::Display for Reduction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Reduction::Ample => "ample",
            Reduction::Cluster => "cluster",
            Reduction::Stubborn => "stubborn",
        })
    }
}

pub struct Reducer {
    pub kind: Reduction,
    /// Transitions that fire only from fully expanded states: visible ones, and one on every cycle.
    pub unreducible: FixedBitSet,
    pub closure: Closure,
}

pub enum Closure {
    /// For each process and location (or just one entry), what joins when the process does.
    Processes(Vec<Vec<Members>>),
    Transitions {
        /// What joins with an enabled transition.
        conflicts: Vec<FixedBitSet>,
        /// Conditions that never fault, each with the transitions that may make it true.
        conditions: Vec<(ExprId, FixedBitSet)>,
        /// For each transition, the conditions that keep it from firing or faulting while false.
        needs: Vec<Vec<usize>>,
        /// What joins with a disabled transition when all of those are true.
        otherwise: Vec<FixedBitSet>,
    },
}

pub struct Members {
    pub transitions: FixedBitSet,
    pub processes: FixedBitSet,
}

/// Why a model cannot be reduced, if it cannot.
pub fn obstacle(model: &Model, analysis: &Analysis) -> Option<String> {
    if analysis.live.len() > Dependence::MAX_TRANSITIONS {
        return Some(format!("the model has over {} transitions", Dependence::MAX_TRANSITIONS));
    }
    if !model.measures.is_empty() {
        return Some("it does not preserve bounds, nor which formulas can be reached".to_owned());
    }
    let observer = model.observer.as_ref()?;
    let guards = analysis.footprints(model, observer.edges.iter().map(|edge| edge.guard));
    let cause = if observer.fairness.is_some() {
        "it does not preserve fairness"
    } else if !observer.stutter_invariant {
        "the property is not known to be stutter-invariant, as an --ltl formula without X or actions is"
    } else if guards.iter().any(|guard| guard.may_fault) {
        "the formula may index past an array or divide by zero"
    } else {
        return None;
    };
    Some(cause.to_owned())
}

struct Relations<'a> {
    model: &'a Model,
    analysis: &'a Analysis,
    dependence: Dependence<'a>,
    transitions: Vec<&'a Transition>,
    /// For each process, the transitions that it takes part in, with its move in each.
    moves: Vec<Vec<(usize, &'a Move)>>,
}

impl Reducer {
    /// `None` if there is an [`obstacle`] of size.
    pub fn new(
        model: &Model,
        analysis: &Analysis,
        kind: Reduction,
        force_proviso: bool,
    ) -> Option<Reducer> {
        let transitions: Vec<_> =
            analysis.live.iter().map(|live| &model.transitions[live.number]).collect();
        let mut moves = vec![Vec::new(); model.processes.len()];
        for (position, transition) in transitions.iter().enumerate() {
            transition.moves.iter().for_each(|part| moves[part.process].push((position, part)));
        }
        let dependence = Dependence::new(model, analysis)?;
        let relations = Relations { model, analysis, dependence, transitions, moves };
        let conflicts = relations.conflicts();

        let edges = model.observer.iter().flat_map(|observer| &observer.edges);
        let watched: Vec<ExprId> = model
            .assertions
            .iter()
            .map(|a| a.condition)
            .chain(edges.map(|edge| edge.guard))
            .collect();
        let mut unreducible = relations.set([]);
        watched.iter().for_each(|&expr| relations.mark_visible(expr, &mut unreducible));
        // A fault needs no visibility: whatever can bring it about conflicts with its transition.
        if force_proviso || model.observer.is_some() || !watched.is_empty() || analysis.may_fault()
        {
            relations.break_cycles(&conflicts, &mut unreducible);
        }
        let closure = match kind {
            Reduction::Ample | Reduction::Cluster => {
                relations.clusters(&conflicts, kind == Reduction::Ample)
            }
            Reduction::Stubborn => relations.stubborn(conflicts),
        };
        Some(Reducer { kind, unreducible, closure })
    }
}

fn leaves(part: &Move, location: i32) -> bool {
    part.edges.as_ref().is_none_or(|edges| edges.iter().any(|&(from, _)| from == location))
}

impl Relations<'_> {
    fn set(&self, members: impl IntoIterator<Item = usize>) -> FixedBitSet {
        let mut set = FixedBitSet::with_capacity(self.transitions.len());
        set.extend(members);
        set
    }

    /// Conflicts, less the pairs that need one process to be in two places.
    fn conflicts(&self) -> Vec<FixedBitSet> {
        let mut conflicts = self.dependence.conflicts.clone();
        for moves in &self.moves {
            let mut leaving: FxHashMap<i32, FixedBitSet> = FxHashMap::default();
            let listed = || {
                moves.iter().filter_map(|&(position, part)| Some((position, part.edges.as_ref()?)))
            };
            for (position, edges) in listed() {
                edges.iter().for_each(|&(from, _)| {
                    leaving.entry(from).or_insert_with(|| self.set([])).insert(position)
                });
            }
            let all = self.set(listed().map(|(position, _)| position));
            for (position, edges) in listed() {
                let mut elsewhere = all.clone();
                edges.iter().for_each(|(from, _)| elsewhere.difference_with(&leaving[from]));
                conflicts[position].difference_with(&elsewhere);
            }
        }
        conflicts
    }

    /// The process and the location, if the expression compares a process's location with one.
    fn location_test(&self, expr: ExprId) -> Option<(usize, i32)> {
        let Expr::Binary(BinaryOp::Eq | BinaryOp::Ne, left, right) = self.model.exprs[expr] else {
            return None;
        };
        let Expr::Cell(cell) = self.model.exprs[left] else { return None };
        let model::Role::Location(process) = self.model.variable_of(cell).role else { return None };
        Some((process, self.model.exprs.as_constant(right)?))
    }

    /// The transitions in which a process may take an edge of some kind.
    fn taking(&self, process: usize, wanted: impl Fn(i32, i32) -> bool) -> FixedBitSet {
        let may = |part: &Move| {
            part.edges.as_ref().is_none_or(|edges| edges.iter().any(|&(from, to)| wanted(from, to)))
        };
        self.set(
            self.moves[process].iter().filter(|(_, part)| may(part)).map(|&(position, _)| position),
        )
    }

    fn mark_visible(&self, expr: ExprId, visible: &mut FixedBitSet) {
        if let Some((process, at)) = self.location_test(expr) {
            return visible
                .union_with(&self.taking(process, |from, to| (from == at) != (to == at)));
        }
        if let Expr::Cell(_) | Expr::Element(..) = self.model.exprs[expr] {
            visible.union_with(&self.dependence.writers_of(&[self.model.cells_of(expr)]));
        }
        self.model.exprs[expr].operands().for_each(|operand| self.mark_visible(operand, visible));
    }

    /// The cycle proviso, made static: marks transitions until the rest can form no cycle.
    ///
    /// A cycle of the whole is a cycle of each process that moves in it, so a transition that lies
    /// on no cycle of one of its processes is harmless. Of the others, the one that conflicts most
    /// is marked, since it is the least likely to be part of a small set anyway.
    fn break_cycles(&self, conflicts: &[FixedBitSet], marked: &mut FixedBitSet) {
        let mut open = self.set((0..self.transitions.len()).filter(|&position| !marked[position]));
        let mut stale: IndexSet<usize> = (0..self.moves.len()).collect();
        let mut by_conflicts: Vec<usize> = open.ones().collect();
        by_conflicts.sort_by_cached_key(|&position| conflicts[position].count_ones(..));
        loop {
            let settled = match stale.pop() {
                Some(process) => self.off_cycles(process, &open),
                None => {
                    let Some(worst) =
                        std::iter::from_fn(|| by_conflicts.pop()).find(|&position| open[position])
                    else {
                        return;
                    };
                    marked.insert(worst);
                    vec![worst]
                }
            };
            for position in settled {
                open.remove(position);
                stale.extend(self.transitions[position].moves.iter().map(|part| part.process));
            }
        }
    }

    /// The open transitions that lie on no cycle of a process's open transitions.
    fn off_cycles(&self, process: usize, open: &FixedBitSet) -> Vec<usize> {
        let candidates = self.moves[process].iter().filter(|&&(position, _)| open[position]);
        let candidates: Option<Vec<_>> =
            candidates.map(|&(position, part)| Some((position, part.edges.as_ref()?))).collect();
        let candidates = candidates.unwrap_or_default();
        let graph: DiGraphMap<i32, ()> =
            candidates.iter().flat_map(|(_, edges)| edges.iter().copied()).collect();
        let mut component = FxHashMap::default();
        for (number, members) in petgraph::algo::kosaraju_scc(&graph).into_iter().enumerate() {
            component.extend(members.into_iter().map(|location| (location, number)));
        }
        let acyclic = candidates
            .iter()
            .filter(|(_, edges)| edges.iter().all(|(from, to)| component[from] != component[to]));
        acyclic.map(|&(position, _)| position).collect()
    }

    /// With `alone`, a process that needs any other brings in every transition, and so never wins.
    fn clusters(&self, conflicts: &[FixedBitSet], alone: bool) -> Closure {
        let members = |process: usize, location: Option<i32>| {
            let candidates = self.moves[process]
                .iter()
                .filter(|(_, part)| location.is_none_or(|at| leaves(part, at)));
            let mut transitions = self.set(candidates.map(|&(position, _)| position));
            let mut processes = FixedBitSet::with_capacity(self.moves.len());
            processes.insert(process);
            let mut rivals = self.set([]);
            for position in transitions.ones() {
                processes.extend(self.transitions[position].moves.iter().map(|part| part.process));
                rivals.union_with(&conflicts[position]);
            }
            for rival in rivals.ones().map(|position| &self.transitions[position].moves) {
                if rival.iter().all(|part| !processes[part.process]) {
                    processes.insert(rival[0].process);
                }
            }
            if alone && processes.count_ones(..) > 1 {
                processes.clear();
                transitions.insert_range(..);
            }
            Members { transitions, processes }
        };
        let rows = self.model.processes.iter().enumerate().map(|(number, process)| {
            match process.location_count {
                count @ ..=MAX_LOCATIONS => {
                    (0..count as i32).map(|at| members(number, Some(at))).collect()
                }
                _ => vec![members(number, None)],
            }
        });
        Closure::Processes(rows.collect())
    }

    fn stubborn(&self, conflicts: Vec<FixedBitSet>) -> Closure {
        let exprs = &self.model.exprs;
        let (mut written, mut entering) = (Vec::new(), FxHashMap::default());
        for (transition, live) in self.transitions.iter().zip(&self.analysis.live) {
            for part in transition.moves.iter().filter(|part| part.edges.is_some()) {
                let enters = || {
                    self.taking(part.process, |from, to| leaves(part, to) && !leaves(part, from))
                };
                entering.entry(part.test).or_insert_with(enters);
            }
            let safe = exprs
                .conjuncts(transition.guard)
                .into_iter()
                .take(live.faulting_conjunct.unwrap_or(usize::MAX));
            written.push(
                transition.moves.iter().map(|part| part.test).chain(safe).collect::<Vec<_>>(),
            );
        }
        let distinct: IndexSet<ExprId> = written.iter().flatten().copied().collect();
        let (mut conditions, mut numbers) = (Vec::new(), FxHashMap::default());
        for (&expr, footprint) in
            distinct.iter().zip(self.analysis.footprints(self.model, distinct.iter().copied()))
        {
            if !footprint.may_fault {
                numbers.insert(expr, conditions.len());
                conditions.push((
                    expr,
                    entering
                        .remove(&expr)
                        .unwrap_or_else(|| self.dependence.writers_of(&footprint.reads)),
                ));
            }
        }
        let needs = written
            .iter()
            .map(|conjuncts| {
                conjuncts.iter().filter_map(|expr| numbers.get(expr).copied()).collect()
            })
            .collect();
        let otherwise =
            self.analysis.live.iter().map(|live| self.dependence.writers_of(&live.reads)).collect();
        Closure::Transitions { conflicts, conditions, needs, otherwise }
    }
}
