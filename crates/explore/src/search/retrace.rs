//! A shortest path to a violation.
//!
//! No parents are stored, so that a search which holds pays nothing for traces. After a violation
//! the search runs again and keeps its levels, and each is then scanned for a parent, last first.

use std::ops::Range;

use super::spill::Section;
use super::spool::Spool;
use super::{End, Search};
use crate::Error;
use crate::engine::{Form, Task};
use crate::staging::Staging;
use crate::store::Progress;

pub struct Log {
    /// Keys, which are shorter and need no lookups, unless a spill may make the store forget them.
    form: Form,
    states: Spool,
    /// Where each level starts, and where the last ends.
    starts: Vec<u64>,
}

impl Search<'_> {
    pub(super) fn log_level(&mut self) -> Result<(), Error> {
        let Some(mut log) = self.log.take() else { return Ok(()) };
        let mut keep = |words: &[u64]| log.states.extend(bytemuck::cast_slice(words));
        if log.form.is_key() {
            let level = self.store.current();
            self.store.read_queue(level, log.form, &mut self.reading, |mail| keep(mail.words()))?;
        } else {
            self.read(Section::Current, keep)?;
        }
        log.starts.push(log.states.len());
        self.log = Some(log);
        Ok(())
    }

    /// The packed states from the initial one to `target`, which is on the last level counted.
    pub fn retrace(&mut self, target: Vec<u64>) -> Result<Vec<Vec<u64>>, Error> {
        let found = self.counts;
        let path = self.search_again(found.levels - 1).and_then(|log| self.walk_back(&log, target));
        self.counts = found;
        path
    }

    fn search_again(&mut self, levels: u64) -> Result<Log, Error> {
        // What fitted the first time fits again, but a resumed search did not hold the first levels.
        self.spill_setup.is_allowed &= self.has_spilled || self.checkpointer.is_some();
        let form =
            if self.spill_setup.is_allowed { Form::VECTORS } else { Form::TAGGED_KEYS.untagged() };
        let (setup, size) = (&self.spill_setup, form.bytes(self.store.layout()));
        let states = setup.spool(size, Staging::default(), if setup.is_card { 4 } else { 16 });
        self.log = Some(Log { form, states, starts: vec![0] });
        self.spill = None;
        if levels > 0 {
            self.store.restart()?;
            self.start(None, None)?;
        }
        if levels > 1 && !matches!(self.run(|counts| counts.levels == levels)?, End::Preempted) {
            return Err(Error::Internal("the second search differs from the first".into()));
        }
        Ok(self.log.take().expect("it was set above"))
    }

    fn walk_back(&mut self, log: &Log, target: Vec<u64>) -> Result<Vec<Vec<u64>>, Error> {
        let mut path = vec![target];
        for level in log.starts.windows(2).rev() {
            let parent = self.find_parent(log, level[0]..level[1], &path[path.len() - 1])?;
            path.push(
                self.share_vector(parent)?
                    .ok_or_else(|| Error::Internal("a state has no parent".into()))?,
            );
            if self.team.gather(&[self.watcher.is_interrupted().into()]).contains(&1) {
                return Err(Error::Interrupted);
            }
        }
        path.reverse();
        Ok(path)
    }

    /// The key of a state in a stretch of the log that leads to `target`.
    fn find_parent(
        &mut self,
        log: &Log,
        mut level: Range<u64>,
        target: &[u64],
    ) -> Result<Option<u64>, Error> {
        let mut was_emptied = false;
        while !level.is_empty() {
            let count = self.store.loadable().min(level.end - level.start);
            match log.states.with_stretch(level.start..level.start + count, |states| {
                self.store.load_level(states, log.form)
            }) {
                Err(Error::OutOfMemory) if !log.form.is_key() && (count > 1 || !was_emptied) => {
                    self.store.slice = if was_emptied { count / 2 } else { self.store.slice };
                    self.store.forget(self.spill_setup.cache_share())?;
                    was_emptied = true;
                    continue;
                }
                loaded => loaded?,
            }
            self.store.post(bytemuck::cast_slice(target))?;
            if let Progress::Witness(key) = self.store.expand(Task::Find, 0, false)? {
                return Ok(Some(key));
            }
            (level.start, was_emptied) = (level.start + count, false);
        }
        Ok(None)
    }
}
