//! A second search, for tests whose executions are all interleavings, such as counters and locks.
//!
//! The search over executions tells apart every order in which threads take their turns. This one
//! merges the orders that lead to the same state. It gives up on a test that it cannot vouch for.

mod replay;
mod roles;
#[cfg(test)]
mod tests;
mod world;

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use self::replay::{Schedule, replay};
use self::world::{Layout, World};
use super::program::Program;
use super::search::{Aim, Doubt, Findings};
use super::symmetry;
use crate::instruction::Op;
use crate::{Item, Outcome};

/// The most bytes that the worlds may take.
const MAX_BYTES: usize = 512 << 20;

/// How far the search has got.
pub(super) enum Progress {
    Running,
    /// With the threads whose moves led to a race, in their order, if that is why.
    GaveUp(Vec<usize>),
    Done(Findings),
}

struct Frame {
    world: World,
    /// The next thread to try.
    thread: usize,
    /// Whether the first move stands for all.
    is_settled: bool,
    /// How much of the schedule leads here.
    turns: usize,
}

pub(super) struct Interleavings<'a> {
    whole: &'a Program<'a>,
    /// The slice that is searched.
    program: &'a Program<'a>,
    aim: Aim<'a>,
    keep: bool,
    layout: Layout,
    originals: Vec<usize>,
    seen: FxHashSet<Box<[u8]>>,
    bytes: usize,
    stack: Vec<Frame>,
    /// The moves that lead to the top of the stack, and the last one tried from there.
    schedule: Schedule,
    found: BTreeMap<Outcome, Option<Box<super::Candidate>>>,
}

impl<'a> Interleavings<'a> {
    /// `program` is a slice of `whole` that observes what `aim` asks about.
    pub fn new(whole: &'a Program, program: &'a Program, aim: Aim<'a>, keep: bool) -> Option<Self> {
        let (test, layout) = (program.test, Layout::new(program)?);
        let mut world = layout.start(program);
        let first = |thread| {
            let stride = layout.stride(program, &mut world, thread, 0)?;
            (!stride.races).then_some((thread, stride.instructions))
        };
        let schedule: Schedule = (0..test.threads.len()).map(first).collect::<Option<_>>()?;
        Some(Interleavings {
            whole,
            program,
            aim,
            keep,
            layout,
            originals: symmetry::originals(test, test.final_items().into_iter()),
            seen: FxHashSet::default(),
            bytes: 0,
            stack: vec![Frame { world, thread: 0, is_settled: false, turns: schedule.len() }],
            schedule,
            found: BTreeMap::new(),
        })
    }

    /// Tries about so many more moves.
    pub fn advance(&mut self, moves: usize) -> Progress {
        let (mut world, mut key) = (World::new(), Vec::new());
        for _ in 0..moves {
            let aim = self.aim;
            let doubt = match aim {
                Aim::List(most) if self.found.len() > most => Some(Doubt::TooManyOutcomes),
                Aim::Reach(_) if !self.found.is_empty() => None,
                _ if self.stack.is_empty() => None,
                _ if self.bytes < MAX_BYTES && self.step(&mut world, &mut key).is_some() => {
                    continue;
                }
                _ => return Progress::GaveUp(self.suspects()),
            };
            let executions = std::mem::take(&mut self.found);
            return Progress::Done(Findings { executions, doubt, ..Findings::default() });
        }
        Progress::Running
    }

    fn suspects(&self) -> Vec<usize> {
        if !self.layout.has_data() || self.bytes >= MAX_BYTES {
            return Vec::new();
        }
        self.schedule.iter().skip(self.originals.len()).map(|&(thread, _)| thread).collect()
    }

    /// Tries the next move from the top of the stack. `world` and `key` are room to work in.
    fn step(&mut self, world: &mut World, key: &mut Vec<u8>) -> Option<()> {
        let (program, layout) = (self.program, &self.layout);
        let frame = self.stack.last_mut()?;
        self.schedule.truncate(frame.turns);
        let can_move = |&thread: &usize| {
            let stands_in = |twin: usize| {
                self.originals[twin] == self.originals[thread]
                    && layout.can_swap(&frame.world, twin, thread)
            };
            !layout.is_finished(program, &frame.world, thread)
                && !(self.originals[thread]..thread).rev().any(stands_in)
        };
        let Some(thread) = (frame.thread..self.originals.len()).find(can_move) else {
            let frame = self.stack.pop()?;
            if frame.thread == 0 {
                self.record(&frame.world)?;
            }
            self.bytes = self.bytes.saturating_sub(8 * frame.world.len());
            return Some(());
        };
        frame.thread = if frame.is_settled { self.originals.len() } else { thread + 1 };
        let was_settled = frame.is_settled;
        world.clone_from(&frame.world);
        let mut races = false;
        if let Some(barrier) = layout.barrier(program, world, thread) {
            let party = self.party(world, thread, barrier)?;
            if party.first() != Some(&thread) {
                return Some(());
            }
            layout.meet(world, &party);
            self.schedule.extend(party.iter().map(|&member| (member, 1)));
            for member in party {
                let stride = layout.stride(program, world, member, 0)?;
                races |= stride.races;
                self.schedule.push((member, stride.instructions));
            }
        } else {
            let stride = layout.stride(program, world, thread, 1)?;
            if stride.is_idle && layout.stays(&frame.world, world, thread) {
                return Some(());
            }
            races = stride.races;
            self.schedule.push((thread, stride.instructions));
        }
        // A race does no harm in a world that can only lead to outcomes that are not sought.
        if self.judge(&|item| layout.settled(program, world, item)) == Some(false) {
            return Some(());
        }
        (!races).then_some(())?;
        pack(world, key);
        if !self.seen.contains(&key[..]) {
            self.seen.insert(key[..].into());
            self.bytes += key.len() + 64 + 8 * world.len();
            let is_settled = was_settled || self.is_settled(world);
            self.stack.push(Frame {
                world: world.clone(),
                thread: 0,
                is_settled,
                turns: self.schedule.len(),
            });
        }
        Some(())
    }

    /// The threads of its block that name the barrier at which `thread` waits, if all wait there, and
    /// otherwise none. Nothing if one has exited and the dialect does not wait for it.
    fn party(&self, world: &World, thread: usize, barrier: i64) -> Option<Vec<usize>> {
        let (program, threads) = (self.program, &self.program.test.threads);
        let names_it = |op: &Op| matches!(op, Op::Barrier(it) if it.instance == barrier);
        let belongs = |&other: &usize| {
            threads[other].place == threads[thread].place
                && threads[other].code.iter().any(|it| names_it(&it.op))
        };
        let party: Vec<usize> = (0..threads.len()).filter(belongs).collect();
        let has_exited = |&member: &usize| self.layout.is_finished(program, world, member);
        (program.test.barriers_await_exited || !party.iter().any(has_exited)).then_some(())?;
        let waits = |&member: &usize| self.layout.barrier(program, world, member) == Some(barrier);
        Some(if party.iter().all(waits) { party } else { Vec::new() })
    }

    /// Whether each thread's next move is its last and changes no signal, as after an election.
    fn is_settled(&self, world: &World) -> bool {
        let (program, layout) = (self.program, &self.layout);
        let only_ends = |thread: usize, world: &mut World| {
            layout.stride(program, world, thread, 1).is_some_and(|stride| !stride.changes_signal)
                && layout.is_finished(program, world, thread)
        };
        !layout.has_data() && {
            let mut world = world.clone();
            (0..self.originals.len()).all(|thread| only_ends(thread, &mut world))
        }
    }

    /// Whether a final state with these values is sought, if they settle that.
    fn judge(&self, value: &impl Fn(Item) -> Option<i64>) -> Option<bool> {
        match (self.program.test.filter.evaluate(value), self.aim) {
            (Some(false), _) => Some(false),
            (_, Aim::Reach(target)) => target.evaluate(value),
            _ => Some(true),
        }
    }

    /// Takes note of a world in which every thread has finished.
    fn record(&mut self, world: &World) -> Option<()> {
        let value = |item| {
            let value = self.layout.value(self.program, world, item)?;
            Some(if let Item::Location(l) = item { self.whole.types[l].wrap(value) } else { value })
        };
        if self.judge(&value) != Some(true) {
            return Some(());
        }
        let outcome = self.program.test.observed.iter().map(|&item| value(item));
        let outcome: Outcome = outcome.collect::<Option<_>>()?;
        if !self.keep {
            self.found.insert(outcome, None);
        } else if !self.found.contains_key(&outcome) {
            let (outcome, candidate) = replay(self.whole, &self.schedule)?;
            self.found.insert(outcome, Some(candidate.into()));
        }
        Some(())
    }
}

/// Seven bits to a byte, since nearly all of a world's numbers are small.
fn pack(world: &World, key: &mut Vec<u8>) {
    key.clear();
    for &number in world {
        let mut rest = number as u64;
        while rest >= 0x80 {
            key.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        key.push(rest as u8);
    }
}
