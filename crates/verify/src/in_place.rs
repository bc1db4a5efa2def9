//! Whether a kernel that holds still does when an output is one of its inputs.

use std::path::Path;
use std::time::Instant;

use kernel::*;
use report::Verdict;
use uniformity::Uniformity;

use crate::declaration::Declaration;
use crate::logic::Effort;
use crate::proof::{Proof, Subject};
use crate::specialise::{Specialised, specialise};
use crate::{FindingKind, InPlace, Options};

const MOST_PAIRS: usize = 6;

/// Tries each input with each output of the same type, unless either is `__restrict__`.
pub fn notes(
    kernel: &Kernel,
    declaration: &Declaration,
    options: &Options,
    solver: &Path,
    deadline: Instant,
) -> Vec<InPlace> {
    let written = kernel.written();
    let arrays = |output: bool| {
        let regions = kernel.regions.iter().zip(&written).filter(move |own| *own.1 == output);
        regions.map(|own| own.0).filter(|region| {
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
        let options = Options { aliases, recorded: Vec::new(), ..options.clone() };
        let special = (Instant::now() < deadline).then(|| specialise(kernel, &options).ok());
        let verdict = special.flatten().and_then(|special| verdict(&special, solver, deadline));
        InPlace { input, output, verdict: verdict.unwrap_or(Verdict::Unknown) }
    };
    let alike = pairs.filter(|pair| kind(pair.0) == kind(pair.1));
    alike.filter(|_| options.checks.global).take(MOST_PAIRS).map(note).collect()
}

fn verdict(special: &Specialised, solver: &Path, deadline: Instant) -> Option<Verdict> {
    let (uniformity, options) = (&Uniformity::new(&special.kernel), &special.options);
    let subject = Subject { uniformity, options, solver, deadline, effort: Effort::Moderate };
    let mut proof = Proof::new(subject, &[]).ok()?;
    let mut evidence = proof.quick_search();
    evidence.retain(|seen| seen.event.kind() == FindingKind::Race);
    if evidence.is_empty() {
        proof.hasty = true;
        proof.run();
        if proof.succeeded() {
            return Some(Verdict::Holds);
        }
        let doubt = proof.doubts.iter().find(|doubt| doubt.kind == FindingKind::Race)?.clone();
        evidence = proof.replay(&doubt);
    }
    evidence.iter().any(|seen| seen.event.kind() == FindingKind::Race).then_some(Verdict::Violated)
}
