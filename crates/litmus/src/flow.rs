//! What holds of a test's code in every execution: where each access can point, and what lies ahead.

use memory_model::Set;

use crate::instruction::{Instruction, Op, Operand, Type};
use crate::test::Thread;
use crate::{Item, Test};

/// What a register may hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Value {
    /// The one value that it always has.
    pub constant: Option<i64>,
    /// The symbols whose address it may hold.
    pub symbols: Set,
    /// The locations whose loads it may depend on.
    pub loaded_from: Set,
}

impl Value {
    fn absorb(&mut self, other: &Value) {
        self.constant = self.constant.filter(|_| self.constant == other.constant);
        self.symbols.add(&other.symbols);
        self.loaded_from.add(&other.loaded_from);
    }
}

/// Facts about one instruction, or about the end of a thread.
#[derive(Clone, Debug, Default)]
pub(crate) struct Point {
    /// Whether any path leads here.
    pub reached: bool,
    /// The symbols that its access may name.
    pub symbols: Set,
    /// The locations of those symbols.
    pub locations: Set,
    /// The locations whose loads its operands may depend on.
    pub depends_on: Set,
    /// A barrier's id, if that never varies.
    pub fixed_id: Option<i64>,
    /// The instructions that may run from here on, this one included.
    pub ahead: Set,
    /// The locations that they may write.
    pub writes_ahead: Set,
    /// The registers that they may set.
    pub sets_ahead: Set,
    /// The registers whose present value may reach memory, an address or a branch.
    pub used: Set,
    /// Those, and the registers whose present value the final state may show.
    pub live: Set,
}

/// The points of each thread: one for each instruction, then one for the end.
#[derive(Clone, Debug)]
pub(crate) struct Flow(pub Vec<Vec<Point>>);

impl Flow {
    pub fn of(test: &Test) -> Flow {
        // Memory can hold an address only if the test starts with one there, or stores one.
        let mut in_memory: Set =
            test.locations.iter().filter_map(|l| test.symbol_at(l.initial)).collect();
        let mut points = loop {
            let before = in_memory.clone();
            let points: Vec<_> =
                test.threads.iter().map(|t| forward(test, t, &mut in_memory)).collect();
            if in_memory == before {
                break points;
            }
        };
        let items = test.final_items();
        for (index, (thread, points)) in test.threads.iter().zip(&mut points).enumerate() {
            let shown =
                |&register: &usize| items.contains(&Item::Register { thread: index, register });
            points[thread.code.len()].live = (0..thread.registers.len()).filter(shown).collect();
            backward(&thread.code, points);
        }
        Flow(points)
    }

    /// Each instruction that may run, with its thread's index and its facts.
    pub fn points<'a>(
        &'a self,
        test: &'a Test,
    ) -> impl Iterator<Item = (usize, &'a Instruction, &'a Point)> + Clone {
        let threads = test.threads.iter().zip(&self.0).enumerate();
        let all = threads.flat_map(|(index, (thread, points))| {
            thread
                .code
                .iter()
                .zip(points)
                .map(move |(instruction, point)| (index, instruction, point))
        });
        all.filter(|(_, _, point)| point.reached)
    }

    /// The type of each location's final value: that of its accesses, and signed if they differ.
    pub fn location_types(&self, test: &Test) -> Vec<Type> {
        let common = |accesses: &Vec<(usize, &Instruction)>| {
            let typed =
                accesses.iter().map(|(_, access)| access.ty).filter(|&ty| ty != Type::Untyped);
            typed.max_by_key(|ty| ty.is_signed()).unwrap_or(Type::Untyped)
        };
        self.accesses(test).iter().map(common).collect()
    }

    /// Each instruction that may touch a location, with its thread's index.
    pub fn accesses<'a>(&'a self, test: &'a Test) -> Vec<Vec<(usize, &'a Instruction)>> {
        let mut accesses = vec![Vec::new(); test.locations.len()];
        for (thread, instruction, point) in self.points(test) {
            point
                .locations
                .iter()
                .for_each(|location| accesses[location].push((thread, instruction)));
        }
        accesses
    }
}

fn forward(test: &Test, thread: &Thread, in_memory: &mut Set) -> Vec<Point> {
    let constant = |value: i64| Value {
        constant: Some(value),
        symbols: test.symbol_at(value).into_iter().collect(),
        loaded_from: Set::default(),
    };
    let mut points = vec![Point::default(); thread.code.len() + 1];
    let targets = thread.code.iter().filter_map(|instruction| match instruction.op {
        Op::Branch { target, .. } => Some(target),
        _ => None,
    });
    // Registers are kept only where paths meet.
    let joins: Set = targets.collect();
    let mut joined: Vec<Option<Vec<Value>>> = vec![None; points.len()];
    let initial: Vec<Value> = thread.registers.iter().map(|r| constant(r.initial)).collect();
    let mut pending = vec![(0, initial)];
    while let Some((at, mut registers)) = pending.pop() {
        if joins.contains(at) {
            if let Some(known) = &joined[at] {
                registers.iter_mut().zip(known).for_each(|(new, old)| new.absorb(old));
                if registers == *known {
                    continue;
                }
            }
            joined[at] = Some(registers.clone());
        }
        let point = &mut points[at];
        point.reached = true;
        let Some(instruction) = thread.code.get(at) else { continue };
        let value = |operand| match operand {
            Operand::Register(register) => registers[register].clone(),
            Operand::Constant(number) => constant(number),
        };
        instruction
            .sources()
            .for_each(|source| point.depends_on.add(&registers[source].loaded_from));
        if let Some(access) = instruction.op.access() {
            point.symbols.add(&value(access.address).symbols);
            point.locations = point.symbols.iter().map(|s| test.symbols[s].location).collect();
        }
        let mut result = Value { loaded_from: point.depends_on.clone(), ..Value::default() };
        match instruction.op {
            Op::Compute { alu, operands, .. } => {
                let [a, b] = operands.map(value);
                result.constant =
                    a.constant.zip(b.constant).and_then(|(a, b)| alu.apply(instruction.ty, a, b));
                result.symbols =
                    result.constant.and_then(|v| test.symbol_at(v)).into_iter().collect();
                if result.constant.is_none() {
                    [a, b].iter().for_each(|operand| result.symbols.add(&operand.symbols));
                }
            }
            Op::Store { value: stored, .. } => in_memory.add(&value(stored).symbols),
            Op::Atomic { operands, .. } => {
                operands.iter().for_each(|&o| in_memory.add(&value(o).symbols))
            }
            Op::Barrier(barrier) => point.fixed_id = barrier.id.and_then(|id| value(id).constant),
            _ => {}
        }
        if instruction.op.access().is_some() {
            result.symbols = in_memory.clone();
            result.loaded_from.add(&point.locations);
        }
        if let Some(register) = instruction.op.result() {
            if instruction.guard.is_some() {
                result.absorb(&registers[register]);
            }
            registers[register] = result;
        }
        let mut successors = instruction.successors(at);
        let (first, second) = (successors.next(), successors.next());
        pending.extend(second.map(|next| (next, registers.clone())));
        pending.extend(first.map(|next| (next, registers)));
    }
    points
}

fn backward(code: &[Instruction], points: &mut [Point]) {
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (at, instruction) in code.iter().enumerate().rev() {
            let mut point = points[at].clone();
            point.ahead.insert(at);
            if instruction.op.writes_memory() {
                point.writes_ahead.add(&points[at].locations);
            }
            let result = instruction.op.result();
            result.into_iter().for_each(|register| point.sets_ahead.insert(register));
            let survives =
                |register: &usize| result != Some(*register) || instruction.guard.is_some();
            for next in instruction.successors(at).map(|next| &points[next]) {
                point.ahead.add(&next.ahead);
                point.writes_ahead.add(&next.writes_ahead);
                point.sets_ahead.add(&next.sets_ahead);
                point.used.add(&next.used.iter().filter(survives).collect());
                point.live.add(&next.live.iter().filter(survives).collect());
            }
            // Arithmetic needs its operands only if its result is needed, so a count of laps that
            // nothing looks at does not keep a loop from being idle.
            let needed = |later: &Set| !matches!(instruction.op, Op::Compute { to, .. } if !later.contains(to));
            for (own, later) in
                [(&mut point.used, &points[at + 1].used), (&mut point.live, &points[at + 1].live)]
            {
                own.add(&instruction.sources().filter(|_| needed(later)).collect());
            }
            let old = &points[at];
            changed |=
                (&old.ahead, &old.used, &old.live) != (&point.ahead, &point.used, &point.live);
            points[at] = point;
        }
    }
}
