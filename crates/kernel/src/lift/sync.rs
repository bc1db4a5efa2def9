//! Barriers, fences and warp-wide instructions.

use memory_model::Order;
use ptx::{Instruction, Operand};

use super::function::Frame;
use super::memory::ordering_named;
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
            ("barrier", []) if has("cluster") => {
                let arrive = Signal::ClusterArrive { relaxed: has("relaxed") };
                self.b().push(
                    Op::Signal(if has("wait") { Signal::ClusterWait } else { arrive }),
                    &[],
                    0,
                );
            }
            ("bar" | "barrier", [number, count @ ..]) if has("sync") || has("arrive") => {
                self.barrier(number, count.first(), has("sync"), None)?;
            }
            ("bar" | "barrier", [result, number, count @ .., predicate]) if has("red") => {
                let vote = if has("popc") {
                    Vote::Count
                } else if has("and") {
                    Vote::All
                } else {
                    Vote::Any
                };
                let vote = Some((vote, self.read(predicate, "pred")?));
                let outcome = self.barrier(number, count.first(), true, vote)?;
                self.write(result, outcome, Sign::Unsigned)?;
            }
            ("fence", []) if has("async::generic") => {
                let half = if has("acquire") { Signal::ProxyAcquire } else { Signal::ProxyRelease };
                self.b().push(Op::Signal(half), &[], 0);
            }
            ("fence" | "membar", [])
                if has("proxy") && words.iter().any(|word| word.starts_with("async")) =>
            {
                let shared = words.iter().any(|word| word.contains("shared"));
                let fences = Fences { shared: !has("global"), global: !shared, grid: false };
                self.b().push(Op::Signal(Signal::ProxyFence(fences)), &[], 0);
            }
            ("fence", operands) if has("tensormap::generic") && has("acquire") => {
                self.tensor_map(words, operands)?;
            }
            // ptxas drops the instruction from a kernel that does not fix its registers.
            ("setmaxnreg", [_]) if self.b().kernel.registers.is_none() => {}
            ("setmaxnreg", [count]) => {
                let count = self.read(count, "b32")?;
                let count = self.b().kernel.constant(count).filter(|&count| count <= 256)?;
                self.b().push(Op::Signal(Signal::Registers(count as u16)), &[], 0);
            }
            ("griddepcontrol", []) if has("wait") => {
                self.b().push(Op::Signal(Signal::AwaitKernels), &[], 0);
            }
            ("griddepcontrol", []) => self.b().kernel.triggers_dependents = true,
            ("membar" | "fence", []) => {
                let kind = match words {
                    _ if has("mbarrier_init") => FenceKind::BarrierInit,
                    _ if has("proxy") => FenceKind::Proxy,
                    _ if words.iter().any(|word| word.contains("restrict")) => {
                        FenceKind::Restricted
                    }
                    _ => FenceKind::Memory,
                };
                let order = if words[0] == "membar" { Order::Sc } else { Order::AcqRel };
                let (ordering, opcode) =
                    (ordering_named(words, order), self.b().name(instruction.opcode));
                self.b().push(
                    Op::Fence(Fence { kind, ordering, spaces: Fences::ALL, opcode }),
                    &[],
                    0,
                );
            }
            ("shfl", [result, value, lane, limits, mask]) => {
                let [mask, value, lane, limits] =
                    [mask, value, lane, limits].map(|o| self.read(o, "b32"));
                let (source, inside) = self.source_lane(words, lane?, limits?)?;
                let moved = self.b().push(
                    Op::Shuffle(AbsentSource::Forbidden),
                    &[mask?, value?, source],
                    32,
                );
                self.write_each(result, &mut |b, position, width| {
                    b.resize(if position == 0 { moved } else { inside }, width, Sign::Unsigned)
                });
            }
            ("vote", [result, predicate, mask @ ..]) => {
                // The old form takes whichever lanes are active.
                let mask = match mask {
                    [mask] => self.read(mask, "b32")?,
                    _ => self.b().arbitrary_from(Source::ActiveLanes, 32),
                };
                let args = [mask, self.read(predicate, "pred")?];
                let b = self.b();
                let outcome = match *words[1..].iter().find(|&&word| word != "sync")? {
                    "ballot" => b.push(Op::Vote(Vote::Ballot), &args, 32),
                    "all" => b.push(Op::Vote(Vote::All), &args, 1),
                    "any" => b.push(Op::Vote(Vote::Any), &args, 1),
                    "uni" => {
                        let [all, any] =
                            [Vote::All, Vote::Any].map(|v| b.push(Op::Vote(v), &args, 1));
                        b.compare(Compare::Equal, all, any)
                    }
                    _ => return None,
                };
                self.write(result, outcome, Sign::Unsigned)?;
            }
            ("activemask", [result]) => {
                let active = self.b().arbitrary_from(Source::ActiveLanes, 32);
                self.write(result, active, Sign::Unsigned)?;
            }
            ("match", [result, value, mask]) => {
                let args = [self.read(mask, "b32")?, self.read(value, words.last()?)?];
                let b = self.b();
                let mut alike = b.push(Op::Lanes(Collective::Match), &args, 32);
                let (yes, none) = (b.constant(1, 1), b.constant(0, 32));
                let mut all = yes;
                if has("all") {
                    let present = b.push(Op::Vote(Vote::Ballot), &[args[0], yes], 32);
                    all = b.compare(Compare::Equal, alike, present);
                    alike = b.select(all, alike, none);
                }
                self.write_each(result, &mut |b, position, width| {
                    b.resize([alike, all][position % 2], width, Sign::Unsigned)
                });
            }
            ("redux", [result, value, mask]) => {
                let args = [self.read(mask, "b32")?, self.read(value, "b32")?];
                let reduction = words[1..].iter().copied().filter(|&word| word != "sync");
                let function = self.b().function(&reduction.collect::<Vec<_>>().join("."));
                let total = self.b().push(Op::Lanes(Collective::Reduce(function)), &args, 32);
                self.write(result, total, Sign::Unsigned)?;
            }
            ("elect", [result, mask]) => {
                let (mask, lane) = (self.read(mask, "b32")?, self.lifter.special(Special::Lane));
                let b = self.b();
                b.presume(Presumption::LowestLaneElected);
                b.push(Op::Lanes(Collective::Elect), &[mask, mask], 32);
                let (lower, others) = (b.with(Sub, mask, 1), b.not(mask));
                let below = b.binary(And, lower, others);
                let leader = b.pure("popc.b32", &[below], 32);
                let elected = b.compare(Compare::Equal, lane, leader);
                self.write_each(result, &mut |b, position, width| {
                    b.resize([leader, elected][position % 2], width, Sign::Unsigned)
                });
            }
            _ => return None,
        }
        Some(())
    }

    /// A barrier of the whole block, or a named one. Returns the outcome of its vote.
    fn barrier(
        &mut self,
        number: &Operand<'a>,
        count: Option<&Operand<'a>>,
        waits: bool,
        vote: Option<(Vote, Value)>,
    ) -> Option<Value> {
        let width = vote.map_or(0, |(vote, _)| if vote == Vote::Count { 32 } else { 1 });
        let number = self.read(number, "u32")?;
        if count.is_none() && waits && self.b().kernel.constant(number) == Some(0) {
            let (vote, predicate) = vote.unzip();
            return Some(self.b().push(
                Op::Barrier(Fences::ALL, vote),
                predicate.as_slice(),
                width,
            ));
        }
        let args = [number, self.read(count.unwrap_or(&Operand::Integer(0)), "u32")?];
        let met = self.b().push(Op::Signal(Signal::Meet { waits }), &args, 0);
        Some(if vote.is_some() { self.b().arbitrary("bar.red", width) } else { met })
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
        let mode = *words[1..].iter().find(|&&word| word != "sync")?;
        let source = match mode {
            "up" => b.binary(Sub, lane, by),
            "down" => b.binary(Add, lane, by),
            "bfly" => b.binary(Xor, lane, by),
            "idx" => {
                let offset = b.binary(And, by, within);
                b.binary(Add, first, offset)
            }
            _ => return None,
        };
        let (low, high) = if mode == "up" { (source, limit) } else { (limit, source) };
        let outside = b.compare(Compare::Less(Sign::Signed), low, high);
        Some((b.select(outside, lane, source), b.not(outside)))
    }
}
