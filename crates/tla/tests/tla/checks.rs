//! What each entry of a configuration checks.

use report::Verdict::{Holds, Unknown, Violated};

use crate::{agreed, assert_says, read, verdict};

const COUNTER: &str =
    "VARIABLE x\nInit == x = 0\nUp == x' = x + 1\nSmall == x < 3\nWithin == x < 4\n";

#[test]
fn a_state_outside_the_constraint_is_checked_but_not_counted() {
    let config = |invariant| format!("INIT Init NEXT Up CONSTRAINT Small INVARIANT {invariant}");
    let report = verdict(COUNTER, &config("Within"));
    assert_eq!((report.outcome.verdict, report.outcome.counts.states), (Holds, 3));
    let report = verdict(COUNTER, &config("Within Small"));
    assert_eq!(report.properties, [("Within".to_owned(), None), ("Small".to_owned(), Some(false))]);
    assert_eq!(report.witness.unwrap().trace.steps.len(), 3);
}

#[test]
fn a_run_time_error_is_a_violation_with_its_trace() {
    for (wrong, said) in [
        ("[a |-> 1].b", "has no field `b`"),
        ("CHOOSE n \\in 1..x : n > 9", "CHOOSE finds no such element"),
        ("2147483647 + x", "overflows"),
        ("Head(SubSeq(<<1>>, x, 1))", "has no head"),
        ("IF x = \"two\" THEN 0 ELSE 1", "cannot be compared"),
        ("IF Assert(x # 2, \"two\") THEN 0 ELSE 1", "an assertion is false: \"two\", at M.tla:8"),
        ("CASE x = 0 -> 1", "no arm"),
    ] {
        let report = verdict(
            &format!("{COUNTER}Next == IF x < 2 THEN Up ELSE x' = ({wrong})"),
            "INIT Init NEXT Next",
        );
        assert_says(&report, Violated, said);
        assert_eq!(report.witness.unwrap().trace.steps.len(), 2);
    }
    assert_says(
        &verdict(&format!("{COUNTER}Next == x = 0"), "INIT Init NEXT Next"),
        Violated,
        "gives `x'` no value",
    );
    assert_says(
        &verdict(&format!("{COUNTER}Next == x' \\in Nat"), "INIT Init NEXT Next"),
        Unknown,
        "infinite",
    );
    assert_says(
        &verdict(&format!("{COUNTER}None == x \\in {{}}"), "INIT None NEXT Up"),
        Unknown,
        "no initial state",
    );
}

#[test]
fn deadlocks_and_actions_that_are_never_enabled_are_reported() {
    let units = format!("{COUNTER}Typo == x = -1 /\\ Up\nNext == (Small /\\ Up) \\/ Typo");
    assert_says(&verdict(&units, "INIT Init NEXT Next"), Violated, "deadlock");
    assert_eq!(
        verdict(&units, "INIT Init NEXT Next CHECK_DEADLOCK FALSE").never_enabled,
        ["Typo at M.tla:8"]
    );
}

#[test]
fn values_that_no_sample_meets_widen_the_layout() {
    // Only one path in very many reaches the states with other shapes.
    let units = r#"VARIABLES n, bits, rare
        Init == n = 0 /\ bits = 0 /\ rare = <<>>
        Next == \/ n < 15 /\ n' = n + 1 /\ bits' \in {2 * bits, 2 * bits + 1} /\ UNCHANGED rare
                \/ bits = 21845 /\ Len(rare) < 3 /\ rare' = Append(rare, [tag |-> {n}]) /\ UNCHANGED <<n, bits>>"#;
    let spec = read(
        &[("M", &format!("EXTENDS Naturals, Sequences\n{units}"))],
        "INIT Init NEXT Next CHECK_DEADLOCK FALSE",
    );
    let (report, is_compiled) = agreed(&spec.unwrap(), units);
    assert_eq!((report.outcome.counts.states, is_compiled), (65_535 + 3, true));
}

#[test]
fn symmetry_and_views_merge_states() {
    let units = r"CONSTANTS P, None VARIABLES owner, queue, steps
        Init == owner = None /\ queue = <<>> /\ steps = 0
        Next == /\ steps' = 1 - steps
                /\ \/ \E p \in P : Len(queue) < 2 /\ queue' = Append(queue, p) /\ UNCHANGED owner
                   \/ queue # <<>> /\ owner' = Head(queue) /\ queue' = Tail(queue)
        Orders == Permutations(P)
        View == <<owner, queue>>";
    let states = |more| {
        verdict(units, &format!("CONSTANTS P = {{a, b, c}} None = None INIT Init NEXT Next {more}"))
            .outcome
            .counts
            .states
    };
    assert_eq!([states(""), states("SYMMETRY Orders"), states("VIEW View")], [52, 12, 52]);
}

#[test]
fn fairness_decides_liveness() {
    let units = r"VARIABLES light, crossed
        vars == <<light, crossed>>
        Init == light = FALSE /\ crossed = FALSE
        Blink == light' = ~light /\ UNCHANGED crossed
        Cross == light /\ crossed' = TRUE /\ UNCHANGED light
        Unfair == Init /\ [][Blink \/ Cross]_vars
        Weak == Unfair /\ WF_vars(Blink) /\ WF_vars(Cross)
        Strong == Unfair /\ WF_vars(Blink) /\ SF_vars(Cross)
        Crosses == <>crossed
        Blinks == []<><<Blink>>_vars /\ (light ~> ~light)
        Settles == <>[]light
        Stays == [][crossed => crossed']_vars /\ [](crossed => []crossed)
        Dark == [][~light']_vars";
    for (specification, property, expected) in [
        ("Unfair", "Blinks", Violated),
        ("Weak", "Blinks", Holds),
        ("Weak", "Crosses", Violated),
        ("Strong", "Crosses", Holds),
        ("Strong", "Settles", Violated),
        ("Strong", "Weak", Holds),
        ("Weak", "Strong", Violated),
        ("Unfair", "Stays", Holds),
        ("Strong", "Dark", Violated),
    ] {
        let report = verdict(units, &format!("SPECIFICATION {specification} PROPERTY {property}"));
        assert_eq!(report.outcome.verdict, expected, "{specification} {property}");
    }
}

#[test]
fn fairness_of_a_refined_specification_is_about_its_own_variables() {
    let toggle = "VARIABLE on\nFlip == on' = ~on\nSpec == ~on /\\ [][Flip]_on /\\ WF_on(Flip)";
    let root = r"EXTENDS Naturals VARIABLE n
        Step(limit) == n < limit /\ n' = (n + 1) % 4
        Cycles == n = 0 /\ [][Step(4)]_n /\ WF_n(Step(4))
        Stops == n = 0 /\ [][Step(3)]_n /\ WF_n(Step(3))
        T == INSTANCE Toggle WITH on <- n >= 2
        Refines == T!Spec";
    for (specification, expected) in [("Cycles", Holds), ("Stops", Violated)] {
        let config = format!("SPECIFICATION {specification} PROPERTY Refines CHECK_DEADLOCK FALSE");
        let report = agreed(&read(&[("M", root), ("Toggle", toggle)], &config).unwrap(), root).0;
        assert_eq!(
            report.outcome.verdict, expected,
            "{specification}: {:?}",
            report.outcome.reason
        );
    }
}

/// The number of states, on which compiled code must agree with the evaluator.
fn compiled_states(units: &str, config: &str) -> u64 {
    let units = format!("EXTENDS Integers, Sequences, FiniteSets, TLC\n{units}");
    let (report, is_compiled) = agreed(&read(&[("M", &units)], config).unwrap(), &units);
    assert_eq!((report.outcome.verdict, is_compiled), (Holds, true), "{units}");
    report.outcome.counts.states
}

#[test]
fn a_view_of_variables_is_compiled_also_under_symmetry() {
    let units = r"CONSTANT P VARIABLES last, f
        Init == last \in P /\ f = [p \in P |-> 0]
        Next == \E p \in P : last' = p /\ f' = [f EXCEPT ![p] = (@ + 1) % 4]
        Orders == Permutations(P)
        View == <<[counts |-> f]>>";
    let config = "CONSTANT P = {a, b, c} INIT Init NEXT Next VIEW View";
    assert_eq!(compiled_states(units, config), 64);
    assert_eq!(compiled_states(units, &format!("{config} SYMMETRY Orders")), 20);
}

#[test]
fn composed_actions_are_compiled() {
    let units = r"VARIABLES x, y
        Sum == x + y
        A == x' \in {(Sum + 1) % 7, 2} /\ UNCHANGED y
        B == Sum # 3 /\ y' = Sum % 5 /\ UNCHANGED x
        Init == x = 0 /\ y = 0
        Next == (A \cdot B) /\ x' # x /\ Sum < 9
        Follows == [][y' = (x' + y) % 5]_<<x, y>>";
    assert!(
        compiled_states(units, "INIT Init NEXT Next PROPERTY Follows CHECK_DEADLOCK FALSE") > 5
    );
}

#[test]
fn the_evaluator_takes_the_states_that_need_what_was_not_compiled() {
    let units = r"CONSTANT Most VARIABLES n, s
        Init == n = 0 /\ s = <<>>
        Next == \/ n < 40 /\ n' = n + 1 /\ s' = <<n % 3, n % 5, n % 2>>
                \/ n = 40 /\ n' = 41 /\ s' = SortSeq(s, >)
                \/ n = 41 /\ n' = 42 /\ s' = Append(s, 2000000000 + n * n)
                \/ n = 42 /\ UNCHANGED <<n, s>>
        Spec == Init /\ [][Next]_<<n, s>> /\ WF_<<n, s>>(Next)
        Bounded == n = 20 => SortSeq(s, >)[1] <= Most
        Ends == <>(n = 42 /\ s[1] = 4)";
    let config = "SPECIFICATION Spec INVARIANT Bounded CONSTANT Most =";
    assert_eq!(compiled_states(units, &format!("{config} 4")), 43);
    assert_eq!(compiled_states(units, &format!("{config} 4 PROPERTY Ends")), 43);
    assert_says(&verdict(units, &format!("{config} 3")), Violated, "`Bounded` is false");
}

#[test]
fn a_product_overflows_only_where_it_is_evaluated() {
    let units = r"VARIABLES x, y
        Init == x = 0 /\ y = 100000
        Next == x < 100000 /\ x' = x + 50000 /\ y' = y - 50000
        Safe == x = 50000 \/ x * y = 0";
    let config = "INIT Init NEXT Next INVARIANT Safe CHECK_DEADLOCK FALSE";
    assert_eq!(verdict(units, config).outcome.verdict, Holds);
    assert_says(&verdict(&units.replace("x = 50000", "FALSE"), config), Violated, "overflows");
}
