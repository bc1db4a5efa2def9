//! OpenCL's asynchronous copies.
//!
//! Any thread may move any element, so each thread accesses one arbitrary element. A loop of ghost
//! accesses beside that moves the data.

use super::Lifter;
use super::opencl::Builtin;
use crate::Binary::*;
use crate::*;

/// One wait is followed for at most this many events.
const MOST_EVENTS: u64 = 8;

impl Lifter<'_, '_> {
    pub fn start_copy(&mut self, builtin: &Builtin<'_>, signature: &str) -> Option<()> {
        let (args, shape) = (builtin.args.concat(), *builtin.shapes.first()?);
        let [to, from, count, .., event] = args[..] else { return None };
        let b = &mut self.b;
        let stride = if args.len() == 5 { args[3] } else { b.constant(1, 64) };
        let to_shared = signature.split(", ").next()?.contains("AS3");
        let (lanes, bytes) = (u64::from(shape.lanes.next_power_of_two()), shape.width / 8);
        let copy = |b: &mut Builder, index: Value, strength| {
            let strided = b.binary(Mul, index, stride);
            let sides = if to_shared {
                [(from, strided), (to, index)]
            } else {
                [(from, index), (to, strided)]
            };
            let [source, target] = sides.map(|(base, index)| {
                let offset = b.with(Mul, index, lanes * u64::from(bytes));
                b.binary(Add, base, offset)
            });
            for lane in 0..lanes {
                let access = Access { strength, ..Access::plain(Space::Generic, bytes) };
                let [source, target] =
                    [source, target].map(|address| b.with(Add, address, lane * u64::from(bytes)));
                let value = b.push(Op::Load(access), &[source], shape.width);
                b.push(Op::Store(access), &[target, value], 0);
            }
        };
        b.push(Op::StartCopy, &args, 0);
        let index = b.arbitrary_from(Source::AnyElement, 64);
        let inside = b.compare(Compare::Less(Sign::Unsigned), index, count);
        b.when(inside, |b| copy(b, index, Strength::Asynchronous));

        let (position, zero) = (b.variable(64), b.constant(0, 64));
        let [test, body, done] = [(); 3].map(|()| b.new_block());
        b.set(position, zero);
        b.end(Exit::Jump(test), test);
        let index = b.get(position);
        let more = b.compare(Compare::Less(Sign::Unsigned), index, count);
        b.end(Exit::Branch(more, body, done), body);
        copy(b, index, Strength::Ghost);
        let next = b.with(Add, index, 1);
        b.set(position, next);
        b.end(Exit::Jump(test), done);

        // An event is a bit. A copy joins the event that it is given, or takes the bit of its call.
        let (own, fresh, under_way) = (
            b.constant(1u64.checked_shl(self.events.1)?, 64),
            b.equals(event, 0),
            b.get(self.events.0),
        );
        self.events.1 += 1;
        let (event, taken) = (b.select(fresh, own, event), b.binary(And, under_way, own));
        let under_way = b.binary(Or, under_way, event);
        b.set(self.events.0, under_way);
        let taken = b.is_set(taken);
        let reused = b.binary(And, fresh, taken);
        b.when(reused, |b| b.opaque("several events from one `async_work_group_copy`", &[]));
        builtin.call.give(b, &[event], Sign::Unsigned)
    }

    /// At the kernel's end: OpenCL leaves it undefined what comes of a copy that is never waited for.
    pub fn require_copies_awaited(&mut self) {
        let b = &mut self.b;
        if let Some(start) = b.kernel.insts.iter().rfind(|inst| inst.op == Op::StartCopy) {
            b.place = start.place;
            let under_way = b.get(self.events.0);
            let none = b.equals(under_way, 0);
            b.push(Op::Assert(Claim::CopiesAwaited), &[none], 0);
        }
    }

    pub fn await_copies(&mut self, count: Value, events: Value) -> Option<()> {
        let b = &mut self.b;
        for index in 0..MOST_EVENTS {
            let position = b.constant(index, b.width(count));
            let listed = b.compare(Compare::Less(Sign::Signed), position, count);
            b.when(listed, |b| {
                let (event, under_way) =
                    (b.load(Space::Generic, events, 8 * index, 64), b.get(self.events.0));
                let others = b.not(event);
                let left = b.binary(And, under_way, others);
                b.set(self.events.0, left);
            });
        }
        let (left, none) = (b.get(self.events.0), b.constant(0, 64));
        let partial = b.is_set(left);
        b.when(partial, |b| b.opaque("a wait for only some of the copies under way", &[]));
        b.set(self.events.0, none);
        b.push(Op::AwaitCopies, &[], 0);
        Some(())
    }
}
