//! The parts of `cuda.h` and `cupti.h` that the recorder uses.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::ptr::null_mut;

/// A function, a kernel, a module, a library, a graph, a node, a context, a stream or an event.
pub type Handle = usize;
type Status = c_int;

pub const DRIVER_DOMAIN: u32 = 1;
pub const EXIT: u32 = 1;

/// The start of `CUpti_CallbackData`.
#[repr(C)]
pub struct Call {
    pub site: u32,
    name: *const c_char,
    pub parameters: *const c_void,
    pub result: *const Status,
    symbol: *const c_char,
    pub context: Handle,
}

/// The sizes that every description of a launch has, in this order.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: u32,
}

/// `kernelParams` and `extra`: the two ways to pass arguments.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Values {
    pub each: *const *const u8,
    pub extra: *const usize,
}

/// `CUlaunchAttributeValue`, as words.
#[repr(C, align(8))]
#[derive(Clone, Copy, Default)]
pub struct AttributeValue(pub [u32; 16]);

pub const COOPERATIVE: u32 = 2;
pub const CLUSTER_DIMENSION: u32 = 4;
pub const PROGRAMMATIC_SERIALIZATION: u32 = 6;
/// The attributes that name an event, which the launch records before it ends.
pub const EARLY_EVENTS: [u32; 2] = [7, 12];
pub const PREFERRED_CLUSTER_DIMENSION: u32 = 11;

/// `CUDA_KERNEL_NODE_PARAMS_v2`. Version 1 ends before `kernel`, and always has a `function`.
#[repr(C)]
pub struct KernelNode {
    pub function: Handle,
    pub shape: Shape,
    pub values: Values,
    pub kernel: Handle,
    pub context: Handle,
}

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *const c_char;
    fn getpagesize() -> c_int;
    fn mincore(address: u64, length: usize, resident: *mut u8) -> c_int;
}

const NOW: c_int = 2;
const NO_LOAD: c_int = 4;

fn open(path: &CStr, flags: c_int) -> Result<*mut c_void, String> {
    // SAFETY: these are NVIDIA's libraries, and `dlerror` has a message after a failure, if at all.
    unsafe {
        let library = dlopen(path.as_ptr(), flags);
        if !library.is_null() {
            return Ok(library);
        }
        let cause = dlerror();
        Err(if cause.is_null() { path } else { CStr::from_ptr(cause) }.to_string_lossy().into())
    }
}

/// Declares a table of a library's functions, which all return a status.
macro_rules! functions {
    ($table:ident { $($field:ident = $symbol:literal ($($argument:ty),*);)* }) => {
        pub struct $table {
            $(pub $field: unsafe extern "C" fn($($argument),*) -> Status,)*
        }

        impl $table {
            fn of(library: *mut c_void) -> Result<$table, &'static CStr> {
                Ok($table {
                    // SAFETY: the type is the one in the library's header, and null is `None`.
                    $($field: unsafe {
                        std::mem::transmute::<
                            *mut c_void,
                            Option<unsafe extern "C" fn($($argument),*) -> Status>,
                        >(dlsym(library, $symbol.as_ptr()))
                    }
                    .ok_or($symbol)?,)*
                })
            }
        }
    };
}

functions!(Driver {
    function_name = c"cuFuncGetName"(*mut *const c_char, Handle);
    function_parameter = c"cuFuncGetParamInfo"(Handle, usize, *mut usize, *mut usize);
    function_attribute = c"cuFuncGetAttribute"(*mut c_int, u32, Handle);
    kernel_name = c"cuKernelGetName"(*mut *const c_char, Handle);
    kernel_parameter = c"cuKernelGetParamInfo"(Handle, usize, *mut usize, *mut usize);
    kernel_attribute = c"cuKernelGetAttribute"(*mut c_int, u32, Handle, c_int);
    current_device = c"cuCtxGetDevice"(*mut c_int);
    pointer_attributes = c"cuPointerGetAttributes"(u32, *const u32, *const *mut u64, u64);
    is_capturing = c"cuStreamIsCapturing"(Handle, *mut u32);
    graph_nodes = c"cuGraphGetNodes"(Handle, *mut Handle, *mut usize);
    node_type = c"cuGraphNodeGetType"(Handle, *mut u32);
    child_graph = c"cuGraphChildGraphNodeGetGraph"(Handle, *mut Handle);
    node_launch = c"cuGraphKernelNodeGetParams_v2"(Handle, *mut KernelNode);
    node_attribute = c"cuGraphKernelNodeGetAttribute"(Handle, u32, *mut AttributeValue);
});

type Callback = unsafe extern "C" fn(*mut c_void, u32, u32, *const Call);

functions!(Cupti {
    subscribe = c"cuptiSubscribe"(*mut Handle, Callback, *mut c_void);
    enable = c"cuptiEnableCallback"(u32, Handle, u32, u32);
});

impl Driver {
    pub fn load() -> Result<Driver, String> {
        Driver::of(open(c"libcuda.so.1", NOW)?)
            .map_err(|name| format!("the driver lacks {name:?}; it must be version 550 or later"))
    }

    /// The allocation that holds this address, or that ends just before it.
    pub fn allocation(&self, address: u64) -> Option<Range<u64>> {
        const START_AND_SIZE: [u32; 2] = [11, 12];
        [address, address.wrapping_sub(1)].into_iter().find_map(|address| {
            let (mut start, mut size) = (0, 0);
            let answers = [&raw mut start, &raw mut size];
            // SAFETY: each attribute has eight bytes. Any `address` may be asked about.
            unsafe {
                (self.pointer_attributes)(2, START_AND_SIZE.as_ptr(), answers.as_ptr(), address)
            };
            (start != 0).then_some(start..start + size)
        })
    }
}

/// Whether the process has anything mapped at this address.
pub fn is_mapped(address: u64) -> bool {
    // SAFETY: the answer for one page is one byte.
    unsafe { mincore(address & !(getpagesize() as u64 - 1), 1, &mut 0) == 0 }
}

/// Has CUPTI report these calls of the driver.
pub fn subscribe(callback: Callback, calls: impl Iterator<Item = u32>) -> Result<(), String> {
    let ours = std::env::var_os("WARPCHECK_RECORD_CUPTI").unwrap_or_default();
    let ours = CString::new(ours.into_vec()).unwrap_or_default();
    // A process can have only one CUPTI, and PyTorch brings its own.
    let library = open(c"libcupti.so.13", NOW | NO_LOAD)
        .or_else(|_| open(c"libcupti.so.12", NOW | NO_LOAD))
        .or_else(|_| open(&ours, NOW))?;
    let cupti = Cupti::of(library).map_err(|name| format!("CUPTI lacks {name:?}"))?;
    let mut subscriber = 0;
    // SAFETY: the callback has CUPTI's type, and lives as long as the process.
    let status = unsafe { (cupti.subscribe)(&mut subscriber, callback, null_mut()) };
    if status != 0 {
        return Err(format!(
            "CUPTI refused with error {status}: another profiler has it, or it does not suit the driver"
        ));
    }
    for call in calls {
        // SAFETY: the subscriber is live. A call that is newer than this CUPTI is refused.
        unsafe { (cupti.enable)(1, subscriber, DRIVER_DOMAIN, call) };
    }
    Ok(())
}
