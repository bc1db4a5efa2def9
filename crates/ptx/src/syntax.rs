//! The syntax tree.

use std::borrow::Cow;

/// One PTX file.
#[derive(Debug, Default, PartialEq)]
pub struct Module<'a> {
    /// Its parts, in order.
    pub items: Vec<Item<'a>>,
}

/// A top-level part of a module.
#[derive(Debug, PartialEq)]
pub enum Item<'a> {
    /// A directive kept as text, such as `.target sm_80, debug`.
    Directive(&'a str),
    /// `.file`: a number and a path.
    File(u32, Cow<'a, str>),
    /// A module-level variable.
    Variable(Variable<'a>),
    /// A kernel, a function or a prototype.
    Function(Function<'a>),
    /// `.section`: its name and the text between its braces.
    Section(&'a str, &'a str),
}

/// A declaration of a variable, a parameter or registers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variable<'a> {
    /// Linkage, state space, alignment and type, in order, each with its arguments.
    pub qualifiers: Vec<Qualifier<'a>>,
    /// The symbol, or the prefix of numbered registers.
    pub name: &'a str,
    /// The `n` of `%r<n>`.
    pub count: Option<u64>,
    /// Array extents; `None` is `[]`.
    pub dimensions: Vec<Option<u64>>,
    /// What follows `=`.
    pub initializer: Option<Operand<'a>>,
}

/// A dotted word with its arguments, such as `.align 4` or `.maxntid 256, 1, 1`.
#[derive(Clone, Debug, PartialEq)]
pub struct Qualifier<'a> {
    /// The word, with its dot.
    pub name: &'a str,
    /// Its arguments.
    pub arguments: Vec<Operand<'a>>,
}

/// A kernel or a function.
#[derive(Debug, Default, PartialEq)]
pub struct Function<'a> {
    /// Linkage, and `.entry` or `.func`.
    pub qualifiers: Vec<Qualifier<'a>>,
    /// Return parameters.
    pub results: Vec<Variable<'a>>,
    /// The symbol.
    pub name: &'a str,
    /// Parameters.
    pub parameters: Vec<Variable<'a>>,
    /// Directives such as `.reqntid`.
    pub tuning: Vec<Qualifier<'a>>,
    /// The body; a prototype has none.
    pub body: Option<Vec<Statement<'a>>>,
}

/// A line of a function's body.
#[derive(Debug, PartialEq)]
pub enum Statement<'a> {
    /// `name:`.
    Label(&'a str),
    /// A declaration.
    Declare(Box<Variable<'a>>),
    /// An instruction.
    Instruction(Instruction<'a>),
    /// `.loc`.
    Location(Location<'a>),
    /// `{`.
    Open,
    /// `}`.
    Close,
    /// A directive kept as text, such as `.pragma "nounroll";`.
    Directive(&'a str),
}

/// A file number, a line and a column.
pub type Position = [u32; 3];

/// Where the following instructions come from.
#[derive(Debug, PartialEq)]
pub struct Location<'a> {
    /// The place in the source.
    pub position: Position,
    /// For inlined code, the label of the function's name and the place of the call.
    pub inlined: Option<(Operand<'a>, Position)>,
}

/// One instruction.
#[derive(Debug, PartialEq)]
pub struct Instruction<'a> {
    /// The predicate after `@`.
    pub guard: Option<Operand<'a>>,
    /// The whole dotted opcode, such as `ld.global.u32`.
    pub opcode: &'a str,
    /// The operands, destinations first.
    pub operands: Vec<Operand<'a>>,
    /// Its line in the PTX text.
    pub line: u32,
}

/// An operand or an initialiser.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand<'a> {
    /// A register, variable, label, function or `_`.
    Name(&'a str),
    /// An integer, as its 64 bits.
    Integer(i64),
    /// The bits of a single-precision constant.
    Single(u32),
    /// The bits of a double-precision constant.
    Double(u64),
    /// `!p`.
    Not(&'a str),
    /// `-a`, which only video instructions take.
    Negated(&'a str),
    /// `a+4`.
    Offset(Box<Operand<'a>>, i64),
    /// `[a]`, or `[texture, {x, y}]`.
    Address(Vec<Operand<'a>>),
    /// `{a, b}`.
    Vector(Vec<Operand<'a>>),
    /// `(a, b)`.
    List(Vec<Operand<'a>>),
    /// `d|p`.
    Pair(Box<[Operand<'a>; 2]>),
    /// `generic(a)`, or a byte mask such as `0xFF00(a)`.
    Apply(&'a str, Vec<Operand<'a>>),
}

/// The size in bits of a type such as `u32`, `f16x2` or `pred`.
pub fn type_bits(name: &str) -> Option<u32> {
    Some(match name {
        "pred" => 1,
        "b8" | "u8" | "s8" | "e2m1x2" => 8,
        "b16" | "u16" | "s16" | "f16" | "bf16" | "e4m3x2" | "e5m2x2" | "e2m3x2" | "e3m2x2"
        | "ue8m0x2" | "s2f6x2" | "e2m1x4" => 16,
        "b32" | "u32" | "s32" | "f32" | "f16x2" | "bf16x2" | "tf32" | "u16x2" | "s16x2"
        | "u8x4" | "s8x4" | "e4m3x4" | "e5m2x4" | "e2m3x4" | "e3m2x4" => 32,
        "b64" | "u64" | "s64" | "f64" | "f32x2" | "texref" | "surfref" | "samplerref" => 64,
        "b128" => 128,
        _ => return None,
    })
}

impl<'a> Variable<'a> {
    fn words(&self) -> impl Iterator<Item = &'a str> {
        self.qualifiers.iter().flat_map(|qualifier| qualifier.name.split('.').skip(1))
    }

    /// Whether it has this qualifier, given without the dot.
    pub fn has(&self, word: &str) -> bool {
        self.words().any(|other| other == word)
    }

    /// The element type, such as `u32`.
    pub fn element(&self) -> &'a str {
        self.words().find(|word| type_bits(word).is_some()).unwrap_or("b8")
    }

    /// The size of one element in bits.
    pub fn element_bits(&self) -> u32 {
        type_bits(self.element()).unwrap_or(8)
    }

    /// The elements of a vector type, else 1.
    pub fn lanes(&self) -> u64 {
        self.words().find_map(|word| word.strip_prefix('v')?.parse().ok()).unwrap_or(1)
    }

    /// The size in bytes, unless an extent is left open or is absurd. An initialiser gives the first.
    pub fn bytes(&self) -> Option<u64> {
        let given = match &self.initializer {
            Some(Operand::Vector(parts)) => Some(parts.len() as u64),
            _ => None,
        };
        let element = self.element_bytes()?;
        self.dimensions
            .iter()
            .try_fold(element, |size, &extent| size.checked_mul(extent.or(given)?))
    }

    /// The size of a scalar, or of a whole vector.
    fn element_bytes(&self) -> Option<u64> {
        self.lanes().checked_mul(self.element_bits().div_ceil(8).into())
    }

    /// The stated alignment in bytes, else that of an element.
    pub fn alignment(&self) -> u64 {
        let stated = self.qualifiers.iter().find(|qualifier| qualifier.name.ends_with(".align"));
        let stated = stated.and_then(|qualifier| qualifier.integers().next());
        stated
            .or(self.element_bytes())
            .filter(|b| b.is_power_of_two() && *b <= 1 << 16)
            .unwrap_or(1)
    }
}

impl Qualifier<'_> {
    /// The arguments that are integers.
    pub fn integers(&self) -> impl Iterator<Item = u64> {
        self.arguments.iter().filter_map(|argument| match argument {
            Operand::Integer(value) => Some(*value as u64),
            _ => None,
        })
    }
}

impl Function<'_> {
    /// Whether this is a kernel with a body.
    pub fn is_kernel(&self) -> bool {
        self.body.is_some() && self.qualifiers.iter().any(|qualifier| qualifier.name == ".entry")
    }
}

impl<'a> Module<'a> {
    /// The text after a directive such as `.target`.
    pub fn directive(&self, name: &str) -> Option<&'a str> {
        self.items.iter().find_map(|item| match item {
            Item::Directive(text) => Some(text.strip_prefix(name)?.trim()),
            _ => None,
        })
    }

    /// Kernels, functions and prototypes.
    pub fn functions(&self) -> impl Iterator<Item = &Function<'a>> {
        self.items.iter().filter_map(|item| match item {
            Item::Function(function) => Some(function),
            _ => None,
        })
    }
}
