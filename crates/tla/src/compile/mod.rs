//! Lowers a specification to [`model::Rules`], for a guess at the shapes of its variables.
//!
//! The compiler runs the specification on symbolic values, with all constants folded. Whatever it
//! cannot vouch for is a *fault*: a run-time error, a value that does not fit, a recursion that goes
//! deeper than it was unrolled, an expression that has no symbolic form. Where a state has no fault,
//! its checks and steps are the evaluator's. Where it has one, the evaluator says what that means.

mod action;
mod choice;
mod equality;
mod expression;
mod form;
mod operators;
mod sets;
mod shape;
mod symbolic;
mod terms;

use std::rc::Rc;

use model::{Assertion, Expr as Read, Image, Model, Rule, Rules, View};
use rustc_hash::FxHashMap;

pub use form::Codec;
pub use shape::Shape;

use crate::evaluate::{Evaluator, stack_position};
use crate::expr::{Expr, Kind, Level, Place};
use crate::scope;
use crate::spec::{Check, Spec};
use crate::value::Value;
use form::Form;
use symbolic::Symbolic;
use terms::{Term, Terms};

/// Beyond these, compiling takes longer than it is likely to save.
pub const MAX_WORK: usize = 8_000_000;
/// What a new term counts for, in work.
const TERM_WORK: usize = 8;
const MAX_RULES: usize = 20_000;
const MAX_CELLS: usize = 20_000;
/// The most cells times symmetries.
const MAX_IMAGES: usize = 300_000;

/// How a refusal starts that more work might overcome.
pub const TOO_LONG: &str = "the code would be too long";

/// What stopped the compiler, and where.
type Result<T> = std::result::Result<T, String>;
type Scope<'a> = scope::Scope<'a, Symbolic, Kept>;
type Binding<'a> = scope::Binding<'a, Symbolic, Kept>;

#[derive(Clone)]
struct Kept {
    value: Symbolic,
    faults: Rc<[Term]>,
    /// Whether it was primed, and the epoch if it read the next state, else the state's number.
    stamp: (bool, u64),
}

/// The conditions of one way through an action, and its step unless it ends in a fault.
type Way = (Vec<Term>, Option<(Place, Vec<(usize, Term)>, Term)>);

struct Compiler<'s> {
    spec: &'s Spec,
    /// For what is constant.
    evaluator: Evaluator<'s>,
    t: Terms,
    highest: Vec<i32>,
    /// By a form's cell: when it holds a value before a step, and which.
    loaded: FxHashMap<usize, (Term, Symbolic)>,
    current: Vec<Symbolic>,
    /// Numbers the current state, which changes within a composition of actions.
    state: u64,
    next: Vec<Option<Symbolic>>,
    is_primed: bool,
    /// The instantiation whose `ENABLED` is being compiled.
    enabling: u32,
    /// Changes whenever `next` does.
    epoch: u64,
    memos: FxHashMap<(u32, bool), Kept>,
    /// The faults of what has been evaluated, given that it is evaluated.
    faults: Vec<Term>,
    path: Vec<Term>,
    ways: Vec<Way>,
    /// How many conditions on the state the present expression stands under.
    guards: usize,
    /// The open recursive calls, each with its `guards` and how much deeper it may go.
    recursions: Vec<(usize, usize, usize)>,
    /// Why the first expression that became a fault could not be compiled.
    omission: Option<String>,
    work: usize,
    most_work: usize,
    place: Place,
    stack_top: usize,
}

/// A specification as a model.
pub struct Compiled {
    pub model: Model,
    pub codec: Codec,
    /// For each of the model's rules, the specification's.
    pub origins: Vec<Option<usize>>,
    omission: Option<String>,
}

impl Compiled {
    /// The likely reason why a sound state that fits has a fault.
    pub fn omission(&self) -> &str {
        self.omission.as_deref().unwrap_or("a recursion goes deeper than it was unrolled")
    }
}

/// What a model is compiled for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Purpose {
    pub is_symmetric: bool,
    /// Whether the liveness atoms are its observations. A last one says whether they have a fault.
    pub is_labelling: bool,
}

pub fn compile(
    spec: &Spec,
    shapes: &[Shape],
    initial: impl Iterator<Item = Vec<Value>>,
    purpose: Purpose,
    most_work: usize,
) -> Result<Compiled> {
    let symmetries = if purpose.is_symmetric { &spec.symmetries[..] } else { &[] };
    let (mut highest, mut forms, mut hidden) = (Vec::new(), Vec::new(), Vec::new());
    let viewed = spec.viewed_variables();
    for (variable, name) in spec.program.variables.iter().enumerate() {
        let (mut shape, first) = (shapes[variable].clone(), highest.len());
        shape.close_under(symmetries);
        shape.generalise();
        forms.push(Form::new(&shape, &mut highest, !symmetries.is_empty(), false));
        if highest.len() > MAX_CELLS
            || highest.len() * symmetries.len() > MAX_IMAGES
            || highest.contains(&i32::MAX)
        {
            return Err(format!("`{name}` takes too many different values"));
        }
        if viewed.as_ref().is_some_and(|viewed| !viewed.contains(&variable)) {
            hidden.extend(first..highest.len());
        }
    }
    let codec = Codec { forms, cells: highest.len() };
    let mut rules = Rules { highest: highest.clone(), ..Rules::default() };
    rules.initial =
        initial.map(|state| codec.encode(&state).expect("the shapes have seen it")).collect();
    for symmetry in symmetries {
        let image = |name: u32| symmetry.get(name as usize).copied().unwrap_or(name);
        let mut images: Vec<Image> =
            (0..highest.len()).map(|cell| Image { cell, values: None }).collect();
        codec
            .forms
            .iter()
            .try_for_each(|form| form.map(form, &image, &highest, &mut images))
            .ok_or("the layout is not symmetric")?;
        hidden.iter().for_each(|&cell| images[cell] = Image { cell, values: None });
        rules.symmetries.push(images);
    }
    if spec.view.is_some() {
        rules.view = Some(View { hidden, symmetries: std::mem::take(&mut rules.symmetries) });
    }
    let mut compiler = Compiler::new(spec, highest, most_work);
    let (holds, origins) = compiler.lower(&codec.forms, purpose, &mut rules)?;
    let mut model = Model::of_rules(compiler.t.exprs, compiler.t.tables, rules);
    model.assertions.push(Assertion { condition: holds, message: String::new() });
    Ok(Compiled { model, codec, origins, omission: compiler.omission })
}

impl<'s> Compiler<'s> {
    fn new(spec: &'s Spec, highest: Vec<i32>, most_work: usize) -> Compiler<'s> {
        Compiler {
            spec,
            evaluator: Evaluator::new(&spec.program),
            t: Terms::new(),
            highest,
            loaded: FxHashMap::default(),
            current: Vec::new(),
            state: 0,
            omission: None,
            next: vec![None; spec.program.slots()],
            enabling: 0,
            is_primed: false,
            epoch: 1,
            memos: FxHashMap::default(),
            faults: Vec::new(),
            path: Vec::new(),
            ways: Vec::new(),
            guards: 0,
            recursions: Vec::new(),
            work: 0,
            most_work,
            place: Place::default(),
            stack_top: stack_position(),
        }
    }

    /// Fills in the rules. Returns whether a state passes its checks, and where each rule is from.
    fn lower(
        &mut self,
        forms: &[Form],
        purpose: Purpose,
        rules: &mut Rules,
    ) -> Result<(Term, Vec<Option<usize>>)> {
        let (spec, yes) = (self.spec, self.t.yes);
        self.current =
            forms.iter().map(|form| self.load(form, Read::Cell, yes)).collect::<Result<_>>()?;
        let holds = self.passes(&spec.invariants)?;
        if let Some(cause) = self.omission.take_if(|_| holds == self.t.no) {
            return Err(cause);
        }
        let (_, next) = spec.behaviour.as_ref().expect("there are states");
        self.split(next, None, &mut |this, place| this.add_step(forms, place))?;
        let mut origins = Vec::new();
        for (guard, step) in std::mem::take(&mut self.ways) {
            origins.push(step.as_ref().and_then(|step| spec.rule_at(step.0)));
            let (stores, fault) = step.map_or((Vec::new(), yes), |step| (step.1, step.2));
            rules.rules.push(Rule { guard, stores, fault });
        }
        let after: Vec<Symbolic> =
            forms.iter().map(|form| self.load(form, Read::Next, yes)).collect::<Result<_>>()?;
        self.next.iter_mut().zip(&after).for_each(|(slot, value)| *slot = Some(value.clone()));
        self.epoch += 1;
        for Check { expr, .. } in &spec.step_checks {
            let (stutters, faults) = self.apart(|this| this.is_unchanged(&expr.args[1], None))?;
            let (changes, fault) = (self.t.not(stutters), self.t.any(faults));
            debug_assert_eq!(expr.kind, Kind::StepOrStutter);
            let passes = self.is_surely([&expr.args[0]])?;
            rules.step_assertions.extend([(fault, self.t.no), (changes, passes)]);
        }
        if purpose.is_labelling {
            for (of_steps, observations) in [false, true].into_iter().zip(&mut rules.observations) {
                for atom in &spec.liveness.atoms {
                    observations.push(if (atom.level == Level::Action) == of_steps {
                        self.truth(atom, None)?
                    } else {
                        self.t.no
                    });
                }
                let faults = std::mem::take(&mut self.faults);
                observations.push(self.t.any(faults));
            }
        }
        if !spec.constraints.is_empty() || !spec.action_constraints.is_empty() {
            let conditions = spec
                .constraints
                .iter()
                .map(|it| (true, it))
                .chain(spec.action_constraints.iter().map(|it| (false, it)));
            let is_inside = self.junction(
                true,
                conditions.map(|it| (yes, it)),
                |this, (is_primed, condition)| {
                    if is_primed {
                        this.primed(|this| this.truth(condition, None))
                    } else {
                        this.truth(condition, None)
                    }
                },
            )?;
            let (faults, is_outside) = (std::mem::take(&mut self.faults), self.t.not(is_inside));
            (self.current, self.memos) = (after, FxHashMap::default());
            self.next.fill(None);
            rules.step_assertions.extend([
                (self.t.any(faults), self.t.no),
                (is_outside, self.passes(&spec.invariants)?),
            ]);
            rules.constraint = Some(is_inside);
        }
        rules.step_assertions.retain(|&(applies, passes)| applies != self.t.no && passes != yes);
        Ok((holds, origins))
    }

    fn add_step(&mut self, forms: &[Form], place: Place) -> Result<()> {
        self.settle_faults();
        let mut stores = Vec::new();
        for (form, value) in forms.iter().zip(self.next.clone()) {
            let value = value.unwrap_or_else(|| self.undefined());
            self.store(form, &value, self.t.yes, &mut stores)?;
        }
        stores.retain(|&(cell, value)| {
            let old = self.t.exprs.add(Read::Cell(cell));
            self.highest[cell] > 0
                && value != old
                && !(self.highest[cell] == 1 && value == self.t.exprs.truth(old))
        });
        let mut faults = std::mem::take(&mut self.faults);
        faults.retain(|&fault| {
            self.path.iter().all(|&given| self.t.decides(given, fault) != Some(false))
        });
        self.spend(stores.len())?;
        self.ways.push((self.path.clone(), Some((place, stores, self.t.any(faults)))));
        if self.ways.len() > MAX_RULES {
            Err(format!("the next-state action has over {MAX_RULES} instances"))
        } else {
            Ok(())
        }
    }

    fn passes(&mut self, checks: &[Check]) -> Result<Term> {
        self.is_surely(checks.iter().map(|check| &check.expr))
    }

    /// Whether all the conditions are true, with no fault.
    fn is_surely<'a>(&mut self, conditions: impl IntoIterator<Item = &'a Expr>) -> Result<Term> {
        let (truths, faults) = self.apart(|this| {
            conditions.into_iter().map(|it| this.truth(it, None)).collect::<Result<Vec<_>>>()
        })?;
        let (all, fault) = (self.t.all(truths), self.t.any(faults));
        Ok(self.t.and_not(all, fault))
    }

    fn primed<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let was_primed = std::mem::replace(&mut self.is_primed, true);
        let result = work(self);
        self.is_primed = was_primed;
        result
    }

    /// Does some work, and returns its faults in place of raising them.
    fn apart<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Vec<Term>)> {
        let mark = self.faults.len();
        let result = work(self)?;
        let mut faults = self.faults.split_off(mark);
        faults.retain(|&fault| fault != self.t.no);
        faults.sort_unstable();
        faults.dedup();
        Ok((result, faults))
    }

    /// Does work that the evaluator does only where the condition is true.
    fn guarded<T>(
        &mut self,
        condition: Term,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        if condition == self.t.yes {
            return work(self);
        }
        self.guards += 1;
        let (result, mut faults) = self.apart(work)?;
        self.guards -= 1;
        faults.retain(|&fault| self.t.decides(condition, fault) != Some(false));
        let any = self.t.any(faults);
        let fault = self.t.and(condition, any);
        self.faults.extend((fault != self.t.no).then_some(fault));
        Ok(result)
    }

    /// Makes it a fault for the condition to be false.
    fn require(&mut self, condition: Term) {
        if condition != self.t.yes {
            let fault = self.t.not(condition);
            self.faults.push(fault);
        }
    }

    fn undefined(&mut self) -> Symbolic {
        self.faults.push(self.t.yes);
        Symbolic::Undefined
    }

    fn spend(&mut self, work: usize) -> Result<()> {
        self.work += work;
        if self.work + TERM_WORK * self.t.exprs.count() > self.most_work {
            Err(self.refuse(TOO_LONG))
        } else {
            Ok(())
        }
    }

    fn refuse(&self, cause: &str) -> String {
        format!("{cause}, at {}", self.spec.program.locate(self.place, true))
    }

    fn too_many(&self) -> String {
        self.refuse("an expression has too many possible values")
    }
}
