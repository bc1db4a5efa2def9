//! `warpcheck coarsen`.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use kernel::compile::{Compiler, Language};
use kernel::emit::{self, Refusal};
use kernel::{AXES, Kernel, Program, Sources};
use report::{Diagnostic, Status};
use serde_json::json;
use uniformity::Coarsening;
use uniformity::tune::{Bench, Workload};

use super::{Compiling, sizes};
use crate::terminal;

/// A factor must gain this much to replace the original.
const WORTHWHILE: f64 = 1.03;

#[derive(clap::Args)]
pub struct Arguments {
    /// A CUDA, OpenCL or PTX file
    file: PathBuf,
    /// Where to write the PTX
    #[arg(short, long, value_name = "OUT.ptx")]
    output: PathBuf,
    /// The axis of the block along which threads merge
    #[arg(long, default_value = "x", value_parser = AXES)]
    axis: String,
    /// How many threads become one
    #[arg(long, required_unless_present = "tune", conflicts_with = "tune", value_parser = clap::value_parser!(u32).range(1..=64))]
    factor: Option<u32>,
    /// The distance between merged threads [default: the new block size]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=1024))]
    stride: Option<u32>,
    /// The original block size
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = sizes)]
    block: Option<[u32; 3]>,
    /// Time factors 2, 4, 8 and 16 on the GPU, and keep the best
    #[arg(long, requires = "block", requires = "grid")]
    tune: bool,
    /// The grid size to tune with
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = sizes)]
    grid: Option<[u32; 3]>,
    /// A number to pass when tuning
    #[arg(long, value_name = "NAME=VALUE")]
    arg: Vec<String>,
    /// The size of each array when tuning
    #[arg(long, value_name = "MIB", default_value = "64", value_parser = clap::value_parser!(u32).range(1..16384))]
    array_size: u32,
    /// The dynamic shared memory when tuning
    #[arg(long, value_name = "BYTES", default_value = "0", value_parser = clap::value_parser!(u32).range(..1 << 20))]
    shared_size: u32,
    /// Print one JSON object, with each kernel's factor and new block size
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compiling: Compiling,
}

fn refuse(kernel: &Kernel, refusal: &Refusal) -> Diagnostic {
    let error =
        Diagnostic::error(format!("cannot coarsen `{}`: it has {}", kernel.name, refusal.what));
    Sources::default().mark(error, &kernel.places.locate(refusal.place), "")
}

fn emit(kernels: &[&Kernel], architecture: &str) -> Result<String, Diagnostic> {
    emit::module(kernels, architecture).map_err(|(index, refusal)| refuse(kernels[index], &refusal))
}

impl Arguments {
    pub fn run(self) -> anyhow::Result<Status> {
        let _progress = terminal::working(format!("coarsening {}", self.file.display()));
        Ok(self.coarsen().unwrap_or_else(|error| terminal::reject(&self.file, error, self.json)))
    }

    fn say(&self, text: String) {
        if !self.json {
            terminal::print(text);
        }
    }

    fn coarsen(&self) -> anyhow::Result<Status> {
        report::output::protect(&self.file);
        report::output::check([self.output.as_path()])?;
        let device = self.tune.then(gpu::Device::open).transpose()?;
        let mut compiler = self.compiling.compiler()?;
        compiler.flags.extend(
            ["-D__WARPCHECK_NO_REQUIRES__", "-D__WARPCHECK_ONLY_REQUIRES__"].map(String::from),
        );
        compiler.architecture =
            compiler.architecture.or(device.as_ref().map(|device| device.arch().to_string()));
        let ptx = compiler.ptx(&self.file)?;
        let program = Program::new(&ptx)?;
        let entries =
            program.entries(&self.file.display().to_string(), self.compiling.kernel.as_deref())?;
        let (mut kernels, mut launches) = (Vec::new(), Vec::new());
        for mut kernel in entries.iter().map(|entry| kernel::unroll(program.lift(entry))) {
            emit::fix_rounding(&mut kernel);
            if uniformity::is_vectorised(&kernel) {
                self.say(format!(
                    "{}: already vectorised, so coarsening may gain little",
                    kernel.name
                ));
            }
            let factor = match &device {
                Some(device) if entries.len() == 1 => {
                    self.best_factor(device, &kernel, &compiler, program.architecture())?
                }
                Some(_) => bail!(
                    "the file has {} kernels; choose one to tune with `--kernel`",
                    entries.len()
                ),
                None => self.factor.unwrap_or(1),
            };
            let plan = self.plan(factor);
            kernels.push(plan.apply(&kernel).map_err(|refusal| refuse(&kernel, &refusal))?);
            let (axis, multiple) = (&self.axis, factor * plan.stride.unwrap_or(1));
            let block = self.block.or(kernel.required_block);
            launches.push(json!({
                "name": kernel.name,
                "axis": axis,
                "factor": factor,
                "multiple": multiple,
                "block": block.and_then(|block| plan.block(block)),
            }));
            let launch = match block {
                Some(block) => {
                    let [x, y, z] = plan.block(block).with_context(|| {
                        format!("blockDim.{axis} is not a multiple of {multiple}")
                    })?;
                    format!("blockDim ({x}, {y}, {z})")
                }
                None => format!(
                    "blockDim.{axis} divided by {factor} (the old one must be a multiple of {multiple})"
                ),
            };
            self.say(format!("{}: launch with {launch} and the same grid", kernel.name));
        }
        let text = emit(&kernels.iter().collect::<Vec<_>>(), program.architecture())?;
        report::output::write(&self.output, text)?;
        if self.json {
            let (file, output) = (self.file.to_string_lossy(), self.output.to_string_lossy());
            terminal::print(json!({"file": file, "output": output, "kernels": launches}));
        }
        Ok(Status::Success)
    }

    fn plan(&self, factor: u32) -> Coarsening {
        let axis = AXES.iter().position(|axis| *axis == self.axis).unwrap_or(0) as u8;
        Coarsening { axis, factor, stride: self.stride.filter(|_| factor > 1) }
    }

    fn best_factor(
        &self,
        device: &gpu::Device,
        kernel: &Kernel,
        compiler: &Compiler,
        architecture: &str,
    ) -> anyhow::Result<u32> {
        let (block, grid) =
            self.block.zip(self.grid).context("tuning needs `--block` and `--grid`")?;
        let pair = |text: &String| {
            text.split_once('=').map(|(name, value)| (name.trim().to_owned(), value.to_owned()))
        };
        let arguments = self
            .arg
            .iter()
            .map(pair)
            .collect::<Option<_>>()
            .context("write each `--arg` like n=1024")?;
        let workload = Workload {
            grid,
            arguments,
            buffer_bytes: (self.array_size as usize) << 20,
            shared_bytes: self.shared_size,
        };
        let bench = Bench::new(device, kernel, &workload).map_err(anyhow::Error::msg)?;
        let unmerged = bench
            .run(emit(&[kernel], architecture)?.as_bytes(), block)
            .context("the kernel failed; are `--array-size` and `--shared-size` large enough?")?;
        let (name, original) = match compiler.language(&self.file)? {
            Language::Cuda => {
                ("nvcc -O3", bench.run(&compiler.optimised_cubin(&self.file)?, block)?)
            }
            Language::Ptx if !kernel.opencl => {
                ("as given", bench.run(compiler.ptx(&self.file)?.text().as_bytes(), block)?)
            }
            Language::OpenCl | Language::Ptx | Language::Host => ("unmerged", unmerged.clone()),
        };
        ensure!(
            unmerged.is_close_to(&original),
            "the outputs differ from run to run, or between compilers; `warpcheck verify` finds races"
        );
        self.say(format!("{}: original ({name}) {:.1} us", kernel.name, original.seconds * 1e6));
        let mut best = (1, original.seconds / WORTHWHILE);
        for plan in [2, 4, 8, 16].map(|factor| self.plan(factor)) {
            let Some(block) = plan.block(block) else { continue };
            let merged = plan.apply(kernel).map_err(|refusal| refuse(kernel, &refusal))?;
            let outcome = match bench.run(emit(&[&merged], architecture)?.as_bytes(), block) {
                Ok(trial) if trial.is_identical_to(&unmerged) => {
                    best = if trial.seconds < best.1 { (plan.factor, trial.seconds) } else { best };
                    format!(
                        "{:.1} us, {:.2} times as fast, identical output",
                        trial.seconds * 1e6,
                        original.seconds / trial.seconds
                    )
                }
                Ok(_) => "rejected, since its output differs".to_owned(),
                Err(cause) => format!("rejected: {cause}"),
            };
            self.say(format!("{}: factor {} {outcome}", kernel.name, plan.factor));
        }
        let choice = if best.0 == 1 {
            "nothing wins, so keep the original".to_owned()
        } else {
            format!("factor {} wins", best.0)
        };
        self.say(format!("{}: {choice}", kernel.name));
        Ok(best.0)
    }
}
