//! States going into a store and coming out. Outside it they are always packed vectors, laid end to
//! end, since a key means nothing without the nodes that made it.

use rayon::prelude::*;

use super::{Store, read};
use crate::Error;
use crate::engine::{Job, Task};

/// How many buckets one thread decodes at a time.
const DECODED_BUCKETS: usize = 1 << 15;

impl Store<'_> {
    /// How many vectors move at once: what fits in the share of the budget that is kept for it.
    pub fn piece(&self) -> u64 {
        (self.transfer_bytes() / self.tagged_bytes()).min(self.tuning.slice / 2).max(1)
    }

    pub(super) fn tagged_bytes(&self) -> u64 {
        8 * (self.layout.words as u64 + 1)
    }

    /// Puts words in the inbox.
    pub fn post(&mut self, words: &[u64]) -> Result<(), Error> {
        let bytes: &[u8] = bytemuck::cast_slice(words);
        if self.inbox.bytes() < bytes.len() as u64 {
            self.inbox = self.allocate_for_transfer(bytes.len() as u64)?;
        }
        self.inbox.write(0, bytes)
    }

    /// Where a job finds these words, for as long as they are borrowed.
    fn address_of(&mut self, words: &[u64]) -> Result<u64, Error> {
        if self.tuning.is_host {
            Ok(words.as_ptr() as u64)
        } else {
            self.post(words).map(|()| self.inbox.address())
        }
    }

    fn feed(&mut self, task: Task, vectors: &[u64], tagged: bool) -> Result<(), Error> {
        let stride = self.layout.words + usize::from(tagged);
        for piece in vectors.chunks(stride * self.piece() as usize) {
            let (inbox, count) = (self.address_of(piece)?, (piece.len() / stride) as u64);
            self.complete(task, |job| {
                (job.inbox, job.count, job.argument) = (inbox, count, tagged.into())
            })?;
        }
        Ok(())
    }

    /// Stores vectors, and puts the new ones in the next level. With `tagged`, a tag follows each.
    pub fn admit(&mut self, vectors: &[u64], tagged: bool) -> Result<(), Error> {
        self.feed(Task::Admit, vectors, tagged)
    }

    /// Puts vectors in the next level without storing them.
    pub fn enqueue(&mut self, vectors: &[u64]) -> Result<(), Error> {
        self.feed(Task::Enqueue, vectors, false)
    }

    /// Makes vectors the current level, in place of all that the queue holds.
    pub fn load_level(&mut self, vectors: &[u64]) -> Result<(), Error> {
        (self.control.head, self.control.remaining, self.control.next) = (0, 0, 0);
        let queued = self.enqueue(vectors);
        let count = std::mem::take(&mut self.control.next);
        queued.map(|()| self.control.remaining = count)
    }

    /// The vectors that the last slice found for other ranks, each followed by its tag.
    pub fn take_outbox(&mut self) -> Result<&[u64], Error> {
        let words = std::mem::take(&mut self.control.sent) * self.tagged_bytes() / 8;
        self.outbox.words(0, words, &mut self.staging)
    }

    /// Hands what remains of the current level to `visit`, some vectors at a time.
    pub fn read_current(
        &mut self,
        visit: impl FnMut(&[u64]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.read_queue(0, self.control.remaining, visit)
    }

    pub fn read_next(
        &mut self,
        visit: impl FnMut(&[u64]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.read_queue(self.control.remaining, self.control.next, visit)
    }

    /// Hands the next level to `visit` and takes it out of the queue. Its states stay in the table.
    pub fn drain_next(
        &mut self,
        visit: impl FnMut(&[u64]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.read_next(visit)?;
        self.discard_next();
        Ok(())
    }

    pub fn discard_next(&mut self) {
        self.control.states += std::mem::take(&mut self.control.next);
    }

    fn read_queue(
        &mut self,
        skipped: u64,
        count: u64,
        mut visit: impl FnMut(&[u64]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let piece = self.piece();
        for stretch in self.queue.stretches(self.control.head + skipped, count) {
            for first in stretch.clone().step_by(piece as usize) {
                let count = piece.min(stretch.end - first);
                visit(match self.layout.words {
                    1 => self.queue.keys.words(first, count, &mut self.staging)?,
                    _ => self.unfold(self.queue.keys.address() + 8 * first, count)?,
                })?;
            }
        }
        Ok(())
    }

    /// The vectors of the keys at an address.
    fn unfold(&mut self, keys: u64, count: u64) -> Result<&[u64], Error> {
        let words = count * self.layout.words as u64;
        if self.outbox.bytes() < 8 * words {
            self.outbox = self.allocate_for_transfer(8 * words)?;
        }
        let halted = self.control.halt;
        self.submit(&Job { inbox: keys, count, ..self.job(Task::Unfold) })?;
        self.control.halt = halted;
        self.outbox.words(0, words, &mut self.staging)
    }

    /// Hands every stored state to `visit`, some vectors at a time.
    pub fn read_table(
        &mut self,
        mut visit: impl FnMut(&[u64]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (geometry, piece) = (self.geometry, self.piece());
        let step = (4 * piece / geometry.slots_per_bucket()).max(1);
        for first in (0..geometry.buckets).step_by(step as usize) {
            let buckets: Vec<[u64; 4]> =
                read(&*self.table, first, step.min(geometry.buckets - first))?;
            let decode = |(number, buckets): (usize, &[[u64; 4]])| {
                let mut keys = Vec::with_capacity(8 * buckets.len());
                for (bucket, &words) in (first + (number * DECODED_BUCKETS) as u64..).zip(buckets) {
                    geometry.keys(bucket, words, |_, key| keys.push(key));
                }
                keys
            };
            let decoded: Vec<Vec<u64>> =
                buckets.par_chunks(DECODED_BUCKETS).enumerate().map(decode).collect();
            for keys in decoded.iter().flat_map(|keys| keys.chunks(piece as usize)) {
                if self.layout.words == 1 {
                    visit(keys)?;
                } else {
                    let address = self.address_of(keys)?;
                    visit(self.unfold(address, keys.len() as u64)?)?;
                }
            }
        }
        Ok(())
    }
}
