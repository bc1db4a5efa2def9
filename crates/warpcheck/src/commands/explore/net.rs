//! `warpcheck explore` on a Petri net.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use explore::{Deadlock, Trace};
use petri::{Answer, Net};
use report::{Source, Status, output};
use serde_json::{Map, json};

use super::Job;
use super::arguments::Overflow;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Petri nets")]
#[group(id = "net")]
pub struct Arguments {
    /// Answer the Model Checking Contest's formulas in this file; may be repeated
    #[arg(long, value_name = "FILE.xml")]
    properties: Vec<PathBuf>,
}

impl Arguments {
    /// Fails if any is given.
    pub fn refuse(&self) -> Result<()> {
        if !self.properties.is_empty() {
            bail!("--properties is for Petri nets");
        }
        Ok(())
    }
}

impl Job<'_> {
    pub(super) fn run_net(&self) -> Result<Status> {
        let (given, path) = (self.arguments.clone(), self.path.to_owned());
        if given.overflow == Overflow::Error {
            bail!("a Petri net cannot be checked with --overflow, since its places never wrap");
        }
        let has_formulas = !given.net.properties.is_empty() || given.ltl.is_some();
        let read = move |_: &_| -> model::Result<Net> {
            let mut net = Net::read(&path)?;
            given
                .net
                .properties
                .iter()
                .try_for_each(|file| net.add_formulas(&Source::read(file)?))?;
            given.add_checks(&mut net.model).map(|()| net)
        };
        let Some(net) = self.progress.supervise(read) else { return self.report_stop() };
        let net = Arc::new(net?);
        output::check(self.arguments.outputs())?;
        let options =
            self.options(if has_formulas { Deadlock::Unchecked } else { Deadlock::UnlessEnded });
        let (deadlock, searched) = (options.deadlock, net.clone());
        if let Some(saved) = &self.arguments.replay {
            let trace = Trace::read(saved)?;
            let broken = net.replay(&trace, deadlock)?;
            return self.report_replay(saved, trace, broken);
        }
        let Some(report) =
            self.supervise(move |team, watcher| searched.check(&options, team, watcher))
        else {
            return self.report_unanswered(deadlock, net.formula_names());
        };
        let petri::Report { outcome, properties, bounds, dead } = report?;
        let property = |(name, answer)| match answer {
            Some(Answer::Truth(truth)) => json!({ "name": name, "answer": truth }),
            Some(Answer::Bound(bound)) => json!({ "name": name, "answer": bound }),
            None => json!({ "name": name, "answer": null }),
        };
        let bounds = bounds
            .map(|all| Map::from_iter(all.into_iter().map(|(place, most)| (place, most.into()))));
        let more = json!({ "properties": Vec::from_iter(properties.into_iter().map(property)), "bounds": bounds, "never_enabled": dead });
        self.conclude(&net.model, outcome, deadlock, more)
    }
}
