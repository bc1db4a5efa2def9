//! Text to syntax tree, by recursive descent.

use std::path::Path;

use report::{Diagnostic, Source};

use crate::constant::{Constant, Reader, SUM};
use crate::lexer::{Kind, Lexer, Token, integer, unquote};
use crate::syntax::*;

type Result<T> = std::result::Result<T, Diagnostic>;

const DEEPEST_SCOPE: u32 = 1000;
const DEEPEST_OPERAND: u32 = 64;

/// Parses a module. An error points at its line and column.
pub fn parse(source: &Source) -> Result<Module<'_>> {
    let mut lexer = Lexer::new(source.text());
    let mut parser =
        Parser { source, token: lexer.next(), lexer, end: 0, depth: 0, in_assembly: false };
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
    /// Whether the next token is in inline assembly, by the comments that compilers put around that.
    in_assembly: bool,
}

impl<'a> Parser<'a> {
    fn advance(&mut self) -> Token<'a> {
        self.end = self.token.span().end;
        let taken = std::mem::replace(&mut self.token, self.lexer.next());
        let between = self.source.text().get(self.end..self.token.span().start);
        if let Some((before, _)) =
            between.filter(|text| text.len() > 16).and_then(|text| text.rsplit_once(" inline asm"))
        {
            self.in_assembly = before.ends_with("// begin");
        }
        taken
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
            ".nv_intermediate_source_section" => return self.skip_embedded_sources(),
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

    /// Skips the text of another language that a compiler has kept for debuggers.
    fn skip_embedded_sources(&mut self) -> Result<()> {
        self.advance();
        self.expect(b'{')?;
        let mut open = 1;
        while open > 0 {
            match self.token.text {
                "{" => open += 1,
                "}" => open -= 1,
                ".source_begin" if self.lexer.skip_past(".source_end").is_some() => {}
                "" => return Err(self.expected("`}`")),
                _ => {}
            }
            self.advance();
        }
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
            while matches!(self.token.kind, Kind::Number | Kind::Text) {
                arguments.push(match self.token.kind {
                    Kind::Text => Operand::Name(self.advance().text),
                    _ => Operand::Integer(self.integer()? as i64),
                });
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
            variable.dimensions.push(if self.at(b']') { None } else { Some(self.whole(0)?) });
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
                (_, ".loc_intermediate") => {
                    self.position()?;
                    continue;
                }
                // LLVM counts the lines of inline assembly as if they followed the line that has it.
                (_, ".loc") if self.in_assembly => {
                    self.location()?;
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
        if self.at(b'+') || self.at(b'-') {
            operand = Operand::Offset(operand.into(), self.whole(SUM)? as i64);
        }
        // It says only that the address is the same on the host.
        if self.token.text == ".unified" {
            self.advance();
        }
        if self.eat(b'|') {
            operand = Operand::Pair([operand, self.primary()?].into());
        }
        self.depth -= 1;
        Ok(operand)
    }

    /// Takes a constant expression whose operators bind at least this tightly, if one is next.
    fn constant(&mut self, loosest: u8) -> Option<Constant> {
        let mut ahead = Reader { lexer: self.lexer.clone(), token: self.token };
        let constant = ahead.expression(loosest, 0)?;
        (self.lexer, self.token) = (ahead.lexer, ahead.token);
        Some(constant)
    }

    fn whole(&mut self, loosest: u8) -> Result<u64> {
        self.constant(loosest).and_then(Constant::bits).ok_or_else(|| self.expected("an integer"))
    }

    fn primary(&mut self) -> Result<Operand<'a>> {
        let token = self.token;
        let operand = match (self.constant(0), token.kind) {
            (Some(Constant::Real(value)), _) => Operand::Double(value.to_bits()),
            (Some(Constant::Signed(value)), _) => Operand::Integer(value),
            (Some(Constant::Unsigned(bits)), _) => Operand::Integer(bits as i64),
            (_, Kind::Word | Kind::Directive) => Operand::Name(self.advance().text),
            (_, Kind::Number) => Operand::Single(self.single()?),
            (_, Kind::Mark(mark @ (b'-' | b'!' | b'[' | b'{' | b'('))) => {
                self.advance();
                return Ok(match mark {
                    b'-' if self.token.kind == Kind::Word => Operand::Negated(self.advance().text),
                    b'-' => Operand::Single(self.single()? ^ 1 << 31),
                    b'!' => Operand::Not(self.take(Kind::Word, "a predicate")?),
                    b'[' => Operand::Address(self.list(b']', Self::operand)?),
                    b'{' => Operand::Vector(self.list(b'}', Self::operand)?),
                    _ => Operand::List(self.list(b')', Self::operand)?),
                });
            }
            _ => return Err(self.expected("an operand")),
        };
        if self.eat(b'(') {
            return Ok(Operand::Apply(token.text, self.list(b')', Self::operand)?));
        }
        Ok(operand)
    }

    /// The bits of `0f...`, which takes no part in expressions.
    fn single(&mut self) -> Result<u32> {
        let digits = ["0f", "0F"].into_iter().find_map(|mark| self.token.text.strip_prefix(mark));
        let bits = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok());
        let bits = bits.ok_or_else(|| self.expected("a number, or an expression with a value"))?;
        self.advance();
        Ok(bits)
    }
}
