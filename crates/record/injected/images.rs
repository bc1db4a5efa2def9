//! Code that a program loads itself, which is how kernels that are compiled at run time arrive.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;

/// Anything larger is a library's, and not worth copying.
const LARGEST: usize = 16 << 20;
const ELF: [u8; 4] = *b"\x7fELF";

/// The bytes of a cubin or of PTX text. A fat binary was compiled ahead of time, and gives `None`.
///
/// # Safety
/// The driver has just loaded `image`.
pub unsafe fn in_memory<'a>(image: *const u8) -> Option<&'a [u8]> {
    // SAFETY: every kind of image has at least four bytes, a cubin has an ELF header and ends with
    // the later of its two tables, and PTX ends with a zero.
    let bytes = unsafe {
        let start = image.cast::<[u8; 4]>().read();
        if start == ELF {
            let short = |at| usize::from(image.add(at).cast::<u16>().read_unaligned());
            let long = |at| image.add(at).cast::<usize>().read_unaligned();
            let programs = long(0x20) + short(0x36) * short(0x38);
            let sections = long(0x28) + short(0x3a) * short(0x3c);
            std::slice::from_raw_parts(image, programs.max(sections))
        } else if is_text(&start) {
            CStr::from_ptr(image.cast()).to_bytes()
        } else {
            return None;
        }
    };
    (bytes.len() <= LARGEST).then_some(bytes)
}

/// As [`in_memory`], for a file.
pub fn in_file(path: &CStr) -> Option<Vec<u8>> {
    let path = OsStr::from_bytes(path.to_bytes());
    let small = std::fs::metadata(path).ok()?.len() <= LARGEST as u64;
    let bytes = small.then(|| std::fs::read(path).ok())??;
    bytes.first_chunk().is_some_and(|start| *start == ELF || is_text(start)).then_some(bytes)
}

/// The magic numbers of fat binaries and their wrappers each have a byte over 127.
fn is_text(start: &[u8; 4]) -> bool {
    start.is_ascii()
}
