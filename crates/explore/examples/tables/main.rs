//! Runs a table of published answers against a folder of models, and times each row.

mod rows;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use explore::{Device, Options, Outcome, Reduction, Solo};
use rayon::prelude::*;

use rows::Row;

/// An H100's random compare-and-swaps and random loads in a second.
const PROBE_RATES: (f64, f64) = (13.2e9, 31.8e9);

#[derive(Parser)]
struct Arguments {
    /// counts.tsv, reach.tsv, ltl.tsv or a table of networks
    table: PathBuf,
    /// The models [default: the table's folder]
    folder: Option<PathBuf>,
    /// The models' extension
    #[arg(long, default_value = "dve")]
    extension: String,
    /// Search on the GPU
    #[arg(long)]
    gpu: bool,
    #[arg(long)]
    threads: Option<usize>,
    /// Leave out rows that are published with fewer states
    #[arg(long, default_value_t = 0.0)]
    min_states: f64,
    /// Leave out rows that are published with more states
    #[arg(long, default_value_t = 1e8)]
    max_states: f64,
    /// Only the rows with these names
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// ample, cluster or stubborn; of several, the best
    #[arg(long, value_delimiter = ',', value_parser = |text: &str| serde_json::from_value::<Reduction>(text.into()))]
    por: Vec<Reduction>,
    /// Limit memory to this many bytes for each published state
    #[arg(long)]
    bytes_per_state: Option<f64>,
    /// Raise that limit in steps of 8% until the search fits without spilling
    #[arg(long, requires = "bytes_per_state")]
    least_memory: bool,
    /// Run each row this often, check every run, and report the median time
    #[arg(long, default_value_t = 1)]
    runs: usize,
    /// Also check that a search for deadlocks has the same verdict with and without the reduction
    #[arg(long)]
    compare_deadlocks: bool,
}

impl Arguments {
    fn options(&self, row: &Row) -> Options {
        Options {
            deadlock: if row.deadlock {
                explore::Deadlock::Any
            } else {
                explore::Deadlock::Unchecked
            },
            reductions: self.por.clone(),
            device: if self.gpu { Device::Gpu } else { Device::Cpu },
            threads: self.threads,
            memory: self
                .bytes_per_state
                .zip(row.states)
                .map(|(bytes, states)| (bytes * states as f64) as u64),
            spill_folder: Some(std::env::temp_dir()),
            ..Options::default()
        }
    }

    /// The run of median time, and how any run differed from the table.
    fn run(&self, row: &Row) -> Result<(Outcome, Vec<String>)> {
        let (model, mut options) = (row.model()?, self.options(row));
        options.spill_folder.take_if(|_| self.least_memory);
        while self.least_memory
            && explore::check(&model, &options, &Solo, &())?
                .reason
                .is_some_and(|why| why.starts_with("out of memory"))
        {
            options.memory =
                options.memory.map(|bytes| bytes / 100 * 108).filter(|&bytes| bytes < 1 << 40);
            anyhow::ensure!(options.memory.is_some(), "it fits no memory");
        }
        let runs = (0..self.runs.max(1)).map(|_| explore::check(&model, &options, &Solo, &()));
        let mut outcomes = runs.collect::<Result<Vec<_>, _>>()?;
        let mut differences: Vec<String> =
            outcomes.iter().flat_map(|outcome| row.differences(outcome)).collect();
        if outcomes.iter().any(|outcome| outcome.counts != outcomes[0].counts) {
            differences.push("the runs' counts differ".to_owned());
        }
        if self.compare_deadlocks {
            let verdict = |reductions| {
                explore::check(
                    &model,
                    &Options { deadlock: explore::Deadlock::Any, reductions, ..options.clone() },
                    &Solo,
                    &(),
                )
            };
            if verdict(self.por.clone())?.verdict != verdict(Vec::new())?.verdict {
                differences.push("the reduction changes the verdict on deadlocks".to_owned());
            }
        }
        outcomes.sort_by(|a, b| a.seconds.search.total_cmp(&b.seconds.search));
        Ok((outcomes.swap_remove(outcomes.len() / 2), differences))
    }
}

fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    let folder = arguments.folder.as_deref().or(arguments.table.parent()).unwrap_or(".".as_ref());
    let mut rows = rows::read(&arguments.table, folder, &arguments.extension)?;
    rows.retain(|row| {
        row.states.is_none_or(|states| {
            (arguments.min_states..=arguments.max_states).contains(&(states as f64))
        })
    });
    rows.retain(|row| arguments.only.is_empty() || arguments.only.contains(&row.name));
    // Held open, so that each row does not start the card again; the kernels are compiled on all cores.
    let card = arguments.gpu.then(gpu::Device::open).transpose()?;
    if let Some(card) = &card {
        let compile = |row: &Row| {
            _ = row
                .model()
                .map(|model| explore::compile_for_gpu(&model, &arguments.options(row), card.arch()))
        };
        rayon::ThreadPoolBuilder::new()
            .stack_size(256 << 20)
            .build()?
            .install(|| rows.par_iter().with_max_len(1).for_each(compile));
    }

    println!(
        "{:34} {:>11} {:>12} {:>9} {:>8} {:>7} {:>8} {:>6}",
        "row", "states", "transitions", "search s", "M/s", "/floor", "B/state", "kept"
    );
    let (mut failed, mut logarithms) = (0, Vec::new());
    for row in &rows {
        let (outcome, differences) = match arguments.run(row) {
            Ok(ran) => ran,
            Err(error) => {
                println!("{:34} FAILED: {error}", row.name);
                failed += 1;
                continue;
            }
        };
        let (states, transitions, seconds) = (
            outcome.counts.states as f64,
            outcome.counts.transitions as f64,
            outcome.seconds.search,
        );
        let floor = states / PROBE_RATES.0 + (transitions - states).max(0.0) / PROBE_RATES.1;
        let figures @ [rate, _, bytes, kept] = [
            states / seconds / 1e6,
            seconds / floor,
            outcome.memory_bytes as f64 / states,
            states / row.states.map_or(states, |all| all as f64),
        ];
        let remark = match differences.first() {
            Some(difference) => format!(" FAILED: {difference}"),
            None => if outcome.spilled { " spilled" } else { "" }.to_owned(),
        };
        println!(
            "{:34} {states:11} {transitions:12} {seconds:9.4} {rate:8.1} {:7.2} {bytes:8.2} {kept:6.3}{remark}",
            row.name, figures[1]
        );
        failed += usize::from(!differences.is_empty());
        logarithms.push(figures.map(f64::ln));
    }
    let [rate, floor, bytes, kept] = [0, 1, 2, 3].map(|column| {
        (logarithms.iter().map(|row| row[column]).sum::<f64>() / logarithms.len() as f64).exp()
    });
    println!("{:69} {rate:8.1} {floor:7.2} {bytes:8.2} {kept:6.3}", "geometric mean");
    println!("{} passed, {failed} failed", rows.len() - failed);
    Ok(if failed == 0 && !rows.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
