//! Loops, barriers, termination and limits.

use std::time::Duration;

use litmus::check::{Evidence, Options, check, check_termination};
use litmus::generate::{Cycle, Ordering, Sweep, generate};
use litmus::{Model, Test};
use report::Verdict::{self, *};

use crate::{checked, outcomes, read, table, test, under};

fn terminates(test: &Test) -> Verdict {
    check_termination(test, &under(Model::Ptx9)).unwrap().verdict
}

#[test]
fn a_spin_loop_is_decided_exactly() {
    let waiter = |order| format!("1: L: ld.{order} r0, flag; beq r0, 0, L; ld.weak r1, x");
    let sender = "0: st.weak x, 1; st.release.gpu flag, 1";
    let good = test(&[sender, &waiter("acquire.gpu")], "forall 1:r1=1");
    assert_eq!((checked(&good).verdict, terminates(&good)), (Holds, Holds));
    assert_eq!(
        checked(&test(&[sender, &waiter("relaxed.gpu")], "forall 1:r1=1")).verdict,
        Violated
    );
    let missed = test(
        &["0: st.relaxed.gpu flag, 1; st.relaxed.gpu flag, 0", &waiter("relaxed.gpu")],
        "exists true",
    );
    assert_eq!(terminates(&missed), Violated);
}

#[test]
fn locks_on_atomics_that_change_nothing_are_proved() {
    for take in ["cas r0, lock, 0, 1", "exch r0, lock, 1"] {
        for (release, verdict) in [("release", Holds), ("relaxed", Violated)] {
            let thread = |block| {
                format!(
                    "{block}: L: atom.acquire.gpu.{take}; bne r0, 0, L; ld.weak r1, n; add r1, r1, 1; st.weak n, r1; st.{release}.gpu lock, 0"
                )
            };
            let lock = test(&[0, 1, 2].map(thread), "forall n=3");
            assert_eq!((checked(&lock).verdict, terminates(&lock)), (verdict, Holds), "{take}");
        }
    }
}

#[test]
fn a_bound_that_may_hide_an_outcome_gives_unknown() {
    let counter =
        ["0: st.relaxed.gpu flag, 1", "1: L: add r1, r1, 1; ld.relaxed.gpu r0, flag; beq r0, 0, L"];
    assert_eq!(checked(&test(&counter, "exists 1:r1=3")).verdict, Holds);
    assert_eq!(checked(&test(&counter, "forall 1:r0=1")).verdict, Holds);
    assert_eq!(checked(&test(&counter, "~exists 1:r1=40")).verdict, Violated);
    // Weak accesses race, so interleavings cannot stand for their executions.
    let far = test(&counter.map(|code| code.replace("relaxed.gpu", "weak")), "~exists 1:r1=40");
    assert_eq!(checked(&far).verdict, Unknown);
    assert!(checked(&far).listing.incomplete.unwrap().contains("--unroll"));
    assert_eq!(
        check(&far, &Options { unroll: Some(50), ..under(Model::Ptx9) }).unwrap().verdict,
        Violated
    );
    let counted = test(&["0: L: add r0, r0, 1; st.weak x, r0; blt r0, 100, L"], "forall x=100");
    assert_eq!((checked(&counted).verdict, terminates(&counted)), (Holds, Holds));
}

#[test]
fn threads_that_undo_each_other_livelock() {
    let threads = [
        "0: L: atom.relaxed.gpu.exch r0, x, 0; beq r0, 1, L",
        "1: L: atom.relaxed.gpu.exch r0, x, 1; beq r0, 0, L",
    ];
    let result = check_termination(&test(&threads, "exists true"), &under(Model::Ptx9)).unwrap();
    assert!(matches!((result.verdict, result.evidence), (Violated, Evidence::Livelock(..))));
    let busy =
        |scratch| format!("1: L: st.relaxed.gpu {scratch}; ld.relaxed.gpu r0, x; bne r0, 2, L");
    assert_eq!(terminates(&test(&["0: st.relaxed.gpu x, 2", &busy("x, 2")], "exists true")), Holds);
    assert_eq!(
        terminates(&test(&["0: st.relaxed.gpu x, 2", &busy("y, 1")], "exists true")),
        Unknown
    );
}

#[test]
fn barriers_order_their_block_and_can_deadlock() {
    let sees = |threads: &[&str]| checked(&test(threads, "forall 1:r0=1")).verdict;
    assert_eq!(
        sees(&["0: st.weak x, 1; bar.cta.sync 0", "0: bar.cta.sync 0; ld.weak r0, x"]),
        Holds
    );
    assert_eq!(
        sees(&["0: st.weak x, 1; bar.cta.arrive 0", "0: bar.cta.sync 0; ld.weak r0, x"]),
        Holds
    );
    assert_eq!(
        sees(&["0: st.weak x, 1; bar.cta.sync 0", "0: bar.cta.arrive 0; ld.weak r0, x"]),
        Violated
    );
    assert_eq!(
        sees(&["0: st.weak x, 1; bar.cta.sync 0", "1: bar.cta.sync 0; ld.weak r0, x"]),
        Violated
    );
    for (quorum, verdict) in [(2, Violated), (3, Holds)] {
        let meet = format!("bar.cta.sync 0, 0, {quorum}");
        assert_eq!(
            sees(&[
                &format!("0: st.weak x, 1; {meet}"),
                &format!("0: {meet}; ld.weak r0, x"),
                &format!("0: {meet}")
            ]),
            verdict
        );
    }
    let crossed = test(
        &["0: bar.cta.sync 0; bar.cta.sync 1", "0: bar.cta.sync 1; bar.cta.sync 0"],
        "exists true",
    );
    assert_eq!((checked(&crossed).verdict, terminates(&crossed)), (Violated, Violated));
    let skipped =
        ["0: ld.weak r0, x; beq r0, 0, L; bar.cta.sync 0; L:", "0: st.weak x, 1; bar.cta.sync 0"];
    assert_eq!(terminates(&test(&skipped, "exists true")), Violated);
}

#[test]
fn a_barrier_id_may_come_from_beyond_the_barrier() {
    let threads = ["0: ld.weak r0, z; bar.cta.sync 0, r0", "0: bar.cta.sync 0, 1; st.weak z, 5"];
    assert_eq!(Vec::from_iter(outcomes(&test(&threads, "exists 0:r0=5"), Model::Ptx9)), [[0], [5]]);
}

#[test]
fn pointers_guards_and_types_have_their_meaning() {
    let threads =
        ["0: st.weak x, 1; st.relaxed.gpu p, r1", "1: ld.relaxed.gpu r0, p; ld.weak r2, r0"];
    let chase = read(&table("x=0; y=5; p=y; P0:r1=x", &threads, "exists 1:r2=0"));
    assert_eq!(Vec::from_iter(outcomes(&chase, Model::Ptx9)), [[0], [1], [5]]);
    let code = "0: mov.u32 r0, -1; add.s32 r1, r0, 0; setp.lt.u32 r2, r1, 0; @r2 st.s32 x, 1; @!r2 st.s32 y, r0; shr.s32 r3, r1, 40";
    let typed = test(&[code], "forall 0:r0=4294967295 /\\ 0:r1=-1 /\\ x=0 /\\ y=-1 /\\ 0:r3=-1");
    assert_eq!(checked(&typed).verdict, Holds);
    let undefined = test(&["0: ld.weak r0, x; div r1, 1, r0", "1: st.weak x, 1"], "forall 0:r1=1");
    assert!(
        matches!(checked(&undefined).evidence, Evidence::Undecided(reason) if reason.contains("divides by zero"))
    );
}

#[test]
fn long_chains_are_decided_without_listing_them() {
    for family in ["40.MP", "40.SB"] {
        for (ordering, verdict) in [(Ordering::Po, Holds), (Ordering::FenceSc, Violated)] {
            let sweep = Sweep { orderings: vec![ordering], ..Sweep::single() };
            let result = checked(&read(
                &generate(&[Cycle::named(family).unwrap()], &sweep).unwrap()[0].text,
            ));
            assert_eq!((result.verdict, result.listing.incomplete.is_some()), (verdict, true));
        }
    }
}

#[test]
fn a_chain_of_forwarded_values_is_searched_from_its_end() {
    let link = |n: usize| {
        format!("{n}: ld.acquire.gpu r0, f{}; st.release.gpu f{n}, r0; ld.weak r1, x", n - 1)
    };
    let threads: Vec<String> = ["0: st.weak x, 1; st.release.gpu f0, 1".to_owned()]
        .into_iter()
        .chain((1..30).map(link))
        .collect();
    assert_eq!(outcomes(&test(&threads, "exists 29:r0=1 /\\ 29:r1=0"), Model::Ptx9).len(), 3);
}

#[test]
fn a_test_too_large_gives_unknown() {
    let threads: Vec<String> =
        (0..30).map(|block| format!("{block}: atom.add r0, x, {block}; st.weak y, r0")).collect();
    let options = Options { timeout: Duration::from_millis(50), ..Options::default() };
    let result = check(&test(&threads, "forall y<=435"), &options).unwrap();
    assert!(
        matches!(result.evidence, Evidence::Undecided(reason) if reason.contains("out of time"))
    );
    let long = format!("0: {}", "st.weak x, 1;".repeat(3000));
    assert_eq!(checked(&test(&[long], "exists x=1")).verdict, Unknown);
}

#[test]
fn a_barrier_of_ptx_does_not_wait_for_a_thread_that_exited() {
    let text = "GPU_PTX t\n{ 0:.reg .s32 r0; 1:.reg .s32 r0; x=0; }\nP0 | P1 ;\n\
        bra L          | barrier.sync 0 ;\n\
        st.s32 [x], 1  | ld.s32 r0, [x] ;\n\
        barrier.sync 0 | ;\n\
        L:             | ;\n\
        scopeTree (device (cta (warp P0) (warp P1)))\nx: global\nforall (1:r0=1)";
    let test = crate::read(text);
    assert_eq!((checked(&test).verdict, terminates(&test)), (Violated, Holds));
}

#[test]
fn inc_and_dec_compare_without_a_sign() {
    let code = ["0: atom.inc.s32 r0, x, -1; atom.inc.s32 r0, x, -1; atom.dec.s32 r0, x, -1"];
    assert_eq!(outcomes(&test(&code, "locations [x]"), Model::Ptx9), [vec![1]].into());
}

#[test]
fn mmio_is_never_weak() {
    let parse = |load: &str| {
        let text = crate::table("", &[format!("0: {load} r0, x")], "exists true");
        litmus::parse(report::Source::new("t", text))
    };
    assert!(parse("ld.mmio.relaxed.sys").is_ok());
    assert!(parse("ld.mmio").is_err() && parse("ld.mmio.relaxed.gpu").is_err());
}
