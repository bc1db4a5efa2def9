//! Reports as SARIF 2.1.0, in the form that GitHub's code scanning reads.

use std::collections::HashSet;

use kernel::Location;
use serde_json::{Value, json};

use crate::{FileReport, Finding, FindingKind, KernelReport, split_name};

/// A path as a URI reference.
fn uri(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match (part, parts.last()) {
            ("..", Some(&last)) if !["", ".."].contains(&last) => _ = parts.pop(),
            (".", _) | ("", Some(_)) => {}
            _ => parts.push(part),
        }
    }
    let path = parts.join("/");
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

fn place(location: &Location, label: &str) -> Value {
    let region = json!({"startLine": location.line.max(1), "startColumn": location.column.max(1)});
    let physical = json!({"artifactLocation": {"uri": uri(&location.file)}, "region": region});
    json!({"physicalLocation": physical, "message": {"text": label}})
}

fn rule(kind: FindingKind) -> Value {
    let text = match kind {
        FindingKind::Race => "Two threads access one byte, one writes, and nothing orders them",
        FindingKind::MissingFence => "A signal through memory lacks its release or its acquire",
        FindingKind::NarrowScope => "A scope leaves out the other thread",
        FindingKind::SameValueWrites => "Threads write the same value to one place",
        FindingKind::BarrierDivergence => "Not all threads reach a barrier together",
        FindingKind::SplitBarrier => "Whole warps meet at different barriers",
        FindingKind::Assertion => "An assertion, a contract or an invariant is false",
        FindingKind::OutOfBounds => "An index is past an array of known size",
        FindingKind::RefusedLaunch => "CUDA refuses a launch of these sizes",
        FindingKind::UnreadHost => "Host code could not be read",
        FindingKind::Unsupported => "Something in the kernel is not modelled",
        _ => "The proof is not complete",
    };
    json!({"id": kind, "shortDescription": {"text": text}})
}

fn result(file: &str, kernel: &KernelReport, finding: &Finding) -> Value {
    let mut places: Vec<Value> =
        finding.locations.iter().map(|site| place(&site.location, &site.label)).collect();
    let declared = match kernel.location.file.is_empty() {
        true => Location { file: file.into(), ..Location::default() },
        false => kernel.location.clone(),
    };
    let main = if places.is_empty() { place(&declared, &kernel.name) } else { places.remove(0) };
    let calls = finding.locations.iter().flat_map(|site| &site.callers);
    places.extend(calls.map(|call| place(call, "called from here")));
    places.iter_mut().zip(1..).for_each(|(place, id)| place["id"] = json!(id));
    let condition = kernel.holds_if.as_ref().map(|condition| format!("holds if {condition}"));
    let sentences = [
        Some(format!("{} in `{}`", finding.message, kernel.name)),
        finding.launch(),
        kernel.launch.as_ref().map(|place| format!("the launch is at {place}")),
        finding.caveat.clone(),
        condition.or(finding.advice()),
    ];
    let key = [split_name(&kernel.name).0, finding.array.as_deref().unwrap_or_default()].join(":");
    let mut result = json!({
        "ruleId": finding.kind,
        "level": format!("{:?}", finding.severity(kernel.verdict)).to_lowercase(),
        "message": {"text": sentences.into_iter().flatten().collect::<Vec<_>>().join("; ")},
        "locations": [main],
        "relatedLocations": places,
        "partialFingerprints": {"functionAndArray/v1": key},
    });
    if finding.accepted {
        result["suppressions"] = json!([{"kind": "external", "status": "accepted"}]);
    }
    result
}

/// One log for any number of files, and for the errors that kept others from being checked.
/// A finding that several instances, launches or architectures share is listed once.
pub fn sarif(reports: &[FileReport], errors: &[String]) -> Value {
    let (mut results, mut kinds, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for report in reports {
        for kernel in &report.kernels {
            for finding in &kernel.findings {
                let lines: Vec<_> = finding.locations.iter().map(|site| &site.location).collect();
                if seen.insert((split_name(&kernel.name).0, &finding.message, lines)) {
                    results.push(result(&report.file, kernel, finding));
                    kinds.push(finding.kind);
                }
            }
        }
    }
    kinds.sort();
    kinds.dedup();
    let rules: Vec<Value> = kinds.into_iter().map(rule).collect();
    let notes: Vec<Value> =
        errors.iter().map(|text| json!({"level": "error", "message": {"text": text}})).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "warpcheck", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{"executionSuccessful": errors.is_empty(), "toolExecutionNotifications": notes}],
            "results": results,
        }],
    })
}
