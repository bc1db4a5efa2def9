//! A parsed model. Inlines are expanded, names of variables are resolved, and each field of a
//! structure is a variable of its own.

use model::{BinaryOp, Domain, Temporal};

use crate::token::Place;

#[derive(Default)]
pub struct Syntax {
    pub variables: Vec<Variable>,
    pub initialisers: Vec<(Reference, Expr)>,
    pub proctypes: Vec<Proctype>,
    /// The `never` claims, as processes.
    pub claims: Vec<Proctype>,
    pub formulas: Vec<(String, Temporal<Expr>)>,
    /// Conditions from the command line, each with its text.
    pub invariants: Vec<(String, Expr)>,
    /// The name of each value of the unnamed `mtype`, from 1.
    pub mtypes: Vec<String>,
}

pub struct Variable {
    pub name: String,
    /// The proctype that it is local to.
    pub owner: Option<usize>,
    pub domain: Domain,
    /// How many elements it has, over all the arrays that it lies in.
    pub length: usize,
    pub is_array: bool,
    pub is_channel: bool,
    /// The channels that its declaration makes, one for each element.
    pub creates: Option<ChannelType>,
    pub place: Place,
}

#[derive(Clone)]
pub struct ChannelType {
    pub capacity: usize,
    pub fields: Vec<Domain>,
}

#[derive(Default)]
pub struct Proctype {
    pub name: String,
    pub place: Place,
    /// How many run from the start.
    pub active: usize,
    pub priority: Option<i32>,
    pub provided: Option<Expr>,
    pub parameters: Vec<Reference>,
    /// The stores that the declarations at its start stand for.
    pub initialisers: Vec<(Reference, Expr)>,
    pub body: Vec<Statement>,
    pub end: Place,
}

/// One value of a variable.
#[derive(Clone, Debug)]
pub struct Reference {
    pub variable: usize,
    /// Each with the length of its array, the outermost first.
    pub indices: Vec<(Expr, usize)>,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub enum Expr {
    Number(i32),
    Read(Reference),
    Binary(BinaryOp, Box<[Expr; 2]>),
    Conditional(Box<[Expr; 3]>),
    Length(Reference),
    IsFull(Reference),
    Poll(Receive),
    Pid,
    ProcessCount,
    Last,
    Timeout,
    /// `np_`: no process is at a progress label.
    NoProgress,
    Enabled(Box<Expr>),
    Priority(Box<Expr>),
    Remote(Box<Remote>),
}

#[derive(Clone, Debug)]
pub struct Remote {
    pub proctype: String,
    /// Without it, the proctype's process with the lowest number.
    pub pid: Option<Expr>,
    pub member: Member,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub enum Member {
    Label(String),
    Variable(String, Option<Expr>),
}

#[derive(Clone, Debug)]
pub struct Receive {
    pub channel: Reference,
    pub fields: Vec<Field>,
    /// Whether any message may match, rather than the oldest.
    pub is_random: bool,
    pub removes: bool,
}

#[derive(Clone, Debug)]
pub enum Field {
    Match(Expr),
    Store(Reference),
    Ignore,
}

#[derive(Clone, Debug)]
pub struct Send {
    pub channel: Reference,
    pub values: Vec<Expr>,
    pub is_sorted: bool,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub proctype: String,
    pub arguments: Vec<Expr>,
    pub priority: Option<i32>,
    /// What gets the new process's number.
    pub result: Option<Reference>,
}

/// What one step does.
#[derive(Clone, Debug)]
pub enum Action {
    Condition(Expr),
    Else,
    Assign(Vec<(Reference, Expr)>),
    Assert(Expr),
    Print(String, Vec<Expr>),
    Send(Send),
    Receive(Receive),
    Run(Run),
    SetPriority([Expr; 2]),
}

#[derive(Clone)]
pub struct Statement {
    pub kind: Kind,
    pub labels: Vec<String>,
    pub place: Place,
}

#[derive(Clone)]
pub enum Kind {
    /// With its text.
    Action(Action, String),
    Goto(String),
    Break,
    If(Vec<Vec<Statement>>),
    Do(Vec<Vec<Statement>>),
    Block(Grouping, Vec<Statement>),
    /// The main statement, and the escape.
    Unless(Box<[Statement; 2]>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grouping {
    #[default]
    Plain,
    Atomic,
    DStep,
}

/// What an action or an expression is made of, at any depth.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Expr(&'a Expr),
    /// A variable whose channel is used.
    Channel(&'a Reference),
    Store(&'a Reference),
}

pub type Visit<'v, 'a> = &'v mut dyn FnMut(Part<'a>);

impl Reference {
    fn walk<'a>(&'a self, part: Option<Part<'a>>, visit: Visit<'_, 'a>) {
        self.indices.iter().for_each(|(index, _)| index.walk(visit));
        part.into_iter().for_each(visit);
    }
}

impl Receive {
    fn walk<'a>(&'a self, stores: bool, visit: Visit<'_, 'a>) {
        self.channel.walk(Some(Part::Channel(&self.channel)), visit);
        for field in &self.fields {
            match field {
                Field::Match(value) => value.walk(visit),
                Field::Store(target) if stores => target.walk(Some(Part::Store(target)), visit),
                _ => {}
            }
        }
    }
}

impl Expr {
    pub fn binary(op: BinaryOp, a: Expr, b: Expr) -> Expr {
        Expr::Binary(op, Box::new([a, b]))
    }

    pub fn not(self) -> Expr {
        Expr::binary(BinaryOp::Eq, self, Expr::Number(0))
    }

    pub fn constant(&self) -> Option<i32> {
        match self {
            Expr::Number(value) => Some(*value),
            Expr::Binary(op, sides) => op.apply(sides[0].constant()?, sides[1].constant()?),
            Expr::Conditional(parts) => {
                parts[if parts[0].constant()? != 0 { 1 } else { 2 }].constant()
            }
            _ => None,
        }
    }

    pub fn walk<'a>(&'a self, visit: Visit<'_, 'a>) {
        visit(Part::Expr(self));
        match self {
            Expr::Read(reference) => reference.walk(None, visit),
            Expr::Binary(_, sides) => sides.iter().for_each(|side| side.walk(visit)),
            Expr::Conditional(parts) => parts.iter().for_each(|part| part.walk(visit)),
            Expr::Length(channel) | Expr::IsFull(channel) => {
                channel.walk(Some(Part::Channel(channel)), visit)
            }
            Expr::Poll(receive) => receive.walk(false, visit),
            Expr::Enabled(pid) | Expr::Priority(pid) => pid.walk(visit),
            Expr::Remote(remote) => {
                remote.pid.iter().for_each(|pid| pid.walk(visit));
                if let Member::Variable(_, Some(index)) = &remote.member {
                    index.walk(visit);
                }
            }
            _ => {}
        }
    }
}

impl Action {
    /// Visits the parts in the order in which they are evaluated.
    pub fn walk<'a>(&'a self, visit: Visit<'_, 'a>) {
        match self {
            Action::Else => {}
            Action::Condition(condition) | Action::Assert(condition) => condition.walk(visit),
            Action::Assign(stores) => {
                for (target, value) in stores {
                    value.walk(visit);
                    target.walk(Some(Part::Store(target)), visit);
                }
            }
            Action::Print(_, values) => values.iter().for_each(|value| value.walk(visit)),
            Action::SetPriority(values) => values.iter().for_each(|value| value.walk(visit)),
            Action::Send(Send { channel, values, .. }) => {
                channel.walk(Some(Part::Channel(channel)), visit);
                values.iter().for_each(|value| value.walk(visit));
            }
            Action::Receive(receive) => receive.walk(true, visit),
            Action::Run(Run { arguments, result, .. }) => {
                arguments.iter().for_each(|value| value.walk(visit));
                result.iter().for_each(|target| target.walk(Some(Part::Store(target)), visit));
            }
        }
    }
}
