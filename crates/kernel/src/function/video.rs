//! Video instructions, on words and on their bytes and halves.
//!
//! A scalar one has no meaning here if it saturates, scales, merges, or ends in `.min` or `.max`:
//! there an H100 departs from the manual.

use super::{Meaning, Opcode, arg, integer_type, saturate};
use crate::{Sign, mask};

type Operation = fn(i128, i128) -> i128;

fn operation(name: &str, opcode: &mut Opcode<'_>) -> Option<Operation> {
    let variants = ["eq", "ne", "lt", "le", "gt", "ge", "clamp", "wrap"];
    Some(match (name, opcode.take_one(&variants).unwrap_or_default()) {
        ("add", "") => |x, y| x + y,
        ("sub", "") => |x, y| x - y,
        ("absdiff", "") => |x, y| (x - y).abs(),
        ("min", "") => i128::min,
        ("max", "") => i128::max,
        ("avrg", "") => |x, y| (x + y + i128::from(x + y >= 0)) >> 1,
        ("shl", "clamp") => |x, y| x << y.clamp(0, 32),
        ("shl", "wrap") => |x, y| x << (y & 31),
        ("shr", "clamp") => |x, y| x >> y.clamp(0, 32),
        ("shr", "wrap") => |x, y| x >> (y & 31),
        ("set", "eq") => |x, y| (x == y).into(),
        ("set", "ne") => |x, y| (x != y).into(),
        ("set", "lt") => |x, y| (x < y).into(),
        ("set", "le") => |x, y| (x <= y).into(),
        ("set", "gt") => |x, y| (x > y).into(),
        ("set", "ge") => |x, y| (x >= y).into(),
        _ => return None,
    })
}

/// The parts that a selector such as `b3210` names, lowest lane first.
fn parts(selector: &str) -> Option<Vec<u8>> {
    selector.get(1..)?.chars().rev().map(|digit| Some(digit.to_digit(8)? as u8)).collect()
}

/// The lowest bit and the width of what a scalar selector names.
fn field(selector: &str) -> Option<(u8, u8)> {
    match selector.as_bytes() {
        [] => Some((0, 32)),
        [b'b', part @ b'0'..=b'3'] => Some(((part - b'0') * 8, 8)),
        [b'h', part @ b'0'..=b'1'] => Some(((part - b'0') * 16, 16)),
        _ => None,
    }
}

fn merge(into: u64, number: i128, (low, width): (u8, u8)) -> u64 {
    into & !(mask(width) << low) | (number as u64 & mask(width)) << low
}

/// `selectors` has those of the result and of each operand, with commas between.
pub fn decode(opcode: &mut Opcode<'_>, selectors: &str) -> Option<Meaning> {
    let mut selectors = selectors.split(',');
    let selectors = [(); 4].map(|()| selectors.next().unwrap_or_default());
    let signs: Vec<Sign> =
        opcode.types.iter().map(|ty| Some(integer_type(ty)?.0)).collect::<Option<_>>()?;
    let signs = match signs[..] {
        [a, b] => [Sign::Unsigned, a, b],
        _ => signs.try_into().ok()?,
    };
    let name = &opcode.name[1..];
    let Some(lanes @ (b'2' | b'4')) = name.bytes().last() else {
        return scalar(name, opcode, selectors, signs);
    };
    let (count, saturates) = (lanes - b'0', opcode.take("sat"));
    let compute = operation(name.trim_end_matches(['2', '4']), opcode)?;
    let limit =
        move |number, width| if saturates { saturate(number, (signs[0], width)) } else { number };
    let (width, accumulates) = (32 / count, opcode.take("add"));
    let chosen = |position: usize, first: u8| match selectors[position] {
        "" => Some((first..first + count).collect()),
        selector => parts(selector).filter(|parts| parts.iter().all(|&part| part < 2 * count)),
    };
    let (lanes, a, b) = (chosen(0, 0)?, chosen(1, 0)?, chosen(2, count)?);
    (a.len() == b.len() && lanes.iter().all(|&lane| usize::from(lane) < a.len())).then_some(())?;
    Some(Box::new(move |args| {
        let both = arg(args, 1) << 32 | arg(args, 0);
        let lane = |result: u64, lane: u8| {
            let [x, y] = [(&a, signs[1]), (&b, signs[2])]
                .map(|(parts, sign)| sign.read(both >> (parts[usize::from(lane)] * width), width));
            let number = limit(compute(x, y), width);
            if accumulates {
                result.wrapping_add(number as u64)
            } else {
                merge(result, number, (lane * width, width))
            }
        };
        (0..count).filter(|lane| lanes.contains(lane)).fold(arg(args, 2), lane) & mask(32)
    }))
}

fn scalar(
    name: &str,
    opcode: &mut Opcode<'_>,
    selectors: [&str; 4],
    signs: [Sign; 3],
) -> Option<Meaning> {
    let [_, minus_a, minus_b, minus_c] = selectors.map(|selector| selector.starts_with('-'));
    let [a, b] = [1, 2].map(|position| field(selectors[position].trim_start_matches('-')));
    let (a, b) = a.zip(b).filter(|_| selectors[0].is_empty())?;
    let compute: Operation = match name {
        "mad" if minus_a != minus_b => |x, y| -x * y,
        "mad" => |x, y| x * y,
        _ => operation(name, opcode)?,
    };
    // Where nothing is added, there is no third operand.
    opcode.take("add");
    let one = u64::from(opcode.take("po"));
    Some(Box::new(move |args| {
        let [x, y] = [(0, a), (1, b)]
            .map(|(at, (low, width))| signs[at + 1].read(arg(args, at) >> low, width));
        let c = if minus_c { arg(args, 2).wrapping_neg() } else { arg(args, 2) };
        (compute(x, y) as u64).wrapping_add(c).wrapping_add(one) & mask(32)
    }))
}
