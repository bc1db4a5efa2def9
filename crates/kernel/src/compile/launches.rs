//! The sizes in a CUDA file's `<<<grid, block>>>` launches.
//!
//! clang compiles the host code and folds its constants. Each launch is then a call that pushes
//! the sizes, followed by a call of the kernel's stub.

use std::collections::HashMap;
use std::path::Path;

use super::{Compiler, run};
use crate::lift::demangle;

/// The sizes of one launch, where they are constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub struct HostLaunch {
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
}

const STUB: &str = "__device_stub__";

impl Compiler {
    /// The distinct launches of each kernel, by [`crate::Entry::name`]. A kernel whose address is
    /// used in any other way is left out, and so are all if clang cannot compile the file.
    pub fn host_launches(&self, path: &Path) -> HashMap<String, Vec<HostLaunch>> {
        let compile = || {
            let source =
                report::Source::read(path).ok().filter(|source| source.text().contains("<<<"))?;
            let (mut job, scratch) = (self.job(path).ok()?, tempfile::tempdir().ok()?);
            self.stage(&mut job, source.text(), scratch.path()).ok()?;
            let mut command = job.clang_cuda().ok()?;
            command.args([
                "--cuda-host-only",
                "-U__WARPCHECK__",
                "-O1",
                "-S",
                "-emit-llvm",
                "-o",
                "-",
            ]);
            let annotated = source.text().contains("__requires");
            command.args(annotated.then_some(["-include", "warpcheck.h"]).into_iter().flatten());
            command.arg(&job.file);
            run(command).ok()
        };
        read_launches(&compile().unwrap_or_default())
    }
}

fn read_launches(module: &str) -> HashMap<String, Vec<HostLaunch>> {
    let mut launches: HashMap<String, Vec<HostLaunch>> = HashMap::new();
    let mut escaped = Vec::new();
    for function in module.split("\ndefine ") {
        let (head, body) = function.split_once('\n').unwrap_or_default();
        // The sizes that were pushed last on entry to each label, and here.
        let mut pushed: HashMap<&str, Option<HostLaunch>> = HashMap::new();
        let mut current = None;
        for line in body.lines().take_while(|line| *line != "}").filter(|_| !head.contains(STUB)) {
            let stub = line.split('@').skip(1).find(|symbol| symbol.contains(STUB));
            if let Some((_, sizes)) = line.split_once("@__cudaPushCallConfiguration(") {
                let mut words =
                    sizes.split(',').map(|argument| argument.rsplit(' ').next()?.parse().ok());
                let mut next = || words.next().flatten();
                let mut size = || {
                    next()
                        .zip(next())
                        .map(|(xy, z): (u64, u64)| [xy as u32, (xy >> 32) as u32, z as u32])
                };
                current = Some(HostLaunch { grid: size(), block: size() });
            } else if let Some(stub) = stub.filter(|_| !line.starts_with("declare")) {
                let symbol = stub.split(['(', ',', ')', ' ']).next().unwrap_or_default();
                let name = demangle(symbol).replace(STUB, "");
                let direct =
                    line.contains("@cudaLaunchKernel(") || line.contains(&format!("@{symbol}("));
                match current.take().filter(|_| direct) {
                    Some(launch) => launches.entry(name).or_default().push(launch),
                    None if line.contains("@cudaFunc") || line.contains("@cudaOccupancy") => {}
                    None => escaped.push(name),
                }
            } else if let Some((label, _)) = line.split_once(':').filter(|_| !line.starts_with(' '))
            {
                current = pushed.get(label).copied().flatten();
            }
            for target in
                line.split("label %").skip(1).filter_map(|rest| rest.split([',', ' ']).next())
            {
                let known = pushed.entry(target).or_insert(current);
                *known = known.filter(|&launch| Some(launch) == current);
            }
        }
    }
    launches.retain(|name, all| {
        all.sort_by_key(|launch| (launch.block, launch.grid));
        all.dedup();
        !escaped.contains(name)
    });
    launches
}
