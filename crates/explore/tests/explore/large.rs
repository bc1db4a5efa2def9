//! Searches that outgrow their first tables, their memory and their process.

use std::cell::Cell;
use std::path::Path;
use std::sync::{Barrier, Mutex};
use std::time::Duration;

use explore::{Checkpoints, Counts, Device, Options, Solo, Team, Watcher};
use model::Model;
use report::{Source, Verdict};

use crate::{check, dve, on, on_each_engine};

/// Counters that each go round on their own. `padding` copies of a scattered value widen the state.
fn counters(sizes: &[u64], padding: usize) -> (Model, Counts) {
    counters_with(sizes, padding, "")
}

/// Counters whose keys are too sparse for a bitmap, since one variable depends on them all.
fn tied_counters(sizes: &[u64]) -> (Model, Counts) {
    let terms: Vec<String> =
        (0..sizes.len()).map(|number| format!("P{number}->n * {}", 3 + 14 * number)).collect();
    counters_with(sizes, 2, &format!(", tie = ({}) % 31", terms.join(" + ")))
}

fn counters_with(sizes: &[u64], padding: usize, more: &str) -> (Model, Counts) {
    let copies: String =
        (0..padding).map(|copy| format!(", pad[{copy}] = n * {}", 7919 + 2 * copy)).collect();
    let process = |(number, size)| {
        let effects = format!("n = (n + 1) % {size}{copies}{more}");
        format!(
            "process P{number} {{ int n, pad[{padding} + 1]; state s; init s; trans s -> s {{ effect {effects}; }}; }}\n"
        )
    };
    let processes: String = sizes.iter().enumerate().map(process).collect();
    let (states, steps) = (sizes.iter().product(), sizes.iter().map(|size| size - 1).sum::<u64>());
    let counts = Counts { states, transitions: states * sizes.len() as u64, levels: steps + 1 };
    (dve(&format!("byte tie; {processes} system async;")), counts)
}

/// A bitmap, narrow slots, wide slots, and trees of several depths.
fn shapes(device: Device) -> Vec<(Model, Counts)> {
    let scale = if device == Device::Gpu { 200 } else { 1 };
    vec![
        counters(&[30, 40, 50, 5 * scale], 0),
        counters(&[600, 100 * scale], 1),
        counters(&[20, 30, 400 * scale.min(80)], 1),
        counters(&[3000, 40 * scale], 3),
        tied_counters(&[9, 9, 9, 9, 30 * scale]),
        counters(&[9, 9, 9, 9, 9, 4 * scale], 4),
    ]
}

fn cramped(device: Device, folder: &Path) -> Options {
    let memory = if device == Device::Gpu { 32 << 20 } else { 900 << 10 };
    Options { memory: Some(memory), spill_folder: Some(folder.to_owned()), ..on(device) }
}

#[test]
fn tables_grow_without_losing_a_state() {
    on_each_engine("tables_grow_without_losing_a_state", |device| {
        for (model, counts) in shapes(device) {
            let outcome = check(&model, &Options { memory: None, ..on(device) });
            assert_eq!((outcome.verdict, outcome.counts), (Verdict::Holds, counts), "{outcome:?}");
        }
    });
}

#[test]
fn a_deep_narrow_search_counts_every_level() {
    on_each_engine("a_deep_narrow_search_counts_every_level", |device| {
        let (model, counts) = counters(&[20_000], 0);
        assert_eq!(check(&model, &on(device)).counts, counts);
    });
}

#[test]
fn spilling_changes_neither_counts_nor_traces() {
    on_each_engine("spilling_changes_neither_counts_nor_traces", |device| {
        let folder = tempfile::tempdir().unwrap();
        let options = cramped(device, folder.path());
        let (mut model, counts) =
            tied_counters(&[15, 15, 15, 15, if device == Device::Gpu { 200 } else { 5 }]);
        let outcome = check(&model, &options);
        assert_eq!(
            (outcome.verdict, outcome.counts, outcome.spilled),
            (Verdict::Holds, counts, true),
            "{outcome:?}"
        );
        assert!(Some(outcome.memory_bytes) <= options.memory);

        let last = if device == Device::Gpu { 150 } else { 3 };
        let goal = format!("P0->n + P1->n + P2->n + P3->n < 55 || P4->n < {last}");
        model.add_invariant(&Source::new("invariant", goal)).unwrap();
        let outcome = check(&model, &options);
        assert!(outcome.spilled);
        assert_eq!(outcome.trace.unwrap().steps.len(), 55 + last);
    });
}

#[test]
fn a_spill_goes_on_when_the_nodes_outgrow_the_memory() {
    on_each_engine("a_spill_goes_on_when_the_nodes_outgrow_the_memory", |device| {
        // Every word depends on both counters, so no part of the state repeats.
        let size = if device == Device::Gpu { 1500 } else { 300 };
        let mixed: String = (0..12)
            .map(|it| format!(", mix[{it}] = x * {} + y * {}", 7919 + 2 * it, 104_729 + 6 * it))
            .collect();
        let counter = |name| {
            format!(
                "process {name}s {{ state s; init s; trans s -> s {{ effect {name} = ({name} + 1) % {size}{mixed}; }}; }}"
            )
        };
        let model =
            dve(&format!("int x, y, mix[12]; {} {} system async;", counter("x"), counter("y")));
        let folder = tempfile::tempdir().unwrap();
        let options = saving(cramped(device, folder.path()), folder.path());
        explore::check(&model, &options, &Solo, &StopAt(size * size / 2, Cell::new(false)))
            .unwrap();
        let outcome = check(&model, &options);
        let counts =
            Counts { states: size * size, transitions: 2 * size * size, levels: 2 * size - 1 };
        assert_eq!(
            (outcome.verdict, outcome.counts, outcome.spilled),
            (Verdict::Holds, counts, true)
        );
    });
}

#[test]
fn running_out_of_memory_or_disk_is_unknown() {
    on_each_engine("running_out_of_memory_or_disk_is_unknown", |device| {
        let (model, counts) = counters(&[40; 6], 1);
        let outcome =
            check(&model, &Options { spill_folder: None, ..cramped(device, Path::new("")) });
        assert_eq!(outcome.verdict, Verdict::Unknown);
        assert!(outcome.reason.unwrap().starts_with("out of memory"));
        assert!((10_000..counts.states).contains(&outcome.counts.states));
    });
    let outcome =
        check(&counters(&[40; 6], 1).0, &cramped(Device::Cpu, Path::new("/no/such/folder")));
    assert_eq!(outcome.verdict, Verdict::Unknown);
    assert!(outcome.reason.unwrap().starts_with("cannot spill to /no/such/folder"));
}

/// Interrupts a search when it has reached some number of states.
struct StopAt(u64, Cell<bool>);

impl Watcher for StopAt {
    fn is_interrupted(&self) -> bool {
        self.1.get()
    }

    fn progress(&self, activity: &'static str, counts: Counts) {
        self.1.set(self.1.get() || activity == "searching" && counts.states >= self.0);
    }
}

fn saving(options: Options, folder: &Path) -> Options {
    let checkpoints =
        Checkpoints { folder: folder.to_owned(), interval: Duration::MAX, resume: true };
    Options { checkpoints: Some(checkpoints), ..options }
}

#[test]
fn a_checkpoint_resumes_on_any_engine_and_in_any_memory() {
    on_each_engine("a_checkpoint_resumes_on_any_engine_and_in_any_memory", |device| {
        let folder = tempfile::tempdir().unwrap();
        let (model, counts) =
            tied_counters(&[15, 15, 15, 15, if device == Device::Gpu { 200 } else { 6 }]);
        let settings = [
            on(device),
            cramped(device, folder.path()),
            on(Device::Cpu),
            cramped(device, folder.path()),
        ];
        // In its own memory a GPU looks up only when a table grows, which it does early on.
        for (percent, options) in [1, 40, 60, 80].into_iter().zip(settings) {
            let watcher = StopAt(counts.states * percent / 100, Cell::new(false));
            let outcome =
                explore::check(&model, &saving(options, folder.path()), &Solo, &watcher).unwrap();
            assert_eq!(outcome.reason.as_deref(), Some("interrupted"), "{outcome:?}");
            assert!((watcher.0..counts.states).contains(&outcome.counts.states), "{outcome:?}");
        }
        let outcome = check(&model, &saving(on(device), folder.path()));
        assert_eq!((outcome.verdict, outcome.counts), (Verdict::Holds, counts));
    });
}

#[test]
fn a_damaged_or_foreign_checkpoint_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (model, options) = (counters(&[9; 4], 2).0, saving(on(Device::Cpu), folder.path()));
    explore::check(&model, &options, &Solo, &StopAt(100, Cell::new(false))).unwrap();
    let refusal =
        |options: &Options| explore::check(&model, options, &Solo, &()).unwrap_err().to_string();
    assert!(
        refusal(&Options { deadlock: explore::Deadlock::Any, ..options.clone() })
            .contains("is for other checks")
    );
    let path = folder.path().join("system.checkpoint");
    let intact = std::fs::read(&path).unwrap();
    let mut flipped = intact.clone();
    flipped[intact.len() - 100] ^= 1;
    for damaged in [&flipped[..], &intact[..intact.len() / 2], &[]] {
        std::fs::write(&path, damaged).unwrap();
        assert!(refusal(&options).contains("is damaged"));
    }
}

/// Ranks as threads of this process.
struct Threads<'a> {
    rank: usize,
    boxes: &'a [Mutex<Vec<Vec<u8>>>],
    barrier: &'a Barrier,
}

impl Team for Threads<'_> {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.boxes.len()
    }

    fn local_place(&self) -> (usize, usize) {
        (self.rank, self.size())
    }

    fn exchange(&self, outgoing: &[&[u8]], incoming: &mut [&mut [u8]]) {
        *self.boxes[self.rank].lock().unwrap() = outgoing.iter().map(|it| it.to_vec()).collect();
        self.barrier.wait();
        for (place, sent) in incoming.iter_mut().zip(self.boxes) {
            place.copy_from_slice(&sent.lock().unwrap()[self.rank]);
        }
        self.barrier.wait();
    }

    fn gather(&self, values: &[u64]) -> Vec<u64> {
        let mut all = vec![0; values.len() * self.size()];
        let mut places = Vec::from_iter(all.chunks_mut(values.len()).map(bytemuck::cast_slice_mut));
        self.exchange(&vec![bytemuck::cast_slice(values); self.size()], &mut places);
        all
    }
}

pub fn on_ranks(model: &Model, options: &[Options]) -> Vec<explore::Outcome> {
    on_ranks_until(model, options, u64::MAX)
}

/// The last rank is interrupted at this many states.
fn on_ranks_until(model: &Model, options: &[Options], states: u64) -> Vec<explore::Outcome> {
    let boxes: Vec<_> = options.iter().map(|_| Mutex::default()).collect();
    let (boxes, barrier) = (&boxes, &Barrier::new(options.len()));
    std::thread::scope(|scope| {
        let start = |(rank, options)| {
            scope.spawn(move || {
                let is_last = rank + 1 == boxes.len();
                let watcher = StopAt(if is_last { states } else { u64::MAX }, Cell::new(false));
                explore::check(model, options, &Threads { rank, boxes, barrier }, &watcher).unwrap()
            })
        };
        options
            .iter()
            .enumerate()
            .map(start)
            .collect::<Vec<_>>()
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

#[test]
fn ranks_on_different_engines_share_one_search() {
    on_each_engine("ranks_on_different_engines_share_one_search", |device| {
        let options = [on(device), on(Device::Cpu), on(device)];
        let (mut model, counts) = counters(&[12; 5], 2);
        assert!(
            on_ranks(&model, &options)
                .iter()
                .all(|outcome| (outcome.verdict, outcome.counts) == (Verdict::Holds, counts))
        );
        model.add_invariant(&Source::new("invariant", "P0->n + P4->n < 20")).unwrap();
        assert!(
            on_ranks(&model, &options).into_iter().all(|outcome| outcome
                .trace
                .unwrap()
                .steps
                .len()
                == 20)
        );
    });
}

#[test]
fn a_checkpoint_resumes_with_any_number_of_ranks() {
    on_each_engine("a_checkpoint_resumes_with_any_number_of_ranks", |device| {
        let (folder, (model, counts)) = (tempfile::tempdir().unwrap(), tied_counters(&[14; 5]));
        let team = |ranks| vec![saving(on(device), folder.path()); ranks];
        for (ranks, percent) in [(3, 20), (1, 21), (2, 70)] {
            let least = counts.states * percent / 100;
            // A card by itself would run to the end before it looked up.
            let options =
                if ranks == 1 { vec![saving(on(Device::Cpu), folder.path())] } else { team(ranks) };
            for outcome in on_ranks_until(&model, &options, least) {
                assert_eq!(outcome.reason.as_deref(), Some("interrupted"), "{outcome:?}");
                assert!((least..counts.states).contains(&outcome.counts.states), "{outcome:?}");
            }
        }
        for outcome in on_ranks(&model, &team(4)) {
            assert_eq!((outcome.verdict, outcome.counts), (Verdict::Holds, counts));
        }
    });
}

#[test]
fn steps_that_leave_the_owning_fields_alone_stay_on_their_rank() {
    // Only the first ten steps change `secret`, which then tells 1,024 kinds of state apart.
    let model = dve("int secret; byte drawn, n;
         process P { state s; init s; trans
           s -> s { guard drawn < 10; effect secret = 2 * secret, drawn = drawn + 1; },
           s -> s { guard drawn < 10; effect secret = 2 * secret + 1, drawn = drawn + 1; },
           s -> s { guard drawn == 10; effect n = (n + 1) % 200; }; }
         system async;");
    let outcome = &on_ranks(&model, &[on(Device::Cpu), on(Device::Cpu)])[0];
    assert_eq!(outcome.counts.states, 1023 + 1024 * 200);
    assert!((1..10 * 2046).contains(&outcome.bytes_sent), "{outcome:?}");
}

#[test]
fn a_state_may_be_thousands_of_bits_wide() {
    on_each_engine("a_state_may_be_thousands_of_bits_wide", |device| {
        let (mut model, counts) = counters(&[30, 40, 60], 120);
        assert_eq!(check(&model, &on(device)).counts, counts);
        model.add_invariant(&Source::new("invariant", "P0->n + P2->n < 70")).unwrap();
        assert_eq!(check(&model, &on(device)).trace.unwrap().steps.len(), 70);
    });
}

/// Two rings of 40 flags pass a token each, and `spent` follows `left`. `late` may break either relation.
fn related_cells(late: &str) -> Model {
    let ring = |name: &str| {
        let flags: String = (1..40).map(|at| format!(", {name}{at}")).collect();
        let pass = |at| {
            let next = (at + 1) % 40;
            format!("s -> s {{ guard {name}{at} == 1; effect {name}{at} = 0, {name}{next} = 1; }}")
        };
        let steps = Vec::from_iter((0..40).map(pass)).join(", ");
        format!("byte {name}0 = 1{flags}; process {name} {{ state s; init s; trans {steps}; }}")
    };
    let (a, b) = (ring("a"), ring("b"));
    let (flags, processes): (Vec<_>, Vec<_>) =
        [&a, &b].map(|it| it.split_once(';').unwrap()).into_iter().unzip();
    dve(&format!(
        "int left = 300, spent; {};{}
         process Clock {{ state s; init s; trans s -> s {{ guard left > 0; effect left = left - 1, spent = spent + 3{late}; }}; }}
         system async;",
        flags.join(";"),
        processes.concat()
    ))
}

#[test]
fn cells_that_exclude_or_determine_each_other_fit_one_word() {
    let source = explore::cuda_source(&related_cells(""), &Options::default()).unwrap();
    assert!(source.contains("#define WORDS 1\n"));
    on_each_engine("cells_that_exclude_or_determine_each_other_fit_one_word", |device| {
        let mut model = related_cells("");
        assert_eq!(check(&model, &on(device)).counts.states, 40 * 40 * 301);
        model.add_invariant(&Source::new("invariant", "spent < 600 || a7 + b39 < 2")).unwrap();
        assert_eq!(check(&model, &on(device)).trace.unwrap().steps.len(), 200 + 7 + 39);
    });
}

#[test]
fn a_wrong_guess_at_a_relation_costs_no_state() {
    on_each_engine("a_wrong_guess_at_a_relation_costs_no_state", |device| {
        for (late, invariant) in [
            (", spent = spent + (left == 0)", "spent != 901"),
            (", left = left - 2 * (left == 0)", "left != -2"),
            (", a5 = a5 || left == 0", "a5 + a6 < 2"),
            (", b0 = b0 + (left == 0)", "b0 < 2"),
        ] {
            let mut model = related_cells(late);
            model.add_invariant(&Source::new("invariant", invariant)).unwrap();
            assert_eq!(check(&model, &on(device)).verdict, Verdict::Violated, "{late}");
        }
    });
}

#[test]
fn one_rank_out_of_memory_makes_all_unknown() {
    let options = [on(Device::Cpu), Options { memory: Some(900 << 10), ..on(Device::Cpu) }];
    let outcomes = on_ranks(&counters(&[40; 6], 1).0, &options);
    assert!(outcomes.iter().all(|outcome| outcome.verdict == Verdict::Unknown));
    assert!(
        outcomes[0].reason.as_ref().unwrap().starts_with("out of memory, and ranks do not spill")
    );
}

#[test]
fn a_wrong_guess_at_a_range_costs_no_state() {
    // `late` stays 0 on all the levels that the sample reaches, and `wide` forces a guess.
    let model = dve("int n, late, wide[4]; byte m;
         process P { state s; init s; trans
           s -> s { guard n < 2000; effect n = n + 1, late = n / 1990 * n; },
           s -> s { guard m < 99; effect m = m + 1, wide[m % 4] = wide[m % 4] * 2; },
           s -> s { guard n < 0; effect wide[m % 4] = n; },
           s -> s { guard late == 7 * n + 1; effect wide[m % 4] = late * 9; }; }
         system async;");
    on_each_engine("a_wrong_guess_at_a_range_costs_no_state", |device| {
        assert_eq!(check(&model, &on(device)).counts.states, 2001 * 100);
        assert_eq!(on_ranks(&model, &[on(device), on(device)])[0].counts.states, 2001 * 100);
    });
}
