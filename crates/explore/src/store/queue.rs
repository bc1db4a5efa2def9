//! The ring that holds the current level and the next.

use std::ops::Range;

use super::{Store, read};
use crate::Error;
use crate::engine::Buffer;

/// A key and its tag.
pub const ENTRY_BYTES: u64 = 10;

pub struct Queue {
    pub keys: Box<dyn Buffer>,
    pub tags: Box<dyn Buffer>,
}

impl Queue {
    pub fn capacity(&self) -> u64 {
        self.keys.bytes() / 8
    }

    /// Each buffer, and the bytes that it has for an entry.
    fn columns(&mut self) -> [(&mut Box<dyn Buffer>, u64); 2] {
        [(&mut self.keys, 8), (&mut self.tags, 2)]
    }

    /// The two stretches of the ring that hold `count` entries from `first` on.
    fn stretches(&self, first: u64, count: u64) -> [Range<u64>; 2] {
        let first = first % self.capacity().max(1);
        let straight = count.min(self.capacity() - first);
        [first..first + straight, 0..count - straight]
    }
}

impl Store<'_> {
    pub(super) fn queue_room(&self) -> u64 {
        self.queue.capacity().saturating_sub(self.tuning.overshoot)
    }

    /// The most states that a level loaded from outside should have, leaving room for what they reach.
    pub fn loadable(&self) -> u64 {
        (self.queue_room() / 3).clamp(1, self.slice)
    }

    pub(super) fn resize_queue(&mut self, capacity: u64) -> Result<(), Error> {
        let held = self.control.remaining + self.control.next;
        let stretches = self.queue.stretches(self.control.head, held);
        if ENTRY_BYTES * capacity > self.free_bytes() + ENTRY_BYTES * self.queue.capacity() {
            return Err(Error::OutOfMemory);
        }
        let mut parked = None;
        if ENTRY_BYTES * capacity > self.free_bytes() {
            // The two rings do not fit together, so the entries wait in host memory.
            let host = parked.insert([Vec::new(), Vec::new()]);
            for ((buffer, size), bytes) in self.queue.columns().into_iter().zip(host) {
                for stretch in &stretches {
                    bytes.extend(read::<u8>(
                        &**buffer,
                        size * stretch.start,
                        size * (stretch.end - stretch.start),
                    )?);
                }
            }
            self.queue = Queue { keys: self.allocate(0)?, tags: self.allocate(0)? };
        }
        let allocated = self.allocate_queue(capacity);
        let mut queue = match (allocated, &parked) {
            (Err(Error::OutOfMemory), Some(_)) => {
                return Err(Error::Limit("the machine refused memory that was free".into()));
            }
            (allocated, _) => allocated?,
        };
        for (column, ((new, size), (old, _))) in
            queue.columns().into_iter().zip(self.queue.columns()).enumerate()
        {
            let [first, wrapped] =
                stretches.clone().map(|stretch| size * stretch.start..size * stretch.end);
            if let Some(parked) = &parked {
                new.write(0, &parked[column])?;
            } else {
                new.copy_from(0, &**old, first.start, first.end - first.start)?;
                new.copy_from(first.end - first.start, &**old, 0, wrapped.end)?;
            }
        }
        (self.queue, self.control.head) = (queue, 0);
        Ok(())
    }

    fn allocate_queue(&mut self, capacity: u64) -> Result<Queue, Error> {
        self.reserve(ENTRY_BYTES * capacity)?;
        Ok(Queue { keys: self.allocate(8 * capacity)?, tags: self.allocate(2 * capacity)? })
    }

    /// Makes room for two levels that have this many states together, as far as the memory goes.
    /// The queue must be empty.
    pub fn widen_queue(&mut self, states: u64) -> Result<(), Error> {
        let most = self.queue.capacity() + self.free_bytes() / ENTRY_BYTES;
        let capacity = (states + self.tuning.overshoot).min(most);
        if capacity > self.queue.capacity() { self.resize_queue(capacity) } else { Ok(()) }
    }

    /// Allocates memory, which the queue gives up if need be. It must be empty.
    pub(super) fn allocate_beside_queue(&mut self, bytes: u64) -> Result<Box<dyn Buffer>, Error> {
        if bytes > self.free_bytes() {
            self.resize_queue(self.tuning.overshoot + 16)?;
        }
        self.allocate(bytes)
    }

    pub fn first_key(&self) -> Result<u64, Error> {
        Ok(read(&*self.queue.keys, self.control.head, 1)?[0])
    }
}
