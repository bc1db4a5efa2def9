//! Lets the JVM exit, on Ctrl-C or `System.exit`, while another thread is inside NVRTC.
//!
//! NVRTC's exit handlers destroy what that thread is using, and the JVM would report a crash.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::native;

static COMPILING: AtomicUsize = AtomicUsize::new(0);

/// Held while NVRTC runs.
pub struct Compiling(());

impl Compiling {
    pub fn begin() -> Compiling {
        COMPILING.fetch_add(1, Ordering::SeqCst);
        Compiling(())
    }
}

impl Drop for Compiling {
    fn drop(&mut self) {
        COMPILING.fetch_sub(1, Ordering::SeqCst);
    }
}

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn fflush(stream: *mut c_void) -> c_int;
    fn _exit(status: c_int) -> !;
}

extern "C" fn skip_other_handlers(status: c_int, _: *mut c_void) {
    if COMPILING.load(Ordering::SeqCst) > 0 {
        // SAFETY: the process is exiting anyway, and null flushes every stream.
        unsafe {
            fflush(std::ptr::null_mut());
            _exit(status)
        }
    }
}

native! {
    // Handlers run latest first, so a shutdown hook registers this one at the last moment.
    fn prepareExit(env) -> () {
        // SAFETY: the JVM never unloads this library while it is exiting.
        unsafe { on_exit(skip_other_handlers, std::ptr::null_mut()) };
        Ok(())
    }
}
