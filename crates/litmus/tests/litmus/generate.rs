//! Tests from cycles.

use std::collections::BTreeSet;

use litmus::generate::{Accesses, Cycle, Generated, Ordering, Placement, Sweep, generate};
use litmus::{Scope, Space};
use report::{Source, Verdict};

use crate::{checked, read};

fn from_edges(edges: &str) -> Result<Generated, String> {
    let cycle = Cycle::parse(&Source::new("cycle", edges)).map_err(|fault| fault.to_string())?;
    generate(&[cycle], &Sweep::single())
        .map(|mut tests| tests.remove(0))
        .map_err(|fault| fault.to_string())
}

#[test]
fn both_spellings_give_the_usual_names() {
    for (edges, name, verdict) in [
        (
            "Po-d-Ws-Ws Rf-w-s Data-d-s-Wg Ws-w-g Mgl-d-Wg-Rs Fr-w-s",
            "Z6.0+po+data+membar.gl-p0:p1:p2-xsyszg",
            Verdict::Holds,
        ),
        ("Fre PodWW Rfe PodRR", "MP", Verdict::Holds),
        ("Rfe,Pod**,Fre,Rfe,PodRR,Fre", "IRIW", Verdict::Holds),
        ("membar.gldWR Fre Fence.sc.sysdWR Fre", "SB+membar.gl+membar.sys", Verdict::Violated),
        ("PodWWRlxRel RfeRelAcq PodRR Fre", "MP+po.rel+po.acq", Verdict::Violated),
        ("DpAddrdW Rfe DpCtrldW Rfe", "LB+addr+ctrl", Verdict::Violated),
        ("Rfe PosRR Fre", "CoRR", Verdict::Violated),
        ("Rmw PodWR Fre PodWW Rfe", "RWR+WW+rmw-po+po", Verdict::Holds),
        ("Rfi PodRR Fre Rfi PodRR Fre", "WRR+WRR+int-po+int-po", Verdict::Holds),
        ("PodWW Wse Wse PodWW Wse", "WW+W+WW", Verdict::Holds),
    ] {
        let test = from_edges(edges).unwrap();
        assert_eq!((test.name.as_str(), checked(&read(&test.text)).verdict), (name, verdict));
    }
}

#[test]
fn impossible_cycles_are_refused() {
    for (edges, message) in [
        ("PodWW Rfx", "`Rfx` is neither"),
        ("PodWW Rfe PosRR Fre", "change location only once"),
        ("PodWR Fri PodWW", "at least two edges between threads"),
        ("PodWW Fre PodWR Fre", "do not fit"),
        ("Rfe Fre", "program order"),
        ("Po-d-Wg-Ws Rf-c-s Po-d-Rs-Rg Fr-c-g", "no test fits"),
        ("Po-d-Wg-Wg Rf-w-g Po-d-Rg-Rg Fr-c-g", "no test fits"),
    ] {
        assert!(from_edges(edges).unwrap_err().contains(message), "{edges}");
    }
}

/// A cycle is what sequential consistency forbids, and only fences everywhere give that.
#[test]
fn every_critical_cycle_is_weak_until_it_is_fenced() {
    assert_eq!((Cycle::critical(2).len(), Cycle::critical(3).len()), (6, 23));
    for (ordering, verdict) in
        [(Ordering::Po, Verdict::Holds), (Ordering::FenceSc, Verdict::Violated)]
    {
        for test in
            generate(&Cycle::critical(4), &Sweep { orderings: vec![ordering], ..Sweep::single() })
                .unwrap()
        {
            assert_eq!(checked(&read(&test.text)).verdict, verdict, "{}", test.text);
        }
    }
}

#[test]
fn families_are_valid_and_free_of_duplicates() {
    let symmetric = Sweep {
        orderings: vec![Ordering::Po, Ordering::FenceSc, Ordering::ReleaseAcquire],
        ..Sweep::single()
    };
    let twice = [Cycle::named("SB").unwrap(), Cycle::named("2.SB").unwrap()];
    assert_eq!(generate(&twice, &symmetric).unwrap().len(), 3);
    let unscoped =
        Sweep { scopes: Scope::ALL.to_vec(), accesses: vec![Accesses::Weak], ..Sweep::single() };
    assert_eq!(generate(&twice, &unscoped).unwrap().len(), 1);
    let sweep = Sweep {
        placements: Placement::ALL.to_vec(),
        spaces: vec![Space::Global, Space::Shared],
        ..Sweep::family()
    };
    let tests = generate(&["MP", "CoRW"].map(|name| Cycle::named(name).unwrap()), &sweep).unwrap();
    let bodies: BTreeSet<_> =
        tests.iter().map(|test| test.text.split_once('{').unwrap().1).collect();
    assert_eq!(bodies.len(), tests.len());
    assert!(tests.iter().all(|test| checked(&read(&test.text)).verdict != Verdict::Unknown));
    assert!(
        generate(&[Cycle::named("40.SB").unwrap()], &Sweep::family())
            .unwrap_err()
            .message()
            .contains("more than")
    );
}
