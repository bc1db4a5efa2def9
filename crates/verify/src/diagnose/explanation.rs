//! A ledger as a list for people.

use std::collections::BTreeMap;

use kernel::*;
use rustc_hash::FxHashMap;

use crate::findings::ObligationReport;
use crate::ledger::Rule;
use crate::obligation::Obligation;
use crate::proof::Proof;

/// The name under which docs/soundness.md states a rule.
fn name(rule: Rule) -> &'static str {
    match rule {
        Rule::Unreachable => "unreachable",
        Rule::Executed => "executed",
        Rule::Satisfiable => "satisfiable",
        Rule::Uniform => "uniform",
        Rule::ActiveLanes => "active-lanes",
        Rule::Atomic => "atomic",
        Rule::Epochs => "epochs",
        Rule::Refuted => "refuted",
        Rule::Simulated => "simulated",
        Rule::Census => "census",
        Rule::Scan => "scan",
        Rule::Signals => "signals",
        Rule::MathLibrary => "math-library",
        Rule::Written => "written",
        Rule::NotChecked => "not-checked",
        Rule::SameValue => "same-value",
        Rule::HarmlessRead => "harmless-read",
        Rule::ExitedLanes => "exited-lanes",
        Rule::ExitsArrive => "exits-arrive",
        Rule::BarrierCount => "barrier-count",
    }
}

/// Where an obligation's kind comes in the list, what it claims, and the array that it is about.
fn claim(obligation: Obligation) -> (u8, &'static str, Option<RegionId>) {
    use Obligation::*;
    match obligation {
        Premises => (0, "the assumptions can hold", None),
        Modelled(_) => (1, "instructions are modelled", None),
        Convergence(_) => (2, "threads reach the barrier together", None),
        Lanes(_) => (3, "the named lanes take part", None),
        SourceLane(_) => (4, "the shuffle's source takes part", None),
        Protocol(_) => (5, "the protocol is kept", None),
        Race { region, distance: Distance::Block, .. } => {
            (6, "no race within a block", Some(region))
        }
        Race { region, distance: Distance::Cluster, .. } => {
            (7, "no race within a cluster", Some(region))
        }
        Race { region, distance: Distance::Grid, .. } => {
            (8, "no race between blocks", Some(region))
        }
        Freshness { region, .. } => (9, "no stale read", Some(region)),
        Bounds { region, .. } => (10, "no index out of bounds", Some(region)),
        Assertion(_) => (11, "the assertion is true", None),
        Safe(Safety::Member, _) => (12, "no index leaves its member array", None),
        Safe(Safety::Alignment, _) => (13, "the access is aligned", None),
        Safe(Safety::Division, _) => (14, "the divisor is not zero", None),
        Safe(Safety::Overflow, _) => (15, "the index does not wrap", None),
        Safe(Safety::Initialisation, _) => (16, "what is read has been written", None),
    }
}

/// The open obligations, and with `all` the others too. Those of one kind, array, pair of lines and
/// way of discharge make one row.
pub fn list(proof: &Proof<'_, '_>, all: bool) -> Vec<ObligationReport> {
    let kernel = proof.cx.kernel;
    let line = |inst: Value| Location { column: 0, ..kernel.places.locate(kernel[inst].place) };
    let mut lines: Vec<Location> = kernel.values().map(line).collect();
    lines.sort();
    lines.dedup();
    let numbers: FxHashMap<Value, usize> = kernel
        .values()
        .map(|inst| (inst, lines.partition_point(|known| *known < line(inst))))
        .collect();
    let mut rows = BTreeMap::new();
    for ledger in proof.ledgers() {
        for entry in ledger.obligations().all().filter(|&entry| all || ledger.is_open(entry)) {
            let (obligation, way) = (entry.obligation(), ledger.explanation(entry));
            let mut places: smallvec::SmallVec<[usize; 2]> =
                obligation.insts().iter().map(|inst| numbers[inst]).collect();
            places.sort_unstable();
            places.dedup();
            // Every instruction has one, so only those that took a question are worth a row each.
            places.retain(|_| !matches!(way, Some([(Rule::Executed, _)])));
            *rows.entry((claim(obligation), places, way)).or_insert(0) += 1;
        }
    }
    let mut reports = Vec::new();
    for (((_, claim, region), places, way), count) in rows {
        let rules = way.into_iter().flatten();
        reports.push(ObligationReport {
            claim: claim.to_owned(),
            array: region.map(|region| kernel[region].name.clone()),
            locations: places.into_iter().map(|number| lines[number].clone()).collect(),
            count,
            discharged_by: rules
                .map(|&(rule, engine)| format!("{} ({engine})", name(rule)))
                .collect(),
        });
    }
    reports.extend((proof.untried_cases() > 0).then(|| ObligationReport {
        claim: "all of it, in the cases of the inputs that were not tried".to_owned(),
        count: proof.untried_cases() as u64,
        ..ObligationReport::default()
    }));
    reports
}
