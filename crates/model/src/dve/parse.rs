//! The syntax of DVE.

use crate::names::Declaration;
use crate::syntax::{AstId, Name, Parser};
use crate::{Domain, Result};

#[derive(Default)]
pub struct File<'a> {
    pub variables: Vec<Declaration<'a>>,
    pub channels: Vec<Channel<'a>>,
    pub processes: Vec<Process<'a>>,
    pub property: Option<Name<'a>>,
}

pub struct Channel<'a> {
    pub name: Name<'a>,
    pub types: Option<Vec<Domain>>,
    pub capacity: Option<AstId>,
}

pub struct Process<'a> {
    pub name: Name<'a>,
    pub variables: Vec<Declaration<'a>>,
    pub states: Vec<Name<'a>>,
    pub initial: Name<'a>,
    pub accepting: Vec<Name<'a>>,
    pub committed: Vec<Name<'a>>,
    pub assertions: Vec<(Name<'a>, AstId)>,
    pub transitions: Vec<Transition<'a>>,
}

pub struct Transition<'a> {
    pub from: Name<'a>,
    pub to: Name<'a>,
    pub guard: Option<AstId>,
    pub sync: Option<Sync<'a>>,
    pub effects: Vec<(AstId, AstId)>,
}

pub struct Sync<'a> {
    pub channel: Name<'a>,
    pub sends: bool,
    /// The values sent, or the places received into.
    pub items: Vec<AstId>,
}

pub fn file<'a>(parser: &mut Parser<'a>) -> Result<File<'a>> {
    let mut file = File::default();
    loop {
        match parser.peek() {
            "const" | "byte" | "int" => file.variables.extend(variables(parser)?),
            "channel" => file.channels.extend(channels(parser)?),
            "process" => file.processes.push(process(parser)?),
            "system" => break,
            _ => return Err(parser.expected("a declaration, `process` or `system`")),
        }
    }
    parser.take();
    if parser.peek() == "sync" {
        return Err(parser.source.error(parser.span(), "synchronous systems are not supported"));
    }
    parser.expect("async")?;
    file.property = parser.eat("property").then(|| parser.name()).transpose()?;
    parser.expect(";")?;
    parser.expect_end()?;
    Ok(file)
}

fn domain(parser: &mut Parser) -> Result<Domain> {
    if parser.eat("byte") {
        Ok(Domain::BYTE)
    } else if parser.eat("int") {
        Ok(Domain::SHORT)
    } else {
        Err(parser.expected("`byte` or `int`"))
    }
}

fn size(parser: &mut Parser) -> Result<Option<AstId>> {
    if !parser.eat("[") {
        return Ok(None);
    }
    let size = parser.expression()?;
    parser.expect("]")?;
    Ok(Some(size))
}

/// One item, or several in braces.
fn tuple<'a, T>(parser: &mut Parser<'a>, item: fn(&mut Parser<'a>) -> Result<T>) -> Result<Vec<T>> {
    if !parser.eat("{") {
        return Ok(vec![item(parser)?]);
    }
    let items = parser.separated(",", item)?;
    parser.expect("}")?;
    Ok(items)
}

/// Items with commas between them, up to a semicolon.
fn list<'a, T>(
    parser: &mut Parser<'a>,
    item: impl FnMut(&mut Parser<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    let items = parser.separated(",", item)?;
    if parser.eat(";") { Ok(items) } else { Err(parser.expected("`,` or `;`")) }
}

fn variables<'a>(parser: &mut Parser<'a>) -> Result<Vec<Declaration<'a>>> {
    let constant = parser.eat("const");
    let domain = domain(parser)?;
    list(parser, |parser| {
        let (name, length) = (parser.name()?, size(parser)?);
        let initial = if parser.eat("=") { tuple(parser, Parser::expression)? } else { Vec::new() };
        Ok(Declaration { name, domain, constant, length, initial })
    })
}

fn channels<'a>(parser: &mut Parser<'a>) -> Result<Vec<Channel<'a>>> {
    parser.take();
    let types = (parser.peek() == "{").then(|| tuple(parser, domain)).transpose()?;
    list(parser, |parser| {
        Ok(Channel { name: parser.name()?, types: types.clone(), capacity: size(parser)? })
    })
}

fn process<'a>(parser: &mut Parser<'a>) -> Result<Process<'a>> {
    parser.take();
    let name = parser.name()?;
    parser.expect("{")?;
    let mut locals = Vec::new();
    while matches!(parser.peek(), "const" | "byte" | "int") {
        locals.extend(variables(parser)?);
    }
    parser.expect("state")?;
    let states = list(parser, Parser::name)?;
    let (mut initial, mut accepting, mut committed) = (None, Vec::new(), Vec::new());
    let mut assertions = Vec::new();
    loop {
        if initial.is_none() && parser.eat("init") {
            initial = Some(parser.name()?);
            parser.expect(";")?;
        } else if parser.eat("accept") {
            accepting.extend(list(parser, Parser::name)?);
        } else if parser.eat("commit") {
            committed.extend(list(parser, Parser::name)?);
        } else if parser.eat("assert") {
            assertions.extend(list(parser, assertion)?);
        } else {
            break;
        }
    }
    let initial = initial.ok_or_else(|| parser.expected("`init`"))?;
    let mut previous = None;
    let transitions = if parser.eat("trans") {
        list(parser, |parser| transition(parser, &mut previous))?
    } else {
        Vec::new()
    };
    parser.expect("}")?;
    Ok(Process {
        name,
        variables: locals,
        states,
        initial,
        accepting,
        committed,
        assertions,
        transitions,
    })
}

fn assertion<'a>(parser: &mut Parser<'a>) -> Result<(Name<'a>, AstId)> {
    let state = parser.name()?;
    parser.expect(":")?;
    Ok((state, parser.expression()?))
}

/// A transition that leaves out its source has that of the one before.
fn transition<'a>(
    parser: &mut Parser<'a>,
    previous: &mut Option<Name<'a>>,
) -> Result<Transition<'a>> {
    let from = match previous {
        Some(from) if parser.peek() == "->" => from.clone(),
        _ => previous.insert(parser.name()?).clone(),
    };
    parser.expect("->")?;
    let to = parser.name()?;
    parser.expect("{")?;
    let mut transition = Transition { from, to, guard: None, sync: None, effects: Vec::new() };
    if parser.eat("guard") {
        transition.guard = Some(parser.expression()?);
        parser.expect(";")?;
    }
    if parser.eat("sync") {
        transition.sync = Some(sync(parser)?);
        parser.expect(";")?;
    }
    if parser.eat("effect") {
        transition.effects = list(parser, |parser| {
            let target = parser.place()?;
            parser.expect("=")?;
            Ok((target, parser.expression()?))
        })?;
    }
    if parser.eat("}") {
        Ok(transition)
    } else {
        Err(parser.expected("`guard`, `sync` and `effect` in that order, or `}`"))
    }
}

fn sync<'a>(parser: &mut Parser<'a>) -> Result<Sync<'a>> {
    let channel = parser.name()?;
    let sends = parser.eat("!");
    if !sends && !parser.eat("?") {
        return Err(parser.expected("`!` or `?`"));
    }
    let item = if sends { Parser::expression } else { Parser::place };
    let items = if parser.peek() == ";" { Vec::new() } else { tuple(parser, item)? };
    Ok(Sync { channel, sends, items })
}
