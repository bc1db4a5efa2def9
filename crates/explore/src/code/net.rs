//! A net's transitions as tables. Its code grows with the width of the state, and hardly with their number.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::frame::Frame;
use super::ir::{Binary, Builder, Memory, Value, Var};
use super::{Tables, apply, flag, set_words};
use crate::layout::{Code, Field, Layout};
use crate::net::{Arc, Net};

/// Fields that lie side by side index one table of this many bits, if the set of transitions is short.
const CHUNK_BITS: [u32; 2] = [8, 6];
/// A wider count is compared with each bound that a transition has for it.
const MAX_TABLED_COUNT_BITS: u32 = 4;
/// With more bounds than this, it indexes a table after all, unless they are above the second.
const MAX_COMPARISONS: usize = 3;
const MAX_TABLED_BOUND: i64 = 1 << 10;
/// A wider state is changed in a loop over only the words that a transition touches.
const MAX_DENSE_WORDS: usize = 8;
/// A word of the set that is empty after so many masks, or after twice as many more, and so on,
/// skips the rest.
const FIRST_MASKS: usize = 5;

/// The masks that narrow the set of transitions down to those that are enabled.
struct Enabled<'a> {
    net: &'a Net,
    /// For each word of the set, each with how many transitions it can block.
    masks: Vec<Vec<(u32, Value)>>,
}

/// Applies masks to a variable for as long as that has bits left.
fn narrow(b: &mut Builder, bits: Var, masks: &[(u32, Value)], at_once: usize) {
    let now = if masks.len() > 2 * at_once { at_once } else { masks.len() };
    let old = b.get(bits);
    let new = masks[..now].iter().fold(old, |left, &(_, mask)| b.and(left, mask));
    b.set(bits, new);
    if now < masks.len() {
        let is_any = b.with(Binary::Ne, new, 0);
        b.when(is_any, |b| narrow(b, bits, &masks[now..], 2 * at_once));
    }
}

impl Enabled<'_> {
    /// By word of the set, the transitions that cannot fire while these cells have these counts.
    fn blocked(&self, counts: impl Iterator<Item = (usize, i64)>) -> BTreeMap<usize, u64> {
        let mut words = BTreeMap::new();
        for (cell, count) in counts {
            for (position, _) in self.net.arcs[cell].iter().filter(|it| !it.1.needs.contains(count))
            {
                *words.entry(position / 64).or_default() |= 1 << (position % 64);
            }
        }
        words
    }

    fn look_up(
        &mut self,
        b: &mut Builder,
        index: Value,
        rows: &[BTreeMap<usize, u64>],
        tables: &mut Tables,
    ) {
        let affected = BTreeSet::from_iter(rows.iter().flat_map(BTreeMap::keys));
        // A word's entries lie together, so that the lanes of a warp load from few cache lines.
        for &word in affected {
            let allowed = b.load_at(Memory::Words, tables.words.len(), index);
            tables.words.extend(rows.iter().map(|row| !row.get(&word).unwrap_or(&0)));
            let blockable =
                rows.iter().filter_map(|row| row.get(&word)).fold(0, |all, it| all | it);
            self.masks[word].push((blockable.count_ones(), allowed));
        }
    }

    fn compare(&mut self, b: &mut Builder, cell: usize, count: Value, tables: &mut Tables) {
        // By bound and word: the transitions that are blocked below it, and those blocked from it on.
        let mut bounds = BTreeMap::<i64, BTreeMap<usize, [u64; 2]>>::new();
        for (position, arc) in &self.net.arcs[cell] {
            let limits = [
                (arc.needs.low > 0).then_some(arc.needs.low),
                arc.has_ceiling().then_some(arc.needs.high + 1),
            ];
            for (side, bound) in
                limits.into_iter().enumerate().filter_map(|(side, bound)| Some((side, bound?)))
            {
                bounds.entry(bound).or_default().entry(position / 64).or_default()[side] |=
                    1 << (position % 64);
            }
        }
        if let Some((&last, _)) = bounds
            .last_key_value()
            .filter(|it| bounds.len() > MAX_COMPARISONS && *it.0 <= MAX_TABLED_BOUND)
        {
            let (is_below, last_row) = (b.with(Binary::Less, count, last as u64), b.int(last));
            let index = b.select(is_below, count, last_row);
            return self.look_up(
                b,
                index,
                &Vec::from_iter((0..=last).map(|it| self.blocked([(cell, it)].into_iter()))),
                tables,
            );
        }
        for (bound, words) in bounds {
            let is_below = b.with(Binary::Less, count, bound as u64);
            for (word, blocked) in words {
                let [below, above] = blocked.map(|it| b.word(!it));
                let allowed = b.select(is_below, below, above);
                self.masks[word].push(((blocked[0] | blocked[1]).count_ones(), allowed));
            }
        }
    }
}

/// Fills the output with the enabled transitions.
pub(super) fn inspect(
    b: &mut Builder,
    frame: &mut Frame,
    (net, layout): (&Net, &Layout),
    words: usize,
    tables: &mut Tables,
) {
    let mut enabled = Enabled { net, masks: vec![Vec::new(); words] };
    let mut fields = BTreeMap::<(usize, u32), (Field, Vec<usize>)>::new();
    for cell in (0..net.arcs.len())
        .filter(|&it| net.arcs[it].iter().any(|(_, arc)| arc.needs.low > 0 || arc.has_ceiling()))
    {
        let field = layout.fields[cell];
        if field.width > 0
            && (field.width <= MAX_TABLED_COUNT_BITS || layout.codes[cell] != Code::Plain)
        {
            fields.entry((field.word, field.shift)).or_insert((field, Vec::new())).1.push(cell);
        } else {
            let count = frame.cell(b, cell);
            enabled.compare(b, cell, count, tables);
        }
    }
    let (mut rest, most_bits) =
        (&Vec::from_iter(fields.into_values())[..], CHUNK_BITS[usize::from(words > 2)]);
    while let Some(&(first, _)) = rest.first() {
        let fits = |(field, _): &&(Field, _)| {
            field.word == first.word && field.shift + field.width <= first.shift + most_bits
        };
        let chunk =
            rest.split_off(..rest.iter().take_while(fits).count().max(1)).expect("it is that long");
        let last = chunk[chunk.len() - 1].0;
        let whole = Field { width: last.shift + last.width - first.shift, ..first };
        let row = |bits: u64| {
            let content =
                move |field: &Field| (bits >> (field.shift - first.shift) & field.mask()) as i32;
            enabled.blocked(chunk.iter().flat_map(|(field, cells)| {
                cells.iter().map(move |&it| (it, layout.codes[it].read(content(field)).into()))
            }))
        };
        let (rows, index) = (Vec::from_iter((0..=whole.mask()).map(row)), frame.field(b, whole));
        enabled.look_up(b, index, &rows, tables);
    }
    let all = set_words(0..net.transitions.len(), words);
    for (word, (mut masks, all)) in enabled.masks.into_iter().zip(all).enumerate() {
        masks.sort_by_key(|mask| Reverse(mask.0));
        let all = b.word(all);
        let left = b.var(all);
        narrow(b, left, &masks, FIRST_MASKS);
        let (index, bits) = (b.int(word), b.get(left));
        b.store(index, bits);
    }
}

/// What a transition does to one word. Its guard ensures that what it takes is there.
#[derive(Clone, Copy, Default)]
struct Change {
    take: u64,
    put: u64,
    /// The top bits of the counts that it raises, from which nothing may carry.
    tops: u64,
    /// The bits that must be 0 before it puts anything: those of a group that is only claimed.
    empty: u64,
}

/// By word. `None` if a count that it adds does not fit at all.
fn changes(layout: &Layout, arcs: &[Arc]) -> Option<BTreeMap<usize, Change>> {
    let mut words = BTreeMap::<usize, Change>::new();
    for arc in arcs.iter().filter(|arc| arc.change != 0) {
        let (field, size) = (layout.fields[arc.cell], arc.change.unsigned_abs());
        let (amount, tops, empty) = match layout.codes[arc.cell] {
            Code::Sum { .. } => continue,
            Code::Plain if size > field.mask() => return None,
            Code::Plain => (size, 1 << (field.width - 1), 0),
            Code::Member { number, is_checked } => {
                (number as u64, 0, if is_checked { field.mask() } else { 0 })
            }
        };
        let change = words.entry(field.word).or_default();
        if arc.change < 0 {
            change.take |= amount << field.shift;
        } else {
            change.put |= amount << field.shift;
            change.tops |= tops << field.shift;
            change.empty |= empty << field.shift;
        }
    }
    Some(words)
}

/// Changes a word of the output, and returns bits that are not all 0 if the result does not fit.
fn add(b: &mut Builder, index: Value, [take, put, tops, empty]: [Value; 4]) -> Value {
    let old = b.load(Memory::State, index);
    let rest = b.binary(Binary::Sub, old, take);
    let new = b.binary(Binary::Add, rest, put);
    b.store(index, new);
    let (both, either) = (b.and(rest, put), b.or(rest, put));
    let passed_on = b.and_not(either, new);
    let carries = b.or(both, passed_on);
    let (overflow, clash) = (b.and(carries, tops), b.and(rest, empty));
    b.or(overflow, clash)
}

/// Turns the output into the successor by a transition, or by the stutter that follows the last.
pub(super) fn apply(
    b: &mut Builder,
    (net, layout): (&Net, &Layout),
    transition: Value,
    flags: Var,
    tables: &mut Tables,
) {
    let all = Vec::from_iter(
        net.transitions
            .iter()
            .map(|(_, arcs)| changes(layout, arcs))
            .chain([Some(BTreeMap::new())]),
    );
    let mut misfit = b.word(0);
    if all.iter().any(Option::is_none) {
        let never_fits = b.load_at(
            Memory::Ints,
            tables.add_ints(all.iter().map(|it| it.is_none().into())),
            transition,
        );
        misfit = b.placed(never_fits, 0);
    }
    let all = Vec::from_iter(all.into_iter().map(Option::unwrap_or_default));
    let carried = if layout.words <= MAX_DENSE_WORDS {
        dense(b, layout, &all, transition, tables)
    } else {
        sparse(b, &all, transition, tables)
    };
    let misfit = b.any(&[misfit, carried]);
    apply::raise(b, flags, &[(misfit, flag::MISFIT)]);
}

fn dense(
    b: &mut Builder,
    layout: &Layout,
    all: &[BTreeMap<usize, Change>],
    transition: Value,
    tables: &mut Tables,
) -> Value {
    let mut misfit = b.word(0);
    for word in 0..layout.words {
        let changes =
            Vec::from_iter(all.iter().map(|it| it.get(&word).copied().unwrap_or_default()));
        // Nothing carries from a field that is not raised, so one mask serves all transitions.
        let tops = changes.iter().fold(0, |all, it| all | it.tops);
        let is_checked = tops != 0 || changes.iter().any(|it| it.empty != 0);
        let mut column = |value: &dyn Fn(&Change) -> u64| {
            if changes.iter().all(|it| value(it) == 0) {
                return b.word(0);
            }
            tables.words.extend(changes.iter().map(value));
            b.load_at(Memory::Words, tables.words.len() - changes.len(), transition)
        };
        let take = column(&|it| if is_checked { it.take } else { 0 });
        let put = column(&|it| if is_checked { it.put } else { it.put.wrapping_sub(it.take) });
        let (empty, tops, index) = (column(&|it| it.empty), b.word(tops), b.int(word));
        let carried = add(b, index, [take, put, tops, empty]);
        misfit = b.or(misfit, carried);
    }
    misfit
}

fn sparse(
    b: &mut Builder,
    all: &[BTreeMap<usize, Change>],
    transition: Value,
    tables: &mut Tables,
) -> Value {
    let mut starts = vec![tables.words.len() as i32];
    for changes in all {
        tables.words.extend(
            changes
                .iter()
                .flat_map(|(&word, it)| [it.take, it.put, it.tops, it.empty, word as u64]),
        );
        starts.push(tables.words.len() as i32);
    }
    let (starts, none) = (tables.add_ints(starts), b.word(0));
    let [first, end] = [0, 1].map(|next| b.load_at(Memory::Ints, starts + next, transition));
    let (row, misfit) = (b.var(first), b.var(none));
    b.repeat(|b| {
        let here = b.get(row);
        let is_done = b.binary(Binary::Eq, here, end);
        b.break_if(is_done);
        let [take, put, tops, empty, word] =
            [0, 1, 2, 3, 4].map(|column| b.load_at(Memory::Words, column, here));
        let index = b.convert(word, super::ir::Type::I32);
        let (carried, next) =
            (add(b, index, [take, put, tops, empty]), b.with(Binary::Add, here, 5));
        b.set_bits(misfit, carried);
        b.set(row, next);
    });
    b.get(misfit)
}
