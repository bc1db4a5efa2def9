//! The commands of `compile_commands.json`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use report::{Diagnostic, Source};

use super::flags::{Flags, Origin};
use super::{Compiler, Language, architectures};

/// A compilation database.
#[derive(Clone, Debug)]
pub struct Database {
    name: String,
    entries: Vec<Entry>,
}

#[derive(Clone, Debug, serde::Deserialize)]
struct Entry {
    directory: PathBuf,
    file: PathBuf,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

/// One compilation of a project: a file, for one architecture.
#[derive(Clone, Debug)]
pub struct Unit {
    /// The source.
    pub file: PathBuf,
    /// What compiles it as the project does.
    pub compiler: Compiler,
}

impl Entry {
    fn flags(&self) -> Result<Flags, Diagnostic> {
        let split = || self.command.as_deref().and_then(shlex::split);
        let words = self.arguments.clone().or_else(split).ok_or_else(|| {
            Diagnostic::error(format!("the command for {} cannot be read", self.file.display()))
        })?;
        // A launcher such as ccache may come first.
        let programs = words.iter().take_while(|word| !word.starts_with('-'));
        let mut names = programs.filter_map(|word| word.rsplit('/').next());
        let for_nvcc = !names.any(|name| name.contains("clang") || name.ends_with("++"));
        let mut flags = Flags::default();
        flags.read(words, Origin { folder: &self.directory, for_nvcc, explicit: false })?;
        Ok(flags)
    }

    /// A command that cannot be read may be CUDA, so it is kept, and fails once it is compiled.
    fn is_cuda(&self) -> bool {
        let by_name =
            self.file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cu"));
        let is_named = |flags: Flags| matches!(flags.language.as_deref(), Some("cu" | "cuda"));
        by_name || self.flags().map_or_else(|_| self.mentions_nvcc(), is_named)
    }

    fn mentions_nvcc(&self) -> bool {
        self.arguments.iter().flatten().chain(&self.command).any(|text| text.contains("nvcc"))
    }
}

impl Database {
    /// Reads one.
    pub fn read(path: &Path) -> Result<Database, Diagnostic> {
        let source = Source::read(path)?;
        let name = source.name().to_owned();
        match serde_json::from_str::<Vec<Entry>>(source.text()) {
            Ok(mut entries) => {
                let folder = std::path::absolute(path).unwrap_or_default().with_file_name("");
                entries
                    .iter_mut()
                    .for_each(|entry| entry.directory = folder.join(&entry.directory));
                Ok(Database { name, entries })
            }
            Err(cause) => {
                Err(Diagnostic::error(format!("{name} is not a compilation database: {cause}")))
            }
        }
    }

    /// The folder that a file is compiled in, and the flags that affect its meaning.
    pub(super) fn command_for(&self, file: &Path) -> Result<(PathBuf, Flags), Diagnostic> {
        let wanted = file.canonicalize().ok();
        let same = |entry: &&Entry| entry.directory.join(&entry.file).canonicalize().ok() == wanted;
        let entry = self.entries.iter().find(same).ok_or_else(|| {
            Diagnostic::error(format!("{} has no command for {}", self.name, file.display()))
        })?;
        Ok((entry.directory.clone(), entry.flags()?))
    }

    /// The entries that are not CUDA, which may have host code.
    pub fn others(&self) -> Vec<Unit> {
        let unit = |entry: &Entry| {
            let database = Some(Database { name: self.name.clone(), entries: vec![entry.clone()] });
            let compiler =
                Compiler { database, language: Some(Language::Host), ..Compiler::default() };
            Unit { file: entry.directory.join(&entry.file).components().collect(), compiler }
        };
        self.entries.iter().filter(|entry| !entry.is_cuda()).map(unit).collect()
    }

    /// Each CUDA file, once for each set of flags and each architecture that it is built with.
    /// `base` has more flags, and may name the one architecture that is wanted.
    pub fn units(&self, base: &Compiler) -> Vec<Unit> {
        let (mut units, mut seen) = (Vec::new(), HashSet::new());
        for entry in self.entries.iter().filter(|entry| entry.is_cuda()) {
            // Flags that cannot be read are an error of this file alone, once it is compiled.
            let mut flags = entry.flags().unwrap_or_default();
            let values = std::mem::take(&mut flags.architectures);
            let named = architectures::named(&values, base.usual_architecture.as_deref());
            let mut architectures: Vec<_> = named.into_iter().map(Some).collect();
            if architectures.is_empty() || base.architecture.is_some() {
                architectures = vec![base.architecture.clone()];
            }
            let file: PathBuf = entry.directory.join(&entry.file).components().collect();
            for architecture in architectures {
                if seen.insert((
                    file.clone(),
                    entry.directory.clone(),
                    flags.clone(),
                    architecture.clone(),
                )) {
                    let database =
                        Some(Database { name: self.name.clone(), entries: vec![entry.clone()] });
                    let language = Some(Language::Cuda);
                    let compiler = Compiler { architecture, database, language, ..base.clone() };
                    units.push(Unit { file: file.clone(), compiler });
                }
            }
        }
        units
    }
}
