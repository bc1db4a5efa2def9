//! `warpcheck litmus check`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use litmus::Test;
use litmus::check::{Checked, Options, check, check_termination};
use litmus::show::{self, Picture};
use rayon::prelude::*;
use report::{Diagnostic, Severity, Status, Verdict};

use super::Judging;
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// Tests in any dialect, litmus7 logs, or folders of tests
    #[arg(value_name = "FILE", required = true)]
    paths: Vec<PathBuf>,
    /// Decide whether every thread always ends, instead of the condition
    #[arg(long)]
    termination: bool,
    /// Show an execution for every allowed outcome
    #[arg(long)]
    executions: bool,
    /// Draw the evidence: to a .svg or .dot file, or for several tests into a folder
    #[arg(long, value_name = "PATH")]
    picture: Option<PathBuf>,
    /// The most outcomes to list. The verdict does not depend on the list
    #[arg(long, value_name = "N", default_value_t = Options::default().max_outcomes)]
    max_outcomes: usize,
    #[command(flatten)]
    judging: Judging,
}

/// What is printed or written for one file.
struct Report {
    verdict: Verdict,
    output: String,
    pictures: Vec<Picture>,
}

/// Files are checked this many at a time, so that results appear as they come and in order.
const BATCH: usize = 64;

impl Arguments {
    pub fn run(self) -> anyhow::Result<Status> {
        let (files, mut status) = self.judging.files(&self.paths);
        let options = Options {
            max_outcomes: self.max_outcomes,
            executions: self.executions,
            ..self.judging.options()
        };
        let mut drawn = HashSet::new();
        let progress = terminal::working("");
        for batch in files.chunks(BATCH) {
            progress.set_message(format!("checking {}", batch[0].display()));
            let reports: Vec<_> = match batch {
                [only] => vec![self.report(only, &options)],
                _ => batch.par_iter().map(|file| self.report(file, &options)).collect(),
            };
            for (file, report) in batch.iter().zip(reports) {
                let shown = report.and_then(|report| {
                    terminal::print(&report.output);
                    if self.picture.is_some() && report.pictures.is_empty() {
                        let note = format!("{} has no execution to draw", file.display());
                        terminal::print_diagnostic(&Diagnostic::new(Severity::Note, note));
                    }
                    report
                        .pictures
                        .iter()
                        .try_for_each(|picture| self.draw(file, picture, &mut drawn))?;
                    Ok(report.verdict.into())
                });
                status =
                    status.max(shown.unwrap_or_else(|fault| self.judging.reject(file, &fault)));
            }
        }
        Ok(status)
    }

    fn report(&self, file: &Path, options: &Options) -> Result<Report, Diagnostic> {
        let decide = if self.termination { check_termination } else { check };
        let tests = self.judging.read(file)?;
        let results: Vec<(&Test, Checked)> = tests
            .iter()
            .map(|test| Ok((test, decide(test, options)?)))
            .collect::<Result<_, Diagnostic>>()?;
        let verdict =
            results.iter().map(|(_, checked)| checked.verdict).max().unwrap_or(Verdict::Unknown);
        let output = if self.judging.json {
            let cases = results.iter().map(|(test, checked)| show::json(test, checked));
            let file = file.display().to_string();
            show::file_json(&file, &verdict.to_string(), cases.collect(), &[], &["outcomes"])
                .to_string()
        } else {
            let texts = results.iter().map(|(test, checked)| show::text(test, checked) + "\n");
            texts.collect::<Vec<_>>().join("\n")
        };
        let wanted = results.iter().filter(|_| self.picture.is_some());
        let pictures =
            wanted.filter_map(|(test, checked)| Picture::of(test, &checked.evidence)).collect();
        Ok(Report { verdict, output, pictures })
    }

    /// A picture whose name is taken gets a number.
    fn draw(
        &self,
        file: &Path,
        picture: &Picture,
        drawn: &mut HashSet<PathBuf>,
    ) -> Result<(), Diagnostic> {
        let Some(place) = &self.picture else { return Ok(()) };
        let given = place.extension().unwrap_or_default().to_ascii_lowercase();
        let (path, ending, text) = match given.to_str() {
            Some("dot") => (place.clone(), "dot", picture.dot()),
            Some("svg") => (place.clone(), "svg", picture.svg()),
            _ => (
                place.join(file.file_name().unwrap_or_default()).with_extension("svg"),
                "svg",
                picture.svg(),
            ),
        };
        let numbered = (2..).map(|number| path.with_extension(format!("{number}.{ending}")));
        let mut names = std::iter::once(path.clone()).chain(numbered);
        super::write(&names.find(|name| drawn.insert(name.clone())).unwrap_or_default(), &text)
    }
}
