//! Membership in a described set, and the elements of one, as functions of the state.

use itertools::Itertools;

use super::symbolic::{Class, Entry, MAX_CASES, Symbolic};
use super::terms::Term;
use super::{Binding, Compiler, Result, Scope};
use crate::expr::{Expr, Kind};
use crate::operators::Operator;
use crate::scope::{opens, traits};
use crate::value::{Sort, Value};
use Symbolic::Known;

impl Compiler<'_> {
    /// An element that depends on the state may be listed twice.
    pub fn elements(&mut self, set: &Expr, scope: Scope) -> Result<Vec<(Term, Symbolic)>> {
        let set = self.value(set, scope)?;
        Ok(self.as_set(&set).to_vec())
    }

    pub fn generate(&mut self, set: &Expr, scope: Scope) -> Result<Symbolic> {
        let args = &set.args[..];
        let (mut keys, mut factors) = (Vec::new(), Vec::new());
        match set.kind {
            Kind::Range => {
                let (from, to) = (self.value(&args[0], scope)?, self.value(&args[1], scope)?);
                let (low, high) = (self.as_int(&from).1, self.as_int(&to).2);
                if high - low > MAX_CASES as i64 {
                    return Err(self.too_many());
                }
                let elements = (low..=high)
                    .map(Symbolic::int)
                    .map(|it| (self.between(&from, &it, &to), it))
                    .collect_vec();
                return self.set(elements);
            }
            Kind::PowerSet => {
                let base = self.value(&args[0], scope)?;
                return self.subsets(&base);
            }
            Kind::Functions => {
                let (domain, mut functions) = (self.value(&args[0], scope)?, Vec::new());
                let range = self.elements(&args[1], scope)?;
                for (is_it, domain) in self.cases(&domain)? {
                    let Value::Set(keys) = domain else { return Ok(self.undefined()) };
                    let on_keys = self.functions(&keys, vec![range.clone(); keys.len()])?;
                    functions.extend(
                        on_keys.into_iter().map(|(is_there, it)| (self.t.and(is_it, is_there), it)),
                    );
                }
                return self.set(functions);
            }
            Kind::Records => {
                for (name, field) in args.iter().tuples() {
                    keys.push(self.field(name));
                    factors.push(self.elements(field, scope)?);
                }
            }
            _ => {
                keys.extend((1..=args.len() as i32).map(Value::Int));
                factors = args.iter().map(|factor| self.elements(factor, scope)).try_collect()?;
            }
        }
        let functions = self.functions(&keys, factors)?;
        self.set(functions)
    }

    pub fn subsets(&mut self, base: &Symbolic) -> Result<Symbolic> {
        let yes = self.t.yes;
        let factors = self
            .members(base)?
            .into_iter()
            .map(|(is_there, it)| vec![(yes, None), (is_there, Some(it))])
            .collect();
        let subset = |(is_there, part): (Term, Vec<Option<Value>>)| {
            (is_there, Known(Value::Set(part.into_iter().flatten().collect())))
        };
        let subsets = self.product(factors)?;
        self.set(subsets.into_iter().map(subset))
    }

    fn field(&mut self, name: &Expr) -> Value {
        self.evaluator.value(name, None).expect("a field's name is a string")
    }

    fn functions(
        &mut self,
        keys: &[Value],
        factors: Vec<Vec<(Term, Symbolic)>>,
    ) -> Result<Vec<(Term, Symbolic)>> {
        let (ways, is_there) = (self.product(factors)?, self.t.yes);
        let entries = |values: Vec<Symbolic>| {
            keys.iter()
                .cloned()
                .zip(values)
                .map(|(key, value)| Entry { key, is_there, value })
                .collect()
        };
        Ok(ways
            .into_iter()
            .map(|(is_it, values)| (is_it, self.function(entries(values), None)))
            .collect())
    }

    pub fn between(&mut self, low: &Symbolic, value: &Symbolic, high: &Symbolic) -> Term {
        let (above, below) = (self.at_most(low, value), self.at_most(value, high));
        self.t.and(above, below)
    }

    pub fn contains(&mut self, set: &Expr, scope: Scope, element: &Symbolic) -> Result<Term> {
        self.spend(1)?;
        let args = &set.args[..];
        match (set.kind, element) {
            (_, Known(value)) if set.is_closed_constant() => {
                let has = self.evaluator.contains(set, None, value);
                self.require(self.t.truth(has.is_ok()));
                Ok(self.t.truth(has.unwrap_or(false)))
            }
            (_, Symbolic::Atom(index, values)) if set.is_closed_constant() => {
                let mut results = Vec::new();
                for (value, at) in values.iter().zip(0..) {
                    let is_it = self.t.is(*index, at);
                    results.push(
                        self.guarded(is_it, |this| {
                            this.contains(set, None, &Known(value.clone()))
                        })?,
                    );
                }
                Ok(self.t.indexed(*index, &results))
            }
            (_, Symbolic::Either(parts)) => parts
                .iter()
                .try_rfold(None, |rest, (when, part)| {
                    let has = self.guarded(*when, |this| this.contains(set, scope, part))?;
                    Ok(Some(rest.map_or(has, |rest| self.t.either(*when, has, rest))))
                })
                .map(|has| has.expect("there are parts")),
            (Kind::Domain, _) => {
                let function = self.value(&args[0], scope)?;
                let function = self.as_function(&function);
                self.in_domain(&function.entries, element)
            }
            _ if !traits(set, scope).1 => self.is_listed(set, scope, element),
            (Kind::Call(id), _) if self.spec.program.definitions[id].is_recursive => {
                self.is_listed(set, scope, element)
            }
            _ if opens(set, scope) => {
                self.open(set, scope, |this, set, scope| this.contains(set, scope, element))
            }
            (Kind::Any, _) => Ok(self.t.yes),
            (Kind::If, _) => {
                let condition = self.truth(&args[0], scope)?;
                let branches = [(condition, &args[1]), (self.t.not(condition), &args[2])];
                self.junction(false, branches, |this, set| this.contains(set, scope, element))
            }
            (Kind::Filter, _) => {
                let has = self.contains(&args[0], scope, element)?;
                self.junction(false, [(has, ())], |this, ()| {
                    this.truth(&args[1], Some(&Binding::value(element.clone(), scope)))
                })
            }
            (Kind::Strict(operator @ (Operator::Cup | Operator::Cap | Operator::Minus)), _) => self
                .junction(
                    operator != Operator::Cup,
                    [(self.t.yes, 0), (self.t.yes, 1)],
                    |this, side| {
                        let has = this.contains(&args[side], scope, element)?;
                        Ok(if (operator, side) == (Operator::Minus, 1) {
                            this.t.not(has)
                        } else {
                            has
                        })
                    },
                ),
            (Kind::Strict(Operator::BigUnion), _) => self.any_contains(&args[0], scope, element),
            _ if set.describes_set() && !matches!(set.kind, Kind::Strict(_))
                || matches!(set.kind, Kind::Nat | Kind::Integers | Kind::Strings) =>
            {
                self.fits(set, scope, element)
            }
            _ => self.is_listed(set, scope, element),
        }
    }

    fn any_contains(&mut self, sets: &Expr, scope: Scope, element: &Symbolic) -> Result<Term> {
        let (args, yes) = (&sets.args[..], self.t.yes);
        match sets.kind {
            Kind::Call(id) if self.spec.program.definitions[id].is_recursive => {
                self.any_lists(sets, scope, element)
            }
            _ if opens(sets, scope) => {
                self.open(sets, scope, |this, sets, scope| this.any_contains(sets, scope, element))
            }
            Kind::Image => {
                let bounds = self.elements(&args[0], scope)?;
                self.junction(false, bounds, |this, bound| {
                    this.contains(&args[1], Some(&Binding::value(bound, scope)), element)
                })
            }
            Kind::Strict(Operator::SetOf) => {
                self.junction(false, args.iter().map(|set| (yes, set)), |this, set| {
                    this.contains(set, scope, element)
                })
            }
            _ => self.any_lists(sets, scope, element),
        }
    }

    fn any_lists(&mut self, sets: &Expr, scope: Scope, element: &Symbolic) -> Result<Term> {
        let sets = self.value(sets, scope)?;
        let all = self.strict(Operator::BigUnion, &[sets])?;
        let elements = self.as_set(&all);
        self.has(&elements, element)
    }

    fn is_listed(&mut self, set: &Expr, scope: Scope, element: &Symbolic) -> Result<Term> {
        let set = self.value(set, scope)?;
        if let (Known(Value::Set(elements)), Known(element)) = (&set, element) {
            return Ok(self.t.truth(elements.binary_search(element).is_ok()));
        }
        let elements = self.as_set(&set);
        self.has(&elements, element)
    }

    /// Whether a value of one class has the form that a set describes.
    fn fits(&mut self, set: &Expr, scope: Scope, element: &Symbolic) -> Result<Term> {
        let (args, yes) = (&set.args[..], self.t.yes);
        let Some((_, class, _)) = self.alternatives(element).pop() else { return Ok(self.t.no) };
        let all_within = |this: &mut Self, items: Vec<(Term, Symbolic)>, set: &Expr| {
            this.junction(true, items, |this, item| this.contains(set, scope, &item))
        };
        let values = |entries: &[Entry]| {
            entries.iter().map(|it| (it.is_there, it.value.clone())).collect_vec()
        };
        match (set.kind, class) {
            (Kind::Integers, Class::Int) => Ok(yes),
            (Kind::Nat, Class::Int) => Ok(self.at_most(&Symbolic::int(0), element)),
            (Kind::Strings, Class::Atom) => Ok(self.atom_is(element, |it| it.sort() == Sort::Str)),
            (Kind::Range, Class::Int) => {
                let (from, to) = (self.value(&args[0], scope)?, self.value(&args[1], scope)?);
                Ok(self.between(&from, element, &to))
            }
            (Kind::PowerSet, Class::Set) => {
                let elements = self.as_set(element).to_vec();
                all_within(self, elements, &args[0])
            }
            (Kind::Sequences | Kind::Functions, Class::Function) => {
                let function = self.as_function(element);
                let has_domain = if set.kind == Kind::Sequences {
                    self.view_as_sequence(&function).0
                } else {
                    let present_keys = self.set(
                        function.entries.iter().map(|it| (it.is_there, Known(it.key.clone()))),
                    )?;
                    let domain = self.value(&args[0], scope)?;
                    let domain = self.expect(&domain, Class::Set);
                    self.equal(&present_keys, &domain)?
                };
                self.junction(false, [(has_domain, ())], |this, ()| {
                    all_within(this, values(&function.entries), &args[args.len() - 1])
                })
            }
            (Kind::Records | Kind::Product, Class::Function) => {
                let fields: Vec<(Value, &Expr)> = match set.kind {
                    Kind::Records => {
                        args.iter().tuples().map(|(name, set)| (self.field(name), set)).collect()
                    }
                    _ => (1..).map(Value::Int).zip(args).collect(),
                };
                let function = self.as_function(element);
                let present_keys = self
                    .set(function.entries.iter().map(|it| (it.is_there, Known(it.key.clone()))))?;
                let has_domain = self.equal(
                    &present_keys,
                    &Known(Value::Set(fields.iter().map(|it| it.0.clone()).collect())),
                )?;
                self.junction(false, [(has_domain, ())], |this, ()| {
                    this.junction(
                        true,
                        fields.iter().map(|field| (yes, field)),
                        |this, (key, set)| {
                            let value = this
                                .apart(|this| this.apply_value(element, &Known(key.clone())))?
                                .0;
                            this.contains(set, scope, &value)
                        },
                    )
                })
            }
            _ => Ok(self.t.no),
        }
    }
}
