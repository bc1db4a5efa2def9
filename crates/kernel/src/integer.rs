//! The meaning of the integer operations, for folding and for the interpreter.

use crate::{Binary, Compare, Inst, Kernel, Op, Sign};

/// The low `width` bits set.
#[inline]
pub fn mask(width: u8) -> u64 {
    u64::MAX.checked_shr(64 - u32::from(width)).unwrap_or(0)
}

impl Sign {
    /// The number that the low `width` bits stand for.
    #[inline]
    pub fn read(self, bits: u64, width: u8) -> i128 {
        let spare = 64 - u32::from(width.max(1));
        match self {
            Sign::Unsigned => (bits & mask(width)).into(),
            Sign::Signed => ((bits << spare) as i64 >> spare).into(),
        }
    }

    /// The least and greatest numbers of a width.
    pub fn limits(self, width: u8) -> (i128, i128) {
        match self {
            Sign::Unsigned => (0, (1 << width) - 1),
            Sign::Signed => (-(1 << (width - 1)), (1 << (width - 1)) - 1),
        }
    }
}

impl Binary {
    /// The result, unless this divides by zero.
    #[inline(always)]
    pub fn apply(self, a: u64, b: u64, width: u8) -> Option<u64> {
        let read = |sign: Sign| (sign.read(a, width), sign.read(b, width));
        let bits = match self {
            Binary::Add => a.wrapping_add(b),
            Binary::Sub => a.wrapping_sub(b),
            Binary::Mul => a.wrapping_mul(b),
            Binary::MulHigh(sign) => (read(sign).0.wrapping_mul(read(sign).1) >> width) as u64,
            Binary::Div(sign) => read(sign).0.checked_div(read(sign).1)? as u64,
            Binary::Rem(sign) => read(sign).0.checked_rem(read(sign).1)? as u64,
            Binary::Min(sign) => read(sign).0.min(read(sign).1) as u64,
            Binary::Max(sign) => read(sign).0.max(read(sign).1) as u64,
            Binary::And => a & b,
            Binary::Or => a | b,
            Binary::Xor => a ^ b,
            Binary::Shl => a.checked_shl(b.min(64) as u32).unwrap_or(0),
            Binary::Shr(sign) => (sign.read(a, width) >> b.min(64)) as u64,
        };
        Some(bits & mask(width))
    }

    /// Whether the operands may be swapped.
    pub fn commutes(self) -> bool {
        use Binary::*;
        matches!(self, Add | Mul | MulHigh(_) | Min(_) | Max(_) | And | Or | Xor)
    }
}

impl Op {
    /// The result of an integer operation of some width, given so many operands by position, and the
    /// width of each.
    #[inline(always)]
    pub fn evaluate(
        self,
        width: u8,
        count: usize,
        width_of: impl Fn(usize) -> u8,
        arg: impl Fn(usize) -> u64,
    ) -> Option<u64> {
        Some(match self {
            Op::Select => arg(if arg(0) == 1 { 1 } else { 2 }),
            Op::Binary(op) => op.apply(arg(0), arg(1), width)?,
            Op::Compare(Compare::Equal) => (arg(0) == arg(1)).into(),
            Op::Compare(Compare::Less(sign)) => {
                (sign.read(arg(0), width_of(0)) < sign.read(arg(1), width_of(0))).into()
            }
            Op::ZeroExtend => arg(0),
            Op::SignExtend => Sign::Signed.read(arg(0), width_of(0)) as u64 & mask(width),
            Op::Extract(low) => arg(0) >> low & mask(width),
            Op::Concat => (0..count).rev().fold(0, |high, at| high << width_of(at) | arg(at)),
            _ => return None,
        })
    }
}

impl Kernel {
    /// The result of an integer instruction, given its operands by position.
    #[inline]
    pub fn evaluate(&self, inst: &Inst, arg: impl Fn(usize) -> u64) -> Option<u64> {
        inst.op.evaluate(inst.width, inst.args.len(), |at| self[inst.args[at]].width, arg)
    }
}
