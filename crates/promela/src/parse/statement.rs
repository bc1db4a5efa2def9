//! Statements. `for`, `select` and calls of inlines become the plainer ones that they stand for.

use model::BinaryOp;

use super::{Parser, Symbol};
use crate::Result;
use crate::preprocess::{MAX_TOKENS, arguments};
use crate::syntax::{
    Action, Expr, Field, Grouping, Kind, Receive, Reference, Run, Send, Statement,
};
use crate::token::{self, Place, Token, spell};

/// SPIN makes one step of a `select` whose bounds are no further apart than this.
const MAX_SELECTED: i64 = 32;

pub fn unescape(escaped: char) -> char {
    match escaped {
        'n' => '\n',
        't' => '\t',
        'r' => '\r',
        'f' => '\x0c',
        other => other,
    }
}

fn statement(kind: Kind, place: Place) -> Statement {
    Statement { kind, labels: Vec::new(), place }
}

/// Makes the steps that a loop over a variable stands for.
struct Counting {
    counter: Reference,
    name: String,
    place: Place,
}

impl Counting {
    fn step(&self, action: Action, text: String) -> Statement {
        statement(Kind::Action(action, text), self.place)
    }

    fn set(&self, (value, text): (Expr, String)) -> Statement {
        self.step(
            Action::Assign(vec![(self.counter.clone(), value)]),
            format!("{} = {text}", self.name),
        )
    }

    fn compare(&self, op: BinaryOp, (bound, text): (Expr, String)) -> Statement {
        let condition = Expr::binary(op, Expr::Read(self.counter.clone()), bound);
        self.step(
            Action::Condition(condition),
            format!("{} {} {text}", self.name, if op == BinaryOp::Lt { "<" } else { "<=" }),
        )
    }

    fn raise(&self) -> Statement {
        let next = Expr::binary(BinaryOp::Add, Expr::Read(self.counter.clone()), Expr::Number(1));
        self.set((next, format!("{} + 1", self.name)))
    }
}

fn number(value: i32) -> (Expr, String) {
    (Expr::Number(value), value.to_string())
}

impl Parser<'_> {
    fn is_at_end_of_sequence(&self) -> bool {
        matches!(&*self.peek().text, "}" | "::" | "fi" | "od" | "")
    }

    pub(super) fn sequence(&mut self) -> Result<Vec<Statement>> {
        let mut all = Vec::new();
        loop {
            while self.eat(";") || self.eat("->") || self.exclusive_use()? {}
            if self.is_at_end_of_sequence() {
                return Ok(all);
            }
            let mut step = self.nested(Self::labelled)?;
            let outer = self.nesting;
            while self.eat("unless") {
                self.deepen()?;
                let (labels, place) = (std::mem::take(&mut step.labels), step.place);
                step = Statement {
                    kind: Kind::Unless(Box::new([step, self.labelled()?])),
                    labels,
                    place,
                };
            }
            self.nesting = outer;
            all.push(step);
            let is_closed = self
                .taken
                .last()
                .is_some_and(|last| matches!(&*last.text, "}" | "fi" | "od" | "else"));
            let is_separated =
                self.peek().starts_line || self.peek().is(";") || self.peek().is("->");
            if !is_closed && !is_separated && !self.is_at_end_of_sequence() {
                return Err(self.unexpected("`;`"));
            }
        }
    }

    fn is_at_label(&self) -> bool {
        let is_proctype = self.syntax.proctypes.iter().any(|it| self.peek().is(&it.name));
        let is_remote = || {
            let local = |it: &crate::syntax::Variable| {
                it.owner.is_some_and(|owner| {
                    self.syntax
                        .proctypes
                        .get(owner)
                        .is_some_and(|owner| self.peek().is(&owner.name))
                })
            };
            self.syntax.variables.iter().any(|it| local(it) && self.ahead(2).is(&it.name))
        };
        self.peek().kind == token::Kind::Name
            && self.ahead(1).is(":")
            && !self.peek().is("mtype")
            && !(is_proctype && is_remote())
    }

    fn labelled(&mut self) -> Result<Statement> {
        let mut labels = Vec::new();
        while self.is_at_label() {
            labels.push(self.name()?.text.to_string());
            self.take();
        }
        let place = self.peek().place;
        let kind = if !labels.is_empty() && (self.is_at_end_of_sequence() || self.peek().is(";")) {
            Kind::Action(Action::Condition(Expr::Number(1)), "skip".to_owned())
        } else {
            self.kind()?
        };
        Ok(Statement { kind, labels, place })
    }

    fn block(&mut self, grouping: Grouping) -> Result<Kind> {
        self.expect("{")?;
        self.scopes.push(Default::default());
        let body = self.sequence()?;
        self.ended.extend(self.scopes.pop().expect("it was pushed"));
        self.expect("}").map(|_| Kind::Block(grouping, body))
    }

    fn options(&mut self, close: &str) -> Result<Vec<Vec<Statement>>> {
        self.take();
        let mut options = Vec::new();
        while options.is_empty() || self.peek().is("::") {
            self.expect("::")?;
            if self.is_at_end_of_sequence() {
                return Err(self.unexpected("a statement"));
            }
            options.push(self.sequence()?);
        }
        self.expect(close).map(|_| options)
    }

    fn spelled<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, String)> {
        let mark = self.taken.len();
        Ok((read(self)?, spell(&self.taken[mark..])))
    }

    fn is_inline(&self, token: &Token) -> bool {
        matches!(self.find(&token.text), Some(Symbol::Inline(_)))
    }

    fn kind(&mut self) -> Result<Kind> {
        match &*self.peek().text.clone() {
            "if" => self.options("fi").map(Kind::If),
            "do" => self.options("od").map(Kind::Do),
            "{" => self.block(Grouping::Plain),
            "atomic" | "d_step" => {
                let grouping =
                    if self.take().is("atomic") { Grouping::Atomic } else { Grouping::DStep };
                self.block(grouping)
            }
            "break" => Ok(self.expect("break").map(|_| Kind::Break)?),
            "goto" => self
                .expect("goto")
                .and_then(|_| self.name())
                .map(|label| Kind::Goto(label.text.to_string())),
            "for" => self.for_loop(),
            "select" => self.select(),
            _ if self.is_inline(self.peek()) => self.call(None),
            _ => {
                let mark = self.taken.len();
                if let Some((_, after, _)) = self.peek_variable()?
                    && after.is("=")
                {
                    let result = self.reference()?;
                    self.take();
                    if self.is_inline(self.peek()) {
                        return self.call(Some(result));
                    }
                    self.tokens.extend(self.taken.drain(mark..).rev());
                }
                self.spelled(Self::action).map(|(action, text)| Kind::Action(action, text))
            }
        }
    }

    fn call(&mut self, result: Option<Reference>) -> Result<Kind> {
        let name = self.take();
        let Some(Symbol::Inline(inline)) = self.find(&name.text).cloned() else {
            unreachable!("the caller has looked")
        };
        let (parameters, body) = &*inline;
        if !self.peek().is("(") {
            return Err(self.unexpected("`(`"));
        }
        let tokens =
            std::iter::from_fn(|| (self.peek().kind != token::Kind::End).then(|| self.take()));
        let given = arguments(tokens, parameters.len())
            .map_err(|problem| self.error(name.place, format!("`{}` {problem}", name.text)))?;
        for (at, token) in body.iter().enumerate().rev() {
            let parameter =
                parameters.iter().position(|it| *it == token.text && !body[at - 1].is("."));
            let replacement = parameter.map_or(std::slice::from_ref(token), |it| &given[it]);
            let placed = |(at, it): (usize, &Token)| {
                let it = Token { place: token.place, starts_line: false, ..it.clone() };
                if at == 0 { it.spaced_as(token) } else { it }
            };
            self.tokens.extend(replacement.iter().enumerate().map(placed).rev());
            self.expanded += replacement.len();
            if self.expanded > MAX_TOKENS {
                return Err(self.error(
                    name.place,
                    format!("the model is over the limit of {MAX_TOKENS} tokens"),
                ));
            }
        }
        self.results.push(result);
        let block = self.block(Grouping::Plain);
        self.results.pop();
        block
    }

    fn action(&mut self) -> Result<Action> {
        if self.is_at_declaration() {
            return self.declaration(true).map(Action::Assign);
        }
        if let Some((targets, after, is_poll)) = self.peek_variable()? {
            let is_send = after.is("!")
                && (!after.starts_line || self.syntax.variables[targets[0].variable].is_channel);
            if matches!(&*after.text, "=" | "++" | "--") || is_send || after.is("?") && !is_poll {
                return self.on_variable(targets.len());
            }
        }
        let Token { text, place, .. } = self.peek().clone();
        let is_statement = matches!(
            &*text,
            "else" | "assert" | "printf" | "printm" | "set_priority" | "return" | "_"
        );
        if self.is_at_run() {
            return self.run(None);
        } else if !(is_statement || &*text == "_priority" && self.ahead(1).is("=")) {
            return self.expression().map(Action::Condition);
        }
        self.take();
        Ok(match &*text {
            "else" => Action::Else,
            "assert" => Action::Assert(self.expression()?),
            "printf" => self.bracketed(["(", ")"], Self::print)?,
            "printm" => {
                Action::Print("%e".to_owned(), vec![self.bracketed(["(", ")"], Self::expression)?])
            }
            "set_priority" => {
                let both = self.bracketed(["(", ")"], |this| this.list(Self::expression))?;
                Action::SetPriority(
                    both.try_into()
                        .map_err(|_| self.error(place, "this takes a process and a priority"))?,
                )
            }
            "return" => match self.results.last().cloned().flatten() {
                Some(result) => Action::Assign(vec![(result, self.expression()?)]),
                None => {
                    return Err(
                        self.error(place, "`return` needs an inline whose result is assigned")
                    );
                }
            },
            _ => {
                self.expect("=")?;
                match &*text {
                    "_" if self.is_at_run() => self.run(None)?,
                    "_" => Action::Print(String::new(), vec![self.expression()?]),
                    _ => Action::SetPriority([Expr::Pid, self.expression()?]),
                }
            }
        })
    }

    fn on_variable(&mut self, size: usize) -> Result<Action> {
        if size > 1 {
            let (targets, place) = (self.references()?, self.expect("=")?.place);
            let values = Some(self.values()?).filter(|values| values.len() == size);
            let values = values
                .ok_or_else(|| self.error(place, "the two sides are not structures of one size"))?;
            return Ok(Action::Assign(targets.into_iter().zip(values).collect()));
        }
        let target = self.reference()?;
        if self.peek().is("?") {
            return self.receive(target).map(Action::Receive);
        }
        let value = match &*self.take().text {
            "!" => {
                self.check_channel(&target)?;
                let is_sorted = !self.peek().follows_space && self.eat("!");
                return Ok(Action::Send(Send {
                    channel: target,
                    values: self.message(Self::values)?,
                    is_sorted,
                }));
            }
            "++" => Expr::binary(BinaryOp::Add, Expr::Read(target.clone()), Expr::Number(1)),
            "--" => Expr::binary(BinaryOp::Sub, Expr::Read(target.clone()), Expr::Number(1)),
            _ if self.is_at_run() => return self.run(Some(target)),
            _ => self.expression()?,
        };
        Ok(Action::Assign(vec![(target, value)]))
    }

    fn is_at_run(&self) -> bool {
        self.tokens.iter().rev().find(|token| !token.is("(")).is_some_and(|token| token.is("run"))
    }

    fn run(&mut self, result: Option<Reference>) -> Result<Action> {
        if self.peek().is("(") {
            return self.bracketed(["(", ")"], |this| this.run(result));
        }
        self.take();
        let proctype = self.name()?.text.to_string();
        let arguments = self.bracketed(["(", ")"], |this| this.list(Self::values))?.concat();
        Ok(Action::Run(Run { proctype, arguments, priority: self.priority()?, result }))
    }

    fn print(&mut self) -> Result<Action> {
        if self.peek().kind != token::Kind::Text {
            return Err(self.unexpected("a text in quotes"));
        }
        let (quoted, mut format) = (self.take().text, String::new());
        let mut characters = quoted[1..quoted.len() - 1].chars();
        while let Some(character) = characters.next() {
            format.extend(if character == '\\' {
                characters.next().map(unescape)
            } else {
                Some(character)
            });
        }
        let values = if self.eat(",") { self.list(Self::values)?.concat() } else { Vec::new() };
        Ok(Action::Print(format, values))
    }

    /// `: low .. high`.
    fn range(&mut self) -> Result<[(Expr, String); 2]> {
        self.expect(":")?;
        let low = self.spelled(Self::expression)?;
        self.expect("..")?;
        Ok([low, self.spelled(Self::expression)?])
    }

    fn select(&mut self) -> Result<Kind> {
        let place = self.take().place;
        let ((counter, name), [low, high]) =
            self.bracketed(["(", ")"], |this| Ok((this.spelled(Self::reference)?, this.range()?)))?;
        let it = Counting { counter, name, place };
        if let (Some(low), Some(high)) = (low.0.constant(), high.0.constant())
            && (0..=MAX_SELECTED).contains(&(i64::from(high) - i64::from(low)))
        {
            return Ok(Kind::If((low..=high).map(|value| vec![it.set(number(value))]).collect()));
        }
        let options = vec![
            vec![it.compare(BinaryOp::Lt, high), it.raise()],
            vec![statement(Kind::Break, place)],
        ];
        Ok(Kind::Block(Grouping::Plain, vec![it.set(low), statement(Kind::Do(options), place)]))
    }

    /// The counter, its first value, and the steps with which each turn starts.
    fn for_head(&mut self, place: Place) -> Result<(Counting, (Expr, String), Vec<Statement>)> {
        let (targets, name) = self.spelled(Self::references)?;
        let it = Counting { counter: targets[0].clone(), name, place };
        if !self.eat("in") {
            let [low, high] = self.range()?;
            let test = it.compare(BinaryOp::Le, high);
            return Ok((it, low, vec![test]));
        }
        let ((member, indices, at), text) = self.spelled(Self::selection)?;
        if let Some(length) = member.length {
            let test = it.compare(BinaryOp::Le, number(length as i32 - 1));
            return Ok((it, number(0), vec![test]));
        }
        let channel = member.values(&indices, at).remove(0);
        self.check_channel(&channel)?;
        let (fields, values) =
            targets.into_iter().map(|it| (Field::Store(it.clone()), Expr::Read(it))).unzip();
        let turns = Counting { counter: self.counter(place), name: "turn".to_owned(), place };
        let receive = Receive { channel: channel.clone(), fields, is_random: false, removes: true };
        let steps = vec![
            turns.compare(BinaryOp::Lt, (Expr::Length(channel.clone()), format!("len({text})"))),
            it.step(Action::Receive(receive), format!("{text}?{}", it.name)),
            it.step(
                Action::Send(Send { channel, values, is_sorted: false }),
                format!("{text}!{}", it.name),
            ),
        ];
        Ok((turns, number(0), steps))
    }

    fn for_loop(&mut self) -> Result<Kind> {
        let place = self.take().place;
        let (it, first, mut turn) = self.bracketed(["(", ")"], |this| this.for_head(place))?;
        turn.extend([statement(self.block(Grouping::Plain)?, place), it.raise()]);
        let leave = vec![it.step(Action::Else, "else".to_owned()), statement(Kind::Break, place)];
        Ok(Kind::Block(
            Grouping::Plain,
            vec![it.set(first), statement(Kind::Do(vec![turn, leave]), place)],
        ))
    }
}
