//! Says how much of each array of unknown size a kernel needs.

use kernel::*;
use logic::{Prover, Term};
use rustc_hash::FxHashMap;

use crate::context::Context;
use crate::convention::unwrapped;

/// No extent is sought for an array with more different accesses than this.
const MOST_ACCESSES: usize = 48;
/// An extent is the greatest of at most this many polynomials.
const MOST_POLYNOMIALS: usize = 3;

/// For each array from outside that no index was held to, words for what was not checked.
pub fn needed_extents(cx: &mut Context<'_, '_>) -> Vec<String> {
    let (kernel, options) = (cx.kernel, cx.subject.options);
    let pointers = options.launch.iter().flat_map(|launch| &launch.pointers);
    let is_sized = |origin: &Origin| {
        let mut known = pointers.clone().filter(|pointer| pointer.remaining.is_some());
        known.any(|pointer| *origin == Origin::Argument(pointer.slot.0, pointer.slot.1))
            || kernel.allocations.iter().any(|allocation| allocation.origin == *origin)
    };
    let mut accessed = vec![false; kernel.regions.len()];
    for inst in kernel.values().filter(|&inst| kernel.is_global_access(inst)) {
        kernel.targets(inst).iter().for_each(|region| accessed[region.index()] = true);
    }
    let mut texts = Vec::new();
    for (id, region) in (0..).map(RegionId).zip(&kernel.regions) {
        let is_outside = matches!(region.origin, Origin::Argument(..) | Origin::Indirect(_));
        let is_open = region.bytes.is_none() && !is_sized(&region.origin);
        if options.checks.bounds && accessed[id.index()] && is_outside && is_open {
            let extent = Prover::within_limits(cx, |cx| &mut cx.prover, |cx| extent(cx, id));
            let needs =
                extent.flatten().map_or(String::new(), |text| format!(" (it needs {text})"));
            texts.push(format!("bounds of `{}`{needs}", region.name));
        }
    }
    texts
}

/// The elements that cover all accesses to a region, if sizes are positive and no index wraps.
fn extent(cx: &mut Context<'_, '_>, region: RegionId) -> Option<String> {
    let (summary, terms) = (cx.summary.clone(), &mut cx.prover.terms);
    // Of accesses that differ by a constant, only the last matters.
    let mut ends: FxHashMap<(Term, Term), i128> = FxHashMap::default();
    for event in summary.events.iter().filter(|event| event.region == region) {
        let constant = terms.parts(event.offset).1;
        let end = ends
            .entry((terms.offset(event.offset, -constant), event.point.path))
            .or_insert(i128::MIN);
        *end = (*end).max(constant + i128::from(event.bytes));
    }
    let mut ends: Vec<_> =
        Some(ends).filter(|ends| ends.len() <= MOST_ACCESSES)?.into_iter().collect();
    ends.sort_unstable();
    let outer = terms.mark();
    for &input in &cx.splittable {
        let positive = terms.range(input).nearest(1);
        let at_least = terms.offset(input, -positive.max(0));
        let is_positive = terms.non_negative(at_least);
        if positive >= 0 {
            terms.assume(is_positive);
        }
    }
    let greatest = terms.tentatively(|terms| {
        let mut greatest: Vec<Term> = Vec::new();
        for ((offset, path), end) in ends {
            let [offset, path] = [offset, path].map(|term| unwrapped(terms, term));
            let (mark, end) = (terms.mark(), terms.offset(offset, end));
            let top = (0..2).all(|_| terms.assume(path)).then(|| terms.greatest(end));
            terms.restore(mark);
            let Some(top) = top else { continue };
            let (top, mut covers) = (top?, |a: Term, b: Term| {
                let gap = terms.sub(a, b);
                terms.is_natural(gap)
            });
            if !greatest.iter().any(|&known| covers(known, top)) {
                greatest.retain(|&known| !covers(top, known));
                greatest.push(top);
            }
        }
        Some(greatest).filter(|all| (1..=MOST_POLYNOMIALS).contains(&all.len()))
    });
    terms.restore(outer);
    let (greatest, size) = (greatest?, i128::from(cx.kernel[region].element().bytes));
    let numbers = greatest.iter().flat_map(|&top| {
        let (parts, constant) = terms.parts(top);
        parts.into_iter().map(|part| part.1).chain([constant])
    });
    let numbers: Vec<i128> = numbers.collect();
    // Such a number is the range of a type, and says nothing about the kernel.
    numbers
        .iter()
        .all(|number| number.abs() < 1 << 31 || greatest.iter().all(|&top| is_fixed(cx, top)))
        .then_some(())?;
    let is_whole = size > 1 && numbers.iter().all(|number| number % size == 0);
    let spell = |top: Term| {
        let count = cx.prover.terms.div_by(top, if is_whole { size } else { 1 });
        cx.spell(count)
    };
    let counts: Vec<String> = greatest.into_iter().map(spell).collect::<Option<_>>()?;
    let count =
        if let [only] = &counts[..] { only.clone() } else { format!("max({})", counts.join(", ")) };
    let (unit, plural) =
        (if is_whole { "element" } else { "byte" }, if count == "1" { "" } else { "s" });
    Some(format!("{count} {unit}{plural}"))
}

/// Whether an extent is a number because the whole launch is fixed.
fn is_fixed(cx: &Context<'_, '_>, extent: Term) -> bool {
    let (terms, summary) = (&cx.prover.terms, &cx.summary);
    let offsets: Vec<Term> = summary.events.iter().map(|event| event.offset).collect();
    let is_known = |term: Term| {
        use logic::Role::*;
        matches!(terms.role(term), None | Some(Coordinate | Counter))
    };
    terms.constant(extent).is_some()
        && cx.inputs.grid.iter().all(|&size| terms.constant(size).is_some())
        && terms.subterms(&offsets).into_iter().all(is_known)
}
