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

/// An access that may happen, to any element of an array.
fn access_anywhere(b: &mut Builder, pointer: Value, bytes: u8, write: bool) {
    let index = b.arbitrary("specification", 32);
    let index = b.resize(index, 64, Sign::Signed);
    let offset = b.with(Binary::Mul, index, bytes.into());
    let (address, access) =
        (b.binary(Binary::Add, pointer, offset), Access::plain(Space::Generic, bytes));
    let happens = b.push(Op::Ghost(Ghost::Specified), &[], 1);
    b.when(happens, |b| {
        if write {
            let value = b.arbitrary("specification", bytes * 8);
            b.push(Op::Store(access), &[address, value], 0)
        } else {
            b.push(Op::Load(access), &[address], bytes * 8)
        }
    });
}

impl Frame<'_, '_, '_> {
    pub fn annotation(&mut self, name: &str, call: &Call) -> Option<()> {
        let in_kernel = self.lifter.calls[1..].iter().all(|name| name.starts_with(OPENCL_BODY));
        // Such a function has no code: its contract is all that is known of it.
        let specified = self.lifter.calls.last().is_some_and(|name| name.contains("__spec"));
        let b = &mut self.lifter.b;
        let claim = |b: &mut Builder, op| {
            let word = call.argument(b, 0, 0, 32)?;
            let condition = b.is_set(word);
            b.push(op, &[condition], 0);
            Some(())
        };
        let elsewhere = |b: &mut Builder, claim| {
            let word = call.argument(b, 0, 0, 32)?;
            let condition = b.is_set(word);
            let condition = b.push(Op::Ghost(Ghost::Elsewhere), &[condition], 1);
            b.push(Op::Assert(claim), &[condition], 0);
            Some(())
        };
        let ghost = |b: &mut Builder, ghost, width| {
            let argument = call.argument(b, 0, 0, 64);
            let value = b.push(Op::Ghost(ghost), argument.as_slice(), width);
            call.give(b, &[value], Sign::Unsigned)
        };
        match name {
            "begin" => drop(b.push(Op::Ghost(Ghost::Begin), &[], 0)),
            "requires" | "global_requires" if in_kernel => claim(b, Op::Assume(true))?,
            "assume" => claim(b, Op::Assume(false))?,
            "assert" | "requires" => claim(b, Op::Assert(Claim::Assertion))?,
            "invariant" => claim(b, Op::Assert(Claim::Invariant))?,
            "candidate" => claim(b, Op::Assert(Claim::Candidate))?,
            "global" | "global_requires" => claim(b, Op::Assert(Claim::Global))?,
            "barrier_invariant" => elsewhere(b, Claim::Barrier)?,
            "barrier_pair" => elsewhere(b, Claim::BarrierPair)?,
            "function_wide" => elsewhere(b, Claim::FunctionWide(false))?,
            "function_wide_candidate" => elsewhere(b, Claim::FunctionWide(true))?,
            "enabled" => ghost(b, Ghost::Enabled, 1)?,
            "loop_enabled" => ghost(b, Ghost::LoopEnabled, 1)?,
            "has_taken" => {
                let args = [call.argument(b, 0, 0, 64)?, call.argument(b, 1, 0, 64)?];
                let taken = b.push(Op::Ghost(Ghost::Taken), &args, 1);
                call.give(b, &[taken], Sign::Unsigned)?;
            }
            "snapshot" => {
                let (copy, source) = (call.argument(b, 0, 0, 64)?, call.argument(b, 1, 0, 64)?);
                // No run can follow it, and what is arbitrary stops the interpreter where that matters.
                let args = [source, b.arbitrary("snapshot", 8)];
                let whole = b.push(Op::Ghost(Ghost::Snapshot), &args, 8);
                let access =
                    Access { strength: Strength::Ghost, ..Access::plain(Space::Generic, 1) };
                b.push(Op::Store(access), &[copy, whole], 0);
            }
            _ if let Some((verb, bytes)) =
                name.strip_prefix("may_").and_then(|n| n.split_once('_')) =>
            {
                // In a function with code, the code says what it accesses.
                if specified {
                    let (pointer, bytes) = (call.argument(b, 0, 0, 64)?, bytes.parse().ok()?);
                    let first = b.new_block();
                    let resume = std::mem::replace(&mut b.block, first);
                    access_anywhere(b, pointer, bytes, verb == "write");
                    self.contracts
                        .moved
                        .insert(0, (first, std::mem::replace(&mut b.block, resume)));
                }
            }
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
            "ensures" | "global_ensures" => {
                let kind = if name == "ensures" { Claim::Assertion } else { Claim::Global };
                claim(b, if specified { Op::Assume(false) } else { Op::Assert(kind) })?;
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
            "result" | "result_word" => {
                let address = b.push(Op::Address(self.result?), &[], 64);
                let (offset, wide) = (
                    call.argument(b, 0, 0, 64)?,
                    name == "result" && b.kernel[self.result?].bytes? >= 8,
                );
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
