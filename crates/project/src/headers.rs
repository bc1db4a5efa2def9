//! Tells whether compiling again would read the same text.
//!
//! That needs the files that were read to be unchanged, and also no new file to stand where the
//! compiler looked in vain: earlier on the search path, or for `__has_include`.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use kernel::compile::included;

use crate::cache::{self, Key};

const SYSTEM_FOLDERS: [&str; 2] = ["/usr/local/include", "/usr/include"];

/// What has been read of the file system in this run.
pub struct Headers {
    started: SystemTime,
    files: Mutex<HashMap<PathBuf, Option<Arc<Text>>>>,
    present: Mutex<HashMap<PathBuf, bool>>,
}

struct Text {
    hash: Key,
    /// The headers that it may ask for.
    names: Vec<String>,
    /// Those of them that are beside it.
    neighbours: Vec<String>,
}

/// The files in a compiler's list of dependencies, which is in the syntax of Make.
pub fn listed(rules: &str) -> Vec<PathBuf> {
    let rules =
        rules.replace("\\\n", " ").replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    let lists = rules.lines().filter_map(|rule| Some(rule.split_once(": ")?.1));
    lists.flat_map(str::split_whitespace).map(|word| word.replace('\0', " ").into()).collect()
}

impl Headers {
    pub fn new() -> Headers {
        Headers { started: SystemTime::now(), files: Mutex::default(), present: Mutex::default() }
    }

    fn text(&self, path: &Path) -> Option<Arc<Text>> {
        let read = || {
            let bytes = std::fs::read(path).ok()?;
            let names = included(&String::from_utf8_lossy(&bytes));
            let beside = |name: &&String| path.with_file_name(name).is_file();
            let neighbours = names.iter().filter(beside).cloned().collect();
            Some(Arc::new(Text { hash: blake3::hash(&bytes).to_string(), names, neighbours }))
        };
        self.files.lock().ok()?.entry(path.to_owned()).or_insert_with(read).clone()
    }

    /// A hash of some files, and of each place where a header that they name could be found.
    /// With `settled`, it fails if any has changed during this run, perhaps under a compiler.
    pub fn fingerprint(
        &self,
        files: &[PathBuf],
        folders: &[PathBuf],
        settled: bool,
    ) -> Option<Key> {
        let texts: Vec<Arc<Text>> =
            files.iter().map(|file| self.text(file)).collect::<Option<_>>()?;
        let system = SYSTEM_FOLDERS.map(PathBuf::from);
        let folders = || folders.iter().chain(&system);
        // A name that a macro spells shows only in the path that it led to.
        let led = files.iter().flat_map(|file| {
            folders().filter_map(|folder| file.strip_prefix(folder).ok()?.to_str())
        });
        let names: BTreeSet<&str> =
            texts.iter().flat_map(|text| &text.names).map(|name| &**name).chain(led).collect();
        let mut found: Vec<PathBuf> =
            names.iter().flat_map(|name| folders().map(move |folder| folder.join(name))).collect();
        let mut present = self.present.lock().ok()?;
        found.retain(|path| *present.entry(path.clone()).or_insert_with(|| path.is_file()));
        drop(present);
        let beside = files
            .iter()
            .zip(&texts)
            .flat_map(|(file, text)| text.neighbours.iter().map(|name| file.with_file_name(name)));
        let recent = |path: PathBuf| {
            let changed = path
                .metadata()
                .map(|data| Duration::new(data.ctime() as u64, data.ctime_nsec() as u32));
            !changed.is_ok_and(|changed| UNIX_EPOCH + changed < self.started)
        };
        if settled && files.iter().chain(&found).cloned().chain(beside).any(recent) {
            return None;
        }
        let contents: Vec<_> = texts.iter().map(|text| (&text.hash, &text.neighbours)).collect();
        Some(cache::key(&(files, contents, found)))
    }
}
