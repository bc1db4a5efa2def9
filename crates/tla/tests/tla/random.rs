//! Seeded random specifications, on which the evaluator and the engines must agree.

use rand::prelude::*;
use report::Verdict;

use crate::{agreed, read};

/// For each sort, its leaves and then its other forms. `$` and a sort's letter stand for an operand,
/// and `?` for a bound name, which no other quantifier has.
const GRAMMAR: &[(char, &[&str], &[&str])] = &[
    (
        'i',
        &["0", "1", "2", "n", "n", "f[p]", "Len(q)", "Cardinality(s)"],
        &[
            "($i + $i)",
            "($i - $i)",
            "($i * $i)",
            "($i % 3)",
            "($i \\div 2)",
            "(-$i)",
            "(IF $b THEN $i ELSE $i)",
            "Len($q)",
            "Cardinality($s)",
            "Cardinality($r)",
            "f[$p]",
            "Sum($s)",
            "(CHOOSE ? \\in $s \\cup {2} : ? >= 1)",
            "(2 ^ ($i % 3))",
            "(LET ? == $q IN IF ? = <<>> THEN 0 ELSE Head(?))",
            "(LET ? == $i IN IF ? \\in DOMAIN q THEN q[?] ELSE ?)",
            "(IF m = None THEN 1 ELSE m.val)",
            "CopiesIn($i, $g)",
            "<<$i, $i>>[1 + (n % 2)]",
            "(CASE $b -> $i [] $b -> $i [] OTHER -> 0)",
        ],
    ),
    (
        'b',
        &["TRUE", "b", "(m = None)", "(q = <<>>)", "(n < 2)", "(f[p] = 0)"],
        &[
            "(~$b)",
            "($b /\\ $b)",
            "($b \\/ $b)",
            "($b => $b)",
            "($b <=> $b)",
            "($i = $i)",
            "($i < $i)",
            "($i >= $i)",
            "($i \\in $s)",
            "($s \\subseteq $s)",
            "($s = $s)",
            "($q = $q)",
            "($m = $m)",
            "($p = $p)",
            "($r = $r)",
            "($g = $g)",
            "($f = $f)",
            "($e \\in $r)",
            "(\\E ? \\in $s : ? > $i)",
            "(\\A ? \\in $r : ?.val <= $i)",
            "($q \\in Seq(1..2))",
            "($f \\in [P -> 0..1])",
            "($m \\in [val : Nat \\ {0}, by : P] \\cup {None})",
            "($s \\in SUBSET (0..$i))",
            "(<<$i, $b>> \\in $s \\X {TRUE})",
        ],
    ),
    (
        's',
        &["{}", "s", "s", "{n}", "(DOMAIN g)"],
        &[
            "($s \\cup $s)",
            "($s \\cap $s)",
            "($s \\ $s)",
            "{$i, $i}",
            "($i..$i)",
            "{? \\in $s : ? # $i}",
            "{? + $i : ? \\in $s}",
            "(DOMAIN $q)",
            "{?.val : ? \\in $r}",
            "(UNION {$s, $s})",
            "(IF $b THEN $s ELSE $s)",
            "{f[?] : ? \\in P}",
        ],
    ),
    (
        'q',
        &["<<>>", "q", "q", "<<n>>"],
        &[
            "Append($q, $i)",
            "($q \\o $q)",
            "(LET ? == $q IN IF Len(?) > 0 THEN Tail(?) ELSE ?)",
            "(IF $b THEN $q ELSE $q)",
            "SelectSeq($q, LAMBDA ? : ? < $i)",
            "[? \\in 1..($i % 3) |-> ? + $i]",
            "[$q EXCEPT ![$i] = @ + 1]",
            "SubSeq(q, 1 + ($i % 2), Len(q))",
        ],
    ),
    ('p', &["p"], &["(IF m = None THEN p ELSE m.by)"]),
    ('e', &["[val |-> 0, by |-> p]"], &["[val |-> $i % 2, by |-> $p]"]),
    (
        'm',
        &["None", "m"],
        &["$e", "(IF $b THEN $m ELSE $m)", "(IF m = None THEN $e ELSE [m EXCEPT !.val = 1 - @])"],
    ),
    (
        'r',
        &["{}", "r", "r"],
        &[
            "($r \\cup {$e})",
            "($r \\ {$e})",
            "{? \\in $r : ?.by # $p}",
            "(IF m = None THEN $r ELSE {m})",
        ],
    ),
    (
        'f',
        &["f"],
        &["[$f EXCEPT ![$p] = $i % 3]", "[? \\in P |-> (f[?] + $i) % 2]", "(($p :> 1) @@ $f)"],
    ),
    (
        'g',
        &["g", "EmptyBag"],
        &["($g (+) SetToBag({$i % 3}))", "($g (-) SetToBag($s))", "((($i % 3) :> 1) @@ $g)"],
    ),
];

const STORES: [(&str, &str); 10] = [
    ("n", "n' = $i % 3"),
    ("n", "n' \\in $s \\cap 0..2"),
    ("b", "b' = $b"),
    ("s", "s' = $s \\cap 0..2"),
    ("q", "q' = SelectSeq($q, LAMBDA ? : ? \\in 0..1)"),
    ("m", "m' = $m"),
    ("r", "r' = $r"),
    ("f", "f' = $f"),
    ("g", "g' = $g"),
    ("q", "IF $b THEN q' = Tail(q) ELSE q' = <<$i % 2>>"),
];

const FORMULAS: [&str; 7] = [
    "<>$b",
    "[]<>$b",
    "<>[]$b",
    "$b ~> $b",
    "[]($b => []$b)",
    "([]<>$b) => <>($b /\\ <>$b)",
    "[][$b \\/ n' >= n]_vars",
];

struct Generator {
    random: SmallRng,
    names: u32,
}

impl Generator {
    fn fill(&mut self, form: &str, depth: u32) -> String {
        self.names += 1;
        let form = form.replace('?', &format!("v{}", self.names));
        let mut pieces = form.split('$');
        let mut text = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let (_, leaves, others) =
                GRAMMAR.iter().find(|sort| piece.starts_with(sort.0)).unwrap();
            let forms = if depth == 0 || self.random.random_ratio(1, 4) { leaves } else { others };
            let form = forms.choose(&mut self.random).unwrap();
            text += &(self.fill(form, depth.saturating_sub(1)) + &piece[1..]);
        }
        text
    }

    fn action(&mut self, number: usize) -> String {
        let mut unchanged = vec!["n", "b", "s", "q", "m", "r", "f", "g"];
        let mut text = format!("A{number}(p) == {}", self.fill("$b \\/ $b", 1));
        text = text.replacen("== ", "== (", 1) + ")";
        for (variable, form) in
            STORES.choose_multiple(&mut self.random, 2).copied().collect::<Vec<_>>()
        {
            if unchanged.contains(&variable) {
                unchanged.retain(|other| *other != variable);
                text += &format!(" /\\ ({})", self.fill(form, 2));
            }
        }
        text + &format!(" /\\ UNCHANGED <<{}>>\n", unchanged.join(", "))
    }
}

/// A module's units, and its configuration.
fn specification(seed: u64) -> (String, String) {
    let mut g = Generator { random: SmallRng::seed_from_u64(seed), names: 0 };
    let actions: String = (0..3).map(|number| g.action(number)).collect();
    let [first, second] = [(); 2].map(|()| *["WF", "SF"].choose(&mut g.random).unwrap());
    let formula = *FORMULAS.choose(&mut g.random).unwrap();
    let (invariant, formula) = (g.fill("$b \\/ $b \\/ $b", 3), g.fill(formula, 1));
    let units = format!(
        r"EXTENDS Integers, Sequences, FiniteSets, Bags, TLC
CONSTANTS P, None
VARIABLES n, b, s, q, m, r, f, g
vars == <<n, b, s, q, m, r, f, g>>
RECURSIVE Sum(_)
Sum(S) == IF S = {{}} THEN 0 ELSE LET e == CHOOSE e \in S : TRUE IN e + Sum(S \ {{e}})
Init == n \in 0..1 /\ b = FALSE /\ s = {{1}} /\ q = <<1>> /\ m = None /\ r = {{}} /\ f = [p \in P |-> 0] /\ g = <<>>
{actions}Next == \E p \in P : A0(p) \/ A1(p) \/ A2(p)
Spec == Init /\ [][Next]_vars /\ \A p \in P : {first}_vars(A0(p)) /\ {second}_vars(A1(p) \/ A2(p))
Bounded == Len(q) < 3 /\ BagCardinality(g) < 3
Orders == Permutations(P)
Invariant == \A p \in P : {invariant}
Property == \A p \in P : {formula}"
    );
    let more = ["INVARIANT Invariant", "PROPERTY Property", "SYMMETRY Orders"][seed as usize % 3];
    let members = if seed % 3 == 2 { "a, b2, c" } else { "a, b2" };
    (
        units,
        format!(
            "CONSTANTS P = {{{members}}} None = None SPECIFICATION Spec CONSTRAINT Bounded CHECK_DEADLOCK FALSE {more}"
        ),
    )
}

#[test]
fn the_engines_agree_with_the_evaluator() {
    let seeds = std::env::var("WARPCHECK_SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    let (mut compiled, mut held) = (0, 0);
    for seed in 0..seeds {
        let (units, config) = specification(seed);
        let text = format!("seed {seed}\n{units}\n{config}");
        let (report, is_compiled) = agreed(&read(&[("M", &units)], &config).expect(&text), &text);
        assert_ne!(report.outcome.verdict, Verdict::Unknown, "{:?}\n{text}", report.outcome.reason);
        compiled += u64::from(is_compiled);
        held += u64::from(report.outcome.verdict == Verdict::Holds);
    }
    assert!(
        compiled * 10 >= seeds * 9 && held * 3 >= seeds,
        "{compiled} were compiled, and {held} held"
    );
}

/// The one behaviour of a counter that runs into a loop decides any formula, with no automaton.
#[test]
fn liveness_agrees_with_the_truth_on_a_single_behaviour() {
    const LENGTH: usize = 5;
    /// The text of a formula, and its truth at each value of the counter.
    fn formula(random: &mut SmallRng, back: usize, depth: u32) -> (String, Vec<bool>) {
        if depth == 0 {
            let truths = Vec::from_iter((0..LENGTH).map(|_| random.random_bool(0.6)));
            let members = (0..LENGTH).filter(|&at| truths[at]).map(|at| at.to_string());
            return (format!("(x \\in {{{}}})", Vec::from_iter(members).join(", ")), truths);
        }
        let [(a, p), (b, q)] = [depth - 1, depth / 2].map(|depth| formula(random, back, depth));
        let kind = random.random_range(0..6);
        let later = |at: usize| at.min(back)..LENGTH;
        let truth = |at: usize| match kind {
            0 => later(at).all(|at| p[at]),
            1 => later(at).any(|at| p[at]),
            2 => p[at] && q[at],
            3 => !p[at] || q[at],
            4 => later(at).all(|at| !p[at] || later(at).any(|at| q[at])),
            _ => !p[at],
        };
        let form = ["([]A)", "(<>A)", "(A /\\ B)", "(A => B)", "(A ~> B)", "(~A)"][kind];
        (form.replace('A', &a).replace('B', &b), (0..LENGTH).map(truth).collect())
    }
    let seeds = std::env::var("WARPCHECK_SEEDS").map_or(300, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let (random, back) = (&mut SmallRng::seed_from_u64(seed), seed as usize % LENGTH);
        let (text, truths) = formula(random, back, 2 + seed as u32 % 3);
        let units = format!(
            "EXTENDS Naturals VARIABLE x\nNext == x' = IF x = {LENGTH} - 1 THEN {back} ELSE x + 1
Spec == x = 0 /\\ [][Next]_x /\\ WF_x(Next)\nProperty == {text}"
        );
        let spec = read(&[("M", &units)], "SPECIFICATION Spec PROPERTY Property").expect(&units);
        let report = crate::check(&spec, tla::Method::Evaluated, explore::Device::Cpu);
        let expected = if truths[0] { Verdict::Holds } else { Verdict::Violated };
        assert_eq!(report.outcome.verdict, expected, "seed {seed}\n{units}");
    }
}
