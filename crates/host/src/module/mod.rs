//! One file's host code, as PTX with a table of its symbols and calls.

mod address;
mod lower;
mod text;

use std::collections::VecDeque;
use std::path::Path;

pub(crate) use address::Address;
use kernel::Location;
use kernel::compile::{Compiler, HostCode};
use lower::Lowering;
use report::Diagnostic;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use text::{Metadata, Operand, split};

use crate::library;

/// Of the functions that lead to no launch, this many lines are kept, the nearest to one first.
const MOST_LINES: usize = 150_000;

/// The host code of one file.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Module {
    /// Has a function `fN` for each symbol `N` that has code.
    pub(crate) ptx: String,
    pub(crate) symbols: Vec<Symbol>,
    pub(crate) sites: Vec<Site>,
    /// The functions that run before `main`.
    pub(crate) constructors: Vec<u32>,
}

/// Who can name a symbol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Linkage {
    /// It is defined in another file.
    #[default]
    Declared,
    /// Only this file, or each file has its own copy.
    Private,
    /// Any file.
    Exported,
    /// A variable that any file may define, and that all share.
    Merged,
}

/// A function or a variable.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Symbol {
    pub name: String,
    pub linkage: Linkage,
    pub is_function: bool,
    /// Whether the PTX has its body, or the function that initialises it.
    pub has_code: bool,
    /// The symbols that its definition names.
    pub references: Vec<u32>,
    /// For a kernel or a device variable, the [stable name](crate::stable_name) of its symbol on the device.
    pub device: Option<String>,
    pub parameters: Vec<String>,
    pub locals: Vec<String>,
    /// For a function, how many pointers and references to constants it takes.
    pub constant_pointers: usize,
    /// Whether a variable keeps its initial value.
    pub constant: bool,
    pub zeroed: bool,
    /// The text of a string.
    pub text: Option<String>,
}

/// A call.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Site {
    pub target: Target,
    pub location: Option<Location>,
    /// The positions of the arguments that are pointers.
    pub pointers: Vec<u16>,
    /// Those that point to a struct which is passed by value.
    pub copies: Vec<u16>,
    /// That of the one that points to where the result goes.
    pub result: Option<u16>,
}

/// What a site calls.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Target {
    /// The function that is stored.
    Function,
    /// `memcpy`.
    Copy,
    /// `add`, `sub` or `mul`, by its first letter, of signed integers, which C++ does not let overflow.
    Exact(char),
    /// An atomic update.
    Update,
    /// A field of a `cudaDeviceProp` is read.
    Property(String),
    /// Code that is not known.
    Assembly,
}

/// The text of a symbol's definition.
#[derive(Default)]
struct Definition<'t> {
    /// A function's parameters, or a variable's type and value.
    head: &'t str,
    body: Vec<&'t str>,
}

/// A module of LLVM, cut into symbols.
#[derive(Default)]
struct Reader<'t> {
    symbols: Vec<Symbol>,
    definitions: Vec<Definition<'t>>,
    numbers: FxHashMap<&'t str, u32>,
    types: String,
    metadata: Metadata<'t>,
}

impl Module {
    /// The code that decides what a file becomes, so that a cache can tell when that changes.
    pub const RECIPE: &str = concat!(
        include_str!("mod.rs"),
        include_str!("address.rs"),
        include_str!("lower.rs"),
        include_str!("text.rs"),
        include_str!("../library.rs"),
    );

    /// Compiles the host code of a CUDA file, or of a C or C++ file.
    pub fn compile(compiler: &Compiler, path: &Path) -> Result<Module, Diagnostic> {
        let HostCode { preprocessed, llvm } = compiler.host_code(path)?;
        let mut reader = Reader::new(&llvm);
        reader.register();
        reader.link();
        for symbol in reader.symbols.iter_mut().filter(|symbol| symbol.is_function) {
            symbol.constant_pointers = library::constant_pointers(&symbol.name, &preprocessed);
        }
        let (mut module, lowered) = reader.lower();
        if module.symbols.len().max(module.sites.len()) >= Address::MOST {
            return Err(Diagnostic::error("the host code has over a million calls"));
        }
        module.ptx = kernel::compile::llvm_to_ptx(&lowered)?;
        Ok(module)
    }

    /// The functions that other files can call, and that lead to a launch or to one of `callees`,
    /// each by the last part of its name.
    pub fn launchers(&self, callees: &[String]) -> Vec<String> {
        let bare = |symbol: &Symbol| crate::bare_name(&crate::stable_name(&symbol.name)).to_owned();
        let is_seed = |symbol: &Symbol| {
            library::launches(&symbol.name)
                || symbol.linkage == Linkage::Declared && callees.contains(&bare(symbol))
        };
        let references =
            self.symbols.iter().map(|symbol| symbol.references.iter().map(|&at| at as usize));
        let launching = crate::program::closure(references, |at| is_seed(&self.symbols[at]));
        let exported = self
            .symbols
            .iter()
            .zip(launching)
            .filter(|pair| pair.1 && pair.0.linkage == Linkage::Exported);
        exported
            .map(|pair| bare(pair.0))
            .filter(|name| name != "main" && !name.contains("__device_stub_"))
            .collect()
    }
}

fn linkage(words: &str) -> Linkage {
    let has = |wanted: &[&str]| words.split(' ').any(|word| wanted.contains(&word));
    if has(&["declare", "external", "extern_weak"]) {
        Linkage::Declared
    } else if has(&[
        "internal",
        "private",
        "linkonce_odr",
        "linkonce",
        "available_externally",
        "appending",
    ]) {
        Linkage::Private
    } else {
        Linkage::Exported
    }
}

impl<'t> Reader<'t> {
    fn new(llvm: &'t str) -> Reader<'t> {
        let (mut reader, mut lines) = (Reader::default(), llvm.lines());
        while let Some(line) = lines.next() {
            if line.starts_with('%') || line.starts_with("target datalayout") {
                reader.types.extend([line, "\n"]);
            } else if line.starts_with('!') {
                reader.metadata.nodes.extend(line.split_once(" = "));
            } else if let Some(rest) = line.strip_prefix('@') {
                let (name, rest) = text::name(rest);
                reader.variable(name, rest.trim_start_matches(" = "));
            } else if line.starts_with("define ") || line.starts_with("declare ") {
                let Some((words, rest)) = line.split_once('@') else { continue };
                let ((name, rest), defined) = (text::name(rest), line.starts_with("define "));
                let head = text::parenthesised(rest);
                let body =
                    defined.then(|| lines.by_ref().take_while(|line| *line != "}").collect());
                let named = |operand: Operand<'_>| {
                    operand.value.trim_start_matches('%').split('.').next().unwrap_or("").to_owned()
                };
                let parameters =
                    Operand::list(head).into_iter().filter(|_| defined).map(named).collect();
                let symbol = Symbol {
                    linkage: linkage(words),
                    is_function: true,
                    parameters,
                    ..Symbol::default()
                };
                reader.add(name, symbol, Definition { head, body: body.unwrap_or_default() });
            }
        }
        reader
    }

    fn add(&mut self, name: &'t str, symbol: Symbol, definition: Definition<'t>) {
        self.numbers.insert(name, self.symbols.len() as u32);
        self.symbols.push(Symbol { name: text::unescape(name), ..symbol });
        self.definitions.push(definition);
    }

    fn variable(&mut self, name: &'t str, rest: &'t str) {
        let kinds = ["global ", "constant ", "alias ", "ifunc "];
        let found = kinds.iter().filter_map(|kind| Some((rest.find(kind)?, *kind))).min();
        let Some((at, kind)) = found else { return };
        let (words, parts) = (&rest[..at], split(&rest[at + kind.len()..], b','));
        let mut symbol =
            Symbol { linkage: linkage(words), constant: kind == "constant ", ..Symbol::default() };
        if kind == "global " && words.contains("linkonce") {
            symbol.linkage = Linkage::Merged;
        }
        // An alias is a function that has no code of its own, and one reference.
        symbol.is_function = matches!(kind, "alias " | "ifunc ");
        let head = parts.get(usize::from(symbol.is_function)).copied().unwrap_or_default();
        symbol.zeroed = [" zeroinitializer", " null", " 0"].iter().any(|zero| head.ends_with(zero));
        symbol.text = head
            .split_once("i8] c\"")
            .filter(|_| head.starts_with('[') && head.ends_with('"'))
            .map(|parts| text::unescape(parts.1));
        self.add(name, symbol, Definition { head, body: Vec::new() });
    }

    /// Takes the device's names from the code that nvcc adds to register them, and drops that code.
    fn register(&mut self) {
        for at in 0..self.symbols.len() {
            // A stub keeps its kernel's address in a variable that nothing reads.
            if self.symbols[at].name.contains("__device_stub_") {
                let keeps =
                    |line: &&str| line.trim_start().starts_with("store ") && line.contains("@_ZZ");
                self.definitions[at].body.retain(|line| !keeps(line));
            }
            if !["cudaEntityRegisterCallback", "cudaRegisterAll"]
                .iter()
                .any(|mark| self.symbols[at].name.contains(mark))
            {
                continue;
            }
            for line in
                std::mem::replace(&mut self.definitions[at].body, vec!["entry:", "ret void"])
            {
                let names: Vec<&str> = text::globals(line).filter_map(|token| token.1).collect();
                if let [function, host, device, ..] = names[..]
                    && function.starts_with("__cudaRegister")
                    && let Some((&host, &device)) =
                        self.numbers.get(host).zip(self.numbers.get(device))
                {
                    self.symbols[host as usize].device =
                        self.symbols[device as usize].text.as_deref().map(crate::stable_name);
                }
            }
        }
    }

    /// Finds what each symbol names, and which variables are only ever loaded.
    fn link(&mut self) {
        let mut changed = vec![false; self.symbols.len()];
        for (symbol, Definition { head, body }) in self.symbols.iter_mut().zip(&self.definitions) {
            for line in body.iter().chain([head]) {
                for name in text::globals(line).filter_map(|token| self.numbers.get(token.1?)) {
                    symbol.references.push(*name);
                    changed[*name as usize] |= !line.contains(" = load ");
                }
            }
            symbol.references.sort_unstable();
            symbol.references.dedup();
        }
        for (symbol, changed) in self.symbols.iter_mut().zip(changed) {
            symbol.constant |= symbol.linkage == Linkage::Private && !changed;
            // The host's copy of a device variable only has its address.
            symbol.constant &= symbol.device.is_none();
        }
    }

    /// The symbols whose code is wanted: all that lead to a launch, and then what is near them.
    fn wanted(&self) -> Vec<bool> {
        let launching = crate::program::closure(
            self.symbols.iter().map(|symbol| symbol.references.iter().map(|&at| at as usize)),
            |at| library::launches(&self.symbols[at].name),
        );
        let (mut wanted, mut lines) = (vec![false; self.symbols.len()], 0);
        let is_entry = |symbol: &Symbol| {
            symbol.linkage == Linkage::Exported || symbol.name == "llvm.global_ctors"
        };
        let entries: Vec<bool> = self.symbols.iter().map(is_entry).collect();
        for seeds in [&launching, &entries] {
            let mut pending: VecDeque<usize> = (0..seeds.len()).filter(|&at| seeds[at]).collect();
            while let Some(at) = pending.pop_front() {
                let symbol = &self.symbols[at];
                let skipped =
                    !launching[at] && (lines > MOST_LINES || library::is_skipped(&symbol.name));
                if !wanted[at] && !skipped {
                    wanted[at] = true;
                    lines += if launching[at] { 0 } else { self.definitions[at].body.len() };
                    pending.extend(symbol.references.iter().map(|&at| at as usize));
                }
            }
        }
        wanted
    }

    fn lower(self) -> (Module, String) {
        let wanted = self.wanted();
        let Reader { mut symbols, definitions, numbers, types, metadata } = self;
        let mut lowering = Lowering { symbols: &numbers, metadata, sites: Vec::new(), out: types };
        let mut constructors = Vec::new();
        for ((index, symbol), Definition { head, body }) in
            (0..).zip(&mut symbols).zip(&definitions)
        {
            let foreign = body.iter().chain([head]).any(|line| lower::is_foreign(line));
            if symbol.name == "llvm.global_ctors" {
                constructors = symbol.references.clone();
            } else if !wanted[index as usize] || foreign || symbol.linkage == Linkage::Declared {
                continue;
            } else if body.first().is_some_and(|line| line.ends_with(':')) {
                let catches = !library::is_standard(&symbol.name);
                symbol.locals = lowering.function(index, head, body, catches);
                symbol.has_code = true;
            } else if !symbol.is_function
                && !symbol.zeroed
                && is_small(head)
                && !symbol.name.starts_with("llvm.")
            {
                lowering.initialiser(index, head);
                symbol.has_code = true;
            }
        }
        (Module { ptx: String::new(), symbols, sites: lowering.sites, constructors }, lowering.out)
    }
}

/// Whether an initial value is worth a store for each of its numbers.
fn is_small(value: &str) -> bool {
    let counts =
        value.split('[').skip(1).filter_map(|part| part.split(' ').next()?.parse::<u64>().ok());
    value.len() < 8192
        && !value.contains(" c\"")
        && !value.contains("x86_fp80")
        && counts.into_iter().all(|count| count <= 256)
        && !(value.starts_with('%') && value.contains("zeroinitializer") && value.len() > 1024)
}
