//! Host memory for the CPU engine, and how much of it there is.

use memmap2::{MmapMut, MmapRaw};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::Error;
use crate::engine::Buffer;

/// Random probes miss the TLB on small pages, but a small search should not pay for a large one.
const HUGE_PAGES_FROM: u64 = 2 << 20;

/// Pages of zeros that take memory only once they are written.
pub struct HostBuffer {
    map: MmapRaw,
    bytes: u64,
}

impl HostBuffer {
    pub fn new(bytes: u64) -> Result<HostBuffer, Error> {
        let map = MmapRaw::from(
            MmapMut::map_anon(bytes.max(1) as usize).map_err(|_| Error::OutOfMemory)?,
        );
        #[cfg(target_os = "linux")]
        if bytes >= HUGE_PAGES_FROM {
            // Only a hint, which a system without huge pages refuses.
            let _ = map.advise(memmap2::Advice::HugePage);
        }
        Ok(HostBuffer { map, bytes })
    }

    fn slice(&self) -> &[u8] {
        // SAFETY: the map is this long, and no job runs while the store is borrowed to get here.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr(), self.bytes as usize) }
    }

    fn slice_mut(&mut self) -> &mut [u8] {
        // SAFETY: the map is this long, and no job runs while the store is borrowed to get here.
        unsafe { std::slice::from_raw_parts_mut(self.map.as_mut_ptr(), self.bytes as usize) }
    }
}

impl Buffer for HostBuffer {
    fn address(&self) -> u64 {
        self.map.as_mut_ptr() as u64
    }

    fn bytes(&self) -> u64 {
        self.bytes
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> Result<(), Error> {
        into.copy_from_slice(&self.slice()[offset as usize..][..into.len()]);
        Ok(())
    }

    fn words<'a>(
        &'a self,
        first: u64,
        count: u64,
        _: &'a mut Vec<u64>,
    ) -> Result<&'a [u64], Error> {
        Ok(bytemuck::cast_slice(&self.slice()[8 * first as usize..][..8 * count as usize]))
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        self.slice_mut()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn clear(&mut self) -> Result<(), Error> {
        *self = HostBuffer::new(self.bytes)?;
        Ok(())
    }

    fn copy_from(
        &mut self,
        offset: u64,
        source: &dyn Buffer,
        from: u64,
        bytes: u64,
    ) -> Result<(), Error> {
        source.read(from, &mut self.slice_mut()[offset as usize..][..bytes as usize])
    }
}

/// What this process can take without being killed for it: most of what the system and its control
/// group have free.
pub fn available_bytes() -> u64 {
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    let group = system
        .cgroup_limits()
        .map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(group) / 5 * 4
}
