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
    let checks = Checks { bounds: false, ..Checks::default().without_safety() };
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

#[test]
fn shares_of_a_ticket_that_overlap_do_not_hold() {
    let text = include_str!("aggregated.cu");
    let edits = [
        ("active_mask", "atomicAdd(counter, __popc(active))", "atomicAdd(counter, 1)"),
        ("active_mask", "if (rank == 0) base", "if (rank == 1) base"),
        ("ballot", "__popc(kept));\n    base", "__popc(kept & 0xffff));\n    base"),
        ("ballot", "if (keep) out[base + __popc(kept & (", "out[base + __popc(kept & ("),
        ("ballot", "__popc(kept & ((1u << LANE) - 1))", "__popc(kept & ((1u << LANE / 2) - 1))"),
        ("coalesced", "group.shfl(base, 0)", "group.shfl(base, 1)"),
        ("buckets", "counts + bucket)", "counts + T / 32)"),
        ("whole_warp", "atomicAdd(count, 32)", "atomicAdd(count, 31)"),
        ("whole_block", "atomicAdd(count, blockDim.x)", "atomicAdd(count, blockDim.x - 1)"),
        ("block_counts", "base = atomicAdd(count, kept)", "base = atomicAdd(count, kept / 2)"),
        ("block_counts_in_place", "kept = atomicAdd(count, kept)", "kept = atomicAdd(count, 1)"),
        ("block_queue", "j < kept", "j <= kept"),
        ("warp_work_queue", "row * 32", "row * 31"),
    ];
    let (mut source, launch) = (String::new(), Launch::new([2, 1, 1], [64, 1, 1]));
    let (head, body) = text.split_at(text.find("__device__").unwrap());
    for (index, (name, old, new)) in edits.into_iter().enumerate() {
        assert!(body.contains(old), "{old}");
        let body = body.replace(old, new).replace("in[I] > 0", "in[I] % 4 > 0");
        let body = body.replace("__global__", "inline __device__");
        let body = body.replace(
            &format!("inline __device__ void {name}("),
            &format!("__global__ void k{index}("),
        );
        source += &format!("namespace n{index} {{ {body} }}\n");
    }
    let ptx = support::compile("cu", &(head.to_owned() + &source));
    let (block, grid) = (Some(launch.block.map(Some)), Some(launch.grid.map(Some)));
    let options = Options { block, grid, timeout: Duration::from_secs(2), ..Options::default() };
    let reports = verify::verify_ptx(&ptx, &options).unwrap().kernels;
    assert_eq!(reports.len(), edits.len());
    for (kernel, report) in support::lift(&ptx).iter().zip(reports) {
        let faulty = report.verdict == Verdict::Violated || find_fault(kernel, launch).is_some();
        assert!(faulty && report.verdict != Verdict::Holds, "{} {}", report.name, report.verdict);
    }
}
