use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::Folder;

const RACY: &str =
    "kernel void racy(global int *a, global int *b) {\n a[0] = get_local_id(0);\n}\n";
const STRIDED: &str =
    "kernel void strided(global int *a, int n) { a[get_global_id(0) * n] = get_local_id(0); }\n";
const VERSION_2: &str = include_str!("baseline-version-2.toml");
const VERSION_1: &str = include_str!("baseline-version-1.toml");

#[test]
fn a_baseline_survives_edits_and_admits_nothing_new() {
    let folder = Folder::new(&[("k.cl", &format!("{RACY}{STRIDED}"))]);
    let run = |flags: &str, status, words| {
        folder.expect(&format!("k.cl --block 8 --grid 1 {flags}"), status, words)
    };
    // No convention speaks of a parameter that the user has described.
    folder.write("warpcheck.toml", "[kernels.strided]\nassume = 'n >= 0'");
    run("--kernel strided", 3, &[]);
    run("--kernel strided --fail-on violated", 0, &[]);
    run("--fail-on violated", 1, &[]);
    run("--fail-on new", 1, &[]);
    run("--baseline none.toml", 2, &["cannot read none.toml"]);
    run("--write-baseline", 0, &[]);
    run("--write-baseline --kernel racy", 0, &[]);
    assert_eq!(folder.read("warpcheck-baseline.toml"), VERSION_2);

    folder.write("old.toml", VERSION_1);
    folder.write("k.cl", &format!("\n\n{STRIDED}\n{RACY}"));
    run("--baseline old.toml", 0, &["the baseline accepts this", "may hide new findings"]);
    run("--baseline old.toml --write-baseline --kernel racy", 0, &[]);
    let half = folder.read("old.toml");
    assert!(
        half.contains("{ function = \"strided\"") && half.contains("\"k.cl\", function = \"racy\"")
    );
    run("--baseline old.toml", 0, &["may hide new findings"]);
    run("--baseline old.toml --write-baseline", 0, &[]);
    assert_eq!(folder.read("old.toml"), VERSION_2);
    run("--fail-on new --arg n=0", 1, &[]);
    folder.write("warpcheck.toml", "");
    folder.write("k.cl", &RACY.replace("a[0] =", "b[0] = get_local_id(0);\n a[0] ="));
    run("--fail-on new", 1, &["error: data race on `b`", "note: data race on `a`"]);
    folder.write("old.toml", "\nversion = 3\nfindings = 1");
    run("--baseline old.toml", 2, &["old.toml:2:", "only versions 1 to 2"]);
}

#[test]
fn an_entry_stands_for_one_finding_in_one_file() {
    let kernel = |lines: &[&str]| {
        let lines = lines.join("\n barrier(CLK_GLOBAL_MEM_FENCE);\n");
        format!("kernel void k(global int *a) {{\n int me = get_local_id(0);\n{lines}\n}}")
    };
    let (old, other) = ("a[get_group_id(0)] = me;", "a[70 + me / 2] = 3 * me + 1;");
    let folder = Folder::new(&[("a.cl", &kernel(&[old])), ("b.cl", &kernel(&[old]))]);
    folder.expect("a.cl --block 8 --grid 1 --write-baseline", 0, &[]);
    let run = |file: &str, lines: &[&str], status| {
        folder.write(file, &kernel(lines));
        folder.expect(&format!("{file} --block 8 --grid 1 --fail-on new"), status, &[]);
    };
    run("a.cl", &["", "a[ get_group_id( 0 ) ]=me; // moved"], 0);
    run("a.cl", &["a[get_group_id(0)] = me + 1;"], 0);
    run("a.cl", &[old, other], 1);
    run("a.cl", &[old, old], 1);
    run("a.cl", &[other], 1);
    run("b.cl", &[old], 1);
    std::fs::remove_file(folder.0.path().join("a.cl")).unwrap();
    run("renamed.cl", &[old], 0);
}

/// The standard's schema, from a crate that is downloaded for it and never built.
fn sarif_schema() -> PathBuf {
    let output = Command::new(env!("CARGO")).args(["metadata", "--format-version", "1"]).output();
    let metadata: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    let package = packages.iter().find(|package| package["name"] == "serde-sarif").unwrap();
    Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("src/schema.json")
}

/// Python's validator installs in seconds, where Rust's take a minute to build.
fn validate(log: &Value) -> Result<(), String> {
    const SCRIPT: &str = "import json, sys, jsonschema\n\
        jsonschema.validate(json.loads(sys.argv[1]), json.load(open(sys.argv[2], 'rb')))";
    let packages = Path::new(env!("CARGO_TARGET_TMPDIR")).join("jsonschema");
    if !packages.join("jsonschema").exists() {
        let install = ["-m", "pip", "install", "--quiet", "jsonschema==4.23.0", "--target"];
        assert!(Command::new("python3").args(install).arg(&packages).status().unwrap().success());
    }
    let mut python = Command::new("python3");
    python.env("PYTHONPATH", packages).args(["-c", SCRIPT, &log.to_string()]).arg(sarif_schema());
    let output = python.output().unwrap();
    output.status.success().then_some(()).ok_or(String::from_utf8_lossy(&output.stderr).into())
}

#[test]
fn sarif_follows_its_schema() {
    let unmodelled = "void away(global int *); kernel void opaque(global int *a) { away(a); }";
    let folder = Folder::new(&[
        ("a b/k.cl", &format!("{RACY}{STRIDED}{unmodelled}")),
        ("old.toml", VERSION_1),
    ]);
    std::os::unix::fs::symlink("a b", folder.0.path().join("é#")).unwrap();
    let output = folder.expect("é#/k.cl missing.cl --block 8 --sarif --baseline old.toml", 2, &[]);
    let log: Value = serde_json::from_str(&output.stdout).unwrap();
    validate(&log).unwrap();
    let mut broken = log.clone();
    broken["runs"][0]["results"][0]["level"] = "fatal".into();
    assert!(validate(&broken).unwrap_err().contains("'fatal' is not one of"));

    let run = &log["runs"][0];
    let place = &run["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "%C3%A9%23/k.cl");
    assert!(run["results"].as_array().unwrap().iter().all(|result| result["level"] != "error"));
    assert!(run["tool"]["driver"]["rules"][0]["help"]["text"].is_string());
    assert_eq!(run["invocations"][0]["executionSuccessful"], false);
}

#[test]
fn a_sarif_result_links_its_second_access_and_keeps_its_fingerprint_when_lines_move() {
    let results = [RACY.to_owned(), format!("\n\n{RACY}")].map(|text| {
        let output = Folder::new(&[("k.cl", &text)]).expect("k.cl --block 8 --sarif", 1, &[]);
        serde_json::from_str::<Value>(&output.stdout).unwrap()["runs"][0]["results"][0].take()
    });
    let [first, moved] = &results;
    assert!(first["message"]["text"].as_str().unwrap().contains("\\]`](1)"), "{first}");
    assert_eq!(first["relatedLocations"][0]["id"], 1);
    assert_ne!(first["locations"], moved["locations"]);
    assert_eq!(first["partialFingerprints"], moved["partialFingerprints"]);
    assert!(first["partialFingerprints"]["primaryLocationLineHash"].is_string());
}
