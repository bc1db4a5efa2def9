//! Searches that are stopped from outside.
#![cfg(unix)]

use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::Duration;

use crate::{counters, explore, parts, result};

fn signal(child: &Child, number: i32) {
    // SAFETY: the child has not been waited for, so the id is still its own.
    assert_eq!(unsafe { libc::kill(child.id() as i32, number) }, 0);
}

#[test]
fn a_signal_gives_unknown_with_the_counts_so_far_and_a_checkpoint() {
    for number in [libc::SIGINT, libc::SIGTERM] {
        let folder = tempfile::tempdir().unwrap();
        let (model, saves) = (counters(folder.path(), 8, 30), folder.path().join("saves"));
        let mut command = explore(
            &model,
            &[
                "--device",
                "cpu",
                "--json",
                "--checkpoint",
                saves.to_str().unwrap(),
                "--checkpoint-interval",
                "0",
            ],
        );
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        while !saves.join("system.checkpoint").exists() && child.try_wait().unwrap().is_none() {
            sleep(Duration::from_millis(5));
        }
        signal(&child, number);
        let (status, out, err) = parts(child.wait_with_output().unwrap());
        assert!(
            status == 3
                && out.starts_with(r#"{"verdict":"unknown","reason":"interrupted","states":"#),
            "{out}"
        );
        assert!(
            err.contains("go on with --resume") && saves.join("system.checkpoint").exists(),
            "{err}"
        );
    }
}

#[test]
fn a_search_that_is_killed_at_random_moments_resumes_to_the_exact_count() {
    use rand::prelude::*;
    let (folder, mut random) = (tempfile::tempdir().unwrap(), SmallRng::seed_from_u64(6));
    let model = counters(folder.path(), 4, 24);
    for round in 0..10 {
        let saves = folder.path().join(format!("saves-{round}"));
        let arguments = [
            "--device",
            "cpu",
            "--checkpoint",
            saves.to_str().unwrap(),
            "--resume",
            "--checkpoint-interval",
            "0.005",
        ];
        for _ in 0..5 {
            let mut child = explore(&model, &arguments)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            sleep(Duration::from_millis(random.random_range(5..120)));
            signal(&child, libc::SIGKILL);
            child.wait().unwrap();
        }
        let (status, value) = result(&model, &arguments[..5]);
        assert_eq!(
            (status, &value["states"], &value["transitions"]),
            (0, &24u64.pow(4).into(), &(4 * 24u64.pow(4)).into())
        );
    }
}
