//! The code that is particular to [`Rules`]: their guards as a tree, and the checks on a step.

use model::{ExprId, Rules};
use rustc_hash::FxHashMap;

use super::frame::{Context, Frame};
use super::inspect::enable;
use super::ir::{Binary, Builder, Function, Memory, Type, Value, Var};
use super::{apply, flag};

/// Fewer operations than this cost less than a mispredicted jump over them.
const MIN_SKIPPED: usize = 48;
/// An expression that several branches need is computed before them if it has this many nodes.
const MIN_HOISTED: u32 = 12;

/// A rule's bit in the set, and the conditions that remain to be tested.
type Pending<'a> = (usize, &'a [ExprId]);

/// Adds the enabled rules to the output. Rules that start alike share a branch.
pub(super) fn enabled(b: &mut Builder, context: &Context, frame: &mut Frame, rules: &Rules) {
    let all: Vec<Pending> = rules.rules.iter().map(|rule| &rule.guard[..]).enumerate().collect();
    let always = b.int(1);
    branch(b, context, frame, always, &all);
}

fn branch(b: &mut Builder, context: &Context, frame: &mut Frame, given: Value, rules: &[Pending]) {
    let (mut words, mut costly) = (std::collections::BTreeMap::new(), Vec::new());
    for group in rules.chunk_by(|a, b| a.1.first() == b.1.first()) {
        let later = group.iter().flat_map(|rule| rule.1.iter().skip(1));
        let later: Vec<Value> = later.map(|&condition| frame.truth(b, condition).value).collect();
        if 3 * group.len() + b.pending_cost(&later, MIN_SKIPPED) >= MIN_SKIPPED && !group[0].1.is_empty() {
            costly.push(group);
            continue;
        }
        for &(position, conditions) in group {
            let passes = conditions.iter().fold(given, |passes, &condition| {
                let holds = frame.truth(b, condition).value;
                if b.as_constant(passes) == Some(1) { holds } else { b.and(passes, holds) }
            });
            let (bit, none) = (b.placed(passes, position as u32 % 64), b.word(0));
            let word = words.entry(position / 64).or_insert(none);
            *word = b.or(*word, bit);
        }
    }
    words.into_iter().for_each(|(word, bits)| enable(b, word, bits));
    hoist(b, context, frame, &costly);
    for group in costly {
        let condition = frame.truth(b, group[0].1[0]).value;
        let rest: Vec<Pending> = group.iter().map(|&(position, all)| (position, &all[1..])).collect();
        b.when(condition, |b| branch(b, context, frame, given, &rest));
    }
}

/// Computes what three or more of the branches need, so that the code stays linear in size.
fn hoist(b: &mut Builder, context: &Context, frame: &mut Frame, branches: &[&[Pending]]) {
    let exprs = &context.model.exprs;
    let mut users = FxHashMap::<ExprId, (usize, u32)>::default();
    for (number, rules) in branches.iter().enumerate().filter(|_| branches.len() >= 3) {
        let mut pending: Vec<ExprId> = rules.iter().flat_map(|rule| &rule.1[1..]).copied().collect();
        while let Some(expr) = pending.pop() {
            let (last, count) = users.entry(expr).or_insert((usize::MAX, 0));
            if *last == number || exprs.size(expr) < MIN_HOISTED {
                continue;
            }
            (*last, *count) = (number, *count + 1);
            if *count < 3 {
                pending.extend(exprs[expr].operands());
            } else {
                let value = frame.compute(b, expr).value;
                b.compute(value);
            }
        }
    }
}

/// Checks the step to the output, once for all rules.
pub(super) fn check_step(b: &mut Builder, context: &Context, rules: &Rules, flags: Var) {
    let mut frame = Frame::new(context).with_next(b);
    for &(applies, condition) in &rules.step_assertions {
        let applies = frame.truth(b, applies).value;
        b.when(applies, |b| {
            let holds = frame.truth(b, condition).value;
            let broken = b.is_zero(holds);
            apply::raise(b, flags, &[(broken, flag::VIOLATION)]);
        });
    }
    if let Some(constraint) = rules.constraint {
        let holds = frame.truth(b, constraint).value;
        let outside = b.is_zero(holds);
        apply::raise(b, flags, &[(outside, flag::BLOCKED)]);
    }
}

/// `(state, next state and room after it, kind)`: fills the room with a bit for each observation.
pub(super) fn observe(context: &Context, rules: &Rules) -> Function {
    let mut b = Builder::default();
    let kind = b.argument(0);
    b.switch(kind, (0..2).map(|kind| (vec![kind], kind as usize)), |b, kind| {
        let mut frame = Frame::new(context).with_next(b);
        for (word, conditions) in rules.observations[kind].chunks(64).enumerate() {
            let mut bits = b.word(0);
            for (&condition, shift) in conditions.iter().zip(0..) {
                let holds = frame.truth(b, condition).value;
                let bit = b.placed(holds, shift);
                bits = b.binary(Binary::Or, bits, bit);
            }
            let index = b.int(context.layout.words + word);
            b.store(index, bits);
        }
    });
    let nothing = b.constant(Type::I64, 0);
    b.finish(nothing)
}

/// Each word of the output, as it is now.
pub(super) fn output(b: &mut Builder, words: usize) -> Vec<Value> {
    let load = |word| {
        let index = b.int(word);
        b.load(Memory::Output, index)
    };
    (0..words).map(load).collect()
}
