//! Small kernels, each with its expected result in a comment above it.

use std::path::Path;

use report::Verdict;
use verify::{Compiler, FileReport, Options};

fn verify(file: &str, options: &Options) -> Result<FileReport, report::Diagnostic> {
    let architecture = (file == "hopper.cu").then(|| "sm_90a".to_owned());
    verify::verify_file(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/verify").join(file),
        &Compiler { architecture, ..Compiler::default() },
        options,
    )
}

/// A line `// name: verdict, words` says that the verdict and the words are in the kernel's report.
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
            || !words.all(|words| json.contains(words))
        {
            wrong.push(format!("expected {expected}, got {json}"));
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
    check("hopper.cu", include_str!("hopper.cu"), &four_blocks(256));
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
    let boxes = vec![("left".into(), 1024), ("right".into(), 1024)];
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
fn with_the_launch_that_the_source_implies() {
    check("open.cu", include_str!("open.cu"), &Options::default());
}

#[test]
fn a_proved_condition_can_be_assumed_and_strict_replays_its_breach() {
    let only = Options { kernel: Some("pitched".into()), ..Options::default() };
    let verdict = |options| verify("open.cu", &options).unwrap().verdict;
    let condition = verify("open.cu", &only).unwrap().kernels[0].holds_if.clone().unwrap();
    assert_eq!(verdict(Options { assumptions: vec![condition], ..only.clone() }), Verdict::Holds);
    assert_eq!(verdict(Options { strict: true, ..only }), Verdict::Violated);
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
