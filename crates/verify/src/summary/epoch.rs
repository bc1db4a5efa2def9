//! Barrier intervals, named by the barrier that starts them.

use std::rc::Rc;

use kernel::Space;

use super::Intervals;
use logic::{FALSE, Substitution, TRUE, Term, Terms};

/// What a barrier can order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    Shared,
    Global,
    /// The lanes of a warp, which `__syncwarp` orders too. OpenCL has no warps, and this is its
    /// asynchronous copies, which only a wait orders.
    Warp,
    /// The blocks of the grid.
    Grid,
}

impl Channel {
    pub fn of(space: Space) -> Channel {
        if space == Space::Shared { Channel::Shared } else { Channel::Global }
    }
}

/// A dynamic instance of a barrier that may be the last one passed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct EpochStart {
    /// True if it is. It may be true otherwise too.
    pub when: Term,
    /// One execution of the instruction, or a loop's header. The kernel's start is 0.
    pub site: usize,
    /// The iterations of the loops around it. When barriers are counted, the count since the site.
    pub counters: Vec<Term>,
}

/// The barriers that may be the last one passed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Epoch(pub Rc<[EpochStart]>);

impl Epoch {
    pub(super) fn start(intervals: Intervals, zero: Term) -> Epoch {
        Epoch::at(0, if intervals == Intervals::ByCount { vec![zero] } else { Vec::new() })
    }

    pub(super) fn at(site: usize, counters: Vec<Term>) -> Epoch {
        Epoch([EpochStart { when: TRUE, site, counters }].into())
    }

    /// The origin, if there is no choice.
    pub(super) fn only(&self) -> Option<&EpochStart> {
        self.0.first().filter(|_| self.0.len() == 1)
    }

    /// The epoch after a join. The conditions exclude each other, and one holds.
    pub(super) fn merge(cases: &[(Term, &Epoch)], terms: &mut Terms) -> Epoch {
        if cases.iter().all(|case| case.1 == cases[0].1) {
            return cases[0].1.clone();
        }
        let mut merged: Vec<EpochStart> = Vec::new();
        for &(condition, epoch) in cases {
            for origin in epoch.0.iter() {
                let when = terms.and(&[condition, origin.when]);
                // Two origins of one site within a case are not exclusive, and must stay apart.
                let alone = |all: &[EpochStart]| {
                    all.iter().filter(|other| other.site == origin.site).count() == 1
                };
                let mergeable = alone(&epoch.0) && alone(&merged);
                match merged
                    .iter_mut()
                    .find(|known| known.site == origin.site)
                    .filter(|_| mergeable)
                {
                    _ if when == FALSE => {}
                    Some(known) => {
                        known.when = terms.or(&[known.when, when]);
                        known
                            .counters
                            .iter_mut()
                            .zip(&origin.counters)
                            .for_each(|(old, &new)| *old = terms.ite(condition, new, *old));
                    }
                    None => merged.push(EpochStart { when, ..origin.clone() }),
                }
            }
        }
        if let [only] = &mut merged[..] {
            only.when = TRUE;
        }
        Epoch(merged.into())
    }

    pub fn substitute(&self, with: &mut Substitution, terms: &mut Terms) -> Epoch {
        let origins = self.0.iter().map(|origin| EpochStart {
            when: terms.substitute(origin.when, with),
            site: origin.site,
            counters: origin
                .counters
                .iter()
                .map(|&counter| terms.substitute(counter, with))
                .collect(),
        });
        Epoch(origins.filter(|origin| origin.when != FALSE).collect())
    }

    /// Replaces the stand-in for a loop's header with the barriers that it stands for.
    pub(super) fn expand(
        &self,
        header: usize,
        meaning: &Epoch,
        intervals: Intervals,
        terms: &mut Terms,
    ) -> Epoch {
        if self.0.iter().all(|origin| origin.site != header) {
            return self.clone();
        }
        let mut origins = Vec::new();
        for origin in self.0.iter() {
            if origin.site != header {
                origins.push(origin.clone());
                continue;
            }
            for mut real in meaning.0.iter().cloned() {
                real.when = terms.and(&[real.when, origin.when]);
                if intervals == Intervals::ByCount {
                    real.counters[0] = terms.add(real.counters[0], origin.counters[0]);
                }
                origins.extend((real.when != FALSE).then_some(real));
            }
        }
        Epoch(origins.into())
    }

    pub fn may_share_a_site(&self, other: &Epoch) -> bool {
        self.0.iter().any(|a| other.0.iter().any(|b| a.site == b.site))
    }

    /// The ways in which two epochs can be the same.
    pub fn coincidences(&self, other: &Epoch, terms: &mut Terms) -> Vec<Term> {
        let pairs = self
            .0
            .iter()
            .flat_map(|a| other.0.iter().filter(|b| a.site == b.site).map(move |b| (a, b)));
        let case = |(a, b): (&EpochStart, &EpochStart)| {
            let same = terms.all_equal(&a.counters, &b.counters);
            terms.and(&[a.when, b.when, same])
        };
        pairs.map(case).filter(|&case| case != FALSE).collect()
    }

    pub fn roots(&self) -> Vec<Term> {
        self.0
            .iter()
            .flat_map(|origin| origin.counters.iter().copied().chain([origin.when]))
            .collect()
    }
}
