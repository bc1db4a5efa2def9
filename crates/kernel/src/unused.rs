//! Loads whose value a thread never uses.
//!
//! Where a tile has fewer elements than its block has threads, Triton has the spare threads load
//! copies and store nothing. Such a load may see any value without changing what the kernel does.

use crate::*;

/// A set of a block's threads: for each warp, a bit for each lane.
#[derive(Clone, Copy, Default, PartialEq)]
struct Threads([u32; 32]);

impl Threads {
    const ALL: Threads = Threads([u32::MAX; 32]);

    fn those(size: u32, test: impl Fn(u32) -> bool) -> Threads {
        let mut set = Threads::default();
        for thread in (0..size).filter(|&thread| test(thread)) {
            set.0[(thread / WARP) as usize] |= 1 << (thread % WARP);
        }
        set
    }

    fn and(self, other: Threads) -> Threads {
        Threads(std::array::from_fn(|warp| self.0[warp] & other.0[warp]))
    }

    fn or(self, other: Threads) -> Threads {
        Threads(std::array::from_fn(|warp| self.0[warp] | other.0[warp]))
    }

    /// Takes in another set, and returns whether that has added to it.
    fn absorb(&mut self, other: Threads) -> bool {
        std::mem::replace(self, self.or(other)) != *self
    }

    fn members(self) -> impl Iterator<Item = u32> {
        (0..32 * WARP)
            .filter(move |thread| self.0[(thread / WARP) as usize] >> (thread % WARP) & 1 == 1)
    }

    /// The threads that these read in a shuffle, given the lane that each names.
    fn sources(self, lanes: &Words) -> Threads {
        let mut sources = self;
        for thread in self.members() {
            let lane = lanes.as_ref().and_then(|lanes| lanes.get(thread as usize));
            let lane = lane.filter(|&&lane| lane < WARP.into());
            sources.0[(thread / WARP) as usize] |= lane.map_or(u32::MAX, |lane| 1 << lane);
        }
        sources
    }

    /// The bits that all its members agree in, and their values there. An empty set has none.
    fn pattern(self) -> Option<(u32, u32)> {
        let mut members = self.members();
        let first = members.next()?;
        let agreed = members.fold(32 * WARP - 1, |agreed, thread| agreed & !(thread ^ first));
        Some((agreed, first & agreed))
    }
}

/// A value in each thread, if nothing but the thread's number goes into it.
type Words = Option<Vec<u64>>;

/// Those of what decides a branch, or the lane that a shuffle reads.
fn words(kernel: &Kernel, size: u32) -> Vec<Words> {
    let tests = kernel.block_ids().filter_map(|block| kernel.branch_condition(block));
    let shuffles = kernel.insts.iter().filter(|inst| matches!(inst.op, Op::Shuffle(_)));
    let wanted = kernel.slice(tests.chain(shuffles.map(|shuffle| shuffle.args[2])));
    let mut words: Vec<Words> = vec![None; kernel.insts.len()];
    for value in kernel.values().filter(|value| wanted[value.index()]) {
        let inst = &kernel[value];
        let is_known = inst.args.iter().all(|arg| words[arg.index()].is_some());
        let word = |thread: u32| match inst.op {
            Op::Const(bits) => Some(bits),
            Op::Special(Special::Thread(0)) => Some(thread.into()),
            Op::Special(Special::Lane) => Some((thread % WARP).into()),
            // A compiler may compute one value on each way into a block.
            Op::Phi if is_known => {
                let mut ways =
                    inst.args.iter().map(|arg| Some(words[arg.index()].as_ref()?[thread as usize]));
                let first = ways.next()?;
                first.filter(|_| ways.all(|other| other == first))
            }
            _ if is_known => kernel.evaluate(inst, |at| {
                words[inst.args[at].index()].as_ref().map_or(0, |all| all[thread as usize])
            }),
            _ => None,
        };
        words[value.index()] = (0..size).map(word).collect();
    }
    words
}

/// For each truth value, the threads in which it may be false, and those in which it may be true.
fn truths(kernel: &Kernel, words: &[Words], size: u32) -> Vec<[Threads; 2]> {
    let mut truths = vec![[Threads::ALL; 2]; kernel.insts.len()];
    for value in kernel.values().filter(|&value| kernel[value].width == 1) {
        let inst = &kernel[value];
        let side = |at: usize| truths[inst.args[at].index()];
        truths[value.index()] = match (&words[value.index()], inst.op) {
            (Some(words), _) => {
                [0, 1].map(|truth| Threads::those(size, |thread| words[thread as usize] == truth))
            }
            (_, Op::Binary(Binary::And)) => [side(0)[0].or(side(1)[0]), side(0)[1].and(side(1)[1])],
            (_, Op::Binary(Binary::Or)) => [side(0)[0].and(side(1)[0]), side(0)[1].or(side(1)[1])],
            (_, Op::Binary(Binary::Xor)) if kernel.constant(inst.args[1]) == Some(1) => {
                [side(0)[1], side(0)[0]]
            }
            _ => continue,
        };
    }
    truths
}

/// The threads that may come to each block.
fn visitors(kernel: &Kernel, words: &[Words], size: u32) -> Vec<Threads> {
    let (truths, mut visitors) =
        (truths(kernel, words, size), vec![Threads::default(); kernel.blocks.len()]);
    visitors[0] = Threads::those(size, |_| true);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for block in kernel.block_ids() {
            let here = visitors[block.index()];
            match kernel[block].exit {
                Exit::Return => {}
                Exit::Jump(next) => changed |= visitors[next.index()].absorb(here),
                Exit::Branch(test, yes, no) => {
                    for (next, threads) in [no, yes].into_iter().zip(truths[test.index()]) {
                        changed |= visitors[next.index()].absorb(here.and(threads));
                    }
                }
            }
        }
    }
    visitors
}

/// The threads in which each value may go into an instruction with an effect, or decide whether one runs.
fn users(kernel: &Kernel, words: &[Words], visitors: &[Threads]) -> Vec<Threads> {
    let (mut users, mut changed) = (vec![Threads::default(); kernel.insts.len()], true);
    let deciders = control_dependence(kernel, &Tree::post_dominators(kernel));
    while std::mem::take(&mut changed) {
        for block in kernel.block_ids().rev() {
            let here = visitors[block.index()];
            // The threads to which it matters whether they come here, and from where.
            let (mut coming, mut choosing) = (Threads::default(), Threads::default());
            for &value in &kernel[block].insts {
                match kernel[value].op {
                    Op::Phi => choosing = choosing.or(users[value.index()]),
                    op if op.is_pure() => {}
                    _ => coming = here,
                }
            }
            if let Some(test) = kernel.branch_condition(block) {
                coming = coming.or(users[test.index()]);
            }
            let mut decide = |branch: BlockId, threads: Threads| {
                if let Some(test) = kernel.branch_condition(branch) {
                    changed |= users[test.index()].absorb(threads);
                }
            };
            for &branch in &deciders[block.index()] {
                // What a loop leaves behind depends on when it ends.
                decide(branch, if branch >= block { visitors[branch.index()] } else { coming });
            }
            for &from in &kernel[block].predecessors {
                deciders[from.index()]
                    .iter()
                    .chain([&from])
                    .for_each(|&branch| decide(branch, choosing));
            }
            for &value in kernel[block].insts.iter().rev() {
                for (position, arg) in kernel[value].args.iter().enumerate() {
                    let threads = match kernel[value].op {
                        op if op.is_pure() || op == Op::Phi => users[value.index()],
                        Op::Shuffle(_) if position == 1 => {
                            users[value.index()].sources(&words[kernel[value].args[2].index()])
                        }
                        _ => here,
                    };
                    changed |= users[arg.index()].absorb(threads);
                }
            }
        }
    }
    users
}

impl Kernel {
    /// The kernel in which a thread skips each load from a written global array whose value it never
    /// uses, if there is any such load. Where arrays `overlap`, any of them may be written.
    pub fn without_unused_loads(&self, overlap: bool) -> Option<Kernel> {
        let [size @ ..=1024, 1, 1] = self.required_block? else { return None };
        let written = self.written();
        let is_contested = |&region: &RegionId| {
            self[region].space == Space::Global && (overlap || written[region.index()])
        };
        let is_candidate = |&value: &Value| {
            matches!(self[value].op, Op::Load(access) if access.strength == Strength::Plain)
                && self.targets(value).iter().any(is_contested)
        };
        // A matrix instruction mixes the values of all its lanes, which its lifted form does not say.
        let mixes = |value: Value| {
            matches!(self[value].op, Op::Lanes(Collective::Matrix) | Op::Opaque(_))
                || self[value].op.described_space().is_some()
        };
        let loads: Vec<Value> = self.values().filter(is_candidate).collect();
        if loads.is_empty() || self.values().any(mixes) {
            return None;
        }
        let words = words(self, size);
        let (visitors, homes) = (visitors(self, &words, size), self.homes());
        let users = users(self, &words, &visitors);
        let narrowed = |load: Value| {
            let all = visitors[homes[load.index()].index()];
            let pattern = users[load.index()].and(all).pattern();
            (pattern != all.pattern()).then_some((load, pattern))
        };
        let patterns: rustc_hash::FxHashMap<_, _> =
            loads.into_iter().filter_map(narrowed).collect();
        (!patterns.is_empty()).then_some(())?;
        Some(self.rewritten(&|b, value, read| {
            let (pattern, &Inst { op, ref args, width, .. }) =
                (patterns.get(&value)?, &self[value]);
            let (result, nothing) = (b.variable(width), b.constant(0, width));
            b.set(result, nothing);
            if let Some((agreed, bits)) = *pattern {
                let (address, thread) =
                    (read(b, args[0]), b.push(Op::Special(Special::Thread(0)), &[], 32));
                let place = b.with(Binary::And, thread, agreed.into());
                let is_user = b.equals(place, bits.into());
                b.when(is_user, |b| {
                    let loaded = b.push(op, &[address], width);
                    b.set(result, loaded);
                });
            }
            Some(b.get(result))
        }))
    }
}
