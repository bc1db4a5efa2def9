//! No output destroys data, and a result that cannot be printed is an error.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use crate::{run, text, warpcheck, with_examples};

#[test]
fn an_output_that_is_an_input_is_refused() {
    let folder = with_examples();
    let at = |name| folder.path().join(name);
    fs::copy(at("examples/litmus/MP.litmus"), at("MP.litmus")).unwrap();
    fs::copy(at("examples/kernels/coarsen/collatz.cl"), at("collatz.cl")).unwrap();
    fs::write(at("App.jar"), "a jar").unwrap();
    symlink("MP.litmus", at("link.svg")).unwrap();
    fs::hard_link(at("collatz.cl"), at("hard.ptx")).unwrap();
    for (command, input) in [
        ("litmus fix MP.litmus -o ./MP.litmus", "MP.litmus"),
        ("litmus check MP.litmus --picture link.svg", "MP.litmus"),
        ("litmus run MP.litmus --journal MP.litmus", "MP.litmus"),
        ("coarsen collatz.cl --factor 2 -o hard.ptx", "collatz.cl"),
        ("java App.jar -o App.jar", "App.jar"),
        ("java examples --class-path App.jar -o App.jar", "App.jar"),
        ("record -o App.jar -- cat App.jar", "App.jar"),
    ] {
        let before = fs::read(at(input)).unwrap();
        let (status, said) = run(folder.path(), command);
        assert!(status == 2 && said.contains("would overwrite the input"), "{command}: {said}");
        assert_eq!(fs::read(at(input)).unwrap(), before, "{command}");
    }
}

#[test]
fn a_failed_write_to_standard_output_exits_2() {
    let folder = with_examples();
    for command in [
        "litmus check examples/litmus/MP.litmus",
        "litmus check --json examples/litmus/MP.litmus",
        "litmus generate MP",
        "explore --device cpu examples/explore/peterson.dve",
        "completions bash",
        "--help",
        "--version",
    ] {
        let read_only = File::open(folder.path().join("examples/litmus/MP.litmus")).unwrap();
        let mut program = warpcheck(folder.path());
        let output = program.args(command.split(' ')).stdout(read_only).output().unwrap();
        let errors = text(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{command}");
        assert_eq!(errors.matches("cannot write to standard output").count(), 1, "{errors}");
    }
}
