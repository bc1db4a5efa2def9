//! Instructions that are kept whole, as a named function of their operands.

use ptx::{Instruction, Operand};

use super::comparison::first_type;
use super::function::Frame;
use super::operand::{sign_of, width_of};
use crate::*;

/// Opcodes whose results depend on their operands alone, where they are not lowered further.
const PURE: &str = "abs add bfind bmsk brev clmad clz copysign cos cvt div dp2a dp4a ex2 fma fns lg2 \
    mad mad24 max min mul mul24 neg popc prmt rcp rsqrt sad set sin sqrt sub szext tanh testp";
const VIDEO: &str = "vadd vsub vabsdiff vmin vmax vshl vshr vmad vset vavrg";

impl<'a> Frame<'_, '_, 'a> {
    pub fn named(&mut self, words: &[&str], ty: &str, instruction: &Instruction<'a>) -> Option<()> {
        let ((result, sources), opcode) = (instruction.operands.split_first()?, words.join("."));
        if matches!(words[0], "tex" | "tld4" | "txq" | "suq") {
            if matches!(words[0], "tex" | "tld4") {
                self.b().presume(Presumption::TexturesApart);
            }
            let mut args = Vec::new();
            sources.iter().try_for_each(|source| self.read_leaves(source, &mut args))?;
            self.write_each(result, &mut |b, position, width| {
                b.pure(&format!("{opcode}#{position}"), &args, width)
            });
            return Some(());
        } else if VIDEO.split(' ').any(|stem| stem == words[0].trim_end_matches(['2', '4'])) {
            return self.video(opcode, &instruction.operands);
        } else if !PURE.split(' ').any(|pure| pure == words[0]) || words.contains(&"cc") {
            return None;
        }
        // Only what `cvt` converts is cut to its type. Other operands may have types of their own.
        let read = |(position, source): (usize, &Operand<'a>)| match source {
            _ if (words[0], position) == ("set", 2) => self.read(source, "pred"),
            Operand::Name(name) if (words[0], position) != ("cvt", 0) => self.read_name(name),
            Operand::Name(_) => self.read(source, ty),
            _ if position > 0 && first_type(words) == Some("f32") => self.read(source, "f32"),
            _ => self.read(source, ty),
        };
        let args: Vec<Value> = sources.iter().enumerate().map(read).collect::<Option<_>>()?;
        let to = match words[0] {
            "testp" => "pred",
            "popc" | "clz" | "bfind" => "u32",
            _ if words.contains(&"pack") => "u32",
            _ => first_type(words)?,
        };
        let value = self.b().pure(&opcode, &args, width_of(to)?);
        self.write(result, value, sign_of(to))
    }

    /// Every value within an operand. Fails if one cannot be read.
    fn read_leaves(&mut self, operand: &Operand<'a>, values: &mut Vec<Value>) -> Option<()> {
        match operand {
            Operand::Address(parts) | Operand::Vector(parts) => {
                return parts.iter().try_for_each(|part| self.read_leaves(part, values));
            }
            Operand::Name(name) => values.push(self.read_name(name)?),
            Operand::Double(_) => values.push(self.read(operand, "f32")?),
            _ => values.push(self.read(operand, "b32")?),
        }
        Some(())
    }

    /// The operands' selectors and signs, as in `-%r1.h0`, join the name: `opcode#,-h0,,`.
    fn video(&mut self, opcode: String, operands: &[Operand<'a>]) -> Option<()> {
        let split = |operand: &Operand<'a>| match *operand {
            Operand::Name(name) | Operand::Negated(name) => {
                let (register, selector) = name.split_once('.').unwrap_or((name, ""));
                let sign = if matches!(operand, Operand::Negated(_)) { "-" } else { "" };
                (Operand::Name(register), format!("{sign}{selector}"))
            }
            _ => (operand.clone(), String::new()),
        };
        let (registers, selectors): (Vec<_>, Vec<_>) = operands.iter().map(split).unzip();
        let args = registers[1..].iter().map(|source| self.read(source, "b32"));
        let args: Vec<Value> = args.collect::<Option<_>>()?;
        let plain = selectors.iter().all(String::is_empty);
        let name = if plain { opcode } else { format!("{opcode}#{}", selectors.join(",")) };
        let value = self.b().pure(&name, &args, 32);
        self.write(&registers[0], value, Sign::Unsigned)
    }
}
