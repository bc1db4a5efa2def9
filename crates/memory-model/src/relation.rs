//! Binary relations over events, as matrices of bits.

use std::collections::VecDeque;
use std::ops::{BitAnd, BitOr, Sub};

use crate::Set;
use crate::set::ones;

/// A relation over the events `0..size`. `|`, `&` and `-` are union, intersection and difference.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relation {
    size: usize,
    /// Words in a row.
    width: usize,
    bits: Vec<u64>,
}

impl Relation {
    /// The empty relation.
    pub fn new(size: usize) -> Relation {
        let width = size.div_ceil(64).max(1);
        Relation { size, width, bits: vec![0; size * width] }
    }

    /// The relation with these pairs.
    pub fn of(size: usize, pairs: impl IntoIterator<Item = (usize, usize)>) -> Relation {
        let mut relation = Relation::new(size);
        pairs.into_iter().for_each(|(from, to)| relation.insert(from, to));
        relation
    }

    /// Relates the events that have the same key. An event without one is related to nothing.
    pub fn same<K: Ord>(size: usize, key: impl Fn(usize) -> Option<K>) -> Relation {
        let mut keyed: Vec<(K, usize)> = (0..size).filter_map(|e| Some((key(e)?, e))).collect();
        keyed.sort_unstable();
        let mut relation = Relation::new(size);
        for class in keyed.chunk_by(|a, b| a.0 == b.0) {
            let members: Set = class.iter().map(|&(_, event)| event).collect();
            class.iter().for_each(|&(_, event)| relation.insert_all(event, &members));
        }
        relation
    }

    /// Relates each member of `set` to itself.
    pub fn identity(size: usize, set: &Set) -> Relation {
        Relation::of(size, set.iter().map(|event| (event, event)))
    }

    /// Adds a pair.
    pub fn insert(&mut self, from: usize, to: usize) {
        self.bits[from * self.width + to / 64] |= 1 << (to % 64);
    }

    /// Relates `from` to every member of `set`.
    pub fn insert_all(&mut self, from: usize, set: &Set) {
        self.row_mut(from).iter_mut().enumerate().for_each(|(at, word)| *word |= set.word(at));
    }

    /// Whether the pair is in the relation.
    pub fn contains(&self, from: usize, to: usize) -> bool {
        self.bits[from * self.width + to / 64] >> (to % 64) & 1 == 1
    }

    /// Whether there is no pair.
    pub fn is_empty(&self) -> bool {
        self.bits.iter().all(|&word| word == 0)
    }

    /// The events that `from` is related to.
    pub fn successors(&self, from: usize) -> impl Iterator<Item = usize> + '_ {
        ones(self.row(from))
    }

    /// How many events `from` is related to.
    pub fn degree(&self, from: usize) -> u32 {
        self.row(from).iter().map(|word| word.count_ones()).sum()
    }

    /// Every pair.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        let row_bits = self.width * 64;
        ones(&self.bits).map(move |bit| (bit / row_bits, bit % row_bits))
    }

    /// Composition: one step of this relation, then one of `next`.
    pub fn then(&self, next: &Relation) -> Relation {
        let mut result = Relation::new(self.size);
        for from in 0..self.size {
            let row = result.row_mut(from);
            for middle in ones(self.row(from)) {
                row.iter_mut().zip(next.row(middle)).for_each(|(word, more)| *word |= more);
            }
        }
        result
    }

    /// Every pair, reversed.
    pub fn inverse(&self) -> Relation {
        Relation::of(self.size, self.pairs().map(|(from, to)| (to, from)))
    }

    /// The transitive closure.
    pub fn closure(mut self) -> Relation {
        let width = self.width;
        // The events whose successors the row at hand has already.
        let mut followed = vec![0u64; width];
        // Later rows are closed first. Most edges lead to one, and it then brings all that it reaches.
        for from in (0..self.size).rev() {
            followed.fill(0);
            let mut at = 0;
            while at < width {
                let open = self.bits[from * width + at] & !followed[at];
                if open == 0 {
                    at += 1;
                    continue;
                }
                let middle = 64 * at + open.trailing_zeros() as usize;
                followed[at] |= 1 << (middle % 64);
                for (word, followed) in followed.iter_mut().enumerate() {
                    let more = self.bits[middle * width + word];
                    self.bits[from * width + word] |= more;
                    *followed |= if middle > from { more } else { 0 };
                }
                at = if middle > from { at } else { 0 };
            }
        }
        self
    }

    /// The reflexive closure: this step may be left out.
    pub fn optional(mut self) -> Relation {
        (0..self.size).for_each(|event| self.insert(event, event));
        self
    }

    /// The pairs of two different events.
    pub fn distinct(mut self) -> Relation {
        for event in 0..self.size {
            self.bits[event * self.width + event / 64] &= !(1 << (event % 64));
        }
        self
    }

    /// The pairs that lead from a lower event to a higher one.
    pub fn ascending(mut self) -> Relation {
        for event in 0..self.size {
            let row = self.row_mut(event);
            row[..event / 64].fill(0);
            row[event / 64] &= !1 << (event % 64);
        }
        self
    }

    /// The pairs that start in `sources` and end in `targets`.
    pub fn between(&self, sources: &Set, targets: &Set) -> Relation {
        let mut result = Relation::new(self.size);
        sources.iter().for_each(|from| result.insert_all(from, targets));
        result & self
    }

    /// A pair `(a, b)` of this relation for which `back` holds `(b, a)`.
    pub fn contradicted_by(&self, back: &Relation) -> Option<(usize, usize)> {
        self.pairs().find(|&(from, to)| back.contains(to, from))
    }

    /// An event that is related to itself.
    pub fn reflexive_event(&self) -> Option<usize> {
        (0..self.size).find(|&event| self.contains(event, event))
    }

    /// A shortest path of at least one step, with both of its ends.
    pub fn path(&self, from: usize, to: usize) -> Option<Vec<usize>> {
        let mut previous = vec![None; self.size];
        let mut queue = VecDeque::from([from]);
        while previous[to].is_none() {
            let event = queue.pop_front()?;
            for next in self.successors(event) {
                if previous[next].is_none() {
                    previous[next] = Some(event);
                    queue.push_back(next);
                }
            }
        }
        let mut path = vec![to, previous[to]?];
        while path[path.len() - 1] != from {
            path.push(previous[path[path.len() - 1]]?);
        }
        path.reverse();
        Some(path)
    }

    /// A cycle, as a path that ends where it starts.
    pub fn cycle(&self) -> Option<Vec<usize>> {
        let event = self.clone().closure().reflexive_event()?;
        self.path(event, event)
    }

    fn row(&self, event: usize) -> &[u64] {
        &self.bits[event * self.width..][..self.width]
    }

    fn row_mut(&mut self, event: usize) -> &mut [u64] {
        &mut self.bits[event * self.width..][..self.width]
    }
}

macro_rules! wordwise {
    ($operator:ident, $method:ident, $combine:expr) => {
        impl $operator<&Relation> for Relation {
            type Output = Relation;
            fn $method(mut self, other: &Relation) -> Relation {
                self.bits.iter_mut().zip(&other.bits).for_each(|(a, &b)| *a = $combine(*a, b));
                self
            }
        }

        impl $operator<&Relation> for &Relation {
            type Output = Relation;
            fn $method(self, other: &Relation) -> Relation {
                self.clone().$method(other)
            }
        }
    };
}

wordwise!(BitOr, bitor, u64::bitor);
wordwise!(BitAnd, bitand, u64::bitand);
wordwise!(Sub, sub, |a: u64, b: u64| a & !b);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closure_is_what_repeated_composition_gives() {
        for (size, factor) in [(7, 3), (70, 11), (70, 29), (150, 37), (150, 64)] {
            let scattered =
                (0..size).flat_map(|n| [(n, (n * factor + 1) % size), (n * n % size, n)]);
            for kept in [2, 3, 5] {
                let relation = Relation::of(size, scattered.clone().step_by(kept));
                let squared = (0..8).fold(relation.clone(), |all, _| all.then(&all) | &all);
                assert_eq!(relation.closure(), squared);
            }
        }
    }

    #[test]
    fn operations_cross_word_boundaries() {
        let chain = Relation::of(130, (0..129).map(|event| (event, event + 1)));
        let all = Relation::same(130, |_| Some(()));
        assert_eq!(chain.clone().closure(), all.clone().ascending());
        assert_eq!(all.clone().ascending() | &all.clone().ascending().inverse(), all.distinct());
        assert_eq!(chain.then(&chain).successors(63).collect::<Vec<_>>(), [65]);
        assert_eq!(chain.path(62, 65), Some(vec![62, 63, 64, 65]));
        assert_eq!(chain.cycle(), None);
        assert_eq!((chain | &Relation::of(130, [(65, 63)])).cycle(), Some(vec![63, 64, 65, 63]));
    }
}
