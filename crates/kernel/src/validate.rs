//! Checks the invariants that every analysis relies on.

use crate::*;

impl Kernel {
    /// Checks edges, block order, dominance and widths, and describes the first fault.
    pub fn validate(&self) -> Result<(), String> {
        let (flow, homes) = (Flow::new(self), self.homes());
        for block in self.block_ids() {
            for next in self[block].exit.successors() {
                if self[next].predecessors.iter().filter(|&&from| from == block).count() != 1 {
                    return Err(format!("{next} does not list {block} once"));
                }
                let closes = flow.loop_of(next).is_some_and(|id| flow[id].latch == block);
                if next <= block && !closes && flow.irreducible.is_none() {
                    return Err(format!("{block} goes back to {next} but is not its latch"));
                }
            }
            if let Exit::Branch(condition, ..) = self[block].exit
                && (self[condition].width != 1
                    || !flow.dominators.dominates(homes[condition.index()], block))
            {
                return Err(format!("{block} has a bad condition"));
            }
            let phis = self.phis(block).count();
            for (position, &value) in self[block].insts.iter().enumerate() {
                let (inst, from) = (&self[value], &self[block].predecessors);
                let dominated = match inst.op {
                    Op::Phi => {
                        let mut edges = inst.args.iter().zip(from);
                        position < phis
                            && inst.args.len() == from.len()
                            && edges
                                .all(|(arg, &b)| flow.dominators.dominates(homes[arg.index()], b))
                    }
                    _ => inst.args.iter().all(|&arg| {
                        arg < value && flow.dominators.dominates(homes[arg.index()], block)
                    }),
                };
                if !dominated {
                    return Err(format!("`{}` uses a value too early", self.show(value)));
                }
                if !self.is_well_typed(value) {
                    return Err(format!("`{}` has operands of the wrong size", self.show(value)));
                }
            }
        }
        Ok(())
    }

    fn is_well_typed(&self, value: Value) -> bool {
        let Inst { op, width, ref args, .. } = self[value];
        let widths: Vec<u8> = args.iter().map(|&arg| self[arg].width).collect();
        if op.access().is_some() && self.targets(value).is_empty() {
            return false;
        }
        match (op, &widths[..]) {
            (Op::Get(_) | Op::Set(_) | Op::Ghost(Ghost::Begin), _) => false,
            (Op::Const(bits), []) => bits <= mask(width),
            (Op::Undefined | Op::Parameter(..) | Op::Special(_) | Op::Address(_), []) => width > 0,
            (Op::Phi, all) => all.iter().all(|&operand| operand == width),
            (Op::Select, &[1, a, b]) => a == width && b == width,
            (Op::Binary(Binary::Shl | Binary::Shr(_)), &[a, b]) => a == width && b == 32,
            (Op::Binary(_), &[a, b]) => a == width && b == width,
            (Op::Compare(_), &[a, b]) => a == b && width == 1,
            (Op::ZeroExtend | Op::SignExtend, &[a]) => a < width,
            (Op::Extract(low), &[a]) => low + width <= a,
            (Op::Concat, all) => all.iter().sum::<u8>() == width,
            (Op::Load(access) | Op::Atomic(access, _), [64, ..]) => access.bytes * 8 == width,
            (Op::Store(access), &[64, stored]) => access.bytes * 8 == stored,
            (Op::Barrier(_, None) | Op::Fence(_) | Op::Print | Op::AwaitCopies | Op::Trap, []) => {
                true
            }
            (Op::Barrier(_, Some(_)) | Op::Assert(_) | Op::Assume(_), [1]) => true,
            (Op::Span(..), [64, 32, ..]) | (Op::Tile(_), [64]) | (Op::Signal(_), _) => true,
            (Op::Tensor(_), [64, 32]) => true,
            (Op::Remote, &[address, 32]) => address == width,
            (Op::Lanes(_), [32, _]) => true,
            (Op::WarpSync, [32]) | (Op::Vote(_), [32, 1]) | (Op::Shuffle(_), [32, 32, 32]) => true,
            (Op::StartCopy | Op::Pure(_) | Op::Arbitrary(..) | Op::Opaque(_) | Op::Ghost(_), _) => {
                true
            }
            _ => false,
        }
    }
}
