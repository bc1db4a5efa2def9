//! `warpcheck litmus`, as users call it.

#![cfg(feature = "litmus")]

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/litmus");

/// The exit status, the output and the errors of a command run in `folder`.
fn litmus(folder: impl AsRef<Path>, words: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpcheck"));
    let output = command.current_dir(folder).arg("litmus").args(words.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn objects(output: &str) -> Vec<Value> {
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_batch_goes_on_past_a_bad_file() {
    let (status, output, errors) =
        litmus(EXAMPLES, "check --json MP.litmus missing.litmus proxies.test");
    let results = objects(&output);
    assert_eq!(
        Vec::from_iter(results.iter().map(|result| &result["verdict"])),
        ["holds", "error", "holds"]
    );
    assert_eq!(
        (&results[0]["model"], &results[0]["outcomes"][2]),
        (&json!("ptx9"), &json!({"1:r0": 1, "1:r1": 0}))
    );
    assert_eq!(results[2]["cases"].as_array().unwrap().len(), 3);
    assert!(status == 2 && errors.contains("cannot read missing.litmus"), "{errors}");
}

#[test]
fn verdicts_decide_the_exit_status() {
    assert_eq!(litmus(EXAMPLES, "check .").0, 0);
    assert_eq!(litmus(EXAMPLES, "check --termination spin-lock.litmus").0, 0);
    assert_eq!(litmus(EXAMPLES, "check spin-lock.litmus --condition count=1").0, 1);
    assert_eq!(litmus(EXAMPLES, "check --model rmo spin-lock.litmus").0, 3);
}

#[test]
fn a_generated_test_is_fixed_checked_and_drawn() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(litmus(&folder, "generate PodWR Fre PodWR Fre -o tests").0, 0);
    let (status, diff, _) = litmus(&folder, "fix tests/SB.litmus -o fixed.litmus");
    assert!(status == 0 && diff.contains("\n+ membar.gl "), "{diff}");
    let (status, output, _) = litmus(&folder, "check fixed.litmus --executions --picture why.svg");
    assert!(status == 1 && output.matches("P0  a: W x=1").count() == 4, "{output}");
    assert!(
        std::fs::read_to_string(folder.path().join("why.svg"))
            .unwrap()
            .contains("forbidden by Causality")
    );
}

#[test]
fn litmus7s_command_line_is_accepted() {
    let old = "run -mach GTX750.cfg -a 8 -gpu-verf-comp true MP.litmus -s 50k -r 2 --build-only";
    let (status, output, notes) = litmus(EXAMPLES, old);
    assert!(status == 0 && output.contains("Machine code check: OK"), "{output}{notes}");
    assert_eq!(notes.matches("is ignored").count(), 3);
}

#[test]
fn a_campaign_runs_once_and_is_then_resumed() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(
        litmus(&folder, "generate MP --orderings po,fence.sc -o tests").1,
        "wrote 4 tests to tests\n"
    );
    let (status, table, errors) = litmus(&folder, "run tests -s 1M");
    if gpu::Device::for_test("a_campaign_runs_once").is_none() {
        return assert!(status == 2 && errors.contains("needs a GPU"), "{errors}");
    }
    assert!(status == 0 && table.contains("4 tests, 0 not run, 4000000 runs"), "{table}");
    let (_, again, notes) = litmus(&folder, "run tests -s 1M");
    assert!(again == table && notes.contains("4 results come from"), "{notes}");
}
