//! Writes proved "holds if" conditions into the configuration, for review.

use std::collections::BTreeMap;

use report::Diagnostic;
use toml_edit::{Array, DocumentMut, Item, Table, Value};
use verify::{FileReport, KernelReport};

use crate::Config;
use crate::rule::plain_name;

const COMMENT: &str =
    "\n# Suggested: the proof needs this. Keep it only if it is true of every launch.\n";

/// The conditions for each kernel: under its template's name, if all its instances have the same.
fn conditions(reports: &[FileReport]) -> BTreeMap<String, Vec<&str>> {
    let mut templates: BTreeMap<&str, Vec<&KernelReport>> = BTreeMap::new();
    for kernel in reports.iter().flat_map(|report| &report.kernels) {
        templates.entry(verify::split_name(&kernel.name).0).or_default().push(kernel);
    }
    let mut all: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (template, kernels) in templates {
        let alike = kernels.iter().all(|kernel| kernel.holds_if == kernels[0].holds_if);
        for kernel in kernels {
            let Some(condition) = &kernel.holds_if else { continue };
            let name = plain_name(if alike { template } else { &kernel.name });
            let conditions = all.entry(glob::Pattern::escape(&name)).or_default();
            conditions.extend((!conditions.contains(&&**condition)).then_some(&**condition));
        }
    }
    all
}

/// Adds the reports' conditions to the configuration's file, and keeps the rest of it as it is.
/// Returns how many it added.
pub fn suggest(config: &Config, reports: &[FileReport]) -> Result<usize, Diagnostic> {
    let failed = |cause: &dyn ToString| {
        Diagnostic::error(format!("cannot write {}: {}", config.path.display(), cause.to_string()))
    };
    let mut document: DocumentMut = config.source.text().parse().map_err(|cause| failed(&cause))?;
    let (mut implicit, mut added) = (Table::new(), 0);
    implicit.set_implicit(true);
    let kernels = document.entry("kernels").or_insert(Item::Table(implicit));
    for (name, conditions) in conditions(reports) {
        if kernels.get(&name).is_none() {
            let mut table = Table::new();
            table.decor_mut().set_prefix(COMMENT);
            kernels[&name] =
                if kernels.is_table() { table.into() } else { table.into_inline_table().into() };
        }
        let assume = &mut kernels[&name]["assume"];
        let mut list = match assume.as_value() {
            Some(Value::Array(list)) => list.clone(),
            other => other.and_then(Value::as_str).into_iter().collect::<Array>(),
        };
        added += conditions.len();
        conditions.into_iter().for_each(|condition| list.push(condition));
        *assume = list.into();
    }
    if added > 0 {
        let text = document.to_string();
        let text = if config.source.text().is_empty() { text.trim_start() } else { &text };
        report::output::update(&config.path, text)?;
    }
    Ok(added)
}
