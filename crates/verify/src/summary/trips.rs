//! Chooses how many of a loop's iterations to unroll. Any number is sound, since the rest are summarised.

use kernel::*;
use rustc_hash::FxHashMap;

use super::contents::MOST_FOLLOWED;
use super::trial::Trial;
use super::{Edge, Executor};
use logic::Term;

/// The most iterations that are unrolled: enough to shift out every bit of a word.
const MOST_UNROLLED: usize = 66;

/// The bits of a value in one iteration, given those of the header's phis.
fn evaluate(
    kernel: &Kernel,
    value: Value,
    known: &mut FxHashMap<Value, u64>,
    depth: u32,
) -> Option<u64> {
    if let Some(bits) = kernel.constant(value).or(known.get(&value).copied()) {
        return Some(bits);
    }
    let inst = Some(&kernel[value]).filter(|inst| inst.op.is_pure() && depth > 0)?;
    let operands = inst.args.iter().map(|&arg| evaluate(kernel, arg, known, depth - 1));
    let operands: Vec<u64> = operands.collect::<Option<_>>()?;
    let bits = match inst.op {
        Op::Pure(function) => kernel[function].evaluate_exactly(&operands)? & mask(inst.width),
        _ => kernel.evaluate(inst, |at| operands[at])?,
    };
    known.insert(value, bits);
    Some(bits)
}

impl Executor<'_, '_> {
    /// Unrolling pays when a variable that matters is not linear in the counter.
    pub(super) fn iterations_to_unroll(
        &mut self,
        id: LoopId,
        entry: &Edge,
        trial: &Trial,
    ) -> usize {
        let size: usize =
            self.uniformity.flow[id].blocks().map(|block| self.kernel[block].insts.len()).sum();
        let tested = self.prover.terms.subterms(&[trial.plain_repeats]);
        // What a block stages in a table of indices is followed only from single stores.
        let kernel = self.kernel;
        let stages = |&inst: &Value| {
            matches!(kernel[inst].op, Op::Store(_))
                && self.shape.indexing[inst.index()]
                && kernel.targets(inst).iter().any(|&region| kernel[region].space == Space::Shared)
        };
        let mut insts = self.uniformity.flow[id].blocks().flat_map(|block| &kernel[block].insts);
        let (mut wanted, mut geometric) =
            (if insts.any(stages) { MOST_FOLLOWED + 1 } else { 1 }, 0);
        for (index, &phi) in trial.phis.iter().enumerate() {
            let in_test = tested.contains(&trial.before[index]);
            if self.step_of(trial, index).is_some() {
                let curved = self.shape.curving[phi.index()] && self.shape.indexing[phi.index()];
                wanted = wanted.max(if curved { 34 } else { 0 });
            } else if in_test || self.shape.indexing[phi.index()] {
                wanted = MOST_UNROLLED;
                if in_test && self.shift_of(id, phi).is_some() {
                    geometric = usize::from(self.kernel[phi].width) + 2;
                }
            }
        }
        if self.samples_lanes(id) {
            return geometric;
        } else if trial.phis.iter().any(|phi| self.shape.indexing[phi.index()])
            && let Some(count) = self.counted_in_floats(id, entry, MOST_UNROLLED)
        {
            return count;
        }
        let terms = &mut self.prover.terms;
        let feeding = terms.subterms(
            &trial
                .before
                .iter()
                .zip(&trial.after)
                .filter(|pair| tested.contains(pair.0))
                .map(|pair| *pair.1)
                .collect::<Vec<_>>(),
        );
        let followed: Vec<usize> = (0..trial.phis.len())
            .filter(|&index| {
                tested.contains(&trial.before[index]) || feeding.contains(&trial.before[index])
            })
            .collect();
        let read = |terms: &mut logic::Terms, index: usize, word| {
            terms.read(
                word,
                self.kernel[trial.phis[index]].width,
                self.shape.signs[trial.phis[index].index()],
            )
        };
        let mut values: Vec<Term> =
            followed.iter().map(|&index| read(terms, index, entry.phis[index])).collect();
        let (mark, mut bounded) = (terms.mark(), None);
        for iteration in 1..=wanted.min((30_000 / size.max(1)).max(geometric).max(1)) {
            let mut with =
                terms.substitution(followed.iter().map(|&index| trial.before[index]).zip(values));
            let repeats = terms.substitute(trial.plain_repeats, &mut with);
            if !terms.assume(repeats) {
                bounded = Some(iteration);
                break;
            }
            let next: Vec<Term> = followed
                .iter()
                .map(|&index| terms.substitute(trial.after[index], &mut with))
                .collect();
            values =
                followed.iter().zip(next).map(|(&index, word)| read(terms, index, word)).collect();
            if values.iter().any(|&value| terms.depth(value) > 24) {
                break;
            }
        }
        terms.restore(mark);
        bounded.unwrap_or(geometric)
    }

    /// How often a loop's header is reached, if a test of floats ends it within `most` times.
    fn counted_in_floats(&self, id: LoopId, entry: &Edge, most: usize) -> Option<usize> {
        const DEEPEST: u32 = 12;
        let (kernel, natural) = (self.kernel, &self.uniformity.flow[id]);
        let (test, leaves) = natural.blocks().find_map(|block| match kernel[block].exit {
            Exit::Branch(test, yes, no) if natural.contains(yes) != natural.contains(no) => {
                Some((test, u64::from(natural.contains(no))))
            }
            _ => None,
        })?;
        let compared = |value: Value| matches!(kernel[value].op, Op::Pure(_));
        (compared(test) || kernel[test].args.iter().any(|&arg| compared(arg))).then_some(())?;
        let latch = kernel.edge_index(natural.latch, natural.header);
        let start = |(phi, &term): (Value, _)| {
            Some((phi, self.prover.terms.constant(term)? as u64 & mask(kernel[phi].width)))
        };
        let mut known: FxHashMap<Value, u64> =
            kernel.phis(natural.header).zip(&entry.phis).filter_map(start).collect();
        for count in 1..=most {
            if evaluate(kernel, test, &mut known, DEEPEST)? == leaves {
                return Some(count);
            }
            let next = |phi: Value| {
                Some((phi, evaluate(kernel, kernel[phi].args[latch], &mut known, DEEPEST)?))
            };
            known = kernel.phis(natural.header).filter_map(next).collect();
        }
        None
    }
}
