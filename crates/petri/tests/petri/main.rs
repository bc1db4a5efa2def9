//! Nets as text, checked by the engines and by a plain search.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;

use explore::{Deadlock, Device, Options, Reduction, Solo};
use petri::{Answer, Net, Report};
use rand::prelude::*;
use report::{Source, Verdict};

const READERS: &str = include_str!("../../../../examples/explore/readers.pnml");
const FORMULAS: &str = include_str!("../../../../examples/explore/readers.xml");

fn read(text: &str) -> Result<Net, String> {
    let file = tempfile::Builder::new().suffix(".pnml").tempfile().unwrap();
    std::fs::write(&file, text).unwrap();
    Net::read(file.path()).map_err(|error| error.to_string())
}

fn page(content: &str) -> String {
    format!("<pnml><net id='n'><page id='g'>{content}</page></net></pnml>")
}

fn check(net: &Net, device: Device, deadlock: Deadlock) -> Report {
    net.check(&Options { device, deadlock, threads: Some(2), ..Options::default() }, &Solo, &())
        .unwrap()
}

/// For each transition, its arcs: a place, what is taken, and what is put.
type Arcs = Vec<Vec<(usize, i32, i32)>>;

fn pnml(initial: &[i32], transitions: &Arcs, units: &[Vec<usize>]) -> String {
    let mut text = String::new();
    for (place, tokens) in initial.iter().enumerate() {
        writeln!(
            text,
            "<place id='p{place}'><initialMarking><text>{tokens}</text></initialMarking></place>"
        )
        .unwrap();
    }
    for (number, arcs) in transitions.iter().enumerate() {
        writeln!(text, "<transition id='t{number}'/>").unwrap();
        for &(place, taken, put) in arcs {
            let [p, t] = [format!("p{place}"), format!("t{number}")];
            for (source, target, weight) in
                [(&p, &t, taken), (&t, &p, put)].into_iter().filter(|it| it.2 != 0)
            {
                let (kind, weight) =
                    (if weight < 0 { "inhibitor" } else { "normal" }, weight.abs());
                writeln!(text, "<arc source='{source}' target='{target}' type='{kind}'><inscription><text>{weight}</text></inscription></arc>").unwrap();
            }
        }
    }
    let unit = |unit: &Vec<usize>| {
        format!("<places>{}</places>", unit.iter().map(|it| format!("p{it} ")).collect::<String>())
    };
    page(&format!(
        "{text}<toolspecific tool='nupn'>{}</toolspecific>",
        units.iter().map(unit).collect::<String>()
    ))
}

/// State machines and counters that synchronise at random. No transition adds to the tokens.
fn random_net(seed: u64) -> String {
    let random = &mut SmallRng::seed_from_u64(seed);
    let (size, machines) = (random.random_range(2..6), random.random_range(2..5));
    let mut initial =
        Vec::from_iter((0..size * machines).map(|place| i32::from(place % size == 0)));
    initial.extend([random.random_range(0..9), 0, random.random_range(0..3)]);
    let mut transitions = Arcs::new();
    for _ in 0..random.random_range(8..if seed.is_multiple_of(4) { 150 } else { 30 }) {
        let mut arcs = Vec::new();
        for _ in 0..random.random_range(1..3) {
            let (first, count, weight) = match random.random_range(0..20) {
                0 => (0, initial.len(), 1),
                1..6 => (size * machines, 3, random.random_range(1..3)),
                _ => (size * random.random_range(0..machines), size, 1),
            };
            let [from, to] = [(); 2].map(|()| first + random.random_range(0..count));
            arcs.extend([(from, weight, 0), (to, 0, weight)]);
        }
        arcs.extend(
            random
                .random_ratio(1, 10)
                .then(|| (random.random_range(0..initial.len()), -random.random_range(1..3), 0)),
        );
        transitions.push(arcs);
    }
    // Tokens that stray make some of these units false.
    let units = Vec::from_iter(
        (0..machines * (seed % 2) as usize).map(|it| Vec::from_iter(it * size..(it + 1) * size)),
    );
    pnml(&initial, &transitions, &units)
}

#[test]
fn counts_bounds_and_dead_transitions_are_those_of_a_plain_search() {
    let has_gpu = gpu::Device::check_driver().is_ok();
    for seed in 0..std::env::var("WARPCHECK_SEEDS").map_or(40, |seeds| seeds.parse().unwrap()) {
        let net = read(&random_net(seed)).unwrap();
        let model = &net.model;
        let (mut seen, mut pending) =
            (HashSet::from([model.initial.clone()]), vec![model.initial.clone()]);
        let (mut steps, mut fired, mut is_stuck) = (0, BTreeSet::new(), false);
        while let Some(state) = pending.pop().filter(|_| seen.len() < 30_000) {
            let successors = model.successors(&state).unwrap();
            (steps, is_stuck) =
                (steps + successors.len() as u64, is_stuck || successors.is_empty());
            fired.extend(successors.iter().filter_map(|step| step.transition));
            pending.extend(
                successors
                    .into_iter()
                    .map(|step| step.state)
                    .filter(|next| seen.insert(next.clone())),
            );
        }
        if seen.len() >= 30_000 {
            continue;
        }
        let bounds = (0..model.initial.len() - 1)
            .map(|it| (format!("p{it}"), seen.iter().map(|state| state[it] as u32).max().unwrap()));
        let dead = (0..model.transitions.len())
            .filter(|it| !fired.contains(it))
            .map(|it| format!("t{it}"));
        let expected =
            (seen.len() as u64, steps, Some(Vec::from_iter(bounds)), Some(Vec::from_iter(dead)));
        for device in [Device::Cpu].into_iter().chain(has_gpu.then_some(Device::Gpu)) {
            let Report { outcome, bounds, dead, .. } = check(&net, device, Deadlock::Unchecked);
            assert_eq!(
                (outcome.counts.states, outcome.counts.transitions, bounds, dead),
                expected,
                "seed {seed}"
            );
        }
        for reductions in [vec![], vec![Reduction::Stubborn]] {
            let options = Options {
                deadlock: Deadlock::Any,
                reductions,
                device: Device::Cpu,
                ..Options::default()
            };
            assert_eq!(
                net.check(&options, &Solo, &()).unwrap().outcome.trace.is_some(),
                is_stuck,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_count_that_no_random_run_meets_widens_the_layout() {
    // At each of 40 gates, one of four transitions goes on. Past the last, both claims are broken.
    let mut transitions: Arcs = (0..160)
        .map(|it| vec![(it / 4, 1, 0), (if it % 4 == 0 { it / 4 + 1 } else { 41 }, 0, 1)])
        .collect();
    transitions.extend([vec![(40, 1, 0), (42, 0, 5), (43, 0, 1)], vec![(42, 5, 0), (41, 0, 1)]]);
    let initial = Vec::from_iter((0..44).map(|place| i32::from(place == 0)));
    let report = check(
        &read(&pnml(&initial, &transitions, &[vec![41, 43]])).unwrap(),
        Device::Cpu,
        Deadlock::Unchecked,
    );
    assert_eq!((report.outcome.counts.states, report.bounds.unwrap()[42].1), (44, 5));
}

#[test]
fn a_wide_net_is_searched_exactly() {
    // A pair of tokens runs down 900 places, which no group can hold.
    let transitions: Arcs = (0..899)
        .map(|place| vec![(place, 2, 0), (place + 1, 0, 2), (900 + place, 0, 1 + place as i32 % 2)])
        .collect();
    let initial = Vec::from_iter((0..1800).map(|place| if place == 0 { 2 } else { 0 }));
    let net = read(&pnml(&initial, &transitions, &[])).unwrap();
    for device in
        [Device::Cpu].into_iter().chain(gpu::Device::check_driver().is_ok().then_some(Device::Gpu))
    {
        assert_eq!(check(&net, device, Deadlock::Unchecked).outcome.counts.states, 900);
    }
}

#[test]
fn formulas_get_their_answers_and_a_trace() {
    let mut net = read(READERS).unwrap();
    net.add_formulas(&Source::new("f.xml", FORMULAS)).unwrap();
    let Report { outcome, properties, .. } = check(&net, Device::Cpu, Deadlock::Unchecked);
    let answers = [Answer::Truth(true), Answer::Bound(3), Answer::Truth(false)].map(Some);
    assert_eq!(
        (Vec::from_iter(properties.iter().map(|it| it.1)), outcome.counts.states),
        (answers.to_vec(), 13)
    );
    let trace = outcome.trace.unwrap();
    assert_eq!(
        net.replay(&trace, Deadlock::Unchecked).unwrap(),
        Ok(Some("the formula `writers-get-a-turn` is false on this run".to_owned()))
    );
}

/// The formulas, each named by its position. `[n]` says that the place of that number is empty.
fn add_linear(net: &mut Net, formulas: &[&str]) {
    let property = |(id, formula): (usize, &&str)| {
        let formula = formula.replace('[', "<integer-le><tokens-count><place>p").replace(
            ']',
            "</place></tokens-count><integer-constant>0</integer-constant></integer-le>",
        );
        format!(
            "<property><id>{id}</id><formula><all-paths>{formula}</all-paths></formula></property>"
        )
    };
    let all: String = formulas.iter().enumerate().map(property).collect();
    net.add_formulas(&Source::new("f.xml", format!("<property-set>{all}</property-set>"))).unwrap();
}

#[test]
fn a_cycle_beyond_a_rare_event_is_found_without_the_whole_product() {
    // At each of five gates, one of 30 transitions goes on, into a chain of 60 steps. The others
    // mark p70, which sets 36 switches going.
    let gates = (0..150)
        .map(|it| vec![(it / 30, 1, 0), (if it % 30 == 7 { it / 30 + 1 } else { 70 }, 0, 1)]);
    let chain = (5..65).map(|it| vec![(it, 1, 0), (it + 1, 0, 1)]);
    let switches = (0..72).map(|it| vec![(70, 1, 1), (72 + it, 1, 0), (72 + (it ^ 1), 0, 1)]);
    let initial = Vec::from_iter((0..144).map(|it| i32::from(it == 0 || it > 71 && it % 2 == 0)));
    let mut net =
        read(&pnml(&initial, &gates.chain(chain).chain(switches).collect(), &[])).unwrap();
    add_linear(&mut net, &["<globally><next>[5]</next></globally>"]);
    for device in
        [Device::Cpu].into_iter().chain(gpu::Device::check_driver().is_ok().then_some(Device::Gpu))
    {
        let options = Options { device, memory: Some(1 << 30), ..Options::default() };
        let report = net.check(&options, &Solo, &()).unwrap();
        assert_eq!(report.properties[0].1, Some(Answer::Truth(false)));
        assert!(report.outcome.counts.states < 30_000_000, "{:?}", report.outcome.counts);
        assert!(report.outcome.trace.unwrap().cycle_start >= Some(65));
    }
}

#[test]
fn a_large_product_is_pruned_by_what_no_marking_satisfies() {
    // Three counters pass 102 tokens each between two places. Only 103 would mark p6.
    let counters = (0..6).map(|it| vec![(it, 1, 0), (it ^ 1, 0, 1)]);
    let transitions = counters.chain([vec![(1, 103, 0), (6, 0, 1)]]).collect();
    let mut net = read(&pnml(&[102, 0, 102, 0, 102, 0, 0], &transitions, &[])).unwrap();
    add_linear(
        &mut net,
        &["<globally><finally>[6]</finally></globally>", "<finally>[0]</finally>"],
    );
    let Report { outcome, properties, .. } = check(&net, Device::Cpu, Deadlock::Unchecked);
    let answers = Vec::from_iter(properties.iter().map(|it| it.1));
    assert_eq!(answers, [true, false].map(|it| Some(Answer::Truth(it))));
    assert_eq!(outcome.counts.transitions, 6 * 102 * 103 * 103);
}

#[test]
fn an_unbounded_net_names_a_place_that_grows_unless_it_has_a_violation() {
    let pump = vec![vec![(0, 1, 0), (1, 0, 1)], vec![(1, 1, 0), (0, 0, 1), (2, 0, 1)]];
    let outcome =
        check(&read(&pnml(&[1, 0, 0], &pump, &[])).unwrap(), Device::Cpu, Deadlock::Any).outcome;
    assert!(outcome.verdict == Verdict::Unknown && outcome.reason.unwrap().contains("`p2` grows"));
    let leaky = [pump, vec![vec![(0, 1, 0), (2, 9, 0)]]].concat();
    assert_eq!(
        check(&read(&pnml(&[1, 0, 0], &leaky, &[])).unwrap(), Device::Cpu, Deadlock::Any)
            .outcome
            .verdict,
        Verdict::Violated
    );
}

#[test]
fn pages_and_references_make_one_net() {
    let text = page("<place id='a'><initialMarking><text> 2 </text></initialMarking></place>
        <page id='h'><referencePlace id='r' ref='a'/><transition id='t'/><arc source='r' target='t'/></page>");
    assert_eq!(
        check(&read(&text).unwrap(), Device::Cpu, Deadlock::Unchecked).outcome.counts.states,
        3
    );
}

#[test]
fn bad_input_is_named() {
    let deep = page(&"<page>".repeat(100_000));
    for (text, said) in [
        (
            page("<place id='a'/><arc source='a' target='nowhere'/>"),
            "no place or transition `nowhere`",
        ),
        (
            page("<place id='a'/><place id='b'/><arc source='a' target='b'/>"),
            "a place and a transition",
        ),
        (page("<place id='a'/><transition id='a'/>"), "declared twice"),
        (
            page("<place id='a'><initialMarking><text>-1</text></initialMarking></place>"),
            "`-1` is not a number",
        ),
        (page("<place id='a'><hlinitialMarking/></place>"), "coloured"),
        (
            page("<place id='a'/><referencePlace id='r' ref='r'/><arc source='r' target='r'/>"),
            "leads back",
        ),
        ("<!DOCTYPE pnml [<!ENTITY e SYSTEM 'other.xml'>]><pnml>&e;</pnml>".to_owned(), "DTD"),
        (deep, "nest over"),
    ] {
        let error = read(&text).err().unwrap();
        assert!(error.contains(said), "{error}");
    }
    let error = read(READERS)
        .unwrap()
        .add_formulas(&Source::new("f.xml", FORMULAS.replace(">reading<", ">redding<")))
        .unwrap_err();
    assert!(
        error.to_string().contains("no place `redding`") && error.to_string().contains("f.xml:7"),
        "{error}"
    );
}

#[test]
fn a_mangled_file_is_read_or_refused() {
    let mut random = SmallRng::seed_from_u64(0);
    let mut mangle = |whole: &str| {
        let mut pieces = Vec::from_iter(whole.split_inclusive(['"', '>']));
        let (at, other) =
            (random.random_range(0..pieces.len()), *pieces.choose(&mut random).unwrap());
        pieces[at] = other;
        pieces.concat()
    };
    let seeds = std::env::var("WARPCHECK_SEEDS").map_or(300, |seeds| seeds.parse().unwrap());
    let nets = (0..seeds).filter(|_| read(&mangle(READERS)).is_ok()).count();
    let sets = (0..seeds)
        .filter(|_| {
            read(READERS).unwrap().add_formulas(&Source::new("f.xml", mangle(FORMULAS))).is_ok()
        })
        .count();
    assert!(nets > 0 && nets < seeds && sets < seeds);
}
