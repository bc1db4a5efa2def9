//! The constant addresses that stand for variables, functions and calls in a module's PTX.
//!
//! A back end merges a function's variables into one frame, and refuses much that x86 code does in
//! calls. So both are turned into plain loads and stores before it sees them.

/// These bits are a signalling NaN, which no program has as a constant.
const TAG: u64 = 0x7ff4 << 48;
const OFFSET_BITS: u32 = 27;
const INDEX_BITS: u32 = 20;
/// An address may be a little before the start of its object.
const BIAS: u64 = 1 << 20;

/// What an address points into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    /// A variable of the running function. The first takes its result.
    Local(u32),
    /// A function or a variable of the module.
    Symbol(u32),
    /// A parameter of the running function.
    Parameter(u32),
    /// An argument of the next call.
    Argument(u32),
    /// Storing a function here calls it, from the site of this number.
    Call(u32),
    /// What the last call returned.
    Result,
    /// Loading gives any value.
    Anything,
    /// Storing here ends the program, or leaves by an exception.
    Stop,
}

impl Address {
    /// How many locals, symbols or sites a module may have.
    pub const MOST: usize = 1 << INDEX_BITS;

    pub fn bits(self) -> u64 {
        let (kind, index) = match self {
            Address::Local(index) => (0, index),
            Address::Symbol(index) => (1, index),
            Address::Parameter(index) => (2, index),
            Address::Argument(index) => (3, index),
            Address::Call(index) => (4, index),
            Address::Result => (5, 0),
            Address::Anything => (6, 0),
            Address::Stop => (7, 0),
        };
        TAG | (kind << INDEX_BITS | u64::from(index)) << OFFSET_BITS | BIAS
    }

    /// The address that a constant is, with its offset.
    pub fn of(bits: u64) -> Option<(Address, i64)> {
        let rest = Some(bits ^ TAG).filter(|rest| rest >> (3 + INDEX_BITS + OFFSET_BITS) == 0)?;
        let index = (rest >> OFFSET_BITS) as u32 % (1 << INDEX_BITS);
        let address = match rest >> (INDEX_BITS + OFFSET_BITS) {
            0 => Address::Local(index),
            1 => Address::Symbol(index),
            2 => Address::Parameter(index),
            3 => Address::Argument(index),
            4 => Address::Call(index),
            5 => Address::Result,
            6 => Address::Anything,
            _ => Address::Stop,
        };
        Some((address, (rest % (1 << OFFSET_BITS)) as i64 - BIAS as i64))
    }
}

/// As a constant of LLVM.
impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "inttoptr (i64 {} to ptr)", self.bits())
    }
}
