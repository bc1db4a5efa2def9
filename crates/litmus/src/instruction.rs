//! Instructions, and what their arithmetic means.

use memory_model::{Proxy, Strength};
use report::Span;

use crate::Space;

#[derive(Clone, Debug)]
pub(crate) struct Instruction {
    pub op: Op,
    pub ty: Type,
    /// `@p` or `@!p`. A branch holds its guard as its comparison instead.
    pub guard: Option<Guard>,
    pub span: Span,
    /// The opcode with its qualifiers.
    pub mnemonic: Span,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Guard {
    pub register: usize,
    pub negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operand {
    Register(usize),
    Constant(i64),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Op {
    Compute {
        to: usize,
        alu: Alu,
        operands: [Operand; 2],
    },
    Load {
        to: usize,
        access: MemoryAccess,
    },
    Store {
        access: MemoryAccess,
        value: Operand,
    },
    /// `atom`, or `red` if there is no register for the old value.
    Atomic {
        to: Option<usize>,
        access: MemoryAccess,
        update: Update,
        operands: [Operand; 2],
    },
    Fence(Strength),
    ProxyFence(Proxy),
    AliasFence,
    Barrier(Barrier),
    Branch {
        comparison: Comparison,
        operands: [Operand; 2],
        target: usize,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MemoryAccess {
    pub address: Operand,
    pub strength: Strength,
    pub proxy: Proxy,
    pub cache_operator: Option<&'static str>,
    /// The state space that the instruction names.
    pub space: Option<Space>,
    /// `.shared` and `.shared::cta` reach only the memory of the thread's own block.
    pub own_block: bool,
}

/// Arrivals meet when they are in one block, and agree on `instance` and `id`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Barrier {
    /// `sync` rather than `arrive`.
    pub waits: bool,
    pub instance: i64,
    pub id: Option<Operand>,
    /// How many arrivals are enough. Without it, all are needed.
    pub quorum: Option<usize>,
}

impl Op {
    /// Holds an instruction's place, and does nothing.
    pub const NOTHING: Op = Op::Fence(Strength::WEAK);

    pub fn access(&self) -> Option<&MemoryAccess> {
        match self {
            Op::Load { access, .. } | Op::Store { access, .. } | Op::Atomic { access, .. } => {
                Some(access)
            }
            _ => None,
        }
    }

    pub fn access_mut(&mut self) -> Option<&mut MemoryAccess> {
        match self {
            Op::Load { access, .. } | Op::Store { access, .. } | Op::Atomic { access, .. } => {
                Some(access)
            }
            _ => None,
        }
    }

    pub fn is_atomic(&self) -> bool {
        matches!(self, Op::Atomic { .. })
    }

    pub fn writes_memory(&self) -> bool {
        matches!(self, Op::Store { .. } | Op::Atomic { .. })
    }

    /// The order and scope of an access or a fence.
    pub fn strength(&self) -> Option<Strength> {
        match self {
            Op::Fence(strength) => Some(*strength),
            _ => Some(self.access()?.strength),
        }
    }

    pub fn result(&self) -> Option<usize> {
        match *self {
            Op::Compute { to, .. } | Op::Load { to, .. } => Some(to),
            Op::Atomic { to, .. } => to,
            _ => None,
        }
    }
}

impl Instruction {
    /// The registers that it reads.
    pub fn sources(&self) -> impl Iterator<Item = usize> {
        let none = Operand::Constant(0);
        let [first, second] = match self.op {
            Op::Compute { operands, .. }
            | Op::Atomic { operands, .. }
            | Op::Branch { operands, .. } => operands,
            Op::Store { value, .. } => [value, none],
            Op::Barrier(barrier) => [barrier.id.unwrap_or(none), none],
            Op::Load { .. } | Op::Fence(_) | Op::ProxyFence(_) | Op::AliasFence => [none; 2],
        };
        let address = self.op.access().map_or(none, |access| access.address);
        let guard = self.guard.map_or(none, |guard| Operand::Register(guard.register));
        [first, second, address, guard].into_iter().filter_map(|operand| match operand {
            Operand::Register(register) => Some(register),
            Operand::Constant(_) => None,
        })
    }

    /// Where control may go from here, given that this stands at `at`.
    pub fn successors(&self, at: usize) -> impl Iterator<Item = usize> + use<> {
        let (next, jump) = match self.op {
            Op::Branch {
                comparison,
                operands: [Operand::Constant(a), Operand::Constant(b)],
                target,
            } => (None, Some(if comparison.holds(self.ty, a, b) { target } else { at + 1 })),
            Op::Branch { target, .. } => (Some(at + 1), Some(target)),
            _ => (Some(at + 1), None),
        };
        next.into_iter().chain(jump)
    }
}

/// How an instruction reads the bits of its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    /// No type was given: signed, of 64 bits.
    Untyped,
    S32,
    U32,
    S64,
    U64,
}

impl Type {
    pub fn bits(self) -> u32 {
        if matches!(self, Type::S32 | Type::U32) { 32 } else { 64 }
    }

    pub fn is_signed(self) -> bool {
        !matches!(self, Type::U32 | Type::U64)
    }

    /// The value that these bits are in this type.
    pub fn wrap(self, value: i64) -> i64 {
        match self {
            Type::S32 => (value as i32).into(),
            Type::U32 => (value as u32).into(),
            Type::Untyped | Type::S64 | Type::U64 => value,
        }
    }

    fn exact(self, value: i64) -> i128 {
        if self == Type::U64 { (value as u64).into() } else { self.wrap(value).into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    /// Each with its name in PTX and its sign.
    pub const ALL: [(Comparison, &'static str, &'static str); 6] = [
        (Comparison::Equal, "eq", "=="),
        (Comparison::NotEqual, "ne", "!="),
        (Comparison::Less, "lt", "<"),
        (Comparison::LessOrEqual, "le", "<="),
        (Comparison::Greater, "gt", ">"),
        (Comparison::GreaterOrEqual, "ge", ">="),
    ];

    pub fn from_name(name: &str) -> Option<Comparison> {
        Comparison::ALL.iter().find(|entry| entry.1 == name).map(|entry| entry.0)
    }

    pub fn sign(self) -> &'static str {
        Comparison::ALL[self as usize].2
    }

    pub fn holds(self, ty: Type, a: i64, b: i64) -> bool {
        let order = ty.exact(a).cmp(&ty.exact(b));
        match self {
            Comparison::Equal => order.is_eq(),
            Comparison::NotEqual => order.is_ne(),
            Comparison::Less => order.is_lt(),
            Comparison::LessOrEqual => order.is_le(),
            Comparison::Greater => order.is_gt(),
            Comparison::GreaterOrEqual => order.is_ge(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Alu {
    /// The first operand, read as this type. `mov` and `cvt`.
    Convert(Type),
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Min,
    Max,
    Compare(Comparison),
}

impl Alu {
    /// The operations of two operands, by name.
    pub const BINARY: [(Alu, &'static str); 12] = [
        (Alu::Add, "add"),
        (Alu::Sub, "sub"),
        (Alu::Mul, "mul"),
        (Alu::Div, "div"),
        (Alu::Rem, "rem"),
        (Alu::And, "and"),
        (Alu::Or, "or"),
        (Alu::Xor, "xor"),
        (Alu::Shl, "shl"),
        (Alu::Shr, "shr"),
        (Alu::Min, "min"),
        (Alu::Max, "max"),
    ];

    pub fn from_name(name: &str) -> Option<Alu> {
        Alu::BINARY.iter().find(|entry| entry.1 == name).map(|entry| entry.0)
    }

    /// The name of an operation of two operands.
    pub fn name(self) -> &'static str {
        Alu::BINARY.iter().find(|entry| entry.0 == self).map_or("", |entry| entry.1)
    }

    /// The result, unless it is a division by zero, which PTX leaves unspecified.
    pub fn apply(self, ty: Type, first: i64, second: i64) -> Option<i64> {
        let (a, b) = (ty.exact(first), ty.exact(second));
        let shift = (second as u32).min(ty.bits());
        let result = match self {
            Alu::Convert(from) => from.exact(first),
            Alu::Add => a + b,
            Alu::Sub => a - b,
            Alu::Mul => a.wrapping_mul(b),
            Alu::Div => a.checked_div(b)?,
            Alu::Rem => a.checked_rem(b)?,
            Alu::And => a & b,
            Alu::Or => a | b,
            Alu::Xor => a ^ b,
            Alu::Shl => a << shift,
            Alu::Shr => a >> shift,
            Alu::Min => a.min(b),
            Alu::Max => a.max(b),
            Alu::Compare(comparison) => comparison.holds(ty, first, second).into(),
        };
        Some(ty.wrap(result as i64))
    }
}

/// What an atomic operation makes of the old value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Update {
    Alu(Alu),
    Exchange,
    /// A failed one writes the old value back.
    CompareAndSwap,
    Increment,
    Decrement,
}

impl Update {
    pub fn from_name(name: &str) -> Option<Update> {
        match name {
            "exch" => Some(Update::Exchange),
            "cas" => Some(Update::CompareAndSwap),
            "inc" => Some(Update::Increment),
            "dec" => Some(Update::Decrement),
            _ => Alu::from_name(name).map(Update::Alu),
        }
    }

    pub fn apply(self, ty: Type, old: i64, [a, b]: [i64; 2]) -> Option<i64> {
        // PTX has `inc` and `dec` only for unsigned numbers.
        let unsigned = if ty.bits() == 32 { Type::U32 } else { Type::U64 };
        let above = Comparison::Greater.holds(unsigned, old, a);
        let equal = Comparison::Equal.holds(ty, old, a);
        Some(ty.wrap(match self {
            Update::Alu(alu) => alu.apply(ty, old, a)?,
            Update::Exchange => a,
            Update::CompareAndSwap if equal => b,
            Update::CompareAndSwap => old,
            Update::Increment if above || equal => 0,
            Update::Increment => old.wrapping_add(1),
            Update::Decrement if above || old == 0 => a,
            Update::Decrement => old.wrapping_sub(1),
        }))
    }
}
