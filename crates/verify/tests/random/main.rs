//! Random kernels, verified with the search for faults off, and run natively by an oracle.
//!
//! `WARPCHECK_SEEDS=FROM..TO` runs more batches.

mod generator;
mod oracle;
#[path = "../../../kernel/tests/support/mod.rs"]
mod support;

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use generator::{EDGES, Generated};
use kernel::Program;
use oracle::{Body, CHECKS, Fault, Run, WRITTEN};
use rand::prelude::*;
use report::Verdict;
use rustc_hash::FxHashMap;
use verify::{Compiler, Engines, Instance, KernelReport, Options};

const KERNELS: usize = 250;

const NONE: Engines =
    Engines { two_threads: false, simulation: false, census: false, signals: false, replay: false };

/// Each engine alone. Signals only give lemmas, which two threads must use.
const ALONE: [Engines; 4] = [
    Engines { two_threads: true, ..NONE },
    Engines { simulation: true, ..NONE },
    Engines { census: true, ..NONE },
    Engines { two_threads: true, signals: true, ..NONE },
];

/// A fault on any of some inputs, and another than an unwritten read if there is one.
/// The first run only settles the pinned values.
fn find_fault(
    kernel: &Generated,
    body: Body,
    threads: u32,
    pins: &mut FxHashMap<i64, i64>,
) -> Option<([i32; 2], Fault)> {
    let (size, target) = (threads as usize, kernel.target.1);
    _ = Run::new(kernel, pins, size, target, 1).finish(body);
    kernel.pins.clone().for_each(|pin| _ = pins.entry(pin as i64).or_default());
    let mut random = StdRng::seed_from_u64(0);
    let others = EDGES[2..].iter().map(|&n| [n, *EDGES.choose(&mut random).unwrap()]);
    let fills = [1, 0, 0x5bd1_e995].into_iter().cycle();
    let faults = [target].into_iter().chain(others).zip(fills).filter_map(|(inputs, fill)| {
        Some((inputs, Run::new(kernel, pins, size, inputs, fill).finish(body).err()?))
    });
    faults.min_by_key(|fault| fault.1.claim == WRITTEN)
}

/// Whether the obligation that a fault breaks is not proved, or one that its proof rests on is open.
fn admits(report: &KernelReport, engines: Engines, fault: &Fault) -> bool {
    let is_safety = |claim: &str| claim == WRITTEN || CHECKS.contains(&claim);
    let mut open = (report.obligations.iter())
        .filter(|row| row.discharged_by.iter().all(|rule| rule.starts_with("not-checked")));
    open.any(|row| {
        let lines: Vec<u32> = row.locations.iter().map(|location| location.line).collect();
        let is_premise = !is_safety(&row.claim)
            && (row.array.is_none() && engines.two_threads || is_safety(fault.claim));
        is_premise
            || (row.claim == fault.claim && row.array.as_deref() == fault.array)
                && fault.lines.iter().all(|line| lines.contains(line))
    })
}

/// Checks one batch, and returns how many kernels hold, how many are faulty, and what is wrong.
fn check_batch(seed: u64) -> (usize, usize, Vec<String>) {
    let (folder, threads) = (tempfile::tempdir().unwrap(), [8, 4, 64, 8, 6][seed as usize % 5]);
    let headers = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/random");
    let mut kernels: Vec<Generated> = Vec::new();
    for number in 0..KERNELS {
        let (seed, pin) = (seed << 16 | number as u64, kernels.last().map_or(0, |k| k.pins.end));
        kernels.push(generator::kernel(&format!("k{number}"), seed, threads, pin));
    }
    let [source, library, pinned] =
        ["kernels.cu", "kernels.so", "pinned.h"].map(|name| folder.path().join(name));
    std::fs::write(&source, kernels.iter().map(|kernel| &*kernel.text).collect::<String>())
        .unwrap();

    let mut gcc = Command::new("gcc");
    gcc.args(["-x", "c", "-w", "-fwrapv", "-shared", "-fPIC", "-include"]);
    gcc.arg(headers.join("native.h")).arg(&source).arg("-o").arg(&library);
    assert!(gcc.status().unwrap().success());
    // SAFETY: the library has no initialisers.
    let library = unsafe { libloading::Library::new(library) }.unwrap();
    // SAFETY: native.h gives each kernel the type `Body`.
    let body = |number| *unsafe { library.get::<Body>(format!("k{number}").as_bytes()) }.unwrap();
    let mut pins = FxHashMap::default();
    let run = |(number, kernel)| find_fault(kernel, body(number), threads, &mut pins);
    let faults: Vec<_> = kernels.iter().enumerate().map(run).collect();

    let mut header = std::fs::read_to_string(headers.join("device.h")).unwrap();
    for (pin, value) in &pins {
        writeln!(header, "#define PINNED_{pin} {}ull", *value as u64).unwrap();
    }
    std::fs::write(&pinned, header).unwrap();
    let flags = vec!["-include".into(), pinned.display().to_string()];
    let ptx = Compiler { flags, ..Compiler::default() }.ptx(&source);
    let ptx = ptx.unwrap_or_else(|error| panic!("{error}"));

    let sizes = |size, is_fixed: bool| Some([is_fixed.then_some(size), Some(1), Some(1)]);
    let (block, grid) = (sizes(threads, seed % 7 != 6), sizes(2, seed % 3 != 2));
    let (mut hold, mut wrong) = (0, Vec::new());
    let all = Engines { replay: false, ..Engines::ALL };
    let program = Program::new(&ptx).unwrap();
    for entry in program.entries("kernels", None).unwrap() {
        let number: usize = entry.name[1..].parse().unwrap();
        let (kernel, fault, timeout) = (&kernels[number], &faults[number], Duration::from_secs(1));
        // Only a fault that an engine speaks of can show that it is wrong.
        let may_poll = ["VOLATILE", "AWAIT"].iter().any(|word| kernel.text.contains(word));
        let is_shared =
            fault.as_ref().is_some_and(|fault| fault.1.array.is_some() || fault.1.lines.is_empty());
        let alone = ALONE.into_iter().filter(|engines| is_shared && (may_poll || !engines.signals));
        let verify = |instance: &Instance, engines| {
            let options =
                Options { block, grid, engines, timeout, explain: true, ..Options::default() };
            (engines, instance.verify(&options, &[]).unwrap().remove(0))
        };
        let reports = Instance::with(&program, &entry, &Default::default(), |instance| {
            [all]
                .into_iter()
                .chain(alone)
                .map(|engines| verify(instance, engines))
                .collect::<Vec<_>>()
        });
        for (engines, report) in reports.expect(&kernel.text) {
            hold += usize::from(report.verdict == Verdict::Holds && engines == all);
            let is_wrong = report.obligations.is_empty() && report.verdict != Verdict::Holds
                || fault.as_ref().is_some_and(|fault| !admits(&report, engines, &fault.1));
            if is_wrong {
                let values: Vec<_> = kernel.pins.clone().map(|pin| pins[&(pin as i64)]).collect();
                let (verdict, text) = (report.verdict, &kernel.text);
                wrong.push(format!(
                    "batch {seed}, {block:?} {grid:?}: {verdict} with {engines:?}\n{fault:?}, pinned {values:?}\n{text}"
                ));
            }
        }
    }
    (hold, faults.iter().flatten().count(), wrong)
}

#[test]
fn no_engine_discharges_what_the_oracle_breaks() {
    let mut all_wrong = 0;
    for seed in support::seeds() {
        let (hold, faulty, wrong) = check_batch(seed);
        eprintln!(
            "batch {seed}: {hold} of {KERNELS} hold, {faulty} are faulty, {} wrong",
            wrong.len()
        );
        assert!(hold >= KERNELS / 10 && faulty >= KERNELS / 10, "the batch says little");
        wrong.iter().take(2).for_each(|case| eprintln!("{case}"));
        all_wrong += wrong.len();
    }
    assert_eq!(all_wrong, 0);
}
