//! `warpcheck litmus run`.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use anyhow::Context;
use gpu::{Arch, Device};
use litmus::check::{Listing, Options};
use litmus::run::campaign::{self, Journal};
use litmus::run::{
    Budget, Card, Configuration, Harness, Observation, Refusal, RunVerdict, allowed_outcomes,
};
use litmus::{Model, Test, show};
use rayon::prelude::*;
use report::{Diagnostic, Severity, Status};
use serde_json::{Value, json};

use super::{Judging, legacy};
use crate::{terminal, values};

#[derive(clap::Args)]
pub struct Arguments {
    /// Tests in any dialect or litmus7 logs, or folders to run as a campaign. litmus7's other flags
    /// are accepted among them, and ignored with a note
    #[arg(value_name = "FILE", required = true)]
    paths: Vec<PathBuf>,
    /// The time on the card for each test [default: 1, unless -s or -r is given]
    #[arg(long, value_name = "S", value_parser = values::positive_seconds)]
    seconds: Option<Duration>,
    /// The instances in a run, as in litmus7 [default with -r: 100k]
    #[arg(short, long, value_name = "N", value_parser = legacy::count)]
    size: Option<u64>,
    /// The number of runs, as in litmus7 [default with -s: 1]
    #[arg(short, long, value_name = "N", value_parser = legacy::count)]
    runs: Option<u64>,
    /// Use the one configuration that this number stands for, instead of tuning. Each log gives one
    #[arg(long)]
    seed: Option<Configuration>,
    /// Where a campaign keeps its results [default: campaign.jsonl in its folder]
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
    /// Run a campaign's tests again instead of resuming it
    #[arg(long)]
    fresh: bool,
    /// Only generate, assemble and check the machine code, which needs no card
    #[arg(long)]
    build_only: bool,
    /// The architecture for --build-only [default: the card's, else sm_90]
    #[arg(long, value_name = "sm_NN", requires = "build_only", value_parser = architecture)]
    arch: Option<Arch>,
    /// Write each harness's CUDA source and machine code into this folder
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
    #[command(flatten)]
    judging: Judging,
}

fn architecture(text: &str) -> Result<Arch, String> {
    let arch = text.strip_prefix("sm_").and_then(|digits| digits.parse().ok()).map(Arch);
    arch.filter(|&arch| arch >= Arch::OLDEST).ok_or(format!("expected {} or later", Arch::OLDEST))
}

/// A test as it comes from the compiling threads.
enum Prepared {
    Ready(Box<Harness>, Listing),
    /// The journal has its result.
    Done(Value),
    Refused(Refusal),
}

type PreparedFile = Result<Vec<(Test, Prepared)>, Diagnostic>;

struct Session<'a> {
    arguments: &'a Arguments,
    options: Options<'static>,
    budget: Budget,
    arch: Arch,
    journal: Option<Journal>,
}

impl Arguments {
    pub fn run(self) -> anyhow::Result<Status> {
        let (files, status) = self.judging.files(&self.paths);
        let card_arch = Device::arch_of(0);
        let arch = self.arch.or(card_arch.as_ref().ok().copied()).unwrap_or(Arch(90));
        let counted = self.size.is_some() || self.runs.is_some();
        let instances =
            counted.then(|| self.size.unwrap_or(100_000).saturating_mul(self.runs.unwrap_or(1)));
        let budget = Budget { time: self.seconds, instances, seed: self.seed };
        let mut session = Session {
            arguments: &self,
            options: self.judging.options(),
            budget,
            arch,
            journal: None,
        };
        if self.build_only {
            return Ok(status.max(session.run(&files, None)?));
        }
        report::output::check(self.journal.as_deref())?;
        if let Err(cause) = card_arch {
            files.iter().for_each(|file| session.name_faults(file));
            let error = Diagnostic::error(format!("`litmus run` needs a GPU: {cause}"));
            return Err(error
                .help("--build-only compiles and checks the harness without one")
                .into());
        }
        let card = Card::new(Device::open()?)?;
        let folder = self.paths.iter().find(|path| path.is_dir());
        if let Some(path) =
            self.journal.clone().or(folder.map(|folder| folder.join(Journal::FILE_NAME)))
        {
            let Judging { model, cache_operators, .. } = &self.judging;
            let (time, seed) =
                (self.seconds.map(|time| time.as_micros()), self.seed.map(Configuration::seed));
            let settings = |model: Model| {
                json!([
                    card.device.name(),
                    model.to_string(),
                    cache_operators,
                    time,
                    instances,
                    seed
                ])
                .to_string()
            };
            let journal =
                Journal::open(&path, settings(*model), self.fresh).map(|journal| match model {
                    Model::Ptx9 => journal.with_results_of_ptx75(settings(Model::Ptx75)),
                    _ => journal,
                });
            session.journal = Some(journal.with_context(|| {
                format!("cannot open {}; name another with --journal", path.display())
            })?);
        }
        Ok(status.max(session.run(&files, Some(&card))?))
    }
}

impl Session<'_> {
    fn interrupted(&self) -> bool {
        self.options.interrupt.is_some_and(|flag| flag.load(Ordering::Relaxed))
    }

    /// Says what would keep a file from running on any card.
    fn name_faults(&self, file: &Path) {
        match self.arguments.judging.read(file) {
            Ok(tests) => {
                for refusal in
                    tests.iter().filter_map(|test| Harness::admits(test, self.arch).err())
                {
                    let (Refusal::Bad(fault) | Refusal::Unsupported(fault)) = refusal;
                    terminal::print_diagnostic(&fault);
                }
            }
            Err(fault) => terminal::print_diagnostic(&fault),
        }
    }

    /// Compiles ahead on every core while the card runs.
    fn run(&self, files: &[PathBuf], card: Option<&Card>) -> anyhow::Result<Status> {
        let (progress, ahead) = (terminal::progress(), 4 * rayon::current_num_threads());
        let (mut status, mut results, mut resumed, mut finished) =
            (Status::Success, Vec::new(), 0, 0);
        std::thread::scope(|scope| {
            let (sender, receiver) = sync_channel(ahead);
            scope.spawn(move || {
                let prepare = |batch: &[PathBuf]| {
                    batch.par_iter().map(|file| self.prepare(file)).collect::<Vec<_>>()
                };
                files
                    .chunks(ahead)
                    .flat_map(prepare)
                    .try_for_each(|prepared| sender.send(prepared).ok())
            });
            for (file, prepared) in files.iter().zip(receiver).take_while(|_| !self.interrupted()) {
                finished += 1;
                progress.set_message(format!("{finished} of {}: {}", files.len(), file.display()));
                resumed += prepared
                    .iter()
                    .flatten()
                    .filter(|(_, each)| matches!(each, Prepared::Done(_)))
                    .count();
                let cases =
                    self.run_file(file, prepared, card, &|print| progress.suspend(print))?;
                let verdicts = cases
                    .iter()
                    .filter_map(|case| serde_json::from_value(case["verdict"].clone()).ok());
                let verdict: Option<RunVerdict> = verdicts.max();
                status = status.max(verdict.map_or(Status::Success, Status::from));
                if self.arguments.judging.json {
                    let (file, verdict) = (
                        file.display().to_string(),
                        verdict.map_or("built".to_owned(), |v| v.to_string()),
                    );
                    let object = show::file_json(
                        &file,
                        &verdict,
                        cases.clone(),
                        &["runs", "positive", "seconds"],
                        &["histogram"],
                    );
                    progress.suspend(|| terminal::print(object));
                }
                results.extend(cases);
            }
            anyhow::Ok(())
        })?;
        progress.finish_and_clear();
        let note =
            |text: String| terminal::print_diagnostic(&Diagnostic::new(Severity::Note, text));
        if resumed > 0 {
            note(format!(
                "{resumed} results come from the campaign's journal; --fresh runs them again"
            ));
        }
        if self.journal.is_some() && !self.arguments.judging.json {
            terminal::print(campaign::table(&results));
        }
        if finished < files.len() {
            note(format!("interrupted after {finished} of {} files", files.len()));
            status = status.max(Status::Unknown);
        }
        Ok(status)
    }

    fn prepare(&self, file: &Path) -> PreparedFile {
        let build = |test: &Test| {
            if let Some(result) = self.journal.as_ref().and_then(|journal| journal.earlier(test)) {
                return Ok(Prepared::Done(result));
            } else if self.interrupted() {
                return Err(Refusal::Unsupported(Diagnostic::error("interrupted")));
            }
            let harness = Harness::build(test, self.arch)?;
            for (ending, text) in [("cu", &harness.source), ("sass", &harness.listing)] {
                let name = format!(
                    "{}.{ending}",
                    Path::new(test.file()).file_name().unwrap_or_default().display()
                );
                self.arguments
                    .keep
                    .iter()
                    .try_for_each(|folder| super::write(&folder.join(&name), text))?;
            }
            Ok(Prepared::Ready(Box::new(harness), allowed_outcomes(test, &self.options)?))
        };
        let tests = self.arguments.judging.read(file)?.into_par_iter();
        Ok(tests
            .map(|test| (build(&test).unwrap_or_else(Prepared::Refused), test))
            .map(|(prepared, test)| (test, prepared))
            .collect())
    }

    /// Runs a file's tests, and returns the result of each. `aside` hides the progress line.
    fn run_file(
        &self,
        file: &Path,
        prepared: PreparedFile,
        card: Option<&Card>,
        aside: &dyn Fn(&dyn Fn()),
    ) -> anyhow::Result<Vec<Value>> {
        let refused = |file: &str, verdict: RunVerdict, fault: &Diagnostic| {
            aside(&|| terminal::print_diagnostic(fault));
            json!({"file": file, "verdict": verdict, "error": fault.message()})
        };
        let tests = match prepared {
            Ok(tests) => tests,
            Err(fault) => {
                return Ok(vec![refused(&file.display().to_string(), RunVerdict::Error, &fault)]);
            }
        };
        let say = |text: String| {
            if !self.arguments.judging.json && self.journal.is_none() {
                aside(&|| terminal::print(&text));
            }
        };
        let run = |(test, prepared): (Test, Prepared)| match (prepared, card) {
            (Prepared::Done(result), _) => Ok(result),
            (Prepared::Refused(Refusal::Bad(fault)), _) => {
                Ok(refused(test.file(), RunVerdict::Error, &fault))
            }
            (Prepared::Refused(Refusal::Unsupported(fault)), _) => {
                Ok(refused(test.file(), RunVerdict::Unknown, &fault))
            }
            (Prepared::Ready(harness, _), None) => {
                say(format!(
                    "{}\n{}: built for {}\n",
                    harness.report(&test).join("\n"),
                    test.file(),
                    self.arch
                ));
                Ok(
                    json!({"file": test.file(), "verdict": "built", "rebuilt": harness.rebuilt, "machine_code": harness.machine_code}),
                )
            }
            (Prepared::Ready(harness, listing), Some(card)) => {
                let sample =
                    card.sample(&test, &harness, &listing, &self.budget, &|| self.interrupted());
                let sample =
                    sample.with_context(|| format!("{} failed on the card", test.file()))?;
                let observation = Observation::judge(&test, sample, &listing, &self.options)?;
                let result = observation.json(&test, &harness, card);
                say(observation.log(&test, &harness, card));
                if let Some(journal) = self.journal.as_ref().filter(|_| !self.interrupted()) {
                    journal.record(&test, &result).context("cannot write to the journal")?;
                }
                Ok(result)
            }
        };
        tests.into_iter().map(run).collect()
    }
}
