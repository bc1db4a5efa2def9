//! The interpreter's exhaustive race check must never find what `holds` denied.

use std::time::Duration;

use kernel::Kernel;
use kernel::interpret::{Fault, Fill, Launch, Machine, Memory, Outcome, Races, Schedule};
use report::Verdict;
use verify::{Checks, Options};

use crate::support::{self, random};

/// A fault in some run of a launch.
pub fn find_fault(kernel: &Kernel, launch: Launch) -> Option<String> {
    let runs = [
        (0, Fill::Zeros),
        (1, Fill::Indices),
        (2, Fill::Random(1)),
        (3, Fill::Zeros),
        (5, Fill::Random(2)),
        (37, Fill::Indices),
    ];
    runs.into_iter().find_map(|(n, fill)| {
        let mut machine =
            Machine::new(kernel, launch, support::arguments(kernel, n), Memory::new(fill));
        (machine.steps, machine.schedule) =
            (100_000, if n == 2 { Schedule::Random(7) } else { Schedule::InOrder });
        let mut races = Races::new(kernel, launch);
        (machine.run(&mut races) != Outcome::Excluded).then_some(())?;
        let race = races
            .collisions
            .iter()
            .find(|collision| !collision.same_value)
            .map(|race| format!("{race:?}"));
        let counts = |fault: &&Fault| {
            matches!(fault, Fault::Divergence { whole_warps: false, .. } | Fault::Assertion(..))
        };
        race.or(races.faults.iter().find(counts).map(|fault| format!("{fault:?}")))
            .map(|fault| format!("n = {n}: {fault}"))
    })
}

/// Checks every kernel of a file, and returns how many hold and how many are faulty.
fn cross_check(
    extension: &str,
    text: &str,
    texts: &[String],
    launch: Launch,
    symbolic: bool,
    timeout: Duration,
) -> [usize; 2] {
    let ptx = support::compile(extension, text);
    let sizes =
        |sizes: [u32; 3]| Some(sizes.map(|size| Some(size).filter(|_| !symbolic || size == 1)));
    let checks = Checks { bounds: false, ..Checks::default() };
    let options = Options {
        block: sizes(launch.block),
        grid: sizes(launch.grid),
        checks,
        timeout,
        ..Options::default()
    };
    let reports = verify::verify_ptx(&ptx, &options).unwrap().kernels;
    let mut counts = [0; 2];
    for (kernel, report) in support::lift(&ptx).iter().zip(reports) {
        let (fault, text) =
            (find_fault(kernel, launch), &texts[kernel.name[1..].parse::<usize>().unwrap()]);
        assert!(
            report.findings.iter().all(|finding| !finding.message.contains("a bug")),
            "{launch:?}\n{text}"
        );
        assert!(
            report.verdict != Verdict::Holds || fault.is_none(),
            "a wrong `holds`: {fault:?}\n{launch:?} {symbolic}\n{text}"
        );
        counts[0] += usize::from(report.verdict == Verdict::Holds);
        counts[1] += usize::from(fault.is_some());
    }
    counts
}

#[test]
fn random_kernels_that_hold_have_no_fault() {
    for seed in support::seeds() {
        for (extension, block, symbolic) in
            [("cl", [3, 2, 1], false), ("cl", [8, 1, 1], true), ("cu", [64, 1, 1], false)]
        {
            let (text, texts) = random::file(extension, seed * 2 + u64::from(symbolic), 40);
            let [hold, faulty] = cross_check(
                extension,
                &text,
                &texts,
                Launch::new([2, 1, 1], block),
                symbolic,
                Duration::from_millis(500),
            );
            eprintln!("seed {seed} {extension}: {hold} hold, {faulty} faulty");
            assert!(
                hold >= 3 && faulty >= 3,
                "the test says little: {hold} hold, {faulty} are faulty"
            );
        }
    }
}

const CORRECT: [&str; 4] = [
    "s[T] = in[T]; SYNC; for (int d = N / 2; d > 0; d /= 2) { if (T < d) s[T] += s[T + d]; SYNC; } if (T == 0) a[B] = s[0];",
    "s[T] = in[T]; for (int d = 1; d < N; d *= 2) { SYNC; int x = 0; if (T >= d) x = s[T - d]; SYNC; s[T] += x; } a[B * N + T] = s[T];",
    "for (int i = 0; i < n; i++) { s[T] = in[i * N + T]; SYNC; int x = s[N - 1 - T]; SYNC; if (T < 4) a[B * 4 + T] += x; }",
    "s[T] = T; for (int i = 0; i < n; i++) { SYNC; if (T > 0) s[(i + 1) % 2 * N + T] = s[i % 2 * N + T - 1] + 1; }",
];

#[test]
fn mutants_of_correct_kernels_hold_only_if_harmless() {
    let edits =
        [("SYNC;", ""), ("T]", "T + 1]"), ("T < ", "T <= "), ("if (T", "if (1 || T"), ("B * ", "")];
    let mut bodies: Vec<String> = CORRECT.map(String::from).into();
    for (body, (old, new)) in CORRECT.iter().flat_map(|body| edits.map(|edit| (body, edit))) {
        bodies.extend(
            body.match_indices(old)
                .map(|(at, _)| format!("{}{new}{}", &body[..at], &body[at + old.len()..])),
        );
    }
    let kernel = |(index, body)| {
        format!(
            "KERNEL k{index}(GLOBAL int *a, GLOBAL const int *in, int n) {{ SHARED int s[64]; {body} }}\n"
        )
    };
    let texts: Vec<String> = bodies.iter().enumerate().map(kernel).collect();
    let check = |texts: &[String]| {
        cross_check(
            "cl",
            &(random::file("cl", 0, 0).0 + &texts.concat()),
            texts,
            Launch::new([2, 1, 1], [8, 1, 1]),
            false,
            Duration::from_secs(60),
        )
    };
    assert_eq!(check(&texts[..CORRECT.len()]), [CORRECT.len(), 0]);
    let [hold, faulty] = check(&texts);
    assert!(
        faulty >= 15 && hold + faulty + 2 >= texts.len(),
        "{hold} hold and {faulty} are faulty, of {}",
        texts.len()
    );
}
