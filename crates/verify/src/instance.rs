//! One kernel, verified for any number of launches.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use kernel::compile::HostLaunch;
use kernel::{Entry, Kernel, Op, Origin, Program};
use report::{Diagnostic, Verdict};

use crate::declaration::Declaration;
use crate::inputs::{Inputs, is_integer};
use crate::logic::{FALSE, TRUE, Term, Terms};
use crate::magic::{self, Divider};
use crate::specialise::{self, Specialised, specialise};
use crate::{Finding, KernelReport, Options, assumption, in_place, judge};

/// Terms nest as deeply as a kernel's longest chain of choices.
const STACK_BYTES: usize = 512 << 20;

/// A kernel, or one instance of a kernel template, ready to verify.
pub struct Instance {
    kernel: Kernel,
    declaration: Declaration,
    dividers: Vec<Divider>,
    lifting: Duration,
}

/// Whether an assumption applies to a kernel.
pub enum Fit {
    /// It does; and whether it is true, if the template's arguments decide that.
    Applies(Option<bool>),
    /// It names something that the kernel lacks, as the error says.
    Foreign(Diagnostic),
}

impl Instance {
    /// Lifts a kernel and works on it, on a thread with a deep stack. `Err` is the report of a
    /// panic there, which costs only this kernel.
    pub fn with<T: Send>(
        program: &Program<'_>,
        entry: &Entry,
        work: impl FnOnce(&Instance) -> T + Send,
    ) -> Result<T, Box<KernelReport>> {
        let lifted = || {
            let (started, kernel) = (Instant::now(), program.lift(entry));
            let (declaration, dividers) = (Declaration::of(&kernel), magic::dividers(&kernel));
            work(&Instance { kernel, declaration, dividers, lifting: started.elapsed() })
        };
        let outcome = std::thread::scope(|scope| {
            let worker = std::thread::Builder::new().stack_size(STACK_BYTES);
            let worker = worker.spawn_scoped(scope, lifted);
            let worker = worker.map_err(|cause| format!("cannot start a thread: {cause}"))?;
            worker.join().map_err(|_| "Warpcheck failed, which is a bug worth reporting".to_owned())
        });
        outcome.map_err(|cause| {
            KernelReport::undecided(&entry.name, &entry.symbol, vec![Finding::limit(&cause)]).into()
        })
    }

    /// Writes out all that a verdict can depend on but its name, and nothing of the rest of the file.
    pub fn describe(&self, out: &mut dyn Write) -> std::io::Result<()> {
        let Instance { kernel, declaration, dividers: _, lifting: _ } = self;
        let used = kernel.insts.iter().map(|inst| inst.place);
        let mut pending: BTreeSet<_> = used
            .chain(kernel.blocks.iter().map(|block| block.place))
            .chain([kernel.place])
            .collect();
        // A call is older than what was inlined at it.
        while let Some(place) = pending.pop_last() {
            let (places, caller) = (&kernel.places, kernel.places.caller(place));
            write!(out, "{:?}", (place, places.locate(place), places.in_library(place), caller))?;
            pending.extend((caller < place).then_some(caller));
        }
        let (name, symbol, places) = Default::default();
        write!(out, "{declaration:?}{:?}", Kernel { name, symbol, places, ..kernel.clone() })
    }

    /// Whether its source has a body, of which nothing with an effect was compiled.
    pub fn is_emptied(&self) -> bool {
        let kernel = &self.kernel;
        let is_idle = |value: kernel::Value| {
            matches!(kernel[value].op, Op::Phi | Op::Undefined) || kernel[value].op.is_pure()
        };
        self.declaration.has_statements && kernel.values().all(is_idle)
    }

    /// The size of each parameter in bytes.
    pub fn signature(&self) -> Vec<usize> {
        self.kernel.parameters.iter().map(|parameter| parameter.bytes as usize).collect()
    }

    /// The names of the integers among the parameters and their fields.
    pub fn integers(&self) -> Vec<String> {
        let fields = self.kernel.fields().into_iter();
        fields.filter(|field| is_integer(&field.ty)).map(|field| field.name).collect()
    }

    /// The first few names that assumptions can use.
    pub fn names(&self) -> Vec<String> {
        let constants = self.declaration.constants.iter().map(|constant| constant.0.clone());
        constants.chain(self.kernel.fields().into_iter().map(|field| field.name)).take(40).collect()
    }

    /// Whether a parameter or a field of this name is a pointer. `+4` may follow the name.
    pub fn has_pointer(&self, name: &str) -> bool {
        specialise::address(&self.kernel, name).is_some()
    }

    /// Whether it uses an array, a variable or a tensor map of this name.
    pub fn has_array(&self, name: &str) -> bool {
        self.kernel.regions.iter().any(|region| region.name == name)
    }

    fn named(&self, options: &Options) -> Options {
        let mut options = options.clone();
        let bound = self.kernel.most_threads.map(|most| ("launch_bounds".to_owned(), most.into()));
        options
            .names
            .constants
            .splice(..0, self.declaration.constants.iter().cloned().chain(bound));
        options.names.dividers = self.dividers.clone();
        options
    }

    /// Whether an assumption applies. One that is malformed is an error.
    pub fn fit(&self, text: &str, options: &Options) -> Result<Fit, Diagnostic> {
        let mut terms = Terms::new();
        let mut inputs = Inputs::new(&self.kernel, &self.named(options), &mut terms);
        let truth = |formula: Term| [FALSE, TRUE].contains(&formula).then_some(formula == TRUE);
        match assumption::parse(text, &mut inputs, &mut terms) {
            Err(error) if error.message().starts_with(assumption::UNKNOWN_NAME) => {
                Ok(Fit::Foreign(error))
            }
            parsed => parsed.map(|formula| Fit::Applies(truth(formula))),
        }
    }

    /// Verifies it once for each launch that the host code makes, where the options leave sizes
    /// open. Every assumption and alias must apply.
    pub fn verify(
        &self,
        options: &Options,
        launches: &[HostLaunch],
    ) -> Result<Vec<KernelReport>, Diagnostic> {
        let solver =
            toolchain::Z3.find().map_err(|missing| Diagnostic::error(missing.to_string()))?;
        let constant = |size: fn(&HostLaunch) -> Option<[u32; 3]>| {
            launches.iter().all(|launch| size(launch).is_some_and(|sizes| !sizes.contains(&0)))
        };
        let (blocks, grids) = (constant(|launch| launch.block), constant(|launch| launch.grid));
        let host =
            |sizes: Option<[u32; 3]>, all: bool| sizes.filter(|_| all).map(|sizes| sizes.map(Some));
        let sizes = |launch: &HostLaunch| {
            (
                options.block.or(host(launch.block, blocks)),
                options.grid.or(host(launch.grid, grids)),
            )
        };
        let mut sizes: Vec<_> = launches.iter().map(sizes).collect();
        sizes.dedup();
        sizes.extend(launches.is_empty().then_some((options.block, options.grid)));
        // The margin is for what follows the deadline: ending the solver, and freeing the terms.
        let margin = (options.timeout / 40).min(Duration::from_secs(2));
        let timeout = options.timeout.saturating_sub(self.lifting + margin);
        let options = |(block, grid)| Options { block, grid, timeout, ..self.named(options) };
        sizes.into_iter().map(|sizes| self.with_magic(&options(sizes), &solver)).collect()
    }

    /// Numbers that only look magic are degenerate input, like a stride of zero.
    fn with_magic(&self, options: &Options, solver: &Path) -> Result<KernelReport, Diagnostic> {
        let (started, special) = (Instant::now(), specialise(&self.kernel, options)?);
        let open = magic::dividers(&special.kernel);
        if open.is_empty() || options.strict {
            return self.judge(special, started, solver);
        }
        let condition = open.iter().map(Divider::to_string).collect::<Vec<_>>().join(" && ");
        let mut trusting = options.clone();
        trusting.assumptions.push(condition.clone());
        let mut report = match self.judge(specialise(&self.kernel, &trusting)?, started, solver) {
            Ok(report) => report,
            Err(_) => return self.judge(special, started, solver),
        };
        if report.verdict == Verdict::Holds {
            // The quotients may only choose what is read.
            let timeout = options.timeout.min(started.elapsed() * 3 + Duration::from_secs(2));
            let options = Options { timeout, ..special.options };
            let plain = self.judge(Specialised { options, ..special }, started, solver)?;
            if plain.verdict == Verdict::Holds {
                return Ok(plain);
            }
            report.findings.push(Finding::limit("the proof needs the magic numbers to divide"));
            (report.verdict, report.holds_if) = (Verdict::Unknown, Some(condition.clone()));
            report.in_place.clear();
        } else if let Some(rest) = &mut report.holds_if {
            *rest = format!("{condition} && {rest}");
        }
        report.assumptions.retain(|assumption| *assumption != condition);
        let witnesses = report.findings.iter_mut().filter_map(|finding| finding.witness.as_mut());
        witnesses.for_each(|witness| witness.inputs.push(condition.clone()));
        Ok(report)
    }

    fn judge(
        &self,
        special: Specialised,
        started: Instant,
        solver: &Path,
    ) -> Result<KernelReport, Diagnostic> {
        let Specialised { mut kernel, mut options, mut stated, steering } = special;
        size_arrays(&mut kernel, &options);
        if options.harmless_externals {
            stated.extend(excuse_externals(&mut kernel));
        }
        let deadline = started + options.timeout;
        options.timeout = deadline.saturating_duration_since(Instant::now());
        let mut report = judge::judge(&kernel, &options, solver)?;
        report.assumptions.extend(stated);
        for witness in report.findings.iter_mut().filter_map(|finding| finding.witness.as_mut()) {
            witness.inputs.splice(..0, steering.iter().cloned());
        }
        if options.in_place && report.verdict == Verdict::Holds {
            let patience = Duration::from_secs_f64(0.5 + report.seconds);
            let deadline = deadline.min(Instant::now() + patience);
            report.in_place =
                in_place::notes(&kernel, &self.declaration, &options, solver, deadline);
        }
        report.seconds = (started.elapsed() + self.lifting).as_secs_f64();
        Ok(report)
    }
}

const EMPTY: &str = "the kernel is empty on this architecture; try `--arch`";

impl KernelReport {
    /// Says that a kernel holds only because its code is for another architecture.
    pub fn mark_empty(&mut self) {
        self.verdict = self.verdict.max(Verdict::Unknown);
        self.findings.push(Finding::limit(EMPTY));
    }

    /// Whether the kernel is empty, or only traps, on this architecture.
    pub fn is_stub(&self) -> bool {
        self.findings
            .iter()
            .any(|own| own.message == EMPTY || own.message.contains("nothing but trap"))
    }

    /// Whether the clock or a failing solver may have decided it, so that it must not be kept.
    pub fn is_fleeting(&self, timeout: Duration) -> bool {
        let blames =
            |own: &Finding| ["solver", "time limit"].iter().any(|word| own.message.contains(word));
        self.seconds >= timeout.as_secs_f64() * 0.9 || self.findings.iter().any(blames)
    }
}

/// Drops the calls of functions that have no body and get no pointer. Returns that as assumptions.
fn excuse_externals(kernel: &mut Kernel) -> Vec<String> {
    let mut excused = Vec::new();
    for call in kernel.values().collect::<Vec<_>>() {
        if let Op::Opaque(name) = kernel[call].op
            && kernel[name].ends_with(kernel::NO_BODY)
            && kernel[call]
                .args
                .iter()
                .all(|&arg| kernel[arg].width < 64 || kernel.targets(arg).is_empty())
        {
            excused.push(format!("{}, has no effect", &kernel[name]));
            let inst = &mut kernel.insts[call.index()];
            (inst.op, inst.args) = (Op::Print, Default::default());
        }
    }
    excused.sort();
    excused.dedup();
    excused
}

/// Gives pointer parameters the sizes that the user stated.
fn size_arrays(kernel: &mut Kernel, options: &Options) {
    let Some((_, sizes)) = options.array_sizes.iter().find(|(name, _)| kernel.answers_to(name))
    else {
        return;
    };
    let pointers = kernel
        .fields()
        .into_iter()
        .filter(|field| matches!(field.ty.kind, kernel::Kind::Pointer(_)));
    for (field, &size) in pointers.zip(sizes) {
        let origin = Origin::Argument(field.parameter, field.offset);
        kernel
            .regions
            .iter_mut()
            .filter(|region| region.origin == origin)
            .for_each(|region| region.bytes = size);
    }
}
