//! Harnesses: built and checked anywhere, and run where there is a card.

use std::time::Duration;

use gpu::{Arch, Device};
use litmus::fix::{Advice, fix};
use litmus::generate::{Cycle, Ordering, Placement, Sweep, generate};
use litmus::run::campaign::{Journal, table};
use litmus::run::{
    Budget, Card, Harness, Observation, Refusal, RunVerdict, Sample, allowed_outcomes,
};
use litmus::{Model, Scope, Space, Test};
use serde_json::json;

use crate::{named, read, test, under};

const HOPPER: Arch = Arch(90);
/// Between them, these have each kind of instruction that PTX 7.5's tests cannot run.
const MODERN: [&str; 10] = [
    "RAW-shared+cp.asyncW+bar+fence+wgmmaR",
    "ring+fence",
    "init+red.async",
    "exit+wait_group.read",
    "tear+exch.b128+global",
    "RAW-global+surfW+po+texR",
    "WAR-global+surfR+po+surfW",
    "WAR-shared0+wgmmaR+cluster.fenced+bulkW",
    "RAW-global+st+po+constR",
    "RAW-shared0+st+remote.restricted+ld",
];

/// Every placement and state space, then loops, barriers, atomics and guards, then copies and proxies.
fn assortment() -> Vec<Test> {
    let sweep = Sweep {
        placements: Placement::ALL.to_vec(),
        spaces: vec![Space::Global, Space::Shared],
        ..Sweep::single()
    };
    let ordered = Sweep {
        orderings: Ordering::ALL.to_vec(),
        scopes: vec![Scope::Cluster],
        ..Sweep::single()
    };
    let generated = [("SB", sweep), ("CoRW", ordered)]
        .map(|(name, sweep)| generate(&[Cycle::named(name).unwrap()], &sweep).unwrap());
    let mut tests: Vec<Test> = generated.iter().flatten().map(|test| read(&test.text)).collect();
    tests.push(read(include_str!("../../../../examples/litmus/spin-lock.litmus")));
    tests.push(test(
        &[
            "0: st.weak x, 1; bar.cta.arrive 1; st.relaxed.gpu f, 1",
            "0: L: ld.relaxed.gpu r1, f; beq r1, 0, L; bar.cta.sync 1; ld.weak r0, x",
        ],
        "forall 1:r0=1",
    ));
    tests.push(test(
        &[
            "0: atom.sub r0, x, 3; mul r1, r0, 5000000000; @r0 st.weak y, r1",
            "1: red.acq_rel.gpu.max x, 7; atom.cas r0, y, 0, -1",
        ],
        "locations [0:r1; 1:r0; x; y]",
    ));
    tests.extend(MODERN.map(crate::asynchronous::generated));
    tests
}

#[test]
fn harnesses_assemble_and_pass_the_check_of_their_machine_code() {
    for test in assortment() {
        let harness = Harness::build(&test, HOPPER).unwrap_or_else(|refusal| panic!("{refusal:?}"));
        assert!(harness.machine_code.iter().all(|thread| !thread.is_empty()), "{}", test.text());
    }
    for arch in [Arch::OLDEST, Arch(80), Arch(120)] {
        let harness = Harness::build(&named("IRIW"), arch).unwrap();
        assert_eq!(harness.machine_code.iter().map(Vec::len).collect::<Vec<_>>(), [1, 2, 1, 2]);
    }
}

#[test]
fn what_ptxas_merges_is_rebuilt() {
    let merged =
        test(&["0: st.cg x, 1", "1: ld.cg r0, x; ld.cg r1, x"], "exists 1:r0=1 /\\ 1:r1=0");
    let harness = Harness::build(&merged, HOPPER).unwrap();
    assert_eq!(harness.rebuilt, ["ptxas merged or removed `ld.cg r1, x` in P1"]);
    assert_eq!(harness.machine_code[1].len(), 2);
}

#[test]
fn what_cannot_run_is_named() {
    for (threads, arch, bad, message) in [
        (["0,gpu 0: st.weak x, 1", "0,gpu 1: st.weak x, 2"], HOPPER, true, "two GPUs"),
        (["0: fence.sc.cluster", "1: st.weak x, 2"], Arch(80), true, "no cluster scope"),
        (["0: fence.acquire.gpu", "1: st.weak x, 2"], Arch(80), true, "no `fence.acquire`"),
        (["0: st.shared x, 1", "0: st.global x, 2"], HOPPER, true, "but `x` is shared"),
        (["0: sust.weak x, 1", "0: st.weak x, 2"], HOPPER, false, "surface"),
        (
            ["0: bar.cta.sync 0; bar.cta.sync 1", "0: bar.cta.sync 1; bar.cta.sync 0"],
            HOPPER,
            false,
            "never completes",
        ),
        (
            ["0: bar.cta.sync 0; bar.cta.sync 0", "0: bar.cta.sync 0"],
            HOPPER,
            false,
            "never completes",
        ),
        (
            ["0: ld.weak r0, x; beq r0, 0, L; bar.cta.sync 0; L:", "0: bar.cta.sync 0"],
            HOPPER,
            false,
            "could hang",
        ),
    ] {
        match Harness::admits(&test(&threads, "exists true"), arch).unwrap_err() {
            Refusal::Bad(fault) => assert!(bad && fault.message().contains(message), "{fault}"),
            Refusal::Unsupported(fault) => {
                assert!(!bad && fault.message().contains(message), "{fault}")
            }
        }
    }
}

#[test]
fn a_forbidden_outcome_in_a_sample_is_a_violation() {
    let test = named("CoRR");
    for max_outcomes in [100, 1] {
        let options = litmus::check::Options { max_outcomes, ..under(Model::Ptx9) };
        let judge = |seen: &[[i64; 2]]| {
            let sample = Sample {
                histogram: seen.iter().map(|outcome| (outcome.to_vec(), 5)).collect(),
                ..Sample::default()
            };
            Observation::judge(&test, sample, &allowed_outcomes(&test, &options).unwrap(), &options)
                .unwrap()
        };
        let clean = judge(&[[0, 0], [1, 1]]);
        assert_eq!(
            (clean.verdict, clean.positive, clean.target_allowed),
            (RunVerdict::NotObserved, 0, Some(false))
        );
        assert!(max_outcomes == 1 || clean.unseen == [[0, 1]]);
        assert_eq!(
            (judge(&[[1, 0]]).verdict, judge(&[[1, 0]]).positive),
            (RunVerdict::Violated, 5)
        );
        assert_eq!(judge(&[[0, 9]]).verdict, RunVerdict::Violated);
    }
}

#[test]
fn outcomes_that_there_is_no_time_to_judge_are_undecided() {
    let (test, options) =
        (named("24.SB"), litmus::check::Options { timeout: Duration::ZERO, ..under(Model::Ptx9) });
    let outcome = |bits: i64| ((0..24).map(|bit| bits >> bit & 1).collect(), 1);
    let sample = Sample { histogram: (0..1 << 16).map(outcome).collect(), ..Sample::default() };
    let observation =
        Observation::judge(&test, sample, &allowed_outcomes(&test, &options).unwrap(), &options)
            .unwrap();
    assert_eq!(observation.verdict, RunVerdict::Unknown);
    assert!(observation.seen.iter().all(|seen| seen.allowed.is_none()));
}

#[test]
fn a_campaign_resumes_from_its_journal() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(Journal::FILE_NAME);
    let open = |settings: &str, fresh| Journal::open(&path, settings.to_owned(), fresh).unwrap();
    let result = json!({"file": "test", "verdict": "not-observed", "runs": 9, "target_allowed": true, "target_seen": 2, "histogram": [{"allowed": true}], "unseen": [{}]});
    std::fs::write(&path, "{\"version\": 1, \"key\": \"cut short").unwrap();
    open("card", false).record(&named("MP"), &result).unwrap();
    assert_eq!(open("card", false).earlier(&named("MP")).as_ref(), Some(&result));
    assert_eq!(open("card", false).earlier(&named("SB")), None);
    assert_eq!(open("other card", false).earlier(&named("MP")), None);
    assert_eq!(open("card", true).earlier(&named("MP")), None);
    let table = table(&[result, json!({"file": "bad", "verdict": "error"})]);
    assert!(
        table.contains("2 tests, 1 not run, 9 runs")
            && table.contains("allowed outcomes seen: 1 of 2"),
        "{table}"
    );
}

#[test]
fn a_journal_of_version_1_still_opens() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let line = r#"{"version":1,"key":"ad69dea2402cd9184ad99a735096ba6f","result":{"verdict":"not-observed","runs":9}}"#;
    std::fs::write(&file, line).unwrap();
    let journal = Journal::open(file.path(), "settings of PTX 9".to_owned(), false).unwrap();
    let journal = journal.with_results_of_ptx75("settings".to_owned());
    assert_eq!(journal.earlier(&read("PTX t {} P0; st.weak x, 1; exists x=1")).unwrap()["runs"], 9);
}

#[test]
fn the_card_obeys_the_model_and_a_fix_removes_its_weak_outcome() {
    let Some(device) = Device::for_test("the_card_obeys_the_model") else { return };
    let (card, options) = (Card::new(device).unwrap(), under(Model::Ptx9));
    let observe = |test: &Test, budget: &Budget| {
        let (harness, allowed) = (
            Harness::build(test, card.device.arch()).unwrap(),
            allowed_outcomes(test, &options).unwrap(),
        );
        let sample = card.sample(test, &harness, &allowed, budget, &|| false).unwrap();
        let observation = Observation::judge(test, sample, &allowed, &options).unwrap();
        assert_eq!(
            observation.verdict,
            RunVerdict::NotObserved,
            "{}",
            observation.log(test, &harness, &card)
        );
        assert_eq!(
            read(&observation.log(test, &harness, &card)).condition_text(),
            test.condition_text()
        );
        observation
    };
    let sized = Budget { time: None, instances: Some(1_234_567), seed: None };
    for test in assortment().iter().filter(|test| Harness::admits(test, card.device.arch()).is_ok())
    {
        let sample = observe(test, &sized).sample;
        assert_eq!(sample.runs() + sample.gave_up, 1_234_567);
    }
    let timed = Budget { time: Some(Duration::from_millis(200)), instances: None, seed: None };
    let Advice::Fix(fix) = fix(&named("MP"), &options).unwrap() else { panic!("MP has a fix") };
    assert!(observe(&named("MP"), &timed).positive > 0);
    assert_eq!(observe(&fix.test, &timed).positive, 0);
}
