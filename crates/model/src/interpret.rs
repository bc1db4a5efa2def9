//! The reference interpreter: the plainest statement of what a model means.

use crate::{BinaryOp, Effect, Expr, ExprId, Model, Transition};

/// One step of a model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// The transition taken, or `None` when the system is deadlocked and only the observer moves.
    pub transition: Option<usize>,
    /// The index of the label, or -1 with no transition.
    pub label: i32,
    /// The state reached.
    pub state: Vec<i32>,
}

/// A run-time error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// What went wrong.
    pub kind: FaultKind,
    /// The transition that was being tested or taken, if any.
    pub transition: Option<usize>,
}

/// The kinds of run-time error.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum FaultKind {
    BadIndex { variable: usize, index: i32 },
    DivisionByZero,
    Failed(usize),
    Overflow { cell: usize, value: i32 },
}

/// What an expression can see besides the state.
#[derive(Clone, Copy, Default)]
struct Context {
    choice: i32,
    label: i32,
    step: i32,
}

impl Model {
    /// The value of an expression in a state.
    pub fn evaluate(&self, expr: ExprId, state: &[i32]) -> Result<i32, FaultKind> {
        self.value(expr, state, Context::default())
    }

    /// Whether a state with no successor is an end, rather than a deadlock.
    pub fn has_ended(&self, state: &[i32]) -> bool {
        self.end.iter().all(|&condition| self.evaluate(condition, state).is_ok_and(|is| is != 0))
    }

    /// The index of the label that a transition has in a state, for one of its choices.
    pub fn label_of(
        &self,
        transition: usize,
        choice: i32,
        state: &[i32],
    ) -> Result<i32, FaultKind> {
        self.value(
            self.transitions[transition].label,
            state,
            Context { choice, ..Context::default() },
        )
    }

    /// Every step from a state, in the product with the observer if there is one.
    pub fn successors(&self, state: &[i32]) -> Result<Vec<Step>, Fault> {
        let mut steps = self.system_successors(state)?;
        let Some(observer) = &self.observer else { return Ok(steps) };
        if steps.is_empty() {
            steps.push(Step { transition: None, label: -1, state: state.to_vec() });
        }
        let cell = self.processes[observer.process].cell;
        let mut product = Vec::new();
        for mut step in steps {
            let number = step.transition.unwrap_or(self.transitions.len()) as i32;
            let context = Context { choice: 0, label: step.label, step: number };
            let value = |expr| {
                self.value(expr, state, context).map_err(|kind| Fault { kind, transition: None })
            };
            if let Some((counter, next)) = observer.fairness {
                step.state[counter] = value(next)?;
            }
            for edge in observer.edges.iter().filter(|edge| edge.from == state[cell]) {
                if value(edge.guard)? != 0 {
                    step.state[cell] = edge.to;
                    product.push(step.clone());
                }
            }
        }
        Ok(product)
    }

    /// Every step of the system alone. There is none in a deadlock.
    pub fn system_successors(&self, state: &[i32]) -> Result<Vec<Step>, Fault> {
        let mut steps = Vec::new();
        for number in 0..self.transitions.len() {
            self.fire(number, state, &mut steps)
                .map_err(|kind| Fault { kind, transition: Some(number) })?;
        }
        Ok(steps)
    }

    /// A fault in the model's own names.
    pub fn describe_fault(&self, kind: &FaultKind) -> String {
        match *kind {
            FaultKind::BadIndex { variable, index } => {
                let variable = &self.variables[variable];
                let (name, length) = (&variable.name, variable.cells.len());
                format!("index {index} is outside `{name}`, which has {length} elements")
            }
            FaultKind::Failed(message) => self.failures[message].clone(),
            FaultKind::DivisionByZero => "division by zero".to_owned(),
            FaultKind::Overflow { cell, value } => {
                let (name, domain) = (self.cell_name(cell), self.variable_of(cell).domain);
                format!("{value} overflows `{name}`, which holds {} to {}", domain.min, domain.max)
            }
        }
    }

    /// Whether a transition can be taken from a state.
    pub fn is_enabled(&self, transition: usize, source: &[i32]) -> Result<bool, FaultKind> {
        let Transition { moves, guard, .. } = &self.transitions[transition];
        for condition in moves.iter().map(|part| part.test).chain([*guard]) {
            if self.evaluate(condition, source)? == 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Carries out stores. `visit` sees the state before each and after the last, with how many are done.
    pub fn execute(
        &self,
        effects: &[Effect],
        choice: i32,
        state: &mut [i32],
        mut visit: impl FnMut(usize, &[i32]),
    ) -> Result<(), FaultKind> {
        let context = Context { choice, ..Context::default() };
        for (position, effect) in effects.iter().enumerate() {
            visit(position, state);
            let value = self.value(effect.value, state, context)?;
            let cell = self.cell(effect.target, state, context)?;
            state[cell] = self.variable_of(cell).domain.wrap(value);
            if self.overflow_is_fault && state[cell] != value {
                return Err(FaultKind::Overflow { cell, value });
            }
        }
        visit(effects.len(), state);
        Ok(())
    }

    fn fire(&self, number: usize, source: &[i32], steps: &mut Vec<Step>) -> Result<(), FaultKind> {
        let Transition { choices, effects, .. } = &self.transitions[number];
        if !self.is_enabled(number, source)? {
            return Ok(());
        }
        for choice in 0..self.evaluate(*choices, source)? {
            let mut state = source.to_vec();
            self.execute(effects, choice, &mut state, |_, _| {})?;
            let label = self.label_of(number, choice, source)?;
            steps.push(Step { transition: Some(number), label, state });
        }
        Ok(())
    }

    fn cell(&self, place: ExprId, state: &[i32], context: Context) -> Result<usize, FaultKind> {
        match self.exprs[place] {
            Expr::Cell(cell) => Ok(cell),
            Expr::Element(variable, index) => {
                let index = self.value(index, state, context)?;
                let cell = self.variables[variable].cells.clone().nth(index as usize);
                cell.ok_or(FaultKind::BadIndex { variable, index })
            }
            other => unreachable!("{other:?} is not a place"),
        }
    }

    fn value(&self, expr: ExprId, state: &[i32], context: Context) -> Result<i32, FaultKind> {
        let value = |expr| self.value(expr, state, context);
        Ok(match self.exprs[expr] {
            Expr::Const(value) => value,
            Expr::Cell(_) | Expr::Element(..) => state[self.cell(expr, state, context)?],
            Expr::Lookup(table, index) => self.tables[table][value(index)? as usize],
            Expr::LowerBound { table, from, to, key } => {
                let (from, to) = (value(from)?, value(to)?);
                let stretch = &self.tables[table][from as usize..to as usize];
                from + stretch.partition_point(|&entry| entry < key) as i32
            }
            Expr::Binary(op, a, b) => match (op, value(a)?) {
                (BinaryOp::And, 0) => 0,
                (BinaryOp::Or, a) if a != 0 => 1,
                (_, a) => op.apply(a, value(b)?).ok_or(FaultKind::DivisionByZero)?,
            },
            Expr::Select(condition, then, otherwise) => {
                value(if value(condition)? != 0 { then } else { otherwise })?
            }
            Expr::Next(_) => unreachable!("only rules speak of the next state"),
            Expr::Fail(message) => return Err(FaultKind::Failed(message)),
            Expr::Choice => context.choice,
            Expr::Label => context.label,
            Expr::Step => context.step,
        })
    }
}
