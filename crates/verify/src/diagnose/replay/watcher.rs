//! Observes a run.

use std::collections::BTreeMap;
use std::time::Duration;

use kernel::interpret::{Event, Fault, Observer, Races, ThreadId};
use kernel::order::Order;
use kernel::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Made;
use super::sanitizer::Sanitizer;
use super::unwritten::Behaviour;
use crate::diagnose::chain::Log;
use logic::Range;

/// A run that starts just before the deadline may go on for this long.
const GRACE: Duration = Duration::from_secs(1);

/// Finds races, and notices when memory breaks an assumption about it.
pub struct Watcher<'k> {
    pub races: Races<'k>,
    pub kernel: &'k Kernel,
    /// For each distinct array, where each value was read.
    pub distinct: FxHashMap<RegionId, FxHashMap<u64, i64>>,
    /// For each sorted array, the values read so far.
    pub sorted: FxHashMap<RegionId, BTreeMap<i64, i128>>,
    pub bounded: Vec<(RegionId, Range)>,
    pub excluded: bool,
    /// The first few elements read from arrays that steer the run.
    pub inputs: Vec<Event>,
    /// All that happens, in a kernel that polls.
    pub log: Option<Log>,
    /// The accesses whose threads are noted, and those threads.
    pub watched: Option<&'k FxHashSet<Value>>,
    pub made: Made,
    pub sanitizer: Option<Sanitizer<'k>>,
    /// What the run does, where it is to be compared with another instead of searched for races.
    pub behaviour: Option<Behaviour>,
    /// Its deadline stops the run, whatever steps are left.
    pub budget: &'k logic::Budget,
}

impl Watcher<'_> {
    /// Whether it has seen more than a note.
    pub fn has_fault(&self) -> bool {
        let is_bounds = |fault: &Fault| matches!(fault, Fault::Bounds(_));
        self.races.faults.iter().any(is_bounds)
            || self.races.collisions.iter().any(|collision| !collision.same_value)
    }
}

impl Observer for Watcher<'_> {
    #[inline]
    fn step(&mut self, thread: ThreadId, inst: Value, registers: &[u64]) {
        self.sanitizer.iter_mut().for_each(|sanitizer| sanitizer.step(thread, inst, registers));
    }

    #[inline]
    fn value(&mut self, thread: ThreadId, inst: Value, _: &[u64], bits: u64) {
        self.sanitizer.iter_mut().for_each(|sanitizer| sanitizer.value(thread, inst, bits));
    }

    fn event(&mut self, event: Event, order: &Order) {
        let (inst, element) = (&self.kernel[event.inst], self.kernel[event.region].element());
        // What is assumed of an array says nothing of the bytes around it.
        let size = self.kernel[event.region].bytes;
        let is_inside = size.is_none_or(|size| (0..size as i64).contains(&event.offset));
        if matches!(inst.op, Op::Load(_)) && is_inside {
            let places = self.distinct.get_mut(&event.region);
            self.excluded |= places.is_some_and(|places| {
                *places.entry(event.bits).or_insert(event.offset) != event.offset
            });
            let value = crate::inputs::sign_of(element).read(event.bits, inst.width);
            self.excluded |= self
                .bounded
                .iter()
                .any(|&(region, range)| region == event.region && range.nearest(value) != value);
            if let Some(read) = self.sorted.get_mut(&event.region) {
                let before = read
                    .range(..event.offset)
                    .next_back()
                    .is_some_and(|(_, &earlier)| earlier > value);
                self.excluded |= before
                    || read.range(event.offset..).next().is_some_and(|(_, &later)| later < value);
                read.insert(event.offset, value);
            }
            self.inputs.extend((self.inputs.len() < 1 << 16).then_some(event));
        }
        if self.watched.is_some_and(|watched| watched.contains(&event.inst)) {
            self.made.insert((event.inst, event.thread));
        }
        self.log.iter_mut().for_each(|log| log.event(event));
        self.sanitizer.iter_mut().for_each(|sanitizer| sanitizer.event(event));
        match &mut self.behaviour {
            Some(behaviour) => behaviour.event(self.kernel, event),
            None => self.races.event(event, order),
        }
    }

    fn copy(&mut self, thread: ThreadId, waited: bool) {
        self.races.copy(thread, waited);
    }

    fn fence(&mut self, thread: ThreadId, inst: Value) {
        self.log.iter_mut().for_each(|log| log.fence(thread, inst));
    }

    fn barrier(&mut self, block: [u32; 3], fences: Fences) {
        self.log.iter_mut().for_each(|log| log.barrier(block));
        self.races.barrier(block, fences);
    }

    fn block(&mut self) {
        self.races.block();
    }

    fn fault(&mut self, fault: Fault) {
        self.races.fault(fault);
    }

    fn satisfied(&self) -> bool {
        let faulty = || self.races.collisions.iter().any(|collision| !collision.same_value);
        self.watched.is_some() && faulty()
            || self.excluded
            || self.sanitizer.as_ref().is_some_and(|sanitizer| sanitizer.breach.is_some())
            || self.races.satisfied()
            || self.budget.is_late(GRACE)
    }
}
