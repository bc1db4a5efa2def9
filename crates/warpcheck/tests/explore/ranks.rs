//! Searches under `mpirun`, over shared memory on this machine.

use std::path::Path;
use std::process::Command;

use crate::{PROGRAM, counters, parts};

fn launcher() -> Command {
    let mut command = Command::new("mpirun");
    command.args([
        "--allow-run-as-root",
        "--oversubscribe",
        "--bind-to",
        "none",
        "--timeout",
        "120",
    ]);
    command.args([
        "--mca",
        "pml",
        "ob1",
        "--mca",
        "btl",
        "self,vader",
        "--mca",
        "oob_tcp_if_include",
        "lo",
    ]);
    command
}

/// Each group is a number of ranks and their arguments.
fn mpirun(groups: &[(u32, &Path, &[&str])]) -> (i32, String, String) {
    let mut command = launcher();
    for (group, (ranks, model, arguments)) in groups.iter().enumerate() {
        command.args((group > 0).then_some(":")).args([
            "-n",
            &ranks.to_string(),
            PROGRAM,
            "explore",
        ]);
        command.arg(model).args(["--device", "cpu", "--threads", "1", "--json"]).args(*arguments);
    }
    parts(command.output().expect("mpirun is installed"))
}

#[cfg(not(feature = "mpi"))]
#[test]
fn a_build_without_mpi_refuses_to_search_once_for_each_rank() {
    let folder = tempfile::tempdir().unwrap();
    let (status, out, err) = mpirun(&[(2, &counters(folder.path(), 2, 2), &[])]);
    assert!(status == 2 && out.is_empty() && err.contains("this build has no MPI"), "{err}");
}

#[cfg(feature = "mpi")]
#[test]
fn any_number_of_ranks_gives_the_same_counts_and_traces() {
    let folder = tempfile::tempdir().unwrap();
    let model = counters(folder.path(), 4, 15);
    for ranks in [1, 2, 3, 8] {
        let (status, out, err) = mpirun(&[(ranks, &model, &["--deadlock"])]);
        let expected =
            r#"{"verdict":"holds","reason":null,"states":50625,"transitions":202500,"levels":57,"#;
        assert!(status == 0 && out.starts_with(expected) && out.lines().count() == 1, "{out}{err}");
        for (model, arguments, steps) in [
            (&model, &["--invariant", "P0->n + P3->n < 19"][..], 19),
            (&crate::example("dining/dining.exp"), &["-d"], 2),
        ] {
            let (status, out, _) = mpirun(&[(ranks, model, arguments)]);
            let value: serde_json::Value = serde_json::from_str(&out).unwrap();
            assert_eq!((status, value["trace"].as_array().unwrap().len()), (1, steps));
        }
    }
}

#[cfg(feature = "mpi")]
#[test]
fn ranks_resume_a_stored_checkpoint_and_write_one_for_others() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/explore/stored");
    let (folder, model) = (tempfile::tempdir().unwrap(), stored.join("counters.dve"));
    let (saves, old) =
        (folder.path().join("system.checkpoint"), stored.join("version-1.checkpoint"));
    std::fs::copy(&old, &saves).unwrap();
    let resuming = |folder| ["--checkpoint", folder, "--checkpoint-interval", "0", "--resume"];
    let arguments = resuming(folder.path().to_str().unwrap());
    for ranks in [3, 2] {
        let (status, out, err) = mpirun(&[(ranks, &model, &arguments)]);
        let counts = r#""states":1296,"transitions":5184,"levels":21"#;
        assert!(status == 0 && out.contains(counts), "{out}{err}");
        assert_ne!(std::fs::read(&saves).unwrap(), std::fs::read(&old).unwrap());
    }
    let elsewhere = tempfile::tempdir().unwrap();
    let apart = resuming(elsewhere.path().to_str().unwrap());
    let (status, _, err) = mpirun(&[(1, &model, &arguments), (1, &model, &apart)]);
    assert!(status == 2 && err.contains("do not see the same checkpoint"), "{err}");
}

#[cfg(feature = "mpi")]
#[test]
fn a_rank_that_fails_or_differs_never_leaves_holds() {
    let folder = tempfile::tempdir().unwrap();
    let (model, missing) = (counters(folder.path(), 4, 15), folder.path().join("missing.dve"));
    for (other, arguments, message) in [
        (&missing, &[][..], "cannot read"),
        (&model, &["--deadlock"], "the ranks differ"),
        (&model, &["--ltl", "true"], "liveness does not work across ranks"),
    ] {
        let (status, out, err) = mpirun(&[(1, &model, &[]), (1, other, arguments)]);
        assert!(status == 2 && out.is_empty() && err.contains(message), "{out}{err}");
    }
}

#[cfg(feature = "mpi")]
#[test]
fn a_rank_that_is_killed_ends_the_job() {
    let folder = tempfile::tempdir().unwrap();
    let model = counters(folder.path(), 8, 30);
    let script = r#"[ "$OMPI_COMM_WORLD_RANK" = 1 ] && set -- timeout -s KILL 1 "$@"; exec "$@""#;
    let mut command = launcher();
    command
        .args(["-n", "2", "sh", "-c", script, "sh", PROGRAM, "explore", "--device", "cpu"])
        .arg(model);
    let (status, out, _) = parts(command.output().unwrap());
    assert!(status != 0 && !out.contains("holds"), "{out}");
}

#[cfg(not(feature = "mpi"))]
#[test]
fn ranks_that_slurm_starts_are_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(PROGRAM);
    command.arg("explore").arg(counters(folder.path(), 2, 2)).env("SLURM_STEP_NUM_TASKS", "2");
    assert_eq!(parts(command.output().unwrap()).0, 0);
    assert!(parts(command.env("PMIX_RANK", "0").output().unwrap()).2.contains("has no MPI"));
}

#[cfg(feature = "mpi")]
#[test]
fn an_mpi_without_threads_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (source, library) = (folder.path().join("single.c"), folder.path().join("single.so"));
    let single = "#include <mpi.h>
        int MPI_Init_thread(int *count, char ***words, int wanted, int *given) {
            return PMPI_Init_thread(count, words, MPI_THREAD_SINGLE, given);
        }";
    std::fs::write(&source, single).unwrap();
    let mut compile = Command::new("mpicc");
    assert!(
        compile
            .args(["-shared", "-fPIC", "-o"])
            .args([&library, &source])
            .status()
            .unwrap()
            .success()
    );
    let mut command = launcher();
    command.args([
        "-x",
        &format!("LD_PRELOAD={}", library.display()),
        "-n",
        "2",
        PROGRAM,
        "explore",
    ]);
    let (status, out, err) = parts(command.arg(counters(folder.path(), 2, 2)).output().unwrap());
    assert!(status == 2 && out.is_empty() && err.contains("without support for threads"), "{err}");
}
