//! Going on when the engine's memory is full.
//!
//! The levels move to the host, and pass through the engine a piece at a time. The engine's table
//! becomes a cache that is emptied when full, and a [`History`] has the last word on what is new.
//! While a card expands one piece, the next travels to it, the last one's successors travel back,
//! and the host decides those of the piece before.
//!
//! States stay keys, of one word, for as long as the engine has room for the nodes.

use std::num::NonZero;
use std::path::PathBuf;

use super::history::History;
use super::spool::Spool;
use crate::engine::Form;
use crate::staging::Staging;
use crate::store::{Mail, Progress, Store};
use crate::{Error, Watcher};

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

    /// What snapshots may take. They gain nothing where the engine's memory is the host's.
    pub(super) fn snapshot_bytes(&self) -> u64 {
        if self.is_card { self.host_bytes / 100 * 62 } else { 0 }
    }

    /// What an archive may take beside so many bytes of snapshots.
    pub(super) fn archive_bytes(&self, snapshot_bytes: u64, is_cache: bool) -> u64 {
        let share = match () {
            () if self.is_card => 70,
            () if is_cache => 60,
            () => 10,
        };
        self.host_bytes * share / 100 - snapshot_bytes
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
    history: History,
    current: Spool,
    next: Spool,
    /// How much of the current level has gone to the engine.
    loaded: u64,
    /// The successors that the history has yet to see, and room for those that follow them.
    mail: [Mail; 2],
    /// Whether a slice has been finished since the cache was last emptied.
    has_progressed: bool,
}

fn append(spool: &mut Spool) -> impl FnMut(&mut Mail) -> Result<(), Error> {
    |mail| mail.bins().try_for_each(|bin| spool.extend(bin))
}

/// Room for the current level and the next.
fn levels(store: &Store, setup: &SpillSetup, form: Form) -> [Spool; 2] {
    [(); 2].map(|()| setup.spool(form.bytes(store.layout()), store.staging(), 32))
}

impl Spill {
    /// Takes over from a store, at whatever point of a level it ran out of memory.
    /// If it is interrupted, the store is as it was.
    pub fn begin(
        store: &mut Store,
        setup: &SpillSetup,
        watcher: &dyn Watcher,
    ) -> Result<Spill, Error> {
        let (form, history) = (Form::TAGGED_KEYS, History::new(store, setup)?);
        let [current, next] = levels(store, setup, form);
        let mut spill = Spill {
            states: store.control.states,
            setup: setup.clone(),
            form,
            mail: [(); 2].map(|()| store.mail(history.sorting().1)),
            history,
            current,
            next,
            loaded: 0,
            has_progressed: true,
        };
        let mail = &mut store.mail(1);
        store.read_queue(store.current(), form, mail, append(&mut spill.current))?;
        store.read_queue(store.next(), form, mail, append(&mut spill.next))?;
        spill.empty_cache(store, watcher)?;
        Ok(spill)
    }

    /// Whether some visited states are only in the engine's table.
    pub fn needs_table(&self) -> bool {
        self.history.needs_table()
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
        !self.mail[0].is_empty() || self.history.is_unsettled()
    }

    pub fn settle(&mut self, store: &mut Store, watcher: &dyn Watcher) -> Result<(), Error> {
        self.drain(store)?;
        self.history.settle(&mut self.next, watcher)
    }

    /// Brings the successors that are on their way to the history.
    fn drain(&mut self, store: &mut Store) -> Result<(), Error> {
        let [arrived, leaving] = &mut self.mail;
        while store.has_unfetched() || !arrived.is_empty() {
            self.history.offer(arrived, &mut self.next, || store.fetch(leaving))??;
            std::mem::swap(arrived, leaving);
        }
        Ok(())
    }

    /// Expands a slice, or makes room for one, or ends the level.
    pub fn step(&mut self, store: &mut Store, watcher: &dyn Watcher) -> Result<Progress, Error> {
        if store.control.remaining + self.waiting() == 0 {
            return self.settle(store, watcher).map(|()| Progress::Advanced);
        }
        let (form, (sorting, _)) = (self.form, self.history.sorting());
        let Spill { history, current, next, loaded, mail: [arrived, leaving], .. } = self;
        let most = store.loadable().min(store.parcel(form) / 3 * 2).max(1);
        let size = current.len().div_ceil(MIN_PIECES).clamp(most.div_ceil(8), most);
        let piece = |first: u64| first..current.len().min(first + size);
        let (mut attempted, mut is_exhausted, mut successors) = (size, true, 0..0);
        let expanded = history.offer(arrived, next, || {
            if store.control.remaining == 0 {
                attempted = piece(*loaded).end - *loaded;
                *loaded += match store.load_posted(form)? {
                    Some(count) => count,
                    None => current
                        .with_stretch(piece(*loaded), |states| store.load_level(states, form))
                        .map(|()| attempted)?,
                };
            }
            attempted = store.control.remaining;
            let upcoming =
                if store.can_post(size, form) { piece(*loaded) } else { *loaded..*loaded };
            let expanded =
                current.with_stretch(upcoming, |it| store.expand_piece(leaving, it, form));
            (is_exhausted, successors) = (store.table_is_exhausted(), store.next());
            Ok(store.dispatch(sorting, &mut successors, form, leaving).map(|()| expanded))
        })?;
        std::mem::swap(arrived, leaving);
        // Only loading and expanding may run out of memory without losing a state.
        let expanded = expanded.unwrap_or_else(|unloaded| Ok(Err(unloaded)))?;
        if !matches!(
            expanded,
            Ok(Progress::Advanced) | Err(Error::OutOfMemory | Error::Interrupted)
        ) {
            return expanded;
        }
        while !successors.is_empty() {
            history.offer(arrived, next, || {
                store.dispatch(sorting, &mut successors, form, leaving)
            })??;
            std::mem::swap(arrived, leaving);
        }
        store.discard_next();
        match expanded {
            Ok(_) => self.has_progressed = true,
            Err(Error::OutOfMemory) if is_exhausted => {
                // A snapshot holds every state of the table, so none may still be in doubt.
                self.drain(store)?;
                let (Spill { current, mail: [mail, _], .. }, places) =
                    (&mut *self, store.current());
                store.read_queue(places, form, mail, append(current))?;
                mail.clear();
                store.control.remaining = 0;
                self.make_room(store, attempted, watcher)?;
            }
            // The slice is run again, and the cache remembers what has been taken from the queue.
            Err(_) => {}
        }
        Ok(Progress::Advanced)
    }

    /// An empty cache that could not hold what `attempted` states reach needs smaller slices.
    fn make_room(
        &mut self,
        store: &mut Store,
        attempted: u64,
        watcher: &dyn Watcher,
    ) -> Result<(), Error> {
        let nodes_grow = self.form.is_key() && store.has_full_node()?;
        if !nodes_grow && !std::mem::take(&mut self.has_progressed) {
            store.slice = NonZero::new(attempted / 2).ok_or(Error::OutOfMemory)?.get();
        }
        self.empty_cache(store, watcher)
    }

    /// If it is interrupted, the store and the history are as they were.
    fn empty_cache(&mut self, store: &mut Store, mut watcher: &dyn Watcher) -> Result<(), Error> {
        let (share, was_archived) = (self.setup.cache_share(), !self.needs_table());
        if self.history.take_snapshot(store)? {
            return Ok(());
        } else if !was_archived {
            // With its table gone, the store cannot be left as it was.
            if store.table_bytes() == 0 {
                watcher = &();
            }
            self.archive(store, self.form, watcher)?;
        }
        if !self.form.is_key() || !store.evict(share, false)? {
            if self.form.is_key() {
                self.switch_to_vectors(store)?;
            }
            store.forget(share)?;
        }
        if was_archived { Ok(()) } else { self.history.widen() }
    }

    fn archive(
        &mut self,
        store: &mut Store,
        form: Form,
        watcher: &dyn Watcher,
    ) -> Result<(), Error> {
        self.history.archive(store, (form, self.states + self.found()), watcher)?;
        self.mail = [(); 2].map(|()| store.mail(self.history.sorting().1));
        Ok(())
    }

    /// Keeps the same states in a form that needs no nodes.
    fn switch_to_vectors(&mut self, store: &mut Store) -> Result<(), Error> {
        self.settle(store, &())?;
        let forms @ [_, form] = [self.form, Form::TAGGED_VECTORS];
        self.archive(store, form, &())?;
        let ([mut current, mut next], mail) =
            (levels(store, &self.setup, form), &mut store.mail(1));
        for (old, first, new) in
            [(&self.current, self.loaded, &mut current), (&self.next, 0, &mut next)]
        {
            old.read(first..old.len(), |it| store.convert(it, forms, mail, append(new)))?;
        }
        (self.form, self.current, self.next, self.loaded) = (form, current, next, 0);
        self.has_progressed = true;
        Ok(())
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
            let Spill { history, current, next, mail: [_, mail], .. } = self;
            let mut is_queued = false;
            let restored = if matches!(section, Section::Visited) && history.needs_table() {
                let admitted = store.admit(piece, Form::VECTORS);
                store.discard_next();
                admitted
            } else {
                store.convert(piece, [Form::VECTORS, self.form], mail, |mail| {
                    is_queued = true;
                    match section {
                        Section::Visited => history.absorb(mail),
                        Section::Current => append(current)(mail),
                        Section::Next => append(next)(mail),
                    }
                })
            };
            mail.clear();
            match restored {
                Ok(()) => (vectors, self.has_progressed) = (rest, true),
                Err(Error::OutOfMemory) if !is_queued => {
                    self.make_room(store, (piece.len() / size) as u64, &())?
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
            Section::Visited => return self.history.read(|it| convert(it, self.form.untagged())),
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
