//! Streams and events: which launches may run at the same time.
//!
//! A launch counts as ordered before another only where CUDA promises that. Where something that is
//! not followed may order them too, they still overlap, but not certainly.

use std::rc::Rc;

use kernel::Binary;

use super::Machine;
use crate::launch::{Earlier, Launch};
use crate::library;
use crate::memory::{Contents, Path};
use crate::pending::{Pending, Since};
use crate::value::{Node, Provenance, Value};

/// `cudaStreamLegacy` and `cudaStreamPerThread`.
const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
/// `cudaMemcpyDeviceToDevice`, which the host does not wait for. Smaller kinds involve the host's memory.
const WITHIN_DEVICE: u64 = 3;
const TO_DEVICE: u64 = 1;

/// Where a launch goes.
#[derive(Clone, Copy)]
pub struct Queue {
    pub stream: Value,
    /// Whether it may start before the kernel before it has ended.
    pub is_dependent: Value,
}

impl Machine<'_, '_> {
    pub(super) fn queue(&mut self, stream: Value, is_per_thread: bool) -> Queue {
        let stream = match self.values.bits(stream) {
            Some(0) => self.values.constant(if is_per_thread { PER_THREAD } else { LEGACY }, 64),
            _ => stream,
        };
        Queue { stream, is_dependent: self.values.constant(0, 1) }
    }

    /// Whether a stream or an event differs from each one that has another value here.
    fn is_identified(&self, handle: Value) -> bool {
        match self.values[handle] {
            Node::Constant(_) | Node::Object(_) => true,
            Node::Input(..) => self
                .values
                .origin(handle)
                .is_some_and(|origin| origin.provenance == Provenance::Free),
            _ => false,
        }
    }

    /// Whether work on one stream or event follows earlier work on another, if that is known.
    fn follows(&self, later: Value, earlier: Value) -> Option<bool> {
        let is_legacy = |stream: Value| self.values.bits(stream) == Some(LEGACY);
        let blocks = |stream: Value| match self.values[stream] {
            Node::Constant(_) => Some(true),
            _ => self.streams.get(&stream).copied().flatten(),
        };
        match () {
            () if later == earlier => Some(true),
            () if is_legacy(later) => blocks(earlier),
            () if is_legacy(earlier) => blocks(later),
            () => (self.is_identified(later) && self.is_identified(earlier)).then_some(false),
        }
    }

    /// Whether a stream's next work follows a launch. Where that is not known, the launch is doubted.
    fn is_after(&self, stream: Value, pending: &mut Pending) -> bool {
        let answers: Vec<_> =
            pending.followers.iter().map(|&other| self.follows(stream, other)).collect();
        let is_after = answers.contains(&Some(true));
        pending.is_certain &= is_after || !answers.contains(&None);
        is_after
    }

    /// Puts some work on a stream.
    fn submit(&self, stream: Value, since: Since, path: &mut Path) {
        for pending in Rc::make_mut(&mut path.pending) {
            if self.is_after(stream, pending) && !pending.followers.contains(&stream) {
                pending.followers.push(stream);
            }
            if pending.stream == stream {
                pending.since = pending.since.max(since);
            }
        }
    }

    /// Waits for a stream or an event.
    fn synchronise(&self, handle: Value, path: &mut Path) {
        Rc::make_mut(&mut path.pending).retain_mut(|pending| !self.is_after(handle, pending));
    }

    fn create(&mut self, to: Value, blocks: Option<bool>, path: &mut Path) -> Option<Contents> {
        let handle = self.values.object();
        self.streams.insert(handle, blocks);
        self.store(path, to, handle);
        Some(Contents::new(self.values.unknown(Provenance::Free, None)))
    }

    /// Follows what a function of CUDA does to the order of launches. Returns its result, if that is
    /// all that it does.
    pub(super) fn order(
        &mut self,
        name: &str,
        args: &[Value],
        path: &mut Path,
    ) -> Option<Contents> {
        let (name, is_per_thread) = library::plain_name(name);
        library::may_order(name).then_some(())?;
        let mut stream = |stream: Value| self.queue(stream, is_per_thread).stream;
        match (name, args) {
            ("cudaStreamCreate", &[to]) => return self.create(to, Some(true), path),
            ("cudaStreamCreateWithFlags" | "cudaStreamCreateWithPriority", &[to, flags, ..]) => {
                return self.create(to, self.values.bits(flags).map(|flags| flags & 1 == 0), path);
            }
            ("cudaEventCreate" | "cudaEventCreateWithFlags", &[to, ..]) => {
                return self.create(to, Some(false), path);
            }
            ("cudaEventRecord" | "cudaEventRecordWithFlags", &[event, on, ..]) => {
                let on = stream(on);
                self.submit(on, Since::Other, path);
                for pending in Rc::make_mut(&mut path.pending) {
                    let is_after = pending.followers.contains(&on);
                    // An event stands only for its latest record, which may be this one.
                    let (before, is_same) =
                        (pending.followers.len(), |other| self.follows(event, other));
                    pending.followers.retain(|&other| {
                        is_after && other != event
                            || other == pending.stream
                            || other == on
                            || is_same(other) == Some(false)
                            || self.values.bits(other).is_some()
                    });
                    pending.is_certain &=
                        self.is_identified(event) || pending.followers.len() == before;
                    pending.followers.extend(is_after.then_some(event));
                }
            }
            ("cudaStreamWaitEvent", &[waiting, event, ..]) => {
                let waiting = stream(waiting);
                for pending in Rc::make_mut(&mut path.pending) {
                    if self.is_after(event, pending) && !pending.followers.contains(&waiting) {
                        pending.followers.push(waiting);
                    }
                }
                self.submit(waiting, Since::Other, path);
            }
            ("cudaStreamSynchronize", &[on]) => {
                let on = stream(on);
                self.synchronise(on, path);
            }
            ("cudaEventSynchronize", &[event]) => self.synchronise(event, path),
            ("cudaDeviceSynchronize" | "cudaDeviceReset" | "cuCtxSynchronize", _) => {
                path.pending = Rc::default();
            }
            ("cudaMemcpyAsync", &[_, _, _, _, on]) | ("cudaMemsetAsync", &[_, _, _, on]) => {
                let on = stream(on);
                self.submit(on, Since::Other, path);
                // The host may wait for a copy into pageable memory, though CUDA does not promise it.
                let (kind, targets) = (self.values.bits(args[3]), self.targets(args[0], 0));
                let is_pinned = |bases: Vec<Value>| {
                    bases.iter().all(|base| self.objects.sizes.contains_key(base))
                };
                if args.len() > 4
                    && !matches!(kind, Some(TO_DEVICE | WITHIN_DEVICE))
                    && !targets.is_some_and(is_pinned)
                {
                    path.doubt_order();
                }
            }
            ("cudaMemcpy" | "cudaMemset", _) => {
                let null = self.values.constant(0, 64);
                let on = self.queue(null, is_per_thread).stream;
                self.submit(on, Since::Other, path);
                match args.get(3).map(|&kind| self.values.bits(kind)) {
                    Some(Some(..WITHIN_DEVICE)) => self.synchronise(on, path),
                    Some(Some(WITHIN_DEVICE)) => {}
                    _ => path.doubt_order(),
                }
            }
            _ => path.doubt_order(),
        }
        None
    }

    /// Whether two launches may have an array or a variable in common.
    fn may_share(&self, first: &Launch, second: &Launch) -> bool {
        let sources = |launch: &Launch| {
            let mut all = self.values.closure(launch.arguments.iter().flat_map(Contents::values));
            all.retain(|&value| {
                matches!(self.values[value], Node::Object(_) | Node::Symbol(..) | Node::Unknown(..))
            });
            all
        };
        let symbols = &self.program.modules[first.module].symbols;
        let (ours, theirs) = (sources(first), sources(second));
        // Only allocations in view are known to differ. Of other pointers, the verdict says that it assumes so.
        let is_outside = |value: &Value| matches!(self.values[*value], Node::Unknown(..));
        ours.iter().any(|value| theirs.contains(value))
            || ours.iter().chain(&theirs).any(is_outside)
            || first.module == second.module
                && symbols.iter().any(|symbol| symbol.device.is_some() && !symbol.is_function)
    }

    /// Puts one of some launches on a stream, each under its tests, and notes what it may overlap.
    pub(super) fn enqueue(
        &mut self,
        launches: Vec<(Vec<Value>, Launch)>,
        queue: Queue,
        path: &mut Path,
    ) {
        let Queue { stream, is_dependent } = queue;
        let may_depend = self.values.bits(is_dependent) != Some(0);
        self.steps += path.pending.len() as u64;
        for mut pending in path.pending.iter().cloned() {
            let is_after = self.is_after(stream, &mut pending);
            if is_after && !(may_depend && pending.stream == stream && pending.since < Since::Other)
            {
                continue;
            }
            let is_certain = pending.is_certain && !(is_after && pending.since > Since::Nothing);
            let guard = if !is_certain {
                self.values.constant(1, 1)
            } else if is_after {
                self.values.binary(Binary::And, pending.guard, is_dependent)
            } else {
                pending.guard
            };
            for (_, launch) in launches.iter().filter(|launch| launch.1.shape.is_some()) {
                if self.may_share(launch, &pending.launch) {
                    let earlier = Earlier {
                        launch: (*pending.launch).clone(),
                        guard,
                        is_dependent: is_after,
                        is_certain,
                        elsewhere: Some(pending.launch.module)
                            .filter(|&module| module != launch.module),
                    };
                    // An overlap that is not certain is only listed, so when it happens does not matter.
                    let conditions =
                        if is_certain { launch.conditions.clone() } else { Vec::new() };
                    self.keep(Launch {
                        earlier: Some(earlier.into()),
                        conditions,
                        ..launch.clone()
                    });
                }
            }
        }
        self.submit(stream, if may_depend { Since::Dependents } else { Since::Other }, path);
        for (tests, launch) in launches.into_iter().filter(|launch| launch.1.shape.is_some()) {
            let (launch, guard) =
                (Rc::new(Launch { conditions: Vec::new(), ..launch }), self.values.all(&tests));
            let all = Rc::make_mut(&mut path.pending);
            // Whatever overlaps an earlier launch of this kind overlaps this one.
            all.retain(|other| {
                !(tests.is_empty() && other.stream == stream && other.launch == launch)
            });
            let (followers, since) = (vec![stream], Since::Nothing);
            all.push(Pending { launch, stream, guard, followers, since, is_certain: true });
        }
    }

    /// Lets the launches that are pending before a loop's iteration stand for those after it too.
    /// Values from `start` on were made in the loop. Returns whether the loop must be run again.
    pub(super) fn widen_pending(&mut self, before: &mut Path, after: &Path, start: Value) -> bool {
        let (all, always, mut changed) =
            (Rc::make_mut(&mut before.pending), self.values.constant(1, 1), false);
        for old in all.iter_mut().filter(|old| old.is_certain) {
            if !after.pending.iter().any(|new| new.is_like(old) && new.guard == old.guard) {
                (old.is_certain, changed) = (false, true);
            }
        }
        for new in after.pending.iter() {
            // A stream or an event of the last iteration has the same value as this one's.
            let mut followers = new.followers.clone();
            followers.retain(|&handle| handle < start || self.values.bits(handle).is_some());
            let covers = |old: &Pending| {
                (&old.launch.kernel, &old.launch.location)
                    == (&new.launch.kernel, &new.launch.location)
                    && (old.launch == new.launch || !old.is_certain && old.guard == always)
                    && old.followers.iter().all(|handle| followers.contains(handle))
                    && old.since <= new.since
            };
            if !all.iter().any(covers) {
                all.push(Pending { followers, guard: always, is_certain: false, ..new.clone() });
                changed = true;
            }
        }
        changed
    }
}
