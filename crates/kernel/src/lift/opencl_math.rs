//! OpenCL's arithmetic built-ins, lane by lane.

use super::opencl::{Builtin, Shape, store_lanes};
use crate::Binary::*;
use crate::*;

/// Functions that one PTX instruction computes.
const INSTRUCTIONS: &[(&str, &str)] = &[
    ("fabs", "abs"),
    ("sqrt", "sqrt.rn"),
    ("fma", "fma.rn"),
    ("mad", "fma.rn"),
    ("fmin", "min"),
    ("fmax", "max"),
    ("min", "min"),
    ("max", "max"),
    ("divide", "div.rn"),
    ("recip", "rcp.rn"),
    ("rsqrt", "rsqrt.approx"),
];

/// Functions that yield one lane for each lane of their arguments, and stay uninterpreted.
const LANEWISE: &str = "acos acosh acospi asin asinh asinpi atan atan2 atanh atanpi atan2pi cbrt \
    copysign cos cosh cospi erf erfc exp exp2 exp10 expm1 fdim fmod hypot ldexp lgamma log log2 \
    log10 log1p logb maxmag minmag nextafter pow pown powr remainder rootn round sin sinh sinpi tan \
    tanh tanpi tgamma degrees radians sign smoothstep step add_sat sub_sat mad_sat hadd rhadd nan";

/// Other functions without effects, whose results stay uninterpreted word by word.
const OTHERS: &str = "cross normalize distance fast_normalize fast_distance ilogb isnormal \
    signbit isordered isunordered islessgreater isfinite isinf upsample";

const COMPARISONS: &[(&str, &str)] = &[
    ("isequal", "eq"),
    ("isnotequal", "neu"),
    ("isgreater", "gt"),
    ("isgreaterequal", "ge"),
    ("isless", "lt"),
    ("islessequal", "le"),
    ("isnan", "nan"),
];

fn lookup(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    table.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
}

/// PTX's word for the rounding that a name ends in.
pub fn rounding(name: &str) -> Option<&'static str> {
    lookup(&[("rte", "rn"), ("rtz", "rz"), ("rtp", "rp"), ("rtn", "rm")], name.rsplit('_').next()?)
}

impl Builtin<'_> {
    pub fn compute(&self, b: &mut Builder) -> Option<()> {
        let shape = *self.shapes.first()?;
        let count = self.args.iter().map(Vec::len).max()?;
        let lane = |index: usize| -> Vec<Value> {
            let args = self.args.iter().zip(&self.shapes).filter(|(_, shape)| !shape.pointer);
            args.map(|(lanes, _)| lanes[index % lanes.len()]).collect()
        };
        let (mut sign, ty) = (shape.sign, shape.ptx());
        let lanes: Vec<Value> = match (self.name, &self.args[..]) {
            ("sincos" | "fract" | "modf" | "frexp" | "lgamma_r" | "remquo", [.., pointer]) => {
                let width = self.shapes.last().filter(|shape| shape.pointer)?.width;
                let mut result = |part, width| -> Vec<Value> {
                    let name = format!("cl.{}.{ty}#{part}", self.name);
                    (0..count).map(|index| b.pure(&name, &lane(index), width)).collect()
                };
                let (returned, stored) = (result(0, shape.width), result(1, width));
                store_lanes(b, Space::Generic, pointer[0], &stored);
                returned
            }
            _ if self.shapes.iter().any(|shape| shape.pointer) => return None,
            ("dot", [x, y]) => vec![dot(b, shape, x, y)],
            ("length" | "fast_length", [x]) => {
                let square = dot(b, shape, x, x);
                vec![b.pure(&format!("sqrt.rn.{ty}"), &[square], shape.width)]
            }
            ("any" | "all", [x]) => {
                let op = if self.name == "any" { Or } else { And };
                let merged = x.iter().copied().reduce(|x, y| b.binary(op, x, y))?;
                sign = Sign::Unsigned;
                vec![b.push(Op::Extract(shape.width - 1), &[merged], 1)]
            }
            ("shuffle" | "shuffle2", [sources @ .., picks]) => {
                let sources = sources.concat();
                let pick = |&index: &Value| {
                    let index = b.resize(index, 32, Sign::Unsigned);
                    let index = b.with(And, index, sources.len().checked_sub(1)? as u64);
                    Some((0..).zip(&sources).fold(sources[0], |rest, (position, &source)| {
                        let chosen = b.equals(index, position);
                        b.select(chosen, source, rest)
                    }))
                };
                picks.iter().map(pick).collect::<Option<_>>()?
            }
            (name, [x]) if name.starts_with("convert_") => {
                let target = Shape::parse(name.split('_').nth(1)?);
                sign = target.sign;
                x.iter().map(|&value| convert(b, name, shape, target, value)).collect()
            }
            (name, _) if OTHERS.split_whitespace().any(|other| other == name) => {
                let words = self.args.concat();
                self.call.fill(b, |b, word| b.pure(&format!("cl.{name}.{ty}#{word}"), &words, 32));
                return (self.call.result_bytes(b) >= 4).then_some(());
            }
            _ => (0..count)
                .map(|index| self.lane(b, shape, count > 1, &lane(index)))
                .collect::<Option<_>>()?,
        };
        self.call.give(b, &lanes, sign)
    }

    fn lane(&self, b: &mut Builder, shape: Shape, vector: bool, args: &[Value]) -> Option<Value> {
        let name = self.name.trim_start_matches("native_").trim_start_matches("half_");
        Some(match (name, args) {
            ("select", &[no, yes, pick]) => {
                let top = Op::Extract(b.width(pick) - 1);
                let pick = if vector { b.push(top, &[pick], 1) } else { b.is_set(pick) };
                b.select(pick, yes, no)
            }
            ("bitselect", &[no, yes, pick]) => {
                let difference = b.binary(Xor, no, yes);
                let flips = b.binary(And, difference, pick);
                b.binary(Xor, no, flips)
            }
            _ if !shape.float
                && let Some(value) = integer(b, name, shape, args) =>
            {
                value
            }
            _ => self.float_lane(b, shape, vector, name, args)?,
        })
    }

    fn float_lane(
        &self,
        b: &mut Builder,
        shape: Shape,
        vector: bool,
        name: &str,
        args: &[Value],
    ) -> Option<Value> {
        let (ty, width) = (shape.ptx(), shape.width);
        if let Some(relation) = lookup(COMPARISONS, name) {
            let holds =
                b.pure(&format!("setp.{relation}.{ty}"), &[args[0], args[args.len() - 1]], 1);
            return Some(if vector {
                b.resize(holds, width, Sign::Signed)
            } else {
                b.resize(holds, 32, Sign::Unsigned)
            });
        }
        let [log2_e, ln_2] = [std::f32::consts::LOG2_E, std::f32::consts::LN_2]
            .map(|c| b.constant(c.to_bits().into(), 32));
        let approximate = name != self.name && width == 32;
        let mut apply =
            |opcode: &str, args: &[Value]| b.pure(&format!("{opcode}.{ty}"), args, width);
        let whole =
            lookup(&[("floor", "rmi"), ("ceil", "rpi"), ("trunc", "rzi"), ("rint", "rni")], name);
        Some(match (name, args) {
            _ if let Some(opcode) = lookup(INSTRUCTIONS, name) => apply(opcode, args),
            _ if let Some(rounding) = whole => apply(&format!("cvt.{rounding}.{ty}"), args),
            ("clamp", &[x, low, high]) => {
                let raised = apply("max", &[x, low]);
                apply("min", &[raised, high])
            }
            ("mix", &[x, y, share]) => {
                let span = apply("sub", &[y, x]);
                apply("fma.rn", &[span, share, x])
            }
            ("sin" | "cos", _) if approximate => apply(&format!("{name}.approx"), args),
            ("exp2", _) if approximate => apply("ex2.approx", args),
            ("log2", _) if approximate => apply("lg2.approx", args),
            ("exp", &[x]) if approximate => {
                let scaled = apply("mul", &[x, log2_e]);
                apply("ex2.approx", &[scaled])
            }
            ("log", _) if approximate => {
                let binary = apply("lg2.approx", args);
                apply("mul", &[binary, ln_2])
            }
            _ if LANEWISE.split_whitespace().any(|known| known == name) => {
                apply(&format!("cl.{name}"), args)
            }
            _ => return None,
        })
    }
}

fn dot(b: &mut Builder, shape: Shape, x: &[Value], y: &[Value]) -> Value {
    let (zero, opcode) = (b.constant(0, shape.width), format!("fma.rn.{}", shape.ptx()));
    x.iter().zip(y).fold(zero, |sum, (&x, &y)| b.pure(&opcode, &[x, y, sum], shape.width))
}

fn integer(
    b: &mut Builder,
    name: &str,
    Shape { width, sign, .. }: Shape,
    args: &[Value],
) -> Option<Value> {
    let wide = width.max(32);
    let args: Vec<Value> = args.iter().map(|&arg| b.resize(arg, wide, sign)).collect();
    let value = match (name, &args[..]) {
        ("min", &[x, y]) => b.binary(Min(sign), x, y),
        ("max", &[x, y]) => b.binary(Max(sign), x, y),
        ("clamp", &[x, low, high]) => {
            let raised = b.binary(Max(sign), x, low);
            b.binary(Min(sign), raised, high)
        }
        ("abs" | "abs_diff", &[x, ..]) => {
            let y = args.get(1).copied().unwrap_or(b.constant(0, wide));
            let (high, low) = (b.binary(Max(sign), x, y), b.binary(Min(sign), x, y));
            b.binary(Sub, high, low)
        }
        ("mul24" | "mad24" | "mul_hi" | "mad_hi", &[x, y, ..]) => {
            let product = match name.ends_with("hi") {
                true if width < 32 => return None,
                true => b.binary(MulHigh(sign), x, y),
                false => b.binary(Mul, x, y),
            };
            args.get(2).map_or(product, |&z| b.binary(Add, product, z))
        }
        ("rotate", &[x, by]) if width >= 32 => {
            let by = b.resize(by, 32, Sign::Unsigned);
            let (left, full) =
                (b.with(And, by, u64::from(width - 1)), b.constant(width.into(), 32));
            let right = b.binary(Sub, full, left);
            let (high, low) = (b.binary(Shl, x, left), b.binary(Shr(Sign::Unsigned), x, right));
            b.binary(Or, high, low)
        }
        ("clz" | "popcount", &[x]) => {
            let x = b.with(And, x, mask(width));
            let count = b.pure(&format!("{}.b{wide}", &name[..name.len().min(4)]), &[x], 32);
            b.with(Sub, count, if name == "clz" { (wide - width).into() } else { 0 })
        }
        _ => return None,
    };
    Some(b.resize(value, width, Sign::Unsigned))
}

fn convert(b: &mut Builder, name: &str, from: Shape, to: Shape, value: Value) -> Value {
    let rounding = rounding(name);
    let mode = match (from.float, to.float) {
        _ if from.ptx() == to.ptx() => return value,
        (false, false) if !name.contains("_sat") => return b.resize(value, to.width, from.sign),
        (false, false) => {
            let ((low, high), (least, most)) =
                (to.sign.limits(to.width), from.sign.limits(from.width));
            let wide = b.resize(value, from.width.max(32), from.sign);
            let raised = b.with(Max(from.sign), wide, low.max(least) as u64);
            let clamped = b.with(Min(from.sign), raised, high.min(most) as u64);
            return b.resize(clamped, to.width, from.sign);
        }
        (true, false) => format!(".{}i", rounding.unwrap_or("rz")),
        (true, true) if to.width > from.width => String::new(),
        (_, true) => format!(".{}", rounding.unwrap_or("rn")),
    };
    b.pure(&format!("cvt{mode}.{}.{}", to.ptx(), from.ptx()), &[value], to.width)
}
