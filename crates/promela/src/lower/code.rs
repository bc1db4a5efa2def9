//! The stores of one transition. Branches are made by predication: a store on a path that is not
//! taken writes the old value back.

use model::{BinaryOp, Domain, Effect, Expr, ExprId, Output, Role};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Launch, Lowering};
use crate::token::Place;

/// The values that cells are known to have on a path.
pub type Known = FxHashMap<usize, i32>;

pub struct Code {
    pub effects: Vec<Effect>,
    pub outputs: Vec<Output>,
    pub launches: Vec<Launch>,
    /// Whether the present path is taken. It reads nothing but temporaries.
    pub predicate: ExprId,
    pub known: Known,
    /// The model's variables that may have been stored to.
    pub written: FxHashSet<usize>,
    temporaries: usize,
}

impl Code {
    pub fn new(predicate: ExprId) -> Code {
        let (effects, outputs, launches, known, written) = Default::default();
        Code { effects, outputs, launches, predicate, known, written, temporaries: 0 }
    }

    pub fn clear_temporaries(&mut self, all: &[ExprId], zero: ExprId) {
        self.effects
            .extend(all[..self.temporaries].iter().map(|&target| Effect { target, value: zero }));
    }
}

impl Lowering<'_> {
    pub fn take_code(&mut self) -> Code {
        std::mem::replace(&mut self.code, Code::new(self.yes))
    }

    pub fn number(&mut self, value: usize) -> ExprId {
        self.model.exprs.constant(value as i32)
    }

    pub fn equals(&mut self, a: ExprId, value: i32) -> ExprId {
        self.model.exprs.with_constant(BinaryOp::Eq, a, value)
    }

    pub fn and(&mut self, a: ExprId, b: ExprId) -> ExprId {
        self.model.exprs.binary(BinaryOp::And, a, b)
    }

    pub fn and_not(&mut self, a: ExprId, b: ExprId) -> ExprId {
        let b = self.model.exprs.not(b);
        self.and(a, b)
    }

    pub fn select(&mut self, condition: ExprId, then: ExprId, otherwise: ExprId) -> ExprId {
        let exprs = &mut self.model.exprs;
        if then == otherwise && !exprs.can_fault(condition) {
            then
        } else {
            exprs.select(condition, then, otherwise)
        }
    }

    /// The value of the first case whose condition is true.
    pub fn first_of(&mut self, cases: Vec<(ExprId, ExprId)>, otherwise: ExprId) -> ExprId {
        cases
            .into_iter()
            .rfold(otherwise, |rest, (condition, value)| self.select(condition, value, rest))
    }

    pub fn failure(&mut self, what: &str, place: Place) -> ExprId {
        self.model.failure(&format!("{what}, at {}", self.program.sources.locate(place)))
    }

    /// What a cell or an element holds on the present path.
    pub fn load(&mut self, place: ExprId) -> ExprId {
        match self.model.exprs[place] {
            Expr::Cell(cell) if let Some(&value) = self.code.known.get(&cell) => {
                self.model.exprs.constant(value)
            }
            _ => place,
        }
    }

    /// Evaluates an expression at this point of the present path, for use after later stores.
    pub fn save(&mut self, value: ExprId) -> ExprId {
        if self.model.exprs.as_constant(value).is_some() {
            return value;
        }
        if self.code.temporaries == self.temporaries.len() {
            self.temporaries.push(self.model.add_cell(
                "_".to_owned(),
                Domain::INT,
                Role::Temporary,
            ));
        }
        let target = self.temporaries[self.code.temporaries];
        self.code.temporaries += 1;
        let value = if self.model.exprs.can_fault(value) {
            self.select(self.code.predicate, value, self.no)
        } else {
            value
        };
        self.code.effects.push(Effect { target, value });
        target
    }

    /// Evaluates an expression for nothing but its faults.
    pub fn check(&mut self, value: ExprId) {
        if self.model.exprs.can_fault(value) {
            self.save(value);
        }
    }

    pub fn store(&mut self, mut target: ExprId, value: ExprId) {
        let (predicate, cells) = (self.code.predicate, self.model.cells_of(target));
        let number = self.model.variable_number(cells.start);
        self.code.written.insert(number);
        match (self.model.exprs[target], self.model.exprs.as_constant(value)) {
            (Expr::Cell(cell), Some(value)) => {
                _ = self.code.known.insert(cell, self.model.variables[number].domain.wrap(value))
            }
            _ => self.code.known.retain(|cell, _| !cells.contains(cell)),
        }
        if let Expr::Element(variable, index) = self.model.exprs[target] {
            let index = self.select(predicate, index, self.no);
            target = self.model.element(variable, index);
        }
        let value = self.select(predicate, value, target);
        self.code.effects.extend(
            (value != target || self.model.exprs.can_fault(value))
                .then_some(Effect { target, value }),
        );
    }

    /// Adds stores that happen only where a condition is true. It must not change with them.
    pub fn when(&mut self, condition: ExprId, body: impl FnOnce(&mut Self)) {
        match self.model.exprs.as_constant(condition) {
            Some(0) => {}
            Some(_) => body(self),
            None => {
                let (outer, before) = (self.code.predicate, self.code.known.clone());
                self.code.predicate = self.and(outer, condition);
                body(self);
                self.code.predicate = outer;
                self.code.known.retain(|cell, value| before.get(cell) == Some(value));
            }
        }
    }

    pub fn clear(&mut self, variable: usize) {
        for cell in self.model.variables[variable].cells.clone() {
            let target = self.model.exprs.add(Expr::Cell(cell));
            self.store(target, self.no);
        }
    }
}
