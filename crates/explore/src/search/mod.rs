//! Breadth-first search, a level at a time: alone or as one of several ranks, in memory or spilled.

mod archive;
mod checkpoint;
mod exchange;
mod history;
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
use crate::engine::{Form, Task, halt};
use crate::staging::Staging;
use crate::store::{Mail, Progress, Store};
use crate::{Error, Watcher};
use retrace::Log;
use spill::{Section, Spill};

/// Ranks take smaller slices by this factor, so that one's successors travel during the next.
const RANKED_SLICES: u64 = 4;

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
    /// This one, on the last level counted, was met while [accepting states were sought](Search::seeks_accepting_from).
    /// The search can go on.
    Accepting(Vec<u64>),
    /// The caller's condition came true.
    Preempted,
}

pub struct Search<'a> {
    /// Over all ranks. After a violation they cover whole levels, and so are the same in every run.
    pub counts: Counts,
    pub bytes_sent: u64,
    pub has_spilled: bool,
    /// Once it has this many states, a search in memory stops at the next accepting one.
    pub seeks_accepting_from: u64,
    /// As in [`crate::Options`].
    pub seeks_zero_measures: bool,
    /// The packed state at which the search met a misfit.
    pub misfit: Option<Vec<u64>>,
    store: Store<'a>,
    program: Arc<Program>,
    team: &'a dyn Team,
    watcher: &'a dyn Watcher,
    spill_setup: SpillSetup,
    spill: Option<Spill>,
    checkpointer: Option<Checkpointer>,
    /// For each rank, the successors that have yet to be sent to it.
    outgoing: Mail,
    incoming: Staging,
    /// For a trace and for checkpoints, kept so that its pages stay mapped.
    reading: Mail,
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
    /// Whether successors are on their way to an archive or to another rank.
    is_unsettled: u64,
    /// Whether it is time for a checkpoint.
    is_due: u64,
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
            store.slice /= RANKED_SLICES;
        }
        Search {
            counts: Counts::default(),
            bytes_sent: 0,
            has_spilled: false,
            seeks_accepting_from: u64::MAX,
            seeks_zero_measures: false,
            misfit: None,
            outgoing: store.mail(team.size()),
            incoming: store.staging(),
            reading: store.mail(1),
            store,
            program: program.clone(),
            team,
            watcher,
            spill_setup,
            spill: None,
            checkpointer: None,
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
        self.outgoing.clear();
        let started = match saved {
            Some(saved) => self.resume(saved),
            None => {
                let initial = self.owned(&self.program.initial);
                let admitted = self.store.admit(bytemuck::cast_slice(&initial), Form::VECTORS);
                admitted.and_then(|()| self.advance(1))
            }
        };
        self.agree(started.map(|()| None)).map(drop)
    }

    /// Those of some packed states that this rank owns.
    fn owned(&self, vectors: &[u64]) -> Vec<u64> {
        let ((rank, ranks), states) = (self.store.ranks, vectors.chunks(self.program.layout.words));
        let is_ours = |state: &&[u64]| self.program.owner(state, ranks) == rank as usize;
        states.filter(is_ours).flatten().copied().collect()
    }

    /// Searches until `enough`, which is asked between slices. It must answer all ranks alike.
    pub fn run(&mut self, enough: impl Fn(Counts) -> bool) -> Result<End, Error> {
        let mut is_settling = false;
        loop {
            let stepped = self.step(is_settling);
            let (total, witness) = self.agree(stepped)?;
            let (levels, is_level_done) =
                (self.counts.levels, total.remaining + total.is_unsettled == 0);
            let is_stopping = total.status == status::INTERRUPTED;
            if total.status == status::VIOLATION {
                self.counts =
                    Counts { states: total.states, transitions: total.earlier_transitions, levels };
                // If the slice has a violation too, that shows when it is run again.
                let is_accepting = self.store.control.halt & halt::FOUND != 0;
                return self
                    .share_vector(witness)?
                    .map(if is_accepting { End::Accepting } else { End::Violation })
                    .ok_or_else(|| Error::Internal("a witness is lost".into()));
            } else if is_level_done && total.next == 0 {
                return Ok(End::Exhausted);
            }
            // A checkpoint has no place for a state that is on its way.
            let saves = self.checkpointer.is_some() && (is_stopping || total.is_due > 0);
            is_settling = saves && total.is_unsettled > 0;
            if is_settling {
                continue;
            } else if saves {
                self.save_checkpoint(total.earlier_transitions, is_stopping)?;
            }
            if is_stopping {
                return Err(Error::Interrupted);
            } else if is_level_done {
                self.advance(levels + 1)?;
                self.counts.levels += 1;
            }
            self.watcher.progress(
                if self.log.is_some() { "finding the trace" } else { "searching" },
                self.counts,
            );
            let set_words = self.program.set_words;
            if enough(self.counts) {
                return Ok(End::Preempted);
            } else if self.seeks_zero_measures && !self.notes(set_words)?[set_words..].contains(&0)
            {
                return Err(Error::Limit("no measure stays at 0".into()));
            }
        }
    }

    /// Expands a slice, and returns the key of a violation if it has one. With `is_settling` it
    /// only brings the successors that are on their way to their place.
    fn step(&mut self, is_settling: bool) -> Result<Option<u64>, Error> {
        let expands = self.store.control.remaining > 0 && !is_settling;
        let mut progress = match &mut self.spill {
            Some(spill) if is_settling => {
                spill.settle(&mut self.store, &()).map(|()| Progress::Advanced)
            }
            Some(spill) => spill.step(&mut self.store, self.watcher),
            None if self.team.size() > 1 => self.exchange(expands),
            None if expands => {
                let seeks = self.log.is_none() && self.counts.states >= self.seeks_accepting_from;
                self.store.expand(Task::Search, seeks.into(), self.log.is_none())
            }
            None => Ok(Progress::Advanced),
        };
        if let (Err(Error::OutOfMemory), None) = (&progress, &self.spill) {
            progress = self.begin_spilling().map(|()| Progress::Advanced);
        }
        match progress {
            // Growing and spilling give up with the search intact, and it sees the interruption for itself.
            Ok(Progress::Advanced) | Err(Error::Interrupted) => Ok(None),
            Ok(Progress::Witness(key)) => Ok(Some(key)),
            Err(error) => Err(error),
        }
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

    fn report(&self, stepped: &Result<Option<u64>, Error>) -> Report {
        let control = self.store.control;
        let (remaining, states, next) = match &self.spill {
            Some(spill) => (control.remaining + spill.waiting(), spill.states, spill.found()),
            None => (control.remaining, control.states, control.next),
        };
        let is_unsettled = !self.outgoing.is_empty()
            || self.store.has_unfetched()
            || self.spill.as_ref().is_some_and(Spill::is_unsettled);
        Report {
            status: match stepped {
                Ok(None) if self.watcher.is_interrupted() => status::INTERRUPTED,
                Ok(None) => status::RUNNING,
                Ok(Some(_)) => status::VIOLATION,
                Err(Error::Misfit) => status::MISFIT,
                Err(Error::OutOfMemory) => status::OUT_OF_MEMORY,
                Err(_) => status::FAILED,
            },
            remaining,
            is_unsettled: is_unsettled.into(),
            is_due: self.checkpointer.as_ref().is_some_and(Checkpointer::is_due).into(),
            states,
            next,
            transitions: control.transitions,
            earlier_transitions: control.earlier_transitions,
        }
    }

    /// The sum of all ranks' reports, and this rank's witness. If one rank has failed, all do.
    fn agree(
        &mut self,
        stepped: Result<Option<u64>, Error>,
    ) -> Result<(Report, Option<u64>), Error> {
        let local = self.report(&stepped);
        let all = self.team.gather(bytemuck::cast_slice(&[local]));
        let (mut total, mut blamed) = (Report::default(), 0);
        for (rank, report) in bytemuck::cast_slice::<_, Report>(&all).iter().enumerate() {
            if report.status > total.status {
                (total.status, blamed) = (report.status, rank);
            }
            total.remaining += report.remaining;
            total.is_unsettled += report.is_unsettled;
            total.is_due += report.is_due;
            total.states += report.states;
            total.next += report.next;
            total.transitions += report.transitions;
            total.earlier_transitions += report.earlier_transitions;
        }
        // A checkpoint that was read only in part has the better counts.
        if self.store.control.levels > 0 {
            let (states, levels) = (total.states + total.next, self.store.control.levels);
            self.counts = Counts { states, transitions: total.transitions, levels };
        }
        match (total.status, stepped) {
            // All ranks must give this error alike, since it makes them start again.
            (status::MISFIT, stepped) => {
                let is_ours = matches!(stepped, Err(Error::Misfit));
                self.misfit = self.share_vector(is_ours.then_some(self.store.control.witness))?;
                Err(Error::Misfit)
            }
            (status::OUT_OF_MEMORY, _) => Err(Error::OutOfMemory),
            (status::FAILED, Ok(_) | Err(Error::Misfit | Error::OutOfMemory)) => {
                Err(Error::Rank(blamed))
            }
            (_, stepped) => stepped.map(|witness| (total, witness)),
        }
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

    /// Hands over a section's packed states, some at a time.
    fn read(
        &mut self,
        section: Section,
        mut visit: impl FnMut(&[u64]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (store, form) = (&mut self.store, Form::VECTORS);
        let (mail, unwrap) = (&mut self.reading, |mail: &mut Mail| visit(mail.words()));
        match section {
            Section::Visited if self.spill.as_ref().is_some_and(|it| !it.needs_table()) => Ok(()),
            Section::Visited => store.read_table(form, mail, unwrap),
            Section::Current => store.read_queue(store.current(), form, mail, unwrap),
            Section::Next => store.read_queue(store.next(), form, mail, unwrap),
        }?;
        self.spill.iter().try_for_each(|spill| spill.read(store, section, &mut visit))
    }
}
