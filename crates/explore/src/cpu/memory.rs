//! Host memory for the CPU engine, and how much of it there is.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicU64;

use memmap2::{MmapMut, MmapRaw};
use rayon::prelude::*;
use rlimit::Resource;
use sysinfo::{MemoryRefreshKind, Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::Error;
use crate::engine::Buffer;

/// Random probes miss the TLB on small pages, but a small search should not pay for a large one.
const HUGE_PAGES_FROM: u64 = 2 << 20;

const PAGE_BYTES: usize = 4096;

/// A state of thousands of words has so many small tables that the system would run out of mappings.
const MAPPED_FROM: u64 = 1 << 16;

/// Fresh pages cost more than writing zeros, but all threads share that cost.
const REMAPPED_FROM: u64 = 64 << 20;

/// Zeros. If they are many, they take memory only once they are written.
pub struct HostBuffer {
    memory: Memory,
    bytes: u64,
}

enum Memory {
    /// Atomic, since jobs write to it by its address.
    Heap(Box<[AtomicU64]>),
    Mapped(MmapRaw),
}

impl HostBuffer {
    pub fn new(bytes: u64) -> Result<HostBuffer, Error> {
        if bytes < MAPPED_FROM {
            let words = (0..bytes.div_ceil(8)).map(|_| AtomicU64::new(0)).collect();
            return Ok(HostBuffer { memory: Memory::Heap(words), bytes });
        }
        let map = MmapRaw::from(MmapMut::map_anon(bytes as usize).map_err(|_| Error::OutOfMemory)?);
        #[cfg(target_os = "linux")]
        if bytes >= HUGE_PAGES_FROM {
            // Only a hint, which a system without huge pages refuses.
            let _ = map.advise(memmap2::Advice::HugePage);
        }
        Ok(HostBuffer { memory: Memory::Mapped(map), bytes })
    }

    /// Has all threads fault its pages in, which is ten times as fast as the first user would.
    pub fn touch(&mut self) {
        self.par_chunks_mut(HUGE_PAGES_FROM as usize)
            .for_each(|pages| pages.iter_mut().step_by(PAGE_BYTES).for_each(|byte| *byte = 0));
    }

    #[inline]
    fn start(&self) -> *mut u8 {
        match &self.memory {
            Memory::Heap(words) => words.as_ptr().cast_mut().cast(),
            Memory::Mapped(map) => map.as_mut_ptr(),
        }
    }
}

impl Default for HostBuffer {
    fn default() -> HostBuffer {
        HostBuffer { memory: Memory::Heap(Box::default()), bytes: 0 }
    }
}

impl Deref for HostBuffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the memory is this long, and no job runs while the store is borrowed to get here.
        unsafe { std::slice::from_raw_parts(self.start(), self.bytes as usize) }
    }
}

impl DerefMut for HostBuffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the memory is this long, and no job runs while the store is borrowed to get here.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.bytes as usize) }
    }
}

impl Buffer for HostBuffer {
    fn address(&self) -> u64 {
        self.start() as u64
    }

    fn bytes(&self) -> u64 {
        self.bytes
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> Result<(), Error> {
        into.copy_from_slice(&self[offset as usize..][..into.len()]);
        Ok(())
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        self[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn clear(&mut self) -> Result<(), Error> {
        if self.bytes < REMAPPED_FROM {
            self.fill(0);
        } else {
            *self = HostBuffer::new(self.bytes)?;
        }
        Ok(())
    }

    fn copy_from(
        &mut self,
        offset: u64,
        source: &dyn Buffer,
        from: u64,
        bytes: u64,
    ) -> Result<(), Error> {
        source.read(from, &mut self[offset as usize..][..bytes as usize])
    }
}

/// Each thread takes whole huge pages, so that no two fault the same one in.
pub fn copy_in_parallel(to: &mut [u8], from: &[u8]) {
    let size = HUGE_PAGES_FROM as usize;
    to.par_chunks_mut(size)
        .zip(from.par_chunks(size))
        .for_each(|(to, from)| to.copy_from_slice(from));
}

/// What this process can take without being killed for it: most of what the system, its control
/// group and its own limits leave.
pub fn available_bytes() -> u64 {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let pids = [Pid::from_u32(std::process::id())];
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&pids),
        false,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let group = system.process(pids[0]).and_then(Process::cgroup_limits);
    let group = group.map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    // Stacks and the allocator's arenas take much address space that they never use.
    let addressable =
        [Resource::AS, Resource::DATA].map(|limit| limit.get_soft().unwrap_or(u64::MAX) / 2);
    system.available_memory().min(group).min(addressable[0]).min(addressable[1]) / 5 * 4
}
