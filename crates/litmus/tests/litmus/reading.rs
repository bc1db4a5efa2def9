//! The dialects, logs, and bad input.

use litmus::check::check;
use litmus::{Model, parse};
use rand::prelude::*;
use report::{Source, Verdict};

use crate::{checked, outcomes, read, under};

const DAT3M: &str = include_str!("../../../../examples/litmus/MP.litmus");
const GPU_PTX: &str = include_str!("../../../../examples/litmus/SB-shared.litmus");
const TEMPLATE: &str = include_str!("../../../../examples/litmus/proxies.test");
const LOG: &str = r#"%%%%%%%%%%%%%%%%%%%%%%%%%%%%
% Results for FILE.litmus %
%%%%%%%%%%%%%%%%%%%%%%%%%%%%
GPU_PTX NAME
"CYCLE"

{}

 P0                 | P1                        ;
 mov.s32 r0, 2      | ld.cg.s32 r0, [r1]        ;
 st.cg.s32 [r1], r0 | and.b32 r2, r0 2147483648 ;
 membar.gl          | cvt.u64.u32 r4, r2        ;
 mov.s32 r2, 1      | add.u64 r5, r3 r4         ;
 st.cg.s32 [r3], r2 | mov.s32 r6, 1             ;
                    | st.cg.s32 [r5], r6        ;

exists (1::x=2 /\ 1:r0=1)
(device (kernel (cta (warp P0) (warp P1))))
y:local; x:global
Generated assembler
//START _litmus_P0
Histogram (1 states)
7     :>1:r0=0; 1::x=2;
"#;

fn fault(text: &str) -> String {
    let checked =
        parse(Source::new("test", text)).and_then(|tests| check(&tests[0], &under(Model::Ptx9)));
    checked.unwrap_err().to_string()
}

#[test]
fn the_dialects_say_the_same() {
    let gpu_ptx = "GPU_PTX MP {0:.reg .b64 r1=x, r2=y; 1:.reg .s32 r0, r1; 1:.reg .b64 r2=y, r3=x}
        T0 | T1; st.volatile.s32 [r1],1 | ld.volatile.s32 r0,[r2]; (* between *)
        st.relaxed.gpu.global.s32 [r2],1 | start: ld.volatile.s32 r1,[r3];
        ScopeTree(grid(block T0)(work_group(sub_group T1))) x: global exists(1:r0=1 /\\ not 1:r1=1)";
    let nvidia = ".global x; .global y; d0.b0.t0 { st.volatile [x], 1; st.relaxed.gpu [y], 1; }
        d0.b1.t0 { ld.relaxed.gpu r0, [y]; ld.relaxed.gpu r1, [x]; } permit (r0 == 1 && r1 == 0) as stale;";
    for text in [DAT3M, gpu_ptx, nvidia] {
        for text in [
            text.to_owned(),
            text.replace('\n', "\r\n"),
            text.replace(' ', "\t"),
            format!("// old\n{text}").replace('\n', "\r"),
            format!("\n// a note\n{text}\n\n"),
        ] {
            let test = read(&text);
            assert_eq!(
                (outcomes(&test, Model::Ptx9).len(), checked(&test).verdict),
                (4, Verdict::Holds),
                "{text}"
            );
        }
    }
}

#[test]
fn a_template_has_a_test_for_each_row() {
    let tests = parse(Source::new("proxies.test", TEMPLATE)).unwrap();
    let results: Vec<_> = tests
        .iter()
        .map(|test| (test.name.as_str(), checked(test).verdict, outcomes(test, Model::Ptx9).len()))
        .collect();
    let holds = Verdict::Holds;
    assert_eq!(
        results,
        [
            ("proxies#1:fresh", holds, 2),
            ("proxies#2:fresh", holds, 2),
            ("proxies#3:fresh", holds, 1)
        ]
    );
    assert!(fault(&format!("{TEMPLATE} | | permit\n")).contains("no cell for `$3`"));
}

#[test]
fn a_log_gets_its_addresses_from_any_clue_that_fits() {
    for (from, to, clue) in [
        ("CYCLE", "Mgl-d-Wg-Ws Rf-w-s Addr-d-s-Wg Ws-w-g", "its cycle"),
        ("CYCLE", "Rfe DpAddrdW Wse Membar.gldWW", "its cycle"),
        ("NAME", "S+membar.gl+addr-p0:p1-xgys", "its name"),
        ("FILE", "big/S", "the name of its file"),
    ] {
        let test = read(&LOG.replace(from, to));
        assert_eq!(
            test.notes,
            [format!(
                "the test's addresses were recovered from {clue}: 0:r1=x, 0:r3=y, 1:r1=y, 1:r3=x"
            )]
        );
        assert_eq!(check(&test, &under(Model::Rmo)).unwrap().verdict, Verdict::Violated);
    }
    assert!(fault(LOG).contains("it has no cycle, and `NAME` names no family"));
    assert!(
        fault(&LOG.replace("CYCLE", "PodWR Fre PodWR Fre")).contains("its cycle does not match")
    );
    let bound = LOG.replace("{}", "{0:r1=x; 0:r3=y; 1:r1=y; 1:r3=x}");
    assert_eq!(parse(Source::new("two", bound.repeat(2))).unwrap().len(), 2);
}

#[test]
fn faults_are_named_and_pointed_at() {
    for (text, from, to, message, place) in [
        (GPU_PTX, "1:.reg .s32 r0;\n", "", "register `r0` is not declared for thread P1", "12:51"),
        (GPU_PTX, " (warp P1)", "", "thread P1 is missing from the scope tree", "16:1"),
        (GPU_PTX, "(warp P1)", "(warp P1 P2)", "the table has no thread `P2`", "16:33"),
        (GPU_PTX, ") (warp", ")) (cta (warp", "`x` is in shared memory, but P0 and P1", "13:32"),
        (GPU_PTX, "r1 = x", "r1", "register `r1` does not hold the address", "12:2"),
        (
            GPU_PTX,
            "ld.relaxed.cta.s32",
            "ld.relaxed.cta.s64",
            "`y` is accessed with two sizes",
            "12:32",
        ),
        (GPU_PTX, "exists (0:r0=0 /\\ 1:r0=0)", "", "expected a condition", "18:21"),
        (
            DAT3M,
            "ld.relaxed.gpu r1",
            "ld.release.gpu r1",
            "the scope `.gpu` needs `.relaxed` or `.acquire`",
            "6:27",
        ),
        (DAT3M, "ld.relaxed.gpu r1", "ld.acquire r1", "`.acquire` needs a scope", "6:27"),
        (DAT3M, "ld.relaxed.gpu r1", "ld.v2 r1", "expected `{`", "6:33"),
        (DAT3M, "ld.relaxed.gpu r1, data", "goto LC9", "no label `LC9`", "6:32"),
        (DAT3M, "| ld.relaxed.gpu r1, data", "", "one cell for each of the 2 threads", "6:2"),
        (
            DAT3M,
            "P1:r1 ==",
            "P1:r7 ==",
            "register `r7` is not declared or used by thread P1",
            "7:26",
        ),
        (DAT3M, "P1:r1 ==", "date ==", "the test has no location `date`", "7:23"),
        (DAT3M, "flag, 1", "flag, 99999999999999999999", "not a 64-bit integer", "6:23"),
        (DAT3M, "exists", "(* exists", "this comment is never closed", "7:1"),
        (DAT3M, "PTX MP", "X86 MP", "expected a litmus test for PTX", "1:1"),
        (TEMPLATE, "[picture]", "[image]", "`image` is not declared", "15:12"),
    ] {
        let found = fault(&text.replacen(from, to, 1));
        assert!(
            found.contains(message) && found.contains(&format!(":{place}\n")),
            "{message}\n{found}"
        );
    }
    assert!(fault(" \n").contains("holds no test"));
    assert!(
        fault(&DAT3M.replace("exists", &format!("exists {}", "(".repeat(100_000))))
            .contains("at most 100 deep")
    );
}

#[test]
fn damaged_files_never_panic() {
    let mut random = SmallRng::seed_from_u64(3);
    let log = LOG.replace("NAME", "S");
    let mut accepted = 0;
    for text in [DAT3M, GPU_PTX, TEMPLATE, &log].into_iter().cycle().take(4000) {
        let (start, from) = (random.random_range(..text.len()), random.random_range(..text.len()));
        let end = |start: usize, random: &mut SmallRng| {
            text.len().min(start + random.random_range(0..12))
        };
        let patch =
            if random.random_bool(0.1) { "é" } else { &text[from..end(from, &mut random)] };
        let damaged = [&text[..start], patch, &text[end(start, &mut random)..]].concat();
        match parse(Source::new("test", damaged)) {
            Ok(tests) => accepted += usize::from(check(&tests[0], &under(Model::Ptx9)).is_ok()),
            Err(fault) => assert!(!fault.to_string().is_empty()),
        }
    }
    assert!((100..3000).contains(&accepted), "{accepted}");
}
