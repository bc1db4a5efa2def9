//! Expressions over cells, simplified as they are made. A condition is always 0 or 1.

use model::{BinaryOp, Expr, ExprId, Exprs};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub type Term = ExprId;

/// How many of a conjunction's parts are looked at for a contradiction.
const MAX_PARTS: usize = 12;

pub struct Terms {
    pub exprs: Exprs,
    pub tables: Vec<Vec<i32>>,
    table_numbers: FxHashMap<Vec<i32>, usize>,
    pub no: Term,
    pub yes: Term,
}

/// A condition as a claim that one term less another is, or is not, within a range.
#[derive(Clone, Copy, PartialEq)]
struct Fact {
    term: Term,
    other: Term,
    low: i32,
    high: i32,
    holds: bool,
}

impl Fact {
    fn decides(&self, asked: &Fact) -> Option<bool> {
        let within = |a: &Fact, b: &Fact| b.low <= a.low && a.high <= b.high;
        match self.holds {
            _ if (self.term, self.other) != (asked.term, asked.other) => None,
            true if within(self, asked) => Some(asked.holds),
            true if self.high < asked.low || asked.high < self.low => Some(!asked.holds),
            false if within(asked, self) => Some(!asked.holds),
            _ => None,
        }
    }
}

impl Terms {
    pub fn new() -> Terms {
        let mut exprs = Exprs::default();
        let [no, yes] = [0, 1].map(|value| exprs.constant(value));
        Terms { exprs, tables: Vec::new(), table_numbers: FxHashMap::default(), no, yes }
    }

    pub fn int(&mut self, value: i64) -> Term {
        self.exprs.constant(value as i32)
    }

    pub fn truth(&self, truth: bool) -> Term {
        if truth { self.yes } else { self.no }
    }

    pub fn not(&mut self, a: Term) -> Term {
        match self.exprs[a] {
            Expr::Binary(BinaryOp::Eq, inner, zero)
                if zero == self.no && self.exprs.is_boolean(inner) =>
            {
                inner
            }
            _ => self.exprs.not(a),
        }
    }

    fn fact(&self, a: Term) -> Fact {
        let is_zero = |term, holds| Fact { term, other: self.no, low: 0, high: 0, holds };
        let Expr::Binary(op, left, right) = self.exprs[a] else { return is_zero(a, false) };
        let (other, bound) =
            self.exprs.as_constant(right).map_or((right, 0), |bound| (self.no, bound));
        let (low, holds) = match op {
            BinaryOp::Eq | BinaryOp::Ne => (bound, op == BinaryOp::Eq),
            BinaryOp::Le | BinaryOp::Gt => (i32::MIN, op == BinaryOp::Le),
            _ => return is_zero(a, false),
        };
        Fact { term: left, other, low, high: bound, holds }
    }

    /// The fact of the whole, and then those of some of its conjuncts.
    fn facts(&self, a: Term) -> SmallVec<[Fact; MAX_PARTS]> {
        let (mut parts, mut at) = (SmallVec::<[Term; MAX_PARTS]>::from_slice(&[a]), 0);
        while at < parts.len() && parts.len() + 2 <= MAX_PARTS {
            if let Expr::Binary(BinaryOp::And, left, right) = self.exprs[parts[at]] {
                parts.extend([left, right]);
            }
            at += 1;
        }
        parts.into_iter().map(|part| self.fact(part)).collect()
    }

    /// Whether `a` shows that `b` is true, or that it is false.
    pub fn decides(&self, a: Term, b: Term) -> Option<bool> {
        let is_conjunction = |term| matches!(self.exprs[term], Expr::Binary(BinaryOp::And, ..));
        if !is_conjunction(a) && !is_conjunction(b) {
            return self.fact(a).decides(&self.fact(b));
        }
        let asked = self.facts(b);
        for given in self.facts(a) {
            for (at, part) in asked.iter().enumerate() {
                match given.decides(part) {
                    Some(false) => return Some(false),
                    Some(true) if at == 0 => return Some(true),
                    _ => {}
                }
            }
        }
        None
    }

    pub fn and(&mut self, a: Term, b: Term) -> Term {
        if a == self.yes || b == self.no {
            return b;
        }
        if b == self.yes || a == self.no {
            return a;
        }
        match self.decides(a, b) {
            Some(true) => a,
            Some(false) => self.no,
            None => self.exprs.add(Expr::Binary(BinaryOp::And, a, b)),
        }
    }

    pub fn or(&mut self, a: Term, b: Term) -> Term {
        if a == self.no || b == self.yes || a == b {
            return b;
        }
        if b == self.no || a == self.yes {
            return a;
        }
        let (p, q) = (self.fact(a), self.fact(b));
        if p == (Fact { holds: !q.holds, ..q }) {
            self.yes
        } else {
            self.exprs.add(Expr::Binary(BinaryOp::Or, a, b))
        }
    }

    pub fn and_not(&mut self, a: Term, b: Term) -> Term {
        let b = self.not(b);
        self.and(a, b)
    }

    pub fn implies(&mut self, a: Term, b: Term) -> Term {
        if b == self.yes || self.decides(a, b) == Some(true) {
            return self.yes;
        }
        let a = self.not(a);
        self.or(a, b)
    }

    pub fn all(&mut self, parts: impl IntoIterator<Item = Term>) -> Term {
        parts.into_iter().fold(self.yes, |all, part| self.and(all, part))
    }

    pub fn any(&mut self, parts: impl IntoIterator<Item = Term>) -> Term {
        parts.into_iter().fold(self.no, |any, part| self.or(any, part))
    }

    /// One of two conditions.
    pub fn either(&mut self, condition: Term, a: Term, b: Term) -> Term {
        match () {
            () if a == b => a,
            () if b == self.no => self.and(condition, a),
            () if a == self.yes => self.or(condition, b),
            () if b == self.yes => self.implies(condition, a),
            () if a == self.no => self.and_not(b, condition),
            () => {
                let (a, b) = (self.and(condition, a), self.and_not(b, condition));
                self.or(a, b)
            }
        }
    }

    pub fn same_truth(&mut self, a: Term, b: Term) -> Term {
        match (self.exprs.as_constant(a), self.exprs.as_constant(b)) {
            (Some(_), None) => self.same_truth(b, a),
            (_, Some(1)) => a,
            (_, Some(_)) => self.not(a),
            _ => self.equal(a, b),
        }
    }

    /// One of two numbers.
    pub fn select(&mut self, condition: Term, a: Term, b: Term) -> Term {
        if a == b {
            return a;
        }
        if (a, b) == (self.yes, self.no) { condition } else { self.exprs.select(condition, a, b) }
    }

    /// A term as another plus a number.
    fn offset(&self, a: Term) -> (Term, i32) {
        match self.exprs[a] {
            Expr::Binary(BinaryOp::Add, base, by) if let Some(by) = self.exprs.as_constant(by) => {
                (base, by)
            }
            _ => (a, 0),
        }
    }

    pub fn plus(&mut self, a: Term, number: i64) -> Term {
        let (base, by) = self.offset(a);
        self.exprs.with_constant(BinaryOp::Add, base, by.wrapping_add(number as i32))
    }

    pub fn is(&mut self, a: Term, number: i64) -> Term {
        let (base, by) = self.offset(a);
        match (self.exprs.is_boolean(base), (number as i32).wrapping_sub(by)) {
            (true, 0) => self.not(base),
            (true, 1) => base,
            (true, _) => self.no,
            (false, number) => self.exprs.with_constant(BinaryOp::Eq, base, number),
        }
    }

    /// A small offset moves to the number, which is right for a term far from overflowing.
    pub fn at_most(&mut self, a: Term, number: i64, is_small: bool) -> Term {
        let (base, by) = Some(self.offset(a))
            .filter(|it| is_small && it.1.unsigned_abs() < 1 << 29)
            .unwrap_or((a, 0));
        self.exprs.with_constant(BinaryOp::Le, base, number as i32 - by)
    }

    pub fn equal(&mut self, a: Term, b: Term) -> Term {
        let ((x, p), (y, q)) = (self.offset(a), self.offset(b));
        match (self.exprs.as_constant(a), self.exprs.as_constant(b)) {
            (Some(number), _) => self.is(b, number.into()),
            (_, Some(number)) => self.is(a, number.into()),
            _ if x == y => self.truth(p == q),
            _ if p == q => self.exprs.binary(BinaryOp::Eq, x.min(y), x.max(y)),
            _ => self.exprs.binary(BinaryOp::Eq, a.min(b), a.max(b)),
        }
    }

    /// `values[index]`, for an index that is within them.
    pub fn look_up(&mut self, index: Term, values: Vec<i32>) -> Term {
        if values.iter().all(|&value| value == values[0]) {
            return self.int(values[0].into());
        }
        if let Some(index) = self.exprs.as_constant(index) {
            return self.int(values.get(index as usize).map_or(0, |&it| it.into()));
        }
        if values.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1])) {
            return self.plus(index, values[0].into());
        }
        let count = self.tables.len();
        let table = *self.table_numbers.entry(values.clone()).or_insert(count);
        self.tables.extend((table == count).then_some(values));
        self.exprs.add(Expr::Lookup(table, index))
    }

    /// `conditions[index]`, for an index that is within them.
    pub fn indexed(&mut self, index: Term, conditions: &[Term]) -> Term {
        let count = |wanted| conditions.iter().filter(|&&it| it == wanted).count();
        let (noes, yeses) = (count(self.no), count(self.yes));
        if conditions.iter().all(|&it| it == conditions[0]) {
            return conditions[0];
        }
        if noes + yeses == conditions.len() && noes.min(yeses) > 2 {
            let entry =
                self.look_up(index, conditions.iter().map(|&it| (it == self.yes).into()).collect());
            return self.exprs.truth(entry);
        }
        let mut result = self.truth(yeses > noes);
        for (&condition, at) in conditions.iter().zip(0..) {
            let is_it = self.is(index, at);
            result = if yeses > noes {
                let holds = self.implies(is_it, condition);
                self.and(result, holds)
            } else {
                let holds = self.and(is_it, condition);
                self.or(result, holds)
            };
        }
        result
    }
}
