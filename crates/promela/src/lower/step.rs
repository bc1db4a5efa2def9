//! Transitions. Each takes one edge, and then goes on for as long as nothing else may come between
//! and exactly one edge can be taken: through a `d_step`, an atomic sequence, or local statements.

use std::collections::BTreeMap;

use model::{BinaryOp, ExprId, Exprs, Move};
use rustc_hash::FxHashMap;

use super::Lowering;
use super::action::Partner;
use super::code::{Code, Known};
use crate::Result;
use crate::graph::{Edge, Node};
use crate::syntax::{Action, Expr, Grouping, Part};

/// How many statements a transition may go on through, by what lets it. Where it stops short, the
/// next transition takes over, so these bound only the size of the code.
const LOCAL_STATEMENTS: usize = 24;
const ATOMIC_STATEMENTS: usize = 120;
const D_STEP_STATEMENTS: usize = 600;
/// Once the transitions have this many stores in all, later ones merge an eighth as many.
const AMPLE_EFFECTS: usize = 30_000;

/// A transition without what the other processes add to its guard.
pub struct Draft {
    /// The first is the process that takes the initiative.
    pub moves: Vec<Move>,
    /// The node that each leaves.
    pub sources: Vec<usize>,
    pub guard: ExprId,
    pub code: Code,
    /// Whether the last process ends within an atomic sequence.
    pub holds: ExprId,
    pub label: String,
}

/// Control reaching a node on some path.
struct Arrival {
    node: usize,
    is_atomic: bool,
    predicate: ExprId,
    known: Known,
}

/// The arrivals that are still to be followed, in the order of the text. One by a jump backwards
/// waits for the end of its loop, so that all the paths through a turn have joined by then.
type Pending = BTreeMap<(usize, bool, std::cmp::Reverse<usize>, bool), Arrival>;

/// Whether two conditions are seen to exclude each other.
fn clash(exprs: &mut Exprs, a: ExprId, b: ExprId) -> bool {
    let (first, second) = (exprs.conjuncts(a), exprs.conjuncts(b));
    let range = |exprs: &Exprs, test| {
        let model::Expr::Binary(op, term, bound) = exprs[test] else { return None };
        let bound = i64::from(exprs.as_constant(bound)?);
        Some(match op {
            BinaryOp::Eq => (term, bound, bound),
            BinaryOp::Lt | BinaryOp::Le => (term, i64::MIN, bound - i64::from(op == BinaryOp::Lt)),
            BinaryOp::Gt | BinaryOp::Ge => (term, bound + i64::from(op == BinaryOp::Gt), i64::MAX),
            _ => return None,
        })
    };
    let is_denied = |exprs: &mut Exprs, test, among: &[ExprId]| among.contains(&exprs.not(test));
    is_denied(exprs, a, &second)
        || is_denied(exprs, b, &first)
        || first.iter().any(|&x| {
            let are_apart = |&y: &ExprId| {
                range(exprs, x)
                    .zip(range(exprs, y))
                    .is_some_and(|(p, q)| p.0 == q.0 && (p.2 < q.1 || q.2 < p.1))
            };
            second.iter().any(are_apart) || is_denied(exprs, x, &second)
        })
}

impl Lowering<'_> {
    pub fn draft_steps(&mut self) -> Result<()> {
        let mut done = vec![0; self.processes.len()];
        while let Some(process) =
            (0..done.len()).find(|&it| done[it] < self.processes[it].nodes.len())
        {
            self.draft_from(process, self.processes[process].nodes[done[process]]);
            done[process] += 1;
            model::check_transitions(self.drafts.len())?;
        }
        Ok(())
    }

    fn provided(&mut self) -> ExprId {
        let proctype = &self.program.syntax.proctypes
            [self.instances[self.me.expect("a process is moving")].proctype];
        proctype.provided.as_ref().map_or(self.yes, |condition| self.truth(condition))
    }

    fn describe(&self, process: usize, edge: &Edge) -> String {
        format!(
            "{} {} {}",
            self.model.processes[process].name,
            self.program.sources.locate(edge.place),
            edge.text
        )
    }

    /// What a move from a node needs besides its location.
    fn may_leave(&mut self, process: usize, node: usize) -> ExprId {
        self.me = Some(process);
        let graph = self.graph(process);
        let provided =
            if graph.nodes[node].grouping == Grouping::DStep { self.yes } else { self.provided() };
        if node == graph.start {
            self.and(self.processes[process].is_alive, provided)
        } else {
            provided
        }
    }

    fn draft_from(&mut self, process: usize, source: usize) {
        let (graph, may_leave) = (self.graph(process), self.may_leave(process, source));
        let node = &graph.nodes[source];
        if source == graph.end() && self.program.usage.counts_processes {
            let is_youngest =
                self.equals(self.process_count, self.instances[process].pid as i32 + 1);
            let guard = self.and(may_leave, is_youngest);
            self.remove(process);
            let label = format!("{} ends", self.model.processes[process].name);
            let (moves, code) =
                (vec![self.move_from(process, source, &[graph.start])], self.take_code());
            self.add_draft(Draft {
                moves,
                sources: vec![source],
                guard,
                code,
                holds: self.no,
                label,
            });
        }
        for (edge, is_first) in node.edges.iter().zip(self.precedence(node)) {
            self.me = Some(process);
            let (is_executable, partners) =
                (self.is_executable(&edge.action), self.partners(&edge.action));
            let guard = self.model.exprs.all(&[may_leave, is_first, is_executable]);
            if guard != self.no {
                self.execute(edge);
                let (part, holds) = self.go_on(source, edge, true);
                let (code, label) = (self.take_code(), self.describe(process, edge));
                self.add_draft(Draft {
                    moves: vec![part],
                    sources: vec![source],
                    guard,
                    code,
                    holds,
                    label,
                });
            }
            let may_send = self.and(may_leave, is_first);
            partners.into_iter().for_each(|partner| {
                self.draft_handshake((process, source, edge), may_send, partner)
            });
        }
    }

    /// As in SPIN, an atomic sequence passes from the sender to the receiver.
    fn draft_handshake(
        &mut self,
        (sender, source, send): (usize, usize, &Edge),
        may_send: ExprId,
        partner: Partner,
    ) {
        let edge = &self.graph(partner.process).nodes[partner.node].edges[partner.edge];
        let Action::Receive(receive) = &edge.action else { unreachable!("a partner receives") };
        let may_receive = self.may_leave(partner.process, partner.node);
        let guard = self.model.exprs.all(&[may_send, may_receive, partner.meets]);
        let message = Vec::from_iter(partner.message.into_iter().map(|value| self.save(value)));
        self.deliver(&receive.fields, &message);
        let (receiving, holds) = self.go_on(partner.node, edge, true);
        self.me = Some(sender);
        let moves = vec![self.go_on(source, send, false).0, receiving];
        let (code, label) = (
            self.take_code(),
            format!("{} to {}", self.describe(sender, send), self.describe(partner.process, edge)),
        );
        self.add_draft(Draft {
            moves,
            sources: vec![source, partner.node],
            guard,
            code,
            holds,
            label,
        });
    }

    fn add_draft(&mut self, draft: Draft) {
        self.effects += draft.code.effects.len();
        self.drafts.push(draft);
    }

    pub fn move_from(&mut self, process: usize, source: usize, targets: &[usize]) -> Move {
        let mut location = |node| self.processes[process].nodes.insert_full(node).0 as i32;
        let from = location(source);
        let mut edges = Vec::from_iter(targets.iter().map(|&target| (from, location(target))));
        edges.sort_unstable();
        edges.dedup();
        Move { process, test: self.model.is_at(process, from), edges: Some(edges) }
    }

    /// Whether each of a process's steps has a further condition.
    fn is_restricted(&self, process: usize) -> bool {
        self.program.usage.has_priorities
            || self.program.syntax.proctypes[self.instances[process].proctype].provided.is_some()
    }

    /// How many statements a transition may have gone through and still go on from a node.
    fn allowance(&mut self, arrival: &Arrival, may_hold: bool) -> usize {
        let (process, usage) = (self.me.expect("a process is moving"), &self.program.usage);
        let (proctype, node) =
            (self.instances[process].proctype, &self.graph(process).nodes[arrival.node]);
        let mut needs_others = false;
        for edge in &node.edges {
            needs_others |= self.may_rendezvous(&edge.action);
            edge.action.walk(&mut |part| {
                needs_others |= matches!(
                    part,
                    Part::Expr(
                        Expr::Timeout
                            | Expr::Enabled(_)
                            | Expr::Remote(_)
                            | Expr::NoProgress
                            | Expr::Last
                    )
                );
            });
        }

        let most = match () {
            () if needs_others || node.edges.is_empty() => 0,
            () if arrival.is_atomic && node.grouping == Grouping::DStep => D_STEP_STATEMENTS,
            () if self.is_restricted(process) => 0,
            () if arrival.is_atomic => ATOMIC_STATEMENTS,
            () if !may_hold && node.edges.iter().any(|edge| edge.is_atomic) => 0,
            () if self.merges_local_steps && usage.is_local[proctype][arrival.node] => {
                LOCAL_STATEMENTS
            }
            () if self.merges_channel_steps
                && usage.is_local_but_for_channels[proctype][arrival.node]
                && self.uses_own_channel(node) =>
            {
                LOCAL_STATEMENTS
            }
            () => 0,
        };
        if self.effects > AMPLE_EFFECTS { most / 8 } else { most }
    }

    fn arrive(&mut self, pending: &mut Pending, (from, edge): (usize, &Edge), is_atomic: bool) {
        let (node, Code { predicate, known, .. }) = (edge.target, &self.code);
        let loop_end = self.graph(self.me.expect("a process is moving")).nodes[node]
            .loop_end
            .filter(|_| node <= from);
        let key =
            (loop_end.unwrap_or(node), loop_end.is_some(), std::cmp::Reverse(node), is_atomic);
        if let Some(other) = pending.get_mut(&key) {
            other.known.retain(|cell, value| known.get(cell) == Some(value));
            other.predicate = self.model.exprs.binary(BinaryOp::Or, other.predicate, *predicate);
        } else {
            pending.insert(
                key,
                Arrival { node, is_atomic, predicate: *predicate, known: known.clone() },
            );
        }
    }

    /// Ends the present process's part in a transition whose first edge has been executed.
    /// Returns its move, and whether it ends within an atomic sequence.
    fn go_on(&mut self, source: usize, first: &Edge, may_hold: bool) -> (Move, ExprId) {
        let process = self.me.expect("a process is moving");
        let (graph, mut pending, mut stops) = (self.graph(process), Pending::new(), Vec::new());
        let (mut statements, mut visited) = (0, FxHashMap::from_iter([(source, Known::default())]));
        self.arrive(&mut pending, (source, first), first.is_atomic && may_hold);
        while let Some((_, mut arrival)) = pending.pop_first() {
            let node = &graph.nodes[arrival.node];
            self.code.known = arrival.known.clone();
            self.code.predicate = self.yes;
            arrival.predicate = if pending.is_empty() && stops.is_empty() {
                self.yes
            } else {
                self.save(arrival.predicate)
            };
            self.code.predicate = arrival.predicate;
            let guards = if statements < self.allowance(&arrival, may_hold) {
                self.guards(node)
            } else {
                Vec::new()
            };
            // A loop is unrolled only while constants decide it.
            let is_decided =
                guards.iter().all(|&guard| self.model.exprs.as_constant(guard).is_some());
            let is_repeat = visited
                .insert(arrival.node, arrival.known.clone())
                .is_some_and(|before| !is_decided || before == arrival.known);
            if guards.is_empty()
                || is_repeat
                || guards.iter().filter(|&&it| it == self.yes).count() > 1
            {
                let only_listens = node.edges.iter().all(|it| {
                    matches!(it.action, Action::Receive(_))
                        && self.is_executable(&it.action) == self.no
                });
                stops.push((arrival.predicate, arrival.node, arrival.is_atomic && !only_listens));
                continue;
            }
            for (edge, predicate) in self.branch(&arrival, node, guards, &mut stops) {
                (self.code.known, self.code.predicate, statements) =
                    (arrival.known.clone(), predicate, statements + 1);
                self.execute(edge);
                self.arrive(&mut pending, (arrival.node, edge), edge.is_atomic);
            }
        }
        (self.code.known, self.code.predicate) = (Known::default(), self.yes);
        self.stop(source, &stops)
    }

    /// The edges that may be taken from a node, each with when it is. Where none can be, or
    /// several, the transition stops at the node.
    fn branch<'n>(
        &mut self,
        arrival: &Arrival,
        node: &'n Node,
        guards: Vec<ExprId>,
        stops: &mut Vec<(ExprId, usize, bool)>,
    ) -> Vec<(&'n Edge, ExprId)> {
        let open = Vec::from_iter((0..guards.len()).filter(|&it| guards[it] != self.no));
        let exprs = &mut self.model.exprs;
        let are_exclusive = open.iter().enumerate().all(|(at, &later)| {
            open[..at].iter().all(|&earlier| {
                node.edges[later].yields_to.contains(&earlier)
                    || clash(exprs, guards[earlier], guards[later])
            })
        });
        let is_total = node.edges.iter().any(|edge| matches!(edge.action, Action::Else))
            || open
                .iter()
                .any(|&it| guards[it] == self.yes || guards.contains(&exprs.not(guards[it])));
        let saved = Vec::from_iter(open.iter().map(|&it| self.save(guards[it])));
        let count =
            saved.iter().fold(self.no, |sum, &it| self.model.exprs.binary(BinaryOp::Add, sum, it));
        let mut goes_on = arrival.predicate;
        if !is_total {
            let is_blocked = self.equals(count, 0);
            if arrival.is_atomic && node.grouping == Grouping::DStep {
                let wrong = self.failure("a d_step blocks", node.place);
                let fault = self.select(is_blocked, wrong, self.no);
                self.check(fault);
            }
            if saved.is_empty() || !arrival.is_atomic || node.grouping != Grouping::DStep {
                stops.push((self.and(arrival.predicate, is_blocked), arrival.node, false));
            }
        }
        if !are_exclusive {
            let is_choice = self.model.exprs.with_constant(BinaryOp::Gt, count, 1);
            stops.push((self.and(arrival.predicate, is_choice), arrival.node, arrival.is_atomic));
            goes_on = self.and_not(goes_on, is_choice);
        }
        open.into_iter()
            .zip(saved)
            .map(|(edge, guard)| (&node.edges[edge], self.and(goes_on, guard)))
            .collect()
    }

    /// Each stop has its predicate, its node, and whether it is within an atomic sequence.
    fn stop(&mut self, source: usize, stops: &[(ExprId, usize, bool)]) -> (Move, ExprId) {
        let process = self.me.expect("a process is moving");
        let targets = Vec::from_iter(stops.iter().map(|stop| stop.1));
        let (part, live) = (
            self.move_from(process, source, &targets),
            &self.program.usage.live[self.instances[process].proctype],
        );
        for (local, variable) in self.clear_dead(Some(source), &targets) {
            let is_dead = self.model.exprs.any(&Vec::from_iter(
                stops.iter().filter(|stop| !live[stop.1][local]).map(|stop| stop.0),
            ));
            self.when(is_dead, |this| this.clear(variable));
        }
        let location = |&(predicate, node, _): &(ExprId, usize, bool)| {
            (
                predicate,
                self.number(
                    self.processes[process]
                        .nodes
                        .get_index_of(&node)
                        .expect("the move has added it"),
                ),
            )
        };
        let mut cases = Vec::from_iter(stops.iter().map(location));
        let last = cases.pop().expect("every path stops").1;
        let (place, value) = (self.model.location(process), self.first_of(cases, last));
        self.store(place, value);
        // Where the rest of an atomic sequence is local, it need keep no one out. Nor may it: local
        // steps lead from one such sequence into the next, and the others would never move again.
        let is_local = &self.program.usage.is_local[self.instances[process].proctype];
        let is_unseen =
            |node: usize| self.merges_local_steps && !self.is_restricted(process) && is_local[node];
        let holding = Vec::from_iter(stops.iter().filter(|stop| stop.2 && !is_unseen(stop.1)));
        self.held.extend(holding.iter().map(|stop| (process, stop.1)));
        (part, self.model.exprs.any(&Vec::from_iter(holding.iter().map(|stop| stop.0))))
    }
}
