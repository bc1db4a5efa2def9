//! Sets of states as hash tables with linear probing, and such tables as files that never change.
//!
//! A state's home grows with its hash, and probing never wraps round. So states that are looked up
//! in the order of their hashes read a file from front to back, and only the pages that they need,
//! and tables merge in one pass.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use memmap2::Mmap;
use rlimit::Resource;

use crate::Error;
use crate::engine::{self, scaled, scramble};
use crate::search::spool::{unreadable, unwritable};

/// How full a table gets, in percent.
pub const LOAD: usize = 75;
/// The slots of one word each that fill a cache line, which is searched at once.
pub const LINE: usize = 8;
/// How many words of a merged table are written at a time.
const WINDOW_WORDS: usize = 1 << 13;

/// Unrelated to the hash that picked the state's shard.
#[inline(always)]
pub fn hash(state: &[u64]) -> u64 {
    scramble(engine::hash(state.iter().copied()).rotate_left(32))
}

/// The first slot to look at, for states of so many words.
#[inline(always)]
pub fn home(hash: u64, homes: usize, words: usize) -> usize {
    scaled(hash, homes) & if words == 1 { !(LINE - 1) } else { !0 }
}

#[inline(always)]
pub fn is_empty(slot: &[u64]) -> bool {
    slot.iter().all(|&word| word == 0)
}

/// The empty slot where a state belongs, unless the table has it. The state is not all zeros, and
/// the table's last line is empty.
#[inline(always)]
pub fn vacancy(table: &[u64], mut slot: usize, state: &[u64]) -> Option<usize> {
    // A line fills from its front. Nothing here branches on a single slot.
    while let &[wanted] = state {
        let line = &table[slot..slot + LINE];
        let used = line.iter().filter(|&&held| held != 0).count();
        if line.iter().fold(false, |is_found, &held| is_found | (held == wanted)) {
            return None;
        } else if used < LINE {
            return Some(slot + used);
        }
        slot += LINE;
    }
    loop {
        let held = &table[slot * state.len()..][..state.len()];
        if is_empty(held) {
            return Some(slot);
        } else if held.iter().eq(state) {
            return None;
        }
        slot += 1;
    }
}

/// A table in a nameless file.
pub struct Run {
    file: File,
    /// Kept unless the address space is limited, since mapping a page again costs more than a lookup.
    map: Option<Mmap>,
    pub homes: usize,
    pub states: usize,
    /// How many merges its states have been through.
    pub tier: u32,
}

impl Run {
    fn new(
        folder: &Path,
        (homes, states, tier): (usize, usize, u32),
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<Run, Error> {
        let file = tempfile::tempfile_in(folder).and_then(|mut it| fill(&mut it).map(|()| it));
        let file = file.map_err(|cause| unwritable(folder, cause))?;
        let mut run = Run { file, map: None, homes, states, tier };
        if Resource::AS.get_soft().is_ok_and(|limit| limit == rlimit::INFINITY) {
            run.map = Some(run.map()?);
        }
        Ok(run)
    }

    pub fn of(folder: &Path, table: &[u64], homes: usize, states: usize) -> Result<Run, Error> {
        Run::new(folder, (homes, states, 0), |file| file.write_all(bytemuck::cast_slice(table)))
    }

    fn map(&self) -> Result<Mmap, Error> {
        // SAFETY: the file has no name, and nothing writes to it any more.
        unsafe { Mmap::map(&self.file) }.map_err(unreadable)
    }

    pub fn with_table<T>(&self, visit: impl FnOnce(&[u64]) -> T) -> Result<T, Error> {
        Ok(match &self.map {
            Some(map) => visit(bytemuck::cast_slice(map)),
            None => visit(bytemuck::cast_slice(&self.map()?)),
        })
    }

    pub fn merge(folder: &Path, runs: &[Run], words: usize) -> Result<Run, Error> {
        let maps = runs.iter().map(Run::map).collect::<Result<Vec<_>, _>>()?;
        let tables = maps.iter().zip(runs).map(|(map, run)| (bytemuck::cast_slice(map), run.homes));
        let (tables, states) = (Vec::from_iter(tables), runs.iter().map(|run| run.states).sum());
        let homes = states * 100 / LOAD + 1;
        // With the width known, the loops over words vanish.
        Run::new(folder, (homes, states, runs[0].tier + 1), |file| match words {
            1 => write_union(file, &tables, homes, 1),
            _ => write_union(file, &tables, homes, words),
        })
    }
}

/// Takes the hashes a window at a time. Each table comes with its number of homes.
#[inline(always)]
fn write_union(
    file: &mut File,
    tables: &[(&[u64], usize)],
    homes: usize,
    words: usize,
) -> io::Result<()> {
    let windows = (homes * words).div_ceil(WINDOW_WORDS) as u128;
    let (mut cursors, mut window, mut written) = (vec![0; tables.len()], Vec::new(), 0);
    for bound in (1..=windows).map(|number| (number * u128::from(u64::MAX) / windows) as u64) {
        for (&(table, table_homes), cursor) in tables.iter().zip(&mut cursors) {
            // Past an empty slot, every state's home is later than that slot.
            let mut end = home(bound, table_homes, words).max(*cursor);
            while !is_empty(&table[end * words..][..words]) {
                end += 1;
            }
            let stretch = table[*cursor * words..end * words].chunks_exact(words);
            for state in stretch.filter(|slot| !is_empty(slot)) {
                let first = home(hash(state), homes, words) - written;
                if window.len() < (first + 2 * LINE) * words {
                    window.resize((first + 2 * LINE) * words + WINDOW_WORDS / 8, 0);
                }
                if let Some(slot) = vacancy(&window, first, state) {
                    window[slot * words..][..words].copy_from_slice(state);
                    window.resize(window.len().max((slot + 2 * LINE) * words), 0);
                }
            }
            *cursor = end;
        }
        let done = (home(bound, homes, words) - written) * words;
        window.resize(window.len().max(done + 2 * LINE * words), 0);
        file.write_all(bytemuck::cast_slice(&window[..done]))?;
        window.drain(..done);
        written += done / words;
    }
    window.resize(window.len().next_multiple_of(words), 0);
    file.write_all(bytemuck::cast_slice(&window))
}
