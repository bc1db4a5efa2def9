//! litmus7's logs print a test without the block that binds registers to locations. This restores it.

use std::collections::BTreeMap;

use report::Source;

use super::cursor::{Cursor, Kind, Parsed};
use crate::generate::{Cycle, location_name};
use crate::instruction::{Instruction, Op, Operand};
use crate::test::{Thread, address_of};
use crate::{Item, Space, Test};

/// Declares the locations of the memory map, which a log prints after the condition that names them.
pub(super) fn declare_locations(cursor: &Cursor, test: &mut Test) -> Parsed<()> {
    let mut cursor = cursor.clone();
    while cursor.peek().kind != Kind::End {
        let name = cursor.take();
        if name.kind == Kind::Word
            && cursor.sees(":")
            && Space::from_name(cursor.look(1).text).is_some()
        {
            test.symbol(&cursor, &name)?;
        }
    }
    Ok(())
}

/// An access, and the unbound register that its address comes from.
struct Lost<'a> {
    instruction: &'a Instruction,
    register: Option<usize>,
}

/// The location of each register of each thread.
type Bindings = BTreeMap<(usize, usize), String>;

/// Tries the memory map if it has one location, then the cycle, the test's name and the file's.
pub(super) fn bind_addresses(test: &mut Test, cycle: Option<&str>, banner: &str) -> Parsed<()> {
    let lost: Vec<Vec<Lost>> = test.threads.iter().map(|thread| accesses(test, thread)).collect();
    let Some(first) = lost.iter().flatten().find(|access| access.register.is_some()) else {
        return Ok(());
    };
    let cycle = cycle.and_then(|text| Cycle::parse(&Source::new("", text)).ok());
    let file = banner.split_whitespace().find_map(|word| word.strip_suffix(".litmus"));
    let file = file.and_then(|path| path.rsplit('/').next());
    let by_name = |name: &str| {
        // Family names hold `+` and `.` themselves, so each prefix is tried, the longest first.
        let ends = name.match_indices(['+', '-', '_']).map(|(at, _)| at).chain([name.len()]);
        ends.rev().find_map(|end| from_cycle(test, &lost, &Cycle::named(&name[..end])?))
    };
    let coherence = ["CoRR", "CoRW", "CoWR", "CoWW"].iter().any(|name| test.name.starts_with(name));
    let found = (one_location(test, &lost)
        .filter(|_| test.locations.len() == 1)
        .map(|b| (b, "its memory map")))
    .or_else(|| Some((from_cycle(test, &lost, cycle.as_ref()?)?, "its cycle")))
    .or_else(|| {
        Some((
            one_location(test, &lost).filter(|_| coherence)?,
            "its name, which is a coherence test's",
        ))
    })
    .or_else(|| Some((by_name(&test.name)?, "its name")))
    .or_else(|| Some((by_name(file?)?, "the name of its file")));
    let Some((bindings, clue)) = found else {
        let cycle =
            if cycle.is_some() { "its cycle does not match its code" } else { "it has no cycle" };
        let error = test.error(
            &first.instruction.span,
            "the test does not say which location each address register holds",
        );
        return Err(error
            .note(format!("{cycle}, and `{}` names no family that matches", test.name))
            .help("bind each in the block in braces, as in `{ 0:r1=x; 0:r3=y; }`"));
    };
    let mut spelled = Vec::new();
    for ((thread, register), name) in bindings {
        let symbol = test.symbol_named(&name);
        test.locations[test.symbols[symbol].location].is_declared = true;
        test.threads[thread].registers[register].initial = address_of(symbol);
        spelled.push(format!("{}={name}", test.item_name(Item::Register { thread, register })));
    }
    test.notes
        .push(format!("the test's addresses were recovered from {clue}: {}", spelled.join(", ")));
    Ok(())
}

fn accesses<'a>(test: &Test, thread: &'a Thread) -> Vec<Lost<'a>> {
    // For each register, the unbound one whose first value flows into it.
    let unbound = |register: usize| {
        test.symbol_at(thread.registers[register].initial).is_none().then_some(register)
    };
    let mut roots: Vec<Option<usize>> = (0..thread.registers.len()).map(unbound).collect();
    let mut found = Vec::new();
    for instruction in &thread.code {
        let root = |operand: Operand| {
            if let Operand::Register(register) = operand { roots[register] } else { None }
        };
        found.extend(
            instruction
                .op
                .access()
                .map(|access| Lost { instruction, register: root(access.address) }),
        );
        if let Some(result) = instruction.op.result() {
            roots[result] = match instruction.op {
                Op::Compute { operands, .. } => operands.into_iter().find_map(root),
                _ => None,
            };
        }
    }
    found
}

fn one_location(test: &Test, lost: &[Vec<Lost>]) -> Option<Bindings> {
    let mut named = test.observed.iter().filter(|item| matches!(item, Item::Location(_)));
    let name = match (named.next(), named.next()) {
        (None, _) => test.symbols.iter().map(|symbol| symbol.name.clone()).min()?,
        (Some(&item), None) => test.item_name(item),
        _ => return None,
    };
    let registers = lost.iter().enumerate().flat_map(|(thread, accesses)| {
        accesses.iter().filter_map(move |access| Some((thread, access.register?)))
    });
    Some(registers.map(|register| (register, name.clone())).collect())
}

/// Matches the cycle's threads to the test's, and its locations to the names in the memory map.
fn from_cycle(test: &Test, lost: &[Vec<Lost>], cycle: &Cycle) -> Option<Bindings> {
    let count = cycle.location_count();
    let mut names: Vec<String> = test.symbols.iter().map(|symbol| symbol.name.clone()).collect();
    if names.len() < count
        || names.len() > count && (0..count).all(|l| names.contains(&location_name(l)))
    {
        names = (0..count).map(location_name).collect();
    }
    names.sort_by_cached_key(|name| {
        ((0..count).position(|l| location_name(l) == *name), name.clone())
    });
    let mut attempts =
        (0..count).flat_map(|shift| cycle.rotations().map(move |turned| (shift, turned)));
    attempts.find_map(|(shift, turned)| {
        let (locations, values) = (turned.locations(), turned.values());
        let accesses = lost.iter().enumerate().flat_map(|(thread, all)| all.iter().map(move |a| (thread, a)));
        let mut bindings = Bindings::new();
        let mut stores = BTreeMap::new();
        (names.len() == count && turned.threads().map(<[_]>::len).eq(lost.iter().map(Vec::len))).then_some(())?;
        for (index, (node, (thread, access))) in turned.nodes.iter().zip(accesses).enumerate() {
            let name = &names[(locations[index] + shift) % count];
            let location = test.find_symbol(name).map(|symbol| test.symbols[symbol].location);
            let space = location.map(|location| test.locations[location].space);
            let fits = node.write == access.instruction.op.writes_memory()
                && node.space.zip(space).is_none_or(|(cycle, map)| cycle == map)
                && bindings.insert((thread, access.register?), name.clone()).is_none_or(|old| old == *name);
            fits.then_some(())?;
            let most = stores.entry(location).or_insert(0);
            *most = values[index].max(*most);
        }
        // A condition only asks about a location whose writes the cycle orders.
        let contested = |item: &Item| !matches!(item, Item::Location(l) if stores.get(&Some(*l)).is_none_or(|&n| n < 2));
        test.observed.iter().all(contested).then_some(bindings)
    })
}
