//! `__syncwarp`, shuffles and votes.

use kernel::*;

use super::{Channel, Epoch, Executor, Intervals, PER_THREAD, WarpOperation};
use logic::{FALSE, Range, Role, TRUE, Term};

/// Another lane's value is followed only if it has at most this many terms.
const LARGEST_SHUFFLED: usize = 80;

impl Executor<'_, '_> {
    /// Built afresh: this thread's lane is simplified by a path that the other need not be on.
    pub(super) fn other_lane(&mut self) -> Term {
        let rank = self.inputs.rank(&self.inputs.other, &mut self.prover.terms);
        self.terms().mod_by(rank, WARP.into())
    }

    /// Records that the lanes which an operation names must come to it.
    pub(super) fn gather(&mut self, inst: Value, operands: &[Term]) {
        let (mask, lane, other) = (operands[0], self.special(Special::Lane), self.other_lane());
        let (names_itself, named) = (self.names(mask, lane), self.names(mask, other));
        let reads_other = match self.kernel[inst].op {
            Op::Shuffle(_) => self.terms().compare(Compare::Equal, operands[2], other, 32),
            Op::Lanes(Collective::Matrix) => TRUE,
            _ => FALSE,
        };
        let is_checked =
            self.kernel[inst].op == Op::Shuffle(AbsentSource::Forbidden) && !self.probing;
        let has_source =
            if is_checked { self.takes_part(self.kernel[inst].args[0], operands[2]) } else { TRUE };
        let rendezvous = self.rendezvous(inst, Some((mask, named)));
        self.summary.warp_operations.push(WarpOperation {
            rendezvous,
            names_itself,
            reads_other,
            has_source,
        });
    }

    /// That a lane of this thread's warp is in a mask and in the block.
    fn takes_part(&mut self, mask: Value, lane: Term) -> Term {
        let lane = self.terms().mod_by(lane, WARP.into());
        let named = self.names(self.value(mask), lane);
        // A mask that the warp gave names only lanes that exist.
        if self.group(mask).is_some() {
            return named;
        }
        let terms = &mut self.prover.terms;
        let (threads, rank) =
            (self.inputs.block_threads(terms), self.inputs.rank(&self.inputs.thread, terms));
        let (ragged, warp) = (terms.mod_by(threads, WARP.into()), terms.div_by(rank, WARP.into()));
        let theirs = terms.combine(&[(warp, WARP.into()), (lane, 1)], 0);
        let exists = [terms.zero(ragged), terms.less(theirs, threads)];
        let exists = terms.or(&exists);
        terms.and(&[named, exists])
    }

    /// Starts a new interval for the two threads, if the mask names the other one.
    pub(super) fn warp_sync(&mut self, inst: Value, mask: Term) {
        let other = self.other_lane();
        let named = self.names(mask, other);
        self.meet(inst, Some((mask, named)));
        self.clobber(None);
        if self.intervals == Intervals::BySite {
            let (passed, unnamed) =
                (Epoch::at(self.new_site(), self.counters()), self.terms().not(named));
            let epoch = &mut self.here.epochs[Channel::Warp as usize];
            *epoch = Epoch::merge(&[(named, &passed), (unnamed, epoch)], &mut self.prover.terms);
        }
    }

    /// The `threadIdx.x` of a lane of this thread's warp. Fails unless warps lie along x.
    pub(super) fn thread_at(&mut self, lane: Term) -> Option<Term> {
        let (x, [width, height, depth]) = (self.inputs.thread[0], self.inputs.block);
        let terms = &mut self.prover.terms;
        let flat = [height, depth].iter().all(|&size| terms.range(size).high == 1);
        let whole_rows =
            terms.range(width).single().is_some_and(|width| width % i128::from(WARP) == 0);
        ((flat || whole_rows) && terms.constant(x).is_none()).then_some(())?;
        let warp = terms.div_by(x, WARP.into());
        Some(terms.combine(&[(warp, WARP.into()), (lane, 1)], 0))
    }

    /// The replacement that turns this thread into another lane of its warp, and whether that lane
    /// is here with it. Fails unless warps lie along x and leave each loop together.
    fn neighbour(&mut self, lane: Term) -> Option<([(Term, Term); 1], Term)> {
        let (x, width) = (self.inputs.thread[0], self.inputs.block[0]);
        let (source, path) = (self.thread_at(lane)?, self.path());
        let terms = &mut self.prover.terms;
        for level in &self.levels {
            level.repeats.filter(|&repeats| terms.replace(repeats, &[(x, source)]) == repeats)?;
        }
        let present = [terms.replace(path, &[(x, source)]), terms.less(source, width)];
        Some(([(x, source)], terms.and(&present)))
    }

    pub(super) fn shuffle(&mut self, value: Value, mask: Term, own: Term, lane: Term) -> Term {
        let unknown = self.unknown(value);
        // Each step of a scan doubles the term, and a simulation follows those better.
        let is_tracked = |inst: &Inst| matches!(inst.op, Op::Assert(Claim::Defined { .. }));
        let is_large = || {
            self.prover.terms.subterms(&[own]).len() > LARGEST_SHUFFLED
                && !self.kernel.insts.iter().any(is_tracked)
        };
        if !self.shape.steering[value.index()] || self.shape.indexing[value.index()] && is_large() {
            return unknown;
        }
        let lane = self.terms().mod_by(lane, WARP.into());
        let Some((source, present)) = self.neighbour(lane) else { return unknown };
        let (named, theirs) = (self.names(mask, lane), self.terms().replace(own, &source));
        let valid = self.terms().and(&[present, named]);
        self.terms().ite(valid, theirs, unknown)
    }

    /// What tells this execution by a warp from all others, if its lanes all come here together.
    /// That a full mask's lanes do is checked apart.
    fn warp_instance(&mut self, mask: Term) -> Option<Vec<Term>> {
        let (zero, path, checks) = (self.terms().int(0), self.path(), self.options.checks);
        let first = [(self.inputs.thread[0], self.thread_at(zero)?)];
        let mask = self.terms().read(mask, 32, Sign::Signed);
        if self.terms().constant(mask) != Some(-1) || !checks.barriers {
            self.neighbour(zero)?;
            (self.terms().replace(path, &first) == path).then_some(())?;
        }
        let own = self.instance(PER_THREAD).into_iter();
        Some(own.map(|arg| self.terms().replace(arg, &first)).collect())
    }

    /// Some outcome, which is the same for the lanes of a whole warp that give the same operands,
    /// of which the mask is the first.
    fn outcome(&mut self, value: Value, operands: &[Term]) -> Term {
        let range = Range::of_type(Sign::Unsigned, self.kernel[value].width);
        let Some(warp) = self.warp_instance(operands[0]) else {
            return self.fresh(Role::Unknown, range, PER_THREAD);
        };
        let symbol = self.terms().symbol(Role::Unknown, range);
        self.terms().apply(symbol, &[&warp, operands].concat())
    }

    pub(super) fn across_lanes(
        &mut self,
        value: Value,
        collective: Collective,
        mask: Term,
        own: Term,
    ) -> Term {
        if !self.shape.steering[value.index()] {
            return self.unknown(value);
        } else if collective != Collective::Match {
            return self.outcome(value, &[mask]);
        }
        let width = self.kernel[self.kernel[value].args[1]].width;
        let (key, lane) =
            (self.terms().read(own, width, Sign::Signed), self.special(Special::Lane));
        let alike = self.outcome(value, &[mask, key]);
        let included = self.names(alike, lane);
        self.learn(included, Some(alike));
        self.learn_of_extremes(alike);
        if let Some(warp) = self.warp_instance(mask) {
            self.learn_of_match(alike, &warp);
        }
        alike
    }

    pub(super) fn warp_vote(&mut self, value: Value, vote: Vote, mask: Term, own: Term) -> Term {
        let number = self.outcome(value, &[mask]);
        if vote != Vote::Ballot {
            return self.tally(number, vote, own);
        }
        let lane = self.special(Special::Lane);
        let (counted, named) = (self.names(number, lane), self.names(mask, lane));
        let agrees = self.terms().equal(counted, own);
        let fact = self.terms().implies(named, agrees);
        self.learn(fact, Some(number));
        self.learn_of_extremes(number);
        number
    }
}
