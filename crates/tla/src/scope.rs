//! The locals in scope, as a list on the stack, for the evaluator and the compiler alike.
//!
//! Arguments and `LET` definitions stay unevaluated until they are used, since they may be primed,
//! infinite or undefined. `V` is a value, and `K` is what is kept of an evaluation.

use std::cell::RefCell;

use crate::expr::{Expr, Kind, Level, Program};

pub type Scope<'a, V, K> = Option<&'a Binding<'a, V, K>>;

pub struct Binding<'a, V, K> {
    pub slot: Slot<'a, V, K>,
    pub level: Level,
    pub is_lazy: bool,
    outer: Scope<'a, V, K>,
}

pub enum Slot<'a, V, K> {
    Value(V),
    Thunk(&'a Expr, Scope<'a, V, K>, RefCell<Option<K>>),
    Alias(&'a Binding<'a, V, K>),
}

impl<'a, V, K> Binding<'a, V, K> {
    #[inline]
    pub fn value(value: V, outer: Scope<'a, V, K>) -> Self {
        Binding { slot: Slot::Value(value), level: Level::Constant, is_lazy: false, outer }
    }

    #[inline]
    fn thunk(expr: &'a Expr, scope: Scope<'a, V, K>, outer: Scope<'a, V, K>) -> Self {
        let (level, is_lazy) = traits(expr, scope);
        let slot = match expr.kind {
            Kind::Local(index) => Slot::Alias(lookup(scope, index)),
            _ => Slot::Thunk(expr, scope, RefCell::new(None)),
        };
        Binding { slot, level, is_lazy, outer }
    }
}

/// A binding that is not an alias.
#[inline]
pub fn lookup<'a, V, K>(scope: Scope<'a, V, K>, index: u32) -> &'a Binding<'a, V, K> {
    let binding = (0..index).fold(scope, |scope, _| scope?.outer).expect("the reader bound it");
    if let Slot::Alias(original) = binding.slot { original } else { binding }
}

/// An expression's level, and whether it is lazy, with what its locals stand for.
#[inline]
pub fn traits<V, K>(expr: &Expr, mut scope: Scope<V, K>) -> (Level, bool) {
    let (mut level, mut is_lazy, mut free) = (expr.level, expr.is_lazy, expr.free as i64);
    while free != 0
        && let Some(binding) = scope
    {
        if free & 1 != 0 {
            (level, is_lazy) = (level.max(binding.level), is_lazy | binding.is_lazy);
        }
        (free, scope) = (free >> 1, binding.outer);
    }
    (level, is_lazy)
}

/// The body of the operator that an operand stands for, and the scope of its definition.
pub fn operator<'a, V, K>(expr: &'a Expr, scope: Scope<'a, V, K>) -> (&'a Expr, Scope<'a, V, K>) {
    match expr.kind {
        Kind::Local(index) => match lookup(scope, index).slot {
            Slot::Thunk(expr, scope, _) => operator(expr, scope),
            _ => unreachable!("the reader checked that it is an operator"),
        },
        _ => (&expr.args[0], scope),
    }
}

/// Whether [`open`] applies: whether the expression stands for another.
#[inline]
pub fn opens<V, K>(expr: &Expr, scope: Scope<V, K>) -> bool {
    match expr.kind {
        Kind::Local(index) => matches!(lookup(scope, index).slot, Slot::Thunk(..)),
        kind => matches!(kind, Kind::Call(_) | Kind::Invoke | Kind::Let),
    }
}

/// Goes on with the expression that a call, a `LET` or a parameter stands for.
#[inline]
pub fn open<V, K, R>(
    program: &Program,
    expr: &Expr,
    scope: Scope<V, K>,
    then: impl FnOnce(&Expr, Scope<V, K>) -> R,
) -> R {
    let (args, (body, outer)) = match expr.kind {
        Kind::Call(id) => (&expr.args[..], (program.definitions[id].body(), None)),
        Kind::Invoke => (&expr.args[1..], operator(&expr.args[0], scope)),
        Kind::Let => (&expr.args[..1], (&expr.args[1], scope)),
        Kind::Local(index) if let Slot::Thunk(expr, scope, _) = lookup(scope, index).slot => {
            (&[][..], (expr, scope))
        }
        _ => unreachable!("the caller asked whether it opens"),
    };
    bind(args, scope, outer, |scope| then(body, scope))
}

fn bind<V, K, R>(
    args: &[Expr],
    caller: Scope<V, K>,
    outer: Scope<V, K>,
    then: impl FnOnce(Scope<V, K>) -> R,
) -> R {
    match args.split_first() {
        None => then(outer),
        Some((arg, rest)) => bind(rest, caller, Some(&Binding::thunk(arg, caller, outer)), then),
    }
}

/// The variable that an equation's left side names, if it names a primed one.
pub fn primed_variable<V, K>(
    program: &Program,
    expr: &Expr,
    scope: Scope<V, K>,
    is_primed: bool,
    enabling: u32,
) -> Option<usize> {
    match expr.kind {
        kind if let Some(slot) = program.slot(kind, enabling) => is_primed.then_some(slot),
        Kind::Substitute { .. } => {
            primed_variable(program, &expr.args[0], scope, is_primed, enabling)
        }
        Kind::Prime if !is_primed => primed_variable(program, &expr.args[0], scope, true, enabling),
        Kind::Call(id) if program.definitions[id].is_recursive => None,
        _ if opens(expr, scope) => open(program, expr, scope, |expr, scope| {
            primed_variable(program, expr, scope, is_primed, enabling)
        }),
        _ => None,
    }
}
