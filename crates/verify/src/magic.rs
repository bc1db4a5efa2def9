//! Division by magic numbers: a multiplication and a shift that stand for a quotient.

use kernel::*;

/// A value that is `dividend * multiplier >> shift`, computed without overflow for dividends below
/// half the word's range.
#[derive(Clone, Copy)]
pub struct Scaling {
    pub dividend: Value,
    multiplier: Value,
    form: Form,
    shift: Option<Value>,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// The low half of the product.
    Low,
    /// The high half.
    High(Sign),
    /// The high half plus the dividend.
    HighPlusDividend(Sign),
    /// Half of that, computed so that the sum cannot overflow.
    Average,
}

/// Three parameters with which a kernel divides.
#[derive(Clone, Debug, PartialEq)]
pub struct Divider {
    pub multiplier: String,
    pub shift: String,
    pub divisor: String,
}

fn operands(kernel: &Kernel, value: Value, op: Binary) -> Option<[Value; 2]> {
    (kernel[value].op == Op::Binary(op)).then(|| [kernel[value].args[0], kernel[value].args[1]])
}

/// The operands of a multiplication, with the one that the launch fixes last.
fn factors(kernel: &Kernel, value: Value, op: Binary) -> Option<[Value; 2]> {
    let fixed = |value: Value| matches!(kernel[value].op, Op::Const(_) | Op::Parameter(..));
    let [a, b] = operands(kernel, value, op)?;
    [[a, b], [b, a]].into_iter().find(|pair| fixed(pair[1]))
}

impl Scaling {
    pub fn of(kernel: &Kernel, value: Value) -> Option<Scaling> {
        let (product, shift) = match kernel[value].op {
            Op::Binary(Binary::Shr(_)) => (kernel[value].args[0], Some(kernel[value].args[1])),
            _ => (value, None),
        };
        let high = |value| {
            let mut signs = [Sign::Unsigned, Sign::Signed].into_iter();
            signs.find_map(|sign| factors(kernel, value, Binary::MulHigh(sign)).zip(Some(sign)))
        };
        let scaling = |[dividend, multiplier]: [Value; 2], form| Scaling {
            dividend,
            multiplier,
            form,
            shift,
        };
        if let Some((pair, sign)) = high(product) {
            return Some(scaling(pair, Form::High(sign)));
        } else if let Some(pair) = factors(kernel, product, Binary::Mul) {
            return shift.map(|_| scaling(pair, Form::Low));
        }
        let [a, b] = operands(kernel, product, Binary::Add)?;
        [[a, b], [b, a]]
            .into_iter()
            .find_map(|[upper, rest]| {
                let (pair, sign) = high(upper)?;
                if rest == pair[0] {
                    return Some(scaling(pair, Form::HighPlusDividend(sign)));
                }
                let [gap, one] = operands(kernel, rest, Binary::Shr(Sign::Unsigned))?;
                let halves = kernel.constant(one) == Some(1)
                    && operands(kernel, gap, Binary::Sub)? == [pair[0], upper];
                (halves && sign == Sign::Unsigned).then(|| scaling(pair, Form::Average))
            })
            // An arithmetic shift would take the sum's top bit for a sign.
            .filter(|scaling| {
                scaling.form != Form::HighPlusDividend(Sign::Unsigned)
                    || kernel[value].op != Op::Binary(Binary::Shr(Sign::Signed))
            })
    }

    /// The divisor, and the limit below which dividends are divided exactly, for known numbers.
    pub fn exact(&self, width: u8, known: impl Fn(Value) -> Option<u64>) -> Option<(u64, u64)> {
        let (bits, half) = (u128::from(known(self.multiplier)?), 1u128 << (width - 1));
        let (multiplier, dropped, limit) = match self.form {
            Form::Low => (bits, 0, half.checked_div(bits)?),
            Form::High(Sign::Signed) if bits >= half => return None,
            Form::High(_) => (bits, width, half),
            Form::HighPlusDividend(Sign::Signed) if bits >= half => (bits, width, half),
            Form::HighPlusDividend(Sign::Signed) => return None,
            Form::HighPlusDividend(Sign::Unsigned) => (bits + 2 * half, width, half),
            Form::Average => (bits + 2 * half, width + 1, half),
        };
        let shift = self.shift.map_or(Some(0), known).filter(|&shift| shift < width.into())?;
        let power =
            Some(u64::from(dropped) + shift).filter(|&power| power < 127 && multiplier > 0)?;
        // With n * excess < 2^power, the product exceeds n / divisor by less than 1 / divisor.
        let divisor = (1u128 << power).div_ceil(multiplier);
        let excess = multiplier * divisor - (1 << power);
        let limit = limit.min((1u128 << power).checked_div(excess)?);
        let meant =
            limit >= half.min(1 << 24) && divisor < half && (divisor > 1 || self.form != Form::Low);
        meant.then_some((divisor as u64, limit as u64))
    }

    /// The parameters that it takes its numbers from, if it is 32 bits wide and takes both so.
    pub fn parameters<'f>(&self, kernel: &Kernel, fields: &'f [Field]) -> Option<[&'f Field; 2]> {
        (self.form != Form::Low).then_some(())?;
        Some([field_of(kernel, fields, self.multiplier)?, field_of(kernel, fields, self.shift?)?])
    }
}

fn field_of<'f>(kernel: &Kernel, fields: &'f [Field], value: Value) -> Option<&'f Field> {
    let is = |field: &&Field| kernel[value].op == Op::Parameter(field.parameter, field.offset);
    fields.iter().find(is).filter(|field| field.ty.bytes == 4 && kernel[value].width == 32)
}

/// The struct that a field is directly in.
pub fn holder(field: &str) -> Option<&str> {
    Some(field.rsplit_once('.')?.0)
}

/// The dividers that a kernel seems to have. The divisor is the third field of a struct of three,
/// else the parameter that the quotient is multiplied by.
pub fn dividers(kernel: &Kernel) -> Vec<Divider> {
    let scalings = kernel.values().filter_map(|value| Some((value, Scaling::of(kernel, value)?)));
    let (fields, mut found) = (kernel.fields(), Vec::new());
    for (quotient, scaling) in scalings {
        let Some([multiplier, shift]) = scaling.parameters(kernel, &fields) else { continue };
        let siblings: Vec<&Field> = fields
            .iter()
            .filter(|field| {
                holder(&field.name).is_some_and(|name| Some(name) == holder(&shift.name))
            })
            .filter(|field| field.name != multiplier.name && field.name != shift.name)
            .collect();
        let multiplied = || {
            let is_quotient = |value: Value| {
                value == quotient
                    || matches!(kernel[value].op, Op::Select | Op::Phi)
                        && kernel[value].args.contains(&quotient)
            };
            kernel.values().find_map(|value| {
                let [by, divisor] = factors(kernel, value, Binary::Mul)?;
                field_of(kernel, &fields, divisor).filter(|_| is_quotient(by))
            })
        };
        let divisor = match siblings[..] {
            [only] if only.ty.bytes == 4 => Some(only),
            _ => multiplied(),
        };
        let divider = divisor.map(|divisor| Divider {
            multiplier: multiplier.name.clone(),
            shift: shift.name.clone(),
            divisor: divisor.name.clone(),
        });
        found.extend(divider.filter(|divider| !found.contains(divider)));
    }
    found
}

impl std::fmt::Display for Divider {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Divider { multiplier, shift, divisor } = self;
        write!(f, "magic({multiplier}, {shift}, {divisor})")
    }
}
