//! A partly decided execution, and the moves that decide more of it.

use std::rc::Rc;

use memory_model::{Action, Execution, Operation, Set, Storage};

use super::barriers::Barriers;
use super::evidence::{Candidate, Label};
use super::program::Program;
use super::trace::{Choice, End, Id, Kind, MAX_EVENTS, Origin, Slot, Trace};
use crate::Item;
use crate::instruction::Form;

#[derive(Clone, Debug)]
pub(super) enum Move {
    Read(Id, Origin),
    /// The reads will read writes that are not known yet.
    Defer(Vec<Id>),
    /// As that, but the read is given its value now. Only values out of thin air need this.
    Promise(Id, i64),
    /// This is a location's last write.
    Last(usize, Origin),
    /// Whether a waiting thread goes on, in the hope that its barrier turns out complete.
    Gamble(usize, bool),
    /// Whether an arrival is one of its barrier's quorum.
    Member(Id, bool),
}

#[derive(Clone)]
pub(super) struct State {
    pub traces: Vec<Rc<Trace>>,
    /// The writes that have been readable, in the order in which they became so.
    writes: Vec<Id>,
    /// By location.
    pub last: Vec<Option<Origin>>,
    /// The threads that will not gamble at their present barrier.
    pub patient: Vec<usize>,
    members: Vec<(Id, bool)>,
    bound: u32,
}

impl State {
    pub fn start(program: &Program, bound: u32) -> State {
        let mut state = State {
            traces: Vec::new(),
            writes: Vec::new(),
            last: vec![None; program.test.locations.len()],
            patient: Vec::new(),
            members: Vec::new(),
            bound,
        };
        for thread in 0..program.test.threads.len() {
            let trace = Trace::run(program, thread, bound, Vec::new(), 0);
            state.note_writes(thread, &[], &trace);
            state.traces.push(Rc::new(trace));
        }
        state.open_barriers(program);
        state
    }

    pub fn after(&self, program: &Program, step: Move) -> State {
        let mut next = self.clone();
        match step {
            Move::Read(read, origin) => {
                let value = self.value(program, self.location(program, read), origin);
                *next.choice_mut(read) = Choice { value, origin: Some(origin), refused: None };
                next.rerun(program, read.thread, 0);
            }
            Move::Defer(reads) => {
                for read in reads {
                    next.choice_mut(read).refused = Some(self.writes.len());
                }
            }
            Move::Promise(read, value) => {
                next.choice_mut(read).value = Some(value);
                next.rerun(program, read.thread, 0);
            }
            Move::Last(location, origin) => next.last[location] = Some(origin),
            Move::Gamble(thread, true) => next.rerun(program, thread, 1),
            Move::Gamble(thread, false) => next.patient.push(thread),
            Move::Member(arrival, inside) => next.members.push((arrival, inside)),
        }
        next.open_barriers(program);
        next
    }

    fn choice_mut(&mut self, read: Id) -> &mut Choice {
        let choices = &mut Rc::make_mut(&mut self.traces[read.thread]).choices;
        choices.resize(choices.len().max(read.slot + 1), Choice::default());
        &mut choices[read.slot]
    }

    fn rerun(&mut self, program: &Program, thread: usize, more_barriers: usize) {
        let old = self.traces[thread].clone();
        let new = Trace::run(
            program,
            thread,
            self.bound,
            old.choices.clone(),
            old.passed + more_barriers,
        );
        self.note_writes(thread, &old.slots, &new);
        self.traces[thread] = Rc::new(new);
        self.patient.retain(|&other| other != thread || more_barriers == 0);
    }

    fn note_writes(&mut self, thread: usize, before: &[Slot], trace: &Trace) {
        let is_new = |&slot: &usize| {
            trace.slots[slot].is_readable() && !before.get(slot).is_some_and(Slot::is_readable)
        };
        self.writes.extend((0..trace.slots.len()).filter(is_new).map(|slot| Id { thread, slot }));
    }

    fn open_barriers(&mut self, program: &Program) {
        while self.traces.iter().any(|trace| trace.end == End::Waiting) && !self.is_too_large() {
            let released = self.barriers(program).released();
            if released.is_empty() {
                return;
            }
            released.into_iter().for_each(|thread| self.rerun(program, thread, 1));
        }
    }

    pub fn is_too_large(&self) -> bool {
        self.last.len() + self.traces.iter().map(|trace| trace.slots.len()).sum::<usize>()
            > MAX_EVENTS
    }

    pub fn barriers<'a>(&'a self, program: &'a Program) -> Barriers<'a> {
        Barriers::new(program, &self.traces, &self.members)
    }

    pub fn slots(&self) -> impl Iterator<Item = (Id, &Slot)> {
        self.traces.iter().enumerate().flat_map(|(thread, trace)| {
            trace.slots.iter().enumerate().map(move |(slot, event)| (Id { thread, slot }, event))
        })
    }

    pub fn choice(&self, read: Id) -> Choice {
        self.traces[read.thread].choice(read.slot)
    }

    /// A write stops being readable when its lap of a loop turns out to be idle.
    fn readable(&self, write: Id) -> Option<&Slot> {
        self.traces[write.thread].slots.get(write.slot).filter(|slot| slot.is_readable())
    }

    /// The location of an access that is certain.
    pub fn location(&self, program: &Program, access: Id) -> usize {
        let symbol = self.traces[access.thread].slots[access.slot].symbol;
        program.test.symbols[symbol.expect("the access is certain")].location
    }

    pub fn value(&self, program: &Program, location: usize, origin: Origin) -> Option<i64> {
        match origin {
            Origin::Initial => Some(program.test.locations[location].initial),
            Origin::Write(write) => self.readable(write)?.value,
        }
    }

    /// The readable writes to each location, each with its place in the order of becoming so.
    pub fn writes_by_location(&self, program: &Program) -> Vec<Vec<(usize, Id)>> {
        let mut writes = vec![Vec::new(); self.last.len()];
        for (age, &write) in
            self.writes.iter().enumerate().filter(|&(_, &w)| self.readable(w).is_some())
        {
            writes[self.location(program, write)].push((age, write));
        }
        writes
    }

    /// The slots of a thread's writes among the first `age` that became readable.
    pub fn writes_before(&self, thread: usize, age: usize) -> impl Iterator<Item = usize> {
        self.writes[..age]
            .iter()
            .filter(move |write| write.thread == thread)
            .map(|write| write.slot)
    }

    /// The locations to which a thread may still add a readable write, counting only the slots
    /// before `limit` if there is one.
    pub fn future_writes(&self, program: &Program, thread: usize, limit: Option<usize>) -> Set {
        let (trace, points) = (&self.traces[thread], &program.flow.0[thread]);
        let mut locations = Set::default();
        if limit.is_none() && !matches!(trace.end, End::Spinning { .. }) {
            locations.add(&points[trace.at].writes_ahead);
        }
        let slots = &trace.slots[..limit.unwrap_or(trace.slots.len())];
        for slot in slots.iter().filter(|slot| slot.kind == Kind::Write && !slot.is_readable()) {
            locations.add(&points[slot.at].locations);
        }
        locations
    }

    /// An item's final value, if no later move can change it.
    pub fn final_value(&self, program: &Program, item: Item) -> Option<i64> {
        match item {
            Item::Location(location) => Some(program.types[location].wrap(self.value(
                program,
                location,
                self.last[location]?,
            )?)),
            Item::Register { thread, register } => {
                let trace = &self.traces[thread];
                let settled = !program.flow.0[thread][trace.at].sets_ahead.contains(register);
                trace.registers[register].number.filter(|_| settled)
            }
        }
    }

    /// The events that are certain, with their relations; nothing if a read's write has gone.
    pub fn candidate(&self, program: &Program) -> Option<Candidate> {
        let test = program.test;
        let (mut events, mut labels) = program.initial_writes();
        let mut numbers: Vec<Vec<Option<usize>>> =
            self.traces.iter().map(|t| vec![None; t.slots.len()]).collect();
        let certain = || self.slots().filter(|(_, slot)| slot.certain);
        for (id, slot) in certain() {
            let op = &test.threads[id.thread].code[slot.at].op;
            numbers[id.thread][id.slot] = Some(events.len());
            let mut event =
                program.event(id.thread, op, slot.kind == Kind::Write, slot.symbol.unwrap_or(0))?;
            if slot.may_fail {
                event.action = Action::ReductionRead(event.access()?);
            }
            events.push(event);
            labels.push(Label {
                instruction: Some(slot.at),
                symbol: slot.symbol,
                value: slot.value,
            });
        }
        let number = |id: Id| *numbers[id.thread].get(id.slot)?;
        let writer = |location: usize, origin: Origin| match origin {
            Origin::Initial => Some(location),
            Origin::Write(write) => number(write),
        };
        let mut execution =
            Execution::new(test.threads.iter().map(|thread| thread.place).collect(), events);
        for (id, slot) in certain().filter(|(_, slot)| slot.symbol.is_some()) {
            let (event, trace) = (number(id)?, &self.traces[id.thread]);
            for read in slot.depends_on.iter().filter_map(|slot| number(Id { slot, ..id })) {
                execution.dependencies.insert(read, event);
            }
            if slot.kind == Kind::Write && test.threads[id.thread].code[slot.at].op.is_atomic() {
                execution.rmw.insert(event - 1, event);
            }
            if let Some(origin) = trace.choice(id.slot).origin {
                let write = writer(self.location(program, id), origin)?;
                execution.reads_from.insert(write, event);
                // A fair scheduler lets a thread that reads for ever see the last write.
                if matches!(trace.end, End::Spinning { from } if from <= id.slot) {
                    execution.last_writes.insert(write);
                }
            }
        }
        for (location, origin) in self.last.iter().enumerate().filter_map(|(l, o)| Some((l, (*o)?)))
        {
            execution.last_writes.insert(writer(location, origin)?);
        }
        for (from, to) in self.barriers(program).edges() {
            execution.barriers.insert(number(from)?, number(to)?);
        }
        if program.is_modern {
            self.add_statements(program, &numbers, &mut execution);
        }
        Some(Candidate { execution, labels })
    }

    /// Tells the execution which of its events belong together. `numbers` has the event of each slot.
    fn add_statements(
        &self,
        program: &Program,
        numbers: &[Vec<Option<usize>>],
        execution: &mut Execution,
    ) {
        let storage = program
            .test
            .locations
            .iter()
            .map(|it| Storage { block: it.block, is_mbarrier: it.is_mbarrier });
        execution.storage = storage.collect();
        for ((trace, thread), numbers) in self.traces.iter().zip(&program.test.threads).zip(numbers)
        {
            let (mut is_second_half, mut operation, mut vector) = (false, None, None);
            for (slot, &event) in trace.slots.iter().zip(numbers) {
                let instruction = &thread.code[slot.at];
                if !instruction.continues && !is_second_half {
                    (operation, vector) = (None, None);
                }
                is_second_half = instruction.op.is_atomic() && !is_second_half;
                let Some((event, access)) = event.zip(instruction.op.access()) else { continue };
                if let Some(mechanism) = access.mechanism {
                    let index = *operation.get_or_insert_with(|| {
                        execution.operations.push(Operation {
                            mechanism,
                            accesses: Set::default(),
                            signal: Set::default(),
                        });
                        execution.operations.len() - 1
                    });
                    let Operation { accesses, signal, .. } = &mut execution.operations[index];
                    if access.is_mbarrier { signal } else { accesses }.insert(event);
                } else if instruction.form == Form::Vector {
                    let index = *vector.get_or_insert_with(|| {
                        execution.vectors.push(Set::default());
                        execution.vectors.len() - 1
                    });
                    execution.vectors[index].insert(event);
                }
            }
        }
    }
}
