//! Expressions over 32-bit integers, shared and folded as they are built.

use std::ops::Index;

use rustc_hash::FxHashMap;

/// A handle on an expression in [`Exprs`]. Equal handles mean equal expressions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExprId(u32);

/// An operator with C's meaning on `int`, wrapping on overflow. Shift counts are taken modulo 32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Shl,
    Shr,
    BitAnd,
    BitOr,
    BitXor,
    Max,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    /// Evaluates its right side only when the left is true.
    And,
    /// Evaluates its right side only when the left is false.
    Or,
}

impl BinaryOp {
    /// The result, or `None` for a division by zero.
    pub fn apply(self, a: i32, b: i32) -> Option<i32> {
        use BinaryOp::*;
        Some(match self {
            Div | Rem if b == 0 => return None,
            Add => a.wrapping_add(b),
            Sub => a.wrapping_sub(b),
            Mul => a.wrapping_mul(b),
            Div => a.wrapping_div(b),
            Rem => a.wrapping_rem(b),
            Shl => a.wrapping_shl(b as u32),
            Shr => a.wrapping_shr(b as u32),
            BitAnd => a & b,
            BitOr => a | b,
            BitXor => a ^ b,
            Max => a.max(b),
            Eq => (a == b).into(),
            Ne => (a != b).into(),
            Lt => (a < b).into(),
            Le => (a <= b).into(),
            Gt => (a > b).into(),
            Ge => (a >= b).into(),
            And => (a != 0 && b != 0).into(),
            Or => (a != 0 || b != 0).into(),
        })
    }

    /// For a comparison, the one that is true exactly when it is false.
    pub fn negated(self) -> Option<BinaryOp> {
        use BinaryOp::*;
        [(Eq, Ne), (Ne, Eq), (Lt, Ge), (Ge, Lt), (Le, Gt), (Gt, Le)]
            .into_iter()
            .find_map(|(op, negated)| (op == self).then_some(negated))
    }
}

/// One node of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// A number.
    Const(i32),
    /// The value of a cell.
    Cell(usize),
    /// In a condition on a step of [`crate::Rules`]: the value of a cell after the step.
    Next(usize),
    /// An element of the array variable with this number. A bad index is a fault.
    Element(usize, ExprId),
    /// An entry of the constant table with this number. Readers keep the index in range.
    Lookup(usize, ExprId),
    /// The first position in `from..to` of a sorted stretch of a table whose entry is at least `key`.
    #[allow(missing_docs)]
    LowerBound { table: usize, from: ExprId, to: ExprId, key: i32 },
    /// An operator and its two sides.
    Binary(BinaryOp, ExprId, ExprId),
    /// If the first is true the second, else the third.
    Select(ExprId, ExprId, ExprId),
    /// A fault, with the number of [its message](crate::Model::failure).
    Fail(usize),
    /// Which of its choices a transition takes.
    Choice,
    /// For an observer: the label of the step taken, or -1 when a deadlocked system stutters.
    Label,
    /// For an observer: the number of the transition taken, or the count of them for a stutter.
    Step,
}

impl Expr {
    /// The expressions that this one is made of.
    pub fn operands(self) -> impl Iterator<Item = ExprId> {
        match self {
            Expr::Element(_, a) | Expr::Lookup(_, a) => [Some(a), None, None],
            Expr::LowerBound { from: a, to: b, .. } | Expr::Binary(_, a, b) => {
                [Some(a), Some(b), None]
            }
            Expr::Select(a, b, c) => [Some(a), Some(b), Some(c)],
            Expr::Const(_) | Expr::Cell(_) | Expr::Next(_) | Expr::Fail(_) => [None; 3],
            Expr::Choice | Expr::Label | Expr::Step => [None; 3],
        }
        .into_iter()
        .flatten()
    }
}

/// The arena of a model's expressions.
#[derive(Clone, Debug, Default)]
pub struct Exprs {
    /// Each with whether it can fault, and its size.
    nodes: Vec<(Expr, bool, u32)>,
    ids: FxHashMap<Expr, ExprId>,
}

impl Index<ExprId> for Exprs {
    type Output = Expr;

    fn index(&self, id: ExprId) -> &Expr {
        &self.nodes[id.0 as usize].0
    }
}

impl Exprs {
    /// Adds a node as it is.
    pub fn add(&mut self, expr: Expr) -> ExprId {
        if let Some(&id) = self.ids.get(&expr) {
            return id;
        }
        let faults_itself = match expr {
            Expr::Element(..) | Expr::Fail(_) => true,
            Expr::Binary(BinaryOp::Div | BinaryOp::Rem, _, divisor) => {
                self.as_constant(divisor).is_none_or(|divisor| divisor == 0)
            }
            _ => false,
        };
        let can_fault = faults_itself || expr.operands().any(|operand| self.can_fault(operand));
        let id = ExprId(self.nodes.len() as u32);
        let size = expr.operands().map(|operand| self.size(operand)).fold(1, u32::saturating_add);
        self.nodes.push((expr, can_fault, size));
        self.ids.insert(expr, id);
        id
    }

    /// A number.
    pub fn constant(&mut self, value: i32) -> ExprId {
        self.add(Expr::Const(value))
    }

    /// The value, if the expression is a number.
    pub fn as_constant(&self, id: ExprId) -> Option<i32> {
        match self[id] {
            Expr::Const(value) => Some(value),
            _ => None,
        }
    }

    /// Whether the expression holds an index or a division that could go wrong.
    pub fn can_fault(&self, id: ExprId) -> bool {
        self.nodes[id.0 as usize].1
    }

    /// How many nodes the expression would have if none were shared.
    pub fn size(&self, id: ExprId) -> u32 {
        self.nodes[id.0 as usize].2
    }

    /// How many nodes have been made.
    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    /// Visits each node of these expressions once.
    pub fn walk(&self, roots: impl IntoIterator<Item = ExprId>, mut visit: impl FnMut(Expr)) {
        let (mut pending, mut seen) = (Vec::from_iter(roots), rustc_hash::FxHashSet::default());
        while let Some(id) = pending.pop() {
            if seen.insert(id) {
                visit(self[id]);
                pending.extend(self[id].operands());
            }
        }
    }

    /// Whether the expression is always 0 or 1 by its form.
    pub fn is_boolean(&self, id: ExprId) -> bool {
        match self[id] {
            Expr::Const(value) => value == 0 || value == 1,
            Expr::Binary(BinaryOp::BitAnd, _, mask) => self.as_constant(mask) == Some(1),
            Expr::Binary(op, ..) => {
                op.negated().is_some() || matches!(op, BinaryOp::And | BinaryOp::Or)
            }
            _ => false,
        }
    }

    /// `a op b`. Folding never drops or adds a fault.
    pub fn binary(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        use BinaryOp::*;
        let (left, right) = (self.as_constant(a), self.as_constant(b));
        if let Some(value) = left.zip(right).and_then(|(a, b)| op.apply(a, b)) {
            return self.constant(value);
        }
        let decides = |value: i32| (value != 0) == (op == Or);
        match (op, left, right) {
            (And | Or, Some(value), _) if decides(value) => self.constant((op == Or).into()),
            (And | Or, Some(_), _) => self.truth(b),
            (And | Or, _, Some(value)) if !decides(value) => self.truth(a),
            (And | Or, _, Some(_)) if !self.can_fault(a) => self.constant((op == Or).into()),
            (Add, Some(0), _) | (Mul, Some(1), _) => b,
            (Add | Sub | Shl | Shr, _, Some(0)) | (Mul | Div, _, Some(1)) => a,
            (Rem, _, Some(1)) if !self.can_fault(a) => self.constant(0),
            _ => self.add(Expr::Binary(op, a, b)),
        }
    }

    /// `a op b` for a number `b`.
    pub fn with_constant(&mut self, op: BinaryOp, a: ExprId, b: i32) -> ExprId {
        let b = self.constant(b);
        self.binary(op, a, b)
    }

    /// 1 if the expression is not 0, else 0.
    pub fn truth(&mut self, a: ExprId) -> ExprId {
        if self.is_boolean(a) { a } else { self.with_constant(BinaryOp::Ne, a, 0) }
    }

    /// 1 if the expression is 0, else 0.
    pub fn not(&mut self, a: ExprId) -> ExprId {
        match self[a] {
            Expr::Binary(op, a, b) if let Some(negated) = op.negated() => {
                self.binary(negated, a, b)
            }
            _ => self.with_constant(BinaryOp::Eq, a, 0),
        }
    }

    /// `condition ? then : otherwise`.
    pub fn select(&mut self, condition: ExprId, then: ExprId, otherwise: ExprId) -> ExprId {
        match self.as_constant(condition) {
            Some(0) => otherwise,
            Some(_) => then,
            None => self.add(Expr::Select(condition, then, otherwise)),
        }
    }

    /// What a variable of a type holds after the value is stored in it.
    pub fn wrap(&mut self, value: ExprId, domain: crate::Domain) -> ExprId {
        if domain == crate::Domain::INT {
            return value;
        }
        let steps = [
            (BinaryOp::Sub, domain.min),
            (BinaryOp::BitAnd, domain.max - domain.min),
            (BinaryOp::Add, domain.min),
        ];
        steps
            .into_iter()
            .fold(value, |value, (op, constant)| self.with_constant(op, value, constant))
    }

    /// An expression with some parts replaced. `images` also keeps what becomes of the other parts.
    pub fn replace(&mut self, id: ExprId, images: &mut FxHashMap<ExprId, ExprId>) -> ExprId {
        if let Some(&image) = images.get(&id) {
            return image;
        }
        let new: Vec<ExprId> = self[id].operands().map(|it| self.replace(it, images)).collect();
        let image = match self[id] {
            old if old.operands().eq(new.iter().copied()) => id,
            Expr::Binary(op, ..) => self.binary(op, new[0], new[1]),
            Expr::Select(..) => self.select(new[0], new[1], new[2]),
            Expr::Element(variable, _) => self.add(Expr::Element(variable, new[0])),
            Expr::Lookup(table, _) => self.add(Expr::Lookup(table, new[0])),
            Expr::LowerBound { table, key, .. } => {
                self.add(Expr::LowerBound { table, from: new[0], to: new[1], key })
            }
            other => unreachable!("{other:?} has no operands"),
        };
        images.insert(id, image);
        image
    }

    /// The conjunction, evaluated left to right.
    pub fn all(&mut self, parts: &[ExprId]) -> ExprId {
        self.balanced(BinaryOp::And, parts)
    }

    /// The disjunction, evaluated left to right.
    pub fn any(&mut self, parts: &[ExprId]) -> ExprId {
        self.balanced(BinaryOp::Or, parts)
    }

    /// A shallow tree, so that a long list cannot overflow the stack of whoever walks it.
    fn balanced(&mut self, op: BinaryOp, parts: &[ExprId]) -> ExprId {
        match parts {
            [] => self.constant((op == BinaryOp::And).into()),
            &[only] => self.truth(only),
            _ => {
                let (left, right) = parts.split_at(parts.len() / 2);
                let (left, right) = (self.balanced(op, left), self.balanced(op, right));
                self.binary(op, left, right)
            }
        }
    }

    /// The parts of a conjunction, in the order of evaluation.
    pub fn conjuncts(&self, id: ExprId) -> Vec<ExprId> {
        match self[id] {
            Expr::Binary(BinaryOp::And, a, b) => [self.conjuncts(a), self.conjuncts(b)].concat(),
            Expr::Const(1) => Vec::new(),
            _ => vec![id],
        }
    }
}
