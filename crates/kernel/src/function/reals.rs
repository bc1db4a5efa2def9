//! Floating-point arithmetic and comparisons.

use half::{bf16, f16};

use super::{Meaning, Opcode, arg};

/// A binary floating-point type. A double holds every number of each.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Half,
    Brain,
    Single,
    Double,
}

/// Rounds to a whole number.
pub type Rounding = fn(f64) -> f64;

impl Format {
    pub fn named(ty: &str) -> Option<Format> {
        Some(match ty {
            "f16" => Format::Half,
            "bf16" => Format::Brain,
            "f32" => Format::Single,
            "f64" => Format::Double,
            _ => return None,
        })
    }

    /// The bits of its fraction, its least normal number and its greatest.
    fn shape(self) -> (i32, f64, f64) {
        match self {
            Format::Half => (10, f16::MIN_POSITIVE.to_f64(), f16::MAX.to_f64()),
            Format::Brain => (7, bf16::MIN_POSITIVE.to_f64(), bf16::MAX.to_f64()),
            Format::Single => (23, f32::MIN_POSITIVE.into(), f32::MAX.into()),
            Format::Double => (52, f64::MIN_POSITIVE, f64::MAX),
        }
    }

    pub fn greatest(self) -> f64 {
        self.shape().2
    }

    pub fn read(self, bits: u64) -> f64 {
        match self {
            Format::Half => f16::from_bits(bits as u16).to_f64(),
            Format::Brain => bf16::from_bits(bits as u16).to_f64(),
            Format::Single => f32::from_bits(bits as u32).into(),
            Format::Double => f64::from_bits(bits),
        }
    }

    /// The bits of the nearest number.
    pub fn write(self, real: f64) -> u64 {
        // `half` would round twice.
        let nearest = || self.round(real, f64::round_ties_even);
        match self {
            // The card has one NaN. With the host's payloads, `a + b` could differ from `b + a`.
            Format::Half | Format::Brain if real.is_nan() => 0x7fff,
            Format::Single if real.is_nan() => 0x7fff_ffff,
            Format::Half => f16::from_f64(nearest()).to_bits().into(),
            Format::Brain => bf16::from_f64(nearest()).to_bits().into(),
            Format::Single => (real as f32).to_bits().into(),
            Format::Double => real.to_bits(),
        }
    }

    /// Rounds to a number of this format.
    pub fn round(self, real: f64, rounding: Rounding) -> f64 {
        let (fraction, least, greatest) = self.shape();
        if self == Format::Double || !real.is_finite() {
            return real;
        }
        let power = f64::from_bits(real.abs().max(least).to_bits() >> 52 << 52);
        let step = power / 2f64.powi(fraction);
        match rounding(real / step) * step {
            rounded if rounded.abs() <= greatest => rounded,
            _ if rounding(0.75f64.copysign(real)) == 0.0 => greatest.copysign(real),
            _ => f64::INFINITY.copysign(real),
        }
    }

    /// With `.ftz`, a subnormal number counts as a zero of its sign.
    pub fn flush(self, real: f64, flushes: bool) -> f64 {
        if flushes && real.abs() < self.shape().1 { 0f64.copysign(real) } else { real }
    }
}

/// What `.sat` or `.relu` does to a result.
pub fn limiter(opcode: &mut Opcode<'_>) -> fn(f64) -> f64 {
    match opcode.take_one(&["sat", "relu"]) {
        Some("sat") => |x| if x > 0.0 { x.min(1.0) } else { 0.0 },
        Some(_) => |x| if x <= 0.0 { 0.0 } else { x },
        None => |x| x,
    }
}

pub fn decode(opcode: &mut Opcode<'_>, format: Format) -> Option<Meaning> {
    let flushes = opcode.take("ftz");
    let read =
        move |args: &[u64], position| format.flush(format.read(arg(args, position)), flushes);
    if let Some(direction) = opcode.take_one(&["rz", "rm", "rp"]) {
        return directed(opcode, format, flushes, direction);
    }
    opcode.take_one(&["rn", "approx", "full", "noftz"]);
    let compute: fn(f64, f64, f64) -> f64 = match opcode.name {
        "setp" => {
            let holds = relation(opcode.modifiers.pop()?)?;
            return Some(Box::new(move |a| holds(read(a, 0), read(a, 1)).into()));
        }
        "testp" => {
            let holds = class(opcode.modifiers.pop()?)?;
            let subnormal = move |x: f64| x.abs() > 0.0 && format.flush(x, true) == 0.0;
            return Some(Box::new(move |a| holds(read(a, 0), subnormal(read(a, 0))).into()));
        }
        "min" | "max" => return Some(extreme(opcode, format, read)),
        "add" => |x, y, _| x + y,
        "sub" => |x, y, _| x - y,
        "mul" => |x, y, _| x * y,
        "div" => |x, y, _| x / y,
        "fma" | "mad" if format == Format::Double => f64::mul_add,
        "fma" | "mad" => |x, y, z| odd_sum(x * y, z),
        "neg" => |x, _, _| -x,
        "abs" => |x, _, _| x.abs(),
        "copysign" => |x, y, _| y.copysign(x),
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
    let limit = limiter(opcode);
    // Rounding a double once more is exact for the basic operations on narrower types.
    Some(Box::new(move |a| {
        let real = compute(read(a, 0), read(a, 1), read(a, 2));
        format.write(limit(format.flush(real, flushes)))
    }))
}

/// A sum or a product of floats that is rounded in one direction, as `expf` does.
fn directed(
    opcode: &mut Opcode<'_>,
    format: Format,
    flushes: bool,
    direction: &str,
) -> Option<Meaning> {
    (format == Format::Single).then_some(())?;
    let terms: fn(f64, f64, f64) -> [f64; 2] = match opcode.name {
        "add" => |x, y, _| [x, y],
        "sub" => |x, y, _| [x, -y],
        "mul" => |x, y, _| [x * y, 0f64.copysign(x * y)],
        "fma" | "mad" => |x, y, z| [x * y, z],
        _ => return None,
    };
    let (limit, is_down) = (limiter(opcode), direction == "rm");
    let rounding: Rounding = match direction {
        "rz" => f64::trunc,
        "rm" => f64::floor,
        _ => f64::ceil,
    };
    Some(Box::new(move |args| {
        let read = |position| format.flush(format.read(arg(args, position)), flushes);
        let [x, y] = terms(read(0), read(1), read(2));
        // Rounding down, a sum that is exactly zero is -0 unless both terms are +0.
        let sum = if is_down { -odd_sum(-x, -y) } else { odd_sum(x, y) };
        format.write(limit(format.flush(format.round(sum, rounding), flushes)))
    }))
}

/// A sum whose last bit is set if it is inexact, so that it can be rounded again.
fn odd_sum(x: f64, y: f64) -> f64 {
    let sum = x + y;
    let error = (x - (sum - (sum - x))) + (y - (sum - x));
    match error.partial_cmp(&0.0).filter(|_| sum.to_bits() & 1 == 0) {
        Some(std::cmp::Ordering::Greater) => sum.next_up(),
        Some(std::cmp::Ordering::Less) => sum.next_down(),
        _ => sum,
    }
}

fn relation(word: &str) -> Option<impl Fn(f64, f64) -> bool + use<>> {
    let unordered = word.strip_suffix('u');
    let holds: fn(&f64, &f64) -> bool = match unordered.unwrap_or(word) {
        "eq" => f64::eq,
        "ne" => f64::ne,
        "lt" => f64::lt,
        "le" => f64::le,
        "gt" => f64::gt,
        "ge" => f64::ge,
        "num" => |_, _| true,
        "nan" => |_, _| false,
        _ => return None,
    };
    let of_nan = unordered.is_some() || word == "nan";
    Some(move |x: f64, y: f64| if x.is_nan() || y.is_nan() { of_nan } else { holds(&x, &y) })
}

/// A test of a number, given whether it is subnormal. Zero counts as normal.
fn class(word: &str) -> Option<fn(f64, bool) -> bool> {
    Some(match word {
        "finite" => |x, _| x.is_finite(),
        "infinite" => |x, _| x.is_infinite(),
        "number" => |x, _| !x.is_nan(),
        "notanumber" => |x, _| x.is_nan(),
        "normal" => |x, subnormal| x.is_finite() && !subnormal,
        "subnormal" => |_, subnormal| subnormal,
        _ => return None,
    })
}

/// `min` or `max` of two or three operands, with -0 below +0.
fn extreme(
    opcode: &mut Opcode<'_>,
    format: Format,
    read: impl Fn(&[u64], usize) -> f64 + Send + Sync + 'static,
) -> Meaning {
    let [keeps_nan, magnitudes, xor_sign] = ["NaN", "abs", "xorsign"].map(|word| opcode.take(word));
    let least = opcode.name == "min";
    Box::new(move |args| {
        let all = (0..args.len()).map(|at| read(args, at));
        let negative = all.clone().filter(|x| x.is_sign_negative()).count() == 1;
        let numbers =
            all.clone().filter(|x| !x.is_nan()).map(|x| if magnitudes { x.abs() } else { x });
        let best =
            if least { numbers.min_by(f64::total_cmp) } else { numbers.max_by(f64::total_cmp) };
        let best = best.filter(|_| !(keeps_nan && all.clone().any(f64::is_nan)));
        format.write(best.map_or(f64::NAN, |best| if xor_sign && negative { -best } else { best }))
    })
}
