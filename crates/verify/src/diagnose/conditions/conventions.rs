//! The conventions about sizes from outside, as they apply to one kernel.
//!
//! This file is trusted: a proof under its conditions is a `holds`. So each is of a kind that
//! docs/soundness.md lists, and is only about values that nothing in view determines.

use logic::{Node, Role, Term};
use rustc_hash::FxHashSet;

use super::{Condition, Conditions, Guesser};
use crate::context::Alarm;

/// What a kernel does with its parameters.
#[derive(Default)]
struct Uses {
    /// Those that an index is multiplied or divided by.
    scales: FxHashSet<Term>,
    /// Those that an index must stay below.
    bounds: FxHashSet<Term>,
}

/// What conventions may say of a value.
#[derive(Clone, Copy, PartialEq)]
enum Claim {
    Limit,
    Positive,
    Stride,
}

impl Guesser<'_, '_, '_> {
    fn is_parameter(&self, term: Term) -> bool {
        self.cx.inputs.arguments.iter().any(|known| known.term == term)
            && self.cx.name_of(term).is_some()
    }

    /// Whether a term differs between threads or iterations.
    fn is_index(&self, term: Term) -> bool {
        let terms = &self.cx.prover.terms;
        terms
            .subterms(&[term])
            .into_iter()
            .any(|own| terms.role(own).is_some_and(|role| role != Role::Input))
    }

    fn may_claim(&self, name: &str, claim: Claim) -> bool {
        let options = self.cx.subject.options;
        let is_mentioned = |text: &String| {
            text.split(|c: char| !c.is_alphanumeric() && !"_.[]".contains(c))
                .any(|word| word == name)
        };
        let given = &options.assumptions[..options.assumptions.len() - options.launch_facts];
        if claim != Claim::Limit && given.iter().any(is_mentioned) {
            return false;
        }
        let Some(launch) = &options.launch else { return true };
        launch.outside.iter().any(|own| {
            own.name == name
                && match claim {
                    Claim::Limit => true,
                    Claim::Positive => own.is_plain,
                    Claim::Stride => own.is_plain && own.is_independent,
                }
        })
    }

    /// Whether all that a polynomial names may be limited.
    fn may_limit(&self, term: Term) -> bool {
        let names = self
            .cx
            .prover
            .terms
            .subterms(&[term])
            .into_iter()
            .filter_map(|own| self.cx.name_of(own));
        let names: Vec<String> = names.collect();
        !names.is_empty() && names.iter().all(|name| self.may_claim(name, Claim::Limit))
    }

    /// A word as it would be if nothing wrapped.
    fn unwrapped(&mut self, word: Term) -> Term {
        let terms = &mut self.cx.prover.terms;
        let mut word = word;
        for _ in 0..8 {
            let inner = |own: Term| match terms[own] {
                Node::Mod(inner, by) if terms.constant(by) >= Some(1 << 32) => Some((own, inner)),
                Node::Group(inner) => Some((own, inner)),
                _ => None,
            };
            let wraps: Vec<(Term, Term)> =
                terms.subterms(&[word]).into_iter().filter_map(inner).collect();
            if wraps.is_empty() {
                break;
            }
            word = terms.replace(word, &wraps);
        }
        word
    }

    fn note_uses(&mut self, all: &[Term], uses: &mut Uses) {
        for &term in all {
            match self.cx.prover.terms[term].clone() {
                Node::Product(factors) if self.is_index(term) => uses.scales.extend(factors.iter()),
                Node::Div(index, by) | Node::Mod(index, by) if self.is_index(index) => {
                    let by = self.unwrapped(by);
                    let terms = &self.cx.prover.terms;
                    if let ([(product, 1..)], 0) = (&terms.parts(by).0[..], terms.parts(by).1) {
                        uses.scales.extend(terms.factors(*product));
                    }
                }
                Node::NonNegative(gap) => {
                    let gap = self.unwrapped(gap);
                    let parts = self.cx.prover.terms.parts(gap).0;
                    if parts.iter().any(|&(part, by)| by < 0 && self.is_index(part)) {
                        let above: Vec<Term> = parts
                            .iter()
                            .filter(|own| own.1 > 0 && !self.is_index(own.0))
                            .map(|own| own.0)
                            .collect();
                        // Of a sum, such as `start + count`, it is not known which is the size.
                        if let [bound] = above[..] {
                            let terms = &self.cx.prover.terms;
                            let bound =
                                if let Node::Div(whole, _) = terms[bound] { whole } else { bound };
                            uses.bounds.extend(terms.factors(bound));
                        }
                    }
                }
                _ => {}
            }
        }
    }

    /// The conventions that may rule out the alarms. Words of 32 bits are kept below `2^bits`.
    pub fn conventions(&mut self, bits: u32) -> Conditions {
        let uses = &mut Uses::default();
        let alarms: Vec<Alarm> =
            self.cx.alarms.iter().filter(|alarm| !alarm.kind.is_note()).take(40).cloned().collect();
        let assumed = self.cx.prover.terms.conjuncts(self.cx.inputs.assumed);
        let (mut conditions, mut seen) = (Conditions::default(), FxHashSet::default());
        let guards: Vec<Term> = self
            .cx
            .summary
            .events
            .iter()
            .take(2000)
            .flat_map(|event| [event.point.path, event.offset])
            .collect();
        let all = self.cx.prover.terms.subterms(&guards);
        self.note_uses(&all, uses);
        for alarm in &alarms {
            let mut roots = self.cx.prover.terms.conjuncts(alarm.formula);
            roots.retain(|part| !assumed.contains(part));
            let guard = self.cx.prover.terms.and(&roots);
            let mut all = self.cx.prover.terms.subterms(&roots);
            all.retain(|&term| seen.insert(term));
            self.note_uses(&all, uses);
            for &term in &all {
                self.size_conventions(term, bits, uses, &mut conditions);
                if let Node::Mod(inner, by) = self.cx.prover.terms[term]
                    && let Some(modulus @ 0x1_0000_0000..) = self.cx.prover.terms.constant(by)
                {
                    self.no_wrap(inner, guard, modulus >> (32 - bits), &mut conditions);
                }
            }
            let mut shapes = Conditions::default();
            self.shape_conditions(alarm, &mut shapes);
            for shape in shapes.0 {
                if let Condition::Stride { stride, row, .. } = &shape
                    && self.is_free_stride(*stride, *row, uses)
                {
                    conditions.add(shape);
                }
            }
        }
        conditions
    }

    /// That a parameter which bounds or scales an index is positive, and that it has room to grow.
    fn size_conventions(
        &mut self,
        term: Term,
        bits: u32,
        uses: &Uses,
        conditions: &mut Conditions,
    ) {
        let Some(name) = self.cx.name_of(term).filter(|_| self.is_parameter(term)) else { return };
        if uses.scales.contains(&term) || uses.bounds.contains(&term) {
            let range = self.cx.prover.terms.range(term);
            if range.low < 1 && range.high > 1 && self.may_claim(&name, Claim::Positive) {
                conditions.add(format!("{name} >= 1"));
            }
            let limit = 1 << if range.high >= 1 << 32 { bits + 10 } else { bits };
            if range.high > limit && self.may_claim(&name, Claim::Limit) {
                conditions.add(Condition::AtMost(name, limit));
            }
        }
    }

    /// That each product of sizes in a word stays below a limit, for the greatest index.
    fn no_wrap(&mut self, word: Term, guard: Term, limit: i128, conditions: &mut Conditions) {
        let [word, guard] = [word, guard].map(|own| self.unwrapped(own));
        // The indices that each product of parameters scales.
        let mut rows: Vec<(Term, Vec<(Term, i128)>)> = Vec::new();
        for (part, by) in self.cx.prover.terms.parts(word).0 {
            let (sizes, indices): (Vec<Term>, Vec<Term>) = self
                .cx
                .prover
                .terms
                .factors(part)
                .into_iter()
                .partition(|&own| self.is_parameter(own));
            let terms = &mut self.cx.prover.terms;
            let one = terms.int(1);
            let [size, index] = [sizes, indices]
                .map(|all| all.into_iter().fold(one, |product, own| terms.mul(product, own)));
            match rows.iter_mut().find(|row| row.0 == size) {
                Some(row) => row.1.push((index, by)),
                None => rows.push((size, vec![(index, by)])),
            }
        }
        for (size, parts) in rows {
            let unit = parts.iter().fold(0, |unit, part| logic::gcd(unit, part.1)).max(1);
            let parts: Vec<(Term, i128)> =
                parts.into_iter().map(|(part, by)| (part, (by / unit).abs())).collect();
            let index = self.cx.prover.terms.combine(&parts, 0);
            let mut extents = vec![self.extent(index, guard)];
            // A thread computes its place before it tests it.
            let mut launched = parts.clone();
            launched.retain(|own| {
                self.cx.prover.terms.subterms(&[own.0]).iter().all(|&own| {
                    self.cx
                        .prover
                        .terms
                        .role(own)
                        .is_none_or(|role| matches!(role, Role::Input | Role::Coordinate))
                })
            });
            let place = self.cx.prover.terms.combine(&launched, 0);
            if extents[0].is_none() || self.cx.prover.terms.constant(size).is_some() {
                extents.push(self.extent(place, logic::TRUE));
            }
            for extent in extents.into_iter().flatten() {
                let terms = &mut self.cx.prover.terms;
                let most = terms.mul(extent, size);
                for (product, by) in terms.parts(most).0 {
                    let most = limit / unit.saturating_mul(by.abs());
                    // A limit that small is no longer about wrapping, but about this kernel's use.
                    let is_realistic = most >= 1 << 16;
                    if is_realistic
                        && self.cx.prover.terms.range(product).high > most
                        && self.may_limit(product)
                        && self.is_product_of_sizes(product, size)
                    {
                        conditions.0.extend(
                            self.spell(product)
                                .map(|text| Condition::AtMost(text, most))
                                .filter(|own| !conditions.0.contains(own)),
                        );
                    }
                }
            }
        }
    }

    /// Whether a product is more than one parameter that is only added, which would be an offset.
    fn is_product_of_sizes(&self, product: Term, size: Term) -> bool {
        product != size || self.cx.prover.terms.factors(size).len() > 1
    }

    /// A polynomial over inputs that an index stays below.
    fn extent(&mut self, index: Term, guard: Term) -> Option<Term> {
        match self.cx.prover.terms.constant(index) {
            Some(_) => Some(index),
            None => self.row_length(index, guard).filter(|&own| self.spell(own).is_some()),
        }
    }

    /// Whether a stride is the caller's to choose. One that also bounds an index is the length of
    /// some axis, and a row that is as long as the grid in view is what a missing guard makes it.
    fn is_free_stride(&self, stride: Term, row: Term, uses: &Uses) -> bool {
        let terms = &self.cx.prover.terms;
        let inputs = |term: Term| {
            terms.subterms(&[term]).into_iter().filter(|&own| terms.role(own) == Some(Role::Input))
        };
        let is_free = |own: Term| {
            !uses.bounds.contains(&own)
                && self.cx.name_of(own).is_some_and(|name| self.may_claim(&name, Claim::Stride))
        };
        let follows_grid = inputs(row).any(|own| {
            self.cx.inputs.grid.contains(&own)
                && self.cx.name_of(own).is_some_and(|name| !self.may_claim(&name, Claim::Positive))
        });
        inputs(stride).all(is_free) && !follows_grid
    }
}
