//! What decides between processes: atomic sequences, priorities, `timeout` and `enabled`.

use model::{BinaryOp, Effect, ExprId, Transition};
use rustc_hash::FxHashMap;

use super::step::Draft;
use super::{Lowered, Lowering, Property};
use crate::Result;
use crate::syntax::Grouping;

impl Lowering<'_> {
    pub fn finish(mut self, property: Option<Property>) -> Result<Lowered> {
        let mut drafts = std::mem::take(&mut self.drafts);
        let mut meanings = self.resolve_placeholders(&mut drafts);
        drafts.extend(self.releases(&drafts));
        let (is_free, mut launches) = (self.equals(self.holder, 0), FxHashMap::default());
        self.model.transient = (!self.held.is_empty()).then(|| self.model.exprs.not(is_free));
        if self.held.is_empty() {
            let holder = self.model.variable_number(self.model.cells_of(self.holder).start);
            self.model.variables[holder].role = model::Role::Temporary;
        }
        for Draft { moves, sources, guard, mut code, holds, label } in drafts {
            let (first, last) = (moves[0].process, moves[moves.len() - 1].process);
            let is_held = self.held.contains(&(first, sources[0]));
            let is_own = if is_held { self.equals(self.holder, first as i32 + 1) } else { self.no };
            let may_move = if self.held.is_empty() {
                self.yes
            } else {
                self.model.exprs.any(&[is_free, is_own])
            };
            let guard = self.and(may_move, guard);
            let guard = self.model.exprs.replace(guard, &mut meanings);
            code.effects.iter_mut().for_each(|effect| {
                effect.value = self.model.exprs.replace(effect.value, &mut meanings)
            });
            if is_held || holds != self.no {
                let number = self.number(last + 1);
                code.effects.push(Effect {
                    target: self.holder,
                    value: self.select(holds, number, self.no),
                });
            }
            if self.program.usage.reads_last {
                code.effects.push(Effect {
                    target: self.last,
                    value: self.number(self.instances[last].pid),
                });
            }
            code.clear_temporaries(&self.temporaries, self.no);
            let (number, label) = (self.model.transitions.len(), self.model.label_id(&label));
            launches.extend((!code.launches.is_empty()).then_some((number, code.launches)));
            self.model.outputs.extend((!code.outputs.is_empty()).then_some((number, code.outputs)));
            let label = self.model.exprs.constant(label);
            self.model.add_transition(Transition {
                moves,
                guard,
                choices: self.yes,
                effects: code.effects,
                label,
            })?;
        }
        self.me = None;
        for process in 0..self.processes.len() {
            let end = &self.graph(process).nodes[self.graph(process).end()];
            let rests =
                self.is_at_any(process, |node| std::ptr::eq(node, end) || node.has_label("end"));
            let is_gone = self.model.exprs.not(self.processes[process].is_alive);
            let has_ended = self.model.exprs.any(&[is_gone, rests]);
            self.model.end.push(has_ended);
        }
        self.add_checks(property, &mut meanings)?;
        (0..self.processes.len()).for_each(|process| self.name_locations(process));
        Ok(Lowered { model: self.model, launches })
    }

    /// Whether a draft is enabled, with `timeout` false.
    fn is_ready(&mut self, draft: &Draft) -> ExprId {
        let parts = Vec::from_iter(draft.moves.iter().map(|part| part.test).chain([draft.guard]));
        let is_enabled = self.model.exprs.all(&parts);
        self.model
            .exprs
            .replace(is_enabled, &mut FxHashMap::from_iter([(self.placeholders.timeout, self.no)]))
    }

    /// Adds the priorities to the guards, and returns what each placeholder means.
    fn resolve_placeholders(&mut self, drafts: &mut [Draft]) -> FxHashMap<ExprId, ExprId> {
        let mut by_process = vec![Vec::new(); self.processes.len()];
        drafts
            .iter()
            .for_each(|draft| by_process[draft.moves[0].process].push(self.is_ready(draft)));
        let ready = Vec::from_iter(by_process.iter().map(|all| self.model.exprs.any(all)));
        // Within what decides `enabled`, it is false.
        let mut unknown =
            FxHashMap::from_iter(self.placeholders.is_enabled.iter().map(|&it| (it, self.no)));
        let plain =
            Vec::from_iter(ready.iter().map(|&it| self.model.exprs.replace(it, &mut unknown)));
        if let Some(priorities) = self.priorities {
            let instances = self.instances;
            let priority = |instance: &super::Instance| {
                let pid = self.number(instance.pid);
                self.model.element(priorities, pid)
            };
            let priorities = Vec::from_iter(instances.iter().map(priority));
            for draft in drafts {
                let process = draft.moves[0].process;
                let outranks = |other: usize| {
                    let is_higher = self.model.exprs.binary(
                        BinaryOp::Gt,
                        priorities[other],
                        priorities[process],
                    );
                    self.and(is_higher, ready[other])
                };
                let others = Vec::from_iter(
                    (0..ready.len()).filter(|&other| other != process).map(outranks),
                );
                if self.graph(process).nodes[draft.sources[0]].grouping != Grouping::DStep {
                    let is_outranked = self.model.exprs.any(&others);
                    draft.guard = self.and_not(draft.guard, is_outranked);
                }
            }
        }
        let mut meanings =
            FxHashMap::from_iter(self.placeholders.is_enabled.iter().copied().zip(plain));
        let (is_free, anyone) = (self.equals(self.holder, 0), self.model.exprs.any(&ready));
        let anyone = self.model.exprs.replace(anyone, &mut meanings);
        meanings.insert(self.placeholders.timeout, self.and_not(is_free, anyone));
        meanings
    }

    /// The steps by which a process that is blocked within an atomic sequence lets the others move.
    /// Within a `d_step` they are faults.
    fn releases(&mut self, drafts: &[Draft]) -> Vec<Draft> {
        let mut places = self.held.clone();
        for (number, process) in self.processes.iter().enumerate() {
            let in_d_step = process
                .nodes
                .iter()
                .filter(|&&it| self.graph(number).nodes[it].grouping == Grouping::DStep);
            places.extend(in_d_step.map(|&node| (number, node)));
        }
        let mut ready = vec![Vec::new(); places.len()];
        for draft in drafts {
            if let Some(at) = places.get_index_of(&(draft.moves[0].process, draft.sources[0])) {
                ready[at].push(self.is_ready(draft));
            }
        }
        let mut all = Vec::new();
        for ((process, source), ready) in places.into_iter().zip(ready) {
            let (node, can_move) =
                (&self.graph(process).nodes[source], self.model.exprs.any(&ready));
            let mut is_own = self.equals(self.holder, process as i32 + 1);
            if node.grouping == Grouping::DStep {
                let wrong = self.failure("a d_step blocks", node.place);
                self.check(wrong);
                is_own = self.yes;
            }
            let (guard, code) = (self.and_not(is_own, can_move), self.take_code());
            let label = format!(
                "{} {} blocks",
                self.model.processes[process].name,
                self.program.sources.locate(node.place)
            );
            all.push(Draft {
                moves: vec![self.move_from(process, source, &[source])],
                sources: vec![source],
                guard,
                code,
                holds: self.no,
                label,
            });
        }
        all
    }

    /// A location is called by its line, and a later one on the same line also by its rank.
    fn name_locations(&mut self, process: usize) {
        let (graph, sources, mut counts) =
            (self.graph(process), &self.program.sources, FxHashMap::default());
        let mut all = Vec::new();
        for node in &graph.nodes {
            let line = sources.0[node.place.file].position(node.place.start).0;
            let rank = *counts.entry(line).and_modify(|count| *count += 1).or_insert(0);
            all.push(if rank == 0 {
                format!("line {line}")
            } else {
                format!("line {line}.{rank}")
            });
        }
        let nodes = &self.processes[process].nodes;
        self.model.processes[process].location_count = nodes.len();
        self.model.processes[process].location_names =
            nodes.iter().map(|&node| all[node].clone()).collect();
    }
}
