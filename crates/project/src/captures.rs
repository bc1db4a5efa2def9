//! The launches that the Python package has captured: a folder with a JSON file for each.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use host::Example;
use kernel::Entry;
use kernel::compile::{Compiler, Unit};
use report::{Diagnostic, Verdict};
use serde::Deserialize;
use verify::{FileReport, KernelReport};

use crate::Checked;

/// What a launch's kernel is compiled from.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default)]
struct Code {
    /// The Python file that the kernel is written in.
    file: Option<PathBuf>,
    /// PTX or CUDA, relative to the folder.
    source: PathBuf,
    instances: Vec<String>,
    flags: Vec<String>,
    architecture: Option<String>,
}

#[derive(Debug, Deserialize)]
struct Capture {
    /// The kernel's name, if its source may have others.
    kernel: Option<String>,
    /// Why the launch could not be captured.
    failure: Option<String>,
    test: Option<String>,
    #[serde(flatten)]
    code: Code,
    #[serde(flatten)]
    example: Example,
}

/// Some captured launches.
#[derive(Debug, Default)]
pub struct Captures {
    /// The launches of each of [`Captures::units`].
    groups: Vec<(Code, Vec<Capture>)>,
    missed: Vec<Capture>,
    is_given: bool,
}

impl Captures {
    /// Reads a folder.
    pub fn read(folder: &Path) -> Result<Captures, Diagnostic> {
        let unreadable = |path: &Path, cause: &dyn std::fmt::Display| {
            Diagnostic::error(format!("cannot read {}: {cause}", path.display()))
        };
        let read = |path: &Path| std::fs::read(path).map_err(|cause| unreadable(path, &cause));
        let entries = std::fs::read_dir(folder).map_err(|cause| unreadable(folder, &cause))?;
        let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        paths.sort();
        let (mut groups, mut missed) = (BTreeMap::<Code, Vec<Capture>>::new(), Vec::new());
        let mut contents: HashMap<String, Arc<[u8]>> = HashMap::new();
        for path in paths {
            let mut capture: Capture =
                serde_json::from_slice(&read(&path)?).map_err(|cause| unreadable(&path, &cause))?;
            capture.example.load(|name| {
                if !contents.contains_key(name) {
                    contents.insert(name.to_owned(), read(&folder.join(name))?.into());
                }
                Ok::<_, Diagnostic>(contents[name].clone())
            })?;
            capture.code.source = folder.join(&capture.code.source);
            match capture.failure {
                Some(_) => missed.push(capture),
                None => groups.entry(capture.code.clone()).or_default().push(capture),
            }
        }
        missed.sort_by(|a, b| a.test.cmp(&b.test));
        Ok(Captures { groups: groups.into_iter().collect(), missed, is_given: true })
    }

    /// Whether a folder was read, however few launches it has.
    pub fn is_given(&self) -> bool {
        self.is_given
    }

    /// How many units there are.
    pub(crate) fn count(&self) -> usize {
        self.groups.len()
    }

    /// What to compile. They must be the first of a run's units.
    pub fn units(&self, compiler: &Compiler) -> Vec<Unit> {
        let unit = |(code, _): &(Code, Vec<Capture>)| {
            let mut compiler = compiler.clone();
            compiler.flags.extend(code.flags.iter().cloned());
            compiler.instantiate.extend(code.instances.iter().cloned());
            compiler.architecture = compiler.architecture.or(code.architecture.clone());
            Unit { file: code.source.clone(), compiler }
        };
        self.groups.iter().map(unit).collect()
    }

    /// The Python file of a unit's kernels.
    pub(crate) fn file(&self, unit: usize) -> Option<&Path> {
        self.groups.get(unit)?.0.file.as_deref()
    }

    /// The launches of a kernel, if its unit is one of these.
    pub(crate) fn of(&self, unit: usize, entry: &Entry) -> Option<Vec<&Example>> {
        let is_launched =
            |capture: &&Capture| capture.kernel.as_ref().is_none_or(|name| entry.answers_to(name));
        let launches = self.groups.get(unit)?.1.iter().filter(is_launched);
        Some(launches.map(|capture| &capture.example).collect())
    }

    /// An `unknown` for each launch that could not be captured.
    pub(crate) fn missed(&self) -> impl Iterator<Item = Checked> {
        self.missed.iter().map(|Capture { kernel, failure, test, example, .. }| {
            let (name, cause) = (kernel.as_deref().unwrap_or_default(), failure.as_deref());
            let report = KernelReport::unchecked(name, cause.unwrap_or_default());
            let file = test.clone().or(example.place.clone()).unwrap_or_else(|| name.to_owned());
            let result = Ok(FileReport {
                file: file.clone(),
                verdict: Verdict::Unknown,
                architecture: "not checked".to_owned(),
                about_ptx: false,
                kernels: vec![KernelReport { launch: example.place.clone(), ..report }],
            });
            Checked { file: file.into(), result, reused: 0, compiled: false }
        })
    }
}
