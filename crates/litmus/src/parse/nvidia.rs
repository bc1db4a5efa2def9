//! NVIDIA's `.test` files, and their templates.

use std::path::Path;
use std::sync::Arc;

use memory_model::Place;
use report::{Diagnostic, Source, Span};

use super::MAX_BYTES;
use super::code::{CodeReader, Labels};
use super::cursor::{Cursor, Kind, Parsed};
use super::proposition::proposition;
use super::resolve::resolve;
use crate::condition::{Item, Proposition, Quantifier};
use crate::test::Thread;
use crate::{Dialect, Space, Test};

/// One test for each command of each case.
pub(super) fn read(source: &Arc<Source>, extent: Span) -> Parsed<Vec<Test>> {
    let stem = Path::new(source.name()).file_stem().unwrap_or_default().to_string_lossy();
    let mut offset = extent.start;
    let mut lines = source.text()[extent.clone()].split_inclusive('\n').map(|line| {
        offset += line.len();
        (offset - line.len()..offset, line.trim())
    });
    let Some((divider, _)) = lines.find(|(_, line)| *line == "$$") else {
        return instance(source, extent, &stem);
    };
    let template = &source.text()[extent.start..divider.start];
    let is_case =
        |line: &str| !(line.is_empty() || line.starts_with('#') || line.starts_with("//"));
    let mut tests = Vec::new();
    for (index, (span, row)) in lines.filter(|(_, line)| is_case(line)).enumerate() {
        let cells: Vec<&str> = row.split('|').map(str::trim).collect();
        let text = substitute(template, &cells).map_err(|missing| {
            source.error(span.clone(), format!("this row has no cell for `${missing}`"))
        })?;
        let (case, whole) = (index + 1, 0..text.len());
        let expanded = Arc::new(Source::new(format!("{}#{case}", source.name()), text));
        let read = instance(&expanded, whole, &format!("{stem}#{case}"));
        tests.extend(read.map_err(|error| error.at(source, span, "in this case"))?);
        check_size(source, &tests)?;
    }
    match tests.is_empty() {
        true => Err(source.error(divider, "the template has no cases after `$$`")),
        false => Ok(tests),
    }
}

/// Each case is a copy of its text, so a small file could otherwise fill the memory.
fn check_size(source: &Source, tests: &[Test]) -> Parsed<()> {
    let bytes = tests.last().map_or(0, |last| last.text().len() * tests.len());
    let (name, limit) = (source.name(), MAX_BYTES >> 20);
    let too_large =
        || Diagnostic::error(format!("the cases of {name} come to more than {limit} MiB"));
    if bytes > MAX_BYTES { Err(too_large()) } else { Ok(()) }
}

/// Replaces each `$n` by cell `n`, or names the `n` that has no cell.
fn substitute<'a>(template: &'a str, cells: &[&str]) -> Result<String, &'a str> {
    let mut pieces = template.split('$');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (digits, after) = piece.split_at(piece.bytes().take_while(u8::is_ascii_digit).count());
        text += match digits.parse::<usize>() {
            Ok(cell) => cells.get(cell).ok_or(digits)?,
            Err(_) => "$",
        };
        text += after;
    }
    Ok(text)
}

fn instance(source: &Arc<Source>, extent: Span, name: &str) -> Parsed<Vec<Test>> {
    let mut cursor = Cursor::new(source, extent.clone());
    let mut test = Test::empty(source, extent, Dialect::Nvidia);
    while cursor.peek().text.starts_with('.') {
        declaration(&mut cursor, &mut test)?;
    }
    let mut filters = Vec::new();
    while test.threads.is_empty() || cursor.look(1).text == "{" {
        thread(&mut cursor, &mut test, &mut filters)?;
    }
    test.filter = Proposition::All(filters);
    check_registers(&test)?;
    resolve(&mut test)?;
    let mut tests: Vec<Test> = Vec::new();
    while tests.is_empty() || cursor.peek().kind != Kind::End {
        let quantifier =
            if cursor.sees("assert") { Quantifier::Forall } else { Quantifier::Exists };
        if !cursor.eat_any(&["assert", "permit", "check"]) {
            return Err(cursor.unexpected("`assert`, `permit` or `check`"));
        }
        let mut case = test.clone();
        case.ask(quantifier, proposition(&mut cursor, &test)?, Vec::new())?;
        case.name = match cursor.eat("as") {
            true => format!("{name}:{}", cursor.word("a name")?.text),
            false => name.to_owned(),
        };
        cursor.expect(";")?;
        tests.push(case);
        check_size(source, &tests)?;
    }
    Ok(tests)
}

fn declaration(cursor: &mut Cursor, test: &mut Test) -> Parsed<()> {
    let space = Space::from_name(&cursor.peek().text[1..]);
    if !cursor.eat_any(&[".global", ".shared", ".surfref", ".texref"]) {
        return Err(cursor.unexpected("`.global`, `.shared`, `.surfref` or `.texref`"));
    }
    let name = cursor.word("a name")?;
    match space {
        Some(space) if !cursor.sees("physically") => test.place(cursor, &name, space)?,
        _ => {
            cursor.expect(if space.is_some() { "physically" } else { "virtually" })?;
            test.alias(cursor, &name, space.is_some())?;
        }
    }
    cursor.expect(";")
}

fn thread(cursor: &mut Cursor, test: &mut Test, filters: &mut Vec<Proposition>) -> Parsed<()> {
    let name = cursor.peek();
    let parts = name.text.split('.').zip(['d', 'b', 't', '?']);
    let numbers = parts.map(|(part, letter)| part.strip_prefix(letter)?.parse().ok());
    let Some(&[gpu, cta, warp]) = numbers.collect::<Option<Vec<u32>>>().as_deref() else {
        return Err(cursor.unexpected("a thread, such as `d0.b0.t0`"));
    };
    cursor.take();
    let (place, index) = (Place { gpu, cluster: cta, cta }, test.threads.len());
    if test.threads.iter().any(|other| (other.place, other.warp) == (place, warp)) {
        return Err(cursor.error(&name.span, "this thread appears twice"));
    }
    let new = Thread { number: index as u32, place, warp, span: name.span, ..Thread::default() };
    test.add_thread(cursor, new)?;
    cursor.expect("{")?;
    let labels = &mut Labels::default();
    while !cursor.eat("}") {
        CodeReader { cursor, test, labels, thread: index, declared_only: false }.statement()?;
        if let Some(register) = test.threads[index].code.last().and_then(|last| last.op.result())
            && cursor.eat("==")
        {
            let item = Item::Register { thread: index, register };
            filters.push(Proposition::equals(item, cursor.number()?));
        }
        cursor.expect(";")?;
    }
    labels.resolve(cursor, &mut test.threads[index].code)
}

/// A register names the value of one load, so it is set once, before its thread uses it.
fn check_registers(test: &Test) -> Parsed<()> {
    for thread in &test.threads {
        let mut set = vec![false; thread.registers.len()];
        for instruction in &thread.code {
            let fault = |register: usize, what| {
                let name = &thread.registers[register].name;
                Err(test.error(&instruction.span, format!("register `{name}` is {what}")))
            };
            if let Some(register) = instruction.sources().find(|&register| !set[register]) {
                return fault(register, "used before this thread sets it");
            }
            if let Some(register) = instruction.op.result()
                && std::mem::replace(&mut set[register], true)
            {
                return fault(register, "set twice");
            }
        }
    }
    Ok(())
}
