//! A program as a [`Model`], for a given set of processes.
//!
//! `expression`, `channel` and `action` turn statements into stores, which `code` collects. `step`
//! merges runs of them into one transition, `schedule` adds what decides between processes, and
//! `property` adds the check.

mod action;
mod channel;
mod code;
mod exclusive;
mod expression;
mod property;
mod schedule;
mod step;

use indexmap::IndexSet;
use model::{BinaryOp, Domain, ExprId, MAX_CELLS, Model, Role};
use report::Diagnostic;
use rustc_hash::FxHashMap;

pub use action::Launch;
pub use property::Property;

use crate::syntax::{Expr, Part, Reference};
use crate::{Program, Result};
use channel::Channels;
use code::Code;
use step::Draft;

/// A process that may run: its proctype, its number, and the values of parameters that never change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub proctype: usize,
    pub pid: usize,
    pub arguments: Vec<Option<i32>>,
}

pub struct Lowered {
    pub model: Model,
    /// By transition: the `run` statements in it, each of which faults if it needs another instance.
    pub launches: FxHashMap<usize, Vec<Launch>>,
}

#[derive(Clone, Copy)]
enum Storage {
    Constant(i32),
    /// Always the channels that it was declared with, from this number on.
    Channels(i32),
    Variable(usize),
    Unread,
}

/// The model's process of the same number. It waits at its first location until it is run.
struct Process {
    /// The node of each location.
    nodes: IndexSet<usize>,
    is_alive: ExprId,
    /// What tells it from other instances with its number: a cell, and the value there.
    variant: Option<(ExprId, i32)>,
    locals: Vec<usize>,
}

/// Cells that stand for conditions on all the transitions, until those are known.
struct Placeholders {
    timeout: ExprId,
    is_enabled: Vec<ExprId>,
}

struct Lowering<'a> {
    program: &'a Program,
    instances: &'a [Instance],
    model: Model,
    processes: Vec<Process>,
    storage: FxHashMap<(Option<usize>, usize), Storage>,
    channels: Vec<Channels>,
    users: exclusive::Users,
    /// The process whose code is being lowered.
    me: Option<usize>,
    code: Code,
    temporaries: Vec<ExprId>,
    drafts: Vec<Draft>,
    /// How many stores they have.
    effects: usize,
    /// The locations, each with its process, at which the process may be within an atomic sequence.
    held: IndexSet<(usize, usize)>,
    merges_local_steps: bool,
    merges_channel_steps: bool,
    process_count: ExprId,
    /// 0, or one more than the number of the process that no other may interrupt.
    holder: ExprId,
    last: ExprId,
    priorities: Option<usize>,
    placeholders: Placeholders,
    yes: ExprId,
    no: ExprId,
}

impl Program {
    /// The processes that run from the start.
    pub(crate) fn active(&self) -> Vec<Instance> {
        let each = self
            .syntax
            .proctypes
            .iter()
            .enumerate()
            .flat_map(|(number, it)| vec![number; it.active]);
        let instance = |(pid, proctype)| self.instance(proctype, pid, std::iter::repeat(0));
        each.enumerate().map(instance).collect()
    }

    pub(crate) fn instance(
        &self,
        proctype: usize,
        pid: usize,
        values: impl Iterator<Item = i32>,
    ) -> Instance {
        let argument = |(parameter, value): (&Reference, i32)| {
            let (number, variable) =
                (parameter.variable, &self.syntax.variables[parameter.variable]);
            (self.usage.read[number] && !self.usage.stored[number] && !variable.is_array)
                .then(|| variable.domain.wrap(value))
        };
        Instance {
            proctype,
            pid,
            arguments: self.syntax.proctypes[proctype]
                .parameters
                .iter()
                .zip(values)
                .map(argument)
                .collect(),
        }
    }

    /// The instances start with the [active](Program::active) ones.
    pub(crate) fn lower(
        &self,
        instances: &[Instance],
        property: Option<Property>,
    ) -> Result<Lowered> {
        let mut lowering = Lowering::new(self, instances, property);
        lowering.allocate()?;
        lowering.initialise()?;
        lowering.users = lowering.find_users();
        lowering.draft_steps()?;
        lowering.finish(property)
    }
}

impl<'a> Lowering<'a> {
    fn new(
        program: &'a Program,
        instances: &'a [Instance],
        property: Option<Property>,
    ) -> Lowering<'a> {
        let (mut model, usage) = (Model::default(), &program.usage);
        let [no, yes] = [0, 1].map(|value| model.exprs.constant(value));
        let pids = instances.iter().map(|it| it.pid + 1).max().unwrap_or(0);
        let mut cell = |name: &str, is_used: bool, most: usize| {
            model.add_cell(
                name.to_owned(),
                Domain::counting(most + 1),
                if is_used { Role::Scalar } else { Role::Temporary },
            )
        };
        let placeholders = Placeholders {
            timeout: cell("timeout", false, 1),
            is_enabled: instances.iter().map(|_| cell("enabled", false, 1)).collect(),
        };
        let (process_count, last) =
            (cell("_nr_pr", usage.counts_processes, pids), cell("_last", usage.reads_last, pids));
        let holder = cell("_atomic", true, instances.len());
        let priorities = usage.has_priorities.then(|| {
            model.add_variable("_priority".to_owned(), Domain::BYTE, Role::Array, &vec![0; pids])
        });
        let counts_steps = usage.reads_last
            || usage.asks_enabled
            || property.is_some_and(|it| it.counts_steps(program));
        Lowering {
            program,
            instances,
            model,
            processes: Vec::new(),
            storage: FxHashMap::default(),
            channels: Vec::new(),
            users: Default::default(),
            me: None,
            code: Code::new(yes),
            temporaries: Vec::new(),
            drafts: Vec::new(),
            effects: 0,
            held: IndexSet::new(),
            merges_local_steps: !counts_steps,
            merges_channel_steps: !counts_steps && !program.options.is_fair,
            process_count,
            holder,
            last,
            priorities,
            placeholders,
            yes,
            no,
        }
    }

    fn graph(&self, process: usize) -> &'a crate::graph::Graph {
        &self.program.graphs[self.instances[process].proctype]
    }

    fn allocate(&mut self) -> Result<()> {
        let (Program { syntax, usage, .. }, instances) = (self.program, self.instances);
        self.allocate_variables("", &syntax.initialisers)?;
        let (active, mut variants) =
            (syntax.proctypes.iter().map(|it| it.active).sum::<usize>(), FxHashMap::default());
        for (number, Instance { proctype, pid, .. }) in instances.iter().enumerate() {
            let (graph, name) =
                (self.graph(number), format!("{}[{pid}]", syntax.proctypes[*proctype].name));
            self.model.add_process(&name, graph.nodes.len(), 0);
            let rivals = |among: &[Instance]| among.iter().filter(|it| it.pid == *pid).count();
            let variant = (rivals(instances) > 1).then(|| {
                let add = || {
                    self.model.add_cell(
                        format!("_kind_{pid}"),
                        Domain::counting(rivals(instances)),
                        Role::Scalar,
                    )
                };
                (*variants.entry(pid).or_insert_with(add), rivals(&instances[..number]) as i32)
            });
            let mut is_alive = self.yes;
            if usage.counts_processes && (number >= active || graph.nodes[graph.end()].is_reachable)
            {
                let exists =
                    self.model.exprs.with_constant(BinaryOp::Gt, self.process_count, *pid as i32);
                let is_this = variant.map_or(self.yes, |(cell, value)| self.equals(cell, value));
                is_alive = self.and(exists, is_this);
            }
            self.me = Some(number);
            let locals = self.allocate_variables(
                &format!("{name}:"),
                &syntax.proctypes[*proctype].initialisers,
            )?;
            self.processes.push(Process {
                nodes: IndexSet::from([graph.start]),
                is_alive,
                variant,
                locals,
            });
        }
        Ok(())
    }

    /// Gives storage to the present process's variables, or to the globals. Returns those that take cells.
    fn allocate_variables(
        &mut self,
        prefix: &str,
        initialisers: &[(Reference, Expr)],
    ) -> Result<Vec<usize>> {
        let (Program { syntax, usage, sources, .. }, instance) =
            (self.program, self.me.map(|it| &self.instances[it]));
        let mut stored = Vec::new();
        for (number, variable) in syntax
            .variables
            .iter()
            .enumerate()
            .filter(|it| it.1.owner == instance.map(|it| it.proctype))
        {
            let (name, is_fixed) = (format!("{prefix}{}", variable.name), !usage.stored[number]);
            let first = variable
                .creates
                .as_ref()
                .map(|ty| self.add_channels(&name, number, ty))
                .transpose()?;
            let storage = match (first, self.fixed_value(number, initialisers)) {
                _ if !usage.read[number] && !self.program.options.overflow_is_fault => {
                    Storage::Unread
                }
                (Some(first), _) if is_fixed => Storage::Channels(first),
                (_, Some(value)) if is_fixed && !variable.is_array => {
                    Storage::Constant(variable.domain.wrap(value))
                }
                _ => {
                    stored.push(number);
                    let role = if variable.is_array { Role::Array } else { Role::Scalar };
                    Storage::Variable(self.model.add_variable(
                        name,
                        variable.domain,
                        role,
                        &vec![0; variable.length],
                    ))
                }
            };
            self.storage.insert((self.me, number), storage);
            if self.model.initial.len() > MAX_CELLS {
                return Err(sources.error(
                    variable.place,
                    format!("the state is over the limit of {MAX_CELLS} values"),
                ));
            }
        }
        Ok(stored)
    }

    /// What a variable is created with, if that is the same every time.
    fn fixed_value(&mut self, variable: usize, initialisers: &[(Reference, Expr)]) -> Option<i32> {
        if let Some(Instance { proctype, arguments, .. }) = self.me.map(|it| &self.instances[it])
            && let Some(at) = self.program.syntax.proctypes[*proctype]
                .parameters
                .iter()
                .position(|it| it.variable == variable)
        {
            return arguments[at];
        }
        let Some((_, value)) = initialisers.iter().find(|it| it.0.variable == variable) else {
            return Some(0);
        };
        let mut is_plain = true;
        value.walk(&mut |part| {
            is_plain &= match part {
                Part::Expr(Expr::Read(earlier)) => earlier.variable < variable,
                Part::Expr(expr) => matches!(expr, Expr::Number(_) | Expr::Binary(..) | Expr::Pid),
                _ => false,
            }
        });
        let value = is_plain.then(|| self.value(value))?;
        self.model.exprs.as_constant(value)
    }

    /// Runs the declarations of the globals and of the active processes.
    fn initialise(&mut self) -> Result<()> {
        let syntax = &self.program.syntax;
        self.me = None;
        self.declare(&syntax.initialisers);
        for process in 0..syntax.proctypes.iter().map(|it| it.active).sum() {
            let proctype = &syntax.proctypes[self.instances[process].proctype];
            self.start(process, &vec![self.no; proctype.parameters.len()], proctype.priority);
        }
        let (mut code, mut state) = (self.take_code(), self.model.initial.clone());
        code.clear_temporaries(&self.temporaries, self.no);
        let ran = self.model.execute(&code.effects, 0, &mut state, |_, _| {});
        self.model.initial = state;
        ran.map_err(|fault| {
            Diagnostic::error(format!(
                "an initial value is wrong: {}",
                self.model.describe_fault(&fault)
            ))
        })
    }
}
