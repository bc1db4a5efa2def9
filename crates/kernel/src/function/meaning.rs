//! The exact meanings of named operations. An opcode has one only if each of its words is known.

use super::reals::{self, Format};
use super::{conversion, integers, video};
use crate::Sign;

/// Computes a result from its operands' bits. An atomic's first operand is the old contents.
pub type Meaning = Box<dyn Fn(&[u64]) -> u64 + Send + Sync>;

pub fn arg(args: &[u64], position: usize) -> u64 {
    args.get(position).copied().unwrap_or(0)
}

/// The words of an opcode. Types keep their order, and modifiers may stand anywhere.
pub struct Opcode<'a> {
    pub name: &'a str,
    pub types: Vec<&'a str>,
    pub modifiers: Vec<&'a str>,
}

impl<'a> Opcode<'a> {
    fn new(text: &'a str) -> Opcode<'a> {
        let mut words = text.split('.');
        let name = words.next().unwrap_or_default();
        let (types, modifiers) =
            words.partition(|word| ptx::type_bits(word).is_some() || integer_type(word).is_some());
        Opcode { name, types, modifiers }
    }

    /// Whether it has this modifier, which then counts as understood.
    pub fn take(&mut self, modifier: &str) -> bool {
        self.take_one(&[modifier]).is_some()
    }

    /// Which of some modifiers it has.
    pub fn take_one(&mut self, choices: &[&str]) -> Option<&'a str> {
        let position = self.modifiers.iter().position(|word| choices.contains(word))?;
        Some(self.modifiers.remove(position))
    }
}

pub fn integer_type(ty: &str) -> Option<(Sign, u8)> {
    let width = ty.strip_prefix(['b', 'u', 's'])?.parse().ok().filter(|w| (2..=64).contains(w))?;
    Some((if ty.starts_with('s') { Sign::Signed } else { Sign::Unsigned }, width))
}

/// The nearest number that a type holds.
pub fn saturate(number: i128, (sign, width): (Sign, u8)) -> i128 {
    let (low, high) = sign.limits(width);
    number.clamp(low, high)
}

/// The meaning of an opcode, where we have it. Approximate instructions get the exact result,
/// which is within their tolerance.
pub fn decode(text: &str) -> Option<Meaning> {
    // OpenCL's takes the sign from the other operand.
    let text =
        text.strip_prefix("cl.").filter(|rest| !rest.starts_with("copysign")).unwrap_or(text);
    let (text, selectors) =
        text.split_once('#').filter(|_| text.starts_with('v')).unwrap_or((text, ""));
    let mut opcode = Opcode::new(text);
    let function = match opcode.types[..] {
        _ if opcode.name.starts_with('v') => video::decode(&mut opcode, selectors),
        _ if opcode.name == "cvt" => conversion::decode(&mut opcode),
        [packed] if packed.contains('x') => lanewise(&mut opcode, packed),
        _ => scalar(&mut opcode),
    };
    function.filter(|_| opcode.modifiers.is_empty())
}

fn scalar(opcode: &mut Opcode<'_>) -> Option<Meaning> {
    match opcode.types[..] {
        [ty] if let Some(format) = Format::named(ty) => reals::decode(opcode, format),
        _ => integers::decode(opcode),
    }
}

/// An operation on each part of a type such as `f16x2`.
fn lanewise<'a>(opcode: &mut Opcode<'a>, packed: &'a str) -> Option<Meaning> {
    let (ty, count) = packed.split_once('x')?;
    let (width, count): (u32, u32) = (ptx::type_bits(ty)?, count.parse().ok()?);
    opcode.types = vec![ty];
    let each = scalar(opcode)?;
    let lane = move |args: &[u64], low: u32| {
        let part = |arg: &u64| arg >> low & crate::mask(width as u8);
        each(&args.iter().map(part).collect::<smallvec::SmallVec<[u64; 4]>>()) << low
    };
    Some(Box::new(move |args| (0..count).map(|index| lane(args, index * width)).sum()))
}

/// When every card gives the result that [`decode`] does.
#[derive(Clone, Copy)]
pub enum Exactness {
    /// It may be contracted or approximate.
    Never,
    Always,
    /// Unless it is a NaN, whose bits are the card's own; and whether it is a pair of floats.
    Float(Format, bool),
    /// For the operands of `fns` that the manual defines.
    NthBit,
}

impl Exactness {
    pub fn of(text: &str) -> Exactness {
        let Opcode { name, types, modifiers } = Opcode::new(text);
        let Some(&ty) = types.first() else { return Exactness::Never };
        let exact = match name {
            "cvt" | "setp" | "testp" => true,
            // A product is never known exactly, so a sum of constants has nothing to be contracted with.
            "add" | "sub" if matches!(ty, "f32" | "f64") => true,
            "div" | "sqrt" => modifiers.contains(&"rn"),
            "fns" => return Exactness::NthBit,
            _ => !ty.contains('f') && name != "cl" && !name.starts_with('v'),
        };
        match Format::named(ty.trim_end_matches("x2")) {
            _ if !exact => Exactness::Never,
            Some(format) => Exactness::Float(format, ty.ends_with("x2")),
            None => Exactness::Always,
        }
    }

    pub fn admits(self, operands: &[u64], result: u64) -> bool {
        match self {
            Exactness::Never => false,
            Exactness::Always => true,
            Exactness::Float(format, paired) => {
                !(format.read(result).is_nan() || paired && format.read(result >> 16).is_nan())
            }
            Exactness::NthBit => arg(operands, 1) < 32 && arg(operands, 2) != 1 << 31,
        }
    }
}
