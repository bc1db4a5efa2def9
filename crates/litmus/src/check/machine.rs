//! One instruction at a time, against a memory that every thread sees alike.

use crate::Test;
use crate::instruction::{Op, Operand};
use crate::mbarrier::Mbarrier;

/// What an instruction did.
#[derive(Clone, Copy, Default)]
pub(super) struct Effect {
    /// Whether its guard let it run.
    pub ran: bool,
    /// The instruction that comes next.
    pub next: usize,
    /// The symbol that it accessed.
    pub symbol: Option<usize>,
    /// What it read or computed.
    pub result: Option<i64>,
    /// What it wrote.
    pub written: Option<i64>,
}

/// Runs the thread's instruction `at`; nothing if its result is not defined.
pub(super) fn execute(
    test: &Test,
    (thread, at): (usize, usize),
    registers: &mut [i64],
    memory: &mut [i64],
) -> Option<Effect> {
    let instruction = &test.threads[thread].code[at];
    let mut effect = Effect { next: at + 1, ..Effect::default() };
    effect.ran = instruction.guard.is_none_or(|g| (registers[g.register] != 0) != g.negated);
    if !effect.ran {
        return Some(effect);
    }
    let value = |operand| match operand {
        Operand::Register(register) => registers[register],
        Operand::Constant(number) => number,
    };
    if let Some(access) = instruction.op.access() {
        effect.symbol = Some(test.symbol_at(value(access.address))?);
    }
    let (ty, location) = (instruction.ty, effect.symbol.map_or(0, |s| test.symbols[s].location));
    match instruction.op {
        Op::Compute { alu, operands: [a, b], .. } => {
            effect.result = Some(alu.apply(ty, value(a), value(b))?)
        }
        Op::Load { .. } => effect.result = Some(ty.wrap(memory[location])),
        Op::Wait { phase, by_parity, .. } => {
            effect.result =
                Some(Mbarrier::of(memory[location])?.has_passed(value(phase), by_parity)?.into())
        }
        Op::Store { value: stored, .. } => effect.written = Some(ty.wrap(value(stored))),
        Op::Atomic { update, operands, .. } => {
            let old = ty.wrap(memory[location]);
            effect.result = Some(old);
            effect.written = Some(update.apply(ty, old, operands.map(value))?);
        }
        Op::Branch { comparison, operands: [a, b], target }
            if comparison.holds(ty, value(a), value(b)) =>
        {
            effect.next = target
        }
        _ => {}
    }
    if let Some(written) = effect.written {
        memory[location] = written;
    }
    if let Some((register, value)) = instruction.op.result().zip(effect.result) {
        registers[register] = value;
    }
    Some(effect)
}
