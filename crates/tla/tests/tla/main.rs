//! Specifications as text, checked by the evaluator and by compiled code.

mod checks;
mod language;
mod random;

use std::fs;

use explore::{Device, Options};
use report::Verdict;
use tla::{Method, ReadOptions, Report, Spec};

/// Runs on a stack that is deep enough.
fn deep<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(tla::STACK_BYTES);
        thread.spawn_scoped(scope, work).unwrap().join().unwrap()
    })
}

/// Each module is a name and its units. The first is the root.
fn read(modules: &[(&str, &str)], config: &str) -> Result<Spec, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, units) in modules {
        let text = format!("---- MODULE {name} ----\n{units}\n====\n");
        fs::write(folder.path().join(format!("{name}.tla")), text).unwrap();
    }
    let root = folder.path().join(format!("{}.tla", modules[0].0));
    fs::write(root.with_extension("cfg"), config).unwrap();
    deep(|| Spec::read(&root, &ReadOptions::default())).map_err(|error| error.to_string())
}

fn check(spec: &Spec, method: Method, device: Device) -> Report {
    let options = Options { device, threads: Some(2), ..Options::default() };
    deep(|| spec.check(&options, method, &())).unwrap()
}

/// The evaluator's report, and whether the engines, which must agree with it, ran compiled code.
fn agreed(spec: &Spec, text: &str) -> (Report, bool) {
    let expected = check(spec, Method::Evaluated, Device::Cpu);
    let has_gpu = gpu::Device::check_driver().is_ok();
    let mut is_compiled = true;
    for device in [Device::Cpu].into_iter().chain(has_gpu.then_some(Device::Gpu)) {
        let found = check(spec, Method::Compiled, device);
        let summary = |report: &Report| {
            let holds = report.outcome.verdict == Verdict::Holds;
            let counts =
                holds.then_some((report.outcome.counts.states, report.never_enabled.clone()));
            (report.outcome.verdict, counts)
        };
        assert_eq!(
            summary(&found),
            summary(&expected),
            "{:?} {:?}\n{text}",
            found.outcome.reason,
            expected.outcome.reason
        );
        if let Some(witness) = &found.witness {
            assert!(
                deep(|| spec.replay(&witness.trace)).unwrap().is_some(),
                "{}\n{text}",
                witness.trace
            );
        }
        is_compiled &= found.is_compiled;
    }
    (expected, is_compiled)
}

fn verdict(units: &str, config: &str) -> Report {
    let units = format!("EXTENDS Integers, Sequences, FiniteSets, TLC\n{units}");
    agreed(&read(&[("M", &units)], config).unwrap(), &units).0
}

#[track_caller]
fn assert_says(report: &Report, verdict: Verdict, reason: &str) {
    let said = report.outcome.reason.clone().unwrap_or_default();
    assert!(
        report.outcome.verdict == verdict && said.contains(reason),
        "{:?}: {said}",
        report.outcome.verdict
    );
}
