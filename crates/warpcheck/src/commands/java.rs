//! `warpcheck java`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::bail;
use jvm::inspect::Inspected;
use jvm_native::inspect::{Request, inspect};
use report::{Diagnostic, Status};
use serde_json::json;

use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  warpcheck java App.jar\n  \
    warpcheck java build/classes --kernel com.acme.Blur -o blur.cu")]
pub struct Arguments {
    /// A jar or a class folder
    input: PathBuf,
    /// Show the CUDA of this class's kernels, or of the lambdas in CLASS.METHOD. Otherwise all are listed
    #[arg(long, value_name = "CLASS[.METHOD]")]
    kernel: Option<String>,
    /// Further jars and folders that the program uses, as for java
    #[arg(long, value_name = "PATHS")]
    class_path: Option<OsString>,
    /// The threads of a block, for kernels that run in a grid
    #[arg(long, value_name = "X[,Y[,Z]]", value_delimiter = ',', default_value = "256")]
    block: Vec<u32>,
    /// Write the CUDA of the one kernel to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<Status> {
    let (input, json) = (arguments.input.clone(), arguments.json);
    let _progress = terminal::working(format!("compiling {}", input.display()));
    Ok(compile(arguments).unwrap_or_else(|error| terminal::reject(&input, error, json)))
}

fn compile(arguments: Arguments) -> anyhow::Result<Status> {
    let Arguments { input, kernel, class_path, block, output, json } = arguments;
    if block.len() > 3 {
        bail!("--block takes one to three numbers");
    }
    let block = std::array::from_fn(|axis| block.get(axis).copied().unwrap_or(1));
    let request = Request { input, class_path, kernel, block, for_races: false };
    if let Some(path) = &output {
        protect_classes(&request, path);
        report::output::check([path.as_path()])?;
    }
    let kernels = inspect(&request).map_err(anyhow::Error::from_boxed)?;
    let names: Vec<_> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
    match (&output, &kernels[..]) {
        (Some(path), [Inspected { outcome: Ok(views), .. }]) => {
            report::output::write(path, &views[0].cuda)?
        }
        (None, _) | (_, [_]) => {}
        _ => bail!("--output takes one kernel; choose among {} with --kernel", names.join(", ")),
    }
    if json {
        let kernels: Vec<_> = kernels.iter().map(to_json).collect();
        terminal::print_json(
            &json!({ "file": request.input.to_string_lossy(), "kernels": kernels }),
        )?;
    }
    for Inspected { name, outcome, .. } in kernels.iter().filter(|_| !json) {
        match outcome {
            Ok(views) if request.kernel.is_some() && output.is_none() => {
                terminal::print(format!("// {name}\n{}", views[0].cuda))
            }
            Ok(_) => terminal::print(format!("{name}: compiles")),
            Err(refusal) => {
                terminal::print_diagnostic(&Diagnostic::error(format!(
                    "{name} cannot run on the GPU: {refusal}"
                )));
            }
        }
    }
    Ok(if kernels.iter().all(|kernel| kernel.outcome.is_ok()) {
        Status::Success
    } else {
        Status::Error
    })
}

/// The JVM reads the inputs, and may follow a folder or a manifest to any class file or jar.
fn protect_classes(request: &Request, output: &Path) {
    let is_code = |path: &PathBuf| {
        let ending = path.extension().unwrap_or_default();
        ["class", "jar"].iter().any(|known| ending.eq_ignore_ascii_case(known))
    };
    let named = request.class_path.iter().flat_map(std::env::split_paths);
    for input in
        named.chain([request.input.clone()]).chain(output.canonicalize().ok().filter(is_code))
    {
        report::output::protect(&input);
    }
}

fn to_json(kernel: &Inspected) -> serde_json::Value {
    match &kernel.outcome {
        Ok(views) => json!({ "name": kernel.name, "cuda": views[0].cuda }),
        Err(refusal) => json!({ "name": kernel.name, "refusal": refusal }),
    }
}
