//! When two threads' accesses are ordered by no barrier, warp barrier or wait.

use kernel::*;
use logic::{FALSE, Substitution, TRUE, Term, Terms};

use super::Checker;
use crate::summary::{Channel, Epoch, EpochStart, Event, Summary};

/// An access as one of the two threads makes it.
pub struct Side {
    pub guard: Term,
    pub cell: Option<Term>,
    pub offset: Term,
    pub stored: Option<Term>,
    pub epochs: [Epoch; 3],
    pub counters: Vec<Term>,
    /// That the thread returns before its next barrier, where threads may return early.
    is_last: Term,
}

impl Side {
    /// An access as the first thread makes it, and as the second does.
    pub fn both(
        event: &Event,
        exits: Option<Channel>,
        summary: &Summary,
        rename: &mut Substitution,
        terms: &mut Terms,
    ) -> [Side; 2] {
        let roots: Vec<Term> =
            event.epochs.iter().flat_map(Epoch::roots).chain([event.offset]).collect();
        let mut endings = Vec::new();
        for (channel, (point, epochs)) in
            exits.iter().flat_map(|&channel| std::iter::repeat(channel).zip(&summary.exits))
        {
            let epoch = &epochs[channel as usize];
            let ways = event.epochs[0].coincidences(epoch, terms);
            let ending = [summary.guard(point, &epoch.roots(), terms), terms.or(&ways)];
            endings.push(terms.and(&ending));
        }
        let Event { cell, offset, stored, .. } = *event;
        let first = Side {
            guard: summary.guard(&event.point, &roots, terms),
            cell,
            offset,
            stored,
            epochs: event.epochs.clone(),
            counters: event.point.counters.clone(),
            is_last: terms.or(&endings),
        };
        let epochs = [0, 1, 2].map(|channel| first.epochs[channel].substitute(rename, terms));
        let mut theirs = |term| terms.substitute(term, rename);
        let second = Side {
            guard: theirs(first.guard),
            cell: cell.map(&mut theirs),
            offset: theirs(offset),
            stored: stored.map(&mut theirs),
            epochs,
            counters: first.counters.iter().copied().map(&mut theirs).collect(),
            is_last: theirs(first.is_last),
        };
        [first, second]
    }
}

impl Checker<'_, '_, '_> {
    /// The ways in which two threads of a block make two accesses in one epoch. `unsynced` says when
    /// `__syncwarp` cannot be relied on to order them, if the kernel has any.
    pub(super) fn in_one_epoch(
        &mut self,
        events: [&Event; 2],
        [a, b]: [&Side; 2],
        unsynced: Option<Term>,
    ) -> Vec<Term> {
        let (terms, mut unordered) = (&mut self.cx.prover.terms, Vec::new());
        if let Some(unsynced) = unsynced {
            let together = a.epochs[1].coincidences(&b.epochs[1], terms);
            unordered.push(terms.or(&[together, vec![unsynced]].concat()));
        }
        if let Some(size) = self.cx.subject.options.lockstep {
            // Lockstep orders all but one instruction with itself, and the two arms of a branch.
            let [p, q] = events.map(|event| &event.point);
            let simultaneous = p.order == q.order
                || terms.and(&[p.path, q.path]) == FALSE
                    && are_alternatives(self.cx.kernel, p.inst, q.inst);
            let shared =
                p.counters.iter().zip(&q.counters).take_while(|pair| pair.0 == pair.1).count();
            let at_once = if simultaneous {
                terms.all_equal(&a.counters[..shared], &b.counters)
            } else {
                FALSE
            };
            let same_warp = self.cx.inputs.same_warp(size, terms);
            unordered.push(terms.implies(same_warp, at_once));
        }
        let (unordered, ways) =
            (terms.and(&unordered), a.epochs[0].coincidences(&b.epochs[0], terms));
        ways.into_iter().map(|way| terms.and(&[way, unordered])).collect()
    }

    /// The ways in which one thread returns after its access, and the other passes a later barrier
    /// before its own. The manual releases that barrier, but orders nothing of the thread that left.
    pub(super) fn after_exit(&mut self, [a, b]: [&Side; 2]) -> Vec<Term> {
        let (terms, mut ways) = (&mut self.cx.prover.terms, Vec::new());
        for (left, stayed) in [(a, b), (b, a)].into_iter().filter(|pair| pair.0.is_last != FALSE) {
            for (last, passed) in
                left.epochs[0].0.iter().flat_map(|x| stayed.epochs[0].0.iter().map(move |y| (x, y)))
            {
                let later = starts_later(&self.summary, last, passed, terms);
                ways.push(terms.and(&[left.is_last, last.when, passed.when, later]));
            }
        }
        ways.retain(|&way| way != FALSE);
        ways
    }

    /// That an access in the same block may happen while an asynchronous copy runs: it follows the
    /// copy's start with no wait between, or comes before it with no barrier between.
    pub(super) fn during_copy(
        &mut self,
        events: [&Event; 2],
        [a, b]: [&Side; 2],
        copying: [bool; 2],
    ) -> Term {
        let (terms, [p, q]) = (&mut self.cx.prover.terms, events.map(|event| &event.point));
        let [no_barrier, no_wait] = [0, 1].map(|channel| {
            let ways = a.epochs[channel].coincidences(&b.epochs[channel], terms);
            terms.or(&ways)
        });
        let orders = [
            p.precedes(&a.counters, q, &b.counters, terms),
            q.precedes(&b.counters, p, &a.counters, terms),
        ];
        let cases = [0, 1].map(|first| {
            terms.and(&[orders[first], if copying[first] { no_wait } else { no_barrier }])
        });
        terms.or(&cases)
    }
}

/// True if the second epoch starts after the first. It may be true otherwise too.
fn starts_later(
    summary: &Summary,
    first: &EpochStart,
    second: &EpochStart,
    terms: &mut Terms,
) -> Term {
    match [first, second].map(|start| summary.sites.get(&start.site)) {
        _ if second.site == 0 => FALSE,
        [Some(p), Some(q)] => p.precedes(&first.counters, q, &second.counters, terms),
        _ => TRUE,
    }
}

/// Whether neither instruction can follow the other within one iteration.
fn are_alternatives(kernel: &Kernel, a: Value, b: Value) -> bool {
    let homes = kernel.homes();
    let [a, b] = [a, b].map(|inst| homes[inst.index()]);
    !kernel.follows(a.min(b))[a.max(b).index()]
}
