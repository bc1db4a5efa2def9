//! Temporal formulas, unfolded until their atoms are state predicates and actions.

use report::Diagnostic;

use crate::evaluate::Evaluator;
use crate::expr::{Expr, Kind, Level, Program};
use crate::operators::Operator;

/// The most definitions that are opened in unfolding, which bounds a recursion.
const MAX_OPENED: usize = 100_000;

type Result<T> = std::result::Result<T, Diagnostic>;

/// A formula with its negations on its atoms. An atom speaks of a step, or of its first state.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Formula {
    Atom(usize, bool),
    And(Vec<Formula>),
    Or(Vec<Formula>),
    Always(Box<Formula>),
    Eventually(Box<Formula>),
}

#[derive(Default)]
pub struct Liveness {
    pub atoms: Vec<Expr>,
    /// Formulas, fairness included, that a run satisfies only if it breaks the named property.
    pub violations: Vec<(String, Formula)>,
}

impl Formula {
    fn join(is_and: bool, parts: impl IntoIterator<Item = Formula>) -> Formula {
        let mut flat = Vec::new();
        for part in parts {
            match (is_and, part) {
                (true, Formula::And(inner)) | (false, Formula::Or(inner)) => flat.extend(inner),
                (_, other) => flat.push(other),
            }
        }
        match flat.len() {
            1 => flat.remove(0),
            _ if is_and => Formula::And(flat),
            _ => Formula::Or(flat),
        }
    }

    fn always(self) -> Formula {
        Formula::Always(self.into())
    }

    fn eventually(self) -> Formula {
        Formula::Eventually(self.into())
    }

    pub fn negated(&self) -> Formula {
        match self {
            Formula::Atom(atom, truth) => Formula::Atom(*atom, !truth),
            Formula::And(parts) => Formula::Or(parts.iter().map(Formula::negated).collect()),
            Formula::Or(parts) => Formula::And(parts.iter().map(Formula::negated).collect()),
            Formula::Always(inner) => inner.negated().eventually(),
            Formula::Eventually(inner) => inner.negated().always(),
        }
    }

    pub fn is_temporal(&self) -> bool {
        match self {
            Formula::Atom(..) => false,
            Formula::And(parts) | Formula::Or(parts) => parts.iter().any(Formula::is_temporal),
            _ => true,
        }
    }

    /// Its truth at a step of a lasso, which has a bit for each atom in each step.
    pub fn holds(&self, letters: &[&[u8]], cycle_start: usize, at: usize) -> bool {
        let mut later = at.min(cycle_start)..letters.len();
        match self {
            Formula::Atom(atom, truth) => (letters[at][atom / 8] >> (atom % 8) & 1 != 0) == *truth,
            Formula::And(parts) => parts.iter().all(|part| part.holds(letters, cycle_start, at)),
            Formula::Or(parts) => parts.iter().any(|part| part.holds(letters, cycle_start, at)),
            Formula::Always(inner) => later.all(|at| inner.holds(letters, cycle_start, at)),
            Formula::Eventually(inner) => later.any(|at| inner.holds(letters, cycle_start, at)),
        }
    }
}

/// Works on expressions with no free locals.
pub struct Unfolder<'p> {
    program: &'p Program,
    evaluator: Evaluator<'p>,
    atoms: Vec<Expr>,
    opened: usize,
}

impl<'p> Unfolder<'p> {
    pub fn new(program: &'p Program) -> Unfolder<'p> {
        Unfolder { program, evaluator: Evaluator::new(program), atoms: Vec::new(), opened: 0 }
    }

    fn closed(&self, body: &Expr, args: &[Expr]) -> Expr {
        let mut expr = body.substituted(args, 0);
        self.program.annotate(&mut expr);
        expr
    }

    /// Opens calls and `LET`s for as long as the expression is above a level.
    fn head(&mut self, mut expr: Expr, level: Level) -> Expr {
        while expr.level > level && self.opened < MAX_OPENED {
            self.opened += 1;
            expr = match (expr.kind, &expr.args[..]) {
                (Kind::Call(id), args) => self.closed(self.program.definitions[id].body(), args),
                (Kind::Invoke, [lambda, args @ ..]) => self.closed(&lambda.args[0], args),
                (Kind::Let, [value, body]) => self.closed(body, std::slice::from_ref(value)),
                (Kind::And | Kind::Or, [only]) => only.clone(),
                _ => break,
            };
        }
        expr
    }

    /// A quantifier's body, for each element of its set.
    fn instances(&mut self, quantifier: &Expr) -> Result<Vec<Expr>> {
        let (program, set) = (self.program, &quantifier.args[0]);
        if set.level > Level::Constant {
            return Err(program.error(
                set.place,
                "a temporal formula can only be quantified over a constant set",
            ));
        }
        let value =
            self.evaluator.value(set, None).map_err(|failure| program.diagnose(&failure))?;
        let elements =
            value.as_set(&program.names).map_err(|message| program.error(set.place, message))?;
        Ok(elements
            .iter()
            .map(|it| self.closed(&quantifier.args[1], &[Expr::literal(it, set.place)]))
            .collect())
    }

    pub fn conjuncts(&mut self, expr: Expr) -> Result<Vec<Expr>> {
        let expr = self.head(expr, Level::State);
        let parts = match expr.kind {
            _ if expr.level <= Level::State => return Ok(vec![expr]),
            Kind::And => expr.args,
            Kind::Forall => self.instances(&expr)?,
            Kind::If if expr.args[0].level == Level::Constant => {
                let is_first = self
                    .evaluator
                    .truth(&expr.args[0], None)
                    .map_err(|it| self.program.diagnose(&it))?;
                vec![expr.args[if is_first { 1 } else { 2 }].clone()]
            }
            _ => return Ok(vec![expr]),
        };
        Ok(parts.into_iter().map(|part| self.conjuncts(part)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// What `[]` is applied to, if the expression is that.
    pub fn under_always(&mut self, expr: &Expr) -> Option<Expr> {
        (expr.kind == Kind::Always).then(|| self.head(expr.args[0].clone(), Level::State))
    }

    pub fn liveness(
        mut self,
        fairness: Vec<Expr>,
        properties: Vec<(String, Expr)>,
    ) -> Result<Liveness> {
        let fairness = self.joined(true, fairness)?;
        let mut violations = Vec::new();
        for (name, property) in properties {
            let ways = match self.formula(property)?.negated() {
                Formula::Or(ways) => ways,
                way => vec![way],
            };
            violations.extend(
                ways.into_iter()
                    .map(|way| (name.clone(), Formula::join(true, [fairness.clone(), way]))),
            );
        }
        Ok(Liveness { atoms: self.atoms, violations })
    }

    fn joined(&mut self, is_and: bool, parts: Vec<Expr>) -> Result<Formula> {
        Ok(Formula::join(
            is_and,
            parts.into_iter().map(|part| self.formula(part)).collect::<Result<Vec<_>>>()?,
        ))
    }

    fn atom(&mut self, mut expr: Expr) -> Formula {
        self.program.annotate(&mut expr);
        self.atoms.push(expr);
        Formula::Atom(self.atoms.len() - 1, true)
    }

    fn formula(&mut self, expr: Expr) -> Result<Formula> {
        let expr = self.head(expr, Level::Action);
        if expr.level < Level::Temporal {
            return Ok(self.atom(expr));
        }
        let (and, or) = (|a, b| Formula::join(true, [a, b]), |a, b| Formula::join(false, [a, b]));
        let mut operand = |at: usize| self.formula(expr.args[at].clone());
        Ok(match expr.kind {
            Kind::Strict(Operator::Not) => operand(0)?.negated(),
            Kind::Always => operand(0)?.always(),
            Kind::Eventually => operand(0)?.eventually(),
            Kind::Implies => or(operand(0)?.negated(), operand(1)?),
            Kind::LeadsTo => or(operand(0)?.negated(), operand(1)?.eventually()).always(),
            Kind::Strict(Operator::Equivalent) => {
                let (a, b) = (operand(0)?, operand(1)?);
                and(or(a.negated(), b.clone()), or(a, b.negated()))
            }
            Kind::If => {
                let condition = operand(0)?;
                and(or(condition.negated(), operand(1)?), or(condition, operand(2)?))
            }
            Kind::And | Kind::Or => self.joined(expr.kind == Kind::And, expr.args)?,
            Kind::Forall | Kind::Exists => {
                let instances = self.instances(&expr)?;
                self.joined(expr.kind == Kind::Forall, instances)?
            }
            Kind::WeakFairness(copy) | Kind::StrongFairness(copy) => {
                let step = Expr::new(Kind::Step, expr.args, expr.place);
                let disabled = self
                    .atom(Expr::new(Kind::Enabled(copy), vec![step.clone()], expr.place))
                    .negated();
                match (expr.kind, self.atom(step)) {
                    (Kind::WeakFairness(_), taken) => or(disabled, taken).eventually().always(),
                    (_, taken) => or(disabled.always().eventually(), taken.eventually().always()),
                }
            }
            _ => {
                return Err(self
                    .program
                    .error(expr.place, "a temporal formula of this form cannot be checked"));
            }
        })
    }
}
