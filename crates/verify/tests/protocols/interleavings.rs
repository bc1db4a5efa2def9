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
            other => other,
        }
    })
    .collect()
}

/// The cell that an action touches, and whether it writes.
fn access(action: Action) -> Option<(i64, bool)> {
    match action {
        Action::Read(cell) => Some((cell, false)),
        Action::Write(cell) | Action::Copy(cell) | Action::Load(cell, _) => Some((cell, true)),
        _ => None,
    }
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
        }
        Some(next)
    }

    fn after_work(&self, program: &Program, index: usize) -> Option<State> {
        let mut next = self.clone();
        match next.work.remove(index) {
            (_, Work::Copy(..)) => {}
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

/// What can go wrong with `n` items. Copies all move the same data, so two may overlap.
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
            Work::Arrival(_) => None,
        });
        let all: Vec<Action> = ready.iter().map(|entry| entry.1).chain(flying).collect();
        for (index, &a) in all.iter().enumerate() {
            for &b in &all[..index] {
                let copies = [a, b]
                    .iter()
                    .all(|action| matches!(action, Action::Copy(_) | Action::Load(..)));
                if access(a).zip(access(b)).is_some_and(|(a, b)| a.0 == b.0 && (a.1 || b.1))
                    && !copies
                {
                    return Some("a race");
                }
            }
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
