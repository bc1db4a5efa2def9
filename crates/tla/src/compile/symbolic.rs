//! Values that depend on the state: how they are made, chosen between, taken apart and compared.

use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::{EitherOrBoth, Itertools};

use super::terms::Term;
use super::{Compiler, Result};
use crate::value::{Sort, Value};

/// The most values that one symbolic value is split into.
pub const MAX_CASES: usize = 4096;

#[derive(Clone, Debug)]
pub enum Symbolic {
    Known(Value),
    Bool(Term),
    /// With its least and greatest values.
    Int(Term, i64, i64),
    /// One of these different Booleans, strings and model values, by its position.
    Atom(Term, Rc<[Value]>),
    /// Each element with whether it is there. Those that are known come first, in order, each once.
    Set(Rc<[(Term, Symbolic)]>),
    Function(Rc<Function>),
    /// Exactly one of the conditions is true. Each has another class, and they are in its order.
    Either(Rc<[(Term, Symbolic)]>),
    /// What is left of a fault, or stands where nothing is.
    Undefined,
}

#[derive(Clone, Debug)]
pub struct Function {
    /// By ascending key.
    pub entries: Vec<Entry>,
    /// If it is known to be a sequence. Its keys are then `1..n`.
    pub length: Option<Symbolic>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Value,
    pub is_there: Term,
    pub value: Symbolic,
}

/// The kinds of value that have one representation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Atom,
    Set,
    Function,
    Int,
}

impl Class {
    pub fn of(value: &Value) -> Class {
        match value.sort() {
            Sort::Int => Class::Int,
            Sort::Set => Class::Set,
            Sort::Function => Class::Function,
            _ => Class::Atom,
        }
    }
}

use Symbolic::*;

impl Symbolic {
    pub fn int(number: i64) -> Symbolic {
        Known(Value::Int(number as i32))
    }

    pub fn known(&self) -> Option<&Value> {
        if let Known(value) = self { Some(value) } else { None }
    }

    fn class(&self) -> Option<Class> {
        match self {
            Known(value) => Some(Class::of(value)),
            Bool(_) | Atom(..) => Some(Class::Atom),
            Int(..) => Some(Class::Int),
            Set(_) => Some(Class::Set),
            Symbolic::Function(_) => Some(Class::Function),
            Either(_) | Undefined => None,
        }
    }

    /// Whether the two are known to be equal without looking inside.
    pub fn is_same(&self, other: &Symbolic) -> bool {
        match (self, other) {
            (Known(a), Known(b)) => a == b,
            (Bool(a), Bool(b)) | (Int(a, ..), Int(b, ..)) => a == b,
            (Atom(a, x), Atom(b, y)) => a == b && x == y,
            (Set(a), Set(b)) | (Either(a), Either(b)) => Rc::ptr_eq(a, b),
            (Symbolic::Function(a), Symbolic::Function(b)) => Rc::ptr_eq(a, b),
            _ => false,
        }
    }

    /// Roughly how deep a recursion over it can go.
    pub fn extent(&self) -> usize {
        match self {
            Known(Value::Set(items) | Value::Tuple(items)) => items.len(),
            Known(Value::Map(pairs)) => pairs.len(),
            Int(_, low, high) => (high - low) as usize,
            Set(elements) => elements.len(),
            Symbolic::Function(function) => function.entries.len(),
            Either(parts) => parts.iter().map(|part| part.1.extent()).max().unwrap_or(0),
            _ => 0,
        }
    }
}

impl Compiler<'_> {
    pub fn boolean(&self, term: Term) -> Symbolic {
        self.t.exprs.as_constant(term).map_or(Bool(term), |truth| Known(Value::Bool(truth != 0)))
    }

    pub fn integer(&self, term: Term, low: i64, high: i64) -> Symbolic {
        match self.t.exprs.as_constant(term) {
            Some(number) => Symbolic::int(number.into()),
            None if low >= high => Symbolic::int(low),
            None => Int(term, low, high),
        }
    }

    pub fn atom(&mut self, index: Term, values: Rc<[Value]>) -> Symbolic {
        match &values[..] {
            [only] => Known(only.clone()),
            [Value::Bool(first), Value::Bool(_)] => {
                let is_first = self.t.is(index, 0);
                Bool(if *first { is_first } else { self.t.not(is_first) })
            }
            _ => Atom(index, values),
        }
    }

    pub fn set(
        &mut self,
        elements: impl IntoIterator<Item = (Term, Symbolic)>,
    ) -> Result<Symbolic> {
        let (mut known, mut others) = (BTreeMap::new(), Vec::new());
        for (is_there, element) in elements {
            match element {
                _ if is_there == self.t.no => {}
                Known(value) => self.add_case(&mut known, is_there, value),
                Bool(_) | Atom(..) | Int(..) if element.extent() < 64 => {
                    for (is_it, value) in self.cases(&element)? {
                        let is_there = self.t.and(is_there, is_it);
                        self.add_case(&mut known, is_there, value);
                    }
                }
                Undefined => {}
                _ => others.push((is_there, element)),
            }
        }
        self.spend(known.len() + others.len())?;
        if others.is_empty() && known.values().all(|&is_there| is_there == self.t.yes) {
            return Ok(Known(Value::Set(known.into_keys().collect())));
        }
        Ok(Set(known
            .into_iter()
            .map(|(value, is_there)| (is_there, Known(value)))
            .chain(others)
            .collect()))
    }

    fn add_case(&mut self, cases: &mut BTreeMap<Value, Term>, condition: Term, value: Value) {
        if condition != self.t.no {
            let any = cases.entry(value).or_insert(self.t.no);
            *any = self.t.or(*any, condition);
        }
    }

    /// The entries are by ascending key.
    pub fn function(&mut self, mut entries: Vec<Entry>, mut length: Option<Symbolic>) -> Symbolic {
        let is_dead =
            |entry: &Entry| entry.is_there == self.t.no || matches!(entry.value, Undefined);
        match length {
            Some(_) => {
                entries.truncate(entries.iter().rposition(|it| !is_dead(it)).map_or(0, |at| at + 1))
            }
            None => entries.retain(|entry| !is_dead(entry)),
        }
        if entries.iter().all(|entry| entry.is_there == self.t.yes) {
            if let Some(pairs) =
                entries.iter().map(|it| Some((it.key.clone(), it.value.known()?.clone()))).collect()
            {
                return Known(Value::sorted_function(pairs));
            }
            if entries.iter().zip(1..).all(|(entry, index)| entry.key == Value::Int(index)) {
                length = Some(Symbolic::int(entries.len() as i64));
            }
        }
        Symbolic::Function(Rc::new(Function { entries, length }))
    }

    /// The first `length` of the items.
    pub fn sequence(
        &mut self,
        length: Symbolic,
        items: impl IntoIterator<Item = Symbolic>,
    ) -> Symbolic {
        let entry = |(value, index)| {
            let is_there = self.at_most(&Symbolic::int(index), &length);
            Entry { key: Value::Int(index as i32), is_there, value }
        };
        let entries = items.into_iter().zip(1..).map(entry).collect();
        self.function(entries, Some(length))
    }

    /// Its classes, each with when it has that one.
    pub fn alternatives(&self, value: &Symbolic) -> Vec<(Term, Class, Symbolic)> {
        let classed =
            |(when, value): (Term, &Symbolic)| Some((when, value.class()?, value.clone()));
        match value {
            Either(parts) => parts.iter().filter_map(|part| classed((part.0, &part.1))).collect(),
            _ => Vec::from_iter(classed((self.t.yes, value))),
        }
    }

    pub fn either(&mut self, mut parts: Vec<(Term, Symbolic)>) -> Symbolic {
        parts.retain(|part| part.0 != self.t.no && !matches!(part.1, Undefined));
        if parts.len() > 1 {
            Either(parts.into())
        } else {
            parts.pop().map_or(Undefined, |part| part.1)
        }
    }

    /// The value where it is of this class. It is a fault for it to be of another.
    pub fn expect(&mut self, value: &Symbolic, class: Class) -> Symbolic {
        if value.class() == Some(class) {
            return value.clone();
        }
        let found = self.alternatives(value).into_iter().find(|part| part.1 == class);
        let (when, value) = found.map_or((self.t.no, Undefined), |part| (part.0, part.2));
        self.require(when);
        value
    }

    pub fn as_int(&mut self, value: &Symbolic) -> (Term, i64, i64) {
        match self.expect(value, Class::Int) {
            Int(term, low, high) => (term, low, high),
            Known(Value::Int(number)) => (self.t.int(number.into()), number.into(), number.into()),
            _ => (self.t.no, 0, 0),
        }
    }

    pub fn as_atom(&mut self, value: &Symbolic) -> (Term, Rc<[Value]>) {
        match self.expect(value, Class::Atom) {
            Atom(index, values) => (index, values),
            Bool(term) => (term, [false, true].map(Value::Bool).into()),
            Known(value) => (self.t.no, [value].into()),
            _ => (self.t.no, [Value::Bool(false)].into()),
        }
    }

    /// Whether an atom passes a test.
    pub fn atom_is(&mut self, value: &Symbolic, test: impl Fn(&Value) -> bool) -> Term {
        let (index, values) = self.as_atom(value);
        let results = values.iter().map(|value| self.t.truth(test(value))).collect_vec();
        self.t.indexed(index, &results)
    }

    pub fn as_bool(&mut self, value: &Symbolic) -> Term {
        match value {
            Bool(term) => *term,
            Known(Value::Bool(truth)) => self.t.truth(*truth),
            _ => {
                let is_boolean = self.atom_is(value, |value| value.sort() == Sort::Bool);
                self.require(is_boolean);
                self.atom_is(value, |value| *value == Value::Bool(true))
            }
        }
    }

    pub fn as_set(&mut self, value: &Symbolic) -> Rc<[(Term, Symbolic)]> {
        match self.expect(value, Class::Set) {
            Set(elements) => elements,
            Known(Value::Set(elements)) => {
                elements.iter().map(|it| (self.t.yes, Known(it.clone()))).collect()
            }
            _ => [].into(),
        }
    }

    /// Every value that may be an element, in order, with whether it is one.
    pub fn members(&mut self, set: &Symbolic) -> Result<Vec<(Term, Value)>> {
        let mut all = BTreeMap::new();
        for (is_there, element) in self.as_set(set).iter() {
            for (is_it, value) in self.cases(element)? {
                let is_there = self.t.and(*is_there, is_it);
                self.add_case(&mut all, is_there, value);
            }
        }
        self.spend(all.len())?;
        Ok(all.into_iter().map(|(value, is_there)| (is_there, value)).collect())
    }

    pub fn as_function(&mut self, value: &Symbolic) -> Rc<Function> {
        match self.expect(value, Class::Function) {
            Symbolic::Function(function) => function,
            Known(function) => {
                let entry = |(key, value): (Value, &Value)| Entry {
                    key,
                    is_there: self.t.yes,
                    value: Known(value.clone()),
                };
                let entries = function.pairs().map(entry).collect_vec();
                let length = matches!(function, Value::Tuple(_))
                    .then(|| Symbolic::int(entries.len() as i64));
                Rc::new(Function { entries, length })
            }
            _ => Rc::new(Function { entries: Vec::new(), length: Some(Symbolic::int(0)) }),
        }
    }

    /// Whether a function is a sequence, and then its length and items.
    pub fn view_as_sequence(&mut self, function: &Function) -> (Term, Symbolic, Vec<Symbolic>) {
        if let Some(length) = &function.length {
            return (
                self.t.yes,
                length.clone(),
                function.entries.iter().map(|it| it.value.clone()).collect(),
            );
        }
        let (mut is_sequence, mut before, mut items, mut present) =
            (self.t.yes, self.t.yes, Vec::new(), Vec::new());
        for Entry { key, is_there, value } in &function.entries {
            let is_next = *key == Value::Int(items.len() as i32 + 1);
            let is_allowed = self.t.implies(*is_there, if is_next { before } else { self.t.no });
            is_sequence = self.t.and(is_sequence, is_allowed);
            if is_next {
                before = *is_there;
                items.push(value.clone());
                present.push(*is_there);
            }
        }
        (is_sequence, self.count(present), items)
    }

    pub fn as_sequence(&mut self, value: &Symbolic) -> (Symbolic, Vec<Symbolic>) {
        let function = self.as_function(value);
        let (is_sequence, length, items) = self.view_as_sequence(&function);
        self.require(is_sequence);
        (length, items)
    }

    /// How many of the conditions are true.
    pub fn count(&mut self, conditions: Vec<Term>) -> Symbolic {
        let (certain, open): (Vec<_>, Vec<_>) =
            conditions.into_iter().partition(|&it| it == self.t.yes);
        let sum = open
            .iter()
            .fold(self.t.no, |sum, &it| self.t.exprs.binary(model::BinaryOp::Add, sum, it));
        let (least, sum) = (certain.len() as i64, self.t.plus(sum, certain.len() as i64));
        self.integer(sum, least, least + open.len() as i64)
    }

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

    /// Whether the two are equal. Values of different sorts are not.
    pub fn equal(&mut self, a: &Symbolic, b: &Symbolic) -> Result<Term> {
        self.spend(1)?;
        let class = match (a, b) {
            _ if a.is_same(b) => return Ok(self.t.yes),
            (Known(_), Known(_)) | (Undefined, _) | (_, Undefined) => return Ok(self.t.no),
            (Either(parts), other) | (other, Either(parts)) => {
                let mut any = self.t.no;
                for (when, part) in parts.iter() {
                    let is_equal = self.equal(part, other)?;
                    let is_it = self.t.and(*when, is_equal);
                    any = self.t.or(any, is_it);
                }
                return Ok(any);
            }
            _ if a.class() != b.class() => return Ok(self.t.no),
            _ => a.class().expect("it is defined"),
        };
        Ok(match class {
            Class::Int => {
                let ((x, p, q), (y, r, s)) = (self.as_int(a), self.as_int(b));
                if q < r || s < p { self.t.no } else { self.t.equal(x, y) }
            }
            Class::Atom => match (a, b) {
                (Known(value), other) | (other, Known(value)) => {
                    self.atom_is(other, |it| it == value)
                }
                _ => {
                    let ((x, first), (y, second)) = (self.as_atom(a), self.as_atom(b));
                    let x = self.renumber(x, &first, &second);
                    self.t.equal(x, y)
                }
            },
            Class::Set => {
                let (x, y) = (self.as_set(a), self.as_set(b));
                let mut all = self.t.yes;
                if x.iter().chain(y.iter()).all(|it| it.1.known().is_some()) {
                    for sides in
                        x.iter().merge_join_by(y.iter(), |x, y| x.1.known().cmp(&y.1.known()))
                    {
                        let (p, q) = sides.map_any(|it| it.0, |it| it.0).or(self.t.no, self.t.no);
                        let same = self.t.same_truth(p, q);
                        all = self.t.and(all, same);
                    }
                    return Ok(all);
                }
                for ((is_there, element), other) in
                    x.iter().map(|it| (it, &y)).chain(y.iter().map(|it| (it, &x)))
                {
                    let has = self.has(other, element)?;
                    let holds = self.t.implies(*is_there, has);
                    all = self.t.and(all, holds);
                }
                all
            }
            Class::Function => {
                let (f, g) = (self.as_function(a), self.as_function(b));
                let lengths = f.length.as_ref().zip(g.length.as_ref());
                let mut all = lengths.map_or(Ok(self.t.yes), |(x, y)| self.equal(x, y))?;
                for (_, (p, x), (q, y)) in self.aligned(&f, &g) {
                    let same_key =
                        if lengths.is_some() { self.t.yes } else { self.t.same_truth(p, q) };
                    all = self.t.and(all, same_key);
                    if all == self.t.no {
                        break;
                    }
                    if p != self.t.no && q != self.t.no {
                        let same_value = self.equal(&x, &y)?;
                        let holds = self.t.implies(if q == self.t.yes { q } else { p }, same_value);
                        all = self.t.and(all, holds);
                    }
                }
                all
            }
        })
    }

    pub fn has(&mut self, elements: &[(Term, Symbolic)], wanted: &Symbolic) -> Result<Term> {
        let (known, mut others) =
            elements.split_at(elements.partition_point(|it| it.1.known().is_some()));
        let no = self.t.no;
        let find = |value: &Value| {
            known.binary_search_by(|it| it.1.known().cmp(&Some(value))).map_or(no, |at| known[at].0)
        };
        let mut any = match wanted {
            Known(value) => find(value),
            Atom(index, values) => self.t.indexed(*index, &values.iter().map(find).collect_vec()),
            Int(term, low, high) if high - low < MAX_CASES as i64 => {
                let index = self.t.plus(*term, -low);
                self.t.indexed(
                    index,
                    &(*low..=*high).map(|it| find(&Value::Int(it as i32))).collect_vec(),
                )
            }
            _ => {
                others = elements;
                no
            }
        };
        for (is_there, element) in others {
            let is_equal = self.equal(element, wanted)?;
            let is_it = self.t.and(*is_there, is_equal);
            any = self.t.or(any, is_it);
        }
        Ok(any)
    }

    /// Whether two values may be compared at all.
    pub fn are_comparable(&mut self, a: &Symbolic, b: &Symbolic) -> Term {
        let [first, second] = [a, b].map(|value| {
            let mut sorts = Vec::new();
            for (when, class, part) in self.alternatives(value) {
                match class {
                    Class::Int => sorts.push((when, Sort::Int)),
                    Class::Set => sorts.push((when, Sort::Set)),
                    Class::Function => sorts.push((when, Sort::Function)),
                    Class::Atom => sorts.extend([Sort::Bool, Sort::Str].map(|sort| {
                        let is_it = self.atom_is(&part, |it| it.sort() == sort);
                        (self.t.and(when, is_it), sort)
                    })),
                }
            }
            sorts
        });
        let clashes = first.iter().cartesian_product(&second).filter(|(x, y)| x.1 != y.1);
        let clashes = clashes.map(|(x, y)| self.t.and(x.0, y.0)).collect_vec();
        let any = self.t.any(clashes);
        self.t.not(any)
    }
}
