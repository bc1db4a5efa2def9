//! Whether the threads that store to one address of Triton's shared memory at once store one value.
//!
//! The compiler gives several threads copies of an element, and lets them all store it. Copies agree if
//! they are computed alike from the same loads, up to the order of operands, as in a butterfly reduction.

use std::rc::Rc;

use kernel::*;
use rustc_hash::{FxHashMap, FxHashSet};
use uniformity::{Uniformity, Variance};

/// After so many comparisons, what is left counts as different.
const MOST_STEPS: u32 = 400_000;
/// Shared addresses are equal only if these bits are.
const ADDRESS_BITS: u64 = (1 << 24) - 1;

/// What is known of some stores, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Agreement {
    Proved,
    /// The compiler's layouts choose the addresses, and the values are not shown to be equal.
    Open,
    /// Loaded data chooses an address, so a collision is not of the compiler's making.
    Scattered,
}

/// A value in one thread.
type Replica = (Value, u32);
/// A number for each thread.
type Words = Option<Rc<[u64]>>;

struct Comparison<'k> {
    kernel: &'k Kernel,
    uniformity: Uniformity<'k>,
    dominators: Tree,
    homes: Vec<BlockId>,
    threads: u32,
    words: FxHashMap<Value, Words>,
    /// The pairs that are equal, or are taken to be while they are compared.
    equal: FxHashSet<[Replica; 2]>,
    /// The same, in the order of finding.
    trail: Vec<[Replica; 2]>,
    different: FxHashSet<[Replica; 2]>,
    steps: u32,
}

fn is_uniform(variance: Variance) -> bool {
    variance.possible & Variance::THREADS == 0
}

/// Judges all stores to a region, for a kernel whose loads do not race.
pub fn agreement(kernel: &Kernel, region: RegionId) -> Agreement {
    let Some([threads, 1, 1]) = kernel.required_block else { return Agreement::Open };
    let (words, equal, trail, different) = Default::default();
    let mut comparison = Comparison {
        kernel,
        uniformity: Uniformity::new(kernel),
        dominators: Tree::dominators(kernel),
        homes: kernel.homes(),
        threads,
        words,
        equal,
        trail,
        different,
        steps: 0,
    };
    let is_store = |&value: &Value| match kernel[value].op {
        Op::Store(_) => true,
        op @ Op::Span(access, _) => op.writes() && access.strength != Strength::Barrier,
        _ => false,
    };
    let stores =
        kernel.values().filter(is_store).filter(|&store| kernel.targets(store).contains(&region));
    stores.map(|store| comparison.judge(store)).max().unwrap_or(Agreement::Proved)
}

impl Comparison<'_> {
    fn judge(&mut self, store: Value) -> Agreement {
        let (kernel, home) = (self.kernel, self.homes[store.index()]);
        let Inst { op, ref args, .. } = kernel[store];
        let Some(offsets) = self.offsets(args[0]) else {
            let used = kernel.slice([args[0]]);
            let is_data = |value: Value| {
                used[value.index()]
                    && kernel[value].op.effects().reads
                    && !is_uniform(self.uniformity.of(value))
            };
            return if kernel.values().any(is_data) {
                Agreement::Scattered
            } else {
                Agreement::Open
            };
        };
        let (tests, mut firsts) = (self.tests_before(home), FxHashMap::default());
        for thread in 0..self.threads {
            if tests.iter().all(|&(test, truth)| self.may_be((test, thread), truth)) {
                let first =
                    *firsts.entry(offsets[thread as usize] & ADDRESS_BITS).or_insert(thread);
                let agrees = first == thread
                    || matches!(op, Op::Store(_))
                        && self.are_equal((args[1], first), (args[1], thread));
                if !agrees {
                    return Agreement::Open;
                }
            }
        }
        let is_in_step = self.uniformity.flow.is_in_step(kernel, home);
        if is_in_step { Agreement::Proved } else { Agreement::Open }
    }

    /// The branches that every path to a block takes in one way.
    fn tests_before(&self, block: BlockId) -> Vec<(Value, bool)> {
        let test = |after: BlockId| {
            let [before] = self.kernel[after].predecessors[..] else { return None };
            let Exit::Branch(test, yes, no) = self.kernel[before].exit else { return None };
            (yes != no).then_some((test, yes == after))
        };
        self.kernel
            .block_ids()
            .filter(|&it| self.dominators.dominates(it, block))
            .filter_map(test)
            .collect()
    }

    fn may_be(&mut self, (test, thread): Replica, truth: bool) -> bool {
        let Inst { op, ref args, .. } = self.kernel[test];
        match (self.words(test), op, truth) {
            (Some(words), ..) => words[thread as usize] == u64::from(truth),
            (_, Op::Binary(Binary::And), true) | (_, Op::Binary(Binary::Or), false) => {
                args.iter().all(|&arg| self.may_be((arg, thread), truth))
            }
            _ => true,
        }
    }

    /// A value in each thread, if nothing but the thread's number goes into it.
    fn words(&mut self, value: Value) -> Words {
        if let Some(known) = self.words.get(&value) {
            return known.clone();
        }
        let (kernel, inst, all) = (self.kernel, &self.kernel[value], 0..self.threads);
        let words = match inst.op {
            Op::Const(bits) => Some(all.map(|_| bits).collect()),
            Op::Special(Special::Thread(0)) => Some(all.map(u64::from).collect()),
            Op::Special(Special::Lane) => Some(all.map(|thread| (thread % WARP).into()).collect()),
            op if op.is_pure() && op != Op::Phi && !inst.args.is_empty() => {
                let args: Option<Vec<_>> = inst.args.iter().map(|&arg| self.words(arg)).collect();
                args.and_then(|args| {
                    all.map(|thread| kernel.evaluate(inst, |at| args[at][thread as usize]))
                        .collect()
                })
            }
            _ => None,
        };
        self.words.insert(value, words.clone());
        words
    }

    /// The thread that a shuffle reads.
    fn source(&mut self, (shuffle, thread): Replica) -> Option<u32> {
        let lane = self.words(self.kernel[shuffle].args[2])?[thread as usize];
        let source =
            thread - thread % WARP + u32::try_from(lane).ok().filter(|&lane| lane < WARP)?;
        (source < self.threads).then_some(source)
    }

    /// An address in each thread, less the terms that are the same in all.
    fn offsets(&mut self, address: Value) -> Words {
        let Inst { op, ref args, width, .. } = self.kernel[address];
        if let Some(words) = self.words(address) {
            return Some(words);
        }
        let is_wide = |value: Value| self.kernel[value].width >= 32;
        match op {
            _ if is_uniform(self.uniformity.of(address)) => {
                Some((0..self.threads).map(|_| 0).collect())
            }
            Op::ZeroExtend | Op::SignExtend | Op::Extract(0) if width >= 32 && is_wide(args[0]) => {
                self.offsets(args[0])
            }
            Op::Binary(Binary::Add) => {
                let (left, right) = (self.offsets(args[0])?, self.offsets(args[1])?);
                Some(
                    left.iter()
                        .zip(&*right)
                        .map(|(left, right)| left.wrapping_add(*right))
                        .collect(),
                )
            }
            Op::Shuffle(_) => {
                let offsets = self.offsets(args[1])?;
                (0..self.threads)
                    .map(|thread| Some(offsets[self.source((address, thread))? as usize]))
                    .collect()
            }
            _ => None,
        }
    }

    /// The copy that a copy is a shuffle of, or else itself.
    fn origin(&mut self, copy: Replica) -> Replica {
        let inst = &self.kernel[copy.0];
        match matches!(inst.op, Op::Shuffle(_)).then(|| self.source(copy)).flatten() {
            Some(source) => self.origin((inst.args[1], source)),
            None => copy,
        }
    }

    fn are_equal(&mut self, a: Replica, b: Replica) -> bool {
        let (a, b) = (self.origin(a), self.origin(b));
        let pair = [a.min(b), a.max(b)];
        if a == b || self.equal.contains(&pair) {
            return true;
        }
        self.steps += 1;
        if self.steps > MOST_STEPS || self.different.contains(&pair) {
            return false;
        }
        // By induction over a loop's iterations. What rested on a hypothesis goes if that fails.
        let before = self.trail.len();
        self.equal.insert(pair);
        self.trail.push(pair);
        let holds = self.are_alike(a, b);
        if !holds {
            self.trail.drain(before..).for_each(|doubted| _ = self.equal.remove(&doubted));
            self.different.insert(pair);
        }
        holds
    }

    fn are_alike(&mut self, (a, ours): Replica, (b, theirs): Replica) -> bool {
        let kernel = self.kernel;
        if let Some((left, right)) = self.words(a).zip(self.words(b)) {
            return left[ours as usize] == right[theirs as usize];
        }
        let flow = &self.uniformity.flow;
        let is_even = |value: Value| {
            flow.loops_of(self.homes[value.index()])
                .all(|id| is_uniform(self.uniformity.trip_count(id)))
        };
        if (kernel[a].op, kernel[a].width, kernel[a].args.len())
            != (kernel[b].op, kernel[b].width, kernel[b].args.len())
            || !is_even(a)
            || !is_even(b)
        {
            return false;
        }
        let commutes = match kernel[a].op {
            _ if a == b && is_uniform(self.uniformity.of(a)) => return true,
            Op::Phi if a == b && self.take_one_path(self.homes[a.index()], [ours, theirs]) => false,
            Op::Load(access)
                if a == b
                    && access.strength == Strength::Plain
                    && kernel
                        .targets(a)
                        .iter()
                        .all(|&region| kernel[region].space != Space::Private) =>
            {
                false
            }
            Op::Binary(op) => op.commutes(),
            Op::Pure(function) => kernel[function].commutes && kernel[a].args.len() == 2,
            Op::Select
            | Op::Compare(_)
            | Op::ZeroExtend
            | Op::SignExtend
            | Op::Extract(_)
            | Op::Concat => false,
            _ => return false,
        };
        let (left, right) = (&kernel[a].args, &kernel[b].args);
        let mut agree =
            |(&left, &right): (&Value, &Value)| self.are_equal((left, ours), (right, theirs));
        // The crossed order comes first, since it is the one that a butterfly has.
        commutes && left.iter().zip(right.iter().rev()).all(&mut agree)
            || left.iter().zip(right).all(agree)
    }

    /// Whether two threads come to a block from the same predecessor.
    fn take_one_path(&mut self, block: BlockId, [ours, theirs]: [u32; 2]) -> bool {
        let kernel = self.kernel;
        let (entries, latches): (Vec<BlockId>, Vec<BlockId>) =
            kernel[block].predecessors.iter().partition(|&&from| from < block);
        let dominates_all =
            |&it: &BlockId| entries.iter().all(|&entry| self.dominators.dominates(it, entry));
        let Some(fork) =
            kernel.block_ids().rev().find(dominates_all).filter(|_| latches.len() <= 1)
        else {
            return false;
        };
        let between =
            kernel.block_ids().filter(|&it| entries.len() > 1 && fork <= it && it < block);
        between
            .filter_map(|it| kernel.branch_condition(it))
            .all(|test| self.are_equal((test, ours), (test, theirs)))
    }
}
