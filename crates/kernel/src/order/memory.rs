//! What threads learn through memory: release and acquire patterns, and the order of `fence.sc`.
//!
//! A run gives each read the latest write, and orders the fences as they are executed. That is an
//! execution that the PTX model allows, and this is its causality order.

use std::rc::Rc;

use memory_model::Order as Semantics;
use rustc_hash::FxHashMap;

use super::Order;
use super::clock::{Clock, Gathering, Knowledge};
use crate::*;

/// A region, the block that owns it if it is shared, and an offset.
pub type Word = (RegionId, u64, i64);

/// What the start of some release patterns, of one block and one scope, publishes.
#[derive(Clone)]
struct Release {
    block: usize,
    ordering: Ordering,
    known: Rc<Knowledge>,
}

/// A strong write, with the releases that a read of it observes.
#[derive(Clone)]
struct Written {
    block: usize,
    ordering: Ordering,
    releases: Vec<Release>,
}

#[derive(Clone, Default)]
struct Party {
    /// What its fences, and its releasing writes to each word, have published.
    fenced: Vec<Release>,
    released: Vec<(Word, Release)>,
    /// What its reads have observed and it has not acquired.
    observed: Vec<Release>,
}

/// The signals that are under way.
#[derive(Clone, Default)]
pub struct Signals {
    words: FxHashMap<Word, Written>,
    parties: FxHashMap<usize, Party>,
    /// The `fence.sc` so far.
    fences: Vec<Release>,
}

/// Adds a release to some, joining it with any of the same block and scope.
fn add(releases: &mut Vec<Release>, new: &Release) {
    let alike =
        |old: &&mut Release| (old.block, old.ordering.scope) == (new.block, new.ordering.scope);
    match releases.iter_mut().find(alike) {
        Some(old) if Rc::ptr_eq(&old.known, &new.known) => {}
        Some(old) => {
            let mut gathering = Gathering::default();
            for (layer, times) in
                [&old.known, &new.known].into_iter().flat_map(|known| known.iter().enumerate())
            {
                gathering.add(layer, &Clock { shared: times.clone(), ..Clock::default() }, &[]);
            }
            let joined = gathering.finish();
            old.known = if joined == *new.known { new.known.clone() } else { Rc::new(joined) };
        }
        None => releases.push(new.clone()),
    }
}

impl Order {
    fn spans(&self, thread: usize, own: Ordering, block: usize, theirs: Ordering) -> bool {
        let distance = match thread / self.threads {
            home if home == block => Distance::Block,
            home if home / self.cluster == block / self.cluster => Distance::Cluster,
            _ => Distance::Grid,
        };
        distance.is_spanned(own, theirs)
    }

    fn release(&mut self, thread: usize, ordering: Ordering) -> Release {
        let mut gathering = Gathering::default();
        self.publish(thread, super::Release::All, &mut gathering);
        Release { block: thread / self.threads, ordering, known: Rc::new(gathering.finish()) }
    }

    /// Acquires those of some releases that an operation is morally strong with, and leaves the rest.
    fn take_up(&mut self, thread: usize, ordering: Ordering, releases: &mut Vec<Release>) {
        releases.retain(|release| {
            let reaches = self.spans(thread, ordering, release.block, release.ordering);
            if reaches {
                self.acquire(thread, &release.known);
            }
            !reaches
        });
    }

    /// A thread executes a fence, in a kernel that polls.
    pub fn synchronise(&mut self, thread: usize, ordering: Ordering) {
        let mut party = self.signals.parties.remove(&thread).unwrap_or_default();
        if ordering.order.acquires() {
            self.take_up(thread, ordering, &mut party.observed);
        }
        if ordering.order == Semantics::Sc {
            self.take_up(thread, ordering, &mut self.signals.fences.clone());
        }
        if ordering.order.releases() {
            let release = self.release(thread, ordering);
            if ordering.order == Semantics::Sc {
                add(&mut self.signals.fences, &release);
            }
            party.fenced.retain(|old| old.ordering.scope != ordering.scope);
            party.fenced.push(release);
        }
        self.signals.parties.insert(thread, party);
    }

    /// A thread has read a word, written it, or both at once, in a kernel that polls.
    pub fn exchange(
        &mut self,
        thread: usize,
        word: Word,
        ordering: Ordering,
        [reads, writes]: [bool; 2],
    ) {
        let source = if writes {
            self.signals.words.remove(&word)
        } else {
            self.signals.words.get(&word).cloned()
        };
        if !ordering.is_strong() {
            return;
        }
        let mut party = self.signals.parties.remove(&thread).unwrap_or_default();
        let observed =
            |source: &Written| reads && self.spans(thread, ordering, source.block, source.ordering);
        let mut releases = source.filter(observed).map_or(Vec::new(), |source| source.releases);
        releases.iter().for_each(|release| add(&mut party.observed, release));
        if reads && ordering.order.acquires() {
            self.take_up(thread, ordering, &mut party.observed);
        }
        if writes {
            if ordering.order.releases() {
                party
                    .released
                    .retain(|old| (old.0, old.1.ordering.scope) != (word, ordering.scope));
                party.released.push((word, self.release(thread, ordering)));
            }
            let earlier = party.released.iter().filter(|old| old.0 == word).map(|old| &old.1);
            party.fenced.iter().chain(earlier).for_each(|release| add(&mut releases, release));
            let block = thread / self.threads;
            self.signals.words.insert(word, Written { block, ordering, releases });
        }
        self.signals.parties.insert(thread, party);
    }
}
