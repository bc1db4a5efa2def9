//! Every visited state, for an engine whose own table has become only a cache of recent ones.
//!
//! States go to a table in host memory while there is room, and then to partitions on disk. There a
//! candidate waits until the end of the level, when each partition is read once for all of them.

use std::sync::Mutex;

use fixedbitset::FixedBitSet;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::SpillSetup;
use super::spool::Spool;
use crate::engine::{owner, scramble};
use crate::store::Store;
use crate::{Error, Watcher};

const PARTITIONS: u64 = 64;
/// A candidate's place in a hash set at its emptiest.
const SET_ENTRY_BYTES: u64 = 40;

pub struct Archive {
    width: usize,
    table: Option<Store<'static>>,
    partitions: Vec<Partition>,
    /// How many candidates one thread may hold at once.
    candidates_at_once: u64,
}

struct Partition {
    visited: Spool,
    candidates: Spool,
}

/// Appends each vector to one of the two spools of its partition.
fn scatter(
    partitions: &mut [Partition],
    width: usize,
    vectors: &[u64],
    spool: fn(&mut Partition) -> &mut Spool,
) -> Result<(), Error> {
    vectors.chunks_exact(width).try_for_each(|vector| {
        spool(&mut partitions[owner(vector, PARTITIONS) as usize]).extend(vector)
    })
}

impl Archive {
    pub fn new(setup: &SpillSetup) -> Result<Archive, Error> {
        let spool = || setup.spool(32 * PARTITIONS);
        // A candidate is also in the list that it came from and the one that it goes to.
        let candidate_bytes =
            (SET_ENTRY_BYTES + 16 * setup.width as u64) * rayon::current_num_threads() as u64;
        Ok(Archive {
            width: setup.width,
            table: setup.host_table()?,
            partitions: (0..PARTITIONS)
                .map(|_| Partition { visited: spool(), candidates: spool() })
                .collect(),
            candidates_at_once: (setup.host_bytes / 6 / candidate_bytes).max(1024),
        })
    }

    /// Sizes the table for this many states at once, if it can be, to save moving them later.
    pub fn expect(&mut self, states: u64) {
        self.table.iter_mut().for_each(|table| table.expect(states));
    }

    /// Takes states that are known to be visited. One that it has already may then stand twice on disk.
    pub fn absorb(&mut self, vectors: &[u64]) -> Result<(), Error> {
        let rest = self.admit(vectors, None)?;
        scatter(&mut self.partitions, self.width, rest, |partition| &mut partition.visited)
    }

    /// Takes states that may be new. Those that are reach `new` now, or at [`Archive::settle`].
    pub fn offer(&mut self, vectors: &[u64], new: &mut Spool) -> Result<(), Error> {
        let rest = self.admit(vectors, Some(new))?;
        scatter(&mut self.partitions, self.width, rest, |partition| &mut partition.candidates)
    }

    /// Puts states in the table. If there is none, or it fills up and moves to disk, they are returned.
    fn admit<'v>(
        &mut self,
        vectors: &'v [u64],
        new: Option<&mut Spool>,
    ) -> Result<&'v [u64], Error> {
        let Some(table) = &mut self.table else { return Ok(vectors) };
        let admitted = table.admit(vectors, false);
        match new {
            Some(new) => table.drain_next(|vectors| new.extend(vectors))?,
            None => table.discard_next(),
        }
        // Starting again at the front keeps to memory that is warm.
        table.control.head = 0;
        let Err(Error::OutOfMemory) = admitted else { return admitted.map(|()| &[][..]) };
        table.read_table(|stored| {
            scatter(&mut self.partitions, self.width, stored, |partition| &mut partition.visited)
        })?;
        self.table = None;
        Ok(vectors)
    }

    /// Decides the candidates that wait. If it is interrupted, those that it has not reached wait on.
    pub fn settle(&mut self, new: &mut Spool, watcher: &dyn Watcher) -> Result<(), Error> {
        let (width, at_once, new) = (self.width, self.candidates_at_once, Mutex::new(new));
        for group in self.partitions.chunks_mut(2 * rayon::current_num_threads()) {
            if group.iter().all(|partition| partition.candidates.len() == 0) {
                continue;
            } else if watcher.is_interrupted() {
                break;
            }
            let found =
                |vectors: &[u64]| new.lock().expect("a thread has panicked").extend(vectors);
            group
                .par_iter_mut()
                .try_for_each(|partition| partition.settle(width, at_once, found))?;
        }
        Ok(())
    }

    pub fn has_candidates(&self) -> bool {
        self.partitions.iter().any(|partition| partition.candidates.len() > 0)
    }

    /// Hands over every state but the candidates.
    pub fn read(
        &mut self,
        mut visit: impl FnMut(&[u64]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.table.iter_mut().try_for_each(|table| table.read_table(&mut visit))?;
        self.partitions.iter().try_for_each(|partition| partition.visited.read_all(&mut visit))
    }
}

impl Partition {
    fn settle(
        &mut self,
        width: usize,
        at_once: u64,
        new: impl Fn(&[u64]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for first in (0..self.candidates.len()).step_by(at_once as usize) {
            let stretch = first..self.candidates.len().min(first + at_once);
            let fresh = self
                .candidates
                .with_stretch(stretch, |candidates| self.unvisited(width, candidates))?;
            self.visited.extend(&fresh)?;
            new(&fresh)?;
        }
        self.candidates.clear();
        Ok(())
    }

    /// Keeps the order in which the candidates were found, and so keeps related states together.
    fn unvisited(&self, width: usize, candidates: &[u64]) -> Result<Vec<u64>, Error> {
        let mut fresh: FxHashSet<&[u64]> = candidates.chunks_exact(width).collect();
        // Nearly all visited states are no candidates, which one bit shows faster than the set does.
        let bits = (32 * fresh.len()).next_power_of_two();
        let bit = |vector: &[u64]| {
            (vector.iter().fold(0, |hash, &word| scramble(hash ^ word)) >> 16) as usize & (bits - 1)
        };
        let mut filter = FixedBitSet::with_capacity(bits);
        filter.extend(fresh.iter().map(|vector| bit(vector)));
        self.visited.read_all(|visited| {
            let suspects = visited.chunks_exact(width).filter(|vector| filter[bit(vector)]);
            suspects.for_each(|vector| _ = fresh.remove(vector));
            Ok(())
        })?;
        Ok(candidates
            .chunks_exact(width)
            .filter(|vector| fresh.remove(vector))
            .flatten()
            .copied()
            .collect())
    }
}
