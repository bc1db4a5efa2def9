//! Instructions that only compute.

use ptx::{Instruction, Operand};

use super::function::{Binding, Frame};
use super::operand::{sign_of, width_of};
use crate::Binary::*;
use crate::*;

/// Opcodes whose results depend on their operands alone, where they are not lowered further.
const PURE: &[&str] = &[
    "abs",
    "add",
    "bfi",
    "bfind",
    "bmsk",
    "brev",
    "clz",
    "copysign",
    "cos",
    "createpolicy",
    "cvt",
    "div",
    "dp2a",
    "dp4a",
    "ex2",
    "fma",
    "fns",
    "lg2",
    "mad",
    "mad24",
    "max",
    "min",
    "mul",
    "mul24",
    "neg",
    "popc",
    "prmt",
    "rcp",
    "rsqrt",
    "sad",
    "set",
    "setp",
    "shf",
    "sin",
    "slct",
    "sqrt",
    "sub",
    "szext",
    "tanh",
    "testp",
];

/// The carry flag lives in the outermost scope under a name that no register can have.
const CARRY: &str = "carry flag";

fn is_integer(ty: &str) -> bool {
    matches!(ty.as_bytes(), [b'b' | b'u' | b's', b'0'..=b'9', ..]) && !ty.contains('x')
}

impl<'a> Frame<'_, '_, 'a> {
    pub fn arithmetic(&mut self, words: &[&str], instruction: &Instruction<'a>) -> Option<()> {
        let (result, sources) = instruction.operands.split_first()?;
        let ty = *words.iter().rfind(|word| ptx::type_bits(word).is_some())?;
        let value = match (words[0], sources) {
            ("mov", [source]) if self.binds_frame(result, source) => return Some(()),
            ("mov", [source]) => self.read(source, ty)?,
            ("add", [base, Operand::Integer(offset)])
                if let Some(slots) = self.slots(base)
                    && !words.contains(&"cc") =>
            {
                self.slot_address(&slots, *offset)
            }
            ("selp", [yes, no, condition]) => {
                let args = [self.read(condition, "pred")?, self.read(yes, ty)?, self.read(no, ty)?];
                self.b().select(args[0], args[1], args[2])
            }
            ("setp", [_, _, ..]) => return self.set_predicate(words, ty, result, sources),
            ("cvt", [source])
                if let ["cvt", to, from] = *words
                    && is_integer(to)
                    && is_integer(from) =>
            {
                let value = self.read(source, from)?;
                let value = self.b().resize(value, width_of(to)?, sign_of(from));
                return self.write(result, value, sign_of(to));
            }
            _ if (is_integer(ty) || ty == "pred")
                && let Some(value) = self.integer(words, ty, sources) =>
            {
                value
            }
            _ => return self.function(words, ty, instruction),
        };
        self.write(result, value, sign_of(ty))
    }

    /// Makes `%SP` and `%SPL` stand for the frame that is moved into them.
    pub fn binds_frame(&mut self, result: &Operand<'a>, source: &Operand<'a>) -> bool {
        let Operand::Name(name @ ("%SP" | "%SPL")) = *result else { return false };
        self.slots(source).map(|slots| self.bind(name, Binding::Memory(slots))).is_some()
    }

    /// Keeps an instruction as a function of its operands.
    fn function(&mut self, words: &[&str], ty: &str, instruction: &Instruction<'a>) -> Option<()> {
        let (result, sources) = instruction.operands.split_first()?;
        let mut args = Vec::new();
        if matches!(words[0], "tex" | "tld4" | "txq" | "suq") || is_video(words[0]) {
            sources.iter().for_each(|source| self.read_all(source, &mut args));
            // A video instruction's selectors are part of its operands' names.
            let exact = !is_video(words[0])
                || !instruction.to_string()[instruction.opcode.len()..].contains(['.', '-']);
            self.write_each(result, &mut |b, position, width| match exact {
                true => b.pure(&format!("{}#{position}", instruction.opcode), &args, width),
                false => b.arbitrary(instruction.opcode, width),
            });
            return Some(());
        }
        if !PURE.contains(&words[0]) || words.contains(&"cc") {
            return None;
        }
        for (position, source) in sources.iter().enumerate() {
            let ty = match (words[0], position) {
                ("bfi", 2..) => "u32",
                ("slct", ..2) => words[words.len() - 2],
                ("set", 2) => "pred",
                _ => ty,
            };
            args.push(self.read(source, ty)?);
        }
        let first_type = *words.iter().find(|word| ptx::type_bits(word).is_some())?;
        let counts = matches!(words[0], "popc" | "clz" | "bfind");
        let width = if words[0] == "testp" {
            1
        } else if counts {
            32
        } else {
            width_of(first_type)?
        };
        let value = self.b().pure(&words.join("."), &args, width);
        self.write(result, value, sign_of(first_type))
    }

    fn set_predicate(
        &mut self,
        words: &[&str],
        ty: &str,
        result: &Operand<'a>,
        sources: &[Operand<'a>],
    ) -> Option<()> {
        let (x, y) = (self.read(&sources[0], ty)?, self.read(&sources[1], ty)?);
        let (relation, b) = (*words.get(1)?, self.b());
        let holds = if is_integer(ty) {
            let unsigned = matches!(relation, "lo" | "ls" | "hi" | "hs");
            let less = Compare::Less(if unsigned { Sign::Unsigned } else { sign_of(ty) });
            let (compare, x, y) = match relation {
                "eq" | "ne" => (Compare::Equal, x, y),
                "lt" | "lo" | "ge" | "hs" => (less, x, y),
                "gt" | "hi" | "le" | "ls" => (less, y, x),
                _ => return None,
            };
            let holds = b.compare(compare, x, y);
            if matches!(relation, "ne" | "ge" | "hs" | "le" | "ls") { b.not(holds) } else { holds }
        } else if ty.contains('x') {
            return None;
        } else {
            let flush = if words.contains(&"ftz") { ".ftz" } else { "" };
            b.pure(&format!("setp.{relation}{flush}.{ty}"), &[x, y], 1)
        };
        let mut results = [holds, b.not(holds)];
        if let Some(third) = sources.get(2) {
            let (third, op) = (self.read(third, "pred")?, logic(words.get(2)?)?);
            results = results.map(|value| self.b().binary(op, value, third));
        }
        self.write_each(result, &mut |b, position, width| {
            b.resize(results[position % 2], width, Sign::Unsigned)
        });
        Some(())
    }

    fn integer(&mut self, words: &[&str], ty: &str, sources: &[Operand<'a>]) -> Option<Value> {
        let (sign, width) = (sign_of(ty), width_of(ty)?);
        if words.contains(&"sat") || words.contains(&"relu") {
            return None;
        }
        let mut args = Arguments::new();
        for (position, source) in sources.iter().enumerate() {
            let ty = match (words[0], position) {
                ("shl" | "shr" | "bfe", 1..) | ("bfi", 2..) => "u32",
                ("mad", 2) if words.contains(&"wide") => {
                    if width == 16 {
                        "b32"
                    } else {
                        "b64"
                    }
                }
                _ => ty,
            };
            args.push(self.read(source, ty)?);
        }
        let b = self.b();
        Some(match (words[0], &args[..]) {
            ("add" | "addc" | "sub" | "subc", &[x, y]) => self.add_with_carry(words, x, y)?,
            ("mul" | "mul24", &[x, y]) => multiply(b, words, sign, x, y)?,
            ("mad" | "madc" | "mad24", &[x, y, z]) => {
                let product = multiply(b, words, sign, x, y)?;
                self.add_with_carry(words, product, z)?
            }
            ("div", &[x, y]) => b.binary(Div(sign), x, y),
            ("rem", &[x, y]) => b.binary(Rem(sign), x, y),
            ("min", &[x, y]) => b.binary(Min(sign), x, y),
            ("max", &[x, y]) => b.binary(Max(sign), x, y),
            ("shl", &[x, y]) => b.binary(Shl, x, y),
            ("shr", &[x, y]) => b.binary(Shr(sign), x, y),
            ("and" | "or" | "xor", &[x, y]) => b.binary(logic(words[0])?, x, y),
            ("not", &[x]) => b.not(x),
            ("cnot", &[x]) => {
                let zero = b.equals(x, 0);
                b.resize(zero, width, Sign::Unsigned)
            }
            ("neg", &[x]) => b.with(Mul, x, u64::MAX),
            ("abs", &[x]) => {
                let negated = b.with(Mul, x, u64::MAX);
                b.binary(Max(Sign::Signed), x, negated)
            }
            ("bfe", &[x, start, length]) => extract_field(b, sign, x, start, length),
            ("bfi", &[field, x, start, length]) => {
                let (start, low) = (b.with(And, start, 0xff), low_bits(b, length, width));
                let (field, mask) = (b.binary(And, field, low), b.binary(Shl, low, start));
                let (field, keep) = (b.binary(Shl, field, start), b.not(mask));
                let rest = b.binary(And, x, keep);
                b.binary(Or, rest, field)
            }
            ("shf", &[low, high, amount]) if width == 32 => {
                let limit =
                    if words.contains(&"wrap") { (And, 31) } else { (Min(Sign::Unsigned), 32) };
                let (both, amount) =
                    (b.push(Op::Concat, &[low, high], 64), b.with(limit.0, amount, limit.1));
                let (shift, from) =
                    if words[1] == "l" { (Shl, 32) } else { (Shr(Sign::Unsigned), 0) };
                let shifted = b.binary(shift, both, amount);
                b.push(Op::Extract(from), &[shifted], 32)
            }
            ("lop3", &[x, y, z, table]) => {
                let (table, mut sum) = (b.kernel.constant(table)?, b.constant(0, width));
                for row in (0..8).filter(|row| table >> row & 1 == 1) {
                    let [x, y, z] = [(x, 4), (y, 2), (z, 1)]
                        .map(|(v, bit)| if row & bit == 0 { b.not(v) } else { v });
                    let both = b.binary(And, x, y);
                    let all = b.binary(And, both, z);
                    sum = b.binary(Or, sum, all);
                }
                sum
            }
            _ => return None,
        })
    }

    fn add_with_carry(&mut self, words: &[&str], x: Value, y: Value) -> Option<Value> {
        let op = if words[0].starts_with("sub") { Sub } else { Add };
        let (takes, gives) = (words[0].ends_with('c'), words.contains(&"cc"));
        let plain = self.b().binary(op, x, y);
        if !takes && !gives {
            return Some(plain);
        }
        let fresh = Binding::Register(self.b().variable(1));
        let Binding::Register(flag) = *self.scopes[0].entry(CARRY).or_insert(fresh) else {
            return None;
        };
        let b = self.b();
        let carried = if takes { b.get(flag) } else { b.constant(0, 1) };
        let carried = b.resize(carried, b.width(x), Sign::Unsigned);
        let total = b.binary(op, plain, carried);
        if gives {
            let pairs =
                if op == Add { [(plain, x), (total, plain)] } else { [(x, y), (plain, carried)] };
            let [first, second] =
                pairs.map(|(l, r)| b.compare(Compare::Less(Sign::Unsigned), l, r));
            let carry = b.binary(Or, first, second);
            b.set(flag, carry);
        }
        Some(total)
    }
}

fn is_video(opcode: &str) -> bool {
    let stem = opcode.trim_end_matches(['2', '4']);
    ["vadd", "vsub", "vabsdiff", "vmin", "vmax", "vshl", "vshr", "vmad", "vset", "vavrg"]
        .contains(&stem)
}

fn logic(word: &str) -> Option<Binary> {
    [("and", And), ("or", Or), ("xor", Xor)].into_iter().find(|op| op.0 == word).map(|op| op.1)
}

fn multiply(b: &mut Builder, words: &[&str], sign: Sign, x: Value, y: Value) -> Option<Value> {
    let width = b.width(x);
    Some(match (words[0].ends_with("24"), *words.get(1)?) {
        (false, "lo") => b.binary(Mul, x, y),
        (false, "hi") => b.binary(MulHigh(sign), x, y),
        (false, "wide") if matches!(width, 16 | 32) => {
            let (x, y) = (b.resize(x, width * 2, sign), b.resize(y, width * 2, sign));
            b.binary(Mul, x, y)
        }
        (true, "lo") => {
            let [x, y] = [x, y].map(|value| {
                let raised = b.with(Shl, value, 8);
                b.with(Shr(sign), raised, 8)
            });
            b.binary(Mul, x, y)
        }
        _ => return None,
    })
}

/// A mask of the low `length` bits.
fn low_bits(b: &mut Builder, length: Value, width: u8) -> Value {
    let (one, length) = (b.constant(1, width), b.with(And, length, 0xff));
    let bit = b.binary(Shl, one, length);
    b.with(Sub, bit, 1)
}

fn extract_field(b: &mut Builder, sign: Sign, x: Value, start: Value, length: Value) -> Value {
    let (width, start) = (b.width(x), b.with(And, start, 0xff));
    let (shifted, low) = (b.binary(Shr(sign), x, start), low_bits(b, length, width));
    let field = b.binary(And, shifted, low);
    if sign == Sign::Unsigned {
        return field;
    }
    let (full, length) = (b.constant(width.into(), 32), b.with(And, length, 0xff));
    let length = b.binary(Min(Sign::Unsigned), length, full);
    let spare = b.binary(Sub, full, length);
    let raised = b.binary(Shl, field, spare);
    b.binary(Shr(Sign::Signed), raised, spare)
}
