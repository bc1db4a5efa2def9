//! Runs every cluster of a launch, and lists the bytes of one array that each thread accesses.

use kernel::interpret::coordinates;
use kernel::*;
use logic::Limit;
use rustc_hash::FxHashMap;

use super::rounds::Pause;
use super::thread::{Status, Thread};
use super::{Simulator, Stop};

/// The footprints take at most 150 MB.
const MOST_FOOTPRINTS: usize = 6_000_000;

/// The first clusters may take this many times their share of the steps.
const HEAD_START: u64 = 10;

/// The bytes of one execution of a run of accesses.
#[derive(Clone, Copy)]
pub struct Footprint {
    start: i64,
    bytes: u32,
    /// The first access of the run.
    pub inst: Value,
    pub cluster: u32,
    pub tid: u32,
}

/// For each pair of runs that overlap, an instance: across clusters, if there is one.
pub type Overlaps = FxHashMap<[Value; 2], [Footprint; 2]>;

/// How a census ended.
pub enum Tally {
    /// Every cluster was run.
    Whole(Overlaps),
    /// It was given up, with what had been seen.
    Partial(Overlaps),
    /// It would take at least this many steps.
    TooLong(u64),
}

pub fn is_far([a, b]: &[Footprint; 2]) -> bool {
    a.cluster != b.cluster
}

/// A census under way.
pub struct Recorder {
    pub region: RegionId,
    /// The first block of the cluster that runs, and how many clusters came before it.
    pub origin: [u32; 3],
    cluster: u32,
    footprints: Vec<Footprint>,
}

impl Recorder {
    /// The overlaps among the footprints so far.
    fn overlaps(&mut self, kernel: &Kernel) -> Overlaps {
        self.footprints.sort_unstable_by_key(|footprint| footprint.start);
        let (mut open, mut overlaps) = (Vec::<Footprint>::new(), Overlaps::default());
        let end = |footprint: &Footprint| footprint.start + i64::from(footprint.bytes);
        for new in &self.footprints {
            open.retain(|old| end(old) > new.start);
            for old in &open {
                let ops = [old, new].map(|footprint| kernel[footprint.inst].op);
                // A copy runs beside the thread that started it, too.
                let apart = (old.cluster, old.tid) != (new.cluster, new.tid)
                    || ops.iter().any(|op| op.queue().is_some());
                if apart && ops.iter().any(|op| op.writes()) {
                    let pair = [old.inst.min(new.inst), old.inst.max(new.inst)];
                    let known = overlaps.entry(pair).or_insert([*old, *new]);
                    if !is_far(known) {
                        *known = [*old, *new];
                    }
                }
            }
            // The new footprint need not stay open if open ones of its instruction reach as far, and
            // every thread that is not its own is not the owner of one of those.
            let mut alike = open.iter().filter(|old| old.inst == new.inst && end(old) >= end(new));
            let is_covered = alike.next().is_some_and(|first| {
                alike.any(|second| {
                    first.cluster != second.cluster
                        || first.cluster == new.cluster && first.tid != second.tid
                }) || (first.cluster, first.tid) == (new.cluster, new.tid)
            });
            open.extend(Some(*new).filter(|_| !is_covered));
        }
        overlaps
    }
}

impl Simulator<'_, '_> {
    /// Notes the bytes of a run of accesses to the array that is counted.
    pub(super) fn count(
        &mut self,
        thread: &Thread,
        inst: Value,
        run: Option<u32>,
    ) -> Result<(), Stop> {
        let args = &self.plan.kernel[inst].args;
        let bytes = run.map(u64::from).or_else(|| self.read(thread, args[1]).known());
        let address = self.read(thread, args[0]).known();
        let (Some(address), Some(bytes), Some(census)) = (address, bytes, &mut self.census) else {
            return Err(Stop::Unmodelled(inst, "an address that depends on the inputs"));
        };
        let start = address.wrapping_sub(self.layout.base(census.region)) as i64;
        if census.footprints.len() >= MOST_FOOTPRINTS || start.unsigned_abs() >> 62 != 0 {
            return Err(Stop::Limit(Limit::Memory));
        }
        let (bytes, cluster, tid) = (bytes as u32, census.cluster, thread.tid as u32);
        census.footprints.extend((bytes > 0).then_some(Footprint {
            start,
            bytes,
            inst,
            cluster,
            tid,
        }));
        Ok(())
    }

    fn run_cluster(&mut self) -> Result<bool, Stop> {
        self.start();
        loop {
            match self.advance()? {
                // A lane that waits for one that has trapped might have gone on in another schedule.
                Pause::Over => {
                    return Ok(self
                        .state
                        .threads
                        .iter()
                        .all(|thread| matches!(thread.status, Status::Ended | Status::Trapped)));
                }
                Pause::Lap => self.resume(|status| status == Status::Lap),
                Pause::Undecided(_) => return Ok(false),
            }
        }
    }

    /// Runs every cluster, unless that takes too many steps or `is_futile` says so on the way.
    pub fn take_census(
        &mut self,
        region: RegionId,
        clusters: [u32; 3],
        is_futile: impl Fn(&Overlaps) -> bool,
    ) -> Tally {
        self.census = Some(Recorder { region, origin: [0; 3], cluster: 0, footprints: Vec::new() });
        let tally =
            self.is_within_memory().then(|| self.run_clusters(clusters, is_futile)).flatten();
        self.finish();
        tally.unwrap_or(Tally::Partial(Overlaps::default()))
    }

    fn run_clusters(
        &mut self,
        clusters: [u32; 3],
        is_futile: impl Fn(&Overlaps) -> bool,
    ) -> Option<Tally> {
        let (kernel, allowed) = (self.plan.kernel, self.most_steps);
        let total = clusters.iter().try_fold(1u32, |total, &count| total.checked_mul(count))?;
        for (done, at) in (1..=total).zip(coordinates(clusters)) {
            let census = self.census.as_mut()?;
            census.origin = [0, 1, 2].map(|axis| at[axis] * kernel.cluster_sizes()[axis]);
            census.cluster = done - 1;
            let scaled = |count: u64| count.saturating_mul(total.into()) / u64::from(done);
            self.most_steps =
                (allowed.saturating_mul(done.into()) / u64::from(total)).max(allowed / HEAD_START);
            let ended = self.run_cluster();
            let census = self.census.as_mut()?;
            if self.steps > self.most_steps && (done < total || ended.is_err()) {
                return Some(Tally::TooLong(scaled(self.steps)));
            } else if !ended.ok()?
                || scaled(census.footprints.len() as u64) > 2 * MOST_FOOTPRINTS as u64
            {
                return None;
            } else if done == total {
                return Some(Tally::Whole(census.overlaps(kernel)));
            } else if done.is_power_of_two() && done.trailing_zeros() % 3 == 1 {
                let overlaps = census.overlaps(kernel);
                if is_futile(&overlaps) {
                    return Some(Tally::Partial(overlaps));
                }
            }
        }
        None
    }
}
