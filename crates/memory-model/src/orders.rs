//! The search for coherence and Fence-SC orders under which an execution is allowed.
//!
//! It guesses every open pair at once, in an order as close to sequential consistency as the
//! execution has. If that fails, it splits on one guessed pair of the cycle and tries both
//! directions. The cycle only picks the pair, so the search is complete whatever it names.

use std::cmp::Reverse;

use crate::execution::Basics;
use crate::{Axiom, Edge, Execution, Relation, Step, Violation};

/// What a model must offer the search.
pub(crate) trait Rules {
    /// The pairs of writes and of fences that must be ordered one way or the other. Symmetric.
    fn pairs_to_order(&self) -> Relation;

    /// Applies the axioms, given the directions of some of those pairs.
    fn judge(&self, chosen: &Relation, waived: &[Axiom]) -> Result<Orders, Violation>;
}

/// What follows from the chosen directions.
pub(crate) struct Orders {
    pub coherence: Relation,
    /// An order that Fence-SC order must agree with.
    pub causality: Relation,
}

/// The result of [`Model::complete`](crate::Model::complete).
#[derive(Debug)]
pub enum Completion {
    /// Allowed; the execution now holds its orders.
    Allowed,
    /// Forbidden under every choice of orders.
    Forbidden(Refutation),
    /// Stopped on request.
    Stopped,
}

/// Why no choice of orders will do.
#[derive(Clone, Debug, Default)]
pub struct Refutation {
    /// The first few of the cases, which together cover every choice.
    pub cases: Vec<Case>,
    /// How many there are in all.
    pub total: usize,
}

/// The choices of orders that agree on some pairs, and the cycle that they share.
#[derive(Clone, Debug)]
pub struct Case {
    /// Those pairs.
    pub assumed: Vec<Step>,
    /// The cycle.
    pub violation: Violation,
}

const CASES_KEPT: usize = 4;

pub(crate) struct Found {
    pub coherence: Relation,
    pub fence_order: Relation,
}

/// The orders, or a refutation, or nothing if `stop` said so.
pub(crate) fn search(
    basics: &Basics,
    rules: &dyn Rules,
    waived: &[Axiom],
    stop: &dyn Fn() -> bool,
) -> Result<Found, Option<Refutation>> {
    let execution = basics.execution;
    let pairs = rules.pairs_to_order();
    let given = pairs.between(&basics.all, &execution.last_writes)
        | &execution.coherence
        | &execution.fence_order;
    let found = |orders: Orders| Found {
        fence_order: (orders.causality & &pairs) - &basics.rival_writes,
        coherence: orders.coherence,
    };
    let mut refutation = Refutation::default();
    let mut pending: Vec<Vec<Step>> = vec![Vec::new()];
    while let Some(assumed) = pending.pop() {
        if stop() {
            return Err(None);
        }
        let mut chosen = given.clone();
        assumed.iter().for_each(|step| chosen.insert(step.from, step.to));
        let orders = match rules.judge(&chosen, waived) {
            Ok(orders) => orders,
            Err(violation) => {
                refutation.total += 1;
                if refutation.cases.len() < CASES_KEPT {
                    refutation.cases.push(Case { assumed, violation });
                }
                continue;
            }
        };
        let settled = (&orders.causality - &basics.rival_writes) | &orders.coherence;
        let open =
            pairs.pairs().filter(|&(a, b)| !settled.contains(a, b) && !settled.contains(b, a));
        let open: Vec<(usize, usize)> = open.collect();
        if open.is_empty() {
            return Ok(found(orders));
        }
        let rank = likely_ranks(execution, &orders);
        let guessed = open.into_iter().filter(|&(a, b)| rank[a] < rank[b]);
        let guessed = Relation::of(execution.size(), guessed);
        match rules.judge(&(chosen | &guessed), waived) {
            Ok(orders) => return Ok(found(orders)),
            Err(violation) => {
                let (a, b) = suspect(execution, &violation, &guessed);
                let writes = basics.writes.contains(a);
                let edge = if writes { Edge::Coherence } else { Edge::FenceOrder };
                for (from, to) in [(a, b), (b, a)] {
                    pending.push([&assumed[..], &[Step { from, edge, to }]].concat());
                }
            }
        }
    }
    Err(Some(refutation))
}

/// Sort keys that follow all communication where it has no cycle, and the known orders elsewhere.
fn likely_ranks(execution: &Execution, orders: &Orders) -> Vec<impl Ord> {
    let known = &orders.causality | &orders.coherence;
    let mut all = execution.from_reads(&orders.coherence) | &execution.reads_from | &known;
    // A write that nothing orders is best placed after an atomic, not inside it.
    all = execution.rmw.inverse().then(&all).distinct() | &all;
    let (all, known) = (all.closure().optional(), known.closure().optional());
    (0..execution.size()).map(|e| (Reverse(all.degree(e)), Reverse(known.degree(e)), e)).collect()
}

/// The guessed pair most likely to blame. `guessed` is not empty.
fn suspect(execution: &Execution, violation: &Violation, guessed: &Relation) -> (usize, usize) {
    let source = |read| execution.reads_from.pairs().find(|&(_, reader)| reader == read);
    let pair_behind = |step: &Step| match step.edge {
        Edge::FromRead => Some((source(step.from)?.0, step.to)),
        _ => Some((step.from, step.to)),
    };
    let on_cycle = |event| violation.cycle.iter().any(|step| step.from == event);
    (violation.cycle.iter().filter_map(pair_behind).find(|&(a, b)| guessed.contains(a, b)))
        .or_else(|| guessed.pairs().max_by_key(|&(a, b)| on_cycle(a) as u8 + on_cycle(b) as u8))
        .expect("some pair was guessed")
}
