//! Follows the undefined values that a shuffle gets from a lane outside its mask or its block.
//!
//! Reductions fetch such values and throw them away, which is harmless. So each value that may
//! depend on one gets a shadow bit, as in MemorySanitizer, and each use asserts that it is clear.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Binary::*;
use crate::*;

struct Instrumenter<'k> {
    original: &'k Kernel,
    kernel: Kernel,
    /// The instructions of the block that is being written, and the place of the next.
    code: Vec<Value>,
    place: Place,
    shadows: FxHashMap<Value, Value>,
}

impl Kernel {
    /// A copy that asserts [`Claim::Defined`] wherever it uses what some shuffles yield.
    pub fn tracking_shuffles(&self, shuffles: &[Value]) -> Kernel {
        let (flow, rejoins) = (Flow::new(self), Tree::post_dominators(self));
        let choices: FxHashMap<BlockId, BlockId> = (self.block_ids())
            .filter_map(|block| Some((block, self.choice_join(block, &flow, &rejoins)?)))
            .collect();
        let tainted = self.tainted_by(shuffles, &choices);
        let (code, place, shadows) = Default::default();
        let mut pass = Instrumenter { original: self, kernel: self.clone(), code, place, shadows };
        for block in self.block_ids() {
            pass.instrument(block, &tainted, shuffles, choices.contains_key(&block));
        }
        for block in self.block_ids() {
            let deciders = choices.iter().filter(|choice| *choice.1 == block);
            let mut deciders: Vec<BlockId> = deciders.map(|choice| *choice.0).collect();
            deciders.sort_unstable();
            pass.connect_phis(block, &deciders, &flow);
        }
        pass.kernel.rewritten(&|_, _, _| None)
    }

    /// Where a branch's arms meet, if they do nothing but compute a value.
    fn choice_join(&self, block: BlockId, flow: &Flow, rejoins: &Tree) -> Option<BlockId> {
        self.branch_condition(block)?;
        let join = rejoins.parent(block).filter(|&join| join > block)?;
        let (mut pending, mut seen) =
            (self[block].exit.successors().to_vec(), FxHashSet::default());
        while let Some(arm) = pending.pop() {
            if arm != join && seen.insert(arm) {
                let computes =
                    |value: &Value| self[*value].op.is_pure() || self[*value].op == Op::Phi;
                let within = arm > block && flow.dominators.dominates(block, arm);
                (within && self[arm].insts.iter().all(computes)).then_some(())?;
                pending.extend(self[arm].exit.successors());
            }
        }
        Some(join)
    }

    fn tainted_by(&self, shuffles: &[Value], choices: &FxHashMap<BlockId, BlockId>) -> Vec<bool> {
        let mut users = self.users();
        for (&block, &join) in choices {
            if let Some(condition) = self.branch_condition(block) {
                users[condition.index()].extend(self.phis(join));
            }
        }
        let (mut tainted, mut pending) = (vec![false; self.insts.len()], shuffles.to_vec());
        while let Some(value) = pending.pop() {
            if !std::mem::replace(&mut tainted[value.index()], true) {
                let carries = |user: &&Value| {
                    self[**user].op.is_pure() || matches!(self[**user].op, Op::Phi | Op::Shuffle(_))
                };
                pending.extend(users[value.index()].iter().filter(carries));
            }
        }
        tainted
    }
}

impl Instrumenter<'_> {
    fn push(&mut self, op: Op, args: &[Value], width: u8) -> Value {
        let value = Value(self.kernel.insts.len() as u32);
        self.kernel.insts.push(Inst { op, args: args.into(), width, place: self.place });
        self.code.push(value);
        value
    }

    fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.push(Op::Binary(op), &[a, b], self.kernel[a].width)
    }

    fn not(&mut self, bit: Value) -> Value {
        let one = self.push(Op::Const(1), &[], 1);
        self.binary(Xor, bit, one)
    }

    fn shadow(&mut self, value: Value) -> Value {
        self.any(&[value])
    }

    /// Whether any of some values is undefined.
    fn any(&mut self, values: &[Value]) -> Value {
        let shadows: Vec<Value> =
            values.iter().filter_map(|v| self.shadows.get(v)).copied().collect();
        let all = shadows.into_iter().reduce(|a, b| self.binary(Or, a, b));
        all.unwrap_or_else(|| self.push(Op::Const(0), &[], 1))
    }

    fn require(&mut self, values: &[Value], observable: bool) {
        if values.iter().any(|value| self.shadows.contains_key(value)) {
            let undefined = self.any(values);
            let defined = self.not(undefined);
            self.push(Op::Assert(Claim::Defined { observable }), &[defined], 0);
        }
    }

    fn instrument(&mut self, block: BlockId, tainted: &[bool], shuffles: &[Value], chooses: bool) {
        let original = self.original;
        for &value in &original[block].insts {
            let Inst { op, ref args, place, .. } = original[value];
            self.place = place;
            let is_global = |region: &RegionId| original[*region].space == Space::Global;
            match op {
                Op::Phi => {}
                _ if op.is_pure() => {}
                Op::Shuffle(_) => self.require(&[args[0], args[2]], false),
                _ if op.access().is_some() => {
                    self.require(&args[..1], true);
                    // What goes to shared or private memory may never be read again.
                    self.require(&args[1..], original.targets(value).iter().all(is_global));
                }
                _ => self.require(args, false),
            }
            self.code.push(value);
            if tainted[value.index()] {
                let shadow = self.shadow_of(value, shuffles.contains(&value));
                self.shadows.insert(value, shadow);
            }
        }
        self.place = original[block].place;
        self.require(original.branch_condition(block).filter(|_| !chooses).as_slice(), true);
        self.kernel.blocks[block.index()].insts = std::mem::take(&mut self.code);
    }

    fn shadow_of(&mut self, value: Value, is_source: bool) -> Value {
        let Inst { op, ref args, width, .. } = self.original[value];
        match op {
            Op::Phi => self.push(Op::Phi, &[], 1),
            Op::Shuffle(_) => {
                let (mut shadow, tracked) =
                    (self.shadow(args[1]), Op::Shuffle(AbsentSource::Tracked));
                if self.shadows.contains_key(&args[1]) {
                    let word = self.push(Op::ZeroExtend, &[shadow], 32);
                    let moved = self.push(tracked, &[args[0], word, args[2]], 32);
                    shadow = self.push(Op::Extract(0), &[moved], 1);
                }
                if !is_source {
                    return shadow;
                }
                self.kernel.insts[value.index()].op = tracked;
                let absent = self.is_absent(args[0], args[2]);
                self.binary(Or, shadow, absent)
            }
            Op::Select => {
                let [condition, yes, no] = [0, 1, 2].map(|at| self.shadow(args[at]));
                let chosen = self.push(Op::Select, &[args[0], yes, no], 1);
                self.binary(Or, condition, chosen)
            }
            // A defined operand that settles the result hides the other.
            Op::Binary(op @ (And | Mul | Or)) => {
                let settling =
                    self.push(Op::Const(if op == Or { mask(width) } else { 0 }), &[], width);
                let open = [args[0], args[1]].map(|operand| {
                    let settles = self.push(Op::Compare(Compare::Equal), &[operand, settling], 1);
                    let (open, undefined) = (self.not(settles), self.shadow(operand));
                    self.binary(Or, open, undefined)
                });
                let (open, any) = (self.binary(And, open[0], open[1]), self.any(args));
                self.binary(And, open, any)
            }
            _ => self.any(args),
        }
    }

    /// Whether a lane of this warp is outside a mask, or past the end of the block.
    fn is_absent(&mut self, mask: Value, source: Value) -> Value {
        let mut special = |special| self.push(Op::Special(special), &[], 32);
        let thread = [0, 1, 2].map(|axis| special(Special::Thread(axis)));
        let sizes = [0, 1, 2].map(|axis| special(Special::BlockSize(axis)));
        let lane = special(Special::Lane);
        let (mut rank, mut threads) = (thread[2], sizes[2]);
        for axis in [1, 0] {
            let before = self.binary(Mul, rank, sizes[axis]);
            (rank, threads) =
                (self.binary(Add, before, thread[axis]), self.binary(Mul, threads, sizes[axis]));
        }
        let first = self.binary(Sub, rank, lane);
        let theirs = self.binary(Add, first, source);
        let exists = self.push(Op::Compare(Compare::Less(Sign::Unsigned)), &[theirs, threads], 1);
        let shifted = self.binary(Shr(Sign::Signed), mask, source);
        let named = self.push(Op::Extract(0), &[shifted], 1);
        let present = self.binary(And, exists, named);
        self.not(present)
    }

    /// Gives a block's shadow phis their operands. A value that an undefined test chose is undefined.
    fn connect_phis(&mut self, block: BlockId, deciders: &[BlockId], flow: &Flow) {
        let original = self.original;
        for phi in original.phis(block) {
            let Some(&shadow) = self.shadows.get(&phi) else { continue };
            for (&from, &arg) in original[block].predecessors.iter().zip(&original[phi].args) {
                let passed = deciders.iter().filter(|&&test| flow.dominators.dominates(test, from));
                let tests = passed.filter_map(|&test| original.branch_condition(test));
                let undefined = self.any(&tests.chain([arg]).collect::<Vec<_>>());
                self.kernel.blocks[from.index()].insts.append(&mut self.code);
                self.kernel.insts[shadow.index()].args.push(undefined);
            }
        }
    }
}
