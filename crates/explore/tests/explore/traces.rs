//! What a violation says, and what is made of it.

use std::io::Cursor;

use explore::{Device, Graph, Options, Trace};
use model::{Model, ReadOptions};
use report::{Source, Verdict};

use crate::{check, dve, on};

fn violation(model: &Model) -> Trace {
    check(model, &on(Device::Cpu)).trace.unwrap()
}

fn counting(effect: &str) -> Model {
    dve(&format!(
        "byte i, a[2]; process P {{ state s; init s; trans s -> s {{ effect {effect}; }}; }} system async;"
    ))
}

#[test]
fn faults_are_named_with_the_step_that_has_them() {
    let trace = violation(&counting("a[i] = 1, i = i + 1"));
    assert_eq!(
        trace.reason,
        "index 2 is outside `a`, which has 2 elements, in the next step, `P: s -> s`"
    );
    assert_eq!(
        trace.to_string(),
        "initially i = 0, a = [0, 0], P = s\n 1. P: s -> s  i: 0 -> 1, a[0]: 0 -> 1\n 2. P: s -> s  i: 1 -> 2, a[1]: 0 -> 1"
    );
    assert!(violation(&counting("i = i + 1 + 0 / (3 - i)")).reason.starts_with("division by zero"));
}

#[test]
fn stores_wrap_unless_overflow_is_a_fault() {
    let mut model = counting("i = i + 100");
    assert_eq!(check(&model, &on(Device::Cpu)).counts.states, 64);
    model.overflow_is_fault = true;
    assert!(violation(&model).reason.starts_with("300 overflows `i`, which holds 0 to 255"));
}

#[test]
fn an_observer_that_gets_stuck_hides_no_fault() {
    let mut model = counting("a[i] = 1, i = i + 1");
    model.add_ltl(&Source::new("formula", "i == 0")).unwrap();
    assert!(violation(&model).reason.starts_with("index 2"));
}

#[test]
fn fairness_rules_out_starving_an_enabled_process() {
    let mut model = dve(
        "process Busy { state s; init s; trans s -> s {}; } process Slow { state a, b; init a; trans a -> b {}; } system async;",
    );
    model.add_ltl(&Source::new("formula", "F Slow.b")).unwrap();
    let trace = violation(&model);
    assert!(
        trace.cycle_start.is_some() && trace.steps.iter().all(|step| step.processes == ["Busy"])
    );
    model.assume_weak_fairness().unwrap();
    assert_eq!(check(&model, &on(Device::Cpu)).verdict, Verdict::Holds);
    assert_eq!(trace.replay(&model, explore::Deadlock::Unchecked), Ok(None));
}

#[test]
fn formulas_over_actions_see_the_step_that_is_taken() {
    let system = dve(
        "channel ask, reply; process C { state a, b; init a; trans a -> b { sync ask!; }, b -> a { sync reply?; }; }
         process S { state a, b; init a; trans a -> b { sync ask?; }, b -> a { sync reply!; }; } system async;",
    );
    for (formula, holds) in
        [(r#""ask""#, true), (r#"G ("ask" -> C.a && X "reply")"#, true), (r#"F G !"ask""#, false)]
    {
        let mut model = system.clone();
        model.add_ltl(&Source::new("formula", formula)).unwrap();
        assert_eq!(check(&model, &on(Device::Cpu)).verdict == Verdict::Holds, holds, "{formula}");
    }
}

#[test]
fn a_saved_trace_replays_only_on_a_model_that_can_take_it() {
    let (model, folder) = (counting("a[i] = 1, i = i + 1"), tempfile::tempdir().unwrap());
    let (trace, path) = (violation(&model), folder.path().join("trace.json"));
    std::fs::write(&path, trace.to_json()).unwrap();
    let saved = Trace::read(&path).unwrap();
    assert_eq!(saved.replay(&model, explore::Deadlock::Unchecked), Ok(Some(trace.reason)));
    assert_eq!(
        saved.replay(&counting("a[0] = 1, i = i + 1"), explore::Deadlock::Unchecked),
        Err("the model cannot take step 2, `P: s -> s`".into())
    );
}

#[test]
fn labels_stay_text_and_an_export_reads_back() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.aut");
    std::fs::write(
        &path,
        "des (0, 3, 3)\n(0, \"<script>a&b</script>\", 1)\n(1, x\\\", 2)\n(0, tau, 0)\n",
    )
    .unwrap();
    let model = Model::read(&path, &ReadOptions::default()).unwrap();
    let page = check(&model, &Options { deadlock: explore::Deadlock::Any, ..on(Device::Cpu) })
        .trace
        .unwrap()
        .to_html("<title>");
    assert!(
        page.contains("&lt;script&gt;a&amp;b")
            && !page.contains("<script")
            && page.matches("<title>").count() == 1
    );
    let exported = |graph| {
        let mut out = Cursor::new(Vec::new());
        explore::export(&model, &Options::default(), graph, &mut out, &()).unwrap();
        String::from_utf8(out.into_inner()).unwrap()
    };
    assert!(exported(Graph::Dot).contains(r#"1 -> 2 [label="x\\\""];"#));
    std::fs::write(&path, exported(Graph::Aut)).unwrap();
    let again = Model::read(&path, &ReadOptions::default()).unwrap();
    assert_eq!(check(&again, &on(Device::Cpu)).counts, check(&model, &on(Device::Cpu)).counts);
}

#[test]
fn large_leaves_with_many_outcomes_agree_with_the_interpreter() {
    use rand::prelude::*;
    let (folder, mut random) = (tempfile::tempdir().unwrap(), SmallRng::seed_from_u64(3));
    // The second size of leaf is searched by label, where the first has a table for each.
    for (used, declared) in [(40, 40), (40, 2_000_000)] {
        for leaf in ["a", "b"] {
            let mut edge = || {
                format!(
                    "({}, {}, {})\n",
                    random.random_range(0..used),
                    ["i", "p", "q", "r"].choose(&mut random).unwrap(),
                    random.random_range(0..used)
                )
            };
            let edges: String = (0..1200).map(|_| edge()).collect();
            std::fs::write(
                folder.path().join(format!("{leaf}.aut")),
                format!("des (7, 1200, {declared})\n{edges}"),
            )
            .unwrap();
        }
        let path = folder.path().join("both.exp");
        std::fs::write(&path, r#""a.aut" |[p, q, r]| "b.aut""#).unwrap();
        let model = Model::read(&path, &ReadOptions::default()).unwrap();
        let Some(crate::oracle::Expected::Holds(counts)) =
            crate::oracle::search(&model, explore::Deadlock::Unchecked, 2000)
        else {
            panic!()
        };
        crate::on_each_engine("large_leaves", |device| {
            assert_eq!(check(&model, &on(device)).counts, counts)
        });
    }
}
