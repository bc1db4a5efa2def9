//! From the optimised IR to CUDA. With `emulator.h` in front, the same text compiles for the host.

mod arithmetic;
mod array_sizes;
mod combining;
mod dispatch;
mod function;
mod instruction;
mod launch_facts;
mod layout;
mod loops;
mod race_view;
mod tables;

use std::collections::BTreeMap;
use std::fmt::Write;

use arithmetic::c_type;
pub use launch_facts::{Case, references, terms_of_arguments};
pub use layout::Layout;
pub use race_view::race_view;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::flow::Flow;
use crate::ir::{Cfg, Inst, Op, Rmw};
use crate::opt::{Argument, Unit};
use crate::types::{Name, Ty};
use crate::world::{ClassId, FieldId, MethodId, SiteId, World};

const RUNTIME: [&str; 6] = [
    include_str!("../../runtime/arithmetic.cu"),
    include_str!("../../runtime/threads.cu"),
    include_str!("../../runtime/atomics.cu"),
    include_str!("../../runtime/combining.cu"),
    include_str!("../../runtime/monitors.cu"),
    include_str!("../../runtime/heap.cu"),
];

/// What `RootbeerGpu` may address by offset, and the default for arrays whose sizes are not constants.
const SCRATCH_BYTES: u32 = 48 << 10;

/// Sizes are as `Body::size` counts. Up to this, NVRTC may inline the program's own functions as it
/// likes; and the runtime's, if they are used at only so many places. Past that it takes too long.
const SMALL_PROGRAM: usize = 3000;
const FEW_ALLOCATIONS: usize = 8;

/// A kernel that makes objects in this many places keeps several for each thread in the caches.
const MANY_TEMPORARIES: usize = 3;

/// With this much of the JDK in it, a kernel waits on memory rather than computes.
const MUCH_OF_THE_JDK: usize = 4000;

/// What a kernel is compiled for, beside its code and the classes of its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    /// The threads of a block along x, y and z.
    pub block: [u32; 3],
    /// Room for shared arrays, or 0 to have it worked out.
    pub shared_bytes: u32,
    /// Whether loops watch the clock.
    pub timed: bool,
    /// Whether it takes an index, rather than run in a grid.
    pub indexed: bool,
    /// Whether the launch has so many indexes that it is worth a long compilation.
    pub large: bool,
    /// The number of the kernel's class, if its program has others.
    pub kernel: Option<u32>,
}

/// A kernel as CUDA, with what a launch needs to know.
pub struct Code {
    /// Definitions that the rest, and the emulator's header, depend on.
    pub(crate) settings: String,
    pub(crate) text: String,
    /// The dynamic shared memory of a block.
    pub shared_bytes: u32,
    /// Whether it needs a heap.
    pub allocates: bool,
    /// Whether each thread of a `forEach` takes many indexes in turn.
    pub takes_turns: bool,
    /// Whether a loop allocates, so that threads do well to start with large chunks of the heap.
    pub reclaims: bool,
    /// Whether its threads' objects would crowd each other out of the caches on a full card.
    pub has_many_temporaries: bool,
    /// Whether it needs more stack than the driver can work out.
    pub recursive: bool,
    /// Whether full optimisation would take seconds.
    pub is_bulky: bool,
    /// The parameters after the image and the count.
    pub(crate) arguments: Vec<Argument>,
    /// The places that failures name, by number from 1, with the reason if one is unsupported.
    pub(crate) sites: Vec<(SiteId, Option<Name>)>,
}

impl Code {
    /// The source for NVRTC. Its entry point is `kernel`.
    pub fn cuda(&self) -> String {
        [&*self.settings, &self.text].concat()
    }

    /// The source for a C++ compiler. Its entry point is `emulate`.
    pub fn emulation(&self) -> String {
        [&self.settings, include_str!("../../runtime/emulator.h"), &self.text].concat()
    }
}

pub struct Emitter<'u> {
    flow: &'u Flow,
    unit: &'u Unit,
    layout: &'u Layout,
    timed: bool,
    allocates: bool,
    reclaims: bool,
    sites: Vec<(SiteId, Option<Name>)>,
    site_numbers: FxHashMap<(SiteId, Option<Name>), usize>,
    dispatchers: Vec<Box<dispatch::Targets>>,
    observed: FxHashSet<FieldId>,
    /// What each of a thread's slots for deferred updates combines.
    deferred: Vec<(Rmw, Ty)>,
}

pub fn emit(flow: &Flow, unit: &Unit, layout: &Layout, variant: Variant) -> Code {
    let allocates = unit.insts().any(|inst| inst.op.allocates());
    let (sites, site_numbers) = Default::default();
    let mut emitter = Emitter {
        flow,
        unit,
        layout,
        timed: variant.timed,
        allocates,
        reclaims: false,
        sites,
        site_numbers,
        dispatchers: Vec::new(),
        observed: combining::observed_fields(&flow.world, unit),
        deferred: Vec::new(),
    };
    let size_of = |platform: bool| -> usize {
        let part = unit
            .functions
            .iter()
            .filter(|(method, _)| flow.world.is_platform(**method) == platform);
        part.map(|(_, function)| function.body.size()).sum()
    };
    let is_small = size_of(true) + size_of(false) < SMALL_PROGRAM;
    let allocations = unit.insts().filter(|inst| inst.op.allocates()).count();
    let is_bulky = size_of(true) - unit.functions[&unit.entry].body.size() > MUCH_OF_THE_JDK;
    let temporaries = unit.functions.values().map(|function| {
        let (body, error_paths) = (&function.body, function.body.error_paths());
        let usual = error_paths.zeroes().flat_map(|block| &body.blocks[block].insts);
        usual.filter(|inst| matches!(inst.op, Op::New(_))).count()
    });
    let has_many_temporaries = !is_bulky && temporaries.sum::<usize>() >= MANY_TEMPORARIES;
    let (mut prototypes, mut definitions) = (String::new(), String::new());
    for (&method, function) in unit.functions.iter().filter(|(method, _)| **method != unit.entry) {
        let is_numeric =
            !function.recursive && !function.body.insts().any(|inst| inst.op.allocates());
        let is_own = !flow.world.is_platform(method);
        let linkage =
            if is_small && is_own && is_numeric { "static __device__" } else { "OUTLINE" };
        let signature = function::signature(&emitter, method);
        _ = writeln!(prototypes, "{linkage} {signature};");
        _ = writeln!(
            definitions,
            "\n{linkage} {signature} {{\n{}}}",
            function::definition(&mut emitter, method)
        );
    }
    let uses_scratch =
        unit.insts().any(|inst| matches!(inst.op, Op::Native("read_scratch" | "write_scratch", _)));
    let scratch_bytes = if uses_scratch { SCRATCH_BYTES } else { 0 };
    let shared_bytes = scratch_bytes + emitter.shared_array_bytes(variant.shared_bytes);
    let recursive = unit.functions.values().any(|function| function.recursive);
    let kernel = emitter.kernel(recursive);
    prototypes += &emitter.shared_dispatchers();
    let [x, y, z] = variant.block;
    let settings = format!(
        "const unsigned BLOCK_X = {x}, BLOCK_Y = {y}, BLOCK_Z = {z};\n\
         const unsigned SCRATCH_BYTES = {scratch_bytes}, SHARED_BYTES = {shared_bytes};\n\
         const unsigned DEFERRED = {};\nconst bool TIMED = {}, KEEPS = {}, BULKY = {is_bulky};\n#define HELPER {}\n",
        emitter.deferred.len(),
        variant.timed,
        flow.keeps,
        if allocations <= FEW_ALLOCATIONS { "INLINE" } else { "OUTLINE" }
    );
    let text =
        [&RUNTIME.join("\n"), "\n", &emitter.tables(), &prototypes, &definitions, &kernel].concat();
    Code {
        settings,
        is_bulky,
        has_many_temporaries,
        text,
        shared_bytes,
        allocates,
        takes_turns: emitter.takes_turns(),
        reclaims: emitter.reclaims,
        recursive,
        arguments: unit.arguments.clone(),
        sites: emitter.sites,
    }
}

impl Emitter<'_> {
    /// The number by which a failure names the place of an instruction.
    fn site(&mut self, inst: &Inst) -> usize {
        let site =
            (inst.site, if let Op::Unsupported(why) = &inst.op { Some(why.clone()) } else { None });
        *self.site_numbers.entry(site.clone()).or_insert_with(|| {
            self.sites.push(site);
            self.sites.len()
        })
    }

    /// Known once every function has been written.
    fn takes_turns(&self) -> bool {
        self.allocates || !self.deferred.is_empty()
    }

    fn element(&self, array: ClassId) -> Ty {
        self.flow.world.element(array).expect("it is an array class")
    }

    /// Exact where each shared array has a constant length and is made once, in the entry.
    fn shared_array_bytes(&self, asked: u32) -> u32 {
        let count = self.unit.insts().filter(|inst| matches!(inst.op, Op::SharedArray(_))).count();
        let body = &self.unit.functions[&self.unit.entry].body;
        let (loops, definitions) = (Cfg::new(body).loops(), body.definitions());
        let once = body
            .blocks
            .iter()
            .enumerate()
            .filter(|(block, _)| !loops.iter().any(|l| l.blocks[*block]));
        let sizes = once.flat_map(|(_, block)| &block.insts).filter_map(|inst| {
            let Op::SharedArray(class) = inst.op else { return None };
            let Op::Const(length) = definitions[inst.args[0].index()]?.op else { return None };
            Some(
                (16 + u64::try_from(length).ok()? * u64::from(self.element(class).bytes()))
                    .next_multiple_of(16),
            )
        });
        match sizes.collect::<Vec<_>>() {
            sizes if sizes.len() == count => sizes.iter().sum::<u64>().min(1 << 23) as u32,
            _ if asked > 0 => asked.next_multiple_of(16),
            _ => SCRATCH_BYTES,
        }
    }

    fn argument_type(&self, argument: Argument) -> Ty {
        match argument {
            Argument::Static(field) | Argument::Field(_, field) => {
                self.flow.world[field].ty.widened()
            }
            Argument::Length(_) => Ty::Int,
        }
    }

    /// The entry method, the kernel that runs it, and the emulator's way in.
    fn kernel(&mut self, recursive: bool) -> String {
        let types: BTreeMap<usize, &str> = self
            .unit
            .arguments
            .iter()
            .map(|&argument| c_type(self.argument_type(argument)))
            .enumerate()
            .collect();
        let list = |item: fn(usize, &str) -> String| -> String {
            types.iter().map(|(&at, ty)| item(at, ty)).collect()
        };
        let declared = list(|at, ty| format!(", {ty} argument{at}"));
        let passed = list(|at, _| format!(", argument{at}"));
        let unpacked = list(|at, ty| format!(", same_bytes<{ty}>(arguments[{}])", at + 2));
        let index = self.unit.functions[&self.unit.entry].body.blocks[0].params.first();
        let index_param = index.map_or(String::new(), |index| format!(", i32 v{}", index.0));
        let entry = function::definition(self, self.unit.entry);
        let uses = |names: &[&str]| {
            self.unit
                .insts()
                .any(|inst| matches!(inst.op, Op::Native(name, _) if names.contains(&name)))
        };
        let mut run = String::new();
        if uses(&["monitor_enter", "monitor_try", "back_off"]) {
            run += "    hold_no_monitors();\n";
        }
        if uses(&["current_milliseconds"]) {
            run += "    elapsed(status);\n";
        }
        if recursive {
            run += "    t->stack_bytes = status->stack_bytes;\n";
        }
        run += &self.open_pools(index.is_some());
        run += "    if (TIMED) check_launch(status);\n    if (SHARED_BYTES > SCRATCH_BYTES) clear_shared_arrays(t);\n";
        let in_turn = if self.takes_turns() { "#if 1" } else { "#ifdef EMULATED" };
        let rejoin = if self.allocates { "        rejoin_warp(index, count);\n" } else { "" };
        run += &match index {
            None => format!("    entry(t{passed});\n"),
            Some(_) => format!(
                "    u32 index = blockIdx.x * blockDim.x + threadIdx.x;\n{in_turn}\n    \
                 for (; index < (u32)count; index += gridDim.x * blockDim.x) {{\n        \
                 entry(t{passed}, index);\n        t->top = t->pinned;\n{rejoin}        tick(t);\n    }}\n\
                 #else\n    if (index < (u32)count) entry(t{passed}, index);\n#endif\n"
            ),
        };
        run += &self.flush_deferred(index.is_some());
        format!(
            "\nINLINE void entry(Thread *t{declared}{index_param}) {{\n{entry}}}\n\n\
             extern \"C\" __global__ void __launch_bounds__(BLOCK_THREADS) kernel(Status *status, i32 count{declared}) {{\n    \
             Thread thread = {{status}}, *t = &thread;\n{run}}}\n\n#ifdef EMULATED\n\
             static void run_thread(const u64 *arguments) {{ kernel((Status *)arguments[0], arguments[1]{unpacked}); }}\n#endif\n"
        )
    }
}

/// A C identifier that shows the method's name. Only ASCII letters and digits of it get through.
fn function_name(world: &World, method: MethodId) -> String {
    let class = world[world[method].owner].name.rsplit('/').next().unwrap_or_default();
    let readable = format!("{class}_{}", world[method].name)
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("m{}_{readable}", method.0)
}
