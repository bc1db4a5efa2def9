//! The code that takes one transition.
//!
//! Stores of constants, which include most changes of location, come from a table. What is left is
//! often nothing, or the same for many transitions, so the code is small and a warp diverges less.

use indexmap::IndexMap;
use model::{Effect, Expr, ExprId, Observer, Role};
use rustc_hash::FxHashSet;

use super::frame::{Context, Frame};
use super::ir::{Binary, Builder, Function, Memory, Type, Value, Var};
use super::{Tables, flag, merge};
use crate::analysis::{Analysis, named_cells};

/// The table costs two loads for each word, which a wider state does not repay. That is kept in
/// memory rather than in registers, so its cases can share code that picks a word at run time.
const MAX_TABLED_WORDS: usize = 8;

/// The part of a transition that needs code.
#[derive(PartialEq, Eq, Hash)]
struct Case {
    effects: Vec<Effect>,
    choices: ExprId,
    /// Its label, if that is not a constant and an observer may ask for it.
    label: Option<ExprId>,
    may_fault: bool,
    /// A rule's [fault](model::Rule::fault).
    fault: Option<ExprId>,
}

struct Results {
    flags: Var,
    choices: Var,
    label: Var,
}

pub(super) fn build(context: &Context, analysis: &Analysis, tables: &mut Tables) -> Function {
    let (model, words) = (context.model, context.layout.words);
    let mut cases: IndexMap<Case, Vec<u32>> = IndexMap::new();
    let (mut patches, mut labels) = (Vec::new(), Vec::new());
    for (position, live) in analysis.live.iter().enumerate() {
        let transition = &model.transitions[live.number];
        let mut effects =
            if context.net.is_some() { Vec::new() } else { transition.effects.clone() };
        if words <= MAX_TABLED_WORDS {
            patches.extend(take_constant_stores(context, &mut effects).into_iter().flatten());
        }
        let constant_label = model.exprs.as_constant(transition.label);
        labels.push(constant_label.unwrap_or(0));
        let label =
            (model.observer.is_some() && constant_label.is_none()).then_some(transition.label);
        let fault = model.rules.as_ref().map(|rules| rules.rules[live.number].fault);
        let (choices, may_fault) = (transition.choices, live.effects_may_fault);
        let case = Case { effects, choices, label, may_fault, fault };
        cases.entry(case).or_default().push(position as u32);
    }

    let mut builder = Builder::default();
    let b = &mut builder;
    let (transition, none, one) = (b.argument(0), b.word(0), b.int(1));
    let label = match model.observer {
        Some(_) => {
            b.load_at(Memory::Ints, tables.add_ints(labels.into_iter().chain([-1])), transition)
        }
        None => one,
    };
    let results = Results { flags: b.var(none), choices: b.var(one), label: b.var(label) };
    let cases = cases.into_iter().map(|(case, positions)| (positions, case));
    let build = |b: &mut Builder, case: Case| build_case(b, context, &case, &results);
    if let Some(net) = context.net {
        super::net::apply(b, (net, context.layout), transition, results.flags, tables);
    } else if words > MAX_TABLED_WORDS {
        let blocks = cases.map(|(positions, case)| (positions, b.nested(|b| build(b, case))));
        let blocks = blocks.collect();
        merge::switch(b, (transition, analysis.live.len()), blocks, tables);
    } else {
        b.switch(transition, cases, build);
        let offset = tables.words.len();
        // The last row is the stutter's.
        tables.words.extend(patches.into_iter().chain([u64::MAX, 0].repeat(words)));
        let row = b.with(Binary::Mul, transition, 2 * words as u64);
        for word in 0..words {
            let index = b.int(word);
            let [keep, set] =
                [0, 1].map(|half| b.load_at(Memory::Words, offset + 2 * word + half, row));
            let old = b.load(Memory::Output, index);
            let kept = b.and(old, keep);
            let new = b.or(kept, set);
            b.store(index, new);
        }
    }
    if let Some(observer) = &model.observer {
        let numbers = analysis.live.iter().map(|live| live.number).chain([model.transitions.len()]);
        let step = b.load_at(
            Memory::Ints,
            tables.add_ints(numbers.map(|number| number as i32)),
            transition,
        );
        observe(b, context, observer, step, &results, tables);
    }
    if let Some(rules) = model.rules.as_ref().filter(|rules| !rules.are_plain()) {
        super::rules::check_step(b, context, rules, results.flags);
        if !rules.symmetries.is_empty() {
            super::symmetry::reduce(b, context.layout, &rules.symmetries, tables);
        }
    }
    let (flags, choices) = (b.get(results.flags), b.get(results.choices));
    let choices = b.convert(choices, Type::I64);
    let result = b.or(flags, choices);
    builder.finish(result)
}

/// Removes the stores of constants that can as well come last. Returns for each word the bits that
/// they keep and the bits that they set.
fn take_constant_stores(context: &Context, effects: &mut Vec<Effect>) -> Vec<[u64; 2]> {
    let Context { model, layout, .. } = context;
    let mut patches = vec![[u64::MAX, 0]; layout.words];
    let (mut kept, mut used_later, mut tabled) =
        (Vec::new(), FxHashSet::default(), FxHashSet::default());
    for &effect in effects.iter().rev() {
        if let (Expr::Cell(cell), Expr::Const(value)) =
            (model.exprs[effect.target], model.exprs[effect.value])
            && let variable = model.variable_of(cell)
            && variable.role != Role::Temporary
            && variable.domain.wrap(value) == value
            && !context.is_related[cell]
            && !used_later.contains(&cell)
            && let field = layout.fields[cell]
            && let Some(bits) = field.encode(value)
        {
            if tabled.insert(cell) {
                let [keep, set] = &mut patches[field.word];
                (*keep, *set) = (*keep & !(field.mask() << field.shift), *set | bits);
            }
            continue;
        }
        // The stores of a rule read the state before it.
        for expr in [effect.target, effect.value].into_iter().filter(|_| model.rules.is_none()) {
            named_cells(model, expr, &mut |cells| used_later.extend(cells));
        }
        kept.push(effect);
    }
    kept.reverse();
    *effects = kept;
    patches
}

fn build_case(b: &mut Builder, context: &Context, case: &Case, results: &Results) {
    let mut frame = Frame::new(context).knowing(Expr::Choice, b.argument(1));
    if let Some(fault) = case.fault {
        let fault = frame.truth(b, fault).value;
        let values: Vec<Value> =
            case.effects.iter().map(|it| frame.compute(b, it.value).value).collect();
        for (effect, value) in case.effects.iter().zip(values) {
            frame.store_cell(b, context.model.cells_of(effect.target).start, value);
        }
        let broken = frame.settle(b);
        let misfit = b.and_not(broken, fault);
        frame.flush(b);
        return raise(b, results.flags, &[(fault, flag::VIOLATION), (misfit, flag::MISFIT)]);
    }
    let choices = frame.compute(b, case.choices).value;
    if b.as_constant(choices) != Some(1) {
        b.set(results.choices, choices);
    }
    if let Some(label) = case.label {
        let label = frame.compute(b, label).value;
        b.set(results.label, label);
    }
    let (mut fault, mut misfit) = (b.int(0), b.int(0));
    for &effect in &case.effects {
        let stored = frame.store(b, effect);
        if case.may_fault {
            fault = b.or(fault, stored.fault);
        }
        // Only the first mishap means anything: what follows it computes with wrong values.
        let unfaulted = b.and_not(stored.misfit, fault);
        misfit = b.or(misfit, unfaulted);
    }
    let broken = frame.settle(b);
    let unfaulted = b.and_not(broken, fault);
    misfit = b.or(misfit, unfaulted);
    frame.flush(b);
    raise(b, results.flags, &[(fault, flag::VIOLATION), (misfit, flag::MISFIT)]);
}

/// Moves the observer along its edge, whose guard reads the source state.
fn observe(
    b: &mut Builder,
    context: &Context,
    observer: &Observer,
    step: Value,
    results: &Results,
    tables: &mut Tables,
) {
    let process = &context.model.processes[observer.process];
    let mut edges: Vec<_> = observer.edges.iter().zip(observer.edges_on_cycles()).collect();
    edges.sort_by_key(|(edge, _)| edge.from);
    let firsts = (0..process.location_count as i32)
        .map(|at| edges.partition_point(|(edge, _)| edge.from < at) as i32);
    let label = b.get(results.label);
    let source = || Frame::new(context).knowing(Expr::Label, label).knowing(Expr::Step, step);
    let here = source().cell(b, process.cell);
    let (first, offset) = (b.load_at(Memory::Ints, tables.add_ints(firsts), here), b.argument(2));
    let edge = b.binary(Binary::Add, first, offset);

    let mut guards: IndexMap<ExprId, Vec<u32>> = IndexMap::new();
    edges
        .iter()
        .zip(0..)
        .for_each(|((edge, _), number)| guards.entry(edge.guard).or_default().push(number));
    b.switch(edge, guards.into_iter().map(|(guard, numbers)| (numbers, guard)), |b, guard| {
        let guard = source().truth(b, guard);
        let blocked = b.is_zero(guard.value);
        raise(b, results.flags, &[(guard.fault, flag::VIOLATION), (blocked, flag::BLOCKED)]);
    });
    let off_cycle = tables.add_ints(edges.iter().map(|&(_, on_cycle)| (!on_cycle).into()));
    let off_cycle = b.load_at(Memory::Ints, off_cycle, edge);
    raise(b, results.flags, &[(off_cycle, flag::OFF_CYCLE)]);

    let target =
        b.load_at(Memory::Ints, tables.add_ints(edges.iter().map(|(edge, _)| edge.to)), edge);
    let turn = observer.fairness.map(|(cell, next)| (cell, source().compute(b, next).value));
    let mut successor = Frame::new(context);
    successor.follow_output();
    for (cell, value) in turn.into_iter().chain([(process.cell, target)]) {
        let misfit = successor.store_cell(b, cell, value);
        raise(b, results.flags, &[(misfit, flag::MISFIT)]);
    }
    successor.flush(b);
}

pub(super) fn raise(b: &mut Builder, flags: Var, conditions: &[(Value, u64)]) {
    for &(condition, flag) in conditions {
        let bit = b.placed(condition, flag.ilog2());
        b.set_bits(flags, bit);
    }
}
