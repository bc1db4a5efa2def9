//! The headers that a source names, found without running a compiler.

use std::path::{Path, PathBuf};

use super::Job;

/// The names after each `include`, whether that is a directive, a test or only a comment.
pub fn included(text: &str) -> Vec<String> {
    let lower = text.to_ascii_lowercase();
    let name = |(at, word): (usize, &str)| {
        let rest = text[at + word.len()..]
            .trim_start_matches("_next")
            .trim_start_matches([' ', '\t', '(']);
        let name = rest.strip_prefix(['<', '"'])?;
        Some(name[..name.find(['>', '"', '\n'])?].to_owned())
    };
    lower.match_indices("include").filter_map(name).collect()
}

fn is_toolkits(folder: &Path) -> bool {
    ["cuda_runtime.h", "cuda/std/version"].iter().any(|file| folder.join(file).is_file())
}

impl Job {
    /// The source and the headers that it may include, each with its text. The system's headers and
    /// the toolkit's are left out.
    pub(super) fn own_files(&self) -> Vec<(PathBuf, String)> {
        let folders = self.flags.header_folders().map(|folder| self.folder.join(folder));
        let folders: Vec<PathBuf> = folders.filter(|folder| !is_toolkits(folder)).collect();
        let find = |name: &str, beside: &Path| {
            let places = [beside].into_iter().chain(folders.iter().map(PathBuf::as_path));
            places
                .filter_map(|folder| folder.join(name).canonicalize().ok())
                .find(|path| path.is_file())
        };
        let first = self.flags.values("-include").filter_map(|name| find(name, &self.folder));
        let mut pending: Vec<PathBuf> = first.chain([self.file.clone()]).collect();
        let mut files: Vec<(PathBuf, String)> = Vec::new();
        while let Some(path) = pending.pop() {
            if files.iter().all(|file| file.0 != path)
                && let Ok(source) = report::Source::read(&path)
            {
                let beside = path.with_file_name("");
                pending
                    .extend(included(source.text()).iter().filter_map(|name| find(name, &beside)));
                files.push((path, source.text().to_owned()));
            }
        }
        files
    }
}
