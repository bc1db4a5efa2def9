//! The exact meanings of named operations: floating point, bit counts and atomics.

use crate::{Sign, mask};

/// Computes a result from its operands' bits. An atomic's first operand is the old contents.
pub type Function = Box<dyn Fn(&[u64]) -> u64>;

fn arg(args: &[u64], position: usize) -> u64 {
    args.get(position).copied().unwrap_or(0)
}

fn reader(ty: &str) -> Option<fn(u64) -> f64> {
    Some(match ty {
        "f16" => |bits| half::f16::from_bits(bits as u16).to_f64(),
        "bf16" => |bits| half::bf16::from_bits(bits as u16).to_f64(),
        "f32" => |bits| f32::from_bits(bits as u32).into(),
        "f64" => f64::from_bits,
        _ => return None,
    })
}

/// Rounding a double once more is exact for the basic operations on narrower types.
fn writer(ty: &str) -> Option<fn(f64) -> u64> {
    Some(match ty {
        "f16" => |real| half::f16::from_f64(real).to_bits().into(),
        "bf16" => |real| half::bf16::from_f64(real).to_bits().into(),
        "f32" => |real| (real as f32).to_bits().into(),
        "f64" => f64::to_bits,
        _ => return None,
    })
}

/// The meaning of an opcode, where we have it. Approximate instructions get the exact result,
/// which is within their tolerance.
pub fn decode(opcode: &str) -> Option<Function> {
    let words: Vec<&str> = opcode.trim_start_matches("cl.").split('.').collect();
    let ty = *words.last()?;
    if words.iter().any(|word| matches!(*word, "rz" | "rm" | "rp" | "relu" | "NaN" | "satfinite")) {
        return None;
    } else if let Some(single) = opcode.strip_suffix("x2").filter(|_| words[0] != "setp") {
        let each = decode(single).filter(|_| single.ends_with("16") && words[0] != "cvt")?;
        let half = move |args: &[u64], low: u32| {
            each(&args.iter().map(|arg| arg >> low & 0xffff).collect::<Vec<_>>()) << low
        };
        return Some(Box::new(move |args| half(args, 0) | half(args, 16)));
    } else if words[0] == "cvt" && opcode.ends_with("16x2.f32") {
        let each = decode(&opcode.replace("x2", ""))?;
        return Some(Box::new(move |args| each(&[arg(args, 0)]) << 16 | each(&[arg(args, 1)])));
    } else if words[0] == "cvt" {
        return convert(&words);
    }
    let Some((read, write)) = reader(ty).zip(writer(ty)) else { return integer(&words) };
    if words[0] == "setp" {
        let relation = *words.get(1)?;
        let unordered = relation.len() == 3 && relation != "num";
        let holds: fn(&f64, &f64) -> bool = match relation.get(..2)? {
            "eq" => f64::eq,
            "ne" => f64::ne,
            "lt" => f64::lt,
            "le" => f64::le,
            "gt" => f64::gt,
            "ge" => f64::ge,
            "nu" => |_, _| true,
            _ => |_, _| false,
        };
        return Some(Box::new(move |args| {
            let (x, y) = (read(arg(args, 0)), read(arg(args, 1)));
            if x.is_nan() || y.is_nan() { unordered } else { holds(&x, &y) }.into()
        }));
    }
    let compute: fn(f64, f64, f64) -> f64 = match words[0] {
        "add" => |x, y, _| x + y,
        "sub" => |x, y, _| x - y,
        "mul" => |x, y, _| x * y,
        "div" => |x, y, _| x / y,
        "fma" | "mad" if ty == "f32" => |x, y, z| (x as f32).mul_add(y as f32, z as f32).into(),
        "fma" | "mad" => f64::mul_add,
        "neg" => |x, _, _| -x,
        "abs" => |x, _, _| x.abs(),
        "min" => |x, y, _| x.min(y),
        "max" => |x, y, _| x.max(y),
        "copysign" if !opcode.starts_with("cl.") => |x, y, _| y.copysign(x),
        "rcp" => |x, _, _| x.recip(),
        "sqrt" => |x, _, _| x.sqrt(),
        "rsqrt" => |x, _, _| x.sqrt().recip(),
        "sin" => |x, _, _| x.sin(),
        "cos" => |x, _, _| x.cos(),
        "tanh" => |x, _, _| x.tanh(),
        "ex2" | "exp2" => |x, _, _| x.exp2(),
        "lg2" | "log2" => |x, _, _| x.log2(),
        "exp" => |x, _, _| x.exp(),
        "log" => |x, _, _| x.ln(),
        "pow" => |x, y, _| x.powf(y),
        "round" => |x, _, _| x.round(),
        _ => return None,
    };
    let limit = limiter(&words);
    Some(Box::new(move |a| {
        write(limit(compute(read(arg(a, 0)), read(arg(a, 1)), read(arg(a, 2)))))
    }))
}

fn limiter(words: &[&str]) -> fn(f64) -> f64 {
    if words.contains(&"sat") { |x| if x > 0.0 { x.min(1.0) } else { 0.0 } } else { |x| x }
}

fn integer_type(ty: &str) -> Option<(Sign, u8)> {
    let width = ty.strip_prefix(['b', 'u', 's'])?.parse().ok().filter(|w| (8..=64).contains(w))?;
    Some((if ty.starts_with('s') { Sign::Signed } else { Sign::Unsigned }, width))
}

fn convert(words: &[&str]) -> Option<Function> {
    let [.., to, from] = *words else { return None };
    let round: fn(f64) -> f64 = match words[1] {
        "rni" => f64::round_ties_even,
        "rzi" => f64::trunc,
        "rmi" => f64::floor,
        "rpi" => f64::ceil,
        _ => |x| x,
    };
    let limit = limiter(words);
    Some(match (reader(from), writer(to)) {
        (Some(read), Some(write)) => Box::new(move |a| write(limit(round(read(arg(a, 0)))))),
        (None, Some(write)) => {
            let (sign, width) = integer_type(from)?;
            Box::new(move |a| write(limit(sign.read(arg(a, 0), width) as f64)))
        }
        (Some(read), None) => {
            let (sign, width) = integer_type(to)?;
            let (low, high) = sign.limits(width);
            Box::new(move |a| {
                (round(read(arg(a, 0))) as i128).clamp(low, high) as u64 & mask(width)
            })
        }
        (None, None) => return None,
    })
}

/// The position of the highest bit that differs from the sign.
fn highest_bit(number: i128) -> Option<u32> {
    number.max(!number).checked_ilog2()
}

fn integer(words: &[&str]) -> Option<Function> {
    let ([name, ty] | ["bfind", name @ "shiftamt", ty]) = *words else { return None };
    let (sign, width) = integer_type(ty)?;
    let compute: fn(u64, u64, u64, Sign, u8) -> u64 = match name {
        "bfind" => |x, _, _, sign, w| highest_bit(sign.read(x, w)).unwrap_or(u32::MAX).into(),
        "shiftamt" => |x, _, _, sign, w| {
            highest_bit(sign.read(x, w)).map_or(u32::MAX, |bit| u32::from(w) - 1 - bit).into()
        },
        "popc" => |x, _, _, _, _| x.count_ones().into(),
        "clz" => |x, _, _, _, width| u64::from(x.leading_zeros()) - (64 - u64::from(width)),
        "brev" => |x, _, _, _, width| x.reverse_bits() >> (64 - width),
        "sad" => {
            |x, y, z, sign, w| z.wrapping_add(sign.read(x, w).abs_diff(sign.read(y, w)) as u64)
        }
        "prmt" => |x, y, picks, _, _| {
            let byte = |pick: u64| {
                let byte = (y << 32 | x) >> (8 * (pick & 7)) & 0xff;
                if pick & 8 == 0 { byte } else { (byte >> 7) * 0xff }
            };
            (0..4).map(|lane| byte(picks >> (4 * lane)) << (8 * lane)).sum()
        },
        "add" => |old, x, _, _, _| old.wrapping_add(x),
        "and" => |old, x, _, _, _| old & x,
        "or" => |old, x, _, _, _| old | x,
        "xor" => |old, x, _, _, _| old ^ x,
        "exch" => |_, x, _, _, _| x,
        "cas" => |old, expected, x, _, _| if old == expected { x } else { old },
        "inc" => |old, limit, _, _, _| if old >= limit { 0 } else { old + 1 },
        "dec" => |old, limit, _, _, _| if old == 0 || old > limit { limit } else { old - 1 },
        "min" => |old, x, _, sign, w| sign.read(old, w).min(sign.read(x, w)) as u64,
        "max" => |old, x, _, sign, w| sign.read(old, w).max(sign.read(x, w)) as u64,
        _ => return None,
    };
    Some(Box::new(move |a| compute(arg(a, 0), arg(a, 1), arg(a, 2), sign, width) & mask(width)))
}

/// The result of an opcode on constants, where every card gives exactly that.
pub fn evaluate_exactly(opcode: &str, operands: &[u64]) -> Option<u64> {
    let exact = ["cvt.", "setp.", "popc.", "clz.", "brev.", "bfind.", "div.rn", "sqrt.rn"];
    let plain = exact.iter().any(|prefix| opcode.starts_with(prefix)) && !opcode.contains("ftz");
    // A double holds every 32-bit integer, and a card's NaN has its own bits.
    let small = !opcode.ends_with("64")
        || operands.iter().all(|&bits| bits < 1 << 53)
        || opcode.ends_with("f64");
    let bits = decode(opcode).filter(|_| plain && small)?(operands);
    let read = opcode.split('.').find(|word| ptx::type_bits(word).is_some()).and_then(reader);
    read.is_none_or(|read| !read(bits).is_nan()).then_some(bits)
}
