//! Memory on the card.

use bytemuck::Pod;
use cudarc::driver::result;

use crate::{Device, Result};

/// An allocation on the card, freed on drop. Offsets and lengths are in bytes.
#[derive(Debug)]
pub struct Buffer {
    device: Device,
    address: u64,
    bytes: usize,
}

impl Device {
    /// Allocates memory without clearing it.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer> {
        self.bind()?;
        // SAFETY: the memory is only ever read as plain data, for which any bits will do.
        let address = unsafe { result::malloc_sync(bytes.max(1)) }?;
        Ok(Buffer { device: self.clone(), address, bytes })
    }

    /// Allocates memory full of zeros.
    pub fn zeroed(&self, bytes: usize) -> Result<Buffer> {
        let buffer = self.allocate(bytes)?;
        buffer.fill(0, bytes, 0)?;
        Ok(buffer)
    }

    /// Allocates a copy of `values`.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer> {
        let buffer = self.allocate(size_of_val(values))?;
        buffer.write(0, values)?;
        Ok(buffer)
    }
}

impl Buffer {
    /// The device pointer, to pass to a kernel.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The size in bytes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Sets a range to one byte value.
    pub fn fill(&self, offset: usize, bytes: usize, value: u8) -> Result<()> {
        let start = self.range(offset, bytes)?;
        // SAFETY: `range` has checked the bounds.
        Ok(unsafe { result::memset_d8_sync(start, value, bytes) }?)
    }

    /// Copies `values` to the card.
    pub fn write<T: Pod>(&self, offset: usize, values: &[T]) -> Result<()> {
        let start = self.range(offset, size_of_val(values))?;
        // SAFETY: `range` has checked the bounds.
        Ok(unsafe { result::memcpy_htod_sync(start, values) }?)
    }

    /// Fills `values` from the card, once earlier launches have ended.
    pub fn read_into<T: Pod>(&self, offset: usize, values: &mut [T]) -> Result<()> {
        let start = self.range(offset, size_of_val(values))?;
        // SAFETY: `range` has checked the bounds, and any bits are a valid `T`.
        Ok(unsafe { result::memcpy_dtoh_sync(values, start) }?)
    }

    /// Reads `count` values from the card, once earlier launches have ended.
    pub fn read<T: Pod>(&self, offset: usize, count: usize) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); count];
        self.read_into(offset, &mut values)?;
        Ok(values)
    }

    /// Fills each place from its offset, on a stream that does not wait for earlier launches.
    pub fn read_aside<'a>(
        &self,
        parts: impl IntoIterator<Item = (usize, &'a mut [u8])>,
    ) -> Result<()> {
        let stream = self.device.stream()?;
        let issued = parts.into_iter().try_for_each(|(offset, into)| {
            // SAFETY: the place is borrowed until this returns, which is after the wait.
            unsafe { stream.read(self, offset, into.as_mut_ptr(), into.len()) }
        });
        stream.wait().and(issued)
    }

    /// Copies bytes to the card, on a stream that does not wait for earlier launches.
    pub fn write_aside(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        let stream = self.device.stream()?;
        // SAFETY: the bytes are borrowed until this returns, which is after the wait.
        unsafe { stream.write(self, offset, bytes.as_ptr(), bytes.len()) }?;
        stream.wait()
    }

    /// Copies bytes from another buffer on the same card.
    pub fn copy_from(
        &self,
        offset: usize,
        source: &Buffer,
        from: usize,
        bytes: usize,
    ) -> Result<()> {
        let (to, from) = (self.range(offset, bytes)?, source.range(from, bytes)?);
        // SAFETY: `range` has checked the bounds of both.
        Ok(unsafe { result::memcpy_dtod_sync(to, from, bytes) }?)
    }

    /// The address of a range, with the card made current.
    pub(crate) fn range(&self, offset: usize, bytes: usize) -> Result<u64> {
        assert!(offset <= self.bytes && bytes <= self.bytes - offset, "range outside the buffer");
        self.device.bind()?;
        Ok(self.address + offset as u64)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.device.becomes_idle() {
            // SAFETY: this buffer owns the address, and no launch uses it any more.
            let _ = unsafe { result::free_sync(self.address) };
        }
    }
}
