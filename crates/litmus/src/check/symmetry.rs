//! Threads that are copies of each other, of which the search need tell only one apart.
//!
//! Swapping two such threads turns an allowed execution into another with the same outcome. Where the
//! swap also leaves the state as it is, the moves for one thread stand for those for the other.

use memory_model::Scope;

use super::state::State;
use super::trace::{Id, Origin};
use crate::instruction::{Instruction, Op};
use crate::{Item, Test};

/// For each thread, the first that it is a copy of. `asked` are the items that the search looks at.
pub(super) fn originals(test: &Test, asked: impl Iterator<Item = Item>) -> Vec<usize> {
    let threads = &test.threads;
    let has_barriers = test.instructions().any(|it| matches!(it.op, Op::Barrier(_)));
    // Restricted fences and copies tell the block that holds a location from the others.
    let mut is_special = vec![has_barriers || test.is_modern(); threads.len()];
    for item in asked {
        if let Item::Register { thread, .. } = item {
            is_special[thread] = true;
        }
    }
    let same = |(a, b): (&Instruction, &Instruction)| {
        (&a.op, a.ty, a.guard, a.form, a.continues) == (&b.op, b.ty, b.guard, b.form, b.continues)
    };
    let initial = |thread: usize| threads[thread].registers.iter().map(|register| register.initial);
    let scope = |a: usize, b: usize| -> Scope { threads[a].place.shared_scope(threads[b].place) };
    let is_copy = |a: usize, b: usize| {
        !is_special[a]
            && !is_special[b]
            && threads[a].code.len() == threads[b].code.len()
            && threads[a].code.iter().zip(&threads[b].code).all(same)
            && initial(a).eq(initial(b))
            && (0..threads.len()).all(|c| c == a || c == b || scope(a, c) == scope(b, c))
    };
    (0..threads.len()).map(|b| (0..b).find(|&a| is_copy(a, b)).unwrap_or(b)).collect()
}

/// Whether swapping two threads, which are copies, leaves the state as it is.
pub(super) fn can_swap(state: &State, a: usize, b: usize) -> bool {
    let other = |thread| match thread {
        _ if thread == a => b,
        _ if thread == b => a,
        _ => thread,
    };
    let swapped = |origin: Option<Origin>| match origin {
        Some(Origin::Write(write)) => {
            Some(Origin::Write(Id { thread: other(write.thread), ..write }))
        }
        _ => origin,
    };
    let is_mirrored = |thread: usize| {
        let (own, theirs) = (&state.traces[thread], &state.traces[other(thread)]);
        (0..own.choices.len().max(theirs.choices.len())).all(|slot| {
            let (own, theirs) = (own.choice(slot), theirs.choice(slot));
            (own.value, swapped(own.origin), own.refused)
                == (theirs.value, theirs.origin, theirs.refused)
                && own
                    .refused
                    .is_none_or(|age| state.writes_before(a, age).eq(state.writes_before(b, age)))
        })
    };
    is_mirrored(a)
        && (0..state.traces.len()).all(is_mirrored)
        && state.last.iter().all(|&last| swapped(last) == last)
}
