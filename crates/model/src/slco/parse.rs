//! The syntax of SLCO.

use crate::names::Declaration;
use crate::syntax::{AstId, Kind, Name, Parser};
use crate::{Domain, Result};

#[derive(Default)]
pub struct File<'a> {
    pub classes: Vec<Class<'a>>,
    pub objects: Vec<Object<'a>>,
    pub channels: Vec<Channel<'a>>,
}

pub struct Class<'a> {
    pub name: Name<'a>,
    pub variables: Vec<Declaration<'a>>,
    pub ports: Vec<Name<'a>>,
    pub machines: Vec<Machine<'a>>,
}

pub struct Machine<'a> {
    pub name: Name<'a>,
    pub variables: Vec<Declaration<'a>>,
    /// The initial state comes first.
    pub states: Vec<Name<'a>>,
    pub transitions: Vec<Transition<'a>>,
}

pub struct Transition<'a> {
    pub priority: i32,
    pub from: Name<'a>,
    pub to: Name<'a>,
    /// At least one; each is a step of its own.
    pub statements: Vec<Statement<'a>>,
}

#[derive(Default)]
pub struct Statement<'a> {
    pub action: Option<&'a str>,
    pub guard: Option<AstId>,
    pub assignments: Vec<(AstId, AstId)>,
    pub message: Option<Message<'a>>,
}

pub struct Message<'a> {
    pub sends: bool,
    pub signal: Name<'a>,
    /// The values sent, or the places received into.
    pub items: Vec<AstId>,
    pub port: Name<'a>,
}

pub struct Object<'a> {
    pub name: Name<'a>,
    pub class: Name<'a>,
    pub initial: Vec<(Name<'a>, Vec<AstId>)>,
}

pub struct Channel<'a> {
    pub name: Name<'a>,
    pub types: Vec<Domain>,
    /// 0 for a synchronous channel.
    pub capacity: usize,
    pub lossy: bool,
    pub both_ways: bool,
    /// Each end's object and port.
    pub ends: [(Name<'a>, Name<'a>); 2],
}

/// Words that end a list of names.
const SECTIONS: &[&str] =
    &["classes", "objects", "channels", "ports", "state", "initial", "states", "transitions"];

pub fn file<'a>(parser: &mut Parser<'a>) -> Result<File<'a>> {
    parser.expect("model")?;
    parser.name()?;
    parser.expect("{")?;
    let actions: Vec<&str> =
        section(parser, "actions", Parser::name)?.iter().map(|a| a.text).collect();
    let classes = section(parser, "classes", |parser| class(parser, &actions))?;
    let objects = section(parser, "objects", object)?;
    let channels = section(parser, "channels", channel)?;
    if objects.is_empty() {
        return Err(parser.expected("`objects` and at least one object"));
    }
    parser.expect("}")?;
    parser.expect_end()?;
    Ok(File { classes, objects, channels })
}

/// A keyword and the items after it, or nothing. Commas between the items are optional.
fn section<'a, T>(
    parser: &mut Parser<'a>,
    keyword: &str,
    mut item: impl FnMut(&mut Parser<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    let mut items = Vec::new();
    if parser.eat(keyword) {
        while parser.kind() == Kind::Word && !at_section(parser) {
            items.push(item(parser)?);
            parser.eat(",");
        }
    }
    Ok(items)
}

fn at_section(parser: &Parser) -> bool {
    SECTIONS.contains(&parser.peek())
        && (parser.peek() != "state" || parser.peek_ahead(1) == "machines")
}

/// Items up to a closing bracket, with optional separators.
fn until<'a, T>(
    parser: &mut Parser<'a>,
    close: &[&str],
    mut item: impl FnMut(&mut Parser<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    let mut items = Vec::new();
    while !close.contains(&parser.peek()) {
        items.push(item(parser)?);
        let _ = parser.eat(",") || parser.eat(";");
    }
    Ok(items)
}

fn bracketed<'a, T>(
    parser: &mut Parser<'a>,
    [open, close]: [&str; 2],
    item: impl FnMut(&mut Parser<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    parser.expect(open)?;
    let items = until(parser, &[close], item)?;
    parser.take();
    Ok(items)
}

fn domain(parser: &mut Parser) -> Option<Domain> {
    let types = [("Integer", Domain::INT), ("Byte", Domain::BYTE), ("Boolean", Domain::BOOLEAN)];
    types.into_iter().find_map(|(name, domain)| parser.eat(name).then_some(domain))
}

/// A variable without a type has that of the one before.
fn variables<'a>(parser: &mut Parser<'a>) -> Result<Vec<Declaration<'a>>> {
    let mut current = None;
    section(parser, "variables", |parser| {
        if let Some(domain) = domain(parser) {
            let sized = parser.peek() == "[";
            let sizes =
                if sized { bracketed(parser, ["[", "]"], Parser::expression)? } else { Vec::new() };
            current = Some((domain, sizes.first().copied()));
        }
        let (domain, length) = current.ok_or_else(|| parser.expected("a type"))?;
        let name = parser.name()?;
        let initial = if parser.eat(":=") { values(parser)? } else { Vec::new() };
        Ok(Declaration { name, domain, constant: false, length, initial })
    })
}

fn values(parser: &mut Parser) -> Result<Vec<AstId>> {
    if parser.peek() == "[" {
        bracketed(parser, ["[", "]"], Parser::expression)
    } else {
        Ok(vec![parser.expression()?])
    }
}

fn class<'a>(parser: &mut Parser<'a>, actions: &[&str]) -> Result<Class<'a>> {
    let name = parser.name()?;
    parser.expect("{")?;
    let variables = variables(parser)?;
    let ports = section(parser, "ports", Parser::name)?;
    parser.eat("state");
    let machines = section(parser, "machines", |parser| machine(parser, actions))?;
    parser.expect("}")?;
    Ok(Class { name, variables, ports, machines })
}

fn machine<'a>(parser: &mut Parser<'a>, actions: &[&str]) -> Result<Machine<'a>> {
    let name = parser.name()?;
    parser.expect("{")?;
    let variables = variables(parser)?;
    parser.expect("initial")?;
    let mut states = vec![parser.name()?];
    states.extend(section(parser, "states", Parser::name)?);
    let transitions = if parser.eat("transitions") {
        until(parser, &["}"], |parser| transition(parser, actions))?
    } else {
        Vec::new()
    };
    parser.expect("}")?;
    Ok(Machine { name, variables, states, transitions })
}

fn transition<'a>(parser: &mut Parser<'a>, actions: &[&str]) -> Result<Transition<'a>> {
    let mut priority = 0;
    if parser.kind() == Kind::Number {
        priority = parser.number()?;
        parser.expect(":")?;
    }
    let arrow = if parser.eat("from") { "to" } else { "->" };
    let from = parser.name()?;
    parser.expect(arrow)?;
    let to = parser.name()?;
    let mut statements = Vec::new();
    if parser.peek() == "{" {
        statements = bracketed(parser, ["{", "}"], |parser| statement(parser, actions))?;
    }
    if statements.is_empty() {
        statements.push(Statement::default());
    }
    Ok(Transition { priority, from, to, statements })
}

fn statement<'a>(parser: &mut Parser<'a>, actions: &[&str]) -> Result<Statement<'a>> {
    let mut statement = Statement::default();
    let alone = matches!(parser.peek_ahead(1), ";" | "}");
    match parser.peek() {
        "[" => drop(bracketed(parser, ["[", "]"], |parser| part(parser, &mut statement))?),
        "send" | "receive" => message(parser, &mut statement)?,
        // Time is not modelled, so a delay may end at any moment.
        "after" => {
            parser.take();
            parser.number()?;
            parser.expect("ms")?;
        }
        "do" if actions.contains(&parser.peek_ahead(1)) => {
            parser.take();
            statement.action = Some(parser.take().text);
        }
        word if alone && (word == "tau" || actions.contains(&word)) => {
            statement.action = Some(parser.take().text);
        }
        _ => part(parser, &mut statement)?,
    }
    Ok(statement)
}

/// A guard or an assignment.
fn part(parser: &mut Parser, statement: &mut Statement) -> Result<()> {
    let first = parser.expression()?;
    if parser.eat(":=") {
        statement.assignments.push((first, parser.expression()?));
    } else if statement.guard.is_none() && statement.assignments.is_empty() {
        statement.guard = Some(first);
    } else {
        return Err(parser.expected("`:=`, since only the first part may be a guard"));
    }
    Ok(())
}

fn message<'a>(parser: &mut Parser<'a>, statement: &mut Statement<'a>) -> Result<()> {
    let sends = parser.take().text == "send";
    let signal = parser.name()?;
    parser.expect("(")?;
    let items = until(parser, &[")", "|"], if sends { Parser::expression } else { Parser::place })?;
    if !sends && parser.eat("|") {
        statement.guard = Some(parser.expression()?);
    }
    parser.expect(")")?;
    parser.expect(if sends { "to" } else { "from" })?;
    statement.message = Some(Message { sends, signal, items, port: parser.name()? });
    Ok(())
}

fn object<'a>(parser: &mut Parser<'a>) -> Result<Object<'a>> {
    let name = parser.name()?;
    parser.expect(":")?;
    let class = parser.name()?;
    let initial = bracketed(parser, ["(", ")"], |parser| {
        let variable = parser.name()?;
        parser.expect(":=")?;
        Ok((variable, values(parser)?))
    })?;
    Ok(Object { name, class, initial })
}

fn channel<'a>(parser: &mut Parser<'a>) -> Result<Channel<'a>> {
    let name = parser.name()?;
    let types = bracketed(parser, ["(", ")"], |parser| {
        domain(parser).ok_or_else(|| parser.expected("a type"))
    })?;
    let (mut capacity, mut lossy) = (0, false);
    if !parser.eat("sync") {
        parser.expect("async")?;
        let sizes = if parser.peek() == "[" {
            bracketed(parser, ["[", "]"], Parser::number)?
        } else {
            vec![1]
        };
        let &[size @ (1..)] = &sizes[..] else {
            return Err(parser.source.error(name.span, "a buffer needs one size, of at least 1"));
        };
        capacity = size as usize;
        lossy = !parser.eat("lossless") && parser.eat("lossy");
    }
    let both_ways = parser.eat("between");
    if !both_ways {
        parser.expect("from")?;
    }
    let first = end(parser)?;
    parser.expect(if both_ways { "and" } else { "to" })?;
    Ok(Channel { name, types, capacity, lossy, both_ways, ends: [first, end(parser)?] })
}

fn end<'a>(parser: &mut Parser<'a>) -> Result<(Name<'a>, Name<'a>)> {
    let object = parser.name()?;
    parser.expect(".")?;
    Ok((object, parser.name()?))
}
