//! Sparse memory, whose untouched bytes follow a pattern.

use rustc_hash::FxHashMap;

use crate::*;

/// What memory holds before it is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fill {
    /// Each element holds its own index.
    #[default]
    Indices,
    /// Zeros.
    Zeros,
    /// Seeded random numbers; integers still never repeat within an array of 32-bit elements.
    Random(u64),
}

/// One field of every element of an array, as a function of the element's index.
#[derive(Clone, Debug, Default)]
pub struct Series {
    /// The size of an element.
    pub period: i64,
    /// The field's offset within it.
    pub at: i64,
    /// The field's size, at most 8.
    pub bytes: u8,
    /// Its value at index 0.
    pub first: i64,
    /// What each index adds.
    pub step: i64,
    /// Pairs `(m, c)`, each of which adds `c * (index % m)`.
    pub cycles: Vec<(i64, i64)>,
}

impl Series {
    fn byte(&self, offset: i64) -> Option<u8> {
        let (index, within) = (offset.div_euclid(self.period), offset.rem_euclid(self.period));
        let position = Some(within - self.at).filter(|at| (0..self.bytes.into()).contains(at))?;
        let cycles = self.cycles.iter().map(|&(length, by)| (index.rem_euclid(length), by));
        let value = cycles
            .chain([(index, self.step)])
            .fold(self.first, |sum, (count, by)| sum.wrapping_add(count.wrapping_mul(by)));
        Some((value >> (8 * position)) as u8)
    }
}

/// Scrambles a number; the finaliser of SplitMix64.
pub(super) fn mix(mut x: u64) -> u64 {
    x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

/// Scrambled bits that spell numbers of moderate size, in floats of any width.
pub(super) fn fractions(seed: u64) -> u64 {
    mix(seed) & 0x83ff_83ff_83ff_83ff | 0x3c00_3c00_3c00_3c00
}

/// A region, its owner (a thread's or a block's number, else 0), and the index of a word.
pub(super) type Cell = (RegionId, u64, i64);

/// The contents of all regions.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    fill: Fill,
    /// Bytes that are set before the launch, for every owner.
    preset: FxHashMap<(RegionId, i64), u8>,
    /// Regions whose other elements all hold one value, with the size of an element.
    uniform: FxHashMap<RegionId, (u64, u8)>,
    series: Vec<(RegionId, Series)>,
    /// Regions whose other bytes are [`fractions`].
    fractions: Vec<RegionId>,
    words: FxHashMap<Cell, u64>,
    /// The regions that start some bytes past an aligned address.
    pub displaced: Vec<(RegionId, i64)>,
    /// What reads of unwritten shared and local memory find, if not the pattern.
    pub garbage: Option<super::Garbage>,
}

impl Memory {
    /// Memory that nothing has written.
    pub fn new(fill: Fill) -> Memory {
        Memory { fill, ..Memory::default() }
    }

    /// Sets initial bytes, unless they have been set already.
    pub fn preset(&mut self, region: RegionId, offset: i64, bytes: &[u8]) {
        for (step, &byte) in (0..).zip(bytes) {
            self.preset.entry((region, offset.wrapping_add(step))).or_insert(byte);
        }
    }

    /// Gives every element of a region one value, unless it is preset or has an initialiser.
    pub fn fill_region(&mut self, region: RegionId, bits: u64, bytes: u8) {
        self.uniform.insert(region, (bits, bytes));
    }

    /// Gives a field of every element its value, unless it is preset or has an initialiser.
    pub fn fill_with_series(&mut self, region: RegionId, series: Series) {
        self.series.push((region, series));
    }

    /// Fills a region of unknown type so that arithmetic on it gives varied results. Small integers
    /// would be denormal as floats, and every thread would compute the same from them.
    pub fn fill_with_fractions(&mut self, region: RegionId) {
        self.fractions.push(region);
    }

    fn initial_byte(&self, kernel: &Kernel, id: RegionId, offset: i64) -> u8 {
        let region = &kernel[id];
        if let Some(&byte) = self.preset.get(&(id, offset)) {
            return byte;
        } else if let Some(initial) = &region.initial {
            return initial.get(offset as usize).copied().unwrap_or(0);
        } else if let Some(byte) = self
            .series
            .iter()
            .filter(|series| series.0 == id)
            .find_map(|series| series.1.byte(offset))
        {
            return byte;
        } else if let Some(&(bits, bytes)) = self.uniform.get(&id) {
            return (bits >> (8 * offset.rem_euclid(bytes.into()))) as u8;
        } else if self.fractions.contains(&id) {
            return (fractions(mix(id.0.into()) ^ (offset >> 3) as u64) >> (8 * (offset & 7)))
                as u8;
        }
        let mut element = region.element();
        while let Kind::Struct(fields) = &element.kind
            && let Some(first) = fields.first()
        {
            element = &first.ty;
        }
        let size = if matches!(element.bytes, 1 | 2 | 8) { element.bytes as i64 } else { 4 };
        let index = offset.div_euclid(size);
        let (whole, real) = match self.fill {
            Fill::Zeros => (0, 0.0),
            Fill::Indices => (index, index as f64),
            Fill::Random(seed) => {
                let scrambled = mix(mix(seed + u64::from(id.0)) ^ index as u64);
                (index ^ (mix(seed) & 63) as i64, (scrambled % 33) as f64 / 4.0 - 4.0)
            }
        };
        let bits = match (&element.kind, size) {
            (Kind::Float, 4) => (real as f32).to_bits().into(),
            (Kind::Float, 8) => real.to_bits(),
            (Kind::Bool, _) => whole as u64 & 1,
            _ => whole as u64,
        };
        (bits >> (8 * offset.rem_euclid(size))) as u8
    }

    fn word(&mut self, kernel: &Kernel, cell: Cell) -> &mut u64 {
        if !self.words.contains_key(&cell) {
            let bytes = std::array::from_fn(|at| {
                self.initial_byte(kernel, cell.0, cell.2 << 3 | at as i64)
            });
            self.words.insert(cell, u64::from_le_bytes(bytes));
        }
        self.words.entry(cell).or_default()
    }

    /// Reads up to eight bytes, and replaces them with what `change` gives.
    pub(super) fn exchange(
        &mut self,
        kernel: &Kernel,
        (region, owner, offset): Cell,
        bytes: u8,
        change: impl FnOnce(u64) -> u64,
    ) -> u64 {
        let (shift, keep) = ((offset & 7) * 8, u128::from(mask(bytes * 8)));
        let straddles = shift + i64::from(bytes) * 8 > 64;
        let (low, high) = ((region, owner, offset >> 3), (region, owner, (offset >> 3) + 1));
        let upper = if straddles { *self.word(kernel, high) } else { 0 };
        let word = self.word(kernel, low);
        let both = u128::from(upper) << 64 | u128::from(*word);
        let old = (both >> shift & keep) as u64;
        let both = both & !(keep << shift) | (u128::from(change(old)) & keep) << shift;
        *word = both as u64;
        if straddles {
            *self.word(kernel, high) = (both >> 64) as u64;
        }
        old
    }

    /// The words of global memory that differ from what they held at first, by name and offset.
    pub fn changes(&self, kernel: &Kernel) -> std::collections::BTreeMap<(String, i64), u64> {
        let changed = self.words.iter().filter(|&(&(region, _, index), &word)| {
            let initial =
                std::array::from_fn(|at| self.initial_byte(kernel, region, index << 3 | at as i64));
            kernel[region].space == Space::Global && word != u64::from_le_bytes(initial)
        });
        changed.map(|(cell, &word)| ((kernel[cell.0].name.clone(), cell.2 * 8), word)).collect()
    }
}
