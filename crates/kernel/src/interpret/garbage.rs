//! What a run finds in memory and in variables that nothing has written.

use rustc_hash::{FxHashMap, FxHashSet};

use super::ThreadId;
use super::memory::Cell;
use crate::*;

/// A read of something unwritten: the first of one instruction.
#[derive(Clone, Copy, Debug)]
pub struct UnwrittenRead {
    /// Who made it.
    pub thread: ThreadId,
    /// The load, or the [`Op::Undefined`] of a variable.
    pub inst: Value,
    /// For a load, the region and the offset.
    pub at: Option<(RegionId, i64)>,
}

/// Gives chosen instructions chosen bytes for what is unwritten. If two runs that differ only in
/// those do different things, the kernel depends on them.
#[derive(Clone, Debug, Default)]
pub struct Garbage {
    /// The byte that each of those instructions gets.
    pub bytes: FxHashMap<Value, u8>,
    /// Those that have got any.
    pub reads: Vec<UnwrittenRead>,
    written: FxHashSet<Cell>,
}

impl Garbage {
    /// With the byte that each of some instructions gets.
    pub fn new(bytes: FxHashMap<Value, u8>) -> Garbage {
        Garbage { bytes, ..Garbage::default() }
    }

    pub(super) fn write(&mut self, (region, owner, offset): Cell, bytes: u32) {
        self.written.extend((0..bytes).map(|at| (region, owner, offset.wrapping_add(at.into()))));
    }

    /// Some bits, with garbage for each byte that was never written. A variable has no cell.
    pub(super) fn read(
        &mut self,
        (thread, inst): (ThreadId, Value),
        cell: Option<Cell>,
        bytes: u8,
        bits: u64,
    ) -> u64 {
        let Some(&garbage) = self.bytes.get(&inst) else { return bits };
        let mut word = bits.to_le_bytes();
        for at in 0..bytes {
            let byte = cell.map(|cell| (cell.0, cell.1, cell.2.wrapping_add(at.into())));
            if byte.is_none_or(|byte| !self.written.contains(&byte)) {
                word[usize::from(at)] = garbage;
                if self.reads.iter().all(|read| read.inst != inst) {
                    let at = cell.map(|cell| (cell.0, cell.2));
                    self.reads.push(UnwrittenRead { thread, inst, at });
                }
            }
        }
        u64::from_le_bytes(word)
    }
}
