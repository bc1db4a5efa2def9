//! NVRTC's functions, from the very file that `doctor` names.
//!
//! cudarc's bindings ask the loader for `libnvrtc.so`, and so may get any other copy.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr;
use std::sync::OnceLock;

use libloading::Library;

use crate::{Error, Result};

type Program = *mut c_void;
type Texts = *const *const c_char;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type GetBytes = unsafe extern "C" fn(Program, *mut u8) -> c_int;

pub(crate) struct Nvrtc {
    pub version: (i32, i32),
    /// The compute capabilities that it has code for.
    pub architectures: Vec<i32>,
    create: unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        Texts,
        Texts,
    ) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Texts) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    describe: unsafe extern "C" fn(c_int) -> *const c_char,
    log: (GetSize, GetBytes),
    cubin: (GetSize, GetBytes),
}

impl Nvrtc {
    /// Loads it, once.
    pub fn get() -> Result<&'static Nvrtc> {
        static LOADED: OnceLock<Nvrtc> = OnceLock::new();
        if let Some(loaded) = LOADED.get() {
            return Ok(loaded);
        }
        let path = toolchain::NVRTC.find()?;
        let loaded = Nvrtc::load(&path).map_err(|cause| {
            let detail = std::error::Error::source(&cause).unwrap_or(&cause);
            Error::Unavailable(format!("cannot load {}: {detail}", path.display()))
        })?;
        Ok(LOADED.get_or_init(|| loaded))
    }

    fn load(path: &Path) -> std::result::Result<Nvrtc, libloading::Error> {
        type Query = unsafe extern "C" fn(*mut c_int) -> c_int;
        type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
        // SAFETY: these are NVIDIA's libraries, which stay loaded, with the signatures of nvrtc.h.
        // The list has room for as many architectures as NVRTC says.
        unsafe {
            let library: &Library = Box::leak(Box::new(Library::new(path)?));
            let (mut major, mut minor, mut count) = (0, 0, 0);
            library.get::<Version>("nvrtcVersion")?(&mut major, &mut minor);
            // NVRTC asks for its built-ins by name, and gets those that are already loaded.
            let builtins = path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}"));
            if builtins.is_file() {
                std::mem::forget(Library::new(&builtins)?);
            }
            library.get::<Query>("nvrtcGetNumSupportedArchs")?(&mut count);
            let mut architectures = vec![0; count as usize];
            library.get::<Query>("nvrtcGetSupportedArchs")?(architectures.as_mut_ptr());
            Ok(Nvrtc {
                version: (major, minor),
                architectures,
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                describe: *library.get("nvrtcGetErrorString")?,
                log: (*library.get("nvrtcGetProgramLogSize")?, *library.get("nvrtcGetProgramLog")?),
                cubin: (*library.get("nvrtcGetCUBINSize")?, *library.get("nvrtcGetCUBIN")?),
            })
        }
    }

    /// The machine code of `source`, or an error with the compiler's log.
    pub fn compile(&self, source: &str, options: &[String]) -> Result<Vec<u8>> {
        let text = |text: &str| CString::new(text).map_err(|it| Error::Compile(it.to_string()));
        let (source, name) = (text(source)?, c"kernel.cu");
        let options = options.iter().map(|option| text(option)).collect::<Result<Vec<_>>>()?;
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let (mut program, none) = (ptr::null_mut(), ptr::null());
        // SAFETY: the texts outlive the program, which is used only until it is destroyed.
        unsafe {
            self.check((self.create)(&mut program, source.as_ptr(), name.as_ptr(), 0, none, none))?;
            let cubin = match (self.compile)(program, options.len() as c_int, options.as_ptr()) {
                0 => self.output(program, self.cubin),
                status => self.output(program, self.log).and_then(|log| {
                    let log = String::from_utf8_lossy(&log);
                    let (name, log) = (self.name(status), log.trim_end_matches('\0'));
                    Err(Error::Compile(format!("{name}\n{log}")))
                }),
            };
            (self.destroy)(&mut program);
            cubin
        }
    }

    /// # Safety
    /// The program must be alive.
    unsafe fn output(&self, program: Program, (size, get): (GetSize, GetBytes)) -> Result<Vec<u8>> {
        let mut count = 0;
        // SAFETY: the buffer has the size that NVRTC asks for.
        unsafe {
            self.check(size(program, &mut count))?;
            let mut bytes = vec![0; count];
            self.check(get(program, bytes.as_mut_ptr())).map(|()| bytes)
        }
    }

    fn check(&self, status: c_int) -> Result<()> {
        if status == 0 { Ok(()) } else { Err(Error::Compile(self.name(status))) }
    }

    fn name(&self, status: c_int) -> String {
        // SAFETY: NVRTC has a static name for any number.
        unsafe { CStr::from_ptr((self.describe)(status)) }.to_string_lossy().into_owned()
    }
}
