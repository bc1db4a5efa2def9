//! What the host computes, as a graph of machine operations over values that are not known.

use kernel::{Binary, Compare, Sign, mask};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// A packed word is taken apart through so many nested choices.
const DEEPEST_CHOICE: u32 = 8;

/// A word of 1 to 64 bits, or a run of bytes of no fixed length.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Value(pub u32);

/// Where bytes that are not known come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Provenance {
    /// The program's caller or user chooses them freely.
    Free,
    /// Code that is not in view makes them, perhaps by rules of its own.
    Opaque,
    /// The code in view makes them, in a way that was not followed.
    Lost,
}

/// Bytes that are not known.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Unknown {
    pub provenance: Provenance,
    /// The least and the greatest number that they hold.
    pub range: Option<(i64, i64)>,
    /// For a tensor map, the bytes of an element and the extents of its box.
    pub tensor_box: Option<(u32, Vec<u32>)>,
    /// Whether they have at most one bit set.
    pub is_power: bool,
    /// Whether they count a loop's iterations, so that the loop's own test is all that bounds them.
    pub is_count: bool,
    /// Whether they were parsed from text that the user gave.
    pub is_parsed: bool,
}

impl Unknown {
    pub fn new(provenance: Provenance, range: Option<(i64, i64)>) -> Unknown {
        Unknown {
            provenance,
            range,
            tensor_box: None,
            is_power: false,
            is_count: false,
            is_parsed: false,
        }
    }

    pub fn parsed() -> Unknown {
        Unknown { is_parsed: true, ..Unknown::new(Provenance::Free, None) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Node {
    Constant(u64),
    /// The address of a variable or an allocation.
    Object(u32),
    /// The address of a module's symbol.
    Symbol(u32, u32),
    /// The word at an offset in some [`Node::Unknown`].
    Input(Value, i64),
    Binary(Binary, Value, Value),
    /// Signed arithmetic that does not overflow.
    Exact(Binary, Value, Value),
    Compare(Compare, Value, Value),
    Extend(Sign, Value),
    /// The bits from this one upwards.
    Extract(Value, u8),
    /// The low bits, and then the high ones.
    Concat(Value, Value),
    /// Of two words, or of two runs of bytes.
    Select(Value, Value, Value),
    /// A floating-point number that is the quotient of two integers.
    Ratio(Value, Value),
    /// An integer that went through floating point, which keeps it if it is below 2 to this power.
    Rounded(Value, u8),
    /// Runs of bytes: some that are not known, and a number that tells them from others.
    Unknown(Box<Unknown>, u32),
    Zeros,
    Uninitialised,
    /// A run from an offset on.
    Suffix(Value, i64),
}

impl Node {
    /// The same operation on other operands.
    pub fn map(&self, mut f: impl FnMut(Value) -> Value) -> Node {
        match *self {
            Node::Input(a, at) => Node::Input(f(a), at),
            Node::Binary(op, a, b) => Node::Binary(op, f(a), f(b)),
            Node::Exact(op, a, b) => Node::Exact(op, f(a), f(b)),
            Node::Compare(op, a, b) => Node::Compare(op, f(a), f(b)),
            Node::Extend(sign, a) => Node::Extend(sign, f(a)),
            Node::Extract(a, low) => Node::Extract(f(a), low),
            Node::Concat(a, b) => Node::Concat(f(a), f(b)),
            Node::Select(a, b, c) => Node::Select(f(a), f(b), f(c)),
            Node::Ratio(a, b) => Node::Ratio(f(a), f(b)),
            Node::Rounded(a, bits) => Node::Rounded(f(a), bits),
            Node::Suffix(a, at) => Node::Suffix(f(a), at),
            Node::Constant(_)
            | Node::Object(_)
            | Node::Symbol(..)
            | Node::Unknown(..)
            | Node::Zeros
            | Node::Uninitialised => self.clone(),
        }
    }

    pub fn operands(&self) -> Vec<Value> {
        let mut all = Vec::new();
        self.map(|operand| {
            all.push(operand);
            operand
        });
        all
    }
}

/// All values so far. Equal ones are one, and operands are older than their users.
#[derive(Clone, Debug, Default)]
pub struct Values {
    /// Each with its width, which is 0 for a run of bytes.
    pub nodes: Vec<(Node, u8)>,
    known: FxHashMap<(Node, u8), Value>,
    words: FxHashMap<(Value, i64, u8), Value>,
}

impl std::ops::Index<Value> for Values {
    type Output = Node;
    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.0 as usize].0
    }
}

impl Values {
    pub fn from_nodes(nodes: Vec<(Node, u8)>) -> Values {
        let known = nodes.iter().cloned().zip((0..).map(Value)).collect();
        Values { nodes, known, words: FxHashMap::default() }
    }

    /// A value that is newer than all so far.
    pub fn mark(&self) -> Value {
        Value(self.nodes.len() as u32)
    }

    pub fn intern(&mut self, node: Node, width: u8) -> Value {
        let (next, nodes) = (self.mark(), &mut self.nodes);
        *self.known.entry((node, width)).or_insert_with_key(|key| {
            nodes.push(key.clone());
            next
        })
    }

    pub fn width(&self, value: Value) -> u8 {
        self.nodes[value.0 as usize].1
    }

    pub fn constant(&mut self, bits: u64, width: u8) -> Value {
        self.intern(Node::Constant(bits & mask(width)), width)
    }

    pub fn bits(&self, value: Value) -> Option<u64> {
        if let Node::Constant(bits) = self[value] { Some(bits) } else { None }
    }

    pub fn object(&mut self) -> Value {
        self.intern(Node::Object(self.mark().0), 64)
    }

    pub fn unknown(&mut self, provenance: Provenance, range: Option<(i64, i64)>) -> Value {
        self.fresh(Unknown::new(provenance, range), 0)
    }

    /// A word that was not followed.
    pub fn lost(&mut self, width: u8) -> Value {
        self.fresh(Unknown::new(Provenance::Lost, None), width)
    }

    /// A new word, or with no width a new run.
    pub fn fresh(&mut self, unknown: Unknown, width: u8) -> Value {
        let run = self.intern(Node::Unknown(unknown.into(), self.mark().0), 0);
        if width == 0 {
            return run;
        }
        let word = self.word(run, 0, width.div_ceil(8));
        self.extract(word, 0, width)
    }

    /// Where an [`Node::Input`] or an [`Node::Unknown`] is from.
    pub fn origin(&self, value: Value) -> Option<&Unknown> {
        match &self[value] {
            Node::Input(run, _) | Node::Suffix(run, _) => self.origin(*run),
            Node::Unknown(unknown, _) => Some(unknown),
            _ => None,
        }
    }

    /// Some bytes of a word or of a run, as a word.
    pub fn word(&mut self, value: Value, at: i64, bytes: u8) -> Value {
        if self.width(value) > 0 {
            return self.extract(value, at as u8 * 8, bytes * 8);
        } else if let Some(&known) = self.words.get(&(value, at, bytes)) {
            return known;
        }
        let word = match self[value] {
            Node::Zeros => self.constant(0, bytes * 8),
            Node::Suffix(run, start) => self.word(run, start.wrapping_add(at), bytes),
            Node::Select(test, yes, no) => {
                let [yes, no] = [yes, no].map(|run| self.word(run, at, bytes));
                self.select(test, yes, no)
            }
            Node::Uninitialised => return self.lost(bytes * 8),
            _ => match self.origin(value).and_then(|origin| origin.range) {
                Some((low, high)) if low == high && at == 0 => self.constant(low as u64, bytes * 8),
                _ => self.intern(Node::Input(value, at), bytes * 8),
            },
        };
        self.words.insert((value, at, bytes), word);
        word
    }

    /// Some bytes of a word or of a run, as the same.
    pub fn part(&mut self, value: Value, at: i64, bytes: i64) -> Value {
        match self[value] {
            _ if self.width(value) > 0 => self.word(value, at, bytes as u8),
            Node::Zeros | Node::Uninitialised => value,
            Node::Suffix(run, start) => self.part(run, start.wrapping_add(at), bytes),
            _ if at == 0 => value,
            _ => self.intern(Node::Suffix(value, at), 0),
        }
    }

    pub fn extract(&mut self, value: Value, low: u8, width: u8) -> Value {
        let whole = self.width(value);
        match self[value] {
            _ if low == 0 && width == whole => value,
            Node::Constant(bits) => self.constant(bits >> low, width),
            Node::Input(run, at)
                if low.is_multiple_of(8) && width.is_multiple_of(8) && self.is_record(value) =>
            {
                self.word(run, at + i64::from(low / 8), width / 8)
            }
            Node::Extract(inner, start) => self.extract(inner, start + low, width),
            Node::Concat(first, _) | Node::Extend(_, first) if low + width <= self.width(first) => {
                self.extract(first, low, width)
            }
            Node::Concat(first, second) if low >= self.width(first) => {
                self.extract(second, low - self.width(first), width)
            }
            Node::Extend(sign, inner) if low == 0 => self.extend(sign, inner, width),
            Node::Extend(Sign::Unsigned, inner) if low >= self.width(inner) => {
                self.constant(0, width)
            }
            Node::Binary(Binary::Shr(_), inner, by)
                if let Some(by) = self
                    .bits(by)
                    .filter(|&by| by + u64::from(low + width) <= whole.into() && by % 8 == 0) =>
            {
                self.extract(inner, low + by as u8, width)
            }
            Node::Binary(Binary::And, inner, kept)
                if self.bits(kept).is_some_and(|kept| !kept >> low & mask(width) == 0) =>
            {
                self.extract(inner, low, width)
            }
            Node::Select(test, yes, no) if self.is_packed(value, DEEPEST_CHOICE) => {
                let [yes, no] = [yes, no].map(|arm| self.extract(arm, low, width));
                self.select(test, yes, no)
            }
            _ => self.intern(Node::Extract(value, low), width),
        }
    }

    /// Whether an input's parts have been read apart, so that it is a struct and not one number.
    fn is_record(&self, input: Value) -> bool {
        let Node::Input(run, at) = self[input] else { return false };
        self.width(input) == 64 && self.words.contains_key(&(run, at + 4, 4))
    }

    /// Whether a word is put together from parts, as a `dim3` is, whichever way its choices go.
    fn is_packed(&self, value: Value, depth: u32) -> bool {
        match self[value] {
            Node::Select(_, yes, no) => {
                depth > 0 && [yes, no].iter().all(|&arm| self.is_packed(arm, depth - 1))
            }
            ref node => matches!(node, Node::Constant(_) | Node::Concat(..) | Node::Extend(..)),
        }
    }

    pub fn extend(&mut self, sign: Sign, value: Value, width: u8) -> Value {
        match self[value] {
            _ if self.width(value) == width => value,
            Node::Constant(bits) => self.constant(sign.read(bits, self.width(value)) as u64, width),
            Node::Extend(first, inner) if first == sign || first == Sign::Unsigned => {
                self.extend(first, inner, width)
            }
            _ => self.intern(Node::Extend(sign, value), width),
        }
    }

    pub fn resize(&mut self, sign: Sign, value: Value, width: u8) -> Value {
        if width < self.width(value) {
            self.extract(value, 0, width)
        } else {
            self.extend(sign, value, width)
        }
    }

    pub fn concat(&mut self, low: Value, high: Value) -> Value {
        let (split, width) = (self.width(low), self.width(low) + self.width(high));
        match (&self[low], &self[high]) {
            (&Node::Constant(low), &Node::Constant(high)) => {
                self.constant(low | high << split, width)
            }
            (&Node::Extract(a, start), &Node::Extract(b, next))
                if a == b && start + split == next =>
            {
                self.extract(a, start, width)
            }
            _ => self.intern(Node::Concat(low, high), width),
        }
    }

    pub fn not(&mut self, test: Value) -> Value {
        let one = self.constant(1, 1);
        self.binary(Binary::Xor, test, one)
    }

    pub fn all(&mut self, tests: &[Value]) -> Value {
        let one = self.constant(1, 1);
        tests.iter().fold(one, |all, &test| self.binary(Binary::And, all, test))
    }

    pub fn select(&mut self, test: Value, yes: Value, no: Value) -> Value {
        let width = self.width(yes);
        match (&self[test], &self[yes], &self[no]) {
            _ if yes == no => yes,
            (&Node::Constant(truth), ..) => {
                if truth == 1 {
                    yes
                } else {
                    no
                }
            }
            (&Node::Binary(Binary::Xor, inner, one), ..) if self.bits(one) == Some(1) => {
                self.select(inner, no, yes)
            }
            (_, &Node::Select(same, yes, _), _) if same == test => self.select(test, yes, no),
            (_, _, &Node::Select(same, _, no)) if same == test => self.select(test, yes, no),
            _ if width == 1 => {
                let other = self.not(test);
                match (self.bits(yes), self.bits(no)) {
                    (Some(1), _) => self.binary(Binary::Or, test, no),
                    (_, Some(1)) => self.binary(Binary::Or, other, yes),
                    _ => {
                        let [a, b] = [[test, yes], [other, no]].map(|both| self.all(&both));
                        self.binary(Binary::Or, a, b)
                    }
                }
            }
            (&Node::Compare(Compare::Less(sign), a, b), ..)
                if [[a, b], [b, a]].contains(&[yes, no]) =>
            {
                self.binary(if a == yes { Binary::Min(sign) } else { Binary::Max(sign) }, a, b)
            }
            _ => self.intern(Node::Select(test, yes, no), width),
        }
    }

    pub fn add(&mut self, value: Value, bits: i64) -> Value {
        let amount = self.constant(bits as u64, self.width(value));
        self.binary(Binary::Add, value, amount)
    }

    pub fn exact(&mut self, op: Binary, a: Value, b: Value) -> Value {
        let plain = self.binary(op, a, b);
        let folded = plain == a || plain == b || self.bits(plain).is_some();
        if folded { plain } else { self.intern(Node::Exact(op, a, b), self.width(a)) }
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        use Binary::*;
        let width = self.width(a);
        match (op, self.bits(a), self.bits(b)) {
            (_, Some(x), Some(y)) => match op.apply(x, y, width) {
                Some(bits) => self.constant(bits, width),
                None => self.lost(width),
            },
            (_, Some(_), None) if op.commutes() => self.binary(op, b, a),
            (Add | Sub | Or | Xor | Shl | Shr(_), _, Some(0)) | (Mul | Div(_), _, Some(1)) => a,
            (Mul | And, _, Some(0)) => b,
            (And, _, Some(all)) if all == mask(width) => a,
            (Or, _, Some(all)) if all == mask(width) => b,
            (And | Or | Min(_) | Max(_), ..) if a == b => a,
            (Sub | Xor, ..) if a == b => self.constant(0, width),
            (Sub, _, Some(y)) => self.add(a, y.wrapping_neg() as i64),
            (Add | Xor, _, Some(y))
                if let Node::Binary(earlier, inner, x) = self[a]
                    && earlier == op
                    && let Some(x) = self.bits(x) =>
            {
                let both = self.constant(if op == Add { x.wrapping_add(y) } else { x ^ y }, width);
                self.binary(op, inner, both)
            }
            (And, _, Some(1)) => {
                let bit = self.extract(a, 0, 1);
                self.extend(Sign::Unsigned, bit, width)
            }
            (Sub, ..)
                if width == 64
                    && let Some([x, y]) = self.offsets(a, b) =>
            {
                self.binary(Sub, x, y)
            }
            _ => self.intern(Node::Binary(op, a, b), width),
        }
    }

    pub fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        let width = self.width(a);
        let truth = match (op, self.bits(a), self.bits(b)) {
            (Compare::Equal, Some(x), Some(y)) => x == y,
            (Compare::Less(sign), Some(x), Some(y)) => sign.read(x, width) < sign.read(y, width),
            _ if a == b => op == Compare::Equal,
            (Compare::Equal, Some(_), None) => return self.compare(op, b, a),
            (Compare::Equal, _, Some(bit)) if width == 1 => {
                return if bit == 1 { a } else { self.not(a) };
            }
            (Compare::Equal, _, Some(bits)) if let Node::Extend(sign, inner) = self[a] => {
                let narrow = self.constant(bits, self.width(inner));
                if self.extend(sign, narrow, width) == b {
                    return self.compare(op, inner, narrow);
                }
                false
            }
            (_, _, Some(_))
                if let Node::Select(test, yes, no) = self[a]
                    && [yes, no].iter().any(|&arm| self.is_fixed(arm)) =>
            {
                let [yes, no] = [yes, no].map(|arm| self.compare(op, arm, b));
                return self.select(test, yes, no);
            }
            (Compare::Equal, ..)
                if self.is_fixed(a) && self.is_fixed(b) && self.base(a) != self.base(b) =>
            {
                false
            }
            _ if width == 64
                && let Some([x, y]) = self.offsets(a, b) =>
            {
                let op = if op == Compare::Equal { op } else { Compare::Less(Sign::Signed) };
                return self.compare(op, x, y);
            }
            _ => return self.intern(Node::Compare(op, a, b), 1),
        };
        self.constant(truth.into(), 1)
    }

    /// Whether a word is a constant, or points into an object.
    fn is_fixed(&self, value: Value) -> bool {
        self.bits(value).is_some() || self.base(value).is_some_and(|base| self.is_object(base))
    }

    pub fn is_object(&self, value: Value) -> bool {
        matches!(self[value], Node::Object(_) | Node::Symbol(..))
    }

    /// The offsets of two pointers into one object.
    fn offsets(&mut self, a: Value, b: Value) -> Option<[Value; 2]> {
        let base =
            self.base(a).filter(|&base| self.is_object(base) && self.base(b) == Some(base))?;
        Some([a, b].map(|pointer| self.offset(pointer, base)))
    }

    /// The summand of an address that is the pointer, if that can be told.
    pub fn base(&self, address: Value) -> Option<Value> {
        self.base_within(address, 24)
    }

    fn base_within(&self, address: Value, depth: u32) -> Option<Value> {
        match self[address] {
            Node::Object(_) | Node::Symbol(..) => Some(address),
            Node::Input(..) | Node::Select(..) | Node::Concat(..) if self.width(address) == 64 => {
                Some(address)
            }
            Node::Binary(Binary::Sub, a, _) if depth > 0 => self.base_within(a, depth - 1),
            Node::Binary(Binary::Add, a, b) if depth > 0 => {
                match [a, b].map(|term| {
                    self.base_within(term, if term == b { depth / 4 } else { depth - 1 })
                }) {
                    [Some(x), Some(y)] if self.is_object(x) == self.is_object(y) => None,
                    [Some(x), Some(y)] => Some(if self.is_object(x) { x } else { y }),
                    [x, y] => x.or(y),
                }
            }
            _ => None,
        }
    }

    /// An address without its [base](Values::base).
    pub fn offset(&mut self, address: Value, base: Value) -> Value {
        match self[address] {
            _ if address == base => self.constant(0, 64),
            Node::Binary(op, a, b) if op == Binary::Sub || self.base(a) == Some(base) => {
                let rest = self.offset(a, base);
                self.binary(op, rest, b)
            }
            Node::Binary(_, a, b) => {
                let rest = self.offset(b, base);
                self.binary(Binary::Add, rest, a)
            }
            _ => self.lost(64),
        }
    }

    /// All values that some are made of, oldest first.
    pub fn closure(&self, roots: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let (mut pending, mut seen): (Vec<Value>, _) =
            (roots.into_iter().collect(), rustc_hash::FxHashSet::default());
        while let Some(value) = pending.pop() {
            if seen.insert(value) {
                pending.extend(self[value].operands());
            }
        }
        let mut all: Vec<Value> = seen.into_iter().collect();
        all.sort_unstable();
        all
    }

    /// What some values, and all that they are made of, become when a few are replaced.
    pub fn substitute(
        &mut self,
        roots: &[Value],
        changes: &[(Value, Value)],
    ) -> FxHashMap<Value, Value> {
        let mut new: FxHashMap<Value, Value> = changes.iter().copied().collect();
        for value in self.closure(roots.iter().copied()) {
            if !new.contains_key(&value) {
                let node = self[value].map(|operand| new[&operand]);
                let same =
                    if node == self[value] { value } else { self.rebuild(node, self.width(value)) };
                new.insert(value, same);
            }
        }
        new
    }

    /// A node with its operands replaced, and simplified again.
    fn rebuild(&mut self, node: Node, width: u8) -> Value {
        match node {
            Node::Binary(op, a, b) => self.binary(op, a, b),
            Node::Exact(op, a, b) => self.exact(op, a, b),
            Node::Compare(op, a, b) => self.compare(op, a, b),
            Node::Extend(sign, a) => self.extend(sign, a, width),
            Node::Extract(a, low) => self.extract(a, low, width),
            Node::Concat(a, b) => self.concat(a, b),
            Node::Select(test, yes, no) => self.select(test, yes, no),
            _ => self.intern(node, width),
        }
    }
}
