//! Fence advice.

use litmus::fix::{Advice, Fix, fix};
use litmus::generate::{Accesses, Cycle, Sweep, generate};
use litmus::{Model, Test, parse};
use report::{Source, Verdict};

use crate::{checked, named, read, test, under};

fn fixed(test: &Test, model: Model) -> Fix {
    match fix(test, &under(model)).unwrap() {
        Advice::Fix(fix) if fix.cheapest => *fix,
        other => panic!("{other:?}"),
    }
}

/// The instructions that the fix brings in.
fn novelties(test: &Test, model: Model) -> Vec<String> {
    fixed(test, model)
        .changes
        .iter()
        .map(|change| change.split('`').nth(1).unwrap().to_owned())
        .collect()
}

#[test]
fn the_classic_tests_get_the_classic_fixes() {
    assert_eq!(novelties(&named("MP"), Model::Ptx9), ["st.release.gpu.s32", "ld.acquire.gpu.s32"]);
    assert_eq!(novelties(&named("SB"), Model::Ptx9), ["membar.gl"; 2]);
    assert_eq!(novelties(&named("MP"), Model::Rmo), ["membar.gl"; 2]);
    let near = test(
        &["0: st.weak x, 1; st.weak y, 1", "0: ld.weak r0, y; ld.weak r1, x"],
        "exists 1:r0=1 /\\ 1:r1=0",
    );
    assert_eq!(novelties(&near, Model::Ptx9), ["st.release.cta", "ld.acquire.cta"]);
    let narrow = [
        "0: st.weak x, 1; fence.sc.cta; ld.weak r0, y",
        "1: st.weak y, 1; fence.sc.gpu; ld.weak r0, x",
    ];
    assert_eq!(
        novelties(&test(&narrow, "forall 0:r0=1 \\/ 1:r0=1"), Model::Ptx9),
        ["fence.sc.gpu"]
    );
}

#[test]
fn the_cheapest_fix_need_not_be_the_greedy_one() {
    let weak = |family| {
        let sweep = Sweep { accesses: vec![Accesses::Weak], ..Sweep::single() };
        read(&generate(&[Cycle::named(family).unwrap()], &sweep).unwrap()[0].text)
    };
    // One release and one acquire for each link cost 36, until two sc fences can bridge links.
    assert_eq!(fixed(&weak("3.MP"), Model::Ptx9).cost, 2 * 36);
    assert!(fixed(&weak("6.MP"), Model::Ptx9).cost <= 5 * 36);
}

#[test]
fn every_family_is_fixed_and_the_text_checks() {
    for family in Cycle::family_names().filter(|name| !name.starts_with("Co")) {
        let fix = fixed(&named(family), Model::Ptx9);
        assert_eq!(checked(&read(fix.text())).verdict, Verdict::Violated, "{}", fix.diff);
    }
}

#[test]
fn a_fence_goes_after_the_label_of_its_cell() {
    let threads = [
        "0: st.weak x, 1; goto L; L: ld.weak r0, y",
        "1: st.weak y, 1; fence.sc.gpu; ld.weak r0, x",
    ];
    let fix = fixed(&test(&threads, "~exists 0:r0=0 /\\ 1:r0=0"), Model::Ptx9);
    assert!(fix.diff.contains("+ L: fence.sc.gpu "), "{}", fix.diff);
    assert_eq!(checked(&read(fix.text())).verdict, Verdict::Holds);
}

#[test]
fn proxy_fences_are_put_where_they_work() {
    let cases =
        parse(Source::new("t", include_str!("../../../../examples/litmus/proxies.test"))).unwrap();
    assert_eq!(
        fixed(&cases[1], Model::Ptx9).changes,
        ["P1: put `fence.proxy.texture` before `tld r1, [picture]`"]
    );
}

#[test]
fn some_outcomes_need_no_fix_and_some_have_none() {
    assert!(matches!(fix(&named("CoRR"), &under(Model::Ptx9)).unwrap(), Advice::Needless));
    let race = test(&["0: st.weak x, 1", "1: ld.weak r0, x"], "exists 1:r0=0");
    assert_eq!(fix(&race, &under(Model::Ptx9)).unwrap().verdict(), Verdict::Violated);
}

#[test]
fn a_long_chain_is_bridged_by_sc_fences() {
    // Three links cost 90 as releases and acquires, and 70 with a fence and one of each.
    assert_eq!(fixed(&named("20.MP"), Model::Ptx9).cost, 470);
}
