//! Channels with one sender or one receiver, which SPIN must be told of by `xs` and `xr`.
//!
//! Once such a send or receive can be executed, nothing that others do can stop it or change what
//! it does. If no one can tell whether it has happened yet, it may be merged like a local step.

use rustc_hash::FxHashMap;

use super::{Lowering, Storage};
use crate::graph::{Edge, Node};
use crate::syntax::{Action, Grouping, Reference};

/// Who may use one end of a channel.
#[derive(Clone, Copy, PartialEq)]
pub enum User {
    Pid(usize),
    Several,
}

/// By a channel's number, and whether it is the end that sends.
pub type Users = FxHashMap<(i32, bool), User>;

fn end_of(edge: &Edge) -> Option<(&Reference, bool)> {
    match &edge.action {
        Action::Send(send) => Some((&send.channel, true)),
        Action::Receive(receive) => Some((&receive.channel, false)),
        _ => None,
    }
}

impl Lowering<'_> {
    fn numbers(&mut self, reference: &Reference) -> Vec<i32> {
        let number = self.read(reference);
        match self.model.exprs.as_constant(number) {
            Some(number) => vec![number],
            None => self
                .candidates(reference, None)
                .iter()
                .flat_map(|it| self.channels[it.declaration].numbers())
                .collect(),
        }
    }

    pub fn find_users(&mut self) -> Users {
        let (mut users, mut shared) = (Users::default(), Vec::new());
        for (process, instance) in self.instances.iter().enumerate() {
            self.me = Some(process);
            for node in &self.graph(process).nodes {
                for (at, edge) in node.edges.iter().enumerate() {
                    let Some((reference, is_send)) = end_of(edge) else { continue };
                    // Here it matters when the operation cannot be executed, or what else is in the channel.
                    let is_telling = node.grouping != Grouping::Plain
                        || node.edges.iter().any(|other| other.yields_to.contains(&at))
                        || matches!(&edge.action, Action::Send(send) if send.is_sorted);
                    for number in self.numbers(reference) {
                        let user =
                            users.entry((number, is_send)).or_insert(User::Pid(instance.pid));
                        *user =
                            if *user == User::Pid(instance.pid) { *user } else { User::Several };
                        shared.extend(is_telling.then_some(number));
                    }
                }
            }
        }
        for (&(_, variable), storage) in
            self.storage.iter().filter(|it| self.program.usage.inspected[it.0.1])
        {
            let may_be_held = |declaration: usize| {
                !matches!(storage, Storage::Channels(_)) || declaration == variable
            };
            match *storage {
                Storage::Constant(number) => shared.push(number),
                _ => shared.extend(
                    self.channels
                        .iter()
                        .filter(|it| may_be_held(it.declaration))
                        .flat_map(|it| it.numbers()),
                ),
            }
        }
        users.extend(
            shared
                .into_iter()
                .flat_map(|number| [true, false].map(|is_send| ((number, is_send), User::Several))),
        );
        users
    }

    /// Whether all the edges of a node use one end of a channel that is the present process's alone.
    pub fn uses_own_channel(&mut self, node: &Node) -> bool {
        let pid = self.instances[self.me.expect("a process is moving")].pid;
        let end = |edge: &Edge| {
            let (reference, is_send) = end_of(edge).filter(|_| !edge.is_atomic)?;
            // A random receive that fails now may succeed after a later send.
            let is_random = matches!(&edge.action, Action::Receive(receive) if receive.is_random);
            let number = self.read(reference);
            Some((self.model.exprs.as_constant(number).filter(|_| !is_random)?, is_send))
        };
        let ends = Vec::from_iter(node.edges.iter().map(end));
        let Some(&Some(first)) = ends.first() else { return false };
        // A channel goes with its process, and that outlives the younger ones.
        let declaration = self.channels.iter().find(|it| it.numbers().contains(&first.0));
        let lasts = declaration
            .is_some_and(|it| it.owner.is_none_or(|owner| self.instances[owner].pid <= pid));
        lasts
            && ends.iter().all(|&it| it == Some(first))
            && self.users.get(&first) == Some(&User::Pid(pid))
    }
}
