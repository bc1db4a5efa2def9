//! Sorting states into the outbox's bins, from many threads at once.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::tables::view;
use crate::engine::{BIN_COUNT_STRIDE, Job};
use crate::layout::Layout;

/// A thread gathers this much for a bin before it claims room there.
const GATHERED_BYTES: usize = 2048;

pub struct Outbox<'a> {
    address: u64,
    counts: &'a [AtomicU64],
    capacity: usize,
    entry_bytes: usize,
    is_tagged: bool,
}

/// What one thread has gathered for each bin.
#[derive(Default)]
pub struct Gathered(Vec<Vec<u8>>);

impl<'a> Outbox<'a> {
    /// # Safety
    /// The job's outbox and counts must live for `'a`, and nothing else may use them.
    pub unsafe fn new(job: &Job, layout: &Layout) -> Outbox<'a> {
        Outbox {
            address: job.outbox,
            // SAFETY: the caller vouches for the counts.
            counts: unsafe { view(job.bin_counts, job.bins * BIN_COUNT_STRIDE) },
            capacity: job.bin_capacity as usize,
            entry_bytes: job.form.bytes(layout),
            is_tagged: job.form.is_tagged(),
        }
    }

    /// False if the bin is full.
    #[inline(always)]
    pub fn put(&self, gathered: &mut Gathered, bin: usize, words: &[u64], tag: u16) -> bool {
        if gathered.0.len() <= bin {
            gathered.0.resize(bin + 1, Vec::new());
        }
        let entries = &mut gathered.0[bin];
        entries.extend_from_slice(bytemuck::cast_slice(words));
        if self.is_tagged {
            entries.extend_from_slice(&tag.to_ne_bytes());
        }
        entries.len() < GATHERED_BYTES || self.append(bin, entries)
    }

    /// Empties what has been gathered. False if a bin is full.
    pub fn finish(&self, gathered: &mut Gathered) -> bool {
        let waiting = gathered.0.iter_mut().enumerate().filter(|(_, entries)| !entries.is_empty());
        waiting.fold(true, |fits, (bin, entries)| self.append(bin, entries) && fits)
    }

    fn append(&self, bin: usize, entries: &mut Vec<u8>) -> bool {
        let count = entries.len() / self.entry_bytes;
        let first = self.counts[bin * BIN_COUNT_STRIDE as usize].fetch_add(count as u64, Relaxed);
        let fits = first as usize + count <= self.capacity;
        if fits {
            let offset = (bin * self.capacity + first as usize) * self.entry_bytes;
            // SAFETY: the stretch lies within the bin, and the count gave it to this thread alone.
            unsafe {
                (self.address as *mut u8).add(offset).copy_from(entries.as_ptr(), entries.len())
            };
        }
        entries.clear();
        fits
    }
}
