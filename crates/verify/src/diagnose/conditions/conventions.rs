//! Proposes the conventions about sizes that may help a proof.

use logic::{Node, Role, Term};

use super::{Condition, Conditions, Guesser};
use crate::convention::{Convention, Uses, is_index, unwrapped, wrapped};

/// So many of a kernel's accesses are looked at, of which so many may suggest strides.
const MOST_ACCESSES: [usize; 2] = [400, 12];
/// How deeply an index is taken apart.
const DEEPEST: u32 = 6;

impl Guesser<'_, '_, '_> {
    /// The conventions about the arrays that are written, and about all that has raised an alarm.
    /// `bits` limits each product of sizes in a word of 32 bits, and in one of 64.
    pub fn conventions(&mut self, bits: [u32; 2]) -> Vec<String> {
        let (kernel, summary) = (self.cx.kernel, self.cx.summary.clone());
        let (written, terms) = (kernel.written(), &mut self.cx.prover.terms);
        let mut events: Vec<_> =
            summary.events.iter().filter(|event| written[event.region.index()]).collect();
        events.sort_by_key(|event| {
            (
                kernel[event.region].space != kernel::Space::Global,
                !kernel[event.point.inst].op.writes(),
            )
        });
        events.truncate(MOST_ACCESSES[0]);
        let mut places: Vec<[Term; 2]> = events
            .iter()
            .map(|event| [event.offset, summary.guard(&event.point, &[event.offset], terms)])
            .collect();
        let assumed = terms.conjuncts(self.cx.inputs.assumed);
        for alarm in
            self.cx.alarms.iter().filter(|alarm| !alarm.kind.is_note()).take(MOST_ACCESSES[1])
        {
            let mut parts = terms.conjuncts(alarm.formula);
            parts.retain(|part| !assumed.contains(part));
            places.push([terms.int(0), terms.and(&parts)]);
        }
        let others = summary
            .events
            .iter()
            .take(MOST_ACCESSES[0])
            .flat_map(|event| [event.offset, event.point.path]);
        let uses = Uses::of(terms, &others.chain(places.concat()).collect::<Vec<_>>());

        let (mut proposed, mut seen) = (Vec::new(), rustc_hash::FxHashSet::default());
        for place in &places {
            for term in self.cx.prover.terms.subterms(place) {
                if seen.insert(term) {
                    self.sizes(term, place[1], bits, &mut proposed);
                }
            }
        }
        let mut strides = Conditions::default();
        let stores =
            events.iter().zip(places).filter(|(event, _)| kernel[event.point.inst].op.writes());
        for (event, place) in stores.take(MOST_ACCESSES[1]) {
            let [offset, guard] = place.map(|term| unwrapped(&mut self.cx.prover.terms, term));
            self.strides(offset, guard, event.bytes.into(), &mut strides);
        }
        proposed.extend(strides.0.iter().filter_map(|condition| match *condition {
            Condition::Stride { stride, row, .. } => Some(Convention::Stride { stride, row }),
            _ => None,
        }));
        let refused: Vec<Convention> = proposed
            .extract_if(.., |convention| convention.admit(self.cx, &uses).is_none())
            .collect();
        proposed.sort_by_key(|convention| !matches!(convention, Convention::Positive(_)));
        let needed = proposed.iter().filter(|&&convention| {
            !proposed.iter().any(|&other| self.supersedes(other, convention))
        });
        let mut texts = Conditions::default();
        needed
            .filter_map(|convention| convention.admit(self.cx, &uses))
            .for_each(|text| texts.add(text));
        refused
            .into_iter()
            .filter_map(|convention| convention.implied(self.cx))
            .for_each(|text| texts.add(text));
        texts.0.iter().map(Condition::to_string).collect()
    }

    /// Whether one limit makes another needless, given that sizes are positive.
    fn supersedes(&self, tight: Convention, loose: Convention) -> bool {
        let (Convention::AtMost(all, most), Convention::AtMost(some, limit)) = (tight, loose)
        else {
            return false;
        };
        let [all, some] = [all, some].map(|product| self.cx.prover.terms.factors(product));
        tight != loose
            && most <= limit
            && all.len() <= 5
            && some.len() <= all.len()
            && some.iter().all(|size| all.contains(size))
    }

    /// That a parameter is positive and has room to grow, or that a word does not wrap.
    fn sizes(&mut self, term: Term, guard: Term, bits: [u32; 2], proposed: &mut Vec<Convention>) {
        let terms = &mut self.cx.prover.terms;
        let limit = |is_wide: bool| 1i128 << bits[usize::from(is_wide)];
        if terms.role(term) == Some(Role::Input) && !self.cx.inputs.grid.contains(&term) {
            let range = terms.range(term);
            let most = limit(range.high >= 1 << 32);
            proposed
                .extend((range.low < 1 && range.high > 1).then_some(Convention::Positive(term)));
            proposed.extend((range.high > most).then_some(Convention::AtMost(term, most)));
        } else if let Some((word, values)) = wrapped(terms, term) {
            let [word, guard] = [word, guard].map(|part| unwrapped(terms, part));
            // A thread computes its place before it tests it.
            for guard in [guard, logic::TRUE] {
                let reach = self.reach(word, guard, DEEPEST);
                let terms = &mut self.cx.prover.terms;
                let mut parts = terms.parts(reach).0;
                let is_launched = |product: Term| {
                    terms.factors(product).iter().all(|size| {
                        self.cx.inputs.grid.contains(size) || self.cx.inputs.block.contains(size)
                    })
                };
                parts.retain(|part| guard != logic::TRUE || is_launched(part.0));
                // Two products at the limit fill a word, so more must share it.
                let shares = (parts.len().next_power_of_two() / 2).max(1) as i128;
                for (product, by) in parts {
                    // Elements of 64-bit indices are counted in bytes, which leaves them room.
                    let most = if values > 1 << 32 {
                        limit(true)
                    } else {
                        limit(false).min(values / 4) / by.abs().saturating_mul(shares)
                    };
                    proposed.extend(
                        (terms.range(product).high > most)
                            .then_some(Convention::AtMost(product, most)),
                    );
                }
                if self.cx.prover.terms.conjuncts(guard).is_empty() {
                    break;
                }
            }
        }
    }

    /// A polynomial over sizes that is about as large as a term gets.
    fn reach(&mut self, term: Term, guard: Term, depth: u32) -> Term {
        let terms = &mut self.cx.prover.terms;
        let one = terms.int(1);
        if depth == 0 || terms.constant(term).is_some() || terms.role(term) == Some(Role::Input) {
            return if depth == 0 { one } else { term };
        } else if let Some(bound) =
            self.guarded_length(term, guard).filter(|_| is_index(&self.cx.prover.terms, term))
        {
            return bound;
        }
        let (terms, inputs) = (&mut self.cx.prover.terms, &self.cx.inputs);
        if let Some(axis) =
            inputs.thread.iter().chain(&inputs.other).position(|&coordinate| coordinate == term)
        {
            return [inputs.block, inputs.grid].concat()[axis % 6];
        }
        match terms[term].clone() {
            Node::Sum(..) => self.reach_of_sum(term, guard, depth - 1),
            Node::Product(factors) => factors.iter().fold(one, |product, &factor| {
                let reach = self.reach(factor, guard, depth - 1);
                self.cx.prover.terms.mul(product, reach)
            }),
            Node::Mod(_, inner) | Node::Min(inner, _) | Node::Ite(_, inner, _) => {
                self.reach(inner, guard, depth - 1)
            }
            Node::Div(dividend, divisor) => {
                let (whole, terms) =
                    (self.reach(dividend, guard, depth - 1), &mut self.cx.prover.terms);
                let quotient = terms.div(whole, divisor);
                let is_exact =
                    terms.constant(quotient).is_none() && self.cx.spell(quotient).is_some();
                if is_exact { quotient } else { whole }
            }
            _ => one,
        }
    }

    /// The same for a sum, in which the indices that one product of sizes scales count as one.
    fn reach_of_sum(&mut self, sum: Term, guard: Term, depth: u32) -> Term {
        let terms = &mut self.cx.prover.terms;
        let (one, mut total) = (terms.int(1), terms.int(0));
        let mut rows: Vec<(Term, Vec<(Term, i128)>)> = Vec::new();
        for (part, by) in terms.parts(sum).0 {
            let (sizes, indices): (Vec<Term>, Vec<Term>) = terms
                .factors(part)
                .into_iter()
                // In `blockIdx.x * blockDim.x + threadIdx.x`, the block's size is part of one index.
                .partition(|factor| {
                    terms.role(*factor) == Some(Role::Input)
                        && !self.cx.inputs.block.contains(factor)
                });
            let [size, index] = [sizes, indices]
                .map(|all| all.into_iter().fold(one, |product, factor| terms.mul(product, factor)));
            match rows.iter_mut().find(|row| row.0 == size) {
                Some(row) => row.1.push((index, by.abs())),
                None => rows.push((size, vec![(index, by.abs())])),
            }
        }
        for (size, parts) in rows {
            let unit = parts.iter().fold(0, |unit, part| logic::gcd(unit, part.1)).max(1);
            let steps: Vec<_> = parts.iter().map(|&(index, by)| (index, by / unit)).collect();
            let whole = self.cx.prover.terms.combine(&steps, 0);
            let extents = match self.guarded_length(whole, guard) {
                Some(bound) => vec![(bound, unit)],
                None => {
                    parts.iter().map(|&(index, by)| (self.reach(index, guard, depth), by)).collect()
                }
            };
            let terms = &mut self.cx.prover.terms;
            let extent = terms.combine(&extents, 0);
            let row = terms.mul(extent, size);
            total = terms.add(total, row);
        }
        total
    }
}
