//! Expressions and references, in the present process.

use model::{BinaryOp, ExprId};

use super::{Lowering, Storage};
use crate::graph::Node;
use crate::syntax::{Expr, Member, Reference, Remote};

impl Lowering<'_> {
    pub fn storage(&self, variable: usize) -> Storage {
        self.storage[&(self.program.syntax.variables[variable].owner.and(self.me), variable)]
    }

    /// The position among the variable's elements. With `is_checked`, a bad one is a fault already.
    pub fn position(&mut self, reference: &Reference, is_checked: bool) -> ExprId {
        let mut position = self.no;
        for (index, length) in &reference.indices {
            let mut index = self.value(index);
            if is_checked || reference.indices.len() > 1 {
                let bounds = [(BinaryOp::Ge, 0), (BinaryOp::Lt, *length as i32)];
                let [above, below] =
                    bounds.map(|(op, bound)| self.model.exprs.with_constant(op, index, bound));
                let name = &self.program.syntax.variables[reference.variable].name;
                let (is_inside, wrong) = (
                    self.and(above, below),
                    self.failure(&format!("an index is outside `{name}`"), reference.place),
                );
                index = self.select(is_inside, index, wrong);
            }
            let row = self.model.exprs.with_constant(BinaryOp::Mul, position, *length as i32);
            position = self.model.exprs.binary(BinaryOp::Add, row, index);
        }
        position
    }

    pub fn read(&mut self, reference: &Reference) -> ExprId {
        match self.storage(reference.variable) {
            Storage::Constant(value) => self.model.exprs.constant(value),
            Storage::Channels(first) => {
                let position = self.position(reference, true);
                self.model.exprs.with_constant(BinaryOp::Add, position, first)
            }
            Storage::Variable(variable) => {
                let position = self.position(reference, false);
                let place = self.model.element(variable, position);
                self.load(place)
            }
            // The value goes nowhere, but its index may still be bad.
            Storage::Unread => {
                let position = self.position(reference, true);
                self.and(position, self.no)
            }
        }
    }

    pub fn assign(&mut self, target: &Reference, value: ExprId) {
        if let Storage::Variable(variable) = self.storage(target.variable) {
            let position = self.position(target, false);
            let place = self.model.element(variable, position);
            return self.store(place, value);
        }
        let position = self.position(target, true);
        [value, position].into_iter().for_each(|part| self.check(part));
    }

    pub fn truth(&mut self, expr: &Expr) -> ExprId {
        let value = self.value(expr);
        self.model.exprs.truth(value)
    }

    pub fn value(&mut self, expr: &Expr) -> ExprId {
        match expr {
            &Expr::Number(value) => self.model.exprs.constant(value),
            Expr::Read(reference) => self.read(reference),
            Expr::Binary(op, sides) => match (op, self.value(&sides[0]), self.value(&sides[1])) {
                (BinaryOp::Eq, a, b) if b == self.no => self.model.exprs.not(a),
                (_, a, b) => self.model.exprs.binary(*op, a, b),
            },
            Expr::Conditional(parts) => {
                let [condition, then, otherwise] = [0, 1, 2].map(|at| self.value(&parts[at]));
                self.select(condition, then, otherwise)
            }
            Expr::Length(channel) => self.ask(channel, None, Self::length),
            Expr::IsFull(channel) => self.ask(channel, None, Self::is_full),
            Expr::Poll(receive) => {
                self.ask(&receive.channel, None, |this, channel| this.has_message(channel, receive))
            }
            Expr::Pid => self.number(self.me.map_or(0, |me| self.instances[me].pid)),
            Expr::ProcessCount => self.load(self.process_count),
            Expr::Last => self.last,
            Expr::Timeout => self.placeholders.timeout,
            Expr::NoProgress => {
                let progresses = self.anyone_at(|node| node.has_label("progress"));
                self.model.exprs.not(progresses)
            }
            Expr::Enabled(pid) => {
                let (pid, count) = (self.value(pid), self.instances.len());
                let is_it = |process: usize| {
                    let has_number = self.equals(pid, self.instances[process].pid as i32);
                    self.and(has_number, self.placeholders.is_enabled[process])
                };
                let cases = Vec::from_iter((0..count).map(is_it));
                self.model.exprs.any(&cases)
            }
            Expr::Priority(pid) => {
                let pid = self.value(pid);
                self.model.element(self.priorities.expect("priorities are in use"), pid)
            }
            Expr::Remote(remote) => self.remote(remote),
        }
    }

    /// Whether a process is at a node. This makes the node one of its locations.
    pub fn is_at(&mut self, process: usize, node: usize) -> ExprId {
        let location = self.processes[process].nodes.insert_full(node).0;
        let is_there = self.model.is_at(process, location as i32);
        if location == 0 { self.and(is_there, self.processes[process].is_alive) } else { is_there }
    }

    pub fn is_at_any(&mut self, process: usize, test: impl Fn(&Node) -> bool) -> ExprId {
        let nodes = self
            .graph(process)
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| node.is_reachable && test(node));
        let each = Vec::from_iter(nodes.map(|(node, _)| self.is_at(process, node)));
        self.model.exprs.any(&each)
    }

    pub fn anyone_at(&mut self, test: impl Fn(&Node) -> bool) -> ExprId {
        let each =
            Vec::from_iter((0..self.processes.len()).map(|process| self.is_at_any(process, &test)));
        self.model.exprs.any(&each)
    }

    fn remote(&mut self, remote: &Remote) -> ExprId {
        let (syntax, instances, me) = (&self.program.syntax, self.instances, self.me);
        let proctype = syntax.proctype_named(&remote.proctype).expect("the name has been checked");
        let (pid, mut cases) = (remote.pid.as_ref().map(|pid| self.value(pid)), Vec::new());
        let mut candidates =
            Vec::from_iter((0..instances.len()).filter(|&it| instances[it].proctype == proctype));
        candidates.sort_by_key(|&it| instances[it].pid);
        for process in candidates {
            let has_number =
                pid.map_or(self.yes, |pid| self.equals(pid, instances[process].pid as i32));
            let value = match &remote.member {
                Member::Label(label) => self.is_at_any(process, |node| node.labels.contains(label)),
                Member::Variable(name, index) => {
                    let variable =
                        syntax.local_named(proctype, name).expect("the name has been checked");
                    let position = index.as_ref().map_or(self.no, |index| self.value(index));
                    self.me = Some(process);
                    let value = match self.storage(variable) {
                        Storage::Variable(variable) => self.model.element(variable, position),
                        Storage::Channels(first) => {
                            self.model.exprs.with_constant(BinaryOp::Add, position, first)
                        }
                        _ => self.read(&Reference {
                            variable,
                            indices: Vec::new(),
                            place: remote.place,
                        }),
                    };
                    self.me = me;
                    value
                }
            };
            cases.push((self.and(has_number, self.processes[process].is_alive), value));
        }
        self.first_of(cases, self.no)
    }
}
