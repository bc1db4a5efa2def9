//! `warpcheck explore` on a Promela model.

use std::sync::Arc;

use anyhow::{Result, bail};
use explore::{Deadlock, Options, Trace};
use promela::{Program, ReadOptions};
use report::{Status, output};
use serde_json::json;

use super::Job;
use super::arguments::{Overflow, Por};

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Promela")]
#[group(id = "promela")]
pub struct Arguments {
    /// Define a macro; may be repeated
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    defines: Vec<String>,
    /// Check only this ltl block or never claim, `accept`, `progress`, or `none` of them
    #[arg(long, value_name = "NAME")]
    claim: Option<String>,
}

impl Arguments {
    /// Fails if any is given.
    pub fn refuse(&self) -> Result<()> {
        if self.claim.is_some() || !self.defines.is_empty() {
            bail!("-D and --claim are for Promela models");
        }
        Ok(())
    }
}

impl Job<'_> {
    pub(super) fn run_promela(&self) -> Result<Status> {
        let (given, path) = (self.arguments, self.path.to_owned());
        let reading = ReadOptions {
            defines: given.promela.defines.clone(),
            invariants: given.invariant.clone(),
            ltl: given.ltl.clone(),
            claim: given.promela.claim.clone(),
            is_fair: given.fair,
            overflow_is_fault: given.overflow == Overflow::Error,
        };
        let Some(program) = self.progress.supervise(move |_| Program::read(&path, &reading)) else {
            return self.report_stop();
        };
        let program = Arc::new(program?);
        output::check(given.outputs())?;
        let options = self.options(if program.has_claim() {
            Deadlock::Unchecked
        } else {
            Deadlock::UnlessEnded
        });
        let is_listed = given.export.is_some() || given.original.dump.is_some();
        let options = Options {
            takes_shortcuts: !matches!(given.por, Some(Por::None)) && !is_listed,
            ..options
        };
        let deadlock = options.deadlock;
        if let Some(saved) = &given.replay {
            let trace = Trace::read(saved)?;
            let steps = trace.clone();
            let Some(broken) = self.progress.supervise(move |_| program.replay(&steps, deadlock))
            else {
                return self.report_stop();
            };
            return self.report_replay(saved, trace, broken?);
        }
        let searched = program.clone();
        let Some(report) =
            self.supervise(move |team, watcher| searched.check(&options, team, watcher))
        else {
            return self.report_unanswered(deadlock, program.property_names());
        };
        let promela::Report { outcome, model, properties } = report?;
        let properties = Vec::from_iter(
            properties.into_iter().map(|(name, answer)| json!({ "name": name, "answer": answer })),
        );
        self.conclude(&model, outcome, deadlock, json!({ "properties": properties }))
    }
}
