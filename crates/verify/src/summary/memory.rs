//! Where accesses go, and what loads return.

use kernel::*;

use super::contents::{Change, Read, Store};
use super::{Channel, Event, Executor, Tracked};
use crate::assumption::Assumption;
use logic::{FALSE, Node, Range, Role, TRUE, Term};

/// An initialised table of up to this many elements is known exactly at any index.
const LARGEST_TABLE: usize = 64;

/// One place that an address may mean.
struct Target {
    when: Term,
    region: RegionId,
    cell: Option<Term>,
    offset: Term,
}

impl Executor<'_, '_> {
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
        // Shared and local addresses are small too, so there only one without any unknown is null.
        let hides = |term: &Term| matches!(terms.role(*term), Some(Role::Base(_) | Role::Unknown));
        !(matches!(space, Space::Shared | Space::Private)
            && terms.subterms(&[address]).iter().any(hides))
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
            // A shared or local address that has been through a 32-bit register hides its base.
            let is_short = match kernel[region].space {
                Space::Private => self.terms().range(address).magnitude() < 1 << 32,
                space => space == Space::Shared,
            };
            let width = if is_short && bases.is_empty() { 32 } else { 64 };
            let offset = self.terms().read(offset, width, Sign::Signed);
            targets.push(Target { when, region, cell, offset });
        }
    }

    pub(super) fn access(&mut self, inst: Value, address: Term, bytes: u8) -> Option<Term> {
        let kernel = self.kernel;
        let (op, args) = (kernel[inst].op, &kernel[inst].args);
        let access = Access { bytes, ..op.access()? };
        let mut targets = Vec::new();
        self.resolve(inst, address, TRUE, &mut targets);
        // Where the address did not say which array it means, the conditions do not exclude each other.
        let exact =
            targets.iter().all(|a| targets.iter().filter(|b| a.when == b.when).count() == 1);
        let stored = matches!(op, Op::Store(_)).then(|| self.value(args[1]));
        let (mut loaded, specifying) = (Vec::new(), self.specifying.take());
        let (ghost, first) = (access.strength == Strength::Ghost, self.summary.events.len());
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
                // Several threads may signal on one word with no race, and any of them may come last.
                let plain = access.strength == Strength::Plain
                    || access.strength == Strength::Volatile
                        && !self.uniformity.polling.is_polled(region);
                let known = exact && cell.is_none() && specifying.is_none();
                let change = match stored {
                    Some(value) if known && plain => Change::Store(Store {
                        path: point.path,
                        offset,
                        bytes: access.bytes,
                        value,
                    }),
                    _ if known && ghost => self.snapshot(inst, region),
                    _ if known && let Some((by, bytes)) = self.growth(inst, region) => {
                        Change::Growth(bytes, Some(by))
                    }
                    _ => Change::Unknown,
                };
                self.record(Some(region), change);
            }
            if let Some(made) = specifying.filter(|_| targets.len() == 1) {
                self.specified.push((Tracked { region, write: op.writes(), made, offset }, first));
            }
            let relied_on = self.claims.relied_on[inst.index()] && self.race_free;
            if (!ghost || relied_on) && !self.probing {
                let epochs = [Channel::of(kernel[region].space), Channel::Warp, Channel::Grid]
                    .map(|channel| self.here.epochs[channel as usize].clone());
                self.summary.events.push(Event {
                    point,
                    region,
                    cell,
                    offset,
                    bytes: access.bytes,
                    exact,
                    stored,
                    operands: args[1..].iter().map(|&arg| self.value(arg)).collect(),
                    loaded: None,
                    epochs,
                });
            }
        }
        let conditions: Vec<Term> = targets.iter().map(|target| target.when).collect();
        let result = match loaded.into_iter().collect::<Option<Vec<Term>>>() {
            _ if kernel[inst].width == 0 => None,
            Some(values) if exact && !values.is_empty() => Some(self.choose(&conditions, &values)),
            _ => Some(self.unknown(inst)),
        };
        self.summary.events[first..].iter_mut().for_each(|event| event.loaded = result);
        result
    }

    /// What a ghost store does: it copies a whole array, if every thread makes it and only ghosts write
    /// the copy.
    fn snapshot(&self, inst: Value, copy: RegionId) -> Change {
        let kernel = self.kernel;
        let mut writers = kernel
            .values()
            .filter(|&value| kernel[value].op.writes() && kernel.targets(value).contains(&copy));
        let whole = |pointer: Value| {
            let (parts, constant) = self.prover.terms.parts(self.value(pointer));
            parts.len() == 1 && constant == 0
        };
        match (&kernel[kernel[inst].args[1]], self.here.path.is_empty()) {
            (Inst { op: Op::Ghost(Ghost::Snapshot), args, .. }, true)
                if let &[source] = kernel.targets(args[0])
                    && whole(args[0])
                    && whole(kernel[inst].args[0])
                    && writers.all(|value| kernel[value].op == kernel[inst].op) =>
            {
                Change::Snapshot(source, self.writes.len())
            }
            _ => Change::Unknown,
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
            || space != Space::Private
                && (access.is_atomic()
                    || self.uniformity.polling.is_unsteady(inst)
                    || !self.race_free)
        {
            return None;
        }
        self.recall_promises(region, offset);
        let read = Read { inst, region, offset, bytes: access.bytes };
        let value = self.contents(read);
        if space == Space::Shared && self.shape.takes_tickets && self.shape.steering[inst.index()] {
            self.keep_value(read, value);
            self.bound_counter(read, value, None);
        }
        Some(value)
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
        if let Some(assumption) = Assumption::initial_value(self.kernel, region) {
            assumption.add_to(&mut self.assumptions);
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
        let step = parts.iter().fold(0, |step, part| logic::gcd(step, part.1)).clamp(1, 1 << 30);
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
}
