//! One transition or expression, run on intervals.

use std::ops::Range;

use model::{BinaryOp, Effect, Expr, ExprId, Model, Role};

use super::Interval;

/// Runs on the ranges that it is given, noting what is read and written and whether a fault can occur.
pub struct Evaluator<'a> {
    model: &'a Model,
    /// The range of each cell. Changes are logged, so that they can be undone.
    pub ranges: Vec<Interval>,
    undo: Vec<(usize, Interval)>,
    table_ranges: Vec<Interval>,
    /// Set within [`Evaluator::assume`], which would take exponential time if it nested.
    assuming: bool,
    pub reads: Vec<Range<usize>>,
    /// Each store: the cells that it may go to, and the values that it may put there.
    pub writes: Vec<(Range<usize>, Interval)>,
    pub may_fault: bool,
}

impl<'a> Evaluator<'a> {
    pub fn new(model: &'a Model) -> Evaluator<'a> {
        let around = |table: &Vec<i32>| Interval::around(table.iter().map(|&value| value.into()));
        Evaluator {
            model,
            ranges: model.initial.iter().map(|&value| Interval::point(value)).collect(),
            undo: Vec::new(),
            table_ranges: model.tables.iter().map(around).collect(),
            assuming: false,
            reads: Vec::new(),
            writes: Vec::new(),
            may_fault: false,
        }
    }

    /// Undoes every change, and forgets what was noted.
    pub fn reset(&mut self) {
        self.undo_to(0);
        self.reads.clear();
        self.writes.clear();
        self.may_fault = false;
    }

    fn undo_to(&mut self, mark: usize) {
        for (cell, range) in self.undo.drain(mark..).rev() {
            self.ranges[cell] = range;
        }
    }

    pub fn set(&mut self, cell: usize, range: Interval) {
        self.undo.push((cell, std::mem::replace(&mut self.ranges[cell], range)));
    }

    /// Evaluates a condition and keeps to the states where it is true. False if there are none.
    pub fn require(&mut self, condition: ExprId) -> bool {
        self.value(condition).only() != Some(0) && self.assume(condition, true)
    }

    /// Carries out a store. False if it always faults.
    pub fn store(&mut self, effect: Effect) -> bool {
        let mut value = self.value(effect.value);
        let cells = self.cells(effect.target);
        if cells.is_empty() {
            return false;
        }
        let variable = self.model.variable_of(cells.start);
        if !Interval::from(variable.domain).covers(value) {
            self.may_fault |= self.model.overflow_is_fault;
            value = value
                .only()
                .map_or(variable.domain.into(), |only| Interval::point(variable.domain.wrap(only)));
        }
        let unchanged =
            cells.len() == 1 && value.only().is_some() && self.ranges[cells.start] == value;
        match (variable.role, unchanged) {
            (Role::Temporary, _) => {}
            // It changes nothing only for as long as nobody else writes the cell.
            (_, true) => self.reads.push(cells.clone()),
            (_, false) => self.writes.push((cells.clone(), value)),
        }
        for cell in cells.clone() {
            self.set(cell, if cells.len() == 1 { value } else { self.ranges[cell].join(value) });
        }
        true
    }

    fn cells(&mut self, place: ExprId) -> Range<usize> {
        match self.model.exprs[place] {
            Expr::Cell(cell) => cell..cell + 1,
            Expr::Element(variable, index) => {
                let (all, index) = (&self.model.variables[variable].cells, self.value(index));
                let valid = Interval { low: 0, high: all.len() as i64 - 1 };
                self.may_fault |= !valid.covers(index);
                index.meet(valid).map_or(0..0, |at| {
                    all.start + at.low as usize..all.start + at.high as usize + 1
                })
            }
            other => unreachable!("{other:?} is not a place"),
        }
    }

    pub fn value(&mut self, expr: ExprId) -> Interval {
        match self.model.exprs[expr] {
            Expr::Const(value) => Interval::point(value),
            Expr::Cell(_) | Expr::Element(..) => {
                let cells = self.cells(expr);
                let Some(range) = self.ranges[cells.clone()].iter().copied().reduce(Interval::join)
                else {
                    return Interval::point(0);
                };
                if self.model.variable_of(cells.start).role != Role::Temporary {
                    self.reads.push(cells);
                }
                range
            }
            Expr::Lookup(table, index) => {
                self.value(index);
                self.table_ranges[table]
            }
            Expr::LowerBound { from, to, .. } => self.value(from).join(self.value(to)),
            Expr::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) => {
                let goes_on = op == BinaryOp::And;
                let left = self.value(a);
                let stops = can_be(left, !goes_on).then_some(Interval::point((!goes_on).into()));
                let right = self
                    .value_if(a, left, goes_on, b)
                    .map(|b| Interval::binary(BinaryOp::Ne, b, Interval::point(0)));
                stops.into_iter().chain(right).reduce(Interval::join).unwrap_or(Interval::BOOLEAN)
            }
            Expr::Binary(op, a, b) => {
                let (a, b) = (self.value(a), self.value(b));
                self.may_fault |= matches!(op, BinaryOp::Div | BinaryOp::Rem) && b.contains(0);
                Interval::binary(op, a, b)
            }
            Expr::Select(condition, then, otherwise) => {
                let known = self.value(condition);
                let arms = [(true, then), (false, otherwise)]
                    .map(|(truth, arm)| self.value_if(condition, known, truth, arm));
                arms.into_iter().flatten().reduce(Interval::join).unwrap_or(Interval::ANY)
            }
            Expr::Fail(_) => {
                self.may_fault = true;
                Interval::point(0)
            }
            Expr::Choice | Expr::Step => Interval { low: 0, high: i32::MAX.into() },
            Expr::Label | Expr::Next(_) => Interval::ANY,
        }
    }

    /// The value of `expr` in the states where `condition`, whose range is `known`, is `truth`.
    fn value_if(
        &mut self,
        condition: ExprId,
        known: Interval,
        truth: bool,
        expr: ExprId,
    ) -> Option<Interval> {
        let mark = self.undo.len();
        let possible = can_be(known, truth) && (self.assuming || self.assume(condition, truth));
        let value = possible.then(|| self.value(expr));
        self.undo_to(mark);
        value
    }

    /// Narrows the cells that a condition compares, given that it was evaluated without a fault.
    fn assume(&mut self, condition: ExprId, truth: bool) -> bool {
        match self.model.exprs[condition] {
            Expr::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b) => {
                truth != (op == BinaryOp::And) || self.assume(a, truth) && self.assume(b, truth)
            }
            Expr::Binary(op, a, b) if let Some(negated) = op.negated() => {
                let op = if truth { op } else { negated };
                let noted = (self.reads.len(), self.may_fault);
                self.assuming = true;
                let (left, right) = (self.value(a), self.value(b));
                self.assuming = false;
                self.reads.truncate(noted.0);
                self.may_fault = noted.1;
                self.narrow(a, left.satisfying(op, right))
                    && self.narrow(b, right.satisfying(mirrored(op), left))
            }
            _ => true,
        }
    }

    fn narrow(&mut self, expr: ExprId, allowed: Option<Interval>) -> bool {
        let Expr::Cell(cell) = self.model.exprs[expr] else { return allowed.is_some() };
        let narrowed = allowed.and_then(|allowed| allowed.meet(self.ranges[cell]));
        narrowed.inspect(|&range| self.set(cell, range)).is_some()
    }
}

fn can_be(range: Interval, truth: bool) -> bool {
    if truth { range.only() != Some(0) } else { range.contains(0) }
}

/// The comparison that has the same truth with its sides swapped.
fn mirrored(op: BinaryOp) -> BinaryOp {
    match op {
        BinaryOp::Lt => BinaryOp::Gt,
        BinaryOp::Le => BinaryOp::Ge,
        BinaryOp::Gt => BinaryOp::Lt,
        BinaryOp::Ge => BinaryOp::Le,
        symmetric => symmetric,
    }
}
