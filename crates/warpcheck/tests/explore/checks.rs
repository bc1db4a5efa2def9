//! What is checked by default, and the checks that must not pass for want of running.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::{example, result, run};

pub fn file(folder: &Path, name: &str, text: &str) -> PathBuf {
    fs::write(folder.join(name), text).unwrap();
    folder.join(name)
}

#[test]
fn a_deadlock_is_a_violation_by_default_and_an_end_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name, text: &str| file(folder.path(), name, text);
    let dve = |more| {
        format!(
            "channel c; process P {{ state a, b; init a; trans a -> b {{}}{more}; }} system async;"
        )
    };
    let slco = |more| {
        format!(
            "model M {{ classes C {{ state machines S {{ initial a states b transitions a -> b {{ true }} {more} }} }} objects o: C() }}"
        )
    };
    let once = file("once.aut", "des (0, 1, 2)\n(0, a, 1)\n");
    file("twice.aut", "des (0, 2, 3)\n(0, a, 1)\n(1, a, 2)\n");
    for (model, by_default) in [
        (file("end.dve", &dve("")), 0),
        (file("guard.dve", &dve(", b -> a { guard 0; }")), 1),
        (file("unheard.dve", &dve(", b -> a { sync c!; }")), 1),
        (file("end.slco", &slco("")), 0),
        (file("guard.slco", &slco("b -> a { false }")), 1),
        (once.clone(), 0),
        (file("end.exp", r#""once" |[a]| "once""#), 0),
        (file("waits.exp", r#""once" |[a]| "twice""#), 1),
        (file("cut.exp", r#"cut a in "once" end cut"#), 1),
    ] {
        for (arguments, status) in [(&[][..], by_default), (&["-d"], 1), (&["--no-deadlock"], 0)] {
            let (found, out, err) = run(&model, arguments);
            assert_eq!(found, status, "{model:?} {arguments:?}\n{out}{err}");
        }
    }
    let monitor = file("monitor.aut", "des (0, 2, 3)\n(0, a, 2)\n(2, a, 1)\n");
    assert_eq!(run(&once, &["--monitor", monitor.to_str().unwrap()]).0, 0);
    let (status, value) = result(&example("dining/dining.exp"), &["--ltl", "G true"]);
    assert_eq!((status, &value["not_checked"]), (0, &json!(["deadlock"])));
    assert_eq!(result(&once, &[]).1["not_checked"], json!([]));
}

#[test]
fn a_check_that_would_not_run_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let system = "process P { state s; init s; trans s -> s { effect err[1] = 1; }; }";
    let never = |body| format!("process N {{ state q; init q; {body}; }}");
    let accepting = never("accept q; trans q -> q {}");
    for (more, end, arguments, said) in [
        (&accepting[..], "", &[][..], "not the property process"),
        (&accepting, "", &["--ltl", "G true"], "not the property process"),
        (&never("trans q -> q {}"), "property N", &[], "no accepting state"),
        (&never("accept q; trans q -> q { guard err; }"), "property N", &[], "is an array"),
        (&never("assert q: err == 0; trans q -> q {}"), "", &[], "is an array"),
        ("", "", &["--invariant", "err == 0"], "is an array"),
        ("", "", &["--ltl", "G (err == 0)"], "is an array"),
        ("byte n = 300;", "", &[], "300 does not fit `n`"),
        ("const byte n = -1;", "", &[], "-1 does not fit `n`"),
        ("int n[2] = {0, 40000};", "", &["--overflow", "error"], "40000 does not fit `n`"),
    ] {
        let text = format!("byte err[2]; {more} {system} system async {end};");
        let (status, out, err) = run(&file(folder.path(), "m.dve", &text), arguments);
        assert!(status == 2 && err.contains(said), "{text}\n{out}{err}");
    }
}

#[test]
fn a_long_chain_of_synchronisations_is_one_step() {
    let folder = tempfile::tempdir().unwrap();
    file(folder.path(), "a.aut", "des (0, 1, 2)\n(0, a, 1)\n");
    let chain = file(folder.path(), "chain.exp", &["\"a\""; 4000].join(" |[a]| "));
    let (status, value) = result(&chain, &["--device", "cpu"]);
    assert_eq!((status, &value["states"]), (0, &json!(2)));
}

#[test]
fn the_timeout_holds_while_a_model_is_read_and_the_next_is_still_checked() {
    let folder = tempfile::tempdir().unwrap();
    let (endless, next) = (crate::outputs::fifo(folder.path(), "m.dve"), example("peterson.dve"));
    let (status, out, _) = run(&endless, &[next.to_str().unwrap(), "--timeout", "2"]);
    assert!(
        status == 3 && out.contains("unknown: out of time") && out.contains(": holds"),
        "{out}"
    );
}
