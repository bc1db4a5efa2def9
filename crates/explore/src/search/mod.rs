//! Breadth-first search, a level at a time: alone or as one of several ranks, in memory or spilled.

mod archive;
mod checkpoint;
mod exchange;
mod liveness;
mod retrace;
mod spill;
mod spool;
mod team;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use checkpoint::{Checkpoint, Checkpointer};
pub use spill::SpillSetup;
pub use team::{Solo, Team};

use crate::code::Program;
use crate::engine::{Task, owner};
use crate::store::{Progress, Store};
use crate::{Error, Watcher};
use retrace::Log;
use spill::Spill;

/// A slice's successors travel together, so ranks take slices whose messages stay in the cache.
const RANKED_SLICE: u64 = 1 << 17;

/// How much has been searched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Distinct states.
    pub states: u64,
    /// Steps from the states that have been expanded.
    pub transitions: u64,
    /// Levels of the breadth-first search, the initial state's among them.
    pub levels: u64,
}

pub enum End {
    Exhausted,
    /// This packed state, on the last level counted, breaks a check.
    Violation(Vec<u64>),
    /// The caller's condition came true.
    Preempted,
}

pub struct Search<'a> {
    /// Over all ranks. After a violation they cover whole levels, and so are the same in every run.
    pub counts: Counts,
    pub bytes_sent: u64,
    pub has_spilled: bool,
    /// The packed state at which the search met a misfit.
    pub misfit: Option<Vec<u64>>,
    store: Store<'a>,
    initial: Vec<u64>,
    team: &'a dyn Team,
    watcher: &'a dyn Watcher,
    spill_setup: SpillSetup,
    spill: Option<Spill>,
    checkpointer: Option<Checkpointer>,
    mail: exchange::Mail,
    /// Kept only on the second run, which follows a violation.
    log: Option<Log>,
}

/// What a rank tells the others after each slice.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Report {
    /// The highest among the ranks decides.
    status: u64,
    remaining: u64,
    states: u64,
    next: u64,
    transitions: u64,
    earlier_transitions: u64,
}

mod status {
    pub const RUNNING: u64 = 0;
    pub const INTERRUPTED: u64 = 1;
    pub const VIOLATION: u64 = 2;
    pub const MISFIT: u64 = 3;
    pub const OUT_OF_MEMORY: u64 = 4;
    pub const FAILED: u64 = 5;
}

impl<'a> Search<'a> {
    pub fn new(
        mut store: Store<'a>,
        program: &Arc<Program>,
        spill_setup: SpillSetup,
        team: &'a dyn Team,
        watcher: &'a dyn Watcher,
    ) -> Search<'a> {
        store.ranks = (team.rank() as u64, team.size() as u64);
        if team.size() > 1 {
            store.slice = store.slice.min(RANKED_SLICE);
        }
        Search {
            counts: Counts::default(),
            bytes_sent: 0,
            has_spilled: false,
            misfit: None,
            store,
            initial: program.initial.clone(),
            team,
            watcher,
            spill_setup,
            spill: None,
            checkpointer: None,
            mail: exchange::Mail::default(),
            log: None,
        }
    }

    /// Those of all ranks, which must all ask.
    pub fn notes(&self, set_words: usize) -> Result<Vec<u64>, Error> {
        let mut all = self.store.notes()?;
        self.team
            .gather(&all)
            .chunks(all.len())
            .for_each(|of_rank| crate::notes::merge(&mut all, of_rank, set_words));
        Ok(all)
    }

    pub fn peak_bytes(&self) -> u64 {
        self.store.peak_bytes()
    }

    /// Starts from the initial state, or from a checkpoint.
    pub fn start(
        &mut self,
        checkpointer: Option<Checkpointer>,
        saved: Option<&Checkpoint>,
    ) -> Result<(), Error> {
        self.checkpointer = checkpointer;
        if let Some(saved) = saved {
            return self.resume(saved);
        }
        let ((rank, ranks), states) =
            (self.store.ranks, self.initial.chunks(self.store.layout().words));
        let local: Vec<u64> =
            states.filter(|it| owner(it, ranks) == rank).flatten().copied().collect();
        if !local.is_empty() {
            self.store.admit(&local, false)?;
        }
        self.advance(1)
    }

    /// Searches until `enough`, which is asked between slices. It must answer all ranks alike.
    pub fn run(&mut self, enough: impl Fn(Counts) -> bool) -> Result<End, Error> {
        loop {
            let stepped = self.step();
            let (total, blamed) = self.agree(&stepped)?;
            let levels = self.store.control.levels;
            self.counts = Counts {
                states: total.states + total.next,
                transitions: total.transitions,
                levels,
            };
            match (total.status, stepped) {
                // All ranks must give this error alike, since it makes them start again.
                (status::MISFIT, stepped) => {
                    let key =
                        matches!(stepped, Err(Error::Misfit)).then_some(self.store.control.witness);
                    self.misfit = self.share_vector(key)?;
                    return Err(Error::Misfit);
                }
                (status::OUT_OF_MEMORY, _) => return Err(Error::OutOfMemory),
                (status::FAILED, Ok(_) | Err(Error::Misfit | Error::OutOfMemory)) => {
                    return Err(Error::Rank(blamed));
                }
                (_, Err(error)) => return Err(error),
                (status::VIOLATION, Ok(witness)) => {
                    self.counts = Counts {
                        states: total.states,
                        transitions: total.earlier_transitions,
                        levels,
                    };
                    let vector = self.share_vector(witness)?;
                    return vector
                        .map(End::Violation)
                        .ok_or_else(|| Error::Internal("a witness is lost".into()));
                }
                _ if total.remaining + total.next == 0 => return Ok(End::Exhausted),
                (status::INTERRUPTED, _) => {
                    self.save_checkpoint(true)?;
                    return Err(Error::Interrupted);
                }
                _ => {}
            }
            if total.remaining == 0 {
                self.advance(levels + 1)?;
                self.counts.levels += 1;
            }
            self.save_checkpoint(false)?;
            self.watcher.progress(
                if self.log.is_some() { "finding the trace" } else { "searching" },
                self.counts,
            );
            if enough(self.counts) {
                return Ok(End::Preempted);
            }
        }
    }

    /// Expands a slice, and returns the key of a violation if it has one.
    fn step(&mut self) -> Result<Option<u64>, Error> {
        let runs_on = self.team.size() == 1 && self.log.is_none();
        let mut progress = match &mut self.spill {
            Some(spill) => spill.step(&mut self.store, self.watcher),
            None if self.store.control.remaining == 0 => Ok(Progress::Advanced),
            None => self.store.expand(Task::Search, 0, runs_on),
        };
        if let (Err(Error::OutOfMemory), None) = (&progress, &self.spill) {
            progress = self.begin_spilling().map(|()| Progress::Advanced);
        }
        // Growing and spilling give up with the search intact, and it sees the interruption for itself.
        if let Err(Error::Interrupted) = progress {
            (progress, self.store.control.sent) = (Ok(Progress::Advanced), 0);
        }
        if self.team.size() > 1 {
            // Every rank must take part, whatever has happened to it.
            let exchanged = self.exchange(matches!(progress, Ok(Progress::Advanced)));
            progress = progress.and_then(|progress| exchanged.map(|()| progress));
        }
        Ok(match progress? {
            Progress::Advanced => None,
            Progress::Witness(key) => Some(key),
        })
    }

    fn begin_spilling(&mut self) -> Result<(), Error> {
        if !self.spill_setup.is_allowed {
            return Err(Error::OutOfMemory);
        }
        if !std::mem::replace(&mut self.has_spilled, true) {
            self.watcher.note(&self.spill_setup.describe());
        }
        self.spill = Some(Spill::begin(&mut self.store, &self.spill_setup, self.watcher)?);
        Ok(())
    }

    /// The sum of all ranks' reports, and the rank whose status decides.
    fn agree(&mut self, stepped: &Result<Option<u64>, Error>) -> Result<(Report, usize), Error> {
        let control = self.store.control;
        let (remaining, states, next) = match &self.spill {
            Some(spill) => (control.remaining + spill.waiting(), spill.states, spill.next.len()),
            None => (control.remaining, control.states, control.next),
        };
        let status = match stepped {
            Ok(None) if self.watcher.is_interrupted() => status::INTERRUPTED,
            Ok(None) => status::RUNNING,
            Ok(Some(_)) => status::VIOLATION,
            Err(Error::Misfit) => status::MISFIT,
            Err(Error::OutOfMemory) => status::OUT_OF_MEMORY,
            Err(_) => status::FAILED,
        };
        let (transitions, earlier_transitions) = (control.transitions, control.earlier_transitions);
        let local = Report { status, remaining, states, next, transitions, earlier_transitions };
        let all = self.team.gather(bytemuck::cast_slice(&[local]));
        let (mut total, mut blamed) = (Report::default(), 0);
        for (rank, report) in bytemuck::cast_slice::<_, Report>(&all).iter().enumerate() {
            if report.status > total.status {
                (total.status, blamed) = (report.status, rank);
            }
            total.remaining += report.remaining;
            total.states += report.states;
            total.next += report.next;
            total.transitions += report.transitions;
            total.earlier_transitions += report.earlier_transitions;
        }
        Ok((total, blamed))
    }

    /// The packed state of the first rank that has a key to offer.
    fn share_vector(&self, key: Option<u64>) -> Result<Option<Vec<u64>>, Error> {
        let words = self.store.layout().words;
        let mut offer = key.map_or(Ok(vec![0; words]), |key| self.store.vector(key))?;
        offer.push(key.is_some().into());
        let offers = self.team.gather(&offer);
        Ok(offers
            .chunks(words + 1)
            .find(|offer| offer[words] != 0)
            .map(|offer| offer[..words].to_vec()))
    }

    fn advance(&mut self, levels: u64) -> Result<(), Error> {
        self.store.control.advance();
        self.store.control.levels = levels;
        if let Some(spill) = &mut self.spill {
            spill.advance();
        }
        self.log_level()
    }

    /// Hands over what remains of the current level, some vectors at a time.
    fn read_current(
        &mut self,
        mut visit: impl FnMut(&[u64]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.store.read_current(&mut visit)?;
        self.spill.iter().try_for_each(|spill| spill.read_waiting(&mut visit))
    }
}
