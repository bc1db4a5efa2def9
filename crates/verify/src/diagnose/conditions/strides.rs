//! Guesses how the strides of a tensor nest, so that its offsets never repeat.

use logic::{Node, Role, Term, gcd};

use super::{Condition, Guesser};
use crate::convention::{Uses, is_index, unwrapped};

/// An offset is taken apart at so many choices.
const MOST_CHOICES: u32 = 2;
/// A longer extent that is a number comes from the range of a type.
const LONGEST_FIXED: i128 = 1 << 20;

/// One axis of an offset: an index times a product of sizes.
struct Axis {
    stride: Term,
    index: Term,
    /// The stride times the extent of the index, if that is known.
    span: Option<Term>,
}

impl Guesser<'_, '_, '_> {
    /// That each stride in the offset of an access of some bytes is at least as long as its row.
    pub fn strides(&mut self, offset: Term, guard: Term, bytes: i128) -> Vec<Condition> {
        let terms = &mut self.cx.prover.terms;
        let (mark, guard) = (terms.mark(), unwrapped(terms, guard));
        let (uses, mut conditions) = (Uses::of(terms, &[guard]), Vec::new());
        if (0..2).all(|_| terms.assume(guard)) {
            let offset = unwrapped(terms, offset);
            for offset in self.alternatives(offset, MOST_CHOICES) {
                conditions.extend(self.nest(offset, guard, bytes));
            }
        }
        let terms = &mut self.cx.prover.terms;
        terms.restore(mark);
        conditions.retain(|condition| {
            !matches!(*condition, Condition::Stride { stride, row, .. } if uses.ties(terms, stride, row))
        });
        conditions
    }

    fn alternatives(&mut self, offset: Term, depth: u32) -> Vec<Term> {
        let terms = &mut self.cx.prover.terms;
        let choice = terms.parts(offset).0.into_iter().find_map(|(part, by)| match terms[part] {
            Node::Ite(_, yes, no) if depth > 0 => Some((part, by, [yes, no])),
            _ => None,
        });
        let Some((part, by, sides)) = choice else { return vec![offset] };
        let sums = sides.map(|side| terms.combine(&[(offset, 1), (part, -by), (side, by)], 0));
        sums.into_iter().flat_map(|sum| self.alternatives(sum, depth - 1)).collect()
    }

    /// Puts the axes in order from the innermost, each at least as long as all before it.
    fn nest(&mut self, offset: Term, guard: Term, bytes: i128) -> Vec<Condition> {
        let mut axes = self.axes(offset, guard);
        // Any order would do for a proof. Programs put their inner axes on the launch's first ones.
        let (terms, thread) = (&mut self.cx.prover.terms, self.cx.inputs.thread);
        axes.sort_by_cached_key(|axis| {
            let used = terms.subterms(&[axis.index]);
            let outermost = (0..6)
                .filter(|&at| terms.constant(thread[at]).is_none() && used.contains(&thread[at]));
            let sizes = terms.parts(axis.stride).0.first().map(|part| terms.factors(part.0));
            let axis_number = outermost.map(|at| at % 3).max();
            (sizes.as_ref().map(Vec::len), axis.span.is_none(), axis_number, sizes)
        });
        let (mut span, mut conditions) = (Some(terms.int(bytes)), Vec::new());
        while let Some(row) = span.filter(|_| !axes.is_empty()) {
            let terms = &mut self.cx.prover.terms;
            let is_known = |axis: &Axis| {
                let gap = terms.sub(axis.stride, row);
                terms.constant(axis.stride).is_some()
                    || terms.constant(row).is_none() && terms.is_natural(gap)
            };
            let known = axes.iter().position(is_known);
            let next = axes.remove(known.unwrap_or(0));
            conditions.extend(known.is_none().then(|| self.at_least(next.stride, row)).flatten());
            span = next.span;
        }
        conditions
    }

    /// The monomials of an offset, grouped by the sizes that scale them.
    fn axes(&mut self, offset: Term, guard: Term) -> Vec<Axis> {
        let (inputs, terms) = (&self.cx.inputs, &mut self.cx.prover.terms);
        let (one, mut groups) = (terms.int(1), Vec::<(Term, Vec<(Term, i128)>)>::new());
        for (part, by) in terms.parts(offset).0 {
            let factors = terms.factors(part);
            // The launch's sizes belong to the index in `blockIdx.x * blockDim.x + k * gridDim.x`.
            let has = |role| factors.iter().any(|&factor| terms.role(factor) == Some(role));
            let steps_by = |size: Term| {
                let axis = inputs.block.iter().position(|&known| known == size);
                axis.is_some_and(|axis| factors.contains(&inputs.thread[3 + axis]))
                    || has(Role::Counter) && (axis.is_some() || inputs.grid.contains(&size))
            };
            let (indices, sizes): (Vec<Term>, Vec<Term>) =
                factors.iter().partition(|&&factor| is_index(terms, factor) || steps_by(factor));
            let [scale, index] = [sizes, indices]
                .map(|all| all.into_iter().fold(one, |product, factor| terms.mul(product, factor)));
            match groups.iter_mut().find(|group| group.0 == scale) {
                _ if index == one => {}
                Some(group) => group.1.push((index, by)),
                None => groups.push((scale, vec![(index, by)])),
            }
        }
        let axis = |(scale, parts): (Term, Vec<(Term, i128)>)| {
            let terms = &mut self.cx.prover.terms;
            let unit = parts.iter().fold(0, |unit, part| gcd(unit, part.1));
            let parts: Vec<_> = parts.into_iter().map(|(part, by)| (part, by / unit)).collect();
            let (stride, index) = (terms.scale(scale, unit), terms.combine(&parts, 0));
            let span = self.extent(index, unit, guard);
            Axis { stride, index, span: span.map(|span| self.cx.prover.terms.mul(span, scale)) }
        };
        groups.into_iter().map(axis).collect()
    }

    /// A unit times the number of values of an index.
    fn extent(&mut self, index: Term, unit: i128, guard: Term) -> Option<Term> {
        let terms = &mut self.cx.prover.terms;
        let (first, own) = *terms.parts(index).0.first()?;
        let mut found = Vec::new();
        for test in terms.conjuncts(guard) {
            let Node::NonNegative(gap) = terms[test] else { continue };
            let by =
                terms.parts(gap).0.iter().find(|part| part.0 == first).map(|part| -part.1 / own);
            if let Some(by) = by.filter(|&by| by > 0 && unit % by == 0) {
                let bound = terms.combine(&[(gap, 1), (index, by)], 1);
                found.push(terms.scale(bound, unit / by));
            }
        }
        found.extend(
            terms
                .tentatively(|terms| terms.greatest(index))
                .map(|last| terms.combine(&[(last, unit)], unit)),
        );
        // Beside a size, a constant only shifts the row or overshoots it.
        let plain = |extent: Term| match terms.parts(extent) {
            (parts, constant) if !parts.is_empty() => terms.offset(extent, -constant),
            _ => extent,
        };
        found.into_iter().map(plain).collect::<Vec<_>>().into_iter().find(|&extent| {
            let (parts, constant) = self.cx.prover.terms.parts(extent);
            let mut numbers = parts.iter().map(|part| part.1).chain([constant]);
            self.cx.spell(extent).is_some()
                && numbers.all(|number| number.abs() < LONGEST_FIXED * unit)
        })
    }

    /// `a >= b` as text, without the factors that both have.
    fn at_least(&mut self, mut a: Term, mut b: Term) -> Option<Condition> {
        let terms = &mut self.cx.prover.terms;
        let all = [a, b].into_iter().flat_map(|side| {
            let (parts, constant) = terms.parts(side);
            parts.into_iter().map(|part| part.1).chain([constant])
        });
        let unit = all.fold(0, gcd);
        let sizes = terms.factors(terms.parts(a).0.first()?.0);
        for factor in sizes.into_iter().chain([terms.int(unit)]) {
            let ((left, _), (right, rest)) = (terms.split(a, factor)?, terms.split(b, factor)?);
            if terms.constant(rest) == Some(0) {
                (a, b) = (left, right);
            }
        }
        let text = format!("{} >= {}", self.cx.spell(a)?, self.cx.spell(b)?);
        (a != b).then_some(Condition::Stride { text, stride: a, row: b })
    }
}
