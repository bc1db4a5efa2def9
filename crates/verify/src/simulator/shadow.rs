//! The accesses that some thread may not know to be over.

use std::collections::BTreeMap;

use kernel::order::{Order, Ranks, Relation, Stamp};
use kernel::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::words::Word;

/// The bytes of a chunk.
const CHUNK: i64 = 16;

/// One access, or its part in one chunk.
#[derive(Clone, Copy)]
pub struct Record {
    pub inst: Value,
    pub tid: u32,
    pub stamp: Stamp,
    /// Which stretch of unknown branches it was made in; 0 if it surely happened, and the greatest number
    /// if it stands for several.
    pub excursion: u32,
    /// What it wrote, and where it started, if that was asked for.
    pub stored: Option<(Word, i32)>,
    /// Its bytes within the chunk.
    pub bytes: u16,
}

/// A region, and for shared memory the block that holds it.
pub type Array = (RegionId, u32);

/// Two accesses that may collide.
#[derive(Clone, Copy)]
pub struct Conflict {
    pub earlier: Record,
    pub relation: Relation,
    /// Whether both addresses are known.
    pub placed: bool,
    /// Whether both are of the same bytes.
    pub coincide: bool,
    /// Whether one warp makes both.
    pub in_warp: bool,
}

type Chunks = FxHashMap<(Array, i64), SmallVec<[Record; 1]>>;

#[derive(Clone, Default)]
pub struct Shadow {
    /// Reads, and writes.
    chunks: [Chunks; 2],
    /// Accesses that may go anywhere in an array: each instruction's latest, by component.
    vague: BTreeMap<(Array, Value), FxHashMap<u32, Record>>,
    /// The same for all other accesses, to set against those. It is kept only once there is a need.
    outline: Option<BTreeMap<(Array, Value), FxHashMap<u32, Record>>>,
    /// How many records there are, and how many the last pruning left.
    pub records: usize,
    kept: usize,
}

impl Shadow {
    /// Records an access to some bytes, or else to any. `meet` gets each earlier one that may
    /// overlap it, if one of them writes, and says whether more of that instruction are of interest.
    pub fn access(
        &mut self,
        kernel: &Kernel,
        (array, range): (Array, Option<(i64, u32)>),
        record: Record,
        meet: &mut impl FnMut(&Record, bool, bool) -> bool,
    ) {
        let writes = kernel[record.inst].op.writes();
        if range.is_none() && kernel[array.0].space == Space::Shared && self.outline.is_none() {
            let outline = self.outline.insert(BTreeMap::new());
            for (&(array, _), records) in self.chunks.iter().flatten() {
                records.iter().for_each(|record| {
                    keep_latest(outline.entry((array, record.inst)).or_default(), *record)
                });
            }
        }
        let others = [Some(&self.vague), self.outline.as_ref().filter(|_| range.is_none())];
        for ((_, inst), records) in others
            .into_iter()
            .flatten()
            .flat_map(|all| all.range((array, Value(0))..=(array, Value(u32::MAX))))
        {
            if writes || kernel[*inst].op.writes() {
                records.values().all(|earlier| meet(earlier, false, false));
            }
        }
        let Some((start, length)) = range else {
            return keep_latest(self.vague.entry((array, record.inst)).or_default(), record);
        };
        if let Some(outline) = &mut self.outline {
            keep_latest(outline.entry((array, record.inst)).or_default(), record);
        }
        let end = start + i64::from(length);
        for chunk in start.div_euclid(CHUNK)..=(end - 1).div_euclid(CHUNK) {
            let [low, high] = [start, end].map(|at| (at - chunk * CHUNK).clamp(0, CHUNK));
            let record = Record { bytes: ((1u32 << high) - (1 << low)) as u16, ..record };
            for earlier in self.chunks[usize::from(!writes)..]
                .iter()
                .filter_map(|all| all.get(&(array, chunk)))
                .flatten()
            {
                if earlier.bytes & record.bytes != 0 {
                    meet(earlier, true, earlier.bytes == record.bytes);
                }
            }
            let records = self.chunks[usize::from(writes)].entry((array, chunk)).or_default();
            match records.last_mut() {
                Some(last)
                    if !writes
                        && (last.inst, last.stamp, last.excursion)
                            == (record.inst, record.stamp, record.excursion) =>
                {
                    last.bytes |= record.bytes;
                }
                _ => {
                    records.push(record);
                    self.records += 1;
                }
            }
        }
    }

    pub fn is_crowded(&self) -> bool {
        self.records > 2 * self.kept + 50_000
    }

    /// Forgets what all threads know to be over, and each access that a later one like it stands for.
    pub fn prune(&mut self, kernel: &Kernel, order: &Order) {
        let settled = order.settled();
        let open = |array: Array, record: &Record| {
            !settled(record.stamp, kernel[record.inst].op, kernel[array.0].space)
        };
        self.records = 0;
        for chunks in &mut self.chunks {
            chunks.retain(|&(array, _), records| {
                records.retain(|record| open(array, record));
                records.sort_by_key(|record| {
                    (record.inst, record.stamp.component, record.bytes, !record.stamp.time)
                });
                records.dedup_by(|earlier, later| {
                    let like = (earlier.inst, earlier.stamp.component, earlier.bytes)
                        == (later.inst, later.stamp.component, later.bytes);
                    if like {
                        later.stored = later.stored.filter(|_| later.stored == earlier.stored);
                        later.excursion =
                            if later.excursion == earlier.excursion || later.excursion == 0 {
                                later.excursion
                            } else {
                                u32::MAX
                            };
                    }
                    like
                });
                self.records += records.len();
                !records.is_empty()
            });
        }
        for all in [Some(&mut self.vague), self.outline.as_mut()].into_iter().flatten() {
            all.retain(|&(array, _), records| {
                records.retain(|_, record| open(array, record));
                !records.is_empty()
            });
        }
        self.kept = self.records;
    }

    /// Each record, with its array and its chunk.
    fn all(&self) -> impl Iterator<Item = (Array, Option<i64>, &Record)> {
        let placed = self.chunks.iter().flatten().flat_map(|(&(array, chunk), all)| {
            all.iter().map(move |record| (array, Some(chunk), record))
        });
        placed.chain(
            self.vague.iter().flat_map(|(&(array, _), all)| {
                all.values().map(move |record| (array, None, record))
            }),
        )
    }

    pub fn stamps(&self) -> impl Iterator<Item = Stamp> {
        self.all().map(|entry| entry.2.stamp)
    }

    /// Appends all but the values that were stored.
    pub fn describe(&self, ranks: &Ranks, shape: &mut Vec<u32>) {
        let row = |(array, chunk, record): (Array, Option<i64>, &Record)| {
            let bytes = if chunk.is_some() { record.bytes.into() } else { 0 };
            [
                array.0.0 << 8 | array.1,
                chunk.unwrap_or(0) as u32,
                record.inst.0,
                record.stamp.component,
                ranks.of(record.stamp) << 16 | bytes,
            ]
        };
        let mut rows: Vec<[u32; 5]> = self.all().map(row).collect();
        rows.sort_unstable();
        shape.push(rows.len() as u32);
        shape.extend(rows.as_flattened());
    }

    pub fn forget_values(&mut self) {
        self.chunks[1].values_mut().flatten().for_each(|record| record.stored = None);
    }
}

fn keep_latest(records: &mut FxHashMap<u32, Record>, record: Record) {
    let known = records.entry(record.stamp.component).or_insert(record);
    // Two stretches are one no more, so the record excludes nothing.
    let excursion = if known.excursion == record.excursion { record.excursion } else { u32::MAX };
    *known = Record {
        excursion,
        stored: None,
        ..if record.stamp.time >= known.stamp.time { record } else { *known }
    };
}
