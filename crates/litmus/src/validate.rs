//! Faults that only show once a whole test has been read.

use memory_model::Scope;
use report::Diagnostic;

use crate::flow::Flow;
use crate::instruction::{Instruction, Operand, Type};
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
    Ok(())
}
