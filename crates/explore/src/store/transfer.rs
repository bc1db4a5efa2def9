//! States going into a store and coming out, in one of the [`Form`]s. A key means nothing without
//! the nodes that made it, so keys leave only to come back to the same store.

use std::ops::Range;

use super::{Progress, Store, read};
use crate::Error;
use crate::engine::{BIN_COUNT_STRIDE, Buffer, Form, Job, Task, halt};
use crate::staging::Staging;

/// How much each bin holds, and where it lies.
pub(super) struct Bins {
    /// The bytes in each.
    lengths: Vec<usize>,
    /// The bytes from one to the next.
    stride: usize,
}

/// States that the engine has sorted into bins.
pub struct Mail {
    memory: Staging,
    bins: Bins,
}

impl Mail {
    pub fn is_empty(&self) -> bool {
        self.bins.lengths.iter().all(|&length| length == 0)
    }

    pub fn clear(&mut self) {
        self.bins.lengths.fill(0);
    }

    fn bin_count(&self) -> u64 {
        self.bins.lengths.len() as u64
    }

    pub fn bins(&self) -> impl Iterator<Item = &[u8]> {
        let Bins { lengths, stride } = &self.bins;
        lengths.iter().enumerate().map(move |(bin, &length)| &self.memory[bin * stride..][..length])
    }

    pub fn bins_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        let bins = self.memory.chunks_mut(self.bins.stride.max(1)).zip(&self.bins.lengths);
        bins.map(|(bin, &length)| &mut bin[..length])
    }

    /// Takes what a job that has ended put in the outbox, if that is still there.
    fn fetch(&mut self, outbox: &dyn Buffer, unfetched: &mut Option<Bins>) -> Result<(), Error> {
        let Some(bins) = unfetched.take() else { return Ok(()) };
        self.clear();
        self.memory.reserve(outbox.bytes() as usize, 0)?;
        let (bytes, stride) = (bins.stride * bins.lengths.len(), bins.stride);
        self.bins = bins;
        // One copy costs less than many, unless most of it is gaps.
        outbox.read_beside(if 3 * self.bins.lengths.iter().sum::<usize>() > 2 * bytes {
            vec![(0, &mut self.memory[..bytes])]
        } else {
            (0..)
                .step_by(stride.max(1))
                .zip(self.bins_mut())
                .filter(|it| !it.1.is_empty())
                .collect()
        })
    }

    /// What its one bin holds, if that is untagged.
    pub fn words(&self) -> &[u64] {
        bytemuck::cast_slice(&self.memory[..self.bins.lengths[0]])
    }
}

impl Store<'_> {
    pub fn mail(&self, bins: usize) -> Mail {
        Mail { memory: self.staging(), bins: Bins { lengths: vec![0; bins], stride: 0 } }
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
        self.posted = 0;
        if self.inbox.bytes() < bytes.len() as u64 {
            self.inbox = self.allocate_for_transfer(bytes.len() as u64)?;
        }
        self.inbox.write(0, bytes)
    }

    fn feed(&mut self, task: Task, states: &[u8], form: Form) -> Result<(), Error> {
        for piece in states.chunks((self.bytes_of(form) * self.piece(form)) as usize) {
            let inbox = self.make_visible(piece)?;
            self.take_in(task, inbox, piece.len() as u64 / self.bytes_of(form), form)?;
        }
        Ok(())
    }

    /// The address at which a job finds these bytes.
    pub(super) fn make_visible(&mut self, bytes: &[u8]) -> Result<u64, Error> {
        if self.tuning.is_host {
            Ok(bytes.as_ptr() as u64)
        } else {
            self.post(bytes).map(|()| self.inbox.address())
        }
    }

    fn take_in(&mut self, task: Task, inbox: u64, count: u64, form: Form) -> Result<(), Error> {
        self.complete(task, |_, job| Job { inbox, count, form, ..job }, &mut |_, _| {}).map(drop)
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
        self.replace_level(|store| store.enqueue(states, form))
    }

    /// The same for the states that [`Store::expand_piece`] was given, if they are still in the
    /// inbox. Returns how many they are.
    pub fn load_posted(&mut self, form: Form) -> Result<Option<u64>, Error> {
        let (inbox, count) = (self.inbox.address(), std::mem::take(&mut self.posted));
        let load = || self.replace_level(|store| store.take_in(Task::Enqueue, inbox, count, form));
        Ok((count > 0).then(load).transpose()?.map(|()| count))
    }

    fn replace_level(
        &mut self,
        enqueue: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        (self.control.head, self.control.remaining, self.control.next) = (0, 0, 0);
        let queued = enqueue(self);
        let count = std::mem::take(&mut self.control.next);
        queued.map(|()| self.control.remaining = count)
    }

    /// Whether so many states can be sent ahead.
    pub fn can_post(&self, count: u64, form: Form) -> bool {
        self.posted == 0 && count * self.bytes_of(form) <= self.inbox.bytes()
    }

    /// Expands a slice. Meanwhile `mail` fetches what waits in the outbox, and the `upcoming` states,
    /// which [must fit](Store::can_post), go to the inbox.
    pub fn expand_piece(
        &mut self,
        mail: &mut Mail,
        upcoming: &[u8],
        form: Form,
    ) -> Result<Progress, Error> {
        let (mut unfetched, mut copied) = (self.unfetched.take(), None);
        let expanded = self.complete(Task::Search, |_, job| job, &mut |inbox, outbox| {
            copied.get_or_insert_with(|| {
                mail.fetch(outbox, &mut unfetched)?;
                if upcoming.is_empty() { Ok(()) } else { inbox.write_beside(upcoming) }
            });
        });
        self.unfetched = unfetched;
        // The search would go on after running out of memory, without the states that were not fetched.
        let copied = copied.transpose().map_err(|cause| Error::Limit(cause.to_string()))?;
        self.posted += copied.map_or(0, |()| upcoming.len() as u64 / self.bytes_of(form));
        expanded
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
        let progress = self.complete(Task::Search, sorting, &mut |_, _| meanwhile(mail))?;
        if progress == Progress::Advanced {
            self.note_bins(&sorting(self, Job::default()))?;
            self.fetch(mail)?;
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

    /// Finds out what a job has put in the outbox.
    fn note_bins(&mut self, job: &Job) -> Result<(), Error> {
        let size = self.bytes_of(job.form);
        let lengths = self.bin_counts(job.bins)?.into_iter().map(|count| (count * size) as usize);
        let stride = (job.bin_capacity * size) as usize;
        self.check_fetched()?;
        self.unfetched = Some(Bins { lengths: lengths.collect(), stride });
        Ok(())
    }

    /// Guards against a fault that would lose states without a sign.
    fn check_fetched(&self) -> Result<(), Error> {
        if self.has_unfetched() {
            return Err(Error::Internal("states were left in the outbox".into()));
        }
        Ok(())
    }

    pub fn has_unfetched(&self) -> bool {
        self.unfetched.is_some()
    }

    /// Gives `mail` what waits in the outbox, if anything does.
    pub fn fetch(&mut self, mail: &mut Mail) -> Result<(), Error> {
        mail.fetch(&*self.outbox, &mut self.unfetched)
    }

    /// Runs a job that sorts about so many states into the outbox. False if a bin overflows.
    fn sort(&mut self, job: Job, expected: u64, bins: u64) -> Result<bool, Error> {
        let mean = expected.div_ceil(bins);
        let is_even = bins > 1 && job.task() != Task::Screen;
        let bin_capacity = if is_even { mean + 5 * mean.isqrt() } else { expected };
        self.reserve_bins(bins, bin_capacity, job.form)?;
        let (job, control) =
            (Job { bins, bin_capacity, outbox: self.outbox.address(), ..job }, self.control);
        let halted = self.submit(&job);
        // The caller may still have to ask why its last search halted.
        self.control = control;
        let fits = halted? & halt::OUTBOX_FULL == 0;
        if fits { self.note_bins(&job).map(|()| true) } else { Ok(false) }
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

    /// Sorts the first states of a stretch of the queue into the outbox, and takes them off `places`.
    /// `mail` has the number of bins, and first fetches what waited there.
    pub fn dispatch(
        &mut self,
        task: Task,
        places: &mut Range<u64>,
        form: Form,
        mail: &mut Mail,
    ) -> Result<(), Error> {
        self.fetch(mail)?;
        let first = (self.control.head + places.start) % self.queue.capacity();
        let (expected, bins) = (self.parcel(form).min(places.end - places.start), mail.bin_count());
        let mut count = expected;
        while count > 0
            && !self.sort(Job { first, count, form, ..self.job(task) }, expected, bins)?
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
        self.check_fetched()?;
        while !places.is_empty() {
            self.dispatch(Task::Unload, &mut places, form, mail)?;
            self.fetch(mail)?;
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
            let job = Job { first, count, form, ..self.job(Task::Dump) };
            if self.sort(job, expected, mail.bin_count())? {
                self.fetch(mail)?;
                let states =
                    mail.bins().map(<[u8]>::len).sum::<usize>() as u64 / self.bytes_of(form);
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
