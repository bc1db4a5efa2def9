//! Chooses a [`Layout`]: cells that change together share a word, and the root splits the state
//! where neither half takes many values.

use std::hash::BuildHasher;
use std::ops::Range;

use model::{Expr, ExprId, Model};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::analysis::{Analysis, Interval};
use crate::layout::{Field, Layout, WORD_BITS};
use crate::sample::Sample;

/// How many places the root's split is tried at.
const TRIED_SPLITS: usize = 48;
/// How many more values the halves may take, as a factor, to save a word.
const WORTH_OF_A_WORD: f64 = 1.5;

/// How often fields are moved towards the middle of the steps that change them.
const ORDERING_ROUNDS: usize = 24;

/// Cells that lie side by side in one word.
struct Unit {
    cells: Range<usize>,
    range: Interval,
    /// Part of an array of several words, which has them to itself.
    fills_word: bool,
}

impl Unit {
    fn bits(&self) -> u32 {
        if self.fills_word { WORD_BITS } else { self.cells.len() as u32 * self.range.bits() }
    }
}

/// A state of up to `most_bits` is one word. A byte whose range starts below 0 holds those values
/// modulo 256.
pub fn arrange(
    model: &Model,
    analysis: &Analysis,
    ranges: &[Interval],
    sample: Option<&Sample>,
    most_bits: u32,
) -> Layout {
    let mut layout = arrange_units(&units(model, analysis, ranges), ranges, sample, most_bits);
    for (cell, field) in layout.fields.iter_mut().enumerate() {
        field.wraps = field.bias < model.variable_of(cell).domain.min;
    }
    layout
}

/// The same for cells that are in order already, and are all that vary.
pub fn arrange_cells(
    order: &[usize],
    ranges: &[Interval],
    sample: Option<&Sample>,
    most_bits: u32,
) -> Layout {
    let unit =
        |&cell: &usize| Unit { cells: cell..cell + 1, range: ranges[cell], fills_word: false };
    arrange_units(&Vec::from_iter(order.iter().map(unit)), ranges, sample, most_bits)
}

fn arrange_units(
    units: &[Unit],
    ranges: &[Interval],
    sample: Option<&Sample>,
    most_bits: u32,
) -> Layout {
    let constant = |range: &Interval| Field {
        word: 0,
        shift: 0,
        width: 0,
        bias: range.low as i32,
        wraps: false,
    };
    let fields = ranges.iter().map(constant).collect();
    let (mut layout, mut pairs) =
        (Layout { fields, words: 0, pairs: Vec::new(), codes: Vec::new() }, Vec::new());
    place(units, sample, most_bits, &mut layout, &mut pairs);
    let node = |child: Child| match child {
        Child::Word(word) => word,
        Child::Pair(pair) => layout.words + pair,
    };
    layout.pairs = pairs.into_iter().map(|pair| pair.map(node)).collect();
    layout
}

/// Brings together the items that change together, by the FORCE heuristic. `changers` lists the
/// steps, of so many, that change an item.
pub fn order_by_changes<T>(
    items: Vec<T>,
    steps: usize,
    changers: impl Fn(&T) -> Vec<usize>,
) -> Vec<T> {
    let mut items = Vec::from_iter(items.into_iter().map(|item| (0.0, changers(&item), item)));
    for _ in 0..ORDERING_ROUNDS {
        let mut pulls = vec![(0.0, 0.0); steps];
        for ((_, changers, _), place) in items.iter().zip(0..) {
            for &step in changers {
                pulls[step] = (pulls[step].0 + f64::from(place), pulls[step].1 + 1.0);
            }
        }
        for (middle, changers, _) in &mut items {
            let sum: f64 = changers.iter().map(|&step| pulls[step].0 / pulls[step].1).sum();
            *middle = sum / changers.len().max(1) as f64;
        }
        items.sort_by(|a, b| a.0.total_cmp(&b.0));
    }
    items.into_iter().map(|it| it.2).collect()
}

#[derive(Clone, Copy)]
enum Child {
    Word(usize),
    Pair(usize),
}

/// The cells that vary, ordered by the processes that use them, or else by the steps that change them.
fn units(model: &Model, analysis: &Analysis, ranges: &[Interval]) -> Vec<Unit> {
    let mut pull = vec![(0.0, 0.0); ranges.len()];
    for live in &analysis.live {
        let moves = &model.transitions[live.number].moves;
        let place = moves.iter().map(|part| part.process as f64).sum::<f64>() / moves.len() as f64;
        for (cells, weight) in [(&live.reads, 1.0), (&live.writes, 4.0)] {
            for cell in cells.iter().flat_map(Range::clone) {
                pull[cell] = (pull[cell].0 + weight * place, pull[cell].1 + weight);
            }
        }
    }
    for (number, process) in model.processes.iter().enumerate() {
        pull[process.cell] = (number as f64, 1.0);
    }
    let indexed = indexed_variables(model, analysis);
    let mut groups = Vec::new();
    for (variable, indexed) in model.variables.iter().zip(indexed) {
        let cells = variable.cells.clone();
        if !indexed {
            groups.extend(cells.filter(|&cell| ranges[cell].bits() > 0).map(|cell| cell..cell + 1));
        } else if ranges[cells.clone()].iter().any(|range| range.bits() > 0) {
            groups.push(cells);
        }
    }
    let position = |cells: &Range<usize>| {
        let (sum, weight) =
            pull[cells.clone()].iter().fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
        (sum / f64::max(weight, 1.0) * 1024.0) as u64
    };
    groups.sort_by_cached_key(position);
    let bits: u32 = ranges.iter().map(|range| range.bits()).sum();
    let has_symmetry =
        model.rules.as_ref().is_some_and(|it| !it.symmetries.is_empty() || it.view.is_some());
    if model.processes.len() <= 1 && bits > u64::BITS && !has_symmetry {
        let mut writers = vec![Vec::new(); ranges.len()];
        for (position, live) in analysis.live.iter().enumerate() {
            live.writes.iter().for_each(|cells| writers[cells.start].push(position));
        }
        groups =
            order_by_changes(groups, analysis.live.len(), |cells| writers[cells.clone()].concat());
    }
    let mut units = Vec::new();
    for cells in groups {
        let range = ranges[cells.clone()]
            .iter()
            .copied()
            .reduce(Interval::join)
            .expect("a variable has cells");
        let per_word = (WORD_BITS / range.bits()) as usize;
        let unit = |start| Unit {
            cells: start..cells.end.min(start + per_word),
            range,
            fills_word: cells.len() > per_word,
        };
        units.extend(cells.clone().step_by(per_word).map(unit));
    }
    units
}

/// For each variable, whether any code that will be generated indexes it by a computed value.
pub fn indexed_variables(model: &Model, analysis: &Analysis) -> Vec<bool> {
    let mut pending: Vec<ExprId> =
        model.assertions.iter().map(|assertion| assertion.condition).collect();
    for live in &analysis.live {
        let transition = &model.transitions[live.number];
        pending.push(transition.guard);
        pending.extend(transition.effects.iter().flat_map(|effect| [effect.target, effect.value]));
    }
    if let Some(observer) = &model.observer {
        pending.extend(observer.edges.iter().map(|edge| edge.guard));
        pending.extend(observer.fairness.map(|(_, next)| next));
    }
    pending.extend(&model.measures);
    let mut indexed = vec![false; model.variables.len()];
    model.exprs.walk(pending, |expr| {
        if let Expr::Element(variable, _) = expr {
            indexed[variable] = true;
        }
    });
    indexed
}

fn place(
    units: &[Unit],
    sample: Option<&Sample>,
    most_bits: u32,
    layout: &mut Layout,
    pairs: &mut Vec<[Child; 2]>,
) -> Child {
    if units.len() > 1 && units.iter().map(Unit::bits).sum::<u32>() > most_bits {
        let (left, right) = units.split_at(best_split(units, sample));
        let children = [left, right].map(|half| place(half, None, WORD_BITS, layout, pairs));
        pairs.push(children);
        return Child::Pair(pairs.len() - 1);
    }
    let (word, mut shift) = (layout.words, 0);
    for unit in units {
        for cell in unit.cells.clone() {
            layout.fields[cell] = Field {
                word,
                shift,
                width: unit.range.bits(),
                bias: unit.range.low as i32,
                wraps: false,
            };
            shift += unit.range.bits();
        }
    }
    layout.words += 1;
    Child::Word(word)
}

/// Where to cut: the least cost of the values that the halves take and the words that they need.
fn best_split(units: &[Unit], sample: Option<&Sample>) -> usize {
    let count = units.len();
    let splits: Vec<usize> = (1..count).step_by(count.div_ceil(TRIED_SPLITS)).collect();
    let mirrored: Vec<usize> = splits.iter().rev().map(|split| count - split).collect();
    let left = prefix_costs(units.iter(), &splits, sample);
    let right = prefix_costs(units.iter().rev(), &mirrored, sample);
    let costs = left.iter().zip(right.iter().rev()).map(|(left, right)| {
        let values = left.information.max(right.information);
        // Without a sample the estimate is rough, and the words count for more.
        let word = if sample.is_some() { WORTH_OF_A_WORD.log2() } else { 12.0 };
        values
            + word * f64::from(left.words + right.words)
            + 1e-3 * f64::from(left.bits.abs_diff(right.bits))
    });
    splits.into_iter().zip(costs).min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are two units").0
}

#[derive(Clone, Copy, Default)]
struct Cost {
    /// The logarithm of how many values it is expected to take.
    information: f64,
    words: u32,
    bits: u32,
}

/// The cost of the first `n` units, for each `n` of `lengths`.
fn prefix_costs<'a>(
    units: impl Iterator<Item = &'a Unit>,
    lengths: &[usize],
    sample: Option<&Sample>,
) -> Vec<Cost> {
    let mut hashes = vec![0u64; sample.map_or(0, Sample::len)];
    let (mut costs, mut cost, mut free) = (Vec::new(), Cost::default(), 0);
    for (position, unit) in units.enumerate() {
        if unit.bits() > free {
            (cost.words, free) = (cost.words + 1, WORD_BITS);
        }
        free -= unit.bits();
        cost.bits += unit.bits();
        cost.information += f64::from(unit.range.bits().min(3)) * unit.cells.len() as f64;
        for values in unit.cells.clone().filter_map(|cell| Some(sample?.values(cell))) {
            for (hash, value) in hashes.iter_mut().zip(values) {
                *hash = FxBuildHasher.hash_one((*hash, value));
            }
        }
        if lengths.contains(&(position + 1)) {
            costs.push(Cost {
                information: sample.map_or(cost.information, |_| information(&hashes)),
                ..cost
            });
        }
    }
    costs
}

/// By the birthday bound: the fewer pairs that agree, the more values there are.
fn information(hashes: &[u64]) -> f64 {
    let (mut seen, mut agreeing) = (FxHashMap::<u64, u64>::default(), 0);
    for &hash in hashes {
        let earlier = seen.entry(hash).or_default();
        agreeing += *earlier;
        *earlier += 1;
    }
    ((hashes.len() as f64).powi(2) / (2.0 * agreeing as f64 + 1.0)).log2()
}
