//! Finds the PTX of kernels that were compiled at run time, which have no source to give `verify`.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::{env, fs};

pub struct PtxFinder {
    caches: HashSet<PathBuf>,
    unread: Vec<PathBuf>,
    /// The cubins in Triton's caches, by their size.
    cubins: HashMap<u64, Vec<PathBuf>>,
}

impl PtxFinder {
    pub fn new() -> PtxFinder {
        let (caches, unread, cubins) = Default::default();
        let mut finder = PtxFinder { caches, unread, cubins };
        let home = env::var_os("TRITON_HOME").map(PathBuf::from).or_else(env::home_dir);
        let chosen = env::var_os("TRITON_CACHE_DIR").map(OsString::into);
        for cache in chosen.into_iter().chain(home.map(|home| home.join(".triton/cache"))) {
            finder.add_triton_cache(cache);
        }
        finder
    }

    pub fn add_triton_cache(&mut self, cache: PathBuf) {
        if self.caches.insert(cache.clone()) {
            self.unread.push(cache);
        }
    }

    /// The image if it is PTX, or else the PTX that Triton keeps beside the very same cubin.
    pub fn ptx(&mut self, image: &[u8]) -> Option<String> {
        if !image.starts_with(b"\x7fELF") {
            return Some(String::from_utf8_lossy(image).into_owned());
        }
        let list = |folder| fs::read_dir(folder).into_iter().flatten().flatten();
        for file in self.unread.drain(..).flat_map(list).flat_map(|entry| list(entry.path())) {
            let path = file.path();
            if path.extension().is_some_and(|extension| extension == "cubin") {
                let size = file.metadata().map_or(0, |metadata| metadata.len());
                self.cubins.entry(size).or_default().push(path);
            }
        }
        let cubins = self.cubins.get(&(image.len() as u64))?.iter();
        let same = cubins.filter(|cubin| fs::read(cubin).is_ok_and(|bytes| bytes == image));
        same.filter_map(|cubin| fs::read_to_string(cubin.with_extension("ptx")).ok()).min()
    }
}

/// Names sources from the working folder, so that findings show them in any checkout.
pub fn with_relative_paths(ptx: String) -> String {
    let Ok(here) = env::current_dir() else { return ptx };
    let prefix = format!("\"{}/", here.display());
    let relative = |line: &str| match line.trim_start().starts_with(".file") {
        true => line.replacen(&prefix, "\"", 1),
        false => line.to_owned(),
    };
    ptx.split_inclusive('\n').map(relative).collect()
}
