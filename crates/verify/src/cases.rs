//! Proposes splits of the inputs under which a proof is easier. The proof checks that they cover all.

use logic::{Node, Range, Term};

use crate::context::{Case, Context};

/// An assumption's arithmetic may wrap for a parameter beyond this.
const HUGE: i128 = 1 << 40;

pub fn proposals(cx: &mut Context<'_, '_>) -> Vec<Vec<Case>> {
    [powers(cx), magnitudes(cx)].concat()
}

/// The inputs within some terms that can be split, each with its range.
fn inputs_in(cx: &mut Context<'_, '_>, roots: &[Term]) -> Vec<(usize, Range)> {
    let mut found = Vec::new();
    for term in cx.prover.terms.subterms(roots) {
        if let Some(input) =
            cx.name_of(term).and(cx.splittable.iter().position(|&known| known == term))
        {
            found.push((input, cx.prover.terms.range(term)));
        }
    }
    found.retain(|(_, range)| range.single().is_none());
    found
}

/// Each value of an input that may be assumed to be a power of two. Constants make masks, shifts
/// and strides linear.
fn powers(cx: &mut Context<'_, '_>) -> Vec<Vec<Case>> {
    let terms = &cx.prover.terms;
    let mut doubling = terms.conjuncts(cx.inputs.assumed);
    doubling.retain(|&part| {
        terms.subterms(&[part]).iter().any(|&term| {
            matches!(&terms[term], Node::Bits(..))
                || matches!(&terms[term], Node::And(cases) if cases.len() > 4)
        })
    });
    let split = |(input, range): (usize, Range)| {
        let mut values: Vec<i128> = (0..64).map(|bits| 1 << bits).chain([0]).collect();
        values.extend((!values.contains(&range.low)).then_some(range.low));
        values.retain(|&value| range.nearest(value) == value);
        values.into_iter().map(|value| Case { input, range: Range::exactly(value) }).collect()
    };
    inputs_in(cx, &doubling).into_iter().map(split).collect()
}

/// Sets apart the huge values of a wide parameter.
fn magnitudes(cx: &mut Context<'_, '_>) -> Vec<Vec<Case>> {
    let terms = &cx.prover.terms;
    let mut wraps = terms.subterms(&[cx.inputs.assumed]);
    wraps
        .retain(|&term| matches!(terms[term], Node::Mod(_, by) if terms.constant(by) > Some(HUGE)));
    let split = |(input, range): (usize, Range)| {
        let is_mixed = range.magnitude() > HUGE && range.nearest(0).abs() <= HUGE;
        let parts = [(-HUGE, HUGE), (HUGE + 1, range.high), (range.low, -HUGE - 1)];
        let parts = parts.into_iter().filter(|(low, high)| low <= high);
        is_mixed.then(|| {
            parts.map(|(low, high)| Case { input, range: Range::new(low, high) }).collect()
        })
    };
    inputs_in(cx, &wraps).into_iter().filter_map(split).collect()
}
