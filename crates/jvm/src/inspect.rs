//! What `warpcheck java` and `verify` learn about the kernels of a jar.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Refusal;

/// Sizes along x, y and z. `None` is any size.
pub type Sizes = [Option<u32>; 3];

/// One kernel.
#[derive(Debug, Serialize, Deserialize)]
pub struct Inspected {
    /// Its class, or the method that has the lambda.
    pub name: String,
    /// Whether it belongs to `Gpu.forEach` rather than to a grid.
    pub indexed: bool,
    /// Whether it is written for Rootbeer's API.
    pub rootbeer: bool,
    /// The sizes of its block and of its grid, as far as its code shows them.
    pub launch: [Option<Sizes>; 2],
    /// Its CUDA, or what stops it. `verify` gets a view for each way in which it is launched.
    pub outcome: Result<Vec<View>, Refusal>,
}

/// A kernel as CUDA.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct View {
    /// The source.
    pub cuda: String,
    /// What it takes from the launch, as assumptions to print.
    pub facts: Vec<String>,
    /// If the program may never launch it like this, what the doubt is about.
    pub doubt: Option<String>,
    /// Its arrays of one dimension.
    pub arrays: Vec<Array>,
}

/// A parameter of a view that stands for an array.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Array {
    /// Its name.
    pub name: String,
    /// Its size in bytes, as an expression over the other parameters.
    pub bytes: String,
    /// If its indexes depend only on what its length does, the parameters that all of that follows from.
    pub sources: Option<Vec<String>>,
}

/// Whether a path is for [`inspect`]: a jar, a class file, or a folder with class files at its top or below.
pub fn is_java(path: &Path) -> bool {
    let has = |path: &Path, wanted: &str| {
        path.extension().is_some_and(|found| found.eq_ignore_ascii_case(wanted))
    };
    let below = || fs::read_dir(path).into_iter().flatten().flatten();
    has(path, "jar")
        || has(path, "class")
        || below().any(|entry| {
            has(&entry.path(), "class")
                || (entry.file_type().is_ok_and(|t| t.is_dir()) && is_java(&entry.path()))
        })
}
