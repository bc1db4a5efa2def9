//! One construct at a time. With `WARPCHECK_ASK_SPIN` set, SPIN must agree wherever it takes the model.

use explore::{Deadlock, Device, Options, Outcome, Solo};
use promela::ReadOptions;
use report::Verdict;

use crate::{check, check_with, spin};

/// Each model, with the start of the reason for which it is violated, or nothing if it holds.
fn expect(is_fair: bool, cases: &[(&str, &str)]) {
    let mut wrong = Vec::new();
    for &(text, reason) in cases {
        let outcome = check_with(text, &ReadOptions { is_fair, ..ReadOptions::default() }).outcome;
        let said = outcome.reason.unwrap_or_default();
        wrong.extend(
            (said.is_empty() != reason.is_empty() || !said.starts_with(reason))
                .then(|| format!("{text}\n  gives {said:?}")),
        );
        if std::env::var_os("WARPCHECK_ASK_SPIN").is_some() {
            let (theirs, expected) = (
                spin(text, is_fair),
                if reason.is_empty() { Verdict::Holds } else { Verdict::Violated },
            );
            wrong.extend(
                theirs
                    .is_some_and(|it| it != expected)
                    .then(|| format!("{text}\n  gives {theirs:?} in SPIN")),
            );
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn data_has_its_widths_and_initial_values() {
    expect(false, &[
        ("bit b = 1; byte x = 255; short s = 32767; unsigned u : 3 = 7; init { b++; x++; s++; u++; assert(!b && !x && s == -32768 && !u) }", ""),
        ("mtype = { a, b }; mtype = { c }; mtype:k = { d, e }; mtype:k v = d; init { assert(a == 2 && b == 1 && c == 3 && v == 2) }", ""),
        ("typedef T { byte f[2] = 3; bit g }; typedef U { T t[2]; short h = -1 }; U u[2];
          init { byte i = 1; u[i].t[i].f[0]++; assert(u[1].t[1].f[0] == 4 && u[1].t[0].f[0] == 3 && u[0].h == -1) }", ""),
        ("typedef T { byte f[2] }; T t[2]; init { byte i = 2; t[0].f[i] = 1 }", "an index is outside `t.f`"),
        ("byte a[3] = { 1, 2, 3 }; init { byte i, n; for (i in a) { n = n + a[i] }; assert(n == 6); select(i : 1 .. 3); assert(i != 3) }", "`assert(i != 3)` fails"),
        ("init { byte n; do :: n < 3 -> n++; byte k; k++; assert(k == 1) :: else -> break od }", ""),
        ("inline twice(v) { byte t = v; v = t + t }\ninline one() { return 1 }\ninit { byte x; x = one(); twice(x)\n twice(x); assert(x == 4) }", ""),
        ("#define N 2\n#define SQ(x) ((x) * (x))\n#if N > 1 && !defined(M)\nbyte v = SQ(N + 1);\n#else\nit's not read\n#endif\ninit { assert(v == 9 && (v > 1 -> 'a' : 0) == 97) }", ""),
    ]);
}

#[test]
fn channels_keep_their_order() {
    expect(false, &[
        ("chan c = [3] of { byte, byte }; init { byte x; c!!2,1; c!!1,9; c!!2,0; c?1,x; assert(x == 9); c?<2,x>; assert(x == 0 && len(c) == 2) }", ""),
        ("chan c = [3] of { byte }; init { byte x = 2; c!1; c!2; c!3; assert(c??[3] && full(c)); c??eval(x); c?x; c?x; assert(x == 3 && empty(c)) }", ""),
        ("chan c = [1] of { byte }; init { c!1; c?2 }", "deadlock"),
        ("chan c = [2] of { byte }; init { byte x, n; c!4; c!5; for (x in c) { n = n + x }; assert(n == 9 && c?[4]) }", ""),
        ("chan ask = [0] of { chan }; active proctype S() { chan r; end: do :: ask?r -> r!7 od }
          active [2] proctype C() { chan mine = [1] of { byte }; ask!mine; mine?7 }", ""),
        ("typedef M { byte a; bit b }; chan c[2] = [0] of { M }; active proctype P() { M m; m.a = 5; c[1]!m }
          active proctype Q() { M m; byte i = 1; c[i]?m; assert(m.a == 5) }", ""),
        ("chan c = [0] of { bit }; init { if :: c!1 :: c?1 fi }", "deadlock"),
        ("init { chan c; c!1 }", "`c` holds no channel"),
        ("chan c = [0] of { bit }; active proctype P() { if :: c!1 :: else -> assert(false) fi } active proctype Q() { c?1 }", ""),
    ]);
}

#[test]
fn control_follows_spin() {
    expect(
        false,
        &[
            (
                "byte x; active [2] proctype P() { atomic { x++; if :: skip :: x = x fi; assert(x == 1); x-- } }",
                "",
            ),
            (
                "byte x, y; active proctype P() { atomic { x = 1; y == 1; x = 0 } } active proctype Q() { x == 1; y = 1 }",
                "",
            ),
            ("byte x; init { d_step { x = 1; x == 2; x = 3 } }", "a d_step blocks"),
            (
                "byte x; init { d_step { if :: x = 1 :: x = 2 fi; do :: x < 200 -> x++ :: else -> break od; skip }; assert(x == 200) }",
                "",
            ),
            (
                "byte x; chan c = [0] of { bit }; active proctype P() { atomic { c!1; x = 1 } }
          active proctype Q() { atomic { c?1; assert(x == 0) } }",
                "",
            ),
            ("byte x; init { { do :: x++ od } unless { x == 3 }; assert(x == 3) }", ""),
            (
                "byte x; init { { { x = 1; x = 2 } unless { x == 1 -> x = 3 } } unless { x == 1 -> x = 4 }; assert(x == 4) }",
                "",
            ),
            (
                "byte x; active proctype P() { x = 1; x = 2 } active proctype Q() { timeout; assert(x == 2) }",
                "",
            ),
            (
                "byte x; active proctype P() provided (x < 2) { do :: x++ od } active proctype Q() { assert(x <= 2) }",
                "deadlock",
            ),
            (
                "byte x; active proctype L() { assert(x == 2) } active proctype H() priority 3 { x++; x++ }",
                "",
            ),
            (
                "init { if :: if :: false :: else -> assert(false) fi :: true fi }",
                "`assert(false)` fails",
            ),
            ("init { if :: true :: if :: false :: else -> assert(false) fi fi }", ""),
            (
                "active proctype P() { byte v; v = 1; here: v = 2; v = 3 } active proctype Q() { assert(!(P@here && P:v == 1)) }",
                "`assert(",
            ),
            ("byte x; init { end: x == 1 }", ""),
            ("byte x; init { do :: end: x == 1 od }", ""),
            ("byte x; init { do :: end: x == 1; x++ od }", "deadlock"),
        ],
    );
}

#[test]
fn processes_come_and_go() {
    expect(false, &[
        ("proctype F(byte n; chan up) { chan down = [1] of { int }; int r; if :: n <= 1 -> up!1 :: else -> run F(n - 1, down); down?r; up!n * r fi }
          init { chan c = [1] of { int }; int r; run F(5, c); c?r; assert(r == 120) }", ""),
        ("proctype P() { skip } init { pid a, b; a = run P(); b = run P(); assert(a != b) }", "`assert(a != b)` fails"),
        ("proctype P() { skip } init { run P(); run P(); _nr_pr == 1 }", ""),
        ("active [3] proctype P() { byte me = _pid + 1; assert(me != 3) }", "`assert(me != 3)` fails"),
        ("proctype P() { end: false } init { atomic { do :: run P() od } }", "`run` would make over 255 processes"),
    ]);
}

#[test]
fn a_process_that_no_random_run_meets_is_found() {
    let text = "proctype Rare() { assert(false) }
        init { byte n; do :: n < 40 -> n++ :: n == 40 -> run Rare(); break :: n < 40 -> break :: n < 40 -> break od }";
    assert!(check(text).outcome.reason.unwrap().starts_with("`assert(false)` fails"));
}

#[test]
fn properties_see_whole_atomic_sequences() {
    expect(
        false,
        &[
            (
                "byte x; init { do :: atomic { x = 1; if :: skip :: x = 2 fi; x = 0 } od } ltl { [] (x == 0) }",
                "",
            ),
            (
                "byte x; init { do :: atomic { x = 1; if :: skip :: x = 2 fi; x = 0 } od } ltl p { <> (x != 0) }",
                "the formula `p` is false",
            ),
            ("byte x; init { x = 1; x = 2 } ltl { (x == 0) U (x == 1) && <>[] (x == 2) }", ""),
            (
                "byte x; init { x = 1; x = 2 } never { do :: x == 2 -> break :: else od }",
                "the claim `never_0` is matched",
            ),
            (
                "byte x; init { x = 1 } never { x == 0; accept: do :: x == 1 od }",
                "the claim `never_0` is matched",
            ),
            ("byte x; init { x = 1; assert(false) } never { do :: x == 5 od }", ""),
            ("init { accept: do :: skip od }", "an accept label"),
            ("byte x; init { x = 1; end: accept: x == 2 }", "an accept label"),
            ("bit x; active proctype P() { do :: x = 1; progress: x = 0 od }", ""),
            (
                "bit x; active proctype P() { do :: x = 1; progress: x = 0 od } active proctype Q() { do :: x = x od }",
                "no progress label",
            ),
        ],
    );
}

#[test]
fn endless_local_sequences_hide_nothing() {
    for sequence in [
        "atomic { k++; if :: k++ :: k-- fi }",
        "d_step { k = 0; do :: k < n -> k++ :: else -> break od; n = 5 - n }",
    ] {
        let text = format!(
            "bit g; active proctype P() {{ byte k, n = 2; g = 1; do :: {sequence} od }} init {{ g -> assert(false) }}"
        );
        expect(false, &[(&text, "`assert(false)` fails")]);
    }
}

#[test]
fn weak_fairness_lets_each_enabled_process_move() {
    let spinner =
        "bit x, y; active proctype P() { do :: atomic { y = 1; if :: y = 0 :: y = y - 1 fi } od }";
    let always_able = format!("{spinner} active proctype Q() {{ x = 1 }} ltl {{ <> x }}");
    expect(false, &[(&always_able, "the formula")]);
    let toggled = "bit x, y; active proctype P() { do :: y = !y od } active proctype Q() { atomic { y -> x = 1 } } ltl { <> x }";
    expect(true, &[(toggled, "the formula")]);
    assert_eq!(
        check_with(&always_able, &ReadOptions { is_fair: true, ..ReadOptions::default() })
            .outcome
            .verdict,
        Verdict::Holds
    );
}

#[test]
fn each_property_gets_its_answer() {
    let text = "byte x; init { x = 1 } ltl a { [] (x == 0) } ltl b { <> x }";
    assert_eq!(
        check(text).properties,
        [("a".to_owned(), Some(false)), ("b".to_owned(), Some(true))]
    );
    let only = ReadOptions { claim: Some("b".to_owned()), ..ReadOptions::default() };
    assert_eq!(check_with(text, &only).outcome.verdict, Verdict::Holds);
}

#[test]
fn local_steps_are_merged_and_dead_variables_cleared() {
    let text = "byte g; active [3] proctype P() { byte a, b; do :: a = g; b = a + 1; if :: b > 1 -> a = 0 :: else -> a = 1 fi; g = a od }";
    assert_eq!(check(text).outcome.counts.states, 52);
}

#[test]
fn a_trace_has_lines_and_what_was_printed() {
    let text = "mtype = { ping };\nbyte x;\ninit {\n x = 7;\n printf(\"%e %d%%\\n\", ping, x);\n assert(x != 7)\n}";
    let trace = check(text).outcome.trace.unwrap();
    assert!(trace.to_string().contains("init[0] m.pml:4 x = 7"), "{trace}");
    assert!(
        trace.reason.contains("at m.pml:6")
            && format!("{}{trace}", trace.reason).contains("| ping 7%"),
        "{}",
        trace.reason
    );
}

#[test]
fn a_trace_shows_a_channel_as_its_messages() {
    let report = check(
        "chan c[2] = [2] of {byte, bit}; byte x; bit y;
         active proctype p() { c[1]!7,1; c[1]!9,0; c[1]?x,y; assert(x + y == 0) }
         active proctype q() { end: len(c[1]) == 3 }",
    );
    let trace = report.outcome.trace.unwrap().to_string();
    for part in ["c = [empty, empty]", "c[1]: empty -> [7,1]", "c[1]: [7,1][9,0] -> [9,0]"] {
        assert!(trace.contains(part), "{trace}");
    }
}

#[test]
fn a_deadlock_that_most_runs_meet_is_found_before_the_levels_reach_it() {
    // A worker that is slow to see the count at 0 misses its round. The first 24 levels hold 2^24 states.
    let text = "byte left = 24;
        active [24] proctype worker() { do :: d_step { left > 0 -> left-- }; left == 0 od }
        active proctype clock() { do :: left == 0 -> left = 24 od }";
    let outcome = check_on_cpu(text);
    assert_eq!(outcome.reason.as_deref(), Some("deadlock"));
    assert!(outcome.counts.states < 1 << 20, "{:?}", outcome.counts);
}

/// Recursion by processes, whose arguments do not follow their numbers.
#[test]
fn processes_that_start_processes_get_their_verdict() {
    let fibonacci = |n: u32, wanted: u32| {
        format!(
            "proctype fib(byte n; chan up) {{
               chan down = [1] of {{ int }}; int a, b;
               if :: n < 2 -> a = n :: else -> run fib(n - 1, down); down?a; run fib(n - 2, down); down?b fi;
               up!a + b }}
             init {{ chan c = [1] of {{ int }}; int sum; run fib({n}, c); c?sum; assert(sum == {wanted}) }}"
        )
    };
    assert_eq!(check_on_cpu(&fibonacci(6, 8)).verdict, Verdict::Holds);
    assert!(
        check_on_cpu(&fibonacci(14, 378)).reason.unwrap().contains("`assert(sum == 378)` fails")
    );
}

fn check_on_cpu(text: &str) -> Outcome {
    let (device, deadlock) = (Device::Cpu, Deadlock::UnlessEnded);
    let options = Options { device, deadlock, takes_shortcuts: true, ..Options::default() };
    crate::read(text, &ReadOptions::default()).unwrap().check(&options, &Solo, &()).unwrap().outcome
}
