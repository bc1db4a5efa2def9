//! Reports as text and as SARIF.

use kernel::Sources;
use report::{Diagnostic, Severity, Verdict};
use serde_json::{Value, json};

use crate::findings::tuple;
use crate::{FileReport, Finding, FindingKind, KernelReport};

impl Finding {
    fn severity(&self, verdict: Verdict) -> Severity {
        match self.kind.is_note() {
            true if verdict != Verdict::Violated || !self.confirmed => Severity::Note,
            _ if self.confirmed => Severity::Error,
            _ => Severity::Warning,
        }
    }

    fn launch(&self) -> Option<String> {
        let witness = self.witness.as_ref()?;
        let inputs: String = witness.inputs.iter().map(|input| format!(", {input}")).collect();
        Some(format!(
            "replayed with blockDim = {}, gridDim = {}{inputs}",
            tuple(witness.block, 1),
            tuple(witness.grid, 1)
        ))
    }

    fn advice(&self) -> Option<String> {
        if let Some(fix) = &self.fix {
            return Some(format!(
                "a barrier {} {} mends the kernel",
                if fix.after { "after" } else { "before" },
                fix.location
            ));
        }
        match self.kind {
            FindingKind::Limit if self.message.contains("limit") => Some("fix the launch and the sizes with `--block`, `--grid` and `--arg`, or raise `--timeout`"),
            FindingKind::Limit | FindingKind::Unsupported => None,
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
        for site in &self.locations {
            diagnostic = sources.mark(diagnostic, &site.location, &site.label);
        }
        let advice = self.advice().filter(|_| kernel.holds_if.is_none());
        advice
            .into_iter()
            .fold(self.launch().into_iter().fold(diagnostic, Diagnostic::note), Diagnostic::help)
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
            lines.push(format!(
                "{}: {}: {} ({subject}{})",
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
        }
        lines.join("\n")
    }
}

/// A path as a URI reference.
fn uri(path: &str) -> String {
    let escape = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    format!(
        "{}{}",
        if path.starts_with('/') { "file://" } else { "" },
        path.bytes().map(escape).collect::<String>()
    )
}

/// One SARIF 2.1.0 log for any number of files.
pub fn sarif(reports: &[FileReport]) -> Value {
    let place = |location: &kernel::Location, label: &str| {
        let region =
            json!({"startLine": location.line.max(1), "startColumn": location.column.max(1)});
        json!({"physicalLocation": {"artifactLocation": {"uri": uri(&location.file)}, "region": region}, "message": {"text": label}})
    };
    let mut results = Vec::new();
    for kernel in reports.iter().flat_map(|report| &report.kernels) {
        for finding in &kernel.findings {
            let mut places: Vec<Value> =
                finding.locations.iter().map(|site| place(&site.location, &site.label)).collect();
            places.dedup();
            let main = if places.is_empty() {
                place(&kernel.location, &kernel.name)
            } else {
                places.remove(0)
            };
            let condition =
                kernel.holds_if.as_ref().map(|condition| format!("holds if {condition}"));
            let sentences = [
                Some(format!("{} in `{}`", finding.message, kernel.name)),
                finding.launch(),
                condition.or(finding.advice()),
            ];
            results.push(json!({
                "ruleId": finding.kind,
                "level": format!("{:?}", finding.severity(kernel.verdict)).to_lowercase(),
                "message": {"text": sentences.into_iter().flatten().collect::<Vec<_>>().join("; ")},
                "locations": [main],
                "relatedLocations": places,
            }));
        }
    }
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": {"name": "warpcheck", "version": env!("CARGO_PKG_VERSION")}}, "results": results}],
    })
}
