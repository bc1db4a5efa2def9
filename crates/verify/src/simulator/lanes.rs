//! A value in all threads of a block at once, and the arithmetic on such values.

use std::borrow::Cow;
use std::rc::Rc;

use kernel::*;

/// The bits that each thread has, as far as they are known. Equal forms are equal only where known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lanes {
    Unknown,
    Same(u64),
    Each(Rc<[u64]>),
    Partly(Rc<[Option<u64>]>),
}

/// The sets of no threads and of all. A set is a known value of one bit.
pub const NOBODY: Lanes = Lanes::Same(0);
pub const EVERYBODY: Lanes = Lanes::Same(1);

impl Lanes {
    pub fn from_fn(count: usize, lane: impl Fn(usize) -> Option<u64>) -> Lanes {
        let all: Rc<[Option<u64>]> = (0..count).map(lane).collect();
        match all.iter().flatten().count() {
            0 => Lanes::Unknown,
            known if known < count => Lanes::Partly(all),
            _ => Lanes::known(all.iter().map(|bits| bits.unwrap_or(0)).collect()),
        }
    }

    pub fn known(all: Rc<[u64]>) -> Lanes {
        if all.iter().all(|&bits| bits == all[0]) { Lanes::Same(all[0]) } else { Lanes::Each(all) }
    }

    #[inline]
    pub fn get(&self, lane: usize) -> Option<u64> {
        match self {
            Lanes::Unknown => None,
            Lanes::Same(bits) => Some(*bits),
            Lanes::Each(all) => Some(all[lane]),
            Lanes::Partly(all) => all[lane],
        }
    }

    fn is_uniform(&self) -> bool {
        matches!(self, Lanes::Unknown | Lanes::Same(_))
    }

    fn spread(&self, count: usize) -> Option<Cow<'_, [u64]>> {
        match self {
            Lanes::Same(bits) => Some(vec![*bits; count].into()),
            Lanes::Each(all) => Some(all[..].into()),
            Lanes::Unknown | Lanes::Partly(_) => None,
        }
    }

    /// Whether a thread is in this set, or may be if that is not known.
    #[inline]
    pub fn has(&self, lane: usize) -> bool {
        self.get(lane) != Some(0)
    }

    /// The threads of this set in which a condition may have a truth value.
    pub fn narrowed(&self, condition: &Lanes, truth: bool, count: usize) -> Lanes {
        let passes = |lane| condition.get(lane) != Some((!truth).into());
        match condition.is_uniform() {
            true if passes(0) => self.clone(),
            true => NOBODY,
            false => {
                Lanes::known((0..count).map(|at| (self.has(at) && passes(at)).into()).collect())
            }
        }
    }

    /// Whether two sets have a thread in common.
    pub fn meets(&self, other: &Lanes, count: usize) -> bool {
        *other != NOBODY && (0..count).any(|lane| self.has(lane) && other.has(lane))
    }

    /// One value in the threads of this set, and another in the rest.
    pub fn choose(&self, inside: &Lanes, outside: &Lanes, count: usize) -> Lanes {
        match self {
            _ if inside == outside => inside.clone(),
            Lanes::Same(0) => outside.clone(),
            Lanes::Same(_) => inside.clone(),
            _ => Lanes::from_fn(count, |at| if self.has(at) { inside } else { outside }.get(at)),
        }
    }

    pub fn union(&self, other: &Lanes, count: usize) -> Lanes {
        match (self, other) {
            (Lanes::Same(0), set) | (set, Lanes::Same(0)) => set.clone(),
            _ => {
                Lanes::known((0..count).map(|at| (self.has(at) || other.has(at)).into()).collect())
            }
        }
    }
}

/// What an instruction that only computes gives in one thread, of whose operands some may be unknown.
fn compute_one(kernel: &Kernel, inst: &Inst, arg: impl Fn(usize) -> Option<u64>) -> Option<u64> {
    let either = |bits: u64| [arg(0), arg(1)].contains(&Some(bits));
    match inst.op {
        Op::Select => match arg(0) {
            Some(bit) => arg(if bit == 1 { 1 } else { 2 }),
            None => arg(1).filter(|_| arg(1) == arg(2)),
        },
        Op::Binary(Binary::And | Binary::Mul) if either(0) => Some(0),
        Op::Binary(Binary::Or) if either(mask(inst.width)) => Some(mask(inst.width)),
        _ if (0..inst.args.len()).any(|position| arg(position).is_none()) => None,
        Op::Pure(function) => {
            let numbers: Vec<u64> = (0..inst.args.len()).filter_map(arg).collect();
            Some(kernel[function].evaluate_exactly(&numbers)? & mask(inst.width))
        }
        _ => kernel.evaluate(inst, |position| arg(position).unwrap_or(0)),
    }
}

/// The same in all threads, by a loop of its own for each operation that most addresses are made of.
fn compute_quickly(kernel: &Kernel, inst: &Inst, args: &[&Lanes], count: usize) -> Option<Lanes> {
    use {Binary::*, Sign::*};
    let (width, from) = (inst.width, kernel[inst.args[0]].width);
    let spread: smallvec::SmallVec<[_; 3]> =
        args.iter().map(|arg| arg.spread(count)).collect::<Option<_>>()?;
    let [a, b, c] = [0, 1, 2].map(|position| &spread[position.min(args.len() - 1)][..]);
    let operands = a.iter().zip(b).zip(c).map(|((&a, &b), &c)| [a, b, c]);
    macro_rules! loops {
        ($($op:expr),*) => {$(
            if inst.op == $op {
                let one = |all: [u64; 3]| $op.evaluate(width, args.len(), |_| from, |at| all[at]);
                return Some(Lanes::known(operands.map(|all| one(all).unwrap_or(0)).collect()));
            }
        )*};
    }
    loops!(Op::Binary(Add), Op::Binary(Sub), Op::Binary(Mul), Op::Binary(Shl), Op::Binary(And));
    loops!(Op::Binary(Or), Op::Binary(Xor), Op::Select, Op::SignExtend, Op::ZeroExtend);
    loops!(Op::Compare(Compare::Less(Signed)), Op::Compare(Compare::Less(Unsigned)));
    loops!(Op::Compare(Compare::Equal), Op::Extract(0));
    None
}

/// What an instruction that only computes gives in each of some threads, and the steps that took.
pub fn compute(kernel: &Kernel, inst: &Inst, args: &[&Lanes], count: usize) -> (Lanes, u64) {
    let one = |lane: usize| compute_one(kernel, inst, |position| args[position].get(lane));
    let absorbs =
        matches!(inst.op, Op::Select | Op::Binary(Binary::And | Binary::Or | Binary::Mul));
    match (inst.op, args) {
        (Op::Select, &[&Lanes::Same(bit), yes, no]) => (if bit == 1 { yes } else { no }.clone(), 2),
        _ if args.iter().all(|arg| arg.is_uniform()) => {
            (one(0).map_or(Lanes::Unknown, Lanes::Same), 3)
        }
        _ if !absorbs && args.contains(&&Lanes::Unknown) => (Lanes::Unknown, 2),
        _ => match compute_quickly(kernel, inst, args, count) {
            Some(result) => (result, 10 + count as u64 / 12),
            None => (Lanes::from_fn(count, one), 10 + 2 * count as u64),
        },
    }
}
