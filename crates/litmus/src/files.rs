//! Finding tests on disk.

use std::path::{Path, PathBuf};

use report::{Diagnostic, Source};

use crate::{Test, parse};

/// Reads the tests of one file.
pub fn read(path: &Path) -> Result<Vec<Test>, Diagnostic> {
    parse(Source::read_at_most(path, crate::parse::MAX_BYTES as u64)?)
}

/// The file itself, or the `.litmus` and `.test` files anywhere below a folder, in order of name.
/// The endings may be in either case.
pub fn files_under(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(visible) {
        let file = entry.map_err(|cause| Diagnostic::error(cause.to_string()))?.into_path();
        if file.extension().is_some_and(|ending| {
            ["litmus", "test"].iter().any(|known| ending.eq_ignore_ascii_case(known))
        }) && !file.is_dir()
        {
            files.push(file);
        }
    }
    match files.is_empty() {
        true => {
            Err(Diagnostic::error(format!("{} holds no .litmus or .test file", path.display())))
        }
        false => Ok(files),
    }
}
