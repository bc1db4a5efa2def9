//! The C preprocessor, on tokens. What a macro expands to has the place of the macro's use.

use std::path::Path;
use std::rc::Rc;

use report::Source;
use rustc_hash::FxHashMap;

use crate::Result;
use crate::token::{Kind, Sources, Token, spell};

const MAX_INCLUDE_DEPTH: usize = 100;
const MAX_MACRO_DEPTH: usize = 200;
/// The most tokens that files, macros and inlines may come to.
pub const MAX_TOKENS: usize = 5_000_000;

struct Macro {
    parameters: Option<Vec<Rc<str>>>,
    body: Vec<Token>,
}

/// An open `#if`.
struct Conditional {
    start: Token,
    is_active: bool,
    /// Whether no later branch may be taken.
    is_settled: bool,
}

/// What is left to expand, last first.
enum Pending {
    Token(Token),
    EndOfMacro,
}

pub struct Preprocessor<'a> {
    sources: &'a mut Sources,
    macros: FxHashMap<Rc<str>, Rc<Macro>>,
    /// The macros that are being expanded, and so stand for themselves.
    open: Vec<Rc<str>>,
    depth: usize,
    work: usize,
}

impl<'a> Preprocessor<'a> {
    pub fn new(sources: &'a mut Sources) -> Preprocessor<'a> {
        Preprocessor { sources, macros: FxHashMap::default(), open: Vec::new(), depth: 0, work: 0 }
    }

    /// How many texts have been read.
    pub fn files(&self) -> usize {
        self.sources.0.len()
    }

    /// Takes `NAME` or `NAME=VALUE`.
    pub fn predefine(&mut self, definition: &str) -> Result<()> {
        let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
        let tokens = self.sources.tokenise(Source::new("-D", format!("define {name} {value}")))?;
        self.define(&tokens[0], &tokens[1..])
    }

    pub fn run(&mut self, source: Source, depth: usize) -> Result<Vec<Token>> {
        let tokens = self.sources.tokenise(source)?;
        let (mut output, mut text, mut conditionals) =
            (Vec::new(), Vec::new(), Vec::<Conditional>::new());
        for line in tokens.chunk_by(|_, next| !next.starts_line) {
            self.spend(&line[0], line.len())?;
            let is_active = conditionals.iter().all(|it| it.is_active);
            let (directive, rest) = match line {
                [hash] if hash.is("#") => continue,
                [hash, directive, rest @ ..] if hash.is("#") => (directive, rest),
                _ => {
                    text.extend_from_slice(if is_active { line } else { &[] });
                    continue;
                }
            };
            output.extend(self.expand(std::mem::take(&mut text))?);
            match &*directive.text {
                "if" | "ifdef" | "ifndef" => {
                    let holds = is_active && self.test(directive, rest)?;
                    let start = directive.clone();
                    conditionals.push(Conditional {
                        start,
                        is_active: holds,
                        is_settled: holds || !is_active,
                    });
                }
                "elif" | "else" | "endif" => {
                    let Some(last) = conditionals.last_mut() else {
                        return Err(self.sources.error(directive.place, "there is no open `#if`"));
                    };
                    if directive.is("endif") {
                        conditionals.pop();
                        continue;
                    }
                    last.is_active =
                        !last.is_settled && (directive.is("else") || self.test(directive, rest)?);
                    last.is_settled |= last.is_active;
                }
                _ if !is_active => {}
                "define" => self.define(directive, rest)?,
                "undef" => _ = self.macros.remove(&self.name(directive, rest)?.text),
                "include" => output.extend(self.include(directive, rest, depth)?),
                "error" => return Err(self.sources.error(directive.place, spell(rest))),
                "pragma" | "line" | "warning" => {}
                _ if directive.kind == Kind::Number => {}
                other => {
                    return Err(self
                        .sources
                        .error(directive.place, format!("`#{other}` is not a directive")));
                }
            }
        }
        if let Some(unclosed) = conditionals.pop() {
            return Err(self.sources.error(unclosed.start.place, "this has no `#endif`"));
        }
        output.extend(self.expand(text)?);
        Ok(output)
    }

    fn spend(&mut self, at: &Token, tokens: usize) -> Result<()> {
        self.work += tokens + 1;
        if self.work > MAX_TOKENS {
            return Err(self
                .sources
                .error(at.place, format!("the model is over the limit of {MAX_TOKENS} tokens")));
        }
        Ok(())
    }

    fn name<'t>(&self, directive: &Token, rest: &'t [Token]) -> Result<&'t Token> {
        let name = rest.first().filter(|name| name.kind == Kind::Name);
        name.ok_or_else(|| {
            self.sources.error(rest.first().unwrap_or(directive).place, "expected a macro's name")
        })
    }

    fn define(&mut self, directive: &Token, rest: &[Token]) -> Result<()> {
        let (name, mut body, mut parameters) = (self.name(directive, rest)?, &rest[1..], None);
        if let Some(open) = body.first().filter(|open| open.is("(") && !open.follows_space) {
            let close = body.iter().position(|token| token.is(")"));
            let close = close
                .ok_or_else(|| self.sources.error(open.place, "this bracket is never closed"))?;
            let names = body[1..close].iter().filter(|token| !token.is(","));
            parameters = Some(
                names
                    .map(|name| Ok(self.name(name, std::slice::from_ref(name))?.text.clone()))
                    .collect::<Result<_>>()?,
            );
            body = &body[close + 1..];
        }
        self.macros.insert(name.text.clone(), Rc::new(Macro { parameters, body: body.to_vec() }));
        Ok(())
    }

    fn include(&mut self, directive: &Token, rest: &[Token], depth: usize) -> Result<Vec<Token>> {
        let name = spell(&self.expand(rest.get(..1).unwrap_or_default().to_vec())?);
        let name = name.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
        let name = name.ok_or_else(|| {
            self.sources.error(directive.place, "expected a file's name in quotes")
        })?;
        if depth == MAX_INCLUDE_DEPTH {
            return Err(self
                .sources
                .error(rest[0].place, format!("includes nest over {MAX_INCLUDE_DEPTH} deep")));
        }
        let path =
            Path::new(self.sources.0[directive.place.file].name()).with_file_name("").join(name);
        let source = Source::read(&path)
            .map_err(|cause| self.sources.error(rest[0].place, cause.message()))?;
        self.run(source, depth + 1)
    }

    fn test(&mut self, directive: &Token, mut rest: &[Token]) -> Result<bool> {
        if directive.is("ifdef") || directive.is("ifndef") {
            return Ok(self.macros.contains_key(&self.name(directive, rest)?.text)
                == directive.is("ifdef"));
        }
        let number = |token: &Token, truth| Token {
            kind: Kind::Number,
            text: if truth { "1" } else { "0" }.into(),
            ..token.clone()
        };
        let mut tokens = Vec::new();
        while let Some(token) = rest.split_off_first() {
            if !token.is("defined") {
                tokens.push(token.clone());
                continue;
            }
            let brackets = usize::from(rest.first().is_some_and(|it| it.is("(")));
            tokens.push(number(
                token,
                self.macros.contains_key(&self.name(token, &rest[brackets..])?.text),
            ));
            rest = rest.get(1 + 2 * brackets..).unwrap_or_default();
        }
        let plain =
            |token: Token| if token.kind == Kind::Name { number(&token, false) } else { token };
        let tokens = self.expand(tokens)?.into_iter().map(plain).collect();
        Ok(crate::parse::constant(self.sources, tokens, directive.place)? != 0)
    }

    fn expand(&mut self, tokens: Vec<Token>) -> Result<Vec<Token>> {
        let mut pending: Vec<Pending> = tokens.into_iter().rev().map(Pending::Token).collect();
        let (mut output, mut starts_line) = (Vec::new(), false);
        while let Some(mut token) = self.next(&mut pending) {
            token.starts_line |= std::mem::take(&mut starts_line);
            let is_called = || {
                let next = pending.iter().rev().find(|it| matches!(it, Pending::Token(_)));
                matches!(next, Some(Pending::Token(next)) if next.is("("))
            };
            let definition =
                self.macros.get(&token.text).filter(|it| it.parameters.is_none() || is_called());
            let Some(definition) = definition.filter(|_| !self.open.contains(&token.text)).cloned()
            else {
                output.push(token);
                continue;
            };
            let mut body = self.substitute(&token, &definition, &mut pending)?;
            self.spend(&token, body.len())?;
            body.iter_mut().for_each(|it| (it.place, it.starts_line) = (token.place, false));
            body.iter_mut().take(1).for_each(|first| first.follows_space = token.follows_space);
            starts_line = token.starts_line;
            self.open.push(token.text);
            pending.push(Pending::EndOfMacro);
            pending.extend(body.into_iter().rev().map(Pending::Token));
        }
        Ok(output)
    }

    fn next(&mut self, pending: &mut Vec<Pending>) -> Option<Token> {
        loop {
            match pending.pop()? {
                Pending::Token(token) => return Some(token),
                Pending::EndOfMacro => _ = self.open.pop(),
            }
        }
    }

    fn substitute(
        &mut self,
        call: &Token,
        definition: &Macro,
        pending: &mut Vec<Pending>,
    ) -> Result<Vec<Token>> {
        let parameters = definition.parameters.as_deref().unwrap_or_default();
        let mut given = Vec::new();
        if definition.parameters.is_some() {
            given = arguments(std::iter::from_fn(|| self.next(pending)), parameters.len())
                .map_err(|problem| {
                    self.sources.error(call.place, format!("`{}` {problem}", call.text))
                })?;
        }
        self.depth += 1;
        if self.depth > MAX_MACRO_DEPTH {
            return Err(self
                .sources
                .error(call.place, format!("macros nest over {MAX_MACRO_DEPTH} deep")));
        }
        let (body, mut output) = (&definition.body, Vec::<Token>::new());
        for (at, token) in body.iter().enumerate().filter(|(_, it)| !it.is("##") && !it.is("#")) {
            let follows = |text| at > 0 && body[at - 1].is(text);
            let mut substituted =
                match parameters.iter().position(|name| *name == token.text).map(|it| &given[it]) {
                    None => vec![token.clone()],
                    Some(argument) if follows("#") => {
                        vec![Token {
                            kind: Kind::Text,
                            text: format!("{:?}", spell(argument)).into(),
                            ..token.clone()
                        }]
                    }
                    Some(argument)
                        if follows("##") || body.get(at + 1).is_some_and(|it| it.is("##")) =>
                    {
                        argument.clone()
                    }
                    Some(argument) => self.expand(argument.clone())?,
                };
            self.spend(call, substituted.len())?;
            if let (true, Some(last), false) =
                (follows("##"), output.last_mut(), substituted.is_empty())
            {
                last.text = format!("{}{}", last.text, substituted.remove(0).text).into();
            }
            substituted
                .iter_mut()
                .take(1)
                .for_each(|first| first.follows_space = token.follows_space);
            output.extend(substituted);
        }
        self.depth -= 1;
        Ok(output)
    }
}

/// Takes the bracketed arguments of a macro or an inline, or says what is wrong with its call.
pub fn arguments(
    tokens: impl Iterator<Item = Token>,
    expected: usize,
) -> std::result::Result<Vec<Vec<Token>>, String> {
    let (mut all, mut depth) = (vec![Vec::new()], 0);
    for token in tokens.skip(1) {
        match &*token.text {
            ")" if depth == 0 => {
                let count = if expected == 0 && all.len() == 1 && all[0].is_empty() {
                    0
                } else {
                    all.len()
                };
                return if count == expected {
                    Ok(all)
                } else {
                    Err(format!("takes {expected} arguments, not {count}"))
                };
            }
            "," if depth == 0 => all.push(Vec::new()),
            text => {
                depth += i32::from(text == "(") - i32::from(text == ")");
                all.last_mut().expect("there is one").push(token);
            }
        }
    }
    Err("has a bracket that is never closed".to_owned())
}
