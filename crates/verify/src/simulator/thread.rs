//! Runs one thread until it must wait.
//!
//! Where a branch is not known and only guards accesses, the thread goes on an excursion: it
//! executes the blocks of both sides in order, and each access there is one that may happen.

use kernel::order::{Bias, Progress};
use kernel::*;
use smallvec::SmallVec;

use super::boxes::Measures;
use super::plan::{DECIDE, GUARD, MEASURE, PLACE, is_hard};
use super::words::Word;
use super::{Simulator, Stop};
use logic::Term;

/// A loop in which nothing synchronises is followed for this many iterations, and fewer once it may have ended.
const MOST_ITERATIONS: [u32; 2] = [1100, 130];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ready,
    /// At a signal, which it gives again in each round.
    Blocked,
    /// At a barrier or a warp operation, from which it will be released.
    Meeting(Value),
    /// At a branch whose condition is this formula.
    Undecided(Term),
    /// At the start of an iteration of a loop that synchronises.
    Lap,
    Ended,
    Trapped,
}

type Phis = SmallVec<[Word; 4]>;

/// A loop that a thread is in.
#[derive(Clone)]
struct Visit {
    id: LoopId,
    iterations: u32,
    /// Whether the thread may have left it, and whether it may have in an earlier iteration.
    leaves: bool,
    leaked: bool,
    /// Whether this iteration stands for all that remain.
    widened: bool,
}

#[derive(Clone)]
pub struct Thread {
    pub tid: usize,
    pub status: Status,
    pub block: BlockId,
    pub position: usize,
    pub registers: Vec<Word>,
    /// The number of its excursion, which changes with each iteration; 0 when it is on none.
    pub excursion: u32,
    /// How many warp operations it has left out on excursions since its last barrier.
    pub skipped: u32,
    /// The blocks that are yet to be executed, each with its phis.
    pending: Vec<(BlockId, Phis)>,
    may_have_ended: bool,
    loops: Vec<Visit>,
}

impl Thread {
    pub fn is_in_first_iteration(&self) -> bool {
        self.loops.last().is_none_or(|visit| visit.iterations == 1)
    }

    pub fn new(tid: usize, registers: Vec<Word>) -> Thread {
        let (pending, loops) = Default::default();
        let (status, block) = (Status::Ready, BlockId(0));
        Thread {
            tid,
            status,
            block,
            position: 0,
            registers,
            excursion: 0,
            skipped: 0,
            pending,
            may_have_ended: false,
            loops,
        }
    }
}

impl Simulator<'_, '_> {
    /// A value that has no use is not kept, and equals nothing.
    #[inline]
    pub fn read(&self, thread: &Thread, value: Value) -> Word {
        let unkept = || Word::Name(u64::MAX - self.steps);
        thread
            .registers
            .get(self.plan.slots[value.index()] as usize)
            .copied()
            .unwrap_or_else(unkept)
    }

    pub fn write(&mut self, thread: &mut Thread, value: Value, word: Option<Word>) {
        if let Some(register) = thread.registers.get_mut(self.plan.slots[value.index()] as usize) {
            *register = word.unwrap_or_else(|| self.words.fresh());
            if let Some(measured) = self.measured.as_mut().and_then(|all| all.get_mut(&value)) {
                measured[thread.tid].push(*register);
            }
        }
    }

    /// Gives a thread its turn. Returns whether it got any further.
    pub fn run(&mut self, thread: &mut Thread) -> Result<bool, Stop> {
        let (plan, kernel) = (self.plan, self.plan.kernel);
        let stalled = std::mem::replace(&mut thread.status, Status::Ready) == Status::Blocked;
        while thread.status == Status::Ready {
            let Some(&value) = plan.code[thread.block.index()].get(thread.position) else {
                self.check_budget()?;
                self.leave(thread)?;
                continue;
            };
            self.steps += 1;
            thread.position += 1;
            let op = kernel[value].op;
            let result = match op {
                Op::Const(_)
                | Op::Parameter(..)
                | Op::Special(_)
                | Op::Address(_)
                | Op::Select
                | Op::Binary(_)
                | Op::Compare(_)
                | Op::ZeroExtend
                | Op::SignExtend
                | Op::Extract(_)
                | Op::Concat
                | Op::Pure(_)
                | Op::Remote => Some(self.evaluate(value, thread.tid, &thread.registers)),
                Op::Load(_) | Op::Store(_) | Op::Atomic(..) | Op::Span(..) => {
                    self.access(thread, value)?
                }
                Op::Tile(_) | Op::Tensor(_) => self.described(thread, value).map(|()| None)?,
                _ if thread.excursion != 0 && is_hard(op) => {
                    return Err(Stop::Unmodelled(value, "synchronisation that depends on data"));
                }
                Op::Signal(signal) => match self.signal(thread, value, signal)? {
                    Some(bits) => {
                        self.write(thread, value, Some(Word::Known(bits)));
                        // Threads take their signals in turn, as a warp's lanes nearly do.
                        if thread.excursion == 0 {
                            return Ok(true);
                        }
                        continue;
                    }
                    None => {
                        (thread.status, thread.position) = (Status::Blocked, thread.position - 1);
                        return Ok(!stalled);
                    }
                },
                Op::WarpSync | Op::Shuffle(_) | Op::Vote(_)
                    if thread.excursion != 0
                        || self.read(thread, kernel[value].args[0]).known().is_none() =>
                {
                    thread.skipped = thread.skipped.saturating_add(1);
                    self.found.skipped.insert(value);
                    None
                }
                Op::Barrier(..) | Op::WarpSync | Op::Shuffle(_) | Op::Vote(_) => {
                    thread.status = Status::Meeting(value);
                    None
                }
                Op::Fence(_) if thread.excursion == 0 => {
                    self.state.order.fence(kernel, (thread.tid, value), Bias::Unordered);
                    None
                }
                Op::Assert(Claim::Assertion) => {
                    if self.read(thread, kernel[value].args[0]).known() != Some(1) {
                        self.found.strays.insert(value);
                    }
                    None
                }
                // These yield an unknown value and order nothing, or are left to the obligations of other engines.
                Op::Fence(_)
                | Op::Undefined
                | Op::Phi
                | Op::Arbitrary(..)
                | Op::Lanes(_)
                | Op::Assert(_)
                | Op::Assume(_)
                | Op::Ghost(_)
                | Op::StartCopy
                | Op::AwaitCopies
                | Op::Print
                | Op::Trap
                | Op::Opaque(_)
                | Op::Get(_)
                | Op::Set(_) => None,
            };
            self.write(thread, value, result);
        }
        Ok(true)
    }

    /// What a signal yields, unless the thread must wait.
    fn signal(
        &mut self,
        thread: &Thread,
        value: Value,
        signal: Signal,
    ) -> Result<Option<u64>, Stop> {
        let args = &self.plan.kernel[value].args;
        if signal == Signal::Confirm && self.read(thread, args[0]) != Word::Known(1) {
            return Err(Stop::Unmodelled(value, "what one warp tells another to do"));
        }
        let first =
            args.first().map_or(Ok((0, 0)), |&arg| self.barrier_at(thread, arg)).map_err(|_| {
                Stop::Unmodelled(value, "a barrier whose address or number depends on the inputs")
            })?;
        let second = args.get(1).map_or(Some(0), |&arg| self.read(thread, arg).known());
        let second = second.ok_or(Stop::Unmodelled(
            value,
            "a barrier whose count or phase depends on the inputs",
        ))?;
        if self.boxes.is_some()
            && Measures::intercepts(
                self.plan.kernel,
                value,
                self.state.accounts.entry(first).or_default(),
                second,
            )
        {
            return Ok(Some(0));
        }
        match self.state.order.signal((thread.tid, value), signal, first, second) {
            Progress::Done(bits) => Ok(Some(bits)),
            Progress::Blocked => Ok(None),
            Progress::Unmodelled => {
                Err(Stop::Unmodelled(value, "a barrier that is in use for something else"))
            }
        }
    }

    /// Takes a block's exit, and enters the first block that is then pending.
    fn leave(&mut self, thread: &mut Thread) -> Result<(), Stop> {
        let (plan, from) = (self.plan, thread.block);
        let uses = plan.branches[from.index()];
        self.steps += 1;
        let ways: [Option<BlockId>; 2] = match plan.blocks[from.index()].exit {
            Exit::Return => [None; 2],
            Exit::Jump(next) => [Some(next), None],
            Exit::Branch(..) if uses == 0 => [plan.rejoins.parent(from), None],
            Exit::Branch(condition, yes, no) => {
                let mut word = self.read(thread, condition);
                if uses & DECIDE != 0 {
                    self.open_loops(thread, condition);
                }
                if word.known().is_none() && (uses & DECIDE != 0 || matches!(word, Word::Term(_))) {
                    let formula = self.term(word, 1);
                    word = self.word(formula, 1);
                }
                match word {
                    Word::Known(bit) => [Some(if bit == 1 { yes } else { no }), None],
                    Word::Term(formula) if uses & DECIDE != 0 && thread.excursion == 0 => {
                        thread.status = Status::Undecided(formula);
                        return Ok(());
                    }
                    _ => [Some(yes), Some(no)],
                }
            }
        };
        if ways[0].is_none() {
            let traps = plan.kernel[from]
                .insts
                .last()
                .is_some_and(|&last| plan.kernel[last].op == Op::Trap);
            thread.may_have_ended |= !traps;
            if traps && thread.excursion == 0 {
                thread.status = Status::Trapped;
                return Ok(());
            }
        }
        ways.into_iter().flatten().for_each(|to| self.take_edge(thread, from, to));
        let Some((block, phis)) = thread.pending.pop() else {
            self.state.order.end(thread.tid);
            (thread.status, thread.registers, thread.excursion) = (Status::Ended, Vec::new(), 0);
            return Ok(());
        };
        self.enter(thread, block, phis);
        Ok(())
    }

    /// Notes the loops that a branch leaves, if the inputs have a say in it.
    fn open_loops(&mut self, thread: &Thread, condition: Value) {
        let (flow, exit) =
            (&self.plan.uniformity.flow, self.plan.blocks[thread.block.index()].exit);
        for id in flow.loops_of(thread.block) {
            let leaves = || exit.successors().into_iter().any(|to| !flow[id].contains(to));
            if !self.open[id.index()] && leaves() && self.is_open(thread, condition, 3) {
                self.open[id.index()] = true;
                self.note_limit(thread, condition);
            }
        }
    }

    /// A test that ranges decide leaves nothing on the path, so its unknown side is kept.
    fn note_limit(&mut self, thread: &Thread, mut test: Value) {
        let kernel = self.plan.kernel;
        while kernel[test].op == Op::Binary(Binary::Xor) {
            test = kernel[test].args[0];
        }
        if let (Op::Compare(_), &[a, b]) = (kernel[test].op, &kernel[test].args[..])
            && let [Word::Known(_), Word::Term(limit)] | [Word::Term(limit), Word::Known(_)] =
                [a, b].map(|side| self.read(thread, side))
            && self.read(thread, test).known().is_some()
            && kernel[a].width > 1
        {
            self.limits.push(limit);
        }
    }

    /// Whether a value is unknown, or known only because of what the path says of its operands.
    fn is_open(&self, thread: &Thread, value: Value, depth: u32) -> bool {
        let inst = &self.plan.kernel[value];
        // Two terms that are a known distance apart are as good as numbers.
        if let (Op::Compare(_), &[a, b]) = (inst.op, &inst.args[..])
            && let [Word::Term(a), Word::Term(b)] = [a, b].map(|side| self.read(thread, side))
            && self.read(thread, value).known().is_some()
        {
            return self.prover.terms.parts(a).0 != self.prover.terms.parts(b).0;
        }
        self.read(thread, value).known().is_none()
            || depth > 0
                && inst.op.is_pure()
                && inst.args.iter().any(|&arg| self.is_open(thread, arg, depth - 1))
    }

    fn take_edge(&mut self, thread: &mut Thread, from: BlockId, to: BlockId) {
        let (plan, flow) = (self.plan, &self.plan.uniformity.flow);
        if to <= from
            && thread.loops.iter().any(|visit| visit.widened && flow[visit.id].header == to)
        {
            return;
        }
        thread.loops.iter_mut().for_each(|visit| visit.leaves |= !flow[visit.id].contains(to));
        // A block that is gone to straight from a branch with no use has no phi with one.
        let edge = plan.kernel[to]
            .predecessors
            .iter()
            .position(|&predecessor| predecessor == from)
            .unwrap_or(0);
        let phis: Phis = plan.phis[to.index()]
            .iter()
            .map(|&phi| self.read(thread, plan.kernel[phi].args[edge]))
            .collect();
        match thread.pending.binary_search_by(|pending| to.cmp(&pending.0)) {
            Ok(at) => {
                for (index, (&phi, word)) in plan.phis[to.index()].iter().zip(phis).enumerate() {
                    let known = thread.pending[at].1[index];
                    // Threads that choose alike between equal values must be seen to decide alike.
                    let is_named = known != word
                        && plan.uses[phi.index()] & (DECIDE | MEASURE) != 0
                        && thread.excursion != u32::MAX;
                    thread.pending[at].1[index] = match is_named.then(|| plan.choice(to)).flatten()
                    {
                        Some((condition, taken)) => {
                            let [yes, no] =
                                if from == taken { [word, known] } else { [known, word] };
                            let operands = [self.read(thread, condition), yes, no];
                            self.choose(phi, operands)
                        }
                        None if known == word => known,
                        None => self.words.fresh(),
                    };
                }
            }
            Err(at) => thread.pending.insert(at, (to, phis)),
        }
    }

    fn enter(&mut self, thread: &mut Thread, block: BlockId, mut phis: Phis) {
        let (plan, flow) = (self.plan, &self.plan.uniformity.flow);
        let repeats = block <= thread.block;
        while let Some(left) = thread.loops.pop_if(|visit| !flow[visit.id].contains(block)) {
            // Its values are those of its last iteration, which may not be the one that the thread left in.
            if left.leaked {
                for home in flow[left.id].blocks() {
                    let values = plan.phis[home.index()].iter().chain(&plan.code[home.index()]);
                    let measured = self.measured.take();
                    values.for_each(|&value| self.write(thread, value, None));
                    self.measured = measured;
                }
            }
        }
        let unsure = |thread: &Thread| {
            !thread.pending.is_empty()
                || thread.may_have_ended
                || thread.loops.iter().any(|visit| visit.widened)
        };
        if let Some(id) = flow.loop_of(block).filter(|&id| flow[id].header == block) {
            if thread.loops.last().is_none_or(|visit| visit.id != id) {
                thread.loops.push(Visit {
                    id,
                    iterations: 0,
                    leaves: false,
                    leaked: false,
                    widened: false,
                });
            }
            let sure = !unsure(thread);
            let visit = thread.loops.last_mut().expect("the loop was entered");
            (visit.iterations, visit.leaked) = (visit.iterations + 1, visit.leaves);
            if plan.synchronises[id.index()] && sure {
                thread.status = Status::Lap;
            } else if visit.iterations > self.patience(id, &phis, visit.leaked) {
                visit.widened = true;
                phis.iter_mut().for_each(|phi| *phi = self.words.fresh());
                self.forget_written(thread, id);
            }
        }
        if !unsure(thread) {
            thread.excursion = 0;
        } else if thread.excursion == 0
            || repeats
            || thread.loops.last().is_some_and(|visit| visit.widened)
        {
            self.excursions += 1;
            // An iteration that stands for many may take both sides of a branch.
            let many = thread.loops.iter().any(|visit| visit.widened);
            thread.excursion = if many { u32::MAX } else { self.excursions };
        }
        (thread.block, thread.position) = (block, 0);
        plan.phis[block.index()]
            .iter()
            .zip(phis)
            .for_each(|(&phi, word)| self.write(thread, phi, Some(word)));
    }

    /// How many iterations of a loop are worth following one by one.
    fn patience(&self, id: LoopId, phis: &[Word], leaked: bool) -> u32 {
        let (plan, natural) = (self.plan, &self.plan.uniformity.flow[id]);
        let uses = plan.phis[natural.header.index()].iter().map(|phi| plan.uses[phi.index()]);
        let useful = uses
            .zip(phis)
            .any(|(uses, word)| uses & (PLACE | DECIDE | MEASURE) != 0 && word.known().is_some());
        // Counters that are kept in memory, or only guard, are worth a little.
        let little = if leaked || phis.is_empty() && plan.followed.iter().all(|&uses| uses <= GUARD)
        {
            1
        } else {
            40
        };
        if useful && (!leaked || self.exits[id.index()] > 1) {
            MOST_ITERATIONS[usize::from(leaked)]
        } else {
            little
        }
    }

    fn forget_written(&mut self, thread: &Thread, id: LoopId) {
        let kernel = self.plan.kernel;
        let code =
            self.plan.uniformity.flow[id].blocks().flat_map(|block| &self.plan.code[block.index()]);
        for &region in code
            .filter(|&&value| kernel[value].op.writes())
            .flat_map(|&value| kernel.targets(value))
        {
            if kernel[region].space == Space::Private {
                self.state.contents.forget((region, thread.tid as u32), None);
            } else if self.plan.followed[region.index()] != 0 {
                self.state.contents.0.retain(|cell, _| cell.0 != region);
            }
        }
    }
}
