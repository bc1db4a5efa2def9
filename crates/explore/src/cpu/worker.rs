//! One thread's part in a job.
//!
//! Successors gather in a batch, and each stage then runs over the whole batch, so that the memory
//! that one stage needs was asked for by the stage before.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

use super::outbox::{Gathered, Outbox};
use super::tables::{Insertion, Numbering, Visited, prefetch, view};
use crate::code::{Native, Scratch, flag};
use crate::engine::{Control, FILTER_BITS, Job, Node, SEED, Task, bin, filter_bits, halt, hash};
use crate::layout::Layout;
use crate::store::Home;

pub const BATCH: usize = 512;
/// In place of the number of a part that no stored state has.
const UNKNOWN: u32 = u32::MAX;
/// How many probes are on their way from memory while one is made.
const LOOKAHEAD: usize = 32;

/// On a cache line of its own, since every thread writes it.
#[derive(Default)]
#[repr(align(128))]
pub struct Contended(pub AtomicU64);

pub struct Shared<'a> {
    code: &'a Native,
    layout: &'a Layout,
    job: &'a Job,
    task: Task,
    table: Visited<'a>,
    old_table: Visited<'a>,
    nodes: Vec<Numbering<'a>>,
    keys: &'a [AtomicU64],
    tags: &'a [AtomicU16],
    marks: &'a [AtomicU32],
    filter: &'a [AtomicU64],
    inbox: &'a [u8],
    outbox: Outbox<'a>,
    head: u64,
    tail: u64,
    next_limit: u64,
    items: u64,
    chunk: u64,
    claimed: Contended,
    pub next: Contended,
    pub halt: AtomicU64,
    pub witness: AtomicU64,
    pub transitions: AtomicU64,
}

impl<'a> Shared<'a> {
    /// # Safety
    /// As for [`crate::engine::Engine::run`], for all of `'a`.
    pub unsafe fn new(
        code: &'a Native,
        job: &'a Job,
        nodes: &[Node],
        control: &Control,
        items: u64,
        threads: usize,
    ) -> Self {
        let (layout, task) = (&code.program().layout, job.task());
        let is_marked = matches!(
            task,
            Task::Count | Task::Discount | Task::Link | Task::Seed | Task::Unsupported
        );
        let inbox_states = match task {
            Task::Admit | Task::Enqueue => job.count,
            Task::Find => 1,
            _ => 0,
        };
        // SAFETY: the caller vouches for these addresses and sizes.
        unsafe {
            let counts = view(job.node_counts, nodes.len() as u64);
            Shared {
                code,
                layout,
                job,
                task,
                table: Visited::new(&job.table, threads > 1),
                old_table: Visited::new(&job.old_table, false),
                nodes: nodes
                    .iter()
                    .zip(counts)
                    .map(|(node, count)| Numbering::new(node, count))
                    .collect(),
                keys: view(job.keys, job.queue_capacity),
                tags: view(job.tags, job.queue_capacity),
                marks: view(job.marks, if is_marked { job.table.geometry.slots() } else { 0 }),
                filter: view(job.filter, job.filter_words),
                inbox: view(job.inbox, inbox_states * job.form.bytes(layout) as u64),
                outbox: Outbox::new(job, layout),
                head: control.head,
                tail: control.head + control.remaining,
                next_limit: job.next_limit(control),
                items,
                chunk: (items / (16 * threads as u64)).clamp(64, 4096),
                claimed: Contended::default(),
                next: Contended(control.next.into()),
                halt: 0.into(),
                witness: 0.into(),
                transitions: 0.into(),
            }
        }
    }

    fn stop(&self, reason: u64) {
        self.halt.fetch_or(reason, Relaxed);
    }

    fn stop_at(&self, reason: u64, key: u64) {
        self.witness.store(key, Relaxed);
        self.stop(reason);
    }

    /// The places in the ring from a position on, which is less than two turns from its start.
    fn ring(&self, position: u64) -> impl Iterator<Item = usize> + use<> {
        let capacity = self.keys.len();
        (position as usize % capacity..)
            .map(move |place| if place < capacity { place } else { place - capacity })
    }

    /// The word of the filter that stands for a key, and the bits in it.
    fn filter_word(&self, key: u64) -> (&AtomicU64, u64) {
        let (word, bits) = filter_bits(hash([key]), self.filter.len(), FILTER_BITS);
        (&self.filter[word], bits)
    }

    #[inline(always)]
    fn unfold(&self, key: u64, ids: &mut [u32], words: &mut [u64]) {
        self.layout.unfold(key, ids, words, |node, id| self.nodes[node].value(id));
    }
}

pub struct Worker {
    pub scratch: Scratch,
    state: Vec<u64>,
    ids: Vec<u32>,
    batch: Batch,
}

/// States on their way into the table. Only the first `length` of each column count.
struct Batch {
    length: usize,
    keys: Box<[u64; BATCH]>,
    tags: Box<[u16; BATCH]>,
    /// For [`Task::Link`], the mark to leave.
    links: Box<[u32; BATCH]>,
    homes: Box<[Home; BATCH]>,
    /// For each state, the number that each node gives it: at first, the one that it gave its parent.
    ids: Vec<u32>,
    /// For each node, the states whose part differs from their parent's.
    changes: Vec<Vec<Change>>,
    /// For each state and node, whether it is listed among the changes.
    is_changed: Vec<bool>,
    gathered: Gathered,
}

#[derive(Clone, Copy)]
struct Change {
    state: usize,
    value: u64,
    position: usize,
}

impl Worker {
    pub fn new(code: &Native) -> Worker {
        let layout = &code.program().layout;
        let batch = Batch {
            length: 0,
            keys: Box::new([0; BATCH]),
            tags: Box::new([0; BATCH]),
            links: Box::new([0; BATCH]),
            homes: Box::new([Home::default(); BATCH]),
            ids: vec![0; BATCH * layout.nodes()],
            changes: vec![Vec::new(); layout.nodes()],
            is_changed: vec![false; BATCH * layout.nodes()],
            gathered: Gathered::default(),
        };
        Worker {
            scratch: code.scratch(),
            state: vec![0; layout.words],
            ids: vec![0; layout.nodes()],
            batch,
        }
    }

    pub fn work(&mut self, shared: &Shared) {
        while shared.halt.load(Relaxed) == 0 {
            let first = shared.claimed.0.fetch_add(shared.chunk, Relaxed);
            if first >= shared.items {
                break;
            }
            let items = first..shared.items.min(first + shared.chunk);
            match (shared.task, shared.layout.words) {
                (Task::Reindex, _) => items
                    .for_each(|id| shared.nodes[shared.job.argument as usize].reindex(id as u32)),
                (Task::Migrate, _) => {
                    items.for_each(|bucket| {
                        shared.old_table.keys(shared.job.first + bucket, |_, key| {
                            self.batch.push_key(shared, key, 0)
                        })
                    });
                }
                (Task::Summarise, _) => items.for_each(|bucket| {
                    shared.old_table.keys(shared.job.first + bucket, |_, key| {
                        let (word, bits) = shared.filter_word(key);
                        word.fetch_or(bits, Relaxed);
                    })
                }),
                (Task::Admit | Task::Enqueue, _) => self.admit(shared, items),
                (Task::Unload | Task::Screen, _) => {
                    for place in shared.ring(shared.job.first + items.start).take(items.count()) {
                        let tag = shared.tags[place].load(Relaxed);
                        self.unload(shared, shared.keys[place].load(Relaxed), tag);
                    }
                }
                (Task::Dump, _) => items.for_each(|bucket| {
                    shared
                        .table
                        .keys(shared.job.first + bucket, |_, key| self.unload(shared, key, 0))
                }),
                (Task::Seed | Task::Unsupported, _) => self.select(shared, items),
                // With the width known, the loops over words and nodes unroll.
                (_, 1) => self.expand(shared, items, 1),
                (_, 2) => self.expand(shared, items, 2),
                (_, 3) => self.expand(shared, items, 3),
                (_, 4) => self.expand(shared, items, 4),
                (_, words) => self.expand(shared, items, words),
            }
        }
        self.batch.flush(shared);
        if !shared.outbox.finish(&mut self.batch.gathered) {
            shared.stop(halt::OUTBOX_FULL);
        }
    }

    #[inline(always)]
    fn expand(&mut self, shared: &Shared, items: Range<u64>, words: usize) {
        let Worker { scratch, state, ids, batch } = self;
        let (state, ids) = (&mut state[..words], &mut ids[..2 * (words - 1)]);
        let (task, job) = (shared.task, shared.job);
        let follows_all = task == Task::Link && job.argument != 0;
        let (seeks_accepting, mut transitions) = (task == Task::Search && job.argument != 0, 0);
        for place in shared.ring(shared.head + items.start).take(items.count()) {
            let (key, tag) = (shared.keys[place].load(Relaxed), shared.tags[place].load(Relaxed));
            if words == 1 {
                state[0] = key;
            } else {
                shared.unfold(key, ids, state);
            }
            if seeks_accepting && shared.code.accepts(state) {
                return shared.stop_at(halt::FOUND, key);
            }
            let parent = if task == Task::Link {
                shared.table.find(shared.table.geometry.home(key))
            } else {
                None
            };
            let expansion = shared.code.successors(
                state,
                tag,
                scratch,
                #[inline(always)]
                |successor| {
                    let (vector, tag) =
                        (&successor.words[..words], (successor.position as u16).wrapping_add(1));
                    match task {
                        Task::Search if job.bins == 1 => {}
                        Task::Search => match shared.code.program().owner(vector, job.bins) {
                            owner if owner == job.rank as usize => {}
                            owner => return batch.send(shared, owner, vector, tag),
                        },
                        Task::Find if bytemuck::cast_slice::<_, u8>(vector) == shared.inbox => {
                            return shared.stop_at(halt::FOUND, key);
                        }
                        Task::Find => return,
                        _ if successor.on_cycle || follows_all => {
                            batch.links[batch.length] = parent.map_or(0, |slot| slot as u32 + 1)
                        }
                        _ => return,
                    }
                    batch.push(shared, vector, Some((state, ids)), tag);
                },
            );
            transitions += expansion.transitions;
            if expansion.flags != 0 && task == Task::Search {
                shared.stop_at(expansion.flags & (flag::VIOLATION | flag::MISFIT), key);
            }
        }
        shared.transitions.fetch_add(transitions, Relaxed);
    }

    fn admit(&mut self, shared: &Shared, items: Range<u64>) {
        let form = shared.job.form;
        let (size, vector) =
            (form.bytes(shared.layout), &mut self.state[..form.words(shared.layout)]);
        for entry in shared.inbox.chunks_exact(size).skip(items.start as usize).take(items.count())
        {
            let (words, tag) = entry.as_chunks();
            let tag = tag.try_into().map_or(0, u16::from_ne_bytes);
            if let [key] = words {
                self.batch.push_key(shared, u64::from_ne_bytes(*key), tag);
            } else {
                bytemuck::cast_slice_mut(vector).copy_from_slice(words);
                self.batch.push(shared, vector, None, tag);
            }
        }
    }

    #[inline(always)]
    fn unload(&mut self, shared: &Shared, key: u64, tag: u16) {
        if shared.task == Task::Screen {
            let (word, bits) = shared.filter_word(key);
            return self.batch.send(
                shared,
                (word.load(Relaxed) & bits == bits).into(),
                &[key],
                tag,
            );
        } else if shared.job.form.is_key() {
            return self.batch.send(shared, bin(hash([key]), shared.job.bins), &[key], tag);
        }
        shared.unfold(key, &mut self.ids, &mut self.state);
        let bin = bin(hash(self.state.iter().copied()), shared.job.bins);
        self.batch.send(shared, bin, &self.state, tag);
    }

    fn select(&mut self, shared: &Shared, buckets: Range<u64>) {
        for bucket in buckets {
            shared.table.keys(shared.job.first + bucket, |slot, key| {
                let mark = &shared.marks[slot as usize];
                let mut chosen = mark.load(Relaxed) == SEED;
                if shared.task == Task::Seed {
                    chosen = shared.job.argument != 0 || mark.load(Relaxed) & !SEED != 0;
                    if chosen {
                        shared.unfold(key, &mut self.ids, &mut self.state);
                        chosen = shared.code.accepts(&self.state);
                    }
                    mark.store(if chosen { SEED } else { 0 }, Relaxed);
                }
                if chosen {
                    self.batch.push_key(shared, key, 0);
                }
            });
        }
    }
}

impl Batch {
    #[inline(always)]
    fn push_key(&mut self, shared: &Shared, key: u64, tag: u16) {
        (self.keys[self.length], self.tags[self.length]) = (key, tag);
        self.grow(shared);
    }

    #[inline(always)]
    fn grow(&mut self, shared: &Shared) {
        self.length += 1;
        if self.length == BATCH {
            self.flush(shared);
        }
    }

    /// Adds a vector. Words that equal its parent's keep their numbers without a probe.
    #[inline(always)]
    fn push(
        &mut self,
        shared: &Shared,
        vector: &[u64],
        parent: Option<(&[u64], &[u32])>,
        tag: u16,
    ) {
        let (state, nodes) = (self.length, 2 * (vector.len() - 1));
        (self.keys[state], self.tags[state]) = (vector[0], tag);
        if nodes > 0 {
            if let Some((_, ids)) = parent {
                self.ids[state * nodes..][..nodes].copy_from_slice(&ids[..nodes]);
            }
            for (node, &value) in vector.iter().enumerate() {
                let is_changed = parent.is_none_or(|(words, _)| words[node] != value);
                self.is_changed[state * nodes + node] = is_changed;
                if is_changed {
                    self.changes[node].push(Change {
                        state,
                        value,
                        position: shared.nodes[node].approach(value),
                    });
                }
            }
        }
        self.grow(shared);
    }

    #[inline(always)]
    fn send(&mut self, shared: &Shared, bin: usize, words: &[u64], tag: u16) {
        if !shared.outbox.put(&mut self.gathered, bin, words, tag) {
            shared.stop(halt::OUTBOX_FULL);
        }
    }

    /// Turns the vectors into keys, a node at a time from the leaves up. False if a node is full.
    fn fold(&mut self, shared: &Shared, length: usize) -> bool {
        let Layout { words, pairs, .. } = shared.layout;
        let nodes = shared.nodes.len();
        let (mut fits, adds) = (true, shared.job.is_partial == 0);
        for (node, numbering) in shared.nodes.iter().enumerate() {
            let changes = &mut self.changes[node];
            if let Some(&[left, right]) = node.checked_sub(*words).map(|pair| &pairs[pair]) {
                let rows =
                    self.ids.chunks_exact(nodes).zip(self.is_changed.chunks_exact_mut(nodes));
                for (state, (ids, is_changed)) in rows.take(length).enumerate() {
                    is_changed[node] = fits & (is_changed[left] | is_changed[right]);
                    if is_changed[node] {
                        let value = u64::from(ids[left]) | u64::from(ids[right]) << 32;
                        changes.push(Change { state, value, position: numbering.approach(value) });
                    }
                }
            }
            changes.iter().for_each(|change| numbering.approach_entry(change.position));
            for Change { state, value, position } in changes.drain(..) {
                let id = numbering.id(value, position, adds);
                self.ids[state * nodes + node] = id.unwrap_or(UNKNOWN);
                fits &= id.is_some() | !adds;
            }
        }
        let [left, right] = pairs[pairs.len() - 1];
        for (key, ids) in self.keys[..length].iter_mut().zip(self.ids.chunks_exact(nodes)) {
            *key = u64::from(ids[left]) | u64::from(ids[right]) << 32;
        }
        fits
    }

    #[inline(never)]
    fn flush(&mut self, shared: &Shared) {
        let (length, task) = (std::mem::take(&mut self.length), shared.task);
        if length == 0 || shared.halt.load(Relaxed) != 0 {
            return self.changes.iter_mut().for_each(Vec::clear);
        }
        let holds_keys = shared.job.form.is_key()
            || matches!(task, Task::Migrate | Task::Seed | Task::Unsupported);
        if !holds_keys && !shared.nodes.is_empty() && !self.fold(shared, length) {
            return shared.stop(halt::NODE_FULL);
        }
        if matches!(task, Task::Enqueue | Task::Seed | Task::Unsupported) {
            return self.enqueue(shared, length);
        }
        for (home, &key) in self.homes.iter_mut().zip(&self.keys[..length]) {
            *home = shared.table.geometry.home(key);
        }
        self.homes[..length.min(LOOKAHEAD)].iter().for_each(|&home| shared.table.approach(home));
        let kept = match task {
            Task::Count | Task::Discount | Task::Link => self.sweep(shared, length),
            _ => self.retain(length, |batch, state| {
                shared.table.approach(batch.homes[(state + LOOKAHEAD).min(length - 1)]);
                let insertion = shared.table.insert(batch.homes[state]);
                if insertion == Insertion::NoSlot {
                    shared.stop(halt::TABLE_FULL);
                }
                insertion == Insertion::New
            }),
        };
        if task != Task::Migrate {
            self.enqueue(shared, kept);
        }
    }

    /// Moves the states that pass to the front, and returns how many they are.
    #[inline(always)]
    fn retain(&mut self, length: usize, mut passes: impl FnMut(&Batch, usize) -> bool) -> usize {
        let mut kept = 0;
        for state in 0..length.min(BATCH) {
            let passes = passes(self, state);
            (self.keys[kept % BATCH], self.tags[kept % BATCH]) =
                (self.keys[state], self.tags[state]);
            kept += usize::from(passes);
        }
        kept
    }

    fn sweep(&mut self, shared: &Shared, length: usize) -> usize {
        for state in 0..length {
            shared.table.approach(self.homes[(state + LOOKAHEAD).min(length - 1)]);
            let is_known = shared.table.geometry.key_bits().hold(self.keys[state]);
            let slot = is_known.then(|| shared.table.find(self.homes[state])).flatten();
            if slot.is_none() && shared.job.is_partial == 0 {
                shared.stop(halt::TABLE_FULL);
            }
            self.homes[state].slot = slot.unwrap_or(u64::MAX);
            prefetch(shared.marks.as_ptr().wrapping_add(self.homes[state].slot as usize));
        }
        self.retain(length, |batch, state| {
            let Some(mark) = shared.marks.get(batch.homes[state].slot as usize) else {
                return false;
            };
            match shared.task {
                Task::Count => mark.fetch_add(1, Relaxed) == 0,
                Task::Discount => mark.fetch_sub(1, Relaxed) & !SEED == 1,
                _ => mark.compare_exchange(0, batch.links[state], Relaxed, Relaxed).is_ok(),
            }
        })
    }

    fn enqueue(&mut self, shared: &Shared, count: usize) {
        let first = shared.next.0.fetch_add(count as u64, Relaxed);
        for (state, place) in shared.ring(shared.tail + first).take(count).enumerate() {
            shared.keys[place].store(self.keys[state], Relaxed);
            shared.tags[place].store(self.tags[state], Relaxed);
        }
        if first + count as u64 > shared.next_limit {
            shared.stop(halt::NO_ROOM);
        }
    }
}
