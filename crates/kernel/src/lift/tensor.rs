//! `tcgen05`: which cells and bytes its instructions touch. Products are not computed.

use ptx::{Instruction, Operand};

use super::asynchronous::{each_named_block, signal};
use super::function::Frame;
use crate::*;

/// The lanes and the columns of a word such as `32x32b` or `16x32bx2`.
fn movement(words: &[&str]) -> Option<(u16, u16)> {
    words.iter().find_map(|word| {
        let (lanes, rest) = word.split_once('x')?;
        Some((lanes.parse().ok()?, rest.split_once('b')?.0.parse::<u16>().ok()? / 32))
    })
}

impl<'a> Frame<'_, '_, 'a> {
    pub fn tensor_core(&mut self, words: &[&str], instruction: &Instruction<'a>) -> Option<()> {
        let (operands, paired) = (&instruction.operands[..], words.contains(&"cta_group::2"));
        match (*words.get(1)?, operands) {
            ("alloc" | "dealloc" | "relinquish_alloc_permit", _) => {
                self.manage(words[1], operands, paired)?
            }
            ("ld" | "st", _) => self.move_lanes(words, instruction)?,
            ("wait::ld" | "wait::st", []) => {
                let queue =
                    if words[1] == "wait::ld" { Queue::TensorLoad } else { Queue::TensorStore };
                self.whole_warp();
                self.commit(queue);
                self.drain(queue, &Operand::Integer(0))?;
            }
            ("fence::before_thread_sync", []) => {
                _ = self.b().push(Op::Signal(Signal::BeforeSync), &[], 0)
            }
            ("fence::after_thread_sync", []) => {
                _ = self.b().push(Op::Signal(Signal::AfterSync), &[], 0)
            }
            ("commit", [barrier, blocks @ ..]) => {
                let (barrier, one) = (self.address(barrier)?, self.b().constant(1, 32));
                let arrive = |b: &mut Builder, barrier| {
                    _ = signal(b, Signal::ArriveAfterProducts, barrier, one)
                };
                match blocks {
                    [] => arrive(self.b(), barrier),
                    [blocks] => {
                        let blocks = self.read(blocks, "u16")?;
                        each_named_block(self.b(), blocks, |b, rank| {
                            let barrier = b.push(Op::Remote, &[barrier, rank], 64);
                            arrive(b, barrier);
                        });
                    }
                    _ => return None,
                }
            }
            ("cp", [to, from]) => {
                let (rows, columns) = movement(words)?;
                let tile = Tile { rows, depth: (columns / 4) as u8, transposed: false, element: 1 };
                let (to, from) = (self.address(to)?, self.read(from, "b64")?);
                let (columns, operation) =
                    (self.b().constant(columns.into(), 32), TensorOperation::Copy);
                for (operand, place) in
                    [(TensorOperand::Source(tile), from), (TensorOperand::Columns, to)]
                {
                    self.b().push(
                        Op::Tensor(TensorAccess { operation, operand, paired }),
                        &[place, columns],
                        0,
                    );
                }
            }
            ("shift", [address]) => {
                let args = [self.address(address)?, self.b().constant(8, 32)];
                let (operation, operand) = (TensorOperation::Shift, TensorOperand::Columns);
                self.b().push(Op::Tensor(TensorAccess { operation, operand, paired }), &args, 0);
            }
            ("mma", _) => self.multiply(words, operands, paired)?,
            _ => return None,
        }
        Some(())
    }

    /// The first lane allocates or frees for its warp.
    fn manage(&mut self, name: &str, operands: &[Operand<'a>], paired: bool) -> Option<()> {
        let none = self.b().constant(0, 64);
        let (step, place, count) = match (name, operands) {
            ("alloc", [slot, count]) => {
                (AllocationStep::Allocate, self.address(slot)?, self.read(count, "u32")?)
            }
            ("dealloc", [address, count]) => {
                (AllocationStep::Free, self.read(address, "u64")?, self.read(count, "u32")?)
            }
            (_, []) => (AllocationStep::Relinquish, none, none),
            _ => return None,
        };
        self.whole_warp();
        let lane = self.lifter.special(Special::Lane);
        let b = self.b();
        let (is_first, manage) = (b.equals(lane, 0), Op::Signal(Signal::Columns { step, paired }));
        let claim = |operation| {
            Op::Tensor(TensorAccess { operation, operand: TensorOperand::Columns, paired })
        };
        b.when(is_first, |b| match step {
            AllocationStep::Allocate => {
                let address = b.push(manage, &[count], 32);
                let wide = b.resize(address, 64, Sign::Unsigned);
                b.push(claim(TensorOperation::Allocate), &[wide, count], 0);
                b.store(Space::Shared, place, 0, address);
            }
            AllocationStep::Free => {
                b.push(claim(TensorOperation::Free), &[place, count], 0);
                b.push(manage, &[count, place], 0);
            }
            // One block may give up its permit without the other.
            AllocationStep::Relinquish => {
                _ = b.push(Op::Signal(Signal::Columns { step, paired: false }), &[], 0)
            }
        });
        if step == AllocationStep::Allocate {
            // The whole warp has made the store, so each of its lanes may read it.
            let all = b.constant(u64::MAX, 32);
            b.push(Op::WarpSync, &[all], 0);
        }
        Some(())
    }

    /// `tcgen05.ld` and `tcgen05.st`.
    fn move_lanes(&mut self, words: &[&str], instruction: &Instruction<'a>) -> Option<()> {
        let (operands, (lanes, columns)) = (&instruction.operands, movement(words)?);
        let repeats: u16 = words.iter().find_map(|word| word.strip_prefix('x')?.parse().ok())?;
        // A packed register has the lower halves of two columns.
        let is_packed = words.iter().any(|word| word.ends_with("pack::16b"));
        let columns = columns.checked_mul(repeats)?.checked_mul(1 + u16::from(is_packed))?;
        let at = operands.iter().position(|operand| matches!(operand, Operand::Address(_)))?;
        let mut places = vec![self.address(&operands[at])?];
        if words.contains(&"16x32bx2") {
            let Operand::Integer(distance) = *operands.get(at + 1)? else { return None };
            places.push(self.b().with(Binary::Add, places[0], distance as u64));
        }
        self.whole_warp();
        let operation =
            if words[1] == "ld" { TensorOperation::Load } else { TensorOperation::Store };
        let operand = TensorOperand::Fragment(u8::try_from(lanes).ok()?, columns);
        let none = self.b().constant(0, 32);
        for place in places {
            self.b().push(
                Op::Tensor(TensorAccess { operation, operand, paired: false }),
                &[place, none],
                0,
            );
        }
        for results in &operands[..at] {
            self.write_each(results, &mut |b, _, width| b.arbitrary(instruction.opcode, width));
        }
        Some(())
    }

    fn multiply(&mut self, words: &[&str], operands: &[Operand<'a>], paired: bool) -> Option<()> {
        use TensorOperand::*;
        let has = |word| words.contains(&word);
        let element = match words.iter().find_map(|word| word.strip_prefix("kind::"))? {
            "tf32" => 4,
            "f16" => 2,
            "f8f6f4" | "i8" | "mxf8f6f4" | "mxf4" | "mxf4nvf4" => 1,
            _ => return None,
        };
        let kind = ProductKind { element, sparse: has("sp"), stationary: has("ws") };
        let [accumulator, left, right, rest @ ..] = operands else { return None };
        let (pattern, rest) = rest.split_at_checked(kind.sparse.into())?;
        let (shape, rest) = (self.read(rest.first()?, "b32")?, &rest[1..]);
        let scales = rest.get(..if has("block_scale") { 2 } else { 0 })?;
        let in_tensor_memory = matches!(left, Operand::Address(_));
        let mut parts =
            vec![(if in_tensor_memory { Left } else { SharedLeft }, left), (Right, right)];
        parts.extend([Pattern].into_iter().zip(pattern));
        parts.extend([LeftScales, RightScales].into_iter().zip(scales));
        parts.push((Accumulator, accumulator));
        let mut accesses = Vec::new();
        for (operand, place) in parts {
            let access =
                TensorAccess { operation: TensorOperation::Product(kind), operand, paired };
            let place = if access.space() == Space::Shared {
                self.read(place, "b64")
            } else {
                self.address(place)
            };
            accesses.push((access, [place?, shape]));
        }
        if has("ashift") {
            let shift =
                TensorAccess { operation: TensorOperation::Shift, operand: Columns, paired };
            accesses.push((shift, [self.address(left)?, self.b().constant(8, 32)]));
        }
        for (access, args) in accesses {
            self.b().push(Op::Tensor(access), &args, 0);
        }
        Some(())
    }
}

/// Notes what the model of tensor memory takes for granted of a kernel.
pub fn note_presumptions(mut kernel: Kernel) -> Kernel {
    let accesses = || {
        kernel.insts.iter().filter_map(|inst| {
            if let Op::Tensor(access) = inst.op { Some((access, &inst.args)) } else { None }
        })
    };
    let is_partial = accesses().any(|(access, args)| {
        access.operation == TensorOperation::Allocate
            && kernel.constant(args[1]) != Some(TENSOR_COLUMNS.into())
    });
    let reads_columns = accesses().any(|(access, _)| {
        matches!(access.operation, TensorOperation::Product(_))
            && access.space() == Space::Tensor
            && !access.writes()
    });
    if reads_columns {
        kernel.presume(Presumption::ProductsReadInOrder);
    }
    if !is_partial {
        return kernel;
    }
    // Another block may hold the first columns, unless the kernel traps on an address that it has read.
    let is_load = |value: Value| {
        matches!(kernel[value].op, Op::Load(_))
            && kernel.targets(value).iter().any(|&region| kernel[region].space == Space::Shared)
    };
    let loaded = Influence::new(&kernel, is_load, |_| true);
    if kernel.values().any(|value| kernel[value].op == Op::Trap && loaded.guards(value)) {
        kernel.presume(Presumption::FirstColumns);
        return kernel;
    }
    let is_absolute = |value: Value| match kernel[value].op {
        Op::Tensor(access) => {
            access.space() == Space::Tensor
                && access.operation != TensorOperation::Allocate
                && !loaded.feeds(kernel[value].args[0])
        }
        _ => false,
    };
    if !kernel.values().any(is_absolute) {
        return kernel;
    }
    kernel.rewritten(&|b, value, _| {
        is_absolute(value).then(|| {
            b.opaque("an address in tensor memory that does not come from its allocation", &[]);
            b.constant(0, 1)
        })
    })
}
