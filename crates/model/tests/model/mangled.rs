//! Damaged inputs are read or refused, and what is read can be run: nothing panics.

use model::ReadOptions;
use rand::prelude::*;

use crate::network::{LEAVES, gpf, read_with};

const SPLINTERS: &[&str] = &[
    "",
    "0",
    "1",
    "-1",
    "31",
    "32",
    "4294967295",
    "2147483647",
    "268435456",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    ",",
    ";",
    "\"",
    "\n",
    "é",
    "->",
    "*",
    "_",
    "||",
    "/*",
    "(*",
    "end",
    "in",
    "hide",
    "par",
    "\\",
];

/// `WARPCHECK_SEEDS` multiplies the number of cases.
#[test]
fn no_reader_panics() {
    let samples = [
        ("m.dve", include_str!("../../../../examples/explore/peterson.dve").to_owned()),
        ("m.dve", "channel {byte, int} c[2], d[0]; int a[2]; process P { state s; init s; commit s; accept s; trans s -> s { guard a[a[1]] / 2; sync c!{1, 2}; }, -> s { sync d?{a, a[1]}; }; } process N { state q; init q; trans q -> q { guard P.s; }; } system async property N;".to_owned()),
        ("m.slco", include_str!("../../../../examples/explore/relay.slco").to_owned()),
        ("m.aut", LEAVES[0].1.to_owned()),
        ("m.exp", r#"hide all but "a.*" in par a * a -> z, b * _ -> b in ("p.aut" |[c]| "q") || total rename "\(c\)" -> "\1" in par a -> "q.aut" || "p" end par end rename end par end hide"#.to_owned()),
        ("m.gpf", gpf()),
    ];
    let cases: usize = std::env::var("WARPCHECK_SEEDS").map_or(1, |factor| factor.parse().unwrap());
    let (mut random, mut accepted) = (SmallRng::seed_from_u64(5), 0);
    for (name, text) in samples.iter().cycle().take(3000 * cases) {
        let mut pieces: Vec<&str> = text.split_inclusive([' ', '\n', '(', ',']).collect();
        for _ in 0..random.random_range(1..3) {
            let (at, other) =
                (random.random_range(0..pieces.len()), *pieces.choose(&mut random).unwrap());
            match random.random_range(0..8) {
                0 => pieces.truncate(at + 1),
                1 | 2 => pieces[at] = other,
                3 => pieces.insert(at, other),
                4 => pieces.insert(at, SPLINTERS.choose(&mut random).unwrap()),
                _ => {
                    _ = pieces.splice(
                        at..=at,
                        [
                            *SPLINTERS.choose(&mut random).unwrap(),
                            if *name == "m.gpf" { "\n" } else { " " },
                        ],
                    )
                }
            }
        }
        match read_with(name, &pieces.concat(), "", ReadOptions::default()) {
            Ok(model) => {
                let steps = model.successors(&model.initial).unwrap_or_default();
                accepted +=
                    usize::from(steps.iter().all(|step| model.successors(&step.state).is_ok()));
            }
            Err(error) => assert!(error.to_string().starts_with("error: ")),
        }
    }
    assert!(accepted > 100);
}
