//! Accepting cycles, by OWCTY: keep what accepting states reach, drop what has no predecessor left,
//! and repeat. Something survives exactly when there is such a cycle.
//!
//! Only edges on a cycle of the observer are followed, since a cycle of the product has no others.

use rustc_hash::FxHashMap;

use super::Search;
use crate::Error;
use crate::engine::{Form, Task};
use crate::trace::Run;

impl Search<'_> {
    /// Among the states stored so far. The search cannot go on afterwards.
    pub fn find_cycle(&mut self, accepts: impl Fn(&[u64]) -> bool) -> Result<Option<Run>, Error> {
        self.store.prepare_marks()?;
        for round in 0.. {
            self.store.select(Task::Seed, (round == 0).into())?;
            let reached = self.sweep(Task::Count, 0, None)?;
            self.store.select(Task::Unsupported, 0)?;
            match self.sweep(Task::Discount, 0, None)? {
                removed if removed == reached => return Ok(None),
                0 if !self.store.can_link() => {
                    let limit =
                        "a cycle remains, but finding its lasso needs a table of under 2^32 slots";
                    return Err(Error::Limit(limit.into()));
                }
                0 => {
                    // A seed is queued again when it is reached.
                    self.store.widen_queue(2 * reached)?;
                    break;
                }
                _ => {}
            }
        }
        self.lasso(accepts).map(Some)
    }

    /// Runs a task to the end of the queue, or until the slot `goal` has a mark. Returns how many
    /// states were queued.
    fn sweep(&mut self, task: Task, argument: u64, goal: Option<u64>) -> Result<u64, Error> {
        while self.store.control.remaining > 0
            && goal.map_or(Ok(0), |goal| self.store.mark(goal))? == 0
        {
            if self.watcher.is_interrupted() {
                return Err(Error::Interrupted);
            }
            self.watcher.progress("looking for cycles", self.counts);
            self.store.expand(task, argument, true)?;
            if self.store.control.remaining == 0 {
                self.store.control.advance();
            }
        }
        Ok(self.store.control.states)
    }

    fn lasso(&mut self, accepts: impl Fn(&[u64]) -> bool) -> Result<Run, Error> {
        let accepting = self.accepting_on_cycle(accepts)?;
        let cycle = self.shortest_path(accepting, accepting, false)?;
        self.store.load_level(bytemuck::cast_slice(&self.program.initial), Form::VECTORS)?;
        let initial = self.store.slot_of(self.store.first_key()?)?;
        let mut slots = if initial == accepting {
            vec![initial]
        } else {
            self.shortest_path(initial, accepting, true)?
        };
        let places: FxHashMap<u64, usize> = cycle.iter().copied().zip(0..).collect();
        let joins =
            slots.iter().enumerate().find_map(|(step, slot)| Some((step, *places.get(slot)?)));
        let (cycle_start, place) = joins.expect("the path ends on the cycle");
        slots.truncate(cycle_start);
        slots.extend(cycle[place..].iter().chain(&cycle[1..=place]));
        let states = slots.into_iter().map(|slot| self.store.vector(self.store.key_at(slot)?));
        Ok(Run { states: states.collect::<Result<_, _>>()?, cycle_start: Some(cycle_start) })
    }

    fn parent(&self, slot: u64) -> Result<u64, Error> {
        let mark = self.store.mark(slot)?.checked_sub(1);
        mark.map(u64::from).ok_or_else(|| Error::Internal("a surviving state has no parent".into()))
    }

    /// Searches from all surviving seeds at once. Parents then lead ever closer to a seed, and every
    /// seed has one too, so following them ends in a cycle through a seed.
    fn accepting_on_cycle(&mut self, accepts: impl Fn(&[u64]) -> bool) -> Result<u64, Error> {
        self.store.select(Task::Seed, 0)?;
        let mut slot = self.store.slot_of(self.store.first_key()?)?;
        self.store.clear_marks()?;
        self.sweep(Task::Link, 0, None)?;
        let mut seen = rustc_hash::FxHashSet::default();
        while seen.insert(slot) {
            slot = self.parent(slot)?;
        }
        for _ in 0..seen.len() {
            if accepts(&self.store.vector(self.store.key_at(slot)?)?) {
                return Ok(slot);
            }
            slot = self.parent(slot)?;
        }
        Err(Error::Internal("a cycle of parents has no accepting state".into()))
    }

    /// The slots on a shortest path of at least one step, both ends included.
    fn shortest_path(
        &mut self,
        from: u64,
        to: u64,
        over_all_edges: bool,
    ) -> Result<Vec<u64>, Error> {
        self.store.clear_marks()?;
        let start = self.store.vector(self.store.key_at(from)?)?;
        self.store.load_level(bytemuck::cast_slice(&start), Form::VECTORS)?;
        self.sweep(Task::Link, over_all_edges.into(), Some(to))?;
        let mut path = vec![to, self.parent(to)?];
        while path[path.len() - 1] != from {
            path.push(self.parent(path[path.len() - 1])?);
        }
        path.reverse();
        Ok(path)
    }
}
