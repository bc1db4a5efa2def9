//! From PTX to [`Kernel`]s.

mod annotations;
mod arithmetic;
mod asynchronous;
mod call;
mod cluster;
mod comparison;
mod copies;
mod function;
mod maps;
mod matrix;
mod memory;
mod named;
mod opencl;
mod opencl_math;
mod operand;
mod partitions;
mod stealing;
mod sync;
mod tables;
mod tensor;
mod variables;

use std::sync::Arc;

use ptx::debug::DebugInfo;
use ptx::{Function, Item, Module, Operand, Statement, Variable};
use report::{Diagnostic, Source};
use rustc_hash::FxHashMap;

use crate::place::File;
use crate::{products, tiles, unroll, *};

/// The prefix of the function that holds an OpenCL kernel's body.
const OPENCL_BODY: &str = "__clang_ocl_kern_imp_";

/// A parsed module, from which kernels are lifted one by one.
pub struct Program<'a> {
    module: Module<'a>,
    debug: DebugInfo<'a>,
    /// The first is the PTX text itself.
    files: Arc<[File]>,
    file_numbers: FxHashMap<u32, u32>,
    /// Positions in the module's items; a definition wins over a declaration.
    symbols: FxHashMap<&'a str, usize>,
    address_taken: std::sync::OnceLock<Vec<&'a str>>,
    written_variables: std::sync::OnceLock<Vec<String>>,
}

/// A kernel that a [`Program`] holds.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its name in the source, with namespaces and template arguments.
    pub name: String,
    /// Its name in PTX.
    pub symbol: String,
}

impl Entry {
    /// Whether a user who writes `wanted` means this kernel. Template arguments are optional.
    pub fn answers_to(&self, wanted: &str) -> bool {
        // A demangled name has `(unsigned int)128` where the source has `128`.
        let squeeze = |text: &str| -> String {
            let parts = text.split('(').map(|part| match part.split_once(')') {
                Some((_, rest)) if rest.starts_with(|c: char| c.is_ascii_digit() || c == '-') => {
                    rest
                }
                _ => part,
            });
            parts.collect::<String>().replace(' ', "")
        };
        let bare = self.name.split('<').next().unwrap_or_default();
        squeeze(&self.name) == squeeze(wanted)
            || [&self.symbol, bare, bare.rsplit("::").next().unwrap_or(bare)].contains(&wanted)
    }
}

/// A symbol as the source spells it, without a function's parameters.
pub(crate) fn demangle(symbol: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok());
    parsed.flatten().and_then(|name| name.demangle(&options).ok()).unwrap_or(symbol.to_owned())
}

impl<'a> Program<'a> {
    /// Parses PTX.
    pub fn new(source: &'a Source) -> Result<Program<'a>, Diagnostic> {
        let module = ptx::parse(source)?;
        if module.directive(".address_size") != Some("64") {
            let message = format!("{} does not say `.address_size 64`", source.name());
            return Err(Diagnostic::error(message).help("compile it for 64-bit addresses"));
        }
        let mut files = vec![File { path: source.name().into(), library: false }];
        let (mut file_numbers, mut symbols) = (FxHashMap::default(), FxHashMap::default());
        for (position, item) in module.items.iter().enumerate() {
            match item {
                Item::File(number, path) => {
                    file_numbers.insert(*number, files.len() as u32);
                    files.push(File::new(path));
                }
                Item::Function(Function { name, body: None, .. }) => {
                    symbols.entry(*name).or_insert(position);
                }
                Item::Function(Function { name, .. }) | Item::Variable(Variable { name, .. }) => {
                    symbols.insert(*name, position);
                }
                Item::Directive(_) | Item::Section(..) => {}
            }
        }
        for item in &module.items {
            if let Item::Directive(text) = item
                && let Some((alias, original)) =
                    text.strip_prefix(".alias").and_then(|names| names.split_once(','))
                && let Some(&position) = symbols.get(original.trim_end_matches(';').trim())
            {
                symbols.insert(alias.trim(), position);
            }
        }
        let (debug, address_taken) = (ptx::debug::read(&module), Default::default());
        Ok(Program {
            module,
            debug,
            files: files.into(),
            file_numbers,
            symbols,
            address_taken,
            written_variables: Default::default(),
        })
    }

    fn target_has(&self, word: &str) -> bool {
        self.module.directive(".target").is_some_and(|target| target.contains(word))
    }

    /// The architecture that the PTX is for, such as `sm_90`.
    pub fn architecture(&self) -> &'a str {
        self.module.directive(".target").and_then(|t| t.split(',').next()).unwrap_or("").trim()
    }

    fn generation(&self) -> u32 {
        let digits = self.architecture().trim_matches(|c: char| !c.is_ascii_digit());
        digits.parse().unwrap_or(0)
    }

    /// All kernels, or those that answer to a name. Finding none is an error.
    pub fn entries(&self, file: &str, wanted: Option<&str>) -> Result<Vec<Entry>, Diagnostic> {
        let kernels = self.module.functions().filter(|function| function.is_kernel());
        let all: Vec<Entry> =
            kernels.map(|f| Entry { name: demangle(f.name), symbol: f.name.to_owned() }).collect();
        if all.is_empty() {
            return Err(Diagnostic::error(format!("{file} has no kernel")).help(
                "a template counts only once it is instantiated: try `--instantiate 'name<int>'`",
            ));
        }
        let Some(wanted) = wanted else { return Ok(all) };
        let (chosen, others): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|e| e.answers_to(wanted));
        if chosen.is_empty() {
            let known: Vec<String> = others.into_iter().map(|entry| entry.name).collect();
            return Err(Diagnostic::error(format!("{file} has no kernel named `{wanted}`"))
                .note(format!("its kernels are: {}", known.join(", "))));
        }
        Ok(chosen)
    }

    fn function(&self, name: &str) -> Option<&Function<'a>> {
        match &self.module.items[*self.symbols.get(name)?] {
            Item::Function(function) => Some(function),
            _ => None,
        }
    }

    /// The functions that an indirect call could reach.
    fn address_taken(&self) -> Vec<&'a str> {
        let is_callable = |name: &&str| self.function(name).is_some_and(|f| !f.is_kernel());
        self.named_functions().iter().copied().filter(is_callable).collect()
    }

    /// Whether device code has a kernel's address, and so may launch it.
    pub fn may_launch(&self, entry: &Entry) -> bool {
        self.named_functions().contains(&&*entry.symbol)
    }

    /// The functions and kernels that are named other than in a call.
    fn named_functions(&self) -> &[&'a str] {
        fn names<'a>(operand: &Operand<'a>, found: &mut Vec<&'a str>) {
            match operand {
                Operand::Name(name) => found.push(name),
                Operand::Vector(parts) | Operand::Apply(_, parts) => {
                    parts.iter().for_each(|part| names(part, found))
                }
                _ => {}
            }
        }
        self.address_taken.get_or_init(|| {
            let mut found = Vec::new();
            for item in &self.module.items {
                if let Item::Variable(Variable { initializer: Some(operand), .. }) = item {
                    names(operand, &mut found);
                }
            }
            for statement in self.module.functions().flat_map(|f| f.body.iter().flatten()) {
                if let Statement::Instruction(instruction) = statement
                    && !instruction.opcode.starts_with("call")
                {
                    instruction.operands.iter().for_each(|operand| names(operand, &mut found));
                }
            }
            found.retain(|name| self.function(name).is_some());
            found.sort_unstable();
            found.dedup();
            found
        })
    }

    /// The symbols of the global variables that any kernel may write.
    pub fn written_variables(&self) -> &[String] {
        self.written_variables.get_or_init(|| {
            let mut symbols = Vec::new();
            for kernel in
                self.entries("", None).unwrap_or_default().iter().map(|entry| self.lift(entry))
            {
                for (region, written) in kernel.regions.iter().zip(kernel.written()) {
                    if let (Origin::Symbol(symbol), Space::Global, true) =
                        (&region.origin, region.space, written)
                    {
                        symbols.extend((!symbols.contains(symbol)).then(|| symbol.clone()));
                    }
                }
            }
            symbols
        })
    }

    /// Lifts one of [`Program::entries`]. What cannot be understood becomes [`Op::Opaque`].
    pub fn lift(&self, entry: &Entry) -> Kernel {
        let function = self.function(&entry.symbol).expect("the entry is of this program");
        let sizes = |name: &str| {
            let directive = function.tuning.iter().find(|directive| directive.name == name)?;
            let mut sizes = directive.integers().map(|size| size.clamp(1, 1 << 20) as u32);
            Some([(); 3].map(|()| sizes.next().unwrap_or(1)))
        };
        let opencl = self.target_has("texmode_independent");
        let product = |name| sizes(name).map(|[x, y, z]| x.saturating_mul(y).saturating_mul(z));
        // A multiprocessor's 65,536 registers are dealt out in eights, among the threads that must fit.
        let fitting = product(".reqntid").or(product(".maxntid")).map(|threads| {
            let blocks = product(".minnctapersm").unwrap_or(1);
            ((1 << 16) / blocks / threads.div_ceil(WARP) / WARP / 8 * 8).min(256)
        });
        let kernel = Kernel {
            registers: product(".maxnreg").map(|most| most.next_multiple_of(8)).or(fitting),
            name: entry.name.clone(),
            symbol: entry.symbol.clone(),
            opencl,
            exits_arrive: !opencl && self.generation() >= 70,
            parameters: variables::parameters(self, function),
            required_block: sizes(".reqntid"),
            cluster: sizes(".reqnctapercluster"),
            most_threads: product(".maxntid"),
            places: Places::new(self.files.clone()),
            ..Kernel::default()
        };
        let mut b = Builder::new(kernel);
        let (events, none) = (b.variable(64), b.constant(0, 64));
        b.set(events, none);
        // Its launch counts clusters, where every size that we are given counts blocks.
        if function.tuning.iter().any(|directive| directive.name == ".blocksareclusters") {
            b.opaque("`.blocksareclusters`", &[]);
        }
        let mut lifter = Lifter {
            program: self,
            b,
            events: (events, 0),
            symbols: FxHashMap::default(),
            stack_bytes: 0,
            calls: Vec::new(),
            tables: Vec::new(),
        };
        lifter.lift_kernel(function);
        let kernel = lifter.b.finish();
        let kernel = tables::resolve(&kernel, &lifter.tables).unwrap_or(kernel);
        let kernel = partitions::resolve(&kernel).unwrap_or(kernel);
        let kernel = unroll::unroll_objects(unroll::unroll_copies(maps::model(kernel)));
        let kernel = asynchronous::without_last_invalidations(kernel);
        let kernel = tensor::note_presumptions(cluster::with_masked_ranks(kernel));
        let mut kernel = products::mark_overwrites(tiles::model(kernel));
        let read: Vec<Op> = kernel[BlockId(0)].insts.iter().map(|&leaf| kernel[leaf].op).collect();
        kernel.asked.retain(|&special| read.contains(&Op::Special(special)));
        kernel
    }
}

/// What lifting one kernel keeps across calls.
struct Lifter<'p, 'a> {
    program: &'p Program<'a>,
    b: Builder,
    /// Variables that exist once, however often their function is inlined, by declaration.
    symbols: FxHashMap<*const Variable<'a>, RegionId>,
    stack_bytes: u64,
    /// The variable with a bit for each event of an asynchronous copy under way, and the bits so far.
    events: (u32, u32),
    /// The functions being inlined, outermost first.
    calls: Vec<&'a str>,
    tables: Vec<tables::Table>,
}

impl Lifter<'_, '_> {
    fn special(&mut self, special: Special) -> Value {
        if !self.b.kernel.asked.contains(&special) {
            self.b.kernel.asked.push(special);
        }
        self.b.push(Op::Special(special), &[], 32)
    }
}
