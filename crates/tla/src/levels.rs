//! Each expression's level and free locals, and which values are worth keeping.

use report::Diagnostic;

use crate::expr::{Expr, Kind, Level, Program, Tool};
use crate::operators::Operator::{BigUnion, Cap, Cup, Minus, SetOf};

impl Program {
    /// Runs once every definition has its body.
    pub fn settle(&mut self) -> Result<(), Diagnostic> {
        let count = self.definitions.len();
        for id in 0..count {
            let mut body = self.definitions[id].body().clone();
            self.inline(&mut body);
            self.definitions[id].body = Some(body);
        }
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for id in 0..count {
                let mut body = self.definitions[id].body.take().expect("it has a body");
                self.annotate(&mut body);
                let definition = &mut self.definitions[id];
                has_changed |= body.level > definition.level || body.is_lazy && !definition.is_lazy;
                definition.is_lazy = body.is_lazy;
                (definition.level, definition.body) = (body.level, Some(body));
            }
        }
        for id in 0..count {
            let is_itself = |expr: &Expr| expr.kind == Kind::Call(id);
            self.definitions[id].is_recursive = self.reaches(&self.definitions[id].body, is_itself);
        }
        for id in 0..count {
            self.check_levels(self.definitions[id].body())?;
            let mut body = self.definitions[id].body().clone();
            self.number_memos(&mut body, true, true);
            self.definitions[id].body = Some(body);
        }
        Ok(())
    }

    /// Readies an expression that was put together after the definitions were settled.
    pub fn prepare(&mut self, mut expr: Expr) -> Expr {
        self.inline(&mut expr);
        self.annotate(&mut expr);
        self.number_memos(&mut expr, false, true);
        expr
    }

    /// Replaces a name for a variable, an atom or a native operator by that.
    fn inline(&self, expr: &mut Expr) {
        expr.args.iter_mut().for_each(|arg| self.inline(arg));
        let Kind::Call(id) = expr.kind else { return };
        let (definition, body) = (&self.definitions[id], self.definitions[id].body());
        let is_atom =
            matches!(body.kind, Kind::Variable(_) | Kind::Int(_) | Kind::Model(_) | Kind::Str(_));
        let parameters = (0..expr.args.len() as u32).rev().map(Kind::Local);
        let is_native = definition.is_standard
            && body.place == definition.place
            && parameters.eq(body.args.iter().map(|arg| arg.kind));
        if is_native || is_atom && expr.args.is_empty() {
            expr.kind = body.kind;
        }
    }

    pub fn annotate(&self, expr: &mut Expr) {
        let (mut level, mut free) = (Level::Constant, 0);
        for at in 0..expr.args.len() {
            self.annotate(&mut expr.args[at]);
            let (operand, bound) = (&expr.args[at], expr.binds(at));
            level = level.max(operand.level);
            free |= ((operand.free as i64) >> bound.min(63)) as u64;
        }
        expr.level = match expr.kind {
            Kind::Local(index) => {
                free = 1 << index.min(63);
                level
            }
            Kind::Variable(_) | Kind::Enabled(_) => Level::State,
            Kind::Tool(Tool::Get | Tool::Set) | Kind::Substitute { .. } => level.max(Level::State),
            Kind::Call(id) => level.max(self.definitions[id].level),
            Kind::Prime | Kind::Unchanged | Kind::Step | Kind::StepOrStutter | Kind::Compose => {
                level.max(Level::Action)
            }
            Kind::Always
            | Kind::Eventually
            | Kind::LeadsTo
            | Kind::WeakFairness(_)
            | Kind::StrongFairness(_) => Level::Temporal,
            _ => level,
        };
        expr.free = free;
        let has_lazy = |args: &[Expr]| args.iter().any(|arg| arg.is_lazy);
        expr.is_lazy = match expr.kind {
            Kind::Nat | Kind::Integers | Kind::Strings | Kind::Any | Kind::RecursiveFunction => {
                true
            }
            Kind::Call(id) => self.definitions[id].is_lazy || has_lazy(&expr.args),
            Kind::Filter | Kind::Function | Kind::Domain => expr.args[0].is_lazy,
            Kind::If | Kind::Image => has_lazy(&expr.args[1..]),
            Kind::Let
            | Kind::Invoke
            | Kind::Lambda(_)
            | Kind::Strict(SetOf | Cup | Cap | Minus | BigUnion) => has_lazy(&expr.args),
            _ => expr.describes_set(),
        };
    }

    /// Whether the expression has a prime whatever its parameters are.
    fn is_primed(&self, expr: &Expr) -> bool {
        match expr.kind {
            _ if expr.level < Level::Action => false,
            Kind::Prime | Kind::Unchanged => expr.args[0].level > Level::Constant,
            Kind::Call(id) if expr.args.is_empty() && !self.definitions[id].is_recursive => {
                self.is_primed(self.definitions[id].body())
            }
            Kind::Call(_) | Kind::Invoke | Kind::Let => false,
            _ => expr.args.iter().any(|arg| self.is_primed(arg)),
        }
    }

    fn check_levels(&self, expr: &Expr) -> Result<(), Diagnostic> {
        let problem = match expr.kind {
            Kind::Prime | Kind::Unchanged if self.is_primed(&expr.args[0]) => {
                "this primes an expression that is already primed"
            }
            Kind::Prime | Kind::Unchanged | Kind::Enabled(_) | Kind::Step | Kind::StepOrStutter
                if expr.args[0].level == Level::Temporal =>
            {
                "a temporal formula cannot be part of an action"
            }
            Kind::Always | Kind::Eventually
                if expr.args[0].level == Level::Action
                    && !matches!(
                        expr.args[0].kind,
                        Kind::Step | Kind::StepOrStutter | Kind::Call(_)
                    )
                    && self.is_primed(&expr.args[0]) =>
            {
                "an action in a temporal formula needs a subscript: write `[][A]_v` or `<><<A>>_v`"
            }
            _ => return expr.args.iter().try_for_each(|arg| self.check_levels(arg)),
        };
        Err(self.error(expr.place, problem))
    }

    /// Keeps the largest constant expressions and the state functions that have a name.
    fn number_memos(&mut self, expr: &mut Expr, is_named: bool, is_largest: bool) {
        let highest = if is_named { Level::State } else { Level::Constant };
        let is_tool = matches!(expr.kind, Kind::Tool(Tool::Get | Tool::Set));
        let is_kept = expr.free == 0
            && expr.level <= highest
            && !expr.args.is_empty()
            && !is_tool
            && !matches!(expr.kind, Kind::Lambda(_));
        expr.memo = (is_kept && is_largest).then(|| {
            self.memos += 1;
            self.memos - 1
        });
        for at in 0..expr.args.len() {
            // The parts of what is lazy may be evaluated without the whole.
            let is_largest =
                expr.level > Level::Constant || !is_kept || expr.is_lazy || expr.binds(at) > 0;
            self.number_memos(&mut expr.args[at], false, is_largest);
        }
    }
}

impl Expr {
    /// Whether membership in it is decided by its parts.
    pub fn describes_set(&self) -> bool {
        use Kind::*;
        matches!(self.kind, Range | Sequences | PowerSet | Functions | Records | Product | Filter)
            || matches!(self.kind, Strict(Cup | Cap | Minus | BigUnion))
    }
}
