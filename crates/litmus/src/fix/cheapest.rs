//! The search for the cheapest choices that forbid an outcome.
//!
//! Strengthening never allows more. So a set of choices that fails, made as strong as it can be
//! while still failing, is a ceiling: every fix exceeds it at some site. The cheapest set that exceeds
//! all known ceilings is either the cheapest fix, or leads to another ceiling.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::sites::Site;

/// The index of a choice for each site.
pub(super) type Picks = Vec<u8>;

/// The most bytes that the partial picks may take.
const MAX_BYTES: usize = 256 << 20;

pub(super) struct Search<'a> {
    pub sites: &'a [Site],
    /// Whether the picks are proved to forbid the outcome; nothing once time is up.
    pub forbids: &'a dyn Fn(&[u8]) -> Option<bool>,
    pub stop: &'a dyn Fn() -> bool,
}

impl Search<'_> {
    pub fn cost(&self, picks: &[u8]) -> u32 {
        self.sites.iter().zip(picks).map(|(site, &pick)| site.cost(pick)).sum()
    }

    /// Weakens a fix one site at a time, the inserted fences first, for as long as there is time.
    pub fn weaken(&self, mut picks: Picks) -> Picks {
        let mut order: Vec<usize> = (0..self.sites.len()).collect();
        order.sort_by_key(|&site| !self.sites[site].inserted);
        for site in order {
            let present = picks[site];
            for cheaper in 0..present {
                picks[site] = cheaper;
                match (self.forbids)(&picks) {
                    Some(true) => break,
                    Some(false) => picks[site] = present,
                    None => {
                        picks[site] = present;
                        return picks;
                    }
                }
            }
        }
        picks
    }

    /// Improves `best`, which is a fix, until no other undercuts it; nothing if time runs out first.
    pub fn perfect(&self, best: &mut Picks) -> Option<()> {
        let mut ceilings: Vec<Picks> = Vec::new();
        while let Some(mut picks) = self.cheapest_above(&ceilings, self.cost(best))? {
            // Patching these picks up finds several ceilings for the price of one exact search.
            while !(self.forbids)(&picks)? {
                let mut ceiling = picks.clone();
                self.raise(&mut ceiling, 0..self.sites.len())?;
                let exits = self.sites.iter().enumerate().flat_map(|(index, site)| {
                    let (now, limit) = (picks[index], ceiling[index]);
                    let exits = (0..=site.top())
                        .filter(move |&pick| site.implies(pick, now) && !site.implies(limit, pick));
                    exits.map(move |pick| (site.cost(pick) - site.cost(now), index, pick))
                });
                let (_, site, pick) = exits.min()?;
                picks[site] = pick;
                ceilings.push(ceiling);
            }
            if self.cost(&picks) < self.cost(best) {
                *best = picks;
            }
        }
        Some(())
    }

    /// Strengthens failing picks within `range` as far as they go on failing, by halves.
    fn raise(&self, picks: &mut Picks, range: Range<usize>) -> Option<()> {
        let mut trial = picks.clone();
        range.clone().for_each(|site| trial[site] = self.sites[site].top());
        if trial == *picks || !(self.forbids)(&trial)? {
            *picks = trial;
        } else if range.len() > 1 {
            let middle = range.start + range.len() / 2;
            self.raise(picks, range.start..middle)?;
            self.raise(picks, middle..range.end)?;
        } else {
            let (site, present) = (&self.sites[range.start], picks[range.start]);
            for stronger in
                (present + 1..site.top()).rev().filter(|&pick| site.implies(pick, present))
            {
                trial[range.start] = stronger;
                if !(self.forbids)(&trial)? {
                    *picks = trial;
                    break;
                }
            }
        }
        Some(())
    }

    /// The cheapest picks that exceed every ceiling, if they cost less than `limit`.
    ///
    /// The same is solved first for the ceilings that only the last site can exceed, then the last
    /// two, and so on. Each answer is a floor under what those sites cost in the next problems.
    fn cheapest_above(&self, ceilings: &[Picks], limit: u32) -> Option<Option<Picks>> {
        let mut floors = vec![0; self.sites.len() + 1];
        let mut cheapest = vec![0; self.sites.len()];
        for first in (0..self.sites.len()).rev() {
            let is_top =
                |ceiling: &&Picks| (0..first).all(|site| ceiling[site] == self.sites[site].top());
            let ceilings: Vec<&Picks> = ceilings.iter().filter(is_top).collect();
            let covers = |ceiling: &&Picks| {
                self.sites
                    .iter()
                    .zip(*ceiling)
                    .zip(&cheapest)
                    .all(|((site, &a), &b)| site.implies(a, b))
            };
            if ceilings.iter().any(covers) {
                let Some(tail) = self.cheapest_from(first, &ceilings, &floors, limit)? else {
                    return Some(None);
                };
                cheapest[first..].copy_from_slice(&tail);
            }
            floors[first] = self.cost(&cheapest);
        }
        Some((floors[0] < limit).then_some(cheapest))
    }

    /// Goes through the sites from `first` on, keeping the cheapest picks so far for each set of
    /// ceilings that are still to be exceeded.
    fn cheapest_from(
        &self,
        first: usize,
        ceilings: &[&Picks],
        floors: &[u32],
        limit: u32,
    ) -> Option<Option<Picks>> {
        let last_chance = |ceiling: &&Picks| {
            (0..ceiling.len()).rfind(|&site| ceiling[site] != self.sites[site].top())
        };
        let last_chances: Vec<Option<usize>> = ceilings.iter().map(last_chance).collect();
        // By least possible total, then by how far they have got.
        let mut queue = BinaryHeap::from([(
            Reverse(0),
            first,
            0,
            Vec::from_iter(0..ceilings.len()),
            Picks::new(),
        )]);
        let mut seen = FxHashMap::default();
        while let Some((_, index, spent, open, picks)) = queue.pop() {
            let Some(site) = self.sites.get(index) else { return Some(Some(picks)) };
            if (self.stop)()
                || (queue.len() + seen.len()) * (8 * ceilings.len() + index + 100) > MAX_BYTES
            {
                return None;
            }
            let least_spent = seen.entry((index, open.clone())).or_insert(u32::MAX);
            if *least_spent <= spent {
                continue;
            }
            *least_spent = spent;
            for pick in 0..=site.top() {
                let (spent, still_under) = (spent + site.cost(pick), |&ceiling: &usize| {
                    site.implies(ceilings[ceiling][index], pick)
                });
                let (open, least): (Vec<usize>, _) =
                    (open.iter().copied().filter(still_under).collect(), spent + floors[index + 1]);
                if least < limit && open.iter().all(|&ceiling| last_chances[ceiling] > Some(index))
                {
                    queue.push((
                        Reverse(least),
                        index + 1,
                        spent,
                        open,
                        [&picks[..], &[pick]].concat(),
                    ));
                }
            }
        }
        Some(None)
    }
}
