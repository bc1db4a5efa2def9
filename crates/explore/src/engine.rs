//! What an engine must do: hold memory and run jobs on it. All policy lives above, in the store.
//!
//! The structures here are also the GPU kernels' parameters, and `job.cuh` mirrors them.

use bytemuck::{Pod, Zeroable};

use crate::Error;
use crate::layout::Layout;
use crate::staging::Staging;
use crate::store::Geometry;

/// What a job does. The first five expand the queue's current level, and act on each successor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Stores it, and queues it if it is new.
    Search,
    /// Halts if it is the first vector of the inbox.
    Find,
    /// Adds 1 to its mark, and queues it if the mark was 0.
    Count,
    /// Takes 1 from its mark, and queues it if no count is left.
    Discount,
    /// If its mark is 0, sets that to one more than its parent's slot, and queues it.
    Link,
    /// Stores the states of the inbox, and queues the new ones.
    Admit,
    /// Queues the states of the inbox.
    Enqueue,
    /// Sorts a stretch of the queue into the outbox's bins.
    Unload,
    /// The same into two bins: the keys that the filter lacks, and the others.
    Screen,
    /// Sorts the states of some buckets of the table into the outbox's bins.
    Dump,
    /// Queues and marks the accepting states that have a count left, and clears all other marks.
    Seed,
    /// Queues the seeds that have no count.
    Unsupported,
    /// Stores every key of the old table.
    Migrate,
    /// Adds every key of the old table to the filter.
    Summarise,
    /// Rebuilds a node's index from its entries.
    Reindex,
}

impl Task {
    pub const ALL: [Task; 15] = [
        Task::Search,
        Task::Find,
        Task::Count,
        Task::Discount,
        Task::Link,
        Task::Admit,
        Task::Enqueue,
        Task::Unload,
        Task::Screen,
        Task::Dump,
        Task::Seed,
        Task::Unsupported,
        Task::Migrate,
        Task::Summarise,
        Task::Reindex,
    ];

    /// Whether it works through the current level, a slice at a time.
    pub fn consumes_queue(self) -> bool {
        self as u64 <= Task::Link as u64
    }
}

/// How states are written in the inbox and the outbox: end to end, with no padding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Form {
    /// Whether a state is its key, and not its packed vector.
    is_key: u32,
    /// Whether its tag follows it.
    is_tagged: u32,
}

impl Form {
    pub const VECTORS: Form = Form { is_key: 0, is_tagged: 0 };
    pub const TAGGED_VECTORS: Form = Form { is_key: 0, is_tagged: 1 };
    pub const TAGGED_KEYS: Form = Form { is_key: 1, is_tagged: 1 };

    pub fn is_key(self) -> bool {
        self.is_key != 0
    }

    pub fn is_tagged(self) -> bool {
        self.is_tagged != 0
    }

    pub fn untagged(self) -> Form {
        Form { is_tagged: 0, ..self }
    }

    pub fn words(self, layout: &Layout) -> usize {
        if self.is_key() { 1 } else { layout.words }
    }

    pub fn bytes(self, layout: &Layout) -> usize {
        8 * self.words(layout) + TAG_BYTES * self.is_tagged as usize
    }
}

pub const TAG_BYTES: usize = size_of::<u16>();
pub const TAGGED_KEY_BYTES: usize = 8 + TAG_BYTES;
/// The words from one bin's count to the next, which keep each on a cache line of its own.
pub const BIN_COUNT_STRIDE: u64 = 16;

/// How many bits of [`Job::filter`] stand for a key.
pub const FILTER_BITS: u32 = 3;

/// Why a job stopped early, beside [`crate::code::flag::VIOLATION`] and [`crate::code::flag::MISFIT`].
///
/// A halted slice is not committed. Storing a state twice is harmless, so it is simply run again.
pub mod halt {
    /// The next level has reached [`super::Job::next_limit`].
    pub const NO_ROOM: u64 = 1;
    /// A key found no slot.
    pub const TABLE_FULL: u64 = 2;
    pub const NODE_FULL: u64 = 4;
    pub const OUTBOX_FULL: u64 = 8;
    /// [`super::Task::Find`] has its answer, or a search has met the accepting state that it was to stop at.
    pub const FOUND: u64 = 16;
}

/// The bit of a mark that says that its state is a seed.
pub const SEED: u32 = 1 << 31;
/// The bit of a node's entry that says that it has been written.
pub const FILLED: u64 = 1 << 63;
/// A slot of a node's index whose entry is being written.
pub const BUSY: u32 = u32::MAX;

/// The queue's position and the counts. The queue is a ring: the current level, then the next.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Control {
    pub head: u64,
    pub remaining: u64,
    pub next: u64,
    /// In the table, apart from the next level.
    pub states: u64,
    pub transitions: u64,
    /// Those that leave the levels before the current one.
    pub earlier_transitions: u64,
    pub levels: u64,
    pub halt: u64,
    /// The key of the state that caused a violation or was found.
    pub witness: u64,
}

impl Control {
    /// Makes the next level the current one.
    pub fn advance(&mut self) {
        self.states += self.next;
        self.levels += u64::from(self.next > 0);
        self.earlier_transitions = self.transitions;
        self.remaining = std::mem::take(&mut self.next);
    }
}

/// A table that numbers the values of one part of the state, densely and for good.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Node {
    /// For each number, its value with [`FILLED`].
    pub entries: u64,
    /// Open addressing over `u32`s: 0, [`BUSY`], or a number plus 1 in a form of the engine's own.
    pub index: u64,
    pub index_mask: u32,
    /// The first number that may not be given out.
    pub limit: u32,
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Table {
    pub address: u64,
    pub geometry: Geometry,
}

/// Addresses are in the engine's own memory.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Job {
    pub task: u64,
    pub table: Table,
    pub old_table: Table,
    /// How many values each node has, as `u32`s. A count may overshoot its limit.
    pub node_counts: u64,
    /// A `u32` for each slot of the table.
    pub marks: u64,
    /// A Bloom filter of the keys that have left the table.
    pub filter: u64,
    pub filter_words: u64,
    pub keys: u64,
    /// A `u16` for each key: one more than the transition that first reached it, or 0.
    pub tags: u64,
    pub queue_capacity: u64,
    /// The queue's capacity, less what the engine may overshoot by.
    pub queue_room: u64,
    pub table_room: u64,
    /// The most states of the current level to take at once.
    pub slice: u64,
    /// Whether the engine may go on to further slices and levels by itself.
    pub run_on: u64,
    pub form: Form,
    pub inbox: u64,
    /// Bins of equal size, end to end.
    pub outbox: u64,
    /// How many states each bin has been given. A count may overshoot the capacity.
    pub bin_counts: u64,
    pub bin_capacity: u64,
    /// A search has one for each rank.
    pub bins: u64,
    pub rank: u64,
    /// Whether a sweep may meet states that were never stored, and is to pass them over. Only the
    /// CPU's first, short searches have this.
    pub is_partial: u64,
    /// The first bucket to scan, or the first place in the queue to unload.
    pub first: u64,
    /// The items in the inbox, the entries to index or to unload, or the buckets to scan.
    pub count: u64,
    /// For [`Task::Reindex`] the node; for [`Task::Seed`] whether all states still count; for
    /// [`Task::Link`] whether to follow edges that lie on no cycle of the observer too; for
    /// [`Task::Search`] whether to halt at an accepting state.
    pub argument: u64,
}

impl Job {
    pub fn task(&self) -> Task {
        Task::ALL[self.task as usize]
    }

    /// A worker that takes the next level past this size halts the job.
    pub fn next_limit(&self, control: &Control) -> u64 {
        self.queue_room
            .saturating_sub(control.remaining)
            .min(self.table_room.saturating_sub(control.states))
    }
}

#[inline(always)]
pub fn hash(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(0, |hash, word| scramble(hash ^ word))
}

/// Which of so many bins a hash goes to.
#[inline(always)]
pub fn bin(hash: u64, bins: u64) -> usize {
    (((hash >> 32) * bins) >> 32) as usize
}

/// A place among so many, which grows with the hash.
#[inline(always)]
pub fn scaled(hash: u64, places: usize) -> usize {
    ((u128::from(hash) * places as u128) >> 64) as usize
}

/// The word of a Bloom filter of this length that stands for a hash, and `count` bits in it.
#[inline(always)]
pub fn filter_bits(hash: u64, length: usize, count: u32) -> (usize, u64) {
    (scaled(hash, length), (0..count).fold(0, |bits, at| bits | 1 << (hash >> (8 + 6 * at) & 63)))
}

#[inline]
pub fn scramble(value: u64) -> u64 {
    let product = value.wrapping_mul(crate::store::MULTIPLIERS[0]);
    (product ^ product >> 32).wrapping_mul(crate::store::MULTIPLIERS[1])
}

/// Sizes that suit an engine.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// Whether a job may be given an address in host memory.
    pub is_host: bool,
    pub slice: u64,
    /// How far all workers together may take the next level past its limit.
    pub overshoot: u64,
    pub first_table_bytes: u64,
    /// The least that it grows to.
    pub second_table_bytes: u64,
    /// For all nodes together.
    pub first_node_entries: u64,
    /// By how much a table grows.
    pub growth: u64,
    /// How full the table may get while there is memory to grow it, in percent.
    pub load: u64,
}

/// Zeroed memory of an engine. Offsets are in bytes.
pub trait Buffer: std::any::Any + Send {
    fn address(&self) -> u64;
    fn bytes(&self) -> u64;
    fn read(&self, offset: u64, into: &mut [u8]) -> Result<(), Error>;
    fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), Error>;
    /// Reads from each offset, without waiting for a running job. No such job may use the buffer.
    fn read_beside(&self, parts: Vec<(u64, &mut [u8])>) -> Result<(), Error> {
        parts.into_iter().try_for_each(|(offset, into)| self.read(offset, into))
    }
    /// Likewise writes at its start. A job must have ended since it was allocated or cleared.
    fn write_beside(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.write(0, bytes)
    }
    /// Its address may change.
    fn clear(&mut self) -> Result<(), Error>;
    /// Copies from another buffer of the same engine.
    fn copy_from(
        &mut self,
        offset: u64,
        source: &dyn Buffer,
        from: u64,
        bytes: u64,
    ) -> Result<(), Error>;
}

pub trait Engine: Send {
    fn tuning(&self) -> Tuning;

    /// Fails with [`Error::OutOfMemory`] if the machine refuses.
    fn allocate(&self, bytes: u64) -> Result<Box<dyn Buffer>, Error>;

    /// Host memory that the engine copies to and from quickly.
    fn staging(&self) -> Staging;

    /// The set of the transitions that have been taken, if the program notes them, and each measure's peak.
    fn notes(&self) -> Result<Vec<u64>, Error>;

    /// Runs a job. One that consumes the queue takes at least one slice, unless it halts.
    /// `meanwhile` is called on this thread once the job has started.
    ///
    /// # Safety
    /// Every address that the task uses must be that of a live buffer of this engine, of the size
    /// that the job states, and the queue must hold keys that these nodes made.
    unsafe fn run(
        &mut self,
        job: &Job,
        nodes: &[Node],
        control: &mut Control,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<(), Error>;
}
