//! Values in a simulation: numbers where they are known, else terms or bare names.

use kernel::interpret::{Launch, Layout, coordinates};
use kernel::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Simulator;
use super::plan::{DECIDE, GUARD, MEASURE, NAME, PLACE};
use logic::{FALSE, Range, Role, TRUE, Term};

/// Equal words are equal values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Word {
    Known(u64),
    Term(Term),
    Name(u64),
}

pub type Operands = SmallVec<[Word; 4]>;

/// The words that have been made.
#[derive(Default)]
pub struct Words {
    count: u64,
    /// The name of each operation on words, by its width.
    names: FxHashMap<(Op, u8, Operands), Word>,
    /// The variable that stands for a name.
    variables: FxHashMap<u64, Term>,
    /// The votes that make up a ballot, for the lanes whose bits may be set.
    pub ballots: FxHashMap<Word, Vec<(usize, Word)>>,
    /// What an instruction makes of terms, on the current path.
    pub results: FxHashMap<(Value, Operands), Word>,
}

impl Word {
    pub fn known(self) -> Option<u64> {
        if let Word::Known(bits) = self { Some(bits) } else { None }
    }
}

impl Words {
    pub fn fresh(&mut self) -> Word {
        self.count += 1;
        Word::Name(self.count)
    }

    pub fn name(&mut self, op: Op, width: u8, operands: Operands) -> Word {
        let fresh = self.fresh();
        *self.names.entry((op, width, operands)).or_insert(fresh)
    }

    pub fn len(&self) -> usize {
        self.names.len() + self.results.len()
    }
}

/// The coordinates of each thread that is simulated: within its block, and its block's in the cluster.
pub fn threads(kernel: &Kernel, launch: Launch) -> Vec<[[u32; 3]; 2]> {
    let of_block = |block| coordinates(launch.block).map(move |thread| [thread, block]);
    coordinates(kernel.cluster_sizes()).flat_map(of_block).collect()
}

impl Simulator<'_, '_> {
    pub fn term(&mut self, word: Word, width: u8) -> Term {
        let terms = &mut self.prover.terms;
        let number = match word {
            Word::Term(term) => return term,
            Word::Known(bits) if width == 1 => return if bits == 1 { TRUE } else { FALSE },
            Word::Known(bits) => return terms.int(Sign::Signed.read(bits, width)),
            Word::Name(name) => *self.words.variables.entry(name).or_insert_with(|| {
                let sign = if width == 1 { Sign::Unsigned } else { Sign::Signed };
                terms.variable(Role::Unknown, Range::of_type(sign, width))
            }),
        };
        terms.as_word(number, width)
    }

    /// The term of a name, which lies in a range.
    pub fn within(&mut self, word: Word, range: Range) -> Word {
        let (Word::Name(name), terms) = (word, &mut self.prover.terms) else { return word };
        Word::Term(
            *self
                .words
                .variables
                .entry(name)
                .or_insert_with(|| terms.variable(Role::Unknown, range)),
        )
    }

    pub fn word(&mut self, term: Term, width: u8) -> Word {
        let terms = &mut self.prover.terms;
        let term = match width {
            1 if self.state.path.contains(&term) => TRUE,
            1 if self.state.path.contains(&terms.not(term)) => FALSE,
            1 => terms.decide(term),
            _ => term,
        };
        match term {
            TRUE | FALSE => Word::Known((term == TRUE).into()),
            _ if width == 1 => Word::Term(term),
            _ => terms
                .range(term)
                .single()
                .map_or(Word::Term(term), |value| Word::Known(value as u64 & mask(width))),
        }
    }

    fn leaf(&mut self, op: Op, width: u8, tid: usize) -> Word {
        let ([thread, member], inputs, terms) =
            (self.coordinates[tid], &mut *self.inputs, &mut self.prover.terms);
        let kernel = self.plan.kernel;
        let term = match op {
            Op::Const(bits) => return Word::Known(bits),
            Op::Special(Special::Thread(axis)) => {
                return Word::Known(thread[usize::from(axis)].into());
            }
            Op::Special(Special::Lane) => {
                return Word::Known((tid % self.size % WARP as usize) as u64);
            }
            Op::Address(region)
                if matches!(kernel[region].space, Space::Shared | Space::Private) =>
            {
                return Word::Known(self.layout.base(region));
            }
            Op::Address(region) => inputs.base(region, None, terms),
            Op::Parameter(index, offset) => inputs.parameter(index, offset, width, terms),
            Op::Special(Special::BlockSize(axis)) => inputs.block[usize::from(axis)],
            Op::Special(Special::GridSize(axis)) => inputs.grid[usize::from(axis)],
            Op::Special(Special::Block(axis)) => {
                let (axis, own) = (usize::from(axis), inputs.thread[3 + usize::from(axis)]);
                let size = kernel.cluster_sizes()[axis].into();
                let cluster = terms.div_by(own, size);
                terms.combine(&[(cluster, size)], member[axis].into())
            }
            _ => return self.words.name(op, width, Operands::new()),
        };
        self.word(term, width)
    }

    /// The value of an instruction that only computes.
    #[inline]
    pub fn evaluate(&mut self, value: Value, tid: usize, registers: &[Word]) -> Word {
        let (kernel, slots) = (self.plan.kernel, &self.plan.slots);
        let inst = &kernel[value];
        let operand = |arg: &Value| registers.get(slots[arg.index()] as usize).copied();
        if let Op::Const(bits) = inst.op {
            return Word::Known(bits);
        }
        let mut numbers = [0; 8];
        let all_known = inst.args.len() <= numbers.len()
            && inst.args.iter().zip(&mut numbers).all(|(arg, number)| {
                operand(arg).and_then(Word::known).map(|bits| *number = bits).is_some()
            });
        if all_known && let Some(bits) = kernel.evaluate(inst, |position| numbers[position]) {
            return Word::Known(bits);
        }
        match inst.op {
            op if op.is_leaf() => self.leaf(op, inst.width, tid),
            // Sizes are found by a run in which tensor copies move nothing.
            Op::Pure(function) if kernel[function].kind == FunctionKind::BoxBytes => Word::Known(0),
            Op::Remote if all_known => Word::Known(Layout::remote(numbers[0], numbers[1])),
            Op::Pure(function)
                if all_known
                    && let Some(bits) =
                        kernel[function].evaluate_exactly(&numbers[..inst.args.len()]) =>
            {
                Word::Known(bits & mask(inst.width))
            }
            _ => {
                let operands = inst.args.iter().filter_map(operand).collect();
                self.evaluate_unknown(value, operands)
            }
        }
    }

    fn evaluate_unknown(&mut self, value: Value, mut operands: Operands) -> Word {
        let (kernel, uses) = (self.plan.kernel, self.plan.uses[value.index()]);
        let Inst { op, width, ref args, .. } = kernel[value];
        let (zero, ones) = (Word::Known(0), Word::Known(mask(width)));
        match (op, &operands[..]) {
            (Op::Select, &[Word::Known(bit), yes, no]) => return if bit == 1 { yes } else { no },
            (Op::Select, &[_, yes, no]) if yes == no => return yes,
            (Op::Binary(Binary::And | Binary::Mul), both) if both.contains(&zero) => return zero,
            (Op::Binary(Binary::Or), both) if both.contains(&ones) => return ones,
            (Op::Binary(Binary::And), &[own, other] | &[other, own]) if own == ones => {
                return other;
            }
            (Op::Binary(Binary::Or), &[own, other] | &[other, own]) if own == zero => return other,
            _ => {}
        }
        if uses & MEASURE != 0
            && let Some(word) = self.count_votes(value, &operands)
        {
            return word;
        }
        let (terms, horizon) = (&self.prover.terms, self.inputs.horizon);
        let counts =
            |word: &Word| matches!(*word, Word::Term(term) if !terms.ends_by(term, horizon));
        let uniform = self.plan.is_uniform(self.plan.uniformity.of(value));
        // A term for each thread is only worth making where a loop's counter may cancel out.
        let hopeful = !operands.iter().any(|word| matches!(word, Word::Name(_)))
            && (uniform && uses & (GUARD | PLACE) != 0
                || uses & PLACE != 0 && operands.iter().any(counts));
        if (uses & (DECIDE | MEASURE) != 0 || hopeful) && !matches!(op, Op::Pure(_) | Op::Remote) {
            if let Some(&word) = self.words.results.get(&(value, operands.clone())) {
                return word;
            }
            let terms: SmallVec<[Term; 4]> = operands
                .iter()
                .zip(args)
                .map(|(&word, &arg)| self.term(word, kernel[arg].width))
                .collect();
            let divides = matches!(op, Op::Binary(Binary::Div(_) | Binary::Rem(_)));
            let undefined = divides.then(|| self.words.name(op, width, operands.clone()));
            let undefined = undefined.map(|name| self.term(name, width));
            if let Some(term) = self.prover.terms.operation(kernel, value, &terms, undefined) {
                let word = self.word(term, width);
                self.words.results.insert((value, operands), word);
                return word;
            }
        }
        if uses & (NAME | DECIDE | MEASURE) == 0 {
            return self.words.fresh();
        }
        let commutes = match op {
            Op::Binary(op) => op.commutes(),
            Op::Pure(function) => kernel[function].commutes,
            _ => false,
        };
        if commutes {
            operands.sort_unstable();
        }
        // The same bits mean something else at another width.
        operands.extend(args.iter().map(|&arg| Word::Known(kernel[arg].width.into())));
        self.words.name(op, width, operands)
    }
}
