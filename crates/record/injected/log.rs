//! What one process tells `record`: lines of fields between tabs, in a folder of its own.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

/// How much is remembered to tell repeats. Forgetting costs only a repeated line.
pub const REMEMBERED_BYTES: usize = 64 << 20;

/// Keys that have been met, each with a value.
pub struct Seen<T = ()> {
    values: HashMap<Vec<u8>, T>,
    bytes: usize,
}

impl<T> Default for Seen<T> {
    fn default() -> Seen<T> {
        Seen { values: HashMap::new(), bytes: 0 }
    }
}

impl<T> Seen<T> {
    pub fn get(&self, key: &[u8]) -> Option<&T> {
        self.values.get(key)
    }

    pub fn insert(&mut self, key: Vec<u8>, value: T) {
        if self.bytes > REMEMBERED_BYTES {
            *self = Seen::default();
        }
        // A value, and the table's own words, take several times the room of their key.
        self.bytes += 4 * key.len();
        self.values.insert(key, value);
    }
}

impl Seen {
    pub fn is_new(&mut self, key: &[u8]) -> bool {
        let is_new = self.get(key).is_none();
        if is_new {
            self.insert(key.to_vec(), ());
        }
        is_new
    }
}

pub struct Log {
    folder: PathBuf,
    file: File,
    problems: HashSet<String>,
    images: usize,
}

impl Log {
    /// `None` if `record` is not listening, as when a daemon outlives it.
    pub fn create() -> Option<Log> {
        let shared = PathBuf::from(std::env::var_os("WARPCHECK_RECORD_FOLDER")?);
        // One process number can come twice, through `exec` or in containers.
        for attempt in 0.. {
            let folder = shared.join(format!("{}-{attempt}", std::process::id()));
            match fs::create_dir(&folder) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => continue,
                result => result.ok()?,
            }
            let file = File::create(folder.join("log")).ok()?;
            return Some(Log { folder, file, problems: HashSet::new(), images: 0 });
        }
        None
    }

    pub fn write(&mut self, fields: &[&str]) {
        if self.file.write_all((fields.join("\t") + "\n").as_bytes()).is_err() {
            // On a full disk, a missing log is the one message that can still be left.
            let _ = fs::remove_file(self.folder.join("log"));
        }
    }

    /// Says once that the recording is not whole.
    pub fn problem(&mut self, message: &str) {
        if self.problems.insert(message.to_owned()) {
            self.write(&["problem", &message.replace(['\t', '\n'], " ")]);
        }
    }

    /// Keeps a copy of loaded code, and returns its name.
    pub fn keep(&mut self, image: &[u8]) -> Option<usize> {
        self.images += 1;
        fs::write(self.folder.join(self.images.to_string()), image).ok()?;
        // Triton keeps each kernel's PTX in its cache, which `torch.compile` moves while it runs.
        if let Ok(cache) = std::env::var("TRITON_CACHE_DIR").map(std::path::absolute) {
            self.write(&["triton", &cache.ok()?.to_string_lossy()]);
        }
        Some(self.images)
    }
}
