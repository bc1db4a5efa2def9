//! Watches one instruction in a run, for a breach of its condition of [`Safety`].

use std::collections::BTreeMap;

use kernel::interpret::{Event, ThreadId};
use kernel::*;
use rustc_hash::FxHashMap;

/// A condition that a run has broken.
#[derive(Clone, Copy)]
pub struct Breach {
    pub check: Safety,
    pub thread: ThreadId,
    pub inst: Value,
    /// The byte that the instruction, or its user, accesses.
    pub at: Option<(RegionId, i64)>,
    /// The access that a wrapped index or an unwritten value reaches.
    pub user: Option<(ThreadId, Value)>,
    /// For a wrapped index, its exact value.
    pub exact: i128,
}

pub struct Sanitizer<'k> {
    kernel: &'k Kernel,
    check: Safety,
    inst: Value,
    indices: &'k BTreeMap<Value, Index>,
    member: Option<Member>,
    /// The exact value of the index that is being computed, if it wraps.
    wrapping: Option<i128>,
    /// The values that are made from a wrapped index, each with its bits and that exact value.
    wrapped: FxHashMap<(ThreadId, Value), (u64, i128)>,
    pub breach: Option<Breach>,
}

/// An index's exact value, with its operands read in one way.
fn exact(index: &Index, registers: &[u64], sign: Sign) -> i128 {
    let mut values: Vec<i128> = Vec::new();
    for &step in &index.steps {
        values.push(match step {
            Step::Operand(at) => sign.read(registers[index.operands[at].index()], 32),
            Step::Constant(number) => number.into(),
            Step::Add(a, b) => values[a].saturating_add(values[b]),
            Step::Sub(a, b) => values[a].saturating_sub(values[b]),
            Step::Mul(a, b) => values[a].saturating_mul(values[b]),
        });
    }
    values.pop().unwrap_or_default()
}

impl<'k> Sanitizer<'k> {
    pub fn new(
        kernel: &'k Kernel,
        check: Safety,
        inst: Value,
        indices: &'k BTreeMap<Value, Index>,
    ) -> Self {
        let (member, (wrapping, wrapped, breach)) = (kernel.member(inst), Default::default());
        Sanitizer { kernel, check, inst, indices, member, wrapping, wrapped, breach }
    }

    fn report(&mut self, thread: ThreadId, user: Option<Value>, exact: i128) {
        let (check, inst, user) = (self.check, self.inst, user.map(|user| (thread, user)));
        self.breach.get_or_insert(Breach { check, thread, inst, at: None, user, exact });
    }

    pub fn step(&mut self, thread: ThreadId, inst: Value, registers: &[u64]) {
        let Inst { op, ref args, .. } = self.kernel[inst];
        if !self.wrapped.is_empty()
            && self.kernel.is_global_access(inst)
            && let Some(&(_, exact)) = self.wrapped.get(&(thread, args[0]))
        {
            self.report(thread, Some(inst), exact);
        }
        if inst != self.inst {
            return;
        }
        let is_broken = match (self.check, op.access(), self.indices.get(&inst)) {
            (Safety::Alignment, Some(Access { lane, bytes, alignment, .. }), _) => {
                let start =
                    registers[args[0].index()].wrapping_sub(u64::from(lane) * u64::from(bytes));
                let is_empty = matches!(op, Op::Span(..)) && registers[args[1].index()] == 0;
                !is_empty && !start.is_multiple_of(alignment.into())
            }
            (Safety::Division, ..) => registers[args[1].index()] == 0,
            (Safety::Overflow, _, Some(index)) => {
                let values =
                    [Sign::Signed, Sign::Unsigned].map(|sign| exact(index, registers, sign));
                let fits = |&value: &i128| {
                    i64::try_from(value).is_ok_and(|value| index.allowed.contains(&value))
                };
                self.wrapping = (!values.iter().any(fits)).then_some(values[0]);
                false
            }
            _ => false,
        };
        if is_broken {
            self.report(thread, None, 0);
        }
    }

    pub fn value(&mut self, thread: ThreadId, value: Value, bits: u64) {
        if self.wrapping.is_none() && self.wrapped.is_empty() {
            return;
        }
        // A choice passes on only the operand that it gives.
        let chooses = matches!(
            self.kernel[value].op,
            Op::Phi | Op::Select | Op::Binary(Binary::Min(_) | Binary::Max(_))
        );
        let parts = self.kernel.address_parts(value).iter();
        let is_passed =
            |&&part: &&Value| part != self.inst || self.kernel.passes_on(value, part, self.indices);
        let mut known =
            parts.filter(is_passed).filter_map(|&part| self.wrapped.get(&(thread, part)));
        let passed = known.find(|part| !chooses || part.0 == bits).map(|part| part.1);
        match self.wrapping.take().or(passed) {
            Some(exact) => _ = self.wrapped.insert((thread, value), (bits, exact)),
            None => _ = self.wrapped.remove(&(thread, value)),
        }
    }

    pub fn event(&mut self, event: Event) {
        if let Some(Member { bytes, period, .. }) =
            self.member.as_ref().filter(|_| self.check == Safety::Member)
            && event.inst == self.inst
            && let place = event.offset.rem_euclid(*period as i64) as u64
            && (place < bytes.start || place + u64::from(event.bytes) > bytes.end)
        {
            self.report(event.thread, None, 0);
        }
        if let Some(breach) = &mut self.breach
            && breach.user.unwrap_or((breach.thread, breach.inst)) == (event.thread, event.inst)
        {
            breach.at.get_or_insert((event.region, event.offset));
        }
    }
}
