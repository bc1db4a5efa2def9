//! Finds every pair of instructions that race in a run, whatever the schedule.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Fault, Launch, Observer, ThreadId, Touch};
use crate::*;

/// Two accesses to one byte that nothing orders, of which one writes.
#[derive(Clone, Copy, Debug)]
pub struct Collision {
    /// The access that ran first.
    pub first: Touch,
    /// The other.
    pub second: Touch,
    /// Whether both wrote the same bits to the same place.
    pub same_value: bool,
}

#[derive(Clone, Copy)]
struct Record {
    touch: Touch,
    /// The barriers, and the thread's own `__syncwarp`s, that came before it.
    clocks: (u64, u32),
    time: u64,
    /// How many asynchronous copies its thread had started, and how many waited for.
    copies: [u32; 2],
}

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
    shadow: FxHashMap<(RegionId, i64), SmallVec<[Record; 1]>>,
    /// How many barriers have ordered shared memory, and global memory.
    epochs: [u64; 2],
    /// For each thread, how many `__syncwarp`s of each lane it has heard of.
    lanes: FxHashMap<usize, [u32; WARP as usize]>,
    copies: FxHashMap<ThreadId, [u32; 2]>,
    /// When each block last released, and last acquired, through memory.
    signals: FxHashMap<[u32; 3], [u64; 2]>,
    time: u64,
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
            shadow: FxHashMap::default(),
            epochs: [0; 2],
            lanes: FxHashMap::default(),
            signals: FxHashMap::default(),
            copies: FxHashMap::default(),
            time: 0,
        }
    }

    fn access(&self, touch: &Touch) -> (Access, bool) {
        let op = self.kernel[touch.inst].op;
        (op.access().expect("only accesses touch memory"), op.writes())
    }

    fn heard(&self, listener: usize, speaker: usize) -> u32 {
        self.lanes.get(&listener).map_or(0, |clock| clock[speaker % WARP as usize])
    }

    fn collide(&self, earlier: &Record, later: &Record) -> Option<Collision> {
        let (first, second) = (earlier.touch, later.touch);
        let ((a, a_writes), (b, b_writes)) = (self.access(&first), self.access(&second));
        let reaches = |from: &Touch, to: &Touch, bytes: u8| {
            (to.offset.wrapping_sub(from.offset) as u64) < bytes.into()
        };
        let copying = [a, b].map(|access| access.strength == Strength::Asynchronous);
        if first.thread == second.thread && copying == [false; 2]
            || !(a_writes || b_writes)
            || !(reaches(&first, &second, a.bytes) || reaches(&second, &first, b.bytes))
        {
            return None;
        }
        let (p, q) =
            (self.launch.rank(first.thread.thread), self.launch.rank(second.thread.thread));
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
                || started < number && copy.clocks.0 != other.clocks.0
        } else if first.thread.block == second.thread.block {
            earlier.clocks.0 != later.clocks.0
                || a.is_atomic() && b.is_atomic()
                || together(WARP) && self.heard(q, p) > earlier.clocks.1
                || self.lockstep.is_some_and(together)
                    && (first.inst != second.inst || later.time - earlier.time >= 64)
        } else {
            self.within_blocks
                || self.kernel[first.region].space == Space::Shared
                || [a.strength, b.strength] == [Strength::Atomic; 2]
        };
        // A release and a later acquire may order them. That is not judged here, so nothing is claimed.
        let signal = |touch: &Touch, which: usize| {
            self.signals.get(&touch.thread.block).map_or(0, |times| times[which])
        };
        let volatile = [a.strength, b.strength].iter().all(|&strength| strength != Strength::Plain);
        let signalled = signal(&first, 0) > 0 && volatile
            || signal(&first, 0) > earlier.time && signal(&second, 1) > earlier.time;
        let stores =
            [first, second].iter().all(|touch| matches!(self.kernel[touch.inst].op, Op::Store(_)));
        let same_value =
            stores && (first.offset, a.bytes, first.bits) == (second.offset, b.bytes, second.bits);
        (!ordered && !signalled).then_some(Collision { first, second, same_value })
    }
}

impl Observer for Races<'_> {
    fn touch(&mut self, touch: Touch) {
        self.time += 1;
        let ((access, writes), rank) = (self.access(&touch), self.launch.rank(touch.thread.thread));
        let epoch = self.epochs[usize::from(self.kernel[touch.region].space != Space::Shared)];
        let record = Record {
            touch,
            clocks: (epoch, self.heard(rank, rank)),
            time: self.time,
            copies: self.copies.get(&touch.thread).copied().unwrap_or_default(),
        };
        if access.strength == Strength::Volatile || access.is_atomic() {
            let (times, ordering) = (
                self.signals.entry(touch.thread.block).or_default(),
                &self.kernel[access.ordering],
            );
            if writes && (ordering.contains("rel") && !ordering.contains("relaxed")) {
                times[0] = self.time;
            }
            if !matches!(self.kernel[touch.inst].op, Op::Store(_)) {
                times[1] = self.time;
            }
        }
        for word in
            touch.offset >> 2..=touch.offset.saturating_add(i64::from(access.bytes) - 1) >> 2
        {
            let mut records = self.shadow.remove(&(touch.region, word)).unwrap_or_default();
            for earlier in &records {
                if let Some(collision) = self.collide(earlier, &record) {
                    let (a, b) = (earlier.touch.inst, touch.inst);
                    if self.seen.insert((a.min(b), a.max(b), collision.same_value)) {
                        self.collisions.push(collision);
                    }
                }
            }
            // Two threads' records of an instruction are enough: any third differs from one.
            let like =
                |own: &Record| own.touch.inst == touch.inst && own.touch.offset == touch.offset;
            let here = |own: &Record| own.touch.thread.block == touch.thread.block;
            records.retain(|own| {
                !(like(own)
                    && here(own)
                    && (own.clocks.0 != epoch || own.touch.thread == touch.thread))
            });
            if records.iter().filter(|own| like(own) && here(own)).count() >= 2
                && let Some(last) = records.iter().rposition(like)
            {
                records.remove(last);
            }
            records.push(record);
            self.shadow.insert((touch.region, word), records);
        }
    }

    fn copy(&mut self, thread: ThreadId, waited: bool) {
        let [started, awaited] = self.copies.entry(thread).or_default();
        if waited { *awaited = *started } else { *started += 1 }
    }

    fn fence(&mut self, thread: ThreadId) {
        self.time += 1;
        self.signals.entry(thread.block).or_default()[0] = self.time;
    }

    fn barrier(&mut self, fences: Fences) {
        self.epochs[0] += u64::from(fences.shared);
        self.epochs[1] += u64::from(fences.global);
    }

    fn warp_sync(&mut self, ranks: &[usize]) {
        let mut merged = [0; WARP as usize];
        for &rank in ranks {
            let clock = self.lanes.entry(rank).or_default();
            clock[rank % WARP as usize] += 1;
            merged = std::array::from_fn(|lane| merged[lane].max(clock[lane]));
        }
        self.lanes.extend(ranks.iter().map(|&rank| (rank, merged)));
    }

    fn block(&mut self) {
        self.lanes.clear();
        self.shadow.retain(|(region, _), _| self.kernel[*region].space != Space::Shared);
    }

    fn fault(&mut self, fault: Fault) {
        let (inst, mild) = match fault {
            Fault::Assertion(_, inst) | Fault::Bounds(Touch { inst, .. }) => (inst, false),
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
