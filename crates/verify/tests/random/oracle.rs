//! Runs a natively compiled kernel and looks for its first fault, with vector clocks.
//!
//! It shares no code with the verifier: the C compiler does the arithmetic, and this module plays
//! the memory, the barriers and the copy engine.

use rustc_hash::FxHashMap;

use crate::generator::Generated;

/// A thread that makes more requests than this is left where it is, like one that is very slow.
const MOST_REQUESTS: u32 = 60;

const ARRAYS: [&str; 5] = ["s", "a", "b", "in", "table"];
const TABLE_BYTES: i64 = 32;
const BLOCKS: usize = 2;
const WARP: usize = 32;

/// The time of a copy that its thread has not waited for.
const IN_FLIGHT: u32 = u32::MAX;

#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
#[allow(dead_code, reason = "the C code makes them")]
enum Request {
    Load,
    VolatileLoad,
    Store,
    VolatileStore,
    Add,
    Copy,
    Commit,
    Wait,
    Barrier,
    WarpBarrier,
    Fence,
    Signal,
    Await,
    Pin,
    #[default]
    Tick,
    Exit,
    Check,
}

/// The claims that a kernel's own `Check`s are about.
pub const CHECKS: [&str; 3] =
    ["the access is aligned", "the divisor is not zero", "the index does not wrap"];
pub const WRITTEN: &str = "what is read has been written";

/// native.h's `Thread`.
#[derive(Default)]
#[repr(C)]
pub struct Frame {
    index: i64,
    value: i64,
    kind: Request,
    array: u32,
    bytes: u32,
    line: u32,
    coordinates: [u32; 5],
    inputs: [i32; 2],
    variables: [u32; 11],
}

pub type Body = extern "C" fn(&mut Frame);

/// A broken obligation, in the words of `--explain`.
#[derive(Debug)]
pub struct Fault {
    pub claim: &'static str,
    pub array: Option<&'static str>,
    pub lines: Vec<u32>,
}

#[derive(Default)]
struct Thread {
    frame: Frame,
    requests: u32,
    /// Whether its last request has yet to be answered.
    is_blocked: bool,
    clock: Vec<u32>,
    /// Its clock at its last fence, and what its polls have seen since.
    released: Vec<u32>,
    observed: Vec<u32>,
    /// Its copies in flight, in the log, each with the number of commits before it.
    copies: Vec<(usize, i64)>,
    commits: i64,
}

struct Access {
    thread: usize,
    time: u32,
    line: u32,
    kind: Request,
    bytes: std::ops::Range<usize>,
    stored: [u8; 16],
}

/// Sixteen aligned bytes, which no access straddles, and the accesses to them.
struct Granule {
    contents: [u8; 16],
    written: [bool; 16],
    accesses: Vec<usize>,
}

pub struct Run<'r> {
    kernel: &'r Generated,
    /// The value for each pinned guard. The target thread fills in those that are missing.
    pins: &'r mut FxHashMap<i64, i64>,
    threads: Vec<Thread>,
    size: usize,
    /// What memory holds at the start is a word's index times this.
    fill: i32,
    memory: FxHashMap<(u32, usize, i64), Granule>,
    log: Vec<Access>,
    /// What the signals so far release, once there is one.
    flag: Option<Vec<u32>>,
    /// The first read of unwritten shared memory. It counts only in a run with no other fault.
    unwritten: Option<Fault>,
}

fn join(clock: &mut [u32], other: &[u32]) {
    clock.iter_mut().zip(other).for_each(|(mine, &theirs)| *mine = theirs.max(*mine));
}

impl<'r> Run<'r> {
    pub fn new(
        kernel: &'r Generated,
        pins: &'r mut FxHashMap<i64, i64>,
        size: usize,
        inputs: [i32; 2],
        fill: i32,
    ) -> Run<'r> {
        let thread = |id: usize| {
            let coordinates = [id % size, id / size, size, BLOCKS, id].map(|part| part as u32);
            let mut clock = vec![0; BLOCKS * size];
            clock[id] = 1;
            let frame = Frame { coordinates, inputs, ..Frame::default() };
            Thread { frame, clock, ..Thread::default() }
        };
        let (memory, log, flag, unwritten) = Default::default();
        let threads = (0..BLOCKS * size).map(thread).collect();
        Run { kernel, pins, threads, size, fill, memory, log, flag, unwritten }
    }

    /// Runs each thread as far as it can go, from the target on, until none can.
    pub fn finish(mut self, body: Body) -> Result<(), Fault> {
        loop {
            let (count, mut moved) = (self.threads.len(), false);
            for id in (0..count).map(|turn| (turn + self.kernel.target.0) % count) {
                while self.step(id, body)? {
                    moved = true;
                }
            }
            for start in (0..count).step_by(self.size) {
                moved |= self.release(start..start + self.size, Request::Barrier)?;
                for first in (0..self.size).step_by(WARP) {
                    let lanes = start + first..start + self.size.min(first + WARP);
                    moved |= self.release(lanes, Request::WarpBarrier)?;
                }
            }
            if !moved {
                return self.unwritten.map_or(Ok(()), Err);
            }
        }
    }

    /// Lets some threads go on, if all of them that have not exited are at a barrier of this kind.
    fn release(&mut self, party: std::ops::Range<usize>, kind: Request) -> Result<bool, Fault> {
        let mut clock = vec![0; self.threads.len()];
        let mut live: Vec<&mut Thread> = self.threads[party.clone()].iter_mut().collect();
        live.retain(|thread| thread.frame.kind != Request::Exit);
        if live.is_empty() || !live.iter().all(|at| at.is_blocked && at.frame.kind == kind) {
            return Ok(false);
        }
        for pair in live.windows(2).filter(|_| kind == Request::Barrier) {
            let [a, b] = [&pair[0].frame, &pair[1].frame];
            if a.line != b.line && a.coordinates[0] / 32 == b.coordinates[0] / 32 {
                let claim = "threads reach the barrier together";
                return Err(Fault { claim, array: None, lines: Vec::new() });
            }
        }
        live.iter().for_each(|thread| join(&mut clock, &thread.clock));
        for thread in live {
            thread.clock.clone_from(&clock);
            thread.clock[thread.frame.coordinates[4] as usize] += 1;
            thread.is_blocked = false;
        }
        Ok(true)
    }

    /// Answers one request of a thread, and returns whether it could.
    fn step(&mut self, id: usize, body: Body) -> Result<bool, Fault> {
        let thread = &mut self.threads[id];
        if !thread.is_blocked && thread.requests < MOST_REQUESTS {
            body(&mut thread.frame);
            (thread.requests, thread.is_blocked) = (thread.requests + 1, true);
        } else if !thread.is_blocked {
            return Ok(false);
        }
        let Frame { kind, index, value, .. } = thread.frame;
        match (kind, &mut self.flag) {
            (Request::Barrier | Request::WarpBarrier | Request::Exit, _)
            | (Request::Await, None) => return Ok(false),
            (Request::Await, Some(flag)) => thread.observed.clone_from(flag),
            (Request::Signal, flag) => {
                join(flag.get_or_insert(vec![0; thread.clock.len()]), &thread.released)
            }
            (Request::Fence, _) => {
                join(&mut thread.clock, &thread.observed);
                thread.released.clone_from(&thread.clock);
                thread.clock[id] += 1;
            }
            (Request::Commit, _) => thread.commits += 1,
            (Request::Wait, _) => {
                let done = thread.commits - index;
                for (copy, _) in thread.copies.extract_if(.., |copy| copy.1 < done) {
                    self.log[copy].time = thread.clock[id];
                }
            }
            (Request::Pin, _) => {
                if id == self.kernel.target.0 {
                    self.pins.entry(index).or_insert(value);
                }
                thread.frame.value = self.pins.get(&index).copied().unwrap_or(!value);
            }
            (Request::Check, _) if value == 0 => {
                let Frame { array, line, .. } = thread.frame;
                return Err(Fault {
                    claim: CHECKS[array as usize],
                    array: None,
                    lines: vec![line],
                });
            }
            (Request::Tick | Request::Check, _) => {}
            (
                Request::Load
                | Request::VolatileLoad
                | Request::Store
                | Request::VolatileStore
                | Request::Add
                | Request::Copy,
                _,
            ) => self.access(id)?,
        }
        self.threads[id].is_blocked = false;
        Ok(true)
    }

    fn access(&mut self, id: usize) -> Result<(), Fault> {
        use Request::{Add, Copy, Load, Store, VolatileLoad, VolatileStore};
        let thread = &mut self.threads[id];
        let Frame { kind, index, value, array, bytes, line, .. } = thread.frame;
        let (name, offset) = (ARRAYS[array as usize], index.wrapping_mul(bytes.into()));
        let extent = match name {
            "s" => Some(self.kernel.shared_bytes),
            "table" => Some(TABLE_BYTES),
            _ => None,
        };
        if extent.is_some_and(|extent| offset < 0 || offset > extent - i64::from(bytes)) {
            let claim = "no index out of bounds";
            return Err(Fault { claim, array: Some(name), lines: vec![line] });
        }
        let word = |index: i64| (index as i32).wrapping_mul(self.fill).to_le_bytes();
        let filled =
            |granule: i64| std::array::from_fn(|at| word(granule * 4 + at as i64 / 4)[at % 4]);
        let (owner, granule) = (if name == "s" { id / self.size } else { 0 }, offset >> 4);
        let fresh =
            || Granule { contents: filled(granule), written: [false; 16], accesses: Vec::new() };
        let Granule { contents, written, accesses } =
            self.memory.entry((array, owner, granule)).or_insert_with(fresh);
        let start = (offset & 15) as usize;
        let (range, mut old) = (start..start + bytes as usize, [0; 16]);
        if matches!(kind, Store | VolatileStore | Copy) {
            written[range.clone()].fill(true);
        } else if name == "s" && written[range.clone()].contains(&false) {
            self.unwritten.get_or_insert(Fault { claim: WRITTEN, array: None, lines: vec![line] });
        }
        old[..range.len()].copy_from_slice(&contents[range.clone()]);
        let old = u128::from_le_bytes(old);
        thread.frame.value = (old ^ old >> 64) as i64;
        let repeated = |half: i64| (u128::from(half as u64) * (1 << 64 | 1)).to_le_bytes();
        let new = match kind {
            Store | VolatileStore => repeated(value),
            Add => repeated(value.wrapping_add(old as i64)),
            Copy => filled(0),
            _ => old.to_le_bytes(),
        };
        contents[range.clone()].copy_from_slice(&new[..range.len()]);
        for earlier in accesses.iter().map(|&entry| &self.log[entry]) {
            let both = range.start.max(earlier.bytes.start)..range.end.min(earlier.bytes.end);
            let is_harmless = || match (earlier.kind, kind) {
                (Load | VolatileLoad, Load | VolatileLoad) => true,
                // PTX counts a volatile access as a relaxed atomic one.
                (Add, Add | VolatileLoad | VolatileStore) | (VolatileLoad | VolatileStore, Add) => {
                    true
                }
                (Store | VolatileStore | Copy, Store | VolatileStore | Copy) => {
                    earlier.stored[both.clone()] == contents[both.clone()]
                }
                _ => false,
            };
            if !both.is_empty() && earlier.time > thread.clock[earlier.thread] && !is_harmless() {
                let is_near = earlier.thread / self.size == id / self.size;
                let claim =
                    if is_near { "no race within a block" } else { "no race between blocks" };
                // Of a volatile update that can be lost, any pair of accesses may take the blame.
                let is_volatile = |kind| matches!(kind, VolatileLoad | VolatileStore);
                let is_update = is_volatile(kind) && is_volatile(earlier.kind);
                let lines = if is_update { Vec::new() } else { vec![earlier.line, line] };
                return Err(Fault { claim, array: Some(name), lines });
            }
        }
        let time = if kind == Copy { IN_FLIGHT } else { thread.clock[id] };
        thread.copies.extend((kind == Copy).then_some((self.log.len(), thread.commits)));
        accesses.push(self.log.len());
        self.log.push(Access { thread: id, time, line, kind, bytes: range, stored: *contents });
        Ok(())
    }
}
