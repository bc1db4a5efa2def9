//! The visited states of one bin: the latest in a table in memory, and the rest in runs on disk.
//!
//! A Bloom filter shows that most new states are in no run. The others wait for the end of the
//! level, and are then looked up together.

use std::path::PathBuf;

use super::run::{LOAD, Run, hash, home, is_empty, vacancy};
use crate::Error;
use crate::cpu::{HostBuffer, prefetch};
use crate::engine::{TAG_BYTES, filter_bits, scaled};
use crate::search::spool::Spool;
use crate::staging::Staging;

/// How many probes are on their way from memory while one is made.
const LOOKAHEAD: usize = 32;
/// The slots past a table's last home.
const SPARE_SLOTS: usize = 96;
const GROWTH: usize = 4;
/// How full a table gets while there is memory to grow it, in percent.
const LIGHT_LOAD: usize = 60;
/// How many bits of the filter stand for a state.
const FILTER_BITS: u32 = 2;
/// So many runs of one tier are merged.
const FAN_IN: usize = 4;
/// How many words are handed to a reader at a time.
const READ_WORDS: usize = 1 << 16;

/// The percentages of a shard's budget. Until it has a run, the table has the filter's too.
const TABLE_SHARE: u64 = 45;
const FILTER_SHARE: u64 = 40;
const WAITING_SHARE: u64 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Novelty {
    /// The states may be in a run.
    Unknown,
    /// They are in none, or it does not matter.
    Settled,
}

pub struct Shard {
    words: usize,
    folder: PathBuf,
    budget: u64,
    table: HostBuffer,
    homes: usize,
    stored: usize,
    /// The most states that the table takes.
    room: usize,
    /// The state that is all zeros, which a slot cannot tell from none.
    has_zero: bool,
    filter: HostBuffer,
    runs: Vec<Run>,
    waiting: Spool,
}

fn words_of(buffer: &HostBuffer) -> &[u64] {
    bytemuck::cast_slice(buffer)
}

fn add_to_filter(filter: &mut HostBuffer, table: &[u64], words: usize) {
    let filter: &mut [u64] = bytemuck::cast_slice_mut(filter);
    let mut add = |slot: &[u64]| {
        let (word, bits) = filter_bits(hash(slot), filter.len(), FILTER_BITS);
        filter[word] |= bits;
    };
    // An empty slot only sets the same two bits again, which costs less than telling it apart.
    match words {
        1 => table.iter().for_each(|&word| add(&[word])),
        _ => table.chunks_exact(words).for_each(add),
    }
}

impl Shard {
    pub fn new(words: usize, folder: PathBuf, budget: u64) -> Result<Shard, Error> {
        let mut shard = Shard {
            waiting: Shard::spool(words, &folder, budget),
            words,
            folder,
            budget,
            table: HostBuffer::default(),
            homes: 0,
            stored: 0,
            room: 0,
            has_zero: false,
            filter: HostBuffer::default(),
            runs: Vec::new(),
        };
        shard.resize(SPARE_SLOTS).map(|()| shard)
    }

    fn spool(words: usize, folder: &std::path::Path, budget: u64) -> Spool {
        let (size, bytes) = (8 * words + TAG_BYTES, budget * WAITING_SHARE / 100);
        Spool::new(size, Some(folder.to_owned()), Staging::default(), bytes)
    }

    fn max_homes(&self) -> usize {
        let share = TABLE_SHARE + if self.runs.is_empty() { FILTER_SHARE } else { 0 };
        ((self.budget * share / 100) as usize / 8 / self.words).max(SPARE_SLOTS)
    }

    pub fn set_budget(&mut self, bytes: u64) -> Result<(), Error> {
        (self.budget, self.waiting) = (bytes, Shard::spool(self.words, &self.folder, bytes));
        self.filter = HostBuffer::default();
        if self.homes > self.max_homes() { self.write_run() } else { self.make_filter() }
    }

    pub fn expect(&mut self, states: usize) -> Result<(), Error> {
        let homes = (states * 100 / LIGHT_LOAD).min(self.max_homes());
        if homes > self.homes { self.resize(homes) } else { Ok(()) }
    }

    /// With at least as many homes as before, no state lands a line further past the last than one did.
    fn resize(&mut self, homes: usize) -> Result<(), Error> {
        let words = self.words;
        let mut larger = HostBuffer::new((8 * words * (homes + SPARE_SLOTS)) as u64)?;
        let table: &mut [u64] = bytemuck::cast_slice_mut(&mut larger);
        let mut insert = |state: &[u64]| {
            let slot = vacancy(table, home(hash(state), homes, state.len()), state)
                .expect("a state is there once");
            table[slot * state.len()..][..state.len()].copy_from_slice(state);
        };
        let old = words_of(&self.table);
        match words {
            1 => old.iter().filter(|&&word| word != 0).for_each(|&word| insert(&[word])),
            _ => old.chunks_exact(words).filter(|slot| !is_empty(slot)).for_each(insert),
        }
        (self.table, self.homes) = (larger, homes);
        self.room = homes * if self.may_grow() { LIGHT_LOAD } else { LOAD } / 100;
        Ok(())
    }

    fn may_grow(&self) -> bool {
        self.max_homes() >= self.homes / 2 * 3
    }

    #[cold]
    fn make_room(&mut self) -> Result<(), Error> {
        if self.may_grow() {
            self.resize(self.max_homes().min(GROWTH * self.homes))
        } else {
            self.write_run()
        }
    }

    fn write_run(&mut self) -> Result<(), Error> {
        let table = words_of(&self.table);
        self.runs.push(Run::of(&self.folder, table, self.homes, self.stored)?);
        if !self.filter.is_empty() {
            add_to_filter(&mut self.filter, table, self.words);
        }
        self.stored = 0;
        if self.homes == self.max_homes() {
            self.table.fill(0);
        } else {
            self.table = HostBuffer::default();
            self.resize(self.max_homes())?;
        }
        while let Some(first) = self.runs.len().checked_sub(FAN_IN)
            && self.runs[first].tier == self.runs[self.runs.len() - 1].tier
        {
            let merged = Run::merge(&self.folder, &self.runs[first..], self.words)?;
            self.runs.truncate(first);
            self.runs.push(merged);
        }
        if self.filter.is_empty() { self.make_filter() } else { Ok(()) }
    }

    fn make_filter(&mut self) -> Result<(), Error> {
        if !self.runs.is_empty() {
            self.filter = HostBuffer::new((self.budget * FILTER_SHARE / 100 / 8).max(1) * 8)?;
        }
        let mut add = |table: &[u64]| add_to_filter(&mut self.filter, table, self.words);
        self.runs.iter().try_for_each(|run| run.with_table(&mut add))
    }

    /// Stores tagged states, and returns those that are new, moved to the front.
    pub fn sift<'a>(&mut self, entries: &'a mut [u8], novelty: Novelty) -> Result<&'a [u8], Error> {
        // With the width known, the loops over words vanish.
        let kept = match self.words {
            1 => self.sift_through(&mut [0], entries, novelty),
            words => self.sift_through(&mut vec![0; words], entries, novelty),
        }?;
        Ok(&entries[..kept])
    }

    #[inline(always)]
    fn sift_through(
        &mut self,
        state: &mut [u64],
        entries: &mut [u8],
        novelty: Novelty,
    ) -> Result<usize, Error> {
        let (words, size) = (state.len(), size_of_val(state) + TAG_BYTES);
        let (count, mut kept) = (entries.len() / size, 0);
        let read = |state: &mut [u64], entries: &[u8], at: usize| {
            bytemuck::cast_slice_mut(state).copy_from_slice(&entries[at * size..][..8 * words]);
            hash(state)
        };
        for ahead in 0..count + LOOKAHEAD {
            let (table, filter) = (words_of(&self.table), words_of(&self.filter));
            if ahead < count {
                let hash = read(state, entries, ahead);
                prefetch(table.as_ptr().wrapping_add(home(hash, self.homes, words) * words));
                prefetch(filter.as_ptr().wrapping_add(scaled(hash, filter.len())));
            }
            let Some(at) = ahead.checked_sub(LOOKAHEAD) else { continue };
            let (hash, entry) = (read(state, entries, at), at * size..(at + 1) * size);
            if is_empty(state) {
                if std::mem::replace(&mut self.has_zero, true) {
                    continue;
                }
            } else {
                let Some(slot) = vacancy(table, home(hash, self.homes, words), state) else {
                    continue;
                };
                let (word, bits) = filter_bits(hash, filter.len(), FILTER_BITS);
                if novelty == Novelty::Unknown
                    && filter.get(word).is_some_and(|it| it & bits == bits)
                {
                    self.waiting.extend(&entries[entry])?;
                    continue;
                }
                bytemuck::cast_slice_mut(&mut self.table)[slot * words..][..words]
                    .copy_from_slice(state);
                self.stored += 1;
                if self.stored > self.room || slot > self.homes + SPARE_SLOTS / 3 * 2 {
                    self.make_room()?;
                }
            }
            entries.copy_within(entry, kept);
            kept += size;
        }
        Ok(kept)
    }

    pub fn is_unsettled(&self) -> bool {
        self.waiting.len() > 0
    }

    /// Stores the waiting states that are in no run, and hands them to `new`.
    pub fn settle(&mut self, new: impl Fn(&[u8]) -> Result<(), Error>) -> Result<(), Error> {
        // Each is also in the list that it came from and the one that it goes to. Only a few
        // shards settle at once, so each may take more than its share.
        let at_once = (self.budget / 2 / (16 + 24 * self.words as u64)).max(1024);
        for first in (0..self.waiting.len()).step_by(at_once as usize) {
            let stretch = first..self.waiting.len().min(first + at_once);
            let mut fresh = self.waiting.with_stretch(stretch, |entries| match self.words {
                1 => self.unvisited(entries, 1),
                words => self.unvisited(entries, words),
            })?;
            new(self.sift(&mut fresh, Novelty::Settled)?)?;
        }
        self.waiting.clear();
        Ok(())
    }

    /// Those that it does not have, each once.
    #[inline(always)]
    fn unvisited(&self, entries: &[u8], words: usize) -> Result<Vec<u8>, Error> {
        let size = 8 * words + TAG_BYTES;
        let states = entries.chunks_exact(size).flat_map(|entry| entry[..8 * words].as_chunks().0);
        let states = Vec::from_iter(states.copied().map(u64::from_ne_bytes));
        let state = |at: usize| &states[at * words..][..words];
        let mut order = Vec::from_iter((0..entries.len() / size).map(|at| (hash(state(at)), at)));
        order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| state(a.1).cmp(state(b.1))));
        order.dedup_by(|a, b| a.0 == b.0 && state(a.1) == state(b.1));
        let mut remove_held = |table: &[u64], homes: usize| {
            let mut kept = 0;
            for position in 0..order.len() {
                let ahead = order[(position + LOOKAHEAD).min(order.len() - 1)].0;
                prefetch(table.as_ptr().wrapping_add(home(ahead, homes, words) * words));
                let (hash, at) = order[position];
                order[kept] = (hash, at);
                kept += usize::from(vacancy(table, home(hash, homes, words), state(at)).is_some());
            }
            order.truncate(kept);
        };
        // Most steps back are short, so the latest run is the likeliest.
        for run in self.runs.iter().rev() {
            run.with_table(|table| remove_held(table, run.homes))?;
        }
        // The table may become a run while these are stored, and has those of an earlier stretch.
        remove_held(words_of(&self.table), self.homes);
        let mut fresh = Vec::with_capacity(order.len() * size);
        order.iter().for_each(|&(_, at)| fresh.extend_from_slice(&entries[at * size..][..size]));
        Ok(fresh)
    }

    pub fn read(&self, mut visit: impl FnMut(&[u8]) -> Result<(), Error>) -> Result<(), Error> {
        if self.has_zero {
            visit(&vec![0; 8 * self.words])?;
        }
        let mut read = |table: &[u64]| {
            table.chunks(READ_WORDS.next_multiple_of(self.words)).try_for_each(|stretch| {
                let held = stretch.chunks_exact(self.words).filter(|slot| !is_empty(slot));
                visit(bytemuck::cast_slice(&Vec::from_iter(held.flatten().copied())))
            })
        };
        read(words_of(&self.table))?;
        self.runs.iter().try_for_each(|run| run.with_table(&mut read)?)
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;
    use rustc_hash::FxHashSet;

    use super::*;

    #[test]
    fn each_state_is_new_once_through_growth_runs_and_merges() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), SmallRng::seed_from_u64(1));
        for (words, budget) in [(1, 0), (1, 40_000), (3, 9_000), (1, 1 << 22)] {
            let mut shard = Shard::new(words, folder.path().to_owned(), budget).unwrap();
            let (mut seen, found) = (FxHashSet::default(), std::cell::RefCell::new(Vec::new()));
            let note = |entries: &[u8]| {
                let states =
                    entries.chunks(8 * words + TAG_BYTES).map(|it| it[..8 * words].to_vec());
                found.borrow_mut().extend(states);
                Ok(())
            };
            for level in 0..40u64 {
                let mut entries = Vec::new();
                for _ in 0..1000 {
                    let value = random.random_range(0..=1500 * level);
                    let state: Vec<u8> = bytemuck::pod_collect_to_vec(&vec![value; words]);
                    entries.extend([&state[..], &[7; TAG_BYTES]].concat());
                    seen.insert(state);
                }
                note(shard.sift(&mut entries, Novelty::Unknown).unwrap()).unwrap();
                if level % 3 == 0 {
                    shard.settle(note).unwrap();
                    assert_eq!(found.borrow().len(), seen.len());
                }
            }
            assert_eq!(FxHashSet::from_iter(found.into_inner()), seen);
            assert_eq!(shard.runs.iter().any(|run| run.tier > 0), budget < 1 << 20);
            let read = shard.read(|states| {
                assert!(states.chunks(8 * words).all(|state| seen.remove(state)));
                Ok(())
            });
            assert!(read.is_ok() && seen.is_empty());
        }
    }
}
