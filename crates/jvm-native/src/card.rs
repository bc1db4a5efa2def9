//! A GPU.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;
use std::{slice, thread};

use gpu::{Arch, Buffer, Device, Kernel, Launch, Pinned};
use jvm::{Code, Variant};

use crate::changes::{MARK_CHANGES, Marks, Tracked};
use crate::machine::{Direction, Machine, Run, Span};
use crate::transfer::{Action, Pipeline};
use crate::{Error, Result};

/// What a kernel may have of shared memory without asking, less room for the runtime's own.
const DEFAULT_SHARED_BYTES: u32 = 47 << 10;

/// Bulky code waits on memory, so it gains more from threads than from registers.
const BULKY_REGISTERS: u32 = 64;

pub struct Card {
    device: Device,
    buffers: Buffers,
    pinned: HashMap<u64, Pinned>,
    kernels: Vec<Option<Kernel>>,
    pipeline: Pipeline,
    marker: Option<Kernel>,
    /// Room for the marks of changed elements, on both sides.
    marks: Option<(Buffer, Pinned)>,
}

/// The card's allocations, by address.
#[derive(Default)]
pub struct Buffers(BTreeMap<u64, Buffer>);

impl Buffers {
    /// The buffer that holds an address, and the offset in it.
    pub fn find(&self, address: u64) -> (&Buffer, usize) {
        self.holding(address).expect("the address was allocated")
    }

    fn holding(&self, address: u64) -> Option<(&Buffer, usize)> {
        let (start, buffer) = self.0.range(..=address).next_back()?;
        Some((buffer, (address - start) as usize)).filter(|&(_, offset)| offset < buffer.bytes())
    }
}

/// Compiles a kernel for a card, which need not be there.
pub fn compile(code: &Code, variant: Variant, arch: Arch) -> Result<Vec<u8>> {
    // Functions that are not inlined must also leave a whole block room among 64 Ki registers.
    let threads = variant.block.iter().product::<u32>().next_multiple_of(128);
    let most = if code.is_bulky && variant.large { BULKY_REGISTERS } else { 255 };
    let registers = format!("--maxrregcount={}", ((1 << 16) / threads / 8 * 8).min(most));
    let mut options = vec!["--fmad=false", "--std=c++17", "--disable-warnings", &registers];
    if code.is_bulky && !variant.large && gpu::nvrtc_version()? >= (12, 9) {
        options.extend(["--Ofast-compile=mid", "--split-compile=0"]);
    }
    compile_apart(&code.cuda(), arch, &options)
}

/// NVRTC recurses deeply, and a Java thread's stack is small.
fn compile_apart(source: &str, arch: Arch, options: &[&str]) -> Result<Vec<u8>> {
    let _compiling = crate::exit::Compiling::begin();
    let compiler = thread::Builder::new().stack_size(256 << 20);
    thread::scope(|scope| {
        let compiling = compiler.spawn_scoped(scope, || gpu::compile(source, arch, options))?;
        Ok(compiling.join().expect("NVRTC's wrapper does not panic")?)
    })
}

impl Card {
    pub fn open(ordinal: usize) -> Result<Card> {
        // Loading NVRTC takes as long as opening the card. A failure is reported when it is needed.
        thread::spawn(gpu::nvrtc_version);
        let device = Device::open_nth(ordinal)?;
        let (buffers, pinned, kernels, pipeline, marker, marks) = Default::default();
        Ok(Card { device, buffers, pinned, kernels, pipeline, marker, marks })
    }

    /// Compares arrays with their originals, and returns where their marks follow one another.
    fn mark_changes(&mut self, arrays: &[Tracked]) -> Result<*const u64> {
        let (device, bytes) = (&self.device, 8 * arrays.iter().map(Tracked::words).sum::<usize>());
        let marker = match &mut self.marker {
            Some(marker) => marker,
            none => {
                let module = device.load(&compile_apart(MARK_CHANGES, device.arch(), &[])?)?;
                none.insert(module.kernel("mark_changes")?)
            }
        };
        self.marks.take_if(|(buffer, _)| buffer.bytes() < bytes);
        let (buffer, pinned) = match &mut self.marks {
            Some(marks) => marks,
            none => none.insert((device.allocate(bytes)?, device.pin(bytes)?)),
        };
        let (stream, mut next) = (device.default_stream(), buffer.address());
        for array in arrays.iter().filter(|array| array.count() > 0) {
            let sizes = [array.count(), array.element_bytes].map(|size| size as u64);
            let words = [array.span.device, array.original, sizes[0], sizes[1], next];
            let launch = Launch::linear(array.count().div_ceil(4 * 256) as u32, 256);
            let words = words.map(u64::to_le_bytes);
            // SAFETY: these are the kernel's parameters, and the marks have room.
            unsafe { marker.launch(launch, &words.each_ref().map(|word| &word[..])) }?;
            next += 8 * array.words() as u64;
        }
        // SAFETY: both sides have room, and the stream is waited for.
        unsafe { stream.read(buffer, 0, pinned.start(), bytes) }?;
        stream.wait()?;
        Ok(pinned.start().cast())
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
        let action = if direction == Direction::ToDevice { Action::Send } else { Action::Fetch };
        let work = spans.iter().map(|&span| (span, action)).collect();
        // SAFETY: the caller vouches for the spans.
        unsafe { self.pipeline.run(&self.device, &self.buffers, work) }.map(drop)
    }

    unsafe fn compare(&mut self, spans: &[Span]) -> Result<bool> {
        let work = spans.iter().map(|&span| (span, Action::Compare)).collect();
        // SAFETY: the caller vouches for the spans.
        unsafe { self.pipeline.run(&self.device, &self.buffers, work) }
    }

    unsafe fn fetch_changes(&mut self, arrays: &[Tracked]) -> Result<()> {
        let mut next = self.mark_changes(arrays)?;
        // SAFETY: each array's marks are there, and the caller vouches for the spans.
        unsafe {
            let work = arrays.iter().map(|array| {
                let words = slice::from_raw_parts(next, array.words());
                next = next.add(words.len());
                (
                    array.span,
                    Action::FetchMarked(Marks { words, element_bytes: array.element_bytes }),
                )
            });
            self.pipeline.run(&self.device, &self.buffers, work.collect()).map(drop)
        }
    }

    unsafe fn copy_allocated(&mut self, from: u64, to: u64, bytes: usize) -> Result<()> {
        let stream = self.device.default_stream();
        // SAFETY: the caller vouches for both ranges, and the stream is waited for.
        unsafe {
            match [from, to].map(|address| self.buffers.holding(address)) {
                [Some((from, start)), Some((to, at))] => to.copy_from(at, from, start, bytes),
                [Some((from, start)), None] => stream.read(from, start, to as *mut u8, bytes),
                [None, Some((to, at))] => stream.write(to, at, from as *const u8, bytes),
                [None, None] => unreachable!("one side is on the card"),
            }
        }?;
        Ok(stream.wait()?)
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
