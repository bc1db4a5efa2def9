//! Searches every interleaving of a program's warps and copies.

use std::collections::{BTreeMap, HashSet};

use super::program::{Action, LEAD, Program};

/// Work that runs beside a warp.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Work {
    /// A `cp.async` to a cell, with the groups that its warp has closed since.
    Copy(i64, usize),
    Arrival(i64),
    Load(i64, i64),
    /// A product, or a load or a store of tensor memory.
    Tensor(Action),
    Report(i64),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct State {
    /// Each warp's next action, and the named barrier that it waits at.
    warps: Vec<(usize, Option<i64>)>,
    work: Vec<(usize, Work)>,
    named: BTreeMap<i64, i64>,
    /// The arrivals, the loads under way and the parity of each `mbarrier`.
    barriers: BTreeMap<i64, [i64; 3]>,
}

/// A warp's actions, with the stage in each cell and barrier, and the parity in each wait.
fn actions(program: &Program, warp: usize, n: i64) -> Vec<Action> {
    let steps =
        (-LEAD..n).flat_map(|i| program.warps[warp].iter().map(move |step| (i + step.ahead, step)));
    let done =
        steps.filter(|(item, step)| step.always || *item >= step.behind && item + step.beyond < n);
    done.map(|(item, step)| {
        let item = if step.always { 0 } else { item };
        let first = item % program.stages * 2;
        match step.action {
            Action::Read(cell) => Action::Read(first + cell),
            Action::Write(cell) => Action::Write(first + cell),
            Action::Copy(cell) => Action::Copy(first + cell),
            Action::Meet(own, warps, waits) => Action::Meet(first + own, warps, waits),
            Action::Arrive(own) => Action::Arrive(first + own),
            Action::ArriveAfterCopies(own) => Action::ArriveAfterCopies(first + own),
            Action::Await(own, flip) => {
                Action::Await(first + own, (item / program.stages + flip) % 2)
            }
            Action::Load(cell, own) => Action::Load(first + cell, first + own),
            Action::Multiply(cell) => Action::Multiply(first + cell),
            Action::ArriveAfterProducts(own) => Action::ArriveAfterProducts(first + own),
            Action::Fetch(cell) => Action::Fetch(first + cell),
            Action::Put(cell) => Action::Put(first + cell),
            other => other,
        }
    })
    .collect()
}

/// The cells that an action touches, and whether it writes each. Those of tensor memory are negative.
fn accesses(action: Action) -> Vec<(i64, bool)> {
    match action {
        Action::Read(cell) => vec![(cell, false)],
        Action::Write(cell) | Action::Copy(cell) | Action::Load(cell, _) => vec![(cell, true)],
        Action::Multiply(cell) => vec![(cell, false), (!cell, true)],
        Action::Fetch(cell) => vec![(!cell, false)],
        Action::Put(cell) => vec![(!cell, true)],
        _ => Vec::new(),
    }
}

/// Copies all move the same data, so two may overlap, and one warp's products keep their order.
fn conflict(a: Action, b: Action) -> bool {
    let both = |test: fn(&Action) -> bool| test(&a) && test(&b);
    let meets =
        |own: &(i64, bool)| accesses(b).iter().any(|other| own.0 == other.0 && (own.1 || other.1));
    accesses(a).iter().any(meets)
        && !both(|action| matches!(action, Action::Copy(_) | Action::Load(..)))
        && !both(|action| matches!(action, Action::Multiply(_)))
}

impl State {
    fn change(&mut self, program: &Program, barrier: i64, arrivals: i64, loads: i64) {
        let [arrived, loading, parity] = self.barriers.entry(barrier).or_default();
        (*arrived, *loading) = (*arrived + arrivals, *loading + loads);
        if *arrived >= program.counts[barrier as usize % 2] && *loading == 0 {
            (*arrived, *parity) = (0, *parity ^ 1);
        }
    }

    fn after_action(&self, program: &Program, warp: usize, action: Action) -> Option<State> {
        let mut next = self.clone();
        next.warps[warp].0 += 1;
        let own = next.work.iter_mut().filter(|work| work.0 == warp);
        let mut ages = own
            .filter_map(|work| if let Work::Copy(_, age) = &mut work.1 { Some(age) } else { None });
        match action {
            Action::Read(_) | Action::Write(_) => {}
            Action::Copy(cell) => next.work.push((warp, Work::Copy(cell, 0))),
            Action::Commit => ages.for_each(|age| *age += 1),
            Action::Drain(left) => ages.all(|age| *age <= left).then_some(())?,
            Action::Meet(barrier, warps, waits) => {
                next.warps[warp].1 = waits.then_some(barrier);
                let arrived = next.named.entry(barrier).or_default();
                *arrived = (*arrived + 1) % warps;
                if *arrived == 0 {
                    next.warps
                        .iter_mut()
                        .for_each(|warp| warp.1 = warp.1.filter(|&at| at != barrier));
                }
            }
            Action::Arrive(barrier) => next.change(program, barrier, 1, 0),
            Action::ArriveAfterCopies(barrier) => next.work.push((warp, Work::Arrival(barrier))),
            Action::Await(barrier, parity) => {
                (self.barriers.get(&barrier).map_or(0, |counts| counts[2]) != parity)
                    .then_some(())?
            }
            Action::Load(cell, barrier) => {
                next.change(program, barrier, 1, 1);
                next.work.push((warp, Work::Load(cell, barrier)));
            }
            Action::Multiply(_) | Action::Fetch(_) | Action::Put(_) => {
                next.work.push((warp, Work::Tensor(action)))
            }
            Action::ArriveAfterProducts(barrier) => next.work.push((warp, Work::Report(barrier))),
            Action::Settle => {
                let moves = |work: &(usize, Work)| {
                    work.0 == warp
                        && matches!(work.1, Work::Tensor(Action::Fetch(_) | Action::Put(_)))
                };
                (!self.work.iter().any(moves)).then_some(())?
            }
        }
        Some(next)
    }

    fn after_work(&self, program: &Program, index: usize) -> Option<State> {
        let mut next = self.clone();
        match next.work.remove(index) {
            (_, Work::Copy(..) | Work::Tensor(_)) => {}
            (warp, Work::Report(barrier)) => {
                let multiplies = |work: &(usize, Work)| {
                    work.0 == warp && matches!(work.1, Work::Tensor(Action::Multiply(_)))
                };
                (!self.work[..index].iter().any(multiplies)).then_some(())?;
                next.change(program, barrier, 1, 0);
            }
            (warp, Work::Arrival(barrier)) => {
                let copies =
                    |work: &(usize, Work)| work.0 == warp && matches!(work.1, Work::Copy(..));
                (!self.work[..index].iter().any(copies)).then_some(())?;
                next.change(program, barrier, 1, 0);
            }
            (_, Work::Load(_, barrier)) => next.change(program, barrier, 0, -1),
        }
        Some(next)
    }
}

/// What can go wrong with `n` items.
pub fn fault(program: &Program, n: i64) -> Option<&'static str> {
    let code: Vec<Vec<Action>> =
        (0..program.warps.len()).map(|warp| actions(program, warp, n)).collect();
    let mut pending = vec![State { warps: vec![(0, None); code.len()], ..State::default() }];
    let mut seen = HashSet::new();
    while let Some(state) = pending.pop() {
        let ready = state.warps.iter().enumerate().filter(|(_, progress)| progress.1.is_none());
        let ready: Vec<(usize, Action)> = ready
            .filter_map(|(warp, progress)| Some((warp, *code[warp].get(progress.0)?)))
            .collect();
        let flying = state.work.iter().filter_map(|work| match work.1 {
            Work::Copy(cell, _) => Some(Action::Copy(cell)),
            Work::Load(cell, _) => Some(Action::Load(cell, 0)),
            Work::Tensor(action) => Some(action),
            Work::Arrival(_) | Work::Report(_) => None,
        });
        let all: Vec<Action> = ready.iter().map(|entry| entry.1).chain(flying).collect();
        if (0..all.len()).any(|index| all[..index].iter().any(|&other| conflict(all[index], other)))
        {
            return Some("a race");
        }
        let acted =
            ready.iter().filter_map(|&(warp, action)| state.after_action(program, warp, action));
        let next: Vec<State> = acted
            .chain((0..state.work.len()).filter_map(|index| state.after_work(program, index)))
            .collect();
        if next.is_empty() && (!ready.is_empty() || state.warps.iter().any(|warp| warp.1.is_some()))
        {
            return Some("a deadlock");
        }
        pending.extend(next.into_iter().filter(|reached| seen.insert(reached.clone())));
    }
    None
}
