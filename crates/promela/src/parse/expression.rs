//! Expressions, messages and LTL formulas, with SPIN's precedence.

use model::{BinaryOp, Temporal};

use super::declaration::{Member, Shape};
use super::{Parser, Symbol};
use crate::Result;
use crate::syntax::{self, Expr, Field, Receive, Reference, Remote};
use crate::token::{Kind, Place, Token};

/// Levels of precedence that are referred to by name.
const ALWAYS: u8 = 4;
const NEXT: u8 = 6;
const SHIFT: u8 = 12;
const UNARY: u8 = 15;

#[derive(Clone, Copy)]
enum Infix {
    Plain(BinaryOp),
    Implies,
    Equivalent,
    Until,
    WeakUntil,
    Release,
}

type Formula = Temporal<Expr>;
type Selection = (Member, Vec<(Expr, usize)>, Place);

fn negation(formula: Formula) -> Formula {
    match formula {
        Temporal::Atom(atom) => Temporal::Atom(atom.not()),
        other => Temporal::Not(Box::new(other)),
    }
}

fn combine(op: Infix, a: Formula, b: Formula) -> Option<Formula> {
    Some(match (op, a, b) {
        (Infix::Plain(op), Temporal::Atom(a), Temporal::Atom(b)) => {
            Temporal::Atom(Expr::binary(op, a, b))
        }
        (Infix::Equivalent, Temporal::Atom(a), Temporal::Atom(b)) => {
            Temporal::Atom(Expr::binary(BinaryOp::Eq, a.not(), b.not()))
        }
        (Infix::Plain(BinaryOp::And), a, b) => Temporal::And(Box::new([a, b])),
        (Infix::Plain(BinaryOp::Or), a, b) => Temporal::Or(Box::new([a, b])),
        (Infix::Plain(_), ..) => return None,
        (Infix::Implies, a, b) => return combine(Infix::Plain(BinaryOp::Or), negation(a), b),
        (Infix::Equivalent, a, b) => Temporal::Iff(Box::new([a, b])),
        (Infix::Until, a, b) => Temporal::Until(Box::new([a, b])),
        (Infix::WeakUntil, a, b) => Temporal::WeakUntil(Box::new([a, b])),
        (Infix::Release, a, b) => Temporal::Release(Box::new([a, b])),
    })
}

fn balanced(op: BinaryOp, mut operands: Vec<Formula>) -> Option<Formula> {
    if operands.len() == 1 {
        return operands.pop();
    }
    let right = operands.split_off(operands.len() / 2);
    combine(Infix::Plain(op), balanced(op, operands)?, balanced(op, right)?)
}

impl Parser<'_> {
    pub fn formula(&mut self) -> Result<Formula> {
        self.is_in_formula = true;
        let formula = self.operators(0);
        self.is_in_formula = false;
        formula
    }

    pub fn expression(&mut self) -> Result<Expr> {
        self.operand(0)
    }

    fn operand(&mut self, least: u8) -> Result<Expr> {
        let place = self.peek().place;
        match self.operators(least)? {
            Temporal::Atom(expr) => Ok(expr),
            _ => Err(self.error(place, "a temporal formula is not a number")),
        }
    }

    pub(super) fn constant(&mut self) -> Result<i32> {
        let place = self.peek().place;
        self.expression()?.constant().ok_or_else(|| self.error(place, "this is not a constant"))
    }

    /// Whether the next token goes on with this statement. A line's end can stand for a semicolon.
    pub(super) fn continues_with(&self, text: &str) -> bool {
        self.peek().is(text) && (self.brackets > 0 || !self.peek().starts_line)
    }

    /// The operator that is next, its precedence, and how many tokens spell it.
    fn infix(&self) -> Option<(Infix, u8, usize)> {
        use BinaryOp::*;
        let temporal = match &*self.peek().text {
            _ if !self.is_in_formula => None,
            "<" if self.ahead(1).is("->") => Some((Infix::Equivalent, 1, 2)),
            "equivalent" => Some((Infix::Equivalent, 1, 1)),
            "->" | "implies" => Some((Infix::Implies, 1, 1)),
            "U" | "until" | "stronguntil" => Some((Infix::Until, 5, 1)),
            "W" | "weakuntil" => Some((Infix::WeakUntil, 5, 1)),
            "V" | "release" => Some((Infix::Release, 5, 1)),
            "/" if self.ahead(1).is("\\") => Some((Infix::Plain(And), 3, 2)),
            "\\" if self.ahead(1).is("/") => Some((Infix::Plain(Or), 2, 2)),
            _ => None,
        };
        let plain = || {
            let (op, level) = match &*self.peek().text {
                "||" => (Or, 2),
                "&&" => (And, 3),
                "|" => (BitOr, 7),
                "^" => (BitXor, 8),
                "&" => (BitAnd, 9),
                "==" => (Eq, 10),
                "!=" => (Ne, 10),
                "<" => (Lt, 11),
                "<=" => (Le, 11),
                ">" => (Gt, 11),
                ">=" => (Ge, 11),
                "<<" => (Shl, SHIFT),
                ">>" => (Shr, SHIFT),
                "+" => (Add, 13),
                "-" if self.continues_with("-") || self.scopes.len() == 1 => (Sub, 13),
                "*" => (Mul, 14),
                "/" => (Div, 14),
                "%" => (Rem, 14),
                _ => return None,
            };
            Some((Infix::Plain(op), level, 1))
        };
        temporal.or_else(plain)
    }

    fn operators(&mut self, least: u8) -> Result<Formula> {
        let (outer, mut left) = (self.nesting, self.nested(Self::prefixed)?);
        while let Some((op, level, tokens)) = self.infix().filter(|it| it.1 >= least) {
            let place = self.peek().place;
            (0..tokens).for_each(|_| _ = self.take());
            self.deepen()?;
            let mut right = self.operators(level + 1)?;
            if let Infix::Plain(op @ (BinaryOp::And | BinaryOp::Or | BinaryOp::Add)) = op {
                // A long run becomes a shallow tree.
                let mut rest = vec![right];
                while matches!(self.infix(), Some((Infix::Plain(next), _, 1)) if next == op) {
                    self.take();
                    rest.push(self.operators(level + 1)?);
                }
                right = balanced(op, rest)
                    .ok_or_else(|| self.error(place, "a temporal formula is not a number"))?;
            }
            left = combine(op, left, right)
                .ok_or_else(|| self.error(place, "a temporal formula is not a number"))?;
        }
        self.nesting = outer;
        Ok(left)
    }

    fn prefixed(&mut self) -> Result<Formula> {
        let text = self.peek().text.clone();
        let (wrap, level, tokens): (fn(Box<Formula>) -> Formula, _, _) = match &*text {
            "!" => (|it| negation(*it), UNARY, 1),
            "(" => return self.bracketed(["(", ")"], Self::conditional),
            "-" | "~" => {
                let op = if self.take().is("-") { BinaryOp::Mul } else { BinaryOp::BitXor };
                return Ok(Temporal::Atom(Expr::binary(
                    op,
                    self.operand(UNARY)?,
                    Expr::Number(-1),
                )));
            }
            _ if !self.is_in_formula => return self.primary().map(Temporal::Atom),
            "[" if self.ahead(1).is("]") => (Temporal::Always, ALWAYS + 1, 2),
            "<" if self.ahead(1).is(">") => (Temporal::Eventually, ALWAYS + 1, 2),
            "always" => (Temporal::Always, ALWAYS + 1, 1),
            "eventually" => (Temporal::Eventually, ALWAYS + 1, 1),
            "X" | "next" if self.find(&text).is_none() => (Temporal::Next, NEXT, 1),
            _ => return self.primary().map(Temporal::Atom),
        };
        (0..tokens).for_each(|_| _ = self.take());
        Ok(wrap(Box::new(self.operators(level)?)))
    }

    fn conditional(&mut self) -> Result<Formula> {
        match self.operators(0)? {
            Temporal::Atom(condition) if self.eat("->") => {
                let then = self.expression()?;
                self.expect(":")?;
                Ok(Temporal::Atom(Expr::Conditional(Box::new([
                    condition,
                    then,
                    self.expression()?,
                ]))))
            }
            other => Ok(other),
        }
    }

    fn number(&mut self) -> Result<i32> {
        let Token { kind, text, place, .. } = self.take();
        let value = match (kind, text.as_bytes()) {
            (Kind::Character, [_, b'\\', escaped, _]) => {
                Some(super::statement::unescape(*escaped as char) as u32)
            }
            (Kind::Character, _) => text.chars().nth(1).map(u32::from),
            (_, [b'0', b'x' | b'X', ..]) => u32::from_str_radix(&text[2..], 16).ok(),
            _ => text.parse().ok(),
        };
        value
            .map(|it| it as i32)
            .ok_or_else(|| self.error(place, "this number does not fit 32 bits"))
    }

    fn primary(&mut self) -> Result<Expr> {
        let Token { kind, text, .. } = self.peek().clone();
        let word = match (&*text, self.find(&text)) {
            _ if matches!(kind, Kind::Number | Kind::Character) => {
                return self.number().map(Expr::Number);
            }
            (_, Some(&Symbol::Constant(value))) => Expr::Number(value),
            (_, Some(Symbol::Variable(_))) if !self.ahead(1).is("@") => {
                let reference = self.reference()?;
                return if self.is_at_poll() {
                    self.receive(reference).map(Expr::Poll)
                } else {
                    Ok(Expr::Read(reference))
                };
            }
            ("true" | "skip", _) => Expr::Number(1),
            ("false", _) => Expr::Number(0),
            ("timeout", _) => Expr::Timeout,
            ("np_", _) => Expr::NoProgress,
            ("_nr_pr", _) => Expr::ProcessCount,
            ("_last", _) => Expr::Last,
            ("_pid", _) if self.owner.is_some() => Expr::Pid,
            ("_priority", _) if self.owner.is_some() => Expr::Priority(Box::new(Expr::Pid)),
            ("enabled" | "get_priority", _) => {
                let wrap = if self.take().is("enabled") { Expr::Enabled } else { Expr::Priority };
                return Ok(wrap(Box::new(self.bracketed(["(", ")"], Self::expression)?)));
            }
            ("len" | "empty" | "nempty" | "full" | "nfull", _) => {
                self.take();
                let channel = self.bracketed(["(", ")"], Self::reference)?;
                self.check_channel(&channel)?;
                return Ok(match &*text {
                    "len" => Expr::Length(channel),
                    "empty" => Expr::Length(channel).not(),
                    "nempty" => Expr::Length(channel).not().not(),
                    "full" => Expr::IsFull(channel),
                    _ => Expr::IsFull(channel).not(),
                });
            }
            ("run", _) => {
                return Err(self.error(
                    self.peek().place,
                    "`run` must be a statement, or all that is assigned",
                ));
            }
            _ if kind == Kind::Name => return self.remote(),
            _ => return Err(self.unexpected("an expression")),
        };
        self.take();
        Ok(word)
    }

    fn index(&mut self) -> Result<Option<Expr>> {
        self.peek().is("[").then(|| self.bracketed(["[", "]"], Self::expression)).transpose()
    }

    fn remote(&mut self) -> Result<Expr> {
        let name = if self.peek().is("init") { self.take() } else { self.name()? };
        let pid = self.index()?;
        let member = if self.eat("@") {
            syntax::Member::Label(self.name()?.text.to_string())
        } else if self.peek().is(":") && self.ahead(1).kind == Kind::Name {
            self.take();
            let mut path = self.name()?.text.to_string();
            while self.eat(".") {
                path = format!("{path}.{}", self.name()?.text);
            }
            syntax::Member::Variable(path, self.index()?)
        } else {
            return Err(self.error(name.place, format!("`{}` is not declared", name.text)));
        };
        Ok(Expr::Remote(Box::new(Remote {
            proctype: name.text.to_string(),
            pid,
            member,
            place: name.place,
        })))
    }

    /// A variable with the indices and fields that follow it, which may still be an array or a structure.
    pub(super) fn selection(&mut self) -> Result<Selection> {
        let mut name = self.name()?;
        let Some(Symbol::Variable(mut member)) = self.find(&name.text).cloned() else {
            return Err(
                self.error(name.place, format!("`{}` is not a declared variable", name.text))
            );
        };
        let (place, mut indices) = (name.place, Vec::new());
        loop {
            match (self.index()?, member.length) {
                (Some(index), Some(_)) => {
                    indices.extend(member.length.take().map(|length| (index, length)))
                }
                (Some(index), None) if index.constant() != Some(0) => {
                    return Err(self.error(name.place, format!("`{}` is not an array", name.text)));
                }
                _ => {}
            }
            if !self.eat(".") {
                return Ok((member, indices, place));
            }
            indices.extend(member.length.map(|length| (Expr::Number(0), length)));
            let field = self.name()?;
            let found = match &member.shape {
                Shape::Fields(fields) => {
                    fields.iter().find(|it| it.0 == field.text).map(|it| it.1.clone())
                }
                Shape::Variable(_) => None,
            };
            member = found.ok_or_else(|| {
                self.error(field.place, format!("`{}` has no field `{}`", name.text, field.text))
            })?;
            name = field;
        }
    }

    /// The values of a variable or a structure. An array without an index means its first element.
    pub(super) fn references(&mut self) -> Result<Vec<Reference>> {
        let (mut member, mut indices, place) = self.selection()?;
        indices.extend(member.length.take().map(|length| (Expr::Number(0), length)));
        Ok(member.values(&indices, place))
    }

    pub(super) fn reference(&mut self) -> Result<Reference> {
        let place = self.peek().place;
        let all = <[Reference; 1]>::try_from(self.references()?);
        all.map(|[only]| only)
            .map_err(|_| self.error(place, "this is a structure; name one of its fields"))
    }

    /// Takes a variable with its indices and fields, and the token after, and puts them back.
    pub(super) fn peek_variable(&mut self) -> Result<Option<(Vec<Reference>, Token, bool)>> {
        if !matches!(self.find(&self.peek().text), Some(Symbol::Variable(_))) {
            return Ok(None);
        }
        let mark = self.taken.len();
        let found = (self.references()?, self.peek().clone(), self.is_at_poll());
        self.tokens.extend(self.taken.drain(mark..).rev());
        Ok(Some(found))
    }

    /// An expression, or all the values of a structure.
    pub(super) fn values(&mut self) -> Result<Vec<Expr>> {
        match self.peek_variable()? {
            Some((all, ..)) if all.len() > 1 => {
                Ok(self.references()?.into_iter().map(Expr::Read).collect())
            }
            _ => Ok(vec![self.expression()?]),
        }
    }

    /// `a, b, c` or `a(b, c)`.
    pub(super) fn message<T>(&mut self, read: fn(&mut Self) -> Result<Vec<T>>) -> Result<Vec<T>> {
        let mut all = read(self)?;
        loop {
            if self.continues_with("(") {
                all.extend(self.bracketed(["(", ")"], |this| this.message(read))?);
            } else if self.eat(",") {
                all.extend(read(self)?);
            } else {
                return Ok(all);
            }
        }
    }

    fn fields(&mut self) -> Result<Vec<Field>> {
        if self.eat("_") {
            return Ok(vec![Field::Ignore]);
        }
        if self.eat("eval") {
            let values = self.bracketed(["(", ")"], |this| this.message(Self::values))?;
            return Ok(values.into_iter().map(Field::Match).collect());
        }
        if self.peek().is("(") {
            return self.bracketed(["(", ")"], |this| this.message(Self::fields));
        }
        if let Some(Symbol::Variable(_)) = self.find(&self.peek().text) {
            return Ok(self.references()?.into_iter().map(Field::Store).collect());
        }
        Ok(vec![Field::Match(self.operand(SHIFT)?)])
    }

    fn is_at_poll(&self) -> bool {
        self.peek().is("?") && self.ahead(1 + usize::from(self.ahead(1).is("?"))).is("[")
    }

    pub(super) fn check_channel(&self, channel: &Reference) -> Result<()> {
        let variable = &self.syntax.variables[channel.variable];
        if variable.is_channel {
            Ok(())
        } else {
            Err(self.error(channel.place, format!("`{}` is not a channel", variable.name)))
        }
    }

    /// A receive or a poll, from its question mark on.
    pub(super) fn receive(&mut self, channel: Reference) -> Result<Receive> {
        self.check_channel(&channel)?;
        self.expect("?")?;
        let is_random = self.eat("?");
        let read = |this: &mut Self| this.message(Self::fields);
        let (fields, removes) = match &*self.peek().text {
            "[" => (self.bracketed(["[", "]"], read)?, false),
            "<" => (self.bracketed(["<", ">"], read)?, false),
            _ => (read(self)?, true),
        };
        Ok(Receive { channel, fields, is_random, removes })
    }
}
