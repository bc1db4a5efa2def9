//! Reads `--assume`: C's expressions over exact integers, and facts about arrays.

use kernel::{AXES, Binary, Kind, RegionId, Sign};
use report::{Diagnostic, Source};

use crate::inputs::Inputs;
use crate::logic::{Range, TRUE, Term, Terms};

type Result<T> = std::result::Result<T, Diagnostic>;

/// Binary operators, loosest first.
const LEVELS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<=", ">=", "<", ">"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
const LONGEST: usize = 4000;

/// How an unknown name is reported, so that callers can tell it from a syntax error.
pub const UNKNOWN_NAME: &str = "unknown parameter";

/// The formula that a text stands for. Facts about arrays go straight into `inputs`.
pub fn parse(text: &str, inputs: &mut Inputs<'_>, terms: &mut Terms) -> Result<Term> {
    let source = Source::new("--assume", text);
    if text.len() > LONGEST {
        return Err(Diagnostic::error(format!("an assumption is limited to {LONGEST} characters")));
    }
    let mut parser = Parser { source: &source, at: 0, inputs, terms, facts: Vec::new() };
    let value = parser.binary(0)?;
    if !parser.rest().is_empty() {
        return Err(parser.error("expected an operator"));
    }
    let formula = parser.truth(value);
    let conjuncts = parser.terms.conjuncts(formula);
    if parser.facts.iter().any(|marker| !conjuncts.contains(marker)) {
        return Err(
            source.error(0..text.len(), "a fact about an array can only be joined with `&&`")
        );
    }
    let plain: Vec<Term> =
        conjuncts.into_iter().filter(|part| !parser.facts.contains(part)).collect();
    Ok(parser.terms.and(&plain))
}

struct Parser<'p, 'k> {
    source: &'p Source,
    at: usize,
    inputs: &'p mut Inputs<'k>,
    terms: &'p mut Terms,
    /// A stand-in formula for each fact about an array.
    facts: Vec<Term>,
}

impl<'p> Parser<'p, '_> {
    fn rest(&mut self) -> &'p str {
        let rest = self.source.text()[self.at..].trim_start();
        self.at = self.source.text().len() - rest.len();
        rest
    }

    fn error(&self, message: &str) -> Diagnostic {
        self.source.error(self.at..self.at + 1, message)
    }

    fn eat(&mut self, mark: &str) -> bool {
        let doubled =
            matches!(mark, "|" | "&" | "<" | ">") && self.rest().starts_with(&mark.repeat(2));
        let found = !doubled && self.rest().starts_with(mark);
        self.at += if found { mark.len() } else { 0 };
        found
    }

    fn expect(&mut self, mark: &str) -> Result<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.error(&format!("expected `{mark}`"))) }
    }

    fn truth(&mut self, value: Term) -> Term {
        if self.terms[value].is_formula() {
            return value;
        }
        let zero = self.terms.zero(value);
        self.terms.not(zero)
    }

    fn number(&mut self, value: Term) -> Term {
        if self.terms[value].is_formula() {
            self.terms.read(value, 1, Sign::Unsigned)
        } else {
            value
        }
    }

    fn integer(&mut self) -> Result<Term> {
        self.binary(0).map(|value| self.number(value))
    }

    fn binary(&mut self, level: usize) -> Result<Term> {
        let Some(operators) = LEVELS.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while let Some(&operator) = operators.iter().find(|operator| self.eat(operator)) {
            let right = self.binary(level + 1)?;
            let [a, b] = [left, right]
                .map(|side| if level < 2 { self.truth(side) } else { self.number(side) });
            let terms = &mut *self.terms;
            let mut word = |op| {
                let bits = terms.binary(op, a, b, 64, None);
                terms.read(bits, 64, Sign::Signed)
            };
            left = match operator {
                "|" => word(Binary::Or),
                "^" => word(Binary::Xor),
                "&" => word(Binary::And),
                "<<" => word(Binary::Shl),
                ">>" => word(Binary::Shr(Sign::Signed)),
                "/" => word(Binary::Div(Sign::Signed)),
                "%" => word(Binary::Rem(Sign::Signed)),
                "||" => terms.or(&[a, b]),
                "&&" => terms.and(&[a, b]),
                "==" => terms.equal(a, b),
                "!=" => {
                    let same = terms.equal(a, b);
                    terms.not(same)
                }
                "<=" => terms.at_most(a, b),
                ">=" => terms.at_most(b, a),
                "<" => terms.less(a, b),
                ">" => terms.less(b, a),
                "+" => terms.add(a, b),
                "-" => terms.sub(a, b),
                _ => terms.mul(a, b),
            };
        }
        Ok(left)
    }

    fn word(&mut self) -> &'p str {
        let rest = self.rest();
        let word = &rest[..rest
            .find(|c: char| !c.is_alphanumeric() && !"_.$".contains(c))
            .unwrap_or(rest.len())];
        self.at += word.len();
        word
    }

    fn unary(&mut self) -> Result<Term> {
        if self.eat("!") {
            let value = self.unary().map(|value| self.truth(value))?;
            return Ok(self.terms.not(value));
        } else if self.eat("-") {
            let value = self.unary().map(|value| self.number(value))?;
            return Ok(self.terms.scale(value, -1));
        } else if self.eat("(") {
            let value = self.binary(0)?;
            return self.expect(")").map(|()| value);
        }
        let (start, word) = (self.at, self.word());
        match word {
            "" => Err(self.error("expected a number or a name")),
            "true" | "false" => Ok(self.terms.int((word == "true").into())),
            _ if word.starts_with(|c: char| c.is_ascii_digit()) => {
                let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
                let value = digits
                    .strip_prefix("0x")
                    .map_or(digits.parse(), |hex| u64::from_str_radix(hex, 16));
                let value = value.map_err(|_| {
                    self.source.error(start..self.at, "expected an integer of at most 64 bits")
                })?;
                Ok(self.terms.int(value.into()))
            }
            "distinct" | "sorted" | "range" | "pow2" if self.eat("(") => {
                let value = self.call(word)?;
                self.expect(")").map(|()| value)
            }
            _ => self.name(word, start),
        }
    }

    fn call(&mut self, function: &str) -> Result<Term> {
        if function == "pow2" {
            let value = self.integer()?;
            let powers: Vec<Term> =
                (0..63).map(|bits| self.terms.inside(value, Range::exactly(1 << bits))).collect();
            return Ok(self.terms.or(&powers));
        }
        let (start, name) = (self.at, self.word());
        let region = self.array(name).ok_or_else(|| self.unknown(name, start))?;
        let mut possible = TRUE;
        if function == "distinct" {
            self.inputs.distinct.push(region);
        } else if function == "sorted" {
            self.inputs.sorted.push(region);
        } else {
            let (low, high) = (
                self.expect(",").and_then(|()| self.integer())?,
                self.expect(",").and_then(|()| self.integer())?,
            );
            self.inputs.bounded.push((region, low, high));
            possible = self.terms.less(low, high);
        }
        let marker = self.terms.variable(crate::logic::Role::Unknown, Range::new(0, 1));
        let marker = self.terms.zero(marker);
        self.facts.push(marker);
        Ok(self.terms.and(&[marker, possible]))
    }

    fn array(&self, name: &str) -> Option<RegionId> {
        self.inputs
            .kernel
            .regions
            .iter()
            .position(|region| region.name == name)
            .map(|index| RegionId(index as u32))
    }

    fn unknown(&self, name: &str, start: usize) -> Diagnostic {
        let known: Vec<&str> =
            self.inputs.arguments.iter().take(40).map(|known| &*known.field.name).collect();
        let error = self.source.error(start..self.at, format!("{UNKNOWN_NAME} `{name}`"));
        error.note(format!("`{}` has: {}", self.inputs.kernel.name, known.join(", ")))
    }

    fn name(&mut self, word: &str, start: usize) -> Result<Term> {
        for (stem, sizes) in [("blockDim", self.inputs.block), ("gridDim", self.inputs.grid)] {
            if let Some(axis) = AXES.iter().position(|axis| word == format!("{stem}.{axis}")) {
                return Ok(sizes[axis]);
            }
        }
        let mut name = word.to_owned();
        while self.eat("[") {
            let index = self.integer()?;
            self.expect("]")?;
            let field = self
                .inputs
                .arguments
                .iter()
                .any(|known| known.field.name.starts_with(&format!("{name}[")));
            if let Some(region) = self.array(&name).filter(|_| !field) {
                let bytes = Some(self.inputs.kernel[region].element().bytes)
                    .filter(|size| (1..=8).contains(size))
                    .unwrap_or(4);
                let offset = self.terms.scale(index, bytes.into());
                return Ok(self.inputs.initial(region, offset, bytes as u8, self.terms));
            }
            name += &format!("[{}]{}", self.terms.constant(index).unwrap_or(-1), self.word());
        }
        match self.inputs.arguments.iter().find(|known| known.field.name == name) {
            Some(known) if matches!(known.field.ty.kind, Kind::Float) => Err(self.source.error(
                start..self.at,
                format!("`{name}` is not an integer; proofs hold for all its values"),
            )),
            Some(known) => Ok(known.term),
            None => match self
                .array(&name)
                .filter(|&region| matches!(self.inputs.kernel[region].bytes, Some(1 | 2 | 4 | 8)))
            {
                Some(region) => {
                    let (zero, bytes) =
                        (self.terms.int(0), self.inputs.kernel[region].bytes.unwrap_or(4));
                    Ok(self.inputs.initial(region, zero, bytes as u8, self.terms))
                }
                None => Err(self.unknown(&name, start)),
            },
        }
    }
}
