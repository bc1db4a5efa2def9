//! The meaning of the integer instructions as terms.

use kernel::{Kernel, Op, Sign, Value};

use super::range::Range;
use super::term::{Term, Terms};

impl Terms {
    /// A number as a word, which for one bit is a formula.
    pub fn as_word(&mut self, number: Term, width: u8) -> Term {
        if width != 1 {
            return number;
        }
        let low = self.mod_by(number, 2);
        self.inside(low, Range::exactly(1))
    }

    /// What an instruction makes of its operands, if it is integer arithmetic. `undefined` is what a
    /// division by zero gives.
    pub fn operation(
        &mut self,
        kernel: &Kernel,
        value: Value,
        operands: &[Term],
        undefined: Option<Term>,
    ) -> Option<Term> {
        let (inst, width) =
            (&kernel[value], |position: usize| kernel[kernel[value].args[position]].width);
        Some(match inst.op {
            Op::Select => self.ite(operands[0], operands[1], operands[2]),
            Op::Binary(op) => self.binary(op, operands[0], operands[1], inst.width, undefined),
            Op::Compare(op) => self.compare(op, operands[0], operands[1], width(0)),
            Op::ZeroExtend => self.read(operands[0], width(0), Sign::Unsigned),
            Op::SignExtend => self.read(operands[0], width(0), Sign::Signed),
            Op::Extract(0) => self.as_word(operands[0], inst.width),
            Op::Extract(low) => {
                let shifted = self.div_by(operands[0], 1 << low);
                self.as_word(shifted, inst.width)
            }
            Op::Concat => {
                let mut end = 0;
                let piece = |(position, &word): (usize, &Term)| {
                    end += width(position);
                    (self.read(word, width(position), Sign::Unsigned), 1 << (end - width(position)))
                };
                let pieces: Vec<_> = operands.iter().enumerate().map(piece).collect();
                self.combine(&pieces, 0)
            }
            _ => return None,
        })
    }
}
