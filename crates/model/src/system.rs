//! The transition system that every format is read into.

use std::ops::Range;
use std::path::PathBuf;

use report::Diagnostic;
use rustc_hash::FxHashMap;

use crate::names::Symbol;
use crate::{BinaryOp, Expr, ExprId, Exprs, Observer};

/// The most cells in a state, each element of an array counting as one.
pub const MAX_CELLS: usize = 100_000;
/// The most transitions, each pair of rendezvous partners counting as one.
pub const MAX_TRANSITIONS: usize = 200_000;

/// Refuses a model that has this many transitions, if that is too many.
pub fn check_transitions(count: usize) -> crate::Result<()> {
    if count <= MAX_TRANSITIONS {
        return Ok(());
    }
    Err(Diagnostic::error(format!("the model is over the limit of {MAX_TRANSITIONS} transitions"))
        .note("each pair of a send and a receive on one channel counts as a transition"))
}

/// Typed variables, guarded commands and constant tables, with what is to be checked.
#[derive(Clone, Debug, Default)]
pub struct Model {
    /// Every expression.
    pub exprs: Exprs,
    /// The variables, in the order of their cells.
    pub variables: Vec<Variable>,
    /// The initial value of each cell.
    pub initial: Vec<i32>,
    /// Constant tables, none of them empty.
    pub tables: Vec<Vec<i32>>,
    /// The processes.
    pub processes: Vec<Process>,
    /// The guarded commands.
    pub transitions: Vec<Transition>,
    /// The texts of the action labels.
    pub labels: Vec<String>,
    /// What must be true in every reachable state.
    pub assertions: Vec<Assertion>,
    /// Conditions that are all true where the system has ended, rather than deadlocked.
    pub end: Vec<ExprId>,
    /// The automaton of a liveness property.
    pub observer: Option<Observer>,
    /// What a model has if it was made [of rules](Model::of_rules).
    pub rules: Option<crate::Rules>,
    /// Where it is true, the state lies within what properties take for one step, and is hidden from them.
    pub transient: Option<ExprId>,
    /// By transition, what it prints.
    pub outputs: FxHashMap<usize, Vec<crate::Output>>,
    /// The channels that traces show as messages, and not cell by cell. They are in the order of their cells.
    pub channels: Vec<Channel>,
    /// Values that are never negative and never fault. A search finds the greatest of each.
    pub measures: Vec<ExprId>,
    /// Whether its cells count tokens. They never wrap, and a search notes which transitions fire.
    pub is_petri_net: bool,
    /// Sets of cells of which at most one is said to be 1, and the rest 0. This is never trusted.
    pub exclusive_cells: Vec<Vec<usize>>,
    /// Whether a store outside a variable's type is a fault, rather than wrapping.
    pub overflow_is_fault: bool,
    /// What the reader thinks the user should know.
    pub warnings: Vec<Diagnostic>,
    /// The files that it was read from.
    pub files: Vec<PathBuf>,
    /// The properties and assumptions added to what those files say, as they were written.
    pub additions: Vec<String>,
    pub(crate) names: FxHashMap<String, Symbol>,
    pub(crate) failures: indexmap::IndexSet<String>,
    label_ids: FxHashMap<String, i32>,
    cell_owners: Vec<u32>,
}

/// The cells of a buffered channel. Those past its length hold 0.
#[derive(Clone, Debug)]
pub struct Channel {
    /// Its name, with its index if it has one.
    pub name: String,
    /// The cell that counts its messages.
    pub length: usize,
    /// For each part of a message, a cell for each place in the buffer.
    pub fields: Vec<Range<usize>>,
}

/// The values of a type. Their number is a power of two, and stores wrap modulo it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Domain {
    /// The least value.
    pub min: i32,
    /// The greatest value.
    pub max: i32,
}

impl Domain {
    /// One bit.
    pub const BOOLEAN: Domain = Domain { min: 0, max: 1 };
    /// Eight bits, unsigned.
    pub const BYTE: Domain = Domain { min: 0, max: 255 };
    /// Sixteen bits, signed.
    pub const SHORT: Domain = Domain { min: -32768, max: 32767 };
    /// Thirty-two bits, signed.
    pub const INT: Domain = Domain { min: i32::MIN, max: i32::MAX };

    /// The least domain that holds `0..count`.
    pub fn counting(count: usize) -> Domain {
        Domain { min: 0, max: (count.next_power_of_two() - 1) as i32 }
    }

    /// What a variable of this type holds after `value` is stored in it.
    pub fn wrap(self, value: i32) -> i32 {
        (value.wrapping_sub(self.min) & self.max.wrapping_sub(self.min)).wrapping_add(self.min)
    }
}

/// A scalar or an array.
#[derive(Clone, Debug)]
pub struct Variable {
    /// Its name as an expression would spell it from outside.
    pub name: String,
    /// Its cells.
    pub cells: Range<usize>,
    /// Its type.
    pub domain: Domain,
    /// What it is for.
    pub role: Role,
}

/// What a variable is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// One value.
    Scalar,
    /// Indexed values.
    Array,
    /// Where the process with this number is.
    Location(usize),
    /// Carries a value within one step, which sets it back to 0.
    Temporary,
}

impl Role {
    /// Whether the variable says where a process is.
    pub fn is_location(self) -> bool {
        matches!(self, Role::Location(_))
    }
}

/// A sequential component.
#[derive(Clone, Debug)]
pub struct Process {
    /// Its name.
    pub name: String,
    /// The cell that holds its location.
    pub cell: usize,
    /// How many locations it has.
    pub location_count: usize,
    /// Their names, or nothing where they go by number.
    pub location_names: Vec<String>,
}

impl Process {
    /// What a location is called.
    pub fn location_name(&self, location: i32) -> String {
        self.location_names.get(location as usize).cloned().unwrap_or_else(|| location.to_string())
    }
}

/// A guarded command. It is enabled when every move's test, and then its guard, is true.
#[derive(Clone, Debug)]
pub struct Transition {
    /// The processes that take part, at least one.
    pub moves: Vec<Move>,
    /// The rest of the condition.
    pub guard: ExprId,
    /// How many successors it has when enabled, at least one; [`Expr::Choice`] tells them apart.
    pub choices: ExprId,
    /// Stores, each seeing those before it. They include the new locations.
    pub effects: Vec<Effect>,
    /// The index of its label, computed in the source state.
    pub label: ExprId,
}

/// One process's part in a transition.
#[derive(Clone, Debug)]
pub struct Move {
    /// The process.
    pub process: usize,
    /// Whether it is at a location from which it can take part. This never faults.
    pub test: ExprId,
    /// Exactly the steps from location to location that it may take, unless it is a large table.
    pub edges: Option<Vec<(i32, i32)>>,
}

/// A store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Effect {
    /// An [`Expr::Cell`] or an [`Expr::Element`].
    pub target: ExprId,
    /// What is stored.
    pub value: ExprId,
}

/// A condition on every reachable state.
#[derive(Clone, Debug)]
pub struct Assertion {
    /// The condition.
    pub condition: ExprId,
    /// What to say when it is false.
    pub message: String,
}

impl Model {
    /// The variable that a cell belongs to.
    pub fn variable_of(&self, cell: usize) -> &Variable {
        &self.variables[self.variable_number(cell)]
    }

    /// The number of the variable that a cell belongs to.
    pub fn variable_number(&self, cell: usize) -> usize {
        self.cell_owners[cell] as usize
    }

    /// The cells that the target of an [`Effect`] may stand for.
    pub fn cells_of(&self, place: ExprId) -> Range<usize> {
        match self.exprs[place] {
            Expr::Cell(cell) => cell..cell + 1,
            Expr::Element(variable, _) => self.variables[variable].cells.clone(),
            other => unreachable!("{other:?} is not a place"),
        }
    }

    /// A cell's name, with its index if it has one.
    pub fn cell_name(&self, cell: usize) -> String {
        let variable = self.variable_of(cell);
        match variable.role {
            Role::Array => format!("{}[{}]", variable.name, cell - variable.cells.start),
            _ => variable.name.clone(),
        }
    }

    /// Adds a variable with one cell for each initial value, and returns its number.
    pub fn add_variable(
        &mut self,
        name: String,
        domain: Domain,
        role: Role,
        initial: &[i32],
    ) -> usize {
        let cells = self.initial.len()..self.initial.len() + initial.len();
        self.initial.extend(initial.iter().map(|&value| domain.wrap(value)));
        self.cell_owners.resize(cells.end, self.variables.len() as u32);
        self.variables.push(Variable { name, cells, domain, role });
        self.variables.len() - 1
    }

    /// Adds a variable of one cell that starts at 0, and returns the expression for it.
    pub fn add_cell(&mut self, name: String, domain: Domain, role: Role) -> ExprId {
        self.add_variable(name, domain, role, &[0]);
        self.exprs.add(Expr::Cell(self.initial.len() - 1))
    }

    /// Adds a process, and returns its number.
    pub fn add_process(&mut self, name: &str, location_count: usize, initial: i32) -> usize {
        let (process, cell) = (self.processes.len(), self.initial.len());
        let domain = Domain::counting(location_count);
        self.add_variable(name.to_owned(), domain, Role::Location(process), &[initial]);
        let name = name.to_owned();
        self.processes.push(Process { name, cell, location_count, location_names: Vec::new() });
        process
    }

    /// An element of a variable, as a plain cell where the index allows.
    pub fn element(&mut self, variable: usize, index: ExprId) -> ExprId {
        let index_value =
            self.exprs.as_constant(index).and_then(|index| usize::try_from(index).ok());
        let cell = index_value.and_then(|index| self.variables[variable].cells.clone().nth(index));
        self.exprs.add(cell.map_or(Expr::Element(variable, index), Expr::Cell))
    }

    /// The expression for a process's location.
    pub fn location(&mut self, process: usize) -> ExprId {
        self.exprs.add(Expr::Cell(self.processes[process].cell))
    }

    /// Whether a process is at a location.
    pub fn is_at(&mut self, process: usize, location: i32) -> ExprId {
        let cell = self.location(process);
        self.exprs.with_constant(BinaryOp::Eq, cell, location)
    }

    /// `values[index]`, as arithmetic on a constant where the values fit in one.
    pub(crate) fn lookup(&mut self, values: Vec<i32>, index: ExprId) -> ExprId {
        if values.iter().all(|&value| value == values[0]) {
            return self.exprs.constant(values.first().copied().unwrap_or(0));
        }
        let width = 32 - values.iter().fold(0, |all, &value| all | value).leading_zeros() as usize;
        if width * values.len() <= 31 {
            let packed = values.iter().rev().fold(0, |packed, &value| packed << width | value);
            let packed = self.exprs.constant(packed);
            let shift = self.exprs.with_constant(BinaryOp::Mul, index, width as i32);
            let shifted = self.exprs.binary(BinaryOp::Shr, packed, shift);
            return self.exprs.with_constant(BinaryOp::BitAnd, shifted, (1 << width) - 1);
        }
        self.tables.push(values);
        self.exprs.add(Expr::Lookup(self.tables.len() - 1, index))
    }

    /// Makes it part of an end that the process is at none of the locations that its text leaves.
    pub(crate) fn add_end(&mut self, process: usize, sources: impl IntoIterator<Item = i32>) {
        let mut is_final = vec![1; self.processes[process].location_count];
        sources.into_iter().for_each(|location| is_final[location as usize] = 0);
        let here = self.location(process);
        let has_ended = self.lookup(is_final, here);
        self.end.push(has_ended);
    }

    /// The index of a label, which is added if it is new.
    pub fn label_id(&mut self, text: &str) -> i32 {
        self.find_label(text).unwrap_or_else(|| {
            self.labels.push(text.to_owned());
            self.label_ids.insert(text.to_owned(), self.labels.len() as i32 - 1);
            self.labels.len() as i32 - 1
        })
    }

    /// An expression whose evaluation is a fault with this message.
    pub fn failure(&mut self, message: &str) -> ExprId {
        let number = self.failures.insert_full(message.to_owned()).0;
        self.exprs.add(Expr::Fail(number))
    }

    /// Adds what must be true in every state that is not [transient](Model::transient).
    pub fn add_assertion(&mut self, mut assertion: Assertion) {
        if let Some(transient) = self.transient {
            assertion.condition = self.exprs.any(&[transient, assertion.condition]);
        }
        self.assertions.push(assertion);
    }

    /// Lets invariants and formulas refer to a variable by its name.
    pub fn expose(&mut self, variable: usize) {
        self.names.insert(self.variables[variable].name.clone(), Symbol::Variable(variable));
    }

    pub(crate) fn find_label(&self, text: &str) -> Option<i32> {
        self.label_ids.get(text).copied()
    }

    /// A transition in which each process goes from one location to another, with no other effect yet.
    pub(crate) fn plain_transition(
        &mut self,
        steps: &[(usize, i32, i32)],
        label: &str,
    ) -> Transition {
        let (one, label) = (self.exprs.constant(1), self.label_id(label));
        let label = self.exprs.constant(label);
        let (mut moves, mut effects) = (Vec::new(), Vec::new());
        for &(process, from, to) in steps {
            moves.push(Move {
                process,
                test: self.is_at(process, from),
                edges: Some(vec![(from, to)]),
            });
            effects.push(Effect { target: self.location(process), value: self.exprs.constant(to) });
        }
        Transition { moves, guard: one, choices: one, effects, label }
    }

    /// The label of a step that has no action of its own.
    pub(crate) fn step_label(&self, process: usize, from: i32, to: i32) -> String {
        let process = &self.processes[process];
        format!(
            "{}: {} -> {}",
            process.name,
            process.location_name(from),
            process.location_name(to)
        )
    }

    /// Adds a transition, unless there are too many.
    pub fn add_transition(&mut self, transition: Transition) -> crate::Result<()> {
        check_transitions(self.transitions.len() + 1)?;
        self.transitions.push(transition);
        Ok(())
    }

    /// Whether a transition is enabled, as one expression.
    pub(crate) fn enabling(&mut self, transition: &Transition) -> ExprId {
        let tests = transition.moves.iter().map(|part| part.test);
        self.exprs.all(&tests.chain([transition.guard]).collect::<Vec<_>>())
    }

    /// Stores values that are all computed before the first store, each passing through a type.
    pub(crate) fn transfer(
        &mut self,
        values: &[ExprId],
        through: &[ExprId],
        targets: &[ExprId],
    ) -> Vec<Effect> {
        let zero = self.exprs.constant(0);
        let store = |(&target, &value)| Effect { target, value };
        let (fill, drain) = (through.iter().zip(values), targets.iter().zip(through));
        let clear = through.iter().map(|&target| Effect { target, value: zero });
        fill.map(store).chain(drain.map(store)).chain(clear).collect()
    }
}
