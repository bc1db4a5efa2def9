//! Barriers, fences and warp-wide instructions.

use ptx::{Instruction, Operand};

use super::function::Frame;
use crate::Binary::*;
use crate::*;

impl<'a> Frame<'_, '_, 'a> {
    pub fn synchronise(&mut self, words: &[&str], instruction: &Instruction<'a>) -> Option<()> {
        let has = |word| words.contains(&word);
        match (words[0], &instruction.operands[..]) {
            ("bar", [mask]) if has("warp") => {
                let mask = self.read(mask, "b32")?;
                self.b().push(Op::WarpSync, &[mask], 0);
            }
            ("bar" | "barrier", [number]) if has("sync") => {
                self.only_first_barrier(number)?;
                self.b().push(Op::Barrier(Fences::ALL, None), &[], 0);
            }
            ("bar" | "barrier", [result, number, predicate]) if has("red") => {
                self.only_first_barrier(number)?;
                let vote = if has("popc") {
                    Vote::Count
                } else if has("and") {
                    Vote::All
                } else {
                    Vote::Any
                };
                let (predicate, width) =
                    (self.read(predicate, "pred")?, if has("popc") { 32 } else { 1 });
                let outcome =
                    self.b().push(Op::Barrier(Fences::ALL, Some(vote)), &[predicate], width);
                self.write(result, outcome, Sign::Unsigned)?;
            }
            ("membar" | "fence", []) => {
                let name = self.b().name(instruction.opcode);
                self.b().push(Op::Fence(name), &[], 0);
            }
            ("shfl", [result, value, lane, limits, mask]) => {
                let [mask, value, lane, limits] =
                    [mask, value, lane, limits].map(|o| self.read(o, "b32"));
                let (source, inside) = self.source_lane(words, lane?, limits?)?;
                let moved = self.b().push(Op::Shuffle, &[mask?, value?, source], 32);
                self.write_each(result, &mut |b, position, width| {
                    b.resize(if position == 0 { moved } else { inside }, width, Sign::Unsigned)
                });
            }
            ("vote", [result, predicate, mask @ ..]) => {
                // The old form takes whichever lanes are active.
                let mask = match mask {
                    [mask] => self.read(mask, "b32")?,
                    _ => self.b().arbitrary("activemask", 32),
                };
                let args = [mask, self.read(predicate, "pred")?];
                let b = self.b();
                let outcome = match words[words.len().checked_sub(2)?] {
                    "ballot" => b.push(Op::Vote(Vote::Ballot), &args, 32),
                    "all" => b.push(Op::Vote(Vote::All), &args, 1),
                    "any" => b.push(Op::Vote(Vote::Any), &args, 1),
                    _ => {
                        let [all, any] =
                            [Vote::All, Vote::Any].map(|v| b.push(Op::Vote(v), &args, 1));
                        b.compare(Compare::Equal, all, any)
                    }
                };
                self.write(result, outcome, Sign::Unsigned)?;
            }
            // These combine the registers of several lanes, and touch no memory.
            ("activemask" | "match" | "redux" | "mma" | "movmatrix" | "elect", [result, ..]) => {
                self.write_each(result, &mut |b, _, width| b.arbitrary(instruction.opcode, width));
            }
            _ => return None,
        }
        Some(())
    }

    fn only_first_barrier(&mut self, number: &Operand<'a>) -> Option<()> {
        if *number != Operand::Integer(0) {
            let number = self.read(number, "u32")?;
            let named = self.b().is_set(number);
            self.b().when(named, |b| b.opaque("a named barrier", &[]));
        }
        Some(())
    }

    /// The lane that a shuffle reads, and whether that was in range.
    fn source_lane(&mut self, words: &[&str], by: Value, limits: Value) -> Option<(Value, Value)> {
        let lane = self.lifter.special(Special::Lane);
        let b = self.b();
        let segment = b.with(Shr(Sign::Unsigned), limits, 8);
        let [by, clamp, segment] = [by, limits, segment].map(|value| b.with(And, value, 31));
        let within = b.with(Xor, segment, 31);
        let (first, clamp) = (b.binary(And, lane, segment), b.binary(And, clamp, within));
        let limit = b.binary(Add, first, clamp);
        let source = match *words.get(2)? {
            "up" => b.binary(Sub, lane, by),
            "down" => b.binary(Add, lane, by),
            "bfly" => b.binary(Xor, lane, by),
            "idx" => {
                let offset = b.binary(And, by, within);
                b.binary(Add, first, offset)
            }
            _ => return None,
        };
        let (low, high) = if words[2] == "up" { (source, limit) } else { (limit, source) };
        let outside = b.compare(Compare::Less(Sign::Signed), low, high);
        Some((b.select(outside, lane, source), b.not(outside)))
    }
}
