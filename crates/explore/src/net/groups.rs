//! Sets of places that hold at most one token between them, and so can be stored as one number.
//!
//! A set is proved so if it starts with at most one, and no transition adds to its total. The
//! sampled markings only prune the search for such a set.

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::Net;

/// The most places that are tried, for one set and for all.
const SET_FUEL: usize = 4000;
const TOTAL_FUEL: usize = 400_000;
/// Of this many transitions that add to the total, the one with the fewest remedies is taken first.
const COMPARED: usize = 6;

#[derive(Clone)]
pub struct Group {
    pub cells: Vec<usize>,
    /// Otherwise it is only claimed, and each step checks it.
    pub is_proved: bool,
    /// Whether it always holds its token, so that no number need stand for none.
    pub is_full: bool,
}

impl Group {
    fn new(net: &Net, cells: Vec<usize>, is_proved: bool) -> Group {
        let mut totals = rustc_hash::FxHashMap::<usize, i64>::default();
        cells
            .iter()
            .flat_map(|&cell| net.changes(cell))
            .for_each(|(position, change)| *totals.entry(position).or_default() += change);
        let is_full = totals.values().all(|&it| it == 0)
            && cells.iter().map(|&it| net.initial[it]).sum::<i32>() == 1;
        Group { cells, is_proved: is_proved || totals.values().all(|&it| it <= 0), is_full }
    }

    pub fn values(&self) -> usize {
        self.cells.len() + usize::from(!self.is_full)
    }
}

struct Finder<'a> {
    net: &'a Net,
    /// For each place that was never seen with two tokens, the sampled markings in which it has one.
    marked: Vec<Option<FixedBitSet>>,
    is_covered: FixedBitSet,
    members: IndexSet<usize, FxBuildHasher>,
    /// The markings in which a member has the token.
    occupied: FixedBitSet,
    tokens: i32,
    /// For each transition, what it adds to the set's total.
    totals: Vec<i64>,
    adding: IndexSet<usize, FxBuildHasher>,
    fuel: usize,
}

/// Disjoint groups: the claimed ones that nothing refutes, and then proved ones. `most` has the most
/// tokens seen in each cell.
pub fn find(net: &Net, most: &[i64], markings: &[Vec<i32>], claimed: &[Vec<usize>]) -> Vec<Group> {
    let mut marked = vec![None; net.initial.len()];
    for cell in net.places().filter(|&it| most[it] <= 1) {
        let mut holding = FixedBitSet::with_capacity(markings.len());
        holding.extend((0..holding.len()).filter(|&it| markings[it][cell] > 0));
        marked[cell] = Some(holding);
    }
    let mut finder = Finder {
        net,
        marked,
        is_covered: FixedBitSet::with_capacity(net.initial.len()),
        members: IndexSet::default(),
        occupied: FixedBitSet::with_capacity(markings.len()),
        tokens: 0,
        totals: vec![0; net.transitions.len()],
        adding: IndexSet::default(),
        fuel: 0,
    };
    let (mut groups, mut fuel) = (Vec::new(), TOTAL_FUEL);
    for cells in claimed.iter().filter(|it| it.len() > 1) {
        for &cell in cells {
            if !finder.is_covered[cell] && finder.may_join(cell) && finder.adds_one_at_most(cell) {
                finder.push(cell);
            }
        }
        groups.extend(finder.take(false));
    }
    for seed in net.places() {
        if !finder.is_covered[seed] && finder.may_join(seed) && fuel > 0 {
            finder.fuel = SET_FUEL;
            if finder.close_with(seed) {
                finder.extend();
            }
            fuel = fuel.saturating_sub(SET_FUEL - finder.fuel);
            groups.extend(finder.take(true));
        }
    }
    groups
}

impl Finder<'_> {
    fn may_join(&self, cell: usize) -> bool {
        self.marked[cell].as_ref().is_some_and(|it| it.is_disjoint(&self.occupied))
            && self.tokens + self.net.initial[cell] <= 1
            && !self.members.contains(&cell)
    }

    /// Whether no transition would then put two tokens in the set, which a step could not check.
    fn adds_one_at_most(&self, cell: usize) -> bool {
        let puts = |position: usize| {
            self.net.transitions[position]
                .1
                .iter()
                .any(|it| it.change > 0 && self.members.contains(&it.cell))
        };
        self.net
            .changes(cell)
            .all(|(position, change)| change < 0 || change == 1 && !puts(position))
    }

    fn count(&mut self, cell: usize, sign: i32) {
        self.tokens += sign * self.net.initial[cell];
        self.occupied.symmetric_difference_with(self.marked[cell].as_ref().expect("it may join"));
        for (position, change) in self.net.changes(cell) {
            self.totals[position] += i64::from(sign) * change;
            _ = if self.totals[position] > 0 {
                self.adding.insert(position)
            } else {
                self.adding.swap_remove(&position)
            };
        }
    }

    fn push(&mut self, cell: usize) {
        self.members.insert(cell);
        self.count(cell, 1);
    }

    fn pop(&mut self) {
        self.members.pop().into_iter().for_each(|cell| self.count(cell, -1));
    }

    /// Empties the set, and makes a group of what no other has.
    fn take(&mut self, is_proved: bool) -> Option<Group> {
        let cells =
            Vec::from_iter(self.members.iter().copied().filter(|&it| !self.is_covered.put(it)));
        (0..self.members.len()).for_each(|_| self.pop());
        (!cells.is_empty()).then(|| Group::new(self.net, cells, is_proved))
    }

    /// The places that could make up for what one of the transitions adds, the most wanted last.
    fn remedies(&self) -> Option<Vec<usize>> {
        let inputs = |&position: &usize| {
            let arcs = self.net.transitions[position].1.iter().rev();
            Vec::from_iter(
                arcs.filter(|arc| arc.change < 0 && self.may_join(arc.cell)).map(|arc| arc.cell),
            )
        };
        let mut fewest =
            self.adding.iter().rev().take(COMPARED).map(inputs).min_by_key(Vec::len)?;
        fewest.sort_by_key(|&cell| !self.is_covered[cell]);
        Some(fewest)
    }

    /// Adds a place and whatever else it takes for no transition to add to the total, or else nothing.
    fn close_with(&mut self, cell: usize) -> bool {
        let mut untried = vec![vec![cell]];
        while let Some(choices) = untried.last_mut() {
            let Some(choice) = choices.pop().filter(|_| self.fuel > 0) else {
                untried.pop();
                untried.last().into_iter().for_each(|_| self.pop());
                continue;
            };
            self.fuel -= 1;
            self.push(choice);
            let Some(remedies) = self.remedies() else { return true };
            untried.push(remedies);
        }
        false
    }

    /// Follows the token where it leaves the set.
    fn extend(&mut self) {
        let (net, mut next) = (self.net, 0);
        while let Some(&member) = self.members.get_index(next) {
            for (position, _) in net.changes(member) {
                for arc in net.transitions[position].1.iter().filter(|arc| arc.change > 0) {
                    _ = self.totals[position] < 0
                        && !self.is_covered[arc.cell]
                        && self.may_join(arc.cell)
                        && self.close_with(arc.cell);
                }
            }
            next += 1;
        }
    }
}
