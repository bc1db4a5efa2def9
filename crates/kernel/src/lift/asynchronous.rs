//! `cp.async`, bulk and tensor copies, and `mbarrier`.

use ptx::Operand;

use super::function::Frame;
use super::{cluster, maps};
use crate::Binary::*;
use crate::*;

/// One end of a copy.
#[derive(Clone, Copy)]
struct End {
    space: Space,
    address: Value,
    bytes: Value,
}

/// Appends an access to a run of bytes. `more` is its `mbarrier` and its data, where it has them.
pub fn span(
    b: &mut Builder,
    (space, strength): (Space, Strength),
    transfer: Transfer,
    [address, bytes]: [Value; 2],
    more: &[Value],
) -> Value {
    let alignment = match strength {
        Strength::Barrier => 8,
        Strength::Deferred(
            Queue::BulkRead | Queue::BulkWrite | Queue::Barrier | Queue::PairBarrier,
        ) if space != Space::Image => 16,
        _ => 1,
    };
    let op = Op::Span(Access { strength, alignment, ..Access::plain(space, 1) }, transfer);
    b.push(op, &[&[address, bytes], more].concat(), if transfer == Transfer::Read { 64 } else { 0 })
}

/// Sets the multiple that an access to a run of bytes must start at.
pub fn align(b: &mut Builder, span: Value, alignment: u8) {
    if let Op::Span(access, _) = &mut b.kernel.insts[span.index()].op {
        access.alignment = alignment;
    }
}

fn access_barrier(b: &mut Builder, barrier: Value, transfer: Transfer) {
    let bytes = b.constant(8, 32);
    span(b, (Space::Shared, Strength::Barrier), transfer, [barrier, bytes], &[]);
}

/// Gives a signal to an `mbarrier`.
pub fn signal(b: &mut Builder, signal: Signal, barrier: Value, number: Value) -> Value {
    access_barrier(b, barrier, Transfer::Read);
    let width = if matches!(signal, Signal::Arrive { .. }) { 64 } else { 0 };
    b.push(Op::Signal(signal), &[barrier, number], width)
}

/// A copy, or with no source a store, whose end an `mbarrier` reports.
fn signalled_copy(
    b: &mut Builder,
    from: Option<End>,
    to: End,
    transfer: Transfer,
    (queue, barrier): (Queue, Value),
) {
    let strength = Strength::Deferred(queue);
    let read = |from: End| {
        span(b, (from.space, strength), Transfer::Read, [from.address, from.bytes], &[barrier])
    };
    let more: Vec<Value> = [barrier].into_iter().chain(from.map(read)).collect();
    span(b, (to.space, strength), transfer, [to.address, to.bytes], &more);
    signal(b, Signal::Complete, barrier, to.bytes);
}

/// Runs `body` with the rank of each block of the cluster whose bit is set.
pub fn each_named_block(b: &mut Builder, blocks: Value, body: impl Fn(&mut Builder, Value)) {
    let size = cluster::block_count(b);
    for rank in 0..LARGEST_CLUSTER {
        let bit = b.with(And, blocks, 1 << rank);
        let (named, rank) = (b.is_set(bit), b.constant(rank.into(), 32));
        let exists = b.compare(Compare::Less(Sign::Unsigned), rank, size);
        // Two branches, so that a cluster of known size keeps no code for blocks that it lacks.
        b.when(exists, |b| b.when(named, |b| body(b, rank)));
    }
}

impl<'a> Frame<'_, '_, 'a> {
    pub fn copy(&mut self, words: &[&str], operands: &[Operand<'a>]) -> Option<()> {
        let has = |word| words.contains(&word);
        let queues: &[Queue] = match (has("bulk"), has("read")) {
            (false, _) => &[Queue::Copy],
            (true, true) => &[Queue::BulkRead],
            (true, false) => &[Queue::BulkRead, Queue::BulkWrite],
        };
        if has("commit_group") || has("wait_all") {
            queues.iter().for_each(|&queue| self.commit(queue));
            if has("wait_all") {
                self.drain(Queue::Copy, &Operand::Integer(0))?;
            }
        } else if has("wait_group") {
            queues.iter().try_for_each(|&queue| self.drain(queue, operands.first()?))?;
        } else if has("mbarrier") && has("arrive") {
            let barrier = self.address(operands.first()?)?;
            let count = self.b().constant(has("noinc").into(), 32);
            signal(self.b(), Signal::ArriveAfterCopies, barrier, count);
        } else if !has("bulk") {
            self.small_copy(words, operands)?;
        } else if !has("prefetch") {
            self.bulk_copy(words, operands)?;
        }
        Some(())
    }

    pub fn commit(&mut self, queue: Queue) {
        self.b().push(Op::Signal(Signal::Commit(queue)), &[], 0);
    }

    pub fn drain(&mut self, queue: Queue, left: &Operand<'a>) -> Option<()> {
        let Operand::Integer(left) = *left else { return None };
        self.b().push(Op::Signal(Signal::Drain(queue, left.try_into().ok()?)), &[], 0);
        Some(())
    }

    fn small_copy(&mut self, words: &[&str], operands: &[Operand<'a>]) -> Option<()> {
        let hints = usize::from(words.contains(&"L2::cache_hint"));
        let [to, from, size, rest @ ..] = &operands[..operands.len().checked_sub(hints)?] else {
            return None;
        };
        let (to, from, size) = (self.address(to)?, self.address(from)?, self.read(size, "u32")?);
        let mut given = Vec::new();
        rest.iter().for_each(|operand| self.read_all(operand, &mut given));
        let b = self.b();
        let none = b.constant(0, 32);
        let wanted = match given[..] {
            [] => size,
            [ignores] if b.width(ignores) == 1 => b.select(ignores, none, size),
            [bytes] if b.width(bytes) == 32 => b.binary(Min(Sign::Unsigned), bytes, size),
            _ => return None,
        };
        let strength = Strength::Deferred(Queue::Copy);
        let data = span(b, (Space::Global, strength), Transfer::Read, [from, wanted], &[]);
        let copy = span(b, (Space::Shared, strength), Transfer::Copy, [to, size], &[none, data]);
        let alignment = b.kernel.constant(size).and_then(|size| size.try_into().ok())?;
        [data, copy].into_iter().for_each(|end| align(b, end, alignment));
        Some(())
    }

    /// A box of a tensor, and its size. One that is `gathered` from many places may overlap any other.
    fn tensor(&mut self, operand: &Operand<'a>, gathered: bool) -> Option<(End, Value)> {
        let Operand::Address(parts) = operand else { return None };
        let [map, at] = &parts[..] else { return None };
        let mut args = vec![self.read(map, "u64")?];
        if !gathered {
            self.read_all(at, &mut args);
        }
        let b = self.b();
        let (address, bytes) = (b.pure("box", &args, 64), b.constant(1, 32));
        Some((End { space: Space::Image, address, bytes }, b.pure("box.bytes", &args[..1], 32)))
    }

    /// The instructions that build a tensor map. They stay opaque unless [`maps`] follows them all.
    pub fn tensor_map(&mut self, words: &[&str], operands: &[Operand<'a>]) -> Option<()> {
        let mut args = vec![self.address(operands.first()?)?];
        let name = match words[..] {
            ["fence", ..] => maps::ACQUIRE.to_owned(),
            [_, "cp_fenceproxy", ..] => {
                args.push(self.address(operands.get(1)?)?);
                maps::PUBLISH.to_owned()
            }
            [_, "replace", "tile", field, .., ty] => {
                for operand in &operands[1..] {
                    args.push(self.read(operand, ty)?);
                }
                format!("{}{field}`", maps::REPLACE)
            }
            _ => return None,
        };
        self.b().opaque(&name, &args);
        Some(())
    }

    fn bulk_copy(&mut self, words: &[&str], operands: &[Operand<'a>]) -> Option<()> {
        let unusual = ["cp_mask", "ignore_oob", "override"];
        if words.iter().any(|word| unusual.iter().any(|start| word.starts_with(start))) {
            return None;
        }
        let mut spaces = words.iter().filter_map(|word| super::memory::space_named(word));
        let spaces = [spaces.next()?, spaces.next()?];
        let (places, mut rest) = operands.split_at_checked(2)?;
        let offsets = words.iter().any(|word| word.split("::").next() == Some("im2col"));
        let is_listed = words.contains(&"tile::gather4") || words.contains(&"tile::scatter4");
        let (mut boxed, bytes);
        if words.contains(&"tensor") {
            let global = spaces.iter().position(|&space| space == Space::Global)?;
            let tensor = self.tensor(&places[global], offsets || is_listed)?;
            (boxed, bytes) = (Some(tensor.0), tensor.1);
        } else {
            (boxed, bytes) = (None, self.read(rest.split_off_first()?, "u32")?);
        }
        let mut transfer = if boxed.is_some() { Transfer::Fill } else { Transfer::Copy };
        if words.contains(&"reduce") {
            transfer = Transfer::Reduce;
        }
        let [to, from] = [0, 1].map(|side| {
            let space = spaces[side];
            let plain = || Some(End { space, address: self.address(&places[side])?, bytes });
            boxed.take_if(|_| space == Space::Global).or_else(plain)
        });
        let (to, from) = (to?, from?);
        if words.contains(&"bulk_group") {
            let b = self.b();
            let [reading, writing] = [Queue::BulkRead, Queue::BulkWrite].map(Strength::Deferred);
            let data =
                span(b, (from.space, reading), Transfer::Read, [from.address, from.bytes], &[]);
            let none = b.constant(0, 32);
            span(b, (to.space, writing), transfer, [to.address, to.bytes], &[none, data]);
            return Some(());
        }
        let barrier = self.address(rest.first()?)?;
        let queue =
            if words.contains(&"cta_group::2") { Queue::PairBarrier } else { Queue::Barrier };
        if !words.contains(&"multicast::cluster") {
            signalled_copy(self.b(), Some(from), to, transfer, (queue, barrier));
            return Some(());
        }
        let blocks = self.read(rest.get(1 + usize::from(offsets))?, "u16")?;
        each_named_block(self.b(), blocks, |b, rank| {
            let mut told = rank;
            if queue == Queue::PairBarrier {
                // Each pair is told in its even block or its odd one, as the barrier's address says.
                let named = cluster::rank_of(b, barrier);
                let (pair, side) = (b.with(And, rank, !1), b.with(And, named, 1));
                told = b.binary(Add, pair, side);
            }
            let [address, barrier] =
                [[to.address, rank], [barrier, told]].map(|args| b.push(Op::Remote, &args, 64));
            signalled_copy(b, Some(from), End { address, ..to }, transfer, (queue, barrier));
        });
        Some(())
    }

    /// `st.bulk`, which stores zeros and is not asynchronous.
    pub fn bulk_store(&mut self, operands: &[Operand<'a>]) -> Option<()> {
        let [to, bytes, Operand::Integer(0)] = operands else { return None };
        let run = [self.address(to)?, self.read(bytes, "u32")?];
        let store = span(self.b(), (Space::Shared, Strength::Plain), Transfer::Copy, run, &[]);
        align(self.b(), store, 8);
        Some(())
    }

    /// `st.async` and `red.async`.
    pub fn asynchronous_store(&mut self, words: &[&str], operands: &[Operand<'a>]) -> Option<()> {
        let [to, data, barrier] = operands else { return None };
        let lanes = if let Operand::Vector(lanes) = data { lanes.len() as u64 } else { 1 };
        let bits = words.iter().rev().find_map(|word| ptx::type_bits(word))?;
        let (address, barrier) = (self.address(to)?, self.address(barrier)?);
        let bytes = self.b().constant(lanes * u64::from(bits / 8), 32);
        let transfer = if words[0] == "red" { Transfer::Reduce } else { Transfer::Fill };
        let to = End { space: Space::Shared, address, bytes };
        signalled_copy(self.b(), None, to, transfer, (Queue::Store, barrier));
        Some(())
    }

    pub fn mbarrier(&mut self, words: &[&str], operands: &[Operand<'a>]) -> Option<()> {
        let has = |word| words.contains(&word);
        let at = operands.iter().position(|operand| matches!(operand, Operand::Address(_)))?;
        let barrier = self.address(&operands[at])?;
        let one = self.b().constant(1, 32);
        let number = operands.get(at + 1).map_or(Some(one), |number| self.read(number, "u32"))?;
        let (relaxed, cluster) = (has("relaxed"), has("cluster"));
        let b = self.b();
        match words[1] {
            "init" | "inval" => {
                access_barrier(b, barrier, Transfer::Copy);
                let count = if words[1] == "init" { number } else { b.constant(0, 32) };
                b.push(Op::Signal(Signal::Init), &[barrier, count], 0);
            }
            "expect_tx" => drop(signal(b, Signal::Expect, barrier, number)),
            "complete_tx" => drop(signal(b, Signal::Complete, barrier, number)),
            "arrive" | "arrive_drop" => {
                if has("expect_tx") {
                    b.push(Op::Signal(Signal::Expect), &[barrier, number], 0);
                }
                let arrive = Signal::Arrive { relaxed, cluster, drops: words[1] == "arrive_drop" };
                let token = signal(b, arrive, barrier, if has("expect_tx") { one } else { number });
                if at == 1 {
                    self.write(&operands[0], token, Sign::Unsigned)?;
                }
            }
            "test_wait" | "try_wait" if at == 1 => {
                let ready = b.arbitrary_from(Source::BarrierReady, 1);
                b.when(ready, |b| {
                    let parity = b.with(And, number, 1);
                    signal(b, Signal::Await { relaxed, cluster }, barrier, parity);
                    access_barrier(b, barrier, Transfer::Read);
                });
                self.write(&operands[0], ready, Sign::Unsigned)?;
            }
            _ => return None,
        }
        Some(())
    }
}

/// The same kernel without the `mbarrier.inval`s that an atomic operation's result leads to. A
/// pipeline counts its users, and leaves that to whichever thread lets go last.
pub fn without_last_invalidations(kernel: Kernel) -> Kernel {
    let invalidates = |value: &Value| {
        let inst = &kernel[*value];
        inst.op == Op::Signal(Signal::Init) && kernel.constant(inst.args[1]) == Some(0)
    };
    if !kernel.values().any(|value| invalidates(&value)) {
        return kernel;
    }
    let (dominators, mut dropped) = (Tree::dominators(&kernel), Vec::new());
    for block in kernel.block_ids().filter(|&block| kernel[block].insts.iter().any(invalidates)) {
        let arms = std::iter::successors(Some(block), |&arm| dominators.parent(arm));
        let tests = arms.filter_map(|arm| match kernel[arm].predecessors[..] {
            [from] => kernel.branch_condition(from),
            _ => None,
        });
        let deciding = kernel.slice(tests);
        if kernel.values().any(|v| deciding[v.index()] && matches!(kernel[v].op, Op::Atomic(..))) {
            // The write to the barrier's word comes just before the signal.
            let pairs = kernel[block].insts.windows(2).filter(|pair| invalidates(&pair[1]));
            dropped.extend(pairs.flatten().filter(|&&value| !kernel[value].op.is_pure()).copied());
        }
    }
    if dropped.is_empty() {
        return kernel;
    }
    let mut kept =
        kernel.rewritten(&|b, value, _| dropped.contains(&value).then(|| b.constant(0, 64)));
    kept.presume(Presumption::LastUserInvalidates);
    kept
}
