//! How a store sizes itself: small at first, growing as needed, and never past its budget.

use super::queue::{ENTRY_BYTES, Queue};
use super::{Geometry, KeyBits, NodeMemory, Store, kind};
use crate::engine::{BIN_COUNT_STRIDE, Buffer, Control, Engine, Job, Table, Task, halt};
use crate::layout::Layout;
use crate::{Error, Watcher};

/// An entry, and two slots of the index.
pub const NODE_ENTRY_BYTES: u64 = 16;
/// Each further bit of key means moving every state, which a larger bitmap repays only by being
/// much smaller than a hash table.
const MAX_TREE_BITMAP_BYTES: u64 = 1 << 30;
const MAX_TRANSFER_BYTES: u64 = 32 << 20;
const MAX_NODE_ENTRIES: u64 = 1 << 31;
/// A mark may name a slot.
pub const MAX_MARKED_SLOTS: u64 = u32::MAX as u64;
/// The bits that each half of a key is given beyond its need, so that the table is seldom rebuilt.
const SPARE_BITS: u32 = 6;

/// How many bytes a store may hold at once.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub bytes: u64,
    /// The old table and the new must fit together, so one that would grow past this size takes all
    /// that it will ever get. The old table's memory is then left for the queue and the nodes.
    pub last_step_from: u64,
}

/// How full the table may get.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fill {
    Light,
    /// The levels are narrowing, so the search may end before growing would pay.
    Ending,
    /// There is no memory to grow it.
    Packed,
}

impl Budget {
    /// For memory that just happens to be free, of which as little as possible should be touched.
    pub fn ample(bytes: u64) -> Budget {
        Budget { bytes, last_step_from: bytes / 9 * 2 }
    }
}

/// A sweep has changed marks by the time that it halts, so it cannot be run again.
pub(super) fn sweep_failure(halted: u64) -> Error {
    match halted {
        halt::NO_ROOM => Error::OutOfMemory,
        _ => Error::Internal("a sweep met a state that was not stored".into()),
    }
}

impl<'a> Store<'a> {
    pub fn new(
        engine: Box<dyn Engine>,
        layout: Layout,
        budget: Budget,
        needs_slots: bool,
        watcher: &'a dyn Watcher,
    ) -> Result<Store<'a>, Error> {
        let tuning = engine.tuning();
        let empty = || engine.allocate(0);
        let mut store = Store {
            control: Control::default(),
            slice: tuning.slice,
            ranks: (0, 1),
            cache_bytes: None,
            is_partial: false,
            tuning,
            budget,
            peak_bytes: 0,

            geometry: Geometry::default(),
            fill: Fill::Light,
            needs_slots,
            table: empty()?,
            nodes: Vec::new(),
            node_bytes: 0,
            node_counts: engine.allocate(4 * layout.nodes() as u64)?,
            queue: Queue { keys: empty()?, tags: empty()? },
            marks: empty()?,
            filter: empty()?,
            inbox: empty()?,
            posted: 0,
            outbox: empty()?,
            unfetched: None,
            bin_counts: engine.allocate(8 * BIN_COUNT_STRIDE)?,
            layout,
            engine,
            watcher,
        };
        store.resize_queue(
            tuning.overshoot + (2 * tuning.overshoot).min(budget.bytes / 16 / ENTRY_BYTES).max(16),
        )?;
        let nodes = store.layout.nodes() as u64;
        for _ in 0..nodes {
            let entries =
                tuning.first_node_entries.min(budget.bytes / 16 / NODE_ENTRY_BYTES) / nodes;
            let memory = store.allocate_node(1 << entries.max(16).ilog2())?;
            store.nodes.push(memory);
        }
        store.replace_table(store.choose_geometry(store.first_table_bytes())?)?;
        Ok(store)
    }

    fn used_bytes(&self) -> u64 {
        let buffers = [
            &self.table,
            &self.queue.keys,
            &self.queue.tags,
            &self.marks,
            &self.filter,
            &self.inbox,
            &self.outbox,
        ];
        buffers.into_iter().map(|buffer| buffer.bytes()).sum::<u64>() + self.node_bytes
    }

    /// The most for the inbox, and for the outbox. It is kept free, so that states can always leave.
    pub(super) fn transfer_bytes(&self) -> u64 {
        (self.budget.bytes / 64).min(MAX_TRANSFER_BYTES)
    }

    pub(super) fn free_bytes(&self) -> u64 {
        let kept = [&self.inbox, &self.outbox]
            .map(|buffer| self.transfer_bytes().saturating_sub(buffer.bytes()));
        let most = self.cache_bytes.unwrap_or(self.budget.bytes);
        most.saturating_sub(self.used_bytes() + kept[0] + kept[1])
    }

    pub(super) fn allocate_for_transfer(&mut self, bytes: u64) -> Result<Box<dyn Buffer>, Error> {
        let bytes = (2 * bytes).min(self.transfer_bytes()).max(bytes);
        self.peak_bytes = self.peak_bytes.max(self.used_bytes() + bytes);
        self.engine.allocate(bytes)
    }

    /// Checks that this much more fits, before it is allocated in several pieces.
    pub(super) fn reserve(&mut self, bytes: u64) -> Result<(), Error> {
        if bytes > self.free_bytes() {
            return Err(Error::OutOfMemory);
        }
        self.peak_bytes = self.peak_bytes.max(self.used_bytes() + bytes);
        Ok(())
    }

    pub(super) fn allocate(&mut self, bytes: u64) -> Result<Box<dyn Buffer>, Error> {
        self.reserve(bytes)?;
        self.engine.allocate(bytes)
    }

    pub(super) fn allocate_node(&mut self, entries: u64) -> Result<NodeMemory, Error> {
        self.reserve(NODE_ENTRY_BYTES * entries)?;
        let memory =
            NodeMemory { entries: self.allocate(8 * entries)?, index: self.allocate(8 * entries)? };
        self.node_bytes += NODE_ENTRY_BYTES * entries;
        Ok(memory)
    }

    /// A child of the root may not outgrow its half of the key.
    pub(super) fn node_limit(&self, node: usize) -> u64 {
        let KeyBits { low, high } = self.geometry.key_bits();
        let half = self
            .layout
            .pairs
            .last()
            .into_iter()
            .flatten()
            .zip([low, high])
            .find(|&(&child, _)| child == node);
        (self.nodes[node].entries.bytes() / 8).min(half.map_or(u64::MAX, |(_, bits)| 1 << bits))
    }

    pub(super) fn table_room(&self) -> u64 {
        let load = match (self.geometry.slot_bits, self.fill) {
            (kind::BITMAP, _) => return u64::MAX,
            (_, Fill::Light) => self.tuning.load,
            (kind::NARROW, Fill::Ending) => 78,
            (_, Fill::Ending) => 72,
            (kind::NARROW, Fill::Packed) => 92,
            (_, Fill::Packed) => 84,
        };
        self.geometry.slots() * load / 100
    }

    /// Grows whatever a job halted for, or would halt for at once.
    pub(super) fn make_room(&mut self, task: Task, halted: u64) -> Result<(), Error> {
        let Control { remaining, next, states, .. } = self.control;
        let queue_is_full = remaining + next > self.queue_room();
        if !matches!(task, Task::Search | Task::Admit | Task::Enqueue) {
            return if halted == 0 { Ok(()) } else { Err(sweep_failure(halted)) };
        }
        if halted & halt::OUTBOX_FULL != 0 {
            self.grow_outbox()?;
        }
        let table_is_full = halted & halt::TABLE_FULL != 0
            || task != Task::Enqueue && states + next > self.table_room();
        if self.is_cache() && (table_is_full || queue_is_full) {
            return Err(Error::OutOfMemory);
        }
        if halted & halt::NODE_FULL != 0 {
            self.grow_nodes()?;
        }
        if table_is_full {
            self.grow_table(halted & halt::TABLE_FULL != 0)?;
        }
        if halted & halt::NODE_FULL != 0 {
            self.fit_keys()?;
        }
        if queue_is_full {
            self.grow_queue()?;
        }
        Ok(())
    }

    fn grow_queue(&mut self) -> Result<(), Error> {
        let least = (self.control.remaining + self.control.next) * 9 / 8 + self.tuning.overshoot;
        let (held, free) = (self.queue.capacity(), self.free_bytes() / ENTRY_BYTES);
        let mut roomy = if held < free / 256 { held * self.tuning.growth } else { held * 3 / 2 };
        // Soon the old ring and the new will not fit together, so it takes what the table will not.
        let is_table_done = self.geometry.slot_bits == kind::BITMAP
            || self.table.bytes() > self.budget.last_step_from;
        if is_table_done && roomy > free / 3 {
            roomy = roomy.max(free / 16 * 15);
        }
        self.resize_queue(roomy.min(held + free).max(least))
    }

    /// Whether the table, rather than only the queue, stands in the way of a search.
    pub fn table_is_exhausted(&self) -> bool {
        let Control { states, next, halt, .. } = self.control;
        halt & (halt::TABLE_FULL | halt::NODE_FULL) != 0 || states + next > self.table_room()
    }

    /// Grows the nodes that are full, and with them those that soon will be.
    pub(super) fn grow_nodes(&mut self) -> Result<(), Error> {
        let sizes = self.node_sizes()?;
        for (node, &size) in sizes.iter().enumerate() {
            let capacity = self.nodes[node].entries.bytes() / 8;
            if size == MAX_NODE_ENTRIES {
                return Err(Error::Limit(format!(
                    "a part of the state takes over {MAX_NODE_ENTRIES} values"
                )));
            }
            let plenty = self.tuning.growth * capacity * NODE_ENTRY_BYTES < self.free_bytes() / 32;
            if size == capacity || plenty && size > capacity / 4 * 3 {
                let growth = if plenty { self.tuning.growth } else { 2 };
                self.resize_node(node, (growth * capacity).min(MAX_NODE_ENTRIES), size)?;
            }
        }
        Ok(())
    }

    fn resize_node(&mut self, node: usize, capacity: u64, size: u64) -> Result<(), Error> {
        let mut memory = self.allocate_node(capacity)?;
        memory.entries.copy_from(0, &*self.nodes[node].entries, 0, 8 * size)?;
        self.node_bytes -= 2 * std::mem::replace(&mut self.nodes[node], memory).entries.bytes();
        self.submit(&Job { count: size, argument: node as u64, ..self.job(Task::Reindex) })
            .map(drop)
    }

    /// Bits that hold every key made so far, and one more value in each half.
    fn key_bits(&self) -> Result<KeyBits, Error> {
        let [low, high] = match self.layout.pairs.last() {
            Some(root) => {
                let sizes = self.node_sizes()?;
                // A table that cannot be rebuilt must have room for all that the nodes have.
                let room = |child: usize| {
                    if self.is_cache() { self.nodes[child].entries.bytes() / 8 - 1 } else { 255 }
                };
                root.map(|child| (sizes[child].max(room(child)).ilog2() + 1).min(31))
            }
            None => [self.layout.word_bits().min(32), self.layout.word_bits().saturating_sub(32)],
        };
        Ok(KeyBits { low, high })
    }

    fn fit_keys(&mut self) -> Result<(), Error> {
        if self.geometry.key_bits().covers(self.key_bits()?) {
            return Ok(());
        }
        let held = self.control.states + self.control.next;
        let mut bytes = self.table.bytes().max(self.first_table_bytes());
        while bytes <= self.budget.last_step_from {
            let geometry = self.choose_geometry(bytes)?;
            if geometry.slot_bits == kind::BITMAP
                || geometry.slots() * self.tuning.load / 100 >= held
            {
                return self.replace_table(geometry);
            }
            bytes *= 2;
        }
        let last = self.last_geometry()?;
        if last.slots() < held { Err(Error::OutOfMemory) } else { self.replace_table(last) }
    }

    fn first_table_bytes(&self) -> u64 {
        self.tuning.first_table_bytes.min(self.budget.last_step_from)
    }

    fn last_geometry(&self) -> Result<Geometry, Error> {
        // A sweep needs about twice as much again, for its marks and its queue.
        let share = if self.needs_slots { 34 } else { 82 };
        let mut bytes = self.free_bytes().min(self.budget.bytes / 100 * share);
        // A larger table can prove that there is no cycle, but not show one, so it comes last.
        let is_capped = self.needs_slots
            && self.fill != Fill::Packed
            && self.geometry.slots() < MAX_MARKED_SLOTS;
        while is_capped && self.choose_geometry(bytes)?.slots() >= MAX_MARKED_SLOTS {
            bytes = bytes / 16 * 15;
        }
        self.choose_geometry(bytes)
    }

    pub(super) fn choose_geometry(&self, bytes: u64) -> Result<Geometry, Error> {
        let least = self.key_bits()?;
        let tight = Geometry::hashed(bytes, least);
        // A tree's keys keep growing, so unless a hash table would soon be full, a bitmap must
        // leave room for the table that follows it.
        let is_cramped = tight.slots() < 2 * (self.control.states + self.control.next);
        let most = if self.nodes.is_empty() || self.is_cache() || is_cramped {
            bytes
        } else {
            bytes.min(self.budget.last_step_from).min(MAX_TREE_BITMAP_BYTES).max(bytes / 2)
        };
        if !self.needs_slots && 1u64 << least.total().saturating_sub(3) <= most {
            return Ok(Geometry::bitmap(least));
        }
        if self.layout.words == 1 {
            return Ok(tight);
        }
        // With the same widths the hashes keep their order, and moving them is a sweep of both tables.
        let same = Geometry::hashed(bytes, self.geometry.key_bits());
        let ample = KeyBits { low: least.low + 2, high: least.high + 2 };
        if same.key_bits().covers(ample) && same.slot_bits == tight.slot_bits {
            return Ok(same);
        }
        let spare = tight.spare_bits().min(2 * SPARE_BITS);
        let [low, high] =
            [least.low + spare / 2, least.high + spare.div_ceil(2)].map(|bits| bits.min(31));
        Ok(Geometry::hashed(bytes, KeyBits { low, high }))
    }

    /// Grows the table or lets it fill further. Once a key has found no slot, it must grow.
    fn grow_table(&mut self, is_jammed: bool) -> Result<(), Error> {
        let Control { states, remaining, next, levels, .. } = self.control;
        let is_narrowing = (remaining + next) * levels < 2 * states;
        if self.fill == Fill::Light && is_narrowing && !is_jammed {
            self.fill = Fill::Ending;
        } else {
            match self.enlarge_table() {
                Err(Error::OutOfMemory) if self.fill != Fill::Packed && !is_jammed => {
                    self.fill = Fill::Packed
                }
                outcome => outcome?,
            }
        }
        if states + next > self.table_room() { self.grow_table(false) } else { Ok(()) }
    }

    fn enlarge_table(&mut self) -> Result<(), Error> {
        let second = self.tuning.second_table_bytes.min(self.budget.last_step_from);
        let bytes = (self.table.bytes() * self.tuning.growth).max(second);
        let is_last = bytes > self.budget.last_step_from
            || self.needs_slots && self.choose_geometry(bytes)?.slots() >= MAX_MARKED_SLOTS;
        let geometry = if is_last { self.last_geometry() } else { self.choose_geometry(bytes) }?;
        let is_larger =
            geometry.slot_bits == kind::BITMAP || geometry.slots() > self.geometry.slots() / 8 * 9;
        if is_larger { self.replace_table(geometry) } else { Err(Error::OutOfMemory) }
    }

    pub(super) fn replace_table(&mut self, geometry: Geometry) -> Result<(), Error> {
        let table = self.allocate(geometry.bytes())?;
        let mut job = self.job(Task::Migrate);
        job.old_table =
            std::mem::replace(&mut job.table, Table { address: table.address(), geometry });
        if self.control.states + self.control.next > 0 && self.scan(job, self.geometry)? != 0 {
            return Err(Error::OutOfMemory);
        }
        (self.table, self.geometry, self.fill) = (table, geometry, Fill::Light);
        Ok(())
    }

    /// Empties the table and the queue for another search.
    pub fn restart(&mut self) -> Result<(), Error> {
        (self.control, self.cache_bytes) = (Control::default(), None);
        (self.filter, self.posted, self.unfetched) = (self.allocate(0)?, 0, None);
        self.table.clear()
    }
}
