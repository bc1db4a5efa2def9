//! Declaring names, and turning parsed expressions into the model's.

use std::collections::hash_map::Entry;

use report::{Diagnostic, Source, Span};
use rustc_hash::FxHashMap;

use crate::syntax::{Ast, AstId, Comments, Dialect, Infix, Name, Node, Parser, Prefix};
use crate::{Assertion, BinaryOp, Domain, Expr, ExprId, MAX_CELLS, Model, Result, Role};

/// The longest text whose meaning is kept.
const LONGEST_RECALLED: usize = 64;

/// What a full name stands for. Locations are keyed `P.s`, and a process's variables `P->v`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Symbol {
    Constant(i32),
    ConstantArray(usize),
    Variable(usize),
    Process(usize),
    Location(usize, i32),
    /// A short name that several things share.
    Ambiguous,
}

/// A variable's declaration, in either language.
pub(crate) struct Declaration<'a> {
    pub name: Name<'a>,
    pub domain: Domain,
    pub constant: bool,
    pub length: Option<AstId>,
    pub initial: Vec<AstId>,
}

/// Resolves the expressions of one source against a model.
pub(crate) struct Resolver<'a> {
    pub model: &'a mut Model,
    pub source: &'a Source,
    pub ast: &'a Ast,
    /// What is put before a name to find it, the innermost scope first.
    scopes: Vec<String>,
    /// Places that read as other values: a receive's guard sees the message in them.
    pub received: Vec<(ExprId, ExprId)>,
    /// Whether the expressions are those of a check, rather than of the system.
    is_checking: bool,
    key: String,
    /// What short pieces of text have meant in these scopes. Generated models repeat them endlessly.
    recent: FxHashMap<&'a str, ExprId>,
}

impl<'a> Resolver<'a> {
    pub fn new(model: &'a mut Model, parser: &'a Parser) -> Resolver<'a> {
        Resolver { is_checking: false, ..Resolver::for_check(model, parser.source, &parser.ast) }
    }

    pub fn for_check(model: &'a mut Model, source: &'a Source, ast: &'a Ast) -> Resolver<'a> {
        let scopes = vec![String::new()];
        Resolver {
            model,
            source,
            ast,
            scopes,
            received: Vec::new(),
            is_checking: true,
            key: String::new(),
            recent: FxHashMap::default(),
        }
    }

    /// Sets what is put before a name to find it, the innermost scope first.
    pub fn enter(&mut self, scopes: Vec<String>) {
        self.scopes = scopes;
        self.recent = FxHashMap::default();
    }

    pub fn set_checking(&mut self, is_checking: bool) {
        self.is_checking = is_checking;
        self.recent = FxHashMap::default();
    }

    pub fn error(&self, at: AstId, message: impl Into<String>) -> Diagnostic {
        self.source.error(self.ast.span(at), message)
    }

    pub fn text(&self, id: AstId) -> &'a str {
        &self.source.text()[self.ast.span(id)]
    }

    /// Declares `name` under the full name `key`.
    pub fn declare(&mut self, key: String, name: &Name, symbol: Symbol) -> Result<()> {
        self.recent.clear();
        match self.model.names.entry(key) {
            Entry::Vacant(entry) => {
                entry.insert(symbol);
                Ok(())
            }
            Entry::Occupied(_) => Err(declared_twice(self.source, name)),
        }
    }

    /// Declares a variable in the innermost scope. Initial values past an array's end are dropped.
    pub fn declare_variable(&mut self, declaration: &Declaration, initial: &[AstId]) -> Result<()> {
        let Declaration { name, domain, constant, length, .. } = declaration;
        let cells = length.map_or(Ok(1), |length| self.length(length, 1))?;
        self.check_room(cells, name.span.clone())?;
        if let (None, &[_, extra, ..]) = (length, initial) {
            return Err(self.error(extra, format!("`{}` is not an array", name.text)));
        }
        let mut values = Vec::new();
        for &value in initial {
            let number = self.constant(value)?;
            let number = if *domain == Domain::BOOLEAN { (number != 0).into() } else { number };
            if domain.wrap(number) != number {
                let (name, Domain { min, max }) = (name.text, domain);
                let message = format!("{number} does not fit `{name}`, which holds {min} to {max}");
                let advice = format!("use a wider type, or write {}", domain.wrap(number));
                return Err(self.error(value, message).help(advice));
            }
            values.push(number);
        }
        values.resize(cells, 0);
        let key = format!("{}{}", self.scopes[0], name.text);
        let role = if length.is_some() { Role::Array } else { Role::Scalar };
        let mut add = || self.model.add_variable(key.clone(), *domain, role, &values);
        let symbol = match (constant, role) {
            (true, Role::Scalar) => Symbol::Constant(values[0]),
            (true, _) => Symbol::ConstantArray(add()),
            (false, _) => Symbol::Variable(add()),
        };
        self.declare(key, name, symbol)
    }

    /// Declares a process and its locations, under its full name `key`.
    pub fn declare_process(
        &mut self,
        key: &str,
        name: &Name,
        locations: &[Name],
        initial: &Name,
    ) -> Result<usize> {
        self.check_room(1, name.span.clone())?;
        let process = self.model.add_process(key, locations.len(), 0);
        self.declare(key.to_owned(), name, Symbol::Process(process))?;
        for (number, location) in locations.iter().enumerate() {
            let symbol = Symbol::Location(process, number as i32);
            self.declare(format!("{key}.{}", location.text), location, symbol)?;
            self.model.processes[process].location_names.push(location.text.to_owned());
        }
        let initial = self.location(process, initial)?;
        self.model.initial[self.model.processes[process].cell] = initial;
        Ok(process)
    }

    pub fn location(&self, process: usize, name: &Name) -> Result<i32> {
        let owner = &self.model.processes[process].name;
        match self.model.names.get(&format!("{owner}.{}", name.text)) {
            Some(&Symbol::Location(_, location)) => Ok(location),
            _ => Err(self
                .source
                .error(name.span.clone(), format!("`{owner}` has no state `{}`", name.text))),
        }
    }

    /// Refuses a declaration that would take the state past its limit.
    pub fn check_room(&self, cells: usize, at: Span) -> Result<()> {
        if self.model.initial.len() + cells > MAX_CELLS {
            let message = format!("the state is over the limit of {MAX_CELLS} values");
            return Err(self.source.error(at, message).note("each element of an array is a value"));
        }
        Ok(())
    }

    /// The size of an array or a buffer.
    pub fn length(&mut self, id: AstId, least: usize) -> Result<usize> {
        let length = usize::try_from(self.constant(id)?).ok().filter(|&length| length >= least);
        length.ok_or_else(|| self.error(id, format!("this size must be at least {least}")))
    }

    pub fn constant(&mut self, id: AstId) -> Result<i32> {
        let expr = self.expression(id)?;
        self.model.exprs.as_constant(expr).ok_or_else(|| self.error(id, "this is not a constant"))
    }

    /// A condition that is true where none is written.
    pub fn condition(&mut self, id: Option<AstId>) -> Result<ExprId> {
        let Some(id) = id else { return Ok(self.model.exprs.constant(1)) };
        let value = self.expression(id)?;
        Ok(self.model.exprs.truth(value))
    }

    pub fn expressions(&mut self, ids: &[AstId]) -> Result<Vec<ExprId>> {
        ids.iter().map(|&id| self.expression(id)).collect()
    }

    pub fn expression(&mut self, id: AstId) -> Result<ExprId> {
        let text = self.text(id);
        // Only brackets make it certain that a node's text is all of it, and nothing else.
        if !(self.ast.is_bracketed(id)
            && text.len() <= LONGEST_RECALLED
            && self.received.is_empty())
        {
            return self.resolve(id);
        }
        if let Some(&known) = self.recent.get(text) {
            return Ok(known);
        }
        let resolved = self.resolve(id)?;
        self.recent.insert(text, resolved);
        Ok(resolved)
    }

    fn resolve(&mut self, id: AstId) -> Result<ExprId> {
        match self.ast[id] {
            Node::Number(value) => Ok(self.model.exprs.constant(value)),
            Node::Path | Node::Indexed(..) => {
                let value = self.named(id, false)?;
                Ok(self.as_received(value))
            }
            Node::Prefix(op, a) => {
                let a = self.expression(a)?;
                let exprs = &mut self.model.exprs;
                match op {
                    Prefix::Not => Ok(exprs.not(a)),
                    Prefix::Negate => Ok(exprs.with_constant(BinaryOp::Mul, a, -1)),
                    Prefix::Complement => Ok(exprs.with_constant(BinaryOp::BitXor, a, -1)),
                    Prefix::Always | Prefix::Eventually | Prefix::Next => Err(self.temporal(id)),
                }
            }
            Node::Infix(op, a, b) => self.infix(id, op, a, b),
            Node::Action => Err(self.temporal(id)),
        }
    }

    /// Something to store into.
    pub fn target(&mut self, id: AstId) -> Result<ExprId> {
        self.named(id, true)
    }

    fn temporal(&self, id: AstId) -> Diagnostic {
        self.error(id, "temporal operators and action labels have no value in a state")
            .help("they may stand only in the logical structure of an --ltl formula")
    }

    fn infix(&mut self, id: AstId, op: Infix, left: AstId, right: AstId) -> Result<ExprId> {
        let (a, b) = (self.expression(left)?, self.expression(right)?);
        let exprs = &mut self.model.exprs;
        Ok(match op {
            Infix::Plain(op) => exprs.binary(op, a, b),
            Infix::Imply => {
                let unmet = exprs.not(a);
                exprs.any(&[unmet, b])
            }
            Infix::Iff | Infix::Xor => {
                let (a, b) = (exprs.truth(a), exprs.truth(b));
                exprs.binary(if op == Infix::Iff { BinaryOp::Eq } else { BinaryOp::Ne }, a, b)
            }
            Infix::Power => {
                let Some(exponent @ 0..=31) = exprs.as_constant(b) else {
                    return Err(self.error(right, "an exponent must be a constant from 0 to 31"));
                };
                let one = exprs.constant(1);
                (0..exponent).fold(one, |power, _| exprs.binary(BinaryOp::Mul, power, a))
            }
            Infix::Until | Infix::WeakUntil | Infix::Release => return Err(self.temporal(id)),
        })
    }

    fn named(&mut self, id: AstId, stored: bool) -> Result<ExprId> {
        let (path, index) = match self.ast[id] {
            Node::Indexed(path, index) => (path, Some(self.expression(index)?)),
            _ => (id, None),
        };
        let (name, symbol) = (self.text(path), self.find(path)?);
        let problem = match (symbol, index) {
            (Symbol::Ambiguous, _) => "belongs to several objects; put the object's name before it",
            (Symbol::Process(_), _) => "is a process; name one of its states or variables",
            (Symbol::Constant(_) | Symbol::ConstantArray(_) | Symbol::Location(..), _)
                if stored =>
            {
                "cannot be assigned"
            }
            (Symbol::Constant(value), None) => return Ok(self.model.exprs.constant(value)),
            (Symbol::Location(process, at), None) => return Ok(self.model.is_at(process, at)),
            (Symbol::Variable(variable) | Symbol::ConstantArray(variable), None)
                if self.is_checking && self.model.variables[variable].cells.len() > 1 =>
            {
                "is an array; a check must give the index of an element"
            }
            (Symbol::Variable(variable) | Symbol::ConstantArray(variable), _)
                if index.is_none() || self.model.variables[variable].role == Role::Array =>
            {
                // An array without an index means its first element, as in DiVinE.
                let index = index.unwrap_or_else(|| self.model.exprs.constant(0));
                let element = self.model.element(variable, index);
                return Ok(match (symbol, self.model.exprs[element]) {
                    (Symbol::ConstantArray(_), Expr::Cell(cell)) => {
                        self.model.exprs.constant(self.model.initial[cell])
                    }
                    _ => element,
                });
            }
            _ => "is not an array",
        };
        Err(self.error(path, format!("`{name}` {problem}")))
    }

    fn find(&mut self, path: AstId) -> Result<Symbol> {
        let text = self.text(path);
        let mut look_up = |spelling: &str| {
            self.scopes.iter().find_map(|scope| {
                self.key.clone_from(scope);
                self.key.push_str(spelling);
                self.model.names.get(&self.key).copied()
            })
        };
        let found = look_up(text).or_else(|| {
            let compact: String = text.split_whitespace().collect();
            let as_variable = |(owner, name)| format!("{owner}->{name}");
            look_up(&compact).or_else(|| look_up(&compact.rsplit_once('.').map(as_variable)?))
        });
        found.ok_or_else(|| self.error(path, format!("`{text}` is not declared")))
    }

    fn as_received(&mut self, place: ExprId) -> ExprId {
        let model = &mut *self.model;
        self.received.iter().fold(place, |earlier, &(target, value)| {
            match (position(model, place), position(model, target)) {
                (Some((read, i)), Some((written, j))) if read == written => {
                    let same = model.exprs.binary(BinaryOp::Eq, i, j);
                    model.exprs.select(same, value, earlier)
                }
                _ => earlier,
            }
        })
    }
}

/// A place as its variable's first cell and an index.
fn position(model: &mut Model, place: ExprId) -> Option<(usize, ExprId)> {
    match model.exprs[place] {
        Expr::Cell(cell) => {
            let first = model.variable_of(cell).cells.start;
            Some((first, model.exprs.constant((cell - first) as i32)))
        }
        Expr::Element(variable, index) => Some((model.variables[variable].cells.start, index)),
        _ => None,
    }
}

pub(crate) fn declared_twice(source: &Source, name: &Name) -> Diagnostic {
    source.error(name.span.clone(), format!("`{}` is declared twice", name.text))
}

impl Model {
    /// Adds a condition that must be true in every reachable state.
    pub fn add_invariant(&mut self, source: &Source) -> Result<()> {
        let (ast, root) = self.parse_property(source)?;
        let condition = Resolver::for_check(self, source, &ast).condition(Some(root))?;
        let message = format!("the invariant `{}` is false", source.text().trim());
        self.assertions.push(Assertion { condition, message });
        self.additions.push(format!("invariant {}", source.text()));
        Ok(())
    }

    pub(crate) fn parse_property(&self, source: &Source) -> Result<(Ast, AstId)> {
        let mut parser = Parser::new(source, Comments::C, Dialect::Property(self))?;
        let root = parser.expression()?;
        parser.expect_end()?;
        Ok((parser.ast, root))
    }
}
