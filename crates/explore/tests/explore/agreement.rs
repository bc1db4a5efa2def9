//! On seeded random models every engine and every reduction agrees with the interpreter.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread;

use explore::{Device, Options, Reduction};
use model::Model;

use report::{Source, Verdict};

use crate::large::on_ranks;
use crate::oracle::{self, Expected};
use crate::random::Generator;
use crate::{check, dve, on, on_each_engine};

const REDUCTIONS: [Reduction; 3] = [Reduction::Ample, Reduction::Cluster, Reduction::Stubborn];

/// Counts the cases that came out each way, so that no test passes by trying nothing.
#[derive(Default, Debug)]
struct Tally {
    holds: AtomicUsize,
    violated: AtomicUsize,
    reduced: AtomicUsize,
}

/// `WARPCHECK_SEEDS` multiplies the number of cases. Each takes NVRTC a second, so the GPU gets fewer.
fn for_seeds(device: Device, cases: u64, test: impl Fn(u64, &Tally) + Sync) -> Tally {
    let factor: u64 = std::env::var("WARPCHECK_SEEDS").map_or(1, |factor| factor.parse().unwrap());
    let tally = Tally::default();
    let (cases, next) =
        (cases * factor / if device == Device::Gpu { 5 } else { 1 }, AtomicU64::new(0));
    let work = || {
        (0..)
            .map(|_| next.fetch_add(1, Relaxed))
            .take_while(|&seed| seed < cases)
            .for_each(|seed| test(seed, &tally))
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(work))
    });
    assert!(tally.holds.load(Relaxed) > 2 && tally.violated.load(Relaxed) > 2, "{tally:?}");
    tally
}

fn compare(model: &Model, options: &Options, case: &str, tally: &Tally) {
    let Some(expected) = oracle::search(model, options.deadlock, 6000) else { return };
    // Ranks skip the quick first search, so they reach the guessed layouts and the optimised code.
    let outcome = match options.threads {
        Some(1) => on_ranks(model, &[options.clone(), options.clone()]).swap_remove(0),
        _ => check(model, options),
    };
    let context = format!("{case}\n{:?} {options:?}\n{outcome:?}", model.additions);
    let holds = matches!(expected, Expected::Holds(_));
    assert_eq!(
        outcome.verdict,
        if holds { Verdict::Holds } else { Verdict::Violated },
        "{context}"
    );
    match (expected, outcome.reduction) {
        (Expected::Holds(counts), None) => assert_eq!(outcome.counts, counts, "{context}"),
        (Expected::Holds(counts), Some(_)) => {
            _ = tally.reduced.fetch_add((outcome.counts.states < counts.states).into(), Relaxed)
        }
        (Expected::Violation(steps), None) => {
            assert_eq!(outcome.trace.unwrap().steps.len(), steps, "{context}")
        }
        _ => {}
    }
    if holds { &tally.holds } else { &tally.violated }.fetch_add(1, Relaxed);
}

/// A model with a random choice of safety checks.
fn safety_case(seed: u64, device: Device) -> (Model, Options, String) {
    let mut generator = Generator::new(seed);
    let text = generator.model();
    let mut model = dve(&text);
    model.overflow_is_fault = seed.is_multiple_of(7);
    if seed % 3 == 1 {
        let [a, b, c] = [(); 3].map(|()| generator.observation());
        model.add_invariant(&Source::new("invariant", format!("!({a} && {b} && {c})"))).unwrap();
    }
    let threads = Some(if seed.is_multiple_of(2) && device == Device::Cpu { 1 } else { 2 });
    let kinds = [explore::Deadlock::Any, explore::Deadlock::UnlessEnded];
    let deadlock = if seed % 3 == 2 { kinds[seed as usize % 2] } else { Default::default() };
    (model, Options { deadlock, threads, ..on(device) }, text)
}

/// A model that cannot fault, with a random formula.
fn liveness_case(seed: u64) -> Option<(Model, String)> {
    let mut generator = Generator::new(seed);
    let text = generator.model();
    let mut model = dve(&text);
    let Expected::Holds(_) = oracle::search(&model, explore::Deadlock::Unchecked, 3000)? else {
        return None;
    };
    model.add_ltl(&Source::new("formula", generator.formula(2))).unwrap();
    Some((model, text))
}

#[test]
fn counts_verdicts_and_shortest_traces() {
    on_each_engine("counts_verdicts_and_shortest_traces", |device| {
        for_seeds(device, 300, |seed, tally| {
            let (model, options, text) = safety_case(seed, device);
            compare(&model, &options, &text, tally);
        });
    });
}

#[test]
fn accepting_cycles() {
    on_each_engine("accepting_cycles", |device| {
        for_seeds(device, 200, |seed, tally| {
            let Some((mut model, text)) = liveness_case(seed) else { return };
            if seed % 3 == 0 {
                model.assume_weak_fairness().unwrap();
            }
            compare(&model, &on(device), &text, tally);
        });
    });
}

#[test]
fn reductions_keep_safety_verdicts() {
    on_each_engine("reductions_keep_safety_verdicts", |device| {
        let tally = for_seeds(device, 300, |seed, tally| {
            let (model, options, text) = safety_case(seed / 3 + 1000, device);
            compare(
                &model,
                &Options { reductions: vec![REDUCTIONS[seed as usize % 3]], ..options },
                &text,
                tally,
            );
        });
        assert!(tally.reduced.load(Relaxed) > 2, "{tally:?}");
    });
}

#[test]
fn reductions_keep_liveness_verdicts() {
    on_each_engine("reductions_keep_liveness_verdicts", |device| {
        let tally = for_seeds(device, 240, |seed, tally| {
            let Some((model, text)) = liveness_case(seed / 3 + 2000) else { return };
            compare(
                &model,
                &Options { reductions: vec![REDUCTIONS[seed as usize % 3]], ..on(device) },
                &text,
                tally,
            );
        });
        assert!(device == Device::Gpu || tally.reduced.load(Relaxed) > 0, "{tally:?}");
    });
}

#[test]
fn the_generated_cuda_compiles_without_a_card() {
    let cases = (0..)
        .filter_map(liveness_case)
        .take(2)
        .map(|(model, _)| model)
        .chain((1..4).map(|seed| safety_case(seed, Device::Gpu).0));
    for (model, kind) in cases.zip(REDUCTIONS.into_iter().rev().cycle()) {
        let options = Options { reductions: vec![kind], ..Options::default() };
        let images = explore::compile_for_gpu(&model, &options, gpu::Arch::OLDEST)
            .unwrap_or_else(|error| panic!("{error}"));
        assert!(images[0].starts_with(b"\x7fELF"));
    }
}
