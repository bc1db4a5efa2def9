//! Reports as text.

use std::collections::HashSet;

use kernel::{Location, Sources};
use report::{Diagnostic, Severity, Verdict};

use crate::assumption::BY_CONVENTION;
use crate::declaration::split_name;
use crate::findings::{
    FileReport, Finding, FindingKind, InPlace, KernelReport, ObligationReport, tuple,
};

/// A name is cut if it is longer than this.
const LONGEST_NAME: usize = 72;

/// A kernel's name, with as many of its template arguments as fit a line.
fn short_name(name: &str) -> String {
    let name = host::without_build(name);
    let (template, arguments) = split_name(&name);
    if name.len() <= LONGEST_NAME || arguments.is_empty() {
        return name;
    }
    let cut = |argument: &&str| match split_name(argument) {
        (inner, more) if !more.is_empty() => {
            format!("{}<..>", inner.rsplit("::").next().unwrap_or(inner))
        }
        _ => (*argument).to_owned(),
    };
    let (mut length, mut shown) = (template.len(), Vec::new());
    for argument in arguments.iter().map(cut) {
        length += argument.len() + 2;
        if length > LONGEST_NAME {
            shown.push("..".to_owned());
            break;
        }
        shown.push(argument);
    }
    format!("{template}<{}>", shown.join(", "))
}

impl Finding {
    pub(crate) fn severity(&self, kernel: &KernelReport) -> Severity {
        // A note is an error only if it is what violates the kernel, as under `--strict`.
        let is_fault = |finding: &Finding| finding.is_real() && !finding.kind.is_note();
        let counts = kernel.verdict == Verdict::Violated && !kernel.findings.iter().any(is_fault);
        match self.kind.is_note() {
            _ if self.accepted => Severity::Note,
            true if !counts || !self.confirmed => Severity::Note,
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
            _ if self.caveat.is_some() && self.kind != FindingKind::KernelRace => Some("say what the host passes with `--assume`, or record its launches"),
            FindingKind::KernelRace => Some("order the streams with an event; in a dependent launch, call `cudaGridDependencySynchronize()` first"),
            _ if self.confirmed && !self.is_real() => Some("it does not happen when the offsets ascend and leave room; say what they look like with `--assume`, or count it with `--strict`"),
            _ if self.confirmed || self.kind.is_note() => None,
            _ if !self.depends_on_inputs => Some("this was neither ruled out nor replayed, and depends on no input that an assumption could narrow"),
            _ => Some("this was neither ruled out nor replayed; say what the inputs look like with `--assume`"),
        }
        .map(str::to_owned)
    }

    fn diagnostic(&self, kernel: &KernelReport, sources: &mut Sources) -> Diagnostic {
        let mut diagnostic = Diagnostic::new(
            self.severity(kernel),
            format!("{} in `{}`", self.message, short_name(&kernel.name)),
        );
        if self.accepted {
            let is_allowed = kernel.assumptions.contains(&self.kind.allowance());
            diagnostic = diagnostic.note(if is_allowed {
                "`allow` accepts this"
            } else {
                "the baseline accepts this"
            });
        }
        for site in &self.locations {
            diagnostic = sources.mark(diagnostic, &site.location, &site.label);
        }
        let mut chains: Vec<(&Location, &[Location])> =
            self.locations.iter().map(|site| (&site.location, &site.callers[..])).collect();
        chains.dedup();
        for (place, chain) in chains.into_iter().filter(|chain| !chain.1.is_empty()) {
            let calls: Vec<String> = chain.iter().map(ToString::to_string).collect();
            diagnostic =
                diagnostic.note(format!("{place} is called from {}", calls.join(", from ")));
        }
        let place = kernel.launch.as_ref().filter(|_| self.witness.is_some());
        let notes = place
            .map(|place| format!("the launch is at {place}"))
            .into_iter()
            .chain(self.caveat.clone());
        diagnostic = notes.fold(diagnostic, Diagnostic::note);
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

/// Whether two reports are of launches of one line that hold, and so can be printed as one.
fn hold_alike(a: &KernelReport, b: &KernelReport) -> bool {
    let is_plain = |report: &KernelReport| {
        report.verdict == Verdict::Holds
            && report.obligations.is_empty()
            && report.audit.is_none()
            && report.launch.is_some()
    };
    is_plain(a)
        && is_plain(b)
        && (&a.symbol, &a.launch, &a.not_checked) == (&b.symbol, &b.launch, &b.not_checked)
}

/// What all of some launches assume, and then what each assumes beside.
fn assumption_lines(launches: &[KernelReport]) -> Vec<String> {
    let is_common =
        |text: &&String| launches.iter().all(|report| report.assumptions.contains(text));
    let common = launches[0].assumptions.iter().filter(is_common);
    let (conventions, given): (Vec<&String>, Vec<&String>) =
        common.partition(|text| text.ends_with(BY_CONVENTION));
    let mut lines: Vec<String> = given.iter().map(|text| format!("  assuming {text}")).collect();
    let conventions: Vec<&str> =
        conventions.iter().map(|text| text.trim_end_matches(BY_CONVENTION)).collect();
    lines.extend(
        (!conventions.is_empty())
            .then(|| format!("  assuming, by convention, {}", conventions.join(" && "))),
    );
    for (number, launch) in (1..).zip(launches) {
        let particular: Vec<&str> =
            launch.assumptions.iter().filter(|text| !is_common(text)).map(|text| &**text).collect();
        lines.extend(
            (!particular.is_empty())
                .then(|| format!("  in launch {number}: {}", particular.join("; "))),
        );
    }
    lines
}

impl FileReport {
    /// The findings in the style of a compiler's, with colours, and each kernel's verdict. A note
    /// that comes again at the same lines is only counted.
    pub fn text(&self) -> String {
        let (mut sources, mut lines) = (Sources::default(), Vec::new());
        let (mut noted, mut repeats) = (HashSet::new(), 0);
        for launches in self.kernels.chunk_by(hold_alike) {
            let kernel = &launches[0];
            let mut findings: Vec<&Finding> =
                launches.iter().flat_map(|launch| &launch.findings).collect();
            findings.sort_by_key(|finding| finding.severity(kernel) == Severity::Note);
            for finding in findings {
                let places: Vec<_> = finding
                    .locations
                    .iter()
                    .map(|site| (&site.location.file, site.location.line))
                    .collect();
                if finding.severity(kernel) != Severity::Note
                    || noted.insert((&finding.message, places))
                {
                    lines.push(finding.diagnostic(kernel, &mut sources).styled() + "\n");
                } else {
                    repeats += 1;
                }
            }
            lines.extend(self.verdict_lines(launches));
        }
        lines.extend(
            (repeats > 0)
                .then(|| format!("{}: notes that repeat those above: {repeats}", self.file)),
        );
        lines.join("\n")
    }

    fn verdict_lines(&self, launches: &[KernelReport]) -> Vec<String> {
        let kernel = &launches[0];
        let subject = if self.about_ptx { "this PTX, " } else { "" };
        let launch = kernel.launch.as_ref().map_or(String::new(), |line| format!(", {line}"));
        let count = if launches.len() > 1 {
            format!(", {} launches", launches.len())
        } else {
            String::new()
        };
        // Instances that are cut to one name would be hard to tell apart.
        let name = Some(short_name(&kernel.name)).filter(|name| {
            self.kernels.iter().all(|other| {
                other.name == kernel.name
                    || other.name.len() <= LONGEST_NAME
                    || short_name(&other.name) != *name
            })
        });
        let name = name.unwrap_or_else(|| kernel.name.clone());
        let mut lines = vec![format!(
            "{}: {name}: {} ({subject}{}{launch}{count})",
            self.file, kernel.verdict, self.architecture
        )];
        if let Some(condition) = &kernel.holds_if {
            lines.push(format!("  holds if {condition}\n  if your inputs are like that, pass --assume '{condition}'"));
        }
        if kernel.verdict == Verdict::Holds || kernel.holds_if.is_some() {
            lines.extend(assumption_lines(launches));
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
        lines
    }
}
