//! Small kernels, each with its expected result in a comment above it.

use std::path::{Path, PathBuf};

use report::{Source, Verdict};
use verify::{Compiler, Engines, FileReport, FindingKind, Options};

fn path(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/verify").join(file)
}

fn verify(file: &str, options: &Options) -> Result<FileReport, report::Diagnostic> {
    let architecture = match file {
        "hopper.cu" | "products.cu" => Some("sm_90a".to_owned()),
        "blackwell.cu" => Some("sm_100a".to_owned()),
        _ => None,
    };
    verify::verify_file(&path(file), &Compiler { architecture, ..Compiler::default() }, options)
}

/// A line `// name: verdict, words, !others` says that the verdict and the words are in the kernel's
/// report, and the others are not.
/// The memory model must allow the outcome of each finding's litmus test.
fn check(file: &str, text: &str, options: &Options) {
    let report = verify(file, options).unwrap_or_else(|error| panic!("{error}"));
    let mut wrong = Vec::new();
    for kernel in &report.kernels {
        let expected = text
            .lines()
            .find_map(|line| line.strip_prefix(&format!("// {}: ", kernel.name)))
            .expect(&kernel.name);
        let (mut words, json) = (expected.split(", "), serde_json::to_string(kernel).unwrap());
        if words.next() != Some(&kernel.verdict.to_string())
            || !words
                .all(|words| json.contains(words.trim_start_matches('!')) != words.starts_with('!'))
        {
            wrong.push(format!("expected {expected}, got {json}"));
        }
        for text in kernel.findings.iter().filter_map(|finding| finding.litmus.as_deref()) {
            let test = &litmus::parse(Source::new("test", text)).expect(text)[0];
            if litmus::check::check(test, &Default::default()).unwrap().verdict != Verdict::Holds {
                wrong.push(format!("the model forbids the fault of {}:\n{text}", kernel.name));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

fn four_blocks(threads: u32) -> Options {
    Options {
        block: Some([Some(threads), Some(1), Some(1)]),
        grid: Some([Some(4), Some(1), Some(1)]),
        ..Options::default()
    }
}

#[test]
fn warps_and_named_barriers() {
    check("warps.cu", include_str!("warps.cu"), &four_blocks(128));
}

#[test]
fn faults_of_one_thread() {
    check("safety.cu", include_str!("safety.cu"), &four_blocks(64));
}

#[test]
fn a_census_follows_any_arithmetic_and_misses_no_slip() {
    let engines = Engines { two_threads: false, simulation: false, replay: false, ..Engines::ALL };
    let options = Options { engines, explain: true, ..four_blocks(64) };
    for kernel in verify("census.cu", &options).unwrap().kernels {
        let is_global = |array: &str| ["a", "table"].contains(&array);
        let mut asked =
            kernel.obligations.iter().filter(|row| row.array.as_deref().is_some_and(is_global));
        let is_settled = asked.all(|row| !row.discharged_by.is_empty());
        assert_eq!(is_settled, kernel.name.ends_with("<0>"), "{}", kernel.name);
    }
}

#[test]
fn a_warp_of_two_rows() {
    let options = Options { block: Some([Some(16), Some(2), Some(1)]), ..four_blocks(32) };
    check("rows.cu", include_str!("rows.cu"), &options);
}

#[test]
fn asynchronous_copies_and_matrix_loads() {
    check("pipelines.cu", include_str!("pipelines.cu"), &four_blocks(128));
}

#[test]
fn bulk_copies_products_and_clusters() {
    let boxes = vec![("out".into(), "256x1:4".parse().unwrap())];
    check("hopper.cu", include_str!("hopper.cu"), &Options { boxes, ..four_blocks(256) });
}

#[test]
fn the_registers_and_warps_of_a_product() {
    check("products.cu", include_str!("products.cu"), &four_blocks(256));
}

#[test]
fn tensor_memory_pairs_and_stolen_work() {
    check("blackwell.cu", include_str!("blackwell.cu"), &four_blocks(128));
    let (kernel, allowed) = (Some("no_fence_at_all".into()), vec![FindingKind::MissingTensorFence]);
    let options = Options { kernel, allowed, ..four_blocks(128) };
    assert_eq!(verify("blackwell.cu", &options).unwrap().verdict, Verdict::Holds);
}

#[test]
fn places_from_a_scan() {
    let timeout = std::time::Duration::from_secs(60);
    check("scans.cu", include_str!("scans.cu"), &Options { timeout, ..four_blocks(128) });
}

#[test]
fn protocols_and_scans_with_one_slip_do_not_hold() {
    let timeout = std::time::Duration::from_secs(10);
    let kernels = verify("near_misses.cu", &Options { timeout, ..four_blocks(8) }).unwrap().kernels;
    for kernel in &kernels {
        assert_ne!(kernel.verdict, Verdict::Holds, "{}", kernel.name);
    }
    let shown = kernels.iter().filter(|kernel| kernel.verdict == Verdict::Violated).count();
    assert!(shown >= 18, "only {shown} of {} are shown", kernels.len());
}

#[test]
fn races_that_cannot_matter() {
    check("harmless.cu", include_str!("harmless.cu"), &four_blocks(64));
}

#[test]
fn an_allowed_kind_hides_no_other() {
    let verdict = |kernel: &str, allow: FindingKind| {
        let (kernel, allowed) = (Some(kernel.into()), vec![allow]);
        verify("harmless.cu", &Options { kernel, allowed, ..four_blocks(64) }).unwrap().verdict
    };
    assert_eq!(verdict("shuffled<1>", FindingKind::MissingSyncwarp), Verdict::Holds);
    assert_eq!(verdict("shuffled<1>", FindingKind::OutOfBounds), Verdict::Violated);
    assert_eq!(verdict("shuffled_across_warps", FindingKind::MissingSyncwarp), Verdict::Violated);
    assert_eq!(verdict("walk_to_the_end<1>", FindingKind::OutOfBounds), Verdict::Holds);
}

#[test]
fn tiles_of_several_warps_and_partitions() {
    check("tiles.cu", include_str!("tiles.cu"), &four_blocks(256));
}

#[test]
fn a_tile_is_not_blamed_for_a_block_size_that_nobody_gave() {
    let options = Options { kernel: Some("some_warps<64>".into()), ..Options::default() };
    assert_eq!(verify("tiles.cu", &options).unwrap().verdict, Verdict::Unknown);
}

#[test]
fn library_code() {
    check("library.cu", include_str!("library.cu"), &four_blocks(128));
}

#[test]
fn the_user_can_give_cluster_and_box_sizes() {
    let only = |kernel: &str| Options { kernel: Some(kernel.into()), ..four_blocks(256) };
    let verdict = |options| verify("hopper.cu", &options).unwrap().verdict;
    assert_eq!(
        verdict(Options { cluster: Some([2, 1, 1]), ..only("unknown_cluster") }),
        Verdict::Holds
    );
    let boxes = ["left", "right"].map(|map| (map.into(), "1024".parse().unwrap())).to_vec();
    assert_eq!(verdict(Options { boxes, ..only("tensors<0>") }), Verdict::Violated);
}

#[test]
fn with_a_fixed_launch() {
    let options = four_blocks(64);
    check("fixed.cu", include_str!("fixed.cu"), &options);
    check("fixed.cl", include_str!("fixed.cl"), &options);
    check("annotated.cl", include_str!("annotated.cl"), &options);
}

#[test]
fn kernels_at_the_edge_of_a_rule() {
    check("rules.cu", include_str!("rules.cu"), &four_blocks(64));
}

#[test]
fn with_the_launch_that_the_source_implies() {
    check("open.cu", include_str!("open.cu"), &Options::default());
}

#[test]
fn a_proved_condition_can_be_assumed_and_strict_replays_its_breach() {
    let only = Options { kernel: Some("small_tile".into()), ..Options::default() };
    let verdict = |options| verify("open.cu", &options).unwrap().verdict;
    let condition = verify("open.cu", &only).unwrap().kernels[0].holds_if.clone().unwrap();
    assert_eq!(verdict(Options { assumptions: vec![condition], ..only.clone() }), Verdict::Holds);
    assert_eq!(verdict(Options { strict: true, ..only }), Verdict::Violated);
}

#[test]
fn faults_of_index_arrays_are_told_from_faults_of_the_kernel() {
    check("tables.cu", include_str!("tables.cu"), &four_blocks(64));
}

#[test]
fn places_that_one_thread_takes_for_many() {
    check("aggregated.cu", include_str!("aggregated.cu"), &four_blocks(128));
}

#[test]
fn assumptions_about_every_element() {
    let ptx = Compiler::default().ptx(&path("tables.cu")).unwrap();
    let outcome = |kernel: &str, assumption: &str| {
        let (kernel, assumptions) = (Some(kernel.into()), vec![assumption.into()]);
        match verify::verify_ptx(&ptx, &Options { kernel, assumptions, ..four_blocks(64) }) {
            Ok(report) => report.verdict.to_string(),
            Err(error) => error.to_string(),
        }
    };
    let apart = |count: u32, gap: u32| {
        format!("forall(i, 1, {count}, start[i - 1] + {gap} <= start[i]) && range(start, 0, 9999)")
    };
    let pairs =
        "range(start, 0, 9999) && forall(i, 0, 4, forall(j, i + 1, 4, start[j] + 64 <= start[i]))";
    let rows = "forall(i, 0, 256, start[i] >= 0 && length[i] >= 0 && start[i] + length[i] <= start[i + 1])";
    let cases = [
        ("segments", &*apart(4, 64), "holds"),
        ("segments", &apart(4, 63), "violated"),
        ("segments", pairs, "holds"),
        ("segments", "forall(i, 0, 4, start[i] == 64 * i)", "holds"),
        ("segments", "forall(i, 0, 4, start[i] == 64 * (i % 3))", "violated"),
        ("segments", "forall(i, 0, 3, start[i] == 64 * i) && start[3] == 0", "violated"),
        ("segments", "sorted(start)", "violated"),
        ("segments_with_no_barrier", &apart(4, 64), "violated"),
        ("lengths", rows, "holds"),
        ("lengths", &rows.replace("<= start[i + 1]", "<= start[i + 1] + 1"), "violated"),
        ("boxes", "forall(b, 0, gridDim.x, box[b].offset == 100 * b)", "holds"),
        ("boxes", "forall(b, 0, gridDim.x, box[b].offset == 50 * b)", "violated"),
        ("segments", "forall(i, 0, 4, start[i] < start[i])", "contradict"),
        ("segments", "forall(i, 0, 4, start[i] == 1) && distinct(start)", "contradict"),
        ("segments", "forall(i, 0, 4, start[i] == 1) && zeroed(start)", "contradict"),
        ("segments", "forall(i, 0, 4, start[i] > 5) && range(start, 0, 5)", "contradict"),
        (
            "segments",
            "forall(i, 0, 99, start[i] < start[i + 1]) && start[0] == start[50]",
            "contradict",
        ),
        ("segments", "forall(i, 0, 4, start[i * i] > 0)", "must pick an element"),
        (
            "segments",
            "gridDim.x == 3 || forall(i, 0, 4, start[i] > 0) || start[0] > 0",
            "only be joined",
        ),
        ("segments", "!forall(i, 0, 4, start[i] > 0)", "only be joined"),
        ("boxes", "forall(i, 0, 4, force[i] > 0)", "an integer"),
    ];
    for (kernel, assumption, expected) in cases {
        let outcome = outcome(kernel, assumption);
        assert!(outcome.contains(expected), "{kernel} with {assumption}: {outcome}");
    }
    // One block is left out, and no array can rise so far.
    assert_ne!(outcome("segments", &apart(3, 64)), "holds");
    assert_ne!(outcome("segments", &apart(1000, 64)), "holds");
}

#[test]
fn bad_input_is_named() {
    let message = |kernel: &str, assumption: &str| {
        let options = Options {
            kernel: Some(kernel.into()),
            assumptions: vec![assumption.into()],
            ..Options::default()
        };
        verify("fixed.cl", &options).unwrap_err().to_string()
    };
    assert!(message("nowhere", "1").contains("its kernels are: "));
    assert!(message("invariants", "n > 4 && n < 3").contains("contradict"));
    assert!(message("invariants", "n * n == 2").contains("contradict"));
    assert!(message("invariants", "m > 4").contains("unknown parameter `m`"));
    assert!(message("invariants", "n >").contains("expected a number"));
    assert!(message("invariants", "n > 0 || distinct(a)").contains("only be joined"));
}

#[test]
fn no_time_is_unknown() {
    let options = Options { timeout: std::time::Duration::ZERO, ..Options::default() };
    assert!(
        verify("fixed.cl", &options)
            .unwrap()
            .kernels
            .iter()
            .all(|kernel| kernel.verdict != Verdict::Holds)
    );
}
