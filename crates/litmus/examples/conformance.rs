//! Compares `check` with the published verdicts of Dat3M and of NVIDIA's mixedproxy, and times it.
//!
//!     cargo run --release -p warpcheck-litmus --example conformance -- DATA
//!
//! `DATA/dat3m` holds Dat3M's `litmus/PTX` folder and its four PTX tables, and `DATA/mixedproxy`
//! holds that project's `.test` files.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use litmus::check::{Options, check, check_termination};
use litmus::{Model, files_under, read};
use report::Verdict;

/// The manual forbids this outcome; NVIDIA's model permits it since its fences form no patterns.
const KNOWN_WRONG: &str = "Release_acquire_pattern:my_test";

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let data = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: conformance DATA")?);
    let mut agreed = true;
    for (version, model) in [("v7_5", Model::Ptx75), ("v6_0", Model::Ptx60)] {
        for (kind, termination) in [("", false), ("-Liveness", true)] {
            let table = data.join(format!("dat3m/PTX{version}{kind}-expected.csv"));
            agreed &= dat3m(&table, model, termination)?;
        }
    }
    let mut rows = Vec::new();
    for file in files_under(&data.join("mixedproxy"))? {
        for test in read(&file)? {
            let started = Instant::now();
            let verdict = check(&test, &Options::default())?.verdict;
            let expected =
                if test.name == KNOWN_WRONG { Verdict::Violated } else { Verdict::Holds };
            rows.push((test.name, expected, verdict, started.elapsed()));
        }
    }
    agreed &= summarise("mixedproxy", rows);
    Ok(if agreed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn dat3m(table: &Path, model: Model, termination: bool) -> Result<bool, Box<dyn Error>> {
    let decide = if termination { check_termination } else { check };
    let mut rows = Vec::new();
    for line in std::fs::read_to_string(table)?.lines() {
        let Some((file, answer)) = line.strip_prefix("litmus/").and_then(|row| row.split_once(','))
        else {
            continue;
        };
        let expected = if answer.trim() == "1" { Verdict::Holds } else { Verdict::Violated };
        let started = Instant::now();
        let verdict = decide(
            &read(&table.with_file_name(file))?[0],
            &Options { model, ..Options::default() },
        )?
        .verdict;
        rows.push((file.to_owned(), expected, verdict, started.elapsed()));
    }
    Ok(summarise(&table.file_name().unwrap_or_default().to_string_lossy(), rows))
}

fn summarise(name: &str, mut rows: Vec<(String, Verdict, Verdict, Duration)>) -> bool {
    rows.sort_by_key(|row| row.3);
    let wrong: Vec<_> = rows.iter().filter(|row| row.1 != row.2).collect();
    let total: Duration = rows.iter().map(|row| row.3).sum();
    if let (Some(median), Some(slowest)) = (rows.get(rows.len() / 2), rows.last()) {
        println!(
            "{name}: {} of {} agree; median {:.2?}, total {total:.2?}, slowest {:.2?} ({})",
            rows.len() - wrong.len(),
            rows.len(),
            median.3,
            slowest.3,
            slowest.0
        );
    }
    wrong.iter().for_each(|(test, expected, found, _)| {
        println!("  {test}: expected {expected}, found {found}")
    });
    wrong.is_empty()
}
