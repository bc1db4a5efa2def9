//! From a builder's output to a whole kernel. No pass removes or merges an access to memory that
//! another thread could see.

mod base;
mod first_values;
mod forward;
mod idioms;
mod layout;
mod pointers;
mod promote;
mod simplify;
mod ssa;
mod waits;

use crate::{Ghost, Kernel, Op, Origin, Strength, Value};

pub(crate) fn run(kernel: &mut Kernel, variables: Vec<u8>) {
    let regions = kernel.regions.clone();
    crate::products::mark_writes(kernel);
    layout::connect(kernel);
    mark_ghosts(kernel);
    let mut variables = Some(variables);
    // Promoting a slot that holds a pointer can expose the slot that it points to.
    while let Some(widths) = variables {
        ssa::construct(kernel, &widths);
        simplify::run(kernel);
        variables = promote::run(kernel);
        while variables.is_none()
            && (forward::run(kernel) || idioms::run(kernel) || first_values::run(kernel))
        {
            simplify::run(kernel);
            variables = promote::run(kernel);
        }
    }
    idioms::finish(kernel);
    layout::compact(kernel);
    pointers::infer(kernel);
    if idioms::mark_consumers(kernel) {
        layout::compact(kernel);
        pointers::infer(kernel);
    }
    // The regions behind arguments were found afresh, and keep what a launch has said of them.
    for old in regions.into_iter().filter(|old| matches!(old.origin, Origin::Argument(..))) {
        if let Some(new) = kernel.regions.iter_mut().find(|new| new.origin == old.origin) {
            (new.ty, new.bytes, new.initial) = (old.ty, old.bytes, old.initial);
        }
    }
}

/// Marks the loads that only evaluate an annotation's argument.
fn mark_ghosts(kernel: &mut Kernel) {
    let mut inside = vec![false; kernel.blocks.len()];
    for block in kernel.block_ids() {
        // Every way in must be inside, so that no real load is ever taken for a ghost.
        let mut earlier =
            kernel[block].predecessors.iter().filter(|&&from| from < block).peekable();
        let mut ghost = earlier.peek().is_some() && earlier.all(|from| inside[from.index()]);
        for value in &kernel.blocks[block.index()].insts {
            match &mut kernel.insts[value.index()].op {
                Op::Ghost(Ghost::Begin) => ghost = true,
                Op::Assert(_) | Op::Assume(_) => ghost = false,
                Op::Load(access) if ghost => access.strength = Strength::Ghost,
                _ => {}
            }
        }
        inside[block.index()] = ghost;
    }
}

/// Values that stand for others, until `apply` rewrites their uses.
struct Replacements(Vec<Value>);

impl Replacements {
    fn get(&self, mut value: Value) -> Value {
        while let Some(&other) = self.0.get(value.index()).filter(|&&other| other != value) {
            value = other;
        }
        value
    }

    fn set(&mut self, value: Value, other: Value) {
        self.0.extend((self.0.len() as u32..=value.0).map(Value));
        self.0[value.index()] = other;
    }

    fn apply(&self, kernel: &mut Kernel) {
        for block in &mut kernel.blocks {
            block.insts.retain(|&value| self.get(value) == value);
            for value in &block.insts {
                kernel.insts[value.index()].args.iter_mut().for_each(|arg| *arg = self.get(*arg));
            }
            if let crate::Exit::Branch(condition, ..) = &mut block.exit {
                *condition = self.get(*condition);
            }
        }
    }
}

/// Adds an instruction that is in no block yet.
fn create(kernel: &mut Kernel, op: Op, args: &[Value], width: u8, place: crate::Place) -> Value {
    kernel.insts.push(crate::Inst { op, args: args.into(), width, place });
    Value(kernel.insts.len() as u32 - 1)
}
