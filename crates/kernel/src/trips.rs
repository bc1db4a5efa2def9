//! What constants say of how often a loop runs.

use rustc_hash::FxHashMap;

use crate::*;

impl Kernel {
    /// Whether a loop is left only at its header, and never at the first visit.
    pub(crate) fn surely_repeats(&self, natural: &Loop) -> bool {
        let leaves =
            |block: BlockId| self[block].exit.successors().iter().any(|&to| !natural.contains(to));
        self.surely_enters(natural) && natural.blocks().skip(1).all(|block| !leaves(block))
    }

    /// Whether the test of a loop's header passes at the first visit.
    pub(crate) fn surely_enters(&self, natural: &Loop) -> bool {
        let (header, mut known) = (&self[natural.header], FxHashMap::default());
        let (Exit::Branch(test, yes, no), [_, _]) = (header.exit, &header.predecessors[..]) else {
            return false;
        };
        let entry = 1 - self.edge_index(natural.latch, natural.header);
        for &value in &header.insts {
            let (inst, bits) =
                (&self[value], |arg: &Value| self.constant(*arg).or(known.get(arg).copied()));
            let result = match inst.op {
                Op::Phi => self.constant(inst.args[entry]),
                _ => inst
                    .args
                    .iter()
                    .map(bits)
                    .collect::<Option<Vec<u64>>>()
                    .and_then(|all| self.evaluate(inst, |at| all[at])),
            };
            known.extend(result.map(|bits| (value, bits)));
        }
        known.get(&test).is_some_and(|&bit| natural.contains(if bit == 1 { yes } else { no }))
    }
}
