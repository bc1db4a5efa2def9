//! One kernel, verified for any number of launches.

use std::collections::BTreeSet;
use std::io::Write;

use std::time::{Duration, Instant};

use host::{Launches, Reading};
use kernel::{Entry, Kernel, Op, Origin, Presumption, Program, Space};
use report::{Diagnostic, Verdict};

use crate::accesses;
use crate::allowance;
use crate::condition;
use crate::declaration::Declaration;
use crate::error::Error;
use crate::findings::{Finding, KernelReport};
use crate::inputs::{Inputs, is_integer};
use crate::magic::{self, Divider};
use crate::options::Options;
use crate::preconditions;
use crate::sizes;
use crate::specialise::{self, Specialised, specialise};
use crate::strategy::{self, in_place};
use crate::triton;
use logic::{Budget, FALSE, SECOND, TRUE, Term, Terms};

/// Terms nest as deeply as a kernel's longest chain of choices.
const STACK_BYTES: usize = 512 << 20;

/// A kernel, or one instance of a kernel template, ready to verify.
pub struct Instance {
    pub(crate) kernel: Kernel,
    /// The symbols of its global variables that some kernel writes.
    pub(crate) changed: Vec<String>,
    /// Whether device code may launch it.
    pub(crate) is_child: bool,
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
    fn new(program: &Program<'_>, entry: &Entry, host: &Launches) -> Instance {
        let (started, mut kernel) = (Instant::now(), program.lift(entry));
        kernel = kernel.with_discarded_loads().unwrap_or(kernel);
        accesses::annotate(&mut kernel);
        let changed = forget_initialisers(&mut kernel, program, host);
        let (declaration, dividers) = (Declaration::of(&kernel), magic::dividers(&kernel));
        let is_child = program.may_launch(entry);
        Instance { kernel, changed, is_child, declaration, dividers, lifting: started.elapsed() }
    }

    /// Lifts the kernel that host code knows by a name, beside one that is [under way](Instance::with).
    pub fn named(program: &Program<'_>, name: &str, host: &Reading) -> Option<Instance> {
        let entries = program.entries("", None).ok()?;
        let entry = entries.iter().find(|entry| host::stable_name(&entry.symbol) == name)?;
        Some(Instance::new(program, entry, &host.of(entry)))
    }

    /// Lifts a kernel and works on it, on a thread with a deep stack. `Err` is the report of a
    /// panic there, which costs only this kernel.
    pub fn with<T: Send>(
        program: &Program<'_>,
        entry: &Entry,
        host: &Launches,
        work: impl FnOnce(&Instance) -> T + Send,
    ) -> Result<T, Box<KernelReport>> {
        let lifted = || work(&Instance::new(program, entry, host));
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
        let Instance { kernel, declaration, changed: _, is_child: _, dividers: _, lifting: _ } =
            self;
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

    /// What a launch from Python means for it.
    pub fn example(&self, example: &host::Example) -> host::Description {
        example.describe(&self.kernel)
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

    fn with_names(&self, options: &Options) -> Options {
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
        let mut inputs = Inputs::new(&self.kernel, &self.with_names(options), &mut terms);
        let truth = |formula: Term| [FALSE, TRUE].contains(&formula).then_some(formula == TRUE);
        match condition::parse(text, &mut inputs, &mut terms) {
            Err(Error::UnknownName(error)) => Ok(Fit::Foreign(error)),
            parsed => Ok(Fit::Applies(truth(parsed?))),
        }
    }

    /// Verifies a form of the kernel.
    pub(crate) fn verify_kernel(
        &self,
        kernel: &Kernel,
        options: &Options,
    ) -> Result<KernelReport, Error> {
        triton::verify(kernel, options, |kernel, options| self.with_preconditions(kernel, options))
    }

    /// A kernel's own assertions about its inputs are preconditions, unless nothing that it can be
    /// given meets them.
    fn with_preconditions(
        &self,
        kernel: &Kernel,
        options: &Options,
    ) -> Result<KernelReport, Error> {
        let solver =
            toolchain::Z3.find().map_err(|missing| Diagnostic::error(missing.to_string()))?;
        // The margin is for what follows the deadline: ending the solver, and freeing the terms.
        let margin = (options.timeout / 40).min(Duration::from_secs(2));
        let timeout = options.timeout.saturating_sub(self.lifting + margin);
        let (started, budget) = (Instant::now(), Budget::new(solver, timeout, options.audit));
        let sized = sizes::apply(kernel, options);
        let (kernel, options) =
            sized.as_ref().map_or((kernel, options), |sized| (&sized.0, &sized.1));
        let options = &self.with_names(options);
        let report = allowance::verify(kernel, options, |kernel, options| {
            let trusting = preconditions::assumed(kernel, options)
                .map(|kernel| self.with_magic(&kernel, options, &budget));
            match trusting {
                None | Some(Err(Error::Contradiction(_))) => {
                    self.with_magic(kernel, options, &budget)
                }
                Some(result) => result,
            }
        })?;
        Ok(KernelReport {
            seconds: (started.elapsed() + self.lifting).as_secs_f64(),
            audit: budget.audit(),
            timed_out: budget.timed_out(),
            is_fleeting: budget.timed_out() || budget.lost_solver(),
            ..report
        })
    }

    /// Numbers that only look magic are degenerate input, like a stride of zero.
    fn with_magic(
        &self,
        kernel: &Kernel,
        options: &Options,
        budget: &Budget,
    ) -> Result<KernelReport, Error> {
        let special = specialise(kernel, options)?;
        let open = magic::dividers(&special.kernel);
        if open.is_empty() || options.strict {
            return self.judge(special, budget);
        }
        let condition = open.iter().map(Divider::to_string).collect::<Vec<_>>().join(" && ");
        let mut trusting = options.clone();
        trusting.assumptions.insert(0, condition.clone());
        let Ok(mut report) = self.judge(specialise(kernel, &trusting)?, budget) else {
            return self.judge(special, budget);
        };
        if report.verdict == Verdict::Holds {
            // The quotients may only choose what is read.
            let plain = self.judge(special, &budget.share(3 * budget.spent() + 2 * SECOND))?;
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

    fn judge(&self, special: Specialised, budget: &Budget) -> Result<KernelReport, Error> {
        let Specialised { mut kernel, mut options, stated, steering } = special;
        size_arrays(&mut kernel, &options);
        if options.harmless_externals {
            excuse_externals(&mut kernel);
        }
        stated.into_iter().for_each(|fact| kernel.presume(Presumption::Specialised(fact)));
        let (mut report, refined) = strategy::judge(&kernel, &mut options, budget)?;
        for witness in report.findings.iter_mut().filter_map(|finding| finding.witness.as_mut()) {
            witness.inputs.splice(..0, steering.iter().cloned());
        }
        if options.in_place && report.verdict == Verdict::Holds {
            // Sizes that are open make every question slow, and these are only notes.
            let spent = if options.conventions.is_empty() { budget.spent() } else { 0 };
            let budget = budget.share(SECOND / 2 + spent);
            let kernel =
                Kernel { handed_over: Vec::new(), allocations: Vec::new(), ..refined.into_owned() };
            report.in_place = in_place::notes(&kernel, &self.declaration, &options, &budget);
        }
        Ok(report)
    }
}

const EMPTY: &str = "the kernel is empty on this architecture; try `--arch`";

impl KernelReport {
    /// Says that a kernel holds only because its code is for another architecture.
    pub fn mark_empty(&mut self) {
        self.verdict = self.verdict.max(Verdict::Unknown);
        self.findings.push(Finding::limit(EMPTY));
        self.is_stub = true;
    }
}

/// Forgets the initial value of each variable that the host or some kernel writes. Returns the
/// symbols of those that some kernel does.
fn forget_initialisers(kernel: &mut Kernel, program: &Program<'_>, host: &Launches) -> Vec<String> {
    let mut changed = Vec::new();
    for (region, is_written) in kernel.written().into_iter().enumerate().collect::<Vec<_>>() {
        let region = &mut kernel.regions[region];
        let Origin::Symbol(symbol) = &region.origin else { continue };
        let by_host = host.may_write(symbol);
        // A counter that a kernel resets for its own next launch is followed by the proof itself.
        let by_others = region.space == Space::Global
            && !is_written
            && (by_host || region.initial.is_some())
            && program.written_variables().contains(symbol);
        changed.extend((is_written || by_others).then(|| symbol.clone()));
        if by_host || by_others {
            region.initial = None;
        }
    }
    changed
}

/// Drops the calls of functions that have no body and get no pointer.
fn excuse_externals(kernel: &mut Kernel) {
    for call in kernel.values().collect::<Vec<_>>() {
        if let Op::Opaque(name) = kernel[call].op
            && kernel.external_calls.contains(&name)
            && kernel[call]
                .args
                .iter()
                .all(|&arg| kernel[arg].width < 64 || kernel.targets(arg).is_empty())
        {
            kernel.presume(Presumption::HarmlessCall(kernel[name].to_owned()));
            let inst = &mut kernel.insts[call.index()];
            (inst.op, inst.args) = (Op::Print, Default::default());
        }
    }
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
