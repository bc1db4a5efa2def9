//! Guesses limits on sizes and on their products, under which no index wraps.

use std::collections::BTreeSet;

use logic::{Node, Term};
use rustc_hash::FxHashMap;

use super::{Condition, Guesser};
use crate::convention::{Convention, wrapped};

/// The limits on one size of 32 bits and of 64. They leave room for a loop's last step.
const LARGEST_SIZE: [i128; 2] = [1 << 30, 1 << 40];

impl Guesser<'_, '_, '_> {
    /// That an input is positive and has room to grow, and that the indices made from it do not wrap.
    pub(super) fn limits(&mut self, input: Term, may_wrap: bool) -> Vec<Convention> {
        let terms = &mut self.cx.prover.terms;
        let (range, is_parameter) = (terms.range(input), !self.cx.inputs.grid.contains(&input));
        // The host's own arithmetic, such as a count of bytes in an `int`, may need more room.
        let wraps = |&term: &Term| {
            wrapped(terms, term).is_some_and(|word| terms.subterms(&[word.0]).contains(&input))
        };
        let is_scaled = terms.subterms(&[self.cx.inputs.assumed]).iter().any(wraps);
        let most =
            LARGEST_SIZE[usize::from(range.high >= 1 << 32)] >> if is_scaled { 3 } else { 0 };
        let all = [
            (range.low < 1 && range.high > 1).then_some(Convention::Positive(input)),
            (range.high > most && is_parameter).then_some(Convention::AtMost(input, most)),
            (may_wrap && range.single().is_none() && !terms.is_small(input))
                .then_some(Convention::NoWrap(input)),
        ];
        all.into_iter().flatten().collect()
    }

    /// That the products of several sizes among some terms, which are in order, are at most `most`.
    pub fn volumes(&self, all: &[Term], sizes: &[Term], most: i128) -> Vec<Condition> {
        const MOST_PRODUCTS: usize = 16;
        let terms = &self.cx.prover.terms;
        // The sizes in each monomial that a term would have, if nothing wrapped.
        let mut products: FxHashMap<Term, Vec<Vec<Term>>> = FxHashMap::default();
        for &term in all {
            let mut factorisations = match &terms[term] {
                _ if sizes.contains(&term) => vec![vec![term]],
                Node::Product(factors) => {
                    factors.iter().fold(vec![Vec::new()], |before, factor| {
                        let joined = before.iter().flat_map(|left| {
                            products[factor].iter().map(move |right| [&left[..], right].concat())
                        });
                        joined.take(MOST_PRODUCTS).collect()
                    })
                }
                Node::Sum(parts, _) => {
                    parts.iter().flat_map(|part| products[&part.0].clone()).collect()
                }
                Node::Group(inner) => products[inner].clone(),
                Node::Mod(inner, by) if terms.constant(*by) >= Some(1 << 32) => {
                    products[inner].clone()
                }
                _ => vec![Vec::new()],
            };
            factorisations.iter_mut().for_each(|product| product.sort_unstable());
            factorisations
                .sort_by_key(|product| (std::cmp::Reverse(product.len()), product.clone()));
            factorisations.dedup();
            factorisations.truncate(MOST_PRODUCTS);
            products.insert(term, factorisations);
        }
        let found: BTreeSet<&Vec<Term>> = products
            .values()
            .flatten()
            .filter(|factors| (2..=5).contains(&factors.len()))
            .collect();
        let within = |sizes: &Vec<Term>, other: &Vec<Term>| {
            sizes.len() < other.len() && sizes.iter().all(|size| other.contains(size))
        };
        let greatest = found.iter().filter(|sizes| !found.iter().any(|other| within(sizes, other)));
        let spelt = greatest.filter_map(|sizes| {
            sizes.iter().map(|&size| self.cx.name_of(size)).collect::<Option<Vec<_>>>()
        });
        spelt.take(4).map(|names| Condition::AtMost(names.join(" * "), most)).collect()
    }
}
