//! A specification with its configuration applied: what to search, and what to check.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use report::{Diagnostic, Severity, Source};

use crate::evaluate::{Evaluator, Failure};
use crate::expr::{Expr, Kind, Level, Place, Program, Tool};
use crate::names::Name;
use crate::operators::Operator;
use crate::read::config::{Config, Key, Word, lookup};
use crate::read::{Reader, Scope};
use crate::temporal::{Liveness, Unfolder};
use crate::value::Value;

/// The most permutations that a `SYMMETRY` set may generate.
const MAX_SYMMETRIES: usize = 50_000;

/// Where a specification's parts come from.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The configuration. By default, the `.cfg` of the module's name, if there is one.
    pub config: Option<PathBuf>,
    /// Assignments such as `N=5`, which override the configuration's.
    pub constants: Vec<String>,
    /// The names of further invariants.
    pub invariants: Vec<String>,
    /// Folders to find modules in, after the specification's own.
    pub library: Vec<PathBuf>,
    /// Whether to look for deadlocks, whatever the configuration says.
    pub deadlock: Option<bool>,
}

/// A condition, with the name that the configuration gave it.
#[derive(Clone)]
pub(crate) struct Check {
    pub name: String,
    /// What to say when it is false.
    pub reason: String,
    pub expr: Expr,
}

/// A disjunct of the next-state action.
pub(crate) struct Rule {
    pub place: Place,
    pub name: String,
}

/// A TLA+ specification that is ready to be checked.
#[derive(Default)]
pub struct Spec {
    pub(crate) program: Program,
    /// The initial predicate and the next-state action, unless there are only assumptions.
    pub(crate) behaviour: Option<(Expr, Expr)>,
    pub(crate) rules: Vec<Rule>,
    pub(crate) initial_checks: Vec<Check>,
    pub(crate) invariants: Vec<Check>,
    pub(crate) step_checks: Vec<Check>,
    pub(crate) postconditions: Vec<Check>,
    pub(crate) liveness: Liveness,
    pub(crate) constraints: Vec<Expr>,
    pub(crate) action_constraints: Vec<Expr>,
    pub(crate) view: Option<Expr>,
    pub(crate) alias: Option<Expr>,
    /// For each permutation but the identity, the image of each model value.
    pub(crate) symmetries: Vec<Vec<Name>>,
    /// The names of the invariants and properties.
    pub(crate) properties: Vec<String>,
    /// Whether the search draws values at random.
    pub(crate) is_random: bool,
    /// Whether a state with no successor is a violation.
    pub checks_deadlock: bool,
    /// What the user should know.
    pub warnings: Vec<Diagnostic>,
}

impl Program {
    pub fn diagnose(&self, failure: &Failure) -> Diagnostic {
        self.error(failure.place, &failure.message)
    }
}

impl Spec {
    /// Reads a module, those that it uses, and its configuration.
    pub fn read(path: &Path, options: &ReadOptions) -> Result<Spec, Diagnostic> {
        let (mut program, mut config) = (Program::default(), Config::default());
        let beside = Some(path.with_extension("cfg")).filter(|path| path.exists());
        let file = options.config.clone().or(beside);
        if let Some(file) = &file {
            config.read(&mut program, Source::read(file)?, None)?;
        }
        let given = [
            ("--const", Key::Constant, &options.constants),
            ("--invariant", Key::Invariant, &options.invariants),
        ];
        for (option, key, texts) in given {
            for text in texts {
                config.read(&mut program, Source::new(option, text), Some(key))?;
            }
        }
        let folders = [path.with_file_name("")].into_iter().chain(options.library.clone());
        let mut reader = Reader::new(program, folders.collect());
        let scope = reader.read_root(path)?;
        let mut program = reader.program;
        let unknown = config.assign(&mut program, &scope)?;
        let mut spec = Spec { program, ..Spec::default() };
        for Word { text, place } in unknown {
            let (source, span) = (
                &spec.program.sources[place.source as usize],
                place.start as usize..place.end as usize,
            );
            let message = format!("the specification has no constant `{text}`");
            if source.name() == "--const" {
                return Err(source.error(span, message));
            }
            spec.warnings.push(Diagnostic::new(Severity::Warning, message).at(source, span, ""));
        }
        spec.program.settle()?;
        spec.checks_deadlock = options.deadlock.or(config.check_deadlock).unwrap_or(true);
        spec.configure(&config, &scope)?;
        if spec.behaviour.is_none()
            && (!spec.program.variables.is_empty() || !spec.properties.is_empty())
        {
            let error = Diagnostic::error(match &file {
                Some(file) => format!("{} names no behaviour to check", file.display()),
                None => format!("there is no {}", path.with_extension("cfg").display()),
            });
            return Err(error.help(
                "a configuration names a SPECIFICATION, or INIT and NEXT; --config gives its file",
            ));
        }
        Ok(spec)
    }

    fn configure(&mut self, config: &Config, scope: &Scope) -> Result<(), Diagnostic> {
        let program = &self.program;
        let named = |key, highest: Level| -> Result<Vec<(String, Expr)>, Diagnostic> {
            let call = |word: &Word| {
                let id = lookup(program, scope, word)?;
                let definition = &program.definitions[id];
                let problem = match definition.level {
                    _ if !definition.parameters.is_empty() => "has parameters",
                    level if level <= highest => {
                        let mut call = Expr::new(Kind::Call(id), Vec::new(), definition.place);
                        program.annotate(&mut call);
                        return Ok((word.text.clone(), call));
                    }
                    Level::Temporal => "is a temporal formula",
                    Level::Action => "is an action",
                    _ => "depends on the state",
                };
                Err(program.error(
                    word.place,
                    format!("`{}` {problem}, and so cannot stand here", word.text),
                ))
            };
            config.named(key).map(call).collect()
        };
        let exprs = |key, highest| {
            named(key, highest).map(|all| all.into_iter().map(|it| it.1).collect::<Vec<_>>())
        };
        let mut unfolder = Unfolder::new(program);
        let (mut init, mut next, mut fairness) =
            (exprs(Key::Init, Level::State)?, exprs(Key::Next, Level::Action)?, Vec::new());
        for specification in exprs(Key::Specification, Level::Temporal)? {
            if !init.is_empty() || !next.is_empty() {
                return Err(Diagnostic::error(
                    "the configuration has SPECIFICATION as well as INIT or NEXT",
                ));
            }
            for conjunct in unfolder.conjuncts(specification)? {
                match unfolder.under_always(&conjunct) {
                    _ if conjunct.level <= Level::State => init.push(conjunct),
                    Some(step) if step.kind == Kind::StepOrStutter => {
                        next.push(step.args[0].clone())
                    }
                    _ => fairness.push(conjunct),
                }
            }
        }
        if let Some(second) = next.get(1) {
            return Err(
                program.error(second.place, "the specification has a second conjunct `[][A]_v`")
            );
        }
        self.behaviour = match (init.first().map(|first| first.place), next.pop()) {
            (Some(place), Some(next)) => Some((Expr::new(Kind::And, init, place), next)),
            (None, None) if fairness.is_empty() => None,
            _ => {
                return Err(Diagnostic::error(
                    "a behaviour needs an initial predicate and one `[][Next]_vars`",
                ));
            }
        };
        for (name, expr) in named(Key::Invariant, Level::State)? {
            self.properties.push(name.clone());
            self.invariants.push(Check {
                reason: format!("the invariant `{name}` is false"),
                name,
                expr,
            });
        }
        for (name, expr) in named(Key::Postcondition, Level::State)? {
            self.postconditions.push(Check {
                reason: format!("the postcondition `{name}` is false"),
                name,
                expr,
            });
        }
        let mut temporal = Vec::new();
        for (name, property) in named(Key::Property, Level::Temporal)? {
            self.properties.push(name.clone());
            for conjunct in unfolder.conjuncts(property)? {
                let (checks, place, expr) = match unfolder.under_always(&conjunct) {
                    _ if conjunct.level <= Level::State => {
                        (&mut self.initial_checks, "initially", conjunct)
                    }
                    Some(step) if step.kind == Kind::StepOrStutter => {
                        (&mut self.step_checks, "in the last step", step)
                    }
                    Some(state) if state.level <= Level::State => {
                        (&mut self.invariants, "in the last state", state)
                    }
                    _ => {
                        temporal.push((name.clone(), conjunct));
                        continue;
                    }
                };
                checks.push(Check {
                    name: name.clone(),
                    reason: format!("the property `{name}` is false {place}"),
                    expr,
                });
            }
        }
        if !temporal.is_empty() {
            self.liveness = unfolder.liveness(fairness, temporal)?;
        }
        self.constraints = exprs(Key::Constraint, Level::State)?;
        self.action_constraints = exprs(Key::ActionConstraint, Level::Action)?;
        self.view = exprs(Key::View, Level::State)?.pop();
        self.alias = exprs(Key::Alias, Level::Action)?.pop();
        if let Some(symmetry) = exprs(Key::Symmetry, Level::Constant)?.pop() {
            self.symmetries = generated_group(program, &symmetry)?;
        }
        self.prepare();
        self.is_random = self.uses(&[Tool::RandomElement, Tool::RandomSubset]);
        if let Some((_, next)) = &self.behaviour {
            list_rules(&self.program, next, "Next", &mut self.rules);
        }
        Ok(())
    }

    fn prepare(&mut self) {
        let checks = [
            &mut self.initial_checks,
            &mut self.invariants,
            &mut self.step_checks,
            &mut self.postconditions,
        ];
        let mut assumptions = std::mem::take(&mut self.program.assumptions);
        let all = (checks.into_iter().flatten().map(|check| &mut check.expr))
            .chain(self.behaviour.iter_mut().flat_map(|(init, next)| [init, next]))
            .chain(&mut self.liveness.atoms)
            .chain(&mut assumptions);
        all.for_each(|expr| *expr = self.program.prepare(expr.clone()));
        self.program.assumptions = assumptions;
    }

    /// The variables of the `VIEW`, if that is only tuples and records of whole variables.
    pub(crate) fn viewed_variables(&self) -> Option<Vec<usize>> {
        let (mut pending, mut variables) = (vec![self.view.as_ref()?], Vec::new());
        while let Some(expr) = pending.pop() {
            match expr.kind {
                _ if expr.level == Level::Constant => {}
                Kind::Variable(variable) => variables.push(variable),
                Kind::Call(id)
                    if expr.args.is_empty() && !self.program.definitions[id].is_recursive =>
                {
                    pending.push(self.program.definitions[id].body())
                }
                Kind::Strict(Operator::TupleOf) | Kind::Substitute { .. } => {
                    pending.extend(&expr.args)
                }
                Kind::Strict(Operator::MapOf)
                    if expr.args.iter().step_by(2).all(|key| matches!(key.kind, Kind::Str(_))) =>
                {
                    pending.extend(&expr.args)
                }
                _ => return None,
            }
        }
        Some(variables)
    }

    /// Whether the search may evaluate one of these tools.
    pub(crate) fn uses(&self, tools: &[Tool]) -> bool {
        let roots = (self.invariants.iter().chain(&self.step_checks).map(|check| &check.expr))
            .chain(self.behaviour.iter().flat_map(|(init, next)| [init, next]))
            .chain(self.constraints.iter().chain(&self.action_constraints).chain(&self.view));
        self.program
            .reaches(roots, |expr| matches!(expr.kind, Kind::Tool(tool) if tools.contains(&tool)))
    }
}

/// Splits the next-state action as the evaluator does.
fn list_rules(program: &Program, expr: &Expr, name: &str, rules: &mut Vec<Rule>) {
    match expr.kind {
        _ if expr.splits() => {
            expr.args.iter().for_each(|arg| list_rules(program, arg, name, rules))
        }
        Kind::Exists | Kind::Let => list_rules(program, &expr.args[1], name, rules),
        Kind::Call(id) if program.definitions[id].is_recursive => {}
        Kind::Call(id) => list_rules(
            program,
            program.definitions[id].body(),
            &program.definitions[id].name,
            rules,
        ),
        _ if rules.iter().any(|rule| rule.place == expr.place) => {}
        _ => rules.push(Rule { place: expr.place, name: name.to_owned() }),
    }
}

fn generated_group(program: &Program, symmetry: &Expr) -> Result<Vec<Vec<Name>>, Diagnostic> {
    let value =
        Evaluator::new(program).value(symmetry, None).map_err(|it| program.diagnose(&it))?;
    let refused =
        |problem: &str| program.error(symmetry.place, format!("a symmetry set {problem}"));
    let mut generators = Vec::new();
    for function in value.as_set(&program.names).map_err(|_| refused("must be a set"))?.iter() {
        let pair = |pair| match pair {
            (Value::Model(from), &Value::Model(to)) => Some((from, to)),
            _ => None,
        };
        let pairs: Option<Vec<(Name, Name)>> = function.pairs().map(pair).collect();
        let permutes = |pairs: &Vec<(Name, Name)>| {
            pairs.iter().all(|it| pairs.iter().any(|other| other.1 == it.0))
        };
        generators.push(
            pairs
                .filter(permutes)
                .ok_or_else(|| refused("must hold permutations of model values"))?,
        );
    }
    let size = generators.iter().flatten().map(|pair| pair.0 + 1).max().unwrap_or(0);
    let mut group = IndexSet::from([Vec::from_iter(0..size)]);
    let mut needed: Vec<Vec<Name>> = Vec::new();
    for pairs in generators {
        let mut generator = group[0].clone();
        pairs.iter().for_each(|&(from, to)| generator[from as usize] = to);
        if group.contains(&generator) {
            continue;
        }
        needed.push(generator);
        let mut done = 0;
        while let Some(element) = group.get_index(done).cloned() {
            group.extend(
                needed
                    .iter()
                    .map(|it| element.iter().map(|&name| it[name as usize]).collect::<Vec<_>>()),
            );
            done += 1;
            if group.len() > MAX_SYMMETRIES {
                return Err(refused(&format!(
                    "may generate at most {MAX_SYMMETRIES} permutations"
                )));
            }
        }
    }
    Ok(group.into_iter().skip(1).collect())
}
