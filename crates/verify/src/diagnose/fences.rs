//! Turns a race into a finding about a fence or a scope, where that is what is wrong.

use std::path::{Path, PathBuf};

use kernel::interpret::Collision;
use kernel::*;
use report::Diagnostic;

use super::chain::Chain;
use super::describe::site;
use crate::context::{Context, Subject};
use crate::findings::{FileReport, Finding, FindingKind};
use crate::handover::lost_update;

impl Finding {
    pub(super) fn relabel(&mut self, kind: FindingKind, problem: &str) {
        let (array, perhaps) = (
            self.array.as_deref().unwrap_or_default(),
            if self.confirmed { "" } else { "possible " },
        );
        (self.kind, self.message) = (kind, format!("{perhaps}{problem} for `{array}`"));
    }

    fn describe_chain(&mut self, kernel: &Kernel, chain: &Chain) {
        let Chain { signal, poll, handover, .. } = chain;
        let word = kernel[signal.region].describe(signal.offset);
        let [releases, acquires] = handover.sound_halves();
        let problem = match (handover.widened().is_ordered(), releases, acquires) {
            (true, ..) => "too narrow a scope",
            (_, false, true) => "missing release fence",
            (_, true, false) => "missing acquire fence",
            _ => "missing fences",
        };
        let narrow = handover.widened().is_ordered();
        self.relabel(
            if narrow { FindingKind::NarrowScope } else { FindingKind::MissingFence },
            problem,
        );
        let is_narrow =
            |inst: &Value| narrow && kernel.ordering(*inst).scope < memory_model::Scope::Gpu;
        let remark = |inst: Value, sound: bool, lack: &'static str| match is_narrow(&inst) {
            true => ", for its own block only",
            false if narrow || sound => "",
            false => lack,
        };
        let labels = [
            format!(
                "signals on `{word}`{}",
                remark(signal.inst, releases, ", with no release since the first access")
            ),
            format!(
                "sees the signal{}",
                remark(poll.inst, acquires, ", with no acquire before the second access")
            ),
        ];
        for (event, label) in [signal, poll].into_iter().zip(labels) {
            self.locations.push(site(kernel, event.inst, Some(event.thread), &label));
        }
        let mut fences: Vec<Value> = chain.fences.iter().copied().filter(is_narrow).collect();
        fences.sort_unstable();
        fences.dedup();
        self.locations.extend(
            fences
                .into_iter()
                .map(|fence| site(kernel, fence, None, "this fence is for its own block only")),
        );
        self.litmus = Some(handover.litmus(chain.details));
    }
}

/// Says what is wrong with the signals between two accesses, if that is why they race.
pub fn explain(
    cx: &Context<'_, '_>,
    finding: &mut Finding,
    insts: [Value; 2],
    seen: Option<(&Collision, Option<&Chain>)>,
) {
    let (kernel, Subject { uniformity, .. }) = (cx.kernel, cx.subject);
    let unfenced = cx.hints.unfenced.contains(&cx.lines(insts));
    let spins =
        |chain: &&Chain| Polling::spins(kernel, &uniformity.flow, chain.poll.inst).is_some();
    if insts.iter().all(|&inst| kernel.ordering(inst).is_strong())
        && uniformity.polling.tolerates(kernel, insts, Distance::Block)
    {
        finding.relabel(FindingKind::NarrowScope, "too narrow a scope");
        let orderings = insts.map(|inst| kernel.ordering(inst));
        let distance = |collision: &Collision| {
            kernel.distance([collision.first.thread.block, collision.second.thread.block])
        };
        finding.litmus = seen.map(|seen| lost_update(orderings, distance(seen.0)));
    } else if let Some(chain) = seen
        .and_then(|seen| seen.1)
        .filter(|chain| (unfenced || spins(chain)) && !chain.handover.is_ordered())
    {
        finding.describe_chain(kernel, chain);
    } else if unfenced {
        finding.relabel(FindingKind::MissingFence, "missing fence");
    }
}

/// Writes each kernel's different litmus tests to a folder, and returns their paths.
pub fn save_litmus_tests(
    reports: &[FileReport],
    folder: &Path,
) -> Result<Vec<PathBuf>, Diagnostic> {
    let mut saved: Vec<(String, &String, PathBuf)> = Vec::new();
    for kernel in reports.iter().flat_map(|report| &report.kernels) {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let stem: String = kernel.name.chars().map(plain).take(100).collect();
        for test in kernel.findings.iter().filter_map(|finding| finding.litmus.as_ref()) {
            let namesakes: Vec<_> = saved.iter().filter(|file| file.0 == stem).collect();
            if namesakes.iter().all(|file| file.1 != test) {
                let number = if namesakes.is_empty() {
                    String::new()
                } else {
                    format!("-{}", namesakes.len() + 1)
                };
                let path = folder.join(format!("{stem}{number}.litmus"));
                std::fs::create_dir_all(folder).map_err(|cause| {
                    Diagnostic::error(format!("cannot write {}: {cause}", path.display()))
                })?;
                report::output::write(&path, test)?;
                saved.push((stem.clone(), test, path));
            }
        }
    }
    Ok(saved.into_iter().map(|file| file.2).collect())
}
