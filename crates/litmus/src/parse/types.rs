//! Gives types to what a test leaves untyped, so that a constant means the bits that it is compared with.

use report::Diagnostic;

use super::cursor::Parsed;
use crate::Test;
use crate::condition::{Item, Proposition, Term};
use crate::flow::Flow;
use crate::instruction::{Alu, Comparison, Op, Operand, Type};
use crate::test::Register;

/// Whether a number can be written for 32 bits, with or without a sign.
fn fits_32_bits(number: i64) -> bool {
    (i64::from(i32::MIN)..=u32::MAX.into()).contains(&number)
}

pub(super) fn infer(test: &mut Test, flow: &Flow) -> Parsed<()> {
    let types = flow.location_types(test);
    for (location, ty) in types.into_iter().enumerate() {
        test.locations[location].ty = ty;
    }
    for (thread, points) in flow.0.iter().enumerate() {
        for (at, point) in points.iter().enumerate().take(points.len() - 1) {
            let thread = &mut test.threads[thread];
            let instruction = &mut thread.code[at];
            let mut types = point.locations.iter().map(|location| test.locations[location].ty);
            let implied = match instruction.op {
                Op::Compute { alu: Alu::Compare(_), .. } => None,
                Op::Compute { to, .. } => thread.registers[to].declared,
                _ => types.next().filter(|&first| types.all(|other| other == first)),
            };
            if instruction.ty == Type::Untyped {
                instruction.ty = implied.unwrap_or(Type::Untyped);
            }
        }
        for register in 0..test.threads[thread].registers.len() {
            type_register(test, thread, register);
        }
        type_comparisons(test, thread)?;
    }
    let filter = std::mem::replace(&mut test.filter, Proposition::TRUE);
    test.filter = test.typed(filter)?;
    Ok(())
}

fn type_register(test: &mut Test, thread: usize, register: usize) {
    let Register { declared, initial, .. } = test.threads[thread].registers[register];
    let is_address = test.symbol_at(initial).is_some();
    let thread = &mut test.threads[thread];
    let setters = thread.code.iter().filter(|setter| setter.op.result() == Some(register));
    // A truth value, or a small number that is moved in with no type, suits any type.
    let telling = setters.filter(|setter| match setter.op {
        Op::Compute { alu: Alu::Compare(_), .. } | Op::Wait { .. } => false,
        Op::Compute { alu: Alu::Convert(_), operands: [Operand::Constant(number), _], .. } => {
            setter.ty != Type::Untyped || !fits_32_bits(number)
        }
        _ => true,
    });
    let wide = (!fits_32_bits(initial)).then_some(Type::Untyped);
    let types = telling.map(|setter| setter.ty).chain(wide).collect();
    let register = &mut thread.registers[register];
    match declared.filter(|_| !is_address) {
        Some(ty) => (register.types, register.initial) = (vec![ty], ty.wrap(initial)),
        None => register.types = types,
    }
}

fn type_comparisons(test: &mut Test, thread: usize) -> Parsed<()> {
    for at in 0..test.threads[thread].code.len() {
        let instruction = &test.threads[thread].code[at];
        if let Op::Branch { comparison, operands, .. }
        | Op::Compute { alu: Alu::Compare(comparison), operands, .. } = instruction.op
            && instruction.ty == Type::Untyped
        {
            let terms = operands.map(|operand| match operand {
                Operand::Register(register) => Term::Item(Item::Register { thread, register }),
                Operand::Constant(number) => Term::Constant(number),
            });
            let ty = test.type_of_comparison(comparison, terms);
            let ty = ty.map_err(|fault| fault.at(&test.source, instruction.span.clone(), ""))?;
            test.threads[thread].code[at].ty = ty;
        }
    }
    Ok(())
}

impl Test {
    /// The proposition with each comparison made in the type of what it compares.
    pub(super) fn typed(&self, proposition: Proposition) -> Parsed<Proposition> {
        let each = |parts: Vec<_>| parts.into_iter().map(|part| self.typed(part)).collect();
        let each: &dyn Fn(_) -> Parsed<_> = &each;
        Ok(match proposition {
            Proposition::Compare(comparison, _, terms) => {
                let ty = self.type_of_comparison(comparison, terms)?;
                let cut = |term| match term {
                    Term::Constant(number) => Term::Constant(ty.wrap(number)),
                    item => item,
                };
                Proposition::Compare(comparison, ty, terms.map(cut))
            }
            Proposition::Not(inner) => Proposition::Not(Box::new(self.typed(*inner)?)),
            Proposition::All(parts) => Proposition::All(each(parts)?),
            Proposition::Any(parts) => Proposition::Any(each(parts)?),
        })
    }

    /// The size that the compared values share, signed if any of them is. An address, and a bound
    /// that is past 32 bits, are never cut.
    fn type_of_comparison(&self, comparison: Comparison, terms: [Term; 2]) -> Parsed<Type> {
        let (mut types, mut named, mut constant) = (Vec::new(), None, None);
        for term in terms {
            match term {
                Term::Constant(number) => constant = Some(number),
                Term::Item(item) => {
                    named = Some(item);
                    match item {
                        Item::Location(location) => types.push(self.locations[location].ty),
                        Item::Register { thread, register } => {
                            types.extend(&self.threads[thread].registers[register].types)
                        }
                    }
                }
            }
        }
        let is_equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
        let keeps_its_bits = constant.is_some_and(|number| {
            self.symbol_at(number).is_some() || !is_equality && !fits_32_bits(number)
        });
        let sizes_agree = types.windows(2).all(|two| two[0].bits() == two[1].bits());
        let common = types.iter().copied().max_by_key(|ty| ty.is_signed());
        if let Some(ty) = common.filter(|ty| sizes_agree && (ty.bits() == 64 || !keeps_its_bits)) {
            return Ok(ty);
        }
        if let Some((item, number)) = named.zip(constant)
            && fits_32_bits(number)
            && types.iter().any(|ty| ty.wrap(number) != number)
        {
            let (file, name) = (self.file(), self.item_name(item));
            let message = format!(
                "{file}: `{name}` is set with 32 bits and with 64, so {number} has two meanings"
            );
            let help = "give its instructions one type, or declare it, as in `{ 0:.reg .s32 r0; }`";
            return Err(Diagnostic::error(message).help(help));
        }
        Ok(Type::Untyped)
    }
}
