//! The host's memory along one path, and how two paths join.

use std::rc::Rc;

use kernel::Binary;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::pending::{self, Pending};
use crate::value::{Node, Value, Values};

/// Some bytes that hold one word, or the start of one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Piece {
    pub at: i64,
    pub bytes: i64,
    pub value: Value,
}

/// What an object holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Contents {
    /// In order, and apart.
    pub pieces: Vec<Piece>,
    /// The run that has all other bytes.
    pub rest: Value,
}

impl Contents {
    pub fn new(rest: Value) -> Contents {
        Contents { pieces: Vec::new(), rest }
    }

    pub fn of_word(word: Value, values: &mut Values) -> Contents {
        let piece = Piece { at: 0, bytes: (values.width(word) / 8).into(), value: word };
        Contents { pieces: vec![piece], rest: values.intern(Node::Uninitialised, 0) }
    }

    /// The pieces that cover some bytes, placed from 0.
    pub fn read(&self, start: i64, bytes: i64, values: &mut Values) -> Vec<Piece> {
        let (mut found, mut at, end) = (Vec::new(), start, start + bytes);
        let mut next = self.pieces.partition_point(|piece| piece.at + piece.bytes <= start);
        while at < end {
            let (until, whole, origin) = match self.pieces.get(next) {
                Some(piece) if piece.at <= at => {
                    next += 1;
                    (end.min(piece.at + piece.bytes), piece.value, piece.at)
                }
                later => (later.map_or(end, |piece| piece.at.min(end)), self.rest, 0),
            };
            let value = values.part(whole, at - origin, until - at);
            found.push(Piece { at: at - start, bytes: until - at, value });
            at = until;
        }
        found
    }

    pub fn word(&self, at: i64, bytes: u8, values: &mut Values) -> Value {
        let pieces = self.read(at, bytes.into(), values);
        let words: Vec<Value> =
            pieces.iter().map(|piece| values.word(piece.value, 0, piece.bytes as u8)).collect();
        words[1..].iter().fold(words[0], |low, &high| values.concat(low, high))
    }

    /// Writes pieces that are placed from 0, and that leave no gap.
    pub fn write(&mut self, start: i64, pieces: &[Piece], values: &mut Values) {
        let Some(end) = pieces.last().map(|piece| start + piece.at + piece.bytes) else { return };
        let first = self.pieces.partition_point(|piece| piece.at + piece.bytes <= start);
        let last = self.pieces.partition_point(|piece| piece.at < end);
        let mut cut = |piece: &Piece, from: i64, to: i64| {
            (from < to).then(|| Piece {
                at: from,
                bytes: to - from,
                value: values.part(piece.value, from - piece.at, to - from),
            })
        };
        let covered = &self.pieces[first..last];
        let before = covered.first().and_then(|piece| cut(piece, piece.at, start));
        let after = covered.last().and_then(|piece| cut(piece, end, piece.at + piece.bytes));
        let placed = pieces.iter().map(|piece| Piece { at: start + piece.at, ..*piece });
        self.pieces.splice(first..last, before.into_iter().chain(placed).chain(after));
    }

    /// What two contents combine to, given what each two values that differ do.
    pub fn combine(
        &self,
        other: &Contents,
        values: &mut Values,
        mut join: impl FnMut(&mut Values, Value, Value) -> Value,
    ) -> Contents {
        let all = || self.pieces.iter().chain(&other.pieces);
        let mut cuts: Vec<i64> =
            all().flat_map(|piece| [piece.at, piece.at + piece.bytes]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let mut pieces = Vec::new();
        for (&at, &end) in cuts.iter().zip(cuts.iter().skip(1)) {
            let bytes = end - at;
            let [mut a, mut b] = [self, other].map(|side| side.read(at, bytes, values)[0].value);
            let is_set = |value: Value| values[value] != Node::Uninitialised;
            if values.width(a) != values.width(b) && is_set(a) && is_set(b) {
                [a, b] = [a, b].map(|value| values.word(value, 0, bytes as u8));
            }
            pieces.push(Piece { at, bytes, value: if a == b { a } else { join(values, a, b) } });
        }
        let rest =
            if self.rest == other.rest { self.rest } else { join(values, self.rest, other.rest) };
        Contents { pieces, rest }
    }

    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.pieces.iter().map(|piece| piece.value).chain([self.rest])
    }
}

/// A set of executions that have come to one point.
#[derive(Clone, Default)]
pub struct Path {
    /// What is true of them, oldest first.
    pub conditions: Vec<Value>,
    /// The objects that have been written, by their address.
    pub memory: FxHashMap<Value, Rc<Contents>>,
    /// The pointers from outside that they have all followed, and that are therefore not null.
    pub followed: Vec<Value>,
    /// The launches that may not have ended.
    pub pending: Rc<Vec<Pending>>,
}

/// One of two values. A byte that one path never wrote is not read on that path.
pub fn choose(values: &mut Values, test: Value, yes: Value, no: Value) -> Value {
    match [&values[yes], &values[no]] {
        [Node::Uninitialised, _] => no,
        [_, Node::Uninitialised] => yes,
        _ => values.select(test, yes, no),
    }
}

impl Path {
    /// Notes that something which is not followed may have waited for the launches so far.
    pub fn doubt_order(&mut self) {
        if self.pending.iter().any(|pending| pending.is_certain) {
            Rc::make_mut(&mut self.pending)
                .iter_mut()
                .for_each(|pending| pending.is_certain = false);
        }
    }

    pub fn shared_conditions(&self, other: &Path) -> usize {
        self.conditions.iter().zip(&other.conditions).take_while(|pair| pair.0 == pair.1).count()
    }

    /// Takes in another path, which excludes it. Returns what tells it from that one.
    pub fn join(
        &mut self,
        other: Path,
        values: &mut Values,
        initial: &dyn Fn(Value) -> Rc<Contents>,
    ) -> Value {
        let shared = self.shared_conditions(&other);
        self.followed.retain(|pointer| other.followed.contains(pointer));
        let (ours, theirs) = (self.conditions.split_off(shared), &other.conditions[shared..]);
        let opposed = ours.first().is_some_and(|&first| theirs.first() == Some(&values.not(first)));
        let [a, b] = [&ours[..], theirs].map(|tests| values.all(&tests[opposed.into()..]));
        let (test, either) = match opposed {
            true => (ours[0], values.select(ours[0], a, b)),
            false => (a, values.binary(Binary::Or, a, b)),
        };
        self.conditions.extend(values.bits(either).is_none().then_some(either));
        if !Rc::ptr_eq(&self.pending, &other.pending) {
            self.pending = pending::join(test, &self.pending, &other.pending, values).into();
        }
        let differs = |(base, ours): (&Value, &Rc<Contents>), path: &Path| {
            (!path.memory.get(base).is_some_and(|theirs| Rc::ptr_eq(ours, theirs))).then_some(*base)
        };
        let mut bases: Vec<Value> =
            self.memory.iter().filter_map(|object| differs(object, &other)).collect();
        bases.extend(other.memory.keys().filter(|base| !self.memory.contains_key(base)));
        bases.sort_unstable();
        for base in bases {
            let [yes, no] = [&*self, &other]
                .map(|path| path.memory.get(&base).cloned().unwrap_or_else(|| initial(base)));
            let joined = yes.combine(&no, values, |values, yes, no| choose(values, test, yes, no));
            self.memory.insert(base, joined.into());
        }
        test
    }
}
