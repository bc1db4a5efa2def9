//! The search for the cheapest choices that forbid an outcome.
//!
//! Strengthening never allows more. So a set of choices that fails, made as strong as it can be
//! while still failing, is a ceiling: every fix exceeds it at some site. An A* search takes the
//! cheapest set that exceeds all known ceilings, and either has a fix or learns another ceiling.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;

use super::sites::Site;

/// The index of a choice for each site.
pub(super) type Picks = Vec<u8>;

/// The most bytes that the sets awaiting a try may take.
const MAX_QUEUED_BYTES: usize = 256 << 20;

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

    /// A fix that no other undercuts, given some fix; nothing if time or memory runs out.
    pub fn cheapest(&self, known: &Picks) -> Option<Picks> {
        let limit = self.cost(known);
        let mut ceilings: Vec<Picks> = Vec::new();
        let start = vec![0; self.sites.len()];
        let mut seen = FxHashSet::from_iter([start.clone()]);
        // By least possible total, then by most already spent.
        let mut queue = BinaryHeap::from([(Reverse(0), 0, start)]);
        while let Some((Reverse(bound), spent, picks)) = queue.pop() {
            if (self.stop)() || seen.len() * (2 * picks.len() + 100) > MAX_QUEUED_BYTES {
                return None;
            }
            let escapes = self.escapes(&picks, &ceilings);
            let least = spent + self.least_to_escape(&picks, &escapes);
            if least >= limit {
                continue;
            }
            match escapes.first() {
                _ if least > bound => queue.push((Reverse(least), spent, picks)),
                Some(steps) => {
                    for &(site, pick) in steps {
                        let mut next = picks.clone();
                        next[site] = pick;
                        let spent = self.cost(&next);
                        if spent < limit && seen.insert(next.clone()) {
                            queue.push((Reverse(bound.max(spent)), spent, next));
                        }
                    }
                }
                None if (self.forbids)(&picks)? => return Some(picks),
                None => {
                    ceilings.push(self.ceiling(picks.clone())?);
                    queue.push((Reverse(bound), spent, picks));
                }
            }
        }
        Some(known.clone())
    }

    /// Strengthens failing picks as far as they go on failing.
    fn ceiling(&self, mut picks: Picks) -> Option<Picks> {
        for (index, site) in self.sites.iter().enumerate() {
            let present = picks[index];
            for stronger in
                (present + 1..=site.top()).rev().filter(|&pick| site.implies(pick, present))
            {
                picks[index] = stronger;
                if !(self.forbids)(&picks)? {
                    break;
                }
                picks[index] = present;
            }
        }
        Some(picks)
    }

    /// For each ceiling that `picks` lies under, the least changes that exceed it; the fewest first.
    fn escapes(&self, picks: &[u8], ceilings: &[Picks]) -> Vec<Vec<(usize, u8)>> {
        let sites = || self.sites.iter().enumerate();
        let covers = |ceiling: &&Picks| {
            sites().all(|(index, site)| site.implies(ceiling[index], picks[index]))
        };
        let steps = |ceiling: &Picks| {
            let mut steps: Vec<(usize, u8)> = Vec::new();
            for (index, site) in sites().filter(|&(index, site)| ceiling[index] != site.top()) {
                for pick in (0..=site.top())
                    .filter(|&p| site.implies(p, picks[index]) && !site.implies(ceiling[index], p))
                {
                    if !steps
                        .iter()
                        .any(|&(other, lesser)| other == index && site.implies(pick, lesser))
                    {
                        steps.push((index, pick));
                    }
                }
            }
            steps
        };
        let mut escapes: Vec<_> = ceilings.iter().filter(covers).map(steps).collect();
        escapes.sort_by_key(Vec::len);
        escapes
    }

    /// A lower bound on the further cost: ceilings that share no site are paid for one by one.
    fn least_to_escape(&self, picks: &[u8], escapes: &[Vec<(usize, u8)>]) -> u32 {
        let extra = |&(site, pick): &(usize, u8)| {
            self.sites[site].cost(pick) - self.sites[site].cost(picks[site])
        };
        let price = |steps: &Vec<(usize, u8)>| steps.iter().map(extra).min().unwrap_or(0);
        let mut dearest_first: Vec<_> = escapes.iter().map(|steps| (price(steps), steps)).collect();
        dearest_first.sort_by_key(|&(price, _)| Reverse(price));
        let (mut used, mut total) = (vec![false; picks.len()], 0);
        for (price, steps) in dearest_first {
            if steps.iter().all(|&(site, _)| !used[site]) {
                steps.iter().for_each(|&(site, _)| used[site] = true);
                total += price;
            }
        }
        total
    }
}
