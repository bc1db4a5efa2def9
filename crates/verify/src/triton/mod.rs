//! What Triton's compiler adds to a kernel, and its author never wrote.

mod replicas;
mod scalars;

use std::collections::BTreeSet;

use kernel::{BlockId, Claim, Exit, Inst, Kernel, Op, RegionId, Value};
use report::Verdict;

use self::replicas::Agreement;
use crate::assumption::Assumption;
use crate::error::Error;
use crate::findings::{Finding, FindingKind, KernelReport};
use crate::options::{Engines, Options};
use crate::preconditions;

/// The one array in which the compiler keeps all that threads exchange.
const SHARED: &str = "global_smem";

/// The kernel with each branch to a failed `assert` as a claim about the branch's condition, or as an
/// assumption if that is a precondition. A simulation would follow both ways of the branch in each thread.
fn with_straight_assertions(kernel: &Kernel, options: &Options) -> Option<Kernel> {
    let failure = |block: BlockId| {
        let mut effects = kernel[block]
            .insts
            .iter()
            .map(|&value| &kernel[value])
            .filter(|inst| !inst.op.is_pure());
        let (claim, end) = (effects.next()?, effects.next()?);
        let is_checked = claim.op == Op::Assert(Claim::Assertion) && options.checks.assertions;
        let is_failure = (is_checked || claim.op == Op::Assume(true))
            && kernel.constant(claim.args[0]) == Some(0);
        (is_failure && end.op == Op::Trap).then_some(claim)
    };
    let mut straight = kernel.clone();
    for block in kernel.block_ids() {
        let Exit::Branch(test, yes, no) = kernel[block].exit else { continue };
        let (claim, passes) = match (failure(yes), failure(no)) {
            (Some(claim), None) => (claim, 0),
            (None, Some(claim)) => (claim, 1),
            _ => continue,
        };
        let mut append = |op: Op, args: &[Value], width: u8| {
            let (value, end) = (Value(straight.insts.len() as u32), straight[block].insts.len());
            straight.insert(block, end, Inst { op, args: args.into(), width, place: claim.place });
            value
        };
        let way = append(Op::Const(passes), &[], 1);
        let holds = append(Op::Compare(kernel::Compare::Equal), &[test, way], 1);
        append(claim.op, &[holds], 0);
        straight.blocks[block.index()].exit = Exit::Branch(way, yes, no);
    }
    (straight.insts.len() > kernel.insts.len()).then(|| straight.rewritten(&|_, _, _| None))
}

/// A simulation takes threads that store to one address at once to store one value. That assumption goes
/// where it is proved, and does not count where the kernel's data makes the threads meet.
fn prove_replicas(kernel: &Kernel, report: &mut KernelReport) {
    let text = Assumption::TritonReplicas.to_string();
    let shared = kernel.regions.iter().position(|region| region.name == SHARED);
    let is_used = report.verdict == Verdict::Holds && report.assumptions.contains(&text);
    let Some(shared) = shared.filter(|_| is_used) else { return };
    match replicas::agreement(kernel, RegionId(shared as u32)) {
        Agreement::Proved => report.assumptions.retain(|other| *other != text),
        Agreement::Open => {}
        Agreement::Scattered => {
            report.verdict = Verdict::Unknown;
            report.findings.push(Finding::limit(
                "loaded indices may make threads store different values to one shared address",
            ));
        }
    }
}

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
    let attempt = |kernel: &Kernel, options: &Options| {
        let straight = |kernel: &Kernel| {
            attempt(with_straight_assertions(kernel, options).as_ref().unwrap_or(kernel), options)
        };
        match preconditions::assumed(kernel, options).map(|assumed| straight(&assumed)) {
            None | Some(Err(Error::Contradiction(_))) => straight(kernel),
            Some(result) => result,
        }
    };
    let pointers = options.launch.as_ref().map_or(&[][..], |launch| &launch.pointers);
    let allocations: BTreeSet<usize> = pointers.iter().map(|pointer| pointer.allocation).collect();
    let overlap = allocations.len() < pointers.len() || !options.aliases.is_empty();
    let thinned = kernel.without_unused_loads(overlap);
    let racing = thinned.as_ref().unwrap_or(kernel);
    // That form is only for a proof: a replay of it would trap.
    let general =
        scalars::shared_by_blocks(racing).filter(|_| options.checks.global).and_then(|general| {
            let engines = Engines { replay: false, ..options.engines };
            attempt(&general, &Options { engines, timeout: options.timeout / 2, ..options.clone() })
                .ok()
        });
    let proved = general.filter(|report| report.verdict == Verdict::Holds);
    let mut report = proved.map_or_else(|| attempt(racing, options), Ok)?;
    if thinned.is_some() && report.verdict == Verdict::Holds && options.checks.bounds {
        let checks = options.checks.after_races(kernel);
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
    prove_replicas(kernel, &mut report);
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
