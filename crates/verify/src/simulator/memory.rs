//! Accesses in a simulation: where they go, what they collide with, and what they leave behind.

use std::collections::BTreeMap;

use kernel::interpret::Spot;
use kernel::order::Relation;
use kernel::*;

use super::shadow::{Conflict, Record};
use super::thread::Thread;
use super::words::{Operands, Word};
use super::{Simulator, Stop};

/// A shared offset beyond this is as good as unknown.
const FARTHEST: u64 = 1 << 24;

/// What is known to lie in shared and private memory: by region, block or thread, and offset.
#[derive(Clone, Default)]
pub struct Contents(pub BTreeMap<(RegionId, u32, i64), (u8, Word)>);

impl Contents {
    pub fn forget(&mut self, (region, owner): (RegionId, u32), range: Option<(i64, u32)>) {
        let (start, end) =
            range.map_or((i64::MIN + 8, i64::MAX), |(at, bytes)| (at, at + i64::from(bytes)));
        let near = (region, owner, start - 7)..(region, owner, end);
        self.0.extract_if(near, |cell, held| cell.2 + i64::from(held.0) > start).for_each(drop);
    }
}

impl Simulator<'_, '_> {
    /// The block and the address of an `mbarrier`, or a plain number with the thread's own block.
    pub fn barrier_at(&self, thread: &Thread, arg: Value) -> Result<(usize, u64), Stop> {
        let place = self.read(thread, arg).known().map(|address| self.layout.split(address));
        let place = place
            .and_then(|(address, rank)| Some((self.state.order.home(thread.tid, rank)?, address)));
        place
            .ok_or(Stop::Unmodelled(arg, "a barrier whose address or number depends on the inputs"))
    }

    /// Executes an access. Returns what it yields, if that is known.
    pub fn access(&mut self, thread: &Thread, inst: Value) -> Result<Option<Word>, Stop> {
        let kernel = self.plan.kernel;
        let Inst { op, ref args, width, .. } = kernel[inst];
        let (address, targets) = (self.read(thread, args[0]), kernel.targets(inst));
        let bytes = match op {
            Op::Span(..) => self.read(thread, args[1]).known().filter(|&bytes| bytes < FARTHEST),
            _ => op.access().map(|access| access.bytes.into()),
        };
        let spot = address
            .known()
            .zip(bytes)
            .and_then(|(address, bytes)| self.layout.locate(inst, address, bytes as u32));
        let spot = spot.filter(|spot| {
            matches!(kernel[spot.region].space, Space::Shared | Space::Private)
                && spot.offset.unsigned_abs() < FARTHEST
        });
        if let Some(boxes) = &mut self.boxes {
            boxes.observe(kernel, inst, spot, bytes.unwrap_or(0));
        }
        if let (Some(spot), Some(bytes @ 1..)) = (spot, bytes) {
            return self.access_spot(thread, inst, spot, bytes as u32);
        } else if bytes != Some(0) {
            self.found.strays.insert(inst);
            for &region in targets {
                let rank = address.known().map(|address| self.layout.split(address).1);
                let anywhere = rank.is_none()
                    && kernel[region].space == Space::Shared
                    && self.may_be_remote[inst.index()];
                let blocks = self.coordinates.len() / self.size;
                for rank in (0..if anywhere { blocks } else { 1 })
                    .map(|each| if anywhere { Some(each) } else { rank.flatten() })
                {
                    let home = self.home(thread, inst, rank)?;
                    self.event(thread, inst, (region, home), None)?;
                    if op.writes() {
                        self.state
                            .contents
                            .forget((region, self.owner(thread, region, home)), None);
                    }
                }
            }
        }
        if let Some(bits) = self.look_up(inst, address) {
            return Ok(Some(Word::Known(bits)));
        }
        let unchanging = targets.iter().all(|&region| {
            !self.plan.written[region.index()]
                && !matches!(kernel[region].space, Space::Shared | Space::Private)
        });
        let has_operands = args.iter().take(2).all(|arg| self.plan.uses[arg.index()] != 0);
        Ok((unchanging && has_operands && self.plan.uses[inst.index()] != 0 && !op.writes()).then(
            || {
                let operands = args.iter().take(2).map(|&arg| self.read(thread, arg)).collect();
                let name =
                    self.words.name(Op::Load(Access::plain(Space::Generic, 0)), width, operands);
                self.as_element(inst, name)
            },
        ))
    }

    /// What a load finds in a table whose contents are known, if its offset is.
    fn look_up(&mut self, inst: Value, address: Word) -> Option<u64> {
        let (kernel, table) = (self.plan.kernel, self.plan.table_of(inst)?);
        let (Word::Term(address), terms) = (address, &mut self.prover.terms) else { return None };
        let base = self.inputs.base(table, None, terms);
        let offset = terms.sub(address, base);
        let offset = terms.range(offset).single()?.try_into().ok()?;
        kernel[table].initial_bits(offset, kernel[inst].op.access()?.bytes)
    }

    fn owner(&self, thread: &Thread, region: RegionId, home: usize) -> u32 {
        (if self.plan.kernel[region].space == Space::Private { thread.tid } else { home }) as u32
    }

    fn access_spot(
        &mut self,
        thread: &Thread,
        inst: Value,
        spot: Spot,
        bytes: u32,
    ) -> Result<Option<Word>, Stop> {
        let (Spot { region, offset, rank }, Inst { op, args, .. }) =
            (spot, &self.plan.kernel[inst]);
        let home = self.home(thread, inst, rank)?;
        if self.layout.inside(spot, bytes) == Some(false) {
            self.found.strays.insert(inst);
        }
        self.event(thread, inst, (region, home), Some((offset, bytes)))?;
        if self.plan.followed[region.index()] == 0 {
            return Ok(None);
        }
        let (owner, plain) = (
            self.owner(thread, region, home),
            op.access().is_some_and(|access| !access.is_atomic()),
        );
        if op.writes() {
            self.state.contents.forget((region, owner), Some((offset, bytes)));
            if matches!(op, Op::Store(_))
                && plain
                && thread.excursion == 0
                && self.plan.uses[args[1].index()] != 0
            {
                self.state
                    .contents
                    .0
                    .insert((region, owner, offset), (bytes as u8, self.read(thread, args[1])));
            }
            return Ok(None);
        } else if !matches!(op, Op::Load(_))
            || !plain
            || self.plan.uses[inst.index()] == 0
            || self.plan.hints.wild.contains(&inst)
        {
            return Ok(None);
        }
        Ok(Some(self.recall((region, owner), offset, bytes as u8)))
    }

    /// What some bytes hold. All who read them before they are written again get the same.
    fn recall(&mut self, (region, owner): (RegionId, u32), offset: i64, bytes: u8) -> Word {
        let (end, mut at, mut pieces) = (offset + i64::from(bytes), offset, Operands::new());
        let mut number = Some(0);
        while at < end {
            let cells = &mut self.state.contents.0;
            let near = cells.range((region, owner, at - 7)..(region, owner, end));
            let next = near
                .map(|(cell, &held)| (cell.2, held))
                .find(|(from, held)| from + i64::from(held.0) > at);
            let (from, (size, word)) = next.filter(|next| next.0 <= at).unwrap_or_else(|| {
                let gap = (next.map_or(end, |next| next.0) - at) as u8;
                (at, *cells.entry((region, owner, at)).or_insert((gap, self.words.fresh())))
            });
            if (from, size) == (offset, bytes) {
                return word;
            }
            let (skipped, taken) =
                ((at - from) as u8, (end.min(from + i64::from(size)) - at) as u8);
            let part = word
                .known()
                .map(|bits| (bits >> (8 * skipped) & mask(8 * taken)) << (8 * (at - offset)));
            number = number.zip(part).map(|(low, high)| low | high);
            pieces.extend([word, Word::Known(u16::from_le_bytes([skipped, taken]).into())]);
            at += i64::from(taken);
        }
        number.map_or_else(|| self.words.name(Op::Phi, 8 * bytes, pieces), Word::Known)
    }

    /// An access through a descriptor, or to tensor memory.
    pub fn described(&mut self, thread: &Thread, inst: Value) -> Result<(), Stop> {
        let Inst { op, ref args, .. } = self.plan.kernel[inst];
        let mut operands = [0; 2];
        for (operand, &arg) in operands.iter_mut().zip(args) {
            let what = "a descriptor, or an address in tensor memory, that depends on the inputs";
            *operand = self.read(thread, arg).known().ok_or(Stop::Unmodelled(inst, what))?;
        }
        let runs = self.state.order.footprint(&self.layout, (thread.tid, inst), op, operands);
        for (spot, bytes) in
            runs.ok_or(Stop::Unmodelled(inst, "a descriptor of an unknown form"))?
        {
            if self.layout.inside(spot, bytes) == Some(false) {
                return Err(Stop::Unmodelled(
                    inst,
                    "a matrix operand that is not within one array",
                ));
            }
            let home = self.home(thread, inst, spot.rank)?;
            self.event(thread, inst, (spot.region, home), Some((spot.offset, bytes)))?;
        }
        Ok(())
    }

    fn home(&self, thread: &Thread, inst: Value, rank: Option<usize>) -> Result<usize, Stop> {
        self.state
            .order
            .home(thread.tid, rank)
            .ok_or(Stop::Unmodelled(inst, "a rank outside the cluster"))
    }

    fn event(
        &mut self,
        thread: &Thread,
        inst: Value,
        (region, home): (RegionId, usize),
        range: Option<(i64, u32)>,
    ) -> Result<(), Stop> {
        let (plan, kernel, tid) = (self.plan, self.plan.kernel, thread.tid);
        let (&Inst { op, ref args, .. }, space) = (&kernel[inst], kernel[region].space);
        let watched = plan.watches(region)
            && op.access().is_none_or(|access| access.strength != Strength::Ghost);
        if !watched && home == tid / self.size && op.queue().is_none() {
            return Ok(());
        }
        let barrier = if op.queue().is_some_and(Queue::is_counted) {
            Some(self.barrier_at(thread, args[2])?)
        } else {
            None
        };
        let stamp = self.state.order.access((tid, inst), op, home, barrier);
        let stored =
            range.filter(|_| !plan.hints.valued.is_empty() && plan.hints.valued.contains(&inst));
        let stored =
            stored.zip(args.last()).map(|(range, &data)| (self.read(thread, data), range.0 as i32));
        let record =
            Record { inst, tid: tid as u32, stamp, excursion: thread.excursion, stored, bytes: 0 };
        let (order, found, size, path) =
            (&self.state.order, &mut self.found, self.size, &self.state.path);
        let (follows, steps) = (&mut self.follows, &mut self.steps);
        let warp = |tid: usize| (tid / size, tid % size / WARP as usize);
        let mut meet = |earlier: &Record, placed: bool, coincide: bool| {
            *steps += 1;
            let traced = !plan.hints.traced.is_empty()
                && [earlier.inst, inst].iter().all(|access| plan.hints.traced.contains(access));
            // A pair that may race at unknown global addresses is left to other engines in any case.
            let is_known = space == Space::Global && found.may_race([earlier.inst, inst], region);
            if is_known && !traced {
                return false;
            }
            let issued = (earlier.stamp, kernel[earlier.inst].op, earlier.tid as usize);
            let relation = order.relate(issued, tid, op, space);
            if relation == Relation::Before {
                return true;
            }
            let distance = if earlier.tid as usize / size == tid / size {
                Distance::Block
            } else {
                Distance::Cluster
            };
            if [earlier.inst, inst].iter().all(|&access| kernel.is_atomic_across(access, distance))
            {
                return size < order.thread_count();
            }
            // One thread takes only one side of a branch.
            let [from, to] = [earlier.inst, inst].map(|access| plan.homes[access.index()]);
            if earlier.excursion == record.excursion
                && ![0, u32::MAX].contains(&record.excursion)
                && earlier.tid == record.tid
                && !follows.entry(from).or_insert_with(|| kernel.follows(from))[to.index()]
            {
                return true;
            }
            if !is_known {
                found.suspect(
                    plan,
                    region,
                    Conflict {
                        earlier: *earlier,
                        relation,
                        placed,
                        coincide,
                        in_warp: warp(earlier.tid as usize) == warp(tid),
                    },
                    &record,
                    path,
                );
            }
            if traced && distance == Distance::Block {
                let pairings = found
                    .pairings
                    .entry([earlier.inst.min(inst), earlier.inst.max(inst)])
                    .or_default();
                pairings.add([earlier.tid as usize % size, tid % size]);
            }
            traced
        };
        let array = (region, if space.is_per_block() { home as u32 } else { 0 });
        if watched {
            self.state.shadow.access(kernel, (array, range), record, &mut meet);
        }
        self.steps += 4 + u64::from(range.map_or(0, |range| range.1 / 4));
        Ok(())
    }
}
