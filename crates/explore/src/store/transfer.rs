//! States going into a store and coming out, in one of the [`Form`]s. A key means nothing without
//! the nodes that made it, so keys leave only to come back to the same store.

use std::ops::Range;

use super::{Progress, Store, read};
use crate::Error;
use crate::engine::{BIN_COUNT_STRIDE, Form, Job, Task, halt};
use crate::staging::Staging;

/// States that the engine has sorted into bins.
pub struct Mail {
    memory: Staging,
    /// The bytes in each bin.
    lengths: Vec<usize>,
    /// The bytes from one bin to the next.
    stride: usize,
}

impl Mail {
    pub fn is_empty(&self) -> bool {
        self.lengths.iter().all(|&length| length == 0)
    }

    pub fn clear(&mut self) {
        self.lengths.fill(0);
    }

    pub fn bins(&self) -> impl Iterator<Item = &[u8]> {
        let bin = |(bin, &length): (usize, _)| &self.memory[bin * self.stride..][..length];
        self.lengths.iter().enumerate().map(bin)
    }

    pub fn bins_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        let bins = self.memory.chunks_mut(self.stride.max(1)).zip(&self.lengths);
        bins.map(|(bin, &length)| &mut bin[..length])
    }

    /// What its one bin holds, if that is untagged.
    pub fn words(&self) -> &[u64] {
        bytemuck::cast_slice(&self.memory[..self.lengths[0]])
    }
}

impl Store<'_> {
    pub fn mail(&self, bins: usize) -> Mail {
        Mail { memory: self.staging(), lengths: vec![0; bins], stride: 0 }
    }

    /// How many states move at once: what fits in the share of the budget that is kept for it.
    pub fn piece(&self, form: Form) -> u64 {
        (self.transfer_bytes() / self.bytes_of(form)).min(self.tuning.slice / 2).max(1)
    }

    fn bytes_of(&self, form: Form) -> u64 {
        form.bytes(&self.layout) as u64
    }

    /// Puts bytes in the inbox.
    pub fn post(&mut self, bytes: &[u8]) -> Result<(), Error> {
        if self.inbox.bytes() < bytes.len() as u64 {
            self.inbox = self.allocate_for_transfer(bytes.len() as u64)?;
        }
        self.inbox.write(0, bytes)
    }

    fn feed(&mut self, task: Task, states: &[u8], form: Form) -> Result<(), Error> {
        for piece in states.chunks((self.bytes_of(form) * self.piece(form)) as usize) {
            let inbox = if self.tuning.is_host {
                piece.as_ptr() as u64
            } else {
                self.post(piece).map(|()| self.inbox.address())?
            };
            let count = piece.len() as u64 / self.bytes_of(form);
            self.complete(task, |_, job| Job { inbox, count, form, ..job }, &mut || {})?;
        }
        Ok(())
    }

    /// Stores states, and puts the new ones in the next level.
    pub fn admit(&mut self, states: &[u8], form: Form) -> Result<(), Error> {
        self.feed(Task::Admit, states, form)
    }

    /// Puts states in the next level without storing them.
    pub fn enqueue(&mut self, states: &[u8], form: Form) -> Result<(), Error> {
        self.feed(Task::Enqueue, states, form)
    }

    /// Makes states the current level, in place of all that the queue holds.
    pub fn load_level(&mut self, states: &[u8], form: Form) -> Result<(), Error> {
        (self.control.head, self.control.remaining, self.control.next) = (0, 0, 0);
        let queued = self.enqueue(states, form);
        let count = std::mem::take(&mut self.control.next);
        queued.map(|()| self.control.remaining = count)
    }

    /// Takes the next level out of the queue. Its states stay in the table.
    pub fn discard_next(&mut self) {
        self.control.states += std::mem::take(&mut self.control.next);
    }

    /// Expands a slice, and gives `mail` the successors that other ranks own, as tagged vectors.
    /// `meanwhile` may be called any number of times, and is given `mail` as it was before.
    pub fn expand_shared(
        &mut self,
        mail: &mut Mail,
        mut meanwhile: impl FnMut(&Mail),
    ) -> Result<Progress, Error> {
        let ((rank, bins), form) = (self.ranks, Form::TAGGED_VECTORS);
        self.reserve_bins(bins, 1, form)?;
        let sorting = |store: &Self, job| {
            let bin_capacity = store.outbox.bytes() / bins / store.bytes_of(form);
            Job { rank, bins, form, bin_capacity, outbox: store.outbox.address(), ..job }
        };
        let progress = self.complete(Task::Search, sorting, &mut || meanwhile(mail))?;
        if progress == Progress::Advanced {
            self.collect(&sorting(self, Job::default()), mail)?;
        }
        Ok(progress)
    }

    /// Makes room for twice what the last slice gave to its fullest bin.
    pub(super) fn grow_outbox(&mut self) -> Result<(), Error> {
        let fullest = self.bin_counts(self.ranks.1)?.into_iter().max().unwrap_or(0);
        self.outbox = self.allocate(0)?;
        self.outbox =
            self.allocate(2 * fullest * self.ranks.1 * self.bytes_of(Form::TAGGED_VECTORS))?;
        Ok(())
    }

    fn reserve_bins(&mut self, bins: u64, capacity: u64, form: Form) -> Result<(), Error> {
        if self.bin_counts.bytes() < 8 * BIN_COUNT_STRIDE * bins {
            self.bin_counts = self.engine.allocate(8 * BIN_COUNT_STRIDE * bins)?;
        }
        let bytes = bins * capacity * self.bytes_of(form);
        if self.outbox.bytes() < bytes {
            self.outbox = self.allocate_for_transfer(bytes)?;
        }
        Ok(())
    }

    fn bin_counts(&self, bins: u64) -> Result<Vec<u64>, Error> {
        let spread = read(&*self.bin_counts, 0, bins * BIN_COUNT_STRIDE)?;
        Ok(spread.into_iter().step_by(BIN_COUNT_STRIDE as usize).collect())
    }

    /// Fetches what a job has put in the outbox.
    fn collect(&self, job: &Job, mail: &mut Mail) -> Result<(), Error> {
        let size = self.bytes_of(job.form);
        let lengths = self.bin_counts(job.bins)?.into_iter().map(|count| (count * size) as usize);
        let (lengths, stride) = (Vec::from_iter(lengths), (job.bin_capacity * size) as usize);
        mail.clear();
        mail.memory.reserve(self.outbox.bytes() as usize, 0)?;
        // One copy costs less than many, unless most of it is gaps.
        if 3 * lengths.iter().sum::<usize>() > 2 * stride * lengths.len() {
            self.outbox.read(0, &mut mail.memory[..stride * lengths.len()])?;
        } else {
            for (bin, &length) in lengths.iter().enumerate().filter(|it| *it.1 > 0) {
                let place = &mut mail.memory[bin * stride..][..length];
                self.outbox.read((bin * stride) as u64, place)?;
            }
        }
        (mail.lengths, mail.stride) = (lengths, stride);
        Ok(())
    }

    /// Runs a job that sorts about so many states into `mail`. False if a bin overflows.
    fn sort(&mut self, job: Job, expected: u64, mail: &mut Mail) -> Result<bool, Error> {
        let bins = mail.lengths.len() as u64;
        let mean = expected.div_ceil(bins);
        let bin_capacity = if bins == 1 { mean } else { mean + 5 * mean.isqrt() };
        self.reserve_bins(bins, bin_capacity, job.form)?;
        let (job, control) =
            (Job { bins, bin_capacity, outbox: self.outbox.address(), ..job }, self.control);
        let halted = self.submit(&job);
        // The caller may still have to ask why its last search halted.
        self.control = control;
        let fits = halted? & halt::OUTBOX_FULL == 0;
        if fits { self.collect(&job, mail).map(|()| true) } else { Ok(false) }
    }

    /// The most states to sort at once, which leaves slack for uneven bins.
    pub fn parcel(&self, form: Form) -> u64 {
        (self.piece(form) / 4 * 3).max(1)
    }

    /// The places of what remains of the current level, counted from the queue's head.
    pub fn current(&self) -> Range<u64> {
        0..self.control.remaining
    }

    pub fn next(&self) -> Range<u64> {
        self.control.remaining..self.control.remaining + self.control.next
    }

    /// Copies the first states of a stretch of the queue to `mail`, and takes them off `places`.
    pub fn unload(
        &mut self,
        places: &mut Range<u64>,
        form: Form,
        mail: &mut Mail,
    ) -> Result<(), Error> {
        let first = (self.control.head + places.start) % self.queue.capacity();
        let expected = self.parcel(form).min(places.end - places.start);
        let mut count = expected;
        mail.clear();
        while count > 0
            && !self.sort(Job { first, count, form, ..self.job(Task::Unload) }, expected, mail)?
        {
            count /= 2;
        }
        places.start += count;
        Ok(())
    }

    /// Hands a stretch of the queue to `visit`, some states at a time.
    pub fn read_queue(
        &mut self,
        mut places: Range<u64>,
        form: Form,
        mail: &mut Mail,
        mut visit: impl FnMut(&mut Mail) -> Result<(), Error>,
    ) -> Result<(), Error> {
        while !places.is_empty() {
            self.unload(&mut places, form, mail)?;
            visit(mail)?;
        }
        Ok(())
    }

    /// Hands every stored state to `visit`, some at a time.
    pub fn read_table(
        &mut self,
        form: Form,
        mail: &mut Mail,
        mut visit: impl FnMut(&mut Mail) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (buckets, slots) = (self.geometry.buckets, self.geometry.slots_per_bucket());
        let (mut first, mut expected) = (0, self.parcel(form));
        let mut step = expected.div_ceil(slots);
        while first < buckets {
            let count = step.min(buckets - first);
            if self.sort(Job { first, count, form, ..self.job(Task::Dump) }, expected, mail)? {
                let states = mail.lengths.iter().sum::<usize>() as u64 / self.bytes_of(form);
                (first, step) =
                    (first + count, if states < expected / 3 { 2 * count } else { count });
                visit(mail)?;
            } else if count > 1 {
                step = count / 2;
            } else {
                expected *= 2;
            }
        }
        Ok(())
    }

    /// Hands states to `visit` in another form, by way of the next level, which must be empty.
    pub fn convert(
        &mut self,
        states: &[u8],
        [from, to]: [Form; 2],
        mail: &mut Mail,
        mut visit: impl FnMut(&mut Mail) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for piece in states.chunks((self.loadable() * self.bytes_of(from)) as usize) {
            let queued = self.enqueue(piece, from);
            let visited = queued.and_then(|()| self.read_queue(self.next(), to, mail, &mut visit));
            self.control.next = 0;
            visited?;
        }
        Ok(())
    }
}
