//! The two dialects that lay threads out in columns: `GPU_PTX` and Dat3M's `PTX`.

use std::sync::Arc;

use memory_model::Place;
use report::{Source, Span};

use super::asynchronous::fresh_mbarrier;
use super::code::{CodeReader, Labels};
use super::cursor::{Cursor, Kind, Parsed, Token, thread_number};
use super::proposition::{item, proposition, quantifier};
use super::qualifiers::type_named;
use super::resolve::resolve;
use super::{recovery, scope_tree};
use crate::condition::{Item, Proposition, Quantifier};
use crate::test::{Thread, address_of};
use crate::{Dialect, Space, Test};

/// Reads the test at `extent`. `banner` is the text before it, if it comes from a log.
pub(super) fn read(
    source: &Arc<Source>,
    extent: Span,
    dialect: Dialect,
    banner: Option<&str>,
) -> Parsed<Test> {
    let mut cursor = Cursor::new(source, extent.clone());
    let mut test = Test::empty(source, extent, dialect);
    let cycle = preamble(&mut cursor, &mut test)?;
    // The block in braces names threads, which only the heading after it declares.
    let mut initial = cursor.clone();
    while !cursor.eat("}") {
        if cursor.sees("|") || cursor.take().kind == Kind::End {
            return Err(cursor.error(&(initial.at - 1..initial.at), "this `{` is never closed"));
        }
    }
    cursor.eat(";");
    let placed = heading(&mut cursor, &mut test)?;
    // Logs print the block empty, and people paste tests from them.
    let logged = dialect == Dialect::GpuPtx && (banner.is_some() || initial.sees("}"));
    initial_state(&mut initial, &mut test)?;
    rows(&mut cursor, &mut test, dialect == Dialect::GpuPtx && !logged)?;
    if logged {
        recovery::declare_locations(&cursor, &mut test)?;
    }
    let (quantifier, condition, shown) = trailer(&mut cursor, &mut test, placed)?;
    test.observed = condition.items().chain(shown.clone()).collect();
    test.observed.sort();
    test.observed.dedup();
    if logged {
        recovery::bind_addresses(&mut test, cycle, banner.unwrap_or_default())?;
    }
    resolve(&mut test)?;
    test.ask(quantifier, condition, shown)?;
    Ok(test)
}

/// Reads up to and including the `{`, and returns what may be the generator's cycle.
fn preamble<'a>(cursor: &mut Cursor<'a>, test: &mut Test) -> Parsed<Option<&'a str>> {
    cursor.take();
    let line = cursor.source.text()[cursor.at..test.extent.end].split(['\n', '{', '"']).next();
    let line = line.unwrap_or_default();
    test.name = line.split_whitespace().next().unwrap_or("unnamed").to_owned();
    cursor.at += line.find(&test.name).map_or(0, |start| start + test.name.len());
    let mut cycle = None;
    while !cursor.eat("{") {
        let rest = cursor.rest();
        if let Some(quoted) = rest.strip_prefix('"') {
            let unclosed = || cursor.error(&cursor.peek().span, "this quotation is never closed");
            let (text, _) = quoted.split_once('"').ok_or_else(unclosed)?;
            cursor.take_text(text.len() + 2);
            cycle = cycle.or(Some(text));
        } else if rest.is_empty() {
            return Err(cursor.unexpected("the initial state, in `{` and `}`"));
        } else {
            cursor.take_text(rest.find(['\n', '{', '"']).unwrap_or(rest.len()));
        }
    }
    Ok(cycle)
}

/// Reads `P0@cta 0,gpu 0 | P1@... ;`, and says whether it placed the threads.
fn heading(cursor: &mut Cursor, test: &mut Test) -> Parsed<bool> {
    let mut forms = Vec::new();
    loop {
        let name = cursor.peek();
        let number = thread_number(name.text).filter(|_| name.kind == Kind::Word);
        let number = number.ok_or_else(|| cursor.unexpected("a thread's name, such as `P0`"))?;
        cursor.take();
        let mut levels = [None; 3];
        let mut more = cursor.eat("@");
        while more {
            let level = ["cta", "cluster", "gpu"].iter().position(|level| cursor.sees(level));
            let level = level.ok_or_else(|| cursor.unexpected("`cta`, `cluster` or `gpu`"))?;
            cursor.take();
            let number = u32::try_from(cursor.number()?);
            levels[level] =
                Some(number.map_err(|_| cursor.error(&name.span, "a place is out of range"))?);
            more = cursor.eat(",");
        }
        let span = name.span.start..cursor.at;
        forms.push(levels.map(|level| level.is_some()));
        if forms[0] != forms[forms.len() - 1] || (forms[0].contains(&true) && !forms[0][0]) {
            let error = cursor.error(&span, "every thread must be placed by the same levels");
            return Err(error.help("write `P0@cta 0,gpu 0`, or `P0@cta 0,cluster 0,gpu 0`"));
        }
        let cta = levels[0].unwrap_or(0);
        let place = Place { gpu: levels[2].unwrap_or(0), cluster: levels[1].unwrap_or(cta), cta };
        test.add_thread(cursor, Thread { number, place, warp: number, span, ..Thread::default() })?;
        if !cursor.eat("|") {
            return cursor.expect(";").map(|()| forms[0][0]);
        }
    }
}

fn initial_state(cursor: &mut Cursor, test: &mut Test) -> Parsed<()> {
    loop {
        while cursor.eat(";") {}
        if cursor.eat("}") {
            return Ok(());
        }
        if cursor.look(1).text == ":" {
            registers(cursor, test)?;
        } else {
            let name = cursor.word("a location, or a thread and its register")?;
            if cursor.eat("@") {
                let new_address = cursor.sees("generic");
                if !cursor.eat_any(&["generic", "surface", "texture", "constant"]) {
                    return Err(cursor.unexpected("`generic`, `surface`, `texture` or `constant`"));
                }
                test.alias(cursor, &name, new_address)?;
            } else {
                location(cursor, test, &name)?;
            }
        }
        if !cursor.sees("}") {
            cursor.expect(";")?;
        }
    }
}

/// `x=1`, `x+4=1` or `b=mbarrier(2)`, and then perhaps `@cta 1` for the block that holds it.
fn location(cursor: &mut Cursor, test: &mut Test, name: &Token) -> Parsed<()> {
    let array = test.symbol(cursor, name)?;
    let offset = if cursor.eat("+") { cursor.number()? } else { 0 };
    let word = test.named_word(cursor, &name.span, array, offset)?;
    let is_mbarrier = cursor.look(1).text == "mbarrier" && cursor.look(2).text == "(";
    let initial =
        if is_mbarrier { initial_mbarrier(cursor)? } else { initial_value(cursor, test)? };
    let word = &mut test.locations[test.symbols[word].location];
    (word.initial, word.is_mbarrier, word.is_declared) = (initial, is_mbarrier, true);
    if is_mbarrier || cursor.sees("@") {
        test.place(cursor, name, Space::Shared)?;
    }
    if cursor.eat("@") {
        cursor.expect("cta")?;
        let (span, cta) = (cursor.peek().span, cursor.number()?);
        let mut blocks =
            test.threads.iter().map(|it| it.place).filter(|it| i64::from(it.cta) == cta);
        let block = blocks.next().filter(|&first| blocks.all(|other| other == first));
        let block = block.ok_or_else(|| {
            cursor.error(&span, "exactly one of the threads' blocks must have this number")
        })?;
        test.declare(cursor, name)?.block = Some(block);
    }
    Ok(())
}

fn initial_mbarrier(cursor: &mut Cursor) -> Parsed<i64> {
    ["=", "mbarrier", "("].into_iter().try_for_each(|text| cursor.expect(text))?;
    let state = if cursor.sees(")") { 0 } else { fresh_mbarrier(cursor)? };
    cursor.expect(")").map(|()| state)
}

/// `0:.reg .s32 r0, r1 = x` or `P0:r0=1`.
fn registers(cursor: &mut Cursor, test: &mut Test) -> Parsed<()> {
    let thread = cursor.take();
    let thread = test.thread(cursor, &thread)?;
    cursor.take();
    let mut declared = None;
    while cursor.peek().text.starts_with('.') {
        let words = cursor.take();
        declared = words.text.split('.').find_map(type_named).or(declared);
        let known = |word: &&str| *word == "reg" || type_named(word).is_some();
        if let Some(word) = words.text.split('.').skip(1).find(|word| !known(word)) {
            let message =
                format!("`.{word}` is not a predicate or an integer of 32, 64 or 128 bits");
            return Err(cursor.error(&words.span, message));
        }
    }
    loop {
        let name = cursor.word("a register")?;
        let register = test.threads[thread].declare(cursor, &name)?;
        let initial = initial_value(cursor, test)?;
        let register = &mut test.threads[thread].registers[register];
        (register.initial, register.is_declared) = (initial, true);
        register.declared = declared.or(register.declared);
        if !cursor.eat(",") {
            return Ok(());
        }
    }
}

fn initial_value(cursor: &mut Cursor, test: &mut Test) -> Parsed<i64> {
    if !cursor.eat("=") {
        return Ok(0);
    }
    if cursor.sees_number() {
        return cursor.number();
    }
    cursor.eat("&");
    let name = cursor.word("a number or a location")?;
    test.symbol(cursor, &name).map(address_of)
}

fn sees_memory_map(cursor: &Cursor) -> bool {
    cursor.look(1).text == ":" && Space::from_name(cursor.look(2).text).is_some()
}

fn sees_trailer(cursor: &Cursor) -> bool {
    ["scopeTree", "ScopeTree", "locations", "filter", "(", ""].contains(&cursor.peek().text)
        || quantifier(&mut cursor.clone()).is_some()
        || sees_memory_map(cursor)
}

fn rows(cursor: &mut Cursor, test: &mut Test, declared_only: bool) -> Parsed<()> {
    let columns = test.threads.len();
    let mut labels: Vec<Labels> = (0..columns).map(|_| Labels::default()).collect();
    while !sees_trailer(cursor) {
        let first = cursor.peek().span.start;
        let line = cursor.source.text()[cursor.at..first].rfind('\n');
        let mut start = line.map_or(cursor.at, |newline| cursor.at + newline + 1);
        let mut cells = Vec::new();
        for (thread, labels) in labels.iter_mut().enumerate() {
            CodeReader { cursor, test, labels, thread, declared_only }.statement()?;
            let (end, last) = (cursor.peek(), thread + 1 == columns);
            match (end.text, last) {
                ("|" | "||", false) | (";", true) => drop(cursor.take_text(1)),
                ("|" | "||" | ";", _) => {
                    let message = format!("a row needs one cell for each of the {columns} threads");
                    return Err(cursor.error(&(first..end.span.end), message));
                }
                _ => return Err(cursor.unexpected(if last { "`;`" } else { "`|`" })),
            }
            cells.push(start..end.span.start);
            start = cursor.at;
        }
        test.rows.push(cells);
    }
    let mut threads = labels.iter().zip(&mut test.threads);
    threads.try_for_each(|(labels, thread)| labels.resolve(cursor, &mut thread.code))
}

/// Reads the scope tree, the memory map and the condition, in any order. Returns the condition,
/// and what else is to be shown.
fn trailer(
    cursor: &mut Cursor,
    test: &mut Test,
    mut placed: bool,
) -> Parsed<(Quantifier, Proposition, Vec<Item>)> {
    let (mut question, mut shown, mut filters) = (None, Vec::new(), Vec::new());
    while cursor.peek().kind != Kind::End {
        let start = cursor.peek().span;
        if cursor.eat_any(&[";", ","]) {
        } else if let Some(quantifier) = quantifier(cursor) {
            if question.replace((quantifier, proposition(cursor, test)?)).is_some() {
                return Err(cursor.error(&start, "a test has only one condition"));
            }
        } else if cursor.eat("filter") {
            filters.push(proposition(cursor, test)?);
        } else if cursor.eat("locations") {
            cursor.expect("[")?;
            while !cursor.eat("]") {
                shown.push(item(cursor, test)?);
                cursor.eat(";");
            }
        } else if sees_memory_map(cursor) {
            let name = cursor.take();
            cursor.take();
            let space = Space::from_name(cursor.take().text).unwrap_or_default();
            // Global is the default, so only a misspelt shared location would change the test.
            if space == Space::Shared && test.find_symbol(name.text).is_none() {
                let message = format!("the test has no location `{}`", name.text);
                return Err(cursor.error(&name.span, message));
            }
            test.place(cursor, &name, space)?;
        } else if !placed
            && !cursor.rest().starts_with("(*")
            && (cursor.eat_any(&["scopeTree", "ScopeTree"]) || cursor.sees("("))
        {
            scope_tree::read(cursor, test)?;
            placed = true;
        } else {
            return Err(cursor.unexpected("a condition, a scope tree or a memory map"));
        }
    }
    if !placed && test.threads.len() > 1 {
        let error = cursor.error(&test.threads[0].span, "the threads are not placed in blocks");
        return Err(error.help(match test.dialect {
            Dialect::GpuPtx => "add a scope tree, such as `scopeTree (device (cta P0) (cta P1))`",
            _ => "write each heading as in `P0@cta 0,gpu 0`",
        }));
    }
    test.filter = Proposition::All(filters);
    // A file cut off before its condition must not pass as one that asks nothing.
    let (quantifier, condition) = match question {
        Some(question) => question,
        None if !shown.is_empty() => (Quantifier::Forall, Proposition::TRUE),
        None => {
            let error = cursor.unexpected("a condition: `exists`, `~exists` or `forall`");
            return Err(error.note("if only termination matters, write `exists true`"));
        }
    };
    Ok((quantifier, condition, shown))
}
