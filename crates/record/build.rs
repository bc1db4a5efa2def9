//! Builds the library that `record` injects, so that it can travel inside the program.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=injected");
    for shared in ["arguments", "tensor_box", "unlisted", "varying"] {
        println!("cargo::rerun-if-changed=src/{shared}.rs");
    }
    let variable = |name| env::var(name).expect("cargo sets it");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["injected/lib.rs", "--edition=2024", "--crate-type=cdylib"]);
    rustc.args(["-Copt-level=2", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.args(["--target", &variable("TARGET"), "-o"]);
    rustc.arg(Path::new(&variable("OUT_DIR")).join("injected.so"));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    assert!(rustc.status().expect("rustc runs").success(), "the injected library did not build");
}
