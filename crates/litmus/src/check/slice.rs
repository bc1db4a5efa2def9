//! The part of a test that can change the values asked about.
//!
//! Leaving accesses out only ever allows more, so what the slice cannot do, the test cannot.

use memory_model::Set;

use crate::flow::Flow;
use crate::instruction::{Alu, Instruction, Op, Operand, Update};
use crate::{Item, Test};

/// The test with `asked` as its observed items, and [`Op::NOTHING`] for each instruction that
/// changes neither them, nor the filter, nor a branch, nor whether something faults.
pub(super) fn slice(test: &Test, flow: &Flow, asked: Vec<Item>) -> Test {
    let mut sliced = Test { observed: asked, ..test.clone() };
    let (mut locations, mut registers) = (Set::default(), vec![Set::default(); test.threads.len()]);
    for item in sliced.final_items() {
        match item {
            Item::Location(location) => locations.insert(location),
            Item::Register { thread, register } => registers[thread].insert(register),
        }
    }
    let mut kept = vec![Set::default(); test.threads.len()];
    let mut grew = true;
    while std::mem::take(&mut grew) {
        for (thread, points) in flow.0.iter().enumerate() {
            for (at, instruction) in test.threads[thread].code.iter().enumerate().rev() {
                let (op, touched) = (&instruction.op, &points[at].locations);
                let matters = may_stray(instruction, &points[0].sets_ahead)
                    || op.result().is_some_and(|register| registers[thread].contains(register))
                    || op.writes_memory() && touched.meets(&locations);
                if matters && !kept[thread].contains(at) {
                    grew = true;
                    kept[thread].insert(at);
                    locations.add(touched);
                    instruction.sources().for_each(|source| registers[thread].insert(source));
                }
            }
        }
    }
    for (thread, kept) in sliced.threads.iter_mut().zip(kept) {
        for (at, instruction) in thread.code.iter_mut().enumerate() {
            if !kept.contains(at) {
                (instruction.op, instruction.guard) = (Op::NOTHING, None);
            }
        }
    }
    sliced
}

/// Whether the instruction orders others, changes the course of its thread, or may fault.
fn may_stray(instruction: &Instruction, assigned: &Set) -> bool {
    match &instruction.op {
        Op::Compute { alu, .. } => matches!(alu, Alu::Div | Alu::Rem | Alu::Pack),
        Op::Atomic { update: Update::Alu(Alu::Div | Alu::Rem), .. } => true,
        Op::Load { access, .. } | Op::Store { access, .. } | Op::Atomic { access, .. } => {
            matches!(access.address, Operand::Register(register) if assigned.contains(register))
        }
        _ => true,
    }
}
