//! Compiles a file, unless the cache has what that would give.

use std::path::{Path, PathBuf};

use kernel::compile::{Compiler, Language, TEMPORARY, Unit};
use kernel::{Entry, Program};
use report::{Diagnostic, Source};
use serde::{Deserialize, Serialize};

use crate::cache::{self, Cache, Key};
use crate::headers::{self, Headers};

/// What is known of a compiled file without reading its PTX.
#[derive(Default, Serialize, Deserialize)]
pub struct Listing {
    pub architecture: String,
    /// Each kernel's name and symbol.
    kernels: Vec<(String, String)>,
    /// The functions of its host code that other files can call to launch a kernel.
    pub launchers: Vec<String>,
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

/// Which of a file's code is compiled.
#[derive(Clone, Copy, PartialEq)]
pub enum Half {
    Device,
    Host,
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
        half: Half,
        cache: Option<(&'c Cache, &'c Headers)>,
    ) -> Result<Self, Diagnostic> {
        let cache = cache
            .filter(|_| matches!(unit.compiler.language, Some(Language::Cuda | Language::Host)));
        let recipe = unit.compiler.recipe(&unit.file)?;
        // Host code is rewritten by this program on its way to PTX.
        let rewriter = (half == Half::Host).then_some(host::Module::RECIPE);
        let key =
            cache::key(&(cache.map(|cache| &cache.0.compilers), rewriter, recipe.description));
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

    /// What was compiled for a listing.
    pub fn recall_output(&self, listing: &Listing) -> Option<Vec<u8>> {
        self.cache?.0.bytes(listing.key.as_ref()?)
    }

    pub fn recall_ptx(&self, listing: &Listing) -> Option<Source> {
        let text = String::from_utf8(self.recall_output(listing)?).ok()?;
        Some(Source::new(format!("{} as PTX", self.unit.file.display()), text))
    }

    /// Runs a compiler. Returns its output, and a listing that has yet to describe that.
    pub fn compile<T>(
        &self,
        run: impl FnOnce(&Compiler, &Path) -> Result<T, Diagnostic>,
    ) -> Result<(T, Listing), Diagnostic> {
        let Unit { file, compiler } = self.unit;
        let scratch = self.cache.and_then(|_| tempfile::tempdir().ok());
        let list = scratch.as_ref().map(|folder| folder.path().join("files.d"));
        let output = run(&listing_into(compiler, list.as_deref()), file)?;
        let rules = list.and_then(|list| std::fs::read_to_string(list).ok());
        let named = rules.iter().flat_map(|rules| headers::listed(rules));
        let lasting = named.filter(|path| !path.to_string_lossy().contains(TEMPORARY));
        let mut files: Vec<PathBuf> =
            lasting.map(|path| self.folder.join(path)).chain([file.clone()]).collect();
        files.sort();
        files.dedup();
        let key = rules.and_then(|_| self.key(&files, true));
        Ok((output, Listing { files, key, ..Listing::default() }))
    }

    pub fn remember(&self, output: &[u8], listing: &Listing) {
        if let Some(((cache, _), key)) = self.cache.zip(listing.key.as_ref()) {
            cache.put_bytes(key, output);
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
