//! Seeded random programs, on which the verdict must be SPIN's.

use rand::prelude::*;
use report::Verdict;

use crate::{check, spin};

/// For each sort, its leaves and then its other forms. `$` and a sort's letter stand for a part.
const GRAMMAR: &[(char, &[&str], &[&str])] = &[
    ('v', &["g", "h", "x", "x", "y", "a[x % 2]"], &["g", "y"]),
    (
        'i',
        &["0", "1", "2", "$v", "$v", "len(q)", "_pid"],
        &["($i + $i)", "($i * $i)", "($b -> $i : $i)"],
    ),
    (
        'b',
        &["($v == 0)", "($v != 1)", "(x < 2)", "($v <= $v)"],
        &["($i == $i)", "($b && $b)", "($b || $b)", "!($b)", "q?[1]", "q??[2]"],
    ),
    (
        'n',
        &["$v = $i % 3", "$v = ($v + 1) % 3", "skip"],
        &[
            "if :: $b -> $n :: else -> $n fi",
            "if :: $n :: $n; $n fi",
            "for (y : 0 .. 1) { x = (x + $i) % 3 }; skip",
        ],
    ),
    (
        'g',
        &[
            "$b",
            "$b",
            "q!$i % 3",
            "q?$v",
            "q?1",
            "r!$i % 3",
            "r?$v",
            "r?0",
            "m[MINE]!x",
            "m[MINE]!1",
            "m[1 - MINE]?y",
            "m[1 - MINE]?1",
        ],
        &["q!!$i % 3", "q??eval(x)", "q?<y>", "timeout", "nfull(q)"],
    ),
    (
        's',
        &["$n", "$n", "$g"],
        &[
            "$s; $s",
            "$s; $s",
            "if :: $g -> $s :: $g -> $s :: $n fi",
            "if :: $b -> $s :: else -> $s fi",
            "atomic { $s; $s }",
            "atomic { $n; $s; $n }",
            "d_step { $b; $n; $n }",
            "atomic { x = y; if :: y = 1 :: x < 2 -> x++ fi }",
            "do :: $g -> $s :: break od; skip",
            "{ $n; $s } unless { $b -> $n }",
        ],
    ),
];

const FORMULAS: [&str; 6] = [
    "[] (g + h < 4)",
    "[]<> (g == 0)",
    "<>[] (g <= h)",
    "[] (g == 1 -> <> (h != 2))",
    "(g == 0) W (h != 0)",
    "[] (g != 2)",
];

fn fill(random: &mut SmallRng, form: &str, depth: u32) -> String {
    let mut pieces = form.split('$');
    let mut text = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let (sort, leaves, others) = GRAMMAR.iter().find(|sort| piece.starts_with(sort.0)).unwrap();
        let is_leaf = depth == 0 || random.random_ratio(if *sort == 's' { 1 } else { 3 }, 5);
        let form = if is_leaf { leaves } else { others }.choose(random).unwrap();
        text += &(fill(random, form, depth.saturating_sub(1)) + &piece[1..]);
    }
    text
}

fn program(seed: u64) -> String {
    let random = &mut SmallRng::seed_from_u64(seed);
    let mut text =
        "byte g, h, a[2];\nchan q = [2] of { byte };\nchan r = [0] of { byte };\nchan m[2] = [2] of { byte };\n".to_owned();
    let is_run = seed.is_multiple_of(5);
    for (name, own) in [("P", "0"), ("Q", "1")] {
        let body = match seed % 3 {
            0 => "$s; if :: $g :: $g :: $b fi; $s",
            1 => "end: do :: $g -> if :: $s; assert($b || $b || $b) :: timeout fi :: $g od",
            _ => "do :: $s :: $g -> $s od",
        };
        text += &format!(
            "{}proctype {name}() {{ byte x, y; {} }}\n",
            if is_run { "" } else { "active " },
            fill(random, body, 3).replace("MINE", own)
        );
    }
    text += if is_run { "init { run P(); run Q() }\n" } else { "" };
    if seed % 3 == 2 {
        text + &format!("ltl {{ {} }}\n", FORMULAS.choose(random).unwrap())
    } else {
        text
    }
}

#[test]
fn verdicts_agree_with_spin() {
    let seeds = std::env::var("WARPCHECK_SEEDS").map_or(24, |seeds| seeds.parse().unwrap());
    let first = std::env::var("WARPCHECK_FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let (mut compared, mut held, mut wrong) = (0, 0, Vec::new());
    for seed in first..first + seeds {
        let text = program(seed);
        let Some(theirs) = spin(&text, false) else { continue };
        let ours = check(&text).outcome;
        wrong.extend(
            (ours.verdict != theirs).then(|| {
                format!("seed {seed}: {theirs:?} in SPIN, {:?} here\n{text}", ours.reason)
            }),
        );
        (compared, held) = (compared + 1, held + u64::from(theirs == Verdict::Holds));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(
        compared * 2 > seeds && held * 8 >= compared,
        "{compared} were compared, and {held} held"
    );
}
