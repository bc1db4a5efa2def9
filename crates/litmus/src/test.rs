//! The one form that every dialect is read into.

use std::sync::Arc;

use memory_model::{Order, Place, Scope, Strength};
use report::{Diagnostic, Source, Span};

use crate::condition::{Item, Proposition, Quantifier};
use crate::instruction::{Instruction, Op, Type};

/// The syntax that a test was written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// litmus7's `GPU_PTX`, with a scope tree and a memory map.
    GpuPtx,
    /// Dat3M's `PTX`.
    Dat3m,
    /// NVIDIA's `.test`.
    Nvidia,
}

/// A state space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Space {
    /// The card's memory.
    #[default]
    Global,
    /// A block's own memory.
    Shared,
}

impl Space {
    /// The qualifier, without its dot.
    pub fn name(self) -> &'static str {
        ["global", "shared"][self as usize]
    }

    /// `local` is OpenCL's word for shared memory.
    pub(crate) fn from_name(name: &str) -> Option<Space> {
        match name {
            "global" => Some(Space::Global),
            "shared" | "local" => Some(Space::Shared),
            _ => None,
        }
    }
}

/// A litmus test: a few threads, and a question about their final state.
#[derive(Clone, Debug)]
pub struct Test {
    /// The name that it gives itself, which need not be unique.
    pub name: String,
    /// Its syntax.
    pub dialect: Dialect,
    /// What the reader should know about how it was understood.
    pub notes: Vec<String>,
    /// What the final state shows, in the order of an [`Outcome`](crate::Outcome)'s values.
    pub observed: Vec<Item>,
    /// How the condition is meant.
    pub quantifier: Quantifier,
    pub(crate) condition: Proposition,
    /// Executions whose final state fails this do not count.
    pub(crate) filter: Proposition,
    pub(crate) symbols: Vec<Symbol>,
    pub(crate) locations: Vec<Location>,
    pub(crate) threads: Vec<Thread>,
    pub(crate) source: Arc<Source>,
    /// The part of the source that is this test.
    pub(crate) extent: Span,
    /// The cells of each row of the table, in the dialects that have one.
    pub(crate) rows: Vec<Vec<Span>>,
    /// Whether `.cg` and its like are read as relaxed.
    pub(crate) relaxed_cache_operators: bool,
    /// Dat3M's barriers wait, for ever, for a thread that has exited. PTX's do not.
    pub(crate) barriers_await_exited: bool,
}

/// A name for a location.
#[derive(Clone, Debug)]
pub(crate) struct Symbol {
    pub name: String,
    pub location: usize,
    /// The symbol that introduced its virtual address.
    pub address: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Location {
    /// The symbol that introduced it.
    pub symbol: usize,
    pub initial: i64,
    pub space: Space,
    /// The declaration or the instruction that gives its space.
    pub placed_by: Option<Span>,
    /// The type of its accesses, and signed if they differ.
    pub ty: Type,
    /// Whether the test gives it a value or a space, rather than only using it.
    pub is_declared: bool,
    pub first_use: Option<Span>,
    /// The location that starts its array, which may be itself, and how many bytes after that it lies.
    pub array: usize,
    pub offset: u32,
    /// The block that holds it, if it is shared and used.
    pub block: Option<Place>,
    pub is_mbarrier: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Thread {
    /// The `n` of `Pn`.
    pub number: u32,
    pub place: Place,
    /// Threads of a block with the same number here share a warp.
    pub warp: u32,
    pub registers: Vec<Register>,
    pub code: Vec<Instruction>,
    /// Its heading.
    pub span: Span,
}

impl Thread {
    /// The targets of its backward branches.
    pub fn loop_heads(&self) -> impl Iterator<Item = usize> {
        self.code.iter().enumerate().filter_map(|(at, instruction)| match instruction.op {
            Op::Branch { target, .. } if target <= at => Some(target),
            _ => None,
        })
    }

    /// Adds instructions to the statement that ends before `at`.
    pub fn insert(&mut self, at: usize, further: Vec<Instruction>) {
        for instruction in &mut self.code {
            if let Op::Branch { target, .. } = &mut instruction.op {
                *target += if *target >= at { further.len() } else { 0 };
            }
        }
        self.code.splice(at..at, further);
    }

    /// The instructions of the statement that starts at `at`.
    pub fn statement(&self, at: usize) -> &[Instruction] {
        &self.code[at..][..1 + self.code[at + 1..].iter().take_while(|it| it.continues).count()]
    }

    pub fn has_loop(&self) -> bool {
        self.loop_heads().next().is_some()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Register {
    pub name: String,
    pub initial: i64,
    /// Whether the block in braces names it, and with which type.
    pub is_declared: bool,
    pub declared: Option<Type>,
    /// Where an offset is added to it, which needs it to keep its initial address.
    pub offset_at: Option<Span>,
    /// The types that its value may have: the declared one, else those of the instructions that set it.
    pub types: Vec<Type>,
}

/// Addresses are values too: symbols lie this many bits apart, far from ordinary numbers.
const ADDRESS_SHIFT: u32 = 40;

pub(crate) fn address_of(symbol: usize) -> i64 {
    (symbol as i64 + 1) << ADDRESS_SHIFT
}

impl Test {
    /// The text of the test.
    pub fn text(&self) -> &str {
        &self.source.text()[self.extent.clone()]
    }

    /// The name of the input that it came from.
    pub fn file(&self) -> &str {
        self.source.name()
    }

    /// How many threads it has.
    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    /// Reads each cache operator as the relaxed access that ptxas compiles it to. The manual calls
    /// them hints, which leaves the access weak.
    pub fn relax_cache_operators(&mut self) {
        self.relaxed_cache_operators = true;
        let code = self.threads.iter_mut().flat_map(|thread| &mut thread.code);
        let accesses = code.filter_map(|instruction| instruction.op.access_mut());
        for access in accesses.filter(|access| access.mechanism.is_none()) {
            let scope = match access.cache_operator {
                Some("ca" | "wb") => Scope::Cta,
                Some("cg") => Scope::Gpu,
                Some("cv" | "wt") => Scope::Sys,
                _ => continue,
            };
            access.strength = Strength { order: Order::Relaxed, scope };
        }
    }

    /// How the test's cache operators are read, if it has any.
    pub fn cache_operator_reading(&self) -> Option<&'static str> {
        let mut accesses = self.instructions().filter_map(|instruction| instruction.op.access());
        let reading = if self.relaxed_cache_operators { "relaxed" } else { "weak" };
        accesses
            .any(|access| access.cache_operator.is_some() && access.mechanism.is_none())
            .then_some(reading)
    }

    pub(crate) fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.threads.iter().flat_map(|thread| &thread.code)
    }

    /// Whether it uses what PTX 7.5's model lacks.
    pub(crate) fn is_modern(&self) -> bool {
        self.instructions().any(|instruction| instruction.novelty().is_some())
    }

    /// The symbol whose address `value` is.
    pub(crate) fn symbol_at(&self, value: i64) -> Option<usize> {
        let symbol = usize::try_from((value >> ADDRESS_SHIFT) - 1).ok()?;
        (symbol < self.symbols.len() && address_of(symbol) == value).then_some(symbol)
    }

    pub(crate) fn location_name(&self, location: usize) -> &str {
        &self.symbols[self.locations[location].symbol].name
    }

    /// A number, or the name that it is the address of.
    pub(crate) fn value_text(&self, value: i64) -> String {
        self.symbol_at(value).map_or_else(|| value.to_string(), |s| self.symbols[s].name.clone())
    }

    /// An instruction as it was written, with single spaces.
    pub(crate) fn spelling(&self, instruction: &Instruction) -> String {
        let words = self.source.text()[instruction.span.clone()].split_whitespace();
        words.collect::<Vec<_>>().join(" ")
    }

    /// The file, line and column of an instruction.
    pub(crate) fn position(&self, instruction: &Instruction) -> String {
        let (line, column) = self.source.position(instruction.span.start);
        format!("{}:{line}:{column}", self.file())
    }

    pub(crate) fn error(&self, span: &Span, message: impl Into<String>) -> Diagnostic {
        self.source.error(span.clone(), message)
    }
}
