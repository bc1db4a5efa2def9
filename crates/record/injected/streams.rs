//! Which launches may still be running when another starts, by vector clocks over streams and events.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::thread::ThreadId;

use crate::cuda::Handle;

/// `CU_STREAM_LEGACY` and `CU_STREAM_PER_THREAD`.
pub const LEGACY: Handle = 1;
pub const PER_THREAD: Handle = 2;
/// How many distinct unfinished launches of a stream are remembered.
const MOST_PENDING: usize = 256;

/// For each stream, by its number, the time of the latest of its launches that has ended.
type Clock = BTreeMap<u64, u64>;

/// A stream as a call names it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Name {
    Legacy { context: Handle },
    PerThread { context: Handle, thread: ThreadId },
    Created(Handle),
}

struct Stream {
    number: u64,
    context: Handle,
    /// Whether it and the legacy stream wait for each other.
    is_blocking: bool,
    /// What has ended when its next work starts.
    clock: Clock,
    /// The time since which it has had only a launch and its programmatic dependents.
    chain: Option<u64>,
}

/// What follows from the end of all of a context's work, and of that in its blocking streams.
#[derive(Default)]
struct Context {
    all: Clock,
    blocking: Clock,
    legacy: Clock,
}

/// The launches of a stream that the host has not waited for, each at its latest time.
struct Pending<T> {
    launches: VecDeque<(u64, T)>,
    /// The time of the latest that did not fit.
    forgotten: u64,
    /// Those up to this time may have been waited for in a way that is not followed.
    doubted: u64,
}

/// Why an earlier launch may run beside a later one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Relation {
    OtherStream,
    /// The later launch is its programmatic dependent.
    Dependent,
    /// Something that is not followed may order them.
    Doubtful,
}

pub struct Streams<T> {
    time: u64,
    streams: HashMap<Name, Stream>,
    contexts: HashMap<Handle, Context>,
    events: HashMap<Handle, Clock>,
    pending: BTreeMap<u64, Pending<T>>,
    /// Whether streams may wait for work that is issued later, as they can through memory.
    is_opaque: bool,
}

impl<T: PartialEq> Streams<T> {
    pub fn new() -> Streams<T> {
        let (streams, contexts, events, pending) = Default::default();
        Streams { time: 0, streams, contexts, events, pending, is_opaque: false }
    }

    pub fn created(&mut self, name: Name, context: Handle, is_blocking: bool) {
        self.time += 1;
        let (number, clock) = (self.time, Clock::new());
        self.streams.insert(name, Stream { number, context, is_blocking, clock, chain: None });
    }

    pub fn destroyed(&mut self, name: Name) {
        self.streams.remove(&name);
    }

    /// Puts work on a stream, which first waits for `after`. Returns what has ended when that starts.
    fn enqueue(&mut self, name: Name, after: &Clock) -> &mut Stream {
        if !self.streams.contains_key(&name) {
            match name {
                Name::Legacy { context } | Name::PerThread { context, .. } => {
                    self.created(name, context, true);
                }
                Name::Created(_) => {
                    self.is_opaque = true;
                    self.created(name, 0, false);
                }
            }
        }
        let stream = self.streams.get_mut(&name).expect("it has been created");
        let context = self.contexts.entry(stream.context).or_default();
        let is_legacy = matches!(name, Name::Legacy { .. });
        let join = |into: &mut Clock, from: &Clock| {
            for (&stream, &time) in from {
                let known = into.entry(stream).or_default();
                *known = time.max(*known);
            }
            into.retain(|stream, _| self.pending.contains_key(stream));
        };
        join(&mut stream.clock, after);
        if stream.is_blocking {
            join(&mut stream.clock, if is_legacy { &context.blocking } else { &context.legacy });
            join(&mut context.blocking, &stream.clock);
        }
        if is_legacy {
            join(&mut context.legacy, &stream.clock);
        }
        join(&mut context.all, &stream.clock);
        stream
    }

    /// Puts work that is no launch on a stream, and returns what has ended when that has.
    pub fn work(&mut self, name: Name) -> Clock {
        let stream = self.enqueue(name, &Clock::new());
        stream.chain = None;
        stream.clock.clone()
    }

    /// Puts a launch on a stream. `beside` gets each that may still be running, or `None` for forgotten ones.
    pub fn launch(
        &mut self,
        name: Name,
        launch: T,
        is_dependent: bool,
        mut beside: impl FnMut(Option<&T>, Relation),
    ) {
        self.time += 1;
        let now = self.time;
        let stream = self.enqueue(name, &Clock::new());
        let (own, mut ended) = (stream.number, stream.clock.clone());
        let chain = stream.chain.filter(|_| is_dependent);
        stream.chain = chain.or(Some(now));
        let previous = chain.and_then(|start| ended.insert(own, start - 1));
        for (&number, pending) in &self.pending {
            let since = ended.get(&number).copied().unwrap_or(0);
            for (time, earlier) in pending.launches.iter().rev().take_while(|it| it.0 > since) {
                let relation = match () {
                    () if self.is_opaque || *time <= pending.doubted => Relation::Doubtful,
                    () if number != own => Relation::OtherStream,
                    () if Some(*time) == previous => Relation::Dependent,
                    () => Relation::Doubtful,
                };
                beside(Some(earlier), relation);
            }
            if pending.forgotten > since {
                beside(None, Relation::Doubtful);
            }
        }
        let fresh = || Pending { launches: VecDeque::new(), forgotten: 0, doubted: 0 };
        let pending = self.pending.entry(own).or_insert_with(fresh);
        if let Some(at) = pending.launches.iter().rposition(|(_, other)| *other == launch) {
            pending.launches.remove(at);
        } else if pending.launches.len() == MOST_PENDING {
            pending.forgotten = pending.launches.pop_front().map_or(0, |(time, _)| time);
        }
        pending.launches.push_back((now, launch));
        self.enqueue(name, &Clock::from([(own, now)]));
    }

    pub fn record(&mut self, event: Handle, name: Name) {
        let clock = self.work(name);
        self.events.insert(event, clock);
    }

    /// The event is gone, or stands for something that is not followed.
    pub fn forget(&mut self, event: Handle) {
        self.events.remove(&event);
    }

    /// Has a stream wait for an event, or else the host.
    pub fn wait_for_event(&mut self, event: Handle, waiting: Option<Name>) {
        match (self.events.get(&event).cloned(), waiting) {
            (Some(clock), Some(name)) => self.enqueue(name, &clock).chain = None,
            (Some(clock), None) => self.ended(&clock),
            (None, _) => self.doubt_all(),
        }
    }

    pub fn wait_for_stream(&mut self, name: Name) {
        let clock = self.work(name);
        self.ended(&clock);
    }

    pub fn wait_for_context(&mut self, context: Handle) {
        let clock = self.contexts.remove(&context).unwrap_or_default().all;
        self.ended(&clock);
    }

    fn ended(&mut self, clock: &Clock) {
        self.pending.retain(|stream, pending| {
            let time = clock.get(stream).copied().unwrap_or(0);
            let count = pending.launches.partition_point(|launch| launch.0 <= time);
            pending.launches.drain(..count);
            pending.forgotten = if pending.forgotten > time { pending.forgotten } else { 0 };
            !pending.launches.is_empty()
        });
    }

    /// Puts work on a stream whose end the host, or another stream, may learn of unseen.
    pub fn doubt(&mut self, name: Name) {
        for (stream, time) in self.work(name) {
            self.pending.entry(stream).and_modify(|it| it.doubted = time.max(it.doubted));
        }
    }

    pub fn doubt_all(&mut self) {
        self.pending.values_mut().for_each(|pending| pending.doubted = self.time);
    }

    pub fn doubt_always(&mut self) {
        self.is_opaque = true;
    }
}
