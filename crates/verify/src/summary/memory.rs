//! Where accesses go, and what loads return.
//!
//! Two loads of one address in one barrier interval agree, unless a thread's own store lies between
//! them or there is a race. Up to a run's first race that is simply true, and that race is found.

use kernel::*;

use super::{Channel, Executor, PER_THREAD, Phase, Touch};
use crate::logic::{FALSE, Node, Range, Role, TRUE, Term};

/// A load looks back over at most this many stores.
const LOOK_BACK: usize = 40;
/// An initialised table of up to this many elements is known exactly at any index.
const LARGEST_TABLE: usize = 64;

/// A path, an offset, a size and a value.
type Store = (Term, Term, u8, Term);

/// A change to memory by this thread.
pub struct Write {
    /// `None` is every region.
    region: Option<RegionId>,
    /// The interval. `None` is some earlier one.
    phases: Option<[Phase; 3]>,
    /// What was stored, if that is known.
    store: Option<Store>,
}

/// One place that an address may mean.
struct Target {
    when: Term,
    region: RegionId,
    cell: Option<Term>,
    offset: Term,
}

impl Executor<'_, '_> {
    /// Records that a region, or all, may have changed in the current interval.
    pub(super) fn clobber(&mut self, region: Option<RegionId>) {
        self.writes.push(Write { region, phases: Some(self.here.phases.clone()), store: None });
    }

    /// Records that what a loop writes may have changed.
    pub(super) fn clobber_loop(&mut self, id: LoopId, in_this_interval: [bool; 2]) {
        let kernel = self.kernel;
        let mut regions: Vec<Option<RegionId>> = Vec::new();
        for &value in self.uniformity.flow[id].blocks().flat_map(|block| &kernel[block].insts) {
            let traced = |&region: &RegionId| {
                Some(region).filter(|&region| kernel[region].origin != Origin::Unknown)
            };
            match kernel[value].op {
                Op::Opaque(_) | Op::WarpSync | Op::AwaitCopies => regions.push(None),
                op if op.writes() => regions.extend(kernel.targets(value).iter().map(traced)),
                _ => {}
            }
        }
        regions.sort_unstable();
        regions.dedup();
        for region in regions {
            let current = region
                .is_none_or(|region| in_this_interval[Channel::of(kernel[region].space) as usize]);
            self.writes.push(Write {
                region,
                phases: current.then(|| self.here.phases.clone()),
                store: None,
            });
        }
    }

    /// The bases in a sum, with their coefficients.
    fn bases(&self, address: Term) -> Vec<(Term, i128, RegionId)> {
        let terms = &self.prover.terms;
        let base = |&(part, by): &(Term, i128)| {
            if let Some(Role::Base(region)) = terms.role(part) {
                Some((part, by, region))
            } else {
                None
            }
        };
        terms.parts(address).0.iter().filter_map(base).collect()
    }

    fn holds_base(&self, term: Term) -> bool {
        let terms = &self.prover.terms;
        let within = |part: &(Term, i128)| matches!(terms[part.0], Node::Ite(_, yes, no) if self.holds_base(yes) || self.holds_base(no));
        !self.bases(term).is_empty()
            || terms.depth(term) < 12 && terms.parts(term).0.iter().any(within)
    }

    /// Whether an address that shows no base is too small to hide one.
    fn is_null(&mut self, address: Term, space: Space) -> bool {
        let terms = self.terms();
        // Shared addresses are small too, so there only one without any unknown is null.
        let hides = |term: &Term| matches!(terms.role(*term), Some(Role::Base(_) | Role::Unknown));
        !(space == Space::Shared && terms.subterms(&[address]).iter().any(hides))
            && terms.range(address).magnitude() < 1 << 48
    }

    /// Takes an address apart at its choices between arrays. Fails on a null or untraced pointer.
    fn resolve(&mut self, inst: Value, address: Term, when: Term, targets: &mut Vec<Target>) {
        let (kernel, bases) = (self.kernel, self.bases(address));
        let choice =
            self.prover.terms.parts(address).0.into_iter().find(|part| self.holds_base(part.0));
        let candidates =
            match (&bases[..], choice.map(|part| (part, self.prover.terms[part.0].clone()))) {
                _ if when == FALSE => return,
                ([], Some(((part, by), Node::Ite(condition, yes, no)))) if targets.len() < 16 => {
                    for (condition, side) in [(condition, yes), (self.terms().not(condition), no)] {
                        let address =
                            self.terms().combine(&[(address, 1), (part, -by), (side, by)], 0);
                        let when = self.terms().and(&[when, condition]);
                        self.resolve(inst, address, when, targets);
                    }
                    return;
                }
                (&[(base, _, region)], _) => {
                    vec![(region, self.prover.terms[base].children().first().copied())]
                }
                _ => kernel.targets(inst).iter().map(|&region| (region, None)).collect(),
            };
        for (region, cell) in candidates {
            let lost = matches!(kernel[region].origin, Origin::Indirect(_)) && cell.is_none();
            if lost
                || kernel[region].origin == Origin::Unknown
                || !kernel.targets(inst).contains(&region)
                || bases.is_empty() && self.is_null(address, kernel[region].space)
            {
                self.here.path.push(when);
                self.gap(inst, "a pointer that is null or cannot be traced to an array");
                self.here.path.pop();
                self.clobber(None);
                continue;
            }
            let base = self.inputs.base(region, cell, &mut self.prover.terms);
            let offset = self.terms().sub(address, base);
            // A shared address that has been through a 32-bit register hides its base.
            let offset = self.terms().read(
                offset,
                if kernel[region].space == Space::Shared && bases.is_empty() { 32 } else { 64 },
                Sign::Signed,
            );
            targets.push(Target { when, region, cell, offset });
        }
    }

    pub(super) fn access(&mut self, inst: Value) -> Option<Term> {
        let kernel = self.kernel;
        let (op, args) = (kernel[inst].op, &kernel[inst].args);
        let access = op.access()?;
        let mut targets = Vec::new();
        self.resolve(inst, self.value(args[0]), TRUE, &mut targets);
        // Where the address did not say which array it means, the conditions do not exclude each other.
        let exact =
            targets.iter().all(|a| targets.iter().filter(|b| a.when == b.when).count() == 1);
        let stored = matches!(op, Op::Store(_)).then(|| self.value(args[1]));
        let mut loaded = Vec::new();
        for &Target { when, region, cell, offset } in &targets {
            let mut point = self.point(inst);
            if access.strength == Strength::Asynchronous {
                point.order = self.latest_copy;
            }
            point.path = self.terms().and(&[point.path, when]);
            loaded.push(match op {
                Op::Load(_) => self.load(inst, region, cell, offset, access),
                Op::Atomic(..) => self.ticket(inst, region, offset).filter(|_| cell.is_none()),
                _ => None,
            });
            if op.writes() && matches!(kernel[region].space, Space::Constant | Space::Parameter) {
                self.gap(inst, "a write to read-only memory");
            }
            if op.writes() {
                let store = stored
                    .filter(|_| {
                        exact
                            && cell.is_none()
                            && matches!(access.strength, Strength::Plain | Strength::Volatile)
                    })
                    .map(|value| (point.path, offset, access.bytes, value));
                self.writes.push(Write {
                    region: Some(region),
                    phases: Some(self.here.phases.clone()),
                    store,
                });
            }
            if access.strength != Strength::Ghost && !self.probing {
                let phases = [Channel::of(kernel[region].space), Channel::Warp]
                    .map(|channel| self.here.phases[channel as usize].clone());
                self.summary.touches.push(Touch {
                    point,
                    region,
                    cell,
                    offset,
                    bytes: access.bytes,
                    stored,
                    phases,
                });
            }
        }
        let conditions: Vec<Term> = targets.iter().map(|target| target.when).collect();
        match loaded.into_iter().collect::<Option<Vec<Term>>>() {
            _ if stored.is_some() => None,
            Some(values) if exact && !values.is_empty() => Some(self.choose(&conditions, &values)),
            _ => Some(self.unknown(inst)),
        }
    }

    /// What a load returns, if more is known than that it is some value.
    fn load(
        &mut self,
        inst: Value,
        region: RegionId,
        cell: Option<Term>,
        offset: Term,
        access: Access,
    ) -> Option<Term> {
        let space = self.kernel[region].space;
        if let Some(pointee) = self.shape.pointees[inst.index()].filter(|_| cell.is_none()) {
            return Some(self.inputs.base(pointee, Some(offset), &mut self.prover.terms));
        } else if !self.shape.written[region.index()]
            && !matches!(space, Space::Private | Space::Shared)
            && cell.is_none()
        {
            return Some(self.unwritten(inst, region, offset, access.bytes));
        } else if cell.is_some()
            || space != Space::Private && (access.is_atomic() || !self.race_free)
        {
            return None;
        }
        let channel = Channel::of(space) as usize;
        let now = self.here.phases[channel].clone();
        let mut earlier = self
            .writes
            .iter()
            .rev()
            .filter(|write| write.region.is_none_or(|own| own == region))
            .peekable();
        let phase_of = |write: &Write| {
            write.phases.as_ref().map(|phases| {
                if space == Space::Private { now.clone() } else { phases[channel].clone() }
            })
        };
        // The stores of this interval, and then those of the last one that wrote the region.
        let (mut stores, mut interval, mut settled) = (Vec::new(), Some(now.clone()), true);
        let (mut own, mut whole) = (0, false);
        for round in 0..2 {
            let usable = |write: &&Write| {
                phase_of(write) == interval
                    && write.store.is_some_and(|store| store.2 == access.bytes)
            };
            while let Some(write) = earlier.next_if(usable).filter(|_| stores.len() < LOOK_BACK) {
                stores.extend(write.store);
            }
            settled &= stores.len() < LOOK_BACK;
            // Another thread's stores can be followed only if all of that interval's are known.
            whole = round == 1
                && settled
                && earlier.clone().filter_map(phase_of).all(|phase| {
                    interval.as_ref().is_some_and(|last| !phase.may_share_a_site(last))
                });
            if round == 0 {
                own = stores.len();
                settled &=
                    !earlier.clone().filter_map(phase_of).any(|phase| phase.may_share_a_site(&now));
            }
            interval = earlier.peek().and_then(|write| phase_of(write));
            // Following data through every stage of a sort would help no proof.
            if !settled || interval.is_none() || !self.shape.indexing[inst.index()] {
                break;
            }
        }
        let mut value = match now.only().filter(|_| settled && space != Space::Private) {
            Some(origin)
                if origin.site == 0
                    && space == Space::Global
                    && self.options.checks.between_blocks =>
            {
                self.inputs.initial(region, offset, access.bytes, &mut self.prover.terms)
            }
            Some(origin) => {
                let (terms, range) =
                    (&mut self.prover.terms, self.inputs.contents(region, access.bytes).1);
                let symbol = self.inputs.symbol(
                    Role::Contents(region, access.bytes),
                    origin.site as u32 + 1,
                    range,
                    terms,
                );
                terms.apply(
                    symbol,
                    &[&self.inputs.thread[3..], &origin.counters, &[offset]].concat(),
                )
            }
            None => self.unknown(inst),
        };
        // A value that all threads share stays one term, with its source known on the side.
        let shared = self.uniformity.of(inst).possible & uniformity::Variance::THREADS == 0
            && space != Space::Private;
        if shared && stores.len() > own {
            let earlier = self.overlay(inst, &stores.split_off(own), offset, value);
            let same = self.terms().compare(Compare::Equal, value, earlier, access.bytes * 8);
            self.learn(same, Some(value));
        }
        if whole && stores.len() - own <= 4 && self.shape.indexing[inst.index()] {
            value = self.written_by_others(&stores[own..], offset, value);
        }
        Some(self.overlay(inst, &stores, offset, value))
    }

    /// What an element holds after an interval in which some thread of the block may have made one
    /// of these stores to it. There is at most one such thread, or there was a race.
    fn written_by_others(&mut self, stores: &[Store], offset: Term, otherwise: Term) -> Term {
        let (x, width, terms) =
            (self.inputs.thread[0], self.inputs.block[0], &mut self.prover.terms);
        let size = i128::from(stores.first().map_or(1, |store| store.2));
        let aligned = |term: Term| {
            terms.parts(term).1 % size == 0
                && terms.parts(term).0.iter().all(|part| part.1 % size == 0)
        };
        if !aligned(offset)
            || !stores.iter().all(|store| aligned(store.1))
            || !self.levels.is_empty()
        {
            return otherwise;
        }
        stores.iter().fold(otherwise, |otherwise, &(_, at, ..)| {
            let Some(step) =
                terms.parts(at).0.iter().find(|part| part.0 == x && part.1 > 0).map(|part| part.1)
            else {
                return otherwise;
            };
            let distance = terms.combine(&[(offset, 1), (at, -1), (x, step)], 0);
            let writer = terms.div_by(distance, step);
            let mut theirs = terms.substitution([(x, writer)]);
            let exists = [terms.non_negative(writer), terms.less(writer, width)];
            stores.iter().rev().fold(otherwise, |rest, &(path, at, _, stored)| {
                let [path, at, stored] =
                    [path, at, stored].map(|term| terms.substitute(term, &mut theirs));
                let hit = [exists[0], exists[1], path, terms.equal(at, offset)];
                let hit = terms.and(&hit);
                terms.ite(hit, stored, rest)
            })
        })
    }

    /// What an element holds after this thread's stores, the latest of which comes first.
    fn overlay(&mut self, inst: Value, stores: &[Store], offset: Term, mut value: Term) -> Term {
        for &(path, at, bytes, stored) in stores.iter().rev() {
            let terms = self.terms();
            let gap = terms.sub(at, offset);
            let (parts, constant) = terms.parts(gap);
            let size = i128::from(bytes);
            let aligned = constant % size == 0 && parts.iter().all(|part| part.1 % size == 0);
            let hit = [path, terms.inside(gap, Range::new(1 - size, size - 1))];
            let hit = if aligned { [path, terms.zero(gap)] } else { hit };
            let (hit, stored) =
                (terms.and(&hit), if aligned { stored } else { self.unknown(inst) });
            let known: Vec<Term> = self
                .here
                .path
                .iter()
                .flat_map(|&literal| self.prover.terms.conjuncts(literal))
                .collect();
            let open: Vec<Term> = self
                .prover
                .terms
                .conjuncts(hit)
                .into_iter()
                .filter(|part| !known.contains(part))
                .collect();
            let hit = self.terms().and(&open);
            value = self.terms().ite(hit, stored, value);
        }
        value
    }

    fn unwritten(&mut self, inst: Value, region: RegionId, offset: Term, bytes: u8) -> Term {
        let declared = &self.kernel[region];
        let (terms, size) = (&mut self.prover.terms, usize::from(bytes));
        let Some((initial, length)) = declared
            .initial
            .as_ref()
            .zip(declared.bytes)
            .filter(|_| self.shape.steering[inst.index()])
        else {
            let value = self.inputs.initial(region, offset, bytes, terms);
            for (_, low, high) in self.inputs.bounded.clone().into_iter().filter(|bound| {
                bound.0 == region && [0, bytes.into()].contains(&declared.element().bytes)
            }) {
                let bounds = [self.terms().at_most(low, value), self.terms().less(value, high)];
                let bounds = self.terms().and(&bounds);
                self.learn(bounds, Some(value));
            }
            return value;
        };
        if !self.kernel.opencl
            && !declared.name.starts_with("__")
            && !self.kernel.places.in_library(self.kernel[inst].place)
        {
            self.inputs.state(format!("`{}` keeps its initial value", declared.name));
        }
        let sign = crate::inputs::sign_of(declared.element());
        let element = |at: usize| {
            sign.read(
                (0..size).rev().fold(0, |high, byte| {
                    high << 8 | u64::from(*initial.get(at + byte).unwrap_or(&0))
                }),
                bytes * 8,
            )
        };
        let (parts, constant) = terms.parts(offset);
        let step =
            parts.iter().fold(0, |step, part| crate::logic::gcd(step, part.1)).clamp(1, 1 << 30);
        let Range { low, high } =
            terms.range(offset).meet(Range::new(0, i128::from(length) - size as i128));
        let first = low + (constant - low).rem_euclid(step);
        let offsets: Vec<i128> = (first..=high).step_by(step as usize).take(1 << 16).collect();
        // Outside the table anything may be read.
        let (mut value, inside) = (
            self.inputs.initial(region, offset, bytes, terms),
            terms.inside(offset, Range::new(low, high)),
        );
        let outside = value;
        if offsets.len() > LARGEST_TABLE {
            let values = offsets.iter().map(|&at| element(at as usize));
            let range = Range::new(values.clone().min().unwrap_or(0), values.max().unwrap_or(0));
            let bounds = terms.inside(value, range);
            let fact = if offsets.len() < 1 << 16 { terms.implies(inside, bounds) } else { TRUE };
            self.learn(fact, Some(value));
            return value;
        }
        for (index, &at) in offsets.iter().rev().enumerate() {
            let (reached, held) =
                (terms.inside(offset, Range::new(low, at)), terms.int(element(at as usize)));
            value = if index == 0 { held } else { terms.ite(reached, held, value) };
        }
        terms.ite(inside, value, outside)
    }

    /// The result of adding to a counter that the kernel only ever adds one constant to.
    fn ticket(&mut self, inst: Value, region: RegionId, offset: Term) -> Option<Term> {
        let kernel = self.kernel;
        let step = |value: Value| match kernel[value].op {
            Op::Atomic(access, name)
                if matches!(&kernel[name], "add.u32" | "add.s32" | "add.u64") =>
            {
                let scoped =
                    access.strength == Strength::Atomic || kernel[region].space == Space::Shared;
                kernel
                    .constant(kernel[value].args[1])
                    .filter(|step| scoped && (1..1 << 16).contains(step))
                    .zip(Some(access.bytes))
            }
            _ => None,
        };
        let own = step(inst).filter(|_| self.shape.indexing[inst.index()])?;
        // A counter that is reset before the first ticket is taken still gives each once.
        let first = kernel
            .values()
            .find(|&value| step(value).is_some() && kernel.targets(value).contains(&region))?;
        let outermost = self.uniformity.flow.loops_of(kernel.homes()[first.index()]).last();
        let start = outermost
            .and_then(|id| {
                self.uniformity.flow[id]
                    .blocks()
                    .find_map(|block| kernel[block].insts.first().copied())
            })
            .unwrap_or(first);
        let mut writers = kernel
            .values()
            .filter(|&value| kernel[value].op.writes() && kernel.targets(value).contains(&region));
        let reset = |value: Value| {
            value < start
                && self.race_free
                && kernel[value].op.access().is_some_and(|access| !access.is_atomic())
        };
        writers.all(|value| step(value) == Some(own) || reset(value)).then_some(())?;
        self.inputs.state(format!("the counter `{}` does not wrap around", kernel[region].name));
        let block =
            if kernel[region].space == Space::Shared { &self.inputs.thread[3..] } else { &[] };
        let mut args = [block, &[offset]].concat();
        let role = Role::Ticket { step: own.0 as u32, cell: args.len() as u8 };
        let site = self.new_site();
        args.push(self.terms().int(site as i128));
        args.extend(self.instance(PER_THREAD));
        let (range, zero) =
            (Range::of_type(self.shape.signs[inst.index()], own.1 * 8), self.terms().int(0));
        (args.len() <= 20).then_some(())?;
        args.resize(20, zero);
        let symbol = self.inputs.symbol(
            role,
            region.0 * 2 + u32::from(range.low < 0),
            range,
            &mut self.prover.terms,
        );
        Some(self.terms().apply(symbol, &args))
    }
}
