//! Puts each refutation to Z3 again, in plain bit-vectors.
//!
//! The question has the formula, the premises in scope and what is assumed of symbols. It has none
//! of the prover's lemmas, derived equations or narrowed ranges.

use std::time::Duration;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::prover::QUERY_STEPS;
use crate::smt::{self, Theory};
use crate::solver::{Query, Reply, Solver};
use crate::term::{Node, Term, Terms};

/// Z3's work for one question, and the time after which it is given up on anyway.
const RLIMIT: u64 = 1_000_000;
const BACKSTOP: Duration = Duration::from_secs(60);

/// What became of the refutations that were checked again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Audit {
    /// Z3 refuted them too.
    pub confirmed: u64,
    /// Z3 gave up, or the audit had no steps left.
    pub undecided: u64,
    /// Z3 found a solution, which is a bug in the prover.
    pub contradicted: u64,
}

pub struct Auditor {
    solver: Solver,
    /// The steps that are left, after which refutations stay undecided.
    steps: u64,
    pub counts: Audit,
}

impl Auditor {
    pub fn new(solver: Solver, steps: u64) -> Auditor {
        Auditor { solver, steps, counts: Audit::default() }
    }

    /// Checks that a formula has no solution in the scope. Returns false if it has one.
    pub fn review(&mut self, terms: &mut Terms, formula: Term) -> bool {
        if self.steps == 0 {
            self.counts.undecided += 1;
            return true;
        }
        let stated = terms.and(&[&terms.premises()[..], &[formula]].concat());
        let (axioms, are_whole) = terms.axioms(&terms.subterms(&[stated]));
        let whole = terms.and(&[&axioms[..], &[stated]].concat());
        // Products are slow as bit-vectors, and often beside the point.
        let mut linear = terms.conjuncts(whole);
        linear.retain(|&part| {
            terms.subterms(&[part]).iter().all(|&term| !matches!(terms[term], Node::Product(_)))
        });
        let linear = terms.and(&linear);
        let reply = match (linear != whole).then(|| self.ask(terms, linear)) {
            Some(Reply::Unsatisfiable) => Reply::Unsatisfiable,
            _ => self.ask(terms, whole),
        };
        let (count, stands) = match reply {
            Reply::Unsatisfiable => (&mut self.counts.confirmed, true),
            Reply::Satisfiable(_) if are_whole => (&mut self.counts.contradicted, false),
            _ => (&mut self.counts.undecided, true),
        };
        *count += 1;
        if !stands && std::env::var_os("WARPCHECK_TRACE").is_some() {
            eprintln!("contradicted: {}", terms.show(whole));
        }
        stands
    }

    /// Decides a formula as it stands, over the declared ranges.
    pub fn ask(&mut self, terms: &Terms, formula: Term) -> Reply {
        let all = terms.subterms(&[formula]);
        let ranges: FxHashMap<_, _> =
            all.iter().map(|&term| (term, terms.declared_range(term))).collect();
        let Some(declarations) = smt::bit_vectors(terms, &all, &ranges) else {
            return Reply::Unknown;
        };
        let (declarations, theory) = (&declarations[..], Theory::BitVectors);
        let query = Query {
            declarations,
            formula,
            unknowns: &[],
            theory,
            rlimit: RLIMIT,
            backstop: BACKSTOP,
        };
        let (reply, work) = self.solver.check(&query);
        self.steps = self.steps.saturating_sub(QUERY_STEPS + work * theory.steps_per_unit());
        reply
    }
}
