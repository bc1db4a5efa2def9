//! TLA+ specifications on the command line.

use std::fs;

use serde_json::{Value, json};

use crate::{example, result, run};

#[test]
fn the_example_holds_with_its_properties_named() {
    for method in ["evaluated", "compiled"] {
        let (status, value) =
            result(&example("tla/Lease.tla"), &["--method", method, "--device", "cpu"]);
        let answers = json!([{"name": "InOrder", "answer": true}, {"name": "NewestIsWritten", "answer": true}]);
        assert_eq!(
            (status, &value["properties"], &value["compiled"]),
            (0, &answers, &json!(method == "compiled"))
        );
        assert_eq!(value["states"], 3988);
    }
}

#[test]
fn a_trace_is_printed_saved_drawn_and_replayed() {
    let folder = tempfile::tempdir().unwrap();
    let [saved, itf, chart] = ["t.json", "t.itf.json", "t.html"]
        .map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    let unfenced = |more: &[&str]| {
        run(&example("tla/Lease.tla"), &[&["--const", "Fenced=FALSE"], more].concat())
    };
    let (status, out, _) = unfenced(&["--save-trace", &saved, "--chart", &chart]);
    assert!(
        status == 1
            && out.contains("1. Acquire(c1) at Lease.tla:18")
            && out.contains("token[c1]: 0 -> 1"),
        "{out}"
    );
    assert!(fs::read_to_string(chart).unwrap().contains("Acquire(c1)"));
    assert_eq!(unfenced(&["--replay", &saved]).0, 1);
    assert_eq!(run(&example("tla/Lease.tla"), &["--replay", &saved]).0, 2);
    unfenced(&["--save-trace", &itf]);
    let itf: Value = serde_json::from_str(&fs::read_to_string(itf).unwrap()).unwrap();
    assert_eq!(itf["states"][7]["log"], json!([{"#bigint": "2"}, {"#bigint": "1"}]));
}

#[test]
fn an_option_that_would_have_no_effect_is_refused() {
    for (model, arguments) in [
        ("tla/Lease.tla", &["--ltl", "G true"][..]),
        ("tla/Lease.tla", &["--const", "Fence=FALSE"]),
        ("tla/Lease.tla", &["--invariant", "Missing"]),
        ("peterson.dve", &["--const", "N=1"]),
    ] {
        assert_eq!(run(&example(model), arguments).0, 2, "{arguments:?}");
    }
}
