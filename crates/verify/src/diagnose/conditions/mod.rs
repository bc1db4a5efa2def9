//! Guesses the conditions that real inputs meet and degenerate ones do not.

mod conventions;
mod limits;
mod offsets;
mod strides;

use kernel::*;

use crate::context::{Alarm, Context};
use crate::findings::FindingKind;
use logic::{Node, Role, Term};

/// A condition in the syntax of `--assume`.
#[derive(Clone)]
pub enum Condition {
    /// A limit on a parameter or on a product of sizes.
    AtMost(String, i128),
    /// That a stride is at least as long as its row, with the terms of the proof that guessed it.
    Stride {
        text: String,
        stride: Term,
        row: Term,
    },
    Other(String),
}

impl PartialEq for Condition {
    fn eq(&self, other: &Condition) -> bool {
        self.to_string() == other.to_string()
    }
}

impl Condition {
    /// A far wider limit, which is enough where the first only kept a counter from wrapping.
    pub fn widened(&self) -> Option<Condition> {
        match self {
            Condition::AtMost(size, ..0x4000_0000) => {
                Some(Condition::AtMost(size.clone(), 1 << 30))
            }
            _ => None,
        }
    }
}

impl std::fmt::Display for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Condition::AtMost(size, limit) => write!(f, "{size} <= {limit}"),
            Condition::Stride { text, .. } | Condition::Other(text) => f.write_str(text),
        }
    }
}

impl From<String> for Condition {
    fn from(text: String) -> Condition {
        Condition::Other(text)
    }
}

/// Conditions, from those that are soonest dropped to those that are last.
#[derive(Default)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn add(&mut self, condition: impl Into<Condition>) {
        let condition = condition.into();
        if !self.0.contains(&condition) {
            self.0.push(condition);
        }
    }
}

/// Reads the alarms of a failed proof.
pub struct Guesser<'c, 's, 'k> {
    cx: &'c mut Context<'s, 'k>,
}

impl<'c, 's, 'k> Guesser<'c, 's, 'k> {
    pub fn new(cx: &'c mut Context<'s, 'k>) -> Self {
        Guesser { cx }
    }
}

/// Whether a kernel reads the third axis only to number its threads or blocks in a row, as libraries
/// do for launches of any shape.
fn only_flattens(kernel: &Kernel, [place, size]: [Special; 2]) -> bool {
    let mut pending: Vec<Value> =
        kernel.values().filter(|&value| kernel[value].op == Op::Special(place)).collect();
    let (mut flattens, users) = (false, kernel.users());
    let is_zero_test = |&test: &Value| {
        kernel[test].op == Op::Compare(Compare::Equal)
            && kernel.constant(kernel[test].args[1]) == Some(0)
    };
    while let Some(value) = pending.pop() {
        for &user in &users[value.index()] {
            let reads_size = || {
                let sources = kernel.slice([user]);
                kernel
                    .values()
                    .any(|source| sources[source.index()] && kernel[source].op == Op::Special(size))
            };
            match kernel[user].op {
                Op::ZeroExtend | Op::SignExtend => pending.push(user),
                Op::Binary(Binary::Mul) if reads_size() => flattens = true,
                // The first thread is the one whose coordinates add up to zero.
                Op::Binary(Binary::Add) if users[user.index()].iter().all(is_zero_test) => {}
                _ => return false,
            }
        }
    }
    flattens
}

impl Guesser<'_, '_, '_> {
    /// Conditions under which the alarms may vanish. Sizes stay below `2^(bits / degree)`.
    pub fn conditions(&mut self, bits: u32) -> Conditions {
        let alarms: Vec<Alarm> =
            self.cx.alarms.iter().filter(|alarm| !alarm.kind.is_note()).take(40).cloned().collect();
        let assumed = self.cx.prover.terms.conjuncts(self.cx.inputs.assumed);
        let roots = alarms
            .iter()
            .flat_map(|alarm| self.cx.prover.terms.conjuncts(alarm.formula))
            .filter(|part| !assumed.contains(part));
        let all = self.cx.prover.terms.subterms(&roots.collect::<Vec<_>>());
        let mut conditions = Conditions::default();
        let (kernel, inputs) = (self.cx.kernel, &self.cx.inputs);
        let levels = [
            ("blockDim", inputs.block, [Special::Thread(2), Special::BlockSize(1)]),
            ("gridDim", inputs.grid, [Special::Block(2), Special::GridSize(1)]),
        ];
        for (name, sizes, _) in levels.into_iter().filter(|level| only_flattens(kernel, level.2)) {
            for axis in (1..3).filter(|&axis| self.cx.prover.terms.constant(sizes[axis]).is_none())
            {
                conditions.add(format!("{name}.{} == 1", AXES[axis]));
            }
        }
        alarms.iter().for_each(|alarm| self.shape_conditions(alarm, &mut conditions));
        let sizes = self.cx.inputs.block.map(|size| self.cx.prover.terms.constant(size).is_some());
        if !sizes[0] && alarms.iter().any(|alarm| alarm.kind == FindingKind::AbsentLane) {
            conditions.add(format!("blockDim.x % {WARP} == 0"));
        }
        if let (Some(most), Some(_), [false, true, true]) =
            (self.cx.kernel.most_threads, self.cx.kernel.protocol(), sizes)
        {
            conditions.add(format!("blockDim.x == {most}"));
        }
        // A pointer that is used whether or not it is null is not meant to be.
        let lost = alarms.iter().filter(|alarm| alarm.kind == FindingKind::Unsupported);
        let lost =
            self.cx.prover.terms.subterms(&lost.map(|alarm| alarm.formula).collect::<Vec<_>>());
        for known in &self.cx.inputs.arguments {
            let terms = &self.cx.prover.terms;
            let tested = |&term: &Term| terms[term] == Node::Zero(known.term);
            if matches!(terms.role(known.term), Some(Role::Base(_))) && lost.iter().any(tested) {
                conditions.add(format!("{} != 0", known.field.name));
            }
        }
        // Halving loops are written for blocks of a power of two.
        let width = self.cx.inputs.block[0];
        if self.cx.prover.terms.constant(width).is_none()
            && all.iter().any(
                |&term| matches!(self.cx.prover.terms[term], Node::Div(halved, _) if halved == width),
            )
        {
            conditions.add("pow2(blockDim.x)".to_owned());
        }
        let is_parameter =
            |term: &Term| self.cx.inputs.arguments.iter().any(|known| known.term == *term);
        let parameters: Vec<Term> = all
            .iter()
            .copied()
            .filter(is_parameter)
            .filter(|&term| self.cx.name_of(term).is_some())
            .collect();
        let degree = all.iter().filter_map(|&term| match &self.cx.prover.terms[term] {
            Node::Product(factors) => {
                let sizes = factors.iter().filter(|factor| parameters.contains(factor)).count();
                Some((sizes + usize::from(sizes < factors.len())) as u32)
            }
            _ => None,
        });
        let degree = degree.max().unwrap_or(1);
        let limit = 1 << (bits / degree).max(6);
        let mut limits = Vec::new();
        for &parameter in &parameters {
            let (name, range) = (
                self.cx.name_of(parameter).unwrap_or_default(),
                self.cx.prover.terms.range(parameter),
            );
            limits.extend(
                (range.low < limit && range.high > limit)
                    .then(|| Condition::AtMost(name.clone(), limit)),
            );
            limits.extend((range.low < 1 && range.high > 1).then(|| format!("{name} >= 1").into()));
        }
        for axis in 0..3 {
            let length =
                self.cx.prover.terms.mul(self.cx.inputs.block[axis], self.cx.inputs.grid[axis]);
            let open = self.cx.prover.terms.constant(self.cx.inputs.grid[axis]).is_none()
                && self.cx.prover.terms.range(length).high > limit;
            let short = self
                .cx
                .spell(length)
                .filter(|_| open && all.contains(&self.cx.inputs.thread[axis + 3]));
            conditions
                .0
                .splice(..0, short.map(|length| Condition::AtMost(length, limit.max(2048))));
        }
        limits.extend(self.counter_starts(&alarms).into_iter().map(Condition::from));
        limits.extend(self.element_limits(&alarms, limit).into_iter().map(Condition::from));
        limits.extend(self.volumes(&all, &parameters, 1 << bits));
        limits.into_iter().for_each(|limit| conditions.add(limit));
        conditions
    }

    /// Conditions that the form of an offset suggests.
    fn shape_conditions(&mut self, alarm: &Alarm, conditions: &mut Conditions) {
        let kernel = self.cx.kernel;
        let (Some(region), false) = (alarm.region, alarm.offsets.is_empty()) else { return };
        let (offset, guard) = alarm.offsets[0];
        let explained = self.table_conditions(alarm, conditions);
        for term in self
            .cx
            .prover
            .terms
            .subterms(&alarm.offsets.iter().map(|pair| pair.0).collect::<Vec<_>>())
        {
            let Some((source, bytes)) = self.cx.prover.terms.role(term).and_then(Role::contents)
            else {
                continue;
            };
            let (name, target) = (&kernel[source].name, &kernel[region]);
            let plain = name.chars().all(|c| c.is_alphanumeric() || "_.".contains(c))
                && !matches!(kernel[source].element().kind, Kind::Float | Kind::Struct(_));
            if !plain || kernel.written()[source.index()] || explained.contains(&source) {
                continue;
            } else if alarm.kind == FindingKind::Race && bytes >= 4 {
                // An array that also bounds the index, as row pointers do, is meant to ascend.
                let terms = &self.cx.prover.terms;
                let reads = terms
                    .subterms(&[guard])
                    .into_iter()
                    .filter(|&other| terms.role(other) == terms.role(term));
                conditions.add(format!(
                    "{}({name})",
                    if reads.count() > 1 { "sorted" } else { "distinct" }
                ));
            } else if let Some(size) =
                target.bytes.filter(|_| alarm.kind == FindingKind::OutOfBounds)
            {
                conditions
                    .add(format!("range({name}, 0, {})", size / target.element().bytes.max(1)));
            }
        }
        let (sums, terms) = (self.sums(offset), &mut self.cx.prover.terms);
        // A block fits the tile that the kernel declares, or that it steps by.
        for axis in (0..3).filter(|&axis| terms.constant(self.cx.inputs.block[axis]).is_none()) {
            let thread = self.cx.inputs.thread[axis];
            for &sum in &sums {
                let (parts, _) = terms.parts(sum);
                let Some(step) =
                    parts.iter().find(|part| part.0 == thread).map(|part| part.1.abs())
                else {
                    continue;
                };
                let wider =
                    parts.iter().map(|part| part.1.abs()).filter(|&other| other > step).min();
                let extent = wider.or(kernel[region].bytes.map(i128::from)).map(|room| room / step);
                if let Some(extent) = extent.filter(|extent| (4..1024).contains(extent)) {
                    conditions.add(format!("blockDim.{} <= {extent}", AXES[axis]));
                }
            }
        }
        let bytes = kernel[alarm.insts[0]].op.access().map_or(1, |access| access.bytes);
        self.strides(offset, guard, bytes.into()).into_iter().for_each(|more| conditions.add(more));
    }

    fn sums(&self, offset: Term) -> Vec<Term> {
        let terms = &self.cx.prover.terms;
        terms
            .subterms(&[offset])
            .into_iter()
            .filter(|&term| matches!(terms[term], Node::Sum(..)))
            .collect()
    }

    /// A term over inputs that a guard keeps a column below.
    fn guarded_length(&mut self, column: Term, guard: Term) -> Option<Term> {
        for test in self.cx.prover.terms.conjuncts(guard) {
            if let Node::NonNegative(gap) = self.cx.prover.terms[test] {
                let bound = self.cx.prover.terms.combine(&[(gap, 1), (column, 1)], 1);
                if self.cx.spell(bound).is_some()
                    && self.cx.prover.terms.range(bound).high < 1 << 65
                    && self.cx.prover.terms.constant(column).is_none()
                    && self.cx.prover.terms.constant(bound).is_none_or(|bound| bound < 1 << 24)
                {
                    return Some(bound);
                }
            }
        }
        None
    }

    /// A term over inputs that a column is less than: from its guard, else from the launch.
    pub fn row_length(&mut self, column: Term, guard: Term) -> Option<Term> {
        if let Node::Mod(_, divisor) = self.cx.prover.terms[column] {
            return Some(divisor);
        }
        if let Node::Div(..) = self.cx.prover.terms[column] {
            let (mark, terms) = (self.cx.prover.terms.mark(), &mut self.cx.prover.terms);
            terms.assume(guard);
            let limits = terms.limits(column, true);
            terms.restore(mark);
            if let Some(last) = limits.into_iter().find(|&last| self.cx.spell(last).is_some()) {
                return Some(self.cx.prover.terms.offset(last, 1));
            }
        }
        if let Some(bound) = self.guarded_length(column, guard) {
            return Some(bound);
        }
        let sizes = [self.cx.inputs.block, self.cx.inputs.grid].concat();
        let terms = &mut self.cx.prover.terms;
        // Blocks that each take a slice of a row cover as much as the grid has slices.
        for axis in (3..6)
            .filter(|&axis| terms.constant(self.cx.inputs.thread[axis]).is_none())
            .collect::<Vec<_>>()
        {
            let slices = terms
                .parts(column)
                .0
                .into_iter()
                .filter(|part| terms.factors(part.0).contains(&self.cx.inputs.thread[axis]));
            let slices = terms.combine(&slices.collect::<Vec<_>>(), 0);
            if terms.constant(slices).is_none() {
                return Some(terms.replace(slices, &[(self.cx.inputs.thread[axis], sizes[axis])]));
            }
        }
        let last: Vec<_> =
            (0..6).filter(|&axis| terms.constant(self.cx.inputs.thread[axis]).is_none()).collect();
        let last: Vec<_> = last
            .into_iter()
            .map(|axis| (self.cx.inputs.thread[axis], terms.offset(sizes[axis], -1)))
            .collect();
        let greatest = terms.replace(column, &last);
        Some(terms.offset(greatest, 1))
    }
}
