//! The native methods of `warpcheck.host.Native`: the compiler, and the machine that kernels run on.
//!
//! A handle is the address of a boxed value. The Java side owns it and frees it once.

mod card;
mod changes;
mod compiler;
mod emulator;
mod exit;
mod host;
pub mod inspect;
mod machine;
mod session;
mod transfer;

use std::panic::{AssertUnwindSafe, catch_unwind};

use jni::JNIEnv;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Refused(#[from] jvm::Refusal),
    #[error(transparent)]
    Gpu(#[from] gpu::Error),
    #[error("a block's {0} bytes of shared memory are more than this GPU has")]
    SharedMemory(u32),
    #[error("a static initializer launches the kernel that is being compiled")]
    Reentered,
    #[error(transparent)]
    Jni(#[from] jni::errors::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Load(libloading::Error),
}

type Result<T> = std::result::Result<T, Error>;

/// Runs the body of a native method, and turns an error or a panic into a Java exception.
fn guarded<'a, T: Default>(
    env: &mut JNIEnv<'a>,
    body: impl FnOnce(&mut JNIEnv<'a>) -> Result<T>,
) -> T {
    let (class, message) = match catch_unwind(AssertUnwindSafe(|| body(env))) {
        Ok(Ok(value)) => return value,
        Ok(Err(error @ Error::Refused(_))) => {
            ("warpcheck/UnsupportedKernelException", error.to_string())
        }
        Ok(Err(error @ (Error::Gpu(gpu::Error::OutOfMemory) | Error::SharedMemory(_)))) => {
            ("java/lang/OutOfMemoryError", error.to_string())
        }
        Ok(Err(error)) => ("warpcheck/GpuException", error.to_string()),
        Err(panic) => {
            let text = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref::<&str>().copied());
            (
                "warpcheck/GpuException",
                format!("a fault in Warpcheck: {}", text.unwrap_or("unknown")),
            )
        }
    };
    if env.exception_check().is_ok_and(|pending| !pending) {
        // If even this fails, the JVM has an exception of its own pending.
        let _ = env.throw_new(class, message);
    }
    T::default()
}

/// Declares a static native method of `warpcheck.host.Native`.
macro_rules! native {
    ($(fn $name:ident($env:ident $(, $param:ident: $ty:ty)*) -> $result:ty $body:block)*) => {
        /// These methods by name, for a JVM that has not loaded them as a library.
        #[allow(dead_code)]
        pub const METHODS: &[(&str, *mut std::ffi::c_void)] = &[$((stringify!($name), $name as _)),*];
        $(
            #[unsafe(export_name = concat!("Java_warpcheck_host_Native_", stringify!($name)))]
            #[allow(non_snake_case)]
            extern "system" fn $name<'a>(mut $env: jni::JNIEnv<'a>, _: jni::objects::JClass<'a> $(, $param: $ty)*) -> $result {
                crate::guarded(&mut $env, |#[allow(unused_variables)] $env| $body)
            }
        )*
    };
}
use native;

/// A Java `long` that holds a boxed `T`.
#[repr(transparent)]
struct Handle<T>(*mut T);

impl<T> Default for Handle<T> {
    fn default() -> Handle<T> {
        Handle(std::ptr::null_mut())
    }
}

impl<T> Handle<T> {
    fn new(value: T) -> Handle<T> {
        Handle(Box::into_raw(Box::new(value)))
    }

    fn get(&self) -> &T {
        // SAFETY: Java passes only handles that it was given and has not freed.
        unsafe { &*self.0 }
    }

    fn free(self) {
        // SAFETY: as above, and it frees each once.
        drop(unsafe { Box::from_raw(self.0) });
    }
}
