//! Expressions with their names resolved and their modules instantiated.
//!
//! A local is a de Bruijn index, and every construct binds at most one, in its last operand.

use report::{Diagnostic, Source};

use crate::names::{Name, Names};
use crate::operators::Operator;
use crate::value::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    #[default]
    Constant,
    State,
    Action,
    Temporal,
}

/// Bytes of one of the [`Program::sources`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub source: u32,
    pub start: u32,
    pub end: u32,
}

/// Each variant's comment gives its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool(bool),
    Int(i32),
    Str(Name),
    Model(Name),
    Variable(usize),
    Local(u32),
    /// The arguments of this definition.
    Call(usize),
    /// An operator, which is a local or a lambda, and its arguments.
    Invoke,
    /// A body that binds this many parameters.
    Lambda(u32),
    /// A definition, and the body that binds it.
    Let,
    /// The arguments, all of which are evaluated.
    Strict(Operator),
    And,
    Or,
    Implies,
    /// A condition and two branches.
    If,
    /// An element and a set.
    In,
    Subseteq,
    /// A function and a key.
    Apply,
    /// A function, a key, and the new value, which binds the old.
    Except,
    /// The function.
    Domain,
    /// These six have a set and a body that binds its element.
    Forall,
    Exists,
    Choose,
    Filter,
    Image,
    Function,
    /// As [`Kind::Function`], for one that refers to itself.
    RecursiveFunction,
    Range,
    Nat,
    Integers,
    Strings,
    Any,
    Sequences,
    PowerSet,
    /// A domain and a range.
    Functions,
    /// Each field's name and then its set, by ascending name.
    Records,
    Product,
    IsFiniteSet,
    /// An operator that takes the result so far and an item, a first value, and a sequence.
    Fold,
    /// A sequence and an order.
    Sort,
    Prime,
    Unchanged,
    /// An action. Like the two kinds of fairness, it has the instantiation in whose text it stands.
    Enabled(u32),
    /// What stands for a variable of an instantiation.
    Substitute {
        number: u32,
        copy: u32,
    },
    /// `[A]_v` and `<<A>>_v` have an action and a subscript, as the two kinds of fairness do.
    StepOrStutter,
    Step,
    WeakFairness(u32),
    StrongFairness(u32),
    /// `A \cdot B`.
    Compose,
    Always,
    Eventually,
    LeadsTo,
    /// An operator of TLC's that depends on more than its arguments.
    Tool(Tool),
    /// A run-time error, with this text.
    Fail(Name),
    /// Something that cannot be evaluated here, with its name.
    Unsupported(Name),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Print,
    Get,
    Set,
    RandomElement,
    RandomSubset,
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: Kind,
    pub args: Vec<Expr>,
    pub place: Place,
    /// If its free locals are constants.
    pub level: Level,
    /// Whether it may be a set or a function that is better asked about than built.
    pub is_lazy: bool,
    /// A bit for each free local. The top one stands for all that are further out.
    pub free: u64,
    /// Where an evaluator keeps its value.
    pub memo: Option<u32>,
}

impl Expr {
    pub fn new(kind: Kind, args: Vec<Expr>, place: Place) -> Expr {
        Expr { kind, args, place, level: Level::Constant, is_lazy: false, free: 0, memo: None }
    }

    /// How many locals an operand binds.
    pub fn binds(&self, operand: usize) -> u32 {
        use Kind::*;
        match self.kind {
            Lambda(count) => count,
            Let | Except | Forall | Exists | Choose | Filter | Image | Function
            | RecursiveFunction => (operand + 1 == self.args.len()).into(),
            _ => 0,
        }
    }

    /// An expression for a value.
    pub fn literal(value: &Value, place: Place) -> Expr {
        let list = |operator, items: &mut dyn Iterator<Item = &Value>| {
            let args = items.map(|item| Expr::literal(item, place)).collect();
            Expr::new(Kind::Strict(operator), args, place)
        };
        let kind = match value {
            Value::Model(name) => Kind::Model(*name),
            Value::Bool(truth) => Kind::Bool(*truth),
            Value::Int(number) => Kind::Int(*number),
            Value::Str(name) => Kind::Str(*name),
            Value::Set(elements) => return list(Operator::SetOf, &mut elements.iter()),
            Value::Tuple(items) => return list(Operator::TupleOf, &mut items.iter()),
            Value::Map(pairs) => {
                return list(Operator::MapOf, &mut pairs.iter().flat_map(|(a, b)| [a, b]));
            }
        };
        Expr::new(kind, Vec::new(), place)
    }

    /// Puts expressions with no free locals in place of all free locals, the outermost first.
    pub fn substituted(&self, closed: &[Expr], depth: u32) -> Expr {
        if let Kind::Local(index) = self.kind
            && index >= depth
        {
            return closed[closed.len() - 1 - (index - depth) as usize].clone();
        }
        let operands = self.args.iter().enumerate();
        let args = operands.map(|(at, arg)| arg.substituted(closed, depth + self.binds(at)));
        Expr { args: args.collect(), ..*self }
    }

    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Expr)) {
        visitor(self);
        self.args.iter().for_each(|arg| arg.visit(visitor));
    }
}

/// An operator or a constant.
#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    /// The module in whose text it stands.
    pub module: String,
    pub place: Place,
    /// How many of its parameters pass on the locals of the place where it stands.
    pub hidden: usize,
    /// For each parameter that is written, how many arguments that takes.
    pub parameters: Vec<usize>,
    /// It binds all the parameters. A constant has none until the configuration gives it one.
    pub body: Option<Expr>,
    pub level: Level,
    pub is_lazy: bool,
    pub is_recursive: bool,
    /// Whether it is the library's.
    pub is_standard: bool,
}

impl Definition {
    pub fn body(&self) -> &Expr {
        self.body.as_ref().expect("the configuration gave every definition a body")
    }
}

/// All the modules of a specification.
#[derive(Default)]
pub struct Program {
    pub names: Names,
    pub sources: Vec<Source>,
    pub variables: Vec<String>,
    pub definitions: Vec<Definition>,
    pub assumptions: Vec<Expr>,
    pub memos: u32,
    /// In a next state, they come after the variables.
    pub substitutes: u32,
}

impl Program {
    /// How many values a next state has room for.
    pub fn slots(&self) -> usize {
        self.variables.len() + self.substitutes as usize
    }

    /// The slot of a variable, or of a substitute that is free under this instantiation's `ENABLED`.
    #[inline]
    pub fn slot(&self, kind: Kind, enabling: u32) -> Option<usize> {
        match kind {
            Kind::Variable(variable) => Some(variable),
            Kind::Substitute { number, copy } if copy == enabling => {
                Some(self.variables.len() + number as usize)
            }
            _ => None,
        }
    }

    pub fn error(&self, place: Place, message: impl Into<String>) -> Diagnostic {
        self.sources[place.source as usize].error(place.start as usize..place.end as usize, message)
    }

    /// `file:line`, or with the column too.
    pub fn locate(&self, place: Place, with_column: bool) -> String {
        let source = &self.sources[place.source as usize];
        let (line, column) = source.position(place.start as usize);
        let file = source.name().rsplit(std::path::is_separator).next().unwrap_or_default();
        if with_column { format!("{file}:{line}:{column}") } else { format!("{file}:{line}") }
    }

    /// Whether an expression, or a definition that it uses, has a node that passes the test.
    pub fn reaches<'a>(
        &'a self,
        roots: impl IntoIterator<Item = &'a Expr>,
        mut test: impl FnMut(&Expr) -> bool,
    ) -> bool {
        let (mut pending, mut seen) = (Vec::from_iter(roots), vec![false; self.definitions.len()]);
        while let Some(expr) = pending.pop() {
            if test(expr) {
                return true;
            }
            if let Kind::Call(id) = expr.kind
                && !std::mem::replace(&mut seen[id], true)
            {
                pending.extend(&self.definitions[id].body);
            }
            pending.extend(&expr.args);
        }
        false
    }
}
