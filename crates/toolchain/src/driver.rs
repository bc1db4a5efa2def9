//! Which CUDA the machine's driver is for.

use std::ffi::c_int;
use std::sync::LazyLock;

/// The newest major version of CUDA whose code the driver runs, if there is a driver. This opens
/// no card.
pub(crate) static CUDA_MAJOR: LazyLock<Option<i32>> = LazyLock::new(|| {
    let mut version = 0;
    // SAFETY: this is NVIDIA's library, and the function has this signature in every release.
    let status = unsafe {
        let driver = libloading::Library::new("libcuda.so.1").ok()?;
        let ask = driver.get::<unsafe extern "C" fn(*mut c_int) -> c_int>(b"cuDriverGetVersion");
        let status = ask.ok()?(&mut version);
        // The driver does not expect to be unloaded.
        std::mem::forget(driver);
        status
    };
    (status == 0 && version > 0).then_some(version / 1000)
});
