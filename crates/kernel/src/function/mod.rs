//! The operations that a kernel keeps whole, such as those on floats.
//!
//! An opcode is decoded once, here, when the lifter first meets it. Everything else asks for its
//! [`FunctionKind`] or its value.

mod conversion;
mod integers;
mod meaning;
mod reals;
mod video;

use std::sync::Arc;

use meaning::{Meaning, Opcode, arg, integer_type, saturate};

use crate::Space;

/// A function of its operands alone.
#[derive(Clone)]
pub struct Function {
    /// What is known of it beside its value.
    pub kind: FunctionKind,
    /// Whether its operands may be swapped.
    pub commutes: bool,
    pub(crate) opcode: String,
    pub(crate) spelling: Spelling,
    meaning: Option<Arc<Meaning>>,
    exactness: meaning::Exactness,
}

/// The functions that some analysis has a rule for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    /// The number of set bits.
    PopulationCount,
    /// The number of zeros above the highest set bit.
    LeadingZeros,
    /// The bits in reverse order.
    BitReverse,
    /// The place of the highest bit that is no sign, or -1.
    FindHighestBit {
        /// Whether the operand has a sign.
        signed: bool,
        /// Whether the place is counted from the top.
        from_top: bool,
    },
    /// Whether two floats are equal.
    FloatEqual,
    /// Arithmetic on floats of this width, which the assembler may fuse.
    Unrounded(FloatOperation, u8),
    /// The float that is nearest to an integer of this sign.
    FromInteger(crate::Sign),
    /// A float as an integer, rounded towards zero.
    ToInteger,
    /// A `float` as a `double`.
    Widen,
    /// The float that is nearest to a quotient.
    Quotient,
    /// A read of a texture.
    Texture,
    /// A register that `wgmma` writes, as a function of its [`crate::Signal::Product`].
    Accumulator,
    /// Whether an address lies in a space.
    IsInSpace {
        /// The space.
        space: Space,
        /// Whether other blocks' shared memory counts.
        cluster: bool,
    },
    /// `[map, coordinates..]`: the address of a tensor's box.
    BoxAddress,
    /// `[map]`: the bytes in a tensor map's box.
    BoxBytes,
    /// `[map, coordinate]`: a cell along this axis that a box covers. See [`crate::BoxShape`].
    BoxCell(u8),
    /// `[x, y, z, is cancelled]`: a coordinate from the response of `clusterlaunchcontrol.try_cancel`.
    Stolen(u8),
    /// The blocks of a cluster along this axis, until that is known.
    ClusterSize(u8),
    /// Half of the address at which cooperative groups keep the grid's barrier.
    GridWorkspace,
    /// The start of the shared memory that the driver reserves.
    ReservedShared,
    /// Any other.
    Other,
}

/// The operations on floats that can be fused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum FloatOperation {
    Add,
    Sub,
    Mul,
}

/// How a function is written in PTX.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Spelling {
    Instruction,
    Register,
    /// One of OpenCL's built-in functions.
    OpenCl,
    Nowhere,
}

impl Function {
    /// Decodes an opcode. A `#` starts the number of one of several results.
    pub fn decode(opcode: &str) -> Function {
        let kind = kind_of(opcode);
        let spelling = match kind {
            _ if opcode.starts_with('%') => Spelling::Register,
            FunctionKind::IsInSpace { .. } | FunctionKind::Stolen(_) => Spelling::Nowhere,
            _ if opcode.contains('#') => Spelling::Nowhere,
            _ if opcode.starts_with("cl.") => Spelling::OpenCl,
            _ => Spelling::Instruction,
        };
        let meaning: Option<meaning::Meaning> = match kind {
            FunctionKind::Stolen(axis) => {
                Some(Box::new(move |words| meaning::arg(words, axis.into())))
            }
            _ => meaning::decode(opcode),
        };
        Function {
            kind,
            commutes: ["add.", "mul.", "min.", "max."].iter().any(|stem| opcode.starts_with(stem)),
            opcode: opcode.to_owned(),
            spelling,
            meaning: meaning.map(Arc::new),
            exactness: meaning::Exactness::of(opcode),
        }
    }

    /// Its value, if its meaning is known. An approximate instruction gets the exact result.
    pub fn evaluate(&self, operands: &[u64]) -> Option<u64> {
        self.meaning.as_ref().map(|meaning| meaning(operands))
    }

    /// Its value, where every card gives exactly that.
    pub fn evaluate_exactly(&self, operands: &[u64]) -> Option<u64> {
        self.evaluate(operands).filter(|&result| self.exactness.admits(operands, result))
    }

    /// Whether [`Function::evaluate`] gives a value.
    pub fn has_meaning(&self) -> bool {
        self.meaning.is_some()
    }
}

impl std::fmt::Debug for Function {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.opcode)
    }
}

fn kind_of(opcode: &str) -> FunctionKind {
    use FunctionKind::*;
    let axis = |name| crate::AXES.iter().position(|&axis| axis == name).map(|axis| axis as u8);
    let inside = |space, cluster| IsInSpace { space, cluster };
    match opcode.split(['.', '#']).collect::<Vec<_>>()[..] {
        ["popc", _] => PopulationCount,
        ["clz", _] => LeadingZeros,
        ["brev", _] => BitReverse,
        ["bfind", ref modifiers @ .., ty] => {
            FindHighestBit { signed: ty.starts_with('s'), from_top: !modifiers.is_empty() }
        }
        ["setp", "eq" | "equ", ..] => FloatEqual,
        [name @ ("add" | "sub" | "mul"), ty @ ("f32" | "f64")] => {
            let operation = match name {
                "add" => FloatOperation::Add,
                "sub" => FloatOperation::Sub,
                _ => FloatOperation::Mul,
            };
            Unrounded(operation, if ty == "f32" { 32 } else { 64 })
        }
        ["cvt", "rn", "f32" | "f64", "s16" | "s32" | "s64"] => FromInteger(crate::Sign::Signed),
        ["cvt", "rn", "f32" | "f64", "u16" | "u32" | "u64"] => FromInteger(crate::Sign::Unsigned),
        ["cvt", "rzi", "s32" | "s64" | "u32" | "u64", "f32" | "f64"] => ToInteger,
        ["cvt", "f64", "f32"] => Widen,
        ["div", "rn", "f32" | "f64"] => Quotient,
        ["tex", ..] => Texture,
        ["wgmma", _] => Accumulator,
        ["isspacep", "global"] => inside(Space::Global, false),
        ["isspacep", "shared" | "shared::cta"] => inside(Space::Shared, false),
        ["isspacep", "shared::cluster"] => inside(Space::Shared, true),
        ["isspacep", "local"] => inside(Space::Private, false),
        ["isspacep", "const"] => inside(Space::Constant, false),
        ["isspacep", ..] => inside(Space::Parameter, false),
        ["stolen", name] if let Some(axis) = axis(name) => Stolen(axis),
        ["box"] => BoxAddress,
        ["box", "bytes"] => BoxBytes,
        ["box", "cell", axis] if let Ok(axis) = axis.parse() => BoxCell(axis),
        ["%cluster_nctaid", name] if let Some(axis) = axis(name) => ClusterSize(axis),
        ["%envreg1" | "%envreg2"] => GridWorkspace,
        ["%reserved_smem_offset_1"] => ReservedShared,
        _ => Other,
    }
}
