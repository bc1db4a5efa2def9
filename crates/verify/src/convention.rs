//! The conventions about sizes from outside, and which values they may speak of.
//!
//! This file is trusted: a proof under a condition that it admits is a `holds`. So each is of a
//! kind that docs/host-code.md lists, and is only about values that nothing in view determines.

use logic::{Effort, LEAST_LIMIT, Node, Role, Term, Terms};
use rustc_hash::FxHashSet;

use crate::context::Context;

/// How the list of the sizes that are [`Convention::NoWrap`] starts.
pub const NO_WRAP: &str = "no_wrap(";

/// A condition that may be a convention.
#[derive(Clone, Copy, PartialEq)]
pub enum Convention {
    Positive(Term),
    AtMost(Term, i128),
    /// That a size is small enough for no index to wrap. Its text is the size's name.
    NoWrap(Term),
    /// That a stride is at least as long as its row.
    Stride {
        stride: Term,
        row: Term,
    },
}

/// What a kernel does with its inputs.
#[derive(Default)]
pub struct Uses {
    /// Those that an index is multiplied by.
    scales: FxHashSet<Term>,
    /// Those that an index must stay below.
    bounds: FxHashSet<Term>,
    /// Those that an index is divided by. Each is the length of an axis.
    divisors: FxHashSet<Term>,
    /// The guards that equate a product of inputs with other inputs.
    equations: Vec<Term>,
}

/// The inputs that a term is a product or a quotient of, as it would be if nothing wrapped.
fn sizes_in(terms: &mut Terms, term: Term) -> Vec<Term> {
    // A signed word is wrapped with half its range added.
    let bias = wrapped(terms, term).map_or(0, |(inner, values)| {
        if terms.parts(inner).1.abs() == values / 2 { terms.parts(inner).1 } else { 0 }
    });
    let term = unwrapped(terms, term);
    let term = terms.offset(term, -bias);
    let operands = match terms[term] {
        Node::Div(whole, by) => vec![whole, by],
        // C's quotient is a choice by signs, of which the first way is for positive numbers.
        Node::Ite(_, positive, _) if matches!(terms[positive], Node::Div(..) | Node::Ite(..)) => {
            vec![positive]
        }
        Node::Product(ref factors) => factors.to_vec(),
        Node::Sum(ref parts, 0) if let [(product, 1..)] = parts[..] => vec![product],
        _ => return Vec::from_iter((terms.role(term) == Some(Role::Input)).then_some(term)),
    };
    operands.into_iter().flat_map(|operand| sizes_in(terms, operand)).collect()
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
                    for &factor in factors.iter() {
                        if !is_index(terms, factor) {
                            uses.scales.extend(sizes_in(terms, factor));
                        }
                    }
                }
                Node::Div(index, by) | Node::Mod(index, by) if is_index(terms, index) => {
                    uses.divisors.extend(sizes_in(terms, by))
                }
                Node::Min(a, b) if is_index(terms, a) != is_index(terms, b) => {
                    let bound = unwrapped(terms, if is_index(terms, a) { b } else { a });
                    uses.bounds.extend((terms.role(bound) == Some(Role::Input)).then_some(bound));
                }
                Node::Zero(gap) if !is_index(terms, gap) => {
                    let is_product = |&part: &Term| matches!(terms[part], Node::Product(_));
                    uses.equations
                        .extend(terms.subterms(&[gap]).iter().any(is_product).then_some(gap));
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
                        uses.bounds.extend(sizes_in(terms, bound));
                    }
                }
                _ => {}
            }
        }
        uses
    }

    /// Whether an equation such as `count == width * height` ties a stride to its row. The stride
    /// is then the length of an axis, and a condition on it could rule out every launch.
    pub fn ties(&self, terms: &Terms, stride: Term, row: Term) -> bool {
        self.equations.iter().any(|&equation| {
            let mut inputs = terms.subterms(&[equation]);
            inputs.retain(|&part| terms.role(part).is_some());
            let is_named = |side| terms.subterms(&[side]).iter().any(|part| inputs.contains(part));
            is_named(stride) && is_named(row)
        })
    }

    fn is_size(&self, input: Term) -> bool {
        [&self.scales, &self.bounds, &self.divisors].iter().any(|all| all.contains(&input))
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
        let is_plain = |input: Term| {
            is_outside(cx, input, |outside| outside.is_plain) && !is_described(cx, input)
        };
        let is_open = |size: Term| {
            (uses.is_size(size) || cx.inputs.grid.contains(&size)) && is_outside(cx, size, |_| true)
        };
        match self {
            Convention::Positive(size) => (uses.is_size(size) && is_plain(size))
                .then_some(format!("{} >= 1", cx.name_of(size)?)),
            Convention::AtMost(size, most) => (most >= LEAST_LIMIT && is_open(size))
                .then_some(format!("{} <= {most}", cx.name_of(size)?)),
            Convention::NoWrap(size) => cx.name_of(size).filter(|_| is_open(size)),
            Convention::Stride { stride, row } => {
                // One that also bounds or divides an index is the length of some axis, and one that
                // scales no index is an offset or the number of a row.
                let is_free = |input: Term| {
                    is_plain(input)
                        && uses.scales.contains(&input)
                        && !uses.divisors.contains(&input)
                        && !inputs(row).any(|size| size == input)
                        && !uses.bounds.contains(&input)
                        && is_outside(cx, input, |outside| outside.is_independent)
                };
                // A row that is as long as a computed grid is what a missing guard makes it.
                let is_exact =
                    |input| is_plain(input) && is_outside(cx, input, |size| !size.is_rounded);
                let follows_grid =
                    inputs(row).any(|input| cx.inputs.grid.contains(&input) && !is_exact(input));
                // A row of billions of elements is the range of a type, which says nothing of rows.
                let (parts, constant) = terms.parts(row);
                let is_realistic = parts
                    .iter()
                    .map(|part| part.1)
                    .chain([constant])
                    .all(|number| number.abs() <= LEAST_LIMIT);
                // A row that is one longer than a size is what `<=` in place of `<` makes it.
                let is_padded = constant > 0 && !parts.is_empty();
                let is_tied = uses.ties(terms, stride, row);
                let is_row = !follows_grid && is_realistic && !is_padded && !is_tied;
                (inputs(stride).all(is_free) && is_row).then_some(format!(
                    "{} >= {}",
                    cx.spell(stride)?,
                    cx.spell(row)?
                ))
            }
        }
    }
}
