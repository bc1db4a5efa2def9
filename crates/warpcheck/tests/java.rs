//! The Java library against the JVM, and `warpcheck java` as users call it.
//!
//! The suites are in java/test. They run on the emulator, and on the GPU too if there is one.

#![cfg(feature = "java")]

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const CLASSES: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/java-classes");

/// The jar, with the suites and the examples compiled against it.
static JAR: LazyLock<PathBuf> = LazyLock::new(|| {
    let built = succeed(Command::new(format!("{ROOT}/scripts/build-jar")).arg("dev"));
    let jar = Path::new(ROOT).join(text(&built.stdout).trim());
    let _ = fs::remove_dir_all(CLASSES);
    for (folder, to) in [("java/test", "suites"), ("examples/java", "examples")] {
        javac(&jar, &Path::new(ROOT).join(folder), &Path::new(CLASSES).join(to), "-Xlint:all");
    }
    jar
});

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}\n{}{}",
        text(&output.stdout),
        text(&output.stderr)
    );
    output
}

fn javac(jar: &Path, folder: &Path, to: &Path, lint: &str) {
    let sources = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let sources =
        sources.filter(|path| path.extension().is_some_and(|extension| extension == "java"));
    let class_path = format!("{}:{CLASSES}/suites", jar.display());
    let mut command = Command::new("javac");
    command.args([
        lint,
        "-Xlint:-path",
        "-Werror",
        "-g",
        "-encoding",
        "UTF-8",
        "-cp",
        &class_path,
        "-d",
    ]);
    succeed(command.arg(to).args(sources));
}

fn java(options: &[&str], more_classes: &Path, arguments: &[&str]) -> Output {
    let class_path =
        format!("{}:{CLASSES}/suites:{CLASSES}/examples:{}", JAR.display(), more_classes.display());
    succeed(Command::new("java").args(options).args(["-cp", &class_path]).args(arguments))
}

fn check_in(more_classes: &Path, suites: &[&str]) {
    let card =
        gpu::Device::for_test(&format!("{suites:?} on the GPU")).map(|_| "-Dwarpcheck.device=gpu");
    for device in ["-Dwarpcheck.device=emulator"].into_iter().chain(card) {
        let run = java(
            &[device, "-Dwarpcheck.heap=1000000000"],
            more_classes,
            &[&["Check"], suites].concat(),
        );
        assert!(text(&run.stdout).starts_with("ok "), "{suites:?} ran no test");
    }
}

fn check(suites: &[&str]) {
    check_in(Path::new(CLASSES), suites);
}

/// The exit status, the output and the errors.
fn warpcheck(words: &[&str]) -> (i32, String, String) {
    LazyLock::force(&JAR);
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpcheck"));
    let output = command.current_dir(CLASSES).args(words).output().unwrap();
    (output.status.code().unwrap(), text(&output.stdout), text(&output.stderr))
}

#[test]
fn the_language_agrees_with_the_jvm() {
    check(&["Arithmetic", "Language", "Exceptions"]);
}

#[test]
fn the_jdk_agrees_with_the_jvm() {
    check(&["Library"]);
}

#[test]
fn objects_travel_and_memory_is_reclaimed() {
    check(&["Graphs", "Memory"]);
}

#[test]
fn data_stays_on_the_device() {
    check(&["Keeping"]);
}

#[test]
fn threads_combine_their_updates() {
    check(&["Reductions", "Contention"]);
}

#[test]
fn threads_synchronise() {
    check(&["Threads", "RootbeerApi"]);
}

#[test]
fn what_cannot_run_is_refused() {
    check(&["Refusals", "Debugging"]);
}

#[test]
fn random_programs_agree_with_the_jvm() {
    let folder = tempfile::tempdir().unwrap();
    java(&[], folder.path(), &["RandomPrograms", folder.path().to_str().unwrap(), "1", "12"]);
    javac(&JAR, folder.path(), folder.path(), "-Xlint:none");
    check_in(folder.path(), &["Generated"]);
}

#[test]
fn java_21_agrees_with_the_jvm_of_a_newer_jdk() {
    let installed = fs::read_dir("/usr/lib/jvm")
        .into_iter()
        .flatten()
        .map(|jdk| jdk.unwrap().path().join("bin"));
    let knows_21 = |bin: &PathBuf| {
        Command::new(bin.join("javac"))
            .args(["--release", "21", "--version"])
            .output()
            .is_ok_and(|run| run.status.success())
    };
    let Some(bin) = [PathBuf::new()].into_iter().chain(installed).find(knows_21) else {
        return drop(writeln!(
            std::io::stderr(),
            "skipped Java 21's bytecode: no JDK 21 or later is installed"
        ));
    };
    let class_path = format!("{}:{CLASSES}/suites", JAR.display());
    let mut javac = Command::new(bin.join("javac"));
    javac.args([
        "--release",
        "21",
        "-Xlint:all",
        "-Werror",
        "-cp",
        &class_path,
        "-d",
        &format!("{CLASSES}/21"),
    ]);
    succeed(javac.arg(format!("{ROOT}/java/test21/Patterns.java")));
    let mut java = Command::new(bin.join("java"));
    java.args(["-Dwarpcheck.device=emulator", "-cp", &format!("{class_path}:{CLASSES}/21")]);
    succeed(java.args([
        "Check",
        "Patterns",
        "Library.strings",
        "Library.maps",
        "Library.longNumbers",
        "Graphs.mapsKeyedByIdentity",
    ]));
}

#[test]
fn nvrtc_accepts_the_cuda() {
    let suites = [
        "Check",
        "Threads.atomics",
        "Threads.exceptionsThroughLocks",
        "Memory.aFullStack",
        "RootbeerApi",
    ];
    java(
        &["-Dwarpcheck.device=emulator", "-Dwarpcheck.emulator.arch=75"],
        Path::new(CLASSES),
        &suites,
    );
}

#[test]
fn without_a_gpu_jvm_threads_run_kernels_and_say_so_once() {
    let mut command = Command::new("java");
    command
        .env("CUDA_VISIBLE_DEVICES", "")
        .arg("-cp")
        .arg(format!("{}:{CLASSES}/suites", JAR.display()));
    let run = succeed(command.args(["Check", "Threads", "RootbeerApi", "Language"]));
    assert_eq!(text(&run.stderr).matches("kernels run on JVM threads, because ").count(), 1);
}

#[test]
fn the_examples_run() {
    let run = |arguments| {
        text(&java(&["-Dwarpcheck.device=emulator"], Path::new(CLASSES), arguments).stdout)
    };
    assert!(run(&["Bank"]).starts_with("the accounts hold 100000;"));
    javac(
        &JAR,
        &Path::new(ROOT).join("examples/java/programs"),
        &Path::new(CLASSES).join("programs"),
        "-Xlint:all",
    );
    let options = ["-Dwarpcheck.device=emulator", "-Dscale=0.0002", "-Druns=1"];
    let programs = ["Bench", "KMeans", "PageRank$Bfs", "Flock", "Queens"];
    let compared = java(&options, &Path::new(CLASSES).join("programs"), &programs);
    assert_eq!(text(&compared.stdout).lines().count(), 4);
    let timings = run(&["Benchmarks", "128"]);
    assert!(timings.contains("histogram") && !timings.contains("DIFFER"), "{timings}");
}

#[test]
fn the_command_shows_cuda_that_nvrtc_accepts() {
    let (status, list, _) = warpcheck(&["java", "examples"]);
    assert!(
        status == 0
            && list.contains("Bank.main: compiles\n")
            && list.contains("Stencil$Smooth: compiles\n"),
        "{list}"
    );
    let (status, cuda, _) = warpcheck(&["java", "examples", "--kernel", "Bank"]);
    assert!(status == 0 && cuda.contains("    monitor_enter(t, v"), "{cuda}");
    gpu::compile(&cuda, gpu::Arch::OLDEST, &[]).unwrap();
}

#[test]
fn the_command_names_what_stops_a_kernel_or_is_wrong_with_its_input() {
    let (status, _, errors) =
        warpcheck(&["java", "suites", "--kernel", "Refusals.beforeAnythingRuns"]);
    assert_eq!(status, 2);
    assert!(
        errors.contains("new java.io.File does I/O")
            && errors.contains("Refusals.log(Refusals.java:19)"),
        "{errors}"
    );
    for (words, message) in [
        (["java", "examples", "--kernel", "Nothing"], "has no kernel Nothing; it has Bank.main"),
        (["java", "examples/Bank.class", "--kernel", "Bank"], "as a jar or a class folder"),
        (["java", "missing.jar", "--kernel", "Bank"], "cannot read missing.jar"),
        (["java", "examples", "--block", "2048"], "a block has 1 to 1024 threads"),
    ] {
        let (status, _, errors) = warpcheck(&words);
        assert!(status == 2 && errors.contains(message), "{errors}");
    }
}

#[cfg(feature = "litmus")]
#[test]
fn volatiles_and_the_monitor_are_proved_and_it_needs_both_of_its_orderings() {
    for name in ["volatile", "handover"] {
        let file = format!("{ROOT}/examples/java/{name}.litmus");
        assert_eq!(warpcheck(&["litmus", "check", &file]).0, 0);
    }
    let file = format!("{ROOT}/examples/java/monitor.litmus");
    assert_eq!(warpcheck(&["litmus", "check", &file]).0, 0);
    assert_eq!(warpcheck(&["litmus", "check", "--termination", &file]).0, 0);
    let (test, runtime) =
        (fs::read_to_string(file).unwrap(), include_str!("../../jvm/runtime/monitors.cu"));
    for (instruction, ordering) in
        [("atom.acquire.gpu.cas", "acquire"), ("st.release.gpu", "release")]
    {
        assert!(runtime.contains(instruction));
        let weakened = format!("{CLASSES}/no-{ordering}.litmus");
        fs::write(&weakened, test.replace(instruction, &instruction.replace(ordering, "relaxed")))
            .unwrap();
        assert_eq!(warpcheck(&["litmus", "check", &weakened]).0, 1);
    }
}

#[cfg(feature = "kernels")]
#[test]
fn verify_reports_races_at_java_lines() {
    let verify = |input, kernel| {
        let (status, output, errors) = warpcheck(&["verify", input, "--kernel", kernel, "--json"]);
        let report: serde_json::Value = serde_json::from_str(&output).expect(&errors);
        let found = report["kernels"].as_array().unwrap().iter().map(|kernel| {
            let (finding, verdict) = (&kernel["findings"][0], kernel["verdict"].as_str().unwrap());
            let lines = finding["locations"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|at| format!(" {}", at["line"]));
            let mut lines: Vec<_> = lines.collect();
            lines.sort();
            format!("{} {verdict}{}", kernel["name"].as_str().unwrap(), lines.concat())
        });
        let mut found: Vec<_> = found.collect();
        found.sort();
        (status, found.join(", "))
    };
    assert_eq!(verify("examples", "Stencil.Smooth"), (0, "Stencil$Smooth holds".into()));
    assert_eq!(
        verify("examples", "Stencil.SmoothInPlace"),
        (1, "Stencil$SmoothInPlace violated 19 19".into())
    );
    assert_eq!(
        verify("examples", "Stencil").1,
        "Stencil.reverse holds, Stencil.reverseWithoutBarrier violated 35 36"
    );
    assert_eq!(
        verify("suites", "Races").1,
        "Races.field violated 12 12, Races.locked unknown 30, Races.pixels holds, Races.rows holds, Races.tile holds, \
         Races.transposed violated 24 24, Races.unknownFunction unknown 37"
    );
}

#[cfg(feature = "kernels")]
#[test]
fn verify_reads_the_launch() {
    let mut count = 0;
    for class in ["Launches", "Launches.Buffers", "Launches.ShiftViolated"] {
        let (_, output, errors) = warpcheck(&["verify", "suites", "--kernel", class, "--json"]);
        let report: serde_json::Value = serde_json::from_str(&output).expect(&errors);
        for kernel in report["kernels"].as_array().unwrap() {
            let [name, verdict] = ["name", "verdict"].map(|key| kernel[key].as_str().unwrap());
            assert!(name.to_lowercase().ends_with(verdict), "{kernel}");
            count += 1;
        }
    }
    assert_eq!(count, 23);
}

#[test]
fn the_jar_installs_as_a_maven_artifact_and_works_as_a_module() {
    let (repository, version) = (tempfile::tempdir().unwrap(), env!("CARGO_PKG_VERSION"));
    let mut install = Command::new(format!("{ROOT}/scripts/install-jar"));
    succeed(install.arg(repository.path()).arg(&*JAR));
    let file = |end: &str| {
        repository.path().join(format!("warpcheck/warpcheck/{version}/warpcheck-{version}{end}"))
    };
    assert!(fs::read_to_string(file(".pom")).unwrap().contains(&format!("<version>{version}<")));
    let sources = succeed(Command::new("jar").arg("-tf").arg(file("-sources.jar")));
    assert!(text(&sources.stdout).contains("warpcheck/Gpu.java"));
    let mut java = Command::new("java");
    java.args(["-Dwarpcheck.device=emulator", "--add-modules", "warpcheck", "--module-path"]);
    let run = succeed(java.arg(file(".jar")).args(["-cp", &format!("{CLASSES}/examples"), "Bank"]));
    assert!(text(&run.stdout).starts_with("the accounts hold 100000;"));
}

#[test]
fn the_jvm_can_exit_during_a_first_launch() {
    let folder = tempfile::tempdir().unwrap();
    let mut java = Command::new("java");
    java.args(["-Dwarpcheck.device=emulator", "-Dwarpcheck.emulator.arch=90", "-cp"]);
    java.arg(format!("{}:{CLASSES}/suites", JAR.display())).arg("Impatient");
    let output = java.current_dir(&folder).output().unwrap();
    assert_eq!(output.status.code(), Some(7), "{}", text(&output.stdout));
}

#[test]
fn classes_that_were_compiled_apart_link_as_in_the_jvm() {
    let (sources, classes) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let compile = |text: &str| {
        fs::write(sources.path().join("Apart.java"), text).unwrap();
        javac(&JAR, sources.path(), classes.path(), "-Xlint:none");
    };
    compile(
        "class Middle { int field; int method() { return 0; } }
        class Low extends Middle { int hash() { return super.hashCode(); } }
        class Made { }
        class Twins { int twinA; long twinB; }
        interface Left { default int side() { return 1; } }
        interface Right { }
        class Both implements Left, Right { }
        public class Apart {
            static void refuses(warpcheck.IndexKernel kernel, String why) {
                var refusal = warpcheck.UnsupportedKernelException.class;
                String message = Check.fails(refusal, () -> warpcheck.Gpu.forEach(1, kernel)).getMessage();
                Check.that(message.contains(why), message);
            }
            public static void link() throws Exception {
                Check.agree(1, index -> new Low().hash());
                refuses(index -> new Middle().field++, \"Middle.field is static\");
                refuses(index -> new Middle().method(), \"Middle.method is static\");
                refuses(index -> new Twins().twinA++, \"two fields are named Twins.twinA\");
                refuses(index -> new Made(), \"Made is abstract\");
                refuses(index -> new Both().side(), \"conflicts with another default\");
            }
        }",
    );
    compile(
        "class Middle { static int field; static int method() { return 0; } public int hashCode() { return 7; } }
        abstract class Made { }
        interface Right { default int side() { return 2; } }",
    );
    let twins = classes.path().join("Twins.class");
    let mut bytes = fs::read(&twins).unwrap();
    let second = bytes.windows(5).position(|name| name == b"twinB").unwrap();
    bytes[second + 4] = b'A';
    fs::write(twins, bytes).unwrap();
    check_in(classes.path(), &["Apart"]);
}

#[test]
fn the_command_takes_any_path_and_passes_over_no_damaged_class() {
    LazyLock::force(&JAR);
    let folder = tempfile::Builder::new().prefix("é ").tempdir().unwrap();
    for class in ["Stencil.class", "Stencil$Smooth.class"] {
        fs::copy(format!("{CLASSES}/examples/{class}"), folder.path().join(class)).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpcheck"));
    let output = succeed(command.env("LC_ALL", "C").arg("java").arg(folder.path()));
    assert!(text(&output.stdout).contains("Stencil$Smooth: compiles"));
    fs::write(folder.path().join("Stencil$Smooth.class"), b"\xca\xfe").unwrap();
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(text(&output.stderr).contains("Stencil$Smooth.class cannot be loaded"));
}

#[cfg(feature = "kernels")]
#[test]
fn verify_holds_indexes_to_the_lengths_of_arrays() {
    let (_, output, errors) = warpcheck(&["verify", "suites", "--kernel", "Bounds", "--json"]);
    let report: serde_json::Value = serde_json::from_str(&output).expect(&errors);
    let kernels = report["kernels"].as_array().unwrap();
    for kernel in kernels {
        let [name, verdict] = ["name", "verdict"].map(|key| kernel[key].as_str().unwrap());
        let is_open = verdict == "holds" && kernel["not_checked"].to_string().contains("bounds");
        assert!(
            name.to_lowercase().ends_with(if is_open { "unchecked" } else { verdict }),
            "{kernel}"
        );
    }
    assert_eq!(kernels.len(), 14);
}
