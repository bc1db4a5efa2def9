//! How a state is packed into words, and how the words are folded into one key.
//!
//! A state of one word is its own key. Otherwise each word, and each pair of numbers above that, is
//! numbered by a table of its own (a node), and the key is the two numbers at the root.

use serde::{Deserialize, Serialize};

/// The bits that hold fields in a state of several words. The top one marks a node's entry as filled.
pub const WORD_BITS: u32 = 63;

/// Where a cell lives. It holds `bias` plus the field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    pub word: usize,
    pub shift: u32,
    pub width: u32,
    pub bias: i32,
    /// Whether the sum wraps as a byte, which puts 255 next to 0.
    pub wraps: bool,
}

impl Field {
    pub fn mask(self) -> u64 {
        (1 << self.width) - 1
    }

    /// What a sum or difference with the bias is masked by.
    pub fn value_mask(self) -> i32 {
        if self.wraps { 255 } else { -1 }
    }

    pub fn get(self, words: &[u64]) -> i32 {
        ((words[self.word] >> self.shift & self.mask()) as i32).wrapping_add(self.bias)
            & self.value_mask()
    }

    /// The field's bits for a value of the cell's type, in place, if the value fits.
    pub fn encode(self, value: i32) -> Option<u64> {
        let bits = u64::from((value.wrapping_sub(self.bias) & self.value_mask()) as u32);
        (bits <= self.mask()).then_some(bits << self.shift)
    }
}

/// How a cell follows from its field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Code {
    Plain,
    /// It shares the field with cells that it excludes, and is 1 while that holds this number.
    Member {
        number: i32,
        is_checked: bool,
    },
    /// It has no field, and is a constant plus multiples of other cells.
    Sum {
        constant: i32,
        terms: Vec<(usize, i32)>,
    },
}

impl Code {
    /// The value of a cell that has a field, given what that holds.
    pub fn read(&self, held: i32) -> i32 {
        if let Code::Member { number, .. } = self { (held == *number).into() } else { held }
    }
}

/// The elements of an array with a computed index are of one width and lie side by side, in as
/// many words as they need; or else all have width 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub fields: Vec<Field>,
    pub words: usize,
    /// The children of each pair, the root last. Word `w` is node `w`; pair `p` is node `words + p`.
    pub pairs: Vec<[usize; 2]>,
    /// One for each cell, or none if all are plain and the model is no net.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub codes: Vec<Code>,
}

impl Layout {
    /// How many nodes have tables: all but the root.
    pub fn nodes(&self) -> usize {
        2 * (self.words - 1)
    }

    /// The bits that a state of one word takes.
    pub fn word_bits(&self) -> u32 {
        self.fields.iter().map(|field| field.shift + field.width).max().unwrap_or(0)
    }

    pub fn code(&self, cell: usize) -> &Code {
        self.codes.get(cell).unwrap_or(&Code::Plain)
    }

    /// For each cell, whether a store to it must be checked against other cells.
    pub fn related_cells(&self) -> Vec<bool> {
        let mut is_related = vec![false; self.fields.len()];
        for (cell, code) in self.codes.iter().enumerate() {
            is_related[cell] |= *code != Code::Plain;
            if let Code::Sum { terms, .. } = code {
                terms.iter().for_each(|&(other, _)| is_related[other] = true);
            }
        }
        is_related
    }

    /// Gives each group's members the field of its first.
    pub fn share_fields<'a>(&mut self, groups: impl IntoIterator<Item = &'a Vec<usize>>) {
        for cells in groups {
            cells.iter().for_each(|&cell| self.fields[cell] = self.fields[cells[0]]);
        }
    }

    /// Whether a cell is a net's place that has room for one token at most.
    pub fn holds_one_token(&self, cell: usize) -> bool {
        match self.codes.get(cell) {
            Some(Code::Member { .. }) => true,
            Some(Code::Plain) => self.fields[cell].width <= 1,
            _ => false,
        }
    }

    pub fn pack(&self, state: &[i32]) -> Vec<u64> {
        let mut words = vec![0; self.words];
        for (cell, (field, &value)) in self.fields.iter().zip(state).enumerate() {
            let held = match self.code(cell) {
                Code::Plain => value,
                Code::Member { number, .. } => value * number,
                Code::Sum { .. } => continue,
            };
            words[field.word] |=
                field.encode(held).expect("the layout was made to hold this state");
        }
        words
    }

    pub fn unpack(&self, words: &[u64]) -> Vec<i32> {
        let stored = |cell: usize| self.code(cell).read(self.fields[cell].get(words));
        let value = |cell| match self.code(cell) {
            Code::Sum { constant, terms } => {
                terms.iter().fold(*constant, |sum, &(other, factor)| {
                    sum.wrapping_add(factor.wrapping_mul(stored(other)))
                })
            }
            _ => stored(cell),
        };
        (0..self.fields.len()).map(value).collect()
    }

    /// Finds the words of a key, and the number that each node gives to its part of them.
    #[inline(always)]
    pub fn unfold(
        &self,
        key: u64,
        ids: &mut [u32],
        words: &mut [u64],
        mut entry: impl FnMut(usize, u32) -> u64,
    ) {
        let Some((root, inner)) = self.pairs.split_last() else {
            words[0] = key;
            return;
        };
        (ids[root[0]], ids[root[1]]) = (key as u32, (key >> 32) as u32);
        for (pair, &[left, right]) in inner.iter().enumerate().rev() {
            let both = entry(self.words + pair, ids[self.words + pair]);
            (ids[left], ids[right]) = (both as u32, (both >> 32) as u32);
        }
        for (node, word) in words.iter_mut().enumerate() {
            *word = entry(node, ids[node]);
        }
    }
}
