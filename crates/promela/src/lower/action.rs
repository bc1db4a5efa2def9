//! When a statement can be executed, and what it does.

use model::{BinaryOp, ExprId, Output, Piece};

use super::{Instance, Lowering, Storage};
use crate::graph::{Edge, Node};
use crate::parse::MAX_PROCESSES;
use crate::syntax::{Action, Expr, Receive, Reference, Run, Send};
use crate::token::Place;

/// A `run` for which there may be no instance.
pub struct Launch {
    /// How many of the transition's effects come before it.
    pub position: usize,
    pub is_missing: ExprId,
    pub proctype: usize,
    pub pid: ExprId,
    pub arguments: Vec<ExprId>,
}

/// A receive that a send can meet.
pub struct Partner {
    pub process: usize,
    pub node: usize,
    pub edge: usize,
    /// Given that the process is at the node.
    pub meets: ExprId,
    pub message: Vec<ExprId>,
}

impl Lowering<'_> {
    /// Whether a process can take an edge alone, whatever the edge yields to.
    pub fn is_executable(&mut self, action: &Action) -> ExprId {
        match action {
            Action::Condition(condition) => self.truth(condition),
            Action::Send(send) => {
                self.ask(&send.channel, Some(send.values.len()), |this, it| this.has_room(it, send))
            }
            Action::Receive(receive) => {
                self.ask(&receive.channel, Some(receive.fields.len()), |this, it| {
                    this.has_message(it, receive)
                })
            }
            _ => self.yes,
        }
    }

    pub fn may_rendezvous(&mut self, action: &Action) -> bool {
        let (Action::Send(Send { channel, .. }) | Action::Receive(Receive { channel, .. })) =
            action
        else {
            return false;
        };
        self.candidates(channel, None).iter().any(|it| it.capacity == 0)
    }

    pub fn partners(&mut self, action: &Action) -> Vec<Partner> {
        let (Action::Send(send), true, mut all) = (action, self.may_rendezvous(action), Vec::new())
        else {
            return Vec::new();
        };
        let me = self.me;
        for process in (0..self.processes.len())
            .filter(|&it| me.is_some_and(|me| self.instances[me].pid != self.instances[it].pid))
        {
            for (node, Node { edges, .. }) in self.graph(process).nodes.iter().enumerate() {
                let mut meeting = vec![self.no; edges.len()];
                for (edge, Edge { action, yields_to, .. }) in edges.iter().enumerate() {
                    let Action::Receive(receive) = action else { continue };
                    let Some((meets, message)) = self.handshake(send, process, receive) else {
                        continue;
                    };
                    meeting[edge] = meets;
                    // During a handshake only receives can move, so only those can come first.
                    let is_outranked = self
                        .model
                        .exprs
                        .any(&Vec::from_iter(yields_to.iter().map(|&it| meeting[it])));
                    let meets = self.and_not(meets, is_outranked);
                    all.push(Partner { process, node, edge, meets, message });
                }
            }
        }
        all
    }

    /// For each edge of a node, whether none of those that it yields to can be taken.
    pub fn precedence(&mut self, node: &Node) -> Vec<ExprId> {
        let mut can_be_taken = vec![None; node.edges.len()];
        for &other in node.edges.iter().flat_map(|edge| &edge.yields_to) {
            can_be_taken[other].get_or_insert_with(|| {
                let action = &node.edges[other].action;
                let mut ways = vec![self.is_executable(action)];
                for Partner { process, node, meets, .. } in self.partners(action) {
                    let is_there = self.is_at(process, node);
                    ways.push(self.and(is_there, meets));
                }
                self.model.exprs.any(&ways)
            });
        }
        let is_first = |edge: &Edge| {
            let each = Vec::from_iter(
                edge.yields_to
                    .iter()
                    .filter_map(|&it| can_be_taken[it])
                    .map(|it| self.model.exprs.not(it)),
            );
            self.model.exprs.all(&each)
        };
        node.edges.iter().map(is_first).collect()
    }

    /// For each edge of a node, whether the process can take it alone.
    pub fn guards(&mut self, node: &Node) -> Vec<ExprId> {
        let precedence = self.precedence(node);
        let guard = |(is_first, edge): (ExprId, &Edge)| {
            let is_executable = self.is_executable(&edge.action);
            self.and(is_first, is_executable)
        };
        precedence.into_iter().zip(&node.edges).map(guard).collect()
    }

    /// 1, or a fault.
    pub fn assertion(&mut self, condition: &Expr, edge: &Edge) -> ExprId {
        let (holds, broken) =
            (self.truth(condition), self.failure(&format!("`{}` fails", edge.text), edge.place));
        self.model.exprs.binary(BinaryOp::Or, holds, broken)
    }

    pub fn execute(&mut self, edge: &Edge) {
        match &edge.action {
            Action::Condition(_) | Action::Else => {}
            Action::Assign(stores) => self.assign_all(stores),
            Action::Assert(condition) => {
                let holds = self.assertion(condition, edge);
                self.check(holds);
            }
            Action::Print(format, values) => self.print(format, values),
            Action::Send(send) => self.send(send),
            Action::Receive(receive) => self.receive(receive),
            Action::Run(run) => self.run(run, edge.place),
            Action::SetPriority([pid, priority]) => {
                let (place, priority) =
                    (self.value(&Expr::Priority(Box::new(pid.clone()))), self.value(priority));
                self.store(place, priority);
            }
        }
    }

    fn assign_all(&mut self, stores: &[(Reference, Expr)]) {
        for (target, value) in stores {
            let value = self.value(value);
            self.assign(target, value);
        }
    }

    fn print(&mut self, format: &str, values: &[Expr]) {
        let values = Vec::from_iter(values.iter().map(|value| self.value(value)));
        values.iter().for_each(|&value| self.check(value));
        let (mut values, mut pieces, mut rest) = (values.into_iter(), Vec::new(), format);
        while let Some((text, specifier)) = rest.split_once('%') {
            pieces.push(Piece::Text(text.to_owned()));
            let mut after =
                specifier.trim_start_matches(|it: char| it.is_ascii_digit() || it == '-').chars();
            pieces.extend(match after.next() {
                Some('%') | None => Some(Piece::Text("%".to_owned())),
                Some('e') => values
                    .next()
                    .map(|value| Piece::Name(value, self.program.syntax.mtypes.clone())),
                Some(conversion) => values.next().map(|value| Piece::Number(value, conversion)),
            });
            rest = after.as_str();
        }
        pieces.push(Piece::Text(rest.to_owned()));
        self.code.outputs.push(Output {
            position: self.code.effects.len(),
            condition: self.code.predicate,
            pieces,
        });
    }

    fn run(&mut self, run: &Run, place: Place) {
        let (syntax, instances) = (&self.program.syntax, self.instances);
        let proctype = syntax.proctype_named(&run.proctype).expect("the name has been checked");
        let mut arguments = Vec::new();
        for (value, parameter) in run.arguments.iter().zip(&syntax.proctypes[proctype].parameters) {
            let value = self.value(value);
            let value = self.model.exprs.wrap(value, syntax.variables[parameter.variable].domain);
            arguments.push(self.save(value));
        }
        let (count, mut is_missing, mut chosen) =
            (self.load(self.process_count), self.yes, Vec::new());
        let pid = self.save(count);
        let is_full = self.model.exprs.with_constant(BinaryOp::Ge, pid, MAX_PROCESSES as i32);
        let mut found = Vec::new();
        for (process, instance) in
            instances.iter().enumerate().filter(|(_, it)| it.proctype == proctype)
        {
            let mut tests = vec![self.equals(pid, instance.pid as i32)];
            tests.extend(
                instance
                    .arguments
                    .iter()
                    .zip(&arguments)
                    .filter_map(|(fixed, &given)| Some(self.equals(given, (*fixed)?))),
            );
            // Of the instances that fit, the first is taken.
            let rivals = Vec::from_iter(
                found.iter().filter(|it: &&(usize, ExprId)| it.0 == instance.pid).map(|it| it.1),
            );
            let (fits, is_taken) = (self.model.exprs.all(&tests), self.model.exprs.any(&rivals));
            found.push((instance.pid, fits));
            chosen.push((process, self.and_not(fits, is_taken)));
            is_missing = self.and_not(is_missing, fits);
        }
        let too_many =
            self.failure(&format!("`run` would make over {MAX_PROCESSES} processes"), place);
        let unforeseen = self.failure("internal error: a process was not foreseen", place);
        let fault = self.first_of(vec![(is_full, too_many), (is_missing, unforeseen)], self.no);
        let is_missing = self.and_not(is_missing, is_full);
        let is_missing = self.and(self.code.predicate, is_missing);
        self.code.launches.push(Launch {
            position: self.code.effects.len(),
            is_missing,
            proctype,
            pid,
            arguments: arguments.clone(),
        });
        self.check(fault);
        chosen.retain(|it| it.1 != self.no);
        let is_only = chosen.len() == 1;
        for (process, is_it) in chosen {
            self.when(if is_only { self.yes } else { is_it }, |this| {
                this.start(process, &arguments, run.priority)
            });
        }
        run.result.iter().for_each(|result| self.assign(result, pid));
    }

    /// Gives the present process's variables, or the globals, their initial values.
    pub fn declare(&mut self, initialisers: &[(Reference, Expr)]) {
        let declared = self.channels.iter().filter(|it| it.owner == self.me);
        for (declaration, first) in Vec::from_iter(declared.map(|it| (it.declaration, it.first))) {
            let Storage::Variable(variable) = self.storage(declaration) else { continue };
            for index in 0..self.model.variables[variable].cells.len() {
                let (position, number) = (self.number(index), self.number(first as usize + index));
                let place = self.model.element(variable, position);
                self.store(place, number);
            }
        }
        self.assign_all(initialisers);
    }

    pub fn start(&mut self, process: usize, arguments: &[ExprId], priority: Option<i32>) {
        let (&Instance { proctype, pid, .. }, parent) =
            (&self.instances[process], self.me.replace(process));
        let [pid, count] = [pid, pid + 1].map(|it| self.number(it));
        if self.program.usage.counts_processes {
            self.store(self.process_count, count);
        }
        if let Some((cell, variant)) = self.processes[process].variant {
            let variant = self.model.exprs.constant(variant);
            self.store(cell, variant);
        }
        if let Some(priorities) = self.priorities {
            let (place, priority) = (
                self.model.element(priorities, pid),
                self.model.exprs.constant(priority.unwrap_or(1)),
            );
            self.store(place, priority);
        }
        let proctype = &self.program.syntax.proctypes[proctype];
        proctype
            .parameters
            .iter()
            .zip(arguments)
            .for_each(|(parameter, &value)| self.assign(parameter, value));
        self.declare(&proctype.initialisers);
        self.clear_dead(None, &[self.graph(process).start]);
        self.me = parent;
    }

    /// Removes the present process, which has ended and is the youngest.
    pub fn remove(&mut self, process: usize) {
        let pid = self.number(self.instances[process].pid);
        self.store(self.process_count, pid);
        let priority = self.priorities.map(|priorities| self.model.element(priorities, pid));
        let others = [
            self.processes[process].variant.map(|it| it.0),
            priority,
            Some(self.model.location(process)),
        ];
        others.into_iter().flatten().for_each(|place| self.store(place, self.no));
        let mut variables = Vec::from_iter(
            self.channels
                .iter()
                .filter(|it| it.owner == self.me)
                .flat_map(|it| it.variables.clone()),
        );
        variables.extend(self.stored_locals(process).map(|it| it.1));
        variables.into_iter().for_each(|variable| self.clear(variable));
    }

    /// Each local that takes cells, as the program numbers it and as the model does.
    fn stored_locals(&self, process: usize) -> impl Iterator<Item = (usize, usize)> {
        self.processes[process].locals.iter().filter_map(move |&local| {
            match self.storage[&(Some(process), local)] {
                Storage::Variable(variable) => Some((local, variable)),
                _ => None,
            }
        })
    }

    /// Clears the present process's locals that are dead at all of these nodes, and may not be 0.
    /// Returns the others that may not be 0.
    pub fn clear_dead(&mut self, from: Option<usize>, nodes: &[usize]) -> Vec<(usize, usize)> {
        let process = self.me.expect("a process is moving");
        let live = &self.program.usage.live[self.instances[process].proctype];
        let may_be_set = |&(local, variable): &(usize, usize)| {
            from.is_some_and(|it| live[it][local]) || self.code.written.contains(&variable)
        };
        let is_needed = |it: &(usize, usize)| nodes.iter().any(|&node| live[node][it.0]);
        let (needed, dead): (Vec<_>, Vec<_>) =
            self.stored_locals(process).filter(may_be_set).partition(is_needed);
        dead.into_iter().for_each(|(_, variable)| self.clear(variable));
        needed
    }
}
