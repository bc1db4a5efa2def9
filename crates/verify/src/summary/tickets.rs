//! Results of atomic operations that no two calls share.

use kernel::*;

use super::contents::Read;
use super::{Channel, Executor, PER_THREAD};
use crate::assumption::Assumption;
use crate::inputs::sign_of;
use logic::{Effort, Range, Role, Term};

/// A ticket names its call by at most this many terms.
const ARGUMENTS: usize = 20;

/// A ticket from a block's counter, taken since the last barrier.
pub struct Held {
    read: Read,
    path: Term,
    ticket: Term,
    /// Where it left the counter.
    end: Term,
    counters: Vec<Term>,
}

/// How an atomic operation moves a counter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Constant(i128),
    /// By an amount that is computed.
    Reserve,
}

pub fn step(kernel: &Kernel, inst: Value, region: RegionId) -> Option<(Step, u8)> {
    let Op::Atomic(access, Update { operation, sign: Some(_), .. }) = kernel[inst].op else {
        return None;
    };
    (access.strength == Strength::Atomic || kernel[region].space == Space::Shared).then_some(())?;
    let operand = kernel.constant(kernel[inst].args[1]);
    let step = match (operation, operand.map(|bits| Sign::Signed.read(bits, access.bytes * 8))) {
        (Rmw::Add, None) => Step::Reserve,
        (Rmw::Add, Some(by)) if (1..1 << 16).contains(&by.abs()) => Step::Constant(by),
        // A smaller limit is there to wrap at.
        (Rmw::Increment, _) if operand >= Some(1 << 30) => Step::Constant(1),
        _ => return None,
    };
    Some((step, access.bytes))
}

/// Whether an amount can be seen from its form not to be negative.
fn is_a_count(kernel: &Kernel, amount: Value) -> bool {
    let Inst { op, width, ref args, .. } = kernel[amount];
    match op {
        Op::Const(bits) => Sign::Signed.read(bits, width) >= 0,
        Op::Pure(function) => kernel[function].kind == FunctionKind::PopulationCount,
        Op::Binary(Binary::Shr(Sign::Unsigned)) => kernel.constant(args[1]) > Some(0),
        Op::ZeroExtend | Op::Special(_) => true,
        _ => false,
    }
}

impl Executor<'_, '_> {
    /// The result of moving a counter that the kernel only ever moves one way. Two results are at
    /// least a step apart.
    pub(super) fn ticket(&mut self, inst: Value, region: RegionId, offset: Term) -> Option<Term> {
        let (kernel, handing_over) = (self.kernel, !self.kernel.handed_over.is_empty());
        // With fences, a counter that is only tested is a signal, which has rules of its own.
        // And an annotation about a ticket would be taken for one about the inputs.
        let assumes = kernel.insts.iter().any(|inst| matches!(inst.op, Op::Assume(_)));
        let elects = self.shape.steering[inst.index()] && !kernel.has_fences() && !assumes;
        let matters =
            self.shape.indexing[inst.index()] || elects || handing_over && self.is_awaited(inst);
        let (own, bytes) = step(kernel, inst, region).filter(|_| matters)?;
        let writers: Vec<Value> = kernel
            .values()
            .filter(|&value| kernel[value].op.writes() && kernel.targets(value).contains(&region))
            .filter(|&value| !self.is_apart(inst, value))
            .collect();
        // A counter that is reset before the first ticket is taken still gives each once.
        let first = *writers.iter().find(|&&value| step(kernel, value, region).is_some())?;
        let flow = &self.uniformity.flow;
        let outermost = flow.loops_of(self.claims.homes[first.index()]).last();
        let start = outermost
            .and_then(|id| flow[id].blocks().find_map(|block| kernel[block].insts.first().copied()))
            .unwrap_or(first);
        let reset = |value: Value| {
            value < start
                && self.race_free
                && !kernel.handed_over.contains(&region)
                && !self.uniformity.polling.tolerates(kernel, [value, inst], Distance::Block)
                && kernel[value].op.access().is_some_and(|access| !access.is_atomic())
        };
        // One that is set anew between barriers gives each ticket once in an interval.
        let shared = kernel[region].space == Space::Shared;
        let renews = |value: Value| {
            shared
                && self.race_free
                && !kernel.handed_over.contains(&region)
                && matches!(kernel[value].op, Op::Store(access) if access.strength == Strength::Plain)
                && !self.kernel.reaches_before_barrier(value, Space::Shared, |value| {
                    writers.contains(&value) && matches!(kernel[value].op, Op::Atomic(..))
                })
        };
        let moves: Vec<Value> =
            writers.iter().copied().filter(|&value| !reset(value) && !renews(value)).collect();
        let renewed = writers.iter().any(|&value| !reset(value) && !moves.contains(&value));
        let steps: Vec<Step> = moves
            .iter()
            .map(|&value| {
                step(kernel, value, region).filter(|found| found.1 == bytes).map(|found| found.0)
            })
            .collect::<Option<_>>()?;
        let regular = own != Step::Reserve && steps.iter().all(|&step| step == own);
        let rises = |(&value, step): (&Value, &Step)| match *step {
            Step::Constant(by) => by > 0,
            Step::Reserve => value == inst || is_a_count(kernel, kernel[value].args[1]),
        };
        (regular || moves.iter().zip(&steps).all(rises)).then_some(())?;
        let interval = self.here.epochs[Channel::Shared as usize].only().cloned();
        let interval = if renewed { Some(interval?) } else { None };
        let amount = match own {
            Step::Constant(1) if regular => self.terms().int(0),
            Step::Constant(by) => self.terms().int(by.max(0)),
            Step::Reserve => {
                let (amount, path) = (self.reserved(inst, region, bytes)?, self.path());
                let is_small = self.terms().declared_range(amount).within(Range::new(0, 1 << 16));
                if is_small { amount } else { self.terms().only_if(path, amount) }
            }
        };
        (!self.launch_wraps(own, bytes, shared)).then_some(())?;
        Assumption::NoWrap(kernel[region].name.clone()).add_to(&mut self.assumptions);
        let mut args = [if shared { &self.inputs.thread[3..] } else { &[] }, &[offset]].concat();
        if let Some(origin) = interval {
            args.push(self.terms().int(origin.site as i128));
            args.extend(origin.counters);
        }
        let step = match own {
            Step::Constant(by) if regular => by.unsigned_abs() as u32,
            _ => 0,
        };
        let role = Role::Ticket { step, cell: args.len() as u8 };
        let site = self.new_site();
        args.push(self.terms().int(site as i128));
        args.extend(self.instance(PER_THREAD));
        let (mut range, zero) =
            (Range::of_type(self.shape.signs[inst.index()], bytes * 8), self.terms().int(0));
        (args.len() < ARGUMENTS).then_some(())?;
        args.resize(ARGUMENTS - 1, zero);
        args.push(amount);
        let mut variant = region.0 * 3 + u32::from(range.low < 0);
        // A counter that only rises stays at or above its start.
        if range.low < 0 && !shared && moves == writers && moves.iter().zip(&steps).all(rises) {
            let terms = &mut self.prover.terms;
            let start = self.inputs.initial(region, offset, bytes, terms);
            if terms.range(start).within(Range::new(0, range.high)) {
                (range.low, variant) = (0, variant + 1);
            }
        }
        let symbol = self.inputs.symbol(role, variant, range, &mut self.prover.terms);
        let ticket = self.terms().apply(symbol, &args);
        if let Some((by, _)) = self.growth(inst, region) {
            self.bound_below(Read { inst, region, offset, bytes }, ticket, by);
        }
        Some(ticket)
    }

    /// Whether the smallest launch already has enough threads to take a counter all the way round.
    fn launch_wraps(&mut self, step: Step, bytes: u8, shared: bool) -> bool {
        let Step::Constant(by) = step else { return false };
        let sizes =
            self.inputs.block.into_iter().chain(self.inputs.grid.into_iter().filter(|_| !shared));
        let total = sizes
            .fold(by.abs(), |total, size| total.saturating_mul(self.prover.terms.range(size).low));
        total > 1 << (8 * bytes)
    }

    /// A counter that only grows has passed what it held before, and will hold more than the ticket.
    fn bound_below(&mut self, read: Read, ticket: Term, step: i128) {
        let (sign, before) = (sign_of(self.kernel[read.region].element()), self.contents(read));
        let terms = self.terms();
        let [before, number] = [before, ticket].map(|word| terms.read(word, read.bytes * 8, sign));
        let (passed, end) = (terms.at_most(before, number), terms.offset(number, step));
        self.learn(passed, Some(ticket));
        self.bound_counter(read, ticket, Some(step));
        // What follows in this interval, in any thread, must not set the counter back.
        let kernel = self.kernel;
        let lowers = |inst: Value| {
            kernel[inst].op.writes()
                && kernel.targets(inst).contains(&read.region)
                && self.growth(inst, read.region).is_none()
                && !self.is_apart(inst, read.inst)
        };
        if !self.kernel.reaches_before_barrier(read.inst, Space::Shared, lowers) {
            let (path, counters) = (self.path(), self.counters());
            self.tickets.push(Held { read, path, ticket, end, counters });
        }
    }

    /// Just after a barrier: each counter is beyond the tickets that were taken from it.
    pub(super) fn bound_tickets(&mut self) {
        let Some(origin) = self.here.epochs[Channel::Shared as usize].only().cloned() else {
            return;
        };
        let (held, now) = (std::mem::take(&mut self.tickets), self.counters());
        for Held { read, path, ticket, end, .. } in
            held.into_iter().filter(|taken| taken.counters == now)
        {
            let total = self.at_barrier(read, origin.site, &origin.counters);
            let counted = self.terms().at_most(end, total);
            let fact = self.terms().implies(path, counted);
            self.learn(fact, Some(ticket));
        }
    }

    /// How many places a call reserves. It must not give any back.
    fn reserved(&mut self, inst: Value, region: RegionId, bytes: u8) -> Option<Term> {
        let (word, sign) = (self.value(self.kernel[inst].args[1]), self.shape.signs[inst.index()]);
        let unsigned = matches!(self.kernel[region].element().kind, Kind::Unsigned);
        let terms = self.terms();
        let amount = terms.read(word, bytes * 8, if unsigned { Sign::Unsigned } else { sign });
        let natural = terms.range(amount).low >= 0 || {
            let (zero, point) = (terms.int(0), self.point(inst));
            let terms = &mut self.prover.terms;
            let known = self.summary.guard(&point, &[amount], terms);
            let negative = [self.inputs.assumed, known, terms.less(amount, zero)];
            let negative = terms.and(&negative);
            !self.probing && self.prover.refutes(negative, Effort::Brief)
        };
        // In an unrolled loop this is asked several times, and all must agree.
        if *self.reserving.entry((inst, self.probing)).or_insert(natural) && !natural {
            self.gap(inst, "a counter that may go down as well as up");
        }
        (natural && self.reserving[&(inst, self.probing)]).then_some(amount)
    }

    /// Whether a thread waits for another word to reach an operation's result, as in a ticket lock.
    fn is_awaited(&self, inst: Value) -> bool {
        let (kernel, polling) = (self.kernel, &self.uniformity.polling);
        let waits = |poll: Value| {
            polling.polls(poll) && Polling::spins(kernel, &self.uniformity.flow, poll).is_some()
        };
        self.shape.steering[inst.index()] && kernel.values().any(waits)
    }

    /// Whether two accesses are at different constant offsets from one address, as two fields are.
    fn is_apart(&self, a: Value, b: Value) -> bool {
        let kernel = self.kernel;
        let place = |inst: Value| {
            let (mut base, mut offset) = (kernel[inst].args[0], 0u64);
            while let (Op::Binary(Binary::Add), &[left, right]) =
                (kernel[base].op, &kernel[base].args[..])
                && let Some(step) = kernel.constant(right)
            {
                (base, offset) = (left, offset.wrapping_add(step));
            }
            let fixed = matches!(kernel[base].op, Op::Address(_) | Op::Parameter(..));
            let bytes = kernel[inst]
                .op
                .access()
                .filter(|_| fixed && !matches!(kernel[inst].op, Op::Span(..)))?
                .bytes;
            Some((base, offset, u64::from(bytes)))
        };
        place(a).zip(place(b)).is_some_and(|((base, at, bytes), (other, from, size))| {
            base == other && from.wrapping_sub(at) >= bytes && at.wrapping_sub(from) >= size
        })
    }
}
