//! Breadth-first search over states as bytes, which numbers them and can keep the edges.
//!
//! Threads expand runs of states, and one thread stores the successors in order. So the result is
//! that of one thread, as it must be where a `VIEW` makes the order matter.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::mpsc;
use std::thread;

use explore::{Counts, Watcher};
use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::STACK_BYTES;

/// A slot has 31 bits for a state's number, and one more batch may be stored.
const MOST_STATES: usize = 2_000_000_000;
/// The most states that a thread takes at once.
const MAX_RUN: usize = 256;
/// A batch starts with room for this many steps from each state.
const LIKELY_STEPS: usize = 8;
/// A level with fewer states is not shared out.
const MIN_SHARED: usize = 32;

pub trait Expander {
    /// Adds a state's successors. False if something is wrong with the state.
    fn expand(&mut self, state: &[u8], depth: u32, batch: &mut Batch) -> bool;

    /// Adds what is gathered over a run of states.
    fn end_run(&mut self, _batch: &mut Batch) {}
}

/// The successors of a run of states.
#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    steps: Vec<Step>,
    /// For each sound state, where its steps end.
    ends: Vec<usize>,
    fired: FixedBitSet,
    /// The transitions that change nothing, for which a stutter stands.
    pub loops: u64,
}

/// Its bytes are its letter, its key and its state. A stutter has only the letter.
struct Step {
    hash: u64,
    letter: u32,
    /// 0 where the state is its own key.
    key: u32,
    state: u32,
}

impl Step {
    /// Whether its key is one word, of which no other has its hash.
    fn is_word(&self) -> bool {
        (if self.key == 0 { self.state } else { self.key }) == 8
    }
}

/// A place in the table.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Slot {
    hash: u64,
    /// Twice one more than a state's number, and 1 if its key is a word; or 0.
    entry: u32,
}

impl Slot {
    fn number(self) -> Option<u32> {
        (self.entry / 2).checked_sub(1)
    }
}

impl Batch {
    #[inline]
    pub fn push(&mut self, key: Option<&[u8]>, letter: &[u8], write: impl FnOnce(&mut Vec<u8>)) {
        self.bytes.extend_from_slice(letter);
        self.bytes.extend_from_slice(key.unwrap_or_default());
        let start = self.bytes.len();
        write(&mut self.bytes);
        let hashed = key.unwrap_or(&self.bytes[start..]);
        let hash =
            hashed.try_into().map_or_else(|_| FxBuildHasher.hash_one(hashed), u64::from_le_bytes);
        let [letter, key, state] =
            [letter.len(), key.map_or(0, <[u8]>::len), self.bytes.len() - start]
                .map(|it| it as u32);
        // Each round can be undone, so different words keep different hashes.
        let mix = |hash: u64| (hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let hash = mix(mix(hash));
        self.steps.push(Step { hash, letter, key, state });
    }

    pub fn stutter(&mut self, letter: &[u8]) {
        self.bytes.extend_from_slice(letter);
        self.steps.push(Step { hash: 0, letter: letter.len() as u32, key: 0, state: 0 });
    }

    /// How much it holds, for [`Batch::truncate`].
    pub fn mark(&self) -> (usize, usize, u64) {
        (self.bytes.len(), self.steps.len(), self.loops)
    }

    pub fn truncate(&mut self, (bytes, steps, loops): (usize, usize, u64)) {
        self.loops = loops;
        self.bytes.truncate(bytes);
        self.steps.truncate(steps);
    }

    /// Each step's letter, and its state unless it is a stutter.
    pub fn steps(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let mut rest = &self.bytes[..];
        self.steps.iter().map(move |step| {
            let [letter, _, state] = [step.letter, step.key, step.state]
                .map(|length| rest.split_off(..length as usize).expect("the batch has them"));
            (letter, (step.state > 0).then_some(state))
        })
    }

    pub fn fired(&self) -> impl Iterator<Item = usize> {
        self.fired.ones()
    }

    pub fn fire(&mut self, rule: Option<usize>) {
        rule.into_iter().for_each(|rule| self.fired.grow_and_insert(rule));
    }
}

/// For each state, its steps with their letters.
#[derive(Default)]
pub struct Graph {
    pub ends: Vec<usize>,
    /// The state reached, and the letter's number.
    pub edges: Vec<(u32, u32)>,
    pub letters: IndexSet<Box<[u8]>, FxBuildHasher>,
    /// The initial states come first.
    pub initial: usize,
    /// For each letter of up to two bytes, one more than its number, or 0.
    short_letters: Vec<u32>,
}

impl Graph {
    fn number_of(&mut self, letter: &[u8]) -> u32 {
        let letters = &mut self.letters;
        let mut look_up = || {
            letters.get_index_of(letter).unwrap_or_else(|| letters.insert_full(letter.into()).0)
                as u32
        };
        // All letters are of one length.
        let place = match *letter {
            [low] => usize::from(low),
            [low, high] => usize::from(u16::from_le_bytes([low, high])),
            _ => return look_up(),
        };
        if self.short_letters.is_empty() {
            self.short_letters = vec![0; 1 << (8 * letter.len())];
        }
        if self.short_letters[place] == 0 {
            self.short_letters[place] = look_up() + 1;
        }
        self.short_letters[place] - 1
    }

    pub fn edges_of(&self, state: usize) -> Range<usize> {
        state.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[state]
    }
}

struct Stored {
    end: usize,
    key: u32,
    parent: u32,
}

pub enum End {
    Exhausted,
    /// Something is wrong with the state of this number.
    Stopped(usize),
    /// The limit on states or time is reached, and the search can go on.
    Paused,
    Interrupted,
    OutOfMemory,
}

#[derive(Default)]
pub struct Search {
    bytes: Vec<u8>,
    states: Vec<Stored>,
    /// By linear probing. A library's table does not let a batch's slots be fetched ahead.
    table: Vec<Slot>,
    expanded: usize,
    level_end: usize,
    pub counts: Counts,
    pub fired: FixedBitSet,
    pub graph: Option<Graph>,
}

/// What a search may use.
#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub threads: usize,
    pub bytes: u64,
    pub states: usize,
    pub deadline: Option<std::time::Instant>,
    pub watcher: &'a dyn Watcher,
}

/// States to expand, with where each ends.
type Run = (Vec<u8>, Vec<usize>, u32);

fn expand(expander: &mut dyn Expander, (bytes, ends, depth): Run) -> Batch {
    let (mut batch, mut start) = (Batch::default(), 0);
    batch.bytes.reserve(LIKELY_STEPS * bytes.len());
    batch.steps.reserve(LIKELY_STEPS * ends.len());
    batch.ends.reserve(ends.len());
    for end in ends {
        if !expander.expand(&bytes[start..end], depth, &mut batch) {
            break;
        }
        batch.ends.push(batch.steps.len());
        start = end;
    }
    expander.end_run(&mut batch);
    batch
}

/// The first slot to probe. It rises with the hash, so that a table grows in one sweep.
fn home(hash: u64, slots: usize) -> usize {
    ((u128::from(hash) * slots as u128) >> 64) as usize
}

impl Search {
    pub fn new(initial: Batch, keeps_edges: bool) -> Search {
        let (mut search, mut bytes) = (Search::default(), &initial.bytes[..]);
        search.prepare(&initial.steps);
        initial.steps.iter().for_each(|step| _ = search.store(step, &mut bytes, u32::MAX));
        search.graph = keeps_edges.then(|| Graph { initial: search.len(), ..Graph::default() });
        search.counts.states = search.len() as u64;
        search
    }

    pub fn len(&self) -> usize {
        self.states.len()
    }

    pub fn memory(&self) -> u64 {
        let edges = self.graph.as_ref().map_or(0, |graph| graph.edges.len() + graph.ends.len());
        (self.bytes.len()
            + size_of_val(&self.states[..])
            + size_of_val(&self.table[..])
            + 8 * edges) as u64
    }

    fn key_and_state(&self, number: usize) -> (&[u8], &[u8]) {
        let start = number.checked_sub(1).map_or(0, |before| self.states[before].end);
        let Stored { end, key, .. } = self.states[number];
        let (key, state) = self.bytes[start..end].split_at(key as usize);
        (if key.is_empty() { state } else { key }, state)
    }

    pub fn state(&self, number: usize) -> &[u8] {
        self.key_and_state(number).1
    }

    /// The numbers of the states from an initial one to this.
    pub fn path(&self, number: usize) -> Vec<usize> {
        let parent = |&number: &usize| {
            Some(self.states[number].parent).filter(|&it| it != u32::MAX).map(|it| it as usize)
        };
        let mut path: Vec<usize> = std::iter::successors(Some(number), parent).collect();
        path.reverse();
        path
    }

    /// The first slot from a hash's home on that is empty or passes the test.
    #[inline]
    fn probe(&self, hash: u64, is_wanted: impl Fn(u32) -> bool) -> usize {
        let mut slot = home(hash, self.table.len());
        while let Slot { hash: found, entry: entry @ 1.. } = self.table[slot]
            && !(found == hash && is_wanted(entry))
        {
            slot = (slot + 1) & (self.table.len() - 1);
        }
        slot
    }

    /// Makes room for these steps, and reads what storing them will read. Those loads do not wait
    /// for each other, so their cache misses overlap.
    fn prepare(&mut self, steps: &[Step]) {
        let slots = ((self.len() + steps.len() + 1) * 8 / 5).next_power_of_two();
        if slots > self.table.len() {
            let old = std::mem::replace(&mut self.table, vec![Slot::default(); slots]);
            for entry in old.into_iter().filter(|slot| slot.entry != 0) {
                let slot = self.probe(entry.hash, |_| false);
                self.table[slot] = entry;
            }
        }
        let first = |step: &Step| self.table[home(step.hash, self.table.len())];
        if steps.last().is_some_and(Step::is_word) {
            std::hint::black_box(steps.iter().fold(0, |all, step| all ^ first(step).entry));
            return;
        }
        let likely = |step: &Step| {
            let slot = first(step);
            slot.number().unwrap_or(0) as usize * usize::from({ slot.hash } == step.hash)
        };
        let mut places = Vec::from_iter(steps.iter().map(likely));
        places.iter_mut().for_each(|at| *at = self.states.get(*at).map_or(1, |it| it.end) - 1);
        std::hint::black_box(
            places.iter().filter_map(|&at| self.bytes.get(at)).fold(0, |a, b| a ^ b),
        );
    }

    #[inline]
    fn store(&mut self, step: &Step, bytes: &mut &[u8], parent: u32) -> u32 {
        let both = bytes.split_off(..(step.key + step.state) as usize).expect("the batch has them");
        let key = if step.key == 0 { both } else { &both[..step.key as usize] };
        let is_word = step.is_word();
        let slot = self.probe(step.hash, |entry| match is_word {
            true => entry % 2 == 1,
            false => self.key_and_state(entry as usize / 2 - 1).0 == key,
        });
        if let Some(number) = self.table[slot].number() {
            return number;
        }
        let number = self.len() as u32;
        self.table[slot] = Slot { hash: step.hash, entry: 2 * (number + 1) + u32::from(is_word) };
        self.bytes.extend_from_slice(both);
        self.states.push(Stored { end: self.bytes.len(), key: step.key, parent });
        number
    }

    fn absorb(&mut self, batch: &Batch) {
        let (mut bytes, mut start) = (&batch.bytes[..], 0);
        self.fired.union_with(&batch.fired);
        self.counts.transitions += batch.loops;
        self.prepare(&batch.steps);
        for &end in &batch.ends {
            let source = self.expanded as u32;
            for step in &batch.steps[start..end] {
                let letter = bytes.split_off(..step.letter as usize).expect("the batch has it");
                let target =
                    if step.state == 0 { source } else { self.store(step, &mut bytes, source) };
                self.counts.transitions += u64::from(step.state != 0);
                if let Some(graph) = &mut self.graph {
                    let letter = graph.number_of(letter);
                    graph.edges.push((target, letter));
                }
            }
            self.graph.iter_mut().for_each(|graph| graph.ends.push(graph.edges.len()));
            (start, self.expanded) = (end, self.expanded + 1);
        }
        self.counts.states = self.len() as u64;
    }

    fn run_of(&self, numbers: Range<usize>) -> Run {
        let (mut bytes, mut ends) = (Vec::new(), Vec::new());
        for number in numbers {
            bytes.extend_from_slice(self.state(number));
            ends.push(bytes.len());
        }
        (bytes, ends, self.counts.levels as u32)
    }

    /// `local` serves this thread, and `make` gives each of the others an expander.
    pub fn run<E: Expander>(
        &mut self,
        local: &mut E,
        make: &(dyn Fn() -> E + Sync),
        limits: Limits,
    ) -> End {
        thread::scope(|scope| {
            let start = || {
                let ((ask, runs), (answer, batches)) = (mpsc::channel(), mpsc::channel());
                let work = move || {
                    let mut expander = make();
                    _ = runs
                        .into_iter()
                        .try_for_each(|run| answer.send(expand(&mut expander, run)));
                };
                thread::Builder::new()
                    .stack_size(STACK_BYTES)
                    .spawn_scoped(scope, work)
                    .expect("a thread can be started");
                (ask, batches)
            };
            let mut helpers = Vec::new();
            while self.expanded < self.len() {
                if self.expanded == self.level_end {
                    (self.level_end, self.counts.levels) = (self.len(), self.counts.levels + 1);
                }
                let (first, end) = (self.expanded, self.level_end);
                let is_shared = limits.threads > 1 && end - first >= MIN_SHARED;
                if is_shared {
                    helpers.resize_with(limits.threads, start);
                }
                let size = if is_shared {
                    (end - first).div_ceil(4 * limits.threads).min(MAX_RUN)
                } else if limits.deadline.is_some() {
                    MIN_SHARED
                } else {
                    MAX_RUN
                };
                let mut runs =
                    (first..end).step_by(size).map(|at| at..end.min(at + size)).enumerate();
                let mut ahead = runs.clone();
                let mut send = |search: &Search| {
                    if is_shared && let Some((number, run)) = ahead.next() {
                        _ = helpers[number % limits.threads].0.send(search.run_of(run));
                    }
                };
                (0..4 * limits.threads).for_each(|_| send(self));
                let ended = runs.find_map(|(number, run)| {
                    let batch = match is_shared {
                        true => {
                            helpers[number % limits.threads].1.recv().expect("a helper answers")
                        }
                        false => expand(local, self.run_of(run.clone())),
                    };
                    send(self);
                    self.absorb(&batch);
                    limits.watcher.progress("evaluating", self.counts);
                    match () {
                        () if self.expanded < run.end => Some(End::Stopped(self.expanded)),
                        () if self.expanded == self.len() => None,
                        () if limits.watcher.is_interrupted() => Some(End::Interrupted),
                        () if self.memory() > limits.bytes || self.len() > MOST_STATES => {
                            Some(End::OutOfMemory)
                        }
                        () if limits.deadline.is_some_and(|it| std::time::Instant::now() > it) => {
                            Some(End::Paused)
                        }
                        () => (self.expanded >= limits.states).then_some(End::Paused),
                    }
                });
                if let Some(end) = ended {
                    return end;
                }
            }
            End::Exhausted
        })
    }
}
