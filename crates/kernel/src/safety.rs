//! What one thread can do wrong by itself, beside leaving an array or failing an assertion.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::Binary::*;
use crate::*;

/// An index's arithmetic is followed through at most this many operations at once.
const MOST_STEPS: usize = 48;

/// A condition that each execution of some instructions must meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Safety {
    /// An access starts at a multiple of its size.
    Alignment,
    /// An integer divisor is not zero.
    Division,
    /// Arithmetic in 32 bits that reaches a global address does not wrap.
    Overflow,
    /// A subscript of a member array stays within that member.
    Member,
    /// Shared or local memory is written before it is read.
    Initialisation,
}

/// One operation of an [`Index`]. Numbers are positions of earlier steps.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Step {
    /// The value at this position of [`Index::operands`].
    Operand(usize),
    Constant(i64),
    Add(usize, usize),
    Sub(usize, usize),
    Mul(usize, usize),
}

/// Sums and products in 32 bits that lead to a global address, as arithmetic on exact integers.
///
/// PTX does not say which words have a sign. So the result has wrapped only if it is not allowed
/// when the operands are read as signed, and not when they are read as unsigned either.
#[derive(Clone, Default)]
pub struct Index {
    /// The words that it starts from.
    pub operands: Vec<Value>,
    /// The last gives the result.
    pub steps: Vec<Step>,
    /// The results that its uses read rightly.
    pub allowed: Range<i64>,
}

/// A member array of the struct that is a region's element.
#[derive(Clone)]
pub struct Member {
    /// Its name.
    pub name: String,
    /// Its bytes within the struct.
    pub bytes: Range<u64>,
    /// The size of the struct.
    pub period: u64,
}

impl Kernel {
    /// The multiple that an access must start at, unless it is to a thread's own memory.
    pub fn alignment(&self, inst: Value) -> Option<u8> {
        let is_placed = |region: &RegionId| {
            matches!(self[*region].space, Space::Global | Space::Shared | Space::Constant)
        };
        let access = self[inst].op.access().filter(|access| access.strength != Strength::Ghost)?;
        Some(access.alignment).filter(|&by| by > 1 && self.targets(inst).iter().any(is_placed))
    }

    /// An integer division's divisor, unless that is a constant other than zero.
    pub fn divisor(&self, inst: Value) -> Option<Value> {
        let divisor =
            matches!(self[inst].op, Op::Binary(Div(_) | Rem(_))).then(|| self[inst].args[1]);
        divisor.filter(|&divisor| self.constant(divisor).is_none_or(|bits| bits == 0))
    }

    /// Whether a value is what a variable holds before it is set. Those have no place in the source.
    pub fn is_unset_variable(&self, value: Value) -> bool {
        self[value].op == Op::Undefined && self[value].place == Place::default()
    }

    /// The shared and local arrays whose contents an instruction reads.
    pub fn scratch_read(&self, inst: Value) -> Vec<RegionId> {
        let Effects { access, reads, .. } = self[inst].op.effects();
        let regions = match access.map(|access| access.strength) {
            _ if !reads => Vec::new(),
            // The rules of protocols see to an `mbarrier`'s initialisation.
            Some(Strength::Ghost | Strength::Barrier) => Vec::new(),
            Some(_) => self.targets(inst).to_vec(),
            None if self[inst].op.described_space() != Some(Space::Shared) => Vec::new(),
            None => (0..self.regions.len() as u32).map(RegionId).collect(),
        };
        let is_scratch = |region: &RegionId| match self[*region].space {
            Space::Shared => true,
            space => space == Space::Private && access.is_some(),
        };
        regions.into_iter().filter(is_scratch).collect()
    }

    /// The operands that an instruction passes on towards an address. A mask, a remainder or a
    /// shift to the right passes none, so a hash may wrap.
    pub fn address_parts(&self, value: Value) -> &[Value] {
        let args = &self[value].args[..];
        match self[value].op {
            Op::Binary(Add | Sub | Mul | Or | Min(_) | Max(_))
            | Op::Phi
            | Op::SignExtend
            | Op::ZeroExtend => args,
            Op::Binary(Shl) => &args[..1],
            Op::Select => &args[1..],
            _ => &[],
        }
    }

    /// Whether an instruction passes on the end of an index. One that only goes on computing does
    /// not, since its own index has all of this one's steps.
    pub fn passes_on(&self, user: Value, end: Value, indices: &BTreeMap<Value, Index>) -> bool {
        let is_operand = || indices.values().any(|index| index.operands.contains(&end));
        self.address_parts(user).contains(&end) && (!self.is_arithmetic(user) || is_operand())
    }

    /// Whether an instruction accesses global memory through an address.
    pub fn is_global_access(&self, inst: Value) -> bool {
        let is_global = |region: &RegionId| self[*region].space == Space::Global;
        self[inst].op.access().is_some_and(|access| access.space != Space::Image)
            && !self[inst].op.is_ghost_access()
            && self.targets(inst).iter().any(is_global)
    }

    /// The arithmetic in 32 bits behind all global addresses, by the instruction that ends each.
    pub fn indices(&self, flow: &Flow) -> BTreeMap<Value, Index> {
        const SIGNED: Range<i64> = -(1 << 31)..1 << 31;
        let (homes, mut indices) = (self.homes(), BTreeMap::<Value, Index>::new());
        let accesses = self.values().filter(|&inst| self.is_global_access(inst));
        let mut pending: Vec<(Value, Range<i64>)> =
            accesses.map(|inst| (self[inst].args[0], SIGNED)).collect();
        let mut seen = FxHashSet::default();
        while let Some((value, allowed)) = pending.pop() {
            if self[value].width < 32 || !seen.insert((value, allowed.clone())) {
                continue;
            }
            // On the way to an unsigned index, a word may still be negative.
            let onward = match self[value].op {
                Op::SignExtend => SIGNED,
                Op::ZeroExtend => 0..1 << 32,
                _ => SIGNED.start..allowed.end,
            };
            let mut parts = self.address_parts(value).to_vec();
            if self.is_arithmetic(value) {
                // The values of a loop that has ended are known only as far as they leave it.
                let is_current = |part: Value| {
                    let inner = flow.loop_of(homes[part.index()]);
                    inner.is_none_or(|id| flow[id].contains(homes[value.index()]))
                };
                let index = indices.entry(value).or_insert_with(|| {
                    let mut index = Index { allowed: allowed.clone(), ..Index::default() };
                    self.expand(value, &mut index, &mut 0, &is_current);
                    index
                });
                index.allowed =
                    index.allowed.start.min(allowed.start)..index.allowed.end.max(allowed.end);
                parts.clone_from(&index.operands);
            }
            pending.extend(parts.into_iter().map(|part| (part, onward.clone())));
        }
        indices
    }

    fn is_arithmetic(&self, value: Value) -> bool {
        let Inst { op, width, ref args, .. } = self[value];
        let scales = || op == Op::Binary(Shl) && self.constant(args[1]).is_some_and(|by| by < 32);
        width == 32 && (matches!(op, Op::Binary(Add | Sub | Mul)) || scales())
    }

    /// Appends the steps that compute a value, and returns the position of the last.
    fn expand(
        &self,
        value: Value,
        index: &mut Index,
        operations: &mut usize,
        is_current: &dyn Fn(Value) -> bool,
    ) -> usize {
        let number = self.constant(value).map(|bits| i64::from(bits as i32));
        let step = match (self[value].op, &self[value].args[..]) {
            // Only a small constant surely has a sign.
            _ if let Some(number) = number.filter(|number| number.abs() < 1 << 30) => {
                Step::Constant(number)
            }
            (Op::Binary(op), &[a, b])
                if self.is_arithmetic(value) && *operations < MOST_STEPS && is_current(value) =>
            {
                *operations += 1;
                let a = self.expand(a, index, operations, is_current);
                let b = match self.constant(b).filter(|_| op == Shl) {
                    Some(by) => {
                        index.steps.push(Step::Constant(1 << by));
                        index.steps.len() - 1
                    }
                    None => self.expand(b, index, operations, is_current),
                };
                match op {
                    Add => Step::Add(a, b),
                    Sub => Step::Sub(a, b),
                    _ => Step::Mul(a, b),
                }
            }
            _ => {
                index.operands.push(value);
                Step::Operand(index.operands.len() - 1)
            }
        };
        index.steps.push(step);
        index.steps.len() - 1
    }

    /// The member array that an access subscripts. PTX does not tell `s.a[i]` from a walk over all
    /// of `s`, so the line that adds the subscript must name the member.
    pub fn member(&self, access: Value) -> Option<Member> {
        let (&[region], false) = (self.targets(access), self.subscripted.is_empty()) else {
            return None;
        };
        self[access].op.access().filter(|_| !self[access].op.is_ghost_access())?;
        matches!(self[region].space, Space::Shared | Space::Global).then_some(())?;
        let (mut pointer, mut start, mut places) = (self[access].args[0], 0u64, Vec::new());
        while let Inst { op: Op::Binary(Add), ref args, place, .. } = self[pointer] {
            let base = usize::from(self.targets(args[0]).is_empty());
            match self.constant(args[1 - base]) {
                // A constant that follows the last subscript may be part of it, as in `i - 1`.
                Some(bytes) if !places.is_empty() => start = start.wrapping_add(bytes),
                Some(_) => {}
                None => places.push(place),
            }
            pointer = args[base];
        }
        matches!(self[pointer].op, Op::Address(_) | Op::Parameter(..)).then_some(())?;
        let is_named = |name: &str| {
            let mut all = self.subscripted.iter();
            all.any(|(place, known)| places.first() == Some(place) && known == name)
        };
        let element = self[region].element();
        let (name, bytes) = member_at(element, 0, start.checked_rem(element.bytes)?, &is_named)?;
        // An array that ends a struct from outside may have been given more room.
        let is_open = self[region].bytes.is_none() && bytes.end + 8 > element.bytes;
        (!is_open).then_some(Member { name, bytes, period: element.bytes })
    }
}

/// The named array that has a byte, among the members of a struct that lies at `start`.
fn member_at(
    ty: &Type,
    start: u64,
    byte: u64,
    is_named: &dyn Fn(&str) -> bool,
) -> Option<(String, Range<u64>)> {
    let Kind::Struct(members) = &ty.kind else { return None };
    members.iter().find_map(|member| {
        let first = start.saturating_add(member.offset);
        let bytes = Some(first..first.saturating_add(member.ty.bytes));
        let bytes = bytes.filter(|bytes| bytes.contains(&byte))?;
        match member.ty.kind {
            Kind::Array(..) => is_named(&member.name).then(|| (member.name.clone(), bytes)),
            _ => member_at(&member.ty, first, byte, is_named),
        }
    })
}
