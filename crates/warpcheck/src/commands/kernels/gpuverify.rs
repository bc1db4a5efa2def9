//! GPUVerify's flags, as options of `verify`.

use anyhow::{Context, bail};
use clap::{Arg, ArgAction, ArgMatches};
use kernel::AXES;
use kernel::compile::{Compiler, Language};
use report::{Diagnostic, Severity};
use verify::Options;

use super::{Extent, extent, numbers};
use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "GPUVerify's flags")]
pub struct Flags {
    /// The block size. With GPUVerify's launch flags, bounds are checked only on request
    #[arg(long = "local_size", visible_alias = "blockDim", value_name = "[X,Y,Z]", value_parser = extent, conflicts_with = "block")]
    local_size: Option<Extent>,
    /// The grid size
    #[arg(long = "num_groups", visible_alias = "gridDim", value_name = "[X,Y,Z]", value_parser = extent, conflicts_with = "grid")]
    num_groups: Option<Extent>,
    /// The threads of the whole launch
    #[arg(long = "global_size", value_name = "[X,Y,Z]", value_parser = extent, conflicts_with_all = ["num_groups", "grid"])]
    global_size: Option<Extent>,
    /// OpenCL's global offset
    #[arg(long = "global_offset", value_name = "[X,Y,Z]")]
    global_offset: Option<String>,
    /// Check indices into arrays of known size
    #[arg(long)]
    check_array_bounds: bool,
    /// The same as --strict
    #[arg(long)]
    no_benign_tolerance: bool,
    /// Do not look for races
    #[arg(long, alias = "only-log")]
    only_divergence: bool,
    /// Do not look for races between blocks
    #[arg(long)]
    only_intra_group: bool,
    /// Ignore all annotations
    #[arg(long)]
    no_annotations: bool,
    /// Ignore all annotations but __requires
    #[arg(long)]
    only_requires: bool,
    /// Drop invariants that cannot be proved
    #[arg(long)]
    invariants_as_candidates: bool,
    /// The values of a kernel's parameters that are no pointers, in hexadecimal; a star is any
    #[arg(long, value_name = "KERNEL,VALUE,...")]
    kernel_args: Vec<String>,
    /// The sizes in bytes of a kernel's arrays; a star is unknown
    #[arg(long, value_name = "KERNEL,SIZE,...")]
    kernel_arrays: Vec<String>,
    /// A flag for the compiler of OpenCL
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    clang_opt: Vec<String>,
    /// Read the files as OpenCL
    #[arg(long)]
    opencl: bool,
    /// Read the files as CUDA
    #[arg(long, conflicts_with = "opencl")]
    cuda: bool,
    #[command(flatten)]
    internal: Internal,
}

/// Flags that only steered GPUVerify's internals: those without a value, and those with one.
const INTERNAL: [&str; 2] = [
    "findbugs verify verbose silent time adversarial-abstraction equality-abstraction asymmetric-asserts \
     math-int no-barrier-access-checks no-inline debug keep-temps no-infer infer-info",
    "loop-unwind time-as-csv error-limit pointer-bitwidth boogie-file race-instrumenter solver opt-opt \
     bugle-opt vcgen-opt vcgen-op cruncher-opt boogie-opt omit-infer k-induction-depth",
];

/// The internal flags that were given.
struct Internal(Vec<&'static str>);

impl clap::FromArgMatches for Internal {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Internal, clap::Error> {
        let given = |name: &&str| {
            matches.value_source(name) == Some(clap::parser::ValueSource::CommandLine)
        };
        Ok(Internal(
            INTERNAL.iter().flat_map(|names| names.split_whitespace()).filter(given).collect(),
        ))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Internal::from_arg_matches(matches).map(|given| *self = given)
    }
}

impl clap::Args for Internal {
    fn augment_args(command: clap::Command) -> clap::Command {
        let lists = INTERNAL.iter().zip([ArgAction::Count, ArgAction::Append]);
        lists.fold(command, |command, (names, action)| {
            command.args(
                names
                    .split_whitespace()
                    .map(|name| Arg::new(name).long(name).action(action.clone()).hide(true)),
            )
        })
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Internal::augment_args(command)
    }
}

/// `KERNEL,VALUE,...`.
fn kernel_list(text: &str) -> anyhow::Result<(String, Vec<Option<u64>>)> {
    let mut parts = text.split(',');
    let name = parts.next().unwrap_or_default().to_owned();
    let value = |part: &str| match part.strip_prefix("0x") {
        _ if part == "*" => Ok(None),
        Some(hex) => u64::from_str_radix(hex, 16).map(Some),
        None => part.parse().map(Some),
    };
    Ok((
        name,
        parts
            .map(value)
            .collect::<Result<_, _>>()
            .with_context(|| format!("cannot read `{text}`"))?,
    ))
}

impl Flags {
    pub fn apply(self, options: &mut Options, compiler: &mut Compiler) -> anyhow::Result<()> {
        if !self.internal.0.is_empty() {
            let note = format!(
                "`--{}` only steered GPUVerify's internals, and changes nothing here",
                self.internal.0.join("`, `--")
            );
            terminal::print_diagnostic(&Diagnostic::new(Severity::Note, note));
        }
        let launch = [self.local_size, self.num_groups, self.global_size];
        compiler.gpuverify = launch.iter().any(Option::is_some);
        options.dimensions = launch.iter().flatten().map(|extent| extent.1).max();
        options.block = self.local_size.map(|extent| extent.0).or(options.block);
        options.grid = self.num_groups.map(|extent| extent.0).or(options.grid);
        if let Some(Extent(totals, _)) = self.global_size {
            let mut grid = [None; 3];
            for (axis, name) in AXES.iter().enumerate() {
                match (totals[axis], options.block.and_then(|block| block[axis])) {
                    (Some(total), Some(size)) if total % size == 0 => {
                        grid[axis] = Some(total / size)
                    }
                    (Some(total), Some(size)) => {
                        bail!("the global size {total} is not a multiple of the block size {size}")
                    }
                    (Some(total), None) => options
                        .assumptions
                        .push(format!("blockDim.{name} * gridDim.{name} == {total}")),
                    (None, _) => {}
                }
            }
            options.grid = Some(grid);
        }
        for (axis, offset) in self
            .global_offset
            .as_deref()
            .map(numbers)
            .transpose()
            .map_err(anyhow::Error::msg)?
            .into_iter()
            .flatten()
            .enumerate()
        {
            options.offset[axis] = offset.context("a global offset must be a number")?;
        }
        options.harmless_externals = compiler.gpuverify;
        options.strict |= self.no_benign_tolerance;
        options.checks.bounds = self.check_array_bounds || !compiler.gpuverify;
        if compiler.gpuverify {
            options.checks = options.checks.without_safety();
        }
        options.checks.between_blocks = !self.only_intra_group;
        (options.checks.shared, options.checks.global) =
            (!self.only_divergence, !self.only_divergence);
        options.arguments =
            self.kernel_args.iter().map(|text| kernel_list(text)).collect::<Result<_, _>>()?;
        options.array_sizes =
            self.kernel_arrays.iter().map(|text| kernel_list(text)).collect::<Result<_, _>>()?;
        let macros = [
            (self.no_annotations, "NO_REQUIRES"),
            (self.no_annotations || self.only_requires, "ONLY_REQUIRES"),
            (self.invariants_as_candidates, "CANDIDATES"),
        ];
        compiler.flags.extend(
            macros
                .iter()
                .filter(|entry| entry.0)
                .map(|entry| format!("-D__WARPCHECK_{}__", entry.1)),
        );
        // Warnings are off anyway, and nvcc does not know clang's names for them.
        let flags = self
            .clang_opt
            .iter()
            .flat_map(|flags| flags.split_whitespace())
            .filter(|flag| !flag.starts_with("-W"));
        compiler.flags.extend(flags.map(str::to_owned));
        compiler.language = [(self.opencl, Language::OpenCl), (self.cuda, Language::Cuda)]
            .iter()
            .find(|entry| entry.0)
            .map(|entry| entry.1);
        Ok(())
    }
}
