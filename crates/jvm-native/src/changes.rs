//! Which elements of an array a kernel has changed, and storing only those.
//!
//! Other host threads may write an array's other elements during a launch, so an element that the
//! kernel left alone is never stored, not even with the value that it was sent with.

use std::ptr;

use crate::machine::Span;

/// Sets a bit in `marks` for each element that differs from its original, and makes them equal.
pub const MARK_CHANGES: &str = r#"
template <class T> __device__ void mark(T *now, T *original, unsigned long long count, unsigned *marks) {
    for (unsigned long long at = blockIdx.x * blockDim.x + threadIdx.x; at < (count + 63) / 64 * 64; at += gridDim.x * blockDim.x) {
        const bool differs = at < count && now[at] != original[at];
        if (differs) original[at] = now[at];
        const unsigned word = __ballot_sync(~0u, differs);
        if (at % 32 == 0) marks[at / 32] = word;
    }
}
typedef unsigned long long u64;
extern "C" __global__ void mark_changes(void *now, void *original, u64 count, u64 element_bytes, unsigned *marks) {
    if (element_bytes == 1) mark((unsigned char *)now, (unsigned char *)original, count, marks);
    if (element_bytes == 2) mark((unsigned short *)now, (unsigned short *)original, count, marks);
    if (element_bytes == 4) mark((unsigned *)now, (unsigned *)original, count, marks);
    if (element_bytes == 8) mark((u64 *)now, (u64 *)original, count, marks);
}
"#;

/// An array on the machine, and a copy there of what the host last had of it.
#[derive(Clone, Copy)]
pub struct Tracked {
    pub span: Span,
    pub original: u64,
    pub element_bytes: usize,
}

impl Tracked {
    pub fn count(&self) -> usize {
        self.span.bytes / self.element_bytes
    }

    /// How many words its marks take.
    pub fn words(&self) -> usize {
        self.count().div_ceil(64)
    }
}

/// A bit for each element of a span, the first in the lowest bit.
#[derive(Clone, Copy)]
pub struct Marks<'a> {
    pub words: &'a [u64],
    pub element_bytes: usize,
}

impl<'a> Marks<'a> {
    /// Those for a range of bytes that starts at a multiple of 64 elements.
    pub fn part(self, start: usize, bytes: usize) -> Marks<'a> {
        let covered = 64 * self.element_bytes;
        Marks { words: &self.words[start / covered..(start + bytes).div_ceil(covered)], ..self }
    }

    pub fn any(self) -> bool {
        self.words.iter().any(|&word| word != 0)
    }

    /// Copies the marked elements.
    ///
    /// # Safety
    /// Both arrays are aligned, and have every marked element.
    pub unsafe fn store(self, from: *const u8, to: *mut u8) {
        // SAFETY: the caller vouches for the arrays.
        unsafe {
            match self.element_bytes {
                1 => store::<u8>(self.words, from.cast(), to.cast()),
                2 => store::<u16>(self.words, from.cast(), to.cast()),
                4 => store::<u32>(self.words, from.cast(), to.cast()),
                _ => store::<u64>(self.words, from.cast(), to.cast()),
            }
        }
    }
}

unsafe fn store<T: Copy>(words: &[u64], from: *const T, to: *mut T) {
    let mut at = 0;
    for run in words.chunk_by(|&a, &b| a & b == u64::MAX) {
        // SAFETY: the caller vouches for the marked elements.
        unsafe {
            let mut word = run[0];
            if word == u64::MAX {
                ptr::copy_nonoverlapping(from.add(at), to.add(at), 64 * run.len());
                word = 0;
            }
            while word != 0 {
                let index = at + word.trailing_zeros() as usize;
                to.add(index).write(from.add(index).read());
                word &= word - 1;
            }
        }
        at += 64 * run.len();
    }
}
