//! Going on when the engine's memory is full.
//!
//! The levels move to the host, and pass through the engine a piece at a time. The engine's table
//! becomes a cache that is emptied when full, and an [`Archive`] has the last word on what is new.
//! It decides one piece's successors while a card expands the next piece.
//!
//! States stay keys, of one word, for as long as the engine has room for the nodes.

use std::num::NonZero;
use std::path::PathBuf;

use super::archive::Archive;
use super::spool::Spool;
use crate::engine::{Form, Task};
use crate::staging::Staging;
use crate::store::{Mail, Progress, Store};
use crate::{Error, Watcher};

/// More shards than threads even out the threads' work.
const SHARDS_PER_THREAD: usize = 4;
/// The fewest states of a full parcel that are worth a bin of their own.
const MIN_BIN_STATES: u64 = 512;
/// A level goes in this many pieces at least, since its first keeps the host waiting.
const MIN_PIECES: u64 = 6;

/// What a search may use besides its engine.
#[derive(Clone)]
pub struct SpillSetup {
    /// Whether the visited states may leave the engine. A trace's levels always may.
    pub is_allowed: bool,
    pub folder: Option<PathBuf>,
    pub host_bytes: u64,
    pub threads: usize,
    /// Otherwise the engine's memory is part of the host's bytes.
    pub is_card: bool,
}

impl SpillSetup {
    /// A spool for states of this size, which may keep this fraction of the host's bytes in memory.
    pub(super) fn spool(&self, size: usize, memory: Staging, fraction: u64) -> Spool {
        Spool::new(size, self.folder.clone(), memory, self.host_bytes / fraction)
    }

    pub(super) fn describe(&self) -> String {
        let folder = self.folder.clone().unwrap_or_default();
        let folder = folder.display();
        if self.is_card {
            format!("the GPU's memory is full; going on in host memory, and then in {folder}")
        } else {
            format!("memory is full; going on in {folder}")
        }
    }

    /// The percentage of the engine's budget that its cache gets.
    pub(super) fn cache_share(&self) -> u64 {
        if self.is_card { 98 } else { 36 }
    }

    /// What the archive may take while the engine has all its memory, and once that is a cache.
    fn archive_bytes(&self) -> [u64; 2] {
        if self.is_card { [70, 70] } else { [10, 60] }.map(|share| self.host_bytes * share / 100)
    }
}

/// Where states from a checkpoint go.
#[derive(Clone, Copy)]
pub enum Section {
    Visited,
    Current,
    Next,
}

pub struct Spill {
    /// In the levels up to the current one.
    pub states: u64,
    setup: SpillSetup,
    form: Form,
    archive: Archive,
    current: Spool,
    next: Spool,
    /// How much of the current level has gone to the engine.
    loaded: u64,
    /// The successors that the archive has yet to see, and room for those that follow them.
    mail: [Mail; 2],
    /// Whether a slice has been finished since the cache was last emptied.
    has_progressed: bool,
}

fn append(spool: &mut Spool) -> impl FnMut(&mut Mail) -> Result<(), Error> {
    |mail| mail.bins().try_for_each(|bin| spool.extend(bin))
}

impl Spill {
    fn new(store: &Store, setup: &SpillSetup, form: Form, bytes: u64) -> Result<Spill, Error> {
        let shards = (store.parcel(form) / MIN_BIN_STATES) as usize;
        let shards = shards.clamp(1, SHARDS_PER_THREAD * setup.threads);
        let level = || setup.spool(form.bytes(store.layout()), store.staging(), 32);
        Ok(Spill {
            states: store.control.states,
            setup: setup.clone(),
            form,
            archive: Archive::new(setup, form.words(store.layout()), shards, bytes)?,
            current: level(),
            next: level(),
            loaded: 0,
            mail: [store.mail(shards), store.mail(shards)],
            has_progressed: true,
        })
    }

    /// Takes over from a store, at whatever point of a level it ran out of memory.
    /// If it is interrupted, the store is as it was.
    pub fn begin(
        store: &mut Store,
        setup: &SpillSetup,
        watcher: &dyn Watcher,
    ) -> Result<Spill, Error> {
        let (form, [cramped, roomy]) = (Form::TAGGED_KEYS, setup.archive_bytes());
        let mut spill = Spill::new(store, setup, form, cramped)?;
        let Spill { archive, current, next, mail: [mail, _], .. } = &mut spill;
        archive.expect(2 * (store.control.states + store.control.next))?;
        store.read_table(form, mail, |mail| {
            if watcher.is_interrupted() { Err(Error::Interrupted) } else { archive.absorb(mail) }
        })?;
        store.read_queue(store.current(), form, mail, append(current))?;
        store.read_queue(store.next(), form, mail, append(next))?;
        mail.clear();
        spill.empty_cache(store)?;
        if roomy > cramped {
            spill.archive.set_budget(roomy)?;
        }
        Ok(spill)
    }

    /// How many states of the current level have yet to go to the engine.
    pub fn waiting(&self) -> u64 {
        self.current.len() - self.loaded
    }

    /// How many states the next level is known to have.
    pub fn found(&self) -> u64 {
        self.next.len()
    }

    /// Whether some successors are not yet known to be new or old.
    pub fn is_unsettled(&self) -> bool {
        !self.mail[0].is_empty() || self.archive.is_unsettled()
    }

    pub fn settle(&mut self, watcher: &dyn Watcher) -> Result<(), Error> {
        self.archive.offer(&mut self.mail[0], &mut self.next, || {})?;
        self.archive.settle(&mut self.next, watcher)
    }

    /// Expands a slice, or makes room for one, or ends the level.
    pub fn step(&mut self, store: &mut Store, watcher: &dyn Watcher) -> Result<Progress, Error> {
        if store.control.remaining + self.waiting() == 0 {
            return self.settle(watcher).map(|()| Progress::Advanced);
        }
        let Spill { archive, current, next, loaded, mail: [arrived, leaving], .. } = self;
        let most = store.loadable().min(store.parcel(self.form) / 3 * 2).max(1);
        let mut attempted = current.len().div_ceil(MIN_PIECES).clamp(most.div_ceil(8), most);
        let (mut is_exhausted, mut successors) = (true, 0..0);
        leaving.clear();
        let expanded = archive.offer(arrived, next, || {
            if store.control.remaining == 0 {
                attempted = attempted.min(current.len() - *loaded);
                let stretch = *loaded..*loaded + attempted;
                current.with_stretch(stretch, |states| store.load_level(states, self.form))?;
                *loaded += attempted;
            }
            attempted = store.control.remaining;
            let expanded = store.expand(Task::Search, 0, false);
            (is_exhausted, successors) = (store.table_is_exhausted(), store.next());
            store.unload(&mut successors, self.form, leaving).and(expanded)
        })?;
        std::mem::swap(arrived, leaving);
        if !matches!(expanded, Ok(Progress::Advanced) | Err(Error::OutOfMemory)) {
            return expanded;
        }
        while !successors.is_empty() {
            archive
                .offer(arrived, next, || store.unload(&mut successors, self.form, leaving))??;
            std::mem::swap(arrived, leaving);
        }
        store.discard_next();
        match expanded {
            Ok(_) => self.has_progressed = true,
            Err(_) if is_exhausted => {
                store.read_queue(store.current(), self.form, leaving, append(current))?;
                self.make_room(store, attempted)?;
            }
            // Only the queue was full, and the cache remembers what has been taken from it.
            Err(_) => {}
        }
        Ok(Progress::Advanced)
    }

    /// An empty cache that could not hold what `attempted` states reach needs smaller slices.
    fn make_room(&mut self, store: &mut Store, attempted: u64) -> Result<(), Error> {
        let nodes_grow = self.form.is_key() && store.has_full_node()?;
        if !nodes_grow && !std::mem::take(&mut self.has_progressed) {
            store.slice = NonZero::new(attempted / 2).ok_or(Error::OutOfMemory)?.get();
        }
        self.empty_cache(store)
    }

    fn empty_cache(&mut self, store: &mut Store) -> Result<(), Error> {
        let share = self.setup.cache_share();
        if self.form.is_key() {
            if store.evict(share)? {
                return Ok(());
            }
            *self = self.with_vectors(store)?;
        }
        store.forget(share)
    }

    /// The same states in a form that needs no nodes.
    fn with_vectors(&mut self, store: &mut Store) -> Result<Spill, Error> {
        self.settle(&())?;
        self.archive.set_budget(0)?;
        let (keys, form) = (self.form, Form::TAGGED_VECTORS);
        let mut spill = Spill::new(store, &self.setup, form, self.setup.archive_bytes()[1])?;
        let Spill { archive, current, next, mail: [_, mail], .. } = &mut spill;
        self.archive.read(|states| {
            store.convert(states, [keys.untagged(), form], mail, |mail| archive.absorb(mail))
        })?;
        for (old, first, new) in [(&self.current, self.loaded, current), (&self.next, 0, next)] {
            old.read(first..old.len(), |it| store.convert(it, [keys, form], mail, append(new)))?;
        }
        Ok(Spill { states: self.states, ..spill })
    }

    /// Takes packed states from a checkpoint. The engine's queue must be empty.
    pub fn restore(
        &mut self,
        store: &mut Store,
        section: Section,
        mut vectors: &[u8],
    ) -> Result<(), Error> {
        let size = Form::VECTORS.bytes(store.layout());
        while !vectors.is_empty() {
            let (piece, rest) =
                vectors.split_at(vectors.len().min(size * store.loadable() as usize));
            let Spill { archive, current, next, mail: [_, mail], .. } = self;
            let mut is_queued = false;
            let converted = store.convert(piece, [Form::VECTORS, self.form], mail, |mail| {
                is_queued = true;
                match section {
                    Section::Visited => archive.absorb(mail),
                    Section::Current => append(current)(mail),
                    Section::Next => append(next)(mail),
                }
            });
            match converted {
                Ok(()) => (vectors, self.has_progressed) = (rest, true),
                Err(Error::OutOfMemory) if !is_queued => {
                    self.make_room(store, (piece.len() / size) as u64)?
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Hands over a section's packed states, but for those in the engine's queue.
    pub fn read(
        &self,
        store: &mut Store,
        section: Section,
        mut visit: impl FnMut(&[u64]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut mail, size) = (store.mail(1), self.form.bytes(store.layout()));
        let vector_bytes = Form::VECTORS.bytes(store.layout());
        let mut convert = |states: &[u8], form: Form| match form {
            _ if form.is_key() => {
                store.convert(states, [form, Form::VECTORS], &mut mail, |mail| visit(mail.words()))
            }
            Form::VECTORS => visit(&bytemuck::pod_collect_to_vec(states)),
            _ => states.chunks(size << 12).try_for_each(|states| {
                let vectors = states.chunks(size).flat_map(|it| it[..vector_bytes].as_chunks().0);
                visit(&Vec::from_iter(vectors.copied().map(u64::from_ne_bytes)))
            }),
        };
        let (level, first) = match section {
            Section::Visited => return self.archive.read(|it| convert(it, self.form.untagged())),
            Section::Current => (&self.current, self.loaded),
            Section::Next => (&self.next, 0),
        };
        level.read(first..level.len(), |states| convert(states, self.form))
    }

    pub fn advance(&mut self) {
        self.states += self.next.len();
        std::mem::swap(&mut self.current, &mut self.next);
        self.next.clear();
        self.loaded = 0;
    }
}
