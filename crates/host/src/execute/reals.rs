//! Floating point, as far as launches use it: on constants, and in `ceil(n / 256.0)`.

use kernel::{Binary, Function, FunctionKind, Sign};

use super::Machine;
use crate::value::{Node, Provenance, Value};

fn read(bits: u64, width: u8) -> f64 {
    if width == 32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

fn bits(number: f64, width: u8) -> u64 {
    if width == 32 { (number as f32).to_bits().into() } else { number.to_bits() }
}

impl Machine<'_, '_> {
    fn number(&self, value: Value) -> Option<f64> {
        Some(read(self.values.bits(value)?, self.values.width(value)))
    }

    /// A number as a quotient of integers, if it is one.
    fn ratio(&mut self, value: Value) -> Option<[Value; 2]> {
        if let Node::Ratio(above, below) = self.values[value] {
            return Some([above, below]);
        }
        let whole = self
            .number(value)
            .filter(|number| number.fract() == 0.0 && (0.0..16e6).contains(number))?;
        Some([whole as u64, 1].map(|bits| self.values.constant(bits, 64)))
    }

    /// The result of a floating-point instruction of the lifter.
    pub(super) fn real(&mut self, function: &Function, args: &[Value], width: u8) -> Value {
        let constants: Option<Vec<u64>> = args.iter().map(|&arg| self.values.bits(arg)).collect();
        let value = constants
            .and_then(|operands| function.evaluate(&operands))
            .map(|bits| self.values.constant(bits, width));
        value
            .or_else(|| self.rational(function.kind, args, width))
            .unwrap_or_else(|| self.uninterpreted(&format!("{function:?}"), args, width))
    }

    pub(super) fn uninterpreted(&mut self, name: &str, args: &[Value], width: u8) -> Value {
        args.iter().for_each(|&arg| self.escape(arg));
        let run = self.pure(name, args.to_vec(), Provenance::Lost, None);
        let word = self.values.word(run, 0, width.div_ceil(8));
        self.values.extract(word, 0, width)
    }

    fn rational(&mut self, kind: FunctionKind, args: &[Value], width: u8) -> Option<Value> {
        let one = self.values.constant(1, 64);
        let (above, below) = match kind {
            FunctionKind::FromInteger(sign) => {
                let wide = self.values.extend(sign, args[0], 64);
                (
                    self.values.intern(Node::Rounded(wide, if width == 32 { 24 } else { 53 }), 64),
                    one,
                )
            }
            FunctionKind::Widen => self.ratio(args[0])?.into(),
            FunctionKind::ToInteger => {
                let [above, below] = self.ratio(args[0])?;
                let quotient = self.values.binary(Binary::Div(Sign::Signed), above, below);
                return Some(self.values.extract(quotient, 0, width));
            }
            // A rounded quotient of two exact integers is on the same side of every integer.
            FunctionKind::Quotient => {
                let ([above, a], [below, b]) = (self.ratio(args[0])?, self.ratio(args[1])?);
                (a == one && b == one).then_some((above, below))?
            }
            _ => return None,
        };
        Some(self.values.intern(Node::Ratio(above, below), width))
    }

    /// The result of a function of the C library, or of LLVM's own for it.
    pub(super) fn maths(&mut self, name: &str, args: &[Value]) -> Option<Value> {
        let name = name
            .strip_prefix("llvm.")
            .map_or(name.trim_end_matches('f'), |rest| rest.split('.').next().unwrap_or(rest));
        let function: fn(f64, f64) -> f64 = match name {
            "ceil" => |x, _| x.ceil(),
            "floor" => |x, _| x.floor(),
            "trunc" => |x, _| x.trunc(),
            "round" => |x, _| x.round(),
            "sqrt" => |x, _| x.sqrt(),
            "fabs" => |x, _| x.abs(),
            "log" => |x, _| x.ln(),
            "log2" => |x, _| x.log2(),
            "pow" => f64::powf,
            "fmin" | "minnum" => f64::min,
            "fmax" | "maxnum" => f64::max,
            _ => return None,
        };
        let width = self.values.width(*args.first()?);
        if let Some(numbers) =
            args.iter().map(|&arg| self.number(arg)).collect::<Option<Vec<f64>>>()
        {
            return Some(
                self.values
                    .constant(bits(function(numbers[0], numbers[numbers.len() - 1]), width), width),
            );
        }
        let Some([mut above, below]) =
            self.ratio(args[0]).filter(|_| ["ceil", "floor", "trunc"].contains(&name))
        else {
            return Some(self.uninterpreted(name, args, width));
        };
        if name == "ceil" {
            let spare = self.values.add(below, -1);
            above = self.values.exact(Binary::Add, above, spare);
        }
        let (whole, one) = (
            self.values.binary(Binary::Div(Sign::Signed), above, below),
            self.values.constant(1, 64),
        );
        Some(self.values.intern(Node::Ratio(whole, one), width))
    }
}
