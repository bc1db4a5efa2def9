//! Loading compiled code and launching it.

use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::Arc;

use cudarc::driver::{result, sys};

use crate::{Device, Error, Result, compile};

/// Code loaded on a card.
#[derive(Clone, Debug)]
pub struct Module(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    device: Device,
    handle: sys::CUmodule,
}

/// One entry point of a [`Module`].
#[derive(Clone, Debug)]
pub struct Kernel {
    module: Module,
    handle: sys::CUfunction,
}

// SAFETY: the driver's handles may be used from any thread that has made their context current.
unsafe impl Send for Loaded {}
// SAFETY: as above; the driver does its own locking.
unsafe impl Sync for Loaded {}
// SAFETY: as for `Loaded`, which a kernel keeps alive.
unsafe impl Send for Kernel {}
// SAFETY: as above.
unsafe impl Sync for Kernel {}

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// Blocks along x, y and z.
    pub grid: [u32; 3],
    /// Threads of a block along x, y and z.
    pub block: [u32; 3],
    /// Dynamic shared memory for each block.
    pub shared_bytes: u32,
    /// Whether all blocks must be resident at once, so that they can wait for each other.
    pub cooperative: bool,
}

impl Launch {
    /// A launch along x alone.
    pub fn linear(blocks: u32, threads: u32) -> Launch {
        Launch { grid: [blocks, 1, 1], block: [threads, 1, 1], shared_bytes: 0, cooperative: false }
    }
}

impl Device {
    /// Compiles CUDA source for this card, or takes it from the cache, and loads it.
    pub fn build(&self, source: &str, options: &[&str]) -> Result<Module> {
        self.load(&compile(source, self.arch(), options)?)
    }

    /// Loads a cubin, or the text of PTX.
    pub fn load(&self, image: &[u8]) -> Result<Module> {
        self.bind()?;
        let terminated = [image, &[0]].concat();
        // SAFETY: the image outlives the call, and ends in the zero that PTX needs.
        let handle = unsafe { result::module::load_data(terminated.as_ptr().cast()) }?;
        Ok(Module(Arc::new(Loaded { device: self.clone(), handle })))
    }
}

impl Module {
    /// The entry point with this symbol.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        self.0.device.bind()?;
        let name = CString::new(name).map_err(|cause| Error::Compile(cause.to_string()))?;
        // SAFETY: the module is loaded for as long as `self` lives.
        let handle = unsafe { result::module::get_function(self.0.handle, name) }?;
        Ok(Kernel { module: self.clone(), handle })
    }

    /// Where a `__device__` or `__constant__` variable lies in the card's memory.
    pub fn address_of(&self, name: &str) -> Result<u64> {
        self.0.device.bind()?;
        let name = CString::new(name).map_err(|cause| Error::Compile(cause.to_string()))?;
        // SAFETY: the module is loaded for as long as `self` lives.
        Ok(unsafe { result::module::get_global(self.0.handle, name) }?.0)
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        if self.device.becomes_idle() {
            // SAFETY: no `Module`, `Kernel` or launch refers to the handle any more.
            let _ = unsafe { result::module::unload(self.handle) };
        }
    }
}

impl Kernel {
    /// How many blocks of this size the whole card holds at once.
    pub fn resident_blocks(&self, threads: u32, shared_bytes: u32) -> Result<u32> {
        let device = &self.module.0.device;
        device.bind()?;
        // SAFETY: the handle is alive.
        let each = unsafe {
            result::occupancy::max_active_block_per_multiprocessor(
                self.handle,
                threads as i32,
                shared_bytes as usize,
            )
        }?;
        Ok(each as u32 * device.multiprocessors())
    }

    /// Lets a launch ask for this much dynamic shared memory, where that is over 48 KiB.
    pub fn allow_shared_bytes(&self, bytes: u32) -> Result<()> {
        self.module.0.device.bind()?;
        let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the handle is alive.
        Ok(unsafe {
            result::function::set_function_attribute(self.handle, attribute, bytes as i32)
        }?)
    }

    /// Starts the kernel, with the bytes of each parameter, and returns without waiting.
    ///
    /// # Safety
    /// The arguments must match the kernel's parameters, and it must stay within their buffers.
    pub unsafe fn launch(&self, launch: Launch, arguments: &[&[u8]]) -> Result<()> {
        self.module.0.device.bind()?;
        let mut pointers: Vec<*mut c_void> =
            arguments.iter().map(|bytes| bytes.as_ptr().cast_mut().cast()).collect();
        let start = if launch.cooperative {
            result::launch_cooperative_kernel
        } else {
            result::launch_kernel
        };
        let (grid, block) = (launch.grid.into(), launch.block.into());
        // SAFETY: the caller vouches for the arguments, which the driver copies before it returns.
        Ok(unsafe {
            start(self.handle, grid, block, launch.shared_bytes, ptr::null_mut(), &mut pointers)
        }?)
    }
}
