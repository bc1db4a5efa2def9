//! A model's expressions and stores as operations on packed words.
//!
//! Nothing branches: both sides of `&&` are computed, with indices and divisors made harmless, and
//! each value comes with whether the model would have faulted on the way to it.

use std::collections::BTreeMap;
use std::ops::Range;

use model::{BinaryOp, Domain, Effect, Expr, ExprId, Model, Role};
use rustc_hash::{FxHashMap, FxHashSet};

use super::ir::{Binary, Builder, Memory, Type, Value};
use crate::layout::{Code, Field, Layout, WORD_BITS};

/// An array of up to this many words is indexed by selection, which keeps it in a GPU's registers.
const MAX_SELECTED_WORDS: usize = 6;

/// What all generated code refers to.
pub struct Context<'a> {
    pub model: &'a Model,
    /// If the layout is a net's.
    pub net: Option<&'a crate::net::Net>,
    pub layout: &'a Layout,
    /// For each cell, whether the layout relates it to others.
    pub is_related: Vec<bool>,
    /// Where each of the model's tables starts among the constant integers.
    pub table_offsets: Vec<usize>,
    /// Where the initial state starts among them. It stands in for arrays that never change.
    pub initial_offset: usize,
}

#[derive(Clone, Copy)]
pub struct Computed {
    pub value: Value,
    pub fault: Value,
}

/// The state as a stretch of code sees it. It lives no longer than the block that it was made in.
pub struct Frame<'a> {
    context: &'a Context<'a>,
    /// Values of cells, and of [`Expr::Choice`] and its like, that are known without loading them.
    known: FxHashMap<Expr, Value>,
    memo: FxHashMap<ExprId, Computed>,
    /// Words that stores have changed and that are not yet in the output.
    changed: BTreeMap<usize, Value>,
    /// Words that stores have changed in the output itself.
    written: FxHashSet<usize>,
    /// What has been stored to related cells, which [`Frame::settle`] checks together.
    related: BTreeMap<usize, Value>,
    /// The words that [`Expr::Next`] reads.
    next: Vec<Value>,
}

/// What can go wrong in a store.
pub struct Stored {
    pub fault: Value,
    /// The value does not fit the field that the layout gave to its cell.
    pub misfit: Value,
}

/// An element that is chosen at run time.
struct Element {
    first: Field,
    words: Range<usize>,
    /// Counted from the array's first word.
    word: Value,
    shift: Value,
}

impl<'a> Frame<'a> {
    pub fn new(context: &'a Context<'a>) -> Frame<'a> {
        let (known, memo, changed, written, related) = Default::default();
        Frame { context, known, memo, changed, written, related, next: Vec::new() }
    }

    /// Takes the output, as it is now, for the next state.
    pub fn with_next(self, b: &mut Builder) -> Frame<'a> {
        Frame { next: super::rules::output(b, self.context.layout.words), ..self }
    }

    pub fn knowing(mut self, expr: Expr, value: Value) -> Frame<'a> {
        self.known.insert(expr, value);
        self
    }

    /// Whether an expression is true, as 0 or 1.
    pub fn truth(&mut self, b: &mut Builder, expr: ExprId) -> Computed {
        let Computed { value, fault } = self.compute(b, expr);
        let is_boolean = self.context.model.exprs.is_boolean(expr);
        Computed { value: if is_boolean { value } else { b.with(Binary::Ne, value, 0) }, fault }
    }

    pub fn compute(&mut self, b: &mut Builder, expr: ExprId) -> Computed {
        if let Some(&computed) = self.memo.get(&expr) {
            return computed;
        }
        let no_fault = b.int(0);
        let safe = |value| Computed { value, fault: no_fault };
        let computed = match self.context.model.exprs[expr] {
            Expr::Const(value) => safe(b.int(value)),
            Expr::Cell(cell) => safe(self.cell(b, cell)),
            Expr::Next(cell) => {
                safe(decode(b, self.context.layout, cell, &|_, word| self.next[word]))
            }
            Expr::Element(variable, index) => {
                let Computed { value: index, fault } = self.index(b, variable, index);
                Computed { value: self.element(b, variable, index), fault }
            }
            Expr::Lookup(table, index) => {
                let Computed { value: index, fault } = self.compute(b, index);
                Computed { value: self.lookup(b, table, index), fault }
            }
            Expr::LowerBound { table, from, to, key } => {
                safe(self.lower_bound(b, table, [from, to], key))
            }
            Expr::Binary(op, left, right) => self.binary(b, op, left, right),
            Expr::Select(condition, then, otherwise) => {
                let (condition, then, otherwise) =
                    (self.truth(b, condition), self.compute(b, then), self.compute(b, otherwise));
                let fault = b.select(condition.value, then.fault, otherwise.fault);
                Computed {
                    value: b.select(condition.value, then.value, otherwise.value),
                    fault: b.or(condition.fault, fault),
                }
            }
            Expr::Fail(_) => Computed { value: b.int(0), fault: b.int(1) },
            given @ (Expr::Choice | Expr::Label | Expr::Step) => safe(self.known[&given]),
        };
        self.memo.insert(expr, computed);
        computed
    }

    fn binary(&mut self, b: &mut Builder, op: BinaryOp, left: ExprId, right: ExprId) -> Computed {
        use BinaryOp::*;
        let [left, right] = [left, right].map(|side| match op {
            And | Or => self.truth(b, side),
            _ => self.compute(b, side),
        });
        let (x, y) = (left.value, right.value);
        let later_fault = match op {
            And => b.and(right.fault, x),
            Or => b.and_not(right.fault, x),
            Div | Rem => {
                let by_zero = b.is_zero(y);
                b.or(right.fault, by_zero)
            }
            _ => right.fault,
        };
        let value = match op {
            Add => b.binary(Binary::Add, x, y),
            Sub => b.binary(Binary::Sub, x, y),
            Mul => b.binary(Binary::Mul, x, y),
            And | BitAnd => b.and(x, y),
            Or | BitOr => b.or(x, y),
            BitXor => b.binary(Binary::Xor, x, y),
            Eq => b.binary(Binary::Eq, x, y),
            Ne => b.binary(Binary::Ne, x, y),
            Lt => b.binary(Binary::LessSigned, x, y),
            Gt => b.binary(Binary::LessSigned, y, x),
            Le | Ge => {
                let (greater, lesser) = if op == Le { (y, x) } else { (x, y) };
                let broken = b.binary(Binary::LessSigned, greater, lesser);
                b.with(Binary::Xor, broken, 1)
            }
            Max => {
                let less = b.binary(Binary::LessSigned, x, y);
                b.select(less, y, x)
            }
            Shl | Shr => {
                let count = b.with(Binary::And, y, 31);
                b.binary(if op == Shl { Binary::Shl } else { Binary::ShrSigned }, x, count)
            }
            Div | Rem => divide(b, op == Div, x, y),
        };
        Computed { value, fault: b.or(left.fault, later_fault) }
    }

    fn lookup(&mut self, b: &mut Builder, table: usize, index: Value) -> Value {
        let index = b.clamp(index, self.context.model.tables[table].len());
        b.load_at(Memory::Ints, self.context.table_offsets[table], index)
    }

    fn lower_bound(&mut self, b: &mut Builder, table: usize, ends: [ExprId; 2], key: i32) -> Value {
        let [low, high] = ends.map(|end| {
            let end = self.compute(b, end).value;
            b.var(end)
        });
        b.repeat(|b| {
            let (from, to) = (b.get(low), b.get(high));
            let open = b.binary(Binary::Less, from, to);
            let closed = b.is_zero(open);
            b.break_if(closed);
            let sum = b.binary(Binary::Add, from, to);
            let middle = b.with(Binary::Shr, sum, 1);
            let (entry, past) = (self.lookup(b, table, middle), b.with(Binary::Add, middle, 1));
            let before = b.with(Binary::LessSigned, entry, key as u64);
            let (from, to) = (b.select(before, past, from), b.select(before, to, middle));
            b.set(low, from);
            b.set(high, to);
        });
        b.get(low)
    }

    fn word(&mut self, b: &mut Builder, word: usize) -> Value {
        self.changed.get(&word).copied().unwrap_or_else(|| {
            let index = b.int(word);
            b.load(if self.written.contains(&word) { Memory::Output } else { Memory::State }, index)
        })
    }

    pub fn cell(&mut self, b: &mut Builder, cell: usize) -> Value {
        self.known.get(&Expr::Cell(cell)).copied().unwrap_or_else(|| {
            let layout = self.context.layout;
            match layout.code(cell) {
                Code::Plain => self.field(b, layout.fields[cell]),
                // What it is made of may have been stored to since, but it has not.
                _ => decode(b, layout, cell, &source_word),
            }
        })
    }

    pub fn field(&mut self, b: &mut Builder, field: Field) -> Value {
        let (word, shift) = (self.word(b, field.word), b.int(field.shift));
        extract(b, word, shift, field)
    }

    /// An index that is safe to use, and whether the real one was bad.
    fn index(&mut self, b: &mut Builder, variable: usize, index: ExprId) -> Computed {
        let length = self.context.model.variables[variable].cells.len();
        let index = self.compute(b, index);
        let inside = b.with(Binary::Less, index.value, length as u64);
        let outside = b.is_zero(inside);
        Computed { value: b.clamp(index.value, length), fault: b.or(index.fault, outside) }
    }

    fn locate(&mut self, b: &mut Builder, cells: Range<usize>, index: Value) -> Element {
        let fields = &self.context.layout.fields[cells];
        let (first, last) = (fields[0], fields[fields.len() - 1]);
        let per_word = u64::from(WORD_BITS / first.width);
        let word =
            if first.word == last.word { b.int(0) } else { b.with(Binary::Div, index, per_word) };
        let before = b.with(Binary::Mul, word, per_word);
        let within = b.binary(Binary::Sub, index, before);
        let offset = b.with(Binary::Mul, within, first.width.into());
        let shift = b.with(Binary::Add, offset, first.shift.into());
        Element { first, words: first.word..last.word + 1, word, shift }
    }

    fn containing_word(&mut self, b: &mut Builder, element: &Element) -> Value {
        let Element { words, word, .. } = element;
        if words.len() > MAX_SELECTED_WORDS {
            let untouched = !words
                .clone()
                .any(|word| self.written.contains(&word) || self.changed.contains_key(&word));
            if !untouched {
                self.flush(b);
            }
            return b.load_at(
                if untouched { Memory::State } else { Memory::Output },
                words.start,
                *word,
            );
        }
        let first = self.word(b, words.start);
        words.clone().enumerate().skip(1).fold(first, |earlier, (position, candidate)| {
            let (is_it, candidate) =
                (b.with(Binary::Eq, *word, position as u64), self.word(b, candidate));
            b.select(is_it, candidate, earlier)
        })
    }

    fn element(&mut self, b: &mut Builder, variable: usize, index: Value) -> Value {
        let cells = self.context.model.variables[variable].cells.clone();
        if self.context.layout.fields[cells.start].width == 0 {
            return b.load_at(Memory::Ints, self.context.initial_offset + cells.start, index);
        }
        let element = self.locate(b, cells, index);
        let word = self.containing_word(b, &element);
        extract(b, word, element.shift, element.first)
    }

    pub fn store(&mut self, b: &mut Builder, effect: Effect) -> Stored {
        let model = self.context.model;
        let cells = model.cells_of(effect.target);
        let Computed { value: raw, mut fault } = self.compute(b, effect.value);
        let value = wrap(b, raw, model.variable_of(cells.start).domain);
        if model.overflow_is_fault {
            let wrapped = b.binary(Binary::Ne, raw, value);
            fault = b.or(fault, wrapped);
        }
        let misfit = if let Expr::Element(variable, index) = model.exprs[effect.target] {
            let index = self.index(b, variable, index);
            fault = b.or(fault, index.fault);
            self.store_element(b, variable, index.value, value)
        } else {
            self.store_cell(b, cells.start, value)
        };
        self.memo.clear();
        Stored { fault, misfit }
    }

    /// Returns whether the value does not fit.
    pub fn store_cell(&mut self, b: &mut Builder, cell: usize, value: Value) -> Value {
        self.known.insert(Expr::Cell(cell), value);
        if self.context.model.variable_of(cell).role == Role::Temporary {
            return b.int(0);
        }
        if self.context.is_related[cell] {
            self.related.insert(cell, value);
        }
        match self.context.layout.code(cell) {
            Code::Plain => self.store_field(b, self.context.layout.fields[cell], value),
            _ => b.int(0),
        }
    }

    fn store_field(&mut self, b: &mut Builder, field: Field, value: Value) -> Value {
        let (old, shift) = (self.word(b, field.word), b.int(field.shift));
        let (new, misfit) = insert(b, old, shift, field, value);
        if field.width > 0 {
            self.changed.insert(field.word, new);
        }
        misfit
    }

    fn store_element(
        &mut self,
        b: &mut Builder,
        variable: usize,
        index: Value,
        value: Value,
    ) -> Value {
        let cells = self.context.model.variables[variable].cells.clone();
        if self.context.layout.fields[cells.start].width == 0 {
            let unchanging = self.element(b, variable, index);
            return b.binary(Binary::Ne, unchanging, value);
        }
        self.known.retain(|known, _| !matches!(known, Expr::Cell(cell) if cells.contains(cell)));
        let element = self.locate(b, cells, index);
        let old = self.containing_word(b, &element);
        let (new, misfit) = insert(b, old, element.shift, element.first, value);
        if element.words.len() > MAX_SELECTED_WORDS {
            let index = b.with(Binary::Add, element.word, element.words.start as u64);
            b.store(index, new);
            self.written.extend(element.words);
            return misfit;
        }
        for (position, word) in element.words.enumerate() {
            let (is_it, kept) =
                (b.with(Binary::Eq, element.word, position as u64), self.word(b, word));
            self.changed.insert(word, b.select(is_it, new, kept));
        }
        misfit
    }

    /// Ends a step's stores to related cells. Returns whether they break a relation of the layout.
    pub fn settle(&mut self, b: &mut Builder) -> Value {
        let (layout, stored) = (self.context.layout, std::mem::take(&mut self.related));
        let (mut misfit, mut groups) = (b.int(0), BTreeMap::new());
        for (cell, code) in layout.codes.iter().enumerate().filter(|_| !stored.is_empty()) {
            match (code, stored.get(&cell)) {
                (&Code::Member { number, .. }, Some(&value)) => {
                    let field = layout.fields[cell];
                    let group =
                        groups.entry((field.word, field.shift)).or_insert((field, Vec::new()));
                    group.1.push((number as u64, value));
                }
                // The sum was right before the step, so only the changes need to balance.
                (Code::Sum { terms, .. }, _) => {
                    let mut balance = b.int(0);
                    for &(term, factor) in terms.iter().chain(&[(cell, -1)]) {
                        if let Some(&new) = stored.get(&term) {
                            let old = decode(b, layout, term, &source_word);
                            let change = b.binary(Binary::Sub, new, old);
                            balance = add_multiple(b, balance, change, factor);
                        }
                    }
                    let is_off = b.with(Binary::Ne, balance, 0);
                    misfit = b.or(misfit, is_off);
                }
                _ => {}
            }
        }
        for (field, members) in groups.into_values() {
            let broken = self.settle_group(b, field, &members);
            misfit = b.or(misfit, broken);
        }
        misfit
    }

    /// Each member that was stored to comes with its number, which is not 0, and its new value.
    fn settle_group(&mut self, b: &mut Builder, field: Field, members: &[(u64, Value)]) -> Value {
        let (old, none) = (self.field(b, field), b.int(0));
        let mut held = members.iter().fold(old, |held, &(number, _)| {
            let is_replaced = b.with(Binary::Eq, old, number);
            b.select(is_replaced, none, held)
        });
        let (mut count, mut all) = (b.with(Binary::Ne, held, 0), none);
        for &(number, value) in members {
            held = add_multiple(b, held, value, number as i32);
            (count, all) = (b.binary(Binary::Add, count, value), b.or(all, value));
        }
        self.store_field(b, field, held);
        let largest = b.or(count, all);
        let high_bits = b.with(Binary::Shr, largest, 1);
        b.with(Binary::Ne, high_bits, 0)
    }

    /// Writes the changed words to the output, which began as a copy of the state.
    pub fn flush(&mut self, b: &mut Builder) {
        for (word, value) in std::mem::take(&mut self.changed) {
            let index = b.int(word);
            b.store(index, value);
            self.written.insert(word);
        }
    }

    /// Makes later reads and stores see the output as other code has left it.
    pub fn follow_output(&mut self) {
        self.written.extend(0..self.context.layout.words);
        self.memo.clear();
    }
}

fn source_word(b: &mut Builder, word: usize) -> Value {
    let index = b.int(word);
    b.load(Memory::State, index)
}

/// A cell's value in the state whose words `word` gives.
fn decode(
    b: &mut Builder,
    layout: &Layout,
    cell: usize,
    word: &dyn Fn(&mut Builder, usize) -> Value,
) -> Value {
    let field = layout.fields[cell];
    let (whole, shift) = (word(b, field.word), b.int(field.shift));
    let held = extract(b, whole, shift, field);
    match layout.code(cell) {
        Code::Plain => held,
        Code::Member { number, .. } => b.with(Binary::Eq, held, *number as u64),
        Code::Sum { constant, terms } => {
            terms.iter().fold(b.int(*constant), |sum, &(other, factor)| {
                let other = decode(b, layout, other, word);
                add_multiple(b, sum, other, factor)
            })
        }
    }
}

fn add_multiple(b: &mut Builder, sum: Value, value: Value, factor: i32) -> Value {
    let term = b.with(Binary::Mul, value, factor.unsigned_abs().into());
    b.binary(if factor < 0 { Binary::Sub } else { Binary::Add }, sum, term)
}

fn extract(b: &mut Builder, word: Value, shift: Value, field: Field) -> Value {
    let shifted = b.binary(Binary::Shr, word, shift);
    let low = b.convert(shifted, Type::I32);
    let bits = b.with(Binary::And, low, field.mask());
    let value = b.with(Binary::Add, bits, field.bias as u64);
    b.with(Binary::And, value, field.value_mask() as u64)
}

/// The word with a field replaced, and whether the value does not fit.
fn insert(
    b: &mut Builder,
    word: Value,
    shift: Value,
    field: Field,
    value: Value,
) -> (Value, Value) {
    let offset = b.with(Binary::Sub, value, field.bias as u64);
    let bits = b.with(Binary::And, offset, field.value_mask() as u64);
    let fitting = b.with(Binary::And, bits, field.mask());
    let (wide, mask) = (b.convert(fitting, Type::I64), b.word(field.mask()));
    let (placed, hole) = (b.binary(Binary::Shl, wide, shift), b.binary(Binary::Shl, mask, shift));
    let cleared = b.and_not(word, hole);
    (b.or(cleared, placed), b.binary(Binary::Ne, bits, fitting))
}

fn wrap(b: &mut Builder, value: Value, domain: Domain) -> Value {
    let span = domain.max.wrapping_sub(domain.min);
    if span == -1 {
        return value;
    }
    let offset = b.with(Binary::Sub, value, domain.min as u64);
    let wrapped = b.with(Binary::And, offset, span as u64);
    b.with(Binary::Add, wrapped, domain.min as u64)
}

/// Divides by 1 where the machine would trap: by 0, which is a fault anyway, and by -1.
fn divide(b: &mut Builder, quotient: bool, x: Value, y: Value) -> Value {
    let (raised, one) = (b.with(Binary::Add, y, 1), b.int(1));
    let awkward = b.with(Binary::Less, raised, 2);
    let divisor = b.select(awkward, one, y);
    if !quotient {
        return b.binary(Binary::Rem, x, divisor);
    }
    let (plain, negated) = (b.binary(Binary::Div, x, divisor), b.binary(Binary::Mul, x, y));
    b.select(awkward, negated, plain)
}
