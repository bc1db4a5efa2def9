//! What kernels run on: a card, or the emulator that tests use in its place.

use std::time::Duration;

use gpu::Launch;
use jvm::{Code, Variant};

use crate::Result;
use crate::changes::Tracked;

/// A copy between the host's memory and the machine's.
#[derive(Clone, Copy)]
pub struct Span {
    pub device: u64,
    pub host: usize,
    pub bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    ToDevice,
    ToHost,
}

/// A launch, with the copies round it. Both use pinned memory.
pub struct Run<'a> {
    pub launch: Launch,
    /// The kernel's parameters, each in the low bytes of a word.
    pub arguments: &'a [u64],
    pub before: Span,
    pub after: Span,
    pub measure: bool,
}

pub trait Machine: Send {
    fn name(&self) -> String;
    /// One of the driver's device attributes.
    fn attribute(&self, number: u8) -> Result<i32>;
    fn capability(&self) -> u32;
    /// Free and total bytes.
    fn memory(&self) -> Result<(usize, usize)>;
    /// The address of new memory, on the machine or pinned on the host, aligned to 256 bytes.
    fn allocate(&mut self, bytes: usize, pinned: bool) -> Result<u64>;
    fn free(&mut self, address: u64);
    fn set_stack_bytes(&mut self, bytes: usize) -> Result<()>;
    /// Compiles a kernel, and returns the number that it goes by.
    fn load(&mut self, code: &Code, variant: Variant) -> Result<usize>;
    fn unload(&mut self, kernel: usize);
    /// How many blocks can run at once.
    fn resident_blocks(&self, kernel: usize, threads: u32) -> Result<u32>;

    /// # Safety
    /// The host's side of each span must be valid, and left alone meanwhile.
    unsafe fn copy(&mut self, spans: &[Span], direction: Direction) -> Result<()>;

    /// Whether the two sides of each span hold the same bytes.
    ///
    /// # Safety
    /// As for `copy`.
    unsafe fn compare(&mut self, spans: &[Span]) -> Result<bool>;

    /// Copies to the host the elements that differ from their originals, and updates the originals.
    ///
    /// # Safety
    /// The host's side of each span must be valid.
    unsafe fn fetch_changes(&mut self, arrays: &[Tracked]) -> Result<()>;

    /// Copies within the machine, or between it and pinned memory.
    ///
    /// # Safety
    /// Both ranges lie in memory from `allocate`.
    unsafe fn copy_allocated(&mut self, from: u64, to: u64, bytes: usize) -> Result<()>;

    /// Returns the kernel's own time, if that was to be measured.
    ///
    /// # Safety
    /// As for `copy`; and the arguments must be those that the kernel's code describes.
    unsafe fn run(&mut self, kernel: usize, run: Run<'_>) -> Result<Duration>;
}
