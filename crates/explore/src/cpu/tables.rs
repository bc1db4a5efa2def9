//! Lock-free probes of the visited table and of the nodes. A slot is written once and never changes.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::engine::{BUSY, FILLED, Node, Table, scramble};
use crate::store::{BUCKET_BYTES, Geometry, Home, kind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Insertion {
    New,
    Known,
    NoSlot,
}

/// # Safety
/// The address must be that of `length` values that live for `'a`.
pub unsafe fn view<'a, T>(address: u64, length: u64) -> &'a [T] {
    // SAFETY: the caller vouches for it.
    unsafe { std::slice::from_raw_parts(address as *const T, length as usize) }
}

#[inline(always)]
pub fn prefetch<T>(place: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch(place.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) place, options(nostack, readonly));
    }
}

/// A slot of either width.
trait Slot {
    fn get(&self) -> u64;
    fn set(&self, value: u64);
    /// Fills it if it is empty, and returns what it held before.
    fn claim(&self, value: u64) -> u64;
}

impl Slot for AtomicU32 {
    fn set(&self, value: u64) {
        self.store(value as u32, Relaxed);
    }

    fn get(&self) -> u64 {
        self.load(Relaxed).into()
    }

    fn claim(&self, value: u64) -> u64 {
        self.compare_exchange(0, value as u32, Relaxed, Relaxed).unwrap_or_else(|held| held).into()
    }
}

impl Slot for AtomicU64 {
    fn set(&self, value: u64) {
        self.store(value, Relaxed);
    }

    fn get(&self) -> u64 {
        self.load(Relaxed)
    }

    fn claim(&self, value: u64) -> u64 {
        self.compare_exchange(0, value, Relaxed, Relaxed).unwrap_or_else(|held| held)
    }
}

/// The same memory at each width. Only the one that the geometry names is ever used.
pub struct Visited<'a> {
    pub geometry: Geometry,
    /// Whether other threads write to it. If none does, a plain store claims a slot.
    is_shared: bool,
    narrow: &'a [[AtomicU32; 8]],
    wide: &'a [[AtomicU64; 4]],
}

impl Visited<'_> {
    /// # Safety
    /// The table's memory must outlive the result.
    pub unsafe fn new(table: &Table, is_shared: bool) -> Self {
        let (address, buckets) = (table.address.max(BUCKET_BYTES), table.geometry.buckets);
        // SAFETY: the caller vouches for the memory, which is this many buckets long.
        unsafe {
            Visited {
                geometry: table.geometry,
                is_shared,
                narrow: view(address, buckets),
                wide: view(address, buckets),
            }
        }
    }

    /// Starts to fetch a bucket.
    #[inline(always)]
    pub fn approach(&self, home: Home) {
        prefetch(self.wide.as_ptr().wrapping_add(home.bucket as usize));
    }

    #[inline(always)]
    pub fn insert(&self, home: Home) -> Insertion {
        match self.geometry.slot_bits {
            kind::NARROW => self.insert_in(self.narrow, home),
            kind::WIDE => self.insert_in(self.wide, home),
            _ => {
                let (word, bit) = (
                    &self.wide[home.bucket as usize][home.slot as usize / 64],
                    1 << (home.slot % 64),
                );
                let known = word.load(Relaxed) & bit != 0 || word.fetch_or(bit, Relaxed) & bit != 0;
                if known { Insertion::Known } else { Insertion::New }
            }
        }
    }

    #[inline(always)]
    fn insert_in<S: Slot, const N: usize>(&self, buckets: &[[S; N]], mut place: Home) -> Insertion {
        loop {
            let bucket = &buckets[place.bucket as usize];
            let (matching, empty) = scan(bucket, place.slot);
            if matching != 0 {
                return Insertion::Known;
            }
            let free = &bucket[(empty | 1 << N).trailing_zeros() as usize..];
            if let (Some(slot), false) = (free.first(), self.is_shared) {
                slot.set(place.slot);
                return Insertion::New;
            }
            for slot in free {
                match slot.claim(place.slot) {
                    0 => return Insertion::New,
                    held if held == place.slot => return Insertion::Known,
                    _ => {}
                }
            }
            let Some(further) = self.geometry.step(place) else { return Insertion::NoSlot };
            place = further;
        }
    }

    /// The slot of a key in a hash table.
    #[inline(always)]
    pub fn find(&self, mut place: Home) -> Option<u64> {
        loop {
            let (matching, empty) = match self.geometry.slot_bits {
                kind::NARROW => scan(&self.narrow[place.bucket as usize], place.slot),
                _ => scan(&self.wide[place.bucket as usize], place.slot),
            };
            if matching != 0 {
                return Some(
                    place.bucket * self.geometry.slots_per_bucket()
                        + u64::from(matching.trailing_zeros()),
                );
            }
            place = self.geometry.step(place).filter(|_| empty == 0)?;
        }
    }

    /// Visits the slot and the key of everything in a bucket, while nothing is being inserted.
    #[inline(always)]
    pub fn keys(&self, bucket: u64, visit: impl FnMut(u64, u64)) {
        self.geometry.keys(bucket, self.wide[bucket as usize].each_ref().map(Slot::get), visit);
    }
}

/// The slots that hold `value` and those that are empty, as bits, found without a branch.
#[inline(always)]
fn scan<S: Slot, const N: usize>(bucket: &[S; N], value: u64) -> (u32, u32) {
    let held = bucket.each_ref().map(S::get);
    let equal_to = |wanted| {
        (0..N).fold(0, |bits, position| bits | u32::from(held[position] == wanted) << position)
    };
    (equal_to(value), equal_to(0))
}

pub struct Numbering<'a> {
    entries: &'a [AtomicU64],
    index: &'a [AtomicU32],
    count: &'a AtomicU32,
    limit: u32,
}

impl<'a> Numbering<'a> {
    /// # Safety
    /// The node's memory must outlive the result.
    pub unsafe fn new(node: &Node, count: &'a AtomicU32) -> Numbering<'a> {
        let slots = u64::from(node.index_mask) + 1;
        // SAFETY: the caller vouches for the memory, and an index has two slots for each entry.
        unsafe {
            Numbering {
                entries: view(node.entries, slots / 2),
                index: view(node.index, slots),
                count,
                limit: node.limit,
            }
        }
    }

    #[inline(always)]
    pub fn value(&self, id: u32) -> u64 {
        self.entries[id as usize].load(Relaxed) & !FILLED
    }

    #[inline(always)]
    fn first_slot(&self, value: u64) -> usize {
        (scramble(value) >> 32) as usize & (self.index.len() - 1)
    }

    /// Starts to fetch the slot where the search for a value begins.
    #[inline(always)]
    pub fn approach(&self, value: u64) -> usize {
        let position = self.first_slot(value);
        prefetch(self.index.as_ptr().wrapping_add(position));
        position
    }

    /// Starts to fetch the entry that a slot names.
    #[inline(always)]
    pub fn approach_entry(&self, position: usize) {
        prefetch(
            self.entries
                .as_ptr()
                .wrapping_add(self.index[position].load(Relaxed) as usize)
                .wrapping_sub(1),
        );
    }

    /// The number of a value. If it has none, then with `adds` it is given the next, unless the node is full.
    #[inline(always)]
    pub fn id(&self, value: u64, mut position: usize, adds: bool) -> Option<u32> {
        loop {
            let slot = &self.index[position];
            match slot.load(Acquire) {
                0 if !adds => return None,
                0 if slot.compare_exchange(0, BUSY, Acquire, Relaxed).is_ok() => {
                    return self.publish(slot, value);
                }
                0 | BUSY => std::hint::spin_loop(),
                held if self.value(held - 1) == value => return Some(held - 1),
                _ => position = (position + 1) & (self.index.len() - 1),
            }
        }
    }

    #[cold]
    fn publish(&self, slot: &AtomicU32, value: u64) -> Option<u32> {
        let id = self
            .count
            .fetch_update(Relaxed, Relaxed, |count| (count < self.limit).then_some(count + 1))
            .ok();
        id.inspect(|&id| self.entries[id as usize].store(value | FILLED, Relaxed));
        // Nobody has probed past a busy slot, so it may become empty again.
        slot.store(id.map_or(0, |id| id + 1), Release);
        id
    }

    /// Enters an entry that the index lacks.
    pub fn reindex(&self, id: u32) {
        let mut position = self.first_slot(self.value(id));
        while self.index[position].claim(u64::from(id) + 1) != 0 {
            position = (position + 1) & (self.index.len() - 1);
        }
    }
}
