//! Checks nets of the Model Checking Contest against its counts and answers.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use clap::Parser;
use explore::{Counts, Deadlock, Device, Options, Solo, Watcher};
use petri::{Answer, Net, Report};
use rayon::prelude::*;
use report::{Source, Verdict};

#[derive(Parser)]
struct Arguments {
    /// It has counts.tsv, answers.tsv and a folder for each net
    folder: PathBuf,
    /// Search on the GPU
    #[arg(long)]
    gpu: bool,
    #[arg(long, default_value_t = 0.0)]
    min_states: f64,
    #[arg(long, default_value_t = 3e6)]
    max_states: f64,
    /// Only the nets whose name holds one of these
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// The kinds of question
    #[arg(long, value_delimiter = ',', default_value = "counts,reachability,ltl")]
    ask: Vec<String>,
    /// Nets at a time, each on one thread if they are several; they take turns on the GPU
    #[arg(long, default_value_t = 1)]
    jobs: usize,
    /// Seconds for each net
    #[arg(long, default_value_t = 600)]
    timeout: u64,
}

/// An H100's random compare-and-swaps and random loads in a second.
const PROBE_RATES: (f64, f64) = (13.2e9, 31.8e9);

static CARD: Mutex<()> = Mutex::new(());

/// Keeps a net to its time, which does not include waiting for the card.
struct Turn {
    deadline: Cell<Instant>,
    card: RefCell<Option<MutexGuard<'static, ()>>>,
}

impl Watcher for Turn {
    fn is_interrupted(&self) -> bool {
        Instant::now() > self.deadline.get()
    }

    fn progress(&self, activity: &'static str, _: Counts) {
        let asked = Instant::now();
        match activity {
            "compiling" => drop(self.card.take()),
            "allocating on the GPU" if self.card.borrow().is_none() => {
                self.card.replace(CARD.lock().ok());
                self.deadline.set(self.deadline.get() + asked.elapsed());
            }
            _ => {}
        }
    }
}

type Answers = Vec<(String, Option<String>)>;

fn truth(truth: bool) -> Option<String> {
    Some(truth.to_string().to_uppercase())
}

/// A net's answers, by the names that the tables give their questions, and a line on its speed.
/// Formulas that have no published answer are left out.
fn answer(
    arguments: &Arguments,
    name: &str,
    is_published: impl Fn(&str) -> bool,
) -> anyhow::Result<(Answers, String)> {
    let deadline = (Instant::now() + Duration::from_secs(arguments.timeout)).into();
    let (folder, turn) = (arguments.folder.join(name), Turn { deadline, card: None.into() });
    let (mut answers, mut speed) = (Answers::new(), String::new());
    for kind in &arguments.ask {
        let mut net = Net::read(&folder.join("model.pnml"))?;
        let files: &[&str] = match kind.as_str() {
            "counts" => &[],
            "reachability" => {
                &["ReachabilityCardinality", "ReachabilityFireability", "UpperBounds"]
            }
            "ltl" => &["LTLCardinality", "LTLFireability"],
            other => anyhow::bail!("`{other}` is no kind of question"),
        };
        for file in files {
            net.add_formulas(&Source::read(&folder.join(file).with_extension("xml"))?)?;
        }
        if kind == "reachability" {
            let places: String = net
                .model
                .variables
                .iter()
                .filter(|it| !it.role.is_location())
                .map(|it| format!("<place>{}</place>", it.name))
                .collect();
            let formulas = [
                ("most_in_a_marking", format!("<place-bound>{places}</place-bound>")),
                (
                    "ReachabilityDeadlock",
                    "<exists-path><finally><deadlock/></finally></exists-path>".to_owned(),
                ),
            ];
            let all: String = formulas
                .iter()
                .map(|(id, it)| {
                    format!("<property><id>{id}</id><formula>{it}</formula></property>")
                })
                .collect();
            net.add_formulas(&Source::new(
                "built in",
                format!("<property-set>{all}</property-set>"),
            ))?;
        }
        net.retain_formulas(&is_published);
        // Most LTL formulas are refuted among the first states, before a GPU could start.
        let device = if !arguments.gpu {
            Device::Cpu
        } else if kind == "ltl" {
            Device::Auto
        } else {
            Device::Gpu
        };
        let options = Options {
            device,
            deadlock: Deadlock::Unchecked,
            threads: (arguments.jobs > 1).then_some(1),
            ..Options::default()
        };
        let Report { outcome, properties, bounds, dead } = net.check(&options, &Solo, &turn)?;
        turn.card.take();
        let spell = |answer| match answer {
            Answer::Truth(it) => truth(it),
            Answer::Bound(bound) => Some(bound.to_string()),
        };
        answers.extend(properties.into_iter().map(|(name, answer)| (name, answer.and_then(spell))));
        if kind == "counts" {
            let is_whole = outcome.verdict == Verdict::Holds;
            let most = bounds.and_then(|all| all.iter().map(|it| u64::from(it.1)).max());
            let counts = [
                ("states", is_whole.then_some(outcome.counts.states)),
                ("transitions", is_whole.then_some(outcome.counts.transitions)),
                ("most_in_a_place", most),
            ];
            answers.extend(
                counts.map(|(name, count)| (name.to_owned(), count.map(|it| it.to_string()))),
            );
            let is_stable = dead.as_ref().map(|dead| {
                let model = &net.model;
                let live =
                    model.transitions.iter().zip(&model.labels).filter(|it| !dead.contains(it.1));
                let changed: std::collections::HashSet<_> =
                    live.flat_map(|it| &it.0.effects).map(|it| it.target).collect();
                changed.len() < model.initial.len() - 1
            });
            let others = [
                ("OneSafe", most.map(|it| it <= 1)),
                ("QuasiLiveness", dead.map(|it| it.is_empty())),
                ("StableMarking", is_stable),
            ];
            answers.extend(others.map(|(name, answer)| (name.to_owned(), answer.and_then(truth))));
            let Counts { states, transitions, .. } = outcome.counts;
            let floor = states as f64 / PROBE_RATES.0
                + transitions.saturating_sub(states) as f64 / PROBE_RATES.1;
            speed = format!(
                "{:.3}\t{:.3}\t{:.2}\t{}\t{}",
                outcome.seconds.compile,
                outcome.seconds.search,
                outcome.seconds.search / floor,
                outcome.memory_bytes >> 20,
                outcome.reason.unwrap_or_default()
            );
        }
    }
    Ok((answers, speed))
}

fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    let table = |name| -> anyhow::Result<Vec<Vec<String>>> {
        let text = std::fs::read_to_string(arguments.folder.join(name))?;
        Ok(text.lines().map(|line| line.split('\t').map(str::to_owned).collect()).collect())
    };
    let (counts, answers) = (table("counts.tsv")?, table("answers.tsv")?);
    let is_chosen = |row: &&Vec<String>| {
        let is_named =
            arguments.only.is_empty() || arguments.only.iter().any(|it| row[0].contains(it));
        is_named
            && row[1]
                .parse()
                .is_ok_and(|states| (arguments.min_states..=arguments.max_states).contains(&states))
    };
    let check = |row: &Vec<String>| -> anyhow::Result<[usize; 3]> {
        let published = answers.iter().filter(|it| it[0] == row[0]).map(|it| (&it[1], &it[2]));
        let (expected, started): (HashMap<_, _>, _) =
            (counts[0].iter().zip(row).chain(published).collect(), Instant::now());
        let is_published = |name: &str| expected.contains_key(&name.to_owned());
        let ((found, speed), mut tally) = (answer(&arguments, &row[0], is_published)?, [0; 3]);
        for (question, answer, expected) in
            found.iter().filter_map(|(name, answer)| Some((name, answer, *expected.get(name)?)))
        {
            tally[answer.as_ref().map_or(2, |it| usize::from(it != expected))] += 1;
            answer
                .iter()
                .filter(|it| *it != expected)
                .for_each(|it| println!("DIFFERS\t{}\t{question}\t{it}, not {expected}", row[0]));
        }
        println!(
            "{}\t{}\t{}\t{}\t{:.2}\t{speed}",
            row[0],
            tally[0],
            tally[1],
            tally[2],
            started.elapsed().as_secs_f64()
        );
        Ok(tally)
    };
    println!("net\tagree\tdiffer\tunknown\tseconds\tcompile\tsearch\t/floor\tMiB");
    // Held open, so that each search does not start the card again.
    let _card = arguments.gpu.then(gpu::Device::open).transpose()?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(arguments.jobs).build()?;
    let tallies: Vec<[usize; 3]> = pool.install(|| {
        counts.iter().filter(is_chosen).par_bridge().map(check).collect::<anyhow::Result<_>>()
    })?;
    let [agree, differ, unknown] =
        [0, 1, 2].map(|column| tallies.iter().map(|it| it[column]).sum::<usize>());
    println!(
        "{} nets: {agree} answers agree, {differ} differ, {unknown} are unknown",
        tallies.len()
    );
    anyhow::ensure!(differ == 0, "an answer differs from the table");
    Ok(())
}
