//! Going on when the engine's memory is full.
//!
//! The levels move to the host, and pass through the engine a piece at a time. The engine's table
//! becomes a cache that is emptied when full, and an [`Archive`] has the last word on what is new.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

use super::archive::Archive;
use super::spool::Spool;
use crate::code::Native;
use crate::cpu::CpuEngine;
use crate::engine::Task;
use crate::store::{Budget, Progress, Store};
use crate::{Error, Watcher};

/// What a search may use besides its engine.
#[derive(Clone)]
pub struct SpillSetup {
    /// Whether the visited states may leave the engine. A trace's levels always may.
    pub is_allowed: bool,
    /// The words in a state.
    pub width: usize,
    pub folder: Option<PathBuf>,
    pub host_bytes: u64,
    /// For a GPU: the code and the threads of a table in host memory.
    pub host_engine: Option<(Arc<Native>, usize)>,
}

impl SpillSetup {
    /// A spool that may keep this fraction of the host's bytes in memory.
    pub(super) fn spool(&self, fraction: u64) -> Spool {
        Spool::new(self.width, self.folder.clone(), self.host_bytes / fraction)
    }

    pub(super) fn host_table(&self) -> Result<Option<Store<'static>>, Error> {
        let table = |(code, threads): &(Arc<Native>, usize)| {
            let (engine, layout) =
                (CpuEngine::new(code.clone(), *threads), code.program().layout.clone());
            Store::new(Box::new(engine), layout, Budget::ample(self.host_bytes / 4 * 3), false, &())
        };
        self.host_engine.as_ref().map(table).transpose()
    }

    pub(super) fn describe(&self) -> String {
        let folder = self.folder.clone().unwrap_or_default();
        match self.host_engine {
            Some(_) => format!(
                "the GPU's memory is full; going on in host memory, and then in {}",
                folder.display()
            ),
            None => format!("memory is full; going on in {}", folder.display()),
        }
    }

    /// The percentage of the engine's budget that its cache gets. On the CPU the rest is ours.
    pub(super) fn cache_share(&self) -> u64 {
        if self.host_engine.is_some() { 96 } else { 70 }
    }
}

pub struct Spill {
    /// In the levels up to the current one.
    pub states: u64,
    pub next: Spool,
    pub archive: Archive,
    pub current: Spool,
    /// How much of the current level has gone to the engine.
    loaded: u64,
    cache_share: u64,
    /// Whether a slice has been finished since the cache was last emptied.
    has_progressed: bool,
}

impl Spill {
    /// Takes over from a store, at whatever point of a level it ran out of memory.
    /// If it is interrupted, the store is as it was.
    pub fn begin(
        store: &mut Store,
        setup: &SpillSetup,
        watcher: &dyn Watcher,
    ) -> Result<Spill, Error> {
        let (mut archive, mut current, mut next) =
            (Archive::new(setup)?, setup.spool(32), setup.spool(32));
        let states = store.control.states;
        archive.expect(2 * states);
        store.read_table(|vectors| {
            if watcher.is_interrupted() { Err(Error::Interrupted) } else { archive.absorb(vectors) }
        })?;
        store.read_current(|vectors| current.extend(vectors))?;
        store.read_next(|vectors| next.extend(vectors))?;
        store.forget(setup.cache_share())?;
        Ok(Spill {
            states,
            next,
            archive,
            current,
            loaded: 0,
            cache_share: setup.cache_share(),
            has_progressed: true,
        })
    }

    /// How much is left to do before the level ends, apart from what the engine holds.
    pub fn waiting(&self) -> u64 {
        self.current.len() - self.loaded + u64::from(self.archive.has_candidates())
    }

    pub fn read_waiting(
        &self,
        visit: impl FnMut(&[u64]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.current.read(self.loaded..self.current.len(), visit)
    }

    /// Expands a slice, or makes room for one, or ends the level.
    pub fn step(&mut self, store: &mut Store, watcher: &dyn Watcher) -> Result<Progress, Error> {
        if store.control.remaining == 0 {
            let end = self.current.len().min(self.loaded + store.loadable());
            if end == self.loaded {
                return self.archive.settle(&mut self.next, watcher).map(|()| Progress::Advanced);
            }
            match self.current.with_stretch(self.loaded..end, |vectors| store.load_level(vectors)) {
                Err(Error::OutOfMemory) => return self.empty_cache(store, end - self.loaded),
                loaded => self.loaded = loaded.map(|()| end)?,
            }
        }
        let expanded = store.expand(Task::Search, 0, false);
        let is_exhausted = store.table_is_exhausted();
        store.drain_next(|vectors| self.archive.offer(vectors, &mut self.next))?;
        match expanded {
            Err(Error::OutOfMemory) if is_exhausted => {
                store.read_current(|vectors| self.current.extend(vectors))?;
                self.empty_cache(store, store.control.remaining)
            }
            // Only the queue was full, and the cache remembers what has been drained from it.
            Err(Error::OutOfMemory) => Ok(Progress::Advanced),
            other => other.inspect(|_| self.has_progressed = true),
        }
    }

    /// An empty cache that could not hold what `attempted` states reach needs smaller slices.
    fn empty_cache(&mut self, store: &mut Store, attempted: u64) -> Result<Progress, Error> {
        if !std::mem::take(&mut self.has_progressed) {
            store.slice = NonZero::new(attempted / 2).ok_or(Error::OutOfMemory)?.get();
        }
        store.forget(self.cache_share).map(|()| Progress::Advanced)
    }

    pub fn advance(&mut self) {
        self.states += self.next.len();
        std::mem::swap(&mut self.current, &mut self.next);
        self.next.clear();
        self.loaded = 0;
    }
}
