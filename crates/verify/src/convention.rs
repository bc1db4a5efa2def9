//! The conventions about sizes from outside, and which values they may speak of.
//!
//! This file is trusted: a proof under a condition that it admits is a `holds`. So each is of a
//! kind that docs/host-code.md lists, and is only about values that nothing in view determines.

use logic::{Effort, Node, Role, Term, Terms};
use rustc_hash::FxHashSet;

use crate::context::Context;

/// A smaller limit would no longer be about wrapping, but about how a kernel is used.
const LEAST_LIMIT: i128 = 1 << 16;

/// A condition that may be a convention.
#[derive(Clone, Copy, PartialEq)]
pub enum Convention {
    Positive(Term),
    /// A limit on a size, or on a product of sizes.
    AtMost(Term, i128),
    /// That a stride is at least as long as its row.
    Stride {
        stride: Term,
        row: Term,
    },
}

/// What a kernel does with its inputs.
#[derive(Default)]
pub struct Uses {
    /// Those that an index is multiplied or divided by.
    scales: FxHashSet<Term>,
    /// Those that an index must stay below.
    bounds: FxHashSet<Term>,
}

/// Whether a term differs between threads or iterations.
pub fn is_index(terms: &Terms, term: Term) -> bool {
    let varies = |part: Term| terms.role(part).is_some_and(|role| role != Role::Input);
    terms.subterms(&[term]).into_iter().any(varies)
}

/// The word that a term wraps, with the number of its values. `__mul24` has words of 24 bits.
pub fn wrapped(terms: &Terms, term: Term) -> Option<(Term, i128)> {
    let Node::Mod(inner, by) = terms[term] else { return None };
    Some(inner).zip(terms.constant(by).filter(|&by| by >= 1 << 32 || by == 1 << 24))
}

/// A term as it would be if nothing wrapped.
pub fn unwrapped(terms: &mut Terms, mut term: Term) -> Term {
    for _ in 0..8 {
        let inner = |part: Term| match terms[part] {
            Node::Group(inner) => Some((part, inner)),
            _ => Some((part, wrapped(terms, part)?.0)),
        };
        let wraps: Vec<_> = terms.subterms(&[term]).into_iter().filter_map(inner).collect();
        if wraps.is_empty() {
            break;
        }
        term = terms.replace(term, &wraps);
    }
    term
}

impl Uses {
    /// Those in some offsets and guards.
    pub fn of(terms: &mut Terms, roots: &[Term]) -> Uses {
        let mut uses = Uses::default();
        for term in terms.subterms(roots) {
            match terms[term].clone() {
                Node::Product(factors) if is_index(terms, term) => {
                    uses.scales.extend(factors.iter())
                }
                Node::Div(index, by) | Node::Mod(index, by) if is_index(terms, index) => {
                    let by = unwrapped(terms, by);
                    if let ([(product, 1..)], 0) = (&terms.parts(by).0[..], terms.parts(by).1) {
                        uses.scales.extend(terms.factors(*product));
                    }
                }
                Node::Min(a, b) if is_index(terms, a) != is_index(terms, b) => {
                    let bound = unwrapped(terms, if is_index(terms, a) { b } else { a });
                    uses.bounds.extend((terms.role(bound) == Some(Role::Input)).then_some(bound));
                }
                Node::NonNegative(gap) => {
                    let gap = unwrapped(terms, gap);
                    let (indices, sizes): (Vec<_>, Vec<_>) =
                        terms.parts(gap).0.into_iter().partition(|part| is_index(terms, part.0));
                    let above: Vec<Term> =
                        sizes.iter().filter(|part| part.1 > 0).map(|part| part.0).collect();
                    // Of a sum, such as `start + count`, it is not known which is the size.
                    if let [bound] = above[..]
                        && indices.iter().any(|part| part.1 < 0)
                    {
                        let bound =
                            if let Node::Div(whole, _) = terms[bound] { whole } else { bound };
                        uses.bounds.extend(terms.factors(bound));
                    }
                }
                _ => {}
            }
        }
        uses
    }

    fn is_size(&self, input: Term) -> bool {
        self.scales.contains(&input) || self.bounds.contains(&input)
    }
}

/// Whether an input comes from outside, in a way that passes a test.
fn is_outside(cx: &Context<'_, '_>, input: Term, test: fn(&host::Outside) -> bool) -> bool {
    let Some(name) = cx.name_of(input) else { return false };
    let passes = |outside: &host::Outside| outside.name == name && test(outside);
    cx.subject.options.launch.as_ref().is_none_or(|launch| launch.outside.iter().any(passes))
}

/// Whether an input has several values, and nothing in view chooses among them.
pub fn is_free(cx: &mut Context<'_, '_>, input: Term) -> bool {
    let terms = &mut cx.prover.terms;
    terms.role(input) == Some(Role::Input)
        && terms.range(input).single().is_none()
        && (cx.name_of(input).is_none() || is_outside(cx, input, |_| true))
}

/// Whether one of the user's assumptions names an input.
fn is_described(cx: &Context<'_, '_>, input: Term) -> bool {
    let (options, name) = (cx.subject.options, cx.name_of(input).unwrap_or_default());
    let given = &options.assumptions[..options.assumptions.len() - options.launch_facts];
    let mut words = given
        .iter()
        .flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && !"_.[]".contains(c)));
    words.any(|word| word == name)
}

impl Convention {
    /// Whether any could apply. GPUVerify has none, and its users state their own.
    pub fn has_subject(cx: &mut Context<'_, '_>) -> bool {
        let (options, mut open) = (cx.subject.options, cx.splittable.clone());
        open.retain(|&input| cx.prover.terms.range(input).high >= LEAST_LIMIT - 1);
        !options.strict
            && !options.harmless_externals
            && open.iter().any(|&input| is_outside(cx, input, |_| true))
    }

    /// The text of a stride's condition, if it follows from what is assumed already. Algebra then
    /// has it at hand.
    pub fn implied(self, cx: &mut Context<'_, '_>) -> Option<String> {
        let Convention::Stride { stride, row } = self else { return None };
        let text = format!("{} >= {}", cx.spell(stride)?, cx.spell(row)?);
        let is_shorter = cx.prover.terms.less(stride, row);
        (is_shorter != logic::FALSE && cx.case.is_empty() && cx.refutes(is_shorter, Effort::Brief))
            .then_some(text)
    }

    /// Its text, if it is a convention.
    pub fn admit(self, cx: &Context<'_, '_>, uses: &Uses) -> Option<String> {
        let (terms, options) = (&cx.prover.terms, cx.subject.options);
        (!options.strict && !options.harmless_externals).then_some(())?;
        let inputs = |term: Term| {
            terms.subterms(&[term]).into_iter().filter(|&part| terms.role(part).is_some())
        };
        let is_launch_size =
            |input: Term| cx.inputs.grid.contains(&input) || cx.inputs.block.contains(&input);
        let is_plain = |input: Term| {
            is_outside(cx, input, |outside| outside.is_plain) && !is_described(cx, input)
        };
        match self {
            Convention::Positive(size) => (uses.is_size(size) && is_plain(size))
                .then_some(format!("{} >= 1", cx.name_of(size)?)),
            Convention::AtMost(product, most) => {
                // A block's size is small whoever chose it.
                let is_free = |input: Term| {
                    cx.inputs.block.contains(&input) || is_outside(cx, input, |_| true)
                };
                // A parameter that is only added is an offset.
                let is_size = uses.is_size(product)
                    || is_launch_size(product)
                    || terms.factors(product).len() > 1;
                (most >= LEAST_LIMIT && is_size && inputs(product).all(is_free))
                    .then_some(format!("{} <= {most}", cx.spell(product)?))
            }
            Convention::Stride { stride, row } => {
                // One that also bounds an index is the length of some axis, and one that scales no
                // index is an offset or the number of a row.
                let scales = uses.scales.iter().filter(|&&factor| !is_index(terms, factor));
                let scales: Vec<Term> = scales.flat_map(|&factor| inputs(factor)).collect();
                let is_free = |input: Term| {
                    is_plain(input)
                        && scales.contains(&input)
                        && !inputs(row).any(|size| size == input)
                        && !uses.bounds.contains(&input)
                        && is_outside(cx, input, |outside| outside.is_independent)
                };
                // A row that is as long as a computed grid is what a missing guard makes it.
                let follows_grid =
                    inputs(row).any(|input| cx.inputs.grid.contains(&input) && !is_plain(input));
                // A row of billions of elements is the range of a type, which says nothing of rows.
                let (parts, constant) = terms.parts(row);
                let is_realistic = parts
                    .iter()
                    .map(|part| part.1)
                    .chain([constant])
                    .all(|number| number.abs() <= LEAST_LIMIT);
                (inputs(stride).all(is_free) && !follows_grid && is_realistic).then_some(format!(
                    "{} >= {}",
                    cx.spell(stride)?,
                    cx.spell(row)?
                ))
            }
        }
    }
}
