//! Parameters that a launch makes equal to a size of the grid, or to a product of other inputs.
//!
//! The kernel computes such a parameter in place of reading it. Algebra then sees one term where it
//! would have had two and an equation.

use host::Slot;
use kernel::{Binary, Builder, Op, Sign, Special};
use logic::{Node, Term, Terms};

use crate::inputs::{Inputs, is_integer, sign_of};

/// An instruction that reads an input, with the input's width and sign.
type Factor = (Op, u8, Sign);

/// Each parameter with its width, and the number and the inputs whose product it is.
#[derive(Default)]
pub struct Definitions(Vec<(Slot, u8, u64, Vec<Factor>)>);

fn factor(inputs: &Inputs<'_>, term: Term) -> Option<Factor> {
    if let Some(axis) = inputs.grid.iter().position(|&size| size == term) {
        return Some((Op::Special(Special::GridSize(axis as u8)), 32, Sign::Unsigned));
    }
    let field = &inputs
        .arguments
        .iter()
        .find(|argument| argument.term == term && is_integer(&argument.field.ty))?
        .field;
    Some((
        Op::Parameter(field.parameter, field.offset),
        field.ty.bytes as u8 * 8,
        sign_of(&field.ty),
    ))
}

impl Definitions {
    /// Those among the conjuncts of what is assumed.
    pub fn of(assumed: Term, inputs: &Inputs<'_>, terms: &mut Terms) -> Definitions {
        let (mut all, mut used) = (Vec::new(), Vec::new());
        let mut defined: Vec<Term> = Vec::new();
        for conjunct in terms.conjuncts(assumed) {
            let Node::Zero(sum) = terms[conjunct] else { continue };
            let (parts, 0) = terms.parts(sum) else { continue };
            let [a, b] = parts[..] else { continue };
            // The host's own inputs are the last parameters, and are the first to be replaced.
            for ((target, sign), (product, by)) in
                [(b, a), (a, b)].into_iter().filter(|pair| pair.0.1.abs() == 1)
            {
                let sizes = terms.factors(product);
                let Some((Op::Parameter(index, at), width, _)) = factor(inputs, target) else {
                    continue;
                };
                let Some(factors) = sizes.iter().map(|&size| factor(inputs, size)).collect() else {
                    continue;
                };
                if !defined.contains(&target)
                    && !used.contains(&target)
                    && !sizes.contains(&target)
                    && !sizes.iter().any(|size| defined.contains(size))
                {
                    all.push(((index, at), width, (-sign * by) as u64, factors));
                    defined.push(target);
                    used.extend(sizes);
                    break;
                }
            }
        }
        Definitions(all)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Reads a parameter, or computes it.
    pub fn parameter(&self, b: &mut Builder, slot: Slot, width: u8) -> kernel::Value {
        let Some((.., number, factors)) =
            self.0.iter().find(|known| (known.0, known.1) == (slot, width))
        else {
            return b.push(Op::Parameter(slot.0, slot.1), &[], width);
        };
        let number = b.constant(*number & kernel::mask(width), width);
        factors.iter().fold(number, |product, &(op, bits, sign)| {
            let input = b.push(op, &[], bits);
            let input = b.resize(input, width, sign);
            b.binary(Binary::Mul, product, input)
        })
    }
}
