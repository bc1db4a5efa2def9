//! Reads `--assume`: C's expressions over exact integers, and facts about arrays.

mod arrays;

use kernel::{AXES, Binary, Field, Kernel, Kind, RegionId, Sign};
use report::{Diagnostic, Source};

use crate::error::Error;

use crate::inputs::{Inputs, is_integer};
use crate::magic::{Divider, holder};
use logic::{Bound, FALSE, Quantified, Range, Role, Term, Terms};

type Result<T> = std::result::Result<T, Error>;

fn invalid<T>(diagnostic: Diagnostic) -> Result<T> {
    Err(Error::Invalid(diagnostic))
}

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
/// Enough for every field of the largest parameters.
const LONGEST: usize = 1 << 20;
const DEEPEST: usize = 200;

/// Whether a text can stand for a parameter in an assumption.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || "_.$[]".contains(c))
}

/// A name as the source has it: `param2.x` is a field of the third parameter, whatever its name.
pub fn source_name(kernel: &Kernel, name: &str) -> String {
    let (head, rest) = name.split_at(name.find(['.', '[', '+']).unwrap_or(name.len()));
    let number = head.strip_prefix("param").and_then(|number| number.parse::<usize>().ok());
    let free = kernel.parameters.iter().all(|parameter| parameter.name != head);
    let parameter = number.filter(|_| free).and_then(|number| kernel.parameters.get(number));
    parameter.map_or(name.to_owned(), |parameter| format!("{}{rest}", parameter.name))
}

/// The formula that a text stands for. Facts about arrays go straight into `inputs`.
pub fn parse(text: &str, inputs: &mut Inputs<'_>, terms: &mut Terms) -> Result<Term> {
    let source = Source::new("--assume", text);
    if text.len() > LONGEST {
        return Err(
            Diagnostic::error(format!("an assumption is limited to {LONGEST} characters")).into()
        );
    }
    let (facts, bound) = Default::default();
    let mut parser = Parser { source: &source, at: 0, inputs, terms, facts, bound, depth: 0 };
    let value = parser.choice()?;
    if !parser.rest().is_empty() {
        return Err(parser.error("expected an operator"));
    }
    let formula = parser.truth(value);
    let conjuncts = parser.terms.conjuncts(formula);
    if formula != FALSE && parser.facts.iter().any(|marker| !conjuncts.contains(marker)) {
        return invalid(source.error(
            0..text.len(),
            "a fact about an array or magic numbers can only be joined with `&&`",
        ));
    }
    let is_base = |term: &&Term| matches!(parser.terms.role(**term), Some(Role::Base(_)));
    let relates_pointers =
        |&term: &Term| parser.terms[term].children().iter().filter(is_base).count() > 1;
    let bodies = parser.inputs.quantified.iter().flat_map(Quantified::roots);
    if parser
        .terms
        .subterms(&bodies.chain([formula]).collect::<Vec<_>>())
        .iter()
        .any(relates_pointers)
    {
        let error = source.error(0..text.len(), "an assumption cannot relate two pointers");
        return invalid(error.help("say that they are equal with `--alias`"));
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
    /// The variables of the `forall`s around this point, outermost first.
    bound: Vec<(&'p str, Bound)>,
    depth: usize,
}

impl<'p> Parser<'p, '_> {
    fn rest(&mut self) -> &'p str {
        let rest = self.source.text()[self.at..].trim_start();
        self.at = self.source.text().len() - rest.len();
        rest
    }

    fn error(&self, message: &str) -> Error {
        Error::Invalid(self.source.error(self.at..self.at + 1, message))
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
        self.choice().map(|value| self.number(value))
    }

    /// `a ? b : c`, or anything that binds more tightly.
    fn choice(&mut self) -> Result<Term> {
        let (mut cases, mut last) = (Vec::new(), self.binary(0)?);
        while self.eat("?") {
            let (test, value) = (self.truth(last), self.binary(0)?);
            cases.push((test, self.number(value)));
            last = self.expect(":").and_then(|()| self.binary(0))?;
        }
        let last = if cases.is_empty() { last } else { self.number(last) };
        Ok(cases.into_iter().rfold(last, |rest, (test, value)| self.terms.ite(test, value, rest)))
    }

    fn binary(&mut self, level: usize) -> Result<Term> {
        let Some(operators) = LEVELS.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        // A recorded struct gives a chain of thousands, which is joined at once.
        if let [joint @ ("||" | "&&")] = **operators {
            let mut sides = vec![left];
            while self.eat(joint) {
                sides.push(self.binary(level + 1)?);
            }
            if sides.len() == 1 {
                return Ok(left);
            }
            sides.iter_mut().for_each(|side| *side = self.truth(*side));
            return Ok(if joint == "||" { self.terms.or(&sides) } else { self.terms.and(&sides) });
        }
        while let Some(&operator) = operators.iter().find(|operator| self.eat(operator)) {
            let right = self.binary(level + 1)?;
            let [a, b] = [left, right].map(|side| self.number(side));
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
        if self.depth == DEEPEST {
            return Err(self.error(&format!("an assumption nests at most {DEEPEST} deep")));
        }
        self.depth += 1;
        let value = self.operand();
        self.depth -= 1;
        value
    }

    fn operand(&mut self) -> Result<Term> {
        if self.eat("!") {
            let value = self.unary().map(|value| self.truth(value))?;
            return Ok(self.terms.not(value));
        } else if self.eat("-") {
            let value = self.unary().map(|value| self.number(value))?;
            return Ok(self.terms.scale(value, -1));
        } else if self.eat("(") {
            let value = self.choice()?;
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
            "distinct" | "sorted" | "range" | "zeroed" | "magic" | "no_wrap" | "pow2"
            | "forall"
                if self.eat("(") =>
            {
                let value = self.call(word)?;
                self.expect(")").map(|()| value)
            }
            "min" | "max" if self.eat("(") => {
                let (a, b) = (self.integer()?, self.expect(",").and_then(|()| self.integer())?);
                self.expect(")")?;
                Ok(if word == "min" { self.terms.min(a, b) } else { self.terms.max(a, b) })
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
        let possible = match function {
            "forall" => self.forall()?,
            _ if !self.bound.is_empty() => {
                return Err(self.error(&format!("`{function}` cannot be within `forall`")));
            }
            "magic" => self.magic()?,
            "no_wrap" => self.no_wrap()?,
            _ => self.fact(function)?,
        };
        let marker = self.terms.variable(Role::Unknown, Range::new(0, 1));
        let marker = self.terms.zero(marker);
        self.facts.push(marker);
        Ok(self.terms.and(&[marker, possible]))
    }

    /// `no_wrap(n, gridDim.x)`: these sizes are small enough that no index made from them wraps.
    fn no_wrap(&mut self) -> Result<Term> {
        loop {
            let (start, size) = (self.at, self.integer()?);
            let Inputs { grid, thread, other, .. } = *self.inputs;
            if self.terms.role(size) == Some(Role::Input) {
                let axis = grid.iter().position(|&blocks| blocks == size);
                let blocks = axis.into_iter().flat_map(|axis| [thread[3 + axis], other[3 + axis]]);
                blocks.chain([size]).for_each(|variable| self.terms.declare_small(variable, size));
            } else if self.terms.constant(size).is_none() {
                return invalid(self.source.error(start..self.at, "expected the name of a size"));
            }
            if !self.eat(",") {
                return Ok(logic::TRUE);
            }
        }
    }

    /// A name with its constant subscripts, and where it starts.
    fn path(&mut self) -> (usize, &'p str) {
        let rest = self.rest();
        let path = rest[..rest.find([',', ')']).unwrap_or(rest.len())].trim_end();
        self.at += path.len();
        (self.at - path.len(), path)
    }

    /// `magic(multiplier, shift, divisor)`, `magic(struct)` or `magic(*)`. Returns that the
    /// divisors are positive.
    fn magic(&mut self) -> Result<Term> {
        let mut names = vec![self.path()];
        while self.eat(",") {
            names.push(self.path());
        }
        let fields = || self.inputs.arguments.iter().map(|known| &known.field);
        let found = self.inputs.names.dividers.iter().cloned();
        let dividers: Vec<Divider> = match names[..] {
            [(_, "*")] => found.collect(),
            [(_, name)] if fields().any(|field| holder(&field.name) == Some(name)) => {
                found.filter(|divider| holder(&divider.multiplier) == Some(name)).collect()
            }
            [(start, name)] => return Err(self.unknown(name, start)),
            [multiplier, shift, divisor] => {
                let [multiplier, shift, divisor] =
                    [multiplier, shift, divisor].map(|(start, name)| {
                        match fields().find(|field| field.name == name) {
                            Some(field) if field.ty.bytes == 4 && is_integer(&field.ty) => {
                                Ok(name.to_owned())
                            }
                            Some(_) => invalid(self.source.error(
                                start..start + name.len(),
                                "expected an integer of 32 bits",
                            )),
                            None => Err(self.unknown(name, start)),
                        }
                    });
                vec![Divider { multiplier: multiplier?, shift: shift?, divisor: divisor? }]
            }
            _ => {
                return Err(self.error("expected a struct, or a multiplier, a shift and a divisor"));
            }
        };
        let (zero, mut positive) = (self.terms.int(0), Vec::new());
        for divider in dividers {
            let known =
                self.inputs.arguments.iter().find(|known| known.field.name == divider.divisor);
            positive.extend(known.map(|known| self.terms.less(zero, known.term)));
            self.inputs.dividers.push(divider);
        }
        Ok(self.terms.and(&positive))
    }

    fn array(&self, name: &str) -> Option<RegionId> {
        let name = self.inputs.names.arrays.get(name).and_then(Option::as_deref).unwrap_or(name);
        let position = self.inputs.kernel.regions.iter().position(|region| region.name == name);
        position.map(|index| RegionId(index as u32))
    }

    /// Whether a name is of an array that this instance, or this launch, never touches.
    fn is_unused_array(&self, name: &str) -> bool {
        let pointer =
            |field: &Field| field.name == name && matches!(field.ty.kind, Kind::Pointer(_));
        self.array(name).is_none()
            && (self.inputs.names.arrays.contains_key(name)
                || self.inputs.arguments.iter().any(|known| pointer(&known.field)))
    }

    /// A number that nothing else depends on.
    fn anything(&mut self) -> Term {
        let symbol =
            self.terms.timeless_symbol(Role::Unknown, Range::new(i64::MIN.into(), u64::MAX.into()));
        self.terms.apply(symbol, &[])
    }

    fn unknown(&self, name: &str, start: usize) -> Error {
        let fields = self.inputs.arguments.iter().map(|known| &*known.field.name);
        let constants = self.inputs.names.constants.iter().map(|constant| &*constant.0);
        let known: Vec<&str> = fields.chain(constants).take(40).collect();
        let error = self.source.error(start..self.at, format!("unknown parameter `{name}`"));
        Error::UnknownName(error.note(format!(
            "`{}` has: {}",
            self.inputs.kernel.name,
            known.join(", ")
        )))
    }

    fn name(&mut self, word: &str, start: usize) -> Result<Term> {
        if let Some((_, bound)) = self.bound.iter().rfind(|named| named.0 == word) {
            return Ok(bound.variable);
        }
        for (stem, sizes) in [("blockDim", self.inputs.block), ("gridDim", self.inputs.grid)] {
            if let Some(axis) = AXES.iter().position(|axis| word == format!("{stem}.{axis}")) {
                return Ok(sizes[axis]);
            }
        }
        let mut name = source_name(self.inputs.kernel, word);
        while self.eat("[") {
            let index = self.integer()?;
            self.expect("]")?;
            let field = self
                .inputs
                .arguments
                .iter()
                .any(|known| known.field.name.starts_with(&format!("{name}[")));
            if let Some(region) = self.array(&name).filter(|_| !field) {
                return self.element(region, index, start);
            }
            if !field && self.is_unused_array(&name) {
                self.word();
                return Ok(self.anything());
            }
            name += &format!("[{}]{}", self.terms.constant(index).unwrap_or(-1), self.word());
        }
        match self.inputs.arguments.iter().find(|known| known.field.name == name) {
            Some(known) if matches!(known.field.ty.kind, Kind::Float) => {
                invalid(self.source.error(
                    start..self.at,
                    format!("`{name}` is not an integer; proofs hold for all its values"),
                ))
            }
            Some(known) => Ok(known.term),
            None if let Some(own) =
                self.inputs.names.constants.iter().find(|constant| constant.0 == name) =>
            {
                Ok(self.terms.int(own.1))
            }
            None if self.is_unused_array(&name) => Ok(self.anything()),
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
