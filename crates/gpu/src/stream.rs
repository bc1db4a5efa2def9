//! Copies that do not wait: page-locked host memory, streams, and timing on the card.

use std::ptr;
use std::time::Duration;

use cudarc::driver::{result, sys};

use crate::{Buffer, Device, Error, Result};

/// Page-locked host memory, which the card can copy at the full speed of the bus.
#[derive(Debug)]
pub struct Pinned {
    device: Device,
    start: *mut u8,
}

/// Keeps the caller's own memory page-locked, until it is dropped.
#[derive(Debug)]
pub struct PageLock {
    device: Device,
    start: usize,
}

/// A queue of copies. Those of different streams may overlap.
#[derive(Debug)]
pub struct Stream {
    device: Device,
    handle: sys::CUstream,
}

// SAFETY: the memory is plain bytes that nothing else owns.
unsafe impl Send for Pinned {}
// SAFETY: the driver's handles may be used from any thread that has made their context current.
unsafe impl Send for Stream {}

impl Device {
    /// Allocates page-locked memory without clearing it.
    pub fn pin(&self, bytes: usize) -> Result<Pinned> {
        self.bind()?;
        // SAFETY: the memory is reached only through a raw pointer.
        let start = unsafe { result::malloc_host(bytes.max(1), 0) }?.cast();
        Ok(Pinned { device: self.clone(), start })
    }

    /// Page-locks memory, so that the card can copy it at the full speed of the bus.
    ///
    /// # Safety
    /// The memory must outlive the result.
    pub unsafe fn lock_pages(&self, memory: &mut [u8]) -> Result<PageLock> {
        self.bind()?;
        // SAFETY: the memory is this long, and the caller vouches for its life.
        unsafe { sys::cuMemHostRegister_v2(memory.as_mut_ptr().cast(), memory.len(), 0) }
            .result()?;
        Ok(PageLock { device: self.clone(), start: memory.as_ptr() as usize })
    }

    /// A stream of its own.
    pub fn stream(&self) -> Result<Stream> {
        self.bind()?;
        let handle = result::stream::create(result::stream::StreamKind::NonBlocking)?;
        Ok(Stream { device: self.clone(), handle })
    }

    /// The stream that kernels are launched on.
    pub fn default_stream(&self) -> Stream {
        Stream { device: self.clone(), handle: ptr::null_mut() }
    }

    /// How long the card takes over what `issue` launches. Waits for that.
    pub fn time(&self, issue: impl FnOnce() -> Result<()>) -> Result<Duration> {
        self.bind()?;
        let create = || result::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT);
        let (start, end) = (create()?, create()?);
        // SAFETY: both events are alive until they are destroyed, after their last use.
        unsafe {
            let measure = || -> Result<f32> {
                result::event::record(start, ptr::null_mut())?;
                issue()?;
                result::event::record(end, ptr::null_mut())?;
                result::event::synchronize(end)?;
                elapsed(start, end)
            };
            let milliseconds = measure();
            let _ = (result::event::destroy(start), result::event::destroy(end));
            Ok(Duration::from_secs_f64(f64::from(milliseconds?) / 1e3))
        }
    }
}

/// The milliseconds between two events. cudarc would call a version that drivers before 12.8 lack.
///
/// # Safety
/// Both events are alive.
unsafe fn elapsed(start: sys::CUevent, end: sys::CUevent) -> Result<f32> {
    type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> sys::CUresult;
    let mut milliseconds = 0.0;
    // SAFETY: the type is the one in `cuda.h`, and the caller vouches for the events.
    unsafe {
        let call = sys::culib().get::<Elapsed>(b"cuEventElapsedTime");
        let call = call.map_err(|cause| Error::Unavailable(cause.to_string()))?;
        call(&mut milliseconds, start, end).result()?;
    }
    Ok(milliseconds)
}

impl Pinned {
    /// The first byte.
    pub fn start(&self) -> *mut u8 {
        self.start
    }
}

impl Stream {
    /// Starts a copy to the card.
    ///
    /// # Safety
    /// `from` must hold `bytes` bytes, and keep them until the stream is waited for.
    pub unsafe fn write(
        &self,
        to: &Buffer,
        offset: usize,
        from: *const u8,
        bytes: usize,
    ) -> Result<()> {
        let to = to.range(offset, bytes)?;
        // SAFETY: `range` has checked one side, and the caller vouches for the other.
        Ok(unsafe { sys::cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, self.handle) }.result()?)
    }

    /// Starts a copy from the card.
    ///
    /// # Safety
    /// `to` must have room for `bytes` bytes, and be left alone until the stream is waited for.
    pub unsafe fn read(
        &self,
        from: &Buffer,
        offset: usize,
        to: *mut u8,
        bytes: usize,
    ) -> Result<()> {
        let from = from.range(offset, bytes)?;
        // SAFETY: `range` has checked one side, and the caller vouches for the other.
        Ok(unsafe { sys::cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, self.handle) }.result()?)
    }

    /// Waits for everything issued on this stream.
    pub fn wait(&self) -> Result<()> {
        self.device.bind()?;
        // SAFETY: the handle is alive.
        Ok(unsafe { result::stream::synchronize(self.handle) }?)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if self.device.becomes_idle() {
            // SAFETY: this owns the memory, and no copy uses it any more.
            let _ = unsafe { result::free_host(self.start.cast()) };
        }
    }
}

impl Drop for PageLock {
    fn drop(&mut self) {
        if self.device.becomes_idle() {
            // SAFETY: this locked the memory, and no copy uses it any more.
            let _ = unsafe { sys::cuMemHostUnregister(self.start as *mut _) };
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if !self.handle.is_null() && self.device.bind().is_ok() {
            // SAFETY: this owns the handle.
            let _ = unsafe { result::stream::destroy(self.handle) };
        }
    }
}
