//! Runs one thread as far as the values chosen for its reads decide.
//!
//! A read that has no value yet yields an unknown, which only a branch cannot pass. Each event has
//! a slot that keeps its number when the thread is run again with more reads decided.

use memory_model::Set;

use super::program::Program;
use crate::instruction::{Instruction, MemoryAccess, Op, Operand, Update};
use crate::mbarrier::Mbarrier;

/// The most events in an execution. Relations take the square of this in bits.
pub(super) const MAX_EVENTS: usize = 2048;

/// A slot of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Id {
    pub thread: usize,
    pub slot: usize,
}

/// A write that can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Initial,
    Write(Id),
}

/// What has been decided about a read.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Choice {
    pub value: Option<i64>,
    pub origin: Option<Origin>,
    /// If it was put off: how many of the state's writes it has refused, besides the initial one.
    pub refused: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Read,
    Write,
    Fence,
    Barrier,
    /// Its guard is false.
    Absent,
}

#[derive(Clone, Debug)]
pub(super) struct Slot {
    /// The instruction.
    pub at: usize,
    pub kind: Kind,
    /// Whether it is known to happen, and where.
    pub certain: bool,
    pub symbol: Option<usize>,
    /// The value read or written, or a barrier's id.
    pub value: Option<i64>,
    /// The slots of the reads that it depends on.
    pub depends_on: Set,
    /// Whether it is a wait for an `mbarrier` that is not known to succeed, and so acquires nothing.
    pub may_fail: bool,
}

impl Slot {
    /// Whether this is a write that reads can choose.
    pub fn is_readable(&self) -> bool {
        self.kind == Kind::Write && self.certain && self.value.is_some()
    }
}

/// Why a thread got no further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    Finished,
    /// At a branch whose operands are unknown.
    Blocked,
    /// At a barrier.
    Waiting,
    /// Back in the state that it had at this slot, having changed nothing since.
    Spinning {
        from: usize,
    },
    /// A loop went round as often as the search allows.
    Bounded,
    /// It did something that has no defined result.
    Fault(&'static str),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Value {
    pub number: Option<i64>,
    /// The slots of the reads that it depends on.
    pub taint: Set,
    /// The step that set it.
    stamp: u32,
}

#[derive(Clone, Debug)]
pub(super) struct Trace {
    /// By slot; may be shorter or longer than `slots`.
    pub choices: Vec<Choice>,
    /// How many barriers it has waited at and passed.
    pub passed: usize,
    pub slots: Vec<Slot>,
    pub end: End,
    /// The instruction at which it ended.
    pub at: usize,
    pub registers: Vec<Value>,
    /// The reads on which a branch, an address or a written value waits.
    pub awaited: Set,
}

impl Trace {
    pub fn run(
        program: &Program,
        thread: usize,
        bound: u32,
        choices: Vec<Choice>,
        passed: usize,
    ) -> Trace {
        let registers = program.test.threads[thread].registers.iter();
        let registers =
            registers.map(|r| Value { number: Some(r.initial), ..Value::default() }).collect();
        let (slots, awaited) = (Vec::new(), Set::default());
        let trace = Trace { choices, passed, slots, end: End::Finished, at: 0, registers, awaited };
        let mut runner = Runner {
            program,
            thread,
            bound,
            trace,
            control: Set::default(),
            steps: 0,
            waits: 0,
            visits: Vec::new(),
            laps: Vec::new(),
            informed_branches: 0,
        };
        runner.trace.end = loop {
            if let Err(end) = runner.step() {
                break end;
            }
        };
        runner.trace
    }

    pub fn choice(&self, slot: usize) -> Choice {
        self.choices.get(slot).copied().unwrap_or_default()
    }
}

/// The state in which a loop's head was reached.
struct Visit {
    at: usize,
    slots: usize,
    registers: Vec<Value>,
}

/// How often a loop's head was reached.
struct Laps {
    at: usize,
    cost: u32,
    informed_branches: u32,
}

/// A lap that no load decides is part of a counted loop, and this many cost as much as one other.
const BLIND_LAPS: u32 = 64;
const VISITS_KEPT: usize = 64;

struct Runner<'a> {
    program: &'a Program<'a>,
    thread: usize,
    bound: u32,
    trace: Trace,
    /// The reads that any branch so far depends on.
    control: Set,
    steps: u32,
    waits: usize,
    /// Since the last side effect.
    visits: Vec<Visit>,
    laps: Vec<Laps>,
    /// How many branches so far depended on a read.
    informed_branches: u32,
}

impl Runner<'_> {
    fn step(&mut self) -> Result<(), End> {
        let at = self.trace.at;
        let instruction =
            self.program.test.threads[self.thread].code.get(at).ok_or(End::Finished)?;
        if self.program.loop_heads[self.thread].contains(at) {
            self.enter_loop()?;
        }
        self.steps += 1;
        let guard = match instruction.guard {
            None => Value { number: Some(1), ..Value::default() },
            Some(guard) => {
                let mut value = self.trace.registers[guard.register].clone();
                value.number = value.number.map(|number| ((number != 0) != guard.negated).into());
                value
            }
        };
        self.trace.at = match instruction.op {
            Op::Branch { comparison, operands, target } => {
                let (numbers, taint) = self.evaluate(operands);
                let Some([a, b]) = numbers else {
                    self.trace.awaited.add(&taint);
                    return Err(End::Blocked);
                };
                self.informed_branches += u32::from(!taint.is_empty());
                self.control.add(&taint);
                if comparison.holds(instruction.ty, a, b) { target } else { at + 1 }
            }
            _ => {
                self.execute(instruction, &guard)?;
                at + 1
            }
        };
        Ok(())
    }

    fn execute(&mut self, instruction: &Instruction, guard: &Value) -> Result<(), End> {
        let (ty, runs) = (instruction.ty, guard.number == Some(1));
        let defined = |result: Option<Option<i64>>| match result {
            Some(None) if runs => Err(End::Fault(instruction.op.fault())),
            _ => Ok(result.flatten()),
        };
        match &instruction.op {
            Op::Compute { to, alu, operands } => {
                let (numbers, taint) = self.evaluate(*operands);
                let number = defined(numbers.map(|[a, b]| alu.apply(ty, a, b)))?;
                self.assign(*to, guard, number, taint);
            }
            Op::Load { to, access } => {
                let slot = self.access(Kind::Read, access, guard)?;
                let value = self.read(slot, instruction);
                self.assign(*to, guard, value, Set::from_iter([slot]));
            }
            Op::Wait { to, access, phase, by_parity } => {
                let (phase, mut taint) = self.evaluate([*phase]);
                let slot = self.access(Kind::Read, access, guard)?;
                let passes = |(state, [phase]): (i64, [i64; 1])| {
                    Some(Mbarrier::of(state)?.has_passed(phase, *by_parity)?.into())
                };
                let result = defined(self.read(slot, instruction).zip(phase).map(passes))?;
                self.trace.slots[slot].may_fail = result != Some(1);
                taint.insert(slot);
                self.assign(*to, guard, result, taint);
            }
            Op::Store { access, value } => {
                let (numbers, taint) = self.evaluate([*value]);
                let slot = self.access(Kind::Write, access, guard)?;
                self.write(slot, numbers.map(|[value]| ty.wrap(value)), &taint, false);
            }
            Op::Atomic { to, access, update, operands } => {
                let (numbers, mut taint) = self.evaluate(*operands);
                let read = self.access(Kind::Read, access, guard)?;
                let old = self.read(read, instruction);
                // Even an exchange is "a read followed by a dependent write", though its value
                // is known sooner.
                taint.insert(read);
                let input = if *update == Update::Exchange { Some(0) } else { old };
                let new =
                    defined(input.zip(numbers).map(|(old, with)| update.apply(ty, old, with)))?;
                let write = self.access(Kind::Write, access, guard)?;
                let location =
                    self.trace.slots[write].symbol.map(|s| self.program.test.symbols[s].location);
                let idle = runs
                    && new.is_some()
                    && new == old
                    && location.is_some_and(|l| self.program.coherent.contains(l));
                self.write(write, new, &taint, idle);
                to.iter().for_each(|&to| self.assign(to, guard, old, Set::from_iter([read])));
            }
            // Cutting out a commit only allows more, as for a fence, so it leaves a lap idle.
            Op::Fence(_) | Op::Order(_) => {
                self.push(Kind::Fence, guard);
            }
            Op::Barrier(barrier) => {
                let (id, taint) = self.evaluate([barrier.id.unwrap_or(Operand::Constant(0))]);
                let slot = self.push(Kind::Barrier, guard);
                self.trace.slots[slot].value = id.map(|[id]| id);
                self.trace.awaited.add(&taint);
                self.visits.clear();
                self.waits += usize::from(barrier.waits);
                if self.waits > self.trace.passed {
                    return Err(End::Waiting);
                }
            }
            Op::Branch { .. } => {}
        }
        Ok(())
    }

    fn evaluate<const N: usize>(&self, operands: [Operand; N]) -> (Option<[i64; N]>, Set) {
        let (mut taint, mut known) = (Set::default(), true);
        let numbers = operands.map(|operand| match operand {
            Operand::Constant(number) => number,
            Operand::Register(register) => {
                let value = &self.trace.registers[register];
                taint.add(&value.taint);
                known &= value.number.is_some();
                value.number.unwrap_or(0)
            }
        });
        (known.then_some(numbers), taint)
    }

    /// Taints only grow as reads are decided, so what they forbid stays forbidden.
    fn assign(&mut self, register: usize, guard: &Value, number: Option<i64>, taint: Set) {
        let value = &mut self.trace.registers[register];
        match guard.number {
            Some(0) => {}
            Some(_) => *value = Value { number, taint, stamp: self.steps },
            None => *value = Value { stamp: self.steps, ..Value::default() },
        }
        value.taint.add(&guard.taint);
    }

    fn push(&mut self, kind: Kind, guard: &Value) -> usize {
        let mut depends_on = self.control.clone();
        depends_on.add(&guard.taint);
        self.trace.awaited.add(&guard.taint);
        self.trace.slots.push(Slot {
            at: self.trace.at,
            kind: if guard.number == Some(0) { Kind::Absent } else { kind },
            certain: guard.number == Some(1),
            symbol: None,
            value: None,
            depends_on,
            may_fail: false,
        });
        self.trace.slots.len() - 1
    }

    fn access(&mut self, kind: Kind, access: &MemoryAccess, guard: &Value) -> Result<usize, End> {
        let (address, taint) = self.evaluate([access.address]);
        let foreseen = &self.program.flow.0[self.thread][self.trace.at].symbols;
        let symbol = match address.filter(|_| guard.number == Some(1)) {
            None => None,
            Some([address]) => {
                let symbol = self.program.test.symbol_at(address).filter(|&s| foreseen.contains(s));
                Some(symbol.ok_or(End::Fault("uses an address that is not its location's"))?)
            }
        };
        let index = self.push(kind, guard);
        self.trace.awaited.add(&taint);
        let slot = &mut self.trace.slots[index];
        slot.depends_on.add(&taint);
        (slot.symbol, slot.certain) = (symbol, symbol.is_some());
        Ok(index)
    }

    fn read(&mut self, slot: usize, instruction: &Instruction) -> Option<i64> {
        self.trace.slots[slot].value =
            self.trace.choice(slot).value.map(|v| instruction.ty.wrap(v));
        self.trace.slots[slot].value
    }

    fn write(&mut self, slot: usize, value: Option<i64>, taint: &Set, idle: bool) {
        self.trace.awaited.add(taint);
        let slot = &mut self.trace.slots[slot];
        slot.value = value;
        slot.depends_on.add(taint);
        if slot.kind != Kind::Absent && !idle {
            self.visits.clear();
        }
    }

    /// Ends the trace if the last laps changed nothing, or if there have been too many.
    ///
    /// Cutting such laps from an execution leaves an allowed one with the same outcome, so the
    /// executions without them have every outcome. Repeating them for ever is a hang.
    fn enter_loop(&mut self) -> Result<(), End> {
        let at = self.trace.at;
        let point = &self.program.flow.0[self.thread][at];
        let unchanged = |visit: &Visit, register: usize| {
            let (then, now) = (&visit.registers[register], &self.trace.registers[register]);
            let kept = |read| now.taint.contains(read) || self.control.contains(read);
            let no_new_dependency = !point.used.contains(register) || then.taint.iter().all(kept);
            then.stamp == now.stamp
                || now.number.is_some() && then.number == now.number && no_new_dependency
        };
        let repeated =
            |visit: &&Visit| visit.at == at && point.live.iter().all(|r| unchanged(visit, r));
        if let Some(from) = self.visits.iter().rfind(repeated).map(|visit| visit.slots) {
            let idle_writes =
                self.trace.slots[from..].iter_mut().filter(|slot| slot.kind == Kind::Write);
            idle_writes.for_each(|slot| (slot.kind, slot.certain) = (Kind::Absent, false));
            return Err(End::Spinning { from });
        }
        if self.visits.len() == VISITS_KEPT {
            self.visits.remove(0);
        }
        self.visits.push(Visit {
            at,
            slots: self.trace.slots.len(),
            registers: self.trace.registers.clone(),
        });
        let informed_branches = self.informed_branches;
        let Some(laps) = self.laps.iter_mut().find(|laps| laps.at == at) else {
            self.laps.push(Laps { at, cost: 0, informed_branches });
            return Ok(());
        };
        laps.cost += if laps.informed_branches == informed_branches { 1 } else { BLIND_LAPS };
        laps.informed_branches = informed_branches;
        if laps.cost > self.bound * BLIND_LAPS || self.trace.slots.len() > MAX_EVENTS {
            Err(End::Bounded)
        } else {
            Ok(())
        }
    }
}
