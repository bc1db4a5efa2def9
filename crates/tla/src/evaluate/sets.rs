//! Membership in a set and its elements in order, neither of which needs the set to be built.

use std::rc::Rc;

use itertools::Itertools;

use super::{Binding, Cause, Evaluator, Result, Scope, at, failure};
use crate::expr::{Expr, Kind, Level};
use crate::operators::Operator;
use crate::scope::{Slot, lookup, opens, traits};
use crate::value::{Sort, Value};

/// The most elements in a set or a function that is built.
const MAX_ELEMENTS: usize = 1 << 24;

type Visit<'a, 'p> = &'a mut dyn FnMut(&mut Evaluator<'p>, Value) -> Result<bool>;

impl<'p> Evaluator<'p> {
    fn elements(&mut self, set: &Expr, scope: Scope) -> Result<Rc<[Value]>> {
        at(set, self.value(set, scope)?.as_set(self.names).cloned())
    }

    /// Whether to look into a set's description, rather than at its value.
    fn is_described(&self, set: &Expr, scope: Scope) -> bool {
        let is_known = match (set.kind, set.memo) {
            (Kind::Local(index), _) => match &lookup(scope, index).slot {
                Slot::Thunk(_, _, kept) => kept.borrow().is_some(),
                _ => true,
            },
            (_, memo) => {
                set.level == Level::Constant
                    && memo.is_some_and(|memo| self.memos[2 * memo as usize].is_some())
            }
        };
        !is_known && traits(set, scope).1
    }

    fn bounds(&mut self, range: &Expr, scope: Scope) -> Result<std::ops::RangeInclusive<i32>> {
        let mut end = |end: &Expr| at(end, self.value(end, scope)?.as_int(self.names));
        Ok(end(&range.args[0])?..=end(&range.args[1])?)
    }

    fn contains_all<'a>(
        &mut self,
        set: &Expr,
        scope: Scope,
        elements: impl IntoIterator<Item = &'a Value>,
    ) -> Result<bool> {
        for element in elements {
            if !self.contains(set, scope, element)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn contains(&mut self, set: &Expr, scope: Scope, element: &Value) -> Result<bool> {
        let args = &set.args[..];
        Ok(match (set.kind, element) {
            (Kind::Domain, _) => at(
                set,
                self.value(&args[0], scope)?.as_function(self.names).map(|it| it.position(element)),
            )?
            .is_some(),
            _ if !self.is_described(set, scope) => {
                self.elements(set, scope)?.binary_search(element).is_ok()
            }
            _ if opens(set, scope) => {
                self.open(set, scope, |this, set, scope| this.contains(set, scope, element))?
            }
            (Kind::Any, _) => true,
            (Kind::Nat, Value::Int(number)) => *number >= 0,
            (Kind::Integers, _) => element.sort() == Sort::Int,
            (Kind::Strings, _) => element.sort() == Sort::Str,
            (Kind::Range, Value::Int(number)) => self.bounds(set, scope)?.contains(number),
            (Kind::Sequences, Value::Tuple(items)) | (Kind::PowerSet, Value::Set(items)) => {
                self.contains_all(&args[0], scope, items.iter())?
            }
            (Kind::Functions, Value::Tuple(_) | Value::Map(_)) => {
                let domain = self.elements(&args[0], scope)?;
                element.pairs().map(|pair| pair.0).eq(domain.iter().cloned())
                    && self.contains_all(&args[1], scope, element.pairs().map(|pair| pair.1))?
            }
            (Kind::Records, Value::Map(pairs)) if 2 * pairs.len() == args.len() => {
                for (field, (key, value)) in args.chunks(2).zip(pairs.iter()) {
                    if self.value(&field[0], scope)? != *key
                        || !self.contains(&field[1], scope, value)?
                    {
                        return Ok(false);
                    }
                }
                true
            }
            (Kind::Product, Value::Tuple(items)) if items.len() == args.len() => {
                for (factor, item) in args.iter().zip(items.iter()) {
                    if !self.contains(factor, scope, item)? {
                        return Ok(false);
                    }
                }
                true
            }
            (Kind::Filter, _) => {
                self.contains(&args[0], scope, element)?
                    && self.truth(&args[1], Some(&Binding::value(element.clone(), scope)))?
            }
            (Kind::Strict(Operator::Cup), _) => {
                self.contains(&args[0], scope, element)?
                    || self.contains(&args[1], scope, element)?
            }
            (Kind::Strict(operator @ (Operator::Cap | Operator::Minus)), _) => {
                self.contains(&args[0], scope, element)?
                    && self.contains(&args[1], scope, element)? == (operator == Operator::Cap)
            }
            (Kind::Strict(Operator::BigUnion), _) => self.any_contains(&args[0], scope, element)?,
            (Kind::If, _) => {
                let branch = if self.truth(&args[0], scope)? { 1 } else { 2 };
                self.contains(&args[branch], scope, element)?
            }
            _ if set.describes_set() || set.kind == Kind::Nat => false,
            _ => self.elements(set, scope)?.binary_search(element).is_ok(),
        })
    }

    fn any_contains(&mut self, sets: &Expr, scope: Scope, element: &Value) -> Result<bool> {
        let args = &sets.args[..];
        match sets.kind {
            _ if opens(sets, scope) => {
                self.open(sets, scope, |this, sets, scope| this.any_contains(sets, scope, element))
            }
            Kind::Image => Ok(!self.all(&args[0], scope, &mut |this, bound| {
                Ok(!this.contains(&args[1], Some(&Binding::value(bound, scope)), element)?)
            })?),
            Kind::Strict(Operator::SetOf) => args
                .iter()
                .try_fold(false, |found, set| Ok(found || self.contains(set, scope, element)?)),
            _ => {
                let all =
                    at(sets, Operator::BigUnion.apply(&[self.value(sets, scope)?], self.names))?;
                Ok(at(sets, all.as_set(self.names))?.contains(element))
            }
        }
    }

    pub(super) fn is_finite(&mut self, set: &Expr, scope: Scope) -> Result<bool> {
        match set.kind {
            _ if opens(set, scope) => self.open(set, scope, Self::is_finite),
            Kind::Nat | Kind::Integers | Kind::Strings => Ok(false),
            Kind::Range => Ok(true),
            Kind::PowerSet => self.is_finite(&set.args[0], scope),
            Kind::Sequences => self.all(&set.args[0], scope, &mut |_, _| Ok(false)),
            _ => self.elements(set, scope).map(|_| true),
        }
    }

    pub(super) fn build(&mut self, set: &Expr, scope: Scope) -> Result {
        Ok(Value::Set(self.gather(Self::generate, set, scope, |_, element| Ok(element))?.into()))
    }

    pub(super) fn collect<T>(
        &mut self,
        set: &Expr,
        scope: Scope,
        image: impl FnMut(&mut Self, Value) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.gather(Self::all, set, scope, image)
    }

    fn gather<T>(
        &mut self,
        list: fn(&mut Self, &Expr, Scope, Visit<'_, 'p>) -> Result<bool>,
        set: &Expr,
        scope: Scope,
        mut image: impl FnMut(&mut Self, Value) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut images = Vec::new();
        let visit = &mut |this: &mut Self, element| {
            images.push(image(this, element)?);
            Ok(images.len() <= MAX_ELEMENTS)
        };
        if list(self, set, scope, visit)? {
            return Ok(images);
        }
        Err(failure(
            Cause::Infinite,
            set.place,
            format!("this set has over {MAX_ELEMENTS} elements"),
        ))
    }

    /// Visits the elements in ascending order for as long as `visit` is true, and says if it was.
    pub fn all(&mut self, set: &Expr, scope: Scope, visit: Visit<'_, 'p>) -> Result<bool> {
        // These may be too large to keep. Any other set is built, and kept where it has a memo.
        let is_vast = matches!(
            set.kind,
            Kind::Range | Kind::PowerSet | Kind::Functions | Kind::Records | Kind::Product
        );
        if is_vast {
            return self.generate(set, scope, visit);
        }
        if matches!(set.kind, Kind::Call(_)) && set.is_lazy && set.memo.is_none() {
            return self.open(set, scope, |this, set, scope| this.all(set, scope, visit));
        }
        for element in self.elements(set, scope)?.iter() {
            if !visit(self, element.clone())? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn generate(&mut self, set: &Expr, scope: Scope, visit: Visit<'_, 'p>) -> Result<bool> {
        let args = &set.args[..];
        let mut each = |this: &mut Self, elements: &mut dyn Iterator<Item = Value>| {
            for element in elements {
                if !visit(this, element)? {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        let (mut keys, mut factors) = (Vec::new(), Vec::new());
        match set.kind {
            Kind::Range => {
                let range = self.bounds(set, scope)?;
                return each(self, &mut range.map(Value::Int));
            }
            Kind::Filter => {
                return self.all(&args[0], scope, &mut |this, element| {
                    Ok(!this.truth(&args[1], Some(&Binding::value(element.clone(), scope)))?
                        || visit(this, element)?)
                });
            }
            Kind::PowerSet => {
                let base = self.elements(&args[0], scope)?;
                return each(
                    self,
                    &mut base.iter().cloned().powerset().map(|part| Value::Set(part.into())),
                );
            }
            Kind::Functions => {
                keys = self.elements(&args[0], scope)?.to_vec();
                if !keys.is_empty() {
                    factors = vec![self.elements(&args[1], scope)?; keys.len()];
                }
            }
            Kind::Records => {
                for field in args.chunks(2) {
                    keys.push(self.value(&field[0], scope)?);
                    factors.push(self.elements(&field[1], scope)?);
                }
            }
            Kind::Product => {
                keys.extend((1..=args.len() as i32).map(Value::Int));
                factors = args.iter().map(|factor| self.elements(factor, scope)).try_collect()?;
            }
            Kind::Sequences if self.all(&args[0], scope, &mut |_, _| Ok(false))? => {}
            _ => {
                return Err(failure(
                    Cause::Infinite,
                    set.place,
                    "this set is infinite, and cannot be listed",
                ));
            }
        }
        let function = |values: Vec<&Value>| {
            Value::sorted_function(keys.iter().cloned().zip(values.into_iter().cloned()).collect())
        };
        each(
            self,
            &mut factors.iter().map(|factor| factor.iter()).multi_cartesian_product().map(function),
        )
    }
}
