//! Finds every pair of instructions that race in a run, whatever the schedule.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Event, Fault, Launch, Observer, ThreadId};
use crate::order::{Gap, Misuse, Order, Relation};
use crate::*;

/// Accesses to more words than this are compared with earlier ones, but not remembered.
const MOST_WORDS: usize = 900_000;

/// Two accesses to one byte that nothing orders, of which one writes.
#[derive(Clone, Copy, Debug)]
pub struct Collision {
    /// The access that ran first.
    pub first: Event,
    /// The other.
    pub second: Event,
    /// Whether both wrote the same bits to the same place.
    pub same_value: bool,
    /// Whether all that is missing is a fence: of `tcgen05` in tensor memory, else of a proxy.
    pub unfenced: bool,
    /// The space of their region.
    pub space: Space,
    /// Whether one is a read that the other cannot harm.
    pub harmless: bool,
    /// Otherwise, what is missing between them.
    pub gap: Gap,
    /// Whether the second is a load that comes after the first, but need not see what that wrote.
    pub stale: bool,
}

#[derive(Clone, Copy)]
struct Record {
    event: Event,
    /// How many groups of blocks had started.
    run: u64,
    /// How many barriers had ordered its memory. OpenCL's may order one space only.
    epoch: u64,
    time: u64,
    /// How many asynchronous copies its thread had started, and how many waited for.
    copies: [u32; 2],
}

type Shadow = FxHashMap<(RegionId, u64, i64), SmallVec<[Record; 1]>>;

/// An observer that collects collisions and faults, one for each instruction or pair of them.
pub struct Races<'k> {
    kernel: &'k Kernel,
    launch: Launch,
    /// The size of warps that run in lockstep, if they do.
    pub lockstep: Option<u32>,
    /// Whether to ignore collisions between blocks.
    pub within_blocks: bool,
    /// The instructions whose collision, or fault, ends the run.
    pub wanted: Option<[Value; 2]>,
    /// The collisions so far.
    pub collisions: Vec<Collision>,
    /// The faults so far.
    pub faults: Vec<Fault>,
    seen: FxHashSet<(Value, Value, bool)>,
    /// The accesses to each word of the memory that blocks share, and of that which each has to itself.
    shadows: [Shadow; 2],
    /// For each region, whether the kernel may write it. Nothing collides in any other.
    written: Vec<bool>,
    /// For each block, how many barriers have ordered shared memory, and global memory.
    epochs: FxHashMap<[u32; 3], [u64; 2]>,
    run: u64,
    copies: FxHashMap<ThreadId, [u32; 2]>,
    polling: Polling,
    /// For each polled word, each thread's latest strong read.
    observations: FxHashMap<(RegionId, u64, i64), FxHashMap<usize, Record>>,
    time: u64,
    shuffled: RefCell<FxHashMap<[Value; 2], bool>>,
}

impl<'k> Races<'k> {
    /// Starts with nothing seen.
    pub fn new(kernel: &'k Kernel, launch: Launch) -> Races<'k> {
        Races {
            kernel,
            launch,
            lockstep: None,
            within_blocks: false,
            wanted: None,
            collisions: Vec::new(),
            faults: Vec::new(),
            seen: FxHashSet::default(),
            shadows: Default::default(),
            written: kernel.written(),
            epochs: FxHashMap::default(),
            run: 0,
            polling: Polling::liberal(kernel, &Flow::new(kernel)),
            observations: FxHashMap::default(),
            copies: FxHashMap::default(),
            time: 0,
            shuffled: RefCell::default(),
        }
    }

    fn strength(&self, event: &Event) -> Strength {
        self.kernel[event.inst].op.access().map_or(Strength::Plain, |access| access.strength)
    }

    fn is_ordered_by_shuffle(&self, accesses: [Value; 2]) -> bool {
        *self
            .shuffled
            .borrow_mut()
            .entry(accesses)
            .or_insert_with(|| self.kernel.orders_by_shuffle(accesses))
    }

    /// How an earlier access stands to one that is made now, as far as the order knows.
    fn relate(&self, earlier: &Record, later: &Event, order: &Order) -> Relation {
        let ops = [&earlier.event, later].map(|event| self.kernel[event.inst].op);
        match earlier.run == self.run {
            true => order.relate(
                (earlier.event.stamp, ops[0], earlier.event.tid),
                later.tid,
                ops[1],
                self.kernel[later.region].space,
            ),
            false => Relation::Unordered,
        }
    }

    /// Whether a strong write has been observed by a read that comes before an access.
    fn is_observed(&self, write: &Record, later: &Event, order: &Order) -> bool {
        let Event { region, owner, offset, inst, thread, .. } = write.event;
        let observes = |read: &Record| {
            let distance = self.kernel.distance([thread.block, read.event.thread.block]);
            read.time > write.time
                && distance
                    .is_spanned(self.kernel.ordering(inst), self.kernel.ordering(read.event.inst))
                && self.relate(read, later, order) == Relation::Before
        };
        let reads = self.observations.get(&(region, owner, offset));
        self.kernel[inst].op.writes() && reads.is_some_and(|reads| reads.values().any(observes))
    }

    fn collide(&self, earlier: &Record, later: &Record, order: &Order) -> Option<Collision> {
        let (first, second) = (earlier.event, later.event);
        let ops = [first, second].map(|event| self.kernel[event.inst].op);
        let reaches = |from: &Event, to: &Event| {
            (to.offset.wrapping_sub(from.offset) as u64) < from.bytes.into()
        };
        if !ops.iter().any(|op| op.writes())
            || !(reaches(&first, &second) || reaches(&second, &first))
        {
            return None;
        }
        let strengths = [self.strength(&first), self.strength(&second)];
        let copying = strengths.map(|strength| strength == Strength::Asynchronous);
        let relation = self.relate(earlier, &second, order);
        let (p, q) =
            (self.launch.rank(first.thread.thread), self.launch.rank(second.thread.thread));
        let distance = self.kernel.distance([first.thread.block, second.thread.block]);
        let tolerated = || {
            self.polling.tolerates(self.kernel, [first.inst, second.inst], distance)
                || self.is_observed(earlier, &second, order)
        };
        let together = |size: u32| p / size as usize == q / size as usize;
        let ordered = if first.thread.block == second.thread.block && copying != [false; 2] {
            let (copy, other) =
                if copying[0] && (!copying[1] || earlier.copies[0] <= later.copies[0]) {
                    (earlier, later)
                } else {
                    (later, earlier)
                };
            let (number, [started, awaited]) = (copy.copies[0], other.copies);
            awaited >= number
                || started == number && copying == [true; 2]
                || started < number && copy.epoch != other.epoch
        } else if relation != Relation::Unordered {
            relation == Relation::Before
        } else if first.thread.block == second.thread.block {
            self.kernel.opencl && earlier.epoch != later.epoch
                || tolerated()
                || self.lockstep.is_some_and(together)
                    && ops.iter().all(|op| op.queue().is_none())
                    && (first.inst != second.inst || later.time - earlier.time >= 64)
        } else {
            let shared = self.kernel[first.region].space.is_per_block();
            // Blocks that ran apart could not signal to each other.
            let apart = earlier.run != self.run && self.polling.any();
            self.within_blocks && !shared || apart || tolerated()
        };
        let stores = ops.iter().all(|op| matches!(op, Op::Store(_) | Op::Span(_, Transfer::Copy)));
        let unfenced = relation == Relation::Unfenced;
        let same_value = stores
            && !unfenced
            && !strengths.contains(&Strength::Barrier)
            && ![first, second].iter().any(|store| self.polling.is_update(store.inst))
            && (first.offset, first.bytes, first.bits)
                == (second.offset, second.bytes, second.bits);
        let bypasses = ops[1].access().is_some_and(|access| !access.coherent);
        let stale = ordered && bypasses && relation == Relation::Before;
        let gap = || match earlier.run == self.run {
            true => order.gap((first.stamp, ops[0], first.tid), second.tid),
            false => Gap::Signal,
        };
        (!ordered || stale).then(|| Collision {
            first,
            second,
            same_value,
            unfenced,
            space: self.kernel[first.region].space,
            harmless: self.kernel.discards_either([first.inst, second.inst])
                || first.thread.block == second.thread.block
                    && together(WARP)
                    && self.is_ordered_by_shuffle([first.inst, second.inst]),
            gap: gap(),
            stale,
        })
    }
}

impl Observer for Races<'_> {
    fn event(&mut self, event: Event, order: &Order) {
        self.time += 1;
        if !self.written[event.region.index()] {
            return;
        }
        let (op, side) = (
            self.kernel[event.inst].op,
            usize::from(self.kernel[event.region].space.is_per_block()),
        );
        let epochs = self.epochs.get(&event.thread.block).copied().unwrap_or_default();
        let epoch = epochs[usize::from(self.kernel[event.region].space != Space::Shared)];
        let record = Record {
            event,
            run: self.run,
            epoch,
            time: self.time,
            copies: self.copies.get(&event.thread).copied().unwrap_or_default(),
        };
        if !matches!(op, Op::Store(_)) && self.polling.is_signal(self.kernel, event.inst) {
            let word = (event.region, event.owner, event.offset);
            self.observations.entry(word).or_default().insert(event.tid, record);
        }
        for word in event.offset >> 2..=event.offset.saturating_add(i64::from(event.bytes) - 1) >> 2
        {
            let mut records =
                self.shadows[side].remove(&(event.region, event.owner, word)).unwrap_or_default();
            for earlier in &records {
                if let Some(collision) = self.collide(earlier, &record, order) {
                    let (a, b) = (earlier.event.inst, event.inst);
                    if self.seen.insert((
                        a.min(b),
                        a.max(b),
                        collision.same_value || collision.harmless,
                    )) {
                        self.collisions.push(collision);
                    }
                }
            }
            // Two threads' records of an instruction are enough: any third differs from one.
            let like = |record: &Record| {
                record.event.inst == event.inst && record.event.offset == event.offset
            };
            let here = |record: &Record| record.event.thread.block == event.thread.block;
            records.retain(|record| {
                !(like(record)
                    && here(record)
                    && (self.kernel.opencl && record.epoch != epoch
                        || record.event.thread == event.thread
                        || self.relate(record, &event, order) == Relation::Before))
            });
            if records.iter().filter(|record| like(record) && here(record)).count() >= 2
                && let Some(last) = records.iter().rposition(like)
            {
                records.remove(last);
            }
            records.push(record);
            if self.shadows[side].len() < MOST_WORDS {
                self.shadows[side].insert((event.region, event.owner, word), records);
            }
        }
    }

    fn copy(&mut self, thread: ThreadId, waited: bool) {
        let [started, awaited] = self.copies.entry(thread).or_default();
        if waited { *awaited = *started } else { *started += 1 }
    }

    fn barrier(&mut self, block: [u32; 3], fences: Fences) {
        let epochs = self.epochs.entry(block).or_default();
        epochs[0] += u64::from(fences.shared);
        epochs[1] += u64::from(fences.global);
    }

    fn block(&mut self) {
        self.run += 1;
        self.shadows[1].clear();
    }

    fn fault(&mut self, fault: Fault) {
        let (inst, mild) = match fault {
            Fault::Assertion(_, inst) | Fault::Bounds(Event { inst, .. }) => (inst, false),
            Fault::Misuse(misuse, (_, inst), _) => {
                (inst, matches!(misuse, Misuse::ExitedLane | Misuse::ExitedThread))
            }
            Fault::Divergence { waiting, whole_warps, .. } => (waiting.1, whole_warps),
        };
        if self.seen.insert((inst, Value(u32::MAX), mild)) {
            self.faults.push(fault);
        }
    }

    fn satisfied(&self) -> bool {
        self.wanted.is_some_and(|[a, b]| self.seen.contains(&(a.min(b), a.max(b), false)))
    }
}
