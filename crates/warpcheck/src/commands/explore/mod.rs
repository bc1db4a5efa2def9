//! `warpcheck explore`.

mod arguments;
pub mod gpuexplore;
mod net;
mod progress;
mod promela;
mod ranks;
mod specification;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow, bail};
use explore::{Deadlock, Graph, Options, Outcome, Solo, Team, Trace, Watcher};
use indicatif::{HumanBytes, HumanCount};
use model::Model;
use report::output::{self, Output};
use report::{Status, Verdict};
use serde_json::json;

pub use arguments::Arguments;
use progress::Progress;

use crate::terminal;

pub fn run(arguments: &Arguments) -> Result<Status> {
    let Arguments { models, export, save_trace, chart, checkpoint, replay, original, .. } =
        arguments;
    if models.len() > 1
        && [export, save_trace, chart, checkpoint, replay, &original.dump]
            .iter()
            .any(|file| file.is_some())
    {
        bail!(
            "files of results, traces and checkpoints belong to one model, but {} are named",
            models.len()
        );
    }
    if let Some(folder) = arguments.spill.as_ref().filter(|folder| !folder.is_dir()) {
        bail!("--spill needs a folder, and {} is not one", folder.display());
    }
    export.as_deref().map(graph_format).transpose()?;
    replay.iter().for_each(|saved| output::protect(saved));
    ranks::with_team(|team| {
        let mut status = Status::Success;
        for path in models {
            status = status.max(Job::new(arguments, path, team).run().unwrap_or_else(|error| {
                terminal::reject(path, error, arguments.json && team.size() == 1)
            }));
            if status == Status::Error && team.size() > 1 {
                break;
            }
        }
        status
    })
}

/// The check of one model.
struct Job<'a> {
    arguments: &'a Arguments,
    path: &'a Path,
    team: &'a dyn Team,
    progress: Arc<Progress>,
    started: Instant,
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.progress.finish();
    }
}

impl<'a> Job<'a> {
    fn new(arguments: &'a Arguments, path: &'a Path, team: &'a dyn Team) -> Job<'a> {
        let progress =
            Progress::new(team.rank() == 0, arguments.original.verbosity, arguments.timeout);
        Job { arguments, path, team, progress: Arc::new(progress), started: Instant::now() }
    }

    fn run(&self) -> Result<Status> {
        let (given, extension) = (
            self.arguments,
            self.path.extension().unwrap_or_default().to_string_lossy().to_lowercase(),
        );
        let (is_tla, is_net) = (extension == "tla", extension == "pnml");
        let is_promela = ::promela::EXTENSIONS.contains(&extension.as_str());
        (!is_tla).then(|| given.tla.refuse()).transpose()?;
        (!is_promela).then(|| given.promela.refuse()).transpose()?;
        (!is_net).then(|| given.net.refuse()).transpose()?;
        if (is_tla || is_promela || is_net)
            && (given.property || given.monitor.is_some() || given.unlisted != Default::default())
        {
            bail!("-p, --monitor and --unlisted are for networks: .exp, .aut or .gpf");
        }
        match () {
            () if is_tla => self.run_specification(),
            () if is_promela => self.run_promela(),
            () if is_net => self.run_net(),
            () => self.run_model(),
        }
    }

    fn run_model(&self) -> Result<Status> {
        let Some(model) = self.read()? else { return self.report_stop() };
        let options = self.options_for(&model);
        if let Some(saved) = &self.arguments.replay {
            return self.replay(&model, saved, options.deadlock);
        }
        let deadlock = options.deadlock;
        let outcome = self.search(&model, options)?;
        self.conclude(&model, outcome, deadlock, json!({}))
    }

    fn conclude(
        &self,
        model: &Model,
        outcome: Outcome,
        deadlock: Deadlock,
        more: serde_json::Value,
    ) -> Result<Status> {
        // The first rank knows only that this one could not go on.
        if let (Some(reason), 1.., Verdict::Unknown) =
            (&outcome.reason, self.team.rank(), outcome.verdict)
        {
            terminal::print_error(&anyhow!("rank {}: {reason}", self.team.rank()));
        }
        let status = self.report(outcome.clone(), deadlock, more)?;
        if self.team.rank() == 0 {
            self.write_files(model, &outcome)?;
        }
        Ok(status)
    }

    fn report_stop(&self) -> Result<Status> {
        self.report_unanswered(Deadlock::UnlessEnded, [])
    }

    /// Reports a check that was left behind, with the names of its properties.
    fn report_unanswered<'n>(
        &self,
        deadlock: Deadlock,
        properties: impl IntoIterator<Item = &'n str>,
    ) -> Result<Status> {
        let (options, unanswered) =
            (self.arguments.options(deadlock), |name| json!({ "name": name, "answer": null }));
        let all = Vec::from_iter(properties.into_iter().map(unanswered));
        let more = if all.is_empty() { json!({}) } else { json!({ "properties": all }) };
        self.report(self.stopped(&options), options.deadlock, more)
    }

    /// Runs a check. One that does not answer a request to stop is left behind, unless it has ranks.
    fn supervise<T: Send + 'static>(
        &self,
        check: impl FnOnce(&dyn Team, &dyn Watcher) -> T + Send + 'static,
    ) -> Option<T> {
        if self.team.size() > 1 {
            return Some(check(self.team, &*self.progress));
        }
        self.progress.supervise(move |watcher| check(&Solo, watcher))
    }

    /// Nothing if the reading was stopped.
    fn read(&self) -> Result<Option<Arc<Model>>> {
        let (arguments, path) = (self.arguments.clone(), self.path.to_owned());
        let Some(model) = self.progress.supervise(move |_| arguments.read_model(&path)) else {
            return Ok(None);
        };
        let model = model?;
        if self.team.rank() == 0 {
            model.warnings.iter().for_each(terminal::print_diagnostic);
            output::check(self.arguments.outputs())?;
        }
        Ok(Some(Arc::new(model)))
    }

    fn options_for(&self, model: &Model) -> Options {
        self.options(if model.observer.is_some() {
            Deadlock::Unchecked
        } else {
            Deadlock::UnlessEnded
        })
    }

    fn options(&self, usual: Deadlock) -> Options {
        let mut options = self.arguments.options(usual);
        let resumed = options.checkpoints.as_ref().filter(|checkpoints| checkpoints.resume);
        if let (Some(saved), None) =
            (resumed.and_then(|it| it.deadlock()), self.arguments.named_deadlock())
            && std::mem::replace(&mut options.deadlock, saved) != saved
        {
            self.progress.note(&format!(
                "the checkpoint was made {}, and the search goes on with the same checks",
                match saved {
                    Deadlock::Unchecked => "without the check for deadlocks",
                    Deadlock::UnlessEnded => "with the check for deadlocks",
                    Deadlock::Any => "with --deadlock",
                }
            ));
        }
        options
    }

    /// The outcome of work that was left behind.
    fn stopped(&self, options: &Options) -> Outcome {
        let reason = Some(explore::Error::Interrupted.to_string());
        Outcome { reason, ..Outcome::unknown(options.device, self.team.size()) }
    }

    fn search(&self, model: &Arc<Model>, options: Options) -> Result<Outcome> {
        let (model, stopped) = (model.clone(), self.stopped(&options));
        Ok(self
            .supervise(move |team, watcher| explore::check(&model, &options, team, watcher))
            .unwrap_or(Ok(stopped))?)
    }

    /// `more` has the keys that the format adds to the JSON.
    fn report(
        &self,
        mut outcome: Outcome,
        deadlock: Deadlock,
        more: serde_json::Value,
    ) -> Result<Status> {
        outcome.seconds.total = self.started.elapsed().as_secs_f64();
        if self.progress.is_out_of_time()
            && outcome.reason == Some(explore::Error::Interrupted.to_string())
        {
            let advice = if more.get("compiled").is_some() { "" } else { ", or --por" };
            outcome.reason = Some(format!("out of time; try a larger --timeout{advice}"));
        }
        if self.team.rank() == 0 {
            let (mut value, mut summary) = (serde_json::to_value(&outcome)?, summary(&outcome));
            let is_unchecked = deadlock == Deadlock::Unchecked;
            value["not_checked"] = json!(Vec::from_iter(is_unchecked.then_some("deadlock")));
            more.as_object().into_iter().flatten().for_each(|(key, it)| value[key] = it.clone());
            summary += &details(&more);
            if outcome.verdict == Verdict::Holds && is_unchecked {
                summary += "\nnot checked: deadlock, which --deadlock looks for";
            }
            print(self.arguments, self.path, value, outcome.trace.as_ref(), &summary)?;
        }
        Ok(outcome.verdict.into())
    }

    fn replay(&self, model: &Model, saved: &Path, deadlock: Deadlock) -> Result<Status> {
        let trace = Trace::read(saved)?;
        let broken = trace.replay(model, deadlock);
        self.report_replay(saved, trace, broken)
    }

    fn report_replay(
        &self,
        saved: &Path,
        mut trace: Trace,
        broken: Result<Option<String>, String>,
    ) -> Result<Status> {
        let broken = broken
            .map_err(|cause| anyhow!("{} does not fit the model: {cause}", saved.display()))?;
        let verdict = if broken.is_some() { Verdict::Violated } else { Verdict::Unknown };
        trace.reason = broken.unwrap_or_else(|| {
            format!("the model can take these steps, but they break none of these checks; they were saved for {:?}", trace.checks)
        });
        let value = json!({ "verdict": verdict, "reason": trace.reason });
        let summary = format!("replayed from {}", saved.display());
        print(self.arguments, self.path, value, Some(&trace), &summary)?;
        if verdict == Verdict::Violated {
            self.write_trace(&trace)?;
        }
        Ok(verdict.into())
    }

    fn write_files(&self, model: &Model, outcome: &Outcome) -> Result<()> {
        let Arguments { export, original, .. } = self.arguments;
        let options = self.arguments.options(Deadlock::Unchecked);
        outcome.trace.iter().try_for_each(|trace| self.write_trace(trace))?;
        let export = export
            .as_deref()
            .map(|file| graph_format(file).map(|graph| (file, graph)))
            .transpose()?;
        let dump = original.dump.as_deref().map(|file| (file, Graph::Vectors));
        for (file, graph) in export.into_iter().chain(dump) {
            if outcome.verdict == Verdict::Unknown {
                terminal::print_error(&anyhow!(
                    "{} is not written, since the search did not end",
                    file.display()
                ));
                continue;
            }
            let mut out = Output::create(file)?;
            explore::export(model, &options, graph, &mut out, &*self.progress)?;
            out.finish()?;
        }
        if original.verbosity >= 3 && outcome.verdict != Verdict::Unknown {
            let mut text = Vec::new();
            explore::export(model, &options, Graph::Vectors, &mut text, &*self.progress)?;
            terminal::print(String::from_utf8_lossy(&text).trim_end());
        }
        Ok(())
    }

    fn write_trace(&self, trace: &Trace) -> Result<()> {
        if let Some(file) = &self.arguments.save_trace {
            output::write(file, trace.to_json())?;
        }
        self.write_chart(trace)
    }

    fn write_chart(&self, trace: &Trace) -> Result<()> {
        if let Some(file) = &self.arguments.chart {
            let title = self.path.file_name().unwrap_or_default().to_string_lossy();
            output::write(file, trace.to_html(&title))?;
        }
        Ok(())
    }
}

fn summary(outcome: &Outcome) -> String {
    let Outcome { counts, seconds, .. } = outcome;
    let [states, transitions, levels] =
        [counts.states, counts.transitions, counts.levels].map(HumanCount);
    let so_far = if outcome.verdict == Verdict::Holds { "" } else { " searched" };
    let reduced =
        outcome.reduction.map_or(String::new(), |kind| format!(", reduced by {kind} sets"));
    let ranks =
        if outcome.ranks > 1 { format!("{} ranks of ", outcome.ranks) } else { String::new() };
    let hardware = if outcome.hardware.is_empty() { outcome.device } else { &outcome.hardware };
    format!(
        "{states} states, {transitions} transitions, {levels} levels{so_far}{reduced}\n\
         {:.3} s ({:.3} s of search) and {} on {ranks}{hardware}",
        seconds.total,
        seconds.search,
        HumanBytes(outcome.memory_bytes)
    )
}

/// The lines for the keys that a format adds to the JSON. A long list is cut short.
fn details(more: &serde_json::Value) -> String {
    const MAX_LISTED: usize = 20;
    let items = |key: &str| more[key].as_array().into_iter().flatten();
    let list = |heading: &str, all: Vec<String>| match all.len() {
        0 => String::new(),
        1..=MAX_LISTED => format!("\n{heading}: {}", all.join(", ")),
        count => format!(
            "\n{heading}: {}, and {} more that --json lists",
            all[..MAX_LISTED].join(", "),
            count - MAX_LISTED
        ),
    };
    let answer = |it: &serde_json::Value| {
        let answer =
            if it["answer"].is_null() { "unknown".to_owned() } else { it["answer"].to_string() };
        format!("\n{}: {answer}", it["name"].as_str().unwrap_or_default())
    };
    let mut bounds = Vec::from_iter(more["bounds"].as_object().into_iter().flatten());
    bounds.sort_by_key(|it| std::cmp::Reverse(it.1.as_u64()));
    items("properties").map(answer).collect::<String>()
        + &list(
            "never enabled",
            items("never_enabled").filter_map(|it| it.as_str().map(str::to_owned)).collect(),
        )
        + &list(
            "bounds",
            bounds.into_iter().map(|(place, most)| format!("{place} {most}")).collect(),
        )
}

/// Prints a result whose JSON form has a verdict and a reason.
fn print(
    arguments: &Arguments,
    path: &Path,
    mut value: serde_json::Value,
    trace: Option<&Trace>,
    summary: &str,
) -> Result<()> {
    if arguments.json {
        value["file"] = json!(path.to_string_lossy());
        value["trace"] = json!(trace.map_or(&[][..], |trace| &trace.steps));
        value["cycle_start"] = json!(trace.and_then(|trace| trace.cycle_start));
        return terminal::print_json(&value);
    }
    let file =
        if arguments.models.len() > 1 { format!("{}: ", path.display()) } else { String::new() };
    let reason = value["reason"].as_str().map_or(String::new(), |reason| format!(": {reason}"));
    terminal::print(format!("{file}{}{reason}", value["verdict"].as_str().unwrap_or_default()));
    trace.into_iter().for_each(terminal::print);
    terminal::print(summary);
    Ok(())
}

fn graph_format(path: &Path) -> Result<Graph> {
    match path
        .extension()
        .map(|extension| extension.to_ascii_lowercase())
        .unwrap_or_default()
        .to_str()
    {
        Some("aut") => Ok(Graph::Aut),
        Some("dot" | "gv") => Ok(Graph::Dot),
        _ => bail!("--export needs a name that ends in .aut or .dot"),
    }
}
