//! `warpcheck litmus fix`.

use std::path::{Path, PathBuf};

use litmus::fix::{Advice, fix};
use litmus::show;
use report::{Diagnostic, Status, Verdict};

use super::Judging;
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// Tests in any dialect, or folders of them
    #[arg(value_name = "FILE", required = true)]
    paths: Vec<PathBuf>,
    /// Write the fixed test here. Needs a single test
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    judging: Judging,
}

impl Arguments {
    pub fn run(self) -> anyhow::Result<Status> {
        let (files, status) = self.judging.files(&self.paths);
        anyhow::ensure!(self.output.is_none() || files.len() <= 1, "--output needs a single file");
        let progress = terminal::working("");
        let each = files.iter().map(|file| {
            progress.set_message(format!("fixing {}", file.display()));
            self.advise(file).unwrap_or_else(|fault| self.judging.reject(file, &fault))
        });
        Ok(each.fold(status, Status::max))
    }

    fn advise(&self, file: &Path) -> Result<Status, Diagnostic> {
        let (tests, options) = (self.judging.read(file)?, self.judging.options());
        if self.output.is_some() && tests.len() > 1 {
            let (file, count) = (file.display(), tests.len());
            return Err(Diagnostic::error(format!(
                "--output needs a single test, but {file} holds {count}"
            )));
        }
        let (mut verdict, mut cases) = (Verdict::Holds, Vec::new());
        for test in &tests {
            let advice = fix(test, &options)?;
            match (&self.output, &advice) {
                (Some(output), Advice::Fix(fix)) => super::write(output, fix.text())?,
                (Some(output), Advice::Needless) => super::write(output, test.text())?,
                _ => {}
            }
            verdict = verdict.max(advice.verdict());
            match self.judging.json {
                true => cases.push(advice.json(test, options.model)),
                false => terminal::print(advice.text(test, options.model)),
            }
        }
        if self.judging.json {
            let file = file.display().to_string();
            terminal::print(show::file_json(&file, &verdict.to_string(), cases, &[], &["changes"]));
        }
        Ok(verdict.into())
    }
}
