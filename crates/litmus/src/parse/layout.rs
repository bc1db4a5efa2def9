//! Where locations lie: the words of an array, the block that holds each shared one, and what follows
//! from those for copies and for `exit`.

use memory_model::Mechanism;

use super::cursor::Parsed;
use super::names::MAX_NAMES;
use crate::flow::Flow;
use crate::instruction::{Form, Instruction, MemoryAccess, Op, Operand, Type};
use crate::test::{Register, address_of};
use crate::{Space, Test};

/// Gives each word its array's space, and each shared array its block.
pub(super) fn place(test: &mut Test, flow: &Flow) {
    for word in 0..test.locations.len() {
        let (own, array) = (test.locations[word].clone(), test.locations[word].array);
        let array = &mut test.locations[array];
        if array.placed_by.is_none() {
            (array.space, array.placed_by) = (own.space, own.placed_by);
        }
    }
    // What an instruction says comes first, then that a copy and its `mbarrier` lie together, then first use.
    let accesses: Vec<_> = flow
        .points(test)
        .filter_map(|(thread, instruction, point)| {
            let array = test.locations[point.locations.iter().next()?].array;
            Some((array, test.threads[thread].place, instruction.op.access()?.clone()))
        })
        .collect();
    let pairs = accesses
        .windows(2)
        .filter(|two| two[1].2.is_mbarrier && two[1].2.mechanism == Some(Mechanism::Bytes));
    let pairs: Vec<_> = pairs.map(|two| [two[0].0, two[1].0]).collect();
    for is_first_pass in [true, false] {
        for (array, place, _) in accesses.iter().filter(|it| it.2.own_block || !is_first_pass) {
            test.locations[*array].block.get_or_insert(*place);
        }
        for &pair in &pairs {
            let block = pair.iter().find_map(|&array| test.locations[array].block);
            pair.iter().for_each(|&array| {
                test.locations[array].block = test.locations[array].block.or(block)
            });
        }
    }
    accesses
        .iter()
        .for_each(|(array, _, access)| test.locations[*array].is_mbarrier |= access.is_mbarrier);
    inherit(test);
}

fn inherit(test: &mut Test) {
    for word in 0..test.locations.len() {
        let array = test.locations[test.locations[word].array].clone();
        let word = &mut test.locations[word];
        (word.space, word.placed_by) = (array.space, array.placed_by);
        word.block = array.block.filter(|_| array.space == Space::Shared);
    }
}

/// Has each copy move every word that the test names within it, and each `exit` hand its block's memory
/// on. Says whether the test has either.
pub(super) fn expand(test: &mut Test, flow: &Flow) -> Parsed<bool> {
    let mut copies = Vec::new();
    for (thread, points) in flow.0.iter().enumerate() {
        for (at, instruction) in test.threads[thread].code.iter().enumerate() {
            if let (Form::Copy(bytes), false, true) =
                (instruction.form, instruction.continues, points[at].reached)
            {
                let only = |at: usize| match points[at].symbols.iter().collect::<Vec<_>>()[..] {
                    [symbol] => Ok(symbol),
                    _ => Err(test.error(
                        &instruction.span,
                        "each address of a copy must be that of one location",
                    )),
                };
                copies.push(Copy { thread, at, bytes, ends: [only(at)?, only(at + 1)?] });
            }
        }
    }
    if copies.is_empty() && !test.instructions().any(|it| it.form == Form::Exit) {
        return Ok(false);
    }
    // A word that one copy names may lie within another.
    let mut known = 0;
    while std::mem::replace(&mut known, test.symbols.len()) < known {
        copies.iter().try_for_each(|copy| copy.words(test).map(drop))?;
    }
    inherit(test);
    for copy in copies.iter().rev() {
        let mut further = Vec::new();
        for ends in copy.words(test)? {
            let thread = &mut test.threads[copy.thread];
            let [mut load, mut write] = [0, 1]
                .map(|step| Instruction { continues: true, ..thread.code[copy.at + step].clone() });
            let carrier = thread.registers.len();
            thread.registers.push(Register::default());
            if let (
                Op::Load { to, .. },
                Op::Store { value, .. } | Op::Atomic { operands: [value, _], .. },
            ) = (&mut load.op, &mut write.op)
            {
                (*to, *value) = (carrier, Operand::Register(carrier));
            }
            for (instruction, symbol) in [&mut load, &mut write].into_iter().zip(ends) {
                instruction
                    .op
                    .access_mut()
                    .into_iter()
                    .for_each(|it| it.address = Operand::Constant(address_of(symbol)));
            }
            further.extend([load, write]);
        }
        test.threads[copy.thread].insert(copy.at + 2, further);
    }
    (0..test.threads.len()).try_for_each(|thread| hand_on(test, thread))?;
    Ok(true)
}

struct Copy {
    thread: usize,
    at: usize,
    bytes: u32,
    /// The symbols of its source and its target.
    ends: [usize; 2],
}

impl Copy {
    /// The sources and targets after the first, for each word that either end has.
    fn words(&self, test: &mut Test) -> Parsed<Vec<[usize; 2]>> {
        let span = test.threads[self.thread].code[self.at].span.clone();
        let mut offsets = Vec::new();
        for end in self.ends.map(|symbol| &test.locations[test.symbols[symbol].location]) {
            if end.offset % self.bytes.min(16) != 0 {
                return Err(test.error(&span, "an address of this copy is not aligned"));
            }
            let inside = test
                .locations
                .iter()
                .filter(|word| word.array == end.array && word.offset > end.offset);
            offsets.extend(
                inside.map(|word| word.offset - end.offset).filter(|&offset| offset < self.bytes),
            );
        }
        offsets.sort_unstable();
        offsets.dedup();
        let words =
            offsets.into_iter().map(|offset| self.ends.map(|end| test.word(end, offset))).collect();
        match test.symbols.len() > MAX_NAMES {
            true => {
                Err(test.error(&span, format!("a test may have at most {MAX_NAMES} locations")))
            }
            false => Ok(words),
        }
    }
}

/// After an `exit`, another block may take the shared memory over, and set it up as this one's was.
fn hand_on(test: &mut Test, thread: usize) -> Parsed<()> {
    let (place, code) = (test.threads[thread].place, &test.threads[thread].code);
    let Some(at) = code.iter().position(|it| it.form == Form::Exit) else { return Ok(()) };
    let exit = code[at].clone();
    if at + 1 < code.len()
        || exit.guard.is_some()
        || test.threads.iter().filter(|it| it.place == place).count() > 1
    {
        let error = test.error(
            &exit.span,
            "`exit` ends the block, so it must come last, with no guard, in a block of one thread",
        );
        return Err(error.help("to end only a thread, branch to a label in its last row"));
    }
    let own = test.locations.iter().filter(|it| it.block == Some(place) && !it.is_mbarrier);
    let stores = own.map(|location| {
        let access = MemoryAccess::weak(Operand::Constant(address_of(location.symbol)));
        let op = Op::Store { access, value: Operand::Constant(location.initial) };
        Instruction { op, ty: Type::Untyped, continues: true, ..exit.clone() }
    });
    let stores = stores.collect();
    test.threads[thread].insert(at + 1, stores);
    Ok(())
}

/// Gives the two halves of each copied word one type: that of either location's other accesses.
pub(super) fn type_copies(test: &mut Test, flow: &Flow) {
    let is_open = |it: &Instruction| {
        matches!((it.form, &it.op, it.ty), (Form::Copy(_), Op::Load { .. }, Type::Untyped))
    };
    let mut changed = test.instructions().any(is_open);
    while std::mem::take(&mut changed) {
        let types = flow.location_types(test);
        for (thread, points) in test.threads.iter_mut().zip(&flow.0) {
            for at in 0..thread.code.len() {
                if is_open(&thread.code[at]) {
                    let ends = points[at..at + 2].iter().flat_map(|point| point.locations.iter());
                    let smallest = (thread.code[at].form == Form::Copy(4)).then_some(Type::S32);
                    if let Some(ty) =
                        ends.map(|end| types[end]).find(|&ty| ty != Type::Untyped).or(smallest)
                    {
                        thread.code[at..at + 2].iter_mut().for_each(|half| half.ty = ty);
                        changed = true;
                    }
                }
            }
        }
    }
}
