//! Inlining, chiefly so that short-lived objects begin and end in one function.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Optimizer, is_boxing, is_library_math};
use crate::ir::{Block, Body, Edge, Exit, Inst, Op, Order, Place, Value};
use crate::types::Ty;
use crate::world::{MethodId, World};

/// Sizes, as [`Body::size`] counts, up to which a callee is inlined: whatever it is; if it is given a
/// new object or makes one; if it is the program's own; and if nothing else calls it.
const TINY: usize = 14;
const WITH_NEW_OBJECT: usize = 80;
const OWN: usize = 250;
const CALLED_ONCE: usize = 4000;

/// The sizes past which a caller takes in no more of the JDK, and no more at all. NVRTC's time grows
/// faster than a function does.
const FULL_FOR_JDK: usize = 900;
const FULL: usize = 6000;

const MOST_TARGETS: usize = 4;

impl Optimizer<'_> {
    /// Inlines the calls that are worth it, and says whether there were any.
    pub(super) fn inline(&mut self, body: &mut Body) -> bool {
        let made = body.insts().filter(|inst| matches!(inst.op, Op::New(_) | Op::NewArray(_)));
        let made: FxHashSet<Value> = made.filter_map(|inst| inst.result).collect();
        let (error_paths, mut size, mut any) = (body.error_paths(), body.size(), false);
        for block in 0..body.blocks.len() {
            // From the end, so that the part of the block still to do stays where it is.
            for index in (0..body.blocks[block].insts.len()).rev() {
                let inst = &body.blocks[block].insts[index];
                let has_new_object = inst.args.iter().any(|arg| made.contains(arg));
                if !error_paths[block] && self.is_worth_splitting(&inst.op, size, has_new_object) {
                    split_dispatch(body, block, index);
                    any = true;
                } else if let Op::Call(method) = inst.op
                    && self.is_worth_inlining(method, size, error_paths[block], has_new_object)
                {
                    let callee = self.unit.functions[&method].body.clone();
                    size += callee.size();
                    splice(&mut self.flow.world, body, block, index, callee);
                    any = true;
                }
            }
        }
        any
    }

    /// Whether inlining each target of a polymorphic call may keep an object off the heap.
    fn is_worth_splitting(&self, op: &Op, room: usize, has_new_object: bool) -> bool {
        let Op::Dispatch(targets) = op else { return false };
        let fits = |&(_, method): &(_, MethodId)| {
            self.flow.world.is_the_programs(method)
                && self.is_worth_inlining(method, room, false, has_new_object)
                && self.unit.functions[&method].body.size() <= OWN
        };
        let makes_one =
            |(_, method): &(_, MethodId)| returns_new_object(&self.unit.functions[method].body);
        (2..=MOST_TARGETS).contains(&targets.len())
            && targets.iter().all(fits)
            && (has_new_object || targets.iter().any(makes_one))
    }

    fn is_worth_inlining(
        &self,
        method: MethodId,
        room: usize,
        cold: bool,
        has_new_object: bool,
    ) -> bool {
        let world = &self.flow.world;
        let Some(callee) = self.unit.functions.get(&method) else { return false };
        if callee.recursive || is_boxing(world, method) {
            return false;
        }
        let (size, owner) = (callee.body.size(), &world[world[method].owner]);
        let is_entry_path =
            owner.lambda.is_some() || owner.name.starts_with("warpcheck/device/Entries");
        // A deferred update is cheap only while the thread's state is in registers.
        let accumulates =
            |inst: &Inst| matches!(inst.op, Op::Update(Place::Field(_), _, Order::Relaxed));
        let is_own = !owner.platform || is_entry_path || callee.body.insts().any(accumulates);
        let makes_exception = world.is_subtype(world[method].owner, world.throwable);
        let limit = if cold && !self.goal.flatten || makes_exception {
            TINY / 2
        } else if self.goal.flatten {
            return room < 20 * FULL && !is_library_math(world, method);
        } else if room + size > if is_own { FULL } else { FULL_FOR_JDK } {
            TINY
        } else if self.call_counts[&method] == 1 || callee.summary.cooperates {
            CALLED_ONCE
        } else if is_own {
            OWN
        } else if has_new_object || returns_new_object(&callee.body) {
            WITH_NEW_OBJECT
        } else {
            TINY
        };
        size <= limit
    }
}

fn returns_new_object(body: &Body) -> bool {
    let returns_object = |block: &Block| matches!(block.exit, Exit::Return(Some(value)) if body.ty(value) == Ty::Ref);
    let error_paths = body.error_paths();
    let makes_one = |(index, block): (usize, &Block)| {
        !error_paths[index] && block.insts.iter().any(|inst| inst.op.allocates())
    };
    body.blocks.iter().any(returns_object) && body.blocks.iter().enumerate().any(makes_one)
}

/// Takes a call out of its block, and moves what follows to a new last block that takes its result.
fn cut_at(body: &mut Body, block: usize, index: usize) -> Inst {
    let insts = body.blocks[block].insts.split_off(index + 1);
    let call = body.blocks[block].insts.pop().expect("the call is there");
    let exit = std::mem::take(&mut body.blocks[block].exit);
    body.blocks.push(Block { params: call.result.into_iter().collect(), insts, exit });
    call
}

/// Replaces a polymorphic call with tests of the receiver's class and plain calls.
fn split_dispatch(body: &mut Body, mut block: usize, index: usize) {
    let (call, after) = (cut_at(body, block, index), body.blocks.len() - 1);
    let Op::Dispatch(targets) = &call.op else { unreachable!("only dispatches are split") };
    for (position, (classes, method)) in targets.iter().enumerate() {
        let mut arm = block;
        if position + 1 < targets.len() {
            let (test, next) = (body.value(Ty::Int), body.add_block());
            arm = body.add_block();
            let is_one = Op::ClassIn(classes[..].into(), false);
            body.blocks[block].insts.push(Inst::new(
                is_one,
                vec![call.args[0]],
                Some(test),
                call.site,
            ));
            body.blocks[block].exit = Exit::Branch(test, [Edge::to(arm), Edge::to(next)]);
            block = next;
        }
        let (receiver, result) =
            (body.value(Ty::Ref), call.result.map(|result| body.value(body.ty(result))));
        let args = [&[receiver], &call.args[1..]].concat();
        body.blocks[arm].insts.extend([
            Inst::new(Op::Guarded, vec![call.args[0]], Some(receiver), call.site),
            Inst { op: Op::Call(*method), args, result, ..call.clone() },
        ]);
        body.blocks[arm].exit = Exit::Jump(Edge { to: after, args: result.into_iter().collect() });
    }
}

/// Replaces a call with the callee's blocks.
fn splice(world: &mut World, body: &mut Body, block: usize, index: usize, callee: Body) {
    let call = cut_at(body, block, index);
    let (after, first_value) = (body.blocks.len() - 1, body.types.len() as u32);
    body.blocks[block].exit = Exit::Jump(Edge { to: after + 1, args: call.args });
    body.types.extend(callee.types);
    let shifted = |value: Value| Value(value.0 + first_value);
    let mut sites = FxHashMap::default();
    for mut block in callee.blocks {
        block.map_uses(shifted);
        block.params.iter_mut().for_each(|param| *param = shifted(*param));
        block.edges_mut().for_each(|edge| edge.to += after + 1);
        for inst in &mut block.insts {
            inst.result = inst.result.map(shifted);
            inst.site =
                *sites.entry(inst.site).or_insert_with(|| world.inlined_at(inst.site, call.site));
            if inst.catch.is_none() && inst.op.may_throw() {
                inst.catch = call.catch.clone();
            }
        }
        if let Exit::Return(value) = block.exit {
            let args = value.filter(|_| call.result.is_some()).into_iter().collect();
            block.exit = Exit::Jump(Edge { to: after, args });
        }
        body.blocks.push(block);
    }
}
