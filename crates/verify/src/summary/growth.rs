//! How far a block's counter can have come since it was last set.

use kernel::*;

use super::contents::Read;
use super::tickets::{Step, step};
use super::{Channel, Executor};
use crate::assumption::Assumption;
use crate::inputs::sign_of;
use logic::Term;

/// A barrier that has been executed.
pub struct Passed {
    block: BlockId,
    site: usize,
    counters: Vec<Term>,
    /// How many writes came before it.
    writes: usize,
}

impl Executor<'_, '_> {
    /// Just after a barrier, remembers it.
    pub(super) fn note_barrier(&mut self) {
        let once = self.shape.takes_tickets && !self.probing && self.unrolled.is_empty();
        if let Some(origin) = self.here.epochs[Channel::Shared as usize].only().filter(|_| once) {
            let (block, writes) = (self.block, self.writes.len());
            self.passed.push(Passed {
                block,
                site: origin.site,
                counters: self.counters(),
                writes,
            });
        }
    }

    /// Records that an element has not changed since the first barrier after its array last did.
    pub(super) fn keep_value(&mut self, read: Read, value: Term) {
        let (changed, counters) = (self.last_change(read), self.counters());
        let since = self.passed.iter().find(|passed| {
            passed.writes >= changed
                && counters.starts_with(&passed.counters)
                && self.uniformity.flow.dominators.dominates(passed.block, self.block)
        });
        if let Some((site, counters)) = since.map(|passed| (passed.site, passed.counters.clone()))
            && !self.kernel.handed_over.contains(&read.region)
        {
            let then = self.at_barrier(read, site, &counters);
            let same = self.terms().compare(Compare::Equal, value, then, read.bytes * 8);
            self.learn(same, Some(value));
        }
    }

    /// What an atomic operation adds to a shared counter, if that is a positive constant.
    pub(super) fn growth(&self, inst: Value, region: RegionId) -> Option<(i128, u8)> {
        let (kernel, declared) = (self.kernel, &self.kernel[region]);
        let followed = declared.space == Space::Shared
            && self.race_free
            && !kernel.handed_over.contains(&region)
            && kernel.targets(inst) == [region];
        match step(kernel, inst, region)? {
            (Step::Constant(by @ 1..), bytes) if followed => Some((by, bytes)),
            _ => None,
        }
    }

    /// Records that a counter, of which `value` is read, is at least what it was set to, and at
    /// most that and what all threads can have added. A ticket passes what it adds as `own`.
    pub(super) fn bound_counter(&mut self, read: Read, value: Term, own: Option<i128>) {
        let Some((start, mut added)) = self.before_growth(read, own.is_some()) else { return };
        let kernel = self.kernel;
        if let Some(own) = own {
            // Other threads may be further on, so this must be the interval's only addition.
            let adds = |inst: Value| {
                kernel[inst].op.writes() && kernel.targets(inst).contains(&read.region)
            };
            added = added.filter(|_| {
                !self.kernel.reaches_before_barrier(read.inst, Space::Shared, adds)
                    && self.is_only_step(read)
            });
            added = added.map(|added| added + own);
        }
        Assumption::NoWrap(kernel[read.region].name.clone()).add_to(&mut self.assumptions);
        let (sign, terms) = (sign_of(kernel[read.region].element()), &mut self.prover.terms);
        let [start, number] = [start, value].map(|word| terms.read(word, read.bytes * 8, sign));
        let mut facts = vec![terms.at_most(start, number)];
        if let Some(added) = added {
            let threads = self.inputs.block_threads(terms);
            let most = terms.combine(&[(start, 1), (threads, added)], -own.unwrap_or(0));
            facts.push(terms.at_most(number, most));
        }
        let facts = terms.and(&facts);
        self.learn(facts, Some(value));
    }

    fn is_only_step(&self, read: Read) -> bool {
        let kernel = self.kernel;
        kernel.values().all(|inst| {
            inst == read.inst
                || !matches!(kernel[inst].op, Op::Atomic(..))
                || !kernel.targets(inst).contains(&read.region)
        })
    }
}
