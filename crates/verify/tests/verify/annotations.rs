//! Seeded kernels with annotations. Each has a twin in which plain code computes what they mean, so
//! that the interpreter can tell whether they are true.

use std::time::Duration;

use kernel::interpret::Launch;
use rand::prelude::*;
use report::Verdict;
use verify::{Checks, Options};

use crate::soundness::find_fault;
use crate::support::{self, random};

/// Code with annotations, and its twin.
type Pair = [String; 2];

const GUARDS: [&str; 6] = ["1", "n > #", "@ < #", "@ % 2 == 0", "@ == #", "in[@] > 0"];
const TESTS: [&str; 7] =
    ["$ < #", "$ < n", "$ < @", "$ != @", "$ < in[@] % 4", "$ * $ != @ & $ < 5", "$ + @ < n"];
const VALUES: [&str; 7] = ["#", "n", "@", "@ / #", "@ % #", "$", "$ + @"];
const COMPARISONS: [&str; 5] = ["==", "!=", "<=", ">=", "< 4 +"];
const CELLS: [&str; 6] = ["T", "T", "T", "7 - T", "T ^ 1", "#"];

struct Writer(StdRng);

/// An expression for a thread, `@`, in an iteration, `$`.
fn at(expression: &str, thread: &str, iteration: &str) -> String {
    format!("({})", expression.replace('@', thread).replace('$', iteration))
}

impl Writer {
    fn pick(&mut self, templates: &[&str]) -> String {
        let template = templates.choose(&mut self.0).unwrap();
        template
            .chars()
            .map(|c| if c == '#' { self.0.random_range('1'..='4') } else { c })
            .collect()
    }

    fn fact(&mut self) -> String {
        format!("({}) {} ({})", self.pick(&VALUES), self.pick(&COMPARISONS), self.pick(&VALUES))
    }

    /// A claim about the other thread, which may have taken another branch or left the loop.
    fn about_another(&mut self) -> Pair {
        let (guard, test, fact) = (self.pick(&GUARDS), self.pick(&TESTS), self.fact());
        let (own, theirs) = (at(&fact, "T", "i"), at(&fact, "o", "i"));
        let (plain, theirs_plain) = (at(&fact, "T", "0"), at(&fact, "o", "0"));
        let claims = [
            ["__other_bool(__enabled())".to_owned(), "here".to_owned()],
            ["!__other_bool(__enabled())".to_owned(), "!here".to_owned()],
            [format!("__other_bool(__implies(__enabled(), {own}))"), format!("!here | {theirs}")],
            [format!("__other_bool({plain})"), theirs_plain.clone()],
            [format!("__uniform_int({own})"), format!("!here | {own} == {theirs}")],
            [format!("__exclusive({plain})"), format!("!({plain} & {theirs_plain})")],
        ];
        let [claim, meaning] = claims.choose(&mut self.0).unwrap();
        let head =
            format!("if {} for (int i = 0; {}; i++)", at(&guard, "T", ""), at(&test, "T", "i"));
        let twin = format!(
            "{head} for (int o = 0; o < N; o++) {{ int here = {};\n\
             for (int j = 0; j <= i; j++) here &= {}; if (o != T) __assert({meaning}); }}",
            at(&guard, "o", ""),
            at(&test, "o", "j")
        );
        [format!("{head} __assert({claim});"), twin]
    }

    /// A global invariant, which binds the threads that never enter the loop or have left it.
    fn global(&mut self) -> Pair {
        let (guard, test) = (at(&self.pick(&GUARDS), "T", ""), at(&self.pick(&TESTS), "T", "i"));
        let fact = if self.0.random_bool(0.5) { guard.clone() } else { at(&self.fact(), "T", "i") };
        let claim = self
            .pick(&["FACT", "HERE | FACT", "!HERE | FACT", "HERE | !FACT"])
            .replace("FACT", &fact);
        let [ghost, inside, outside] =
            ["__enabled()", "1", "0"].map(|here| claim.replace("HERE", here));
        // Only branches on which threads can disagree count.
        let differs = |text: &str| i32::from(text.contains('T'));
        let (skips, leaves) = (differs(&guard), differs(&test));
        [
            format!("int i = 0; if {guard} for (; __global_invariant({ghost}), {test}; i++);"),
            format!(
                "int i = 0; if {guard} {{ for (; __assert({inside}), {test}; i++);\n\
                 if ({leaves}) __assert({outside}); }} else if ({skips}) __assert({outside});"
            ),
        ]
    }

    /// A statement that writes `s`, or says what was written or what `s` holds.
    fn statement(&mut self, about_contents: bool, depth: u32) -> Pair {
        let same = |text: String| [text.clone(), text];
        let (cell, comparison) = (self.pick(&CELLS), self.pick(&COMPARISONS));
        let value = at(&self.pick(&["0", "@", "@", "#", "$", "7 - @"]), "T", "i");
        let holds = format!("s[{cell}] {comparison} {value}");
        let wrote = [
            format!("__write_implies(s, (int)__write_offset_bytes(s) / 4 {comparison} ({cell}))"),
            format!(
                "({{ int all = 1; for (int k = 0; k < 8; k++) all &= !(w >> k & 1) | k {comparison} ({cell}); all; }})"
            ),
        ];
        match (self.0.random_range(0..if depth > 0 { 7 } else { 9 }), about_contents) {
            (0 | 1, _) => {
                let change = self.pick(&["= VALUE", "= VALUE", "+= #", "= s[T] | 1"]);
                let guard = at(&self.pick(&["1", "1", "1", "@ < #", "@ == #"]), "T", "");
                let write =
                    format!("s[{}] {}", self.pick(&CELLS[..5]), change.replace("VALUE", &value));
                let index = &write[2..write.find(']').unwrap()];
                [
                    format!("if {guard} {write};"),
                    format!("if {guard} {write}, w |= 1 << ({index});"),
                ]
            }
            (2 | 3, _) => ["SYNC;".into(), "SYNC; w = 0;".into()],
            (4 | 5, true) => same(format!("__assert({holds});")),
            (6, true) => [
                format!("__barrier_invariant_1({holds}, T); SYNC;"),
                format!("SYNC; __assert({holds}); SYNC; w = 0;"),
            ],
            (4 | 5, false) => wrote.map(|claim| format!("__assert({claim});")),
            (6, false) => [
                "if (n == 1) __assume(__no_write(s));".into(),
                "if (n == 1) __assume(w == 0);".into(),
            ],
            _ => {
                let (body, kind) = (self.statements(about_contents, 1), self.0.random_range(0..3));
                let claims = if about_contents { same(holds) } else { wrote };
                let word = ["__invariant", "__invariant", "__candidate_invariant"][kind];
                [0, 1].map(|twin| {
                    format!(
                        "for (int i = 0; {word}({}), i < n; i++) {{ {} }}",
                        claims[twin], body[twin]
                    )
                })
            }
        }
    }

    fn statements(&mut self, about_contents: bool, depth: u32) -> Pair {
        let count = self.0.random_range(1..=4 - 2 * depth);
        let all: Vec<Pair> = (0..count).map(|_| self.statement(about_contents, depth)).collect();
        [0, 1].map(|twin| all.iter().map(|pair| pair[twin].clone() + "\n").collect())
    }

    fn kernel(&mut self, index: usize) -> Pair {
        let body = match index % 5 {
            0 => self.about_another(),
            1 => self.global(),
            kind => {
                let (body, last) = (self.statements(kind > 2, 0), self.statement(kind > 2, 1));
                [0, 1].map(|twin| {
                    let start = "local int s[8]; int i = 0, w = 1 << T; s[T] = T;";
                    format!("{start}\n{}{}", body[twin], last[twin])
                })
            }
        };
        body.map(|body| format!("KERNEL k{index}(GLOBAL const int *in, int n) {{\n{body}\n}}\n"))
    }
}

#[test]
fn annotations_that_hold_are_true() {
    for seed in support::seeds() {
        let mut writer = Writer(StdRng::seed_from_u64(seed));
        let pairs: Vec<Pair> = (0..150).map(|index| writer.kernel(index)).collect();
        let [annotated, twins] = [0, 1].map(|twin| {
            let kernels: String = pairs.iter().map(|pair| pair[twin].as_str()).collect();
            support::compile("cl", &(random::file("cl", 0, 0).0 + &kernels))
        });
        let options = Options {
            block: Some([8, 1, 1].map(Some)),
            grid: Some([Some(1); 3]),
            checks: Checks { bounds: false, ..Checks::default() },
            timeout: Duration::from_millis(300),
            ..Options::default()
        };
        let reports = verify::verify_ptx(&annotated, &options).unwrap().kernels;
        let (mut hold, mut faulty) = (0, 0);
        for (twin, report) in support::lift(&twins).iter().zip(reports) {
            let [text, meaning] = &pairs[twin.name[1..].parse::<usize>().unwrap()];
            let fault = find_fault(twin, Launch::new([1; 3], [8, 1, 1]));
            assert!(report.findings.iter().all(|found| !found.message.contains("a bug")), "{text}");
            assert!(
                report.verdict != Verdict::Holds || fault.is_none(),
                "a wrong `holds`: {fault:?}\n{text}\n{meaning}"
            );
            hold += usize::from(report.verdict == Verdict::Holds);
            faulty += usize::from(fault.is_some());
        }
        eprintln!("seed {seed}: {hold} hold, {faulty} faulty");
        assert!(hold >= 30 && faulty >= 30, "the test says little: {hold} hold, {faulty} faulty");
    }
}
