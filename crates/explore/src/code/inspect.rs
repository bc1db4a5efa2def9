//! The code that checks a state and finds the transitions to take from it.

use fixedbitset::FixedBitSet;
use indexmap::IndexMap;
use model::{Expr, ExprId, Model};
use rustc_hash::FxBuildHasher;

use super::frame::{Context, Frame};
use super::ir::{Binary, Builder, Function, Memory, Value, Var};
use super::{MAX_SHORT_SET_WORDS, Recipe, SKIPPED_SHIFT, Tables, flag, reduce, set_words};
use crate::Deadlock;
use crate::analysis::{Dependence, Live, only_source};
use crate::notes::safe_place;

/// A process with cheaper guards than this has them all computed, which beats a mispredicted jump.
const MAX_UNSWITCHED_COST: usize = 96;

struct Inspector<'a> {
    context: &'a Context<'a>,
    live: &'a [Live],
    violated: Var,
}

pub(super) fn build(
    context: &Context,
    recipe: Recipe,
    words: usize,
    tables: &mut Tables,
) -> Function {
    let (model, live) = (context.model, &recipe.analysis.live[..]);
    let mut builder = Builder::default();
    let b = &mut builder;
    let mut frame = Frame::new(context);
    let mut violated = b.int(0);
    for assertion in model.assertions.iter().filter(|_| model.rules.is_none()) {
        let holds = frame.truth(b, assertion.condition);
        let broken = b.is_zero(holds.value);
        violated = b.or(violated, broken);
        violated = b.or(violated, holds.fault);
    }
    let inspector = Inspector { context, live, violated: b.var(violated) };
    let mut positions: Vec<usize> = (0..live.len()).collect();
    if let Some(rules) = &model.rules {
        let broken = super::rules::inspect(b, context, &mut frame, rules);
        b.set_bits(inspector.violated, broken);
        positions.clear();
    }
    if let Some(net) = context.net {
        super::net::inspect(b, &mut frame, (net, context.layout), words, tables);
        positions.clear();
    }
    for measure in
        (0..model.measures.len()).filter(|&it| safe_place(model, context.layout, it).is_none())
    {
        let value = frame.compute(b, model.measures[measure]).value;
        b.raise_peak(words + measure, value);
    }
    let group = |&position: &usize| {
        let first = inspector.first_move(position);
        (first.process, only_source(first).is_some())
    };
    for positions in positions.chunk_by(|a, b| group(a) == group(b)) {
        inspector.process(b, &mut frame, positions, tables);
    }

    let indices: Vec<Value> = (0..words).map(|word| b.int(word)).collect();
    let enabled: Vec<Value> = indices.iter().map(|&index| b.load(Memory::Output, index)).collect();
    let moving = b.any(&enabled);
    let stuck = b.is_zero(moving);
    match recipe.deadlock {
        Deadlock::Unchecked => {}
        Deadlock::Any => b.set_bits(inspector.violated, stuck),
        Deadlock::UnlessEnded => b.when(stuck, |b| {
            let (mut frame, mut ended) = (Frame::new(context), b.int(1));
            for &condition in &model.end {
                let holds = frame.truth(b, condition).value;
                ended = b.and(ended, holds);
            }
            let unended = b.is_zero(ended);
            b.set_bits(inspector.violated, unended);
        }),
    }
    let (mut taken, mut skipped, mut edges) = (enabled.clone(), b.int(0), b.int(1));
    if let Some(reducer) = recipe.reducer {
        taken = reduce::build(b, context, reducer, &enabled, tables);
    } else if let Some(followers) = followers(context, recipe) {
        let redundant = redundant(b, recipe, &followers, &enabled, tables);
        skipped = b.count_ones(&redundant);
        taken
            .iter_mut()
            .zip(redundant)
            .for_each(|(word, redundant)| *word = b.binary(Binary::Xor, *word, redundant));
    }
    if let Some(observer) = &model.observer {
        let stutter = b.placed(stuck, live.len() as u32 % 64);
        taken[live.len() / 64] = b.or(taken[live.len() / 64], stutter);
        let process = &model.processes[observer.process];
        let mut counts = vec![0; process.location_count];
        observer.edges.iter().for_each(|edge| counts[edge.from as usize] += 1);
        let here = frame.cell(b, process.cell);
        edges = b.load_at(Memory::Ints, tables.add_ints(counts), here);
    }
    indices.into_iter().zip(taken).for_each(|(index, word)| b.store(index, word));
    let violated = b.get(inspector.violated);
    let parts = [(violated, flag::VIOLATION.ilog2()), (skipped, SKIPPED_SHIFT), (edges, 0)];
    let zero = b.word(0);
    let result = parts.into_iter().fold(zero, |result, (part, shift)| {
        let part = b.placed(part, shift);
        b.or(result, part)
    });
    builder.finish(result)
}

/// For each transition, those that may not be able to swap places with it when they follow it.
fn followers(context: &Context, recipe: Recipe) -> Option<Vec<FixedBitSet>> {
    let count = recipe.analysis.live.len();
    match context.net {
        _ if context.model.observer.is_some() => None,
        Some(net) => (count <= Dependence::MAX_TRANSITIONS)
            .then(|| (0..count).map(|it| net.followers(it)).collect()),
        None => Dependence::new(context.model, recipe.analysis).map(|it| it.conflicts),
    }
}

/// The enabled transitions that cannot be the only way to a new state.
///
/// The tag is one more than the transition `t` that first led here. If `u` commutes with `t` and
/// has a lower number, then `t u` reaches what `u t` does. Of all the last steps on shortest paths
/// to a state, the highest is never left out, so every state is found on its own level.
fn redundant(
    b: &mut Builder,
    recipe: Recipe,
    followers: &[FixedBitSet],
    enabled: &[Value],
    tables: &mut Tables,
) -> Vec<Value> {
    let model = recipe.model;
    // One with several choices must be applied to be counted.
    let is_single =
        |live: &Live| model.exprs.as_constant(model.transitions[live.number].choices) == Some(1);
    let single: Vec<bool> = recipe.analysis.live.iter().map(is_single).collect();
    let rows = tables.add_set([], enabled.len());
    for (arrival, conflicts) in followers.iter().enumerate() {
        tables.add_set(
            (0..arrival).filter(|&other| single[other] && !conflicts[other]),
            enabled.len(),
        );
    }
    let tag = b.argument(0);
    let row = b.with(Binary::Mul, tag, enabled.len() as u64);
    let (is_long, first_row) = (enabled.len() > MAX_SHORT_SET_WORDS, b.int(0));
    let word = |(word, &enabled)| {
        // Most words of a long set are empty, and then read a row that stays in the cache.
        let is_needed = if is_long { b.with(Binary::Ne, enabled, 0) } else { b.int(1) };
        let row = b.select(is_needed, row, first_row);
        let commuting = b.load_at(Memory::Words, rows + word, row);
        b.and(enabled, commuting)
    };
    enabled.iter().enumerate().map(word).collect()
}

impl Inspector<'_> {
    fn first_move(&self, position: usize) -> &model::Move {
        &self.context.model.transitions[self.live[position].number].moves[0]
    }

    /// Transitions with the same first process, which either all or none leave a single location.
    fn process(
        &self,
        b: &mut Builder,
        frame: &mut Frame,
        positions: &[usize],
        tables: &mut Tables,
    ) {
        let model = self.context.model;
        let source = |position: &usize| only_source(self.first_move(*position));
        let process = &model.processes[self.first_move(positions[0]).process];
        let by_word = || positions.chunk_by(|a, b| a / 64 == b / 64);
        if source(&positions[0]).is_none() || process.location_count > 1 << 16 {
            for positions in by_word() {
                let passing = self.passing(b, frame, positions, 0);
                enable(b, positions[0] / 64, passing);
            }
            return;
        }
        let here = frame.cell(b, process.cell);
        let transitions =
            positions.iter().map(|&position| &model.transitions[self.live[position].number]);
        let cost: usize = transitions
            .map(|transition| 3 * (transition.moves.len() - 1) + size(model, transition.guard))
            .sum();
        if cost > MAX_UNSWITCHED_COST {
            let by_source = positions.chunk_by(|a, b| source(a) == source(b));
            let cases = by_source
                .filter_map(|group| source(&group[0]).map(|at| (vec![at as u32], (at, group))));
            b.switch(here, cases, |b, (at, group)| {
                let mut frame =
                    Frame::new(self.context).knowing(Expr::Cell(process.cell), b.int(at));
                for positions in group.chunk_by(|a, b| a / 64 == b / 64) {
                    let passing = self.passing(b, &mut frame, positions, 1);
                    enable(b, positions[0] / 64, passing);
                }
            });
            return;
        }
        for positions in by_word() {
            let offset = tables.words.len();
            for location in 0..process.location_count as i32 {
                let leaving =
                    positions.iter().filter(|position| source(position) == Some(location));
                tables.words.extend(set_words(leaving.map(|position| position % 64), 1));
            }
            let (leaving, passing) =
                (b.load_at(Memory::Words, offset, here), self.passing(b, frame, positions, 1));
            let enabled = b.and(leaving, passing);
            enable(b, positions[0] / 64, enabled);
        }
    }

    /// The bits of the transitions whose conditions hold, given that the first `known` moves can be made.
    fn passing(
        &self,
        b: &mut Builder,
        frame: &mut Frame,
        positions: &[usize],
        known: usize,
    ) -> Value {
        let model = self.context.model;
        // For each condition, the transitions that need it.
        let (mut users, mut faults) = (IndexMap::<Value, u64, FxBuildHasher>::default(), b.int(0));
        for &position in positions {
            let live = &self.live[position];
            let transition = &model.transitions[live.number];
            let tests = transition.moves.iter().map(|part| part.test);
            if live.faulting_conjunct.is_some() {
                let mut fault = frame.truth(b, transition.guard).fault;
                for test in tests.clone() {
                    let test = frame.truth(b, test).value;
                    fault = b.and(fault, test);
                }
                faults = b.or(faults, fault);
            }
            for condition in tests.skip(known).chain(model.exprs.conjuncts(transition.guard)) {
                *users.entry(frame.truth(b, condition).value).or_default() |= 1 << (position % 64);
            }
        }
        b.set_bits(self.violated, faults);
        // Conditions that the same transitions need are tested together, and once for them all.
        let mut conditions = IndexMap::<u64, Value, FxBuildHasher>::default();
        for (condition, mask) in users {
            conditions
                .entry(mask)
                .and_modify(|all| *all = b.and(*all, condition))
                .or_insert(condition);
        }
        let (mut bits, mut unconditional) =
            (b.word(0), set_words(positions.iter().map(|it| it % 64), 1)[0]);
        for (&mask, &passes) in conditions.iter().filter(|it| it.0.is_power_of_two()) {
            let bit = b.placed(passes, mask.ilog2());
            (bits, unconditional) = (b.or(bits, bit), unconditional ^ mask);
        }
        bits = b.with(Binary::Or, bits, unconditional);
        for (&mask, &passes) in conditions.iter().filter(|it| !it.0.is_power_of_two()) {
            let without = b.with(Binary::And, bits, !mask);
            bits = b.select(passes, bits, without);
        }
        bits
    }
}

pub(super) fn enable(b: &mut Builder, word: usize, bits: Value) {
    let index = b.int(word);
    let old = b.load(Memory::Output, index);
    let new = b.or(old, bits);
    b.store(index, new);
}

/// Roughly how many operations an expression takes.
fn size(model: &Model, expr: ExprId) -> usize {
    let cost = match model.exprs[expr] {
        Expr::Const(_) => 0,
        Expr::Element(..) => 6,
        _ => 1,
    };
    cost + model.exprs[expr].operands().map(|operand| size(model, operand)).sum::<usize>()
}
