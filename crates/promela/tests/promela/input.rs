//! Bad input gets a message at its place, and never a panic.

use promela::ReadOptions;
use rand::prelude::*;

use crate::read;

#[test]
fn an_error_points_at_the_line_before_preprocessing() {
    for (text, line, said) in [
        ("#define SET(v) \\\n v = 1\n\ninit {\n SET(nothing)\n}", 5, "`nothing` is not declared"),
        ("init { c_code { now.x++; } }", 1, "embedded C"),
        ("init {\n goto away }", 2, "no label `away`"),
        ("init { break }", 1, "in no loop"),
        ("init { run P(1) }\nproctype P() { skip }", 1, "takes 0 values"),
        ("byte x;\ninit { x!1 }", 2, "not a channel"),
        ("init { skip }\nltl { [] init@there }", 2, "no label `there`"),
        ("#if 1\ninit { skip }", 1, "no `#endif`"),
        ("#include \"m.pml\"", 1, "includes nest"),
        ("inline f() { f() }\ninit { f() }", 1, "nests over"),
        ("byte a[2000000];", 1, "must be from 1"),
        ("init { /* skip }", 1, "never closed"),
    ] {
        let error = read(text, &ReadOptions::default()).err().unwrap();
        assert!(error.contains(said) && error.contains(&format!("m.pml:{line}:")), "{error}");
    }
}

#[test]
fn a_mangled_model_is_read_or_refused() {
    let whole = include_str!("../../../../examples/explore/handoff.pml");
    let words = Vec::from_iter(whole.split_inclusive([' ', '\n', '(', '[', ';']));
    let mut random = SmallRng::seed_from_u64(0);
    let seeds = std::env::var("WARPCHECK_SEEDS").map_or(300, |seeds| seeds.parse().unwrap());
    let mut accepted = 0;
    for _ in 0..seeds {
        let mut mangled = words.clone();
        for _ in 0..random.random_range(1..3) {
            mangled[random.random_range(0..words.len())] =
                if random.random() { "" } else { words.choose(&mut random).unwrap() };
        }
        let Ok(program) = read(&mangled.concat(), &ReadOptions::default()) else { continue };
        let none = explore::Trace {
            reason: String::new(),
            checks: vec![],
            processes: vec![],
            initial: vec![],
            steps: vec![],
            cycle_start: None,
        };
        accepted += usize::from(program.replay(&none, explore::Deadlock::Any).is_ok());
    }
    assert!(accepted > 0 && accepted < seeds);
}
