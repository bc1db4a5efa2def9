//! An expression's value as a function of the state. It mirrors the evaluator, construct by construct.

use itertools::Itertools;

use super::symbolic::{Entry, Symbolic};
use super::terms::Term;
use super::{Binding, Compiler, Kept, Result, Scope, TOO_LONG};
use crate::evaluate::{Cause, STACK_USE, stack_position};
use crate::expr::{Expr, Kind, Level, Tool};
use crate::operators::Operator;
use crate::scope::{self, Slot, lookup, open, opens, traits};
use Symbolic::{Known, Undefined};

/// The most recursive calls that may be open at once.
const MAX_UNROLLED: usize = 500;

impl Expr {
    pub(super) fn is_closed_constant(&self) -> bool {
        self.free == 0 && self.level == Level::Constant
    }
}

impl Compiler<'_> {
    pub fn open<T>(
        &mut self,
        expr: &Expr,
        scope: Scope,
        then: impl FnOnce(&mut Self, &Expr, Scope) -> Result<T>,
    ) -> Result<T> {
        if self.stack_top.saturating_sub(stack_position()) > STACK_USE / 4 {
            return Err(self.refuse("a recursion is too deep"));
        }
        open(&self.spec.program, expr, scope, |body, scope| then(self, body, scope))
    }

    pub fn truth(&mut self, expr: &Expr, scope: Scope) -> Result<Term> {
        let value = self.value(expr, scope)?;
        Ok(self.as_bool(&value))
    }

    /// An expression that cannot be compiled is a fault wherever it is evaluated.
    pub fn value(&mut self, expr: &Expr, scope: Scope) -> Result<Symbolic> {
        let (guards, recursions, place) = (self.guards, self.recursions.len(), self.place);
        match self.attempt(expr, scope) {
            Err(cause) if !cause.starts_with(TOO_LONG) => {
                self.omission.get_or_insert(cause);
                (self.guards, self.place) = (guards, place);
                self.recursions.truncate(recursions);
                Ok(self.undefined())
            }
            value => value,
        }
    }

    fn attempt(&mut self, expr: &Expr, scope: Scope) -> Result<Symbolic> {
        self.spend(1)?;
        if expr.is_closed_constant() {
            return Ok(self.evaluator.value(expr, None).map_or_else(|_| self.undefined(), Known));
        }
        let outer = std::mem::replace(&mut self.place, expr.place);
        let value = match (expr.kind, expr.memo) {
            (Kind::Local(index), _) => match &lookup(scope, index).slot {
                Slot::Thunk(inner, scope, cell) => {
                    let (level, old) = (traits(inner, *scope).0, cell.borrow().clone());
                    let kept = self.recall(old, level, |this| this.value(inner, *scope))?;
                    cell.borrow_mut().insert(kept).value.clone()
                }
                Slot::Value(value) => value.clone(),
                Slot::Alias(_) => unreachable!("a lookup follows aliases"),
            },
            (_, Some(memo)) => {
                let old = self.memos.get(&(memo, self.is_primed)).cloned();
                let kept = self.recall(old, expr.level, |this| this.compute(expr, None))?;
                self.memos.insert((memo, self.is_primed), kept.clone());
                kept.value
            }
            _ => self.compute(expr, scope)?,
        };
        self.place = outer;
        Ok(value)
    }

    /// The kept value if it is still right, else a new one. Either way its faults are raised here.
    fn recall(
        &mut self,
        old: Option<Kept>,
        level: Level,
        work: impl FnOnce(&mut Self) -> Result<Symbolic>,
    ) -> Result<Kept> {
        let reads_next = level > Level::State || level == Level::State && self.is_primed;
        let stamp = match level {
            Level::Constant => (false, 0),
            _ => (self.is_primed, if reads_next { self.epoch } else { self.state }),
        };
        let kept = match old.filter(|old| old.stamp == stamp) {
            Some(kept) => kept,
            None => {
                let (value, faults) = self.apart(work)?;
                Kept { value, faults: faults.into(), stamp }
            }
        };
        self.faults.extend_from_slice(&kept.faults);
        Ok(kept)
    }

    fn compute(&mut self, expr: &Expr, scope: Scope) -> Result<Symbolic> {
        let args = &expr.args[..];
        let condition = match expr.kind {
            kind if self.is_primed
                && let Some(slot) = self.spec.program.slot(kind, self.enabling) =>
            {
                return Ok(self.next[slot].clone().unwrap_or_else(|| self.undefined()));
            }
            Kind::Substitute { .. } => return self.value(&args[0], scope),
            Kind::Variable(variable) => return Ok(self.current[variable].clone()),
            Kind::Call(id) if self.spec.program.definitions[id].is_recursive => {
                return self.recursive(id, expr, scope);
            }
            Kind::Call(_) | Kind::Invoke | Kind::Let => return self.open(expr, scope, Self::value),
            Kind::Strict(operator @ (Operator::Cap | Operator::Minus))
                if traits(&args[1], scope).1 =>
            {
                return self.filter(&args[0], scope, |this, element| {
                    let has = this.contains(&args[1], scope, &element)?;
                    Ok(if operator == Operator::Cap { has } else { this.t.not(has) })
                });
            }
            Kind::Strict(operator) => {
                let values: Vec<_> = args.iter().map(|arg| self.value(arg, scope)).try_collect()?;
                return self.strict(operator, &values);
            }
            Kind::If => {
                let condition = match self.value(&args[0], scope)? {
                    Undefined => return Ok(self.undefined()),
                    condition => self.as_bool(&condition),
                };
                let (opposite, mut sides) = (self.t.not(condition), [Undefined, Undefined]);
                for (side, when) in [condition, opposite].into_iter().enumerate() {
                    if when != self.t.no {
                        sides[side] =
                            self.guarded(when, |this| this.value(&args[side + 1], scope))?;
                    }
                }
                return self.choose(condition, &sides[0], &sides[1]);
            }
            Kind::Apply => {
                let key = self.value(&args[1], scope)?;
                return self.apply(&args[0], scope, &key);
            }
            Kind::Except => {
                let (function, key) = (self.value(&args[0], scope)?, self.value(&args[1], scope)?);
                return self.except(&function, &key, |this, old| {
                    this.value(&args[2], Some(&Binding::value(old, scope)))
                });
            }
            Kind::Prime => return self.prime(&args[0], scope),
            Kind::And | Kind::Or => {
                let conditions = args.iter().map(|arg| (self.t.yes, arg)).collect_vec();
                self.junction(expr.kind == Kind::And, conditions, |this, arg| {
                    this.truth(arg, scope)
                })?
            }
            Kind::Implies => {
                let premise = self.truth(&args[0], scope)?;
                self.junction(true, [(premise, ())], |this, ()| this.truth(&args[1], scope))?
            }
            Kind::Forall | Kind::Exists => {
                let elements = self.elements(&args[0], scope)?;
                self.junction(expr.kind == Kind::Forall, elements, |this, element| {
                    this.truth(&args[1], Some(&Binding::value(element, scope)))
                })?
            }
            Kind::In => {
                let element = self.value(&args[0], scope)?;
                self.contains(&args[1], scope, &element)?
            }
            Kind::Subseteq => {
                let elements = self.elements(&args[0], scope)?;
                self.junction(true, elements, |this, element| {
                    this.contains(&args[1], scope, &element)
                })?
            }
            Kind::IsFiniteSet => self.elements(&args[0], scope).map(|_| self.t.yes)?,
            Kind::Unchanged => self.is_unchanged(&args[0], scope)?,
            Kind::StepOrStutter | Kind::Step => {
                let is_unchanged = self.is_unchanged(&args[1], scope)?;
                let changes = self.t.not(is_unchanged);
                self.junction(expr.kind == Kind::StepOrStutter, [(changes, ())], |this, ()| {
                    this.truth(&args[0], scope)
                })?
            }
            Kind::Enabled(copy) => self.is_enabled(&args[0], scope, copy)?,
            _ => return self.construct(expr, scope),
        };
        Ok(self.boolean(condition))
    }

    /// Whether the test is true of all the items that are there, or of any. As in the evaluator, an
    /// item faults only if the earlier ones have not settled the answer.
    pub fn junction<T>(
        &mut self,
        is_all: bool,
        items: impl IntoIterator<Item = (Term, T)>,
        mut test: impl FnMut(&mut Self, T) -> Result<Term>,
    ) -> Result<Term> {
        let mut result = self.t.truth(is_all);
        for (is_there, item) in items {
            let is_open = if is_all { result } else { self.t.not(result) };
            if is_open == self.t.no || is_there == self.t.no {
                continue;
            }
            let holds =
                self.guarded(is_open, |this| this.guarded(is_there, |this| test(this, item)))?;
            result = if is_all {
                let holds = self.t.implies(is_there, holds);
                self.t.and(result, holds)
            } else {
                let holds = self.t.and(is_there, holds);
                self.t.or(result, holds)
            };
        }
        Ok(result)
    }

    fn prime(&mut self, expr: &Expr, scope: Scope) -> Result<Symbolic> {
        if self.is_primed {
            return Ok(self.undefined());
        }
        self.primed(|this| this.value(expr, scope))
    }

    pub fn is_unchanged(&mut self, expr: &Expr, scope: Scope) -> Result<Term> {
        let (old, new) = (self.value(expr, scope)?, self.prime(expr, scope)?);
        self.equal(&old, &new)
    }

    pub fn filter(
        &mut self,
        set: &Expr,
        scope: Scope,
        mut test: impl FnMut(&mut Self, Symbolic) -> Result<Term>,
    ) -> Result<Symbolic> {
        let mut elements = self.elements(set, scope)?;
        for (is_there, element) in &mut elements {
            let passes = self.guarded(*is_there, |this| test(this, element.clone()))?;
            *is_there = self.t.and(*is_there, passes);
        }
        self.set(elements)
    }

    fn construct(&mut self, expr: &Expr, scope: Scope) -> Result<Symbolic> {
        let args = &expr.args[..];
        let body =
            |this: &mut Self, element| this.value(&args[1], Some(&Binding::value(element, scope)));
        match expr.kind {
            Kind::Domain => {
                let function = self.value(&args[0], scope)?;
                let function = self.as_function(&function);
                self.set(
                    function.entries.iter().map(|entry| (entry.is_there, Known(entry.key.clone()))),
                )
            }
            Kind::Filter => self.filter(&args[0], scope, |this, element| {
                body(this, element).map(|it| this.as_bool(&it))
            }),
            Kind::Image => {
                let mut elements = self.elements(&args[0], scope)?;
                for (is_there, element) in &mut elements {
                    *element = self.guarded(*is_there, |this| body(this, element.clone()))?;
                }
                self.set(elements)
            }
            Kind::Choose => {
                let (set, mut options) = (self.value(&args[0], scope)?, Vec::new());
                let members = self.members(&set)?.into_iter().map(|member| (member.0, member));
                let is_found = self.junction(false, members, |this, (is_there, element)| {
                    let holds = body(this, Known(element.clone())).map(|it| this.as_bool(&it))?;
                    options.push((this.t.and(is_there, holds), Known(element)));
                    Ok(holds)
                })?;
                self.require(is_found);
                self.one_of(options)
            }
            Kind::Function | Kind::RecursiveFunction => {
                let (domain, mut entries) = (self.value(&args[0], scope)?, Vec::new());
                for (is_there, key) in self.members(&domain)? {
                    let value = self.guarded(is_there, |this| body(this, Known(key.clone())))?;
                    entries.push(Entry { key, is_there, value });
                }
                Ok(self.function(entries, None))
            }
            Kind::Fold => {
                let mut result = self.value(&args[1], scope)?;
                for (is_there, item) in self.items(&args[2], scope)? {
                    let next = self.guarded(is_there, |this| {
                        this.invoke(&args[0], scope, [result.clone(), item])
                    })?;
                    result = self.choose(is_there, &next, &result)?;
                }
                Ok(result)
            }
            Kind::Fail(_) | Kind::Unsupported(_) => Ok(self.undefined()),
            Kind::Range | Kind::PowerSet | Kind::Functions | Kind::Records | Kind::Product => {
                self.generate(expr, scope)
            }
            Kind::Compose => Err(self.refuse("a composition of actions is used as a condition")),
            Kind::Tool(Tool::Print) => {
                self.value(&args[0], scope).and_then(|_| self.value(&args[1], scope))
            }
            Kind::Sort => Err(self.refuse("SortSeq depends on the state")),
            Kind::Tool(_) => Err(self.refuse("an operator of TLC's counts or draws at random")),
            _ => Err(self.refuse("an infinite set is listed")),
        }
    }

    fn items(&mut self, sequence: &Expr, scope: Scope) -> Result<Vec<(Term, Symbolic)>> {
        if sequence.kind == Kind::Strict(Operator::SetToSeq) {
            let set = self.value(&sequence.args[0], scope)?;
            return Ok(self
                .members(&set)?
                .into_iter()
                .map(|(is_there, it)| (is_there, Known(it)))
                .collect());
        }
        let value = self.value(sequence, scope)?;
        let (length, items) = self.as_sequence(&value);
        Ok(items
            .into_iter()
            .zip(1..)
            .map(|(item, index)| (self.at_most(&Symbolic::int(index), &length), item))
            .collect())
    }

    fn invoke(&mut self, operator: &Expr, scope: Scope, [a, b]: [Symbolic; 2]) -> Result<Symbolic> {
        let (body, scope) = scope::operator(operator, scope);
        self.value(body, Some(&Binding::value(b, Some(&Binding::value(a, scope)))))
    }

    /// A recursion whose end depends on the state is unrolled as far as its arguments suggest.
    /// To go deeper is a fault, which hands the search to the evaluator.
    fn recursive(&mut self, id: usize, call: &Expr, scope: Scope) -> Result<Symbolic> {
        let definition = &self.spec.program.definitions[id];
        let written = call.args[definition.hidden..].iter().zip(&definition.parameters);
        let left = match self.recursions.iter().rfind(|open| open.0 == id) {
            Some(_) if self.recursions.len() > MAX_UNROLLED => return Ok(self.undefined()),
            Some(&(_, guards, left)) if guards == self.guards => left,
            Some((_, _, 0)) => return Ok(self.undefined()),
            Some((_, _, left)) => left - 1,
            None => {
                let mut extent = 0;
                for (arg, _) in written.filter(|it| {
                    *it.1 == 0 && !traits(it.0, scope).1 || it.0.level > Level::Constant
                }) {
                    extent = extent.max(self.apart(|this| this.value(arg, scope))?.0.extent());
                }
                extent.clamp(4, 64) + 1
            }
        };
        self.recursions.push((id, self.guards, left));
        let value = self.open(call, scope, Self::value);
        self.recursions.pop();
        value
    }

    fn apply(&mut self, function: &Expr, scope: Scope, key: &Symbolic) -> Result<Symbolic> {
        if function.is_closed_constant() && function.is_lazy {
            let mut options = Vec::new();
            for (is_it, key) in self.cases(key)? {
                match self.evaluator.apply(function, None, key, function) {
                    Ok(value) => options.push((is_it, Known(value))),
                    Err(failure) if failure.cause == Cause::Error => self.faults.push(is_it),
                    Err(failure) => return Err(self.refuse(&failure.message)),
                }
            }
            return self.one_of(options);
        }
        if self.is_pointwise(function, scope, 0) {
            if opens(function, scope) {
                return self
                    .open(function, scope, |this, body, scope| this.apply(body, scope, key));
            }
            let mut options = Vec::new();
            for (is_it, key) in self.cases(key)? {
                let value = self.guarded(is_it, |this| {
                    let is_inside = this.contains(&function.args[0], scope, &Known(key.clone()))?;
                    this.require(is_inside);
                    if is_inside == this.t.no {
                        return Ok(Undefined);
                    }
                    this.value(&function.args[1], Some(&Binding::value(Known(key), scope)))
                });
                options.push((is_it, value?));
            }
            return self.one_of(options);
        }
        let function = self.value(function, scope)?;
        self.apply_value(&function, key)
    }

    /// Whether the expression stands for a recursive function, which must not be built whole.
    fn is_pointwise(&self, function: &Expr, scope: Scope, depth: u32) -> bool {
        function.kind == Kind::RecursiveFunction
            || depth < 8
                && opens(function, scope)
                && traits(function, scope).1
                && open(&self.spec.program, function, scope, |body, scope| {
                    self.is_pointwise(body, scope, depth + 1)
                })
    }
}
