//! Choosing between symbolic values, and splitting one into its cases.

use std::rc::Rc;

use itertools::{EitherOrBoth, Itertools};

use super::symbolic::Symbolic::{self, *};
use super::symbolic::{Class, Entry, Function, MAX_CASES};
use super::terms::Term;
use super::{Compiler, Result};
use crate::value::Value;

impl Compiler<'_> {
    /// `IF condition THEN a ELSE b`.
    pub fn choose(&mut self, condition: Term, a: &Symbolic, b: &Symbolic) -> Result<Symbolic> {
        if condition == self.t.yes || a.is_same(b) || matches!(b, Undefined) {
            return Ok(a.clone());
        }
        if condition == self.t.no || matches!(a, Undefined) {
            return Ok(b.clone());
        }
        self.spend(1)?;
        let Some(class) = a.class().filter(|_| a.class() == b.class()) else {
            let mut parts = Vec::new();
            for sides in self
                .alternatives(a)
                .into_iter()
                .merge_join_by(self.alternatives(b), |x, y| x.1.cmp(&y.1))
            {
                let absent = (self.t.no, Class::Atom, Undefined);
                let (x, y) = sides.or(absent.clone(), absent);
                parts.push((
                    self.t.either(condition, x.0, y.0),
                    self.choose(condition, &x.2, &y.2)?,
                ));
            }
            return Ok(self.either(parts));
        };
        Ok(match class {
            Class::Int => {
                let ((x, p, q), (y, r, s)) = (self.as_int(a), self.as_int(b));
                let term = self.t.select(condition, x, y);
                self.integer(term, p.min(r), q.max(s))
            }
            Class::Atom
                if [a, b].iter().all(|it| matches!(it, Bool(_) | Known(Value::Bool(_)))) =>
            {
                let (x, y) = (self.as_bool(a), self.as_bool(b));
                let term = self.t.either(condition, x, y);
                self.boolean(term)
            }
            Class::Atom => {
                let ((x, first), (y, second)) = (self.as_atom(a), self.as_atom(b));
                let all: Rc<[Value]> = second
                    .iter()
                    .chain(first.iter().filter(|it| !second.contains(it)))
                    .cloned()
                    .collect();
                let x = self.renumber(x, &first, &all);
                let index = self.t.select(condition, x, y);
                self.atom(index, all)
            }
            Class::Set => {
                let (x, y, mut elements) = (self.as_set(a), self.as_set(b), Vec::new());
                let order =
                    |x: &&(Term, Symbolic), y: &&(Term, Symbolic)| match (x.1.known(), y.1.known())
                    {
                        (Some(x), Some(y)) => x.cmp(y),
                        _ if x.1.is_same(&y.1) => std::cmp::Ordering::Equal,
                        (first, _) => {
                            if first.is_some() {
                                std::cmp::Ordering::Less
                            } else {
                                std::cmp::Ordering::Greater
                            }
                        }
                    };
                for sides in x.iter().merge_join_by(y.iter(), order) {
                    let (p, q) =
                        sides.clone().map_any(|it| it.0, |it| it.0).or(self.t.no, self.t.no);
                    elements.push((self.t.either(condition, p, q), sides.into_left().1.clone()));
                }
                self.set(elements)?
            }
            Class::Function => {
                let (f, g, mut entries) = (self.as_function(a), self.as_function(b), Vec::new());
                for (key, (p, x), (q, y)) in self.aligned(&f, &g) {
                    entries.push(Entry {
                        key,
                        is_there: self.t.either(condition, p, q),
                        value: self.choose(condition, &x, &y)?,
                    });
                }
                let lengths = f.length.as_ref().zip(g.length.as_ref());
                let length = lengths.map(|(x, y)| self.choose(condition, x, y)).transpose()?;
                self.function(entries, length)
            }
        })
    }

    /// An atom's position among other values, or -1.
    pub fn renumber(&mut self, index: Term, values: &[Value], among: &[Value]) -> Term {
        let position = |value| among.iter().position(|it| it == value).map_or(-1, |at| at as i32);
        self.t.look_up(index, values.iter().map(position).collect())
    }

    /// Each key of either function, with whether each has it and with what value.
    #[allow(clippy::type_complexity)]
    pub fn aligned(
        &self,
        f: &Function,
        g: &Function,
    ) -> Vec<(Value, (Term, Symbolic), (Term, Symbolic))> {
        let (side, absent) = (|it: &Entry| (it.is_there, it.value.clone()), (self.t.no, Undefined));
        let row = |sides: EitherOrBoth<&Entry>| {
            let (x, y) = sides.clone().map_any(side, side).or(absent.clone(), absent.clone());
            (sides.into_left().key.clone(), x, y)
        };
        f.entries.iter().merge_join_by(&g.entries, |x, y| x.key.cmp(&y.key)).map(row).collect()
    }

    /// The value whose condition is true. At most one is, and if none is the value does not matter.
    pub fn one_of(&mut self, options: Vec<(Term, Symbolic)>) -> Result<Symbolic> {
        let no = self.t.no;
        options
            .iter()
            .filter(|it| it.0 != no)
            .try_rfold(Undefined, |rest, (condition, value)| self.choose(*condition, value, &rest))
    }

    /// Every value that it can have, with when it does.
    pub fn cases(&mut self, value: &Symbolic) -> Result<Vec<(Term, Value)>> {
        let yes = self.t.yes;
        Ok(match value {
            Known(value) => vec![(yes, value.clone())],
            Undefined => Vec::new(),
            Int(_, low, high) if high - low > MAX_CASES as i64 => return Err(self.too_many()),
            Int(term, low, high) => {
                (*low..=*high).map(|it| (self.t.is(*term, it), Value::Int(it as i32))).collect()
            }
            Bool(_) | Atom(..) => {
                let (index, values) = self.as_atom(value);
                values
                    .iter()
                    .zip(0..)
                    .map(|(value, at)| (self.t.is(index, at), value.clone()))
                    .collect()
            }
            Either(parts) => {
                let mut all = Vec::new();
                for (when, part) in parts.iter() {
                    all.extend(
                        self.cases(part)?
                            .into_iter()
                            .map(|(is_it, value)| (self.t.and(*when, is_it), value)),
                    );
                }
                all
            }
            Set(_) => {
                let factors = self
                    .members(value)?
                    .into_iter()
                    .map(|(is_there, it)| vec![(self.t.not(is_there), None), (is_there, Some(it))])
                    .collect();
                let set = |(is_it, chosen): (Term, Vec<Option<Value>>)| {
                    (is_it, Value::Set(chosen.into_iter().flatten().collect()))
                };
                self.product(factors)?.into_iter().map(set).collect()
            }
            Symbolic::Function(function) => {
                let mut factors = Vec::new();
                for Entry { key, is_there, value } in &function.entries {
                    let mut factor = vec![(self.t.not(*is_there), None)];
                    factor.extend(self.cases(value)?.into_iter().map(|(is_it, it)| {
                        (self.t.and(*is_there, is_it), Some((key.clone(), it)))
                    }));
                    factors.push(factor);
                }
                let function = |(is_it, pairs): (Term, Vec<Option<_>>)| {
                    (is_it, Value::sorted_function(pairs.into_iter().flatten().collect()))
                };
                self.product(factors)?.into_iter().map(function).collect()
            }
        })
    }

    /// Each way to take one from every factor, unless its conditions are seen to clash.
    pub fn product<T: Clone>(
        &mut self,
        factors: Vec<Vec<(Term, T)>>,
    ) -> Result<Vec<(Term, Vec<T>)>> {
        let mut ways = vec![(self.t.yes, Vec::new())];
        for factor in factors {
            self.spend(ways.len() * factor.len())?;
            let mut longer = Vec::new();
            for ((so_far, taken), (condition, item)) in ways.iter().cartesian_product(&factor) {
                let both = self.t.and(*so_far, *condition);
                longer.extend(
                    (both != self.t.no)
                        .then(|| (both, [&taken[..], std::slice::from_ref(item)].concat())),
                );
            }
            if longer.len() > MAX_CASES {
                return Err(self.too_many());
            }
            ways = longer;
        }
        Ok(ways)
    }
}
