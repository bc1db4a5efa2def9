//! Conditions, in the spelling of any dialect.

use super::cursor::{Cursor, Kind, Parsed, Token};
use crate::condition::{Item, Proposition, Quantifier, Term};
use crate::instruction::{Comparison, Type};
use crate::test::address_of;
use crate::{Dialect, Test};

const MAX_DEPTH: usize = 100;

/// `exists`, `~exists` or `forall`, if one comes next.
pub(super) fn quantifier(cursor: &mut Cursor) -> Option<Quantifier> {
    if cursor.look(1).text == "exists" && cursor.eat_any(&["~", "not", "!"]) {
        cursor.take();
        Some(Quantifier::NotExists)
    } else if cursor.eat("exists") {
        Some(Quantifier::Exists)
    } else {
        cursor.eat("forall").then_some(Quantifier::Forall)
    }
}

pub(super) fn proposition(cursor: &mut Cursor, test: &Test) -> Parsed<Proposition> {
    disjunction(cursor, test, 0)
}

fn disjunction(cursor: &mut Cursor, test: &Test, depth: usize) -> Parsed<Proposition> {
    series(cursor, &["\\/", "||"], Proposition::Any, |cursor| {
        series(cursor, &["/\\", "&&"], Proposition::All, |cursor| factor(cursor, test, depth))
    })
}

fn series(
    cursor: &mut Cursor,
    signs: &[&str],
    join: fn(Vec<Proposition>) -> Proposition,
    mut part: impl FnMut(&mut Cursor) -> Parsed<Proposition>,
) -> Parsed<Proposition> {
    let mut parts = vec![part(cursor)?];
    while cursor.eat_any(signs) {
        parts.push(part(cursor)?);
    }
    Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
}

fn factor(cursor: &mut Cursor, test: &Test, depth: usize) -> Parsed<Proposition> {
    if depth > MAX_DEPTH {
        let message = format!("a condition may nest at most {MAX_DEPTH} deep");
        return Err(cursor.error(&cursor.peek().span, message));
    }
    if cursor.eat_any(&["~", "not", "!"]) {
        return Ok(Proposition::Not(Box::new(factor(cursor, test, depth + 1)?)));
    }
    if cursor.eat("(") {
        let inner = disjunction(cursor, test, depth + 1)?;
        return cursor.expect(")").map(|()| inner);
    }
    if cursor.eat("true") {
        return Ok(Proposition::TRUE);
    }
    if cursor.eat("false") {
        return Ok(Proposition::Any(Vec::new()));
    }
    let left = term(cursor, test)?;
    let sign = cursor.peek().text;
    let known = Comparison::ALL.iter().find(|entry| entry.2 == sign || sign == "=");
    let &(comparison, ..) = known.ok_or_else(|| cursor.unexpected("a comparison, such as `=`"))?;
    cursor.take();
    // In `0:r1=x` a register is asked whether it holds an address, as in herd.
    let right = match (left, test.find_symbol(cursor.peek().text)) {
        (Term::Item(Item::Register { .. }), Some(symbol)) if test.dialect == Dialect::GpuPtx => {
            cursor.take();
            Term::Constant(address_of(symbol))
        }
        _ => term(cursor, test)?,
    };
    Ok(Proposition::Compare(comparison, Type::Untyped, [left, right]))
}

fn term(cursor: &mut Cursor, test: &Test) -> Parsed<Term> {
    if cursor.sees_number() && cursor.look(1).text != ":" {
        return cursor.number().map(Term::Constant);
    }
    if cursor.eat("&") {
        let name = cursor.word("a location")?;
        return Ok(Term::Constant(address_of(symbol(cursor, test, &name)?)));
    }
    item(cursor, test).map(Term::Item)
}

/// `1:r0`, `P1:r0`, `x`, `[x]`, a log's `1::x`, or NVIDIA's `r0`.
pub(super) fn item(cursor: &mut Cursor, test: &Test) -> Parsed<Item> {
    if cursor.peek().kind != Kind::Sign && cursor.look(1).text == ":" {
        let thread = cursor.take();
        cursor.take();
        if !cursor.eat(":") {
            let name = cursor.word("a register")?;
            let thread = test.thread(cursor, &thread)?;
            let register = test.threads[thread].find_register(name.text).ok_or_else(|| {
                let number = test.threads[thread].number;
                let message =
                    format!("register `{}` is not declared or used by thread P{number}", name.text);
                cursor.error(&name.span, message)
            })?;
            return Ok(Item::Register { thread, register });
        }
    }
    let bracketed = cursor.eat("[");
    let name = cursor.word("a register, a location or a number")?;
    let offset = if cursor.eat("+") { cursor.number()? } else { 0 };
    let word = format!("{}+{offset}", name.text);
    let name = if offset == 0 { name } else { Token { text: &word, ..name } };
    if bracketed {
        cursor.expect("]")?;
    }
    if test.dialect == Dialect::Nvidia && test.find_symbol(name.text).is_none() {
        let mut owners = test.threads.iter().enumerate().filter_map(|(thread, owner)| {
            Some(Item::Register { thread, register: owner.find_register(name.text)? })
        });
        return match (owners.next(), owners.next()) {
            (Some(item), None) => Ok(item),
            (None, _) => Err(cursor.error(&name.span, format!("no thread sets `{}`", name.text))),
            _ => Err(cursor.error(&name.span, format!("several threads use `{}`", name.text))),
        };
    }
    Ok(Item::Location(test.symbols[symbol(cursor, test, &name)?].location))
}

fn symbol(cursor: &Cursor, test: &Test, name: &Token) -> Parsed<usize> {
    test.find_symbol(name.text).ok_or_else(|| {
        let error = cursor.error(&name.span, format!("the test has no location `{}`", name.text));
        error.note("a register is written with its thread, as in `1:r0`")
    })
}

impl Test {
    /// Sets the condition, and observes what it names along with `more`.
    pub(super) fn ask(
        &mut self,
        quantifier: Quantifier,
        condition: Proposition,
        more: Vec<Item>,
    ) -> Parsed<()> {
        let condition = self.typed(condition)?;
        let mut observed: Vec<Item> = condition.items().chain(more).collect();
        observed.sort_by_cached_key(|&item| {
            let thread = if let Item::Register { thread, .. } = item { thread } else { usize::MAX };
            let name = self.item_name(item);
            (thread, name.len(), name)
        });
        observed.dedup();
        (self.quantifier, self.condition, self.observed) = (quantifier, condition, observed);
        Ok(())
    }
}
