//! Copies of the table in host memory, and the filter that stands for them in the engine.

use bytemuck::Pod;
use rayon::prelude::*;

use super::{BUCKET_BYTES, Geometry, Home, KeyBits, Store, kind};
use crate::Error;
use crate::cpu::{HostBuffer, copy_in_parallel, prefetch};
use crate::engine::{Form, Job, TAGGED_KEY_BYTES, Table, Task};
use crate::staging::Staging;

/// How much of a table passes through page-locked memory at a time.
const COPIED_BYTES: usize = 32 << 20;
/// How many probes are on their way from memory while one is made.
const LOOKAHEAD: usize = 32;
/// How many buckets are read at a time.
const READ_BUCKETS: u64 = 1 << 16;

/// The keys that a table held, in the order of their hashes.
pub struct Snapshot {
    memory: HostBuffer,
    geometry: Geometry,
    /// Each half of every key is below its bound. Nodes only grow, and so do the bounds.
    bounds: [u64; 2],
}

/// A key that is being looked up.
#[derive(Clone, Copy, Default)]
struct Probe {
    key: u64,
    /// Where to look.
    place: Home,
    /// Its position in the list that it comes from.
    source: u32,
    /// Whether it is within the snapshot's bounds.
    is_possible: bool,
}

/// Room for one thread's lookups.
#[derive(Default)]
pub struct Sieve {
    /// The entries that no snapshot has had so far.
    left: Vec<Probe>,
    /// Those of them that go on from a full bucket, in this round and in the next.
    displaced: [Vec<Probe>; 2],
    /// A bit for each of `left`.
    found: Vec<u64>,
}

fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    (0..bits.count_ones()).map(move |_| {
        let position = bits.trailing_zeros();
        bits &= bits - 1;
        position as usize
    })
}

impl Sieve {
    /// Moves the tagged keys that are in no snapshot to the front, and returns them.
    pub fn sift<'a>(&mut self, snapshots: &[Snapshot], entries: &'a mut [u8]) -> &'a [u8] {
        let (entries, mut geometry) =
            (entries.as_chunks_mut::<TAGGED_KEY_BYTES>().0, Geometry::default());
        self.left.clear();
        self.left.extend(entries.iter().zip(0..).map(|(entry, source)| Probe {
            key: bytemuck::pod_read_unaligned(&entry[..8]),
            source,
            ..Probe::default()
        }));
        // Most steps back are short, so the latest snapshot is the likeliest.
        for snapshot @ &Snapshot { bounds: [low, high], .. } in snapshots.iter().rev() {
            if std::mem::replace(&mut geometry, snapshot.geometry) != geometry {
                self.left.iter_mut().for_each(|probe| probe.place = geometry.home(probe.key));
            }
            for Probe { key, place, is_possible, .. } in &mut self.left {
                *is_possible = (u64::from(*key as u32) < low) & (*key >> 32 < high);
                // The first bucket stays in the cache.
                place.bucket *= u64::from(*is_possible);
            }
            match geometry.slot_bits {
                kind::NARROW => self.remove_held(snapshot, |slots: &[u32; 8], slot| {
                    (slots.iter().fold(false, |is, &it| is | (it == slot as u32)), slots[7] != 0)
                }),
                kind::WIDE => self.remove_held(snapshot, |slots: &[u64; 4], slot| {
                    (slots.iter().fold(false, |is, &it| is | (it == slot)), slots[3] != 0)
                }),
                _ => self.remove_held(snapshot, |words: &[u64; 4], bit| {
                    (words[bit as usize / 64] >> (bit % 64) & 1 != 0, false)
                }),
            }
        }
        for (kept, probe) in self.left.iter().enumerate() {
            entries[kept] = entries[probe.source as usize];
        }
        entries[..self.left.len()].as_flattened()
    }

    /// `scan` says whether a bucket has a slot, and whether it is full.
    #[inline(always)]
    fn remove_held<B: Pod>(&mut self, snapshot: &Snapshot, scan: impl Fn(&B, u64) -> (bool, bool)) {
        let Sieve { left, displaced: [now, later], found } = self;
        let (buckets, geometry) = (bytemuck::cast_slice(&snapshot.memory), snapshot.geometry);
        let further = |probe: Probe| Some(Probe { place: geometry.step(probe.place)?, ..probe });
        found.clear();
        look_up(buckets, left, &scan, |first, is_found, goes_on| {
            found.push(is_found);
            let probes =
                ones(goes_on).map(|at| Probe { source: (first + at) as u32, ..left[first + at] });
            probes.for_each(|probe| later.extend(further(probe)));
        });
        while !later.is_empty() {
            std::mem::swap(now, later);
            later.clear();
            look_up(buckets, now, &scan, |first, is_found, goes_on| {
                for source in ones(is_found).map(|at| now[first + at].source as usize) {
                    found[source / 64] |= 1 << (source % 64);
                }
                ones(goes_on).for_each(|at| later.extend(further(now[first + at])));
            });
        }
        let (mut kept, count) = (0, left.len());
        for (first, &bits) in (0..).step_by(64).zip(found.iter()) {
            for at in ones(!bits & u64::MAX >> (first + 64usize).saturating_sub(count)) {
                (left[kept], kept) = (left[first + at], kept + 1);
            }
        }
        left.truncate(kept);
    }
}

/// Looks at one bucket for each probe. For every 64, `visit` gets the position of the first, and as
/// bits those that have found their key and those that must go on. So neither a branch nor an
/// address has to wait for memory.
#[inline(always)]
fn look_up<B>(
    buckets: &[B],
    probes: &[Probe],
    scan: impl Fn(&B, u64) -> (bool, bool),
    mut visit: impl FnMut(usize, u64, u64),
) {
    let approach = |it: &Probe| prefetch(buckets.as_ptr().wrapping_add(it.place.bucket as usize));
    probes.iter().take(LOOKAHEAD).for_each(approach);
    for (first, group) in (0..).step_by(64).zip(probes.chunks(64)) {
        let (mut found, mut full) = (0, 0);
        for (at, probe) in group.iter().enumerate() {
            probes.get(first + at + LOOKAHEAD).into_iter().for_each(approach);
            let (is_found, is_full) = scan(&buckets[probe.place.bucket as usize], probe.place.slot);
            found |= u64::from(is_found & probe.is_possible) << at;
            full |= u64::from(is_full & probe.is_possible) << at;
        }
        visit(first, found, full & !found);
    }
}

impl Snapshot {
    pub fn bytes(&self) -> u64 {
        self.geometry.bytes()
    }

    /// Hands over its keys, some at a time.
    pub fn read(&self, mut visit: impl FnMut(&[u8]) -> Result<(), Error>) -> Result<(), Error> {
        let (table, buckets) = (bytemuck::cast_slice(&self.memory), self.geometry.buckets);
        (0..buckets).step_by(READ_BUCKETS as usize).try_for_each(|first| {
            let stretch = (first..buckets.min(first + READ_BUCKETS)).into_par_iter();
            let parts = stretch.fold(Vec::new, |mut keys, bucket| {
                self.geometry.keys(bucket, table[bucket as usize], |_, key| keys.push(key));
                keys
            });
            visit(bytemuck::cast_slice(&parts.collect::<Vec<_>>().concat()))
        })
    }
}

impl Store<'_> {
    pub fn table_bytes(&self) -> u64 {
        self.geometry.bytes()
    }

    /// Copies the table, and adds its keys to the filter if there is one. The card fills each of
    /// `through` in turn, while the host's threads empty the other.
    pub fn snapshot(&mut self, through: &mut [Staging; 2]) -> Result<Snapshot, Error> {
        if self.has_filter() {
            let job = self.job(Task::Summarise);
            self.scan(Job { old_table: job.table, ..job }, self.geometry)?;
        }
        let mut memory = HostBuffer::new(self.table_bytes())?;
        let ([mut filling, mut filled], mut earlier) = (through.each_mut(), &mut [][..]);
        for (offset, piece) in (0..).step_by(COPIED_BYTES).zip(memory.chunks_mut(COPIED_BYTES)) {
            if self.watcher.is_interrupted() {
                return Err(Error::Interrupted);
            }
            filling.reserve(piece.len(), 0)?;
            let source = &filled[..earlier.len()];
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| copy_in_parallel(earlier, source));
                self.table.read(offset, &mut filling[..piece.len()])
            })?;
            (earlier, filling, filled) = (piece, filled, filling);
        }
        copy_in_parallel(earlier, &filled[..earlier.len()]);
        let (sizes, KeyBits { low, high }) = (self.node_sizes()?, self.geometry.key_bits());
        let bounds = match self.layout.pairs.last() {
            Some(root) => root.map(|child| sizes[child].min(self.node_limit(child))),
            None => [1 << low, 1 << high],
        };
        Ok(Snapshot { memory, geometry: self.geometry, bounds })
    }

    /// Adds the keys of a snapshot to the filter, by streaming it through the inbox.
    pub fn summarise(&mut self, snapshot: &Snapshot, through: &mut Staging) -> Result<(), Error> {
        let buckets = (8 * self.piece(Form::TAGGED_KEYS)).div_ceil(BUCKET_BYTES) as usize;
        let pieces = snapshot.memory.chunks(buckets * BUCKET_BYTES as usize);
        for (first, mut piece) in (0..).step_by(buckets).zip(pieces) {
            if !self.tuning.is_host {
                through.reserve(piece.len(), 0)?;
                copy_in_parallel(&mut through[..piece.len()], piece);
                piece = &through[..piece.len()];
            }
            // Where the table would start. The job reads only the buckets of this piece.
            let address = self.make_visible(piece)?.wrapping_sub(first * BUCKET_BYTES);
            let (old_table, count) =
                (Table { address, geometry: snapshot.geometry }, piece.len() as u64 / BUCKET_BYTES);
            self.submit(&Job { old_table, first, count, ..self.job(Task::Summarise) })?;
        }
        Ok(())
    }
}
