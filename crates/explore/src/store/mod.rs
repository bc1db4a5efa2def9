//! The visited states and the queue, on either engine. Reachability, traces, liveness, spilling and
//! ranks all work through this one interface.

mod cache;
mod geometry;
mod growth;
mod queue;
mod snapshot;
mod transfer;

use bytemuck::Pod;

pub use geometry::*;
pub use growth::Budget;
pub use snapshot::{Sieve, Snapshot};
pub use transfer::Mail;

use crate::code::flag;
use crate::engine::{Buffer, Control, Engine, FILLED, Job, Node, Table, Task, Tuning, halt};
use crate::layout::Layout;
use crate::staging::Staging;
use crate::{Error, Watcher};
use queue::Queue;

/// How a job that consumes the queue ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// At least one slice is done.
    Advanced,
    /// The state with this key breaks a check, or is the one that was to be found.
    Witness(u64),
}

/// Called with the inbox and the outbox once a job has started.
type Meanwhile<'a> = &'a mut dyn FnMut(&mut dyn Buffer, &dyn Buffer);

struct NodeMemory {
    entries: Box<dyn Buffer>,
    index: Box<dyn Buffer>,
}

pub struct Store<'a> {
    pub control: Control,
    /// The most states of a level to expand at once.
    pub slice: u64,
    /// This rank and the number of ranks.
    pub ranks: (u64, u64),
    /// Once the table is only a cache: the most that the store may hold. Running out of room is
    /// then left to the caller.
    cache_bytes: Option<u64>,
    engine: Box<dyn Engine>,
    /// Asked, between the pieces of a scan of the table, whether to give up.
    watcher: &'a dyn Watcher,
    tuning: Tuning,
    layout: Layout,
    budget: Budget,
    peak_bytes: u64,
    geometry: Geometry,
    fill: growth::Fill,
    /// Whether each state needs a slot of its own for a mark, which rules out a bitmap.
    needs_slots: bool,
    /// Whether the marks are for a search that did not reach its end.
    is_partial: bool,
    table: Box<dyn Buffer>,
    nodes: Vec<NodeMemory>,
    node_bytes: u64,
    node_counts: Box<dyn Buffer>,
    queue: Queue,
    marks: Box<dyn Buffer>,
    /// Empty unless the table is a cache whose former contents are kept as [`Snapshot`]s.
    filter: Box<dyn Buffer>,
    inbox: Box<dyn Buffer>,
    /// How many states of the next piece of a level wait in the inbox.
    posted: u64,
    outbox: Box<dyn Buffer>,
    /// What waits in the outbox.
    unfetched: Option<transfer::Bins>,
    bin_counts: Box<dyn Buffer>,
}

impl Store<'_> {
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn staging(&self) -> Staging {
        self.engine.staging()
    }

    pub fn notes(&self) -> Result<Vec<u64>, Error> {
        self.engine.notes()
    }

    /// The most memory that it has held at once.
    pub fn peak_bytes(&self) -> u64 {
        self.peak_bytes
    }

    fn job(&self, task: Task) -> Job {
        let stores = matches!(task, Task::Search | Task::Admit);
        Job {
            task: task as u64,
            table: Table { address: self.table.address(), geometry: self.geometry },
            node_counts: self.node_counts.address(),
            marks: self.marks.address(),
            filter: self.filter.address(),
            filter_words: self.filter.bytes() / 8,
            keys: self.queue.keys.address(),
            tags: self.queue.tags.address(),
            queue_capacity: self.queue.capacity(),
            queue_room: self.queue_room(),
            table_room: if stores { self.table_room() } else { u64::MAX },
            slice: self.slice,
            inbox: self.inbox.address(),
            bins: 1,
            is_partial: self.is_partial.into(),
            ..Job::default()
        }
    }

    fn submit(&mut self, job: &Job) -> Result<u64, Error> {
        self.submit_while(job, &mut |_, _| {})
    }

    fn submit_while(&mut self, job: &Job, meanwhile: Meanwhile) -> Result<u64, Error> {
        let node = |(number, memory): (usize, &NodeMemory)| Node {
            entries: memory.entries.address(),
            index: memory.index.address(),
            index_mask: (memory.index.bytes() / 4 - 1) as u32,
            limit: self.node_limit(number) as u32,
        };
        let nodes: Vec<Node> = self.nodes.iter().enumerate().map(node).collect();
        self.control.halt = 0;
        if job.outbox != 0 {
            self.bin_counts.clear()?;
        }
        let job = &Job { bin_counts: self.bin_counts.address(), ..*job };
        let meanwhile = &mut || meanwhile(&mut *self.inbox, &*self.outbox);
        // SAFETY: the job's addresses and sizes are those of this store's buffers, and the queue
        // holds only keys that these nodes made.
        unsafe { self.engine.run(job, &nodes, &mut self.control, meanwhile) }?;
        if self.control.halt & halt::NODE_FULL != 0 {
            // Takes back the numbers that were drawn past a limit, before the limit moves.
            let sizes = self.node_sizes()?.into_iter().zip(&nodes);
            let counts: Vec<u32> = sizes.map(|(size, node)| node.limit.min(size as u32)).collect();
            self.node_counts.write(0, bytemuck::cast_slice(&counts))?;
        }
        Ok(self.control.halt)
    }

    /// Runs a job over all of a table's buckets, until it halts.
    fn scan(&mut self, job: Job, table: Geometry) -> Result<u64, Error> {
        let piece = 4 * self.tuning.slice;
        for first in (0..table.buckets).step_by(piece as usize) {
            if first > 0 && self.watcher.is_interrupted() {
                return Err(Error::Interrupted);
            } else if self.submit(&Job { first, count: piece.min(table.buckets - first), ..job })?
                != 0
            {
                break;
            }
        }
        Ok(self.control.halt)
    }

    /// Runs a job until it no longer halts for lack of room. [`Error::OutOfMemory`] loses nothing.
    fn complete(
        &mut self,
        task: Task,
        adjust: impl Fn(&Self, Job) -> Job,
        meanwhile: Meanwhile,
    ) -> Result<Progress, Error> {
        let (mut halted, Control { next: queued, levels, .. }) = (0, self.control);
        loop {
            self.make_room(task, halted)?;
            if task == Task::Enqueue {
                // Nothing would tell what the halted attempt queued from what this one does.
                self.control.next = queued;
            }
            halted = self.submit_while(&adjust(self, self.job(task)), meanwhile)?;
            if halted & flag::MISFIT != 0 {
                return Err(Error::Misfit);
            } else if halted & (flag::VIOLATION | halt::FOUND) != 0 {
                return Ok(Progress::Witness(self.control.witness));
            } else if halted == 0 {
                return Ok(Progress::Advanced);
            } else if self.control.levels > levels {
                // The engine ran on before it halted, and the caller may want to know, or to stop.
                return self.make_room(task, halted).map(|()| Progress::Advanced);
            }
        }
    }

    /// Works on the current level. With `run_on` the engine may go on to further levels.
    pub fn expand(&mut self, task: Task, argument: u64, run_on: bool) -> Result<Progress, Error> {
        self.complete(task, |_, job| Job { argument, run_on: run_on.into(), ..job }, &mut |_, _| {})
    }

    /// The packed state that a key stands for.
    pub fn vector(&self, key: u64) -> Result<Vec<u64>, Error> {
        let (mut words, mut failure) = (vec![0; self.layout.words], Ok(()));
        self.layout.unfold(key, &mut vec![0; self.layout.nodes()], &mut words, |node, id| {
            let entry = read::<u64>(&*self.nodes[node].entries, id.into(), 1);
            entry.map_err(|error| failure = Err(error)).map_or(0, |entry| entry[0] & !FILLED)
        });
        failure.map(|()| words)
    }

    /// How many values each node has.
    fn node_sizes(&self) -> Result<Vec<u64>, Error> {
        let counts = read::<u32>(&*self.node_counts, 0, self.nodes.len() as u64)?;
        Ok(counts.into_iter().map(u64::from).collect())
    }

    /// Gives each slot a mark of 0. Sweeps cannot be retried, so the queue gets room for every state,
    /// or else all the memory that is left.
    pub fn prepare_marks(&mut self) -> Result<(), Error> {
        self.is_partial = self.control.remaining + self.control.next > 0;
        let states = self.control.states + self.control.next;
        (self.control.remaining, self.control.next) = (0, 0);
        self.marks = self.allocate_beside_queue(4 * self.geometry.slots())?;
        self.widen_queue(states)
    }

    /// Whether a mark can name any slot, as those of [`Task::Link`] do.
    pub fn can_link(&self) -> bool {
        self.geometry.slots() < growth::MAX_MARKED_SLOTS
    }

    pub fn clear_marks(&mut self) -> Result<(), Error> {
        self.marks.clear()
    }

    /// Fills an empty queue from the marks, by [`Task::Seed`] or [`Task::Unsupported`].
    pub fn select(&mut self, task: Task, argument: u64) -> Result<(), Error> {
        self.control = Control::default();
        if let halted @ 1.. = self.scan(Job { argument, ..self.job(task) }, self.geometry)? {
            return Err(growth::sweep_failure(halted));
        }
        self.control.advance();
        Ok(())
    }

    pub fn mark(&self, slot: u64) -> Result<u32, Error> {
        Ok(read(&*self.marks, slot, 1)?[0])
    }

    /// The slot and the key of everything in a bucket.
    fn bucket(&self, bucket: u64) -> Result<Vec<(u64, u64)>, Error> {
        let mut found = Vec::new();
        self.geometry
            .keys(bucket, read(&*self.table, bucket, 1)?[0], |slot, key| found.push((slot, key)));
        Ok(found)
    }

    pub fn key_at(&self, slot: u64) -> Result<u64, Error> {
        let found = self
            .bucket(slot / self.geometry.slots_per_bucket())?
            .into_iter()
            .find(|&(at, _)| at == slot);
        found
            .map(|(_, key)| key)
            .ok_or_else(|| Error::Internal("a mark leads to an empty slot".into()))
    }

    pub fn slot_of(&self, key: u64) -> Result<u64, Error> {
        for place in
            std::iter::successors(Some(self.geometry.home(key)), |&place| self.geometry.step(place))
        {
            if let Some((slot, _)) =
                self.bucket(place.bucket)?.into_iter().find(|&(_, stored)| stored == key)
            {
                return Ok(slot);
            }
        }
        Err(Error::Internal("a state is missing from the table".into()))
    }
}

/// Reads `count` values, starting at the one numbered `first`.
fn read<T: Pod>(buffer: &dyn Buffer, first: u64, count: u64) -> Result<Vec<T>, Error> {
    let mut values = bytemuck::zeroed_vec(count as usize);
    buffer.read(first * size_of::<T>() as u64, bytemuck::cast_slice_mut(&mut values))?;
    Ok(values)
}
