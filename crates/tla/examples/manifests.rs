//! Checks the models of tlaplus/Examples against the verdicts and counts in its manifests.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Parser;
use explore::{Options, Watcher};
use report::Verdict;
use serde_json::Value;
use tla::{Method, ReadOptions, Spec};

#[derive(Parser)]
struct Arguments {
    /// A checkout of tlaplus/Examples
    folder: PathBuf,
    /// Only the models whose path holds this
    #[arg(long, default_value = "")]
    only: String,
    /// Compile even the small searches
    #[arg(long)]
    compiled: bool,
    /// CPU threads
    #[arg(long)]
    threads: Option<usize>,
    /// Seconds for each model
    #[arg(long, default_value_t = 120)]
    timeout: u64,
}

struct Deadline(Instant);

impl Watcher for Deadline {
    fn is_interrupted(&self) -> bool {
        Instant::now() > self.0
    }
}

fn items<'a>(value: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    value[key].as_array().into_iter().flatten()
}

/// `agrees`, `compiled` if it agrees by compiled code, `DIFFERS` or `unknown`; and the details.
fn check(
    arguments: &Arguments,
    module: &Path,
    model: &Value,
) -> anyhow::Result<(&'static str, String)> {
    let config = model["path"].as_str().map(|path| arguments.folder.join(path));
    let spec = Spec::read(module, &ReadOptions { config, ..ReadOptions::default() })?;
    let method = if arguments.compiled { Method::Compiled } else { Method::Auto };
    let deadline = Deadline(Instant::now() + Duration::from_secs(arguments.timeout));
    let report = spec.check(
        &Options { threads: arguments.threads, ..Options::default() },
        method,
        &deadline,
    )?;
    let (outcome, states) = (&report.outcome, report.outcome.counts.states);
    let agrees = match outcome.verdict {
        Verdict::Holds => {
            model["result"] == "success"
                && model["distinctStates"].as_u64().is_none_or(|it| it == states)
        }
        Verdict::Violated => model["result"] != "success",
        Verdict::Unknown => return Ok(("unknown", outcome.reason.clone().unwrap_or_default())),
    };
    let result = if !agrees {
        "DIFFERS"
    } else if report.is_compiled {
        "compiled"
    } else {
        "agrees"
    };
    Ok((result, format!("{states} states")))
}

fn run(arguments: Arguments) -> anyhow::Result<()> {
    let mut manifests = Vec::new();
    for entry in std::fs::read_dir(arguments.folder.join("specifications"))? {
        manifests.extend(Some(entry?.path().join("manifest.json")).filter(|path| path.is_file()));
    }
    manifests.sort();
    let mut tally = std::collections::BTreeMap::<&str, usize>::new();
    for path in manifests {
        let manifest: Value = serde_json::from_slice(&std::fs::read(path)?)?;
        for (module, model) in items(&manifest, "modules")
            .flat_map(|it| items(it, "models").map(move |model| (it, model)))
        {
            let [name, runtime] =
                ["path", "runtime"].map(|key| model[key].as_str().unwrap_or_default());
            if model["mode"] != "exhaustive search"
                || runtime > "00:01:00"
                || !name.contains(&arguments.only)
            {
                continue;
            }
            let (started, module) = (
                Instant::now(),
                arguments.folder.join(module["path"].as_str().unwrap_or_default()),
            );
            let unread =
                |error: anyhow::Error| ("unknown", error.to_string().lines().take(1).collect());
            let (result, details) = check(&arguments, &module, model).unwrap_or_else(unread);
            println!("{result}\t{:.2}\t{name}\t{details}", started.elapsed().as_secs_f64());
            *tally.entry(result).or_default() += 1;
        }
    }
    println!("{tally:?}");
    anyhow::ensure!(!tally.contains_key("DIFFERS"), "an answer differs from its manifest");
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let thread = std::thread::Builder::new()
        .stack_size(tla::STACK_BYTES)
        .spawn(|| run(Arguments::parse()))?;
    thread.join().expect("the check does not panic")
}
