//! Instructions, and what their arithmetic means.

use memory_model::{Action, Mechanism, Proxy, Strength};
use report::Span;

use crate::Space;
use crate::mbarrier::{Change, Mbarrier};

#[derive(Clone, Debug)]
pub(crate) struct Instruction {
    pub op: Op,
    pub ty: Type,
    /// `@p` or `@!p`. A branch holds its guard as its comparison instead.
    pub guard: Option<Guard>,
    pub span: Span,
    /// The opcode with its qualifiers.
    pub mnemonic: Span,
    /// The kind of statement that it is a part of, and whether an earlier instruction is too.
    pub form: Form,
    pub continues: bool,
}

/// A statement of the test, where its instructions do not run one after the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Plain,
    /// An access for each element.
    Vector,
    /// A copy of so many bytes: a load and a write for each word, then perhaps an update of an `mbarrier`.
    Copy(u32),
    /// `st.async` or `red.async`: a write, and such an update.
    RemoteStore,
    /// `cp.async.mbarrier.arrive`: perhaps an increment of the pending count, then the arrival.
    CopyArrival,
    /// Nothing, then the stores by which the next block sets up the same shared memory.
    Exit,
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
    /// Whether a phase of an `mbarrier` is over: see [`Mbarrier::has_passed`].
    Wait {
        to: usize,
        access: MemoryAccess,
        phase: Operand,
        by_parity: bool,
    },
    Fence(Strength),
    /// Any other fence, or a commit or a wait for a group.
    Order(Action),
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
    pub is_mbarrier: bool,
    /// How it completes, if it is asynchronous.
    pub mechanism: Option<Mechanism>,
}

impl MemoryAccess {
    pub fn weak(address: Operand) -> MemoryAccess {
        MemoryAccess {
            address,
            strength: Strength::WEAK,
            proxy: Proxy::Generic,
            cache_operator: None,
            space: None,
            own_block: false,
            is_mbarrier: false,
            mechanism: None,
        }
    }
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
    /// For the cluster's barrier, which all of its threads meet at.
    pub cluster: Option<ClusterStep>,
}

impl Barrier {
    /// The instance of the cluster's barrier.
    pub const OF_CLUSTER: i64 = i64::MIN;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClusterStep {
    Arrive { relaxed: bool },
    Wait,
}

impl Op {
    /// Holds an instruction's place, and does nothing.
    pub const NOTHING: Op = Op::Fence(Strength::WEAK);

    pub fn access(&self) -> Option<&MemoryAccess> {
        match self {
            Op::Load { access, .. }
            | Op::Store { access, .. }
            | Op::Atomic { access, .. }
            | Op::Wait { access, .. } => Some(access),
            _ => None,
        }
    }

    pub fn access_mut(&mut self) -> Option<&mut MemoryAccess> {
        match self {
            Op::Load { access, .. }
            | Op::Store { access, .. }
            | Op::Atomic { access, .. }
            | Op::Wait { access, .. } => Some(access),
            _ => None,
        }
    }

    pub fn mechanism(&self) -> Option<Mechanism> {
        self.access()?.mechanism
    }

    /// What it does when it has no defined result.
    pub fn fault(&self) -> &'static str {
        match self {
            Op::Compute { alu: Alu::Pack, .. } => "packs a half that needs more than 32 bits",
            op if op.access().is_some_and(|access| access.is_mbarrier) => {
                "uses an `mbarrier` that is not initialised, or takes a count out of its range,"
            }
            _ => "divides by zero",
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
            Op::Compute { to, .. } | Op::Load { to, .. } | Op::Wait { to, .. } => Some(to),
            Op::Atomic { to, .. } => to,
            _ => None,
        }
    }
}

impl Instruction {
    /// What it needs that PTX 7.5's model lacks.
    pub fn novelty(&self) -> Option<&'static str> {
        Some(match &self.op {
            _ if self.form == Form::Vector => "vectors",
            op if op.access().is_some_and(|access| access.is_mbarrier) => "`mbarrier`s",
            op if op.mechanism().is_some() => "asynchronous operations",
            Op::Barrier(Barrier { cluster: Some(_), .. }) => "barrier of the cluster",
            Op::Order(Action::ProxyFence(_) | Action::AliasFence) => return None,
            Op::Order(Action::RestrictedFence(_)) => "restricted fences",
            Op::Order(_) => "asynchronous operations",
            _ => return None,
        })
    }

    /// The registers that it reads.
    pub fn sources(&self) -> impl Iterator<Item = usize> {
        let none = Operand::Constant(0);
        let [first, second] = match self.op {
            Op::Compute { operands, .. }
            | Op::Atomic { operands, .. }
            | Op::Branch { operands, .. } => operands,
            Op::Store { value, .. } | Op::Wait { phase: value, .. } => [value, none],
            Op::Barrier(barrier) => [barrier.id.unwrap_or(none), none],
            Op::Load { .. } | Op::Fence(_) | Op::Order(_) => [none; 2],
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
    /// Two halves, each kept to 32 bits: see [`Alu::Pack`].
    B128,
}

impl Type {
    pub fn bits(self) -> u32 {
        match self {
            Type::S32 | Type::U32 => 32,
            Type::B128 => 128,
            _ => 64,
        }
    }

    pub fn is_signed(self) -> bool {
        !matches!(self, Type::U32 | Type::U64)
    }

    /// The value that these bits are in this type.
    pub fn wrap(self, value: i64) -> i64 {
        match self {
            Type::S32 => (value as i32).into(),
            Type::U32 => (value as u32).into(),
            Type::Untyped | Type::S64 | Type::U64 | Type::B128 => value,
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
    /// Joins a low and a high half. Those of a `.b128` must fit in 32 bits each.
    Pack,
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
            Alu::Pack if ty == Type::B128 && (first | second) >> 32 != 0 => return None,
            Alu::Pack => a & 0xffff_ffff | b << 32,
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
    Mbarrier(Change),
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

    /// One of those that an asynchronous reduction can make.
    pub fn reduction(name: &str) -> Option<Update> {
        Update::from_name(name)
            .filter(|_| ["add", "min", "max", "inc", "dec", "and", "or", "xor"].contains(&name))
    }

    pub fn apply(self, ty: Type, old: i64, [a, b]: [i64; 2]) -> Option<i64> {
        // PTX has `inc` and `dec` only for unsigned numbers.
        let unsigned = if ty.bits() == 32 { Type::U32 } else { Type::U64 };
        let above = Comparison::Greater.holds(unsigned, old, a);
        let equal = Comparison::Equal.holds(ty, old, a);
        Some(ty.wrap(match self {
            Update::Alu(alu) => alu.apply(ty, old, a)?,
            Update::Mbarrier(change) => Mbarrier::of(old)?.after(change, [a, b])?.value(),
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
