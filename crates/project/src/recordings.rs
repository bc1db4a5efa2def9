//! Finds the recorded launches of a kernel.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use host::{stable_name, without_build};
use kernel::Entry;
use record::Recording;
use report::{Diagnostic, Severity, Source};
use verify::Instance;

/// The recordings that a run uses.
#[derive(Debug, Default)]
pub struct Recordings {
    sources: Vec<Source>,
    /// The folder of each.
    folders: Vec<PathBuf>,
    kernels: Vec<Stored>,
    by_name: HashMap<String, Vec<usize>>,
}

#[derive(Debug)]
struct Stored {
    source: usize,
    kernel: record::Kernel,
    /// The only file that it is about, if it was compiled at run time.
    ptx: Option<PathBuf>,
}

/// One kernel of a recording.
pub(crate) struct Recorded<'r> {
    pub number: usize,
    pub kernel: &'r record::Kernel,
    /// Whether it has the kernel's parameter types, and not only its name.
    pub same_types: bool,
    source: &'r Source,
    folder: &'r Path,
}

impl Recordings {
    /// Reads some.
    pub fn read(paths: &[PathBuf]) -> Result<Recordings, Diagnostic> {
        let mut all = Recordings::default();
        for path in paths {
            let source = Source::read(path)?;
            for kernel in Recording::parse(&source)?.kernels {
                all.by_name
                    .entry(without_build(&kernel.name()))
                    .or_default()
                    .push(all.kernels.len());
                let ptx = kernel.ptx.as_ref().map(|ptx| path.with_file_name("").join(ptx));
                all.kernels.push(Stored { source: all.sources.len(), kernel, ptx });
            }
            all.sources.push(source);
            all.folders.push(path.with_file_name(""));
        }
        Ok(all)
    }

    /// The PTX files of the kernels that were compiled at run time.
    pub fn modules(&self) -> Vec<PathBuf> {
        let mut files: Vec<PathBuf> =
            self.kernels.iter().filter_map(|recorded| recorded.ptx.clone()).collect();
        files.sort();
        files.dedup();
        files
    }

    /// The architecture that the first recorded kernel ran as.
    pub fn architecture(&self) -> Option<String> {
        let named = self.kernels.iter().find_map(|recorded| recorded.kernel.architecture.clone());
        named.filter(|name| {
            name.strip_prefix("sm_")
                .is_some_and(|rest| rest.chars().all(|c| c.is_ascii_alphanumeric()))
        })
    }

    /// The recorded kernels of the same name as one in a file.
    pub(crate) fn of(&self, file: &Path, entry: &Entry) -> Vec<Recorded<'_>> {
        let numbers = self.by_name.get(&without_build(&entry.name)).into_iter().flatten();
        let recorded = |&number: &usize| {
            let Stored { source, kernel, ptx } = &self.kernels[number];
            ptx.as_ref().is_none_or(|ptx| ptx.canonicalize().ok() == file.canonicalize().ok()).then(
                || Recorded {
                    number,
                    kernel,
                    same_types: stable_name(&kernel.symbol) == stable_name(&entry.symbol),
                    source: &self.sources[*source],
                    folder: &self.folders[*source],
                },
            )
        };
        numbers.filter_map(recorded).collect()
    }

    /// What to say of the kernels that were not checked. `met` has those whose name was found:
    /// with the symbol that it was found under, or `None` where that had the same types.
    pub(crate) fn remarks(
        &self,
        met: &HashMap<usize, Option<String>>,
    ) -> (Vec<Diagnostic>, Option<Diagnostic>) {
        let (mut errors, mut absent) = (Vec::new(), Vec::new());
        for (number, Stored { source, kernel, .. }) in self.kernels.iter().enumerate() {
            match met.get(&number) {
                Some(Some(symbol)) => errors.push(
                    another_signature(&self.sources[*source], kernel.span.clone(), kernel)
                        .note(format!("it was `{}`", stable_name(&kernel.symbol)))
                        .note(format!("it is now `{}`", stable_name(symbol))),
                ),
                Some(None) => {}
                None => absent.push(verify::split_name(&kernel.name()).0.to_owned()),
            }
        }
        let message =
            format!("{} of the recorded kernels are in none of these files", absent.len());
        absent.sort();
        absent.dedup();
        absent.truncate(8);
        let note = Diagnostic::new(Severity::Note, message)
            .note(format!("such as: {}", absent.join(", ")));
        (errors, (!absent.is_empty()).then_some(note))
    }
}

fn another_signature(source: &Source, span: report::Span, kernel: &record::Kernel) -> Diagnostic {
    let message = format!("`{}` was recorded with another signature", kernel.name());
    source.error(span, message).help("run `warpcheck record` again")
}

impl Recorded<'_> {
    /// A struct can change without its symbol doing so, and so can all of an `extern "C"` kernel.
    pub fn check_signature(&self, instance: &Instance) -> Result<(), Diagnostic> {
        let sizes = instance.signature();
        if sizes == self.kernel.parameters {
            return Ok(());
        }
        let error =
            another_signature(self.source, self.kernel.parameters_span.clone(), self.kernel);
        Err(error.note(format!("its parameters now have {sizes:?} bytes")))
    }

    /// Where a launch stands, as `file:line`.
    pub fn place(&self, launch: &record::Launch) -> String {
        format!("{}:{}", self.source.name(), self.source.position(launch.span.start).0)
    }

    /// The file of an earlier kernel that was compiled at run time.
    pub fn ptx_of(&self, earlier: &record::Kernel) -> Option<PathBuf> {
        Some(self.folder.join(earlier.ptx.as_ref()?))
    }

    /// All that its launches' results depend on.
    pub fn description(&self) -> String {
        let earlier = self.kernel.overlaps.iter().map(|overlap| &overlap.earlier);
        let places: Vec<String> =
            self.kernel.launches.iter().chain(earlier).map(|launch| self.place(launch)).collect();
        format!("{:?} {places:?}", self.kernel)
    }
}
