//! What can only be settled once a whole test has been read: its types, where its locations lie,
//! whether a name is misspelt, and how its barriers are meant.

use memory_model::Set;

use super::code::FIXED_BASE;
use super::cursor::Parsed;
use super::{layout, types};
use crate::flow::Flow;
use crate::instruction::{Instruction, Op, Operand};
use crate::test::{Location, Thread};
use crate::{Dialect, Item, Test};

/// Runs before the condition is set, since that needs the types.
pub(super) fn resolve(test: &mut Test) -> Parsed<()> {
    let mut flow = Flow::of(test);
    spaces(test, &flow);
    layout::place(test, &flow);
    undeclared_locations(test, &flow)?;
    test.threads.iter().try_for_each(|thread| unset_registers(test, thread))?;
    barriers(test)?;
    if layout::expand(test, &flow)? {
        flow = Flow::of(test);
    }
    layout::type_copies(test, &flow);
    types::infer(test, &flow)
}

/// A location lies where the memory map says, else where its instructions say.
fn spaces(test: &mut Test, flow: &Flow) {
    for (thread, points) in test.threads.iter().zip(&flow.0) {
        for (instruction, point) in thread.code.iter().zip(points) {
            // An address that is loaded from memory is only known to be among several.
            if let Some(named) = instruction.op.access().and_then(|access| access.space)
                && let [only] = point.locations.iter().collect::<Vec<_>>()[..]
                && let location @ Location { placed_by: None, .. } = &mut test.locations[only]
            {
                (location.space, location.placed_by) = (named, Some(instruction.span.clone()));
            }
        }
    }
}

/// A location need not be declared, so a misspelt one shows only in how it is used.
fn undeclared_locations(test: &mut Test, flow: &Flow) -> Parsed<()> {
    let declares_others = test.locations.iter().any(|location| location.is_declared);
    let (shown, mut notes) = (test.final_items(), Vec::new());
    let accesses = flow.accesses(test);
    let does =
        |index: usize, what: fn(&Op) -> bool| accesses[index].iter().any(|it| what(&it.1.op));
    let is_shown = |index| shown.contains(&Item::Location(index));
    let is_read = |index| is_shown(index) || does(index, |op| !matches!(op, Op::Store { .. }));
    let one_is_unread = !(0..accesses.len()).all(is_read);
    for (index, accesses) in accesses.iter().enumerate() {
        let name = test.location_name(index);
        let Some(span) = test.locations[index].first_use.as_ref() else { continue };
        let is_array = test.locations.iter().any(|word| word.array == index && word.offset > 0);
        if test.locations[index].is_declared || accesses.is_empty() || is_array {
            continue;
        }
        let (is_read, is_written) = (is_read(index), does(index, Op::writes_memory));
        let fault = match accesses[..] {
            _ if !is_written && one_is_unread => "is read, but never written or declared",
            _ if !is_read && declares_others => "is written, but never read or declared",
            [_] if !is_shown(index) && declares_others => "is used only here, and never declared",
            _ => {
                let note = match is_read {
                    false => format!("`{name}` is written, but never read or declared"),
                    true if is_written && !declares_others => continue,
                    true => format!("`{name}` is not declared, and starts at 0"),
                };
                notes.push(note);
                continue;
            }
        };
        let help = format!("correct its spelling, or add `{name}=0;` to the block in braces");
        return Err(test.error(span, format!("`{name}` {fault}")).help(help));
    }
    test.notes.extend(notes);
    Ok(())
}

fn unset_registers(test: &Test, thread: &Thread) -> Parsed<()> {
    let set: Set = thread.code.iter().filter_map(|instruction| instruction.op.result()).collect();
    if let Some(span) =
        set.iter().find_map(|register| thread.registers[register].offset_at.as_ref())
    {
        return Err(test.error(span, FIXED_BASE));
    }
    for instruction in &thread.code {
        // An address with no location has a message of its own.
        let address = instruction.op.access().map(|access| access.address);
        let is_unset = |&source: &usize| {
            let register = &thread.registers[source];
            !set.contains(source)
                && !register.is_declared
                && register.initial == 0
                && address != Some(Operand::Register(source))
        };
        if let Some(register) = instruction.sources().find(is_unset) {
            let (number, name) = (thread.number, &thread.registers[register].name);
            let message = format!("register `{name}` is read, but never set or declared");
            let help = format!(
                "correct its spelling, or add `P{number}:{name}=0;` to the block in braces"
            );
            return Err(test.error(&instruction.span, message).help(help));
        }
    }
    Ok(())
}

/// Dat3M writes every barrier as `bar.cta.sync` or `bar.cta.arrive`, which PTX allows too, with other
/// operands. Where the two readings differ, that spelling gets a note, and PTX's own are refused.
fn barriers(test: &mut Test) -> Parsed<()> {
    let barrier = |instruction: &Instruction| match instruction.op {
        Op::Barrier(barrier) if barrier.cluster.is_none() => Some(barrier),
        _ => None,
    };
    let is_dat3ms =
        |it: &Instruction| test.source.text()[it.mnemonic.clone()].starts_with("bar.cta.");
    let numbers = |thread: &Thread| -> Vec<i64> {
        thread.code.iter().filter_map(barrier).map(|barrier| barrier.instance).collect()
    };
    let (numbers, loops): (Vec<_>, Vec<_>) =
        test.threads.iter().map(|thread| (numbers(thread), thread.has_loop())).unzip();
    let (mut note, mut awaits_exited) = (None, test.dialect == Dialect::Dat3m);
    for thread in &test.threads {
        for (instruction, barrier) in thread.code.iter().filter_map(|it| Some((it, barrier(it)?))) {
            // PTX waits for the whole block, which comes to the same if the rest are sure to exit.
            let lingers = |&other: &usize| {
                test.threads[other].place == thread.place
                    && !numbers[other].contains(&barrier.instance)
                    && (loops[other] || !numbers[other].is_empty())
            };
            awaits_exited &= is_dat3ms(instruction);
            let (dat3m, ptx) = match (barrier.id, barrier.quorum) {
                (Some(_), None) => (
                    "its second operand is an id".to_owned(),
                    "in PTX that is a count of threads".to_owned(),
                ),
                (None, _) if note.is_none() || !is_dat3ms(instruction) => {
                    let Some(other) = (0..test.threads.len()).find(lingers) else { continue };
                    (
                        "it waits only for the threads that name it".to_owned(),
                        format!("in PTX it also waits for P{}", test.threads[other].number),
                    )
                }
                _ => continue,
            };
            let spelling = test.spelling(instruction);
            if !is_dat3ms(instruction) {
                let message =
                    format!("`{spelling}` has two readings: in Dat3M's {dat3m}, and {ptx}");
                return Err(test.error(&instruction.span, message).help(
                    "for Dat3M's, write `bar.cta.sync` or `bar.cta.arrive`; in its dialect, \
                     `bar.cta.sync 1, 0, N` waits for any N of the test's threads",
                ));
            }
            note.get_or_insert(format!("`{spelling}` is read as Dat3M's barrier: {dat3m}; {ptx}"));
        }
    }
    test.notes.extend(note);
    test.barriers_await_exited = awaits_exited;
    Ok(())
}
