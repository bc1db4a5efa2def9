//! Groups of lanes that share out what their leader took from a counter.
//!
//! A lane's rank counts the bits of the group's mask below it, and so differs from lane to lane.
//! A shuffle gives the leader's own ticket, and the lanes of a group agree on its mask.

use kernel::*;

use super::{Executor, PER_THREAD};
use logic::{Effort, FALSE, Range, Role, TRUE, Term};

const MASKS: Range = Range { low: 0, high: u32::MAX as i128 };

fn is_active_mask(kernel: &Kernel, value: Value) -> bool {
    matches!(kernel[value].op, Op::Arbitrary(Source::ActiveLanes, _))
}

/// Whether a value is a mask of some of the lanes that its first operand names.
fn is_subgroup(kernel: &Kernel, value: Value) -> bool {
    kernel[value].op == Op::Vote(Vote::Ballot) || kernel[value].op == Op::Lanes(Collective::Match)
}

impl Executor<'_, '_> {
    /// Whether indices or lanes may come from a counter or a rank, without which nothing here helps a proof.
    fn shares_tickets(&self) -> bool {
        (self.shape.takes_tickets || self.shape.counts_bits || self.shape.shuffles_in_groups)
            && !self.probing
    }

    /// Whether a loop's iterations may share a ticket, for which they must be one piece of code.
    pub(super) fn samples_lanes(&self, id: LoopId) -> bool {
        let mut insts =
            self.uniformity.flow[id].blocks().flat_map(|block| &self.kernel[block].insts);
        self.shape.takes_tickets && insts.any(|&inst| is_active_mask(self.kernel, inst))
    }

    /// The lanes that are running with this one, which is among them.
    pub(super) fn active_mask(&mut self, value: Value) -> Option<Term> {
        (self.shares_tickets() && is_active_mask(self.kernel, value)).then_some(())?;
        let (mask, lane) =
            (self.fresh(Role::Unknown, MASKS, PER_THREAD), self.special(Special::Lane));
        let included = self.opaque_bit(mask, lane);
        self.learn(included, Some(mask));
        self.learn_of_extremes(mask);
        Some(mask)
    }

    /// The term of a mask that a warp operation gave.
    pub(super) fn group(&self, value: Value) -> Option<Term> {
        let given = is_active_mask(self.kernel, value) || is_subgroup(self.kernel, value);
        let (mask, terms) = (self.value(value), &self.prover.terms);
        (given && terms.role(mask).is_some() && terms.declared_range(mask).within(MASKS))
            .then_some(mask)
    }

    /// How many of a mask's bits lie below a lane.
    fn rank(&mut self, mask: Term, lane: Term) -> Term {
        let terms = &mut self.prover.terms;
        let symbol = self.inputs.symbol(Role::Rank, 0, Range::new(0, WARP.into()), terms);
        terms.apply(symbol, &[mask, lane])
    }

    /// Whether a word has just the bits below a lane's.
    fn is_below(&mut self, word: Term, lane: Term) -> bool {
        let terms = self.terms();
        let one = terms.int(1);
        let bit = terms.binary(Binary::Shl, one, lane, 32, None);
        let below = terms.offset(bit, -1);
        let same = terms.compare(Compare::Equal, word, below, 32);
        let (differs, path) = (self.terms().not(same), self.path());
        let differs = self.prover.terms.and(&[differs, path, self.inputs.assumed]);
        same != FALSE && (same == TRUE || self.prover.refutes(differs, Effort::Brief))
    }

    /// Records what a count of a group's bits, or the place of its lowest, has to do with ranks.
    /// Returns the rank, if it is one.
    pub(super) fn as_rank(&mut self, value: Value, result: Term) -> Option<Term> {
        self.shares_tickets().then_some(())?;
        let (kernel, operand) = (self.kernel, *self.kernel[value].args.first()?);
        use FunctionKind::*;
        (kernel[operand].width == 32).then_some(())?;
        match (kernel.function_kind(value)?, &kernel[operand].args[..]) {
            (PopulationCount, _) if let Some(mask) = self.group(operand) => {
                let all = self.terms().int(WARP.into());
                let size = self.rank(mask, all);
                let fact = self.terms().equal(result, size);
                // The leader alone may count them, but all lanes need to know.
                self.learn_everywhere(fact, Some(result));
            }
            (PopulationCount, &[a, b]) if kernel[operand].op == Op::Binary(Binary::And) => {
                let (mask, below) = self.group(a).zip(Some(b)).or(self.group(b).zip(Some(a)))?;
                let lane = self.special(Special::Lane);
                let ends = [lane, self.terms().offset(lane, 1)];
                let end = ends.into_iter().position(|end| self.is_below(self.value(below), end))?;
                let (ranks, named) =
                    (ends.map(|end| self.rank(mask, end)), self.opaque_bit(mask, lane));
                let terms = self.terms();
                let (counted, next) =
                    (terms.read(named, 1, Sign::Unsigned), terms.sub(ranks[1], ranks[0]));
                let facts = [terms.equal(next, counted), terms.at_most(ranks[0], lane)];
                let fact = terms.and(&facts);
                self.learn(fact, Some(ranks[end]));
                return Some(ranks[end]);
            }
            (FindHighestBit { signed: false, from_top: true } | LeadingZeros, &[mask])
                if kernel.function_kind(operand) == Some(BitReverse) =>
            {
                let mask = self.group(mask)?;
                let lowest = self.terms().mod_by(result, WARP.into());
                let (named, rank) = (self.opaque_bit(mask, lowest), self.rank(mask, lowest));
                let terms = self.terms();
                let facts = [named, terms.zero(rank), terms.equal(lowest, result)];
                let ways = [terms.zero(mask), terms.and(&facts)];
                let fact = terms.or(&ways);
                self.learn(fact, Some(result));
            }
            (kind @ (LeadingZeros | FindHighestBit { signed: false, .. }), _) => {
                let (mask, terms) = (self.group(operand)?, self.terms());
                let from_top = kind != FindHighestBit { signed: false, from_top: false };
                let highest = if from_top { terms.combine(&[(result, -1)], 31) } else { result };
                let highest = terms.mod_by(highest, WARP.into());
                let ways = [self.opaque_bit(mask, highest), self.terms().zero(mask)];
                let fact = self.terms().or(&ways);
                self.learn(fact, Some(result));
            }
            _ => {}
        }
        None
    }

    /// The values, each with its width, on which all lanes that a shuffle's mask names agree.
    fn agreed(&self, shuffle: Value, in_step: bool) -> Vec<(Term, u8)> {
        let (kernel, flow, homes) = (self.kernel, &self.uniformity.flow, &self.claims.homes);
        let is_current = |value: &Value| {
            let home = homes[value.index()];
            *value < shuffle
                && flow.dominators.dominates(home, self.block)
                && flow.loop_of(home).is_none_or(|id| flow[id].contains(self.block))
        };
        let parent = |&mask: &Value| is_subgroup(kernel, mask).then(|| kernel[mask].args[0]);
        let masks = std::iter::successors(Some(kernel[shuffle].args[0]), parent);
        let masks: Vec<Value> = masks.take_while(is_current).collect();
        let mut agreed = Vec::new();
        for value in kernel.values().filter(is_current) {
            let Inst { op, ref args, .. } = kernel[value];
            let named = masks.contains(&value);
            let votes = op == Op::Vote(Vote::Ballot)
                && (masks.contains(&args[0])
                    || in_step && kernel.constant(args[0]) == Some(u32::MAX.into()));
            agreed.extend(self.group(value).filter(|_| named || votes).zip(Some(32)));
            if named && is_subgroup(kernel, value) && !matches!(op, Op::Vote(_)) {
                agreed.push((self.value(args[1]), kernel[args[1]].width));
            }
        }
        agreed
    }

    /// What a shuffle gives, if another lane's ticket is in it. That the named lanes come to the
    /// same instruction is checked elsewhere.
    pub(super) fn shared_ticket(&mut self, shuffle: Value, operands: &[Term]) -> Option<Term> {
        let ([mask, own, lane], checks) = (operands.try_into().ok()?, self.options.checks);
        let (kernel, terms) = (self.kernel, &self.prover.terms);
        let is_ticket = |&term: &Term| matches!(terms.role(term), Some(Role::Ticket { .. }));
        let checked = checks.barriers || checks.shared || checks.global;
        (self.shares_tickets() && checked).then_some(())?;
        let ticket = terms.subterms(&[own]).into_iter().find(is_ticket)?;
        let lane = self.terms().mod_by(lane, WARP.into());
        let (x, source) = (self.inputs.thread[0], self.thread_at(lane)?);
        // Lanes that happen to be active together may be in different iterations.
        let (flow, feeding) = (&self.uniformity.flow, kernel.slice([kernel[shuffle].args[0]]));
        let sampled = kernel
            .values()
            .filter(|&value| feeding[value.index()] && is_active_mask(kernel, value));
        let loose: Vec<LoopId> =
            sampled.flat_map(|sample| flow.loops_of(self.claims.homes[sample.index()])).collect();
        self.unrolled.iter().all(|id| !loose.contains(id)).then_some(())?;
        let mut moves = vec![(x, source)];
        for level in self.levels.clone().iter().filter(|level| loose.contains(&level.id)) {
            let range = Range::of_type(Sign::Unsigned, 64);
            moves.push((level.counter, self.fresh(Role::Counter, range, PER_THREAD)));
        }
        let (agreed, result) = (self.agreed(shuffle, loose.is_empty()), self.unknown(shuffle));
        let given = self.group(kernel[shuffle].args[0]);
        let named =
            if given.is_some() { self.opaque_bit(mask, lane) } else { self.names(mask, lane) };
        let (terms, mut facts) = (&mut self.prover.terms, Vec::new());
        let mut theirs = terms.substitution(moves.clone());
        for (value, width) in agreed {
            let other = terms.substitute(value, &mut theirs);
            facts.push(terms.compare(Compare::Equal, value, other, width));
            let range = terms.declared_range(value);
            let exact = terms.role(value).is_some() && range.high - range.low < 1 << width;
            moves.extend(exact.then_some((value, value)));
        }
        let sent = terms.replace(own, &moves);
        // A mask that the warp gave names only lanes that exist.
        let exists = if given.is_some() || terms.constant(lane) == Some(0) {
            TRUE
        } else {
            terms.less(source, self.inputs.block[0])
        };
        let (valid, facts) = (terms.and(&[named, exists]), terms.and(&facts));
        let fact = terms.implies(valid, facts);
        self.learn(fact, Some(ticket));
        Some(self.terms().ite(valid, sent, result))
    }
}
