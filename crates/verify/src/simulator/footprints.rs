//! Runs every cluster of a launch, and lists the bytes of one array that each thread accesses.

use std::ops::Range;

use kernel::interpret::{Layout, coordinates};
use kernel::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::lockstep::Lockstep;

/// The footprints take at most 190 MB.
const MOST_FOOTPRINTS: usize = 6_000_000;
/// A census is given up if more footprints than this differ at one byte.
const MOST_LAYERS: usize = 2048;
/// The steps for sorting and comparing one footprint.
const SORTING_STEPS: u64 = 8;

/// The first clusters may take this many times their share of the steps.
const HEAD_START: u64 = 10;

/// Adjacent bytes that a run of accesses touches, in one thread or in some consecutive ones.
#[derive(Clone, Copy)]
struct Footprint {
    start: i64,
    bytes: u32,
    /// The bytes of each thread, from the first on.
    share: u32,
    first: Accessor,
}

/// A thread that makes a run of accesses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Accessor {
    /// The first access of the run.
    pub inst: Value,
    pub cluster: u32,
    pub tid: u32,
}

/// For each pair of runs that overlap, an instance: across clusters, if there is one.
pub type Overlaps = FxHashMap<[Value; 2], [Accessor; 2]>;

/// What a census has seen.
#[derive(Default)]
pub struct Tally {
    /// Whether every cluster was run. Otherwise it was given up.
    pub is_whole: bool,
    /// If that was for want of steps, how many it would take at least.
    pub needed_steps: Option<u64>,
    pub overlaps: Overlaps,
    /// The runs that left the array, each with the first thread that did.
    pub escapes: FxHashMap<Value, Accessor>,
    /// Whether a thread has gone a way that it may never take, so that what was seen need not happen.
    pub has_guessed: bool,
    /// For each value that starts a run, the low bits that are set in any of its offsets.
    pub low_bits: Vec<u8>,
    /// The runs whose address was not always known, of which the rest says nothing.
    pub strays: FxHashSet<Value>,
}

pub fn is_far([a, b]: &[Accessor; 2]) -> bool {
    a.cluster != b.cluster
}

impl Footprint {
    fn end(&self) -> i64 {
        self.start + i64::from(self.bytes)
    }

    fn is_of_one_thread(&self) -> bool {
        self.share == self.bytes
    }

    /// The thread that touches a byte, and where its share ends.
    fn owner(&self, byte: i64) -> (Accessor, i64) {
        let steps = (byte - self.start) / i64::from(self.share);
        let end = self.start + (steps + 1) * i64::from(self.share);
        (Accessor { tid: self.first.tid + steps as u32, ..self.first }, end)
    }

    /// Two different threads that touch one byte, if this overlaps a footprint that starts no earlier.
    fn clash(&self, later: &Footprint) -> Option<[Accessor; 2]> {
        let mut byte = later.start;
        while byte < self.end().min(later.end()) {
            let [(ours, our_end), (theirs, their_end)] = [self.owner(byte), later.owner(byte)];
            if (ours.cluster, ours.tid) != (theirs.cluster, theirs.tid) {
                return Some([ours, theirs]);
            } else if (our_end, self.share) == (their_end, later.share) {
                break;
            }
            byte = our_end.min(their_end);
        }
        None
    }
}

/// A census under way.
pub struct Recorder {
    /// The array's address, and the offsets that are within it.
    base: u64,
    extent: Range<i64>,
    /// The cluster that runs, and the number within it of the block's first thread.
    cluster: u32,
    first_tid: u32,
    /// They are kept only if overlaps are wanted.
    footprints: Option<Vec<Footprint>>,
    pub tally: Tally,
}

impl Recorder {
    pub fn new(kernel: &Kernel, region: RegionId, extent: Range<i64>, compares: bool) -> Recorder {
        // The pointers in a table are real addresses.
        let is_real = matches!(kernel[region].origin, Origin::Indirect(_));
        let base = if is_real { 0 } else { Layout::new(kernel).base(region) };
        let tally = Tally { low_bits: vec![0; kernel.insts.len()], ..Tally::default() };
        let footprints = compares.then(Vec::new);
        Recorder { base, extent, cluster: 0, first_tid: 0, footprints, tally }
    }

    /// Notes that a thread of the block may access some bytes.
    #[inline]
    pub fn record(&mut self, inst: Value, lane: usize, address: Option<u64>, bytes: Option<u64>) {
        let start = address.map(|address| address.wrapping_sub(self.base) as i64);
        let (start, bytes) = match (start.filter(|start| start.unsigned_abs() >> 62 == 0), bytes) {
            (_, Some(0)) => return,
            (Some(start), Some(bytes @ ..0x1000_0000)) => (start, bytes as u32),
            _ => {
                self.tally.strays.insert(inst);
                return;
            }
        };
        let first = Accessor { inst, cluster: self.cluster, tid: self.first_tid + lane as u32 };
        let new = Footprint { start, bytes, share: bytes, first };
        self.tally.low_bits[inst.index()] |= start as u8;
        if start < self.extent.start || new.end() > self.extent.end {
            self.tally.escapes.entry(inst).or_insert(first);
        }
        let Some(footprints) = &mut self.footprints else { return };
        if let Some(last) = footprints.last_mut()
            && (last.end(), last.first.inst, last.first.cluster) == (start, inst, first.cluster)
            && last.bytes < 1 << 30
        {
            if last.first == first && last.is_of_one_thread() {
                (last.bytes, last.share) = (last.bytes + bytes, last.bytes + bytes);
                return;
            }
            let threads = u64::from(first.tid.wrapping_sub(last.first.tid));
            if last.share == bytes && threads * u64::from(bytes) == u64::from(last.bytes) {
                last.bytes += bytes;
                return;
            }
        }
        if footprints.len() < MOST_FOOTPRINTS {
            footprints.push(new);
        } else {
            self.tally.strays.insert(inst);
        }
    }

    fn count(&self) -> u64 {
        self.footprints.as_ref().map_or(0, |all| all.len() as u64)
    }

    /// Finds the overlaps among the footprints so far.
    fn compare(&mut self, kernel: &Kernel) -> Option<()> {
        let Some(footprints) = &mut self.footprints else { return Some(()) };
        footprints.sort_unstable_by_key(|footprint| footprint.start);
        let mut open = Vec::<Footprint>::new();
        for new in footprints.iter() {
            open.retain(|old| old.end() > new.start);
            for old in &open {
                let insts = [old.first.inst, new.first.inst];
                let ops = insts.map(|inst| kernel[inst].op);
                // A copy runs beside the thread that started it, too.
                let is_deferred = ops.iter().any(|op| op.queue().is_some());
                let alone = || is_deferred.then(|| [old.owner(new.start).0, new.first]);
                if ops.iter().any(|op| op.writes())
                    && let Some(threads) = old.clash(new).or_else(alone)
                {
                    let pair = [insts[0].min(insts[1]), insts[0].max(insts[1])];
                    let known = self.tally.overlaps.entry(pair).or_insert(threads);
                    if !is_far(known) {
                        *known = threads;
                    }
                }
            }
            if !is_covered(new, &open) {
                open.push(*new);
            }
            (open.len() <= MOST_LAYERS).then_some(())?;
        }
        Some(())
    }
}

/// Whether a later footprint that clashes with a new one must also clash with an open one of the same
/// instruction, and across clusters if it does so with the new one.
fn is_covered(new: &Footprint, open: &[Footprint]) -> bool {
    let alike =
        || open.iter().filter(|old| old.first.inst == new.first.inst && old.end() >= new.end());
    let differ = |a: &Footprint, b: &Footprint| {
        a.first.cluster != b.first.cluster
            || a.first.cluster == new.first.cluster
                && a.first.tid != b.first.tid
                && a.is_of_one_thread()
                && b.is_of_one_thread()
    };
    alike().any(|old| old.clash(new).is_none())
        || alike().next().is_some_and(|first| alike().any(|second| differ(first, second)))
}

/// Runs every cluster, unless that takes too many steps or `is_futile` says so on the way. `spend` is
/// told of the steps, and says whether to go on.
pub fn take_census(
    kernel: &Kernel,
    mut run: Lockstep<'_>,
    (block, clusters): ([u32; 3], [u32; 3]),
    allowed: u64,
    is_futile: impl Fn(&Tally) -> bool,
    mut spend: impl FnMut(u64) -> bool,
) -> Tally {
    let (sizes, mut spent) = (kernel.cluster_sizes(), 0);
    let total = clusters.iter().map(|&count| u128::from(count)).product::<u128>();
    for (done, at) in (1..=u32::MAX).zip(coordinates(clusters)) {
        let scaled = |count: u64| (u128::from(count) * total / u128::from(done)).try_into();
        let scaled = |count| scaled(count).unwrap_or(u64::MAX);
        let share = (u128::from(allowed) * u128::from(done) / total) as u64;
        (run.most_steps, run.recorder.cluster) = (share.max(allowed / HEAD_START), done - 1);
        let before = run.recorder.count();
        let ended = (0..).zip(coordinates(sizes)).try_for_each(|(rank, member)| {
            run.recorder.first_tid = rank * block.iter().product::<u32>();
            run.run([0, 1, 2].map(|axis| at[axis] * sizes[axis] + member[axis]))
        });
        run.steps += SORTING_STEPS * (run.recorder.count() - before);
        let (is_last, may_go_on) = (u128::from(done) == total, spend(run.steps - spent));
        spent = run.steps;
        let recorder = &mut run.recorder;
        if run.steps > run.most_steps && (!is_last || ended.is_err()) {
            recorder.tally.needed_steps = Some(scaled(run.steps));
            break;
        } else if ended.is_err()
            || !may_go_on
            || scaled(recorder.count()) > 2 * MOST_FOOTPRINTS as u64
        {
            break;
        }
        let compares = is_last || done.is_power_of_two() && done.trailing_zeros() % 3 == 1;
        if compares && recorder.compare(kernel).is_none() {
            break;
        }
        recorder.tally.is_whole = is_last;
        if is_futile(&recorder.tally) {
            break;
        }
    }
    if std::env::var_os("WARPCHECK_TRACE").is_some() {
        let Tally { is_whole, needed_steps, strays, .. } = &run.recorder.tally;
        let (count, strays) = (run.recorder.count(), strays.len());
        eprintln!(
            "census: {spent} steps, {count} footprints, {strays} strays, whole {is_whole}, needs {needed_steps:?}"
        );
    }
    run.recorder.tally
}
