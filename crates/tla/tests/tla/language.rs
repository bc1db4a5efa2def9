//! What expressions and modules mean, and what is said of those that mean nothing.

use report::Verdict;

use crate::{agreed, assert_says, read, verdict};

#[test]
fn constant_expressions_have_their_values() {
    let facts = r#"
        -7 \div 2 = -3 /\ (-7) \div 2 = -4 /\ (-7) % 3 = 2 /\ 2^10 = 1024 /\ \h1F + \b11 + \o10 = 42
        <<>> = [x \in {} |-> 1] /\ <<4, 5>> = [i \in 1..2 |-> i + 3] /\ [a |-> 1] = ("a" :> 1)
        [<<1, 2>> EXCEPT ![1] = @ + 1, ![2] = @ * 5, ![9] = 0] = <<2, 10>>
        [[a |-> <<1>>] EXCEPT !.a[1] = @ + 1].a = <<2>>
        (CHOOSE s \in SUBSET {1, 2, 3} : 3 \in s) = {3} /\ (CHOOSE x \in {3, 1, 2} : x > 1) = 2
        {<<a, b>> \in {1, 2} \X {2} : a < b} = {<<1, 2>>} /\ {a + b : a, b \in {1, 2}} = 2..4
        <<1, 2, 3>> \in Nat \X Nat \X Int /\ <<1, 2, 3>> \notin (Nat \X Nat) \X Int
        [a |-> <<{1}>>] \in [a : Seq(SUBSET (Nat \ {0}))] /\ 3 \in {n \in Nat : n % 2 = 1}
        <<7>> \in UNION {[1..n -> Nat] : n \in 0..2} /\ Nat \cap {-1, 1} = {1} /\ ~IsFiniteSet(Nat)
        LET f[n \in Nat] == IF n < 2 THEN n ELSE f[n - 1] + f[n - 2] IN f[60 \div 3] = 6765
        LET RECURSIVE Even(_), Odd(_) Even(n) == n = 0 \/ Odd(n - 1) Odd(n) == n > 0 /\ Even(n - 1) IN Even(1000)
        LET Twice(Op(_), x) == Op(Op(x)) a ++ b == a + 2 * b IN Twice(LAMBDA x : x ++ 1, 0) = 4
        LET Unused(x) == TRUE IN Unused(1 \div 0)
        (CASE FALSE -> 1 [] TRUE -> 2 [] OTHER -> 3) = 2 /\ [x, y \in {1} |-> x + y][1, 1] = 2
        "ab" \o "c" = "abc" /\ Len("a\"c") = 3 /\ SubSeq("abc", 2, 3) = "bc" /\ ToString({<<1>>}) = "{<<1>>}"
        SelectSeq(<<1, 2, 3>>, LAMBDA n : n # 2) = <<1, 3>> /\ SortSeq(<<2, 3, 1>>, >) = <<3, 2, 1>>
        ((1 :> 2) @@ <<7, 8>>) = <<2, 8>> /\ Cardinality(Permutations(1..3)) = 6
        BagCardinality(SetToBag({1, 2}) (+) SetToBag({2})) = 3 /\ SetToBag({1}) (-) SetToBag({1}) = EmptyBag
        Cardinality(SubBag(<<2, 1>>)) = 6 /\ BagOfAll(LAMBDA n : 0, <<2, 1>>) = (0 :> 3)
        SumSet(1..4) = 10 /\ Max({2, 5}) = 5 /\ kSubset(2, 1..3) = {{1, 2}, {1, 3}, {2, 3}}
        FoldRight(LAMBDA a, b : a - b, <<1, 2>>, 10) = 9 /\ FlattenSeq(<<<<1>>, <<2, 3>>>>) = <<1, 2, 3>>
        IsPrefix(<<1>>, <<1, 2>>) /\ RemoveAt(<<1, 2, 3>>, 2) = <<1, 3>> /\ LongestCommonPrefix({<<1, 2>>, <<1, 3>>}) = <<1>>
        Descendants([node |-> 1..3, edge |-> {<<1, 2>>, <<2, 3>>}], 1) = {2, 3}
        ∀ x ∈ 1‥3 : ∃ y ∈ ℕ ∩ {2, 3} : ⟨x⟩ ≠ ⟨⟩ ∧ x ≤ y"#;
    let units = |text: String| format!("EXTENDS Integers, Graphs\n{text}");
    let assumed: String = facts.lines().skip(1).map(|fact| format!("ASSUME {fact}\n")).collect();
    assert_says(&agreed(&read(&[("M", &units(assumed))], "").unwrap(), "").0, Verdict::Holds, "");
    assert_says(
        &verdict("ASSUME 1 > 2", ""),
        Verdict::Violated,
        "the assumption at M.tla:3 is false",
    );
}

#[test]
fn instances_substitute_and_overrides_replace() {
    let counter = "EXTENDS Naturals\nCONSTANT Step(_), Limit\nVARIABLE n\nLOCAL Hidden == 0\nInit == n = Hidden\nNext == n < Limit /\\ n' = Step(n)\nBound == Nat";
    let root = r"EXTENDS Naturals
        VARIABLES a, b
        Hidden == 7
        C(v, k) == INSTANCE Counter WITH n <- v, Step <- LAMBDA x : x + k, Limit <- 4
        Init == C(a, 1)!Init /\ C(b, 2)!Init
        Next == \/ C(a, 1)!Next /\ UNCHANGED b
                \/ C(b, 2)!Next /\ UNCHANGED a
        Small == 0..4
        Both == /\ \E x \in C(a, 1)!Bound : x = a
                /\ low:: b < 4
        First == Both!1
        Second == Both!low";
    let spec = |invariant| {
        let config = format!(
            "INIT Init NEXT Next CONSTANT Bound <- [Counter] Small CHECK_DEADLOCK FALSE INVARIANT {invariant}"
        );
        agreed(&read(&[("M", root), ("Counter", counter)], &config).unwrap(), root).0
    };
    assert_eq!(
        (spec("First").outcome.verdict, spec("First").outcome.counts.states),
        (Verdict::Holds, 15)
    );
    assert_says(&spec("Second"), Verdict::Violated, "`Second` is false");
}

#[test]
fn comments_keep_the_columns_that_bullets_depend_on() {
    let units = "ASSUME\r\n         \\/ FALSE\r\n(* é(*é*)*)\r\n(* éé *) \\/ /\\ TRUE \\* (*\r\n            /\\ \"(*\" # \"\"";
    assert_says(&verdict(units, ""), Verdict::Holds, "");
}

#[test]
fn bad_input_is_refused_at_its_place() {
    let sound = "VARIABLE x\nInit == x = 0\nNext == x' = x";
    for (units, config, said, place) in [
        ("A == 1\nB == (1 = \nC == 2", "", "syntax error", "M.tla:"),
        ("A == B", "", "`B` is not defined", "M.tla:2:6"),
        ("A == 1 + 2", "", "EXTENDS Naturals", "M.tla:2:8"),
        ("F(a) == a\nA == F(1, 2)", "", "takes 1 argument, not 2", "M.tla:3:6"),
        ("A == 1\nA == 2", "", "already defined", "M.tla:3:1"),
        ("A == TRUE /\\ TRUE \\/ TRUE", "", "need parentheses", "M.tla:2:19"),
        ("VARIABLE x\nA == (x')'", "", "already primed", "M.tla:3:6"),
        ("VARIABLE x\nA == [](x' = x)", "", "needs a subscript", "M.tla:3:6"),
        ("RECURSIVE F(_)", "", "never defined", "M.tla:2:11"),
        ("EXTENDS Other", "", "`c` is not defined", "Other.tla:3:6"),
        ("EXTENDS Missing", "", "no module `Missing`", "M.tla:2:9"),
        ("EXTENDS M", "", "depends on itself", "M.tla:2:9"),
        ("INSTANCE Naturals WITH a <- 1", "", "declares no constant", "M.tla:2:24"),
        ("CONSTANT N", "", "`N` has no value", "M.tla:2:10"),
        ("(* open", "", "never closed", "M.tla:2:1"),
        (sound, "INIT Init NEXT Next\nINVARIENT Init", "expected a key", "M.cfg:2:1"),
        (
            sound,
            "INIT Init NEXT Next INVARIANT Init\nPROPERTYS Init",
            "nor is it a key",
            "M.cfg:2:1",
        ),
        (sound, "INIT Init NEXT Next INVARIANT Next", "is an action", "M.cfg:1:31"),
        (sound, "INVARIANT Init", "names no behaviour", ""),
    ] {
        let error =
            read(&[("M", units), ("Other", "A == 1\nB == c")], config).err().unwrap_or_default();
        assert!(error.contains(said) && error.contains(place), "{units}\n{error}");
    }
}
