//! Prints a program as CUDA. Only numbers reach the text, never a user's names.

use std::fmt::{self, Display, Write};

use itertools::Itertools;

use super::ir::{Binary, Block, Function, Memory, Op, Statement, Type, Value};
use super::{MAX_SHORT_SET_WORDS, Program, SKIPPED_SHIFT, flag};

/// A wider state does not stay in registers anyway, and inlining its steps or unrolling
/// the walks of its tree only slows NVRTC.
const MAX_INLINED_WORDS: usize = 8;

/// A longer set of transitions would not stay in registers either.
const MAX_INLINED_SET_WORDS: usize = 12;

impl Program {
    pub fn is_wide(&self) -> bool {
        self.layout.words > MAX_INLINED_WORDS
    }

    /// The constants that the hand-written device code is specialised by.
    pub fn cuda_constants(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("WORDS", self.layout.words as u64),
            ("NODES", self.layout.nodes() as u64),
            ("IS_WIDE", self.is_wide().into()),
            ("HAS_RANKS", (!self.owner_masks.is_empty()).into()),
            ("SET_WORDS", self.set_words as u64),
            ("IS_SET_SPARSE", (self.set_words > MAX_SHORT_SET_WORDS).into()),
            ("HAS_OBSERVER", self.has_observer.into()),
            ("NOTES_FIRED", self.notes_fired.into()),
            ("MEASURES", self.measures as u64),
            ("VIOLATION", flag::VIOLATION),
            ("MISFIT", flag::MISFIT),
            ("BLOCKED", flag::BLOCKED),
            ("OFF_CYCLE", flag::OFF_CYCLE),
            ("SKIPPED_SHIFT", SKIPPED_SHIFT.into()),
        ]
    }

    /// The program's three functions, and the shape of the layout's tree.
    pub fn cuda_functions(&self) -> String {
        let mut text = String::new();
        for (name, function) in
            [("inspect", &self.inspect), ("apply", &self.apply), ("accepting", &self.accepting)]
        {
            let is_apart = match name {
                "inspect" => self.set_words > MAX_INLINED_SET_WORDS && !self.is_net,
                _ => name == "apply" && self.is_wide(),
            };
            text +=
                if is_apart { "__device__ __noinline__ " } else { "__device__ __forceinline__ " };
            Printer { function, text: &mut text }.function(name).expect("a string takes any text");
        }
        let words = self.layout.words;
        let inner = self.layout.pairs.split_last().map_or(&[][..], |(_, inner)| inner);
        let calls = || {
            inner
                .iter()
                .enumerate()
                .map(|(pair, [left, right])| format!(" F({}, {left}, {right})", words + pair))
        };
        let [left, right] = self.layout.pairs.last().copied().unwrap_or_default();
        text += &format!("#define PAIRS_UPWARD(F){}\n", calls().collect::<String>());
        text += &format!("#define PAIRS_DOWNWARD(F){}\n", calls().rev().collect::<String>());
        let mut parents = vec![0; self.layout.nodes()];
        for (pair, children) in self.layout.pairs.iter().enumerate() {
            children.iter().for_each(|&child| parents[child] = words + pair);
        }
        text += &format!("#define PARENT_LIST {}\n", parents.iter().join(", "));
        let masks = self.owner_masks.iter().map(|mask| format!("{mask:#x}ull"));
        text += &format!("#define OWNER_MASK_LIST {}\n", masks.format(", "));
        text + &format!("#define ROOT_LEFT {left}\n#define ROOT_RIGHT {right}\n")
    }
}

struct Printer<'a> {
    function: &'a Function,
    text: &'a mut String,
}

fn type_name(ty: Type) -> &'static str {
    if ty == Type::I32 { "u32" } else { "u64" }
}

fn operand(function: &Function, value: Value) -> impl Display {
    fmt::from_fn(move |f| match function.values[value.0] {
        (Op::Const(bits), Type::I32) => write!(f, "{bits}u"),
        (Op::Const(bits), Type::I64) => write!(f, "{bits:#x}ull"),
        _ => write!(f, "v{}", value.0),
    })
}

impl Printer<'_> {
    fn function(&mut self, name: &str) -> fmt::Result {
        writeln!(
            self.text,
            "u64 {name}(const u64 *state, u64 *output, u32 a0, u32 a1, u32 a2, \
             const u32 *__restrict__ ints, const u64 *__restrict__ words, u64 *notes = nullptr) {{"
        )?;
        for (number, &ty) in self.function.vars.iter().enumerate() {
            writeln!(self.text, "{} x{number} = 0;", type_name(ty))?;
        }
        self.block(&self.function.body)?;
        writeln!(self.text, "return {};\n}}", operand(self.function, self.function.result))
    }

    fn block(&mut self, block: &Block) -> fmt::Result {
        let function = self.function;
        let v = |value: &Value| operand(function, *value);
        for statement in block {
            match statement {
                Statement::Let(value) => self.definition(*value)?,
                Statement::Set(var, value) => writeln!(self.text, "x{} = {};", var.0, v(value))?,
                Statement::Store(index, value) => {
                    writeln!(self.text, "output[{}] = {};", v(index), v(value))?
                }
                Statement::Peak(word, value) => {
                    let (peak, value) = (format!("(u32 *)(notes + {word})"), v(value));
                    writeln!(self.text, "if ({value} > *{peak}) atomicMax({peak}, {value});")?
                }
                Statement::BreakIf(condition) => {
                    writeln!(self.text, "if ({}) break;", v(condition))?
                }
                Statement::If(condition, body) => {
                    self.braced(format_args!("if ({})", v(condition)), body)?
                }
                Statement::Loop(body) => self.braced("for (;;)", body)?,
                Statement::Switch(on, cases) => {
                    writeln!(self.text, "switch ({}) {{", v(on))?;
                    for (labels, body) in cases {
                        self.braced(
                            labels
                                .iter()
                                .map(|label| format!("case {label}: "))
                                .collect::<String>(),
                            body,
                        )?;
                        self.text.push_str("break;\n");
                    }
                    self.text.push_str("}\n");
                }
            }
        }
        Ok(())
    }

    fn braced(&mut self, head: impl Display, body: &Block) -> fmt::Result {
        writeln!(self.text, "{head} {{")?;
        self.block(body)?;
        writeln!(self.text, "}}")
    }

    fn definition(&mut self, value: Value) -> fmt::Result {
        let function = self.function;
        let v = |value| operand(function, value);
        let (op, ty) = function.values[value.0];
        write!(self.text, "const {} {} = ", type_name(ty), v(value))?;
        match op {
            Op::Const(_) => unreachable!("constants are printed where they are used"),
            Op::Argument(position) => write!(self.text, "a{position}"),
            Op::Get(var) => write!(self.text, "x{}", var.0),
            Op::Load(Memory::State, index) => write!(self.text, "state[{}]", v(index)),
            Op::Load(Memory::Output, index) => write!(self.text, "output[{}]", v(index)),
            Op::Load(Memory::Ints, index) => write!(self.text, "__ldg(ints + {})", v(index)),
            Op::Load(Memory::Words, index) => write!(self.text, "__ldg(words + {})", v(index)),
            Op::Select(condition, a, b) => {
                write!(self.text, "{} ? {} : {}", v(condition), v(a), v(b))
            }
            Op::Convert(a) => write!(self.text, "{}", v(a)),
            Op::TrailingZeros(a) => write!(self.text, "__ffsll({}) - 1", v(a)),
            Op::CountOnes(a) => write!(self.text, "__popcll({})", v(a)),
            Op::Binary(op, a, b) => {
                let (cast, symbol) = match op {
                    Binary::Add => ("", "+"),
                    Binary::Sub => ("", "-"),
                    Binary::Mul => ("", "*"),
                    Binary::Div => ("(int)", "/"),
                    Binary::Rem => ("(int)", "%"),
                    Binary::And => ("", "&"),
                    Binary::Or => ("", "|"),
                    Binary::Xor => ("", "^"),
                    Binary::Shl => ("", "<<"),
                    Binary::ShrSigned => ("(int)", ">>"),
                    Binary::Shr => ("", ">>"),
                    Binary::Eq => ("", "=="),
                    Binary::Ne => ("", "!="),
                    Binary::LessSigned => ("(int)", "<"),
                    Binary::Less => ("", "<"),
                };
                write!(self.text, "{cast}{} {symbol} {cast}{}", v(a), v(b))
            }
        }?;
        writeln!(self.text, ";")
    }
}
