//! The code that picks the smallest reduced set of transitions in a state.

use fixedbitset::FixedBitSet;

use super::frame::{Context, Frame};
use super::ir::{Binary, Builder, Memory, Value, Var};
use super::{Tables, set_words};
use crate::reduction::{Closure, Members, Reducer};

/// A set of small numbers, held in variables.
struct Set(Vec<Var>);

impl Set {
    fn new(b: &mut Builder, words: &[Value]) -> Set {
        Set(words.iter().map(|&word| b.var(word)).collect())
    }

    fn get(&self, b: &mut Builder) -> Vec<Value> {
        self.0.iter().map(|&var| b.get(var)).collect()
    }

    fn set(&self, b: &mut Builder, words: &[Value]) {
        self.0.iter().zip(words).for_each(|(&var, &word)| b.set(var, word));
    }

    fn add(&self, b: &mut Builder, words: &[Value]) {
        self.0.iter().zip(words).for_each(|(&var, &word)| b.set_bits(var, word));
    }

    fn remove(&self, b: &mut Builder, words: &[Value]) {
        let present = self.get(b);
        let rest = zip(b, &present, words, Builder::and_not);
        self.set(b, &rest);
    }

    /// As [`Set::pop_or_break`], but a member of `preferred` goes first.
    fn pop_preferring(&self, b: &mut Builder, preferred: &[Value]) -> Value {
        let words = self.get(b);
        let both = zip(b, &words, preferred, Builder::and);
        let some = b.any(&both);
        let among: Vec<Value> =
            both.iter().zip(words).map(|(&shared, all)| b.select(some, shared, all)).collect();
        let (member, alone) = Set::new(b, &among).pop_or_break(b);
        self.remove(b, &alone);
        member
    }

    /// Leaves the loop if the set is empty. Else removes the least member, and returns it as a
    /// number and as a set.
    fn pop_or_break(&self, b: &mut Builder) -> (Value, Vec<Value>) {
        let words = self.get(b);
        let occupied = b.any(&words);
        let empty = b.is_zero(occupied);
        b.break_if(empty);
        let (zero, mut earlier) = (b.word(0), b.word(0));
        let (mut base, mut lowest, mut alone) = (b.int(0), zero, Vec::new());
        for (position, &word) in words.iter().enumerate() {
            let (is_first, negated) = (b.is_zero(earlier), b.binary(Binary::Sub, zero, word));
            let (bit, start) = (b.and(word, negated), b.int(64 * position));
            alone.push(b.select(is_first, bit, zero));
            (base, lowest) = (b.select(is_first, start, base), b.select(is_first, bit, lowest));
            earlier = b.or(earlier, word);
        }
        let rest = zip(b, &words, &alone, Builder::and_not);
        self.set(b, &rest);
        let within = b.trailing_zeros(lowest);
        (b.binary(Binary::Add, base, within), alone)
    }
}

fn zip(
    b: &mut Builder,
    left: &[Value],
    right: &[Value],
    op: fn(&mut Builder, Value, Value) -> Value,
) -> Vec<Value> {
    left.iter().zip(right).map(|(&left, &right)| op(b, left, right)).collect()
}

fn row(b: &mut Builder, offset: Value, words: usize) -> Vec<Value> {
    (0..words).map(|word| b.load_at(Memory::Words, word, offset)).collect()
}

fn has(b: &mut Builder, words: &[Value], member: Value) -> Value {
    let (which, within) = (b.with(Binary::Shr, member, 6), b.with(Binary::And, member, 63));
    let word = words.iter().zip(0..).skip(1).fold(words[0], |earlier, (&word, position)| {
        let is_it = b.with(Binary::Eq, which, position);
        b.select(is_it, word, earlier)
    });
    let shifted = b.binary(Binary::Shr, word, within);
    let bit = b.with(Binary::And, shifted, 1);
    b.with(Binary::Ne, bit, 0)
}

fn constant_set(
    b: &mut Builder,
    members: impl IntoIterator<Item = usize>,
    words: usize,
) -> Vec<Value> {
    set_words(members, words).into_iter().map(|word| b.word(word)).collect()
}

/// What joins a closure with one of its members.
struct Joining {
    transitions: Vec<Value>,
    members: Vec<Value>,
    /// The members that now need nothing more, whether or not they have joined.
    satisfied: Option<Vec<Value>>,
}

/// The search for the best closure. Its members are transitions or processes.
struct Search<'a> {
    enabled: &'a [Value],
    /// Enabled transitions that a reduced set must not hold.
    forbidden: Set,
    best: Set,
    best_count: Var,
}

impl Search<'_> {
    /// Closes each seed in turn. `joining` is given a member and the transitions so far.
    fn run(
        &self,
        b: &mut Builder,
        seeds: &[Value],
        seeds_are_transitions: bool,
        mut joining: impl FnMut(&mut Builder, Value, &[Value]) -> Joining,
    ) {
        let seeds = Set::new(b, seeds);
        b.repeat(|b| {
            let best_count = b.get(self.best_count);
            let unbeatable = b.with(Binary::Less, best_count, 2);
            b.break_if(unbeatable);
            let (_, seed) = seeds.pop_or_break(b);
            let nothing = constant_set(b, [], self.enabled.len());
            let (members, pending) = (Set::new(b, &seed), Set::new(b, &seed));
            let transitions = Set::new(b, if seeds_are_transitions { &seed } else { &nothing });
            let forbidden = self.forbidden.get(b);
            let lost = |b: &mut Builder, transitions: &[Value]| {
                let (taken, clash) = (
                    zip(b, transitions, self.enabled, Builder::and),
                    zip(b, transitions, &forbidden, Builder::and),
                );
                let (count, clash) = (b.count_ones(&taken), b.any(&clash));
                let smaller = b.binary(Binary::Less, count, best_count);
                let no_better = b.is_zero(smaller);
                (b.or(clash, no_better), taken, count)
            };
            b.repeat(|b| {
                let member = if seeds_are_transitions {
                    pending.pop_preferring(b, self.enabled)
                } else {
                    pending.pop_or_break(b).0
                };
                let (so_far, known) = (transitions.get(b), members.get(b));
                let joining = joining(b, member, &so_far);
                let fresh = zip(b, &joining.members, &known, Builder::and_not);
                members.add(b, &fresh);
                pending.add(b, &fresh);
                if let Some(satisfied) = joining.satisfied {
                    members.add(b, &satisfied);
                    pending.remove(b, &satisfied);
                }
                let now = zip(b, &so_far, &joining.transitions, Builder::or);
                transitions.set(b, &now);
                let (lost, ..) = lost(b, &now);
                b.break_if(lost);
            });
            let closed = transitions.get(b);
            let (lost, taken, count) = lost(b, &closed);
            let useful = b.with(Binary::Ne, count, 0);
            let wins = b.and_not(useful, lost);
            b.when(wins, |b| {
                self.best.set(b, &taken);
                b.set(self.best_count, count);
            });
            if seeds_are_transitions {
                // A later set that reaches this seed would hold about all that this one does.
                self.forbidden.add(b, &seed);
            }
        });
    }
}

/// The words of the set to take: a reduced one, or all that is enabled.
pub(super) fn build(
    b: &mut Builder,
    context: &Context,
    reducer: &Reducer,
    enabled: &[Value],
    tables: &mut Tables,
) -> Vec<Value> {
    let words = enabled.len();
    let unreducible = constant_set(b, reducer.unreducible.ones(), words);
    let (forbidden, count) = (zip(b, enabled, &unreducible, Builder::and), b.count_ones(enabled));
    let search = Search {
        enabled,
        forbidden: Set::new(b, &forbidden),
        best: Set::new(b, enabled),
        best_count: b.var(count),
    };
    match &reducer.closure {
        Closure::Processes(rows) => by_process(b, context, &search, rows, tables),
        Closure::Transitions { conflicts, conditions, needs, otherwise } => {
            let seeds = zip(b, enabled, &unreducible, Builder::and_not);
            let mut frame = Frame::new(context);
            let mut truths = constant_set(b, [], conditions.len().div_ceil(64).max(1));
            for (number, &(condition, _)) in conditions.iter().enumerate() {
                let truth = frame.truth(b, condition).value;
                let bit = b.placed(truth, number as u32 % 64);
                truths[number / 64] = b.or(truths[number / 64], bit);
            }
            let starts = needs
                .iter()
                .scan(0, |next, needed| Some(std::mem::replace(next, *next + needed.len() as i32)));
            let mut needers = vec![FixedBitSet::with_capacity(needs.len()); conditions.len()];
            for (transition, needed) in needs.iter().enumerate() {
                needed.iter().for_each(|&condition| needers[condition].insert(transition));
            }
            let stubborn = Stubborn {
                needers: tables.add_sets(&needers, words),
                nobody: tables.add_set([], words),
                conflicts: tables.add_sets(conflicts, words),
                otherwise: tables.add_sets(otherwise, words),
                enablers: tables.add_sets(conditions.iter().map(|(_, enablers)| enablers), words),
                starts: tables
                    .add_ints(starts.chain([needs.iter().map(Vec::len).sum::<usize>() as i32])),
                needs: tables.add_ints(needs.iter().flatten().map(|&number| number as i32)),
            };
            let (worthwhile, some_seed) = (b.with(Binary::Ne, count, 1), b.any(&seeds));
            let worthwhile = b.and(worthwhile, some_seed);
            b.when(worthwhile, |b| {
                // Held in variables, so that they are computed once and not in each turn of the loop.
                let truths = Set::new(b, &truths).get(b);
                search.run(b, &seeds, true, |b, transition, so_far| {
                    stubborn.joining(b, transition, so_far, enabled, &truths)
                });
            });
        }
    }
    search.best.get(b)
}

fn by_process(
    b: &mut Builder,
    context: &Context,
    search: &Search,
    rows: &[Vec<Members>],
    tables: &mut Tables,
) {
    let (words, process_words) = (search.enabled.len(), rows.len().div_ceil(64).max(1));
    let mut firsts = Vec::new();
    for clusters in rows {
        firsts.push(tables.words.len());
        for Members { transitions, processes } in clusters {
            tables.add_set(transitions.ones(), words);
            tables.add_set(processes.ones(), process_words);
        }
    }
    let seeds = constant_set(b, 0..rows.len(), process_words);
    search.run(b, &seeds, false, |b, process, _| {
        let zero = b.int(0);
        let offset = b.var(zero);
        b.switch(
            process,
            (0..rows.len()).map(|number| (vec![number as u32], number)),
            |b, number| {
                let cell = context.model.processes[number].cell;
                let here =
                    if rows[number].len() == 1 { zero } else { Frame::new(context).cell(b, cell) };
                let within = b.with(Binary::Mul, here, (words + process_words) as u64);
                let start = b.with(Binary::Add, within, firsts[number] as u64);
                b.set(offset, start);
            },
        );
        let offset = b.get(offset);
        let mut transitions = row(b, offset, words + process_words);
        let members = transitions.split_off(words);
        Joining { transitions, members, satisfied: None }
    });
}

/// Where the tables of a stubborn closure start.
struct Stubborn {
    conflicts: usize,
    otherwise: usize,
    enablers: usize,
    /// For each condition, the transitions that need it.
    needers: usize,
    nobody: usize,
    starts: usize,
    needs: usize,
}

impl Stubborn {
    /// Its conflicts if the transition is enabled, else the enablers of the false condition that adds least.
    fn joining(
        &self,
        b: &mut Builder,
        transition: Value,
        so_far: &[Value],
        enabled: &[Value],
        truths: &[Value],
    ) -> Joining {
        let words = enabled.len();
        let row_start = |b: &mut Builder, table: usize, index: Value| {
            let within = b.with(Binary::Mul, index, words as u64);
            b.with(Binary::Add, within, table as u64)
        };
        let conflicts = row_start(b, self.conflicts, transition);
        let (chosen, is_enabled) = (b.var(conflicts), has(b, enabled, transition));
        let nobody = b.int(self.nobody);
        let satisfied = b.var(nobody);
        let is_disabled = b.is_zero(is_enabled);
        b.when(is_disabled, |b| {
            let (otherwise, worst) = (row_start(b, self.otherwise, transition), b.int(i32::MAX));
            b.set(chosen, otherwise);
            let [start, end] =
                [0, 1].map(|next| b.load_at(Memory::Ints, self.starts + next, transition));
            let (cursor, least) = (b.var(start), b.var(worst));
            b.repeat(|b| {
                let (position, least_cost) = (b.get(cursor), b.get(least));
                let (ended, free) = (b.binary(Binary::Eq, position, end), b.is_zero(least_cost));
                let done = b.or(ended, free);
                b.break_if(done);
                let (condition, next) = (
                    b.load_at(Memory::Ints, self.needs, position),
                    b.with(Binary::Add, position, 1),
                );
                b.set(cursor, next);
                let holds = has(b, truths, condition);
                let fails = b.is_zero(holds);
                b.when(fails, |b| {
                    let offset = row_start(b, self.enablers, condition);
                    let enablers = row(b, offset, words);
                    let fresh = zip(b, &enablers, so_far, Builder::and_not);
                    let firing = zip(b, &fresh, enabled, Builder::and);
                    let (fresh, firing) = (b.count_ones(&fresh), b.count_ones(&firing));
                    let weighted = b.with(Binary::Mul, firing, 64);
                    let cost = b.binary(Binary::Add, weighted, fresh);
                    let better = b.binary(Binary::Less, cost, least_cost);
                    b.when(better, |b| {
                        b.set(least, cost);
                        b.set(chosen, offset);
                        let needers = row_start(b, self.needers, condition);
                        b.set(satisfied, needers);
                    });
                });
            });
        });
        let [transitions, satisfied] = [chosen, satisfied].map(|var| {
            let offset = b.get(var);
            row(b, offset, words)
        });
        Joining { members: transitions.clone(), transitions, satisfied: Some(satisfied) }
    }
}
