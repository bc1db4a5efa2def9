//! `warpcheck explore`, as users run it.
#![cfg(feature = "explore")]

mod checks;
mod first_page;
mod outputs;
mod ranks;
mod signals;
mod specifications;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::{Value, json};

const PROGRAM: &str = env!("CARGO_BIN_EXE_warpcheck");

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/explore").join(name)
}

fn explore(model: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(PROGRAM);
    command.arg("explore").arg(model).args(arguments);
    command
}

/// The exit status, standard output and standard error.
fn parts(output: Output) -> (i32, String, String) {
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn run(model: &Path, arguments: &[&str]) -> (i32, String, String) {
    parts(explore(model, arguments).output().unwrap())
}

fn result(model: &Path, arguments: &[&str]) -> (i32, Value) {
    let (status, out, err) = parts(explore(model, arguments).arg("--json").output().unwrap());
    (status, serde_json::from_str(&out).unwrap_or_else(|_| panic!("{out}{err}")))
}

/// Independent counters of this size, in a state of several words.
fn counters(folder: &Path, count: u32, size: u32) -> PathBuf {
    let process = |number| {
        format!(
            "process P{number} {{ int n, a, b; state s; init s; trans s -> s {{ effect n = (n + 1) % {size}, a = n * 7919, b = n * 4099; }}; }}\n"
        )
    };
    let path = folder.join("counters.dve");
    fs::write(&path, (0..count).map(process).collect::<String>() + "system async;").unwrap();
    path
}

#[test]
fn the_examples_have_their_verdicts() {
    let monitor = example("dining/exclusive.aut");
    for (model, arguments, status) in [
        ("peterson.dve", &["--deadlock"][..], 0),
        ("peterson.dve", &["--invariant", "not P1.critical"], 1),
        ("peterson.dve", &["--ltl", "G (P0.waiting -> F P0.critical)"], 0),
        ("peterson.dve", &["--ltl", "GF P0.critical"], 1),
        ("peterson.dve", &["--ltl", "GF P0.critical", "--fair"], 0),
        ("insert.dve", &["--por"], 0),
        ("counter.dve", &[], 0),
        ("relay.slco", &["--no-deadlock", "--invariant", "last = 255 or last <= Send.number"], 0),
        ("relay.slco", &["--ltl", "F last = 2"], 1),
        ("dining/dining.exp", &["-d", "--por=stubborn"], 1),
        ("dining/dining.exp", &["--no-deadlock", "--monitor", monitor.to_str().unwrap()], 0),
        ("dining/diner.aut", &["--ltl", r#"GF "eat""#], 0),
    ] {
        let (found, out, err) = run(&example(model), arguments);
        assert_eq!(found, status, "{model} {arguments:?}\n{out}{err}");
    }
}

#[test]
fn json_has_the_counts_the_times_and_the_trace() {
    let (status, value) = result(&example("peterson.dve"), &["--device", "cpu"]);
    let summary = ["verdict", "states", "transitions", "levels", "device", "trace"]
        .map(|key| value[key].clone());
    assert_eq!((status, json!(summary)), (0, json!(["holds", 20, 34, 7, "cpu", []])));
    assert!(["total", "compile", "search"].iter().all(|key| value["seconds"][key].is_f64()));

    let (status, value) = result(&example("peterson.dve"), &["--invariant", "wants[1] == 0"]);
    let changes = json!([{"name": "wants[1]", "from": 0, "to": 1}, {"name": "P1", "from": "idle", "to": "yielding"}]);
    assert_eq!(
        (status, &value["trace"]),
        (1, &json!([{"label": "P1: idle -> yielding", "processes": ["P1"], "changes": changes}]))
    );
}

#[test]
fn of_several_models_an_error_outranks_a_violation() {
    let others = [example("missing.dve"), example("dining/dining.exp")];
    let (status, out, err) =
        parts(explore(&example("peterson.dve"), &["-d", "--json"]).args(others).output().unwrap());
    let verdict = |line| serde_json::from_str::<Value>(line).unwrap()["verdict"].clone();
    assert_eq!(
        (status, Value::from_iter(out.lines().map(verdict))),
        (2, json!(["holds", "error", "violated"]))
    );
    assert!(err.contains("cannot read") && err.contains("missing.dve"), "{err}");
}

#[test]
fn a_file_as_windows_saves_it_gives_the_same_result() {
    let folder = tempfile::tempdir().unwrap();
    let text = fs::read_to_string(example("peterson.dve"))
        .unwrap()
        .replace('\n', "\r\n")
        .replace("  ", "\t");
    let path = folder.path().join("with space.DVE");
    fs::write(&path, [b"\xef\xbb\xbf// caf\xe9\r\n", text.trim_end().as_bytes()].concat()).unwrap();
    assert_eq!(result(&path, &[]).1["states"], 20);
}

#[test]
fn without_a_card_gpu_is_an_error_and_auto_says_so_in_one_line() {
    let folder = tempfile::tempdir().unwrap();
    let model = counters(folder.path(), 4, 20);
    let run = |device| {
        parts(
            explore(&model, &["--device", device])
                .env("CUDA_VISIBLE_DEVICES", "")
                .output()
                .unwrap(),
        )
    };
    let (status, _, err) = run("gpu");
    assert!(status == 2 && err.starts_with("error: the GPU cannot be used: "), "{err}");
    let (status, _, err) = run("auto");
    // With a driver, so small a search may end before the card is found to be missing.
    let is_said = err.starts_with("note: using the CPU: ") && err.lines().count() == 1;
    assert!(
        status == 0 && (is_said || err.is_empty() && gpu::Device::check_driver().is_ok()),
        "{err}"
    );
}

#[test]
fn a_lasso_is_saved_drawn_and_replayed() {
    let folder = tempfile::tempdir().unwrap();
    let [saved, chart] = ["trace.json", "chart.html"]
        .map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    let (model, formula) = (example("peterson.dve"), ["--ltl", "GF P0.critical"]);
    let (_, searched) =
        result(&model, &[&formula[..], &["--save-trace", &saved, "--chart", &chart]].concat());
    let (status, replayed) = result(&model, &[&formula[..], &["--replay", &saved]].concat());
    assert_eq!(
        (status, &replayed["trace"], &replayed["reason"]),
        (1, &searched["trace"], &searched["reason"])
    );
    assert!(fs::read_to_string(chart).unwrap().contains("repeats for ever"));
    assert_eq!(run(&model, &["--replay", &saved]).0, 3);
    assert_eq!(run(&example("counter.dve"), &["--replay", &saved]).0, 2);
}

/// These files were written by the first release of each format, and must never be made again.
#[test]
fn stored_checkpoints_and_traces_still_open() {
    let (stored, folder) = (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/explore/stored"),
        tempfile::tempdir().unwrap(),
    );
    fs::copy(stored.join("version-1.checkpoint"), folder.path().join("system.checkpoint")).unwrap();
    let arguments =
        ["--checkpoint", folder.path().to_str().unwrap(), "--resume", "--device", "cpu", "--json"];
    let (status, out, err) = run(&stored.join("counters.dve"), &arguments);
    assert!(
        status == 0
            && err.contains("made without the check for deadlocks")
            && out.contains(r#""not_checked":["deadlock"]"#)
            && out.contains(r#""states":1296,"transitions":5184,"levels":21"#),
        "{out}{err}"
    );
    let trace = stored.join("version-1.trace.json");
    assert_eq!(
        run(
            &stored.join("counters.dve"),
            &["--ltl", "F P0->n == 5", "--replay", trace.to_str().unwrap()]
        )
        .0,
        1
    );
}

#[cfg(unix)]
#[test]
fn through_a_link_it_is_gpuexplore() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("GPUexplore");
    std::os::unix::fs::symlink(PROGRAM, &link).unwrap();
    // One process that goes from state 0 to state 1, and stops.
    fs::write(
        folder.path().join("stop.gpf"),
        "0\n1\n1\n15\n1\n0\n1\n2\n4\n1\n0\n1\n272\n1\n8\n1\n0\n0\n",
    )
    .unwrap();
    let run = |arguments: &str| {
        parts(
            Command::new(&link)
                .current_dir(folder.path())
                .args(arguments.split(' '))
                .output()
                .unwrap(),
        )
    };
    let (status, out, _) =
        run("stop -b 6144 -t 512 -k 10 -q 1000 -d --por --cycle-proviso --dump states");
    let lines: Vec<&str> = out.lines().collect();
    assert!(
        status == 0
            && lines[0].starts_with("Run time: ")
            && lines[1].starts_with("Exploration time "),
        "{out}"
    );
    assert_eq!(
        lines[2..],
        ["deadlock detected!", "nr. of states in hash table: 2", "Dumping state space to file..."]
    );
    assert_eq!(fs::read_to_string(folder.path().join("states")).unwrap().lines().count(), 3);
    assert!(run("stop -d -p").1.contains("safety property violation detected!"));
    assert!(!run("stop -v 2").1.contains("detected"));
    assert_eq!(run("stop --ltl true").0, 2);
}
