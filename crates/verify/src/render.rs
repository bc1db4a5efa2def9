//! Reports as text.

use kernel::Sources;
use report::{Diagnostic, Severity, Verdict};

use crate::findings::tuple;
use crate::{FileReport, Finding, FindingKind, InPlace, KernelReport, ObligationReport};

impl Finding {
    pub(crate) fn severity(&self, verdict: Verdict) -> Severity {
        match self.kind.is_note() {
            _ if self.accepted => Severity::Note,
            true if verdict != Verdict::Violated || !self.confirmed => Severity::Note,
            _ if self.is_real() => Severity::Error,
            _ => Severity::Warning,
        }
    }

    pub(crate) fn launch(&self) -> Option<String> {
        let witness = self.witness.as_ref()?;
        let inputs: String = witness.inputs.iter().map(|input| format!(", {input}")).collect();
        Some(format!(
            "replayed with blockDim = {}, gridDim = {}{inputs}",
            tuple(witness.block, 1),
            tuple(witness.grid, 1)
        ))
    }

    pub(crate) fn advice(&self) -> Option<String> {
        if let Some(fix) = &self.fix {
            let changes = [fix].into_iter().chain(&fix.also);
            let changes: Vec<_> =
                changes.map(|fix| format!("{} {}", fix.change, fix.location)).collect();
            let verb = if fix.also.is_empty() { "mends" } else { "mend" };
            return Some(format!("{} {verb} the kernel", changes.join(" and ")));
        }
        match self.kind {
            _ if self.exhausted => Some("fix the launch and the sizes with `--block`, `--grid` and `--arg`, or raise `--timeout`"),
            FindingKind::Limit | FindingKind::Unsupported => None,
            _ if self.confirmed && !self.is_real() => Some("it does not happen when the offsets ascend and leave room; say what they look like with `--assume`, or count it with `--strict`"),
            _ if self.confirmed || self.kind.is_note() => None,
            _ => Some("this was neither ruled out nor replayed; say what the inputs look like with `--assume`"),
        }
        .map(str::to_owned)
    }

    fn diagnostic(&self, kernel: &KernelReport, sources: &mut Sources) -> Diagnostic {
        let mut diagnostic = Diagnostic::new(
            self.severity(kernel.verdict),
            format!("{} in `{}`", self.message, kernel.name),
        );
        if self.accepted {
            diagnostic = diagnostic.note("the baseline accepts this");
        }
        for site in &self.locations {
            diagnostic = sources.mark(diagnostic, &site.location, &site.label);
        }
        let advice = self.advice().filter(|_| kernel.holds_if.is_none());
        let test = self.litmus.as_ref().map(|test| {
            format!("as a litmus test, which `--litmus FOLDER` saves:\n{}", test.trim_end())
        });
        advice.into_iter().fold(
            self.launch().into_iter().chain(test).fold(diagnostic, Diagnostic::note),
            Diagnostic::help,
        )
    }
}

/// Without `--explain`, at most this many rows of open obligations are printed.
const MOST_OPEN: usize = 12;

impl KernelReport {
    /// The obligations, what the audit found, and whether the timeout struck.
    fn ledger_lines(&self) -> Vec<String> {
        let row = |ObligationReport { claim, array, locations, count, discharged_by }: &ObligationReport| {
            let array = array.as_ref().map_or(String::new(), |array| format!(" on `{array}`"));
            let places: Vec<String> = locations.iter().map(ToString::to_string).collect();
            let places = if places.is_empty() { String::new() } else { format!(" at {}", places.join(" and ")) };
            let count = if *count > 1 { format!(" ({count} times)") } else { String::new() };
            match &discharged_by[..] {
                [] => format!("  open: {claim}{array}{places}{count}"),
                rules => format!("  proved: {claim}{array}{places}{count}, by {}", rules.join(", ")),
            }
        };
        let is_explained =
            self.obligations.iter().any(|obligation| !obligation.discharged_by.is_empty());
        let shown = if is_explained { usize::MAX } else { MOST_OPEN };
        let listed =
            if is_explained || self.holds_if.is_none() { &self.obligations[..] } else { &[] };
        let mut lines: Vec<String> = listed.iter().take(shown).map(row).collect();
        let more = listed.len() - lines.len();
        lines.extend(
            (more > 0).then(|| format!("  open: {more} more, which `--explain` and `--json` list")),
        );
        lines.extend(self.audit.map(|audit| {
            format!(
                "  audit: {} refutations confirmed, {} undecided, {} contradicted",
                audit.confirmed, audit.undecided, audit.contradicted
            )
        }));
        lines
            .extend(self.timed_out.then(|| {
                "  note: `--timeout` struck, so another run may end otherwise".to_owned()
            }));
        lines
    }
}

impl FileReport {
    /// The findings in the style of a compiler's, with colours, and each kernel's verdict.
    pub fn text(&self) -> String {
        let (mut sources, mut lines) = (Sources::default(), Vec::new());
        for kernel in &self.kernels {
            lines.extend(
                kernel
                    .findings
                    .iter()
                    .map(|finding| finding.diagnostic(kernel, &mut sources).styled() + "\n"),
            );
            let subject = if self.about_ptx { "this PTX, " } else { "" };
            let launch = kernel.launch.as_ref().map_or(String::new(), |line| format!(", {line}"));
            lines.push(format!(
                "{}: {}: {} ({subject}{}{launch})",
                self.file, kernel.name, kernel.verdict, self.architecture
            ));
            if let Some(condition) = &kernel.holds_if {
                lines.push(format!("  holds if {condition}\n  if your inputs are like that, pass --assume '{condition}'"));
            }
            if kernel.verdict == Verdict::Holds || kernel.holds_if.is_some() {
                lines.extend(
                    kernel.assumptions.iter().map(|assumption| format!("  assuming {assumption}")),
                );
                lines.extend(
                    (!kernel.not_checked.is_empty())
                        .then(|| format!("  not checked: {}", kernel.not_checked.join(", "))),
                );
            }
            lines.extend(kernel.ledger_lines());
            lines.extend(kernel.in_place.iter().map(|InPlace { input, output, verdict }| {
                let outcome = match verdict {
                    Verdict::Holds => "still holds",
                    Verdict::Unknown => "is not proved",
                    Verdict::Violated => "races",
                };
                format!("  note: in place, with --alias {input}={output}, it {outcome}")
            }));
        }
        lines.join("\n")
    }
}
