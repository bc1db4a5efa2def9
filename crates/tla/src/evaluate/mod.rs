//! The evaluator, which has TLC's meaning. It is the oracle for the compiler, and replays traces.

mod action;
mod sets;
mod tools;

use rand::prelude::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use action::Taken;

use crate::expr::{Expr, Kind, Level, Place, Program};
use crate::names::Names;
use crate::operators::{Computed, Operator};
use crate::scope::{self, Slot, lookup, open, opens, traits};
use crate::value::Value;

/// How much of its thread's stack an evaluation may use.
pub const STACK_USE: usize = 256 << 20;

pub type Scope<'a> = scope::Scope<'a, Value, Kept>;
pub type Binding<'a> = scope::Binding<'a, Value, Kept>;
pub type Result<T = Value> = std::result::Result<T, Box<Failure>>;

#[derive(Clone, Debug)]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
    pub place: Place,
    /// Whether the place is in a definition of the library, and should become that of its use.
    is_in_library: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The specification is wrong.
    Error,
    /// A set cannot be listed.
    Infinite,
    /// It may be right, but cannot be evaluated here.
    Unsupported,
    /// No failure: whoever was listing steps has seen enough.
    Enough,
}

pub fn failure(cause: Cause, place: Place, message: impl Into<String>) -> Box<Failure> {
    Box::new(Failure { cause, message: message.into(), place, is_in_library: false })
}

/// Gives an operator's complaint its place.
#[inline]
fn at<T>(expr: &Expr, computed: Computed<T>) -> Result<T> {
    computed.map_err(|message| failure(Cause::Error, expr.place, message))
}

/// A value, with what it was computed from.
#[derive(Clone)]
pub struct Kept {
    value: Value,
    is_primed: bool,
    state: u64,
    /// If it read the next state.
    epoch: Option<u64>,
}

pub struct Evaluator<'p> {
    pub program: &'p Program,
    pub names: &'p Names,
    current: Vec<Value>,
    next: Vec<Option<Value>>,
    /// The variables of `next`, in the order in which they got their values.
    trail: Vec<usize>,
    /// Whether variables are read from `next`, as they also are in the initial predicate.
    is_primed: bool,
    /// The instantiation whose `ENABLED` is being decided.
    enabling: u32,
    /// Numbers the current state.
    state: u64,
    /// Changes whenever a variable of `next` loses its value.
    epoch: u64,
    next_reads: u64,
    /// Two for each memo: unprimed and primed.
    memos: Vec<Option<Kept>>,
    /// Values of constant functions that are too large to build, by their memo and key.
    points: FxHashMap<(u32, Value), Value>,
    stack_top: usize,
    random: SmallRng,
    registers: FxHashMap<Value, Value>,
    /// The current state's level, from 1.
    pub depth: u32,
    /// What `Print` has printed, if anyone is listening.
    pub printed: Option<Vec<String>>,
}

#[inline]
pub fn stack_position() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

impl<'p> Evaluator<'p> {
    pub fn new(program: &'p Program) -> Evaluator<'p> {
        Evaluator {
            program,
            names: &program.names,
            current: Vec::new(),
            next: vec![None; program.slots()],
            enabling: 0,
            trail: Vec::new(),
            is_primed: false,
            state: 0,
            epoch: 0,
            next_reads: 0,
            memos: vec![None; 2 * program.memos as usize],
            points: FxHashMap::default(),
            stack_top: stack_position(),
            random: SmallRng::seed_from_u64(0),
            registers: FxHashMap::default(),
            depth: 0,
            printed: None,
        }
    }

    pub fn enter(&mut self, state: Vec<Value>) {
        self.undo(0);
        self.epoch += 1;
        (self.current, self.state, self.is_primed) = (state, self.epoch, false);
    }

    pub fn current(&self) -> &[Value] {
        &self.current
    }

    /// The next state, while a step is being visited.
    pub fn next(&self) -> impl Iterator<Item = &Value> {
        self.next.iter().flatten()
    }

    pub fn set_next(&mut self, state: &[Value]) {
        self.undo(0);
        state.iter().enumerate().for_each(|(variable, value)| self.assign(variable, value.clone()));
    }

    #[inline]
    fn assign(&mut self, variable: usize, value: Value) {
        self.next[variable] = Some(value);
        self.trail.push(variable);
    }

    #[inline]
    fn undo(&mut self, mark: usize) {
        self.epoch += u64::from(self.trail.len() > mark);
        self.trail.drain(mark..).for_each(|variable| self.next[variable] = None);
    }

    #[inline]
    pub fn primed<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let was_primed = std::mem::replace(&mut self.is_primed, true);
        let result = work(self);
        self.is_primed = was_primed;
        result
    }

    /// Goes on with what an expression stands for.
    #[inline]
    fn open<T>(
        &mut self,
        expr: &Expr,
        scope: Scope,
        then: impl FnOnce(&mut Self, &Expr, Scope) -> Result<T>,
    ) -> Result<T> {
        if self.stack_top.saturating_sub(stack_position()) > STACK_USE {
            return Err(failure(Cause::Unsupported, expr.place, "this recursion is too deep"));
        }
        open(self.program, expr, scope, |body, scope| then(self, body, scope)).map_err(
            |mut failure| {
                if let Kind::Call(id) = expr.kind {
                    let definition = &self.program.definitions[id];
                    failure.is_in_library = definition.is_standard
                        && (failure.place.source == definition.place.source
                            || failure.is_in_library);
                    if failure.is_in_library {
                        failure.place = expr.place;
                    }
                }
                failure
            },
        )
    }

    #[inline]
    fn recall(&mut self, kept: &Option<Kept>, level: Level) -> Option<Value> {
        let kept = kept.as_ref()?;
        if level > Level::Constant {
            let is_fresh = kept.state == self.state && kept.epoch.is_none_or(|it| it == self.epoch);
            if !is_fresh || kept.is_primed != self.is_primed {
                return None;
            }
            self.next_reads += u64::from(kept.epoch.is_some());
        }
        Some(kept.value.clone())
    }

    #[inline]
    fn keep(&mut self, work: impl FnOnce(&mut Self) -> Result) -> Result<Kept> {
        let reads = self.next_reads;
        let value = work(self)?;
        let epoch = (self.next_reads != reads).then_some(self.epoch);
        Ok(Kept { value, is_primed: self.is_primed, state: self.state, epoch })
    }

    #[inline]
    pub fn value(&mut self, expr: &Expr, scope: Scope) -> Result {
        match (expr.kind, expr.memo) {
            (Kind::Int(number), _) => Ok(Value::Int(number)),
            (Kind::Str(name), _) => Ok(Value::Str(name)),
            (Kind::Variable(variable), _) => self.variable(variable, expr).cloned(),
            (Kind::Local(index), _) => self.local(index, scope),
            (_, Some(memo)) => self.memoised(memo, expr),
            _ => self.compute(expr, scope),
        }
    }

    #[inline]
    fn variable(&mut self, variable: usize, expr: &Expr) -> Result<&Value> {
        self.next_reads += u64::from(self.is_primed);
        let value =
            if self.is_primed { self.next[variable].as_ref() } else { self.current.get(variable) };
        value.ok_or_else(|| {
            let prime = if self.current.is_empty() { "" } else { "'" };
            let name = self.program.variables.get(variable).map_or("a substitute", String::as_str);
            failure(
                Cause::Error,
                expr.place,
                format!("`{name}{prime}` is read before it has a value"),
            )
        })
    }

    #[inline]
    fn local(&mut self, index: u32, scope: Scope) -> Result {
        let binding = lookup(scope, index);
        match &binding.slot {
            Slot::Value(value) => Ok(value.clone()),
            Slot::Thunk(expr, scope, cell) => {
                if let Some(value) = self.recall(&cell.borrow(), binding.level) {
                    return Ok(value);
                }
                let kept = self.keep(|this| this.value(expr, *scope))?;
                Ok(cell.borrow_mut().insert(kept).value.clone())
            }
            Slot::Alias(_) => unreachable!("a lookup follows aliases"),
        }
    }

    fn memoised(&mut self, memo: u32, expr: &Expr) -> Result {
        let is_constant = expr.level == Level::Constant;
        let slot = 2 * memo as usize + usize::from(self.is_primed && !is_constant);
        if is_constant && let Some(kept) = &self.memos[slot] {
            return Ok(kept.value.clone());
        }
        let old = self.memos[slot].take();
        if let Some(value) = self.recall(&old, expr.level) {
            self.memos[slot] = old;
            return Ok(value);
        }
        // Every thread must draw the same random constants.
        let outer = is_constant
            .then(|| std::mem::replace(&mut self.random, SmallRng::seed_from_u64(memo.into())));
        let kept = self.keep(|this| this.compute(expr, None));
        outer.into_iter().for_each(|outer| self.random = outer);
        Ok(self.memos[slot].insert(kept?).value.clone())
    }

    pub fn truth(&mut self, expr: &Expr, scope: Scope) -> Result<bool> {
        let args = &expr.args[..];
        Ok(match expr.kind {
            _ if expr.memo.is_some() => at(expr, self.value(expr, scope)?.as_bool(self.names))?,
            Kind::Strict(Operator::Equal) => {
                let (a, b) = (self.value(&args[0], scope)?, self.value(&args[1], scope)?);
                at(expr, a.equals(&b, self.names))?
            }
            Kind::Strict(Operator::Not) => !self.truth(&args[0], scope)?,
            _ if expr.is_predicate() => self.decide(expr, scope)?,
            _ => at(expr, self.value(expr, scope)?.as_bool(self.names))?,
        })
    }

    fn decide(&mut self, expr: &Expr, scope: Scope) -> Result<bool> {
        let args = &expr.args[..];
        Ok(match expr.kind {
            Kind::And | Kind::Or => {
                let deciding = expr.kind == Kind::Or;
                for arg in args {
                    if self.truth(arg, scope)? == deciding {
                        return Ok(deciding);
                    }
                }
                !deciding
            }
            Kind::Implies => !self.truth(&args[0], scope)? || self.truth(&args[1], scope)?,
            Kind::In => {
                let element = self.value(&args[0], scope)?;
                self.contains(&args[1], scope, &element)?
            }
            Kind::Subseteq => self.all(&args[0], scope, &mut |this, element| {
                this.contains(&args[1], scope, &element)
            })?,
            Kind::Forall | Kind::Exists => {
                let wanted = expr.kind == Kind::Forall;
                let passes = &mut |this: &mut Self, element| {
                    Ok(this.truth(&args[1], Some(&Binding::value(element, scope)))? == wanted)
                };
                self.all(&args[0], scope, passes)? == wanted
            }
            Kind::IsFiniteSet => self.is_finite(&args[0], scope)?,
            Kind::Unchanged => self.is_unchanged(&args[0], scope)?,
            Kind::StepOrStutter => {
                self.is_unchanged(&args[1], scope)? || self.truth(&args[0], scope)?
            }
            Kind::Step => !self.is_unchanged(&args[1], scope)? && self.truth(&args[0], scope)?,
            Kind::Enabled(copy) => self.is_enabled(&args[0], scope, copy)?,
            _ => self.is_possible(expr, scope)?,
        })
    }

    fn is_unchanged(&mut self, expr: &Expr, scope: Scope) -> Result<bool> {
        let (old, new) = (self.value(expr, scope)?, self.prime(expr, scope)?);
        Ok(old.is_same(&new) || old == new)
    }

    fn prime(&mut self, expr: &Expr, scope: Scope) -> Result {
        if self.is_primed && traits(expr, scope).0 > Level::Constant {
            return Err(failure(
                Cause::Error,
                expr.place,
                "this is primed where there is no next state",
            ));
        }
        self.primed(|this| this.value(expr, scope))
    }

    fn compute(&mut self, expr: &Expr, scope: Scope) -> Result {
        let (args, names) = (&expr.args[..], self.names);
        match expr.kind {
            Kind::Bool(truth) => Ok(Value::Bool(truth)),
            Kind::Model(name) => Ok(Value::Model(name)),
            Kind::Int(_) | Kind::Str(_) | Kind::Variable(_) | Kind::Local(_) => {
                self.value(expr, scope)
            }
            Kind::Call(_) | Kind::Invoke | Kind::Let => self.open(expr, scope, Self::value),
            Kind::Strict(operator) => self.strict(operator, expr, scope),
            Kind::If => {
                let branch = if self.truth(&args[0], scope)? { 1 } else { 2 };
                self.value(&args[branch], scope)
            }
            Kind::Apply => {
                let key = self.value(&args[1], scope)?;
                self.apply(&args[0], scope, key, expr)
            }
            Kind::Except => {
                let (function, key) = (self.value(&args[0], scope)?, self.value(&args[1], scope)?);
                let Some(position) = at(expr, function.as_function(names))?.position(&key) else {
                    return Ok(function);
                };
                let old = function.get(&key).expect("it has a position").clone();
                let new = self.value(&args[2], Some(&Binding::value(old, scope)))?;
                Ok(function.replaced(position, new))
            }
            Kind::Substitute { .. } => {
                self.next_reads += u64::from(self.is_primed);
                match self.program.slot(expr.kind, self.enabling).filter(|_| self.is_primed) {
                    Some(slot) => self.variable(slot, expr).cloned(),
                    None => self.value(&args[0], scope),
                }
            }
            Kind::Prime => self.prime(&args[0], scope),
            _ if expr.is_predicate() => self.decide(expr, scope).map(Value::Bool),
            _ => self.construct(expr, scope),
        }
    }

    fn strict(&mut self, operator: Operator, expr: &Expr, scope: Scope) -> Result {
        let mut values = SmallVec::<[Value; 6]>::new();
        for arg in &expr.args {
            // A difference or an intersection is finite if its left side is.
            if let ([left], Operator::Cap | Operator::Minus) = (&values[..], operator)
                && traits(arg, scope).1
            {
                let mut kept = Vec::new();
                for element in at(expr, left.as_set(self.names))?.iter() {
                    if self.contains(arg, scope, element)? == (operator == Operator::Cap) {
                        kept.push(element.clone());
                    }
                }
                return Ok(Value::Set(kept.into()));
            }
            match self.value(arg, scope) {
                Err(failure)
                    if failure.cause == Cause::Infinite
                        && operator == Operator::Cap
                        && values.is_empty() =>
                {
                    let swapped = vec![expr.args[1].clone(), arg.clone()];
                    self.value(&swapped[0], scope)?;
                    return self.strict(operator, &Expr { args: swapped, ..*expr }, scope);
                }
                value => values.push(value?),
            }
        }
        at(expr, operator.apply(&values, self.names))
    }

    /// The constructs that loop, and the rare ones.
    #[inline(never)]
    fn construct(&mut self, expr: &Expr, scope: Scope) -> Result {
        let (args, names) = (&expr.args[..], self.names);
        let fail = |cause, message: String| Err(failure(cause, expr.place, message));
        match expr.kind {
            Kind::Domain => {
                let function = self.value(&args[0], scope)?;
                Ok(Value::Set(
                    at(expr, function.as_function(names))?.pairs().map(|pair| pair.0).collect(),
                ))
            }
            Kind::Choose => {
                let mut chosen = None;
                self.all(&args[0], scope, &mut |this, element| {
                    let holds =
                        this.truth(&args[1], Some(&Binding::value(element.clone(), scope)))?;
                    chosen = holds.then_some(element);
                    Ok(!holds)
                })?;
                chosen.map_or_else(|| fail(Cause::Error, "CHOOSE finds no such element".into()), Ok)
            }
            Kind::Image => {
                let images = self.collect(&args[0], scope, |this, element| {
                    this.value(&args[1], Some(&Binding::value(element, scope)))
                });
                Ok(Value::set(images?))
            }
            Kind::Function | Kind::RecursiveFunction => {
                let pairs = self.collect(&args[0], scope, |this, key| {
                    Ok((key.clone(), this.value(&args[1], Some(&Binding::value(key, scope)))?))
                });
                Ok(Value::sorted_function(pairs?))
            }
            Kind::Fold => {
                let (first, items) = (self.value(&args[1], scope)?, self.value(&args[2], scope)?);
                let mut items = at(expr, items.as_sequence(names))?.iter();
                items.try_fold(first, |result, item| {
                    self.invoke(&args[0], scope, [result, item.clone()])
                })
            }
            Kind::Sort => {
                let (items, mut sorted) = (self.value(&args[0], scope)?, Vec::<Value>::new());
                for item in at(expr, items.as_sequence(names))?.iter() {
                    let mut place = sorted.len();
                    while place > 0 {
                        let is_before = self.invoke(
                            &args[1],
                            scope,
                            [item.clone(), sorted[place - 1].clone()],
                        )?;
                        if !at(expr, is_before.as_bool(names))? {
                            break;
                        }
                        place -= 1;
                    }
                    sorted.insert(place, item.clone());
                }
                Ok(Value::Tuple(sorted.into()))
            }
            Kind::Tool(tool) => self.tool(tool, expr, scope),
            Kind::Fail(text) => match args.first() {
                Some(arg) => fail(
                    Cause::Error,
                    format!("{}: {}", names.text(text), self.value(arg, scope)?.brief(names)),
                ),
                None => fail(Cause::Error, names.text(text)),
            },
            Kind::Unsupported(text) => {
                fail(Cause::Unsupported, format!("{} is not supported", names.text(text)))
            }
            _ if expr.level == Level::Temporal => {
                fail(Cause::Unsupported, "a temporal formula has no value in a state".into())
            }
            Kind::Lambda(_) => fail(Cause::Error, "an operator is not a value".into()),
            _ => self.build(expr, scope),
        }
    }

    fn invoke(&mut self, operator: &Expr, scope: Scope, [a, b]: [Value; 2]) -> Result {
        let (body, scope) = scope::operator(operator, scope);
        self.value(body, Some(&Binding::value(b, Some(&Binding::value(a, scope)))))
    }

    /// A function that is recursive or infinite is evaluated at the one key.
    pub fn apply(&mut self, function: &Expr, scope: Scope, key: Value, whole: &Expr) -> Result {
        let names = self.names;
        if let Kind::Variable(variable) = function.kind {
            return at(whole, self.variable(variable, function)?.apply(&key, names).cloned());
        }
        let is_kept = matches!(function.kind, Kind::Local(_))
            || function.memo.is_some() && function.kind == Kind::Function;
        let is_described = opens(function, scope)
            || matches!(function.kind, Kind::Function | Kind::RecursiveFunction);
        let is_lazy = is_described && traits(function, scope).1;
        if is_kept || !is_lazy {
            match self.value(function, scope) {
                Err(failure) if failure.cause == Cause::Infinite && is_lazy => {}
                value => return at(whole, value?.apply(&key, names).cloned()),
            }
        }
        if opens(function, scope) {
            return self
                .open(function, scope, |this, body, scope| this.apply(body, scope, key, whole));
        }
        let point = function
            .memo
            .filter(|_| function.level == Level::Constant)
            .map(|memo| (memo, key.clone()));
        if let Some(value) = point.as_ref().and_then(|point| self.points.get(point)) {
            return Ok(value.clone());
        }
        if !self.contains(&function.args[0], scope, &key)? {
            let message = format!("{} is not in the function's domain", key.brief(names));
            return Err(failure(Cause::Error, whole.place, message));
        }
        let value = self.value(&function.args[1], Some(&Binding::value(key, scope)))?;
        self.points.extend(point.map(|point| (point, value.clone())));
        Ok(value)
    }
}

impl Expr {
    /// Whether it is one of the constructs that decide a truth without evaluating all operands.
    #[inline]
    fn is_predicate(&self) -> bool {
        use Kind::*;
        matches!(
            self.kind,
            And | Or
                | Implies
                | In
                | Subseteq
                | Forall
                | Exists
                | IsFiniteSet
                | Unchanged
                | StepOrStutter
                | Step
                | Enabled(_)
                | Compose
        )
    }
}
