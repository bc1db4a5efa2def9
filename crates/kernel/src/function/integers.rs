//! Integer instructions that are not lowered, and those of atomics.

use super::{Meaning, Opcode, arg, integer_type, saturate};
use crate::{Sign, mask};

/// The position of the highest bit that differs from the sign.
fn highest_bit(number: i128) -> Option<u32> {
    number.max(!number).checked_ilog2()
}

/// A meaning in whole numbers: of three operands, read by the opcode's type, and that type.
type Exact = fn([i128; 3], Sign, u8) -> i128;

pub fn decode(opcode: &mut Opcode<'_>) -> Option<Meaning> {
    let (sign, width) = integer_type(opcode.types.first()?)?;
    match opcode.name {
        "dp4a" | "dp2a" => return dot_product(opcode),
        "prmt" => return Some(permutation(opcode)),
        _ if opcode.types.len() > 1 => return None,
        _ => {}
    }
    let compute: Exact = match (opcode.name, opcode.take_one(&["shiftamt", "hi", "clamp", "wrap"]))
    {
        ("bfind", None) => |[x, ..], _, _| highest_bit(x).unwrap_or(u32::MAX).into(),
        ("bfind", Some("shiftamt")) => {
            |[x, ..], _, w| highest_bit(x).map_or(u32::MAX, |bit| u32::from(w) - 1 - bit).into()
        }
        ("mad", Some("hi")) => |[x, y, z], _, w| (x.wrapping_mul(y) >> w) + z,
        ("mul24" | "mad24", Some("hi")) => {
            |[x, y, z], sign, _| ((sign.read(x as u64, 24) * sign.read(y as u64, 24)) >> 16) + z
        }
        ("szext", Some("clamp")) => |[x, n, _], sign, _| extend(x, (n as u32).min(32), sign),
        ("szext", Some("wrap")) => |[x, n, _], sign, _| extend(x, n as u32 % 32, sign),
        ("bmsk", Some("clamp")) => |[at, n, _], _, _| ((1 << n.min(32)) - 1) << at.min(32),
        ("bmsk", Some("wrap")) => |[at, n, _], _, _| ((1 << (n % 32)) - 1) << (at % 32),
        (name, None) => plain(name)?,
        _ => return None,
    };
    let (saturates, least) = (opcode.take("sat"), if opcode.take("relu") { 0 } else { i128::MIN });
    Some(Box::new(move |args| {
        let number = compute([0, 1, 2].map(|at| sign.read(arg(args, at), width)), sign, width);
        let number = if saturates { saturate(number, (sign, width)) } else { number };
        number.max(least) as u64 & mask(width)
    }))
}

fn plain(name: &str) -> Option<Exact> {
    Some(match name {
        "popc" => |[x, ..], _, _| x.count_ones().into(),
        "clz" => |[x, ..], _, width| i128::from(x.leading_zeros()) - (128 - i128::from(width)),
        "brev" => |[x, ..], _, width| ((x as u64).reverse_bits() >> (64 - width)).into(),
        "sad" => |[x, y, z], _, _| z + (x - y).abs(),
        "fns" => |[bits, base, offset], _, _| nth_set(bits, base as u32, offset as i32),
        "neg" => |[x, ..], _, _| -x,
        "add" => |[x, y, _], _, _| x + y,
        "sub" => |[x, y, _], _, _| x - y,
        "min" => |[x, y, _], _, _| x.min(y),
        "max" => |[x, y, _], _, _| x.max(y),
        "and" => |[old, x, _], _, _| old & x,
        "or" => |[old, x, _], _, _| old | x,
        "xor" => |[old, x, _], _, _| old ^ x,
        "exch" => |[_, x, _], _, _| x,
        "cas" => |[old, expected, x], _, _| if old == expected { x } else { old },
        "inc" => |[old, limit, _], _, _| if old >= limit { 0 } else { old + 1 },
        "dec" => |[old, limit, _], _, _| if old == 0 || old > limit { limit } else { old - 1 },
        _ => return None,
    })
}

fn extend(number: i128, bits: u32, sign: Sign) -> i128 {
    if bits == 0 { 0 } else { sign.read(number as u64, bits as u8) }
}

/// The position of the n-th set bit from a base: upwards, or downwards if n is negative.
fn nth_set(bits: i128, base: u32, n: i32) -> i128 {
    let steps = 0..if n == 0 { 1 } else { 32 };
    let positions = steps.map(|step| i128::from(base) + step * i128::from(n.signum()));
    let mut set = positions.filter(|at| (0..32).contains(at) && bits >> at & 1 == 1);
    set.nth(n.unsigned_abs().saturating_sub(1) as usize).unwrap_or(-1)
}

fn dot_product(opcode: &mut Opcode<'_>) -> Option<Meaning> {
    let [Some((left, _)), Some((right, _))] = [0, 1].map(|at| integer_type(opcode.types.get(at)?))
    else {
        return None;
    };
    let (count, width) = if opcode.name == "dp4a" { (4, 8) } else { (2, 16) };
    let skipped = if opcode.take_one(&["lo", "hi"]) == Some("hi") { 2 } else { 0 };
    Some(Box::new(move |a| {
        let product = |lane: u8| {
            left.read(arg(a, 0) >> (lane * width), width)
                * right.read(arg(a, 1) >> ((skipped + lane) * 8), 8)
        };
        ((0..count).map(product).sum::<i128>() as u64).wrapping_add(arg(a, 2)) & mask(32)
    }))
}

fn permutation(opcode: &mut Opcode<'_>) -> Meaning {
    // Which of the eight bytes a lane takes, given the third operand.
    let pick: fn(u64, u64) -> u64 =
        match opcode.take_one(&["f4e", "b4e", "rc8", "ecl", "ecr", "rc16"]) {
            Some("f4e") => |lane, c| c % 4 + lane,
            Some("b4e") => |lane, c| (c % 4 + 8 - lane) % 8,
            Some("rc8") => |_, c| c % 4,
            Some("ecl") => |lane, c| lane.max(c % 4),
            Some("ecr") => |lane, c| lane.min(c % 4),
            Some(_) => |lane, c| c % 2 * 2 + lane % 2,
            None => |lane, c| c >> (4 * lane),
        };
    Box::new(move |a| {
        let byte = |pick: u64| {
            let byte = (arg(a, 1) << 32 | arg(a, 0)) >> (8 * (pick & 7)) & 0xff;
            if pick & 8 == 0 { byte } else { (byte >> 7) * 0xff }
        };
        (0..4).map(|lane| byte(pick(lane, arg(a, 2))) << (8 * lane)).sum()
    })
}
