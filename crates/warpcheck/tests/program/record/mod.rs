//! `record`, on a stand-in for the driver.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use crate::{text, warpcheck};

/// The folder of the stand-in, which is one library under both of NVIDIA's names.
static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stand-in-driver");
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    let compile = |arguments: &mut Command| {
        let output = arguments.current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{}", text(&output.stderr));
    };
    let mut library = Command::new("g++");
    for tool in [toolchain::NVCC, toolchain::CUPTI] {
        let found = tool.find().unwrap().canonicalize().unwrap();
        library.arg("-I").arg(found.ancestors().nth(2).unwrap().join("include"));
    }
    library.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/program/record/driver.cpp"));
    compile(library.args(["-std=c++17", "-shared", "-fPIC", "-o", "libcuda.so.1"]));
    std::os::unix::fs::symlink("libcuda.so.1", folder.join("libcupti.so.13")).unwrap();
    let main =
        "extern \"C\" int play(int, char **); int main(int n, char **s) { return play(n, s); }";
    fs::write(folder.join("main.cpp"), main).unwrap();
    compile(Command::new("g++").args(["main.cpp", "-L.", "-l:libcuda.so.1", "-o", "play"]));
    folder
});

/// Records a shell script, in which `play` is the stand-in's program.
fn record(folder: &Path, options: &[&str], script: &str) -> Output {
    let mut command = warpcheck(folder);
    command.arg("record").args(options).args(["--", "sh", "-c", script]);
    let path = format!("{}:{}", DRIVER.display(), std::env::var("PATH").unwrap());
    command.env("PATH", path).env("LD_LIBRARY_PATH", &*DRIVER).output().unwrap()
}

fn recorded(folder: &Path) -> String {
    fs::read_to_string(folder.join("warpcheck-launches.toml")).unwrap()
}

#[test]
fn every_kind_of_launch_is_recorded_once_across_processes() {
    let folder = tempfile::tempdir().unwrap();
    let output =
        record(folder.path(), &[], "play everything & play overlapping & play apart; wait");
    assert!(output.status.success(), "{}", text(&output.stderr));
    assert_eq!(recorded(folder.path()), include_str!("everything.toml"));
}

#[test]
fn output_and_status_pass_through_and_a_crash_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let output = record(folder.path(), &[], "echo out; echo err >&2; play apart; exit 42");
    assert_eq!((output.status.code(), &*text(&output.stdout)), (Some(42), "out\n"));
    assert!(text(&output.stderr).starts_with("err\n"));
    let output = record(folder.path(), &["--append"], "exec play overlapping crash");
    assert_eq!(output.status.code(), Some(128 + 9));
    assert_eq!(recorded(folder.path()).matches("grid").count(), 2);
    let output = record(folder.path(), &[], "play apart; kill $PPID; exec sleep 60");
    assert_eq!(output.status.code(), Some(128 + 15));
    assert_eq!(recorded(folder.path()).matches("grid").count(), 1);
}

#[test]
fn preferred_clusters_count_and_a_reset_frees_handles() {
    let folder = tempfile::tempdir().unwrap();
    record(folder.path(), &[], "play reset");
    let file = recorded(folder.path());
    assert!(file.contains("successor") && file.matches("cluster").count() == 2, "{file}");
}

#[test]
fn a_counter_becomes_any_value() {
    let folder = tempfile::tempdir().unwrap();
    record(folder.path(), &["--values", "100"], "play counting");
    assert_eq!(recorded(folder.path()).matches("grid").count(), 100);
    record(folder.path(), &[], "play counting");
    assert!(
        recorded(folder.path())
            .contains("arguments = \"a, b, ?\", extents = \"a=0..4096 b=0..4096\" },\n]")
    );
}

#[test]
fn the_ptx_of_a_kernel_compiled_at_run_time_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let entry = folder.path().join("triton cache/ABC");
    fs::create_dir_all(&entry).unwrap();
    let mut cubin = [0; 64];
    cubin[..4].copy_from_slice(b"\x7fELF");
    cubin[0x20] = 64;
    fs::write(entry.join("loaded.cubin"), cubin).unwrap();
    let source = folder.path().canonicalize().unwrap().join("src/k.py");
    fs::write(entry.join("loaded.ptx"), format!(".file 1 {source:?}")).unwrap();
    fs::write(folder.path().join("own.ptx"), "// given to the driver").unwrap();
    let kept = || {
        let files = fs::read_dir(folder.path().join("warpcheck-launches-ptx")).unwrap();
        let mut texts: Vec<_> =
            files.map(|f| fs::read_to_string(f.unwrap().path()).unwrap()).collect();
        texts.sort();
        texts
    };
    let script = "TRITON_CACHE_DIR='triton cache' play load t*/ABC/loaded.cubin load own.ptx";
    record(folder.path(), &[], script);
    assert_eq!(kept(), [".file 1 \"src/k.py\"", "// given to the driver"]);
    assert_eq!(
        recorded(folder.path()).matches("ptx = \"warpcheck-launches-ptx/loaded-").count(),
        2
    );
    fs::write(folder.path().join("warpcheck-launches-ptx/mine.ptx"), "// mine").unwrap();
    record(folder.path(), &[], "play load own.ptx");
    assert_eq!(kept(), ["// given to the driver", "// mine"]);
}

#[test]
fn a_run_with_nothing_to_record_keeps_the_old_file_and_says_why() {
    let folder = tempfile::tempdir().unwrap();
    record(folder.path(), &["--kernel", "sh*"], "play everything");
    let before = recorded(folder.path());
    assert!(before.contains("shift") && !before.contains("wide"));
    for (options, script, status, message) in [
        (&[][..], "true", 0, "never started CUDA"),
        (&["--kernel", "other"], "play apart", 0, "`--kernel` matches"),
        (&[], "PROFILED=1 play apart", 2, "another profiler"),
        (&["-o", "nowhere/r.toml"], "echo ran", 2, "cannot write nowhere/r.toml"),
    ] {
        let output = record(folder.path(), options, script);
        assert!(text(&output.stderr).contains(message), "{}", text(&output.stderr));
        assert_eq!((output.status.code(), output.stdout.len()), (Some(status), 0));
        assert_eq!(recorded(folder.path()), before);
    }
}

#[test]
fn a_tensor_map_in_an_argument_has_its_box() {
    let folder = tempfile::tempdir().unwrap();
    assert!(record(folder.path(), &[], "play map").status.success());
    assert!(record(folder.path(), &["--append"], "play apart").status.success());
    let file = recorded(folder.path());
    assert!(file.contains("version = 2") && file.contains("=64x8:2\""), "{file}");
}

#[test]
fn launches_that_nothing_orders_are_overlaps() {
    let folder = tempfile::tempdir().unwrap();
    // The calls are those of `use_streams`. `2~1` is an overlap, `2<1` a dependent one, and `2?` a doubt.
    for (calls, expected) in [
        ("B1N2", "2~1"),
        ("B12", ""),
        ("B1N2B1N2", "1~2 2~1"),
        ("B1rNw2", ""),
        ("Br1Nw2", "2~1"),
        ("B1r2Ne3", "3~2"),
        ("B1sN2", ""),
        ("B1qNs2", "2~1"),
        ("B1N2dT3", "2~1"),
        ("B1L2T3", ""),
        ("N1L2", "2~1"),
        ("B1T2", "2~1"),
        ("B1LmT2", ""),
        ("T1tN2", ""),
        ("B1cN2", ""),
        ("N1cB2", "2~1"),
        ("N1aB2", ""),
        ("N1iB2", "2~1"),
        ("N1p23", "3? 2<1 3<2"),
        ("N1mp2", ""),
        ("B1fN2", "2?"),
        ("B1Nw2", "2?"),
        ("Bv1N2", "2?"),
        ("B1G2N3", "2? 3~1"),
    ] {
        let output = record(folder.path(), &[], &format!("play streams {calls}"));
        assert!(output.status.success(), "{}", text(&output.stderr));
        let source = report::Source::new("", recorded(folder.path()));
        let kernel = &record::Recording::parse(&source).unwrap().kernels[0];
        let warps = |launch: &record::Launch| launch.block[0] / 32;
        let doubted = kernel.launches.iter().filter(|it| it.unlisted != record::Unlisted::Nothing);
        let overlaps = kernel.overlaps.iter().map(|it| {
            let sign = if it.is_dependent { '<' } else { '~' };
            format!("{}{sign}{}", warps(&it.later), warps(&it.earlier))
        });
        let found: Vec<String> =
            doubted.map(|it| format!("{}?", warps(it))).chain(overlaps).collect();
        assert_eq!(found.join(" "), expected, "{calls}");
    }
}
