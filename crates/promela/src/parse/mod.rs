//! Preprocessed tokens to [`Syntax`].

mod declaration;
mod expression;
mod statement;

use std::rc::Rc;

use report::Diagnostic;
use rustc_hash::FxHashMap;

use crate::Result;
use crate::syntax::{Proctype, Reference, Syntax};
use crate::token::{Kind, Place, Sources, Token};
use declaration::{Declarator, Member};

/// The deepest that brackets, operators and statements may nest.
const MAX_NESTING: usize = 200;
/// SPIN's limit.
pub const MAX_PROCESSES: usize = 255;

const KEYWORDS: &str = "active assert atomic bit bool break byte chan d_step do else empty enabled eval false fi for \
    full goto hidden if init inline int len local ltl mtype nempty never nfull od of pid printf printm priority \
    proctype provided return run select short show skip timeout true typedef unless unsigned xr xs";

#[derive(Clone)]
enum Symbol {
    Constant(i32),
    Variable(Member),
    Typedef(Rc<[Declarator]>),
    Inline(Rc<(Vec<Rc<str>>, Vec<Token>)>),
}

pub struct Parser<'a> {
    sources: &'a Sources,
    pub syntax: Syntax,
    /// What is left to read, last first, above a token that ends it.
    tokens: Vec<Token>,
    taken: Vec<Token>,
    /// The globals, and then each open block.
    scopes: Vec<FxHashMap<Rc<str>, Symbol>>,
    /// Locals whose block has ended. SPIN 5 kept those in scope, and many models rely on it.
    ended: FxHashMap<Rc<str>, Symbol>,
    owner: Option<usize>,
    /// How many values each `mtype` has so far.
    mtype_sizes: FxHashMap<Rc<str>, i32>,
    /// For each open inline, what its `return` stores to.
    results: Vec<Option<Reference>>,
    nesting: usize,
    brackets: usize,
    is_in_formula: bool,
    cells: usize,
    expanded: usize,
}

/// The value of an `#if`'s condition.
pub fn constant(sources: &Sources, tokens: Vec<Token>, at: Place) -> Result<i32> {
    Parser::new(sources).whole(tokens, at, Parser::constant)
}

impl<'a> Parser<'a> {
    pub fn new(sources: &'a Sources) -> Parser<'a> {
        Parser {
            sources,
            syntax: Syntax::default(),
            tokens: Vec::new(),
            taken: Vec::new(),
            scopes: vec![FxHashMap::default()],
            ended: FxHashMap::default(),
            owner: None,
            mtype_sizes: FxHashMap::default(),
            results: Vec::new(),
            nesting: 0,
            brackets: 0,
            is_in_formula: false,
            cells: 0,
            expanded: 0,
        }
    }

    /// Reads all of some tokens. An error in none is shown `at` the place given.
    pub fn whole<T>(
        &mut self,
        tokens: Vec<Token>,
        at: Place,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let place = tokens.last().map_or(at, |last| last.place);
        let end = Token {
            kind: Kind::End,
            text: "".into(),
            place,
            starts_line: true,
            follows_space: true,
        };
        self.tokens = vec![end];
        for token in tokens.into_iter().rev() {
            // SPIN passes over the stray end that a nested comment leaves.
            if self
                .tokens
                .pop_if(|next| token.is("*") && next.is("/") && !next.follows_space)
                .is_none()
            {
                self.tokens.push(token);
            }
        }
        let value = read(self)?;
        if self.peek().kind == Kind::End { Ok(value) } else { Err(self.unexpected("nothing more")) }
    }

    fn ahead(&self, distance: usize) -> &Token {
        &self.tokens[self.tokens.len().saturating_sub(distance + 1)]
    }

    fn peek(&self) -> &Token {
        self.ahead(0)
    }

    fn take(&mut self) -> Token {
        let token = self.peek().clone();
        self.tokens.truncate((self.tokens.len() - 1).max(1));
        self.taken.push(token.clone());
        token
    }

    fn eat(&mut self, text: &str) -> bool {
        self.peek().is(text) && self.take().is(text)
    }

    fn expect(&mut self, text: &str) -> Result<Token> {
        if self.peek().is(text) {
            Ok(self.take())
        } else {
            Err(self.unexpected(&format!("`{text}`")))
        }
    }

    fn error(&self, place: Place, message: impl Into<String>) -> Diagnostic {
        self.sources.error(place, message)
    }

    fn unexpected(&self, wanted: &str) -> Diagnostic {
        let Token { text, place, .. } = self.peek();
        match &**text {
            "c_code" | "c_decl" | "c_expr" | "c_state" | "c_track" => {
                self.error(*place, "embedded C is not supported")
            }
            "trace" | "notrace" | "pc_value" => {
                self.error(*place, format!("`{text}` is not supported"))
            }
            "" => self.error(*place, format!("expected {wanted} after this")),
            _ => self.error(*place, format!("expected {wanted}, not `{text}`")),
        }
    }

    fn name(&mut self) -> Result<Token> {
        let Token { kind, text, .. } = self.peek();
        let is_reserved = KEYWORDS.split(' ').any(|word| word == &**text)
            || matches!(&**text, "c_code" | "c_expr" | "c_decl" | "pc_value");
        if *kind == Kind::Name && !is_reserved {
            Ok(self.take())
        } else {
            Err(self.unexpected("a name"))
        }
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.deepen()?;
        let value = read(self)?;
        self.nesting -= 1;
        Ok(value)
    }

    fn deepen(&mut self) -> Result<()> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(
                self.error(self.peek().place, format!("this nests over {MAX_NESTING} deep"))
            );
        }
        Ok(())
    }

    fn bracketed<T>(
        &mut self,
        [open, close]: [&str; 2],
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.expect(open)?;
        self.brackets += 1;
        let value = self.nested(read)?;
        self.brackets -= 1;
        self.expect(close).map(|_| value)
    }

    /// Items with commas between them. There are none if a round bracket closes at once.
    fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while if items.is_empty() { !self.peek().is(")") } else { self.eat(",") } {
            items.push(read(self)?);
        }
        Ok(items)
    }

    fn find(&self, name: &str) -> Option<&Symbol> {
        self.scopes.iter().rev().chain([&self.ended]).find_map(|scope| scope.get(name))
    }

    fn declare(&mut self, name: &Token, symbol: Symbol) -> Result<()> {
        match self.scopes.last_mut().expect("there is a scope").insert(name.text.clone(), symbol) {
            Some(_) => Err(self.error(name.place, format!("`{}` is declared twice", name.text))),
            None => Ok(()),
        }
    }

    pub fn units(&mut self) -> Result<()> {
        while self.peek().kind != Kind::End {
            self.taken.clear();
            match &*self.peek().text.clone() {
                ";" => _ = self.take(),
                "active" | "proctype" | "D_proctype" | "init" => self.proctype()?,
                "never" => self.claim()?,
                "ltl" => {
                    self.take();
                    let number = self.syntax.formulas.len();
                    let name = if self.peek().is("{") {
                        format!("ltl_{number}")
                    } else {
                        self.name()?.text.to_string()
                    };
                    let formula = self.bracketed(["{", "}"], |this| {
                        this.formula().inspect(|_| _ = this.eat(";"))
                    })?;
                    self.syntax.formulas.push((name, formula));
                }
                "typedef" => self.typedef()?,
                "inline" => self.inline()?,
                "mtype" if self.is_at_mtypes() => self.mtypes()?,
                _ if self.is_at_declaration() => {
                    let stores = self.declaration(false)?;
                    self.syntax.initialisers.extend(stores);
                }
                _ => return Err(self.unexpected("a declaration or a proctype")),
            }
        }
        Ok(())
    }

    fn inline(&mut self) -> Result<()> {
        self.take();
        let name = self.name()?;
        let parameters =
            self.bracketed(["(", ")"], |this| this.list(|this| Ok(this.name()?.text)))?;
        let (mut body, mut depth) = (vec![self.expect("{")?], 1);
        while depth > 0 {
            if self.peek().kind == Kind::End {
                return Err(self.error(body[0].place, "this brace is never closed"));
            }
            depth += i32::from(self.peek().is("{")) - i32::from(self.peek().is("}"));
            body.push(self.take());
        }
        self.declare(&name, Symbol::Inline(Rc::new((parameters, body))))
    }

    fn priority(&mut self) -> Result<Option<i32>> {
        self.eat("priority").then(|| self.size(1..=255).map(|it| it as i32)).transpose()
    }

    fn proctype(&mut self) -> Result<()> {
        let mut proctype = Proctype::default();
        if self.eat("active") {
            let count =
                |this: &mut Self| this.bracketed(["[", "]"], |this| this.size(0..=MAX_PROCESSES));
            proctype.active = if self.peek().is("[") { count(self)? } else { 1 };
        }
        self.owner = Some(self.syntax.proctypes.len());
        self.scopes.push(FxHashMap::default());
        let name = if self.peek().is("init") {
            proctype.active = 1;
            self.take()
        } else {
            if !self.eat("D_proctype") {
                self.expect("proctype")?;
            }
            let name = self.name()?;
            proctype.parameters = self.bracketed(["(", ")"], Self::parameters)?;
            name
        };
        (proctype.name, proctype.place) = (name.text.to_string(), name.place);
        if self.syntax.proctypes.iter().any(|other| other.name == proctype.name) {
            return Err(self.error(name.place, format!("`{}` is declared twice", name.text)));
        }
        if self.syntax.proctypes.iter().map(|it| it.active).sum::<usize>() + proctype.active
            > MAX_PROCESSES
        {
            return Err(
                self.error(name.place, format!("over {MAX_PROCESSES} processes are active"))
            );
        }
        proctype.priority = self.priority()?;
        if self.eat("provided") {
            proctype.provided = Some(self.bracketed(["(", ")"], Self::expression)?);
        }
        self.body(&mut proctype)?;
        self.syntax.proctypes.push(proctype);
        Ok(())
    }

    fn claim(&mut self) -> Result<()> {
        let place = self.take().place;
        let number = self.syntax.claims.len();
        let name = if self.peek().is("{") {
            format!("never_{number}")
        } else {
            self.name()?.text.to_string()
        };
        let mut claim = Proctype { name, place, ..Proctype::default() };
        self.scopes.push(FxHashMap::default());
        self.body(&mut claim)?;
        self.syntax.initialisers.append(&mut claim.initialisers);
        self.syntax.claims.push(claim);
        Ok(())
    }

    /// Reads the body, and leaves the scope of its locals.
    fn body(&mut self, proctype: &mut Proctype) -> Result<()> {
        self.expect("{")?;
        loop {
            if self.is_at_declaration() {
                proctype.initialisers.extend(self.declaration(false)?);
            } else if !self.eat(";") && !self.exclusive_use()? {
                break;
            }
        }
        proctype.body = self.sequence()?;
        proctype.end = self.expect("}")?.place;
        self.scopes.pop();
        self.ended.clear();
        self.owner = None;
        Ok(())
    }
}
