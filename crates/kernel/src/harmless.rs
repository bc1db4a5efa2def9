//! Reads that may race with a write, and cannot be harmed by it.
//!
//! One kind is a read whose value is never used, such as a loop's last prefetch. The other is a read
//! on which the write depends through a shuffle, so that the write cannot start until it is over.

use rustc_hash::FxHashSet;

use crate::unroll::Read;
use crate::*;

/// A loop's test is computed again from at most this many levels of operations.
const DEEPEST_TEST: u32 = 8;

/// The test that decides whether a loop's variables are used again.
#[derive(Clone, Copy)]
struct Continuation {
    id: LoopId,
    test: Value,
    stays_if: bool,
    /// Whether it is the header's, and so is about the next iteration's values.
    is_at_top: bool,
}

struct Prefetches<'k> {
    kernel: &'k Kernel,
    flow: Flow,
    homes: Vec<BlockId>,
    users: Vec<Arguments>,
    tested: FxHashSet<Value>,
}

impl Prefetches<'_> {
    /// Whether a value, and all that is merely computed from it, has only accepted users.
    fn only_feeds(&self, start: Value, accepts: &mut dyn FnMut(Value) -> bool) -> bool {
        let (mut pending, mut seen) = (vec![start], FxHashSet::default());
        while let Some(value) = pending.pop() {
            if self.tested.contains(&value) {
                return false;
            }
            for &user in self.users[value.index()].iter().filter(|&&user| seen.insert(user)) {
                if self.kernel[user].op.is_pure() && self.kernel.divisor(user).is_none() {
                    pending.push(user);
                } else if !accepts(user) {
                    return false;
                }
            }
        }
        true
    }

    /// The test after which a load's value is first used, if it only goes on to the next iteration.
    fn continuation(&self, load: Value) -> Option<Continuation> {
        let (kernel, id) = (self.kernel, self.flow.loop_of(self.homes[load.index()])?);
        let natural = &self.flow[id];
        let (block, test, stays_if) =
            [natural.header, natural.latch].into_iter().find_map(|block| {
                let Exit::Branch(test, yes, no) = kernel[block].exit else { return None };
                (natural.contains(yes) != natural.contains(no)).then_some((
                    block,
                    test,
                    natural.contains(yes),
                ))
            })?;
        let is_at_top = block != natural.latch;
        let is_in_body = |user: &Value| {
            let home = self.homes[user.index()];
            natural.contains(home) && home != natural.header
        };
        let mut is_carried = |user: Value| {
            kernel[user].op == Op::Phi
                && self.homes[user.index()] == natural.header
                && (!is_at_top
                    || !self.tested.contains(&user)
                        && self.users[user.index()].iter().all(is_in_body))
        };
        let continuation = Continuation { id, test, stays_if, is_at_top };
        let is_computable =
            self.copy(continuation, test, is_at_top, DEEPEST_TEST, &mut |_, _| Value(0)).is_some();
        (is_computable && self.only_feeds(load, &mut is_carried)).then_some(continuation)
    }

    /// Computes a value of this iteration or of the `next` one from those that an iteration starts with.
    /// `make` gets each instruction with its new operands, or with none if it is one of those.
    fn copy(
        &self,
        of: Continuation,
        value: Value,
        next: bool,
        depth: u32,
        make: &mut dyn FnMut(Value, Option<&[Value]>) -> Value,
    ) -> Option<Value> {
        let (kernel, natural, home) = (self.kernel, &self.flow[of.id], self.homes[value.index()]);
        let (inst, depth) = (&kernel[value], depth.checked_sub(1)?);
        match inst.op {
            Op::Phi if home == natural.header && next => {
                self.copy(of, inst.args[kernel.edge_index(natural.latch, home)], false, depth, make)
            }
            Op::Phi if home == natural.header => Some(make(value, None)),
            _ if !natural.contains(home) => Some(make(value, None)),
            op if op.is_pure() && kernel.divisor(value).is_none() => {
                let args = inst.args.iter().map(|&arg| self.copy(of, arg, next, depth, make));
                let args: Vec<Value> = args.collect::<Option<_>>()?;
                Some(make(value, Some(&args)))
            }
            _ => None,
        }
    }

    /// A load, as a discarded one where its loop does not go on.
    fn split(
        &self,
        b: &mut Builder,
        load: Value,
        access: Access,
        of: Continuation,
        read: Read<'_>,
    ) -> Option<Value> {
        let kernel = self.kernel;
        let test =
            self.copy(of, of.test, of.is_at_top, DEEPEST_TEST, &mut |value, args| match args {
                Some(args) => b.push(kernel[value].op, args, kernel[value].width),
                None => read(b, value),
            })?;
        let (address, result) = (read(b, kernel[load].args[0]), b.variable(kernel[load].width));
        let [yes, no, after] = [(); 3].map(|()| b.new_block());
        b.end(Exit::Branch(test, yes, no), yes);
        for (is_used, next) in [(of.stays_if, no), (!of.stays_if, after)] {
            let loaded = b.push(
                if is_used { Op::Load(access) } else { discarded(access) },
                &[address],
                kernel[load].width,
            );
            b.set(result, loaded);
            b.end(Exit::Jump(after), next);
        }
        Some(b.get(result))
    }
}

fn discarded(access: Access) -> Op {
    Op::Load(Access { strength: Strength::Discarded, ..access })
}

impl Kernel {
    /// The kernel with each load marked whose value is never used, if it has any that may race.
    pub fn with_discarded_loads(&self) -> Option<Kernel> {
        // These use values that their lifted forms do not name.
        let hides_uses = |op: Op| {
            op.is_protocol()
                || matches!(
                    op,
                    Op::Lanes(Collective::Matrix) | Op::Opaque(_) | Op::Print | Op::Ghost(_)
                )
        };
        (!self.insts.iter().any(|inst| hides_uses(inst.op))).then_some(())?;
        let tested = self.block_ids().filter_map(|block| self.branch_condition(block)).collect();
        let (flow, written) = (Flow::new(self), self.written());
        let this =
            Prefetches { kernel: self, homes: self.homes(), users: self.users(), tested, flow };
        let may_race =
            |region: &RegionId| written[region.index()] && self[*region].space != Space::Private;
        let plan = |load: Value| {
            let Op::Load(access @ Access { strength: Strength::Plain, lanes: 1, .. }) =
                self[load].op
            else {
                return None;
            };
            (self.targets(load).iter().any(may_race) && this.flow.irreducible.is_none())
                .then_some(())?;
            match this.only_feeds(load, &mut |_| false) {
                true => Some((access, None)),
                false => Some((access, Some(this.continuation(load)?))),
            }
        };
        self.values().find_map(plan)?;
        Some(self.rewritten(&|b, load, read| match plan(load)? {
            (access, Some(continuation)) => this.split(b, load, access, continuation, read),
            (access, None) => {
                let address = read(b, self[load].args[0]);
                Some(b.push(discarded(access), &[address], self[load].width))
            }
        }))
    }

    /// Whether one of two accesses is a load whose value is never used.
    pub fn discards_either(&self, accesses: [Value; 2]) -> bool {
        accesses.iter().any(|&inst| {
            self[inst].op.access().is_some_and(|access| access.strength == Strength::Discarded)
        })
    }

    /// Whether one of two accesses is a store that cannot start, in any lane of a warp, until the other,
    /// a load, is over in all its lanes: its value needs a shuffle of the whole warp that needs the load's.
    pub fn orders_by_shuffle(&self, [a, b]: [Value; 2]) -> bool {
        let (load, store) = (a.min(b), a.max(b));
        let is_whole = |value: Value| {
            matches!(self[value].op, Op::Shuffle(_))
                && self.constant(self[value].args[0]) == Some(u32::MAX.into())
        };
        let (Op::Load(Access { strength: Strength::Plain, .. }), Op::Store(_)) =
            (self[load].op, self[store].op)
        else {
            return false;
        };
        if !(load.0..store.0).map(Value).any(is_whole)
            || self.reaches_before_barrier(store, Space::Generic, |inst| inst == load)
        {
            return false;
        }
        let (flow, homes, ends) = (Flow::new(self), self.homes(), Tree::post_dominators(self));
        let loaded = self.surely_computed_from(&flow, &homes, |value| value == load);
        let is_gate = |value: Value| {
            let home = homes[value.index()];
            // A lane that has loaded must come to the shuffle, or to a loop that surely executes it.
            let entry = flow.loop_of(home).filter(|&id| !flow[id].contains(homes[load.index()]));
            let entry = entry.filter(|&id| {
                self.surely_repeats(&flow[id]) && flow.dominators.dominates(home, flow[id].latch)
            });
            is_whole(value)
                && loaded[self[value].args[1].index()]
                && ends.dominates(entry.map_or(home, |id| flow[id].header), homes[load.index()])
        };
        flow.irreducible.is_none()
            && self.surely_computed_from(&flow, &homes, is_gate)[store.index()]
    }

    /// For each value, whether on every path it needs the latest result of one of some instructions.
    fn surely_computed_from(
        &self,
        flow: &Flow,
        homes: &[BlockId],
        is_source: impl Fn(Value) -> bool,
    ) -> Vec<bool> {
        let (mut needs, mut changed) = (vec![true; self.insts.len()], true);
        while std::mem::take(&mut changed) {
            for value in self.values() {
                let (inst, home) = (&self[value], homes[value.index()]);
                let has = |&arg: &Value| {
                    // After a loop that surely repeats, a variable has what an iteration gave it.
                    let left =
                        flow.loop_of(homes[arg.index()]).map(|id| &flow[id]).filter(|natural| {
                            self[arg].op == Op::Phi
                                && natural.header == homes[arg.index()]
                                && !natural.contains(home)
                                && self.surely_repeats(natural)
                        });
                    needs[left
                        .map_or(arg, |natural| {
                            self[arg].args[self.edge_index(natural.latch, natural.header)]
                        })
                        .index()]
                };
                // A variable of a loop around a source may hold the result of an earlier iteration.
                let is_stale = || {
                    flow.loop_of(home).is_some_and(|id| {
                        flow[id].header == home
                            && flow[id]
                                .blocks()
                                .flat_map(|block| &self[block].insts)
                                .any(|&inst| is_source(inst))
                    })
                };
                let now = is_source(value)
                    || match inst.op {
                        Op::Phi => inst.args.iter().all(has) && !is_stale(),
                        Op::Select => has(&inst.args[0]) || inst.args[1..].iter().all(has),
                        Op::Shuffle(_) | Op::Store(_) => has(&inst.args[1]),
                        // The assembler drops bits that a mask or a shift does not let through.
                        Op::Binary(Binary::Add | Binary::Min(_) | Binary::Max(_) | Binary::Or)
                        | Op::Pure(_)
                        | Op::Compare(_)
                        | Op::ZeroExtend
                        | Op::SignExtend => inst.args.iter().any(has),
                        _ => false,
                    };
                changed |= std::mem::replace(&mut needs[value.index()], now) != now;
            }
        }
        needs
    }
}
