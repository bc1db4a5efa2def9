//! The record of which obligations are discharged, and the only source of `holds`.

use std::rc::Rc;

use fixedbitset::FixedBitSet;
use kernel::{Kernel, Safety, Value};
use report::Verdict;

use crate::assumption::Assumption;
use crate::obligation::{Entry, Obligation, Obligations};
use crate::options::Options;

/// An argument that discharges an obligation. docs/soundness.md states each.
///
/// Where an obligation takes several, the last in this order is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    Unreachable,
    Executed,
    Satisfiable,
    Uniform,
    ActiveLanes,
    Atomic,
    Epochs,
    Refuted,
    Simulated,
    Census,
    Scan,
    Signals,
    MathLibrary,
    Written,
    /// No proof: its coverage says what was not checked, and that is printed with the verdict.
    NotChecked,
    // These leave a note, and `--strict` refuses them.
    SameValue,
    HarmlessRead,
    ExitedLanes,
    ExitsArrive,
    BarrierCount,
}

impl Rule {
    fn leaves_a_note(self) -> bool {
        self >= Rule::SameValue
    }

    /// Whether it is an argument about this kind of obligation.
    fn applies_to(self, obligation: Obligation) -> bool {
        use Obligation::*;
        match self {
            Rule::Unreachable | Rule::Refuted => !matches!(obligation, Premises | Protocol(_)),
            Rule::Executed => matches!(obligation, Modelled(_)),
            Rule::Satisfiable => obligation == Premises,
            Rule::Uniform => matches!(obligation, Convergence(_) | Lanes(_)),
            Rule::ActiveLanes | Rule::ExitedLanes => matches!(obligation, Lanes(_)),
            Rule::Atomic
            | Rule::Epochs
            | Rule::Scan
            | Rule::Signals
            | Rule::SameValue
            | Rule::HarmlessRead => {
                matches!(obligation, Race { .. })
            }
            Rule::Census => {
                matches!(obligation, Race { .. } | Bounds { .. } | Safe(Safety::Alignment, _))
            }
            Rule::Simulated => {
                matches!(
                    obligation,
                    Race { .. }
                        | Bounds { .. }
                        | Protocol(_)
                        | Lanes(_)
                        | Convergence(_)
                        | Assertion(_)
                )
            }
            Rule::Written => matches!(obligation, Safe(Safety::Initialisation, _)),
            Rule::NotChecked => matches!(obligation, Safe(..)),
            Rule::MathLibrary => matches!(obligation, Bounds { .. }),
            Rule::ExitsArrive | Rule::BarrierCount => matches!(obligation, Convergence(_)),
        }
    }
}

/// The instructions of which an engine accounted for every execution, and what that rests on.
pub struct Coverage {
    engine: &'static str,
    insts: FixedBitSet,
    assumptions: Vec<Assumption>,
}

impl Coverage {
    pub fn new(
        engine: &'static str,
        kernel: &Kernel,
        covers: impl Fn(Value) -> bool,
        assumptions: Vec<Assumption>,
    ) -> Coverage {
        let insts = kernel.values().filter(|&inst| covers(inst)).map(Value::index).collect();
        Coverage { engine, insts, assumptions }
    }

    pub fn covers(&self, inst: Value) -> bool {
        self.insts.contains(inst.index())
    }
}

/// A rule, as one engine applied it.
pub type Step<'c> = (Rule, &'c Coverage);

/// Proof that every obligation of a kernel is discharged. Only [`Ledger::certify`] makes one.
pub struct Certificate {
    assumptions: Vec<Assumption>,
}

impl Certificate {
    /// `holds`, unless it rests on a condition that nobody gave.
    pub fn verdict(&self) -> Verdict {
        if self.guesses().is_empty() { Verdict::Holds } else { Verdict::Unknown }
    }

    /// The guessed conditions that it rests on.
    pub fn guesses(&self) -> Vec<&str> {
        let guesses = self.assumptions.iter().filter_map(|assumption| match assumption {
            Assumption::Guessed(condition) => Some(condition.as_str()),
            _ => None,
        });
        guesses.collect()
    }

    pub fn assumptions(&self) -> &[Assumption] {
        &self.assumptions
    }
}

pub struct Ledger {
    obligations: Rc<Obligations>,
    discharged: FixedBitSet,
    /// The open obligations that an engine has found a fault for, which others need not try.
    shelved: FixedBitSet,
    assumptions: Vec<Assumption>,
    is_strict: bool,
    /// For `--explain`: the different ways of discharging, and which was used for each obligation.
    ways: Vec<Vec<(Rule, &'static str)>>,
    used: Vec<u16>,
}

impl Ledger {
    /// With every obligation open, under some assumptions about the inputs.
    pub fn new(kernel: &Kernel, options: &Options, mut assumptions: Vec<Assumption>) -> Ledger {
        let obligations = Rc::new(Obligations::of(kernel, options.checks));
        assumptions.extend(Assumption::of_kernel(kernel));
        assumptions.extend(options.lockstep.map(Assumption::Lockstep));
        let none = FixedBitSet::with_capacity(obligations.count());
        let used = vec![0; if options.explain { obligations.count() } else { 0 }];
        let (discharged, shelved, is_strict) = (none.clone(), none, options.strict);
        Ledger { obligations, discharged, shelved, assumptions, is_strict, ways: Vec::new(), used }
    }

    pub fn obligations(&self) -> Rc<Obligations> {
        self.obligations.clone()
    }

    pub fn is_open(&self, entry: Entry) -> bool {
        !self.discharged.contains(entry.index())
    }

    /// Whether an engine should try it.
    pub fn is_wanted(&self, entry: Entry) -> bool {
        self.is_open(entry) && !self.shelved.contains(entry.index())
    }

    pub fn shelve(&mut self, entry: Entry) {
        self.shelved.insert(entry.index());
    }

    pub fn unshelve_all(&mut self) {
        self.shelved.clear();
    }

    /// Discharges an obligation by some steps, unless one is not about it or not allowed, or its
    /// engine did not cover the obligation's instructions. Returns whether it did.
    pub fn discharge(&mut self, entry: Entry, steps: &[Step<'_>]) -> bool {
        let (obligation, is_strict) = (entry.obligation(), self.is_strict);
        let insts = obligation.insts();
        let is_valid = |(rule, coverage): &Step<'_>| {
            rule.applies_to(obligation)
                && !(is_strict && rule.leaves_a_note())
                && insts.iter().all(|&inst| coverage.covers(inst))
        };
        if steps.is_empty() || !steps.iter().all(is_valid) {
            return false;
        }
        self.discharged.insert(entry.index());
        for assumption in steps.iter().flat_map(|step| &step.1.assumptions) {
            if !self.assumptions.contains(assumption) {
                self.assumptions.push(assumption.clone());
            }
        }
        if let Some(used) = self.used.get_mut(entry.index()) {
            let mut way: Vec<_> = steps.iter().map(|step| (step.0, step.1.engine)).collect();
            way.sort_unstable();
            way.dedup();
            let known = self.ways.iter().position(|known| *known == way);
            *used = known.unwrap_or(self.ways.len()) as u16;
            self.ways.extend(known.is_none().then_some(way));
        }
        true
    }

    /// The rules and engines that discharged an obligation, if that was recorded.
    pub fn explanation(&self, entry: Entry) -> Option<&[(Rule, &'static str)]> {
        let used = self.used.get(entry.index()).filter(|_| !self.is_open(entry))?;
        Some(&self.ways[usize::from(*used)])
    }

    /// What the discharges so far rest on.
    pub fn assumptions(&self) -> &[Assumption] {
        &self.assumptions
    }

    pub fn open_count(&self) -> usize {
        self.discharged.count_zeroes(..)
    }

    pub fn is_closed(&self) -> bool {
        self.discharged.is_full()
    }

    /// A certificate, if there are ledgers and none has an open obligation. They must be those of
    /// cases that cover all inputs.
    pub fn certify(cases: &[&Ledger]) -> Option<Certificate> {
        (!cases.is_empty() && cases.iter().all(|ledger| ledger.is_closed())).then_some(())?;
        let mut assumptions = Vec::new();
        let all = cases.iter().flat_map(|ledger| &ledger.assumptions);
        all.cloned().for_each(|assumption| assumption.add_to(&mut assumptions));
        Some(Certificate { assumptions })
    }
}

#[cfg(test)]
mod tests {
    use kernel::{Builder, Fences, Op};

    use super::*;

    fn kernel_with_a_barrier() -> Kernel {
        let mut builder = Builder::new(Kernel::default());
        builder.push(Op::Barrier(Fences::ALL, None), &[], 0);
        builder.finish()
    }

    fn convergence(ledger: &Ledger) -> Entry {
        let is_wanted = |entry: &Entry| matches!(entry.obligation(), Obligation::Convergence(_));
        ledger.obligations().all().find(is_wanted).unwrap()
    }

    #[test]
    fn a_discharge_needs_coverage_and_a_rule_of_its_kind() {
        let kernel = kernel_with_a_barrier();
        let mut ledger = Ledger::new(&kernel, &Options::default(), Vec::new());
        let [all, none] =
            [true, false].map(|covers| Coverage::new("test", &kernel, |_| covers, Vec::new()));
        let entry = convergence(&ledger);
        assert!(!ledger.discharge(entry, &[]));
        assert!(!ledger.discharge(entry, &[(Rule::Uniform, &all), (Rule::Uniform, &none)]));
        assert!(!ledger.discharge(entry, &[(Rule::Census, &all)]));
        assert!(ledger.is_open(entry));
        assert!(ledger.discharge(entry, &[(Rule::ExitsArrive, &all)]) && !ledger.is_open(entry));
        let mut strict =
            Ledger::new(&kernel, &Options { strict: true, ..Options::default() }, Vec::new());
        assert!(!strict.discharge(entry, &[(Rule::ExitsArrive, &all)]));
    }

    #[test]
    fn only_a_closed_ledger_with_no_guess_holds() {
        let kernel = kernel_with_a_barrier();
        for (assumed, verdict) in [
            (Assumption::Given as fn(_) -> _, Verdict::Holds),
            (Assumption::Guessed, Verdict::Unknown),
        ] {
            let mut ledger =
                Ledger::new(&kernel, &Options::default(), vec![assumed("n > 0".to_owned())]);
            let coverage = Coverage::new("test", &kernel, |_| true, vec![Assumption::Aligned]);
            for entry in ledger.obligations().all() {
                assert!(Ledger::certify(&[&ledger]).is_none());
                let rule = if entry.obligation() == Obligation::Premises {
                    Rule::Satisfiable
                } else {
                    Rule::Refuted
                };
                assert!(ledger.discharge(entry, &[(rule, &coverage)]));
            }
            let certificate = Ledger::certify(&[&ledger]).unwrap();
            assert_eq!(certificate.verdict(), verdict);
            assert!(certificate.assumptions().contains(&Assumption::Aligned));
        }
        assert!(Ledger::certify(&[]).is_none());
    }
}
