//! C for the instructions that touch no memory.

use crate::ir::{BinOp, Cond, Effect, Op};
use crate::types::Ty;

pub fn c_type(ty: Ty) -> &'static str {
    ["i8", "i8", "u16", "i16", "i32", "i64", "float", "double", "Ref"][ty as usize]
}

/// The expression for an instruction, if it is one of these. `operand` is the first one's type.
pub fn expression(op: &Op, args: &[String], operand: Ty, result: Ty) -> Option<String> {
    let (unsigned, mask) = if operand == Ty::Long { ("u64", 63) } else { ("u32", 31) };
    let integral = operand.is_integral();
    Some(match (op, args) {
        (&Op::Const(bits), _) => constant(result, bits),
        (Op::Binary(op), [a, b]) => {
            let sign = ["+", "-", "*", "/", "%", "<<", ">>", ">>", "&", "|", "^"][*op as usize];
            match op {
                BinOp::Div if integral => format!("quotient({a}, {b})"),
                BinOp::Rem => format!("remainder_of({a}, {b})"),
                BinOp::Add | BinOp::Sub | BinOp::Mul if integral => {
                    format!("({unsigned}){a} {sign} {b}")
                }
                BinOp::Shl | BinOp::Ushr => format!("({unsigned}){a} {sign} ({b} & {mask})"),
                BinOp::Shr => format!("{a} >> ({b} & {mask})"),
                _ => format!("{a} {sign} {b}"),
            }
        }
        (Op::Guarded, [a]) => a.clone(),
        (Op::Negate, [a]) if integral => format!("-({unsigned}){a}"),
        (Op::Negate, [a]) => format!("-({a})"),
        (Op::Convert(Ty::Boolean), [a]) => format!("{a} & 1"),
        (Op::Convert(to @ (Ty::Int | Ty::Long)), [a]) if !integral => {
            format!("to_{}({a})", to.keyword())
        }
        (&Op::Convert(to), [a]) => format!("({}){a}", c_type(to)),
        (&Op::Compare(cond), [a, b]) => format!("{a} {} {b}", comparison(cond)),
        (Op::Order { unordered }, [a, b]) => format!("order({a}, {b}, {unordered})"),
        (Op::Native(function, Effect::Pure | Effect::Position), _) => {
            format!("{function}({})", args.join(", "))
        }
        _ => return None,
    })
}

fn comparison(cond: Cond) -> &'static str {
    ["==", "!=", "<", ">=", ">", "<="][cond as usize]
}

/// A literal of exactly this type, since the runtime's functions are overloaded.
pub fn constant(ty: Ty, bits: i64) -> String {
    let (float, double) = (f32::from_bits(bits as u32), f64::from_bits(bits as u64));
    match ty {
        Ty::Ref => format!("(Ref){bits}"),
        Ty::Float if float.is_normal() || float == 0.0 => format!("{float:e}f"),
        Ty::Float => format!("bits_float({:#x})", bits as u32),
        Ty::Double if double.is_normal() || double == 0.0 => format!("{double:e}"),
        Ty::Double => format!("bits_double({bits:#x})"),
        Ty::Long if bits == i64::MIN => "(i64)0x8000000000000000".to_owned(),
        Ty::Long => format!("{bits}ll"),
        _ if bits == i64::from(i32::MIN) => "(i32)0x80000000".to_owned(),
        _ => bits.to_string(),
    }
}
