//! `warpcheck explore` on a TLA+ specification.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::ValueEnum;
use explore::{Deadlock, Trace};
use report::{Status, output};
use serde_json::json;
use tla::{ReadOptions, Spec};

use super::Job;
use super::arguments::Overflow;
use crate::terminal;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "TLA+")]
#[group(id = "tla")]
pub struct Arguments {
    /// TLC's configuration [default: the .cfg beside the specification]
    #[arg(long, value_name = "FILE.cfg")]
    config: Option<PathBuf>,
    /// Give a constant a value, over the configuration's; may be repeated
    #[arg(long = "const", value_name = "NAME=VALUE")]
    constants: Vec<String>,
    /// Another folder of modules; may be repeated
    #[arg(long, value_name = "FOLDER")]
    library: Vec<PathBuf>,
    /// What searches [default: the evaluator for a small search, else compiled code]
    #[arg(long, value_enum)]
    method: Option<Method>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Method {
    Compiled,
    Evaluated,
}

impl Arguments {
    /// Fails if any is given.
    pub fn refuse(&self) -> Result<()> {
        if self.config.is_some()
            || self.method.is_some()
            || !self.constants.is_empty()
            || !self.library.is_empty()
        {
            bail!("--config, --const, --library and --method are for TLA+ specifications");
        }
        Ok(())
    }
}

impl Job<'_> {
    fn refuse_other_formats_options(&self) -> Result<()> {
        let given = self.arguments;
        let options = [
            (
                "--ltl or --fair; name a PROPERTY in the configuration",
                given.ltl.is_some() || given.fair,
            ),
            ("--overflow, which is always an error", given.overflow != Overflow::default()),
            ("partial-order reduction", given.por.is_some() || given.cycle_proviso),
            ("--checkpoint", given.checkpoint.is_some()),
            ("--export or --dump", given.export.is_some() || given.original.dump.is_some()),
            ("several ranks", self.team.size() > 1),
        ];
        match options.into_iter().find(|option| option.1) {
            Some((option, _)) => bail!("a TLA+ specification cannot be checked with {option}"),
            None => Ok(()),
        }
    }

    pub(super) fn run_specification(&self) -> Result<Status> {
        self.refuse_other_formats_options()?;
        let (given, path) = (&self.arguments.tla, self.path.to_owned());
        let reading = ReadOptions {
            config: given.config.clone(),
            constants: given.constants.clone(),
            invariants: self.arguments.invariant.clone(),
            library: given.library.clone(),
            deadlock: self.arguments.named_deadlock().map(|it| it != Deadlock::Unchecked),
        };
        let options = self.arguments.options(Deadlock::Any);
        let stopped =
            || self.report(self.stopped(&options), options.deadlock, json!({ "compiled": false }));
        let Some(spec) = self.progress.supervise(move |_| Spec::read(&path, &reading)) else {
            return stopped();
        };
        let spec = Arc::new(spec?);
        spec.warnings.iter().for_each(terminal::print_diagnostic);
        output::check(self.arguments.outputs())?;
        let deadlock = if spec.checks_deadlock { Deadlock::Any } else { Deadlock::Unchecked };
        if let Some(saved) = &self.arguments.replay {
            let trace = Trace::read(saved)?;
            let steps = trace.clone();
            let Some(replayed) = self.progress.supervise(move |_| spec.replay(&steps)) else {
                return stopped();
            };
            let broken = replayed.map(|it| it.map(|witness| witness.trace.reason));
            return self.report_replay(
                saved,
                trace,
                broken.map_err(|step| format!("it cannot reach state {}", step + 1)),
            );
        }
        let method = match given.method {
            None => tla::Method::Auto,
            Some(Method::Compiled) => tla::Method::Compiled,
            Some(Method::Evaluated) => tla::Method::Evaluated,
        };
        let (searching, searched) = (options.clone(), spec.clone());
        let report = self
            .progress
            .supervise(move |watcher| searched.check(&searching, method, watcher))
            .unwrap_or_else(|| {
                Ok(tla::Report { outcome: self.stopped(&options), ..spec.unknown() })
            });
        let tla::Report { mut outcome, witness, is_compiled, properties, never_enabled } = report?;
        outcome.trace = witness.as_ref().map(|witness| witness.shown.clone());
        let properties = Vec::from_iter(
            properties.into_iter().map(|(name, answer)| json!({ "name": name, "answer": answer })),
        );
        let more = json!({ "compiled": is_compiled, "properties": properties, "never_enabled": never_enabled });
        let status = self.report(outcome, deadlock, more)?;
        if let Some(witness) = witness {
            let is_itf =
                |file: &&PathBuf| file.to_string_lossy().to_lowercase().ends_with(".itf.json");
            if let Some(file) = &self.arguments.save_trace {
                output::write(
                    file,
                    if is_itf(&file) {
                        format!("{:#}\n", witness.itf)
                    } else {
                        witness.trace.to_json()
                    },
                )?;
            }
            self.write_chart(&witness.shown)?;
        }
        Ok(status)
    }
}
