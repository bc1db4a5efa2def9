//! No output destroys data.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::checks::file;
use crate::{counters, run};

pub fn fifo(folder: &Path, name: &str) -> PathBuf {
    assert!(Command::new("mkfifo").arg(folder.join(name)).status().unwrap().success());
    folder.join(name)
}

#[test]
fn no_output_replaces_an_input() {
    let folder = tempfile::tempdir().unwrap();
    let lts = "des (0, 2, 3)\n(0, a, 2)\n(2, a, 1)\n";
    let [leaf, monitor] = ["leaf.aut", "monitor.aut"].map(|name| file(folder.path(), name, lts));
    let model = file(folder.path(), "m.exp", r#""leaf""#);
    for option in ["--save-trace", "--chart", "--dump", "--export"] {
        for input in [&leaf, &monitor, &model] {
            let before = fs::read(input).unwrap();
            let arguments =
                ["--monitor", monitor.to_str().unwrap(), option, input.to_str().unwrap()];
            assert_eq!(run(&model, &arguments).0, 2, "{option} {input:?}");
            assert_eq!(fs::read(input).unwrap(), before);
        }
    }
    let saved = folder.path().join("trace.json").to_str().unwrap().to_owned();
    assert_eq!(run(&model, &["-d", "--save-trace", &saved, "--chart", &saved]).0, 2);
    assert_eq!(run(&model, &["-d", "--save-trace", &saved]).0, 1);
    assert_eq!(run(&model, &["-d", "--replay", &saved, "--chart", &saved]).0, 2);
    assert_eq!(run(&model, &["-d", "--replay", &saved]).0, 1);
}

#[test]
fn a_fifo_gets_the_export_and_survives_a_failed_dump() {
    let folder = tempfile::tempdir().unwrap();
    let (model, pipe) = (counters(folder.path(), 3, 30), fifo(folder.path(), "out.aut"));
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| fs::read_to_string(&pipe).unwrap());
        assert_eq!(run(&model, &["--export", pipe.to_str().unwrap()]).0, 0);
        assert!(reader.join().unwrap().starts_with("des (0, 81000, 27000)\n"));
        scope.spawn(|| drop(fs::File::open(&pipe)));
        assert_eq!(run(&model, &["--dump", pipe.to_str().unwrap()]).0, 2);
    });
    assert!(fs::metadata(&pipe).unwrap().file_type().is_fifo());
}

#[test]
fn a_checkpoint_folder_serves_one_run_of_one_search() {
    let folder = tempfile::tempdir().unwrap();
    let (model, saves) = (counters(folder.path(), 3, 10), folder.path().join("saves"));
    let arguments = ["--checkpoint", saves.to_str().unwrap(), "--checkpoint-interval", "0"];
    assert_eq!(run(&model, &arguments).0, 0);
    let saved = fs::read(saves.join("system.checkpoint")).unwrap();
    let other = crate::example("peterson.dve");
    for (model, more, said) in [
        (&other, &[][..], "from another model"),
        (&other, &["--ltl", "G true"], "from another model"),
        (&model, &["--invariant", "true"], "for other checks"),
    ] {
        let (status, _, err) = run(model, &[&arguments, more].concat());
        assert!(status == 2 && err.contains(said), "{err}");
    }
    let lock = fs::File::open(saves.join("lock")).unwrap();
    lock.lock().unwrap();
    let (status, _, err) = run(&model, &arguments);
    assert!(status == 2 && err.contains("another run is using"), "{err}");
    assert_eq!(fs::read(saves.join("system.checkpoint")).unwrap(), saved);
}
