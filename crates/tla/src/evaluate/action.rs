//! The steps that an action allows. Conjuncts run left to right: the first `x' = e` or `x' \in S`
//! gives `x` its value, and later ones test it.

use super::{Binding, Cause, Evaluator, Result, Scope, at, failure};
use crate::expr::{Expr, Kind, Level, Place};
use crate::operators::Operator;
use crate::scope::{opens, primed_variable, traits};
use crate::value::Value;

type Then<'a, 'p> = &'a mut dyn FnMut(&mut Evaluator<'p>) -> Result<()>;
type Sink<'a, 'p> = &'a mut dyn FnMut(&mut Evaluator<'p>, &Taken) -> Result<()>;

/// The disjunct of the next-state action that a step comes from.
pub struct Taken<'a> {
    pub place: Place,
    /// The innermost call on the way to it.
    call: Option<(&'a Expr, Scope<'a>)>,
}

impl Taken<'_> {
    /// The action's name, and the values of its arguments.
    pub fn describe(&self, evaluator: &mut Evaluator) -> (String, Vec<String>) {
        let Some((call @ &Expr { kind: Kind::Call(id), .. }, scope)) = self.call else {
            return ("Next".to_owned(), Vec::new());
        };
        let (definition, names) = (&evaluator.program.definitions[id], evaluator.names);
        let show = |arg: &Expr| match arg.kind {
            Kind::Lambda(_) => "_".to_owned(),
            _ => evaluator.value(arg, scope).map_or("_".to_owned(), |it| it.brief(names)),
        };
        (definition.name.clone(), call.args[definition.hidden..].iter().map(show).collect())
    }
}

impl Expr {
    /// Whether its operands are alternatives of the next-state action, each a rule of its own.
    pub fn splits(&self) -> bool {
        self.kind == Kind::Or || self.kind == Kind::And && self.args.len() == 1
    }
}

impl<'p> Evaluator<'p> {
    /// Visits each state that satisfies the initial predicate, as the next state.
    pub fn initial_states(&mut self, init: &Expr, then: Then<'_, 'p>) -> Result<()> {
        self.enter(Vec::new());
        self.primed(|this| {
            this.act(init, None, &mut |this| {
                this.check_complete(init.place).and_then(|()| then(this))
            })
        })
    }

    /// Visits each step from the current state.
    pub fn steps(&mut self, next: &Expr, sink: Sink<'_, 'p>) -> Result<()> {
        self.undo(0);
        self.split(next, None, None, sink)
    }

    fn check_complete(&self, place: Place) -> Result<()> {
        if self.trail.len() == self.program.variables.len() {
            return Ok(());
        }
        let variable =
            &self.program.variables[self.next.iter().take_while(|it| it.is_some()).count()];
        let prime = if self.is_primed { "" } else { "'" };
        Err(failure(Cause::Error, place, format!("this gives `{variable}{prime}` no value")))
    }

    fn split(
        &mut self,
        expr: &Expr,
        scope: Scope,
        call: Option<(&Expr, Scope)>,
        sink: Sink<'_, 'p>,
    ) -> Result<()> {
        match expr.kind {
            _ if expr.splits() => {
                expr.args.iter().try_for_each(|arg| self.split(arg, scope, call, sink))
            }
            Kind::Exists => {
                let visit = &mut |this: &mut Self, element| {
                    this.split(&expr.args[1], Some(&Binding::value(element, scope)), call, sink)
                        .map(|()| true)
                };
                self.all(&expr.args[0], scope, visit).map(drop)
            }
            Kind::Call(_) | Kind::Let => {
                let call = if expr.kind == Kind::Let { call } else { Some((expr, scope)) };
                self.open(expr, scope, |this, body, scope| this.split(body, scope, call, sink))
            }
            _ => {
                let taken = Taken { place: expr.place, call };
                self.act(expr, scope, &mut |this| {
                    this.check_complete(expr.place).and_then(|()| sink(this, &taken))
                })
            }
        }
    }

    pub(super) fn is_enabled(&mut self, action: &Expr, scope: Scope, copy: u32) -> Result<bool> {
        let mut outer = None;
        if self.is_primed {
            self.check_complete(action.place)?;
            self.next_reads += 1;
            let state = self.next().cloned().collect();
            outer = Some((std::mem::replace(&mut self.current, state), self.state));
            (self.state, self.is_primed) = (self.epoch + 1, false);
        }
        let blank = vec![None; self.next.len()];
        let saved = (
            std::mem::replace(&mut self.next, blank),
            std::mem::take(&mut self.trail),
            self.next_reads,
        );
        self.epoch += 1;
        let enabling = std::mem::replace(&mut self.enabling, copy);
        let found = self.is_possible(action, scope);
        ((self.next, self.trail, self.next_reads), self.enabling) = (saved, enabling);
        self.epoch += 1;
        if let Some(outer) = outer {
            ((self.current, self.state), self.is_primed) = (outer, true);
        }
        found
    }

    /// Whether an action allows a step that agrees with what the next state has so far.
    pub(super) fn is_possible(&mut self, action: &Expr, scope: Scope) -> Result<bool> {
        let mark = self.trail.len();
        let found = self.act(action, scope, &mut |_| Err(failure(Cause::Enough, action.place, "")));
        self.undo(mark);
        match found {
            Err(failure) if failure.cause == Cause::Enough => Ok(true),
            other => other.map(|()| false),
        }
    }

    /// Takes the first action to a state in between, and the second from there.
    fn compose(&mut self, actions: &[Expr], scope: Scope, then: Then<'_, 'p>) -> Result<()> {
        let (blank, mut between) = (vec![None; self.next.len()], Vec::new());
        let outer = (std::mem::replace(&mut self.next, blank), std::mem::take(&mut self.trail));
        self.epoch += 1;
        let listed = self.act(&actions[0], scope, &mut |this| {
            between.push(this.next().cloned().collect());
            this.check_complete(actions[0].place)
        });
        (self.next, self.trail) = outer;
        self.epoch += 1;
        listed?;
        between.into_iter().try_for_each(|state| {
            let (first, epoch) = (self.current.clone(), self.state);
            self.epoch += 1;
            self.within((state, self.epoch), |this| {
                this.act(&actions[1], scope, &mut |this| {
                    this.within((first.clone(), epoch), &mut *then)
                })
            })
        })
    }

    /// Does some work with another current state, and its number.
    fn within(
        &mut self,
        (state, number): (Vec<Value>, u64),
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let outer = (
            std::mem::replace(&mut self.current, state),
            std::mem::replace(&mut self.state, number),
        );
        let result = work(self);
        (self.current, self.state) = outer;
        result
    }

    fn act(&mut self, expr: &Expr, scope: Scope, then: Then<'_, 'p>) -> Result<()> {
        if !self.may_assign(expr, scope) {
            return if self.truth(expr, scope)? { then(self) } else { Ok(()) };
        }
        let args = &expr.args[..];
        match expr.kind {
            Kind::And => self.conjoin(args, scope, then),
            Kind::Or => args.iter().try_for_each(|arg| self.act(arg, scope, then)),
            Kind::Exists => {
                let visit = &mut |this: &mut Self, element| {
                    this.act(&args[1], Some(&Binding::value(element, scope)), then).map(|()| true)
                };
                self.all(&args[0], scope, visit).map(drop)
            }
            Kind::Forall => {
                let set = self.value(&args[0], scope)?;
                self.for_all(at(expr, set.as_set(self.names))?, &args[1], scope, then)
            }
            Kind::If | Kind::Implies => match (self.truth(&args[0], scope)?, args.get(2)) {
                (true, _) => self.act(&args[1], scope, then),
                (false, Some(otherwise)) => self.act(otherwise, scope, then),
                (false, None) => then(self),
            },
            Kind::Strict(Operator::Equal)
                if let Some(variable) = self.unassigned(&args[0], scope) =>
            {
                let value = self.value(&args[1], scope)?;
                self.with(variable, value, then)
            }
            Kind::In if let Some(variable) = self.unassigned(&args[0], scope) => self
                .all(&args[1], scope, &mut |this, value| {
                    this.with(variable, value, then).map(|()| true)
                })
                .map(drop),
            Kind::Subseteq if let Some(variable) = self.unassigned(&args[0], scope) => {
                let subsets =
                    Expr { kind: Kind::PowerSet, args: args[1..].into(), memo: None, ..*expr };
                self.all(&subsets, scope, &mut |this, value| {
                    this.with(variable, value, then).map(|()| true)
                })
                .map(drop)
            }
            Kind::Compose if self.is_primed => {
                Err(failure(Cause::Error, expr.place, "an action cannot stand here"))
            }
            Kind::Compose => self.compose(args, scope, then),
            Kind::Unchanged => self.stutter(&args[0], scope, then),
            Kind::StepOrStutter => {
                self.act(&args[0], scope, then).and_then(|()| self.stutter(&args[1], scope, then))
            }
            Kind::Step => self.act(&args[0], scope, &mut |this| {
                if this.may_change(&args[1], scope)? { then(this) } else { Ok(()) }
            }),
            _ if opens(expr, scope) => {
                self.open(expr, scope, |this, body, scope| this.act(body, scope, then))
            }
            _ if self.truth(expr, scope)? => then(self),
            _ => Ok(()),
        }
    }

    #[inline]
    fn may_assign(&self, expr: &Expr, scope: Scope) -> bool {
        let least = if self.is_primed { Level::State } else { Level::Action };
        expr.level >= least || traits(expr, scope).0 >= least
    }

    fn unassigned(&self, expr: &Expr, scope: Scope) -> Option<usize> {
        primed_variable(self.program, expr, scope, self.is_primed, self.enabling)
            .filter(|&it| self.next[it].is_none())
    }

    fn conjoin(&mut self, mut conjuncts: &[Expr], scope: Scope, then: Then<'_, 'p>) -> Result<()> {
        while let Some(first) = conjuncts.split_off_first() {
            if self.may_assign(first, scope) {
                return self.act(first, scope, &mut |this| this.conjoin(conjuncts, scope, then));
            }
            if !self.truth(first, scope)? {
                return Ok(());
            }
        }
        then(self)
    }

    fn for_all(
        &mut self,
        elements: &[Value],
        body: &Expr,
        scope: Scope,
        then: Then<'_, 'p>,
    ) -> Result<()> {
        let Some((first, rest)) = elements.split_first() else { return then(self) };
        let bound = Binding::value(first.clone(), scope);
        self.act(body, Some(&bound), &mut |this| this.for_all(rest, body, scope, then))
    }

    fn with(&mut self, variable: usize, value: Value, then: Then<'_, 'p>) -> Result<()> {
        let mark = self.trail.len();
        self.assign(variable, value);
        then(self)?;
        self.undo(mark);
        Ok(())
    }

    fn stutter(&mut self, subscript: &Expr, scope: Scope, then: Then<'_, 'p>) -> Result<()> {
        let mark = self.trail.len();
        if self.hold(subscript, scope)? {
            then(self)?;
        }
        self.undo(mark);
        Ok(())
    }

    /// Gives the subscript's variables their old values. False if it has already changed.
    fn hold(&mut self, subscript: &Expr, scope: Scope) -> Result<bool> {
        match subscript.kind {
            kind if let Some(slot) = self.program.slot(kind, self.enabling) => {
                if self.next[slot].is_some() || self.is_primed {
                    return self.is_unchanged(subscript, scope);
                }
                let value = self.value(subscript, scope)?;
                self.assign(slot, value);
                Ok(true)
            }
            Kind::Substitute { .. } => self.hold(&subscript.args[0], scope),
            Kind::Strict(Operator::TupleOf) => subscript
                .args
                .iter()
                .try_fold(true, |holds, part| Ok(holds && self.hold(part, scope)?)),
            _ if opens(subscript, scope) => self.open(subscript, scope, Self::hold),
            _ => self.is_unchanged(subscript, scope),
        }
    }

    /// A variable that the action leaves open can take another value.
    fn may_change(&mut self, subscript: &Expr, scope: Scope) -> Result<bool> {
        match subscript.kind {
            kind if let Some(slot) = self.program.slot(kind, self.enabling) => {
                Ok(self.next[slot].is_none() || !self.is_unchanged(subscript, scope)?)
            }
            Kind::Substitute { .. } => self.may_change(&subscript.args[0], scope),
            Kind::Strict(Operator::TupleOf) => subscript
                .args
                .iter()
                .try_fold(false, |may, part| Ok(may || self.may_change(part, scope)?)),
            _ if opens(subscript, scope) => self.open(subscript, scope, Self::may_change),
            _ => Ok(!self.is_unchanged(subscript, scope)?),
        }
    }
}
