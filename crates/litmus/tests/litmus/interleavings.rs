//! Counters and locks with many threads that differ.

use litmus::check::{Evidence, Options, check};
use litmus::{Model, Test};
use report::Verdict::{self, *};

use crate::{checked, test, under};

fn crowd(count: usize, code: impl Fn(usize) -> String, condition: &str) -> Test {
    test(&(0..count).map(|n| format!("{n}: {}", code(n))).collect::<Vec<_>>(), condition)
}

fn verdict(test: &Test) -> Verdict {
    check(test, &Options { max_outcomes: 0, ..under(Model::Ptx9) }).unwrap().verdict
}

#[test]
fn forty_different_updates_commute() {
    let update = |n| format!("atom.relaxed.gpu.add r0, x, {n}; red.relaxed.gpu.max y, {n}");
    let result = checked(&crowd(40, update, "forall x=780 /\\ y=39"));
    assert_eq!((result.verdict, result.listing.outcomes), (Holds, vec![vec![780, 39]]));
    let narrow = |n| format!("atom.relaxed.{}.add r0, x, {n}", if n == 3 { "cta" } else { "gpu" });
    assert_eq!(verdict(&crowd(5, narrow, "forall x=10")), Violated);
}

#[test]
fn an_election_has_one_winner() {
    let stand = |n| format!("atom.relaxed.gpu.cas r0, x, 0, {}", n + 1);
    assert_eq!(verdict(&crowd(30, stand, "exists 3:r0=0 /\\ 20:r0=0")), Violated);
    let late = checked(&crowd(30, stand, "exists 3:r0=30"));
    assert!(matches!(late.evidence, Evidence::Allowed(..)));
    assert_eq!(late.listing.outcomes.len(), 30);
}

#[test]
fn a_lock_needs_every_one_of_its_orderings() {
    let lock = |weak_take: usize, weak_give: usize| {
        let code = |n: usize| {
            let take = if n == weak_take { "relaxed" } else { "acquire" };
            let give = if n == weak_give { "relaxed" } else { "release" };
            format!(
                "L: atom.{take}.gpu.cas r0, m, 0, 1; bne r0, 0, L; \
                 ld.weak r1, x; add r1, r1, {}; st.weak x, r1; st.{give}.gpu m, 0",
                n + 1
            )
        };
        verdict(&crowd(10, code, "forall x=55"))
    };
    assert_eq!(lock(10, 10), Holds);
    for thread in [0, 4, 9] {
        assert_eq!((lock(thread, 10), lock(10, thread)), (Violated, Violated), "{thread}");
    }
}

#[test]
fn a_retry_loop_needs_no_bound() {
    let code = |n| {
        format!("L: ld.relaxed.gpu r0, x; add r1, r0, {n}; atom.cas r2, x, r0, r1; bne r2, r0, L")
    };
    assert_eq!(verdict(&crowd(6, code, "forall x=15")), Holds);
}

#[test]
fn a_barrier_completes_a_sum() {
    let code = |n| format!("0: atom.relaxed.cta.add r0, x, {n}; bar.cta.sync 0; ld.weak r1, x");
    let threads: Vec<String> = (1..=10).map(code).collect();
    assert_eq!(verdict(&test(&threads, "forall 0:r1=55")), Holds);
    assert_eq!(verdict(&test(&threads, "exists 0:r0=54 /\\ 9:r1=55")), Holds);
}

#[test]
fn a_race_counts_only_where_the_condition_looks() {
    let gather = |order: &str| {
        let send = |n| format!("{n}: st.weak a{n}, 1; red.{order}.gpu.add c, 1");
        let sum: String = (0..9).map(|n| format!("; ld.weak r1, a{n}; add r2, r2, r1")).collect();
        let mut threads: Vec<String> = (0..9).map(send).collect();
        threads.push(format!("9: ld.acquire.gpu r0, c{sum}"));
        verdict(&test(&threads, "~exists 9:r0=9 /\\ 9:r2!=9"))
    };
    assert_eq!((gather("release"), gather("relaxed")), (Holds, Violated));
}
