//! The store as a cache of recent states, for a search that keeps them all elsewhere.

use super::growth::{Fill, NODE_ENTRY_BYTES};
use super::queue::ENTRY_BYTES;
use super::{Geometry, Store};
use crate::Error;
use crate::engine::Form;

/// The queue holds a piece of a level, and what that reaches.
const QUEUED_PIECES: u64 = 4;
/// The percentage that a filter takes of what the queue and the nodes leave.
const FILTER_SHARE: u64 = 40;

impl Store<'_> {
    pub fn is_cache(&self) -> bool {
        self.cache_bytes.is_some()
    }

    pub fn has_full_node(&self) -> Result<bool, Error> {
        let sizes = self.node_sizes()?;
        Ok(sizes.into_iter().enumerate().any(|(node, size)| size >= self.node_limit(node)))
    }

    /// Empties the table and the queue, and from now on keeps to this percentage of the budget.
    /// Keys keep their meaning. False if the nodes then need too much of it: the store can still
    /// [convert](Store::convert) keys, but must [forget](Store::forget) them to search on.
    /// A filter keeps what it holds, and leaves the nodes half as much.
    pub fn evict(&mut self, percent: u64, has_filter: bool) -> Result<bool, Error> {
        (self.control.states, self.control.remaining, self.control.next) = (0, 0, 0);
        self.posted = 0;
        let is_same = self.is_cache() && self.table.bytes() > 0 && has_filter == self.has_filter();
        if is_same && !self.has_full_node()? {
            return self.table.clear().map(|()| true);
        } else if !has_filter {
            self.filter = self.allocate(0)?;
        }
        let share = self.drop_table(percent)?;
        match self.grow_nodes() {
            Ok(()) if self.node_bytes <= share / if has_filter { 4 } else { 2 } => {}
            Ok(()) | Err(Error::OutOfMemory | Error::Limit(_)) => return Ok(false),
            Err(error) => return Err(error),
        }
        if has_filter && !self.has_filter() {
            self.filter = self.allocate(8 * (self.free_bytes() / 100 * FILTER_SHARE / 8).max(1))?;
        }
        self.make_cache_table().map(|()| true)
    }

    pub fn has_filter(&self) -> bool {
        self.filter.bytes() > 0
    }

    /// Like [`Store::evict`], but empties the nodes too.
    pub fn forget(&mut self, percent: u64) -> Result<(), Error> {
        (self.control.states, self.control.remaining, self.control.next) = (0, 0, 0);
        self.posted = 0;
        let sizes = self.node_sizes()?;
        (self.nodes, self.node_bytes) = (Vec::new(), 0);
        self.node_counts.clear()?;
        let share = self.drop_table(percent)?;
        // Each node gets what it has needed, as far as a third of the share goes.
        let needed = 2 * NODE_ENTRY_BYTES * sizes.iter().sum::<u64>();
        let scale = (needed as f64 / (share / 3) as f64).max(1.0);
        for size in sizes {
            let entries = ((size as f64 / scale) as u64).max(16).next_power_of_two();
            let memory = self.allocate_node(entries)?;
            self.nodes.push(memory);
        }
        self.make_cache_table()
    }

    /// Returns the share of the budget, of which the queue has taken its part.
    fn drop_table(&mut self, percent: u64) -> Result<u64, Error> {
        (self.table, self.geometry, self.cache_bytes) =
            (self.allocate(0)?, Geometry::default(), None);
        let share = self.budget.bytes / 100 * percent;
        let room = (QUEUED_PIECES * self.piece(Form::TAGGED_KEYS)).min(share / 6 / ENTRY_BYTES);
        let capacity = self.tuning.overshoot + room.max(16);
        if self.queue.capacity() != capacity {
            self.resize_queue(capacity)?;
        }
        self.cache_bytes = Some(share);
        Ok(share)
    }

    fn make_cache_table(&mut self) -> Result<(), Error> {
        // What is left over lets the smaller nodes grow.
        let bytes = self.free_bytes() / 8 * if self.nodes.is_empty() { 8 } else { 7 };
        self.replace_table(self.choose_geometry(bytes)?)?;
        self.fill = Fill::Ending;
        Ok(())
    }
}
