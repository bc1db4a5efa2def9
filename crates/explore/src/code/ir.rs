//! Operations on packed words: what both engines' code is printed from.
//!
//! Pure values are shared and folded as they are built, and are computed only where a statement
//! first needs them. Truth values are 0 or 1, as `I32`.

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    I32,
    I64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub usize);

/// A variable that statements assign. It starts at 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Var(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// The words of the state that is being expanded.
    State,
    /// The words that the function fills in, and the only memory that changes.
    Output,
    /// The constant table of `I32`.
    Ints,
    /// The constant table of `I64`.
    Words,
}

/// A shift's count is an `I32` below the width. A divisor is never 0, nor -1 with the least dividend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    And,
    Or,
    Xor,
    Shl,
    ShrSigned,
    Shr,
    Eq,
    Ne,
    LessSigned,
    Less,
}

impl Binary {
    pub fn compares(self) -> bool {
        matches!(self, Binary::Eq | Binary::Ne | Binary::LessSigned | Binary::Less)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Const(u64),
    /// One of the function's three `I32` arguments.
    Argument(usize),
    Get(Var),
    Load(Memory, Value),
    Binary(Binary, Value, Value),
    Select(Value, Value, Value),
    /// To the other type, by cutting or by filling with zeros.
    Convert(Value),
    /// Of an `I64` that is not 0.
    TrailingZeros(Value),
    /// Of an `I64`.
    CountOnes(Value),
}

impl Op {
    /// The same operation on other operands.
    pub fn map(self, mut new: impl FnMut(Value) -> Value) -> Op {
        match self {
            Op::Const(_) | Op::Argument(_) | Op::Get(_) => self,
            Op::Load(memory, a) => Op::Load(memory, new(a)),
            Op::Convert(a) => Op::Convert(new(a)),
            Op::TrailingZeros(a) => Op::TrailingZeros(new(a)),
            Op::CountOnes(a) => Op::CountOnes(new(a)),
            Op::Binary(op, a, b) => Op::Binary(op, new(a), new(b)),
            Op::Select(a, b, c) => Op::Select(new(a), new(b), new(c)),
        }
    }

    fn operands(self) -> impl Iterator<Item = Value> {
        match self {
            Op::Const(_) | Op::Argument(_) | Op::Get(_) => [None; 3],
            Op::Load(_, a) | Op::Convert(a) | Op::TrailingZeros(a) | Op::CountOnes(a) => {
                [Some(a), None, None]
            }
            Op::Binary(_, a, b) => [Some(a), Some(b), None],
            Op::Select(a, b, c) => [Some(a), Some(b), Some(c)],
        }
        .into_iter()
        .flatten()
    }
}

pub type Block = Vec<Statement>;

#[derive(Clone, Debug)]
pub enum Statement {
    /// Computes a value, for the rest of this block. Constants are never computed.
    Let(Value),
    Set(Var, Value),
    /// Writes a word of the output.
    Store(Value, Value),
    /// Raises a word that outlasts the call, and is numbered as the output is, to an unsigned `I32`.
    Peak(usize, Value),
    If(Value, Block),
    /// Runs the block that lists the value, if any does.
    Switch(Value, Vec<(Vec<u32>, Block)>),
    Loop(Block),
    /// Leaves the innermost loop if the value is true. It never stands within a switch.
    BreakIf(Value),
}

#[derive(Clone, Debug)]
pub struct Function {
    pub values: Vec<(Op, Type)>,
    pub vars: Vec<Type>,
    pub body: Block,
    /// An `I64`, computed by the end of the body.
    pub result: Value,
}

#[derive(Default)]
pub struct Builder {
    values: Vec<(Op, Type)>,
    shared: FxHashMap<(Op, Type), Value>,
    vars: Vec<Type>,
    block: Block,
    is_computed: Vec<bool>,
    computed: Vec<Value>,
}

impl Builder {
    pub fn finish(mut self, result: Value) -> Function {
        self.compute(result);
        Function { values: self.values, vars: self.vars, body: self.block, result }
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.values[value.0].1
    }

    pub fn op_of(&self, value: Value) -> Op {
        self.values[value.0].0
    }

    /// An operation that was made before, with other operands of the same types.
    pub fn repeat_op(&mut self, op: Op, ty: Type) -> Value {
        match op {
            Op::Get(_) | Op::Load(Memory::Output, _) => self.read(op, ty),
            _ => self.pure(op, ty),
        }
    }

    pub fn as_constant(&self, value: Value) -> Option<u64> {
        match self.values[value.0].0 {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    fn fresh(&mut self, op: Op, ty: Type) -> Value {
        self.values.push((op, ty));
        self.is_computed.push(matches!(op, Op::Const(_)));
        Value(self.values.len() - 1)
    }

    fn pure(&mut self, op: Op, ty: Type) -> Value {
        self.shared.get(&(op, ty)).copied().unwrap_or_else(|| {
            let value = self.fresh(op, ty);
            self.shared.insert((op, ty), value);
            value
        })
    }

    /// A read of something that changes, which must happen here and now.
    fn read(&mut self, op: Op, ty: Type) -> Value {
        let value = self.fresh(op, ty);
        self.compute(value);
        value
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.pure(Op::Const(if ty == Type::I32 { bits as u32 as u64 } else { bits }), ty)
    }

    pub fn int(&mut self, value: impl TryInto<i64>) -> Value {
        self.constant(Type::I32, value.try_into().unwrap_or(i64::MAX) as u64)
    }

    pub fn word(&mut self, bits: u64) -> Value {
        self.constant(Type::I64, bits)
    }

    pub fn argument(&mut self, position: usize) -> Value {
        self.pure(Op::Argument(position), Type::I32)
    }

    pub fn load(&mut self, memory: Memory, index: Value) -> Value {
        match memory {
            Memory::Output => self.read(Op::Load(memory, index), Type::I64),
            Memory::Ints => self.pure(Op::Load(memory, index), Type::I32),
            Memory::State | Memory::Words => self.pure(Op::Load(memory, index), Type::I64),
        }
    }

    /// Loads from `offset + index`.
    pub fn load_at(&mut self, memory: Memory, offset: usize, index: Value) -> Value {
        let index = self.with(Binary::Add, index, offset as u64);
        self.load(memory, index)
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        use Binary::*;
        let ty = self.type_of(a);
        let ones = if ty == Type::I32 { u32::MAX.into() } else { u64::MAX };
        let result = if op.compares() { Type::I32 } else { ty };
        match (op, self.as_constant(a), self.as_constant(b)) {
            (_, Some(a), Some(b)) => self.constant(result, fold(op, ty, a, b)),
            (Add | Mul | And | Or | Xor | Eq | Ne, Some(_), None) => self.binary(op, b, a),
            (Add | Sub | Or | Xor | Shl | Shr | ShrSigned, _, Some(0))
            | (Mul | Div, _, Some(1)) => a,
            (Mul | And, _, Some(0)) => b,
            (Shl | Shr, Some(0), _) => a,
            (And, _, Some(mask)) if mask == ones || mask == 1 && self.is_truth(a) => a,
            (Ne, _, Some(0)) if self.is_truth(a) => a,
            (Mul, _, Some(factor)) if factor.is_power_of_two() => {
                self.with(Shl, a, factor.ilog2().into())
            }
            _ => self.pure(Op::Binary(op, a, b), result),
        }
    }

    /// `a op constant`.
    pub fn with(&mut self, op: Binary, a: Value, constant: u64) -> Value {
        let shifts = matches!(op, Binary::Shl | Binary::Shr | Binary::ShrSigned);
        let b = self.constant(if shifts { Type::I32 } else { self.type_of(a) }, constant);
        self.binary(op, a, b)
    }

    fn is_truth(&self, value: Value) -> bool {
        matches!(self.values[value.0].0, Op::Binary(op, _, mask)
            if op.compares() || op == Binary::And && self.as_constant(mask) == Some(1))
    }

    pub fn or(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Or, a, b)
    }

    pub fn and(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::And, a, b)
    }

    pub fn and_not(&mut self, a: Value, b: Value) -> Value {
        let others = self.with(Binary::Xor, b, u64::MAX);
        self.and(a, others)
    }

    pub fn is_zero(&mut self, a: Value) -> Value {
        self.with(Binary::Eq, a, 0)
    }

    /// Whether any of these words is not 0.
    pub fn any(&mut self, words: &[Value]) -> Value {
        let zero = self.word(0);
        let all = words.iter().fold(zero, |all, &word| self.or(all, word));
        self.with(Binary::Ne, all, 0)
    }

    pub fn count_ones(&mut self, words: &[Value]) -> Value {
        let zero = self.int(0);
        words.iter().fold(zero, |sum, &word| {
            let ones = self.pure(Op::CountOnes(word), Type::I32);
            self.binary(Binary::Add, sum, ones)
        })
    }

    pub fn trailing_zeros(&mut self, word: Value) -> Value {
        self.pure(Op::TrailingZeros(word), Type::I32)
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        match self.as_constant(condition) {
            Some(0) => otherwise,
            None if then != otherwise => {
                self.pure(Op::Select(condition, then, otherwise), self.type_of(then))
            }
            _ => then,
        }
    }

    /// `index` if it is below `length`, else 0: an index that is safe to load from in any state.
    pub fn clamp(&mut self, index: Value, length: usize) -> Value {
        let (inside, zero) = (self.with(Binary::Less, index, length as u64), self.int(0));
        self.select(inside, index, zero)
    }

    pub fn convert(&mut self, a: Value, ty: Type) -> Value {
        match self.as_constant(a) {
            Some(bits) => self.constant(ty, bits),
            None if self.type_of(a) == ty => a,
            None => self.pure(Op::Convert(a), ty),
        }
    }

    /// An `I32` as the bits of a word from `shift` up.
    pub fn placed(&mut self, a: Value, shift: u32) -> Value {
        let wide = self.convert(a, Type::I64);
        self.with(Binary::Shl, wide, shift.into())
    }

    pub fn var(&mut self, initial: Value) -> Var {
        self.vars.push(self.type_of(initial));
        let var = Var(self.vars.len() - 1);
        self.set(var, initial);
        var
    }

    pub fn get(&mut self, var: Var) -> Value {
        self.read(Op::Get(var), self.vars[var.0])
    }

    pub fn set(&mut self, var: Var, value: Value) {
        self.compute(value);
        self.block.push(Statement::Set(var, value));
    }

    /// `var |= value`.
    pub fn set_bits(&mut self, var: Var, value: Value) {
        if self.as_constant(value) != Some(0) {
            let old = self.get(var);
            let new = self.or(old, value);
            self.set(var, new);
        }
    }

    pub fn store(&mut self, index: Value, value: Value) {
        self.compute(index);
        self.compute(value);
        self.block.push(Statement::Store(index, value));
    }

    pub fn raise_peak(&mut self, word: usize, value: Value) {
        self.compute(value);
        self.block.push(Statement::Peak(word, value));
    }

    pub fn break_if(&mut self, condition: Value) {
        self.compute(condition);
        self.block.push(Statement::BreakIf(condition));
    }

    pub fn when(&mut self, condition: Value, body: impl FnOnce(&mut Builder)) {
        self.compute(condition);
        let body = self.nested(body);
        self.block.push(Statement::If(condition, body));
    }

    pub fn repeat(&mut self, body: impl FnOnce(&mut Builder)) {
        let body = self.nested(body);
        self.block.push(Statement::Loop(body));
    }

    pub fn switch<T>(
        &mut self,
        on: Value,
        cases: impl IntoIterator<Item = (Vec<u32>, T)>,
        mut body: impl FnMut(&mut Builder, T),
    ) {
        self.compute(on);
        let blocks =
            cases.into_iter().map(|(labels, case)| (labels, self.nested(|b| body(b, case))));
        let blocks = blocks.collect();
        self.switch_blocks(on, blocks);
    }

    /// The blocks come from [`Builder::nested`], called in the present block.
    pub fn switch_blocks(&mut self, on: Value, mut blocks: Vec<(Vec<u32>, Block)>) {
        self.compute(on);
        blocks.retain(|(_, block)| !block.is_empty());
        if !blocks.is_empty() {
            self.block.push(Statement::Switch(on, blocks));
        }
    }

    pub fn nested(&mut self, body: impl FnOnce(&mut Builder)) -> Block {
        let (outer, mark) = (std::mem::take(&mut self.block), self.computed.len());
        body(self);
        for value in self.computed.drain(mark..) {
            self.is_computed[value.0] = false;
        }
        std::mem::replace(&mut self.block, outer)
    }

    /// How many operations these values would take here, counted up to `limit`.
    pub fn pending_cost(&self, roots: &[Value], limit: usize) -> usize {
        let (mut pending, mut counted) = (roots.to_vec(), Vec::new());
        while counted.len() < limit
            && let Some(value) = pending.pop()
        {
            if !self.is_computed[value.0] && !counted.contains(&value) {
                counted.push(value);
                pending.extend(self.values[value.0].0.operands());
            }
        }
        counted.len()
    }

    /// Emits what `root` needs and the enclosing blocks have not computed. Chains can be long, so
    /// this does not recurse.
    pub fn compute(&mut self, root: Value) {
        let mut pending = vec![root];
        while let Some(&value) = pending.last() {
            if self.is_computed[value.0] {
                pending.pop();
            } else if let Some(operand) =
                self.values[value.0].0.operands().find(|operand| !self.is_computed[operand.0])
            {
                let changes =
                    matches!(self.values[operand.0].0, Op::Get(_) | Op::Load(Memory::Output, _));
                assert!(!changes, "a read is used outside the block that made it");
                pending.push(operand);
            } else {
                self.is_computed[value.0] = true;
                self.computed.push(value);
                self.block.push(Statement::Let(value));
            }
        }
    }
}

fn fold(op: Binary, ty: Type, a: u64, b: u64) -> u64 {
    let signed = |bits: u64| if ty == Type::I32 { bits as i32 as i64 } else { bits as i64 };
    match op {
        Binary::Add => a.wrapping_add(b),
        Binary::Sub => a.wrapping_sub(b),
        Binary::Mul => a.wrapping_mul(b),
        Binary::Div => (signed(a) / signed(b)) as u64,
        Binary::Rem => (signed(a) % signed(b)) as u64,
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shl => a << b,
        Binary::ShrSigned => (signed(a) >> b) as u64,
        Binary::Shr => a >> b,
        Binary::Eq => (a == b).into(),
        Binary::Ne => (a != b).into(),
        Binary::LessSigned => (signed(a) < signed(b)).into(),
        Binary::Less => (a < b).into(),
    }
}
