//! Looks for inputs that meet the assumptions, without starting a solver.

use logic::{Model, Node, Role, Symbol, Term, Terms};
use rustc_hash::FxHashSet;

/// The values that are tried for an input. Sizes often have to be multiples of a power of two.
const VALUES: [i128; 7] = [0, 1, 32, 256, 2, 4, 1024];
/// How often each condition is mended, since mending one can break another.
const PASSES: usize = 6;
/// The inputs of one condition that are tried.
const MOST_INPUTS: usize = 6;

fn holds(terms: &mut Terms, formula: Term, model: &Model) -> bool {
    terms.evaluate(formula, &mut model.clone()) == Some(1)
}

/// A formula as a conjunction of parts that have no symbol in common.
pub fn independent_parts(terms: &mut Terms, formula: Term) -> Vec<Term> {
    let mut parts: Vec<(FxHashSet<Symbol>, Vec<Term>)> = Vec::new();
    for condition in terms.conjuncts(formula) {
        let symbol =
            |term| if let Node::Apply(symbol, _) = terms[term] { Some(symbol) } else { None };
        let mut symbols: FxHashSet<_> =
            terms.subterms(&[condition]).into_iter().filter_map(symbol).collect();
        let mut conditions = vec![condition];
        for (theirs, more) in
            parts.extract_if(.., |part| !part.0.is_disjoint(&symbols)).collect::<Vec<_>>()
        {
            symbols.extend(theirs);
            conditions.extend(more);
        }
        parts.push((symbols, conditions));
    }
    parts.into_iter().map(|part| terms.and(&part.1)).collect()
}

/// A solution of a formula, checked by evaluation.
pub fn solution(terms: &mut Terms, formula: Term) -> Option<Model> {
    let (mut unknowns, conditions) = (terms.subterms(&[formula]), terms.conjuncts(formula));
    unknowns.retain(|&term| terms.role(term).is_some());
    VALUES[..4].iter().find_map(|&start| {
        let first = |term: Term| {
            let wish = if terms.role(term) == Some(Role::Input) { start } else { 0 };
            (term, terms.range(term).nearest(wish))
        };
        let mut model: Model = unknowns.iter().copied().map(first).collect();
        for _ in 0..PASSES {
            if holds(terms, formula, &model) {
                return Some(model);
            }
            for &condition in &conditions {
                if !holds(terms, condition, &model) && mend(terms, condition, &mut model).is_none()
                {
                    vary(terms, condition, &mut model);
                }
            }
        }
        None
    })
}

/// Makes a condition true by another value for one input, the newest first.
fn vary(terms: &mut Terms, condition: Term, model: &mut Model) {
    let mut inputs = terms.subterms(&[condition]);
    inputs.retain(|&term| terms.role(term) == Some(Role::Input));
    for &input in inputs.iter().rev().take(MOST_INPUTS) {
        for wish in VALUES {
            let mut other = model.clone();
            other.insert(input, terms.range(input).nearest(wish));
            if holds(terms, condition, &other) {
                return *model = other;
            }
        }
    }
}

/// Makes an equation or an inequality true by changing an input that it only adds.
fn mend(terms: &mut Terms, condition: Term, model: &mut Model) -> Option<()> {
    let (Node::Zero(sum) | Node::NonNegative(sum)) = terms[condition] else { return None };
    let (excess, is_equation) =
        (terms.evaluate(sum, &mut model.clone())?, matches!(terms[condition], Node::Zero(_)));
    (excess < 0 || is_equation && excess > 0).then_some(())?;
    terms.parts(sum).0.into_iter().find_map(|(input, by)| {
        let is_free =
            terms.role(input) == Some(Role::Input) && by.abs() == 1 && (is_equation || by > 0);
        let value = model.get(&input).filter(|_| is_free)?.checked_sub(excess * by)?;
        (terms.range(input).nearest(value) == value).then(|| _ = model.insert(input, value))
    })
}
