//! Turns a finished search into a report.

use kernel::*;
use logic::SECOND;
use report::Verdict;

use super::Search;
use crate::assumption::Assumption;
use crate::context::{Context, Subject};
use crate::diagnose::replay::Evidence;
use crate::diagnose::{barrier_fix, describe, explanation, fence_fix};
use crate::findings::{Finding, FindingKind, KernelReport};

/// The steps for finding the fences that mend a kernel, and for finding a barrier.
const FIX_STEPS: [u64; 2] = [20 * SECOND, 2 * SECOND];

impl Search<'_, '_> {
    pub(super) fn report(&self) -> KernelReport {
        let Context { kernel, subject: subject @ Subject { options, .. }, .. } = self.proof.cx;
        let certificate =
            self.proof.certificate().or_else(|| self.restricted.as_ref()?.certificate());
        // Where plausible inputs leave alarms, the others would only distract.
        let shown = self
            .restricted
            .as_ref()
            .filter(|proof| !proof.succeeded() && !proof.cx.alarms.is_empty());
        let shown = shown.unwrap_or(&self.proof);
        let mut findings = describe::findings(&shown.cx, &self.evidence);
        findings.extend(self.proof.cut_short.map(Finding::exhausted));
        if kernel.always_traps() {
            findings.push(Finding::limit(
                "the kernel does nothing but trap on this architecture; try `--arch`",
            ));
        }
        let is_violation =
            |finding: &Finding| finding.is_real() && (options.strict || !finding.kind.is_note());
        let verdict = match &certificate {
            _ if findings.iter().any(is_violation) => Verdict::Violated,
            Some(certificate) => certificate.verdict(),
            None => Verdict::Unknown,
        };
        if verdict == Verdict::Unknown {
            findings.extend(missing_shapes(&shown.cx));
        }
        let holds_if = certificate
            .as_ref()
            .map(|proved| proved.guesses().join(" && "))
            .filter(|all| !all.is_empty());
        if holds_if.is_none() {
            let guesses = self.restricted.as_ref().map_or(&[][..], |proof| &proof.cx.guesses);
            suggest_fix(subject, guesses, &self.evidence, &mut findings);
        }
        let assumptions = certificate
            .as_ref()
            .map_or(self.proof.ledger.assumptions(), |proved| proved.assumptions());
        let (omitted, assumptions): (Vec<_>, Vec<_>) = (assumptions.iter())
            .filter(|assumption| !matches!(assumption, Assumption::Guessed(_)))
            .partition(|assumption| matches!(assumption, Assumption::NotChecked(_)));
        let [omitted, assumptions] = [omitted, assumptions]
            .map(|list| list.into_iter().map(Assumption::to_string).collect::<Vec<_>>());
        let is_listed = options.explain || verdict == Verdict::Unknown;
        KernelReport {
            location: kernel.places.locate(kernel.place),
            verdict,
            assumptions,
            not_checked: [options.checks.skipped(), omitted].concat(),
            holds_if: holds_if.filter(|_| verdict != Verdict::Violated),
            is_stub: kernel.always_traps(),
            obligations: if is_listed {
                explanation::list(shown, options.explain)
            } else {
                Vec::new()
            },
            ..KernelReport::undecided(&kernel.name, &kernel.symbol, findings)
        }
    }
}

/// Asks for the extents of each box that may overlap another for all that is known.
fn missing_shapes(cx: &Context<'_, '_>) -> Vec<Finding> {
    let is_racy = |map: &str| {
        let mut races = cx.faults().filter(|alarm| alarm.kind == FindingKind::Race);
        races.any(|alarm| {
            let copies = |&inst: &Value| {
                matches!(cx.kernel[inst].op, Op::Span(Access { space: Space::Image, .. }, _))
            };
            let names = |region: RegionId| {
                cx.kernel[region].name.contains(map.split(['+', '|']).next().unwrap_or(map))
            };
            alarm.insts.iter().any(copies) && alarm.region.is_some_and(names)
        })
    };
    let ask = |presumption: &Presumption| match presumption {
        Presumption::BoxShape(map, shape) if shape.extents.is_empty() && is_racy(map) => {
            Some(Finding::limit(&format!(
                "boxes of `{map}` may overlap; give their extents and an element's bytes, as in `--box {map}=64x32:4`"
            )))
        }
        _ => None,
    };
    cx.kernel.presumptions.iter().filter_map(ask).collect()
}

/// Gives the first finding about a fence, or else the first race, a change that mends the kernel.
fn suggest_fix(
    subject: Subject<'_, '_>,
    guesses: &[Assumption],
    evidence: &[Evidence],
    findings: &mut [Finding],
) {
    let [for_fences, for_barrier] = FIX_STEPS.map(|steps| subject.budget.share(steps));
    let about_fence = |finding: &&mut Finding| {
        matches!(finding.kind, FindingKind::MissingFence | FindingKind::NarrowScope)
    };
    let is_race =
        |seen: &&Evidence| seen.incident.kind() == FindingKind::Race && seen.is_violation();
    if let Some(finding) = findings.iter_mut().find(about_fence) {
        let chains = evidence.iter().filter_map(|seen| seen.chain.as_ref());
        let linked = chains
            .flat_map(|chain| [&[chain.signal.inst, chain.poll.inst], &chain.fences[..]].concat());
        let suspects: Vec<Value> =
            evidence.iter().flat_map(|seen| seen.incident.insts()).chain(linked).collect();
        finding.fix =
            fence_fix::find_fences(Subject { budget: &for_fences, ..subject }, guesses, &suspects);
    } else if let Some(race) = evidence.iter().find(is_race)
        && let Some(finding) = findings
            .iter_mut()
            .find(|finding| finding.kind == FindingKind::Race && finding.is_real())
    {
        finding.fix = barrier_fix::find_barrier(
            Subject { budget: &for_barrier, ..subject },
            guesses,
            &race.incident,
        );
    }
}
