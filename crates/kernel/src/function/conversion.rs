//! `cvt`, between integers and floating-point numbers of 16 bits or more.

use super::reals::{Format, Rounding, limiter};
use super::{Meaning, Opcode, arg, integer_type, saturate};
use crate::mask;

fn rounding(opcode: &mut Opcode<'_>, names: [&str; 4]) -> Option<Rounding> {
    let modes: [Rounding; 4] = [f64::round_ties_even, f64::trunc, f64::floor, f64::ceil];
    names.into_iter().zip(modes).find(|(name, _)| opcode.take(name)).map(|(_, mode)| mode)
}

pub fn decode(opcode: &mut Opcode<'_>) -> Option<Meaning> {
    let (to, from) = (*opcode.types.first()?, *opcode.types.get(1)?);
    if opcode.take("pack") && opcode.take("sat") {
        let (to, from) = (integer_type(to)?, integer_type(from)?);
        let part = move |bits| saturate(from.0.read(bits, from.1), to) as u64 & mask(to.1);
        return Some(Box::new(move |a| {
            ((arg(a, 2) << to.1 | part(arg(a, 0))) << to.1 | part(arg(a, 1))) & mask(32)
        }));
    } else if let (Some(half @ ("f16" | "bf16")), "f32") = (to.strip_suffix("x2"), from) {
        opcode.types[0] = half;
        let each = decode(opcode)?;
        return Some(Box::new(move |a| each(&[arg(a, 0)]) << 16 | each(&[arg(a, 1)])));
    }
    let whole = rounding(opcode, ["rni", "rzi", "rmi", "rpi"]).unwrap_or(|x| x);
    let flushes = opcode.take("ftz");
    let flush = move |format: Format, real| format.flush(real, flushes && format == Format::Single);
    let Some(target) = Format::named(to) else {
        let (to, saturates) = (integer_type(to)?, opcode.take("sat"));
        let Some(source) = Format::named(from) else {
            let (sign, width) = integer_type(from).filter(|_| saturates)?;
            return Some(Box::new(move |a| {
                saturate(sign.read(arg(a, 0), width), to) as u64 & mask(to.1)
            }));
        };
        let of_nan = u64::from(source == Format::Double || to.1 == 64) << (to.1 - 1);
        return Some(Box::new(move |a| match flush(source, source.read(arg(a, 0))) {
            real if real.is_nan() => of_nan,
            real => saturate(whole(real) as i128, to) as u64 & mask(to.1),
        }));
    };
    let mode = rounding(opcode, ["rn", "rz", "rm", "rp"]).unwrap_or(f64::round_ties_even);
    let limit = limiter(opcode);
    let most = if opcode.take("satfinite") { target.greatest() } else { f64::INFINITY };
    let finish = move |real: f64| {
        target.write(limit(flush(target, target.round(real, mode))).clamp(-most, most))
    };
    Some(match Format::named(from) {
        Some(source) => Box::new(move |a| finish(whole(flush(source, source.read(arg(a, 0)))))),
        None => {
            let (sign, width) = integer_type(from)?;
            Box::new(move |a| finish(to_double(sign.read(arg(a, 0), width), target, mode)))
        }
    })
}

/// A double that the target format rounds as it would round the number.
fn to_double(number: i128, target: Format, mode: Rounding) -> f64 {
    let spare = (128 - number.unsigned_abs().leading_zeros()).saturating_sub(53);
    let (kept, rest, step) = (number >> spare, number & ((1 << spare) - 1), 1 << spare);
    if target != Format::Double {
        return ((kept | i128::from(rest != 0)) << spare) as f64;
    }
    // A small number of the same sign and parity is rounded in its place.
    let small = if number < 0 { (kept & 1) - 2 } else { kept & 1 };
    let rounded = mode(small as f64 + rest as f64 / f64::from(step)) as i128;
    ((kept - small + rounded) << spare) as f64
}
