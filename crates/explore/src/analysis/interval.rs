//! Ranges of values, and arithmetic on them.

use model::{BinaryOp, Domain};

/// The values from `low` to `high`, both within `i32`. It is never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub low: i64,
    pub high: i64,
}

impl From<Domain> for Interval {
    fn from(domain: Domain) -> Interval {
        Interval { low: domain.min.into(), high: domain.max.into() }
    }
}

impl Interval {
    pub const ANY: Interval = Interval { low: i32::MIN as i64, high: i32::MAX as i64 };
    pub const BOOLEAN: Interval = Interval { low: 0, high: 1 };

    pub fn point(value: i32) -> Interval {
        Interval { low: value.into(), high: value.into() }
    }

    /// The least interval around some results, or everything if one of them wraps.
    pub fn around(values: impl IntoIterator<Item = i64>) -> Interval {
        let hull = values
            .into_iter()
            .map(|value| Interval { low: value, high: value })
            .reduce(Interval::join);
        hull.filter(|&hull| Interval::ANY.covers(hull)).unwrap_or(Interval::ANY)
    }

    pub fn only(self) -> Option<i32> {
        (self.low == self.high).then_some(self.low as i32)
    }

    pub fn contains(self, value: i64) -> bool {
        (self.low..=self.high).contains(&value)
    }

    pub fn covers(self, other: Interval) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    pub fn join(self, other: Interval) -> Interval {
        Interval { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub fn meet(self, other: Interval) -> Option<Interval> {
        let (low, high) = (self.low.max(other.low), self.high.min(other.high));
        (low <= high).then_some(Interval { low, high })
    }

    /// The bits that tell its values apart.
    pub fn bits(self) -> u32 {
        64 - (self.high - self.low).leading_zeros()
    }

    /// Joins, and once the range is large rounds it out to whole bits, so that iteration ends soon.
    pub fn widen(self, other: Interval, domain: Domain) -> Interval {
        let mut wide = self.join(other);
        if wide.bits() > 5 && wide.high > self.high {
            wide.high = if wide.high < 0 { -1 } else { all_ones(wide.high) };
        }
        if wide.bits() > 5 && wide.low < self.low {
            wide.low = if wide.low >= 0 { 0 } else { !all_ones(!wide.low) };
        }
        wide.meet(domain.into()).unwrap_or(domain.into())
    }

    /// The values of `self` for which `self op other` can be true.
    pub fn satisfying(self, op: BinaryOp, other: Interval) -> Option<Interval> {
        let Interval { low, high } = self;
        self.meet(match op {
            BinaryOp::Eq => other,
            BinaryOp::Lt => Interval { low, high: other.high - 1 },
            BinaryOp::Le => Interval { low, high: other.high },
            BinaryOp::Gt => Interval { low: other.low + 1, high },
            BinaryOp::Ge => Interval { low: other.low, high },
            BinaryOp::Ne if other.only().is_some() => Interval {
                low: low + i64::from(low == other.low),
                high: high - i64::from(high == other.low),
            },
            _ => self,
        })
    }

    /// The results of `a op b`, leaving out divisions by zero.
    pub fn binary(op: BinaryOp, a: Interval, b: Interval) -> Interval {
        use BinaryOp::*;
        if let Some(value) = a.only().zip(b.only()).and_then(|(a, b)| op.apply(a, b)) {
            return Interval::point(value);
        }
        let corners = |f: fn(i64, i64) -> i64| {
            Interval::around([
                f(a.low, b.low),
                f(a.low, b.high),
                f(a.high, b.low),
                f(a.high, b.high),
            ])
        };
        let plain_shift = b.low >= 0 && b.high < 32;
        match op {
            Add => corners(|a, b| a + b),
            Sub => corners(|a, b| a - b),
            Mul => corners(|a, b| a * b),
            Max => corners(i64::max),
            Div if !b.contains(0) => corners(|a, b| a / b),
            Div => Interval::around([a.low, a.high, -a.low, -a.high]),
            Rem => {
                let most = (b.low.abs().max(b.high.abs()) - 1).max(0);
                Interval { low: a.low.clamp(-most, 0), high: a.high.clamp(0, most) }
            }
            Shl if plain_shift => corners(|a, b| a << b),
            Shr if plain_shift => corners(|a, b| a >> b),
            Shr => a.join(Interval { low: a.low.min(0), high: a.high.max(0) }),
            BitAnd if a.low >= 0 || b.low >= 0 => {
                let bound = |side: Interval| if side.low >= 0 { side.high } else { i64::MAX };
                Interval { low: 0, high: bound(a).min(bound(b)) }
            }
            BitOr | BitXor if a.low >= 0 && b.low >= 0 => {
                Interval { low: 0, high: all_ones(a.high | b.high) }
            }
            Shl | BitAnd | BitOr | BitXor => Interval::ANY,
            Eq | Ne | Lt | Le | Gt | Ge => {
                let can_be = |op| i64::from(a.satisfying(op, b).is_some());
                Interval { low: 1 - op.negated().map_or(1, can_be), high: can_be(op) }
            }
            And | Or => Interval::BOOLEAN,
        }
    }
}

/// The least number of the form 2^k - 1 that is at least `value`.
fn all_ones(value: i64) -> i64 {
    (value as u64 + 1).next_power_of_two() as i64 - 1
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn every_result_lies_in_the_interval() {
        use BinaryOp::*;
        let mut random = SmallRng::seed_from_u64(1);
        let edges = [0, 1, -1, 31, 255, i32::MAX, i32::MIN];
        let mut pick = || {
            let mut three = [(); 3].map(|()| {
                edges.choose(&mut random).unwrap().wrapping_add(random.random_range(-3..4))
            });
            three.sort();
            (
                Interval { low: three[0].into(), high: three[2].into() },
                *three.choose(&mut random).unwrap(),
            )
        };
        for _ in 0..20_000 {
            let ((left, a), (right, b)) = (pick(), pick());
            for op in [
                Add, Sub, Mul, Div, Rem, Shl, Shr, BitAnd, BitOr, BitXor, Max, Eq, Ne, Lt, Le, Gt,
                Ge,
            ] {
                let range = Interval::binary(op, left, right);
                assert!(
                    op.apply(a, b).is_none_or(|value| range.contains(value.into())),
                    "{a} {op:?} {b}: {range:?}"
                );
            }
        }
    }
}
