//! Machine words as terms. A word of `w` bits is any integer with the right remainder modulo 2^w;
//! a word of one bit is a formula.

use kernel::{Binary, Compare, Sign};

use super::range::Range;
use super::term::{Term, Terms};

/// The most constants in a table that an operation is applied to one by one.
const LARGEST_TABLE: usize = 70;

impl Terms {
    /// The number that a word stands for.
    pub fn read(&mut self, word: Term, width: u8, sign: Sign) -> Term {
        let limits = Range::of_type(sign, width);
        if self[word].is_formula() {
            let (set, clear) = (self.int(if sign == Sign::Signed { -1 } else { 1 }), self.int(0));
            return self.ite(word, set, clear);
        } else if self.range(word).within(limits) {
            return word;
        } else if self.is_table(word, LARGEST_TABLE) {
            return self.distribute(word, &mut |terms, leaf| terms.read(leaf, width, sign));
        }
        let raised = self.offset(word, -limits.low);
        let room = self.combine(&[(word, -1)], limits.high);
        let is_small = self.stays_small(word, width);
        if is_small && sign == Sign::Signed
            || (is_small || self.is_natural(room)) && self.is_natural(raised)
        {
            return word;
        }
        let wrapped = self.mod_by(raised, 1 << width);
        self.offset(wrapped, limits.low)
    }

    /// A word read in whichever way needs no wrapping, if one does.
    fn plain(&mut self, word: Term, width: u8) -> Term {
        let unsigned = self.range(word).within(Range::of_type(Sign::Unsigned, width));
        if unsigned { word } else { self.read(word, width, Sign::Signed) }
    }

    /// The result of comparing two words.
    pub fn compare(&mut self, op: Compare, a: Term, b: Term, width: u8) -> Term {
        match op {
            Compare::Equal if width == 1 => self.equal(a, b),
            Compare::Equal => {
                let difference = self.sub(a, b);
                let near = self.range(difference).magnitude() < 1 << width;
                let difference =
                    if near { difference } else { self.read(difference, width, Sign::Signed) };
                self.zero(difference)
            }
            Compare::Less(sign) => {
                let (a, b) = (self.read(a, width, sign), self.read(b, width, sign));
                self.less(a, b)
            }
        }
    }

    /// The result of an operation. `undefined` is what a division by zero gives.
    pub fn binary(
        &mut self,
        op: Binary,
        a: Term,
        b: Term,
        width: u8,
        undefined: Option<Term>,
    ) -> Term {
        if width == 1 {
            return match op {
                Binary::And | Binary::Mul => self.and(&[a, b]),
                Binary::Or => self.or(&[a, b]),
                _ => {
                    let same = self.equal(a, b);
                    self.not(same)
                }
            };
        }
        let [a, b] =
            [a, b].map(|word| self.range(word).single().map_or(word, |value| self.int(value)));
        if let (Binary::And | Binary::Or | Binary::Xor, Some(a), Some(b)) =
            (op, self.as_truth(a), self.as_truth(b))
        {
            let truth = self.binary(op, a, b, 1, None);
            return self.read(truth, 1, Sign::Unsigned);
        }
        let linear = matches!(op, Binary::Add | Binary::Sub | Binary::Min(_) | Binary::Max(_));
        let scaling = matches!(op, Binary::Mul | Binary::Shl) && self.constant(b).is_some();
        if !linear && !scaling {
            if self.is_table(b, LARGEST_TABLE) && !self.is_table(a, LARGEST_TABLE) {
                return self
                    .distribute(b, &mut |terms, b| terms.binary(op, a, b, width, undefined));
            } else if self.is_table(a, LARGEST_TABLE)
                && (op.commutes() || self.constant(b).is_some())
            {
                return self
                    .distribute(a, &mut |terms, a| terms.binary(op, a, b, width, undefined));
            }
        }
        let both =
            |terms: &mut Terms, sign| (terms.read(a, width, sign), terms.read(b, width, sign));
        let result = match op {
            Binary::Add | Binary::Sub => {
                let sum = if op == Binary::Add { self.add(a, b) } else { self.sub(a, b) };
                self.pair_digits(sum)
            }
            Binary::Mul => self.multiply(a, b, width),
            Binary::MulHigh(sign) => {
                let (a, b) = both(self, sign);
                let product = self.mul(a, b);
                self.div_by(product, 1 << width)
            }
            Binary::Div(sign) | Binary::Rem(sign) => {
                let (a, b) = both(self, sign);
                let (result, by_zero) = (self.divide(a, b, op == Binary::Div(sign)), self.zero(b));
                undefined.map_or(result, |undefined| self.ite(by_zero, undefined, result))
            }
            Binary::Min(sign) => {
                let (a, b) = both(self, sign);
                self.min(a, b)
            }
            Binary::Max(sign) => {
                let (a, b) = both(self, sign);
                self.max(a, b)
            }
            Binary::Xor if self.constant(b) == Some(-1) => self.combine(&[(a, -1)], -1),
            // Clearing low bits keeps a sign, and so needs no wrapping.
            Binary::And
                if let Some(mask @ ..0) = self.constant(b)
                    && mask.unsigned_abs().is_power_of_two() =>
            {
                let high = self.div_by(a, -mask);
                self.scale(high, -mask)
            }
            Binary::And | Binary::Or | Binary::Xor => {
                let (a, b) = both(self, Sign::Unsigned);
                self.bits(op, a, b)
            }
            Binary::Shl | Binary::Shr(_) => self.shift(op, a, b, width),
        };
        if self.fixed_range(result).magnitude() > 1 << 100 {
            self.congruent(result, 1 << width)
        } else {
            result
        }
    }

    /// The formula that a word stands for, if it is a choice between 0 and 1.
    fn as_truth(&mut self, word: Term) -> Option<Term> {
        let boolean = self.is_table(word, 2) && self.range(word).within(Range::new(0, 1));
        boolean.then(|| self.inside(word, Range::exactly(1)))
    }

    fn multiply(&mut self, a: Term, b: Term, width: u8) -> Term {
        let huge = self.fixed_range(a).times(self.fixed_range(b)).magnitude() > 1 << 104;
        if !huge || [a, b].into_iter().all(|word| self.stays_small(word, width)) {
            return self.mul(a, b);
        }
        let words = [a, b];
        let [a, b] = words.map(|word| self.plain(word, width));
        // A polynomial that is known to fit its word is an index, and worth multiplying out.
        let indices = words == [a, b]
            && words
                .iter()
                .any(|&word| !self.range(word).within(Range::of_type(Sign::Signed, width + 1)));
        let wide = !indices && self.range(a).times(self.range(b)).magnitude() > 1 << 104;
        let [a, b] = [a, b].map(|word| if wide { self.group(word) } else { word });
        match self.constant(a).zip(self.constant(b)) {
            Some((a, b)) => self.int(Sign::Signed.read(a.wrapping_mul(b) as u64, width)),
            None => self.mul(a, b),
        }
    }

    /// Division that rounds towards zero, or its remainder.
    fn divide(&mut self, a: Term, b: Term, quotient: bool) -> Term {
        let signed = |terms: &mut Terms,
                      x: Term,
                      flips: bool,
                      with: &mut dyn FnMut(&mut Terms, Term) -> Term| {
            let (natural, negated) = (terms.non_negative(x), terms.scale(x, -1));
            let (plus, minus) = (with(terms, x), with(terms, negated));
            let minus = terms.scale(minus, if flips { -1 } else { 1 });
            terms.ite(natural, plus, minus)
        };
        signed(self, b, quotient, &mut |terms, b| {
            signed(terms, a, true, &mut |terms, a| {
                if quotient { terms.div(a, b) } else { terms.modulo(a, b) }
            })
        })
    }

    fn shift(&mut self, op: Binary, word: Term, amount: Term, width: u8) -> Term {
        let amount = self.read(amount, 32, Sign::Unsigned);
        let Range { low, high } = self.range(amount);
        let by = |terms: &mut Terms, bits: i128| match op {
            Binary::Shr(sign) => {
                let number = terms.read(word, width, sign);
                terms.div_by(number, 1 << bits)
            }
            _ => {
                let power = terms.int(if bits == width.into() { 0 } else { 1 << bits });
                terms.multiply(word, power, width)
            }
        };
        let last = high.min(width.into());
        (low..last).rev().fold(by(self, last), |rest, bits| {
            let (chosen, shifted) = (self.inside(amount, Range::new(0, bits)), by(self, bits));
            self.ite(chosen, shifted, rest)
        })
    }
}
