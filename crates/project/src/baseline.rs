//! Accepted findings. Each entry stands for one finding, which it knows by the text of its lines and
//! not by their numbers, so that it survives edits.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use kernel::{Location, Sources};
use report::{Diagnostic, Source, Verdict};
use serde::{Deserialize, Serialize};
use verify::{FileReport, Finding, FindingKind, KernelReport};

const VERSION: u32 = 2;

/// How much of an edited line must remain for it to be the same line.
const LEAST_LIKENESS: f64 = 0.7;

/// The findings that a project has accepted.
#[derive(Debug, Default)]
pub struct Baseline {
    /// The folder that the entries' paths start from.
    folder: PathBuf,
    entries: Vec<Accepted>,
    /// The lines of the finding that each entry has been used for in this run.
    used: HashMap<usize, Vec<Location>>,
    sources: Sources,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Accepted {
    /// The kernel's file. An entry from format 1 has none, and covers all findings of its kind on
    /// its array.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<PathBuf>,
    function: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    array: Option<String>,
    kind: FindingKind,
    /// A suspect that is later replayed is a new finding.
    confirmed: bool,
    /// The text of its lines, in the order of the source.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    lines: Vec<String>,
}

/// A reason why a kernel does not hold.
struct Reason {
    entry: Accepted,
    /// Its lines. The instances and launches of a kernel share them, and so share an entry.
    places: Vec<Location>,
    /// Its position among the kernel's findings, unless it stands for a bare verdict.
    finding: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    #[serde(rename = "version")]
    _version: u32,
    accepted: Vec<Accepted>,
}

fn function(kernel: &KernelReport) -> String {
    host::without_build(verify::split_name(&kernel.name).0)
}

/// An array's name as findings have it. Format 1 has some mangled, and has base classes in them.
fn source_name(old: &str) -> String {
    let plain = host::stable_name(old);
    let parts = plain.rsplit("::").next().unwrap_or(&plain).split('.');
    parts.filter(|part| !part.starts_with("__b_")).collect::<Vec<_>>().join(".")
}

/// Whether a finding is a reason why its kernel does not hold.
fn counts(finding: &Finding, verdict: Verdict) -> bool {
    match verdict {
        _ if finding.accepted => false,
        Verdict::Holds => false,
        Verdict::Unknown => !finding.kind.is_note(),
        Verdict::Violated => !finding.kind.is_note() || finding.confirmed,
    }
}

impl Accepted {
    /// How well the lines of a finding fit this entry's: 1 if they differ only in spaces.
    fn likeness(&self, found: &Accepted) -> f64 {
        let each = |(old, new): (&String, &String)| {
            strsim::normalized_levenshtein(&old.replace(' ', ""), &new.replace(' ', ""))
        };
        let forwards = self.lines.iter().zip(&found.lines).map(each).fold(1.0, f64::min);
        let backwards = self.lines.iter().rev().zip(&found.lines).map(each).fold(1.0, f64::min);
        if self.lines.len() == found.lines.len() { forwards.max(backwards) } else { 0.0 }
    }
}

impl Baseline {
    /// The usual name of the file, which is beside the configuration.
    pub const FILE: &str = "warpcheck-baseline.toml";

    /// One that accepts nothing, and is to be kept at this path.
    pub fn empty(path: &Path) -> Baseline {
        let folder = std::path::absolute(path).unwrap_or_default().with_file_name("");
        Baseline { folder: folder.canonicalize().unwrap_or(folder), ..Baseline::default() }
    }

    /// Reads one of any released version.
    pub fn read(path: &Path) -> Result<Baseline, Diagnostic> {
        let stored: Stored = record::read_versioned(&Source::read(path)?, VERSION, "baselines")?;
        let mut entries = stored.accepted;
        for entry in entries.iter_mut().filter(|entry| entry.file.is_none()) {
            entry.function = host::without_build(&entry.function);
            entry.array = entry.array.as_deref().map(source_name);
        }
        Ok(Baseline { entries, ..Baseline::empty(path) })
    }

    /// How many entries are from format 1, and so may hide new findings.
    pub fn broad_entries(&self) -> usize {
        self.entries.iter().filter(|entry| entry.file.is_none()).count()
    }

    fn file(&self, report: &FileReport, kernel: &KernelReport) -> PathBuf {
        let declared = Path::new(&*kernel.location.file).canonicalize();
        let path = declared.or_else(|_| Path::new(&report.file).canonicalize());
        let relative = path.ok().and_then(|path| pathdiff::diff_paths(path, &self.folder));
        relative.unwrap_or_else(|| report.file.clone().into())
    }

    /// The findings that keep a kernel from holding. There is at least one, unless it holds.
    fn reasons(&mut self, report: &FileReport, kernel: &KernelReport) -> Vec<Reason> {
        let bare = Accepted {
            file: Some(self.file(report, kernel)),
            function: function(kernel),
            array: None,
            kind: FindingKind::Limit,
            confirmed: kernel.verdict == Verdict::Violated,
            lines: Vec::new(),
        };
        let mut all = Vec::new();
        for (at, finding) in
            kernel.findings.iter().enumerate().filter(|pair| counts(pair.1, kernel.verdict))
        {
            // A helper's line is many accesses, which the kernel's own line tells apart.
            let places = finding
                .locations
                .iter()
                .flat_map(|site| [&site.location].into_iter().chain(site.callers.last()));
            let mut places: Vec<_> =
                places.map(|place| Location { column: 0, ..place.clone() }).collect();
            places.sort();
            let lines = places.iter().map(|place| self.sources.code(place)).collect();
            // It is one race, whether or not there was time to find its cause.
            let (is_race, confirmed) =
                (finding.kind == FindingKind::MissingSyncwarp, finding.confirmed);
            let kind = if is_race { FindingKind::Race } else { finding.kind };
            let entry =
                Accepted { array: finding.array.clone(), kind, confirmed, lines, ..bare.clone() };
            all.push(Reason { entry, places, finding: Some(at) });
        }
        if all.is_empty() && kernel.verdict != Verdict::Holds {
            all.push(Reason { entry: bare, places: Vec::new(), finding: None });
        }
        all
    }

    /// Whether an entry is about a finding's kernel. One whose file is gone has moved with it.
    fn same_kernel(&self, entry: &Accepted, found: &Accepted) -> bool {
        let here = |file: &PathBuf| entry.file == found.file || !self.folder.join(file).exists();
        entry.function == found.function && entry.file.as_ref().is_none_or(here)
    }

    /// Uses up the entry that fits a finding best, if its lines are at least so alike.
    fn accept(&mut self, reason: &Reason, least: f64) -> bool {
        let found = &reason.entry;
        let mut best: Option<(f64, usize)> = None;
        for (at, entry) in
            self.entries.iter().enumerate().filter(|pair| self.same_kernel(pair.1, found))
        {
            // Whether an undecided kernel runs out of time depends on the machine.
            if found.kind == FindingKind::Limit && !found.confirmed {
                return true;
            } else if (&entry.array, entry.kind) != (&found.array, found.kind)
                || found.confirmed && !entry.confirmed
            {
                continue;
            } else if entry.file.is_none() || self.used.get(&at) == Some(&reason.places) {
                return true;
            }
            let likeness = entry.likeness(found);
            if !self.used.contains_key(&at)
                && likeness >= least
                && best.is_none_or(|best| likeness > best.0)
            {
                best = Some((likeness, at));
            }
        }
        self.used.extend(best.map(|best| (best.1, reason.places.clone())));
        best.is_some()
    }

    /// Marks the accepted findings of a report. Returns the verdict that the others amount to.
    pub fn mark(&mut self, report: &mut FileReport) -> Verdict {
        let mut open = Vec::new();
        for (at, kernel) in report.kernels.iter().enumerate() {
            open.extend(self.reasons(report, kernel).into_iter().map(|reason| (at, reason)));
        }
        // Unchanged findings go first, so that a new one like them cannot take their entry.
        for least in [1.0, LEAST_LIKENESS] {
            for (at, reason) in open.extract_if(.., |pair| self.accept(&pair.1, least)) {
                let findings = &mut report.kernels[at].findings;
                reason.finding.into_iter().for_each(|index| findings[index].accepted = true);
            }
        }
        let verdict = |(at, reason): &(usize, Reason)| match reason.entry.confirmed {
            true => report.kernels[*at].verdict,
            false => Verdict::Unknown,
        };
        open.iter().map(verdict).max().unwrap_or(Verdict::Holds)
    }

    /// Accepts just what some reports found. With `partial`, what it had stays for other kernels.
    pub fn replace(&mut self, reports: &[FileReport], partial: bool) {
        let (mut found, mut checked) = (BTreeSet::new(), BTreeSet::new());
        for report in reports {
            for kernel in &report.kernels {
                checked.insert((function(kernel), self.file(report, kernel)));
                found.extend(
                    self.reasons(report, kernel)
                        .into_iter()
                        .map(|reason| (reason.entry, reason.places)),
                );
            }
        }
        let folder = &self.folder;
        let is_checked = |entry: &Accepted| {
            let here = |file| {
                entry.file.as_ref().is_none_or(|path| path == file || !folder.join(path).exists())
            };
            checked.iter().any(|(function, file)| *function == entry.function && here(file))
        };
        self.entries.retain(|entry| partial && !is_checked(entry));
        // A finding that one launch replays and another only suspects is one finding.
        let replayed = |(entry, places): &(Accepted, Vec<Location>)| {
            !entry.confirmed
                && found.contains(&(Accepted { confirmed: true, ..entry.clone() }, places.clone()))
        };
        self.entries.extend(found.iter().filter(|pair| !replayed(pair)).map(|pair| pair.0.clone()));
        self.entries.sort();
    }

    /// Writes it, one finding a line.
    pub fn write(&self, path: &Path) -> Result<(), Diagnostic> {
        let mut text = format!(
            "# Findings that `warpcheck verify --fail-on new` accepts.\nversion = {VERSION}\naccepted = [\n"
        );
        for accepted in &self.entries {
            let mut line = String::new();
            accepted.serialize(toml::ser::ValueSerializer::new(&mut line)).map_err(|cause| {
                Diagnostic::error(format!("cannot write {}: {cause}", path.display()))
            })?;
            text += &format!("  {line},\n");
        }
        report::output::update(path, text + "]\n")
    }
}
