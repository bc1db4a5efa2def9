//! A network as guarded commands. The code grows with the rules; the leaves become tables.

use std::ops::RangeFrom;

use report::Diagnostic;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Lts, LtsEdge, Network, Rule};
use crate::names::Symbol;
use crate::{Assertion, BinaryOp, Effect, Expr, ExprId, Model, Move, Result, Transition};

/// A leaf with at most this many edges has them listed, which reductions can use.
const LISTED_EDGES: usize = 256;
/// A leaf gets a table of all its states for each label while that takes at most this many entries.
const DENSE_ENTRIES: usize = 1 << 22;

/// What one leaf can do for one rule from where it is: `count` edges, from position `start` on.
#[derive(Clone)]
struct Offer {
    part: Move,
    start: ExprId,
    count: ExprId,
    /// A bound on `count`.
    most: i32,
    targets: Column,
}

/// One value for each edge.
#[derive(Clone)]
enum Column {
    /// There is at most one edge from each state, so the value depends on the state alone.
    OfState(ExprId),
    Table(usize),
}

pub(super) fn lower(network: Network, monitors: &[usize]) -> Result<Model> {
    let mut model = Model::default();
    (model.warnings, model.files) = (network.warnings, network.files);
    let mut copies = FxHashMap::default();
    for (stem, lts) in &network.leaves {
        add_leaf(&mut model, stem, lts, copies.entry(stem).or_insert(2..));
    }
    let mut seen = FxHashSet::default();
    let (local, joint): (Vec<&Rule>, Vec<&Rule>) = network
        .rules
        .iter()
        .filter(|&rule| seen.insert(rule))
        .partition(|rule| rule.parts.len() == 1);
    let mut results: Vec<_> =
        network.leaves.iter().map(|(_, lts)| vec![Vec::new(); lts.labels.len()]).collect();
    for rule in local {
        let (leaf, label) = rule.parts[0];
        results[leaf][label as usize].push(model.label_id(&rule.label));
    }
    let mut shared = vec![Vec::new(); network.leaves.len()];
    joint.iter().flat_map(|rule| &rule.parts).for_each(|&(leaf, label)| shared[leaf].push(label));
    let mut offers = FxHashMap::default();
    for (leaf, (_, lts)) in network.leaves.iter().enumerate() {
        add_local_steps(&mut model, leaf, lts, &results[leaf])?;
        if !monitors.contains(&leaf) {
            model.add_end(leaf, lts.edges.iter().map(|edge| edge.from));
        }
        shared[leaf].sort_unstable();
        shared[leaf].dedup();
        let offered = label_offers(&mut model, leaf, lts, &shared[leaf]);
        offers.extend(shared[leaf].iter().map(|&label| (leaf, label)).zip(offered));
    }
    for rule in joint {
        if rule
            .parts
            .iter()
            .try_fold(1i32, |ways, part| ways.checked_mul(offers[part].most))
            .is_none()
        {
            let message =
                format!("`{}` may have over the limit of 2^31 outcomes in one state", rule.label);
            return Err(Diagnostic::error(message));
        }
        let label = model.label_id(&rule.label);
        let label = model.exprs.constant(label);
        let transition = together(&mut model, rule.parts.iter().map(|part| &offers[part]), label);
        model.add_transition(transition)?;
    }
    model.transitions.sort_by_key(|transition| transition.moves[0].process);
    for &leaf in monitors {
        let name = model.processes[leaf].name.clone();
        if model.processes[leaf].location_count < 2 {
            return Err(Diagnostic::error(format!(
                "the monitor `{name}` has no state 1 to mark a violation"
            )));
        }
        let violated = model.is_at(leaf, 1);
        let message = format!("the monitor `{name}` is in its state 1");
        model.assertions.push(Assertion { condition: model.exprs.not(violated), message });
    }
    Ok(model)
}

/// A leaf is named after its file, and in an expression that name is the number of its state.
fn add_leaf(model: &mut Model, stem: &str, lts: &Lts, copies: &mut RangeFrom<usize>) {
    let mut base: String =
        stem.chars().map(|c| if c.is_alphanumeric() { c } else { '_' }).collect();
    if !base.starts_with(char::is_alphabetic) {
        base.insert(0, '_');
    }
    let mut candidates =
        std::iter::once(base.clone()).chain(copies.map(|copy| format!("{base}_{copy}")));
    let name =
        candidates.find(|name| !model.names.contains_key(name)).expect("the names never run out");
    model.add_process(&name, lts.states, lts.initial);
    model.names.insert(name, Symbol::Variable(model.variables.len() - 1));
}

/// The steps that a leaf takes alone. `results` lists what each of its labels shows as.
fn add_local_steps(model: &mut Model, leaf: usize, lts: &Lts, results: &[Vec<i32>]) -> Result<()> {
    let shown = |&edge: &LtsEdge| {
        results[edge.label as usize].iter().map(move |&label| LtsEdge { label, ..edge })
    };
    let mut edges = Vec::with_capacity(lts.edges.len());
    edges.extend(lts.edges.iter().flat_map(shown));
    if edges.len() <= LISTED_EDGES {
        for LtsEdge { from, label, to } in edges {
            let label = model.labels[label as usize].clone();
            let transition = model.plain_transition(&[(leaf, from, to)], &label);
            model.add_transition(transition)?;
        }
        return Ok(());
    }
    let offer = dense_offer(model, leaf, lts.states, &edges);
    let labels = column(model, leaf, lts.states, &edges, |edge| edge.label);
    let choice = model.exprs.add(Expr::Choice);
    let label = pick(model, &labels, offer.start, choice);
    let transition = together(model, [&offer].into_iter(), label);
    model.add_transition(transition)
}

/// An offer for each of `labels`, which are sorted.
fn label_offers(model: &mut Model, leaf: usize, lts: &Lts, labels: &[i32]) -> Vec<Offer> {
    if lts.states.saturating_mul(labels.len()) <= DENSE_ENTRIES {
        let mut edges = vec![Vec::new(); labels.len()];
        for &edge in lts.edges.iter().filter(|_| !labels.is_empty()) {
            if let Ok(position) = labels.binary_search(&edge.label) {
                edges[position].push(edge);
            }
        }
        return edges.iter().map(|edges| dense_offer(model, leaf, lts.states, edges)).collect();
    }
    let all = dense_offer(model, leaf, lts.states, &lts.edges);
    let (table, targets) = (model.tables.len(), Column::Table(model.tables.len() + 1));
    model.tables.push(lts.edges.iter().map(|edge| edge.label).collect());
    model.tables.push(lts.edges.iter().map(|edge| edge.to).collect());
    let (from, to) = (all.start, model.exprs.binary(BinaryOp::Add, all.start, all.count));
    let offer = |&label: &i32| {
        let exprs = &mut model.exprs;
        let [start, end] =
            [label, label + 1].map(|key| exprs.add(Expr::LowerBound { table, from, to, key }));
        let count = exprs.binary(BinaryOp::Sub, end, start);
        let part = Move { process: leaf, test: exprs.truth(count), edges: None };
        Offer { part, start, count, most: all.most, targets: targets.clone() }
    };
    labels.iter().map(offer).collect()
}

/// The offer of all of `edges`, which are sorted by their source.
fn dense_offer(model: &mut Model, leaf: usize, states: usize, edges: &[LtsEdge]) -> Offer {
    let mut counts = vec![0; states];
    edges.iter().for_each(|edge| counts[edge.from as usize] += 1);
    let here = model.location(leaf);
    let listed = (edges.len() <= LISTED_EDGES)
        .then(|| edges.iter().map(|edge| (edge.from, edge.to)).collect());
    let starts = counts
        .iter()
        .scan(0, |next, &count| Some(std::mem::replace(next, *next + count)))
        .collect();
    let most = counts.iter().copied().max().unwrap_or(0);
    let start = model.lookup(starts, here);
    let count = model.lookup(counts, here);
    let test = match edges {
        [first, .., last] if first.from != last.from => model.exprs.truth(count),
        [first, ..] => model.is_at(leaf, first.from),
        [] => model.exprs.constant(0),
    };
    let targets = column(model, leaf, states, edges, |edge| edge.to);
    Offer { part: Move { process: leaf, test, edges: listed }, start, count, most, targets }
}

fn column(
    model: &mut Model,
    leaf: usize,
    states: usize,
    edges: &[LtsEdge],
    value: fn(&LtsEdge) -> i32,
) -> Column {
    if edges.windows(2).any(|pair| pair[0].from == pair[1].from) {
        model.tables.push(edges.iter().map(value).collect());
        return Column::Table(model.tables.len() - 1);
    }
    let mut values = vec![edges.first().map_or(0, value); states];
    edges.iter().for_each(|edge| values[edge.from as usize] = value(edge));
    let here = model.location(leaf);
    Column::OfState(model.lookup(values, here))
}

fn pick(model: &mut Model, column: &Column, start: ExprId, choice: ExprId) -> ExprId {
    match *column {
        Column::OfState(value) => value,
        Column::Table(table) => {
            let index = model.exprs.binary(BinaryOp::Add, start, choice);
            model.exprs.add(Expr::Lookup(table, index))
        }
    }
}

/// The transition that takes one edge of each offer, in every combination.
fn together<'a>(
    model: &mut Model,
    offers: impl Iterator<Item = &'a Offer>,
    label: ExprId,
) -> Transition {
    let (one, choice) = (model.exprs.constant(1), model.exprs.add(Expr::Choice));
    let mut transition =
        Transition { moves: Vec::new(), guard: one, choices: one, effects: Vec::new(), label };
    for offer in offers {
        transition.moves.push(offer.part.clone());
        let count = match offer.targets {
            Column::OfState(_) => one,
            Column::Table(_) => model.exprs.with_constant(BinaryOp::Max, offer.count, 1),
        };
        let rest = model.exprs.binary(BinaryOp::Div, choice, transition.choices);
        let digit = model.exprs.binary(BinaryOp::Rem, rest, count);
        transition.choices = model.exprs.binary(BinaryOp::Mul, transition.choices, count);
        let value = pick(model, &offer.targets, offer.start, digit);
        transition.effects.push(Effect { target: model.location(offer.part.process), value });
    }
    // A later digit reads the earlier leaves' counts, so those leaves move last.
    transition.effects.reverse();
    transition
}
