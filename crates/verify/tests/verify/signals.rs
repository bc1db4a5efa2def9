//! Kernels that synchronise through memory, and their mutants.

use kernel::interpret::{Fill, Launch, Machine, Memory, Races, Schedule};
use kernel::{Kernel, Polling, RegionId};
use rand::prelude::*;
use report::{Source, Verdict};
use verify::{FindingKind, KernelReport, Options};

use crate::support;

const SOURCE: &str = include_str!("signals.cu");
const LAUNCH: [[u32; 3]; 2] = [[4, 1, 1], [8, 1, 1]];

/// What weakens one fence, order or scope.
const WEAKENINGS: [(&str, &str); 13] = [
    ("__threadfence();", ""),
    ("__threadfence();", "__threadfence_block();"),
    ("__threadfence_block();", ""),
    ("atomicCAS(&mutex", "atomicCAS_block(&mutex"),
    ("atomicExch(flag", "atomicExch_block(flag"),
    ("atomicAdd(&count", "atomicAdd_block(&count"),
    (", memory_order_acquire", ", memory_order_relaxed"),
    ("(memory_order_acquire", "(memory_order_relaxed"),
    (", memory_order_release", ", memory_order_relaxed"),
    (", memory_order_acq_rel", ", memory_order_release"),
    ("thread_scope_device", "thread_scope_block"),
    ("st.release.gpu", "st.release.cta"),
    ("ld.acquire.gpu", "ld.relaxed.gpu"),
];

/// What changes a protocol's logic.
const SLIPS: [(&str, &str); 26] = [
    ("gridDim.x - 1)", "gridDim.x - 2)"),
    ("gridDim.x - 1;", "gridDim.x - 2;"),
    ("T == 0", "T <= 1"),
    ("T != 0", "T > 1"),
    ("B == 0", "B <= 1"),
    ("B - 1", "B / 2"),
    ("0, 1)", "0, 0)"),
    ("(&mutex, 1)", "(&mutex, T)"),
    ("step + 1", "step"),
    ("<= i", "< i"),
    ("while (a", "if (a"),
    ("!= mine", "> mine"),
    ("&next_ticket, 1", "&next_ticket, B % 2"),
    ("B / 2]);", "B / 3]);"),
    ("readers < 0 || ", ""),
    ("out[B] = data[0]", "out[B] = data[0]++"),
    ("atomicSub(&mutex, 1)", "atomicExch(&mutex, 0)"),
    ("&permits, 1) <= 0", "&permits, 1) < 0"),
    ("    atomicAdd(&permits, 1)", "    atomicAdd(&permits, 2)"),
    ("? 0 : B + 1", "? 0 : B + 2"),
    ("B > 0 &&", "B > 1 &&"),
    ("b < B;", "b <= B + 1;"),
    ("serving = B + 1", "serving = B + 2"),
    ("sense ^= 1", "sense |= 1"),
    ("1 + atomicInc", "2 + atomicInc"),
    ("T < gridDim.x)", "T < gridDim.x - 1)"),
];

/// The lines before the first kernel, and each kernel's text after its name.
fn kernels() -> (String, Vec<&'static str>) {
    let mut parts = SOURCE.split("\nKERNEL ");
    let prelude = parts.next().unwrap().to_owned();
    (prelude, parts.map(|kernel| &kernel[kernel.find('(').unwrap()..]).collect())
}

fn edits<'a>(text: &'a str, edits: &'a [(&str, &str)]) -> impl Iterator<Item = String> + 'a {
    edits.iter().flat_map(move |(old, new)| {
        text.match_indices(old)
            .map(move |(at, _)| format!("{}{new}{}", &text[..at], &text[at + old.len()..]))
    })
}

/// A kernel with one statement dropped, doubled, or moved past the next two.
fn shuffles(text: &str) -> Vec<String> {
    let lines: Vec<&str> = text.lines().collect();
    let simple = |at: &usize| {
        let line = lines.get(*at).map_or("", |line| line.trim());
        let declares = ["int ", "unsigned ", "bool ", "cuda::", "Bucket", "__shared__", "do ", "}"];
        line.ends_with(';')
            && !declares.iter().any(|word| line.starts_with(word))
            && !line.contains("seen")
    };
    let mut mutants = Vec::new();
    for at in (1..lines.len()).filter(simple) {
        let with = |middle: &[&str], resume: usize| {
            [&lines[..at], middle, &lines[resume..]].concat().join("\n")
        };
        mutants.extend([with(&[], at + 1), with(&[lines[at]], at)]);
        for end in (at + 1..at + 3).take_while(simple) {
            mutants.push(with(&[&lines[at + 1..=end], &[lines[at]]].concat(), end + 1));
        }
    }
    mutants
}

/// Verifies some kernels, and gives each with its text and its lifted form.
fn check(texts: Vec<String>, timeout: u64) -> Vec<(String, Kernel, KernelReport)> {
    let named = texts.iter().enumerate().map(|(index, text)| format!("\nKERNEL k{index}{text}"));
    let ptx = support::compile("cu", &(kernels().0 + &named.collect::<String>()));
    let [grid, block] = LAUNCH.map(|sizes| Some(sizes.map(Some)));
    let timeout = std::time::Duration::from_secs(timeout);
    let reports = verify::verify_ptx(&ptx, &Options { grid, block, timeout, ..Options::default() });
    let pairs = support::lift(&ptx).into_iter().zip(reports.unwrap().kernels);
    pairs
        .map(|(kernel, report)| {
            (texts[kernel.name[1..].parse::<usize>().unwrap()].clone(), kernel, report)
        })
        .collect()
}

/// A race in some schedule, with the polled words as the report assumes them.
fn find_race(kernel: &Kernel, report: &KernelReport) -> Option<String> {
    let (launch, polling) =
        (Launch::new(LAUNCH[0], LAUNCH[1]), Polling::new(kernel, &kernel::Flow::new(kernel)));
    let schedules = [Schedule::InOrder, Schedule::Backwards, Schedule::ToAndFro]
        .into_iter()
        .chain((0..6).map(Schedule::Random));
    schedules.into_iter().find_map(|schedule| {
        let mut memory = Memory::new(Fill::Indices);
        for region in (0..kernel.regions.len() as u32)
            .map(RegionId)
            .filter(|&region| polling.is_polled(region))
        {
            let set = report
                .assumptions
                .contains(&format!("`{}[0]` is 1 when the kernel starts", kernel[region].name));
            memory.fill_region(region, set.into(), 4);
        }
        let mut machine = Machine::new(kernel, launch, support::arguments(kernel, 3), memory);
        let mut races = Races::new(kernel, launch);
        (machine.steps, machine.schedule) = (100_000, schedule);
        machine.run(&mut races);
        races.collisions.iter().find(|race| !race.same_value).map(|race| format!("{race:?}"))
    })
}

/// A seed's share of some mutants. As many seeds as there are shares try them all.
fn share(mut mutants: Vec<String>, seed: u64, shares: u64) -> Vec<String> {
    mutants.shuffle(&mut StdRng::seed_from_u64(0));
    mutants.into_iter().skip((seed % shares) as usize).step_by(shares as usize).collect()
}

#[test]
fn correct_protocols_hold_and_never_race() {
    for (text, kernel, report) in check(kernels().1.into_iter().map(String::from).collect(), 600) {
        assert_eq!(report.verdict, Verdict::Holds, "{text}\n{:?}", report.findings);
        assert_eq!(find_race(&kernel, &report), None, "{text}");
        let starts = |words: &String| words.contains("`count` is 0, as it is initialised");
        assert_eq!(report.assumptions.iter().any(starts), text.contains("&count"), "{text}");
    }
}

#[test]
fn a_weaker_fence_is_shown_and_mended() {
    let mutants: Vec<String> =
        kernels().1.iter().flat_map(|text| edits(text, &WEAKENINGS)).collect();
    for seed in support::seeds() {
        let (checked, mut shown) = (check(share(mutants.clone(), seed, 6), 600), 0);
        for (text, kernel, report) in &checked {
            if report.verdict == Verdict::Holds {
                assert_eq!(find_race(kernel, report), None, "a wrong `holds`: {text}");
                continue;
            }
            let finding = report.findings.iter().find(|finding| finding.fix.is_some());
            let finding = finding.unwrap_or_else(|| panic!("{text}\n{:?}", report.findings));
            let about_fence =
                matches!(finding.kind, FindingKind::MissingFence | FindingKind::NarrowScope);
            assert!(about_fence, "{text}\n{finding:?}");
            // Data that passes through a third block may get no replay, or no test.
            if text.contains("*go") && finding.litmus.is_none() {
                continue;
            }
            assert!(finding.confirmed, "{text}\n{finding:?}");
            let test = finding.litmus.as_ref().unwrap_or_else(|| panic!("{text}\n{finding:?}"));
            let parsed = litmus::parse(Source::new("test", test.as_str()))
                .unwrap_or_else(|fault| panic!("{fault}"));
            let judged = litmus::check::check(&parsed[0], &Default::default()).unwrap();
            assert_eq!(judged.verdict, Verdict::Holds, "the model forbids {test}");
            shown += 1;
        }
        eprintln!("seed {seed}: {shown} of {} are shown", checked.len());
        assert!(shown * 10 >= checked.len() * 7, "only {shown} of {} are shown", checked.len());
    }
}

#[test]
fn a_broken_protocol_holds_only_if_harmless() {
    let all = kernels().1.into_iter().flat_map(|text| edits(text, &SLIPS).chain(shuffles(text)));
    let mutants: Vec<String> = all.collect();
    for seed in support::seeds() {
        let (mut hold, mut racy, mut shown) = (0, 0, 0);
        for (text, kernel, report) in check(share(mutants.clone(), seed, 16), 1) {
            let race = find_race(&kernel, &report);
            assert!(report.findings.iter().all(|found| !found.message.contains("a bug")), "{text}");
            assert!(
                report.verdict != Verdict::Holds || race.is_none(),
                "a wrong `holds`: {race:?}\n{text}"
            );
            hold += usize::from(report.verdict == Verdict::Holds);
            racy += usize::from(race.is_some());
            shown += usize::from(report.verdict == Verdict::Violated);
        }
        eprintln!("seed {seed}: {hold} hold, {racy} race, {shown} are shown");
        assert!(racy >= 5, "the test says little: {racy} race");
    }
}
