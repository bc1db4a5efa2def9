//! Every visited state, for an engine whose own table has become only a cache of recent ones.
//!
//! The engine sorts states into a bin for each shard, and a thread of the current pool then has a
//! shard to itself.

mod run;
mod shard;

use std::sync::Mutex;

use rayon::ThreadPool;
use rayon::prelude::*;

use super::SpillSetup;
use super::spool::Spool;
use crate::store::Mail;
use crate::{Error, Watcher};
use shard::{Novelty, Shard};

pub struct Archive {
    shards: Vec<Shard>,
    bytes: u64,
}

impl Archive {
    /// For tagged states of so many words. It may take `bytes` of memory.
    pub fn new(
        setup: &SpillSetup,
        words: usize,
        shards: usize,
        bytes: u64,
    ) -> Result<Archive, Error> {
        let folder = setup.folder.as_ref().ok_or(Error::OutOfMemory)?;
        // Each run is an open file. Where the limit stays, the error names it.
        let _ = rlimit::increase_nofile_limit(u64::MAX);
        let shard = |_| Shard::new(words, folder.clone(), bytes / shards as u64);
        Ok(Archive { shards: (0..shards).map(shard).collect::<Result<_, _>>()?, bytes })
    }

    pub fn shards(&self) -> usize {
        self.shards.len()
    }

    fn each(&mut self, work: impl Fn(&mut Shard) -> Result<(), Error> + Sync) -> Result<(), Error> {
        self.shards.par_iter_mut().with_max_len(1).try_for_each(&work)
    }

    /// Changes how much memory it may take. No state may be waiting to be settled.
    pub fn set_budget(&mut self, bytes: u64) -> Result<(), Error> {
        let each = bytes / self.shards.len() as u64;
        let is_same = std::mem::replace(&mut self.bytes, bytes) == bytes;
        if is_same { Ok(()) } else { self.each(|shard| shard.set_budget(each)) }
    }

    /// Makes room for this many states at once, as far as the budget goes, to save moving them later.
    pub fn expect(&mut self, states: u64) -> Result<(), Error> {
        let each = states as usize / self.shards.len();
        self.each(|shard| shard.expect(each))
    }

    /// Takes states that are known to be visited. One that it has already may then stand twice on disk.
    pub fn absorb(&mut self, mail: &mut Mail) -> Result<(), Error> {
        sift(&mut self.shards, mail, Novelty::Settled).map(drop)
    }

    /// Takes states that may be new. Those that are come back now, or at [`Archive::settle`].
    pub fn sift<'a>(&mut self, mail: &'a mut Mail) -> Result<Vec<&'a [u8]>, Error> {
        sift(&mut self.shards, mail, Novelty::Unknown)
    }

    /// Decides the states that wait. If it is interrupted, those that it has not reached wait on.
    pub fn settle(
        &mut self,
        pool: &ThreadPool,
        new: &mut Spool,
        watcher: &dyn Watcher,
    ) -> Result<(), Error> {
        let new = Mutex::new(new);
        let found = |states: &[u8]| new.lock().expect("a thread has panicked").extend(states);
        for group in self.shards.chunks_mut(2 * pool.current_num_threads()) {
            if group.iter().any(Shard::is_unsettled) && !watcher.is_interrupted() {
                pool.install(|| group.par_iter_mut().try_for_each(|it| it.settle(found)))?;
            }
        }
        Ok(())
    }

    pub fn is_unsettled(&self) -> bool {
        self.shards.iter().any(Shard::is_unsettled)
    }

    /// Hands over every state but those that wait, untagged.
    pub fn read(&self, mut visit: impl FnMut(&[u8]) -> Result<(), Error>) -> Result<(), Error> {
        self.shards.iter().try_for_each(|shard| shard.read(&mut visit))
    }
}

/// Gives each shard its bin, and returns the part of each that the shard did not have.
fn sift<'a>(
    shards: &mut [Shard],
    mail: &'a mut Mail,
    novelty: Novelty,
) -> Result<Vec<&'a [u8]>, Error> {
    let bins = Vec::from_iter(mail.bins_mut());
    shards.par_iter_mut().zip(bins).with_max_len(1).map(|(it, bin)| it.sift(bin, novelty)).collect()
}
