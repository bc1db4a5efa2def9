//! The GPU engine: the kernels of `expand.cu` and `maintain.cu`, specialised to one model.

use ::gpu::{Arch, Device, Kernel, Launch};
use bytemuck::{Pod, Zeroable};

use crate::Error;
use crate::code::Program;
use crate::engine::{
    BIN_COUNT_STRIDE, BUSY, Buffer, Control, Engine, FILLED, FILTER_BITS, Job, Node, SEED, Table,
    Task, Tuning, halt,
};
use crate::staging::Staging;
use crate::store::{BUCKET_BYTES, INVERSES, MAX_STEPS, MULTIPLIERS, STEP_BITS, kind};

/// A thread keeps a few copies of a state, in the 512 KiB of local memory that CUDA allows it.
const MAX_WORDS: usize = 8192;
/// NVRTC recurses deeply on long functions.
pub const COMPILER_STACK_BYTES: usize = 256 << 20;
/// A longer source is compiled with fewer optimisations. That saves a third of the time, and may
/// slow the search by half, which only a search of seconds would miss.
const MAX_OPTIMISED_LINES: usize = 9000;
const KERNELS: [&str; 2] = [include_str!("expand.cu"), include_str!("maintain.cu")];
const BLOCK_THREADS: u32 = 512;
/// How many new states a warp gathers before it appends them.
const WARP_QUEUE: u32 = 128;
/// A launch starts no further slice after this long, which bounds the wait for Ctrl-C.
const LAUNCH_NANOSECONDS: u64 = 40_000_000;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DeviceControl {
    shared: Control,
    private: [u64; 10],
}

/// The CUDA source of a program's kernels.
pub fn source(program: &Program) -> String {
    prelude(program) + &KERNELS.concat()
}

/// What both kernels need.
fn prelude(program: &Program) -> String {
    let mut constants = program.cuda_constants();
    constants.extend([
        ("JOB_BYTES", size_of::<Job>() as u64),
        ("CONTROL_BYTES", size_of::<Control>() as u64),
        ("BLOCK_THREADS", BLOCK_THREADS.into()),
        ("MIN_BLOCKS", if program.layout.words <= 3 { 2 } else { 1 }),
        ("WARP_QUEUE", WARP_QUEUE.into()),
        ("BIN_COUNT_STRIDE", BIN_COUNT_STRIDE),
        ("LAUNCH_NANOSECONDS", LAUNCH_NANOSECONDS),
        ("MULTIPLIER_0", MULTIPLIERS[0]),
        ("MULTIPLIER_1", MULTIPLIERS[1]),
        ("INVERSE_0", INVERSES[0]),
        ("INVERSE_1", INVERSES[1]),
        ("STEP_BITS", STEP_BITS.into()),
        ("MAX_STEPS", MAX_STEPS),
        ("FILLED", FILLED),
        ("FILTER_BITS", FILTER_BITS.into()),
        ("BUSY", BUSY.into()),
        ("SEED_MARK", SEED.into()),
        ("NO_ROOM", halt::NO_ROOM),
        ("TABLE_FULL", halt::TABLE_FULL),
        ("NODE_FULL", halt::NODE_FULL),
        ("OUTBOX_FULL", halt::OUTBOX_FULL),
        ("FOUND", halt::FOUND),
    ]);
    let suffix = |value: u64| match value.checked_ilog2() {
        Some(32..) => "ull",
        Some(31) => "u",
        _ => "",
    };
    let mut text: String = constants
        .iter()
        .map(|(name, value)| format!("#define {name} {value}{}\n", suffix(*value)))
        .collect();
    text.extend(
        Task::ALL.map(|task| {
            format!("#define {} {}\n", format!("{task:?}").to_uppercase(), task as u64)
        }),
    );
    [
        &text,
        include_str!("job.cuh"),
        &program.cuda_functions(),
        include_str!("store.cuh"),
        include_str!("queue.cuh"),
    ]
    .concat()
}

/// Compiles a program's kernels side by side, which needs no card.
pub fn compile(program: &Program, arch: Arch) -> Result<[Vec<u8>; 2], Error> {
    if program.layout.words > MAX_WORDS {
        let bits = MAX_WORDS * crate::layout::WORD_BITS as usize;
        return Err(Error::NoGpu(format!(
            "the packed state is over the GPU engine's limit of {bits} bits"
        )));
    }
    let mut options = vec!["--std=c++17", "--disable-warnings"];
    options.extend((::gpu::nvrtc_version()? >= (12, 4)).then_some("--split-compile=0"));
    let prelude = prelude(program);
    let is_long = prelude.lines().count() > MAX_OPTIMISED_LINES;
    options
        .extend((is_long && ::gpu::nvrtc_version()? >= (13, 0)).then_some("--Ofast-compile=mid"));
    let compile =
        |kernel: usize| ::gpu::compile(&(prelude.clone() + KERNELS[kernel]), arch, &options);
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(COMPILER_STACK_BYTES);
        let maintain = thread.spawn_scoped(scope, || compile(1)).expect("a thread can be started");
        Ok([compile(0)?, maintain.join().expect("compiling does not panic")?])
    })
}

pub struct GpuEngine {
    device: Device,
    expand: (Kernel, Launch),
    maintain: (Kernel, Launch),
    control: ::gpu::Buffer,
    tables: [::gpu::Buffer; 2],
    /// A wide state's nodes, which do not fit in a kernel's parameters.
    nodes: Option<::gpu::Buffer>,
}

impl GpuEngine {
    pub fn new(
        device: Device,
        program: &Program,
        images: &[Vec<u8>; 2],
    ) -> Result<GpuEngine, Error> {
        if !device.has_cooperative_launch()? {
            return Err(Error::NoGpu("the card does not allow cooperative launches".into()));
        }
        let resident = |name, image| -> Result<_, Error> {
            let kernel = device.load(image)?.kernel(name)?;
            let blocks = kernel.resident_blocks(BLOCK_THREADS, 0)?.max(1);
            Ok((
                kernel,
                Launch { cooperative: name == "expand", ..Launch::linear(blocks, BLOCK_THREADS) },
            ))
        };
        let (ints, words) = program.tables();
        let node_bytes = program.layout.nodes() * size_of::<Node>();
        let mut engine = GpuEngine {
            expand: resident("expand", &images[0])?,
            maintain: resident("maintain", &images[1])?,
            control: device
                .zeroed(size_of::<DeviceControl>() + 8 * (program.set_words + program.measures))?,
            tables: [device.upload(ints)?, device.upload(words)?],
            nodes: program.is_wide().then(|| device.zeroed(node_bytes)).transpose()?,
            device,
        };
        // A first launch takes the threads' local memory, which then no longer counts as free.
        let nodes = vec![Node::default(); program.layout.nodes()];
        for task in [Task::Search, Task::Enqueue] {
            let job = Job { task: task as u64, ..Job::default() };
            // SAFETY: with no state to expand or to queue, the job uses none of its addresses.
            unsafe { engine.run(&job, &nodes, &mut Control::default(), &mut || {}) }?;
        }
        Ok(engine)
    }

    /// What a search may take: nearly all that is free, less what launches need for themselves.
    pub fn available_bytes(&self) -> Result<u64, Error> {
        let free = self.device.memory()?.0 as u64;
        Ok(free - (free / 64).max(256 << 20).min(free / 2))
    }
}

impl Engine for GpuEngine {
    fn tuning(&self) -> Tuning {
        let blocks = self.expand.1.grid[0].max(self.maintain.1.grid[0]);
        Tuning {
            is_host: false,
            slice: 1 << 23,
            // A warp stores nothing more once an append has taken it past the limit.
            overshoot: u64::from(blocks * BLOCK_THREADS / 32 * WARP_QUEUE),
            first_table_bytes: 1 << 26,
            second_table_bytes: 2 << 30,
            first_node_entries: 1 << 20,
            growth: 4,
            load: 55,
        }
    }

    fn allocate(&self, bytes: u64) -> Result<Box<dyn Buffer>, Error> {
        Ok(Box::new(self.device.zeroed(bytes as usize)?))
    }

    fn staging(&self) -> Staging {
        Staging::new(Some(self.device.clone()))
    }

    fn notes(&self) -> Result<Vec<u64>, Error> {
        let mut set = vec![0; (self.control.bytes() - size_of::<DeviceControl>()) / 8];
        self.control.read_into(size_of::<DeviceControl>(), &mut set)?;
        Ok(set)
    }

    unsafe fn run(
        &mut self,
        job: &Job,
        nodes: &[Node],
        control: &mut Control,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<(), Error> {
        let task = job.task();
        // A thread of a scan takes a slot, or 32 bits of a bitmap.
        let per_bucket =
            |table: Table| 8 * BUCKET_BYTES / u64::from(table.geometry.slot_bits.max(kind::NARROW));
        let threads_each = match task {
            Task::Migrate | Task::Summarise => per_bucket(job.old_table),
            Task::Dump | Task::Seed | Task::Unsupported => per_bucket(job.table),
            _ => 1,
        };
        let (first, count) = (job.first * threads_each, job.count * threads_each);
        let mut parameter = bytemuck::bytes_of(&Job { first, count, ..*job }).to_vec();
        for buffer in [&self.control].into_iter().chain(&self.tables).chain(&self.nodes) {
            parameter.extend(buffer.address().to_ne_bytes());
        }
        match &self.nodes {
            Some(buffer) => buffer.write(0, nodes)?,
            None => parameter.extend(bytemuck::cast_slice(&[nodes, &[Node::default()]].concat())),
        }
        let expands = task.consumes_queue();
        let (kernel, launch) = if expands { &self.expand } else { &self.maintain };
        self.control.write(0, &[DeviceControl { shared: *control, private: [0; 10] }])?;
        // SAFETY: the parameter is laid out as `Job` in job.cuh, and the caller vouches for its buffers.
        unsafe { kernel.launch(*launch, &[&parameter]) }?;
        meanwhile();
        let DeviceControl { shared, private: [_, appended, _, halted, ..] } =
            self.control.read(0, 1)?[0];
        *control = shared;
        if !expands {
            (control.next, control.halt) = (control.next + appended, halted);
        }
        Ok(())
    }
}

impl Buffer for ::gpu::Buffer {
    fn address(&self) -> u64 {
        self.address()
    }

    fn bytes(&self) -> u64 {
        self.bytes() as u64
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> Result<(), Error> {
        Ok(self.read_into(offset as usize, into)?)
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        Ok(Self::write(self, offset as usize, bytes)?)
    }

    fn read_beside(&self, parts: Vec<(u64, &mut [u8])>) -> Result<(), Error> {
        Ok(self.read_aside(parts.into_iter().map(|(offset, into)| (offset as usize, into)))?)
    }

    fn write_beside(&mut self, bytes: &[u8]) -> Result<(), Error> {
        Ok(self.write_aside(0, bytes)?)
    }

    fn clear(&mut self) -> Result<(), Error> {
        Ok(self.fill(0, Self::bytes(self), 0)?)
    }

    fn copy_from(
        &mut self,
        offset: u64,
        source: &dyn Buffer,
        from: u64,
        bytes: u64,
    ) -> Result<(), Error> {
        let source =
            (source as &dyn std::any::Any).downcast_ref().expect("both buffers are the GPU's");
        Ok(Self::copy_from(self, offset as usize, source, from as usize, bytes as usize)?)
    }
}
