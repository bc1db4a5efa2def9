//! `verify`, `uniformity` and `coarsen`, as users call them.

#![cfg(feature = "kernels")]

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

const KERNELS: &str = "
kernel void good(global int *a) { a[get_global_id(0)] = 1; }
kernel void bad(global int *a, int n) {
    local int s[8];
    s[get_local_id(0) / n] += 1;
}";

/// Runs the program beside `k.cl`, with a script in place of the solver if one is given.
fn run(arguments: &str, solver: Option<&str>) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.cl"), KERNELS).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpcheck"));
    if let Some(script) = solver {
        let path = folder.path().join("z3");
        std::fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
        command
            .env("PATH", format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap()));
    }
    let output = command.current_dir(&folder).args(arguments.split(' ')).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn expect(arguments: &str, status: i32, words: &str) {
    let (code, text) = run(arguments, None);
    assert!(code == status && text.contains(words), "{arguments}: exit {code}\n{text}");
}

#[test]
fn verdicts_set_the_exit_status() {
    expect("verify k.cl --block 8 --arg n=1", 0, "bad: holds");
    expect("verify k.cl --block 8 --arg n=2", 1, "data race on `s`");
    expect("verify k.cl --block 8 --arg n=2 --check bounds,global", 0, "not checked: shared");
    expect("verify k.cl missing.cl --block 8 --arg n=2", 2, "cannot read missing.cl");
    expect("verify k.cl --block 8 --arg n=2 --json", 1, r#""kind":"race","confirmed":true"#);
    expect("verify k.cl --block 8 --arg n=2 --sarif", 1, r#""ruleId":"race","level":"error""#);
}

#[test]
fn gpuverify_flags_bring_its_defaults() {
    let flags = "verify k.cl --local_size=[16] --global_size=64 --kernel-args=bad,0x1 --no-inline";
    expect(flags, 0, "`--no-inline` only steered");
    expect(&format!("{flags} --check-array-bounds"), 1, "index is outside `s`");
    expect(
        &format!("{flags} --check-array-bounds --kernel=good --kernel-arrays=good,8"),
        1,
        "index is outside `a`",
    );
}

#[test]
fn a_solver_that_dies_or_hangs_costs_only_its_own_kernel() {
    for script in ["exit 1", "exec sleep 60"] {
        let (code, text) = run("verify k.cl --block 8 --grid 2 --timeout 0.5", Some(script));
        assert!(
            code == 3 && text.contains("good: holds") && text.contains("bad: unknown"),
            "{text}"
        );
    }
}

#[test]
fn uniformity_and_coarsen_say_what_they_did() {
    expect("uniformity k.cl --listing", 0, "x.. X..     2 |");
    expect("uniformity k.cl --json", 0, r#""variant":["threadIdx.x","blockIdx.x"]"#);
    expect(
        "coarsen k.cl --factor 4 --block 64 -o out.ptx",
        0,
        "good: launch with blockDim (16, 1, 1)",
    );
    expect("coarsen k.cl --factor 3 --block 64 -o out.ptx", 2, "not a multiple of 3");
    expect("coarsen k.cl --factor 2 -o k.cl", 2, "overwrite");
}

#[test]
fn clang_reads_cuda_where_there_is_no_nvcc() {
    let (full, folder) = (toolchain::cuda_toolkit().unwrap(), tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(full.join("include"), folder.path().join("include")).unwrap();
    std::fs::create_dir(folder.path().join("bin")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpcheck"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/kernels/reverse.cu");
    // The empty cache hides our nvcc, but not one that the machine has of its own.
    command.env("WARPCHECK_CACHE", folder.path()).env("CUDA_HOME", folder.path());
    let output = command.args(["uniformity", "--ssa", source]).output().unwrap();
    let form = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(form.contains("store tile") && form.contains("load tile"), "{form}");
}

/// The first line of each file has its verdict, or the one that it must not get, and then its flags.
#[test]
fn each_file_gets_the_verdict_in_its_first_line() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/verdicts");
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let text = std::fs::read_to_string(&path).unwrap();
        let mut words = text.lines().next().unwrap().split(' ').skip(1);
        let accepted: &[i32] = match words.next().unwrap() {
            "holds" => &[0],
            "violated" => &[1],
            "not-holds" => &[1, 3],
            "not-violated" => &[0, 3],
            other => panic!("{other}"),
        };
        let mut command = Command::new(env!("CARGO_BIN_EXE_warpcheck"));
        let output = command.arg("verify").arg(&path).args(words).output().unwrap();
        assert!(accepted.contains(&output.status.code().unwrap()), "{path:?}: {output:?}");
    }
}

#[test]
fn a_proof_can_be_explained_and_audited() {
    let good = "verify k.cl --block 8 --kernel good";
    expect(&format!("{good} --explain"), 0, "proved: no race between blocks on `a` at");
    expect(&format!("{good} --audit"), 0, "0 undecided, 0 contradicted");
}
