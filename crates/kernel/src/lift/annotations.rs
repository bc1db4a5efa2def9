//! The calls that `warpcheck.h` turns annotations into.

use super::OPENCL_BODY;
use super::call::Call;
use super::function::Frame;
use crate::*;

/// Postconditions are written at a function's start, so their code is moved to its end.
#[derive(Default)]
pub struct Contracts {
    /// The first and last block of each postcondition.
    moved: Vec<(BlockId, BlockId)>,
    /// While one is being lifted: its first block, and the block that lifting was diverted from.
    open: Option<(BlockId, BlockId)>,
}

impl Frame<'_, '_, '_> {
    pub fn annotation(&mut self, name: &str, call: &Call) -> Option<()> {
        let in_kernel = self.lifter.calls[1..].iter().all(|name| name.starts_with(OPENCL_BODY));
        let b = &mut self.lifter.b;
        let claim = |b: &mut Builder, op| {
            let word = call.argument(b, 0, 0, 32)?;
            let condition = b.is_set(word);
            b.push(op, &[condition], 0);
            Some(())
        };
        let ghost = |b: &mut Builder, ghost, width| {
            let argument = call.argument(b, 0, 0, 64);
            let value = b.push(Op::Ghost(ghost), argument.as_slice(), width);
            call.give(b, &[value], Sign::Unsigned)
        };
        match name {
            "begin" => drop(b.push(Op::Ghost(Ghost::Begin), &[], 0)),
            "requires" if in_kernel => claim(b, Op::Assume(true))?,
            "assume" => claim(b, Op::Assume(false))?,
            "assert" | "requires" => claim(b, Op::Assert(Claim::Assertion))?,
            "invariant" => claim(b, Op::Assert(Claim::Invariant))?,
            "candidate" => claim(b, Op::Assert(Claim::Candidate))?,
            "enabled" => ghost(b, Ghost::Enabled, 1)?,
            _ if name != "result" && call.arguments.is_empty() && !call.results.is_empty() => {
                return None;
            }
            "other" => ghost(b, Ghost::Other, 64)?,
            "has_read" | "has_written" => ghost(b, Ghost::Accessed(name == "has_written"), 1)?,
            "read_offset" | "write_offset" => {
                ghost(b, Ghost::AccessOffset(name == "write_offset"), 64)?
            }
            "pointer_offset" => ghost(b, Ghost::PointerOffset, 64)?,
            "begin_ensures" => {
                let first = b.new_block();
                self.contracts.open = Some((first, std::mem::replace(&mut b.block, first)));
                b.push(Op::Ghost(Ghost::Begin), &[], 0);
            }
            "ensures" => {
                claim(b, Op::Assert(Claim::Assertion))?;
                let (first, resume) = self.contracts.open.take()?;
                self.contracts.moved.push((first, std::mem::replace(&mut b.block, resume)));
            }
            // An old value is computed where the postcondition was written.
            "begin_old" => {
                std::mem::swap(&mut b.block, &mut self.contracts.open.as_mut()?.1);
                b.push(Op::Ghost(Ghost::Begin), &[], 0);
            }
            "old" => {
                let (value, always) = (call.argument(b, 0, 0, 64)?, b.constant(1, 1));
                b.push(Op::Assert(Claim::Assertion), &[always], 0);
                std::mem::swap(&mut b.block, &mut self.contracts.open.as_mut()?.1);
                call.give(b, &[value], Sign::Unsigned)?;
            }
            "result" => {
                let address = b.push(Op::Address(self.result?), &[], 64);
                let (offset, wide) =
                    (call.argument(b, 0, 0, 64)?, b.kernel[self.result?].bytes? >= 8);
                let address = b.binary(Binary::Add, address, offset);
                let value = b.load(Space::Private, address, 0, if wide { 64 } else { 32 });
                let value = b.resize(value, 64, Sign::Unsigned);
                call.give(b, &[value], Sign::Unsigned)?;
            }
            _ => return None,
        }
        Some(())
    }

    pub fn check_postconditions(&mut self) {
        for (first, last) in std::mem::take(&mut self.contracts.moved) {
            self.b().end(Exit::Jump(first), last);
        }
    }
}
