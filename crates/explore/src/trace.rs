//! A run of a model in the model's own names: what is printed, saved and replayed.

use std::fmt;
use std::path::Path;

use itertools::Itertools;
use model::{Channel, Model, Role};
use report::{Diagnostic, Source};
use serde::{Deserialize, Serialize};

use crate::layout::Layout;
use crate::{Deadlock, Error};

const FORMAT: &str = "warpcheck trace";
const VERSION: u32 = 1;

/// A run that shows a violation. It speaks of the system alone, never of a property's automaton.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    /// What it violates.
    pub reason: String,
    /// What was checked besides what the model's files say.
    pub checks: Vec<String>,
    /// The processes that can move, in the model's order.
    pub processes: Vec<String>,
    /// The initial value of each variable, with arrays element by element.
    pub initial: Vec<(String, Value)>,
    /// The steps.
    pub steps: Vec<Step>,
    /// For a lasso, how many steps come before those that repeat for ever.
    pub cycle_start: Option<usize>,
}

/// One step of a [`Trace`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// Its action.
    pub label: String,
    /// The processes that take part: none when a deadlocked system stays where it is.
    pub processes: Vec<String>,
    /// What it changed.
    pub changes: Vec<Change>,
    /// What it printed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
}

/// A variable, an element, a channel or a process's location that a [`Step`] changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// Its name.
    pub name: String,
    /// The value before.
    pub from: Value,
    /// The value after.
    pub to: Value,
}

/// What a variable holds, or where a process is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    /// A number.
    Number(i32),
    /// A named location, or a channel's messages.
    Location(String),
}

/// What an engine knows of a [`Trace`].
pub(crate) struct Run {
    /// Packed states. The last of a lasso is the same as the one at `cycle_start`.
    pub states: Vec<Vec<u64>>,
    pub cycle_start: Option<usize>,
}

impl Run {
    /// This run after a path that leads to its first state.
    pub fn after(self, mut path: Vec<Vec<u64>>) -> Run {
        path.pop();
        let cycle_start = self.cycle_start.map(|start| path.len() + start);
        Run { states: [path, self.states].concat(), cycle_start }
    }

    pub fn trace(
        &self,
        model: &Model,
        layout: &Layout,
        deadlock: Deadlock,
    ) -> Result<Trace, Error> {
        let states = self.states.iter().map(|words| layout.unpack(words));
        Trace::through(model, deadlock, states, self.cycle_start)
    }
}

#[derive(Serialize, Deserialize)]
struct Saved<T> {
    format: String,
    version: u32,
    #[serde(flatten)]
    trace: T,
}

/// Whether a cell belongs to the system, rather than to its observer or to the inside of a step.
pub(crate) fn is_shown(model: &Model, cell: usize) -> bool {
    let observes = model.observer.as_ref().is_some_and(|observer| {
        model.processes[observer.process].cell == cell
            || observer.fairness.is_some_and(|(counter, _)| counter == cell)
    });
    !observes && model.variable_of(cell).role != Role::Temporary
}

/// What a trace shows as one value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Item {
    Cell(usize),
    Channel(usize),
}

impl Item {
    /// Those that hold these cells, each once.
    fn all(model: &Model, cells: impl Iterator<Item = usize>) -> impl Iterator<Item = Item> {
        let item = |cell: usize| {
            // The channels of one array share their variables, which follow the one of their lengths.
            let earlier = &model.channels[..model.channels.partition_point(|it| it.length <= cell)];
            let array = earlier.last().map(|last| model.variable_of(last.length).cells.len());
            let has =
                |it: &Channel| it.length == cell || it.fields.iter().any(|it| it.contains(&cell));
            let found =
                (0..earlier.len()).rev().take(array.unwrap_or(0)).find(|&it| has(&earlier[it]));
            found.map_or(Item::Cell(cell), Item::Channel)
        };
        cells.filter(|&cell| is_shown(model, cell)).map(item).unique()
    }

    fn name(self, model: &Model) -> String {
        match self {
            Item::Cell(cell) => model.cell_name(cell),
            Item::Channel(number) => model.channels[number].name.clone(),
        }
    }

    fn value(self, model: &Model, state: &[i32]) -> Value {
        match self {
            Item::Cell(cell) => Value::of(model, cell, state[cell]),
            Item::Channel(number) => {
                let Channel { length, fields, .. } = &model.channels[number];
                let message =
                    |at| format!("[{}]", fields.iter().map(|it| state[it.start + at]).join(","));
                let messages: String = (0..state[*length] as usize).map(message).collect();
                Value::Location(if messages.is_empty() { "empty".to_owned() } else { messages })
            }
        }
    }
}

impl Value {
    pub(crate) fn of(model: &Model, cell: usize, value: i32) -> Value {
        let Role::Location(process) = model.variable_of(cell).role else {
            return Value::Number(value);
        };
        let name = model.processes[process].location_names.get(value as usize);
        name.map_or(Value::Number(value), |name| Value::Location(name.clone()))
    }
}

impl Step {
    pub(crate) fn of(model: &Model, source: &[i32], step: &model::Step) -> Step {
        let moves = step.transition.iter().flat_map(|&number| &model.transitions[number].moves);
        let changed =
            Item::all(model, (0..source.len()).filter(|&it| source[it] != step.state[it]));
        let change = |item: Item| Change {
            name: item.name(model),
            from: item.value(model, source),
            to: item.value(model, &step.state),
        };
        Step {
            label: model
                .labels
                .get(step.label as usize)
                .map_or("(deadlock)", String::as_str)
                .to_owned(),
            processes: moves.map(|part| model.processes[part.process].name.clone()).collect(),
            changes: changed.map(change).collect(),
            output: step.transition.map_or(String::new(), |it| model.output_of(it, source)),
        }
    }

    pub(crate) fn is(&self, model: &Model, source: &[i32], step: &model::Step) -> bool {
        model.labels.get(step.label as usize).is_none_or(|it| *it == self.label)
            && Step::of(model, source, step) == *self
    }

    /// The changes that the label does not already spell out.
    pub(crate) fn unspoken_changes(&self) -> impl Iterator<Item = String> {
        self.changes.iter().map(Change::to_string).filter(|change| *change != self.label)
    }
}

impl Trace {
    /// The trace through states that an engine found. Fails unless the interpreter agrees with it.
    pub(crate) fn through(
        model: &Model,
        deadlock: Deadlock,
        mut states: impl Iterator<Item = Vec<i32>>,
        mut cycle_start: Option<usize>,
    ) -> Result<Trace, Error> {
        let unconfirmed = |cause: String| {
            Error::Internal(format!("the interpreter does not confirm a violation: {cause}"))
        };
        let (mut source, mut steps) = (states.next().unwrap_or_default(), Vec::new());
        for target in states {
            // A reduced search may put off a step that faults, and then the violation comes sooner.
            let Ok(successors) = model.successors(&source) else {
                cycle_start = None;
                break;
            };
            let step = successors.into_iter().find(|step| step.state == target);
            let step =
                step.ok_or_else(|| unconfirmed(format!("it has no step {}", steps.len() + 1)))?;
            steps.push(Step::of(model, &source, &step));
            source = target;
        }
        let shown = Item::all(model, 0..model.initial.len());
        let processes = model.processes.iter().filter(|process| is_shown(model, process.cell));
        let mut trace = Trace {
            reason: String::new(),
            checks: crate::check::describe_checks(model, deadlock),
            processes: processes.map(|process| process.name.clone()).collect(),
            initial: shown.map(|it| (it.name(model), it.value(model, &model.initial))).collect(),
            steps,
            cycle_start,
        };
        let reason = trace.replay(model, deadlock).map_err(unconfirmed)?;
        trace.reason = reason.ok_or_else(|| unconfirmed("the trace breaks nothing".into()))?;
        Ok(trace)
    }

    /// The trace as a JSON file holds it.
    pub fn to_json(&self) -> String {
        let saved = Saved { format: FORMAT.to_owned(), version: VERSION, trace: self };
        serde_json::to_string_pretty(&saved).expect("a trace is plain data") + "\n"
    }

    /// Reads what [`Trace::to_json`] wrote.
    pub fn read(path: &Path) -> Result<Trace, Diagnostic> {
        let source = Source::read(path)?;
        let unreadable =
            |cause| Diagnostic::error(format!("{} is not a saved trace: {cause}", source.name()));
        let header: Saved<()> =
            serde_json::from_str(source.text()).map_err(|cause| unreadable(cause.to_string()))?;
        if header.format != FORMAT || header.version != VERSION {
            return Err(unreadable(format!(
                "it is `{}` version {}, not `{FORMAT}` version {VERSION}",
                header.format, header.version
            )));
        }
        serde_json::from_str(source.text()).map_err(|cause| unreadable(cause.to_string()))
    }

    /// The initial state, with each array on one line.
    pub(crate) fn initial_items(&self) -> Vec<String> {
        let array_of = |name: &str| {
            name.strip_suffix(']').and_then(|name| Some(name.rsplit_once('[')?.0.to_owned()))
        };
        let same_array = |a: &(String, Value), b: &(String, Value)| {
            array_of(&a.0).is_some() && array_of(&a.0) == array_of(&b.0)
        };
        let item = |cells: &[(String, Value)]| match array_of(&cells[0].0) {
            Some(array) => format!(
                "{array} = [{}]",
                cells.iter().map(|(_, value)| value.to_string()).collect::<Vec<_>>().join(", ")
            ),
            None => format!("{} = {}", cells[0].0, cells[0].1),
        };
        self.initial.chunk_by(same_array).map(item).collect()
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Number(number) => number.fmt(f),
            Value::Location(name) => name.fmt(f),
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} -> {}", self.name, self.from, self.to)
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "initially {}", self.initial_items().join(", "))?;
        let digits = self.steps.len().to_string().len() + 1;
        let width =
            self.steps.iter().map(|step| step.label.chars().count()).max().unwrap_or(0).min(40);
        for (number, step) in self.steps.iter().enumerate() {
            if self.cycle_start == Some(number) {
                write!(f, "\nand then for ever:")?;
            }
            let changes: Vec<String> = step.unspoken_changes().collect();
            let line =
                format!("{:digits$}. {:width$}  {}", number + 1, step.label, changes.join(", "));
            write!(f, "\n{}", line.trim_end())?;
            step.output.lines().try_for_each(|line| write!(f, "\n{:digits$}  | {line}", ""))?;
        }
        Ok(())
    }
}
