//! Reports as SARIF 2.1.0, in the form that GitHub's code scanning reads.

use std::collections::{HashMap, HashSet};

use kernel::{Location, Sources};
use serde_json::{Value, json};

use crate::declaration::split_name;
use crate::findings::{FileReport, Finding, FindingKind, KernelReport, kinds};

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
    json!({"physicalLocation": physical, "message": {"text": escaped(label)}})
}

fn rule(kind: FindingKind) -> Value {
    let kinds::Description { title, meaning, remedy } = kinds::describe(kind);
    json!({
        "id": kind,
        "shortDescription": {"text": title},
        "fullDescription": {"text": meaning},
        "help": {"text": remedy},
    })
}

/// A message reads brackets as a link, and braces as a placeholder.
fn escaped(text: &str) -> String {
    let text = text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    text.replace('{', "{{").replace('}', "}}")
}

/// What identifies a finding while the code around it is edited.
fn fingerprint(kernel: &KernelReport, finding: &Finding, sources: &mut Sources) -> String {
    let mut lines: Vec<String> =
        finding.locations.iter().map(|site| sources.code(&site.location)).collect();
    lines.sort();
    let identity = json!([split_name(&kernel.name).0, finding.array, lines]);
    blake3::hash(identity.to_string().as_bytes()).to_hex()[..16].to_owned()
}

fn result(file: &str, kernel: &KernelReport, finding: &Finding, fingerprint: &str) -> Value {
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
    let links = finding.locations.iter().zip(0..).skip(1);
    let links = links.map(|(site, id)| format!("[{}]({id})", escaped(&site.label)));
    let [headline, rest] = [
        vec![
            Some(format!("{} in `{}`", finding.message, kernel.name)),
            finding.locations.first().map(|site| site.label.clone()),
        ],
        vec![
            finding.launch(),
            kernel.launch.as_ref().map(|place| format!("the launch is at {place}")),
            finding.caveat.clone(),
            condition.or(finding.advice()),
        ],
    ]
    .map(|parts| {
        parts.into_iter().flatten().filter(|part| !part.is_empty()).map(|part| escaped(&part))
    });
    json!({
        "ruleId": finding.kind,
        "level": format!("{:?}", finding.severity(kernel)).to_lowercase(),
        "message": {"text": headline.chain(links).chain(rest).collect::<Vec<_>>().join("; ")},
        "locations": [main],
        "relatedLocations": places,
        "partialFingerprints": {"primaryLocationLineHash": fingerprint},
    })
}

/// One log for any number of files, and for the errors that kept others from being checked.
/// A finding that several instances, launches or architectures share is listed once. One that
/// a baseline accepts is left out, since GitHub raises an alert for a suppressed result too.
pub fn sarif(reports: &[FileReport], errors: &[String]) -> Value {
    let (mut results, mut kinds, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let (mut sources, mut twins) = (Sources::default(), HashMap::new());
    for report in reports {
        for kernel in &report.kernels {
            for finding in kernel.findings.iter().filter(|finding| !finding.accepted) {
                let lines: Vec<_> = finding.locations.iter().map(|site| &site.location).collect();
                if seen.insert((split_name(&kernel.name).0, &finding.message, lines)) {
                    let hash = fingerprint(kernel, finding, &mut sources);
                    let twin = twins.entry((hash.clone(), finding.kind)).or_insert(0);
                    *twin += 1;
                    results.push(result(&report.file, kernel, finding, &format!("{hash}:{twin}")));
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
