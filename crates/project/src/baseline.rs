//! Accepted findings. They name no line and no template argument, so that they survive edits.

use std::collections::BTreeSet;
use std::path::Path;

use report::{Diagnostic, Source, Verdict};
use serde::{Deserialize, Serialize};
use verify::{FileReport, Finding, FindingKind, KernelReport};

const VERSION: u32 = 1;

/// The findings that a project has accepted.
#[derive(Debug, Default)]
pub struct Baseline(BTreeSet<Accepted>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Accepted {
    function: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    array: Option<String>,
    kind: FindingKind,
    /// A suspect that is later replayed is a new finding.
    confirmed: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    #[serde(rename = "version")]
    _version: u32,
    accepted: BTreeSet<Accepted>,
}

fn function(kernel: &KernelReport) -> &str {
    verify::split_name(&kernel.name).0
}

/// Whether a finding is a reason why its kernel does not hold.
fn counts(finding: &Finding, verdict: Verdict) -> bool {
    match verdict {
        Verdict::Holds => false,
        Verdict::Unknown => !finding.kind.is_note(),
        Verdict::Violated => !finding.kind.is_note() || finding.confirmed,
    }
}

/// The findings that keep a kernel from holding. There is at least one, unless it holds.
fn reasons(kernel: &KernelReport) -> Vec<Accepted> {
    let findings = kernel.findings.iter().filter(|finding| counts(finding, kernel.verdict));
    let mut all: Vec<Accepted> =
        findings.map(|finding| Accepted::of(function(kernel), finding)).collect();
    if all.is_empty() && kernel.verdict != Verdict::Holds {
        let confirmed = kernel.verdict == Verdict::Violated;
        all.push(Accepted {
            function: function(kernel).to_owned(),
            array: None,
            kind: FindingKind::Limit,
            confirmed,
        });
    }
    all
}

impl Accepted {
    fn of(function: &str, finding: &Finding) -> Accepted {
        let Finding { kind, confirmed, ref array, .. } = *finding;
        Accepted { function: function.to_owned(), array: array.clone(), kind, confirmed }
    }
}

impl Baseline {
    /// The usual name of the file, which is beside the configuration.
    pub const FILE: &str = "warpcheck-baseline.toml";

    /// Reads one of any released version.
    pub fn read(path: &Path) -> Result<Baseline, Diagnostic> {
        let stored: Stored = record::read_versioned(&Source::read(path)?, VERSION, "baselines")?;
        Ok(Baseline(stored.accepted))
    }

    fn accepts(&self, finding: &Accepted) -> bool {
        // Whether an undecided kernel runs out of time depends on the machine.
        let known = || self.0.iter().any(|own| own.function == finding.function);
        self.0.contains(finding)
            || self.0.contains(&Accepted { confirmed: true, ..finding.clone() })
            || finding.kind == FindingKind::Limit && !finding.confirmed && known()
    }

    /// Marks the accepted findings of a report. Returns the verdict that the others amount to.
    pub fn mark(&self, report: &mut FileReport) -> Verdict {
        let mut worst = Verdict::Holds;
        for kernel in &mut report.kernels {
            for new in reasons(kernel).iter().filter(|reason| !self.accepts(reason)) {
                worst = worst.max(if new.confirmed { kernel.verdict } else { Verdict::Unknown });
            }
            let (function, verdict) = (function(kernel).to_owned(), kernel.verdict);
            for finding in &mut kernel.findings {
                finding.accepted =
                    counts(finding, verdict) && self.accepts(&Accepted::of(&function, finding));
            }
        }
        worst
    }

    /// Accepts just what some reports found. With `partial`, what it had stays for other functions.
    pub fn replace(&mut self, reports: &[FileReport], partial: bool) {
        let kernels = || reports.iter().flat_map(|report| &report.kernels);
        let checked: BTreeSet<&str> = kernels().map(function).collect();
        self.0.retain(|own| partial && !checked.contains(&*own.function));
        self.0.extend(kernels().flat_map(reasons));
    }

    /// Writes it, one finding a line.
    pub fn write(&self, path: &Path) -> Result<(), Diagnostic> {
        let failed =
            |cause: String| Diagnostic::error(format!("cannot write {}: {cause}", path.display()));
        let mut text = format!(
            "# Findings that `warpcheck verify --fail-on new` accepts.\nversion = {VERSION}\naccepted = [\n"
        );
        for accepted in &self.0 {
            let mut line = String::new();
            accepted
                .serialize(toml::ser::ValueSerializer::new(&mut line))
                .map_err(|cause| failed(cause.to_string()))?;
            text += &format!("  {line},\n");
        }
        std::fs::write(path, text + "]\n").map_err(|cause| failed(cause.to_string()))
    }
}
