//! Faults that only show once a whole test has been read.

use memory_model::{Mechanism, Scope};
use report::Diagnostic;

use crate::flow::Flow;
use crate::instruction::{Form, Instruction, Operand, Type};
use crate::test::Location;
use crate::{Space, Test};

/// Every access names some location, and those of one location agree on its size.
pub(crate) fn addresses(test: &Test, flow: &Flow) -> Result<(), Diagnostic> {
    for (thread, instruction, point) in flow.points(test) {
        if let Some(Operand::Register(register)) = instruction.op.access().map(|a| a.address)
            && point.symbols.is_empty()
        {
            let thread = &test.threads[thread];
            let (number, name) = (thread.number, &thread.registers[register].name);
            let message = format!("register `{name}` does not hold the address of a location");
            let help =
                format!("bind it in the block in braces, as in `{number}:.reg .b64 {name} = x;`");
            return Err(test.error(&instruction.span, message).help(help));
        }
    }
    for (location, accesses) in flow.accesses(test).iter().enumerate() {
        let mut typed =
            accesses.iter().map(|&(_, access)| access).filter(|a| a.ty != Type::Untyped);
        if let Some(first) = typed.next()
            && let Some(other) = typed.find(|other| other.ty.bits() != first.ty.bits())
        {
            let name = test.location_name(location);
            let message =
                format!("`{name}` is accessed with two sizes, which the models do not cover");
            return Err(test.error(&other.span, message).at(&test.source, first.span.clone(), ""));
        }
    }
    arrays(test, flow)
}

/// Words are aligned and do not overlap, and an `mbarrier` is nothing else.
fn arrays(test: &Test, flow: &Flow) -> Result<(), Diagnostic> {
    for (thread, instruction, point) in flow.points(test) {
        let Some(access) = instruction.op.access() else { continue };
        for (index, word) in point.locations.iter().map(|index| (index, &test.locations[index])) {
            let (name, bytes) = (
                test.location_name(index),
                if instruction.ty == Type::Untyped { 4 } else { instruction.ty.bits() / 8 },
            );
            let elements = match (instruction.form, instruction.continues) {
                (Form::Vector, false) => test.threads[thread]
                    .code
                    .iter()
                    .filter(|it| it.span == instruction.span)
                    .count() as u32,
                _ => 1,
            };
            let overlaps = |other: &Location| {
                other.array == word.array
                    && (word.offset + 1..word.offset + bytes).contains(&other.offset)
            };
            let message = if word.is_mbarrier != access.is_mbarrier {
                format!(
                    "`{name}` is used both as an `mbarrier` and as data, or an `mbarrier` has an offset"
                )
            } else if word.offset % (bytes * elements) != 0 {
                format!("`{name}` is not aligned for this access")
            } else if test.locations.iter().any(overlaps) {
                format!("`{name}` is accessed with two sizes, which the models do not cover")
            } else {
                continue;
            };
            return Err(test.error(&instruction.span, message));
        }
    }
    Ok(())
}

/// Shared memory belongs to one block. The rest of its cluster can reach it too, but not through
/// `.shared` or `.shared::cta`.
pub(crate) fn shared_memory(test: &Test, flow: &Flow) -> Result<(), Diagnostic> {
    for (location, accesses) in flow.accesses(test).iter().enumerate() {
        let space = test.locations[location].space;
        let misnames = |it: &Instruction| it.op.access()?.space.filter(|&named| named != space);
        if let Some(placed_by) = test.locations[location].placed_by.clone()
            && let Some((wrong, named)) =
                accesses.iter().find_map(|it| Some((it.1, misnames(it.1)?)))
        {
            let (name, named, space) = (test.location_name(location), named.name(), space.name());
            let message = format!("this instruction says `.{named}`, but `{name}` is {space}");
            return Err(test.error(&wrong.span, message).at(&test.source, placed_by, ""));
        }
        let is_own =
            |access: &&(usize, &Instruction)| access.1.op.access().is_some_and(|a| a.own_block);
        let apart = |a: &(usize, &Instruction), b: &(usize, &Instruction)| {
            let reach = if is_own(&a) && is_own(&b) { Scope::Cta } else { Scope::Cluster };
            test.threads[a.0].place.shared_scope(test.threads[b.0].place) > reach
        };
        if space == Space::Shared
            && let Some(&(owner, first)) = accesses.iter().find(is_own).or(accesses.first())
            && let Some(&(stranger, other)) = accesses.iter().find(|a| apart(&(owner, first), a))
        {
            let name = test.location_name(location);
            let [a, b] = [owner, stranger].map(|thread| test.threads[thread].number);
            let message = format!(
                "`{name}` is in shared memory, but P{a} and P{b} use it from different blocks"
            );
            let error = test.error(&other.span, message).at(&test.source, first.span.clone(), "");
            return Err(error.help(format!(
                "put the threads in one block, use `.shared::cluster` within a cluster, or make `{name}` global"
            )));
        }
    }
    blocks(test, flow)
}

/// Each shared access is within reach of its location's block, and a copy's `mbarrier` lies with its target.
fn blocks(test: &Test, flow: &Flow) -> Result<(), Diagnostic> {
    let mut target = None;
    for (thread, instruction, point) in flow.points(test) {
        let (Some(access), Some(location)) =
            (instruction.op.access(), point.locations.iter().next())
        else {
            continue;
        };
        let (name, block) = (test.location_name(location), test.locations[location].block);
        let reach = if access.own_block { Scope::Cta } else { Scope::Cluster };
        if block.is_some_and(|block| block.shared_scope(test.threads[thread].place) > reach) {
            let message = format!(
                "`{name}` is in the shared memory of a block that this instruction cannot reach"
            );
            return Err(test.error(&instruction.span, message));
        } else if access.is_mbarrier
            && access.mechanism == Some(Mechanism::Bytes)
            && block != target
        {
            let message = format!("`{name}` must be in the block that this instruction writes to");
            return Err(test.error(&instruction.span, message));
        }
        target = block;
    }
    Ok(())
}
