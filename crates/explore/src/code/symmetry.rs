//! Replaces a state by the least of its images, word by word, under a group of symmetries.
//!
//! An image is a union of table entries, one for each few bits of the state.

use model::Image;

use super::Tables;
use super::ir::{Binary, Builder, Memory, Type, Value};
use crate::layout::Layout;

/// The most bits that one table is indexed by, unless a cell whose values change is wider.
const CHUNK_BITS: u32 = 6;

/// Bits that lie side by side, as runs of them that each belong to one cell.
struct Chunk {
    word: usize,
    shift: u32,
    width: u32,
    /// The cell, the run's first bit within it, and the run's width.
    runs: Vec<(usize, u32, u32)>,
}

pub fn least_image(layout: &Layout, symmetries: &[Vec<Image>], state: &[i32]) -> Vec<u64> {
    let image = |symmetry: &Vec<Image>| {
        let mut image = vec![0; state.len()];
        for (Image { cell, values }, &value) in symmetry.iter().zip(state) {
            image[*cell] = values.as_ref().map_or(value, |values| values[value as usize]);
        }
        layout.pack(&image)
    };
    symmetries.iter().map(image).fold(layout.pack(state), Ord::min)
}

fn chunks(layout: &Layout, symmetries: &[Vec<Image>]) -> Vec<Chunk> {
    let mut cells: Vec<usize> =
        (0..layout.fields.len()).filter(|&it| layout.fields[it].width > 0).collect();
    cells.sort_by_key(|&cell| (layout.fields[cell].word, layout.fields[cell].shift));
    let mut chunks = Vec::<Chunk>::new();
    for cell in cells {
        let field = layout.fields[cell];
        let is_mapped = symmetries.iter().any(|symmetry| symmetry[cell].values.is_some());
        let width = if is_mapped { field.width } else { 1 };
        for first in (0..field.width).step_by(width as usize) {
            let (word, shift) = (field.word, field.shift + first);
            let has_room = |it: &Chunk| {
                (it.word, it.shift + it.width) == (word, shift) && it.width + width <= CHUNK_BITS
            };
            if !chunks.last().is_some_and(has_room) {
                chunks.push(Chunk { word, shift, width: 0, runs: Vec::new() });
            }
            let chunk = chunks.last_mut().expect("one was just added");
            chunk.width += width;
            chunk.runs.push((cell, first, width));
        }
    }
    chunks
}

/// What a chunk's bits put into one word of an image.
fn contribution(
    layout: &Layout,
    symmetry: &[Image],
    chunk: &Chunk,
    word: usize,
    mut bits: u64,
) -> u64 {
    let mut image = 0;
    for &(cell, first, width) in &chunk.runs {
        let (Image { cell, values }, value) = (&symmetry[cell], bits & ((1 << width) - 1));
        let value =
            values.as_ref().map_or(value, |all| all.get(value as usize).map_or(0, |&it| it as u64));
        let field = layout.fields[*cell];
        image |= if field.word == word { value << (field.shift + first) } else { 0 };
        bits >>= width;
    }
    image
}

pub(super) fn reduce(
    b: &mut Builder,
    layout: &Layout,
    symmetries: &[Vec<Image>],
    tables: &mut Tables,
) {
    let chunks = chunks(layout, symmetries);
    let feeds = |chunk: &Chunk, word| {
        symmetries
            .iter()
            .any(|it| chunk.runs.iter().any(|run| layout.fields[it[run.0].cell].word == word))
    };
    let sources: Vec<Vec<&Chunk>> = (0..layout.words)
        .map(|word| chunks.iter().filter(|it| feeds(it, word)).collect())
        .collect();
    let first = tables.words.len();
    for symmetry in symmetries {
        for (word, chunk) in
            sources.iter().enumerate().flat_map(|(word, all)| all.iter().map(move |it| (word, it)))
        {
            tables.words.extend(
                (0..1 << chunk.width).map(|bits| contribution(layout, symmetry, chunk, word, bits)),
            );
        }
    }
    let (end, stride) = (tables.words.len(), (tables.words.len() - first) / symmetries.len());
    let state = super::rules::output(b, layout.words);
    let least: Vec<_> = state.iter().map(|&word| b.var(word)).collect();
    let (start, zero, one) = (b.int(first), b.int(0), b.int(1));
    let row = b.var(start);
    b.repeat(|b| {
        let here = b.get(row);
        let is_done = b.with(Binary::Eq, here, end as u64);
        b.break_if(is_done);
        // The image stays in the running until one of its words is greater, and wins with a lesser one.
        let (is_running, has_won, mut offset) = (b.var(one), b.var(zero), 0);
        for (chunks, &least) in sources.iter().zip(&least) {
            let running = b.get(is_running);
            b.when(running, |b| {
                let mut image = b.word(0);
                for chunk in chunks {
                    let entry = entry(b, state[chunk.word], chunk, here, offset);
                    (image, offset) = (b.or(image, entry), offset + (1 << chunk.width));
                }
                let (old, won) = (b.get(least), b.get(has_won));
                let (is_less, is_equal) =
                    (b.binary(Binary::Less, image, old), b.binary(Binary::Eq, image, old));
                let wins = b.or(won, is_less);
                let (new, runs_on) = (b.select(wins, image, old), b.or(wins, is_equal));
                [(least, new), (has_won, wins), (is_running, runs_on)]
                    .into_iter()
                    .for_each(|(var, it)| b.set(var, it));
            });
        }
        let next = b.with(Binary::Add, here, stride as u64);
        b.set(row, next);
    });
    for (word, least) in least.into_iter().enumerate() {
        let (index, value) = (b.int(word), b.get(least));
        b.store(index, value);
    }
}

fn entry(b: &mut Builder, word: Value, chunk: &Chunk, row: Value, offset: usize) -> Value {
    let shifted = b.with(Binary::Shr, word, chunk.shift.into());
    let low = b.convert(shifted, Type::I32);
    let bits = b.with(Binary::And, low, (1 << chunk.width) - 1);
    let index = b.binary(Binary::Add, row, bits);
    b.load_at(Memory::Words, offset, index)
}
