//! An action as guarded steps: one for each way through its disjunctions and bound values.

use super::symbolic::Symbolic;
use super::terms::Term;
use super::{Binding, Compiler, Result, Scope};
use crate::expr::{Expr, Kind, Level, Place};
use crate::operators::Operator;
use crate::scope::{opens, primed_variable, traits};

type Then<'a, 's> = &'a mut dyn FnMut(&mut Compiler<'s>) -> Result<()>;
type Sink<'a, 's> = &'a mut dyn FnMut(&mut Compiler<'s>, Place) -> Result<()>;

impl<'s> Compiler<'s> {
    /// Visits each way, with its conditions in `path` and the place of its disjunct.
    pub fn split(&mut self, expr: &Expr, scope: Scope, sink: Sink<'_, 's>) -> Result<()> {
        match expr.kind {
            _ if expr.splits() => expr.args.iter().try_for_each(|arg| self.split(arg, scope, sink)),
            Kind::Exists => self.for_any(&expr.args[0], scope, &mut |this, element| {
                this.split(&expr.args[1], Some(&Binding::value(element, scope)), sink)
            }),
            Kind::Call(_) | Kind::Let => {
                self.open(expr, scope, |this, body, scope| this.split(body, scope, sink))
            }
            _ => self.act(expr, scope, &mut |this| sink(this, expr.place)),
        }
    }

    /// Goes on where the condition is true. Faults so far are those of the path without it.
    fn assume(
        &mut self,
        condition: Term,
        then: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.settle_faults();
        let decided = self.t.exprs.as_constant(condition).map(|truth| truth != 0);
        match decided
            .or_else(|| self.path.iter().find_map(|&given| self.t.decides(given, condition)))
        {
            Some(false) => Ok(()),
            Some(true) => then(self),
            None => {
                self.path.push(condition);
                self.guards += 1;
                then(self)?;
                self.guards -= 1;
                self.path.pop();
                Ok(())
            }
        }
    }

    /// Turns the faults that have been raised into a way that ends in one.
    pub fn settle_faults(&mut self) {
        let mut faults = std::mem::take(&mut self.faults);
        faults.retain(|&fault| {
            self.path.iter().all(|&given| self.t.decides(given, fault) != Some(false))
        });
        let any = self.t.any(faults);
        if any != self.t.no {
            self.ways.push((self.path.iter().copied().chain([any]).collect(), None));
        }
    }

    fn for_any(
        &mut self,
        set: &Expr,
        scope: Scope,
        then: &mut dyn FnMut(&mut Self, Symbolic) -> Result<()>,
    ) -> Result<()> {
        let elements = self.elements(set, scope)?;
        self.settle_faults();
        elements
            .into_iter()
            .try_for_each(|(is_there, element)| self.assume(is_there, |this| then(this, element)))
    }

    pub fn is_enabled(&mut self, action: &Expr, scope: Scope, copy: u32) -> Result<Term> {
        if self.is_primed {
            return Err(self.refuse("ENABLED is primed"));
        }
        let blank = vec![None; self.next.len()];
        let next = std::mem::replace(&mut self.next, blank);
        let outer = (
            std::mem::take(&mut self.path),
            std::mem::take(&mut self.ways),
            std::mem::take(&mut self.faults),
        );
        self.epoch += 1;
        let (mut any, enabling) = (self.t.no, std::mem::replace(&mut self.enabling, copy));
        let listed = self.act(action, scope, &mut |this| {
            let all = this.t.all(this.path.clone());
            any = this.t.or(any, all);
            Ok(())
        });
        self.epoch += 1;
        let faulty = std::mem::take(&mut self.ways);
        (self.next, (self.path, self.ways, self.faults), self.enabling) = (next, outer, enabling);
        for (path, _) in faulty {
            let fault = self.t.all(path);
            self.faults.push(fault);
        }
        listed.map(|()| any)
    }

    /// Takes the first action to a state in between, and the second from there.
    fn compose(&mut self, actions: &[Expr], scope: Scope, then: Then<'_, 's>) -> Result<()> {
        let (first, blank) = ((self.current.clone(), self.state), vec![None; self.next.len()]);
        let outer = self.next.clone();
        self.within(first.clone(), blank, |this| {
            this.act(&actions[0], scope, &mut |this| {
                let assigned = this.next[..this.current.len()].to_vec();
                let between = assigned.into_iter().map(|it| it.unwrap_or_else(|| this.undefined()));
                let between = (between.collect(), this.epoch + 1);
                this.settle_faults();
                this.within(between, outer.clone(), |this| {
                    this.act(&actions[1], scope, &mut |this| {
                        this.within(first.clone(), this.next.clone(), &mut *then)
                    })
                })
            })
        })
    }

    /// Does some work with another current state and its number, and another next state.
    fn within(
        &mut self,
        (current, number): (Vec<Symbolic>, u64),
        next: Vec<Option<Symbolic>>,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        use std::mem::replace;
        let outer = (
            replace(&mut self.current, current),
            replace(&mut self.state, number),
            replace(&mut self.next, next),
        );
        self.epoch += 1;
        let result = work(self);
        (self.current, self.state, self.next) = outer;
        self.epoch += 1;
        result
    }

    fn act(&mut self, expr: &Expr, scope: Scope, then: Then<'_, 's>) -> Result<()> {
        self.spend(1)?;
        let (args, program, enabling) = (&expr.args[..], &self.spec.program, self.enabling);
        let unassigned = |next: &[Option<Symbolic>]| {
            primed_variable(program, &args[0], scope, false, enabling)
                .filter(|&it| next[it].is_none())
        };
        match expr.kind {
            Kind::And => self.conjoin(args, scope, then),
            _ if traits(expr, scope).0 < Level::Action => self.test(expr, scope, then),
            Kind::Or => args.iter().try_for_each(|arg| self.act(arg, scope, then)),
            Kind::Exists => self.for_any(&args[0], scope, &mut |this, element| {
                this.act(&args[1], Some(&Binding::value(element, scope)), then)
            }),
            Kind::Forall => {
                let set = self.value(&args[0], scope)?;
                let members = self.members(&set)?;
                self.settle_faults();
                self.for_all(&members, &args[1], scope, then)
            }
            Kind::If | Kind::Implies => {
                let condition = self.truth(&args[0], scope)?;
                let opposite = self.t.not(condition);
                self.assume(condition, |this| this.act(&args[1], scope, then))?;
                self.assume(opposite, |this| match args.get(2) {
                    Some(otherwise) => this.act(otherwise, scope, then),
                    None => then(this),
                })
            }
            Kind::Strict(Operator::Equal) if let Some(variable) = unassigned(&self.next) => {
                let value = self.value(&args[1], scope)?;
                self.with(variable, value, then)
            }
            Kind::In if let Some(variable) = unassigned(&self.next) => {
                self.for_any(&args[1], scope, &mut |this, value| this.with(variable, value, then))
            }
            Kind::Subseteq if unassigned(&self.next).is_some() => {
                let subsets =
                    Expr { kind: Kind::PowerSet, args: args[1..].into(), memo: None, ..*expr };
                self.act(
                    &Expr { kind: Kind::In, args: vec![args[0].clone(), subsets], ..*expr },
                    scope,
                    then,
                )
            }
            Kind::Compose => self.compose(args, scope, then),
            Kind::Unchanged => self.stutter(&args[0], scope, then),
            Kind::StepOrStutter => {
                self.act(&args[0], scope, then).and_then(|()| self.stutter(&args[1], scope, then))
            }
            Kind::Step => self.act(&args[0], scope, &mut |this| {
                let may_change = this.may_change(&args[1], scope)?;
                this.assume(may_change, &mut *then)
            }),
            _ if opens(expr, scope) => {
                self.open(expr, scope, |this, body, scope| this.act(body, scope, then))
            }
            _ => self.test(expr, scope, then),
        }
    }

    fn test(&mut self, expr: &Expr, scope: Scope, then: Then<'_, 's>) -> Result<()> {
        let condition = self.truth(expr, scope)?;
        self.assume(condition, then)
    }

    fn conjoin(&mut self, conjuncts: &[Expr], scope: Scope, then: Then<'_, 's>) -> Result<()> {
        let Some((first, rest)) = conjuncts.split_first() else { return then(self) };
        self.act(first, scope, &mut |this| this.conjoin(rest, scope, then))
    }

    fn for_all(
        &mut self,
        members: &[(Term, crate::value::Value)],
        body: &Expr,
        scope: Scope,
        then: Then<'_, 's>,
    ) -> Result<()> {
        let Some(((is_there, first), rest)) = members.split_first() else { return then(self) };
        let (bound, is_absent) =
            (Binding::value(Symbolic::Known(first.clone()), scope), self.t.not(*is_there));
        self.assume(*is_there, |this| {
            this.act(body, Some(&bound), &mut |this| this.for_all(rest, body, scope, then))
        })?;
        self.assume(is_absent, |this| this.for_all(rest, body, scope, then))
    }

    fn with(&mut self, variable: usize, value: Symbolic, then: Then<'_, 's>) -> Result<()> {
        self.settle_faults();
        (self.next[variable], self.epoch) = (Some(value), self.epoch + 1);
        then(self)?;
        (self.next[variable], self.epoch) = (None, self.epoch + 1);
        Ok(())
    }

    fn stutter(&mut self, subscript: &Expr, scope: Scope, then: Then<'_, 's>) -> Result<()> {
        let before = self.next.clone();
        let holds = self.hold(subscript, scope)?;
        self.assume(holds, then)?;
        (self.next, self.epoch) = (before, self.epoch + 1);
        Ok(())
    }

    /// Gives the subscript's variables their old values. False where it has already changed.
    fn hold(&mut self, subscript: &Expr, scope: Scope) -> Result<Term> {
        match subscript.kind {
            kind if let Some(slot) = self.spec.program.slot(kind, self.enabling) => {
                if self.next[slot].is_some() {
                    return self.is_unchanged(subscript, scope);
                }
                self.next[slot] = Some(self.value(subscript, scope)?);
                self.epoch += 1;
                Ok(self.t.yes)
            }
            Kind::Substitute { .. } => self.hold(&subscript.args[0], scope),
            Kind::Strict(Operator::TupleOf) => {
                let yes = self.t.yes;
                self.junction(true, subscript.args.iter().map(|part| (yes, part)), |this, part| {
                    this.hold(part, scope)
                })
            }
            _ if opens(subscript, scope) => self.open(subscript, scope, Self::hold),
            _ => self.is_unchanged(subscript, scope),
        }
    }

    fn may_change(&mut self, subscript: &Expr, scope: Scope) -> Result<Term> {
        match subscript.kind {
            kind if let Some(slot) = self.spec.program.slot(kind, self.enabling) => {
                match self.next[slot] {
                    None => Ok(self.t.yes),
                    Some(_) => self.is_unchanged(subscript, scope).map(|it| self.t.not(it)),
                }
            }
            Kind::Substitute { .. } => self.may_change(&subscript.args[0], scope),
            Kind::Strict(Operator::TupleOf) => {
                let yes = self.t.yes;
                self.junction(false, subscript.args.iter().map(|part| (yes, part)), |this, part| {
                    this.may_change(part, scope)
                })
            }
            _ if opens(subscript, scope) => self.open(subscript, scope, Self::may_change),
            _ => self.is_unchanged(subscript, scope).map(|it| self.t.not(it)),
        }
    }
}
