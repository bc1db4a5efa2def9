//! Guesses what is true of a tensor: its strides nest, and its sizes have a modest product.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{Condition, Guesser};
use logic::{Node, Role, Term};

/// One axis of an offset.
struct Axis {
    stride: Term,
    index: Term,
    /// What the index is less than, if that is known.
    extent: Option<Term>,
}

impl Guesser<'_, '_, '_> {
    /// Conditions under which a sum of indices times strides, and perhaps a column, never repeats.
    /// The sum counts bytes, of which an access has `bytes`.
    pub fn nested_strides(&mut self, offset: Term, guard: Term, bytes: i128) -> Vec<Condition> {
        let terms = &mut self.cx.prover.terms;
        let (mut column, mut axes) = (offset, Vec::new());
        for stride in self.cx.inputs.arguments.iter().map(|known| known.term) {
            let (parts, _) = terms.parts(column);
            let scaled = parts
                .into_iter()
                .filter(|part| part.0 != stride && terms.factors(part.0).contains(&stride));
            let scaled = terms.combine(&scaled.collect::<Vec<_>>(), 0);
            if terms.role(stride) != Some(Role::Input) || terms.constant(scaled).is_some() {
                continue;
            }
            let one = terms.int(1);
            let indices = terms.parts(scaled).0.into_iter().map(|(part, by)| {
                let others = terms.factors(part).into_iter().filter(|&factor| factor != stride);
                (others.fold(one, |product, factor| terms.mul(product, factor)), by)
            });
            let indices: Vec<_> = indices.collect();
            let unit = indices.iter().fold(0, |unit, part| logic::gcd(unit, part.1));
            let index: Vec<_> = indices.into_iter().map(|(part, by)| (part, by / unit)).collect();
            column = terms.sub(column, scaled);
            axes.push(Axis {
                stride: terms.scale(stride, unit),
                index: terms.combine(&index, 0),
                extent: None,
            });
        }
        // A size that multiplies another stride is no stride: the tensor is contiguous there.
        let terms = &self.cx.prover.terms;
        let sized = |axis: &Axis| {
            let mut factors =
                terms.parts(axis.index).0.into_iter().flat_map(|part| terms.factors(part.0));
            factors.any(|factor| self.cx.inputs.arguments.iter().any(|known| known.term == factor))
        };
        if axes.iter().any(sized) || axes.len() < 2 {
            return Vec::new();
        }
        for axis in &mut axes {
            axis.extent = self
                .row_length(axis.index, guard)
                .filter(|&extent| self.cx.spell(extent).is_some());
        }
        // Any order would do for a proof. Programs put their inner axes on the launch's first ones.
        let (terms, thread) = (&self.cx.prover.terms, self.cx.inputs.thread);
        axes.sort_by_key(|axis| {
            let used = terms.subterms(&[axis.index]);
            let outermost = (0..6)
                .filter(|&at| terms.constant(thread[at]).is_none() && used.contains(&thread[at]));
            (axis.extent.is_none(), outermost.map(|at| at % 3).max())
        });
        let terms = &mut self.cx.prover.terms;
        let parts = terms.parts(column).0;
        let unit = parts.iter().fold(0, |unit, part| logic::gcd(unit, part.1));
        let parts: Vec<_> = parts.into_iter().map(|(part, by)| (part, by / unit)).collect();
        let column = terms.combine(&parts, 0);
        let mut span = match unit {
            0 => Some(terms.int(bytes)),
            _ => self.row_length(column, guard).map(|row| self.cx.prover.terms.scale(row, unit)),
        };
        let mut conditions = Vec::new();
        for Axis { stride, extent, .. } in axes {
            let Some(least) = span else { break };
            conditions.extend(self.at_least(stride, least));
            span = extent.map(|extent| self.cx.prover.terms.mul(extent, stride));
        }
        conditions
    }

    /// That the products of several sizes among some terms, which are in order, are at most `most`.
    pub fn volumes(&self, all: &[Term], sizes: &[Term], most: i128) -> Vec<super::Condition> {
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
        spelt.take(4).map(|names| super::Condition::AtMost(names.join(" * "), most)).collect()
    }

    /// `a >= b` as text, without a factor that both have.
    pub(super) fn at_least(&mut self, a: Term, b: Term) -> Option<Condition> {
        let terms = &mut self.cx.prover.terms;
        let all = [a, b].into_iter().flat_map(|side| {
            let (parts, constant) = terms.parts(side);
            parts.into_iter().map(|part| part.1).chain([constant])
        });
        let unit = all.fold(0, logic::gcd);
        let [a, b] = [a, b].map(|side| terms.div_by(side, unit));
        let text = format!("{} >= {}", self.cx.spell(a)?, self.cx.spell(b)?);
        Some(Condition::Stride { text, stride: a, row: b })
    }
}
