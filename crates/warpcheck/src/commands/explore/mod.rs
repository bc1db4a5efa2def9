//! `warpcheck explore`.

mod arguments;
pub mod gpuexplore;
mod progress;
mod ranks;

use std::fs::{self, File};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail};
use explore::{Graph, Outcome, Team, Trace};
use indicatif::{HumanBytes, HumanCount};
use model::Model;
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
    ranks::with_team(|team| {
        let mut status = Status::Success;
        for path in models {
            status = status.max(report(arguments, path, team).unwrap_or_else(|error| {
                terminal::reject(path, error, arguments.json && team.size() == 1)
            }));
            if status == Status::Error && team.size() > 1 {
                break;
            }
        }
        status
    })
}

fn report(arguments: &Arguments, path: &Path, team: &dyn Team) -> Result<Status> {
    let (started, speaks) = (Instant::now(), team.rank() == 0);
    let model = read(arguments, path, speaks)?;
    if let Some(saved) = &arguments.replay {
        return replay(arguments, path, &model, saved);
    }
    let mut outcome = search(arguments, &model, team)?;
    outcome.seconds.total = started.elapsed().as_secs_f64();
    if speaks {
        let (mut value, mut summary) = (serde_json::to_value(&outcome)?, summary(&outcome));
        value["not_checked"] = json!(Vec::from_iter((!arguments.deadlock).then_some("deadlock")));
        if outcome.verdict == Verdict::Holds && !arguments.deadlock {
            summary += "\nnot checked: deadlock, which --deadlock looks for";
        }
        print(arguments, path, value, outcome.trace.as_ref(), &summary)?;
        write_files(arguments, path, &model, &outcome)?;
    }
    Ok(outcome.verdict.into())
}

fn read(arguments: &Arguments, path: &Path, speaks: bool) -> Result<Model> {
    let _progress = speaks.then(|| terminal::working(format!("reading {}", path.display())));
    let model = arguments.read_model(path)?;
    model.warnings.iter().filter(|_| speaks).for_each(terminal::print_diagnostic);
    Ok(model)
}

fn search(arguments: &Arguments, model: &Model, team: &dyn Team) -> Result<Outcome> {
    let progress = Progress::new(team.rank() == 0, arguments.original.verbosity);
    let progress = progress.limited_to(arguments.timeout);
    let mut outcome = explore::check(model, &arguments.options(), team, &progress)?;
    if progress.is_out_of_time() && outcome.reason == Some(explore::Error::Interrupted.to_string())
    {
        outcome.reason = Some("out of time; try a larger --timeout, or --por".to_owned());
    }
    // The first rank knows only that this one could not go on.
    if let Some(reason) =
        outcome.reason.as_ref().filter(|_| team.rank() > 0 && outcome.verdict == Verdict::Unknown)
    {
        terminal::print_error(&anyhow!("rank {}: {reason}", team.rank()));
    }
    Ok(outcome)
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

fn replay(arguments: &Arguments, path: &Path, model: &Model, saved: &Path) -> Result<Status> {
    let mut trace = Trace::read(saved)?;
    let broken = trace
        .replay(model, arguments.deadlock)
        .map_err(|cause| anyhow!("{} does not fit the model: {cause}", saved.display()))?;
    let verdict = if broken.is_some() { Verdict::Violated } else { Verdict::Unknown };
    trace.reason = broken.unwrap_or_else(|| {
        format!("the model can take these steps, but they break none of these checks; they were saved for {:?}", trace.checks)
    });
    let value = json!({ "verdict": verdict, "reason": trace.reason });
    print(arguments, path, value, Some(&trace), &format!("replayed from {}", saved.display()))?;
    if verdict == Verdict::Violated {
        write_trace(arguments, path, &trace)?;
    }
    Ok(verdict.into())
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

fn write_files(arguments: &Arguments, path: &Path, model: &Model, outcome: &Outcome) -> Result<()> {
    outcome.trace.iter().try_for_each(|trace| write_trace(arguments, path, trace))?;
    let export = arguments
        .export
        .as_deref()
        .map(|file| graph_format(file).map(|graph| (file, graph)))
        .transpose()?;
    let dump = arguments.original.dump.as_deref().map(|file| (file, Graph::Vectors));
    for (file, graph) in export.into_iter().chain(dump) {
        if outcome.verdict == Verdict::Unknown {
            terminal::print_error(&anyhow!(
                "{} is not written, since the search did not end",
                file.display()
            ));
            continue;
        }
        let out = File::create(file).with_context(|| format!("cannot write {}", file.display()))?;
        let written =
            explore::export(model, &arguments.options(), graph, out, &Progress::new(true, 0));
        written.inspect_err(|_| _ = fs::remove_file(file))?;
    }
    if arguments.original.verbosity >= 3 && outcome.verdict != Verdict::Unknown {
        let mut text = std::io::Cursor::new(Vec::new());
        explore::export(
            model,
            &arguments.options(),
            Graph::Vectors,
            &mut text,
            &Progress::new(false, 0),
        )?;
        terminal::print(String::from_utf8_lossy(text.get_ref()).trim_end());
    }
    Ok(())
}

fn write_trace(arguments: &Arguments, path: &Path, trace: &Trace) -> Result<()> {
    let write = |file: &Path, text: String| {
        fs::write(file, text).with_context(|| format!("cannot write {}", file.display()))
    };
    arguments.save_trace.iter().try_for_each(|file| write(file, trace.to_json()))?;
    arguments.chart.iter().try_for_each(|file| {
        write(file, trace.to_html(&path.file_name().unwrap_or_default().to_string_lossy()))
    })
}
