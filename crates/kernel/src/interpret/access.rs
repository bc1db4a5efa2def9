//! What a thread does to memory.

use super::machine::{Machine, Thread};
use super::memory::{Cell, mix};
use super::*;
use crate::*;

/// No single transfer is longer than a block's shared memory.
const LONGEST_SPAN: u64 = 1 << 18;

impl Machine<'_> {
    /// Reports an access, and returns its first byte and the block whose memory that is.
    fn report(
        &mut self,
        thread: &Thread,
        (inst, spot): (Value, Spot),
        (bytes, bits): (u32, u64),
        observer: &mut impl Observer,
    ) -> Option<()> {
        let (kernel, op) = (self.kernel, self.kernel[inst].op);
        let (home, space) = (self.order.home(thread.tid, spot.rank)?, kernel[spot.region].space);
        let barrier = match op.queue() {
            Some(queue) if queue.is_counted() => {
                Some(self.barrier_at(thread, thread.registers[kernel[inst].args[2].index()])?)
            }
            _ => None,
        };
        let stamp = self.order.access((thread.tid, inst), op, home, barrier);
        let (Spot { region, offset, .. }, tid) = (spot, thread.tid);
        let owner = if space.is_per_block() { self.first_block + home as u64 } else { 0 };
        let event =
            Event { thread: thread.id, inst, region, owner, offset, bytes, bits, tid, stamp };
        let length = |length: Length| match length {
            Length::Constant(bytes) => i128::from(bytes),
            Length::Parameter(index) => {
                let bytes = self.parameters[usize::from(index)].first_chunk();
                bytes.map_or(0, |&bytes| i64::from_le_bytes(bytes).into())
            }
        };
        let is_allocated = kernel.allocation(inst, region).is_none_or(|allocation| {
            (-length(allocation.before)..=length(allocation.after) - i128::from(bytes))
                .contains(&offset.into())
        });
        if self.layout.inside(spot, bytes) == Some(false) || !is_allocated {
            observer.fault(Fault::Bounds(event));
        }
        if space.is_per_block() || space == Space::Global {
            observer.event(event, &self.order);
        }
        Some(())
    }

    /// The block and the address of an `mbarrier`.
    pub(super) fn barrier_at(&self, thread: &Thread, address: u64) -> Option<(usize, u64)> {
        let (address, rank) = self.layout.split(address);
        Some((self.order.home(thread.tid, rank)?, address))
    }

    fn cell(&self, thread: &Thread, spot: Spot) -> Option<Cell> {
        let block = self.first_block + self.order.home(thread.tid, spot.rank)? as u64;
        let owner = match self.kernel[spot.region].space {
            Space::Shared => block,
            Space::Private => block << 32 | self.launch.rank(thread.id.thread) as u64,
            _ => 0,
        };
        Some((spot.region, owner, spot.offset))
    }

    /// What follows the unwritten bytes of a region, if they are followed.
    fn garbage_in(&mut self, region: RegionId) -> Option<&mut Garbage> {
        let is_scratch = matches!(self.kernel[region].space, Space::Shared | Space::Private);
        self.memory.garbage.as_mut().filter(|_| is_scratch)
    }

    pub(super) fn access(
        &mut self,
        thread: &mut Thread,
        inst: Value,
        operands: &[u64],
        observer: &mut impl Observer,
    ) -> Option<u64> {
        let kernel = self.kernel;
        let access = kernel[inst].op.access()?;
        let spot = self.layout.locate(inst, operands[0], access.bytes.into())?;
        let cell = self.cell(thread, spot)?;
        let function = match kernel[inst].op {
            Op::Atomic(_, update) => {
                Some(Some(&kernel[update.function]).filter(|function| function.has_meaning())?)
            }
            _ => None,
        };
        let change = |old| match function {
            Some(function) => {
                function.evaluate(&[old, operands[1], operands[operands.len() - 1]]).unwrap_or(old)
            }
            None => operands.get(1).copied().unwrap_or(old),
        };
        let mut old = self.memory.exchange(kernel, cell, access.bytes, change);
        if let Some(garbage) = self.garbage_in(spot.region) {
            match kernel[inst].op {
                Op::Load(_) => old = garbage.read((thread.id, inst), Some(cell), access.bytes, old),
                // What is added to garbage is garbage.
                Op::Atomic(_, update) if update.operation != Rmw::Exchange => {}
                _ => garbage.write(cell, access.bytes.into()),
            }
        }
        let changed = change(old) & mask(access.bytes * 8) != old;
        if access.strength != Strength::Ghost {
            self.report(thread, (inst, spot), (access.bytes.into(), change(old)), observer)?;
            self.note_signal(thread, inst, cell, changed);
        }
        let pointee = self.pointees[inst.index()];
        Some(pointee.map_or(old, |pointee| {
            self.layout.base(pointee).wrapping_add((spot.offset as u64) << 30)
        }))
    }

    /// Passes on what an access releases or acquires, and lets other threads react to a signal.
    fn note_signal(&mut self, thread: &mut Thread, inst: Value, cell: Cell, changed: bool) {
        let (kernel, op) = (self.kernel, self.kernel[inst].op);
        if !self.polling.is_polled(cell.0) {
            return;
        }
        let ordering = kernel.ordering(inst);
        if self.follows_signals {
            self.order.exchange(thread.tid, cell, ordering, [op.effects().reads, op.writes()]);
            self.toll += self.order.thread_count() as u64 / 64;
        }
        if ordering.is_strong() {
            let again = !changed && thread.polls.contains(&inst);
            thread.pauses = again || self.interleaves();
            if changed {
                (thread.has_fenced, thread.polls) = Default::default();
            } else if !again && self.polling.polls(inst) {
                thread.polls.push(inst);
            }
            self.polled |= self.polling.polls(inst);
            self.signalled |= changed;
        }
    }

    /// An asynchronous transfer moves its data at once, which is one of the times that it may.
    pub(super) fn span(
        &mut self,
        thread: &mut Thread,
        inst: Value,
        transfer: Transfer,
        operands: &[u64],
        observer: &mut impl Observer,
    ) -> Option<u64> {
        let bytes = Some(operands[1]).filter(|&bytes| bytes <= LONGEST_SPAN)? as u32;
        if bytes == 0 {
            thread.carried = None;
            return Some(0);
        }
        let spot = self.layout.locate(inst, operands[0], bytes)?;
        let cell = self.cell(thread, spot)?;
        let bits = match transfer {
            Transfer::Read => {
                thread.carried = Some((cell, bytes));
                mix(operands[0] ^ mix(cell.1 << 32 | u64::from(bytes)))
            }
            Transfer::Copy => operands.get(3).copied().unwrap_or(0),
            _ => mix(thread.tid as u64),
        };
        if let Some(garbage) = self.garbage_in(spot.region).filter(|_| transfer != Transfer::Read) {
            garbage.write(cell, bytes);
        }
        // Data that steers nothing need not be moved, nor what ghost stores go on to spell out.
        let next = self.kernel.insts.get(inst.index() + 1).map(|next| next.op);
        let is_spelt_out = next.is_some_and(|op| op.writes() && op.is_ghost_access());
        if transfer != Transfer::Read && self.steering[inst.index()] && !is_spelt_out {
            (transfer == Transfer::Copy).then_some(())?;
            let source = thread.carried.filter(|_| operands.len() > 3);
            for at in 0..bytes {
                let step = |(region, owner, offset): Cell| (region, owner, offset + i64::from(at));
                let from = source.filter(|source| at < source.1).map(|source| step(source.0));
                let byte =
                    from.map_or(0, |from| self.memory.exchange(self.kernel, from, 1, |old| old));
                self.memory.exchange(self.kernel, step(cell), 1, |_| byte);
            }
        }
        self.report(thread, (inst, spot), (bytes, bits), observer)?;
        Some(bits)
    }

    /// An access through a descriptor, or to tensor memory.
    pub(super) fn described(
        &mut self,
        thread: &Thread,
        inst: Value,
        operands: &[u64],
        observer: &mut impl Observer,
    ) -> Option<u64> {
        let operands = [operands[0], operands.get(1).copied().unwrap_or(0)];
        let action = (thread.tid, inst);
        for (spot, bytes) in
            self.order.footprint(&self.layout, action, self.kernel[inst].op, operands)?
        {
            self.report(thread, (inst, spot), (bytes, 0), observer)?;
        }
        Some(0)
    }
}
