//! OpenCL to PTX.

use std::process::Command;

use report::Diagnostic;

use super::{CLANG_UNOPTIMISED, Job, run};

const REQUIRED_SIZE: &str = "reqd_work_group_size";

impl Job {
    fn opencl_command(&self) -> Result<Command, Diagnostic> {
        let mut command = self.clang(false)?;
        if !self.flags.has("-cl-std") {
            command.arg("-cl-std=CL1.2");
        }
        command.arg("-include").arg(self.headers.path("warpcheck.h"));
        command.args(["-x", "cl", "--target=nvptx64-nvidia-nvcl", "-Xclang", "-cl-ext=+all"]);
        command.args(["-Xclang", "-target-feature", "-Xclang", "+ptx80", "-fgnu89-inline"]);
        command.args(["-Wno-incompatible-pointer-types", "-Wno-int-conversion"]);
        command.arg(format!("-march={}", self.architecture)).args(CLANG_UNOPTIMISED);
        command.arg(&self.file).args(["-o", "-"]);
        Ok(command)
    }

    /// The PTX, with the `.reqntid` that clang leaves out for `reqd_work_group_size`.
    pub(super) fn opencl(&self) -> Result<String, Diagnostic> {
        let mut ptx = run(self.opencl_command()?)?;
        let in_flags = self.flags.values("-D").any(|value| value.contains(REQUIRED_SIZE));
        if in_flags || self.own_files().iter().any(|file| file.1.contains(REQUIRED_SIZE)) {
            let mut command = self.opencl_command()?;
            command.arg("-emit-llvm");
            for (kernel, sizes) in required_sizes(&run(command)?) {
                let entry = ptx.find(&format!(".entry {kernel}("));
                if let Some(body) = entry.and_then(|at| Some(at + ptx[at..].find("\n{")?)) {
                    ptx.insert_str(body, &format!("\n.reqntid {sizes}"));
                }
            }
        }
        Ok(ptx)
    }
}

/// Each kernel of an LLVM module that requires a size, with that size as `128, 1, 1`.
fn required_sizes(module: &str) -> impl Iterator<Item = (&str, String)> {
    module.lines().filter(|line| line.starts_with("define ")).filter_map(|line| {
        let name = line.split_once('@')?.1.split_once('(')?.0;
        let node = line.split_once(&format!("!{REQUIRED_SIZE} "))?.1.split(' ').next()?;
        let sizes = module.split_once(&format!("\n{node} = !{{"))?.1.split_once('}')?.0;
        Some((name, sizes.replace("i32 ", "")))
    })
}
