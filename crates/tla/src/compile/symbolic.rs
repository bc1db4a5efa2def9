//! Values that depend on the state: how they are made and taken apart.

use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;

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

    pub fn class(&self) -> Option<Class> {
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

    pub fn add_case(&mut self, cases: &mut BTreeMap<Value, Term>, condition: Term, value: Value) {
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
}
