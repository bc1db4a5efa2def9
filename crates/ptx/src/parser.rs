//! Text to syntax tree, by recursive descent.

use std::path::Path;

use report::{Diagnostic, Source};

use crate::lexer::{Kind, Lexer, Token, integer, unquote};
use crate::syntax::*;

type Result<T> = std::result::Result<T, Diagnostic>;

const DEEPEST_SCOPE: u32 = 1000;
const DEEPEST_OPERAND: u32 = 64;

/// Parses a module. An error points at its line and column.
pub fn parse(source: &Source) -> Result<Module<'_>> {
    let mut lexer = Lexer::new(source.text());
    let mut parser = Parser { source, token: lexer.next(), lexer, end: 0, depth: 0 };
    if parser.token.text != ".version" {
        return Err(parser.expected("`.version`, which starts every PTX file"));
    }
    let mut items = Vec::new();
    while parser.token.kind != Kind::End {
        parser.item(&mut items)?;
    }
    Ok(Module { items })
}

struct Parser<'a> {
    source: &'a Source,
    lexer: Lexer<'a>,
    token: Token<'a>,
    /// Where the last token that was taken ends.
    end: usize,
    depth: u32,
}

impl<'a> Parser<'a> {
    fn advance(&mut self) -> Token<'a> {
        self.end = self.token.span().end;
        std::mem::replace(&mut self.token, self.lexer.next())
    }

    fn expected(&self, what: &str) -> Diagnostic {
        let found = match self.token.kind {
            Kind::End => "the end of the file".to_owned(),
            _ => format!("`{}`", self.token.text.escape_debug()),
        };
        self.source.error(self.token.span(), format!("expected {what}, found {found}"))
    }

    fn at(&self, mark: u8) -> bool {
        self.token.kind == Kind::Mark(mark)
    }

    fn eat(&mut self, mark: u8) -> bool {
        let found = self.at(mark);
        if found {
            self.advance();
        }
        found
    }

    fn expect(&mut self, mark: u8) -> Result<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`{}`", mark as char))) }
    }

    fn take(&mut self, kind: Kind, what: &str) -> Result<&'a str> {
        if self.token.kind == kind { Ok(self.advance().text) } else { Err(self.expected(what)) }
    }

    fn integer(&mut self) -> Result<u64> {
        let value = integer(self.token.text).ok_or_else(|| self.expected("an integer"))?;
        self.advance();
        Ok(value)
    }

    /// Takes tokens while `more` holds, and returns their text.
    fn text_while(&mut self, more: impl Fn(&Token<'_>) -> bool) -> &'a str {
        let start = self.advance().start;
        while self.token.kind != Kind::End && more(&self.token) {
            self.advance();
        }
        &self.source.text()[start..self.end]
    }

    fn text_through_semicolon(&mut self) -> Result<&'a str> {
        let start = self.token.start;
        self.text_while(|token| token.kind != Kind::Mark(b';'));
        self.expect(b';')?;
        Ok(&self.source.text()[start..self.end])
    }

    fn list<T>(&mut self, close: u8, one: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut list = Vec::new();
        while !self.eat(close) {
            if !list.is_empty() && !self.eat(b',') {
                return Err(self.expected(&format!("`,` or `{}`", close as char)));
            }
            list.push(one(self)?);
        }
        Ok(list)
    }

    fn item(&mut self, items: &mut Vec<Item<'a>>) -> Result<()> {
        let item = match self.token.text {
            ".version" | ".target" | ".address_size" => {
                Item::Directive(self.text_while(|token| token.kind != Kind::Directive))
            }
            ".pragma" | ".alias" => Item::Directive(self.text_through_semicolon()?),
            ".file" => self.file()?,
            ".section" => {
                self.advance();
                let name = self.take(Kind::Directive, "a section's name")?;
                let body = if self.at(b'{') { self.lexer.skip_past("}") } else { None };
                let body = body.ok_or_else(|| self.expected("a section in braces"))?;
                self.advance();
                Item::Section(name, body.trim())
            }
            _ if self.token.kind == Kind::Directive => {
                let qualifiers = self.qualifiers()?;
                if qualifiers.iter().any(|word| matches!(word.name, ".entry" | ".func")) {
                    Item::Function(self.function(qualifiers)?)
                } else {
                    return self.declarations(qualifiers, |one| items.push(Item::Variable(one)));
                }
            }
            _ => return Err(self.expected("a directive")),
        };
        items.push(item);
        Ok(())
    }

    fn file(&mut self) -> Result<Item<'a>> {
        self.advance();
        let index = self.integer()? as u32;
        let mut path = unquote(self.take(Kind::Text, "a path in quotes")?);
        if self.token.kind == Kind::Text {
            path = Path::new(&path).join(unquote(self.advance().text)).display().to_string();
        }
        while self.eat(b',') {
            self.integer()?;
        }
        Ok(Item::File(index, path.into()))
    }

    fn qualifiers(&mut self) -> Result<Vec<Qualifier<'a>>> {
        let mut qualifiers = Vec::new();
        while self.token.kind == Kind::Directive {
            if self.token.text == ".pragma" {
                let name = self.text_through_semicolon()?;
                qualifiers.push(Qualifier { name, arguments: Vec::new() });
                continue;
            }
            let name = self.advance().text;
            let mut arguments = Vec::new();
            if name == ".attribute" {
                arguments.push(self.operand()?);
            }
            while self.token.kind == Kind::Number {
                arguments.push(Operand::Integer(self.integer()? as i64));
                self.eat(b',');
            }
            qualifiers.push(Qualifier { name, arguments });
        }
        Ok(qualifiers)
    }

    fn declarations(
        &mut self,
        qualifiers: Vec<Qualifier<'a>>,
        mut add: impl FnMut(Variable<'a>),
    ) -> Result<()> {
        loop {
            add(self.variable(qualifiers.clone())?);
            if !self.eat(b',') {
                return self.expect(b';');
            }
        }
    }

    fn variable(&mut self, qualifiers: Vec<Qualifier<'a>>) -> Result<Variable<'a>> {
        let name = self.take(Kind::Word, "a name")?;
        let mut variable = Variable { qualifiers, name, ..Variable::default() };
        if self.eat(b'<') {
            variable.count = Some(self.integer()?);
            self.expect(b'>')?;
        }
        while self.eat(b'[') {
            variable.dimensions.push(if self.at(b']') { None } else { Some(self.integer()?) });
            self.expect(b']')?;
        }
        if self.eat(b'=') {
            variable.initializer = Some(self.operand()?);
        }
        Ok(variable)
    }

    fn parameters(&mut self) -> Result<Vec<Variable<'a>>> {
        if !self.eat(b'(') {
            return Ok(Vec::new());
        }
        self.list(b')', |parser| {
            let qualifiers = parser.qualifiers()?;
            parser.variable(qualifiers)
        })
    }

    fn function(&mut self, qualifiers: Vec<Qualifier<'a>>) -> Result<Function<'a>> {
        let results = self.parameters()?;
        let name = self.take(Kind::Word, "a function's name")?;
        let parameters = self.parameters()?;
        let tuning = self.qualifiers()?;
        let body = if self.eat(b';') { None } else { Some(self.body()?) };
        Ok(Function { qualifiers, results, name, parameters, tuning, body })
    }

    fn body(&mut self) -> Result<Vec<Statement<'a>>> {
        self.expect(b'{')?;
        let mut body = Vec::new();
        let mut open = 0;
        loop {
            let statement = match (self.token.kind, self.token.text) {
                (Kind::Mark(b'{'), _) if open == DEEPEST_SCOPE => {
                    return Err(self.expected(&format!("at most {DEEPEST_SCOPE} nested scopes")));
                }
                (Kind::Mark(b'{'), _) => {
                    self.advance();
                    open += 1;
                    Statement::Open
                }
                (Kind::Mark(b'}'), _) => {
                    self.advance();
                    if open == 0 {
                        return Ok(body);
                    }
                    open -= 1;
                    Statement::Close
                }
                (Kind::Mark(b';'), _) => {
                    self.advance();
                    continue;
                }
                (_, ".loc") => Statement::Location(self.location()?),
                (_, ".pragma" | ".callprototype" | ".branchtargets" | ".calltargets") => {
                    Statement::Directive(self.text_through_semicolon()?)
                }
                (Kind::Directive, _) => {
                    let qualifiers = self.qualifiers()?;
                    self.declarations(qualifiers, |one| body.push(Statement::Declare(one.into())))?;
                    continue;
                }
                _ => self.instruction_or_label()?,
            };
            body.push(statement);
        }
    }

    fn position(&mut self) -> Result<Position> {
        self.advance();
        Ok([self.integer()? as u32, self.integer()? as u32, self.integer()? as u32])
    }

    fn location(&mut self) -> Result<Location<'a>> {
        let position = self.position()?;
        if !self.eat(b',') {
            return Ok(Location { position, inlined: None });
        }
        self.take(Kind::Word, "`function_name`")?;
        let name = self.operand()?;
        self.expect(b',')?;
        Ok(Location { position, inlined: Some((name, self.position()?)) })
    }

    fn instruction_or_label(&mut self) -> Result<Statement<'a>> {
        let line = self.token.line;
        let guard = if self.eat(b'@') { Some(self.primary()?) } else { None };
        let mut opcode = self.take(Kind::Word, "an instruction")?;
        if guard.is_none() && self.eat(b':') {
            return Ok(Statement::Label(opcode));
        }
        // Inline assembly may space out an opcode's parts.
        while self.token.kind == Kind::Directive {
            let start = self.end - opcode.len();
            self.advance();
            opcode = &self.source.text()[start..self.end];
        }
        let operands = self.list(b';', Self::operand)?;
        Ok(Statement::Instruction(Instruction { guard, opcode, operands, line }))
    }

    fn operand(&mut self) -> Result<Operand<'a>> {
        if self.depth == DEEPEST_OPERAND {
            return Err(self.expected(&format!("at most {DEEPEST_OPERAND} levels of brackets")));
        }
        self.depth += 1;
        let mut operand = self.primary()?;
        while self.at(b'+') || self.at(b'-') {
            self.eat(b'+');
            let offset = self.constant()?;
            operand = match operand {
                Operand::Integer(value) => Operand::Integer(value.wrapping_add(offset)),
                Operand::Offset(base, first) => Operand::Offset(base, first.wrapping_add(offset)),
                base => Operand::Offset(base.into(), offset),
            };
        }
        if self.eat(b'|') {
            operand = Operand::Pair([operand, self.primary()?].into());
        }
        self.depth -= 1;
        Ok(operand)
    }

    /// A signed product of integers, as inline assembly writes offsets.
    fn constant(&mut self) -> Result<i64> {
        let mut value: i64 = if self.eat(b'-') { -1 } else { 1 };
        loop {
            value = value.wrapping_mul(self.integer()? as i64);
            if !self.eat(b'*') {
                return Ok(value);
            }
        }
    }

    fn primary(&mut self) -> Result<Operand<'a>> {
        let token = self.token;
        let operand = match token.kind {
            Kind::Word | Kind::Directive => Operand::Name(self.advance().text),
            Kind::Number => self.number(false)?,
            Kind::Mark(mark @ (b'-' | b'!' | b'[' | b'{' | b'(')) => {
                self.advance();
                return Ok(match mark {
                    b'-' if self.token.kind == Kind::Word => Operand::Negated(self.advance().text),
                    b'-' => self.number(true)?,
                    b'!' => Operand::Not(self.take(Kind::Word, "a predicate")?),
                    b'[' => Operand::Address(self.list(b']', Self::operand)?),
                    b'{' => Operand::Vector(self.list(b'}', Self::operand)?),
                    _ => Operand::List(self.list(b')', Self::operand)?),
                });
            }
            _ => return Err(self.expected("an operand")),
        };
        if self.eat(b'(') {
            let argument = self.operand()?;
            self.expect(b')')?;
            return Ok(Operand::Apply(token.text, argument.into()));
        }
        Ok(operand)
    }

    fn number(&mut self, negative: bool) -> Result<Operand<'a>> {
        let text = self.token.text;
        let (single, double) = (u32::from(negative) << 31, u64::from(negative) << 63);
        let number = match text.as_bytes() {
            [b'0', b'f' | b'F', ..] => {
                u32::from_str_radix(&text[2..], 16).ok().map(|bits| Operand::Single(bits ^ single))
            }
            [b'0', b'd' | b'D', ..] => {
                u64::from_str_radix(&text[2..], 16).ok().map(|bits| Operand::Double(bits ^ double))
            }
            _ if integer(text).is_some() => {
                let value = self.constant()?;
                return Ok(Operand::Integer(if negative { value.wrapping_neg() } else { value }));
            }
            _ if text.contains(['.', 'e', 'E']) => {
                text.parse().ok().map(|value: f64| Operand::Double(value.to_bits() ^ double))
            }
            _ => None,
        };
        let number = number.ok_or_else(|| self.expected("a number"))?;
        self.advance();
        Ok(number)
    }
}
