//! What the engines share in one proof: the inputs as terms, the prover, and the alarms so far.

use std::rc::Rc;

use kernel::*;
use logic::{
    Answer, Budget, Effort, Limit, Model, Node, Prover, Range, Role, SECOND, Substitution, Term,
};
use rustc_hash::{FxHashMap, FxHashSet};
use uniformity::Uniformity;

use crate::assumption::Assumption;
use crate::condition;
use crate::error::Error;
use crate::findings::FindingKind;
use crate::forall::{Quantifiers, Template};
use crate::inputs::{Inputs, sign_of};
use crate::options::Options;
use crate::sample;
use crate::summary::{Executor, Intervals, Summary};

/// No block has more threads.
const MOST_THREADS: i128 = 1024;

/// The steps of a census that is taken on the way.
const BRIEF_CENSUS: u64 = SECOND / 10;

/// A fault that was not ruled out. Alarms guide the diagnosis, and have no say in `holds`.
#[derive(Clone)]
pub struct Alarm {
    pub kind: FindingKind,
    /// The two accesses of a race, else one instruction twice.
    pub insts: [Value; 2],
    pub region: Option<RegionId>,
    /// True of the inputs and the threads if the fault can happen.
    pub formula: Term,
    pub model: Option<Model>,
    /// Whether the model has threads that a census saw at fault, so that a replay needs no other.
    pub is_witnessed: bool,
    /// The offsets that are in question, each with its guard.
    pub offsets: Vec<(Term, Term)>,
    /// Why no effort of the solver would rule it out, such as a construct that is not modelled.
    pub detail: String,
    /// What would go wrong, where its kind does not say.
    pub message: &'static str,
}

impl Alarm {
    pub fn new(kind: FindingKind, inst: Value, formula: Term) -> Alarm {
        let (region, model, is_witnessed, offsets, detail, message) = Default::default();
        Alarm {
            kind,
            insts: [inst; 2],
            region,
            formula,
            model,
            is_witnessed,
            offsets,
            detail,
            message,
        }
    }

    pub fn with_detail(self, detail: impl Into<String>) -> Alarm {
        Alarm { detail: detail.into(), ..self }
    }
}

/// What a proof is about.
#[derive(Clone, Copy)]
pub struct Subject<'s, 'k> {
    pub uniformity: &'s Uniformity<'k>,
    pub options: &'s Options,
    pub budget: &'s Budget,
}

/// That one of [`Context::splittable`] lies in a range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Case {
    pub input: usize,
    pub range: Range,
}

/// What engines have learnt that helps a diagnosis or a later attempt.
#[derive(Default)]
pub struct Hints {
    /// Whether an address that may race is made of what threads hand each other.
    pub has_scans: bool,
    /// What each polled region is taken to be filled with, and the size of an element.
    pub starts: Vec<(RegionId, i128, u8)>,
    /// The faults that a run has already shown, by their lines, which no question can rule out.
    pub shown: FxHashSet<(FindingKind, [Location; 2])>,
    /// The pairs of lines that would not race with every fence in place.
    pub unfenced: FxHashSet<[Location; 2]>,
    /// The arrays whose census was put off, each with the least steps that it would take.
    pub postponed: FxHashMap<RegionId, u64>,
    /// Faults that a verdict does not speak of, and that a replay may still show.
    pub leads: Vec<Alarm>,
}

/// How hard a proof tries.
pub type Settings = (Effort, bool, u64);

pub struct Context<'s, 'k> {
    pub kernel: &'k Kernel,
    pub subject: Subject<'s, 'k>,
    pub prover: Prover,
    pub inputs: Inputs<'k>,
    /// All that one thread may do, once an engine has asked.
    pub summary: Rc<Summary>,
    /// The conditions beyond the user's, and the part of the inputs that this is about.
    pub guesses: Vec<Assumption>,
    pub case: Vec<Case>,
    /// The sizes and the parameters, in an order that is the same in each case.
    pub splittable: Vec<Term>,
    /// Whether some input is known to meet the assumptions.
    pub is_satisfiable: bool,
    /// The arrays whose contents the user has said something about.
    pub described: Vec<RegionId>,
    /// Formulas for the arrays that a `forall` speaks of.
    pub templates: Vec<Template>,
    pub alarms: Vec<Alarm>,
    pub hints: Hints,
    /// The most effort for one question, and the most steps for one census.
    pub effort: Effort,
    pub census_steps: u64,
    /// Whether one fault is enough to stop.
    pub hasty: bool,
    /// After this many steps, a race that has a solution ends the questions, so that it is replayed.
    patience: u64,
    is_hurried: bool,
    answers: FxHashMap<(Term, Effort), Answer>,
}

impl<'s, 'k> Context<'s, 'k> {
    pub fn new(
        subject: Subject<'s, 'k>,
        guesses: &[Assumption],
        case: &[Case],
    ) -> Result<Self, Error> {
        let (kernel, options) = (subject.uniformity.kernel, subject.options);
        let mut prover = Prover::new(subject.budget.clone());
        let inputs = Inputs::new(kernel, options, &mut prover.terms);
        let launch = inputs.assumed;
        let mut cx = Context {
            kernel,
            subject,
            prover,
            inputs,
            summary: Rc::default(),
            guesses: guesses.to_vec(),
            case: case.to_vec(),
            splittable: Vec::new(),
            is_satisfiable: true,
            described: Vec::new(),
            templates: Vec::new(),
            alarms: Vec::new(),
            hints: Hints::default(),
            effort: Effort::Brief,
            census_steps: BRIEF_CENSUS,
            hasty: false,
            patience: subject.budget.spent() + options.steps() / 3,
            is_hurried: false,
            answers: FxHashMap::default(),
        };
        cx.assume_conditions()?;
        cx.assume_arguments();
        let possible = cx.assume_preconditions();
        if possible {
            cx.quantifiers().chain_neighbours();
        }
        let is_plain = cx.inputs.assumed == launch && cx.inputs.quantified.is_empty();
        match possible
            .then(|| if is_plain { Answer::Possible(Model::default()) } else { cx.can_hold() })
        {
            Some(Answer::Possible(_)) => {}
            Some(Answer::Unknown) => cx.is_satisfiable = false,
            Some(Answer::Impossible) | None => {
                let error = Error::contradiction(&format!(" for `{}`", kernel.name));
                let stated = cx.inputs.assumptions.iter().map(Assumption::to_string);
                return Err(Error::Contradiction(
                    stated.fold(error, |error, stated| error.note(stated)),
                ));
            }
        }
        Ok(cx)
    }

    fn assume_conditions(&mut self) -> Result<(), Error> {
        let (inputs, terms) = (&mut self.inputs, &mut self.prover.terms);
        // With sizes known to be positive, a quotient of them needs no case for a negative one.
        let mut simplest_first: Vec<&String> = self.subject.options.conventions.iter().collect();
        simplest_first.sort_by_key(|text| (text.starts_with("no_wrap"), text.matches(' ').count()));
        for text in simplest_first {
            let formula = condition::parse(text, inputs, terms)?;
            inputs.assumed = terms.and(&[inputs.assumed, formula]);
            terms.assume(formula);
        }
        for text in &self.subject.options.assumptions {
            let formula = condition::parse(text, inputs, terms)?;
            inputs.assume(formula, Assumption::Given(text.clone()), terms);
            // Later facts are simpler for it. What is said of arrays stays as it was written.
            if terms.elements(&[formula]).is_empty() {
                terms.assume(formula);
            }
        }
        self.described = inputs.described(terms);
        let conventions =
            self.subject.options.conventions.iter().cloned().map(Assumption::Convention);
        for guess in conventions.chain(self.guesses.iter().cloned()) {
            if let Assumption::Guessed(text) | Assumption::Convention(text) = &guess {
                let formula = condition::parse(text, inputs, terms)?;
                inputs.assume(formula, guess, terms);
            }
        }
        let arguments = inputs.arguments.iter().map(|argument| argument.term);
        self.splittable = inputs.block.into_iter().chain(inputs.grid).chain(arguments).collect();
        for part in self.case.clone() {
            let both = [self.inputs.assumed, self.formula_of(part)];
            self.inputs.assumed = self.prover.terms.and(&both);
        }
        self.quantifiers().install();
        Ok(())
    }

    fn assume_arguments(&mut self) {
        let (kernel, inputs, terms) = (self.kernel, &mut self.inputs, &mut self.prover.terms);
        for (_, values) in
            self.subject.options.arguments.iter().filter(|(name, _)| kernel.answers_to(name))
        {
            let scalars = (0..)
                .zip(&kernel.parameters)
                .filter(|(_, parameter)| !matches!(parameter.ty.kind, Kind::Pointer(_)));
            for ((index, parameter), bits) in
                scalars.zip(values).filter_map(|(parameter, bits)| Some((parameter, (*bits)?)))
            {
                let width = parameter.bytes.clamp(1, 8) as u8 * 8;
                let value = sign_of(&parameter.ty).read(bits, width);
                let (word, wanted) = (inputs.parameter(index, 0, width, terms), terms.int(value));
                let formula = terms.compare(Compare::Equal, word, wanted, width);
                inputs.assume(
                    formula,
                    Assumption::Given(format!("{} == {value}", parameter.name)),
                    terms,
                );
            }
        }
    }

    /// Adds the annotations that are about inputs alone, and puts all assumptions in scope. Returns
    /// false if they are plainly contradictory.
    fn assume_preconditions(&mut self) -> bool {
        let (Subject { uniformity, options, .. }, inputs) = (self.subject, &mut self.inputs);
        let possible = self.prover.terms.assume(inputs.assumed);
        let executor =
            Executor::new(uniformity, options, inputs, &mut self.prover, Intervals::BySite);
        for (inst, formula) in executor.preconditions() {
            let terms = &mut self.prover.terms;
            if terms.ends_by(formula, inputs.horizon) {
                let both = [formula, terms.replace(formula, &inputs.exchange())];
                let mut both = terms.and(&both);
                let is_other =
                    |term: &Term| inputs.other.contains(term) && terms.constant(*term).is_none();
                if terms.subterms(&[formula]).iter().any(is_other) {
                    let distinct = inputs.distinct_threads(terms);
                    both = terms.implies(distinct, both);
                }
                inputs.assume(both, Assumption::annotation(self.kernel, inst), terms);
            }
        }
        // Twice, so that bounds found late narrow those found early.
        possible & (0..2).all(|_| self.prover.terms.assume(inputs.assumed))
    }

    fn can_hold(&mut self) -> Answer {
        let mut answer = Answer::Possible(Model::default());
        for part in sample::independent_parts(&mut self.prover.terms, self.inputs.assumed) {
            if sample::solution(&mut self.prover.terms, part).is_none() {
                let mut answers = [Effort::Moderate, Effort::Full]
                    .into_iter()
                    .map(|effort| self.prover.solve(part, effort));
                match answers.find(|answer| !matches!(answer, Answer::Unknown)) {
                    Some(Answer::Impossible) => return Answer::Impossible,
                    Some(_) => {}
                    None => answer = Answer::Unknown,
                }
            }
        }
        if self.inputs.quantified.is_empty() { answer } else { self.quantifiers().can_hold() }
    }

    pub fn quantifiers(&mut self) -> Quantifiers<'_, 'k> {
        Quantifiers {
            inputs: &mut self.inputs,
            prover: &mut self.prover,
            templates: &mut self.templates,
        }
    }

    pub fn formula_of(&mut self, case: Case) -> Term {
        self.prover.terms.inside(self.splittable[case.input], case.range)
    }

    pub fn settings(&self) -> Settings {
        (self.effort, self.hasty, self.census_steps)
    }

    pub fn restore(&mut self, settings: Settings) {
        (self.effort, self.hasty, self.census_steps) = settings;
    }

    /// The block's sizes, if they are fixed.
    pub fn block_size(&mut self) -> Option<[u32; 3]> {
        let [x, y, z] = self.inputs.block.map(|size| self.prover.terms.range(size).single());
        let sizes = [x?, y?, z?];
        (sizes.iter().product::<i128>() <= MOST_THREADS).then(|| sizes.map(|size| size as u32))
    }

    /// Turns the first thread's terms into the second's.
    pub fn second_thread(&self) -> Substitution {
        let counters = self.summary.counters.iter().copied();
        self.prover.terms.substitution(self.inputs.exchange().into_iter().chain(counters))
    }

    /// What `--assume` calls an input, if it is a size or an integer parameter.
    pub fn name_of(&self, term: Term) -> Option<String> {
        self.prover.terms.role(term).filter(|&role| role == Role::Input)?;
        let sizes = [("blockDim", self.inputs.block), ("gridDim", self.inputs.grid)];
        let size = sizes.iter().find_map(|(stem, sizes)| {
            Some(format!("{stem}.{}", AXES[sizes.iter().position(|&size| size == term)?]))
        });
        let integer = |ty: &Type| matches!(ty.kind, Kind::Signed | Kind::Unsigned) && ty.bytes >= 2;
        let mut arguments = self.inputs.arguments.iter();
        let launch = self.subject.options.launch.as_ref();
        let is_input =
            |name: &String| launch.is_none_or(|launch| !launch.coordinates.contains(name));
        size.or_else(|| {
            let argument =
                arguments.find(|known| known.term == term && integer(&known.field.ty))?;
            Some(argument.field.name.clone()).filter(is_input)
        })
    }

    /// An input, or a quotient that rounds as C's does.
    fn spell_size(&self, size: Term) -> Option<String> {
        let terms = &self.prover.terms;
        match terms[size] {
            Node::Div(whole, by) if terms.is_size(size) => {
                Some(format!("({} / {})", self.spell(whole)?, self.spell(by)?))
            }
            _ => self.name_of(size),
        }
    }

    /// A polynomial over inputs, as text.
    pub fn spell(&self, term: Term) -> Option<String> {
        let (parts, constant) = self.prover.terms.parts(term);
        let mut words = Vec::new();
        for (part, by) in parts {
            let mut factors: Vec<String> = self
                .prover
                .terms
                .factors(part)
                .into_iter()
                .map(|factor| self.spell_size(factor))
                .collect::<Option<_>>()?;
            factors.splice(..0, (by != 1).then(|| by.to_string()));
            words.push(factors.join(" * "));
        }
        words.extend((constant != 0 || words.is_empty()).then(|| constant.to_string()));
        Some(words.join(" + ").replace("+ -", "- "))
    }

    /// The source lines of two instructions, in order.
    pub fn lines(&self, insts: [Value; 2]) -> [Location; 2] {
        let line = |inst: Value| Location {
            column: 0,
            ..self.kernel.places.locate(self.kernel[inst].place)
        };
        let mut lines = insts.map(line);
        lines.sort();
        lines
    }

    /// Looks for inputs that meet the assumptions and a formula.
    pub fn solve(&mut self, formula: Term, effort: Effort) -> Answer {
        let effort = effort.min(self.effort);
        let formula = self.prover.terms.and(&[self.inputs.assumed, formula]);
        self.answers
            .entry((formula, effort))
            .or_insert_with(|| self.prover.solve(formula, effort))
            .clone()
    }

    pub fn refutes(&mut self, formula: Term, effort: Effort) -> bool {
        matches!(self.solve(formula, effort), Answer::Impossible)
    }

    /// Whether an alarm's formula is refuted. If not, the alarm is raised, unless no more are wanted.
    pub fn rules_out(&mut self, mut alarm: Alarm) -> bool {
        if self.should_stop() || self.has_enough(alarm.kind, alarm.insts) {
            return false;
        }
        let mut answer = self.solve(alarm.formula, Effort::Moderate);
        if matches!(answer, Answer::Unknown) {
            answer = self.solve(alarm.formula, Effort::Full);
        }
        alarm.model = match answer {
            Answer::Impossible => return true,
            Answer::Possible(model) => Some(model),
            Answer::Unknown => None,
        };
        alarm.formula = self.prover.terms.and(&[self.inputs.assumed, alarm.formula]);
        self.alarms.push(alarm);
        false
    }

    /// Raises an alarm that no solver can rule out, with a solution if it has one.
    pub fn raise(&mut self, alarm: Alarm) {
        if self.rules_out(alarm.clone()) {
            self.alarms.push(alarm);
        }
    }

    /// Whether some lines have enough alarms of a kind to replay, so that more would change nothing.
    pub fn has_enough(&self, kind: FindingKind, insts: [Value; 2]) -> bool {
        let lines = std::cell::LazyCell::new(|| self.lines(insts));
        let alike = self
            .alarms
            .iter()
            .filter(|alarm| alarm.kind == kind && self.lines(alarm.insts) == *lines);
        alike.map(|alarm| if alarm.model.is_some() { 2 } else { 1 }).sum::<u32>() >= 4
            || !self.hints.shown.is_empty() && self.hints.shown.contains(&(kind, lines.clone()))
    }

    /// The alarms that stand in the way of `holds`.
    pub fn faults(&self) -> impl Iterator<Item = &Alarm> {
        self.alarms.iter().filter(|alarm| self.subject.options.strict || !alarm.kind.is_note())
    }

    /// Drops those, before their obligations are tried again.
    pub fn forget_faults(&mut self) {
        let strict = self.subject.options.strict;
        self.alarms.retain(|alarm| !strict && alarm.kind.is_note());
        self.is_hurried = false;
    }

    /// Whether to leave the remaining obligations open.
    pub fn should_stop(&mut self) -> bool {
        let awaits_census = |region: RegionId| {
            let needed = self.hints.postponed.get(&region);
            needed.is_some_and(|&needed| needed < self.subject.options.steps() / 2)
        };
        let showable = |alarm: &Alarm| {
            alarm.kind == FindingKind::Race
                && alarm.model.is_some()
                && !alarm.region.is_some_and(awaits_census)
        };
        // Where threads poll, races are only the first step of a proof.
        let late =
            self.prover.budget.spent() > self.patience && !self.subject.uniformity.polling.any();
        self.is_hurried |= late && self.alarms.iter().any(showable);
        self.hasty && self.faults().next().is_some() || self.limit().is_some()
    }

    /// The limit that has stopped the questions, if one has.
    pub fn limit(&self) -> Option<Limit> {
        self.prover.exhaustion().or(self.is_hurried.then_some(Limit::Steps))
    }
}
