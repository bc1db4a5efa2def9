//! `ldmatrix`, `stmatrix`, `wmma` and `wgmma`: which bytes they touch. Products are not computed.

use ptx::{Instruction, Operand};

use super::asynchronous::span;
use super::function::{Binding, Frame};
use super::memory::{lanes, space_named};
use crate::Binary::*;
use crate::*;

/// M, N and K of a word such as `m16n8k16`.
fn shape(words: &[&str]) -> Option<[u64; 3]> {
    words.iter().find_map(|word| {
        let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        Some([m.parse().ok()?, n.parse().ok()?, k.parse().ok()?])
    })
}

fn element_bits(ty: &str) -> Option<u64> {
    match ty {
        "b1" => Some(1),
        "s4" | "u4" => Some(4),
        _ => ptx::type_bits(ty).map(u64::from),
    }
}

impl<'a> Frame<'_, '_, 'a> {
    pub fn matrix(&mut self, words: &[&str], instruction: &Instruction<'a>) -> Option<()> {
        let operands = &instruction.operands[..];
        match (words[0], *words.get(1)?) {
            ("ldmatrix", _) => return self.move_rows(words, operands.get(1)?, lanes(&operands[0])),
            ("stmatrix", _) => {
                return self.move_rows(words, operands.first()?, lanes(operands.get(1)?));
            }
            ("wmma", "load" | "store") => self.move_fragment(words, operands)?,
            ("wgmma", "mma_async") => return self.start_product(words, instruction),
            ("wgmma", "commit_group") => self.commit(Queue::Product),
            ("wgmma", "wait_group") => self.drain(Queue::Product, operands.first()?)?,
            ("wgmma", "fence") | ("wmma", "mma") | ("mma" | "movmatrix", _) => {}
            _ => return None,
        }
        self.whole_warp();
        if let Some(results) = operands.first().filter(|_| words[1] != "store") {
            self.write_each(results, &mut |b, _, width| b.arbitrary(instruction.opcode, width));
        }
        Some(())
    }

    /// Demands that every lane of the warp comes here.
    pub fn whole_warp(&mut self) {
        let b = self.b();
        let all = b.constant(u64::MAX, 32);
        b.push(Op::Lanes(Collective::Matrix), &[all, all], 32);
    }

    /// Eight lanes give the rows of each matrix, and each lane moves two of its elements.
    fn move_rows(
        &mut self,
        words: &[&str],
        rows: &Operand<'a>,
        registers: &[Operand<'a>],
    ) -> Option<()> {
        self.whole_warp();
        if !words.contains(&"m8n8") || !words.contains(&"b16") {
            return self.move_byte_rows(words, rows, registers);
        }
        let (rows, lane) = (self.address(rows)?, self.lifter.special(Special::Lane));
        let b = self.b();
        let (rows, all) = (b.resize(rows, 32, Sign::Unsigned), b.constant(u64::MAX, 32));
        let (group, member) = (b.with(Shr(Sign::Unsigned), lane, 2), b.with(And, lane, 3));
        let (row, column, pieces) = if words.contains(&"trans") {
            (b.with(Mul, member, 2), b.with(Mul, group, 2), 2)
        } else {
            (group, b.with(Mul, member, 4), 1)
        };
        let (access, width) = (Access::plain(Space::Shared, 4 / pieces), 32 / pieces);
        for (matrix, register) in (0..).zip(registers) {
            let stored =
                if words[0] == "stmatrix" { Some(self.read(register, "b32")?) } else { None };
            let (b, mut parts) = (self.b(), Vec::new());
            for piece in 0..pieces {
                let owner = b.with(Add, row, 8 * matrix + u64::from(piece));
                let start = b.push(Op::Shuffle(AbsentSource::Forbidden), &[all, rows, owner], 32);
                let address = b.binary(Add, start, column);
                let address = b.resize(address, 64, Sign::Unsigned);
                if let Some(stored) = stored {
                    let part = b.push(Op::Extract(piece * width), &[stored], width);
                    b.push(Op::Store(access), &[address, part], 0);
                } else {
                    parts.push(b.push(Op::Load(access), &[address], width));
                }
            }
            if stored.is_none() {
                let word =
                    if let [only] = parts[..] { only } else { b.push(Op::Concat, &parts, 32) };
                self.write(register, word, Sign::Unsigned)?;
            }
        }
        Some(())
    }

    /// Matrices of bytes have rows of 16, and 8 rows for each register. As in a fragment, each row is
    /// given to two lanes.
    fn move_byte_rows(
        &mut self,
        words: &[&str],
        rows: &Operand<'a>,
        registers: &[Operand<'a>],
    ) -> Option<()> {
        ["m16n16", "m8n16", "m16n8"].iter().find(|shape| words.contains(shape))?;
        let (rows, lane) = (self.address(rows)?, self.lifter.special(Special::Lane));
        let transfer = if words[0] == "ldmatrix" { Transfer::Read } else { Transfer::Fill };
        let b = self.b();
        let (rows, all) = (b.resize(rows, 32, Sign::Unsigned), b.constant(u64::MAX, 32));
        let (count, bytes) = (b.constant(8 * registers.len() as u64, 32), b.constant(16, 32));
        for owner in [lane, b.with(Xor, lane, (WARP - 1).into())] {
            let start = b.push(Op::Shuffle(AbsentSource::Forbidden), &[all, rows, owner], 32);
            let (start, exists) = (
                b.resize(start, 64, Sign::Unsigned),
                b.compare(Compare::Less(Sign::Unsigned), owner, count),
            );
            b.when(exists, |b| {
                span(b, (Space::Shared, Strength::Collective), transfer, [start, bytes], &[])
            });
        }
        for register in registers.iter().filter(|_| transfer == Transfer::Read) {
            self.write_each(register, &mut |b, _, width| b.arbitrary("ldmatrix", width));
        }
        Some(())
    }

    /// Which lane moves an element is not specified, so each is given to two lanes: whoever else
    /// touches it must then be ordered with a lane that is not itself.
    fn move_fragment(&mut self, words: &[&str], operands: &[Operand<'a>]) -> Option<()> {
        let ([m, n, k], loads) = (shape(words)?, words[1] == "load");
        let (rows, columns) = match *words.get(2)? {
            "a" => (m, k),
            "b" => (k, n),
            "c" | "d" => (m, n),
            _ => return None,
        };
        let (lines, length) =
            if words.contains(&"row") { (rows, columns) } else { (columns, rows) };
        let (bits, sharing) = (element_bits(words.last()?)?, u64::from(WARP).checked_div(lines)?);
        let bytes = (length * bits / 8).checked_div(sharing)?;
        let start = self.address(operands.get(usize::from(loads))?)?;
        let packed = Operand::Integer(length as i64);
        let stride = self.read(operands.get(2).unwrap_or(&packed), "u32")?;
        let space = words.iter().find_map(|word| space_named(word)).unwrap_or(Space::Generic);
        let lane = self.lifter.special(Special::Lane);
        let b = self.b();
        let stride = b.resize(stride, 64, Sign::Unsigned);
        let stride = match bits {
            8.. => b.with(Mul, stride, bits / 8),
            _ => b.with(Div(Sign::Unsigned), stride, 8 / bits),
        };
        let (last, size) = (b.constant((WARP - 1).into(), 32), b.constant(bytes, 32));
        for share in [lane, b.binary(Sub, last, lane)] {
            let share = b.resize(share, 64, Sign::Unsigned);
            let line = b.with(Div(Sign::Unsigned), share, sharing);
            let part = b.with(Rem(Sign::Unsigned), share, sharing);
            let (down, across) = (b.binary(Mul, line, stride), b.with(Mul, part, bytes));
            let offset = b.binary(Add, down, across);
            let address = b.binary(Add, start, offset);
            let transfer = if loads { Transfer::Read } else { Transfer::Fill };
            span(b, (space, Strength::Collective), transfer, [address, size], &[]);
        }
        Some(())
    }

    /// Notes the registers that a `wgmma` goes on reading.
    fn lend<'o>(&mut self, operands: impl Iterator<Item = &'o Operand<'a>>)
    where
        'a: 'o,
    {
        let mut lent = Vec::new();
        for operand in operands {
            if let Operand::Name(name) = operand
                && let Some(Binding::Register(variable)) = self.lookup(name)
            {
                let width = self.b().variable_width(variable);
                lent.push(self.b().push(Op::Get(variable), &[], width));
            }
        }
        if !lent.is_empty() {
            let unoptimised = self.lifter.program.target_has("debug");
            let number = if unoptimised { products::BY_VALUE } else { products::BY_REGISTER };
            self.b().push(Op::Signal(Signal::Lend(number)), &lent, 0);
        }
    }

    fn start_product(&mut self, words: &[&str], instruction: &Instruction<'a>) -> Option<()> {
        let [results, a, b, rest @ ..] = &instruction.operands[..] else { return None };
        let ([m, n, _], sparse) = (shape(words)?, words.contains(&"sp"));
        let in_memory = !matches!(a, Operand::Vector(_));
        // A sparse product has A's pattern and a selector first, and twice as much of B.
        let (pattern, scales) = rest.split_at_checked(if sparse { 2 } else { 0 })?;
        self.lend(lanes(a).iter().filter(|_| !in_memory).chain(pattern));
        // The flags that transpose follow three scales, and A has one only if it is in memory.
        let flag = |position: usize| scales.get(3 + position) == Some(&Operand::Integer(1));
        let tiles =
            [(a, m, 2, flag(0)), (b, n, if sparse { 4 } else { 2 }, flag(in_memory.into()))];
        for &(descriptor, rows, depth, transposed) in &tiles[usize::from(!in_memory)..] {
            let (descriptor, rows) = (self.read(descriptor, "b64")?, rows as u16);
            self.b().push(Op::Tile(Tile { rows, depth, transposed, element: 2 }), &[descriptor], 0);
        }
        self.whole_warp();
        let b = self.b();
        let number = b.kernel.insts.len() as u32;
        let started = b.push(Op::Signal(Signal::Product(number)), &[], 32);
        self.write_each(results, &mut |b, position, width| {
            b.pure(&format!("wgmma#{position}"), &[started], width)
        });
        Some(())
    }
}
