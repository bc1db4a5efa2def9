//! The generated code compiled for the host, which tests the compiler where there is no GPU.

use std::collections::HashMap;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, ptr, slice};

use gpu::Arch;
use jvm::{Code, Variant};
use libloading::Library;

use crate::changes::{Marks, Tracked};
use crate::machine::{Direction, Machine, Run, Span};
use crate::{Error, Result, card};

const WORKERS: u32 = 2;
const MEMORY: usize = 4 << 30;
const ALIGNMENT: usize = 256;
const FLAGS: [&str; 8] = [
    "-std=c++17",
    "-O0",
    "-w",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fPIC",
    "-shared",
    "-pthread",
];

pub struct Emulator {
    memory: HashMap<u64, Vec<u8>>,
    kernels: Vec<Option<Library>>,
    /// A card to compile each kernel for as well, which checks its CUDA and fills the cache.
    also_for: Option<Arch>,
}

impl Emulator {
    pub fn new(also_for: Option<Arch>) -> Emulator {
        Emulator { memory: HashMap::new(), kernels: Vec::new(), also_for }
    }
}

fn compile(source: &str) -> gpu::Result<Vec<u8>> {
    let failed =
        |cause: std::io::Error| gpu::Error::Unavailable(format!("cannot run g++: {cause}"));
    let folder = tempfile::tempdir().map_err(failed)?;
    let (input, output) = (folder.path().join("kernel.cpp"), folder.path().join("kernel.so"));
    fs::write(&input, source).map_err(failed)?;
    let mut compiler = Command::new(toolchain::GXX.find()?);
    let run = compiler.args(FLAGS).arg(&input).arg("-o").arg(&output).output().map_err(failed)?;
    if !run.status.success() {
        return Err(gpu::Error::Unavailable(format!(
            "g++ failed:\n{}",
            String::from_utf8_lossy(&run.stderr)
        )));
    }
    fs::read(output).map_err(failed)
}

impl Machine for Emulator {
    fn name(&self) -> String {
        "emulator".to_owned()
    }

    fn attribute(&self, _: u8) -> Result<i32> {
        Ok(0)
    }

    fn capability(&self) -> u32 {
        0
    }

    fn memory(&self) -> Result<(usize, usize)> {
        Ok((MEMORY, MEMORY))
    }

    fn allocate(&mut self, bytes: usize, _: bool) -> Result<u64> {
        if bytes > MEMORY {
            return Err(gpu::Error::OutOfMemory.into());
        }
        let mut memory = vec![0; bytes + ALIGNMENT];
        let address = (memory.as_mut_ptr() as usize).next_multiple_of(ALIGNMENT) as u64;
        self.memory.insert(address, memory);
        Ok(address)
    }

    fn free(&mut self, address: u64) {
        self.memory.remove(&address);
    }

    fn set_stack_bytes(&mut self, _: usize) -> Result<()> {
        Ok(())
    }

    fn load(&mut self, code: &Code, variant: Variant) -> Result<usize> {
        self.also_for.map(|arch| card::compile(code, variant, arch)).transpose()?;
        let source = code.emulation();
        let library =
            gpu::cache::get_or_make(&format!("{FLAGS:?}\0{source}"), || compile(&source))?;
        let file = tempfile::NamedTempFile::new()?;
        fs::write(&file, library)?;
        // SAFETY: the library is the compiler's own output, and has no initialisers.
        let library = unsafe { Library::new(file.path()) }.map_err(Error::Load)?;
        self.kernels.push(Some(library));
        Ok(self.kernels.len() - 1)
    }

    fn unload(&mut self, kernel: usize) {
        self.kernels[kernel] = None;
    }

    fn resident_blocks(&self, _: usize, _: u32) -> Result<u32> {
        Ok(WORKERS)
    }

    unsafe fn copy(&mut self, spans: &[Span], direction: Direction) -> Result<()> {
        for span in spans {
            let (host, device) = (span.host as *mut u8, span.device as *mut u8);
            let (from, to) =
                if direction == Direction::ToDevice { (host, device) } else { (device, host) };
            // SAFETY: the caller vouches for the spans.
            unsafe { ptr::copy_nonoverlapping(from, to, span.bytes) };
        }
        Ok(())
    }

    unsafe fn compare(&mut self, spans: &[Span]) -> Result<bool> {
        // SAFETY: the caller vouches for the spans.
        let at = |start: usize, bytes| unsafe { slice::from_raw_parts(start as *const u8, bytes) };
        Ok(spans
            .iter()
            .all(|span| at(span.host, span.bytes) == at(span.device as usize, span.bytes)))
    }

    unsafe fn fetch_changes(&mut self, arrays: &[Tracked]) -> Result<()> {
        for array @ &Tracked { span, original, element_bytes } in arrays {
            // SAFETY: the caller vouches for the span, and the original is as long.
            unsafe {
                let now = slice::from_raw_parts(span.device as *const u8, span.bytes);
                let original = slice::from_raw_parts_mut(original as *mut u8, span.bytes);
                let mut words = vec![0; array.words()];
                let pairs = now.chunks(element_bytes).zip(original.chunks(element_bytes));
                for (at, (now, original)) in pairs.enumerate() {
                    words[at / 64] |= u64::from(now != original) << (at % 64);
                }
                Marks { words: &words, element_bytes }.store(now.as_ptr(), span.host as *mut u8);
                original.copy_from_slice(now);
            }
        }
        Ok(())
    }

    unsafe fn copy_allocated(&mut self, from: u64, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        unsafe { ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, bytes) };
        Ok(())
    }

    unsafe fn run(&mut self, kernel: usize, run: Run<'_>) -> Result<Duration> {
        type Emulate = unsafe extern "C" fn(*const u64, *const u32, *const u32, u32);
        // SAFETY: `emulator.h` defines this function, and the caller vouches for the rest.
        unsafe {
            self.copy(&[run.before], Direction::ToDevice)?;
            let library = self.kernels[kernel].as_ref().expect("the kernel is loaded");
            let (emulate, start) =
                (library.get::<Emulate>(b"emulate").map_err(Error::Load)?, Instant::now());
            emulate(
                run.arguments.as_ptr(),
                run.launch.grid.as_ptr(),
                run.launch.block.as_ptr(),
                WORKERS,
            );
            let time = start.elapsed();
            self.copy(&[run.after], Direction::ToHost).map(|()| time)
        }
    }
}
