//! The clusters whose work a thread's own has taken over with `clusterlaunchcontrol`.
//!
//! Each cluster of the grid is worked on by one that runs: itself, or the one that cancelled it. So a
//! function gives that owner, and threads of two running clusters never get the same coordinates.

use kernel::*;

use super::trial::Trial;
use super::{Executor, PER_THREAD};
use crate::inputs::Inputs;
use logic::{Range, Role, Term, Terms};

/// The variants of the owner's symbols, apart from those of all functions.
const OWNER: u32 = u32::MAX - 2;

/// That the thread's cluster does the work of the one with a block at some coordinates.
fn owns(inputs: &mut Inputs<'_>, terms: &mut Terms, cluster: [i128; 3], block: &[Term]) -> Term {
    let [own, taken] = [&inputs.thread[3..], block]
        .map(|block| [0, 1, 2].map(|axis| terms.div_by(block[axis], cluster[axis])));
    let owner = [0, 1, 2].map(|axis| {
        let range = Range::new(0, i32::MAX.into());
        let symbol = inputs.symbol(Role::Unknown, OWNER + axis, range, terms);
        terms.apply(symbol, &taken)
    });
    terms.all_equal(&owner, &own)
}

impl Executor<'_, '_> {
    /// A coordinate from a response.
    pub(super) fn stolen(&mut self, axis: usize, response: &[Term]) -> Term {
        let cluster = self.kernel.cluster_sizes().map(i128::from);
        let result = self.fresh(Role::Unknown, Range::of_type(Sign::Signed, 32), PER_THREAD);
        let (inputs, terms) = (&mut *self.inputs, &mut self.prover.terms);
        let words: Vec<Term> =
            response.iter().map(|&word| terms.read(word, 32, Sign::Signed)).collect();
        let taken = [0, 1, 2].map(|axis| terms.div_by(words[axis], cluster[axis]));
        let mut facts = vec![owns(inputs, terms, cluster, &words)];
        for axis in 0..3 {
            let first = terms.scale(taken[axis], cluster[axis]);
            facts.extend([
                terms.equal(first, words[axis]),
                terms.non_negative(words[axis]),
                terms.less(words[axis], inputs.grid[axis]),
            ]);
        }
        let (failed, facts) = (terms.zero(words[3]), terms.and(&facts));
        let fact = [terms.or(&[failed, facts]), terms.equal(result, words[axis])];
        let fact = terms.and(&fact);
        self.learn(fact, Some(result));
        result
    }

    /// Notes that each variable of a loop which a response feeds has its first value, or the one that
    /// the iteration before gave it. `forms` has all variables' values, and `open` those with no closed form.
    pub(super) fn recall_stolen(
        &mut self,
        trial: &Trial,
        starts: &[Term],
        forms: &[Term],
        open: &[(usize, Term, Term)],
    ) {
        let kernel = self.kernel;
        let is_stolen =
            |value| matches!(kernel.function_kind(value), Some(FunctionKind::Stolen(_)));
        if self.probing || !kernel.values().any(is_stolen) {
            return;
        }
        let (fed, terms) = (Influence::new(kernel, is_stolen, |_| true), &mut self.prover.terms);
        // A trial's tickets would count as other calls than those of the real iteration.
        let parts = terms.subterms(&[&trial.after[..], &[trial.known, trial.repeats]].concat());
        if parts.iter().any(|&part| matches!(terms.role(part), Some(Role::Ticket { .. }))) {
            return;
        }
        let (previous, is_first) = (terms.offset(trial.counter, -1), terms.zero(trial.counter));
        let mut earlier = vec![(trial.counter, previous)];
        for ((&before, &form), phi) in trial.before.iter().zip(forms).zip(&trial.phis) {
            let form = terms.replace(form, &[(trial.counter, previous)]);
            earlier.push((
                before,
                terms.read(form, kernel[*phi].width, self.shape.signs[phi.index()]),
            ));
        }
        let (cluster, own) = (kernel.cluster_sizes().map(i128::from), self.inputs.thread);
        let (mut first, mut later) =
            (vec![owns(self.inputs, terms, cluster, &own[3..])], Vec::new());
        let mut earlier = terms.substitution(earlier);
        later.extend([trial.known, trial.repeats].map(|fact| terms.substitute(fact, &mut earlier)));
        let fed: Vec<_> = open
            .iter()
            .filter(|open| fed.feeds(trial.phis[open.0]) && kernel[trial.phis[open.0]].width > 1)
            .collect();
        for &&(index, ..) in &fed {
            let (width, after) = (
                kernel[trial.phis[index]].width,
                terms.substitute(trial.after[index], &mut earlier),
            );
            first.push(terms.compare(Compare::Equal, forms[index], starts[index], width));
            later.push(terms.compare(Compare::Equal, forms[index], after, width));
        }
        let [first, later] = [first, later].map(|parts| terms.and(&parts));
        self.inherited =
            Some((terms.ite(is_first, first, later), fed.iter().map(|open| open.1).collect()));
    }
}
