//! A paused simulation, cut down to what its future depends on.

use kernel::*;

use super::thread::{Status, Thread};
use super::words::Word;
use super::{Simulator, State};
use logic::Term;

/// A word that a future depends on, with its width and its period.
#[derive(Clone, Copy)]
pub struct Root {
    pub word: Word,
    pub width: u8,
    pub period: u64,
}

#[derive(Clone)]
pub struct Snapshot {
    /// Its threads have no registers, and its contents are stale: `roots` has both.
    pub state: State,
    pub roots: Vec<Root>,
}

impl Simulator<'_, '_> {
    pub fn freeze(&mut self) -> Snapshot {
        let (plan, kernel) = (self.plan, self.plan.kernel);
        self.state.shadow.prune(kernel, &self.state.order);
        let (mut threads, mut roots) = (std::mem::take(&mut self.state.threads), Vec::new());
        let mut bare = Vec::new();
        for thread in &mut threads {
            if thread.status != Status::Ended {
                let needed = self.liveness().needed(plan, thread.block, thread.position);
                for &value in &needed.roots {
                    let period = self.liveness().periods[value.index()];
                    roots.push(Root {
                        word: self.read(thread, value),
                        width: kernel[value].width,
                        period,
                    });
                }
            }
            let registers = std::mem::take(&mut thread.registers);
            bare.push(thread.clone());
            thread.registers = registers;
        }
        roots.extend(self.state.contents.0.values().map(|&(bytes, word)| Root {
            word,
            width: 8 * bytes,
            period: 1,
        }));
        let state = State { threads: bare, ..self.state.clone() };
        self.state.threads = threads;
        self.steps += (roots.len() + state.shadow.records + 8 * state.threads.len()) as u64;
        Snapshot { state, roots }
    }

    /// Makes the scope hold a path. Returns false if that is plainly impossible.
    pub fn enter_path(&mut self, path: &[Term]) -> bool {
        self.prover.terms.restore(self.mark);
        self.words.results.clear();
        (0..2).all(|_| path.iter().all(|&literal| self.prover.terms.assume(literal)))
    }

    /// Goes on from a snapshot, unless its path is plainly impossible.
    pub fn thaw(&mut self, snapshot: Snapshot) -> bool {
        if !self.enter_path(&snapshot.state.path) {
            return false;
        }
        let mut spare = std::mem::replace(&mut self.state, snapshot.state).threads.into_iter();
        let (plan, mut roots) = (self.plan, snapshot.roots.into_iter().map(|root| root.word));
        let mut threads = std::mem::take(&mut self.state.threads);
        for thread in threads.iter_mut().filter(|thread| thread.status != Status::Ended) {
            thread.registers = spare.next().map(|old| old.registers).unwrap_or_default();
            thread.registers.resize(plan.registers, Word::Known(0));
            let needed = self.liveness().needed(plan, thread.block, thread.position);
            needed
                .roots
                .iter()
                .zip(&mut roots)
                .for_each(|(&value, word)| self.write(thread, value, Some(word)));
            for &value in &needed.derived {
                let word = self.evaluate(value, thread.tid, &thread.registers);
                self.write(thread, value, Some(word));
            }
            self.steps += needed.derived.len() as u64;
        }
        self.state.contents.0.values_mut().zip(roots).for_each(|(held, word)| held.1 = word);
        self.state.threads = threads;
        true
    }

    /// Lets the threads go on that pause for some reason.
    pub fn resume(&mut self, paused: fn(Status) -> bool) {
        let threads = self.state.threads.iter_mut();
        threads
            .filter(|thread| paused(thread.status))
            .for_each(|thread| thread.status = Status::Ready);
    }
}

impl State {
    /// Where each thread is.
    pub fn places(&self) -> Vec<u32> {
        let least = self
            .threads
            .iter()
            .filter(|thread| thread.status != Status::Ended)
            .map(|thread| thread.skipped)
            .min();
        let place = |thread: &Thread| match thread.status {
            Status::Ended => [u32::MAX; 3],
            status => {
                let kind = [Status::Blocked, Status::Lap, Status::Trapped]
                    .iter()
                    .position(|&known| known == status);
                let skipped = thread.skipped - least.unwrap_or(0);
                [thread.block.0, (thread.position << 2 | kind.unwrap_or(3)) as u32, skipped]
            }
        };
        self.threads.iter().flat_map(place).collect()
    }

    /// All but its roots and its path. The shadow must be pruned.
    pub fn shape(&self) -> Vec<u32> {
        let (mut shape, ranks) = (self.places(), self.order.ranks(self.shadow.stamps()));
        let cells = self.contents.0.iter();
        shape.push(cells.len() as u32);
        shape.extend(cells.flat_map(|(&(RegionId(region), owner, at), held)| {
            [region, owner, at as u32, held.0.into()]
        }));
        self.shadow.describe(&ranks, &mut shape);
        self.order.describe(&ranks, &mut shape);
        shape
    }
}
