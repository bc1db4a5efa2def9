//! What Triton's compiler adds to a kernel, and its author never wrote.

use std::collections::BTreeSet;

use kernel::Kernel;
use report::Verdict;

use crate::error::Error;
use crate::findings::{FindingKind, KernelReport};
use crate::options::{Checks, Options};

/// The one array in which the compiler keeps all that threads exchange.
const SHARED: &str = "global_smem";

/// Verifies a kernel. If its block is fixed, as Triton's are, a load whose value its thread never
/// uses races with nothing, and need only stay within its array.
pub fn verify(
    kernel: &Kernel,
    options: &Options,
    attempt: impl Fn(&Kernel, &Options) -> Result<KernelReport, Error>,
) -> Result<KernelReport, Error> {
    if options.strict || kernel.opencl || kernel.required_block.is_none() {
        return attempt(kernel, options);
    }
    let pointers = options.launch.as_ref().map_or(&[][..], |launch| &launch.pointers);
    let allocations: BTreeSet<usize> = pointers.iter().map(|pointer| pointer.allocation).collect();
    let overlap = allocations.len() < pointers.len() || !options.aliases.is_empty();
    let thinned = kernel.without_unused_loads(overlap);
    let mut report = attempt(thinned.as_ref().unwrap_or(kernel), options)?;
    if thinned.is_some() && report.verdict == Verdict::Holds && options.checks.bounds {
        let checks = Checks { shared: false, global: false, assertions: false, ..options.checks };
        let bounds = attempt(kernel, &Options { checks, in_place: false, ..options.clone() })?;
        let seconds = report.seconds + bounds.seconds;
        report = match bounds.verdict {
            Verdict::Holds => {
                let mut assumptions = report.assumptions;
                let more: Vec<String> = bounds
                    .assumptions
                    .into_iter()
                    .filter(|text| !assumptions.contains(text))
                    .collect();
                assumptions.extend(more);
                KernelReport { assumptions, seconds, ..report }
            }
            _ => KernelReport { not_checked: report.not_checked, seconds, ..bounds },
        };
    }
    report.findings.retain(|finding| {
        finding.kind != FindingKind::SameValueWrites || finding.array.as_deref() != Some(SHARED)
    });
    for finding in &mut report.findings {
        finding.message = finding.message.replace(&format!("`{SHARED}`"), "shared memory");
        for site in &mut finding.locations {
            if let Some((what, offset)) = site.label.split_once(&format!("`{SHARED}+")) {
                site.label =
                    format!("{what}byte {} of shared memory", offset.trim_end_matches('`'));
            }
        }
    }
    Ok(report)
}
