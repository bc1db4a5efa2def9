//! Finite values in normal form, so that equal values are equal as data.

use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::rc::Rc;

use itertools::Itertools;

use crate::names::{Name, Names};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Model(Name),
    Bool(bool),
    Int(i32),
    Str(Name),
    /// In ascending order, each once.
    Set(Rc<[Value]>),
    /// A function on `1..n`.
    Tuple(Rc<[Value]>),
    /// Any other function, by ascending key.
    Map(Rc<[(Value, Value)]>),
}

/// The values that may be compared with each other. A model value may be compared with any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sort {
    Model,
    Bool,
    Int,
    Str,
    Set,
    Function,
}

impl Sort {
    pub fn is_comparable(self, other: Sort) -> bool {
        self == other || self == Sort::Model || other == Sort::Model
    }
}

/// TLC's order, on which `CHOOSE` depends: smaller sets and functions come first.
impl Ord for Value {
    fn cmp(&self, other: &Value) -> Ordering {
        use Value::*;
        match (self, other) {
            (Model(a), Model(b)) | (Str(a), Str(b)) => a.cmp(b),
            (Int(a), Int(b)) => a.cmp(b),
            (Bool(a), Bool(b)) => a.cmp(b),
            (Set(a), Set(b)) | (Tuple(a), Tuple(b)) => a.len().cmp(&b.len()).then_with(|| a.cmp(b)),
            (Map(a), Map(b)) => a.len().cmp(&b.len()).then_with(|| a.cmp(b)),
            (Tuple(a), Map(b)) => a.len().cmp(&b.len()).then(Ordering::Less),
            (Map(a), Tuple(b)) => a.len().cmp(&b.len()).then(Ordering::Greater),
            _ => self.sort().cmp(&other.sort()),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Value) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Value {
    pub fn set(mut elements: Vec<Value>) -> Value {
        elements.sort();
        elements.dedup();
        Value::Set(elements.into())
    }

    /// Of pairs with equal keys, the first counts.
    pub fn function(mut pairs: Vec<(Value, Value)>) -> Value {
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|a, b| a.0 == b.0);
        Value::sorted_function(pairs)
    }

    pub fn sorted_function(pairs: Vec<(Value, Value)>) -> Value {
        if pairs.iter().zip(1..).all(|((key, _), index)| *key == Value::Int(index)) {
            return Value::Tuple(pairs.into_iter().map(|(_, value)| value).collect());
        }
        Value::Map(pairs.into())
    }

    pub fn sort(&self) -> Sort {
        match self {
            Value::Model(_) => Sort::Model,
            Value::Bool(_) => Sort::Bool,
            Value::Int(_) => Sort::Int,
            Value::Str(_) => Sort::Str,
            Value::Set(_) => Sort::Set,
            Value::Tuple(_) | Value::Map(_) => Sort::Function,
        }
    }

    /// A function's keys and values, in ascending order. Anything else has none.
    pub fn pairs(&self) -> impl Iterator<Item = (Value, &Value)> {
        let (items, pairs) = match self {
            Value::Tuple(items) => (&items[..], &[][..]),
            Value::Map(pairs) => (&[][..], &pairs[..]),
            _ => (&[][..], &[][..]),
        };
        (1..)
            .map(Value::Int)
            .zip(items)
            .chain(pairs.iter().map(|(key, value)| (key.clone(), value)))
    }

    /// Where a function holds a key.
    #[inline]
    pub fn position(&self, key: &Value) -> Option<usize> {
        match (self, key) {
            (Value::Tuple(items), &Value::Int(index)) => {
                Some((index as usize).wrapping_sub(1)).filter(|&at| at < items.len())
            }
            (Value::Map(pairs), _) if pairs.len() <= 8 => pairs.iter().position(|it| it.0 == *key),
            (Value::Map(pairs), _) => pairs.binary_search_by(|pair| pair.0.cmp(key)).ok(),
            _ => None,
        }
    }

    #[inline]
    pub fn get(&self, key: &Value) -> Option<&Value> {
        let at = self.position(key)?;
        match self {
            Value::Tuple(items) => Some(&items[at]),
            Value::Map(pairs) => Some(&pairs[at].1),
            _ => None,
        }
    }

    /// A function with another value at a [position](Value::position).
    pub fn replaced(mut self, at: usize, value: Value) -> Value {
        match &mut self {
            Value::Tuple(items) => Rc::make_mut(items)[at] = value,
            Value::Map(pairs) => Rc::make_mut(pairs)[at].1 = value,
            _ => unreachable!("only a function has positions"),
        }
        self
    }

    /// Whether the two are known to be equal without looking inside.
    pub fn is_same(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::Set(a), Value::Set(b)) | (Value::Tuple(a), Value::Tuple(b)) => Rc::ptr_eq(a, b),
            (Value::Map(a), Value::Map(b)) => Rc::ptr_eq(a, b),
            _ => self == other,
        }
    }

    /// The value with its model values exchanged.
    pub fn permuted(&self, image: &impl Fn(Name) -> Name) -> Value {
        let each = |items: &[Value]| items.iter().map(|it| it.permuted(image)).collect::<Vec<_>>();
        match self {
            Value::Model(name) => Value::Model(image(*name)),
            Value::Set(elements) => Value::set(each(elements)),
            Value::Tuple(items) => Value::Tuple(each(items).into()),
            Value::Map(pairs) => Value::function(
                pairs.iter().map(|(key, it)| (key.permuted(image), it.permuted(image))).collect(),
            ),
            _ => self.clone(),
        }
    }

    /// Appends bytes that differ for different values. Values pass between threads in this form.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Value::Model(name) => put(out, 0, *name),
            Value::Bool(truth) => put(out, 1, (*truth).into()),
            Value::Int(number) => put(out, 2, (number << 1 ^ number >> 31) as u32),
            Value::Str(name) => put(out, 3, *name),
            Value::Set(items) | Value::Tuple(items) => {
                put(out, if matches!(self, Value::Set(_)) { 4 } else { 5 }, items.len() as u32);
                items.iter().for_each(|item| item.encode(out));
            }
            Value::Map(pairs) => {
                put(out, 6, pairs.len() as u32);
                for (key, value) in pairs.iter() {
                    key.encode(out);
                    value.encode(out);
                }
            }
        }
    }

    pub fn decode(bytes: &mut &[u8]) -> Value {
        match take(bytes) {
            (0, name) => Value::Model(name),
            (1, truth) => Value::Bool(truth != 0),
            (2, bits) => Value::Int((bits >> 1) as i32 ^ -((bits & 1) as i32)),
            (3, name) => Value::Str(name),
            (4, length) => Value::Set((0..length).map(|_| Value::decode(bytes)).collect()),
            (5, length) => Value::Tuple((0..length).map(|_| Value::decode(bytes)).collect()),
            (_, length) => Value::Map(
                (0..length).map(|_| (Value::decode(bytes), Value::decode(bytes))).collect(),
            ),
        }
    }

    /// The value as TLA+ writes it.
    pub fn show(&self, names: &Names) -> impl Display {
        fmt::from_fn(|f| self.write(names, f))
    }

    /// The same, cut short for a message.
    pub fn brief(&self, names: &Names) -> String {
        let text = self.show(names).to_string();
        text.char_indices()
            .nth(200)
            .map_or(text.clone(), |(cut, _)| format!("{} ...", &text[..cut]))
    }

    pub fn is_record(&self) -> bool {
        matches!(self, Value::Map(pairs) if pairs.iter().all(|it| it.0.sort() == Sort::Str))
    }

    fn write(&self, names: &Names, f: &mut fmt::Formatter) -> fmt::Result {
        let list = |items: &[Value]| items.iter().map(|item| item.show(names)).join(", ");
        match self {
            Value::Model(name) => f.write_str(&names.text(*name)),
            Value::Bool(truth) => f.write_str(if *truth { "TRUE" } else { "FALSE" }),
            Value::Int(number) => number.fmt(f),
            Value::Str(name) => write!(f, "{:?}", names.text(*name)),
            Value::Set(elements) => write!(f, "{{{}}}", list(elements)),
            Value::Tuple(items) => write!(f, "<<{}>>", list(items)),
            Value::Map(pairs) => {
                let is_record = self.is_record();
                let mut entries = pairs.iter().map(|(key, value)| match key {
                    Value::Str(name) if is_record => {
                        format!("{} |-> {}", names.text(*name), value.show(names))
                    }
                    _ => format!("{} :> {}", key.show(names), value.show(names)),
                });
                if is_record {
                    write!(f, "[{}]", entries.join(", "))
                } else {
                    write!(f, "({})", entries.join(" @@ "))
                }
            }
        }
    }
}

pub fn encode_all(values: &[Value]) -> Vec<u8> {
    let mut bytes = Vec::new();
    values.iter().for_each(|value| value.encode(&mut bytes));
    bytes
}

pub fn decode_all(mut bytes: &[u8]) -> Vec<Value> {
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| Value::decode(&mut bytes))).collect()
}

/// A tag of three bits and a number, seven bits to the byte.
#[inline]
fn put(out: &mut Vec<u8>, tag: u64, number: u32) {
    let mut bits = u64::from(number) << 3 | tag;
    while bits >= 128 {
        out.push(bits as u8 | 128);
        bits >>= 7;
    }
    out.push(bits as u8);
}

#[inline]
fn take(bytes: &mut &[u8]) -> (u64, u32) {
    let (mut bits, mut shift) = (0, 0);
    loop {
        let byte = *bytes.split_off_first().expect("the bytes were encoded here");
        bits |= u64::from(byte & 127) << shift;
        if byte < 128 {
            return (bits & 7, (bits >> 3) as u32);
        }
        shift += 7;
    }
}
