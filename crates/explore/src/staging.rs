//! Host memory that states pass through on their way to an engine and from it.

use ::gpu::{Device, PageLock};

use crate::Error;
use crate::cpu::{HostBuffer, copy_in_parallel};

/// Less than this is copied as fast without locking its pages.
const LOCKED_FROM: usize = 1 << 20;

/// Bytes that are aligned for words, and page-locked if they are for a card.
#[derive(Default)]
pub struct Staging {
    card: Option<Device>,
    /// Before the memory, which it must not outlive.
    lock: Option<PageLock>,
    memory: HostBuffer,
}

impl Staging {
    pub fn new(card: Option<Device>) -> Staging {
        Staging { card, ..Staging::default() }
    }

    /// Grows to this size if it is smaller, and keeps its first bytes.
    pub fn reserve(&mut self, bytes: usize, kept: usize) -> Result<(), Error> {
        if bytes > self.len() {
            let mut memory = HostBuffer::new(bytes as u64)?;
            let card = self.card.as_ref().filter(|_| bytes >= LOCKED_FROM);
            if card.is_some() {
                memory.touch();
                copy_in_parallel(&mut memory[..kept], &self[..kept]);
            } else {
                memory[..kept].copy_from_slice(&self[..kept]);
            }
            (self.lock, self.memory) = (None, memory);
            // SAFETY: the lock is dropped before the memory. Without one, copies are only slower.
            self.lock = card.and_then(|card| unsafe { card.lock_pages(&mut self.memory) }.ok());
        }
        Ok(())
    }
}

impl std::ops::Deref for Staging {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory
    }
}

impl std::ops::DerefMut for Staging {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory
    }
}
