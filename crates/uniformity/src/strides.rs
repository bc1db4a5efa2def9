//! How much each value grows from one thread to the next.

use kernel::*;

use crate::Uniformity;

/// The difference between neighbouring threads along an axis, if no arithmetic wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stride {
    /// The same for all neighbours, but set by the inputs.
    Uniform,
    /// No pattern is known.
    Irregular,
    /// This much.
    #[serde(untagged)]
    Constant(i64),
}

impl Stride {
    fn combine(self, other: Stride, op: fn(i64, i64) -> i64) -> Stride {
        match (self, other) {
            (Stride::Constant(a), Stride::Constant(b)) => Stride::Constant(op(a, b)),
            (Stride::Irregular, _) | (_, Stride::Irregular) => Stride::Irregular,
            _ => Stride::Uniform,
        }
    }
}

impl Uniformity<'_> {
    /// The stride of every value along one axis of the block.
    pub fn strides(&self, axis: u8) -> Vec<Stride> {
        let kernel = self.kernel;
        // A phi starts from the arguments that are known, and only ever gets less regular.
        let mut strides: Vec<Option<Stride>> = vec![None; kernel.insts.len()];
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for value in kernel.values().filter(|&value| kernel[value].width > 0) {
                let new = self.stride(value, axis, &strides);
                let old = &mut strides[value.index()];
                let merged = match *old {
                    Some(old) if old != new => {
                        if new == Stride::Uniform && old != Stride::Irregular {
                            new
                        } else {
                            Stride::Irregular
                        }
                    }
                    _ => new,
                };
                changed |= old.replace(merged) != Some(merged);
            }
        }
        strides.into_iter().map(|stride| stride.unwrap_or(Stride::Irregular)).collect()
    }

    fn stride(&self, value: Value, axis: u8, known: &[Option<Stride>]) -> Stride {
        const ZERO: Stride = Stride::Constant(0);
        let (kernel, inst, home) = (self.kernel, &self.kernel[value], self.homes[value.index()]);
        let varies = |variance: crate::Variance| variance.possible >> axis & 1 == 1;
        let of = |&arg: &Value| {
            if varies(self.leaving(arg, home)) {
                Some(Stride::Irregular)
            } else {
                known[arg.index()]
            }
        };
        let arg = |position: usize| of(&inst.args[position]).unwrap_or(Stride::Irregular);
        let number = |position: usize| {
            let constant = kernel.constant(inst.args[position]);
            constant.map(|bits| Sign::Signed.read(bits, kernel[inst.args[position]].width) as i64)
        };
        let common = |args: &[Value]| {
            let strides = args.iter().filter_map(of);
            strides.reduce(|a, b| {
                if a == b { a } else { a.combine(b, |a, _| a).combine(Stride::Uniform, |a, _| a) }
            })
        };
        match inst.op {
            _ if !varies(self.of(value)) => ZERO,
            Op::Special(Special::Thread(_)) => Stride::Constant(1),
            Op::Special(Special::Lane) if axis == 0 => Stride::Constant(1),
            Op::Phi if !varies(self.join(home)) => common(&inst.args).unwrap_or(Stride::Irregular),
            Op::Select if arg(0) == ZERO => common(&inst.args[1..]).unwrap_or(Stride::Irregular),
            Op::ZeroExtend | Op::SignExtend | Op::Extract(0) if inst.width >= 16 => arg(0),
            Op::Binary(Binary::Add) => arg(0).combine(arg(1), i64::wrapping_add),
            Op::Binary(Binary::Sub) => arg(0).combine(arg(1), i64::wrapping_sub),
            Op::Binary(Binary::Mul) if arg(1) == ZERO => arg(0)
                .combine(number(1).map_or(Stride::Uniform, Stride::Constant), i64::wrapping_mul),
            Op::Binary(Binary::Mul) if arg(0) == ZERO => {
                arg(1).combine(Stride::Uniform, i64::wrapping_mul)
            }
            Op::Binary(Binary::Shl) if arg(1) == ZERO => arg(0)
                .combine(number(1).map_or(Stride::Uniform, Stride::Constant), |a, by| {
                    a.wrapping_shl(by as u32)
                }),
            // Keeping five low bits or more changes nothing within a warp, and nor does `mul24`.
            Op::Binary(Binary::And)
                if number(1)
                    .is_some_and(|mask| mask >= 31 && (mask as u64 + 1).is_power_of_two())
                    && arg(0) == Stride::Constant(1) =>
            {
                arg(0)
            }
            Op::Binary(Binary::Shr(_))
                if let (Stride::Constant(step), Some(by @ 0..32)) = (arg(0), number(1))
                    && step % (1 << by) == 0 =>
            {
                Stride::Constant(step >> by)
            }
            _ => Stride::Irregular,
        }
    }
}
