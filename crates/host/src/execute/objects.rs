//! Loads and stores, and what code that is not followed may do to memory.

use std::collections::BTreeSet;
use std::rc::Rc;

use kernel::{Compare, Sign};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Machine;
use crate::memory::{Contents, Path, Piece, choose};
use crate::module::Linkage;
use crate::value::{Node, Provenance, Unknown, Value, Values};

/// The longest table that is read with an index that is not known.
const LONGEST_TABLE: usize = 64;
/// An offset beyond this is not a place in an object.
const FARTHEST: i64 = 1 << 48;

/// What is true of objects on every path.
#[derive(Default)]
pub struct Objects {
    /// What each holds until it is written.
    initial: FxHashMap<Value, Rc<Contents>>,
    /// Those that a pointer which was not followed may point into.
    escaped: Vec<Value>,
    /// The functions, and the tables of them, that code which is not followed may call.
    pub callbacks: Vec<crate::program::Name>,
    /// The values that have been searched for such pointers.
    searched: FxHashSet<Value>,
    /// The bytes that were put in place of forgotten contents, and that nothing has looked at since.
    unread: FxHashSet<Value>,
    /// The step at which an address last pointed into each.
    pub last_use: FxHashMap<Value, u64>,
    /// The size of each allocation that a kernel can use.
    pub sizes: FxHashMap<Value, Value>,
    /// Those that a kernel may write.
    pub exposed: BTreeSet<Value>,
}

impl Objects {
    pub fn is_known(&self, base: Value) -> bool {
        self.initial.contains_key(&base)
    }

    pub fn initial(&self, base: Value) -> Rc<Contents> {
        self.initial[&base].clone()
    }

    /// Where some contents are from, if they are unknown bytes that nothing has read. Those are as
    /// good as new ones, and most of what unseen code may write stays unread.
    pub fn blank(&self, contents: &Contents, values: &Values) -> Option<Provenance> {
        let is_unread = contents.pieces.is_empty() && self.unread.contains(&contents.rest);
        values.origin(contents.rest).filter(|_| is_unread).map(|origin| origin.provenance)
    }

    pub fn escapes(&self) -> usize {
        self.escaped.len()
    }

    /// Whether an object that is older than a mark has escaped since so many had.
    pub fn has_escaped_since(&self, count: usize, mark: Value) -> bool {
        self.escaped[count..].iter().any(|&base| base < mark)
    }
}

/// Where an address points.
enum Place {
    At(Value, i64),
    /// Into an object, at an offset that is not constant.
    Within(Value, Value),
    /// To the first address if the test is true, else to the second.
    Either(Value, Value, Value),
    Null,
    Anywhere,
}

impl Machine<'_, '_> {
    fn place(&mut self, address: Value, depth: u32) -> Place {
        let Some(base) = self.values.base(address) else {
            return if self.values.bits(address).is_some() { Place::Null } else { Place::Anywhere };
        };
        let offset = self.values.offset(address, base);
        self.objects.last_use.insert(base, self.steps);
        match self.values[base] {
            Node::Select(test, yes, no) if depth < 6 => {
                let [yes, no] =
                    [yes, no].map(|arm| self.values.binary(kernel::Binary::Add, arm, offset));
                Place::Either(test, yes, no)
            }
            Node::Select(..) | Node::Concat(..) => Place::Anywhere,
            _ if self
                .values
                .origin(base)
                .is_some_and(|origin| origin.provenance == Provenance::Lost) =>
            {
                Place::Anywhere
            }
            _ => match self.values.bits(offset).map(|bits| bits as i64) {
                Some(at) if at.unsigned_abs() < FARTHEST as u64 => Place::At(base, at),
                _ => Place::Within(base, offset),
            },
        }
    }

    /// What an object holds before anything in view writes it.
    pub(super) fn initial(&mut self, base: Value) -> Rc<Contents> {
        if !self.objects.is_known(base) {
            let blank = Contents::new(self.values.intern(Node::Uninitialised, 0));
            self.objects.initial.insert(base, blank.clone().into());
            let contents = match self.values[base] {
                Node::Object(_) => blank,
                Node::Symbol(module, index) => self.variable((module, index), base),
                _ => Contents::new(self.values.unknown(Provenance::Opaque, None)),
            };
            self.objects.initial.insert(base, contents.into());
        }
        self.objects.initial(base)
    }

    fn variable(&mut self, name: crate::program::Name, base: Value) -> Contents {
        let symbol = self.program.symbol(name);
        if (symbol.constant || self.is_whole)
            && symbol.linkage != Linkage::Declared
            && symbol.device.is_none()
        {
            if symbol.zeroed {
                return Contents::new(self.values.intern(Node::Zeros, 0));
            } else if let Some(procedure) = self.program.procedure(name)
                && let Some((mut path, _)) =
                    self.enter(name, procedure, Vec::new(), Path::default(), None)
                && let Some(contents) = path.memory.remove(&base)
            {
                return Rc::unwrap_or_clone(contents);
            }
        }
        self.skip(name);
        let provenance =
            if symbol.linkage == Linkage::Declared { Provenance::Opaque } else { Provenance::Lost };
        let run = self.values.unknown(provenance, None);
        Contents::new(run)
    }

    pub(super) fn contents(&mut self, path: &Path, base: Value) -> Rc<Contents> {
        let contents = path.memory.get(&base).cloned().unwrap_or_else(|| self.initial(base));
        self.objects.unread.remove(&contents.rest);
        contents
    }

    /// A new object.
    pub(super) fn allocate(&mut self, rest: Value) -> Value {
        let object = self.values.object();
        self.objects.initial.insert(object, Contents::new(rest).into());
        object
    }

    pub(super) fn load(&mut self, path: &Path, address: Value, bytes: u8) -> Value {
        let pieces = self.read(path, address, bytes.into());
        Contents { pieces, rest: address }.word(0, bytes, &mut self.values)
    }

    pub(super) fn load_at(&mut self, path: &Path, address: Value, offset: i64, bytes: u8) -> Value {
        let address = self.values.add(address, offset);
        self.load(path, address, bytes)
    }

    /// The pieces that some bytes hold, placed from 0.
    pub(super) fn read(&mut self, path: &Path, address: Value, bytes: i64) -> Vec<Piece> {
        self.read_within(path, address, bytes, 0)
    }

    fn read_within(&mut self, path: &Path, address: Value, bytes: i64, depth: u32) -> Vec<Piece> {
        let value = match self.place(address, depth) {
            Place::At(base, at) => {
                return self.contents(path, base).read(at, bytes, &mut self.values);
            }
            Place::Either(test, yes, no) => {
                let [yes, no] = [yes, no].map(|arm| Contents {
                    pieces: self.read_within(path, arm, bytes, depth + 1),
                    rest: address,
                });
                return yes
                    .combine(&no, &mut self.values, |values, yes, no| choose(values, test, yes, no))
                    .pieces;
            }
            Place::Within(base, offset) => {
                let contents = self.contents(path, base);
                self.element(&contents, offset, bytes)
            }
            Place::Null => self.values.intern(Node::Uninitialised, 0),
            Place::Anywhere => {
                self.escape(address);
                self.escape_contents(path);
                self.values.lost(0)
            }
        };
        vec![Piece { at: 0, bytes, value }]
    }

    /// What an array holds at an offset that is not constant.
    fn element(&mut self, array: &Contents, offset: Value, bytes: i64) -> Value {
        let is_whole = self.values[array.rest] == Node::Uninitialised;
        let end = array.pieces.last().map_or(0, |last| last.at + last.bytes);
        if is_whole && bytes <= 8 && (1..=LONGEST_TABLE as i64).contains(&(end / bytes)) {
            // A table of structs has other fields between those that the offset can reach.
            let (step, start) = self.stride(offset);
            let places = (0..end).step_by(bytes as usize).filter(|at| (at - start) % step == 0);
            let mut chosen = None;
            for at in places {
                let (word, place) = (
                    array.word(at, bytes as u8, &mut self.values),
                    self.values.constant(at as u64, 64),
                );
                let here = self.values.compare(Compare::Equal, offset, place);
                chosen = Some(chosen.map_or(word, |other| self.values.select(here, word, other)));
            }
            if let Some(chosen) = chosen.filter(|_| step % bytes == 0 && start % bytes == 0) {
                return chosen;
            }
        }
        array.values().for_each(|value| self.escape(value));
        let untouched = self.values.origin(array.rest).filter(|_| array.pieces.is_empty());
        let provenance =
            untouched.map_or(Provenance::Lost, |origin| origin.provenance.max(Provenance::Opaque));
        let operands = array.values().chain([offset]).collect();
        self.pure("element", operands, provenance, None)
    }

    /// A number that an offset is a multiple of, once a constant is taken from it; and that constant.
    fn stride(&self, offset: Value) -> (i64, i64) {
        use kernel::Binary::{Add, Mul, Shl};
        let Node::Binary(op, a, b) = self.values[offset] else { return (1, 0) };
        match (op, self.values.bits(b).map(|bits| Sign::Signed.read(bits, 64) as i64)) {
            (Add, Some(start)) if start.unsigned_abs() < 1 << 32 => {
                (self.stride(a).0, self.stride(a).1 + start)
            }
            (Mul, Some(step @ 1..)) => (step, 0),
            (Shl, Some(bits @ 0..32)) => (1 << bits, 0),
            _ => (1, 0),
        }
    }

    /// The bytes that a function gives, which are the same for the same operands.
    pub(super) fn pure(
        &mut self,
        name: &str,
        operands: Vec<Value>,
        provenance: Provenance,
        range: Option<(i64, i64)>,
    ) -> Value {
        *self
            .results
            .entry((name.to_owned(), operands))
            .or_insert_with(|| self.values.unknown(provenance, range))
    }

    pub(super) fn store(&mut self, path: &mut Path, address: Value, word: Value) {
        let piece = Piece { at: 0, bytes: (self.values.width(word) / 8).into(), value: word };
        self.write(path, address, &[piece]);
    }

    pub(super) fn write(&mut self, path: &mut Path, address: Value, pieces: &[Piece]) {
        self.write_within(path, address, pieces, 0);
    }

    fn write_within(&mut self, path: &mut Path, address: Value, pieces: &[Piece], depth: u32) {
        match self.place(address, depth) {
            Place::At(base, at) => {
                self.clobber_aliases(path, base);
                let initial = self.initial(base);
                Rc::make_mut(path.memory.entry(base).or_insert(initial)).write(
                    at,
                    pieces,
                    &mut self.values,
                );
            }
            Place::Either(test, yes, no) => {
                let bytes = pieces.last().map_or(0, |piece| piece.at + piece.bytes);
                for (test, target) in [(test, yes), (self.values.not(test), no)] {
                    let old = Contents {
                        pieces: self.read_within(path, target, bytes, depth + 1),
                        rest: address,
                    };
                    let new = Contents { pieces: pieces.to_vec(), rest: address };
                    let mixed = new.combine(&old, &mut self.values, |values, new, old| {
                        choose(values, test, new, old)
                    });
                    self.write_within(path, target, &mixed.pieces, depth + 1);
                }
            }
            Place::Null => {}
            Place::Within(..) | Place::Anywhere => {
                pieces.iter().for_each(|piece| self.escape(piece.value));
                self.overwrite(path, address, Provenance::Lost);
            }
        }
    }

    /// Whether unseen code has made a pointer.
    fn is_foreign(&self, base: Value) -> bool {
        self.values.origin(base).is_some_and(|origin| origin.provenance != Provenance::Free)
    }

    /// Such a pointer may point to any variable that has escaped, or where another such does.
    fn clobber_aliases(&mut self, path: &mut Path, base: Value) {
        if !self.is_foreign(base) {
            return;
        }
        let may_alias = |other: Value| {
            self.is_foreign(other)
                || self.objects.searched.contains(&other)
                    && !self.objects.sizes.contains_key(&other)
        };
        let written = path.memory.iter().filter(|(_, contents)| !contents.pieces.is_empty());
        let mut others: Vec<Value> = written
            .map(|(&other, _)| other)
            .filter(|&other| other != base && may_alias(other))
            .collect();
        others.sort_unstable();
        others.into_iter().for_each(|other| self.clobber(path, other, Provenance::Lost));
    }

    /// The objects that an address may point into. With `None`, any that has escaped.
    pub(super) fn targets(&mut self, address: Value, depth: u32) -> Option<Vec<Value>> {
        match self.place(address, depth) {
            Place::At(base, _) | Place::Within(base, _) => Some(vec![base]),
            Place::Either(_, yes, no) => {
                Some([self.targets(yes, depth + 1)?, self.targets(no, depth + 1)?].concat())
            }
            Place::Null => Some(Vec::new()),
            Place::Anywhere => None,
        }
    }

    /// Forgets what the object that an address points into holds.
    pub(super) fn overwrite(&mut self, path: &mut Path, address: Value, provenance: Provenance) {
        match self.targets(address, 0) {
            Some(bases) => bases.into_iter().for_each(|base| self.clobber(path, base, provenance)),
            None => {
                self.escape(address);
                self.clobber_escaped(path, Provenance::Lost);
            }
        }
    }

    pub(super) fn clobber(&mut self, path: &mut Path, base: Value, provenance: Provenance) {
        if let Node::Symbol(module, index) = self.values[base] {
            let symbol = self.program.symbol((module, index));
            if symbol.constant || symbol.is_function {
                return self.escape(base);
            }
        }
        self.steps += 1;
        let is_blank =
            |old: &Rc<Contents>| self.objects.blank(old, &self.values) == Some(provenance);
        if path.memory.get(&base).is_some_and(is_blank) {
            return;
        }
        // Pointers that it held may still be there, and are no longer followed.
        let held = path.memory.get(&base).cloned().unwrap_or_else(|| self.initial(base));
        held.values().for_each(|value| self.escape(value));
        let blank = self.anything(provenance);
        self.objects.unread.insert(blank);
        path.memory.insert(base, Contents::new(blank).into());
    }

    /// What code that is not followed gives. Only a parser gives what the user chooses freely.
    pub(super) fn anything(&mut self, provenance: Provenance) -> Value {
        let unknown =
            Unknown { is_parsed: provenance == Provenance::Free, ..Unknown::new(provenance, None) };
        self.values.fresh(unknown, 0)
    }

    pub(super) fn clobber_escaped(&mut self, path: &mut Path, provenance: Provenance) {
        let mut at = 0;
        while let Some(&base) = self.objects.escaped.get(at) {
            // A variable of a function that has returned has no contents left.
            if self.objects.sizes.contains_key(&base) {
                self.clobber_allocation(path, base);
            } else if path.memory.contains_key(&base)
                || !matches!(self.values[base], Node::Object(_))
                || self
                    .objects
                    .initial
                    .get(&base)
                    .is_some_and(|contents| self.values[contents.rest] != Node::Uninitialised)
            {
                self.clobber(path, base, provenance);
            }
            at += 1;
        }
    }

    /// Lets all pointers escape that escaped objects hold.
    fn escape_contents(&mut self, path: &Path) {
        let mut at = 0;
        while let Some(&base) = self.objects.escaped.get(at) {
            self.contents(path, base).values().for_each(|value| self.escape(value));
            at += 1;
        }
    }

    /// Notes that a value is no longer followed, and so neither are the pointers in it.
    pub(super) fn escape(&mut self, value: Value) {
        let mut pending = vec![value];
        while let Some(value) = pending.pop() {
            if !self.objects.searched.insert(value) {
                continue;
            }
            match self.values[value] {
                Node::Symbol(module, index) => {
                    let symbol = self.program.symbol((module, index));
                    if symbol.is_function || symbol.constant {
                        let may_write = symbol.linkage != Linkage::Declared
                            && symbol.device.is_none()
                            && !symbol.references.is_empty();
                        self.objects.callbacks.extend(may_write.then_some((module, index)));
                        let launches = self.program.leads_to_launch((module, index));
                        self.escaped
                            .extend(launches.then_some(((module, index), Provenance::Opaque)));
                    } else {
                        self.objects.escaped.push(value);
                    }
                }
                Node::Object(_) => self.objects.escaped.push(value),
                // A pointer from outside matters once something has been read through it.
                Node::Input(..) => {
                    self.objects.escaped.extend(self.objects.is_known(value).then_some(value))
                }
                Node::Select(_, yes, no) => pending.extend([yes, no]),
                Node::Compare(..) => {}
                ref node => pending.extend(node.operands()),
            }
        }
    }
}
