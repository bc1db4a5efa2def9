//! The CUDA driver, NVRTC and the cache of compiled kernels.
//!
//! Both libraries are loaded at run time, so this crate builds and runs on a machine with neither.

mod buffer;
pub mod cache;
mod compile;
mod device;
mod image;
mod kernel;
mod nvrtc;
mod stream;

pub use buffer::Buffer;
pub use bytemuck::{Pod, Zeroable};
pub use compile::{
    SPECIFIC_FEATURES, check_compiler, check_compiler_knows, compile, nvrtc_version,
};
pub use device::{Arch, Device};
pub use image::Image;
pub use kernel::{Kernel, Launch, Module};
pub use stream::{PageLock, Pinned, Stream};

use cudarc::driver::DriverError;
use cudarc::driver::sys::CUresult;

/// Why the GPU could not do something.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no card that Warpcheck can use.
    #[error("{0}")]
    Unavailable(String),
    /// NVRTC is missing.
    #[error(transparent)]
    Tool(#[from] toolchain::Error),
    /// NVRTC refused the source; this is its log.
    #[error("NVRTC failed: {0}")]
    Compile(String),
    /// The card has too little free memory.
    #[error("the GPU is out of memory")]
    OutOfMemory,
    /// A call to the driver failed.
    #[error("the CUDA driver failed: {0:?}")]
    Driver(DriverError),
}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Error {
        match error.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::OutOfMemory,
            _ => Error::Driver(error),
        }
    }
}

/// The result of anything that touches CUDA.
pub type Result<T> = std::result::Result<T, Error>;
