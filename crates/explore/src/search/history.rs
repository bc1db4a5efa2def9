//! The visited states that have left the engine's table, and the decision on what is new.
//!
//! A card's table leaves as a [`Snapshot`], which costs the host no more than a copy. A filter on
//! the card then shows that most new states are in none, and the host looks up only the others.
//! When the snapshots become too many or too large, an [`Archive`] takes their states over.

use std::ops::Range;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::SpillSetup;
use super::archive::Archive;
use super::spool::Spool;
use crate::engine::{Form, TAGGED_KEY_BYTES, Task};
use crate::staging::Staging;
use crate::store::{Mail, Sieve, Snapshot, Store};
use crate::{Error, Watcher};

/// With more, the filter is so full that looking a state up in each costs more than an archive.
const MAX_SNAPSHOTS: usize = 24;
/// How many keys a thread takes at a time: to look them up, and to copy them.
const SIFTED: Range<usize> = 512..4096;
const COPIED: usize = 1 << 14;
/// More shards than threads even out the threads' work.
const SHARDS_PER_THREAD: usize = 4;
/// The fewest states of a full parcel that are worth a bin of their own.
const MIN_BIN_STATES: u64 = 512;

enum Record {
    /// Oldest first. The engine's table holds the rest of the visited states.
    Snapshots(Vec<Snapshot>),
    /// It holds them all.
    Archive(Archive),
}

pub struct History {
    record: Record,
    setup: SpillSetup,
    pool: ThreadPool,
    /// What snapshots pass through.
    through: [Staging; 2],
}

impl History {
    pub fn new(store: &Store, setup: &SpillSetup) -> Result<History, Error> {
        let pool = ThreadPoolBuilder::new().num_threads(setup.threads).build();
        Ok(History {
            record: Record::Snapshots(Vec::new()),
            setup: setup.clone(),
            through: [store.staging(), store.staging()],
            pool: pool.map_err(|cause| Error::Limit(format!("cannot start a thread: {cause}")))?,
        })
    }

    /// The task by which the engine sorts successors for it, and into how many bins.
    pub fn sorting(&self) -> (Task, usize) {
        match &self.record {
            Record::Snapshots(_) => (Task::Screen, 2),
            Record::Archive(archive) => (Task::Unload, archive.shards()),
        }
    }

    fn snapshot_bytes(&self) -> u64 {
        match &self.record {
            Record::Snapshots(all) => all.iter().map(Snapshot::bytes).sum(),
            Record::Archive(_) => 0,
        }
    }

    /// Empties the store's table into a snapshot. False if an archive must take over.
    pub fn take_snapshot(&mut self, store: &mut Store) -> Result<bool, Error> {
        let fits = self.snapshot_bytes() + store.table_bytes() <= self.setup.snapshot_bytes();
        let Record::Snapshots(all) = &mut self.record else { return Ok(false) };
        if !fits || all.len() == MAX_SNAPSHOTS {
            return Ok(false);
        }
        let is_first = !store.has_filter();
        let snapshot = all.push_mut(store.snapshot(&mut self.through)?);
        let has_room = store.evict(self.setup.cache_share(), true)?;
        if has_room && is_first {
            store.summarise(snapshot, &mut self.through[0])?;
        }
        Ok(has_room)
    }

    /// Moves every visited state to a new archive of this form, unless it is interrupted. The store
    /// must have no states on their way, and must keep no next level if there are snapshots.
    pub fn archive(
        &mut self,
        store: &mut Store,
        (form, states): (Form, u64),
        watcher: &dyn Watcher,
    ) -> Result<(), Error> {
        let shards = (store.parcel(form) / MIN_BIN_STATES) as usize;
        let shards = shards.clamp(1, SHARDS_PER_THREAD * self.setup.threads);
        let bytes = self.setup.archive_bytes(self.snapshot_bytes(), store.is_cache());
        let (pool, mut mail) = (&self.pool, store.mail(shards));
        let mut archive = Archive::new(&self.setup, form.words(store.layout()), shards, bytes)?;
        match &mut self.record {
            Record::Snapshots(_) => pool.install(|| archive.expect(2 * states))?,
            Record::Archive(old) => pool.install(|| old.set_budget(0))?,
        }
        let mut absorb = |mail: &mut Mail| match watcher.is_interrupted() {
            true => Err(Error::Interrupted),
            false => pool.install(|| archive.absorb(mail)),
        };
        if self.needs_table() && store.table_bytes() > 0 {
            store.read_table(form, &mut mail, &mut absorb)?;
        }
        let keys = Form::TAGGED_KEYS.untagged();
        self.read(|states| store.convert(states, [keys, form], &mut mail, &mut absorb))?;
        self.record = Record::Archive(archive);
        Ok(())
    }

    /// Gives an archive all its memory, once the store's table is a cache.
    pub fn widen(&mut self) -> Result<(), Error> {
        let Record::Archive(archive) = &mut self.record else { return Ok(()) };
        self.pool.install(|| archive.set_budget(self.setup.archive_bytes(0, true)))
    }

    /// Whether some visited states are only in the engine's table.
    pub fn needs_table(&self) -> bool {
        matches!(self.record, Record::Snapshots(_))
    }

    /// Takes states that are known to be visited, if it is an archive.
    pub fn absorb(&mut self, mail: &mut Mail) -> Result<(), Error> {
        let Record::Archive(archive) = &mut self.record else {
            unreachable!("states reach snapshots through the engine's table")
        };
        self.pool.install(|| archive.absorb(mail))
    }

    /// Takes states that may be new, while `work` runs on this thread. Those that are new reach
    /// `new` now, or at [`History::settle`].
    pub fn offer<T>(
        &mut self,
        mail: &mut Mail,
        new: &mut Spool,
        work: impl FnOnce() -> T,
    ) -> Result<T, Error> {
        if mail.is_empty() {
            return Ok(work());
        }
        let mut offer = || {
            let parts = match &mut self.record {
                Record::Snapshots(all) => sift(all, mail),
                Record::Archive(archive) => archive.sift(mail)?,
            };
            new.extend_from_all(&parts)
        };
        let mut offered = Ok(());
        // The CPU engine needs the same cores.
        let result = if self.setup.is_card {
            self.pool.in_place_scope(|scope| {
                scope.spawn(|_| offered = offer());
                work()
            })
        } else {
            offered = self.pool.install(offer);
            work()
        };
        mail.clear();
        offered.map(|()| result)
    }

    /// Decides the states that wait. If it is interrupted, those that it has not reached wait on.
    pub fn settle(&mut self, new: &mut Spool, watcher: &dyn Watcher) -> Result<(), Error> {
        let Record::Archive(archive) = &mut self.record else { return Ok(()) };
        archive.settle(&self.pool, new, watcher)
    }

    pub fn is_unsettled(&self) -> bool {
        matches!(&self.record, Record::Archive(archive) if archive.is_unsettled())
    }

    /// Hands over its states, untagged. One may come several times.
    pub fn read(&self, mut visit: impl FnMut(&[u8]) -> Result<(), Error>) -> Result<(), Error> {
        match &self.record {
            Record::Snapshots(all) => all.iter().try_for_each(|it| it.read(&mut visit)),
            Record::Archive(archive) => archive.read(visit),
        }
    }
}

/// The keys of [`Task::Screen`]'s two bins that are in no snapshot. The engine's table has seen to
/// it that none comes twice.
fn sift<'a>(snapshots: &[Snapshot], mail: &'a mut Mail) -> Vec<&'a [u8]> {
    let mut bins = mail.bins_mut();
    let [new, doubtful] = [(); 2].map(|()| bins.next().expect("there are two bins"));
    let share = doubtful.len() / TAGGED_KEY_BYTES / (2 * rayon::current_num_threads());
    let chunks = doubtful.par_chunks_mut(TAGGED_KEY_BYTES * share.clamp(SIFTED.start, SIFTED.end));
    let sifted =
        chunks.with_max_len(1).map_init(Sieve::default, |sieve, it| sieve.sift(snapshots, it));
    sifted.collect::<Vec<_>>().into_iter().chain(new.chunks(TAGGED_KEY_BYTES * COPIED)).collect()
}

/// Only a card takes snapshots, so here the CPU engine stands in for one.
#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use model::Model;
    use report::Source;

    use crate::code::{Effort, Native};
    use crate::launch::{Machine, Started};
    use crate::plan::Plan;
    use crate::search::{Checkpointer, End, Search, SpillSetup};
    use crate::{Checkpoints, Counts, Deadlock, Options, Solo};

    /// Four counters that go round, so that steps lead back to all earlier levels. `padding` widens
    /// the state, and `tie` keeps its keys too sparse for a bitmap.
    fn counters(size: u64, padding: usize, ties: u32) -> (Model, Counts) {
        let copies: String = (0..padding).map(|it| format!(", pad[{it}] = n * 791{it}")).collect();
        let process = |number| {
            format!(
                "process P{number} {{ int n, pad[{padding} + 1]; state s; init s; trans s -> s {{ effect
                 n = (n + 1) % {size}{copies}, tie = (P0->n * 3 + P1->n * 17 + P2->n * 45 + P3->n * 77) % {ties}; }}; }}"
            )
        };
        let text = format!("byte tie; {} system async;", String::from_iter((0..4).map(process)));
        let counts =
            Counts { states: size.pow(4), transitions: 4 * size.pow(4), levels: 4 * size - 3 };
        (Model::from_dve(&Source::new("counters", text)).unwrap(), counts)
    }

    #[test]
    fn snapshots_lose_no_state_to_an_archive_or_a_checkpoint() {
        // The snapshots give way when the nodes grow, when the host is full, and when they are many.
        for ((model, counts), memory, host_bytes, stays) in [
            (counters(18, 0, 251), 300 << 10, 1 << 30, true),
            (counters(22, 2, 5), 700 << 10, 1 << 30, true),
            (counters(16, 2, 251), 400 << 10, 1 << 30, false),
            (counters(18, 0, 251), 300 << 10, 400 << 10, false),
            (counters(18, 0, 251), 60 << 10, 1 << 30, false),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let (folder, interval) = (folder.path().to_owned(), Duration::ZERO);
            let saves = Checkpoints { folder: folder.clone(), interval, resume: true };
            let (memory, threads) = (Some(memory), Some(2));
            let options =
                Options { memory, threads, spill_folder: Some(folder), ..Options::default() };
            let plan = Plan::new(&model, Deadlock::Unchecked);
            let layout = plan.layouts(&plan.quick_code().unwrap(), &options).pop().unwrap();
            let code = Arc::new(Native::new(plan.program(layout), Effort::Quick).unwrap());
            let checkpointer = Checkpointer::new(&saves, "system", &model, &options).unwrap();
            let start = |saved| {
                let Started { store, spill, .. } =
                    Machine::new(&options, &Solo, &()).start_cpu(&code).unwrap();
                let spill = SpillSetup { is_card: true, host_bytes, ..spill };
                let mut search = Search::new(store, code.program(), spill, &Solo, &());
                search.start(None, saved).unwrap();
                search
            };
            let mut first = start(None);
            first.run(|it| it.states > counts.states / 5 * 3).unwrap();
            first.checkpointer = Some(checkpointer.clone());
            first.run(|_| true).unwrap();
            first.checkpointer = None;
            let saved = checkpointer.open().unwrap().unwrap();
            for mut search in [start(Some(&saved)), first] {
                assert!(matches!(search.run(|_| false), Ok(End::Exhausted)));
                assert_eq!((search.counts, search.spill.unwrap().needs_table()), (counts, stays));
            }
        }
    }
}
