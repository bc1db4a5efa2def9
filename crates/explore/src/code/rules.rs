//! The code that is particular to [`Rules`]: their guards, and the conditions on a step.

use model::{ExprId, Rules};

use super::branch::{self, Test, branch, ways};
use super::frame::{Context, Frame};
use super::inspect::enable;
use super::ir::{Binary, Builder, Function, Memory, Value, Var};
use super::{Tables, apply, flag, symmetry};

/// The kind of observation that follows those of states and of steps.
pub(super) const VIEW: u32 = 2;

/// Adds the enabled rules to the output, and returns whether an assertion is false.
pub(super) fn inspect(
    b: &mut Builder,
    context: &Context,
    frame: &mut Frame,
    rules: &Rules,
) -> Value {
    let exprs = &context.model.exprs;
    let tests = |guard: &[ExprId]| guard.iter().map(|&condition| (condition, true)).collect();
    let guards: Vec<Vec<Test>> = rules.rules.iter().map(|rule| tests(&rule.guard)).collect();
    branch(b, exprs, frame, &Vec::from_iter(guards.iter().map(Vec::as_slice).enumerate()), &enable);
    let failures =
        context.model.assertions.iter().flat_map(|it| ways(exprs, (it.condition, false)));
    branch::any(b, exprs, frame, &Vec::from_iter(failures))
}

/// Checks the step to the output, once for all rules.
pub(super) fn check_step(b: &mut Builder, context: &Context, rules: &Rules, flags: Var) {
    let (exprs, mut frame) = (&context.model.exprs, Frame::new(context).with_next(b));
    for &(applies, condition) in &rules.step_assertions {
        let applies = frame.truth(b, applies).value;
        b.when(applies, |b| {
            // An action is mostly a disjunction, and an invariant a conjunction.
            let [passing, failing] = [true, false].map(|truth| ways(exprs, (condition, truth)));
            let broken = if passing.len() > failing.len() {
                let holds = branch::any(b, exprs, &mut frame, &passing);
                b.is_zero(holds)
            } else {
                branch::any(b, exprs, &mut frame, &failing)
            };
            apply::raise(b, flags, &[(broken, flag::VIOLATION)]);
        });
    }
    if let Some(constraint) = rules.constraint {
        let holds = frame.truth(b, constraint).value;
        let outside = b.is_zero(holds);
        apply::raise(b, flags, &[(outside, flag::BLOCKED)]);
    }
}

/// `(state, next state and cleared room, kind)`: fills the room with a bit for each observation.
/// The kind [`VIEW`] instead turns a copy of the state into its key.
pub(super) fn observe(context: &Context, rules: &Rules, tables: &mut Tables) -> Function {
    let (exprs, mut b) = (&context.model.exprs, Builder::default());
    let kind = b.argument(0);
    b.switch(kind, (0..).map(|kind| vec![kind]).zip(&rules.observations), |b, conditions| {
        let mut frame = Frame::new(context).with_next(b);
        let all: Vec<_> =
            conditions.iter().map(|&condition| ways(exprs, (condition, true))).collect();
        let numbered = all
            .iter()
            .enumerate()
            .flat_map(|(bit, ways)| ways.iter().map(move |way| (bit, &way[..])));
        let emit =
            |b: &mut Builder, word: usize, bits| enable(b, context.layout.words + word, bits);
        branch(b, exprs, &mut frame, &Vec::from_iter(numbered), &emit);
    });
    if let Some(view) = &rules.view {
        let is_asked = b.with(Binary::Eq, kind, VIEW.into());
        b.when(is_asked, |b| {
            let mut masks = vec![u64::MAX; context.layout.words];
            for field in view.hidden.iter().map(|&cell| context.layout.fields[cell]) {
                masks[field.word] &= !(field.mask() << field.shift);
            }
            for (word, (value, mask)) in output(b, masks.len()).into_iter().zip(masks).enumerate() {
                let (index, kept) = (b.int(word), b.with(Binary::And, value, mask));
                b.store(index, kept);
            }
            if !view.symmetries.is_empty() {
                symmetry::reduce(b, context.layout, &view.symmetries, tables);
            }
        });
    }
    let nothing = b.word(0);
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
