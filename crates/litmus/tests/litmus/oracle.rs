//! The search against brute force, on random tests.

use std::collections::BTreeSet;

use litmus::check::check;
use litmus::{Model, Outcome};
use memory_model::{Access, Action, Event, Execution, Order, Place, Proxy, Scope, Strength};
use rand::prelude::*;
use report::Verdict;

use crate::{outcomes, test, under};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Load,
    Store,
    /// A store of the thread's latest loaded value, plus 10.
    Forward,
    Add,
    Fence,
}

#[derive(Clone, Copy, Debug)]
struct Step {
    kind: Kind,
    location: usize,
    strength: Strength,
}

fn random_step(random: &mut SmallRng, model: Model) -> Step {
    use Order::*;
    let kind =
        *[Kind::Load, Kind::Load, Kind::Store, Kind::Store, Kind::Forward, Kind::Add, Kind::Fence]
            .choose(random)
            .unwrap();
    let orders: &[Order] = match (kind, model) {
        (Kind::Fence, Model::Rmo) => &[Sc],
        (Kind::Fence, _) => &[Sc, Sc, AcqRel],
        (_, Model::Rmo) => &[Relaxed],
        (Kind::Load, _) => &[Weak, Relaxed, Acquire],
        (Kind::Add, _) => &[Relaxed, Acquire, Release, AcqRel],
        _ => &[Weak, Relaxed, Release],
    };
    let scope = *[Scope::Cta, Scope::Gpu, Scope::Gpu].choose(random).unwrap();
    Step {
        kind,
        location: random.random_range(0..2),
        strength: Strength { order: *orders.choose(random).unwrap(), scope },
    }
}

/// Step `n` of a thread loads into `rn`, and stores `value`.
fn spell(step: Step, n: usize, loaded: Option<usize>, value: i64) -> String {
    let (strength, location) = (step.strength, ["x", "y"][step.location]);
    match (step.kind, loaded) {
        (Kind::Load, _) => format!("ld.{strength} r{n}, {location}"),
        (Kind::Forward, Some(loaded)) => {
            format!("add r9, r{loaded}, 10; st.{strength} {location}, r9")
        }
        (Kind::Store | Kind::Forward, _) => format!("st.{strength} {location}, {value}"),
        (Kind::Add, _) => format!("atom.{strength}.add r{n}, {location}, 100"),
        (Kind::Fence, _) => format!("fence.{strength}"),
    }
}

/// Whether some way to order the remaining pairs is allowed.
fn some_order(model: Model, execution: &Execution) -> bool {
    let Some(&(a, b)) = model.unordered(execution).first() else { return model.allows(execution) };
    [(a, b), (b, a)].into_iter().any(|(from, to)| {
        let mut next = execution.clone();
        let writes = next.events[a].is_write();
        (if writes { &mut next.coherence } else { &mut next.fence_order }).insert(from, to);
        model.violation(&next).is_none() && some_order(model, &next)
    })
}

/// Tries every write for every read and for the last value of `x`. A write's value is a number,
/// plus the value of the read that it depends on.
fn brute_force(
    model: Model,
    base: &Execution,
    written: &[(i64, Option<usize>)],
) -> BTreeSet<Outcome> {
    let events = &base.events;
    let location = |event: usize| events[event].access().unwrap().location;
    let writes_to = |wanted| {
        (0..events.len())
            .filter(|&e| events[e].is_write() && location(e) == wanted)
            .collect::<Vec<_>>()
    };
    let reads: Vec<usize> = (0..events.len()).filter(|&event| events[event].is_read()).collect();
    let choices: Vec<Vec<usize>> =
        reads.iter().map(|&read| writes_to(location(read))).chain([writes_to(0)]).collect();
    let mut found = BTreeSet::new();
    for mut code in 0..choices.iter().map(Vec::len).product() {
        let digit = |choice: &Vec<usize>| {
            let picked = choice[code % choice.len()];
            code /= choice.len();
            picked
        };
        let picks: Vec<usize> = choices.iter().map(digit).collect();
        let mut execution = base.clone();
        reads
            .iter()
            .zip(&picks)
            .for_each(|(&read, &write)| execution.reads_from.insert(write, read));
        execution.last_writes.insert(picks[reads.len()]);
        if model.violation(&execution).is_none() && some_order(model, &execution) {
            let earlier = |&write: &usize| {
                written[write].1.map(|read| picks[reads.binary_search(&read).unwrap()])
            };
            let value = |&write: &usize| {
                std::iter::successors(Some(write), earlier).map(|write| written[write].0).sum()
            };
            found.insert(picks.iter().map(value).collect());
        }
    }
    found
}

#[test]
fn the_search_finds_exactly_the_allowed_outcomes() {
    let mut random = SmallRng::seed_from_u64(1);
    for model in Model::ALL.into_iter().cycle().take(600) {
        let mut events = vec![Event::initial(0, 0), Event::initial(1, 1)];
        let (mut written, mut places, mut threads, mut shown) =
            (vec![(0, None); 2], Vec::new(), Vec::new(), Vec::new());
        let mut atomics = Vec::new();
        let count = random.random_range(2..=3);
        for thread in 0..count {
            let cta = random.random_range(0..2);
            places.push(Place { gpu: 0, cluster: cta, cta });
            let (mut code, mut loaded) = (Vec::new(), None::<(usize, usize)>);
            for n in 0..random.random_range(1..=5 - count) {
                let (step, value) = (random_step(&mut random, model), events.len() as i64);
                code.push(spell(step, n, loaded.map(|(register, _)| register), value));
                let access = Access {
                    location: step.location,
                    address: step.location,
                    proxy: Proxy::Generic,
                };
                let actions = match (step.kind, loaded) {
                    (Kind::Load, _) => vec![(Action::Read(access), (0, None))],
                    (Kind::Add, _) => vec![
                        (Action::Read(access), (0, None)),
                        (Action::Write(access), (100, Some(events.len()))),
                    ],
                    (Kind::Forward, Some((_, read))) => {
                        vec![(Action::Write(access), (10, Some(read)))]
                    }
                    (Kind::Fence, _) => vec![(Action::Fence, (0, None))],
                    _ => vec![(Action::Write(access), (value, None))],
                };
                atomics.extend((step.kind == Kind::Add).then_some(events.len()));
                if matches!(step.kind, Kind::Load | Kind::Add) {
                    loaded = Some((n, events.len()));
                    shown.push(format!("{thread}:r{n}"));
                }
                for (action, source) in actions {
                    events.push(Event { thread: Some(thread), action, strength: step.strength });
                    written.push(source);
                }
            }
            threads.push(format!("{cta}: {}", code.join(";")));
        }
        let mut base = Execution::new(places, events);
        atomics.iter().for_each(|&read| base.rmw.insert(read, read + 1));
        for (write, (_, read)) in written.iter().enumerate() {
            read.iter().for_each(|&read| base.dependencies.insert(read, write));
        }
        shown.push("x".to_owned());
        let subject = |condition: &str| crate::read(&crate::table("x=0; y=0", &threads, condition));
        let expected = brute_force(model, &base, &written);
        assert_eq!(
            outcomes(&subject(&format!("locations [{}]", shown.join(";"))), model),
            expected,
            "{model} {threads:?}"
        );
        // The search for one outcome prunes differently, so it is asked about a mixture of outcomes.
        let mixed: Outcome =
            (0..shown.len()).map(|at| expected.iter().choose(&mut random).unwrap()[at]).collect();
        let atoms: Vec<String> =
            shown.iter().zip(&mixed).map(|(item, value)| format!("{item}={value}")).collect();
        let verdict = check(&subject(&format!("exists {}", atoms.join(" /\\ "))), &under(model))
            .unwrap()
            .verdict;
        assert_eq!(
            verdict == Verdict::Holds,
            expected.contains(&mixed),
            "{model} {threads:?} {atoms:?}"
        );
    }
}

/// Random steps may read registers that none has set.
fn with_registers(threads: &[String], question: &str) -> litmus::Test {
    let declared = (0..threads.len()).map(|n| format!("{n}:r0=0; {n}:r1=0; {n}:r2=0; "));
    crate::read(&crate::table(&declared.collect::<String>(), threads, question))
}

#[test]
fn a_spin_loop_has_the_outcomes_of_its_unrolling() {
    let mut random = SmallRng::seed_from_u64(2);
    let mut exact = 0;
    for _ in 0..200 {
        let steps = |random: &mut SmallRng, from: usize, to: usize| {
            let spelled = (from..to).map(|n| {
                spell(random_step(random, Model::Ptx75), n, n.checked_sub(1), n as i64 % 2 + 1)
            });
            spelled.collect::<Vec<_>>().join(";")
        };
        let (other, third, after) =
            (steps(&mut random, 0, 3), steps(&mut random, 0, 1), steps(&mut random, 1, 3));
        let polls = [
            "ld.weak r0, x",
            "ld.acquire.gpu r0, x",
            "atom.acq_rel.gpu.cas r0, x, 7, 8",
            "atom.relaxed.gpu.exch r0, x, 0",
        ];
        let poll = polls.choose(&mut random).unwrap();
        let question = "locations [0:r0; 1:r0; 1:r1; 1:r2; x; y] filter ~1:r0=0";
        let with = |waiting: String| {
            let threads = [
                format!("0: ld.relaxed.gpu r0, y; {other}"),
                format!("1: {waiting}; add r1, r1, r2; {after}"),
                format!("1: {third}"),
            ];
            with_registers(&threads, question)
        };
        let looped = check(
            &with(format!("L: {poll}; beq r0, 0, L")),
            &litmus::check::Options { unroll: Some(1), ..under(Model::Ptx75) },
        );
        let listing = looped.unwrap().listing;
        if listing.incomplete.is_none() {
            exact += 1;
            let unrolled = with(format!("{poll}; bne r0, 0, L; {poll}; bne r0, 0, L; L:"));
            let listed: BTreeSet<Outcome> = listing.outcomes.into_iter().collect();
            assert_eq!(listed, outcomes(&unrolled, Model::Ptx75), "{}", unrolled.text());
        }
    }
    assert!(exact > 100, "{exact}");
}

#[test]
fn copies_of_a_thread_have_the_outcomes_of_threads_that_only_look_different() {
    let mut random = SmallRng::seed_from_u64(3);
    for round in 0..400 {
        let model = Model::ALL[round % 3];
        let mut steps = |count: usize| {
            let spell = |n: usize| {
                spell(random_step(&mut random, model), n, n.checked_sub(1), n as i64 + 1)
            };
            (0..count).map(spell).collect::<Vec<_>>().join(";")
        };
        let (copies, length) = [(2, 3), (3, 2), (4, 1)][round / 3 % 3];
        let (copied, last) = (steps(length), steps(1));
        let spin = if round % 5 == 0 { "L: ld.relaxed.gpu r5, x; beq r5, 0, L;" } else { "" };
        let places: Vec<u32> = (0..copies).map(|_| random.random_range(0..4)).collect();
        let with = |mark: usize| {
            let copies = places.iter().enumerate();
            let mut threads =
                vec![format!("0: ld.relaxed.gpu r7, x; {last}; ld.relaxed.gpu r8, y")];
            threads.extend(
                copies.map(|(n, at)| format!("{at}: add r6, r6, {}; {spin}{copied}", n * mark)),
            );
            with_registers(&threads, "locations [0:r7; 0:r8; x; y]")
        };
        assert_eq!(outcomes(&with(0), model), outcomes(&with(1), model), "{}", with(0).text());
    }
}

#[test]
fn forty_threads_lose_no_increment() {
    let threads: Vec<_> = (0..40).map(|n| format!("{n}: atom.relaxed.gpu.add r0, x, 1")).collect();
    assert_eq!(outcomes(&test(&threads, "locations [x]"), Model::Ptx75), [vec![40]].into());
}
