//! Compiles a file, unless the cache has what that would give.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use kernel::compile::{Compiler, HostLaunch, Language, TEMPORARY, Unit};
use kernel::{Entry, Program};
use report::{Diagnostic, Source};
use serde::{Deserialize, Serialize};

use crate::cache::{self, Cache, Key};
use crate::headers::{self, Headers};

/// What is known of a compiled file without reading its PTX.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    pub architecture: String,
    /// Each kernel's name and symbol.
    kernels: Vec<(String, String)>,
    pub launches: HashMap<String, Vec<HostLaunch>>,
    /// The files that the compilers read.
    files: Vec<PathBuf>,
    /// Stands for those files, the flags and the compilers, and names the PTX in the cache.
    /// Without it, nothing about this file is cached.
    pub key: Option<Key>,
}

impl Listing {
    pub fn entries(&self) -> Vec<Entry> {
        self.kernels.iter().cloned().map(|(name, symbol)| Entry { name, symbol }).collect()
    }

    pub fn describe(&mut self, program: &Program<'_>) {
        self.architecture = program.architecture().to_owned();
        let entries = program.entries("", None).unwrap_or_default();
        self.kernels = entries.into_iter().map(|entry| (entry.name, entry.symbol)).collect();
    }
}

/// One file on its way through the compiler or the cache.
pub struct Compilation<'c> {
    unit: &'c Unit,
    cache: Option<(&'c Cache, &'c Headers)>,
    /// Stands for the flags and the compilers.
    recipe: Key,
    folder: PathBuf,
    header_folders: Vec<PathBuf>,
}

impl<'c> Compilation<'c> {
    pub fn new(
        unit: &'c Unit,
        cache: Option<(&'c Cache, &'c Headers)>,
    ) -> Result<Self, Diagnostic> {
        let cache = cache.filter(|_| unit.compiler.language == Some(Language::Cuda));
        let recipe = unit.compiler.recipe(&unit.file)?;
        let key = cache::key(&(cache.map(|own| &own.0.compilers), recipe.description));
        Ok(Compilation {
            unit,
            cache,
            recipe: key,
            folder: recipe.folder,
            header_folders: recipe.header_folders,
        })
    }

    fn key(&self, files: &[PathBuf], settled: bool) -> Option<Key> {
        let fingerprint = self.cache?.1.fingerprint(files, &self.header_folders, settled)?;
        Some(cache::key(&(&self.recipe, fingerprint)))
    }

    /// The listing from an earlier run, if it is still true.
    pub fn recall(&self) -> Option<Listing> {
        let cache = self.cache?.0;
        let listing: Listing = cache.get(&self.recipe)?;
        cache.keep(listing.key.as_ref()?);
        (self.key(&listing.files, false) == listing.key).then_some(listing)
    }

    pub fn recall_ptx(&self, listing: &Listing) -> Option<Source> {
        let text = String::from_utf8(self.cache?.0.bytes(listing.key.as_ref()?)?).ok()?;
        Some(Source::new(format!("{} as PTX", self.unit.file.display()), text))
    }

    /// The PTX, and a listing that has yet to describe it.
    pub fn compile(&self, reads_host: bool) -> Result<(Source, Listing), Diagnostic> {
        let Unit { file, compiler } = self.unit;
        let scratch = self.cache.and_then(|_| tempfile::tempdir().ok());
        let lists = ["device.d", "host.d"].map(|name| Some(scratch.as_ref()?.path().join(name)));
        let [device, host] = lists.each_ref().map(|list| listing_into(compiler, list.as_deref()));
        let reads_host =
            (reads_host || self.cache.is_some()) && compiler.language(file)? == Language::Cuda;
        let (ptx, launches) =
            rayon::join(|| device.ptx(file), || reads_host.then(|| host.host_launches(file)));
        let (ptx, launches) = (ptx?, launches.unwrap_or_default());
        let read = |list: &Option<PathBuf>| std::fs::read_to_string(list.as_ref()?).ok();
        let [device, host] = lists.each_ref().map(read);
        let whole = device.is_some() && (host.is_some() || launches.is_empty());
        let named = device.iter().chain(&host).flat_map(|rules| headers::listed(rules));
        let lasting = named.filter(|path| !path.to_string_lossy().contains(TEMPORARY));
        let mut files: Vec<PathBuf> =
            lasting.map(|path| self.folder.join(path)).chain([file.clone()]).collect();
        files.sort();
        files.dedup();
        let key = self.key(&files, true).filter(|_| whole);
        Ok((
            ptx,
            Listing { architecture: String::new(), kernels: Vec::new(), launches, files, key },
        ))
    }

    pub fn remember(&self, ptx: &Source, listing: &Listing) {
        if let Some(((cache, _), key)) = self.cache.zip(listing.key.as_ref()) {
            cache.put_bytes(key, ptx.text().as_bytes());
            cache.put(&self.recipe, listing);
        }
    }
}

/// A compiler that also lists the files that it reads.
fn listing_into(compiler: &Compiler, list: Option<&Path>) -> Compiler {
    let mut compiler = compiler.clone();
    let flags = list.map(|list| ["-MD".to_owned(), "-MF".to_owned(), list.display().to_string()]);
    compiler.flags.extend(flags.into_iter().flatten());
    compiler
}
