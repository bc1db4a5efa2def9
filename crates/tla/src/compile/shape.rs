//! What has been seen of a variable's values. It is only a guess at the rest: every store is checked.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::names::Name;
use crate::value::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shape {
    pub atoms: BTreeSet<Value>,
    pub ints: Option<(i32, i32)>,
    /// The elements of the sets.
    pub set: Option<BTreeSet<Value>>,
    pub function: Option<FunctionShape>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FunctionShape {
    /// Each key, with whether every function had it.
    pub entries: BTreeMap<Value, (bool, Shape)>,
    pub is_sequence: bool,
}

/// The most values that are added on the strength of one.
const MAX_FOLLOWERS: usize = 256;

/// A range that holds a number too. A wide one that is growing is likely to grow further.
fn widened((low, high): (i32, i32), number: i32, is_growing: bool) -> (i32, i32) {
    let slack =
        if is_growing && high.abs_diff(low) >= 5 { (high.abs_diff(low) / 2) as i32 } else { 0 };
    let floor = if number >= 0 { 0 } else { i32::MIN };
    (
        if number < low { number.saturating_sub(slack).max(floor) } else { low },
        if number > high { number.saturating_add(slack) } else { high },
    )
}

/// Where a new element is a number, or has one as a field, beyond those of the elements like it:
/// those elements with the numbers that are likely to come next.
fn followers<'a>(known: impl Iterator<Item = &'a Value>, new: &Value) -> Vec<Value> {
    let is_like = |old: &&Value| {
        old.sort() == new.sort() && old.pairs().map(|it| it.0).eq(new.pairs().map(|it| it.0))
    };
    let alike: Vec<&Value> = known.filter(is_like).collect();
    let mut all = BTreeSet::new();
    for key in new.pairs().map(|pair| Some(pair.0)).chain([None]) {
        let number = |value: &Value| match key.as_ref().map_or(Some(value), |key| value.get(key)) {
            Some(&Value::Int(number)) => Some(number),
            _ => None,
        };
        let Some((range, number)) =
            alike.iter().filter_map(|it| number(it)).minmax().into_option().zip(number(new))
        else {
            continue;
        };
        let (low, high) = widened(range, number, true);
        if (low, high) == widened(range, number, false) {
            continue;
        }
        for next in
            (low..range.0).rev().chain((range.1..=high).skip(1)).take(MAX_FOLLOWERS).map(Value::Int)
        {
            let position = key.as_ref().and_then(|key| new.position(key));
            all.extend(alike.iter().map(|&old| {
                position.map_or(next.clone(), |at| old.clone().replaced(at, next.clone()))
            }));
        }
    }
    if all.len() > MAX_FOLLOWERS { Vec::new() } else { Vec::from_iter(all) }
}

impl Shape {
    /// With `is_growing`, a range that has proved too small grows by more than it must.
    pub fn absorb(&mut self, value: &Value, is_growing: bool) {
        match value {
            &Value::Int(number) => {
                let range = self.ints.get_or_insert((number, number));
                *range = widened(*range, number, is_growing);
            }
            Value::Set(elements) => {
                let universe = self.set.get_or_insert_default();
                for element in elements.iter() {
                    if !universe.contains(element) {
                        universe.extend(if is_growing {
                            followers(universe.iter(), element)
                        } else {
                            Vec::new()
                        });
                        universe.insert(element.clone());
                    }
                }
            }
            Value::Tuple(_) | Value::Map(_) => {
                let is_first = self.function.is_none();
                let function = self
                    .function
                    .get_or_insert(FunctionShape { entries: BTreeMap::new(), is_sequence: true });
                function.is_sequence &= matches!(value, Value::Tuple(_));
                let mut count = 0;
                for (key, item) in value.pairs() {
                    let is_new =
                        is_growing && !function.is_sequence && !function.entries.contains_key(&key);
                    let more =
                        if is_new { followers(function.entries.keys(), &key) } else { Vec::new() };
                    for key in more.into_iter().chain([key]) {
                        function
                            .entries
                            .entry(key)
                            .or_insert((is_first, Shape::default()))
                            .1
                            .absorb(item, is_growing);
                    }
                    count += 1;
                }
                if count < function.entries.len() {
                    function.entries.iter_mut().for_each(|(key, entry)| {
                        entry.0 = entry.0 && value.position(key).is_some()
                    });
                }
            }
            _ => _ = self.atoms.contains(value) || self.atoms.insert(value.clone()),
        }
    }

    fn join(&mut self, other: &Shape) {
        self.atoms.extend(other.atoms.iter().cloned());
        self.ints =
            self.ints.into_iter().chain(other.ints).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        other.set.iter().for_each(|it| self.set.get_or_insert_default().extend(it.iter().cloned()));
        let Some(theirs) = &other.function else { return };
        let ours = self.function.get_or_insert_with(|| theirs.clone());
        ours.is_sequence &= theirs.is_sequence;
        ours.entries
            .iter_mut()
            .for_each(|(key, entry)| entry.0 &= theirs.entries.get(key).is_some_and(|it| it.0));
        theirs
            .entries
            .iter()
            .for_each(|(key, entry)| ours.entries.entry(key.clone()).or_default().1.join(&entry.1));
    }

    /// Whether both have held values of one kind.
    fn resembles(&self, other: &Shape) -> bool {
        !self.atoms.is_empty() && !other.atoms.is_empty()
            || self.ints.is_some() && other.ints.is_some()
            || self.set.is_some() && other.set.is_some()
            || self.function.is_some() && other.function.is_some()
    }

    /// Lets each element of an array or a queue hold what any has held. Records keep their fields apart.
    pub fn generalise(&mut self) {
        let Some(FunctionShape { entries, .. }) = &mut self.function else { return };
        let mut shapes = entries.values().map(|entry| &entry.1);
        let is_uniform =
            shapes.next().is_some_and(|first| shapes.all(|shape| shape.resembles(first)));
        if is_uniform && !entries.keys().all(|key| matches!(key, Value::Str(_))) {
            let mut all = Shape::default();
            entries.values().for_each(|entry| all.join(&entry.1));
            all.generalise();
            return entries.values_mut().for_each(|entry| entry.1 = all.clone());
        }
        entries.values_mut().for_each(|entry| entry.1.generalise());
    }

    /// Makes the shape hold each image of what it holds, under a group without its identity.
    pub fn close_under(&mut self, symmetries: &[Vec<Name>]) {
        let original = self.clone();
        for symmetry in symmetries {
            self.join(
                &original.permuted(&|name| symmetry.get(name as usize).copied().unwrap_or(name)),
            );
        }
    }

    fn permuted(&self, image: &impl Fn(Name) -> Name) -> Shape {
        let each = |values: &BTreeSet<Value>| values.iter().map(|it| it.permuted(image)).collect();
        let function = self.function.as_ref().map(|function| FunctionShape {
            entries: function
                .entries
                .iter()
                .map(|(key, it)| (key.permuted(image), (it.0, it.1.permuted(image))))
                .collect(),
            is_sequence: function.is_sequence,
        });
        Shape {
            atoms: each(&self.atoms),
            ints: self.ints,
            set: self.set.as_ref().map(each),
            function,
        }
    }
}
