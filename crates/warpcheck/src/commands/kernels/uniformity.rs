//! `warpcheck uniformity`.

use std::path::PathBuf;

use kernel::{Program, Sources};
use rayon::prelude::*;
use report::Status;
use uniformity::Uniformity;

use super::{Compiling, sizes};
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// A CUDA, OpenCL or PTX file
    file: PathBuf,
    /// The block size, which matters when rows are shorter than a warp
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = sizes)]
    block: Option<[u32; 3]>,
    /// Print the source, with how each line varies in the margin
    #[arg(long, group = "format")]
    listing: bool,
    /// Print every value, branch and access as JSON
    #[arg(long, group = "format")]
    json: bool,
    /// Print the kernels in SSA form, after validating them
    #[arg(long, group = "format")]
    ssa: bool,
    #[command(flatten)]
    compiling: Compiling,
}

impl Arguments {
    pub fn run(self) -> anyhow::Result<Status> {
        let _progress = terminal::working(format!("analysing {}", self.file.display()));
        Ok(self.report().unwrap_or_else(|error| terminal::reject(&self.file, error, self.json)))
    }

    fn report(&self) -> anyhow::Result<Status> {
        let (ptx, file) =
            (self.compiling.compiler()?.ptx(&self.file)?, self.file.display().to_string());
        let program = Program::new(&ptx)?;
        let entries = program.entries(&file, self.compiling.kernel.as_deref())?;
        if self.ssa {
            for kernel in entries.iter().map(|entry| program.lift(entry)) {
                terminal::print(&kernel);
                kernel.validate().map_err(anyhow::Error::msg)?;
            }
            return Ok(Status::Success);
        }
        let reports: Vec<_> = entries
            .par_iter()
            .map(|entry| Uniformity::new(&program.lift(entry)).report(self.block))
            .collect();
        if self.json {
            terminal::print_json(&serde_json::json!({"file": file, "kernels": reports}))?;
            return Ok(Status::Success);
        }
        let mut sources = Sources::default();
        for report in reports {
            terminal::print(if self.listing {
                report.listing(&mut sources)
            } else {
                report.text(&mut sources)
            });
        }
        Ok(Status::Success)
    }
}
