//! Runs all threads as far as they get without a decision.

use kernel::interpret::tally;
use kernel::order::Misuse;
use kernel::*;

use super::thread::{Status, Thread};
use super::words::Word;
use super::{Simulator, Stop};
use logic::Term;

/// Why no thread can go on.
pub enum Pause {
    Over,
    Undecided(Term),
    /// Some are about to start an iteration.
    Lap,
}

impl Simulator<'_, '_> {
    pub fn advance(&mut self) -> Result<Pause, Stop> {
        let mut threads = std::mem::take(&mut self.state.threads);
        let pause = self.run_rounds(&mut threads);
        self.state.threads = threads;
        pause
    }

    fn run_rounds(&mut self, threads: &mut [Thread]) -> Result<Pause, Stop> {
        let mut moved = true;
        while std::mem::take(&mut moved) {
            for thread in threads
                .iter_mut()
                .filter(|thread| matches!(thread.status, Status::Ready | Status::Blocked))
            {
                moved |= self.run(thread)?;
            }
            for block in threads.chunks_mut(self.size) {
                block.chunks_mut(WARP as usize).for_each(|warp| moved |= self.release_warp(warp));
                moved |= self.release_block(block);
            }
            let breach = self.state.order.breaches.drain(..).next();
            if let Some(breach) = breach.filter(|_| self.boxes.is_none()) {
                return Err(Stop::Breach(breach));
            } else if self.state.shadow.is_crowded() {
                self.steps += self.state.shadow.records as u64;
                self.state.shadow.prune(self.plan.kernel, &self.state.order);
            }
            self.steps += threads.len() as u64 / 4;
            self.check_budget()?;
        }
        let undecided = |thread: &Thread| {
            if let Status::Undecided(formula) = thread.status { Some(formula) } else { None }
        };
        let any = |status| threads.iter().any(|thread| thread.status == status);
        if let Some(formula) = threads.iter().find_map(undecided) {
            return Ok(Pause::Undecided(formula));
        } else if any(Status::Lap) {
            return Ok(Pause::Lap);
        } else if any(Status::Trapped) {
            return Ok(Pause::Over);
        }
        let waiting = threads.iter().filter_map(|thread| match thread.status {
            Status::Blocked => {
                Some((0, thread.tid, self.plan.code[thread.block.index()][thread.position]))
            }
            Status::Meeting(at) => {
                Some((1 + u8::from(!self.plan.kernel[at].op.is_warp_wide()), thread.tid, at))
            }
            _ => None,
        });
        match waiting.min() {
            Some((1, tid, at)) => Err(Stop::Breach((Misuse::AbsentLane, (tid, at), None))),
            Some((_, tid, at)) => Err(Stop::Breach((Misuse::Deadlock, (tid, at), None))),
            None => Ok(Pause::Over),
        }
    }

    fn release_block(&mut self, block: &mut [Thread]) -> bool {
        let kernel = self.plan.kernel;
        let barrier = |thread: &Thread| match thread.status {
            Status::Meeting(at) if let Op::Barrier(_, vote) = kernel[at].op => Some((at, vote)),
            _ => None,
        };
        // Whether a thread may return before a barrier is an obligation of another engine.
        let is_awaited =
            |thread: &&mut Thread| thread.status != Status::Ended || !kernel.exits_arrive;
        if block.iter().any(|thread| thread.status != Status::Ended && barrier(thread).is_none()) {
            return false;
        }
        let threads = block.len();
        let mut block: Vec<&mut Thread> = block.iter_mut().filter(is_awaited).collect();
        let all: Option<Vec<_>> = block.iter().map(|thread| barrier(thread)).collect();
        let Some(all) = all.filter(|all| !all.is_empty()) else { return false };
        self.found.has_diverged |= all.len() < threads || all.iter().any(|place| *place != all[0]);
        let ballots = block
            .iter()
            .zip(&all)
            .map(|(thread, (at, _))| self.read(thread, *kernel[*at].args.first()?).known());
        let yes: Option<u64> =
            ballots.sum::<Option<u64>>().filter(|_| all.iter().all(|place| *place == all[0]));
        let outcome = all[0]
            .1
            .zip(yes)
            .map(|(vote, yes)| Word::Known(tally(vote, yes as usize, block.len())));
        let outcome = outcome.unwrap_or_else(|| self.words.fresh());
        for (thread, place) in block.iter_mut().zip(&all) {
            (thread.status, thread.skipped) = (Status::Ready, 0);
            self.write(thread, place.0, Some(outcome).filter(|_| *place == all[0]));
        }
        self.state.order.unite(block.iter().map(|thread| thread.tid));
        if self.state.shadow.records > block.len() / 2 {
            self.state.shadow.prune(kernel, &self.state.order);
        }
        true
    }

    /// Lanes meet only at one instruction, and only if none has left out more of them than another.
    fn release_warp(&mut self, warp: &mut [Thread]) -> bool {
        let (kernel, mut released) = (self.plan.kernel, false);
        for leader in 0..warp.len() {
            let Status::Meeting(at) = warp[leader].status else { continue };
            let Inst { op, ref args, .. } = kernel[at];
            let Some(named) = args
                .first()
                .and_then(|&mask| self.read(&warp[leader], mask).known())
                .filter(|_| op.is_warp_wide())
            else {
                continue;
            };
            let present =
                |&lane: &usize| named >> lane & 1 == 1 && warp[lane].status != Status::Ended;
            let lanes: smallvec::SmallVec<[usize; 32]> = (0..warp.len()).filter(present).collect();
            let here = |&lane: &usize| {
                (warp[lane].status, warp[lane].skipped)
                    == (Status::Meeting(at), warp[leader].skipped)
                    && self.read(&warp[lane], args[0]) == Word::Known(named)
            };
            if !lanes.contains(&leader) || !lanes.iter().all(here) {
                continue;
            }
            let own = |lane: usize| self.read(&warp[lane], args[1]);
            let results: Vec<Option<Word>> = match op {
                Op::Shuffle(_) => {
                    let source = |&lane: &usize| {
                        self.read(&warp[lane], args[2]).known().map(|source| source as usize)
                    };
                    let is_named = |source: &usize| *source < warp.len() && present(source);
                    lanes.iter().map(|lane| source(lane).filter(is_named).map(own)).collect()
                }
                Op::Vote(vote) => {
                    let ballot: Option<u64> =
                        lanes.iter().map(|&lane| Some(own(lane).known()? << lane)).sum();
                    let count = |ballot: u64| {
                        if vote == Vote::Ballot { ballot } else { ballot.count_ones().into() }
                    };
                    let outcome = ballot.map(|ballot| {
                        Word::Known(tally(vote, count(ballot) as usize, lanes.len()))
                    });
                    let votes = || lanes.iter().map(|&lane| (lane, own(lane))).collect();
                    let votes = (vote == Vote::Ballot && self.measured.is_some()).then(votes);
                    let outcome = outcome.unwrap_or_else(|| self.words.fresh());
                    self.words.ballots.extend(votes.map(|votes| (outcome, votes)));
                    vec![Some(outcome); lanes.len()]
                }
                _ => {
                    self.state.order.unite(lanes.iter().map(|&lane| warp[lane].tid));
                    vec![None; lanes.len()]
                }
            };
            for (&lane, result) in lanes.iter().zip(results) {
                warp[lane].status = Status::Ready;
                self.write(&mut warp[lane], at, result);
            }
            released = true;
        }
        released
    }
}
