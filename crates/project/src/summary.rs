//! The tables that end a run over a project.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use report::Verdict;
use verify::{FindingKind, KernelReport};

use crate::Checked;

const TRAPS: &str = "has no code for this architecture";

/// Counts by verdict, and by cause of `unknown`.
#[derive(Debug, Default)]
pub struct Summary {
    files: usize,
    failed: usize,
    /// The entries of the compilation database that are not CUDA.
    others: usize,
    reused: usize,
    /// For each template, the verdict of each launch of each instance, with its cause.
    templates: BTreeMap<String, Vec<(Verdict, String)>>,
}

/// The first obstacle that the user would have to remove.
fn cause(kernel: &KernelReport) -> String {
    let of = |kind| kernel.findings.iter().find(|finding| finding.kind == kind);
    let suspect = kernel.findings.iter().find(|finding| !finding.kind.is_note());
    match of(FindingKind::Unsupported).or(of(FindingKind::Limit)) {
        _ if kernel.verdict != Verdict::Unknown => String::new(),
        _ if kernel.holds_if.is_some() => "holds if a condition does; see --suggest".to_owned(),
        _ if kernel.findings.iter().any(|finding| finding.caveat.is_some()) => {
            "a fault needs a launch that the host code may not make".to_owned()
        }
        _ if kernel.is_stub => TRAPS.to_owned(),
        Some(finding) => finding.message.clone(),
        None => match suspect.map(|finding| finding.kind) {
            Some(FindingKind::Race) => "a race was neither ruled out nor replayed",
            Some(FindingKind::OutOfBounds) => "an index was neither bounded nor replayed",
            Some(FindingKind::Assertion) => "an assertion was neither proved nor replayed",
            _ => "divergence was neither ruled out nor replayed",
        }
        .to_owned(),
    }
}

impl Summary {
    /// One that has counted only the entries of a database that are not CUDA.
    pub fn new(others: usize) -> Summary {
        Summary { others, ..Summary::default() }
    }

    /// The totals, in one line, if there is more than one check to count.
    pub fn totals(&self) -> Option<String> {
        let verdicts: Vec<Verdict> =
            self.templates.values().flatten().map(|check| check.0).collect();
        let count = |verdict| verdicts.iter().filter(|&&other| other == verdict).count();
        let [holds, violated, unknown] =
            [Verdict::Holds, Verdict::Violated, Verdict::Unknown].map(count);
        let failed = if self.failed > 0 {
            format!("; files that could not be checked: {}", self.failed)
        } else {
            String::new()
        };
        (verdicts.len() + self.failed > 1).then(|| {
            format!(
                "{} checks: {holds} hold, {violated} violated, {unknown} unknown{failed}",
                verdicts.len()
            )
        })
    }

    /// The totals of a run over captured launches. A kernel has the worst verdict of its own.
    pub fn launches(&self) -> String {
        let row = |verdicts: Vec<Verdict>, what: &str| {
            let count = |verdict| verdicts.iter().filter(|&&other| other == verdict).count();
            let [holds, violated, unknown] =
                [Verdict::Holds, Verdict::Violated, Verdict::Unknown].map(count);
            format!("{what}: {holds} hold, {violated} violated, {unknown} unknown")
        };
        let verdicts = |checks: &Vec<(Verdict, String)>| {
            checks.iter().map(|check| check.0).collect::<Vec<_>>()
        };
        let kernels =
            self.templates.values().filter_map(|checks| verdicts(checks).into_iter().max());
        let launches = self.templates.values().flat_map(verdicts);
        format!(
            "{}\n{} ({} from the cache)",
            row(kernels.collect(), "kernels"),
            row(launches.collect(), "distinct launches"),
            self.reused
        )
    }

    /// Counts one file.
    pub fn add(&mut self, checked: &Checked) {
        self.files += 1;
        self.failed += usize::from(checked.result.is_err());
        self.reused += checked.reused;
        for kernel in checked.result.iter().flat_map(|report| &report.kernels) {
            let template = verify::split_name(&kernel.name).0.to_owned();
            self.templates.entry(template).or_default().push((kernel.verdict, cause(kernel)));
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Summary { files, failed, others, reused, templates } = self;
        let checks = || templates.values().flatten();
        writeln!(
            f,
            "{files} compilations ({failed} failed), {} checks ({reused} from the cache)",
            checks().count()
        )?;
        if *others > 0 {
            writeln!(f, "entries of the database that are not CUDA: {others}")?;
        }
        writeln!(f)?;
        writeln!(f, "templates   checks  verdict")?;
        // An instance that only traps is not meant to be launched, so it says nothing of its template.
        let worst = |outcomes: &Vec<(Verdict, String)>| {
            outcomes
                .iter()
                .filter(|check| check.1 != TRAPS)
                .map(|check| check.0)
                .max()
                .unwrap_or(Verdict::Unknown)
        };
        for verdict in [Verdict::Holds, Verdict::Violated, Verdict::Unknown] {
            let whole = templates.values().filter(|outcomes| worst(outcomes) == verdict).count();
            write!(
                f,
                "{whole:>9} {:>8}  {verdict}",
                checks().filter(|check| check.0 == verdict).count()
            )?;
            f.write_str(if verdict == Verdict::Unknown { "" } else { "\n" })?;
        }
        let mut causes: BTreeMap<&str, (BTreeSet<&str>, usize)> = BTreeMap::new();
        for (template, outcomes) in templates {
            for (_, cause) in outcomes.iter().filter(|check| check.0 == Verdict::Unknown) {
                let (names, count) = causes.entry(cause).or_default();
                names.insert(template);
                *count += 1;
            }
        }
        let mut causes: Vec<_> =
            causes.into_iter().map(|(cause, (names, count))| (names.len(), count, cause)).collect();
        causes.sort_by_key(|&(names, count, _)| std::cmp::Reverse((names, count)));
        if !causes.is_empty() {
            write!(f, "\n\ntemplates   checks  cause of unknown")?;
        }
        causes
            .iter()
            .try_for_each(|(names, count, cause)| write!(f, "\n{names:>9} {count:>8}  {cause}"))
    }
}
