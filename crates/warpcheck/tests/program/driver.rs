//! Drivers and cards that do not fit, on a stand-in.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::{text, warpcheck, with_examples};

/// Builds the stand-in under each of these names.
fn stand_in(folder: &Path, names: &[&str]) {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/program/driver.c");
    let mut compile = Command::new("gcc");
    compile.args([source, "-shared", "-fPIC", "-o", "libcuda.so"]).current_dir(folder);
    assert!(compile.status().unwrap().success());
    for name in names {
        fs::copy(folder.join("libcuda.so"), folder.join(name)).unwrap();
    }
}

fn run(folder: &Path, driver: &str, command: &str) -> (i32, String) {
    let mut program = warpcheck(folder);
    program.env("LD_LIBRARY_PATH", folder).env("DRIVER", driver);
    let output = program.args(command.split(' ')).output().unwrap();
    (output.status.code().unwrap(), text(&[output.stdout, output.stderr].concat()))
}

#[test]
fn a_driver_or_card_that_does_not_fit_is_named() {
    let folder = with_examples();
    stand_in(folder.path(), &["libcuda.so.1"]);
    let sample = "litmus run examples/litmus/MP.litmus";
    let too_old = "needs a driver for CUDA 12 or later, and this one is for CUDA 11";
    for (driver, command, status, expected) in [
        ("99000 90 0", "doctor", 0, "Stand-in (sm_90), 1024 of 1024 MiB free"),
        ("11080 90 0", "doctor", 2, too_old),
        ("11080 90 0", "setup nvrtc", 2, too_old),
        ("11080 90 0", sample, 2, too_old),
        ("99000 90 0", sample, 2, "CUDA_ERROR_INVALID_IMAGE"),
        ("99000 70 0", sample, 2, "the card is sm_70, older than sm_75"),
        ("99000 990 0", "doctor", 2, "does not know sm_990"),
        ("99000 90 803", sample, 2, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"),
    ] {
        let (code, said) = run(folder.path(), driver, command);
        assert!(code == status && said.contains(expected), "{driver}: {code}: {said}");
    }
}

#[test]
fn the_nvrtc_that_is_named_fits_the_driver_and_is_the_one_that_is_loaded() {
    let folder = with_examples();
    // These have none of NVRTC's functions, so whatever loads one fails.
    stand_in(folder.path(), &["libcuda.so.1", "libnvrtc.so"]);
    let build = "litmus run examples/litmus/MP.litmus --build-only";
    assert_eq!(run(folder.path(), "13000 90 0", build).0, 0);
    stand_in(folder.path(), &["libnvrtc.so.13", "libnvrtc.so.12"]);
    for (driver, file) in [("13000 90 0", "libnvrtc.so.13"), ("12040 90 0", "libnvrtc.so.12")] {
        let (status, said) = run(folder.path(), driver, "doctor");
        let expected = format!("cannot load {}", folder.path().join(file).display());
        assert!(status == 2 && said.contains(&expected), "{said}");
    }
}
