//! What the tests of `kernel`, `uniformity` and `verify` share.

#![allow(dead_code, unused_imports)]

pub mod random;
mod seeds;

use kernel::compile::Compiler;
use kernel::{Kernel, Program};
use report::Source;
pub use seeds::seeds;

/// Compiles a text as if it were a file with this extension.
pub fn compile(extension: &str, text: &str) -> Source {
    let file = tempfile::Builder::new().suffix(&format!(".{extension}")).tempfile().unwrap();
    std::fs::write(&file, text).unwrap();
    Compiler::default().ptx(file.path()).unwrap_or_else(|error| panic!("{error}"))
}

/// All kernels of some PTX, validated.
pub fn lift(ptx: &Source) -> Vec<Kernel> {
    let program = Program::new(ptx).unwrap_or_else(|error| panic!("{error}"));
    let entries = program.entries("test", None).unwrap();
    let kernels: Vec<Kernel> = entries.iter().map(|entry| program.lift(entry)).collect();
    kernels
        .iter()
        .for_each(|kernel| kernel.validate().unwrap_or_else(|fault| panic!("{fault}\n{kernel}")));
    kernels
}

/// Arguments that give every parameter but the pointers the value `n`.
pub fn arguments(kernel: &Kernel, n: i32) -> Vec<Vec<u8>> {
    vec![n.to_le_bytes().to_vec(); kernel.parameters.len()]
}
