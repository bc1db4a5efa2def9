//! Results on disk, each under a hash of all that it depends on.

use std::fmt::Debug;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;

const DAY: Duration = Duration::from_secs(86_400);
/// Entries that no run has used for this long are removed.
const LIFETIME: Duration = DAY.saturating_mul(30);

/// A hash, as text.
pub type Key = String;

pub fn key(parts: &impl Debug) -> Key {
    blake3::hash(format!("{parts:?}").as_bytes()).to_string()
}

/// A hash of what something writes, unless that is more than is worth reading.
pub fn key_of(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Option<Key> {
    /// Types that share their parts can be far longer as text than in memory.
    const MOST_BYTES: u64 = 64 << 20;
    struct Limited(blake3::Hasher);
    impl Write for Limited {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            if self.0.count() < MOST_BYTES { self.0.write(bytes) } else { Ok(0) }
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut out = io::BufWriter::new(Limited(blake3::Hasher::new()));
    write(&mut out).ok()?;
    Some(out.into_inner().ok()?.0.finalize().to_string())
}

pub fn hash_file(path: &Path) -> Option<Key> {
    Some(blake3::Hasher::new().update_reader(File::open(path).ok()?).ok()?.finalize().to_string())
}

pub struct Cache {
    folder: PathBuf,
    /// Stands for the compilers, and the environment that they read.
    pub compilers: Key,
    /// Stands for this program and its solver.
    pub provers: Key,
}

impl Cache {
    /// Fails where there is no cache folder, or this program cannot tell which build it is.
    pub fn open() -> Option<Cache> {
        let tool = |tool: &toolchain::Tool| tool.find().ok().map(|path| (hash_file(&path), path));
        let compilers = [&toolchain::NVCC, &toolchain::GXX, &toolchain::CLANG].map(tool);
        let variables = [
            "CPATH",
            "CPLUS_INCLUDE_PATH",
            "NVCC_PREPEND_FLAGS",
            "NVCC_APPEND_FLAGS",
            "NVCC_CCBIN",
        ];
        let program = hash_file(&std::env::current_exe().ok()?)?;
        Some(Cache {
            folder: toolchain::cache_folder()?.join("verify"),
            compilers: key(&(
                env!("CARGO_PKG_VERSION"),
                compilers,
                variables.map(std::env::var_os),
            )),
            // Reports name files relative to the current folder.
            provers: key(&(program, tool(&toolchain::Z3), std::env::current_dir().ok()?)),
        })
    }

    /// Each file starts with a hash of its key and the rest, so damage is only a miss.
    pub fn bytes(&self, key: &str) -> Option<Vec<u8>> {
        let path = self.folder.join(key);
        let stored = fs::read(&path).ok()?;
        let (hash, packed) = stored.split_first_chunk()?;
        (seal(key, packed) == *hash).then_some(())?;
        self.keep(key);
        lz4_flex::decompress_size_prepended(packed).ok()
    }

    /// Marks an entry as in use.
    pub fn keep(&self, key: &str) {
        let path = self.folder.join(key);
        if age(&path) > Some(DAY) {
            let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        }
    }

    /// A folder that cannot be written costs only the next run's time.
    pub fn put_bytes(&self, key: &str, bytes: &[u8]) {
        let store = || -> io::Result<()> {
            fs::create_dir_all(&self.folder)?;
            let packed = lz4_flex::compress_prepend_size(bytes);
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&[&seal(key, &packed)[..], &packed].concat())?;
            file.persist(self.folder.join(key))?;
            Ok(())
        };
        let _ = store();
    }

    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_slice(&self.bytes(key)?).ok()
    }

    pub fn put(&self, key: &str, value: &impl Serialize) {
        serde_json::to_vec(value).iter().for_each(|bytes| self.put_bytes(key, bytes));
    }

    pub fn prune(&self) {
        let paths =
            fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| age(path) > Some(LIFETIME)).for_each(|path| _ = fs::remove_file(path));
    }
}

fn seal(key: &str, packed: &[u8]) -> [u8; 32] {
    blake3::Hasher::new().update(key.as_bytes()).update(packed).finalize().into()
}

fn age(path: &Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}
