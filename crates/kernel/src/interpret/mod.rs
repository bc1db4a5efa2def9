//! Runs a launch on the CPU, some blocks at a time, under a chosen schedule.
//!
//! A thread that meets something without an exact meaning stops there, so whatever an
//! [`Observer`] sees is a prefix of a real execution.

mod access;
mod garbage;
mod layout;
mod machine;
mod memory;
mod races;
mod rendezvous;
mod step;

pub use garbage::{Garbage, UnwrittenRead};
pub use layout::{Layout, Spot};
pub use machine::Machine;
pub use memory::{Fill, Memory, Series};
pub use races::{Collision, Races};

pub use rendezvous::tally;

use crate::order::{Misuse, Order, Stamp};
use crate::{RegionId, Value};

/// The sizes of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    /// Threads of a block along each axis.
    pub block: [u32; 3],
    /// Blocks along each axis.
    pub grid: [u32; 3],
    /// OpenCL's global offset.
    pub offset: [u32; 3],
    /// OpenCL's number of dimensions.
    pub dimensions: u32,
}

impl Launch {
    /// A launch with no offset.
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Launch {
        Launch { block, grid, offset: [0; 3], dimensions: 3 }
    }

    /// A thread's position in its block, with x running fastest.
    pub fn rank(&self, [x, y, z]: [u32; 3]) -> usize {
        let [width, height, _] = self.block.map(|size| size as usize);
        (z as usize * height + y as usize) * width + x as usize
    }
}

/// All coordinates within some sizes, with x running fastest.
pub fn coordinates([x, y, z]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..z).flat_map(move |z| (0..y).flat_map(move |y| (0..x).map(move |x| [x, y, z])))
}

/// One thread of a launch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct ThreadId {
    /// `blockIdx`.
    pub block: [u32; 3],
    /// `threadIdx`.
    pub thread: [u32; 3],
}

/// The order in which a block's threads run.
#[derive(Clone, Debug, Default)]
pub enum Schedule {
    /// Each in turn runs until it must wait.
    #[default]
    InOrder,
    /// Likewise, with these threads first.
    First(Vec<[u32; 3]>),
    /// Likewise, from the last thread to the first.
    Backwards,
    /// From signal to signal, forwards and backwards by turns, so that the first to come to a signal gives it last.
    ToAndFro,
    /// Short bursts in a seeded random order.
    Random(u64),
    /// The threads of each warp of this size take each instruction together.
    Lockstep(u32),
}

/// One access to memory.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    /// Who made it.
    pub thread: ThreadId,
    /// The instruction.
    pub inst: Value,
    /// The region.
    pub region: RegionId,
    /// For shared memory, a number that tells each block's copy from the others.
    pub owner: u64,
    /// The byte offset.
    pub offset: i64,
    /// The size.
    pub bytes: u32,
    /// Its thread's position among those that run together.
    pub tid: usize,
    /// When it is over.
    pub stamp: Stamp,
    /// What was read or written.
    pub bits: u64,
}

/// Something that a thread did wrong by itself, or a block did at a barrier.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// A thread's assertion was false.
    Assertion(ThreadId, Value),
    /// An access fell outside its array, or went through a null pointer.
    Bounds(Event),
    /// A thread broke a protocol at an instruction, and maybe another is concerned.
    Misuse(Misuse, (ThreadId, Value), Option<(ThreadId, Option<Value>)>),
    /// One thread waits at a barrier, while another has ended or waits elsewhere.
    Divergence {
        /// The waiting thread and its barrier.
        waiting: (ThreadId, Value),
        /// The other thread, and its barrier if it has one.
        other: (ThreadId, Option<Value>),
        /// Whether each warp is whole at one barrier, so that the block can go on.
        whole_warps: bool,
    },
}

/// Watches a run.
#[allow(unused_variables)]
pub trait Observer {
    /// A thread is about to execute an instruction, with a register for each value.
    #[inline]
    fn step(&mut self, thread: ThreadId, inst: Value, registers: &[u64]) {}
    /// A thread computed a value, in these iterations of the loops around it.
    #[inline]
    fn value(&mut self, thread: ThreadId, inst: Value, iterations: &[u64], bits: u64) {}
    /// A thread accessed shared or global memory.
    fn event(&mut self, event: Event, order: &Order) {}
    /// A thread executed a fence.
    fn fence(&mut self, thread: ThreadId, inst: Value) {}
    /// A thread started an asynchronous copy, or waited for all that it has started.
    fn copy(&mut self, thread: ThreadId, waited: bool) {}
    /// A block passed a barrier.
    fn barrier(&mut self, block: [u32; 3], fences: crate::Fences) {}
    /// Some more blocks start, with an order of their own.
    fn block(&mut self) {}
    /// Something went wrong.
    fn fault(&mut self, fault: Fault) {}
    /// Whether the run can stop.
    fn satisfied(&self) -> bool {
        false
    }
}

impl Observer for () {}

/// How a block's run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every thread ended.
    Finished,
    /// It was cut short: by the step limit, a deadlock, or something without an exact meaning.
    Unfinished,
    /// A thread trapped, which ends the launch.
    Trapped,
    /// The inputs break an assumption, so nothing that was seen counts.
    Excluded,
}
