//! Input past a stated limit is refused by name, in little memory.

use std::fs::File;
use std::os::unix::process::CommandExt;

use crate::{text, warpcheck};

#[test]
fn oversized_input_is_refused_under_a_cap_on_memory() {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in [("huge.dve", 5 << 30), ("large.ptx", 3 << 30), ("huge.litmus", 3 << 30)] {
        File::create(folder.path().join(name)).unwrap().set_len(bytes).unwrap();
    }
    let ptx = |text: String| format!(".version 8.0\n.target sm_80\n.address_size 64\n{text}");
    let doubling =
        (0..60).map(|n| format!(".func f{}() {{ call f{n}; call f{n}; ret; }}\n", n + 1));
    let doubling = doubling.collect::<String>();
    for (name, text) in [
        ("wide.dve", "byte a[2000000000]; system async;".to_owned()),
        ("deep.dve", format!("byte a = {}1;", "(".repeat(100_000))),
        ("many.aut", "des (0, 1, 4000000000)\n(0, a, 1)\n".to_owned()),
        ("deep.ptx", ptx(format!(".entry k() {}", "{".repeat(1_000_000)))),
        (
            "calls.ptx",
            ptx(format!(".func f0() {{ ret; }}\n{doubling}.entry k() {{ call f60; ret; }}")),
        ),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    for (arguments, status, message) in [
        ("explore huge.dve", 2, "limit of 4 GiB"),
        ("explore wide.dve", 2, "limit of 100000 values"),
        ("explore deep.dve", 2, "limit of 500 levels"),
        ("explore many.aut", 2, "at most 268435456 states"),
        ("litmus check huge.litmus", 2, "limit of 16 MiB"),
        ("litmus generate 513.SB", 2, "up to 512"),
        ("verify large.ptx", 2, "out of memory"),
        ("verify deep.ptx", 2, "1000 nested scopes"),
        ("verify calls.ptx", 3, "limit of inlining"),
    ] {
        let mut program = warpcheck(folder.path());
        program.args(arguments.split(' ')).env("RAYON_NUM_THREADS", "2");
        let cap = libc::rlimit { rlim_cur: 2 << 30, rlim_max: 2 << 30 };
        // SAFETY: `setrlimit` is a plain system call.
        unsafe {
            program.pre_exec(move || {
                libc::setrlimit(libc::RLIMIT_DATA, &cap);
                Ok(())
            });
        }
        let output = program.output().unwrap();
        let said = text(&[output.stdout, output.stderr].concat());
        assert!(
            output.status.code() == Some(status) && said.contains(message),
            "{arguments}: {said}"
        );
    }
}
