//! Kinds of finding that a project allows.
//!
//! An allowed fault may hide others, so it is not just left out of the report. The kernel is verified
//! again as if it were mended, and that verdict counts.

use kernel::*;
use memory_model::{Order, Scope};
use report::Verdict;

use crate::error::Error;
use crate::findings::{Finding, FindingKind, KernelReport};
use crate::options::Options;

impl FindingKind {
    /// The kinds that `allow` can make notes. After any other, nothing is known of what a kernel does.
    pub const ALLOWABLE: [FindingKind; 13] = {
        use FindingKind::*;
        [
            MissingSyncwarp,
            MissingProxyFence,
            MissingTensorFence,
            MissingFence,
            NarrowScope,
            Race,
            KernelRace,
            OutOfBounds,
            Assertion,
            Misaligned,
            DivisionByZero,
            IndexOverflow,
            UnwrittenRead,
        ]
    };

    /// The assumption that allowing it makes.
    pub(crate) fn allowance(self) -> String {
        format!("`{self}` does no harm, as `allow` says")
    }
}

/// Whether all named lanes pass an instruction together, though it promises no order of memory.
fn converges(op: Op) -> bool {
    op.is_warp_wide() && op != Op::WarpSync
}

/// An instruction with every scope as wide as it can be.
fn widened(op: Op) -> Op {
    let wide = |ordering: Ordering| Ordering { scope: ordering.scope.max(Scope::Gpu), ..ordering };
    let access = |access: Access| match access.strength {
        Strength::BlockAtomic => {
            Access { strength: Strength::Atomic, ordering: wide(access.ordering), ..access }
        }
        _ => access,
    };
    match op {
        Op::Load(how) => Op::Load(access(how)),
        Op::Store(how) => Op::Store(access(how)),
        Op::Atomic(how, update) => Op::Atomic(access(how), update),
        Op::Fence(fence) => Op::Fence(Fence { ordering: wide(fence.ordering), ..fence }),
        Op::Signal(Signal::Arrive { relaxed, drops, .. }) => {
            Op::Signal(Signal::Arrive { relaxed, drops, cluster: true })
        }
        Op::Signal(Signal::Await { relaxed, .. }) => {
            Op::Signal(Signal::Await { relaxed, cluster: true })
        }
        op => op,
    }
}

/// The kernel with all the synchronisation that a kind of finding asks for.
fn mended(kernel: &Kernel, kind: FindingKind) -> Kernel {
    kernel.rewritten(&|b, value, read| {
        let Inst { op, ref args, width, .. } = kernel[value];
        let copy = |b: &mut Builder, op: Op| {
            let args: Vec<Value> = args.iter().map(|&arg| read(b, arg)).collect();
            b.push(op, &args, width)
        };
        match kind {
            FindingKind::MissingSyncwarp if converges(op) => {
                let (result, mask) = (copy(b, op), read(b, args[0]));
                b.push(Op::WarpSync, &[mask], 0);
                Some(result)
            }
            FindingKind::MissingProxyFence if op.queue().is_some_and(Queue::is_proxied) => {
                b.push(Op::Signal(Signal::ProxyFence(Fences::ALL)), &[], 0);
                Some(copy(b, op))
            }
            FindingKind::MissingTensorFence if op.effects().orders => {
                b.push(Op::Signal(Signal::BeforeSync), &[], 0);
                let result = copy(b, op);
                b.push(Op::Signal(Signal::AfterSync), &[], 0);
                Some(result)
            }
            FindingKind::MissingFence
                if op.access().is_some_and(|access| access.ordering.is_strong()) =>
            {
                let (ordering, opcode) =
                    (Ordering { order: Order::Sc, scope: Scope::Sys }, b.name("fence.sc.sys"));
                let fence = Op::Fence(Fence {
                    kind: FenceKind::Memory,
                    ordering,
                    spaces: Fences::ALL,
                    opcode,
                });
                b.push(fence, &[], 0);
                let result = copy(b, op);
                b.push(fence, &[], 0);
                Some(result)
            }
            FindingKind::NarrowScope if widened(op) != op => Some(copy(b, widened(op))),
            _ => None,
        }
    })
}

/// Changes a kernel or its checks, so that there is no finding of a kind.
fn relax(kernel: &mut Kernel, options: &mut Options, kind: FindingKind) {
    let checks = &mut options.checks;
    match kind {
        FindingKind::Race => (checks.shared, checks.global) = (false, false),
        FindingKind::OutOfBounds => checks.bounds = false,
        FindingKind::Assertion => checks.assertions = false,
        FindingKind::Misaligned => checks.alignment = false,
        FindingKind::DivisionByZero => checks.division = false,
        FindingKind::IndexOverflow => checks.overflow = false,
        FindingKind::UnwrittenRead => checks.unwritten = false,
        _ => *kernel = mended(kernel, kind),
    }
}

fn lines(finding: &Finding) -> Vec<(&str, u32)> {
    let mut lines: Vec<_> =
        finding.locations.iter().map(|site| (&*site.location.file, site.location.line)).collect();
    lines.sort_unstable();
    lines
}

/// Whether a `__syncwarp` could order a race: its threads share a warp, or a lane may speak for its warp.
fn may_lack_syncwarp(kernel: &Kernel, finding: &Finding) -> bool {
    let (Some(witness), [a, b]) = (&finding.witness, &finding.locations[..]) else { return false };
    let launch = interpret::Launch::new(witness.grid, witness.block);
    let [a, b] =
        [a, b].map(|site| site.thread.map(|id| (id.block, launch.rank(id.thread) / WARP as usize)));
    finding.kind == FindingKind::Race
        && finding.is_real()
        && (a == b || kernel.has_partial_barriers())
}

/// Gives a kind of their own to the races that only lanes which have converged are in. Returns the
/// report that shows it, of the mended kernel.
fn name_missing_syncwarps(
    kernel: &Kernel,
    report: &mut KernelReport,
    attempt: impl FnOnce(&Kernel) -> Result<KernelReport, Error>,
) -> Option<KernelReport> {
    let is_candidate = |finding: &Finding| may_lack_syncwarp(kernel, finding);
    (report.findings.iter().any(is_candidate)
        && kernel.insts.iter().any(|inst| converges(inst.op)))
    .then_some(())?;
    let after = attempt(&mended(kernel, FindingKind::MissingSyncwarp)).ok()?;
    let is_cut_short = after
        .findings
        .iter()
        .any(|finding| matches!(finding.kind, FindingKind::Limit | FindingKind::Unsupported));
    for finding in
        report.findings.iter_mut().filter(|finding| is_candidate(finding) && !is_cut_short)
    {
        if !after
            .findings
            .iter()
            .any(|other| !other.kind.is_note() && lines(other) == lines(finding))
        {
            let array = finding.array.as_deref().unwrap_or_default();
            finding.kind = FindingKind::MissingSyncwarp;
            finding.message =
                format!("lanes that have converged race on `{array}`, with no `__syncwarp`");
        }
    }
    Some(after)
}

/// Verifies a kernel, and again for each allowed kind of fault that it has.
pub fn verify(
    kernel: &Kernel,
    options: &Options,
    attempt: impl Fn(&Kernel, &Options) -> Result<KernelReport, Error>,
) -> Result<KernelReport, Error> {
    let mut report = attempt(kernel, options)?;
    let mut synchronised = name_missing_syncwarps(kernel, &mut report, |mended| {
        attempt(mended, &Options { in_place: false, ..options.clone() })
    });
    if options.allowed.is_empty() {
        return Ok(report);
    }
    let (mut kernel, mut options, mut notes, mut granted) =
        (kernel.clone(), options.clone(), Vec::new(), Vec::new());
    while report.verdict != Verdict::Holds {
        let is_new = |kind: &FindingKind| options.allowed.contains(kind) && !granted.contains(kind);
        let Some(kind) = report.findings.iter().map(|finding| finding.kind).find(is_new) else {
            break;
        };
        let excused = report.findings.into_iter().filter(|finding| finding.kind == kind);
        notes.extend(excused.map(|finding| Finding { accepted: true, fix: None, ..finding }));
        granted.push(kind);
        relax(&mut kernel, &mut options, kind);
        report = match synchronised.take().filter(|_| kind == FindingKind::MissingSyncwarp) {
            Some(known) => known,
            None => attempt(&kernel, &options)?,
        };
        if !granted.contains(&FindingKind::MissingSyncwarp) {
            synchronised =
                name_missing_syncwarps(&kernel, &mut report, |mended| attempt(mended, &options));
        }
    }
    report.assumptions.extend(granted.iter().map(|kind| kind.allowance()));
    report.findings.extend(notes);
    Ok(report)
}
