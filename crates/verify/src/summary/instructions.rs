//! The meaning of each instruction as a term.

use kernel::*;

use super::{Channel, Epoch, Executor, Intervals, Rendezvous};
use logic::{Range, Role, TRUE, Term, Terms};

/// Chains of uninterpreted operations are cut at this depth, and all others at the second.
const DEEPEST: [u32; 2] = [8, 300];
/// Bits are counted in each of at most this many constants that a mask can be.
const LARGEST_TABLE: usize = 40;

impl Executor<'_, '_> {
    pub(super) fn execute(&mut self, value: Value) {
        self.executed += 1;
        self.note_operands(value);
        if let Some(term) = self.meaning(value) {
            let deep = self.prover.terms.depth(term)
                > if self.shape.steering[value.index()] { DEEPEST[1] } else { 3 * DEEPEST[0] };
            self.values[value.index()] = if deep { self.unknown(value) } else { term };
        }
    }

    fn meaning(&mut self, value: Value) -> Option<Term> {
        let kernel = self.kernel;
        let Inst { op, width, ref args, .. } = kernel[value];
        let operands: smallvec::SmallVec<[Term; 4]> =
            args.iter().map(|&arg| self.value(arg)).collect();
        if op.is_warp_wide() {
            self.gather(value, &operands);
        }
        let terms = &mut self.prover.terms;
        Some(match op {
            Op::Const(bits) if width == 1 => {
                if bits == 1 {
                    TRUE
                } else {
                    logic::FALSE
                }
            }
            Op::Const(bits) => terms.int(Sign::Signed.read(bits, width)),
            Op::Parameter(index, offset) => self.inputs.parameter(index, offset, width, terms),
            Op::Special(special) => self.special(special),
            Op::Address(region) => self.inputs.base(region, None, terms),
            Op::Binary(Binary::Div(_) | Binary::Rem(_)) => {
                let undefined = self.function(value, &operands);
                self.terms().operation(kernel, value, &operands, Some(undefined))?
            }
            Op::Select
            | Op::Binary(_)
            | Op::Compare(_)
            | Op::ZeroExtend
            | Op::SignExtend
            | Op::Extract(_)
            | Op::Concat => terms.operation(kernel, value, &operands, None)?,
            // Which block's copy it is matters only to a simulation.
            Op::Remote => operands[0],
            Op::Span(..) => return self.span(value, operands[0], operands[1]),
            Op::Signal(_) | Op::Tile(_) | Op::Tensor(_) => {
                return (width > 0).then(|| self.unknown(value));
            }
            Op::Lanes(collective) => self.across_lanes(value, collective, operands[0], operands[1]),
            Op::Pure(function) if let FunctionKind::Stolen(axis) = kernel[function].kind => {
                self.stolen(axis.into(), &operands)
            }
            Op::Pure(_) => {
                let result = self.function(value, &operands);
                self.as_rank(value, result).unwrap_or(result)
            }
            Op::Arbitrary(..) if let Some(mask) = self.active_mask(value) => mask,
            Op::Undefined | Op::Arbitrary(..) => self.unknown(value),
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) => {
                return self.access(value, operands[0], op.access()?.bytes);
            }
            Op::Barrier(fences, vote) => {
                self.barrier(value, fences);
                return vote.map(|vote| self.block_vote(value, vote, operands[0]));
            }
            Op::Shuffle(_) if let Some(ticket) = self.shared_ticket(value, &operands) => ticket,
            Op::Shuffle(_) => self.shuffle(value, operands[0], operands[1], operands[2]),
            Op::Vote(vote) => self.warp_vote(value, vote, operands[0], operands[1]),
            Op::Ghost(ghost) => self.ghost(value, ghost),
            Op::WarpSync
            | Op::Assert(_)
            | Op::Assume(_)
            | Op::Trap
            | Op::Opaque(_)
            | Op::StartCopy
            | Op::AwaitCopies
            | Op::Fence(_)
            | Op::Print
            | Op::Phi
            | Op::Get(_)
            | Op::Set(_) => {
                self.effect(value, operands.first().copied().unwrap_or(TRUE));
                return None;
            }
        })
    }

    fn effect(&mut self, value: Value, operand: Term) {
        let kernel = self.kernel;
        match kernel[value].op {
            Op::WarpSync => self.warp_sync(value, operand),
            Op::Assert(claim) => self.assert(value, claim, operand),
            Op::Assume(_) => self.assume(value, operand),
            Op::Trap => {
                let path = self.path();
                self.summary.traps.push(path);
            }
            Op::Opaque(name) => {
                self.gap(value, &kernel[name]);
                self.clobber(None);
            }
            Op::StartCopy => {
                self.meet(value, None);
                self.latest_copy = self.executed;
                if self.uniformity.of(value).possible & uniformity::Variance::THREADS != 0 {
                    self.gap(
                        value,
                        "an asynchronous copy whose arguments may differ between threads",
                    );
                }
            }
            Op::AwaitCopies => {
                self.meet(value, None);
                self.here.epochs[Channel::Warp as usize] =
                    Epoch::at(self.new_site(), self.counters());
                self.clobber(None);
            }
            Op::Fence(_) => {
                let point = self.point(value);
                self.summary.fences.push(point);
            }
            Op::Print => {}
            op => self.gap(value, format!("{op:?}")),
        }
    }

    pub(super) fn special(&mut self, special: Special) -> Term {
        let (inputs, terms) = (&*self.inputs, &mut self.prover.terms);
        let term = match special {
            Special::Thread(axis) => inputs.thread[axis as usize],
            Special::Block(axis) => inputs.thread[axis as usize + 3],
            Special::BlockSize(axis) => inputs.block[axis as usize],
            Special::GridSize(axis) => inputs.grid[axis as usize],
            Special::GlobalOffset(axis) => terms.int(self.options.offset[axis as usize].into()),
            Special::Dimensions => inputs.dimensions,
            Special::Lane => {
                let rank = inputs.rank(&inputs.thread, terms);
                terms.mod_by(rank, WARP.into())
            }
        };
        terms.range(term).single().map_or(term, |value| terms.int(value))
    }

    /// An uninterpreted function of the operands, or its value where they are constants.
    fn function(&mut self, value: Value, operands: &[Term]) -> Term {
        let kernel = self.kernel;
        let Inst { op, width, ref args, .. } = kernel[value];
        let (function, variant) = match op {
            Op::Pure(function) => (Some(&kernel[function]), function.0),
            _ => (None, u32::MAX / 128 - value.0),
        };
        let kind = function.map_or(FunctionKind::Other, |function| function.kind);
        let terms = &mut self.prover.terms;
        let constants: Option<Vec<u64>> = operands
            .iter()
            .zip(args)
            .map(|(&term, &arg)| Some(terms.constant(term)? as u64 & mask(kernel[arg].width)))
            .collect();
        if let Some(bits) = constants.and_then(|constants| function?.evaluate_exactly(&constants)) {
            let number = terms.int(Sign::Signed.read(bits, width));
            return self.as_word(number, width);
        } else if let [table] = *operands
            && terms.is_table(table, LARGEST_TABLE)
            && kind == FunctionKind::PopulationCount
        {
            let count = |terms: &mut Terms, leaf: Term| {
                let bits = terms.constant(leaf).unwrap_or(0) as u64 & mask(kernel[args[0]].width);
                terms.int(bits.count_ones().into())
            };
            return terms.distribute(table, &mut { count });
        } else if operands.iter().any(|&operand| terms.depth(operand) >= DEEPEST[0]) {
            return self.unknown(value);
        }
        let numbers: Vec<Term> =
            operands
                .iter()
                .map(|&term| {
                    if terms[term].is_formula() {
                        terms.read(term, 1, Sign::Unsigned)
                    } else {
                        term
                    }
                })
                .collect();
        let range = match kind {
            FunctionKind::PopulationCount | FunctionKind::LeadingZeros => {
                Range::new(0, kernel[args[0]].width.into())
            }
            FunctionKind::FindHighestBit { .. } => {
                Range::new(-1, i128::from(kernel[args[0]].width) - 1)
            }
            _ => Range::of_type(if width == 1 { Sign::Unsigned } else { Sign::Signed }, width),
        };
        // One opcode can have several widths and numbers of operands, which must not share a symbol.
        let variant = variant * 128 + (operands.len().min(15) as u32) * 8 + width.ilog2();
        let symbol = self.inputs.symbol(Role::Unknown, variant, range, terms);
        let number = if operands.len() < 15 {
            terms.apply(symbol, &numbers)
        } else {
            return self.unknown(value);
        };
        if let Some(of_zero) =
            args.first().and_then(|&arg| result_for_zero_alone(kind, kernel[arg].width))
        {
            let terms = self.terms();
            let operand = terms.read(operands[0], kernel[args[0]].width, Sign::Signed);
            let sides = [terms.zero(operand), terms.inside(number, Range::exactly(of_zero))];
            let fact = terms.equal(sides[0], sides[1]);
            self.learn(fact, Some(number));
        }
        if kind == FunctionKind::PopulationCount && kernel[args[0]].width == 32 {
            let (all, terms) = (self.terms().int(-1), self.terms());
            let full = terms.compare(Compare::Equal, operands[0], all, 32);
            let counted = terms.inside(number, Range::exactly(32));
            let fact = terms.equal(full, counted);
            self.learn(fact, Some(number));
        }
        self.as_word(number, width)
    }

    pub(super) fn meet(&mut self, inst: Value, mask: Option<(Term, Term)>) {
        let rendezvous = self.rendezvous(inst, mask);
        self.summary.rendezvous.push(rendezvous);
    }

    pub(super) fn rendezvous(&mut self, inst: Value, mask: Option<(Term, Term)>) -> Rendezvous {
        let (point, literals) = (self.point(inst), self.here.path.clone());
        let loops = self.levels.iter().map(|level| (level.position, level.number)).collect();
        Rendezvous { point, literals, loops, mask }
    }

    /// A number that no other barrier or header has, in this execution or another.
    pub(super) fn new_site(&mut self) -> usize {
        self.terms().variable(Role::Unknown, Range::ALL);
        self.prover.terms.count()
    }

    fn barrier(&mut self, inst: Value, fences: Fences) {
        self.meet(inst, None);
        let passed = match self.here.epochs[0].only().cloned() {
            _ if fences.grid && self.intervals == Intervals::ByCount => {
                return self.gap(inst, "a barrier of the grid among barriers that are counted");
            }
            Some(origin) if self.intervals == Intervals::ByCount => {
                Epoch::at(origin.site, vec![self.terms().offset(origin.counters[0], 1)])
            }
            None if self.intervals == Intervals::ByCount => {
                return self.gap(inst, "a barrier count that has no closed form");
            }
            _ => {
                let (site, point) = (self.new_site(), self.point(inst));
                self.summary.sites.insert(site, point);
                Epoch::at(site, self.counters())
            }
        };
        let channels = [
            (Channel::Shared, fences.shared),
            (Channel::Global, fences.global),
            (Channel::Warp, self.shape.has_warp_sync),
            (Channel::Grid, fences.grid),
        ];
        self.grid_sites.extend(passed.only().filter(|_| fences.grid).map(|origin| origin.site));
        channels
            .into_iter()
            .filter(|channel| channel.1)
            .for_each(|(channel, _)| self.here.epochs[channel as usize] = passed.clone());
        self.keep_promises(fences);
        if fences.shared {
            self.bound_tickets();
            self.note_barrier();
        }
    }

    fn block_vote(&mut self, value: Value, vote: Vote, own: Term) -> Term {
        if vote == Vote::Count {
            let threads = self.inputs.block_threads(&mut self.prover.terms);
            let range = Range::new(0, self.terms().range(threads).high);
            return self.fresh(Role::Unknown, range, self.uniformity.of(value));
        }
        let number = self.fresh(Role::Unknown, Range::new(0, 1), self.uniformity.of(value));
        let outcome = self.tally(number, vote, own);
        if !self.kernel.handed_over.is_empty()
            && self.intervals == Intervals::BySite
            && self.can_be_renamed(&[own])
        {
            // Some thread decided it, and what that thread saw may order accesses.
            let mut voter = Vec::new();
            for axis in self.inputs.thread.into_iter().take(3) {
                if self.prover.terms.constant(axis).is_none() {
                    let range = Range::of_type(Sign::Unsigned, 16);
                    voter.push((axis, self.fresh(Role::Unknown, range, self.uniformity.of(value))));
                }
            }
            let (exists, terms) = (self.exists(&voter), self.terms());
            let [decided, decides] =
                [outcome, own].map(|term| if vote == Vote::All { terms.not(term) } else { term });
            let theirs = terms.replace(decides, &voter);
            let found = terms.and(&[exists, theirs]);
            let fact = terms.implies(decided, found);
            self.learn(fact, Some(number));
            self.count_leader(number, decided, decides);
        }
        outcome
    }

    /// Learns that the thread which acts for the block has voted too, if it comes here.
    fn count_leader(&mut self, number: Term, decided: Term, decides: Term) {
        let (path, zero) = (self.path(), self.terms().int(0));
        let terms = &mut self.prover.terms;
        let (mut leader, _) = super::solve_for_thread(self.inputs, terms, decides, zero, zero);
        if leader.is_empty() {
            let axes =
                self.inputs.thread[..3].iter().filter(|&&axis| terms.constant(axis).is_none());
            leader.extend(axes.map(|&axis| (axis, zero)));
        }
        if self.can_be_renamed(&[path]) {
            let (exists, terms) = (self.exists(&leader), &mut self.prover.terms);
            let [comes, decides] = [path, decides].map(|term| terms.replace(term, &leader));
            let (taken, mut voted) = (terms.conjuncts(path), terms.conjuncts(comes));
            voted.retain(|test| !taken.contains(test));
            voted.extend([exists, decides]);
            let voted = terms.and(&voted);
            let fact = terms.implies(voted, decided);
            self.learn(fact, Some(number));
        }
    }

    /// The outcome of `All` or `Any`, which agrees with the thread's own vote.
    pub(super) fn tally(&mut self, number: Term, vote: Vote, own: Term) -> Term {
        let outcome = self.as_word(number, 1);
        let fact = if vote == Vote::All {
            self.terms().implies(outcome, own)
        } else {
            self.terms().implies(own, outcome)
        };
        self.learn(fact, Some(number));
        outcome
    }
}

/// What a function of bits gives for zero and for nothing else, which keeps `__ffs(x) - 1` in range.
fn result_for_zero_alone(kind: FunctionKind, width: u8) -> Option<i128> {
    match kind {
        FunctionKind::BitReverse | FunctionKind::PopulationCount => Some(0),
        FunctionKind::LeadingZeros => Some(width.into()),
        FunctionKind::FindHighestBit { signed: false, .. } => Some(-1),
        _ => None,
    }
}
