//! Inlining, chiefly so that short-lived objects begin and end in one function.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Optimizer, is_boxing, is_library_math};
use crate::ir::{Block, Body, Edge, Exit, Op, Value};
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
                let Op::Call(method) = inst.op else { continue };
                let has_new_object = inst.args.iter().any(|arg| made.contains(arg));
                if self.is_worth_inlining(method, size, error_paths[block], has_new_object) {
                    let callee = self.unit.functions[&method].body.clone();
                    size += callee.size();
                    splice(&mut self.flow.world, body, block, index, callee);
                    any = true;
                }
            }
        }
        any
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
        let is_own = !owner.platform || is_entry_path;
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
    let definitions = body.definitions();
    body.blocks.iter().any(|block| match block.exit {
        Exit::Return(Some(value)) => {
            definitions[value.index()].is_some_and(|inst| inst.op.allocates())
        }
        _ => false,
    })
}

/// Replaces a call with the callee's blocks.
fn splice(world: &mut World, body: &mut Body, block: usize, index: usize, callee: Body) {
    let rest = body.blocks[block].insts.split_off(index + 1);
    let call = body.blocks[block].insts.pop().expect("the call is there");
    let (after, first_value) = (body.blocks.len(), body.types.len() as u32);
    let enter = Exit::Jump(Edge { to: after + 1, args: call.args });
    let exit = std::mem::replace(&mut body.blocks[block].exit, enter);
    body.blocks.push(Block { params: call.result.into_iter().collect(), insts: rest, exit });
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
