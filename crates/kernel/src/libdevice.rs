//! The one part of CUDA's mathematics library that indexes memory.
//!
//! To reduce a huge argument, the trigonometric functions multiply by a table of the bits of 2/π
//! into a scratch array, and index both by the float's exponent. Those indices are in range only
//! because of a comparison of floats, which proofs do not follow.

use crate::*;

const TABLE: &str = "__cudart_i2opi";

impl Kernel {
    /// For each value, whether it is an access to that table or to its scratch array.
    pub fn argument_reductions(&self, flow: &Flow) -> Vec<bool> {
        let mut reduces = vec![false; self.insts.len()];
        let is_table = |region: &RegionId| matches!(&self[*region].origin, Origin::Symbol(name) if name.starts_with(TABLE));
        let is_private = |region: &RegionId| self[*region].space == Space::Private;
        for block in self.block_ids() {
            let reads_table = |value: &Value| {
                matches!(self[*value].op, Op::Load(_)) && self.targets(*value).iter().any(is_table)
            };
            if !self[block].insts.iter().any(reads_table) {
                continue;
            }
            let Some(entry) = self.after_float_test(flow, block) else { continue };
            for inner in self.block_ids().filter(|&inner| flow.dominators.dominates(entry, inner)) {
                for &value in &self[inner].insts {
                    let mut targets = self.targets(value).iter();
                    reduces[value.index()] |= self[value].op.access().is_some()
                        && targets.all(|region| is_table(region) || is_private(region));
                }
            }
        }
        reduces
    }

    /// The arm of the nearest comparison of floats that leads to a block.
    fn after_float_test(&self, flow: &Flow, block: BlockId) -> Option<BlockId> {
        let compares_floats = |mut test: Value| {
            while self[test].op == Op::Binary(Binary::Xor) {
                test = self[test].args[0];
            }
            matches!(self[test].op, Op::Pure(_))
        };
        std::iter::successors(Some(block), |&arm| flow.dominators.parent(arm)).find(|&arm| {
            matches!(self[arm].predecessors[..], [from]
                if matches!(self[from].exit, Exit::Branch(test, ..) if compares_floats(test)))
        })
    }
}
