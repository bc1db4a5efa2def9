//! Barrier intervals that run from one iteration of a loop into the next.

use std::rc::Rc;

use kernel::*;

use super::epoch::EpochStart;
use super::{Epoch, Executor, Intervals, PER_THREAD};
use logic::{FALSE, Range, Role, Symbol, Term};

impl Executor<'_, '_> {
    /// The channels that a barrier within a loop may advance.
    pub(super) fn advanced_channels(&self, id: LoopId) -> [bool; 4] {
        let mut advanced = [false; 4];
        for &value in self.uniformity.flow[id].blocks().flat_map(|block| &self.kernel[block].insts)
        {
            let own = match self.kernel[value].op {
                Op::Barrier(fences, _) => {
                    [fences.shared, fences.global, self.shape.has_warp_sync, fences.grid]
                }
                op => [false, false, matches!(op, Op::WarpSync | Op::AwaitCopies), false],
            };
            advanced = std::array::from_fn(|channel| advanced[channel] | own[channel]);
        }
        advanced
    }

    /// The barriers that may be the last one passed when iteration `counter` starts.
    pub(super) fn header_epoch(
        &mut self,
        id: LoopId,
        entry: &Epoch,
        latch: Option<&Epoch>,
        site: usize,
        counter: Term,
        facts: &[(Term, Option<Symbol>)],
    ) -> Epoch {
        let Some(latch) = latch else { return entry.clone() };
        if self.intervals == Intervals::ByCount {
            let each = latch
                .only()
                .map(|origin| origin.counters[0])
                .filter(|&each| self.prover.terms.predates(each, counter));
            let (Some(each), Some(start)) = (each, entry.only()) else {
                let first = self.uniformity.flow[id]
                    .blocks()
                    .find_map(|block| self.kernel[block].insts.first().copied());
                self.here.path.clear();
                self.gap(first.unwrap_or_default(), "a barrier count that has no closed form");
                return entry.clone();
            };
            let passed = self.terms().mul(each, counter);
            return Epoch::at(start.site, vec![self.terms().add(start.counters[0], passed)]);
        }
        let terms = &mut self.prover.terms;
        let known: Vec<Term> =
            facts.iter().filter(|fact| fact.1.is_some()).map(|fact| fact.0).collect();
        let idle: Vec<Term> =
            latch.0.iter().filter(|origin| origin.site == site).map(|origin| origin.when).collect();
        let (known, idle, previous) =
            (terms.and(&known), terms.or(&idle), terms.offset(counter, -1));
        let idle = terms.and(&[idle, known]);
        let (first, just_idle) = (terms.zero(counter), terms.replace(idle, &[(counter, previous)]));
        // The latest iteration that passed a barrier: the previous one, unless that can pass none.
        let latest = if idle == FALSE {
            previous
        } else {
            let mut args = self.instance(PER_THREAD);
            args.push(counter);
            let symbol = self.terms().symbol(Role::Counter, Range::of_type(Sign::Unsigned, 64));
            self.terms().apply(symbol, &args)
        };
        let terms = &mut self.prover.terms;
        let adjacent = terms.equal(latest, previous);
        let placed = [
            terms.non_negative(latest),
            terms.less(latest, counter),
            terms.or(&[adjacent, just_idle]),
        ];
        let (placed, untouched) = (terms.and(&placed), terms.or(&[first, just_idle]));
        let passed = latch
            .0
            .iter()
            .filter(|origin| origin.site != site)
            .map(|origin| EpochStart { when: terms.and(&[origin.when, known]), ..origin.clone() });
        let (passed, mut then) = (Epoch(passed.collect()), terms.substitution([(counter, latest)]));
        let passed = passed.substitute(&mut then, terms);
        let cases = entry
            .0
            .iter()
            .map(|origin| (origin, untouched))
            .chain(passed.0.iter().map(|origin| (origin, placed)));
        let origins: Rc<[EpochStart]> = cases
            .map(|(origin, extra)| EpochStart {
                when: terms.and(&[origin.when, extra]),
                ..origin.clone()
            })
            .collect();
        Epoch(origins)
    }
}
