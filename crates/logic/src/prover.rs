//! Decides formulas: by algebra where it can, else by a few encodings in turn.

use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::budget::{Budget, Limit, SECOND};
use crate::meter;
use crate::quantifiers::Quantified;
use crate::range::Range;
use crate::smt::{self, Theory};
use crate::solver::{Query, Reply};
use crate::term::{FALSE, Node, Role, TRUE, Term, Terms};

/// The steps that a question to the solver counts for, beside its work.
pub const QUERY_STEPS: u64 = 50_000;

/// The solver may finish a question this long after the deadline.
const GRACE: Duration = Duration::from_millis(50);

/// Values for the applications in a formula.
pub type Model = FxHashMap<Term, i128>;

/// Whether a formula has a solution.
#[derive(Clone, Debug)]
pub enum Answer {
    /// The formula has no solution.
    Impossible,
    /// A solution, which was checked by evaluation.
    Possible(Model),
    /// The effort was not enough to say.
    Unknown,
}

/// How hard to try.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Effort {
    /// Algebra alone.
    Algebra,
    /// One short call of the solver.
    Brief,
    /// A short call for each encoding.
    Moderate,
    /// A long one for each.
    Full,
}

/// A store of terms, and the means to decide its formulas.
pub struct Prover {
    /// The terms.
    pub terms: Terms,
    /// What is assumed of every element of some arrays. Each question gets its instances.
    pub quantified: Vec<Quantified>,
    /// The steps and the solver that it shares with others.
    pub budget: Budget,
    /// Attempts that gave no answer.
    fruitless: FxHashSet<(Term, Theory, u64)>,
    /// How often the solver died.
    failures: u32,
}

impl Prover {
    /// One with no terms yet.
    pub fn new(budget: Budget) -> Prover {
        let (mut terms, (quantified, fruitless)) = (Terms::new(), Default::default());
        terms.meter.budget = Some(budget.clone());
        Prover { terms, quantified, budget, fruitless, failures: 0 }
    }

    /// Why no more can be proved, if that is so.
    pub fn exhaustion(&self) -> Option<Limit> {
        if self.terms.overflowed {
            Some(Limit::Coefficients)
        } else if self.terms.meter.is_full() {
            Some(Limit::Memory)
        } else {
            self.budget.exhaustion().or((self.failures > 3).then_some(Limit::Solver))
        }
    }

    /// Does some work, but abandons it at once when a limit is reached, and puts the scope back.
    pub fn within_limits<S, T>(
        owner: &mut S,
        prover: fn(&mut S) -> &mut Prover,
        work: impl FnOnce(&mut S) -> T,
    ) -> Option<T> {
        let terms = &mut prover(owner).terms;
        let (mark, outer) = (terms.mark(), std::mem::replace(&mut terms.meter.is_armed, true));
        let outcome = meter::catch(|| work(owner));
        let terms = &mut prover(owner).terms;
        terms.meter.is_armed = outer;
        if outcome.is_none() {
            terms.restore(mark);
            terms.forget_ranges();
        }
        outcome
    }

    /// Whether a formula is shown to have no solution.
    pub fn refutes(&mut self, formula: Term, effort: Effort) -> bool {
        matches!(self.solve(formula, effort), Answer::Impossible)
    }

    /// Looks for a solution. `Impossible` may rest on the scope, which is left as it was.
    pub fn solve(&mut self, formula: Term, effort: Effort) -> Answer {
        if formula == FALSE {
            return Answer::Impossible;
        } else if self.exhaustion().is_some() {
            return Answer::Unknown;
        } else if formula == TRUE && effort > Effort::Algebra {
            return Answer::Possible(Model::default());
        }
        let work = |prover: &mut Prover| {
            let mut formula = formula;
            if !prover.quantified.is_empty() && effort > Effort::Algebra {
                formula = prover.terms.instantiate(formula, &prover.quantified);
            }
            match prover.decide(formula, effort) {
                Answer::Impossible if !prover.survives_audit(formula) => Answer::Unknown,
                answer => answer,
            }
        };
        Prover::within_limits(self, |prover| prover, work).unwrap_or(Answer::Unknown)
    }

    fn survives_audit(&mut self, formula: Term) -> bool {
        let terms = &mut self.terms;
        let armed = std::mem::take(&mut terms.meter.is_armed);
        let stands = self.budget.with_auditor(|auditor| auditor.review(terms, formula));
        terms.meter.is_armed = armed;
        stands.unwrap_or(true)
    }

    fn decide(&mut self, formula: Term, effort: Effort) -> Answer {
        if let Some(simpler) = self.without_bits(formula)
            && let Answer::Impossible = self.decide(simpler, effort)
        {
            return Answer::Impossible;
        }
        let mark = self.terms.mark();
        let derived = self.terms.consequences(formula);
        self.terms.restore(mark);
        let Some(mut parts) = derived else { return Answer::Impossible };
        if effort == Effort::Algebra {
            return Answer::Unknown;
        }
        if self.terms.refutes_by_cases(formula, &mut if effort == Effort::Brief { 80 } else { 300 })
        {
            return Answer::Impossible;
        }
        parts.push(formula);
        let all = self.terms.subterms(&parts);
        parts.extend(self.terms.division_lemmas(&all));
        parts.extend(self.terms.axioms(&all).0);
        let exact = self.terms.and(&parts);
        let all = self.terms.subterms(&[exact]);
        let has = |test: fn(&Node) -> bool| all.iter().any(|&term| test(&self.terms[term]));
        let (products, bits) = (
            has(|node| matches!(node, Node::Product(_))),
            has(|node| matches!(node, Node::Bits(..))),
        );
        let theories: &[Theory] = match (effort, bits, products) {
            (Effort::Brief, ..) => &[Theory::Linear],
            (_, true, false) => &[Theory::BitVectors, Theory::Linear],
            (_, true, true) => &[Theory::Linear, Theory::BitVectors, Theory::Polynomial],
            (_, false, true) => &[Theory::Linear, Theory::Polynomial, Theory::BitVectors],
            (_, false, false) => &[Theory::Linear, Theory::Preprocessed, Theory::BitVectors],
        };
        let slice = match effort {
            Effort::Full => 5 * SECOND,
            Effort::Moderate => SECOND / 2,
            Effort::Brief | Effort::Algebra => SECOND / 5,
        };
        if products && self.refutes_linear_part(exact, slice) {
            return Answer::Impossible;
        }
        let attempts = theories.iter().map(|&theory| match self.attempt(exact, theory, slice) {
            Answer::Unknown
                if products && theory == Theory::Linear && effort == Effort::Moderate =>
            {
                self.guess_sizes(exact, slice)
            }
            answer => answer,
        });
        attempts
            .into_iter()
            .find(|answer| !matches!(answer, Answer::Unknown))
            .unwrap_or(Answer::Unknown)
    }

    /// A question about ranks seldom needs a mask's bits spelt out, one choice for each lane.
    fn without_bits(&mut self, formula: Term) -> Option<Term> {
        let terms = &mut self.terms;
        let (kept, dropped): (Vec<Term>, Vec<Term>) = terms
            .conjuncts(formula)
            .into_iter()
            .partition(|&part| terms.depth(part) < kernel::WARP);
        let is_rank = |&term: &Term| terms.role(term) == Some(Role::Rank);
        (!dropped.is_empty() && terms.subterms(&kept).iter().any(is_rank)).then(|| terms.and(&kept))
    }

    /// Where no equation has a product, the conditions that do are seldom needed, and slow.
    fn refutes_linear_part(&mut self, exact: Term, slice: u64) -> bool {
        let terms = &self.terms;
        let linear = |&part: &Term| {
            terms.subterms(&[part]).iter().all(|&term| !matches!(terms[term], Node::Product(_)))
        };
        let (kept, dropped): (Vec<Term>, Vec<Term>) =
            terms.conjuncts(exact).into_iter().partition(linear);
        let equation = |&part: &Term| matches!(terms[part], Node::Zero(_));
        let divides = |&term: &Term| matches!(terms[term], Node::Div(..) | Node::Mod(..));
        let equations: Vec<Term> = kept.iter().copied().filter(equation).collect();
        if dropped.iter().any(equation) || !terms.subterms(&equations).iter().any(divides) {
            return false;
        }
        let part = self.terms.and(&kept);
        matches!(self.attempt(part, Theory::Linear, slice), Answer::Impossible)
    }

    /// Looks for a solution with the inputs in products fixed, which leaves a linear problem.
    fn guess_sizes(&mut self, exact: Term, slice: u64) -> Answer {
        let terms = &mut self.terms;
        let products = terms
            .subterms(&[exact])
            .into_iter()
            .filter(|&term| matches!(terms[term], Node::Product(_)));
        let mut sizes: Vec<Term> = products
            .flat_map(|term| terms.factors(term))
            .filter(|&term| terms.role(term) == Some(Role::Input))
            .collect();
        sizes.sort_unstable();
        sizes.dedup();
        for guess in [32, 2, 1, 3, 1 << 16, 1000] {
            let (terms, mut pins) = (&mut self.terms, Vec::new());
            let mark = terms.mark();
            terms.assume(exact);
            for &size in &sizes {
                let value = terms.range(size).nearest(guess);
                let pinned = terms.inside(size, Range::exactly(value));
                terms.assume(pinned);
                terms.assume(exact);
                pins.push((size, value));
            }
            terms.restore(mark);
            let pairs: Vec<_> =
                pins.iter().map(|&(size, value)| (size, terms.int(value))).collect();
            // Applications keep their old arguments, so that the solution is one of `exact` itself.
            let kept = terms
                .subterms(&[exact])
                .into_iter()
                .filter(|term| terms.role(*term).is_some() && !sizes.contains(term));
            let pairs: Vec<_> = kept.map(|term| (term, term)).chain(pairs).collect();
            let linear = terms.replace(exact, &pairs);
            if let Answer::Possible(mut model) = self.attempt(linear, Theory::Linear, slice / 4) {
                model.extend(pins);
                if self.terms.evaluate(exact, &mut model) == Some(1) {
                    return Answer::Possible(model);
                }
            }
        }
        Answer::Unknown
    }

    pub(super) fn attempt(&mut self, exact: Term, theory: Theory, slice: u64) -> Answer {
        if self.fruitless.contains(&(exact, theory, slice)) {
            return Answer::Unknown;
        }
        let answer = self.consult(exact, theory, slice);
        self.fruitless.extend(matches!(answer, Answer::Unknown).then_some((exact, theory, slice)));
        answer
    }

    fn consult(&mut self, exact: Term, theory: Theory, slice: u64) -> Answer {
        let terms = &mut self.terms;
        let mut formula = exact;
        let mut all = terms.subterms(&[formula]);
        let declarations = if theory == Theory::BitVectors {
            let mark = terms.mark();
            for _ in 0..2 {
                terms.assume(exact);
            }
            let range = |&term: &Term| {
                (term, if terms[term].is_formula() { Range::new(0, 1) } else { terms.range(term) })
            };
            let mut ranges: FxHashMap<_, _> = all.iter().map(range).collect();
            terms.restore(mark);
            // Only the unknowns take narrowed ranges, so that no arithmetic wraps.
            for &term in all.iter().filter(|&&term| !matches!(terms[term], Node::Apply(..))) {
                ranges.insert(term, Range::of(&terms[term], |child| ranges[&child]));
            }
            smt::bit_vectors(terms, &all, &ranges)
        } else {
            let mut lemmas = terms.product_lemmas(&all);
            lemmas.push(exact);
            formula = terms.and(&lemmas);
            all = terms.subterms(&[formula, exact]);
            Some(smt::integers(terms, &all, theory))
        };
        let Some(declarations) = declarations else { return Answer::Unknown };
        let mut unknowns = all;
        unknowns.retain(|&term| matches!(self.terms[term], Node::Apply(..)));
        let (declarations, unknowns) = (&declarations[..], &unknowns[..]);
        let (rlimit, backstop) = (slice / theory.steps_per_unit(), self.budget.time_left() + GRACE);
        let (query, started) =
            (Query { declarations, formula, unknowns, theory, rlimit, backstop }, Instant::now());
        let (reply, work) = self.budget.solver().borrow_mut().check(&query);
        self.budget.spend(QUERY_STEPS + work * theory.steps_per_unit());
        let answer = match reply {
            Reply::Unsatisfiable => Answer::Impossible,
            Reply::Satisfiable(mut model) => match self.terms.evaluate(exact, &mut model) {
                Some(1) => Answer::Possible(model),
                _ => Answer::Unknown,
            },
            Reply::Unknown => Answer::Unknown,
            Reply::Lost => {
                self.failures += u32::from(self.budget.lose_solver());
                Answer::Unknown
            }
        };
        if std::env::var_os("WARPCHECK_TRACE").is_some() {
            let (time, shown) = (started.elapsed().as_micros(), self.terms.show(exact));
            let outcome = format!("{answer:?}");
            let outcome = outcome.split('(').next().unwrap_or_default();
            eprintln!("{theory:?} {outcome} {work}/{rlimit} {time}us: {shown}");
        }
        answer
    }
}
