//! TLC's configuration file, and what it does to the definitions.

use logos::Logos;
use report::Source;

use super::syntax::unescape;
use super::{Entry, Result, Scope};
use crate::expr::{Expr, Kind, Place, Program};
use crate::operators::Operator;

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"\s+|\\\*[^\n]*")]
enum Token {
    #[regex(r"[0-9_]*[A-Za-z]([A-Za-z0-9_]|![A-Za-z]|-CONSTRAINT)*")]
    Word,
    #[regex(r"-?[0-9]+")]
    Number,
    #[regex(r#""([^"\\\n]|\\.)*""#)]
    Text,
    #[regex(r"<-|[=,{}\[\]()]")]
    Symbol,
    #[token("(*", skip_comment)]
    Comment,
}

fn skip_comment(lexer: &mut logos::Lexer<Token>) -> logos::Skip {
    let (rest, mut depth, mut at) = (lexer.remainder().as_bytes(), 1, 0);
    while depth > 0 && at < rest.len() {
        let change =
            i32::from(rest[at..].starts_with(b"(*")) - i32::from(rest[at..].starts_with(b"*)"));
        (depth, at) = (depth + change, at + 1 + change.unsigned_abs() as usize);
    }
    lexer.bump(at);
    logos::Skip
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Constant,
    Specification,
    Init,
    Next,
    Invariant,
    Property,
    Constraint,
    ActionConstraint,
    Symmetry,
    View,
    Alias,
    Postcondition,
    CheckDeadlock,
}

impl Key {
    fn of(word: &str) -> Option<Key> {
        Some(match word {
            "CONSTANT" | "CONSTANTS" => Key::Constant,
            "SPECIFICATION" => Key::Specification,
            "INIT" => Key::Init,
            "NEXT" => Key::Next,
            "INVARIANT" | "INVARIANTS" => Key::Invariant,
            "PROPERTY" | "PROPERTIES" => Key::Property,
            "CONSTRAINT" | "CONSTRAINTS" => Key::Constraint,
            "ACTION_CONSTRAINT" | "ACTION_CONSTRAINTS" | "ACTION-CONSTRAINT"
            | "ACTION-CONSTRAINTS" => Key::ActionConstraint,
            "SYMMETRY" => Key::Symmetry,
            "VIEW" => Key::View,
            "ALIAS" => Key::Alias,
            "POSTCONDITION" | "POSTCONDITIONS" => Key::Postcondition,
            "CHECK_DEADLOCK" => Key::CheckDeadlock,
            _ => return None,
        })
    }

    fn takes_one(self) -> bool {
        matches!(
            self,
            Key::Specification | Key::Init | Key::Next | Key::Symmetry | Key::View | Key::Alias
        )
    }
}

#[derive(Clone)]
pub struct Word {
    pub text: String,
    pub place: Place,
}

enum Replacement {
    Value(Expr),
    Operator(Word),
}

struct Assignment {
    name: Word,
    /// The module whose definition of the name is meant.
    module: Option<Word>,
    replacement: Replacement,
}

#[derive(Default)]
pub struct Config {
    assignments: Vec<Assignment>,
    entries: Vec<(Key, Word)>,
    pub check_deadlock: Option<bool>,
}

struct Parser<'a> {
    program: &'a Program,
    /// In reverse.
    tokens: Vec<(Token, Word)>,
    end: Place,
}

impl Parser<'_> {
    fn take(&mut self, wanted: &str, test: impl Fn(Token, &str) -> bool) -> Result<(Token, Word)> {
        let place = self.tokens.last().map_or(self.end, |(_, word)| word.place);
        let token = self.tokens.pop_if(|(token, word)| test(*token, &word.text));
        token.ok_or_else(|| self.program.error(place, format!("expected {wanted}")))
    }

    fn eat(&mut self, text: &str) -> bool {
        self.tokens.pop_if(|(_, word)| word.text == text).is_some()
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        self.take(&format!("`{symbol}`"), |_, text| text == symbol).map(drop)
    }

    fn name(&mut self) -> Result<Word> {
        Ok(self.take("a name", |token, text| token == Token::Word && Key::of(text).is_none())?.1)
    }

    fn has_item(&self) -> bool {
        self.tokens.last().is_some_and(|(_, word)| Key::of(&word.text).is_none())
    }

    fn value(&mut self, depth: u32) -> Result<Expr> {
        let starts = |token, text: &str| {
            (token != Token::Symbol || text == "{" && depth < 100) && Key::of(text).is_none()
        };
        let (token, Word { text, place }) = self.take("a value", starts)?;
        let kind = match (token, text.as_str()) {
            (Token::Number, _) => Kind::Int(
                text.parse()
                    .map_err(|_| self.program.error(place, "this number is over 32 bits"))?,
            ),
            (Token::Text, _) => Kind::Str(self.program.names.intern(&unescape(&text))),
            (_, "TRUE" | "FALSE") => Kind::Bool(text == "TRUE"),
            (Token::Word, _) => Kind::Model(self.program.names.intern(&text)),
            _ => {
                let mut elements = Vec::new();
                while !self.eat("}") {
                    if !elements.is_empty() {
                        self.expect(",")?;
                    }
                    elements.push(self.value(depth + 1)?);
                }
                return Ok(Expr::new(Kind::Strict(Operator::SetOf), elements, place));
            }
        };
        Ok(Expr::new(kind, Vec::new(), place))
    }

    fn assignment(&mut self) -> Result<Assignment> {
        let name = self.name()?;
        let sign =
            self.take("`=` or `<-`", |_, text| matches!(text, "=" | "<-")).map_err(|error| {
                error.note(format!(
                    "`{}` is not a key of the configuration, so it was read as a constant",
                    name.text
                ))
            })?;
        let mut module = None;
        if self.eat("[") {
            module = Some(self.name()?);
            self.expect("]")?;
        }
        let replacement = match sign.1.text.as_str() {
            "=" => Replacement::Value(self.value(0)?),
            _ => Replacement::Operator(self.name()?),
        };
        Ok(Assignment { name, module, replacement })
    }
}

impl Config {
    /// Reads a file, or with `key` only what may follow that key. What is read later overrides.
    pub fn read(
        &mut self,
        program: &mut Program,
        source: Source,
        mut key: Option<Key>,
    ) -> Result<()> {
        let (number, mut tokens) = (program.sources.len() as u32, Vec::new());
        let at = |span: report::Span| Place {
            source: number,
            start: span.start as u32,
            end: span.end as u32,
        };
        for (token, span) in Token::lexer(source.text()).spanned() {
            let token = token.map_err(|()| {
                source.error(span.clone(), "this has no meaning in a configuration")
            })?;
            tokens.push((
                token,
                Word { text: source.text()[span.clone()].to_owned(), place: at(span) },
            ));
        }
        tokens.reverse();
        let end = at(source.text().len()..source.text().len());
        program.sources.push(source);
        let mut parser = Parser { program, tokens, end };
        while !parser.tokens.is_empty() {
            let key = match key.take() {
                Some(key) => key,
                None => {
                    let word = parser
                        .take("a key, such as CONSTANT or INVARIANT", |_, text| {
                            Key::of(text).is_some()
                        })?
                        .1;
                    Key::of(&word.text).expect("it was tested")
                }
            };
            match key {
                Key::CheckDeadlock => {
                    let truth =
                        parser.take("TRUE or FALSE", |_, text| matches!(text, "TRUE" | "FALSE"))?;
                    self.check_deadlock = Some(truth.1.text == "TRUE");
                }
                _ if key.takes_one() => {
                    let name = parser.name()?;
                    if self.named(key).next().is_some() {
                        return Err(program.error(name.place, "its key is given twice"));
                    }
                    self.entries.push((key, name));
                }
                Key::Constant => {
                    while parser.has_item() {
                        self.assignments.push(parser.assignment()?);
                    }
                }
                _ => {
                    while parser.has_item() {
                        self.entries.push((key, parser.name()?));
                    }
                }
            }
        }
        Ok(())
    }

    pub fn named(&self, key: Key) -> impl Iterator<Item = &Word> {
        self.entries.iter().filter(move |entry| entry.0 == key).map(|entry| &entry.1)
    }

    /// Gives constants their values, and overrides definitions. Returns what it could not place.
    pub fn assign(&self, program: &mut Program, scope: &Scope) -> Result<Vec<Word>> {
        let mut unknown = Vec::new();
        for Assignment { name, module, replacement } in &self.assignments {
            let in_module = |module: &Word| {
                let all = program.definitions.iter().enumerate();
                let matching: Vec<usize> = all
                    .filter(|(_, it)| it.name == name.text && it.module == module.text)
                    .map(|it| it.0)
                    .collect();
                Some(matching).filter(|matching| !matching.is_empty())
            };
            let anywhere = || Some(vec![lookup(program, scope, name).ok()?]);
            let targets = module.as_ref().and_then(in_module).or_else(anywhere).or_else(|| {
                let all = (0..program.definitions.len())
                    .filter(|&id| module.is_some() && program.definitions[id].name == name.text);
                Some(all.collect::<Vec<_>>()).filter(|all| !all.is_empty())
            });
            let Some(targets) = targets else {
                unknown.push(name.clone());
                continue;
            };
            for id in targets {
                let count = program.definitions[id].parameters.len();
                let body = match replacement {
                    _ if program.variables.contains(&name.text) => {
                        return Err(program.error(name.place, "a variable cannot be given a value"));
                    }
                    Replacement::Value(value) => value.clone(),
                    Replacement::Operator(word) => {
                        let new = lookup(program, scope, word)?;
                        if program.definitions[new].parameters.len() != count || new == id {
                            let message = format!(
                                "this cannot replace `{}`, which has {count} parameters",
                                name.text
                            );
                            return Err(program.error(word.place, message));
                        }
                        let forwarded = (0..count as u32)
                            .rev()
                            .map(|it| Expr::new(Kind::Local(it), Vec::new(), word.place));
                        Expr::new(Kind::Call(new), forwarded.collect(), word.place)
                    }
                };
                program.definitions[id].body = Some(body);
            }
        }
        match program.definitions.iter().find(|definition| definition.body.is_none()) {
            Some(constant) => {
                let name = &constant.name;
                let error =
                    program.error(constant.place, format!("the constant `{name}` has no value"));
                Err(error.help(format!(
                    "add `CONSTANT {name} = ...` to the configuration, or give --const {name}=..."
                )))
            }
            None => Ok(unknown),
        }
    }
}

/// The definition that a word of the configuration names.
pub fn lookup(program: &Program, mut scope: &Scope, word: &Word) -> Result<usize> {
    for part in word.text.split('!') {
        match scope.get(part) {
            Some(Entry::Instance(instance)) if instance.parameters.is_empty() => {
                scope = &instance.scope
            }
            Some(&Entry::Definition(id)) => return Ok(id),
            _ => break,
        }
    }
    let error =
        program.error(word.place, format!("the specification does not define `{}`", word.text));
    let is_like_key =
        word.text.chars().all(|it| it.is_ascii_uppercase() || it == '_') && word.text.len() > 3;
    Err(if is_like_key { error.note("nor is it a key of the configuration") } else { error })
}
