//! Which values and which blocks depend on some values.

use crate::*;

/// All that some values have a say in.
pub struct Influence {
    values: Vec<bool>,
    /// For each block, whether they decide that it runs.
    blocks: Vec<bool>,
    homes: Vec<BlockId>,
}

impl Influence {
    /// Follows the sources through each instruction that passes them on, and through memory.
    pub fn new(
        kernel: &Kernel,
        is_source: impl Fn(Value) -> bool,
        passes: impl Fn(Value) -> bool,
    ) -> Influence {
        let (users, mut values) = (kernel.users(), vec![false; kernel.insts.len()]);
        let mut readers = vec![Vec::new(); kernel.regions.len()];
        for value in kernel.values().filter(|&value| kernel[value].op.effects().reads) {
            kernel.targets(value).iter().for_each(|region| readers[region.index()].push(value));
        }
        let mut pending: Vec<Value> = kernel.values().filter(|&value| is_source(value)).collect();
        while let Some(value) = pending.pop() {
            if passes(value) && !std::mem::replace(&mut values[value.index()], true) {
                pending.extend(&users[value.index()]);
                for region in kernel.targets(value).iter().filter(|_| kernel[value].op.writes()) {
                    pending.append(&mut readers[region.index()]);
                }
            }
        }
        let deciders = control_dependence(kernel, &Tree::post_dominators(kernel));
        let (mut blocks, mut changed) = (vec![false; kernel.blocks.len()], true);
        while std::mem::take(&mut changed) {
            for (block, deciders) in deciders.iter().enumerate() {
                let steers = |&decider: &BlockId| {
                    blocks[decider.index()]
                        || kernel.branch_condition(decider).is_some_and(|test| values[test.index()])
                };
                if !blocks[block] && deciders.iter().any(steers) {
                    (blocks[block], changed) = (true, true);
                }
            }
        }
        Influence { values, blocks, homes: kernel.homes() }
    }

    /// Whether a value is computed from them.
    pub fn feeds(&self, value: Value) -> bool {
        self.values[value.index()]
    }

    /// Whether they decide that an instruction is executed.
    pub fn guards(&self, inst: Value) -> bool {
        self.decides(self.homes[inst.index()])
    }

    /// Whether they decide that a block runs.
    pub fn decides(&self, block: BlockId) -> bool {
        self.blocks[block.index()]
    }

    /// Whether they decide where an access goes, or that it happens.
    pub fn steers(&self, kernel: &Kernel, access: Value) -> bool {
        self.feeds(kernel[access].args[0]) || self.guards(access)
    }
}
