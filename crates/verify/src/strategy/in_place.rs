//! Whether a kernel that holds still does when an output is one of its inputs.

use kernel::*;
use logic::{Budget, Effort};
use report::Verdict;
use uniformity::Uniformity;

use crate::context::Subject;
use crate::declaration::Declaration;
use crate::diagnose::replay::Replayer;
use crate::findings::{FindingKind, InPlace};
use crate::options::Options;
use crate::proof::Proof;
use crate::specialise::{Specialised, specialise};

const MOST_PAIRS: usize = 6;

/// Tries each input with each output of the same type, unless either is `__restrict__`.
pub fn notes(
    kernel: &Kernel,
    declaration: &Declaration,
    options: &Options,
    budget: &Budget,
) -> Vec<InPlace> {
    let written = kernel.written();
    let arrays = |output: bool| {
        let regions = kernel.regions.iter().zip(&written).filter(move |entry| *entry.1 == output);
        regions.map(|region| region.0).filter(|region| {
            matches!(region.origin, Origin::Argument(..))
                && region.space == Space::Global
                && declaration.unrestricted.contains(&region.name)
        })
    };
    let kind = |region: &Region| (region.ty.bytes, std::mem::discriminant(&region.ty.kind));
    let pairs = arrays(false).flat_map(|input| arrays(true).map(move |output| (input, output)));
    let note = |(input, output): (&Region, &Region)| {
        let (input, output) = (input.name.clone(), output.name.clone());
        let aliases = vec![(input.clone(), output.clone())];
        let launch = options.launch.clone().map(|launch| host::Description {
            bytes: Vec::new(),
            pointers: Vec::new(),
            ..launch
        });
        let options = Options { aliases, launch, explain: false, ..options.without_safety() };
        let special = budget.exhaustion().is_none().then(|| specialise(kernel, &options).ok());
        let verdict = special.flatten().and_then(|special| verdict(&special, budget));
        InPlace { input, output, verdict: verdict.unwrap_or(Verdict::Unknown) }
    };
    let alike = pairs.filter(|pair| kind(pair.0) == kind(pair.1));
    alike.filter(|_| options.checks.global).take(MOST_PAIRS).map(note).collect()
}

fn verdict(special: &Specialised, budget: &Budget) -> Option<Verdict> {
    let (uniformity, options) = (&Uniformity::new(&special.kernel), &special.options);
    let mut proof = Proof::new(Subject { uniformity, options, budget }, &[]).ok()?;
    (proof.cx.effort, proof.cx.hasty) = (Effort::Moderate, true);
    let mut evidence = Replayer::new(&mut proof.cx).quick_search();
    evidence.retain(|seen| seen.incident.kind() == FindingKind::Race);
    if evidence.is_empty() {
        if proof.run() {
            return Some(proof.certificate()?.verdict());
        }
        let alarm = proof.cx.alarms.iter().find(|alarm| alarm.kind == FindingKind::Race)?.clone();
        evidence = Replayer::new(&mut proof.cx).replay(&alarm);
    }
    evidence
        .iter()
        .any(|seen| seen.incident.kind() == FindingKind::Race)
        .then_some(Verdict::Violated)
}
