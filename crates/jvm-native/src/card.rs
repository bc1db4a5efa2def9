//! A GPU.

use std::collections::{BTreeMap, HashMap};
use std::thread;
use std::time::Duration;

use gpu::{Arch, Buffer, Device, Kernel, Pinned};
use jvm::{Code, Variant};

use crate::machine::{Direction, Machine, Run, Span};
use crate::transfer::Pipeline;
use crate::{Error, Result};

/// What a kernel may have of shared memory without asking, less room for the runtime's own.
const DEFAULT_SHARED_BYTES: u32 = 47 << 10;

pub struct Card {
    device: Device,
    buffers: Buffers,
    pinned: HashMap<u64, Pinned>,
    kernels: Vec<Option<Kernel>>,
    pipeline: Pipeline,
}

/// The card's allocations, by address.
#[derive(Default)]
pub struct Buffers(BTreeMap<u64, Buffer>);

impl Buffers {
    /// The buffer that holds an address, and the offset in it.
    pub fn find(&self, address: u64) -> (&Buffer, usize) {
        let (start, buffer) =
            self.0.range(..=address).next_back().expect("the address was allocated");
        (buffer, (address - start) as usize)
    }
}

/// Compiles a kernel for a card, which need not be there.
pub fn compile(code: &Code, variant: Variant, arch: Arch) -> Result<Vec<u8>> {
    // Functions that are not inlined must also leave a whole block room among 64 Ki registers.
    let threads = variant.block.iter().product::<u32>().next_multiple_of(128);
    let registers = format!("--maxrregcount={}", ((1 << 16) / threads / 8 * 8).min(255));
    let mut options = vec!["--fmad=false", "--std=c++17", "--disable-warnings", &registers];
    if code.is_bulky && gpu::nvrtc_version()? >= (12, 9) {
        options.extend(["--Ofast-compile=mid", "--split-compile=0"]);
    }
    let _compiling = crate::exit::Compiling::begin();
    // NVRTC recurses deeply, and a Java thread's stack is small.
    let compiler = thread::Builder::new().stack_size(256 << 20);
    thread::scope(|scope| {
        let compiling =
            compiler.spawn_scoped(scope, || gpu::compile(&code.cuda(), arch, &options))?;
        Ok(compiling.join().expect("NVRTC's wrapper does not panic")?)
    })
}

impl Card {
    pub fn open(ordinal: usize) -> Result<Card> {
        // Loading NVRTC takes as long as opening the card. A failure is reported when it is needed.
        thread::spawn(gpu::nvrtc_version);
        let device = Device::open_nth(ordinal)?;
        let (buffers, pinned, kernels, pipeline) = Default::default();
        Ok(Card { device, buffers, pinned, kernels, pipeline })
    }

    fn kernel(&self, number: usize) -> &Kernel {
        self.kernels[number].as_ref().expect("the kernel is loaded")
    }
}

impl Machine for Card {
    fn name(&self) -> String {
        self.device.name().to_owned()
    }

    fn attribute(&self, number: u8) -> Result<i32> {
        Ok(self.device.attribute(number)?)
    }

    fn capability(&self) -> u32 {
        self.device.arch().0
    }

    fn memory(&self) -> Result<(usize, usize)> {
        Ok(self.device.memory()?)
    }

    fn allocate(&mut self, bytes: usize, pinned: bool) -> Result<u64> {
        if pinned {
            let memory = self.device.pin(bytes)?;
            let address = memory.start() as u64;
            self.pinned.insert(address, memory);
            return Ok(address);
        }
        let buffer = self.device.allocate(bytes)?;
        let address = buffer.address();
        self.buffers.0.insert(address, buffer);
        Ok(address)
    }

    fn free(&mut self, address: u64) {
        self.pinned.remove(&address);
        self.buffers.0.remove(&address);
    }

    fn set_stack_bytes(&mut self, bytes: usize) -> Result<()> {
        Ok(self.device.set_stack_bytes(bytes)?)
    }

    fn load(&mut self, code: &Code, variant: Variant) -> Result<usize> {
        let kernel =
            self.device.load(&compile(code, variant, self.device.arch())?)?.kernel("kernel")?;
        if code.shared_bytes > DEFAULT_SHARED_BYTES
            && kernel.allow_shared_bytes(code.shared_bytes).is_err()
        {
            return Err(Error::SharedMemory(code.shared_bytes));
        }
        self.kernels.push(Some(kernel));
        Ok(self.kernels.len() - 1)
    }

    fn unload(&mut self, kernel: usize) {
        self.kernels[kernel] = None;
    }

    fn resident_blocks(&self, kernel: usize, threads: u32) -> Result<u32> {
        Ok(self.kernel(kernel).resident_blocks(threads, 0)?)
    }

    unsafe fn copy(&mut self, spans: &[Span], direction: Direction) -> Result<()> {
        // SAFETY: the caller vouches for the spans.
        unsafe { self.pipeline.copy(&self.device, &self.buffers, spans, direction) }
    }

    unsafe fn run(&mut self, kernel: usize, run: Run<'_>) -> Result<Duration> {
        let Run { launch, before, after, .. } = run;
        let words: Vec<_> = run.arguments.iter().map(|word| word.to_le_bytes()).collect();
        let arguments: Vec<&[u8]> = words.iter().map(|word| &word[..]).collect();
        let (stream, (image, offset)) =
            (self.device.default_stream(), self.buffers.find(before.device));
        // SAFETY: the caller vouches for the spans and the arguments, and the stream is waited for.
        let issued = unsafe {
            (|| {
                stream.write(image, offset, before.host as *const u8, before.bytes)?;
                let start = || self.kernel(kernel).launch(launch, &arguments);
                let time = if run.measure {
                    self.device.time(start)
                } else {
                    start().map(|()| Duration::ZERO)
                }?;
                stream.read(image, offset, after.host as *mut u8, after.bytes).map(|()| time)
            })()
        };
        stream.wait()?;
        Ok(issued?)
    }
}
