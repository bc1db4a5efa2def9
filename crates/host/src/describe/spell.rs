//! Machine words as expressions over exact integers, in the syntax of `--assume`.

use kernel::{Binary, Compare, Sign};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Input;
use crate::value::{Node, Provenance, Value, Values};

/// A longer expression would cost the solver more than it tells.
const LONGEST: usize = 200;
/// The convention's limit on one size of 64 bits.
const LARGEST_SIZE: i128 = 1 << 40;

/// How tightly an expression binds, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Choice,
    Either,
    Both,
    Comparison,
    Sum,
    Product,
    Atom,
}

/// An integer or a truth value, with its least and greatest value.
#[derive(Clone)]
pub struct Expression {
    pub text: String,
    level: Level,
    pub low: i128,
    pub high: i128,
}

impl Expression {
    fn atom(text: String, (low, high): (i128, i128)) -> Expression {
        Expression { text, level: Level::Atom, low, high }
    }

    fn number(number: i128) -> Expression {
        Expression::atom(number.to_string(), (number, number))
    }

    fn within(&self, level: Level) -> String {
        if self.level < level { format!("({})", self.text) } else { self.text.clone() }
    }

    /// As an operand of `==`.
    pub fn side(&self) -> String {
        self.within(Level::Sum)
    }

    fn fits(&self, (low, high): (i128, i128)) -> bool {
        low <= self.low && self.high <= high
    }

    fn join(
        &self,
        mark: &str,
        other: &Expression,
        level: Level,
        (low, high): (i128, i128),
    ) -> Expression {
        let right = match level {
            Level::Either | Level::Both => level,
            Level::Comparison => Level::Sum,
            Level::Sum if mark == "+" => level,
            Level::Sum => Level::Product,
            _ => Level::Atom,
        };
        let left = if level == Level::Comparison { Level::Sum } else { level };
        Expression {
            text: format!("{} {mark} {}", self.within(left), other.within(right)),
            level,
            low,
            high,
        }
    }

    fn arithmetic(&self, op: Binary, other: &Expression) -> Expression {
        match op {
            Binary::Add if other.high < 0 && other.low == other.high => {
                self.arithmetic(Binary::Sub, &Expression::number(-other.low))
            }
            Binary::Add => self.join(
                "+",
                other,
                Level::Sum,
                (self.low.saturating_add(other.low), self.high.saturating_add(other.high)),
            ),
            Binary::Sub => self.join(
                "-",
                other,
                Level::Sum,
                (self.low.saturating_sub(other.high), self.high.saturating_sub(other.low)),
            ),
            _ => {
                let corners = [self.low, self.high]
                    .map(|a| [other.low, other.high].map(|b| a.saturating_mul(b)));
                let corners = || corners.as_flattened().iter().copied();
                self.join(
                    "*",
                    other,
                    Level::Product,
                    (corners().min().unwrap_or(0), corners().max().unwrap_or(0)),
                )
            }
        }
    }
}

pub struct Speller<'s> {
    pub values: &'s Values,
    /// The source's names for inputs.
    pub names: &'s FxHashMap<Value, String>,
    /// Whether the conventions about sizes apply.
    pub is_conventional: bool,
    /// The inputs that are sizes from outside.
    pub sizes: FxHashSet<Value>,
    /// The values that are parameters of the kernel, each with its name and sign.
    pub parameters: FxHashMap<Value, (String, Sign)>,
    /// The pointers that are parameters, which can only be compared with null.
    pub pointers: FxHashMap<Value, String>,
    /// The names that are taken.
    pub taken: FxHashSet<String>,
    pub inputs: Vec<Input>,
    /// The value that each of `inputs` is, where it is one of the host's.
    pub meanings: Vec<(Value, String)>,
    pub facts: Vec<String>,
    pub conventions: Vec<String>,
    pub known: FxHashMap<Value, Option<Expression>>,
}

/// How much had been written at some point.
pub struct Mark {
    counts: [usize; 3],
    conventions: Vec<String>,
    known: FxHashMap<Value, Option<Expression>>,
}

impl Speller<'_> {
    pub fn mark(&self) -> Mark {
        let counts = [self.inputs.len(), self.meanings.len(), self.facts.len()];
        Mark { counts, conventions: self.conventions.clone(), known: self.known.clone() }
    }

    /// Takes back what was written since a mark. Returns whether a convention was among it.
    pub fn restore(
        &mut self,
        Mark { counts: [inputs, meanings, facts], conventions, known }: Mark,
    ) -> bool {
        self.inputs.truncate(inputs);
        self.meanings.truncate(meanings);
        self.facts.truncate(facts);
        self.known = known;
        std::mem::replace(&mut self.conventions, conventions) != self.conventions
    }

    /// Declares an integer, and returns its name.
    pub fn declare(&mut self, wish: &str, bytes: u8, signed: bool) -> String {
        let plain = wish.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && wish.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
        let stem = format!("host.{}", if plain { wish } else { "value" });
        let numbered = (2..).map(|number| format!("{stem}{number}"));
        let name = [stem.clone()]
            .into_iter()
            .chain(numbered)
            .find(|name| !self.taken.contains(name))
            .unwrap_or(stem);
        self.taken.insert(name.clone());
        self.inputs.push(Input { name: name.clone(), bytes, signed });
        name
    }

    /// Calls a narrowed input by a parameter's name from here on, if the facts make the two equal.
    pub fn rename(&mut self, narrowed: Value, name: &str, sign: Sign, facts: &[String]) {
        let Node::Extract(whole, _) = self.values[narrowed] else { return };
        let (least, most) = sign.limits(self.values.width(narrowed));
        if let Some(Some(known)) = self.known.get(&whole).cloned()
            && facts.contains(&format!("{name} == {}", known.text))
        {
            let range = (known.low.max(least), known.high.min(most));
            for value in [whole, narrowed] {
                self.known.insert(value, Some(Expression::atom(name.to_owned(), range)));
            }
        }
    }

    fn convention(&mut self, text: String) {
        self.conventions.extend((!self.conventions.contains(&text)).then_some(text));
    }

    fn input(&mut self, value: Value, run: Value, at: i64, wanted: Sign) -> Option<Expression> {
        let width = Some(self.values.width(value)).filter(|width| width.is_power_of_two())?;
        let (name, sign) = self.parameters.get(&value).cloned().unwrap_or_else(|| {
            let wish = self.names.get(&value).or(self.names.get(&run)).cloned().unwrap_or_default();
            let name = self.declare(&wish, width / 8, wanted == Sign::Signed);
            self.meanings.push((value, name.clone()));
            (name, wanted)
        });
        let (mut low, mut high) = sign.limits(width);
        if let Some((least, most)) =
            self.values.origin(value).and_then(|origin| origin.range).filter(|_| at == 0)
        {
            let bounds = [
                (i128::from(least) > low).then(|| format!("{name} >= {least}")),
                (i128::from(most) < high).then(|| format!("{name} <= {most}")),
            ];
            self.facts.push(bounds.into_iter().flatten().collect::<Vec<_>>().join(" && "));
            (low, high) = (low.max(least.into()), high.min(most.into()));
        }
        if self.values.origin(value).is_some_and(|origin| origin.is_power) {
            self.facts.push(format!("{name} <= 0 || pow2({name})"));
        }
        if self.sizes.contains(&value) {
            if low < 1 {
                self.convention(format!("{name} >= 1"));
            }
            if high > LARGEST_SIZE {
                self.convention(format!("{name} <= {LARGEST_SIZE}"));
            }
            (low, high) = (low.max(1), high.min(LARGEST_SIZE));
        }
        Some(Expression::atom(name, (low, high)))
    }

    /// Whether all that a value depends on is sizes from outside, or has a range of its own.
    fn is_size(&self, value: Value) -> bool {
        // What a choice depends on does not go into its result.
        let (mut pending, mut all) = (vec![value], FxHashSet::default());
        while let Some(part) = pending.pop() {
            match self.values[part] {
                _ if !all.insert(part) => {}
                Node::Select(_, yes, no) => pending.extend([yes, no]),
                ref node => pending.extend(node.operands()),
            }
        }
        let mut inputs = all.iter().filter(|&&part| matches!(self.values[part], Node::Input(..)));
        let is_tame = |&input: &Value| {
            self.sizes.contains(&input)
                || self.values.origin(input).is_some_and(|origin| {
                    origin.range.is_some() && origin.provenance != Provenance::Lost
                })
        };
        all.iter().any(|part| self.sizes.contains(part)) && inputs.all(is_tame)
    }

    /// Whether a value is a wider integer from outside, cut to the size of an index.
    fn is_narrowed(&self, value: Value) -> bool {
        let Node::Extract(whole, 0) = self.values[value] else { return false };
        let is_outside = |part: Value| {
            self.values.origin(part).is_none_or(|origin| origin.provenance != Provenance::Lost)
        };
        self.values.width(value) == 32
            && super::inputs::is_plain(self.values, whole)
            && self.values.closure([whole]).into_iter().all(is_outside)
    }

    /// A word as a number of a range. A size is taken to fit it, and anything else wraps.
    fn confined(
        &mut self,
        value: Value,
        sign: Sign,
        (low, high): (i128, i128),
        wraps: bool,
    ) -> Option<Expression> {
        let word = self.word(value, sign)?;
        if word.fits((low, high)) {
            return Some(word);
        } else if word.low >= 0 && self.is_size(value) {
            self.convention(format!("{} <= {high}", word.side()));
            return Some(Expression { high, ..word });
        }
        if self.is_conventional && self.is_narrowed(value) {
            self.convention(format!("{0} >= {low} && {0} <= {high}", word.side()));
            return Some(Expression { low, high, ..word });
        }
        (wraps && high - low < 1 << 63 && word.fits(Sign::Signed.limits(64))).then_some(())?;
        let text = match low {
            0 => format!("({} & {high})", word.side()),
            _ => format!("(({} + {} & {}) - {})", word.side(), -low, high - low, -low),
        };
        Some(Expression::atom(text, (low, high)))
    }

    /// The number that a word stands for.
    pub fn number(&mut self, value: Value, sign: Sign) -> Option<Expression> {
        let width = self.values.width(value);
        match self.values.bits(value) {
            Some(bits) => Some(Expression::number(sign.read(bits, width))),
            None => self.confined(value, sign, sign.limits(width), true),
        }
    }

    /// The same, for an operator that assumptions compute on 64 bits with a sign.
    fn operand(&mut self, value: Value, sign: Sign) -> Option<Expression> {
        match (self.values.width(value), sign) {
            (64, Sign::Unsigned) => self.confined(value, sign, (0, i64::MAX.into()), false),
            _ => self.number(value, sign),
        }
    }

    /// An integer that has a word's remainder modulo its range.
    fn word(&mut self, value: Value, sign: Sign) -> Option<Expression> {
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        let spelt = self
            .spell(value, sign)
            .filter(|spelt| spelt.text.len() <= LONGEST && spelt.fits((-1 << 120, 1 << 120)));
        self.known.insert(value, spelt.clone());
        spelt
    }

    pub fn truth(&mut self, test: Value) -> Option<Expression> {
        self.number(test, Sign::Unsigned)
    }

    fn spell(&mut self, value: Value, sign: Sign) -> Option<Expression> {
        let width = self.values.width(value);
        Some(match self.values[value] {
            Node::Constant(bits) => Expression::number(if width == 1 {
                bits.into()
            } else {
                Sign::Signed.read(bits, width)
            }),
            Node::Input(run, at) => self.input(value, run, at, sign)?,
            Node::Extend(sign, inner) => self.number(inner, sign)?,
            Node::Extract(inner, 0) if width > 1 => self.word(inner, sign)?,
            Node::Extract(inner, low) => {
                let whole = self.number(inner, Sign::Signed)?;
                let shifted =
                    if low == 0 { whole.side() } else { format!("{} >> {low}", whole.side()) };
                Expression::atom(
                    format!("({shifted} & {})", kernel::mask(width)),
                    Sign::Unsigned.limits(width),
                )
            }
            Node::Rounded(inner, bits) => {
                self.confined(inner, Sign::Signed, (0, (1 << bits) - 1), false)?
            }
            Node::Exact(op, a, b) => {
                let [a, b] = [self.number(a, Sign::Signed)?, self.number(b, Sign::Signed)?];
                let (result, (low, mut high)) = (a.arithmetic(op, &b), Sign::Signed.limits(width));
                // The solver is told too, or it would offer sizes at which the host overflows.
                if result.high > high && self.is_size(value) {
                    high = high.min(LARGEST_SIZE);
                    // A limit on a product is one on its factors too.
                    if op == Binary::Mul && a.low >= 1 && b.low >= 1 {
                        let implied = [&a, &b].map(|factor| format!("{} <= {high}", factor.side()));
                        self.conventions.retain(|text| !implied.contains(text));
                    }
                    self.convention(format!("{} <= {high}", result.side()));
                }
                Expression { low: result.low.max(low), high: result.high.min(high), ..result }
            }
            Node::Compare(op, a, b) => self.comparison(op, a, b, true)?,
            Node::Select(test, yes, no) => {
                let (test, yes, no) =
                    (self.truth(test)?, self.word(yes, sign)?, self.word(no, sign)?);
                let text = format!(
                    "{} ? {} : {}",
                    test.within(Level::Either),
                    yes.within(Level::Either),
                    no.text
                );
                Expression {
                    text,
                    level: Level::Choice,
                    low: yes.low.min(no.low),
                    high: yes.high.max(no.high),
                }
            }
            Node::Binary(op, a, b) if width == 1 => match (op, &self.values[a]) {
                (Binary::Xor, &Node::Compare(op, x, y)) if self.values.bits(b) == Some(1) => {
                    self.comparison(op, x, y, false)?
                }
                (Binary::Xor, _) if self.values.bits(b) == Some(1) => {
                    Expression::atom(format!("!{}", self.truth(a)?.within(Level::Atom)), (0, 1))
                }
                (Binary::And | Binary::Mul, _) => {
                    self.truth(a)?.join("&&", &self.truth(b)?, Level::Both, (0, 1))
                }
                (Binary::Or, _) => {
                    self.truth(a)?.join("||", &self.truth(b)?, Level::Either, (0, 1))
                }
                (Binary::Xor, _) => {
                    self.truth(a)?.join("!=", &self.truth(b)?, Level::Comparison, (0, 1))
                }
                _ => return None,
            },
            Node::Binary(op, a, b) => self.binary(op, a, b, sign)?,
            _ => return None,
        })
    }

    fn comparison(
        &mut self,
        op: Compare,
        a: Value,
        b: Value,
        positive: bool,
    ) -> Option<Expression> {
        let (mark, sign) = match op {
            Compare::Equal => (if positive { "==" } else { "!=" }, Sign::Signed),
            Compare::Less(sign) => (if positive { "<" } else { ">=" }, sign),
        };
        let (a, b) = match self.pointers.get(&a) {
            Some(name) if op == Compare::Equal && self.values.bits(b) == Some(0) => {
                (Expression::atom(name.clone(), (0, 1)), Expression::number(0))
            }
            _ => {
                // Equality has no sign, so it takes the one that needs no wrapping.
                let is_natural = op == Compare::Equal
                    && self.word(a, sign)?.fits(Sign::Unsigned.limits(self.values.width(a)));
                let sign = if is_natural { Sign::Unsigned } else { sign };
                (self.number(a, sign)?, self.number(b, sign)?)
            }
        };
        Some(a.join(mark, &b, Level::Comparison, (0, 1)))
    }

    fn binary(&mut self, op: Binary, a: Value, b: Value, wanted: Sign) -> Option<Expression> {
        let (width, constant) = (self.values.width(a), self.values.bits(b));
        let power = constant.filter(|&bits| bits < 63).map(|bits| Expression::number(1 << bits));
        Some(match op {
            Binary::Add | Binary::Sub | Binary::Mul => {
                self.word(a, wanted)?.arithmetic(op, &self.word(b, wanted)?)
            }
            Binary::Shl => self.word(a, wanted)?.arithmetic(Binary::Mul, &power?),
            Binary::Shr(sign) => {
                let (a, bits) = (self.operand(a, sign)?, constant.filter(|&bits| bits < 63)?);
                Expression::atom(
                    format!("({} >> {bits})", a.side()),
                    (a.low >> bits, a.high >> bits),
                )
            }
            Binary::Div(sign) | Binary::Rem(sign) => {
                let (a, b) = (self.operand(a, sign)?, self.operand(b, sign)?);
                let (largest, natural) = (a.high.max(-a.low), a.low >= 0 && b.low >= 0);
                match op {
                    Binary::Div(_) if natural => a.join(
                        "/",
                        &b,
                        Level::Product,
                        (a.low / b.high.max(1), a.high / b.low.max(1)),
                    ),
                    Binary::Div(_) => a.join(
                        "/",
                        &b,
                        Level::Product,
                        (-largest / b.low.max(1), largest / b.low.max(1)),
                    ),
                    _ => {
                        let most = largest.min(b.high.max(-b.low) - 1);
                        a.join("%", &b, Level::Product, (if a.low >= 0 { 0 } else { -most }, most))
                    }
                }
            }
            Binary::Min(sign) | Binary::Max(sign) => {
                let (a, b) = (self.number(a, sign)?, self.number(b, sign)?);
                let (name, pick): (_, fn(i128, i128) -> i128) =
                    if op == Binary::Min(sign) { ("min", i128::min) } else { ("max", i128::max) };
                Expression::atom(
                    format!("{name}({}, {})", a.text, b.text),
                    (pick(a.low, b.low), pick(a.high, b.high)),
                )
            }
            Binary::And | Binary::Or | Binary::Xor => {
                let whole = Sign::Signed.limits(64);
                let [a, b] = [a, b].map(|operand| {
                    self.word(operand, wanted)
                        .filter(|spelt| spelt.fits(whole))
                        .or_else(|| self.number(operand, Sign::Signed))
                });
                let (a, b) = (a?, b?);
                let range = match op {
                    Binary::And if b.low >= 0 => (0, b.high),
                    Binary::And if a.low >= 0 => (0, a.high),
                    _ if a.low >= 0 && b.low >= 0 => {
                        (0, (a.high.max(b.high) as u128 + 1).next_power_of_two() as i128 - 1)
                    }
                    _ if a.fits(Sign::Signed.limits(width))
                        && b.fits(Sign::Signed.limits(width)) =>
                    {
                        Sign::Signed.limits(width)
                    }
                    _ => whole,
                };
                let mark = [(Binary::And, "&"), (Binary::Or, "|")]
                    .iter()
                    .find(|pair| pair.0 == op)
                    .map_or("^", |pair| pair.1);
                Expression::atom(format!("({} {mark} {})", a.side(), b.side()), range)
            }
            Binary::MulHigh(_) => return None,
        })
    }
}
